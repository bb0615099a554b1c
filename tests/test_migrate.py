"""The command and its refusals. `tests/released` migrates the releases' real files."""

import io
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import rules
from rules import migrate
from rules.migrate import migrated

OLD = b"crules.linalg.determinants\ndet\n."


def command(monkeypatch, *paths):
    monkeypatch.setattr(sys, "argv", ["migrate", *map(str, paths)])
    migrate.main()


def test_the_command(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_bytes(OLD)
    root = Path(__file__).parents[1]
    subprocess.run([sys.executable, "-m", "rules.migrate", old, new], cwd=root, check=True)
    assert old.read_bytes() == OLD and pickle.loads(new.read_bytes()) is rules.linalg.det


def test_it_overwrites_nothing(tmp_path, monkeypatch):
    (old := tmp_path / "old").write_bytes(OLD)
    (other := tmp_path / "other").write_bytes(b"mine")
    for new in old, other:
        with pytest.raises(SystemExit, match=f"{new.name} exists"):
            command(monkeypatch, old, new)
    assert (old.read_bytes(), other.read_bytes()) == (OLD, b"mine")


def zipped():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", "1")
    return data.getvalue()


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (None, "No such file"),
        (b"", "exhausted"),
        (OLD[:-1], "exhausted"),
        (b"\xff\xd8", "unknown"),
        (b"h\x05.", "damaged"),
        (b"t.", "damaged"),
        (b"PK\x03\x04 and no more", "zip archive"),
        (zipped(), "zip archive"),
        (b"crules.core.calls\n_gone\n.", r"rules\.core\.calls\._gone"),
    ],
    ids=range(9),
)
def test_it_names_what_it_cannot_read(tmp_path, monkeypatch, data, reason):
    if data is not None:
        (tmp_path / "old").write_bytes(data)
    with pytest.raises(SystemExit, match=f"cannot migrate .*old: .*{reason}"):
        command(monkeypatch, tmp_path / "old", tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_it_runs_nothing_in_the_file(tmp_path):
    class Folder:
        def __reduce__(self):
            return Path.mkdir, (tmp_path / "made",)

    data = migrated(pickle.dumps(Folder()))
    assert not (tmp_path / "made").exists()
    pickle.loads(data)
    assert (tmp_path / "made").exists()


@pytest.mark.parametrize("module", ["rules_x", "rules_x.core", "my.rules.core", "adapters.mine"])
def test_other_modules_are_left_alone(module):
    data = f"c{module}\nTangent\n.".encode()
    assert migrated(data) == data


@pytest.mark.parametrize("protocol", range(6))
def test_other_data_is_kept(protocol):
    """Many frames, a large array outside them, a tuple that holds itself, and several pickles."""
    cycle = ([],)
    cycle[0].append(cycle)
    values = [*map(str, range(50_000))], np.arange(1e5), cycle, {1}, "é", rules.linalg.det
    file = io.BytesIO(migrated(migrated(pickle.dumps(values, protocol) + OLD)))
    strings, array, cycle, *rest = pickle.load(file)
    assert strings == values[0] and (array == values[1]).all() and cycle[0][0] is cycle
    assert rest == [*values[3:]] and pickle.load(file) is rules.linalg.det


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("protocol", [2, 4])
def test_tensors_still_share_their_storage(is_zip, protocol):
    x, file = torch.arange(6.0), io.BytesIO()
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": is_zip}
    torch.save((x, x[2:], torch.empty(0)), file, **options)
    whole, part, _ = torch.load(io.BytesIO(migrated(file.getvalue())), weights_only=False)
    whole += 1
    assert part.tolist() == [3, 4, 5, 6]

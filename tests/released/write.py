"""`PYTHONPATH=RELEASE python write.py FOLDER`, run here, stores `rules_x` in every format."""

import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import rules_x
import torch

import rules


def write(folder):
    structures = rules_x.structures()
    answers = {name: rules_x.uses(name, S) for name, S in structures.items()}
    objects = {
        "named": rules_x.named(),
        "singletons": rules_x.singletons(),
        "structures": structures,
        "answers": answers,
        **rules_x.values(),
    }
    # The first release stored `rrule` with its cache. Fill that with rules that can be pickled.
    rules.rrule.register(rules_x.doubled)(rules_x.doubled_rule)
    getattr(rules.rrule, "_known", {}).clear()
    rules.rrule(rules_x.doubled, np.ones(2))
    rules.rrule(rules.base.sort, np.ones(2))
    folder.mkdir()
    with zipfile.ZipFile(folder / "pickles.zip", "x", zipfile.ZIP_LZMA) as archive:
        for protocol in range(6):
            stored = objects | rules_x.with_slots() if protocol >= 2 else objects
            archive.writestr(f"{protocol}.pickle", pickle.dumps(stored, protocol))
    rules_x.__file__ = "rules_x.py"  # The legacy format records where a module's class was defined.
    for name, is_zip in ("zip", True), ("legacy", False):
        options = {"_use_new_zipfile_serialization": is_zip}
        torch.save(rules_x.checkpoint(), folder / f"checkpoint-{name}.pt", **options)
        torch.save(rules_x.Model(), folder / f"model-{name}.pt", **options)


if __name__ == "__main__":
    write(Path(sys.argv[1]))

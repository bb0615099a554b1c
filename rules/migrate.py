"""Brings files that an earlier release stored up to date: `python -m rules.migrate OLD NEW`.

OLD is a pickle or a file from `torch.save`. Earlier releases stored our functions and classes under
the private modules that defined them. This rewrites those names and copies all else. It only reads
the pickle's instructions, so nothing in the file is run.
"""

import argparse
import importlib
import io
import pickle
import pickletools
import sys
from pathlib import Path
from typing import Any, NamedTuple

__all__ = ["migrated"]

_SUBPACKAGES = "base", "fft", "linalg", "special", "testing"
_ADAPTERS = "adapters.jax", "adapters.torch"
_MODES = {"_Reverse": "rrule", "_Forward": "frule"}
"""The first release stored these two functions as instances of these classes."""

_ZIP = b"PK\x03\x04"
_TORCH_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_TORCH_PICKLES = 5
"""torch's older format is so many pickles, the first of its magic number, and then raw storages."""


class _Mode(NamedTuple):
    """On the stack, `rrule` or `frule` where the old pickle has an instance or its class."""

    name: str


def _packages(module: str) -> list[str]:
    """The public packages that may now hold a name of this module. None if it is not ours."""
    top, _, rest = module.partition(".")
    second = rest.partition(".")[0]
    if f"{top}.{second}" in _ADAPTERS:
        return [f"{top}.{second}"]
    if top != "rules":
        return []
    if second in _SUBPACKAGES:
        return [f"rules.{second}", "rules"]
    return ["rules", "rules.authoring", "rules.adapting"]


def _renamed(module: str, name: str) -> tuple[str, str]:
    if not (packages := _packages(module)):
        return module, name
    if name in _MODES:
        return "rules", _MODES[name]
    for package in packages:
        value = vars(importlib.import_module(package)).get(name.partition(".")[0])
        if getattr(value, "__module__", None) == package:
            return package, name
    raise ValueError(f"it holds {module}.{name}, which is not a name that can be stored")


def _global(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


def _operands(stack: list[Any], op: pickletools.OpcodeInfo) -> list[Any]:
    """Pop what an instruction takes."""
    count = len(op.stack_before)
    if pickletools.markobject in op.stack_before:
        start = len(stack)
        while stack[start := start - 1] is not pickletools.markobject:
            pass
        count = len(stack) - start + op.stack_before.index(pickletools.markobject)
    return [stack.pop() for _ in range(count)][::-1]


def _one_pickle(data: bytes, source: io.BytesIO, target: io.BytesIO) -> Any:
    """Copy the next pickle with its names renewed. If it is a plain literal, return that.

    We follow the stack and the memo, since from protocol 4 a name is two strings that were pushed
    earlier. The user's data may share those strings, so they stay, and are popped unused.
    """
    stack: list[Any] = []
    memo: dict[Any, Any] = {}
    for op, arg, start in pickletools.genops(source):
        code: Any = memoryview(data)[start : source.tell()]
        if op.name in ("PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"):
            memo[len(memo) if arg is None else arg] = stack[-1]
            target.write(code)
            continue
        taken = _operands(stack, op)
        first, value = taken[0] if taken else None, None
        if op.name == "FRAME":  # Frames are optional, and their lengths would be wrong.
            code = b""
        elif op.name in ("GET", "BINGET", "LONG_BINGET"):
            value = memo[arg]
        elif op.name == "MARK":
            value = pickletools.markobject
        elif op.name in ("GLOBAL", "STACK_GLOBAL"):
            module, name = taken or bytes(code[1:]).decode().split("\n")[:2]
            if not (isinstance(module, str) and isinstance(name, str)):
                raise ValueError("it computes the name of a function or class")
            if (new := _renamed(module, name)) != (module, name):
                code = pickle.POP * len(taken) + _global(*new)
                value = _Mode(new[1]) if name in _MODES else None
        elif op.name == "TUPLE":  # Protocols 0 and 1 call a helper with the class first.
            value = tuple(taken[1:2])
        elif op.name == "REDUCE" and type(taken[1]) is tuple and _Mode in map(type, taken[1]):
            code, value = pickle.POP * 2 + _global("rules", taken[1][0].name), taken[1][0]
        elif op.name in ("NEWOBJ", "BUILD") and type(first) is _Mode:
            code, value = pickle.POP, first
        elif not taken and isinstance(arg, (str, int)):
            value = arg
        stack += [value] * len(op.stack_after)
        target.write(code)
    return first


def _pickles(data: bytes) -> bytes:
    source, target = io.BytesIO(data), io.BytesIO()
    try:
        if _one_pickle(data, source, target) == _TORCH_MAGIC_NUMBER:
            for _ in range(_TORCH_PICKLES - 1):
                _one_pickle(data, source, target)
            target.write(source.read())
        while source.tell() < len(data):
            _one_pickle(data, source, target)
    except (IndexError, KeyError) as error:
        raise ValueError(f"the pickle is damaged before byte {source.tell()}") from error
    return target.getvalue()


def _torch_archive(data: bytes) -> bytes:
    """torch's own writer aligns the storages, as `torch.load(mmap=True)` needs."""
    torch: Any = importlib.import_module("torch")
    target = io.BytesIO()
    try:
        reader, writer = torch.PyTorchFileReader(io.BytesIO(data)), torch.PyTorchFileWriter(target)
        if "data.pkl" not in (names := reader.get_all_records()):
            raise ValueError("it is a zip archive, but not one from torch.save")
        for name in names:
            record = reader.get_record(name)
            record = _pickles(record) if name == "data.pkl" else record
            writer.write_record(name, record, len(record))
        writer.write_end_of_file()
    except RuntimeError as error:
        raise ValueError(f"it is a zip archive that torch cannot read: {error}") from error
    return target.getvalue()


def migrated(data: bytes) -> bytes:
    """The bytes of a pickle or of a `torch.save` file, with the names of this release.

    Data that is up to date keeps its meaning. A ValueError says what cannot be read.
    """
    return _torch_archive(data) if data[: len(_ZIP)] == _ZIP else _pickles(data)


def main() -> None:
    parser = argparse.ArgumentParser("python -m rules.migrate", description=__doc__)
    parser.add_argument("old", type=Path, metavar="OLD", help="a pickle or a torch.save file")
    parser.add_argument("new", type=Path, metavar="NEW", help="the file to create")
    paths = parser.parse_args()
    try:
        data = migrated(paths.old.read_bytes())
        with paths.new.open("xb") as file:
            file.write(data)
    except FileExistsError:
        sys.exit(f"{paths.new} exists, and is never overwritten")
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"cannot migrate {paths.old}: {error}")


if __name__ == "__main__":
    main()

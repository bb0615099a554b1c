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

_ZIP = b"PK\x03\x04"
_TORCH_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_TORCH_PICKLES = 5
"""torch's older format is so many pickles, the first of its magic number, and then raw storages."""


def _packages(module: str) -> list[str]:
    """The public packages that may now hold a name of this module, if it is ours."""
    top, _, rest = module.partition(".")
    second = rest.partition(".")[0]
    if f"{top}.{second}" in _ADAPTERS:
        return [f"{top}.{second}"]
    if top != "rules":
        return []
    if second in _SUBPACKAGES:
        return [f"rules.{second}", "rules"]
    return ["rules", "rules.authoring", "rules.adapting"]


def _home(module: str, name: str) -> str | None:
    """The public package that has this name of ours now."""
    for package in _packages(module):
        value = vars(importlib.import_module(package)).get(name.partition(".")[0])
        if getattr(value, "__module__", None) == package:
            return package
    return None


def _global(module: str, name: str) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode()


class _Replaced(NamedTuple):
    """On the stack, an instance of a class that is gone. `code` pushes what takes its place."""

    code: bytes


class _Class(NamedTuple):
    """On the stack, that class."""

    instance: _Replaced


# The first release stored `rrule` and `frule` as instances, and with `rrule` its cache of rules.
_RRULE, _FRULE = _Replaced(_global("rules", "rrule")), _Replaced(_global("rules", "frule"))
_CACHED = _Replaced(pickle.NONE)
_REPLACED = {
    (module, name): successor
    for module in ("rules.core.registry", "rules.core.dispatch.registry")
    for name, successor in (("_Reverse", _RRULE), ("_Forward", _FRULE))
}
# It stored `override()` as a table of pairs: a torch function, and its `id` as a string.
_OVERRIDE = "adapters.torch.overriding", "_Override"


def _operands(stack: list[Any], op: pickletools.OpcodeInfo) -> list[Any]:
    """Pop what an instruction takes."""
    count = len(op.stack_before)
    if pickletools.markobject in op.stack_before:
        start = len(stack)
        while stack[start := start - 1] is not pickletools.markobject:
            pass
        count = len(stack) - start + op.stack_before.index(pickletools.markobject)
    return [stack.pop() for _ in range(count)][::-1]


class _Rewriter:
    """Follows one pickle's stack and memo, on which strings, integers and tuples are themselves.

    From protocol 4 a name is two strings that were pushed earlier. The user's data may share them
    through the memo, so they stay as they are, and are popped unused.
    """

    def __init__(self) -> None:
        self.stack: list[Any] = []
        self.memo: dict[int, Any] = {}
        self.is_in_cache = False  # Whether the state of an old `rrule` is being read.
        self.override_class = object()
        self.override: Any = None  # The old `override()` whose state is being read.
        self.overridden: list[Any] = []

    def rewritten(self, op: pickletools.OpcodeInfo, arg: Any, code: bytes) -> bytes:
        if op.name in ("PUT", "BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self.memo[len(self.memo) if arg is None else arg] = self.stack[-1]
            return code
        taken, value = _operands(self.stack, op), object()
        if op.name == "FRAME":  # Frames are optional, and their lengths would be wrong.
            code = b""
        elif op.name in ("GET", "BINGET", "LONG_BINGET"):
            if (value := self.memo[arg]) is _CACHED and not self.is_in_cache:
                raise ValueError("it holds a private function of ours, which cannot be stored")
        elif op.name == "MARK":
            value = pickletools.markobject
        elif op.name in ("GLOBAL", "STACK_GLOBAL"):
            new, value = self._named(*(taken or code[1:].decode().split("\n")[:2]))
            code = pickle.POP * len(taken) + new if new else code
        elif op.name.startswith("TUPLE"):
            value = tuple(x for x in taken if x is not pickletools.markobject)
            if (
                self.override
                and len(value) == 2
                and isinstance(value[1], str)
                and value[1].isdigit()
            ):
                self.overridden.append(value[0])
        elif op.name == "NEWOBJ":
            code, value = self._instance(taken[0], code)
        elif op.name == "REDUCE" and type(taken[1]) is tuple and taken[1]:
            # Protocols 0 and 1 make an instance by a call whose first argument is the class.
            code, value = self._instance(taken[1][0], code)
        elif op.name == "BUILD":
            code = self._state(taken[0]) or code
        elif not taken and isinstance(arg, (str, int)):
            value = arg
        self.stack += [value] * len(op.stack_after)
        return code

    def _named(self, module: Any, name: Any) -> tuple[bytes | None, Any]:
        """A new instruction for this function or class if it needs one, and its stack entry."""
        if not (isinstance(module, str) and isinstance(name, str)):
            raise ValueError("it computes the name of a function or class")
        if replaced := _REPLACED.get((module, name)):
            return replaced.code, _Class(replaced)
        if (module, name) == _OVERRIDE:
            return _global("adapters.torch", "Override"), self.override_class
        if not _packages(module) or (package := _home(module, name)) == module:
            return None, object()
        if package:
            return _global(package, name), object()
        if self.is_in_cache:
            return _CACHED.code, _CACHED
        raise ValueError(f"it holds {module}.{name}, which is private and cannot be stored")

    def _instance(self, cls: Any, code: bytes) -> tuple[bytes, Any]:
        if cls is self.override_class:
            self.override, self.overridden = object(), []
            return code, self.override
        if type(cls) is _Class or cls is _CACHED:
            instance = cls.instance if type(cls) is _Class else _CACHED
            self.is_in_cache |= instance is _RRULE
            return pickle.POP * 2 + instance.code, instance
        return code, object()

    def _state(self, instance: Any) -> bytes | None:
        """What takes the place of giving an instance its old state."""
        if type(instance) is _Replaced:
            self.is_in_cache &= instance is not _RRULE
            return pickle.POP
        if instance is not self.override:
            return None
        self.override, places = None, {id(value): i for i, value in self.memo.items()}
        functions = b"".join(b"g%d\n" % places[id(f)] for f in self.overridden)
        # Pop it, and build with {"_settings": (functions, (), False)}.
        return b"0(V_settings\n((" + functions + b"t(tI00\ntdb"


def _one_pickle(data: bytes, source: io.BytesIO, target: io.BytesIO) -> Any:
    """Copy the next pickle with its names renewed. If it is an integer, return that."""
    rewriter = _Rewriter()
    for op, arg, start in pickletools.genops(source):
        result = rewriter.stack[-1:]
        target.write(rewriter.rewritten(op, arg, data[start : source.tell()]))
    return result[0]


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

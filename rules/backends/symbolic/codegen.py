"""LLVM instructions for a graph. Each node becomes a vector, with one lane for each element.

Nothing is reordered or contracted, so arithmetic rounds as it does on arrays.
"""

import contextlib
import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rules.backends.symbolic.graph import BOOL, Node, ancestors

_FLOAT_TESTS = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge", "eq": "oeq", "ne": "une"}


def scalar_type(dtype: Any) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def literal(value: Any) -> str:
    """LLVM spells a float exactly as the bits of the double that equals it."""
    if value.dtype.kind == "f":
        return "0x" + struct.pack(">d", float(value)).hex()
    return str(int(value))


class Function:
    """The text of one function, as it is written. `names` has the value of each emitted node."""

    def __init__(self, lanes: int) -> None:
        self.lanes, self.block = lanes, "entry"
        self.lines: list[str] = []
        self.globals: dict[str, None] = {}
        self.names: dict[Node, Any] = {}
        self._count = itertools.count()

    def fresh(self, prefix: str = "%v") -> str:
        return f"{prefix}{next(self._count)}"

    def let(self, instruction: str) -> str:
        self.lines.append(f"{(name := self.fresh())} = {instruction}")
        return name

    def enter(self, block: str, jump: str | None = None) -> None:
        """End the current block by `jump`, or by going on to the new one."""
        self.lines += [jump or f"br label %{block}", f"{block}:"]
        self.block = block

    def vector(self, dtype: Any) -> str:
        return f"<{self.lanes} x {scalar_type(dtype)}>"

    def typed(self, *nodes: Node) -> str:
        return ", ".join(f"{self.vector(x.dtype)} {self.names[x]}" for x in nodes)

    def splat(self, scalar: str, value: str) -> str:
        vector = f"<{self.lanes} x {scalar}>"
        first = self.let(f"insertelement {vector} poison, {scalar} {value}, i64 0")
        zeros = f"<{self.lanes} x i32> zeroinitializer"
        return self.let(f"shufflevector {vector} {first}, {vector} poison, {zeros}")

    def call(self, result: str, name: str, types: Sequence[str], values: Sequence[str]) -> str:
        self.globals[f"declare {result} @{name}({', '.join(types)}) nounwind memory(none)"] = None
        arguments = ", ".join(f"{t} {x}" for t, x in zip(types, values))
        return self.let(f"call {result} @{name}({arguments})")

    def over_lanes(self, name: str, flags: Node) -> str:
        """Whether "any" or "all" of the lanes are set."""
        bits = self.let(f"bitcast {self.typed(flags)} to i{self.lanes}")
        test, other = ("ne", 0) if name == "any" else ("eq", -1)
        return self.let(f"icmp {test} i{self.lanes} {bits}, {other}")

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """What is emitted inside may not have run, so it is forgotten afterwards."""
        outer = dict(self.names)
        yield
        self.names = outer

    @contextlib.contextmanager
    def counting(self, start: str, stop: str, step: int | str) -> Iterator[str]:
        """A loop over `range(start, stop, step)`, which must not be empty."""
        body, end, i, following = self.fresh("b"), self.fresh("b"), self.fresh(), self.fresh()
        before = self.block
        self.enter(body)
        at = len(self.lines)
        with self.scope():
            yield i
        self.lines.insert(at, f"{i} = phi i64 [{start}, %{before}], [{following}, %{self.block}]")
        self.lines.append(f"{following} = add i64 {i}, {step}")
        going = self.let(f"icmp slt i64 {following}, {stop}")
        self.enter(end, f"br i1 {going}, label %{body}, label %{end}")

    def emit(self, roots: Iterable[Node]) -> None:
        for node in ancestors(roots, self.names.__contains__)[0]:
            self.names[node] = getattr(self, f"_{node.op}", self._arithmetic)(node)

    def _arithmetic(self, node: Node) -> str:
        (x, y), op = node.args, node.op
        if x.dtype.kind == "f":
            op = f"fcmp {_FLOAT_TESTS[op]}" if op in _FLOAT_TESTS else f"f{op}"
        elif op in _FLOAT_TESTS:
            op = f"icmp {'' if op in ('eq', 'ne') else 'u' if x.dtype == BOOL else 's'}{op}"
        return self.let(f"{op} {self.typed(x)}, {self.names[y]}")

    def _constant(self, node: Node) -> str:
        return f"splat ({scalar_type(node.dtype)} {literal(node.data)})"

    def _fneg(self, node: Node) -> str:
        return self.let(f"fneg {self.typed(*node.args)}")

    def _select(self, node: Node) -> str:
        return self.let(f"select {self.typed(*node.args)}")

    def _bitcast(self, node: Node) -> str:
        return self.let(f"bitcast {self.typed(*node.args)} to {self.vector(node.dtype)}")

    def _cast(self, node: Node) -> str:
        (x,), target = node.args, self.vector(node.dtype)
        if node.dtype == BOOL:
            test = "fcmp une" if x.dtype.kind == "f" else "icmp ne"
            return self.let(f"{test} {self.typed(x)}, zeroinitializer")
        widens = node.dtype.itemsize > x.dtype.itemsize
        op = {
            "ff": "fpext" if widens else "fptrunc",
            "ii": "sext" if widens else "trunc",
            "fi": "fptosi",
            "if": "sitofp",
            "bf": "uitofp",
            "bi": "zext",
        }[x.dtype.kind + node.dtype.kind]
        value = self.let(f"{op} {self.typed(x)} to {target}")
        # Out of range, the conversion is poison, which would spread.
        return self.let(f"freeze {target} {value}") if op == "fptosi" else value

    def _intrinsic(self, node: Node) -> str:
        vector, values = self.vector(node.dtype), [self.names[x] for x in node.args]
        name = f"llvm.{node.data}.v{self.lanes}f{8 * node.dtype.itemsize}"
        return self.call(vector, name, [vector] * len(values), values)

    def _libm(self, node: Node) -> str:
        scalar, result = scalar_type(node.dtype), "poison"
        name = node.data + "f" * (scalar == "float")
        for lane in range(self.lanes):
            xs = [self.let(f"extractelement {self.typed(x)}, i64 {lane}") for x in node.args]
            y = self.call(scalar, name, [scalar] * len(xs), xs)
            vector = self.vector(node.dtype)
            result = self.let(f"insertelement {vector} {result}, {scalar} {y}, i64 {lane}")
        return result

    def _lookup(self, node: Node) -> str:
        (k,), scalar, table = node.args, scalar_type(node.dtype), self.fresh("@table")
        entries = ", ".join(f"{scalar} {literal(x)}" for x in node.data)
        self.globals[f"{table} = private constant [{len(node.data)} x {scalar}] [{entries}]"] = None
        integer, last = scalar_type(k.dtype), str(len(node.data) - 1)
        at = self.let(f"extractelement {self.typed(k)}, i64 0")
        at = self.call(integer, f"llvm.umin.{integer}", [integer] * 2, [at, last])
        place = self.let(f"getelementptr {scalar}, ptr {table}, {integer} {at}")
        return self.splat(scalar, self.let(f"load {scalar}, ptr {place}"))

    def _across(self, node: Node) -> str:
        return self.splat("i1", self.over_lanes(node.data, *node.args))

    def _result(self, node: Node) -> str:
        return self.names[node.args[0]][node.data]

    def _loop(self, node: Node) -> list[str]:
        first, current, condition, following = node.data
        head, body, end = (self.fresh("b") for _ in range(3))
        before, values = self.block, [self.fresh() for _ in current]
        self.enter(head)
        at = len(self.lines)
        with self.scope():
            self.names.update(zip(current, values))
            self.emit([condition])
            going = self.over_lanes("any", condition)
            self.enter(body, f"br i1 {going}, label %{body}, label %{end}")
            self.emit(following)
            self.lines[at:at] = [
                f"{value} = phi {self.vector(x.dtype)} "
                f"[{self.names[x]}, %{before}], [{self.names[y]}, %{self.block}]"
                for value, x, y in zip(values, first, following)
            ]
        self.enter(end, f"br label %{head}")
        return values

    def _branch(self, node: Node) -> list[str]:
        flag, usual, repaired = node.data
        rare, end = self.fresh("b"), self.fresh("b")
        is_usual, before = self.over_lanes("all", flag), self.block
        self.enter(rare, f"br i1 {is_usual}, label %{end}, label %{rare}")
        with self.scope():
            self.emit(repaired)
            others, last = [self.names[x] for x in repaired], self.block
        self.enter(end)
        return [
            self.let(f"phi {self.vector(x.dtype)} [{self.names[x]}, %{before}], [{y}, %{last}]")
            for x, y in zip(usual, others)
        ]

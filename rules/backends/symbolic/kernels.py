"""The loops that carry a graph over arrays of any length and stride.

A kernel takes one table of integers: the `HEADER`, and for each argument and result its address,
its strides along the three outer axes and the inner one, and those of its entries, in bytes, and
whether its elements are packed side by side with no gaps. The inner axis is cut into blocks. A
block that is not contiguous, or does not fill its last vector, goes through a buffer, so the
arithmetic only ever loads and stores whole vectors. Threads claim `chunk` items of work at a time,
each of which is a block, or a whole long row.
"""

import collections
import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rules.backends.symbolic import copies
from rules.backends.symbolic.codegen import Function, scalar_type
from rules.backends.symbolic.graph import BOOL, Node, ancestors, constant
from rules.backends.symbolic.symbols import Symbol

HEADER = ("claimed", "started", "scratch", "items", "chunk", "length", "blocks", "middle", "last")
OUTER = 3

_CHEAP = 12
"""A row that is reduced and used again is computed again, unless that takes more operations."""

_BUFFERED = 1 << 14
"""The bytes in all buffers, which should stay in the first-level cache."""


def inputs_of(dtype: Any, shape: tuple[int, ...], operand: int, long: bool) -> Symbol:
    """The symbol for an argument whose batch elements have this shape."""
    nodes = np.empty(shape, object)
    for index in np.ndindex(shape):
        nodes[index] = node = Node("load", dtype, data=(operand, index))
        node.varies = long
    return Symbol(nodes, dtype, long=long)


class Kernel(Function):
    """The function `kernel(table)`, which computes the results from the arguments.

    Each thread takes its own scratch memory, of 8 bytes for each entry of `spare` long rows.
    """

    def __init__(self, arguments: Sequence[Symbol], results: Sequence[Symbol]) -> None:
        self.operands, self.rows = [*arguments, *results], any(x.long for x in arguments)
        nodes = ancestors([n for y in results for n in y.nodes.flat], lambda x: False)[0]
        widest = max([4, *[x.dtype.itemsize for x in nodes if x.dtype is not None]])
        # Two registers for each value hide the latency of a short formula, but slow compilation.
        super().__init__((64 if len(nodes) < 1000 else 32) // widest)
        streams = sum(x.nodes.size * x.dtype.itemsize for x in self.operands)
        self.size = min(512, max(32, _BUFFERED // streams // 32 * 32))
        self.weight = len(nodes) * (16 if any(x.op == "loop" for x in nodes) else 1)
        self.read_operands = sorted({x.data[0] for x in nodes if x.op == "load"})
        self.transposed: dict[int, tuple[str, str]] = {}
        self.allocations: list[str] = []
        self.users = collections.Counter(x for node in nodes for x in node.args)
        self.kept: dict[Node, str] = {}
        self.spare = 0
        self.fields = iter(range(1 << 30))
        self.header = {name: self.field() for name in HEADER}
        self.places = [
            [self.field() for _ in range(3 + OUTER + x.nodes.ndim)] for x in self.operands
        ]
        stores = [
            (y.long, (len(arguments) + k, index), y.nodes[index])
            for k, y in enumerate(results)
            for index in np.ndindex(y.nodes.shape)
        ]
        with self.claimed_items() as item:
            (self.row if self.rows else self.elements)(item, stores)

    def text(self) -> str:
        start = [
            "define void @kernel(ptr %table) nounwind {",
            "entry:",
            f"%started = getelementptr i64, ptr %table, i64 {HEADER.index('started')}",
            "%thread = atomicrmw add ptr %started, i64 1 monotonic",
            f"%rows = mul i64 %thread, {self.spare}",
        ]
        return "\n".join([*start, *self.allocations, *self.lines, "ret void", "}", *self.globals])

    def field(self) -> str:
        place = self.let(f"getelementptr i64, ptr %table, i64 {next(self.fields)}")
        return self.let(f"load i64, ptr {place}")

    def allocate(self, what: str) -> str:
        self.allocations.append(f"{(name := self.fresh())} = alloca {what}, align 64")
        return name

    def least(self, a: str, b: str) -> str:
        return self.call("i64", "llvm.smin.i64", ["i64"] * 2, [a, b])

    def divided(self, a: str, b: str) -> tuple[str, str]:
        return self.let(f"udiv i64 {a}, {b}"), self.let(f"urem i64 {a}, {b}")

    @contextlib.contextmanager
    def claimed_items(self) -> Iterator[str]:
        items, chunk = self.header["items"], self.header["chunk"]
        self.enter("claim")
        first = self.let(f"atomicrmw add ptr %table, i64 {chunk} monotonic")
        is_left = self.let(f"icmp slt i64 {first}, {items}")
        self.enter("work", f"br i1 {is_left}, label %work, label %done")
        with self.counting(first, self.least(self.let(f"add i64 {first}, {chunk}"), items), 1) as i:
            yield i
        self.enter("done", "br label %claim")

    def locate(self, outer: str) -> None:
        """Find where each operand starts, at this flat position along the outer axes."""
        rest, k = self.divided(outer, self.header["last"])
        at = (*self.divided(rest, self.header["middle"]), k)
        self.starts = [self.offset(place[0], at, place[1 : 1 + OUTER]) for place in self.places]

    def offset(self, address: str, index: Sequence[Any], strides: Sequence[str]) -> str:
        for i, stride in zip(index, strides):
            if i != 0:
                address = self.let(f"add i64 {address}, {self.let(f'mul i64 {i}, {stride}')}")
        return address

    def stream(self, entry: tuple[int, tuple[int, ...]], start: str) -> tuple[str, str, str, int]:
        """An entry's address at `start` on the inner axis, its stride, a buffer, and its bits."""
        operand, index = entry
        strides = self.places[operand][1 + OUTER :]
        address = self.offset(self.starts[operand], (start, *index), strides)
        bits = 8 * self.operands[operand].dtype.itemsize
        self.globals[copies.strided(bits, self.lanes)] = None
        x, stride = self.let(f"inttoptr i64 {address} to ptr"), strides[0]
        if operand in self.transposed:
            is_packed, rows = self.transposed[operand]
            at = self.let(f"mul i64 {self.offset('0', index, strides[1:])}, {self.size}")
            row = self.let(f"getelementptr i8, ptr {rows}, i64 {at}")
            x = self.let(f"select i1 {is_packed}, ptr {row}, ptr {x}")
            stride = self.let(f"select i1 {is_packed}, i64 {bits // 8}, i64 {stride}")
        return x, stride, self.allocate(f"[{self.size + self.lanes} x i{bits}]"), bits

    def transposition(self, verb: str, operand: int, start: str, count: str) -> list[str]:
        """Send an operand's entries through one buffer whenever it is packed. Returns the call."""
        x, (*_, packed) = self.operands[operand], self.places[operand]
        bits, entries = 8 * x.dtype.itemsize, x.nodes.size
        if x.dtype.kind != "f" or not 1 < entries <= 16:
            return []
        name = f"{verb}{bits}x{entries}"
        self.globals[copies.transposing(name, bits, entries, self.size)] = None
        is_packed = self.let(f"and i1 {self.fills(count)}, {self.let(f'icmp ne i64 {packed}, 0')}")
        rows = self.allocate(f"[{entries * self.size} x i{bits}]")
        self.transposed[operand] = is_packed, rows
        address = self.offset(self.starts[operand], [start], self.places[operand][1 + OUTER :])
        first = self.let(f"inttoptr i64 {address} to ptr")
        n = self.let(f"select i1 {is_packed}, i64 {count}, i64 0")
        return [f"call void @{name}(ptr {rows}, ptr {first}, i64 {n})"]

    def fills(self, count: str) -> str:
        return self.let(f"icmp eq i64 {self.let(f'and i64 {count}, {self.lanes - 1}')}, 0")

    def read(self, node: Node, start: str, count: str) -> str:
        x, stride, buffer, bits = self.stream(node.data, start)
        return self.let(f"call ptr @read{bits}(ptr {buffer}, ptr {x}, i64 {stride}, i64 {count})")

    def load(self, node: Node, block: str, i: str) -> str:
        scalar = "i8" if node.dtype == BOOL else scalar_type(node.dtype)
        vector, place = (
            f"<{self.lanes} x {scalar}>",
            f"getelementptr {scalar}, ptr {block}, i64 {i}",
        )
        value = self.let(f"load {vector}, ptr {self.let(place)}, align 1")
        return self.let(f"icmp ne {vector} {value}, zeroinitializer") if scalar == "i8" else value

    def store(self, node: Node, block: str, i: str) -> None:
        scalar, value = scalar_type(node.dtype), self.typed(node)
        if node.dtype == BOOL:
            scalar, vector = "i8", f"<{self.lanes} x i8>"
            value = f"{vector} {self.let(f'zext {value} to {vector}')}"
        place = self.let(f"getelementptr {scalar}, ptr {block}, i64 {i}")
        self.lines.append(f"store {value}, ptr {place}, align 1")

    @contextlib.contextmanager
    def vectors(self, roots: Sequence[Node], start: str, count: str) -> Iterator[str]:
        """A loop over the vectors of one block, in which the roots are known."""
        inside, known = ancestors(roots, lambda x: x in self.names or x in self.kept)
        self.blocks = {x: self.read(x, start, count) for x in inside if x.op == "load"}
        with self.counting("0", count, self.lanes) as self.position:
            self.along = self.let(f"add i64 {start}, {self.position}")
            self.prefetch()
            for x in filter(self.kept.__contains__, known):
                self.names[x] = self.load(x, self.kept[x], self.along)
            self.emit(roots)
            yield self.position

    def _load(self, node: Node) -> str:
        if self.rows and not node.varies:
            return self.load(node, self.read(node, "0", "1"), "0")
        return self.load(node, self.blocks[node], self.position)

    def prefetch(self) -> None:
        """Ask for this place in the next row, since the later passes leave the memory idle."""
        for x, start, place in zip(self.operands, self.starts, self.places):
            if x.long:
                address = self.offset(start, (1, self.along), place[OUTER : OUTER + 2])
                at = self.let(f"inttoptr i64 {address} to ptr")
                self.globals["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
                self.lines.append(f"call void @llvm.prefetch.p0(ptr {at}, i32 0, i32 2, i32 1)")

    def write_block(self, stores: Sequence[Any], start: str, count: str) -> None:
        streams, targets = [self.stream(entry, start) for _, entry, _ in stores], []
        fills = self.fills(count)
        for y, stride, buffer, bits in streams:
            direct = self.let(f"and i1 {fills}, {self.let(f'icmp eq i64 {stride}, {bits // 8}')}")
            targets.append(self.let(f"select i1 {direct}, ptr {y}, ptr {buffer}"))
        with self.vectors([node for *_, node in stores], start, count) as i:
            for (*_, node), target in zip(stores, targets):
                self.store(node, target, i)
        for (y, stride, _, bits), target in zip(streams, targets):
            self.lines.append(
                f"call void @write{bits}(ptr {y}, i64 {stride}, ptr {target}, i64 {count})"
            )

    def count_from(self, start: str) -> str:
        return self.least(self.let(f"sub i64 {self.header['length']}, {start}"), str(self.size))

    def elements(self, item: str, stores: Sequence[Any]) -> None:
        outer, block = self.divided(item, self.header["blocks"])
        self.locate(outer)
        start = self.let(f"mul i64 {block}, {self.size}")
        count, joins = self.count_from(start), []
        for operand in self.read_operands:
            calls = self.transposition("split", operand, start, count)
            self.lines += calls
        for operand in dict.fromkeys(entry[0] for _, entry, _ in stores):
            joins += self.transposition("join", operand, start, count)
        self.write_block(stores, start, count)
        self.lines += joins

    # Along long rows, the lanes hold neighbouring entries. A number that belongs to the whole row
    # is the same in every lane. Each reduction or scan is a pass over the row, as are the results.

    def emit(self, roots: Any) -> None:
        """Reductions come first, so that what varies is emitted only inside a pass."""

        def is_done(x: Node) -> bool:
            return x in self.names or x.op == "reduce"

        if self.rows:
            for node in ancestors(roots, is_done)[1]:
                if node not in self.names:
                    is_scan = node.data[0] == "scan"
                    self.names[node] = self._scan(node) if is_scan else self._reduce(node)
        super().emit(roots)

    @contextlib.contextmanager
    def row_blocks(self, roots: Sequence[Node]) -> Iterator[tuple[str, str]]:
        """Blocks of whole vectors. The last may go back over `repeated` entries, to end the row."""
        self.emit(ancestors(roots, lambda x: not x.varies)[1])
        length, count = self.header["length"], self.fresh()
        with self.counting("0", length, count) as done:
            whole = self.let(f"and i64 {self.count_from(done)}, {-self.lanes}")
            is_last = self.let(f"icmp eq i64 {whole}, 0")
            self.lines.append(f"{count} = select i1 {is_last}, i64 {self.lanes}, i64 {whole}")
            start = self.least(done, self.let(f"sub i64 {length}, {self.lanes}"))
            self.repeated = self.let(f"trunc i64 {self.let(f'sub i64 {done}, {start}')} to i32")
            yield start, count

    def row(self, item: str, stores: Sequence[Any]) -> None:
        self.locate(item)
        long, single = ([s for s in stores if s[0] is flag] for flag in (True, False))
        if single:
            self.emit([node for *_, node in single])
            self.write_block(single, "0", "1")
        if long:
            with self.row_blocks([node for *_, node in long]) as (start, count):
                self.write_block(long, start, count)

    def known(self, dtype: Any, value: str) -> Symbol:
        """A symbol for a vector that has been emitted."""
        self.names[node := Node("variable", dtype)] = value
        return Symbol(node, dtype)

    def value(self, x: Symbol) -> str:
        self.emit([node := x.nodes.item()])
        return self.names[node]

    def spare_row(self) -> str:
        row = self.let(f"add i64 %rows, {self.spare}")
        offset = self.let(f"mul i64 {self.header['length']}, {row}")
        scratch = self.let(f"inttoptr i64 {self.header['scratch']} to ptr")
        self.spare += 1
        return self.let(f"getelementptr i64, ptr {scratch}, i64 {offset}")

    def _scan(self, node: Node) -> str:
        """The address of a running sum or product, which is taken in sequence, as on arrays."""
        (x,), (_, op, backwards), length = node.args, node.data, self.header["length"]
        scalar, row = scalar_type(x.dtype), self.spare_row()
        cell = self.allocate(scalar)

        def at(i: str) -> str:
            return self.let(f"getelementptr {scalar}, ptr {row}, i64 {i}")

        with self.row_blocks([x]) as (start, count), self.vectors([x], start, count):
            self.store(x, row, self.along)
        last = self.let(f"sub i64 {length}, 1")
        first = self.let(f"load {scalar}, ptr {at(last if backwards else '0')}")
        self.lines.append(f"store {scalar} {first}, ptr {cell}")
        with self.counting("1", length, 1) as i:
            place = at(self.let(f"sub i64 {last}, {i}") if backwards else i)
            a, b = (self.let(f"load {scalar}, ptr {p}") for p in (cell, place))
            total = self.let(f"{'f' * (x.dtype.kind == 'f')}{op} {scalar} {a}, {b}")
            self.lines += [f"store {scalar} {total}, ptr {p}" for p in (cell, place)]
        return row

    def _scanned(self, node: Node) -> str:
        return self.load(node, self.names[node.args[0]], self.along)

    def _reduce(self, node: Node) -> str:
        """Each block is reduced by itself. Sums and products of blocks are in double precision."""
        xp, (x,), (name, combine) = Symbol.xp, node.args, node.data
        dtype = node.dtype
        wide = np.dtype(np.float64) if dtype.kind == "f" and name in ("sum", "prod") else dtype
        top = np.inf if dtype.kind == "f" else True if dtype == BOOL else np.iinfo(dtype).max
        bottom = -np.inf if dtype.kind == "f" else False if dtype == BOOL else -top - 1
        unit = {"sum": 0, "any": 0, "prod": 1, "all": 1, "min": top, "max": bottom}[name]
        cells = {d: self.allocate(self.vector(t)) for d, t in [("block", dtype), ("row", wide)]}

        def get(cell: str, t: Any) -> Symbol:
            return self.known(t, self.let(f"load {self.vector(t)}, ptr {cells[cell]}"))

        def put(cell: str, y: Symbol) -> None:
            self.lines.append(f"store {self.vector(y.dtype)} {self.value(y)}, ptr {cells[cell]}")

        cost = len(ancestors([x], lambda y: not y.varies or y in self.kept)[0])
        row = self.spare_row() if self.users[x] > 1 and cost > _CHEAP else None
        put("row", Symbol(constant(unit, wide), wide))
        with self.row_blocks([x]) as (start, count):
            put("block", Symbol(constant(unit, dtype), dtype))
            lanes = ", ".join(f"i32 {k}" for k in range(self.lanes))
            test = f"icmp sge <{self.lanes} x i32> <{lanes}>, {self.splat('i32', self.repeated)}"
            is_new = self.known(BOOL, self.let(test))
            with self.vectors([x], start, count):
                if row:
                    self.store(x, row, self.along)
                term = Symbol(x, dtype)
                if name in ("sum", "prod"):  # The others may see an entry twice.
                    term = xp.where(is_new, term, dtype.type(unit))
                put("block", combine(get("block", dtype), xp.astype(term, dtype)))
            put("row", combine(get("row", wide), xp.astype(get("block", dtype), wide)))
        if row:
            self.kept[x] = row
        total, vector = get("row", wide), self.vector(wide)
        for level in range(self.lanes.bit_length() - 1):
            order = ", ".join(f"i32 {k ^ 1 << level}" for k in range(self.lanes))
            swap = f"{vector} {self.value(total)}, {vector} poison, <{self.lanes} x i32> <{order}>"
            total = combine(total, self.known(wide, self.let(f"shufflevector {swap}")))
        return self.value(xp.astype(total, dtype))

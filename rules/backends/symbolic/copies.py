"""LLVM functions that move a block of entries between an array and a contiguous buffer."""

import functools

from rules.backends.symbolic.codegen import Function

_COPIES = """
define internal ptr @read{bits}(ptr %buffer, ptr %x, i64 %stride, i64 %n) noinline nounwind {{
entry:
  %rest = and i64 %n, {mask}
  %whole = sub i64 %n, %rest
  %dense = icmp eq i64 %stride, {size}
  %fills = icmp eq i64 %rest, 0
  %direct = and i1 %dense, %fills
  br i1 %direct, label %same, label %choose
same:
  ret ptr %x
choose:
  %still = icmp eq i64 %stride, 0
  %first = load i{bits}, ptr %x, align 1
  %one = insertelement <{lanes} x i{bits}> poison, i{bits} %first, i64 0
  %all = shufflevector <{lanes} x i{bits}> %one, <{lanes} x i{bits}> poison, {zeros}
  br i1 %still, label %fill, label %pad
fill:
  %f = phi i64 [0, %choose], [%f1, %fill]
  %fp = getelementptr i{bits}, ptr %buffer, i64 %f
  store <{lanes} x i{bits}> %all, ptr %fp, align 1
  %f1 = add i64 %f, {lanes}
  %fgo = icmp slt i64 %f1, %n
  br i1 %fgo, label %fill, label %done
pad:
  %end = getelementptr i{bits}, ptr %buffer, i64 %whole
  store <{lanes} x i{bits}> %all, ptr %end, align 1
  call void @copy{bits}(ptr %buffer, i64 {size}, ptr %x, i64 %stride, i64 %n)
  br label %done
done:
  ret ptr %buffer
}}

define internal void @write{bits}(ptr %y, i64 %stride, ptr %buffer, i64 %n) noinline nounwind {{
entry:
  %direct = icmp eq ptr %y, %buffer
  br i1 %direct, label %done, label %copy
copy:
  call void @copy{bits}(ptr %y, i64 %stride, ptr %buffer, i64 {size}, i64 %n)
  br label %done
done:
  ret void
}}
"""


def _copy(bits: int) -> str:
    """Copies n entries from one stride to another, four at a time while there are four."""
    f = Function(1)

    def move(i: str, count: int) -> None:
        for k in range(count):
            j = f.let(f"add i64 {i}, {k}")
            to, of = (f.let(f"mul i64 {j}, {stride}") for stride in ("%t", "%s"))
            to, of = (
                f.let(f"getelementptr i8, ptr {p}, i64 {o}") for p, o in [("%y", to), ("%x", of)]
            )
            f.lines.append(
                f"store i{bits} {f.let(f'load i{bits}, ptr {of}, align 1')}, ptr {to}, align 1"
            )

    fours = f.let("and i64 %n, -4")
    for start, stop, step in ("0", fours, 4), (fours, "%n", 1):
        body, end, has_any = f.fresh("b"), f.fresh("b"), f.let(f"icmp slt i64 {start}, {stop}")
        f.enter(body, f"br i1 {has_any}, label %{body}, label %{end}")
        with f.counting(start, stop, step) as i:
            move(i, step)
        f.enter(end)
    head = (
        f"define internal void @copy{bits}(ptr noalias %y, i64 %t, ptr noalias %x, i64 %s, i64 %n)"
    )
    return "\n".join([f"{head} alwaysinline nounwind {{", "entry:", *f.lines, "ret void", "}"])


@functools.cache
def strided(bits: int, lanes: int) -> str:
    """`read` and `write`, for one entry of n elements at any stride.

    `read` returns the array itself if that will do. It pads a buffer with the first element.
    """
    zeros = f"<{lanes} x i32> zeroinitializer"
    sizes = {"bits": bits, "size": bits // 8, "lanes": lanes, "mask": lanes - 1}
    return _COPIES.format(zeros=zeros, **sizes) + _copy(bits)


@functools.cache
def transposing(name: str, bits: int, entries: int, row: int) -> str:
    """`name(buffer, x, n)`, for n elements that lie side by side, each with all its entries.

    The buffer has a `row` for each entry. A name that starts with "split" fills it from x, and any
    other empties it into x. Vector shuffles do this several times as fast as `read` and `write`.
    """
    f, scalar = Function(4), "float" if bits == 32 else "double"
    one, whole = f"<4 x {scalar}>", f"<{4 * entries} x {scalar}>"

    def shuffled(vector: str, x: str, y: str, order: list[int]) -> str:
        mask = ", ".join(f"i32 {k}" for k in order)
        return f.let(f"shufflevector {vector} {x}, {vector} {y}, <{len(order)} x i32> <{mask}>")

    f.enter("some", f"br i1 {f.let('icmp eq i64 %n, 0')}, label %end, label %some")
    with f.counting("0", "%n", 4) as i:
        x = f.let(f"getelementptr [{entries} x {scalar}], ptr %x, i64 {i}")
        rows = [
            f.let(f"getelementptr [{row} x {scalar}], ptr %buffer, i64 {k}, i64 {i}")
            for k in range(entries)
        ]
        if name.startswith("split"):
            values = f.let(f"load {whole}, ptr {x}, align 1")
            for k, place in enumerate(rows):
                picked = shuffled(whole, values, "poison", [*range(k, 4 * entries, entries)])
                f.lines.append(f"store {one} {picked}, ptr {place}, align 1")
        else:
            values = "poison"
            for k, place in enumerate(rows):
                part = f.let(f"load {one}, ptr {place}, align 1")
                spread = shuffled(one, part, "poison", [j // entries for j in range(4 * entries)])
                order = [j + 4 * entries * (j % entries == k) for j in range(4 * entries)]
                values = shuffled(whole, values, spread, order)
            f.lines.append(f"store {whole} {values}, ptr {x}, align 1")
    f.enter("end")
    head = f"define internal void @{name}(ptr noalias %buffer, ptr noalias %x, i64 %n)"
    return "\n".join([f"{head} noinline nounwind {{", "entry:", *f.lines, "ret void", "}"])

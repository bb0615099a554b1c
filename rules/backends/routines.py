"""What each library supplies beyond the array API, declared once with its contract.

A call goes to the library of any array among its arguments, since any one may be the traced one.

- Special functions take real float32 or float64.
- The arrays of one solve are not empty, share a dtype, and have batch axes that broadcast. With a
  zero pivot it may return anything.
- A `picks` tuple holds, for each leading axis, `slice(None)` or an integer array that is not 0-d.
  An index may be negative. One that is out of range raises, or else is clamped alike in a gather
  and in its scatter. Index arrays belong to the library, or to NumPy.
"""
# mypy: disable-error-code="empty-body"

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from rules.backends import BACKENDS, library_of
from rules.backends.arrays import LIBRARY, Array, F, Number, Numeric
from rules.backends.scans import Combine


def per_library(group: str | None = None) -> Callable[[F], F]:
    """The declared function is that of the same name in a backend, or in its module `group`."""

    def declare(contract: F) -> F:
        name = contract.__name__

        def unary(x: Array) -> Any:
            return getattr(BACKENDS[LIBRARY[type(x)] or "numpy"], name)(x)

        def routine(*args: Any, **kwargs: Any) -> Any:
            backend = BACKENDS[library_of(*args)]
            return getattr(getattr(backend, group) if group else backend, name)(*args, **kwargs)

        is_unary = not group and contract.__code__.co_varnames == ("x",)
        return cast(F, functools.wraps(contract)(unary if is_unary else routine))

    return declare


def fused(f: F) -> F:
    """`f`, as one program in a library that would otherwise compile each of its operations."""
    return cast(F, lambda *args: BACKENDS[library_of(*args)].matrix_functions.fused(f)(*args))


@per_library()
def unit(x: Array) -> Array:
    """x / |x|, and 0 at 0. NaN may give 0."""


@per_library()
def result_type(*values: Numeric) -> Any:
    """The dtype to which these promote. Python numbers do not widen."""


@per_library()
def in_blocks(f: Callable[..., Array], arrays: Sequence[Array], size: int) -> Array:
    """Apply `f` to `size` rows of the arrays at a time, and put the results one above another."""


@per_library()
def fold_true(f: Callable[[Any, Array], Any], state: Any, mask: Array, size: int) -> Any:
    """`state = f(state, positions)` over the flat positions where `mask` holds, `size` at a time.

    `f` may change the state in place. A tracing backend pads the positions with `mask.size`, and
    its `scatter_add` drops what is out of range.
    """


@per_library()
def while_loop(going: Callable[[Any], Array], step: Callable[[Any], Any], state: Any) -> Any:
    """`state = step(state)` while `going(state)`. Under `vmap`, finished members may step on."""


@per_library()
def repeat(step: Callable[[Any, Any], Any], state: Any, count: int) -> Any:
    """`state = step(k, state)` for k in `range(count)`. A tracing backend traces the step once."""


def call_on_host(f: Callable[..., Any], likes: Sequence[Any], arrays: Sequence[Array]) -> Any:
    """As the NumPy backend documents it."""
    return BACKENDS[library_of(*arrays)].call_on_host(f, likes, arrays)


@per_library()
def device(*values: Numeric) -> Any:
    """Where to make an array that will meet these values."""


@per_library()
def is_tracked(x: Array) -> bool:
    """Whether a derivative with respect to this array may be asked for."""


@per_library()
def is_pulled_back(x: Array) -> bool:
    """Whether a call on `x` is in reverse mode, although its frule may run for an outer derivative.

    Only `torch.func` does that. Elsewhere an outer derivative follows the body of the rrule.
    """


@per_library()
def has_values(x: Array) -> bool:
    """Whether Python may branch on the values of `x`, and pick entries by them."""


@per_library()
def zeroed(temporary: Array, flags: Array) -> Array:
    """`where(flags, 0, temporary)`, inside `as_one_operation`. May overwrite it."""


@per_library()
def new_zeros(x: Array, shape: tuple[int, ...]) -> Array:
    """Zeros like `x` but for their shape, into which values like `x` may be written."""


@per_library()
def scatter_add(target: Array, positions: Array, values: Array) -> Array:
    """Add `values[k]` to `target[positions[k]]`, repeats included. May change `target`."""


@per_library()
def accurate_sum(x: Array, axes: tuple[int, ...]) -> Array:
    """A sum that keeps its axes, and whose error barely grows with their length."""


@per_library()
def sum_of_squares(x: Array, axes: tuple[int, ...]) -> Array:
    """`accurate_sum` of |x|²."""


@per_library()
def number(x: Array) -> float | None:
    """A real scalar's value, if reading it is cheap and loses no derivative or trace."""


@per_library()
def length(x: Array) -> Array | None:
    """The unguarded 2-norm of a few real entries; None in a library that has no `number`."""


@per_library()
def fused_distances(x: Array, p: float) -> tuple[Any, Any] | None:
    """Kernels for the p-norm distances of points like `x`, if the library has faster ones.

    Both run inside `as_one_operation`. The first takes any x and y to D. The second takes x, y, W
    and D to the cotangent of x, if no difference is NaN or infinite and W is 0 wherever D is.
    """


@per_library("arithmetic")
def are_plain(*arrays: Numeric) -> bool:
    """Whether nothing traces, batches or differentiates these, and their values are at hand."""


@per_library("arithmetic")
def branches_cheaply(x: Array) -> bool:
    """Whether a branch on `x` is taken at once. Elsewhere a compiler fuses the guards."""


def zero_with(t: Numeric, y: Array) -> Array:
    """`y`, but 0 wherever `t` is."""
    backend = BACKENDS[library_of(t, y)]
    kernel = getattr(backend.arithmetic, "zero_with", None)
    return kernel(t, y) if kernel else backend.xp.where(t == 0, 0, y)


@per_library("arithmetic")
def add_product(y: Array, a: Array, b: Array, *, sign: int, overwrite: bool) -> Array:
    """y + a b, or y - a b if `sign` is -1. With `overwrite` it fits `y`, which is a temporary."""


@per_library("arithmetic")
def cbrt(x: Array) -> Array:
    """The real cube root."""


@per_library("arithmetic")
def clip(x: Array, low: Array | None, high: Array | None) -> Array:
    """In one pass, for arrays of one dtype. One bound may be None."""


@per_library("arithmetic")
def rsqrt(x: Array) -> Array:
    """1 / sqrt(x)."""


@per_library("arithmetic")
def from_parts(re: Array, im: Array) -> Array:
    """re + i im for real arrays of one dtype. Unlike the sum, it keeps infinite parts apart."""


@per_library("elementary")
def cosh(x: Array) -> Array:
    """Finite wherever the true value is."""


@per_library("elementary")
def sinh(x: Array) -> Array:
    """Finite wherever the true value is."""


@per_library("elementary")
def sech(x: Array) -> Array:
    """1 / cosh x, for real x."""


@per_library("elementary")
def tanh_differential(t: Array, x: Array) -> Array:
    """t sech² x, where that is finite. sech² x alone may underflow."""


@per_library("elementary")
def exp2(x: Array) -> Array:
    """2 to the power x."""


@per_library("elementary")
def fmod(x1: Array, x2: Array) -> Array:
    """The exact remainder, with the sign of the dividend."""


@per_library("special")
def erf(x: Array) -> Array:
    """As SciPy's `erf`."""


@per_library("special")
def erfc(x: Array) -> Array:
    """As SciPy's `erfc`."""


@per_library("special")
def erfcx(x: Array) -> Array:
    """As SciPy's `erfcx`."""


@per_library("special")
def erfinv(x: Array) -> Array:
    """As SciPy's `erfinv`."""


@per_library("special")
def log_ndtr(x: Array) -> Array:
    """As SciPy's `log_ndtr`."""


@per_library("special")
def ndtri(x: Array) -> Array:
    """As SciPy's `ndtri`."""


@per_library("special")
def expit(x: Array) -> Array:
    """As SciPy's `expit`."""


@per_library("special")
def gammaln(x: Array) -> Array:
    """As SciPy's `gammaln`."""


@per_library("special")
def digamma(x: Array) -> Array:
    """As SciPy's `digamma`."""


@per_library("special")
def i0e(x: Array) -> Array:
    """As SciPy's `i0e`."""


@per_library("special")
def i1e(x: Array) -> Array:
    """As SciPy's `i1e`."""


@per_library("special")
def softplus(x: Array) -> Array:
    """log(1 + exp(x)), in range."""


@per_library("special")
def expit_differential(t: Array, x: Array) -> Array:
    """t expit(x) expit(-x), accurate in both tails."""


@per_library("special")
def trigamma(x: Array, series: Callable[[Array], Array]) -> Array:
    """`series(x)` for positive x, unless the library has a kernel as accurate and faster."""


@per_library("indexing")
def concat(arrays: Sequence[Array], axis: int) -> Array:
    """For arrays of one dtype."""


@per_library("indexing")
def unstack(x: Array, *, axis: int) -> Sequence[Array]:
    """The slices along an axis."""


@per_library("indexing")
def concrete(x: Array) -> Array | None:
    """`x` in a form whose values may decide a shape; None if they are unknown."""


@per_library("indexing")
def full(shape: tuple[int, ...], value: Array, dtype: Any, device: Any) -> Array:
    """`value` broadcast into fresh memory."""


@per_library("indexing")
def reshape(x: Array, shape: tuple[int, ...], copy: bool | None) -> Array:
    """As the array API's."""


@per_library("indexing")
def split(x: Array, sizes: Sequence[int], axis: int) -> Sequence[Array]:
    """Pieces of these lengths along an axis."""


@per_library("indexing")
def embed(x: Array, shape: Sequence[int], slices: tuple[slice, ...], fill: Number = 0) -> Array:
    """An array that is `x` at `slices`, and `fill` elsewhere.

    There is a slice for each axis, with a start and a positive step.
    """


@per_library("indexing")
def gather(x: Array, picks: tuple[Any, ...]) -> Array:
    """`x[picks]`."""


@per_library("indexing")
def scatter(target: Array, picks: tuple[Any, ...], values: Array) -> Array:
    """A copy of `target` with `values` added at `picks`, repeats included."""


@per_library("indexing")
def gather_along(x: Array, indices: Array, axis: int) -> Array:
    """`take_along_axis`, for shapes that agree off the axis, which is not negative."""


@per_library("indexing")
def scatter_along(values: Array, indices: Array, axis: int, shape: tuple[int, ...]) -> Array:
    """The adjoint of `gather_along` on an array of this shape."""


@per_library("reductions")
def frexp(x: Array) -> tuple[Array, Array]:
    """Mantissas and exponents."""


@per_library("reductions")
def widest(x: Array) -> Any:
    """The dtype of floating x's kind with the most range that is cheap where `x` is."""


@per_library("reductions")
def scan(combine: Combine, parts: list[Array]) -> list[Array]:
    """The running `combine(earlier, later)` along the last axis, inside `as_one_operation`.

    An element is a list of entries, one from each of the parts, which have one shape.
    """


@per_library("reductions")
def sums_from_end(x: Array) -> Array:
    """The running sum along the last axis, backwards."""


@per_library("reductions")
def rows_per_block(*arrays: Array) -> int | None:
    """How many rows of these arrays, which have one shape, fit the cache; None to take them all."""


@per_library("reductions")
def add_along_rows(v: Array, positions: Array) -> Array:
    """Zeros like `v`, with `v[..., k]` added at `[..., positions[..., k]]`, repeats included."""


@per_library("reductions")
def take_along_rows(v: Array, positions: Array) -> Array:
    """`take_along_axis` on the last axis, for positions that are in range and not negative."""


@per_library("reductions")
def middle_pair(x: Array) -> tuple[Array, Array]:
    """The lower and the upper median along the last axis, which is kept. NaN may give anything."""


@per_library("reductions")
def softmax(x: Array, axes: tuple[int, ...]) -> Array:
    """The textbook softmax. A row is NaN throughout if its largest entry is not finite."""


@per_library("reductions")
def log_softmax(x: Array, axes: tuple[int, ...]) -> Array:
    """The textbook logarithm of `softmax`, whose error near 0 is absolute."""


@per_library("reductions")
def softmax_product(p: Array, v: Array, axes: tuple[int, ...]) -> Array:
    """p (v - Σ p v)."""


@per_library("linalg")
def lu_factor(A: Array) -> tuple[Array, Array]:
    """Packed LU factors and zero-based row swaps. Singular input is not an error."""


@per_library("solves")
def lu_solve(lu: Array, pivots: Array, B: Array, adjoint: bool) -> Array:
    """A⁻¹ B, or A⁻ᴴ B, from the results of `lu_factor(A)`."""


@per_library("linalg")
def lu_inverse(lu: Array, pivots: Array) -> Array:
    """The inverse from `lu_factor`'s results. It is not finite if a pivot is zero."""


@per_library("linalg")
def stack_size(A: Array) -> float:
    """How many matrices, which are not empty, counting those of `vmap`. inf if it is symbolic."""


@per_library("linalg")
def by_stack_size(least: int, many: Any, few: Any, *arrays: Array, **options: object) -> Any:
    """`many(*arrays, **options)` if the first is at least so many matrices, else that of `few`.

    It counts a `vmap` that comes after tracing too. Nothing differentiates either function. `many`
    is a module-level one, and the options are literals.
    """


@per_library("linalg")
def exchanged(keys: Array, key: int, xs: list[Array], ys: list[Array]) -> tuple[list, list]:
    """Each x and its y, in each other's place where `keys == key`. It may overwrite them."""


@per_library("linalg")
def small_matmul(A: Array, B: Array) -> Array:
    """`matmul` for many small matrices. The result may lie `along_batch`."""


@per_library("linalg")
def spare_entries(A: Array) -> list[list[Array]]:
    """`entries` that `exchanged` may be given."""


@per_library("linalg")
def entries(A: Array) -> list[list[Array]]:
    """The entries of small matrices, each laid out for fast arithmetic across the batch."""


@per_library("linalg")
def rotate(x: Array, y: Array, c: Array, s: Array) -> tuple[Array, Array]:
    """c x - s y and s x + c y, inside `as_one_operation`. May overwrite x and y."""


@per_library("linalg")
def along_batch(A: Array) -> Array:
    """The same stack of matrices, with the batch innermost in memory where that can be chosen."""


@per_library("linalg")
def by_member(x: Array) -> Array:
    """The same array in the usual order of memory, as a caller expects it."""


@per_library("linalg")
def from_entries(rows: list[list[Array]]) -> Array:
    """The reverse of `entries`."""


@per_library("solves")
def solve_triangular(A: Array, B: Array, lower: bool, unit: bool) -> Array:
    """A⁻¹ B. It reads one triangle of A, and not its diagonal if `unit`."""


@per_library("solves")
def solve_tridiagonal(lower: Array, diagonal: Array, upper: Array, B: Array) -> Array:
    """With pivoting, for n > 2 and equal batch axes. A zero pivot gives NaN."""


@per_library("solves")
def cholesky(A: Array) -> Array:
    """The lower factor of a Hermitian matrix. Failure leaves a NaN on its diagonal."""


@per_library("solves")
def cholesky_inverse(L: Array) -> Array:
    """(L Lᴴ)⁻¹, for an L that is zero above its diagonal."""


@per_library("solves")
def plu(A: Array) -> tuple[Array, Array, Array]:
    """P, L and U with A = P L U. P may be real for a complex A."""


@per_library("matrix_functions")
def schur(A: Array) -> tuple[Array, Array]:
    """A complex upper triangular T and a unitary Q with A = Q T Qᴴ. A is finite and not empty."""


@per_library("matrix_functions")
def largest_if_known(counts: Array) -> int:
    """The largest of some whole numbers, or 0 where a tracer or a batch hides their values."""

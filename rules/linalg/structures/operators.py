"""A matrix that is known only by its product, and is solved iteratively."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rules import base
from rules._internal import (
    NoRuleError,
    config_for,
    describe,
    flatten,
    is_floating,
    rebuild,
    routines,
)
from rules.authoring import (
    Array,
    branch,
    cast,
    conj,
    ignore_derivatives,
    is_complex,
    namespace,
    require,
    untraced,
)
from rules.linalg.iterative import krylov
from rules.linalg.iterative.loops import loop, nonzero, probes
from rules.linalg.matrices import epsilon
from rules.linalg.products.diagonals import matrix_transpose
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import solve
from rules.linalg.structures.conversions import factorize, in_dtype, is_array, one_like
from rules.linalg.structures.factorized import Factorized
from rules.linalg.structures.hermitian import Hermitian, hermitian_form
from rules.linalg.structures.methods import conjugated, product, solver
from rules.linalg.structures.structure import Shape, Structure, changed, declared_shape, is_size


@dataclass(frozen=True, eq=False)
class Operator(Structure):
    """The matrix of this `shape` whose product with a vector x is `matvec(params, x)`.

    x has the batch axes of `shape`. A solve is by conjugate gradients if the operator is declared
    `PositiveDefinite`, and else by GMRES, to a residual of `tol` times the right-hand side, by
    default eps^(3/4). It raises a RuntimeError if it does not converge. The `preconditioner` is a
    matrix near this one, or a function `(params, r)` that solves with such a matrix.

    The gradient of a solve takes one more, with the transpose, and a pullback of `matvec`.
    """

    matvec: Callable[[Any, Array], Array]
    params: Any
    shape: Shape
    tol: float | None = field(default=None, kw_only=True, metadata={"static": True})
    max_iterations: int = field(default=10_000, kw_only=True)
    preconditioner: Any = field(default=None, kw_only=True)
    transposed: bool = field(default=False, init=False, repr=False)
    loops_on_values: ClassVar[bool] = True
    may_hide_arrays: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "transposed", False)
        if isinstance(self.shape, (list, tuple)):
            object.__setattr__(self, "shape", tuple(self.shape))
        super().__post_init__()

    def _check(self) -> None:
        shape, P = declared_shape(self, self.shape), self.preconditioner
        if not callable(self.matvec):
            raise TypeError(f"Operator: matvec must be a function, not a {describe(self.matvec)}")
        if not ((self.tol is None or self.tol >= 0) and is_size(self.max_iterations)):
            raise ValueError("Operator: tol and max_iterations must not be negative")
        if not (P is None or callable(P) or tuple(getattr(P, "shape", ())[-2:]) == shape[-2:]):
            raise ValueError(
                f"Operator: the preconditioner must be a function, or of shape {shape}, not a "
                f"{describe(P)} of shape {tuple(getattr(P, 'shape', ()))}"
            )


@dataclass(frozen=True, eq=False)
class HermitianOperator(Factorized):
    """`matrix` is the `Hermitian` of an operator."""

    definite: bool

    def __post_init__(self) -> None:
        """It has no factors that a change in the parameters could outdate."""
        Structure.__post_init__(self)


def _checked(A: Operator, f: Any, size: int, x: Array) -> Array:
    y = f(A.params, x)
    if tuple(getattr(y, "shape", ())) != (wanted := (*A.shape[:-2], size)):
        given = tuple(y.shape) if is_array(y) else describe(y)
        raise ValueError(f"Operator: expected a result of shape {wanted}, not {given}")
    return y


def _transposed(f: Callable[[Array], Array], size: int, x: Array) -> Array:
    """The transpose of a linear function of vectors of this size, at x."""
    ones = namespace(x).broadcast_to(one_like(x), (*x.shape[:-1], size))
    config = config_for("Operator", [x])
    [y], pull = config.vjp(lambda vs: [f(vs[0])], [1 * ones])
    if is_complex(y) and not is_complex(x):
        return _transposed(f, size, x + 0j)
    return conj(pull([in_dtype(conj(x), y.dtype)])[0])


def _on_columns(A: Operator, f: Any, X: Array) -> Array:
    """A linear `f(params, x)` of A's shape and orientation, on each column of X."""
    *own, m, n = A.shape
    g: Callable[[Array], Array] = functools.partial(_checked, A, f, n if A.transposed else m)
    g = functools.partial(_transposed, g, m) if A.transposed else g
    batch = np.broadcast_shapes(tuple(own), tuple(X.shape[:-2]))
    if batch[len(batch) - len(own) :] != tuple(own):
        raise NoRuleError(f"Operator: a batch {tuple(own)} cannot be broadcast to {batch}")
    X, k = in_dtype(X, one_like(A.params, X).dtype), X.shape[-1]
    X = base.moveaxis(base.broadcast_to(X, (*batch, n, k)), -1, 0)
    rows = base.reshape(X, (k * int(np.prod(batch[: len(batch) - len(own)])), *own, n))
    if not rows.shape[0]:
        return routines.new_zeros(untraced(X), (*batch, m, k))
    if rows.shape[0] == 1:
        Y = g(rows[0])
    else:
        [Y] = config_for("Operator", [rows]).stacked(lambda x: [g(x)], rows)
    return base.moveaxis(base.reshape(Y, (k, *batch, m)), 0, -1)


@product
def _(A: Operator, X: Array) -> Array:
    return _on_columns(A, A.matvec, X)


@matrix_transpose.register
def _(A: Operator) -> Operator:
    return changed(A, shape=(*A.shape[:-2], *A.shape[:-3:-1]), transposed=not A.transposed)


@factorize.register
def _(A: Operator) -> Operator:
    P = A.preconditioner
    is_ready = P is None or callable(P)
    return A if is_ready else changed(A, preconditioner=factorize(ignore_derivatives(P)))


@hermitian_form.register
def _(A: Operator, definite: bool) -> HermitianOperator:
    return HermitianOperator(Hermitian(factorize(A)), definite)


def preconditioning(A: Operator) -> Callable[[Array], Array]:
    P = factorize(A).preconditioner
    if P is None:
        return lambda R: R
    if callable(P):
        return functools.partial(_on_columns, A, P)
    return functools.partial(solve, matrix_transpose(P) if A.transposed else P)


def _row_sizes(M: Any, X: Array) -> Array:
    """About |M| |X|, from three products with entries of irregular signs."""

    def add(j: Any, sizes: Array) -> Array:
        return xp.hypot(sizes, cast(abs(matmul(M, probes(X, j) * X)), sizes.dtype))

    xp = namespace(X)
    return routines.repeat(add, xp.zeros_like(abs(X)), 3) / 3**0.5


class _Attempt(NamedTuple):
    X: Array
    R: Array
    excess: Array
    steps: Any
    count: Any
    going: Array


def _iterated(method: Any, M: Any, A: Operator, B: Array, rows: Array) -> Array:
    """M⁻¹ B, with the settings of A, for an M whose rows have these sizes.

    The answer is judged by fresh products alone. By default its residual must also be small once
    the rows are scaled alike, or large equations would hide the error in small ones. One that
    falls short is refined.
    """
    xp, eps, precondition = namespace(B), epsilon(B), preconditioning(A)
    tol = eps**0.75 if A.tol is None else A.tol
    norm = functools.partial(xp.linalg.vector_norm, axis=-2, keepdims=True)

    def on_rows(f: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return lambda rows: cast(f(rows.mT), B.dtype).mT

    def largest(X: Array) -> Array:
        return nonzero(xp.max(abs(X), axis=-2, keepdims=True))

    unit = routines.with_nan_of(largest(B), B, (-2,))
    finite, times = xp.isfinite(unit), on_rows(functools.partial(matmul, M))
    B = xp.where(finite, B / unit, 0)
    length = nonzero(norm(B))

    def excess(X: Array, R: Array) -> Array:
        """The residual, over what is allowed of it."""
        plain = norm(R) / length

        def floor() -> Array:
            """Rounding may allow no better than this."""
            return xp.clip(32 * eps * (1 + norm(_row_sizes(M, X)) / length), max=eps**0.25)

        plain = plain / (2 * tol + branch(plain <= 2 * tol, lambda: 0 * plain + 32 * eps, floor))
        if A.tol is not None:
            return plain
        return xp.maximum(plain, largest_scaled(X, R) / (32 * tol))

    def largest_scaled(X: Array, R: Array) -> Array:
        size = largest(X)
        return norm(R / rows / size) / nonzero(norm(B / rows / size) + norm(X / size))

    def improved(s: _Attempt) -> _Attempt:
        R = xp.where(s.excess <= 1, 0, s.R)
        u, steps, _ = method(
            times, (R / largest(R)).mT, tol, A.max_iterations, on_rows(precondition)
        )
        X = s.X + largest(R) * u.mT
        R = B - times(X.mT).mT
        left = excess(X, R)
        gains = (left > 1) & (left < s.excess / 2)
        going = xp.any(gains) & (steps < A.max_iterations) & (s.count < 3)
        return _Attempt(X, R, left, s.steps + steps, s.count + 1, going)

    start = _Attempt(0 * B, B, 0 * length + xp.inf, 0, 0, xp.all(length > 0))
    end = loop(improved, start)
    sound = end.excess <= 1
    error = RuntimeError(
        "solve: the Operator did not converge in {0:.0f} steps, and has a residual of {1:.3g}"
    )
    unit = require(sound, error, end.steps, xp.max(norm(end.R) / length), result=unit)
    # A compiler may drop the callback that raises.
    return xp.where(finite & sound, end.X * unit, xp.nan)


def _sizes_of_rows(M: Any, B: Array) -> Array:
    return nonzero(_row_sizes(M, namespace(B).ones_like(B[..., :1])))


def _solved(method: Any, M: Any, A: Operator, rows: Array, B: Array) -> Array:
    if not is_complex(B) and is_complex(image := matmul(M, B)):
        raise TypeError(f"solve: the Operator gives {image.dtype}, so b must be complex too")
    return _iterated(method, M, A, B, rows)


@solver
def _(A: Operator, B: Array) -> Array:
    return _solved(krylov.preconditioned_gmres, A, A, _sizes_of_rows(A, B), B)


@solver
def _(A: HermitianOperator, B: Array) -> Array:
    H = A.oriented(A.matrix)
    xp, M = namespace(B), changed(H.matrix, transposed=False)
    method = krylov.conjugate_gradients if A.definite else krylov.preconditioned_gmres
    # An operator that is Hermitian already needs one product a step, and no transpose.
    rows = _sizes_of_rows(M, B)
    # Scaled so that the small rows count as much as the large.
    weights, norm = rows**-0.5, functools.partial(xp.linalg.vector_norm, axis=-2)
    u, v = probes(B, 0), probes(B, 1)
    Mu, Mv = (weights * matmul(M, weights * x) for x in (u, v))
    skew = abs(xp.sum(conj(v) * Mu - conj(Mv) * u, axis=-2))
    is_hermitian = skew <= 16 * epsilon(B) * (norm(Mu) + norm(Mv))
    solved = functools.partial(_solved, method, M, M, rows)
    return branch(
        is_hermitian,
        lambda: conjugated(solved, B) if H.matrix.transposed else solved(B),
        lambda: _solved(method, H, M, _sizes_of_rows(H, B), B),
    )


class _Explicit:
    """A `matvec` whose params are all the arrays that it reads."""

    def __init__(self, f: Callable[[list], Any], dtype: Any) -> None:
        self.f, self.dtype = f, dtype

    def __call__(self, arrays: list, x: Array) -> Array:
        return self.f([cast(x, self.dtype), *arrays])[0]


def _explicit(A: Operator, one: Array) -> Operator:
    if isinstance(A.matvec, _Explicit):
        return A
    arrays: list[Array] = []
    skeleton = flatten((A.matvec, A.params), arrays, lambda x: is_array(x) and is_floating(x))

    def whole(given: Any) -> list[Array]:
        matvec, params = rebuild(skeleton, given[1:])
        return [matvec(params, given[0])]

    x = 1 * namespace(one).broadcast_to(one, (*A.shape[:-2], A.shape[-2 if A.transposed else -1]))
    config = config_for("Operator", [x, *arrays])
    closed, hidden, _ = config.closed("Operator", whole, [x, *ignore_derivatives(arrays)])
    if not hidden:
        return A
    P = A.preconditioner
    if callable(P):
        fixed, given = ignore_derivatives(A.params), P
        P = lambda _, r: ignore_derivatives(given(fixed, r))  # noqa: E731
    return changed(
        A, matvec=_Explicit(closed, x.dtype), params=[*arrays, *hidden], preconditioner=P
    )


def with_explicit_operators(A: Any, b: Any) -> Any:
    """A, in which what an operator reads from a closure or a module has become a parameter."""
    operators: list[Operator] = []
    skeleton = flatten(A, operators, lambda x: isinstance(x, Operator) and x.may_hide_arrays)
    if not (operators and is_array(b)):
        return A
    explicit = [_explicit(M, one_like(A, b)) for M in operators]
    return A if all(x is y for x, y in zip(operators, explicit)) else rebuild(skeleton, explicit)

"""An estimate of a log determinant from products alone.

With x = (A + t I)⁻¹ z, and for any c > 0,

    log(A) z = z log c + ∫ z / (c + t) - x dt,    and zᴴ log(A) z moves by ∫ xᴴ A_dot x dt,

over t > 0. So the derivatives of every order are made of shifted solves. None passes through a step
of the Lanczos process, which has no derivative where it breaks down.
"""

import math
from typing import Any

import numpy as np

from rules import base
from rules._internal import as_annotated, describe, lookup, loops_on_values, quiet, tabulated
from rules.authoring import (
    Array,
    Dots,
    Forward,
    Known,
    NoTangent,
    Option,
    Reverse,
    Thunk,
    ZeroTangent,
    branch,
    cast,
    composite,
    conj,
    converted,
    frule,
    is_complex,
    is_zero,
    namespace,
    primitive,
    real_part,
    rrule,
    strong_product,
    untraced,
    widened,
)
from rules.linalg.checks import require_square
from rules.linalg.iterative import loops
from rules.linalg.iterative.lanczos import Product, lengths, log_quadrature, shifted_solves
from rules.linalg.matrices import epsilon
from rules.linalg.operands import narrowed_as
from rules.linalg.products.matrix_products import matmul
from rules.linalg.structures.conversions import constants, floats, in_dtype, is_array, one_like
from rules.linalg.structures.eigenproblems.eigensolvers import bare
from rules.linalg.structures.hermitian import Hermitian
from rules.linalg.structures.methods import adjoint_product, in_one_library, marked
from rules.linalg.structures.operators import Operator, with_explicit_operators
from rules.linalg.structures.solving import watch_product
from rules.linalg.structures.structure import Structure, batch_of


@as_annotated
@composite
@loops_on_values
def estimate_logdet(A: Any, probes: Array, /) -> Any:
    """An estimate of log det of a positive definite (A + Aᴴ) / 2, by Lanczos quadrature.

    A is an array, a structure, a library's sparse matrix or an `Operator`. The result is the mean
    of n zᴴ log(A) z / zᴴ z over the columns z of `probes`, which has shape (..., n, m). For random
    signs or normal entries it is unbiased, and its error falls as 1 / √m. It draws no random
    numbers. It is NaN if A is not definite to working precision, or a probe is 0. It raises a
    RuntimeError if it does not converge in 10,000 steps, or in an `Operator`'s `max_iterations`.

    The derivative, at any order, is that of this estimate for these probes, so a line search can
    trust it. It breaks the graph of `torch.compile`.
    """
    shape = _checked_shape(A, probes)
    A, Z = in_one_library(bare(A), probes)
    one = widened(one_like(A, Z))
    Z = in_dtype(Z, one.dtype) if floats(Z) else converted(untraced(Z), one.dtype, one)
    Z = base.broadcast_to(Z, shape)
    # An `Operator` may be complex though its `params` are not.
    Z = in_dtype(Z, one_like(Z, matmul(*constants(A, Z[..., :1]))).dtype)
    given = floats((A, probes)) or [one]
    if 0 in shape:
        return narrowed_as(base.sum(base.abs(Z), axis=(-2, -1)), *given)
    limit = next((M.max_iterations for M in _layers(A) if isinstance(M, Operator)), 10_000)
    H = Hermitian(with_explicit_operators(A, constants(Z)[0][..., :1]))
    Z = _normalized(Z)
    factors = _quadrature(constants(H)[0], constants(Z)[0], limit)
    y = _forms(H, Z, factors=factors, limit=limit)
    return narrowed_as(shape[-2] * base.mean(y, axis=(-2, -1)), *given)


_TABLE: Any = lookup(estimate_logdet)
_TABLE.converts_arguments = True


@estimate_logdet.register
def _(A: Array | Structure, probes: Array, /) -> Any:
    """As a kernel the body is chained by `rrule`, whose pullback must take any cotangent."""
    return _TABLE.body(A, probes)


def _checked_shape(A: Any, probes: Any) -> tuple[int, ...]:
    """The shape of the probes, with A's batch axes too."""
    if not (is_array(A) or isinstance(A, Structure)):
        raise TypeError(
            "estimate_logdet: expected an array, a sparse matrix, a structure or an Operator, not "
            f"a {describe(A)}"
        )
    require_square("estimate_logdet", A)
    n, shape = A.shape[-1], tuple(probes.shape)
    if len(shape) < 2 or shape[-2] != n or (n and not shape[-1]):
        raise ValueError(
            f"estimate_logdet: a matrix of shape {tuple(A.shape)} needs probes of shape ({n}, m) "
            f"with m > 0, not {shape}"
        )
    return *batch_of("estimate_logdet", A.shape[:-2], shape[:-2]), *shape[-2:]


def _layers(A: Any) -> list[Any]:
    return [A, *_layers(A.matrix)] if hasattr(A, "matrix") else [A]


def _normalized(Z: Array) -> Array:
    size = lengths(constants(Z)[0])
    Z = base.divide(Z, namespace(size).where(size > 0, size, math.nan))
    squares = base.real(Z * base.conj(Z)) if is_complex(untraced(Z)) else Z * Z
    return Z / base.sqrt(base.sum(squares, axis=-2, keepdims=True))


def _times(H: Hermitian, like: Array) -> Product:
    """The product with H, which takes no transpose if its matrix is Hermitian already."""
    A, G = H.matrix, loops.probes(like, 1) + namespace(like).zeros_like(like[..., :1])
    AG = matmul(A, G)
    is_hermitian = lengths(AG - adjoint_product(A, G)) <= 8 * epsilon(G) * lengths(AG)
    return lambda X: cast(branch(is_hermitian, lambda: matmul(A, X), lambda: matmul(H, X)), X.dtype)


@quiet
def _quadrature(H: Hermitian, Z: Array, limit: int) -> tuple[Array, Array, Array]:
    """Each zᴴ log(H) z, and bounds on the spectrum.

    One more probe finds the eigenvalues that the given ones miss. They may be negative, and they
    enter a second derivative.
    """
    xp, G = namespace(Z), loops.probes(Z, 0) + namespace(Z).zeros_like(Z[..., :1])
    y, low, high = log_quadrature(_times(H, Z), xp.concat([Z, G / lengths(G)], axis=-1), limit)
    sound = xp.all(xp.isfinite(y), axis=-1, keepdims=True)
    low, high = xp.min(low, axis=-1, keepdims=True), xp.max(high, axis=-1, keepdims=True)
    return marked(y[..., :-1], sound), marked(low, sound), marked(high, sound)


@primitive
@loops_on_values
def _forms(H: Any, Z: Array, *, factors: Known, limit: Option) -> Array:
    """zᴴ log(H) z for each column z, as a row."""
    return 1 * factors[0]


def _gauss_rule(count: int) -> np.ndarray:
    """A node in (0, 1) and its weight in each row."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return np.stack([1 + nodes, weights], axis=-1) / 2


def _integrand(H: Any, Z: Array, factors: tuple, limit: int) -> tuple[Array, Array, Array]:
    """The nodes t and the weights as columns, and x at all the nodes, side by side.

    The rule is Gauss's in s = log((t + low) / (t + high)). There every pole is π from the real
    axis, so the error stays below what rounding leaves at that condition number.
    """
    y, low, high = factors
    xp, rule = namespace(y), tabulated(y, _gauss_rule, 32 if epsilon(y) < 1e-10 else 14)
    u, w, span = rule[:, :1], rule[:, 1:], xp.log(high / low)
    t = low * xp.expm1(span * u) / -xp.expm1(span * (u - 1))
    X = _resolved(H, Z, factors=(t + xp.zeros_like(y), high), limit=limit)
    return t, span * w * (t + low) * ((t + high) / (high - low)), X


def _by_node(X: Array, m: int) -> Array:
    return namespace(X).reshape(X, (*X.shape[:-1], X.shape[-1] // m, m))


def _side_by_side(X: Array) -> Array:
    return namespace(X).reshape(X, (*X.shape[:-2], X.shape[-2] * X.shape[-1]))


def _logarithm_times(Z: Array, t: Array, weights: Array, X: Array, c: Array) -> Array:
    xp, t, weights = namespace(X), t[..., None, :, :], weights[..., None, :, :]
    gaps = Z[..., None, :] / (c[..., None] + t) - _by_node(X, Z.shape[-1])
    return xp.log(c) * Z + xp.sum(weights * gaps, axis=-2)


@rrule.register(_forms)
def _(H: Any, Z: Array, *, factors: Known, limit: Option) -> Reverse:
    if_unchanged = watch_product("estimate_logdet", H, Z)

    def pullback(y_bar: Array) -> tuple:
        y_bar, (t, weights, X) = if_unchanged(y_bar), _integrand(H, Z, factors, limit)

        def in_matrix() -> Any:
            scales = _side_by_side(strong_product(y_bar, weights))[..., None, :]
            return rrule(matmul, H, X)[1](X * scales, lazy=True)[1]

        def in_probes() -> Array:
            return strong_product(2 * y_bar, _logarithm_times(Z, t, weights, X, factors[2]))

        return NoTangent(), Thunk(in_matrix), Thunk(in_probes)

    return _forms(H, Z, factors=factors, limit=limit), pullback


@frule.register(_forms)
def _(dots: Dots, H: Any, Z: Array, *, factors: Known, limit: Option) -> Forward:
    (_, H_dot, Z_dot), (t, weights, X) = dots, _integrand(H, Z, factors, limit)
    xp, y_dot = namespace(X), ZeroTangent()
    if not is_zero(E := frule((NoTangent(), H_dot, ZeroTangent()), matmul, H, X)[1]):
        terms = weights[..., None, :, :] * _by_node(conj(X), Z.shape[-1]) * _by_node(E, Z.shape[-1])
        y_dot = xp.sum(real_part(terms), axis=(-3, -2))[..., None, :]
    if not is_zero(Z_dot):
        terms = conj(Z_dot) * _logarithm_times(Z, t, weights, X, factors[2])
        y_dot = y_dot + 2 * xp.sum(real_part(terms), axis=-2, keepdims=True)
    return _forms(H, Z, factors=factors, limit=limit), y_dot


@primitive
@loops_on_values
def _resolved(H: Any, B: Array, *, factors: Known, limit: Option) -> Array:
    """`shifted_solves`. It is 0 for a matrix whose weights are NaN, so that a mask can drop it."""
    shifts, size = factors
    X = shifted_solves(_times(H, B), B, shifts, size, limit)
    return namespace(X).where(size > 0, X, 0)


def _each_resolved(H: Any, B: Array, factors: tuple, limit: int) -> Array:
    """The same solves, with a right side of its own for each shift."""
    shifts, size = factors
    return _resolved(H, B, factors=(_side_by_side(shifts)[..., None, :], size), limit=limit)


@rrule.register(_resolved)
def _(H: Any, B: Array, *, factors: Known, limit: Option) -> Reverse:
    X, m = _resolved(H, B, factors=factors, limit=limit), B.shape[-1]

    def pullback(X_bar: Array) -> tuple:
        Y = _each_resolved(H, X_bar, factors, limit)
        H_bar = Thunk(lambda: rrule(matmul, H, X)[1](-Y, lazy=True)[1])
        return NoTangent(), H_bar, namespace(Y).sum(_by_node(Y, m), axis=-2)

    return X, pullback


@frule.register(_resolved)
def _(dots: Dots, H: Any, B: Array, *, factors: Known, limit: Option) -> Forward:
    (_, H_dot, B_dot), X = dots, _resolved(H, B, factors=factors, limit=limit)
    if not is_zero(B_dot):
        B_dot = namespace(B_dot).concat([B_dot] * factors[0].shape[-2], axis=-1)
    rest = B_dot - frule((NoTangent(), H_dot, ZeroTangent()), matmul, H, X)[1]
    return X, rest if is_zero(rest) else _each_resolved(H, rest, factors, limit)

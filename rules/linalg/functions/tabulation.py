"""Tables of the value and derivatives of a user's elementwise function, for `funmh`.

The function may read arrays or state that change after the call. So it is evaluated during the
call, and no rule runs it again. The rules get detached tables. Arrays that the function reads get
their derivatives from the framework, through `variation`.

Eigenvalues come as a row, of shape (..., 1, n), and the function sees them as (..., n).
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from rules import base
from rules._internal import LIBRARY, config_for, routines
from rules.authoring import (
    Array,
    Dots,
    Forward,
    NoTangent,
    Reverse,
    Thunk,
    ZeroTangent,
    cast,
    detach,
    frule,
    is_complex,
    is_zero,
    kind,
    like,
    namespace,
    primitive,
    require,
    rrule,
    strong_product,
    untraced,
)
from rules.linalg.functions.divided_differences import first_differences, nodes
from rules.linalg.matrices import epsilon
from rules.linalg.products.diagonals import diagonal
from rules.linalg.products.matrix_products import matmul

Function = Callable[[Array], Array]

NO_THIRD = "a function of a Hermitian matrix has no third derivative"


class Table(NamedTuple):
    """f at the eigenvalues, and f' and f'' at their `nodes`."""

    values: Array
    slopes: Array = None
    curvatures: Array = None
    refusal: str = NO_THIRD
    """The error message for a derivative of higher order than the table can give."""


def constant(x: Any) -> Any:
    """`x` as a constant, for the NumPy tracer and the frameworks alike. None stays None."""
    return x if x is None else detach(untraced(x))


def may_move(x: Array) -> bool:
    """Whether the NumPy tracer or a framework may differentiate `x`."""
    return untraced(x) is not x or routines.is_tracked(x)


def by_parts(part: Callable[[complex], Array], y: Array) -> Array:
    """The slope of a function with value `y`, given its pullback `part` of a scalar cotangent.

    For a complex `y`, reverse mode gives the slopes of the real and imaginary parts one at a time.
    """
    return part(1) + 1j * part(1j) if is_complex(y) else part(1)


def _not_elementwise(reason: str) -> ValueError:
    return ValueError(
        f"funmh: f must be elementwise, but {reason}. It is given eigenvalues of shape (..., n), "
        "so a parameter for each matrix of a batch has shape (..., 1)."
    )


def checked(y: Array, x: Array, *, may_broadcast: bool = False) -> Array:
    """y = f(x), as a floating array of x's shape, or of a larger batch."""
    plain, model = untraced(y), untraced(x)
    if LIBRARY[type(plain)] != LIBRARY[type(model)]:
        raise TypeError(
            f"funmh: f must return a {LIBRARY[type(model)]} array, not a {type(plain).__name__}"
        )
    given, got = tuple(x.shape), tuple(y.shape)
    grew = len(got) >= len(given) and all(m in (1, n) for m, n in zip(given[::-1], got[::-1]))
    if got != given and not (may_broadcast and grew and got[-1] == given[-1]):
        raise _not_elementwise(f"it turns the shape {given} into {got}")
    return y if kind(plain) in "fc" else cast(plain, model.dtype)


def _linearized(f: Function, x: Array) -> tuple[Array, Callable[[Any], Array]]:
    """f(x), and the map from real weights to their product with the Jacobian."""
    (y,), pull = config_for("funmh", [untraced(x)]).vjp(lambda xs: [f(xs[0])], [x])
    ones = namespace(untraced(y)).ones_like(untraced(y))

    def weighted(weights: Any) -> Array:
        return by_parts(lambda unit: pull([ones * like(weights, ones) * unit])[0], ones)

    return y, weighted


def slope_of(f: Function, x: Array) -> Array:
    """The slope of an elementwise f at x, by the AD of x's library."""
    return _linearized(f, x)[1](1.0)


def _differ(a: Array, b: Array, tolerance: float, floor: float) -> Array:
    xp, a, b = namespace(untraced(b)), constant(a), constant(b)
    size = xp.max(xp.where(xp.isfinite(b), xp.abs(b), 0), axis=-1, keepdims=True)
    return xp.abs(a - b) > tolerance * size + floor


def _mixes(weighted: Callable[[Any], Array], slope: Array, w: Array) -> Array:
    """Flags where f's Jacobian is not diagonal, so that f is not elementwise.

    The test pulls back unequal powers of two, which a diagonal Jacobian scales without rounding.
    """
    xp, n = namespace(w), w.shape[-1]
    k = xp.reshape(xp.arange(math.prod(w.shape), device=routines.device(w)), w.shape)
    weights = cast(1 << (k % n % 7 + k // n % 5), w.dtype)
    info = xp.finfo(w.dtype)
    unweighted = constant(weighted(weights)) / weights
    # A slope that the weight has pushed out of range tells nothing.
    floor = float(info.smallest_normal) ** 0.5
    return xp.isfinite(unweighted) & _differ(unweighted, slope, 64 * float(info.eps), floor)


def _is_cut_off(f: Function, w: Array) -> Array:
    """Flags where f varies although its slope is 0, as it does if it detaches its argument.

    A step function is not flagged.
    """
    xp, info = namespace(w), namespace(w).finfo(w.dtype)
    h = float(info.eps) ** (1 / 3) * xp.where(w == 0, 1, w)
    y, weighted = _linearized(f, xp.stack([w - h, w - 2 * h, w - 3 * h]))
    y, slope = constant(y), constant(weighted(1.0))
    rounding = 16 * float(info.eps) * xp.abs(y[0]) + float(info.smallest_normal) ** 0.5
    return xp.all(slope == 0, axis=0) & xp.all(xp.abs(y[1:] - y[:-1]) > rounding, axis=0)


def tabulated(f: Function, x: Array, held: Array, *, derivatives: bool) -> Table:
    """The `Table` of f at the eigenvalues x, or only its values unless `derivatives`.

    It raises if f is not elementwise or detaches its argument. The values and slopes can still be
    differentiated in the arrays that f reads.
    """
    xp, w = namespace(x), x[..., 0, :]
    if 0 in x.shape:
        return Table(f(w)[..., None, :], *[nodes(x)] * 2)
    y, weighted = _linearized(f, w)
    slope = constant(weighted(1.0))
    mixes = _not_elementwise("its result for one eigenvalue depends on others, or is random")
    elementwise = ~_mixes(weighted, slope, w)
    # On its own, since a derivative in what f reads must not pass through the pullback above.
    values = require(elementwise, mixes, result=f(w)[..., None, :])
    if not derivatives:
        return Table(values)
    cut_off = ValueError("funmh: f varies but has slope 0, so it detaches its argument")
    followed = ~_is_cut_off(f, w)

    # The slopes at held zeros are not used, and 0 × inf would spoil the derivatives of the rest.
    largest = xp.max(x, axis=-1, keepdims=True)
    points = xp.where(held & held.mT, xp.where(largest > 0, largest, 1), nodes(x))
    # The new axes lead, so a parameter of shape (..., 1) broadcasts and one of shape (n,) shows.
    points = xp.moveaxis(points, (-2, -1), (0, 1))[..., None]

    def as_matrices(table: Array) -> Array:
        return base.moveaxis(table[..., 0], (0, 1), (-2, -1))

    at_points, weighted = _linearized(f, points)
    slopes, eps = as_matrices(weighted(1.0)), float(xp.finfo(untraced(y).dtype).eps)
    slopes = require(followed, cut_off, result=slopes)
    for again, before in (as_matrices(at_points), y), (slopes, slope):
        differ = _differ(xp.linalg.diagonal(constant(again)), before, eps ** (1 / 3), 256 * eps)
        slopes = require((~differ | held[..., 0, :]) & elementwise, mixes, result=slopes)
    try:
        curvatures = constant(as_matrices(slope_of(functools.partial(slope_of, f), points)))
        unknown = _is_cut_off(functools.partial(slope_of, f), w)[..., None, :]
    except (RuntimeError, TypeError, ValueError) as error:
        # It is raised if a second derivative is asked for, when f can no longer be run.
        return Table(values, slopes, refusal=f"funmh: f has no second derivative: {error}")
    return Table(values, slopes, xp.where(unknown, xp.nan, curvatures))


def frozen(table: Table) -> Table:
    """The table as constants, with no derivative in the arrays that f reads."""
    return table._replace(values=constant(table.values), slopes=constant(table.slopes))


def variation(A: Array, table: Table, x: Array, V: Array, held: Array) -> Array:
    """A matrix of zeros to add to f(A), which carries its derivatives in the arrays that f reads.

    It carries the mixed derivatives in those arrays and A too. It is f(A + E) to first order in E,
    minus the same computed from the frozen table.
    """
    xp, fixed = namespace(x), frozen(table)
    dy, Vh = table.values - fixed.values, base.conj(V).mT
    Y = matmul(V * dy, Vh)
    if table.slopes is None:
        return Y
    E = A - constant(A)
    # The terms that are left out must raise, and not pass for zeros.
    in_f, in_A = base.sum(dy), base.sum(E)
    if table.curvatures is None:
        return Y + _unknown_term(in_f, in_A, refusal=table.refusal)
    both, gap = held & held.mT, x - x.mT
    inner = base.where(both, 0, table.slopes - fixed.slopes)
    half = (diagonal(inner)[..., None, :] + 5 * inner) / 12
    # That a quadrature suits f over a wide gap says little of f's derivative in a parameter.
    size = 1 + xp.maximum(xp.abs(x), xp.abs(x.mT))
    narrow = xp.abs(gap) <= epsilon(x) ** 0.25 * size
    near = first_differences(x, fixed.values, xp.where(both, 0, fixed.slopes)).near & narrow
    dF = base.where(near, half + half.mT, (dy - dy.mT) / xp.where(near, 1, gap))
    E = matmul(matmul(Vh, (E + base.conj(E).mT) / 2), V)
    return Y + matmul(matmul(V, dF * E), Vh) + _unknown_term(in_f, in_A, in_A, refusal=NO_THIRD)


@primitive
def _unknown_term(*zeros: Array, refusal: str) -> Array:
    """The product of some zeros and an unknown coefficient, which stands for an omitted term.

    A derivative of high enough order to need the coefficient raises `refusal`.
    """
    return namespace(zeros[0]).zeros_like(zeros[0].real)


def _without(i: int, zeros: tuple[Array, ...], refusal: str) -> Array:
    if len(zeros) == 1:
        raise NotImplementedError(refusal)
    return _unknown_term(*zeros[:i], *zeros[i + 1 :], refusal=refusal)


@rrule.register(_unknown_term)
def _(*zeros: Array, refusal: str) -> Reverse:
    def pullback(y_bar: Array) -> tuple:
        def in_zero(i: int) -> Array:
            return strong_product(_without(i, zeros, refusal), y_bar)

        return NoTangent(), *[Thunk(functools.partial(in_zero, i)) for i in range(len(zeros))]

    return _unknown_term(*zeros, refusal=refusal), pullback


@frule.register(_unknown_term)
def _(dots: Dots, *zeros: Array, refusal: str) -> Forward:
    moving = [(i, dot) for i, dot in enumerate(dots[1:]) if not is_zero(dot)]
    terms = [strong_product(_without(i, zeros, refusal), dot.real) for i, dot in moving]
    return _unknown_term(*zeros, refusal=refusal), sum(terms, ZeroTangent())

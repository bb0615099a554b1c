"""The value and the gradient of a p-norm, over the whole floating-point range.

Nothing here is differentiated. `x` is floating, `p` is a Python float or an array in x's
precision, and a norm keeps its axes.
"""

import math
from collections.abc import Callable

from rules._internal import LIBRARY, is_framework_array, library_of, reusing, routines, surely
from rules.authoring import (
    Array,
    Numeric,
    as_array,
    branch,
    is_complex,
    kind,
    like,
    namespace,
    promote,
    real_dtype,
    strong_product,
    strong_quotient,
    widened,
    with_repair,
)

_STEEP = 16
"""The gradient multiplies the norm's rounding error by p, so above this it avoids the norm."""


def order(name: str, p: Numeric, x: Array) -> Numeric:
    """`p` as a Python float or, if it is a framework's array, as one in x's precision."""
    library = LIBRARY[type(p)]
    if not (library or isinstance(p, (int, float))) or kind(p) == "c":
        raise TypeError(f"{name}: p must be a real number, not {p!r}")
    if library and p.ndim:
        raise ValueError(f"{name}: p must be a scalar, but has shape {tuple(p.shape)}")
    return like(p, x) if is_framework_array(p) else float(p)


def operands(name: str, x: Numeric, p: Numeric) -> tuple[Array, Numeric]:
    """`x` as a floating array of at least single precision, and `p` as `order` gives it."""
    x = widened(x)
    if library_of(x, p) != library_of(x):
        x = promote(x, p)[0]
    return x, order(name, p, x)


def signed_power(x: Array, q: Numeric) -> Array:
    """sign(x) |x|^q, and 0 at 0."""
    xp = namespace(x)
    if type(q) is float:
        if q in (0, 1, 2):
            return routines.unit(x) if q == 0 else x if q == 1 else x * xp.abs(x)
        if q > 0 and not is_complex(x):
            return xp.copysign(xp.abs(x) ** q, x)
    return xp.where(x == 0, 0, routines.unit(x) * xp.abs(x) ** q)


def _sum_of_powers(x: Array, p: Numeric, axes: tuple[int, ...]) -> Array:
    if type(p) is float and p == 2:
        return routines.sum_of_squares(x, axes)
    return routines.accurate_sum(reusing(namespace(x).abs(x), "pow", p), axes)


def _root(s: Array, p: Numeric) -> Array:
    xp = namespace(s)
    if type(p) is float and p == 2:
        return xp.sqrt(s)
    y = s ** (1 / p)
    # 1 / p is rounded, which costs log(y) units in the last place. A Newton step returns them.
    # Dividing by y^p instead would let XLA multiply by y^-p, which may underflow.
    residual = (s - y**p) / s
    return xp.where((xp.abs(residual) < 2**-6) & xp.isfinite(y), y + y * (residual / p), y)


def extreme(x: Array, p: Numeric, axes: tuple[int, ...]) -> Array:
    """The magnitude that dominates the sum."""
    xp = namespace(x)
    a = xp.abs(x)
    if type(p) is float:
        return (xp.max if p > 0 else xp.min)(a, axis=axes, keepdims=True)
    return xp.where(p > 0, xp.max(a, axis=axes, keepdims=True), xp.min(a, axis=axes, keepdims=True))


def _divisor(m: Array, p: Numeric) -> Array:
    """`m` where dividing by it helps. Powers up to 1 stay in range as they are."""
    xp = namespace(m)
    return xp.where((m > 0) & xp.isfinite(m) & ((p < 0) | (p > 1)), m, 1)


def spread(m: Array, a: Array) -> Array:
    """The magnitudes `m`, broadcast to the shape of the magnitudes `a` without XLA seeing it.

    It uses a `where` whose test never holds. XLA would replace a plainly broadcast divisor by its
    reciprocal, which rounds and may underflow.
    """
    return namespace(a).where(a < -m, 1, m)


def _ratio(a: Array, m: Array) -> Array:
    """a / m, and exactly 1 where they are equal."""
    return a / spread(m, a)


def _count(x: Array, axes: tuple[int, ...]) -> Array:
    xp = namespace(x)
    return xp.astype(xp.sum(x != 0, axis=axes, keepdims=True), real_dtype(x))


def _unscaled_norm(x: Array, p: float, axes: tuple[int, ...]) -> Array:
    xp = namespace(x)
    s, info = _sum_of_powers(x, p, axes), xp.finfo(x.dtype)
    # Below this, the terms that underflowed could matter.
    floor = math.prod(x.shape[a] for a in axes) * float(info.smallest_normal / info.eps)
    return _root(xp.where((s > floor) & (s <= info.max), s, xp.nan), p)


def _scaled_length(x: Array, axes: tuple[int, ...]) -> Array:
    """The 2-norm. One power of two suits every tiny vector, and its inverse every huge one."""
    xp = namespace(x)
    x = xp.abs(x) if is_complex(x) else x
    s, info = routines.sum_of_squares(x, axes), xp.finfo(x.dtype)
    low = math.sqrt(info.smallest_normal)
    far = 1 / (low * float(info.eps))  # This gives the least subnormal number a normal square.
    scale = xp.where(s < low, far, xp.where(xp.isinf(s), 1 / far, xp.ones_like(s)))
    return xp.sqrt(routines.sum_of_squares(x * scale, axes)) / scale


def scaled_norm(x: Array, p: Numeric, axes: tuple[int, ...]) -> Array:
    """The p-norm, after dividing by the dominant entry so that no power leaves the range."""
    if type(p) is float and p == 2:
        return _scaled_length(x, axes)
    xp = namespace(x)
    dominant = extreme(x, p, axes)
    m = _divisor(dominant, p)
    y = m * _root(_sum_of_powers(_ratio(xp.abs(x), m), p, axes), p)
    if type(p) is float:
        return y
    return xp.where(
        p == 0, _count(x, axes), xp.where(xp.isinf(p), routines.with_nan_of(dominant, x, axes), y)
    )


# Within these, no square and no ratio leaves the range of float32.
_LOW, _HIGH = 1e-12, 1e12


def short_length(x: Numeric, p: Numeric) -> Array | None:
    """A fast path for the 2-norm of a short real vector of ordinary size, or else None.

    On such a vector, the guards against overflow would take most of the time.
    """
    if LIBRARY[type(x)] and type(p) in (int, float) and p == 2 and x.ndim == 1 and x.shape[0] <= 64:
        y = routines.length(x) if kind(x) == "f" and x.dtype.itemsize > 2 else None
        return y if y is not None and _LOW < (routines.number(y) or 0) < _HIGH else None
    return None


def short_ratio(w: Array, y: Array, x: Numeric, p: Numeric) -> float | None:
    """A fast path for the 2-norm's pullback: the number w / y, by which to multiply `x`.

    It is None unless both are scalars of ordinary size that nothing will differentiate.
    """
    if type(p) is int and p == 2 and LIBRARY[type(x)] and not y.ndim and y.dtype.itemsize > 2:
        length, weight = routines.number(y) or 0, routines.number(w) or 0
        if _LOW < length < _HIGH and _LOW < abs(weight) < _HIGH and y.dtype == x.dtype:
            return weight / length
    return None


def magnitude(x: Array, p: Numeric, axes: tuple[int, ...]) -> Array:
    """The p-norm."""
    xp = namespace(x)
    if 0 in x.shape:
        zeros = _count(x, axes)
        return xp.where((zeros == 0) & (p < 0), xp.inf, zeros)
    if type(p) is not float:
        return scaled_norm(x, p, axes)
    if p == 0:
        return _count(x, axes)
    if p == 1:
        return routines.accurate_sum(xp.abs(x), axes)
    if math.isinf(p):
        return routines.with_nan_of(extreme(x, p, axes), x, axes)
    x, is_batch = as_array(x), len(axes) < x.ndim
    return with_repair(
        _unscaled_norm, scaled_norm, x, heavy=True, entrywise=is_batch, p=p, axes=axes
    )


def scaled_gradient(x: Array, w: Array, y: Array, p: Numeric, axes: tuple[int, ...]) -> Array:
    """`gradient` by a formula that stays in range.

    With m the dominant magnitude and s the sum of |x / m|^p, the gradient of the norm is given by
    signed_power(x / m, p - 1) s^(1/p - 1). At an infinite p the power picks out the ties and s
    counts them.
    """
    xp = namespace(x)
    if type(p) is float and p == 2:  # Then `y` itself tells the scale.
        tiny = float(xp.finfo(x.dtype).smallest_normal)
        z = x * (1 / xp.clip(y, tiny, 1 / tiny))
        r = xp.sqrt(routines.sum_of_squares(z, axes))
        return xp.where((r == 0) | (y == 0) | (w == 0), 0, reusing(z / r, "multiply", w))
    a, m = xp.abs(x), _divisor(extreme(x, p, axes), p)
    s = _sum_of_powers(_ratio(a, m), p, axes)
    # Below p = 2 the power of x itself is in range, while x / m might underflow.
    k = xp.where((m > 0) & (p > 0) & (p < 2), 1, m)
    g = xp.where(a == 0, 0, routines.unit(x) * _ratio(a, k) ** (p - 1))
    g = g * (xp.where(k == m, 1, m) ** (1 - p) * s ** (1 / p - 1))
    return xp.where((y == 0) | (w == 0) | (p == 0), 0, xp.where(xp.isnan(y), y, w) * g)


def _within(x: Array, low: float, high: float) -> Array:
    return (x >= low) & (x <= high)


def _unscaled_gradient(
    x: Array, w: Array, y: Array, p: float, axes: tuple[int, ...]
) -> tuple[Array, Callable[[], Array]]:
    """Flags for the vectors that need no scaling, and a function that gives their gradient."""
    xp = namespace(x)
    info, at_zero = xp.finfo(x.dtype), y == 0
    safe_w, safe_y = xp.where(at_zero, 0, w), xp.where(at_zero, 1, y)
    # Up to p = 2, and at 3, the gradient is signed_power(x, p - 1) times a factor for each norm.
    plain = p <= 2 or p == 3
    power = safe_y ** (p - 1) if plain and p != 2 else safe_y
    factor, tiny = safe_w / power if plain else safe_w, float(info.smallest_normal)
    in_range = _within(xp.abs(factor), tiny, float(info.max)) | (safe_w == 0)
    ordinary = in_range & _within(power if p == 3 else safe_y, tiny, 1 / tiny)

    def unscaled() -> Array:
        if p == 3:  # The factor comes between the two, since x |x| may be out of range.
            return reusing(reusing(xp.abs(x), "multiply", factor), "multiply", x)
        return signed_power(x if plain else x / safe_y, p - 1) * factor

    return ordinary, unscaled


def _signs(x: Array, w: Array, y: Array, p: float, axes: tuple[int, ...]) -> Array:
    """For real `x`, the gradient at p = 1 or inf is made of signs, which are always in range."""
    xp = namespace(x)
    weight = xp.where((y == 0) | (w == 0), 0, xp.where(xp.isnan(y), y, w))
    if p == 1:
        return strong_product(weight, routines.unit(x), kept=())
    ties = routines.unit(xp.where(xp.abs(x) == y, x, 0))
    count = routines.accurate_sum(xp.abs(ties), axes)
    return strong_product(weight / xp.clip(count, min=1.0), ties, kept=())


def gradient(x: Array, p: Numeric, w: Array, y: Array, axes: tuple[int, ...]) -> Array:
    """`w` times the gradient of `y`, the p-norm of `x`; 0 where either `w` or `y` is."""
    xp = namespace(x)
    if 0 in x.shape or (type(p) is float and p == 0):
        return xp.zeros_like(x) * xp.zeros_like(w)
    # Two kernels may round a complex modulus differently, so it cannot be matched against `y`.
    if type(p) is float and p in (1, math.inf) and not is_complex(x):
        return _signs(x, w, y, p, axes)
    if type(p) is not float or not 0 < p <= _STEEP:
        return scaled_gradient(x, w, y, p, axes)
    ordinary, unscaled = _unscaled_gradient(x, w, y, p, axes)
    if routines.holds_data(x):
        return branch(ordinary, unscaled, scaled_gradient, x, w, y, p=p, axes=axes)

    def masked() -> Array:  # A compiler does this for nothing, but repairs all vectors or none.
        return xp.where(w == 0, 0, unscaled())

    return branch(ordinary | xp.isnan(y), masked, scaled_gradient, x, w, y, p=p, axes=axes)


def _rescaled(x: Array, s: Array, p: Numeric, axes: tuple[int, ...]) -> Array:
    return magnitude(x * s, p, axes)


def split(x: Array, p: Numeric, axes: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """A vector u of unit norm, a norm r and a scale s, with s x = r u.

    s is 1 unless the norm of x is near an end of the range. For a zero vector r is 1 and s is 0.
    """
    xp, r = namespace(x), magnitude(x, p, axes)
    info = xp.finfo(x.dtype)
    low, far = float(info.smallest_normal / info.eps), 2.0 ** (math.frexp(info.max)[1] // 2)
    if surely((r >= low) & (r <= 1 / low)):
        return x / r, r, xp.ones_like(r)
    s = xp.where(r < low, far, xp.where(r > 1 / low, 1 / far, xp.ones_like(r)))
    unchanged = (s == 1) | (r == 0)
    if type(p) is float:
        r = branch(unchanged, lambda: r, _rescaled, x, s, p=p, axes=axes)
    else:
        r = branch(unchanged, lambda: r, _rescaled, x, s, p, axes=axes)
    zero = r == 0
    if type(p) is float and p >= 0:
        u = reusing(x * s, "divide", xp.where(zero, 1, r))
    else:  # One zero entry makes a negative order's norm zero, and the other entries infinite.
        u = strong_quotient(x * s, r)
    return u, xp.where(zero, 1, r), xp.where(zero, 0, s)

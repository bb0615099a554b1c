"""Refusing a loss that depends on the arbitrary phase of a complex vector.

The test needs the whole cotangent of the vectors. For a second derivative a framework may run a
decomposition twice, and give each run a part that alone fails the test. `marked` tells them apart.
"""

from typing import Any

from rules.authoring import Array, Map, ZeroTangent, detach, is_zero, namespace, partials, primitive
from rules.linalg.factorizations.rounding import stray
from rules.linalg.matrices import diagonal_of
from rules.linalg.systems import nan_unless


def unless_phased(M: Array, X: Array, norms: Array, w: Array, whole: Any) -> Array:
    """M, or NaN if X = Vᴴ V_bar has an imaginary diagonal beyond what the loss's rounding gives."""
    if whole is False or not X.shape[-1]:
        return M
    xp = namespace(X)
    typical = X.shape[-1] ** -0.5 * xp.max(norms, axis=-1, keepdims=True)
    allowed = 4e-3 * typical + stray(w, whole)[..., 0]
    return nan_unless(~(abs(xp.imag(diagonal_of(detach(X)))) > allowed), M)


@primitive
def marked(V: Array, mark: Array) -> Array:
    """V. Its derivatives add the constant zero `mark`, whose cotangent shows a higher order."""
    return 1 * V


partials(marked, lambda y, V, mark: Map(lambda E: E + mark), lambda y, V, mark: ZeroTangent())


def is_whole(mark_bars: Any) -> Any:
    """True, or flags of shape (..., 1, 1), where the marks have no cotangent."""
    whole: Any = True
    for bar in mark_bars:
        if not is_zero(bar):
            whole = namespace(bar).all(bar == 0, axis=(-2, -1), keepdims=True) & whole
    return whole

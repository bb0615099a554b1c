"""Whether a point solves an equation, by values of the residual alone, however it was found.

Each equation is judged on its own scale. It holds if moving the unknowns by a small share of their
sizes changes its residual by as much as that residual. This is the componentwise backward error,
with probes in place of the Jacobian. The probes also meet the rounding errors of the residual.
"""

from typing import Any, NamedTuple

from rules._internal import routines
from rules.authoring import Array, branch, namespace
from rules.implicit.vectors import DIFFERENCE, MEDIUM, Operator, Packing, largest
from rules.linalg.iterative.krylov import gmres
from rules.linalg.iterative.loops import loop, nonzero

ROUNDING = 4
"""In units of eps, the rounding error of a sum, relative to its terms."""

SLACK = 2
"""Verification allows this many times the tolerance, since the iteration only estimates errors."""

_PROBES = 24
"""The terms of an equation may cancel in one probe, but not in so many."""

_MARGIN = 4
"""A residual may be this many times the change that a probe makes in it."""

_ROUNDINGS = 3
"""f(x) - x counts as 0 within so many times `ROUNDING`."""

_POLE = 2
"""A probe counts only if the residual there is no less than the one at x, over this."""

_FAR = 1024
"""`fades` looks this many times the path from the start beyond x, and that fraction before it."""

_ERROR_TOL, _ERROR_PRODUCTS = 1e-3, 200
"""GMRES's tolerance and limit, for the Newton step by which `is_far` estimates the error."""


class _Probing(NamedTuple):
    holds: Array
    count: Any
    going: Array


class Residual:
    """f(x) - x for a fixed point, and f(x) for a root, on vectors."""

    def __init__(self, f: Operator, is_fixed: bool, start: Array, packing: Packing) -> None:
        self.f, self.is_fixed, self.start, self.packing = f, is_fixed, start, packing

    def __call__(self, x: Array) -> Array:
        return self.f(x) - x if self.is_fixed else self.f(x)

    def vanishes(self, r: Array, x: Array) -> Array:
        """Which entries of r are 0, or no more than the rounding of f(x) - x."""
        return (
            abs(r) <= _ROUNDINGS * ROUNDING * self.packing.eps * abs(x) if self.is_fixed else r == 0
        )

    def _probed(self, x: Array, r: Array, moves: Array, holds: Array, crossing: bool) -> Array:
        """Add to `holds` the equations whose residual changes enough as x moves by `moves`.

        Enough is by the residual's own size, or with `crossing` in its sign.
        """
        xp = namespace(x)

        def probe(s: _Probing) -> _Probing:
            near = self(x + moves * self.packing.pattern(s.count))
            changes = (
                routines.unit(near) != routines.unit(r)
                if crossing
                else abs(r) <= _MARGIN * abs(near - r)
            )
            # Beside a pole the residual changes too, but falls on every side.
            holds = s.holds | (changes & (abs(r) <= _POLE * abs(near)) & (abs(near) < xp.inf))
            return _Probing(holds, s.count + 1, ~xp.all(holds) & (s.count + 1 < _PROBES))

        return loop(probe, _Probing(holds, 0, ~xp.all(holds))).holds

    def holds(self, x: Array, r: Array, share: float, bracket: Array | None = None) -> Array:
        """Whether every equation holds within `share` of x, or changes sign within `bracket`."""
        xp = namespace(x)
        return xp.all(self.holding(x, r, share, bracket)) & xp.isfinite(largest(x))

    def holding(self, x: Array, r: Array, share: float, bracket: Array | None = None) -> Array:
        """`holds`, for each equation."""
        xp, start = namespace(x), abs(self.start)
        share = max(share, ROUNDING * self.packing.eps)
        holds = self._probed(x, r, share * abs(x), self.vanishes(r, x), crossing=False)

        def near_zero() -> Array:
            """No relative tolerance can be met at a solution of 0, so 0 itself is tried."""
            size = xp.maximum(largest(x), largest(start))
            small = share * xp.where(start == 0, size, start) + ROUNDING * self.packing.eps * size
            z = xp.where(abs(x) <= small, 0, x)
            at_z = self(z)
            more = self._probed(z, at_z, share * abs(z), holds | self.vanishes(at_z, z), False)
            return more if bracket is None else self._probed(x, r, bracket, more, True)

        return branch(holds, lambda: holds, near_zero)

    def fades(self, x: Array, r: Array) -> Array:
        return namespace(x).any(self.fading(x, r))

    def fading(self, x: Array, r: Array) -> Array:
        """Which equations hold only by underflow or rounding, as exp(x) = 0 does for x = -800.

        The residual then vanishes far beyond x too, and is already negligible a little before x.
        """
        path, vanishes = x - self.start, self.vanishes(r, x)

        def compared() -> Array:
            first, before, beyond = self(self.start), self(x - path / _FAR), x + _FAR * path
            faint = (abs(before) <= self.packing.eps**MEDIUM * abs(first)) | self.vanishes(
                before, x
            )
            flat = vanishes & faint & self.vanishes(self(beyond), beyond)
            return flat & ~self.vanishes(first, self.start)

        return branch(~vanishes, lambda: vanishes, compared)

    def correction(self, x: Array, r: Array, size: Array, products: int) -> tuple[Array, Array]:
        """Newton's step for unknowns of this size, by differences, and its relative residual."""
        xp, norm = namespace(x), namespace(x).linalg.vector_norm
        h, unit = self.packing.eps**DIFFERENCE * size, nonzero(largest(r))

        def slope(v: Array) -> Array:
            v, length = v * (h / nonzero(largest(v))), largest(v)
            change = (self(x + v) - self(x - v)) / unit * (length / 2)
            return xp.where(xp.isfinite(change), change, 0)

        v = gmres(slope, -r / unit, _ERROR_TOL, products)[0]
        return h * v, norm(slope(v) + r / unit) / nonzero(norm(r / unit))

    def is_far(self, x: Array, r: Array, share: float) -> Array:
        """Whether a step of Newton's that is longer than `share` of x lowers the residual.

        In a stiff system, a residual that is small beside its terms can hide a large error.
        """
        xp, norm = namespace(x), namespace(x).linalg.vector_norm
        size = nonzero(xp.maximum(largest(x), share * largest(self.start)))
        d, unit = self.correction(x, r, size, _ERROR_PRODUCTS)[0], nonzero(largest(r))
        return (largest(d) > _MARGIN * share * size) & (norm(self(x + d) / unit) < norm(r / unit))

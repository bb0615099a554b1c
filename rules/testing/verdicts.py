"""Comparing a rule's answer with the right one, and guessing why they differ."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import NoReturn

import numpy as np

from rules.authoring import Array
from rules.testing.differences import size

_TRUSTED = 1e-4
"""The uncertainty of finite differences widens a tolerance by at most this relative amount."""


@dataclasses.dataclass
class Judge:
    """Compares results within tolerances. `eps` is that of the least precise dtype in the call."""

    subject: str
    eps: float
    rtol: float
    atol: float

    def fail(self, what: str, cause: str | None = None) -> NoReturn:
        __tracebackhide__ = True
        raise AssertionError(
            f"{self.subject}: {what}" + (f"\nLikely cause: {cause}." * bool(cause))
        )

    def rounding(self, level: float) -> float:
        """What rounding may leave of a derivative that is 0, if the function's size is `level`."""
        return 64 * min(self.eps, float(np.finfo(np.float32).eps)) * level

    def compare(
        self,
        what: str,
        got: Array,
        expected: Array,
        *,
        source: str = "finite differences",
        scale: float = 0.0,
        noise: float = 0.0,
        doubt: float = 0.0,
        locate: Callable[[int], str] | None = None,
        suspects: Callable[[], Mapping[str, Array]] = dict,
    ) -> None:
        """Fail unless they agree, relative to the largest expected entry or to `scale`.

        `noise` is an absolute allowance, and `doubt` the estimated error of `expected`.
        `suspects()` gives what the rule would return if it had each named fault.
        """
        __tracebackhide__ = True
        if got.shape != expected.shape:
            self.fail(f"{what} has shape {got.shape}, not {expected.shape}")
        scale = max(scale, size(expected))
        allowed = self.rtol * scale + self.atol + noise
        allowed += min(4 * doubt, _TRUSTED * scale + 1e6 * noise * 2.2e-16 / self.eps)

        def excess(other: Array) -> Array:
            equal = (got == other) | (np.isnan(got) & np.isnan(other) & (source == "the function"))
            gaps = np.nan_to_num(np.abs(got - other) - allowed, nan=np.inf)
            return np.where(equal, 0, gaps).ravel()

        gaps = excess(expected)
        if not (gaps > 0).any():
            return
        k = int(gaps.argmax())
        where = locate(k) if locate else entry(k, got.shape)
        causes = {
            "the rule gives zero, or NoTangent, for something that has a derivative": 0 * expected,
            "a wrong sign": -expected,
            "a missing conjugate, or one too many": expected.conj(),
            **suspects(),
        }
        factor = np.vdot(expected, got).real / (np.vdot(expected, expected).real or 1)
        causes.setdefault(f"a stray factor of {factor:.6g}", factor * expected)
        cause = next((c for c, other in causes.items() if not (excess(other) > 0).any()), None)
        if not (np.isfinite(expected).all() and doubt <= max(_TRUSTED * scale, noise)):
            cause = "finite differences do not settle, so the function is not smooth at this point"
        elif not np.isfinite(got).all():
            cause = "the formula divides by zero, overflows or leaves its domain"
        self.fail(
            f"{what} is wrong{where}\n  rule: {got.flat[k].item()!r}\n"
            f"  {source}: {expected.flat[k].item()!r}\n  allowed difference: {allowed:.2g}",
            cause or "a wrong or missing term in the formula",
        )


def entry(k: int, shape: tuple[int, ...]) -> str:
    return f" at entry {list(map(int, np.unravel_index(k, shape)))}" if shape else ""

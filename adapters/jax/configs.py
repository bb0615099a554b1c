"""Calling back into JAX."""

from collections.abc import Callable

import jax

from adapters.jax.kernels import coerce
from rules.adapting import Array, Arrays, Flat, RuleConfig, conj


class JaxConfig(RuleConfig):
    def vjp(self, f: Flat, arrays: Arrays) -> tuple[Arrays, Flat]:
        outputs, pull = jax.vjp(lambda *xs: list(f(xs)), *arrays)
        # JAX's cotangent is the conjugate of ours.
        return coerce(outputs), lambda vs: [conj(x) for x in coerce(pull([conj(v) for v in vs]))]

    def jvp(self, f: Flat, arrays: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        outputs, dots = jax.jvp(lambda *xs: list(f(xs)), list(arrays), list(tangents))
        return coerce(outputs), coerce(dots)

    def stacked(self, f: Callable[[Array], Arrays], rows: Array) -> Arrays:
        return jax.vmap(f)(rows)

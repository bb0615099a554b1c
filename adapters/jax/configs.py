"""The `RuleConfig` by which a rule calls back into JAX's differentiation."""

from collections.abc import Callable

import jax

from adapters.jax.kernels import coerce, is_traced, without_consts
from rules.adapting import Array, Arrays, Flat, RuleConfig, WithAux, conj, replace
from rules.backends.jax.private import eval_jaxpr


class JaxConfig(RuleConfig):
    """The `RuleConfig` that differentiates with JAX, for `rrule_via_ad` and `frule_via_ad`."""

    def vjp(self, f: Flat, arrays: Arrays) -> tuple[Arrays, Flat]:
        return self.vjp_with_aux(lambda xs: (f(xs), []), arrays)[:2]

    def vjp_with_aux(self, f: WithAux, arrays: Arrays) -> tuple[Arrays, Flat, Arrays]:
        outputs, pull, aux = jax.vjp(lambda *xs: (*map(list, f(xs)),), *arrays, has_aux=True)

        def pullback(cotangents: Arrays) -> Arrays:
            # JAX's cotangent is the conjugate of ours.
            return [conj(x) for x in coerce(pull([conj(v) for v in cotangents]))]

        return coerce(outputs), pullback, aux

    def jvp(self, f: Flat, arrays: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        outputs, dots = jax.jvp(lambda *xs: list(f(xs)), list(arrays), list(tangents))
        return coerce(outputs), coerce(dots)

    def closed(self, name: str, f: Flat, arrays: Arrays) -> tuple[Flat, Arrays, Arrays]:
        if not is_traced(outputs := f(arrays)):
            return f, [], outputs
        # A jaxpr is a snapshot of `f`, which later changes to what `f` reads do not affect.
        body, n = jax.make_jaxpr(lambda *xs: list(f(xs)))(*arrays), len(arrays)
        places = [i for i, c in enumerate(body.consts) if is_traced([c])]
        consts = replace(body.consts, places, [None] * len(places))
        jaxpr = without_consts(body)

        def explicit(given: Arrays) -> Arrays:
            return eval_jaxpr(jaxpr, replace(consts, places, given[n:]), *given[:n])

        return explicit, [body.consts[i] for i in places], []

    def stacked(self, f: Callable[[Array], Arrays], rows: Array) -> Arrays:
        return jax.vmap(f)(rows)

    def can_raise(self, flags: Array) -> bool:
        # A program with a callback cannot be exported.
        return not is_traced([flags])

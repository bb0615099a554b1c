"""Deriving a missing frule from the rrule, or a missing rrule from the frule.

The map that a rule applies to its tangent or cotangent is linear, so differentiating that map in
reverse mode gives its transpose, which is the other mode.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import backend_of, cast, detach, is_complex, namespace, require
from rules.backends.arrays import Array
from rules.backends.branching import branch
from rules.core.dispatch.tables import NoRuleError
from rules.core.frameworks.configs import Arrays, Flat, RuleConfig, config_for
from rules.core.values.nesting import replace
from rules.core.values.spaces import space_of


def _irregular(values: Arrays) -> list[Array]:
    """Arrays shaped as `values`, with unequal entries near 1, at which to probe a linear map.

    Equal entries could cancel, as when a mean is subtracted, and at 0 a guard could hide the slope.
    """

    def like(y: Array, start: int) -> Array:
        ones = namespace(y).ones_like(y)
        xp, backend = namespace(ones), backend_of(ones)
        k = xp.reshape(xp.arange(math.prod(ones.shape), device=backend.device(ones)), ones.shape)
        offsets = cast((k + start) % 1009 * 389 % 1009, ones.dtype) / 2048
        return ones + offsets * (1 + 2j if is_complex(ones) else 1)

    return [like(y, 1 + 7 * i) for i, y in enumerate(values)]


def _is_followed(config: RuleConfig, pull: Flat, seeds: Arrays, results: Arrays) -> Array:
    """Whether the map that took `seeds` to `results` is the one whose transpose is `pull`.

    It is not if the rule detaches some of its tangent, or is not linear.
    """
    xp, probes, results = namespace(*results), _irregular(results), [*map(detach, results)]
    eps = max(float(xp.finfo(x.dtype).eps) for x in (*seeds, *results))
    pairs = [*zip(probes, results), *[(-s, detach(b)) for s, b in zip(seeds, pull(probes))]]
    terms = [xp.real(xp.conj(a) * b) for a, b in pairs]
    gap, size = abs(sum(map(xp.sum, terms))), sum(xp.sum(abs(t)) for t in terms)
    balanced = gap <= 8 * eps * size

    def entry_by_entry() -> Array:
        # Cancellation inside a rule upsets the inner products. Transposing twice repeats it.
        same = balanced | ~balanced
        for a, b in zip(map(detach, config.vjp(pull, probes)[1](seeds)), results):
            if 0 not in b.shape:
                largest = xp.max(xp.where(xp.isfinite(b), abs(b), 0))
                same = same & ~xp.any(abs(a - b) > max(1e-4, eps**0.5) * largest)
        return same

    return branch(balanced & xp.isfinite(size), lambda: balanced, entry_by_entry)


def transposed(
    name: str,
    missing: str,
    linear: Callable[[Sequence[Any]], Sequence[Any]],
    domain: Sequence[Array],
    wanted: Sequence[bool],
    vectors: Sequence[Any],
) -> list[Any]:
    """The transpose of `linear` at `vectors`, in the `wanted` arrays of its domain.

    `linear` maps tangents of `domain` to a list as long as `vectors`. None is zero throughout.
    """
    zeros, live = [None] * len(domain), list[int]()
    moving = [i for i, flag in enumerate(wanted) if flag]
    if not moving or all(v is None for v in vectors):
        return zeros
    config = config_for(name, domain)

    def restricted(seeds: Sequence[Array]) -> list[Array]:
        results = linear(replace(zeros, moving, seeds))
        live[:] = [i for i, r in enumerate(results) if config.follows(r) and vectors[i] is not None]
        return [results[i] for i in live]

    seeds = _irregular([domain[i] for i in moving])
    try:
        with config.sealed():
            results, pull = config.vjp(restricted, seeds)
        if not live:
            return zeros
        followed = _is_followed(config, pull, seeds, results)
        if can_raise := config.can_raise(followed):
            require(followed, TypeError("it detaches its tangent, or is not linear in it"))
        # The rule's results are not yet projected, and projecting the vectors transposes that.
        answers = pull([space_of(r).reduce(vectors[i]) for i, r in zip(live, results)])
    except NotImplementedError:
        raise
    except Exception as error:
        other = "rrule" if missing == "frule" else "frule"
        raise NoRuleError(
            f"{name} has no {missing}, and its {other} could not be transposed into one. Register "
            f"the {missing}, or keep the {other} to operations that can be differentiated. The "
            f"attempt raised {type(error).__name__}: {error}"
        ) from error
    if not can_raise:
        # No error can be raised, so a failed check gives NaN. It is multiplied in, which survives
        # another transposition, and also added, since XLA makes the product 0 where a vector is
        # one-hot.
        spoiled = [cast(namespace(x).where(followed, 0.0, math.nan), x.dtype) for x in answers]
        answers = [x * (1 + nan) + nan for x, nan in zip(answers, spoiled)]
    return replace(zeros, moving, answers)

"""One mode from the other: each is linear, and the reverse-mode derivative of the other."""

from collections.abc import Callable, Sequence
from typing import Any

from rules.backends import require
from rules.backends.arrays import Array
from rules.core.dispatch.tables import NoRuleError
from rules.core.frameworks.configs import config_for, ones_like
from rules.core.values.nesting import replace
from rules.core.values.spaces import space_of


def transposed(
    name: str,
    missing: str,
    linear: Callable[[Sequence[Any]], Sequence[Any]],
    domain: Sequence[Array],
    wanted: Sequence[bool],
    vectors: Sequence[Any],
) -> list[Any]:
    """The transpose of `linear` at `vectors`, in the `wanted` members of its domain.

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
        for result in (results[i] for i in live if config.is_cut_off(results[i])):
            require(~(abs(result) > 0), TypeError("its result is detached from the tangent"))
        return [results[i] for i in live]

    try:
        with config.sealed():
            results, pull = config.vjp(restricted, ones_like([domain[i] for i in moving]))
        if not live:
            return zeros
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
    return replace(zeros, moving, answers)

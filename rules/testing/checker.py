"""The checker's entry points.

A `Problem` is the call under test, and a `Reference` its derivatives by finite differences.
`FirstOrder` and `check_second_order` run the rules, and a `Judge` compares the two.
"""

import dataclasses
import importlib.util
from collections.abc import Callable, Sequence
from typing import Any, Literal

from rules.backends import quiet
from rules.core.dispatch.registry import prepare
from rules.core.values.trees import atoms
from rules.testing.first_order import FirstOrder
from rules.testing.problems import Problem, epsilon, is_scipy_matrix
from rules.testing.references import Reference
from rules.testing.second_order import HESSIANS, check_second_order
from rules.testing.verdicts import Judge

_LIBRARIES = ("numpy", *HESSIANS)


def check_rule(f: Any, /, *args: Any, **options: Any) -> None:
    """Raise an AssertionError unless both rules of `f` are right at these arguments.

    Each mode is compared with finite differences of `f`, taken in double precision, so `f` must
    be smooth nearby. The modes must be adjoint, return the primal, keep shapes and precision,
    accept zeros and thunks, and mutate nothing. Floating arguments are perturbed; integers not.

    The options are these, and any other keyword goes to `f`:

    - `libraries`: "all" that are installed, or their names; by default the arguments' own.
    - `order`: 2 also checks second derivatives, through the adapters. For NumPy arguments with no
      `libraries`, that is done in every installed framework. NumPy alone uses its tracer.
    - `wrt`: the positions to perturb; by default all.
    - `invariant`: a function of the result, such as `lambda y: abs(y[1]) ** 2`, through which to
      check it. This ignores the signs and phases that a factorization leaves free.
    - `rtol`, `atol`: the tolerances. `rtol` is relative to an array's largest entry, and defaults
      to 1e-7 in double precision, 2e-4 in single, and 16 eps in half.
    - `tangents`: one for each positional argument, in place of random ones. Each array then moves
      only along its tangent, so it stays symmetric or sorted if that does. None, `NoTangent()` or
      `ZeroTangent()` holds an argument, or a part of one, fixed.
    - `cotangent`: of the result, or of its `invariant`, in place of a random one.
    - `seed`: of the random tangents and cotangents.
    - `kwargs`: keywords for `f` whose names clash with these.
    """
    __tracebackhide__ = True
    _check(("rrule", "frule"), f, args, **options)


def check_rrule(f: Any, /, *args: Any, **options: Any) -> None:
    """`check_rule`, for reverse mode alone."""
    __tracebackhide__ = True
    _check(("rrule",), f, args, **options)


def check_frule(f: Any, /, *args: Any, **options: Any) -> None:
    """`check_rule`, for forward mode alone."""
    __tracebackhide__ = True
    _check(("frule",), f, args, **options)


def _chosen(libraries: Any, own: str, order: int) -> Sequence[str]:
    if libraries == "all" or (libraries is None and order == 2 and own == "numpy"):
        libraries = [name for name in _LIBRARIES if importlib.util.find_spec(name)]
    names = [libraries or own] if isinstance(libraries or own, str) else libraries
    if not set(names) <= {*_LIBRARIES, own}:
        raise ValueError(f"check_rule: libraries must be 'all' or among {_LIBRARIES}, not {names}")
    if order not in (1, 2):
        raise ValueError(f"check_rule: order must be 1 or 2, not {order!r}")
    if order == 2 and HESSIANS.keys().isdisjoint(names):
        raise ValueError(f"check_rule: order=2 needs one of {_LIBRARIES}")
    return names


@quiet
def _check(
    modes: Sequence[str],
    f: Any,
    args: tuple[Any, ...],
    /,
    *,
    libraries: Literal["all"] | Sequence[str] | None = None,
    order: int = 1,
    wrt: Sequence[int] | None = None,
    invariant: Callable[[Any], Any] | None = None,
    rtol: float | None = None,
    atol: float = 0.0,
    tangents: Sequence[Any] | None = None,
    cotangent: Any = None,
    seed: int = 0,
    kwargs: dict[str, Any] | None = None,
    **keywords: Any,
) -> None:
    __tracebackhide__ = True
    count = len(args)
    table, args, keywords = prepare(f, args, {**keywords, **(kwargs or {})})
    if not table.is_declared:
        raise table.no_rule(modes[0], args)
    if wrt is None:
        wrt = [i for i in range(len(args)) if i not in table.parameters.options]
    if tangents is not None:
        if not isinstance(tangents, (tuple, list)) or len(tangents) != count:
            raise ValueError(
                f"check_rule: tangents must be a tuple with one for each of the {count} positional "
                f"arguments of {table.name}"
            )
        own = [None] if args and args[0] is f else []  # A callable object is held fixed.
        tangents = [*own, *tangents, *[None] * len(args)][: len(args)]
    given = Problem(table, args, keywords, wrt, invariant, tangents)
    names = _chosen(libraries, given.library, order)
    coarsest = max(map(epsilon, (*given.leaves, *given.observed(given.call(given.leaves)), 0.0)))
    if rtol is None:
        rtol = 1e-7 if coarsest < 1e-10 else 2e-4 if coarsest < 1e-5 else 16 * coarsest
    whole = rest = given, Reference(given, seed, cotangent)
    if any(map(is_scipy_matrix, atoms(args))):
        held = dataclasses.replace(given, holds_scipy=True)
        rest = held, Reference(held, seed, cotangent)
    for library in names:
        original, reference = whole if library == "numpy" else rest
        with original.on(library) as problem:
            judge = Judge(f"{table.name} on {library}", coarsest, rtol, atol)
            first = FirstOrder(problem, reference, judge)
            bars = first.reverse() if "rrule" in modes else []
            first.adjoint(first.forward() if "frule" in modes else [], bars)
            if order == 2 and library in HESSIANS and (library != "numpy" or len(names) == 1):
                judge.rtol *= 10 if coarsest < 1e-5 else 2
                check_second_order(rest[0] if problem is given else problem, rest[1], judge, modes)

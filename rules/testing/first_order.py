"""The checks of each mode, on one library."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rules.authoring import Array, NoTangent, Thunk, ZeroTangent, frule, rrule
from rules.backends import backend_of
from rules.core.dispatch.registry import unprojected_frule
from rules.core.dispatch.tables import NoRuleError
from rules.core.values.nesting import nest
from rules.core.values.trees import atoms, rebuild
from rules.testing.differences import size, slope
from rules.testing.problems import (
    Problem,
    epsilon,
    host,
    is_array,
    is_perturbable,
    joined,
    leaves_of,
    shaped_like,
    spelled_out,
)
from rules.testing.references import Reference, basis, units
from rules.testing.verdicts import Judge, entry


def _dense(tangents: Sequence[Any], like: Sequence[Array]) -> list[Array]:
    return [np.zeros_like(x) if t is None else host(t) for t, x in zip(tangents, like)]


def _inner(a: Sequence[Array], b: Sequence[Array]) -> Array:
    return np.asarray(np.vdot(joined(a), joined(b)).real)


class FirstOrder:
    def __init__(self, problem: Problem, reference: Reference, judge: Judge) -> None:
        self.problem, self.reference, self.judge = problem, reference, judge
        with self._watch("the function", arguments=problem.args):
            # A library's own function may choose other signs and phases than its rule does.
            body = problem.table.body if problem.invariant else None
            self.y = body(*problem.args, **problem.kwargs) if body else problem.call(problem.leaves)
        self.skeleton, self.outputs = leaves_of(self.y)
        self.values = [host(y) for y in self.outputs]
        observed = joined(self._observe(self.values))
        self._compare_values("the value", observed, joined(reference.values), "in double precision")

    def _observe(self, values: Sequence[Array]) -> list[Array]:
        return [host(v) for v in self.problem.observed(rebuild(self.skeleton, values))]

    def _observed_change(self, changes: Sequence[Array]) -> Array:
        if not self.problem.invariant:
            return joined(changes)

        def moved(t: float) -> Array:
            return joined(self._observe([y + t * d for y, d in zip(self.values, changes)]))

        return slope(moved, self.reference.level, 1 / (size(joined(changes)) or 1)).value

    @functools.cached_property
    def cotangents(self) -> list[Array]:
        """The reference's weights, pulled back through the invariant if there is one."""
        if not self.problem.invariant:
            return self.reference.weights
        bars, weights = [np.zeros_like(y) for y in self.values], joined(self.reference.weights)
        for bar in bars:
            for k, unit in ((k, unit) for k in range(bar.size) for unit in units(bar)):
                changes = [unit * basis(b, k) if b is bar else np.zeros_like(b) for b in bars]
                bar.flat[k] += unit * np.vdot(weights, self._observed_change(changes)).real
        return bars

    @contextlib.contextmanager
    def _watch(self, who: str, **watched: Any) -> Iterator[None]:
        """Fail if the block changes a watched array, or if the core refuses what a rule gives."""
        arrays = [(k, x) for k, value in watched.items() for x in atoms(value) if is_array(x)]
        before = [host(x) for _, x in arrays]
        try:
            yield
        except (TypeError, ValueError) as error:
            marks = ("wrong result", "too few", "does not fit")
            if isinstance(error, NoRuleError) or not any(mark in str(error) for mark in marks):
                raise
            self.judge.fail(str(error), "a missing transpose, reshape or cotangent")
        for (name, x), old in zip(arrays, before):
            if not np.array_equal(host(x), old, equal_nan=True):
                self.judge.fail(f"{who} mutated its {name}", "an operation in place, such as `*=`")

    def _compare_values(self, what: str, got: Array, expected: Array, where: str = "") -> None:
        what = f"{what}, against the function's {where}," if where else what
        noise = self.judge.rounding(size(joined(self.problem.points)))
        self.judge.compare(what, got, expected, source="the function", noise=noise)

    def _check_primal(self, mode: str, y: Any) -> None:
        got, expected = atoms(y), atoms(self.y)
        if len(got) != len(expected):
            self.judge.fail(f"the {mode}'s primal has {len(got)} parts, not {len(expected)}")
        for a, b in zip(got, expected):
            if is_array(a) and is_array(b) and a.dtype != b.dtype:
                self.judge.fail(f"the {mode}'s primal has dtype {a.dtype}, not {b.dtype}")
            if is_array(b) or isinstance(b, (int, float, complex)):
                self._compare_values(f"the {mode}'s primal value", host(a), host(b))

    def _check_precision(self, what: str, tangent: Any) -> None:
        """The core casts what a rule returns, which hides that it worked in another precision."""
        arrays = [x for x in (*atoms(self.problem.args), *self.outputs) if is_array(x)]
        finest = min((epsilon(x) for x in arrays if is_perturbable(x)), default=0.0)
        if is_array(tangent) and is_perturbable(tangent) and epsilon(tangent) < 1e-10 < finest:
            self.judge.fail(
                f"{what} has dtype {tangent.dtype} before the core casts it, though the call is "
                f"in {next(x.dtype for x in arrays if is_perturbable(x))}",
                "a widened dtype; a NumPy constant such as np.log(2) widens, math.log(2) doesn't",
            )

    def _check_fit(self, what: str, tangent: Any, x: Any) -> None:
        if is_array(tangent) and is_array(x):
            have, want = [(backend_of(v), v.dtype, tuple(v.shape)) for v in (tangent, x)]
            if have != want:
                self.judge.fail(f"{what} has dtype and shape {have[1:]}, not {want[1:]}")

    def _noise(self, i: int) -> float:
        return self.judge.rounding(self.reference.level / self.reference.reach(i))

    def forward(self) -> list[list[Array]]:
        """Check the frule, and return the tangent of the outputs along each leaf's direction."""
        p, reference = self.problem, self.reference
        moves = [shaped_like(d, x) for d, x in zip(reference.directions, p.leaves)]

        def push(flat: Sequence[Any], *, thunked: bool = False) -> list[Array]:
            dots = (NoTangent(), *p.tangents(flat))
            given = [Thunk(lambda d=d: d) for d in dots] if thunked else dots  # type: ignore[misc]
            with self._watch("the frule", arguments=p.args, tangents=dots):
                y, y_dot = frule(given, p.table.function, *p.args, **p.kwargs)
            self._check_primal("frule", y)
            y_dots = spelled_out([self.skeleton], [y_dot], len(self.outputs))
            for dot, output in zip(y_dots, self.outputs):
                self._check_fit("the frule's tangent", dot, output)
            return _dense(y_dots, self.values)

        results = []
        for i, (label, expected) in enumerate(zip(p.labels, reference.tangents)):
            results.append(push([d if k == i else None for k, d in enumerate(moves)]))
            self.judge.compare(
                f"the frule's tangent along {label}",
                self._observed_change(results[-1]),
                expected.value,
                noise=self._noise(i),
                doubt=expected.error,
                locate=self._locate_output,
            )
        if results:
            self.judge.compare(
                "the frule's tangent along all the arguments at once, given as thunks,",
                joined(push(moves, thunked=True)),
                sum(map(joined, results)),
                source="sum of its tangents along each",
                scale=max(size(joined(r)) for r in results),
                noise=self._noise(0),
            )
        if joined(push([None] * len(moves))).any():
            self.judge.fail("the frule's tangent is not zero for zero tangents")
        raw = unprojected_frule(p.table, (NoTangent(), *p.tangents(moves)), p.args, p.kwargs)[1]
        for dot in spelled_out([self.skeleton], [raw], len(self.outputs)):
            self._check_precision("the frule's tangent", dot)
        return results

    def _locate_output(self, k: int) -> str:
        values = self.reference.values
        starts = np.cumsum([0, *[y.size for y in values]])
        j = int(np.searchsorted(starts, k, "right")) - 1
        return entry(k - starts[j], values[j].shape) + f" of output {j}" * (len(values) > 1)

    def _seeds(self, factor: int) -> list[Any]:
        """A multiple of the cotangents, in the outputs' library and dtypes."""
        return [
            None if k in self.reference.unused else shaped_like(factor * c, output)
            for k, (c, output) in enumerate(zip(self.cotangents, self.outputs))
        ]

    def reverse(self) -> list[Array]:
        """Check the rrule, and return the cotangent of each leaf."""
        p = self.problem
        with self._watch("the rrule", arguments=p.args):
            y, pullback = rrule(p.table.function, *p.args, **p.kwargs)
        self._check_primal("rrule", y)
        seeds = self._seeds(1)
        y_bar = nest(self.skeleton, seeds)

        def pull(y_bar: Any) -> list[Array]:
            with self._watch("the pullback", arguments=p.args, cotangent=y_bar, primal=y):
                bars = spelled_out(p.skeletons, pullback(y_bar, lazy=True)[1:], len(p.leaves))
            for label, bar, x in zip(p.labels, bars, p.leaves):
                self._check_fit(f"the cotangent of {label}", bar, x)
            return _dense(bars, p.points)

        bars = pull(y_bar)
        for i, bar in enumerate(bars):
            self._check_cotangent(i, bar)

        def same(what: str, got: Array) -> None:
            noise = self.judge.rounding(self.reference.level)
            self.judge.compare(what, got, joined(bars), source="its first answer", noise=noise)

        same("the pullback, called again and on a thunk,", joined(pull(Thunk(lambda: y_bar))))
        if len(seeds) > 1:
            alone = [[s if s is seed else None for s in seeds] for seed in seeds]
            parts = [joined(pull(nest(self.skeleton, flat))) for flat in alone]
            same("the sum of the pullbacks of each output alone", sum(parts))
        for zero in (ZeroTangent(), nest(self.skeleton, self._seeds(0))):
            if joined(pull(zero)).any():
                self.judge.fail("the pullback of zero is not zero", "it is not linear")
        raw = spelled_out(p.skeletons, pullback.unprojected(y_bar)[1:], len(p.leaves))
        for label, bar in zip(p.labels, raw):
            self._check_precision(f"the cotangent of {label}", bar)
        return bars

    def _check_cotangent(self, i: int, bar: Array) -> None:
        reference, what = self.reference, f"the cotangent of {self.problem.labels[i]}"
        weights, entries = joined(reference.weights), reference.entries[i]
        columns = [column for _, _, column in reference.columns[i]]
        expected, spread = reference.cotangent(i, weights), max(1, weights.size) ** 0.5

        def suspects() -> dict[str, Array]:
            of_conjugate = reference.cotangent(i, weights.conj())
            return {
                "a missing conjugate of the derivative": of_conjugate.conj(),
                "a stray conjugate of the cotangent": of_conjugate,
                "the pullback ignores its cotangent": reference.cotangent(i, 1 + 0 * weights),
                "a missing transpose": expected.reshape(bar.shape).mT.ravel()
                if bar.ndim > 1 and bar.size == entries.size
                else expected,
            }

        self.judge.compare(
            what,
            bar.ravel()[entries],
            expected,
            scale=max((size(column.value) for column in columns), default=0),
            noise=self._noise(i) * spread,
            doubt=max((column.error for column in columns), default=0) * spread,
            locate=lambda k: entry(entries[k], bar.shape),
            suspects=suspects,
        )
        along = reference.tangents[i]
        self.judge.compare(
            f"{what}, along {'its tangent' if self.problem.chosen else 'a random direction'},",
            _inner([bar], [reference.directions[i]]),
            _inner([weights], [along.value]),
            scale=float(max(np.linalg.norm(bar), np.linalg.norm(along.value))),
            noise=self._noise(i) * spread,
            doubt=along.error * spread,
        )

    def adjoint(self, tangents: list[list[Array]], bars: list[Array]) -> None:
        """Re<y_bar, y_dot> = Re<x_bar, x_dot>, which is sharper than any finite difference."""
        judge = self.judge
        judge = Judge(judge.subject, judge.eps, judge.rtol / 100 + 64 * judge.eps, judge.atol)
        for i, (y_dots, bar) in enumerate(zip(tangents, bars)):
            judge.compare(
                f"the rrule, as the adjoint of the frule in {self.problem.labels[i]},",
                _inner([bar], [self.reference.directions[i]]),
                _inner(self.cotangents, y_dots),
                source="frule",
                scale=float(max(np.linalg.norm(bar), np.linalg.norm(joined(y_dots)))),
                noise=self._noise(i) * max(1, bar.size) ** 0.5,
            )

"""The config for NumPy: a function runs on boxes, so it may call whatever has a rule."""

from typing import Any

from rules.backends import namespace
from rules.core.frameworks.configs import Arrays, Flat, RuleConfig
from rules.core.tracing.boxes import Box, gather, is_box, untraced
from rules.core.values.arguments import is_floating


def _dense(tangent: Any, x: Any) -> Any:
    if tangent is not None:
        return tangent
    return namespace(x).zeros_like(x) if hasattr(x, "dtype") else 0.0


def _values(trace: object, results: Arrays) -> Arrays:
    if any(is_box(y) and (y.trace is not trace or is_box(y.value)) for y in results):
        raise NotImplementedError("nested differentiation needs torch or JAX")
    return untraced(list(results))


class _Tape(RuleConfig):
    def vjp(self, f: Flat, arrays: Arrays) -> tuple[Arrays, Flat]:
        trace = object()
        boxes = [Box(trace, x, uses=[]) for x in arrays]
        results = f(boxes)
        outputs = _values(trace, results)
        for i, y in enumerate(results):
            if is_box(y):
                y.uses.append(lambda sweep, i=i: sweep[trace][i])

        def pull(cotangents: Arrays) -> Arrays:
            sweep = {trace: cotangents}
            return [_dense(gather(box.uses, sweep), box.value) for box in boxes]

        return outputs, pull

    def jvp(self, f: Flat, arrays: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        trace = object()
        results = f([Box(trace, x, dot=dot) for x, dot in zip(arrays, tangents)])
        outputs = _values(trace, results)
        return outputs, [_dense(r.dot if is_box(r) else None, y) for r, y in zip(results, outputs)]

    def follows(self, value: Any) -> bool:
        return is_box(value) or is_floating(value)


TAPE = _Tape()

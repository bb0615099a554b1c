"""Each function under JAX's transforms, given NumPy arrays and with JAX's own checks on."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rules.base import log
from tests.support.flat import Flat, draw
from tests.support.samples import SAMPLES, name_of


@pytest.mark.parametrize(
    "jit", [pytest.param(False, marks=pytest.mark.sweep(one_in=16)), True], ids=["eager", "jit"]
)
@pytest.mark.parametrize("f", SAMPLES, ids=name_of)
def test_numpy_input_under_strict_checks(f, jit):
    """Outside `jit`, a tracer holds the NumPy array itself. `rrule` on NumPy is the reference."""
    row, rng = SAMPLES[f][0], np.random.default_rng(0)
    call = Flat(row, "float64" if "f" in row.kinds else "complex128")
    # Where signs and phases are free, the reference has to make JAX's choice of them.
    move = jnp.asarray if "invariant" in row.check else np.asarray
    outputs, pull = call.reverse([move(x) for x in call.points])
    live = [i for i, y in enumerate(outputs) if y.dtype.kind in "fc"]
    y_bars = [draw(rng, y) if i in live else None for i, y in enumerate(outputs)]
    if "invariant" in row.check:  # A cotangent of arbitrary vectors may have no pullback.
        y_bars = [
            None if bar is None else np.asarray(y) * bar.real for y, bar in zip(outputs, y_bars)
        ]
    bars = pull(y_bars)
    expected = [np.zeros_like(call.points[i]) if bars[i] is None else bars[i] for i in call.free]

    def through_jax(*free):
        def g(*free):
            given = dict(zip(call.free, free))
            ys = call.call([given.get(i, x) for i, x in enumerate(call.points)])
            return [ys[i] for i in live]

        return jax.vjp(g, *free)[1]([np.conj(y_bars[i]) for i in live])

    free = [call.points[i] for i in call.free]
    with (
        jax.debug_nans(True),
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
    ):
        found = (jax.jit(through_jax) if jit else through_jax)(*free)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(np.conj(ours), theirs, rtol=1e-9, atol=1e-11)


def test_debug_nans_still_sees_a_result_that_is_nan():
    with jax.debug_nans(True):
        for f in log, jax.grad(log):
            with pytest.raises(FloatingPointError):
                f(jnp.asarray(-1.0))

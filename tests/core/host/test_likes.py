"""One `result_like` serves every library."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import rules
from rules import Like

DTYPES = [
    *[(d, "float16") for d in (np.float16, np.dtype("f2"), jnp.float16, torch.float16, "float16")],
    *[(d, "bfloat16") for d in (jnp.bfloat16, torch.bfloat16, "bfloat16")],
    *[(float, "float32"), (complex, "complex64"), (bool, "bool"), (torch.int32, "int32")],
]


@pytest.mark.sweep(one_in=2)
@pytest.mark.parametrize("dtype, name", DTYPES, ids=str)
def test_every_form_of_a_dtype(dtype, name):
    @rules.primitive(host=True, result_like=lambda x: {"y": [Like(len(x) + 1, dtype)]})
    def padded(x):
        return {"y": [np.append(x > 0, False)]}

    for y in padded(torch.ones(2, dtype=torch.float32)), jax.jit(padded)(jnp.ones(2, "float32")):
        assert str(y["y"][0].dtype).endswith(name) and y["y"][0].tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    "shape, dtype, cause",
    [
        *[(shape, float, "shape") for shape in ((2.0,), None, "ab", (-1,))],
        *[((2,), dtype, "dtype") for dtype in (None, "real", str, object, 3)],
    ],
)
def test_bad_input(shape, dtype, cause):
    with pytest.raises((TypeError, ValueError), match=f"Like: .*{cause}"):
        Like(shape, dtype)

"""An adapter for HIPS autograd, built from outside the package. Importing it is enough."""

from types import SimpleNamespace

import autograd
import autograd.numpy as anp
import numpy as np
from autograd.extend import defjvp_argnums, defvjp_argnums, primitive, vspace
from autograd.numpy.numpy_boxes import ArrayBox
from autograd.tracer import getval

import rules

# Rules use these parts of the array API, which autograd's arrays lack.
ArrayBox.mT = property(lambda x: anp.swapaxes(x, -1, -2))
ArrayBox.real, ArrayBox.imag = property(anp.real), property(anp.imag)
ArrayBox.conj = lambda x: anp.conj(x)


def conj(x):
    """autograd's cotangent, like JAX's, is the conjugate of ours."""
    return anp.conj(x) if np.iscomplexobj(getval(x)) else x


def dense(tangent, x):
    return vspace(getval(x)).zeros() if tangent is None else tangent


@primitive
def evaluate(call, *arrays):
    return tuple(call.primal(arrays))


def vjp(positions, outputs, args, _):
    call, *arrays = args
    wanted = [i in positions for i in range(1, len(args))]

    def pull(cotangents):
        ys = [conj(cotangents[i]) for i in range(len(outputs))]
        bars = call.pull(call.rrule(arrays)[1], ys, wanted)
        return [conj(dense(bars[i - 1], args[i])) for i in positions]

    return pull


def jvp(positions, tangents, outputs, args, _):
    given = dict(zip(positions, tangents))
    ys, y_dots = args[0].push(args[1:], [given.get(i) for i in range(1, len(args))])
    return autograd.builtins.tuple(list(map(dense, y_dots, ys)))


defvjp_argnums(evaluate, vjp)
defjvp_argnums(evaluate, jvp)


def is_active(arrays):
    return True  # An array is a box only while it is being differentiated.


def apply(call, arrays):
    outputs = evaluate(call, *arrays)
    return [outputs[i] for i in range(len(outputs))]


def convert(value, dtype, device):
    if not isinstance(value, ArrayBox):
        return np.asarray(value, dtype)
    return value if value.dtype == dtype else value.astype(dtype)


class Namespace:
    """autograd's NumPy, with our primitives for what it cannot differentiate."""

    def __getattr__(self, name):
        ours = getattr(rules.base, name, None) or getattr(rules.linalg, name, None)
        return ours if callable(ours) else rules.linalg if name == "linalg" else getattr(anp, name)


rules.register_adapter(
    "autograd",
    SimpleNamespace(is_active=is_active, apply=apply),
    array_types=(ArrayBox,),
    backend=SimpleNamespace(
        xp=Namespace(),
        linalg=SimpleNamespace(matmul=anp.matmul),
        convert=convert,
        detach=getval,
        to_numpy=getval,
        result_type=lambda *values: np.result_type(*map(getval, values)),
    ),
)

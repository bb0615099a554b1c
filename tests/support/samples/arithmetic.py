import numpy as np

from rules.base import (
    abs,
    abs2,
    add,
    angle,
    astype,
    ceil,
    clip,
    complex,
    conj,
    copysign,
    divide,
    floor,
    floor_divide,
    fmod,
    imag,
    ldexp,
    maximum,
    minimum,
    muladd,
    multiply,
    nan_to_num,
    negative,
    polyval,
    positive,
    real,
    reciprocal,
    remainder,
    round,
    sign,
    square,
    subtract,
    trunc,
    where,
)
from tests.support.samples.table import EMPTY, POSITIVE, ROW, SCALAR, X, Y, sample

for f in (add, subtract, multiply, divide):
    sample(f, X, ROW)
sample(multiply, X.real, ROW)
sample(multiply, 2.5, X)
sample(divide, 2.5, X)
sample(divide, SCALAR, SCALAR)
sample(divide, EMPTY, ROW)
sample(muladd, X, ROW, Y)
sample(ldexp, X, np.array([-3, 0, 2]), kinds="f")
sample(ldexp, X, 3, kinds="f")

for f in (negative, positive, reciprocal, square, abs, abs2, angle, conj, real, imag, sign, round):
    sample(f, X)
sample(angle, X, True, kinds="c")
sample(complex, X, ROW, kinds="f", half=False)

for f in (ceil, floor, trunc):
    sample(f, X, kinds="f")
for f in (floor_divide, fmod, remainder):
    sample(f, 2 * X, POSITIVE, kinds="f")

for f in (maximum, minimum, copysign):
    sample(f, X, ROW, kinds="f")
sample(clip, X, ROW / 2, POSITIVE / 2, kinds="f")
sample(clip, X, None, 0.25, kinds="f")
sample(where, Y.real > 0, X, ROW)
sample(where, Y.real > 0, 1.5, X)
sample(nan_to_num, X)
sample(astype, X, "float64")
sample(astype, X, "complex128")

sample(polyval, X, ROW)
sample(polyval, ROW, Y)
sample(polyval, ROW, Y, False)
sample(polyval, X, (1.5, SCALAR, 2))
sample(polyval, 0.5, [ROW, 2.0])
sample(polyval, X, ROW[:1])

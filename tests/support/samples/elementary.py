from rules import base
from tests.support.samples.table import EMPTY, POSITIVE, ROW, SCALAR, UNIT, X, Y, sample, values

ABOVE_ONE = values(2, 3, low=1.3, high=3.0)
OUTSIDE = ABOVE_ONE * [1, -1, 1]
FRACTION = values(2, 3, low=0.2, high=0.8)

DOMAINS = [
    ("sincos sinc sinpi cospi atan sinh cosh tanh sech asinh exp2 expm1", X),
    ("deg2rad rad2deg atand", X),
    ("tan sec asin acos atanh exp10 asind acosd", UNIT),
    ("log1p log2 log10", POSITIVE),
    ("csc cot asech", FRACTION),
    ("acosh", ABOVE_ONE),
    ("asec acsc acot csch coth acsch acoth asecd acscd acotd", OUTSIDE),
    ("sind cosd tand secd cscd cotd", 20 * OUTSIDE),
]
for names, x in DOMAINS:
    for name in names.split():
        sample(getattr(base, name), x)

for f, kinds in ((base.atan2, "f"), (base.logaddexp, "fc")):
    sample(f, X, Y, kinds=kinds)
    sample(f, X, ROW, kinds=kinds)
    sample(f, 0.5, X, kinds=kinds)
for f in (base.tanh, base.atan, base.sinc):
    sample(f, SCALAR)
    sample(f, EMPTY)

import numpy as np

from rules import special
from tests.support.samples.table import POSITIVE, X, sample

ORDERS = np.array([-0.4, 1.0, 2.7])
WHOLE = np.array([0, 1, 3])

for name in "jv", "yv", "iv", "kv", "ive", "kve", "log_iv", "log_kv":
    sample(getattr(special, name), ORDERS, POSITIVE + 0.5, kinds="f")
for f in special.jv, special.yv:
    sample(f, WHOLE, POSITIVE + 0.5)
for f in special.hankel1, special.hankel2:
    sample(f, ORDERS, POSITIVE + 0.5, kinds="f", half=False)
    sample(f, WHOLE, POSITIVE + 0.5)
for f in special.j0, special.j1:
    sample(f, 3 * X, kinds="f")
for f in special.y0, special.y1, special.k0, special.k1, special.k0e, special.k1e:
    sample(f, POSITIVE + 0.2, kinds="f")
for f in special.spherical_jn, special.spherical_yn, special.spherical_in, special.spherical_kn:
    sample(f, WHOLE, POSITIVE + 1)
sample(special.spherical_jn, 2, X, derivative=True)

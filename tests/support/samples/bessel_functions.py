import numpy as np

from rules import special
from tests.support.samples.table import POSITIVE, sample

ORDERS = np.array([-0.4, 1.0, 2.7])

for name in "jv", "yv", "iv", "kv", "ive", "kve", "log_iv", "log_kv":
    sample(getattr(special, name), ORDERS, POSITIVE + 0.5, kinds="f")

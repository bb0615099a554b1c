from rules import fixed_point, root
from rules.base import cos
from tests.support.samples.table import UNIT, sample

sample(fixed_point, lambda x, p: cos(x) / 8 + p, 0.0, UNIT, half=False, check={"wrt": [2]})
sample(root, lambda x, p: cos(x) / 8 + p - x, 0.0, UNIT, half=False, check={"wrt": [2]})

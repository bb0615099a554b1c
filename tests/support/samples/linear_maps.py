import numpy as np

from rules.base.manipulation.copies import repeat, tile
from rules.base.manipulation.indexing import getitem, take, take_along_axis
from rules.base.manipulation.joining import block, concat, stack, unstack
from rules.base.manipulation.padding import pad
from rules.base.manipulation.shapes import (
    broadcast_to,
    expand_dims,
    flip,
    full,
    moveaxis,
    permute_dims,
    reshape,
    roll,
    squeeze,
    tril,
    triu,
)
from tests.support.samples.table import CUBE, EMPTY, ROW, SCALAR, X, Y, sample

sample(reshape, X, (3, -1))
sample(squeeze, X[:, None], axis=1)
sample(expand_dims, X, axis=(0, -1))
sample(permute_dims, CUBE, (1, -1, 0))
sample(moveaxis, CUBE, 0, -1)
sample(broadcast_to, X[:, None], (2, 2, 3))
sample(flip, X, axis=-1)
sample(roll, X, (1, -2), axis=(0, 1))
sample(full, (2, 3), SCALAR)
sample(tril, X)
sample(triu, X, k=1)

sample(concat, [X, Y], axis=-1)
sample(concat, (X, ROW.real, EMPTY), axis=None)
sample(stack, (X, Y), axis=1)
sample(unstack, X, axis=0)
sample(block, [[X, Y[:, :1]], [ROW, SCALAR]])

sample(repeat, X, 2, axis=1)
sample(repeat, X, np.array([2, 0, 1]), axis=-1)
sample(tile, X, (2, 1, 2))
sample(pad, X, ((1, 0), (0, 2)), constant_values=1.5)
sample(pad, X, ((1, 0), (4, 1)), "reflect")

sample(getitem, X, (slice(None, None, -1), np.array([0, -1, 0])))
sample(getitem, X, (1, None, slice(None, None, -2)))
sample(take, X, np.array([2, 2, -3]), axis=1)
sample(take_along_axis, X, np.array([[0, 0], [-1, 1]]))

"""Calls of the functions that are translated for NumPy alone, in the form of `calls.py`."""

import numpy as np

from tests.support.calls import (
    BEYOND,
    CUBE,
    EMPTY,
    INDICES,
    LARGE,
    MASK,
    POSITIVE,
    REDUCTIONS,
    ROTATING,
    ROW,
    SCALAR,
    SOME,
    STACK,
    TALL,
    WIDE,
    A,
    Operand,
    Refused,
    X,
    Y,
    operand,
)

LINE, OTHER = operand(6, low=-4, high=4), operand(4, low=-3, high=5, seed=2)
SHARES, PLACES = operand(6, low=0.6, high=4, seed=3), Operand(np.arange(6) ** 1.5 + 1.1 + 0j)
GAPPY = Operand(np.where(np.eye(3, 4) + np.eye(3, 4, 3), np.nan, operand(3, 4).entries))
LEVELS = Operand(np.array([0.13, 0.57, 0.91]) + 0j)
ARRANGEMENTS = {
    "atleast_1d atleast_2d atleast_3d": [(X,), (ROW,), (SCALAR,), (CUBE,), (ROW, SCALAR)],
    "dstack": [([X, Y],), ((ROW, ROW),), ([CUBE, WIDE],)],
    "vstack hstack": [([X, Y], {"dtype": "complex128"})],
    "hsplit vsplit dsplit": [(CUBE, [1, 5]), (CUBE, 1)],
    "hsplit": [(LINE, 3)],
    "rot90": [(WIDE,), (CUBE, -1, (2, 0)), (X, 4), (EMPTY, 3)],
    "rollaxis": [(CUBE, 2), (CUBE, 0, 3), (CUBE, -1, -2)],
    "resize": [(X, (2, 7)), (X, 2), (SCALAR, 3), (EMPTY, 2)],
    "delete": [(X, 1), (X, [0, -1], 1), (X, slice(None, None, 2), 0), (ROW, SOME[0])],
    "insert": [(X, 1, ROW, 1), (X, [1], TALL, 1), (ROW, [3, 0, 0], ROW), (INDICES, 2, SCALAR)],
    "compress": [([True, False, True], X, 1), ([0, 1], X), ([False], ROW)],
    "extract": [(MASK, X), (X, Y)],
    "trim_zeros": [(ROW,), (X, "b")],
    "diagflat": [(WIDE,), (ROW, -1), (SCALAR,)],
    "choose": [(INDICES % 2, [X, ROW]), (BEYOND, X, None, "wrap"), (BEYOND, [Y, 2], None, "clip")],
    "select": [
        ([MASK, SOME], [X, ROW]),
        ([MASK, SOME], [2.0, Y], SCALAR),
        ([SOME[0], SOME[1]], WIDE),
    ],
    "piecewise": [
        (X, [MASK], [lambda x, k: k * x * x, lambda x, k: k], 2),
        (SCALAR, [False, True], [0, np.square]),
        (X, [MASK, ~SOME], [np.negative, SCALAR]),
    ],
    "apply_along_axis": [
        (np.sum, 0, X),
        (lambda x, k: np.outer(x, x[:k]), 1, CUBE, 2),
        (lambda x: [x[0], x[1] * x[2]], -1, ROW),
    ],
    "apply_over_axes": [(np.sum, CUBE, [0, -1]), (np.cumsum, X, 1)],
}
METHODS = """inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen
weibull median_unbiased normal_unbiased lower higher midpoint nearest"""
STATISTICS = {
    """nansum nanprod nanmean nanvar nanstd nanmax nanmin nanmedian nancumsum
    nancumprod""": [(X,), (GAPPY,), (GAPPY, 1), (GAPPY, 0)],
    "nansum nanprod nanmean nanvar nanmax nanmin nanmedian": REDUCTIONS,
    "nansum nanprod nanmax nanmin": [(GAPPY, 0, {"initial": 1.5, "where": MASK[:, :1]})],
    "nanmean nanvar nanstd": [(GAPPY, 1, {"where": np.arange(4) > 0, "keepdims": True})],
    "nanvar nanstd": [(GAPPY, 1, None, None, 1), Refused(ROW, {"mean": np.ones(1)})],
    "quantile nanquantile": [
        (X, 0.3),
        (X, [0, 0.5, 1], 1),
        (SCALAR, 0.5),
        (CUBE, LEVELS, (2, 0), {"keepdims": True}),
        (X, [[0.1], [0.7]], 0, None, True),
        (X, [0.2, 0.7], 1, {"method": "inverted_cdf", "weights": 1 + 3 * MASK}),
        *[(LINE, LEVELS, {"method": method}) for method in METHODS.split()],
    ],
    "nanquantile": [(GAPPY, LEVELS, 1), (GAPPY, 0.4, 0)],
    "percentile nanpercentile": [(X, 30), (X, Operand(LEVELS.entries * 100), 0)],
    "cov corrcoef": [(WIDE,), (LINE, SHARES), (X, TALL, False), (ROW, X, False), (LINE,)],
    "cov": [
        (X, None, True, True),
        (LINE, PLACES, {"ddof": 2, "fweights": [1, 2, 0, 3, 1, 1]}),
        (LINE, PLACES, True, False, None, [1, 2, 0, 3, 1, 1], SHARES),
        (X, {"dtype": "float32"}),
    ],
    "bincount": [([2, 0, 2, 5, 0, 2], LINE), ([1, 1, 0], ROW, 4), (abs(INDICES[0]),)],
    "histogram histogram_bin_edges": [(X, 3), (X, "sturges"), (X, PLACES), (EMPTY, 2)],
    "histogram": [
        (LINE, 3, None, True, SHARES),
        (X, PLACES, None, True),
        (X, 2, (-1.5, SCALAR), None, Y),
    ],
    "histogram2d": [
        (LINE, PLACES, 2),
        (LINE, SHARES, (2, 3), None, True, PLACES),
        (LINE, SHARES, [-5, 0.1, 2.5, 7], None, None, PLACES),
    ],
    "histogramdd": [
        (TALL, 2, None, True, operand(3, low=1, high=4)),
        ([LINE, SHARES], (2, 3), [None, (0.5, 3.5)], None, PLACES),
        (LINE, 2),
    ],
}
SETS = {
    "unique unique_all unique_counts unique_inverse unique_values": [(X,), (SCALAR,), (EMPTY,)],
    "unique": [(X, True, True, True), (CUBE, {"axis": 1}), (X, True, False, False, 0)],
    "union1d intersect1d setxor1d setdiff1d": [(X, ROW), (ROW, EMPTY)],
    "intersect1d": [(ROW, LINE, False, True)],
    "sort_complex": [(X,), (ROW,), (EMPTY,)],
}
SEQUENCES = {
    "convolve correlate": [
        (*pair, mode)
        for pair in [(LINE, OTHER), (OTHER, LINE), (ROW, LINE), (LINE, SHARES)]
        for mode in ("full", "same", "valid")
    ],
    "gradient": [
        (WIDE,),
        (X, SCALAR, {"edge_order": 2}),
        (LINE, PLACES),
        (LINE, PLACES, {"edge_order": 2}),
        (CUBE, [0, 1, 3], 0.5, {"axis": (-1, 0)}),
    ],
    "ediff1d": [(X,), (X, ROW, SCALAR), (SCALAR,)],
    "unwrap": [(LARGE,), (X, 4, 0), (LINE, {"period": 3})],
    "logspace geomspace": [(SCALAR, Y, 4), (Y, SCALAR, 3, False, {"axis": -1}), (SCALAR, 7, 1)],
    "logspace": [(SCALAR, 3, 4, True, Y), (SCALAR, 3, 3, True, 2, "int32")],
    "geomspace": [(Operand(-Y.entries), -9, 3), (SCALAR, -3, 3, True, "complex128")],
}
POLYNOMIALS = {
    "polyadd polysub polymul polydiv": [(LINE, ROW), (ROW, OTHER), (ROW, SCALAR)],
    "polymul": [(ROW, np.array([0, 0, 2]))],
    "polyder polyint": [(LINE,), (ROW, 0), (ROW, 4)],
    "polyint": [(ROW, 2, SCALAR), (ROW, 2, OTHER)],
    "poly": [(OTHER,), (A,), (ROTATING,), (operand(1),)],
    "roots": [(LINE,), (SHARES,), (operand(1),)],
    "vander": [(ROW,), (LINE, 3, True), (ROW, 0)],
    "polyfit": [
        (LINE, SHARES, 2),
        (ROW, TALL, 1, None, True),
        (LINE, PLACES, 1, None, False, SHARES, True),
        (ROW, TALL, 1, {"cov": "unscaled"}),
    ],
}
ELEMENTWISE = {
    "fmax fmin logaddexp2 heaviside divmod nextafter": [(X, Y), (ROW, X)],
    "fmax fmin": [(GAPPY, OTHER), (OTHER, GAPPY)],
    "heaviside": [(INDICES, Y)],
    "float_power": [(POSITIVE, Y), (X, 2), (X, -1)],
    "modf frexp fix real_if_close": [(X,), (SCALAR,)],
    "matvec vecmat": [(X, Y)],
    "matvec": [(CUBE, ROW)],
    "vecmat": [(WIDE, CUBE)],
}
KNOTS = np.array([-2.5, 0.25, 0.25, 3.5])
OPTIONS = {
    "arange": [(SCALAR, 7.0), (0.5, 7.0, SCALAR), (SCALAR,)],
    "linspace": [(ROW, SCALAR, 4, True, True, None, 1), (SCALAR, 9, 3, {"dtype": "int32"})],
    "interp": [
        (X, KNOTS, OTHER, SCALAR, -1),
        (LARGE, PLACES, LINE, None, None, SCALAR),
        (ROW, [0], operand(1)),
    ],
    "average": [(CUBE, (2, 0), operand(3, 2, low=1, high=4), True), (X, 1, {"returned": True})],
    "trapezoid": [(X, None, ROW, 0), (CUBE, CUBE, 1.0, 1)],
    "meshgrid": [(ROW, LINE, {"sparse": True})],
    "diff": [(X, 2, 0, SCALAR, WIDE), (ROW, {"prepend": 0}), (ROW, 0, -1, ROW)],
    "reshape": [(CUBE, (3, -1), "F"), (X, 9, {"order": "F"})],
    "ravel copy": [(CUBE, "F"), (ROW, "K")],
    "concatenate stack": [(CUBE, 1), ([X, Y], {"dtype": "complex128"})],
    "take": [(X, BEYOND, 1, None, "wrap"), (ROW, BEYOND, {"mode": "clip"})],
    "pad": [
        *[(X, ((1, 2), (0, 1)), mode) for mode in ("mean", "linear_ramp")],
        (X, 2, "mean", {"stat_length": (1, 2)}),
        (ROW, 2, "linear_ramp", {"end_values": (1, -2)}),
        *[(WIDE, (7, 5), mode, {"reflect_type": "odd"}) for mode in ("reflect", "symmetric")],
        (ROW, 1, "reflect", {"reflect_type": "even"}),
    ],
}
FOLDS = {
    "reduce": [(X,), (CUBE, (0, 2), None, None, True), (X, 1, {"initial": 0.5, "where": MASK})],
    "accumulate": [(LINE,), (CUBE, -1)],
    "reduceat": [(LINE, [0, 2, 2, 5, 1]), (CUBE, [0, 2], 1)],
}
FOLDING = "add multiply maximum minimum fmax fmin logaddexp logaddexp2 hypot"
BINARY = f"{FOLDING} subtract divide floor_divide remainder fmod pow float_power atan2 copysign"
DISCRETE = {
    """iscomplex isreal isposinf isneginf nanargmax nanargmin flatnonzero lexsort spacing
    diag_indices_from tril_indices_from triu_indices_from""": [(X,)],
    "array_equiv": [(X, ROW)],
    "digitize": [(X, PLACES)],
    "gcd lcm": [(BEYOND, 2)],
    "bitwise_count packbits": [(BEYOND,)],
    "unpackbits": [(np.arange(3, dtype="uint8"),)],
    "ravel_multi_index": [(abs(INDICES), (4, 4, 4))],
    "unravel_index": [(abs(INDICES), (2, 2))],
    "min_scalar_type": [(X,)],
    "einsum_path": [("ij,jk", X, Y)],
}

TENSOR = Operand((operand(6, 6).entries + 9 * np.eye(6)).reshape(2, 3, 6))
LINALG = {
    "matrix_rank": [(X,), (STACK, 5.0)],
    "cond": [(TALL,), *[(STACK, p) for p in (-2, 1, -np.inf, "fro", "nuc")]],
    "tensorinv": [(TENSOR,), (A, 1)],
    "tensorsolve": [(TENSOR, WIDE), (A, ROW, (0,))],
}

COMPARISONS = "equal not_equal greater greater_equal less less_equal"
LOGICAL = ["logical_and", "logical_or", "logical_xor"]

NUMPY_CALLS = [
    *[("numpy", table) for table in (ARRANGEMENTS, STATISTICS, SETS, SEQUENCES, POLYNOMIALS)],
    ("numpy", ELEMENTWISE),
    ("numpy", OPTIONS),
    *[(f"numpy.{name}", FOLDS) for name in FOLDING.split()],
    *[(f"numpy.{name}", {"outer": [(POSITIVE, ROW)]}) for name in BINARY.split()],
    ("numpy.add", {"reduce": [(X, {"where": SOME}), (EMPTY, {"keepdims": True})]}),
    ("numpy", DISCRETE),
    ("numpy.linalg", LINALG),
    *[(f"numpy.{name}", {"outer": [(X, ROW)]}) for name in COMPARISONS.split() + LOGICAL],
    *[(f"numpy.{name}", {"reduce accumulate": [(X,)]}) for name in LOGICAL],
    ("numpy.lib.stride_tricks", {"sliding_window_view": [(LINE, 3), (X, (2, 1)), (CUBE, 2, -1)]}),
]

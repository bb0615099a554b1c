"""Calls of every translated function of Python, NumPy, SciPy and JAX, with operands of any dtype.

A table maps names, separated by spaces, to calls. A call is a tuple of arguments, of which a last
dict holds the keywords. Shapes are few, since JAX compiles for each.
"""

from dataclasses import dataclass

import numpy as np

from tests.support.samples.table import values


@dataclass(frozen=True, eq=False)
class Operand:
    entries: np.ndarray

    def of(self, dtype):
        """An array of a named dtype, or a number of a Python type."""
        z = self.entries
        if isinstance(dtype, type):
            return self.of(np.dtype(dtype).name).flat[0].item()
        if dtype.startswith("complex"):
            return z.astype(dtype)
        if dtype == "bool":
            return z.real > min(z.real.max(initial=0) / 3, 2)
        if "int" in dtype:
            z = np.nan_to_num(z)
            return np.rint(abs(z.real) if dtype[0] == "u" else z.real).astype(dtype)
        return z.real.astype(dtype)


class Refused(tuple):
    """A call that a library takes, and its translation need not."""

    def __new__(cls, *args):
        return super().__new__(cls, args)


def operand(*shape, plus=0, **options):
    return Operand(np.asarray(values(*shape, **options) + plus))


X, Y = operand(3, 3, low=-4, high=4), operand(3, 3, low=0.6, high=4, seed=1)
POSITIVE, ABOVE_ONE = operand(3, 3, low=0.6, high=5), operand(3, 3, low=1.6, high=5)
UNIT, FRACTION = operand(3, 3, low=-0.9, high=0.9), operand(3, 3, low=0.1, high=0.9)
LARGE = Operand(X.entries * 30.7)
ROW, CUBE, SCALAR = operand(3, low=-3, high=3), operand(2, 3, 3), operand(low=1.6, high=2.4)
TALL, WIDE, EMPTY = operand(3, 2, low=-4, high=4), operand(2, 3, low=-4, high=4), operand(0, 3)
# Not Hermitian, so it matters which triangle is read. Either one is positive definite.
A = operand(3, 3, low=-1.4, high=1.4, plus=np.diag([4, 7, 10]))
STACK = operand(2, 3, 3, low=-1.4, high=1.4, plus=np.diag([4, 7, 10]))
COST, EFFORT = Operand(np.eye(3) * 9 + 1 + 0j), Operand(np.eye(2) * 2 + 1 + 0j)
BANDS = operand(3, 3, low=-1.4, high=1.4, plus=np.array([[0], [6], [0]]))
HERMITIAN = Operand(A.entries + A.entries.conj().T)
ROTATING = Operand(np.array([[1, -3, 0.2], [2, 1, 0.1], [0.3, 0, -2]]) + 0.3j * np.tri(3))
INDEFINITE = Operand(np.array([[-1, 2], [1, 3]]) + 0.1j)
FLAT = Operand(np.array([[2, 0], [0, 1e-3], [0, 0]]) + 0j)
FLATTER = Operand(np.array([[2, 0], [0, 1e-8], [0, 0]]) + 0j)
MASK = values(3, 3).real > 0
SOME = ~np.eye(3, dtype=bool)
WEIGHTS = np.array([2, 0, -1], "float32")
INDICES = np.array([[2, 0, 2], [1, -1, 0], [0, -3, 1]])
PIVOTS = np.array([1, 2, 2])
BEYOND = np.array([[3, 0, 2], [1, -4, 0], [7, -3, 1]])

ANALYTIC = {
    "sin cos tan sinh cosh tanh asinh atan exp": [(X,)],
    "log log10 sqrt": [(POSITIVE,)],
    "asin acos atanh": [(UNIT,)],
    "acosh": [(ABOVE_ONE,)],
}
MATH = {
    **ANALYTIC,
    "cbrt degrees radians exp2 expm1 fabs erf erfc ceil floor trunc isfinite isinf isnan": [(X,)],
    "log1p log2 lgamma": [(POSITIVE,)],
    "atan2 copysign fmod hypot isclose": [(X, Y), (Y, X)],
    "pow": [(POSITIVE, X), (X, 3), (X, -2)],
    "log": [(POSITIVE, ABOVE_ONE)],
    "ldexp": [(X, 3), (X, -2)],
}
CMATH = {**{names: [(X,), (Operand(-X.entries),)] for names in ANALYTIC}, "phase": [(X,), (Y,)]}
OPERATOR = {
    "abs neg pos": [(X,)],
    "add sub mul truediv floordiv mod eq ne lt le gt ge": [(X, Y)],
    "pow": [(POSITIVE, Y), (X, 2), (X, -1), (X, 0.5), (2, Y)],
    "matmul": [(X, Y), (CUBE, ROW)],
    "getitem": [(X, 1), (X, (None, slice(None, None, -2))), (X, MASK), (CUBE, (..., INDICES))],
    "not_": [(SCALAR,)],
    "invert": [(INDICES,)],
    "and_ or_ xor lshift rshift": [(BEYOND, 2)],
}
BUILTINS = {
    "abs len": [(X,)],
    "pow": OPERATOR["pow"],
    "sum": [(X,), ([X, Y],), (X, ROW), ((X, Y), {"start": 2})],
}

REDUCTIONS = [(X,), (CUBE, (0, -1)), (X, {"axis": 1, "keepdims": True}), (SCALAR,)]
CAST = [(X, 0, "float32"), Refused(X, 0, "int32"), (X, None, "complex128")]
PRODUCTS = {
    "matmul": [(X, Y), (CUBE, ROW)],
    "vecdot": [(X, Y), (X, ROW, {"axis": 0})],
    "tensordot": [(X, Y), (X, CUBE, {"axes": (0, 1)}), (ROW, ROW, {"axes": 0})],
    "matrix_transpose": [(CUBE,)],
}
ARRAYS = {
    **ANALYTIC,
    **PRODUCTS,
    """abs absolute fabs arcsinh arctan cbrt ceil conj conjugate deg2rad radians rad2deg degrees
    exp2 expm1 floor imag real negative positive rint sign sinc square trunc i0 ravel""": [(X,)],
    "log1p log2 reciprocal": [(POSITIVE,)],
    "arcsin arccos arctanh": [(UNIT,)],
    "arccosh": [(ABOVE_ONE,)],
    """add subtract multiply divide true_divide floor_divide fmod remainder mod atan2 arctan2
    copysign hypot logaddexp maximum minimum""": [(X, Y)],
    "pow power": [(POSITIVE, Y), (X, 2), (X, -1)],
    "ldexp": [(X, INDICES), (X, 2)],
    "where": [(MASK, X, Y), (INDICES, X, Y)],
    "astype": [(X, "float32"), (X, "int32"), (X, "complex64"), (X, "bool")],
    "angle": [(X,), (X, True)],
    "round around": [(X,), (X, 1), (LARGE, 3), (LARGE, -1), (LARGE, -5)],
    "nan_to_num": [(X,), (np.array([np.nan, np.inf, -np.inf]), True, 1.0, 2.0)],
    "polyval": [(ROW, X), ([SCALAR, 2.0], X), Refused(TALL, SCALAR)],
    "clip": [(X, 1, 2), (X, None, Y), (X, Y, 2.5), (X, {"min": 0.5}), (X,)],
    "full": [((3, 3), X), (3, SCALAR), ((3, 3), X, "float32"), ((3, 3), X, "int32")],
    "full_like": [(X, Y), (X, Y, "float64"), (INDICES, Y, "float32")],
    "sum prod mean": [*REDUCTIONS, *CAST, (LARGE,), (EMPTY, 0)],
    "var std": [*REDUCTIONS[:3], (X, 1, None, None, 1), (X, {"correction": 1.5})],
    "max amax min amin median": REDUCTIONS,
    "sum prod mean var std": [
        (X, 1, {"where": SOME}),
        (CUBE, {"where": SOME[0], "keepdims": True}),
    ],
    "std var": [(X, 0, None, None, 1, {"where": SOME})],
    "sum prod max min": [(X, 1, {"initial": 2, "where": MASK}), (EMPTY, 0, {"initial": 1.5})],
    "sum prod": [(X, 0, None, None, True, SCALAR, SOME)],
    "max min": [(X, 0, None, True, SCALAR, SOME)],
    "cumsum cumprod": [(X,), (X, 1), (SCALAR,), *CAST],
    "cumulative_sum cumulative_prod": [
        (ROW,),
        (X, {"axis": 0, "include_initial": True}),
        (X, {"axis": 0, "dtype": "float32"}),
    ],
    "diff": [(X,), (X, 2, 0), (X, 0), (X, 4)],
    "sort": [(X,), (X, None), (X, 0, {"stable": True}), (X, {"descending": True})],
    "partition": [(X, 1), (X, -2, 0)],
    "reshape": [(X, -1), (CUBE, (3, -1), "C"), Refused(X, (9,), "F")],
    "squeeze": [(X,), (operand(1, 3, 1),), (operand(1, 3, 1), -1)],
    "expand_dims": [(X, 1), (X, (0, -1))],
    "transpose permute_dims": [(CUBE, (1, 2, 0)), (CUBE,)],
    "swapaxes moveaxis": [(CUBE, 0, -1)],
    "broadcast_to": [(X, (2, 3, 3)), (SCALAR, 3)],
    "concatenate concat": [([X, Y],), ((X, ROW), {"axis": None}), Refused(CUBE, {"axis": 1})],
    "stack": [([X, Y],), ((X, Y), -1), Refused(CUBE, 1)],
    "block": [([[X, Y], [Y, X]],), ([ROW, SCALAR],)],
    "unstack": [(X,), (X, {"axis": 1})],
    "flip": [(X,), (X, 0)],
    "roll": [(X, 1), (X, (1, -4), (0, 1)), (X, (1, 1), 0)],
    "repeat": [(X, 2), (X, np.array([2, 0, 1]), 0)],
    "tile": [(X, 2), (ROW, (3, 1))],
    "pad": [
        (X, 1),
        (X, ((1, 0), (0, 2)), {"constant_values": 2.5}),
        *[(ROW, (4, 1), mode) for mode in ("edge", "wrap", "reflect", "symmetric")],
        Refused(ROW, 1, "mean"),
    ],
    "tril triu": [(X,), (CUBE, -1), Refused(ROW)],
    "take": [(X, INDICES), (X, INDICES, 1), (X, -1), (X, BEYOND, 0), (X, 9), Refused(X, MASK)],
    "take_along_axis": [(X, INDICES, 0), (X, INDICES[0], None), (X, BEYOND, 1)],
    "dot inner": [(X, Y), (X, CUBE), (ROW, SCALAR)],
    "vdot outer kron": [(X, Y), (SCALAR, SCALAR)],
    "einsum": [("ij,kj", X, Y), ("...ii->...", CUBE), ("i,ij->", ROW, X, {"optimize": True})],
    "cross": [(X, ROW), (X, Y, 0, 1, 0), (X, Y, {"axis": 0}), Refused(TALL, TALL)],
    "diag": [(X,), (X, 1), (ROW, -1)],
    "diagonal trace": [(X,), (CUBE, 1), (CUBE, -1, 2, 1)],
    "trace": [(X, 0, 0, 1, "float32"), Refused(X, 0, 0, 1, "int32")],
    """equal not_equal greater greater_equal less less_equal isclose allclose array_equal isin
    logical_and logical_or logical_xor""": [(X, Y)],
    """logical_not all any isfinite isinf isnan signbit argmax argmin argsort argwhere nonzero
    count_nonzero ones_like zeros_like shape ndim size""": [(X,)],
    "empty_like": [(EMPTY,)],
    "argpartition": [(X, 1)],
    "searchsorted": [(np.arange(3.0), X)],
    "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift": [(BEYOND, 2)],
    "bitwise_invert": [(BEYOND,)],
}
CONVENIENCES = {
    "atleast_1d atleast_2d copy": [(X,), (ROW,), (SCALAR,)],
    "hstack vstack column_stack": [([X, Y],), ((ROW, ROW),)],
    "hstack": [([ROW, SCALAR],)],
    "append": [(X, ROW), (X, Y, 1), (ROW, SCALAR)],
    "split array_split": [(X, 3), (X, [1, 5], -1), (CUBE, 2, 1)],
    "broadcast_arrays": [(X, ROW)],
    "meshgrid": [(ROW, X), (ROW, ROW, {"indexing": "ij"})],
    "linspace": [(SCALAR, ROW, 4), (SCALAR, SCALAR, 3, False)],
    "fliplr flipud ptp average trapezoid": [(X,)],
    "ptp": [(CUBE, (0, 1), None, True)],
    "average": [(X, None, Y), (X, 0, operand(3, low=1, high=4))],
    "trapezoid": [(X, ROW), (X, Y, 1.0, 0)],
    "convolve": [(operand(6), ROW), *[(operand(2), operand(5), m) for m in ("same", "valid")]],
    "interp": [(X, np.array([-2.5, 0.25, 3.5]), ROW)],
}

POLYNOMIAL = {"polyval": [(X, ROW), (X, [SCALAR, 2.0]), (ROW, TALL)]}

FFT = {
    "fft ifft rfft irfft hfft ihfft": [(X,), (X, 4, 0, "ortho"), (X, {"n": 2, "norm": "forward"})],
    "fftn ifftn rfftn irfftn fft2 ifft2 rfft2 irfft2": [
        (X,),
        (X, (4, 2), (1, 0), "ortho"),
        (X, (-1, -1), (0, 1)),
        Refused(X, None, (0, 0)),
        Refused(X, None, ()),
    ],
    "fftshift ifftshift": [(X,), (X, 0)],
}

COSINES = {
    "dct dst idct idst": [
        *[(X, type, {"norm": norm}) for type in (1, 2, 3, 4) for norm in (None, "ortho")],
        (X, 2, 5, 0, "forward"),
        (X, 3, 2, {"orthogonalize": True}),
        (EMPTY,),
    ],
    "dctn dstn idctn idstn": [
        (CUBE,),
        (CUBE, 1, (4, -1), (2, 0), "ortho"),
        (CUBE, 3, 2),
        (X, {"axes": 0, "norm": "ortho", "orthogonalize": False}),
    ],
}

MODES, IMAGE = ("full", "same", "valid"), operand(4, 5, low=-4, high=4)
PAIRS = [(operand(6), operand(2)), (ROW, operand(6)), (IMAGE, TALL), (WIDE, IMAGE)]
SIGNAL = {
    "convolve correlate fftconvolve convolve2d correlate2d": [
        (a, b, mode) for a, b in PAIRS for mode in MODES
    ],
    "convolve correlate": [
        *[(a, b, "same", method) for a, b in PAIRS for method in ("direct", "fft")],
        (CUBE, operand(2, 2, 1), "valid"),
        (SCALAR, SCALAR),
    ],
    "oaconvolve": [(a, b, mode) for a, b in PAIRS[::2] for mode in MODES],
    "fftconvolve oaconvolve": [(X, operand(3, 2), mode, 1) for mode in MODES]
    + [(operand(1, 3), IMAGE, mode) for mode in MODES],
    "convolve2d correlate2d": [
        *[(a, b, m, s) for a, b in PAIRS[2:] for m in MODES[:2] for s in ("wrap", "symm")],
        (IMAGE, TALL, "same", "fill", 2),
        (IMAGE, TALL, "full", "fill", SCALAR),
    ],
}

NORMS = [
    (X,),
    (CUBE,),
    *[(X, p) for p in ("fro", "nuc", 1, -2, np.inf)],
    *[(X, p, 0, True) for p in (None, 0, 3, -np.inf)],
    (CUBE, 1, (2, 0), True),
]
LEAST_SQUARES = [(TALL, ROW), (TALL, X), (WIDE, WIDE), (FLAT, ROW, 0.01), (FLATTER, ROW)]
LEAST_SQUARES += [(FLAT, ROW, cut) for cut in (-1, 0, 2)]
LINALG = {
    **PRODUCTS,
    "det slogdet inv svdvals": [(A,), (STACK,)],
    "outer": [(ROW, ROW)],
    "cross": [(X, ROW), (X, Y, {"axis": 0})],
    "diagonal trace": [(CUBE,), (X, {"offset": 1})],
    "multi_dot": [([X, Y],), ([ROW, X, Y, ROW],)],
    "matrix_power": [(A, n) for n in (2, 0, 1, -2)],
    "norm": NORMS,
    "vector_norm": [(X,), (CUBE, {"ord": 3, "axis": (0, 2), "keepdims": True}), (X, {"ord": 0})],
    "matrix_norm": [(X,), (X, {"ord": 2, "keepdims": True}), (X, {"ord": -1})],
    "solve": [(A, X), (STACK, ROW), (STACK, X)],
    "pinv": [(TALL,), (FLAT, 0.01), (FLAT, {"rtol": 0.01}), (FLATTER,), (A, {"hermitian": True})],
    "lstsq": LEAST_SQUARES,
    "cholesky": [(A,), (A, {"upper": True}), (A, {"upper": True, "symmetrize_input": False})],
    "qr": [(TALL,), (TALL, "r"), (TALL, "complete"), Refused(TALL, "raw")],
    "svd": [(TALL, False), (A,), (A, True, False), (A, False, True, True)],
    "eig eigvals": [(A,), (ROTATING,)],
    "eigh eigvalsh": [(A,), (A, "U"), (A, "U", {"symmetrize_input": False})],
}

SCIPY_LINALG = {
    "det inv svdvals": [(A,), (STACK, True, False)],
    "expm": [(UNIT,), (CUBE,)],
    "sqrtm logm": [(A,), (INDEFINITE,)],
    "norm": NORMS,
    "solve": [
        (A, X),
        (STACK, ROW),
        *[(A, X, lower, {"assume_a": s}) for s in ("sym", "her", "pos") for lower in (True, False)],
        *[(A, X, {"assume_a": s, "transposed": True}) for s in ("gen", "pos", "lower triangular")],
        Refused(A, X, {"assume_a": "diagonal"}),
    ],
    "solve_triangular": [(A, X), (A, ROW, "C", True), (A, X, 1, False, True)],
    "cho_solve": [((A, True), X), ((A, False), ROW)],
    "solve_banded": [((1, 1), BANDS, X), ((2, 0), Y, ROW)],
    "cholesky cho_factor": [(A,), (A, True)],
    "lu": [(X,), (TALL, True), (X, {"p_indices": True})],
    "qr": [
        (TALL,),
        *[(TALL, {"mode": s}) for s in ("r", "economic")],
        Refused(X, {"pivoting": True}),
    ],
    "svd": [(TALL, False), (A,), (A, True, False), (A, {"lapack_driver": "gesvd"})],
    "polar": [(A,), (TALL,), (WIDE, "left"), (A, "left", {"method": "svd"})],
    "pinv": [
        (TALL,),
        (FLATTER,),
        (FLAT, {"atol": 6e-4, "rtol": 3e-4, "return_rank": True}),
        (FLATTER, {"atol": 1e-12}),
    ],
    "lstsq": [
        *LEAST_SQUARES,
        (TALL, X, {"lapack_driver": "gelss"}),
        Refused(TALL, X, {"lapack_driver": "gelsy"}),
    ],
    "eig eigvals": [(A,), (ROTATING,), Refused(A, A)],
    "eig": [(A, {"right": False})],
    "eigh eigvalsh": [(A,), (A, {"lower": False})],
    "eigh": [(A, {"eigvals_only": True}), (X, A, {"eigvals_only": True})],
    "eigvalsh eigh": [(X, A), (X, A, {"lower": False}), Refused(X, A, {"type": 2})],
    "solve_continuous_are solve_discrete_are": [
        (UNIT, TALL, COST, EFFORT),
        (X, A, COST, COST, A, UNIT),
    ],
    "solve_sylvester": [(A, A, X)],
    "block_diag": [(X, TALL), (ROW, SCALAR, EMPTY, X), (CUBE, WIDE), (X, [[1, 2]], [])],
    "toeplitz": [
        (ROW,),
        (ROW, operand(5)),
        (operand(5), ROW),
        (WIDE, ROW),
        (SCALAR,),
        (ROW, []),
        ([], ROW),
    ],
    "circulant": [(ROW,), (WIDE,), (SCALAR,)],
    "lu_factor": [(X,), (TALL,), (WIDE, True, False), (EMPTY,)],
    "lu_solve": [
        *[((A, PIVOTS), X, trans) for trans in (0, 1, 2)],
        ((A, [2, 1, 2]), ROW),
        ((STACK, PIVOTS), ROW, 1),
        ((A, np.stack([PIVOTS, [0, 2, 2]])), CUBE),
    ],
    "solveh_banded": [
        (Operand(BANDS.entries[:2]), X),
        (Operand(BANDS.entries[1:]), ROW, {"lower": True}),
        (Operand(BANDS.entries[[0, 2, 1]]), ROW),
        (Operand(BANDS.entries[[1, 2, 0]]), CUBE, {"lower": True}),
        (Operand(BANDS.entries[1:2]), ROW),
    ],
    "schur": [(A,), (ROTATING,), (ROTATING, "complex"), (ROTATING, {"sort": "lhp"})],
    "solve_continuous_lyapunov solve_discrete_lyapunov": [(A, X)],
    "solve_discrete_lyapunov": [(A, X, "bilinear")],
}

SPECIAL = {
    """erf erfc erfcx ndtr log_ndtr expit log_expit softplus exprel i0 i0e i1 i1e cbrt exp2 exp10
    expm1 sindg cosdg tandg cotdg""": [(X,)],
    "gammaln digamma entr log1p": [(POSITIVE,)],
    "erfinv ndtri logit": [(FRACTION,)],
    "jv yv iv kv ive kve hankel1 hankel2": [(X, POSITIVE)],
    "j0 j1 y0 y1 k0 k1 k0e k1e": [(X,), (POSITIVE,)],
    "spherical_jn spherical_yn spherical_in spherical_kn": [
        (2, X),
        (2.0, X),
        (abs(INDICES), POSITIVE, True),
        (0, POSITIVE, {"derivative": True}),
    ],
    "hyp1f1": [(X, POSITIVE, Y)],
    "hyp2f1": [(X, Y, POSITIVE, FRACTION)],
    "gamma rgamma exp1 expi": [(POSITIVE,)],
    "beta poch owens_t": [(POSITIVE, POSITIVE)],
    "erfcinv": [(FRACTION,)],
    "wofz gammasgn": [(X,)],
    "yn kn": [(INDICES, POSITIVE), (2, POSITIVE)],
    "ellipk ellipe": [(FRACTION,)],
    "lambertw": [(POSITIVE,), (POSITIVE, 0, 1e-12)],
    "gammaincinv": [(POSITIVE, FRACTION)],
    "betainc betaincinv": [(POSITIVE, Y, FRACTION)],
    "polygamma": [(1, POSITIVE), (abs(INDICES), POSITIVE)],
    "multigammaln": [(ABOVE_ONE, 3)],
    "betaln gammainc gammaincc xlogy xlog1py": [(POSITIVE, Y)],
    "logsumexp softmax log_softmax": [(X,), (X, {"axis": 0}), (CUBE, {"axis": (0, 2)})],
    "logsumexp": [
        (X, 1, None, True),
        (SCALAR,),
        (X, None, Y),
        (ROW, 0, Y, True),
        (X, 1, {"b": WEIGHTS, "return_sign": True}),
        (X, 1, {"where": SOME}),
        (X, 0, Y, {"where": SOME}),
    ],
}
NN = {
    "sigmoid log_sigmoid softplus logsumexp": [(X,)],
    "softmax log_softmax": [(X,), (X, 0), (X, None), (X, 0, SOME), (CUBE, {"where": SOME[0]})],
}
TRIDIAGONAL = [Operand(row) for row in BANDS.entries * [[0, 1, 1], [1, 1, 1], [1, 1, 0]]]
LAX = {"rsqrt": [(POSITIVE,)], "complex": [(X, Y)]}

CALLS = {
    "math": MATH,
    "cmath": CMATH,
    "operator": OPERATOR,
    "builtins": BUILTINS,
    "numpy": ARRAYS | CONVENIENCES,
    "numpy.fft": FFT,
    "numpy.linalg": LINALG,
    "numpy.polynomial.polynomial": POLYNOMIAL,
    "scipy.fft": FFT | COSINES,
    "scipy.linalg": SCIPY_LINALG,
    "scipy.signal": SIGNAL,
    "scipy.sparse.linalg": {
        "spsolve": [(A, ROW), (A, X), (A, operand(3, 1))],
        "expm_multiply": [(A, ROW), (A, X)],
        "eigsh": [(HERMITIAN, 1), (HERMITIAN, 1, {"which": "SA", "return_eigenvectors": False})],
    },
    "scipy.special": SPECIAL,
    "jax.numpy": ARRAYS,
    "jax.numpy.fft": FFT,
    "jax.numpy.linalg": LINALG,
    "jax.scipy.linalg": SCIPY_LINALG,
    "jax.scipy.special": SPECIAL,
    "jax.nn": NN,
    "jax.lax": LAX,
    "jax.lax.linalg": {"tridiagonal_solve": [(*TRIDIAGONAL, X)]},
}

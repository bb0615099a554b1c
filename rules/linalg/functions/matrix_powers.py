"""Integer powers of a matrix."""

from rules import base
from rules._internal import integers
from rules.authoring import Array, Option, composite, eye_like, namespace, untraced
from rules.linalg.checks import require_square
from rules.linalg.products.matrix_products import matmul
from rules.linalg.solves.general import inv


@composite
def matrix_power(x: Array, n: Option, /) -> Array:
    """Each matrix to an integer power, by repeated squaring. A negative power inverts it first.

    For n > 0, Y_dot is the sum of x^k x_dot x^(n-1-k) over k from 0 to n - 1.
    """
    A, (n,) = untraced(x), integers("matrix_power", "the exponent", [n])
    require_square("matrix_power", A)
    if n == 0:
        # Selecting against `x` keeps the result connected to its graph, with derivative 0.
        return base.where(namespace(A).ones_like(A, dtype=namespace(A).bool), eye_like(A), x)
    x = y = inv(x) if n < 0 else base.positive(x) if n == 1 else x
    for bit in f"{abs(n):b}"[1:]:
        y = matmul(y, y)
        y = matmul(y, x) if bit == "1" else y
    return y

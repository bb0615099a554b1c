"""Complex numbers with `Decimal` parts, as far as ball arithmetic needs them."""

import cmath
import decimal
from decimal import Decimal
from typing import Any


class ComplexDecimal:
    """Its operands may be `Decimal`s and integers. Results have the precision of the context."""

    __slots__ = ("imag", "real")

    def __init__(self, real: Decimal, imag: Decimal) -> None:
        self.real, self.imag = real, imag

    @staticmethod
    def of(z: complex) -> "ComplexDecimal":
        return ComplexDecimal(Decimal(z.real), Decimal(z.imag))

    def __complex__(self) -> complex:
        return complex(float(self.real), float(self.imag))

    def __eq__(self, other: Any) -> bool:
        return self.real == other.real and self.imag == other.imag

    def __abs__(self) -> Decimal:
        if not (self.real and self.imag):
            return abs(self.real + self.imag)
        return (self.real * self.real + self.imag * self.imag).sqrt()

    def __pos__(self) -> "ComplexDecimal":
        return ComplexDecimal(+self.real, +self.imag)

    def __neg__(self) -> "ComplexDecimal":
        return ComplexDecimal(-self.real, -self.imag)

    def __add__(self, other: Any) -> "ComplexDecimal":
        return ComplexDecimal(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Any) -> "ComplexDecimal":
        return ComplexDecimal(self.real - other.real, self.imag - other.imag)

    def __rsub__(self, other: Any) -> "ComplexDecimal":
        return -self + other

    def __mul__(self, other: Any) -> "ComplexDecimal":
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return ComplexDecimal(a * c - b * d, a * d + b * c)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, divisor: Decimal | int) -> "ComplexDecimal":
        return ComplexDecimal(self.real / divisor, self.imag / divisor)

    def __rtruediv__(self, other: Any) -> "ComplexDecimal":
        square = self.real * self.real + self.imag * self.imag
        return ComplexDecimal(self.real, -self.imag) * other / square

    def exp(self) -> "ComplexDecimal":
        """The phase is the Taylor series of a small angle, squared repeatedly with spare digits."""
        if not self.imag.is_finite():
            return ComplexDecimal(Decimal("NaN"), Decimal("NaN"))
        halvings = 10 + 4 * max(self.imag.adjusted() + 1, 0)
        with decimal.localcontext() as context:
            context.prec += halvings
            angle = ComplexDecimal(Decimal(0), self.imag / 2**halvings)
            phase = ComplexDecimal.of(1)
            for k in range(context.prec // 3, 0, -1):
                phase = phase * angle / k + 1
            for _ in range(halvings):
                phase = phase * phase
        return phase * self.real.exp()

    def ln(self) -> "ComplexDecimal":
        """The angle is that in doubles, corrected by steps that each triple its digits."""
        with decimal.localcontext() as context:
            context.prec += 10
            size = abs(self)
            angle, digits = Decimal(cmath.phase(complex(self / size))), 15
            while digits < context.prec:
                angle += (self * ComplexDecimal(Decimal(0), -angle).exp()).imag / size
                digits *= 3
            y = ComplexDecimal(size.ln(), angle)
        return +y

"""The checker's `tangents` and `cotangent`."""

import numpy as np
import pytest

import rules
from rules import NoTangent
from rules.testing import check_frule, check_rrule, check_rule

S, S_DOT = np.array([[2.0, 1], [1, 3]]), np.array([[1.0, -2], [-2, 0.5]])


def square(factor=2):
    """A @ A, by a kernel that reads one triangle and rules that assume symmetry."""

    @rules.primitive
    def f(A):
        xp = rules.namespace(A)
        A = xp.tril(A) + xp.tril(A, k=-1).mT
        return A @ A

    @rules.rrule.register(f)
    def _(A):
        return f(A), lambda y_bar: (NoTangent(), (y_bar @ A + A @ y_bar) * factor / 2)

    @rules.frule.register(f)
    def _(dots, A):
        return f(A), (dots[1] @ A + A @ dots[1]) * factor / 2

    return f


def test_a_symmetric_argument_stays_symmetric():
    with pytest.raises(AssertionError):
        check_rule(square(), S)
    check_rule(square(), S, tangents=(S_DOT,), cotangent=S, libraries="all", order=2)


@pytest.mark.parametrize("check", [check_rrule, check_frule])
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_a_fault_is_found_at_any_scale(check, scale):
    vectors = {"tangents": [scale * S_DOT], "cotangent": scale * S}
    check(square(), S, **vectors)
    with pytest.raises(AssertionError, match=r"stray factor of 1\.001"):
        check(square(2.002), S, **vectors)


def test_parts_of_containers_are_held_fixed():
    seen = []

    @rules.primitive
    def f(p, c, n):
        return p["a"] * p["b"] * c, p["b"] ** n

    @rules.rrule.register(f)
    def _(p, c, n):
        def pullback(y_bar):
            seen.append(y_bar)
            missing = rules.not_implemented("fixed")
            return NoTangent(), {"a": y_bar[0] * p["b"] * c, "b": missing}, missing, NoTangent()

        return f(p, c, n), pullback

    tangents = {"a": S_DOT, "b": None}, NoTangent(), None
    check_rrule(f, {"a": S, "b": S}, 2.0, 3, tangents=tangents, cotangent=(S_DOT, None))
    assert (seen[0][0] == S_DOT).all() and seen[0][1] == rules.ZeroTangent()


def test_python_numbers_and_an_invariant():
    check_rule(rules.base.hypot, 3.0, 4.0, tangents=(1, None), cotangent=2)
    check_rule(square(), S, tangents=(S_DOT,), invariant=lambda y: y[0], cotangent=S[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tangents": S_DOT}, "one for each of the 1 positional"),
        ({"tangents": (S, S)}, "one for each of the 1 positional"),
        ({"tangents": (S[0],)}, r"tangent of argument 0 \('A'\): shape \(2,\) does not fit"),
        ({"tangents": (1j * S,)}, "it is complex"),
        ({"tangents": (np.nan * S,)}, "not finite"),
        ({"tangents": ((S, S),)}, "not this tuple"),
        ({"tangents": (None,)}, "nothing would be checked"),
        ({"cotangent": S[0]}, "wrong cotangent: shape"),
        ({"cotangent": 0 * S}, "nothing would be checked"),
    ],
)
def test_vectors_that_do_not_fit_are_refused(options, message):
    with pytest.raises(ValueError, match="check_rule: .*" + message):
        check_rule(square(), S, **options)

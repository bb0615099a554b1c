import numpy as np
import pytest

from rules import NoTangent, ProjectTo, Thunk, ZeroTangent, unthunk
from tests.support.libraries import host, to


@pytest.mark.parametrize("zero", [ZeroTangent(), NoTangent()])
def test_zeros_act_as_zeros_on_either_side(library, zero):
    x = to(library, [[1.0, 2.0], [3.0, 4.0]])
    for result, sign in ((x + zero, 1), (zero + x, 1), (x - zero, 1), (zero - x, -1)):
        np.testing.assert_array_equal(host(result), sign * host(x))
    for result in (x * zero, zero * x, x @ zero, zero @ x, zero / x, -zero):
        assert result == zero
    x += zero
    np.testing.assert_array_equal(host(x), [[1, 2], [3, 4]])


def test_unthunk_forces_nested_thunks():
    assert unthunk(Thunk(lambda: Thunk(lambda: 3.0))) == unthunk(3.0) == 3.0


def test_projection_sums_drops_the_imaginary_part_and_casts(library):
    x = to(library, np.ones((3, 1)), "float32")
    x_bar = ProjectTo(x)(Thunk(lambda: to(library, np.full((2, 3, 4), 1 + 2j))))
    assert x_bar.dtype == x.dtype
    np.testing.assert_array_equal(host(x_bar), np.full((3, 1), 8))


def test_projection_of_numbers_integers_and_booleans(library):
    assert ProjectTo(1.0)(np.array([1 + 1j, 2])) == 3.0
    assert host(ProjectTo(to(library, [1, 2]))(to(library, [0.5, 0.25]))).tolist() == [0.5, 0.25]
    assert ProjectTo(to(library, [True]))(to(library, [1.0])) == NoTangent()


def test_projection_refuses_another_shape():
    with pytest.raises(ValueError, match=r"ProjectTo.*shape"):
        ProjectTo(np.ones(3))(np.ones(4))

"""Random programs with a singular part, beside native, and the truth that they are held to."""

import numpy as np
import pytest

from benchmarks import programs
from benchmarks.programs import PARTS, ROUTES, Program

OURS = [route for route in ROUTES if ROUTES[route].native]
FORMS = (1, 0.5), (0.25, 2), (1.5, 1)


def library_of(route):
    return "numpy" if route == "rules.grad" else ROUTES[route].native.lower()


@pytest.mark.sweep(one_in=6, on_jax=20)
@pytest.mark.parametrize(
    "route", OURS, ids=lambda route: f"{library_of(route)}-{OURS.index(route)}"
)
@pytest.mark.parametrize("seed", range(2 * len(PARTS)))
def test_no_route_is_worse_than_native(seed, route):
    program = programs.program(seed)
    assert programs.faults(program, route) == {}, str(program)


def test_the_truth_is_that_of_calculus():
    u, last = np.array(FORMS), np.array(FORMS[2])
    value, gradient, hessian = programs.truth(Program("2-norm", ("Gaussian",), FORMS))
    assert value == pytest.approx(1 + np.cos(1))
    np.testing.assert_allclose(gradient, -np.sin(1) * last)
    np.testing.assert_allclose(hessian, -2 * u.T @ u - np.cos(1) * np.outer(last, last))
    gradient = programs.truth(Program("log", ("exp",), FORMS))[1]
    np.testing.assert_allclose(gradient, u[0] - np.sin(1) * last)


def test_a_program_has_only_the_derivatives_that_exist():
    assert len(programs.truth(Program("abs", ("itself",), FORMS))) == 1
    assert len(programs.truth(Program("ramp", ("square",), FORMS))) == 2


def test_a_wrong_number_is_seen():
    assert programs.verdicts(Program("abs", ("square",), FORMS), "torch")["rr"] == "wrong"

import numpy as np
import pytest
from numpy.testing import assert_allclose

from examples import elastic_mesh
from examples.elastic_mesh import cube, edges, energy, in_jax, in_torch, native, twisted


@pytest.mark.parametrize("make", [in_torch, in_jax])
def test_forces_vanish_at_rest_and_are_the_slope_of_the_energy(make):
    at_rest, forces = elastic_mesh.main(7, [("it", make)], repeats=1)["it, ours"]
    assert abs(at_rest).max() < 1e-6
    vertices, tetrahedra = cube(7)
    mesh = tetrahedra, np.linalg.inv(edges(vertices, tetrahedra))
    step = 1e-6 * np.random.default_rng(0).standard_normal(vertices.shape)
    ahead, behind = [energy(native, *mesh, twisted(vertices) + d) for d in (step, -step)]
    assert_allclose((forces * step).sum(), (behind - ahead) / 2, rtol=1e-3)

import numpy as np
import pytest
from numpy.testing import assert_allclose

from examples import topology
from rules.linalg import to_dense


def test_a_uniform_stretch_stores_the_energy_of_plane_stress():
    beam = topology.half_beam(2, 3)
    y, x = np.indices((3, 4))
    strains = beam.strains @ np.stack([x, -topology.POISSON * y], -1).ravel()
    assert_allclose(strains @ strains, 6)  # Young's modulus is 1, and the area is 6.


@pytest.mark.parametrize("make", [topology.in_torch, topology.in_jax])
def test_the_compliance_and_its_gradient_are_the_dense_ones(make):
    beam = topology.half_beam(3, 5)
    density = np.random.default_rng(0).uniform(0.1, 1, beam.shape)
    B, f = to_dense(beam.strains)[:, beam.free], beam.load[beam.free]
    u = np.linalg.solve(B.T * np.repeat(topology.VOID + density**3, 12) @ B, f)
    energies = ((B @ u).reshape(3, 5, 12) ** 2).sum(-1)

    value, gradient = make(beam)(density)
    assert_allclose(value, f @ u, rtol=1e-9)
    assert_allclose(gradient, -3 * density**2 * energies, rtol=1e-8)


def test_both_frameworks_draw_the_same_stiffer_beam(tmp_path):
    results = topology.main(tmp_path / "beam.png", (8, 24), 15)
    (density, history), (other, _) = results.values()
    assert history[-1] < 0.5 * history[0]
    assert_allclose(density.mean(), topology.VOLUME)
    assert_allclose(density, other, atol=1e-6)
    assert (tmp_path / "beam.png").stat().st_size > 1000

import pytest

from examples import ising


def test_the_energy_is_onsagers():
    assert ising.energies(0.3) == pytest.approx([ising.onsager(0.3)] * 2, rel=1e-6)

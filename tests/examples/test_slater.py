from numpy.testing import assert_allclose

from examples import slater


def test_our_laplacians_are_those_of_the_polynomial():
    results = slater.main()
    assert slater.psi(slater.leibniz, slater.ON_THE_NODE.ravel()) == 0
    assert abs(results["exact"][1]) > 1e-3
    for label in "torch, ours", "JAX, ours":
        assert_allclose(results[label], results["exact"], rtol=1e-10)

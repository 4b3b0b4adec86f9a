"""The stacked factorizations, in both backends, against exact arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import refimpl as ri
from refimpl._kernels import stacks as kernel
from refimpl._kernels import stacks_python as reference
from refimpl.reference import linalg


@pytest.mark.parametrize("twin", [kernel, reference])
@pytest.mark.parametrize("eps", [1, 1e-7, 0])
def test_pivots_are_the_exact_residuals(twin, eps):
    matrices = np.tril(np.random.default_rng(0).normal(size=(3, 6, 8)), 2)
    matrices[:, 3] = matrices[:, 1] + eps * matrices[:, 3]
    matrices[1, 2] = 0
    columns = np.array([[0, 1, 2, 3], [5, 4, 0, 2], [1, 2, 4, 5]])
    R = twin.triangulate(matrices, columns)
    for i, m in np.ndindex(3, 3):
        A = matrices[m, columns[i]].T
        exact = (linalg.gram_schmidt(linalg.exact(A)) ** 2).sum(axis=0).astype(float)
        assert_allclose(R[i, m].diagonal(), np.sqrt(exact), rtol=1e-7, atol=1e-15)
        assert_allclose(R[i, m].T @ R[i, m], A.T @ A, atol=1e-13)


@pytest.mark.parametrize(("count", "k"), [(1, 1), (6, 5)])
@pytest.mark.parametrize("twin", [kernel, reference])
def test_inverses(twin, count, k):
    R = np.triu(np.random.default_rng(k).normal(size=(count, k, k))) * np.geomspace(1e-9, 1e9, k)
    exact = [linalg.inverse(linalg.exact(each)).astype(float) for each in R]
    assert_allclose(twin.invert(R), exact, rtol=1e-11)


@pytest.mark.parametrize(
    "prior",
    [ri.priors.Compatible("marginal"), ri.priors.SpikeSlab(0, 1), ri.priors.TrainingSamples(9)],
)
def test_the_backends_agree(prior):
    hald = ri.datasets.load("hald")
    fast, plain = (ri.bma("y ~ .", hald, prior=prior, backend=b) for b in ("cython", "reference"))
    assert_allclose(fast.coef, plain.coef, rtol=1e-9)

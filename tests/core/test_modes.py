import numpy as np
import pytest
from refimpl._kernels.linkage import single_linkage

from refimpl.core.modes import find_modes, forward_selection


def unit(A):
    A = A - A.mean(axis=0)
    return np.ascontiguousarray((A / np.linalg.norm(A, axis=0)).T)


def modes(X, y):
    columns = unit(X)
    pairs = single_linkage(columns, np.arange(len(columns) + 1))[0]
    return find_modes(columns, unit(y), len(y) - 1, pairs)


@pytest.mark.parametrize(
    ("n", "p", "parts"), [(600, 300, 3), (200, 300, 1), (200, 600, 10), (100, 2000, 5)]
)
def test_a_total_and_its_parts_are_found(n, p, parts):
    rng = np.random.default_rng(p)
    X, rest = rng.normal(size=(n, p)), rng.normal(size=n)
    X[:, parts] = X[:, :parts].sum(axis=1) + 0.05 * rest
    found = modes(X, 2 * rest + X[:, 50] + rng.normal(size=n))
    assert list(range(parts + 1)) in [one.tolist() for one in found.sets]
    assert n < p or set(found.backward) == {*range(parts + 1), 50}


def test_noise_has_no_modes():
    rng = np.random.default_rng(0)
    found = modes(rng.normal(size=(100, 2000)), rng.normal(size=100))
    assert len(found.forward) == len(found.backward) == 0 and len(found.sets) < 40


def test_forward_selection_takes_the_best_column_at_each_step():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 8)) + rng.normal(size=(30, 1))
    columns, y = unit(np.c_[X, X[:, 2]]), unit(X[:, 2] - X[:, 5] + rng.normal(size=30))
    order, residuals = forward_selection(columns, y, 9)
    assert sorted(order) == list(range(8))
    for k in range(8):
        others = np.setdiff1d(range(8), order[:k])
        best = min(np.linalg.lstsq(columns[[*order[:k], j]].T, y, rcond=None)[1][0] for j in others)
        assert residuals[k + 1] @ residuals[k + 1] == pytest.approx(best)

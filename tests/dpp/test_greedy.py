"""`greedy_map` takes the items that a search by determinants takes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import refimpl as ri
from refimpl.dpp import LEnsemble
from refimpl.reference import linalg


def plain_search(V, size):
    path = []
    while len(path) != size:
        heights = np.sum((V - V[:, path] @ np.linalg.lstsq(V[:, path], V)[0]) ** 2, axis=0)
        if size is None and heights.max() < 1:
            break
        path.append(heights.argmax())
    return sorted(path)


def features(case):
    rng = np.random.default_rng(0)
    V = rng.normal(size=(320 if case == "full rank" else 90, 300))
    if case == "clustered":
        V = V[:, np.arange(300) % 20] + 0.3 * V
    if case == "graded":
        return V * np.geomspace(1e-4, 1e3, 300)
    return V / np.linalg.norm(V, axis=0) * rng.uniform(1, 2.3, 300)


@pytest.mark.parametrize("backend", ["cython", "reference"])
@pytest.mark.parametrize("size", [None, 0, 1, 17, 90])
@pytest.mark.parametrize("case", ["full rank", "low rank", "clustered", "graded"])
def test_a_matrix_and_its_features_give_the_greedy_set(case, size, backend):
    V = features(case)
    wanted = plain_search(V, size)
    for law in LEnsemble(V.T @ V), LEnsemble.from_features(V):
        sized = law if size is None else law.given_size(size)
        assert_array_equal(sized.greedy_map(backend=backend), wanted)
    assert_array_equal(ri.dpp.greedy_map(np.asfortranarray(V.T @ V), size, backend=backend), wanted)


@pytest.mark.parametrize("backend", ["cython", "reference"])
@pytest.mark.parametrize("items", [1, 15, 16, 17, 300])
def test_of_items_that_tie_the_first_are_taken(items, backend):
    L = 2 * np.eye(items) + 1
    assert ri.dpp.greedy_map(L, items // 2, backend=backend).tolist() == list(range(items // 2))
    assert ri.dpp.greedy_map(L, backend=backend).tolist() == list(range(items))


@pytest.mark.parametrize("backend", ["cython", "reference"])
@pytest.mark.parametrize(
    ("L", "message"),
    [
        ([[3, np.nan], [np.nan, 2]], "missing or infinite"),
        ([[3, 0], [0, np.inf]], "missing or infinite"),
        ([[3, 0], [1, 2]], "symmetric"),
        ([[3, 5], [5, 2]], "semidefinite"),
        ([[3, 3], [3, 3]], "above the rank"),
        ([[3]], "above the rank"),
        ([[3, 0, 0], [0, 3, 0]], "square"),
        ([3, 2], "must be a matrix"),
    ],
)
def test_a_search_without_a_law_names_the_faults_that_it_reads(L, message, backend):
    with pytest.raises(ri.InputError, match=message):
        ri.dpp.greedy_map(np.array(L, dtype=float), 2, backend=backend)


def test_near_copies_are_told_apart_where_a_matrix_cannot():
    V = np.array([[2, 1.9, 1.8], [0, 1e-9, 2e-9]])
    assert linalg.rank(V) == 2
    assert LEnsemble.from_features(V).given_size(2).greedy_map().tolist() == [0, 2]


def test_a_large_kernel_is_searched_without_its_factor_and_stays_a_whole_law():
    V = features("low rank")
    L = V.T @ V
    law = LEnsemble(L).given_size(5)
    found = law.greedy_map()
    assert "factor" not in vars(law._matrix)
    L[:] = 0
    wanted = LEnsemble.from_features(V).given_size(5).log_prob(found)
    assert law.log_prob(found) == pytest.approx(wanted)
    with pytest.raises(ri.InputError, match="above the rank of the kernel, 90"):
        LEnsemble(V.T @ V).given_size(91)


@pytest.mark.parametrize(("both", "message"), [(True, "semidefinite"), (False, "symmetric")])
def test_a_fault_that_the_search_meets_is_an_error(both, message):
    L = 2 * np.eye(300)
    L[1, 1], L[1, 2], L[2, 1] = 3, 5, 5 * both
    with pytest.raises(ri.InputError, match=message):
        LEnsemble(L).greedy_map()


@pytest.mark.parametrize("backend", ["cython", "reference"])
@pytest.mark.parametrize("seed", range(5))
def test_exact_ties_fall_the_same_way_for_a_list_an_array_and_a_law(seed, backend):
    V = np.random.default_rng(seed).choice([-1, 1], size=(7, 12))
    L, k = V.T @ V, 5
    factored = LEnsemble(L)
    assert factored.rank >= k
    answers = [ri.dpp.greedy_map(given, k, backend=backend) for given in (L, 1.0 * L, L.tolist())]
    answers += [law.given_size(k).greedy_map(backend=backend) for law in (LEnsemble(L), factored)]
    assert len({tuple(found) for found in answers}) == 1

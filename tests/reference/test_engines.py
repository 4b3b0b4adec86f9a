"""No proved formula is cut off from what runs.

The library calls each function that a theorem is about, or else a test holds an engine to it, or
else no engine computes it at all. An engine has its own form of a formula where the textbook's
would lose digits, overflow, or sum over every subset.
"""

import ast
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from projection_tools import example

import refimpl as ri
from refimpl.reference import dilution
from refimpl.reference.glm_projection import family_kl
from refimpl.reference.linalg import subsets
from refimpl.reference.projection import expected_kl

HELD = {
    "reference/test_averaging.py": "average_over_subsets fit_subset birth_death flip",
    "reference/test_ensembles.py": (
        "det normalizer probability quality_kernel marginal_kernel elementary_symmetric "
        "size_distribution sized_probability squared_volume pair_volume"
    ),
    "reference/test_engines.py": "any_of uniform_prior term_basis family_kl expected_kl",
    "model_priors/test_model_priors.py": "dilution_prior",
    "priors/test_fits.py": "marginal ridge_evidence",
    "averaging/test_credible.py": "credible_sets",
    "averaging/test_groups.py": "whitened_gram",
    "selection/test_project.py": "reweighted_least_squares",
    "selection/test_select.py": "validated_search squared_miss",
    "selection/test_group_projection.py": "project_with_groups joint_loss",
    "families/test_projections.py": (
        "expected_gamma expected_negative_binomial expected_student expected_categories "
        "softmax cumulative expected_hazards best_hazard"
    ),
}
"""Each file compares an engine's answers with those of these functions."""
THEORY = {"kl_divergence", "intrinsic_discrepancy", "held_out_error"}
"""The library offers nothing that computes these."""


def uses(path, module):
    """For each top-level definition of a file, the package's names that its code mentions."""
    tree, found = ast.parse(path.read_text("utf-8")), defaultdict(set)
    names = {top.name: f"{module}.{top.name}" for top in tree.body if hasattr(top, "name")}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    for top in tree.body:
        for node in ast.walk(top):
            match node:
                case ast.Name(name) if name in names:
                    found[f"{module}.{getattr(top, 'name', '')}"].add(names[name])
                case ast.Attribute(ast.Name(name), member) if name in names:
                    found[f"{module}.{getattr(top, 'name', '')}"].add(f"{names[name]}.{member}")
    return found


def test_every_proved_function_is_called_or_held_or_only_theory():
    package, graph = Path(ri.__file__).parent, {}
    for path in package.rglob("*.py"):
        graph |= uses(path, ".".join(path.relative_to(package.parent).with_suffix("").parts))
    functions = {f for entry in ri.theorems.catalogue() for f in entry.calls.values()}
    proved = {f"{f.__module__}.{f.__name__}" for f in functions}

    def reached(names):
        seen = set()
        while names := names - seen:
            seen |= names
            names = {used for name in names for used in graph.get(name, ())}
        return seen

    engines = {name for name in graph if name.split(".")[1] not in ("reference", "theorems")}
    left = {name.rpartition(".")[2]: name for name in proved - reached(engines)}
    assert left.keys() == THEORY | {name for names in HELD.values() for name in names.split()}
    for file, names in HELD.items():
        mentioned = set().union(*uses(Path(__file__).parents[1] / file, "tests").values())
        assert {left[name] for name in names.split()} <= reached(mentioned), file


def test_any_of_under_the_uniform_prior():
    X, y, _, _ = example("gaussian")
    fit = ri.bma(X, y, model_prior=ri.model_priors.Uniform())
    factors = np.exp([fit.log_marginal([f"x{j}" for j in S]) for S in subsets(4)])
    mass = np.array(dilution.uniform_prior(4), dtype=float) * factors
    for S in subsets(4):
        expected = dilution.any_of(mass / mass.sum(), set(S))
        assert fit.any_of([f"x{j}" for j in S]) == pytest.approx(expected)


def test_a_term_s_basis_is_what_it_adds_to_its_parents_and_then_to_the_forced_terms():
    X, y, _, _ = example("gaussian")
    data = pd.DataFrame({"a": X[:, 0], "z": X[:, 1], "g": np.resize([*"uvw"], len(y)), "y": y})
    fit = ri.bma("y ~ z + a * g", data, include="z")
    problem, geometry, bases = fit.design.problem, fit.fitted.space.geometry, []
    for term in (problem.terms[j] for j in problem.candidates):
        basis = problem.X[:, term.columns]
        for given in term.parents, problem.forced:
            columns = problem.X[:, problem.columns_of(list(given))]
            basis = dilution.term_basis(basis, np.column_stack([np.ones(len(y)), columns]))
        bases.append(basis)
    # The engine's rows are rotated, which keeps the cosines between any two terms.
    ours = np.split(geometry.basis, geometry.starts[1:-1], axis=1)
    for i, j in np.ndindex(3, 3):
        cosines = (np.linalg.svd(each[i].T @ each[j]).S for each in (ours, bases))
        assert_allclose(*cosines, atol=1e-12)


@pytest.mark.parametrize(
    ("family", "cumulant"), [("poisson", np.exp), ("binomial", lambda t: np.logaddexp(0, t))]
)
def test_a_projection_s_loss_is_the_divergence_in_its_family(family, cumulant):
    X, y, B, _ = example(family, draws=5)
    sub = ri.project(ri.Reference.from_draws(X, 1 * (y > 0), B, family), "x0")
    A = np.column_stack([np.ones(len(X)), X])
    theta, projected = A @ B.T, A[:, :2] @ sub.draws.to_numpy().T
    by_row = family_kl(cumulant, sub.family.mean(theta), theta, projected)
    assert_allclose(sub.kl_draws, by_row.mean(axis=0))


def test_a_projection_with_row_weights_minimizes_the_expected_divergence():
    X, y, B, _ = example("gaussian", draws=5)
    rows, A = 1.0 + np.arange(len(X)) % 3, np.column_stack([np.ones(len(X)), X])
    sub = ri.project(ri.Reference.from_draws(X, y, B), "x0", row_weights=rows)

    def loss(draw, own):
        return expected_kl(A @ draw[:-1], draw[-1] ** 2, A[:, :2] @ own[:2], own[2] ** 2, rows)

    for draw, own, kl in zip(B, sub.draws.to_numpy(), sub.kl_draws, strict=True):
        assert kl == pytest.approx(loss(draw, own))
        assert all(loss(draw, own + step) > kl for step in 1e-4 * np.r_[np.eye(3), -np.eye(3)])

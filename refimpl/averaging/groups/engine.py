"""Average over models that share group terms."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from refimpl._numerics.quadrature import normalized
from refimpl._parallel import map_with_bar
from refimpl._types import Bools, Floats, Ints
from refimpl.averaging.engine import Choices, Fitted, average_scored
from refimpl.averaging.enumeration.planning import make_plan
from refimpl.averaging.enumeration.sums import average_tree
from refimpl.averaging.enumeration.sweep import TooLong
from refimpl.averaging.enumeration.tree import fits_in_a_tree
from refimpl.averaging.groups.base import MixedModel, NodeScorer
from refimpl.averaging.groups.criteria import ProfileScorer
from refimpl.averaging.groups.gaussian import GaussianMixed, GaussianNodes
from refimpl.averaging.groups.laplace import LaplaceMixed
from refimpl.averaging.groups.pilot import pilot_rule, settle
from refimpl.averaging.groups.rule import Rule, compress, refine
from refimpl.averaging.pooling import pool_fits
from refimpl.averaging.posterior import Posterior, Run
from refimpl.averaging.reweighting import ROUGH_SHARE, reweight
from refimpl.averaging.sampling.birth_death import sample_gaussian
from refimpl.averaging.sampling.chains import STANDARD_ERROR
from refimpl.averaging.scoring.gaussian import GaussianScorer
from refimpl.averaging.scoring.glm import GlmScorer
from refimpl.averaging.space import Space
from refimpl.core import costs
from refimpl.core.problem import Problem
from refimpl.errors import InputError
from refimpl.priors.base import Scorer, Scores
from refimpl.priors.g_prior import Criterion, GLaw

EXACT, APPROXIMATE = 1e-5, 1e-3
"""The error allowed in the integral over θ: beside exact sums, and beside Laplace's or MCMC's."""
_UNSETTLED = 0.3
"""If the last lattice but one was off by this share, the last may be off by a few percent."""


@dataclass(frozen=True)
class GroupScorer(Scorer):
    """Bayes factors against the model of the forced terms and the group terms."""

    mixed: MixedModel
    nodes: NodeScorer
    fine: Rule
    """The lattice from which the nodes were chosen."""
    _known: dict[bytes, float] = field(default_factory=dict, repr=False, compare=False)

    @property
    def seconds(self) -> float:
        return self.nodes.seconds

    def limit(self) -> str:
        return self.nodes.limit()

    def log_marginal(self, models: Bools) -> Floats:
        """The nodes may miss the θ of a poor model, so in a short list it gets its own rule."""
        models = np.vstack([np.zeros(models.shape[1], dtype=bool), models])
        logs = self.nodes.log_marginal(models)
        poor = (logs < self.fine.log_integrals.max() - 7) & (logs > -np.inf)
        for m in np.flatnonzero(poor[: None if len(models) <= 32 else 1]):
            logs[m] = self._alone(models[m])
        return logs[1:] - logs[0]

    def score(self, models: Bools) -> Scores:
        return self.nodes.score(models)

    def draw(self, models: Bools, counts: Ints, rng: np.random.Generator) -> tuple[Floats, Floats]:
        return self.nodes.draw(models, counts, rng)

    def _alone(self, model: Bools) -> float:
        if isinstance(self.nodes, ProfileScorer):
            return self.nodes.estimate(model).value
        if (key := model.tobytes()) not in self._known:
            mixed, peak = settle(self.mixed, model, self.fine.shares @ self.fine.points)
            rule = refine(
                partial(mixed.log_joint, models=model[None]), [peak], 1e-4, 1 / mixed.seconds()
            )
            self._known[key] = mixed.scorer(compress(rule, 1e-2)).log_marginal(model[None])[0]
        return self._known[key]


def average_groups(
    problem: Problem,
    linear: Problem,
    response: Floats,
    space: Space,
    choices: Choices,
    rng: np.random.Generator,
    run: Run,
) -> Fitted:
    """The model prior is that of `space`, which knows nothing of the groups."""
    mixed = _mixed_model(problem, linear, space, choices)
    criterion = isinstance(choices.prior, Criterion)
    on_kernels = choices.family.conjugate and not space.function
    on_trees = on_kernels and fits_in_a_tree(space) and not criterion and choices.method != "mcmc"
    tolerance = EXACT if on_trees else APPROXIMATE
    if choices.tolerance:
        tolerance = min(choices.tolerance / 4, 4 * APPROXIMATE)
    mixed, fine = pilot_rule(mixed, space, tolerance)
    rule = compress(fine, tolerance)
    nodes, posterior = mixed.scorer(rule), None
    if on_trees and isinstance(nodes, GaussianNodes):
        with suppress(TooLong):
            posterior = _on_trees(space, nodes, choices, run)
        if posterior is None and tolerance < APPROXIMATE:
            nodes = mixed.scorer(rule := compress(fine, APPROXIMATE))
    scorer = ProfileScorer(mixed, nodes, rule) if criterion else nodes
    if posterior is None and on_kernels and not _listable(space, scorer, choices):
        posterior = _from_one_node(mixed, space, scorer, fine, choices, rng, run)
    posterior = posterior or average_scored(space, scorer, response, choices, rng, run)
    account = "Each model has its own maximum-likelihood estimate of the group variances."
    if not criterion:
        account = f"The group variances are integrated on {len(rule.points)} nodes."
        if fine.error > _UNSETTLED:
            account += " THAT INTEGRAL HAS NOT SETTLED: keep fewer group terms or slopes."
            posterior = replace(posterior, converged=False)
    if not choices.family.conjugate:
        account += " Laplace's approximation integrates the group effects."
    posterior = replace(posterior, account=f"{posterior.account} {account}")
    return Fitted(space, GroupScorer(mixed, scorer, fine), choices.prior, posterior)


def _mixed_model(problem: Problem, linear: Problem, space: Space, choices: Choices) -> MixedModel:
    family, prior, groups = choices.family, choices.prior, problem.groups
    assert groups is not None
    if not isinstance(prior, GLaw | Criterion):
        raise InputError(
            f"{type(prior).__name__} is not defined beside group terms. Use ZellnerSiow, HyperG, "
            "HyperGN, Robust, Intrinsic, PEP, GPrior, FromDensity, BIC or AIC."
        )
    if family.conjugate:
        return GaussianMixed.build(problem, groups, prior, space)
    # Laplace's approximation needs exact derivatives, and the prior of an sd needs a unitless η.
    if family.eta_shape or not (
        family.independent_rows and family.kernel and family.unit_information
    ):
        raise InputError(
            f"The {family.name} family takes no group terms. They work with the gaussian, "
            "binomial, poisson, negative-binomial and ordinal families."
        )
    plain = GlmScorer.build(problem, linear.factored, family, prior, choices.backend)
    return LaplaceMixed.build(groups, plain)


def _on_trees(space: Space, nodes: GaussianNodes, choices: Choices, run: Run) -> Posterior:
    """Enumerate at every node, and weigh each by its evidence."""
    limit: float = choices.max_steps or costs.MODELS_IN_A_TREE["enumerate"]
    if choices.method == "auto":
        limit = costs.MODELS_ON_A_GRID / len(nodes.scorers)
    task = partial(_at_node, space, choices, limit)
    parts = list(map_with_bar(task, nodes.scorers, run.n_jobs, "Enumerating", run.progress))
    logs = nodes.log_masses + np.array([part.posterior.log_evidence for part in parts])
    kept = np.flatnonzero(logs > logs.max() - 600)
    shares = np.exp(logs[kept] - logs.max())
    return pool_fits([parts[k] for k in kept], shares, nodes.log_masses[kept]).posterior


def _listable(space: Space, scorer: Scorer, choices: Choices) -> bool:
    quick = space.count_bound * scorer.seconds < costs.SECONDS_FOR_A_LIST["auto"]
    return (
        choices.method == "enumerate" or (choices.method == "auto" and quick) or not space.max_size
    )


def _from_one_node(
    mixed: MixedModel,
    space: Space,
    scorer: Scorer,
    fine: Rule,
    choices: Choices,
    rng: np.random.Generator,
    run: Run,
) -> Posterior | None:
    """Sample the models at the mean θ and reweight them, unless they depend on θ too much."""
    centre = fine.shares @ fine.points
    logs = np.array(
        [fine.log_integrals, fine.logs[np.sum((fine.points - centre) ** 2, 1).argmin()]]
    )
    overall, there = normalized(logs)[1]
    if np.sum(overall**2 / (there + 1e-300)) > 2:  # half the sample would be wasted
        return None
    node = mixed.scorer(Rule.at(centre))
    assert isinstance(node, GaussianNodes)
    (guide,), target = node.scorers, choices.tolerance or STANDARD_ERROR
    whitened = replace(space, geometry=guide.reduced.geometry)
    rough = sample_gaussian(whitened, guide, rng, run, choices.max_steps, ROUGH_SHARE * target)
    found = reweight(space, scorer, rough, (whitened, guide), target, run)
    return found if found.converged or not rough.converged else None


def _at_node(space: Space, choices: Choices, limit: float, scorer: GaussianScorer) -> Fitted:
    plan = make_plan(space, scorer, choices.tolerance, limit, True, choices.method == "auto")
    return Fitted(space, plan.scorer, scorer.prior, average_tree(plan, Run(n_jobs=1), limit))

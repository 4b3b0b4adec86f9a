"""Choose a method for a problem, and run it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from refimpl._checks import require_count, require_one_of
from refimpl._types import Backend, Floats
from refimpl.averaging.enumeration.listing import average_listed
from refimpl.averaging.enumeration.planning import make_plan
from refimpl.averaging.enumeration.sums import average_tree
from refimpl.averaging.enumeration.sweep import TooLong
from refimpl.averaging.enumeration.tree import fits_in_a_tree, forward_order
from refimpl.averaging.expansion import average_by_expansion
from refimpl.averaging.geometry import Reduced, reduce
from refimpl.averaging.posterior import Posterior, Run
from refimpl.averaging.reweighting import ROUGH_SHARE, overlap, reweight
from refimpl.averaging.sampling.birth_death import sample_gaussian
from refimpl.averaging.sampling.chains import STANDARD_ERROR
from refimpl.averaging.scoring.gaussian import GaussianScorer, describe
from refimpl.averaging.scoring.glm import GlmScorer
from refimpl.averaging.scoring.glm_prior import working_problem
from refimpl.averaging.space import Space, unpack
from refimpl.core import costs
from refimpl.core.problem import Problem
from refimpl.errors import Hint, InputError
from refimpl.families import Family
from refimpl.model_priors.base import ModelPrior
from refimpl.priors import HyperG
from refimpl.priors.base import Evidence, Prior, ResidualPrior, Scorer
from refimpl.reference.moments import thin
from refimpl.reference.tolerance import RANK_TOLERANCE

_LIST_LIMIT = 2**25
_LEAST_OVERLAP = 0.2
_FITS_AT_A_STOP = 16  # an exact fit that costs more rough ones than this waits until the chains end


@dataclass(frozen=True)
class Choices:
    """Everything but the data that decides a posterior."""

    family: Family
    prior: Prior
    model_prior: ModelPrior
    max_size: int | None
    method: str
    tolerance: float | None
    max_steps: int | None
    backend: Backend

    def __post_init__(self) -> None:
        for name, kind, example in (
            ("prior", Prior, "ri.priors.ZellnerSiow() or ri.priors.FromBayesFactor(f)"),
            ("model_prior", ModelPrior, "ri.model_priors.Dilution() or FromFunction(f)"),
        ):
            if not isinstance(value := getattr(self, name), kind):
                raise InputError(f"{name}={value!r} is not one. Pass an object such as {example}.")
        require_one_of("method", self.method, ("auto", "enumerate", "mcmc"))
        for name, least in (("max_size", 0), ("max_steps", 1)):
            if (value := getattr(self, name)) is not None:
                require_count(name, value, least)
        if self.tolerance is not None and not (
            isinstance(self.tolerance, Real) and 0 < self.tolerance < 1
        ):
            raise InputError(f"tolerance={self.tolerance!r} must lie between 0 and 1, or be None.")
        if not self.family.can_average:
            raise InputError(f"The {self.family.name} family is for projection, not averaging.")


@dataclass(frozen=True)
class Fitted:
    space: Space
    scorer: Scorer
    prior: Prior
    """As used: an empirical Bayes prior has its estimate filled in."""
    posterior: Posterior


def average(
    problem: Problem,
    choices: Choices,
    rng: np.random.Generator,
    run: Run,
    earlier: Fitted | None = None,
) -> Fitted:
    """The posterior over models, by the method that `choices` asks for or that suits the size.

    The models of an `earlier` fit to much the same rows are reweighted, if enough of them serve.
    """
    if any(term.smooth for term in problem.terms):
        from refimpl.averaging.smooths import average_smooths

        return average_smooths(problem, choices, rng, run)
    family, prior, backend = choices.family, choices.prior, choices.backend
    linear = problem if family.conjugate else working_problem(problem, family)
    n = problem.summarized or family.sample_size(problem.y, problem.weights)
    reduced = reduce(linear, n, backend, family.bits(problem.y, problem.weights))
    space = Space.build(problem, reduced.geometry, choices.model_prior, choices.max_size, backend)
    if space.max_size == 0:  # there is one model, and nothing to sample
        choices = replace(choices, method="auto")
    if problem.groups:
        from refimpl.averaging.groups.engine import average_groups

        return average_groups(problem, linear, reduced.response, space, choices, rng, run)
    if family.conjugate:
        scorer = prior.scorer(problem, backend)
    else:
        scorer = GlmScorer.build(problem, linear.factored, family, prior, backend)
    if scorer is None:
        return _average_gaussian(problem, reduced, space, choices, rng, run)
    posterior: Posterior | None = None
    if earlier and isinstance(earlier.scorer, GlmScorer) and earlier.posterior.method == "mcmc":
        known = space, scorer, earlier.posterior, (earlier.space, earlier.scorer)
        if overlap(*known) > _LEAST_OVERLAP:
            posterior = reweight(*known, choices.tolerance or STANDARD_ERROR, run)
    if isinstance(scorer, GlmScorer) and choices.method != "enumerate" and space.max_size:
        posterior = posterior or _by_expansion(space, scorer, choices, rng, run)
    posterior = posterior or average_scored(space, scorer, reduced.response, choices, rng, run)
    if run.reported and (remark := scorer.remark(posterior.models, posterior.weights)):
        posterior = replace(posterior, account=f"{posterior.account} {remark}")
    return Fitted(space, scorer, prior, posterior)


def average_scored(
    space: Space,
    scorer: Scorer,
    response: Floats,
    choices: Choices,
    rng: np.random.Generator,
    run: Run,
) -> Posterior:
    """List the models or sample them. Unless they are few, do so roughly and then reweight."""
    target, rough = choices.tolerance or STANDARD_ERROR, scorer.rough()
    seconds = np.inf
    if rough is not scorer and choices.method != "enumerate":
        seconds = costs.rough_sampling(target, scorer.seconds - rough.seconds)
    if listed := _enumerate_list(space, scorer, choices, run, seconds / 4):
        return listed
    from refimpl.averaging.sampling.metropolis import sample_scored

    found = _enumerate_list(space, rough, choices, run, seconds)
    limits = response, rng, run, choices.max_steps
    if not found and scorer.seconds < _FITS_AT_A_STOP * rough.seconds:
        return sample_scored(space, scorer, rough, *limits, target)
    found = found or sample_scored(space, rough, rough, *limits, ROUGH_SHARE * target)
    return found if rough is scorer else reweight(space, scorer, found, (space, rough), target, run)


def refit(
    problem: Problem, choices: Choices, draws: int, rng: np.random.Generator, earlier: Fitted
) -> Fitted:
    """A fit on one thread that starts from an earlier one, and is as exact as its draws show."""
    posterior, choices = earlier.posterior, replace(choices, tolerance=min(draws**-0.5, 0.05))
    models = unpack(rng.choice(posterior.models, 3, p=posterior.weights), earlier.space.terms)
    run = Run(1, starts=tuple(map(np.flatnonzero, models)), reported=False)
    return average(problem, choices, rng, run, earlier)


def _by_expansion(
    space: Space, scorer: GlmScorer, choices: Choices, rng: np.random.Generator, run: Run
) -> Posterior | None:
    """Average a Gaussian expansion and reweight it, unless a list is as quick or it fits badly."""
    few = int(4 * costs.SECONDS_FOR_REWEIGHTING / scorer.seconds)
    auto = choices.method == "auto"
    quick = auto and (space.count_bound <= few or space.listing(few) is not None)
    if space.function or quick:
        return None
    bare = replace(run, reported=False)

    def engine(
        problem: Problem,
        reduced: Reduced,
        space: Space,
        prior: Prior,
        error: float,
        steps: int | None,
    ) -> tuple[Posterior, Scorer]:
        gaussian = replace(choices, prior=prior, tolerance=error, max_steps=steps)
        fitted = _average_gaussian(problem, reduced, space, gaussian, rng, bare)
        return fitted.posterior, fitted.scorer

    target = choices.tolerance or STANDARD_ERROR
    return average_by_expansion(space, scorer, engine, target, choices.max_steps, run)


def _average_gaussian(
    problem: Problem,
    reduced: Reduced,
    space: Space,
    choices: Choices,
    rng: np.random.Generator,
    run: Run,
) -> Fitted:
    assert isinstance(choices.prior, ResidualPrior)
    fits_tree = fits_in_a_tree(space)
    setting = describe(problem, reduced, choices.backend, fits_tree or choices.prior.encompassing)
    order = forward_order(
        reduced, space, 0 if fits_tree else 2 * np.log(space.terms + setting.n) / setting.n
    )
    size = min(setting.rank, space.max_columns)
    scorer = GaussianScorer(reduced, setting, choices.prior, order, size, choices.backend)

    def fit(prior: ResidualPrior, moments: bool = True) -> Fitted:
        chosen, auto = replace(scorer, prior=prior), choices.method == "auto"

        def enumerated(may_sample: bool) -> Fitted | None:
            limit = (not auto and choices.max_steps) or costs.MODELS_IN_A_TREE[choices.method]
            with suppress(TooLong):
                plan = make_plan(space, chosen, choices.tolerance, limit, moments, may_sample)
                return Fitted(space, plan.scorer, prior, average_tree(plan, run, limit))
            _refuse_if_asked(choices, space, f"{limit:.2g} of them")
            return None

        def sampled(steps: int | None) -> Fitted:
            limits = rng, run, steps, choices.tolerance or STANDARD_ERROR
            if not space.function:
                return Fitted(space, chosen, prior, sample_gaussian(space, chosen, *limits))
            from refimpl.averaging.sampling.metropolis import sample_scored  # no kernel can call it

            found = sample_scored(space, chosen, chosen, reduced.response, *limits)
            return Fitted(space, chosen, prior, found)

        if choices.method == "mcmc" or not fits_tree or space.function:
            listed = _enumerate_list(space, chosen, choices, run)
            return Fitted(space, chosen, prior, listed) if listed else sampled(choices.max_steps)
        if found := enumerated(may_sample=auto):
            return found
        if choices.max_steps or space.count_bound > costs.MODELS_IN_A_TREE["auto"]:
            return sampled(choices.max_steps)
        # MCMC may be slower than was forecast. Give it about half as long as the tree would take.
        found = sampled(max(space.count_bound // 2**10, 2**18))
        return found if found.posterior.converged else enumerated(may_sample=False) or found

    def evidence() -> tuple[Evidence, Evidence | None]:
        """By reweighting one fit's models and, if they can be enumerated, exactly."""
        pilot = fit(HyperG()).posterior  # its g ranges from 0 up, so its models suit any likely g
        exact = pilot.method == "enumerate"
        kept, weights = thin(pilot.weights, 2**12 if exact else 2**16)
        rough = replace(scorer, prior=HyperG()).reweighting(pilot.models[kept], weights)
        return rough, (lambda prior: fit(prior, False).posterior.log_evidence) if exact else None

    fitted = fit(choices.prior.tuned(setting, evidence))
    if setting.full_residual <= RANK_TOLERANCE**2:
        best = fitted.posterior.models[[fitted.posterior.weights.argmax()]]
        scorer.require_noise(unpack(best, space.terms)[0])
    return fitted


def _enumerate_list(
    space: Space, scorer: Scorer, choices: Choices, run: Run, seconds: float = np.inf
) -> Posterior | None:
    """Fit every model on its own, unless that is not asked for or would take too long."""
    if choices.method == "mcmc":
        return None
    limit = int(min(costs.SECONDS_FOR_A_LIST[choices.method], seconds) / scorer.seconds)
    if choices.method == "enumerate":
        limit = choices.max_steps or limit
    limit = min(limit, _LIST_LIMIT, 2**31 // max(space.terms, 1))
    if (models := space.listing(limit)) is None:
        _refuse_if_asked(choices, space, f"{limit:,} of them one by one")
        return None
    return average_listed(space, scorer, models, run)


def _refuse_if_asked(choices: Choices, space: Space, limit: str) -> None:
    if choices.method == "enumerate":
        raise InputError(
            f"Too many models to enumerate: with {space.terms:,} terms it would have to fit more "
            f"than the limit of {limit}. Use ",
            *(Hint("method", "mcmc"), ", or set ", Hint("max_size"), " or a larger "),
            *(Hint("max_steps"), "."),
        )

"""The result of `bma`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from refimpl._checks import generator, require_count, require_one_of
from refimpl._types import Bools, Floats, Ints, Seed
from refimpl.averaging.credible import credible_sets
from refimpl.averaging.engine import Choices, Fitted, refit
from refimpl.averaging.groups.draws import JointDraws, draw_jointly, smooth_roots
from refimpl.averaging.pooling import pool_fits
from refimpl.averaging.posterior import Run
from refimpl.averaging.prediction import Predictor, draw
from refimpl.core.group_predictive import GroupPredictive
from refimpl.core.intervals import Sample
from refimpl.core.predictive import DrawnPredictive, Predictive
from refimpl.errors import InputError
from refimpl.inputs import Design
from refimpl.inputs.messages import listing
from refimpl.model_priors import redundant_groups
from refimpl.priors.g_prior import Criterion
from refimpl.results import report
from refimpl.results.effects import (
    JOINTNESS,
    Marginals,
    as_ratios,
    coefficients_by_term,
    jointness,
)
from refimpl.results.fit_check import Checked, PointFit
from refimpl.results.groups import GroupEffects, no_groups
from refimpl.results.prediction import Predicts
from refimpl.results.saving import Saves
from refimpl.results.smooths import curve
from refimpl.results.summary import Summarized, Summary, headings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNUSED = 0.01  # a less probable term is averaged over its levels where one is unseen
_AUXILIARY_DRAWS, _CURVE_DRAWS = 2000, 4000
_REFITTED_TABLES = 5  # of the completed tables, in each fold of a cross-validation


class Average(Predicts, Checked, Saves, Summarized):
    """A posterior over models and their coefficients.

    Attributes
    ----------
    method : str
        "enumerate" or "mcmc": what ran.
    converged : bool
        False if the budget of MCMC steps ended before the tolerance was met.
    family, prior, model_prior
        As used; an empirical Bayes prior has its estimate filled in.
    """

    def __init__(self, design: Design, choices: Choices, fitted: Fitted, run: Run) -> None:
        self.design, self.family = design, choices.family
        self.prior, self.model_prior = fitted.prior, choices.model_prior
        self.method, self.converged = fitted.posterior.method, fitted.posterior.converged
        self.fitted = fitted
        self.choices, self.run, self._posterior = choices, run, fitted.posterior
        self._candidates = design.problem.candidates
        self._names = [term.name for term in design.problem.terms]

    @property
    def inclusion(self) -> pd.Series:
        """Each term's posterior probability of being in the model; 1 for a forced term."""
        return self._by_term(self._posterior.inclusion, 1, "inclusion")

    @property
    def inclusion_error(self) -> pd.Series:
        """0 if exact; else a certified bound from enumeration, or a standard error from MCMC."""
        return self._by_term(self._posterior.inclusion_error, 0, "inclusion_error")

    @property
    def coef(self) -> pd.DataFrame:
        """The posterior mean and sd of each coefficient, which is zero when its term is out."""
        moments = np.column_stack([self._posterior.mean, np.sqrt(self._posterior.variance)])
        moments /= self.design.units()[:, None]
        table = pd.DataFrame(moments, self.design.coefficient_names, headings("mean", "sd"))
        shown = table if self.family.reports_intercept else table.iloc[1:]
        return self.design.with_constants(shown, "coefficients")

    @cached_property
    def auxiliary(self) -> pd.DataFrame:
        """The family's other parameters, such as a shape: their medians and 90% intervals."""
        draws = self.design.table(*self.sample(_AUXILIARY_DRAWS, generator(0)))
        draws = draws.iloc[:, draws.shape[1] - len(self.family.reported) :]
        return draws.quantile([0.5, 0.05, 0.95]).set_axis(["median", "lower", "upper"]).T

    @cached_property
    def group_effects(self) -> GroupEffects:
        """The group terms' sds and correlations, and each level's effect."""
        if not self.design.groups:
            raise no_groups()
        draws, estimated = self._joint, isinstance(self.prior, Criterion)
        roots = draws.roots if estimated else smooth_roots(self.fitted, draws, generator(0))
        weights = np.full(len(roots), 1 / len(roots))
        found = GroupEffects.of(self.design.groups, draws.effects, roots, weights)
        return found.as_estimates() if estimated else found

    def curve(self, term: str | None = None, interval: float = 0.95) -> pd.DataFrame:
        """A smooth term's line and bend together, with a pointwise credible band.

        The curve has mean zero over the training rows, and is on the scale of the linear predictor.
        `term` is "x" or "s(x)", and may be left out if the formula has one smooth.
        """
        draws = self.draws(_CURVE_DRAWS, rng=0)
        return curve(self.design, draws, np.full(len(draws), 1 / len(draws)), term, interval)

    @cached_property
    def hedge_share(self) -> float:
        """The posterior probability of the dilution prior's hedge; 0 under other model priors.

        Near 1, the data need similar predictors together, and near copies are not diluted.
        """
        return self.fitted.space.hedge_share(self._posterior.models, self._posterior.weights)

    def any_of(self, terms: str | Iterable[str]) -> float:
        """The probability that at least one of the terms is in the model."""
        chosen = self.design.term_indices(terms)
        if any(self.design.problem.terms[j].forced for j in chosen):
            return 1.0
        return self._posterior.any_of(np.searchsorted(self._candidates, chosen).tolist())

    def credible_sets(self, level: float = 0.95, purity: float = 0.5) -> pd.DataFrame:
        """Disjoint sets of terms, each of which holds an effect with a probability of `level`.

        These are the credible sets of Wang, Sarkar, Carbonetto and Stephens (2020), found from the
        joint posterior. No term can be dropped from a set. Forced terms are in none.

        Parameters
        ----------
        level : float
            The least probability that some term of a set is in the model.
        purity : float
            The least absolute correlation between two terms of a set, after parents and forced
            terms are taken out.

        Returns
        -------
        DataFrame
            ``terms``, ``probability`` and ``purity``, with the smallest sets first.

        Examples
        --------
        >>> import refimpl as ri
        >>> ri.bma("y ~ .", ri.datasets.load("hald")).credible_sets()["terms"].tolist()
        [('x1',), ('x2', 'x4')]
        """
        if not isinstance(level, Real) or not 0 < level < 1:
            raise InputError(f"level={level!r} is a probability. Give one between 0 and 1.")
        if not isinstance(purity, Real) or not 0 <= purity <= 1:
            raise InputError(f"purity={purity!r} is a correlation. Give one from 0 to 1.")
        geometry = self.fitted.space.geometry
        sets = credible_sets(geometry, self._posterior, level, purity)
        rows = [(tuple(geometry.names[j] for j in one.terms), *one[1:]) for one in sets]
        return _of_terms(rows, "probability", "purity")

    def groups(self, threshold: float = 0.8) -> pd.DataFrame:
        """Clusters of redundant terms, each with the probability that any of them is in.

        Every two terms in a cluster have a squared correlation of at least `threshold`, after
        parents and forced terms are taken out.
        """
        space = self.fitted.space
        groups = redundant_groups(space.geometry, threshold, space.backend)
        rows = [
            (tuple(space.geometry.names[j] for j in g), self._posterior.any_of(g)) for g in groups
        ]
        return _of_terms(rows, "any_of")

    def effects(self, interval: float = 0.95, *, ratios: bool = False) -> pd.DataFrame:
        """Each coefficient's posterior, as a table for a paper.

        Parameters
        ----------
        interval : float
            The probability of the central credible interval.
        ratios : bool
            Exponentiate the slopes, to give odds, rate or hazard ratios. The ratio in place of
            ``mean`` is the exponential of the mean, and there is no ``sd``.

        Returns
        -------
        DataFrame
            ``inclusion``, ``mean``, ``sd``, ``lower``, ``upper``, ``mean_if_in`` and
            ``p_positive``. Only ``mean_if_in`` is conditional on the term's being in the model;
            the others count the coefficient as zero when it is out.

        Examples
        --------
        >>> import refimpl as ri
        >>> effects = ri.bma("y ~ .", ri.datasets.load("hald")).effects()
        >>> effects.loc["x4", ["inclusion", "mean", "mean_if_in"]].round(2).tolist()
        [0.3, -0.17, -0.58]
        """
        table = self.design.with_constants(self._marginals.effects(interval), "coefficients")
        table["mean_if_in"] = table["mean_if_in"].where(table["inclusion"] > 0)
        return as_ratios(table, self.design) if ratios else table

    def jointness(
        self, terms: Iterable[str] | None = None, measure: str = "correlation"
    ) -> pd.DataFrame:
        """Which terms enter the model together, and which stand in for each other.

        Parameters
        ----------
        terms : term names, optional
            By default every candidate term, or the 200 likeliest if there are more.
        measure : str
            "correlation" is that of two terms' inclusion: negative for substitutes, and positive
            for complements. "doppelhofer-weeks" is the log odds ratio of their table of in and
            out. "probability" is that both are in, and "ley-steel" is its ratio to the
            probability that just one is. Those two are from Doppelhofer and Weeks (2009) and
            Ley and Steel (2007).

        Returns
        -------
        DataFrame
            Symmetric, with a row and a column for each term.
        """
        require_one_of("measure", measure, JOINTNESS)
        posterior, candidates = self._posterior, np.array(self._candidates, dtype=np.intp)
        chosen = candidates[np.sort(np.argsort(-posterior.inclusion, kind="stable")[:200])]
        chosen = chosen if terms is None else np.array(self.design.term_indices(terms), np.intp)
        held = np.ones((len(posterior.weights), len(chosen)), bool)
        free = np.isin(chosen, candidates)
        held[:, free] = posterior.held(np.searchsorted(candidates, chosen[free]))
        names = [self._names[j] for j in chosen]
        return pd.DataFrame(jointness(held, posterior.weights, measure), names, names)

    def top_models(self, count: int = 5) -> pd.DataFrame:
        """The most probable models: their terms, forced ones too, and their Bayes factors.

        The Bayes factor is against the model of the forced terms alone.
        """
        models, probabilities = self._posterior.top(require_count("count", count))
        terms = np.ones((len(models), len(self._names)), dtype=bool)
        terms[:, self._candidates] = models
        names = [tuple(compress(self._names, row)) for row in terms]
        rows = zip(names, probabilities, self._log_marginals(models, relative=True), strict=True)
        return _of_terms(list(rows), "probability", "log_bayes_factor")

    def log_marginal(self, terms: str | Iterable[str]) -> float:
        """One model's log marginal likelihood; under an improper prior, less the null model's."""
        known, chosen = self.design.problem.terms, self.design.term_indices(terms)
        for j in chosen:
            if absent := [k for k in known[j].parents if k not in chosen and not known[k].forced]:
                raise InputError(
                    f"{known[j].name!r} enters only with {known[absent[0]].name!r}. "
                    "Add that term, or fit with heredity=False."
                )
        model = np.isin(self._candidates, chosen)[None]
        result = float(self._log_marginals(model, relative=not self.family.conjugate)[0])
        if result == -np.inf:
            raise InputError("That model has too many columns for the rows. Name fewer terms.")
        return result

    def draws(self, count: int = 1000, rng: Seed = None) -> pd.DataFrame:
        """Independent posterior draws of the coefficients and of the family's other parameters."""
        count = require_count("count", count, each=len(self.design.coefficient_names))
        table = self.design.table(*self.sample(count, generator(rng)))
        return self.design.with_constants(table.T, "coefficients").T

    def sample(
        self, count: int, rng: np.random.Generator, rows: Ints | None = None
    ) -> tuple[Floats, Floats | None]:
        """`draws` as arrays; with `rows`, from a new fit to those rows alone."""
        return draw(self.refitted(count, rng, rows), count, rng)

    def refitted(self, count: int, rng: np.random.Generator, rows: Ints | None) -> Fitted:
        """A fit to some of the rows that is exact enough for so many draws; for None, this one."""
        if rows is None:
            return self.fitted
        problems = self.design.problems(_REFITTED_TABLES)
        parts = [refit(p.rows(rows), self.choices, count, rng, self.fitted) for p in problems]
        return pool_fits(parts, np.ones(len(parts))) if parts[1:] else parts[0]

    def summary(self) -> Summary:
        """What was fitted and how exactly, the credible sets, the terms and the best models."""
        return report.summarise(self, self._account(), self._tables())

    def plot(
        self, kind: str = "inclusion", ax: Axes | None = None, *, term: str | None = None
    ) -> Axes:
        """Draw the posterior.

        Parameters
        ----------
        kind : str
            "inclusion" has a bar for each term, and marks credible sets and redundant groups. Past
            200 terms it gives way to "positions", which keeps the order of the columns. "models"
            shows the likeliest models, with signs. "coefficients" shows 95% intervals on a common
            scale. "density" shows the posterior of one coefficient. "residuals" checks the fit.
            "smooth" shows the `curve` of a smooth term.
        ax : matplotlib.axes.Axes, optional
        term : str
            The coefficient whose density is drawn, or the smooth.
        """
        return report.plot(self, kind, ax, term)

    @cached_property
    def _joint(self) -> JointDraws:
        size = sum(coding.size for coding in self.design.groups)
        return draw_jointly(self.fitted, int(np.clip(2**23 // size, 400, 4000)), generator(0), True)

    @cached_property
    def _predictive(self) -> Predictive:  # type: ignore[override]
        if not (groups := self.design.problem.groups):
            return Predictor(self.fitted, self.family, self.run.n_jobs)
        coefficients, aux, effects = self._joint[:3]
        sample = Sample.of(self.family, np.full(len(aux), 1 / len(aux)), coefficients, aux)
        common = DrawnPredictive(sample, self.choices.backend, self.run.n_jobs, exact=False)
        return GroupPredictive(common, effects, sum(groups.widths))

    def _unused_terms(self) -> set[int]:
        return set(np.compress(self._posterior.inclusion < _UNUSED, self._candidates).tolist())

    def _point_fit(self) -> PointFit:
        problem, inclusion = self.design.problem, self._of_all_terms(self._posterior.inclusion, 1)
        size = 1 + float(inclusion @ [len(term.columns) for term in problem.terms])
        needed = self.family.auxiliary and not self.family.profiled
        aux = self.sample(200, generator(0))[1] if needed else None
        if problem.groups:
            coefficients, _, effects = draw_jointly(self.fitted, 1, generator(0))[:3]
            return PointFit.at(self.design, None, coefficients[0], aux, 0, effects[0])
        return PointFit.at(self.design, None, self._posterior.mean, aux, size)

    def _by_term(self, values: Floats, forced: float, name: str) -> pd.Series:
        series = pd.Series(self._of_all_terms(values, forced), self._names, name=name)
        return self.design.with_constants(series)

    def _of_all_terms(self, values: Floats, forced: float) -> Floats:
        """The candidates' values, with `forced` for each other term."""
        result = np.full(len(self._names), float(forced))
        result[self._candidates] = values
        return result

    def _log_marginals(self, models: Bools, relative: bool) -> Floats:
        null = np.zeros((int(relative), models.shape[1]), dtype=bool)
        logs = self.fitted.scorer.log_marginal(np.vstack([null, models]))
        return logs[1:] - logs[0] if relative else logs

    @cached_property
    def _marginals(self) -> Marginals:
        return Marginals.of(self)

    def _signed_models(self, count: int) -> pd.DataFrame:
        """`top_models`, with the sign of each term's mean in each; 0 if it has several."""
        table, by_term = self.top_models(count), coefficients_by_term(self.design)
        signs = []
        for terms in table["terms"]:
            model = np.isin(self._candidates, self.design.term_indices(terms))[None]
            means = self.fitted.scorer.score(model).mixed(np.ones(1)).mean
            sign = dict(zip(self.design.coefficient_names, np.sign(means).tolist(), strict=False))
            signs.append([int(sign[by_term[t][0]]) * (len(by_term[t]) == 1) for t in terms])
        return table.assign(signs=pd.Series(signs, dtype=object))

    def _tables(self) -> dict[str, pd.DataFrame]:
        """The summary's tables of what is neither a term nor a model, by their titles."""
        shown = self.family.reported and not self.family.conjugate
        tables = {"Other parameters, with 90% intervals": self.auxiliary} if shown else {}
        return (self.group_effects.tables() if self.design.groups else {}) | tables

    def _account(self) -> list[str]:
        """The summary's opening lines."""
        problem = self.design.problem
        return [
            f"Model average for {self.design.outcome}: {self.family.label}, "
            f"{problem.n:,} rows, {len(self._candidates):,} candidate terms",
            f"Priors: {self.prior} on coefficients, {self.model_prior} on models",
            self._posterior.account,
            *self._caveats(),
            *self.check_of_fit,
            f"Expected number of candidate terms: {self._posterior.inclusion.sum():.2f}",
        ]

    def _caveats(self) -> list[str]:
        problem = self.design.problem
        lines = self.design.notes()
        geometry = self.fitted.space.geometry
        if spanned := list(compress(geometry.names, geometry.novelty == 0)):
            lines.append(f"Spanned by parents or forced terms, so in no model: {listing(spanned)}")
        if problem.forced:
            lines.append("In every model: " + ", ".join(self._names[j] for j in problem.forced))
        lines += filter(None, [self.fitted.space.remark])
        if share := self.hedge_share:
            meaning = ", so the data need similar predictors together, and near copies count apart"
            lines.append(f"The prior's hedge has probability {share:.2f}{meaning * (share > 0.8)}.")
        if self.choices.max_size is not None:
            lines.append(f"Models have at most {self.choices.max_size} candidate terms.")
        if limit := self.fitted.scorer.limit():
            lines.append(limit)
        return lines


def _of_terms(rows: Sequence[report.Row], *columns: str) -> pd.DataFrame:
    """A table whose first column holds tuples of terms. It has its types even with no rows."""
    terms = np.fromiter((row[0] for row in rows), object)
    numbers = {name: np.array([row[k] for row in rows], float) for k, name in enumerate(columns, 1)}
    return pd.DataFrame({"terms": terms, **numbers}, copy=False)

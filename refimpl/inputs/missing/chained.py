"""Multiple imputation by chained equations (van Buuren and Groothuis-Oudshoorn, 2011).

Each column with gaps is regressed in turn on the other columns and the response, and its gaps are
drawn anew. The regressions are scikit-learn's. Its `IterativeImputer` is not used to chain them: it
takes a factor's codes for numbers, and draws no coefficients, so its tables differ too little.
"""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import BayesianRidge, LogisticRegression

from refimpl._parallel import map_with_bar
from refimpl._types import Bools, Floats, Ints, Progress
from refimpl.core.problem import Problem
from refimpl.core.standard import standardize
from refimpl.families import Family

SWEEPS = 5
MOST_PREDICTORS = 40
"""A column's regression has the response, and this many of the columns that correlate with it."""
NEIGHBOURS = 20
"""A residual comes from the nearest fifth of the observed rows, and from at least this many."""


@dataclass(frozen=True)
class Incomplete:
    """A column with gaps. A gap is filled by naming a donor: a row in which it was observed."""

    gaps: Bools
    features: Ints
    """Its places among the features. The first is what a numeric column's regression predicts."""
    codes: Ints | None
    """For a factor, or a column of two values, each row's level."""


def response_features(problem: Problem, family: Family) -> Floats:
    """What the response says of a row's predictors, as columns. Without it, slopes would shrink."""
    y, columns = problem.y, [problem.offset, np.log(problem.weights)]
    if family.censored:
        # The event and the Nelson-Aalen cumulative hazard, as White and Royston (2009) advise.
        (time, event, stratum), hazard = y.T, np.zeros(len(y))
        for own in stratum == np.unique(stratum)[:, None]:
            _, at, count = np.unique(time[own], return_inverse=True, return_counts=True)
            hazard[own] = np.cumsum(np.bincount(at, event[own]) / count[::-1].cumsum()[::-1])[at]
            columns.append(own)
        columns += [event, hazard]
    elif family.categories:
        columns += [y == k for k in range(1, len(family.categories))]
    else:
        columns.append(y)
        if not family.conjugate:  # η is nearer to linear in the normal score of a skewed response
            columns.append(ndtri(rankdata(y) / (len(y) + 1)))
    return np.column_stack([column for column in columns if np.ptp(column * 1.0) > 0])


@dataclass(frozen=True)
class Chain:
    features: Floats
    """Standardized, with a row for each, and with gaps filled from random donors."""
    columns: list[Incomplete]
    predictors: list[Ints]

    @classmethod
    def start(cls, features: Floats, response: Floats, columns: list[Incomplete]) -> Chain:
        Z = standardize(np.hstack([features, response]), np.ones(len(features)))[0][1:]
        others, always = np.split(np.arange(len(Z)), [features.shape[1]])
        predictors = []
        for column in columns:
            free = np.setdiff1d(others, column.features)
            strength = np.abs(Z[column.features] * ~column.gaps @ Z.T).max(axis=0)[free]
            predictors.append(np.r_[free[np.argsort(-strength)[:MOST_PREDICTORS]], always])
        return cls(Z, columns, predictors)

    def run(self, rng: np.random.Generator) -> list[Ints]:
        """One imputation: for each column, the donors of its gaps."""
        Z, observed = self.features.copy(), [np.flatnonzero(~c.gaps) for c in self.columns]
        donors = [rng.choice(seen, Z.shape[1] - len(seen)) for seen in observed]
        factors = [LogisticRegression(C=10, tol=1e-3, warm_start=True) for _ in self.columns]
        for sweep in range(1 + (SWEEPS if len(self.columns) > 1 else 1)):
            for k, (column, seen) in enumerate(zip(self.columns, observed, strict=True)):
                if sweep:
                    X = Z[self.predictors[k]].T
                    known, unknown = X[seen], X[column.gaps]
                    with config_context(assume_finite=True, skip_parameter_validation=True):
                        donors[k] = seen[
                            _regress(known, Z[column.features[0], seen], unknown, rng)
                            if column.codes is None
                            else _classify(factors[k], known, column.codes[seen], unknown, rng)
                        ]
                Z[np.ix_(column.features, column.gaps)] = Z[np.ix_(column.features, donors[k])]
        return donors

    def imputations(
        self, count: int, rng: np.random.Generator, n_jobs: int, progress: Progress
    ) -> list[list[Ints]]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the next sweep carries it on
            warnings.filterwarnings("ignore", "The number of unique classes")
            return list(map_with_bar(self.run, rng.spawn(count), n_jobs, "Imputing", progress))


def _regress(known: Floats, values: Floats, unknown: Floats, rng: np.random.Generator) -> Ints:
    """Local residual draws (Morris, White and Royston, 2014), moved to the nearest observed value.

    A gap is predicted with a posterior draw of the coefficients, and gets the residual of a row
    with a like prediction. So skewness carries over, and every imputed value is a possible one.
    """
    # This hyperprior keeps the ridge weak, as shrinkage here would bias the analysis.
    model = BayesianRidge(lambda_2=10.0, tol=0.01).fit(known, values)
    slopes = rng.multivariate_normal(model.coef_, model.sigma_, method="eigh", check_valid="ignore")
    level = rng.normal() / np.sqrt(model.alpha_ * len(known))
    wanted = (unknown - (centre := known.mean(axis=0))) @ slopes + level
    fitted = (known - centre) @ model.coef_
    order = np.lexsort((rng.random(len(fitted)), fitted))
    size = min(max(NEIGHBOURS, len(fitted) // 5), len(fitted))
    first = np.clip(np.searchsorted(fitted[order], wanted) - size // 2, 0, len(fitted) - size)
    drawn = wanted + (values - fitted)[order[first + rng.integers(size, size=len(wanted))]]
    distinct, examples = np.unique(values, return_index=True)
    return examples[np.searchsorted((distinct[1:] + distinct[:-1]) / 2, drawn)]


def _classify(
    model: Any, known: Floats, codes: Ints, unknown: Floats, rng: np.random.Generator
) -> Ints:
    """Draw levels from a multinomial regression, whose own doubt a Bayesian bootstrap supplies."""
    levels, examples = np.unique(codes, return_index=True)
    if len(levels) == 1:
        return np.zeros(len(unknown), dtype=np.intp)
    model.fit(known, codes, sample_weight=rng.exponential(size=len(codes)))
    ends = model.predict_proba(unknown).cumsum(axis=1)[:, :-1]
    return examples[np.sum(ends < rng.random((len(unknown), 1)), axis=1)]

"""An average, a projection and a path as plain data, and as the results that come back from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from refimpl._checks import require_count
from refimpl._types import Backend, Bools, Floats, Ints
from refimpl.averaging.posterior import Posterior
from refimpl.core.group_predictive import GroupPredictive, without_effects
from refimpl.core.predictive import DrawnPredictive
from refimpl.errors import InputError
from refimpl.inputs import Design
from refimpl.reference.moments import thin
from refimpl.results.averaging import Average
from refimpl.results.effects import LEVELS, Marginals
from refimpl.results.fit_check import PointFit
from refimpl.results.projection import Projection
from refimpl.results.selection import Path
from refimpl.results.storage import archive
from refimpl.results.storage.archive import Document, File, require
from refimpl.results.storage.design import needs_rows, write_design
from refimpl.results.storage.groups import add_groups, write_groups
from refimpl.results.storage.posterior import (
    StoredPredictor,
    read_sample,
    write_predictor,
    write_sample,
)
from refimpl.results.storage.tables import read_index, read_table, write_index, write_table
from refimpl.selection.draws import Draws

_TOP_MODELS = 30
_MOST_MODELS = 2**17


def save(result: Average | Projection | Path, path: File, rows: bool) -> None:
    if isinstance(result, Average):
        kind, design, body = "average", result.design, _write_average(result, rows)
    elif isinstance(result, Projection):
        kind, design, body = "projection", result.design, _write_projection(result, rows)
    else:
        kind, design, body = "path", result.project(0).design, _write_path(result, rows)
    archive.write(path, {"kind": kind, "design": write_design(design.as_data(), rows), kind: body})


def _not_saved(what: str) -> NoReturn:
    raise InputError(
        f"A saved fit does not hold {what}. That needs a fit to the training rows: fit them again."
    )


def _write_average(fit: Average, rows: bool) -> Document:
    posterior, marginals = fit._posterior, fit._marginals
    kept, weights = thin(posterior.weights, _MOST_MODELS)
    return {
        "method": posterior.method,
        "converged": posterior.converged,
        "account": posterior.account,
        "prior": str(fit.prior),
        "model_prior": str(fit.model_prior),
        "hedge_share": fit.hedge_share,
        "inclusion": posterior.inclusion,
        "inclusion_error": posterior.inclusion_error,
        "mean": posterior.mean,
        "variance": posterior.variance,
        "models": posterior.models[kept],
        "model_weights": weights,
        "predictive": write_predictor(without_effects(fit._predictive), fit.design.problem.n),
        "group_terms": write_groups(fit, rows),
        "marginals": write_table(marginals.table),
        "nonzero": marginals.nonzero,
        "quantiles": marginals.quantiles,
        "top_models": write_table(fit._signed_models(_TOP_MODELS)),
        "groups": write_table(fit.groups()),
        "credible_sets": write_table(fit.credible_sets()),
        "auxiliary": write_table(fit.auxiliary),
        "check_of_fit": fit.check_of_fit,
        "lines": fit._account(),
        "tables": [[title, write_table(table)] for title, table in fit._tables().items()],
    }


@dataclass(frozen=True, kw_only=True)
class StoredPosterior(Posterior):
    known: dict[tuple[int, ...], float]
    """The fit's own answers of `any_of`, for its groups and its credible sets."""

    def any_of(self, terms: list[int]) -> float:
        own = self.inclusion[terms]
        sampled = self.weights @ self.held(terms).any(axis=1) / self.weights.sum()
        estimate = float(np.clip(sampled, own.max(initial=0), min(own.sum(), 1)))
        return self.known.get(tuple(sorted(terms)), estimate)

    def top(self, count: int) -> tuple[Bools, Floats]:
        raise NotImplementedError("The table of top models is stored instead.")


class SavedAverage(Average):
    """A model average from a file. Its `prior` and `model_prior` are their descriptions."""

    def __init__(self, document: Document, design: Design, backend: Backend, trusted: bool) -> None:
        self.design, self.family = design, design.family
        self.prior, self.model_prior = document["prior"], document["model_prior"]
        self.method, self.converged = document["method"], document["converged"]
        self._candidates = design.problem.candidates
        self._names = [term.name for term in design.problem.terms]
        self._top, self._groups, self._sets, self.auxiliary, table = (
            read_table(document[name])
            for name in ("top_models", "groups", "credible_sets", "auxiliary", "marginals")
        )
        self.hedge_share = document["hedge_share"]
        self._marginals = Marginals(table, document["nonzero"], document["quantiles"])
        place = {self._names[j]: k for k, j in enumerate(self._candidates)}
        answers = [*self._groups.to_numpy()[:, :2], *self._sets.to_numpy()[:, :2]]
        arrays = ("inclusion", "inclusion_error", "mean", "variance", "models")
        self._posterior = StoredPosterior(
            **{name: document[name] for name in ("method", "converged", "account", *arrays)},
            weights=document["model_weights"],
            log_evidence=np.nan,
            known={tuple(sorted(map(place.__getitem__, terms))): p for terms, p in answers},
        )
        shapes = [document[name].shape for name in (*arrays, "quantiles")]
        expected: list[Any] = [(len(place),)] * 2 + [(len(design.coefficient_names),)] * 2
        expected += [(len(self._posterior.weights), -(-len(place) // 8)), (len(table), len(LEVELS))]
        require(shapes == expected, "an array is misshapen")
        how = self.family, document["mean"], backend
        self._predictive = self._stored = StoredPredictor(document["predictive"], *how)
        if document["group_terms"]:
            add_groups(self, document["group_terms"], self._stored.draws, trusted)
        self._lines, self._check = list(document["lines"]), list(document["check_of_fit"])
        self._others = {title: read_table(table) for title, table in document["tables"]}

    @property
    def fitted(self) -> Any:  # type: ignore[override]
        _not_saved("the means to fit other models")

    @property
    def check_of_fit(self) -> list[str]:
        return self._check

    def groups(self, threshold: float = 0.8) -> pd.DataFrame:
        return self._groups.copy() if threshold == 0.8 else _not_saved("other groups")

    def credible_sets(self, level: float = 0.95, purity: float = 0.5) -> pd.DataFrame:
        return self._sets.copy() if (level, purity) == (0.95, 0.5) else _not_saved("other sets")

    def top_models(self, count: int = 5) -> pd.DataFrame:
        return self._signed_models(require_count("count", count)).drop(columns="signs")

    def sample(
        self, count: int, rng: np.random.Generator, rows: Ints | None = None
    ) -> tuple[Floats, Floats | None]:
        return self._stored.sample(count, rng) if rows is None else _not_saved("the means to refit")

    def _signed_models(self, count: int) -> pd.DataFrame:
        if count > len(self._top) >= _TOP_MODELS:
            _not_saved(f"more than its {len(self._top)} best models")
        return self._top.iloc[:count]

    def _point_fit(self) -> PointFit:
        if not isinstance(own := self._predictive, GroupPredictive):
            return super()._point_fit()
        values, aux = own.common.sample.in_full(self._stored.width)
        return PointFit.at(self.design, None, values[0], aux, 0, own.effects[0])

    def _account(self) -> list[str]:
        return self._lines

    def _tables(self) -> dict[str, pd.DataFrame]:
        return self._others


def _write_projection(submodel: Projection, rows: bool) -> Document:
    before = submodel._before
    return {
        "terms": submodel._terms,
        "draws": write_sample(without_effects(submodel._predictive).sample),
        "group_terms": write_groups(submodel, rows),
        "kl": submodel.kl_draws,
        "reference_draws": submodel._count,
        "before": write_table(before if before is None else _quantiles(before)),
        "check_of_fit": submodel.check_of_fit,
    }


def _quantiles(draws: pd.DataFrame) -> pd.DataFrame:
    """All that the plot needs of the draws before projection."""
    return draws.quantile((np.arange(200) + 0.5) / 200).reset_index(drop=True)


class SavedProjection(Projection):
    """A projection from a file."""

    def __init__(self, document: Document, design: Design, backend: Backend, trusted: bool) -> None:
        self.design, self.family, self._terms = design, design.family, list(document["terms"])
        self.terms = [design.problem.terms[j].name for j in self._terms]
        width = 1 + len(design.problem.columns_of(self._terms))
        sample = read_sample(document["draws"], self.family, width)
        require(len(sample.aux) == len(self.family.auxiliary), "a parameter is missing")
        self.weights, self.kl_draws = sample.weights, document["kl"]
        self.kl = float(self.weights @ self.kl_draws)
        self._projected = Draws(self.family, *sample.in_full(width))
        self._predictive = DrawnPredictive(sample, backend, -1)
        if document["group_terms"]:
            add_groups(self, document["group_terms"], self._predictive, trusted)
            effects = document["group_terms"]["effects"]  # their sds are kept as a table instead
            self._projected = replace(self._projected, effects=effects, roots=effects[:, :0])
        self._count, self._before = document["reference_draws"], read_table(document["before"])
        self._check = list(document["check_of_fit"])

    @property
    def check_of_fit(self) -> list[str]:
        return self._check


def _write_path(path: Path, rows: bool) -> Document:
    submodels: list[Any] = []
    for size in range(len(path.subsets)):
        try:
            submodels.append(_write_projection(path.project(size), rows))
        except InputError as error:  # it has no finite optimum, which a loaded path says too
            submodels.append(str(error))
    document = {
        "ranking": path.ranking,
        "subsets": path.subsets,
        "table": write_table(path.table),
        "reference": write_table(path.reference.to_frame(path.reference.name)),
        "proportions": write_table(path.proportions),
        "lines": path._account,
        "candidates": path._candidates,
        "submodels": submodels,
        "rows": None,
    }
    if rows:
        k = path.pareto_k
        document["rows"] = {
            "pointwise": write_table(path.pointwise),
            "pareto_k": write_table(k if k is None else k.to_frame(k.name)),
            "refitted": write_index(path.refitted),
            "unreliable": write_index(path.unreliable),
        }
    return document


class SavedPath(Path):
    """A path from a file, with the projection of each size."""

    def __init__(self, document: Document, design: Design, backend: Backend, trusted: bool) -> None:
        subsets = [tuple(terms) for terms in document["subsets"]]
        submodels = [
            own if isinstance(own, str) else SavedProjection(own, design, backend, trusted)
            for own in document["submodels"]
        ]
        vars(self).update(
            ranking=document["ranking"],
            subsets=subsets,
            table=read_table(document["table"]),
            reference=read_table(document["reference"]).iloc[:, 0],
            proportions=read_table(document["proportions"]),
            _account=document["lines"],
            _candidates=document["candidates"],
            _submodels=dict(zip(subsets, submodels, strict=True)),
        )
        if rows := document["rows"]:
            vars(self).update(
                pointwise=read_table(rows["pointwise"]),
                pareto_k=rows["pareto_k"] and read_table(rows["pareto_k"]).iloc[:, 0],
                refitted=read_index(rows["refitted"]),
                unreliable=read_index(rows["unreliable"]),
            )

    def __getattr__(self, name: str) -> Any:
        if name in ("pointwise", "pareto_k", "refitted", "unreliable"):
            raise needs_rows(name)
        raise AttributeError(name)

    def _project(self, terms: tuple[str, ...], **options: Any) -> Projection:
        if options:
            _not_saved(f"projections with other options, such as {next(iter(options))}")
        if isinstance(submodel := self._submodels[terms], str):
            raise InputError(submodel)
        return submodel

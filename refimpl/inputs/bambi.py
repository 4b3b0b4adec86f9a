"""A Bambi model as a design. Its own design matrix is used, so no coding has to be guessed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from refimpl._types import Floats
from refimpl.errors import InputError
from refimpl.families import Binomial, Family, Gaussian, Latent, Poisson, get_family
from refimpl.inputs.design import Design, Rows, read_design
from refimpl.inputs.messages import listing
from refimpl.inputs.tables import as_frame, complete_rows
from refimpl.inputs.terms import named_terms


@dataclass(frozen=True, eq=False)
class BambiDesign(Design):
    """Bambi's common terms are the candidates, and Bambi codes new rows."""

    model: Any
    by_column: Design
    """The design that was read from Bambi's matrix, in which each column is a term."""

    def new_rows(
        self,
        new: Any,
        *,
        terms: Sequence[int] | None = None,
        weights: Any = None,
        offset: Any = None,
        response: bool = False,
    ) -> Rows:
        if new is None:
            return super().new_rows(
                None, terms=terms, weights=weights, offset=offset, response=response
            )
        problem, data, common = self.problem, as_frame(new), _component(self.model).design.common
        chosen = list(range(len(problem.terms)) if terms is None else terms)
        coded = _code(self.model, data, [common.terms[problem.terms[j].name] for j in chosen])
        if offset is None:
            offsets = [common.terms[name] for name in _component(self.model).offset_terms]
            offset = _code(self.model, data, offsets).to_numpy().sum(axis=1)
        if response:
            coded[problem.response_name], weights = _response(self.model, data)
        columns = problem.columns_of(chosen).tolist()
        return replace(self.by_column, sources={"response": None}).new_rows(
            coded, terms=columns, weights=weights, offset=offset, response=response
        )


def read_model(
    model: Any, family: str | Family | None, include: Any, heredity: bool
) -> tuple[BambiDesign, Family]:
    """The design and the family of a Bambi model."""
    if not hasattr(model, "family") or not hasattr(model.family, "likelihood"):
        raise InputError(f"Expected a bambi.Model, not {type(model).__name__}.")
    if model.formula.additionals:
        raise InputError(
            "This Bambi model has a formula for more than its mean, which no submodel can match. "
            "Pass draws of the mean to Reference.from_predictions."
        )
    family = _family(model) if family is None else get_family(family)
    component = _component(model)
    if not component.common_terms:
        raise InputError("The Bambi model has no common terms to choose from. Add at least one.")
    common, matrix = component.design.common, component.design.common.design_matrix
    parts = [common.terms[name] for name in component.common_terms]
    X = pd.DataFrame(
        np.hstack([common[part.name] for part in parts]).astype(float),
        columns=[label for part in parts for label in part.labels],
    )
    if len(model.data) == len(X):
        X.index = model.data.index
    offset = sum((matrix[:, common.slices[name].start] for name in component.offset_terms), 0.0)
    y, weights = _response(model, None)
    inner = read_design(
        X,
        pd.Series(y, X.index, name=_response_term(model).name),
        family=family,
        weights=weights,
        offset=offset + np.zeros(len(X)),
    )
    components = [tuple(c.name for c in part.components) for part in parts]
    terms, _ = named_terms(components, (part.labels for part in parts), include, heredity)
    own: dict[str, Any] = vars(inner) | {"problem": replace(inner.problem, terms=terms)}
    return BambiDesign(**own, model=model, by_column=inner), family


def predict(model: Any, idata: Any, family: Family, new: Any = None) -> Floats:
    """Draws by rows of the model's mean, group effects included; or of η for a latent family."""
    data, parent = None if new is None else as_frame(new), model.family.likelihood.parent
    try:
        posterior = model.predict(idata, kind="response_params", data=data, inplace=False)
    except (KeyError, AttributeError, ValueError) as error:
        raise InputError(
            f"Bambi cannot predict from these draws and rows ({error}). Pass what model.fit() "
            "returned, and rows with all the model's columns."
        ) from error
    mean = posterior["posterior"][parent].transpose("chain", "draw", ...).values
    if mean.ndim != 3:
        raise InputError(f"The {model.family.name} family has several linear predictors; use one.")
    return model.family.link[parent].link(mean) if isinstance(family, Latent) else mean


def dispersion(model: Any, idata: Any, family: Family) -> Floats | None:
    """The draws of the family's other parameter, if it has one."""
    if family.dispersion is None:
        return None
    name = getattr(_parameters(model).get(family.dispersion), "alias", None) or family.dispersion
    if name not in idata["posterior"]:
        raise InputError(f"The posterior has no {name!r}. Pass what model.fit() returned.")
    return idata["posterior"][name].transpose("chain", "draw").values


def _parameters(model: Any) -> Any:
    # Here and below, Bambi 0.17 has only the second name, and 0.21 deprecates it.
    return model.parameters if hasattr(model, "parameters") else model.components


def _response_term(model: Any) -> Any:
    return model.response_term if hasattr(model, "response_term") else model.response_component.term


def _component(model: Any) -> Any:
    return _parameters(model)[model.family.likelihood.parent]


def _family(model: Any) -> Family:
    name, link = model.family.name, model.family.link[model.family.likelihood.parent]
    if name in ("bernoulli", "binomial") and link.name in ("logit", "probit", "cloglog"):
        return Binomial(link.name)
    known: dict[tuple[str, str], Family] = {
        ("gaussian", "identity"): Gaussian(),
        ("poisson", "log"): Poisson(),
    }
    return known.get((name, link.name), Latent(inverse_link=link.linkinv))


def _response(model: Any, new: pd.DataFrame | None) -> tuple[Floats, Floats | None]:
    """The response, as a proportion if there are trials, and the trials."""
    term = _response_term(model)
    if term.is_censored or term.is_truncated or term.is_weighted or term.is_constrained:
        raise InputError(
            f"The response {term.name!r} changes the likelihood in a way that cannot be read from "
            "Bambi. Use Reference.from_predictions with ri.families.Latent."
        )
    if new is None:
        values = np.asarray(term.data, dtype=float)
    elif term.categorical:
        _require_columns(model, new, {term.name})
        return (new[term.name].astype(str) == str(term.success)).to_numpy(dtype=float), None
    else:
        from formulae import design_matrices

        _require_columns(model, new, term.term.var_names)
        formula = f"{model.formula.main.partition('~')[0]} ~ 1"
        values = design_matrices(formula, new, extra_namespace={"np": np}).response.design_matrix
    if values.ndim == 2 and model.family.name == "binomial":
        share = values[:, 0] / np.maximum(values[:, 1], 1)
        # As numbers, shares that are all 0 or 1 could be taken for counts.
        return share.astype(bool) if np.isin(share, (0, 1)).all() else share, values[:, 1]
    return values, None


def _require_columns(model: Any, data: pd.DataFrame, names: set[str]) -> None:
    names = names & set(model.data.columns)  # a formula also names constants
    if absent := sorted(names - set(data.columns)):
        raise InputError(f"The new rows have no column {listing(absent)}. Add it.")
    complete_rows(data, sorted(names), [], fix="Fill them in or remove those rows.")


def _code(model: Any, data: pd.DataFrame, terms: list[Any]) -> pd.DataFrame:
    """The design columns of some of Bambi's terms, on new rows."""
    columns: dict[str, Floats] = {}
    for term in terms:
        _require_columns(model, data, term.var_names)
        try:
            values = np.asarray(term.eval_new_data(data), dtype=float).reshape(len(data), -1)
        except ValueError as error:
            raise InputError(f"Bambi cannot code {term.name!r} on the new rows: {error}") from error
        columns.update(zip(term.labels or [term.name], values.T, strict=True))
    return pd.DataFrame(columns, index=data.index)

"""Posterior draws from other software, matched to a design."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from refimpl._types import Floats
from refimpl.errors import InputError
from refimpl.families import Family
from refimpl.inputs.design import Design
from refimpl.inputs.messages import listing
from refimpl.inputs.tables import as_frame, is_labelled

_BOOKKEEPING = re.compile(r"\.?(chain|draw|iteration)|\w+__|lprior|Unnamed: \d+|")


def read_draws(
    draws: Any, design: Design, family: Family, data_columns: frozenset[str]
) -> tuple[Floats, Floats | None]:
    """Coefficients in the design's order, intercept first, and the dispersion if there is one."""
    wanted = ["Intercept", *design.problem.column_names]
    wanted += [design.label(family.dispersion)] if family.dispersion else []
    posterior = _posterior_group(draws)
    if posterior is not None:
        frame = _flatten(posterior, wanted)
    elif is_labelled(draws):
        frame = as_frame(draws)
    else:
        frame = pd.DataFrame(_matrix(draws, "draws"))
        if frame.shape[1] != len(wanted):
            raise InputError(
                f"The draws have {frame.shape[1]} columns, but the formula needs {len(wanted)}: "
                f"{listing(wanted)}. Give those in that order, or a frame that names them."
            )
        frame.columns = pd.Index(wanted)

    given = [name for name in frame.columns.tolist() if not _BOOKKEEPING.fullmatch(name)]
    if "b_Intercept" in given and "Intercept" in given:
        given.remove("Intercept")  # brms gives this name to the intercept of centred columns
    found = _match(wanted, given, design.problem.response_name)
    missing, taken = [name for name in wanted if name not in found], set(found.values())
    extra = [name for name in given if name not in taken]
    if posterior is not None:  # hyperparameters are welcome; other terms of the model are not
        extra = [name for name in extra if data_columns & {*re.split(r"[][:|(),]\s*", name)}]
    if missing or extra:
        raise _mismatch(missing, extra, family)
    values = _finite(frame[[found[name] for name in wanted]], "draws")
    if family.dispersion is None:
        return values, None
    return values[:, :-1], read_dispersion(values[:, -1], len(values), family)


def read_predictions(mu: Any, rows: int, family: Family) -> Floats:
    """Draws by rows of predicted means, as linear predictors."""
    mean = _matrix(mu, "predictions")
    if mean.shape[1] != rows:
        hint = "Transpose them." if len(mean) == rows else "Predict each row of the data."
        raise InputError(
            f"The predictions must be draws by rows, with {rows:,} columns, but their shape is "
            f"{mean.shape}. {hint}"
        )
    low, high = mean.min(), mean.max()
    if not np.isfinite([low, high]).all():
        raise InputError("The predictions have missing or infinite values. Remove those draws.")
    if (family.name in ("binomial", "poisson") and low < 0) or (
        family.name == "binomial" and high > 1
    ):
        kind = "probabilities" if family.name == "binomial" else "expected counts"
        raise InputError(
            f"The predictions run from {low:.3g} to {high:.3g}, outside the {family.name} family's "
            f"range. Give {kind}, not linear predictors."
        )
    with np.errstate(divide="ignore"):
        return np.nan_to_num(family.linear_predictor(mean), copy=False, posinf=700, neginf=-700)


def read_dispersion(values: Any, count: int, family: Family) -> Floats | None:
    """One value for each draw, from one value or from as many as there are draws."""
    name = family.dispersion
    if name is None and values is None:
        return None
    if name is None:
        raise InputError(f"The {family.name} family has no sigma. Leave it out, or check family=.")
    if values is None:
        raise InputError(
            f"The {family.name} family needs the reference's {name}. Pass sigma=, with one value "
            "for each draw or one for all."
        )
    values = _matrix(np.ravel(values), name)[0]
    if len(values) not in (1, count):
        raise InputError(f"There are {len(values):,} values of {name} for {count:,} draws.")
    if not (np.isfinite(values).all() and (family.name != "gaussian" or values.min() > 0)):
        raise InputError(f"Every draw of {name} must be positive and finite. Is it a logarithm?")
    return np.broadcast_to(values, count).copy()


def _matrix(values: Any, role: str) -> Floats:
    """A copy with two axes. Chains, if they have an axis, are joined."""
    try:
        array = np.array(values, dtype=np.float64, ndmin=2, order="C")
    except (TypeError, ValueError):
        raise InputError(f"The {role} must be an array of numbers, with none missing.") from None
    if not array.size or array.ndim > 3:
        raise InputError(f"The {role} have shape {array.shape}. Give a row for each draw.")
    return array.reshape(-1, array.shape[-1])


def _finite(frame: pd.DataFrame, role: str) -> Floats:
    if text := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "fiu"]:
        raise InputError(f"The {role} of {listing(text)} are not numbers. Convert them.")
    values = _matrix(frame.to_numpy(dtype=np.float64, na_value=np.nan), role)
    if len(bad := np.flatnonzero(~np.isfinite(values).all(axis=0))):
        raise InputError(
            f"The {role} of {listing(frame.columns[bad])} have missing or infinite values. "
            f"Remove those {role}."
        )
    return values


def _posterior_group(draws: Any) -> Any:
    """The posterior of an InferenceData or a DataTree, or a dataset itself; None for a table."""
    if isinstance(draws, pd.DataFrame | np.ndarray):
        return None
    if isinstance(draws, Mapping) and "posterior" in draws:
        draws = draws["posterior"]
    return draws if hasattr(draws, "data_vars") else None


def _flatten(posterior: Any, wanted: list[str]) -> pd.DataFrame:
    """A column for each scalar: "race[black]", or "age" where a vector's labels name columns."""
    columns: dict[str, Floats] = {}
    known = {_spelling(name) for name in wanted}
    for name, variable in posterior.data_vars.items():
        sampled = [dim for dim in ("chain", "draw", "sample") if dim in variable.dims]
        variable = variable.transpose(*sampled, ...)
        cells = list(product(*(variable[dim].values for dim in variable.dims[len(sampled) :])))
        labels = [", ".join(map(str, cell)) for cell in cells]
        own = [f"{name}[{label}]" if label else str(name) for label in labels]
        if len(own) == 1 and _spelling(str(name)) in known:
            own = [str(name)]
        elif not known & {*map(_spelling, own)} and known & {*map(_spelling, labels)}:
            if any(label in columns for label in labels):
                raise InputError(
                    f"Both {name!r} and an earlier variable are labelled by the predictors. Pass "
                    "a posterior with the coefficients alone, as idata.posterior[[...]] gives."
                )
            own = labels
        columns.update(zip(own, variable.values.reshape(-1, len(cells)).T, strict=True))
    return pd.DataFrame(columns)


def _spelling(name: str) -> tuple[str, ...]:
    """What race[T.black], race[black], C(race)[T.black] and raceblack have in common."""
    name = re.sub(r"\b(?:C|factor|as\.factor)\(([^(),]+)\)", r"\1", name.replace("[T.", "["))
    name = re.sub(r"[\s`]", "", name).replace("**", "^").replace("(Intercept)", "Intercept")
    return tuple(sorted(re.sub(r"[][]|TRUE$", "", part) for part in name.split(":")))


def _with_levels_in_place(name: str) -> Iterator[str]:
    """Bambi's x:g:h[b, c] does not say which variables are the factors, so try each choice."""
    if joint := re.fullmatch(r"([^][]+:[^][]+)\[([^][]+)\]", name):
        parts, levels = joint[1].split(":"), joint[2].split(", ")
        for factors in combinations(range(len(parts)), len(levels)):
            level = dict(zip(factors, levels, strict=True))
            yield ":".join(part + level.get(i, "") for i, part in enumerate(parts))


def _match(wanted: list[str], given: list[str], response: str) -> dict[str, str]:
    """The given name for each wanted one: its own, or else the only one spelt alike."""
    exact = set(given) & set(wanted)
    found, alike = {name: name for name in exact}, defaultdict(list)
    aliases = {"intercept": "Intercept", f"{response}_sigma": "sigma"}
    for name in (name for name in given if name not in exact):
        names = {
            name,
            name.removeprefix("b_"),
            aliases.get(name, name),
            *_with_levels_in_place(name),
        }
        for spelling in set(map(_spelling, names)):
            alike[spelling].append(name)
    for name in (name for name in wanted if name not in exact):
        if len(options := alike.pop(_spelling(name), [])) == 1:
            found[name] = options[0]
    return found


def _mismatch(missing: list[str], extra: list[str], family: Family) -> InputError:
    faults = [f"they have no column for {listing(missing)}"] if missing else []
    faults += [f"{listing(extra)} is not in the formula"] if extra else []
    fix = (
        "Use the formula that was fitted, with each factor's baseline as its first level. For a "
        "model with terms that a formula cannot state, use Reference.from_predictions."
    )
    if missing == ["sigma"] or "sigma" in extra:
        fix = f"Check family={family.name!r}: only the Gaussian family has a sigma."
    return InputError(f"The draws do not match the formula: {', and '.join(faults)}. {fix}")

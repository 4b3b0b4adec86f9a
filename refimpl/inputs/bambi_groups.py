"""A Bambi model's group-specific terms. Each is a term of its own, with no correlations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from refimpl._types import Floats
from refimpl.errors import InputError
from refimpl.inputs.groups import GroupCoding, GroupSpec
from refimpl.inputs.matrix import Layout
from refimpl.inputs.parts import Code


@dataclass(frozen=True, eq=False)
class BambiGroup(GroupCoding):
    """Bambi computes its columns, and they are neither centred nor scaled."""

    name: str
    """As Bambi names it."""
    names: tuple[str, ...]
    code: Callable[[str, pd.DataFrame], Floats]

    @classmethod
    def of(cls, term: Any, data: pd.DataFrame, code: Callable[..., Floats]) -> BambiGroup:
        """`data` has the rows that were fitted."""
        expr, factors, plain = term.term.expr, term.term.factor.components, term.kind == "intercept"
        read = {name: name for name in ([] if plain else sorted(expr.var_names & {*data.columns}))}
        parts = () if plain else ((Code(expr.name, "", read),),)
        spec = GroupSpec(plain, parts, tuple(min(factor.var_names) for factor in factors))
        names = ("Intercept",) if plain else (*expr.labels,)
        labels = [(*f.levels,) for f in factors]
        cells = np.array(list(product(*(range(len(own)) for own in labels))))
        own = cls(
            spec, Layout((), {}), np.eye(len(names)), (*labels,), cells, term.name, names, code
        )
        if not np.array_equal(own.codes(data), term.group_index):
            raise InputError(f"The groups of {term.name!r} are computed. Make them a column.")
        return own

    @property
    def columns(self) -> list[str]:
        return list(self.names)

    def values(self, frame: pd.DataFrame) -> Floats:
        return np.ones((len(frame), 1)) if self.spec.intercept else self.code(self.name, frame)


def read_effects(
    own: list[Any], fitted: list[Any], draws: Callable[[str], Floats]
) -> tuple[Floats, Floats]:
    """Draws of the effects of Bambi's terms `own` and of a root of their covariance, from a fit.

    A level that the `fitted` terms lack, as in a fold, is drawn from the population.
    """
    rng, effects, sds = np.random.default_rng(0), [], []
    for term, fit in zip(own, fitted, strict=True):
        name = fit.alias or fit.name
        known = draws(name).reshape(-1, len(fit.groups), term.data.shape[1] // len(term.groups))
        sigma = fit.prior.args.get("sigma", np.sqrt(np.mean(known**2)))
        if hasattr(sigma, "args"):  # it has a prior of its own
            sigma = draws(f"{name}_{fit.hyperprior_alias.get('sigma', 'sigma')}")
        sds.append(
            np.ones(known.shape[::2]) * np.reshape(sigma, (len(known) ** (np.ndim(sigma) > 0), -1))
        )
        places = np.append(pd.Index(fit.groups).get_indexer(term.groups), -1)
        new = rng.standard_normal(known[:, places].shape) * sds[-1][:, None]
        effects.append(np.where(places[:, None] < 0, new, known[:, places]).reshape(len(known), -1))
    sd = np.hstack(sds)
    return np.hstack(effects), sd[:, None] * np.eye(sd.shape[1])

"""The posterior that predictions come from, as plain data: weighted draws, or a mixture of t laws.

The kernels do not check their indices, so every shape and index is checked here.
"""

from __future__ import annotations

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.least_squares_python import fit_subsets
from refimpl._types import Array, Backend
from refimpl.averaging.prediction import Predictor
from refimpl.core.intervals import Mixture, Sample
from refimpl.core.predictive import DrawnPredictive
from refimpl.families import Family
from refimpl.results.storage.archive import Document, checked, require


def write_sample(sample: Sample) -> Document:
    return {
        "weights": sample.weights,
        "columns": sample.used,
        "coefficients": sample.coefficients,
        "auxiliary": np.reshape(sample.aux, (len(sample.aux), len(sample.weights))),
    }


def read_sample(document: Document, family: Family, width: int) -> Sample:
    """`width` counts the design's columns, with the intercept."""
    weights, used = checked(document["weights"], -1), checked(document["columns"], -1, top=width)
    coefficients = checked(document["coefficients"], len(weights), len(used), *family.eta_shape)
    require(used[0] == 0 and np.all(np.diff(used) > 0), "the columns are out of order")
    require(weights.min() >= 0 and weights.sum() > 0, "a weight is negative")
    return Sample(weights, used, coefficients, (*checked(document["auxiliary"], -1, len(weights)),))


def write_predictor(predictor: Predictor | DrawnPredictive, count: int) -> Document:
    """`count` is the number of training rows."""
    if isinstance(predictor, DrawnPredictive):
        return {"points": [], "draws": write_sample(predictor.sample)}
    if predictor.is_mixture:
        return {"mixtures": [_write_mixture(m, count) for m in (predictor.law, predictor.long_law)]}
    points = [] if predictor.family.conjugate else predictor.points
    return {
        "points": [write_sample(batch.sample) for batch in points],
        "draws": write_sample(predictor.draws.sample),
    }


class StoredPredictor(Predictor):
    """Has, from a file, all that a `Predictor` would compute from its fit."""

    def __init__(self, document: Document, family: Family, mean: Array, backend: Backend) -> None:
        self.width = width = len(mean) // int(np.prod(family.eta_shape))

        def drawn(part: Document) -> DrawnPredictive:
            sample = read_sample(part, family, width)
            require(len(sample.aux) == len(family.auxiliary), "a parameter is missing")
            return DrawnPredictive(sample, backend, -1, exact=False)

        self.family, self.n_jobs, self.centre, self.backend = family, -1, mean, backend
        self.is_mixture = "mixtures" in document
        if self.is_mixture:
            mixtures = (_read_mixture(m, family, width, backend) for m in document["mixtures"])
            self.law, self.long_law = mixtures
        else:
            self.points, self.draws = [*map(drawn, document["points"])], drawn(document["draws"])

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """New draws from the mixture; or else some of the draws that are kept."""
        if not self.is_mixture:
            values, aux = self.draws.sample.in_full(self.width)
            picks = rng.choice(len(values), count, replace=count > len(values))
            return values[picks], aux[picks]
        law, sample = self.long_law, self.long_law.sample
        picks = rng.choice(len(sample.weights), count, p=sample.weights / sample.weights.sum())
        spread = law.freedom[picks] / rng.chisquare(law.freedom[picks])
        sigma, forced, within = np.sqrt(law.multiples[picks].T * spread)[:, :, None]
        lifted = np.zeros((count, law.lift.shape[1] + 1))  # the last takes the padding
        for k, model in enumerate(law.model[picks]):
            lifted[k, law.chosen[model]] = law.root[model] @ rng.normal(size=law.root.shape[1])
        noise = forced * rng.normal(size=(count, law.forced_root.shape[1])) @ law.forced_root.T
        # The components are known only up to a shift, which moves the forced columns alone.
        shift = self.centre[sample.used] - sample.weights @ sample.coefficients
        values = np.zeros((count, self.width))
        values[:, sample.used] = sample.coefficients[picks] + shift * law.forced_root.any(axis=1)
        values[:, sample.used] += within * lifted[:, :-1] @ law.lift.T + noise
        return values, sigma


def _write_mixture(law: Mixture, count: int) -> Document:
    document = write_sample(law.sample) | {
        "freedom": law.freedom,
        "multiples": law.multiples,
        "forced_root": law.forced_root,
        "lift": law.lift,
        "model": law.model,
        "members": law.chosen,
    }
    # One triangular factor is far smaller than every model's own root. But the factor of a wide
    # design is its rows, rotated.
    if law.basis is not None and 0 < 2 * len(law.basis) < count:
        return document | {"factor": np.transpose(np.linalg.qr(law.basis.T, mode="r"))}
    return document | {"roots": law.root}


def _read_mixture(document: Document, family: Family, width: int, backend: Backend) -> Mixture:
    sample = read_sample(document, family, width)
    size, lift = len(sample.weights), checked(document["lift"], len(sample.used), -1)
    members = checked(document["members"], -1, -1, top=lift.shape[1], bottom=-1)
    require(np.all((members[:, :-1] >= 0) | (members[:, 1:] < 0)), "a model has a gap")
    basis = checked(document["factor"], lift.shape[1], -1) if "factor" in document else None
    if basis is None:
        root = checked(document["roots"], *members.shape, members.shape[1])
    else:
        require(members.shape[1] <= min(basis.shape), "a model is too large")
        root = twin(fit_subsets, backend)(basis, np.zeros(basis.shape[1]), members).root
    freedom = checked(document["freedom"], size)
    multiples = checked(document["multiples"], size, 3)
    require(freedom.min() > 0 and multiples.min() >= 0, "a variance is negative")
    forced_root = checked(document["forced_root"], len(sample.used), -1)
    model = checked(document["model"], size, top=len(members))
    return Mixture(sample, freedom, multiples, forced_root, lift, model, members, root, basis=basis)

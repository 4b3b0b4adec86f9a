"""The dilution prior."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from refimpl._backend import twin
from refimpl._kernels.least_squares_python import Volume
from refimpl._types import Backend
from refimpl.errors import InputError
from refimpl.model_priors.base import Geometry, ModelPrior, SubsetLaw
from refimpl.model_priors.groups import overlapping_terms
from refimpl.reference.dilution import hedge_ratios, size_ratios, sparsity, term_weights
from refimpl.reference.linkage import clusters, tree_weights

_SHARED = (
    "{!r} and {!r} share a level, and a determinant would bar them from entering together. So the "
    "model prior is the hedge alone, which dilutes exact copies but not near ones."
)


@dataclass(frozen=True)
class Dilution(ModelPrior):
    """The default model prior, under which copies of a predictor share the mass of one.

    It is the sum of two parts. The first weighs a model by the determinant of its terms'
    correlation matrix, as George (2010) proposed, and by weights from their single-linkage tree.
    The second, the hedge, is the beta-binomial prior on distinct terms. The data choose between
    them, so near copies that are all needed are not charged without limit.

    Parameters
    ----------
    hedge : float
        The weight of the second part, from 0 to 1.
    """

    hedge: float = 0.25

    def __post_init__(self) -> None:
        if not isinstance(self.hedge, Real) or not 0 <= self.hedge <= 1:
            raise InputError(f"hedge={self.hedge!r} is a weight. Give a number from 0 to 1.")

    def law(self, geometry: Geometry, backend: Backend) -> SubsetLaw:
        p = len(geometry.names)
        if p == 0:
            return SubsetLaw(np.zeros(1), np.zeros(0), np.zeros(0))
        pairs, heights = geometry.tree(backend)
        tree = twin(tree_weights, backend)(pairs, heights)
        original = clusters(pairs[heights == 0], p)
        w, v = term_weights(tree, original, geometry.novelty)
        distinct, bits = round(v.sum()), geometry.freedom * geometry.bits
        with np.errstate(divide="ignore", invalid="ignore"):
            first = np.log(1 - self.hedge) + np.log(size_ratios(w.sum(), p)).cumsum()
            second = np.log(hedge_ratios(distinct, geometry.freedom, p)).cumsum()
            first += np.log(sparsity(w.sum(), bits, p))
            second += np.log(self.hedge * sparsity(distinct, bits, p))
            if self.hedge and (pair := overlapping_terms(geometry)):
                # Their determinant is zero, though each may be needed. Only copies stay apart.
                classes = np.unique(original)[:, None] == original
                features = classes * 1.0 if len(classes) < p else None
                remark = _SHARED.format(*(geometry.names[j] for j in pair))
                return SubsetLaw(second, np.log(v), np.zeros(p), None, features, remark=remark)
            most = min(distinct, geometry.columns.shape[1])
            first[most + 1 :] = -np.inf  # larger models are dependent
            log_odds = np.where(second > -np.inf, second - first, -np.inf)
            volume = Volume(np.where(v > 0, np.minimum(w / v, 1), 0), log_odds)
            return SubsetLaw(np.logaddexp(first, second), np.log(v), np.zeros(p), volume)

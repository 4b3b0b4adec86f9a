from refimpl.reference.predictive import canonical_scores as canonical_scores
from refimpl.reference.predictive import gaussian_scores as gaussian_scores
from refimpl.reference.predictive import pareto_shapes as pareto_shapes

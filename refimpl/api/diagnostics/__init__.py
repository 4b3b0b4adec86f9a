"""Redundancy diagnostics: distances between models, the mass near one, and the effect of copies.

Each takes a fit from `refimpl.bma`. A model is a list of term names; the forced terms and each
term's parents are in it too.
"""

from refimpl.api.diagnostics.balls import BallMass, ball_mass
from refimpl.api.diagnostics.distances import predictive_distance, subspace_distance
from refimpl.api.diagnostics.duplication import duplication_test

__all__ = ["BallMass", "ball_mass", "duplication_test", "predictive_distance", "subspace_distance"]

import numpy as np

from refimpl._types import Floats
from refimpl.reference.horseshoe_model import Model, State

def polya_gamma(trials: Floats, eta: Floats, rng: np.random.Generator) -> Floats: ...
def advance(
    model: Model, state: State, count: int, thin: int, rng: np.random.Generator
) -> Floats: ...

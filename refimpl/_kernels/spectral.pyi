import numpy as np

from refimpl._types import Ints
from refimpl.reference.spectral import Spectrum

def draw(spectrum: Spectrum, sizes: Ints, rng: np.random.Generator) -> Ints: ...

from refimpl._types import Floats, Ints
from refimpl.reference.least_squares import Fits

def fit_subsets(columns: Floats, y: Floats, chosen: Ints, solve: bool = True) -> Fits: ...

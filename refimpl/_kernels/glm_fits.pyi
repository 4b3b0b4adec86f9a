from refimpl._types import Floats, Ints
from refimpl.reference.glm_fits import Data, Fits

def fit_glms(data: Data, chosen: Ints, ridges: Floats, floor: float, solve: bool) -> Fits: ...

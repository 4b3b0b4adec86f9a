from refimpl._types import Floats

def mixture_quantile(
    location: Floats, scale: Floats, freedom: Floats, weights: Floats, probability: float
) -> Floats: ...

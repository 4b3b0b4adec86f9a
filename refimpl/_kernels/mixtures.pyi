from refimpl._types import Floats, Ints
from refimpl.reference.compatible import Hyperparameters
from refimpl.reference.kummer import KummerTable

def over_g(
    g: Floats, log_prior: Floats, n: int, size: Ints, forced: Ints, law: Ints, u: Floats
) -> Floats: ...
def pick_g(
    g: Floats,
    log_prior: Floats,
    n: int,
    size: Ints,
    forced: Ints,
    law: Ints,
    u: Floats,
    quantiles: Floats,
) -> Floats: ...
def over_w(
    prior: Hyperparameters, n: int, k: Ints, r: Ints, distances: Floats, kummer: KummerTable | None
) -> Floats: ...

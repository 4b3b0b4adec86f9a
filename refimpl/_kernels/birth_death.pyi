from refimpl._types import Floats, Ints
from refimpl.reference.birth_death import Batch, Chain, Target

def run_batch(
    target: Target, chain: Chain, windings: Floats, followed: Ints, stride: int
) -> Batch: ...

from refimpl._types import Bools, Floats, Ints

def project_glm(
    link: str,
    columns: Floats,
    mu: Floats,
    weights: Floats,
    offset: Floats,
    start: Floats,
    tolerance: float,
) -> tuple[Floats, Floats, Floats]: ...
def project_extensions(
    link: str,
    columns: Floats,
    mu: Floats,
    weights: Floats,
    offset: Floats,
    start: Floats,
    tolerance: float,
    directions: Floats,
    starts: Ints,
    wanted: Bools,
) -> Floats: ...

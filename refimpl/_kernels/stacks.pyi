from refimpl.reference.stacks import invert as invert
from refimpl.reference.stacks import triangulate as triangulate

from refimpl.reference.projection import new_directions as new_directions
from refimpl.reference.projection import project_gaussian as project_gaussian

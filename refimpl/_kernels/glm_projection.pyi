from refimpl.reference.glm_projection import project_extensions as project_extensions
from refimpl.reference.glm_projection import project_glm as project_glm

from refimpl.reference.glm_fits import fit_glms as fit_glms
from refimpl.reference.glm_fits import remainders as remainders

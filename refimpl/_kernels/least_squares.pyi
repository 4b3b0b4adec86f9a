from refimpl.reference.least_squares import fit_subsets as fit_subsets
from refimpl.reference.least_squares import perturb_slopes as perturb_slopes

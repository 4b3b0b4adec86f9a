from refimpl.reference.minors import best_subsets as best_subsets
from refimpl.reference.minors import factor as factor
from refimpl.reference.minors import log_minors as log_minors

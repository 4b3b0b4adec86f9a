from refimpl.reference.linkage import single_linkage as single_linkage
from refimpl.reference.linkage import tree_weights as tree_weights

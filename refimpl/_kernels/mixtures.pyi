from refimpl.reference.mixtures import over_g as over_g
from refimpl.reference.mixtures import over_w as over_w
from refimpl.reference.mixtures import pick_g as pick_g

from refimpl.reference.horseshoe import advance as advance
from refimpl.reference.horseshoe import polya_gamma as polya_gamma

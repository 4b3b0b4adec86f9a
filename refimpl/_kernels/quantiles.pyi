from refimpl.reference.quantiles import mixture_quantile as mixture_quantile
from refimpl.reference.quantiles import predictive_scales as predictive_scales
from refimpl.reference.quantiles import sample_quantiles as sample_quantiles

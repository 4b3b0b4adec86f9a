"""The works that the theorems follow, as `theorem` takes them."""

BAYARRI = (
    "Bayarri, Berger, Forte and García-Donato (2012), Criteria for Bayesian model choice with "
    "application to variable selection"
)
BERNARDO_RUEDA = "Bernardo and Rueda (2002), Bayesian hypothesis testing: a reference approach"
CONSONNI = (
    "Consonni, Fouskakis, Liseo and Ntzoufras (2018), Prior distributions for objective Bayesian "
    "analysis"
)
CONSONNI_VERONESE = (
    "Consonni and Veronese (2008), Compatibility of prior specifications across linear models"
)
COX = "Cox (1972), Regression models and life-tables"
DAWID_LAURITZEN = "Dawid and Lauritzen (2001), Compatible prior distributions"
FEARNHEAD_CLIFFORD = (
    "Fearnhead and Clifford (2003), On-line inference for hidden Markov models via particle filters"
)
GENTLEMAN = (
    "Gentleman (1973), Least squares computations by Givens transformations without square roots"
)
GEORGE = "George (2010), Dilution priors: compensating for model space redundancy"
GEORGE_MCCULLOCH = "George and McCulloch (1997), Approaches for Bayesian variable selection"
GERSTEIN = "Gerstein, Sonnhammer and Chothia (1994), Volume changes in protein evolution"
GOLUB_VAN_LOAN = "Golub and Van Loan (2013), Matrix Computations"
GOUTIS_ROBERT = (
    "Goutis and Robert (1998), Model choice in generalised linear models: a Bayesian approach via "
    "Kullback–Leibler projections"
)
HOETING = "Hoeting, Madigan, Raftery and Volinsky (1999), Bayesian model averaging: a tutorial"
HOUGH = "Hough, Krishnapur, Peres and Virág (2006), Determinantal processes and independence"
KULESZA_TASKAR = "Kulesza and Taskar (2012), Determinantal point processes for machine learning"
LANGE = "Lange, Little and Taylor (1989), Robust statistical modeling using the t distribution"
LIANG = (
    "Liang, Paulo, Molina, Clyde and Berger (2008), Mixtures of g priors for Bayesian variable "
    "selection"
)
MCCULLAGH = "McCullagh (1980), Regression models for ordinal data"
MCCULLAGH_NELDER = "McCullagh and Nelder (1989), Generalized Linear Models"
PIIRONEN = (
    "Piironen, Paasiniemi and Vehtari (2020), Projective inference in high-dimensional problems: "
    "prediction and feature selection"
)
PIIRONEN_HORSESHOE = (
    "Piironen and Vehtari (2017), Sparsity information and regularization in the horseshoe and "
    "other shrinkage priors"
)
PIIRONEN_VEHTARI = (
    "Piironen and Vehtari (2017), Comparison of Bayesian predictive methods for model selection"
)
SCOTT_BERGER = (
    "Scott and Berger (2010), Bayes and empirical-Bayes multiplicity adjustment in the "
    "variable-selection problem"
)
VERZELEN = (
    "Verzelen (2010), Minimax risks for sparse regressions: ultra-high-dimensional phenomenons"
)
WANG = (
    "Wang, Sarkar, Carbonetto and Stephens (2020), A simple new approach to variable selection in "
    "regression, with application to genetic fine-mapping"
)


def after(source: str) -> str:
    """For a result that is derived here, about a construction that follows `source`."""
    return f"Derived here, after {source}"

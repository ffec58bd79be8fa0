"""The works that a methods paragraph may cite."""

REFERENCES = {  # by the citation in the text
    "Albert and Anderson, 1984": "Albert A, Anderson JA (1984). On the existence of maximum "
    "likelihood estimates in logistic regression models. Biometrika 71, 1-10.",
    "Firth, 1993": "Firth D (1993). Bias reduction of maximum likelihood estimates. Biometrika "
    "80, 27-38.",
    "Gelman et al., 2008": "Gelman A, Jakulin A, Pittau MG, Su Y-S (2008). A weakly informative "
    "default prior distribution for logistic and other regression models. Annals of Applied "
    "Statistics 2, 1360-1383.",
    "Heinze and Schemper, 2002": "Heinze G, Schemper M (2002). A solution to the problem of "
    "separation in logistic regression. Statistics in Medicine 21, 2409-2419.",
    "Hoffman and Gelman, 2014": "Hoffman MD, Gelman A (2014). The No-U-Turn sampler: adaptively "
    "setting path lengths in Hamiltonian Monte Carlo. Journal of Machine Learning Research 15, "
    "1593-1623.",
    "Neal, 2011": "Neal RM (2011). MCMC using Hamiltonian dynamics. In Brooks S, Gelman A, Jones "
    "GL, Meng X-L (eds), Handbook of Markov Chain Monte Carlo, 113-162. Chapman & Hall/CRC.",
    "Tierney, 1994": "Tierney L (1994). Markov chains for exploring posterior distributions. "
    "Annals of Statistics 22, 1701-1728.",
    "Vehtari et al., 2021": "Vehtari A, Gelman A, Simpson D, Carpenter B, Bürkner P-C (2021). "
    "Rank-normalization, folding, and localization: an improved R-hat for assessing convergence "
    "of MCMC. Bayesian Analysis 16, 667-718.",
    "Bartlett et al., 2015": "Bartlett JW, Seaman SR, White IR, Carpenter JR (2015). Multiple "
    "imputation of covariates by fully conditional specification: accommodating the substantive "
    "model. Statistical Methods in Medical Research 24, 462-487.",
    "Heinze et al., 2013": "Heinze G, Ploner M, Beyea J (2013). Confidence intervals after "
    "multiple imputation: combining profile likelihood information from logistic regressions. "
    "Statistics in Medicine 32, 5062-5076.",
    "Rubin, 1987": "Rubin DB (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.",
}


def references(text: str) -> list[str]:
    """The works that a text cites, in order."""
    return sorted(reference for citation, reference in REFERENCES.items() if citation in text)

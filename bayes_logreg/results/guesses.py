"""Names that people bring from statsmodels, scikit-learn and R, and what each is called here."""

from typing import TYPE_CHECKING

OURS = {
    "params coef_ coefs coefficients": "fit.coef",
    "intercept_ intercept": 'fit.coef["Intercept"]',
    "bse stderr": "fit.se",
    "conf_int confint": 'fit.summary()[["lower", "upper"]]',
    "cov_params vcov": "fit.covariance",
    "pvalues p_values anova": "fit.tests()",
    "llf loglik": "fit.log_likelihood",
    "fittedvalues fitted": 'fit.predict()["probability"]',
    "predict_proba": 'fit.predict(new)["probability"]',
    "get_margeff": "fit.risk_contrast(predictor)",
    "score": "fit.validate(new).scores",
    "trace posterior": "fit.idata",
}


class AnswersGuesses:
    """Turns another library's name for something into an error that gives ours."""

    if not TYPE_CHECKING:  # a type checker would take any misspelt name for an attribute

        def __getattr__(self, name: str) -> object:
            for theirs, ours in OURS.items():
                if name in theirs.split():
                    raise AttributeError(f"A fit has no {name!r}; use {ours}.")
            return object.__getattribute__(self, name)  # raises Python's own error

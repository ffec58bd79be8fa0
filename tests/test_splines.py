import numpy as np
import pytest

import bayes_logreg as blr

TIED = np.repeat([0, 1, 2, 3, 5, 9], [12, 5, 5, 4, 2, 2])


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("ns(u, df=1)", [0.1782, 0.98]),
        ("ns(u, df=3)", [0.0813, 0.617, -0.3206, -0.5574, 0.397, 1.1604]),
        ("ns(u, df=4)", [0.7249, 0.1938, 0.0978, -0.0499, 0, -0.5994, 0.4067, 1.1927]),
        ("ns(u, knots=[6, 3])", [-0.0981, 0.4425, -0.295, -0.8571, 0.5714, 1.2857]),
        ("bs(u, df=5)", [0, 0.6222, 0.3378, 0.04, 0, 0, -0.0145, 0.244, -1.3549, 2.1254]),
        (
            "bs(u, knots=[6, 3])",
            [0.5185, 0.3951, 0.0494, 0, 0, 0, -0.0494, 0.9383, -4.5185, 4.6296],
        ),
    ],
)
def test_splines_equal_those_of_r(term, expected):
    """The figures are R's `predict(basis, c(2, 11))`; 11 is beyond the training range."""
    model = blr.Model(f"y ~ {term}", {"u": TIED, "y": np.arange(30) % 2})
    basis = model.data.schema.encoder.encode({"u": np.array([2.0, 11])}, 2, str)[:, 1:]
    assert basis.ravel() == pytest.approx(expected, abs=1e-4)

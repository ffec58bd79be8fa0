import pickle

import numpy as np
import pytest
from conftest import public, simulated
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayes_logreg as blr
from bayes_logreg.sklearn import BayesianLogisticRegression

DATA = simulated(120)


@parametrize_with_checks([BayesianLogisticRegression(), BayesianLogisticRegression("map")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["mle", "firth", "map"])
def test_frames_text_labels_and_weights_match_model(method):
    X, labels, weights = DATA[["x", "g"]], np.where(DATA.y, "well", "ill"), 1 + DATA.d
    fitted = BayesianLogisticRegression(method, priors={"x": "normal(0,1)"}).fit(X, labels, weights)
    fitted = pickle.loads(pickle.dumps(fitted))
    expected = (
        blr.Model("y ~ x + g", DATA, weights=weights, priors={"x": "normal(0,1)"})
        .fit(method)
        .predict(DATA)
    )
    assert fitted.predict_proba(X)[:, 1] == pytest.approx(expected.probability)
    assert fitted.predict_interval(X) == pytest.approx(expected[["lower", "upper"]].to_numpy())
    assert fitted.predict(X).tolist() == np.where(expected.predicted, "well", "ill").tolist()


def test_grid_search_over_priors_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), BayesianLogisticRegression("map"))
    grid = {"bayesianlogisticregression__priors": [blr.Normal(0, 0.001), blr.Normal(0, 1)]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss").fit(DATA[["x", "z"]], DATA.y)
    assert search.best_index_ == 1


def test_several_classes_are_picked_up():
    iris = public("datasets", "iris")
    X = iris.drop(columns="Species")
    fitted = BayesianLogisticRegression().fit(X, iris.Species)
    assert fitted.score(X, iris.Species) > 0.93
    assert fitted.coef_.shape == (3, 4)
    assert fitted.predict_interval(X).shape == (150, 3, 2)

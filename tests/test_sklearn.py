import pickle

import numpy as np
import pandas as pd
import pytest
from conftest import public, simulated
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayes_logreg as blr
from bayes_logreg.sklearn import BayesianLogisticRegression

DATA = simulated(120)


@parametrize_with_checks([BayesianLogisticRegression(), BayesianLogisticRegression("map", None)])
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


def test_the_default_prior_is_the_learned_scale():
    X = DATA[["x", "z"]]
    for priors, fitted in [
        (blr.LearnedScale(), BayesianLogisticRegression("map")),
        (None, BayesianLogisticRegression("map", None)),
    ]:
        expected = blr.Model("y ~ x + z", DATA, priors=priors).fit("map").coef
        assert fitted.fit(X, DATA.y).coef_[0] == pytest.approx(expected[["x", "z"]], rel=1e-4)


def test_a_one_hot_pipeline_gives_the_same_sparse_or_dense():
    X = DATA[["g", "d"]]
    thin, dense = (
        make_pipeline(OneHotEncoder(sparse_output=thin), BayesianLogisticRegression("map"))
        .fit(X, DATA.y)
        .predict_proba(X)
        for thin in (True, False)
    )
    assert thin == pytest.approx(dense)


def test_a_sparse_matrix_too_large_to_fill_in_is_refused():
    with pytest.raises(blr.InputError, match="limit"):
        BayesianLogisticRegression().fit(sparse.eye(200_000, format="csr"), np.arange(200_000) % 2)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 1, 1: 2.5}])
def test_class_weights_and_no_intercept_match_scikit_learn(intercept, class_weight):
    X, shared = DATA[["x", "z"]], {"fit_intercept": intercept, "class_weight": class_weight}
    ours = BayesianLogisticRegression("mle", **shared).fit(X, DATA.y, 1 + DATA.d)
    theirs = LogisticRegression(tol=1e-10, **shared)
    theirs.set_params(**{"alpha": 0} if "alpha" in theirs.get_params() else {"C": np.inf})
    theirs.fit(X, DATA.y, 1 + DATA.d)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-5)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1e-5)
    assert ours.predict_log_proba(X) == pytest.approx(theirs.predict_log_proba(X), abs=1e-4)
    assert ours.decision_function(100 * X) == pytest.approx(
        theirs.decision_function(100 * X), abs=0.01
    )


def test_a_declared_level_that_the_fold_lacks_is_left_to_the_prior():
    X = DATA[["x", "g"]].astype({"g": pd.CategoricalDtype(["a", "b", "c"])})
    train = (X.g != "a").to_numpy()
    fitted = BayesianLogisticRegression("map").fit(X[train], DATA.y[train])
    without = blr.Model("y ~ x + g", DATA[train], priors="learned").fit("map")
    expected = without.predict(DATA[train]).probability
    assert fitted.predict_proba(X[train])[:, 1] == pytest.approx(expected, abs=1e-4)
    levels = pd.DataFrame({"x": 0.0, "g": X.g.cat.categories})
    a, b, c = fitted.decision_function(levels)
    assert a == pytest.approx((b + c) / 2, abs=1e-5)
    assert np.diff(fitted.predict_interval(levels)).argmax() == 0


def test_select_from_model_keeps_the_column_that_matters():
    X = np.column_stack([np.random.default_rng(0).normal(size=(len(DATA), 3)), DATA.x])
    selector = SelectFromModel(BayesianLogisticRegression("map")).fit(X, DATA.y)
    assert selector.get_support().tolist() == [False, False, False, True]

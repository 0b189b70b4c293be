import numpy as np
import pandas as pd
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import theorywb as tw

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(0, 6, (36, 1))
Y = np.sin(2 * X[:, 0]) + RANDOM.normal(0, 0.05, 36)


# Fixed hyperparameters keep the many fits of these checks quick.
@parametrize_with_checks([tw.GaussianProcessRegressor("se(length=3, variance=1)", noise_variance=0.1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_it_predicts_as_fit_does():
    model = tw.GaussianProcessRegressor("matern(nu=2.5)", mean="zero").fit(X, Y)
    expected = tw.fit(X, Y, "matern(nu=2.5)", mean="zero").predict(X[:4])
    np.testing.assert_array_equal(model.predict(X[:4], return_std=True), (expected.mean, expected.sd_latent))
    with pytest.raises(ValueError, match="features"):
        model.predict(np.ones((2, 3)))


@pytest.mark.slow
def test_a_grid_search_over_a_pipeline_finds_the_kernel():
    pipeline = make_pipeline(StandardScaler(), tw.GaussianProcessRegressor())
    search = GridSearchCV(pipeline, {"gaussianprocessregressor__kernel": ["linear", "se"]}, cv=3).fit(X, Y)
    assert search.best_estimator_[-1].kernel == "se"
    assert cross_val_score(search.best_estimator_, X, Y, cv=KFold(3)).min() > 0.9


def test_its_covariance_is_scikit_learns_and_its_fit_knows_the_columns():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[::-1, 0] ** 2})
    ours = tw.GaussianProcessRegressor("se(2, variance=1)", mean="zero", noise_variance=0.1).fit(frame, Y)
    theirs = GaussianProcessRegressor(RBF(2), alpha=0.1, optimizer=None).fit(frame, Y)
    for found, expected in zip(*(model.predict(frame[:5], return_cov=True) for model in (ours, theirs)), strict=True):
        assert found == pytest.approx(expected)
    assert ours.fit_.predict(frame[["b", "a"]]).mean == pytest.approx(ours.predict(frame))

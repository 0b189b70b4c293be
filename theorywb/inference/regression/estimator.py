"""`fit` as a scikit-learn estimator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from theorywb.base.errors import InputError
from theorywb.base.isolation import isolated_members
from theorywb.data.arrays import doubles, kinds, unmasked
from theorywb.inference.regression import fit as regression


@isolated_members
class GaussianProcessRegressor(RegressorMixin, BaseEstimator):
    """Gaussian-process regression for pipelines, cross-validation and grid search. The arguments are those of `fit`.

    After fitting, `fit_` is the result of `fit`, and `kernel_` is the fitted kernel as text.

    >>> x = np.linspace(0, 6, 30)[:, None]
    >>> model = GaussianProcessRegressor("se", noise_variance=1e-4).fit(x, np.sin(x[:, 0]))
    >>> model.predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    def __init__(
        self,
        kernel: Any = "se",
        *,
        mean: str = "sample",
        noise_variance: Any = None,
        likelihood: str = "gaussian",
        degrees_of_freedom: Any = None,
        bayes: bool = False,
        prior: Mapping[str, Any] | None = None,
        start: Mapping[str, Any] | None = None,
        set: Mapping[str, Any] | None = None,
        seed: int = 0,
        variables: Any = None,
    ) -> None:
        self.kernel = kernel
        self.mean = mean
        self.noise_variance = noise_variance
        self.likelihood = likelihood
        self.degrees_of_freedom = degrees_of_freedom
        self.bayes = bayes
        self.prior = prior
        self.start = start
        self.set = set
        self.seed = seed
        self.variables = variables

    def fit(self, X: Any, y: Any) -> GaussianProcessRegressor:
        """X has one row for each observation and one column for each input."""
        X, y, noise = (
            unmasked(X, y, self.noise_variance) if any(map(np.ma.is_masked, (X, y))) else (X, y, self.noise_variance)
        )
        checked, y = validate_data(self, _in_days(X), y, dtype=float, y_numeric=True)
        if not _has_times(X):
            names = getattr(self, "feature_names_in_", None)
            X = checked if names is None else pd.DataFrame(checked, columns=names)
        self.fit_ = regression.fit(X, y, **self.get_params(deep=False) | {"noise_variance": noise})
        self.kernel_ = self.fit_.kernel
        return self

    def predict(
        self, X: Any, return_std: bool = False, return_cov: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The predictive mean and, if asked for, the sd or the covariance of the latent function, without noise."""
        check_is_fitted(self)
        if return_std and return_cov:
            raise InputError("Ask for return_std or return_cov, not both.")
        checked = validate_data(self, _in_days(X), dtype=float, reset=False)
        if not _has_times(X):
            X = checked
        predicted = self.fit_.predict(X)
        if return_cov:
            return predicted.mean, self.fit_.covariance(X)
        return (predicted.mean, predicted.sd_latent) if return_std else predicted.mean


def _has_times(X: Any) -> bool:
    """Whether any input holds dates or durations. The model must then see them as they came, to know their kind."""
    return isinstance(X, pd.DataFrame | np.ndarray | list) and any(kind != "number" for kind in kinds(X))


def _in_days(X: Any) -> Any:
    """scikit-learn would take a date for a count of its unit."""
    if not _has_times(X):
        return X
    days = doubles(X, "The inputs")
    return pd.DataFrame(days, columns=X.columns) if isinstance(X, pd.DataFrame) else days

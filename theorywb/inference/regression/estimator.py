"""The function `fit` as an estimator of scikit-learn, for its pipelines, cross-validation and grid search.

scikit-learn's own checks of the data run first, so that the estimator keeps its conventions. They know nothing of dates
and durations. So they are shown such inputs as days, while the model gets them as they came, and so knows their kind.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from theorywb.base.aliases import FormulaLike
from theorywb.base.errors import InputError
from theorywb.base.isolation import isolated_members
from theorywb.data.arrays import doubles, kinds, unmasked
from theorywb.inference.core.observations import NoiseLike
from theorywb.inference.core.parametric_kernel import GivenValues
from theorywb.inference.regression import fit as regression
from theorywb.model.aliases import KernelLike


@isolated_members
class GaussianProcessRegressor(RegressorMixin, BaseEstimator):
    """A GaussianProcessRegressor does Gaussian-process regression through the interface of scikit-learn.

    Parameters
    ----------
    kernel, mean, noise_variance, likelihood, degrees_of_freedom, bayes, prior, start, set, seed, variables
        These are passed to `theorywb.fit`, which describes them.

    Attributes
    ----------
    fit_ : Fit
        The result of `theorywb.fit`, once the estimator has been fitted.
    kernel_ : str
        The fitted kernel, as text.

    Examples
    --------
    >>> x = np.linspace(0, 6, 30)[:, None]
    >>> model = GaussianProcessRegressor("se", noise_variance=1e-4).fit(x, np.sin(x[:, 0]))
    >>> model.predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    def __init__(
        self,
        kernel: KernelLike = "se",
        *,
        mean: str = "sample",
        noise_variance: NoiseLike | None = None,
        likelihood: str = "gaussian",
        degrees_of_freedom: FormulaLike | None = None,
        bayes: bool = False,
        prior: Mapping[str, str] | None = None,
        start: GivenValues | None = None,
        set: GivenValues | None = None,
        seed: int = 0,
        variables: str | Sequence[str] | None = None,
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

    def fit(self, X: ArrayLike, y: ArrayLike) -> GaussianProcessRegressor:
        """Fit the model to data. Rows with a masked value are dropped.

        Parameters
        ----------
        X : array_like or DataFrame
            The inputs, of shape (n, d).
        y : array_like
            The n responses.

        Returns
        -------
        GaussianProcessRegressor
            The estimator itself.
        """
        noise_variance = self.noise_variance
        if np.ma.is_masked(X) or np.ma.is_masked(y):
            X, y, noise_variance = unmasked(X, y, noise_variance)
        checked, y = validate_data(self, _in_days(X), y, dtype=float, y_numeric=True)
        if not _has_times(X):
            names = getattr(self, "feature_names_in_", None)
            X = checked if names is None else pd.DataFrame(checked, columns=names)
        options = self.get_params(deep=False) | {"noise_variance": noise_variance}
        self.fit_ = regression.fit(X, y, **options)
        self.kernel_ = self.fit_.kernel
        return self

    def predict(
        self, X: ArrayLike, return_std: bool = False, return_cov: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Return the posterior mean at new points, and its uncertainty if that is asked for.

        Parameters
        ----------
        X : array_like or DataFrame
            The new points, of shape (m, d).
        return_std, return_cov : bool
            Whether to return the sds, or else the covariance, of the latent function too. Neither includes the noise.

        Returns
        -------
        ndarray, or a pair of them
            The m means, alone or with the m sds or the (m, m) covariance.
        """
        check_is_fitted(self)
        if return_std and return_cov:
            raise InputError("Ask for return_std or return_cov, not both.")
        checked = validate_data(self, _in_days(X), dtype=float, reset=False)
        if not _has_times(X):
            X = checked
        prediction = self.fit_.predict(X)
        if return_cov:
            return prediction.mean, self.fit_.covariance(X)
        if return_std:
            return prediction.mean, prediction.sd_latent
        return prediction.mean


def _has_times(X: object) -> bool:
    """Return whether any input holds dates or durations."""
    return isinstance(X, pd.DataFrame | np.ndarray | list) and any(kind != "number" for kind in kinds(X))


def _in_days(X: object) -> object:
    """Return the inputs with dates and durations as days. scikit-learn would take a date for a count of its unit."""
    if not _has_times(X):
        return X
    days = doubles(X, "The inputs")
    return pd.DataFrame(days, columns=X.columns) if isinstance(X, pd.DataFrame) else days

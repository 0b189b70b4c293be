"""How the observations of a learning curve are made: with Gaussian noise, or as labels of the sigmoid model."""

from typing import Any

import sympy as sp

from theorywb.errors import InputError, suggestion
from theorywb.model import formula

LIKELIHOODS = ("gaussian", "logistic")
# The relative entropy of two labels is at most (θ − θ*)²/8, which is that of Gaussian noise with this variance.
LOGISTIC_NOISE = sp.Integer(4)


def read_noise(likelihood: str, noise_variance: Any) -> tuple[sp.Expr, str]:
    """The noise variance that the bounds use, and the observations in words."""
    if likelihood not in LIKELIHOODS:
        raise InputError(f"Unknown likelihood {likelihood!r}. {suggestion(str(likelihood), LIKELIHOODS)}")
    if likelihood == "logistic":
        if noise_variance is not None:
            raise InputError("The sigmoid model has no noise variance: leave out --noise-variance.")
        return LOGISTIC_NOISE, "sigmoid model"
    if noise_variance is None:
        raise InputError("Give the variance of the noise, with --noise-variance.")
    return formula.constant(noise_variance, "The noise variance", positive=True), f"noise variance {noise_variance}"

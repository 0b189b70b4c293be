"""Two synthetic problems by R. M. Neal.

They are the examples of his *Monte Carlo Implementation of Gaussian Process Models for Bayesian Regression and
Classification* (1997), with the constants given in the documentation of his fbm software.
"""

import numpy as np


def three_classes(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Inputs of shape (count, 4) and their classes 0, 1 and 2. The last two inputs say nothing of the class.

    A hidden u is uniform on [0, 1]⁴. The class is 0 if (u₁, u₂) is within 0.35 of (0.4, 0.5), otherwise 1 if
    0.8u₁ + 1.8u₂ < 0.6, otherwise 2. The inputs are u plus noise of standard deviation 0.1.

    >>> X, y = three_classes(400, np.random.default_rng(0))
    >>> X.shape, np.unique(y).tolist()
    ((400, 4), [0, 1, 2])
    """
    u = rng.uniform(size=(count, 4))
    in_disc = np.hypot(u[:, 0] - 0.4, u[:, 1] - 0.5) < 0.35
    in_corner = 0.8 * u[:, 0] + 1.8 * u[:, 1] < 0.6
    return u + rng.normal(0, 0.1, u.shape), np.select([in_disc, in_corner], [0, 1], 2)


def outlier_mean(x: np.ndarray) -> np.ndarray:
    """The true function of `outliers`: 0.3 + 0.4x + 0.5 sin 2.7x + 1.1/(1 + x²)."""
    return 0.3 + 0.4 * x + 0.5 * np.sin(2.7 * x) + 1.1 / (1 + x**2)


def outliers(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal inputs and responses whose noise has standard deviation 0.1, or 1 with probability 0.05."""
    x = rng.standard_normal(count)
    sd = np.where(rng.uniform(size=count) < 0.05, 1.0, 0.1)
    return x, outlier_mean(x) + rng.normal(0, sd)

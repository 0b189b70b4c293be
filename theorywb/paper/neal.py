"""Two synthetic problems by R. M. Neal.

They are the examples of his *Monte Carlo Implementation of Gaussian Process Models for Bayesian Regression and
Classification* (1997), with the constants given in the documentation of his fbm software.
"""

import numpy as np

# The three classes. Class 0 is a disc, and class 1 is the corner 0.8u₁ + 1.8u₂ < 0.6, less what the disc covers.
DISC_CENTRE = (0.4, 0.5)
DISC_RADIUS = 0.35
CORNER_SLOPES = (0.8, 1.8)
CORNER_LEVEL = 0.6


def is_in_disc(u1: np.ndarray, u2: np.ndarray) -> np.ndarray:
    return np.hypot(u1 - DISC_CENTRE[0], u2 - DISC_CENTRE[1]) < DISC_RADIUS


def three_classes(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw inputs of shape (count, 4) and their classes 0, 1 and 2. The last two inputs say nothing of the class.

    A hidden u is uniform on [0, 1]⁴. The class is 0 if (u₁, u₂) is within 0.35 of (0.4, 0.5), otherwise 1 if
    0.8u₁ + 1.8u₂ < 0.6, otherwise 2. The inputs are u plus noise of standard deviation 0.1.

    >>> X, y = three_classes(400, np.random.default_rng(0))
    >>> X.shape, np.unique(y).tolist()
    ((400, 4), [0, 1, 2])
    """
    u = rng.uniform(size=(count, 4))
    in_disc = is_in_disc(u[:, 0], u[:, 1])
    in_corner = CORNER_SLOPES[0] * u[:, 0] + CORNER_SLOPES[1] * u[:, 1] < CORNER_LEVEL
    inputs = u + rng.normal(0, 0.1, u.shape)
    classes = np.select([in_disc, in_corner], [0, 1], 2)
    return inputs, classes


def outlier_mean(x: np.ndarray) -> np.ndarray:
    """Return the true function of `outliers`: 0.3 + 0.4x + 0.5 sin 2.7x + 1.1/(1 + x²)."""
    return 0.3 + 0.4 * x + 0.5 * np.sin(2.7 * x) + 1.1 / (1 + x**2)


def outliers(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw standard normal inputs, and responses whose noise has the sd 0.1, or with probability 0.05 the sd 1."""
    x = rng.standard_normal(count)
    sd = np.where(rng.uniform(size=count) < 0.05, 1.0, 0.1)
    return x, outlier_mean(x) + rng.normal(0, sd)

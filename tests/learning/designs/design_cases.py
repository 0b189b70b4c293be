"""A problem on every kind of inputs, and the posterior variance in plain NumPy, for the tests of designs' points."""

import warnings
from functools import cache

import numpy as np

from theorywb.learning.designs.choose import design_of
from theorywb.model.designs import read_design
from theorywb.model.inputs import Sample, Sphere, WeightedPoints
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem

_ROWS = np.random.default_rng(0).normal(size=(300, 2))
_WEIGHTS = np.random.default_rng(1).dirichlet(np.ones(300))

KINDS_OF_INPUTS = {
    "interval": {"density": "beta(2, 3)"},
    "gap": {"density": "1 + sign(abs(x) - 0.5)", "domain": (-1, 1)},
    "normal": {"density": "normal(0, 1)"},
    "square": {"density": "uniform(0, 1)", "dim": 2},
    "half-plane": {"density": "[uniform(0, 1), exponential(1)]", "dim": 2},
    "correlated": {"density": "normal([1, 0], covariance=[[1, 0.6], [0.6, 2]])", "dim": 2},
    "joint": {"density": "x1 + x2", "domain": (0, 1), "dim": 2},
    "triangle": {"density": "max(x1 - x2, 0)", "domain": (0, 1), "dim": 2},
    "ball": {"density": "ball(2)", "dim": 2},
    "circle": Sphere(2),
    "sphere": Sphere(3),
    "column": Sample(_ROWS[:, 0], "rows"),
    "rows": Sample(_ROWS, "rows"),
    "weighted": WeightedPoints(_ROWS, "rows", _WEIGHTS),
}


@cache
def inputs_of(kind):
    stated = KINDS_OF_INPUTS[kind]
    if not isinstance(stated, dict):
        return stated
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the notice that a density was normalised
        return Problem.read("se(1)", **stated).inputs


def problem_on(kind, kernel="matern(3/2, 0.7)"):
    inputs = inputs_of(kind)
    return Problem(Kernel.read(kernel, dim=inputs.dim), inputs)


def make_design(problem, name, ridge=0.01, test=None, seed=0):
    ridge_at = ridge if callable(ridge) else lambda n: ridge
    return design_of(read_design(name, problem, {}), test, ridge_at, seed)


def posterior_variance(kernel, design, x, ridge):
    cross = kernel.gram(design, x)
    solved = np.linalg.solve(kernel.gram(design) + ridge * np.eye(len(design)), cross)
    return kernel(x, x) - (cross * solved).sum(axis=0)


def lie_in_support(inputs, points):
    if inputs.finite_points is None:
        return bool(inputs.supports(points).all())
    rows = inputs.finite_points.reshape(len(inputs.finite_points), -1)
    return all((rows == point).all(axis=1).any() for point in points)

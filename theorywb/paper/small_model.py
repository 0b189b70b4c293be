"""Regression on three inputs with any covariance, small enough for SymPy to do the integrals over the prior.

The function's values are θ = Lw, with w standard normal and L a triangular matrix of symbols, so that K = LLᵀ is a
general covariance. The targets are y = θ + noise.
"""

from functools import cache

import sympy as sp

from theorywb.paper.integrals import S, average, log_average, log_normal

TARGETS = sp.Matrix(sp.symbols("y1:4", real=True))
TRUTH = sp.Matrix(sp.symbols("t1:4", real=True))
_WEIGHTS = sp.symbols("w1:4", real=True)
_NOISE = sp.symbols("e1:4", real=True)
_FACTOR = sp.Matrix(3, 3, lambda i, j: sp.Symbol(f"l{i + 1}{j + 1}", real=True) if j <= i else 0)
VALUES = _FACTOR * sp.Matrix(_WEIGHTS)
K = _FACTOR * _FACTOR.T


def over_prior(exponent: sp.Expr, count: int) -> sp.Expr:
    """log ∫dμ(θ) exp(exponent), for an exponent in the first `count` values."""
    return log_average(exponent, *reversed(_WEIGHTS[:count]))


def over_noise(polynomial: sp.Expr) -> sp.Expr:
    """The mean over targets that are the true values plus noise."""
    noisy = {y: truth + sp.sqrt(S) * e for y, truth, e in zip(TARGETS, TRUTH, _NOISE, strict=True)}
    return average(polynomial.xreplace(noisy), *_NOISE)


def misfit(values: sp.Matrix, count: int) -> sp.Expr:
    """Σ (y_i − θ(x_i))²/2s over the first `count` targets."""
    return sp.Add(*((TARGETS[i] - values[i]) ** 2 / (2 * S) for i in range(count)))


@cache
def log_evidence(count: int) -> sp.Expr:
    """log ∫dμ(θ) Π p_θ(y_i|x_i) over the first `count` targets: the integrals of eq. 2."""
    return over_prior(-misfit(VALUES, count), count) + count * log_normal(0, 0, S)


@cache
def predictive(count: int) -> tuple[sp.Expr, sp.Expr]:
    """The mean and the variance of the next target after `count`, read off eq. 2, whose logarithm is quadratic."""
    y = TARGETS[count]
    slope = log_evidence(count + 1).diff(y)
    variance = sp.factor(-1 / slope.diff(y))
    return sp.cancel(slope.subs(y, 0) * variance), variance


def target_covariance(count: int) -> sp.Matrix:
    return K[:count, :count] + S * sp.eye(count)

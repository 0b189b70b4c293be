"""Regression on three inputs with any covariance, small enough for SymPy to do the integrals over the prior.

The function's values are θ = Lw, with w standard normal and L a triangular matrix of symbols, so that K = LLᵀ is a
general covariance. The targets are y = θ + noise.
"""

from functools import cache

import sympy as sp

from theorywb.paper.integrals import S, average, log_average, log_normal

# The three targets y, and the values θ* of the true function at the three inputs.
TARGETS = sp.Matrix(sp.symbols("y1:4", real=True))
TRUTH = sp.Matrix(sp.symbols("t1:4", real=True))

# The standard normal variables w of the prior, those of the noise, and the triangular matrix L.
_WEIGHTS = sp.symbols("w1:4", real=True)
_NOISE = sp.symbols("e1:4", real=True)
_FACTOR = sp.Matrix(3, 3, lambda i, j: sp.Symbol(f"l{i + 1}{j + 1}", real=True) if j <= i else 0)

# The values θ of a draw from the prior, and their covariance.
VALUES = _FACTOR * sp.Matrix(_WEIGHTS)
K = _FACTOR * _FACTOR.T


def over_prior(exponent: sp.Expr, count: int) -> sp.Expr:
    """Return log ∫dμ(θ) exp(exponent), where μ is the prior, for an exponent in the first `count` values.

    L is triangular, so those involve only the first `count` weights. The last of them enters just one value, and is
    integrated first, which keeps the intermediate formulas short.
    """
    return log_average(exponent, *reversed(_WEIGHTS[:count]))


def over_noise(polynomial: sp.Expr) -> sp.Expr:
    """Return the mean of a polynomial in the targets, when they are the true values plus noise."""
    noisy = {y: truth + sp.sqrt(S) * e for y, truth, e in zip(TARGETS, TRUTH, _NOISE, strict=True)}
    return average(polynomial.xreplace(noisy), *_NOISE)


def misfit(values: sp.Matrix, count: int) -> sp.Expr:
    """Return Σ (y_i − θ(x_i))²/2s over the first `count` targets."""
    return sp.Add(*((TARGETS[i] - values[i]) ** 2 / (2 * S) for i in range(count)))


@cache
def log_evidence(count: int) -> sp.Expr:
    """Return log ∫dμ(θ) Π p_θ(y_i|x_i) over the first `count` targets. Eq. 2 is a ratio of two such integrals."""
    return over_prior(-misfit(VALUES, count), count) + count * log_normal(0, 0, S)


@cache
def predictive(count: int) -> tuple[sp.Expr, sp.Expr]:
    """Return the mean m and the variance v of the next target y, after `count` have been seen.

    They are read off the predictive density of eq. 2, whose logarithm has the slope (m − y)/v.
    """
    y = TARGETS[count]
    slope = log_evidence(count + 1).diff(y)
    variance = sp.factor(-1 / slope.diff(y))
    return sp.cancel(slope.subs(y, 0) * variance), variance


def target_covariance(count: int) -> sp.Matrix:
    """Return the covariance K + sI of the first `count` targets."""
    return K[:count, :count] + S * sp.eye(count)

"""Gauss quadrature rules on [0, 1] for the weight t^α (1 − t)^β, with proved balls for their nodes and weights.

The m nodes are the roots of the Jacobi polynomial P(t) = ₂F₁(−m, m + α + β + 1; α + 1; t), and the weight at a node t
is proportional to 1/(t (1 − t) P′(t)²) (Szegő, *Orthogonal Polynomials*, eqs. 4.21.2 and 15.3.1). The weights are
positive, and the rule is exact for polynomials of degree up to 2m − 1.
"""

from __future__ import annotations

from functools import lru_cache
from itertools import pairwise

import numpy as np
import scipy  # it loads scipy.special on first use
import sympy as sp
from flint import arb, arb_poly, ctx

from theorywb.base.errors import NoProofError
from theorywb.formulas.evaluate import balls

# In powers of t, the coefficients of P reach about 6^m, so evaluating it cancels up to 2.6 bits for each node. It is
# evaluated twice in turn: to locate a root, and then on the root's ball.
_LOST_BITS_PER_NODE = 3
_GUARD_BITS = 64

# SciPy's nodes have at least so many correct bits, and each of Newton's steps doubles them.
_STARTING_BITS = 24


def weight_mass(alpha: sp.Expr, beta: sp.Expr) -> arb:
    """Return the integral of t^α (1 − t)^β over [0, 1], which is Euler's B(α + 1, β + 1)."""
    a = balls(alpha) + 1
    b = balls(beta) + 1
    return a.gamma() * b.gamma() / (a + b).gamma()


@lru_cache(maxsize=256)
def gauss_rule(count: int, alpha: sp.Expr, beta: sp.Expr, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Return arrays of balls for the nodes and the weights of the rule with `count` nodes, accurate to so many bits."""
    if alpha == 0 and beta == 0:  # Arb has the Gauss–Legendre rule, on [−1, 1]
        with ctx.workprec(bits):
            nodes, weights = np.array([arb.legendre_p_root(count, k, weight=True) for k in range(count)]).T
            return (1 - nodes) / 2, weights / 2

    lost_bits = _LOST_BITS_PER_NODE * count + _GUARD_BITS
    with ctx.workprec(bits + 2 * lost_bits):
        polynomial = _jacobi_polynomial(count, balls(alpha), balls(beta))
        derivative = polynomial.derivative()
        nodes = _proved_roots(polynomial, _approximate_nodes(count, alpha, beta), bits + lost_bits)
        slopes = np.array([derivative(node) for node in nodes])
        shares = 1 / (nodes * (1 - nodes) * slopes * slopes)
        return nodes, shares * (weight_mass(alpha, beta) / shares.sum())


def _jacobi_polynomial(degree: int, alpha: arb, beta: arb) -> arb_poly:
    """Return P, from the ratio of successive terms of the hypergeometric series."""
    ascending = [arb(1)]
    for j in range(degree):
        ratio = (j - degree) * (degree + alpha + beta + 1 + j) / ((alpha + 1 + j) * (j + 1))
        ascending.append(ascending[-1] * ratio)
    return arb_poly(ascending)


def _approximate_nodes(count: int, alpha: sp.Expr, beta: sp.Expr) -> list[float]:
    """Return the nodes in doubles, ascending. SciPy's weight on [−1, 1] has its first exponent at the upper end."""
    with np.errstate(all="ignore"):  # its weights, which are not used, may overflow
        nodes, _ = scipy.special.roots_jacobi(count, float(beta), float(alpha))
    return ((1 + nodes) / 2).tolist()


def _proved_roots(polynomial: arb_poly, guesses: list[float], bits: int) -> np.ndarray:
    """Return a ball of the radius 2^−bits round each root of a polynomial, given a guess for each.

    Newton's method sharpens the guesses. The polynomial is then proved to change its sign within each ball. The balls
    are disjoint and as many as its degree, so each holds exactly one root.
    """
    derivative = polynomial.derivative()
    radius = arb(2) ** -bits
    steps = (bits // _STARTING_BITS).bit_length() + 1
    roots = []
    has_sign_changes = True
    for guess in guesses:
        root = arb(guess)
        for _ in range(steps):
            root = (root - polynomial(root) / derivative(root)).mid()
        has_sign_changes &= polynomial(root - radius) * polynomial(root + radius) < 0
        roots.append(root + arb(0, radius))
    if not has_sign_changes or not all(left < right for left, right in pairwise(roots)):
        raise NoProofError("The nodes of a Gauss quadrature rule for this density could not be verified.")
    return np.array(roots)

"""The paper's Gaussian integrals, done by SymPy one variable at a time.

In the eigenbasis the prior is a product of standard normal weights w_k, and the exponents of eqs. 9 and 18 are sums
over k. So one mode, with eigenvalue λ and true weight w*, carries each of those calculations.
"""

from functools import cache

import sympy as sp

from theorywb.formulas.symbols import N, Z
from theorywb.theory.quantities.catalogue import logdet_formulas

S, EIGENVALUE = sp.symbols("s lambda", positive=True)
WEIGHT, TRUE_WEIGHT = sp.symbols("w w^*", real=True)
_CURVATURE, _OFFSET = sp.Dummy(positive=True), sp.Dummy(real=True)


@cache
def _moment(power: int) -> sp.Expr:
    """∫ u^power exp(−a u²) du over the line."""
    half = sp.integrate(_OFFSET**power * sp.exp(-_CURVATURE * _OFFSET**2), (_OFFSET, 0, sp.oo), meijerg=True)
    return (1 + (-1) ** power) * half


def average(polynomial: sp.Expr, *variables: sp.Symbol) -> sp.Expr:
    """The mean of a polynomial in independent standard normal variables.

    >>> average((WEIGHT - 2) ** 2, WEIGHT)
    5
    """
    for variable in variables:
        polynomial = sp.Add(
            *(
                coefficient * (_moment(power) / _moment(0)).subs(_CURVATURE, sp.S.Half)
                for power, coefficient in enumerate(_coefficients(polynomial, variable))
            )
        )
    return polynomial


def log_average(exponent: sp.Expr, *variables: sp.Symbol) -> sp.Expr:
    """log E exp(exponent) over independent standard normal variables, for an exponent that is quadratic in them.

    >>> log_average(-WEIGHT**2, WEIGHT)
    -log(3)/2
    """
    volume = sp.S.Zero
    for variable in variables:
        constant, slope, bend = _coefficients(exponent - variable**2 / 2, variable)
        exponent = sp.cancel(constant - slope**2 / (4 * bend))  # what completing the square leaves
        spread = _moment(0) ** 2 / _moment(0).subs(_CURVATURE, sp.S.Half) ** 2
        volume += sp.log(sp.factor(spread.subs(_CURVATURE, -bend))) / 2
    return exponent + volume


def _coefficients(polynomial: sp.Expr, variable: sp.Symbol) -> list[sp.Expr]:
    """From the constant term up. Taylor's formula finds them without expanding the other symbols."""
    found: list[sp.Expr] = []
    while polynomial.has(variable):
        if not polynomial.is_polynomial(variable):
            raise ValueError(f"{polynomial} is not a polynomial in {variable}.")
        found.append(polynomial.subs(variable, 0))
        polynomial = polynomial.diff(variable) / len(found)
    return [*found, polynomial]


def log_normal(value: sp.Expr, mean: sp.Expr, variance: sp.Expr) -> sp.Expr:
    """The logarithm of a normal density."""
    return -((value - mean) ** 2) / (2 * variance) - sp.log(2 * sp.pi * variance) / 2


def eq9_mode() -> sp.Expr:
    """One mode's share of eq. 9: −log E exp(−n λ (w − w*)²/2s)."""
    return -log_average(-N / (2 * S) * EIGENVALUE * (WEIGHT - TRUE_WEIGHT) ** 2, WEIGHT)


def eq18_mode() -> sp.Expr:
    """One mode's share of eq. 18: −¼ ∂/∂n log E exp(−n λ (w − w*)²/s)."""
    return -log_average(-N / S * EIGENVALUE * (WEIGHT - TRUE_WEIGHT) ** 2, WEIGHT).diff(N) / 4


def quantity_mode(name: str) -> sp.Expr:
    """The formula that `bounds` evaluates, for a spectrum of one eigenvalue. Each is linear in D, so modes add."""
    return logdet_formulas()[name](lambda z, j: sp.log(1 + Z * EIGENVALUE).diff(Z, j).subs(Z, z), N, S)

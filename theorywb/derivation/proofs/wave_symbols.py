"""Plain symbols in place of the sines and cosines in a frequency equation.

The boundary conditions of a Green's-function kernel are formulas in a frequency ω and in the values cos ωT and sin ωT,
where T is the length of the interval or half of it. At higher orders they also hold such values for other exponents.
With a *wave symbol* in place of each value, they are quotients of polynomials, which can be factored quickly. The price
is that identities such as sin² = 1 − cos² must be applied explicitly.
"""

from __future__ import annotations

import sympy as sp

from theorywb.algebra import exact as algebra
from theorywb.algebra.exact import factor
from theorywb.derivation.proofs.derived_spectrum import OMEGA
from theorywb.derivation.proofs.location import WaveCoefficients
from theorywb.formulas.symbols import Values
from theorywb.writing.notation import auxiliary

# Besides ±iω, the solutions e^(sx) may have the exponents s = ±κ, or s = ±α ± iβ.
KAPPA = auxiliary("κ")
ALPHA = auxiliary("α")
BETA = auxiliary("β")

# The wave symbols. For each of ω, κ, α and β, a pair stands for the cosine and the sine of it times T, or for their
# hyperbolic forms. One more symbol stands for tanh κT.
WAVES = {rate: sp.symbols("C S", real=True, cls=sp.Dummy) for rate in (OMEGA, KAPPA, ALPHA, BETA)}
TANH = sp.Dummy("T", positive=True)

# The most terms of a formula that is multiplied out in order to be simplified. A formula with up to the square of this
# is still factored first, since it may shrink. This is tuned: a larger value is slow, and a smaller one leaves more
# formulas unsimplified.
MOST_TERMS = 1500


def with_squares_replaced(polynomial: sp.Expr, squares: Values) -> sp.Expr:
    """Multiply a polynomial out, and lower each power of a symbol in `squares` to 0 or 1 by using its square."""

    def lowered(power: sp.Expr) -> sp.Expr:
        return power.base ** (power.exp % 2) * squares[power.base] ** (power.exp // 2)

    return sp.expand(polynomial).replace(lambda part: part.is_Pow and part.base in squares, lowered)


def has_wave_symbols(formula: sp.Expr) -> bool:
    return any(formula.has(*pair) for pair in WAVES.values())


def wave_coefficients(equation: sp.Expr) -> WaveCoefficients | None:
    """Write an equation in the wave symbols as a cos ωT + b sin ωT + c.

    None means that it is not linear in those two, or that it is too long to try, as one with α and β is taken to be.
    """
    cos, sin = WAVES[OMEGA]
    if equation.has(*WAVES[ALPHA]) or algebra.count_terms(equation) > MOST_TERMS:
        return None
    a = factor(equation.diff(cos))
    b = factor(equation.diff(sin))
    if a.has(cos, sin) or b.has(cos, sin):
        return None
    return WaveCoefficients(a, b, factor(equation.xreplace({cos: 0, sin: 0})))

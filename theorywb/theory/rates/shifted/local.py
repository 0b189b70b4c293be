"""The posterior variance near one input, for a kernel with the local spectral density c/|ω|^p in d dimensions.

Observations with the precision μ = zf add this much to the log-determinant in each unit of volume:

    φ(μ) = (2π)^−d ∫log(1 + μc/|ω|^p) dω = U (cμ)^a,    with a = d/p.

That is Widom's law, and U is its constant. Adding precision at x raises the log-determinant at the rate v(x), so the
posterior variance is φ′(μ) where μ is continuous. Where μ jumps, moving the jump exchanges the one precision for the
other, so the variance on the jump is the difference quotient of φ. An end of the support is a jump from 0.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.orders import Order
from theorywb.algebra.regions import assuming
from theorywb.base.errors import MissingError, NoClosedFormError
from theorywb.formulas.evaluate import floats
from theorywb.formulas.exponents import power, released
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import X, Y
from theorywb.model.inputs import Inputs, SinglePoint
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Theorem
from theorywb.spectra.laws.cases import sample_case_of_powers
from theorywb.spectra.laws.parameters import require_same_power
from theorywb.spectra.laws.phase_space import kink_level, widom_term
from theorywb.spectra.laws.widom import Kink
from theorywb.spectra.laws.widom_integral import FLOAT_DIGITS, IntegralValue
from theorywb.theory.rates.shifted.law import ErrorLaw, ParameterCase
from theorywb.writing.notation import auxiliary
from theorywb.writing.relations import equation
from theorywb.writing.sentences import say

LOCAL_LAW = Theorem(
    "By the local form of Widom's law, the posterior variance at $x$ is asymptotic to "
    "$(2π)^{-d} ∫1/(z f(x) + |ω|^p/c(x)) dω$ in $d$ dimensions, where $z$ is $n$ over the noise variance, $f$ is the "
    "density of the training inputs, and $c(x)/|ω|^p$ is the kernel's local spectral density at high frequencies. "
    "The error is its mean over the test inputs, if that is finite."
)
AT_A_JUMP = Theorem(
    "At an end of the training inputs' support or a jump of their density $f$, the posterior variance is the mean of "
    "the local form of Widom's law over all the values that $f$ jumps past."
)

FEW_POINTS = 12  # so many test points get an exact constant, which has a term for each. It is tuned for legibility.
_ROUNDING_OF_A_MEAN = 1e-12  # the relative error of a mean of positive values that were computed in doubles


@dataclass(frozen=True)
class LocalVariance:
    """A LocalVariance gives the posterior variance near an input for one `kink`, as a multiple of z^(a − 1)."""

    kink: Kink

    @property
    def strength(self) -> sp.Expr:
        """The c(x) of the kink."""
        return self.kink.terms[0].coefficient

    @property
    def a(self) -> sp.Expr:
        return released(self.kink.exponent)

    @property
    def widom_constant(self) -> sp.Expr:
        """The U of the module's docstring. A metric stretches the volume of the frequencies, and divides c."""
        dim = self.kink.space.dim
        level = kink_level(power(self.kink.volume, 1 - self.a), self.a, dim)
        constant, _ = widom_term(self.a, [level], sp.S.One, dim)
        return constant

    @property
    def unit(self) -> sp.Expr:
        """The variance inside the support, if c, f and z are all 1."""
        return self.a * self.widom_constant

    def between(self, strength: sp.Expr, below: sp.Expr, above: sp.Expr) -> ErrorLaw:
        """Return the law at a point where f has these limits from the two sides, of which one may be 0."""
        a = self.a
        if is_zero(above - below):
            return self.law(self.unit * power(strength, a) * power(above, a - 1))
        below_term, above_term = (power(f, a) if f != 0 else sp.S.Zero for f in (below, above))
        quotient = (above_term - below_term) / (above - below)
        return self.law(self.widom_constant * power(strength, a) * quotient, theorem=LOCAL_LAW + AT_A_JUMP)

    def law(self, constant: sp.Expr, relative_error: float = 0.0, theorem: Theorem = LOCAL_LAW) -> ErrorLaw:
        """Return the law with the usual order z^(a − 1) and this constant."""
        note = say(
            "The kernel's local spectral density at high frequencies is $c/|ω|^p$ with {} and {}.",
            equation(auxiliary("c"), self.strength),
            equation(auxiliary("p"), self.kink.power),
        )
        return ErrorLaw(constant, Order(factor(self.a - 1)), theorem, relative_error, notes=(note,))


def prior_variance(kernel: Kernel) -> sp.Expr:
    """Return K(x, x) for a kernel on the line that has a formula."""
    assert kernel.expr is not None
    return kernel.expr.xreplace({Y: X})


def require_one_sharpest_kink(on_a_line: Problem, case: ParameterCase) -> None:
    """Narrow the case to the values at which the same term of a kernel is the roughest, or raise MissingError."""
    if not on_a_line.kernel.parameters:
        return
    for condition in sample_case_of_powers(on_a_line):
        case.sign(condition.formula)
    try:
        with assuming(case.region.narrowed(case.conditions)):
            require_same_power(on_a_line)
    except NoClosedFormError as refusal:
        raise MissingError(str(refusal)) from None


def exact_points(inputs: Inputs) -> list[tuple[sp.Expr, ...]]:
    """Return the coordinates of each of finitely many inputs. A double stands for the decimal that prints as it."""
    if isinstance(inputs, SinglePoint):
        return [inputs.coordinates]
    assert inputs.finite_points is not None
    return [exact_point(row) for row in inputs.finite_points]


def exact_point(row: np.ndarray) -> tuple[sp.Expr, ...]:
    return tuple(sp.Rational(repr(float(coordinate))) for coordinate in np.ravel(row))


def sum_over_rows(formula: sp.Expr, rows: np.ndarray, space: Space) -> IntegralValue:
    """Return the sum of a positive formula over many rows, in doubles. Its parameters must all be in one factor."""
    xs = [x for x, _ in space.pairs]
    front, varying = sp.expand_power_base(formula).as_independent(*xs, as_Add=False)
    if not varying.has(*xs):
        return IntegralValue(formula * len(rows), 0.0)
    require_values(varying, space)
    values = floats(varying, dict(zip(xs, rows.reshape(len(rows), -1).T, strict=True)))
    if not np.isfinite(values).all():
        raise MissingError("A test point lies so far out that the training density is below 1e-308 there.")
    return IntegralValue(front * sp.Float(float(values.sum()), FLOAT_DIGITS), _ROUNDING_OF_A_MEAN)


def require_values(formula: sp.Expr, space: Space) -> None:
    """Raise MissingError if a formula that has to be worked out in numbers has parameters."""
    names = sorted(map(str, formula.free_symbols - space.symbols))
    if names:
        raise MissingError(
            f"Under these test inputs the constant of the rate must be computed numerically. That needs a value for "
            f"{', '.join(names)}, as in --set {names[0]}=1."
        )

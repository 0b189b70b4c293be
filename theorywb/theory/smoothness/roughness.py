"""The law of Σθ_k²/(1 + zλ_k)^j from the roughest part of a teacher's or a true function's formula.

Let the learner's kernel have the local spectral density c(x)/|ω|^p, and the target t(x)/|ω|^q. In d dimensions

    Σθ_k²/(1 + zλ_k)^j ~ (2π)^−d ∬ f t |ω|^−q/(1 + z f c |ω|^−p)^j dx dω,

which is of the order z^−γ, with γ = (q − d)/p. A step or a kink of a true function has such a density too, with t
concentrated at one point. However faint the rough part is, it leads in the end, unless the learner has still more
trouble with the rest of the target: at the ends of the support, or with a function that its kernel cannot represent.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from theorywb.errors import InputError, NoAnswerError
from theorywb.model.cover import DivergentError, cover
from theorywb.model.exponents import power as raised
from theorywb.model.exponents import released
from theorywb.model.inputs import Line
from theorywb.model.line_function import LineFunction
from theorywb.model.problem import Problem
from theorywb.model.regularity.survey import supremum
from theorywb.model.symbols import Symbol, X, Y, Z
from theorywb.model.targets import Target, Teacher
from theorywb.spectra import widom
from theorywb.spectra.asymptotic.choose import read_stationary
from theorywb.spectra.asymptotic.levels import unit_ball, volume_factor
from theorywb.spectra.asymptotic.singularities import Singularity, fixed_breaks, increment_power, singularities
from theorywb.spectra.asymptotic.spans import is_markov, spans_a_sobolev_space
from theorywb.spectra.core.growth import Theorem
from theorywb.spectra.widom_integral import density_formula
from theorywb.theory.smoothness.law import Smoothness, added, power_words

_LOCAL = Theorem(
    "A target with the local spectral density $t(x)/|ω|^q$ is learnt frequency by frequency, as in Widom's law, if "
    "it is rough enough for the ends of the support to count for less."
)
_UNKNOWN = Symbol("C_rough", positive=True)
_ROUNDING = 1e-12  # the relative error of a constant that is written as a float


@dataclass(frozen=True)
class Roughness:
    """The sum falls no faster than this law. If it `is_leading`, nothing else in the target is as hard to learn."""

    law: Smoothness
    is_leading: bool
    is_as_rough_as_a_step: bool = False


def roughness_of(problem: Problem, target: Target, power: int) -> Roughness | None:
    """Read the formulas of a problem without parameters. None means that they show no rough part that has a law."""
    try:
        if isinstance(problem.inputs, Line):
            kink = widom.leading_kink(problem)
            if kink is None or fixed_breaks(problem, with_ends=False) != []:
                return None
            learner = _LearnerOnTheLine(problem, kink, power)
            if isinstance(target, Teacher):
                return learner.under_teacher(target.problem)
            return learner.under_truth(target.expr) if isinstance(target, LineFunction) and target.expr else None
        return _in_several_dimensions(problem, target.problem, power) if isinstance(target, Teacher) else None
    except (InputError, NoAnswerError):
        return None


def has_a_kink(problem: Problem, target: Target) -> bool:
    """Say whether a target on the line has a kink or a step that no break of the kernel could match."""
    if not isinstance(problem.inputs, Line) or fixed_breaks(problem, with_ends=True) != []:
        return False
    if isinstance(target, Teacher):
        return widom.leading_kink(target.problem) is not None
    return isinstance(target, LineFunction) and bool(target.expr and singularities(target.expr, problem.density))


def _over_frequencies(exponent: sp.Expr, kink_power: sp.Expr, power: int) -> sp.Expr:
    """Give ∫ω^(−1−pγ)/(1 + zω^−p)^j dω over the positive ω, at large z. It needs γ ≤ j."""
    if exponent == power:
        return sp.log(Z) / (kink_power * Z**power)
    return sp.gamma(exponent) * sp.gamma(power - exponent) / (kink_power * raised(Z, exponent))


def _law(constant: sp.Expr, shape: sp.Expr, exponent: sp.Expr, cause: str, error: float = 0.0) -> Smoothness:
    return Smoothness(constant * shape, exponent, f"{power_words(exponent)} {cause}", _LOCAL, error=error)


@dataclass(frozen=True)
class _LearnerOnTheLine:
    problem: Problem
    kink: widom.Kink
    power: int

    @property
    def _kink_power(self) -> sp.Expr:
        return released(self.kink.power)

    @property
    def _strength(self) -> sp.Expr:
        return self.kink.terms[0].coefficient

    @cached_property
    def _density(self) -> sp.Expr:
        formula = density_formula(self.problem.density, {})
        if formula is None:
            raise NoAnswerError("The density has no formula.")
        return formula

    @cached_property
    def _ends(self) -> list[sp.Expr]:
        return [end for piece in self.problem.density.support for end in piece]

    @cached_property
    def _is_regular(self) -> bool:
        """Whether the support is one bounded interval, on which cf stays between two positive numbers."""
        if len(self._ends) != 2 or not all(end.is_finite for end in self._ends):
            return False
        product = self._strength * self._density
        if not product.has(X):
            return True
        lower, upper = self._ends
        return bool(
            supremum(product, X, lower, upper).bound.is_finite() and supremum(-product, X, lower, upper).bound < 0
        )

    @cached_property
    def _is_markov(self) -> bool:
        return self._kink_power == 2 and self._is_regular and is_markov(self.problem)

    @cached_property
    def _reach(self) -> sp.Expr:
        """The γ with which any smooth function that is 0 at the `_pinned_ends` is learnt; 0 if that is unknown."""
        if not self._is_markov and not spans_a_sobolev_space(self.problem):
            return sp.S.Zero
        # A smooth function need not meet the eigenfunctions' boundary conditions, which costs a layer at each end.
        return 1 + 1 / self._kink_power if self._is_regular else sp.S.One

    @cached_property
    def _pinned_ends(self) -> list[sp.Expr]:
        """The ends at which the prior variance is 0, so that the learner predicts 0 there whatever the data."""
        variance = _variance(self.problem)
        return [end for end in self._ends if end.is_finite and variance.xreplace({X: end}).is_zero]

    def _weight(self, exponent: sp.Expr) -> sp.Expr:
        """Give f (cf)^−γ, by which a rough part counts at x."""
        return raised(self._density, 1 - exponent) * raised(self._strength, -exponent)

    def _integral(self, integrand: sp.Expr) -> tuple[sp.Expr, float]:
        """Integrate over the support, and give the relative error. Raises NoAnswerError if the integral diverges."""
        density = self.problem.density
        if not integrand.has(X) and all(end.is_finite for end in self._ends):
            return integrand * sp.Add(*(stop - start for start, stop in density.support)), 0.0
        function = LineFunction(sp.Abs(integrand, evaluate=False), what="integrand of the bias")
        try:
            parts = [cover(function, *piece, density.cover.kinks).integral for piece in density.support]
        except DivergentError:
            raise NoAnswerError("The inputs in the tails rule the bias.") from None
        total = sum(parts[1:], parts[0])
        return sp.Float(total.value, 15), float(total.error / total.value) + _ROUNDING

    def _at_a_point(self, point: Singularity, cause: str) -> Smoothness | None:
        """Give the law for one singular point, with a symbol for a constant that is not known."""
        exponent = (2 * released(point.power) + 1) / self._kink_power
        if exponent > self.power:
            return None
        shape = _over_frequencies(exponent, self._kink_power, self.power)
        weight = self._weight(exponent).xreplace({X: point.place})
        is_at_a_break = point.place in self.problem.density.cover.kinks and point.place not in self._ends
        if point.strength is None or is_at_a_break or not weight.is_positive:
            return _law(_UNKNOWN, shape.as_independent(Z)[1], exponent, f"{cause} {_UNKNOWN} is a positive constant.")
        error = _ROUNDING if (point.strength * weight).has(sp.Float) else 0.0
        return _law(point.strength * weight / sp.pi, shape, exponent, cause, error)

    def _at_pinned_ends(self, square: sp.Expr) -> list[Smoothness | None]:
        """A target that is not 0 at a pinned end has a step there. `square` is its mean square, as a formula in X."""
        laws = []
        for end in self._pinned_ends:
            height = square.xreplace({X: end})
            if height.is_positive:
                # For a Markov kernel the eigenfunctions are sines there, which doubles the effect of a step.
                step = Singularity(end, sp.S.Zero, 2 * height if self._is_markov else None)
                laws.append(self._at_a_point(step, f"The kernel is 0 at x = {end}, where the target is not."))
        return laws

    def _joined(self, parts: list[Smoothness | None], square: sp.Expr, limit: sp.Expr = sp.oo) -> Roughness | None:
        """Add the laws of the rough parts. Any part that was not read is learnt with at least the γ of `limit`."""
        laws = [law for law in (*parts, *self._at_pinned_ends(square)) if law]
        if not laws:
            return None
        law = added(laws)
        is_as_rough_as_a_step = bool(law.exponent <= 1 / self._kink_power)
        if law.formula.has(_UNKNOWN):
            unknown = next(one for one in laws if one.exponent == law.exponent and one.formula.has(_UNKNOWN))
            return Roughness(unknown, False, is_as_rough_as_a_step)
        if not all(end.is_finite for end in self._ends):
            self._integral(self._weight(law.exponent) * (1 + square))  # the rest of the target must not rule the tails
        return Roughness(law, bool(law.exponent < min(self._reach, limit)), is_as_rough_as_a_step)

    def under_truth(self, truth: sp.Expr) -> Roughness | None:
        points = singularities(truth, self.problem.density)
        if points is None:
            return None
        laws = [self._at_a_point(point, f"The true function is not smooth at x = {point.place}.") for point in points]
        return self._joined(laws, truth**2)

    def under_teacher(self, teacher: Problem) -> Roughness | None:
        breaks = fixed_breaks(teacher, with_ends=True)
        if breaks is None or teacher.survey is None or (terms := teacher.survey.local_terms()) is None:
            return None
        # Where the increments at a fixed break have the variance r^σ, no draw is rougher there than |x|^(σ/2).
        limit = min([sp.oo, *((increment_power(teacher, place) + 1) / self._kink_power for place in breaks)])
        laws: list[Smoothness | None] = []
        if terms and (exponent := (released(terms[0].power) - 1) / self._kink_power) <= self.power:
            integral, error = self._integral(terms[0].coefficient * self._weight(exponent))
            shape = _over_frequencies(exponent, self._kink_power, self.power)
            laws.append(_law(integral / sp.pi, shape, exponent, _teacher_words(terms[0].power), error))
        return self._joined(laws, _variance(teacher), limit)


def _variance(problem: Problem) -> sp.Expr:
    """Give K(x, x) for a kernel on the line that has a formula."""
    assert problem.kernel.expr is not None
    return problem.kernel.expr.xreplace({Y: X})


def _teacher_words(kink_power: sp.Expr) -> str:
    return f"The roughest term of the teacher has a spectral density of the order |ω|^-{kink_power}."


def _in_several_dimensions(problem: Problem, teacher: Problem, power: int) -> Roughness | None:
    """Give the law for two stationary kernels of the same distance."""
    own, other = read_stationary(problem), read_stationary(teacher)
    if not (own and other and own.kink and other.kink and own.metric == other.metric):
        return None
    dim = own.dim
    learnt, taught = widom.lifted(own.kink, dim), widom.lifted(other.kink, dim)
    exponent = released((taught.power - dim) / learnt.power)
    if exponent >= 1 or not spans_a_sobolev_space(problem):
        return None

    constant = dim * unit_ball(dim) / (2 * sp.pi) ** dim * taught.coefficient
    constant *= raised(learnt.coefficient / volume_factor(own.metric), -exponent)
    error = 0.0
    for factor in own.region.factors():
        integral, relative_error = factor.integral(1 - exponent)
        constant *= integral**factor.repeats
        error += relative_error * factor.repeats
    shape = _over_frequencies(exponent, released(learnt.power), power)
    law = _law(constant, shape, exponent, _teacher_words(taught.power), error)
    is_bounded = all(axis.hull.is_finite for axis in own.axes)
    return Roughness(law, other.has_smooth_trend and (is_bounded or teacher.largest_variance is not None))

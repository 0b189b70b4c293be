"""The law of Σθ_k²/(1 + zλ_k)^j from the roughest part of a teacher's or a true function's formula.

Let the learner's kernel have the local spectral density c(x)/|ω|^p, and the target t(x)/|ω|^q. In d dimensions

    Σθ_k²/(1 + zλ_k)^j ~ (2π)^−d ∬ f t |ω|^−q/(1 + z f c |ω|^−p)^j dx dω,

which is of the order z^−γ, with γ = (q − d)/p. A step or a kink of a true function has such a density too, with t
concentrated at one point. However faint the rough part is, it leads in the end, unless the learner has still more
trouble with the rest of the target: at the ends of the support, or with a function that its kernel cannot represent.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.exponents import power as raised
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import X, Y, Z
from theorywb.intervals.cover import DivergentError, cover
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.survey import supremum
from theorywb.model.problem import Problem
from theorywb.model.targets import Target, Teacher
from theorywb.spectra.core.growth import Theorem
from theorywb.spectra.laws import widom
from theorywb.spectra.laws.boundary import BoundaryEnd, markov_ends, matern_ends
from theorywb.spectra.laws.singularities import Singularity, fixed_breaks, increment_power, singularities
from theorywb.spectra.laws.spans import is_markov, spans_a_sobolev_space
from theorywb.spectra.laws.widom_integral import density_formula
from theorywb.theory.rates.smoothness.in_space import has_a_kink_in_space, roughness_in_space
from theorywb.theory.rates.smoothness.law import Smoothness, added, power_words
from theorywb.theory.rates.smoothness.rough_law import UNKNOWN, Roughness, local_law, over_frequencies, teacher_words

_BY_LAYER = Theorem(
    "A target that misses a boundary condition of the eigenfunctions is learnt but for a layer at that end, in which "
    "the error solves the kernel's differential equation with constant coefficients."
)
_MOST_CANCELLED = 700  # digits, in a faint mismatch
_ROUNDING = 1e-12  # the relative error of a constant that is written as a float

_Mismatch = Callable[[BoundaryEnd, int], sp.Expr]  # the mean square by which a target misses one condition at an end


def roughness_of(problem: Problem, target: Target, power: int) -> Roughness | None:
    """Read the formulas of a problem without parameters. None means that they show no rough part that has a law."""
    try:
        if problem.inputs.is_line:
            kink = widom.leading_kink(problem)
            if kink is None or fixed_breaks(problem, with_ends=False) != []:
                return None
            learner = _LearnerOnTheLine(problem, kink, power)
            if isinstance(target, Teacher):
                return learner.under_teacher(target.problem)
            return learner.under_truth(target.expr) if isinstance(target, LineFunction) and target.expr else None
        return roughness_in_space(problem, target, power)
    except (InputError, NoAnswerError):
        return None


def has_a_kink(problem: Problem, target: Target) -> bool:
    """Say whether a target has a kink or a step that no break of the kernel could match."""
    if not problem.inputs.is_line:
        return has_a_kink_in_space(problem, target)
    if fixed_breaks(problem, with_ends=True) != []:
        return False
    if isinstance(target, Teacher):
        return widom.leading_kink(target.problem) is not None
    return isinstance(target, LineFunction) and bool(target.expr and singularities(target.expr, problem.density))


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
        shape = over_frequencies(exponent, self._kink_power, self.power)
        weight = self._weight(exponent).xreplace({X: point.place})
        is_at_a_break = point.place in self.problem.density.cover.kinks and point.place not in self._ends
        if point.strength is None or is_at_a_break or not weight.is_positive:
            return local_law(
                UNKNOWN, shape.as_independent(Z)[1], exponent, f"{cause} {UNKNOWN} is a positive constant."
            )
        error = _ROUNDING if (point.strength * weight).has(sp.Float) else 0.0
        return local_law(point.strength * weight / sp.pi, shape, exponent, cause, error)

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

    def _free_ends(self) -> list[BoundaryEnd] | None:
        """List the ends that are not pinned, or give None if the eigenfunctions' conditions there are not known."""
        if self._is_markov:
            return markov_ends(self.problem, self._pinned_ends)
        return matern_ends(self.problem, self._kink_power) if self._is_regular else None

    def _at_free_ends(self, mismatch: _Mismatch, limit: sp.Expr) -> tuple[list[Smoothness], sp.Expr]:
        """Give the laws of the layers at the ends, and the γ below which no layer is left out.

        No layer is sought whose γ is above `limit`, since the target may lack the derivatives for it.
        """
        if self.power == 1 or limit < self._reach or fixed_breaks(self.problem, with_ends=True) != []:
            return [], self._reach
        try:
            ends = self._free_ends()
            if ends is None:
                return [], self._reach
            order = self._kink_power / 2
            for derivative in range(order):
                exponent = (2 * (order + derivative) + 1) / self._kink_power
                if exponent > limit:
                    return [], exponent
                laws = [law for end in ends if (law := self._layer(end, mismatch, derivative, exponent))]
                if laws:
                    return laws, sp.S(self.power)
        except NoAnswerError:
            return [], self._reach
        return [], sp.S(self.power)

    def _layer(self, end: BoundaryEnd, mismatch: _Mismatch, derivative: int, exponent: sp.Expr) -> Smoothness | None:
        """Give the law for one boundary condition, or None if the target meets it."""
        square = mismatch(end, derivative)
        if square == 0:
            return None
        constant = square * end.layer_integral(derivative) * end.value(end.branch(self._weight(exponent)))
        error = 0.0
        if constant.has(sp.Float):
            constant = constant.evalf(15, maxn=_MOST_CANCELLED)
            error = _ROUNDING
        words = f"{power_words(exponent)} The target misses a boundary condition of the eigenfunctions."
        return Smoothness(constant / raised(Z, exponent), exponent, words, _BY_LAYER, error=error)

    def _joined(self, parts: list[Smoothness | None], square: sp.Expr, limit: sp.Expr) -> Roughness | None:
        """Add the laws of the rough parts. Any part that was not read is learnt with at least the γ of `limit`."""
        laws = [law for law in (*parts, *self._at_pinned_ends(square)) if law]
        if not laws:
            return None
        law = added(laws)
        is_the_slowest = bool(law.exponent <= 1 / self._kink_power)
        if law.formula.has(UNKNOWN):
            unknown = next(one for one in laws if one.exponent == law.exponent and one.formula.has(UNKNOWN))
            return Roughness(unknown, False, is_the_slowest)
        if not all(end.is_finite for end in self._ends):
            self._integral(self._weight(law.exponent) * (1 + square))  # the rest of the target must not rule the tails
        return Roughness(law, bool(law.exponent < limit), is_the_slowest)

    def under_truth(self, truth: sp.Expr) -> Roughness | None:
        points = singularities(truth, self.problem.density)
        if points is None:
            return None
        laws = [self._at_a_point(point, f"The true function is not smooth at x = {point.place}.") for point in points]
        slowest = min([sp.oo, *(law.exponent for law in laws if law)])
        layers, reach = self._at_free_ends(partial(BoundaryEnd.squared_mismatch, function=truth), slowest)
        return self._joined([*laws, *layers], truth**2, reach)

    def under_teacher(self, teacher: Problem) -> Roughness | None:
        breaks = fixed_breaks(teacher, with_ends=True)
        if breaks is None or teacher.survey is None or (terms := teacher.survey.local_terms()) is None:
            return None
        # Where the increments at a fixed break have the variance r^σ, no draw is rougher there than |x|^(σ/2).
        limit = min([sp.oo, *((increment_power(teacher, place) + 1) / self._kink_power for place in breaks)])
        laws: list[Smoothness | None] = []
        if terms and (exponent := (released(terms[0].power) - 1) / self._kink_power) <= self.power:
            integral, error = self._integral(terms[0].coefficient * self._weight(exponent))
            shape = over_frequencies(exponent, self._kink_power, self.power)
            laws.append(local_law(integral / sp.pi, shape, exponent, teacher_words(terms[0].power), error))
        slowest = min([limit, *(law.exponent for law in laws if law)])
        assert teacher.kernel.expr is not None
        layers, reach = self._at_free_ends(
            partial(BoundaryEnd.variance_of_mismatch, covariance=teacher.kernel.expr), slowest
        )
        return self._joined([*laws, *layers], _variance(teacher), min(limit, reach))


def _variance(problem: Problem) -> sp.Expr:
    """Give K(x, x) for a kernel on the line that has a formula."""
    assert problem.kernel.expr is not None
    return problem.kernel.expr.xreplace({Y: X})

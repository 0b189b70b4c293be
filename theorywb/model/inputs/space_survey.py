"""The survey of a problem in several inputs: its density, its kernel and its true function, with their integrals.

Quadrature rules that agree may all have missed the same narrow feature. A survey guards against that. It lists the
integrals that matter, and adds one for each part of a formula that may be narrow (`features`). A `Cubature` then splits
the domain into boxes, guided by interval arithmetic, until it has found where the mass of each of those lies. Any other
rule can be checked against its integrals, and its own points can replace a rule that fails.

The cubature works in the coordinates of a chart. For most inputs those are uniform, so the density is the constant 1.
Only a joint density stands in the integrands as a formula.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from theorywb.base.estimate import Estimate
from theorywb.intervals.charts import Chart
from theorywb.intervals.cubature import Cubature, Rule
from theorywb.intervals.partition import Integrand
from theorywb.model.inputs.features import almost_everywhere, has_rare_extremes, narrow_features, positive_terms

# At most so many features are searched for, which is tuned to limit the time. Those with the longest formulas are kept,
# since they hold the others as parts.
_MOST_FEATURES = 16


@dataclass(frozen=True)
class Formula:
    """A Formula is a function `expr` of the inputs whose `power` has a mean that matters.

    That is K(x, x) with the power 1, or a true function with the power 2. The `others` are formulas whose features
    count as its own, such as a kernel's functions of one input.
    """

    expr: sp.Expr
    power: int
    others: tuple[sp.Expr, ...] = ()

    @property
    def is_constant(self) -> bool:
        """Whether there is nothing in it to survey."""
        return not self.expr.free_symbols and not self.others

    def integrand(self, density: sp.Expr) -> Integrand:
        """Return the integrand density·expr^power."""
        return Integrand(density, almost_everywhere(self.expr), power=self.power)


@dataclass(frozen=True, eq=False)
class SpaceSurvey:
    """A SpaceSurvey is a `cubature` that has searched for the features of some formulas.

    The `essentials` are the integrands that no rule may misjudge: the density, its terms and the whole formulas. The
    cubature's other integrands are the features, which only lead it to the narrow places.
    """

    cubature: Cubature
    essentials: tuple[Integrand, ...]

    @staticmethod
    def of_density(chart: Chart, density: sp.Expr, sample: np.ndarray) -> SpaceSurvey:
        """Return the survey of a joint density. The `sample` need only lie roughly where its mass does."""
        density = almost_everywhere(density)
        whole_and_terms = [density, *positive_terms(density, chart.whole)]
        essentials = tuple(dict.fromkeys(map(Integrand, whole_and_terms)))

        # A term is searched for as an essential, so neither it nor a factor of it has to be a feature as well.
        searched = set()
        for term in whole_and_terms:
            _, without_constant = term.as_coeff_Mul()
            searched.update([without_constant, *sp.Mul.make_args(term)])
        features = narrow_features(density, density, chart.whole, sample)
        features = [feature for feature in features if feature.function not in searched]
        return SpaceSurvey(Cubature(chart, [*essentials, *_longest(features)]), essentials)

    @staticmethod
    def of_formulas(
        chart: Chart, formulas: Sequence[Formula], sample: np.ndarray, of_density: SpaceSurvey | None
    ) -> SpaceSurvey | None:
        """Return the survey of some formulas, which continues that `of_density` if the inputs have a joint density.

        If the formulas have nothing that a `sample` could miss, it is just `of_density`, which may be None.
        """
        density = of_density.density.density if of_density else sp.S.One
        domain = chart.ranges(chart.whole)
        features = _features_of(formulas, density, domain, sample)
        wholes = [formula.integrand(density) for formula in formulas if formula.expr.free_symbols]
        if of_density:
            # The tails of a joint density are always in doubt, so every formula that varies is surveyed.
            return of_density._extended(chart, wholes, features) if wholes or features else of_density

        if not features and not any(has_rare_extremes(whole, domain, sample) for whole in wholes):
            return None
        essentials = (Integrand(density), *wholes)
        integrands = list(dict.fromkeys([*essentials, *_longest(features)]))
        return SpaceSurvey(Cubature(chart, integrands, None), essentials)

    def _extended(self, chart: Chart, wholes: list[Integrand], features: list[Integrand]) -> SpaceSurvey:
        """Return a survey that starts from this one, with further essentials and further features."""
        integrands = list(dict.fromkeys([*self.cubature.integrands, *wholes, *_longest(features)]))
        return SpaceSurvey(Cubature(chart, integrands, self.cubature), (*self.essentials, *wholes))

    @property
    def density(self) -> Integrand:
        """The integrand of the density alone, whose integral is the mass."""
        return self.cubature.integrands[0]

    @property
    def is_resolved(self) -> bool:
        """Whether the cubature's own points can stand for the inputs.

        Under a joint density every essential integral must be resolved, since what is missed there has no useful bound.
        """
        is_uniform_in_chart = self.density.density == 1
        return is_uniform_in_chart or all(map(self.cubature.is_resolved, self.essentials))

    @property
    def has_features(self) -> bool:
        """Whether some part of a formula may be narrow."""
        return len(self.cubature.integrands) > len(set(self.essentials))

    def is_shown_by(self, rules: Sequence[Rule]) -> bool:
        """Say whether random rules roughly settle every integral. No other check is left for an unresolved survey."""
        is_settled = self.cubature.are_shown(self.cubature.integrands, rules)
        return is_settled and not self.cubature.rest_on_rare_points(self.essentials, rules)

    # The mean of one of the formulas that were surveyed

    def resolves(self, formula: Formula) -> bool:
        """Say whether the formula's `mean` can be trusted."""
        return self.is_resolved and self.cubature.is_resolved(self._integrand(formula))

    def mean(self, formula: Formula) -> Estimate:
        """Return the mean of the formula's power, under the inputs scaled to mass 1."""
        mean = self.cubature.integral(self._integrand(formula)) / self.cubature.integral(self.density)
        return replace(mean, error=mean.error + self.unseen(formula))

    def unseen(self, formula: Formula) -> float:
        """Return the most that this mean may hold on features which were not resolved.

        A survey that is itself not resolved has no such bound to give, and returns 0.
        """
        if not self.is_resolved:
            return 0.0
        constant_factor = 1.0 if formula.expr.free_symbols else abs(float(formula.expr)) ** formula.power
        return constant_factor * self.cubature.unseen(self._integrand(formula))

    def shows_finite(self, formula: Formula) -> bool:
        """Say whether finite bounds on all the cells show that this mean exists."""
        return self.resolves(formula) and not self.cubature.may_have_poles(self._integrand(formula))

    def diverges(self, formula: Formula) -> bool:
        """Say whether this mean is infinite, because of the tails of a joint density."""
        return self.cubature.diverges(self._integrand(formula))

    def _integrand(self, formula: Formula) -> Integrand:
        """Return the integrand that stands for a formula. For a constant it is that of the density."""
        return formula.integrand(self.density.density) if formula.expr.free_symbols else self.density


def _features_of(
    formulas: Sequence[Formula], density: sp.Expr, domain: np.ndarray, sample: np.ndarray
) -> list[Integrand]:
    """Return the narrow features of the formulas, and of their `others`."""
    features = []
    for formula in formulas:
        for expr in (formula.expr, *formula.others):
            features += narrow_features(almost_everywhere(expr), density, domain, sample)
    return features


def _longest(features: list[Integrand]) -> list[Integrand]:
    """Return the _MOST_FEATURES distinct features that cost the most to evaluate."""
    return sorted(dict.fromkeys(features), key=lambda feature: -feature.cost)[:_MOST_FEATURES]

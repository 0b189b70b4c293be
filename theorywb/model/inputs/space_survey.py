"""The survey of a problem in several inputs: its density, its kernel and its true function, with their integrals."""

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

_MOST_FEATURES = 16  # that are searched for. Beyond that number the largest parts are kept, which hold the others.


@dataclass(frozen=True)
class Formula:
    """A function of the inputs whose `power` has a mean that matters: K(x, x) itself, or the square of a true function.

    The `others` are formulas whose features count as its own, such as a kernel's functions of one input.
    """

    expr: sp.Expr
    power: int
    others: tuple[sp.Expr, ...] = ()

    @property
    def is_constant(self) -> bool:
        return not self.expr.free_symbols and not self.others


@dataclass(frozen=True, eq=False)
class SpaceSurvey:
    """A cubature that has searched for the features of some formulas.

    The `essentials` are the integrands that no rule may misjudge: the density, its terms and the whole formulas.
    """

    cubature: Cubature
    essentials: tuple[Integrand, ...]

    @staticmethod
    def of_density(chart: Chart, density: sp.Expr, sample: np.ndarray) -> SpaceSurvey:
        """For a joint density. The `sample` need only lie roughly where its mass does."""
        density = almost_everywhere(density)
        terms = positive_terms(density, chart.whole)
        essentials = tuple(dict.fromkeys(map(Integrand, [density, *terms])))

        # A factor of a term is searched for with that term.
        factors = {factor for term in [density, *terms] for factor in sp.Mul.make_args(term)}
        whole_terms = {term.as_coeff_Mul()[1] for term in [density, *terms]}
        features = narrow_features(density, density, chart.whole, sample)
        features = [feature for feature in features if feature.function not in factors | whole_terms]
        return SpaceSurvey(Cubature(chart, [*essentials, *_largest(features)]), essentials)

    @staticmethod
    def of_formulas(
        chart: Chart, formulas: Sequence[Formula], sample: np.ndarray, of_density: SpaceSurvey | None
    ) -> SpaceSurvey | None:
        """None if the inputs have no joint density and the formulas have nothing that a `sample` could miss."""
        density = of_density.density.density if of_density else sp.S.One
        domain = chart.ranges(chart.whole)
        parts = [almost_everywhere(part) for formula in formulas for part in (formula.expr, *formula.others)]
        features = [feature for part in parts for feature in narrow_features(part, density, domain, sample)]
        wholes = [_whole(formula, density) for formula in formulas if formula.expr.free_symbols]
        # The tails of a joint density are always in doubt.
        in_doubt = [whole for whole in wholes if of_density or has_rare_extremes(whole, domain, sample)]
        if not features and not in_doubt:
            return of_density

        earlier = of_density.cubature.integrands if of_density else [Integrand(density)]
        integrands = list(dict.fromkeys([*earlier, *wholes, *_largest(features)]))
        essentials = (*(of_density.essentials if of_density else earlier), *wholes)
        return SpaceSurvey(Cubature(chart, integrands, of_density.cubature if of_density else None), essentials)

    @property
    def density(self) -> Integrand:
        return self.cubature.integrands[0]

    @property
    def is_resolved(self) -> bool:
        """Whether the cubature's own points can stand for the inputs.

        Under a joint density that takes every essential integral, since what is missed there has no useful bound.
        """
        return self.density.density == 1 or all(map(self.cubature.is_resolved, self.essentials))

    @property
    def has_features(self) -> bool:
        """Whether some part of a formula may be narrow."""
        return len(self.cubature.integrands) > len(set(self.essentials))

    def resolves(self, formula: Formula) -> bool:
        """Whether `mean` can be trusted."""
        return self.is_resolved and self.cubature.is_resolved(self._integrand(formula))

    def mean(self, formula: Formula) -> Estimate:
        """That of the formula's power, under the inputs scaled to mass 1."""
        mean = self.cubature.integral(self._integrand(formula)) / self.cubature.integral(self.density)
        return replace(mean, error=mean.error + self.unseen(formula))

    def shows_finite(self, formula: Formula) -> bool:
        """Whether finite bounds on all the cells show that the formula's power has a mean."""
        return self.resolves(formula) and not self.cubature.may_have_poles(self._integrand(formula))

    def diverges(self, formula: Formula) -> bool:
        """Whether the mean of the formula's power is infinite, because of the tails of a joint density."""
        return self.cubature.diverges(self._integrand(formula))

    def is_shown_by(self, rules: Sequence[Rule]) -> bool:
        """Whether random rules show every integrand. This is the check that remains unless the survey `is_resolved`."""
        is_settled = self.cubature.are_shown(self.cubature.integrands, rules)
        return is_settled and not self.cubature.rest_on_rare_points(self.essentials, rules)

    def unseen(self, formula: Formula) -> float:
        """The most that the mean of the formula's power may hold on features which were not resolved."""
        if not self.is_resolved:
            return 0.0
        scale = 1.0 if formula.expr.free_symbols else abs(float(formula.expr)) ** formula.power
        return scale * self.cubature.unseen(self._integrand(formula))

    def _integrand(self, formula: Formula) -> Integrand:
        return _whole(formula, self.density.density) if formula.expr.free_symbols else self.density


def _whole(formula: Formula, density: sp.Expr) -> Integrand:
    return Integrand(density, almost_everywhere(formula.expr), power=formula.power)


def _largest(features: list[Integrand]) -> list[Integrand]:
    return sorted(dict.fromkeys(features), key=lambda feature: -feature.cost)[:_MOST_FEATURES]

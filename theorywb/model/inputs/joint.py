"""Inputs whose density is a formula in all their coordinates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.algebra.switches import CHOICES
from theorywb.base.errors import InputError, NoAnswerError, notify
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import floats, walk
from theorywb.formulas.space import Space
from theorywb.intervals.charts import Domain
from theorywb.intervals.cubature import REPETITIONS, Rule
from theorywb.model.inputs.base import Inputs, surveyed, variances
from theorywb.model.inputs.independent import Independent
from theorywb.model.inputs.proposal import Proposal, Table, coordinates, refuse_invalid, table_size
from theorywb.model.inputs.space_survey import Formula, SpaceSurvey
from theorywb.model.inputs.windows import Windows
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.truth import Truth

_CHECK_POINTS = 8192  # in each of the random rules by which the proposals are checked
_MASS_ROUNDING = 1e-12  # the relative error of a term's mass, from integrals on the line
_FEWEST_POINTS = 64  # that a term of a mixture gets in a random rule


@dataclass(frozen=True)
class Joint(Inputs):
    """The density is proportional to the formula of the `whole`, which is the sum of those of the `terms`.

    A mixture has a term for each cluster, and any other density is its own only term. The terms' proposals are used
    only where the survey of the formula confirms them. If it `has_missed_modes`, they are known to lack some mass.
    """

    whole: Proposal
    terms: tuple[Proposal, ...]
    has_missed_modes: bool = False

    @property
    def text(self) -> str:
        return self.whole.text

    @property
    def joint_formula(self) -> sp.Expr:
        return self.whole.formula

    @property
    def is_mixture(self) -> bool:
        return len(self.terms) > 1

    @property
    def base(self) -> Independent:
        return self.whole.base

    @property
    def ratio(self) -> sp.Expr:
        return self.whole.ratio

    def ratios(self, x: np.ndarray) -> np.ndarray:
        """The formula over the density of the `base`."""
        return self.whole.ratios(x)

    @property
    def dim(self) -> int:
        return self.base.dim

    @property
    def width(self) -> int:
        return self.dim + 1

    @property
    def ranges(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return self.base.ranges

    @cached_property
    def chart(self) -> Domain:
        return Domain(self.dim, [(float(lower), float(upper)) for lower, upper in self.ranges])

    def random_rule(self, count: int, uniform: Callable[[int, int], np.ndarray]) -> Rule:
        """About so many points, whose weights integrate against the formula. The terms get equal numbers of them.

        `uniform(rows, columns)` gives the random numbers.
        """
        size = max(count >> (len(self.terms) - 1).bit_length(), _FEWEST_POINTS)
        rules = [term.weighted(term.base.draw(uniform(size, self.dim)), np.full(size, 1 / size)) for term in self.terms]
        points, weights = zip(*rules, strict=True)
        return np.concatenate(points), np.concatenate(weights)

    @cached_property
    def _proposed_rules(self) -> list[Rule]:
        random = np.random.default_rng(0)
        return [self.random_rule(_CHECK_POINTS, lambda *shape: random.random(shape)) for _ in range(REPETITIONS)]

    @property
    def _is_exact(self) -> bool:
        """Whether every term is a product, whose factors were surveyed on the line."""
        return all(term.ratio.is_number for term in self.terms)

    @property
    def is_located(self) -> bool:
        """Whether all the mass is known to have been found, on the line or by the survey."""
        return self._is_exact or self._unchecked_survey.is_resolved

    @cached_property
    def _unchecked_survey(self) -> SpaceSurvey:
        sample, _ = self._proposed_rules[0]
        return SpaceSurvey.of_density(self.chart, self.whole.formula, sample)

    @cached_property
    def _surveyed_density(self) -> SpaceSurvey:
        """Raises an error if the formula is no density, or if its mass cannot be located."""
        survey = self._unchecked_survey
        if survey.cubature.vanishes(survey.density):
            raise InputError(f"The density {self.text} is zero, or below 1e-308, on all its domain.")
        if survey.cubature.diverges(survey.density):
            raise InputError(f"The density {self.text} is not integrable. Restrict it with --domain.")
        self.check_survey(survey)
        if survey.is_resolved:
            points, _ = survey.cubature.rule(_CHECK_POINTS, seed=0)
            with np.errstate(all="ignore"):
                refuse_invalid(self.text, points[walk(self.whole.formula, coordinates(points), in_balls=False) < 0])
        return survey

    def survey(self, *formulas: Formula | None) -> SpaceSurvey | None:
        given = tuple(formula for formula in formulas if formula and not formula.is_constant)
        if self._is_exact and not any(term.base.survey(*given) for term in self.terms):
            return None
        return surveyed(self, given, self._surveyed_density) if given else self._surveyed_density

    def check_square_integrable(self, truth: Truth) -> None:
        """Draws show nothing of the far tails, so the survey is asked too."""
        formula = None if truth.expr is None else Formula(truth.expr, 2)
        if formula and (survey := self.survey(formula)):
            if survey.diverges(formula):
                raise NoAnswerError(
                    f"The square of the {truth.what} has an infinite mean under the density {self.text}."
                )
            self.check_survey(survey)
            if survey.shows_finite(formula):
                return
        super().check_square_integrable(truth)

    def check_survey(self, survey: SpaceSurvey) -> None:
        # Beside a pole the bounds are guessed, so only the tail of the values shows whether it can be integrated.
        with_poles = [integrand for integrand in survey.essentials if survey.cubature.may_have_poles(integrand)]
        if with_poles and survey.cubature.rest_on_rare_points(with_poles, self._proposed_rules):
            raise NoAnswerError(
                f"Under the density {self.text} an integral has a pole that is not integrable, or is too strong to "
                "resolve. Leave it out with --domain."
            )
        if not survey.is_resolved and (self.has_missed_modes or not survey.is_shown_by(self._proposed_rules)):
            raise NoAnswerError(
                f"The density {self.text} is not integrable, or the problem has a cluster, a heavy tail or a narrow "
                f"feature that cannot be resolved under it in {self.dim} dimensions. Narrow its --domain, or give a "
                "sample of it with --data."
            )

    def trace(self, kernel: Kernel) -> Estimate:
        """That of a mixture of products is the mean of their own, which may come from integrals on the line."""
        if not self._is_exact or self.constant_variance(kernel) is not None:
            return super().trace(kernel)
        total = Estimate(0.0, 0.0)
        for term in self.terms:
            share = term.mass / self._formula_mass
            total += term.base.trace(kernel) * Estimate(share, _MASS_ROUNDING * share)
        return total

    def _trace_from_draws(self, kernel: Kernel) -> Estimate:
        """Plain draws would miss a faint cluster, so each term gets points of its own."""
        if self.cluster_shares is None:
            return super()._trace_from_draws(kernel)
        traces = []
        for points, weights in self._proposed_rules:
            has_mass = weights > 0
            traces.append(np.average(variances(kernel, points[has_mass]), weights=weights[has_mass]))
        standard_error = np.std(traces, ddof=1) / np.sqrt(len(traces))
        return Estimate(float(np.mean(traces)), float(standard_error), "standard_error")

    @cached_property
    def cluster_shares(self) -> np.ndarray | None:
        """The probability of each term, if there are several and `draw` picks one by its first random number."""
        if len(self.terms) == 1 or self._table_of_survey:
            return None
        return np.array([term.mass for term in self.terms]) / self._formula_mass

    @cached_property
    def _table_of_survey(self) -> Table | None:
        """Cells of the domain to draw from; None if the proposals serve."""
        survey = self.survey()
        if survey is None or not survey.is_resolved or survey.cubature.confirms(self._proposed_rules, is_random=True):
            return None
        return Table(*survey.cubature.small_cells(table_size(self.dim) // 2))

    @cached_property
    def _formula_mass(self) -> float:
        if self._table_of_survey:
            return float(self._table_of_survey.masses.sum())
        return sum(term.mass for term in self.terms)

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        if self._table_of_survey:
            return self._table_of_survey.draw(uniform)
        shares = self.cluster_shares
        if shares is None:
            return self.terms[0].draw(uniform)

        # The first random number picks a term, and what is left of it goes on to that term.
        starts = shares.cumsum() - shares
        chosen = starts.searchsorted(uniform[..., 0], side="right") - 1
        points = np.empty((*uniform.shape[:-1], self.dim))
        for index in np.unique(chosen):
            numbers = uniform[chosen == index]
            numbers[:, 0] = (numbers[:, 0] - starts[index]) / shares[index]
            points[chosen == index] = self.terms[index].draw(numbers)
        return points

    def evenly(self) -> Inputs | None:
        return None if self.whole.formula.has(*CHOICES) else self.base.evenly()

    def windows(self, depth: float) -> Windows:
        """The density is normalised by quadrature, so they are not proved."""
        box = {x: ends for (x, _), ends in zip(Space(self.dim).pairs, self.ranges, strict=True)}
        density = self.whole.formula / self._formula_mass
        spreads = np.ptp(np.quantile(self.sample(1000), [0.25, 0.75], axis=0), axis=0)
        return replace(Windows.of_formula(density, box, spreads, depth), is_proved=False)

    def contains(self, x: np.ndarray) -> np.ndarray:
        """A formula without steps or kinks is 0 only where it underflows."""
        if not self.whole.formula.has(*CHOICES):
            return super().contains(x)
        return floats(self.whole.formula, coordinates(x)) > 0

    def announce(self) -> None:
        if abs(self._formula_mass - 1) > 0.01:
            notify(f"The density integrates to about {self._formula_mass:.3g} and was normalised.")

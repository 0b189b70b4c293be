"""Inputs whose density is proportional to a formula in all their coordinates.

Nothing is known of such a formula beforehand: not its mass, nor where that lies, nor whether it is finite. There are
two independent ways to find out. The *proposals* (`proposal`) are densities for importance sampling. They are quick,
but are guesses, and may miss a cluster. The *survey* (`space_survey`) bounds the formula on every part of the
domain, but may run out of cells in many dimensions.

So the proposals are used where the survey confirms them, and the survey's own cells where it does not. If the survey is
unresolved, the proposals are used if their random rules show every integral, and otherwise the problem is refused.

`base.Inputs` says what each method is for. The docstrings here say how it is done for this kind of inputs.
"""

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
from theorywb.model.inputs.base import Inputs, cached_survey, variances, varying_formulas
from theorywb.model.inputs.independent import Independent
from theorywb.model.inputs.proposal import CellTable, Proposal, coordinates, refuse_invalid, table_size
from theorywb.model.inputs.space_survey import Formula, SpaceSurvey
from theorywb.model.inputs.windows import Windows
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.truth import Truth

# These numbers of points are tuned: more would show fainter parts of the density, and take longer.
_CHECK_POINTS = 8192  # in each of the random rules by which the proposals are checked
_FEWEST_POINTS = 64  # that a term of a mixture gets in a random rule
_SPREAD_POINTS = 1000  # from which the quartiles are estimated

_MASS_ROUNDING = 1e-12  # the relative error of a term's mass, from integrals on the line
_ROUGH_MASS = 0.01  # the mass comes from a table, so one this close to 1 may be 1, and gets no notice


@dataclass(frozen=True)
class Joint(Inputs):
    """A Joint is a density proportional to the formula of the `whole`, which is the sum of those of the `terms`.

    A mixture has a term for each cluster, and any other density is its own only term. If it `has_missed_peaks`, the
    terms' proposals are known to lack some of the mass.
    """

    whole: Proposal
    terms: tuple[Proposal, ...]
    has_missed_peaks: bool = False

    @property
    def text(self) -> str:
        return self.whole.text

    @property
    def dim(self) -> int:
        return self.base.dim

    @property
    def joint_formula(self) -> sp.Expr:
        return self.whole.formula

    @property
    def is_mixture(self) -> bool:
        return len(self.terms) > 1

    @property
    def base(self) -> Independent:
        """Independent inputs on the same domain, which roughly cover the whole formula."""
        return self.whole.base

    @property
    def ratio(self) -> sp.Expr:
        """The formula over the density of the `base`."""
        return self.whole.ratio

    def ratios(self, x: np.ndarray) -> np.ndarray:
        """Return the `ratio` at some points."""
        return self.whole.ratios(x)

    @property
    def _is_mixture_of_products(self) -> bool:
        """Whether every term is a product, whose factors were surveyed on the line, so that its proposal is exact."""
        return all(term.ratio.is_number for term in self.terms)

    # The support

    @property
    def ranges(self) -> list[tuple[sp.Expr, sp.Expr]]:
        return self.base.ranges

    @property
    def _may_have_gaps(self) -> bool:
        """Whether the formula has a step or a kink. Without one it is 0 on a region only where it underflows."""
        return self.whole.formula.has(*CHOICES)

    def contains(self, x: np.ndarray) -> np.ndarray:
        """Say at which points the formula is positive, or would be without underflow."""
        if not self._may_have_gaps:
            return super().contains(x)
        return floats(self.whole.formula, coordinates(x)) > 0

    def uniform_on_support(self) -> Inputs | None:
        """Return uniform inputs on the domain, for the largest information gain; None if the support may be smaller."""
        return None if self._may_have_gaps else self.base.uniform_on_support()

    def windows(self, depth: float) -> Windows:
        """Return the neighbourhoods that bound the posterior variance. They are not proved, as the mass is not."""
        ranges = {x: ends for (x, _), ends in zip(Space(self.dim).pairs, self.ranges, strict=True)}
        density = self.whole.formula / self.formula_mass
        spreads = np.ptp(np.quantile(self.sample(_SPREAD_POINTS), [0.25, 0.75], axis=0), axis=0)
        return replace(Windows.of_formula(density, ranges, spreads, depth), is_proved=False)

    # Drawing points

    @property
    def width(self) -> int:
        """One random number picks a term and a cell of its table, and `dim` more give the place in the cell."""
        return self.dim + 1

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """Return points from the survey's cells if the proposals do not serve, and otherwise from the proposals."""
        if self._table_of_survey:
            return self._table_of_survey.draw(uniform)
        shares = self.cluster_shares
        if shares is None:
            return self.terms[0].draw(uniform)

        # The first random number picks a term. Its place within that term's share is uniform again, and is passed on.
        starts = shares.cumsum() - shares
        chosen = starts.searchsorted(uniform[..., 0], side="right") - 1
        points = np.empty((*uniform.shape[:-1], self.dim))
        for index in np.unique(chosen):
            numbers = uniform[chosen == index]
            numbers[:, 0] = (numbers[:, 0] - starts[index]) / shares[index]
            points[chosen == index] = self.terms[index].draw(numbers)
        return points

    @cached_property
    def cluster_shares(self) -> np.ndarray | None:
        """The probability of each term of a mixture; None if there is one term, or if `draw` uses the survey."""
        if not self.is_mixture or self._table_of_survey:
            return None
        return np.array([term.mass for term in self.terms]) / self.formula_mass

    @cached_property
    def _table_of_survey(self) -> CellTable | None:
        """The survey's cells to draw from, if it is resolved and contradicts the proposals; otherwise None."""
        survey = self.survey()
        if survey is None or not survey.is_resolved or survey.cubature.confirms(self._proposed_rules, is_random=True):
            return None
        return CellTable(*survey.cubature.small_cells(table_size(self.dim) // 2))

    @cached_property
    def formula_mass(self) -> float:
        """The integral of the formula, according to whatever `draw` uses."""
        if self._table_of_survey:
            return float(self._table_of_survey.masses.sum())
        return sum(term.mass for term in self.terms)

    def announce(self) -> None:
        if abs(self.formula_mass - 1) > _ROUGH_MASS:
            notify(f"The density integrates to about {self.formula_mass:.3g} and was normalised.")

    def random_rule(self, count: int, uniform: Callable[[int, int], np.ndarray]) -> Rule:
        """Return about `count` points, whose weights integrate against the formula and so need not add up to 1.

        Each term gets the same number of points, however faint it is. That is `count` over a power of 2, since
        quasi-random points are most even in powers of 2.
        """
        halvings = (len(self.terms) - 1).bit_length()
        size = max(count >> halvings, _FEWEST_POINTS)
        rules = [term.weighted(term.base.draw(uniform(size, self.dim)), np.full(size, 1 / size)) for term in self.terms]
        points, weights = zip(*rules, strict=True)
        return np.concatenate(points), np.concatenate(weights)

    @cached_property
    def _proposed_rules(self) -> list[Rule]:
        """Independent random rules from the proposals, whose scatter shows their error."""
        random = np.random.default_rng(0)
        return [self.random_rule(_CHECK_POINTS, lambda *shape: random.random(shape)) for _ in range(REPETITIONS)]

    # The survey

    @cached_property
    def chart(self) -> Domain:
        return Domain(self.dim, [(float(lower), float(upper)) for lower, upper in self.ranges])

    @property
    def is_located(self) -> bool:
        """Whether all the mass is known to have been found, on the line or by the survey."""
        return self._is_mixture_of_products or self._unchecked_survey.is_resolved

    @cached_property
    def _unchecked_survey(self) -> SpaceSurvey:
        sample, _ = self._proposed_rules[0]
        return SpaceSurvey.of_density(self.chart, self.whole.formula, sample)

    @cached_property
    def _survey_of_density(self) -> SpaceSurvey:
        """The survey of the formula alone. It raises an error if that is no density, or its mass cannot be located."""
        survey = self._unchecked_survey
        if survey.cubature.vanishes(survey.density):
            raise InputError(f"The density {self.text} is zero, or below 1e-308, on all its domain.")
        if survey.cubature.diverges(survey.density):
            raise InputError(f"The density {self.text} is not integrable. Restrict it with --domain.")
        self.check_survey(survey)
        if survey.is_resolved:
            points, _ = survey.cubature.rule(_CHECK_POINTS, seed=0)
            with np.errstate(all="ignore"):
                values = walk(self.whole.formula, coordinates(points), in_balls=False)
                refuse_invalid(self.text, points[values < 0])
        return survey

    def survey(self, *formulas: Formula | None) -> SpaceSurvey | None:
        """Return the survey of the density with these formulas. A mixture of products needs one only if a term does."""
        varying = varying_formulas(formulas)
        if self._is_mixture_of_products and not any(term.base.survey(*varying) for term in self.terms):
            return None
        if not varying:
            return self._survey_of_density
        return cached_survey(self, varying, self._survey_of_density)

    def check_survey(self, survey: SpaceSurvey) -> None:
        """Refuse a pole that the proposals cannot integrate, or an unresolved survey that they cannot replace."""
        # Beside a pole the bounds are guessed, so only the tail of the values shows whether it can be integrated.
        with_poles = [integrand for integrand in survey.essentials if survey.cubature.may_have_poles(integrand)]
        if with_poles and survey.cubature.rest_on_rare_points(with_poles, self._proposed_rules):
            raise NoAnswerError(
                f"An integral under the density {self.text} has a singularity that is not integrable, or is too "
                "strong to integrate numerically. Exclude the singular point with --domain."
            )
        if survey.is_resolved:
            return
        if self.has_missed_peaks or not survey.is_shown_by(self._proposed_rules):
            raise NoAnswerError(
                f"The density {self.text} is not integrable, or the problem has a separate cluster, a heavy tail or a "
                f"narrow peak that cannot be integrated accurately in {self.dim} dimensions. Give a smaller --domain, "
                "or give a sample from the density with --data."
            )

    # A kernel and a true function

    def trace(self, kernel: Kernel) -> Estimate:
        """Return the mean of K(x, x). For a mixture of products it is the weighted mean of the terms' own traces."""
        if not self._is_mixture_of_products or self.constant_variance(kernel) is not None:
            return super().trace(kernel)
        total = Estimate(0.0, 0.0)
        for term in self.terms:
            share = term.mass / self.formula_mass
            total += term.base.trace(kernel) * Estimate(share, _MASS_ROUNDING * share)
        return total

    def _trace_from_draws(self, kernel: Kernel) -> Estimate:
        """Return the mean of K(x, x) over random rules in which each term has points, as plain draws may miss one."""
        if self.cluster_shares is None:
            return super()._trace_from_draws(kernel)
        traces = []
        for points, weights in self._proposed_rules:
            has_mass = weights > 0
            traces.append(np.average(variances(kernel, points[has_mass]), weights=weights[has_mass]))
        standard_error = np.std(traces, ddof=1) / np.sqrt(len(traces))
        return Estimate(float(np.mean(traces)), float(standard_error), "standard_error")

    def check_square_integrable(self, truth: Truth) -> None:
        """Refuse a function whose mean square is infinite. Draws miss the far tails, so the survey goes first."""
        square = None if truth.expr is None else Formula(truth.expr, power=2)
        survey = self.survey(square) if square else None
        if square and survey:
            if survey.diverges(square):
                raise NoAnswerError(
                    f"The square of the {truth.what} has an infinite mean under the density {self.text}."
                )
            self.check_survey(survey)
            if survey.shows_finite(square):
                return
        super().check_square_integrable(truth)

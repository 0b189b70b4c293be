"""Searching the range of each parameter of a claim for values at which it fails.

Each value of a parameter may need a new spectrum and a whole scan of the variable, so a grid over all the parameters
would cost too much. The search starts instead from their *usual* values, which are unremarkable ones such as 1.3, and
goes on in four stages:

1. It tries the *exceptional* values, at which a result that was derived for general values can be wrong.
2. It tries the special points of the claim's formulas, such as steps and narrow peaks.
3. It sweeps each parameter in turn: out towards both ends of its range, and into each minimum of the margins.
4. It changes several parameters together, and sweeps again through the worst combination.

No stage leaves the values that the user's assumptions allow. Stage 4 also visits the corners and edges of those, and
sweeps along each boundary that ties parameters together (see `boundaries`).

A counterexample ends the search at once. A part of a range that cannot be searched is only noted, as an *obstacle*,
since a counterexample elsewhere would say more. A search that ends with an obstacle leaves the claim undecided.

A *margin* is the logarithm of the ratio of the sides. Each set of values has a few, under names, which sum up its scan:
for example those at the first n and in the limit (see `margins`).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, product

import mpmath as mp
import sympy as sp

from theorywb.algebra.region_points import corners, edge_points, trials_beyond
from theorywb.algebra.regions import ParameterRegion
from theorywb.base.errors import InputError, MissingError, NoAnswerError
from theorywb.base.estimate import working_precision
from theorywb.formulas.symbols import Values
from theorywb.spectra.core import refiner
from theorywb.spectra.core.source import Source
from theorywb.spectra.laws.cases import region_with_inputs, sample_case
from theorywb.theory.claims.boundaries import ParameterPath, lines_along_boundaries
from theorywb.theory.claims.comparison import TRACE, TiedSidesError
from theorywb.theory.claims.instances import Instances, InvalidValuesError
from theorywb.theory.claims.margin_grid import MarginForecast, MarginGrid
from theorywb.theory.claims.margins import AT_FIRST, AT_MINIMUM, POWER_IN_THE_LIMIT, Margins
from theorywb.theory.claims.search_range import SearchRange, point_text
from theorywb.theory.claims.special_points import Oscillations, special_points, zeros_of_sums
from theorywb.theory.claims.statement import VARIABLES, Statement
from theorywb.theory.claims.valid_ranges import is_exponent, problem_formulas, stated_formulas, valid_range
from theorywb.theory.claims.verdicts import Refuted, UnsearchableError
from theorywb.theory.question import USUAL_VALUE

# The distances below are in the logarithmic coordinate of a `SearchRange`. All of these numbers are tuned: a finer or
# longer search misses fewer failures, and each further value can take seconds.
_DECADE = math.log(10)
_RESOLUTION = 0.8 * _DECADE  # wider intervals are bisected, so a parameter takes about two values in a decade
_OSCILLATING_RESOLUTION = 0.2  # for a parameter inside a sine of the problem, since the spectrum oscillates in it
_NARROWEST = 1e-5  # the width at which the range of a parameter is bisected no further
_STEP_TOLERANCE = _DECADE / 9  # by which a step may miss its aim, so as to land on a short decimal
_BEYOND_SPECIAL = 0.4  # the distance by which the outermost special points are passed
_BUDGET = 300  # the values that bisection may add in one sweep
_MOST_SPECIAL = 60  # a claim with more special points in one parameter is undecided, unless it is refuted
_MOST_COMBINATIONS = 27  # of values of several parameters that are changed together
_MOST_LINES = 12  # along the boundaries of the assumed values; a < b < c < d < e has ten

# The distances, in decades, at which a counterexample is sought near an assumed end where a claim fails in the limit.
_DECADES_TO_WITNESS = (2, 3, 4, 6, 9, 12, 20)
_DECADES_TO_OPEN_END = 6  # at which every claim is tried near such an end, if the problem is valid there

# A parameter is not taken further once the largest eigenvalue holds less than this share of the trace. The spectrum
# then has very many modes of one size, and each solution takes several seconds. A few digits are enough to tell.
_LEAST_SHARE_OF_TRACE = 0.015
_ROUGH_DIGITS = 3


@dataclass(frozen=True)
class StepPlan:
    """A StepPlan lists the distances, in decades, by which a parameter is moved towards an end of its range.

    The claim must be decided at the `required` steps. The `optional` ones follow for as long as it can be. The
    `further` ones are taken only while a margin may still vanish.
    """

    required: tuple[float, ...]
    optional: tuple[float, ...]
    further: tuple[float, ...]


# The plan depends on what each value costs: no new spectrum, a new closed form, or a new numerical solution. A length
# scale of 0.003 already takes the solver several seconds.
CHEAP_STEPS = StepPlan(required=(1, 2), optional=(3, 4, 6), further=(9, 12, 20, 30))
CLOSED_FORM_STEPS = StepPlan(required=(0.5, 1), optional=(1.5, 2), further=(3, 4, 6, 9))
SOLVER_STEPS = StepPlan(required=(0.5, 1), optional=(1.5,), further=(2, 3, 4, 6))
# An exponent stops near 1,000, which is the limit of the formula language.
_EXPONENT_STEPS = StepPlan(required=(0.5, 1), optional=(1.5,), further=(2, 2.5, 3))
# There is no point in coming very near an end that is itself known only to a few digits.
_INEXACT_END_STEPS = StepPlan(required=(0.5, 1), optional=(1.5,), further=(2,))


def usual_values(claim: Statement, instances: Instances) -> dict[sp.Symbol, sp.Expr]:
    """Give an unremarkable value to each parameter on which a claim depends, openly or through the spectrum."""
    question = instances.general.question
    parameters = claim.symbols - set(VARIABLES)
    if claim.ingredients:
        parameters |= question.subject.sample_values.keys()
    if claim.has_quantities:  # these also depend on the noise variance, the ridge and the true function
        parameters |= question.sample_values.keys()
    parameters |= question.assumed.around(parameters).parameters  # under a < b, how far a can go depends on b
    values = {**question.assumed_values, **question.sample_values}
    return {symbol: values.get(symbol, USUAL_VALUE) for symbol in sorted(parameters, key=str)}


@dataclass
class _Approach:
    """An _Approach is the walk of one parameter towards an `end` of the range of a `grid`.

    It starts from the values in `base` and goes along a `line`, and `points` are those that it has reached, in order.
    """

    grid: MarginGrid
    end: sp.Expr
    base: Values
    line: ParameterPath
    points: list[sp.Expr] = field(default_factory=list)

    @property
    def symbol(self) -> sp.Symbol:
        return self.grid.search_range.symbol

    def values_at(self, point: sp.Expr) -> Values:
        return self.line.values_at(point, self.base)

    def point_after(self, decades: float) -> sp.Expr:
        """Return a point that is so many decades nearer to the end than the start is."""
        search_range = self.grid.search_range
        start = self.base[self.symbol]
        direction = -1 if self.end == search_range.low else 1
        coordinate = search_range.coordinate(start) if start in search_range else 0.0
        is_bounded = search_range.low.is_finite and search_range.high.is_finite
        if is_bounded and direction * coordinate < 0:
            coordinate = 0.0  # the start is near the other end, so count from the middle
        return search_range.point_near(coordinate + direction * decades * _DECADE, _STEP_TOLERANCE)

    def forecasts(self, settled: set[str]) -> list[MarginForecast]:
        """Extrapolate each margin of the last point towards the end, but for those whose names are `settled`."""
        if not self.points:
            return []
        names = self.grid.margins[self.points[-1]].keys() - settled
        return [self.grid.forecast(name, self.points) for name in names]


@dataclass
class ParameterSearch:
    """A ParameterSearch tries a `claim` at many values of its parameters, starting from the `usual` ones.

    - `step_plans` has a plan for each parameter that is to be moved.
    - `examine(values, afresh)` judges the claim at one set of values, and returns its margins. It raises Refuted at a
      counterexample, and NoAnswerError if it cannot tell. With `afresh` it must solve the problem again at the values.
    - `settled_margins(values, symbol, end)` names the margins that leading terms show to stay positive as a parameter
      tends to an end, so that they need no extrapolation. It raises Refuted if they show the opposite.
    - `variable_ranges` has the range of any variable that is searched as a parameter, as n is in a claim about k and n.
    - `deciding_formulas` are further formulas in the parameters at whose zeros the claim can change its truth.

    After a search, `obstacles` has the reason why each part of the ranges that stays open could not be searched.
    """

    claim: Statement
    instances: Instances
    usual: Values
    step_plans: Mapping[sp.Symbol, StepPlan]
    examine: Callable[[Values, bool], Margins]
    settled_margins: Callable[[Values, sp.Symbol, sp.Expr], set[str]] = lambda *_: set()
    variable_ranges: Mapping[sp.Symbol, SearchRange] = field(default_factory=dict)
    deciding_formulas: Sequence[sp.Expr] = ()
    obstacles: list[str] = field(default_factory=list)
    # The margins at each set of values, which are in the order of `usual`. None is as in `_margins_at`.
    _results: dict[tuple[sp.Expr, ...], Margins | None] = field(default_factory=dict)
    # For each parameter, the values that are worth combining with those of the others.
    _values_to_combine: dict[sp.Symbol, list[sp.Expr]] = field(default_factory=dict)

    def run(self) -> None:
        """Go through all four stages of the search. Raises Refuted at a counterexample."""
        if self._margins_at(self.usual, is_required=True) is None and not self.obstacles:
            self.obstacles.append(
                "The search could not start, because the problem is not valid at the first parameter values that were "
                "tried. Give the parameters values with --set."
            )
        self.check_exceptional_values()
        for symbol in self.step_plans:
            self._check_special_points(symbol)
        for symbol in self.step_plans:
            self._sweep(ParameterPath(symbol, self._assumed), self.usual)
        if len(self.step_plans) > 1:
            self._try_combinations()
            for values in self.assumed_edges():
                self._margins_at(values, is_required=False)
            self._sweep_along_boundaries(self.usual)
            self._sweep_through_worst_values()

    def range_of(self, symbol: sp.Symbol, others: Values) -> SearchRange:
        """Return the range over which a symbol is searched, while the other parameters have these values."""
        if symbol in self.variable_ranges:
            return self.variable_ranges[symbol]
        return valid_range(symbol, others, self.instances)

    def _range_along(self, line: ParameterPath, base: Values) -> SearchRange:
        """Return the range of the leader of a line, while the parameters that do not follow it stay as in `base`."""
        if not line.boundaries:
            return self.range_of(line.leader, base)
        return valid_range(line.leader, base, self.instances, line.region)

    # One set of values

    def _admits(self, values: Values) -> bool:
        """Say whether the claim is about these values. A boundary may lead beyond the real or the positive numbers."""
        if not all(values[symbol].is_real for symbol in self._assumed.parameters):
            return False
        if any(symbol.is_positive and values[symbol].is_negative for symbol in self._assumed.parameters):
            return False
        return self.instances.assumed.admits(values)

    def _margins_at(self, values: Values, is_required: bool, afresh: bool = False) -> Margins | None:
        """Return the margins at one set of values, or None if the problem is invalid or the claim cannot be judged.

        The latter is an obstacle if a decision there `is_required`. If it is not, nothing is remembered, since a later
        stage may require the same values.
        """
        key = tuple(values[symbol] for symbol in self.usual)
        if key in self._results:
            return self._results[key]
        if not self._admits(values):
            return None  # the claim says nothing about these values
        try:
            self._results[key] = self.examine(values, afresh)
        except InvalidValuesError:
            self._results[key] = None  # the claim says nothing about these values
        except MissingError:
            raise  # the claim lacks an ingredient, and other values will not supply it
        except (NoAnswerError, InputError) as error:
            if isinstance(error, InputError) and values == self.usual:
                raise  # these values are harmless, so the fault is in what the user wrote
            may_be_false = isinstance(error, TiedSidesError)  # which no other value can make up for
            if (is_required or may_be_false) and self.instances.is_valid_at(values):
                self.obstacles.append(_with_values_named(str(error), values))
                self._results[key] = None
        return self._results.get(key)

    # Stages 1 and 2: single values

    def exceptional_values(self) -> Iterator[Values]:
        """Yield the usual values with one parameter changed to a value at which a general result can fail.

        These are the valid ends of its range, the zeros of coefficients such as 1 − c, and 0 itself. The corners of
        the assumed values follow, at which several parameters are at an end. Last come values at which the problem's
        formulas are in another case, as min(x, y, 12) on the interval [0, T] is for T > 12.
        """
        formulas = [*problem_formulas(self.instances), *self.deciding_formulas]
        for symbol in self.usual:
            if symbol in self.variable_ranges:
                continue
            search_range = self.range_of(symbol, self.usual)
            points = {*search_range.closed_ends, *zeros_of_sums(formulas, search_range, self.usual)}
            if sp.S.Zero in search_range:
                points.add(sp.S.Zero)
            for point in sp.ordered(points):
                if self.instances.assumed.admits({**self.usual, symbol: point}):
                    yield {**self.usual, symbol: point}
        if len(self._assumed.parameters) > 1:
            yield from self._valid_among(corners(self._assumed))
        yield from self._valid_among(self._in_other_cases())

    def _in_other_cases(self) -> Iterator[Values]:
        """Yield one set of values beyond each boundary at which a formula of the problem changes its form."""
        problem = self.instances.general.question.subject.problem
        if problem is None:
            return
        region = region_with_inputs(problem.inputs.independent_densities)
        for condition in sample_case(problem):
            for _, values in islice(trials_beyond(region, problem.sample_values, [condition]), 1):
                yield {symbol: value for symbol, value in values.items() if symbol in self.usual}

    @property
    def _assumed(self) -> ParameterRegion:
        """The values that the assumptions allow, for the parameters of this claim."""
        return self.instances.assumed.around(self.usual)

    def _valid_among(self, points: Iterable[Values]) -> Iterator[Values]:
        """Yield the usual values changed to each of these points, if the problem is valid there."""
        for point in points:
            if self.instances.is_valid_at({**self.usual, **point}):
                yield {**self.usual, **point}

    def assumed_edges(self) -> Iterator[Values]:
        """Yield values on and near the boundary of the assumed ones, if those restrict several parameters."""
        if len(self._assumed.parameters) > 1:
            yield from self._valid_among(edge_points(self._assumed, _MOST_COMBINATIONS))

    def check_exceptional_values(self) -> None:
        """Judge the claim at each exceptional value, on the problem solved again there."""
        for values in self.exceptional_values():
            self._margins_at(values, is_required=True, afresh=True)

    def _special_points(self, line: ParameterPath, base: Values) -> list[sp.Expr]:
        """List the points of a line that must be tried: those that the user listed, or the claim's special points."""
        search_range = self._range_along(line, base)
        if search_range.listed:
            return list(search_range.listed)
        formulas = [*self.claim.ordered_sides, *self.deciding_formulas]
        points = special_points(line.along(formulas), search_range, base)
        if not points or search_range.is_whole:
            return points
        # The claim can change its truth at the outermost of them, so it is also tried a little beyond.
        tolerance = _BEYOND_SPECIAL / 4
        below = search_range.point_near(search_range.coordinate(points[0]) - _BEYOND_SPECIAL, tolerance)
        above = search_range.point_near(search_range.coordinate(points[-1]) + _BEYOND_SPECIAL, tolerance)
        return [below, *points, above]

    def _check_special_points(self, symbol: sp.Symbol) -> None:
        """Judge the claim at the special points of one parameter, which are likelier to fail than those of a sweep."""
        points = self._special_points(ParameterPath(symbol, self._assumed), self.usual)
        if len(points) > _MOST_SPECIAL:
            self.obstacles.append(
                f"The formulas of the claim have too many discontinuities and narrow peaks in {symbol} for the search "
                "to test them all."
            )
        for point in points[:_MOST_SPECIAL]:
            self._margins_at({**self.usual, symbol: point}, is_required=True)

    # Stage 3: the range of one parameter

    def _sweep(self, line: ParameterPath, base: Values) -> None:
        """Search the whole range of the leader of a line. Parameters that do not follow it stay as in `base`."""
        symbol = line.leader
        search_range = self._range_along(line, base)
        special = self._special_points(line, base)[:_MOST_SPECIAL]
        self._values_to_combine.setdefault(symbol, list(special))
        if search_range.listed:
            return  # the listed values were its special points, and there are no others

        if symbol in self._assumed.parameters:
            for end in search_range.closed_ends:  # they may have moved with the other parameters
                self._margins_at(line.values_at(end, base), is_required=True)
            if not search_range.low < search_range.high:
                return
            if base[symbol] not in search_range:  # an end can be approached only from inside
                base = {**base, symbol: search_range.point_near(0.0, _STEP_TOLERANCE)}

        grid = self._new_grid(search_range, line, base)
        for end in (search_range.low, search_range.high):
            self._approach_end(_Approach(grid, end, base, line))
        for point in special:
            grid.add(point)
        if not self.obstacles:
            try:
                grid.refine(self.claim.is_strict)
            except UnsearchableError as error:
                self.obstacles.append(str(error))

    def _new_grid(self, search_range: SearchRange, line: ParameterPath, base: Values) -> MarginGrid:
        """Return an empty grid over the range of the leader of a line that starts from the values in `base`."""
        symbol = search_range.symbol
        difference, *stated = line.along([self.claim.difference, *stated_formulas(self.instances)])
        oscillations = Oscillations.in_formula(difference, symbol, base)

        def examine(point: sp.Expr) -> Margins | None:
            return self._margins_at(line.values_at(point, base), is_required=True)

        def may_hide_failure(lower: sp.Expr, upper: sp.Expr) -> bool:
            """Say whether an interval is wide and has margins to follow, or the claim may oscillate in it."""
            has_margins = grid.margins[lower] or grid.margins[upper]
            if has_margins and grid.is_wide(lower, upper):
                return True
            return not oscillations.are_resolved(lower, upper)

        spectrum_oscillates = any(Oscillations.in_formula(formula, symbol, base).operations for formula in stated)
        resolution = _OSCILLATING_RESOLUTION if spectrum_oscillates and not self.claim.is_asymptotic else _RESOLUTION
        grid = MarginGrid(search_range, examine, may_hide_failure, resolution, _NARROWEST, _BUDGET)
        return grid

    def _approach_end(self, approach: _Approach) -> None:
        """Step towards one end of a range, and note an obstacle if a margin still heads below 0 at the last step."""
        search_range = approach.grid.search_range
        symbol = approach.symbol
        end = approach.end
        if search_range.is_whole and end.is_finite:  # this end can simply be evaluated
            approach.grid.add(end)
            return

        plans = [self._step_plan(moving, search_range, end) for moving in (symbol, *approach.line.followers)]
        plan = min(plans, key=lambda candidate: candidate.further[-1])  # the costliest parameter sets the pace
        has_taken_all = self._take_first_steps(approach, plan)
        if approach.base == self.usual:
            self._values_to_combine[symbol] += approach.points[2:3]  # a moderately large or small value

        settled: set[str] = set()
        # A limit can be taken only at an exact end, and only in one parameter.
        if end not in search_range.inexact_ends and not approach.line.followers:
            settled = self._settled_at_end(approach)
        if has_taken_all:
            self._take_further_steps(approach, plan, settled)

        self._try_beside_open_end(approach)

        if any(forecast.is_failing for forecast in approach.forecasts(settled)):
            self.obstacles.append(
                f"The claim may fail as {symbol} → {point_text(end)}{approach.line.text}: the gap between its two "
                f"sides is still shrinking at {symbol} = {point_text(approach.points[-1])}, the most extreme value "
                "that was tried."
            )

    def _try_beside_open_end(self, approach: _Approach) -> None:
        """Try one value very near an end that only an assumption excludes. A claim often fails first at such an end."""
        if approach.end.is_infinite or (approach.end == 0 and approach.symbol.is_positive):
            return
        at_end = approach.values_at(approach.end)
        if not self._admits(at_end) and (approach.line.followers or self.instances.is_valid_at(at_end)):
            self._margins_at(approach.values_at(approach.point_after(_DECADES_TO_OPEN_END)), is_required=False)

    def _settled_at_end(self, approach: _Approach) -> set[str]:
        """Name the margins that leading terms show to stay positive at an end, or raise Refuted.

        An assumed end such as that of b > 2 may itself be excluded. So if the claim fails in the limit there, the
        counterexample is sought among the values near it. Only if none is found does the limit itself serve.
        """
        try:
            return self.settled_margins(approach.base, approach.symbol, approach.end)
        except Refuted:
            if approach.end.is_infinite or approach.symbol not in self._assumed.parameters:
                raise
        for decades in _DECADES_TO_WITNESS:
            self._margins_at(approach.values_at(approach.point_after(decades)), is_required=False)
        return self.settled_margins(approach.base, approach.symbol, approach.end)

    def _step_plan(self, moving: sp.Symbol, search_range: SearchRange, end: sp.Expr) -> StepPlan:
        """Choose how far a parameter may go towards an end of a range, which is its own or that of its leader."""
        if end in search_range.inexact_ends:
            return _INEXACT_END_STEPS
        if not self._is_exponent(moving):
            return self.step_plans[moving]
        # An exponent is kept from 0 and ∞, where powers grow too large, but goes near any other exact end.
        return _EXPONENT_STEPS if end.is_infinite or end == 0 else SOLVER_STEPS

    def _is_exponent(self, symbol: sp.Symbol) -> bool:
        return is_exponent(symbol, [*self.claim.ordered_sides, *problem_formulas(self.instances)])

    def _take_first_steps(self, approach: _Approach, plan: StepPlan) -> bool:
        """Take the required and the optional steps of a plan until one fails, and say whether none did."""
        start = approach.base[approach.symbol]
        if start in approach.grid.search_range and approach.grid.add(start):
            approach.points.append(start)
        for decades in (*plan.required, *plan.optional):
            if not self._take_step(approach, decades, is_required=decades in plan.required):
                return False
        return True

    def _take_further_steps(self, approach: _Approach, plan: StepPlan, settled: set[str]) -> None:
        """Go on towards an end for as long as a margin that is not `settled` may vanish, and the cost allows it."""
        for decades in plan.further:
            if self.obstacles or all(forecast.is_safe for forecast in approach.forecasts(settled)):
                return
            if plan is not CHEAP_STEPS and not self.is_affordable(approach.values_at(approach.points[-1])):
                return
            if not self._take_step(approach, decades, is_required=False):
                return

    def _take_step(self, approach: _Approach, decades: float, is_required: bool) -> bool:
        """Add the point that lies so many decades towards the end, and say whether the claim could be judged there."""
        point = approach.point_after(decades)
        if not self._admits(approach.values_at(point)):
            return True  # a single value that is assumed away, as by b != 2, is no reason to stop
        if self._margins_at(approach.values_at(point), is_required) is None:
            return False
        approach.grid.add(point)
        approach.points.append(point)
        return True

    def is_affordable(self, values: Values) -> bool:
        """Say whether the spectrum at these values is simple enough to solve at more extreme ones."""
        if self.claim.is_asymptotic or self.claim.ingredients == [TRACE]:  # neither is found by adding up modes
            return True
        with working_precision(None), suppress(NoAnswerError):
            curve = self.instances.valid_at(values).question.curve(_ROUGH_DIGITS)
            largest = refiner.eigenvalues(curve.source, 1, _ROUGH_DIGITS).value[0]
            if curve.source.problem is None or _has_elementary_logdet(curve.source):  # no modes need to be added up
                return True
            trace = curve.sums.logdet(mp.mpf(0), 1).value
            return bool(largest > _LEAST_SHARE_OF_TRACE * trace)
        return False

    # Stage 4: several parameters together

    def _try_combinations(self) -> None:
        """Judge the claim at some combinations of the special, the moderately extreme and the usual values."""
        choices = []
        for symbol in self.step_plans:
            choices.append(list(dict.fromkeys([*self._values_to_combine[symbol], self.usual[symbol]])))
        # There can be very many combinations, so only the first are listed, and those are thinned out evenly.
        combinations = list(islice(product(*choices), _MOST_COMBINATIONS**2))
        stride = math.ceil(len(combinations) / _MOST_COMBINATIONS)
        for combination in combinations[::stride]:
            changed = dict(zip(self.step_plans, combination, strict=True))
            self._margins_at({**self.usual, **changed}, is_required=False)

    def _sweep_along_boundaries(self, base: Values) -> None:
        """Sweep along the boundaries that tie parameters together, with the other parameters as in `base`."""
        # A parameter of the problem leads if it can, and else an exponent, since a leader gets short values and is
        # kept inside its valid range.
        leaders = sorted(
            self.step_plans,
            key=lambda symbol: (symbol not in self.instances.problem_parameters, not self._is_exponent(symbol)),
        )
        for line in islice(lines_along_boundaries(leaders, self._assumed), _MOST_LINES):
            # Starting from the usual values lets a second sweep reuse the points of the first.
            start: Values = {**base, **{symbol: self.usual[symbol] for symbol in (line.leader, *line.followers)}}
            if not self.instances.is_valid_at(start):
                start = base
            self._sweep(line, start)

    def _sweep_through_worst_values(self) -> None:
        """Sweep each parameter again from the values at which the claim came closest to failing."""
        if self.obstacles:
            return
        worst = self._values_of_lowest_margin(AT_MINIMUM) or self._values_of_lowest_margin(AT_FIRST)
        if worst is None and len(self._assumed.parameters) > 1:
            worst = self._values_of_lowest_margin(POWER_IN_THE_LIMIT)
        if worst is not None:
            for symbol in self.step_plans:
                self._sweep(ParameterPath(symbol, self._assumed), worst)
            self._sweep_along_boundaries(worst)

    def _values_of_lowest_margin(self, name: str) -> Values | None:
        """Return the values at which the margin of this name was lowest, ties apart. None if there are none."""
        clear_margins = {}
        for key, margins in self._results.items():
            if margins and name in margins and not margins[name].is_tie:
                clear_margins[key] = margins[name]
        if not clear_margins:
            return None
        lowest = min(clear_margins, key=lambda key: clear_margins[key])
        return dict(zip(self.usual, lowest, strict=True))


def _with_values_named(message: str, values: Values) -> str:
    """Put before a message the values that it does not mention itself, as in "With l = 0.01: …"."""
    unmentioned = [symbol for symbol in values if f"{symbol} = " not in message]
    if not unmentioned:
        return message
    where = ", ".join(f"{symbol} = {point_text(values[symbol])}" for symbol in unmentioned)
    return f"With {where}: {message}"


def _has_elementary_logdet(source: Source) -> bool:
    """Say whether D has a closed form without an infinite sum, whose cost does not grow with the number of modes."""
    return source.logdet_formula is not None and not source.logdet_formula.has(sp.Sum)

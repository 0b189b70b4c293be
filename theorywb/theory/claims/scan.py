"""Searching the whole range of one variable for a counterexample, with the parameters at fixed values."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import working_precision
from theorywb.formulas.symbols import INDEX, N, Values, Z
from theorywb.theory.claims.axis import Axis, special_points
from theorywb.theory.claims.comparison import EQUAL_SIDES, SHARP_TIE, Comparer, Comparison, PoleError, WideErrorsError
from theorywb.theory.claims.eigenvalue_list import FIRST_BLOCK
from theorywb.theory.claims.ends import End
from theorywb.theory.claims.evidence import Evidence, Ground
from theorywb.theory.claims.gaps import Gaps
from theorywb.theory.claims.refinement import Margin, Margins, Refinement, UnsearchableError, short_text
from theorywb.theory.language import Eigenvalue, Total
from theorywb.theory.quantities.catalogue import QUANTITIES

# The first points, as multiples of the start of the range. The claim must be decided at each of them.
_NEAR = (1, 2, 3, 5, 10, 30, 100)
# The powers of ten that follow. The search ends at the first one that the spectrum cannot reach. The second list is for
# closed forms, and the third is tried only to find a witness where the leading terms are against the claim.
_DECADES = (3, 4, 6, 8, 10, 12)
_FAR_DECADES = (16, 20, 30, 60)
_WITNESS_DECADES = (13, 16, 20, 30, 60, 120, 250)
_QUICK_DECADES = 8  # the last of them at the further values of a parameter, unless the claim is a formula
# A gap that monotonicity does not cover is cut to this width in the logarithm of the variable: four points in a decade.
# The logarithm of D or of D′ has a curvature of at most 1/4 on that scale, so it strays from a straight line by 1%.
_RESOLUTION = 0.58
_NARROWEST = 1e-7  # the relative width at which a real variable is refined no further
# The points that refinement may add: where each is a formula or a listed eigenvalue, where it needs D, and where it
# needs a sum of the user's own.
_BUDGET_OF_QUICK_POINTS = 7000
_BUDGET_OF_SUMS = 1500
_BUDGET_OF_OWN_SUMS = 250
_EVERY_INDEX = 400  # a formula for the eigenvalues is tested at every k up to here, and beyond as one in n is
_LISTED = 800  # eigenvalues without a formula are listed this far, or further if the margin still falls
_TINY_SUM = 1e-100  # a sum that has fallen this far, as a geometric one does, takes minutes at the next power of ten
_LARGEST_WITNESS = 300  # the largest power of ten at which a failure that the laws predict is evaluated


@dataclass
class Scan:
    """A search along one `axis`, with any other variables at the values in `fixed`.

    A scan that is not `is_thorough` takes a coarser and shorter grid, since it is one of many over a parameter.
    """

    comparer: Comparer
    axis: Axis
    fixed: Values
    evidence: Evidence
    is_thorough: bool = True
    _comparisons: dict[sp.Expr, Comparison] = field(default_factory=dict)
    _obstacles: list[UnsearchableError] = field(default_factory=list)

    def run(self) -> Margins:
        """Search the axis, and return the margins at its ends and at its lowest minimum.

        Raises Refuted at a counterexample. Raises UnsearchableError if a part of the axis stays open, but only after
        the rest has been searched, since a counterexample there says more.
        """
        margins = self._of_list() if self.axis.listed else self._of_range()
        if self._obstacles:
            raise self._obstacles[0]
        return margins

    def _of_list(self) -> Margins:
        for place in self.axis.listed:
            self._examine(place)
        self._check_ties(sorted(self._comparisons), is_endless=False)
        return {f"at {place}": comparison.margin for place, comparison in self._comparisons.items()}

    def _of_range(self) -> Margins:
        self.axis = without_pole(self.comparer, self.axis, self.fixed)
        upwards, stop = self._march_upwards()
        downwards = [] if self.axis.is_whole else self._march_downwards()
        for place in self._special_points:
            self._refinement.add(place)

        margins: dict[str, Margin] = {}
        if self.axis.high.is_infinite and upwards:
            margins |= self._judge_end(sp.oo, upwards, stop)
        if downwards:
            self._judge_end(self.axis.low, downwards, None)
        if self._obstacles:
            return margins
        self._refinement.refine(self.comparer.stated.is_strict)

        places = self._refinement.places
        self._check_ties(places, is_endless=self.axis.high.is_infinite)
        for name, end in (("first", self.axis.low), ("last", self.axis.high)):
            if end in self._comparisons:
                margins[name] = self._comparisons[end].margin
        if dip := self._refinement.lowest_dip("margin"):
            margins["dip"] = dip
        return {} if self._is_identity else margins

    @property
    def _is_identity(self) -> bool:
        return self.comparer.stated.relation == "=="

    @cached_property
    def _others(self) -> Values:
        point = {**self.comparer.values, **self.fixed}
        return {symbol: value for symbol, value in point.items() if symbol != self.axis.symbol}

    @cached_property
    def _refinement(self) -> Refinement:
        resolution = _RESOLUTION if self.is_thorough else 2 * _RESOLUTION
        budget = _BUDGET_OF_OWN_SUMS if self._has_own_sum else _BUDGET_OF_SUMS
        if self.comparer.is_formula or self._lists_eigenvalues:
            budget = _BUDGET_OF_QUICK_POINTS
        return Refinement(self.axis, self._examine, self._needs_look, resolution, _NARROWEST, budget)

    def _compare(self, place: sp.Expr) -> Comparison:
        if place not in self._comparisons:
            point = {**self.fixed, self.axis.symbol: place}
            is_deep = self.is_thorough or self.comparer.afresh
            if self._is_identity or self.comparer.is_formula or self._has_own_sum:  # further digits are costly here
                is_deep = len(self._comparisons) < 3 or place in self._special_points
            self._comparisons[place] = self.comparer.compare(point, is_deep)
            self.evidence.points.append({**self.comparer.values, **point})
        return self._comparisons[place]

    def _examine(self, place: sp.Expr) -> Margins | None:
        """Compare the sides at a place at which the claim must be decided."""
        try:
            margin = self._compare(place).margin
        except UnsearchableError as obstacle:
            self._obstacles.append(obstacle)
            return None
        return {} if self._is_identity else {"margin": margin}

    @cached_property
    def _special_points(self) -> list[sp.Expr]:
        formulas = [*self.comparer.reduced.ordered]
        if self.axis.symbol == INDEX:  # a formula for the eigenvalues can have features of its own
            formulas += self.comparer.claim.ordered
        return special_points(formulas, self.axis, self._others)

    # The first grid

    def _march_upwards(self) -> tuple[list[sp.Expr], UnsearchableError | None]:
        """Step towards the upper end. Returns the places that were reached, and why the next one was not."""
        if self._lists_eigenvalues:
            return self._march_through_eigenvalues(), None
        start = max(self.axis.low, sp.S.One)
        near = [start * multiple for multiple in _NEAR]
        if self.axis.is_whole:
            near.insert(0, self.axis.low)
        decades = [*_DECADES, *(_FAR_DECADES if self._is_quick_far_out else ())]
        if not self.is_thorough and not self.comparer.is_formula:
            decades = [decade for decade in decades if decade <= _QUICK_DECADES]
        far = [sp.Integer(10) ** decade for decade in decades if 10**decade > 2 * near[-1]]
        if self.axis.high.is_finite:
            near, far = [*near, *far, self.axis.high], []
        reached = [place for place in dict.fromkeys(near) if place in self.axis and self._refinement.add(place)]
        further, stop = self._march(far)
        return reached + further, stop

    @property
    def _has_own_sum(self) -> bool:
        """Whether the claim needs a sum that does not follow from D. It takes seconds at a very large n."""
        costly = [name for name, quantity in QUANTITIES.items() if quantity.needs_direct_sum]
        return any(isinstance(part, Total) or part.func.__name__ in costly for part in self.comparer.parts)

    @property
    def _is_quick_far_out(self) -> bool:
        return self.comparer.is_exact and not self._has_own_sum

    def _march_downwards(self) -> list[sp.Expr]:
        near = [place for place in (sp.Rational(1, 10), sp.Rational(1, 100)) if self._refinement.add(place)]
        return near + self._march([sp.Rational(1, 10**decade) for decade in _DECADES])[0]

    def _march(self, places: list[sp.Expr]) -> tuple[list[sp.Expr], UnsearchableError | None]:
        for j, place in enumerate(places):
            try:
                comparison = self._compare(place)
            except UnsearchableError as stop:
                if isinstance(stop, PoleError) and not self.comparer.stated.ingredients:
                    self._obstacles.append(stop)
                return places[:j], stop
            self._refinement.add(place)
            if self._has_own_sum and any(0 < abs(part.value) < _TINY_SUM for part in comparison.parts.values()):
                return places[: j + 1], None
        return places, None

    @property
    def _lists_eigenvalues(self) -> bool:
        return self.axis.symbol == INDEX and any(isinstance(part, Eigenvalue) for part in self.comparer.parts)

    @property
    def _usual_length_of_list(self) -> int:
        """An identity needs more digits than an inequality, and the solver has them only for the first eigenvalues."""
        is_rough_identity = self._is_identity and not self.comparer.is_exact
        return _LISTED if self.is_thorough and not is_rough_identity else 2 * FIRST_BLOCK

    def _march_through_eigenvalues(self) -> list[sp.Expr]:
        """Go to the last eigenvalue of each block that is resolved. Refinement then covers every k in between."""
        comparer, first = self.comparer, self.comparer.instances.first
        source = comparer.instance.question.subject.source
        eigenvalues = comparer.instances.eigenvalues(source, comparer.digits[0])
        near = [self.axis.low + step for step in (0, 1, 2, 4)]
        reached = [place for place in near if place in self.axis and self._refinement.add(place)]
        if self.axis.high.is_finite:
            self._refinement.add(self.axis.high)
            return reached
        count = FIRST_BLOCK // 4
        while not self._obstacles:
            last = sp.Integer(first + min(count, len(eigenvalues)) - 1)
            if last <= reached[-1] or not self._march([last])[0]:
                break
            reached.append(last)
            self._refinement.refine(is_strict=False)  # a failure among these saves the cost of the next block
            if count >= len(eigenvalues):
                is_long_enough = count >= self._usual_length_of_list
                may_go_on = self.is_thorough or count < _EVERY_INDEX
                is_falling = may_go_on and self._refinement.outlook("margin", reached).is_failing
                if not is_falling and (is_long_enough or not eigenvalues.is_cheap_to_extend):
                    break
                with working_precision(comparer.digits[0]), suppress(NoAnswerError):
                    eigenvalues.extend()
            count = FIRST_BLOCK if FIRST_BLOCK // 4 < count < FIRST_BLOCK else 2 * count
        return reached

    # The gaps between its points

    def _needs_look(self, first: sp.Expr, second: sp.Expr) -> bool:
        """Say whether a failure could hide between two neighbouring points."""
        if self._obstacles or (self.axis.is_whole and second - first < 2):
            return False
        every_index = self.comparer.instances.first + (_EVERY_INDEX if self.is_thorough else FIRST_BLOCK)
        tests_each = self.axis.symbol == INDEX and (self._lists_eigenvalues or first < every_index)
        if self._is_identity:
            return tests_each and (self.is_thorough or first < every_index)
        are_ties = all(self._comparisons[place].margin.is_tie for place in (first, second))
        is_coarse = self._refinement.is_wide(first, second) and not are_ties
        is_open = tests_each or is_coarse or self._gaps.has_feature(first, second)
        return is_open and not self._gaps.is_covered(first, second)

    @cached_property
    def _gaps(self) -> Gaps:
        return Gaps(self.comparer, self.axis.symbol, self._others, self._comparisons)

    def _check_ties(self, places: list[sp.Expr], is_endless: bool) -> None:
        """Accept sides that overlap coarsely only where they stay together, as they do if the margin tends to 0.

        A strict inequality also needs some place at which its sides are seen to differ.
        """
        if self._is_identity:
            return
        for is_tie, group in groupby(places, key=lambda place: self._comparisons[place].margin.is_tie):
            run = list(group)
            if not is_tie:
                continue
            if self.comparer.stated.is_strict and len(run) == len(places):
                self._obstacles.append(WideErrorsError(EQUAL_SIDES))
            coarse = [place for place in run if self._comparisons[place].margin.error > SHARP_TIE]
            stays_together = run[-1] >= 10 * max(run[0], 1) or (is_endless and run[-1] == places[-1])
            if coarse and not stays_together:
                where = f"{self.axis.symbol} = {short_text(coarse[0])}"
                self._obstacles.append(WideErrorsError(f"The errors are too wide to say, at {where}."))

    # The ends that cannot be reached

    def _judge_end(self, end: sp.Expr, march: list[sp.Expr], stop: UnsearchableError | None) -> Margins:
        """Judge the claim from the last place of a march to the end of the range. Returns the margin in the limit."""
        symbol = self.axis.symbol
        limit = End(self.comparer, symbol, end, self.fixed)
        heading = f"{symbol} → {short_text(end)}"
        if limit.contradicts:
            self._march_further(march[-1], end, _WITNESS_DECADES if self._is_quick_far_out else _FAR_DECADES[:3])
            limit.refute()
            self._give_up(
                f"A rate that was fitted to the eigenvalues is against it as {heading}, but cannot refute it."
            )
        if self._is_identity or self._obstacles:
            return {}

        self.evidence.add_end(symbol, end, self._ground(limit, march, stop))
        if end != sp.oo or self._obstacles:
            return {}
        self._look_beyond(limit, march)
        return limit.margins

    def _ground(self, limit: End, march: list[sp.Expr], stop: UnsearchableError | None) -> Ground:
        """Say why an inequality stays true beyond a march, given that the leading terms are not against it."""
        symbol = self.axis.symbol
        is_falling = self._refinement.outlook("margin", march).is_failing
        if limit.tendency is None and limit.end == sp.oo and symbol in (N, Z, INDEX):
            advice = "; --n can give a finite range" if symbol == N else ""
            self._give_up(f"Its limit as {symbol} → ∞ is not known{advice}.")
        if limit.tendency is None or limit.tendency.is_only_of_logarithms:
            if is_falling:
                self._give_up(f"Its margin still falls at {symbol} = {short_text(march[-1])}, and may reach 0 beyond.")
            return Ground.EXTRAPOLATION
        if limit.tendency.sign == 0:
            if is_falling and not self._lists_eigenvalues:  # a later term may turn against the claim
                self._march_further(march[-1], limit.end, _FAR_DECADES[:3])
            return Ground.EQUAL_LEADING_TERMS
        if isinstance(stop, WideErrorsError) and march[-1] < 10**_QUICK_DECADES:
            self._obstacles.append(stop)
        return Ground.LEADING_TERMS

    def _march_further(self, last: sp.Expr, end: sp.Expr, decades: tuple[int, ...]) -> None:
        if end == sp.oo:
            self._march([sp.Integer(10) ** decade for decade in decades if 10**decade > last])
        else:
            self._march([sp.Rational(1, 10**decade) for decade in decades])

    def _look_beyond(self, limit: End, march: list[sp.Expr]) -> None:
        """Look for a failure that the laws predict between the last place and ∞."""
        last = march[-1]
        point = {**self._others, self.axis.symbol: last}
        parts = self.comparer.reduced.ingredients
        values = {part: self.comparer.part_of_claim(part, point, self._comparisons[last]) for part in parts}
        known = {part: value for part, value in values.items() if value is not None}
        if len(known) < len(values):
            return
        has_equal_terms = limit.tendency is None or limit.tendency.sign == 0
        is_falling = not has_equal_terms and self._refinement.outlook("margin", march).is_failing
        exponent = limit.failure_beyond(last, known, is_falling)
        if exponent is not None:
            decade = math.ceil(exponent)
            if decade <= _LARGEST_WITNESS:
                self._march([sp.Integer(10) ** decade])
            symbol = self.axis.symbol
            self._give_up(f"The laws allow a failure near {symbol} = 1e{decade}, where the claim cannot be searched.")

    def _give_up(self, reason: str) -> None:
        self._obstacles.append(UnsearchableError(reason))


def without_pole(comparer: Comparer, axis: Axis, fixed: Values) -> Axis:
    """Start a range of whole numbers one later, if a side is infinite at its first value, as 1/k is at k = 0."""
    if not axis.is_whole or axis.listed or axis.low == axis.high:
        return axis
    try:
        comparer.compare({**fixed, axis.symbol: axis.low}, is_deep=False)
    except PoleError:
        return replace(axis, low=axis.low + 1)
    except UnsearchableError:
        pass  # the search reports it
    return axis

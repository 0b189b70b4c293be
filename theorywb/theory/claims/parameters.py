"""Searching the range of each parameter of a claim for values at which it fails."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, product

import mpmath as mp
import sympy as sp

from theorywb.base.errors import InputError, MissingError, NoAnswerError
from theorywb.base.estimate import working_precision
from theorywb.formulas.symbols import INDEX, N, Values, Z
from theorywb.spectra.core import refiner
from theorywb.spectra.core.source import Source
from theorywb.theory.claims.axis import Axis, Oscillations, special_points, vanishing_points
from theorywb.theory.claims.comparison import TRACE
from theorywb.theory.claims.instances import Instances, InvalidValuesError
from theorywb.theory.claims.ranges import is_exponent, problem_formulas, stated_formulas, valid_range
from theorywb.theory.claims.refinement import Margins, Outlook, Refinement, UnsearchableError, short_text
from theorywb.theory.claims.statement import Statement
from theorywb.theory.question import USUAL_VALUE

_DECADE = math.log(10)
_RESOLUTION = 0.8 * _DECADE  # wider gaps are halved, so a parameter takes about two values in a decade
_BEYOND = 0.4  # the distance, in the logarithm, by which the outermost special values are passed
_NARROWEST = 1e-5  # the relative width at which the range of a parameter is refined no further
_BUDGET = 300  # the values that refinement may add for one parameter
_MOST_SPECIAL = 60  # a claim with more special values of one parameter is not searched
_MOST_COMBINATIONS = 27  # of values of several parameters that are changed together
# A parameter inside a sine of the kernel or the density takes these finer steps, since the spectrum oscillates in it.
_OSCILLATING_RESOLUTION = 0.2
# A parameter is not taken further once the largest eigenvalue holds less than this share of the trace. The spectrum
# then has very many modes of one size, and each solution takes several seconds.
_LEAST_SHARE_OF_TRACE = 0.015


@dataclass(frozen=True)
class Reach:
    """How far a parameter is taken from its usual value, in decades.

    The claim must be decided at the first two `steps`. The `further` steps are taken only if the margin may vanish.
    """

    steps: tuple[float, ...]
    further: tuple[float, ...]


# The reach depends on what each value costs. A length scale of 0.003 already takes the solver several seconds.
FREE = Reach((1, 2, 3, 4, 6), (9, 12, 20, 30))
CLOSED_FORM = Reach((0.5, 1, 1.5, 2), (3, 4, 6, 9))
SOLVER = Reach((0.5, 1, 1.5), (2, 3, 4, 6))
# An exponent stops near 1,000, which is the limit of the formula language.
_EXPONENT = Reach((0.5, 1, 1.5), (2, 2.5, 3))
_INEXACT_END = Reach((0.5, 1, 1.5), (2,))


def usual_values(claim: Statement, instances: Instances) -> dict[sp.Symbol, sp.Expr]:
    """Give an unremarkable value to each parameter on which a claim depends, openly or through the spectrum."""
    question = instances.general.question
    symbols = claim.symbols - {N, Z, INDEX}
    if claim.ingredients:
        symbols |= question.subject.sample_values.keys()
    if claim.has_quantities:
        symbols |= question.sample_values.keys()
    return {symbol: question.sample_values.get(symbol, USUAL_VALUE) for symbol in sorted(symbols, key=str)}


@dataclass
class ParameterSearch:
    """Moves each parameter in turn over its range, and then several together.

    `examine(values, afresh)` judges the claim at one set of values, and returns its margins. It raises Refuted or
    UnsearchableError as a scan does. `by_leading_terms(values, symbol, end)` names the margins that are known to stay
    positive as a parameter tends to an end. `reaches` has the parameters to move; `axes` the ranges of any that are
    variables, such as n in a claim about both k and n; and `derived` any formulas whose zeros are exceptional values.
    """

    claim: Statement
    instances: Instances
    usual: Values
    reaches: Mapping[sp.Symbol, Reach]
    examine: Callable[[Values, bool], Margins]
    by_leading_terms: Callable[[Values, sp.Symbol, sp.Expr], set[str]] = lambda *_: set()
    axes: Mapping[sp.Symbol, Axis] = field(default_factory=dict)
    derived: Sequence[sp.Expr] = ()
    obstacles: list[str] = field(default_factory=list)
    _margins: dict[tuple[sp.Expr, ...], Margins | None] = field(default_factory=dict)
    _landmarks: dict[sp.Symbol, list[sp.Expr]] = field(default_factory=dict)

    def run(self) -> None:
        """Search, and leave in `obstacles` the reasons why any part of the ranges stays open."""
        if self._at(self.usual, is_needed=True) is None and not self.obstacles:
            self.obstacles.append("The problem is not valid at the first values of its parameters that were tried.")
        self.check_exceptional_values()
        for symbol in self.reaches:
            self._at_special_points(symbol, self.usual)
        for symbol in self.reaches:
            self._along(symbol, self.usual)
        if len(self.reaches) > 1:
            self._together()

    def axis(self, symbol: sp.Symbol, others: Values) -> Axis:
        return self.axes.get(symbol) or valid_range(symbol, others, self.instances)

    def exceptional_values(self) -> Iterator[Values]:
        """Yield the values at which a general result can fail: the ends of a valid range, and zeros of coefficients."""
        formulas = [*problem_formulas(self.instances), *self.derived]
        for symbol in self.usual:
            if symbol not in self.axes:
                axis = self.axis(symbol, self.usual)
                points = {*axis.closed_ends, *vanishing_points(formulas, axis, self.usual)}
                if sp.S.Zero in axis:
                    points.add(sp.S.Zero)
                yield from ({**self.usual, symbol: point} for point in sp.ordered(points))

    def check_exceptional_values(self) -> None:
        for values in self.exceptional_values():
            self._at(values, is_needed=True, afresh=True)

    def _at(self, values: Values, is_needed: bool, afresh: bool = False) -> Margins | None:
        """The margins at one set of values; None if the problem is invalid there, or the claim cannot be judged."""
        key = tuple(values[symbol] for symbol in self.usual)
        if key in self._margins:
            return self._margins[key]
        try:
            self._margins[key] = self.examine(values, afresh)
        except InvalidValuesError:
            self._margins[key] = None
        except MissingError:
            raise
        except (NoAnswerError, InputError) as error:
            if isinstance(error, InputError) and values == self.usual:
                raise
            if is_needed and self._is_valid(values):
                unnamed = [symbol for symbol in values if f"{symbol} = " not in str(error)]
                where = ", ".join(f"{symbol} = {short_text(values[symbol])}" for symbol in unnamed)
                self.obstacles.append(f"With {where}: {error}" if where else str(error))
                self._margins[key] = None
        return self._margins.get(key)

    def _is_valid(self, values: Values) -> bool:
        with suppress(NoAnswerError):
            return self.instances.at(values) is not None
        return True

    def _special_points(self, symbol: sp.Symbol, base: Values) -> list[sp.Expr]:
        axis = self.axis(symbol, base)
        if axis.listed:
            return [*axis.listed]
        places = special_points([*self.claim.ordered, *self.derived], axis, base)
        if not places or axis.is_whole:
            return places
        # The claim can change its truth at the outermost of them, so it is also tried a little beyond.
        below = axis.place_near(axis.coordinate(places[0]) - _BEYOND, _BEYOND / 4)
        above = axis.place_near(axis.coordinate(places[-1]) + _BEYOND, _BEYOND / 4)
        return [below, *places, above]

    def _at_special_points(self, symbol: sp.Symbol, base: Values) -> None:
        places = self._special_points(symbol, base)
        if len(places) > _MOST_SPECIAL:
            self.obstacles.append(f"It has too many steps and peaks in {symbol} to search them all.")
        for place in places[:_MOST_SPECIAL]:
            self._at({**base, symbol: place}, is_needed=True)

    def _along(self, symbol: sp.Symbol, base: Values) -> None:
        """Search one parameter's range, with the others at their values in `base`."""
        axis = self.axis(symbol, base)
        special = self._special_points(symbol, base)[:_MOST_SPECIAL]
        self._landmarks.setdefault(symbol, [*special])
        if axis.listed:
            return
        oscillations = Oscillations.of(self.claim.gap, symbol, base)
        needed_places: set[sp.Expr] | None = set(special)

        def examine(place: sp.Expr) -> Margins | None:
            return self._at({**base, symbol: place}, needed_places is None or place in needed_places)

        def needs_look(first: sp.Expr, second: sp.Expr) -> bool:
            has_margins = bool(refinement.margins[first] or refinement.margins[second])
            return (has_margins and refinement.is_wide(first, second)) or not oscillations.are_resolved(first, second)

        formulas = stated_formulas(self.instances)
        oscillates = any(Oscillations.of(formula, symbol, base).operations for formula in formulas)
        resolution = _OSCILLATING_RESOLUTION if oscillates and not self.claim.is_asymptotic else _RESOLUTION
        refinement = Refinement(axis, examine, needs_look, resolution, _NARROWEST, _BUDGET)
        for end in (axis.low, axis.high):
            self._towards(end, refinement, base)
        for place in special:
            refinement.add(place)
        if not self.obstacles:
            needed_places = None
            try:
                refinement.refine(self.claim.is_strict)
            except UnsearchableError as error:
                self.obstacles.append(str(error))

    def _towards(self, end: sp.Expr, refinement: Refinement, base: Values) -> None:
        """Step towards one end of a range, and go on for as long as a margin is heading for failure."""
        axis, symbol = refinement.axis, refinement.axis.symbol
        if axis.is_whole and end.is_finite:
            self._at({**base, symbol: end}, is_needed=True)
            refinement.add(end)
            return
        reach = self._reach(axis, end)
        march = [base[symbol]] if base[symbol] in axis and refinement.add(base[symbol]) else []

        def step(decades: float) -> bool:
            place = _place_towards(end, axis, base[symbol], decades)
            if self._at({**base, symbol: place}, is_needed=decades in reach.steps[:2]) is None:
                return False
            refinement.add(place)
            march.append(place)
            return True

        can_go_on = all(map(step, reach.steps))
        if base == self.usual:
            self._landmarks[symbol] += march[2:3]  # a moderately large or small value, to combine with others
        settled = set() if end in axis.inexact_ends else self.by_leading_terms(base, symbol, end)
        for decades in reach.further if can_go_on else ():
            if self.obstacles or all(outlook.is_safe for outlook in self._outlooks(refinement, march, settled)):
                break
            if not self._is_affordable({**base, symbol: march[-1]}, reach) or not step(decades):
                break
        if any(outlook.is_failing for outlook in self._outlooks(refinement, march, settled)):
            self.obstacles.append(
                f"Its margin still falls at {symbol} = {short_text(march[-1])}, the farthest value that was "
                f"tried, and may reach 0 as {symbol} → {short_text(end)}."
            )

    def _reach(self, axis: Axis, end: sp.Expr) -> Reach:
        """An exponent is kept from 0 and ∞, where powers grow too large, but goes near any other exact end."""
        if end in axis.inexact_ends:
            return _INEXACT_END
        if not is_exponent(axis.symbol, [*self.claim.ordered, *problem_formulas(self.instances)]):
            return self.reaches[axis.symbol]
        return _EXPONENT if end.is_infinite or end == 0 else SOLVER

    def _is_affordable(self, values: Values, reach: Reach) -> bool:
        """Say whether the spectrum at these values is simple enough to solve at more extreme ones."""
        if reach is FREE or self.claim.is_asymptotic or self.claim.ingredients == [TRACE]:
            return True
        with working_precision(None), suppress(NoAnswerError):
            curve = self.instances.valid_at(values).question.curve(3)
            largest = refiner.eigenvalues(curve.source, 1, 3).value[0]
            if curve.source.problem is None or _has_elementary_logdet(curve.source):  # no modes need to be added up
                return True
            return bool(largest > _LEAST_SHARE_OF_TRACE * curve.sums.logdet(mp.mpf(0), 1).value)
        return False

    @staticmethod
    def _outlooks(refinement: Refinement, march: list[sp.Expr], settled: set[str]) -> list[Outlook]:
        names = refinement.margins[march[-1]].keys() - settled if march else set()
        return [refinement.outlook(name, march) for name in names]

    def _together(self) -> None:
        """Change several parameters at once, and then search again through the values with the lowest minimum."""
        choices = [[*dict.fromkeys([*self._landmarks[symbol], self.usual[symbol]])] for symbol in self.reaches]
        combinations = list(islice(product(*choices), _MOST_COMBINATIONS**2))
        for combination in combinations[:: math.ceil(len(combinations) / _MOST_COMBINATIONS)]:
            self._at({**self.usual, **dict(zip(self.reaches, combination, strict=True))}, is_needed=False)

        for name in ("dip", "first"):
            clear = {key: margins[name] for key, margins in self._margins.items() if margins and name in margins}
            clear = {key: margin for key, margin in clear.items() if not margin.is_tie}
            if clear and not self.obstacles:
                base = dict(zip(self.usual, min(clear, key=clear.__getitem__), strict=True))
                for symbol in self.reaches:
                    self._along(symbol, base)
                return


def _place_towards(end: sp.Expr, axis: Axis, start: sp.Expr, decades: float) -> sp.Expr:
    """Find a value so many decades nearer to an end of the axis than the start is."""
    direction = -1 if end == axis.low else 1
    coordinate = axis.coordinate(start) if start in axis else 0.0
    if axis.low.is_finite and axis.high.is_finite:  # count from the middle at least, so that a far end is reached too
        coordinate = direction * max(direction * coordinate, 0.0)
    return axis.place_near(coordinate + direction * decades * _DECADE, _DECADE / 9)


def _has_elementary_logdet(source: Source) -> bool:
    return source.logdet_formula is not None and not source.logdet_formula.has(sp.Sum)

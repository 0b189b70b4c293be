"""The value of an unknown constant that an inequality needs at one point, or in a limit.

The *needed* value is the one at which the two sides are equal. For information <= C*sqrt(n) it is information/sqrt(n),
and the best constant is the supremum of that over n. If the inequality can be solved for the constant in this way, the
formula gives the needed value at a point, and its leading term gives it in a limit. Otherwise the constant is bisected
between a value that fails and one that does not.

The *demand* is the needed value, with its sign changed if the best constant is the greatest one. So the best constant
is always found where the demand is largest. A demand of ∞ means that no constant will do, and −∞ that any will.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import mpmath as mp
import sympy as sp
from flint import ctx

from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import InputError, MissingError, NoAnswerError
from theorywb.base.estimate import Estimate, working_precision
from theorywb.formulas.enclosure import BITS, Interval, NotRealError, enclose
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import Values
from theorywb.spectra.core.head import as_ball
from theorywb.theory.claims.comparison import Comparer
from theorywb.theory.claims.ends import ClaimAtEnd
from theorywb.theory.claims.leading_terms import ERRORS_APART, constant_of_known_sign
from theorywb.theory.claims.statement import VARIABLES, Statement
from theorywb.theory.claims.unknown_constant import OpenInequality
from theorywb.theory.claims.valid_ranges import natural_range
from theorywb.theory.rates.user_formulas import FormulaLaw
from theorywb.theory.user_formulas.values import NoRealValueError, value_from_ingredients

# The digits of the arithmetic with needed values, and the most that are asked of a spectrum. They leave room for terms
# that cancel, as those of information − sqrt(n)/2 do.
DIGITS = 20

# Bisection starts between two of these powers of ten, or their reciprocals or negatives. They are tuned.
_DECADES = (0, 1, 2, 3, 6, 12)
# It ends at this relative width, or after so many steps, which only a needed value of 0 takes.
_NARROWEST = sp.Rational(1, 10**11)
_MOST_BISECTIONS = 50

# A needed value is also kept exactly if it has a closed form with at most so many operations, at whole numbers below
# this size. Both are tuned: the formula is shown to the user, and exact arithmetic with 2^n is slow at a large n.
_MOST_OPERATIONS = 6
_LARGEST_FOR_ALGEBRA = 1000

# For a value of the constant, 1 if the inequality is true, −1 if it is false, and 0 if that cannot be told.
_TruthOf = Callable[[sp.Expr], int]


@dataclass(frozen=True)
class Position:
    """A Position is a point of a claim's range, or a limit of such points.

    `values` has a finite value for each variable and parameter. `limits` has the end to which some of them then tend.
    """

    values: Values
    limits: Values

    def moved(self, symbol: sp.Symbol, value: sp.Expr) -> Position:
        return replace(self, values={**self.values, symbol: value})

    def in_limit(self, symbol: sp.Symbol, end: sp.Expr) -> Position:
        return replace(self, limits={**self.limits, symbol: end})

    @property
    def order_of_limits(self) -> list[sp.Symbol]:
        """The symbols that tend to an end. The variables come first, since the rates are known in those."""
        return sorted(self.limits, key=lambda symbol: (symbol not in VARIABLES, symbol.name))


@dataclass(frozen=True)
class Need:
    """A Need is the `demand` of an inequality at a `position`. `exact` is the needed value itself, if it is known."""

    position: Position
    demand: Estimate
    exact: sp.Expr | None = None

    @property
    def is_impossible(self) -> bool:
        """Whether no constant will do."""
        return bool(self.demand.value == mp.inf)


@dataclass(frozen=True)
class Demands:
    """Demands computes what an `inequality` demands of its constant.

    If it is `final`, it asks the spectrum for more digits, and solves the problem again at the values of its parameters
    in place of using closed forms that were derived for general values.
    """

    inequality: OpenInequality
    final: bool = False

    def at(self, position: Position, may_bisect_limit: bool = True) -> Need | None:
        """Return the need at a position, or None if it cannot be computed. To bisect in a limit takes seconds."""
        try:
            with working_precision(DIGITS):
                need = self._in_limit(position, may_bisect_limit) if position.limits else self._at_point(position)
        except MissingError:
            raise  # the claim lacks an ingredient, and another position will not supply it
        except (NoAnswerError, InputError, NoSeriesError):
            return None

        if need is not None and self.inequality.unknown.is_positive:
            # Every positive constant is above a needed value of 0 or less.
            needed = need.demand * self.inequality.direction
            if needed.value + allowance(needed) <= 0:
                return _infinite_need(position, -self.inequality.direction)
        return need

    def comparer(self, statement: Statement, values: Values) -> Comparer:
        """Return the comparer of a statement, for the parameters among these values."""
        instances = self.inequality.instances
        parameters = {symbol: value for symbol, value in values.items() if symbol not in VARIABLES}
        return Comparer(statement, instances, parameters, afresh=self.final and instances.has_symbolic_spectrum)

    def claim_at_end(self, statement: Statement, position: Position, symbol: sp.Symbol) -> ClaimAtEnd:
        """Return a statement in one of the limits of a position. The symbols of any other limits stay symbolic."""
        symbolic = position.limits.keys() - {symbol}
        values = {other: value for other, value in position.values.items() if other not in symbolic}
        fixed = {other: value for other, value in values.items() if other in VARIABLES and other != symbol}
        comparer = self.comparer(statement, values)
        if symbolic:  # the problem can be solved again only at numbers
            comparer = replace(comparer, afresh=False)
        return ClaimAtEnd(comparer, symbol, position.limits[symbol], fixed)

    # At a point

    def _at_point(self, position: Position) -> Need | None:
        """Return the need at a point that is no limit."""
        inequality = self.inequality
        if inequality.solved is not None:
            # To solve for the constant may have cancelled a zero or a pole, as in k*lambda_k <= C*k at k = 0. So the
            # formula counts only where the constant has a finite effect.
            with suppress(NoRealValueError):
                effect = self._evaluate(inequality.derivative, {**position.values, inequality.unknown: sp.S.One})
                if abs(effect.value) > effect.error:
                    needed = self._evaluate(inequality.solved, position.values)
                    exact = self._exact_value(inequality.solved, position.values)
                    return Need(position, needed * inequality.direction, exact)

        kinds = []

        def truth_of(constant: sp.Expr) -> int:
            try:
                gap = self._evaluate(inequality.statement.difference, {**position.values, inequality.unknown: constant})
            except NoRealValueError:
                return 0
            kinds.append(Estimate(0, 0, gap.error_kind))
            return int(mp.sign(gap.value)) if abs(gap.value) > allowance(gap) else 0

        need = self._by_bisection(position, truth_of)
        if need is None:
            return _infinite_need(position, 1) if self._always_fails_at(position.values) else None
        return replace(need, demand=sum(kinds, start=need.demand))  # which adds no error, but may weaken its kind

    def _evaluate(self, formula: sp.Expr, values: Values) -> Estimate:
        """Evaluate a formula at a value for each of its symbols."""
        closed_form, known = self._closed_form_and_ingredients(formula, values)
        return value_from_ingredients(closed_form, known, values, DIGITS)

    def _exact_value(self, formula: sp.Expr, values: Values) -> sp.Expr | None:
        """Return the value of a formula as a short closed form, such as 4/π², or None if it has none."""
        comparer = self.comparer(_as_left_side(formula), values)
        are_small = all(value.is_Integer and abs(value) < _LARGEST_FOR_ALGEBRA for value in values.values())
        if not self.final or not comparer.is_formula or not are_small:
            return None
        exact = substituted(comparer.in_closed_form.left, values)
        return exact if exact.is_real and sp.count_ops(exact) <= _MOST_OPERATIONS else None

    def _closed_form_and_ingredients(self, formula: sp.Expr, values: Values) -> tuple[sp.Expr, dict[sp.Expr, Estimate]]:
        """Return a formula with its closed forms put in, and the value of each ingredient that remains."""
        comparer = self.comparer(_as_left_side(formula), values)
        digits = min(comparer.digits[-1 if self.final else 0], DIGITS)
        known = {part: comparer.evaluate_ingredient(part, values, digits) for part in comparer.ingredients}
        return comparer.in_closed_form.left, known

    def _always_fails_at(self, values: Values) -> bool:
        """Say whether interval arithmetic shows that the inequality is false at a point, whatever the constant is."""
        unknown = self.inequality.unknown
        statement = self.inequality.statement
        if any(part.has(unknown) for part in statement.ingredients):
            return False
        difference, known = self._closed_form_and_ingredients(statement.difference, values)
        value_from_ingredients(difference, known, {**values, unknown: sp.S.One}, DIGITS)  # raises at a pole

        constants = natural_range(unknown)
        with ctx.workprec(BITS), suppress(NotRealError):
            box = {symbol: Interval.between(value, value) for symbol, value in values.items()}
            box[unknown] = Interval.between(constants.low, constants.high)
            for part, estimate in known.items():
                box[part] = Interval.around([as_ball(Estimate(estimate.value, allowance(estimate)))])
            return bool(enclose(difference, box).high < 0)
        return False

    # In a limit

    def _in_limit(self, position: Position, may_bisect: bool) -> Need | None:
        """Return the need in a limit. Only derived leading terms count, since a fit may be wrong."""
        inequality = self.inequality
        if inequality.solved is not None and not self._may_lose_effect(position):
            need = self._from_leading_term(position, inequality.solved)
            if need is not None:
                return need
        if not may_bisect or len(position.limits) > 1:
            return None
        (symbol,) = position.limits
        if self._always_fails_in_limit(position, symbol):
            return _infinite_need(position, 1)

        def truth_of(constant: sp.Expr) -> int:
            outcome = self.claim_at_end(inequality.at(constant), position, symbol).outcome
            return 0 if outcome is None or outcome.is_fitted else outcome.sign

        need = self._by_bisection(position, truth_of)
        return None if need is None else replace(need, demand=replace(need.demand, error_kind="estimate"))

    def _always_fails_in_limit(self, position: Position, symbol: sp.Symbol) -> bool:
        """Say whether the difference ends up negative whatever the constant is, as log(1 + C*n) − sqrt(n) does."""
        difference = self.inequality.statement.difference
        law = self.claim_at_end(_as_left_side(difference), position, symbol).law_of_left_side
        if law is None or law.is_fitted:
            return False
        order_depends_on_constant = sp.Tuple(*law.leading.exponent.values()).has(self.inequality.unknown)
        return bool(released(law.leading.coefficient).is_negative) and not order_depends_on_constant

    def _may_lose_effect(self, position: Position) -> bool:
        """Say whether the factor of the constant may be 0 near a limit, as max(0, 5 − n) is for large n."""
        effect = substituted(self.inequality.derivative, {self.inequality.unknown: sp.S.One})
        if not effect.has(sp.Max, sp.Min, sp.Abs, sp.sign, sp.floor):
            return False
        law = self.claim_at_end(_as_left_side(effect), position, position.order_of_limits[0]).law_of_left_side
        return law is None or law.leading.coefficient == 0

    def _from_leading_term(self, position: Position, needed: sp.Expr) -> Need | None:
        """Take the limits of a position one after another, in the formula for the `needed` value."""
        relative_error = 0.0
        is_proved = True
        pending = position.order_of_limits
        while pending:
            symbol = pending.pop(0)
            law = self.claim_at_end(_as_left_side(needed), position, symbol).law_of_left_side
            limit = None if law is None else _limit_of(law)
            if law is None or limit is None or limit.free_symbols != set(pending):
                return None
            needed = limit
            relative_error += law.error
            is_proved = is_proved and law.is_proved

        direction = self.inequality.direction
        if needed.is_infinite:
            return _infinite_need(position, direction * int(sp.sign(needed)))
        value = value_from_ingredients(needed, {}, {}, DIGITS)
        is_exact = needed == 0 or not (relative_error or needed.has(sp.Float))
        value += Estimate(0, relative_error * abs(value.value), "bound" if is_exact and is_proved else "estimate")
        return Need(position, value * direction, needed if is_exact else None)

    # Bisection

    def _by_bisection(self, position: Position, truth_of: _TruthOf) -> Need | None:
        """Locate the needed value between a constant that fails and one that does not. None if either is not found."""
        truth_of = cache(truth_of)
        direction = self.inequality.direction
        failing = next((trial for trial in self.trial_constants(-direction) if truth_of(trial) < 0), None)
        passing = next((trial for trial in self.trial_constants(direction) if truth_of(trial) > 0), None)
        if failing is None or passing is None:
            return None

        # Between the last value that fails and the first that passes, the errors of the sides leave the truth open.
        last_failing = self._last_with_same_truth(truth_of, failing, passing)
        first_passing = self._last_with_same_truth(truth_of, passing, failing)
        middle = value_from_ingredients(direction * (last_failing + first_passing) / 2, {}, {}, DIGITS)
        half_width = value_from_ingredients(abs(first_passing - last_failing) / 2, {}, {}, DIGITS)
        return Need(position, middle + Estimate(0, half_width.value + half_width.error, "bound"))

    def trial_constants(self, direction: int) -> list[sp.Expr]:
        """List values of the constant from 1 on, that are ever larger for the direction 1 and ever smaller for −1."""
        powers = [sp.Integer(10) ** decade for decade in _DECADES]
        if direction > 0:
            return powers
        if self.inequality.unknown.is_positive:
            return [1 / power for power in powers]
        return [sp.S.One, *(-power for power in powers)]

    def _last_with_same_truth(self, truth_of: _TruthOf, start: sp.Expr, stop: sp.Expr) -> sp.Expr:
        """Return the constant nearest to `stop` at which the inequality is still as true or as false as at `start`."""
        constants = natural_range(self.inequality.unknown)
        for _ in range(_MOST_BISECTIONS):
            middle = constants.midpoint(min(start, stop), max(start, stop))
            if middle is None or abs(stop - start) <= _NARROWEST * abs(start):
                break
            if truth_of(middle) == truth_of(start):
                start = middle
            else:
                stop = middle
        return start


def allowance(estimate: Estimate) -> mp.mpf:
    """Return the distance from an Estimate beyond which a number certainly differs from it."""
    if estimate.error_kind == "bound":
        return estimate.error
    return (ERRORS_APART + 1) * estimate.error  # one more than the search asks for, so that it sees no tie


def _infinite_need(position: Position, sign: int) -> Need:
    """Return the need at a position at which no constant will do, for the sign 1, or any will, for the sign −1."""
    return Need(position, Estimate(sign * mp.inf, mp.mpf(0)))


def _as_left_side(formula: sp.Expr) -> Statement:
    """Wrap a formula in a statement, which is what a `Comparer` evaluates and a `ClaimAtEnd` expands."""
    return Statement(formula, "<=", sp.S.Zero)


def _limit_of(law: FormulaLaw) -> sp.Expr | None:
    """Return the limit of a formula from its leading term, or None if that does not tell or is only fitted."""
    if law.is_fitted:
        return None
    coefficient = released(law.leading.coefficient)
    if law.leading.direction < 0:
        return sp.S.Zero
    if law.leading.direction == 0:
        return coefficient
    constant = constant_of_known_sign(law)
    return sp.sign(constant) * sp.oo if constant else None

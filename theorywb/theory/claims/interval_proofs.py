"""Proofs that a formula f of one variable x is not negative, by interval arithmetic on its whole range.

Interval arithmetic gives an *enclosure* of f on an interval: a range that certainly holds all its values there. If the
enclosure is not negative, neither is f. The range of x is covered in up to three parts:

- The finite middle is bisected until the enclosure on every piece is good enough.
- Near 0, where f often vanishes, the first derivative that does not vanish is enclosed instead.
- Near ∞, f is divided by its leading term and written in u = 1/x, which turns the ray into a finite interval.

Every constant in this module limits only the effort. A different value could lose a proof, but never give a false one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce

import mpmath as mp
import sympy as sp
from flint import arb, ctx

from theorywb.algebra import asymptotics
from theorywb.algebra.exact import factor, is_zero
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.enclosure import EVERYTHING, Interval, NotRealError, enclose, is_continuous, is_defined, slope
from theorywb.formulas.symbols import INDEX, subexpressions
from theorywb.spectra.core.head import as_ball
from theorywb.theory.claims.monotonicity import is_monotone
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.language import ingredients
from theorywb.theory.rates.leading_terms import as_formula

_BITS = 400  # about 120 digits, so that rounding is negligible even where large terms cancel

# The most pieces that bisection may enclose: for a formula, and for one that needs sums over the spectrum. They are
# tuned, and are what a claim that cannot be proved wastes before it is searched.
_MOST_PIECES = 600
_MOST_COSTLY_PIECES = 150

_WIDE_RATIO = 16  # an interval whose ends are further apart than this factor is cut at their geometric mean
_LARGEST_FOR_ALGEBRA = 1e6  # exact arithmetic at a larger x, as in 2^x, is too slow
_MOST_OPERATIONS = 150  # in a formula that is differentiated at 0 or expanded at ∞, since both make it grow
_MOST_DERIVATIVES = 4  # that may vanish at 0

# The values of √x up to which the proof near 0 is tried, and those of x from which the proof near ∞ is. Both start with
# the one that leaves least to bisection.
_ENDS_NEAR_ZERO = (sp.S.One, sp.Rational(1, 10), sp.Rational(1, 1000))
_STARTS_OF_RAY = (1, 100, 10**4, 10**8, 10**16, 10**32)

# The variable that is small at an end of the range: √x near 0, and 1/x near ∞.
_U = sp.Dummy("u", positive=True)


@dataclass
class IntervalProver:
    """An IntervalProver tries to prove that a `formula` in one `variable` is ≥ 0, or > 0 if the claim `is_strict`.

    The formula may have ingredients, which only the spectrum can give. `evaluate(ingredient, x)` computes one at a
    point. With ingredients, only a finite range of whole numbers or a list can be covered.
    """

    formula: sp.Expr
    variable: sp.Symbol
    is_strict: bool
    evaluate: Callable[[sp.Expr, sp.Expr], Estimate]
    _ingredient_balls: dict[tuple[sp.Expr, sp.Expr], arb] = field(default_factory=dict)  # by ingredient and point

    def proves(self, search_range: SearchRange) -> bool:
        """Say whether the inequality can be proved on a whole range. A real range is taken to start at 0."""
        with ctx.workprec(_BITS), suppress(NoAnswerError, InputError, NotRealError):
            if search_range.listed:
                return all(self._proves_by_bisection(point, point, is_whole=True) for point in search_range.listed)

            low = search_range.low if search_range.is_whole else self._end_of_proof_near_zero()
            high = search_range.high
            if not high.is_finite:
                high = self._start_of_proof_to_infinity(search_range.low)
            if low is not None and high is not None and self._is_real_outside(low, high, search_range):
                return self._proves_by_bisection(low, max(low, high), search_range.is_whole)
        return False

    @cached_property
    def _ingredients(self) -> list[sp.Expr]:
        return ingredients(self.formula)

    def _has_claimed_sign(self, enclosure: Interval) -> bool:
        return bool(enclosure.low > 0 if self.is_strict else enclosure.low >= 0)

    def _is_real_outside(self, low: sp.Expr, high: sp.Expr, search_range: SearchRange) -> bool:
        """Say whether the formula is real and finite on the parts of a range below `low` and above `high`.

        The proofs for those parts rewrite the formula, which could cancel a pole or a root of a negative number.
        """
        outer_parts = []
        if not search_range.is_whole:
            outer_parts.append(Interval.between(sp.S.Zero, low))
        if not search_range.high.is_finite:
            outer_parts.append(Interval.between(high, sp.oo))
        for interval in outer_parts:
            if not all(_is_regular(part, {self.variable: interval}) for part in subexpressions(self.formula)):
                return False
        return True

    # The finite middle

    def _proves_by_bisection(self, low: sp.Expr, high: sp.Expr, is_whole: bool) -> bool:
        """Say whether the inequality can be proved from `low` to `high`, or at the whole numbers among those."""
        pending = [(low, high)]
        for _ in range(_MOST_COSTLY_PIECES if self._ingredients else _MOST_PIECES):
            a, b = pending.pop()
            if not self._proves_on_piece(a, b):
                if a == b:
                    return False  # a single point cannot be cut
                middle = _cutting_point(a, b, is_whole)
                if self._enclosure(middle, middle).high < 0:
                    return False  # the inequality is false there
                after_middle = middle + 1 if is_whole else middle
                pending += [(after_middle, b), (a, middle)]
            if not pending:
                return True
        return False

    def _proves_on_piece(self, a: sp.Expr, b: sp.Expr) -> bool:
        """Say whether the inequality is proved from a to b without cutting that interval."""
        if self._has_claimed_sign(self._enclosure(a, b)):
            return True
        # At a point where the sides are equal, rounding makes every enclosure reach below 0. Only algebra helps.
        may_be_equality = a == b and not self.is_strict and a < _LARGEST_FOR_ALGEBRA
        if not may_be_equality:
            return False
        value = self.formula.xreplace({self.variable: a})
        return not value.has(sp.nan, sp.zoo, sp.I) and is_zero(value)

    def _enclosure(self, a: sp.Expr, b: sp.Expr) -> Interval:
        """Enclose the formula from a to b. If that does not settle its sign, try to raise the lower end."""
        box = {self.variable: Interval.between(a, b)}
        for ingredient in self._ingredients:
            box[ingredient] = self._ingredient_enclosure(ingredient, a, b)
        if not is_defined(self.formula, box):
            return EVERYTHING

        direct = enclose(self.formula, box)
        if self._has_claimed_sign(direct) or a == b:
            return direct
        if self._ingredients or not is_continuous(self.formula, box):  # the mean value theorem cannot be used
            return direct
        lower_bound = self._mean_value_bound(a, b)
        if not direct.size.is_finite():
            return direct
        return Interval(max(direct.low, lower_bound), direct.high)

    def _mean_value_bound(self, a: sp.Expr, b: sp.Expr) -> arb:
        """Return a lower bound on the formula from a to b, by the mean value theorem: f(x) ∈ f(c) + f′([a, b])·(x − c).

        Where terms nearly cancel, this overestimates far less than a direct enclosure. If f is monotone, c is the end
        at which it is smallest, and the bound is f(c) itself.
        """
        slopes = enclose(slope(self.formula, self.variable), {self.variable: Interval.between(a, b)})
        if slopes.low >= 0:
            centre = a
        elif slopes.high <= 0:
            centre = b
        else:
            centre = (a + b) / 2
        change = slopes.times(Interval.between(a - centre, b - centre))
        return self._enclosure(centre, centre).plus(change).low

    def _ingredient_enclosure(self, ingredient: sp.Expr, a: sp.Expr, b: sp.Expr) -> Interval:
        """Enclose an ingredient between its values at a and b.

        Raises NoAnswerError, which abandons the proof, unless it is monotone and those values have proved errors.
        """
        if a != b and not is_monotone(ingredient, self.variable):
            raise NoAnswerError
        for end in (a, b):
            if (ingredient, end) not in self._ingredient_balls:
                estimate = self.evaluate(ingredient, end)
                if estimate.error_kind != "bound":
                    raise NoAnswerError
                self._ingredient_balls[ingredient, end] = as_ball(estimate)
        return Interval.around(self._ingredient_balls[ingredient, end] for end in (a, b))

    # The two ends

    def _end_of_proof_near_zero(self) -> sp.Expr | None:
        """Return an x up to which the inequality is proved from 0, or None if there is no proof.

        If a function and its first j − 1 derivatives vanish at 0, it has the sign of its j-th derivative for as long
        as that keeps its sign. The derivatives are taken in u = √x, since closed forms such as log cosh √z have roots.
        """
        has_kinks = self.formula.has(sp.sign, sp.floor, sp.Abs, sp.Min, sp.Max)
        if self._ingredients or has_kinks or sp.count_ops(self.formula) > _MOST_OPERATIONS:
            return None

        derivative = self.formula.xreplace({self.variable: _U**2})
        for _ in range(_MOST_DERIVATIVES + 1):
            for end in _ENDS_NEAR_ZERO:
                if self._has_claimed_sign(enclose(derivative, {_U: Interval.between(sp.S.Zero, end)})):
                    return end**2
            at_zero = derivative.xreplace({_U: sp.S.Zero})
            if at_zero.has(sp.nan, sp.zoo) or not is_zero(at_zero):
                return None
            derivative = slope(derivative, _U)
        return None

    def _start_of_proof_to_infinity(self, low: sp.Expr) -> sp.Expr | None:
        """Return an x ≥ `low` from which the inequality is proved all the way to ∞, or None if there is no proof.

        The formula is divided by its order of growth, which is positive. Its terms then stay bounded on the ray, and
        the proof is that their enclosures add up to something positive.
        """
        if self._ingredients or sp.count_ops(self.formula) > _MOST_OPERATIONS:
            return None
        growth = self._order_of_growth()
        splittings = self._splittings_at_infinity(growth)

        has_logarithm = growth.has(sp.log)
        for candidate in _STARTS_OF_RAY:
            start = max(low, sp.Integer(candidate))
            if has_logarithm and start <= 1:
                continue  # log x is not positive there, so the division proves nothing
            if any(_sum_on_ray(terms, start).low > 0 for terms in splittings):
                if has_logarithm and start <= 2:  # log log x is still negative, so leave more to bisection
                    return sp.Integer(_STARTS_OF_RAY[1])
                return start
        return None

    def _order_of_growth(self) -> sp.Expr:
        """Return the formula's leading term at ∞ without its constant, or 1 if that term is not known."""
        leading = asymptotics.leading(self.formula.xreplace({self.variable: INDEX}))
        if leading is None:
            return sp.S.One
        return as_formula(asymptotics.Leading(sp.S.One, leading.exponent), self.variable)

    def _splittings_at_infinity(self, growth: sp.Expr) -> list[list[sp.Expr]]:
        """Return three ways to write the formula over its growth as a sum of terms in u = 1/x.

        Enclosures depend on how a formula is written, and no one way suits all. So it is taken whole, term by term,
        and term by term after its hyperbolic functions are written out, which lets their growing parts cancel.
        """
        written_out = sp.expand_mul(_in_exponentials(self.formula))
        splittings = []
        for terms in ([self.formula], sp.Add.make_args(self.formula), sp.Add.make_args(written_out)):
            scaled_terms = [sp.powsimp(term / growth) for term in terms]
            splittings.append([factor(term.xreplace({self.variable: 1 / _U})) for term in scaled_terms])
        return splittings


def _cutting_point(a: sp.Expr, b: sp.Expr, is_whole: bool) -> sp.Expr:
    """Return the point at which to cut an interval: its middle, or if it is wide its geometric mean to two digits."""
    is_wide = b > _WIDE_RATIO * a > 0
    middle = sp.Rational(mp.nstr(mp.sqrt(a) * mp.sqrt(b), 2)) if is_wide else (a + b) / 2
    return max(a, sp.floor(middle)) if is_whole else middle


def _is_regular(part: sp.Expr, box: dict[sp.Symbol, Interval]) -> bool:
    """Say whether the outermost operation of a part is real and finite on an interval that reaches 0 or ∞.

    Enclosures cannot exclude 0 there, so a root, a logarithm or a division is also accepted if SymPy knows that its
    argument is positive.
    """
    if part.is_Atom or part.is_Add or part.is_Mul:
        return True
    if (part.is_Pow or isinstance(part, sp.log)) and part.args[0].is_positive:
        return True
    # Each argument becomes a symbol with its enclosure, so that only the outermost operation is judged.
    arguments = {sp.Dummy(real=True): argument for argument in part.args if argument.free_symbols}
    operation = part.xreplace({argument: symbol for symbol, argument in arguments.items()})
    return is_defined(operation, {symbol: enclose(argument, box) for symbol, argument in arguments.items()})


def _in_exponentials(formula: sp.Expr) -> sp.Expr:
    """Write out the hyperbolic functions with their growth apart, so that log cosh t = t + log(1 + e^(−2t)) − log 2."""
    formula = formula.replace(sp.tanh, lambda t: 1 - 2 / (sp.exp(2 * t) + 1))
    formula = formula.replace(sp.cosh, lambda t: sp.exp(t) * (1 + sp.exp(-2 * t)) / 2)
    formula = formula.replace(sp.sinh, lambda t: sp.exp(t) * (1 - sp.exp(-2 * t)) / 2)
    return formula.replace(sp.log, lambda argument: sp.expand_log(sp.log(sp.factor_terms(argument))))


def _sum_on_ray(terms: Iterable[sp.Expr], start: sp.Expr) -> Interval:
    """Enclose a sum of terms in u = 1/x for all x from `start` on."""
    return reduce(Interval.plus, (_term_on_ray(term, start) for term in terms))


def _term_on_ray(term: sp.Expr, start: sp.Expr) -> Interval:
    """Enclose a term for u from 0 to 1/start, even if its factors meet as 0·∞ at u = 0, as those of u·log u do.

    Let g be the product of the factors that reach 0 or ∞. If u·g′/g ≥ 0, then |g| rises with u, so g lies between 0 and
    its value at 1/start. The other factors are enclosed directly.
    """
    box = {_U: Interval.between(sp.S.Zero, 1 / start)}
    direct = enclose(term, box)
    if direct.size.is_finite():
        return direct

    enclosures = {part: enclose(part, box) for part in sp.Mul.make_args(term)}
    extreme = [part for part, values in enclosures.items() if values.has_zero or not values.size.is_finite()]
    logarithmic_slope = sp.Add(*(factor(_U * slope(part, _U) / part) for part in extreme))
    is_rising = not term.has(sp.sign, sp.floor) and enclose(logarithmic_slope, box).low >= 0
    if not is_rising:
        return direct if direct.low > 0 else EVERYTHING

    at_start = enclose(sp.Mul(*extreme), {_U: Interval.between(1 / start, 1 / start)})
    moderate = [values for part, values in enclosures.items() if part not in extreme]
    return reduce(Interval.times, moderate, Interval.around([arb(0), *at_start]))

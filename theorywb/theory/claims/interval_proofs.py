"""Proofs that a formula f of one variable x is not negative, by interval arithmetic on its whole range.

Interval arithmetic gives an *enclosure* of f on an interval: a range that certainly holds all its values there. If the
enclosure is not negative, neither is f. The range of x is covered in up to three parts:

- The finite middle is bisected until the enclosure on every piece is good enough.
- Near 0, where f often vanishes, the first derivative that does not vanish is enclosed instead.
- Near ∞, f is divided by its leading term and written in u = 1/x, which turns the ray into a finite interval.

The formula may have monotone ingredients, such as D(z), whose values at the ends of a piece enclose them on it. That
cannot reach ∞, so `takeover` first replaces them by formulas there.

Every constant in this module limits only the effort. A different value could lose a proof, but never give a false one.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import mpmath as mp
import sympy as sp
from flint import arb, ctx

from theorywb.algebra import asymptotics
from theorywb.algebra.exact import factor, is_zero
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.enclosure import EVERYTHING, Interval, NotRealError, enclose, is_continuous, is_defined
from theorywb.formulas.symbols import INDEX, subexpressions
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.spectra.core.head import as_ball
from theorywb.theory.claims.monotonicity import is_monotone, slope_with_ingredients
from theorywb.theory.claims.rays import U, is_positive_on_ray, is_regular, sum_on_ray
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.language import ingredients
from theorywb.theory.rates.leading_terms import as_formula

_BITS = 400  # about 120 digits, so that rounding is negligible even where large terms cancel

# The most pieces that bisection may enclose: for a formula, and for one that needs sums over the spectrum. They are
# tuned, and are what a claim that cannot be proved wastes before it is searched.
_MOST_PIECES = 600
_MOST_COSTLY_PIECES = 400

# A range with ingredients is first cut at these points, and is proved from left to right. Most false claims fail early,
# and are then given up before the spectrum is solved to the depth that the end of the range needs.
_FIRST_CUTS = (16, 10**4, 10**16, 10**40)

_WIDE_RATIO = 16  # an interval whose ends are further apart than this factor is cut at their geometric mean
_LARGEST_FOR_ALGEBRA = 1e6  # exact arithmetic at a larger x, as in 2^x, is too slow
_MOST_OPERATIONS = 150  # in a formula that is differentiated at 0 or expanded at ∞, since both make it grow
_MOST_DERIVATIVES = 4  # that may vanish at 0

# The values of √x up to which the proof near 0 is tried, and those of x from which the proof near ∞ is. Both start with
# the one that leaves least to bisection.
_ENDS_NEAR_ZERO = (sp.S.One, sp.Rational(1, 10), sp.Rational(1, 1000), sp.Rational(1, 10**6))
_STARTS_OF_RAY = (1, 100, 10**4, 10**8, 10**16, 10**32, 10**100, 10**300)


def _without_spectrum(ingredient: sp.Expr, point: sp.Expr) -> Estimate:
    raise NoAnswerError


@dataclass
class IntervalProver:
    """An IntervalProver tries to prove that a `formula` in one `variable` is ≥ 0, or > 0 if the claim `is_strict`.

    The formula may have ingredients, which only the spectrum can give. `evaluate(ingredient, x)` computes one at a
    point, and `written_out` puts known formulas, such as D(0) = 0, in their place. With ingredients, the range must be
    bounded. After a failure, `lacks_digits` says whether their errors were too wide to show the sign at some point.
    """

    formula: sp.Expr
    variable: sp.Symbol
    is_strict: bool
    evaluate: Callable[[sp.Expr, sp.Expr], Estimate] = _without_spectrum
    written_out: Callable[[sp.Expr], sp.Expr] = lambda formula: formula
    lacks_digits: bool = field(default=False, init=False)
    _ingredient_balls: dict[tuple[sp.Expr, sp.Expr], arb] = field(default_factory=dict)  # by ingredient and point

    def proves(self, search_range: SearchRange) -> bool:
        """Say whether the inequality can be proved on a whole range. A real range must not reach below 0."""
        with ctx.workprec(_BITS), suppress(NoAnswerError, InputError, NotRealError):
            if search_range.listed:
                return all(self._proves_by_bisection(point, point, is_whole=True) for point in search_range.listed)

            high = search_range.high
            if not high.is_finite:
                high = self._start_of_proof_to_infinity(search_range.low)
                if high is None or not self._is_real_between(high, sp.oo):
                    return False
            low = search_range.low
            if not search_range.is_whole and low <= 0:
                low = self._end_of_proof_near_zero()
                if low is None or not self._is_real_between(sp.S.Zero, low):
                    return False
            return self._proves_by_bisection(low, max(low, high), search_range.is_whole)
        return False

    @cached_property
    def _ingredients(self) -> list[sp.Expr]:
        return ingredients(self.formula)

    def _has_claimed_sign(self, enclosure: Interval) -> bool:
        return bool(enclosure.low > 0 if self.is_strict else enclosure.low >= 0)

    def _is_real_between(self, a: sp.Expr, b: sp.Expr) -> bool:
        """Say whether the formula is real and finite on a part of the range that reaches 0 or ∞.

        The proofs for those parts rewrite the formula, which could cancel a pole or a root of a negative number.
        """
        return is_regular(self.formula, self._box(self.formula, a, b))

    # The finite middle

    def _proves_by_bisection(self, low: sp.Expr, high: sp.Expr, is_whole: bool) -> bool:
        """Say whether the inequality can be proved from `low` to `high`, or at the whole numbers among those."""
        pending = self._first_pieces(low, high, is_whole)
        for _ in range(_MOST_COSTLY_PIECES if self._ingredients else _MOST_PIECES):
            a, b = pending.pop()
            if not self._proves_on_piece(a, b):
                middle = _cutting_point(a, b, is_whole)
                if self._is_hopeless_at(middle) or a == b:  # a single point cannot be cut
                    return False
                after_middle = middle + 1 if is_whole else middle
                pending += [(after_middle, b), (a, middle)]
            if not pending:
                return True
        return False

    def _first_pieces(self, low: sp.Expr, high: sp.Expr, is_whole: bool) -> list[tuple[sp.Expr, sp.Expr]]:
        """Return the pieces with which bisection starts, from right to left."""
        cuts = [sp.Integer(cut) for cut in _FIRST_CUTS if self._ingredients and low < cut < high]
        starts = [low, *(cut + 1 if is_whole else cut for cut in cuts)]
        return list(zip(starts, [*cuts, high], strict=True))[::-1]

    def _is_hopeless_at(self, point: sp.Expr) -> bool:
        """Say whether the inequality is false at a point, or the ingredients are too uncertain to show it there."""
        at_point = self._enclosure(point, point)
        if at_point.high < 0:
            return True
        self.lacks_digits = bool(self._ingredients) and not self._proves_on_piece(point, point)
        return self.lacks_digits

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
        box = self._box(self.formula, a, b)
        if not is_defined(self.formula, box):
            return EVERYTHING

        direct = enclose(self.formula, box)
        if self._has_claimed_sign(direct) or a == b:
            return direct
        derivative = slope_with_ingredients(self.formula, self.variable)
        if derivative is None or not is_continuous(self.formula, box):  # the mean value theorem cannot be used
            return direct
        lower_bound = self._mean_value_bound(derivative, a, b)
        if not direct.size.is_finite():
            return direct
        return Interval(max(direct.low, lower_bound), direct.high)

    def _mean_value_bound(self, derivative: sp.Expr, a: sp.Expr, b: sp.Expr) -> arb:
        """Return a lower bound on the formula from a to b, by the mean value theorem: f(x) ∈ f(c) + f′([a, b])·(x − c).

        Where terms nearly cancel, this overestimates far less than a direct enclosure. If f is monotone, c is the end
        at which it is smallest, and the bound is f(c) itself.
        """
        try:
            slopes = enclose(derivative, self._box(derivative, a, b))
        except NoAnswerError:  # the next derivative of D may have no proved value
            return arb.neg_inf()
        if slopes.low >= 0:
            centre = a
        elif slopes.high <= 0:
            centre = b
        else:
            centre = (a + b) / 2
        change = slopes.times(Interval.between(a - centre, b - centre))
        return self._enclosure(centre, centre).plus(change).low

    def _box(self, formula: sp.Expr, a: sp.Expr, b: sp.Expr) -> dict[sp.Expr, Interval]:
        """Return intervals for the variable and for each ingredient of a formula, from a to b."""
        box = {self.variable: Interval.between(a, b)}
        for ingredient in ingredients(formula):
            box[ingredient] = self._ingredient_enclosure(ingredient, a, b)
        return box

    def _ingredient_enclosure(self, ingredient: sp.Expr, a: sp.Expr, b: sp.Expr) -> Interval:
        """Enclose an ingredient between its values at a and b.

        Raises NoAnswerError, which abandons the proof, unless it is monotone and those values have proved errors.
        """
        if a != b and not is_monotone(ingredient, self.variable):
            raise NoAnswerError
        if a != b and not self._is_continuous_inside(ingredient, a, b):
            raise NoAnswerError  # a slope of one sign does not show that it is monotone across a pole
        for end in (b, a):  # the solve that serves the later end usually serves the earlier one too
            if (ingredient, end) not in self._ingredient_balls:
                estimate = self.evaluate(ingredient, end)
                if estimate.error_kind != "bound":
                    raise NoAnswerError
                self._ingredient_balls[ingredient, end] = as_ball(estimate)
        return Interval.around(self._ingredient_balls[ingredient, end] for end in (a, b))

    def _is_continuous_inside(self, ingredient: sp.Expr, a: sp.Expr, b: sp.Expr) -> bool:
        """Say whether the argument of an ingredient, or each term of a sum, is continuous from a to b."""
        if not ingredient.has(self.variable):
            return True
        eigenvalue = sp.Dummy(positive=True)
        argument = ingredient.args[-1].xreplace({LAMBDA_K: eigenvalue})
        box = {self.variable: Interval.between(a, b), eigenvalue: Interval.between(sp.S.Zero, sp.oo)}
        if not argument.has(eigenvalue):
            return is_continuous(argument, box)
        # Steps are excluded by `is_monotone`. A sum does not reach λ = 0, so regular terms are enough there. But its
        # value at x = 0 stands for its limit, so the parts that λ does not enter must be continuous up to that end.
        without_eigenvalue = [part for part in subexpressions(argument) if not part.has(eigenvalue)]
        bases = [part.base for part in argument.atoms(sp.Pow) if part.exp.has(self.variable)]
        has_zero_to_zero = a == 0 and not all(base.xreplace({self.variable: a}).is_positive for base in bases)
        are_continuous = all(is_continuous(part, box) for part in without_eigenvalue)
        return are_continuous and not has_zero_to_zero and is_regular(argument, box)

    # The two ends

    def _end_of_proof_near_zero(self) -> sp.Expr | None:
        """Return an x up to which the inequality is proved from 0, or None if there is no proof.

        If a function and its first j − 1 derivatives vanish at 0, it has the sign of its j-th derivative for as long
        as that keeps its sign. The derivatives are taken in u = √x, since closed forms such as log cosh √z have roots.

        The function and those j − 1 derivatives must be continuous from 0 on. Otherwise the value at 0 need not be the
        limit there: SymPy takes 0^0 for 1, although x^(1/log x) is e at every x > 0.
        """
        has_kinks = self.formula.has(sp.sign, sp.floor, sp.Abs, sp.Min, sp.Max)
        if has_kinks or sp.count_ops(self.formula) > _MOST_OPERATIONS:
            return None
        if slope_with_ingredients(self.formula, self.variable) is None:
            return None

        derivative = self._without_pole_at_zero().xreplace({self.variable: U**2})
        ends = list(_ENDS_NEAR_ZERO)
        for _ in range(_MOST_DERIVATIVES + 1):
            for end in ends:
                if self._has_claimed_sign(enclose(derivative, self._box_from_zero(derivative, end))):
                    return end**2
            ends = [end for end in ends if is_continuous(derivative, self._box_from_zero(derivative, end))]
            if not ends:
                return None
            at_zero = self.written_out(derivative.xreplace({U: sp.S.Zero}))
            if at_zero.has(sp.nan, sp.zoo) or not is_zero(at_zero):
                return None
            derivative = slope_with_ingredients(derivative, U)
        return None

    def _box_from_zero(self, formula: sp.Expr, end: sp.Expr) -> dict[sp.Expr, Interval]:
        """Return intervals for u = √x and for each ingredient of a formula in u, from u = 0 to an end."""
        box = {U: Interval.between(sp.S.Zero, end)}
        for ingredient in ingredients(formula):
            in_variable = ingredient.xreplace({U: sp.sqrt(self.variable)})
            box[ingredient] = self._ingredient_enclosure(in_variable, sp.S.Zero, end**2)
        return box

    def _without_pole_at_zero(self) -> sp.Expr:
        """Return the formula times a power of x, so that a term such as D(x)/x does not read 0/0 at 0."""
        if not self._ingredients:
            return self.formula
        terms = sp.Add.make_args(self.formula)
        powers = [part.as_base_exp() for term in terms for part in sp.Mul.make_args(term)]
        lowest = min([0, *(exponent for base, exponent in powers if base == self.variable and exponent.is_Rational)])
        return sp.Add(*(term / self.variable**lowest for term in terms))

    def _start_of_proof_to_infinity(self, low: sp.Expr) -> sp.Expr | None:
        """Return an x ≥ `low` from which the inequality is proved all the way to ∞, or None if there is no proof.

        The formula is divided by its order of growth, which is positive. Its terms then stay bounded on the ray, and
        the proof is that their enclosures add up to something positive.
        """
        if self._ingredients or sp.count_ops(self.formula) > _MOST_OPERATIONS:
            return None
        for candidate in _STARTS_OF_RAY:
            start = max(low, sp.Integer(candidate))
            if is_positive_on_ray(self.formula, self.variable, start):
                return start
            logarithms = self._growth.atoms(sp.log)
            if not all(logarithm.xreplace({self.variable: start}).is_positive for logarithm in logarithms):
                continue  # log x or log log x is not yet positive, so the division proves nothing
            if any(sum_on_ray(terms, start).low > 0 for terms in self._splittings_at_infinity):
                return start
        return None

    @cached_property
    def _growth(self) -> sp.Expr:
        """The formula's leading term at ∞ without its constant, or 1 if that term is not known."""
        leading = asymptotics.leading(self.formula.xreplace({self.variable: INDEX}))
        if leading is None:
            return sp.S.One
        return as_formula(asymptotics.Leading(sp.S.One, leading.exponent), self.variable)

    @cached_property
    def _splittings_at_infinity(self) -> list[list[sp.Expr]]:
        """Three ways to write the formula over its growth as a sum of terms in u = 1/x.

        Enclosures depend on how a formula is written, and no one way suits all. So it is taken whole, term by term,
        and term by term after its hyperbolic functions are written out, which lets their growing parts cancel.
        """
        written_out = sp.expand_mul(in_exponentials(self.formula))
        splittings = []
        for terms in ([self.formula], sp.Add.make_args(self.formula), sp.Add.make_args(written_out)):
            scaled_terms = [sp.powsimp(term / self._growth) for term in terms]
            splittings.append([factor(term.xreplace({self.variable: 1 / U})) for term in scaled_terms])
        return splittings


def _cutting_point(a: sp.Expr, b: sp.Expr, is_whole: bool) -> sp.Expr:
    """Return the point at which to cut an interval: its middle, or if it is wide its geometric mean to two digits."""
    is_wide = b > _WIDE_RATIO * a > 0
    middle = sp.Rational(mp.nstr(mp.sqrt(a) * mp.sqrt(b), 2)) if is_wide else (a + b) / 2
    return max(a, sp.floor(middle)) if is_whole else middle


def in_exponentials(formula: sp.Expr) -> sp.Expr:
    """Write out the hyperbolic functions with their growth apart, so that log cosh t = t + log(1 + e^(−2t)) − log 2."""
    formula = formula.replace(sp.tanh, lambda t: 1 - 2 / (sp.exp(2 * t) + 1))
    formula = formula.replace(sp.cosh, lambda t: sp.exp(t) * (1 + sp.exp(-2 * t)) / 2)
    formula = formula.replace(sp.sinh, lambda t: sp.exp(t) * (1 - sp.exp(-2 * t)) / 2)
    return formula.replace(sp.log, lambda argument: sp.expand_log(sp.log(sp.factor_terms(argument))))

"""Comparing the two sides of an identity or an inequality at one point."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import mpmath as mp
import sympy as sp

from theorywb.base.errors import MissingError, NoAnswerError
from theorywb.base.estimate import STANDARD_ERRORS, Estimate, in_mpmath, working_precision
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import INDEX, N, Values, Z
from theorywb.spectra.core.source import Source
from theorywb.theory.claims.axis import Axis
from theorywb.theory.claims.identities import vanishes
from theorywb.theory.claims.instances import Instances, InvalidValuesError
from theorywb.theory.claims.refinement import Margin, UnsearchableError, short_text
from theorywb.theory.claims.statement import Statement
from theorywb.theory.claims.verdicts import Judgement, Refuted, Witness
from theorywb.theory.curves.curve import Curve
from theorywb.theory.language import Eigenvalue, Logdet, ingredients
from theorywb.theory.rates.large_n import LargeN
from theorywb.theory.user_formulas.closed import in_closed_form, in_terms_of_logdet
from theorywb.theory.user_formulas.values import NoRealValueError, ingredient_value, value_from_ingredients

# The number of errors by which two sides must differ before they count as different.
_ERRORS_APART = {"bound": 1, "estimate": 3, "standard_error": STANDARD_ERRORS}
_WIDEST_TIE = 1e-3  # sides that overlap with a larger relative error confirm nothing
_DIGITS_FOR_TINY_GAPS = 1000  # a formula is cheap to evaluate, and 1 − tanh(√n) is 1e-868 at n = 1e6
SHARP_TIE = 1e-6  # sides that overlap with a smaller relative error count as equal, even at an isolated point
TRACE = Logdet(1, 0)
EQUAL_SIDES = "The two sides are equal within their errors, so a strict inequality cannot be confirmed."


class WideErrorsError(UnsearchableError):
    """The two sides overlap, and their errors are too wide for that to confirm anything."""


class PoleError(UnsearchableError):
    """A side has no real and finite value."""


@dataclass(frozen=True)
class Comparison:
    """A point at which the claim does not fail. `parts` has the value there of each ingredient of the claim."""

    margin: Margin
    left: Estimate
    right: Estimate
    parts: Mapping[sp.Expr, Estimate]


@dataclass(frozen=True)
class Comparer:
    """Evaluates a claim, with its parameters at the given `values`.

    The claim is written in the closed forms that were derived for general values of the parameters. If it is evaluated
    `afresh`, it uses those of the problem at these very values, since a general form can fail at exceptional ones.
    """

    stated: Statement
    instances: Instances
    values: Values
    afresh: bool = False

    @cached_property
    def instance(self) -> LargeN:
        """The problem at these values. Raises InvalidValuesError if they make it invalid."""
        return self.instances.valid_at(self.values)

    @cached_property
    def reduced(self) -> Statement:
        """The claim with each quantity that follows from D written in the derivatives of D."""
        return self.instances.remembered(("reduced", self.stated), self._reduced)

    def _reduced(self) -> Statement:
        setting = self.instances.general.question.setting
        return self.stated.mapped(lambda side: in_terms_of_logdet(side, setting))

    @property
    def _source_of_closed_forms(self) -> Source:
        return (self.instance if self.afresh else self.instances.general).question.subject.source

    @property
    def uses_general_forms(self) -> bool:
        """Whether a failure must be confirmed afresh, because the closed forms were derived for other values too."""
        return not self.afresh and bool(self.instances.general.question.subject.sample_values)

    @cached_property
    def claim(self) -> Statement:
        """The claim in closed form, as far as there is one."""
        source = self._source_of_closed_forms
        return self.instances.remembered(
            ("closed", self.stated, source),
            lambda: self.reduced.mapped(lambda side: in_closed_form(side, source, self.instances.first)),
        )

    @cached_property
    def parts(self) -> list[sp.Expr]:
        """What the claim still needs from the spectrum."""
        return self.claim.ingredients

    @property
    def is_formula(self) -> bool:
        return not self.parts

    @property
    def is_exact(self) -> bool:
        """Whether both sides can be had to any precision."""
        return self.is_formula or self.instance.question.subject.source.is_exact

    @property
    def variables(self) -> list[sp.Symbol]:
        """The variables of the claim. The first is the one that is searched most finely."""
        return [symbol for symbol in (INDEX, N, Z) if symbol in self.stated.symbols]

    def indices(self) -> Axis:
        """The range of k, which ends at the rank if that is finite."""
        first = sp.Integer(self.instances.first)
        rank = (self.instances.general if self.is_formula else self.instance).question.subject.source.rank
        return Axis(INDEX, first, first + rank - 1 if rank else sp.oo, is_whole=True)

    @cached_property
    def digits(self) -> list[int]:
        """The digits to try in turn while the sides overlap. The last are more than any constant of the claim has."""
        if not self.is_exact:
            only_eigenvalues = all(isinstance(part, Eigenvalue) for part in self.parts)
            return [3 if only_eigenvalues and self.claim.relation != "==" else 6, 10]
        numbers = sp.Tuple(released(self.stated.left), released(self.stated.right)).atoms(sp.Rational)
        longest = max((max(abs(number.p), number.q).bit_length() for number in numbers), default=0)
        most = max(45, 25 + longest // 3)
        return [most, most + _DIGITS_FOR_TINY_GAPS] if self.is_formula else [12, most]

    def compare(self, place: Values, is_deep: bool = True) -> Comparison:
        """Compare the sides where the variables have these values.

        Raises Refuted if the claim fails there, and UnsearchableError if that cannot be told. Unless the comparison
        `is_deep`, sides that agree closely are not evaluated again to more digits.
        """
        point = {**self.values, **place}
        try:
            for digits in self.digits:
                comparison = self._measured(point, digits)
                is_close_enough = not is_deep and comparison.margin.error < SHARP_TIE
                if not comparison.margin.is_tie or is_close_enough:
                    break
        except NoRealValueError:
            if self.uses_general_forms:
                return replace(self, afresh=True).compare(place, is_deep)
            raise PoleError(f"A side has no real and finite value{_where(point)}.") from None
        except (MissingError, InvalidValuesError):
            raise
        except NoAnswerError as error:
            raise UnsearchableError(f"It cannot be evaluated ({str(error).rstrip('.')}){_where(point)}.") from None

        if self._fails(comparison.margin, point):
            if self.uses_general_forms:
                return replace(self, afresh=True).compare(place, is_deep)
            witness = Witness.of(point, comparison.left, comparison.right, self._own_formula)
            reason = "The two sides are equal." if comparison.margin.is_tie else "It fails beyond the errors."
            raise Refuted(Judgement("refuted", reason, witness))
        if comparison.margin.is_tie and self._is_doubtful(comparison):
            raise WideErrorsError(f"The errors are too wide to say{_where(point)}.")
        return comparison

    def _fails(self, margin: Margin, point: Values) -> bool:
        if not margin.is_tie:
            return self.claim.relation == "==" or margin.value < 0
        if not self.claim.is_strict:
            return False
        # A strict inequality fails where its sides are equal. Only algebra shows that, and only for small numbers.
        return all(abs(value) < 1000 for value in point.values()) and vanishes(substituted(self.claim.gap, point))

    def _is_doubtful(self, tie: Comparison) -> bool:
        """Say whether overlapping sides are too uncertain to confirm the claim, or lean towards refuting it."""
        if tie.margin.error > _WIDEST_TIE:
            return True
        errors_apart = max(_ERRORS_APART[side.error_kind] for side in (tie.left, tie.right))
        one_error = tie.margin.error / errors_apart
        return self.claim.relation != "==" and tie.margin.error > SHARP_TIE and tie.margin.value < -one_error

    @property
    def _own_formula(self) -> sp.Expr | None:
        """For an identity, the closed form that its left side really has."""
        if self.claim.relation != "==" or not ingredients(self.stated.left):
            return None
        general = Comparer(self.stated, self.instances, self.values).claim.left
        return None if ingredients(general) else general

    def _measured(self, point: Values, digits: int) -> Comparison:
        with working_precision(digits):
            parts = {part: self.value_of(part, point, digits) for part in self.parts}
            left = value_from_ingredients(self.claim.left, parts, point, digits)
            right = value_from_ingredients(self.claim.right, parts, point, digits)
            gap = left - right if ">" in self.claim.relation else right - left
            sizes = [left.value, right.value]
            if self.claim.left == 0 or self.claim.right == 0:
                sizes = self._sizes_of_terms(parts, point, digits) or sizes
            margin = _margin(gap.value, _ERRORS_APART[gap.error_kind] * gap.error, *sizes)
        return Comparison(margin, left, right, parts)

    def _sizes_of_terms(self, parts: Mapping[sp.Expr, Estimate], point: Values, digits: int) -> list[mp.mpf]:
        """Read a − b ≥ 0 as a ≥ b, so that its margin is a relative one. Returns a and b, if it has that form."""
        terms = sp.Add.make_args(self.claim.gap)
        subtracted = sp.Add(*(-term for term in terms if term.could_extract_minus_sign()))
        added = self.claim.gap + subtracted
        if subtracted == 0 or added == 0:
            return []
        return [value_from_ingredients(side, parts, point, digits).value for side in (added, subtracted)]

    def part_of_claim(self, formula: sp.Expr, point: Values, comparison: Comparison) -> Estimate | None:
        """Evaluate a part of the reduced claim at the point of a comparison. None if it has no value of its own."""
        formula = in_closed_form(formula, self._source_of_closed_forms, self.instances.first)
        if set(ingredients(formula)) <= comparison.parts.keys():
            with working_precision(self.digits[0]), suppress(NoRealValueError):
                return value_from_ingredients(formula, comparison.parts, point, self.digits[0])
        return None

    def value_of(self, part: sp.Expr, point: Values, digits: int) -> Estimate:
        """Evaluate one ingredient. This runs inside `working_precision`."""
        curve = self._curve(digits)
        if isinstance(part, Eigenvalue):
            index = int(substituted(part.args[0], point)) - self.instances.first
            return self.instances.eigenvalues(curve.source, digits)[index]
        if part == TRACE and curve.source.problem and not curve.source.is_exact and not curve.source.is_sample:
            return in_mpmath(curve.source.problem.trace)  # the mean of K(x, x) needs no eigenvalues
        if N in point and point[N] > (curve.supported_n(point[N]) or mp.inf):
            raise NoAnswerError("the rows do not represent their population that far")
        return ingredient_value(substituted(part, point), curve, self.instances.first)

    def _curve(self, digits: int) -> Curve:
        return self.instances.remembered(
            ("curve", id(self.instance), digits), lambda: self.instance.question.curve(digits)
        )


def _margin(gap: mp.mpf, room: mp.mpf, first: mp.mpf, second: mp.mpf) -> Margin:
    """Express the gap between two sides, and the room for error in it, relative to the size of the sides."""
    smaller, larger = sorted((abs(mp.mpf(first)), abs(mp.mpf(second))))
    if not larger:
        return Margin(0.0, float(room))
    if abs(gap) <= room:
        error = float(room / larger)
        return Margin(max(-error, min(float(gap / larger), error)), error)
    if first * second > 0:
        size = mp.log1p(abs(gap) / smaller)
    elif smaller:  # sides of opposite signs are as far apart as can be
        size = mp.inf
    else:  # one side is 0, so there is no ratio
        size = mp.asinh(abs(gap))
    value = math.copysign(max(float(size), sys.float_info.min), float(mp.sign(gap)))
    error = float(min(size, 1) * room / abs(gap))
    return Margin(value, min(error, abs(value) / 2))


def _where(point: Values) -> str:
    return "".join(f", at {symbol} = {short_text(value)}" for symbol, value in point.items())

"""Comparing the two sides of an identity or an inequality at one point.

Every counterexample at a finite point is found here. Both sides are evaluated with their errors. If they overlap, which
is called a *tie*, they are evaluated again to more digits. Then one of four things is true:

- The sides differ, and in a way that the claim forbids. It is refuted.
- The sides differ as the claim says. The result is the margin by which they do (see `margins`).
- They tie within a small error. That agrees with ==, <= and >=, and refutes < or > if algebra shows them to be equal.
- They tie within a wide error, which says nothing.

A claim is evaluated through the closed forms that were derived for general values of its parameters. Those can be wrong
at exceptional values, so a failure counts only when it is confirmed *afresh*: on the problem solved again at the very
values at which it fails.
"""

from __future__ import annotations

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
from theorywb.theory.claims.exact_eigenvalues import exact_eigenvalue
from theorywb.theory.claims.identities import vanishes
from theorywb.theory.claims.instances import Instances, InvalidValuesError
from theorywb.theory.claims.interval_proofs import in_exponentials
from theorywb.theory.claims.margins import SHARP_TIE, InequalityMargin, relative_margin
from theorywb.theory.claims.monotonicity import is_true_error_or_risk
from theorywb.theory.claims.records import Judgement, Witness
from theorywb.theory.claims.search_range import SearchRange, point_text
from theorywb.theory.claims.statement import Statement
from theorywb.theory.claims.valid_ranges import is_exponent
from theorywb.theory.claims.verdicts import Refuted, UnsearchableError
from theorywb.theory.curves.curve import Curve
from theorywb.theory.language import Eigenvalue, Logdet, ingredients
from theorywb.theory.rates.large_n import LargeN
from theorywb.theory.user_formulas.closed import in_closed_form
from theorywb.theory.user_formulas.values import NoRealValueError, ingredient_value, value_from_ingredients

# The number of errors by which two sides must differ before they count as different. A bound is proved, while an
# estimated error may be too small, and a true theorem must not be refuted by it.
_ERRORS_APART = {"bound": 1, "estimate": 3, "standard_error": STANDARD_ERRORS}

# Sides that overlap with a larger relative error confirm nothing. It is tuned: a larger value lets more false claims
# hold, and a smaller one leaves more true claims about rough spectra undecided.
_WIDEST_TIE = 1e-3

# The digits that a numerical spectrum is asked for: at first, at first for an inequality between single eigenvalues,
# and after a tie. They are tuned. Most points are decided by few digits, and each further one costs a finer mesh.
_NUMERIC_DIGITS = 6
_EIGENVALUE_DIGITS = 3
_NUMERIC_DIGITS_AT_TIE = 10

# The same for an exact spectrum, where digits are cheap. After a tie there are also some to spare beyond the longest
# constant in the claim, so that a constant that is wrong only in its last digit is still refuted.
_EXACT_DIGITS = 12
_EXACT_DIGITS_AT_TIE = 45
_SPARE_DIGITS = 25
_DIGITS_FOR_TINY_DIFFERENCES = 1000  # a formula is cheap to evaluate, and 1 − tanh(√n) is 1e-868 at n = 1e6

# Beyond this size a value is not put into an exponent, and tied sides count as equal only if they cancel at once. It is
# tuned: exact arithmetic with a number such as 2^n is too slow at a large n.
_LARGEST_FOR_ALGEBRA = 1000

TRACE = Logdet(1, 0)  # D′(0) = Σ λ_k

# The start of the evidence where the sides overlap within their errors. The caller adds the place.
TOO_WIDE = "The error bars of the two sides are too wide to decide the claim"


class WideErrorsError(UnsearchableError):
    """The two sides overlap, and their errors are too wide for that to confirm anything."""


class TiedSidesError(UnsearchableError):
    """The sides of a strict inequality agree to all their digits, and algebra cannot tell whether they are equal."""

    def __init__(self, values: Values) -> None:
        super().__init__(
            f"The two sides are equal to within their numerical errors{_where(values)}, so a strict inequality can be "
            "neither confirmed nor refuted. Try the claim with <= or >=."
        )


class PoleError(UnsearchableError):
    """A side has no real and finite value."""


@dataclass(frozen=True)
class PointComparison:
    """A PointComparison has the sides `left` and `right` of a claim at one point, and the `margin` between them.

    `ingredient_values` has the value there of each ingredient of the claim's closed form.
    """

    margin: InequalityMargin
    left: Estimate
    right: Estimate
    ingredient_values: Mapping[sp.Expr, Estimate]


@dataclass(frozen=True)
class Comparer:
    """A Comparer evaluates a claim at any values of its variables, with its parameters at the given `values`.

    It holds the claim in three forms. `stated` is what the user wrote. `in_logdet` has the quantities written in
    D(z) = Σ log(1 + zλ_k) and its derivatives. `in_closed_form` has formulas in place of those, as far as there are
    any, and is the one that is evaluated. What it still needs from the spectrum are its `ingredients`.

    If the comparer works `afresh`, the closed forms are those of the problem at these very values. Otherwise they are
    the general ones, which are derived only once.
    """

    stated: Statement
    instances: Instances
    values: Values
    afresh: bool = False

    # The forms of the claim

    @cached_property
    def instance(self) -> LargeN:
        """The question with its parameters at `values`. Raises InvalidValuesError if the problem is invalid there."""
        return self.instances.valid_at(self.values)

    @cached_property
    def in_logdet(self) -> Statement:
        """The claim with each quantity that follows from D written in the derivatives of D."""
        return self.instances.remembered(
            ("in logdet", self.stated), lambda: self.stated.with_sides_rewritten(self.instances.in_logdet)
        )

    @cached_property
    def in_closed_form(self) -> Statement:
        """The claim with a formula in place of each ingredient that has one."""
        return self.instances.remembered(
            ("in closed form", self.stated, self._source_of_closed_forms),
            lambda: self.in_logdet.with_sides_rewritten(self._closed_form_of),
        )

    def _closed_form_of(self, formula: sp.Expr) -> sp.Expr:
        return in_closed_form(formula, self._source_of_closed_forms, self.instances.first_index)

    @property
    def _source_of_closed_forms(self) -> Source:
        instance = self.instance if self.afresh else self.instances.general
        return instance.question.subject.source

    @property
    def uses_general_forms(self) -> bool:
        """Whether a failure must be confirmed afresh, because the closed forms were derived for other values too."""
        return not self.afresh and self.instances.has_symbolic_spectrum

    @cached_property
    def ingredients(self) -> list[sp.Expr]:
        """The parts of the claim that have no closed form, and must be computed from the spectrum."""
        return self.in_closed_form.ingredients

    @property
    def is_formula(self) -> bool:
        """Whether the closed forms have left nothing to compute from the spectrum, so that evaluation is cheap."""
        return not self.ingredients

    @property
    def averages_over_test_inputs(self) -> bool:
        """Whether the claim has a quantity that is averaged over test inputs with a distribution of their own."""
        return self.instances.general.question.test is not None and self.in_logdet.has_quantities

    @property
    def is_exact(self) -> bool:
        """Whether both sides can be had to any precision. An average over test inputs is computed in doubles."""
        if self.averages_over_test_inputs:
            return False
        return self.is_formula or self.instance.question.subject.source.is_exact

    @property
    def variables(self) -> list[sp.Symbol]:
        """The variables of the claim. The first is scanned, and any other is searched as a parameter is."""
        return [symbol for symbol in (INDEX, N, Z) if symbol in self.stated.symbols]

    def index_range(self) -> SearchRange:
        """Return the range of k, which ends at the last positive eigenvalue if the rank is finite."""
        first = sp.Integer(self.instances.first_index)
        instance = self.instances.general if self.is_formula else self.instance
        rank = instance.question.subject.source.rank
        last = first + rank - 1 if rank else sp.oo
        return SearchRange(INDEX, first, last, is_whole=True)

    def without_initial_pole(self, search_range: SearchRange, fixed: Values) -> SearchRange:
        """Start a range of whole numbers one later if a side is infinite at its first value, as 1/k is at k = 0.

        Nobody means a claim to include such a point. The other variables have the values in `fixed`. This compares
        the sides at the first value, and so raises Refuted if the claim fails there.
        """
        if not search_range.is_whole or search_range.listed or search_range.low == search_range.high:
            return search_range
        try:
            self.compare({**fixed, search_range.symbol: search_range.low}, resolve_ties=False)
        except PoleError:
            return replace(search_range, low=search_range.low + 1)
        except UnsearchableError:
            pass  # the search will meet it again, and report it
        return search_range

    @cached_property
    def digits(self) -> list[int]:
        """The digits to which the sides are evaluated at first, and then those to which they are if they tie."""
        if not self.is_exact:
            has_only_eigenvalues = all(isinstance(part, Eigenvalue) for part in self.ingredients)
            if has_only_eigenvalues and not self.stated.is_identity:
                return [_EIGENVALUE_DIGITS, _NUMERIC_DIGITS_AT_TIE]
            return [_NUMERIC_DIGITS, _NUMERIC_DIGITS_AT_TIE]

        many = max(_EXACT_DIGITS_AT_TIE, _SPARE_DIGITS + _digits_of_longest_constant(self.stated))
        if self.is_formula:
            return [many, many + _DIGITS_FOR_TINY_DIFFERENCES]
        return [_EXACT_DIGITS, many]

    # The decision at one point

    def compare(self, variables: Values, resolve_ties: bool = True) -> PointComparison:
        """Compare the sides at these values of the variables, and return the comparison if the claim does not fail.

        Raises Refuted if it fails, and UnsearchableError if that cannot be told. Without `resolve_ties`, sides that
        already agree closely are not evaluated again to more digits, which saves time.
        """
        values = {**self.values, **variables}
        try:
            comparison = self._evaluate_until_apart(values, resolve_ties)
        except NoRealValueError:
            if self.uses_general_forms:  # a general form may be 0/0 at values where the problem itself is harmless
                return replace(self, afresh=True).compare(variables, resolve_ties)
            raise PoleError(f"One side of the claim has no finite real value{_where(values)}.") from None
        except (MissingError, InvalidValuesError):  # these are about the whole problem, and not about this point
            raise
        except NoAnswerError as error:
            raise UnsearchableError(
                f"The claim cannot be evaluated{_where(values)}. {str(error).rstrip('.')}."
            ) from None

        if self._fails(comparison.margin, values):
            if self.uses_general_forms:
                return replace(self, afresh=True).compare(variables, resolve_ties)
            raise Refuted(self._refutation(comparison, values))
        if comparison.margin.is_tie and self._is_doubtful(comparison):
            raise WideErrorsError(f"{TOO_WIDE}{_where(values)}.")
        return comparison

    def _evaluate_until_apart(self, values: Values, resolve_ties: bool) -> PointComparison:
        """Evaluate the sides to more and more digits, until they no longer tie or the digits run out."""
        for digits in self.digits:
            comparison = self._evaluate_sides(values, digits)
            if not comparison.margin.is_tie:
                break
            if not resolve_ties and comparison.margin.error < SHARP_TIE:
                break
        return comparison

    def _fails(self, margin: InequalityMargin, values: Values) -> bool:
        """Say whether the claim is certainly false at a point with this margin."""
        if not margin.is_tie:
            if self.stated.is_identity:
                return True  # the sides differ by more than their errors
            return margin.value < 0  # they differ, and the wrong one may be the larger

        if not self.stated.is_strict:
            return False  # ==, <= and >= all allow equal sides
        # A strict inequality fails where its sides are equal. No number of digits shows that, but algebra can.
        difference = self.in_closed_form.difference
        large = [symbol for symbol, value in values.items() if abs(value) >= _LARGEST_FOR_ALGEBRA]
        if any(is_exponent(symbol, [difference]) for symbol in large):
            return False
        exact = substituted(difference, {**values, **self._exact_eigenvalues(values)})
        return exact == 0 if difference.has(*large) else vanishes(exact)

    def _exact_eigenvalues(self, values: Values) -> dict[sp.Expr, sp.Expr]:
        """Return the exact value of each eigenvalue among the ingredients, if the user gave it and it can be traced."""
        exact = {}
        digits = self.digits[-1]
        for part in self.ingredients:
            if not isinstance(part, Eigenvalue):
                continue
            index = int(substituted(part.args[0], values)) - self.instances.first_index
            with working_precision(digits), suppress(NoAnswerError):
                value = exact_eigenvalue(self.instances.eigenvalues(self._curve(digits).source, digits), index)
                if value is not None:
                    exact[part] = value
        return exact

    def are_sides_distinct(self, variables: Values) -> bool:
        """Say whether sides that tied at first are seen to satisfy a strict inequality, with all possible care.

        Their difference is evaluated as one formula, since the large parts may cancel in it, as in 1 − tanh(√n).
        """
        values = {**self.values, **variables}
        difference = sp.expand_mul(in_exponentials(self.in_closed_form.difference))
        for digits in self.digits:
            with working_precision(digits), suppress(NoAnswerError):
                known = {part: self.evaluate_ingredient(part, values, digits) for part in ingredients(difference)}
                gap = value_from_ingredients(difference, known, values, digits)
                if gap.value > _ERRORS_APART[gap.error_kind] * gap.error:
                    return True
        with suppress(UnsearchableError):
            return not self.compare(variables).margin.is_tie
        return False

    def _is_doubtful(self, tie: PointComparison) -> bool:
        """Say whether overlapping sides are too uncertain to confirm the claim, or lean towards refuting it."""
        if tie.margin.error > _WIDEST_TIE:
            return True
        if self.stated.is_identity:
            return False  # its sides are expected to overlap

        # The margin's error is several errors of the sides. Being wrong by more than one of them is suspicious,
        # although it is too little for a refutation. An error below SHARP_TIE is so small that it counts as equality.
        errors_apart = max(_ERRORS_APART[side.error_kind] for side in (tie.left, tie.right))
        one_error = tie.margin.error / errors_apart
        return tie.margin.error > SHARP_TIE and tie.margin.value < -one_error

    def _refutation(self, failure: PointComparison, values: Values) -> Judgement:
        """Return the judgement on a claim that fails at these values, with its witness."""
        witness = Witness.of(values, failure.left, failure.right, self._true_left_side())
        reason = (
            "The two sides are equal, so the strict inequality is false."
            if failure.margin.is_tie
            else "The two sides differ by more than their numerical errors, so the claim is false."
        )
        return Judgement("refuted", reason, witness)

    def _true_left_side(self) -> sp.Expr | None:
        """Return the general closed form of the left side of a false identity, as a correction to offer the user.

        None means that the claim is no identity, or that its left side is a formula already or has none.
        """
        if not self.stated.is_identity or not ingredients(self.stated.left):
            return None
        closed_form = replace(self, afresh=False).in_closed_form.left
        return None if ingredients(closed_form) else closed_form

    # Evaluation

    def _evaluate_sides(self, values: Values, digits: int) -> PointComparison:
        """Evaluate both sides and their margin to so many digits, at a value for every symbol."""
        claim = self.in_closed_form
        with working_precision(digits):
            known = {part: self.evaluate_ingredient(part, values, digits) for part in self.ingredients}
            left = value_from_ingredients(claim.left, known, values, digits)
            right = value_from_ingredients(claim.right, known, values, digits)
            difference = left - right if claim.says_left_is_larger else right - left
            allowance = self._allowance(difference, known, values, digits)

            sizes = [left.value, right.value]
            rearranged = self._sides_without_zero()
            if rearranged:
                sizes = [value_from_ingredients(side, known, values, digits).value for side in rearranged]
            margin = relative_margin(difference.value, allowance, *sizes)
        return PointComparison(margin, left, right, known)

    def _allowance(
        self, difference: Estimate, known: Mapping[sp.Expr, Estimate], values: Values, digits: int
    ) -> mp.mpf:
        """Return how far the `difference` of the sides must be from 0 to count, given the `known` ingredients.

        That is several of its errors, unless they are proved. But the error of a true value such as mse is the distance
        to its bounds, which is no estimate, and so counts only once.
        """
        errors_apart = _ERRORS_APART[difference.error_kind]
        true_values = [part for part in known if is_true_error_or_risk(part)]
        if errors_apart == 1 or not true_values:
            return errors_apart * difference.error
        at_midpoints = {**known, **{part: Estimate(known[part].value, 0) for part in true_values}}
        numerical_error = value_from_ingredients(self.in_closed_form.difference, at_midpoints, values, digits).error
        return difference.error + (errors_apart - 1) * numerical_error

    def _sides_without_zero(self) -> tuple[sp.Expr, sp.Expr] | None:
        """Return a and b if the claim compares a − b with 0, and otherwise None.

        A margin is a ratio, which means nothing against 0. So the size of the difference is measured as in a ≥ b.
        """
        claim = self.in_closed_form
        if claim.left != 0 and claim.right != 0:
            return None
        terms = sp.Add.make_args(claim.difference)
        subtracted = sp.Add(*(-term for term in terms if term.could_extract_minus_sign()))
        added = claim.difference + subtracted
        if subtracted == 0 or added == 0:
            return None
        return added, subtracted

    def evaluate_part(self, part: sp.Expr, values: Values, comparison: PointComparison) -> Estimate | None:
        """Evaluate a part of `in_logdet` from the ingredients of a comparison that was made at the same values.

        A scan uses this to see where a part changes sign, and to compare an ingredient with its law at the last point.
        None means that the part needs an ingredient that cancels in the whole claim, or has no real value.
        """
        formula = self._closed_form_of(part)
        if set(ingredients(formula)) <= comparison.ingredient_values.keys():
            with working_precision(self.digits[0]), suppress(NoRealValueError):
                return value_from_ingredients(formula, comparison.ingredient_values, values, self.digits[0])
        return None

    def evaluate_ingredient(self, ingredient: sp.Expr, values: Values, digits: int) -> Estimate:
        """Compute one ingredient from the spectrum. This must run inside `working_precision`."""
        curve = self._curve(digits)
        source = curve.source
        if isinstance(ingredient, Eigenvalue):
            index = int(substituted(ingredient.args[0], values)) - self.instances.first_index
            return self.instances.eigenvalues(source, digits)[index]
        # An exact spectrum gives its trace to more digits, and a sample gives it with the error of sampling.
        if ingredient == TRACE and source.problem and not source.is_exact and not source.is_sample:
            return in_mpmath(source.problem.trace)  # the mean of K(x, x) needs no eigenvalues
        # A spectrum from rows of data stands for their population only up to some n. For any other, that n is None.
        if N in values and values[N] > (curve.supported_n(values[N]) or mp.inf):
            raise NoAnswerError("The rows of data do not represent their population at so large an n.")
        return ingredient_value(substituted(ingredient, values), curve, self.instances.first_index)

    def _curve(self, digits: int) -> Curve:
        """Return the learning curve of this instance. It is shared, so that its spectrum is refined only once."""
        key = ("curve", id(self.instance), digits)
        return self.instances.remembered(key, lambda: self.instance.question.curve(digits))


def _digits_of_longest_constant(claim: Statement) -> int:
    """Return about how many digits the longest numerator or denominator in a claim has, at three bits to a digit."""
    constants = sp.Tuple(released(claim.left), released(claim.right)).atoms(sp.Rational)
    bits = max((max(abs(constant.p), constant.q).bit_length() for constant in constants), default=0)
    return bits // 3


def _where(values: Values) -> str:
    """Return the end of a message that names a point, such as " at n = 11, l = 2"."""
    if not values:
        return ""
    return " at " + ", ".join(f"{symbol} = {point_text(value)}" for symbol, value in values.items())

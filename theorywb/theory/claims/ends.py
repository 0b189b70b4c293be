"""What the leading terms say of an identity or an inequality at an end of a range, where it cannot be evaluated.

A search stops at some last point, but the claim goes on to n → ∞, z → 0 or an end of a parameter's range. Every such
limit is rewritten as one in which a variable tends to ∞, since that is where laws are known (see `leading_terms`). If
the derived leading terms contradict the claim, it is refuted although no point fails.

A claim can also be true at the last point and in the limit, and yet false in between: for se(0.3), the claim
information <= 2e5*n^0.0002 is false near n = 1e5000. The laws are therefore also evaluated on the way to the limit.

A `Leading` term keeps the power of t under the key LOG, since t^p = exp(p log t). Its `direction` is 1, −1 or 0 as it
tends to ∞, to 0 or to a constant. A *margin* is the logarithm of the ratio of the sides (see `margins`).
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp
from flint import arb, ctx

from theorywb.algebra.asymptotics import LOG
from theorywb.algebra.series import NoSeriesError
from theorywb.base.estimate import Estimate
from theorywb.formulas.enclosure import BITS, Interval, NotRealError, enclose
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import N, Values
from theorywb.spectra.core.head import as_ball
from theorywb.theory.claims.comparison import Comparer
from theorywb.theory.claims.leading_terms import (
    ERRORS_APART,
    WIDEST_CONSTANT,
    LeadingTerms,
    constant_of_known_sign,
    log_of_ratio,
)
from theorywb.theory.claims.margins import IN_THE_LIMIT, POWER_IN_THE_LIMIT, InequalityMargin, Margins
from theorywb.theory.claims.records import Judgement, Witness
from theorywb.theory.claims.search_range import point_text
from theorywb.theory.claims.statement import VARIABLES, Statement
from theorywb.theory.claims.verdicts import Refuted
from theorywb.theory.rates.user_formulas import FormulaLaw

# Beyond the last point that was evaluated, the laws are tried at 10^e, where e grows by this factor up to this size.
# Both are tuned, and give about 120 trials after a search that ended at 1e12.
_EXPONENT_GROWTH = 1.1
_LARGEST_EXPONENT = 10**6

# Interval arithmetic evaluates exp only to about 1e30, so past this power of ten a wide enclosure means nothing.
_LARGEST_SURE_EXPONENT = 25

# The relative amount by which an ingredient may stray from its law beyond the last point. It is tuned: a larger value
# leaves more true claims undecided, and a smaller one trusts the laws more.
_LAW_SLACK = 0.02

# Allowances for rounding: in a constant that was evaluated to 30 digits, and in an exponent that is held in a double.
_ROUNDING_OF_CONSTANT = 1e-25
_ROUNDING_OF_POWER = 1e-12


@dataclass(frozen=True)
class SignAtEnd:
    """A SignAtEnd is the `sign` that the claim's difference has near an end, as far as the leading terms show it.

    It is 1 if an inequality is true there, −1 if it is false, and 0 if the leading terms of the sides are equal.
    `is_fitted` says that it rests on a fitted law. `is_tie_of_logarithms` marks a 0 that says little: only the
    logarithms of the sides have the same leading term, so their ratio may still tend to 0 or ∞.
    """

    sign: int
    is_fitted: bool = False
    is_tie_of_logarithms: bool = False


@dataclass(frozen=True)
class ClaimAtEnd:
    """A ClaimAtEnd is the claim of a `comparer` as one `symbol` tends to an `end` of its range.

    The symbol is a variable or a parameter. The other variables have the values in `fixed`.
    """

    comparer: Comparer
    symbol: sp.Symbol
    end: sp.Expr
    fixed: Values

    # Rewriting the limit as one at ∞

    @property
    def _large_variable(self) -> sp.Symbol:
        """The variable t that tends to ∞ in the rewritten claim. For a parameter it is n, whose own value is fixed."""
        return self.symbol if self.symbol in VARIABLES else N

    @cached_property
    def _substitution(self) -> sp.Expr:
        """The symbol as a formula in t: it is ±t for an infinite end, and end ± 1/t for a finite one."""
        if self.end.is_infinite:
            return sp.sign(self.end) * self._large_variable
        current_value = self.comparer.values.get(self.symbol, 1)  # z has none, and approaches 0 from above
        side = 1 if current_value > self.end else -1
        return self.end + side / self._large_variable

    @property
    def _is_variable_at_infinity(self) -> bool:
        """Whether this is n, z or k → ∞, which needs no rewriting."""
        return self._substitution == self.symbol

    @cached_property
    def _claim(self) -> Statement | None:
        """The claim in t, or None if it depends on the symbol in a way that no formula shows."""
        comparer = self.comparer
        if self._is_variable_at_infinity:
            return comparer.stated.with_sides_rewritten(lambda side: substituted(side, self.fixed))

        setting = comparer.instances.general.question.setting
        if self.symbol in comparer.instances.problem_parameters:
            # It changes the spectrum, which shows only in the general closed forms.
            claim = replace(comparer, afresh=False).in_closed_form
            if claim.ingredients:
                return None
        elif comparer.in_closed_form.has_quantities and self.symbol in setting.parameters:
            return None  # a named quantity hides its dependence on the noise variance and the ridge
        else:
            claim = comparer.in_logdet
        replacements = {**self.fixed, self.symbol: self._substitution}
        return claim.with_sides_rewritten(lambda side: substituted(side, replacements))

    @cached_property
    def _terms(self) -> LeadingTerms:
        """The source of laws as t → ∞. The problem cannot be solved afresh if it is its own parameter that moves."""
        instances = self.comparer.instances
        other_values = {symbol: value for symbol, value in self.comparer.values.items() if symbol != self.symbol}
        afresh = self.comparer.afresh and self.symbol not in instances.problem_parameters
        return LeadingTerms(instances, self._large_variable, other_values, afresh)

    @property
    def law_of_left_side(self) -> FormulaLaw | None:
        """The law of the claim's left side as t → ∞, or None if it is not known."""
        return None if self._claim is None else self._terms.law(self._claim.left)

    # The sign of the difference in the limit

    @cached_property
    def outcome(self) -> SignAtEnd | None:
        """What the leading terms say, or None if no law decides.

        A derived leading term of the difference settles it. If there is none, because the sides cancel or their laws
        are fitted, their ratio is tried, then its logarithm, and last whatever is known of the difference.
        """
        if self._claim is None:
            return None
        difference = self._terms.law(self._claim.difference)
        if difference is not None and not difference.is_fitted:
            by_difference = _sign_of_leading_term(difference)
            if by_difference is not None:
                return by_difference

        try:
            by_ratio = self._sign_from_ratio() or self._sign_from_logarithms(self._claim)
        except NoSeriesError:  # which of two orders is the higher cannot be told
            by_ratio = None
        if by_ratio is not None or difference is None:
            return by_ratio

        if difference.leading.coefficient == 0:  # the leading terms cancel
            return SignAtEnd(0, difference.is_fitted)
        return _sign_of_leading_term(difference)

    @cached_property
    def _ratio(self) -> FormulaLaw | None:
        """The law of the side that should be the larger, over the other. None if it is unknown or a side is 0."""
        if self._claim is None or 0 in self._claim.ordered_sides:
            return None
        smaller, larger = self._claim.ordered_sides
        return self._terms.law(larger / smaller)

    @cached_property
    def _sign_of_smaller_side(self) -> int:
        """The sign with which the side that should be the smaller ends, or 0 if that is not known."""
        assert self._claim
        smaller, _ = self._claim.ordered_sides
        if smaller.is_positive:
            return 1
        if smaller.is_negative:
            return -1
        law = self._terms.law(smaller)
        if law is None:
            return 0
        if law.is_fitted and not smaller.is_Add:  # nothing cancels, so even a very rough constant has the right sign
            law = replace(law, error=0.0)
        return int(sp.sign(constant_of_known_sign(law) or 0))

    def _sign_from_ratio(self) -> SignAtEnd | None:
        """Find the sign from the ratio r of the sides, since their difference is smaller·(r − 1). None if unclear."""
        ratio = self._ratio
        if ratio is None or not self._sign_of_smaller_side:
            return None
        constant = constant_of_known_sign(ratio)
        if not constant:
            return None

        sign = self._sign_of_smaller_side
        if constant < 0 or ratio.leading.direction < 0:  # r is negative or tends to 0
            return SignAtEnd(-sign, ratio.is_fitted)
        if ratio.leading.direction > 0:  # r tends to ∞
            return SignAtEnd(sign, ratio.is_fitted)

        # Otherwise r tends to the constant.
        allowance = ERRORS_APART * ratio.error * max(constant, 1) + _ROUNDING_OF_CONSTANT
        if abs(constant - 1) > allowance:
            return SignAtEnd(sign * int(sp.sign(constant - 1)), ratio.is_fitted)
        if ratio.error < WIDEST_CONSTANT:
            return SignAtEnd(0, ratio.is_fitted)
        return None

    def _sign_from_logarithms(self, claim: Statement) -> SignAtEnd | None:
        """Find the sign from log(larger/smaller), for eigenvalues of which only the logarithm has a law."""
        smaller, larger = claim.ordered_sides
        logarithm = log_of_ratio(larger, smaller)
        law = None if logarithm is None else self._terms.law(logarithm)
        if law is None:
            return None
        constant = constant_of_known_sign(law)
        if constant is None:
            return None
        return SignAtEnd(int(sp.sign(constant)), law.is_fitted, is_tie_of_logarithms=constant == 0)

    @property
    def is_contradicted(self) -> bool:
        """Whether the leading terms are against the claim, be they derived or only fitted."""
        if self.outcome is None:
            return False
        if self.comparer.stated.is_identity:
            return self.outcome.sign != 0
        return self.outcome.sign < 0

    def refute_if_contradicted(self) -> None:
        """Raise Refuted if derived leading terms contradict the claim. The problem must be valid at these values."""
        if self.outcome is None or not self.is_contradicted:
            return
        if self.outcome.is_fitted:
            return  # a fit may be wrong
        if self.comparer.uses_general_forms:
            # A general form can be wrong at exceptional values, so a new solution has the last word if it has any.
            afresh = replace(self, comparer=replace(self.comparer, afresh=True))
            if afresh.outcome is not None:
                afresh.refute_if_contradicted()
                return
        raise Refuted(self._refutation())

    def _refutation(self) -> Judgement:
        """Return the judgement on a claim that fails at this end. Its witness has the leading terms of the sides."""
        assert self._claim
        left = self._term_in_symbol(self._claim.left)
        right = self._term_in_symbol(self._claim.right)
        general_left = None
        if self._is_variable_at_infinity:
            general_left = LeadingTerms(self.comparer.instances, self._large_variable, {}).term(self._claim.left)
        witness = Witness.of({**self.comparer.values, **self.fixed, self.symbol: self.end}, left, right, general_left)

        where = f"for large {self.symbol}" if self.end == sp.oo else f"as {self.symbol} → {point_text(self.end)}"
        basis = "the leading terms of its two sides"
        if left is None or right is None:
            basis = "the leading terms of the logarithms of its two sides"
        return Judgement("refuted", f"The claim fails {where}, as {basis} show.", witness)

    def _term_in_symbol(self, side: sp.Expr) -> sp.Expr | None:
        """Return the leading term of a rewritten side, with the user's symbol back in place of t. None if unknown."""
        term = self._terms.term(side)
        if term is None or self._is_variable_at_infinity:
            return term
        inverse = self.symbol * sp.sign(self.end) if self.end.is_infinite else 1 / abs(self.symbol - self.end)
        return term.xreplace({self._large_variable: inverse})

    @property
    def margins(self) -> Margins:
        """The margin in the limit, for a search over a parameter to follow. Only positive sides have one."""
        if self._ratio is None or self._sign_of_smaller_side != 1:
            return {}
        return margins_of_ratio(self._ratio)

    # Between the last point and ∞

    def predicted_failure(
        self, last: sp.Expr, at_last: Mapping[sp.Expr, Estimate], is_margin_falling: bool
    ) -> float | None:
        """Return the power of ten beyond the `last` point at which the laws allow a failure, or None if there is none.

        Each ingredient is taken to lie between its law, and its law scaled to match its value `at_last`. Normally only
        a point at which the claim then certainly fails counts. But if the margin was still falling at the last point,
        its minimum lies out there, and a point counts unless the laws exclude a failure at it.
        """
        difference = self.comparer.in_logdet.difference
        values = {**self.comparer.values, **self.fixed}
        exponent = math.log10(max(int(last), 10))
        with ctx.workprec(4 * BITS):
            laws = self._calibrated_laws(last, at_last)
            if laws is None:  # nothing can be predicted, and so nothing can be excluded
                return exponent if is_margin_falling else None

            box = {symbol: Interval.between(value, value) for symbol, value in values.items()}
            exponent *= _EXPONENT_GROWTH
            while exponent < _LARGEST_EXPONENT:
                point = (arb(10) ** arb(exponent)).mid().floor()
                box[self.symbol] = Interval.around([point])
                box |= {ingredient: law.enclosure_at(point) for ingredient, law in laws.items()}
                must_be_excluded = is_margin_falling and exponent < _LARGEST_SURE_EXPONENT
                if _counts_as_failure(difference, box, must_be_excluded):
                    return exponent
                exponent *= _EXPONENT_GROWTH
        return None

    def _calibrated_laws(
        self, last: sp.Expr, at_last: Mapping[sp.Expr, Estimate]
    ) -> dict[sp.Expr, _CalibratedLaw] | None:
        """Return a calibrated law for each ingredient, or None if any has none."""
        laws = {}
        for ingredient, observed in at_last.items():
            law = self._calibrated_law(substituted(ingredient, self.fixed), last, observed)
            if law is not None:
                laws[ingredient] = law
        return laws if len(laws) == len(at_last) else None

    def _calibrated_law(self, ingredient: sp.Expr, last: sp.Expr, observed: Estimate) -> _CalibratedLaw | None:
        """Compare the law of an ingredient, or failing that of its logarithm, with its value at the last point.

        The ratio of the two tends to 1, so beyond the last point it is taken to lie between its value there and 1.
        """
        for is_logarithm in (False, True):
            law = self._terms.law(sp.log(ingredient) if is_logarithm else ingredient)
            if law is None:
                continue
            formula = law.formula(self.symbol)
            if formula == 0 or not formula.free_symbols <= {self.symbol}:
                continue
            value = as_ball(observed).log() if is_logarithm else as_ball(observed)
            ratio_at_last = value / balls(formula, {self.symbol: balls(last)})
            ratios = ratio_at_last.union(1) * arb(1, _LAW_SLACK + law.error)
            return _CalibratedLaw(formula, self.symbol, ratios, is_logarithm)
        return None


@dataclass(frozen=True)
class _CalibratedLaw:
    """A _CalibratedLaw says that an ingredient is a `formula` in a `symbol`, times some number in the ball `ratios`.

    If `is_logarithm`, it says that of the ingredient's logarithm.
    """

    formula: sp.Expr
    symbol: sp.Symbol
    ratios: arb
    is_logarithm: bool

    def enclosure_at(self, point: arb) -> Interval:
        """Return the interval in which the ingredient itself is predicted to lie at a point."""
        leading_term = Interval.around([balls(self.formula, {self.symbol: point})])
        predicted = leading_term.times(Interval.around([self.ratios]))
        if self.is_logarithm:
            return enclose(sp.exp(self.symbol), {self.symbol: predicted})
        return predicted


def _sign_of_leading_term(difference: FormulaLaw) -> SignAtEnd | None:
    """Return the sign of a difference from its law, or None if the constant is 0 or has no certain sign."""
    constant = constant_of_known_sign(difference)
    return SignAtEnd(int(sp.sign(constant)), difference.is_fitted) if constant else None


def _counts_as_failure(difference: sp.Expr, box: dict[sp.Expr, Interval], must_be_excluded: bool) -> bool:
    """Say whether a difference is negative or not real on a box. If that `must_be_excluded`, a doubt counts too."""
    try:
        predicted = enclose(difference, box)
    except NotRealError:
        return True
    return bool(predicted.high < 0 or (must_be_excluded and predicted.low < 0))


def margins_of_ratio(ratio: FormulaLaw) -> Margins:
    """Return the margin in the limit, from the law of the side that should be the larger over the other.

    If the ratio tends to a positive constant, the margin is its logarithm. If it behaves as a power t^p, the margin is
    p. Either one turns negative where a change of a parameter makes the claim false. Any other law gives no margin.
    """
    if ratio.leading.exponent:
        power = ratio.leading.exponent.get(LOG, sp.S.Zero)
        if not (ratio.leading.is_power_law and power.is_number and power != 0):
            return {}
        error_of_fit = ratio.error if ratio.is_fitted else 0.0
        return {POWER_IN_THE_LIMIT: InequalityMargin(float(power), _ROUNDING_OF_POWER + error_of_fit)}

    constant = constant_of_known_sign(ratio)
    if not constant or constant < 0:
        return {}
    error = _ROUNDING_OF_CONSTANT + ERRORS_APART * ratio.error
    return {IN_THE_LIMIT: InequalityMargin(float(sp.log(constant)), error)}

"""The leading term of a user's formula, from the laws of its ingredients.

Each ingredient is replaced by its law plus a remainder, and the leading term of the result is found by algebra. That
is sound only where no remainder decides the result, and where no divisor loses its leading term at some value of the
parameters. Both are checked.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Protocol

import sympy as sp

from theorywb.algebra import asymptotics
from theorywb.algebra.asymptotics import LOG, LOG_LOG, LOG_LOG_LOG, Leading
from theorywb.algebra.exact import factor, is_zero, with_related_logs
from theorywb.algebra.orders import Order
from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import working_precision
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import INDEX, N, Values, Z, subexpressions
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.exact.special_values import may_be_valid, vanishing_factors, where_zero
from theorywb.theory.language import Eigenvalue, Logdet, Total, ingredients
from theorywb.theory.question import USUAL_VALUE, Question
from theorywb.theory.rates.results import Rate
from theorywb.theory.rates.totals import is_real_and_finite, mellin_integral, scaling_of
from theorywb.theory.user_formulas.closed import in_closed_form, in_terms_of_logdet
from theorywb.theory.user_formulas.convergence import converges
from theorywb.theory.user_formulas.values import formula_value

_UNDEFINED = (sp.nan, sp.zoo, sp.oo, -sp.oo)
_SAFETY = 2  # on the error of a coefficient, which is propagated to the first order only


@dataclass(frozen=True)
class Law:
    """A formula tends to `leading`; with the coefficient 0, it is only known to be of a lower order than that.

    `error` is the relative error of the coefficient.
    """

    leading: Leading
    error: float = 0.0
    is_proved: bool = False
    is_fitted: bool = False

    def formula(self, variable: sp.Symbol) -> sp.Expr:
        log, found = sp.log(variable), self.leading.coefficient
        bases = {LOG: variable, LOG_LOG: log, LOG_LOG_LOG: sp.log(log)}
        for order, c in self.leading.exponent.items():
            found *= bases[order] ** c if order in bases else sp.exp(c * order.at(variable))
        return found


class KnownRates(Protocol):
    """What the laws of a formula are built from."""

    @property
    def question(self) -> Question: ...

    @property
    def growth(self) -> Growth: ...

    @property
    def values(self) -> Values: ...

    def rate(self, name: str) -> Rate: ...


@dataclass(frozen=True)
class Laws:
    """For formulas in one `variable` that tends to ∞. `first` is the index of the largest eigenvalue.

    Parameters are symbolic, but for those that `at` gives values.
    """

    large_n: KnownRates
    variable: sp.Symbol = N
    first: int = 0
    at: Values = field(default_factory=dict)

    def of(self, expr: sp.Expr) -> Law | None:
        """Find the law from the closed forms if they decide it, and otherwise from the laws of the ingredients.

        It holds at every valid value of the parameters that are symbolic. The result is None if no such law is found,
        or if the formula has a sum that is not known to converge.
        """
        question = self.large_n.question
        plain = in_terms_of_logdet(expr, question.setting)
        if not all(converges(total, self.large_n, self.at, trust_fits=True) for total in plain.atoms(Total)):
            return None
        written = in_closed_form(plain, question.subject.source, self.first)
        for form in (plain,) if ingredients(written) else (written, plain):
            with suppress(NoAnswerError, NoSeriesError):
                expansion = _Expansion(self)
                law = expansion.law(form)
                if all(self._survives(divisor, expr, law) for divisor in sp.ordered(expansion.divisors)):
                    return law
        return None

    def _survives(self, divisor: sp.Expr, expr: sp.Expr, law: Law) -> bool:
        """Say whether the law still holds at the valid values of the parameters at which this divisor is 0."""
        points = where_zero(divisor)
        if points is None:
            return self._is_part_of_growth(divisor)
        for point in points:
            fixed = {**{name: substituted(value, point) for name, value in self.at.items()}, **point}
            if may_be_valid(self.large_n.question.subject.source, fixed):
                special = replace(self, at=fixed).of(expr)
                if special is None or not _agrees(law.leading, point, special.leading):
                    return False
        return True

    def _is_part_of_growth(self, divisor: sp.Expr) -> bool:
        """Say whether it is a factor of D's own constant, as sin(π/a) is for the eigenvalues k^−a."""
        growth = self.large_n.growth
        if not growth.terms:
            return False
        constant = substituted(growth.leading(self.large_n.values)[0], self.at)
        return divisor in vanishing_factors(constant)


def _agrees(general: Leading, point: Values, special: Leading) -> bool:
    """Say whether the leading term that was found at a point is the general one, taken at that point."""
    coefficient = substituted(general.coefficient, point)
    if coefficient.has(*_UNDEFINED):
        return False
    exponent = {scale: substituted(power, point) for scale, power in general.exponent.items()}
    direction = (Leading(sp.S.One, special.exponent) * Leading(sp.S.One, exponent) ** sp.S.NegativeOne).direction
    if direction == 0:
        return is_zero(coefficient - special.coefficient)
    return direction < 0 and is_zero(coefficient)


@dataclass
class _Expansion:
    """The work on one formula, with a record of what its law rests on.

    A law is multiplied by a symbol that stands for a factor that tends to 1; these are the `remainders`. An inexact
    constant is multiplied by one that is 1 to within the relative error that `errors` gives. `divisors` are the
    formulas in the parameters that were taken not to be 0.
    """

    laws: Laws
    remainders: set[sp.Symbol] = field(default_factory=set)
    errors: dict[sp.Symbol, float] = field(default_factory=dict)
    divisors: set[sp.Expr] = field(default_factory=set)
    _is_proved: bool = True  # until an ingredient says otherwise: without any, the law is algebra
    _is_fitted: bool = False
    _growth_factor: sp.Symbol = field(default_factory=lambda: sp.Dummy(positive=True))

    @property
    def _large_n(self) -> KnownRates:
        return self.laws.large_n

    def _nearly(self, term: sp.Expr) -> sp.Expr:
        """Multiply a law by a factor that tends to 1, and that cannot cancel another such factor."""
        symbol = sp.Dummy(positive=True)
        self.remainders.add(symbol)
        return symbol * term

    def _below(self, scale: sp.Expr) -> sp.Expr:
        """Stand for something of a lower order than the scale, whose sign is not known."""
        return (self._nearly(sp.S.One) - 1) * scale

    def _tending_to(self, constant: sp.Expr) -> sp.Expr:
        return self._nearly(constant) if constant.is_nonzero else constant + self._below(sp.S.One)

    def _limit(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace(dict.fromkeys(self.remainders, sp.S.One))

    def _nominal(self, expr: sp.Expr) -> sp.Expr:
        """Take the limit, with each inexact constant at its stated value."""
        return self._limit(expr).xreplace(dict.fromkeys(self.errors, sp.S.One))

    def _has_remainder(self, *parts: sp.Expr) -> bool:
        return not sp.Tuple(*parts).free_symbols.isdisjoint(self.remainders)

    def law(self, expr: sp.Expr) -> Law:
        """Raises NoAnswerError or NoSeriesError if there is none."""
        logs = {part: self._log_of_eigenvalue() for part in expr.atoms(sp.log) if isinstance(part.args[0], Eigenvalue)}
        leading = self._leading(self._expanded(expr.xreplace(logs)))
        inexact = self._limit(factor(leading.coefficient))
        coefficient = with_related_logs(self._nominal(inexact))
        if coefficient.has(*_UNDEFINED) or self._has_remainder(*leading.exponent.values()):
            raise NoAnswerError("A remainder decides the leading term.")
        if is_zero(coefficient):
            coefficient = sp.S.Zero
        exponent = {scale: self._nominal(power) for scale, power in leading.exponent.items()}
        error = self._relative_error(inexact, coefficient)
        return Law(Leading(coefficient, exponent), error, self._is_proved, self._is_fitted)

    def _relative_error(self, inexact: sp.Expr, coefficient: sp.Expr) -> float:
        """Propagate the errors of the constants. Constants that nearly cancel may leave no digit, and so no law."""
        total = 0.0
        for symbol in inexact.free_symbols & self.errors.keys():
            if coefficient == 0:
                raise NoAnswerError("Inexact constants cancel.")
            sensitivity = factor(self._nominal(inexact.diff(symbol) / inexact))
            is_amplified = any(part.has(symbol) for part in inexact.atoms(sp.Add))
            if is_amplified and not sensitivity.is_number:
                raise NoAnswerError("Inexact constants may cancel at some value of the parameters.")
            free = dict.fromkeys(sensitivity.free_symbols, sp.S.One)
            total += self.errors[symbol] * abs(complex(sensitivity.xreplace({**free, **self._large_n.values})))
            if is_amplified and _SAFETY * total >= 1:
                raise NoAnswerError("Inexact constants cancel.")
        return _SAFETY * total

    def _leading(self, expr: sp.Expr) -> Leading:
        valued = substituted(sp.S(expr), {**self.laws.at, self.laws.variable: INDEX})
        if valued.has(sp.Piecewise, sp.nan, sp.zoo):
            raise NoAnswerError("The formula has cases, or no value.")
        for part in subexpressions(valued):
            self._examine(part)
        leading = _leading_term(valued)
        guesses = [guess for guess in leading.assumptions if guess.taken_as in ("zero", "number")]
        if not all(guess.is_proved({}) for guess in guesses):
            raise NoAnswerError("The leading term was found only at sample values of the parameters.")
        return leading

    def _examine(self, part: sp.Expr) -> None:
        """Make sure that the leading term of a part's argument is not 0, where the part depends on that."""
        if isinstance(part, sp.Min | sp.Max):
            arguments = [a - b for a, b in combinations(part.args, 2) if self._has_remainder(part)]
        elif part.is_Pow and not part.exp.has(INDEX):
            is_harmless = part.exp.is_Integer and part.exp > 0
            arguments = [] if is_harmless else [part.base]
        elif isinstance(part, sp.log) or part.is_Pow:
            arguments = [part.args[0]]
        elif part.is_Function and not isinstance(part, sp.Abs | sp.exp):
            arguments = [argument for argument in part.args if self._has_remainder(argument)]
        else:
            arguments = []

        needs_a_positive_base = isinstance(part, sp.log) or (part.is_Pow and not part.exp.is_integer)
        for argument in arguments:
            if argument.is_positive and not argument.has(INDEX):
                continue
            leading = _leading_term(argument)
            coefficient = self._nominal(leading.coefficient)
            if needs_a_positive_base and coefficient.is_negative:
                raise NoAnswerError("The formula is not real.")
            if part.is_Pow and part.exp.is_positive and not part.exp.has(INDEX):
                continue
            if is_zero(coefficient) or self._has_remainder(*leading.exponent.values()):
                raise NoAnswerError("A remainder decides the leading term.")
            self.divisors |= vanishing_factors(coefficient)

    def _expanded(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({part: self._of_ingredient(part) for part in ingredients(expr)})

    def _inexact(self, constant: sp.Expr, error: float) -> sp.Expr:
        if not error:
            return constant
        symbol = sp.Dummy(positive=True)
        self.errors[symbol] = error
        return symbol * constant

    def _rest_on(self, is_proved: bool, is_fitted: bool = False) -> None:
        self._is_proved = self._is_proved and is_proved
        self._is_fitted = self._is_fitted or is_fitted

    def _require_no_exception(self) -> None:
        if not all(substituted(formula, self.laws.at).is_nonzero for formula in self._large_n.growth.exceptions):
            raise NoAnswerError("The law for D may fail at some valid value of the parameters.")

    @property
    def _growth(self) -> Growth:
        """The growth of D, at the given values of the parameters, where its constant must not vanish."""
        growth = self._large_n.growth
        if not growth.terms:
            raise NoAnswerError("The growth of D is not known.")
        constant = substituted(growth.leading(self._large_n.values)[0], self.laws.at)
        if constant == 0 or constant.has(*_UNDEFINED):
            raise NoAnswerError("The law for D fails at these values.")
        self._require_no_exception()
        self._rest_on(growth.theorem.is_proved, growth.basis == "fitted")
        if not growth.relative_error:
            return growth
        self.errors[self._growth_factor] = growth.relative_error
        return growth.scaled(self._growth_factor)

    def _log_of_eigenvalue(self) -> sp.Expr:
        if self._large_n.question.subject.source.rank:
            raise NoAnswerError("The eigenvalues are 0 in the end.")
        growth = self._growth
        law = growth.eigenvalues(self._large_n.values)
        if growth.leading(self._large_n.values)[1].power == 0:
            return self._nearly(law)
        return sp.log(law) + self._below(sp.S.One)

    def _of_ingredient(self, part: sp.Expr) -> sp.Expr:
        if not part.has(self.laws.variable):
            return self._constant(part)
        if isinstance(part, Logdet):
            return self._of_logdet(int(part.args[0]), self._expanded(part.args[1]))
        if isinstance(part, Total):
            return self._of_total(part.args[0])
        if isinstance(part, Eigenvalue):
            growth = self._growth
            if growth.leading(self._large_n.values)[1].power == 0:
                raise NoAnswerError("Only the logarithm of the eigenvalues has a law.")
            return self._nearly(growth.eigenvalues(self._large_n.values))
        rate = self._large_n.rate(part.name)
        if rate.leading is None:
            raise NoAnswerError(f"{part.name} has no rate.")
        if rate.leading != 0 and substituted(rate.leading, self.laws.at) == 0:
            raise NoAnswerError(f"The rate of {part.name} fails at these values.")
        self._require_no_exception()
        self._rest_on(rate.is_proved, rate.basis == "fitted")
        return self._nearly(self._inexact(rate.leading, rate.relative_error or 0.0))

    def _constant(self, part: sp.Expr) -> sp.Expr:
        question = self._large_n.question
        formula = in_closed_form(part, question.subject.source, self.laws.first)
        if not ingredients(formula):
            return formula
        if part.free_symbols or question.subject.sample_values:
            raise NoAnswerError("A number needs values for the parameters.")
        with working_precision(None):
            number = formula_value(part, question.curve(12), self.laws.first)
            if not number.error < abs(number.value):
                raise NoAnswerError("A constant cannot be told from 0.")
            self._rest_on(is_proved=False)
            return self._inexact(sp.Float(number.value, 15), float(number.error / abs(number.value)) + 1e-14)

    def _of_logdet(self, order: int, z: sp.Expr) -> sp.Expr:
        size = self._leading(z)
        if not size.direction or not self._nominal(size.coefficient).is_positive:
            raise NoAnswerError("The argument of logdet tends neither to 0 nor to ∞.")
        if size.direction < 0:
            return self._nearly(self._constant(Logdet(order, 0)) if order else z * self._constant(Logdet(1, 0)))
        growth, values = self._growth, self._large_n.values
        if len(growth.terms) == 1 and (leading := growth.formula.diff(Z, order)) != 0:
            return self._nearly(leading.xreplace({Z: z}))
        last = min((own for _, own in growth.terms), key=lambda own: own.size(values))
        is_geometric = growth.leading(values)[1].power == 0 and not self._large_n.question.subject.source.rank
        if is_geometric and last.size(values) <= Order(logs=sp.S.One).size(values):
            # D has a periodic term in log z, which its expansion leaves out, and which no derivative makes smaller.
            rest = sp.log(Z) / Z**order
        else:
            rest = last.at(Z).diff(Z, order) or Z**-order
        return (growth.formula.diff(Z, order) + self._below(rest)).xreplace({Z: z})

    def _of_total(self, terms: sp.Expr) -> sp.Expr:
        """If the terms are A·G(wλ), with A and w powers of n, integrate G against the law for the count."""
        n = self.laws.variable
        scaling = None if ingredients(terms) else scaling_of(substituted(terms, self.laws.at), n)
        if scaling is None:
            raise NoAnswerError("The terms have no scaling law.")
        size = n**scaling.size_power
        if scaling.scale_power == 0:
            return size * self._constant(Total(scaling.shape))
        if not scaling.scale_power.is_positive or not is_real_and_finite(scaling.shape):
            raise NoAnswerError("The terms do not tend to an integral.")
        return size * self._of_scaled_total(scaling.shape, n**scaling.scale_power)

    def _of_scaled_total(self, shape: sp.Expr, w: sp.Expr) -> sp.Expr:
        """Give the law of ΣG(wλ_k) at large w."""
        constant, order = self._growth.leading(self._large_n.values)
        constant = substituted(constant, self.laws.at)
        order = Order(*(substituted(exponent, self.laws.at) for exponent in order))
        logs = Order(0, order.logs, order.log_logs).at(w)
        at_zero = _power_of(self._leading(shape.xreplace({LAMBDA_K: 1 / INDEX})))
        far = self._leading(shape.xreplace({LAMBDA_K: INDEX}))
        at_infinity = _power_of(far)

        if (at_infinity - order.power).is_positive and far.exponent.keys() == {LOG}:  # the largest eigenvalues rule
            moment = self._constant(Total(LAMBDA_K**at_infinity))
            return self._tending_to(far.coefficient) * moment * w**at_infinity
        # G(t) ~ t is below every t^a, since a < 1 wherever the trace is finite.
        has_power_to_spare = (-at_zero - order.power).is_extended_positive or (-at_zero - 1).is_nonnegative
        if not has_power_to_spare or order.power == 1:
            raise NoAnswerError("The sum is on the edge of convergence, where the smallest eigenvalues rule.")
        if order.power == 0 and far.exponent in ({}, {LOG_LOG: 1}):  # G is like 1 or like log t: a count, or D itself
            count = constant * logs * (1 if far.exponent else order.logs / sp.log(w))
            return self._tending_to(far.coefficient) * count
        if order.power == 0 or not (order.power - at_infinity).is_extended_positive:
            raise NoAnswerError("The terms do not tend to an integral.")

        a = order.power
        free = dict.fromkeys(shape.free_symbols - {LAMBDA_K}, USUAL_VALUE)
        integral = mellin_integral(shape, a, {**free, **self._large_n.values})
        if integral.error:
            self._rest_on(is_proved=False)
        count = a * constant * sp.sin(sp.pi * a) / sp.pi * w**a * logs
        return self._tending_to(self._inexact(integral.value, integral.error)) * count


def _leading_term(expr: sp.Expr) -> Leading:
    leading = asymptotics.leading(expr)
    if leading is None:
        raise NoAnswerError("No rule gives the leading term.")
    return leading


def _power_of(term: Leading) -> sp.Expr:
    """Give the power of the variable in a leading term, which is ±∞ if it grows or falls faster than every power."""
    if term.coefficient == 0:
        return -sp.oo
    return term.exponent.get(LOG, sp.S.Zero) if term.is_power_law else sp.oo * term.direction

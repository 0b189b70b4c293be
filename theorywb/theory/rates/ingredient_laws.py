"""The law of each ingredient of a user's formula, as its variable tends to ∞.

The ingredients are the numbers that only the spectrum can give (see `theory.language`): a derivative of
D(z) = Σ log(1 + zλ_k), a sum over the eigenvalues, a single eigenvalue, or a named quantity. Their laws all follow from
the growth of D, whose leading term is written C z^a L(z) here, with L(z) = (log z)^b (log log z)^e.

Each law is returned as an exact formula, with symbols from `remainders` for what it leaves out.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import sympy as sp

from theorywb.algebra.asymptotics import LOG, LOG_LOG, Leading
from theorywb.algebra.orders import Order
from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import working_precision
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import INDEX, Values, Z
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.spectra.core.growth import Growth
from theorywb.theory.language import Eigenvalue, Logdet, Total, ingredients
from theorywb.theory.question import USUAL_VALUE, Question
from theorywb.theory.rates.records import Rate
from theorywb.theory.rates.remainders import UNDEFINED, RemainderAlgebra
from theorywb.theory.rates.totals import is_real_and_finite, mellin_integral, scaling_of
from theorywb.theory.user_formulas.closed import in_closed_form
from theorywb.theory.user_formulas.values import formula_value

_DIGITS = 12  # that a constant without a closed form aims at, which is the most that a rate prints
_ROUNDING = 1e-14  # the relative error that is added when such a constant is written with 15 digits


class KnownRates(Protocol):
    """KnownRates are what the laws of a formula are built from. `LargeN` provides them, and documents each member."""

    @property
    def question(self) -> Question: ...

    @property
    def growth(self) -> Growth: ...

    @property
    def values(self) -> Values: ...

    @property
    def exceptions(self) -> list[sp.Expr]: ...

    def rate(self, name: str) -> Rate: ...


@dataclass
class IngredientLaws:
    """IngredientLaws replace the ingredients of one formula, and record on what the result rests.

    The methods raise NoAnswerError if an ingredient has no law.

    Attributes
    ----------
    known
        The question, the growth of its D, and the rates of its named quantities.
    algebra
        It makes the symbols for remainders and errors, and knows the variable and the parameters that are fixed.
    first
        The index that the user gives to the largest eigenvalue.
    is_proved
        Whether all the laws used so far are proved. A formula that needs none is pure algebra, and so is proved.
    is_fitted
        Whether any of them was fitted.
    """

    known: KnownRates
    algebra: RemainderAlgebra
    first: int
    is_proved: bool = True
    is_fitted: bool = False
    # The factor by which the constant of D is off. All the laws share it, so that its error cancels in their ratios.
    _growth_factor: sp.Symbol = field(default_factory=lambda: sp.Dummy(positive=True))

    def put_into(self, expr: sp.Expr) -> sp.Expr:
        """Return the formula with its ingredients replaced. log λ_k is replaced whole, as it has a law more often."""
        logarithms = [part for part in expr.atoms(sp.log) if isinstance(part.args[0], Eigenvalue)]
        return self._replaced(expr.xreplace({part: self._log_of_eigenvalue() for part in logarithms}))

    def _replaced(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({ingredient: self._law_of(ingredient) for ingredient in ingredients(expr)})

    def _law_of(self, ingredient: sp.Expr) -> sp.Expr:
        """Return the law of one ingredient of any kind."""
        if not ingredient.has(self.algebra.variable):
            return self._constant(ingredient)
        if isinstance(ingredient, Logdet):
            derivative, z = ingredient.args
            return self._logdet(int(derivative), self._replaced(z))
        if isinstance(ingredient, Total):
            return self._total(ingredient.args[0])
        if isinstance(ingredient, Eigenvalue):
            return self._eigenvalue()
        return self._named_quantity(ingredient.name)

    def _constant(self, ingredient: sp.Expr) -> sp.Expr:
        """Return an ingredient that does not depend on the variable: its closed form, or else a computed number."""
        question = self.known.question
        formula = in_closed_form(ingredient, question.subject.source, self.first)
        if not ingredients(formula):
            return formula
        if ingredient.free_symbols or question.subject.sample_values:
            raise NoAnswerError("A number needs values for the parameters.")
        with working_precision(None):
            number = formula_value(ingredient, question.curve(_DIGITS), self.first)
            if not number.error < abs(number.value):
                raise NoAnswerError("A constant cannot be told from 0.")
            self._rest_on(is_proved=False)
            relative_error = float(number.error / abs(number.value)) + _ROUNDING
            return self.algebra.inexact(sp.Float(number.value, 15), relative_error)

    def _named_quantity(self, name: str) -> sp.Expr:
        """Return the law of a quantity such as `mse_upper`, which is its rate."""
        rate = self.known.rate(name)
        if rate.leading is None:
            raise NoAnswerError(f"{name} has no rate.")
        leading = self._in_its_case(rate.leading)
        if leading != 0 and substituted(leading, self.algebra.fixed) == 0:
            raise NoAnswerError(f"The rate of {name} fails at these values.")
        self._require_no_exception(self.known.exceptions if self.known.question.test else self.known.growth.exceptions)
        self._rest_on(rate.is_proved, rate.basis == "fitted")
        return self.algebra.asymptotic_to(self.algebra.inexact(leading, rate.relative_error or 0.0))

    def _in_its_case(self, leading: sp.Expr) -> sp.Expr:
        """Return the one case of a rate that holds wherever the parameters are as they were fixed, or else all."""
        if isinstance(leading, sp.Piecewise) and self.known.question.assumed:
            for formula, condition in leading.args:
                if self.known.question.assumed.decided(substituted(condition, self.algebra.fixed)) is sp.true:
                    return formula
        return leading

    # Single eigenvalues

    def _eigenvalue(self) -> sp.Expr:
        """Return the law of λ_k, which is about k^(−1/a). For a = 0, the growth of D gives only that of log λ_k."""
        growth = self._checked_growth()
        if self._power_of_z(growth) == 0:
            raise NoAnswerError("Only the logarithm of the eigenvalues has a law.")
        return self.algebra.asymptotic_to(growth.eigenvalues(self.known.values))

    def _log_of_eigenvalue(self) -> sp.Expr:
        """Return the law of log λ_k, for an infinite rank. If λ_k itself has a law, this is known to within o(1)."""
        if self.known.question.subject.source.rank:
            raise NoAnswerError("The eigenvalues are 0 in the end.")
        growth = self._checked_growth()
        law = growth.eigenvalues(self.known.values)
        if self._power_of_z(growth) == 0:  # then that is already the law of the logarithm
            return self.algebra.asymptotic_to(law)
        return sp.log(law) + self.algebra.little_o(sp.S.One)

    # Derivatives of D

    def _logdet(self, derivative: int, z: sp.Expr) -> sp.Expr:
        """Return the law of a derivative of D, at a positive argument z that tends to 0 or to ∞.

        Near 0, D(z) ~ zD′(0), and each derivative tends to its value at 0. Towards ∞, the expansion of D is
        differentiated term by term. All its terms are kept, so that a formula in which the first cancels has a law.
        """
        size = self.algebra.leading(z)
        if not size.direction or not self.algebra.nominal(size.coefficient).is_positive:
            raise NoAnswerError("The argument of logdet tends neither to 0 nor to ∞.")
        if size.direction < 0:
            near_zero = self._constant(Logdet(derivative, 0)) if derivative else z * self._constant(Logdet(1, 0))
            return self.algebra.asymptotic_to(near_zero)

        growth = self._checked_growth()
        expansion = growth.formula.diff(Z, derivative)
        if len(growth.terms) == 1 and expansion != 0:
            return self.algebra.asymptotic_to(expansion.xreplace({Z: z}))
        left_out = self.algebra.little_o(self._scale_left_out(growth, derivative))
        return (expansion + left_out).xreplace({Z: z})

    def _scale_left_out(self, growth: Growth, derivative: int) -> sp.Expr:
        """Return a formula in Z that is of a higher order than what this derivative of D's expansion leaves out.

        As a rule it is that derivative of the last term, or z^−derivative if that is 0.
        """
        values = self.known.values
        last = min((order for _, order in growth.terms), key=lambda order: order.size(values))
        falls_faster_than_powers = self._power_of_z(growth) == 0 and not self.known.question.subject.source.rank
        if falls_faster_than_powers and last.size(values) <= Order(logs=sp.S.One).size(values):
            # Under a geometric decay D has a bounded term that is periodic in log z. The expansion leaves it out, and
            # each derivative only divides it by z.
            return sp.log(Z) / Z**derivative
        return last.at(Z).diff(Z, derivative) or Z**-derivative

    # Sums over the eigenvalues

    def _total(self, terms: sp.Expr) -> sp.Expr:
        """Return the law of a sum whose terms are A·G(wλ_k), where A and w are powers of the variable.

        Either w is 1, so that ΣG(λ_k) is a constant, or w must tend to ∞.
        """
        n = self.algebra.variable
        scaling = None if ingredients(terms) else scaling_of(substituted(terms, self.algebra.fixed), n)
        if scaling is None:
            raise NoAnswerError("The terms have no scaling law.")
        size = n**scaling.size_power
        if scaling.scale_power == 0:
            return size * self._constant(Total(scaling.shape))
        if not scaling.scale_power.is_positive or not is_real_and_finite(scaling.shape):
            raise NoAnswerError("The terms do not tend to an integral.")
        return size * self._scaled_total(scaling.shape, n**scaling.scale_power)

    def _scaled_total(self, shape: sp.Expr, w: sp.Expr) -> sp.Expr:
        """Return the law of ΣG(wλ_k) as w → ∞, where `shape` is G as a formula in LAMBDA_K.

        Let G(t) be of the order t^α near 0, and t^β near ∞. All but the first of these laws need a < 1, and also α > a,
        so that the smallest eigenvalues do not rule the sum.

            G ~ g t^β with β > a        g w^β Σλ_k^β, since the largest eigenvalues rule
            a = 0 and G → g             g N(w), where N(w) ~ C L(w) b/log w counts the eigenvalues above 1/w
            a = 0 and G ~ g log t       g D(w)
            β < a and a > 0             the integral of `_total_as_integral`
        """
        constant, order = self._checked_growth().leading(self.known.values)
        constant = substituted(constant, self.algebra.fixed)
        order = Order(*(substituted(exponent, self.algebra.fixed) for exponent in order))
        a = order.power
        logarithms = Order(logs=order.logs, log_logs=order.log_logs).at(w)
        alpha = -_power_in(self.algebra.leading(shape.xreplace({LAMBDA_K: 1 / INDEX})))
        at_infinity = self.algebra.leading(shape.xreplace({LAMBDA_K: INDEX}))
        beta = _power_in(at_infinity)

        # The keys of an exponent show G at ∞: LOG for a power of t, LOG_LOG for one of log t, none for a constant.
        if (beta - a).is_positive and at_infinity.exponent.keys() == {LOG}:
            moment = self._constant(Total(LAMBDA_K**beta))
            return self.algebra.tending_to(at_infinity.coefficient) * moment * w**beta
        _require_small_eigenvalues_negligible(alpha, a)
        if a == 0 and at_infinity.exponent == {}:
            count = constant * logarithms * (order.logs / sp.log(w))
            return self.algebra.tending_to(at_infinity.coefficient) * count
        if a == 0 and at_infinity.exponent == {LOG_LOG: 1}:
            logdet = constant * logarithms
            return self.algebra.tending_to(at_infinity.coefficient) * logdet
        if a == 0 or not (a - beta).is_extended_positive:
            raise NoAnswerError("The terms do not tend to an integral.")
        return self._total_as_integral(shape, w, constant, a, logarithms)

    def _total_as_integral(
        self, shape: sp.Expr, w: sp.Expr, constant: sp.Expr, a: sp.Expr, logarithms: sp.Expr
    ) -> sp.Expr:
        """Return the law ΣG(wλ_k) ~ a N(w) ∫G(t) t^(−a−1) dt, for 0 < a < 1 and an integral that converges.

        N(w) ~ C w^a L(w) sin(πa)/π counts the eigenvalues above 1/w. C is the `constant`, and L(w) the `logarithms`.
        """
        parameters_of_shape = dict.fromkeys(shape.free_symbols - {LAMBDA_K}, USUAL_VALUE)
        integral = mellin_integral(shape, a, {**parameters_of_shape, **self.known.values})
        if integral.error:
            self._rest_on(is_proved=False)
        count_times_a = a * constant * sp.sin(sp.pi * a) / sp.pi * w**a * logarithms
        return self.algebra.tending_to(self.algebra.inexact(integral.value, integral.error)) * count_times_a

    # What the laws rest on

    def _checked_growth(self) -> Growth:
        """Return the growth of D, with the symbol for the error of its constant, and record that a law rests on it.

        It must hold at the fixed values of the parameters, where its constant must be finite and not 0.
        """
        growth = self.known.growth
        if not growth.terms:
            raise NoAnswerError("The growth of D is not known.")
        constant, _ = growth.leading(self.known.values)
        constant = substituted(constant, self.algebra.fixed)
        if constant == 0 or constant.has(*UNDEFINED):
            raise NoAnswerError("The law for D fails at these values.")
        self._require_no_exception(growth.exceptions)

        self._rest_on(growth.theorem.is_proved, growth.basis == "fitted")
        if not growth.relative_error:
            return growth
        self.algebra.errors[self._growth_factor] = growth.relative_error
        return growth.scaled(self._growth_factor)

    def _power_of_z(self, growth: Growth) -> sp.Expr:
        """Return the a of D ~ C z^a L(z). It is 0 if the eigenvalues fall faster than every power."""
        _, order = growth.leading(self.known.values)
        return order.power

    def _require_no_exception(self, exceptions: Sequence[sp.Expr]) -> None:
        """Raise NoAnswerError unless the fixed values rule out each of the exceptions to a law."""
        if not all(substituted(formula, self.algebra.fixed).is_nonzero for formula in exceptions):
            raise NoAnswerError("The law for D may fail at some valid value of the parameters.")

    def _rest_on(self, is_proved: bool, is_fitted: bool = False) -> None:
        """Record one more law that was used. The result is only as sure as the weakest of them."""
        self.is_proved = self.is_proved and is_proved
        self.is_fitted = self.is_fitted or is_fitted


def _require_small_eigenvalues_negligible(alpha: sp.Expr, a: sp.Expr) -> None:
    """Raise NoAnswerError unless α > a and a < 1, for terms of the order λ^α and a D that grows like z^a."""
    # The trace is finite, so a ≤ 1. Therefore α ≥ 1 is enough even where a is a symbol.
    falls_fast_enough = (alpha - a).is_extended_positive or (alpha - 1).is_nonnegative
    if not falls_fast_enough or a == 1:
        raise NoAnswerError("The sum is on the edge of convergence, where the smallest eigenvalues rule.")


def _power_in(term: Leading) -> sp.Expr:
    """Return the power of the variable in a leading term. It is ±∞ if that grows or falls faster than every power."""
    if term.coefficient == 0:
        return -sp.oo
    if term.is_power_law:
        return term.exponent.get(LOG, sp.S.Zero)
    return sp.oo * term.direction

"""Algebra with laws, which keeps track of what each law leaves out.

Laws cannot simply be put in place of their quantities. From A ~ √n and B ~ √n, it does not follow that A − B is 0, nor
that exp(A) ~ exp(√n). So A is written as r√n, with a new symbol r for a factor that tends to 1. We call such a symbol a
*remainder*. The leading term of the whole formula is found with the remainders in it, and only then are they set to 1.

    A − B    has the leading term (r₁ − r₂)√n, whose coefficient tends to 0: all that follows is A − B = o(√n)
    exp(A)   has a remainder in its exponent, so it has no known leading term

A constant that is known only to some relative error is multiplied by a symbol in the same way. The derivative with
respect to that symbol then shows how much of the error reaches the result.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import combinations

import sympy as sp

from theorywb.algebra import asymptotics
from theorywb.algebra.asymptotics import Leading
from theorywb.algebra.exact import factor, is_zero, with_related_logs
from theorywb.base.errors import NoAnswerError
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import INDEX, Values, subexpressions
from theorywb.spectra.exact.special_values import vanishing_factors

UNDEFINED = (sp.nan, sp.zoo, sp.oo, -sp.oo)  # what SymPy makes of a constant at a value where it has none

# Errors are propagated to the first order only, and then multiplied by this to allow for the rest. It is tuned.
_SAFETY = 2


@dataclass
class RemainderAlgebra:
    """A RemainderAlgebra makes the symbols for one formula, and then finds its leading term.

    Its methods raise NoAnswerError where no leading term follows.

    Attributes
    ----------
    variable
        The variable that tends to ∞.
    fixed
        The values of some parameters. The others stay symbolic.
    sample_values
        A value for each parameter of the question, at which the size of an error is worked out.
    remainders
        The symbols made so far that stand for a factor that tends to 1.
    errors
        The symbols made so far that stand for the factor by which a constant is off, each with its relative error.
    divisors
        The formulas in the parameters that were taken not to be 0. The caller must examine their zeros.
    """

    variable: sp.Symbol
    fixed: Values
    sample_values: Values
    remainders: set[sp.Symbol] = field(default_factory=set)
    errors: dict[sp.Symbol, float] = field(default_factory=dict)
    divisors: set[sp.Expr] = field(default_factory=set)

    # Writing what is known of a quantity as an exact formula

    def asymptotic_to(self, term: sp.Expr) -> sp.Expr:
        """Return term · (1 + o(1)). Each call makes a new remainder, which cannot cancel any other."""
        remainder = sp.Dummy(positive=True)
        self.remainders.add(remainder)
        return remainder * term

    def little_o(self, scale: sp.Expr) -> sp.Expr:
        """Return o(scale), which is something of a lower order whose sign is not known."""
        return (self.asymptotic_to(sp.S.One) - 1) * scale

    def tending_to(self, constant: sp.Expr) -> sp.Expr:
        """Return constant + o(1). A factor that tends to 1 can express that only if the constant cannot be 0."""
        if constant.is_nonzero:
            return self.asymptotic_to(constant)
        return constant + self.little_o(sp.S.One)

    def inexact(self, constant: sp.Expr, relative_error: float) -> sp.Expr:
        """Return a constant times a new symbol that is 1 to within the error. An exact constant stays as it is."""
        if not relative_error:
            return constant
        symbol = sp.Dummy(positive=True)
        self.errors[symbol] = relative_error
        return symbol * constant

    # Taking the symbols out again

    def in_the_limit(self, expr: sp.Expr) -> sp.Expr:
        """Set each remainder to 1."""
        return expr.xreplace(dict.fromkeys(self.remainders, sp.S.One))

    def nominal(self, expr: sp.Expr) -> sp.Expr:
        """Set each remainder to 1, and take each inexact constant at its stated value."""
        return self.in_the_limit(expr).xreplace(dict.fromkeys(self.errors, sp.S.One))

    def _has_remainder(self, *formulas: sp.Expr) -> bool:
        return not sp.Tuple(*formulas).free_symbols.isdisjoint(self.remainders)

    def final_term(self, expr: sp.Expr) -> tuple[Leading, float]:
        """Return the leading term of a formula without any of these symbols, and the relative error of its coefficient.

        A coefficient of 0 means that the largest terms cancel, so that the formula is of a lower order than they are.
        """
        leading = self.leading(expr)
        with_errors = self.in_the_limit(factor(leading.coefficient))
        coefficient = with_related_logs(self.nominal(with_errors))
        if coefficient.has(*UNDEFINED) or self._has_remainder(*leading.exponent.values()):
            raise NoAnswerError("A remainder decides the leading term.")
        if is_zero(coefficient):
            coefficient = sp.S.Zero
        exponent = {scale: self.nominal(power) for scale, power in leading.exponent.items()}
        return Leading(coefficient, exponent), self._relative_error(with_errors, coefficient)

    def _relative_error(self, with_errors: sp.Expr, coefficient: sp.Expr) -> float:
        """Return the relative error of a coefficient C, as Σ ε |∂ log C/∂e| over the symbols e with their errors ε.

        `with_errors` is the coefficient with those symbols still in it. Where one of them stands in a sum, cancellation
        can amplify its error. There is no law if that leaves no digit, or if it depends on the parameters.
        """
        total = 0.0
        for symbol in with_errors.free_symbols & self.errors.keys():
            if coefficient == 0:
                raise NoAnswerError("Inexact constants cancel.")
            sensitivity = factor(self.nominal(with_errors.diff(symbol) / with_errors))
            is_in_a_sum = any(part.has(symbol) for part in with_errors.atoms(sp.Add))
            if is_in_a_sum and not sensitivity.is_number:
                raise NoAnswerError("Inexact constants may cancel at some value of the parameters.")
            values = {**dict.fromkeys(sensitivity.free_symbols, sp.S.One), **self.sample_values}
            total += self.errors[symbol] * abs(complex(sensitivity.xreplace(values)))
            if is_in_a_sum and _SAFETY * total >= 1:
                raise NoAnswerError("Inexact constants cancel.")
        return _SAFETY * total

    # Leading terms with the symbols in them

    def leading(self, expr: sp.Expr) -> Leading:
        """Return the leading term of a formula in the variable or in INDEX, with the remainders still in it.

        The rules of `asymptotics` take each remainder for a generic constant. They would give 1/(A − B) a leading term,
        although its coefficient 1/(r₁ − r₂) has no limit. So each part of the formula is checked first.
        """
        valued = substituted(sp.S(expr), {**self.fixed, self.variable: INDEX})
        if valued.has(sp.Piecewise, sp.nan, sp.zoo):
            raise NoAnswerError("The formula has cases, or no value.")
        for part in subexpressions(valued):
            for argument in self._critical_arguments(part):
                self._check_argument(part, argument)
        leading = _leading_by_rules(valued)
        guesses = [guess for guess in leading.assumptions if guess.taken_as in ("zero", "number")]
        if not all(guess.is_proved({}) for guess in guesses):
            raise NoAnswerError("The leading term was found only at sample values of the parameters.")
        return leading

    def _critical_arguments(self, part: sp.Expr) -> list[sp.Expr]:
        """List the formulas whose leading terms must be sure, if the outermost operation of a part is to have one.

        Sums, products, whole positive powers and absolute values need none, since they carry a lower order through.
        Nor does exp, which moves a remainder into the exponent, where `final_term` finds it.
        """
        if isinstance(part, sp.Min | sp.Max):  # the signs of the differences decide which argument is taken
            if not self._has_remainder(part):
                return []
            return [first - second for first, second in combinations(part.args, 2)]
        if part.is_Pow:
            is_whole_and_positive = part.exp.is_Integer and part.exp > 0
            return [] if is_whole_and_positive else [part.base]
        if isinstance(part, sp.log):
            return [part.args[0]]
        if part.is_Function and not isinstance(part, sp.Abs | sp.exp):
            return [argument for argument in part.args if self._has_remainder(argument)]
        return []

    def _check_argument(self, part: sp.Expr, argument: sp.Expr) -> None:
        """Raise NoAnswerError unless a critical argument of a part has a leading term that the part can use.

        Under a logarithm or a fractional power, the coefficient must not be negative. Except under a constant positive
        power, it must not be 0 either, and those of its factors that the parameters could make 0 join the `divisors`.
        """
        if argument.is_positive and not argument.has(INDEX):
            return
        leading = _leading_by_rules(argument)
        coefficient = self.nominal(leading.coefficient)
        if _needs_positive_argument(part) and coefficient.is_negative:
            raise NoAnswerError("The formula is not real.")
        if part.is_Pow and part.exp.is_positive and not part.exp.has(INDEX):
            return
        if is_zero(coefficient) or self._has_remainder(*leading.exponent.values()):
            raise NoAnswerError("A remainder decides the leading term.")
        self.divisors |= vanishing_factors(coefficient)


def _needs_positive_argument(part: sp.Expr) -> bool:
    """Say whether a part is a logarithm, or a power that is not real for a negative base."""
    return isinstance(part, sp.log) or (part.is_Pow and not part.exp.is_integer)


def _leading_by_rules(expr: sp.Expr) -> Leading:
    """Return the leading term of a formula in INDEX, without any check. Raises NoAnswerError if no rule gives it."""
    leading = asymptotics.leading(expr)
    if leading is None:
        raise NoAnswerError("No rule gives the leading term.")
    return leading

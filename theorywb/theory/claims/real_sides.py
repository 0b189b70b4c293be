"""Proofs that both sides of a claim are real and finite on its whole range.

The proofs of a claim work with the difference or the ratio of its sides, in which a root of a negative number or a pole
may cancel. For example, √(2 − c) + 1 exceeds √(2 − c) by 1 even for c > 2, where neither is real. So each operation
in the sides is examined by itself. It has a *requirement*, such as 2 − c ≥ 0, which has to be proved as well.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import sympy as sp
from flint import ctx
from sympy.core.function import AppliedUndef

from theorywb.algebra.conditions import Comparison, Condition
from theorywb.algebra.regions import ParameterRegion
from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval, NotRealError
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import Digamma, Polygamma, ScaledBesselK, Values, subexpressions
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.theory.claims.assumed_proofs import find_assumed_proof
from theorywb.theory.claims.comparison import Comparer
from theorywb.theory.claims.leading_terms import LeadingTerms
from theorywb.theory.claims.proofs import find_proof
from theorywb.theory.claims.rays import is_regular
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.claims.statement import Statement
from theorywb.theory.claims.valid_ranges import support_lengths, valid_range
from theorywb.theory.language import Eigenvalue, Ingredient, Logdet, Total, ingredients

# These operations are real and finite for all real arguments.
_ALWAYS_REAL = (
    *(sp.Add, sp.Mul, sp.Abs, sp.Min, sp.Max, sp.floor, sp.ceiling, sp.sign),
    *(sp.exp, sp.sinh, sp.cosh, sp.tanh, sp.sech, sp.asinh, sp.sin, sp.cos, sp.sinc, sp.atan),
    *(sp.erf, sp.erfc, sp.airyai, sp.airyaiprime, Total, Eigenvalue, AppliedUndef),
)

# These functions are real and finite if their last argument is positive.
_REAL_IF_POSITIVE = (
    *(sp.log, sp.gamma, Digamma, Polygamma),
    *(sp.besselj, sp.bessely, sp.besseli, sp.besselk, ScaledBesselK),
)


def _requirements(part: sp.Expr) -> list[Condition] | None:
    """List conditions that together make the outermost operation real and finite. None if they are not known."""
    if part.is_Atom or isinstance(part, _ALWAYS_REAL):
        return []
    if part.is_Pow:
        return _requirements_of_power(part.base, released(part.exp))
    t = part.args[-1]
    if isinstance(part, _REAL_IF_POSITIVE):
        return [Condition(t, ">")]
    by_function = {
        Logdet: [Condition(t, ">=")],
        sp.tan: [Condition(sp.cos(t), "!=")],
        sp.cot: [Condition(sp.sin(t), "!=")],
        sp.asin: [Condition(1 - t, ">="), Condition(1 + t, ">=")],
        sp.acos: [Condition(1 - t, ">="), Condition(1 + t, ">=")],
        sp.atanh: [Condition(1 - t, ">"), Condition(1 + t, ">")],
        sp.acosh: [Condition(t - 1, ">=")],
    }
    return by_function.get(part.func)


def _requirements_of_power(base: sp.Expr, exponent: sp.Expr) -> list[Condition]:
    """A whole exponent allows a negative base, and an exponent that is not negative allows the base 0."""
    if exponent.is_integer:
        return [] if exponent.is_nonnegative else [Condition(base, "!=")]
    return [Condition(base, ">=" if exponent.is_nonnegative else ">")]


@dataclass(frozen=True)
class RealSides:
    """RealSides examines the claim of a `comparer`, whose values are the usual ones of the parameters.

    `ranges` has the range of each variable. An asymptotic claim has none, and needs to be real only in the limit.
    """

    comparer: Comparer
    ranges: Mapping[sp.Symbol, SearchRange]

    def are_proved(self) -> bool:
        """Say whether both sides are proved to be real and finite."""
        claim = self.comparer.stated
        left, right = (self._doubtful_parts(side) for side in (claim.left, claim.right))
        if claim.is_identity and not (left and right):
            # One side is real, and the other equals it. That settles a formula in the parameters of the problem, such
            # as 1/(1 − ab), whose joint valid range is not known.
            parameters = self.comparer.instances.problem_parameters
            return all(part.free_symbols and part.free_symbols <= parameters for part in (*left, *right))
        return not left and not right

    def _doubtful_parts(self, side: sp.Expr) -> list[sp.Expr]:
        """List the operations in one side that are not proved to be real and finite."""
        return [part for part in subexpressions(side) if not self._is_real(part)]

    def _is_real(self, part: sp.Expr) -> bool:
        requirements = _requirements(part)
        if requirements is not None and all(map(self._is_met, requirements)):
            return True
        if isinstance(part, Ingredient):
            return False
        box = dict.fromkeys([*part.free_symbols, *ingredients(part)], EVERYTHING)
        box |= {symbol: Interval.between(sp.S.Zero, sp.oo) for symbol in part.free_symbols if symbol.is_nonnegative}
        with ctx.workprec(BITS), suppress(NotRealError):
            for variable, search_range in self.ranges.items():
                box[variable] = Interval.between(search_range.low, search_range.high)
            return is_regular(part, box)
        return False

    def _is_met(self, requirement: Condition) -> bool:
        """Prove a requirement by the signs of its parts, or else in the same way as a claim."""
        if self._follows_from_signs(requirement):
            return True
        formula = requirement.formula
        if LAMBDA_K in formula.free_symbols:
            return False
        if self.comparer.stated.is_asymptotic and formula.has(self.comparer.stated.variable):
            return self._is_met_in_the_limit(requirement)
        if requirement.relation == "!=":
            return any(self._is_proved(Statement(side, ">", sp.S.Zero)) for side in (formula, -formula, formula**2))
        return self._is_proved(Statement(formula, requirement.relation, sp.S.Zero))

    def _is_proved(self, inequality: Statement) -> bool:
        comparer = replace(self.comparer, stated=inequality)
        variable_range = next((self.ranges[variable] for variable in comparer.variables), None)
        return bool(find_proof(comparer, variable_range) or find_assumed_proof(comparer, variable_range))

    def _is_met_in_the_limit(self, requirement: Condition) -> bool:
        """Say whether the leading term of a formula has a sign that meets the requirement."""
        law = LeadingTerms(self.comparer.instances, self.comparer.stated.variable, {}).law(requirement.formula)
        if law is None or law.is_fitted:
            return False
        relation: Comparison = "!=" if requirement.relation == "!=" else ">"
        return self._region.implies(Condition(law.leading.coefficient, relation))

    def _follows_from_signs(self, requirement: Condition) -> bool:
        """Say whether a requirement follows from the signs of the ingredients and from the ranges of the symbols."""
        formula = self.comparer.instances.in_logdet(requirement.formula)
        formula = formula.xreplace({part: _symbol_with_sign_of(part) for part in ingredients(formula)})
        if formula.is_positive or (formula.is_nonnegative and requirement.relation == ">="):
            return True
        conditions = [Condition(formula, requirement.relation).at(values) for values in self._cases_of_variables()]
        return all(map(self._region.implies, conditions))

    def _cases_of_variables(self) -> list[Values]:
        """List substitutions that cover the whole numbers in each range: the first, and that plus any more."""
        choices = []
        for variable, search_range in self.ranges.items():
            if search_range.is_whole:
                more = sp.Symbol(f"excess of {variable}", positive=True)
                choices.append([(variable, search_range.low), (variable, search_range.low + more)])
        return [dict(case) for case in product(*choices)]

    @cached_property
    def _region(self) -> ParameterRegion:
        """The assumed values, cut down by what is known of the values at which the problem is valid."""
        instances = self.comparer.instances
        conditions = [Condition(length, ">") for length in support_lengths(instances) if length.free_symbols]
        parameters = instances.problem_parameters
        if len(parameters) == 1 and parameters <= self.comparer.values.keys():  # several limit each other's ranges
            (symbol,) = parameters
            valid = valid_range(symbol, self.comparer.values, instances, ParameterRegion())
            for end, distance in ((valid.low, symbol - valid.low), (valid.high, valid.high - symbol)):
                if end.is_finite and end not in valid.inexact_ends:
                    conditions.append(Condition(distance, ">=" if end in valid.closed_ends else ">"))
        return instances.assumed.narrowed(conditions)


def _symbol_with_sign_of(ingredient: sp.Expr) -> sp.Expr:
    """Return a new symbol, or its negative, that has the sign of an ingredient if that is known."""
    positive = sp.Dummy(positive=True)
    if isinstance(ingredient, Eigenvalue):
        return positive
    if isinstance(ingredient, Total) and ingredient.args[0].is_positive:
        return positive
    if isinstance(ingredient, Logdet):
        order, z = ingredient.args
        if z.is_positive or (z.is_nonnegative and order > 0):  # D and its odd derivatives are positive
            return -positive if order > 0 and order.is_even else positive
    return sp.Dummy(real=True)

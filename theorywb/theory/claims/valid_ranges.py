"""The range in which a parameter makes a valid problem.

A claim about the eigenvalues k^−a is about every a > 1, since the trace is infinite otherwise. Nobody states that
range, so it is found by trial. The problem is read at a value far to each side of the parameter's usual one (the
unremarkable value from which a search starts). If it is invalid there, the end of the range is located by bisection.
Claims often fail only at or near such an end, so it is identified exactly where possible. The user's
assumptions may then cut the range short.

The module also lists the formulas in which the parameters stand. Distances are in the coordinate of a `SearchRange`,
which is the logarithm for a positive parameter.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product

import sympy as sp

from theorywb.algebra.conditions import ParameterBound
from theorywb.algebra.regions import ParameterRegion
from theorywb.formulas.symbols import Values, subexpressions
from theorywb.model.inputs import SinglePoint
from theorywb.model.shift import ProblemUnderTest
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.claims.special_points import zeros_of_sums

# How far from its usual value a parameter is tried for validity: by a factor of 1e6, or of 50 for an exponent, since a
# large power takes SymPy too long. Any short decimal within the tolerance of that distance will do.
_FARTHEST = 13.8
_FARTHEST_EXPONENT = 3.9
_FAR_TOLERANCE = 0.5

# The width of the bracket in which a simple end is sought, and the width to which any other end is located. They are
# tuned: each halving reads the problem once more, and a wider first bracket may hold a simpler fraction than the end.
_ROUGH_BRACKET = 0.03
_FINE_BRACKET = 1e-4

_BESIDE_END = sp.Rational(1, 1000)  # the relative distance on each side of a simple end at which it is confirmed

# Beyond this distance from the usual value, a factor of about 150, an end that is no simple number is taken to be only
# the limit of double precision. It is tuned.
_FARTHEST_IRREGULAR_END = 5.0

_MOST_TRAILING_ZEROS = 12  # of a round number; ample, since no end is sought beyond a factor of 1e6


def natural_range(symbol: sp.Symbol) -> SearchRange:
    """Return the positive numbers, or all real numbers for a parameter that may be negative."""
    return SearchRange(symbol, sp.S.Zero if symbol.is_positive else -sp.oo)


def valid_range(
    symbol: sp.Symbol, usual: Values, instances: Instances, region: ParameterRegion | None = None
) -> SearchRange:
    """Return the values of a parameter that make a valid problem and satisfy the assumptions, the others unchanged.

    If a `region` is given, its conditions take the place of the assumptions.
    """
    valid = _range_of_validity(symbol, usual, instances)
    if region is None:
        region = instances.assumed
    if symbol not in region.parameters:
        return valid
    for bound in region.bounds_on(symbol, usual):
        valid = _cut_at(valid, bound)
    return valid


def _cut_at(valid: SearchRange, bound: ParameterBound) -> SearchRange:
    """Return the part of a range that satisfies a bound. An end that both share is closed only if it is in both."""
    old_end = valid.low if bound.is_lower else valid.high
    other_closed_ends = tuple(end for end in valid.closed_ends if end != old_end)
    if bound.end == old_end:
        return valid if bound.is_closed else replace(valid, closed_ends=other_closed_ends)
    is_beyond_range = bound.end < old_end if bound.is_lower else bound.end > old_end
    if is_beyond_range:
        return valid
    closed_ends = (*other_closed_ends, bound.end) if bound.is_closed else other_closed_ends
    if bound.is_lower:
        return replace(valid, low=bound.end, closed_ends=closed_ends)
    return replace(valid, high=bound.end, closed_ends=closed_ends)


def _range_of_validity(symbol: sp.Symbol, usual: Values, instances: Instances) -> SearchRange:
    """Return the interval round a parameter's usual value in which the problem is valid, with the others unchanged."""
    if symbol not in instances.problem_parameters:
        return natural_range(symbol)
    relevant_values = tuple(usual.get(other) for other in sp.ordered(instances.problem_parameters))
    return instances.remembered(
        ("range", symbol, relevant_values), _ValidityTrials(symbol, usual, instances).find_range
    )


@dataclass(frozen=True)
class _ValidityTrials:
    """_ValidityTrials reads the problem at various values of one `symbol`, with the others at their `usual` values."""

    symbol: sp.Symbol
    usual: Values
    instances: Instances

    @property
    def _natural(self) -> SearchRange:
        return natural_range(self.symbol)

    def _is_valid(self, value: sp.Expr) -> bool:
        return self.instances.is_valid_at({**self.usual, self.symbol: value})

    def find_range(self) -> SearchRange:
        """Return the natural range of the symbol, cut short on each side on which the problem becomes invalid."""
        if _is_hurst_index(self.symbol, self.instances):
            return SearchRange(self.symbol, sp.S.Zero, sp.S.One)
        distance = _FARTHEST_EXPONENT if is_exponent(self.symbol, problem_formulas(self.instances)) else _FARTHEST
        start = self._natural.coordinate(self.usual[self.symbol])

        valid = self._natural
        for direction in (-1, 1):
            far = self._natural.point_near(start + direction * distance, _FAR_TOLERANCE)
            if self._is_valid(far):
                continue
            end, is_exact = self._locate_end(far)
            if end is None:
                continue
            valid = replace(valid, low=end) if direction < 0 else replace(valid, high=end)
            if not is_exact:
                valid = replace(valid, inexact_ends=(*valid.inexact_ends, end))
            if self._is_valid(end):
                valid = replace(valid, closed_ends=(*valid.closed_ends, end))
        return valid

    def _locate_end(self, invalid: sp.Expr) -> tuple[sp.Expr | None, bool]:
        """Return the end of the valid range between the usual value and an invalid one, and whether it is exact.

        The end is None if it seems to come from the limits of double precision, and not from the problem.
        """
        usual_value = self.usual[self.symbol]
        valid, invalid = self._bisect(usual_value, invalid, _ROUGH_BRACKET)
        simple_end = self._simple_end_between(valid, invalid)
        if simple_end is not None:
            return simple_end, True

        distance = abs(self._natural.coordinate(valid) - self._natural.coordinate(usual_value))
        if distance > _FARTHEST_IRREGULAR_END:
            return None, False
        valid, _ = self._bisect(valid, invalid, _FINE_BRACKET)
        return valid, False

    def _bisect(self, valid: sp.Expr, invalid: sp.Expr, width: float) -> tuple[sp.Expr, sp.Expr]:
        """Move a valid and an invalid value towards each other, until they are at most a width apart."""
        natural = self._natural
        while abs(natural.coordinate(valid) - natural.coordinate(invalid)) > width:
            middle = natural.midpoint(*sorted((valid, invalid)))
            assert middle is not None  # the range is real
            if self._is_valid(middle):
                valid = middle
            else:
                invalid = middle
        return valid, invalid

    def _simple_end_between(self, valid: sp.Expr, invalid: sp.Expr) -> sp.Expr | None:
        """Guess the exact end inside a bracket, and return the first guess at which validity is seen to change.

        Most ends are where a sum in the problem vanishes, as 1 − c does, or else are simple fractions.
        """
        low, high = sorted((valid, invalid))
        formulas = [*stated_formulas(self.instances), *support_lengths(self.instances)]
        zeros = zeros_of_sums(formulas, self._natural, self.usual)
        guesses = [zero for zero in sp.ordered(zeros) if zero.is_Rational and low <= zero <= high]
        simplest = _simplest_fraction(Fraction(low.p, low.q), Fraction(high.p, high.q))
        guesses.append(sp.Rational(simplest.numerator, simplest.denominator))

        for guess in guesses:
            outwards = _BESIDE_END * (abs(guess) or 1) * sp.sign(invalid - valid)
            if self._is_valid(guess - outwards) and not self._is_valid(guess + outwards):
                return guess
        return None


def _is_hurst_index(symbol: sp.Symbol, instances: Instances) -> bool:
    """Say whether a parameter is the argument of `fbm`, which by definition lies strictly between 0 and 1.

    The formula is still a covariance at 1, but it is then the linear kernel and no fractional Brownian motion.
    """
    problem = instances.general.question.subject.problem
    pattern = rf"\b(?i:fbm)\s*\(\s*(hurst\s*=\s*)?{re.escape(symbol.name)}\s*\)"
    return bool(problem and re.search(pattern, problem.kernel.text))


def _simplest_fraction(low: Fraction, high: Fraction) -> Fraction:
    """Return the fraction from low to high with the smallest denominator, or the roundest of several whole numbers.

    If no whole number lies between them, the two share the first term of their continued fractions, and the rest is the
    same problem for the reciprocals of what remains.
    """
    if low <= 0 <= high:
        return Fraction(0)
    if math.ceil(low) <= high:
        middle = (low + high) / 2
        roundest_first = (Fraction(round(middle, -zeros)) for zeros in range(_MOST_TRAILING_ZEROS, -1, -1))
        return next(whole for whole in roundest_first if low <= whole <= high)
    whole = math.floor(low)
    return whole + 1 / _simplest_fraction(1 / (high - whole), 1 / (low - whole))


def stated_formulas(instances: Instances) -> list[sp.Expr]:
    """List the formulas with which the user stated a question, since its parameters stand in those."""
    question = instances.general.question
    source = question.subject.source
    true_function = getattr(question.target, "given", None)
    given_eigenvalues = getattr(source, "expr", None)
    formulas = [question.setting.noise, question.setting.ridge, true_function, given_eigenvalues]
    if source.problem:
        formulas.append(source.problem.kernel.expr)
        formulas += [density.shape.expr for density in source.problem.inputs.independent_densities]
    if question.test:
        formulas += _formulas_of_test_inputs(question.test)
    return [formula for formula in formulas if isinstance(formula, sp.Expr)]


def _formulas_of_test_inputs(test: ProblemUnderTest) -> list[sp.Expr | None]:
    """List the formulas of the test densities, and the gaps between the ends of the test and the training inputs.

    The error changes its character where such a gap passes 0, since the test inputs then leave the training support.
    """
    inputs = test.inputs
    formulas = [density.shape.expr for density in inputs.independent_densities]
    test_ends = [(x,) for x in inputs.coordinates] if isinstance(inputs, SinglePoint) else inputs.ranges
    training_ends = test.training.inputs.ranges
    if test_ends and training_ends:
        for own_ends, other_ends in zip(test_ends, training_ends, strict=True):
            gaps = [own - other for own, other in product(own_ends, other_ends)]
            formulas += [gap for gap in gaps if gap.is_finite and gap.free_symbols]
    return formulas


def problem_formulas(instances: Instances) -> list[sp.Expr]:
    """List the stated formulas of a question, and the closed forms for its eigenvalues and for D if it has them."""
    source = instances.general.question.subject.source
    closed_forms = (source.eigenvalue_formula, source.logdet_formula)
    return [*stated_formulas(instances), *(formula for formula in closed_forms if formula is not None)]


def support_lengths(instances: Instances) -> list[sp.Expr]:
    """List the length of each input's range, if it is finite. It is positive wherever the problem is valid."""
    question = instances.general.question
    lengths = []
    for problem in filter(None, (question.subject.problem, question.test)):
        lengths += [high - low for low, high in problem.inputs.ranges or ()]
    return [length for length in lengths if length.is_finite]


def is_exponent(symbol: sp.Symbol, formulas: list[sp.Expr]) -> bool:
    """Say whether a parameter is an exponent, or the order of a special function, in any of the formulas.

    Such a parameter cannot be taken to extreme values, where the exact numbers grow too large.
    """
    for formula in formulas:
        for part in subexpressions(formula):
            if any(exponent.has(symbol) for exponent in _exponents_of(part)):
                return True
    return False


def _exponents_of(part: sp.Expr) -> tuple[sp.Expr, ...]:
    """Return the arguments of the outermost operation that act as exponents: a in x^a or Γ(a), and ν in K_ν(x)."""
    if part.is_Pow:
        return (part.exp,)
    if isinstance(part, sp.gamma):
        return part.args
    if isinstance(part, sp.Function) and not isinstance(part, sp.Min | sp.Max):
        return part.args[:-1]
    return ()

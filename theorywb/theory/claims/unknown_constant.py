"""The unknown constant C of `--find C`: its name, and the way in which an inequality depends on it.

An inequality has a best constant only if it is monotone in C. Either every increase of C makes it easier to satisfy,
as in information <= C*sqrt(n), and the best constant is the least. Or every decrease does, as in lambda_k <= exp(-C*k),
and the best constant is the greatest.

C ranges over all real numbers if the claim is defined and monotone for all of them, so an added constant may come out
negative. Otherwise it ranges over the positive numbers, as it does in sqrt(C*n) and in 1/(C*n).

The *difference* of an inequality is the side that should be the larger minus the other (see `statement`).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import sympy as sp
from flint import ctx
from sympy.core.function import AppliedUndef

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas import formula
from theorywb.formulas.enclosure import BITS, EVERYTHING, Interval, NotRealError, enclose, slope
from theorywb.formulas.exponents import substituted, with_held_exponents
from theorywb.formulas.symbols import INDEX, N, Symbol, subexpressions
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.records import Judgement
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.claims.statement import Statement
from theorywb.theory.claims.valid_ranges import natural_range
from theorywb.theory.language import Eigenvalue, Logdet, Total, ingredients

# The ordinary way to judge a statement that has no unknown constant.
Judge = Callable[[Statement], Judgement]

# These functions jump, so a slope of one sign does not make them monotone.
_JUMPING_FUNCTIONS = (sp.sign, sp.floor, sp.tan, sp.cot)

# So many signs in a formula are each given their three values in turn, which makes up to 27 cases.
_MOST_SIGNS = 3


def read_unknown(name: object, instances: Instances) -> sp.Symbol | None:
    """Return the symbol of the constant that the user asks to find, or None if there is none."""
    if name is None:
        return None
    if not isinstance(name, str) or not name.strip().isidentifier():
        raise InputError(f"--find takes the name of one constant, such as C, and not {name!r:.60}.")
    name = name.strip()

    question = instances.general.question
    if name in instances.values:
        raise InputError(f"--find cannot look for {name}, because --set gives it a value. Leave out one of the two.")
    if name in {symbol.name for symbol in question.sample_values}:
        raise InputError(
            f"--find cannot look for {name}, because it is a parameter of the problem, and a claim is about all its "
            "values. Give the unknown constant a name of its own."
        )
    language = question.language
    if name in {"k", "lambda_k", "λ_k", *language.scope.variables, *language.defined, *formula.CONSTANTS}:
        raise InputError(
            f"--find cannot look for {name}, because that name already has a meaning in a claim. Give the unknown "
            "constant a name of its own, such as C."
        )
    return Symbol(name, real=True)


def with_value(statement: Statement, symbol: sp.Symbol, value: sp.Expr) -> Statement:
    """Return the statement that the user would have typed with this value in place of a symbol."""

    def rewrite(expression: sp.Expr) -> sp.Expr:
        return with_held_exponents(substituted(expression, {symbol: value}))

    sums = frozenset().union(*(rewrite(total).atoms(Total) for total in statement.sums))
    return replace(statement.with_sides_rewritten(rewrite), sums=sums)


@dataclass(frozen=True)
class OpenInequality:
    """An OpenInequality is a `statement` that is monotone in an `unknown` constant.

    The symbol `unknown` is positive or real, as the range of the constant is. `direction` is 1 if a larger constant is
    easier to satisfy, and −1 if a smaller one is. `is_proved_monotone` is False if only a search has shown that. The
    statement is about the question in `instances`, at the values of n in `sample_sizes`.
    """

    statement: Statement
    unknown: sp.Symbol
    direction: int
    is_proved_monotone: bool
    sample_sizes: SearchRange
    instances: Instances

    @staticmethod
    def of(
        statement: Statement, unknown: sp.Symbol, sample_sizes: SearchRange, instances: Instances, judge: Judge
    ) -> OpenInequality:
        """Find out how a statement depends on a real constant.

        Raises InputError if it is not monotone in the constant, and NoAnswerError if that cannot be told.
        """
        signs = _Signs(sample_sizes, instances)
        if _is_real_for_every_value(statement.difference, unknown):
            direction = signs.of(_total_slope(statement.difference, unknown))
            if direction:
                return OpenInequality(statement, unknown, direction, True, sample_sizes, instances)

        positive = Symbol(unknown.name, positive=True)
        restricted = with_value(statement, unknown, positive)
        if _may_jump(restricted.difference, positive, signs):
            raise not_monotone_error(unknown)
        derivative = _total_slope(restricted.difference, positive)
        direction = signs.of(derivative)
        is_proved = True
        if not direction:
            direction, is_proved = _sign_by_judging(derivative, positive, judge)

        if not derivative.has(positive) and _is_linear(statement.difference, unknown):
            return OpenInequality(statement, unknown, direction, is_proved, sample_sizes, instances)
        return OpenInequality(restricted, positive, direction, is_proved, sample_sizes, instances)

    def at(self, value: sp.Expr) -> Statement:
        """Return the statement with a value for the constant."""
        return with_value(self.statement, self.unknown, value)

    @cached_property
    def derivative(self) -> sp.Expr:
        """The derivative of the difference in the constant."""
        return _total_slope(self.statement.difference, self.unknown)

    @property
    def is_added(self) -> bool:
        """Whether the constant is only added to a side, so that its sign has no special meaning."""
        return bool(self.derivative.is_number)

    @cached_property
    def solved(self) -> sp.Expr | None:
        """The value of the constant at which the sides are equal, as a formula. None if no such formula is found.

        The operations round the constant are undone from the outside in, until what is left is linear in it.
        """
        signs = _Signs(self.sample_sizes, self.instances)
        part = self.statement.difference
        value = sp.S.Zero
        while not _is_linear(part, self.unknown):
            undone = _undo_outermost(part, value, self.unknown, signs)
            if undone is None:
                return None
            part, value = undone
        return (value - substituted(part, {self.unknown: sp.S.Zero})) / _total_slope(part, self.unknown)


def not_monotone_error(unknown: sp.Symbol) -> InputError:
    """Return the error for a claim that has no best constant, because it is not monotone in it."""
    return InputError(
        f"--find needs a claim that is monotone in {unknown}: a larger {unknown} must make it easier to satisfy "
        f"everywhere, or else harder everywhere, and without jumps. Let {unknown} appear only once, or restrict the "
        "range of the claim with --n, --first-index or --set."
    )


@dataclass(frozen=True)
class _Signs:
    """_Signs finds the signs of formulas over the whole range of a claim, by interval arithmetic."""

    sample_sizes: SearchRange
    instances: Instances

    def of(self, expression: sp.Expr) -> int:
        """Return 1 if a formula is never negative, −1 if it is never positive, and 0 if neither could be shown."""
        in_logdet = self.instances.in_logdet(expression)
        stand_ins = {ingredient: sp.Dummy(real=True) for ingredient in ingredients(in_logdet)}
        with ctx.workprec(BITS):
            box = {symbol: self._interval_of(symbol) for symbol in in_logdet.free_symbols}
            for ingredient, stand_in in stand_ins.items():
                box[stand_in] = self._interval_of_ingredient(ingredient)
            try:
                enclosures = [enclose(case, box) for case in _cases(in_logdet.xreplace(stand_ins))]
            except (NotRealError, InputError):
                return 0
        if all(values.low >= 0 for values in enclosures):
            return 1
        return -1 if all(values.high <= 0 for values in enclosures) else 0

    def _interval_of(self, symbol: sp.Symbol) -> Interval:
        if symbol == INDEX:
            return Interval.between(sp.Integer(self.instances.first_index), sp.oo)
        search_range = self.sample_sizes if symbol == N else natural_range(symbol)
        return Interval.between(search_range.low, search_range.high)

    def _interval_of_ingredient(self, ingredient: sp.Expr) -> Interval:
        """Return the half line in which an ingredient lies, or the whole line if its sign is not known."""
        sign = 0
        if isinstance(ingredient, Eigenvalue):
            sign = 1
        elif isinstance(ingredient, Total):
            sign = self.of(ingredient.args[0].xreplace({LAMBDA_K: sp.Dummy(positive=True)}))
        elif isinstance(ingredient, Logdet) and self.of(ingredient.args[1]) > 0:
            order = int(ingredient.args[0])
            sign = 1 if order == 0 else (-1) ** (order - 1)  # D and D′ are positive, and then the signs alternate
        elif isinstance(ingredient, AppliedUndef) and self.instances.general.question.test:
            sign = 1  # every quantity that has a value under test inputs is an error or a ridge
        return Interval.between(sp.S.Zero, sign * sp.oo) if sign else EVERYTHING


def _cases(expression: sp.Expr) -> list[sp.Expr]:
    """List a formula with each sign(…) as −1, 0 or 1. The slope of min(…) has a sign whose terms cancel only so."""
    signs = list(sp.ordered(expression.atoms(sp.sign)))[:_MOST_SIGNS]
    choices = product((sp.S.NegativeOne, sp.S.Zero, sp.S.One), repeat=len(signs))
    return [expression.xreplace(dict(zip(signs, choice, strict=True))) for choice in choices]


def _total_slope(expression: sp.Expr, unknown: sp.Symbol) -> sp.Expr:
    """Return the derivative of a formula in the constant, which may also stand inside logdet(…) or sum(…)."""
    stand_ins = {ingredient: sp.Dummy(real=True) for ingredient in ingredients(expression)}
    outer = expression.xreplace(stand_ins)
    derivative = slope(outer, unknown)
    for ingredient, stand_in in stand_ins.items():
        if not ingredient.has(unknown):
            continue
        argument = ingredient.args[-1]
        if isinstance(ingredient, Total):
            inner_derivative = Total(_total_slope(argument, unknown))
        else:  # no other ingredient has an argument that the user writes
            inner_derivative = Logdet(ingredient.args[0] + 1, argument) * _total_slope(argument, unknown)
        derivative += slope(outer, stand_in) * inner_derivative
    return derivative.xreplace({stand_in: ingredient for ingredient, stand_in in stand_ins.items()})


def _operations_on(expression: sp.Expr, unknown: sp.Symbol) -> list[sp.Expr]:
    """List the powers and functions in a formula that have the constant in an argument."""
    parts = (part for part in subexpressions(expression) if part.has(unknown))
    return [part for part in parts if not (part.is_Atom or part.is_Add or part.is_Mul)]


def _is_linear(expression: sp.Expr, unknown: sp.Symbol) -> bool:
    return not _operations_on(expression, unknown) and not _total_slope(expression, unknown).has(unknown)


def _is_real_for_every_value(expression: sp.Expr, unknown: sp.Symbol) -> bool:
    """Say whether a formula is known to be real and continuous at every real value of the constant."""
    for operation in _operations_on(expression, unknown):
        if isinstance(operation, (Total, Logdet, *_JUMPING_FUNCTIONS)) or not operation.is_real:
            return False
    return True


def _may_jump(expression: sp.Expr, unknown: sp.Symbol, signs: _Signs) -> bool:
    """Say whether a formula may have a step or a pole as the constant changes."""
    for operation in _operations_on(expression, unknown):
        if isinstance(operation, _JUMPING_FUNCTIONS):
            return True
        is_divisor = operation.is_Pow and operation.base.has(unknown) and not operation.exp.is_nonnegative
        if is_divisor and not signs.of(operation.base):
            return True
    return False


def _sign_by_judging(derivative: sp.Expr, unknown: sp.Symbol, judge: Judge) -> tuple[int, bool]:
    """Find the sign of the derivative in the constant by judging it as a claim. Also say whether it was proved."""
    sums = frozenset(derivative.atoms(Total))
    doubts = []
    for sign, relation in ((1, ">="), (-1, "<=")):
        judgement = judge(Statement(derivative, relation, sp.S.Zero, sums))
        if judgement.passed:
            return sign, judgement.verdict == "proved"
        if judgement.verdict == "undecided":
            doubts.append(judgement.evidence)
    if doubts:
        raise NoAnswerError(
            f"It could not be decided whether the claim is monotone in {unknown}, because the sign of its derivative "
            f"in {unknown} is in doubt. {doubts[0]}"
        )
    raise not_monotone_error(unknown)


def _undo_outermost(part: sp.Expr, value: sp.Expr, unknown: sp.Symbol, signs: _Signs) -> tuple[sp.Expr, sp.Expr] | None:
    """Undo the outermost operation in the equation part = value, and return both new sides. None if it cannot be."""
    holders = [argument for argument in part.args if argument.has(unknown)]
    if len(holders) != 1:
        return None
    inner = holders[0]
    others = [argument for argument in part.args if argument != inner]

    if part.is_Add:
        return inner, value - sp.Add(*others)
    if part.is_Mul:
        return inner, value / sp.Mul(*others)
    if isinstance(part, sp.log):
        return inner, sp.exp(value)
    if isinstance(part, sp.exp):
        return inner, sp.log(value)
    if part.is_Pow and inner == part.exp:
        return inner, sp.log(value) / sp.log(part.base)
    # Squaring sqrt(C) = −n, say, would give a solution where there is none. So both sides must be positive.
    if part.is_Pow and signs.of(inner) > 0 and signs.of(value) > 0:
        return inner, value ** (1 / part.exp)
    return None

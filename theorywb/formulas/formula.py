"""The formula language: a syntax tree becomes a SymPy expression through an allow-list, and is never run."""

from __future__ import annotations

import ast
import math
import numbers
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

import mpmath as mp
import sympy as sp

from theorywb.base.errors import InputError, LimitError, suggestion
from theorywb.formulas import cases, exponents, special
from theorywb.formulas.functions import FUNCTIONS, LARGEST_ARGUMENTS
from theorywb.formulas.symbols import Symbol, subexpressions
from theorywb.formulas.syntax import MAX_CONSTANT_DIGITS, parse, too_large, typed_name

MAX_EXPONENT = 1000
CONSTANTS = {"pi": sp.pi, "inf": sp.oo, "e": sp.E}
_MOST_CASES = 20
INPUT_NAME = re.compile(r"[xy]\d*|r|dot")

_RELATIONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_NOT_PARAMETERS = {
    "n": "it is the number of samples; try m",
    "k": "it numbers the eigenvalues; try kappa",
    "z": "it is n over the noise variance; try zeta",
    "noise_variance": "it is the variance of the noise; try variance",
}


@dataclass(frozen=True)
class Scope:
    """What the names in a formula mean. Any other name is a parameter: positive, unless it is in `signed`.

    Pi and the E of E^t are constants, unless they have `values` or are `declared` to be parameters.
    """

    variables: Mapping[str, sp.Expr] = field(default_factory=dict)
    values: Mapping[str, sp.Expr] = field(default_factory=dict)
    signed: frozenset[str] = frozenset()
    calls: Mapping[str, Callable[[ast.Call, Scope], sp.Expr]] = field(default_factory=dict)
    declared: frozenset[str] = frozenset()

    def has_parameter(self, name: str) -> bool:
        return name in self.values or name in self.declared or name in self.variables

    def lookup(self, name: str) -> sp.Expr:
        if name in self.variables:
            return self.variables[name]
        if name in CONSTANTS:
            return CONSTANTS[name]
        if name in _NOT_PARAMETERS:
            raise InputError(f"{name} cannot be a parameter: {_NOT_PARAMETERS[name]}.")
        if INPUT_NAME.fullmatch(name):
            here = f"a formula in {', '.join(list(self.variables)[:8])}" if self.variables else "a constant"
            hint = " As vectors, x and y go in norm(x - y) and dot(x, y)." * (name in "xy" and "y2" in self.variables)
            raise InputError(f"{name} is reserved for the inputs and has no meaning here, where {here} belongs.{hint}")
        if name not in self.values:
            return Symbol(name, real=True) if name in self.signed else Symbol(name, positive=True)
        if name not in self.signed and not self.values[name].is_positive:
            raise InputError(f"The parameter {name} must be positive, not {self.values[name]}.")
        return self.values[name]


def build(node: ast.expr, scope: Scope) -> sp.Expr:
    """The expression of a syntax tree."""
    name = typed_name(node)
    if name is not None and scope.has_parameter(name):
        return scope.lookup(name)

    match node:
        case ast.Constant(value=Decimal() as number):
            return sp.Rational(*number.as_integer_ratio())
        case ast.Constant(value=str() as word):
            raise InputError(
                f'"{word}" stands where a formula was expected. It goes in place of scikit-learn\'s bounds.'
            )
        case ast.Name(id=name):
            return scope.lookup(name)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return build(operand, scope) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(op=ast.Pow(), left=base, right=exponent):
            return _checked(power(build(base, scope), build(exponent, scope)))
        case ast.BinOp(op=op, left=left, right=right) if type(op) in _OPERATORS:
            return _checked(_OPERATORS[type(op)](build(left, scope), build(right, scope)))
        case ast.Call(func=ast.Name(id=name)) if name.lower() in scope.calls:
            return _checked(scope.calls[name.lower()](node, scope))
        case ast.Call(func=ast.Name(id=name)):
            return _checked(_SPECIAL_FORMS.get(name.lower(), call_function)(name, node, scope))
        case ast.Compare() | ast.BoolOp():
            return _checked(_indicator(node, scope))
        case ast.List(elts=[only]):
            return build(only, scope)
    raise InputError("A comma stands where one formula was expected. Write numbers as 1000 and 0.5.")


def _indicator(test: ast.expr, scope: Scope) -> sp.Expr:
    """1 where the test holds, and 0 elsewhere. A formula holds where it is not 0."""
    match test:
        case ast.Compare(left=left, ops=signs, comparators=others):
            sides = [build(side, scope) for side in (left, *others)]
            return sp.Mul(*map(cases.indicator, sides, (_RELATIONS[type(sign)] for sign in signs), sides[1:]))
        case ast.BoolOp(op=word, values=tests):
            return (sp.Mul if isinstance(word, ast.And) else cases.any_of)(*(_indicator(t, scope) for t in tests))
        case ast.Name(id="True" | "False" as word):
            return sp.Integer(word == "True")
        case ast.Call(func=ast.Name(id="Eq" | "Ne" as name), args=[left, right]):
            return _indicator(ast.Compare(left, [ast.Eq() if name == "Eq" else ast.NotEq()], [right]), scope)
    return cases.indicator(build(test, scope), "!=", sp.S.Zero)


def _where(name: str, call: ast.Call, scope: Scope) -> sp.Expr:
    if call.keywords or len(call.args) != 3:
        raise InputError("where takes a test and two values, as in where(x < y, x, y).")
    return cases.where(_indicator(call.args[0], scope), *(build(value, scope) for value in call.args[1:]))


def _piecewise(name: str, call: ast.Call, scope: Scope) -> sp.Expr:
    pairs = [case.elts for case in call.args if isinstance(case, ast.Tuple) and len(case.elts) == 2]
    if call.keywords or not 0 < len(pairs) == len(call.args) <= _MOST_CASES:
        raise InputError(f"Piecewise takes up to {_MOST_CASES} pairs, as in Piecewise((x, x < y), (y, True)).")
    return cases.by_cases([(build(value, scope), _indicator(test, scope)) for value, test in pairs])


def _power(name: str, call: ast.Call, scope: Scope) -> sp.Expr:
    if call.keywords or len(call.args) != 2:
        raise InputError(f"{name} takes 2 arguments, without names.")
    return power(*(build(argument, scope) for argument in call.args))


_SPECIAL_FORMS = {"where": _where, "piecewise": _piecewise, "pow": _power, "power": _power}


def expression(given: Any, scope: Scope) -> sp.Expr:
    """A formula given as text, as a number or as a SymPy expression, whose symbols are matched by name."""
    if isinstance(given, str):
        return build(parse(given), scope)
    if isinstance(given, sp.Expr):
        given = cases.without_conditions(given)
        exact = {number: expression(str(number), scope) for number in given.atoms(sp.Float)}
        in_scope = given.xreplace(exact | {symbol: scope.lookup(symbol.name) for symbol in given.free_symbols})
        return _checked(in_scope.replace(sp.atan2, special.atan2).replace(sp.polygamma, special.polygamma))
    if isinstance(given, numbers.Rational) and not isinstance(given, bool):
        return _checked(sp.Rational(int(given.numerator), int(given.denominator)))
    if isinstance(given, mp.mpf) and mp.isfinite(given):
        return sp.Rational(*mp.libmp.to_rational(given._mpf_))
    if isinstance(given, numbers.Real | Decimal | mp.mpf) and not isinstance(given, bool) and not math.isnan(given):
        return build(parse(str(given)), scope)
    raise InputError(f"Expected a formula or a number, not {given!r:.60}.")


def constant(given: Any, what: str, positive: bool = False) -> sp.Expr:
    """A finite real number, exactly. A float means the decimal that it prints as: 0.1 is 1/10."""
    try:
        value = expression(given, Scope())
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    if value.free_symbols or not value.is_real:
        raise InputError(f"{what} must be a finite number, not {given}.")
    if positive and not value.is_positive:
        raise InputError(f"{what} must be positive, not {given}.")
    return value


def constants(given: Any, what: str, positive: bool = False) -> list[sp.Expr]:
    """A list of numbers, given as a sequence, as one number, or as text with commas."""
    if isinstance(given, str):
        if re.search(r"\d,0\d\d(?![\d.])", given):
            raise InputError(f"{what}: commas separate the entries of {given!r}, so write a thousand as 1000 or 1e3.")
        given = re.split(r",(?![^()]*\))", given.strip().removeprefix("[").removesuffix("]"))
    entries = list(given) if hasattr(given, "__iter__") and getattr(given, "ndim", True) else [given]
    if not entries:
        raise InputError(f"{what} is an empty list.")
    return [constant(entry.item() if hasattr(entry, "item") else entry, what, positive) for entry in entries]


def bind(call: ast.Call, name: str, parameters: tuple[str, ...]) -> dict[str, ast.expr]:
    """The arguments of a call by the names of its parameters; those left out are absent."""
    signature = f"{name}({', '.join(parameters)})"
    if len(call.args) > len(parameters):
        raise InputError(f"{signature} was given {len(call.args)} arguments.")
    bound = dict(zip(parameters, call.args, strict=False))
    for argument in call.keywords:
        if argument.arg not in parameters:
            raise InputError(f"{signature} has no argument {argument.arg}. {suggestion(str(argument.arg), parameters)}")
        if argument.arg in bound:
            raise InputError(f"{signature} was given {argument.arg} twice.")
        bound[argument.arg] = argument.value
    return bound


def power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """base^exponent, refused before it is computed if it would be huge."""
    fixed = exponent.as_coeff_Add()[0]
    if fixed.is_finite and abs(fixed) > MAX_EXPONENT:
        raise LimitError(f"The formula has a constant that is too large: exponents are limited to {MAX_EXPONENT}.")
    stays_a_power = base.is_Add and not base.is_number and fixed < 0
    if fixed.is_finite and not stays_a_power and _digits(base) * abs(fixed) > MAX_CONSTANT_DIGITS:
        raise too_large()
    return exponents.power(base, exponent)


def unknown_function(name: str, call: ast.Call, scope: Scope) -> InputError:
    if re.fullmatch(r"K_\w+", name):
        return InputError(f"Unknown function {name}. For the Bessel function, write besselk({name[2:]}, …).")
    near = get_close_matches(name.lower(), {*FUNCTIONS, *scope.calls}, n=1)
    if len(call.args) == 1 and not call.keywords and hasattr(call, "as_product"):
        other = f"did you mean {near[0]}?" if near else "write out its formula."
        return InputError(f"Unknown function {name}. For a product, write {call.as_product}; for a function, {other}")
    return InputError(f"Unknown function {name}. " + (f"Did you mean {near[0]}?" if near else "Write out its formula."))


def call_function(name: str, call: ast.Call, scope: Scope) -> sp.Expr:
    if name.lower() not in FUNCTIONS or name == "γ":
        raise unknown_function(name, call, scope)
    function, least, most = FUNCTIONS[name.lower()]
    if call.keywords or not least <= len(call.args) <= most:
        count = least if least == most else f"{least} to {most}"
        raise InputError(f"{name} takes {count} argument{'s' * (most > 1)}, without names.")
    arguments = [build(argument, scope) for argument in call.args]
    largest = LARGEST_ARGUMENTS.get(name.lower(), ())
    for argument, limit in zip(arguments, largest, strict=False):
        if argument.is_number and argument.is_finite and abs(argument.evalf(5)) > limit:
            raise LimitError(f"The formula has a constant that is too large: there, {name} takes up to {limit:g}.")
    if name.lower() == "exp":
        arguments = [sp.Add(*map(_term_of_exponent, sp.Add.make_args(arguments[0])))]
    return function(*arguments)


def _term_of_exponent(term: sp.Expr) -> sp.Expr:
    """SymPy turns exp(c·log b) into b^c, so such a term gets the checks of a power."""
    coefficient, rest = term.as_coeff_Mul()
    if not isinstance(rest, sp.log):
        return term
    power(rest.args[0], coefficient)
    return exponents.held(coefficient) * rest


def _checked(value: sp.Expr) -> sp.Expr:
    parts = subexpressions(value)
    if sp.zoo in parts or sp.nan in parts or any(isinstance(part, sp.AccumBounds) for part in parts):
        raise InputError("The formula is undefined: it divides by zero, or takes a function where it has no value.")
    if sp.I in parts:
        raise _not_real()
    if _digits(value) > MAX_CONSTANT_DIGITS:
        raise too_large()
    if value.is_number and not value.is_Number:
        size = value.evalf(5, maxn=100)
        if size.has(sp.I):
            raise _not_real()
        if size.is_finite and size and abs(mp.log10(abs(size))) > MAX_CONSTANT_DIGITS:
            raise too_large()
    if any(part.is_Pow and part.exp.is_Rational and abs(part.exp) > MAX_EXPONENT for part in parts):
        raise InputError(f"The formula has a power above the limit of {MAX_EXPONENT}.")
    return exponents.with_held_exponents(value)


def _digits(value: sp.Expr) -> float:
    fractions = (part for part in subexpressions(value) if part.is_Rational)
    return max((math.log10(max(abs(int(q.p)), int(q.q))) for q in fractions), default=0.0)


def _not_real() -> InputError:
    return InputError("The formula is not real: it takes a function outside its range, as sqrt(-1) and asin(2) do.")


def assigned(given: Mapping[str, Any] | None) -> dict[str, sp.Expr]:
    """The exact values of parameters, by name."""
    if not isinstance(given, Mapping | None):
        raise InputError(f'set gives parameters their values, as in {{"b": 2}}, and is {given!r}.')
    return {str(name): constant(value, f"The value of {name}") for name, value in (given or {}).items()}

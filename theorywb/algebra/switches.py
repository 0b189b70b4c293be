"""Where a formula can stop being smooth, and the smooth formulas that it follows in between.

Sums, products and compositions of analytic functions are analytic. So, apart from the poles of functions such as tan
and Γ, a formula can fail to be analytic only where the argument of one of its operations reaches a special value. Three
terms are used throughout the project:

- A *switch* is a formula that is 0 there: x − 1 for |x − 1| or √(x − 1), and a − b for max(a, b).
- A *choice* is an abs, a sign, a min or a max, which picks one of several smooth formulas by the signs of its switches.
- A *branch* is a smooth formula that is left when every choice has been made.

A root, a logarithm or a floor has a switch but is not a choice, so it stays in the branches. They are smooth only away
from the zeros of such switches.

`real_roots` gives the zeros of a polynomial switch exactly. `intervals.zeros` finds those of any other.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import combinations, islice, product

import sympy as sp
from flint import arb

from theorywb.algebra.exact import coefficients, factor
from theorywb.algebra.field import TooLargeError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import ScaledBesselK, X, Y, subexpressions

CHOICES = (sp.Abs, sp.sign, sp.Min, sp.Max)  # the functions that choose among smooth formulas

# The branches of one operation that are listed. Their number doubles with each abs. The limit is tuned.
_MOST_BRANCHES = 64

# A function that returns the sign of a switch in the region of interest: 1, −1, or 0 if that is not known.
SignOfSwitch = Callable[[sp.Expr], "int | sp.Expr"]


def switches(expression: sp.Expr, variables: Iterable[sp.Symbol]) -> set[sp.Expr]:
    """Return those switches of a formula that depend on any of the variables.

    A switch may be 0 where the formula is smooth after all, as x² is in |x²|. That only costs a needless cut.
    """
    candidates: set[sp.Expr] = set()
    for part in subexpressions(expression):
        candidates.update(_switches_of_operation(part))
    return {switch for switch in candidates if switch.has(*variables)}


def _switches_of_operation(part: sp.Expr) -> list[sp.Expr]:
    """Return the formulas that are 0 at the kinks, steps and branch points of the outermost operation."""
    if isinstance(part, sp.Min | sp.Max):
        return [a - b for a, b in combinations(part.args, 2)]
    is_root_or_quotient = part.is_Pow and not _is_natural_number(part.exp)
    if isinstance(part, sp.Abs | sp.sign | sp.log) or is_root_or_quotient:
        return [part.args[0]]
    if isinstance(part, sp.besselj | sp.bessely | sp.besseli | sp.besselk | ScaledBesselK):
        return [part.args[1]]  # the first argument is the order
    if isinstance(part, sp.asin | sp.acos | sp.acosh | sp.atanh | sp.erfinv):
        return [part.args[0] - 1, part.args[0] + 1]
    if isinstance(part, sp.erfcinv):
        return [part.args[0], part.args[0] - 2]
    if isinstance(part, sp.floor):
        return [sp.sin(sp.pi * part.args[0])]  # it is 0 at the whole numbers
    return []


def _is_natural_number(exponent: sp.Expr) -> bool:
    return bool(exponent.is_Integer and exponent >= 0)


def branches(expression: sp.Expr) -> set[sp.Expr]:
    """Return the smooth formulas among which the choices of a formula pick.

    The choices are combined as if they were independent, so some branches may be taken nowhere. Those that are
    undefined are left out, and so are an operation's combinations beyond the first `_MOST_BRANCHES`. A caller that
    needs them all must therefore ask `has_unlisted_branches` first.
    """
    if not expression.has(*CHOICES):
        return {expression}
    if isinstance(expression, sp.sign):
        return {sp.S.One, sp.S.NegativeOne}
    if isinstance(expression, sp.Min | sp.Max):
        return {branch for argument in expression.args for branch in branches(argument)}
    if isinstance(expression, sp.Abs):
        return {sign * branch for branch in branches(expression.args[0]) for sign in (1, -1)}
    return _branches_of_smooth_operation(expression)


def has_unlisted_branches(expression: sp.Expr) -> bool:
    """Return whether some operation has so many combinations that `branches` leaves out a part of them."""
    for part in subexpressions(expression):
        if part.has(*CHOICES) and not isinstance(part, CHOICES):
            combination_count = math.prod(len(branches(argument)) for argument in part.args)
            if combination_count > _MOST_BRANCHES:
                return True
    return False


def _branches_of_smooth_operation(expression: sp.Expr) -> set[sp.Expr]:
    """Apply the outermost operation to each combination of its arguments' branches, in an order that is repeatable."""
    options = [sorted(branches(argument), key=sp.default_sort_key) for argument in expression.args]
    combined = (expression.func(*arguments) for arguments in islice(product(*options), _MOST_BRANCHES))
    return {branch for branch in combined if not branch.has(sp.nan, sp.zoo)}


def chosen(choice: sp.Expr, sign_of: SignOfSwitch) -> sp.Expr:
    """Return what one choice picks, given the signs of its switches. What those leave open stays."""
    if isinstance(choice, sp.Min | sp.Max):
        return _without_beaten_arguments(choice, sign_of)
    argument = choice.args[0]
    sign = sign_of(argument)
    if not sign:
        return choice
    return sign * (argument if isinstance(choice, sp.Abs) else sp.S.One)


def _without_beaten_arguments(choice: sp.Expr, sign_of: SignOfSwitch) -> sp.Expr:
    """Drop from a min each argument that is known to exceed another, and from a max each that another exceeds."""
    remaining = list(choice.args)
    for a, b in combinations(choice.args, 2):
        if a not in remaining or b not in remaining:
            continue
        sign = sign_of(a - b)
        if sign:
            larger, smaller = (a, b) if sign == 1 else (b, a)
            remaining.remove(larger if isinstance(choice, sp.Min) else smaller)
    return choice.func(*remaining, evaluate=False) if len(remaining) > 1 else remaining[0]


def resolved(expression: sp.Expr, sign_of: SignOfSwitch) -> sp.Expr:
    """Return the formula with each choice that depends on X or Y made, as far as the switches' signs are known.

    This gives the branch that holds in one region, such as that beside the diagonal, so that it can be differentiated.
    The inner choices are made first, so that `sign_of` is asked about switches that are already smooth.
    """
    if not expression.has(*CHOICES) or not expression.has(X, Y):
        return expression
    arguments = [resolved(argument, sign_of) for argument in expression.args]
    if not isinstance(expression, CHOICES):
        return expression.func(*arguments)
    choice = expression.func(*arguments, evaluate=False)
    return chosen(choice, sign_of) if isinstance(choice, CHOICES) else choice  # min(a, a) is a, even unevaluated


def sign_at(point: Mapping[sp.Symbol, arb], switch: sp.Expr) -> int:
    """Return the proved sign of a switch at a point, or 0 if its ball at flint's precision does not exclude 0."""
    value = balls(switch, point)
    if value > 0:
        return 1
    return -1 if value < 0 else 0


def real_roots(polynomial: sp.Expr, variable: sp.Symbol, strict: bool = False) -> list[sp.Expr] | None:
    """Return the real zeros of those factors of a polynomial that have short formulas for them.

    The result is None for a function that is not a polynomial. A zero that is real only for some values of the
    parameters is left out. If `strict`, the result is None unless the list is proved to be complete.

    >>> real_roots((X**2 - 2) * (X**4 + 1) * (2 * X - 1), X)
    [1/2, -sqrt(2), sqrt(2)]
    """
    if not polynomial.is_polynomial(variable):
        return None
    bases = (part.as_base_exp()[0] for part in sp.Mul.make_args(factor(polynomial)))
    roots = []
    for base in sp.ordered(bases):
        if base.has(variable):
            roots += _roots_of_factor(base, variable)
    if strict and any(root.is_real is None for root in roots):
        return None
    return [root for root in roots if root.is_real]


def _roots_of_factor(polynomial: sp.Expr, variable: sp.Symbol) -> list[sp.Expr]:
    """Return the zeros that may be real, of a polynomial that is linear or quadratic in a power t = xⁿ.

    For any other the result is [nan]. SymPy cannot say whether nan is real, so it marks the list as incomplete.
    """
    try:
        in_x = coefficients(polynomial, variable) or []
    except TooLargeError:
        return [sp.nan]
    n = math.gcd(*(j for j, c in enumerate(in_x) if c != 0))
    if not n:  # no power of x is left
        return [sp.nan]
    in_t = in_x[::n]
    if len(in_t) > 3:
        return [sp.nan]
    return [root for t in _roots_up_to_quadratic(in_t) for root in _real_nth_roots(t, n)]


def _roots_up_to_quadratic(ascending: list[sp.Expr]) -> list[sp.Expr]:
    """Return the zeros of c + bt or of c + bt + at², given the coefficients in that order."""
    if len(ascending) == 2:
        c, b = ascending
        return [-c / b]
    c, b, a = ascending
    centre = factor(-b / (2 * a))
    half_gap = sp.sqrt(factor(centre**2 - c / a))
    return [centre + sign * half_gap for sign in (-1, 1)]


def _real_nth_roots(value: sp.Expr, n: int) -> list[sp.Expr]:
    """Return the solutions of xⁿ = value that may be real. A value that is not real is passed on, to be dropped."""
    if n == 1 or value.is_real is False:
        return [value]
    if n % 2:
        return [sp.sign(value) * sp.root(abs(value), n)]
    return [] if value.is_negative else [-sp.root(value, n), sp.root(value, n)]

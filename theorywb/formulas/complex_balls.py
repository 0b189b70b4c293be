"""Evaluating formulas with special functions at complex balls.

`formulas.evaluate.balls` evaluates the real formulas that users write. Derived formulas need more: they hold Bessel,
Airy and hypergeometric functions and determinants, and the search for eigenvalues evaluates them off the real axis.

`complex_ball` gives a value on the principal branch, even across a branch cut. An `AnalyticFormula` gives a value only
where it has also proved that the formula is analytic, which the error bounds for quadrature and interpolation need.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial

import sympy as sp
from flint import acb, acb_mat, arb, ctx

from theorywb.base.errors import InputError, NoClosedFormError, NoProofError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import subexpressions

# An argument that has lost fewer bits than this counts as narrow. It is tuned, and both routes give a proved ball.
_BITS_LOST_BY_A_NARROW_BALL = 32


def _modified_bessel(function: Callable[[acb, acb], acb], sign: int, nu: acb, w: acb) -> acb:
    """Return y(w) for y = I_ν, with the `sign` 1, or for y = K_ν, with the `sign` −1.

    Off the real axis these oscillate, and flint's series would magnify the radius of w by e^|w|, whatever the
    precision. A wide ball is therefore evaluated at its centre, and the change of y over the ball is bounded apart.
    In the variable log w, Bessel's equation is y″ = (w² + ν²)y. By Grönwall's inequality, y then moves by at most
    (|y| + |y′|/k)(e^(kδ) − 1) over a distance δ, where k = |w| + |ν|.
    """
    is_narrow = w.rel_accuracy_bits() > ctx.prec - _BITS_LOST_BY_A_NARROW_BALL
    if is_narrow or w.imag.contains(0):  # a ball that meets the real axis may straddle the branch cut
        return function(w, nu)
    centre = w.mid()
    k = abs(w).upper() + abs(nu).upper()
    value = function(centre, nu)
    slope = sign * centre * function(centre, nu - 1) - nu * value  # in log w, by the recurrence that lowers the order
    k_times_distance = k * w.rad() / w.abs_lower()
    greatest_change = (abs(value) + abs(slope) / k) * k_times_distance.expm1()
    change = arb(0, greatest_change.upper())
    return value + acb(change, change)


# The functions that have the same name in SymPy and, in lower case, in flint.
_SAME_NAME = (
    *("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
    *("cot", "sec", "csc", "coth", "sech", "csch", "sinc", "erf", "erfc", "erfi", "gamma", "Ei", "Si", "Ci", "zeta"),
)

# For each of SymPy's operations, a function that takes the same arguments as balls.
_OPERATIONS: dict[type, Callable[..., acb]] = {
    **{getattr(sp, name): getattr(acb, name.lower()) for name in _SAME_NAME},
    sp.Add: lambda *parts: sum(parts),
    sp.Mul: lambda *parts: math.prod(parts),
    sp.Pow: pow,
    sp.re: lambda t: acb(t.real),
    sp.Abs: lambda t: acb(abs(t)),
    sp.uppergamma: lambda s, t: t.gamma_upper(s),
    sp.polygamma: lambda n, t: t.polygamma(n),
    sp.expint: lambda s, t: t.expint(s),
    sp.besseli: partial(_modified_bessel, acb.bessel_i, 1),
    sp.besselj: lambda nu, t: t.bessel_j(nu),
    sp.bessely: lambda nu, t: t.bessel_y(nu),
    sp.besselk: partial(_modified_bessel, acb.bessel_k, -1),
    sp.airyai: acb.airy_ai,
    sp.airybi: acb.airy_bi,
    sp.airyaiprime: lambda t: t.airy_ai(derivative=1),
    sp.airybiprime: lambda t: t.airy_bi(derivative=1),
}


def complex_ball(expr: sp.Expr, known: dict[sp.Expr, acb] | None = None) -> acb:
    """Return the value of a formula at flint's current precision, with every function on its principal branch.

    `known` holds the values of the symbols. The value of each part is added to it, so a repeated part is computed only
    once, and a caller can share that work among several formulas by passing the same dictionary.
    """
    if known is None:
        known = {}
    value = known.get(expr)
    if value is None:
        value = _evaluate(expr, known)
        known[expr] = value
    return value


def complex_ball_matrix(matrix: sp.Matrix, known: dict[sp.Expr, acb] | None = None) -> acb_mat:
    """Return a matrix of formulas as a matrix of balls. `known` is as for `complex_ball`."""
    return acb_mat([[complex_ball(entry, known) for entry in row] for row in matrix.tolist()])


def _evaluate(expr: sp.Expr, known: dict[sp.Expr, acb]) -> acb:
    """Apply the outermost operation of a formula to the values of its arguments."""
    if expr is sp.I:
        return acb(0, 1)
    if isinstance(expr, sp.hyper):
        return _hypergeometric(expr, known)
    if isinstance(expr, sp.Determinant):
        return complex_ball_matrix(expr.arg, known).det()
    if expr.func in _OPERATIONS:
        return _OPERATIONS[expr.func](*(complex_ball(part, known) for part in expr.args))
    try:
        return acb(balls(expr))  # a number, or a real function that users may write
    except InputError:
        raise NoClosedFormError(f"{expr.func.__name__} cannot be evaluated with a proved bound on the error") from None


def _hypergeometric(expr: sp.hyper, known: dict[sp.Expr, acb]) -> acb:
    """Return pFq. Gauss's ₂F₁ has a routine of its own, which continues it beyond the unit disc."""
    upper = [complex_ball(parameter, known) for parameter in expr.ap]
    lower = [complex_ball(parameter, known) for parameter in expr.bq]
    argument = complex_ball(expr.argument, known)
    if len(upper) == 2 and len(lower) == 1:
        return argument.hypgeom_2f1(*upper, *lower)
    return argument.hypgeom(upper, lower)


# Where formulas are analytic.


def _has_no_cut(argument: acb) -> bool:
    """Accept any argument. Such a function may have poles, but its ball is not finite if it holds one."""
    return True


def _avoids_negative_axis(argument: acb) -> bool:
    """Say whether a ball avoids the cut (−∞, 0] of logarithms, fractional powers and Bessel functions."""
    return bool(argument.real > 0 or not argument.imag.contains(0))


def _avoids_outer_real_axis(argument: acb) -> bool:
    """Say whether a ball avoids the cuts (−∞, −1] and [1, ∞) of asin, acos and atanh."""
    return bool(abs(argument.real) < 1 or not argument.imag.contains(0))


def _avoids_outer_imaginary_axis(argument: acb) -> bool:
    """Say whether a ball avoids the cuts of atan and asinh, which run from ±i away from 0."""
    return bool(abs(argument.imag) < 1 or not argument.real.contains(0))


_WITHOUT_CUTS = "Add Mul exp sin cos tan cot sec csc sinh cosh tanh coth sech csch sinc erf erfc erfi gamma airyai"

# For each analytic function of one argument, and for sums and products, the test that a ball avoids its branch cuts.
_CUT_TESTS: dict[type, Callable[[acb], bool]] = {
    **{getattr(sp, name): _has_no_cut for name in _WITHOUT_CUTS.split()},
    sp.log: _avoids_negative_axis,
    sp.acosh: lambda argument: _avoids_negative_axis(argument - 1),
    **dict.fromkeys((sp.asin, sp.acos, sp.atanh), _avoids_outer_real_axis),
    **dict.fromkeys((sp.atan, sp.asinh), _avoids_outer_imaginary_axis),
}


def _cut_test(part: sp.Expr) -> tuple[sp.Expr, Callable[[acb], bool]]:
    """Return the argument that must avoid the branch cuts of a formula's outermost operation, and the test for that."""
    if part.is_Pow:
        return part.base, _has_no_cut if part.exp.is_Integer else _avoids_negative_axis
    if isinstance(part, sp.besselj | sp.besseli | sp.bessely | sp.besselk):
        order, argument = part.args
        is_entire = order.is_Integer and isinstance(part, sp.besselj | sp.besseli)
        return argument, _has_no_cut if is_entire else _avoids_negative_axis  # each is entire in its order
    if part.func not in _CUT_TESTS:
        raise NoProofError(f"The formula contains the function {part.func.__name__}, which is not analytic throughout.")
    return part.args[0], _CUT_TESTS[part.func]


class AnalyticFormula:
    """An AnalyticFormula is a formula whose `variables` may be complex. Its other symbols stay real.

    It raises NoProofError if the formula applies a function to the variables that is not known to be analytic.

    >>> x = sp.Symbol("x")
    >>> root = AnalyticFormula(sp.sqrt(x), [x])
    >>> root.at({x: acb(4)}, root.real_parts({})), root.at({x: acb(-4)}, root.real_parts({}))
    (2.00000000000000, None)
    """

    def __init__(self, expr: sp.Expr, variables: Iterable[sp.Symbol]) -> None:
        self.expr = expr
        variables = tuple(variables)
        varying = {part for part in subexpressions(expr) if part.has(*variables)}
        self._operations = [part for part in varying if part.args]
        self._cut_tests = [_cut_test(part) for part in self._operations]
        arguments = {argument for part in self._operations for argument in part.args}
        self._real_parts = (arguments | {expr}) - varying

    def real_parts(self, real_values: Mapping[sp.Symbol, arb]) -> dict[sp.Expr, acb]:
        """Return the values of the parts without a variable, which many evaluations can share."""
        return {part: acb(balls(part, real_values)) for part in self._real_parts}

    def at(self, values: Mapping[sp.Symbol, acb], real_parts: Mapping[sp.Expr, acb]) -> acb | None:
        """Return a ball that holds the formula's values on these balls, or None unless it is proved analytic there.

        A composition of analytic functions is analytic. So it is enough that every part has a finite ball, which
        excludes poles, and that no argument meets a branch cut.
        """
        known = {**real_parts, **values}
        value = complex_ball(self.expr, known)
        if not value.is_finite() or not all(known[part].is_finite() for part in self._operations):
            return None
        if not all(avoids_cuts(known[argument]) for argument, avoids_cuts in self._cut_tests):
            return None
        return value

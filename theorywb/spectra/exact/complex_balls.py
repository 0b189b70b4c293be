"""Formulas with special functions, at complex balls."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import sympy as sp
from flint import acb, acb_mat, arb, ctx

from theorywb.base.errors import InputError, NoClosedFormError
from theorywb.formulas.evaluate import balls


def _bessel(kind: Callable[[acb, acb], acb], sign: int, nu: acb, w: acb) -> acb:
    """I or K. Where they oscillate, Arb's series would magnify the radius of w by e^|w|, whatever the precision.

    A wide ball is therefore evaluated at its centre. In the variable log w the equation is y″ = (w² + ν²)y, so by
    Grönwall's inequality y moves by at most (|y| + |y′|/k)(e^(kδ) − 1) over a distance δ, where k = |w| + |ν|.
    """
    if w.rel_accuracy_bits() > ctx.prec - 32 or w.imag.contains(0):
        return kind(w, nu)
    centre, k = w.mid(), abs(w).upper() + abs(nu).upper()
    value = kind(centre, nu)
    slope = sign * centre * kind(centre, nu - 1) - nu * value
    moved = arb(0, ((abs(value) + abs(slope) / k) * (k * w.rad() / w.abs_lower()).expm1()).upper())
    return value + acb(moved, moved)


_SAME_NAME = (
    *("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"),
    *("erf", "erfc", "erfi", "gamma", "Ei", "Si", "Ci", "zeta"),
)
_BALLS: dict[Any, Callable[..., acb]] = {
    **{getattr(sp, name): getattr(acb, name.lower()) for name in _SAME_NAME},
    sp.Add: lambda *parts: sum(parts),
    sp.Mul: lambda *parts: math.prod(parts),
    sp.Pow: pow,
    sp.re: lambda t: acb(t.real),
    sp.Abs: lambda t: acb(abs(t)),
    sp.uppergamma: lambda s, t: t.gamma_upper(s),
    sp.polygamma: lambda n, t: t.polygamma(n),
    sp.expint: lambda s, t: t.expint(s),
    sp.besseli: partial(_bessel, acb.bessel_i, 1),
    sp.besselj: lambda nu, t: t.bessel_j(nu),
    sp.bessely: lambda nu, t: t.bessel_y(nu),
    sp.besselk: partial(_bessel, acb.bessel_k, -1),
    sp.airyai: acb.airy_ai,
    sp.airybi: acb.airy_bi,
    sp.airyaiprime: lambda t: t.airy_ai(derivative=1),
    sp.airybiprime: lambda t: t.airy_bi(derivative=1),
}


def complex_ball(expr: sp.Expr, known: dict[sp.Expr, acb] | None = None) -> acb:
    """At flint's current precision, on principal branches. `known` holds the symbols' values and collects parts'."""
    known = {} if known is None else known
    if (found := known.get(expr)) is not None:
        return found
    if expr is sp.I:
        found = acb(0, 1)
    elif isinstance(expr, sp.hyper):
        upper, lower = ([complex_ball(part, known) for part in group] for group in (expr.ap, expr.bq))
        t = complex_ball(expr.argument, known)
        found = t.hypgeom_2f1(*upper, *lower) if (len(upper), len(lower)) == (2, 1) else t.hypgeom(upper, lower)
    elif isinstance(expr, sp.Determinant):
        found = acb_mat([[complex_ball(entry, known) for entry in row] for row in expr.arg.tolist()]).det()
    elif expr.func in _BALLS:
        found = _BALLS[expr.func](*(complex_ball(part, known) for part in expr.args))
    else:
        try:
            found = acb(balls(expr))
        except InputError:
            raise NoClosedFormError(f"{expr.func.__name__} cannot be evaluated with a proved error") from None
    known[expr] = found
    return found

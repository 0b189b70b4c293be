"""Formulas with Bessel and Airy functions, at complex balls."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import sympy as sp
from flint import acb, arb, ctx

from theorywb.model.evaluate import balls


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


_FUNCTIONS: dict[Any, Callable[..., acb]] = {
    sp.Add: lambda *terms: reduce(operator.add, terms),
    sp.Mul: lambda *factors: reduce(operator.mul, factors),
    sp.Pow: operator.pow,
    sp.exp: acb.exp,
    sp.besseli: partial(_bessel, acb.bessel_i, 1),
    sp.besselk: partial(_bessel, acb.bessel_k, -1),
    sp.airyai: acb.airy_ai,
    sp.airybi: acb.airy_bi,
    sp.airyaiprime: lambda t: t.airy_ai(derivative=1),
    sp.airybiprime: lambda t: t.airy_bi(derivative=1),
}


def complex_value(expr: sp.Expr, known: dict[sp.Expr, acb]) -> acb:
    """On principal branches. `known` holds the values of the symbols, and collects those of the parts."""
    found = known.get(expr)
    if found is None:
        function = _FUNCTIONS.get(expr.func)
        found = function(*[complex_value(part, known) for part in expr.args]) if function else acb(balls(expr))
        known[expr] = found
    return found

"""Formulas with Bessel and Airy functions, at complex balls."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import sympy as sp
from flint import acb

from theorywb.model.evaluate import balls

_FUNCTIONS: dict[Any, Callable[..., acb]] = {
    sp.Add: lambda *terms: reduce(operator.add, terms),
    sp.Mul: lambda *factors: reduce(operator.mul, factors),
    sp.Pow: operator.pow,
    sp.exp: acb.exp,
    sp.besseli: lambda nu, w: w.bessel_i(nu),
    sp.besselk: lambda nu, w: w.bessel_k(nu),
    sp.airyai: acb.airy_ai,
    sp.airybi: acb.airy_bi,
    sp.airyaiprime: lambda t: t.airy_ai(derivative=1),
    sp.airybiprime: lambda t: t.airy_bi(derivative=1),
}


def complex_value(expr: sp.Expr, known: dict[sp.Expr, acb]) -> acb:
    """On principal branches. `known` holds the values of the symbols, and collects those of the parts."""
    if expr not in known:
        if not expr.free_symbols and not expr.has(sp.airyai, sp.airybi, sp.airyaiprime, sp.airybiprime):
            known[expr] = acb(balls(expr))
        else:
            known[expr] = _FUNCTIONS[expr.func](*(complex_value(part, known) for part in expr.args))
    return known[expr]

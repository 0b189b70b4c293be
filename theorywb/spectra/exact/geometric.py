"""Σ log(1 + wqᵏ) over k ≥ 0, the log determinant of a geometric spectrum."""

import sympy as sp
from flint import arb, ctx

from theorywb.formulas.symbols import Z


def log_product(w: arb, q: arb) -> arb:
    """For w > 0 and 0 < q < 1, at a cost that depends on neither.

    The terms with wqᵏ > 1 are log(wqᵏ), which have a closed sum, plus terms of the same kind in 1/(wqᵏ).
    """
    crossing = w.log() / -q.log()
    if not crossing.is_finite() or not crossing.rad() < 0.25:
        return arb.nan()
    middle = (crossing.mid() + 0.5).floor().max(arb(0)).mid()
    nearest = w * q**middle
    total = nearest.log1p() + _below_one(nearest * q, q)
    if middle > 0:
        total += middle * w.log() + middle * (middle - 1) / 2 * q.log()
        total += _below_one(q / nearest, q) - _below_one(q / w, q)
    return total


def _below_one(w: arb, q: arb) -> arb:
    """For w < 1 the sum is Σ (−1)^(j+1) wʲ/(j(1 − qʲ)) over j ≥ 1.

    Those terms are moments of a positive measure on [0, w], so the acceleration of Cohen, Rodriguez Villegas and
    Zagier applies: n terms have a relative error of at most 1/T_n(3), with the Chebyshev polynomial T_n.
    """
    if not w < 1:
        return arb.nan()
    count = int(ctx.prec / 2.54) + 1
    norm = arb(3).chebyshev_t(count)
    b, c, total, power, ratio = arb(-1), -norm, arb(0), arb(1), arb(1)
    for j in range(count):
        c, power, ratio = b - c, power * w, ratio * q
        total += c * power / ((j + 1) * (1 - ratio))
        b = b * (2 * (j + count) * (j - count)) / ((2 * j + 1) * (j + 1))
    return total / norm * arb(1, 2 / norm)


def expansion(top: sp.Expr, ratio: sp.Expr) -> sp.Expr:
    """The sum at w = Z·top for large Z, without its tiny periodic part.

    It is the residue at s = 0 of the Mellin integrand πwˢ/(s sin(πs)(1 − qˢ)). The other poles on the imaginary axis
    make the periodic part, whose size is about exp(2π²/log q).
    """
    s, log_z, log_top, decay = sp.symbols("s log_z log_top decay", positive=True)
    orders = range(3)
    growth = sum(((log_z + log_top) * s) ** j / sp.factorial(j) for j in orders)
    geometric = sum(sp.bernoulli(j, 1) * (decay * s) ** j / sp.factorial(j) for j in orders) / (decay * s)
    mellin = (1 + (sp.pi * s) ** 2 / 6) / s**2
    residue = sp.expand(growth * geometric * mellin).coeff(s, -1)
    values = {log_top: sp.log(top), decay: sp.log(1 / ratio)}
    return sp.Add(*(residue.coeff(log_z, j).xreplace(values) * sp.log(Z) ** j for j in orders))

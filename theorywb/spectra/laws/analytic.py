"""How fast the spectrum of a smooth stationary kernel falls, from the kernel on the imaginary axis.

k(iy) is the mean of cosh(ωy) under the spectrum. So the singularity nearest to the real axis lies on the imaginary one,
and its distance γ gives log S ~ −γ|ω|. If there is none and log k(iy) ~ τy^ρ, a Legendre transform gives
log S ~ −c|ω|^α, with 1/α + 1/ρ = 1.
"""

from __future__ import annotations

from collections.abc import Iterator

import sympy as sp
from flint import arb, ctx

from theorywb.algebra.asymptotics import leading
from theorywb.algebra.exact import factor
from theorywb.algebra.orders import Order
from theorywb.algebra.switches import CHOICES, real_roots
from theorywb.formulas.enclosure import BITS, Interval, enclose
from theorywb.formulas.exponents import power, released
from theorywb.formulas.symbols import DISTANCE, INDEX, ScaledBesselK, Values, subexpressions
from theorywb.model.kernels.stationary import waves
from theorywb.spectra.laws.levels import Level, NoLawError, sign

_HEIGHT, _VALUE = sp.Dummy("height", positive=True), sp.Dummy("value", real=True)
_ENTIRE = (sp.Add, sp.Mul, sp.exp, sp.sin, sp.cos, sp.sinh, sp.cosh, sp.besselj, sp.besseli, sp.erf)
_QUOTIENTS = {
    sp.sinc: lambda t: sp.sin(t) / t,
    sp.sech: lambda t: 1 / sp.cosh(t),
    sp.csch: lambda t: 1 / sp.sinh(t),
    sp.tanh: lambda t: sp.sinh(t) / sp.cosh(t),
    sp.coth: lambda t: sp.cosh(t) / sp.sinh(t),
}
_INVERSES = {sp.cos: sp.acos, sp.sin: lambda t: sp.asin(t) if t else sp.pi, sp.cosh: sp.acosh, sp.sinh: sp.asinh}
_UNREADABLE = "How fast the kernel's spectrum falls cannot be read from its formula."

BELOW_EVERY_STRIP = Level(sp.S.Zero, Order(logs=sp.S.One))  # of an entire kernel whose order is infinite


def spectrum_level(profile: sp.Expr, values: Values) -> Level:
    """That of the spectral density on the line. Its `logs` are 1/α."""
    if (gamma := strip(profile, values)) is not None:
        return Level(2 / gamma, Order(logs=sp.S.One))
    if exponential_rate(profile) is not None:
        return BELOW_EVERY_STRIP
    found = leading(_on_imaginary_axis(profile).xreplace({_HEIGHT: INDEX}))
    if found is None or (fastest := found.fastest) is None or fastest[1:] != (0, 0):
        raise NoLawError(_UNREADABLE)
    rho, tau = released(fastest[0]), found.exponent[fastest]
    if not sign(rho - 1):
        return Level(2 * tau)
    alpha = rho / (rho - 1)
    return Level(2 * power(alpha, 1 / alpha) * power(tau * rho, 1 / rho), Order(logs=1 / alpha))


def exponential_rate(profile: sp.Expr) -> sp.Expr | None:
    """The κ of an entire kernel with log k(iy) of the order e^(κy); None if it grows more slowly."""
    exponents = (part.exp for part in _on_imaginary_axis(profile).atoms(sp.exp) if part.has(sp.sinh, sp.cosh))
    found = [leading(exponent.xreplace({_HEIGHT: INDEX})) for exponent in exponents]
    if None in found:
        raise NoLawError(_UNREADABLE)
    rates = [rate for one in found if one and (rate := one.exponent.get(Order(sp.S.One)))]
    return sp.Max(*rates) if rates else None


def strip(profile: sp.Expr, values: Values) -> sp.Expr | None:
    """The distance γ from the real axis to the nearest singularity; None for an entire function."""
    if profile.has(*CHOICES):
        raise NoLawError("The kernel is smooth on its diagonal, but may have a break elsewhere.")
    heights = [
        height
        for switch in _singular_parts(_on_imaginary_axis(profile))
        for height in _zeros(switch, values)
        if height.xreplace(values).is_positive
    ]
    return sp.Min(*heights) if heights else None


def _on_imaginary_axis(profile: sp.Expr) -> sp.Expr:
    """Up to constant factors of modulus 1."""
    plain = profile.replace(lambda part: part.func in _QUOTIENTS, lambda part: _QUOTIENTS[part.func](*part.args))
    turned = plain.replace(sp.besselj, lambda order, t: sp.besseli(order, t / sp.I, evaluate=False))
    return turned.xreplace({DISTANCE: sp.I * _HEIGHT})


def _singular_parts(expr: sp.Expr) -> Iterator[sp.Expr]:
    """The parts at whose zeros alone the formula is singular."""
    for part in sp.ordered(subexpressions(expr)):
        if part.is_Atom or not part.has(_HEIGHT) or isinstance(part, _ENTIRE):
            continue
        if part.is_Pow:
            yield from [part.base] * (not (part.exp.is_Integer and part.exp > 0))
        elif isinstance(part, sp.log | sp.besselk | ScaledBesselK):
            yield part.args[-1]
        elif isinstance(part, sp.atanh | sp.asin):
            yield from (part.args[0] - 1, part.args[0] + 1)
        else:
            raise NoLawError(_UNREADABLE)


def _zeros(expr: sp.Expr, values: Values) -> list[sp.Expr]:
    """Among them the least positive one, for a polynomial in the height or in one wave of it."""
    if not expr.has(_HEIGHT) or expr.xreplace(values).is_positive:
        return []
    if expr.is_Mul or expr.is_Pow:
        return [zero for part in (expr.args if expr.is_Mul else [expr.base]) for zero in _zeros(part, values)]
    if expr.has(sp.I):
        expr = factor(sp.expand(expr.rewrite(sp.cos)))
        if expr.has(sp.I) and not expr.is_Mul:
            raise NoLawError(_UNREADABLE)
        return _zeros(expr, values)
    functions = {part for part in expr.atoms(sp.Function) if part.has(_HEIGHT)}
    inner = functions.pop() if functions else _HEIGHT
    roots = None if functions else real_roots(expr.xreplace({inner: _VALUE}), _VALUE)
    if roots is None or (inner != _HEIGHT and (inner.func not in _INVERSES or inner.args[0].diff(_HEIGHT, 2) != 0)):
        raise NoLawError(_UNREADABLE)
    if not roots and not (expr.xreplace(values).xreplace({inner: _VALUE}).as_poly(_VALUE).count_roots() == 0):
        raise NoLawError(_UNREADABLE)
    return roots if inner == _HEIGHT else [_INVERSES[inner.func](t) / inner.args[0].diff(_HEIGHT) for t in roots]


def vanishes_far_away(profile: sp.Expr, values: Values) -> bool:
    """Whether the kernel tends to 0 with the distance, so that its spectrum has no atoms."""
    bounded = profile.xreplace(values).replace(sp.besselj, lambda _, t: sp.cos(t) / sp.sqrt(t))
    bounded = bounded.replace(lambda part: part.func in _QUOTIENTS, lambda part: _QUOTIENTS[part.func](*part.args))
    if found := leading(bounded.xreplace(dict.fromkeys(waves(bounded, DISTANCE), sp.S.Half) | {DISTANCE: INDEX})):
        return found.direction < 0
    with ctx.workprec(BITS):
        return bool(enclose(bounded, {DISTANCE: Interval(arb(2) ** 100_000, arb.pos_inf())}).size < 1e-100)


def period(profile: sp.Expr) -> sp.Expr | None:
    """The least period of a function of sines and cosines whose frequencies have whole ratios; None for another."""
    found = waves(profile, DISTANCE)
    rates = [abs(wave.args[0].diff(DISTANCE)) for wave in found]
    if not found or profile.xreplace(dict.fromkeys(found, _VALUE)).has(DISTANCE):
        return None
    if not all((ratio := rate / rates[0]).is_Rational and ratio > 0 for rate in rates):
        return None
    half = sp.pi / (rates[0] * sp.gcd_list([rate / rates[0] for rate in rates]))
    moved = {wave: wave.func(sp.expand(wave.args[0].xreplace({DISTANCE: DISTANCE + half}))) for wave in found}
    return half if profile.xreplace(moved) == profile else 2 * half

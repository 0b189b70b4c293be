"""The spectral density S of a radial kernel, and the integral of a power of it."""

from __future__ import annotations

import numpy as np
import scipy  # it loads scipy.special on first use
import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import DISTANCE, ScaledBesselK, Values, X
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.quadrature import composite
from theorywb.intervals.survey import breaks_of
from theorywb.model.densities.density import Density
from theorywb.spectra.laws.levels import Level, NoLawError, Number, unit_ball
from theorywb.spectra.laws.tails import weight_integral

_RATE = sp.Dummy("rate", positive=True)
_ROUNDING = 1e-12  # of S(0), below which a transform in doubles is not used
_MOST_WAVES = 150  # across the kernel's range, at the highest frequency of a numerical transform


def power_integral(profile: sp.Expr, dim: int, exponent: sp.Expr, level: Level, values: Values) -> Number:
    """∫S^exponent dω over all `dim` coordinates. `level` is that of S."""
    if (spectrum := transform(profile, dim)) is not None:
        shape = Density(LineFunction(spectrum, what="spectral density"), sp.S.Zero, sp.oo, normalize=False)
        try:
            value, error = weight_integral(X ** ((dim - 1) / exponent), shape, exponent, values)
            return dim * unit_ball(dim) * value, error
        except (InputError, NoAnswerError):
            pass
    if profile.free_symbols - {DISTANCE} or exponent.free_symbols:
        raise NoLawError("The kernel's spectral density has no closed form here, so its parameters need values.")
    return _by_quadrature(profile, dim, float(exponent), level)


def transform(profile: sp.Expr, dim: int) -> sp.Expr | None:
    """S as a formula in X = |ω|, if each term of the profile has one of the forms of `_of_term`.

    >>> transform(sp.exp(-DISTANCE), 1)
    2/(x**2 + 1)
    """
    terms = sp.Add.make_args(profile if profile.has(sp.Pow) and not profile.has(sp.exp) else sp.expand_mul(profile))
    parts = [_of_term(sp.powsimp(term), dim) for term in terms]
    if None in parts:
        return None
    total = sp.Add(*parts)
    return sp.factor(total) if len(parts) > 1 and total.free_symbols == {X} and sp.count_ops(total) < 150 else total


def _of_term(term: sp.Expr, dim: int) -> sp.Expr | None:
    """A power of r times exp(−ar) or exp(−ar²), t^ν K_ν(t), a power of 1 + ar², or on the line those times cos br."""
    scale, rest = term.as_independent(DISTANCE, as_Add=False)
    factors, half = sp.Mul.make_args(rest), sp.Rational(dim, 2)
    if dim == 1 and (wave := next((f for f in factors if isinstance(f, sp.cos)), None)):
        shift, plain = wave.args[0] / DISTANCE, _of_term(term / wave, dim)
        if plain is None or shift.has(DISTANCE):
            return None
        return sp.Add(*(plain.xreplace({X: abs(X + side * shift)}) for side in (-1, 1))) / 2
    times = rest.as_powers_dict().get(DISTANCE, sp.S.Zero)
    if isinstance(core := rest / DISTANCE**times, sp.exp):
        rate, degree = (-core.exp).as_coeff_exponent(DISTANCE)
        forms = {
            1: 2**dim * sp.pi ** (half - sp.S.Half) * sp.gamma(half + sp.S.Half) * _RATE
            / (_RATE**2 + X**2) ** (half + sp.S.Half),
            2: (sp.pi / _RATE) ** half * sp.exp(-(X**2) / (4 * _RATE)),
        }  # fmt: skip
        if degree in forms and not rate.has(DISTANCE) and (count := times / degree).is_Integer and count >= 0:
            return scale * (-1) ** count * forms[degree].diff(_RATE, count).xreplace({_RATE: rate})
    elif isinstance(rest, ScaledBesselK) and not (rate := rest.args[1] / DISTANCE).has(DISTANCE):
        nu = rest.args[0]
        front = 2 ** (nu + dim - 1) * sp.pi**half * sp.gamma(nu + half) * rate ** (2 * nu)
        return scale * front / (rate**2 + X**2) ** (nu + half)
    elif rest.is_Pow and not rest.exp.has(DISTANCE):
        constant, square = rest.base.as_independent(DISTANCE, as_Add=True)
        if constant and not (gamma := sp.sqrt(constant / (square / DISTANCE**2))).has(DISTANCE):
            front = constant**rest.exp * (2 * sp.pi) ** half * 2 ** (1 + rest.exp) * gamma**dim / sp.gamma(-rest.exp)
            return scale * front * ScaledBesselK(-rest.exp - half, gamma * X)
    return None


def _by_quadrature(profile: sp.Expr, dim: int, exponent: float, level: Level) -> Number:
    """Up to a frequency at which S is still above rounding; beyond it, by the power law of a kink, or as nothing."""
    scan = np.geomspace(1e-30, 1e30, 2000)
    sizes = abs(floats(profile, {DISTANCE: scan}))
    reach, length = (scan[np.flatnonzero(sizes > share * sizes[0])[-1] :][:2][-1] for share in (1e-17, 0.5))
    if reach > 100 * length:
        raise NoLawError("The kernel falls too slowly for its spectral density to be found by quadrature.")
    breaks = [float(r) for r in breaks_of(profile, DISTANCE, sp.S.Zero, sp.Rational(reach)).points]
    graded = (at + side * reach * 2.0 ** -np.arange(7, 30) for at in (0, *breaks) for side in (-1, 1))
    edges = np.concatenate([np.linspace(0, reach, _MOST_WAVES // 2), breaks, *graded])
    r, weights = composite(np.unique(edges.clip(0, reach)), 16)
    omega, steps = composite(np.linspace(0, 2 * np.pi * _MOST_WAVES / reach, 2 * _MOST_WAVES + 1), 6)
    phases, surface = np.outer(omega, r), float(dim * unit_ball(dim))
    waves = np.cos(phases) if dim == 1 else scipy.special.hyp0f1(dim / 2, -(phases**2) / 4)
    spectrum = surface * waves @ (weights * r ** (dim - 1) * floats(profile, {DISTANCE: r}))
    resolved = np.flatnonzero(spectrum > _ROUNDING * spectrum.max())[-1] + 1
    parts = surface * steps * omega ** (dim - 1) * np.maximum(spectrum, 0) ** exponent

    def total(count: int) -> float:
        if not (power := float(level.power)):
            return float(parts[:count].sum())
        volume = surface / dim * steps[:count].sum() ** dim
        beyond = volume * (float(level.size) / volume) ** (exponent / power) * power / (exponent - power)
        return float(parts[:count].sum() + beyond)

    shares = (1, 0.8, 0.65, 0.5) if level.power else (1, 0.8)
    whole, *shorter = (total(6 * int(resolved * share / 6)) for share in shares)
    return sp.Float(whole, 15), 2 * max(abs(other / whole - 1) for other in shorter) + 1e-7

"""Writing a stationary kernel as a function of cos θ, where θ is proportional to x − y."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import product

import sympy as sp
from sympy.simplify.fu import TR8

from theorywb.algebra import exact as algebra
from theorywb.algebra.field import TooLargeError
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.symbols import X, Y

COSINE = sp.Dummy("C", real=True)
MAX_DEGREE = 24  # in cos θ, of what is not simply added
MAX_HARMONIC = 1000
_MOST_TERMS = 3000  # of a product that is multiplied out, which takes SymPy about a second

_LAG = sp.Dummy("t", positive=True)
_PHASE = sp.Dummy("b", positive=True)  # π|x − y|/length, so it lies between 0 and π
_U = sp.Dummy("u")  # exp(ib)


class _Wave(sp.Function):
    """cos 2jb, with j whole cycles on the interval."""


@dataclass(frozen=True)
class PeriodicProfile:
    """K = Σ added[j]·cos(jθ/periods) + Σ terms, products in COSINE = cos θ, with θ = 2π·periods·(x − y)/length."""

    added_waves: dict[int, sp.Expr]
    terms: tuple[sp.Expr, ...]
    periods: int

    @staticmethod
    def of(kernel: sp.Expr, length: sp.Expr) -> PeriodicProfile:
        added: dict[int, sp.Expr] = {}
        terms = []
        for term in _distributed(_small(_in_waves(_in_phase(kernel, length)))):
            factor, wave = term.as_independent(_Wave, as_Add=False)
            if wave == 1 or isinstance(wave, _Wave):
                harmonic = 0 if wave == 1 else int(wave.args[0])
                added[harmonic] = added.get(harmonic, sp.S.Zero) + factor
            else:
                terms.append(term)
        if not terms:
            raise NoClosedFormError("the kernel has finite rank")
        waves = {wave: int(wave.args[0]) for wave in sp.Tuple(*terms).atoms(_Wave)}
        periods = math.gcd(*waves.values())
        if max(waves.values()) > MAX_DEGREE * periods or max(added, default=0) > MAX_HARMONIC * periods:
            raise NoClosedFormError("the kernel has too high a harmonic")
        powers = {wave: sp.chebyshevt(j // periods, COSINE) for wave, j in waves.items()}
        return PeriodicProfile(added, tuple(term.xreplace(powers) for term in terms), periods)


def _in_phase(kernel: sp.Expr, length: sp.Expr) -> sp.Expr:
    """The kernel in sines and cosines of whole multiples of _PHASE. It is symmetric, so x > y will do."""

    def lagged(expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({X: Y + _LAG}).replace(
            lambda e: isinstance(e, sp.sin | sp.cos), lambda e: e.func(sp.expand_mul(e.args[0]))
        )

    profile = lagged(kernel)
    if profile.has(Y):  # cos x cos y + sin x sin y, say
        profile = lagged(
            kernel.replace(lambda e: e.is_Mul and _is_trigonometric(e), lambda e: TR8(sp.expand(_small(e))))
        )
        profile = profile.replace(lambda e: e.is_Add and e.has(Y), lambda e: sp.expand_mul(e, deep=False))
    if profile.has(Y):
        raise NoClosedFormError("the kernel is not written as a function of x − y")
    waves = {}
    for wave in (wave for wave in profile.atoms(sp.sin, sp.cos) if wave.has(_LAG)):
        multiple = algebra.factor(wave.args[0] / _LAG * length / sp.pi)
        if not multiple.is_Integer:
            raise NoClosedFormError("the interval is not a whole number of the kernel's periods")
        waves[wave] = wave.func(multiple * _PHASE)
    profile = profile.xreplace(waves)
    if profile.has(_LAG):
        raise NoClosedFormError("the kernel is not made of sines and cosines of x − y")
    return profile


def _is_trigonometric(expr: sp.Expr) -> bool:
    """Whether it is a polynomial in sines and cosines."""
    if not expr.has(X, Y, _PHASE) or isinstance(expr, sp.sin | sp.cos):
        return True
    if expr.is_Pow:
        return bool(expr.exp.is_Integer and expr.exp > 0) and _is_trigonometric(expr.base)
    return bool(expr.is_Add or expr.is_Mul) and all(map(_is_trigonometric, expr.args))


def _cosine_sum(polynomial: sp.Expr) -> sp.Expr | None:
    """A trigonometric polynomial as a sum of waves, or None if it is not even and periodic on the interval."""
    exponentials = {}
    for wave in (wave for wave in polynomial.atoms(sp.sin, sp.cos) if wave.has(_PHASE)):
        u = _U ** (wave.args[0] / _PHASE)
        exponentials[wave] = (u + 1 / u) / 2 if isinstance(wave, sp.cos) else (u - 1 / u) / (2 * sp.I)
    parts: dict[int, sp.Expr] = {}
    for term in sp.Add.make_args(
        sp.expand(_small(polynomial.xreplace(exponentials)), power_exp=False, power_base=False)
    ):
        factor, power = term.as_coeff_exponent(_U)
        if factor.has(_U):
            factor, power = algebra.factor(term).as_coeff_exponent(_U)
        parts[int(power)] = parts.get(int(power), sp.S.Zero) + factor
    if any(j % 2 or part.has(_U) or part != parts.get(-j) for j, part in parts.items()):
        return None
    return sp.Add(*(2 * part * _Wave(j // 2) if j else part for j, part in parts.items() if j >= 0))


def _in_waves(expr: sp.Expr) -> sp.Expr:
    if not expr.has(_PHASE):
        return expr
    if _is_trigonometric(expr) and (waves := _cosine_sum(expr)) is not None:
        return waves
    if (waves := _as_power_of_square(*expr.as_base_exp())) is not None:
        return waves
    if not (expr.is_Add or expr.is_Mul or expr.is_Pow or isinstance(expr, sp.exp)):
        raise NoClosedFormError(f"no rule gives the Fourier coefficients of this use of {expr.func.__name__}")
    return expr.func(*map(_in_waves, expr.args))


def _as_power_of_square(base: sp.Expr, power: sp.Expr) -> sp.Expr | None:
    """A power of |g|, as one of g², if that is a sum of waves. sin b is positive, so it counts as |sin b|."""
    is_even = power.is_even and _is_trigonometric(base)
    if not (is_even or isinstance(base, sp.Abs) or base == sp.sin(_PHASE)) or (
        is_even and _cosine_sum(base) is not None
    ):
        return None
    square = (base.args[0] if isinstance(base, sp.Abs) else base) ** 2
    waves = _cosine_sum(square) if _is_trigonometric(square) else None
    return None if waves is None else waves ** (power / 2)


def _small(expr: sp.Expr) -> sp.Expr:
    if algebra.count_terms(expr) > _MOST_TERMS:
        raise TooLargeError
    return expr


def _distributed(expr: sp.Expr) -> list[sp.Expr]:
    """The terms, with products of sums multiplied out, but nothing inside a power or a function."""
    if expr.is_Add and expr.has(_Wave):
        return [term for part in expr.args for term in _distributed(part)]
    if expr.is_Mul:
        return [sp.Mul(*factors) for factors in product(*map(_distributed, expr.args))]
    if expr.is_Pow and expr.base.is_Add and expr.exp.is_Integer and expr.exp > 1:
        parts = _distributed(expr.base)
        counts = sp.multinomial_coefficients(len(parts), int(expr.exp))
        return [sp.Mul(count, *map(sp.Pow, parts, powers)) for powers, count in counts.items()]
    return [expr]

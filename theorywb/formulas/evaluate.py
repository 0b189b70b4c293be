"""Evaluating an expression on arrays, in doubles or in balls (Arb's numbers with a proved radius), without `eval`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import mpmath as mp
import numpy as np
import sympy as sp
from flint import acb, arb, ctx

from theorywb.base.errors import InputError
from theorywb.base.estimate import Estimate
from theorywb.formulas.callables import at_each_point
from theorywb.formulas.symbols import Digamma, Polygamma, ScaledBesselK
from theorywb.formulas.tangent import DeepTangent, tangent_ball, tangent_profile

_SETTLING_BITS = (96, 384, 1536)
_HIGHEST_ORDER = 2000


def _special(name: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        from scipy import special

        return getattr(special, name)(*arguments)

    return call


def _scaled_bessel(nu: Any, t: Any) -> Any:
    at_zero = np.where(nu > 0, 2.0 ** (nu - 1) * _special("gamma")(nu), np.inf)
    found = np.exp(nu * np.log(t) - t) * _special("kve")(nu, np.minimum(t, 1e8))
    # Where t is so small that the Bessel function overflows, the product is its limit, less a term in t².
    at_limit = (t < np.where(nu > 1, 1e-10, 1e-150)) | (~np.isfinite(found) & (t < 1e-4) & (nu > 3))
    return np.where(at_limit, at_zero * (1 - t**2 / (4 * np.maximum(nu - 1, 1))), found)


def _scaled_bessel_ball(nu: arb, t: arb) -> arb:
    return arb(2) ** (nu - 1) * nu.gamma() if t.is_zero() and nu > 0 else t**nu * t.bessel_k(nu)


def _bessel_ball(kind: str) -> Callable[[arb, arb], arb]:
    """Arb takes very long at a high order, unless its power series applies; the value is then left unknown."""

    def bessel(nu: arb, t: arb) -> arb:
        quick = abs(nu) < _HIGHEST_ORDER or (kind in "ij" and t * t < _HIGHEST_ORDER * nu)
        return getattr(t, f"bessel_{kind}")(nu) if quick else arb.nan()

    return bessel


# For each SymPy function, its version for float arrays and its version for one ball.
_FUNCTIONS: dict[Any, tuple[Callable[..., Any], Callable[..., Any]]] = {
    **{getattr(sp, f): (getattr(np, f), getattr(arb, f)) for f in ("exp", "log", "sin", "cos", "tan", "sinh", "cosh")},
    **{getattr(sp, f): (getattr(np, f), getattr(arb, f)) for f in ("tanh", "asin", "acos", "atan", "asinh", "acosh")},
    **{getattr(sp, f): (_special(f), getattr(arb, f)) for f in ("erf", "erfc", "erfi", "erfinv", "erfcinv", "gamma")},
    sp.airyai: (lambda t: _special("airy")(t)[0], arb.airy_ai),
    sp.airyaiprime: (lambda t: _special("airy")(t)[1], lambda t: t.airy_ai(derivative=1)),
    sp.floor: (np.floor, arb.floor),
    sp.atanh: (np.atanh, arb.atanh),
    sp.cot: (lambda t: 1 / np.tan(t), arb.cot),
    sp.sec: (lambda t: 1 / np.cos(t), arb.sec),
    sp.csc: (lambda t: 1 / np.sin(t), arb.csc),
    sp.coth: (lambda t: 1 / np.tanh(t), arb.coth),
    sp.sech: (lambda t: 1 / np.cosh(t), arb.sech),
    sp.csch: (lambda t: 1 / np.sinh(t), arb.csch),
    sp.sinc: (lambda t: np.sinc(t / np.pi), arb.sinc),
    sp.sign: (np.sign, arb.sgn),
    sp.Abs: (np.abs, lambda t: abs(t).nonnegative_part() if t.contains(0) else abs(t)),
    sp.Min: (lambda *ts: reduce(np.minimum, ts), lambda *ts: reduce(arb.min, ts)),
    sp.Max: (lambda *ts: reduce(np.maximum, ts), lambda *ts: reduce(arb.max, ts)),
    sp.loggamma: (_special("gammaln"), arb.lgamma),
    Digamma: (_special("digamma"), arb.digamma),
    Polygamma: (_special("polygamma"), lambda m, t: acb(t).polygamma(m).real),
    sp.besselj: (_special("jv"), _bessel_ball("j")),
    sp.bessely: (_special("yv"), _bessel_ball("y")),
    sp.besseli: (_special("iv"), _bessel_ball("i")),
    sp.besselk: (_special("kv"), _bessel_ball("k")),
    DeepTangent: (lambda layers, angle: tangent_profile(int(layers), angle, np), tangent_ball),
    ScaledBesselK: (_scaled_bessel, _scaled_bessel_ball),
}


def ball_function(function: type) -> Callable[..., arb]:
    """A function of the formula language on balls."""
    if function not in _FUNCTIONS:
        raise InputError(f"{function.__name__} is not a function of the formula language.")
    return _FUNCTIONS[function][1]


def walk(expression: sp.Expr, known: dict[sp.Expr, Any], in_balls: bool) -> Any:
    """The value of an expression, given those of its symbols; `known` collects the values of its parts."""
    if expression in known:
        return known[expression]

    def value(part: sp.Expr) -> Any:
        return walk(part, known, in_balls)

    if expression.is_Symbol:
        raise InputError(f"The parameter {expression} has no value. Give it one, as in --set {expression}=1.")
    if expression.is_Atom or (expression.is_number and not in_balls):
        result = _atom(expression, in_balls)
    elif expression.is_Add or expression.is_Mul:
        result = reduce(operator.add if expression.is_Add else operator.mul, map(value, expression.args))
    elif expression.is_Pow and expression.exp.is_Integer:
        result = (_whole_power if in_balls else operator.pow)(value(expression.base), int(expression.exp))
    elif expression.is_Pow:
        base = value(expression.base)
        result = np.sqrt(base) if expression.exp is sp.S.Half else base ** value(expression.exp)
    elif expression.func in _FUNCTIONS:
        function = _FUNCTIONS[expression.func][in_balls]
        result = (np.frompyfunc(function, len(expression.args), 1) if in_balls else function)(
            *map(value, expression.args)
        )
    else:
        raise InputError(f"{expression.func.__name__} is not a function of the formula language.")
    known[expression] = result
    return result


def _whole_power(base: Any, n: int) -> Any:
    """By squaring, since Arb's own power of a ball that holds 0 is undefined."""
    if n < 2:
        return base if n == 1 else 1 / _whole_power(base, -n)
    half = _whole_power(base, n // 2)
    return half * half * base if n % 2 else half * half


def _atom(number: sp.Expr, in_balls: bool) -> Any:
    if not number.is_Rational and not number.is_extended_real:
        return arb.nan() if in_balls else np.float64("nan")
    if not in_balls:
        return np.float64(float(number))
    if number.is_Rational:
        return arb(int(number.p)) / int(number.q)
    if number is sp.pi:
        return arb.pi()
    if number.is_infinite:
        return arb(float(number))
    with mp.workprec(ctx.prec + 10):
        return arb(mp.mpf(number.evalf(mp.mp.dps + 2))) * arb(1, (1, -ctx.prec))


def balls(expression: sp.Expr, values: Mapping[sp.Symbol, Any] | None = None) -> Any:
    """The expression at flint's current precision; the values are balls or arrays of them, which broadcast."""
    with np.errstate(all="ignore"):  # flint's own use of doubles raises flags that say nothing of its result
        return walk(expression, dict(values or {}), in_balls=True)


def as_balls(numbers: Any) -> np.ndarray:
    """Doubles, as an array of exact balls."""
    return np.asarray(np.frompyfunc(arb, 1, 1)(np.asarray(numbers, dtype=float)), dtype=object)


def ball_estimate(ball: arb) -> Estimate:
    """A ball as an Estimate of mpmath numbers, without rounding."""
    value, radius = (mp.mp.make_mpf(mp.libmp.from_man_exp(*map(int, b.man_exp()))) for b in (ball.mid(), ball.rad()))
    return Estimate(value, radius, "bound")


def as_mpf(number: sp.Expr) -> mp.mpf:
    """An exact number at mpmath's current precision."""
    return mp.mpf(number.evalf(mp.mp.dps + 5))


def floats(expression: sp.Expr, values: Mapping[sp.Symbol, Any]) -> np.ndarray:
    """The expression in doubles. Where they overflow or meet 0/0, it is evaluated again by `settled`."""
    arrays = {symbol: np.asarray(value, dtype=float) for symbol, value in values.items()}
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    with np.errstate(all="ignore"):
        result = np.asarray(walk(expression, dict(arrays), in_balls=False), dtype=float)
        if result.shape != shape or expression.is_Symbol:
            result = np.broadcast_to(result, shape).copy()
        if np.isfinite(result.sum()):
            return result
    failed = ~np.isfinite(result)
    points = {symbol: as_balls(np.broadcast_to(array, shape)[failed]) for symbol, array in arrays.items()}
    result[failed] = settled(expression, lambda: points)
    return result


def settled(expression: sp.Expr, points: Callable[[], Mapping[sp.Symbol, np.ndarray]]) -> np.ndarray:
    """The expression at flat arrays of balls, as doubles right to the last bit or so; nan where it is not real.

    `points` is called at each precision that is tried. A point where the formula reads 0/0 is moved very slightly, so a
    removable singularity gets its limit, and a pole gets infinity.
    """
    result, pending = np.empty(0), np.empty(0, dtype=int)
    for bits in _SETTLING_BITS:
        with ctx.workprec(bits):
            values = points()
            if bits == _SETTLING_BITS[0]:
                result = np.full(len(next(iter(values.values()))), np.nan)
                pending = np.arange(len(result))
            values = {symbol: value[pending] for symbol, value in values.items()}
            found = np.broadcast_to(balls(expression, values), pending.shape)
            result[pending] = [_double(ball, strict=bits < _SETTLING_BITS[-1]) for ball in found]
            undefined = np.isnan(result[pending])
            if bits == _SETTLING_BITS[-1] and undefined.any():
                result[pending[undefined]] = _limit(expression, {s: value[undefined] for s, value in values.items()})
        pending = pending[undefined]
        if not len(pending):
            break
    return result


def _limit(expression: sp.Expr, values: Mapping[sp.Symbol, np.ndarray]) -> np.ndarray:
    def moved(bits: int) -> np.ndarray:
        step = arb(2) ** -bits
        nearby = {symbol: value + step * (i + 1) for i, (symbol, value) in enumerate(values.items())}
        found = np.broadcast_to(balls(expression, nearby), next(iter(values.values())).shape)
        return np.array([_double(ball, strict=False) for ball in found])

    near, nearer = moved(200), moved(300)
    with np.errstate(invalid="ignore"):
        return np.where(abs(nearer) > abs(near) * (1 + 1e-6), np.copysign(np.inf, nearer), nearer)


def _double(ball: arb, strict: bool) -> float:
    """A ball as a double; nan if its radius leaves that open, though unless `strict` a small one around 0 is 0."""
    if ball.rel_accuracy_bits() >= 54 and ball.is_finite():
        return float(ball)
    radius = float(ball.rad()) if ball.is_finite() else np.inf
    return 0.0 if radius <= (0 if strict else 1e-100) else np.nan


def call_vectorised(function: Callable[..., Any], what: str, *arguments: Any, dim: int = 1) -> np.ndarray:
    """A user's callable on arrays that broadcast. It is given arrays of shape (m,), or beyond the line (m, dim)."""
    arrays = np.broadcast_arrays(*(np.asarray(argument, dtype=float) for argument in arguments))
    shape, flat = (arrays[0].shape, (-1,)) if dim == 1 else (arrays[0].shape[:-1], (-1, dim))
    try:
        with np.errstate(all="ignore"):
            values = at_each_point(function, *(array.reshape(flat) for array in arrays))
        if np.iscomplexobj(values):
            raise TypeError("it returns complex numbers")
        return values.astype(float).reshape(shape)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"The {what} must take {'two NumPy arrays' if len(arrays) == 2 else 'a NumPy array'} and return a real "
            f"value for each point, but it failed: {error}"
        ) from error

"""The growth of D, fitted to the resolved eigenvalues alone, without the model of the tail.

Each law is one for the number k of eigenvalues above λ, or for t = log(λ₀/λ), with the corrections that come with it:

    k ~ C λ^(−a) t^m    gives   D ~ C π/sin(πa) z^a log^m z
    k ~ C t^m           gives   D ~ C log^(m+1) z/(m + 1)
    t ~ γ k log k       gives   D ~ log² z/(2γ log log z)

Almost any law fits one stretch of a smooth sequence. So each is fitted to three stretches, and judged by how far its
exponent and its constant move from one to the next; that drift is also their error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import mpmath as mp
import numpy as np
import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.spectra.core.growth import Growth, Theorem
from theorywb.spectra.core.source import DecayHints

Columns = Callable[[np.ndarray], Sequence[np.ndarray]]

_FIT = Theorem("No theorem: a law of the usual form is fitted to the resolved eigenvalues.", is_proved=False)
FEWEST = 20  # distinct eigenvalues
_STRETCHES = ((1 / 8, 1 / 2), (1 / 4, 3 / 4), (1 / 3, 1))  # as fractions of the resolved eigenvalues


@dataclass(frozen=True)
class Decay:
    """The resolved eigenvalues λ = top · e^(−t), each with the number k above it, itself counted as a half."""

    k: np.ndarray
    t: np.ndarray
    top: mp.mpf

    @staticmethod
    def of(eigenvalues: Estimate) -> Decay:
        pairs = zip(eigenvalues.value, eigenvalues.error, strict=True)
        resolved = [bool(error < 1e-3 * value) for value, error in pairs]
        values = [mp.mpf(value) for value in eigenvalues.value[: [*resolved, False].index(False)]]
        t = np.array([float(mp.log(values[0] / value)) for value in values])
        first = np.flatnonzero(np.diff(t, prepend=-1) > 1e-9)  # of each repeated eigenvalue; the last may be cut short
        return Decay((first[:-1] + first[1:]) / 2, t[first[:-1]], values[0] if values else mp.mpf(1))

    @property
    def count(self) -> int:
        return int(self.k[-1]) + 2 if len(self.k) else 0

    @property
    def stretches(self) -> list[slice]:
        return [slice(int(a * len(self.k)), int(b * len(self.k))) for a, b in _STRETCHES]

    @property
    def z_range(self) -> tuple[mp.mpf, mp.mpf]:
        """The z at which the first and the last eigenvalue of the fit come to count."""
        return mp.exp(self.t[self.stretches[0].start]) / self.top, mp.exp(self.t[-1]) / self.top


def fit_growth(decay: Decay, hints: DecayHints) -> Growth | None:
    """The law that drifts least, if any is steady enough."""
    if len(decay.k) < FEWEST:
        return None
    steady = [
        (max(law.drift, 1e-9) * handicap, law)
        for laws, allowed, handicap in _possible_laws(decay, hints)
        for law in laws
        if law.drift < allowed
    ]
    return replace(min(steady, key=lambda pair: pair[0])[1], z_range=decay.z_range) if steady else None


def _possible_laws(decay: Decay, hints: DecayHints) -> Iterator[tuple[Iterable[Growth], float, float]]:
    """Fits of one form, the drift that they are allowed, and a handicap for their flexibility.

    The hints rule out laws that could only be a passing regime. With a kink of the power p, D grows at least like
    z^(1/p). An entire kernel on a bounded interval has neither a power nor a log-power law. And log^m z with m < 2 is
    how log² z/log log z looks over any range, so it is not offered for a kernel on the line.
    """
    if kink := hints.kink:
        for logs in range(2):
            yield [law for law in _power_laws(decay, logs, kink) if law.terms[0][1].power >= 1 / kink], 0.05, 3**logs
        return
    yield _factorial_laws(decay), 0.15, 2
    if not hints.is_entire:
        yield from ((_power_laws(decay, logs, None), 0.05, 3**logs) for logs in range(3))
        yield _geometric_laws(decay), 0.03, 1
        yield [law for law in _log_power_laws(decay) if law.terms[0][1].logs >= 2 or not hints.is_kernel], 0.03, 3


def _law(order: Order, constant: Estimate, exponent: Estimate | None = None) -> Growth:
    """D ~ constant · order(z). `exponent` is the power of z, or else of log z, as it was fitted, if it was."""
    error = float(constant.error / constant.value) if constant.value > 0 else np.inf
    terms = [(sp.Float(constant.value, 17), order)]
    return Growth(terms, basis="fitted", relative_error=error, exponent=exponent, theorem=_FIT)


def constants(decay: Decay, order: Order, slower: Sequence[float] = ()) -> list[Estimate]:
    """The constant of D ~ c · order(z), under each choice of corrections. `slower` are known corrections z^b to it."""
    if a := float(order.power):
        choices = [_power_columns(decay, a, float(order.logs), extra, slower) for extra in range(3)]
        return [_coefficient(decay, columns, decay.t, decay.k) * _power_factor(decay, a) for columns in choices]
    if order.logs == 2:
        laws = _factorial_laws(decay) if order.log_logs else _geometric_laws(decay)
        return [float(law.terms[0][0]) * Estimate(1.0, law.relative_error) for law in laws]
    m = float(order.logs) - 1

    def columns(count: int) -> Columns:
        """Factors in front of the tails shift t by its logarithm. The fourth is the first quantum correction."""
        return lambda t: [t**m, t ** (m - 1) * np.log(t), t ** (m - 1), t ** min(2 - m, m - 2), t**0][:count]

    return [_coefficient(decay, columns(count), decay.t, decay.k) / (m + 1) for count in (3, 4, 5)]


def _power_laws(decay: Decay, logs: int, kink: sp.Expr | None) -> Iterator[Growth]:
    slope = _slope(decay.t, np.log(decay.k))
    for extra in range(3 - bool(logs)):

        def columns(a: float, extra: int = extra) -> Columns:
            return _power_columns(decay, a, logs, extra)

        if logs and kink is not None:  # a logarithm comes from an integral in Widom's law that only just diverges
            fitted, power = None, 1 / kink
        else:
            fitted = _exponent(decay, columns, slope / 2, 1.3 * slope)
            power = _recognised(fitted, None if kink is None else 1 / kink, reciprocal=True)
        if 0 < (a := float(power)) < 1:
            constant = _coefficient(decay, columns(a), decay.t, decay.k) * _power_factor(decay, a)
            yield _law(Order(power, sp.Integer(logs)), _widened(constant, fitted, power, decay.t[-1]), fitted)


def _power_columns(decay: Decay, a: float, logs: float, extra: int, slower: Sequence[float] = ()) -> Columns:
    def columns(t: np.ndarray) -> list[np.ndarray]:
        u = np.exp(a * (t - decay.t[-1]))
        main = [u * t**j for j in np.arange(logs, min(logs, 0) - 0.5, -1)] + [u ** (b / a) for b in slower]
        return [*main, *[t**0, 1 / np.maximum(u, 1e-30), t][: 1 + extra]]

    return columns


def _power_factor(decay: Decay, a: float) -> mp.mpf:
    return (decay.top * mp.exp(-decay.t[-1])) ** a * mp.pi / mp.sin(mp.pi * a)


def _geometric_laws(decay: Decay) -> Iterator[Growth]:
    for columns in (lambda k: [k, k**0], lambda k: [k, k**0, np.log(k)], lambda k: [k, k**0, np.log(k), 1 / k]):
        yield _law(Order(logs=sp.Integer(2)), Estimate(0.5, 0) / _coefficient(decay, columns, decay.k, decay.t))


def _factorial_laws(decay: Decay) -> Iterator[Growth]:
    for count in (3, 4, 5, 6):

        def columns(k: np.ndarray, count: int = count) -> list[np.ndarray]:
            return [k * np.log(k), k, k**0, np.log(k), 1 / k, 1 / k**2][:count]

        gamma = _coefficient(decay, columns, decay.k, decay.t)
        if gamma.value * decay.k[-1] > 0.02 * decay.t[-1]:  # or the term is mere rounding
            yield _law(Order(logs=sp.Integer(2), log_logs=sp.Integer(-1)), Estimate(0.5, 0) / gamma)


def _log_power_laws(decay: Decay) -> Iterator[Growth]:
    slope = _slope(np.log(1 + decay.t), np.log(decay.k))
    for extra in range(2):

        def columns(m: float, extra: int = extra) -> Columns:
            return lambda t: [t**m, t ** (m - 1), t**0, t ** (m - 2)][: 3 + extra]

        fitted = _exponent(decay, columns, max(slope - 0.4, 0.02), slope + 0.7)
        m = _recognised(fitted)
        constant = _coefficient(decay, columns(float(m)), decay.t, decay.k) / float(m + 1)
        yield _law(Order(logs=m + 1), _widened(constant, fitted, m, np.log(decay.t[-1])), fitted + 1)


def _slope(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.polyfit(x[len(x) // 2 :], y[len(x) // 2 :], 1)[0])


def _regress(columns: Sequence[np.ndarray], y: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The least-squares coefficients, their standard errors, and the residual."""
    matrix = np.column_stack(columns)
    scale = abs(matrix).max(axis=0)
    if not (np.isfinite(scale) & (scale > 0)).all():
        raise NoAnswerError("The eigenvalues that were resolved are too nearly equal for a law to be fitted.")
    inverse = np.linalg.pinv(matrix / scale, rcond=1e-13) / scale[:, None]
    coefficients = inverse @ y
    residual = float(np.linalg.norm(y - matrix @ coefficients)) / np.sqrt(max(len(y) - len(columns), 1))
    return coefficients, residual * np.linalg.norm(inverse, axis=1), residual


def _drifting(found: Sequence[float], scatter: float) -> Estimate:
    """The value from the last stretch, with an error from its distance to the others."""
    return Estimate(found[-1], 2 * max(abs(v - found[-1]) for v in found) + 2 * scatter + 1e-10 * abs(found[-1]))


def _coefficient(decay: Decay, columns: Columns, x: np.ndarray, y: np.ndarray) -> Estimate:
    """The coefficient of the first column."""
    fits = [_regress(columns(x[part]), y[part]) for part in decay.stretches]
    return _drifting([float(fit[0][0]) for fit in fits], float(fits[-1][1][0]))


def _exponent(decay: Decay, columns: Callable[[float], Columns], low: float, high: float) -> Estimate:
    """The exponent with which the columns fit the counts best."""
    from scipy.optimize import minimize_scalar

    found = []
    grid = np.linspace(low, high, 25)
    for part in decay.stretches:
        t, k = decay.t[part], decay.k[part]

        def residual(exponent: float, t: np.ndarray = t, k: np.ndarray = k) -> float:
            return _regress(columns(exponent)(t), k)[2]

        best = int(np.argmin([residual(exponent) for exponent in grid]))
        bracket = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        found.append(float(minimize_scalar(residual, bounds=bracket, options={"xatol": 1e-10}).x))
    if not low * 1.001 < found[-1] < high * 0.999:
        return Estimate(found[-1], high)
    at, beside = (np.column_stack(columns(found[-1] + step)(t)) for step in (0, 1e-6))
    sensitivity = (beside - at) @ _regress(list(at.T), k)[0] / 1e-6
    fitted = _drifting(found, float(_regress([sensitivity, *at.T], k)[1][0]) + 1e-7)
    return Estimate(fitted.value, 2 * fitted.error)  # a correction that was left out biases all the stretches alike


def _recognised(fitted: Estimate, likely: sp.Expr | None = None, reciprocal: bool = False) -> sp.Expr:
    """The `likely` exponent if it lies within the error, or else a fraction too simple to lie there by chance."""
    if likely is not None and abs(float(likely) - fitted.value) <= fitted.error:
        return likely
    value = 1 / fitted.value if reciprocal else fitted.value
    error = value * fitted.error / fitted.value
    for denominator in range(1, 101):
        near = Fraction(value).limit_denominator(denominator)
        if near and abs(near - value) <= error < 0.15 / denominator**2:
            return 1 / sp.Rational(near) if reciprocal else sp.Rational(near)
    return sp.Float(fitted.value, max(3, int(fitted.digits) + 2))


def _widened(constant: Estimate, fitted: Estimate | None, exponent: sp.Expr, lever: float) -> Estimate:
    """The constant, with the error that it inherits from an exponent that was not recognised."""
    return constant * Estimate(1.0, fitted.error * abs(lever)) if fitted and exponent.is_Float else constant

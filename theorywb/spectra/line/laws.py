"""The laws that the number of eigenvalues N(t) above exp(−t) may follow on the line."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy  # it loads its subpackages, which are slow to import, on first use

from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import X
from theorywb.intervals.quadrature import gauss
from theorywb.spectra.core.counting import CountFamily, CountTerms
from theorywb.spectra.laws.widom import Kink
from theorywb.spectra.line.discrete import LineModes
from theorywb.spectra.line.layout import LineLayout

_TERMS = 12

Corrections = tuple[CountTerms, tuple[float, float] | None]  # terms in μ and θ, and the range of θ if they have one


def phase_space_count(kink: Kink, modes: LineModes, last: float) -> Callable[[np.ndarray], np.ndarray]:
    """N(t) by all the terms of a kink: the area of {f(x) S(x, ω) > exp(−t)} over 2π, for t around `last` and beyond."""
    s, plain = gauss(modes.weights.shape[1])
    x, lengths = modes.mesh.points(s).ravel(), (modes.mesh.jacobian(s) * plain).ravel()
    density = modes.weights.ravel() / lengths
    local = np.array([floats(term.coefficient, {X: x}) * density for term in kink.terms]).T
    powers = np.array([float(term.power) for term in kink.terms])
    # Each point's own grid of log ω, from far below the last resolved frequency to where its first term rules.
    steps = np.concatenate([np.arange(-6, 36, 0.02), np.arange(36, 900, 4.0)])
    grid = np.concatenate([np.arange(last - 16, last + 100, 0.05), np.arange(last + 100, 1500, 2.0)])
    total = np.zeros(len(grid))
    for row, length in zip(local, lengths, strict=True):
        if not row[first := (row != 0).argmax()] > 0:
            continue
        log_omega = (np.log(row[first]) + last) / powers[first] + steps
        with np.errstate(all="ignore"):
            shape = np.exp(-np.outer(log_omega, powers[first:] - powers[first])) @ row[first:]
            t = np.nan_to_num(powers[first] * log_omega - np.log(shape), nan=np.inf)
        t = np.minimum.accumulate(t[::-1])[::-1]
        total += length * np.exp(np.interp(grid, t, log_omega, left=-np.inf) - grid / powers[0])
    excess = np.log(np.maximum(total, 1e-300) / np.pi)
    return lambda t: np.exp(np.interp(t, grid, excess) + t / powers[0])


def _lattice(step: float) -> np.ndarray:
    """The exponents 0, step, 1, 2·step, 1 + step…: those that an expansion in 1/N and in N^−step generates."""
    return np.unique((step * np.arange(_TERMS)[:, None] + np.arange(_TERMS)).round(9))[: _TERMS + 1]


def free_power_laws(t: np.ndarray, unbounded: bool) -> list[CountFamily]:
    """N ~ μ = exp(t/p) with corrections, where p is fitted. On an unbounded support a factor log μ may come with it."""
    last, size = t[-1], len(t)
    slope = (last - t[size // 2]) / np.log((size - 0.5) / (size // 2 + 0.5))

    def family(step: float, logs: int) -> CountFamily:
        def terms(t: np.ndarray, p: float) -> list[np.ndarray]:
            mu = np.exp((t - last) / p)
            return [mu * (t - last)] * logs + [mu ** (1 - e) for e in _lattice(step)]

        return CountFamily("fitted, as a power of k", terms, theta=(max(1.001, slope / 1.3), max(1.2, slope * 1.5)))

    return [family(1, 0), family(0.5, 0), *([family(1, 1)] if unbounded else [])]


def kinked_laws(t: np.ndarray, layout: LineLayout, derived: bool) -> list[CountFamily]:
    """N ~ μ = exp(t/p) with corrections, for the p of the kernel's kink. If `derived`, the first term is Widom's."""
    assert layout.kink
    p, last, constant = float(layout.kink.power), t[-1], layout.count_constant if derived else None
    name = "derived, by Widom's law" if derived else "fitted, with the exponent that Widom's law gives"

    def family(rest: CountTerms, theta: tuple[float, float] | None) -> CountFamily:
        def terms(t: np.ndarray, theta: float) -> list[np.ndarray]:
            mu = np.exp((t - last) / p)
            return [mu] * (constant is None) + rest(mu, theta)

        return CountFamily(name, terms, (lambda t: constant * np.exp(t / p)) if constant else np.zeros_like, theta)

    corrections = _corrections(layout.kink, corner=np.exp((t[0] - last) / p))
    if layout.is_unbounded:
        corrections += _tail_corrections(len(t), diverges=layout.count_constant is None)
    return [family(*correction) for correction in corrections]


def _corrections(kink: Kink, corner: float) -> list[Corrections]:
    """Those from the ends of the interval and from the kernel's later terms. `corner` is the μ of the first mode."""

    def powers(step: float, lead: float = 1.0) -> Corrections:
        exponents = [0.0, *(e for e in (lead - _lattice(step)[int(lead == 1) :]).round(9) if e)]
        return lambda mu, _: [mu**e for e in exponents], None

    def free_powers(mu: np.ndarray, step: float) -> list[np.ndarray]:
        return [mu**-e for e in (0, step, 1, 2 * step, 1 + step, 3 * step, 2, 4 * step)]

    p = float(kink.power)
    gaps = {round(float(term.power) - p, 9) for term in kink.terms[1:3]} | {round(p % 1, 9)}
    found = [powers(1), powers(1 / 2, 0), powers(1 / 3, 0), *(powers(gap) for gap in gaps if gap % 1)]
    found += [(free_powers, (0.1, 0.97)), (_stiff_end, (-5.0, 2.0))]
    return found + [(_short_range, (corner / 1.05, corner * 1.05))] * bool(corner > 0.04)


def _short_range(mu: np.ndarray, corner: float) -> list[np.ndarray]:
    """A short length puts a branch point μ = corner close to the resolved modes; these terms take it out."""
    nu = np.sqrt(np.maximum(mu**2 - corner**2, 0))
    return [mu**0, nu - mu, *((corner / (nu + corner)) ** j for j in range(1, _TERMS))]


def _stiff_end(mu: np.ndarray, log_rate: float) -> list[np.ndarray]:
    """A small variance at an end, as in 0.001 + min(x, y), turns its phase slowly from fixed to free."""
    return [mu**0, np.arctan(np.exp(log_rate) * mu), *(mu**-j for j in range(1, _TERMS))]


def _tail_corrections(size: int, diverges: bool) -> list[Corrections]:
    """Those from a density's tails: powers of log N, or a free power; and μ log μ if Widom's integral `diverges`."""

    def logarithms(first: float, step: float) -> Corrections:
        def terms(mu: np.ndarray, _: float) -> list[np.ndarray]:
            slow = [np.maximum(np.log(mu * size), 0.1) ** e for e in first - step * np.arange(_TERMS) if e]
            return [mu**0, slow[0], slow[1], 1 / mu, *slow[2:]]

        return terms, None

    found = [logarithms(0.5, 1), logarithms(0.5, 0.5), logarithms(1, 1), logarithms(-1, 1)]
    found.append((lambda mu, g: [mu**e for e in (g, 0, -g, -1, -2 * g, g - 1, -3 * g, -2)], (0.05, 0.95)))
    if diverges:
        found.append((lambda mu, _: [mu * np.log(mu), mu**0, np.log(mu), *(mu**-j for j in range(1, 9))], None))
    return found


def crossover_laws(count: Callable[[np.ndarray], np.ndarray]) -> list[CountFamily]:
    """Widom's law while its local exponent p is still changing. The ends add a count that changes with p.

    That is p/4 for a Matérn kernel; the first family takes this, and the others take 0 and p/2 to bracket it.
    """

    def family(share: float) -> CountFamily:
        def known(t: np.ndarray) -> np.ndarray:
            return count(t) + share / np.maximum(np.log(count(t + 0.5) / count(t - 0.5)), 0.02)

        return CountFamily(
            "derived, by Widom's law with several terms", lambda t, _: [count(t) ** -j for j in (0, 1, 2)], known
        )

    return [family(0.25), family(0.0), family(0.5)]


def smooth_laws(t: np.ndarray) -> list[CountFamily]:
    """The laws of analytic kernels: N ~ t (geometric decay), t/log t (entire kernels), or another power of t."""

    def height(u: np.ndarray) -> np.ndarray:
        return np.maximum((u - t[0]) / (t[-1] - t[0]), 1e-4)

    def power(u: np.ndarray, gamma: float) -> list[np.ndarray]:
        h = height(u)
        return [h**gamma, h**0, *(h ** (gamma - j) * np.log(h) ** i for j in range(1, 5) for i in (0, 1))]

    def entire(u: np.ndarray, shift: float) -> list[np.ndarray]:
        h = height(u)
        w = scipy.special.wrightomega(np.log(h) + shift)
        return [h / w, h**0, 1 / w, *(h / w * np.exp(-2 * w * j) / w**i for j in (1, 2) for i in (0, 1, 2))]

    return [
        CountFamily("fitted, as geometric decay", lambda u, _: [height(u) ** (1 - j) for j in range(_TERMS)]),
        CountFamily("fitted, as a stretched exponential in k", power, theta=(0.4, 3.0)),
        CountFamily("fitted, as the decay of an entire kernel", entire, theta=(-2.0, 10.0)),
    ]

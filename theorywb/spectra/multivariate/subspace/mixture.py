"""A sum of radial kernels as a sum of Gaussians, each of which is a product over the inputs.

Matérn and rational-quadratic kernels are mixtures of Gaussians over the scale (Schoenberg 1938). The weights are fitted
to the formula by least squares, and what the fit misses becomes part of the error.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.algebra.switches import CHOICES
from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import DISTANCE
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.stationary import Metric
from theorywb.model.kernels.structure import KernelStructure

_STEPS = (0.3, 0.15)  # between the logarithms of the Gaussians' rates
_GOOD, _WORST = 1e-11, 1e-7  # the miss of a fit, as a share of the kernel's mean


def radial_parts(kernel: Kernel) -> dict[Metric, sp.Expr] | None:
    """For each metric, the terms that depend on its distance alone, as a formula in DISTANCE. None if others remain."""
    if kernel.expr is None or kernel.expr.has(*CHOICES):
        return None
    found: dict[Metric, sp.Expr] = {}
    constant, rest = kernel.expr.as_independent(*kernel.space.symbols & kernel.expr.free_symbols, as_Add=True)
    for term in sp.Add.make_args(rest):
        form = KernelStructure(term, kernel.space).radial_form
        if form is None or not all(weight.is_number for weight in form.metric):
            return None
        found[form.metric] = found.get(form.metric, 0 if found else constant) + form.profile
    return found


@dataclass(frozen=True, eq=False)
class Mixture:
    """K ≈ Σ_j weights_j exp(−Σ_a rates_ja (x_a − y_a)²), to within `miss` in the norm of operators."""

    weights: np.ndarray
    rates: np.ndarray
    miss: float

    @staticmethod
    def of(parts: dict[Metric, sp.Expr], spreads: np.ndarray, widths: np.ndarray) -> Mixture | None:
        """For inputs that differ along each axis by about `spreads`, and by at most `widths`."""
        weights, rates, miss = [], [], 0.0
        for exact, profile in parts.items():
            metric = np.array(exact, dtype=float)
            typical, farthest = (float(np.sqrt(lengths**2 @ metric)) for lengths in (spreads, widths))
            # Inputs come close as in fewer dimensions if the metric all but ignores some.
            dim = min(int((spreads * np.sqrt(metric) > typical / 10 / np.sqrt(len(metric))).sum()), 4)
            if (found := _fitted(profile, typical, farthest, dim)) is None:
                return None
            weights.append(found[0]), rates.append(np.outer(found[1], metric))  # type: ignore[func-returns-value]
            miss += found[2]
        return Mixture(np.concatenate(weights), np.vstack(rates), miss)


def _fitted(profile: sp.Expr, typical: float, farthest: float, dim: int) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Weights, rates and the miss. A term that is a Gaussian already is kept as it is."""
    terms = sp.Add.make_args(profile)
    rates = {term: sp.expand(-term.diff(DISTANCE) / term / 2 / DISTANCE) for term in terms if term.count_ops() < 12}
    plain = {term: rate for term, rate in rates.items() if rate.is_number and rate >= 0}
    exact = np.array([(term.xreplace({DISTANCE: 0}), rate) for term, rate in plain.items()], dtype=float).reshape(-1, 2)
    if (rest := sp.Add(*(term for term in terms if term not in plain))) == 0:
        return exact[:, 0], exact[:, 1], 0.0
    for step in _STEPS:
        weights, own, miss, size = _least_squares(rest, typical, farthest, dim, step)
        if miss < _GOOD * size:
            break
    return (np.append(weights, exact[:, 0]), np.append(own, exact[:, 1]), miss) if miss < _WORST * size else None


def _least_squares(
    profile: sp.Expr, typical: float, farthest: float, dim: int, step: float
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Each distance counts by the probability of a shorter one. Also the size of the kernel by that measure."""
    scan = typical * np.geomspace(1e-12, 1, 200)
    at_zero, *scanned = floats(profile, {DISTANCE: np.append(0, scan)})
    # The length of its narrowest part, which may be faint.
    length = scan[np.append(abs(np.array(scanned) - at_zero) > 0.01 * abs(at_zero), True).argmax().clip(max=199)]
    nearest = min(30 * length, typical) * 10 ** (-12 / (dim + 1))
    rates = np.append(0, np.exp(np.arange(np.log(0.1 / farthest**2), -2 * np.log(nearest), step)))
    r = np.union1d(np.geomspace(nearest / 30, farthest, 12 * len(rates)), np.linspace(0, farthest, 2000))
    shares, values = np.minimum(r / typical, 1) ** dim, floats(profile, {DISTANCE: r})
    basis, size = np.exp(-np.outer(r**2, rates)), abs(shares * values).max()
    if not np.isfinite(size):
        return rates, rates, np.inf, 0.0
    ridge = 1e-14 * size / abs(values).max() * np.eye(len(rates))
    system, target = np.vstack([(shares[:, None] * basis)[::2], ridge]), np.append((shares * values)[::2], 0 * rates)
    norms = np.linalg.norm(system, axis=0)
    weights = np.linalg.lstsq(system / norms, target, rcond=1e-16)[0] / norms
    return weights, rates, 3 * float(abs(shares * (basis @ weights - values)).max()), float(size)

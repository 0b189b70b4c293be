"""A power of z, fitted to Σθ_k²/(1 + zλ_k)^j. It cannot see a part of the function that takes over at a larger z."""

from __future__ import annotations

from fractions import Fraction

import mpmath as mp
import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, MissingError, NoAnswerError
from theorywb.formulas.symbols import Z
from theorywb.theory.question import Question
from theorywb.theory.rates.smoothness.law import BY_FIT, Smoothness, power_words

_DECADES = range(2, 15)  # of z times the trace, over which a law is fitted
_WIDEST = 2e-3  # the relative error of a sum at which a fit ends
_FAR_DECADES = 100  # of the z at which a fit to sums of formulas is tested
_STEADY = 0.03  # the largest error of a fitted exponent
_WITHOUT_A_FRACTION = 1e-3  # the largest error of an exponent that is near no simple fraction
_FLAT = 1e-6  # a sum whose slopes are below this has reached its limit


def fitted_law(question: Question, power: int) -> Smoothness:
    """Fit the last slopes of the sum against z, as far as it is resolved. Raises MissingError if they are unsteady."""
    curve, rows = question.curve(3), []
    for z in (mp.mpf(10) ** decade / curve.sums.logdet(mp.mpf(0), 1).value for decade in _DECADES):
        try:
            found = curve.regression.resolvent(z, power)
        except (NoAnswerError, InputError):
            break
        if not found.error < _WIDEST * found.value:
            break
        rows.append((float(mp.log(z)), float(mp.log(found.value)), float(found.error / found.value)))
    if len(rows) < 4:
        raise MissingError("The true function's coefficients are not resolved far enough to fit their decay.")
    log_z, logs, errors = np.transpose(rows[-4:])
    slopes, noise = -np.diff(logs) / np.diff(log_z), 2 * errors.max()
    steps = np.diff(np.exp(logs + power * log_z - logs[-1] - power * log_z[-1])) / np.diff(log_z)
    if steps[-1] > 10 * noise + 1e-3 and (drift := 3 * abs(steps[-2] / steps[-1] - 1)) < _STEADY:
        size, words = (
            sp.exp(logs[-1] + power * log_z[-1]) * steps[-1],
            "The true function is at the edge of saturation.",
        )
        return Smoothness(
            size * sp.log(Z) / Z**power, sp.S(power), words, BY_FIT, error=drift + noise / steps[-1], is_fitted=True
        )
    doubt = 3 * abs(slopes[-1] - slopes[-2]) + noise + 1e-6
    near = (Fraction(slopes[-1]).limit_denominator(most) for most in (1, 2, 4, 6, 8, 12))
    fraction = next((one for one in near if abs(one - slopes[-1]) <= doubt), None)
    if not _is_steady(slopes, doubt, fraction):
        raise MissingError(f"The bias follows no steady power of z; its last local exponent is {slopes[-1]:.3g}.")
    gamma = sp.Float(slopes[-1], 4) if fraction is None else sp.Rational(fraction)
    sizes = logs + float(gamma) * log_z
    error = 3 * abs(sizes[-1] - sizes[-2]) + noise + 1e-6 + (fraction is None) * doubt * abs(log_z[-1])
    regimes = {
        0: "A part of the true function is never learnt.",
        power: "The true function is smooth enough to saturate.",
    }
    words = regimes.get(gamma, power_words(gamma))
    words += f" The fit gave the exponent {slopes[-1]:.4f} ± {doubt:.1g}."
    return Smoothness(sp.exp(sizes[-1]) * Z**-gamma, gamma, words, BY_FIT, error=error, is_fitted=True)


def _is_steady(slopes: np.ndarray, doubt: float, fraction: Fraction | None) -> bool:
    """Say whether the last slopes show one exponent, given its error and the fraction that lies within that."""
    if fraction is None:  # a small slope that drifts is that of a logarithm, or of a sum that nears its limit
        return bool(doubt <= min(_STEADY * slopes[-1], _WITHOUT_A_FRACTION))
    is_flat = abs(slopes[-2:]).max() < _FLAT
    return bool(is_flat or doubt <= _STEADY * max(slopes[-1], 0.01))


def confirmed_far_out(question: Question, power: int, law: Smoothness) -> Smoothness:
    """Test a fit at a huge z, which sums of formulas in k can reach. Raises MissingError if it fails there."""
    predicted = mp.mpf(law.formula.evalf(subs={Z: 10**_FAR_DECADES}))
    ratio = question.curve(3).regression.resolvent(mp.mpf(10) ** _FAR_DECADES, power).value / predicted
    if abs(ratio - 1) > law.error + _STEADY:
        raise MissingError("The bias follows no steady power of z: a fit to its start fails at a larger z.")
    return law

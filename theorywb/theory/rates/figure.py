"""The figure of `Rates`: the information bound and its local exponent against n, beside those of their law.

The information does not depend on the test inputs, so with those the figure shows the lower bound on the error.
"""

from __future__ import annotations

import mpmath as mp
import numpy as np
import sympy as sp
from matplotlib.figure import Figure

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import working_precision
from theorywb.formulas.evaluate import floats
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import N, Values, Z
from theorywb.model.setting import Setting
from theorywb.model.shift import ProblemUnderTest
from theorywb.output import plotting
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.refiner import Refiner, eigenvalues
from theorywb.spectra.core.source import Source
from theorywb.spectra.subject import Subject
from theorywb.theory.curves.curve import Curve
from theorywb.theory.rates.shifted.law import UNKNOWN_FACTOR

# These are chosen for the look of the figure.
_DECADES_DRAWN = np.linspace(0, 30, 41)  # the powers of 10 that z times the largest eigenvalue runs through
_DECADES_UNDER_TEST = np.linspace(0, 8, 17)  # the same for z times the trace, with test inputs, which cost more
_DIGITS_SOUGHT = 4  # that its sums aim at
_DIGITS_NEEDED = 2  # its curves end at the first sum with fewer
_LEAST_Z_OF_LAW = 20  # a law is not drawn below this z, where its log z and log log z are near 0


def rates_figure(title: str, subject: Subject, growth: Growth, noise: sp.Expr | None) -> Figure:
    """Draw D/2 on the left and zD′/D on the right. They are drawn against z if there is no constant `noise`."""
    n_per_z = noise or sp.S.One
    values = dict.fromkeys(n_per_z.free_symbols, sp.S.One) | dict(subject.sample_values)
    scale = float(n_per_z.xreplace(values))
    z, logdet, slope = _computed_logdet(subject.source).T
    n = z * scale

    title = _with_values(title, values)
    variable = "n" if noise else "z"
    half_logdet = r"Information bound $D(n/\sigma^2)/2$" if noise else "Half the log-determinant, $D(z)/2$"
    exponent = rf"Local exponent $d\,\log D\,/\,d\,\log {variable}$"

    with plotting.panels(2) as (figure, (left, right)):
        left.plot(n, logdet / 2, label="from the spectrum")
        right.plot(n, z * slope / logdet, label="from the spectrum")
        if growth.terms:
            law_logdet, law_slope = _logdet_by_law(growth.formula.xreplace(values), z).T
            left.plot(n, law_logdet / 2, "--", label=f"{growth.basis} asymptotic formula")
            right.plot(n, z * law_slope / law_logdet, "--", label=f"{growth.basis} asymptotic formula")
        left.set(xscale="log", yscale="log", xlabel=f"${variable}$", ylabel=half_logdet)
        right.set(xscale="log", ylim=(0, 1), xlabel=f"${variable}$", ylabel=exponent)
        left.legend()
        figure.suptitle(plotting.literal(title), wrap=True, fontsize="medium")
    return figure


def shifted_rates_figure(
    title: str, subject: Subject, test: ProblemUnderTest, leading: sp.Expr | None, noise: sp.Expr | None
) -> Figure:
    """Draw `mse_lower` under test inputs on the left and its local exponent on the right, beside its `leading` term."""
    if noise is None:
        raise InputError("With test inputs, the figure needs a constant noise variance above 0, and no other ridge.")
    values = dict.fromkeys(noise.free_symbols, sp.S.One) | dict(test.sample_values)
    s = noise.xreplace(values)
    curve = Curve(subject.source, Setting(s, s, ""), _DIGITS_SOUGHT, None, False, test.at_sample_values)
    z, error = _computed_errors(curve).T
    n = z * float(s)
    curves = [("computed", "-", error)]

    term = None if leading is None else substituted(leading, values)
    if term is not None and term.free_symbols <= {N, UNKNOWN_FACTOR} and not term.has(sp.nan) and len(n):
        by_law = np.broadcast_to(floats(term, {N: n, UNKNOWN_FACTOR: 1.0}), n.shape).astype(float)
        by_law[(z < _LEAST_Z_OF_LAW) | (n < _LEAST_Z_OF_LAW)] = np.nan
        if term.has(UNKNOWN_FACTOR):
            curves.append(("derived order, matched at the largest $n$", "--", by_law * error[-1] / by_law[-1]))
        else:
            curves.append(("derived asymptotic formula", "--", by_law))

    with plotting.panels(2) as (figure, (left, right)):
        for label, style, heights in curves:
            left.plot(n, heights, style, label=label)
            right.plot(np.sqrt(n[1:] * n[:-1]), np.diff(np.log(heights)) / np.diff(np.log(n)), style, label=label)
        left.set(xscale="log", yscale="log", xlabel="$n$", ylabel="Lower bound on the error at the test inputs")
        right.set(xscale="log", ylim=(-1.05, 0.05), xlabel="$n$", ylabel="Local exponent")
        left.legend()
        figure.suptitle(plotting.literal(_with_values(title, values)), wrap=True, fontsize="medium")
    return figure


def _with_values(title: str, values: Values) -> str:
    assignments = ", ".join(f"{name} = {float(value):.3g}" for name, value in values.items())
    return f"{title} (at {assignments})" if values else title


def _computed_errors(curve: Curve) -> np.ndarray:
    """Return rows of z and the error under the test inputs, as far as that is positive and known to 1%."""
    assert curve.test
    rows = []
    with working_precision(None):
        for decade in _DECADES_UNDER_TEST:
            z = 10**decade / mp.mpf(curve.test.training.trace.value)
            try:
                error = curve.even_error(z)
            except NoAnswerError:
                break
            if not error.value > 0 or error.digits < _DIGITS_NEEDED:
                break
            rows.append([float(z), float(error.value)])
    return np.array(rows).reshape(-1, 2)


def _computed_logdet(source: Source) -> np.ndarray:
    """Return rows of z, D and D′ for the figure, as far as the sums over the spectrum know them to 1%."""
    sums = Refiner(source, _DIGITS_SOUGHT)
    rows = []
    with working_precision(None):
        largest_eigenvalue = mp.mpf(eigenvalues(source, 1, _DIGITS_SOUGHT).value[0])
        for decade in _DECADES_DRAWN:
            z = 10**decade / largest_eigenvalue
            try:
                logdet = sums.logdet(z, 0)
                slope = sums.logdet(z, 1)
            except NoAnswerError:
                break
            if min(logdet.digits, slope.digits) < _DIGITS_NEEDED:
                break
            rows.append([float(z), float(logdet), float(slope)])
    return np.array(rows).reshape(-1, 3)


def _logdet_by_law(law: sp.Expr, z: np.ndarray) -> np.ndarray:
    """Return rows of D and D′ by a formula in Z. They are NaN, and so not drawn, where the formula makes no sense."""
    slope = law.diff(Z)
    rows = np.array([[float(law.evalf(subs={Z: at})), float(slope.evalf(subs={Z: at}))] for at in z])
    rows[(rows[:, 0] <= 0) | (rows[:, 1] <= 0) | (z < _LEAST_Z_OF_LAW)] = np.nan
    return rows

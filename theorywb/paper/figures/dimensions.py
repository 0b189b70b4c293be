"""Beyond the line: how the rate depends on dimension and smoothness, and learning in stages on a sphere."""

import numpy as np
import sympy as sp

from theorywb.base.estimate import stack
from theorywb.learning.simulate import simulate
from theorywb.output import plotting
from theorywb.paper.examples import Examples
from theorywb.paper.plate import RINGS, Drawing, Plate, Series
from theorywb.spectra.choose import spectrum
from theorywb.theory.bounds import bounds
from theorywb.theory.rate import rate
from theorywb.theory.rates.growth import order_of

BLUE, RED, GREEN, *_, BLACK, GREY = plotting.COLOURS
_SMOOTHNESS = (("1/2", RED), ("3/2", BLUE), ("5/2", GREEN))
_DIMENSIONS = np.array([1, 2, 3, 5, 8])
_AMBIENT, _STAIRS_NOISE = 30, "1e-4"
_STAIRS = "dot + dot^2/30 + dot^3/900"


def _exponents(examples: Examples) -> Drawing:
    series, between = Series("dimension"), np.linspace(1, _DIMENSIONS[-1], 57)
    with plotting.panels(width=5.2, height=3.6) as (figure, (panel,)):
        panel.set(title="Matérn kernels on a sphere", xlabel="dimension $d$ of the sphere")
        panel.set(ylabel=r"exponent $\beta$ of the error $\propto n^{-\beta}$", ylim=(0, 1))
        for nu, colour in _SMOOTHNESS:
            derived, summed = [], []
            for d in _DIMENSIONS.tolist():
                found = spectrum(f"matern({nu}, 1)", "sphere", dim=d + 1)
                leading = rate(found, noise_variance=1, quantity="mse_lower")["mse_lower"].leading
                derived.append(-float(order_of(leading, {}).power) if leading else np.nan)
                summed.append(found.logdet(10**30, 4, derivative=2) / found.logdet(10**30, 4, derivative=1) * -1e30)
            twice = 2 * float(sp.Rational(nu))
            series.draw(
                panel, f"law, nu = {nu}", between, twice / (twice + between), color=colour, label=rf"$\nu = {nu}$"
            )
            series.draw(panel, f"derived, nu = {nu}", _DIMENSIONS, derived, ".", color=colour)
            label = "slope of the sum at $n = 10^{30}$" if nu == "5/2" else None
            slopes = stack(summed)
            series.draw(panel, f"summed, nu = {nu}", _DIMENSIONS, slopes, "o", color=BLACK, label=label, **RINGS)
        panel.legend()
    return series.of(figure)


def _staircase(examples: Examples) -> Drawing:
    series = Series("n")
    grid, drawn = (
        np.unique(np.geomspace(1, 1e5, 61).round().astype(int)),
        [1, 3, 10, 20, 30, 45, 100, 200, 350, 500, 800, 2000],
    )
    found = spectrum(_STAIRS, "sphere", dim=_AMBIENT)
    curves = bounds(found, n=grid, noise_variance=_STAIRS_NOISE, quantities="mse_upper,mse_lc,mse_lower", digits=6)
    simulated = simulate(
        _STAIRS, "sphere", n=drawn, quantities="mse", replicates=6, dim=_AMBIENT, noise_variance=_STAIRS_NOISE
    )
    with plotting.panels(width=5.6, height=3.8) as (figure, (panel,)):
        panel.set(title=f"The sphere in {_AMBIENT} dimensions", xscale="log", yscale="log")
        panel.set(xlabel="number of samples $n$", ylabel="mean squared error", ylim=(2e-6, 3))
        for name, style, colour, label in (
            ("mse_upper", "--", RED, "upper bound"),
            ("mse_lc", "-", BLUE, "predicted"),
            ("mse_lower", ":", GREEN, "lower bound"),
        ):
            series.draw(panel, name, grid, curves[name], style, color=colour, label=label)
        series.draw(panel, "mse", drawn, simulated["mse"], "o", color=BLACK, label="simulated")
        for modes in np.cumsum([times for _, times in found.levels(4)])[1:]:
            panel.axvline(modes, color=GREY, linewidth=0.6, zorder=0)
        panel.legend(loc="lower left")
    return series.of(figure)


PLATES = (
    Plate(
        "rates-by-dimension",
        _exponents,
        "The rate against dimension and smoothness",
        "The error of a Matérn kernel of smoothness ν falls as n^−β on a d-dimensional sphere. The curves are "
        "β = 2ν/(2ν + d), the dots are what `rate` derives from the kernel, and the rings are the local exponent of "
        "`mse_lower`, summed over the whole spectrum at n = 1e30 with a noise variance of 1.",
    ),
    Plate(
        "sphere-staircase",
        _staircase,
        "Learning in stages on a sphere",
        f"The kernel `{_STAIRS}` with a noise variance of {_STAIRS_NOISE}. The harmonics of one degree share an "
        "eigenvalue, so the error drops each time n passes the number of modes up to a degree (the grey lines), and "
        "stalls between. The prediction is `mse_lc`; each simulated point is from six data sets.",
    ),
)

"""Learning curves of the two examples: the bounds, the simulated truth, and how fast they grow."""

from typing import Any

import numpy as np

from theorywb.base.estimate import Estimate, stack
from theorywb.output import plotting
from theorywb.paper.examples import HUGE, LOCAL_BOUNDS, MANY, NOISE, Example, Examples
from theorywb.paper.plate import RINGS, Drawing, Plate, Series
from theorywb.theory.bounds import bounds

BLUE, RED, GREEN, PINK, *_, BLACK, GREY = plotting.COLOURS
SIMULATED = np.array(MANY + HUGE)
GRID = np.unique(np.geomspace(1, SIMULATED[-1], 31).round().astype(int))
_RISK_BOUNDS = (
    ("risk_upper", "-", BLUE, "eq. 14 as derived"),
    ("risk_upper_printed", "--", RED, "eq. 14 as printed in our copy"),
    ("information", "-.", GREEN, r"$\frac{1}{2}\log\det(I + zK)$"),
)
_MSE_CURVES = (
    ("mse_upper", "--", RED, "upper bound"),
    ("mse_uc", "-.", PINK, "upper continuous approximation"),
    ("mse_lc", "-", BLUE, "lower continuous approximation"),
    ("mse_lower", ":", GREEN, "lower bound"),
)


def _simulated(example: Example, name: str) -> Estimate:
    return stack([*example.many[name], *example.huge[name]])


def _against_n(panel: Any, title: str, ylabel: str, yscale: str = "log") -> None:
    panel.set(title=title, xlabel="number of samples $n$", ylabel=ylabel, xscale="log", yscale=yscale)
    panel.minorticks_off()


def _risk(examples: Examples) -> Drawing:
    series = Series("n")
    with plotting.panels(2, 2, height=3.1) as (figure, axes):
        for top, bottom, example, scale in zip(axes[:2], axes[2:], examples.both, ("log", "linear"), strict=True):
            curves, risk = example.bounds(GRID), _simulated(example, "risk")
            _against_n(top, f"{example.name} kernel", "cumulative risk $R_n$", scale)
            _against_n(bottom, f"{example.name} kernel, relative to the simulation", "bound / simulated risk", "linear")
            at_simulated = example.bounds(SIMULATED)
            for name, style, colour, label in _RISK_BOUNDS:
                series.draw(top, name, GRID, curves[name], style, color=colour, label=label)
                ratio = stack([bound / truth for bound, truth in zip(at_simulated[name], risk, strict=True)])
                series.draw(bottom, name, SIMULATED, ratio, "." + style, color=colour)
            series.draw(top, "risk", SIMULATED, risk, "o", color=BLACK, label="simulated")
            bottom.axhline(1, color=BLACK, linewidth=0.7)
        axes[0].legend(loc="upper left")
    return series.of(figure)


def _gibbs(examples: Examples) -> Drawing:
    series = Series("n")
    with plotting.panels(2, 2, height=3.1) as (figure, axes):
        for top, bottom, example in zip(axes[:2], axes[2:], examples.both, strict=True):
            curves = example.bounds(GRID)
            _against_n(top, f"{example.name} kernel, upper bound", "Gibbs error and loss")
            _against_n(bottom, f"{example.name} kernel, lower bound", r"squared Gibbs error $\varepsilon_2$")
            for panel, name, label in (
                (top, "gibbs_hellinger_upper", "eq. 16"),
                (bottom, "gibbs_squared_lower", "eq. 18"),
            ):
                series.draw(panel, name, GRID, curves[name], color=BLUE, label=f"bound of {label}")
            for panel, name, style, colour, label in (
                (top, "loss", "s", GREEN, "loss $L_n$"),
                (top, "gibbs_hellinger", "o", BLACK, "Hellinger error"),
                (bottom, "gibbs_squared", "o", BLACK, r"$\varepsilon_2$"),
            ):
                series.draw(
                    panel, name, SIMULATED, _simulated(example, name), style, color=colour, label=f"{label}, simulated"
                )
            label = r"$\varepsilon_1$ of eq. 15, simulated"
            series.draw(
                top, "gibbs_printed", MANY, example.eq15["gibbs_printed"], "x", color=RED, label=label, markersize=6
            )
        axes[0].legend(loc="lower left")
        axes[2].legend(loc="lower left")
    return series.of(figure)


def _errors(examples: Examples) -> Drawing:
    series = Series("n")
    with plotting.panels(2, 2, height=3.1) as (figure, axes):
        for top, bottom, example in zip(axes[:2], axes[2:], examples.both, strict=True):
            names = [name for name, *_ in _MSE_CURVES]
            curves, at_simulated, mse = (
                example.bounds(GRID, names),
                example.bounds(SIMULATED, names),
                _simulated(example, "mse"),
            )
            _against_n(top, f"{example.name} kernel", "mean squared error")
            _against_n(
                bottom, f"{example.name} kernel, relative to the simulation", "curve / simulated error", "linear"
            )
            for name, style, colour, label in _MSE_CURVES:
                series.draw(top, name, GRID, curves[name], style, color=colour, label=label)
                ratio = stack([curve / truth for curve, truth in zip(at_simulated[name], mse, strict=True)])
                series.draw(bottom, name, SIMULATED, ratio, "." + style, color=colour)
            series.draw(top, "mse", SIMULATED, mse, "o", color=BLACK, label="simulated")
            bottom.axhline(1, color=BLACK, linewidth=0.7)
            bottom.set(ylim=(0, 4))
        axes[0].legend(loc="lower left")
    return series.of(figure)


def _closing(examples: Examples) -> Drawing:
    series, counts = Series("n"), sorted({*SIMULATED.tolist(), *(10**power for power in range(8, 19, 2))})
    with plotting.panels(2, 2, height=3.1) as (figure, axes):
        for top, bottom, example in zip(axes[:2], axes[2:], examples.both, strict=True):
            curves = example.bounds(counts, (*LOCAL_BOUNDS, "mse_lower", "information"))
            for panel, title, name, unit, bound, scale in (
                (top, "error", "mse", "mse_lower", "mse_upper_local", "log"),
                (bottom, "risk", "risk", "information", "risk_lower", "linear"),
            ):
                _against_n(panel, f"{example.name} kernel, {title}", f"in units of {unit}", scale)
                units = list(curves[unit])
                ratio = stack([value / size for value, size in zip(curves[bound], units, strict=True)])
                truth = stack([value / size for value, size in zip(_simulated(example, name), units, strict=False)])
                series.draw(panel, bound, counts, ratio, color=RED, label=bound)
                panel.axhline(1, color=BLUE, label=unit)
                panel.fill_between(np.array(counts, dtype=float), 1, ratio.value, color=GREY, alpha=0.15, linewidth=0)
                series.draw(panel, name, SIMULATED, truth, "o", color=BLACK, label="simulated")
                panel.set(xticks=10.0 ** np.arange(0, 19, 3))
            top.set_yticks([1, 2, 4, 8], ["1", "2", "4", "8"])
        axes[0].legend(loc="upper right")
        axes[2].legend(loc="lower right")
    return series.of(figure)


def _growth(examples: Examples) -> Drawing:
    counts = [10**power for power in range(1, 31)]
    n, series = np.array(counts, dtype=float), Series("n")
    z = n / float(NOISE)
    forms = (
        (1000, np.ones(len(n)), 0.5, r"$d\log D\,/\,d\log z$", r"$D \propto \sqrt{n}$"),
        (38, np.log(z), 2, r"$d\log D\,/\,d\log\log z$", r"$D \propto \log^2 n$"),
    )
    with plotting.panels(2) as (figure, axes):
        for panel, example, (kept, factor, limit, ylabel, law) in zip(axes, examples.both, forms, strict=True):
            _against_n(panel, f"{example.name} kernel", f"local exponent {ylabel}", "linear")
            panel.axhline(limit, color=GREY, linewidth=0.8, linestyle=":", label=law)
            for name, spectrum, step, style, options in (
                ("exact", example.exact, 1, "-", {"color": BLUE}),
                ("numerical", example.numeric, 2, "o", {"color": BLACK, **RINGS}),
            ):
                chosen = slice(step - 1, None, step)
                names = ["effective_dimension", "information"]
                curves = bounds(spectrum, n=counts[chosen], noise_variance=NOISE, digits=6, quantities=names)
                pairs = zip(curves["effective_dimension"], curves["information"], strict=True)
                slope = stack([dimension / (half * 2) for dimension, half in pairs]) * factor[chosen]
                series.draw(panel, name, n[chosen], slope, style, label=name, **options)
            signal = np.outer(z, example.exact.eigenvalues(kept).value)
            false = (signal / (1 + signal)).sum(axis=1) / np.log1p(signal).sum(axis=1) * factor
            series.draw(panel, "truncated", n, false, "--", color=RED, label=f"first {kept:,} eigenvalues only")
            panel.set(xticks=10.0 ** np.arange(0, 31, 5), ylim=(0, 0.6) if limit < 1 else (1.3, 2.1))
            panel.legend(loc="center right" if limit < 1 else "lower center")
    return series.of(figure)


def _dimension(examples: Examples) -> Drawing:
    series = Series("n")
    with plotting.panels(2) as (figure, axes):
        for panel, example in zip(axes, examples.both, strict=True):
            curves = example.bounds(GRID)
            _against_n(panel, f"{example.name} kernel", "effective dimension")
            for name, values, style, colour, label in (
                ("n gibbs_hellinger_upper", curves["risk_upper"], "--", GREEN, r"$n\,\times$ eq. 16"),
                ("effective_dimension", curves["effective_dimension"], "-", BLUE, "$zD'(z)$"),
                ("n gibbs_squared_lower", curves["gibbs_squared_lower"] * GRID, "-.", PINK, r"$n\,\times$ eq. 18"),
            ):
                series.draw(panel, name, GRID, values, style, color=colour, label=label)
            simulated = _simulated(example, "gibbs_squared") * SIMULATED
            series.draw(
                panel, "n gibbs_squared", SIMULATED, simulated, "o", color=BLACK, label=r"$n\,\varepsilon_2$, simulated"
            )
        n = GRID[(GRID > 1) & (GRID < 2000)]
        label = r"$\log^2 n\,/\,n$, as printed in our copy"
        series.draw(axes[1], "printed", n, np.log(n) ** 2 / n, ":", color=RED, label=label)
        figure.legend(*axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return series.of(figure)


_SETTING = (
    f"The noise variance is {float(NOISE)}, and the densities are normalised. Simulated points have bars of two "
    "standard errors, mostly smaller than the markers; from n = 10,000 they rest on four data sets."
)
PLATES = (
    Plate(
        "risk-bounds",
        _risk,
        "The risk and its upper bounds",
        "The cumulative risk averaged over the prior, under three bounds. Eq. 14 as printed has half the n of the "
        "derived form; it fails for a fixed true function, but on average it stays above ½ log det(I + zK), which "
        f"the risk approaches. The lower panels divide each bound by the simulation. {_SETTING}",
    ),
    Plate(
        "gibbs-bounds",
        _gibbs,
        "The Gibbs errors and their bounds",
        "Above: eq. 16 bounds the loss, and the loss bounds the Hellinger error. The error ε₁ of eq. 15 runs along the "
        f"loss and can exceed it. Below: eq. 18 bounds the squared error from beneath, at the right rate. {_SETTING}",
    ),
    Plate(
        "learning-curves",
        _errors,
        "The mean squared error",
        "The Bayes mean squared error between its proved bounds, `mse_lower` and `mse_upper`, with Sollich's two "
        "approximations, `mse_lc` and `mse_uc`. The lower panels divide each by the simulation, and stop at a ratio of "
        f"4. {_SETTING}",
    ),
    Plate(
        "closing-bounds",
        _closing,
        "The bounds that close",
        "The simulated mean squared error (above) and cumulative risk (below), between a lower and an upper bound "
        "whose ratio tends to 1. Each panel is divided by the bound that needs the spectrum alone. The other uses the "
        f"observations near each input, and closes slowly where the inputs have no bounded support. {_SETTING}",
    ),
    Plate(
        "growth-exponents",
        _growth,
        "Local growth exponents",
        "The local exponent of D(z) = log det(I + zK), with z = n/s, out to n = 1e30: of z for the Wiener kernel, and "
        "of log z for the Gaussian. The solver, which models the tail of the spectrum, follows the closed form. A list "
        "of exact eigenvalues that stops short gives a false exponent and no warning; 38 is about as many Gaussian "
        "eigenvalues as double precision resolves.",
    ),
    Plate(
        "effective-dimension",
        _dimension,
        "The effective dimension",
        "The degrees of freedom that n samples explore, zD′(z) = Σ zλ/(1 + zλ), beside n times the Gibbs errors. They "
        "grow as √n for the Wiener kernel. For the Gaussian they grow as log n, between the paper's orders log n and "
        "log²n; our copy prints both divided by n, which would make the dimension vanish. Eq. 16 bounds the Hellinger "
        f"error, so ε₂ may lie above it, and does at small n. {_SETTING}",
    ),
)

"""The slides' regression on the fossil data, and what they leave for later: Bayes, other smoothers, several inputs."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from theorywb.data.columns import Data
from theorywb.inference.regression import baselines
from theorywb.inference.regression.comparison import compare
from theorywb.inference.regression.fit import Fit, fit
from theorywb.learning.simulate import simulate
from theorywb.output import plotting
from theorywb.output.results import Table
from theorywb.paper.examples import Examples
from theorywb.paper.fossil import HOME
from theorywb.paper.plate import Drawing, Plate, Series, Skipped
from theorywb.theory.bounds import bounds

BLUE, RED, GREEN, PINK, *_, BLACK, GREY = plotting.COLOURS
_AGES = np.linspace(91, 124, 166)
_NOISE = 1e-9  # fixed by the slides
# log η ~ N(log 1e-4, 1) and log ρ ~ N(log 0.2, 1), where variance = η² and length = 1/(√2 ρ).
_PRIOR = {"variance": "lognormal(1e-8, 2)", "length": "lognormal(5/sqrt(2), 1)"}
_MISSING = Skipped(f"the fossil data are needed. Add --download, or --fossil FILE with fossil.txt.gz from {HOME}")
_CREDIT = "Data: Bralower, Fullagar, Paull, Dwyer and Leckie (1997), from the R package SemiPar."


def _shells(panel: Any, data: Data, title: str) -> None:
    """The data are not ours to distribute, so they go into no CSV file, and into the PDF only as pixels."""
    panel.set(title=title, xlabel="age (millions of years)", ylabel="strontium isotope ratio", xlim=_AGES[[0, -1]])
    panel.ticklabel_format(useOffset=False)
    panel.plot(data.X[:, 0], data.y, "o", color=BLACK, markersize=2.5, rasterized=True)


def _band(series: Series, panel: Any, predicted: Any) -> None:
    series.draw(panel, "mean", _AGES, predicted.mean, color=BLUE, label="predictive mean")
    for name, label, alpha in (("sd_latent", "the curve", 0.3), ("sd_observation", "a new shell", 0.12)):
        lower, upper = (predicted.mean + sign * 2 * getattr(predicted, name) for sign in (-1, 1))
        panel.fill_between(_AGES, lower, upper, color=BLUE, alpha=alpha, linewidth=0, label=f"±2 sd of {label}")
        series.record(panel, f"lower {name}", _AGES, lower)
        series.record(panel, f"upper {name}", _AGES, upper)


def _data(data: Data) -> Drawing:
    series = Series("age")
    with plotting.panels(width=5.6, height=3.6) as (figure, (panel,)):
        _shells(panel, data, f"{len(data.y)} fossil shells")
        series.draw(panel, "sample mean", _AGES[[0, -1]], [data.y.mean()] * 2, "--", color=GREY, label="sample mean")
        panel.legend(loc="lower left")
    return series.of(figure)


def _fits(data: Data) -> Drawing:
    series = Series("age")
    with plotting.panels(2, height=3.7) as (figure, axes):
        for panel, mean in zip(axes, ("zero", "sample"), strict=True):
            fitted = fit(data.X, data.y, mean=mean, noise_variance=_NOISE)
            _shells(panel, data, f"{mean.capitalize()} mean")
            _band(series, panel, fitted.predict(_AGES))
            eta, rho = fitted.parameters["variance"] ** 0.5, 0.5**0.5 / fitted.parameters["length"]
            # With a zero mean the likelihood is so flat that rounding moves the fourth digit of the parameters.
            text = f"$\\eta$ = {eta:#.2g}\n$\\rho$ = {rho:#.2g}\nlog-likelihood {fitted.log_likelihood:.2f}"
            panel.text(0.03, 0.04, text, transform=panel.transAxes)
        axes[1].sharey(axes[0])
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return series.of(figure)


def _bayes(data: Data) -> Drawing:
    series = Series("age")
    best = fit(data.X, data.y, noise_variance=_NOISE).predict(_AGES)
    averaged = fit(data.X, data.y, noise_variance=_NOISE, bayes=True, prior=_PRIOR).predict(_AGES)
    with plotting.panels(2) as (figure, (left, right)):
        _shells(left, data, "Hyperparameters integrated out")
        _band(series, left, averaged)
        series.draw(left, "maximum likelihood", _AGES, best.mean, "--", color=RED, label="maximum likelihood")
        right.set(title="Uncertainty of the curve", xlabel=left.get_xlabel(), ylabel="latent standard deviation")
        series.draw(right, "integrated", _AGES, averaged.sd_latent, color=BLUE, label="integrated out")
        series.draw(right, "maximum likelihood", _AGES, best.sd_latent, "--", color=RED, label="maximum likelihood")
        right.set(xlim=left.get_xlim(), ylim=(0, None))
        left.legend(loc="lower left")
        right.legend(loc="lower left")
    return series.of(figure)


def _smoothers(data: Data) -> Drawing:
    series, X, y, at = Series("age"), data.X, data.y, _AGES[:, None]
    with plotting.panels(width=6.4, height=3.9) as (figure, (panel,)):
        _shells(panel, data, "Four smoothers")
        for name, curve, style in (
            ("Gaussian process", fit(X, y).predict(at).mean, "-"),
            ("smoothing spline", baselines.smoothing_spline(X, y, at), "--"),
            ("local linear", baselines.local_linear(X, y, at), "-."),
            ("cubic", baselines.polynomial(X, y, at), ":"),
        ):
            series.draw(panel, name, _AGES, curve, style, label=name)
        panel.legend(loc="lower left")
    return series.of(figure)


def _comparison(data: Data) -> Drawing:
    comparison = compare(data.X, data.y)
    return Drawing(comparison.plot(), comparison._sheet())


def _learning_curve(data: Data) -> Drawing:
    series, fitted, ages = Series("n"), fit(data.X, data.y), "uniform(92, 123)"
    grid, few = np.geomspace(1, 10**4, 21).round().astype(int), [1, 3, 10, 30, 106, 300]
    model: dict[str, Any] = {"noise_variance": fitted.noise_variance}
    curves = bounds(fitted.kernel, ages, n=grid, digits=6, quantities=["mse_uc", "mse_lc", "mse_lower"], **model)
    simulated = simulate(fitted.kernel, ages, n=few, replicates=100, quantities=["mse"], **model)
    with plotting.panels(width=5.6, height=3.8) as (figure, (panel,)):
        panel.set(title="Learning curve of the fitted kernel", xscale="log", yscale="log")
        panel.set(xlabel="number of shells $n$", ylabel="mean squared error of the curve")
        for name, style, colour, label in (
            ("mse_uc", "-.", PINK, "upper continuous approximation"),
            ("mse_lc", "-", BLUE, "lower continuous approximation"),
            ("mse_lower", ":", GREEN, "lower bound"),
        ):
            series.draw(panel, name, grid, curves[name], style, color=colour, label=label)
        series.draw(panel, "mse", few, simulated["mse"], "o", color=BLACK, label="simulated")
        panel.axvline(fitted.n, color=GREY, linewidth=0.7, label=f"the {fitted.n} shells at hand")
        panel.legend(loc="lower left")
    return series.of(figure)


def draw_surface(fitted: Fit, X: np.ndarray, names: Sequence[str], truth: Callable[..., Any] | None = None) -> Drawing:
    """The mean and the latent sd over two inputs, after the truth if it is known. `names` ends with the response's."""
    low, high = X.min(0), X.max(0)
    u, v = np.meshgrid(*np.linspace(low - (high - low) / 40, high + (high - low) / 40, 41).T)
    predicted = fitted.predict(np.column_stack([u.ravel(), v.ravel()]))
    heights = ({"truth": truth(u, v).ravel()} if truth else {}) | {"mean": predicted.mean}
    levels = np.linspace(np.min(list(heights.values())), np.max(list(heights.values())), 13)
    surfaces = heights | {"sd_latent": predicted.sd_latent}
    titles = {"truth": f"True {names[2]}", "mean": f"Fitted {names[2]}", "sd_latent": "Latent standard deviation"}
    with plotting.panels(len(surfaces), width=3.7, height=3.2) as (figure, axes):
        for panel, (name, values) in zip(axes, surfaces.items(), strict=True):
            look = {"levels": levels, "cmap": "viridis"} if name in heights else {"levels": 10, "cmap": "Oranges"}
            figure.colorbar(panel.contourf(u, v, values.reshape(u.shape), **look), format="%.3g")
            panel.set(title=titles[name], xlabel=names[0], ylabel=names[1])
            if name != "truth":
                panel.plot(*X.T, "o", color="white", markeredgecolor=BLACK, markeredgewidth=0.5, markersize=3)
    rows = [[f"{cell:.7g}" for cell in row] for row in zip(u.ravel(), v.ravel(), *surfaces.values(), strict=True)]
    return Drawing(figure, Table([*names[:2], *surfaces], rows))


def _several_inputs(examples: Examples) -> Drawing:
    def truth(x1: np.ndarray, x2: np.ndarray) -> np.ndarray:
        return np.sin(2 * x1) * np.cos(x2 / 2) + x2 / 4

    random = np.random.default_rng(0)
    X = random.uniform(-2, 2, (80, 2))
    return draw_surface(fit(X, truth(*X.T) + random.normal(0, 0.1, len(X))), X, ("x1", "x2", "function"), truth)


def _fossil(name: str, draw: Callable[[Data], Drawing], title: str, caption: str) -> Plate:
    def drawn(examples: Examples) -> Drawing | Skipped:
        return _MISSING if examples.fossil is None else draw(examples.fossil)

    return Plate(f"fossil-{name}", drawn, f"Slides: {title}", f"{caption} {_CREDIT}")


PLATES = (
    _fossil(
        "data",
        _data,
        "the fossil data",
        "The ratio of strontium isotopes in 106 fossil shells, against their age. The data are not ours to distribute, "
        "so the CSV files of these figures hold fitted values alone.",
    ),
    _fossil(
        "fit",
        _fits,
        "the fit by maximum likelihood",
        "The covariance is η² exp(−ρ²(x − x′)²), with the noise variance fixed at 10⁻⁹. The slides do not say whether "
        "the response was centred, so both readings are drawn. With a zero mean the kernel must also explain the "
        "level of 0.707, which takes a far larger η and a stiffer curve.",
    ),
    _fossil(
        "bayes",
        _bayes,
        "the Bayesian fit",
        "The model with the sample mean, averaged by MCMC over the priors log η ~ N(log 10⁻⁴, 1) and "
        "log ρ ~ N(log 0.2, 1), which are ours. The curve hardly moves, and its uncertainty changes a little.",
    ),
    _fossil(
        "smoothers",
        _smoothers,
        "other smoothers",
        "The Gaussian process, here with its noise fitted, beside a smoothing spline, local linear regression and a "
        "cubic, each tuned on all the shells.",
    ),
    _fossil(
        "comparison",
        _comparison,
        "the comparison",
        "The errors of those four in ten-fold cross-validation, each retuned in every fold. The bars are two standard "
        "errors. The cubic is by far the worst, and the spline cannot be told from the Gaussian process.",
    ),
    _fossil(
        "learning-curve",
        _learning_curve,
        "the learning curve of the fitted kernel",
        "The error that the model predicts for n shells with ages uniform from 92 to 123 million years, if the kernel "
        "and the noise variance fitted with the sample mean are the true ones. The noise of a new shell comes on top.",
    ),
    Plate(
        "several-inputs",
        _several_inputs,
        "Slides: regression on several inputs",
        "80 generated points (dots) from sin(2 x1) cos(x2/2) + x2/4, with noise of standard deviation 0.1, and the fit "
        "of the squared exponential kernel with one length for each input.",
    ),
)

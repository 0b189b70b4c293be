"""Where both sources end: classification, heavy-tailed noise, and the link to support-vector machines."""

import warnings
from contextlib import suppress

import numpy as np

from theorywb.base.errors import Doubt, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.inference.classification.classify import classify
from theorywb.inference.regression.fit import fit
from theorywb.output import plotting
from theorywb.paper import margin, neal
from theorywb.paper.examples import Examples
from theorywb.paper.plate import RINGS, Drawing, Plate, Series
from theorywb.spectra.choose import spectrum

BLUE, RED, GREEN, *_, BLACK, GREY = plotting.COLOURS
_CLASSES = ((BLUE, "o"), (RED, "s"), (GREEN, "^"))
_SOFTMAX_KERNEL = "se(variance=25)"
_TRAINING, _TEST, _RESPONSES = 400, 4000, 100
_LABELLED, _MODES, _SIZES, _REPLICATES = 20, 40, [4, 8, 16, 32, 64, 128], 16


def _three_classes(examples: Examples) -> Drawing:
    series, rng = Series("x"), np.random.default_rng(0)
    (X, y), (X_test, y_test) = neal.three_classes(_TRAINING, rng), neal.three_classes(_TEST, rng)
    with warnings.catch_warnings(action="ignore", category=Doubt):  # two inputs have no effect, as the figure shows
        fitted = classify(X, y, _SOFTMAX_KERNEL)
    wrong = np.asarray(fitted.predict(X_test).labels, dtype=int) != y_test
    grid, angle = np.linspace(-0.3, 1.45, 41), np.linspace(0, 2 * np.pi, 121)
    plane = np.stack(np.meshgrid(grid, grid, [0.5], [0.5]), axis=-1).reshape(-1, 4)
    chances = np.asarray(fitted.predict(plane).probabilities).reshape(len(grid), len(grid), 3)
    lengths = np.asarray(fitted.parameters["length"])
    with plotting.panels(2, width=4.2, height=3.9) as (figure, (cases, scales)):
        cases.set(title="Three classes", xlabel="$x_1$", ylabel="$x_2$", xlim=(-0.3, 1.3), ylim=(-0.3, 1.45))
        cases.set_aspect("equal")
        for k, (colour, marker) in enumerate(_CLASSES):
            lead = chances[..., k] - np.delete(chances, k, axis=-1).max(axis=-1)
            cases.contourf(grid, grid, lead, [0, 1], colors=[colour], alpha=0.15)
            x1, x2 = X[y == k, :2].T
            series.draw(cases, f"class {k}", x1, x2, marker, color=colour, markersize=2.5, label=f"class {k}")
        dashes = {"color": BLACK, "linewidth": 0.9}
        series.draw(cases, "circle", 0.4 + 0.35 * np.cos(angle), 0.5 + 0.35 * np.sin(angle), "--", **dashes)
        along = np.linspace(0, 0.75, 151)
        line = (0.6 - 0.8 * along) / 1.8
        inside = np.hypot(along - 0.4, line - 0.5) < 0.35
        for name, part in (("left", ~inside & (along < 0.3)), ("right", ~inside & (along > 0.3))):
            series.draw(cases, f"line, {name}", along[part], line[part], "--", **dashes)
        cases.legend(loc="upper center", ncols=3, handletextpad=0, columnspacing=1, borderaxespad=0, markerscale=1.6)
        scales.set(title="Relevance of the inputs", xlabel="input", ylabel="1 / fitted length", xlim=(0.5, 4.5))
        scales.set_xticks([1, 2, 3, 4], [f"$x_{k}$" for k in range(1, 5)])
        bars = scales.bar([1, 2, 3, 4], 1 / lengths, 0.55, color=[BLUE, BLUE, GREY, GREY])
        names = [f"length {length:.2g}" if length < 99 else "length > 99" for length in lengths]
        scales.bar_label(bars, names, padding=2, fontsize=8)
        series.record(scales, "inverse length", [1, 2, 3, 4], 1 / lengths)
        error = Estimate(np.array([wrong.mean()]), np.array([wrong.std(ddof=1) / np.sqrt(_TEST)]), "standard_error")
        series.record(cases, "test error", [_TEST], error)
        text = f"test error {100 * error.value[0]:.1f} ± {100 * error.error[0]:.1f}%"
        cases.text(0.98, 0.02, text, ha="right", fontsize=8, transform=cases.transAxes)
    return series.of(figure)


def _outliers(examples: Examples) -> Drawing:
    series, (x, y) = Series("x"), neal.outliers(_RESPONSES, np.random.default_rng(0))
    grid = np.linspace(x.min(), x.max(), 161)
    truth = neal.outlier_mean(grid)
    with plotting.panels(2) as (figure, panels):
        panels[1].sharey(panels[0])
        for panel, likelihood, title, colour in zip(
            panels, ("gaussian", "student"), ("Gaussian noise", "Student-t noise"), (RED, BLUE), strict=True
        ):
            predicted = fit(x, y, likelihood=likelihood).predict(grid)
            mean, sd = np.asarray(predicted.mean), np.asarray(predicted.sd_latent)
            panel.set(title=title, xlabel="$x$", ylabel="$y$")
            panel.fill_between(grid, mean - 2 * sd, mean + 2 * sd, color=colour, alpha=0.2, linewidth=0)
            series.draw(panel, "data", x, y, ".", color=GREY, label="data")
            series.draw(panel, "truth", grid, truth, "--", color=BLACK, linewidth=1, label="true function")
            series.draw(panel, "mean", grid, mean, color=colour, label="mean ± 2 sd")
            series.record(panel, "sd_latent", grid, sd)
            panel.legend(loc="upper left")
    return series.of(figure)


def _support_vectors(examples: Examples) -> Drawing:
    series, (x, y) = Series("x, modes or n"), margin.examples_of_rule(_LABELLED, np.random.default_rng(0))
    grid, found = np.linspace(-3, 3, 181), spectrum(margin.KERNEL, margin.DENSITY)
    psi, psi_grid = np.split(margin.features(found, np.concatenate([x, grid]), _MODES), [len(x)])
    limit, truncated = margin.kernel_margin(margin.covariance(x, x), y), {}
    for modes in range(1, _MODES + 1):
        with suppress(NoAnswerError):  # too few to separate the labels
            truncated[modes] = margin.maximal_stability(psi[:, :modes], y)
    counts, curves = list(truncated), margin.learning_curves(_SIZES, _REPLICATES)
    with plotting.panels(3, width=3.8) as (figure, (shape, gap, learning)):
        shape.set(title="The function of maximal stability", xlabel="$x$", ylabel=r"$\theta(x)$")
        shape.axhline(0, color=GREY, linewidth=0.6)
        theta = margin.covariance(grid, x) @ (limit.multipliers * y)
        series.draw(shape, "kernel", grid, theta, color=BLACK, label="kernel")
        for modes, style, colour in ((6, ":", GREEN), (12, "--", RED)):
            theta, name = psi_grid[:, :modes] @ truncated[modes].weights, f"{modes} modes"
            series.draw(shape, name, grid, theta, style, color=colour, label=name)
        support = limit.multipliers > 0
        series.draw(shape, "labels", x, y * 0.8, "|", color=BLUE, markersize=7)
        series.draw(shape, "support vectors", x[support], y[support] * limit.stability, "o", color=BLUE, **RINGS)
        shape.set_ylim(-0.9, 1.1)
        shape.legend(loc="upper center", ncols=3, columnspacing=1, borderaxespad=0)

        gap.set(title="Convergence", xlabel="number of modes $M$", ylabel=r"$\kappa^2 - \kappa_M^2$", yscale="log")
        left_out = (1 - np.cumsum(psi**2, axis=1)).max(axis=0)[np.array(counts) - 1]
        series.draw(gap, "bound", counts, left_out, "--", color=RED, label="largest variance left out")
        shortfall = [limit.stability**2 - each.stability**2 for each in truncated.values()]
        series.draw(gap, "shortfall", counts, shortfall, ".", color=BLUE, label="shortfall")
        gap.legend(loc="lower left")

        learning.set(title="Learning curves", xlabel="number of samples $n$", ylabel="probability of a wrong label")
        learning.set(xscale="log", yscale="log")
        series.draw(learning, "margin", _SIZES, curves["margin"], "o-", color=BLUE, label="maximal stability")
        series.draw(learning, "gp", _SIZES, curves["gp"], "s--", color=RED, label="GP classifier", **RINGS)
        learning.set_xticks(_SIZES, map(str, _SIZES))
        learning.set_yticks([0.01, 0.02, 0.05, 0.1, 0.2], ["0.01", "0.02", "0.05", "0.1", "0.2"])
        learning.minorticks_off()
        learning.legend(loc="lower left")
    return series.of(figure)


PLATES = (
    Plate(
        "three-classes",
        _three_classes,
        "Neal's three classes",
        f"A softmax classifier with the kernel `{_SOFTMAX_KERNEL}`, whose four lengths are fitted to {_TRAINING} "
        "cases by the Laplace approximation. The shading is its most probable class at x₃ = x₄ = 0.5, and the dashes "
        f"are the true boundaries, before noise is added to the inputs. The error is on {_TEST} fresh cases, with its "
        "standard error. The inputs x₃ and x₄ say nothing of the class, and get long lengths.",
    ),
    Plate(
        "outliers",
        _outliers,
        "Neal's outliers",
        f"Each of {_RESPONSES} responses has noise of standard deviation 0.1, or 1 with probability 0.05. Gaussian "
        "noise must widen for all of them to explain the few; Student-t noise need not. Both fits use the kernel `se`, "
        "and the bands are for the function, without the noise.",
    ),
    Plate(
        "support-vectors",
        _support_vectors,
        "The link to support-vector machines",
        f"The labels are the sign of sin(2x + 1), for the kernel `{margin.KERNEL}` under `{margin.DENSITY}`. Left: the "
        f"function of maximal stability κ on {_LABELLED} labels (the ticks; the rings are the support vectors), in the "
        "first modes and from the kernel itself. Middle: the stability converges as modes are added. Right: the error "
        f"beside that of the sigmoid model with `{margin.GP_KERNEL}`, on the same {_REPLICATES} data sets at each n, "
        "with bars of two standard errors. The paper leaves a bound for it open.",
    ),
)

"""Functions drawn from the priors of the paper and of the slides."""

from functools import partial

import numpy as np

from theorywb.model.kernels.kernel import Kernel
from theorywb.output import plotting
from theorywb.paper.examples import Examples
from theorywb.paper.plate import Drawing, Plate, Series


def draw_paths(kernel: str, x: np.ndarray, seed: int, count: int = 3) -> np.ndarray:
    """Shape (count, len(x)). The symmetric square root needs no jitter, and no choice of eigenvectors' signs."""
    variances, directions = np.linalg.eigh(Kernel.read(kernel).gram(x))
    variances[variances < 1e-13 * variances.max()] = 0  # rounding noise
    root = (directions * np.sqrt(variances)) @ directions.T
    return np.random.default_rng(seed).standard_normal((count, len(x))) @ root


def _paths(examples: Examples) -> Drawing:
    series = Series("x")
    with plotting.panels(2) as (figure, axes):
        for panel, example, x in zip(
            axes, examples.both, (np.linspace(0, 1, 501), np.linspace(-3, 3, 151)), strict=True
        ):
            panel.set(title=f"{example.name} kernel", xlabel="$x$", ylabel=r"$\theta(x)$", xlim=(x[0], x[-1]))
            band = 2 * np.sqrt(Kernel.read(example.kernel)(x, x))
            panel.fill_between(x, -band, band, color="0.93", linewidth=0)
            for i, path in enumerate(draw_paths(example.kernel, x, seed=3, count=4)):
                series.draw(panel, f"draw {i + 1}", x, path, linewidth=1.1)
    return series.of(figure)


def _slide(base: str, added: str | None, formula: str, examples: Examples) -> Drawing:
    """Draws from `base`, or those same draws with an independent one from `added` on top: the sum's covariance."""
    x, series = np.linspace(-2, 2, 241), Series("x")
    paths = draw_paths(base, x, seed=6)
    with plotting.panels(width=5.6, height=3.5) as (figure, (panel,)):
        panel.set(title=f"{base} + {added}" if added else base, xlabel="$x$", ylabel="$t(x)$", xlim=(x[0], x[-1]))
        for i, path in enumerate(paths + draw_paths(added, x, seed=7) if added else paths):
            series.draw(panel, f"draw {i + 1}", x, path, color=plotting.COLOURS[i], label="draws" * (i == 0))
        for i, path in enumerate(paths if added else []):
            label = "without the last term" * (i == 0)
            series.draw(panel, f"base {i + 1}", x, path, "--", color=plotting.COLOURS[i], linewidth=0.8, label=label)
        if added:
            figure.legend(loc="outside lower center", ncols=2)
        # The CSV file has the title above, which the other commands take as a kernel; the picture has it typeset.
        panel.set_title(rf"$\mathrm{{Cov}}[t(x), t(x')] = {formula}$")
    return series.of(figure)


_LINEAR, _SMOOTH = "1 + x*y", "exp(-(x-y)^2)"
PLATES = (
    Plate(
        "prior-paths",
        _paths,
        "Sample paths of the two priors",
        "Wiener paths are continuous but nowhere differentiable, and those of the Gaussian kernel have every "
        "derivative. The band is two prior standard deviations to each side.",
    ),
    Plate(
        "slides-linear",
        partial(_slide, _LINEAR, None, "1 + xx'"),
        "Slides: a linear covariance",
        "A constant and a linear term give straight lines, with a standard normal intercept and slope. The slides' own "
        "draws are not in our copy, so the draws and the range of x in these four figures are ours.",
    ),
    Plate(
        "slides-nearly-linear",
        partial(_slide, _LINEAR, "0.1^2*exp(-3^2*(x-y)^2)", r"1 + xx' + 0.1^2\,\exp(-3^2(x - x')^2)"),
        "Slides: a nearly linear covariance",
        "A small exponential term makes each line of the previous figure (dashed) wander a little.",
    ),
    Plate(
        "slides-smooth",
        partial(_slide, _SMOOTH, None, r"\exp(-(x - x')^2)"),
        "Slides: an exponential covariance",
        "The slides' exponential term alone, which is the paper's Gaussian kernel, gives smooth functions that vary "
        "over a distance of about 1.",
    ),
    Plate(
        "slides-two-scales",
        partial(_slide, _SMOOTH, "0.5^2*exp(-5^2*(x-y)^2)", r"\exp(-(x - x')^2) + 0.5^2\,\exp(-5^2(x - x')^2)"),
        "Slides: two length scales",
        "A second term, half as large and five times as fast, adds ripples to the previous figure's draws (dashed).",
    ),
)

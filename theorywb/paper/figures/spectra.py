"""The eigenvalues and eigenfunctions of the two examples, and how the solver converges to them."""

import numpy as np
import sympy as sp

from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import INDEX
from theorywb.output import plotting
from theorywb.paper.examples import Examples
from theorywb.paper.plate import RINGS, Drawing, Plate, Series
from theorywb.paper.quadrature_study import nystrom_eigenvalues, uniform_panel_eigenvalues

BLUE, RED, *_, BLACK, GREY = plotting.COLOURS

# Rounding leaves relative errors of about 5e-14 in the eigenvalues, which differ from one processor to another.
_LEAST_ERROR = 1e-12


def _spectra(examples: Examples) -> Drawing:
    k, series = np.arange(31), Series("k")
    with plotting.panels(2) as (figure, axes):
        for panel, example in zip(axes, examples.both, strict=True):
            printed = [float(example.printed_eigenvalues.subs(INDEX, sp.Integer(i))) for i in k]
            panel.set(title=f"{example.name} kernel", xlabel="$k$", ylabel=r"eigenvalue $\lambda_k$", yscale="log")
            exact, numeric = (example.as_printed(method).eigenvalues(len(k)) for method in ("exact", "numeric"))
            series.draw(panel, "exact", k, exact, color=BLUE, label="exact")
            series.draw(panel, "numerical", k, numeric, "o", color=BLACK, label="numerical", **RINGS)
            series.draw(panel, "printed", k, printed, "--", color=RED, label="as printed in our copy")
            panel.legend(loc="upper right")
    return series.of(figure)


def _eigenfunctions(examples: Examples) -> Drawing:
    series = Series("x")
    with plotting.panels(2) as (figure, axes):
        for panel, example, ends in zip(axes, examples.both, ((0, 1), (-3, 3)), strict=True):
            x, marked = np.linspace(*ends, 161), slice(4, None, 8)
            root = np.sqrt(example.problem.density(x))
            exact, numeric = example.exact.eigenfunctions(x, 4), example.numeric.eigenfunctions(x[marked], 4)
            panel.set(title=f"{example.name} kernel", xlabel="$x$", ylabel=r"$\varphi_k(x)\,\sqrt{f(x)}$")
            panel.axhline(0, color=GREY, linewidth=0.5)
            for k, colour in enumerate(plotting.COLOURS[:4]):
                line = Estimate(exact.value[:, k], exact.error[:, k], exact.error_kind) * root
                rings = Estimate(numeric.value[:, k], numeric.error[:, k], numeric.error_kind) * root[marked]
                series.draw(panel, f"exact {k}", x, line, color=colour, label=f"$k = {k}$")
                series.draw(panel, f"numerical {k}", x[marked], rings, "o", color=colour, **RINGS)
        axes[0].plot([], [], "o", color=BLACK, label="numerical", **RINGS)
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return series.of(figure)


def _convergence(examples: Examples) -> Drawing:
    problem, top, panels = examples.wiener.problem, 20, 4
    exact = examples.wiener.exact.eigenvalues(top).value

    def worst(found: np.ndarray) -> float:
        error = abs(found[:top] / exact - 1).max()
        return float(np.ceil(error / _LEAST_ERROR) * _LEAST_ERROR)

    orders, sizes = np.arange(6, 29, 2), np.array([24, 36, 54, 80, 120, 180, 270, 400, 600, 900])
    plain = [worst(nystrom_eigenvalues(problem, int(size))) for size in sizes]
    split = [worst(uniform_panel_eigenvalues(problem, panels, int(order))) for order in orders]
    series = Series("nodes")
    with plotting.panels(width=5.2, height=3.6) as (figure, (panel,)):
        panel.set(title="Wiener kernel", xscale="log", yscale="log", xlabel="number of nodes $N$")
        panel.set(ylabel=f"largest relative error of {top} eigenvalues")
        series.draw(panel, "nystrom", sizes, plain, "s-", color=RED, label="plain Gauss–Nyström")
        series.draw(panel, "solver", panels * orders, split, "o-", color=BLUE, label="solver: panels split at the kink")
        guide = plain[-1] / 8 * (sizes[-1] / sizes[4:]) ** 2
        series.draw(panel, "second order", sizes[4:], guide, ":", color=GREY, label=r"slope of $N^{-2}$")
        panel.set_xticks([25, 50, 100, 200, 400, 800], ["25", "50", "100", "200", "400", "800"])
        panel.tick_params(axis="x", which="minor", bottom=False)
        panel.legend(loc="center right")
    return series.of(figure)


PLATES = (
    Plate(
        "spectra",
        _spectra,
        "The two spectra",
        "The eigenvalues of min(x, y) under f = 1 on [0, 1], and of exp(−(x − y)²) under the paper's f = exp(−x²): the "
        "derived closed form, the numerical solver, and the formula as printed in our copy. All three agree for the "
        "Wiener kernel. The printed Gaussian eigenvalues start too low and fall too slowly.",
    ),
    Plate(
        "eigenfunctions",
        _eigenfunctions,
        "Eigenfunctions",
        "The first four of each example, times the square root of the normalised density, so that each curve has unit "
        "area under its square. Lines are the derived sines and Hermite functions, and rings are the solver's values.",
    ),
    Plate(
        "solver-convergence",
        _convergence,
        "Convergence of the solver",
        "The Wiener kernel has a kink on its diagonal, which holds plain Gauss–Nyström quadrature to second order. The "
        "solver integrates each side of the kink apart, here on four equal panels of rising order, and its error falls "
        f"faster than any power. Errors are rounded up to a multiple of {_LEAST_ERROR:g}, since rounding takes over "
        "not far below that.",
    ),
)

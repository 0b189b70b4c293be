"""Accuracy against time for the top 100 eigenvalues, beside Gauss–Nyström and OpenTURNS's Karhunen–Loève solvers."""

import importlib.util

import numpy as np
import sympy
from scipy import linalg, optimize, special
from scipy.sparse.linalg import eigsh
from timing import best_of, print_table

import theorywb as tw

TOP = 100
RATE = 10  # the kinked kernel is exp(−RATE |x − y|) on [0, 1]


def exponential_truth():
    def root(k):
        return optimize.brentq(lambda w: w - k * np.pi - 2 * np.arctan2(RATE, w), 0, 400, xtol=1e-15, rtol=1e-15)

    return np.array([2 * RATE / (RATE**2 + root(k) ** 2) for k in range(TOP)])


def ours(kernel, density, digits=None):
    sympy.core.cache.clear_cache()
    return tw.spectrum(kernel, density, method="numeric").eigenvalues(TOP, digits).value


def nystrom(nodes, kernel, solver):
    """The nodes and weights are made outside the timing, in Nyström's favour."""
    x, weights = special.roots_legendre(nodes)
    x, root = (x + 1) / 2, np.sqrt(weights / 2)
    return lambda: np.sort(solver(kernel(x[:, None], x) * root * root[:, None]))[::-1][:TOP]


def openturns_rows():
    import openturns as ot

    model, domain = ot.AbsoluteExponential([1 / RATE]), ot.Interval(0.0, 1.0)

    def solved(algorithm):
        algorithm.setNbModes(TOP)
        algorithm.run()
        return np.array(algorithm.getResult().getEigenvalues())[:TOP]

    def elements(cells):
        return solved(ot.KarhunenLoeveP1Algorithm(ot.IntervalMesher([cells]).build(domain), model, 0.0))

    def quadrature(size):
        return solved(ot.KarhunenLoeveQuadratureAlgorithm(domain, domain, model, size, 0.0))

    for cells in (500, 1500):
        yield f"OpenTURNS P1, {cells} cells", lambda cells=cells: elements(cells)
    for size in (200, 400):
        yield f"OpenTURNS quadrature, {size} functions", lambda size=size: quadrature(size)


def main():
    def exponential(x, y):
        return np.exp(-RATE * abs(x - y))

    def lanczos(matrix):
        return eigsh(matrix, TOP, return_eigenvectors=False)

    wiener = 1 / (np.pi * (np.arange(TOP) + 0.5)) ** 2
    problems = [
        ("min(x, y)", np.minimum, wiener, []),
        (
            f"exp(-{RATE}*r)",
            exponential,
            exponential_truth(),
            openturns_rows() if importlib.util.find_spec("openturns") else [],
        ),
    ]
    rows = []
    for text, kernel, truth, others in problems:
        methods = [
            ("theorywb", lambda text=text: ours(text, "uniform(0, 1)")),
            ("Nyström, 1,000 nodes, `eigvalsh`", nystrom(1000, kernel, linalg.eigvalsh)),
            ("Nyström, 4,000 nodes, `eigvalsh`", nystrom(4000, kernel, linalg.eigvalsh)),
            ("Nyström, 4,000 nodes, `eigsh`", nystrom(4000, kernel, lanczos)),
            *others,
        ]
        timed = [(name, *best_of(method)) for name, method in methods]
        for name, seconds, found in timed:
            rows.append(
                [
                    f"`{text}`",
                    name,
                    f"{abs(found / truth - 1).max():.0e}",
                    f"{seconds:.3g}",
                    f"{seconds / timed[0][1]:.0f}",
                ]
            )
    seconds, found = best_of(lambda: ours("exp(-(x-y)^2)", "normal(0, 1/sqrt(2))", 12))
    truth = np.array([float(sympy.GoldenRatio ** -(2 * k + 1)) for k in range(TOP)])
    rows.append(["Gaussian example", "theorywb", f"{abs(found / truth - 1).max():.0e}", f"{seconds:.3g}", "1"])
    print_table(["Kernel", "Method", "Worst relative error", "Seconds", "Times ours"], rows)


if __name__ == "__main__":
    main()

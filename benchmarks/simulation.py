"""The simulated risk: its cost and memory at large n, and a whole curve beside refitting scikit-learn at each n."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context

import numpy as np
import sympy
from threadpoolctl import threadpool_limits
from timing import print_table

import theorywb as tw

NOISE = 0.01
UNIFORM = "uniform(0, 1)"
LARGE = [
    ("wiener", UNIFORM),
    ("ou(1)", UNIFORM),
    ("matern(3/2, 1)", UNIFORM),
    ("exp(-(x-y)^2)", "normal(0, sqrt(1/2))"),
]
DRAWS = 8  # the fewest that `simulate` takes by default
SIZES = list(range(50, 1001, 50))
DATA_SETS = (20, 100)


def processor_time(work, runs=3):
    """The least processor time of some calls on one thread, and what the last one returned."""
    times = []
    with threadpool_limits(1):
        for _ in range(runs):
            sympy.core.cache.clear_cache()
            start = time.process_time()
            result = work()
            times.append(time.process_time() - start)
    return min(times), result


def ours(kernel, density, n, replicates):
    return tw.simulate(kernel, density, n=n, noise_variance=NOISE, quantities="risk", replicates=replicates)


def large_row(kernel, density):
    """Needs a process of its own, whose peak memory it reports."""
    small, _ = processor_time(partial(ours, kernel, density, 10**5, DRAWS), runs=2)
    large, curves = processor_time(partial(ours, kernel, density, 10**6, DRAWS), runs=2)
    small, large = small / DRAWS, large / DRAWS
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return [f"`{kernel}`", curves.method, f"{small:.2g}", f"{large:.2g}", f"{large / small:.1f}", f"{peak / 1e6:.0f}"]


def refitted(kernel, count):
    """½ log det(I + K/s) from the factor of each fit: a row for each data set. Nothing is predicted."""
    from sklearn.gaussian_process import GaussianProcessRegressor

    model = GaussianProcessRegressor(kernel, alpha=NOISE, optimizer=None)
    inputs = np.random.default_rng(0).random((count, SIZES[-1], 1))
    return np.array(
        [[np.log(model.fit(x[:n], np.zeros(n)).L_.diagonal() / np.sqrt(NOISE)).sum() for n in SIZES] for x in inputs]
    )


def curve_rows():
    from sklearn.gaussian_process.kernels import Matern, RationalQuadratic

    pairs = [
        ("rq(1, 0.001)", RationalQuadratic(0.001, 1)),
        ("exp(-r)", Matern(1, nu=0.5)),
        ("matern(3/2, 1)", Matern(1, nu=1.5)),
    ]
    for (text, kernel), count in product(pairs, DATA_SETS):
        seconds, curves = processor_time(partial(ours, text, UNIFORM, SIZES, count))
        theirs, risks = processor_time(partial(refitted, kernel, count), runs=1)
        error = np.hypot(curves["risk"].error, risks.std(axis=0, ddof=1) / np.sqrt(count))
        gap = (abs(curves["risk"].value - risks.mean(axis=0)) / error).max()
        figures = [f"{seconds:.2g}", f"{theirs:.2g}", f"{theirs / seconds:.0f}", f"{gap:.1f}"]
        yield [f"`{text}`", curves.method, count, *figures]


def main():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = list(pool.map(large_row, *zip(*LARGE, strict=True)))
    print_table(["Kernel", "Engine", "Seconds, n = 1e5", "Seconds, n = 1e6", "Ratio", "Peak MB"], rows)
    print()
    print_table(["Kernel", "Engine", "Data sets", "Seconds", "scikit-learn", "Times ours", "Widest gap"], curve_rows())


if __name__ == "__main__":
    main()

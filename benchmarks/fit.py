"""A whole fit, global search included, against one start of scikit-learn's optimiser."""

import time
import warnings

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from timing import print_table

import theorywb as tw


def processor_seconds(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def main(n=2000):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (n, 3))
    y = np.sin(2 * X[:, 0]) + np.cos(X[:, 1]) * X[:, 2] / 2 + 0.1 * rng.standard_normal(n)
    fit = tw.fit  # imported here, outside the time
    ours, model = processor_seconds(lambda: fit(X, y))
    rival = GaussianProcessRegressor(ConstantKernel() * RBF(np.ones(3)) + WhiteKernel(), alpha=0)
    with warnings.catch_warnings(action="ignore"):
        theirs, _ = processor_seconds(lambda: rival.fit(X, y - y.mean()))
    rows = [
        ["theorywb, global search", f"{ours:.1f}", 1, f"{model.log_likelihood:.6f}"],
        [
            "scikit-learn, one start",
            f"{theirs:.1f}",
            f"{theirs / ours:.1f}",
            f"{rival.log_marginal_likelihood_value_:.6f}",
        ],
    ]
    print_table(["Method", "Seconds", "Times ours", "Log-likelihood"], rows)


if __name__ == "__main__":
    main()

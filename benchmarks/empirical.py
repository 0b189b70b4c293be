"""The spectrum of 100,000 rows, and the bounds from it."""

import resource
import time
import warnings

import numpy as np
from timing import print_table

import theorywb as tw


def measured(kernel, dim):
    X = np.random.default_rng(0).random((100_000, dim))
    start = time.process_time()
    spectrum = tw.spectrum(kernel, data=X)
    middle = time.process_time()
    curves = tw.bounds(spectrum, n=1000, noise_variance=0.1)
    seconds = [f"{middle - start:.1f}", f"{time.process_time() - middle:.1f}"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return [kernel, dim, *seconds, f"{peak:.1f}", curves["mse_lower"][0]]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header = ["kernel", "inputs", "spectrum, CPU s", "bounds, CPU s", "peak GB", "mse_lower"]
    print_table(header, [measured("exp(-r^2)", 2), measured("exp(-r)", 5)])

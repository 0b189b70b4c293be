"""The widths of the proved error bounds, and the processor time that they take, for each class of kernels.

A width is twice the error, as a share of the value. Each row starts from the text of the problem, with nothing cached
from the rows before it, and its time covers all of its numbers.
"""

import time
import warnings

import sympy
from timing import print_table

import theorywb as tw
from theorywb.spectra.certified.gauss import gauss_rule

TOP = 20
UNIT = "uniform(0, 1)"

# The kernel, the density, the dimension, the digits to ask for, the values of z, and the derivatives of D.
ROWS = [
    ("se(0.05)", UNIT, 1, 13, (1e8, 1e2), (0, 1, 2)),
    ("rq(1, 0.1)", UNIT, 1, 13, (1e8, 1e2), (0, 1, 2)),
    ("sech(r/0.1)", "beta(1/2, 3)", 1, 13, (1e8, 1e2), (0, 1, 2)),
    ("sinc(r/0.1)", "beta(2, 3)", 1, 13, (1e8, 1e2), (0, 1, 2)),
    ("se(0.3)", UNIT, 1, 51, (1e8, 1e2), (0, 1, 2)),
    ("rq(1, 0.3)", UNIT, 1, 51, (1e8, 1e2), (0, 1, 2)),
    ("se(0.3)", "normal(0, 1)", 1, 11, (), ()),
    ("se(1)", "laplace(0, 1)", 1, 11, (), ()),
    ("rq(1, 0.5)", UNIT, 2, 7, (1e4,), (0,)),
    ("ou(0.3)", "beta(2, 1)", 1, 10, (1e2, 1e4), (0,)),
    ("matern(3/2, 0.3)", "beta(2, 1)", 1, 10, (1e2, 1e4), (0,)),
    ("matern(5/2, 0.3)", "beta(1/2, 1/2)", 1, 10, (1e2, 1e4), (0,)),
]


def width(estimate):
    assert estimate.error_kind == "bound"
    return f"{2 * 10**-estimate.digits:.0e}"


def row(kernel, density, dim, digits, values_of_z, derivatives):
    sympy.core.cache.clear_cache()
    gauss_rule.cache_clear()
    start = time.process_time()
    spectrum = tw.spectrum(kernel, density, dim=dim, method="numeric", certify=True)
    eigenvalues = spectrum.eigenvalues(TOP, digits)
    sums = []
    for z in values_of_z:
        widest = min((spectrum.logdet(z, digits, j) for j in derivatives), key=lambda estimate: estimate.digits)
        sums.append(f"{width(widest)} at {z:.0e}".replace("e+0", "e"))
    seconds = time.process_time() - start
    inputs = f"`{density}`" + (" on a square" if dim == 2 else "")
    names = ", ".join("D" + "′″"[j - 1] * bool(j) for j in derivatives)
    return (
        f"`{kernel}`",
        inputs,
        digits,
        width(eigenvalues),
        f"{names}: {', '.join(sums)}" if sums else "",
        f"{seconds:.2f}",
    )


def main():
    warnings.simplefilter("ignore", tw.Notice)
    row(*ROWS[4])  # so that no row pays for importing the modules
    header = ["Kernel", "Density", "Digits asked", f"Top {TOP} eigenvalues", "Sums, at z", "Seconds"]
    print_table(header, [row(*arguments) for arguments in ROWS])


if __name__ == "__main__":
    main()

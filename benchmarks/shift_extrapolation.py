"""How often the extrapolated curve under test inputs covers the truth, on random problems in one dimension.

In one dimension the simulation reaches a very large n, so it can judge the extrapolation. Each curve is simulated up to
n = 1e7, and is then continued from its values up to n = 100, and again from those up to n = 1,000. In several
dimensions the simulation ends at about such an n. Give a seed and a number of problems as the arguments.
"""

import sys
import warnings

import numpy as np
import sympy as sp
from timing import print_table

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import working_precision
from theorywb.learning.true_curve.evaluation import GUIDE_DIGITS, Effort, TrueCurve
from theorywb.learning.true_curve.guide import Guide
from theorywb.theory.question import Question

SIZES = [10, 30, 100, 300, 1000, 3000, 10**4, 10**5, 10**6, 10**7]
LAST_ANCHORS = (100, 1000)
SECONDS = 10
TOLERANCE = 0.03

KERNELS = ["se({})", "ou({})", "matern(3/2, {})", "matern(5/2, {})", "rq(2, {})"]
DENSITIES = ["uniform(-1, 1)", "normal(0, 0.5)", "laplace(0, 0.3)", "beta(2, 3)", "gamma(2, 3)"]


def random_question(rng):
    kernel = rng.choice(KERNELS).format(round(rng.uniform(0.2, 1), 2))
    centre = round(rng.uniform(0, 2), 2)
    width = round(rng.uniform(0.1, 1), 2)
    tests = [f"point({centre})", f"normal({centre}, {width})", f"uniform({centre} - {width}, {centre} + {width})"]
    return Question.read(
        kernel,
        str(rng.choice(DENSITIES)),
        test_density=str(rng.choice(tests)),
        noise_variance=f"1e-{rng.integers(1, 5)}",
        truth="sin(3*x)" if rng.random() < 0.3 else None,
    )


def comparisons(question):
    """Yield, for each extrapolated value, its quantity, whether it covers the simulation, and its relative error."""
    guide = Guide(question.curve(GUIDE_DIGITS))
    with TrueCurve.open(question, guide, Effort()) as curve:
        curve.anchors.measure(SIZES, SECONDS, TOLERANCE)
        simulated = curve.anchors.values
        name = curve.names[0]
        for last in LAST_ANCHORS:
            curve.anchors.values = {
                each: {n: value for n, value in values.items() if n <= last} for each, values in simulated.items()
            }
            for n, truth in simulated[name].items():
                if n > last:
                    continued = curve.at(name, sp.Integer(n)).range
                    is_covered = continued.low - truth.error <= truth.value <= continued.high + truth.error
                    if not is_covered:
                        print(f"Missed at n = {n}, from n = {last}: {question.title}", file=sys.stderr)
                    yield name, is_covered, float(continued.error / continued.value)


def main(seed=1, count=40):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(seed)
    results = []
    for _ in range(count):
        question = random_question(rng)
        try:
            with working_precision(None):
                results += comparisons(question)
        except NoAnswerError as refusal:
            print(f"No answer for {question.title}: {refusal}", file=sys.stderr)

    rows = []
    for name in ("mse", "truth_mse"):
        covered, widths = np.transpose([result[1:] for result in results if result[0] == name])
        quantiles = [f"{width:.1%}" for width in np.quantile(widths, [0.5, 0.9])]
        rows.append((f"`{name}`", f"{int(covered.sum())} of {len(covered)}", *quantiles))
    print_table(["Quantity", "Values covered", "Median error", "90% of the errors are below"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

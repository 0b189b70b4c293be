"""Compute the reference values of a set of problems, and store them beside this file.

    cd benchmarks && python -m true_curves.references tuning

Values that are already stored are kept, so the command can resume. The number of data sets depends on the machine's
speed, so a new run agrees with the stored values only within their standard errors.
"""

import argparse
import csv
import importlib
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from true_curves import designs
from true_curves.averaging import average
from true_curves.problem import Problem

SETS = {"tuning": "true_curves.tuning", "held-out": "true_curves.held_out"}
SECONDS = 1.5  # of processor time for one n of one problem, unless fewer give a precise mean
LARGE_N = 1000  # a larger n may take twice as long
# No relative standard error is stored as less than this. It stands for the errors of the grids and of the difference
# quotient, which show only where n is so large that all data sets are alike.
SYSTEMATIC_ERROR = 1e-4


class Reference(NamedTuple):
    problem: str
    n: int
    quantity: str
    value: float
    standard_error: float
    method: str
    replicates: int
    largest_share: float


def problems(set_name: str) -> dict[str, Problem]:
    numbered = importlib.import_module(SETS[set_name]).problems()
    return {f"{set_name}-{number:03}": problem for number, problem in numbered.items()}


def _file(set_name: str) -> Path:
    return Path(__file__).with_name(f"{set_name}.csv")


def read(set_name: str) -> list[Reference]:
    if not _file(set_name).exists():
        return []
    types = Reference.__annotations__
    with _file(set_name).open(newline="", encoding="utf-8") as stream:
        return [Reference(*(kind(row[name]) for name, kind in types.items())) for row in csv.DictReader(stream)]


def write(set_name: str, references: list[Reference]) -> None:
    scratch = _file(set_name).with_suffix(".partial")
    with scratch.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(Reference._fields)
        writer.writerows(sorted(references))
    scratch.replace(_file(set_name))


def compute(name: str, problem: Problem, n: int, seconds: float) -> list[Reference]:
    rng = np.random.default_rng([zlib.crc32(name.encode()), n, round(1000 * seconds)])
    design = designs.choose(problem, n)
    references = []
    for quantity, mean in average(design, rng, seconds).items():
        value = float(f"{mean.value:.7g}")
        error = float(f"{max(mean.standard_error, SYSTEMATIC_ERROR * value):.3g}")
        share = round(float(mean.largest_share), 2)
        references.append(Reference(name, n, quantity, value, error, design.method, mean.replicates, share))
    return references


def _wanted(listed: dict[str, Problem], references: list[Reference], refine: float | None) -> list[tuple[str, int]]:
    """Return the problems and the n that have no reference, and then those whose error is to be refined."""
    errors = {}
    for reference in references:
        case = (reference.problem, reference.n)
        errors[case] = max(errors.get(case, 0), reference.standard_error / abs(reference.value))
    missing = [(name, n) for name, problem in listed.items() for n in problem.n if (name, n) not in errors]
    if refine is None:
        return missing
    return missing + [case for case in sorted(errors, key=errors.get, reverse=True) if errors[case] > refine]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--seconds", type=float, default=SECONDS, help="the processor time for one n of one problem")
    parser.add_argument(
        "--refine",
        type=float,
        metavar="ERROR",
        help="compute again what has a greater relative standard error, the worst first; give more --seconds for it",
    )
    options = parser.parse_args()

    listed = problems(options.set)
    references = read(options.set)
    for name, n in _wanted(listed, references, options.refine):
        start = time.process_time()
        fresh = compute(name, listed[name], n, options.seconds * (2 if n > LARGE_N else 1))
        references = [old for old in references if (old.problem, old.n) != (name, n)] + fresh
        write(options.set, references)
        print(f"{name} at n = {n} took {time.process_time() - start:.1f} processor seconds.", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

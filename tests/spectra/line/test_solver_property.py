"""The solver's errors, judged on random problems with known answers.

THEORYWB_DRAWS=300 pytest -s tests/spectra/line/test_solver_property.py is the long version, and prints each draw.
"""

import os
import time
from dataclasses import dataclass

import mpmath as mp
import pytest
from estimates import solved
from truths import FAMILIES, TOP, derivatives, draw

DRAWS = int(os.environ.get("THEORYWB_DRAWS", len(FAMILIES)))
FIRST = int(os.environ.get("THEORYWB_FIRST_DRAW", 0))


@dataclass
class Score:
    """The worst ratio of a true error to the reported one, and of either to what is tolerated."""

    understated: float = 0.0
    loose: float = 0.0

    def add(self, found, truth, tolerance):
        miss = abs(mp.mpf(found.value) - truth)
        self.understated = max(self.understated, float(miss / found.error))
        self.loose = max(self.loose, float(max(miss, found.error / 10) / (tolerance * abs(truth))))


def score(case):
    result = Score()
    spectrum = solved(case.kernel, case.density, domain=case.domain)
    with mp.workdps(50):
        truths = case.eigenvalues()
    for found, truth in zip(spectrum.eigenvalues(TOP), truths, strict=True):
        result.add(found, truth, case.tolerance)
    for z in (10**30, 10**12, 10**6, 100):
        for order, truth in enumerate(derivatives(case, mp.mpf(z))):
            result.add(spectrum.logdet(z, derivative=order), truth, case.sum_tolerance)
    return result


@pytest.mark.slow
def test_reported_errors_cover_the_true_ones():
    scores = []
    for seed in range(FIRST, FIRST + DRAWS):
        case, start = draw(seed), time.process_time()
        scores.append(found := score(case))
        print(f"{seed:4} {found.understated:8.2g} {found.loose:8.2g} {time.process_time() - start:5.1f} s", case.label)
    covered = sum(s.understated <= 1 for s in scores)
    tight = sum(s.loose <= 1 for s in scores)
    print(f"covered {covered}, within tolerance {tight}, of {DRAWS}; worst {max(s.understated for s in scores):.2g}")
    assert covered >= 0.99 * DRAWS
    assert max(s.understated for s in scores) < 10
    assert tight >= 0.95 * DRAWS

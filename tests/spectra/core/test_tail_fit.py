"""The procedure that fits a law and tests it on held-out values, on polynomials whose best fit is known."""

from dataclasses import dataclass

import numpy as np
import pytest
from flint import arb, ctx

from theorywb.spectra.core.safety import disagreement
from theorywb.spectra.core.tail_fit import Observations, Trial, best_and_rivals, least_squares, ranked

X = np.linspace(1, 2, 30)


@dataclass(frozen=True, eq=False)
class Points(Observations):
    """Values at X. A basis is the step between the powers of x."""

    values: np.ndarray

    def fit(self, basis, order, early=False):
        rows = slice(18 if early else None)
        coefficients = least_squares(X[rows, None] ** (basis * np.arange(order)), self.values[rows])
        return lambda x: np.asarray(x)[..., None] ** (basis * np.arange(order)) @ coefficients

    def miss(self, trial):
        return abs(trial.early_law(X) - self.values).max() + 1e-12


@pytest.mark.parametrize("rows", [3, 7])
def test_least_squares_in_balls_agrees_with_numpy(rows):
    x = np.arange(1.0, rows + 1)
    design = np.vander(x, 3)
    in_balls = np.frompyfunc(arb, 1, 1)
    with ctx.workprec(200):
        coefficients = least_squares(in_balls(design), in_balls(np.sqrt(x)))
    assert coefficients.astype(float) == pytest.approx(np.polyfit(x, np.sqrt(x), 2), rel=1e-11)


def test_the_true_basis_wins_at_its_true_order_and_a_poor_basis_is_no_rival():
    points = Points(3 + 2 / X - 1 / X**2)
    trials = ranked(Trial(points, step, order) for step in (1, -1) for order in range(1, 6))
    assert (trials[0].basis, trials[0].order) == (-1, 3)
    assert [law(100.0) for law in best_and_rivals(trials)] == pytest.approx([3.0199] * 3)


def test_the_rivals_cover_a_truth_that_no_basis_holds():
    points = Points(np.exp(1 / X))
    trials = ranked(Trial(points, step, order) for step in (-1, -0.5) for order in range(1, 6))
    best, *rivals = (law(10.0) for law in best_and_rivals(trials))
    assert abs(best - np.exp(0.1)) < disagreement(best, rivals) < 0.1

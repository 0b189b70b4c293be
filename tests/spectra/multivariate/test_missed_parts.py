"""Problems on which the discretisations agree but are wrong, so that only a correction to the errors covers the truth.

Each test fails without the correction that its name describes.
"""

import numpy as np
import pytest
from scipy.special import roots_jacobi

import theorywb as tw
from theorywb.model.problem import Problem
from theorywb.spectra.multivariate.box.discrete import BoxOperator
from theorywb.spectra.multivariate.box.moments import MomentSource
from theorywb.spectra.multivariate.box.rules import BoxRules
from theorywb.spectra.multivariate.subspace.landmarks import LandmarkSolver
from theorywb.spectra.multivariate.subspace.rules import Quadratures

pytestmark = pytest.mark.filterwarnings("ignore::theorywb.base.errors.Shortfall")

UNIT = "uniform(0, 1)"


def first_level(kernel, density=UNIT):
    return BoxOperator(Problem.read(kernel, density, dim=2)).modes(0, None)


def on_a_product_rule(kernel, nodes, weights):
    points = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    roots = np.sqrt(np.outer(weights, weights).ravel()) / weights.sum()
    return np.linalg.eigvalsh(kernel(points[:, None], points) * roots * roots[:, None])[::-1]


def assert_covered(modes, truth):
    count = len(truth)
    assert np.all(abs(modes.values[:count] - truth) <= modes.errors[:count])


@pytest.mark.parametrize("frequency", [500, 2000])
def test_the_trace_of_a_faint_fast_wave_widens_galerkins_errors(frequency):
    """The wave is all but orthogonal to the smooth modes, so it adds two eigenvalues of half its amplitude.

    The faster one also makes an eigenvalue of the matrix negative, which must not be blamed on the kernel.
    """
    smooth = first_level("ou(1)").values[:30]
    truth = np.sort([*smooth, 1e-3, 1e-3])[::-1][:30]
    assert_covered(first_level(f"ou(1) + 0.002*cos({frequency}*(x1 - y1))"), truth)


def test_the_trace_of_the_square_shows_a_wave_that_has_no_formula():
    """The wave alone has four eigenvalues near 0.1, and adding a covariance can only raise them."""
    modes = first_level(lambda x, y: np.exp(-3 * np.linalg.norm(x - y, axis=-1)) + 0.4 * np.cos(130 * (x - y)).prod(-1))
    assert modes.values[3] < 0.09 < modes.values[3] + modes.errors[3]


@pytest.mark.parametrize("shape", [0.05, 0.02])
def test_the_mass_that_galerkins_rules_lose_at_a_pole_of_the_density_is_in_the_errors(shape):
    nodes, weights = roots_jacobi(20, 0, shape - 1)
    truth = on_a_product_rule(lambda x, y: 1 / (1 + ((x - y) ** 2).sum(axis=-1)), (1 + nodes) / 2, weights)
    assert_covered(first_level("1/(1 + r^2)", f"beta({shape}, 1)"), truth[:4])


def corner(mass):
    """1 + g(x)g(y), where g is 1 on a slab of that mass. Its second eigenvalue is about the mass."""
    return lambda x, y: 1.0 + (x[..., 0] > 1 - mass) * (y[..., 0] > 1 - mass)


def logdet_of_corner(mass, z):
    return np.log(np.linalg.det(np.eye(2) + z * np.array([[1, mass], [mass, mass]])))


def test_a_part_between_all_the_random_points_is_in_the_error_of_a_sum():
    mass = 1e-5
    found = tw.spectrum(corner(mass), UNIT, dim=4).logdet(1e4)
    assert abs(found.value - logdet_of_corner(mass, 1e4)) <= 4 * found.error


def test_a_part_that_the_rules_see_and_the_pairs_miss_is_in_the_error_of_a_sum():
    mass = 3e-4
    found = tw.spectrum(corner(mass), UNIT, dim=4).logdet(1e5)
    assert abs(found.value - logdet_of_corner(mass, 1e5)) <= found.error


def test_a_part_of_a_trend_that_its_points_miss_is_in_the_errors(monkeypatch):
    """The trend is factorised on some rows of a large mesh only. Here they lack the one row that a feature is on."""
    monkeypatch.setattr("theorywb.spectra.multivariate.subspace.landmarks._TREND_POINTS", 3)
    rows = np.c_[np.linspace(0, 1, 30), np.arange(30) == 0]
    spectrum = tw.spectrum("1e12*dot + ou(1)", data=rows, weights=np.full(30, 1 / 30))
    solver = spectrum._source.solver
    assert abs(solver.minorant(0).values[1] - 1e12 / 30) <= solver.errors(0)[1] + 1


# The survey is meant to keep a rule from missing part of the inputs. The comparison with tr K guards against its
# failing, so these tests put the fault in by hand: every rule loses 1% of its weight.


def lighter(rule):
    return rule[0], 0.99 * rule[1]


def test_a_box_notices_rules_that_lose_trace(monkeypatch):
    right = first_level("dot + se(1)").values[:3]
    rule = BoxRules.rule
    monkeypatch.setattr(BoxRules, "rule", lambda *given, **named: lighter(rule(*given, **named)))
    assert_covered(first_level("dot + se(1)"), right)


def test_moments_notice_rules_that_lose_trace(monkeypatch):
    rule = MomentSource._rule
    monkeypatch.setattr(MomentSource, "_rule", lambda *given: lighter(rule(*given)))
    found = tw.spectrum("dot", UNIT, dim=2).eigenvalues(2)
    assert np.all(abs(found.value - [7 / 12, 1 / 12]) <= 1.1 * found.error)


def test_landmarks_notice_rules_that_lose_trace(monkeypatch):
    rules = Quadratures.at
    monkeypatch.setattr(Quadratures, "at", lambda *given: [*map(lighter, rules(*given))])
    solver = LandmarkSolver(Problem.read("dot", UNIT, dim=2))
    assert np.all(abs(solver.minorant(0).values - [7 / 12, 1 / 12]) <= solver.errors(0))

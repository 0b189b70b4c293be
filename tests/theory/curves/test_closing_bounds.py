"""The local bounds against simulation, and the worst-case gain against designs."""

from itertools import combinations_with_replacement

import numpy as np
import pytest
import sympy as sp
from scipy import stats

import theorywb as tw
from theorywb.formulas.symbols import N
from theorywb.model.kernels.modulus import Modulus
from theorywb.model.problem import Problem

UNIT = "uniform(0, 1)"
LINE = ["se({l})", "ou({l})", "matern(5/2, {l})", "fbm({h})", "1 + {l}*x*y + rq(1, {l})", "{l}*min(x^2, y^2)"]
DENSITIES = [UNIT, "beta(0.5, 2)", "normal(0, 1)", "exponential(2)", "(1 + x^2/7)^-4", "uniform(0, 1) + uniform(2, 3)"]
SPACE = [
    ("matern(3/2, {l})", "ball", {"dim": 2}),
    ("ntk(2)", "sphere", {"dim": 3}),
    ("se({l}) + linear", "normal([0, 1], covariance=[[1, 0.8], [0.8, 1]])", {}),
    ("rq(2, {l})", "x1 + x2", {"dim": 2, "domain": (0, 1)}),
    ("wiener", [UNIT, "beta(2, 1)"], {}),
]


def drawn(seed):
    """The first twelve take each kernel and each density on the line twice."""
    rng = np.random.default_rng(seed)
    line = LINE[seed % 6], DENSITIES[(seed + seed // 6 * 3 + 2) % 6], {}
    kernel, density, options = line if seed < 12 else SPACE[seed % len(SPACE)]
    kernel = kernel.format(l=round(rng.uniform(0.3, 2), 2), h=round(rng.uniform(0.2, 0.8), 1))
    return {"kernel": kernel, "density": density, **options}, round(10 ** rng.uniform(-1.5, 1), 2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(17))
def test_the_local_bounds_hold_against_simulation(seed):
    problem, noise = drawn(seed)
    setting = {"n": [1, 2, 10, 150], "noise_variance": noise}
    found = tw.bounds(**problem, **setting, quantities="mse_upper_local,risk_lower", digits=3)
    simulated = tw.simulate(**problem, **setting, quantities="mse,risk", replicates=60, seed=seed)
    assert (found["mse_upper_local"].value >= simulated["mse"].value - 4 * simulated["mse"].error).all()
    assert (found["risk_lower"].value <= simulated["risk"].value + 4 * simulated["risk"].error).all()
    assert found["risk_lower"].value[-1] > 0


@pytest.mark.slow
def test_they_close_on_the_simulation():
    setting = {"n": 10**5, "noise_variance": 0.1}
    found = tw.bounds("wiener", UNIT, **setting)
    simulated = tw.simulate("wiener", UNIT, **setting, quantities="mse,risk", replicates=4)
    assert 1 < found["mse_upper"].value / simulated["mse"].value < 1.05
    assert 0.85 < found["risk_lower"].value / simulated["risk"].value < 1


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 5, 12, 13, 14, 15, 16])
def test_the_modulus_bounds_the_variance_of_a_difference(seed):
    given, _ = drawn(seed)
    problem = tw.spectrum(**given)._source.problem
    windows, kernel = problem.inputs.windows(64), problem.kernel
    x, rng = problem.inputs.sample(300), np.random.default_rng(seed)
    for size in (8, 30):
        moved = x + rng.uniform(-1, 1, x.shape) * windows.sides[size].squeeze() / problem.inputs.dim
        y = problem.inputs.into_support(moved)
        box = np.reshape([np.minimum(x, y).min(axis=0), np.maximum(x, y).max(axis=0)], (2, -1)).T
        bound = Modulus(kernel, windows.on_sphere).within(box, windows.sides[size], windows.reach[size])
        assert (kernel(x, x) + kernel(y, y) - 2 * kernel(x, y)).max() <= bound + 1e-14
    assert bound < 0.2


@pytest.mark.parametrize(("density", "law"), [("normal(0, 2)", stats.norm(0, 2)), ("cauchy(0, 1)", stats.cauchy())])
def test_the_windows_have_at_least_their_probabilities(density, law):
    windows = Problem.read("se(1)", density).inputs.windows(64)
    for j in (3, 10, 30):
        edge = windows.boxes[j, 0, 1]
        assert 2 * law.sf(edge) <= windows.beyond[j + 1] < 30 * law.sf(edge)
        best = law.sf(edge - windows.sides[:20, 0]) - law.sf(edge)
        assert (np.exp(windows.chances[j, :20]) <= best).all()


def test_they_need_a_density():
    for problem in ({"kernel": "se(1)", "data": np.arange(30.0)}, {"eigenvalues": "2^-k"}):
        found = tw.bounds(**problem, n=5, noise_variance=1)
        assert {"mse_upper_local", "risk_lower"} <= found.reasons.keys() and "gain_upper" not in found.kinds


def gains(*problem, **options):
    found = tw.bounds(*problem, quantities="gain_lower,gain_upper", **options)
    return found["gain_lower"].value[0], found["gain_upper"].value[0]


@pytest.mark.parametrize("seed", range(4))
def test_the_gain_on_a_few_points_lies_between_its_bounds(seed):
    x = np.random.default_rng(seed).uniform(0, 2, 6)
    gram, n = np.exp(-abs(x - x[:, None])) + np.outer(x, x), 2 + 2 * seed
    designs = combinations_with_replacement(range(6), n)
    best = max(np.linalg.slogdet(np.eye(n) + gram[np.ix_(design, design)] / 0.3)[1] / 2 for design in designs)
    lower, upper = gains("ou(1) + linear", data=x, n=n, noise_variance=0.3)
    assert 0.95 * best < lower <= best + 1e-12 and best <= upper < 1.3 * best


def test_the_best_design_for_a_line_is_at_the_ends():
    lower, upper = gains("1 + x*y", "beta(5, 5)", n=1000, noise_variance=0.5)
    best = np.linalg.slogdet(np.eye(2) + 1000 * np.array([[2, 1], [1, 1]]))[1] / 2
    assert lower == pytest.approx(best, rel=1e-4) and best <= upper < 1.002 * best


@pytest.mark.slow
def test_the_gain_on_a_square_is_above_the_information():
    problem, setting = ("se(0.4)", UNIT), {"dim": 2, "n": 300, "noise_variance": 0.01}
    lower, upper = gains(*problem, **setting)
    assert 1.02 * tw.bounds(*problem, **setting)["information"].value[0] < lower <= upper < 1.02 * lower


def test_the_gain_on_an_unbounded_support():
    assert gains("se(1)", "normal(0, 1)", n=20, noise_variance=1) == pytest.approx([10 * np.log(2)] * 2)
    assert (
        "infinite"
        in tw.bounds("x*y", "normal(0, 1)", n=2, noise_variance=1, quantities="gain_upper").reasons["gain_upper"]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "density", "truth"),
    [
        ("wiener", "beta(2, 2)", sp.sqrt(N) / 2),
        ("min(x^3, y^3)", UNIT, sp.sqrt(N) / 2),
        ("ou(1)", "normal(0, 1)", N * sp.log(2) / 2),
    ],
)
def test_the_rate_of_the_gain_depends_on_the_support_alone(kernel, density, truth):
    """min(x³, y³) is the Wiener kernel in another coordinate."""
    found = tw.rate(kernel, density, noise_variance=1, quantities="gain_lower,gain_upper")
    assert float(found["gain_upper"].leading / truth) == pytest.approx(1, rel=1e-9)

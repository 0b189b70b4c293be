"""Problems in several inputs: their spectra, eigenfunctions and true functions, against independent answers."""

import numpy as np
import pytest
from awkward import more_space, space
from scipy import special, stats

import theorywb as tw

pytestmark = pytest.mark.filterwarnings("ignore::theorywb.Notice")
slow = pytest.mark.slow
CORRELATED = "normal([1, -2], covariance=[[1, 0.6], [0.6, 2]])"


def tensor(*rules):
    points = np.stack(np.meshgrid(*(nodes for nodes, _ in rules), indexing="ij"), axis=-1).reshape(-1, len(rules))
    weights = np.prod(np.meshgrid(*(weights for _, weights in rules), indexing="ij"), axis=0).ravel()
    return points, weights / weights.sum()


def legendre(count, low, high):
    nodes, weights = special.roots_legendre(count)
    return low + (high - low) * (nodes + 1) / 2, weights


def rectangle():
    return tensor(legendre(40, 0, 2), legendre(30, 0, 1))


def correlated():
    points, weights = tensor(*[special.roots_hermitenorm(36)] * 2)
    return [1, -2] + points @ np.linalg.cholesky([[1, 0.6], [0.6, 2]]).T, weights


def disc():
    radii, weights = legendre(24, 0, 1)
    polar, weights = tensor((radii, weights * radii), (np.arange(48) * np.pi / 24, np.ones(48)))
    return polar[:, :1] * np.stack([np.cos(polar[:, 1]), np.sin(polar[:, 1])], axis=1), weights


def sphere():
    points, weights = tensor(legendre(20, -1, 1), (np.arange(40) * np.pi / 20, np.ones(40)))
    height, turn = points.T
    return np.stack([(ring := np.sqrt(1 - height**2)) * np.cos(turn), ring * np.sin(turn), height], axis=1), weights


def tilted():
    points, weights = tensor(*[legendre(20, 0, 1)] * 2)
    return points, (weights := weights * points.sum(axis=1)) / weights.sum()


def rational(x, y):
    return 1 / (1 + ((x - y) ** 2).sum(axis=-1) / 2)


def gaussian(x, y):
    return np.exp(-((x - y) ** 2).sum(axis=-1) / 8)


def uneven(x, y):
    return np.exp((x * y) @ [1, 0.5, 0.25])


MESH = np.random.default_rng(0).random((50, 2)), np.random.default_rng(1).dirichlet(np.ones(50))
GEOMETRIES = {
    "rectangle": ({"kernel": "rq(1, 1)", "density": "[uniform(0, 2), uniform(0, 1)]"}, rational, rectangle),
    "product": ({"kernel": "se(2)", "density": "[uniform(0, 2), uniform(0, 1)]"}, gaussian, rectangle),
    "correlated": ({"kernel": "se(2)", "density": CORRELATED}, gaussian, correlated),
    "disc": ({"kernel": "rq(1, 1)", "density": "ball", "dim": 2}, rational, disc),
    "sphere": ({"kernel": "rq(1, 1)", "density": "sphere", "dim": 3}, rational, sphere),
    "uneven sphere": ({"kernel": "exp(x1*y1 + x2*y2/2 + x3*y3/4)", "density": "sphere", "dim": 3}, uneven, sphere),
    "joint": ({"kernel": "rq(1, 1)", "density": "x1 + x2", "dim": 2, "domain": (0, 1)}, rational, tilted),
    "mesh": ({"kernel": "rq(1, 1)", "data": MESH[0], "weights": MESH[1]}, rational, lambda: MESH),
}
every_geometry = pytest.mark.parametrize(
    "problem, kernel, rule",
    [pytest.param(*own, id=name, marks=[] if name in ("sphere", "mesh") else slow) for name, own in GEOMETRIES.items()],
)


@every_geometry
def test_eigenfunctions_are_orthonormal_and_solve_the_eigenproblem(problem, kernel, rule):
    (points, weights), spectrum = rule(), tw.spectrum(**problem)
    values, functions = spectrum.eigenvalues(6).value, np.asarray(spectrum.eigenfunctions(points, 6))
    assert functions.T * weights @ functions == pytest.approx(np.eye(6), abs=1e-5)
    residual = kernel(points[:, None], points) * weights @ functions - values * functions
    assert (weights @ residual**2).max() < 1e-10
    assert spectrum.trace.value == pytest.approx(kernel(points, points) @ weights, rel=1e-8)


@slow
@every_geometry
def test_the_bias_of_a_true_function_is_that_of_its_coefficients(problem, kernel, rule):
    points, weights = rule()
    roots = np.sqrt(weights)
    values, vectors = np.linalg.eigh(kernel(points[:, None], points) * np.outer(roots, roots))
    squares = (vectors.T @ (roots * (np.sin(points[:, 0]) + points[:, 1]))) ** 2
    found = tw.bounds(**problem, truth="sin(x1) + x2", n=50, noise_variance=1).rows[0].quantities
    extra = found["truth_risk_upper"] - found["information"]
    assert float(extra.value) == pytest.approx(25 * squares @ (1 / (1 + 50 * values)), rel=1e-3)


@slow
@pytest.mark.parametrize("name", ["rectangle", "correlated", "disc", "joint", "mesh"])
def test_a_simulation_lies_between_the_bounds(name):
    setting = {**GEOMETRIES[name][0], "n": 40, "noise_variance": 0.1}
    found, drawn = tw.bounds(**setting).rows[0].quantities, tw.simulate(**setting).rows[0].quantities["mse"]
    assert found["mse_lower"].value < drawn.value + 3 * drawn.error
    assert drawn.value - 3 * drawn.error < found["mse_upper"].value
    assert drawn.value == pytest.approx(float(found["mse_lc"].value), rel=0.25)


@slow
@pytest.mark.parametrize(
    ("judge", "seed"), [(judge, seed) for judge in (space, more_space) for seed in range(len(judge.FAMILIES))]
)
def test_errors_cover_the_truth_on_random_problems(judge, seed):
    told, ratio = judge.spectrum(seed)
    assert ratio <= 1, told


def test_a_frozen_normal_is_the_normal_as_typed():
    frozen = stats.multivariate_normal([1, -2], [[1, 0.6], [0.6, 2]])
    typed = tw.spectrum("se(2)", CORRELATED).eigenvalues(3).value
    assert tw.spectrum("se(2)", frozen).eigenvalues(3).value == pytest.approx(typed, rel=1e-12)


def test_sample_paths_have_the_covariance_of_the_kernel():
    spectrum, points = tw.spectrum("rq(1, 1)", "sphere", dim=3), sphere()[0][::170]
    for modes in (None, 64):
        paths = spectrum.sample_paths(points, 40_000, modes=modes)
        assert paths @ paths.T / 40_000 == pytest.approx(rational(points[:, None], points), abs=0.03)


def test_modes_count_a_share_of_the_trace(cli):
    sums = np.cumsum(np.repeat(special.spherical_in(k := np.arange(9), 1), 2 * k + 1))
    listing = cli("spectrum", "exp(dot)", "--density", "sphere", "--dim", 3, "--share", 0.99, "--json").json
    assert listing["modes"] == np.searchsorted(sums, 0.99 * np.e) + 1


@slow
@pytest.mark.parametrize("depth", [2, 20])
def test_a_tangent_kernel_by_degree(depth):
    angles, weights = legendre(400, 0, np.pi)
    tangent = cosine = np.cos(angles)
    for _ in range(depth):
        angle = np.arccos(cosine)
        cosine = (np.sin(angle) + (np.pi - angle) * cosine) / np.pi
        tangent = tangent * (1 - angle / np.pi) + cosine
    legendres = special.eval_legendre(np.arange(7)[:, None], np.cos(angles))
    truth = legendres * np.sin(angles) * weights @ tangent * np.pi / 4 / (depth + 1)
    found = tw.spectrum(f"ntk({depth})", "sphere", dim=3).degrees(7)
    assert [value.value for value, _ in found] == pytest.approx(truth, rel=1e-7)
    assert [size for _, size in found] == [1, 3, 5, 7, 9, 11, 13]


@slow
def test_a_rough_kernel_in_ten_dimensions_gets_a_bracket():
    """D is concave and 0 at 0, so D(z) lies between D(z/1000) and 1000 D(z/1000)."""
    spectrum = tw.spectrum("ou(1)", "uniform(0, 1)", dim=10)
    near, far = spectrum.logdet(10**10), spectrum.logdet(10**13)
    assert near.value - near.error <= far.value - far.error
    assert far.value + far.error <= 1000 * (near.value + near.error) * (1 + 1e-9)
    assert far.error <= far.value

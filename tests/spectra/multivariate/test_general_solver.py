"""The general solver and the simulator in several inputs, on problems whose answers follow from a few moments."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from several_inputs import FAINT_KERNEL, UNIT, assert_covers, squared_distance

import theorywb as tw
from theorywb.intervals.quadrature import gauss, grid
from theorywb.model.inputs.peaks import peaks_of
from theorywb.model.truth import read_truth

slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore::theorywb.Notice")

N = 100
NOISE = 0.1


def predicted_bias(eigenvalues, squares, outside):
    """The bias of Canatar, Bordelon and Pehlevan, for a function with a mean square `outside` the kernel's span."""
    q = brentq(lambda q: (eigenvalues / (eigenvalues + q)).sum() + NOISE / q - N, 1e-12, 1e3, xtol=1e-20)
    learnt = eigenvalues / (eigenvalues + q)
    return N * ((1 - learnt) ** 2 @ squares + outside) / (N - learnt @ learnt)


def found_bias(kernel, density, truth, **inputs):
    name = "truth_bias_predicted"
    return tw.bounds(kernel, density, truth=truth, n=N, noise_variance=NOISE, quantities=name, **inputs)[name][0]


def weighted_gram(kernel, points, weights):
    return kernel(points) * np.sqrt(np.outer(weights, weights))


def gaussian(points, length):
    return np.exp(-cdist(points, points, "sqeuclidean") / (2 * length**2))


def test_a_polynomial_kernel_in_the_ball_has_sums_at_any_n():
    # In the disc E x1² = 1/4, E x1⁴ = 1/8 and E x1²x2² = 1/24. Only the features 1 and (x1² + x2²)/√2 are correlated.
    radial = np.linalg.eigvalsh([[1, 8**-0.5], [8**-0.5, 1 / 6]])
    eigenvalues = np.array([*radial, 1 / 2, 1 / 2, 1 / 12, 1 / 12])
    spectrum = tw.spectrum("(1 + dot)^2", "ball", dim=2)
    for z in (1.0, 1e12, 1e30):
        assert_covers(spectrum.logdet(z), np.log1p(z * eigenvalues).sum(), 1e-8, 1e-15)
        assert_covers(spectrum.logdet(z, derivative=1), (eigenvalues / (1 + z * eigenvalues)).sum(), 1e-7, 1e-15)


def test_a_linear_kernel_under_a_joint_density_has_sums_at_any_n():
    eigenvalues = np.array([5 / 12 + 1 / 3, 5 / 12 - 1 / 3])  # from E x1² and E x1·x2
    spectrum = tw.spectrum("dot", "x1 + x2", dim=2, domain=(0, 1))
    assert_covers(spectrum.logdet("1e30"), np.log1p(1e30 * eigenvalues).sum(), 1e-8, 1e-15)


@slow
@pytest.mark.parametrize(
    ("density", "dim", "truth", "chance", "widest"),
    [
        (UNIT, 5, "abs(x2 - 0.37) < 1e-4", 2e-4, 0.02),
        # Every one of Sobol's rules puts the same number of points on this shell.
        ("ball", 3, "x1^2 + x2^2 + x3^2 > 0.999", 1 - 0.999**1.5, 0.1),
    ],
)
def test_what_a_kernel_of_finite_rank_cannot_learn_is_known(density, dim, truth, chance, widest):
    eigenvalue = 1 / 3 if density == UNIT else 1 / 5
    mean_with_x1 = chance / 2 if density == UNIT else 0
    square = mean_with_x1**2 / eigenvalue
    expected = predicted_bias(np.array([eigenvalue]), np.array([square]), chance - square)
    assert_covers(found_bias("x1*y1", density, truth, dim=dim), expected, widest)


@slow
def test_a_smooth_kernel_on_a_box_in_four_dimensions_keeps_its_digits_at_large_n():
    nodes, weights = gauss(6)
    matrix = weighted_gram(
        lambda x: gaussian(x, 2) + (1 + x @ x.T) ** 2, grid([nodes] * 4), grid([weights] * 4).prod(axis=1)
    )
    expected = np.log1p(1e6 * np.linalg.eigvalsh(matrix)).sum()
    assert_covers(tw.spectrum("se(2) + (1 + dot)^2", UNIT, dim=4).logdet(10**6), expected, 1e-3, 1e-7)


@slow
def test_a_smooth_true_function_under_a_correlated_normal_has_many_digits():
    scores, by_score = np.polynomial.hermite_e.hermegauss(30)
    points = grid([scores] * 2) @ np.linalg.cholesky([[1, 0.8], [0.8, 1]]).T
    weights = grid([by_score / by_score.sum()] * 2).prod(axis=1)
    eigenvalues, vectors = np.linalg.eigh(weighted_gram(lambda x: gaussian(x, 2), points, weights))
    squares = (vectors.T @ (np.sqrt(weights) * np.sin(points[:, 0]) * points[:, 1])) ** 2
    found = found_bias("se(2)", "normal([0, 0], covariance=[[1, 0.8], [0.8, 1]])", "sin(x1)*x2")
    assert_covers(found, predicted_bias(eigenvalues.clip(0), squares, 0), 1e-4, 1e-7)


@slow
def test_an_oblique_change_point_on_a_square_has_sums():
    # The two triangles are congruent, and the kernel does not join them.
    nodes, weights = gauss(24)
    total, share = grid([nodes] * 2).T
    points = np.column_stack([total * share, total * (1 - share)])
    weights = grid([weights] * 2).prod(axis=1) * total
    blocks = [weighted_gram(lambda x, length=length: gaussian(x, length), points, weights) for length in (1, 0.3)]
    expected = np.log1p(1000 * np.linalg.eigvalsh(blocks)).sum()
    kernel = "(x1 + x2 < 1)*(y1 + y2 < 1)*se(1) + (x1 + x2 >= 1)*(y1 + y2 >= 1)*se(0.3)"
    assert_covers(tw.spectrum(kernel, UNIT, dim=2).logdet(1000), expected, 0.01)


@pytest.mark.parametrize("seed", range(4))
def test_random_rules_do_not_agree_on_a_wrong_share_of_a_step(seed):
    # The step is just past a multiple of 1/512, so rules of 512 or 2,048 Sobol points nearly always misplace it alike.
    edge = (np.random.default_rng(seed).integers(10, 400) + 0.01) / 512
    assert_covers(found_bias("1e-20*dot", UNIT, f"x2 < {edge}", dim=4), edge, 0.05)


@slow
def test_a_kernel_of_finite_rank_with_a_thin_shell():
    chance = 1 - 0.999**1.5
    kernel = "1 + (x1^2 + x2^2 + x3^2 > 0.999)*(y1^2 + y2^2 + y3^2 > 0.999)"
    smaller = np.linalg.eigvalsh([[1, chance], [chance, chance]])[0]
    assert_covers(tw.spectrum(kernel, "ball", dim=3).eigenvalues(2)[1], smaller, 0.15)


def test_a_fast_wave_under_a_correlated_normal_is_left_to_random_rules():
    density = "normal([0, 0, 0], covariance=[[1, 0.5, 0.5], [0.5, 1, 0.5], [0.5, 0.5, 1]])"
    assert_covers(found_bias("1e-20*dot", density, "sin(12*x1)"), 1 / 2, 0.02)


def test_a_bump_whose_enclosure_overflows_is_square_integrable():
    # On this sphere 0.6·x1 + 0.8·x2 is uniform on [-1, 1].
    assert_covers(found_bias("1e-20*dot", "sphere", "exp(1e4*(0.6*x1 + 0.8*x2 - 1))", dim=3), 1 / 4e4, 0.2)


@pytest.mark.parametrize("seed", range(3))
def test_climbs_reach_both_modes_of_one_term(seed):
    random = np.random.default_rng(seed)
    dim = int(random.integers(4, 9))
    far = round(random.uniform(8, 300))
    density = read_truth(f"exp(-min({squared_distance(dim)}, {squared_distance(dim, far)} + 10)/2)", dim=dim).expr
    modes = peaks_of(density, np.outer([-1e30, 1e30], np.ones(dim)), random.standard_normal((100, dim)))
    assert modes[0].centre == pytest.approx(np.zeros(dim), abs=0.05)
    assert modes[-1].centre == pytest.approx(np.full(dim, far), abs=0.05)
    assert modes[0].log_height - modes[-1].log_height == pytest.approx(5, abs=0.01)


@slow
def test_a_second_mode_of_one_term_is_kept_in_six_dimensions():
    # This is an even mixture of unit normals at ±(4, …, 4).
    density = f"exp(-{squared_distance(6)}/2)*cosh(4*(x1 + x2 + x3 + x4 + x5 + x6))"
    spectrum = tw.spectrum("1 + dot", density, dim=6)
    assert_covers(spectrum.eigenvalues(1)[0], 97, 0.01)
    assert_covers(spectrum.logdet(1000), np.log(97_001) + 6 * np.log(1001), 0.01)


def simulated_mean_square(density, dim, truth):
    setting = {"n": 2, "noise_variance": 1, "replicates": 60, "quantities": "truth_bias"}
    return tw.simulate(FAINT_KERNEL, density, dim=dim, truth=truth, **setting)["truth_bias"][0]


def with_a_far_cluster(dim, distance):
    """A density under which the far cluster adds 1 to the mean of x1², however faint that makes it."""
    return f"exp(-{squared_distance(dim)}/2) + exp(-{squared_distance(dim, distance)}/2)/{distance}^2"


@slow
@pytest.mark.parametrize("dim", [2, 8])
def test_a_faint_far_cluster_is_simulated(dim):
    assert_covers(simulated_mean_square(with_a_far_cluster(dim, 1000), dim, "x1"), 2, 0.05)


@slow
def test_a_cluster_that_matters_and_is_too_faint_to_draw_is_not_simulated():
    with pytest.raises(tw.NoAnswerError, match="so rare"):
        simulated_mean_square(with_a_far_cluster(2, 10**8), 2, "x1")


@slow
def test_a_strip_along_the_diagonal_is_simulated():
    assert_covers(simulated_mean_square(UNIT, 2, "abs(x1 - x2) < 1e-4"), 2e-4, 0.2)

"""One problem for each law that serves only a narrow class, against a constant that is found in another way."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

import theorywb as tw
from theorywb.formulas.symbols import N
from theorywb.model.problem import Problem
from theorywb.spectra.sums import sum_growth

pytestmark = pytest.mark.slow

UNIT, NORMAL, CAUCHY = "uniform(0, 1)", "normal(0, 1)", "cauchy(0, 1)"
L = sp.log(N)


def derived(kernel, density, **options):
    """Return the derived rate of the information, which is D(n)/2 at this noise variance."""
    return tw.rate(kernel, density, noise_variance=1, method="exact", quantity="information", **options)["information"]


def measured_decay(kernel, density, count, **options):
    """Return the mean of log(λ_k/λ_k+1) over the last six steps among so many eigenvalues."""
    values = tw.spectrum(kernel, density, **options).eigenvalues(count).value
    return float(mp.log(values[-7] / values[-1])) / 6


@pytest.mark.parametrize(("kernel", "density"), [("sin(r)/r", "laplace(0, 1)"), ("se(1)", "(1 + x^2)*exp(-x^2)")])
def test_geometric_decay_under_two_equal_tails(kernel, density):
    rate = derived(kernel, density)
    assert (rate.relative_error or 0) < 1e-8
    assert float(rate.leading / L**2) == pytest.approx(1 / (4 * measured_decay(kernel, density, 24)), rel=0.04)


def test_a_support_in_two_pieces_gives_a_bracket():
    problem = "rq(2, 0.5)", "max(0, abs(x) - 0.4)"
    rate = derived(*problem, domain=(-1, 1))
    ratio = float(rate.leading / L**2) * 4 * measured_decay(*problem, 24, domain=(-1, 1))
    assert 1 / (1 + rate.relative_error) < ratio < 1 + rate.relative_error < 1.6


def test_a_radial_kernel_with_a_strip_lies_between_two_products():
    """Two factors whose information is C L² each have a product whose information is 4C²L³/3."""
    constants = [float(derived(f"1/(1 + {weight}*r^2)", UNIT).leading / L**2) for weight in (1, 2)]
    low, high = (4 * constant**2 / 3 for constant in constants)
    rate = derived("1/(1 + r^2)", UNIT, dim=2)
    assert float(rate.leading / L**3) == pytest.approx(np.sqrt(low * high), rel=5e-3)
    assert rate.relative_error >= np.sqrt(high / low) - 1


@pytest.mark.parametrize(
    ("kernel", "spectrum", "tolerance"),
    [
        ("1/cosh(r)", lambda w: mp.pi * mp.sech(mp.pi * w / 2), 1e-4),
        ("matern(2, 1)", lambda w: 24 * mp.pi / (4 + w**2) ** 2.5, 1e-8),
    ],
)
def test_heavy_tails_need_the_whole_spectral_density(kernel, spectrum, tolerance):
    """The first transform is found by quadrature, and the second is in the table."""
    truth = mp.quad(lambda w: mp.sqrt(spectrum(w)), [0, 1, 10, 1e3, 1e6, 1e12, 1e24, 1e48]) / mp.sqrt(mp.pi)
    rate = derived(kernel, CAUCHY)
    assert float(rate.leading / sp.sqrt(N)) == pytest.approx(float(truth), rel=tolerance)
    assert (rate.relative_error or 0) < tolerance


def test_a_power_tail_with_a_logarithm():
    """Far out, this density is Cauchy's times a factor that changes slowly. The root of that counts, at x² = n."""
    mass = mp.quad(lambda x: mp.log(2 + x**2) ** 0.25 / (1 + x**2), [-mp.inf, -10, 0, 10, mp.inf])
    ratio = derived("se(1)", "log(2 + x^2)^(1/4)/(1 + x^2)").leading / derived("se(1)", CAUCHY).leading
    assert float(ratio**2 / L ** sp.Rational(1, 4)) == pytest.approx(float(mp.pi / mass), rel=1e-8)


def test_an_envelope_acts_as_a_part_of_the_density():
    """The weight is 1/π(1 + x²)², which is half of a probability density."""
    with_envelope = derived("se(1)/sqrt(1 + x^2)/sqrt(1 + y^2)", CAUCHY).leading
    assert float(with_envelope / derived("se(1)/2", "(1 + x^2)^-2").leading) == pytest.approx(1, rel=1e-10)


def test_a_second_kink_on_an_unbounded_line():
    """If Aλ^(−1/2) eigenvalues lie above λ, the information is Aπ√n/2. Without the second kink A is 8% larger."""
    x, step = np.linspace(-6, 6, 2000, retstep=True)
    root = np.sqrt(step * np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi))
    matrix = root[:, None] * np.maximum(0, 1 - abs(x[:, None] - x)) * root
    k = np.arange(20, 70)
    count_constant = np.polyfit(np.linalg.eigvalsh(matrix)[::-1][k] ** -0.5, k, 1)[0]
    rate = derived("max(0, 1 - r)", NORMAL)
    assert float(rate.leading / sp.sqrt(N)) == pytest.approx(count_constant * np.pi / 2, rel=0.02)


def test_a_second_kink_that_ties_with_the_tails():
    """The spectral density is (1 − cos ω) times that of ou(1) at large ω, and the mean of its root is 2√2/π."""
    ratio = derived("max(0, 1 - r)", CAUCHY).leading / derived("ou(1)", CAUCHY).leading
    assert float(ratio) == pytest.approx(2 * np.sqrt(2) / np.pi, rel=1e-10)


def test_a_kink_under_inputs_that_are_not_independent():
    """Against the unit square, the constant changes by the factor ∫f^(2/3)."""
    on_the_square = derived("ou(1)", UNIT, dim=2).leading
    assert float(derived("ou(1)", "ball", dim=2).leading / on_the_square) == pytest.approx(np.pi ** (1 / 3))
    tilted = derived("ou(1)", "1 + 8*x1*x2", domain=(0, 1), dim=2).leading
    truth = mp.quad(lambda a, b: ((1 + 8 * a * b) / 3) ** (mp.mpf(2) / 3), [0, 1], [0, 1])
    assert float(tilted / on_the_square) == pytest.approx(float(truth), rel=1e-9)


def test_equally_rough_terms_on_one_input_give_a_bracket():
    """Their spectral densities 2/ω² and 1/ω² add, so D is in truth √(3z)."""
    growth = sum_growth(Problem.read("ou(1) + min(x, y)", UNIT))
    constant, order = growth.leading({})
    assert order.power == sp.S.Half
    assert 1 / (1 + growth.relative_error) < float(constant) / np.sqrt(3) < 1 + growth.relative_error < 1.4

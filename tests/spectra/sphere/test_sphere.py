import mpmath as mp
import numpy as np
import pytest
import truths
from awkward import questions, sequences
from awkward.known import BUILDING_DIGITS

import theorywb as tw
from theorywb.spectra.core import refiner
from theorywb.spectra.sphere.degrees import OnSphere


def sphere(kernel, dim, **options):
    return tw.spectrum(kernel, "sphere", dim=dim, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("dim", "degree", "size"), [(2, 9, 2), (3, 100, 201), (1000, 2, 500499)])
def test_exponential_against_bessel(dim, degree, size):
    values, sizes = refiner.levels(sphere("exp(dot)", dim)._source, degree + 1, 14)
    with mp.workdps(40):
        nu = mp.mpf(dim) / 2 - 1
        truth = mp.gamma(nu + 1) * 2**nu * mp.besseli(nu + degree, 1)
        assert abs(values.value[-1] / truth - 1) < 1e-14
    assert sizes[-1] == size


def test_relu_levels_are_squares_of_its_legendre_coefficients():
    values, sizes = refiner.levels(sphere("arc_cosine(1)", 3)._source, 4, 12)
    assert np.asarray(values, dtype=float) == pytest.approx([6 / n**2 for n in (4, 6, 16, 96)], rel=1e-12)
    assert sizes == [1, 3, 5, 9]


@pytest.mark.slow
def test_power_tail_against_a_direct_sum():
    k = np.arange(1, 10**6, dtype=float)
    truth = np.log1p(1e4 * 2 / 3) + (2 * k + 1) @ np.log1p(1e4 * 4 / ((4 * k * k - 1) * (2 * k + 3))) + 1e4 / (1e6)
    assert float(sphere("2 - r", 3).logdet(10**4)) == pytest.approx(truth, rel=1e-10)


def test_tangent_kernel_against_a_gram_matrix():
    spectrum = sphere("ntk(2)", 3)
    x = np.random.default_rng(0).normal(size=(600, 3))
    gram = spectrum._source.problem.kernel.gram(x / np.linalg.norm(x, axis=1, keepdims=True))
    assert np.diag(gram) == pytest.approx(1, abs=1e-12)
    assert np.linalg.eigvalsh(gram / 600)[-4:].sum() == pytest.approx(spectrum.eigenvalues(4).value.sum(), rel=0.02)


def test_polynomial_by_both_methods():
    exact, numeric = (sphere("(1 + dot)^3", 4, method=method) for method in ("exact", "numeric"))
    assert exact.rank == 30
    assert exact.eigenvalues(99).value.sum() == pytest.approx(8)
    assert float(numeric.logdet(1e9)) == pytest.approx(float(exact.logdet(1e9)), rel=1e-10)


def test_a_kernel_that_rotation_changes():
    """One coordinate of a point on the sphere of R³ is uniform."""
    found, truth = sphere("exp(x1*y1)", 3).eigenvalues(3), tw.spectrum("exp(x*y)", "uniform(-1, 1)").eigenvalues(3)
    assert (abs(found.value - truth.value) <= found.error + truth.error).all()
    assert (found.error < 1e-6 * found.value).all()


def test_a_kernel_of_the_geodesic_distance_has_its_tail():
    # On the circle π/2 − angle is a triangle wave: λ = 2/(πk²) twice for each odd k, so D = 2 log cosh √(πz/2).
    found = tw.spectrum("pi/2 - acos(dot)", "sphere", dim=2).logdet(10**20)
    assert abs(found.value - 2 * (np.sqrt(np.pi * 1e20 / 2) - np.log(2))) <= found.error + 1e-5 < 1e-8 * found.value


@pytest.mark.parametrize("seed", range(3))
def test_random_mixtures_sum_to_their_trace(seed):
    rng = np.random.default_rng(seed)
    dim, (a, length) = int(rng.integers(2, 40)), rng.uniform(0.3, 2, 2).round(2)
    found = tw.spectrum(f"{a}*arc_cosine({seed}) + ou({length})", "sphere", dim=dim).logdet("1e-25")
    assert found.value == pytest.approx((a + 1) * 1e-25, rel=1e-9, abs=0)


def test_a_faintly_negative_eigenvalue_is_refused():
    with pytest.raises(tw.InputError, match="negative eigenvalue"):
        tw.spectrum("exp(dot) - 1e-9*dot^16", "sphere", dim=3).eigenvalues(400)


def covers(found, truth):
    return abs(mp.mpf(found.value) - truth) <= found.error


@pytest.mark.slow
@pytest.mark.parametrize(("dim", "gap", "weight"), [(2, "1e-5", "1"), (3, "1e-4", "1e-18"), (4, "0.005", "0.4")])
def test_a_narrow_peak_counts_in_sums_at_every_z(dim, gap, weight):
    with mp.workdps(BUILDING_DIGITS):
        known = sequences.poisson_mixture(dim, 0, 1, mp.mpf(weight), mp.mpf(0.5), mp.mpf(gap))
    spectrum = tw.spectrum(**known.call)
    for z in (10**4, 10**16, 10**30):
        found = spectrum.logdet(z)
        with mp.workdps(50):
            assert covers(found, known.logdet(z))
        assert found.digits > 8
    assert next(questions.rate(spectrum, known, None)).ratio <= 1


@pytest.mark.slow
def test_a_faint_narrow_peak_on_a_smooth_kernel():
    with mp.workdps(BUILDING_DIGITS):
        known = sequences.poisson_mixture(3, 1, 0, mp.mpf("1e-18"), mp.mpf(0.5), mp.mpf("3e-4"))
        found, truth = tw.spectrum(**known.call).logdet(10**30, derivative=1), truths.derivatives(known, 10**30)[1]
        assert covers(found, truth)
    assert found.digits > 8


@pytest.mark.slow
def test_a_faint_narrow_rough_term_sets_the_rate():
    # It has the term a·r³ with a = 1e-18·√3/ℓ³, so λ_k ~ 9a/2k⁵, and there are k² harmonics below degree k.
    found = tw.rate(sphere("exp(dot) + 1e-18*matern(3/2, 1e-4)", 3), noise_variance=1)["information"]
    truth = (4.5e-6 * 3**0.5 * 1e10) ** 0.4 * np.pi / np.sin(0.4 * np.pi) / 2
    assert found.basis == "derived"
    assert float(found.leading.subs(*found.leading.free_symbols, 10**10)) == pytest.approx(truth, rel=1e-12)


@pytest.mark.parametrize("angle", ["1e-6", "0.01", "2"])
def test_a_kink_at_any_angle(angle):
    # On the circle the triangle has λ_k = (1 − cos ka)/(πak²), and exp(dot) has I_k(1).
    found = sphere(f"exp(dot) + max(0, 1 - acos(dot)/{angle})/20", 2).eigenvalues(2)[1]
    with mp.workdps(40):
        assert covers(found, mp.besseli(1, 1) + (1 - mp.cos(angle)) / (20 * mp.pi * mp.mpf(angle)))
    assert found.digits > 10


@pytest.mark.slow
def test_a_narrow_peak_between_the_poles():
    peaks = " + ".join(f"exp(1e10*(cos(acos(dot) - {angle}) - 1))" for angle in (0, 0, 1, -1))
    found = sphere(f"exp(dot) + ({peaks})/100", 2).eigenvalues(1)[0]
    with mp.workdps(40):
        assert covers(found, mp.besseli(0, 1) + mp.besseli(0, 10**10) * mp.exp(-(10**10)) / 25)
    assert found.digits > 10


@pytest.mark.slow
def test_a_faint_high_frequency_shows_in_the_error():
    # π/2 − angle has λ = 2/(πk²) for odd k, and the cosine adds a pair of eigenvalues at an even degree.
    z, spectrum = 10**24, sphere("pi/2 - acos(dot) + 2e-18*cos(2000*acos(dot))", 2)
    with mp.workdps(40):
        w = mp.sqrt(mp.pi * z / 2)
        assert covers(spectrum.logdet(z), 2 * mp.log(mp.cosh(w)) + 2 * mp.log1p(10**6))


@pytest.mark.slow
def test_askey_kernel_against_its_legendre_series():
    t, w = np.polynomial.legendre.leggauss(700)
    r, k = (t + 1) / 2, np.arange(601)
    values = (w * r * (1 - r) ** 2 / 4) @ np.polynomial.legendre.legvander(1 - r**2 / 2, 600)
    truth = (2 * k + 1) @ np.log1p(100 * values) + 100 * (1 - (2 * k + 1) @ values)
    found = sphere("max(0, 1 - r)^2", 3).logdet(100)
    assert found.value == pytest.approx(truth, rel=1e-8)
    assert found.digits > 8


@pytest.mark.parametrize("term", ["1e-18*x1*y1", "max(x1 - 0.9999, 0)*max(y1 - 0.9999, 0)", "exp(1e7*(x1 + y1 - 2))"])
def test_a_hidden_term_that_rotation_changes_is_seen(term):
    assert not isinstance(sphere(f"exp(dot) + {term}", 3)._source, OnSphere)


@pytest.mark.parametrize("kernel", ["exp(x1*y1)*exp(x2*y2)", "exp(1)*se(length=[1, 1])"])
def test_an_invariant_kernel_may_be_written_in_coordinates(kernel):
    assert sphere(kernel, 2).eigenvalues(1).value[0] == pytest.approx(float(mp.besseli(0, 1)), rel=1e-12)

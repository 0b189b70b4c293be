import mpmath as mp
import numpy as np
import pytest
from scipy import optimize

import theorywb as tw
from theorywb.learning.crossings import last_crossing

UNIT = "uniform(0, 1)"
OMEGA = np.pi * (np.arange(400_000) + 0.5)  # the Wiener kernel's frequencies


@pytest.fixture(scope="module")
def wiener():
    return tw.spectrum("min(x, y)", UNIT)


def row(curves, i=0):
    return curves.rows[i].quantities


def test_the_approximations_solve_their_equations(wiener):
    found = row(tw.bounds(wiener, n=10, noise_variance=0.1, digits=40))
    with mp.workdps(60):
        s = mp.mpf("0.1")

        def slope(z):
            return mp.tanh(mp.sqrt(z)) / (2 * mp.sqrt(z))

        lower_continuous = mp.findroot(lambda e: e - slope(10 / (s + e)), 0.06)
        upper_continuous = slope(mp.findroot(lambda m: m + mp.log(mp.cosh(mp.sqrt(m / s))) - 10, 4) / s)
        for name, truth in [("mse_lc", lower_continuous), ("mse_uc", upper_continuous)]:
            assert abs(found[name].value - truth) <= found[name].error < 1e-40 * truth
    assert [round(float(found[name]), 5) for name in ("mse_lc", "mse_uc")] == [0.06404, 0.07709]


@pytest.mark.parametrize("n", [1, 7, 300])
def test_the_upper_bounds_are_their_formulas(wiener, n):
    eigenvalues, s = OMEGA**-2, 0.1
    variances = np.where(np.arange(len(OMEGA)) < 64, 0.5 + 1 / (2 * OMEGA**2), 1)  # ∫ x · 2 sin²ωx dx, and then sup x
    projection = 0.5 - n * np.sum(eigenvalues**2 / ((n - 1) * eigenvalues + s + variances))
    w = np.sqrt((n + 1) / s)
    found = row(tw.bounds(wiener, n=n, noise_variance=s))
    assert found["mse_upper_projection"].value == pytest.approx(projection, rel=1e-10)
    assert found["mse_upper_leave_one_out"].value == pytest.approx(11 * np.tanh(w) / (2 * w), rel=1e-12)
    assert found["mse_upper"].value == min(found[name].value for name in ("mse_upper_projection", "mse_upper_local"))


def test_a_missing_ingredient_is_null_with_its_reason(cli):
    arguments = ["--noise-variance", 1, "--n", 5, "--json"]
    unbounded = cli("bounds", "min(x, y)", "--density", "exponential(1)", *arguments).json
    assert unbounded["rows"][0]["quantities"]["mse_upper_leave_one_out"] is None
    assert "bounded" in unbounded["reasons"]["mse_upper_leave_one_out"]
    given = cli("bounds", "--eigenvalues", "2^-k", "--truth", "x", *arguments).json
    assert set(given["reasons"]) >= {"mse_upper_projection", "truth_risk_upper"}
    assert given["rows"][0]["quantities"]["mse_lc"]["kind"] == "approximation"


@pytest.mark.parametrize(
    ("kernel", "density", "largest"),
    [
        ("min(x, y) - x*y", UNIT, 0.25),
        ("sin(x)*sin(y)*ou(1)", "uniform(0, 3)", 1),
        ("tanh(x)*tanh(y) + se(1)", "normal(0, 1)", 2),
        ("x*y", "max(0, 1 - abs(x - 1))", 4),
        ("1 + x*y", "normal(0, 1)", None),
        ("min(x, y)/(x*y)^0.6", UNIT, None),
    ],
)
def test_the_largest_variance(kernel, density, largest):
    found = tw.spectrum(kernel, density, method="numeric")._source.problem.largest_variance
    assert found is None if largest is None else float(found.value) == pytest.approx(largest, rel=1e-11)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("truth", "resolvent"),
    [
        ("1", lambda w: mp.tanh(w) / w),
        ("2*x", lambda w: 4 * (1 - mp.tanh(w) / w) / w**2),
        ("sin(3*pi*x/2)", lambda w: 0.5 / (1 + (w / (1.5 * mp.pi)) ** 2)),
        ("(1 + sign(x - 1/3))/2", lambda w: mp.cosh(w / 3) * mp.sinh(2 * w / 3) / (w * mp.cosh(w))),
    ],
)
def test_the_risk_of_a_fixed_function_has_its_tail(wiener, truth, resolvent):
    n = [1, 10**4, 10**12, 10**20]
    found = tw.bounds(wiener, n=n, noise_variance=1, truth=truth, quantities="truth_risk_upper")["truth_risk_upper"]
    for z, estimate in zip(n, found, strict=True):
        with mp.workdps(40):
            expected = mp.log(mp.cosh(mp.sqrt(z))) / 2 + z * resolvent(mp.sqrt(z)) / 2
        assert abs(estimate.value - expected) <= estimate.error
        assert estimate.error < 1e-4 * expected


@pytest.mark.slow
def test_the_predicted_error_and_equation_18_are_their_sums(wiener):
    n, s, eigenvalues, masses = 30, 0.1, OMEGA**-2, 8 / OMEGA**4  # θ = 2x
    tail = 1 / (np.pi**2 * len(OMEGA))  # the sum of the eigenvalues that are left out
    q = optimize.brentq(lambda q: np.sum(eigenvalues / (eigenvalues + q)) + (tail + s) / q - n, 1e-6, 1, xtol=1e-16)
    learnt = eigenvalues / (eigenvalues + q)
    predicted = n / (n - learnt @ learnt) * ((1 - learnt) ** 2 @ masses + s) - s
    damping = 1 / (1 + 2 * n / s * eigenvalues)
    found = row(tw.bounds(wiener, n=n, noise_variance=s, truth="2*x"))
    assert found["truth_mse_predicted"].value == pytest.approx(predicted, rel=1e-9)
    assert found["truth_gibbs_squared_lower"].value == pytest.approx(
        (eigenvalues @ damping + tail + masses @ damping**2) / (4 * s)
    )


def test_a_function_outside_the_span_keeps_its_error():
    curves = tw.bounds("1 + x*y", "normal(0, 1)", n=[10, 10**30], noise_variance=1, truth="x^2")
    assert curves["truth_risk_upper"].value == pytest.approx([np.log(11) + 5 / 11 + 10, 1e30], rel=1e-10)
    assert curves["truth_mse_predicted"].value[1] == pytest.approx(2, rel=1e-10)
    assert curves["truth_risk_upper"].digits > 9


@pytest.mark.slow
def test_a_smooth_function_under_a_smooth_kernel():
    # K(x, 0) has the coefficients λ_k φ_k(0), and φ_2m(0)² = 5^¼ C(2m, m)/4^m.
    z, m = 10**20, np.arange(200)
    with mp.workdps(30):
        eigenvalues = [mp.phi ** -(2 * k + 1) for k in range(400)]
        masses = [eigenvalues[2 * j] ** 2 * mp.root(5, 4) * mp.binomial(2 * j, j) / 4**j for j in m.tolist()]
        expected = sum(mp.log1p(z * e) for e in eigenvalues) / 2
        expected += z * sum(mass / (1 + z * e) for mass, e in zip(masses, eigenvalues[::2], strict=True)) / 2
    found = row(tw.bounds("exp(-(x-y)^2)", "exp(-x^2)", n=z, noise_variance=1, truth="exp(-x^2)"))["truth_risk_upper"]
    assert abs(found.value - expected) <= found.error < 1e-6 * expected


PROBLEMS = [
    ("bridge + 0.1", "beta(2, 1)", "x^2"),
    ("matern(3/2, 0.4)", "normal(0, 0.5)", "sin(3*x)"),
    ("se(0.7)", "laplace(0, 0.5)", "abs(x)"),
    ("fbm(0.3)", "uniform(-1, 2)", "1"),
    ("polynomial(2, 1)", "normal(0, 1)", "cos(x)"),
    ("wiener", "exponential(2)", "x"),
]
SIDES = {
    "risk": (["risk_lower"], ["information", "risk_upper", "risk_upper_printed"]),
    "gibbs_hellinger": ([], ["gibbs_hellinger_upper"]),
    "gibbs_squared": (["gibbs_squared_lower"], []),
    "mse": (["mse_lower"], ["mse_upper_leave_one_out", "mse_upper_projection", "mse_upper_local", "mse_upper"]),
    "truth_risk": ([], ["truth_risk_upper"]),
    "truth_gibbs_squared": (["truth_gibbs_squared_lower"], []),
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(PROBLEMS)))
def test_every_proved_bound_is_on_its_side_of_the_simulation(seed):
    kernel, density, truth = PROBLEMS[seed]
    setting = {
        "n": [1, 6, 40],
        "noise_variance": round(10 ** np.random.default_rng(seed).uniform(-2, 0.5), 3),
        "truth": truth,
    }
    simulated, bounded = (
        tw.simulate(kernel, density, replicates=300, seed=seed, **setting),
        tw.bounds(kernel, density, **setting),
    )
    for name, (below, above) in SIDES.items():
        value, room = simulated[name].value, 4 * simulated[name].error
        for bound, side in [(b, -1) for b in below] + [(b, 1) for b in above]:
            if bound not in bounded.reasons:
                assert (side * (bounded[bound].value - value) >= -room).all(), bound
    is_unbounded = kernel in ("polynomial(2, 1)", "wiener")  # K(x, x) has no supremum under their densities
    assert set(bounded.reasons) == ({"mse_upper_leave_one_out"} if is_unbounded else set())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "density", "target"),
    [
        ("min(x, y)", UNIT, 0.02),
        ("se(1)", "normal(0, 1)", 1e-25),
        ("fbm(0.7)", UNIT, 1e-3),
        ("1 + x*y", "normal(0, 1)", 0.01),
    ],
)
def test_proved_sample_sizes_are_where_the_bounds_cross_the_target(kernel, density, target):
    spectrum = tw.spectrum(kernel, density)
    found = tw.samples(spectrum, mse=target, noise_variance=0.13, effort=0.1)
    least, most = found.estimate_range
    assert found.at_least <= least <= found.estimate <= most <= found.at_most
    for name, n in [("mse_lower", found.at_least), ("mse_upper", found.at_most)]:
        digits = 35 if target < 1e-9 else None
        before, at = tw.bounds(spectrum, n=[n - 1, n], noise_variance=0.13, quantities=name, digits=digits)[name].value
        with mp.workdps(50):
            assert before > mp.mpf(str(target)) >= at


@pytest.mark.slow
def test_samples_on_the_command_line(cli, tmp_path):
    problem = ["samples", "--noise-variance", 0.1, "--json"]
    run = cli(*problem, "min(x, y)", "--density", UNIT, "--mse", "1e-20", "--plot", tmp_path / "a.png")
    assert run.json["at_least"] == str(25 * 10**37)
    assert cli(*problem, "min(x, y)", "--density", UNIT, "--mse", 1).json["at_most"] == "0"
    assert cli(*problem, "--eigenvalues", "2^-k", "--mse", 0.1).json["at_most"] is None
    assert cli(*problem, "se(1)", "--density", "exp(-x^2)", "--no-normalize", "--mse", 0.1).status == 2


def test_the_rates_of_the_errors_are_approached(wiener):
    rates, curves = tw.rate(wiener, noise_variance=0.1), tw.bounds(wiener, n=10**24, noise_variance=0.1)
    for name in ("mse_upper_leave_one_out", "mse_upper_projection", "mse_upper", "mse_lc", "mse_uc"):
        (n,) = rates[name].leading.free_symbols
        assert float(rates[name].leading.subs(n, 10**24)) == pytest.approx(curves[name].value[0], rel=1e-8)


@pytest.mark.parametrize("noise", [0, "1/n"])
def test_no_samples_are_needed_for_a_target_above_the_prior_variance(noise):
    needed = tw.samples(eigenvalues="2^(-k)", mse=3, noise_variance=noise)  # the eigenvalues add up to 2
    assert (needed.at_least, needed.estimate, needed.at_most) == (0, 0, 0)
    on_rows = tw.samples("ou(1)", data=np.linspace(0, 1, 40), mse=3, noise_variance=noise)  # K(x, x) is 1
    assert (on_rows.at_least, on_rows.estimate, on_rows.at_most) == (0, 0, None)


def test_a_crossing_in_the_last_step_of_the_search_is_found():
    above, within = last_crossing(lambda n: 1 / mp.mpf(n), mp.mpf("2e-40"))
    assert above < within == pytest.approx(5e39, rel=1e-5)


def test_a_refusal_at_the_first_count_reports_no_error_that_was_never_computed():
    def refuse(n):
        raise tw.NoAnswerError("The sum is refused.")

    with pytest.raises(tw.NoAnswerError, match=r"^The sum is refused"):
        last_crossing(refuse, mp.mpf(1))

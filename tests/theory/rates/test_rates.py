import csv

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from flint import arb
from scipy.special import gammaln

import theorywb as tw
from theorywb.formulas.symbols import N, Z
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import BallHead
from theorywb.spectra.core.source import Source, Stage
from theorywb.spectra.laws import widom
from theorywb.spectra.subject import Subject
from theorywb.theory.quantities.catalogue import logdet_formulas

UNIT = "uniform(0, 1)"
WIENER = ("min(x, y)", "--density", UNIT, "--noise-variance", "0.1")
GOLDEN = (1 + 5**0.5) / 2


class Given(Source):
    """The eigenvalues exp(−decay(k)) for k = 1, 2, …, without a problem behind them."""

    def __init__(self, decay=None, expansion=None):
        self.decay, self.expansion = decay, expansion

    def stages(self, request):
        assert request.summand is None, "A fit must rest on the eigenvalues alone."
        depths = self.decay(np.arange(1.0, min(request.count, 400) + 1))
        yield Stage(BallHead([(arb(-t).exp() * arb(1, 1e-15), 1) for t in depths], "estimate"), final=True)

    def growth(self):
        return self.expansion and Growth.from_formula(self.expansion)


def given(decay=None, expansion=None):
    return tw.Spectrum(Subject(None, lambda method: Given(decay, expansion), "numeric"))


def constant(rate, order):
    """The constant of a leading term, which must be of this order."""
    return float(rate.leading / order)


def assert_fitted(rate, order, truth, tolerance):
    assert rate.basis == "fitted"
    assert abs(constant(rate, order) / truth - 1) <= rate.relative_error <= tolerance


@pytest.mark.parametrize(
    ("kernel", "density", "tolerance"), [("min(x, y)", UNIT, 1e-12), ("exp(-(x-y)^2)", "normal(0, 1/sqrt(2))", 1e-7)]
)
def test_every_expansion_matches_the_bounds_at_large_n(kernel, density, tolerance):
    spectrum = tw.spectrum(kernel, density)
    rates, bounds = tw.rate(spectrum, noise_variance=0.3), tw.bounds(spectrum, n=10**12, noise_variance=0.3, digits=14)
    for name in logdet_formulas():
        rate = rates[name]
        assert rate.basis == "derived"
        assert float(rate.expansion.subs(N, 10**12)) / bounds[name].value[0] == pytest.approx(1, abs=tolerance)


def test_the_papers_constants():
    s = sp.Symbol("s", positive=True)
    rates = tw.rate("min(x, y)", UNIT, noise_variance="s")
    assert rates["information"].expansion == sp.sqrt(N / s) / 2 - sp.log(2) / 2
    assert rates["risk_upper"].leading == 3 * sp.sqrt(N / s) / 4
    assert rates["gibbs_squared_lower"].leading == 3 / (16 * sp.sqrt(2 * N * s))


@pytest.mark.slow
def test_the_solver_alone_finds_the_papers_rates(monkeypatch):
    monkeypatch.setattr("theorywb.spectra.exact.closed_form", None)
    monkeypatch.setattr(widom.WidomLaw, "from_kink", None)
    wiener = tw.rate("min(x, y)", UNIT, noise_variance=1, method="numeric")
    assert wiener.method == "numeric"
    assert_fitted(wiener["information"], sp.sqrt(N), 0.5, 1e-6)
    gauss = tw.rate("exp(-(x-y)^2)", "normal(0, 1/sqrt(2))", noise_variance=1, method="numeric")
    assert_fitted(gauss["risk_upper"], sp.log(N) ** 2, 1 / (8 * np.log(GOLDEN)), 1e-6)
    assert_fitted(gauss["gibbs_squared_lower"], sp.log(N) / N, 1 / (16 * np.log(GOLDEN)), 1e-6)


@pytest.mark.slow
def test_widoms_law_in_symbols_matches_a_quadrature_of_the_spectral_density():
    rate = tw.rate("matern(nu=5/2, length=l)", "normal(0, 1)", noise_variance="s")["information"]
    assert rate.basis == "derived"
    assert not rate.leading.has(sp.Float)
    values = {symbol: {"l": 2, "s": 3, "n": 1}[symbol.name] for symbol in rate.leading.free_symbols}
    c = 16 / 3 * (5**0.5 / 2) ** 5
    over_omega = 2 * mp.quad(lambda w: mp.log1p(w**-6), [0, 1, mp.inf])
    over_x = mp.quad(lambda x: (c * mp.npdf(x) / 3) ** (1 / 6), [-30, 0, 30])
    assert float(rate.leading.subs(values)) == pytest.approx(float(over_omega * over_x / (4 * mp.pi)), rel=1e-10)


@pytest.mark.slow
def test_a_symbolic_exponent():
    found = tw.rate("fbm(H)", UNIT, noise_variance=1, quantity="mse_lower", expect="n^(1/(2*H + 1) - 1)")
    assert found.expectation.holds
    assert found["mse_lower"].leading.subs(sp.Symbol("H", positive=True), sp.S.Half) == 1 / (2 * sp.sqrt(N))


@pytest.mark.slow
def test_derived_and_fitted_constants_agree_on_random_problems():
    rng = np.random.default_rng(1)
    for kernel in ("fbm({})", "exp(-r^(1 + {}))", "min(x^2, y^2)*exp(-{}*r)"):
        problem = kernel.format(rng.integers(25, 75) / 100), f"beta({rng.integers(1, 4)}, {rng.integers(1, 4)})"
        derived, fitted = (tw.rate(*problem, noise_variance=1, method=m)["information"] for m in ("exact", "numeric"))
        size, order = derived.leading.as_independent(N)
        assert_fitted(fitted, order, float(size), 0.03)


def test_an_integral_without_a_closed_form_comes_from_quadrature():
    rate = tw.rate("min(x, y)", lambda x: 2 * x, domain=(0, 1), noise_variance=1)["information"]
    assert rate.basis == "derived"
    assert abs(constant(rate, sp.sqrt(N)) / (2**0.5 / 3) - 1) <= rate.relative_error < 1e-9


@pytest.mark.slow
def test_the_fit_for_the_tent_kernel():
    rates = tw.rate("max(0, 1 - 2*r)", UNIT, noise_variance=1, method="numeric")
    assert_fitted(rates["information"], sp.sqrt(N), (1 + 3**0.5) / 8**0.5, 3e-3)


@pytest.mark.parametrize(
    ("kernel", "density", "expected"),
    [
        ("max(0, 1 - r/0.999)", UNIT, True),
        ("max(0, 1 - r/2)", UNIT, False),
        ("max(0, 1 - r/w)", "uniform(0, 0.1)", True),
        ("max(0, 1 - r)^4*(4*r + 1)", "uniform(0, 3)", False),
        ("min(x^2, y^2)", "uniform(-1, 2)", True),
        ("min(x^2, y^2)", "uniform(0, T)", False),
    ],
)
def test_kinks_off_the_diagonal_are_read_from_the_formula(kernel, density, expected):
    problem = Problem.read(kernel, density, symbolic=True)
    assert bool(widom.other_kink(problem, widom.leading_kink(problem))) == expected


@pytest.mark.slow
def test_a_wrong_constant_is_not_printed(monkeypatch):
    right = widom.phase_integral
    monkeypatch.setattr(widom, "phase_integral", lambda *arguments: right(*arguments) * 1.02)
    with pytest.raises(tw.NoAnswerError, match="fails its check"):
        tw.rate("fbm(0.25)", UNIT, noise_variance=1, method="exact")


@pytest.mark.slow
def test_a_divergent_integral_gains_a_logarithm():
    rates = tw.rate("exp(-r)", "cauchy(0, 1)", noise_variance=1, method="numeric")
    # ∫√(2zf) dx, cut off where zf falls to 1.
    assert_fitted(rates["information"], sp.sqrt(N) * sp.log(N), 1 / np.sqrt(2 * np.pi), 0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("kernel", "truth"), [("se(0.4)", 1 / 4), ("sinc(3*(x - y))", 1 / 8)])
def test_an_entire_kernel_on_an_interval(kernel, truth):
    rate = tw.rate(kernel, UNIT, noise_variance=1, method="numeric")["information"]
    assert_fitted(rate, sp.log(N) ** 2 / sp.log(sp.log(N)), truth, 0.02)


def test_a_finite_rank():
    rates = tw.rate("1 + cos(x - y)", UNIT, noise_variance=0.5, method="numeric")
    assert rates["effective_dimension"].leading == 3
    assert rates["mse_lower"].leading == 3 / (2 * N)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("decay", "order", "truth"),
    [
        (lambda k: 1.2 * np.log(k), N ** sp.Rational(5, 6), 2 * np.pi),
        (lambda k: 4 * np.log(k // 2 + 1), N ** sp.Rational(1, 4), 2 * 2**0.5 * np.pi),
        (lambda k: 0.7 * k + np.log(k), sp.log(N) ** 2, 1 / 1.4),
        (lambda k: np.sqrt(k), sp.log(N) ** 3, 1 / 3),
        (lambda k: k**2, sp.log(N) ** sp.Rational(3, 2), 2 / 3),
        (lambda k: gammaln(k) + 3 * k, sp.log(N) ** 2 / sp.log(sp.log(N)), 1 / 2),
    ],
)
def test_each_law_is_told_from_the_others(decay, order, truth):
    assert_fitted(tw.rate(given(decay), noise_variance=1)["information"], order, truth / 2, 1e-4)


@pytest.mark.slow
def test_an_exponent_that_is_no_simple_fraction_stays_a_float():
    spectrum = given(lambda k: np.pi * np.log(k + 3))
    assert tw.rate(spectrum, noise_variance=1, expect="n^(1/pi)").expectation.holds
    assert not tw.rate(spectrum, noise_variance=1, expect="n^(7/22)").expectation.holds


@pytest.mark.slow
def test_a_spectrum_without_a_law_has_no_rate():
    spectrum = given(lambda k: np.cumsum((3 + 2 * np.sin(3 * np.log(k))) / k))
    rates = tw.rate(spectrum, noise_variance=1, expect="n^(1/3)")
    assert {(rate.leading, rate.basis) for rate in rates.rates.values()} == {(None, "none")}
    assert not rates.expectation.holds and not rates.expectation and not rates


def test_any_expansion_in_powers_and_logarithms():
    rates = tw.rate(given(expansion=sp.sqrt(Z) * sp.log(2 * Z) + sp.log(Z) ** 4), noise_variance=4)
    assert rates["information"].leading == sp.sqrt(N) * sp.log(N) / 4
    assert rates["effective_dimension"].leading == sp.sqrt(N) * sp.log(N) / 4


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--expect", "sqrt(n)"], 0),
        (["--expect", "C*√n"], 0),
        (["--expect", "7*sqrt(n + 1) + log(n)"], 0),
        (["--expect", "sqrt(n)*log(n)"], 1),
        (["--expect", "n^0.499"], 1),
        (["--expect", "1/sqrt(n)", "--quantity", "mse_lower"], 0),
        (["--expect", "sqrt(n)", "--quantity", "mse_lower"], 1),
        (["--expect", "sqrt(n)", "--method", "numeric"], 0),
    ],
)
def test_expect_sets_the_exit_status(cli, arguments, status):
    run = cli("rate", *WIENER, *arguments, "--json")
    assert (run.status, run.json["expectation"]["holds"]) == (status, status == 0)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([*WIENER, "--expect", "sin(n)"], 2, "Cannot tell how"),
        ([*WIENER, "--expect", "n^q"], 2, "Unknown name q"),
        ([*WIENER, "--expect", "0"], 2, "positive"),
        ([*WIENER, "--expect", "sqrt(N)"], 2, "a formula in n"),
        ([*WIENER, "--expect", "O(n)"], 2, "Give the expected rate F alone"),
        ([*WIENER, "--expect", "log²n"], 2, "log(n)^2"),
        ([*WIENER, "--quantity", "informaton"], 2, "information"),
        ([*WIENER[:-1], "-1"], 2, "noise variance"),
        (["ou(l)", *WIENER[1:], "--method", "numeric"], 2, "--set l="),
        (["se(l)*periodic(1, 1)", *WIENER[1:]], 1, "--set l="),
        (["se(1)*periodic(1, 1)", *WIENER[1:], "--method", "exact"], 1, "infinite order"),
        (["exp(-r^p) + exp(-r)", "--density", "sphere", "--dim", "3", *WIENER[3:]], 1, "depends on p"),
    ],
)
def test_refusals_name_their_cause(cli, arguments, status, cause):
    run = cli("rate", *arguments)
    assert run.status == status
    assert cause in run.stderr


@pytest.mark.slow
def test_the_command_writes_formulas_that_read_back(cli, tmp_path):
    table, picture = tmp_path / "rates.csv", tmp_path / "rates.png"
    problem = ["gamma*min(x, y)", "--density", UNIT, "--noise-variance", "s", "--set", "s=4"]
    found = cli("rate", *problem, "--json", "--csv", table, "--plot", picture).json
    leading = found["rates"]["information"]["leading"]
    assert found["method"] == "exact"
    assert sp.sympify(leading).subs({sp.Symbol("gamma"): 9, sp.Symbol("n"): 16}) == 3
    assert next(csv.DictReader(table.read_text().splitlines()))["leading"] == leading
    assert picture.read_bytes().startswith(b"\x89PNG")


def test_the_plot_shows_the_local_exponent_reaching_that_of_the_law():
    measured, law = tw.rate("min(x, y)", UNIT, noise_variance=1).plot().axes[1].lines
    assert measured.get_ydata()[0] > 0.7
    assert measured.get_ydata()[-1] == pytest.approx(0.5) == law.get_ydata()[-1]


def test_a_density_that_keeps_its_mass_marks_the_lower_bounds_formal():
    rates = tw.rate("min(x, y)", "4", domain=(0, 1), normalize=False, noise_variance=1)
    assert (rates["information"].leading, rates["information"].kind) == (sp.sqrt(N), "upper")
    assert rates["mse_lower"].kind == "formal"

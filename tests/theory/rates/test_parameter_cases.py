"""Symbolic rates that hold for only some values of their parameters.

The truth for min(x, y, c) on [a, b] is that of a Wiener process on the part of the interval below c. If that part has
the length L, the information is about L √(n/(b − a))/2 at noise variance 1.
"""

import pytest
import sympy as sp

import theorywb as tw
from theorywb.model.problem import Problem
from theorywb.spectra.laws.choose import stationary_growth

n, a, T = tw.symbols("n a T")
SMOOTH_AT_2 = "The rates need not hold where a - 2 = 0."


def information_rate(kernel, density, **options):
    return tw.rate(kernel, density, noise_variance=1, quantity="information", **options)


@pytest.mark.parametrize(
    ("kernel", "density", "assume", "stated", "point", "kinked_length", "length"),
    [
        ("min(x, y, 12)", "uniform(0, T)", None, ("T < 12",), {T: 11}, 11, 11),
        ("min(x, y, 12)", "uniform(0, T)", "T > 12", ("T > 12",), {T: 20}, 12, 20),
        ("min(x, y, 1000000)", "uniform(0, T)", None, ("T < 1000000",), {T: 50}, 50, 50),
        ("min(x, y, a)", "uniform(0, 50)", None, ("a < 50",), {a: 30}, 30, 50),
        ("min(x, y, a)", "uniform(0.002, 1)", "a < 0.02", ("a < 0.02", "a > 1/500"), {a: 0.01}, 0.008, 0.998),
    ],
)
def test_a_stopped_wiener_process_states_its_case(kernel, density, assume, stated, point, kinked_length, length):
    rates = information_rate(kernel, density, assume=assume)
    assert rates.assumptions == stated
    constant = (rates["information"].leading / sp.sqrt(n)).subs(point)
    assert float(constant) == pytest.approx(kinked_length / (2 * length**0.5))


def test_a_second_kink_is_kept_outside_the_support():
    assert information_rate("max(1 - r/20, 0)", "uniform(0, T)").assumptions == ("T < 20",)


def test_a_zero_of_the_density_is_kept_inside_the_support_in_two_dimensions():
    assert information_rate("ou(1)", "(x - c)^2", domain=(0, 20), dim=2).assumptions == ("c > 0", "c < 20")


def test_a_proposition_states_its_case():
    assert "T < 12" in tw.derive("min(x, y, 12)", "uniform(0, T)").assumptions


def test_a_claim_is_not_confirmed_by_the_rate_of_one_case():
    claim = "information ~ sqrt(T*n)/2"
    (judgement,) = tw.check("min(x, y, 12)", "uniform(0, T)", noise_variance=1, claim=claim, assume="T > 10").claims
    assert judgement.verdict == "refuted"


@pytest.mark.parametrize(("density", "dim"), [("uniform(0, 1)", 1), ("uniform(0, 1)", 2), ("sphere", 3)])
def test_the_smooth_kernel_is_an_exception_without_assumptions(density, dim):
    assert SMOOTH_AT_2 in information_rate("exp(-r^a)", density, dim=dim).notes
    assert "a - 2 ≠ 0" in tw.derive("exp(-r^a)", density, dim=dim).assumptions


def test_the_smooth_kernel_is_an_exception_inside_the_assumed_values_and_in_every_dimension():
    assert SMOOTH_AT_2 in information_rate("exp(-r^a)", "sphere", dim=3, assume="a > 1").notes
    assert [clause for clause in tw.derive("exp(-r^a)", "sphere").assumptions if "≠" in clause] == ["a - 2 ≠ 0"]


def test_the_linear_kernel_is_an_exception_to_fractional_brownian_motion():
    assert "The rates need not hold where h - 1 = 0." in information_rate("fbm(h)", "uniform(0, 1)").notes


@pytest.mark.parametrize(
    ("kernel", "density", "dim"),
    [("ou(l)", "uniform(c, T)", 1), ("matern(nu, l)", "uniform(0, T)", 1), ("matern(nu, l)", "sphere", 3)],
)
def test_an_ordinary_rate_has_no_condition(kernel, density, dim):
    rates = information_rate(kernel, density, dim=dim)
    assert rates.assumptions == ()
    assert not any("need not hold" in note for note in rates.notes)


def test_a_law_is_refused_if_the_quartiles_of_the_inputs_are_the_same_float():
    with pytest.raises(tw.NoAnswerError, match="too close together"):
        stationary_growth(Problem.read("rq(1, 1)", "normal(1e17, 1)"))

import mpmath as mp
import numpy as np
import pytest

import theorywb as tw
from theorywb.base.delivery import delivered
from theorywb.base.errors import Shortfall


def test_printing_never_hides_part_of_the_error():
    rng = np.random.default_rng(0)
    for _ in range(300):
        value = rng.normal() * 10.0 ** rng.integers(-40, 40)
        estimate = tw.Estimate(value, abs(value) * 10 ** rng.uniform(-16, 1))
        written = estimate.to_json()
        with mp.workdps(50):
            for shown, error in [estimate.text().split(" ± "), (written["value"], written["error"])]:
                assert abs(mp.mpf(shown) - value) + estimate.error <= mp.mpf(error)


def test_arithmetic_covers_the_worst_case():
    rng = np.random.default_rng(1)
    for _ in range(200):
        a, b = (tw.Estimate(rng.uniform(1, 3) * rng.choice([-1, 1]), rng.uniform(0, 0.5), "bound") for _ in range(2))
        x, y = (e.value + e.error * rng.choice([-1, 1]) for e in (a, b))
        for found, truth in [(a + b, x + y), (a - b, x - y), (a * b, x * y), (a / b, x / y), (2 - a, 2 - x)]:
            assert abs(found.value - truth) <= found.error * (1 + 1e-12)


def test_values_are_doubles_unless_doubles_cannot_hold_them():
    assert isinstance(delivered(tw.Estimate(mp.mpf(2), mp.mpf(0)), None, "").value, float)
    assert isinstance(delivered(tw.Estimate(mp.mpf(2), mp.mpf(0)), 16, "").value, mp.mpf)
    assert delivered(tw.Estimate(mp.mpf("1e-400"), mp.mpf(0)), None, "").value > 0


def test_a_shortfall_is_noticed():
    with pytest.warns(Shortfall, match="5 of the 10 digits"):
        delivered(tw.Estimate(1.0, 3e-6), None, "it")


@pytest.mark.parametrize("exponent", [0, -3000, 3000])
def test_more_digits_than_python_converts_to_an_integer(exponent):
    with mp.workdps(10_020):
        value = mp.mpf(10) ** exponent * 10 / 3
        estimate = tw.Estimate(value, value / mp.mpf(10) ** 10_000, "bound")
    assert estimate.to_json()["value"].startswith("3." + "3" * 9_990)
    assert estimate.text(5).startswith("3.3333")

"""More data never make a bound worse."""

import numpy as np
import pytest

import theorywb as tw

UNIT = "uniform(0, 1)"


def each_alone(spectrum, counts, noise, name):
    curves = (tw.bounds(spectrum, n=int(n), noise_variance=noise, quantities=name, digits=4) for n in counts)
    return np.array([float(curve[name].value[0]) for curve in curves])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "density", "noise", "counts"),
    [
        ("se(0.1)", UNIT, 1e-3, [100, 126, 133, 140, 160]),
        ("ou(1)", "normal(0, 1)", 0.01, [30, 31, 485_165_194, 485_165_196]),  # at e^20 the classes of inputs change
        ("wiener", UNIT, 0, range(20, 90, 7)),
    ],
)
def test_the_upper_bound_on_the_error_never_rises(kernel, density, noise, counts):
    assert (np.diff(each_alone(tw.spectrum(kernel, density), counts, noise, "mse_upper")) <= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_local_bound_never_rises_for_any_length_and_noise(seed):
    rng = np.random.default_rng(seed)
    spectrum = tw.spectrum(f"matern(3/2, {10 ** rng.uniform(-1, 0):.2f})", UNIT)
    counts = np.unique(np.sort(rng.integers(2, 600, 30)))
    bound = tw.bounds(spectrum, n=counts, noise_variance=10 ** rng.uniform(-4, 0), quantities="mse_upper_local")
    assert (np.diff(bound["mse_upper_local"].value) <= 0).all()


def test_the_lower_bound_on_the_risk_does_not_fall_at_a_power_of_two():
    assert (np.diff(each_alone(tw.spectrum("se(0.1)", UNIT), [4095, 4096, 4097], 1e-3, "risk_lower")) >= 0).all()

"""The allowances in the error of a tail on a box for what its law leaves out. Each test fails without its own."""

import numpy as np
import pytest
from scipy import integrate

import theorywb as tw

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::theorywb.base.errors.Shortfall")]
UNIT = "uniform(0, 1)"


def test_a_term_too_narrow_to_resolve_is_in_the_error():
    z, height, length = 1e12, 1e-5, 1e-5
    estimate = tw.spectrum(f"ou(0.5) + {height}*se({length})", UNIT, dim=2).logdet(z)

    def integrand(log_omega):
        squared = np.exp(2 * log_omega)
        rough = 4 * np.pi / (4 + squared) ** 1.5
        narrow = 2 * np.pi * height * length**2 * np.exp(-(length**2) * squared / 2)
        return np.log1p(z * (rough + narrow)) * squared / (2 * np.pi)

    # Szegő's formula leaves out the boundary's part, which is smaller by the wavelength at the knee, about 1e-4.
    szego = integrate.quad(integrand, -5, 35, points=[10, 12, 14])[0]
    assert abs(estimate.value - szego) < estimate.error + 1e-3 * szego
    assert estimate.error < 0.1 * szego


def test_a_part_of_the_box_with_a_smoother_kernel_is_in_the_error():
    right = "(1 + sign(x1 - 1/2))*(1 + sign(y1 - 1/2))/4"
    left = "(1 - sign(x1 - 1/2))*(1 - sign(y1 - 1/2))/4"
    z = 1e20
    estimate = tw.spectrum(f"{right}*ou(0.5) + {left}*matern(3/2, 0.5)", UNIT, dim=2).logdet(z)
    # The halves are independent, and each has half of the inputs. Alone, each has one law and is far more accurate.
    halves = [
        tw.spectrum(kernel, ["uniform(0, 1/2)", UNIT]).logdet(z / 2) for kernel in ("ou(0.5)", "matern(3/2, 0.5)")
    ]
    truth = halves[0].value + halves[1].value
    assert abs(estimate.value - truth) < estimate.error < 1e-4 * truth

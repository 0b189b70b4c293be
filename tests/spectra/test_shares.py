"""The number of modes that hold a share of the trace, where the eigenvalues that can be listed are too few."""

import math

import mpmath as mp
import numpy as np
import pytest

import theorywb as tw
from theorywb.base.roots import last_true
from theorywb.spectra.shares import modes_holding

UNIT = "uniform(0, 1)"
slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore::theorywb.Notice")


def modes_of_a_power_law(power, offset, remainder):
    """For the eigenvalues (k + offset)^-power, from Hurwitz's zeta function."""
    with mp.workdps(50):
        allowed = mp.mpf(remainder) * mp.zeta(mp.mpf(power), offset)
        return 1 + last_true(lambda m: mp.zeta(mp.mpf(power), mp.mpf(m) + offset) > allowed, 0, 10**40)


def assert_covers(spectrum, remainder, truth, relative_width):
    count = modes_holding(spectrum._source, f"1 - {remainder}")
    assert count.fewest <= truth <= count.most
    assert count.most - count.fewest <= relative_width * truth


@pytest.mark.parametrize(("kernel", "offset", "remainder"), [("wiener", 0.5, "1e-7"), ("bridge", 1, "1e-9")])
def test_a_closed_form_gives_the_exact_count(kernel, offset, remainder):
    assert tw.spectrum(kernel, UNIT).modes(f"1 - {remainder}") == modes_of_a_power_law(2, offset, remainder)


@slow
@pytest.mark.parametrize("seed", range(4))
def test_random_power_laws(seed):
    rng = np.random.default_rng(seed)
    power = f"{rng.uniform(1.15, 2):.2f}"
    remainder = f"{10 ** rng.uniform(-5, -3.5):.2g}"
    spectrum = tw.spectrum(eigenvalues=f"(k + 1)^-{power}")
    assert_covers(spectrum, remainder, modes_of_a_power_law(power, 1, remainder), 1e-8)


def test_a_share_that_doubles_cannot_tell_from_one():
    assert tw.spectrum(eigenvalues="2^-k").modes("1 - 1e-30") == math.ceil(30 * math.log2(10))


def test_a_share_that_is_met_exactly():
    spectrum = tw.spectrum(eigenvalues="1/10, 1/10, 1/10")
    assert [spectrum.modes(share) for share in ("1/3", "2/3", "0.67", 1)] == [1, 2, 3, 3]


@slow
def test_the_solver_continues_its_eigenvalues():
    assert_covers(tw.spectrum("bridge", UNIT, method="numeric"), "1e-7", modes_of_a_power_law(2, 1, "1e-7"), 1e-6)


@slow
def test_a_sphere():
    # For 2 - r, degree k > 0 has the eigenvalue 4/((2k - 1)(2k + 1)(2k + 3)), 2k + 1 times. The trace is 2.
    k = np.arange(10_000)
    after_degree = 1 / (2 * k + 1) + 1 / (2 * k + 3)
    last = int(np.argmax(after_degree <= 2 * 3e-4))
    eigenvalue = 4 / ((2 * last - 1) * (2 * last + 1) * (2 * last + 3))
    truth = last**2 + math.ceil((after_degree[last - 1] - 2 * 3e-4) / eigenvalue)
    assert_covers(tw.spectrum("2 - r", "sphere", dim=3), "3e-4", truth, 1e-5)


@slow
def test_the_brownian_sheet():
    # The eigenvalues are (8/π²)²/(ij)² of the trace, for odd i and j.
    products = np.concatenate([i * np.arange(1, 100_000 // i + 1, 2) for i in range(1, 100_001, 2)])
    held = np.cumsum((8 / np.pi**2) ** 2 / np.sort(products).astype(float) ** 2)
    assert_covers(tw.spectrum("wiener", UNIT, dim=2), "5e-5", 1 + np.searchsorted(held, 1 - 5e-5), 2e-3)


@slow
@pytest.mark.parametrize(("length", "dim", "remainder"), [(0.3, 10, "1e-2"), (0.02, 3, "1e-3"), (0.3, 10, "1e-30")])
def test_gaussian_kernels_with_huge_multiplicities(length, dim, remainder):
    # Level k has the eigenvalue (1 - B)^d B^k, C(k + d - 1, k) times (Rasmussen and Williams, section 4.3.1).
    with mp.workdps(60):
        b = 1 / (2 * mp.mpf(str(length)) ** 2)
        ratio = b / (0.25 + b + mp.sqrt(0.0625 + b / 2))
        missing = 1 - mp.mpf(remainder)
        truth = 0
        for k in range(1000):
            eigenvalue = (1 - ratio) ** dim * ratio**k
            taken = min(math.comb(k + dim - 1, k), max(0, int(mp.ceil(missing / eigenvalue))))
            missing -= taken * eigenvalue
            truth += taken
    assert_covers(tw.spectrum(f"se({length})", "normal(0, 1)", dim=dim), remainder, truth, 0.02)


@slow
def test_the_command_gives_the_range(cli):
    found = cli("spectrum", "--eigenvalues", "(k + 1)^-1.1", "--share", 0.99, "--json").json
    fewest, most = found["modes_range"]
    assert fewest <= modes_of_a_power_law("1.1", 1, "0.01") <= most < fewest * (1 + 1e-8)
    assert fewest <= found["modes"] <= most


@slow
def test_a_smooth_kernel_beyond_the_rounding_of_its_trace():
    spectrum = tw.spectrum("se(0.3)", UNIT)
    values = spectrum.eigenvalues(24).value
    left_after = np.cumsum(values[::-1])[::-1]
    assert spectrum.modes("1 - 1e-20") == np.argmax(left_after <= 1e-20)


@pytest.mark.parametrize("depth", ["17.5351", "26.3071", "35.0791"])
def test_a_kink_near_the_end_of_a_panel_is_summed(depth):
    define = {"capped": f"sum(min(lambda_k, exp(-{depth})))"}
    found = tw.bounds(eigenvalues="(k + 1)^-2", n=1, noise_variance=1, define=define, quantities="capped")["capped"][0]
    with mp.workdps(40):
        level = mp.exp(-mp.mpf(depth))
        above = int(level**-0.5)
        assert abs(found.value - (above * level + mp.zeta(2, above + 1))) <= found.error < 1e-9 * found.value

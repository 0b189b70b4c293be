"""Every proved error must hold the truth. Each problem here has a closed form, and is solved without it."""

import os
import warnings

import mpmath as mp
import pytest
from closed_forms import DIGITS, FAMILIES, draw

import theorywb as tw

# Set this to draw other problems than the usual ones.
FIRST_SEED = int(os.environ.get("THEORYWB_FIRST_SEED", 0))

CASES = [(family, FIRST_SEED + seed) for family, count in FAMILIES.items() for seed in range(count)]


def test_there_are_at_least_five_hundred_problems():
    assert len(CASES) >= 500


def true_logdet(known, z, derivative):
    """Return D or a derivative, and a bound on what the eigenvalues after the known ones add to it."""
    if known.logdet:
        return mp.diff(known.logdet, z, derivative), 0
    if derivative == 0:
        return mp.fsum(mp.log1p(z * value) for value in known.eigenvalues), z * known.left_out
    total = mp.fsum((value / (1 + z * value)) ** derivative for value in known.eigenvalues)
    return (-1) ** (derivative - 1) * total, known.left_out


def assert_holds(estimate, truth, slack=0):
    assert estimate.error_kind == "bound"
    assert abs(mp.mpf(estimate.value) - truth) <= estimate.error + slack + abs(truth) * mp.mpf(10) ** (15 - DIGITS)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "seed"), CASES, ids=[f"{family.__name__}-{seed}" for family, seed in CASES])
def test_proved_errors_hold_the_truth(family, seed):
    known, rng = draw(family, seed)
    # Few digits make the quadrature's error, and not rounding, the larger part of a bound. So they test it hardest.
    digits = rng.choice([1, 3, known.digits, known.digits, 2 * known.digits])
    count = min(rng.choice([1, 5, 12]), len(known.eigenvalues))
    decades = rng.uniform(-2, 2.5 if known.logdet else 6)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tw.Notice)
        spectrum = tw.spectrum(known.kernel, known.density, method="numeric", certify=True, **known.options)
        eigenvalues = spectrum.eigenvalues(count, digits)
        z = f"{10**decades / float(known.eigenvalues[0]):.3e}"
        logdets = [spectrum.logdet(z, digits, derivative) for derivative in range(3)]

    assert len(eigenvalues) == count
    assert eigenvalues.digits >= min(digits, 3)
    with mp.workdps(DIGITS):
        for estimate, truth in zip(eigenvalues, known.eigenvalues, strict=False):
            assert_holds(estimate, truth)
        for derivative, estimate in enumerate(logdets):
            assert_holds(estimate, *true_logdet(known, mp.mpf(z), derivative))

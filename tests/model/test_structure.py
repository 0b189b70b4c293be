"""What `kernel.structure` reads from a formula, checked against the kernel's values."""

import pickle

import numpy as np
import pytest
import sympy as sp

from theorywb.model.kernels.kernel import Kernel

POINTS = np.random.default_rng(0).random((30, 2))


@pytest.mark.parametrize(
    ("way", "count"),
    [("terms", 2), ("terms_exposing_finite_rank", 5), ("terms_exposing_scales", 4), ("expanded_terms", 2)],
)
def test_each_way_of_splitting_adds_up_to_the_kernel(way, count):
    kernel = Kernel.read("ou(1) + (1 + dot)*(1 + se(1))", dim=2)
    terms = getattr(kernel.structure, way)
    assert len(terms) == count
    assert np.allclose(Kernel(sp.Add(*terms), space=kernel.space).gram(POINTS), kernel.gram(POINTS))


@pytest.mark.parametrize(
    ("text", "as_written", "stationary", "even", "radial"),
    [
        ("se([1, 2])", True, True, True, True),
        ("exp(-|x1 - y1| - |x2 - y2|)", True, True, True, False),
        ("cos(x1 - y1 + x2 - y2)", True, True, False, False),
        ("exp(2*dot - x1^2 - x2^2 - y1^2 - y2^2)", False, True, True, False),
        ("se(1) + dot", False, False, False, False),
    ],
)
def test_the_senses_of_stationarity(text, as_written, stationary, even, radial):
    kernel = Kernel.read(text, dim=2)
    structure = kernel.structure
    assert structure.is_stationary_as_written == as_written
    assert structure.is_stationary == stationary == np.allclose(kernel.gram(POINTS + [1, 2]), kernel.gram(POINTS))
    assert structure.is_stationary_and_even == even
    assert (structure.radial_form is not None) == radial


def test_a_callable_shows_nothing():
    structure = Kernel.read(np.minimum).structure
    assert not (structure.terms or structure.has_finite_rank or structure.is_stationary)
    assert not structure.is_stationary_but_for_finite_rank


def test_a_kernel_pickles_once_its_structure_is_known():
    kernel = Kernel.read("1 + a*se([1, 2])", dim=2)
    assert kernel.structure is kernel.structure
    answers = kernel.structure.finite_rank_terms, kernel.structure.radial_form
    copy = pickle.loads(pickle.dumps(kernel))
    assert copy == kernel
    assert (copy.structure.finite_rank_terms, copy.structure.radial_form) == answers

"""A zero must be found even if the formula's sign cannot be told at the far end of an infinite range."""

import math

import pytest
import sympy as sp

from theorywb.formulas.symbols import X
from theorywb.intervals.zeros import zeros


@pytest.mark.parametrize(("rate", "lower"), [(2, sp.S.Zero), (2, -sp.oo), (-1, -sp.oo)])
def test_an_exponential_crosses_a_constant(rate, lower):
    (zero,) = zeros(sp.exp(rate * X) - 2, X, lower, sp.oo).points
    assert float(zero) == pytest.approx(math.log(2) / rate)

"""The comparison of orders of growth."""

import pytest
import sympy as sp

from theorywb.algebra.orders import Order, UndecidedSignError, compare_orders, highest_order

A = sp.Symbol("a", positive=True)


def test_the_first_exponent_that_differs_decides():
    ascending = [Order(), Order(log_logs=A), Order(logs=sp.S.One, log_logs=-A), Order(A, -A), Order(A), Order(A + 1)]
    for i, first in enumerate(ascending):
        for j, second in enumerate(ascending):
            assert compare_orders(first, second) == sp.sign(i - j)
    assert highest_order(reversed(ascending)) == ascending[-1]


def test_equal_exponents_may_be_spelled_differently():
    assert compare_orders(Order(2 / (2 * A + 2)), Order(1 / (A + 1))) == 0


def test_a_comparison_that_depends_on_a_parameter_names_it():
    with pytest.raises(UndecidedSignError) as caught:
        compare_orders(Order(A), Order(sp.S.One))
    assert caught.value.names == ["a"]

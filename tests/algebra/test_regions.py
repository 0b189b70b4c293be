"""Regions of the parameters, compared with the conditions themselves at exact points of a grid."""

import operator
import random
from itertools import product

import pytest
import sympy as sp

from theorywb.algebra.conditions import Condition, evident_sign
from theorywb.algebra.orders import UndecidedSignError, certain_sign
from theorywb.algebra.region_points import corners, edge_points, inner_points
from theorywb.algebra.regions import ParameterRegion, assuming

a, b = sp.symbols("a b", positive=True)
m = sp.Symbol("m", real=True)
HALF = sp.S.Half
OPERATORS = {">": operator.gt, ">=": operator.ge, "!=": operator.ne}


def region_of(*relations):
    conditions = (Condition.between(relation.lhs, relation.rel_op, relation.rhs) for relation in relations)
    return ParameterRegion(tuple(condition.reduced() for condition in conditions))


def satisfies(region, point):
    return all(OPERATORS[relation](formula.xreplace(point), 0) for formula, relation in region.conditions)


def random_line(generator):
    return generator.choice([-2, -1, 1, 2]) * a + generator.randint(-2, 2) * m + generator.randint(-3, 3)


@pytest.mark.parametrize("seed", range(25))
def test_a_random_polygon_agrees_with_a_grid_that_holds_its_corners(seed):
    generator = random.Random(seed)
    region = ParameterRegion(tuple(Condition(random_line(generator), generator.choice([">", ">="])) for _ in range(3)))
    grid = [{a: sp.Rational(i, 2), m: sp.Rational(j, 2)} for i, j in product(range(1, 11), range(-8, 9))]
    inside = [point for point in grid if satisfies(region, point)]
    if inside:
        assert not region.is_empty

    first, second, _ = (condition.formula for condition in region.conditions)
    for formula in (random_line(generator), random_line(generator), first + second, first * second):
        assert {int(sp.sign(formula.xreplace(point))) for point in inside} <= region.possible_signs(formula)
    if not region.is_empty:
        assert region.implies(Condition(first + 2 * second, ">="))

    for point in (*corners(region), *edge_points(region, 10), *list(inner_points(region))[:3]):
        assert satisfies(region, point)
        assert point[a] > 0


@pytest.mark.parametrize(
    ("relations", "formula", "signs"),
    [
        ([b >= 2], HALF - 1 / b, {0, 1}),
        ([b > 2], HALF - 1 / b, {1}),
        ([b > 1], sp.sin(sp.pi / b), {1}),
        ([b > HALF], sp.sin(sp.pi / b), {-1, 0, 1}),
        ([a > 1, a <= b, b <= 3], 3 - a, {0, 1}),
        ([a < b, b <= 3], 3 - a, {1}),
        ([a * b > 1, b < 2], a - HALF, {1}),
        ([a**2 <= b, b < 4], 2 - a, {1}),
        ([sp.log(b) > 1], b - 2, {1}),
        ([sp.Ne(a, b)], 2 * b - 2 * a, {-1, 1}),
        ([a < 1], sp.log(a), {-1}),
    ],
)
def test_signs_that_follow_from_conditions(relations, formula, signs):
    assert region_of(*relations).possible_signs(formula) == signs


def test_a_region_is_empty_only_if_its_ends_leave_no_room():
    assert region_of(a < b, b <= 1, a >= 1).is_empty
    assert corners(region_of(a <= b, b <= 1, a >= 1)) == [{a: 1, b: 1}]


def test_a_case_keeps_only_what_the_region_does_not_decide():
    region = region_of(a > 1, a < b)
    assert region.decided(sp.And(a > HALF, b < 5)) == (b < 5)
    assert region.decided(sp.Or(b > 1, a > 7)) is sp.true
    assert region.decided(sp.And(a > 3, b < 2)) is sp.false


def test_a_formula_without_a_value_has_no_sign():
    assert evident_sign(sp.zoo * a) is None
    assert evident_sign(sp.log(a - 1) - sp.log(a - 2)) is None


def test_orders_are_compared_under_assumptions_only_inside_the_block():
    with assuming(region_of(a < b)):
        assert certain_sign(1 / a - 1 / b) == 1
    with pytest.raises(UndecidedSignError):
        certain_sign(1 / a - 1 / b)

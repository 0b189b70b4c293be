"""A `bound` and an enclosure are promises. Here they are held against exact fractions and mpmath, at the extremes."""

import operator
import random
from fractions import Fraction

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from flint import arb, ctx

import theorywb as tw
from theorywb.algebra.asymptotics import leading
from theorywb.base.delivery import EstimatedArray, delivered
from theorywb.base.errors import Shortfall
from theorywb.base.estimate import Estimate, stack
from theorywb.formulas import enclosure
from theorywb.formulas.enclosure import Interval, NotRealError, enclose, is_continuous, is_defined, slope
from theorywb.formulas.evaluate import ball_estimate, balls
from theorywb.formulas.symbols import INDEX, ScaledBesselK, X, Y
from theorywb.intervals.signs import sign_below_diagonal
from theorywb.model.densities.density import Density
from theorywb.model.inputs.variance import largest_variance
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.core.head import as_ball
from theorywb.spectra.exact.periodic.rules import Cusp, Exponential, Pole

x = sp.Symbol("x", real=True)
a = sp.Symbol("a", positive=True)
k = INDEX


def exact(number):
    return Fraction(*map(int, mp.libmp.to_rational(mp.mpmathify(number)._mpf_)))


def holds(estimate, truth):
    return estimate.error == mp.inf or abs(exact(estimate.value) - truth) <= exact(estimate.error)


def corners(estimate):
    return [exact(estimate.value) + side * exact(estimate.error) for side in (-1, 1)]


def random_estimate(rng):
    """In doubles or in mpmath's numbers, of any size, with an error from none to more than the value."""
    size = 10.0 ** rng.choice([0, 0, 1, -20, -160, -200, -300, -318, 150])
    value = rng.uniform(-2, 2) * size or size
    error = abs(value) * rng.choice([0, 1e-30, 1e-17, 1e-15, 1e-3, 1 - 1e-15, 3])
    if rng.random() < 0.3:
        with mp.workdps(60):
            return Estimate(mp.mpf(value) * mp.sqrt(1 + mp.mpf(10) ** -17), mp.mpf(error), "bound")
    return Estimate(np.float64(value), np.float64(error), "bound")


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_keeps_a_bound(operation):
    rng = random.Random(0)
    for _ in range(300):
        a = random_estimate(rng)
        b = random_estimate(rng)
        with np.errstate(over="ignore"):
            results = [operation(a, b), operation(stack([a, b]), stack([b, b]))[0]]
        for result in results:
            if result.error == mp.inf:
                assert operation is operator.truediv
                continue
            assert all(holds(result, operation(u, v)) for u in corners(a) for v in corners(b)), (a, b, result)


def test_the_printed_forms_keep_a_bound():
    rng = random.Random(1)
    for _ in range(200):
        estimate = random_estimate(rng)
        stored = estimate.to_json()
        for value, error in [(stored["value"], stored["error"]), *(estimate.text(n).split(" ± ") for n in (None, 3))]:
            assert all(abs(Fraction(value) - end) <= Fraction(error) for end in corners(estimate)), (value, error)


@pytest.mark.parametrize(
    ("value", "error", "exponent"),
    [(1.00001, 1e-17, 1e6 + 0.5), (1.00001, 1e-17, 10**6), (1e-200, 0.0, 2.5), (1e-200, 0.0, 2), (1e300, 0.0, 0.1)],
)
def test_a_power_keeps_a_bound(value, error, exponent):
    result = Estimate(value, error, "bound") ** exponent
    with mp.workdps(60):
        for side in (-1, 1):
            assert holds(result, exact((mp.mpf(value) + side * mp.mpf(error)) ** mp.mpf(str(exponent))))


def test_the_square_of_a_tiny_eigenvalue_is_not_exactly_zero():
    small = tw.spectrum("se(1)", "normal(0, 1)").eigenvalues(450)[449]
    assert holds(small * small, exact(small.value) ** 2)


def test_numbers_that_doubles_cannot_hold_are_not_taken_as_exact():
    assert holds(Estimate(1e20, 0.0, "bound") - (10**20 + 1), -1)
    assert holds(Estimate(0.125, 0.0, "bound") - 0.1251, Fraction(-1, 10000))


def test_conversion_to_doubles_keeps_a_bound():
    tiny = mp.mpf(10) ** -400
    with pytest.warns(Shortfall):
        assert holds(delivered(Estimate(mp.mpf(0), tiny, "bound"), None, "a sum"), exact(tiny))
    with mp.workdps(50):
        values = [mp.mpf(1) / 3, tiny]
    array = EstimatedArray(stack([Estimate(value, 0, "bound") for value in values]))
    assert all(holds(Estimate(array[i], array.error[i]), exact(values[i])) for i in range(2))


def test_an_infinite_error_stays_infinite():
    unknown = Estimate(mp.mpf(0), mp.inf, "bound")
    assert (2 * unknown).error == (1 - unknown).error == mp.inf


def test_a_ball_keeps_the_centre_of_an_estimate():
    with mp.workdps(60):
        third = Estimate(mp.mpf(1) / 3, mp.mpf(10) ** -55, "bound")
    assert holds(ball_estimate(as_ball(third)), Fraction(1, 3))


def test_distinct_eigenvalues_keep_their_errors():
    levels = tw.spectrum("wiener", "uniform(0, 1)").levels(3, digits=30)
    with mp.workdps(200):
        assert all(holds(level, exact(1 / ((k + 0.5) * mp.pi) ** 2)) for k, (level, _) in enumerate(levels))


ELEMENTARY = ("exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "sech", "coth", "sinc")
INVERSE_AND_SPECIAL = ("asin", "acos", "atan", "asinh", "acosh", "atanh", "erf", "erfc", "gamma")
UNARY = {
    **{getattr(sp, name): getattr(mp, name) for name in ELEMENTARY + INVERSE_AND_SPECIAL},
    sp.sign: mp.sign,
    sp.floor: mp.floor,
    sp.Abs: abs,
}
BINARY = {sp.Add: operator.add, sp.Mul: operator.mul, sp.Pow: operator.pow, sp.Min: min, sp.Max: max}


def random_formula(rng, depth):
    if not depth:
        return x if rng.random() < 0.7 else sp.Rational(rng.choice([-6, -4, -3, -2, -1, 1, 2, 3, 4, 5]), 2)
    inner = random_formula(rng, depth - 1)
    choice = rng.random()
    if choice < 0.4:
        return rng.choice(list(UNARY))(inner, evaluate=False)
    if choice < 0.55:
        return sp.Pow(inner, sp.Rational(rng.choice([-4, -2, -1, 1, 3, 4, 6]), 2), evaluate=False)
    return rng.choice(list(BINARY))(inner, random_formula(rng, rng.randrange(depth)), evaluate=False)


def real_value(formula, point):
    """By mpmath. Raises ArithmeticError or ValueError where a part is not real, and OverflowError if one is huge."""
    if formula.is_Atom:
        return point if formula == x else mp.mpf(formula.p) / formula.q
    value = (UNARY | BINARY)[formula.func](*(real_value(argument, point) for argument in formula.args))
    if isinstance(value, mp.mpc) or not mp.isfinite(value):
        raise ArithmeticError
    if abs(value) > 1e6 or 0 < abs(value) < 1e-20:
        raise OverflowError
    return value


def lies_in(value, interval):
    return interval.low <= arb(value) + 1e-30 and arb(value) - 1e-30 <= interval.high


@pytest.mark.parametrize("seed", range(3))
def test_random_formulas_lie_in_their_enclosures(seed):
    rng = random.Random(seed)
    compared = 0
    with mp.workdps(80), ctx.workprec(enclosure.BITS):
        for _ in range(250):
            formula = random_formula(rng, rng.randint(1, 3))
            low = mp.mpf(rng.randint(-16, 12)) / 4
            width = mp.mpf(rng.choice([0, 0.25, 1, 4]))
            box = {x: Interval(arb(low), arb(low + width))}
            for point in [low + width * share for share in (0, 0.25, 0.5, 1, rng.random())]:
                try:
                    value = real_value(formula, point)
                except OverflowError:
                    continue
                except (ArithmeticError, ValueError):
                    assert not is_defined(formula, box), (formula, point)
                    continue
                assert lies_in(value, enclose(formula, box)), (formula, box, point)
                ball = balls(formula, {x: box[x].low.union(box[x].high)})
                assert lies_in(value, Interval.around([ball])), (formula, box, point)
                compared += 1
    assert compared > 700


@pytest.mark.slow
def test_the_mean_value_theorem_holds_where_a_formula_is_continuous():
    rng = random.Random(3)
    compared = 0
    with mp.workdps(80), ctx.workprec(enclosure.BITS):
        for _ in range(300):
            formula = random_formula(rng, rng.randint(1, 3))
            low = mp.mpf(rng.randint(-16, 12)) / 4
            high = low + rng.choice([0.25, 1])
            box = {x: Interval(arb(low), arb(high))}
            if formula.has(sp.gamma) or not is_continuous(formula, box):
                continue
            try:
                secant = (real_value(formula, high) - real_value(formula, low)) / (high - low)
            except OverflowError:
                continue
            assert lies_in(secant, enclose(slope(formula, x), box)), (formula, box)
            compared += 1
    assert compared > 100


def test_a_whole_power_of_a_negative_base_is_enclosed():
    def ends(formula, low, high):
        return [float(end) for end in enclose(formula, {x: Interval(arb(low), arb(high))})]

    assert ends((sp.sin(x) + sp.Rational(999, 1000)) ** x, 54, 56)[0] <= (np.sin(55) + 0.999) ** 55 < 0
    assert ends((-2) ** x, 3, 3) == pytest.approx([-8, -8])
    assert ends((-2) ** x, 1.5, 2.5) == pytest.approx([4, 4])
    assert ends((-2) ** x, 2, 3) == pytest.approx([-8, 8])
    with pytest.raises(NotRealError):
        ends((-2) ** x, 2.25, 2.75)


def test_a_function_that_arb_cannot_evaluate_is_not_taken_for_its_limit():
    order = sp.Rational(10**7 + 1, 3)
    with ctx.workprec(53):
        for t in (10, 10**4, 10**6):
            assert enclose(ScaledBesselK(order, x), {x: Interval(arb(t), arb(t))}).high > 1


def poisson_kernel(q):
    """Its Fourier coefficients are q^|k|."""
    return f"(1 - {q}^2)/(1 - 2*{q}*cos(2*pi*(x - y)) + {q}^2)"


def test_the_largest_fourier_coefficient_is_found_far_out():
    """The coefficients rise until k = 95, and only those near there are above the constant."""
    kernel = f"0.1025 + {poisson_kernel(0.991)} - {poisson_kernel(0.988)}"
    largest = tw.spectrum(kernel, "uniform(0, 1)").eigenvalues(1)[0]
    assert largest.error_kind == "bound"
    assert holds(largest, max(Fraction(991, 1000) ** k - Fraction(988, 1000) ** k for k in range(200)))


@pytest.mark.parametrize(
    "piece",
    [
        Exponential(1, sp.Integer(-300), 3),
        Pole(1, sp.Rational(-49, 50), 2, sp.Rational(-4901, 4900)),
        Cusp(1, sp.Rational(41, 2)),
    ],
)
def test_no_later_fourier_coefficient_exceeds_the_envelope(piece):
    indices = {INDEX: np.array([arb(index) for index in range(4, 200)])}
    with ctx.workprec(1000):
        sizes = abs(balls(piece.coefficient, indices)).astype(float)
        envelope = balls(piece.envelope, indices).astype(float)
    assert (np.maximum.accumulate(sizes[::-1])[::-1] <= envelope).all()


def test_the_largest_variance_holds_for_every_value_of_a_parameter():
    inputs = Density.read("uniform(0, 1)")
    kernel = Kernel(10 - (X - a) * (Y - a))
    largest = largest_variance(kernel, inputs, {a: sp.Rational(1, 3)}).value
    assert [largest.subs(a, value) for value in (sp.S.Half, 3)] == [10, 6]
    largest = largest_variance(Kernel((X - a) * (Y - a)), inputs, {a: sp.Rational(1, 3)}).value
    assert [largest.subs(a, value) for value in (sp.Rational(1, 4), 3)] == [sp.Rational(9, 16), 9]


def test_the_largest_variance_is_not_one_that_is_nearly_as_large():
    tiny = sp.Rational(1, 10**13)
    assert largest_variance(Kernel(1 + tiny * X * Y), Density.read("uniform(0, 1)"), {}).value == 1 + tiny


@pytest.mark.parametrize(
    "formula",
    [
        sp.sin(k) / sp.sin(2 * k),
        k + 1 / sp.sin(k),
        1 + 1 / (1 + k * sp.sin(k) ** 2),
        sp.log(k * sp.sin(k) ** 2),
        sp.atan(k * sp.sin(k)),
        sp.Min(1, k * sp.sin(k) ** 2),
        2 + (-1) ** k,
        sp.floor(2 - 1 / k),
    ],
)
def test_no_leading_term_is_claimed_for_what_oscillates_or_steps(formula):
    assert leading(formula) is None


@pytest.mark.parametrize("formula", [k + sp.sin(k), k + 1 / (2 + sp.sin(k)), k * sp.exp(1 / (a * k + 1))])
def test_a_bounded_term_does_not_change_the_leading_term(formula):
    assert leading(formula) == leading(k)
    assert leading(formula).is_proved()


@pytest.mark.parametrize(
    ("formula", "exception"),
    [
        (1 + 1 / ((a - 1) ** 2 * k + 1), 1),
        (sp.cos(1 / ((a - 1) * k + 1)), 1),
        (sp.exp(k * (a - sp.Rational(7919, 10007))), 1),
        (k / (1 + k ** (-5 * a)) - k + 1, sp.Rational(1, 10)),
        (sp.exp(k * (sp.cos(k ** (-5 * a)) - 1)), sp.Rational(1, 20)),
    ],
)
def test_a_leading_term_with_an_exception_is_not_proved(formula, exception):
    """Each tends to 1 at some values of a, and does not at the exception."""
    assert abs(formula.subs(a, exception).evalf(subs={k: 10**4}) - 1) > 0.4
    assert leading(formula) is None or not leading(formula).is_proved()


def test_a_slope_proves_no_sign_across_a_jump():
    zero = sp.S.Zero
    for falling in (sp.atan(1 / (X - sp.S.Half)), sp.floor(2 * X) - sp.exp(X)):
        assert sign_below_diagonal(falling - falling.subs(X, Y), zero, sp.S.One) == 0
    assert sign_below_diagonal(sp.atan(1 / X) - sp.atan(1 / Y), zero, sp.S.One) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "claim"),
    [
        ("min(x, a)*min(y, a)", "sum(lambda_k) == a^2 - 2*a^3/3"),  # it is 1/3 for a > 1
        ("1 + max((a - 2)*x, 0)*max((a - 2)*y, 0)", "sum(lambda_k) == 1"),  # it is 1 + (a − 2)²/3 for a > 2
    ],
)
def test_a_closed_form_for_some_values_of_a_parameter_proves_nothing_for_all(kernel, claim):
    assert tw.check(kernel, "uniform(0, 1)", claim=claim).claims[0].verdict == "refuted"

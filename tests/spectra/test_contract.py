"""What every Source promises. A new geometry adds a line to CASES."""

import importlib
import pickle
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import mpmath as mp
import numpy as np
import pytest
from awkward.space import funk_hecke
from scipy.special import spherical_in

import theorywb as tw
from theorywb.base.estimate import working_precision
from theorywb.formulas.symbols import N
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.source import Source
from theorywb.spectra.core.summand import RationalSummand

UNIT, NORMAL = "uniform(0, 1)", "normal(0, 1)"
ROWS = np.random.default_rng(0).random(60)
TOP = 8


@dataclass(frozen=True, eq=False)
class Case:
    """`truth` gives enough eigenvalues, with their multiplicities, that the others only count through the trace.

    `same` are other statements of the problem: shifted, or in other variables. Answers have the relative error
    `tolerance` at most. At z = `far`, D is within `approach` of its leading term; None if it has no constant.
    """

    problem: dict
    trace: float
    truth: Callable | None
    same: tuple = ()
    tolerance: float = 1e-7
    far: int = 10**30
    approach: float | None = 1e-4


def kernel(text, density=None, **options):
    return {"kernel": text, "density": density, **options}


def wiener(count=200_000):
    return 1 / (np.pi * (np.arange(count) + 0.5)) ** 2, 1


def gaussian(b, count=60):
    """Of exp(−b(x − y)²) under the standard normal density."""
    total = 1 / 4 + b + np.sqrt(1 / 16 + b / 2)
    return np.sqrt(1 / (2 * total)) * (b / total) ** np.arange(count)


def sheet():
    line = wiener(30_000)[0]
    return np.concatenate([line[: 30_000 // (j + 1)] * value for j, value in enumerate(line)]), 1


def by_degree(eigenvalue, count):
    """On the sphere of R³."""
    return eigenvalue(k := np.arange(count)), 2 * k + 1


def chordal(k):
    """Of 1 − r/2, from the Legendre series of r."""
    return (k == 0) + 2 / ((2.0 * k - 1) * (2 * k + 1) * (2 * k + 3))


def matrix(values):
    return np.linalg.eigvalsh(values), 1


BROWNIAN = np.minimum.outer(ROWS, ROWS)
MOMENTS = np.array([[1, 1 / 2, 1 / 2], [1 / 2, 1 / 3, 1 / 4], [1 / 2, 1 / 4, 1 / 3]])  # of 1, x1 and x2 on the square
SHIFTED_WIENER = kernel("min(x, y) - 1000", "uniform(1000, 1001)")
WARPED_WIENER = kernel("min(x, y)^2", "beta(2, 1)")

CASES = {
    "closed form": Case(kernel("min(x, y)", UNIT), 1 / 2, wiener, (SHIFTED_WIENER, WARPED_WIENER)),
    "closed form in pairs": Case(
        kernel("3/(5 - 4*cos(x - y))", "uniform(-pi, pi)"),
        3,
        lambda: (0.5 ** np.arange(80), 1 + (np.arange(80) > 0)),
        (kernel("3/(5 - 4*cos(2*pi*(x - y)))", "uniform(7, 8)"),),
        far=10**300,
        approach=1e-3,
    ),
    "line with a kink": Case(
        kernel("min(x, y)", UNIT, method="numeric"),
        1 / 2,
        wiener,
        tuple({**other, "method": "numeric"} for other in (SHIFTED_WIENER, WARPED_WIENER)),
    ),
    "smooth line": Case(
        kernel("exp(-(x - y)^2/8)", NORMAL, method="numeric"),
        1,
        lambda: (gaussian(1 / 8), 1),
        (kernel("exp(-log(x/y)^2/8)", "exp(-log(x)^2/2)/x", domain=(0, "inf")),),
        far=10**40,
        approach=0.05,
    ),
    "product": Case(
        kernel("min(x1, y1)*min(x2, y2)", UNIT, dim=2),
        1 / 4,
        sheet,
        (kernel("(min(x1, y1) - 5)*(min(x2, y2) - 5)/4", "uniform(5, 7)", dim=2),),
        far=10**100,
        approach=0.02,
    ),
    "geometric product": Case(
        kernel("exp(-(x1 - y1)^2/8 - (x2 - y2)^2/2)", NORMAL, dim=2),
        1,
        lambda: (np.outer(gaussian(1 / 8), gaussian(1 / 2)).ravel(), 1),
        (kernel("se(length=[6, 3])", "normal(-40, 3)", dim=2),),
        far=10**100,
        approach=0.02,
    ),
    "box of finite rank": Case(
        kernel("1 + dot", UNIT, dim=2),
        5 / 3,
        lambda: matrix(MOMENTS),
        (kernel("1 + (x1 - 3)*(y1 - 3)/4 + (x2 - 3)*(y2 - 3)/4", "uniform(3, 5)", dim=2),),
        far=10**150,
        approach=0.01,
    ),
    "box with a change point": Case(
        kernel(
            "exp(-(x1 - y1 + x2 - y2)^2/64 - (x1 - y1 - x2 + y2)^2/32)*sign(x1 - 0.1)*sign(y1 - 0.1)", NORMAL, dim=2
        ),
        1,
        lambda: (np.outer(gaussian(1 / 32), gaussian(1 / 16)).ravel(), 1),
        approach=None,
    ),
    "smooth box": Case(
        kernel("exp(-(x1 - y1 + x2 - y2)^2/64 - (x1 - y1 - x2 + y2)^2/32)", NORMAL, dim=2),
        1,
        lambda: (np.outer(gaussian(1 / 32), gaussian(1 / 16)).ravel(), 1),
        (kernel("exp(-(x1 - y1)^2/32 - (x2 - y2)^2/16)", "normal(9, 1)", dim=2),),
        approach=None,
    ),
    "box with a kink": Case(
        kernel("exp(-2*r)", UNIT, dim=2), 1, None, (kernel("exp(-r)", "uniform(-5, -3)", dim=2),), tolerance=1e-4
    ),
    "correlated normal": Case(
        kernel("exp(-r^2/32)", "normal([0, 0], covariance=[[1.5, 0.5], [0.5, 1.5]])"),
        1,
        lambda: (np.outer(gaussian(1 / 16), gaussian(1 / 32)).ravel(), 1),
        (kernel("exp(-r^2/32)", ["normal(5, sqrt(2))", "normal(-5, 1)"]),),
        far=10**200,
        approach=0.02,
    ),
    "radial kernel in a ball": Case(
        kernel("rq(2, 2)", "ball", dim=5),
        1,
        lambda: funk_hecke(lambda r: (1 + r**2 / 16) ** -2, 5, True, 30),
        (kernel("rq(2, 6)", "ball(3)", dim=5),),
        tolerance=1e-5,
        approach=None,
    ),
    "smooth sphere": Case(
        kernel("exp(dot)", "sphere", dim=3),
        np.e,
        lambda: by_degree(lambda k: spherical_in(k, 1), 40),
        (kernel("exp(1 - r^2/2)", "sphere", dim=3),),
        far=10**100,
        approach=4,  # log³z/log²log z is approached very slowly
    ),
    "sphere with a kink": Case(
        kernel("1 - r/2", "sphere", dim=3),
        1,
        lambda: by_degree(chordal, 200_000),
        (kernel("1 - sqrt((1 - dot)/2)", "sphere", dim=3),),
    ),
    "polynomial on a sphere": Case(
        kernel("(1 + dot)^2", "sphere", dim=3),
        4,
        lambda: (np.array([4 / 3, 2 / 3, 2 / 15]), np.array([1, 3, 5])),
        (kernel("(2 - r^2/2)^2", "sphere", dim=3, method="numeric"),),
        far=10**300,
        approach=0.01,
    ),
    "rows": Case(
        kernel("min(x, y)", data=ROWS),
        ROWS.mean(),
        lambda: matrix(BROWNIAN / 60),
        (kernel("min(x, y) - 100", data=ROWS + 100), kernel("min(x, y)^2", data=np.sqrt(ROWS)), {"gram": BROWNIAN}),
        tolerance=0.6,
        approach=None,
    ),
    "list": Case(
        {"eigenvalues": ["1/4", "1", "1/4", "1e-9"]},
        1.5 + 1e-9,
        lambda: (np.array([1, 1 / 4, 1e-9]), np.array([1, 2, 1])),
        ({"eigenvalues": [1e-9, 0, 0.25, 0.25, 1]},),
        far=10**300,
        approach=0.01,
    ),
    "formula": Case(
        {"eigenvalues": "1/(pi*(k + 1/2))^2"}, 1 / 2, wiener, ({"eigenvalues": "4/(pi*(2*k - 5))^2", "first_index": 3},)
    ),
}
QUICK = (
    "closed form",
    "closed form in pairs",
    "geometric product",
    "smooth sphere",
    "polynomial on a sphere",
    "rows",
    "list",
)
FINITE_RANK = [CASES[name] for name in ("box of finite rank", "polynomial on a sphere", "list")]
MARKED = [pytest.param(case, id=name, marks=[] if name in QUICK else pytest.mark.slow) for name, case in CASES.items()]
every_case = pytest.mark.parametrize("case", MARKED)


@cache
def solved(case):
    return tw.spectrum(**case.problem)


@cache
def true_levels(case):
    values, multiplicities = case.truth()
    order = np.argsort(-values, kind="stable")
    return values[order], np.broadcast_to(multiplicities, values.shape)[order]


def true_sum(case, g, slope):
    """Σ g(λ), for a g with this slope at 0; and the most by which treating the far eigenvalues as small is off."""
    values, sizes = true_levels(case)
    rest = case.trace - values @ sizes
    return g(values) @ sizes + slope * rest, abs(
        rest * (g(values[-1]) / values[-1] - slope)
    ) + 1e-14 * slope * case.trace


def assert_covers(found, truth, tolerance, known_to=0.0):
    value, error = np.asarray(found.value, dtype=float), np.asarray(found.error, dtype=float)
    assert (abs(value - truth) <= error + known_to + 1e-13 * abs(truth)).all()
    assert (error <= tolerance * abs(truth)).all()


def assert_agree(a, b):
    """Within their errors, unless those are of sampling: the same rows must give the same numbers."""
    room = 1e-9 * abs(a.value) if a.error_kind == "standard_error" else a.error + b.error
    assert np.all(abs(a.value - b.value) <= room)


SINGULAR = ("r^(-1/2)", "uniform(0, 1)")


@pytest.mark.slow
def test_a_source_without_a_trace_scales_its_eigenvalues_and_refuses_sums():
    spectrum, moved = tw.spectrum(*SINGULAR), tw.spectrum("6*r^(-1/2)", "uniform(100, 104)")
    values = spectrum.eigenvalues(4)
    assert (np.diff(values.value) < 0).all()
    for value, other in zip(values, moved.eigenvalues(4), strict=True):
        assert_agree(value * 3, other)
    with pytest.raises(tw.InputError, match="infinite"):
        spectrum.logdet(1)


def descendants(base):
    for child in base.__subclasses__():
        if child.__module__.startswith("theorywb.spectra"):
            yield from (child, *descendants(child))


def test_every_source_has_a_case():
    for module in pkgutil.walk_packages(tw.spectra.__path__, "theorywb.spectra."):
        importlib.import_module(module.name)
    spectra = [*map(solved, CASES.values()), tw.spectrum(*SINGULAR)]
    covered = {base for spectrum in spectra for base in type(spectrum._source).__mro__}
    assert set(descendants(Source)) <= covered


@every_case
def test_the_trace(case):
    assert_covers(solved(case).logdet(0, derivative=1), case.trace, case.tolerance)
    assert solved(case).logdet(0).value == 0


@every_case
def test_eigenvalues_descend_and_levels_count_them(case):
    spectrum = solved(case)
    values, levels = spectrum.eigenvalues(TOP), spectrum.levels(3)
    assert len(values) == min(TOP, spectrum.rank or TOP)
    assert (np.diff(values.value) <= 0).all() and values.value[-1] > 0
    assert all(a.value > b.value for (a, _), (b, _) in zip(levels, levels[1:], strict=False))
    for value, level in zip(values, [level for level, size in levels for _ in range(size)], strict=False):
        assert_agree(value, level)


@pytest.mark.slow
def test_the_box_with_a_kink_has_the_right_sum_of_squares():
    """tr K² = −D″(0) is an integral against the density of the distance between two points of a square."""

    def density(r):
        return 2 * r * (mp.pi - 4 * r + r * r if r < 1 else 4 * mp.sqrt(r * r - 1) - r * r - 2 + mp.pi - 4 * mp.asec(r))

    squares = float(mp.quad(lambda r: mp.exp(-4 * r) * density(r), [0, 1, mp.sqrt(2)]))
    assert_covers(solved(CASES["box with a kink"]).logdet(0, derivative=2), -squares, 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("case", [case for case in MARKED if case.values[0].truth])
def test_errors_cover_the_truth(case):
    spectrum = solved(case)
    values, sizes = true_levels(case)
    assert_covers(spectrum.eigenvalues(TOP), np.repeat(values[:TOP], sizes[:TOP].astype(int))[:TOP], case.tolerance)
    assert spectrum.rank == (sizes.sum() if case in FINITE_RANK else None)
    for z in (0.1, 30, 1000):
        summands = [
            lambda v, z=z: np.log1p(z * v),
            lambda v, z=z: v / (1 + z * v),
            lambda v, z=z: -((v / (1 + z * v)) ** 2),
        ]
        for j, (g, slope) in enumerate(zip(summands, (z, 1, 0), strict=True)):
            truth, known_to = true_sum(case, g, slope)
            assert_covers(spectrum.logdet(z, derivative=j), truth, case.tolerance, known_to)


@every_case
def test_the_derivatives_of_d_are_consistent(case):
    """D and −D′ are concave, so a difference quotient lies between the slopes at its ends."""
    spectrum = solved(case)
    for z in (10, 10**4):
        step = z // 10
        for j, sign in ((0, 1), (1, -1)):
            a, b, left, right = (spectrum.logdet(z + at, derivative=j + k) * sign for k in (0, 1) for at in (0, step))
            assert right.value < (b.value - a.value) / step < left.value
            assert (b.value - a.value) / step == pytest.approx(np.sqrt(left.value * right.value), rel=2e-3)


@every_case
def test_d_is_consistent_with_the_eigenvalues_and_the_trace(case):
    spectrum = solved(case)
    values = spectrum.eigenvalues(TOP).value
    z, rest = 3 / values[0], case.trace - values.sum()
    beyond = spectrum.logdet(z).value - np.log1p(z * values).sum()
    assert rest * np.log1p(z * values[-1]) / values[-1] - 1e-7 <= beyond <= z * rest + 1e-7


@pytest.mark.slow
@every_case
def test_a_summand_that_is_no_derivative_of_d(case):
    """λ/(1 + zλ)² is D′ + zD″, by which the sum of another route is checked; λ²/(1 + zλ)³ needs the eigenvalues."""
    spectrum, z = solved(case), 50
    with working_precision(None):
        first, second = (Refiner(spectrum._source, 10).total(RationalSummand(mp.mpf(z), p, p + 1)) for p in (1, 2))
    assert_agree(first, spectrum.logdet(z, derivative=1) + z * spectrum.logdet(z, derivative=2))
    assert second.error < case.tolerance * second.value
    if case.truth:
        truth, known_to = true_sum(case, lambda v: v**2 / (1 + z * v) ** 3, 0)
        assert_covers(second, truth, case.tolerance, known_to)


@pytest.mark.slow
@every_case
def test_a_sum_of_ones_own(case):
    """min(λ, t) lies between λ/(1 + λ/t) and twice that."""
    spectrum, define = solved(case), {"kinked": "sum(min(lambda_k, 1/n))"}
    found = tw.bounds(spectrum, n=50, noise_variance=1, quantities="mse_lower", define=define).rows[0].quantities
    assert found["mse_lower"] <= found["kinked"] <= 2 * found["mse_lower"]
    if case.truth:
        truth, known_to = true_sum(case, lambda v: np.minimum(v, 1 / 50), 1)
        assert abs(float(found["kinked"]) - truth) <= 4 * found["kinked"].error + known_to + 1e-9 * truth


@every_case
def test_scaling_the_kernel_scales_z(case):
    problem = dict(case.problem)
    name = "kernel" if "kernel" in problem else "eigenvalues"
    problem[name] = np.char.mod("1e-20*(%s)", problem[name]).tolist()
    scaled = tw.spectrum(**problem)
    assert_agree(scaled.eigenvalues(3), solved(case).eigenvalues(3) * 1e-20)
    assert_agree(scaled.logdet("1e24"), solved(case).logdet(10**4))


@pytest.mark.slow
@every_case
def test_a_shift_or_a_change_of_variables_changes_nothing(case):
    for problem in case.same:
        other = tw.spectrum(**problem)
        assert_agree(other.eigenvalues(3), solved(case).eigenvalues(3))
        assert_agree(other.logdet(10**4), solved(case).logdet(10**4))


@pytest.mark.slow
@every_case
def test_the_growth_agrees_with_the_sums(case):
    spectrum = solved(case)
    if case.approach is None:
        assert (growth := spectrum._source.growth()) is None or growth.relative_error > 0.1
        return
    leading = tw.rate(spectrum, noise_variance=1, quantity="information")["information"].leading
    near, far = (abs(spectrum.logdet(z).value / float(2 * leading.subs(N, z)) - 1) for z in (10**6, case.far))
    assert far < case.approach and (far < near or far < 1e-6)


@pytest.mark.slow
@every_case
def test_the_local_bounds_lie_beyond_the_spectral_ones_or_say_why_not(case):
    names = "mse_lower, mse_upper_local, risk_lower, information"
    found = tw.bounds(solved(case), n=[1, 1000], noise_variance=0.1, quantities=names, digits=3)
    if case.problem.get("density") is None:
        assert found.reasons.keys() == {"mse_upper_local", "risk_lower"}
        return
    assert (found["mse_lower"].value < found["mse_upper_local"].value).all()
    assert (found["risk_lower"].value < found["information"].value).all() and found["risk_lower"].value[1] > 0


@pytest.mark.slow
@every_case
def test_an_answer_does_not_depend_on_earlier_questions(case):
    def answers(spectrum):
        curves = tw.bounds(spectrum, n=[3, 1000], noise_variance=0.1, quantities="risk_upper, mse_upper, mse_lc")
        return curves.to_json(), spectrum.eigenvalues(5).to_json(), spectrum.logdet(7).to_json(), spectrum.rank

    used = solved(case)
    used.eigenvalues(20, digits=12), used.logdet(10**4, digits=14)
    if case.approach is not None:
        used.logdet(case.far)
    fresh = pickle.loads(pickle.dumps(used))
    assert fresh._source is not used._source
    assert answers(fresh) == answers(used)
    assert fresh.tail == used.tail

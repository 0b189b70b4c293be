"""Every question of the regression check. A question's name is that of its problem, a colon, and what is asked."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from recorded import answers
from recorded.facts import Answer

UNIT = "uniform(0, 1)"
NORMAL = "normal(0, 1)"
CORRELATED = "normal([1, -2], covariance=[[1, 0.6], [0.6, 2]])"
ROWS = np.random.default_rng(0).random((3000, 2))
WEIGHTS = np.random.default_rng(1).dirichlet(np.ones(60))

NOISE_VARIANCE = 0.1
SAMPLE_SIZES = [10, 10**4]


class Case(NamedTuple):
    """The arguments of `tw.spectrum`, the z at which D(z) is asked for, and a true function for the bounds."""

    problem: dict
    z: str
    truth: str | None


def problem(kernel=None, density=None, **options) -> dict:
    return {"kernel": kernel, "density": density, **options}


def case(kernel=None, density=None, z="1e30", truth=None, **options) -> Case:
    return Case(problem(kernel, density, **options), z, truth)


def solved(kernel, density=UNIT, **options) -> Case:
    """Make a case for the numerical solver, even if it has a closed form."""
    return case(kernel, density, method="numeric", **options)


def exponential(x, y):
    return np.exp(-abs(x - y))


# Each is asked for its eigenvalues, for D(z), for its bounds and for its rates.
SPECTRA = {
    "exact wiener": case("wiener", UNIT, z="1e300", truth="2*x"),
    "exact bridge": case("bridge", UNIT, truth="sin(pi*x) + 1"),
    "exact ou": case("ou(0.3)", UNIT, z="1e100"),
    "exact matern": case("matern(3/2, 0.3)", UNIT, truth="sin(6*x)"),
    "exact gaussian": case("se(0.7)", NORMAL, z="1e300", truth="tanh(x)"),
    "exact periodic": case("periodic(1, 0.5)", UNIT),
    "exact periodic kink": case("1 - abs(sin(pi*(x - y)))^0.7", UNIT),
    "exact poisson": case("1/(5/4 - cos(x - y))", "uniform(-pi, pi)"),
    "exact bessel": case("wiener", "beta(3, 1)"),
    "exact half line": case("wiener", "exponential(2)"),
    "exact polynomial": case("polynomial(3, 1)", NORMAL, truth="x^5"),
    "line wiener": solved("wiener", z="1e250", truth="x^2"),
    "line ou short": solved("ou(0.01)"),
    "line ou normal": solved("ou(1)", NORMAL),
    "line ou cauchy": solved("ou(1)", "cauchy(0, 1)", z="1e8"),
    "line fbm": solved("fbm(1/4)", "beta(2, 2)", truth="sign(x - 0.4)"),
    "line matern 5/2": solved("matern(5/2, 0.3)"),
    "line matern 0.8": solved("matern(0.8, 0.5)"),
    "line se": solved("se(0.2)", truth="abs(x - 0.5)"),
    "line se normal": solved("se(1)", NORMAL, z="1e60"),
    "line rq": solved("1/(1 + 4*r^2)"),
    "line sum": solved("se(0.3) + ou(1)"),
    "line crossover": solved("1e-6*ou(1) + matern(5/2, 0.3)"),
    "line tent": solved("max(0, 1 - 2*r)", z="1e12"),
    "line gap": solved("wiener", "1 + sign(abs(x - 1.25) - 0.25)", domain=(0, 2.5)),
    "line polynomial": solved("polynomial(4, 1)", "gamma(2, 1)"),
    "line callable": solved(exponential),
    "line callable smooth": solved(lambda x, y: np.exp(-((x - y) ** 2)), z="1e8"),
    "line majorant": solved("wiener", "2", domain=(0, 1), normalize=False),
    "product sheet": case("wiener", UNIT, dim=2),
    "product sheet 3": case("wiener", UNIT, dim=3, z="1e20"),
    "product gaussian": case("se(length=[1, 2])", NORMAL, dim=2, z="1e100"),
    "product gaussian 50": case("se(5)", NORMAL, dim=50, z="1e12"),
    "product se square": case("se(0.5)", UNIT, dim=2, z="1e12"),
    "product ou": case("exp(-abs(x1-y1) - abs(x2-y2))", UNIT, dim=2),
    "product mixed": case("exp(-abs(x1-y1) - (x2-y2)^2)", NORMAL, dim=2, z="1e12"),
    "product rank": case("(1 + x1*y1)*(2 + x2*y2)^2", UNIT, dim=2),
    "product solved": solved("bridge", dim=2),
    "box ou": case("ou(0.5)", UNIT, dim=2, z="1e100"),
    "box matern": case("matern(5/2, 0.5)", UNIT, dim=2),
    "box matern 3": case("matern(3/2, 0.6)", UNIT, dim=3, z="1e12"),
    "box normal": case("matern(3/2, 1.5)", NORMAL, dim=2, z="1e12"),
    "box rq": case("1/(1 + r^2)", UNIT, dim=2, z="1e8"),
    "box varying": case("(1 + x1)*(1 + y1)*exp(-r)", UNIT, dim=2, z="1e8"),
    "box polynomial": case("(1 + dot)^3", UNIT, dim=2),
    "box rectangle": case("rq(1, 1)", ["uniform(0, 2)", UNIT], z="1e8", truth="x1*x2"),
    "ball smooth": case("rq(2, 2)", "ball", dim=5, z="1e6"),
    "ball polynomial": case("(1 + dot)^2", "ball", dim=3, z="1e6", truth="x1^3"),
    "correlated gaussian": case("se(2)", CORRELATED, truth="sin(x1) + x2"),
    "correlated rq": case("rq(2, 3)", CORRELATED, z="1e4"),
    "joint tilted": case("rq(1, 1)", "x1 + x2", dim=2, domain=(0, 1), z="1e6"),
    "joint polynomial": case("(1 + dot)^2", "1 + x1*x2", dim=2, domain=(0, 1), z="1e6"),
    "sphere polynomial": case("(1 + dot)^3", "sphere", dim=10),
    "sphere polynomial solved": solved("(1 + dot)^3", "sphere", dim=4),
    "sphere exp": case("exp(dot)", "sphere", dim=3, z="1e100", truth="x1*x2 + x3"),
    "sphere exp 1000": case("exp(dot)", "sphere", dim=1000),
    "sphere ou": case("ou(1)", "sphere", dim=3),
    "sphere circle": case("matern(3/2, 1)", "sphere", dim=2),
    "sphere arc cosine": case("arc_cosine(1)", "sphere", dim=5),
    "sphere ntk": case("ntk(depth=2)", "sphere", dim=200, z="1e12"),
    "sphere kink": case("max(0, 1 - r)^2", "sphere", dim=3, z="1e4"),
    "sphere callable": case(lambda x, y: np.exp((x * y).sum(axis=-1)), "sphere", dim=3, z="1e6"),
    "rows ou": case("ou(1)", data=ROWS[:300], z="1e6", truth="x1*x2"),
    "rows se": case("se(0.3)", data=ROWS[:200, 0], z="1e12", truth="sin(5*x)"),
    "rows linear": case("1 + dot", data=ROWS[:100]),
    "rows factor": case("ou(3)", data=ROWS, z="1e6"),
    "rows weighted": case("rq(1, 1)", data=ROWS[:60], weights=WEIGHTS, z="1e6"),
    "rows gram": case(gram=exponential(ROWS[:80, :1], ROWS[:80, 0]), z="1e6"),
    "given list": case(eigenvalues=[1, 0.5, 0.5, 1e-9]),
    "given power": case(eigenvalues="k^-1.2", first_index=1, z="1e100"),
    "given geometric": case(eigenvalues="k^3*2^-k", first_index=1, z="1e100"),
    "given alternating": case(eigenvalues="(2 + (-1)^k)/k^2", first_index=1),
    "given finite": case(eigenvalues="max(0, 1 - k/3000.5)"),
    "given stretched": case(eigenvalues="exp(-sqrt(k))"),
}

WIENER = problem("wiener", UNIT)
GAUSSIAN = problem("se(1)", NORMAL)
POWER_LAW = problem(eigenvalues="k^-2", first_index=1)
OWN_SUMS = {"kinked": "sum(min(lambda_k, 1/n))", "smooth": "sum(1 - exp(-n*lambda_k))"}

# Each is a problem and the options of a learner, and is asked for its bounds and its rates.
LEARNERS = {
    "learner coefficients": (POWER_LAW, {"coefficients": "k^-1.5", "ridge": 0.01}),
    "learner best ridge": (POWER_LAW, {"coefficients": "k^-1.5", "ridge": "best"}),
    "learner saturated": (POWER_LAW, {"coefficients": "k^-4", "ridge": "sqrt(n)"}),
    "learner own teacher": (WIENER, {"teacher": "2*min(x, y)", "ridge": 1}),
    "learner rough teacher": (problem("matern(3/2, 0.5)", UNIT), {"teacher": "ou(0.5)", "ridge": 0.01}),
    "learner truth": (WIENER, {"truth": "x", "ridge": 0.5}),
    "learner no noise": (WIENER, {"noise_variance": 0}),
    "learner own sums": (WIENER, {"define": OWN_SUMS}),
    "learner sphere": (problem("(1 + dot)^2", "sphere", dim=8), {"truth": "x1^3", "ridge": 0.01}),
    "learner labels": (problem("ou(1)", data=ROWS[:100]), {"truth": np.sin(4 * ROWS[:100, 0]), "ridge": 0.1}),
}

# Each is asked for its derivation and its rates, with the parameters left as symbols.
SYMBOLIC = {
    "symbolic wiener": problem("wiener", "uniform(0, T)"),
    "symbolic bridge": problem("bridge", UNIT),
    "symbolic ou": problem("ou(l)", UNIT),
    "symbolic matern": problem("matern(3/2, l)", UNIT),
    "symbolic gaussian": problem("exp(-b*(x - y)^2)", "normal(0, a)"),
    "symbolic bessel": problem("wiener", "beta(3, 1)"),
    "symbolic periodic": problem("1/(5/4 - cos(x - y))", "uniform(-pi, pi)"),
    "symbolic polynomial": problem("(c + x*y)^2", NORMAL),
    "symbolic product": problem("se(l)", NORMAL, dim=2),
    "symbolic sphere": problem("exp(dot)", "sphere", dim=3),
    "symbolic given": POWER_LAW,
}

# Each is a problem, the setting of `check`, and its claims. The true claims come first.
CLAIMS = {
    "claims wiener": (
        problem("wiener", "uniform(0, T)"),
        {"noise_variance": "s"},
        [
            "lambda_k == T/(pi*(k + 1/2))^2",
            "logdet(z) == log(cosh(sqrt(z*T)))",
            "information <= sqrt(n*T/s)/2",
            "mse_lower ~ sqrt(T*s/n)/2",
            "sum(lambda_k^2) == T^2/6",
            "information <= sqrt(n)/2",
            "lambda_k == T/(pi*(k + 1))^2",
            "information == o(sqrt(n))",
        ],
    ),
    "claims range": (
        WIENER,
        {"noise_variance": 1, "n": "1..400"},
        ["information <= 10", "sum(min(lambda_k, 1/n)) <= 2*mse_lower", "information <= 9"],
    ),
    "claims margin": (WIENER, {"noise_variance": 1}, ["mse_lower <= mse_lc", "mse_lc <= mse_lower"]),
    "claims ou": (
        problem("ou(l)", UNIT),
        {"noise_variance": "s"},
        ["mse_lower ~ sqrt(s/(2*l*n))", "lambda_k ~ 2/(l*pi^2*k^2)", "mse_lower ~ sqrt(s/(l*n))"],
    ),
    "claims gaussian": (
        GAUSSIAN,
        {"noise_variance": 1},
        ["lambda_k == ((sqrt(5) - 1)/2)^(2*k + 1)", "information == Theta(log(n)^2)", "information == O(log(n))"],
    ),
    "claims solver": (
        problem("fbm(1/4)", UNIT),
        {"noise_variance": 1},
        ["information == Theta(n^(2/3))", "lambda_k <= 1/(k + 1)", "lambda_k <= 1/(k + 1)^2"],
    ),
    "claims sphere": (
        problem("(1 + dot)^2", "sphere", dim=3),
        {"noise_variance": 1},
        ["information ~ 9*log(n)/2", "effective_dimension <= 9", "effective_dimension <= 8"],
    ),
    "claims given": (
        POWER_LAW,
        {"noise_variance": 1},
        ["sum(lambda_k) == pi^2/6", "information ~ pi*sqrt(n)/2", "information <= sqrt(n)"],
    ),
}

# Each is a problem and the setting of `samples`.
TARGETS = {
    "target wiener": (WIENER, {"mse": 1e-3}),
    "target smooth": (problem("se(0.3)", UNIT), {"mse": 1e-3}),
    "target sphere": (problem("exp(dot)", "sphere", dim=3), {"mse": 1e-2}),
    "target rows": (problem("se(1)", data=ROWS[:300]), {"mse": 2e-2}),
    "target given": (POWER_LAW, {"mse": 1e-4}),
    "target truth": (WIENER, {"mse": 1e-3, "truth": "x", "ridge": 0.5}),
}

# Each is a problem and the setting of `simulate`. They cover its engines, its inputs and its learners.
SIMULATIONS = {
    "simulated markov": (problem("matern(3/2, 0.5)", UNIT), {"n": [5, 1000]}),
    "simulated low rank": (GAUSSIAN, {"n": [5, 1000]}),
    "simulated dense": (problem("fbm(1/4)", "beta(2, 2)"), {}),
    "simulated truth": (WIENER, {"truth": "sin(3*x)", "ridge": 0.5}),
    "simulated teacher": (problem("se(0.3)", UNIT), {"teacher": "ou(0.3)", "ridge": 0.01}),
    "simulated no noise": (WIENER, {"noise_variance": 0}),
    "simulated box": (problem("ou(1)", UNIT, dim=2), {}),
    "simulated sphere": (problem("exp(dot)", "sphere", dim=3), {}),
    "simulated ball": (problem("rq(2, 2)", "ball", dim=3), {}),
    "simulated correlated": (problem("se(2)", CORRELATED), {}),
    "simulated joint": (problem("rq(1, 1)", "x1 + x2", dim=2, domain=(0, 1)), {}),
    "simulated rows": (problem("ou(1)", data=ROWS[:300]), {}),
}
SIMULATION_DEFAULTS = {"n": [30], "noise_variance": NOISE_VARIANCE, "replicates": 100}

# The data of the fits: noisy functions of one input and of two, and classes whose boundaries the noise blurs.
X = 6 * ROWS[:60, 0]
PLANE = 4 * ROWS[:60]
NOISE = 0.1 * np.random.default_rng(2).standard_normal(60)
CURVE = (X, np.sin(X) + NOISE)
TREND = (X, 5 + 4 * X + np.sin(3 * X) + NOISE)
OUTLIERS = (X, np.sin(X) + NOISE + np.where(np.arange(60) % 15 == 0, 3, 0))
SURFACE = (PLANE, np.sin(2 * PLANE[:, 0]) * np.cos(PLANE[:, 1] / 2) + NOISE)
TWO_CLASSES = (X, np.where(np.sin(X) + 6 * NOISE > 0, "high", "low"))
THREE_CLASSES = (X, np.digitize(X + 8 * NOISE, [2, 4]))
AT = [1.5, 7]

FITS = {
    "data curve: fit": partial(answers.fit, CURVE, "se", AT),
    "data rough: fit": partial(answers.fit, CURVE, "matern(3/2)", AT, noise_variance=0.01),
    "data formula: fit": partial(answers.fit, TREND, "a*(1 + x*y) + b*exp(-(x - y)^2/l^2)", AT),
    "data surface: fit": partial(answers.fit, SURFACE, "se", [[1, 2], [3, 0.5]]),
    "data outliers: fit": partial(answers.fit, OUTLIERS, "se", AT, likelihood="student"),
    "data bayes: fit": partial(answers.fit, CURVE, "se", AT, bayes=True),
    "data two classes: classify": partial(answers.classify, TWO_CLASSES, "se", AT),
    "data three classes: classify": partial(answers.classify, THREE_CLASSES, "se", AT),
    "data curve: compare": partial(answers.compare, CURVE, folds=3),
}


def all_questions() -> dict[str, Callable[[], Answer]]:
    """Map the name of each question to a function that asks it."""
    noise = {"noise_variance": NOISE_VARIANCE}
    questions = {}
    for name, (given, z, truth) in SPECTRA.items():
        questions[f"{name}: eigenvalues"] = partial(answers.eigenvalues, given)
        questions[f"{name}: logdet"] = partial(answers.logdet, given, z)
        questions[f"{name}: bounds"] = partial(answers.bounds, given, n=SAMPLE_SIZES, truth=truth, **noise)
        questions[f"{name}: rate"] = partial(answers.rate, given, **noise)
        if name.startswith("exact"):
            questions[f"{name}: digits"] = partial(answers.logdet, given, "1000", digits=40)
    for name, (given, learner) in LEARNERS.items():
        questions[f"{name}: bounds"] = partial(answers.bounds, given, n=[10, 50], **(noise | learner))
        questions[f"{name}: rate"] = partial(answers.rate, given, **(noise | learner))
    for name, given in SYMBOLIC.items():
        questions[f"{name}: derive"] = partial(answers.derive, given)
        questions[f"{name}: rate"] = partial(answers.rate, given, noise_variance="s")
    for name, (given, setting, claims) in CLAIMS.items():
        questions[f"{name}: check"] = partial(answers.check, given, claims, **setting)
    for name, (given, setting) in TARGETS.items():
        questions[f"{name}: samples"] = partial(answers.samples, given, **(noise | setting))
    for name, (given, setting) in SIMULATIONS.items():
        questions[f"{name}: simulate"] = partial(answers.simulate, given, **(SIMULATION_DEFAULTS | setting))
    return questions | FITS

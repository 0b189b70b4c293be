"""A seeded generator of claims that are false only in a narrow range of n, of k or of a parameter.

Each comes with a true twin. The constants are computed here with NumPy and SciPy, without the package.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

UNIT = "uniform(0, 1)"


class Twins(NamedTuple):
    problem: tuple
    options: tuple
    false: str
    true: str


@cache
def nystrom(length):
    """The eigenvalues of se(length) on the unit interval. Those above 1e-9 have six digits or more."""
    nodes, weights = np.polynomial.legendre.leggauss(200)
    roots = np.sqrt(weights / 2)
    matrix = np.exp(-(((nodes[:, None] - nodes) / 2) ** 2) / (2 * length**2))
    return np.linalg.eigvalsh(roots[:, None] * matrix * roots)[::-1].clip(0)


@cache
def ornstein_uhlenbeck(length):
    """The first 300 eigenvalues of exp(-r/length) on the unit interval, from its frequency equation."""
    rate = 1 / length

    def frequency(k):
        return optimize.brentq(lambda w: w - 2 * np.arctan(rate / w) - k * np.pi, k * np.pi + 1e-9, (k + 1) * np.pi)

    return np.array([2 * rate / (rate**2 + frequency(k) ** 2) for k in range(300)])


def of_spectrum(quantity, eigenvalues, z):
    scaled = np.multiply.outer(z, eigenvalues)
    terms = np.log1p(scaled) / 2 if quantity == "information" else scaled / (1 + scaled)
    return terms.sum(axis=-1)


def closeness(rng):
    """The relative amount by which a false claim misses, and by which its twin is safe."""
    return 10 ** rng.uniform(-5, -2)


def upper_bounds(left, constant, shape, rng):
    """Claim that left <= C*shape, with C just below and just above the best constant."""
    miss = closeness(rng)
    return (f"{left} <= {constant * (1 + side * miss):.9g}*{shape}" for side in (-1, 1))


def largest(function, low, high):
    """The maximum of a function of a positive number. It must lie well inside the range."""
    grid = np.linspace(np.log(low), np.log(high), 400)
    best = int(np.argmax([function(np.exp(at)) for at in grid]))
    assert 0 < best < len(grid) - 1
    bounds = grid[best - 1], grid[best + 1]
    return -optimize.minimize_scalar(lambda at: -function(np.exp(at)), bounds=bounds, method="bounded").fun


def power_bound_in_n(rng):
    length = rng.choice([0.05, 0.1, 0.3])
    quantity = rng.choice(["information", "effective_dimension"])
    power = rng.integers(15, 50) / 100
    n = np.unique(np.geomspace(1, 1e8, 20_000).round())
    ratios = of_spectrum(quantity, nystrom(length)[:60], n / 5) / n**power
    assert 0 < ratios.argmax() < len(n) - 1
    claims = upper_bounds(quantity, ratios.max(), f"n^{power}", rng)
    return Twins((f"se({length})", UNIT), (("noise_variance", 5),), *claims)


def power_bound_on_a_closed_form(rng):
    power = rng.integers(55, 95) / 100
    n = np.arange(1, 10**5)
    ratios = np.log(np.cosh(np.sqrt(n / 300))) / 2 / n**power
    assert 0 < ratios.argmax() < len(n) - 1
    claims = upper_bounds("information", ratios.max(), f"n^{power}", rng)
    return Twins(("wiener", UNIT), (("noise_variance", 300),), *claims)


def power_bound_in_k(rng):
    length = rng.choice([0.02, 0.05, 0.1])
    power = rng.integers(10, 80) / 10
    eigenvalues = nystrom(length)
    ratios = eigenvalues[eigenvalues > 1e-9] * np.arange(1, np.sum(eigenvalues > 1e-9) + 1) ** power
    claims = upper_bounds("lambda_k", ratios.max(), f"(k + 1)^-{power}", rng)
    return Twins((f"se({length})", UNIT), (), *claims)


def power_bound_on_roots(rng):
    length = rng.choice([0.01, 0.03])
    power = rng.integers(50, 180) / 100
    ratios = ornstein_uhlenbeck(length) * np.arange(1, 301) ** power
    assert ratios.argmax() < 299
    claims = upper_bounds("lambda_k", ratios.max(), f"(k + 1)^-{power}", rng)
    return Twins((f"ou({length})", UNIT), (), *claims)


def power_bound_in_the_noise(rng):
    length = rng.choice([0.1, 0.3])
    power = rng.integers(15, 80) / 100
    constant = largest(lambda s: of_spectrum("information", nystrom(length)[:40], 20 / s) * s**power, 1e-4, 1e4)
    claims = upper_bounds("information", constant, f"s^-{power}", rng)
    return Twins((f"se({length})", UNIT), (("noise_variance", "s"), ("n", 20)), *claims)


def power_bound_in_a_length(rng):
    """The sum of the squared eigenvalues is the double integral of the squared kernel."""
    squares = {
        "ou": lambda length: length + length**2 * np.expm1(-2 / length) / 2,
        "se": lambda length: np.sqrt(np.pi) * length * special.erf(1 / length) + length**2 * np.expm1(-(length**-2)),
    }
    name = rng.choice(["ou", "se"])
    power = rng.integers(15, 70) / 100
    constant = largest(lambda length: squares[name](length) / length**power, 1e-3, 1e2)
    return Twins((f"{name}(l)", UNIT), (), *upper_bounds("sum(lambda_k^2)", constant, f"l^{power}", rng))


def power_bound_in_an_exponent(rng):
    """The trace of the eigenvalues k^-a is Riemann's zeta function."""
    power = rng.integers(50, 300) / 100
    constant = largest(lambda a: 1 / (special.zeta(1 + a) * (1 + a) ** power), 1e-3, 1e2)
    claims = upper_bounds("1/sum(lambda_k)", constant, f"a^{power}", rng)
    return Twins((), (("eigenvalues", "k^-a"), ("first_index", 1)), *claims)


def narrow_shape(symbol, place, width, rng):
    """A formula that is 1 at the place, and falls to nearly 0 within the width."""
    shapes = [
        f"exp(-(({symbol} - {place})/{width})^2)",
        f"1/(1 + (({symbol} - {place})/{width})^4)",
        f"max(0, 1 - abs({symbol} - {place})/{width})",
        f"where(abs({symbol} - {place}) < {width}, 1, 0)",
    ]
    return rng.choice(shapes)


def dents(left, right, shape, slack, rng):
    """The true claim left <= right has the relative slack at the dent's centre. The twin's dent is half as deep."""
    depths = (min(slack * rng.uniform(1.1, 2), 1), slack / 2)
    return (f"{left} <= {right}*(1 - {depth:.3g}*{shape})" for depth in depths)


def dent_in_n(rng):
    place = int(10 ** rng.uniform(1.5, 6))
    slack = 1 - of_spectrum("information", nystrom(0.3)[:14], place) / (2 * np.log(place + 1) ** 2)
    shape = narrow_shape("n", place, rng.integers(1, 5), rng)
    claims = (f"information <= 2*log(n + 1)^2*(1 - {depth:.4g}*{shape})" for depth in (slack * 1.01, slack * 0.99))
    return Twins(("se(0.3)", UNIT), (("noise_variance", 1),), *claims)


def dent_in_k(rng):
    place = int(rng.integers(10, 290))
    slack = 1 - ornstein_uhlenbeck(0.03)[place] * (place + 1) ** 2 / 14
    claims = dents("lambda_k", "14/(k + 1)^2", narrow_shape("k", place, 1, rng), slack, rng)
    return Twins(("ou(0.03)", UNIT), (), *claims)


def dent_in_a_parameter(rng):
    place = float(f"{10 ** rng.uniform(-2, 2):.3g}")
    slack = 1 - np.log(np.cosh(np.sqrt(10 * place))) / (2 * np.sqrt(10 * place))
    claims = dents("information", "sqrt(n*T)", narrow_shape("T", place, f"{place / 300:.2g}", rng), slack, rng)
    return Twins(("wiener", "uniform(0, T)"), (("noise_variance", 1), ("n", 10)), *claims)


FAMILIES = [
    power_bound_in_n,
    power_bound_on_a_closed_form,
    power_bound_in_k,
    power_bound_on_roots,
    power_bound_in_the_noise,
    power_bound_in_a_length,
    power_bound_in_an_exponent,
    dent_in_n,
    dent_in_k,
    dent_in_a_parameter,
]

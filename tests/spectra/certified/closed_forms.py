"""Random problems whose eigenvalues are known in closed form, for testing the proofs that do not use those forms.

Each family draws a kernel and its inputs, and computes the eigenvalues in mpmath from a formula of its own.
"""

import math
import random
from dataclasses import dataclass, field
from itertools import product

import mpmath as mp

DIGITS = 70


@dataclass
class Known:
    """A problem with its eigenvalues, descending.

    `left_out` bounds the sum of those after the list. `logdet(z)` is D(z), if a formula gives it directly.
    """

    kernel: str
    density: str
    eigenvalues: list
    options: dict = field(default_factory=dict)
    left_out: object = 0
    logdet: object = None
    digits: int = 10


def decimal(rng, low, high):
    """Return a short decimal that is uniform on a logarithmic scale, as text and as an exact number."""
    text = f"{10 ** rng.uniform(math.log10(low), math.log10(high)):.2g}"
    return text, mp.mpf(text)


def geometric(first, ratio, repeats=1):
    """Return first·ratio^k down to 1e-65 of the first, each after the first so many times, and the sum of the rest."""
    count = int(-65 / mp.log10(ratio)) + 1
    values = [first] + [first * ratio**k for k in range(1, count) for _ in range(repeats)]
    return values, repeats * first * ratio**count / (1 - ratio)


def poisson_on_a_circle(rng):
    """Σ q^|k| cos k(x − y). Its poles lie −log q from the real axis, which is down to a tenth of the interval."""
    gap, exact_gap = decimal(rng, 0.45, 0.95)
    q = f"(1 - {gap})"
    start = rng.choice(["0", "-pi", "1000"])
    values, rest = geometric(mp.mpf(1), 1 - exact_gap, repeats=2)
    kernel = f"(1 - {q}^2)/(1 - 2*{q}*cos(x - y) + {q}^2)"
    return Known(kernel, f"uniform({start}, {start} + 2*pi)", values, left_out=rest)


def _chebyshev_denominator(q):
    return f"((1 - {q}^2)^2 - 4*{q}*(1 + {q}^2)*x*y + 4*{q}^2*(x^2 + y^2))"


def poisson_under_an_arcsine_density(rng):
    """1 + 2 Σ q^k T_k(x) T_k(y), under the density that blows up at both ends."""
    q, exact_q = decimal(rng, 0.05, 0.55)
    values, rest = geometric(mp.mpf(1), exact_q)
    kernel = f"(1 - {q}^2)*(1 + {q}^2 - 2*{q}*x*y)/{_chebyshev_denominator(q)}"
    return Known(kernel, "1/sqrt(1 - x^2)", values, {"domain": (-1, 1)}, rest)


def poisson_under_a_semicircle(rng):
    """Σ q^k U_k(x) U_k(y), under the density that vanishes like a root at both ends."""
    q, exact_q = decimal(rng, 0.05, 0.55)
    values, rest = geometric(mp.mpf(1), exact_q)
    return Known(f"(1 - {q}^2)/{_chebyshev_denominator(q)}", "sqrt(1 - x^2)", values, {"domain": (-1, 1)}, rest)


def periodic(rng):
    """exp(c (cos θ − 1)) with c = 1/length² has the eigenvalues e^−c I_|k|(c). A length of 0.3 is 1/20 of a period."""
    length, exact_length = decimal(rng, 0.3, 3)
    period, _ = decimal(rng, 0.01, 100)
    c = 1 / exact_length**2
    by_order = [mp.besseli(k, c) * mp.exp(-c) for k in range(110)]
    values = [by_order[0]] + [value for value in by_order[1:] for _ in range(2)]
    return Known(f"periodic({period}, {length})", f"uniform(0, {period})", values, left_out=values[-1])


def gaussian(rng):
    """The squared exponential under a normal density (Zhu, Williams, Rohwer and Morciniec 1998)."""
    sd, exact_sd = decimal(rng, 0.01, 100)
    ratio, exact_ratio = decimal(rng, 0.4, 5)
    a = 1 / (4 * exact_sd**2)
    b = 1 / (2 * (exact_ratio * exact_sd) ** 2)
    big_a = a + b + mp.sqrt(a**2 + 2 * a * b)
    values, rest = geometric(mp.sqrt(2 * a / big_a), b / big_a)
    return Known(f"se({ratio}*{sd})", f"normal({rng.randint(-50, 50)}, {sd})", values, left_out=rest, digits=5)


def mehler(rng):
    """Mehler's kernel Σ q^k He_k(x) He_k(y)/k!, whose variance grows without bound."""
    q, exact_q = decimal(rng, 0.05, 0.4)
    values, rest = geometric(mp.mpf(1), exact_q)
    kernel = f"exp((2*{q}*x*y - {q}^2*(x^2 + y^2))/(2*(1 - {q}^2)))/sqrt(1 - {q}^2)"
    return Known(kernel, "normal(0, 1)", values, left_out=rest, digits=5)


def _eigenvalues_of_gram(gram):
    return sorted(mp.eigsy(mp.matrix(gram), eigvals_only=True), reverse=True)


def poles_beside_a_beta_density(rng):
    """A kernel of rank 2 with poles down to 1e-4 from both ends, where the density vanishes or blows up."""
    (a, exact_a), (b, exact_b) = (decimal(rng, 0.05, 8) for _ in range(2))
    (c, exact_c), (d, exact_d) = (decimal(rng, 1e-4, 1) for _ in range(2))

    def mean_of_power(distance, power, first, second):
        return distance**-power * mp.hyp2f1(power, first, first + second, -1 / distance)

    left = [mean_of_power(exact_c, power, exact_a, exact_b) for power in (1, 2)]
    right = [mean_of_power(exact_d, power, exact_b, exact_a) for power in (1, 2)]
    mixed = (left[0] + right[0]) / (1 + exact_c + exact_d)  # by partial fractions
    kernel = f"1/((x + {c})*(y + {c})) + 1/((1 + {d} - x)*(1 + {d} - y))"
    return Known(kernel, f"beta({a}, {b})", _eigenvalues_of_gram([[left[1], mixed], [mixed, right[1]]]))


def _polynomial_eigenvalues(degree, moment):
    """Return the eigenvalues of (1 + xy)^degree, from the moments of the density."""
    scales = [mp.sqrt(mp.binomial(degree, i)) for i in range(degree + 1)]
    indices = range(degree + 1)
    return _eigenvalues_of_gram([[scales[i] * scales[j] * moment(i + j) for j in indices] for i in indices])


def polynomial(rng):
    """(1 + xy)^degree under densities with singular ends, light tails, kinks and gaps."""
    degree = rng.randint(1, 4)
    (a, p), (b, q) = (decimal(rng, 0.2, 6) for _ in range(2))
    density, options, moment = rng.choice(
        [
            (f"beta({a}, {b})", {}, lambda j: mp.rf(p, j) / mp.rf(p + q, j)),
            (f"gamma({a}, {b})", {}, lambda j: mp.rf(p, j) / q**j),
            (f"laplace(0, {b})", {}, lambda j: 0 if j % 2 else mp.factorial(j) * q**j),
            (f"abs(x)^({a} - 1)", {"domain": (-1, 1)}, lambda j: 0 if j % 2 else p / (p + j)),
            (f"x^({a} - 1)", {"domain": (0, b), "normalize": False}, lambda j: q ** (p + j) / (p + j)),
            ("uniform(0, 1) + uniform(2, 3)", {}, lambda j: mp.mpf(1 + 3 ** (j + 1) - 2 ** (j + 1)) / (2 * j + 2)),
        ]
    )
    return Known(f"(1 + x*y)^{degree}", density, _polynomial_eigenvalues(degree, moment), options)


def product_of_two(rng):
    """A product of two kernels of finite rank, on a square."""
    (a, p), (b, q) = (decimal(rng, 0.2, 6) for _ in range(2))
    degrees = rng.randint(1, 3), rng.randint(1, 3)
    factors = [_polynomial_eigenvalues(degree, lambda j: mp.rf(p, j) / mp.rf(p + q, j)) for degree in degrees]
    values = sorted((first * second for first, second in product(*factors)), reverse=True)
    kernel = f"(1 + x1*y1)^{degrees[0]} * (1 + x2*y2)^{degrees[1]}"
    return Known(kernel, f"beta({a}, {b})", values, {"dim": 2})


def product_of_gaussians(rng):
    """Three copies of the problem `gaussian`, with a long length scale."""
    length, exact_length = decimal(rng, 3, 10)
    b = 1 / (2 * exact_length**2)
    big_a = mp.mpf(1) / 4 + b + mp.sqrt(mp.mpf(1) / 16 + b / 2)
    first, ratio = (2 * big_a) ** -1.5, b / big_a
    values = [first * ratio**k for k in range(30) for _ in range((k + 1) * (k + 2) // 2)]
    return Known(f"se({length})", "normal(0, 1)", values, {"dim": 3}, left_out=values[-1] * 500, digits=5)


def wave_on_a_torus(rng):
    """exp(c cos(θ₁ + θ₂)) for the lags θ, which is no product, and has the eigenvalues I_|k|(c)."""
    c, exact_c = decimal(rng, 0.02, 0.1)
    by_order = [mp.besseli(k, exact_c) for k in range(30)]
    values = [by_order[0]] + [value for value in by_order[1:] for _ in range(2)]
    kernel = f"exp({c}*cos(x1 - y1 + x2 - y2))"
    return Known(kernel, "uniform(0, 2*pi)", values, {"dim": 2}, left_out=values[-1], digits=3)


def polynomial_on_a_rectangle(rng):
    """1 + x·y on a rectangle whose sides have different beta densities."""
    (a, p), (b, q) = (decimal(rng, 0.2, 6) for _ in range(2))
    means = [p / (p + q), q / (q + 1)]
    squares = [means[0] * (p + 1) / (p + q + 1), q / (q + 2)]
    mixed = means[0] * means[1]
    gram = [[1, *means], [means[0], squares[0], mixed], [means[1], mixed, squares[1]]]
    return Known("1 + dot", [f"beta({a}, {b})", f"beta({b}, 1)"], _eigenvalues_of_gram(gram))


def wiener_under_a_power(rng):
    """min(x, y) under a·x^(a−1): with ν = 1/(a + 1), the eigenvalues are a(2ν/j)² for the zeros j of J_(ν−1)."""
    a, exact_a = decimal(rng, 0.3, 4)
    nu = 1 / (exact_a + 1)
    guesses = [(k + nu / 2 + mp.mpf(1) / 4) * mp.pi for k in range(20)]  # McMahon's formula
    zeros = [
        mp.findroot(lambda t: mp.besselj(nu - 1, t), (guess - 0.7, guess + 1), solver="anderson") for guess in guesses
    ]
    values = [exact_a * (2 * nu / zero) ** 2 for zero in zeros]

    def logdet(z):
        return mp.log(mp.hyp0f1(nu, exact_a * nu**2 * z))

    return Known("min(x, y)", f"beta({a}, 1)", values, logdet=logdet, digits=3)


def ornstein_uhlenbeck(rng):
    """exp(−c|x − y|) on a unit interval: the eigenvalues are 2c/(c² + w²), where w = kπ + 2 atan(c/w)."""
    length, exact_length = decimal(rng, 0.05, 3)
    c = 1 / exact_length
    start = rng.randint(-20, 20)
    roots = [mp.findroot(lambda w, k=k: w - k * mp.pi - 2 * mp.atan2(c, w), k * mp.pi + 1) for k in range(20)]

    def logdet(z):
        w = mp.sqrt(c**2 + 2 * c * z)
        return mp.log(mp.cosh(w) + (c / w + w / c) / 2 * mp.sinh(w)) - c

    values = [2 * c / (c**2 + w**2) for w in roots]
    return Known(f"ou({length})", f"uniform({start}, {start + 1})", values, logdet=logdet, digits=3)


# Each family, with the number of problems that are drawn from it. Slow families have fewer.
FAMILIES = {
    poisson_on_a_circle: 15,
    poisson_under_an_arcsine_density: 35,
    poisson_under_a_semicircle: 35,
    periodic: 50,
    gaussian: 40,
    mehler: 20,
    poles_beside_a_beta_density: 115,
    polynomial: 120,
    product_of_two: 20,
    product_of_gaussians: 8,
    wave_on_a_torus: 4,
    polynomial_on_a_rectangle: 14,
    wiener_under_a_power: 12,
    ornstein_uhlenbeck: 12,
}


def draw(family, seed):
    """Return the problem of a family for a seed, and the generator for any further choices."""
    rng = random.Random(f"{family.__name__} {seed}")
    with mp.workdps(DIGITS):
        return family(rng), rng

"""Random problems whose spectra are known from textbook formulas, written out here without the package."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import mpmath as mp
import numpy as np
import scipy.stats
from scipy import integrate, special

TOP = 20

# For each kind of support: x and dx/du as functions of a variable u, and a range of u that leaves out nothing.
INTERVAL = (special.expit, lambda u: 0.25 / np.cosh(u / 2) ** 2, (-70, 36))
HALF_LINE = (np.exp, np.exp, (-70, 18))
WHOLE_LINE = (np.sinh, np.cosh, (-30, 30))


@dataclass(frozen=True)
class Case:
    kernel: object
    density: object
    eigenvalues: Callable[[], list]
    logdet: Callable[[object], object]
    domain: tuple | None = None
    label: str = ""
    tolerance: float = 1e-9
    sum_tolerance: float = 1e-6


def number(rng, low, high):
    """Log-uniform, as text with three digits and as the number that the text means."""
    text = f"{np.exp(rng.uniform(np.log(low), np.log(high))):.3g}"
    return text, mp.mpf(text)


def zeros(function, step, count=TOP):
    """The first zeros on the positive axis, which must lie more than a step apart."""
    found, w = [], mp.mpf(10) ** -9
    before = function(w)
    while len(found) < count:
        after = function(w + step)
        if before * after < 0:
            found.append(mp.findroot(function, (w, w + step), solver="anderson", verify=False, maxsteps=200))
        w, before = w + step, after
    return found


def listed(eigenvalue, multiplicity=lambda k: 1):
    """The eigenvalues and D of a spectrum that falls at least geometrically."""

    def logdet(z):
        total, k = 0, 0
        while z * eigenvalue(k) > 1e-45 * total or k < 3:
            total, k = total + multiplicity(k) * mp.log1p(z * eigenvalue(k)), k + 1
        return total

    return lambda: [eigenvalue(k) for k in range(TOP) for _ in range(multiplicity(k))][:TOP], logdet


def wiener(rng):
    (start, a), (width, length), (variance, c) = number(rng, 0.01, 10), number(rng, 1e-2, 1e3), number(rng, 1e-3, 1e3)
    return Case(
        f"{variance}*(x + y - abs(x - y))/2",
        f"uniform({start}, {start} + {width})",
        lambda: [c * length / w**2 for w in zeros(lambda w: mp.cos(w) - a / length * w * mp.sin(w), 0.5)],
        lambda z: mp.log(mp.cosh(w := mp.sqrt(z * c * length)) + a / length * w * mp.sinh(w)),
    )


def exponential_spectrum(beta):
    """Of exp(−β|x − y|) on the unit interval."""

    def logdet(z):
        w = mp.sqrt(beta**2 + 2 * beta * z)
        return mp.log(mp.cosh(w) + (beta**2 + w**2) / (2 * beta * w) * mp.sinh(w)) - beta

    def eigenvalues():
        roots = zeros(lambda w: mp.cos(w) + (beta**2 - w**2) / (2 * beta * w) * mp.sin(w), 0.5)
        return [2 * beta / (beta**2 + w**2) for w in roots]

    return eigenvalues, logdet


def ou_logdet_by_filtering(density, support, z, length=1):
    """D(z) of ou to about 1e-10, as ∫ z f P dx, where the Kalman variance has P′ = 2(1 − P)/length − z f P²."""
    x, slope, ends = support

    def derivatives(u, state):
        log_variance = state[0]
        information = z * density(x(u)) * np.exp(log_variance)
        return slope(u) * np.array([2 * np.expm1(-log_variance) / length - information, information])

    solution = integrate.solve_ivp(
        derivatives, ends, [0, 0], "LSODA", first_step=1e-14, rtol=1e-12, atol=1e-12, max_step=0.25
    )
    assert solution.success
    return solution.y[1, -1]


def ornstein_uhlenbeck(rng):
    (width, _), (ratio, beta) = number(rng, 1e-4, 1e4), number(rng, 0.1, 200)
    start = rng.choice(["0", "-3", "1e6"])
    return Case(f"ou(length={width}/{ratio})", f"uniform({start}, {start} + {width})", *exponential_spectrum(beta))


def ornstein_uhlenbeck_callable(rng):
    text, beta = number(rng, 0.3, 30)

    def kernel(x, y):
        return np.exp(-float(beta) * abs(x - y))

    return Case(kernel, scipy.stats.uniform(2, 1), *exponential_spectrum(beta), label=f"callable ou, rate {text}")


def wiener_power_law(rng):
    text, a = number(rng, 0.15, 6)
    nu = 1 / (a + 1)
    mirrored = rng.random() < 0.5
    return Case(
        "1 - max(x, y)" if mirrored else "min(x, y)",
        f"beta(1, {text})" if mirrored else f"beta({text}, 1)",
        lambda: [4 * a * nu**2 / w**2 for w in zeros(lambda w: mp.hyp0f1(nu, -(w**2) / 4), 1)],
        lambda z: mp.log(mp.hyp0f1(nu, z * a * nu**2)),
    )


def wiener_warped(rng):
    """Time runs as x^h, which is singular at 0."""
    text, h = number(rng, 0.2, 3)
    nu = h / (1 + h)
    return Case(
        f"min(x, y)^{text}",
        "uniform(0, 1)",
        lambda: [4 * nu**2 / h / w**2 for w in zeros(lambda w: mp.hyp0f1(nu, -(w**2) / 4), 1)],
        lambda z: mp.log(mp.hyp0f1(nu, z * nu**2 / h)),
    )


def wiener_half_line(rng):
    text, rate = number(rng, 1e-3, 1e3)
    return Case(
        "wiener",
        f"exponential({text})",
        lambda: [4 / (rate * mp.besseljzero(0, k + 1) ** 2) for k in range(TOP)],
        lambda z: mp.log(mp.besseli(0, 2 * mp.sqrt(z / rate))),
    )


def wiener_with_gap(rng):
    """Uniform on [0, 1] and on [1 + gap, 1 + gap + width]; the determinant is a product of transfer matrices."""
    (gap_text, gap), (width_text, width) = number(rng, 0.05, 2), number(rng, 0.4, 2.5)

    def determinant(w):
        value, slope = mp.sinh(w) / w + gap * mp.cosh(w), mp.cosh(w)
        return mp.re(value * w * mp.sinh(w * width) + slope * mp.cosh(w * width))

    return Case(
        "min(x, y)",
        f"1 + sign(abs(x - 1 - {gap_text}/2) - {gap_text}/2)",
        lambda: [1 / ((1 + width) * w**2) for w in zeros(lambda w: determinant(1j * w), 0.01)],
        lambda z: mp.log(determinant(mp.sqrt(z / (1 + width)))),
        domain=(0, f"1 + {gap_text} + {width_text}"),
    )


def ornstein_uhlenbeck_laplace(rng):
    (length_text, length), (scale_text, scale) = number(rng, 0.3, 5), number(rng, 0.2, 2)
    nu = 2 * scale / length

    def odd(q):
        return mp.hyp0f1(nu + 1, q)

    def even(q):
        return odd(q) + 2 * q / (nu * (nu + 1)) * mp.hyp0f1(nu + 2, q)

    def eigenvalues():
        roots = sorted(zeros(lambda w: odd(-(w**2) / 4), 1) + zeros(lambda w: even(-(w**2) / 4), 1))
        return [2 * nu / w**2 for w in roots[:TOP]]

    logdet = lambda z: mp.log(odd(z * nu / 2) * even(z * nu / 2))  # noqa: E731
    return Case(f"exp(-r/{length_text})", f"laplace({rng.integers(-5, 5)}, {scale_text})", eigenvalues, logdet)


def integrated_wiener(rng):
    text, length = number(rng, 0.1, 30)
    return Case(
        "min(x, y)^2*(3*max(x, y) - min(x, y))/6",
        f"uniform(0, {text})",
        lambda: [length**3 / w**4 for w in zeros(lambda w: mp.cos(w) + mp.sech(w), 1)],
        lambda z: mp.log((mp.cosh(w := mp.root(z * length**3 / 4, 4)) ** 2 + mp.cos(w) ** 2) / 2),
    )


def gaussian(rng):
    (sd_text, sd), (ratio_text, ratio) = number(rng, 1e-3, 1e3), number(rng, 0.4, 8)
    a, b = 1 / (4 * sd**2), 1 / (2 * (ratio * sd) ** 2)
    total = a + b + mp.sqrt(a**2 + 2 * a * b)
    density = f"normal({rng.choice(['0', '2.5', '-1e5'])}, {sd_text})"
    return Case(f"se({ratio_text}*{sd_text})", density, *listed(lambda k: mp.sqrt(2 * a / total) * (b / total) ** k))


def periodic(rng):
    (period, _), (text, length) = number(rng, 0.1, 10), number(rng, 0.15, 3)
    spectrum = listed(lambda k: mp.besseli(k, length**-2) * mp.exp(-(length**-2)), lambda k: 1 + (k > 0))
    return Case(f"periodic({period}, {text})", f"uniform(-1, {period} - 1)", *spectrum)


def poisson(rng):
    """A pole near the real axis: the eigenvalues are the powers of q, in pairs."""
    text, q = number(rng, 0.05, 0.5)
    spectrum = listed(lambda k: q**k, lambda k: 1 + (k > 0))
    return Case(f"(1 - {text}^2)/(1 - 2*{text}*cos(x - y) + {text}^2)", "uniform(-pi, pi)", *spectrum)


def periodic_spline(rng):
    text, c = number(rng, 0.1, 10)
    return Case(
        f"{text} + r^2 - r + 1/6",
        "uniform(0, 1)",
        lambda: [c, *(1 / (2 * (mp.pi * (k // 2 + 1)) ** 2) for k in range(TOP - 1))],
        lambda z: mp.log1p(z * c) + 2 * mp.log(mp.sinh(w := mp.sqrt(z / 2)) / w),
    )


def fractional_periodic(rng):
    """1 − |sin|^α, a fractional kink whose Fourier coefficients are ratios of gamma functions."""
    text, alpha = number(rng, 0.4, 1.8)
    scale = mp.gamma(alpha + 1) / 2**alpha
    constant = 1 - scale / mp.gamma(alpha / 2 + 1) ** 2
    scale *= mp.sin(mp.pi * alpha / 2) / mp.pi

    def eigenvalue(k):
        with mp.extraprec(int(mp.log(k, 2)) + 10):
            return scale * mp.exp(mp.loggamma(k - alpha / 2) - mp.loggamma(k + 1 + alpha / 2))

    def logdet(z):
        def term(k):
            return mp.log1p(z * eigenvalue(k))

        knee = max(mp.log(z * scale) / (1 + alpha), 6)
        edges = [*mp.linspace(mp.log(60), knee + 6, 12), knee + 20, knee + 50, knee + 110]
        integral = mp.quad(lambda u: term(mp.exp(u)) * mp.exp(u), edges, method="gauss-legendre", maxdegree=4)
        ends = term(60) / 2 - mp.diff(term, 60, h=1e-8) / 12 + mp.diff(term, 60, 3, h=1e-4) / 720
        return mp.log1p(z * constant) + 2 * (mp.fsum(term(k) for k in range(1, 60)) + integral + ends)

    def eigenvalues():
        return sorted([constant, *(eigenvalue(k // 2 + 1) for k in range(TOP))], reverse=True)[:TOP]

    return Case(f"1 - abs(sin(pi*(x - y)))^{text}", "uniform(0, 1)", eigenvalues, logdet, tolerance=1e-7)


def polynomial(rng):
    (text, offset), (shape_text, shape), degree = number(rng, 0.1, 10), number(rng, 0.3, 5), int(rng.integers(1, 7))

    def eigenvalues():
        root = [mp.sqrt(mp.binomial(degree, j) * offset ** (degree - j)) for j in range(degree + 1)]
        moments = [[a * b * mp.rf(shape, i + j) for i, a in enumerate(root)] for j, b in enumerate(root)]
        return sorted(mp.eigsy(mp.matrix(moments), eigvals_only=True), reverse=True)

    logdet = lambda z: mp.fsum(mp.log1p(z * value) for value in eigenvalues())  # noqa: E731
    return Case(f"polynomial({degree}, {text})", f"gamma({shape_text}, 1)", eigenvalues, logdet)


FAMILIES = [
    wiener,
    ornstein_uhlenbeck,
    ornstein_uhlenbeck_callable,
    wiener_power_law,
    wiener_warped,
    wiener_half_line,
    wiener_with_gap,
    ornstein_uhlenbeck_laplace,
    integrated_wiener,
    gaussian,
    periodic,
    poisson,
    periodic_spline,
    fractional_periodic,
    polynomial,
]


def draw(seed):
    with mp.workdps(50):
        case = FAMILIES[seed % len(FAMILIES)](np.random.default_rng(seed))
    return case if case.label else replace(case, label=f"{case.kernel} under {case.density}")


def derivatives(case, z):
    """D, D′ and D″, the last two by central differences in 50 digits."""
    with mp.workdps(50):
        step = z * mp.mpf(10) ** -10
        before, at, after = (case.logdet(z + j * step) for j in (-1, 0, 1))
        return at, (after - before) / (2 * step), (after - 2 * at + before) / step**2

"""The formulas of the kernels that a user may call by name, such as `se(0.5)` or `matern(3/2, 1)`.

Below, r is the distance |x − y|, ℓ is a length scale, and θ is the angle between x and y.
docs/reference/formulas.md lists the kernels for users.

To add a kernel, write a function here and list it in `KERNELS` under a name in lower case. The function takes the
`Space` and then the kernel's arguments, whose names and order become those that users write. It returns a SymPy
formula in `space.distance(length)`, `space.squared_distance(length)`, `space.dot`, `space.norms` or `space.pairs`.
It has no argument for the variance, which every kernel gets. Its arguments are SymPy expressions: exact numbers, or
symbols if they were left without a value. `named_calls.py` refuses one that is not positive, and the three tuples
before `KERNELS` list the exceptions by the argument's name. Nothing else needs to know the kernel's name.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial

import sympy as sp

from theorywb.base.errors import InputError, LimitError
from theorywb.formulas import formula
from theorywb.formulas.space import Length, Space
from theorywb.formulas.symbols import ScaledBesselK, X, Y
from theorywb.formulas.tangent import DeepTangent, tangent_profile

# Chosen limits on users' input. The formulas, and the work on them, grow with each of these arguments.
MAX_NU = 50  # the smoothness of matern
MAX_ORDER = 10  # of arc_cosine
MAX_DEPTH = 50  # the hidden layers of ntk

# Up to this depth ntk is written out, so that all the algebra applies to it. It is tuned: the formula grows fourfold
# with each layer.
DEEPEST_WRITTEN_OUT = 6


def _constant(space: Space) -> sp.Expr:
    return sp.S.One


def _linear(space: Space) -> sp.Expr:
    return space.dot


def _polynomial(space: Space, degree: sp.Expr, offset: sp.Expr) -> sp.Expr:
    """Return (offset + x·y)^degree."""
    if degree.is_number and not degree.is_Integer:
        raise InputError(f"The degree of a polynomial kernel must be a whole number, not {degree}.")
    return formula.power(offset + space.dot, degree)


def _wiener(space: Space) -> sp.Expr:
    """Return ∏ min(x_i, y_i), the covariance of Brownian motion, or in several dimensions of the Brownian sheet."""
    return sp.Mul(*(sp.Min(x, y, evaluate=False) for x, y in space.pairs))


def _bridge(space: Space) -> sp.Expr:
    """Return ∏ (min(x_i, y_i) − x_i y_i). On the line it is the covariance of the Brownian bridge on [0, 1]."""
    return sp.Mul(*(sp.Min(x, y, evaluate=False) - x * y for x, y in space.pairs))


def _squared_exponential(space: Space, length: Length) -> sp.Expr:
    """Return exp(−r²/2ℓ²)."""
    return sp.exp(-space.squared_distance(length) / 2)


def _ornstein_uhlenbeck(space: Space, length: Length) -> sp.Expr:
    """Return exp(−r/ℓ)."""
    return sp.exp(-space.distance(length))


def _matern(space: Space, nu: sp.Expr, length: Length) -> sp.Expr:
    """Return 2^(1−ν)/Γ(ν) · t^ν K_ν(t) with t = √(2ν) r/ℓ. Its limit for ν = ∞ is the squared exponential."""
    if nu is sp.oo:
        return _squared_exponential(space, length)
    if nu.is_number and nu > MAX_NU:
        raise LimitError(
            f"matern takes nu up to {MAX_NU}, not {nu}. For larger nu, use its limit, the squared exponential kernel "
            "se."
        )
    t = sp.Dummy(nonnegative=True)
    shape = 2 ** (1 - nu) / sp.gamma(nu) * ScaledBesselK(nu, t)
    if not shape.has(ScaledBesselK):  # ν is half an odd number, so write the usual polynomial times e^−t
        shape = sp.expand(shape * sp.exp(t)) * sp.exp(-t)
    return shape.xreplace({t: sp.sqrt(2 * nu) * space.distance(length)})


def _rational_quadratic(space: Space, alpha: sp.Expr, length: Length) -> sp.Expr:
    """Return (1 + r²/2αℓ²)^−α."""
    return formula.power(1 + space.squared_distance(length) / (2 * alpha), -alpha)


def _periodic(space: Space, period: Length, length: Length) -> sp.Expr:
    """Return exp(−2 sin²(πr/period)/ℓ²). With a list of periods or lengths, return its product over the inputs."""

    def exponent(lag: sp.Expr, period: sp.Expr, length: sp.Expr) -> sp.Expr:
        return -2 * sp.sin(sp.pi * lag / period) ** 2 / length**2

    if not isinstance(period, tuple) and not isinstance(length, tuple):
        lag = X - Y if space.dim == 1 else space.distance()
        return sp.exp(exponent(lag, period, length))
    lags = [x - y for x, y in space.pairs]
    periods = period if isinstance(period, tuple) else (period,) * space.dim
    lengths = length if isinstance(length, tuple) else (length,) * space.dim
    return sp.exp(sp.Add(*map(exponent, lags, periods, lengths)))


def _fractional_brownian_motion(space: Space, hurst: sp.Expr) -> sp.Expr:
    """Return (|x|^2H + |y|^2H − r^2H)/2 for the Hurst index H."""
    if hurst.is_number and hurst > 1:
        raise InputError(f"fbm needs a Hurst index between 0 and 1, not {hurst}.")
    x_norm, y_norm = space.norms
    return (x_norm ** (2 * hurst) + y_norm ** (2 * hurst) - space.distance() ** (2 * hurst)) / 2


def _arc_cosine(space: Space, order: sp.Expr) -> sp.Expr:
    """Return (|x||y|)^n J_n(θ)/π for the order n (Cho and Saul 2009, eq. 3), divided by (2n − 1)!!.

    That divisor makes it 1 at equal unit inputs. J_0 = π − θ, J_1 = sin θ + (π − θ) cos θ, and the others follow from
    J_(n+1) = (2n + 1) cos θ J_n + n² sin²θ J_(n−1).
    """
    n = _whole_argument(order, "order of arc_cosine", 0, MAX_ORDER)

    def profile(angle: sp.Expr) -> sp.Expr:
        cos = sp.cos(angle)
        sin = sp.sin(angle)
        J = [sp.pi - angle, sin + (sp.pi - angle) * cos]
        for i in range(1, n):
            J.append((2 * i + 1) * cos * J[i] + i**2 * sin**2 * J[i - 1])
        return J[n] / (sp.pi * sp.factorial2(2 * n - 1))

    return _homogeneous(space, profile, n)


def _neural_tangent(space: Space, depth: sp.Expr) -> sp.Expr:
    """Return the tangent kernel of a ReLU network with `depth` hidden layers and no bias. It is |x|² at x = y."""
    layers = _whole_argument(depth, "depth of ntk", 1, MAX_DEPTH)
    if layers > DEEPEST_WRITTEN_OUT:
        return _homogeneous(space, partial(DeepTangent, layers), 1)
    return _homogeneous(space, lambda angle: tangent_profile(layers, angle, sp), 1)


def _homogeneous(space: Space, profile: Callable[[sp.Expr], sp.Expr], power: int) -> sp.Expr:
    """Return (|x||y|)^power · profile(θ), for a profile that is 1 at θ = 0."""
    x_norm, y_norm = space.norms
    size = (x_norm * y_norm) ** power
    if space.dim == 1:
        # The angle is 0 if x and y have the same sign, and otherwise π. `signed` is `size` with the sign of xy.
        signed = X * Y * (x_norm * y_norm) ** (power - 1) if power else sp.sign(X) * sp.sign(Y)
        return (size + signed) / 2 + profile(sp.pi) * (size - signed) / 2
    # These two are 2|x||y|(1 ∓ cos θ), so the first one's share of their sum is sin²(θ/2). Unlike the cosine
    # x·y/|x||y|, that share stays between 0 and 1 whatever the rounding, and is exactly 0 where x = y.
    apart = sp.Abs(space.squared_distance() - (x_norm - y_norm) ** 2)
    together = sp.Abs(space.squared_distance() - (x_norm + y_norm) ** 2)
    angle = 2 * sp.asin(sp.sqrt(apart / (apart + together)))
    return size * profile(angle)


def _whole_argument(value: sp.Expr, what: str, least: int, most: int) -> int:
    """Return an argument that must be a whole number in a range, or refuse it under the name `what`."""
    if not value.is_Integer or not least <= value <= most:
        given = (
            f"not {value}"
            if value.is_number
            else "as in ntk(2) or arc_cosine(1). This argument cannot be left out, fitted or kept as a symbol"
        )
        raise InputError(f"The {what} must be a whole number from {least} to {most}, {given}.")
    return int(value)


# An argument is one positive number, which a fit may choose, unless its name is listed here.
MAY_BE_ZERO = ("offset", "degree", "order", "variance")
MAY_BE_A_LIST = ("length", "period")  # with a value for each input; the function then gets a tuple
NEVER_FITTED = ("degree", "order", "depth")

KERNELS: dict[str, Callable[..., sp.Expr]] = {
    "constant": _constant,
    "linear": _linear,
    "polynomial": _polynomial,
    "wiener": _wiener,
    "bridge": _bridge,
    "se": _squared_exponential,
    "ou": _ornstein_uhlenbeck,
    "matern": _matern,
    "rq": _rational_quadratic,
    "periodic": _periodic,
    "fbm": _fractional_brownian_motion,
    "arc_cosine": _arc_cosine,
    "ntk": _neural_tangent,
}


def argument_names(name: str) -> tuple[str, ...]:
    """Return the arguments of a named kernel in the order in which users give them. The variance is the last."""
    _space, *arguments = inspect.signature(KERNELS[name]).parameters
    return (*arguments, "variance")

"""Eigenvalues of very high degrees, from the Funk–Hecke integral near the two poles alone.

On the sphere of R^d, let κ(θ) be the kernel at the angle θ between its inputs. Its *poles* are θ = 0 and θ = π. The
eigenvalue of the degree k is

    λ_k = ∫ κ(θ) P_k(cos θ) c sin^(d−2)θ dθ,

where P_k is the Gegenbauer polynomial with P_k(1) = 1, and c sin^(d−2)θ is the density of the angle.

Let ρ = k + (d − 2)/2, which is the frequency of P_k(cos θ) in θ, and write an angle from a pole as θ = u/ρ. We multiply
the integrand by a smooth *window*, which is 1 for small u and 0 for large u. If κ has no narrow feature between the
poles, what that removes is smooth on the scale 1/ρ, and has no share in the degree k. So

    ρ^(d−1) λ_k = near(ρ) + (−1)^k far(ρ),   with   near(ρ) = ∫ κ(u/ρ) w(u, ρ) d log u,

and `far` the same with κ(π − u/ρ). The substitution gives the weight

    w(u, ρ) = window(u) · u · c · (ρ sin(u/ρ))^(d−2) · P_k(cos(u/ρ)),

which has a limit as ρ grows. Both parts are smooth in ρ, so they are needed only on a grid. There k need not be whole,
and each sign in place of (−1)^k gives one smooth curve: that through the even degrees, or that through the odd ones.

The grids are uniform in log u and in log ρ, with the same step. Then the angles u/ρ lie on one such grid too, and the
trapezoid rule for all ρ at once is a convolution. The weights depend on ρ only weakly, so the convolution is done at a
few values of 1/ρ² and interpolated between them.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from flint import arb, arb_poly, ctx

from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.sphere.funk_hecke import angle_normaliser, midpoints
from theorywb.spectra.sphere.profile import AngularProfile

# The window leaves an error of exp(−_DEPTH) of the trace, which must be far below eigenvalues that are tiny themselves.
# It is erfc((u − 2·_DEPTH)/√(4·_DEPTH))/2. That is within this error of 1 at u = 0 and of 0 at u = 4·_DEPTH, and its
# Fourier transform is as small at the frequency 1 of P_k in u.
_DEPTH = 110
_LARGEST_U = 4 * _DEPTH

# The precision of the work. It is about twice the 159 bits of exp(−_DEPTH).
POLAR_BITS = 320

# The steps of the grids in a unit of log u or log ρ. With so many, the trapezoid rule's error is below the window's.
STEPS_PER_UNIT = 112

# The smallest angles are left out of the integrals. They give less than exp(−this) of an eigenvalue.
_LOG_SHARE_LEFT_OUT = 40

# The number of values of 1/ρ² at which the weights are computed. It is tuned, and the error of it is estimated.
_INTERPOLATION_NODES = 5

# The error of the window is taken to be this many times its nominal size. It is tuned.
_WINDOW_SAFETY = 100


class EigenvalueGrid(NamedTuple):
    """An EigenvalueGrid holds eigenvalues at real degrees, on a grid that is uniform in log ρ.

    `by_parity` has two arrays of balls: the eigenvalues that an even degree would have at each `rho`, and an odd one.
    """

    rho: np.ndarray
    by_parity: list[np.ndarray]


class _PolarWeights(NamedTuple):
    """_PolarWeights are the weights of the trapezoid rule, in `rows` for each of the `nodes`, which are values of 1/ρ².

    A row runs over descending u. `absolute_sum` is Σ|w| of the first, the factor by which errors in κ can be magnified.
    """

    nodes: list[arb]
    rows: list[list[arb]]
    absolute_sum: arb


def eigenvalues_on_grid(profile: AngularProfile, first_rho: arb, size: int, pole_width: float) -> EigenvalueGrid:
    """Return the eigenvalues at `size` points of the grid from `first_rho` on, with their estimated errors.

    `pole_width` is the width of the narrowest peak at a pole. flint's precision must be POLAR_BITS.
    """
    d = profile.dim
    trace = profile.trace()
    u_count = _count_of_u(d, float(first_rho) * pole_width)
    weights = _polar_weights(d, u_count, math.floor(float(first_rho)))
    ratios = np.exp(np.array([arb(j) / STEPS_PER_UNIT for j in range(u_count + size - 1)]))
    rho = ratios[:size] * first_rho
    angles = _LARGEST_U / first_rho / ratios  # u_j/ρ_i is the angle with the index i + j

    with ctx.workprec(POLAR_BITS + 2 * int(-math.log2(float(angles[-1])))):  # for 1 − dot² at the poles
        kappa_near = profile(midpoints(angles))
        kappa_far = profile(arb.pi() - midpoints(angles))
    near, near_error = _integrals_at_one_pole(kappa_near, trace, weights, rho)
    far, far_error = _integrals_at_one_pole(kappa_far, trace, weights, rho)

    noise = _WINDOW_SAFETY * trace * weights.absolute_sum * arb(-_DEPTH).exp()
    for kappa in (kappa_near, kappa_far):
        noise += weights.absolute_sum * max(value.rad() for value in kappa)
    from_smallest_angles = (abs(near) + abs(far)) * (SAFETY * arb(-_LOG_SHARE_LEFT_OUT).exp())
    common_errors = from_smallest_angles + noise

    by_parity = []
    for sign in (1, -1):
        errors = SAFETY * abs(near_error + sign * far_error) + common_errors
        radii = np.array([arb(0, error.upper()) for error in errors])
        by_parity.append((near + sign * far + radii) / rho ** (d - 1))
    return EigenvalueGrid(rho, by_parity)


def _count_of_u(dim: int, peak_width_in_u: float) -> int:
    """Return the number of points u, from the end of the window down to where smaller ones are negligible.

    The angles below u have a weight of about u^(d−1). A smooth κ, less its value at the pole, brings a further u², and
    what is left out must then be below the window's error. It must also be a negligible share of the narrowest peak.
    """
    for_smooth_part = _DEPTH / (dim + 1)
    for_peak = _LOG_SHARE_LEFT_OUT / (dim - 1) - math.log(peak_width_in_u)
    log_range = max(for_smooth_part, for_peak) + math.log(_LARGEST_U)
    return STEPS_PER_UNIT * math.ceil(log_range)  # in whole units, so that similar peaks share their cached weights


def _integrals_at_one_pole(
    kappa: np.ndarray, trace: arb, weights: _PolarWeights, rho: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return Σ_j w_j κ_(i+j) for each ρ_i, and the error of interpolating the weights. κ is at descending angles.

    The sums are coefficients of the product of two polynomials, one of which has the values of κ in reverse.
    """
    # A constant has no share in these degrees, and without it the smallest angles count for less. Adding the trace
    # first rounds away values that are far below it, which would make the product of polynomials slow.
    rounded = midpoints(kappa + trace)
    nearest_the_pole = rounded[-1]
    less_constant = midpoints(rounded - nearest_the_pole)
    reversed_kappa = arb_poly(list(less_constant[::-1]))
    sums_by_node = []
    for row in weights.rows:
        product = reversed_kappa * arb_poly(row)
        sums_by_node.append(np.array([product[len(kappa) - 1 - i] for i in range(len(rho))]))
    return _newton_interpolation(weights.nodes, sums_by_node, 1 / (rho * rho))


@lru_cache(maxsize=4)
def _polar_weights(dim: int, u_count: int, least_rho: float) -> _PolarWeights:
    """Return the weights w(u, ρ) times the step, at Chebyshev's points for 1/ρ² between 0 and 1/least_rho²."""
    nodes = [
        arb(math.cos(math.pi * (j + 0.5) / (2 * _INTERPOLATION_NODES)) ** 2 / least_rho**2)
        for j in range(_INTERPOLATION_NODES)
    ]
    u = _LARGEST_U * np.exp(-np.array([arb(j) / STEPS_PER_UNIT for j in range(u_count)]))
    window = np.array([x.erfc() / 2 for x in (u - 2 * _DEPTH) / arb(4 * _DEPTH).sqrt()])
    common_factors = window * u * (angle_normaliser(dim) / STEPS_PER_UNIT)
    rows = []
    for node in nodes:
        rho = node.rsqrt().mid()
        scaled_density = (np.sin(u / rho) * rho) ** (dim - 2)
        rows.append(list(midpoints(_gegenbauer_at_real_degree(dim, rho, u) * common_factors * scaled_density)))
    return _PolarWeights(nodes, rows, sum(map(abs, rows[0])))


def _gegenbauer_at_real_degree(dim: int, rho: arb, u: np.ndarray) -> np.ndarray:
    """Return P_k(cos θ) at θ = u/ρ, by its series ₂F₁(−k, k + d − 2; (d − 1)/2; sin²(θ/2)).

    The terms grow to about exp(u) before they cancel, which loses u/log 2 bits. So a value gets 1.5u further ones.
    """
    with ctx.workprec(POLAR_BITS + int(1.5 * _LARGEST_U)):
        k = rho - arb(dim - 2) / 2
        coefficients = [arb(1)]
        for j in range(_series_length(_LARGEST_U)):
            coefficients.append(coefficients[-1] * (j - k) * (j + k + dim - 2) / ((j + arb(dim - 1) / 2) * (j + 1)))
    series = arb_poly(coefficients)
    values = []
    for size, half_sine in zip(u.astype(float), midpoints(np.sin(u / rho / 2)), strict=True):
        with ctx.workprec(POLAR_BITS + int(1.5 * size)):
            values.append(series.truncate(_series_length(size))(half_sine * half_sine))
    return np.array(values)


def _series_length(u: float) -> int:
    """Return a number of terms after which the next is far below exp(−_DEPTH). Term j is about (u/2)^(2j)/j!².

    That is below 1 from j = eu/2 < 1.4u on. Each later term is below e^−2 of the one before, so 70 more reach e^−140.
    Most points of the grid have a tiny u, and up to u = 0.01 term 14 is already below 1e-85.
    """
    return int(1.4 * u) + 70 if u > 0.01 else 14


def _newton_interpolation(nodes: list[arb], values: list[np.ndarray], at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Newton's polynomial through the values at the nodes, and its last term, which estimates the error.

    The work is entry by entry: entry i of each array of values belongs to the polynomial that is evaluated at `at[i]`.
    """
    differences = values
    total = differences[0]
    factor = at * 0 + 1
    for order in range(1, len(nodes)):
        differences = [
            (differences[j + 1] - differences[j]) / (nodes[j + order] - nodes[j]) for j in range(len(differences) - 1)
        ]
        factor = factor * (at - nodes[order - 1])
        total = total + differences[0] * factor
    return total, differences[0] * factor

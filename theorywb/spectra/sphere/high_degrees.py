"""The eigenvalues far beyond a table, for a profile with a peak at a pole that is too narrow for any table.

At a high degree k only the angles θ = u/ρ from a pole with moderate u count, where ρ = k + (d − 2)/2: what a smooth
window in u removes is smooth on the scale 1/ρ, and has no share in that degree. So λ is near(ρ) + (−1)^k far(ρ), with
two smooth functions of ρ. On grids that are uniform in log θ and log ρ, the trapezoid rule for each is a convolution.
Its weights depend on ρ only weakly, and are interpolated in 1/ρ².

Sums over these degrees are integrals in log ρ, by the trapezoid rule again. Smooth windows pass from the table to the
grid, and from the grid to the power laws of the poles.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import mpmath as mp
import numpy as np
from flint import arb, arb_poly, ctx

from theorywb.base.estimate import Estimate
from theorywb.spectra.core.formula_tail import EigenvalueSequence, FormulaTail
from theorywb.spectra.core.head import BallHead
from theorywb.spectra.core.safety import SAFETY
from theorywb.spectra.core.summand import RationalSummand, Summand
from theorywb.spectra.core.tail import Leftover, Request, Tail
from theorywb.spectra.sphere.features import ProfileFeatures
from theorywb.spectra.sphere.funk_hecke import DegreeTable, midpoints, real_multiplicity, surface_factor
from theorywb.spectra.sphere.poles import SingularTerm
from theorywb.spectra.sphere.profile import AngularProfile, refuse_negative
from theorywb.spectra.sphere.tail import DegreeLaw

TABLE_DEGREE = 512  # of the table that these degrees continue
_MOST_DIM = 30  # beyond it the weights grow so fast with u that they drown the eigenvalues
_NARROWEST = 2.0**-50
_FASTEST = 32  # the highest frequency of an oscillation that has no share in these degrees
_MOST_OPERATIONS = 700
_BITS = 320
_DEPTH = 110  # the window leaves an error of exp(−_DEPTH); it is centred at u = 2·_DEPTH, and ends at twice that
_STEPS = 112  # in a unit of log θ, with which the trapezoid rule's error is below that of the window
_SHARE_LEFT_OUT = 40  # the smallest angles, which are left out, give less than exp(−this) of an eigenvalue
_BLEND = 32  # steps from the middle of a window in log ρ to its end; its width is a sixth of that
_REACH = 256  # ρ times the peak's width, from where the power laws of the poles hold
_INTERPOLATED = 5  # values of 1/ρ²
_FITS = ((0, 6), (_BLEND, 5))  # for each law, the steps back from the end of the grid and the number of its terms
_FIT_SPACING = 14  # steps
_FIT_BITS = 25  # the accuracy of eigenvalues to which a law can be fitted
_LAWLESS_SPAN = 20  # units of log ρ, over which a parity without a law is allowed to keep its last share of the trace
_DIGITS = 13
_WORST_MISMATCH = 1e-7  # of the trace beyond the table
_SURELY_NEGATIVE = 1e-12  # of the trace, in a unit of log ρ; a wide peak between the poles leaves a ripple below this


def can_be_sampled(profile: AngularProfile, features: ProfileFeatures) -> bool:
    """Whether all that is narrow lies at the poles, and the work is within bounds."""
    is_polar = not (features.has_kinks or features.peaks) and features.frequency <= _FASTEST
    is_cheap = profile.dim <= _MOST_DIM and profile.operations <= _MOST_OPERATIONS
    return is_polar and is_cheap and features.pole_width >= _NARROWEST


def _blend(steps: arb) -> arb:
    """Rises from 0 to 1 as the steps go from −_BLEND to _BLEND."""
    return (-steps * 6 / _BLEND).erfc() / 2


@lru_cache(maxsize=4)
def _weights(dim: int, count: int, least: float) -> tuple[list[arb], list[list[arb]], arb]:
    """Values of 1/ρ² for ρ above `least`, the weights at each for `count` descending u, and their absolute sum."""
    nodes = [arb(math.cos(math.pi * (j + 0.5) / (2 * _INTERPOLATED)) ** 2 / least**2) for j in range(_INTERPOLATED)]
    u = 4 * _DEPTH * np.exp(-np.array([arb(j) / _STEPS for j in range(count)]))
    window = np.array([x.erfc() / 2 for x in (u - 2 * _DEPTH) / arb(4 * _DEPTH).sqrt()])
    window = window * u * (surface_factor(dim) / _STEPS)
    rows = []
    for node in nodes:
        rho = node.rsqrt().mid()
        rows.append(list(midpoints(_gegenbauer(dim, rho, u) * window * (np.sin(u / rho) * rho) ** (dim - 2))))
    return nodes, rows, sum(map(abs, rows[0]))


def _gegenbauer(dim: int, rho: arb, u: np.ndarray) -> np.ndarray:
    """P_k(cos θ) = ₂F₁(−k, k + d − 2; (d − 1)/2; sin²(θ/2)) at a real degree and θ = u/ρ. It cancels by exp(u)."""

    def length(size: float) -> int:
        """After so many terms the next is far below exp(−_DEPTH)."""
        return int(1.4 * size) + 70 if size > 0.01 else 14

    with ctx.workprec(_BITS + 6 * _DEPTH):
        k, coefficients = rho - arb(dim - 2) / 2, [arb(1)]
        for j in range(length(4 * _DEPTH)):
            coefficients.append(coefficients[-1] * (j - k) * (j + k + dim - 2) / ((j + arb(dim - 1) / 2) * (j + 1)))
    series, found = arb_poly(coefficients), []
    for size, half_sine in zip(u.astype(float), midpoints(np.sin(u / rho / 2)), strict=True):
        with ctx.workprec(_BITS + int(1.5 * size)):
            found.append(series.truncate(length(size))(half_sine * half_sine))
    return np.array(found)


def _interpolated(nodes: list[arb], values: list[np.ndarray], at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Newton's polynomial, and its last term."""
    total, factor = values[0], at * 0 + 1
    for order in range(1, len(nodes)):
        values = [(values[j + 1] - values[j]) / (nodes[j + order] - nodes[j]) for j in range(len(values) - 1)]
        factor = factor * (at - nodes[order - 1])
        total = total + values[0] * factor
    return total, values[0] * factor


def _sampled(profile: AngularProfile, first: arb, size: int, width: float) -> tuple[np.ndarray, list[np.ndarray]]:
    """A grid of ρ, and the eigenvalues on it for even and for odd degrees."""
    d, trace = profile.dim, profile.trace()
    smallest = max(_DEPTH / (d + 1), _SHARE_LEFT_OUT / (d - 1) - math.log(float(first) * width))  # −log u
    count = _STEPS * math.ceil(smallest + math.log(4 * _DEPTH))
    nodes, weights, total_weight = _weights(d, count, math.floor(float(first)))
    growth = np.exp(np.array([arb(j) / _STEPS for j in range(count + size - 1)]))
    rho, angles = growth[:size] * first, 4 * _DEPTH / first / growth
    noise = 100 * trace * total_weight * arb(-_DEPTH).exp()
    sides = []
    for is_far in (False, True):
        with ctx.workprec(_BITS + 2 * int(-math.log2(float(angles[-1])))):  # for 1 − dot² at the poles
            values = profile(arb.pi() - midpoints(angles) if is_far else midpoints(angles))
        # A constant has no share in these degrees, and without it the smallest angles count for less. Adding the trace
        # first rounds away values that are far below it, which would make the product of polynomials slow.
        rounded = midpoints(values + trace)
        reversed_values = arb_poly(list(midpoints(rounded - rounded[-1])[::-1]))
        products = (reversed_values * arb_poly(row) for row in weights)
        sums = [np.array([product[count + size - 2 - j] for j in range(size)]) for product in products]
        sides.append(_interpolated(nodes, sums, 1 / (rho * rho)))
        noise += total_weight * max(value.rad() for value in values)
    (near, near_error), (far, far_error) = sides
    floor = (abs(near) + abs(far)) * (SAFETY * arb(-_SHARE_LEFT_OUT).exp()) + noise
    errors = [SAFETY * abs(near_error + sign * far_error) + floor for sign in (1, -1)]
    radii = [np.array([arb(0, error.upper()) for error in row]) for row in errors]
    return rho, [(near + sign * far + radius) / rho ** (d - 1) for sign, radius in zip((1, -1), radii, strict=True)]


@dataclass(frozen=True, eq=False)
class HighDegrees(Tail):
    """`grids` hold the even and the odd points of the grid, and each gives half of the trapezoid rule.

    `head` is the table, faded out where the grid fades in. No eigenvalue beyond the table is above `ceiling`.
    """

    head: BallHead
    grids: tuple[BallHead, ...]
    beyond: FormulaTail
    laws: dict[int, list[DegreeLaw]]
    ceiling: arb
    name = "the eigenvalues of high degrees, integrated near the poles"

    @staticmethod
    def of(
        profile: AngularProfile, terms: tuple[list[SingularTerm], list[SingularTerm]], table: DegreeTable, width: float
    ) -> HighDegrees | None:
        """None if they do not account for the trace that the table leaves."""
        with ctx.workprec(_BITS):
            shift = arb(profile.dim - 2) / 2
            first = ((table.degree + shift) * (-arb(2 * _BLEND) / _STEPS).exp()).mid()
            size = int(_STEPS * math.log(max(_REACH / width / float(first), 3))) + 4 * _BLEND
            rho, eigenvalues = _sampled(profile, first, size, width)
            upper = np.array([value.mid() + 100 * value.rad() for value in np.concatenate(eigenvalues)])
            if any(upper * np.tile(rho, 2) ** (profile.dim - 1) < -_SURELY_NEGATIVE * profile.trace()):
                raise refuse_negative(profile, f"beyond degree {table.degree}")
            if not all(upper > 0):
                return None
            found = _assembled(profile, terms, table, rho, eigenvalues)
            return found if found._accounts_for(table) else None

    def total(self, summand: Summand, request: Request, scale: arb) -> Estimate:
        even, odd = (grid.total(summand) for grid in self.grids)
        rule_error = Estimate(0, abs(even.value - odd.value))
        return even + odd + rule_error + self.beyond.total(summand, request, scale + arb(even.value))

    def _accounts_for(self, table: DegreeTable) -> bool:
        trace, request = RationalSummand(mp.mpf(0), 1, 1), Request(_DIGITS)
        with mp.workprec(_BITS):
            faded = table.head_below(table.degree + 1).total(trace) - self.head.total(trace)
            found = self.total(trace, request, arb(0)) - faded
            return Leftover.from_sum(table.leftover(table.degree + 1), arb(0)).share_missed_by(found) < _WORST_MISMATCH


def _assembled(
    profile: AngularProfile,
    terms: tuple[list[SingularTerm], list[SingularTerm]],
    table: DegreeTable,
    rho: np.ndarray,
    eigenvalues: list[np.ndarray],
) -> HighDegrees:
    d, shift = profile.dim, arb(profile.dim - 2) / 2
    start, end = rho[_BLEND], rho[-1 - _BLEND]

    def past(middle: arb, degree: arb) -> arb:
        return _blend(((degree + shift) / middle).log() * _STEPS) if degree + shift > middle / 4 else arb(0)

    degrees = rho - shift
    counts = np.array([real_multiplicity(k, d) for k in degrees]) * rho / 2  # of one parity, in a unit of log ρ
    shares = counts * np.array([past(start, k) - past(end, k) for k in degrees]) / _STEPS
    head = [(value, (1 - past(start, arb(k))) * table.sizes[k]) for k, value in enumerate(table.eigenvalues)]
    laws = {
        parity: [_law(profile, acting, degrees, values, *fit) for fit in _FITS]
        for parity, (acting, values) in enumerate(zip(terms, eigenvalues, strict=True))
        if acting and values[-1].rel_accuracy_bits() > _FIT_BITS
    }

    last = slice(-1 - 2 * _BLEND, None)
    others = _lawless([eigenvalues[parity][last] for parity in {0, 1} - laws.keys()], counts[last])
    strands = [[_strand(law, degrees[last][0], partial(past, end)) for law in pair] for pair in laws.values()]
    beyond = FormulaTail(strands, aim=lambda _: _DIGITS, others=others)
    ceiling = max(value.upper() for values in eigenvalues for value in values[2 * _BLEND :])
    return HighDegrees(BallHead(head, "estimate"), _grids(eigenvalues, shares), beyond, laws, ceiling)


def _grids(eigenvalues: list[np.ndarray], shares: np.ndarray) -> tuple[BallHead, ...]:
    levels = list(zip(np.concatenate(eigenvalues), np.tile(shares, 2), strict=True))
    indices = np.tile(np.arange(len(shares)), 2)
    return tuple(BallHead([levels[j] for j in np.flatnonzero(indices % 2 == odd)], "estimate") for odd in (0, 1))


def _strand(law: DegreeLaw, start: arb, window: Callable[[arb], arb]) -> EigenvalueSequence:
    """Every other degree from `start` on, faded in by the window."""

    def formula(halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, sizes = np.array([law.at(2 * j) for j in halves]).T
        return values, sizes * np.array([window(2 * j).mid() for j in halves])

    first = int(float(start) / 2)
    return EigenvalueSequence(formula, first, smooth_from=first)


def _lawless(eigenvalues: list[np.ndarray], counts: np.ndarray) -> Leftover | None:
    """From the end of the grid, for parities that have sunk into the errors or have no singular term."""
    if not eigenvalues:
        return None
    rest = _LAWLESS_SPAN * max(abs(value).upper() for values in eigenvalues for value in values * counts)
    return Leftover(arb(0), rest, rest / counts[0])


def _law(
    profile: AngularProfile, terms: list[SingularTerm], degrees: np.ndarray, values: np.ndarray, back: int, count: int
) -> DegreeLaw:
    return DegreeLaw(profile, terms, [(degrees[j], values[j]) for j in -1 - back - _FIT_SPACING * np.arange(count)])

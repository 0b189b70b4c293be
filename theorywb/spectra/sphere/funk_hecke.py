"""λ_k = ∫ κ P_k(cos θ) sin^(d−2)θ dθ / ∫ sin^(d−2)θ dθ for all degrees up to some K, by quadrature in balls.

The integral cancels down to λ_k, which may be 1e-1000 of κ, so rules are refined at a precision that covers the loss.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from flint import arb, arb_mat, arb_poly, ctx

from theorywb.base.errors import NoAnswerError
from theorywb.spectra.core.harmonics import multiplicity
from theorywb.spectra.core.head import BallHead
from theorywb.spectra.core.tail import Leftover
from theorywb.spectra.sphere.features import ProfileFeatures
from theorywb.spectra.sphere.profile import AngularProfile, refuse_negative
from theorywb.spectra.sphere.rules import Rule

_MOST_NODES = 6000  # a rule with more is not refined again
_GUARD_BITS = 80
_LOSS = 1.3  # bits for each degree, since the recurrence of P_k widens a ball by up to 1 + √2 a step


def real_multiplicity(degree: arb, dim: int) -> arb:
    return (2 * degree + dim - 2) / degree * degree.rising(dim - 2) / arb.fac_ui(dim - 2)


def surface_factor(dim: int) -> arb:
    """1/∫ sin^(d−2)θ dθ."""
    return arb(dim / 2).gamma() / arb((dim - 1) / 2).gamma() / arb.pi().sqrt()


@dataclass(frozen=True, eq=False)
class DegreeTable:
    """The eigenvalues of the degrees 0 to `degree`, each level's share of the trace aimed at 2^−bits of the whole.

    `work` is what it cost. Unless `has_converged`, the errors are those of the quadrature, and more bits are of no use.
    """

    degree: int
    bits: int
    eigenvalues: np.ndarray
    sizes: np.ndarray
    trace: arb
    dim: int
    work: float
    has_converged: bool

    @cached_property
    def resolved(self) -> int:
        """One more than the last degree whose eigenvalue is surely not 0."""
        return max((k + 1 for k, value in enumerate(self.eigenvalues) if value > 0), default=1)

    def leftover(self, start: int) -> arb:
        """Σ λ over the degrees from `start` on."""
        with ctx.workprec(self.bits + 64):
            return self.trace - self.eigenvalues[:start] @ self.sizes[:start]

    def ceiling(self, start: int) -> arb:
        """No eigenvalue of a degree from `start` on is larger."""
        with ctx.workprec(64):
            return (abs(self.leftover(start)) / multiplicity(start, self.dim)).upper()

    @cached_property
    def late_ceiling(self) -> arb:
        """The largest eigenvalue of the table's second half, or of any degree that it does not resolve."""
        return max(abs(value).upper() for value in self.eigenvalues[min(self.degree // 2, self.resolved) :])

    @property
    def has_ended(self) -> bool:
        """Whether the last degrees, and the trace after them, are lost in the errors."""
        return self.resolved < self.degree - 1 and not self.leftover(self.degree + 1) > 0

    @cached_property
    def head(self) -> BallHead:
        return self.head_below(self.resolved)

    def head_below(self, stop: int) -> BallHead:
        return BallHead(list(zip(self.eigenvalues[:stop], self.sizes[:stop], strict=True)), "estimate")

    @cached_property
    def tail(self) -> Leftover:
        with ctx.workprec(self.bits + 64):
            return Leftover.from_sum(self.leftover(self.resolved), self.ceiling(self.resolved))

    @cached_property
    def falling_tail(self) -> Leftover:
        """The same, if no later eigenvalue is above the `late_ceiling`."""
        return replace(self.tail, ceiling=self.tail.ceiling.min(self.late_ceiling))


@dataclass(frozen=True)
class Tabulation:
    """`smooth` says that κ is analytic in the angle up to 0 and π, so that Gauss's rule will converge quickly.

    Work is counted in multiplications of short balls.
    """

    profile: AngularProfile
    features: ProfileFeatures
    smooth: bool
    degree: int
    bits: int

    @cached_property
    def _needed(self) -> int:
        """The bits of the integrals: P_k is typically of size m_k^(−1/2), and its error counts m_k times."""
        return self.bits + multiplicity(self.degree, self.profile.dim).bit_length()

    @cached_property
    def _first_rule(self) -> Rule:
        with ctx.workprec(self._needed + _GUARD_BITS):
            return Rule.of(self.features, self.smooth, self.profile.dim, self.degree, self._needed)

    @property
    def least_work(self) -> float:
        return self._work(self._first_rule) + self._work(self._first_rule.refined())

    def _work(self, rule: Rule) -> float:
        def cost(bits: float) -> float:
            return 1 + (bits / 700) ** 1.6

        for_values = (2 * self.profile.operations + 40 + max(rule.counts) / 20) * cost(self._needed + _GUARD_BITS)
        for_moments = (rule.size * (math.sqrt(self.degree) + self.degree / 20) + self.degree**2 / 10) * cost(
            self._needed + _LOSS * self.degree
        )
        return rule.size * for_values + for_moments

    def table(self, most_work: float) -> DegreeTable:
        """Rules are refined until they agree, or have cost `most_work`."""
        profile, degree = self.profile, self.degree
        sizes = np.array([multiplicity(k, profile.dim) for k in range(degree + 1)], dtype=object)
        with ctx.workprec(self._needed + _GUARD_BITS):
            trace = profile.trace()
            values, gaps, work, has_converged = self._refined(trace * arb(2) ** -self.bits / sizes, most_work)
            floor = trace * arb(2) ** -(self._needed + 8)
            values = values + np.array([arb(0, (4 * gap + floor).upper()) for gap in gaps])
        table = DegreeTable(degree, self.bits, values, sizes, trace, profile.dim, work, has_converged)
        for k, value in enumerate(values):
            if value < 0:
                raise refuse_negative(profile, f"at degree {k}")
        if table.leftover(degree + 1) < 0:
            raise refuse_negative(profile, f"beyond degree {degree}")
        return table

    def _refined(self, allowed: np.ndarray, most_work: float) -> tuple[np.ndarray, np.ndarray, float, bool]:
        """The integrals by the last rule, the change that it made, the work, and whether that change is allowed."""
        rule = self._first_rule
        values, work = _integrals(self.profile, self.degree, rule), self._work(rule)
        while True:
            rule, before = rule.refined(), values
            values, work = _integrals(self.profile, self.degree, rule), work + self._work(rule)
            gaps = np.array([abs(gap.mid()) for gap in values - before])
            # Each takes the largest change among its neighbours, since its own may be small by chance.
            gaps = np.array([max(gaps[max(k - 2, 0) : k + 3]) for k in range(self.degree + 1)])
            has_converged = bool(((gaps <= allowed) | (gaps <= np.frompyfunc(arb.rad, 1, 1)(values))).all())
            if has_converged or max(rule.counts) > _MOST_NODES or work + self._work(rule.refined()) > most_work:
                return values, gaps, work, has_converged


def _integrals(profile: AngularProfile, degree: int, rule: Rule) -> np.ndarray:
    d, (angles, weights) = profile.dim, rule.nodes_and_weights()
    weights = weights * np.sin(angles) ** (d - 2) * surface_factor(d)
    kept = weights > arb(2) ** -ctx.prec
    angles, weights = midpoints(angles[kept]), weights[kept]
    with ctx.workprec(ctx.prec * (3 if min(angles.astype(float)) < 1e-12 else 1)):  # for 1 − dot² at the poles
        near, far = profile(angles), profile(-angles + arb.pi())
    radii = np.array([a.rad() + b.rad() for a, b in zip(near, far, strict=True)])
    if not (rounding := (weights @ (radii * radii)).upper().sqrt()).is_finite():
        raise NoAnswerError(f"The kernel {profile.kernel.text} could not be evaluated at every angle on the sphere.")
    t, even, odd = map(midpoints, (np.cos(angles), weights * (near + far), weights * (near - far)))
    with ctx.workprec(ctx.prec + int(_LOSS * degree)):
        found = _from_moments(_moments(t, even, odd, degree), d)
    # By Cauchy–Schwarz, since the mean of P_k² is 1/m_k.
    return found + np.array([arb(0, (rounding / arb(multiplicity(k, d)).sqrt()).upper()) for k in range(degree + 1)])


def midpoints(values: np.ndarray) -> np.ndarray:
    return np.array([value.mid() for value in values])


def _moments(t: np.ndarray, even: np.ndarray, odd: np.ndarray, degree: int) -> list[arb]:
    """Σ w t^j up to the degree, with the weights of j's parity. One matrix product joins short and long steps."""
    square, steps = t * t, math.isqrt(degree) + 1
    short = [t * 0 + 1]
    for _ in range(steps):
        short.append(short[-1] * square)
    stride, long = short.pop(), [even, odd * t]
    while len(long) * steps <= degree:
        long += [long[-2] * stride, long[-1] * stride]
    sums = arb_mat([row.tolist() for row in long]) * arb_mat(np.array(short).T.tolist())
    return [sums[2 * (j // 2 // steps) + j % 2, j // 2 % steps] for j in range(degree + 1)]


def _from_moments(moments: list[arb], d: int) -> np.ndarray:
    """The means of P_k from those of t^j. R_k = P_k · (d − 1)d…(d + k − 3) obeys a recurrence with whole coefficients.

    Coefficient j of each polynomial here is the mean of t^j R_k.
    """
    before = arb_poly(moments)
    current, scale, found = before.right_shift(1), arb(1), [moments[0]]
    for k in range(1, len(moments)):
        found.append(current[0] / scale)
        lower = before.truncate(len(moments) - k - 1) * (k * (k + d - 3) if k > 1 else 1)
        before, current = current, current.right_shift(1) * (2 * k + d - 2) - lower
        scale *= k + d - 2
    return np.array(found)

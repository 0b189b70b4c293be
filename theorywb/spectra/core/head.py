"""The eigenvalues that were resolved, in either arithmetic."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import mpmath as mp
import numpy as np
from flint import arb

from theorywb.base.estimate import ErrorKind, Estimate, stack
from theorywb.formulas.evaluate import ball_estimate
from theorywb.spectra.core.summand import Summand

Level = tuple[arb, int]  # an eigenvalue and its multiplicity
Window = Callable[[np.ndarray], np.ndarray]  # the share of the eigenvalue exp(−t) that is counted with the head

_SMALLEST_SQUARED = 1e-140  # the square of a smaller root may underflow


class Head(ABC):
    @abstractmethod
    def total(self, summand: Summand, window: Window | None) -> Estimate:
        """Its part of the sum, in mpmath numbers."""

    def levels(self, count: int, distinct: bool) -> tuple[Estimate, Sequence[int]]:
        """Descending eigenvalues and their multiplicities: `count` of them if `distinct`, or enough to make `count`.

        The head of a function's coefficients lists none.
        """
        return Estimate(np.empty(0), np.empty(0)), []


@dataclass(frozen=True, eq=False)
class DoubleHead(Head):
    """The square roots of the eigenvalues, descending, and the eigenvalues' estimated relative errors.

    Sums are taken in logarithms, and each term is multiplied by its weight.
    """

    roots: np.ndarray
    errors: np.ndarray
    weights: np.ndarray | float = 1.0

    def __len__(self) -> int:
        return len(self.roots)

    @cached_property
    def t(self) -> np.ndarray:
        """−log λ."""
        return -2 * np.log(self.roots)

    def levels(self, count: int, distinct: bool) -> tuple[Estimate, Sequence[int]]:
        roots = self.roots[:count]
        values = (np.array([mp.mpf(root) for root in roots]) if (roots < _SMALLEST_SQUARED).any() else roots) ** 2
        return Estimate(values, values * self.errors[:count]), [1] * len(roots)

    def total(self, summand: Summand, window: Window | None = None) -> Estimate:
        logs = summand.logarithm(self.t)
        terms = np.exp(logs - logs.max()) * self.weights * (window(self.t) if window else 1)
        errors = abs(summand.elasticity(self.t)) * np.minimum(self.errors, 10) + summand.rounding(self.t[0])
        unit = mp.exp(logs.max())
        return Estimate(unit * terms.sum(), unit * (terms @ errors))


@dataclass(frozen=True, eq=False)
class BallHead(Head):
    """Eigenvalues as balls, with multiplicities that may be far too large to expand. Sums use flint's precision.

    The radii are proved if `kind` is "bound". To be listed, the eigenvalues must be in descending order.
    """

    values: Sequence[Level]
    kind: ErrorKind = "bound"

    def levels(self, count: int, distinct: bool) -> tuple[Estimate, Sequence[int]]:
        taken = list(first_levels(self.values, count, distinct))
        return stack([from_ball(value, self.kind) for value, _ in taken]), [repeats for _, repeats in taken]

    def total(self, summand: Summand, window: Window | None = None) -> Estimate:
        if not self.values:
            return from_ball(arb(0), self.kind)
        sizes = np.array([repeats for _, repeats in self.values], dtype=object)
        if self._ends is None:
            return from_ball(summand(np.array([value for value, _ in self.values])) @ sizes, self.kind)
        least, most = summand.between(*self._ends)
        return from_ball((least @ sizes).union(most @ sizes), self.kind)

    @cached_property
    def _ends(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The ends of the balls, unless all are so narrow that arithmetic on the balls themselves loses nothing."""
        if self.kind == "bound" and all(value.rel_accuracy_bits() > 60 for value, _ in self.values):
            return None
        low, high = zip(
            *((value.mid() - value.rad(), value.mid() + value.rad()) for value, _ in self.values), strict=True
        )
        return np.array([end.nonnegative_part() for end in low]), np.array([end.nonnegative_part() for end in high])


NO_HEAD = BallHead([])


def from_ball(ball: arb, kind: ErrorKind = "bound") -> Estimate:
    """A ball as an Estimate of that kind. One that is not finite has an infinite error."""
    found = ball_estimate(ball) if ball.is_finite() else Estimate(mp.mpf(0), mp.inf)
    return Estimate(found.value, found.error, kind)


def as_ball(found: Estimate) -> arb:
    """A ball that holds the Estimate. Its centre keeps every digit, whatever the precision of mpmath or flint."""
    return arb(mp.mpmathify(found.value), mp.mpmathify(found.error))


def positive_descending(levels: Iterable[Level]) -> list[Level]:
    """Those that are surely positive, the largest first."""
    return sorted((level for level in levels if level[0] > 0), key=lambda level: level[0].mid(), reverse=True)


def merge_overlapping(levels: Iterable[Level]) -> Iterator[Level]:
    """Descending levels, of which neighbours whose balls overlap cannot be told apart and count as one."""
    current: Level | None = None
    for value, repeats in levels:
        if current and current[0].overlaps(value):
            hull = current[0] if current[0].contains(value) else current[0].union(value)
            current = hull, current[1] + repeats
            continue
        if current:
            yield current
        current = value, repeats
    if current:
        yield current


def first_levels(levels: Iterable[Level], count: int, distinct: bool) -> Iterator[Level]:
    """`count` levels if `distinct`, and otherwise enough to hold `count` eigenvalues. No further one is read."""
    for level in levels:
        yield level
        if (count := count - (1 if distinct else level[1])) <= 0:
            return

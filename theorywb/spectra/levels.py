"""Distinct eigenvalues as balls, each with a multiplicity that is counted and may be far too large to expand."""

from collections.abc import Iterable, Iterator

import numpy as np
from flint import arb

from theorywb.estimate import Estimate, stack
from theorywb.model.evaluate import ball_estimate

Level = tuple[arb, int]  # an eigenvalue and its multiplicity


def merged(descending: Iterable[Level]) -> Iterator[Level]:
    """Neighbours whose balls overlap cannot be told apart, and count as one level."""
    current: Level | None = None
    for value, repeats in descending:
        if current and current[0].overlaps(value):
            hull = current[0] if current[0].contains(value) else current[0].union(value)
            current = hull, current[1] + repeats
            continue
        if current:
            yield current
        current = value, repeats
    if current:
        yield current


def distinct(levels: Iterable[Level], proved: bool) -> tuple[Estimate, list[int]]:
    """The values, and their multiplicities. Unless `proved`, the balls' radii are only estimates."""
    levels = list(levels)
    found = stack([ball_estimate(value) for value, _ in levels])
    return found if proved else Estimate(found.value, found.error), [repeats for _, repeats in levels]


def repeated(levels: Iterable[Level], count: int, proved: bool) -> Estimate:
    """The first `count` eigenvalues, each as often as its multiplicity. No more levels are read than that takes."""
    taken: list[Level] = []
    for value, repeats in levels:
        taken.append((value, min(repeats, count)))
        if not (count := count - taken[-1][1]):
            break
    found, sizes = distinct(taken, proved)
    return found[np.repeat(range(len(sizes)), sizes)]

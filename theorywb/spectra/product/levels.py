"""The largest products of the factors' eigenvalues, found lazily so that no factor is asked for more than is needed."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from flint import arb

from theorywb.base.errors import NoAnswerError
from theorywb.spectra.core.head import Level, merge_overlapping
from theorywb.spectra.product.factor import LineFactor

_FIRST_BATCH = 12


class Levels:
    """Distinct values in descending order, with multiplicities. Values whose balls overlap count as one."""

    def __init__(self, descending: Iterable[Level]) -> None:
        self._source = merge_overlapping(descending)
        self._known: list[Level] = []

    def get(self, index: int) -> Level | None:
        self._known += islice(self._source, max(0, index + 1 - len(self._known)))
        return self._known[index] if index < len(self._known) else None

    def __iter__(self) -> Iterator[Level]:
        index = 0
        while level := self.get(index):
            yield level
            index += 1


def product_levels(factors: Sequence[LineFactor], digits: int) -> Levels:
    """To be read at the precision of flint that the products should have."""
    if len(factors) == 1:
        return _power(Levels(_eigenvalues(factors[0], digits)), factors[0].repeats)
    half = len(factors) // 2
    return Levels(_products(product_levels(factors[:half], digits), product_levels(factors[half:], digits)))


def leading_indices(logarithms: Sequence[np.ndarray], count: int) -> np.ndarray:
    """For the `count` largest sums of one entry from each descending array, a row that says which entries they are."""
    sums, indices = np.zeros(1), np.zeros((1, 0), dtype=int)
    for values in logarithms:
        # The pair (i, j) has (i + 1)(j + 1) − 1 others ahead of it.
        reach = np.minimum(count // np.arange(1, len(values) + 1), len(sums))
        i, j = np.concatenate([np.arange(n) for n in reach]), np.repeat(np.arange(len(values)), reach)
        order = np.argsort(-(sums[i] + values[j]), kind="stable")[:count]
        sums, indices = sums[i[order]] + values[j[order]], np.column_stack([indices[i[order]], j[order]])
    return indices


def _eigenvalues(factor: LineFactor, digits: int) -> Iterator[Level]:
    done, rank = 0, factor.source.rank
    while done != rank:
        values = factor.eigenvalues(max(_FIRST_BATCH, done + done // 2), digits)
        if len(values) <= done:
            raise NoAnswerError(f"Only {done} eigenvalues of the factor {factor.line.kernel.text} can be resolved.")
        yield from ((value, 1) for value in values[done:])
        done = len(values)


def _power(levels: Levels, exponent: int) -> Levels:
    if exponent == 1:
        return levels
    root = _power(levels, exponent // 2)
    square = Levels(_products(root, root))
    return Levels(_products(square, levels)) if exponent % 2 else square


def _products(left: Levels, right: Levels) -> Iterator[Level]:
    heap: list[tuple[arb, int, int, Level]] = []

    def push(i: int, j: int) -> None:
        if (a := left.get(i)) and (b := right.get(j)):
            value = a[0] * b[0]
            heapq.heappush(heap, (-value.mid(), i, j, (value, a[1] * b[1])))

    push(0, 0)
    while heap:
        _, i, j, level = heapq.heappop(heap)
        yield level
        push(i, j + 1)
        if j == 0:
            push(i + 1, 0)

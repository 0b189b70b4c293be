"""Any kernel, in time n³: the leading blocks of one Cholesky factor are the factors for every smaller n."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.linalg import lapack

from theorywb.model.kernels.kernel import Kernel
from theorywb.simulation.engines.base import (
    Batch,
    Posterior,
    Workload,
    checked,
    factorise,
    grams,
    logdet,
    solve_lower,
    squares,
)

LARGEST = 10_000
_ROWS = 64  # evaluated at a time: a formula holds an array for each of its parts


@dataclass(frozen=True)
class Dense:
    kernel: Kernel
    noise: float
    name: ClassVar[str] = "dense"

    def largest(self) -> int:
        return LARGEST

    def seconds(self, work: Workload) -> float:
        n, m = work.sizes[-1], work.probes
        entries = n * (min(n, _ROWS + n / 2) + m) + work.rules * m * m * len(work.sizes)
        flops = n**3 / 3 * (1 + work.truth) + m * n * n + work.truth * m * sum(2 * size**2 for size in work.sizes)
        return 8e-6 + 1.5e-8 * entries + 4e-11 * flops + 1e-9 * m * sum(work.sizes)

    def footprint(self, work: Workload) -> float:
        return 2 * (work.sizes[-1] + work.probes * (1 + work.rules)) ** 2

    def posteriors(self, batch: Batch, sizes: Sequence[int]) -> Iterator[Posterior]:
        s, x, probes = self.noise, batch.inputs, batch.probes
        count, n = x.shape[:2]
        factors, crossed = np.zeros((count, n, n)), np.empty((count, probes.shape[1], n))
        for start in range(0, n, _ROWS):
            rows = slice(start, start + _ROWS)
            factors[:, rows, : rows.stop] = grams(self.kernel, x[:, rows], x[:, : rows.stop])
            crossed[:, :, rows] = grams(self.kernel, probes, x[:, rows])
        innovations = factorise(factors, s)
        whitened = solve_lower(factors, crossed)
        prior = self.kernel(probes, probes)
        covariance = grams(self.kernel, probes, probes) if batch.rules.size else None
        if batch.targets is not None:
            surprises = solve_lower(factors, batch.targets[:, None, :])
            inverses = _inverted(factors)
            # The rows' shares of n − s tr G, with the diagonal's part taken from 1 by hand.
            freedoms = innovations / (innovations + s) - s * (squares(inverses) - np.einsum("bii->bi", inverses) ** 2)

        for size in sizes:
            known = whitened[:, :, :size]
            found = Posterior(
                logdet=np.log1p(innovations[:, :size] / s).sum(axis=1),
                variance=checked(prior - squares(known), prior),
                fredholm=None if covariance is None else self._fredholm(covariance - known @ known.mT, batch.rules),
            )
            if batch.targets is not None:
                found = replace(
                    found,
                    fit=squares(surprises[:, :, :size])[:, 0],
                    freedom=freedoms[:, :size].sum(axis=1),
                    mean=(known @ surprises[:, :, :size].mT)[:, :, 0],
                    scatter=s * squares(known @ inverses[:, :size, :size]),
                )
            yield found

    def _fredholm(self, covariance: np.ndarray, rules: np.ndarray) -> np.ndarray:
        roots = np.sqrt(np.moveaxis(rules, -1, 0))
        return np.stack([logdet(covariance * w[:, :, None] * w[:, None, :], self.noise) for w in roots], axis=1)


def _inverted(factors: np.ndarray) -> np.ndarray:
    """The inverses of lower triangular matrices, in their place."""
    for factor in factors if factors.size else ():
        lapack.dtrtri(factor.T, overwrite_c=True)
    return factors

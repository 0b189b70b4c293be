"""A spectrum of finitely many eigenvalues, each an exact number or formula."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import sympy as sp
from flint import ctx

from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import Z
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import BallHead, merge_overlapping, positive_descending
from theorywb.spectra.core.source import Method, Source, Stage
from theorywb.spectra.core.tail import Request

_LONGEST_WRITTEN = 20  # the most eigenvalues whose logarithms are written out in the expansion of D, for a list


class FiniteSource(Source):
    """`levels` are positive eigenvalues with their multiplicities, in any order. `given` is a user's list."""

    counts_multiplicities = True
    given: Sequence[sp.Expr] | None = None

    def __init__(self, levels: Sequence[tuple[sp.Expr, int]], method: Method, problem: Problem | None = None) -> None:
        self.levels, self.method, self.problem = levels, method, problem
        self._heads: dict[int, BallHead] = {}

    @property
    def rank(self) -> int:
        return sum(repeats for _, repeats in self.levels)

    @property
    def text(self) -> str:
        return super().text or f"a list of {self.rank} eigenvalue{'s' * (self.rank > 1)}"

    @property
    def logdet_formula(self) -> sp.Expr | None:
        terms = (repeats * sp.log(1 + Z * value) for value, repeats in self.levels)
        return sp.Add(*terms) if len(self.levels) <= _LONGEST_WRITTEN else None

    def stages(self, request: Request) -> Iterator[Stage]:
        if (bits := 9 * request.digits + 160) not in self._heads:
            with ctx.workprec(bits):
                values = ((balls(value.xreplace(self.sample_values)), repeats) for value, repeats in self.levels)
                self._heads[bits] = BallHead(list(merge_overlapping(positive_descending(values))))
        yield Stage(self._heads[bits], final=True)

    def growth(self) -> Growth:
        written = self.levels if self.problem or self.rank <= _LONGEST_WRITTEN else ()
        constant = sp.Add(*(repeats * sp.log(value) for value, repeats in written))
        return Growth.of(self.rank * sp.log(Z) + constant, f"The spectrum has the finite rank {self.rank}.")

"""A spectrum of finitely many eigenvalues, each an exact number or formula."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import sympy as sp
from flint import arb, ctx

from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import Z
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import BallHead, merge_overlapping, positive_descending
from theorywb.spectra.core.source import Method, Source, Stage
from theorywb.spectra.core.tail import Request

_LONGEST_WRITTEN = 20  # the most eigenvalues whose logarithms are written out in the expansion of D, for a list

# The further bits with which a number is evaluated, in turn, until its terms no longer cancel. The last is a limit on
# the cost: it allows for the loss of nearly 20,000 digits.
_EXTRA_BITS = (0, 256, 1024, 4096, 16_384, 65_536)


def accurate_ball(number: sp.Expr) -> arb:
    """Return an exact number as a ball that has at least half the bits of flint's precision, if that can be had.

    A number such as √(1 + 10⁻¹²⁰) − 1 loses its bits to cancellation, so it is evaluated again with more of them. For
    a number that is 0 in disguise no precision is enough, and the ball that is returned contains 0.
    """
    bits = ctx.prec
    for extra_bits in _EXTRA_BITS:
        with ctx.workprec(bits + extra_bits):
            ball = balls(number)
        if ball.rel_accuracy_bits() >= bits // 2:
            break
    return ball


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
                values = (
                    (accurate_ball(value.xreplace(self.sample_values)), repeats) for value, repeats in self.levels
                )
                self._heads[bits] = BallHead(list(merge_overlapping(positive_descending(values))))
        yield Stage(self._heads[bits], final=True)

    def growth(self) -> Growth:
        written = self.levels if self.problem or self.rank <= _LONGEST_WRITTEN else ()
        constant = sp.Add(*(repeats * sp.log(value) for value, repeats in written))
        return Growth.of(self.rank * sp.log(Z) + constant, f"The spectrum has the finite rank {self.rank}.")

"""One factor of a product: its spectrum on the line, and its zeta function as far as that is known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import mpmath as mp
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import NoAnswerError, NoClosedFormError
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate, working_precision
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import INDEX
from theorywb.model.problem import Problem
from theorywb.spectra.core import refiner as refiner
from theorywb.spectra.core.head import as_ball, from_ball
from theorywb.spectra.core.safety import disagreement
from theorywb.spectra.core.source import Source
from theorywb.spectra.core.tail import Leftover
from theorywb.spectra.laws import widom
from theorywb.spectra.product.zeta import GeometricLaw, LeadingTerm, Zeta, continued

_DIGITS_IN_DOUBLES = 8
HEADS = (32, 64, 128, 256, 512)  # how many eigenvalues precede a fitted law, in order of cost
_SPARE_DIGITS = 25  # for what a fit loses
_CLOSED_BITS = 4000
_ROUGHEST = 1e-4  # the relative error of an eigenvalue that is still of use


@dataclass(frozen=True)
class ZetaVersions:
    """The `best` zeta function of a spectrum, and others that show its error.

    The `rivals` have other laws for the tail, and in `raised` each eigenvalue is larger by its error. `mismatch` is the
    share of its trace by which the best law misses that which the head leaves.
    """

    best: Zeta
    rivals: Sequence[Zeta]
    raised: Zeta
    mismatch: float = 0.0

    def rival(self, place: int) -> Zeta:
        """Return the rival in that place, or the best version if there are not so many."""
        return self.rivals[place] if place < len(self.rivals) else self.best


class LineFactor:
    """A problem on the line that acts on these coordinates. Its numbers are at the sample values of any parameters."""

    def __init__(self, line: Problem, coordinates: tuple[int, ...], source: Source) -> None:
        self.line, self.coordinates, self.source, self.repeats = line, coordinates, source, len(coordinates)
        self._versions: dict[tuple[int, int], ZetaVersions | None] = {}

    @cached_property
    def geometric(self) -> tuple[sp.Expr, sp.Expr] | None:
        """λ₀ and q, if the eigenvalues are λ₀qᵏ."""
        if (formula := self.source.eigenvalue_formula) is None or self.source.rank:
            return None
        top, rest = formula.as_independent(INDEX, as_Add=False)
        ratio, exponent = rest.as_base_exp()
        steps = exponent / INDEX
        return None if ratio.has(INDEX) or steps.has(INDEX) else (top, ratio**steps)

    def _geometric_balls(self) -> list[arb]:
        return [balls(part.xreplace(self.line.sample_values)) for part in self.geometric or ()]

    @property
    def is_fitted(self) -> bool:
        """Whether sums rest on a fitted law for the tail."""
        return self.geometric is None and self.source.rank is None

    @cached_property
    def _widom_law(self) -> widom.WidomLaw | None:
        """Widom's law for this factor. It is None if the kernel has no kink, or if the law's integral diverges."""
        sample = self.line.at_sample_values
        kink = widom.leading_kink(sample)
        try:
            return widom.WidomLaw.from_kink(sample, kink) if kink else None
        except NoClosedFormError:
            return None

    @property
    def power(self) -> sp.Expr | None:
        """The p of λ_k ∝ k^(−p), where Widom's law gives it."""
        return self._widom_law.kink.power if self._widom_law else None

    def _leading_term(self) -> LeadingTerm:
        """Return what Widom's law tells of the eigenvalues, at flint's current precision.

        Its constant is a double, so it is left out where the eigenvalues have a closed form, which gives more digits.
        """
        law = self._widom_law
        if law is None:
            return LeadingTerm()
        constant = None if self.source.is_exact else arb(float(law.count_constant.value))
        return LeadingTerm(balls(law.kink.power), constant)

    def eigenvalues(self, count: int, digits: int) -> list[arb]:
        """As balls, ending before the first that is not known to be positive."""
        digits += _SPARE_DIGITS * (self.source.is_exact)
        with working_precision(digits), ctx.workprec(mp.mp.prec + 20):
            if self.geometric:
                top, ratio = self._geometric_balls()
                return [top * ratio**k for k in range(count)]
            return [
                as_ball(value) for value in refiner.eigenvalues(self.source, count, digits) if value.value > value.error
            ]

    def versions(self, head: int, digits: int) -> ZetaVersions | None:
        """From about that many eigenvalues. None if they cannot be had, or if no law continues them."""
        if not self.source.is_exact:
            digits = max(digits, DEFAULT_DIGITS)
        if (key := (head * self.is_fitted, digits)) not in self._versions:
            self._versions[key] = self._closed() if self.geometric else self._from_head(head, digits)
        return self._versions[key]

    def _closed(self) -> ZetaVersions:
        with ctx.workprec(_CLOSED_BITS):
            zeta = Zeta((), [GeometricLaw(*(part.log() for part in self._geometric_balls()))])
        return ZetaVersions(zeta, (), zeta)

    def _from_head(self, head: int, digits: int) -> ZetaVersions | None:
        if not (values := self._head(head, digits)):
            return None
        with ctx.workprec(4 * (digits + _SPARE_DIGITS) + 64):
            logs, raised = ([end(value).log().mid() for value in values] for end in (arb.mid, arb.upper))
            zetas = continued(logs, self._leading_term(), digits) if self.is_fitted else [Zeta(logs)]
            if zetas is None:
                return None
            best, *rivals = zetas
            higher = best if self.source.is_exact else Zeta(raised, best.laws)
            return ZetaVersions(best, rivals, higher, self._mismatch(values, best, rivals))

    def _head(self, count: int, digits: int) -> list[arb]:
        # The solver gets a long head of a kinked kernel to more digits only in slow multiple precision.
        in_doubles = not self.source.is_exact and self.power and digits <= DEFAULT_DIGITS + 2
        try:
            values = self.eigenvalues(self.source.rank or count, _DIGITS_IN_DOUBLES if in_doubles else digits)
        except NoAnswerError:
            return []
        return list(takewhile(lambda v: v.rad() <= _ROUGHEST * v.mid(), values)) if self.is_fitted else values

    def _mismatch(self, head: list[arb], best: Zeta, rivals: Sequence[Zeta]) -> float:
        if not best.laws:
            return 0.0
        trace, *others = (from_ball(Zeta((), zeta.laws).at(arb(1))).value for zeta in (best, *rivals))
        leftover = Leftover.from_sum(as_ball(self.line.at_sample_values.trace) * arb(1, 4e-15) - sum(head), head[-1])
        return leftover.share_missed_by(Estimate(trace, disagreement(trace, others)))

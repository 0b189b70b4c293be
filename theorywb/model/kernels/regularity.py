"""The regularity of a kernel on the line, read once for the solver and for its rate."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.switches import branches, real_roots, resolved, switches
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import Values, X, Y
from theorywb.intervals.curves import SwitchSet, pieces
from theorywb.intervals.survey import Peak, inner_point, survey
from theorywb.intervals.zeros import is_between, zeros
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.local import Term, local_symbol
from theorywb.model.kernels.structure import KernelStructure

Piece = tuple[sp.Expr, sp.Expr]

_MOST_PIECES = 60  # of the diagonal, on each of which the kernel is expanded
_LAG = sp.Dummy("lag", real=True)


@dataclass(frozen=True)
class KernelSurvey:
    """A kernel with a formula, on the intervals of its `support`, at the sample `values` of its parameters."""

    kernel: Kernel
    support: Sequence[Piece]
    values: Values

    @cached_property
    def expr(self) -> sp.Expr:
        return self.kernel.substituted(self.values).expr

    @property
    def span(self) -> Piece:
        return self.support[0][0], self.support[-1][1]

    @cached_property
    def switch_set(self) -> SwitchSet:
        return SwitchSet.of(self.expr, *self.span)

    @property
    def peaks(self) -> tuple[Peak, ...]:
        """Its narrow features at fixed values of one input."""
        return survey(self.expr, X, *self.span).peaks

    @cached_property
    def singularity(self) -> float | None:
        """The α of a kernel that grows like |x − y|^−α at its diagonal, or about 0 for a logarithm; else None."""
        if not self.expr.xreplace({Y: X}).has(sp.zoo, sp.nan, sp.oo, -sp.oo):
            return None
        with ctx.workprec(4096):
            x = balls(inner_point(*self.support[0]))
            near, nearer = (balls(self.expr, {X: x + arb(2) ** -bits, Y: x}) for bits in (400, 800))
            return float((nearer / near).log() / arb(2).log() / 400) if nearer > 1.5 * abs(near) else None

    def terms_by_width(self, longest: float) -> Iterator[tuple[sp.Expr, float]]:
        """Each term of a sum, with the distance between the inputs, up to `longest`, over which it first changes."""
        for term in KernelStructure(self.expr).expanded_terms:
            peaks = survey(term.xreplace({X: Y + _LAG}), _LAG, sp.S.Zero, sp.S.Zero).peaks
            yield term, min([longest, *(peak.width for peak in peaks)])

    @cached_property
    def _diagonal(self) -> list[Piece]:
        """The pieces of the support on which the kernel has one formula near the diagonal."""
        cuts = set(self.switch_set.points)
        for switch in switches(self.expr, (X, Y)):
            along = (branch.xreplace({Y: X}) for branch in branches(switch) if branch.has(X) and branch.has(Y))
            cuts.update(x for part in along if not is_zero(part) for x in zeros(part, X, *self.span).points)
        return [piece for interval in self.support for piece in pieces(cuts, *interval)]

    @cached_property
    def _known(self) -> dict[int, list[Term] | None]:
        return {}

    def local_terms(self, depth: int = 0) -> list[Term] | None:
        """The local spectral density, as `local_symbol` gives it, with coefficients that hold on the whole support.

        It is empty if the kernel is smooth across the diagonal, and None if it cannot be read on some piece.
        """
        if depth not in self._known:
            self._known[depth] = self._joined(depth) if len(self._diagonal) <= _MOST_PIECES else None
        return self._known[depth]

    def _joined(self, depth: int) -> list[Term] | None:
        if self.switch_set.is_complete and not self.switch_set.on_diagonal:
            return []
        by_piece = {}
        for piece in self._diagonal:
            if (terms := local_symbol(self.kernel, inner_point(*piece), depth, self.values)) is None:
                return None
            by_piece[piece] = {term.power: term.coefficient for term in terms}
        powers = sorted(
            {power for terms in by_piece.values() for power in terms}, key=lambda p: p.xreplace(self.values)
        )
        return [
            Term(power, self._coefficient({piece: terms.get(power, sp.S.Zero) for piece, terms in by_piece.items()}))
            for power in powers
        ]

    def _coefficient(self, by_piece: dict[Piece, sp.Expr]) -> sp.Expr:
        """One of the formulas, if it holds on every piece; or else their sum, each switched off beyond its piece."""

        def point(piece: Piece) -> dict[sp.Symbol, arb]:
            return {X: balls(inner_point(*piece)), **{name: balls(value) for name, value in self.values.items()}}

        def holds(formula: sp.Expr, piece: Piece) -> bool:
            with ctx.workprec(BITS):
                difference = balls(formula, point(piece)) - balls(by_piece[piece], point(piece))
                return formula == by_piece[piece] or bool(difference.is_finite() and difference.contains(0))

        def on(piece: Piece) -> sp.Expr:
            with ctx.workprec(BITS):
                return factor(resolved(by_piece[piece], lambda switch: 1 if balls(switch, point(piece)) > 0 else -1))

        for formula in dict.fromkeys(by_piece.values()) if 0 not in by_piece.values() else ():
            if all(holds(formula, piece) for piece in by_piece):
                return formula
        return sp.Add(*(on(piece) * self._indicator(*piece) for piece in by_piece))

    def _indicator(self, start: sp.Expr, stop: sp.Expr) -> sp.Expr:
        steps = ((side, end) for side, end, last in zip((1, -1), (start, stop), self.span, strict=True) if end != last)
        return sp.Mul(*((1 + side * sp.sign(X - self._in_symbols.get(end, end))) / 2 for side, end in steps))

    @cached_property
    def _in_symbols(self) -> dict[sp.Expr, sp.Expr]:
        """The breaks that have formulas in the parameters, by their values."""
        smooth = (branch for switch in switches(self.kernel.expr, [X]) for branch in branches(switch))
        roots = (root for branch in sp.ordered(smooth) for root in real_roots(branch.xreplace({Y: X}), X) or [])
        return {root.xreplace(self.values): root for root in roots} if self.values else {}

    def other_kink(self, power: sp.Expr) -> str | None:
        """Why there is, or may be, a kink off the diagonal of this power or a lower one; None if there is none."""
        if any(own <= float(power) for own in self.other_kinks.values()):
            return "the kernel has as sharp a kink off the diagonal as on it"
        is_complete = self.switch_set.is_complete
        return None if is_complete else "the formula may have kinks off the diagonal, which could not be located"

    @cached_property
    def other_kinks(self) -> dict[sp.Expr, float]:
        """The curves y = g(x) that cross the support, each with the least power of the kink across it."""
        found, cuts = self.switch_set, tuple(end for piece in self.support for end in piece)
        with ctx.workprec(BITS):
            places = [(g, x) for g in sp.ordered(found.curves) for x in found.places_along(g, self.expr, cuts)]
        powers: dict[sp.Expr, float] = {}
        for curve, x in places:
            if self._contains(x) and self._contains(curve.xreplace({X: x})):
                powers[curve] = min(self._power_across(curve, x), powers.get(curve, np.inf))
        return powers

    def _contains(self, x: sp.Expr) -> bool:
        return any(is_between(start, x, stop) for start, stop in self.support)

    def _power_across(self, curve: sp.Expr, x: sp.Expr) -> float:
        """Across a curve, K splits into an even part and an odd part, and each is expanded like a kernel."""
        middle, step = (X + Y) / 2, X - Y
        above, below = (self.expr.xreplace({X: middle, Y: curve.xreplace({X: middle}) + t}) for t in (step, -step))
        powers = [np.inf]
        for part, gain in ((above + below, 0), (step * (above - below), 1)):
            terms = local_symbol(Kernel(part), x)
            powers += [0.0] if terms is None else [float(term.power) - gain for term in terms]
        return min(powers)

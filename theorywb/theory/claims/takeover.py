"""The far part of a claim's range, on which formulas take over from computed values.

Let the claim be F(x) ≥ 0, where F has ingredients such as D(z) = Σ log(1 + zλ_k). If F is monotone in each, then a
lower or an upper bound in its place gives a formula G ≤ F without ingredients. `IntervalProver` can prove G ≥ 0 from
some start on, all the way to ∞.

The upper bounds come from a `DecayBound`, and 0 is a lower bound on each size. Sharper bounds are *anchored* at the
proved values at the start, where z = z₀. They hold as long as z ≥ z₀:

    D(z₀) + z₀D′(z₀) log(z/z₀) ≤ D(z) ≤ D(z₀) + U(z) − U(z₀)
    (z₀/z)^j |D⁽ʲ⁾(z₀)| ≤ |D⁽ʲ⁾(z)| ≤ |D⁽ʲ⁾(z₀)|

The lower bounds hold because z^j |D⁽ʲ⁾(z)| rises. U is any function with U′ ≥ D′: that of the DecayBound, or zD′(z₀).

Every constant in this module limits only the effort. A different value could lose a proof, but never give a false one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice

import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import InputError, NoAnswerError, NoProofError
from theorywb.formulas.enclosure import BITS, Interval, NotRealError, enclose, is_continuous, slope
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import INDEX
from theorywb.spectra.certified.decay.bounds import DecayBound, rounded_down, rounded_up
from theorywb.spectra.certified.decay.choose import Decay
from theorywb.spectra.core.head import as_ball
from theorywb.theory.claims.interval_proofs import IntervalProver
from theorywb.theory.claims.monotonicity import directions, sign_of
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.claims.spectrum_values import SpectrumValues
from theorywb.theory.language import Eigenvalue, Logdet, ingredients


@dataclass(frozen=True)
class _Ladder:
    """A _Ladder has the `starts` that are tried, of which those up to `last_anchor` may have anchored bounds.

    A formula is first evaluated at the later starts and at the `probes`, which is much quicker than a failed proof.
    """

    starts: Sequence[int]
    last_anchor: int
    probes: Sequence[arb]


_LADDER_OF_SIZES = _Ladder(
    starts=[
        *(multiple * 10**decade for decade in range(10) for multiple in (1, 3)),
        *(10**decade for decade in (10, 11, 12, 14, 16, 20, 24, 28, 32, 40, 50, 64, 80, 100)),
    ],
    last_anchor=10**16,
    probes=[arb(2) ** 500, arb(2) ** 1000, arb(2) ** 10**8],
)
_LADDER_OF_INDICES = _Ladder(  # counted from the first index
    starts=(1, 2, 3, 4, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 80, 100, 130, 160, 200, 250, 320, 400),
    last_anchor=100,
    probes=[arb(2) ** 10, arb(2) ** 20, arb(2) ** 80],
)

# The most formulas that are handed to the prover, among those that pass their probes.
_MOST_PROOFS = 4

# The digits to which a proved value is rounded when it enters a formula.
_DIGITS_OF_ANCHOR = 8

# Before any value is computed, an anchored formula must pass the last probe with these values, which are more
# favourable than any that a solver reaches: for z^j |D⁽ʲ⁾(z)| in a lower bound, and for any value in an upper bound.
_LARGEST_ANCHOR = sp.Integer(1000)
_SMALLEST_ANCHOR = sp.Rational(1, 10**10)

# Gives an upper bound (for True) or a lower bound (for False) on the size of an ingredient at a point.
_Anchor = Callable[[sp.Expr, sp.Expr, bool], sp.Expr]


@dataclass(frozen=True)
class Takeover:
    """A Takeover says that formulas prove a claim from `start` to the end of its range.

    `bound` is the bound on the eigenvalues that they use, if any. If it `is_anchored`, they use values at `start`.
    """

    start: sp.Expr
    bound: DecayBound | None
    is_anchored: bool


@dataclass
class TakeoverSearch:
    """A TakeoverSearch looks for the earliest Takeover for the claim that a `formula` is ≥ 0, or > 0 if `is_strict`."""

    formula: sp.Expr
    search_range: SearchRange
    is_strict: bool
    decay: Decay
    values: SpectrumValues
    _unanchored: dict[tuple[DecayBound | None, tuple[int, ...]], sp.Expr | None] = field(default_factory=dict)
    _directions: dict[sp.Expr, dict[sp.Expr, int]] = field(default_factory=dict)  # by start

    def earliest(self, are_values_cheap: bool) -> Takeover | None:
        """Return a Takeover, or None if none is found.

        Anchored bounds take over sooner, but are harder to follow. So they are tried only if they are needed, or if it
        is costly to compute values far out.
        """
        if not all(isinstance(part, Logdet | Eigenvalue) and sign_of(part) for part in self._varying):
            return None
        if any(ingredients(part.args[-1]) for part in self._varying):
            return None
        plain = self._first_proved(self._plain_candidates())
        if plain is not None and (are_values_cheap or plain.start == self.search_range.low):
            return plain
        end = self.search_range.high if plain is None else plain.start
        return self._first_proved(self._anchored_candidates(end)) or plain

    def _first_proved(self, candidates: Iterator[tuple[Takeover, sp.Expr]]) -> Takeover | None:
        with ctx.workprec(BITS), suppress(NoAnswerError, InputError, NotRealError):
            for takeover, formula in islice(candidates, _MOST_PROOFS):
                far_range = replace(self.search_range, low=takeover.start)
                if IntervalProver(formula, self._variable, self.is_strict).proves(far_range):
                    return takeover
        return None

    @property
    def _variable(self) -> sp.Symbol:
        return self.search_range.symbol

    @cached_property
    def _varying(self) -> list[sp.Expr]:
        return [ingredient for ingredient in ingredients(self.formula) if ingredient.has(self._variable)]

    @property
    def _first_index(self) -> int:
        return self.values.comparer.instances.first_index

    # The candidates

    @property
    def _ladder(self) -> _Ladder:
        return _LADDER_OF_INDICES if self._variable == INDEX else _LADDER_OF_SIZES

    @property
    def _origin(self) -> int:
        return self._first_index if self._variable == INDEX else 0

    @cached_property
    def _starts(self) -> list[sp.Expr]:
        low = self.search_range.low
        on_ladder = (sp.Integer(self._origin + start) for start in self._ladder.starts)
        return [low, *(start for start in on_ladder if low < start < self.search_range.high)]

    @cached_property
    def _probes(self) -> list[Interval]:
        """The points beyond the starts at which a formula is tried. The last is the end of a bounded range."""
        high = self.search_range.high
        if high.is_finite:
            return [Interval.between(high, high)]
        return [Interval.around([probe + self._origin]) for probe in self._ladder.probes]

    def _may_hold(self, formula: sp.Expr | None, points: Sequence[Interval]) -> bool:
        """Say whether there is a formula, and it is not seen to be negative at any of some points."""
        return formula is not None and not any(enclose(formula, {self._variable: point}).high < 0 for point in points)

    def _may_hold_from(self, formula: sp.Expr | None, start: sp.Expr) -> bool:
        if not self._may_hold(formula, [Interval.between(start, start)]):
            return False
        later = [Interval.between(point, point) for point in self._starts if point > start]
        return self._may_hold(formula, [*later, *self._probes])

    def _bounds(self) -> Iterator[DecayBound | None]:
        """Yield None, for a proof that needs no bound on the eigenvalues, and then the bounds if they could help."""
        yield None
        direction_of = self._directions_from(self._starts[-1])
        if any(direction_of[part] * sign_of(part) < 0 for part in self._varying):
            yield from self.decay.bounds

    def _plain_candidates(self) -> Iterator[tuple[Takeover, sp.Expr]]:
        """Yield the promising formulas without anchors, by their starts."""
        last = self._starts[-1]
        bounds = [bound for bound in self._bounds() if self._may_hold_from(self._plain_formula(last, bound), last)]
        for start in self._starts:
            for bound in bounds:
                formula = self._plain_formula(start, bound)
                if self._may_hold_from(formula, start):
                    yield Takeover(start, bound, is_anchored=False), formula
                    break

    def _anchored_candidates(self, end: sp.Expr) -> Iterator[tuple[Takeover, sp.Expr]]:
        """Yield the promising anchored formulas that start before an end, until the claim itself is in doubt."""
        last_anchor = self._origin + self._ladder.last_anchor
        starts = [start for start in self._starts if 0 < start < end and start <= last_anchor]
        if not starts:
            return
        bounds = []
        for bound in self._bounds():
            if self._may_hold(self._formula(starts[-1], bound, self._favourable_size), self._probes[-1:]):
                bounds.append(bound)

        for start in starts if bounds else ():
            at_start = {part: Interval.around([self._ball(part, start)]) for part in ingredients(self.formula)}
            if enclose(self.formula, {**at_start, self._variable: Interval.between(start, start)}).high < 0:
                return
            for bound in bounds:
                formula = self._formula(start, bound, self._proved_size)
                if self._may_hold_from(formula, start):
                    yield Takeover(start, bound, is_anchored=True), formula
                    break

    # The formulas

    def _directions_from(self, start: sp.Expr) -> dict[sp.Expr, int]:
        if start not in self._directions:
            box = {self._variable: Interval.between(start, self.search_range.high)}
            for constant, ends in self._constants.items():
                box[constant] = Interval.between(*ends)
            self._directions[start] = directions(self.formula, box)
        return self._directions[start]

    @cached_property
    def _constants(self) -> dict[sp.Expr, tuple[sp.Expr, sp.Expr]]:
        """A lower and an upper bound on each ingredient that does not vary, such as the trace."""
        ends = {}
        for part in ingredients(self.formula):
            if part not in self._varying:
                ball = self._ball(part, self.search_range.low)
                if sign_of(part) and ball.contains(0):
                    raise NoProofError  # its direction is known only for values of its own sign
                ends[part] = (rounded_down(ball, _DIGITS_OF_ANCHOR), rounded_up(ball, _DIGITS_OF_ANCHOR))
        return ends

    def _plain_formula(self, start: sp.Expr, bound: DecayBound | None) -> sp.Expr | None:
        """Return the formula without anchors, which depends on the start only through the directions."""
        if not self._is_valid_from(start, bound):
            return None
        key = (bound, tuple(self._directions_from(start).values()))
        if key not in self._unanchored:
            self._unanchored[key] = self._formula(start, bound, None)
        return self._unanchored[key]

    def _is_valid_from(self, start: sp.Expr, bound: DecayBound | None) -> bool:
        return bound is None or self._variable != INDEX or bool(start - self._first_index >= bound.first_index)

    def _formula(self, start: sp.Expr, bound: DecayBound | None, anchor: _Anchor | None) -> sp.Expr | None:
        """Return a formula without ingredients that is at most the claim's from a start on, or else None."""
        if not self._is_valid_from(start, bound):
            return None
        replacements = {}
        for part, direction in self._directions_from(start).items():
            if not direction:
                return None
            if part in self._constants:
                lower, upper = self._constants[part]
                replacements[part] = lower if direction > 0 else upper
                continue
            usable_anchor = anchor if self._has_rising_argument(part, start) else None
            if direction * sign_of(part) > 0:
                size = self._least_size(part, start, usable_anchor)
            else:
                size = self._greatest_size(part, start, bound, usable_anchor)
            if size is None:
                return None
            replacements[part] = sign_of(part) * size
        formula = substituted(self.formula, replacements)
        return None if formula.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I) else formula

    def _has_rising_argument(self, part: sp.Expr, start: sp.Expr) -> bool:
        argument = part.args[-1]
        box = {self._variable: Interval.between(start, self.search_range.high)}
        return is_continuous(argument, box) and bool(enclose(slope(argument, self._variable), box).low >= 0)

    def _least_size(self, part: sp.Expr, start: sp.Expr, anchor: _Anchor | None) -> sp.Expr:
        """Return a lower bound on the absolute value of an ingredient."""
        if anchor is None or isinstance(part, Eigenvalue):
            return sp.S.Zero
        j, z = part.args
        z0 = substituted(z, {self._variable: start})
        if j:
            return anchor(part, start, False) * (z0 / z) ** j
        return anchor(part, start, False) + z0 * anchor(Logdet(1, z), start, False) * sp.log(z / z0)

    def _greatest_size(
        self, part: sp.Expr, start: sp.Expr, bound: DecayBound | None, anchor: _Anchor | None
    ) -> sp.Expr | None:
        """Return an upper bound on the absolute value of an ingredient, or None if there is none."""
        if anchor is not None and isinstance(part, Logdet) and part.args[0] == 0:
            z = part.args[1]
            U = anchor(Logdet(1, z), start, True) * z if bound is None else bound.logdet(z)
            U_at_start = enclose(U, {self._variable: Interval.between(start, start)}).low
            return anchor(part, start, True) + U - rounded_down(U_at_start, _DIGITS_OF_ANCHOR)
        if bound is not None:
            return size_bound(part, bound, self._first_index)
        return None if anchor is None else anchor(part, start, True)

    def _ball(self, part: sp.Expr, point: sp.Expr) -> arb:
        estimate = self.values.at(part, point)
        if estimate.error_kind != "bound":
            raise NoProofError
        return as_ball(estimate)

    def _proved_size(self, part: sp.Expr, start: sp.Expr, is_upper: bool) -> sp.Expr:
        size = sign_of(part) * self._ball(part, start)
        if is_upper:
            return rounded_up(size, _DIGITS_OF_ANCHOR)
        return max(sp.S.Zero, rounded_down(size, _DIGITS_OF_ANCHOR))

    def _favourable_size(self, part: sp.Expr, start: sp.Expr, is_upper: bool) -> sp.Expr:
        if is_upper:
            return _SMALLEST_ANCHOR
        j, z = part.args
        return _LARGEST_ANCHOR / substituted(z, {self._variable: start}) ** j


def size_bound(ingredient: sp.Expr, bound: DecayBound, first_index: int) -> sp.Expr:
    """Return an upper bound on the absolute value of an eigenvalue, or of a derivative of D at a positive z."""
    if isinstance(ingredient, Eigenvalue):
        return bound.eigenvalue(ingredient.args[0] - first_index)
    j, z = ingredient.args
    if j == 0:
        return bound.logdet(z)
    return sp.factorial(j - 1) * bound.dimension(z, int(j)) / z**j

"""Where a profile has kinks, narrow peaks or fast oscillations, which decide its quadrature and its tail."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.switches import CHOICES, switches
from theorywb.base.errors import InputError
from theorywb.base.roots import last_true
from theorywb.formulas.enclosure import BITS, Interval, NotRealError, enclose
from theorywb.formulas.evaluate import balls, walk
from theorywb.formulas.symbols import DISTANCE, DOT, replaced, subexpressions
from theorywb.formulas.tangent import DeepTangent
from theorywb.intervals.survey import Peak, breaks_of, survey
from theorywb.intervals.zeros import Zeros, near, range_of, zeros
from theorywb.spectra.sphere.invariance import STEEP_POWER
from theorywb.spectra.sphere.profile import AngularProfile, at_angles

ANGLE = sp.Symbol("angle", real=True)
WIDE = 1 / 8  # the shortest table that is continued by a law shows all of a feature that is this wide
_IN_ANGLE = {
    sp.asin(DISTANCE / sp.sqrt(DISTANCE**2 + sp.Abs(DISTANCE**2 - 4))): ANGLE / 2,  # as the named kernels write it
    sp.asin(DISTANCE / 2): ANGLE / 2,
    sp.Abs(DISTANCE**2 - 4): 4 - 4 * sp.sin(ANGLE / 2) ** 2,
    sp.acos(DOT): ANGLE,
    sp.asin(DOT): sp.pi / 2 - ANGLE,
    DOT: sp.cos(ANGLE),
    DISTANCE: 2 * sp.sin(ANGLE / 2),
}
_LARGEST_SURVEYED = 120  # operations, written out
_LARGEST_COSINE = 12  # a longer one makes the angle of a network's hidden layer, whose enclosures decide nothing
_AT_A_POLE = 1e-15  # a zero this near to a pole is the pole's own, displaced by cancellation
_BESIDE_A_POLE = 1e-6  # so near to a pole, cancellation may keep enclosures from deciding
_OCTAVES = np.array([*range(41), 48, 64, 100, 200, 201, 202])  # of the distance from a pole, at which widths are read
_POLE_BITS = 1000
_OSCILLATING = (sp.sin, sp.cos, sp.tan, sp.cot, sp.sec, sp.csc, sp.sinc, sp.besselj, sp.bessely)
_FASTEST = 1e9


@dataclass(frozen=True)
class ProfileBreak:
    """An angle between the poles at which `switches` vanish. Unless `is_singular`, each side is analytic up to it."""

    place: sp.Expr
    switches: tuple[sp.Expr, ...]
    is_singular: bool

    def angle(self) -> arb:
        """At flint's precision, which may be beyond that of the survey."""
        low, high = near(self.place)
        steps = 2 ** max(ctx.prec - 130, 1)

        def at(step: int) -> arb:
            return (low + (high - low) * step / steps).mid()

        def is_positive(switch: sp.Expr, step: int) -> bool:
            return bool(balls(switch, {ANGLE: at(step)}).mid() > 0)

        crossing = next((s for s in self.switches if is_positive(s, 0) != is_positive(s, steps)), None)
        if crossing is None:
            return balls(self.place).mid()
        start = is_positive(crossing, 0)
        return at(last_true(lambda step: is_positive(crossing, step) == start, 0, steps))


@dataclass(frozen=True)
class ProfileFeatures:
    """`peaks` lie between the poles, and `pole_width` is the width of the narrowest one at either pole.

    `frequency` is about the highest degree at which the formula oscillates. If `is_undecided`, there may be further
    breaks. A callable has no features that are known.
    """

    breaks: tuple[ProfileBreak, ...] = ()
    peaks: tuple[Peak, ...] = ()
    pole_width: float = 1.0
    frequency: float = 0.0
    is_undecided: bool = False

    @staticmethod
    def of(profile: AngularProfile) -> ProfileFeatures:
        if profile.expr is None:
            return ProfileFeatures()
        parts, large_switches = _surveyed_parts(_rescaled(profile.expr))
        surveys = [survey(part, ANGLE, sp.S.Zero, sp.pi) for part in parts]
        searches = [breaks_of(part, ANGLE, sp.S.Zero, sp.pi) for part in parts]
        found = Zeros.joined([*searches, *(zeros(switch, ANGLE, sp.S.Zero, sp.pi) for switch in large_switches)])
        peaks = {peak for one in surveys for peak in one.peaks if peak.width < WIDE}
        polar = {peak for peak in peaks if _from_a_pole(peak.place) <= 2 * peak.width}
        return ProfileFeatures(
            _breaks(found, parts, large_switches),
            tuple(sorted(peaks - polar, key=lambda peak: (float(peak.place), peak.width))),
            min([_pole_width(profile.expr), *(peak.width for peak in polar)]),
            _frequency(profile.expr),
            any(box.high > _BESIDE_A_POLE and box.low < math.pi - _BESIDE_A_POLE for box in found.open),
        )

    @property
    def has_kinks(self) -> bool:
        return bool(self.breaks) or self.is_undecided

    @property
    def finest_at_a_pole(self) -> float:
        """The width of a peak there, or the distance of a break."""
        return min([self.pole_width, *(_from_a_pole(one.place) for one in self.breaks)])

    def degree(self, dim: int) -> float:
        """The degree by which every feature has shown the greater part of its eigenvalues."""
        width = min([self.finest_at_a_pole, *(peak.width for peak in self.peaks)])
        return max(min(dim + 6, 24) / width if width < WIDE else 0, self.frequency)


def _from_a_pole(place: sp.Expr) -> float:
    return min(float(place), float(sp.pi - place))


@lru_cache(maxsize=4096)
def _rescaled(expr: sp.Expr) -> sp.Expr:
    """With each exponential factor of its terms scaled to 1 at x = y, since where else it passes 1 is no feature."""
    if isinstance(expr, sp.exp):
        at_pole = replaced(expr.args[0], {DOT: sp.S.One, DISTANCE: sp.S.Zero})
        return sp.exp(expr.args[0] - at_pole) if at_pole.is_Rational and at_pole else expr
    if not (expr.is_Add or expr.is_Mul) or (arguments := tuple(map(_rescaled, expr.args))) == expr.args:
        return expr
    return expr.func(*arguments, evaluate=False)


def _large_parts(expr: sp.Expr) -> set[sp.Expr]:
    """Those that are too long to survey, and the hidden layers of a network."""

    @cache
    def size(part: sp.Expr) -> float:
        inner = 0 if part in _IN_ANGLE else sum(map(size, part.args))
        is_hidden = isinstance(part, sp.asin | sp.acos) and inner > _LARGEST_COSINE
        return math.inf if is_hidden or isinstance(part, DeepTangent) else 1 + inner

    large = {part for part in subexpressions(expr) if size(part) > _LARGEST_SURVEYED}
    return large | {part.args[0] for part in large if isinstance(part, sp.asin | sp.acos)}


def _surveyed_parts(expr: sp.Expr) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """In the angle: the largest parts that can be surveyed, and the switches of the `CHOICES` above them."""
    large = _large_parts(expr)
    parts = {argument for part in large for argument in part.args if argument not in large} if large else {expr}
    choices = [part for part in large if isinstance(part, CHOICES)]
    own = {part.args[0] for part in choices if len(part.args) == 1}
    own |= {a - b for part in choices for a, b in combinations(part.args, 2)}
    return _in_angle(parts), _in_angle(own)


def _in_angle(parts: set[sp.Expr]) -> list[sp.Expr]:
    return [replaced(part, _IN_ANGLE) for part in sp.ordered(parts) if part.has(DOT, DISTANCE)]


def _breaks(found: Zeros, parts: list[sp.Expr], large_switches: list[sp.Expr]) -> tuple[ProfileBreak, ...]:
    places = sorted((p for p in found.points if _from_a_pole(p) > _AT_A_POLE), key=float)
    if not places:
        return ()
    whole = sp.Tuple(*parts)
    every = list(sp.ordered({*switches(whole, [ANGLE]), *large_switches}))
    branching = {
        switch
        for part in subexpressions(whole)
        if (part.is_Pow or part.is_Function) and not isinstance(part, CHOICES)
        for switch in _own_switches(part)
    }

    def one(place: sp.Expr) -> ProfileBreak:
        with ctx.workprec(BITS):
            vanishing = [s for s in every if (values := range_of(s, ANGLE, near(place))) and values.has_zero]
        return ProfileBreak(place, tuple(vanishing), not branching.isdisjoint(vanishing))

    return tuple(map(one, places))


def _own_switches(part: sp.Expr) -> set[sp.Expr]:
    """Those of its outermost operation."""
    names = {argument: sp.Dummy(real=True) for argument in part.args if argument.has(ANGLE)}
    outermost = part.func(*(names.get(argument, argument) for argument in part.args), evaluate=False)
    back = {name: argument for argument, name in names.items()}
    return {switch.xreplace(back) for switch in switches(outermost, list(back))} if back else set()


def _pole_width(expr: sp.Expr) -> float:
    """The distance from either pole within which every operation keeps the behaviour that it has at that pole.

    A survey marks the points where an argument vanishes or turns. A pole needs no such mark, as 1/(1 + r/ℓ) shows.
    """
    with ctx.workprec(_POLE_BITS), np.errstate(all="ignore"):
        gaps = np.array([arb(2) ** -int(octave) for octave in _OCTAVES])
        operations, finest = subexpressions(expr), 0
        for angles in (gaps, arb.pi() - gaps):
            known = at_angles(angles)
            for change in (change for part in operations for change in _changes(part, known)):
                changed = np.flatnonzero(change[: len(_OCTAVES) - 1] > 1)
                finest = max(finest, _OCTAVES[changed[-1] + 1] if len(changed) else 0)
    return 2.0 ** -int(finest)


def _changes(part: sp.Expr, known: dict[sp.Expr, np.ndarray]) -> Iterator[np.ndarray]:
    """By how much an operation's argument differs at each octave from its limit at the pole, in its natural unit.

    For a root, a logarithm or a negative power that is the order at which the argument vanishes, in halves.
    """
    if not (part.is_Pow or part.is_Function) or isinstance(part, CHOICES):
        return
    argument = part.base if part.is_Pow else part.args[-1]
    values = walk(argument, known, in_balls=True)
    if part.is_Pow and np.ndim(power := walk(part.exp, known, in_balls=True)):
        yield _drift(power * np.log(abs(np.asarray(values))))
    elif not np.ndim(values):
        return
    elif part.is_Pow or isinstance(part, sp.log):
        orders = np.diff(np.log(abs(values))) / np.diff(_OCTAVES) / math.log(2)
        steepness = abs(float(power)) if part.is_Pow else 1.0
        if steepness > STEEP_POWER or not (part.is_Pow and part.exp.is_Integer and part.exp > 0):
            yield _drift(orders * 2 * max(steepness / 2, 1))
    else:
        yield _drift(values)


def _drift(values: np.ndarray) -> np.ndarray:
    """The distances from the last value, which are 0 where they are not known."""
    return np.array([float(abs(gap).lower().min(1e9)) if gap.is_finite() else 0.0 for gap in values - values[-1]])


def _frequency(expr: sp.Expr) -> float:
    """The widest range of the argument of a function that oscillates."""
    box = {DOT: Interval(arb(-1), arb(1)), DISTANCE: Interval(arb(0), arb(2))}

    def span(argument: sp.Expr) -> float:
        try:
            low, high = enclose(argument, box)
        except (NotRealError, InputError):
            return _FASTEST
        return float((high - low).min(_FASTEST)) if low.is_finite() and high.is_finite() else _FASTEST

    with ctx.workprec(64):
        return max((span(p.args[-1]) for p in subexpressions(expr) if isinstance(p, _OSCILLATING)), default=0.0)

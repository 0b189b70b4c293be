"""The line, cut into the pieces on which the training density f and the test density g each have one smooth formula.

The cuts are the ends of both supports, and the breaks and zeros of the formulas. So inside a piece each function is
either positive or 0 throughout, and all that can make an integral diverge happens at the ends of the pieces.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cmp_to_key
from itertools import pairwise
from typing import NamedTuple

import sympy as sp

from theorywb.algebra import asymptotics
from theorywb.algebra.asymptotics import LOG, Leading
from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.orders import Order
from theorywb.algebra.switches import CHOICES, branches, real_roots, resolved, switches
from theorywb.base.errors import InputError, MissingError, NoClosedFormError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import power, released, substituted
from theorywb.formulas.symbols import INDEX, X
from theorywb.intervals.line_function import LineFunction
from theorywb.intervals.survey import inner_point
from theorywb.intervals.zeros import zeros
from theorywb.model.densities.density import Density
from theorywb.spectra.laws.widom_integral import (
    FLOAT_DIGITS,
    FLOAT_ROUNDING,
    IntegralValue,
    density_formula,
    float_error,
    phase_formula,
    phase_integral,
)
from theorywb.theory.rates.shifted.law import ParameterCase
from theorywb.writing.printers import plain

_MOST_PERIODS = 20  # that are folded into one. Each adds a term to the formula of a density, so it is tuned for time.
_LONGEST_SIMPLIFIED = 20  # operations in a constant that is given to `gammasimp`; tuned for time


class Stretch(NamedTuple):
    """A Stretch is a function that has a `formula` in X from `start` to `stop`, and is 0 elsewhere."""

    start: sp.Expr
    stop: sp.Expr
    formula: sp.Expr


class PowerNear(NamedTuple):
    """A PowerNear says that a function is ~ size · t^exponent at the small distance t from a place."""

    size: sp.Expr
    exponent: sp.Expr


@dataclass(frozen=True)
class LinePiece:
    """A LinePiece is an interval with smooth formulas for the densities `f` and `g` and the kink's strength `c`."""

    start: sp.Expr
    stop: sp.Expr
    f: sp.Expr
    g: sp.Expr
    c: sp.Expr

    @property
    def ends(self) -> tuple[PieceEnd, PieceEnd]:
        return PieceEnd(self, self.start, 1), PieceEnd(self, self.stop, -1)

    def inner_point(self, case: ParameterCase) -> sp.Expr:
        """Return a generic point of the piece, at the sample values."""
        return inner_point(case.at_sample(self.start), case.at_sample(self.stop))

    def branch_of(self, formula: sp.Expr, case: ParameterCase) -> sp.Expr:
        """Return the smooth formula that a formula in X has at the `inner_point`."""
        return _formula_on(self.start, self.stop, [Stretch(self.start, self.stop, formula)], case)

    def power_of(self, formula: sp.Expr, exponent: sp.Expr, case: ParameterCase) -> sp.Expr:
        """Return a power of f or of c as a product of powers of positive factors, which integration tables know."""
        if not formula.has(X):  # it is positive wherever the problem is valid
            return power(formula, exponent)
        product = sp.S.One
        inside = self.inner_point(case)
        for part in sp.Mul.make_args(factor(formula) if formula.is_polynomial(X) else formula):
            if isinstance(part, sp.exp):
                product *= sp.exp(part.args[0] * exponent)
                continue
            base, multiplicity = part.as_base_exp()
            sign = case.sample_sign(substituted(base, {X: inside})) if base.has(X) else case.sign(base)
            product *= power(sign * base, multiplicity * exponent)
        return product

    def integral_under_g(self, function: sp.Expr, case: ParameterCase) -> IntegralValue:
        """Return the integral of a positive function times g, in closed form if one agrees with quadrature."""
        weight = Density(LineFunction(self.g), self.start, self.stop, normalize=False)
        symbols = function.free_symbols | weight.parameters
        values = {name: value for name, value in case.values.items() if name in symbols}
        number = phase_integral(case.at_sample(function), weight.substituted(values), sp.S.One)
        formula = phase_formula(function, weight, sp.S.One, values, number)
        return IntegralValue(formula, float(float_error(formula, number)))


class PieceEnd(NamedTuple):
    """A PieceEnd is a `place`, which may be infinite, as it is approached within a `piece` that lies on that `side`."""

    piece: LinePiece
    place: sp.Expr
    side: int

    @property
    def text(self) -> str:
        return f"x = {plain(self.place).replace('oo', 'inf')}"

    def leading(self, formula: sp.Expr) -> Leading | None:
        """Return the leading term of a formula in 1/distance from a finite place, or else in |x|."""
        x = -self.side * INDEX if self.place.is_infinite else self.place + self.side / INDEX
        return asymptotics.leading(released(formula).xreplace({X: x}))

    def power_near(self, formula: sp.Expr) -> PowerNear | None:
        """Return the power of the distance from a finite place that a formula behaves like; None if there is none."""
        term = self.leading(formula)
        if term is None or not term.exponent.keys() <= {LOG}:
            return None
        return PowerNear(term.coefficient, -released(term.exponent.get(LOG, sp.S.Zero)))

    def divergence_of(self, integrand: Leading, case: ParameterCase) -> int | None:
        """Say whether an integral converges here (−1), diverges like a logarithm (0), or diverges faster (1).

        `integrand` is a leading term at this end. None means that factors slower than any power would decide.
        """
        jacobian = sp.S.One if self.place.is_infinite else sp.S.NegativeOne
        trend = _fastest_trend(integrand * Leading(sp.S.One, {LOG: jacobian}), case)
        if trend is None:
            return None
        sign, scale = trend
        return sign if scale.size({}) >= LOG.size({}) else None

    def trend_of_ratio(self, case: ParameterCase) -> int | None:
        """Say whether g/f tends here to ∞ (1), to a positive number (0) or to 0 (−1); None if that is not known."""
        f = self.leading(self.piece.f)
        g = self.leading(self.piece.g)
        trend = None if f is None or g is None else _fastest_trend(g * f**sp.S.NegativeOne, case)
        return None if trend is None else trend[0]


@dataclass(frozen=True)
class CutLine:
    """A CutLine is the `pieces` from left to right. With a `period` they span just one, and their ends are joined.

    `relative_error` is that of any normalising factor that had to be computed numerically.
    """

    pieces: tuple[LinePiece, ...]
    case: ParameterCase
    period: sp.Expr | None = None
    relative_error: float = 0.0

    @staticmethod
    def of(
        training: Density,
        test: Density | Sequence[sp.Expr],
        case: ParameterCase,
        strength: sp.Expr = sp.S.One,
        period: sp.Expr | None = None,
    ) -> CutLine:
        """Cut the least interval that holds the training inputs, and the `test` density or the test points."""
        f, f_error = stretch_of(training, case)
        of_f = [f]
        of_g = []
        g_error = 0.0
        if isinstance(test, Density):
            g, g_error = stretch_of(test, case)
            of_g = [g]

        if period is None:
            lower, upper = hull_of(training, test, case)
        else:
            lower = training.lower
            upper = lower + period
            of_f = _folded(of_f, lower, period)
            of_g = _folded(of_g, lower, period)
        of_c = [Stretch(lower, upper, strength)]

        places = [place for stretch in (*of_f, *of_g, *of_c) for place in _special_places(stretch, case)]
        pieces = []
        for start, stop in pairwise(_in_order(places, case)):
            formulas = (_formula_on(start, stop, stretches, case) for stretches in (of_f, of_g, of_c))
            pieces.append(LinePiece(start, stop, *formulas))
        return CutLine(tuple(pieces), case, period, f_error + g_error)

    @property
    def cuts(self) -> list[sp.Expr]:
        return [self.pieces[0].start, *(piece.stop for piece in self.pieces)]

    def within_period(self, place: sp.Expr) -> sp.Expr:
        """Return the place that the kernel cannot tell from this one, among those that the pieces span."""
        if self.period is None:
            return place
        turns = sp.floor(self.case.at_sample((place - self.cuts[0]) / self.period))
        return place - turns * self.period

    def ends_at(self, place: sp.Expr) -> list[PieceEnd]:
        """Return the place as it is approached from each side on which there is a piece."""
        sides = []
        for piece in self.pieces:
            from_start = self.case.compare(place, piece.start)
            if from_start < 0:
                break
            from_stop = self.case.compare(place, piece.stop)
            if from_start > 0 and from_stop <= 0:
                sides.append(PieceEnd(piece, place, -1))
            if from_stop < 0:
                sides.append(PieceEnd(piece, place, 1))
        if self.period is not None and len(sides) == 1:
            sides.append(self.pieces[-1].ends[1] if sides[0].side == 1 else self.pieces[0].ends[0])
        return sides


def hull_of(training: Density, test: Density | Sequence[sp.Expr], case: ParameterCase) -> tuple[sp.Expr, sp.Expr]:
    """Return the ends of the least interval that holds the training inputs and the test inputs."""
    lower = training.lower
    upper = training.upper
    for place in (test.lower, test.upper) if isinstance(test, Density) else test:
        if case.compare(place, lower) < 0:
            lower = place
        elif case.compare(place, upper) > 0:
            upper = place
    return lower, upper


def stretch_of(density: Density, case: ParameterCase) -> tuple[Stretch, float]:
    """Return a density as a Stretch, with the relative error of its normalising factor."""
    formula = density_formula(density, case.values)
    if formula is None:
        raise MissingError(
            "A rate under test inputs depends on where the densities vanish, which only a formula shows. Give each "
            "density as a formula, and not as a Python function."
        )
    normaliser, shape = formula.as_independent(X, as_Add=False)
    if formula.has(sp.Integral) or not _can_be_evaluated(case.at_sample(normaliser)):
        if normaliser.free_symbols:
            raise MissingError(
                f"The integral of the density {density.text} has no simple closed form, so its parameters need values."
            )
        normaliser = normaliser.evalf(FLOAT_DIGITS)
    formula = with_gammas_cancelled(normaliser) * shape
    error = 0.0
    if formula.has(sp.Float):
        error = float(density.factor.error / density.factor.value) + FLOAT_ROUNDING
    return Stretch(density.lower, density.upper, formula), error


def _can_be_evaluated(number: sp.Expr) -> bool:
    """Say whether a number has only functions of the formula language, which a closed form from SymPy need not."""
    try:
        balls(number)
    except InputError:
        return False
    return True


def with_gammas_cancelled(constant: sp.Expr) -> sp.Expr:
    """Return a short constant with any ratio such as Γ(a + 1)/Γ(a) worked out."""
    if constant.free_symbols and constant.has(sp.gamma) and sp.count_ops(constant) < _LONGEST_SIMPLIFIED:
        return min(constant, sp.gammasimp(constant), key=sp.count_ops)
    return constant


def _folded(stretches: Iterable[Stretch], origin: sp.Expr, period: sp.Expr) -> list[Stretch]:
    """Move each part of some stretches by whole periods, into the period that starts at the origin."""
    folded = []
    for start, stop, formula in stretches:
        if not (stop - start).is_number or not (stop - start) / period <= _MOST_PERIODS:
            raise MissingError(
                f"For a periodic kernel, the rate under test inputs is known only if both densities have numerical "
                f"ends that are at most {_MOST_PERIODS} periods apart."
            )
        for turn in range(math.floor((start - origin) / period), math.ceil((stop - origin) / period)):
            shift = turn * period
            moved = formula.xreplace({X: X + shift})
            folded.append(Stretch(sp.Max(start - shift, origin), sp.Min(stop - shift, origin + period), moved))
    return folded


def _special_places(stretch: Stretch, case: ParameterCase) -> list[sp.Expr]:
    """Return the ends of a stretch, and the places between them at which its formula has a break, a zero or a pole."""
    start, stop, formula = stretch
    smooth = {branch for part in (formula, *switches(formula, [X])) for branch in branches(part)}
    places = [start, stop]
    for branch in sp.ordered(smooth):
        for root in zeros_in_case(branch, start, stop, case):
            if case.compare(root, start) > 0 and case.compare(root, stop) < 0:
                places.append(root)
    for choice in sp.ordered(formula.atoms(*CHOICES)):  # a factor without x may choose the branch too
        for switch in sp.ordered(switches(choice, [X])):
            case.sign(sp.factor_terms(switch).as_independent(X, as_Add=False)[0])
    return places


def zeros_in_case(smooth: sp.Expr, start: sp.Expr, stop: sp.Expr, case: ParameterCase) -> list[sp.Expr]:
    """Return places that include all the zeros and poles of a smooth formula between two ends."""
    found = []
    for part in sp.Mul.make_args(sp.factor_terms(smooth)):
        base, _ = part.as_base_exp()
        if not base.has(X) or base.is_positive:
            continue
        roots = None
        with suppress(NoClosedFormError):
            roots = real_roots(base, X, strict=True)
        if roots is None and base.free_symbols == {X}:
            searched = zeros(base, X, start if start.is_number else -sp.oo, stop if stop.is_number else sp.oo)
            roots = None if searched.undecided else list(sp.ordered(searched.points))
        if roots is None:
            advice = " Give its parameters values." if case.values else ""
            raise MissingError(
                f"The rate under test inputs depends on the zeros of {plain(base)}, which could not be located.{advice}"
            )
        found += roots
    return found


def _in_order(places: Iterable[sp.Expr], case: ParameterCase) -> list[sp.Expr]:
    """Sort places on the line, and keep one of any that are equal."""
    ascending = sorted(dict.fromkeys(places), key=cmp_to_key(case.compare))
    return [ascending[0], *(place for before, place in pairwise(ascending) if case.compare(place, before))]


def _formula_on(start: sp.Expr, stop: sp.Expr, stretches: Iterable[Stretch], case: ParameterCase) -> sp.Expr:
    """Return the smooth formula that the sum of some stretches has between two neighbouring cuts."""
    inside = inner_point(case.at_sample(start), case.at_sample(stop))
    total = sp.S.Zero
    for stretch in stretches:
        if case.at_sample(stretch.start) < inside < case.at_sample(stretch.stop):
            total += resolved(stretch.formula, lambda switch: case.sample_sign(switch.xreplace({X: inside})) or 1)
    return sp.S.Zero if is_zero(total) else total


def _fastest_trend(term: Leading, case: ParameterCase) -> tuple[int, Order] | None:
    """Return whether a term grows (1), falls (−1) or stays (0), and the scale that decides; or else None."""
    if sp.Tuple(*(scale.power for scale in term.exponent)).free_symbols:
        return None
    for scale in sorted(term.exponent, key=lambda scale: scale.size({}), reverse=True):
        sign = case.sign(term.exponent[scale])
        if sign:
            return sign, scale
    return 0, LOG

"""The error at and around one place on the line: at a single test input, or where the training density f vanishes.

Let f be ~ A t^k at the distance t from the place, and let the kernel have the local spectral density c/|ω|^p. The
observations then resolve the function down to the distance h at which c z A h^(p + k) = 1, and the posterior variance
within that distance is of the order h^(p − 1).

For p = 2 the process is locally a Brownian motion, and the constants are known for every k. The posterior covariance is
then the Green's function of −u″/c + z A t^k u. With ν = 1/(k + 2) and q = czA, the solutions of that equation are
√t times Bessel functions of the order ν at the argument 2ν √q t^(1/2ν).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import sympy as sp

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.orders import Order
from theorywb.base.errors import MissingError
from theorywb.formulas.exponents import power, released, substituted
from theorywb.formulas.symbols import X, Y
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.core.growth import Theorem
from theorywb.theory.rates.shifted.law import UNKNOWN_FACTOR, ErrorLaw, ParameterCase, UnknownOrderError
from theorywb.theory.rates.shifted.local import AT_A_JUMP, LOCAL_LAW, LocalVariance, prior_variance
from theorywb.theory.rates.shifted.pieces import CutLine, PieceEnd
from theorywb.theory.rates.shifted.unlearnt import has_free_derivatives

_BY_SCALING = Theorem(
    "Where the training density behaves like $t^k$ at the distance $t$ from a point, the observations resolve the "
    "function down to a distance $h$ of the order $n^{-1/(p + k)}$, if the kernel's local spectral density falls like "
    "$1/|ω|^p$. The posterior variance within that distance is of the order $h^{p - 1}$."
)
_BY_BESSEL = Theorem("For $p = 2$ the constant follows from the Green's function, a product of Bessel functions.")


class TrainedSide(NamedTuple):
    """A TrainedSide is one side of a place, on which f is ~ A t^k at the distance t, and c has a positive limit."""

    end: PieceEnd
    A: sp.Expr
    k: sp.Expr
    c: sp.Expr

    @property
    def precision(self) -> sp.Expr:
        """For p = 2, the precision that this side lends to the value at the place, over z^ν. It is −u′(0)/(c u(0))."""
        nu = 1 / (self.k + 2)
        return sp.gamma(1 - nu) / sp.gamma(1 + nu) * power(nu**2 * self.c * self.A, nu) / self.c


@dataclass(frozen=True)
class PlaceLaws:
    """PlaceLaws give the error at and around places of a cut `line`. The kernel's formula changes at `breaks`."""

    line: CutLine
    kernel: Kernel
    local: LocalVariance
    breaks: Sequence[sp.Expr]

    @property
    def _case(self) -> ParameterCase:
        return self.line.case

    @property
    def _p(self) -> sp.Expr:
        return released(self.local.kink.power)

    def has_no_variance(self, place: sp.Expr) -> bool:
        """Say whether the prior pins the function to 0 at a place, as the Wiener kernel does at 0."""
        variance = substituted(prior_variance(self.kernel), {X: place})
        return not variance.has(sp.nan, sp.zoo) and self._case.sign(variance) == 0

    def _is_tied(self, place: sp.Expr) -> bool:
        """Say whether a place is an end of the line at which the prior repeats the function's value at the other."""
        lower = self.line.cuts[0]
        upper = self.line.cuts[-1]
        is_end = self.line.period is None and 0 in (self._case.compare(place, lower), self._case.compare(place, upper))
        return is_end and are_tied(self.kernel, lower, upper, self._case)

    def require_untied(self, place: sp.Expr) -> None:
        """Raise MissingError for a test input at which the observations at the far end of the line count too."""
        if self._is_tied(place):
            raise MissingError(
                "A test input lies at an end of the range of the inputs, where the kernel makes the function a "
                "multiple of its value at the other end. No rate is known there."
            )

    def _is_at_break(self, place: sp.Expr) -> bool:
        return any(self._case.compare(place, other) == 0 for other in self.breaks)

    def _trained_sides(self, ends: Sequence[PieceEnd]) -> list[TrainedSide]:
        """Describe f and c on each side that has training inputs. Raises UnknownOrderError unless they are powers."""
        sides = []
        for end in ends:
            if end.piece.f == 0:
                continue
            f = end.power_near(end.piece.f)
            c = end.power_near(end.piece.c) if end.piece.c != 0 else None
            if f is None:
                raise UnknownOrderError(
                    f"The error tends to 0, but its order is not known, because the training density does not behave "
                    f"like a power near {end.text}."
                )
            if c is None or self._case.sign(c.exponent) != 0:
                raise UnknownOrderError(
                    f"The error tends to 0, but its order is not known, because the strength of the kernel's kink is "
                    f"0 or infinite at {end.text}."
                )
            sides.append(TrainedSide(end, f.size, f.exponent, c.size))
        return sides

    def _densest(self, sides: Sequence[TrainedSide]) -> list[TrainedSide]:
        """Return the sides with the least k. Beside them, any other side has next to no observations."""
        first = sides[0]
        last = sides[-1]
        comparison = self._case.sign(first.k - last.k)
        if comparison == 0:
            return list(sides)
        return [first] if comparison < 0 else [last]

    # A single test input

    def at_point(self, place: sp.Expr, ends: Sequence[PieceEnd]) -> ErrorLaw:
        """Return the law at a test input with a positive prior variance, and training inputs on at least one side."""
        if self._is_at_break(place):
            raise MissingError(
                f"The kernel's formula has a break of its own at the test input {ends[0].text}, so the local form of "
                "Widom's law does not hold there."
            )
        piece = ends[0].piece
        is_inside_piece = len(ends) == 2 and piece is ends[1].piece and ends[0].place == ends[1].place
        if is_inside_piece and piece.c != 0:
            f = substituted(piece.f, {X: place})
            if not f.has(sp.nan, sp.zoo):
                return self.local.between(substituted(piece.c, {X: place}), f, f)

        sides = self._densest(self._trained_sides(ends))
        k = sides[0].k
        has_one_strength = is_zero(sides[0].c - sides[-1].c)
        if self._case.sign(k) == 0 and has_one_strength:
            return self._at_jump(sides, is_outermost=len(ends) == 1)

        order = Order(factor((1 - self._p) / (self._p + k)))
        if self._p != 2:
            return ErrorLaw(UNKNOWN_FACTOR, order, _BY_SCALING)
        return ErrorLaw(1 / sp.Add(*(side.precision for side in sides)), order, _BY_SCALING + _BY_BESSEL)

    def _at_jump(self, sides: Sequence[TrainedSide], is_outermost: bool) -> ErrorLaw:
        """Return the law where f has finite limits. At an end, the prior may pin a derivative of the function."""
        first = sides[0]
        if is_outermost and not self._is_free_at(first.end):
            return self.local.law(UNKNOWN_FACTOR, theorem=LOCAL_LAW + AT_A_JUMP)
        return self.local.between(first.c, sides[1].A if len(sides) == 2 else sp.S.Zero, first.A)

    def _is_free_at(self, end: PieceEnd) -> bool:
        """Say whether the prior is known to fix no derivative at an end. For p ≤ 3 the function has none."""
        structure = self.kernel.structure
        if structure.is_stationary or self._case.sign(self._p - 3) <= 0:
            return True
        if self._p.is_even is False:  # a feature that cancels a derivative would then have a break at this end
            return structure.is_stationary_but_for_finite_rank
        return has_free_derivatives(self.kernel, self._p, end, self.line)

    # A zero of f at which the mean of the local formula diverges

    def around_zero(self, end: PieceEnd, is_logarithmic: bool) -> ErrorLaw:
        """Return the law of the error that the test inputs have on one side of a zero of f."""
        sides = self._trained_sides(self.line.ends_at(end.place))
        own = next(side for side in sides if side.end.side == end.side)
        g = end.power_near(end.piece.g)
        if g is None:
            raise UnknownOrderError(
                f"The error tends to 0 more slowly than under the training inputs, whose density vanishes at "
                f"{end.text}. Its order is not known, because the test density does not behave like a power there."
            )
        note = (
            f"The training density vanishes at {end.text}, and the test inputs near that point make the error fall "
            "more slowly than it does elsewhere."
        )
        a = self.local.a
        if is_logarithmic:  # the local formula is B/t, and holds from t = h on
            B = self.local.unit * g.size * power(own.c, a) * power(own.A, a - 1)
            order = Order(factor(a - 1), sp.S.One)
            return ErrorLaw(B / (self._p + own.k), order, LOCAL_LAW + _BY_SCALING, notes=(note,))

        law = ErrorLaw(UNKNOWN_FACTOR, Order(factor(-(g.exponent + self._p) / (self._p + own.k))), _BY_SCALING)
        free_share = self._free_share(own, sides) if self._p == 2 else None
        if free_share is not None:
            pinned = _moment_of_greens_function(own, g.exponent, is_pinned=True)
            free = _moment_of_greens_function(own, g.exponent, is_pinned=False)
            constant = g.size * (free_share * free + (1 - free_share) * pinned)
            law = replace(law, constant=constant, theorem=_BY_SCALING + _BY_BESSEL)
        return replace(law, notes=(note,))

    def _free_share(self, own: TrainedSide, sides: Sequence[TrainedSide]) -> sp.Expr | None:
        """Return the share of the precision at a place that comes from one side of it; None if that is not known.

        The Green's function on that side mixes, in this share, that of a free end with that of a pinned one.
        """
        place = own.end.place
        if self.has_no_variance(place):
            return sp.S.Zero
        if self._is_at_break(place) or self._is_tied(place):
            return None
        densest = self._densest(sides)
        if own not in densest:
            return sp.S.Zero
        return own.precision / sp.Add(*(side.precision for side in densest))


def are_tied(kernel: Kernel, lower: sp.Expr, upper: sp.Expr, case: ParameterCase) -> bool:
    """Say whether the function's values at two places have the correlation ±1, as for a periodic spline kernel."""
    if lower.is_infinite or upper.is_infinite:
        return False
    pairs = [(lower, lower), (upper, upper), (lower, upper)]
    at_lower, at_upper, between = (substituted(kernel.expr, {X: x, Y: y}) for x, y in pairs)
    determinant = at_lower * at_upper - between**2
    if determinant.has(sp.nan, sp.zoo, sp.oo) or case.sample_sign(between) == 0:
        return False
    if determinant.atoms(sp.Function, sp.Min, sp.Max, sp.NumberSymbol):
        return case.sample_sign(determinant) == 0
    # A kernel such as 1 − ar is tied at just one value of its parameter, which the case must then leave out.
    return case.sign(factor(determinant)) == 0


def _moment_of_greens_function(side: TrainedSide, j: sp.Expr, is_pinned: bool) -> sp.Expr:
    """Return ∫t^j G(t, t) dt at z = 1, where G(t, t) = 2νct I_μ K_ν, with μ = ν at a pinned end and −ν at a free one.

    In the argument u of the Bessel functions it is a multiple of ∫u^(s − 1) I_μ(u) K_ν(u) du, with s = 2ν(j + 2) < 1.
    That is a Weber–Schafheitlin integral.
    """
    nu = 1 / (side.k + 2)
    mu = nu if is_pinned else -nu
    s = 2 * nu * (j + 2)
    above = [(s + mu + nu) / 2, (s + mu - nu) / 2, 1 - s]
    below = [1 + (mu + nu - s) / 2, 1 + (mu - nu - s) / 2]
    ratio = sp.Mul(*(sp.gamma(factor(t)) for t in above)) / sp.Mul(*(sp.gamma(factor(t)) for t in below))
    return side.c * power(nu, factor(2 - s)) * power(side.c * side.A, factor(-s / 2)) * ratio

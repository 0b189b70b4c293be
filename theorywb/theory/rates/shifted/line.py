"""The law of the error under test inputs, for a kernel with a kink on the line.

With the local spectral density c(x)/|ω|^p, the training density f and the test density g, it is

    V(z) ~ ∫g c^(1/p) (zf)^(1/p − 1) dx / (p sin(π/p)).

That needs f to be positive wherever g is, and the integral to converge. Otherwise the error has a positive limit
(`unlearnt`), or is ruled by a zero of f (`places`) or by a tail (`tails`).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.algebra.switches import branches, switches
from theorywb.base.errors import MissingError, NoClosedFormError
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import X, Y
from theorywb.intervals.line_function import LineFunction
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Inputs, Line
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.regularity import KernelSurvey
from theorywb.model.problem import Problem
from theorywb.spectra.laws import analytic
from theorywb.spectra.laws.widom import Kink
from theorywb.spectra.laws.widom_integral import IntegralValue
from theorywb.theory.rates.shifted.law import (
    EXACTLY_ZERO,
    ErrorLaw,
    ParameterCase,
    UnknownOrderError,
    law_of_part,
    summed,
)
from theorywb.theory.rates.shifted.local import (
    FEW_POINTS,
    LocalVariance,
    exact_point,
    exact_points,
    prior_variance,
    require_one_sharpest_kink,
    require_values,
    sum_over_rows,
)
from theorywb.theory.rates.shifted.pieces import CutLine, LinePiece, PieceEnd, hull_of, zeros_in_case
from theorywb.theory.rates.shifted.places import PlaceLaws, are_tied
from theorywb.theory.rates.shifted.tails import tail_law
from theorywb.theory.rates.shifted.unlearnt import UNKNOWN_LIMIT, limit_law, variance_in_gap

DIVERGES = (
    "The test inputs lie so often where the training inputs are rare that the integral in the rate diverges. The error "
    "tends to 0, but more slowly than it does where the training density is positive, at an order that is not known."
)
SMOOTHER_PART_MAY_RULE = (
    "The error tends to 0, but its order is not known. Where the training inputs are rare, the kernel's kink is weak "
    "beside its variance, so a smoother part of the kernel may decide the rate."
)


@dataclass(frozen=True)
class KinkOnLine:
    """A KinkOnLine finds the law for a `kernel` with a kink, under the `test` inputs, from the pieces of the `line`."""

    kernel: Kernel
    test: Inputs
    line: CutLine
    local: LocalVariance

    @staticmethod
    def read(kernel: Kernel, training: Density, test: Inputs, case: ParameterCase) -> KinkOnLine | None:
        """Return None if the kernel shows no kink at x = y. Raises MissingError if it has as sharp a kink elsewhere."""
        reach = reach_of(test)
        kink, period = read_kink(kernel, training, reach, case)
        if kink is None:
            return None
        local = LocalVariance(kink)
        return KinkOnLine(kernel, test, CutLine.of(training, reach, case, local.strength, period), local)

    def law(self) -> ErrorLaw:
        """Return the law of the error, or raise MissingError."""
        law = self._under_density() if self.test.is_line else self._at_points()
        is_exact = not law.constant.has(sp.Float)
        error = 0.0 if is_exact else law.relative_error + self.line.relative_error
        return replace(law, relative_error=error, kinks=(self.local.kink,))

    @property
    def _case(self) -> ParameterCase:
        return self.line.case

    @cached_property
    def _breaks(self) -> list[sp.Expr]:
        """The places at which the kernel's formula changes, apart from its kink along x = y."""
        lower = self.line.cuts[0]
        upper = self.line.cuts[-1]
        smooth = {branch for switch in switches(self.kernel.expr, [X]) for branch in branches(switch)}
        on_diagonal = [branch.xreplace({Y: X}) for branch in sp.ordered(smooth)]
        return [root for formula in on_diagonal for root in zeros_in_case(formula, lower, upper, self._case)]

    @cached_property
    def _places(self) -> PlaceLaws:
        return PlaceLaws(self.line, self.kernel, self.local, self._breaks)

    def _local_formula(self, piece: LinePiece) -> sp.Expr:
        """Return c^a f^(a − 1) on a piece that has training inputs."""
        a = self.local.a
        return piece.power_of(piece.c, a, self._case) * piece.power_of(piece.f, a - 1, self._case)

    # Where there are no training inputs

    def _variance_left(self, gap: LinePiece) -> sp.Expr | None:
        """Return the limit of the variance in a piece without training inputs; None if it is positive but unknown."""
        if gap.c == 0:
            if gap.branch_of(prior_variance(self.kernel), self._case) == 0:
                return sp.S.Zero
            raise MissingError(
                "Some test inputs lie outside the support of the training inputs, at places where the kernel is "
                "smoother than elsewhere. Whether the error tends to 0 there is not known."
            )
        compare = self._case.compare
        cuts = self.line.cuts
        if any(compare(place, cuts[0]) > 0 and compare(place, cuts[-1]) < 0 for place in self._breaks):
            return None
        return variance_in_gap(gap, self.line, self.kernel, released(self.local.kink.power))

    # A test density

    def _under_density(self) -> ErrorLaw:
        tested = [piece for piece in self.line.pieces if piece.g != 0]
        limit = summed((self._limit_in(piece) for piece in tested if piece.f == 0), self._case)
        if limit.has_positive_limit:
            return limit

        trained = [piece for piece in tested if piece.f != 0]
        return self._within_support(trained) if trained else EXACTLY_ZERO

    def _within_support(self, trained: list[LinePiece]) -> ErrorLaw:
        """Return the law of the error on the pieces that have both test inputs and training inputs."""
        kinked = [piece for piece in trained if piece.c != 0]
        if not kinked or not all(self._is_well_observed(piece) for piece in trained if piece.c == 0):
            raise UnknownOrderError(
                "The error tends to 0, but its order is not known, because the test inputs lie where the kernel is "
                "smoother than elsewhere."
            )
        slower = [law for piece in kinked for law in self._laws_of_divergence(piece)]
        if slower:
            return summed(slower, self._case)

        integrals = [mean_on(piece, self._local_formula(piece), self._case) for piece in kinked]
        total = sp.Add(*(integral.formula for integral in integrals))
        law = self.local.law(self.local.unit * total, max(integral.relative_error for integral in integrals))
        has_tail = trained[0].start.is_infinite or trained[-1].stop.is_infinite
        return replace(law, holds_for_true_error=not has_tail)

    def _is_well_observed(self, piece: LinePiece) -> bool:
        """Say whether g/f is bounded on a bounded piece, so that a smoother kernel has an error of a lower order."""
        return all(end.place.is_finite and end.trend_of_ratio(self._case) in (-1, 0) for end in piece.ends)

    def _limit_in(self, gap: LinePiece) -> ErrorLaw:
        variance = self._variance_left(gap)
        if variance is None:
            return UNKNOWN_LIMIT
        if variance == 0:
            return EXACTLY_ZERO
        return limit_law(*gap.integral_under_g(sp.expand_mul(variance), self._case))

    def _laws_of_divergence(self, piece: LinePiece) -> Iterator[ErrorLaw]:
        """Yield the law of the error near each end of a piece at which the integral of the local formula diverges."""
        for end in piece.ends:
            verdict = divergence_at(end, self.local.a, self._case)
            if verdict < 0:
                self._require_kink_to_rule(end)
            elif end.place.is_infinite:
                yield tail_law(end, self.local, self._stationary_variance, self._case)
            else:
                yield self._places.around_zero(end, is_logarithmic=verdict == 0)

    def _require_kink_to_rule(self, end: PieceEnd) -> None:
        """Raise UnknownOrderError unless the local formula bounds the error near an end, where its integral converges.

        It is a limit at each fixed x, and knows only the kink. If c becomes small beside K(x, x), a smoother part of
        the kernel can leave a far larger error. That is excluded if the integral converges with K(x, x) in place of c
        too, or if g/f is bounded, so that the error there is at most a multiple of that under the training inputs.
        """
        if self.kernel.structure.is_stationary:
            return
        piece = end.piece
        variance = piece.branch_of(prior_variance(self.kernel), self._case)
        if end.place.is_finite and not piece.c.has(X) and substituted(variance, {X: end.place}).is_finite:
            return
        f, g, K = (end.leading(formula) for formula in (piece.f, piece.g, variance))
        if f is not None and g is not None and K is not None:
            a = self.local.a
            if end.divergence_of(g * K**a * f ** (a - 1), self._case) == -1:
                return
        if end.trend_of_ratio(self._case) not in (-1, 0):
            raise UnknownOrderError(SMOOTHER_PART_MAY_RULE)

    @cached_property
    def _stationary_variance(self) -> sp.Expr | None:
        """K(x, x), if the kernel is stationary and tends to 0 with the distance; otherwise None."""
        form = self.kernel.structure.radial_form
        if form is None or not analytic.vanishes_far_away(form.profile, self._case.values):
            return None
        return self.test.constant_variance(self.kernel)

    # Test points

    def _at_points(self) -> ErrorLaw:
        """Return the mean of the laws at the test points. If any has a positive limit, the others do not matter."""
        rows = self.test.finite_points
        assert rows is not None
        if len(rows) <= FEW_POINTS:
            places = [self.line.within_period(place) for (place,) in exact_points(self.test)]
            by_piece: dict[LinePiece, np.ndarray] = {}
        else:
            places, by_piece = self._sorted_rows(rows)

        ends = [self.line.ends_at(place) for place in places]
        variable = [pair for pair in zip(places, ends, strict=True) if not self._places.has_no_variance(pair[0])]
        for place, _ in variable:
            self._places.require_untied(place)
        outside = [(place, sides) for place, sides in variable if all(end.piece.f == 0 for end in sides)]
        limits = [self._limit_at(place, sides[0].piece) for place, sides in outside]
        limits += [self._limit_on_rows(piece, among) for piece, among in by_piece.items() if piece.f == 0]
        law = summed(limits, self._case)
        if not law.has_positive_limit:
            laws = [law_of_part(self._places.at_point, *pair) for pair in variable if pair not in outside]
            laws += [self._law_on_rows(piece, among) for piece, among in by_piece.items() if piece.f != 0]
            law = summed(laws, self._case)
        return law.times(sp.Rational(1, len(rows)))

    def _sorted_rows(self, rows: np.ndarray) -> tuple[list[sp.Expr], dict[LinePiece, np.ndarray]]:
        """Return the exact place of each row that lies on a cut or a break, and the other rows by their pieces."""
        special = [*self.line.cuts, *self._breaks]
        require_values(sp.Tuple(*special), self.kernel.space)
        if self.line.period is not None:
            origin = float(special[0])
            rows = origin + (rows - origin) % float(self.line.period)
        exact = {float(place): place for place in special}
        is_special = np.isin(rows, list(exact))
        others = rows[~is_special]
        by_piece = {}
        for piece in self.line.pieces:
            is_inside = (float(piece.start) < others) & (others < float(piece.stop))
            if is_inside.any():
                by_piece[piece] = others[is_inside]
        return [exact[row] for row in rows[is_special]], by_piece

    def _limit_at(self, place: sp.Expr, gap: LinePiece) -> ErrorLaw:
        variance = self._variance_left(gap)
        return UNKNOWN_LIMIT if variance is None else limit_law(substituted(variance, {X: place}))

    def _limit_on_rows(self, gap: LinePiece, rows: np.ndarray) -> ErrorLaw:
        variance = self._variance_left(gap)
        if variance is None or variance.free_symbols - {X}:
            return UNKNOWN_LIMIT
        return limit_law(*sum_over_rows(variance, rows, self.kernel.space))

    def _law_on_rows(self, piece: LinePiece, rows: np.ndarray) -> ErrorLaw:
        if piece.c == 0:
            raise UnknownOrderError(
                "The error tends to 0, but its order is not known, because some test inputs lie where the kernel is "
                "smoother than elsewhere."
            )
        total = sum_over_rows(self._local_formula(piece), rows, self.kernel.space)
        return self.local.law(self.local.unit * total.formula, total.relative_error)


def read_kink(
    kernel: Kernel, training: Density, reach: Density | Sequence[sp.Expr], case: ParameterCase
) -> tuple[Kink | None, sp.Expr | None]:
    """Return any kink of the kernel between all the inputs, and any period into which those must be folded.

    Raises MissingError if the kernel has another kink that is as sharp.
    """
    lower, upper = hull_of(training, reach, case)
    period = period_of(kernel)
    if period is not None and case.compare(upper - lower, period) < 0:
        period = None  # no two inputs are a period apart
    elif period is None and kernel.structure.is_stationary and are_tied(kernel, lower, upper, case):
        period = upper - lower  # the formula is that of a kernel on a circle, written for one turn
    if period is not None:
        require_values(sp.Tuple(period, training.lower), kernel.space)
        lower = training.lower
        upper = lower + period

    values = {name: value for name, value in case.values.items() if name in kernel.parameters}
    hull = (case.at_sample(lower), case.at_sample(upper))
    survey = KernelSurvey(kernel, [hull], values)
    terms = survey.local_terms()
    if not terms:
        return None, period
    kink = Kink(terms[:1], kernel)
    require_one_sharpest_kink(Problem(kernel, Line(weight_on(*hull)), case.values), case)

    if period is None and sp.Tuple(lower, upper, *values).free_symbols:
        survey = KernelSurvey(kernel, [(-sp.oo, sp.oo)], values)  # other values may bring any kink within reach
    objection = survey.other_kink(case.at_sample(kink.power))
    if objection:
        raise MissingError(f"The local form of Widom's law does not apply, because {objection}.")
    return kink, period


def reach_of(test: Inputs) -> Density | Sequence[sp.Expr]:
    """Return the test density, or else the outermost test points."""
    if isinstance(test, Line):
        return test.density
    assert test.finite_points is not None
    if len(test.finite_points) == 1:
        return exact_points(test)[0]
    return exact_point(np.array([test.finite_points.min(), test.finite_points.max()]))


def period_of(kernel: Kernel) -> sp.Expr | None:
    """Return the period of a stationary kernel on the line; None if its formula shows none."""
    form = kernel.structure.radial_form
    return None if form is None else analytic.period(form.profile)


def weight_on(lower: sp.Expr, upper: sp.Expr) -> Density:
    """Return some density on an interval, which may be unbounded. It stands for the inputs where only that matters."""
    return Density(LineFunction(sp.S.One if (upper - lower).is_finite else sp.exp(-abs(X))), lower, upper)


def divergence_at(end: PieceEnd, a: sp.Expr, case: ParameterCase) -> int:
    """Say whether ∫g c^a f^(a − 1) converges (−1) at an end, diverges like a logarithm (0), or diverges faster (1).

    Without parameters, an end that algebra cannot read is left to the quadrature, which notices a divergence.
    """
    piece = end.piece
    f, g, c = (end.leading(formula) for formula in (piece.f, piece.g, piece.c))
    verdict = None
    if f is not None and g is not None and c is not None:
        verdict = end.divergence_of(g * c**a * f ** (a - 1), case)
    if verdict is not None:
        return verdict
    names = sorted(map(str, sp.Tuple(piece.f, piece.g, piece.c, a).free_symbols - {X}))
    if names:
        raise MissingError(
            f"Whether the mean of Widom's local formula converges near {end.text} could not be decided for all values "
            f"of {', '.join(names)}. Give values, as in --set {names[0]}=1."
        )
    return -1


def mean_on(piece: LinePiece, function: sp.Expr, case: ParameterCase) -> IntegralValue:
    """Return the integral of a local formula times g over a piece. Raises UnknownOrderError if that diverges."""
    try:
        return piece.integral_under_g(function, case)
    except NoClosedFormError:
        raise UnknownOrderError(DIVERGES) from None

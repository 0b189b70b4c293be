"""Which law a stationary problem obeys, and the problem on the line whose eigenvalues check it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.algebra.separation import is_long
from theorywb.algebra.switches import switches
from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import DISTANCE, Values, X, Y
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Line
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.local import Term, local_symbol
from theorywb.model.kernels.stationary import Metric, waves
from theorywb.model.kernels.structure import KernelStructure
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth, Prediction
from theorywb.spectra.laws import analytic, widom
from theorywb.spectra.laws.lagged import Lag
from theorywb.spectra.laws.levels import (
    Factor,
    Level,
    NoLawError,
    compared,
    kink_level,
    phase_space_law,
    sign,
    unit_ball,
    volume_factor,
    widest,
)
from theorywb.spectra.laws.regions import Region, interval, region_of
from theorywb.spectra.laws.smooth import periodic_law, smooth_law
from theorywb.spectra.laws.tails import Axis, far_branch
from theorywb.spectra.laws.transform import power_integral
from theorywb.writing.relations import own
from theorywb.writing.sentences import joined, say

_LENGTHS = 0.4, 2.0  # between which, in interquartile ranges, the eigenvalues soon follow their law
_WIDTHS = 3  # the length of the interval on which a kink is checked, in the kernel's half-widths
_SLACK, _SHARP = 0.02, 0.08


def stationary_growth(problem: Problem) -> Growth | None:
    """None if the kernel is not stationary, or if it is one on the line for which Widom's law holds as it stands."""
    if (read := read_stationary(problem)) is None or (found := read.law()) is None:
        return None
    return replace(found, notes=(read.hypotheses, *found.notes), predictions=(read.prediction(),))


def read_stationary(problem: Problem) -> Stationary | None:
    """Terms of finite rank are left out, since they add only a multiple of log z to D."""
    kernel, values, envelope = problem.kernel, problem.sample_values, sp.S.One
    if kernel.expr is None or is_long(kernel.expr):
        return None
    terms = kernel.structure.terms
    trend = sp.Add(*kernel.structure.finite_rank_terms)
    expr = sp.Add(*kernel.structure.infinite_rank_terms)
    if kernel.space.dim == 1 and expr.is_Mul:
        envelope = sp.Mul(*(part for part in expr.args if part.has(X) and not part.has(Y)))
        expr /= envelope * envelope.xreplace({X: Y})
    if expr == 0 or (form := KernelStructure(expr, kernel.space).radial_form) is None:
        return None
    if (region := region_of(problem.inputs, values, envelope)) is None:
        return None
    constant = sp.Add(*(term for term in terms if term.free_symbols.isdisjoint(kernel.space.symbols)))
    far = far_branch(form[1].xreplace({DISTANCE: X}), 1, values)
    floor = sp.S.Zero if far.has(X) else far  # of a kernel with compact support, whose constant term was left out
    return Stationary(form[1] - floor, form[0], region, values, constant + floor, len(terms) == 1, trend + floor)


@dataclass(frozen=True)
class Stationary:
    """The kernel is its `profile` at the distance in the `metric`, plus a finite-rank `trend` with its `constant`."""

    profile: sp.Expr
    metric: Metric
    region: Region
    values: Values
    constant: sp.Expr = sp.S.Zero
    has_one_term: bool = False
    trend: sp.Expr = sp.S.Zero

    @property
    def has_smooth_trend(self) -> bool:
        return not switches(self.trend, self.trend.free_symbols - self.values.keys())

    @property
    def dim(self) -> int:
        return len(self.metric)

    @property
    def axes(self) -> Sequence[Axis]:
        return self.region.axes

    @cached_property
    def kink(self) -> Term | None:
        """Along a line; None for a smooth kernel."""
        terms = local_symbol(Kernel(self.profile.xreplace({DISTANCE: abs(X - Y)})), sp.S.Zero, 0, self.values)
        if terms is None:
            raise NoLawError("The kernel cannot be expanded at its diagonal.")
        return terms[0] if terms else None

    @cached_property
    def period(self) -> sp.Expr | None:
        return analytic.period(self.profile) if self.dim == 1 else None

    @cached_property
    def _smooth_terms(self) -> dict[sp.Expr, Level]:
        """The terms that decide the law, each with the level of its spectrum along a line."""
        found = {term: analytic.spectrum_level(term, self.values) for term in sp.Add.make_args(self.profile)}
        top = widest(found.values(), sp.Max)
        leaders = {term: level for term, level in found.items() if not compared(level, top) and level.size != 0}
        if not leaders:
            raise NoLawError("The kernel is entire and of infinite order, as a periodic factor makes it.")
        if not all(analytic.vanishes_far_away(term, self.values) for term in leaders):
            raise NoLawError("The kernel does not tend to 0 with the distance, so it may have no spectral density.")
        return leaders

    @cached_property
    def _along_a_line(self) -> Level:
        return widest(self._smooth_terms.values(), sp.Max)

    @cached_property
    def _level(self) -> Level:
        """That of the spectral density in all dimensions, for the Euclidean metric."""
        if self.kink is None:
            size, (_, logs, _) = self._along_a_line
            return Level(unit_ball(self.dim) * (size / 2) ** self.dim, Order(logs=logs * self.dim))
        term = widom.lifted(self.kink, self.dim)
        exponent = self.dim / term.power
        return kink_level(term.coefficient**exponent, exponent, self.dim)

    @cached_property
    def _heaviest(self) -> Axis:
        top = widest((axis.level for axis in self.axes), sp.Max)
        return next(axis for axis in self.axes if not compared(axis.level, top))

    @cached_property
    def lag(self) -> Lag | None:
        assert self.kink
        squares = (weight * axis.hull**2 for weight, axis in zip(self.metric, self.axes, strict=True))
        reach = sp.oo if self.values else sp.sqrt(sp.Add(*squares))
        return Lag.of(self.profile, self.kink, self.dim, reach, self.values)

    def law(self, plain: bool = False) -> Growth | None:
        """Unless `plain`, None for the plain case of Widom's law on the line."""
        if self.kink is not None:
            return None if self.dim == 1 and not plain and self._is_plain() else self._with_a_kink()
        if self.period is not None:
            return periodic_law(self.profile, self.period, self.axes[0])
        if self._heaviest.level.power:
            return self._by_phase_space()
        spectrum = self._along_a_line
        if spectrum.logs == 0 and self._heaviest.level.logs >= 1 and len(waves(self.profile, DISTANCE)) > 1:
            raise NoLawError("The kernel is band-limited, and its band may have gaps.")
        inner, outer = (smooth_law(spectrum, axes, self.metric, self.values) for axes in self.region.boxes())
        return Growth.between(inner, outer, float(self.dim) ** (self.dim / 2))

    def _is_plain(self) -> bool:
        """So is every problem that these laws cannot read, since Widom's law makes its own checks."""
        try:
            excess, has_lag = self._heaviest.level.power - self._level.power, self.lag and not self.values
        except NoLawError:
            return True
        return self.period is not None or not (sign(excess) >= 0 or has_lag)

    def _with_a_kink(self) -> Growth:
        widom.require_same_power(self._on_a_line(self.profile, interval(sp.S.One), self.values))
        found, lag = self._by_phase_space(), self.lag
        if lag is None or (lead := sign(self._level.power - self._heaviest.level.power)) < 0:
            return found
        exponent, (axis, *_) = float(self._level.power.xreplace(self.values)), self.axes
        if self.dim > 1 or (lead and (self.values or axis.envelope != 1)):
            least = lag.mean_factor(exponent)
            return Growth.between(found.scaled(sp.Float(least)), found, 1 / least)
        factor, error = lag.mean_factor(exponent), 1e-14
        if lead:
            whole = float(axis.factor.integral(self._level.power)[0])
            factor, error = lag.factor_on_the_line(axis.density, exponent, whole)
        note = f"A second kink, at the distance {lag.distance:.6g}, puts the factor {factor:.6g} on the constant."
        return replace(found.scaled(sp.Float(factor)), relative_error=found.relative_error + error, notes=(note,))

    def _by_phase_space(self) -> Growth:
        heaviest, level, volume = self._heaviest.level, self._level, volume_factor(self.metric)
        if sign(heaviest.power - level.power) > 0:
            if any(sign(axis.level.power - heaviest.power) for axis in self.axes):
                raise NoLawError("The law for heavy tails needs the same power in the tail of every input.")
            if not analytic.vanishes_far_away(self.profile, self.values):
                raise NoLawError("The kernel does not tend to 0 with the distance, so it may have no spectral density.")

        def integral(exponent: sp.Expr) -> tuple[sp.Expr, float]:
            value, error = power_integral(self.profile, self.dim, exponent, level, self.values)
            return value * volume ** (1 - exponent), error

        spectrum = Factor(level._replace(size=level.size * volume ** (1 - level.power)), integral)
        return phase_space_law([spectrum, *self.region.factors()], self.dim)

    @property
    def hypotheses(self) -> str:
        if self.kink:
            term = widom.lifted(self.kink, self.dim)
            spectrum = say(
                "Widom's law starts from the spectral density {}", term.coefficient / abs(own("ω", True)) ** term.power
            )
        elif self.period:
            spectrum = say("the kernel is smooth and has the period {}", self.period)
        elif (logs := self._along_a_line.logs) in (0, 1):
            strip = 2 / self._along_a_line.size
            spectrum = (
                say("the kernel is analytic within {} of the real axis", strip) if logs else say("it is band-limited")
            )
        else:
            spectrum = say("the logarithm of the spectral density falls like {}", -(abs(own("ω", True)) ** (1 / logs)))
        tails = dict.fromkeys(axis.text for axis in self.axes) if not self.period else {}
        return say("Read from the formulas: {}.", joined([spectrum, *tails], "; "))

    def prediction(self) -> Prediction:
        line = self._section()
        assert (law := line.law(plain=True))
        (axis,) = line.axes
        kernel = line.profile * axis.envelope * axis.envelope.xreplace({X: Y}) + line.constant
        is_same = self.has_one_term and (line.profile, axis.density) == (self.profile, self.axes[0].density)
        return Prediction(
            "the law"
            if is_same and self.dim == 1
            else "the law for the leading terms on a line, at a moderate length,",
            self._on_a_line(kernel, axis.density, {}),
            float(law.terms[0][0]),
            law.terms[0][1],
            slower=line._slower_powers(),
            slack=law.relative_error + _SLACK,
            sharp=_SHARP,
        )

    def _section(self) -> Stationary:
        """The terms that lead, along one input, at a length for which the eigenvalues soon follow their law."""
        terms = [self.profile] if self.kink or self.period or self._heaviest.level.power else self._smooth_terms
        profile, axis = sp.Add(*terms).xreplace(self.values), self.axes[0] if self.period else self._heaviest
        density, envelope, stretch = axis.sample, axis.envelope.xreplace(self.values), sp.S.One
        if self.period:
            density, envelope = interval(self.period.xreplace(self.values)), sp.S.One
        elif self.kink and (self.lag or sign(self._level.power - axis.level.power) > 0):
            length = sp.Rational(f"{_WIDTHS * _half_width(profile):.2g}")
            density, envelope = interval(min(length, self.axes[0].hull.xreplace(self.values))), sp.S.One
        else:
            length = _half_width(profile) / float(np.ptp(density.quantile(np.array([0.25, 0.75]))))
            stretch = sp.Rational(f"{length / np.clip(length, *_LENGTHS):.2g}")
        constant = self.constant.xreplace(self.values) if self.kink and not density.upper.is_infinite else sp.S.Zero
        region = Region((Axis(density, {}, 1, envelope),))
        return Stationary(profile.xreplace({DISTANCE: stretch * DISTANCE}), (sp.S.One,), region, {}, constant)

    def _slower_powers(self) -> list[float]:
        """The power of z in a later term of D, from the factor that does not lead."""
        if self.period:
            return []
        powers = sorted({float(self._heaviest.level.power), float(self._level.power) if self.kink else 0.0})
        return [power for power in powers[:-1] if power]

    @staticmethod
    def _on_a_line(profile: sp.Expr, density: Density, values: Values) -> Problem:
        kernel = Kernel(profile.xreplace({DISTANCE: abs(X - Y)}), text=str(profile))
        return Problem(kernel, Line(density), values)


def _half_width(profile: sp.Expr) -> float:
    """The distance over which the kernel first changes by half of its largest change."""
    r = np.geomspace(1e-60, 1e60, 2401)
    change = np.nan_to_num(abs((found := floats(profile, {DISTANCE: r})) - found[0]))
    return float(r[np.argmax(change >= min(change.max(), abs(found[0]) or 1) / 2)])

"""The law of the error under test inputs, for a kernel with a kink in several dimensions.

With the local spectral density c(x)/|ω|^p in a Euclidean metric, and a = d/p, the posterior variance inside the support
is a constant times c^a (zf)^(a − 1); see `local`. The error is its mean over the test inputs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.algebra.exact import is_zero
from theorywb.algebra.separation import is_long
from theorywb.algebra.switches import CHOICES, chosen, switches
from theorywb.base.errors import MissingError
from theorywb.formulas.evaluate import floats
from theorywb.formulas.exponents import power, substituted
from theorywb.formulas.symbols import DISTANCE, Values, X, Y
from theorywb.model.inputs import Ball, Inputs, Line, Sphere
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.local import local_symbol
from theorywb.model.kernels.structure import KernelStructure
from theorywb.model.problem import Problem
from theorywb.spectra.laws.lagged import find_second_kink
from theorywb.spectra.laws.levels import volume_factor
from theorywb.spectra.laws.widom import Kink, term_in_dimensions
from theorywb.spectra.laws.widom_integral import IntegralValue
from theorywb.spectra.multivariate.box.kink import find_kink
from theorywb.theory.rates.shifted.comparable import trends_of_ratio
from theorywb.theory.rates.shifted.law import (
    EXACTLY_ZERO,
    UNKNOWN_FACTOR,
    ErrorLaw,
    ParameterCase,
    UnknownOrderError,
    law_of_part,
    summed,
)
from theorywb.theory.rates.shifted.line import SMOOTHER_PART_MAY_RULE, weight_on
from theorywb.theory.rates.shifted.local import (
    AT_A_JUMP,
    FEW_POINTS,
    LOCAL_LAW,
    LocalVariance,
    exact_point,
    exact_points,
    require_one_sharpest_kink,
    require_values,
    sum_over_rows,
)
from theorywb.theory.rates.shifted.means import mean_of_power
from theorywb.theory.rates.shifted.supports import (
    coordinates_of,
    joint_density,
    reaches_beyond,
)
from theorywb.theory.rates.shifted.unlearnt import UNKNOWN_LIMIT

_ON_SURFACE = 1e-12  # a row is on the surface of a ball if its norm is this close to the radius; a margin for rounding
_TRIAL_POINTS = 200  # at which the strength of a kink is seen not to vanish; tuned for time

_SPECIAL_POINT = (
    "The error tends to 0, but its order is not known, because the training density or the strength of the kernel's "
    "kink is 0, infinite or not smooth at a test input."
)


def find_kink_in_space(kernel: Kernel, training: Inputs, test: Inputs, case: ParameterCase) -> Kink | None:
    """Return the kernel's kink at x = y; None if it shows none in a Euclidean metric, or has another as sharp."""
    if kernel.expr is None or is_long(kernel.expr):
        return None
    space = kernel.space
    values = {name: value for name, value in case.values.items() if name in kernel.parameters}
    form = KernelStructure(sp.Add(*kernel.structure.infinite_rank_terms), space).radial_form
    if form is None or 0 in form.metric:
        ends = [case.at_sample(end) for inputs in (training, test) for end in _extremes(inputs, case)]
        kink = find_kink(kernel, values, (), weight_on(min(ends), max(ends)))
        return None if kink is None else Kink(kink.terms[:1], kink.profile, kink.volume, space)

    profile = Kernel(form.profile.xreplace({DISTANCE: abs(X - Y)}))
    terms = local_symbol(profile, sp.S.Zero, 0, values)
    if not terms or find_second_kink(form.profile, terms[0], space.dim, sp.oo, values):
        return None
    require_one_sharpest_kink(Problem(profile, Line(weight_on(sp.S.Zero, sp.S.One)), values), case)
    return Kink([term_in_dimensions(terms[0], space.dim)], profile, volume_factor(form.metric), space)


def _extremes(inputs: Inputs, case: ParameterCase) -> Sequence[sp.Expr]:
    """Return numbers among which are the least and the greatest coordinate of any of the inputs."""
    if inputs.ranges is not None:
        return [end for ends in inputs.ranges for end in ends]
    rows = inputs.substituted(case.values).finite_points
    assert rows is not None
    return exact_point(np.array([rows.min(), rows.max()]))


@dataclass(frozen=True)
class KinkInSpace:
    """A KinkInSpace finds the law for a `kernel` with a kink, for `training` and `test` inputs in space."""

    kernel: Kernel
    training: Inputs
    test: Inputs
    local: LocalVariance
    case: ParameterCase

    def law(self) -> ErrorLaw:
        """Return the law of the error, or raise MissingError."""
        if self.test.is_discrete:
            law = self._at_points()
        elif reaches_beyond(self.test, self.training, self.case):
            law = self._positive_limit(self.test.substituted(self.case.values).sample(_TRIAL_POINTS))
        else:
            law = self._under_density()
        return replace(law, kinks=(self.local.kink,))

    @cached_property
    def _xs(self) -> list[sp.Symbol]:
        return coordinates_of(self.training)

    @cached_property
    def _f(self) -> IntegralValue:
        return joint_density(self.training, self.case)

    @property
    def _local_formula(self) -> sp.Expr:
        a = self.local.a
        return power(self.local.strength, a) * power(self._f.formula, a - 1)

    def _law_from(self, mean: IntegralValue) -> ErrorLaw:
        return self.local.law(self.local.unit * mean.formula, mean.relative_error)

    def _positive_limit(self, points: np.ndarray) -> ErrorLaw:
        """Return the law of test inputs outside the support, once the kernel is seen to have its kink at some."""
        strengths = floats(self.case.at_sample(self.local.strength), dict(zip(self._xs, points.T, strict=True)))
        if not np.all(strengths > 0):
            raise MissingError(
                "Some test inputs lie outside the support of the training inputs, and the kernel is smoother at some "
                "than elsewhere. Whether the error tends to 0 there is not known."
            )
        return UNKNOWN_LIMIT

    # A test density within the support

    def _under_density(self) -> ErrorLaw:
        a = self.local.a
        if isinstance(self.test, Sphere) and self._f.formula.has(*CHOICES):
            raise MissingError(
                "The training density may jump on the sphere that holds the test inputs. No rate is known for that."
            )
        law = self._law_from(mean_of_power(self.training, self.test, a - 1, self.case, power(self.local.strength, a)))
        self._require_kink_to_rule()
        if isinstance(self.test, Sphere) and isinstance(self.training, Ball) and self.training.radius == 1:
            return replace(law.times(1 / a), theorem=LOCAL_LAW + AT_A_JUMP)  # every test input is on the boundary
        return replace(law, holds_for_true_error=self.test.substituted(self.case.values).is_bounded)

    def _require_kink_to_rule(self) -> None:
        """Raise UnknownOrderError if a smoother part of the kernel may decide the rate; see `KinkOnLine`."""
        is_bounded = self.test.substituted(self.case.values).is_bounded
        if self.kernel.structure.is_stationary or (is_bounded and not self.local.strength.has(*self._xs)):
            return
        if trends_of_ratio(self.training, self.test, self.case) <= {-1}:
            return
        a = self.local.a
        try:
            mean_of_power(self.training, self.test, a - 1, self.case, power(self.test.diagonal(self.kernel), a))
        except MissingError:
            raise UnknownOrderError(SMOOTHER_PART_MAY_RULE) from None

    # Test points

    def _at_points(self) -> ErrorLaw:
        rows = self.test.substituted(self.case.values).finite_points
        assert rows is not None
        if len(rows) <= FEW_POINTS:
            laws = [law_of_part(self._at_point, point) for point in exact_points(self.test)]
            return summed(laws, self.case).times(sp.Rational(1, len(rows)))

        require_values(sp.Tuple(*self.training.parameters), self.kernel.space)
        is_outside = ~self.training.supports(rows)
        if is_outside.any():
            return self._positive_limit(rows[is_outside])
        is_ordinary = self._are_ordinary(rows)
        laws = [law_of_part(self._at_point, exact_point(row)) for row in rows[~is_ordinary]]
        if is_ordinary.any():
            total = sum_over_rows(self._local_formula, rows[is_ordinary], self.kernel.space)
            laws.append(self._law_from(IntegralValue(total.formula, total.relative_error + self._f.relative_error)))
        return summed(laws, self.case).times(sp.Rational(1, len(rows)))

    @cached_property
    def _special_formulas(self) -> list[sp.Expr]:
        """Formulas at whose zeros f or c is 0 or may not be smooth, or the kernel has a break in one of its inputs."""
        ys = [y for _, y in self.kernel.space.pairs]
        of_kernel = switches(self.kernel.space.in_coordinates(self.kernel.expr), self._xs)
        breaks = [switch for switch in sp.ordered(of_kernel) if not switch.has(*ys)]
        smooth_parts = sp.Tuple(self._f.formula, self.local.strength)
        return [*smooth_parts, *sp.ordered(switches(smooth_parts, self._xs)), *breaks]

    def _are_ordinary(self, rows: np.ndarray) -> np.ndarray:
        """Say which rows within the support are away from its boundary, and from the zeros of the special formulas."""
        if isinstance(self.training, Ball):
            is_ordinary = np.linalg.norm(rows, axis=1) < float(self.training.radius) * (1 - _ON_SURFACE)
        else:
            lows, highs = np.array(self.training.ranges, dtype=float).T
            is_ordinary = ((lows < rows) & (rows < highs)).all(axis=1)
        for formula in self._special_formulas:
            is_ordinary &= floats(self.case.at_sample(formula), dict(zip(self._xs, rows.T, strict=True))) != 0
        return is_ordinary

    def _at_point(self, point: Sequence[sp.Expr]) -> ErrorLaw:
        """Return the law at one test input."""
        at_point = dict(zip(self._xs, point, strict=True))
        diagonal = self.test.diagonal(self.kernel)
        if diagonal is not None and substituted(diagonal, at_point) == 0:
            return EXACTLY_ZERO
        margins = self._margins(point)
        if -1 in margins or self._is_in_a_gap(point):
            return self._positive_limit(np.array([[float(self.case.at_sample(x)) for x in point]]))

        return self._at_point_of_support(at_point, faces=margins.count(0))

    def _at_point_of_support(self, at_point: Values, faces: int) -> ErrorLaw:
        """Return the law at a test input on so many faces of the support. A corner has only an order."""
        special = [substituted(formula, at_point) for formula in self._special_formulas]
        if any(value.has(sp.nan, sp.zoo, sp.oo) or self.case.sign(value) == 0 for value in special):
            raise UnknownOrderError(_SPECIAL_POINT)
        f, strength, *_ = special
        if faces > 1 or (faces and not self.kernel.structure.is_stationary_but_for_finite_rank):
            return self.local.law(UNKNOWN_FACTOR)
        law = self.local.between(strength, sp.S.Zero if faces else f, f)
        return replace(law, relative_error=self._f.relative_error)

    def _margins(self, point: Sequence[sp.Expr]) -> list[int]:
        """Say for each face of the training inputs' box or ball whether a point is inside (1), on it (0) or beyond."""
        squared_norm = sp.Add(*(x**2 for x in point))
        if isinstance(self.training, Sphere):
            return [-abs(self.case.sign(squared_norm - 1))]
        if isinstance(self.training, Ball):
            margin = 1 - squared_norm / self.training.radius**2
            is_rounded = margin.is_number and abs(margin) < 2 * _ON_SURFACE
            return [0 if is_rounded else self.case.sign(margin)]
        assert self.training.ranges is not None
        margins = []
        for x, (lower, upper) in zip(point, self.training.ranges, strict=True):
            margins += [self.case.compare(x, lower), self.case.compare(upper, x)]
            if -1 in margins:  # the other coordinates do not matter, and must not add conditions
                break
        return margins

    def _is_in_a_gap(self, point: Sequence[sp.Expr]) -> bool:
        """Say whether f is 0 all around a point. On a step of its formula, the branches on all sides must be 0."""
        at_point = dict(zip(self._xs, point, strict=True))
        return all(is_zero(branch) for branch in self._branches_at(self._f.formula, at_point))

    def _branches_at(self, formula: sp.Expr, at_point: Values) -> Iterator[sp.Expr]:
        """Yield the formulas without steps that a formula has near a point."""
        choices = sp.ordered(formula.atoms(*CHOICES))
        innermost = next((choice for choice in choices if not sp.Tuple(*choice.args).has(*CHOICES)), None)
        if innermost is None:
            yield formula
            return

        def branch(on_a_step: int) -> sp.Expr:
            return chosen(innermost, lambda switch: self.case.sign(substituted(switch, at_point)) or on_a_step)

        for side in dict.fromkeys([branch(1), branch(-1)]):
            yield from self._branches_at(formula.xreplace({innermost: side}), at_point)

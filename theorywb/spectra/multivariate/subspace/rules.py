"""Quadrature rules for any inputs: Gauss's in up to three dimensions, and random points otherwise.

Each of three efforts has several rules, whose differences give the errors. Rules that agree may all have missed the
same *feature*: a step, a kink or a narrow peak of a formula. So they are used only if the survey of the problem, which
finds features by interval arithmetic, confirms them. The first of these kinds that is confirmed is used:

1. Three Gauss rules, with each axis cut at the steps and the narrow peaks along it.
2. Independently scrambled Sobol rules.
3. Random rules from the survey's own cells, which put points on every feature.

Inputs that are finitely many weighted points are their own rule, and need no other. A *joint* density is one formula in
all the coordinates. Its rules are those of independent inputs, reweighted by the ratio of the two densities.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.algebra.switches import CHOICES, switches
from theorywb.base.errors import NoAnswerError
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import subexpressions
from theorywb.intervals.cubature import REPETITIONS, Rule
from theorywb.intervals.partition import Integrand, integrand_values
from theorywb.intervals.quadrature import grid
from theorywb.model.densities.density import Density
from theorywb.model.inputs import CorrelatedNormal, Independent, Inputs, Joint
from theorywb.model.inputs.space_survey import Formula
from theorywb.model.problem import Problem
from theorywb.spectra.multivariate.axis import DensityAxis

# The sizes of the rules, which are tuned for time. The orders are the nodes on each axis of a Gauss rule and of its two
# rivals, by dimension and effort.
_ORDERS = {2: ((40, 33, 28), (72, 59, 50), (110, 91, 76)), 3: ((14, 11, 10), (20, 17, 14), (26, 21, 18))}
_POINTS = (512, 2048, 4096)  # of each random rule, by effort
_EFFORTS = len(_POINTS)
_HIGHEST_ORDER = 80  # of a rule that is asked for by its size
_MOST_NODES = 45_000  # of a Gauss rule whose axes are cut

# The largest share of a random rule's points that is left out where there is a step. It gives sizes that are no
# multiples of large powers of 2.
_MOST_LEFT_OUT = 0.23
_STEPS = (sp.sign, sp.floor)

# Random rules do better than Gauss's beyond these limits, which are tuned.
_TARGET_SPREAD = 0.01  # the relative disagreement of Gauss rules on a target's mean square
_LEAST_SHRINKING = 0.45  # the factor on the orders that keeps a rule with cuts within its size

_LEAST_SHARE = 0.25  # of the order, for a piece of an axis with little mass, which still holds a feature; it is tuned


class Quadratures:
    """Quadratures are the rules of one problem at each effort.

    They also resolve the `target`, if that is not None: a true function, or a teacher's variance. `survey` is None if
    there is no formula to survey.
    """

    def __init__(self, problem: Problem, target: Formula | None = None) -> None:
        self._kernel = problem.kernel
        self._inputs = problem.inputs
        self._target = target
        self._variance = problem.inputs.variance_formula(problem.kernel)
        self.survey = problem.inputs.survey(self._variance, target)
        self._gauss: dict[int, list[Rule] | None] = {}

    @property
    def is_random(self) -> bool:
        """Whether the rules are independent repetitions. If not, the first is best and the others show its error."""
        return self._inputs.exact_rule is None and self._confirmed_gauss(_EFFORTS - 1) is None

    @property
    def is_uneven(self) -> bool:
        """Whether random rules give rare parts of the inputs many points, with small weights."""
        return self._is_from_survey or self._inputs.is_mixture

    @property
    def is_smooth_and_bounded(self) -> bool:
        """Whether the inputs are bounded, and the formulas are known to have no step, kink or narrow part."""
        if self._variance is None or self._breaks or self._has_narrow_features:
            return False
        return bool(np.isfinite(np.array(self._inputs.ranges, dtype=float)).all())

    @property
    def _has_narrow_features(self) -> bool:
        return bool(self.survey and self.survey.has_features)

    @cached_property
    def _is_from_survey(self) -> bool:
        """Whether the survey's points replace Sobol's, because even the largest Sobol rules miss a feature."""
        if not self.is_random or self.survey is None or not self.survey.is_resolved:
            return False
        rules = [self._sobol(_POINTS[-1], seed) for seed in range(REPETITIONS)]
        return not self._confirms(rules, is_random=True)

    def at(self, effort: int) -> list[Rule]:
        """Return the rules of an effort. The weights of each sum to the mass of the inputs, or nearly."""
        if self._inputs.exact_rule is not None:
            return [self._inputs.exact_rule]
        if self.is_random:
            return [self.random(_POINTS[effort], seed) for seed in range(REPETITIONS)]
        # An effort whose own rules are too coarse for a feature takes finer ones.
        rules = next(filter(None, map(self._confirmed_gauss, range(effort, _EFFORTS))))
        return [self._normalised(rule) for rule in rules]

    def focused(self, sizes: Sequence[int], focus: np.ndarray, least_width: float) -> list[Rule]:
        """Return a Gauss rule with about each of so many nodes, for a problem whose rules are not random.

        The rules are finest near the points of the `focus`, as in `DensityAxis.focused_rules`. Those of a ball or a
        sphere have no focus.
        """
        inputs = self._inputs
        if isinstance(inputs, CorrelatedNormal):
            of_scores = _TensorRule(Independent((Density.read("normal(0, 1)"),) * inputs.dim), [])
            chart = inputs.chart
            focus_in_scores = np.linalg.solve(chart.root, (focus - chart.mean).T).T
            rules = of_scores.focused_rules(sizes, focus_in_scores, least_width)
            return [(chart.mean + scores @ chart.root.T, weights) for scores, weights in rules]
        if inputs.has_gauss_rule:
            return [self._own_rule_within(size) for size in sizes]
        sizes_of_a_term = [size // len(self._tensors) for size in sizes]
        by_term = [tensor.focused_rules(sizes_of_a_term, focus, least_width) for tensor in self._tensors]
        return [self._normalised(self._sum_of_terms(rules)) for rules in zip(*by_term, strict=True)]

    def _own_rule_within(self, size: int) -> Rule:
        """Return the finest of the inputs' own Gauss rules that has at most so many nodes."""
        order = bisect_right(range(1, _HIGHEST_ORDER), size, key=lambda order: len(self._inputs.gauss_rule(order)[0]))
        return self._inputs.gauss_rule(max(order, 1))

    def random(self, count: int, seed: int) -> Rule:
        """Return a random rule, whatever kind `at` gives. Different seeds give independent rules."""
        if self.survey and self._is_from_survey:
            points, weights = self.survey.cubature.rule(count, seed)
            return points, weights * self._inputs.mass
        return self._normalised(self._sobol(count, seed))

    def _sobol(self, count: int, seed: int) -> Rule:
        """Return a rule of Sobol's points, with somewhat fewer than `count` of them if the formulas have a step.

        A power of 2 of them is spread so evenly that every repetition may put the same number on one side of a step.
        The repetitions would then agree, although each is off by a part of a point. Those of unequal sizes do not.
        """
        if self._has_steps:
            count -= int(_MOST_LEFT_OUT * count * (seed % REPETITIONS + 1) / REPETITIONS)
        return _sobol_rule(self._inputs, count, seed)

    @cached_property
    def _has_steps(self) -> bool:
        """Whether a formula jumps, or has a part so narrow that it may as well."""
        formulas = [self._kernel.expr, self._inputs.joint_formula, *_expressions(self._target)]
        return any(formula is not None and formula.has(*_STEPS) for formula in formulas) or self._has_narrow_features

    @cached_property
    def unseen_trace(self) -> float:
        """The most that the trace may hold on features which the survey could not resolve."""
        return self._unseen(self._variance)

    @cached_property
    def unseen_target(self) -> float:
        """The most that the target's mean square may hold on features which the survey could not resolve."""
        return self._unseen(self._target)

    def _unseen(self, formula: Formula | None) -> float:
        return self._inputs.mass * self.survey.unseen(formula) if self.survey and formula else 0.0

    def _normalised(self, rule: Rule) -> Rule:
        """Return a rule of a joint density scaled to mass 1, and any other rule as it is."""
        if self._inputs.joint_formula is None:
            return rule
        points, weights = rule
        if not weights.any():
            raise NoAnswerError(
                f"The density {self._inputs.text} is 0 at every point used for numerical integration. Use --domain to "
                "give a smaller region that contains its mass."
            )
        return points, weights / weights.sum()

    def _confirms(self, rules: list[Rule], is_random: bool) -> bool:
        """Return whether the rules reproduce the survey's integrals within their own errors, if there is a survey."""
        if self.survey is None:
            return True
        scaled = [(points, weights / self._inputs.mass) for points, weights in rules]
        return self.survey.cubature.confirms(scaled, is_random)

    def _confirmed_gauss(self, effort: int) -> list[Rule] | None:
        """Return an effort's Gauss rules, or None if such rules do not suit the problem or miss one of its features."""
        if not self._suits_gauss:
            return None
        if effort not in self._gauss:
            rules = [self._gauss_rule(order) for order in _ORDERS[self._inputs.dim][effort]]
            is_usable = self._confirms(rules, is_random=False) and self._agree_on_target(rules)
            self._gauss[effort] = rules if is_usable else None
        return self._gauss[effort]

    def _agree_on_target(self, rules: list[Rule]) -> bool:
        """Return whether Gauss rules agree on the target. They do not if it turns or oscillates between their nodes."""
        if self._target is None:
            return True
        integrand = Integrand(sp.S.One, self._target.expr, power=self._target.power)
        means = [integrand_values([integrand], points)[0] @ weights for points, weights in rules]
        return bool(np.ptp(means) <= _TARGET_SPREAD * means[0])

    @cached_property
    def _suits_gauss(self) -> bool:
        """Whether Gauss rules may be tried. All could misplace a step alike, so every step must lie on a cut."""
        if self._inputs.dim not in _ORDERS:
            return False
        if not isinstance(self._inputs, Independent | Joint):  # only a tensor rule can be cut
            return self._inputs.has_gauss_rule and not self._breaks
        if not all(map(self._is_along_an_axis, self._breaks)):
            return False
        return self._shrinking >= _LEAST_SHRINKING and not any(tensor.has_narrow_peaks for tensor in self._tensors)

    def _is_along_an_axis(self, switch: sp.Expr) -> bool:
        """Return whether a switch depends on a single coordinate, so that a cut of one axis can follow it."""
        coordinates = {symbol for pair in self._kernel.space.pairs for symbol in pair}
        return len(switch.free_symbols) == 1 and switch.has(*coordinates)

    @cached_property
    def _breaks(self) -> set[sp.Expr]:
        """The expressions at whose zeros the kernel or the density has a step or a kink, or the target has a step."""
        breaks = _switches_of(self._kernel.expr, CHOICES) | _switches_of(self._inputs.joint_formula, CHOICES)
        for formula in _expressions(self._target):
            breaks |= _switches_of(formula, _STEPS)
        return breaks

    @cached_property
    def _tensors(self) -> list[_TensorRule]:
        """A tensor rule for independent inputs, or one for each term of a joint density.

        Such a term is the density of independent inputs, its `base`, times a formula, its `ratio`.
        """
        formulas = _expressions(self._variance) + _expressions(self._target)
        if self._breaks and self._kernel.expr is not None:
            formulas.append(self._kernel.expr)
        needs_cuts = bool(self._breaks) or self._has_narrow_features
        if isinstance(self._inputs, Joint):
            terms = self._inputs.terms
            return [_TensorRule(term.base, [*formulas, term.ratio] if needs_cuts else []) for term in terms]
        assert isinstance(self._inputs, Independent)
        return [_TensorRule(self._inputs, formulas if needs_cuts else [])]

    @cached_property
    def _shrinking(self) -> float:
        """The factor on the orders that keeps the finest rule within its size."""
        dim = self._inputs.dim
        size = sum(tensor.size(_ORDERS[dim][-1][0]) for tensor in self._tensors)
        return min(1.0, (_MOST_NODES / size) ** (1 / dim))

    def _gauss_rule(self, order: int) -> Rule:
        """Return the Gauss rule of an order. Under a joint density its weights integrate against the formula."""
        if self._inputs.has_gauss_rule:
            return self._inputs.gauss_rule(order)
        return self._sum_of_terms([tensor.rule(order * self._shrinking) for tensor in self._tensors])

    def _sum_of_terms(self, rules: Sequence[Rule]) -> Rule:
        """Return the rule of the inputs, given a rule of each of the `_tensors`."""
        if isinstance(self._inputs, Joint):
            rules = [term.weighted(*rule) for term, rule in zip(self._inputs.terms, rules, strict=True)]
        points, weights = zip(*rules, strict=True)
        return np.concatenate(points), np.concatenate(weights)


class _TensorRule:
    """A _TensorRule makes Gauss rules of independent inputs, cut at the breaks and narrow peaks of some formulas."""

    def __init__(self, inputs: Independent, formulas: list[sp.Expr]) -> None:
        distinct = {density: DensityAxis(density) for density in inputs.groups}
        self._axes = [distinct[density] for density in inputs.densities]
        self._places = []  # at which each axis is cut
        self._pieces = []
        self._shares = []  # of the order, for each piece of each axis
        for (x, _), axis in zip(Space(inputs.dim).pairs, self._axes, strict=True):
            self._places.append(_cuts(axis, x, formulas))
            pieces = axis.pieces(self._places[-1])
            masses = np.array([weights.sum() for _, weights in pieces])
            self._pieces.append(pieces)
            # The root is a tuned compromise between equal shares and shares in proportion to the mass.
            self._shares.append(np.maximum(np.sqrt(masses / masses.sum()), _LEAST_SHARE))

    @property
    def has_narrow_peaks(self) -> bool:
        return any(axis.has_narrow_peaks for axis in self._axes)

    def size(self, order: int) -> float:
        """Return about how many nodes the rule of an order has."""
        return float(np.prod([order * shares.sum() for shares in self._shares]))

    def rule(self, order: float) -> Rule:
        """Return the rule in which an uncut axis has `order` nodes."""
        along_axes = []
        for axis, pieces, shares in zip(self._axes, self._pieces, self._shares, strict=True):
            counts = np.ceil(order * shares).astype(int)
            along_axes.append(np.hstack([axis.rule(count, piece) for count, piece in zip(counts, pieces, strict=True)]))
        return _product_rule(along_axes)

    def focused_rules(self, sizes: Sequence[int], focus: np.ndarray, least_width: float) -> list[Rule]:
        """Return a rule with about each of so many nodes, which crowd towards the points of the `focus`."""
        orders = [round(size ** (1 / len(self._axes))) for size in sizes]
        by_axis = [
            axis.focused_rules(orders, places, coordinates, least_width)
            for axis, places, coordinates in zip(self._axes, self._places, focus.T, strict=True)
        ]
        return [_product_rule(along_axes) for along_axes in zip(*by_axis, strict=True)]


def _product_rule(along_axes: Sequence[Rule | np.ndarray]) -> Rule:
    """Return the tensor product of a rule for each axis."""
    nodes, weights = zip(*along_axes, strict=True)
    return grid([*nodes]), grid([*weights]).prod(axis=1)


def _cuts(axis: DensityAxis, x: sp.Symbol, formulas: list[sp.Expr]) -> frozenset[sp.Expr]:
    """Return where the axis of the coordinate x is cut, for the features of all the formulas."""
    all_breaks: list[sp.Expr] = []
    all_peaks = set()
    for formula in formulas:
        if formula.has(x):
            breaks, peaks = axis.features(formula, x)
            all_breaks += breaks
            all_peaks.update(peaks)
    return axis.cuts_at(all_breaks, all_peaks)


def _expressions(formula: Formula | None) -> list[sp.Expr]:
    """Return all the expressions that a survey examines for a formula."""
    return [formula.expr, *formula.others] if formula else []


def _switches_of(formula: sp.Expr | None, functions: tuple[type, ...]) -> set[sp.Expr]:
    """Return the expressions at whose zeros the uses of some functions in a formula switch from one case to another."""
    parts = subexpressions(formula) if formula is not None else set()
    return set().union(*(switches(part, part.free_symbols) for part in parts if part.func in functions))


def _sobol_rule(inputs: Inputs, count: int, seed: int) -> Rule:
    """Return a rule of scrambled Sobol points. Under a joint density their weights integrate against its formula."""
    from scipy.stats import qmc

    def uniform(size: int, width: int) -> np.ndarray:
        # The points are multiples of 2⁻³⁰. Half a step keeps them from 0, where a quantile may be infinite.
        return qmc.Sobol(width, seed=seed).random_base2((size - 1).bit_length())[:size] + 2.0**-31

    return inputs.random_rule(count, uniform)

"""Quadrature rules for any inputs: Gauss's in up to three dimensions, and random points otherwise.

Rules that agree may all have missed the same feature. So they are used only if the survey of the problem, which finds
features by interval arithmetic, confirms them. Otherwise the survey's own points take their place.
"""

from __future__ import annotations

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
from theorywb.model.inputs import Independent, Inputs, Joint
from theorywb.model.inputs.space_survey import Formula
from theorywb.model.problem import Problem
from theorywb.spectra.multivariate.axis import Axis

# The nodes on each axis of a Gauss rule and its two rivals, by dimension and level.
_ORDERS = {2: ((40, 33, 28), (72, 59, 50), (110, 91, 76)), 3: ((14, 11, 10), (20, 17, 14), (26, 21, 18))}
_POINTS = (512, 2048, 4096)  # of each random rule, by level
_LEVELS = len(_POINTS)
_MOST_LEFT_OUT = (
    0.23  # of those points, where there is a step. It gives sizes that are no multiples of large powers of 2.
)
_STEPS = (sp.sign, sp.floor)

_TARGET_SPREAD = 0.01  # of Gauss rules on a target's mean square, beyond which random rules do better
_MOST_NODES = 45_000  # of a Gauss rule whose axes are cut
_LEAST_SHARE = 0.25  # of an axis's nodes, for a piece of little mass
_LEAST_SHRINKING = 0.45  # of the orders, to keep a rule with cuts within its size


class Quadratures:
    """The rules of one problem at each level. They also resolve the `target`: a true function or a teacher."""

    def __init__(self, problem: Problem, target: Formula | None = None) -> None:
        self._kernel = problem.kernel
        self._inputs = problem.inputs
        self._target = target
        self._variance = problem.inputs.variance_formula(problem.kernel)
        self.survey = problem.inputs.survey(self._variance, target)
        self._gauss: dict[int, list[Rule] | None] = {}

    @property
    def is_random(self) -> bool:
        """If so, the rules are independent repetitions. If not, the first is the best and the others show its error."""
        return self._inputs.exact_rule is None and self._confirmed_gauss(_LEVELS - 1) is None

    @property
    def is_uneven(self) -> bool:
        """Whether random rules give rare parts of the inputs many points, with small weights."""
        return self._is_from_survey or self._inputs.is_mixture

    @property
    def is_smooth_and_bounded(self) -> bool:
        """Whether the inputs are bounded, and the formulas are known to have no step, kink or narrow part."""
        if self._variance is None or self._breaks or (self.survey and self.survey.has_features):
            return False
        return bool(np.isfinite(np.array(self._inputs.ranges, dtype=float)).all())

    @cached_property
    def _is_from_survey(self) -> bool:
        """Whether the survey's points replace Sobol's."""
        if not self.is_random or self.survey is None or not self.survey.is_resolved:
            return False
        rules = [self._sobol(_POINTS[-1], seed) for seed in range(REPETITIONS)]
        return not self._confirms(rules, is_random=True)

    def at(self, level: int) -> list[Rule]:
        if self._inputs.exact_rule is not None:
            return [self._inputs.exact_rule]
        if self.is_random:
            return [self.random(_POINTS[level], seed) for seed in range(REPETITIONS)]
        # A level whose own rules are too coarse for a feature takes finer ones.
        rules = next(filter(None, map(self._confirmed_gauss, range(level, _LEVELS))))
        return [self._normalised(rule) for rule in rules]

    def random(self, count: int, seed: int) -> Rule:
        """A random rule, whatever kind `at` gives. Different seeds give independent rules."""
        if self.survey and self._is_from_survey:
            points, weights = self.survey.cubature.rule(count, seed)
            return points, weights * self._inputs.mass
        return self._normalised(self._sobol(count, seed))

    def _sobol(self, count: int, seed: int) -> Rule:
        """A rule of Sobol's points, with somewhat fewer than `count` of them if the formulas have a step.

        A power of 2 of them is spread so evenly that every repetition may put the same number on one side of a step.
        The repetitions would then agree, although each is off by a part of a point. Those of unequal sizes do not.
        """
        if self._has_steps:
            count -= int(_MOST_LEFT_OUT * count * (seed % REPETITIONS + 1) / REPETITIONS)
        return _sobol_rule(self._inputs, count, seed)

    @cached_property
    def _has_steps(self) -> bool:
        """Whether a formula jumps, or has a part so narrow that it may as well."""
        formulas = [self._kernel.expr, self._inputs.joint_formula]
        if self._target:
            formulas += [self._target.expr, *self._target.others]
        jumps = any(formula is not None and formula.has(*_STEPS) for formula in formulas)
        return jumps or bool(self.survey and self.survey.has_features)

    @cached_property
    def unseen_trace(self) -> float:
        """The most that the trace may hold on features which the survey could not resolve."""
        return self._unseen(self._variance)

    @cached_property
    def unseen_target(self) -> float:
        """The same for the mean square of the target."""
        return self._unseen(self._target)

    def _unseen(self, formula: Formula | None) -> float:
        return self._inputs.mass * self.survey.unseen(formula) if self.survey and formula else 0.0

    def _normalised(self, rule: Rule) -> Rule:
        """A rule of a joint density, scaled to mass 1."""
        if self._inputs.joint_formula is None:
            return rule
        points, weights = rule
        if not weights.any():
            raise NoAnswerError(f"The density {self._inputs.text} is 0 at every node of a rule. Narrow its --domain.")
        return points, weights / weights.sum()

    def _confirms(self, rules: list[Rule], is_random: bool) -> bool:
        if self.survey is None:
            return True
        scaled = [(points, weights / self._inputs.mass) for points, weights in rules]
        return self.survey.cubature.confirms(scaled, is_random)

    def _confirmed_gauss(self, level: int) -> list[Rule] | None:
        """None if Gauss rules do not suit the problem, or if those of this level miss one of its features."""
        if not self._suits_gauss:
            return None
        if level not in self._gauss:
            rules = [self._gauss_rule(order) for order in _ORDERS[self._inputs.dim][level]]
            is_usable = self._confirms(rules, is_random=False) and self._agree_on_target(rules)
            self._gauss[level] = rules if is_usable else None
        return self._gauss[level]

    def _agree_on_target(self, rules: list[Rule]) -> bool:
        """Gauss rules do worse than random ones on a function that turns or oscillates between their nodes."""
        if self._target is None:
            return True
        integrand = Integrand(sp.S.One, self._target.expr, power=self._target.power)
        means = [integrand_values([integrand], points)[0] @ weights for points, weights in rules]
        return bool(np.ptp(means) <= _TARGET_SPREAD * means[0])

    @cached_property
    def _suits_gauss(self) -> bool:
        """Gauss rules may agree on a step that they all misplace, so they must be cut at every one."""
        if self._inputs.dim not in _ORDERS:
            return False
        if not isinstance(self._inputs, Independent | Joint):
            return self._inputs.has_gauss_rule and not self._breaks
        coordinates = {symbol for pair in self._kernel.space.pairs for symbol in pair}
        if not all(len(switch.free_symbols) == 1 and switch.has(*coordinates) for switch in self._breaks):
            return False
        return self._shrinking >= _LEAST_SHRINKING and not any(tensor.has_narrow_modes for tensor in self._tensors)

    @cached_property
    def _breaks(self) -> set[sp.Expr]:
        """The switches of the steps and kinks in the kernel and the density, and of the steps in the target."""
        kinds: list[tuple[sp.Expr | None, tuple[type, ...]]] = [(self._kernel.expr, CHOICES)]
        if self._inputs.joint_formula is not None:
            kinds.append((self._inputs.joint_formula, CHOICES))
        if self._target:
            kinds += [(part, _STEPS) for part in (self._target.expr, *self._target.others)]
        breaks: set[sp.Expr] = set()
        for formula, functions in kinds:
            parts = subexpressions(formula) if formula is not None else set()
            for part in parts:
                if part.func in functions:
                    breaks |= switches(part, part.free_symbols)
        return breaks

    @cached_property
    def _tensors(self) -> list[_TensorRule]:
        """One for independent inputs, or one for each term of a joint density."""
        formulas: list[sp.Expr] = []
        for whole in filter(None, (self._variance, self._target)):
            formulas += [whole.expr, *whole.others]
        if self._breaks and self._kernel.expr is not None:
            formulas.append(self._kernel.expr)
        needs_cuts = bool(self._breaks or (self.survey and self.survey.has_features))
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
        """Under a joint density its weights integrate against the formula."""
        if self._inputs.has_gauss_rule:
            return self._inputs.gauss_rule(order)
        rules = [tensor.rule(order * self._shrinking) for tensor in self._tensors]
        if isinstance(self._inputs, Joint):
            rules = [term.weighted(*rule) for term, rule in zip(self._inputs.terms, rules, strict=True)]
        points, weights = zip(*rules, strict=True)
        return np.concatenate(points), np.concatenate(weights)


class _TensorRule:
    """Gauss rules of independent inputs, with each axis cut at the breaks and the narrow peaks of some formulas."""

    def __init__(self, inputs: Independent, formulas: list[sp.Expr]) -> None:
        distinct = {density: Axis(density) for density in inputs.groups}
        self._axes = [distinct[density] for density in inputs.densities]
        self._pieces = []
        for (x, _), axis in zip(Space(inputs.dim).pairs, self._axes, strict=True):
            features = [axis.features(formula, x) for formula in formulas if formula.has(x)]
            breaks = [place for places, _ in features for place in places]
            peaks = {peak for _, narrow in features for peak in narrow}
            self._pieces.append(axis.pieces(axis.cuts_at(breaks, peaks)))

        # The part of an uncut axis's nodes that each piece gets.
        masses = [np.array([weights.sum() for _, weights in pieces]) for pieces in self._pieces]
        self._shares = [np.maximum(np.sqrt(along / along.sum()), _LEAST_SHARE) for along in masses]

    @property
    def has_narrow_modes(self) -> bool:
        return any(axis.has_narrow_modes for axis in self._axes)

    def size(self, order: int) -> float:
        return float(np.prod([order * shares.sum() for shares in self._shares]))

    def rule(self, order: float) -> Rule:
        along_axes = []
        for axis, pieces, shares in zip(self._axes, self._pieces, self._shares, strict=True):
            counts = np.ceil(order * shares).astype(int)
            along_axes.append(np.hstack([axis.rule(count, piece) for count, piece in zip(counts, pieces, strict=True)]))
        nodes, weights = zip(*along_axes, strict=True)
        return grid([*nodes]), grid([*weights]).prod(axis=1)


def _sobol_rule(inputs: Inputs, count: int, seed: int) -> Rule:
    """Scrambled Sobol points. Under a joint density their weights integrate against its formula."""
    from scipy.stats import qmc

    def uniform(size: int, width: int) -> np.ndarray:
        return qmc.Sobol(width, seed=seed).random_base2((size - 1).bit_length())[:size] + 2.0**-31

    return inputs.random_rule(count, uniform)

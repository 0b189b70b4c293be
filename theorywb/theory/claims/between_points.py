"""What is known of an inequality between two neighbouring points at which it was found to be true.

A scan asks two things about each such interval. Is the inequality certainly true on all of it, so that it needs no more
points? And if not, do the claim's formulas do something there that calls for more points than usual?
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import sympy as sp
from flint import ctx

from theorywb.formulas.enclosure import BITS, Interval, NotRealError, enclose, is_defined
from theorywb.formulas.symbols import Values
from theorywb.spectra.core.head import as_ball
from theorywb.theory.claims.comparison import Comparer, PointComparison
from theorywb.theory.claims.monotonicity import is_monotone
from theorywb.theory.claims.special_points import Oscillations
from theorywb.theory.language import ingredients


@dataclass(frozen=True)
class BetweenPoints:
    """BetweenPoints judges the intervals of a scan along one `symbol`, from the `comparisons` at their ends.

    `comparisons` is the scan's own mapping, which grows as the scan goes on. `others` has the values of all the other
    symbols, and `comparer` has the claim.
    """

    comparer: Comparer
    symbol: sp.Symbol
    others: Values
    comparisons: Mapping[sp.Expr, PointComparison]

    def is_true_throughout(self, lower: sp.Expr, upper: sp.Expr) -> bool:
        """Say whether interval arithmetic shows that the inequality is true all the way between two points.

        That needs every ingredient to be monotone, so that it lies between its values at the two points.
        """
        is_plain = self.comparer.instances.general.question.setting.is_plain
        if not all(is_monotone(part, self.symbol, is_plain) for part in self.comparer.ingredients):
            return False

        difference = self.comparer.in_closed_form.difference
        at_ends = [self.comparisons[end].ingredient_values for end in (lower, upper)]
        with ctx.workprec(BITS), suppress(NotRealError):
            box = {symbol: Interval.between(value, value) for symbol, value in self.others.items()}
            box[self.symbol] = Interval.between(lower, upper)
            for part in self.comparer.ingredients:
                box[part] = Interval.around(as_ball(values[part]) for values in at_ends)
            return bool(enclose(difference, box).low > 0) and is_defined(difference, box)
        return False

    def may_have_feature(self, lower: sp.Expr, upper: sp.Expr) -> bool:
        """Say whether the claim's formulas may oscillate, step or peak between two points."""
        if not self._oscillations.are_resolved(lower, upper):
            return True
        return any(self._changes_sign(total, lower, upper) for total in self._inner_sums)

    @cached_property
    def _oscillations(self) -> Oscillations:
        return Oscillations.in_formula(self.comparer.in_logdet.difference, self.symbol, self.others)

    @cached_property
    def _inner_sums(self) -> list[sp.Expr]:
        """The sums of ingredients inside a function or a power, such as information − 20 in exp(−(information − 20)²).

        A peak or a step lies where such a sum passes 0. It depends on the spectrum, so `special_points` cannot locate
        it from the formula, and only evaluating the sum shows where it is.
        """
        claim = self.comparer.in_logdet
        operations = claim.difference.atoms(sp.Pow, sp.Function) - set(claim.ingredients)
        arguments = set().union(*(operation.args for operation in operations))
        return [argument for argument in sp.ordered(arguments) if argument.is_Add and ingredients(argument)]

    def _changes_sign(self, part: sp.Expr, lower: sp.Expr, upper: sp.Expr) -> bool:
        """Say whether a part of the claim has opposite signs at two points, beyond its errors."""
        signs = set()
        for point in (lower, upper):
            estimate = self.comparer.evaluate_part(part, {self.symbol: point, **self.others}, self.comparisons[point])
            if estimate is not None and abs(estimate.value) > estimate.error:
                signs.add(estimate.value > 0)
        return len(signs) == 2

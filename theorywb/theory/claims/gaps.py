"""What is known of an inequality in the gap between two points at which it was evaluated."""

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
from theorywb.theory.claims.axis import Oscillations
from theorywb.theory.claims.comparison import Comparer, Comparison
from theorywb.theory.claims.monotonicity import is_monotone
from theorywb.theory.language import ingredients


@dataclass(frozen=True)
class Gaps:
    """The gaps between the `comparisons` along one symbol. `others` has the values of all other symbols."""

    comparer: Comparer
    symbol: sp.Symbol
    others: Values
    comparisons: Mapping[sp.Expr, Comparison]

    def is_covered(self, first: sp.Expr, second: sp.Expr) -> bool:
        """Say whether monotonicity shows that the inequality is true all the way between two points."""
        is_plain = self.comparer.instances.general.question.setting.is_plain
        if not all(is_monotone(part, self.symbol, is_plain) for part in self.comparer.parts):
            return False
        gap = self.comparer.claim.gap
        with ctx.workprec(BITS), suppress(NotRealError):
            box = {symbol: Interval.between(value, value) for symbol, value in self.others.items()}
            box[self.symbol] = Interval.between(first, second)
            for part in self.comparer.parts:
                box[part] = Interval.around(as_ball(self.comparisons[end].parts[part]) for end in (first, second))
            return bool(enclose(gap, box).low > 0) and is_defined(gap, box)
        return False

    def has_feature(self, first: sp.Expr, second: sp.Expr) -> bool:
        """Say whether the claim's formulas may oscillate, step or peak between two points."""
        if not self._oscillations.are_resolved(first, second):
            return True
        return any(self._changes_sign(total, first, second) for total in self._inner_sums)

    @cached_property
    def _oscillations(self) -> Oscillations:
        return Oscillations.of(self.comparer.reduced.gap, self.symbol, self.others)

    @cached_property
    def _inner_sums(self) -> list[sp.Expr]:
        """The sums of ingredients inside a function or a power, as in exp(−(information − 20)²).

        A peak or a step lies where such a sum passes 0, and only evaluating it shows where that is.
        """
        claim = self.comparer.reduced
        operations = claim.gap.atoms(sp.Pow, sp.Function) - set(claim.ingredients)
        arguments = {argument for operation in operations for argument in operation.args}
        return [argument for argument in sp.ordered(arguments) if argument.is_Add and ingredients(argument)]

    def _changes_sign(self, formula: sp.Expr, first: sp.Expr, second: sp.Expr) -> bool:
        signs = set()
        for place in (first, second):
            value = self.comparer.part_of_claim(formula, {self.symbol: place, **self.others}, self.comparisons[place])
            if value is not None and abs(value.value) > value.error:
                signs.add(value.value > 0)
        return len(signs) == 2

"""A proof that a function of X never decreases between two ends, by the mean value theorem.

The function may have a pole at an end, as x/(1 − x) has on [0, 1]. Nothing here searches for zeros, since such a search
stops at some distance and some resolution.
"""

from __future__ import annotations

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.formulas.enclosure import Interval, enclose, is_continuous, slope
from theorywb.formulas.symbols import X, subexpressions
from theorywb.model.kernels.definite.region import Region


def is_nondecreasing(expr: sp.Expr, line: Region) -> bool:
    """Return whether a real function of X is proved to be continuous strictly between the ends, with a slope ≥ 0."""
    if not line.is_real(expr):
        return False
    is_continuous_inside = all(_is_continuous_operation(part, line) for part in subexpressions(expr))
    return is_continuous_inside and line.is_nonnegative(slope(expr, X))


def _is_continuous_operation(part: sp.Expr, line: Region) -> bool:
    """Return whether the outermost operation keeps a real and continuous argument continuous between the ends."""
    if part.is_Atom or part.is_Add or part.is_Mul or isinstance(part, sp.exp | sp.Abs | sp.Min | sp.Max):
        return True
    if is_continuous(part, _box(line)):
        return True
    if part.is_Pow and part.exp.is_positive:
        return True
    return isinstance(part, sp.Pow | sp.log) and _has_no_zero_inside(part.args[0], line)


def _has_no_zero_inside(expr: sp.Expr, line: Region) -> bool:
    """Return whether each factor of a function excludes 0, or keeps one sign and is strictly monotone."""
    box = _box(line)
    for part in sp.Mul.make_args(factor(expr)):
        base = part.base if part.is_Pow else part
        if isinstance(base, sp.exp) or not enclose(base, box).has_zero:
            continue
        is_strictly_monotone = is_continuous(base, box) and not enclose(slope(base, X), box).has_zero
        if not is_strictly_monotone or not (line.is_nonnegative(base) or line.is_nonnegative(-base)):
            return False
    return True


def _box(line: Region) -> dict[sp.Symbol, Interval]:
    (ends,) = line.ranges.values()
    return {X: Interval.between(*ends)}

"""The parts of a formula in several inputs that may be narrow, as integrands for a partition to find.

As on the line, each operation is examined by itself, so a faint feature is found as surely as a large one.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import product

import numpy as np
import sympy as sp

from theorywb.algebra.switches import CHOICES, switches
from theorywb.formulas.evaluate import walk
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import DISTANCE, DOT, Y_NORM, subexpressions
from theorywb.intervals.partition import Integrand, integrand_values, ranges_on
from theorywb.intervals.ranges import degree
from theorywb.model.kernels.kernel import Kernel

_LOW_DEGREE = 8  # a polynomial of this degree has no narrow feature

# A part is broad if its squared departure from its median is nowhere above this many times its mean. Beyond three
# dimensions all rules are random, and they show their own error on a part that a few dozen points hit.
_BROAD, _BROAD_AT_RANDOM = 30, 150

# A function of many inputs, such as their norm, stays far nearer its median than its range suggests. It counts as broad
# within a much larger factor, so long as no one point of the sample has much of its mean.
_MANY_INPUTS, _BROAD_IN_MANY, _MOST_IN_ONE_POINT = 5, 1e6, 0.1

_EXTREME = 1e5  # times its mean. The square of a cubic stays below this under normal inputs.
_ROUNDING = 1e-12  # a relative departure that is not taken for one
_UNBOUNDED = 1e20
_MOST_TERMS = 64  # of a density that is multiplied out

# Two terms with the same one of these functions may cancel everywhere but on a strip.
_STEPS = (*CHOICES, sp.tanh, sp.erf, sp.erfc, sp.atan)


def almost_everywhere(expr: sp.Expr) -> sp.Expr:
    """The formula without the squares of signs, which comparisons bring in and which are 0 on no volume."""
    squares = [part for part in subexpressions(expr) if part.is_Pow and isinstance(part.base, sp.sign)]
    even = [part for part in squares if part.exp.is_even]
    return expr.xreplace(dict.fromkeys(even, sp.S.One)) if even else expr


def functions_of_one_input(kernel: Kernel) -> list[sp.Expr]:
    """The largest parts of a kernel's formula that depend on its first argument alone."""
    if kernel.expr is None:
        return []
    others = {DISTANCE, DOT, Y_NORM, *(y for _, y in kernel.space.pairs)}
    parts = subexpressions(kernel.expr)
    free = {part for part in parts if symbols_of(part).isdisjoint(others)}
    largest = {argument for part in parts - free for argument in part.args if argument in free}
    return list(sp.ordered(part for part in largest if symbols_of(part)))


def positive_terms(density: sp.Expr, domain: np.ndarray) -> list[sp.Expr]:
    """The density as a sum of terms that are nowhere negative in the domain, such as the clusters of a mixture."""
    if degree(density) <= _LOW_DEGREE:
        return [density]
    if density.is_Add and all(ranges_on(domain).of(term)[0] >= 0 for term in density.args):
        terms = [inner for term in density.args for inner in positive_terms(term, domain)]
    elif density.is_Mul:
        factors = [positive_terms(factor, domain) for factor in density.args]
        if np.prod([len(choices) for choices in factors], dtype=float) > _MOST_TERMS:
            return [density]
        terms = [sp.Mul(*chosen) for chosen in product(*factors)]
    else:
        return [density]
    return terms


def narrow_features(formula: sp.Expr, density: sp.Expr, domain: np.ndarray, sample: np.ndarray) -> list[Integrand]:
    """The squared departure from its median of each part of a formula that a sample of the inputs may not show.

    The `domain` is a box round the inputs. An unbounded part may have no mean, so it counts only if it is a whole term.
    """
    ranges = ranges_on(domain)
    known = dict(zip((x for x, _ in Space(domain.shape[-1]).pairs), sample.T, strict=True))
    terms = set(sp.Add.make_args(formula))
    features = []
    for part in sp.ordered(set(_parts(formula))):
        with np.errstate(all="ignore"):
            values = np.broadcast_to(walk(part, known, in_balls=False), len(sample))
            values = np.where(np.isfinite(values), values, 0.0)
            centre = float(np.sort(values)[len(values) // 2])
            low, high = ranges.of(part)
            largest = np.maximum(high - centre, centre - low)[()]
            is_broad = _is_broad(part, (values - centre) ** 2, float(largest**2), domain.shape[-1])
        if is_broad or largest <= _ROUNDING * abs(centre):
            continue
        if largest < _UNBOUNDED or part in terms:
            features.append(Integrand(density, part, centre, power=2))
    return features


def has_rare_extremes(whole: Integrand, domain: np.ndarray, sample: np.ndarray) -> bool:
    """Whether an integrand may be far larger somewhere than a sample shows, as x1² is at a faint, distant mode."""
    (values,) = integrand_values([whole], sample)
    with np.errstate(divide="ignore"):
        return bool(whole.log_bound(ranges_on(domain)) > np.log(_EXTREME * values.mean()))


def _is_broad(part: sp.Expr, squares: np.ndarray, bound: float, dim: int) -> bool:
    """Whether a sample shows a part, given its squared departures there and a bound on them everywhere."""
    if bound <= (_BROAD if dim <= 3 else _BROAD_AT_RANDOM) * squares.mean():
        return True
    is_even = squares.max() <= _MOST_IN_ONE_POINT * squares.sum()
    return bool(len(symbols_of(part)) >= _MANY_INPUTS and is_even and bound <= _BROAD_IN_MANY * squares.mean())


@lru_cache(maxsize=4096)
def symbols_of(expr: sp.Expr) -> frozenset[sp.Expr]:
    """The symbols of a formula. Each part is visited once, however often the formula repeats it."""
    return frozenset([expr]) if expr.is_Symbol else frozenset().union(*map(symbols_of, expr.args))


def _parts(formula: sp.Expr) -> Iterator[sp.Expr]:
    """The operations that can make a narrow feature out of broad ones."""
    for part in subexpressions(formula):
        if degree(part) <= _LOW_DEGREE:
            continue
        if part.is_Add:
            yield from _steps_that_may_cancel(part)
        elif part.is_Mul:
            factors = [factor for factor in part.args if degree(factor) > 0]
            if len(factors) > 1:
                yield sp.Mul(*factors)
        else:
            yield part
        if isinstance(part, sp.Min | sp.Max | sp.Abs):
            # A branch may be taken only on rare inputs.
            yield from (sp.sign(switch, evaluate=False) for switch in switches(part, part.free_symbols))


def _steps_that_may_cancel(total: sp.Expr) -> Iterator[sp.Expr]:
    groups = [[term for term in total.args if term.has(step)] for step in _STEPS]
    groups.append([term for term in total.args if _is_logistic(term)])
    return (sp.Add(*group) for group in groups if len(group) > 1)


def _is_logistic(term: sp.Expr) -> bool:
    return any(factor.is_Pow and factor.exp == -1 and factor.has(sp.exp) for factor in sp.Mul.make_args(term))

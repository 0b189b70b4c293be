"""The parts of a formula in several inputs that may be narrow, as integrands for a partition to find.

A *feature* is a bump, a dip or a step that is so narrow that random points may all miss it. For a part g of a formula,
with the median m on a sample of the inputs, interval arithmetic bounds (g − m)² over the whole domain. If that bound is
not far above the sample's mean of (g − m)², the sample has seen all that g does, and g is *broad*. Otherwise (g − m)²
becomes an integrand, and `intervals.partition` halves boxes until it has found where the mass of that lies.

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

# The thresholds here are tuned. Looser ones let a feature pass unseen, and stricter ones start needless surveys.
_LOW_DEGREE = 8  # a polynomial of this degree has no narrow feature. Any other formula has an infinite `degree`.

# A part is broad if its squared departure from its median is nowhere above this many times its mean. Beyond three
# dimensions all rules are random, and they show their own error on a part that a few dozen points hit.
_BROAD = 30
_BROAD_AT_RANDOM = 150
_MOST_GAUSS_DIM = 3

# A function of many inputs, such as their norm, stays far nearer its median than its range suggests. It counts as broad
# within a much larger factor, so long as no one point of the sample has much of its mean.
_MANY_INPUTS = 5
_BROAD_IN_MANY = 1e6
_MOST_IN_ONE_POINT = 0.1

_EXTREME = 1e5  # times its mean, for a value to be a rare extreme. A cubic's square stays below it under normal inputs.
_ROUNDING = 1e-12  # a relative departure from the median that is only rounding
_UNBOUNDED = 1e20  # a part that may depart further than this is taken to be unbounded
_MOST_TERMS = 64  # of a density that is multiplied out

# Two terms with the same one of these functions may cancel everywhere but on a strip.
_STEPS = (*CHOICES, sp.tanh, sp.erf, sp.erfc, sp.atan)


def almost_everywhere(expr: sp.Expr) -> sp.Expr:
    """Return the formula with 1 for each even power of a sign. Comparisons bring those in; they are 0 on no volume."""
    powers_of_signs = [part for part in subexpressions(expr) if part.is_Pow and isinstance(part.base, sp.sign)]
    even = [part for part in powers_of_signs if part.exp.is_even]
    return expr.xreplace(dict.fromkeys(even, sp.S.One)) if even else expr


@lru_cache(maxsize=4096)
def symbols_of(expr: sp.Expr) -> frozenset[sp.Expr]:
    """Return the symbols of a formula. Unlike `free_symbols`, it visits a part once, however often that is repeated."""
    if expr.is_Symbol:
        return frozenset([expr])
    return frozenset().union(*map(symbols_of, expr.args))


def functions_of_one_input(kernel: Kernel) -> list[sp.Expr]:
    """Return the largest parts of a kernel's formula that depend on its first argument alone, as g in g(x) g(y).

    A narrow feature of such a part shapes the eigenfunctions, even if it cancels from K(x, x).
    """
    if kernel.expr is None:
        return []
    of_second_argument = {DISTANCE, DOT, Y_NORM, *(y for _, y in kernel.space.pairs)}
    parts = subexpressions(kernel.expr)
    without_second = {part for part in parts if symbols_of(part).isdisjoint(of_second_argument)}

    largest = set()
    for part in parts - without_second:
        largest.update(without_second.intersection(part.args))
    return list(sp.ordered(part for part in largest if symbols_of(part)))


def positive_terms(density: sp.Expr, domain: np.ndarray) -> list[sp.Expr]:
    """Return the density as a sum of terms that are nowhere negative in the domain, such as the clusters of a mixture.

    Sums are split and products are multiplied out. What cannot be split, or has no need to be, is a single term.
    """
    if degree(density) <= _LOW_DEGREE:
        return [density]
    if density.is_Add and all(ranges_on(domain).enclose(term)[0] >= 0 for term in density.args):
        terms = []
        for term in density.args:
            terms += positive_terms(term, domain)
        return terms
    if density.is_Mul:
        terms_of_factors = [positive_terms(factor, domain) for factor in density.args]
        if np.prod(list(map(len, terms_of_factors)), dtype=float) <= _MOST_TERMS:
            return [sp.Mul(*chosen) for chosen in product(*terms_of_factors)]
    return [density]


def narrow_features(formula: sp.Expr, density: sp.Expr, domain: np.ndarray, sample: np.ndarray) -> list[Integrand]:
    """Return density·(g − median)² for each part g of a formula that a sample of the inputs may not show.

    The `domain` is a box round the inputs. An unbounded part may have no mean, so it counts only if it is a whole term.
    """
    dim = domain.shape[-1]
    ranges = ranges_on(domain)
    at_sample = dict(zip((x for x, _ in Space(dim).pairs), sample.T, strict=True))
    terms = set(sp.Add.make_args(formula))
    features = []
    for part in sp.ordered(set(_parts_to_examine(formula))):
        with np.errstate(all="ignore"):
            values = np.broadcast_to(walk(part, at_sample, in_balls=False), len(sample))
            values = np.where(np.isfinite(values), values, 0.0)  # so that the median and the mean are finite
            median = float(np.sort(values)[len(values) // 2])
            low, high = ranges.enclose(part)
            largest_departure = np.maximum(high - median, median - low)[()]
            is_broad = _is_broad(part, (values - median) ** 2, float(largest_departure**2), dim)
        if is_broad or largest_departure <= _ROUNDING * abs(median):
            continue
        if largest_departure < _UNBOUNDED or part in terms:
            features.append(Integrand(density, part, median, power=2))
    return features


def has_rare_extremes(whole: Integrand, domain: np.ndarray, sample: np.ndarray) -> bool:
    """Say whether an integrand may be far larger somewhere than a sample shows, as x1² is at a faint, distant peak."""
    (values,) = integrand_values([whole], sample)
    with np.errstate(divide="ignore"):
        return bool(whole.log_bound(ranges_on(domain)) > np.log(_EXTREME * values.mean()))


def _is_broad(part: sp.Expr, squares: np.ndarray, bound: float, dim: int) -> bool:
    """Say whether a sample shows a part, given its squared departures there and a `bound` on them everywhere."""
    allowed_factor = _BROAD if dim <= _MOST_GAUSS_DIM else _BROAD_AT_RANDOM
    if bound <= allowed_factor * squares.mean():
        return True
    is_evenly_spread = squares.max() <= _MOST_IN_ONE_POINT * squares.sum()
    has_many_inputs = len(symbols_of(part)) >= _MANY_INPUTS
    return bool(has_many_inputs and is_evenly_spread and bound <= _BROAD_IN_MANY * squares.mean())


def _parts_to_examine(formula: sp.Expr) -> Iterator[sp.Expr]:
    """Yield the operations of a formula that can make a narrow feature out of broad ones.

    Those are every function and power, every product of several varying factors, and the sums of steps that may cancel.
    """
    for part in subexpressions(formula):
        if degree(part) <= _LOW_DEGREE:
            continue
        if part.is_Add:
            yield from _steps_that_may_cancel(part)
        elif part.is_Mul:
            varying = [factor for factor in part.args if degree(factor) > 0]
            if len(varying) > 1:
                yield sp.Mul(*varying)
        else:
            yield part
        if isinstance(part, sp.Min | sp.Max | sp.Abs):
            # A branch may be taken only on rare inputs, so the sign that chooses it is examined too.
            yield from (sp.sign(switch, evaluate=False) for switch in switches(part, part.free_symbols))


def _steps_that_may_cancel(total: sp.Expr) -> Iterator[sp.Expr]:
    """Yield the sum of each group of terms with the same kind of step, as tanh(x − a) − tanh(x − b) has."""
    for step in _STEPS:
        group = [term for term in total.args if term.has(step)]
        if len(group) > 1:
            yield sp.Add(*group)
    logistic = [term for term in total.args if _is_logistic(term)]
    if len(logistic) > 1:
        yield sp.Add(*logistic)


def _is_logistic(term: sp.Expr) -> bool:
    """Say whether a term has an exponential in a denominator, as the step 1/(1 + exp(−x)) has."""
    return any(factor.is_Pow and factor.exp == -1 and factor.has(sp.exp) for factor in sp.Mul.make_args(term))

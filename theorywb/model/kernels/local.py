"""How a kernel on the line fails to be smooth at its diagonal x = y, written as a spectral density at large ω.

Near a point x, a kernel acts like a stationary one with the local spectral density, or "symbol",

    S(x, ω) = ∫K(x + r/2, x − r/2) e^(−iωr) dr.

Widom's law turns the decay of S at large ω into that of the eigenvalues. This decay comes only from the terms of K that
are not smooth at r = 0. So K is expanded in powers of |r|, the even powers are dropped, and the rest are transformed:

    |r|^a        gives   −2 Γ(a + 1) sin(πa/2) / |ω|^(a + 1),
    r^2m log|r|  gives   −(−1)^m π (2m)! / |ω|^(2m + 1).

The coefficients stay formulas in x and in the parameters. To decide which of them vanish and which power is the lowest,
they are evaluated in balls at a "generic point": one at which nothing vanishes by coincidence.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import sympy as sp
from flint import arb, ctx

from theorywb.algebra.exact import count_terms
from theorywb.algebra.series import Expander, NoSeriesError, TooShortError, TruncatedSeries
from theorywb.algebra.switches import resolved, switches
from theorywb.base.errors import InputError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import held
from theorywb.formulas.symbols import Values, X, Y
from theorywb.model.kernels.kernel import Kernel

# The precisions at which a coefficient, and a formula just beside its diagonal, are compared with 0. They are tuned to
# leave many digits after the cancellation that the tiny steps below cause.
_BITS = 512
_SMOOTHNESS_BITS = 4096

_GENERIC = sp.Rational(7919, 10007)  # a ratio of two primes, which no formula is likely to single out

# The generic x lies above the given one by about these steps, which are chosen to be too small to pass a break.
_RELATIVE_STEP = 2.0**-50
_ABSOLUTE_STEP = 2.0**-90
_BESIDE_DIAGONAL = 2.0**-200  # the relative step, far smaller again, at which the branch for x > y is chosen

# A kernel whose series has only even powers up to this one counts as smooth. That is above 100, the first
# rough power of the smoothest Matérn kernel that is allowed.
_HIGHEST_ORDER = 128

_SAME_POWER = 1e-6  # powers are compared in doubles, and count as equal within this margin
_MOST_TIDIED = 60  # terms of a coefficient that is multiplied out in search of a shorter form; tuned, for time


@dataclass(frozen=True)
class SpectralTerm:
    """A SpectralTerm is coefficient/|ω|^power, in a local spectral density. The coefficient is a formula in X."""

    power: sp.Expr
    coefficient: sp.Expr


class _RoughTerm(NamedTuple):
    """A _RoughTerm is coefficient · |r|^power · (log|r|)^logs, a term of the kernel that is not smooth at r = 0."""

    power: sp.Expr
    logs: int
    coefficient: sp.Expr


def local_symbol(
    kernel: Kernel, at: sp.Expr, depth: int = 0, values: Values | None = None
) -> list[SpectralTerm] | None:
    """Return the leading term of S(x, ω) at large ω, and the terms up to `depth` powers of ω later.

    The list is empty if K is smooth across the diagonal. The result is None for a Python function, for a formula that
    cannot be expanded, and if a term within `depth` has a factor log ω.

    The terms are those present just above x = `at`; abs and sign stay in their coefficients. Symbolic parameters stay
    symbolic. Where the order of the powers depends on them, it is that at `values`, by default between 0 and 1.

    >>> local_symbol(Kernel.read("min(x^2, y^2)"), 1)
    [SpectralTerm(power=2, coefficient=2*Abs(x))]
    >>> local_symbol(Kernel.read("exp(-a*r)"), 0, depth=2)
    [SpectralTerm(power=2, coefficient=2*a), SpectralTerm(power=4, coefficient=-2*a**3)]
    """
    if kernel.expr is None:
        return None
    if is_smooth(kernel, at, values):
        return []
    with ctx.workprec(_BITS):
        try:
            return _leading_terms(kernel.expr, _generic_point(kernel, at, values), depth)
        except (NoSeriesError, InputError):
            return None


def is_smooth(kernel: Kernel, at: sp.Expr, values: Values | None = None) -> bool:
    """Return whether the formula shows K to be analytic across the diagonal just above x = `at`.

    Take the branch of the formula that holds for x > y. K is analytic if that branch has no singularity on the
    diagonal, and is symmetric in x and y, for then it holds for x < y too.

    >>> is_smooth(Kernel.read("sin(r)/r"), 0), is_smooth(Kernel.read("exp(-r)"), 0)
    (True, False)
    """
    if kernel.expr is None:
        return False
    with ctx.workprec(_SMOOTHNESS_BITS):
        point = _generic_point(kernel, at, values)
        step = abs(point[X]) * _BESIDE_DIAGONAL
        branch = resolved(kernel.expr, lambda switch: 1 if _off_diagonal(switch, point, step).mid() > 0 else -1)
        if _has_branch_point(branch, point):
            return False
        return branch == kernel.expr or _is_symmetric(branch, point)


def _generic_point(kernel: Kernel, at: sp.Expr, values: Values | None) -> dict[sp.Symbol, arb]:
    """Return balls for the parameters, and for an x just above `at`. A parameter without a value gets a generic one."""
    generic = {name: _GENERIC ** (i + 1) for i, name in enumerate(sorted(kernel.parameters, key=str))}
    point = {name: balls(value) for name, value in {**generic, **(values or {})}.items()}
    x = balls(sp.S.One * at, point)
    step = balls(_GENERIC) * (abs(x) * _RELATIVE_STEP + _ABSOLUTE_STEP)
    return {**point, X: (x + step).mid()}


def _off_diagonal(expr: sp.Expr, point: Mapping[sp.Symbol, arb], step: arb | int) -> arb:
    """Return a formula at the inputs x + step and x − step, where x is that of the generic point."""
    x = point[X]
    return balls(expr, {**point, X: x + step, Y: x - step})


def _has_branch_point(expr: sp.Expr, point: Mapping[sp.Symbol, arb]) -> bool:
    """Return whether a root, a logarithm or the like in the formula is at its singular point on the diagonal."""
    for part in sp.preorder_traversal(expr):
        if any(_off_diagonal(switch, point, 0).contains(0) for switch in _outermost_switches(part)):
            return True
    return False


def _outermost_switches(part: sp.Expr) -> set[sp.Expr]:
    """Return the formulas at whose zeros the outermost operation of this part stops being analytic.

    A whole power does not count. Its pole must cancel in a kernel that is finite, as it does in sin(r)/r.
    """
    if part.is_Pow:
        if part.exp.is_Integer:
            return set()
        candidates = {part.base}
    elif not part.is_Function or (isinstance(part, sp.besselj | sp.besseli) and part.order.is_Integer):
        return set()
    elif isinstance(part, sp.asin | sp.acos | sp.acosh):
        argument = part.args[-1]
        candidates = {argument, argument - 1, argument + 1}
    else:
        candidates = {part.args[-1]}
    return switches(part, (X, Y)) & candidates


def _is_symmetric(expr: sp.Expr, point: Mapping[sp.Symbol, arb]) -> bool:
    """Return whether exchanging x and y leaves an analytic formula unchanged.

    It is tested to the full precision at two modest steps from the diagonal, one relative to x and one absolute. At
    least one of them must lie where the formula is defined.
    """
    steps = (point[X] / 1024, arb(1) / 1000)
    differences = [_off_diagonal(expr, point, step) - _off_diagonal(expr, point, -step) for step in steps]
    is_defined = any(difference.is_finite() for difference in differences)
    return is_defined and all(difference.contains(0) for difference in differences)


def _leading_terms(expr: sp.Expr, point: Mapping[sp.Symbol, arb], depth: int) -> list[SpectralTerm] | None:
    """Return the terms of `local_symbol`, from ever longer series in r, or None if no series is long enough.

    A series must reach `depth` powers beyond its first rough term, whose place is not known beforehand.
    """
    limit = 1.5 + depth  # enough for the commonest kink, |r|. The half keeps the limit clear of whole powers.
    while limit < 2 * _HIGHEST_ORDER:
        expander = Expander(point, limit)
        try:
            series = expander(expr)
        except TooShortError:
            series = TruncatedSeries({}, 0)
        rough = _rough_terms(series, expander)
        if not rough:
            if series.order > _HIGHEST_ORDER:
                return []
            limit = 2 * limit + 0.5
            continue
        last_power = expander.size(rough[0].power) + depth + _SAME_POWER
        if series.order > last_power:
            return [_fourier_transform(term) for term in rough if expander.size(term.power) < last_power]
        limit += last_power - series.order + 0.5
    return None


def _rough_terms(series: TruncatedSeries, expander: Expander) -> list[_RoughTerm]:
    """Return the terms of a series that are not smooth at r = 0 and do not vanish, from the lowest power up."""
    terms = [_RoughTerm(power, logs, coefficient) for (power, logs), coefficient in series.terms.items()]
    terms.sort(key=lambda term: expander.size(term.power))
    rough = []
    for term in terms:
        is_even_power = term.power.is_Integer and term.power.is_even and not term.logs
        if not is_even_power and not expander.vanishes(term.coefficient):
            rough.append(term)
    return rough


def _fourier_transform(term: _RoughTerm) -> SpectralTerm:
    """Return the transform of a rough term, or raise NoSeriesError if it would have a factor log ω."""
    power, logs, coefficient = term
    if logs > 1 or (logs and not power.is_even):
        raise NoSeriesError
    # These are the two rules in the module's docstring. For the power 2m, cos(π·power/2) is (−1)^m.
    trigonometric = sp.pi * sp.cos(sp.pi * power / 2) if logs else 2 * sp.sin(sp.pi * power / 2)
    transformed = -sp.gamma(power + 1) * trigonometric * coefficient
    if count_terms(transformed) <= _MOST_TIDIED:
        tidied = sp.factor_terms(sp.expand_mul(transformed))
        transformed = min(tidied, transformed, key=sp.count_ops)
    return SpectralTerm(held(power + 1), transformed)

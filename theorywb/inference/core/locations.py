"""The parameters of a kernel that are locations, such as a change point or a centre.

A location is a parameter that is added to an input, or compared with one: the c of x − c, of x > c and of max(x, c),
the m of log(x) − m, and the b of a·x + b. It moves with the origin of the inputs, so it may have either sign. Every
other parameter is positive.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import sympy as sp

from theorywb.formulas.symbols import subexpressions
from theorywb.model.kernels.kernel import Kernel

Role = Literal["kernel", "positive", "divisor", "argument"]  # of a sum, in the formula around it


@dataclass(frozen=True)
class Location:
    """A parameter c, and the value at which it meets the inputs: c = offset + Σ slope · feature.

    A feature is a formula in the inputs alone. The slopes and the offset may hold positive parameters. So x − c has the
    one feature x with the slope 1, and a·x + c has it with the slope −a.

    `side` is −1 if c must stay below that value on all the data, as in log(x − c), and +1 if it must stay above. It is
    0 if c may lie anywhere.
    """

    symbol: sp.Symbol
    slopes: dict[sp.Expr, sp.Expr]  # by feature
    offset: sp.Expr
    side: int

    def is_a_value_of(self, coordinates: Collection[sp.Symbol]) -> bool:
        """Whether it is on the scale of these coordinates, as c is in x − c and in min(x, y) − c."""
        compared = [feature.args if isinstance(feature, sp.Min | sp.Max) else [feature] for feature in self.slopes]
        is_plain = all(part in coordinates for parts in compared for part in parts)
        return is_plain and self.offset == 0 and sum(self.slopes.values()) == 1


@dataclass(frozen=True)
class _Use:
    """A part of the formula in which a parameter meets the inputs."""

    part: sp.Expr
    location: Location


def locations(kernel: Kernel, preferred: Sequence[sp.Symbol]) -> list[Location]:
    """The locations among the parameters. In x − c − w, only the one that comes first in `preferred` is a location."""
    if kernel.expr is None:
        return []
    uses: dict[sp.Symbol, list[_Use]] = {symbol: [] for symbol in preferred}
    for part, role in _sums_and_comparisons(kernel.expr):
        for symbol in part.free_symbols & uses.keys():
            location = _as_location(symbol, part, role, kernel)
            if location is not None:
                uses[symbol].append(_Use(part, location))

    candidates = [symbol for symbol in preferred if uses[symbol] and _is_consistent(uses[symbol])]
    candidates.sort(key=lambda symbol: -len({use.part for use in uses[symbol]}))
    found: list[Location] = []
    taken: set[sp.Symbol] = set()
    for symbol in candidates:
        others = {other for use in uses[symbol] for other in _partners(use.location)}
        if symbol in taken or any(location.symbol in others for location in found):
            continue
        if _has_another_role(symbol, kernel.expr, {use.part for use in uses[symbol]}, candidates):
            continue
        # A comparison elsewhere may switch off a part that needs one side, as in (x > c)(y > c)(min(x, y) − c).
        found.append(min((use.location for use in uses[symbol]), key=lambda location: abs(location.side)))
        taken |= others
    return found


def _sums_and_comparisons(expr: sp.Expr) -> Iterator[tuple[sp.Expr, Role]]:
    """Each sum, minimum and maximum in the formula, with its role.

    The role is "kernel" if the part is a term or a factor of the kernel, "positive" if it is the argument of a
    logarithm or a root, "divisor" if something is divided by it, and otherwise "argument".
    """
    pending: list[tuple[sp.Expr, Role]] = [(expr, "kernel")]
    seen = set()
    while pending:
        part, role = pending.pop()
        if (part, role) in seen or not part.args:
            continue
        seen.add((part, role))
        if isinstance(part, sp.Add | sp.Min | sp.Max):
            yield part, role
        pending += [(argument, _role_inside(part, argument, role)) for argument in part.args]


def _role_inside(part: sp.Expr, argument: sp.Expr, role: Role) -> Role:
    if isinstance(part, sp.log):
        return "positive"
    if part.is_Pow and argument == part.base:
        if not part.exp.is_integer:
            return "positive"
        if part.exp.is_negative:
            return "divisor"
        return "kernel" if role == "kernel" else "argument"
    if role == "kernel" and (part.is_Add or part.is_Mul):
        return "kernel"
    if role == "positive" and part.is_Mul and all(other.is_positive for other in part.args if other != argument):
        return "positive"
    return "argument"


def _as_location(symbol: sp.Symbol, part: sp.Expr, role: Role, kernel: Kernel) -> Location | None:
    """The parameter as a location, if that is what it is in this sum or comparison."""
    inputs = kernel.space.symbols
    moving = [term for term in part.args if not term.free_symbols.isdisjoint(inputs)]
    still = [term for term in part.args if term.free_symbols.isdisjoint(inputs)]
    if not moving or any(term.has(symbol) for term in moving):
        return None
    if part.is_Add:
        moving_sum = sp.Add(*moving)
        still_sum = sp.Add(*still)
    else:  # max(x, c) changes where x − c does
        moving_sum = moving[0]
        still_sum = -next(term for term in still if term.has(symbol))

    coefficient = still_sum.diff(symbol)
    if coefficient.has(symbol) or not (coefficient.is_positive or coefficient.is_negative):
        return None
    slopes: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(moving_sum):
        factor, feature = term.as_independent(*(term.free_symbols & inputs), as_Add=False)
        if not feature.free_symbols <= inputs or not (factor.is_positive or factor.is_negative):
            return None
        slopes[feature] = slopes.get(feature, 0) - factor / coefficient

    is_of_one_point = _is_of_one_point(moving_sum, kernel)
    if is_of_one_point:
        # A sum such as x² + c keeps its sign whatever the origin, so c is a squared length.
        if moving_sum.is_nonnegative or moving_sum.is_nonpositive:
            return None
    else:
        speed = _speed(moving_sum, kernel)
        if not (speed.is_positive or speed.is_negative):
            return None
        # In min(x, y) + c, c is the variance of a constant.
        if role == "kernel" and speed.is_positive and coefficient.is_positive:
            return None

    # A function of both points must be positive to be a covariance, or the reciprocal of one.
    must_be_positive = role == "positive" or (role in ("kernel", "divisor") and not is_of_one_point)
    side = 0
    if part.is_Add and must_be_positive:
        side = 1 if coefficient.is_positive else -1
    return Location(symbol, slopes, -still_sum.xreplace({symbol: 0}) / coefficient, side)


def _is_of_one_point(expr: sp.Expr, kernel: Kernel) -> bool:
    """Whether the formula holds coordinates of x alone, or of y alone."""
    used = expr.free_symbols & kernel.space.symbols
    return any(used <= set(coordinates) for coordinates in zip(*kernel.space.pairs, strict=True))


def _speed(expr: sp.Expr, kernel: Kernel) -> sp.Expr:
    """How far a sum of coordinates, or of their minima and maxima, moves when both points move by 1.

    That is 2 for x + y and 0 for x − y. Any other formula is given 0.
    """
    coordinates = {symbol for pair in kernel.space.pairs for symbol in pair}
    speed = sp.S.Zero
    for term in sp.Add.make_args(expr):
        factor, feature = term.as_independent(*(term.free_symbols & kernel.space.symbols), as_Add=False)
        compared = feature.args if isinstance(feature, sp.Min | sp.Max) else [feature]
        if not coordinates.issuperset(compared):
            return sp.S.Zero
        speed += factor
    return speed


def _partners(location: Location) -> set[sp.Symbol]:
    """The other parameters on which the place of a location depends."""
    return set().union(location.offset.free_symbols, *(slope.free_symbols for slope in location.slopes.values()))


def _is_consistent(uses: list[_Use]) -> bool:
    """A parameter that is both added to an input and subtracted from it is a half-width, as in −w < x < w."""
    single = [use.location.slopes for use in uses if len(use.location.slopes) == 1]
    return len({slope.is_positive for slopes in single for slope in slopes.values()}) <= 1


def _has_another_role(symbol: sp.Symbol, expr: sp.Expr, parts: set[sp.Expr], candidates: list[sp.Symbol]) -> bool:
    """Whether the parameter also occurs outside these parts, other than in its distance from another location."""
    distances = {sign * (symbol - other) for other in candidates if other != symbol for sign in (1, -1)}
    hidden = {part: sp.Dummy() for part in subexpressions(expr) if part in parts or part in distances}
    return bool(expr.xreplace(hidden).has(symbol))

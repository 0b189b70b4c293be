"""Recognising the parameters of a kernel that are locations, such as a change point or a centre.

A *location* is a parameter that is added to an input, or compared with one: the c of x − c, of x > c and of max(x, c),
the m of log(x) − m, and the b of a·x + b. It moves with the origin of the inputs, so it may have either sign. Every
other parameter is positive.

Each sum, minimum and maximum in the formula is examined for a parameter that meets the inputs in this way. That is a
*use* of the parameter. It is a location if its uses agree with each other, and it has no other role in the formula.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import sympy as sp

from theorywb.formulas.symbols import subexpressions
from theorywb.model.kernels.kernel import Kernel

# What a part of the formula is to the formula around it, which decides whether the part has to stay positive:
#   "kernel"    a term or a factor of the kernel itself
#   "positive"  the argument of a logarithm or a root
#   "divisor"   something is divided by it
#   "argument"  anything else
Role = Literal["kernel", "positive", "divisor", "argument"]


@dataclass(frozen=True)
class LocationParameter:
    """A LocationParameter is a parameter c that meets the inputs where c = offset + Σ slope · feature.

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
        """Return whether c is on the scale of these coordinates, as it is in x − c and in min(x, y) − c.

        Along an input that holds dates, such a location is itself a date.
        """
        for feature in self.slopes:
            if not all(part in coordinates for part in _compared_parts(feature)):
                return False
        return self.offset == 0 and sum(self.slopes.values()) == 1

    @property
    def other_parameters(self) -> set[sp.Symbol]:
        """The parameters in the offset and the slopes."""
        return set().union(self.offset.free_symbols, *(slope.free_symbols for slope in self.slopes.values()))


@dataclass(frozen=True)
class _Use:
    """A _Use is a part of the formula in which a parameter meets the inputs, with the location that it is there."""

    part: sp.Expr
    location: LocationParameter


def find_locations(kernel: Kernel, preferred: Sequence[sp.Symbol]) -> list[LocationParameter]:
    """Return the locations among the kernel's parameters, which `preferred` lists.

    Of two parameters in one sum, such as x − c − w, only one is a location. It is the one with more uses, or else the
    one that comes first in `preferred`.
    """
    if kernel.expr is None:
        return []
    uses = _uses_by_parameter(kernel, preferred)
    candidates = [symbol for symbol in preferred if uses[symbol] and _have_one_sign(uses[symbol])]
    candidates.sort(key=lambda symbol: -len(_parts_of(uses[symbol])))

    locations: list[LocationParameter] = []
    kept_positive: set[sp.Symbol] = set()  # the parameters on which an accepted location depends
    for symbol in candidates:
        partners = set().union(*(use.location.other_parameters for use in uses[symbol]))
        if symbol in kept_positive or any(location.symbol in partners for location in locations):
            continue
        if _has_another_role(symbol, kernel.expr, _parts_of(uses[symbol]), candidates):
            continue
        locations.append(_least_constrained(uses[symbol]))
        kept_positive |= partners
    return locations


def _uses_by_parameter(kernel: Kernel, parameters: Sequence[sp.Symbol]) -> dict[sp.Symbol, list[_Use]]:
    """Return, for each parameter, the sums and comparisons in which it acts as a location."""
    uses: dict[sp.Symbol, list[_Use]] = {symbol: [] for symbol in parameters}
    for part, role in _sums_and_comparisons(kernel.expr):
        for symbol in part.free_symbols & uses.keys():
            location = _as_location(symbol, part, role, kernel)
            if location is not None:
                uses[symbol].append(_Use(part, location))
    return uses


def _parts_of(uses: list[_Use]) -> set[sp.Expr]:
    return {use.part for use in uses}


def _least_constrained(uses: list[_Use]) -> LocationParameter:
    """Return the first of these locations that may lie anywhere, or else the first of all.

    A comparison may switch off the part that needs one side, as it does in (x > c)(y > c)(min(x, y) − c).
    """
    return min((use.location for use in uses), key=lambda location: abs(location.side))


def _sums_and_comparisons(expr: sp.Expr) -> Iterator[tuple[sp.Expr, Role]]:
    """Yield each sum, minimum and maximum in the kernel's formula, once for each role that it has."""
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
    """Return the role of one argument of a part of the formula, given the `role` of that part."""
    if isinstance(part, sp.log):
        return "positive"
    if part.is_Pow and argument == part.base:
        return _role_of_a_base(part.exp, role)
    if role == "kernel" and (part.is_Add or part.is_Mul):
        return "kernel"
    if role == "positive" and part.is_Mul:
        other_factors = [factor for factor in part.args if factor != argument]
        if all(factor.is_positive for factor in other_factors):
            return "positive"
    return "argument"


def _role_of_a_base(exponent: sp.Expr, role_of_power: Role) -> Role:
    """Return the role of the base of a power. A positive whole power of a kernel is a product of kernels."""
    if not exponent.is_integer:
        return "positive"
    if exponent.is_negative:
        return "divisor"
    return "kernel" if role_of_power == "kernel" else "argument"


def _as_location(symbol: sp.Symbol, part: sp.Expr, role: Role, kernel: Kernel) -> LocationParameter | None:
    """Return the parameter as a location in this sum or comparison, or None if it is none there.

    The part is read as (terms in the inputs) + coefficient · c + (other terms), where the coefficient has a known sign.
    """
    inputs = kernel.space.symbols
    split = _split_by_inputs(symbol, part, inputs)
    if split is None:
        return None
    with_inputs, without_inputs = split
    coefficient = without_inputs.diff(symbol)
    if coefficient.has(symbol) or not _has_known_sign(coefficient):
        return None
    slopes = _slopes_by_feature(with_inputs, coefficient, inputs)
    if slopes is None or not _follows_the_origin(with_inputs, coefficient, role, kernel):
        return None

    side = 0
    if part.is_Add and _must_be_positive(with_inputs, role, kernel):
        side = 1 if coefficient.is_positive else -1
    offset = -without_inputs.xreplace({symbol: 0}) / coefficient
    return LocationParameter(symbol, slopes, offset, side)


def _split_by_inputs(symbol: sp.Symbol, part: sp.Expr, inputs: Collection[sp.Symbol]) -> tuple[sp.Expr, sp.Expr] | None:
    """Return a sum's terms with inputs and its terms without. A comparison such as max(x, c) is read as x − c.

    None means that the part has no inputs, or that the parameter is in a term with them.
    """
    with_inputs = [term for term in part.args if not term.free_symbols.isdisjoint(inputs)]
    without_inputs = [term for term in part.args if term.free_symbols.isdisjoint(inputs)]
    if not with_inputs or any(term.has(symbol) for term in with_inputs):
        return None
    if part.is_Add:
        return sp.Add(*with_inputs), sp.Add(*without_inputs)
    return with_inputs[0], -next(term for term in without_inputs if term.has(symbol))


def _slopes_by_feature(
    with_inputs: sp.Expr, coefficient: sp.Expr, inputs: Collection[sp.Symbol]
) -> dict[sp.Expr, sp.Expr] | None:
    """Return the slopes in the solution c = Σ slope · feature of `with_inputs` + coefficient · c = 0.

    None means that some term is not a formula in the inputs alone times a factor of known sign.
    """
    slopes: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(with_inputs):
        factor, feature = term.as_independent(*term.free_symbols.intersection(inputs), as_Add=False)
        if not feature.free_symbols.issubset(inputs) or not _has_known_sign(factor):
            return None
        slopes[feature] = slopes.get(feature, 0) - factor / coefficient
    return slopes


def _follows_the_origin(with_inputs: sp.Expr, coefficient: sp.Expr, role: Role, kernel: Kernel) -> bool:
    """Return whether the c of `with_inputs` + coefficient · c marks a place among the inputs, rather than a size."""
    if _is_of_one_point(with_inputs, kernel):
        # A sum such as x² + c keeps its sign whatever the origin, so there c is a squared length.
        return not (with_inputs.is_nonnegative or with_inputs.is_nonpositive)
    shift = _shift_with_origin(with_inputs, kernel)
    if not _has_known_sign(shift):
        return False
    is_variance_of_a_constant = role == "kernel" and shift.is_positive and coefficient.is_positive  # min(x, y) + c
    return not is_variance_of_a_constant


def _must_be_positive(with_inputs: sp.Expr, role: Role, kernel: Kernel) -> bool:
    """Return whether a sum with these terms in the inputs, and this role, has to be positive on the data."""
    if role == "positive":
        return True
    # A function of both points must be positive to be a covariance, or the reciprocal of one.
    return role in ("kernel", "divisor") and not _is_of_one_point(with_inputs, kernel)


def _has_known_sign(expr: sp.Expr) -> bool:
    return bool(expr.is_positive or expr.is_negative)


def _compared_parts(feature: sp.Expr) -> Sequence[sp.Expr]:
    """Return the arguments of a minimum or a maximum, and any other formula by itself."""
    return feature.args if isinstance(feature, sp.Min | sp.Max) else [feature]


def _is_of_one_point(expr: sp.Expr, kernel: Kernel) -> bool:
    """Return whether the formula holds coordinates of x alone, or of y alone."""
    used = expr.free_symbols & kernel.space.symbols
    return any(used <= set(coordinates) for coordinates in zip(*kernel.space.pairs, strict=True))


def _shift_with_origin(expr: sp.Expr, kernel: Kernel) -> sp.Expr:
    """Return how far a sum of coordinates, or of their minima and maxima, moves when both points move by 1.

    That is 2 for x + y and 0 for x − y. Any other formula is given 0.
    """
    coordinates = set().union(*kernel.space.pairs)
    shift = sp.S.Zero
    for term in sp.Add.make_args(expr):
        factor, feature = term.as_independent(*(term.free_symbols & kernel.space.symbols), as_Add=False)
        if not coordinates.issuperset(_compared_parts(feature)):
            return sp.S.Zero
        shift += factor
    return shift


def _have_one_sign(uses: list[_Use]) -> bool:
    """Return whether the uses with a single feature agree in the sign of its slope.

    A parameter that is both added to an input and subtracted from it is a half-width, as in −w < x < w.
    """
    signs = set()
    for use in uses:
        if len(use.location.slopes) == 1:
            (slope,) = use.location.slopes.values()
            signs.add(slope.is_positive)
    return len(signs) <= 1


def _has_another_role(symbol: sp.Symbol, expr: sp.Expr, parts: set[sp.Expr], candidates: list[sp.Symbol]) -> bool:
    """Return whether the parameter also occurs outside these parts, other than in its distance from a candidate."""
    allowed = set(parts)
    for other in candidates:
        if other != symbol:
            allowed |= {symbol - other, other - symbol}
    hidden = {part: sp.Dummy() for part in subexpressions(expr) if part in allowed}
    return bool(expr.xreplace(hidden).has(symbol))

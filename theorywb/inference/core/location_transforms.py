"""Locations in the terms of a search, which knows only positive parameters and steps in their logarithms.

A positive number θ stands in for each location c, and is measured from the data:

    c = origin + width · sinh(log(θ)/3)    if c may lie anywhere; the data then cover origin ± width
    c = origin + width · θ                 if c must stay on one side of the data, whose edge is the origin

Shifting or rescaling the inputs changes only the origin and the width, so the search takes the same steps. The
hyperbolic sine is linear among the data and exponential far from them, where a centre may also lie.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError
from theorywb.formulas.evaluate import walk
from theorywb.formulas.symbols import Symbol, formula_text
from theorywb.inference.core.locations import Location
from theorywb.inference.core.parametric_kernel import Family

_STRETCH = 3  # of the logarithm; it makes the data span about as many steps as the likely values of a variance do
EDGE = _STRETCH * np.arcsinh(1)  # log θ at the upper end of the data


@dataclass(frozen=True, eq=False)
class Place:
    """The map between one location and its stand-in θ.

    The methods take `values` of all the parameters of the search, along the last axis. They need the others because
    the origin and the width may depend on them, as those of b in a·x + b depend on a.
    """

    index: int  # among the symbols
    symbols: tuple[sp.Symbol, ...]
    origin: sp.Expr
    width: sp.Expr
    is_one_sided: bool
    gaps: np.ndarray  # log θ half-way between neighbouring rows, in order

    @property
    def formula(self) -> sp.Expr:
        """c, as a formula in the parameters of the search."""
        theta = self.symbols[self.index]
        if self.is_one_sided:
            return self.origin + self.width * theta
        root = sp.Rational(1, _STRETCH)
        return self.origin + self.width * (theta**root - theta**-root) / 2

    def value(self, values: np.ndarray) -> np.ndarray:
        """c."""
        theta = values[..., self.index]
        distance = theta if self.is_one_sided else np.sinh(np.log(theta) / _STRETCH)
        return self._number(self.origin, values) + self._number(self.width, values) * distance

    def speed(self, values: np.ndarray) -> np.ndarray:
        """|∂c/∂log θ|, which turns a density of c into one of log θ."""
        theta = values[..., self.index]
        slope = theta if self.is_one_sided else np.cosh(np.log(theta) / _STRETCH) / _STRETCH
        return abs(self._number(self.width, values)) * slope

    def logarithm(self, c: Any, values: np.ndarray) -> np.ndarray:
        """log θ for a value of c. It is −inf if c is on the wrong side of the data."""
        distance = (c - self._number(self.origin, values)) / self._number(self.width, values)
        if not self.is_one_sided:
            return _STRETCH * np.arcsinh(distance)
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(distance, 0))

    def text(self, part: sp.Expr, digits: int) -> str:
        """The origin or a multiple of the width, for a reader."""
        decimals = {number: sp.Float(number, digits) for number in part.atoms(sp.Rational) if not number.is_Integer}
        return f"{float(part):.{digits}g}" if part.is_number else formula_text(part.xreplace(decimals))

    def _number(self, part: sp.Expr, values: np.ndarray) -> np.ndarray:
        known = {symbol: values[..., i] for i, symbol in enumerate(self.symbols)}
        return np.asarray(walk(part, known, in_balls=False))


def anchored(family: Family, points: np.ndarray) -> tuple[Family, dict[int, Place]]:
    """The family with a positive stand-in for each location, and their places by the index of the parameter."""
    if not family.locations:
        return family, {}
    symbols = tuple(Symbol(name, positive=True) for name in family.names)
    places = {}
    for location in family.locations:
        index = family.symbols.index(location.symbol)
        places[index] = _place(location, index, symbols, family, points)
    formulas = {family.symbols[index]: place.formula for index, place in places.items()}
    kernel = replace(family.kernel, expr=_substituted(family.expr, formulas, symbols))
    return replace(family, kernel=kernel, symbols=symbols, locations=()), places


def centred(family: Family, points: np.ndarray) -> Family:
    """The family with its locations held among the data, so that the sizes of the other parameters can be judged."""
    if not family.locations:
        return family
    formulas = {}
    for count, (index, place) in enumerate(anchored(family, points)[1].items()):
        # They are held apart, since a formula may divide by the distance between two of them.
        theta = sp.S.One if place.is_one_sided else sp.Rational(len(family.locations) + count, len(family.locations))
        formulas[family.symbols[index]] = place.formula.xreplace({place.symbols[index]: theta**_STRETCH})
    kernel = replace(family.kernel, expr=_substituted(family.expr, formulas, family.symbols))
    return replace(family, kernel=kernel, locations=())


def as_written(places: Mapping[int, Place], values: np.ndarray) -> np.ndarray:
    """The parameters of a search as those of the user's formula. They lie along the last axis."""
    written = values.copy()
    for index, place in places.items():
        written[..., index] = place.value(values)
    return written


def as_searched(places: Mapping[int, Place], start: Mapping[str, float], centres: np.ndarray) -> dict[str, float]:
    """A user's starting values as those of the search. Parameters without one are taken at their centres."""
    searched = dict(start)
    for index, place in places.items():
        names = [symbol.name for symbol in place.symbols]
        name = names[index]
        if name not in start:
            continue
        values = np.array([start.get(other, centre) for other, centre in zip(names, centres, strict=False)])
        logarithm = place.logarithm(start[name], values)
        if not abs(logarithm) < np.log(np.finfo(float).max):
            raise InputError(f"The kernel is no covariance on these inputs at the start {name} = {start[name]:g}.")
        searched[name] = float(np.exp(logarithm))
    return searched


def _place(location: Location, index: int, symbols: tuple[sp.Symbol, ...], family: Family, points: np.ndarray) -> Place:
    middle = location.offset
    half_range = sp.S.Zero
    for feature, slope in location.slopes.items():
        levels = _levels(feature, family, points)
        half = (levels[-1] - levels[0]) / 2
        middle += slope * sp.Rational(levels[0] + half)
        half_range += abs(slope) * sp.Rational(half)
    width = half_range if half_range != 0 else abs(slope)
    if location.side:
        return Place(index, symbols, middle + location.side * half_range, location.side * width, True, np.empty(0))

    # With several features, the gaps of the last one serve as well as any other grid.
    between = (levels[1:] + levels[:-1]) / 2
    distances = (between - levels[0] - half) / (half or 1) * (1 if slope.is_positive else -1)
    return Place(index, symbols, middle, width, False, np.sort(_STRETCH * np.arcsinh(distances)))


def _levels(feature: sp.Expr, family: Family, points: np.ndarray) -> np.ndarray:
    """The distinct finite values of a formula in the inputs, on the data. They are just 0 if there are none."""
    with np.errstate(all="ignore"):
        values = walk(feature, dict(family.inputs(points, points)), in_balls=False)
    finite = np.unique(values[np.isfinite(values)])
    return finite if len(finite) else np.zeros(1)


def _substituted(expr: sp.Expr, formulas: Mapping[sp.Symbol, sp.Expr], parameters: tuple[sp.Symbol, ...]) -> sp.Expr:
    """The formula with others in place of its locations. A sum that held one has its terms grouped by parameter.

    So a·x + b becomes a·(x − origin) + …, in which the origin cancels first and the data's range sets the size.
    """
    if expr in formulas:
        return formulas[expr]
    if not expr.has(*formulas):
        return expr
    arguments = [_substituted(argument, formulas, parameters) for argument in expr.args]
    if not expr.is_Add or not any(_is_a_term_in(term, formulas, parameters) for term in expr.args):
        return expr.func(*arguments)
    groups: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(sp.expand_mul(sp.Add(*arguments))):
        rest, factor = term.as_independent(*parameters, as_Add=False)
        groups[factor] = groups.get(factor, 0) + rest
    return sp.Add(*(factor * rest for factor, rest in groups.items()))


def _is_a_term_in(term: sp.Expr, formulas: Mapping[sp.Symbol, sp.Expr], parameters: tuple[sp.Symbol, ...]) -> bool:
    """Whether the term is a location, times numbers and parameters."""
    has_location = any(factor in formulas for factor in sp.Mul.make_args(term))
    return has_location and term.free_symbols <= {*parameters, *formulas}

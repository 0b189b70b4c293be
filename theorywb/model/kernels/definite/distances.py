"""Rewriting a kernel so that each distance between its two inputs is one symbol.

A *distance* here is |g(x) − g(y)| for any map g into a Euclidean space. So |x − y|, |log x − log y| and the distance
with a length for each coordinate are all distances. A function of the distance that is positive definite on that space
stays so whatever g is, which is why the rules need no case of their own for warped inputs.
"""

from __future__ import annotations

from dataclasses import dataclass

import sympy as sp

from theorywb.algebra.exact import count_terms
from theorywb.formulas.exponents import power
from theorywb.formulas.symbols import DISTANCE
from theorywb.model.kernels.definite.region import Region, is_positive, rebuilt, weighted_terms, with_values

_MOST_EXPANDED = (
    5000  # terms of a polynomial in several distances. It is tuned, and allows one for each of 1,000 inputs
)


@dataclass(frozen=True)
class Distance:
    """A Distance is |g(x) − g(y)|, for a map g into a Euclidean space of this `dimension`.

    It is the absolute value of `signed`, a formula in the inputs. If it is made of other distances t_i as
    √(Σ w_i t_i²), then `weights` has the pairs (t_i, w_i), and the first weight is 1.
    """

    signed: sp.Expr
    dimension: int
    weights: tuple[tuple[sp.Symbol, sp.Expr], ...] = ()


class Distances:
    """Distances rewrites formulas in symbols for their distances, and keeps the meaning of each symbol in `known`."""

    def __init__(self, region: Region) -> None:
        self._region = region
        self.known: dict[sp.Symbol, Distance] = {DISTANCE: Distance(DISTANCE, region.space.dim)}
        self._symbols: dict[Distance, sp.Symbol] = {}
        self._sizes: dict[sp.Symbol, sp.Symbol] = {}  # for the symbol of each signed lag, that of its absolute value

    def rewritten(self, expr: sp.Expr) -> sp.Expr:
        """Return a formula that is equal to this one in the region, and uses symbols for its distances."""
        in_lags = self._in_lags(expr)
        return with_values(in_lags, {lag: self.known[size].signed for lag, size in self._sizes.items()})

    def in_inputs(self, expr: sp.Expr) -> sp.Expr:
        """Return a rewritten formula in the inputs again, with no absolute value where the formula is even."""
        meanings = {}
        for symbol in self.among(expr):
            signed = self.known[symbol].signed
            meanings[symbol] = signed if _is_even(expr, symbol) else sp.Abs(signed)
        return with_values(expr, meanings)

    def has_warped_inputs(self, expr: sp.Expr) -> bool:
        """Return whether a rewritten formula has a distance |g(x) − g(y)| in which g is not linear."""
        return any(map(self._is_warped, self.among(expr)))

    def _is_warped(self, symbol: sp.Symbol) -> bool:
        distance = self.known[symbol]
        if distance.weights:
            return any(self._is_warped(component) for component, _ in distance.weights)
        return not all(function.is_Symbol for function in weighted_terms(distance.signed))

    def among(self, expr: sp.Expr) -> list[sp.Symbol]:
        """Return the distances in a formula, in a repeatable order in which each comes before its components."""
        return sorted(expr.free_symbols & self.known.keys(), key=str, reverse=True)

    def as_profile(self, expr: sp.Expr, distance: sp.Symbol) -> sp.Expr | None:
        """Return a formula as a function of this distance alone, or None if it does not show that it is one.

        SymPy multiplies out a constant times Σ w_i t_i², which hides that it is the square of a distance. Solving for
        the first t_i brings that square back.
        """
        if expr.free_symbols == {distance}:
            return expr
        weights = self.known[distance].weights
        if not weights or count_terms(expr) > _MOST_EXPANDED:
            return None
        (first, _), *others = weights
        first_square = distance**2 - sp.Add(*(weight * other**2 for other, weight in others))
        profile = with_values(expr, {first**2: first_square})
        profile = profile.replace(lambda part: part.is_Add, _with_like_terms_added)
        return profile if profile.free_symbols == {distance} else None

    def _symbol_for(self, distance: Distance) -> sp.Symbol:
        """Return the symbol of a distance. The names sort in the order of creation, and no user can type them."""
        if distance not in self._symbols:
            symbol = sp.Symbol(f"t {len(self.known):05}", nonnegative=True)
            self._symbols[distance] = symbol
            self.known[symbol] = distance
        return self._symbols[distance]

    def _in_lags(self, expr: sp.Expr) -> sp.Expr:
        """Rewrite from the inside out. Each g(x) − g(y) becomes a signed lag, and a distance once its sign is lost."""
        if expr.is_Atom or not self._region.is_in_both(expr):
            return expr
        result = self._with_factors_apart(rebuilt(expr, [self._in_lags(argument) for argument in expr.args]))
        if result.is_Add:
            result = self._as_lag(result)
        for lag in sorted(result.free_symbols & self._sizes.keys(), key=str):
            if _is_even(result, lag):
                result = with_values(result, {lag: self._sizes[lag]})
        return self._as_power_of_distance(result) if result.is_Pow else result

    def _with_factors_apart(self, expr: sp.Expr) -> sp.Expr:
        """Take apart the absolute value of a product, and its power or logarithm if no factor is negative."""
        if not isinstance(expr, sp.Abs | sp.Pow | sp.log) or not expr.args[0].is_Mul:
            return expr
        factors = expr.args[0].args
        if isinstance(expr, sp.Abs):
            return sp.Mul(*map(sp.Abs, factors))
        if not all(map(self._region.is_nonnegative, factors)):
            return expr
        powers = [self._nonnegative_base_and_exponent(part) for part in factors]
        if isinstance(expr, sp.log):
            return sp.Add(*(exponent * sp.log(base) for base, exponent in powers))
        return sp.Mul(*(power(base, exponent * expr.exp) for base, exponent in powers))

    def _nonnegative_base_and_exponent(self, part: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
        """Write a nonnegative factor as a power of a nonnegative base. That base is x² itself if x may be negative."""
        if part.is_Pow and self._region.is_nonnegative(part.base):
            return part.base, part.exp
        return part, sp.S.One

    def _as_lag(self, total: sp.Expr) -> sp.Expr:
        """Return a sum c·(g(x) − g(y)) as c times the symbol of a lag, and any other sum as it is."""
        weights = weighted_terms(total)
        in_x = [function for function in weights if self._region.is_in_x(function)]
        if 2 * len(in_x) != len(weights) or sp.S.One in weights:
            return total
        if any(weights.get(self._region.exchanged(function)) != -weights[function] for function in in_x):
            return total
        scale = weights[min(in_x, key=sp.default_sort_key)]
        if not is_positive(scale**2):
            return total
        signed = sp.Add(*(weight / scale * function for function, weight in weights.items()))
        size = self._symbol_for(Distance(signed, 1))
        lag = sp.Symbol(f"signed {size}", real=True)
        self._sizes[lag] = size
        return scale * lag

    def _as_power_of_distance(self, expr: sp.Expr) -> sp.Expr:
        """Return (Σ w_i t_i²)^p, for distances t_i and positive w_i, as a power of one new distance."""
        if not expr.base.is_Add:
            return expr
        weights = {}
        for function, weight in weighted_terms(expr.base).items():
            base, exponent = function.as_base_exp()
            if base not in self.known or exponent != 2 or not is_positive(weight):
                return expr
            weights[base] = weight
        components = sorted(weights, key=str)
        scale = weights[components[0]]
        relative = tuple((component, weights[component] / scale) for component in components)
        length = sp.sqrt(sp.Add(*(weight * self.known[component].signed ** 2 for component, weight in relative)))
        dimension = sum(self.known[component].dimension for component in components)
        symbol = self._symbol_for(Distance(length, dimension, relative))
        return power(scale, expr.exp) * power(symbol, 2 * expr.exp)


def _is_even(expr: sp.Expr, symbol: sp.Symbol) -> bool:
    """Return whether the formula is written so that the sign of the symbol plainly does not matter.

    A symbol that may have either sign stands in, since SymPy would use what it knows about a nonnegative one.
    """
    either = sp.Symbol("either sign", real=True)
    return with_values(expr, {symbol: either}) == with_values(expr, {symbol: -either})


def _with_like_terms_added(total: sp.Expr) -> sp.Expr:
    return sp.Add(*(weight * function for function, weight in weighted_terms(total).items()))

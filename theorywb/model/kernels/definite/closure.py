"""The rules that build positive semidefinite kernels from simpler ones, applied backwards to a formula.

A symmetric kernel ψ is *conditionally negative definite*, or *negative* for short, if Σ c_i c_j ψ(x_i, x_j) ≤ 0
whenever Σ c_i = 0. A squared distance is the main example. The two classes feed each other by these theorems, which are
all in chapter 3 of Berg, Christensen and Ressel, Harmonic Analysis on Semigroups (1984):

- Sums, products (Schur) and limits of positive semidefinite kernels are positive semidefinite. So is a power series
  with nonnegative coefficients in such a kernel, and so is g(x) g(y).
- Sums of negative kernels are negative. So are g(x) + g(y), and −K for a positive semidefinite K.
- If ψ is negative, exp(−ψ) is positive semidefinite (Schoenberg).
- If ψ is negative and ψ ≥ 0, any mixture of the exp(−sψ) with s > 0 is positive semidefinite. These mixtures are the
  completely monotone functions of ψ, such as ψ^(−a). Also log ψ is negative, and so is ψ^p for 0 < p ≤ 1.
- If −K is negative, and K(x, 0) is a constant c ≥ 0, then K is positive semidefinite.

A rule is applied only to a formula that has exactly its form, so each rule also shows that its formula is symmetric.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import sympy as sp

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.switches import CHOICES
from theorywb.formulas.enclosure import Interval, is_defined
from theorywb.formulas.exponents import power
from theorywb.formulas.symbols import DISTANCE, DOT, X_NORM, ScaledBesselK, subexpressions
from theorywb.model.kernels.definite.distances import Distances
from theorywb.model.kernels.definite.finite_rank import has_semidefinite_matrix
from theorywb.model.kernels.definite.kinks import kink_reason
from theorywb.model.kernels.definite.profiles import profile_reason
from theorywb.model.kernels.definite.reasons import Reason
from theorywb.model.kernels.definite.region import (
    Region,
    is_at_least,
    is_positive,
    multiple_of,
    sign_of,
    split_constant,
    summands,
    weighted_terms,
    with_values,
)

# The terms of a sum that are tried, one at a time, as the partner of those that are no kernels by themselves. The limit
# is tuned, and bounds the time that a failure takes.
_MOST_PARTNERS = 4

_ENTIRE_SERIES = (sp.sinh, sp.cosh)  # their Taylor coefficients are nonnegative
_SERIES_UP_TO_ONE = (sp.asin, sp.atanh)  # the same, but their series converge only on [−1, 1]

_CONSTANT = Reason.being("a nonnegative constant")
_BY_POWER_SERIES = Reason.being("a power series with nonnegative coefficients in a positive semidefinite kernel")
_VARYING_LENGTH = Reason.being("a squared exponential kernel with a varying length, of Gibbs's or Gneiting's form")
_BROWNIAN = Reason.being("the covariance of Brownian motion at nonnegative times")
_BY_SCHOENBERG = Reason.being("a completely monotone function of a conditionally negative definite kernel")


@dataclass
class _Product:
    """A _Product is the part of a product that is not yet accounted for: Π factors · exp(Σ c·f).

    `exponent` has the constant c of each term f.
    """

    factors: list[sp.Expr] = field(default_factory=list)
    exponent: dict[sp.Expr, sp.Expr] = field(default_factory=dict)


class Prover:
    """A Prover decides formulas that `distances` has rewritten, in one region.

    The symbols in `networks` stand for positive semidefinite kernels that are 1 at x = y.
    """

    def __init__(self, region: Region, distances: Distances, networks: set[sp.Symbol]) -> None:
        self._region = region
        self._distances = distances
        self._networks = networks
        self._reasons: dict[sp.Expr, Reason | None] = {}

    def reason(self, expr: sp.Expr) -> Reason | None:
        """Return why a formula is positive semidefinite, or None if no rule shows it."""
        if expr not in self._reasons:
            self._reasons[expr] = self._by_outermost_operation(expr)
        return self._reasons[expr]

    def _by_outermost_operation(self, expr: sp.Expr) -> Reason | None:
        if expr.is_number:
            return _CONSTANT if is_at_least(expr, 0) else None
        if not self._region.is_in_both(expr):
            return None
        if split_constant(expr)[1].is_Add:
            return self._sum_reason(summands(expr))
        if self._is_logarithmic_series(expr):
            return _BY_POWER_SERIES
        if expr.is_Mul or _exponent_of(expr) is not None:
            return self._product_reason(expr) or self._whole_reason(expr)
        return self._function_reason(expr) or self._whole_reason(expr)

    def _whole_reason(self, expr: sp.Expr) -> Reason | None:
        """Try the tests that do not take a formula apart."""
        reason = self._profile_reason(expr)
        if reason:
            return reason
        in_inputs = self._distances.in_inputs(expr)
        if has_semidefinite_matrix(in_inputs, self._region):
            return Reason.being("a kernel of finite rank whose matrix of coefficients is positive semidefinite")
        return kink_reason(in_inputs, self._region)

    def _profile_reason(self, expr: sp.Expr) -> Reason | None:
        """Try Bochner's theorem, if the formula is a function of one distance."""
        for distance in self._distances.among(expr)[:1]:
            profile = self._distances.as_profile(expr, distance)
            if profile is not None:
                return profile_reason(profile, distance, self._distances.known[distance].dimension)
        return None

    # Sums.

    def _sum_reason(self, terms: list[sp.Expr]) -> Reason | None:
        """Prove the terms one by one. Those that fail, such as −xy in min(x, y) − xy, are tried with some others."""
        reasons = {term: self.reason(term) for term in terms}
        proved = {term: reason for term, reason in reasons.items() if reason}
        failed = [term for term in terms if term not in proved]
        if not failed:
            return Reason.joined("sum", list(proved.values()))
        for partners in _sets_of_partners(list(proved)):
            group = sp.Add(*failed, *partners)
            reason = self._whole_reason(group) or self._increments_reason(group)
            if reason:
                return Reason.joined("sum", [reason, *(proved[term] for term in proved if term not in partners)])
        return None

    def _increments_reason(self, expr: sp.Expr) -> Reason | None:
        """Try the rule for a kernel K such that −K is negative and K(x, 0) is a nonnegative constant.

        The origin may lie outside the region, so the rule is applied in a region that holds it.
        """
        in_inputs = self._distances.in_inputs(expr)
        y_at_origin = {**dict.fromkeys(self._region.y_symbols, sp.S.Zero), DOT: sp.S.Zero, DISTANCE: X_NORM}
        constant = with_values(in_inputs, y_at_origin)
        if not is_at_least(constant, 0):
            return None
        origin = dict.fromkeys(self._region.space.symbols, Interval.between(sp.S.Zero, sp.S.Zero))
        wider = self._region.with_origin()
        if not in_inputs.free_symbols <= origin.keys() or not is_defined(in_inputs, origin):
            return None
        if wider.has_real_features(in_inputs) and Prover(wider, self._distances, self._networks).is_negative(-expr):
            return Reason.being("the covariance of a process with a conditionally negative definite variogram")
        return None

    # Products.

    def _product_reason(self, expr: sp.Expr) -> Reason | None:
        """Prove the factors one by one. Some need the help of others, as the polynomial of a Matérn kernel does."""
        product = _as_product(_with_removable_singularities_joined(expr))
        reasons = self._take_scaling(product)
        if reasons is None:
            return None
        reasons += self._take_varying_lengths(product)
        reasons += self._take_profiles(product)
        reasons += self._take_kinks(product)
        for part in product.factors:
            reason = self.reason(part)
            if reason is None:
                return None
            reasons.append(reason)
        if product.exponent:
            exponent = sp.Add(*(weight * term for term, weight in product.exponent.items()))
            if not self.is_negative(-exponent):
                return None
            reasons += self._exponential_reasons(product.exponent)
        return Reason.joined("product", reasons or [_CONSTANT])

    def _take_scaling(self, product: _Product) -> list[Reason] | None:
        """Remove the factors in one input. Return None unless they make c·g(x) g(y) with a constant c ≥ 0."""
        region = self._region
        in_x = sp.Mul(*(part for part in product.factors if region.is_in_x(part)))
        in_y = sp.Mul(*(part for part in product.factors if region.is_in_y(part) and not part.is_number))
        product.factors = [part for part in product.factors if region.is_in_both(part)]
        ratio = in_x / region.exchanged(in_y)
        if not is_at_least(ratio if ratio.is_number else factor(ratio), 0):
            return None
        return [] if in_y == 1 else [Reason.being("a kernel g(x)·g(y)")]

    def _take_varying_lengths(self, product: _Product) -> list[Reason]:
        """Remove each pair of factors ψ^(−n/2) exp(−ct²/ψ), for a negative ψ ≥ 0 and a distance t in n dimensions.

        Up to a constant the pair is ∫ cos(ω·u) exp(−ψ|ω|²/4c) dω, where |u| = t. That is a mixture of positive
        semidefinite kernels. Gibbs's kernel has ψ = ℓ(x)² + ℓ(y)², and Gneiting's has a ψ in the time lag.
        """
        reasons = []
        for term, weight in list(product.exponent.items()):
            square, width = sp.fraction(term)
            distance, exponent = square.as_base_exp()
            if width == 1 or exponent != 2 or distance not in self._distances.known or not is_positive(-weight):
                continue
            half_dimension = sp.Rational(self._distances.known[distance].dimension, 2)
            for i, part in enumerate(product.factors):
                base, exponent = part.as_base_exp()
                if _are_proportional(base, width) and self._can_divide(base):
                    product.factors[i] = power(base, exponent + half_dimension)
                    del product.exponent[term]
                    reasons.append(_VARYING_LENGTH)
                    break
        product.factors = [part for part in product.factors if part != 1]
        return reasons

    def _take_profiles(self, product: _Product) -> list[Reason]:
        """Remove the factors in one distance t that fail alone, if they pass together with exp(−at) or exp(−bt²)."""
        reasons = []
        failed = [part for part in product.factors if self._needs_an_exponential(part, product)]
        for distance in self._distances.among(sp.Tuple(*failed)):
            group = [part for part in failed if self._distances.among(part)[0] == distance]
            for term in (distance, distance**2):
                if not group or term not in product.exponent:
                    continue
                reason = self._profile_reason(sp.Mul(*group, sp.exp(product.exponent[term] * term)))
                if reason:
                    reasons.append(reason)
                    product.factors = [part for part in product.factors if part not in group]
                    del product.exponent[term]
                    break
        return reasons

    def _needs_an_exponential(self, part: sp.Expr, product: _Product) -> bool:
        """Return whether a factor depends on distances alone, and is unbounded or is not proved by itself."""
        if not product.exponent or not part.free_symbols <= self._distances.known.keys():
            return False
        return bool(part.is_polynomial()) or self.reason(part) is None

    def _take_kinks(self, product: _Product) -> list[Reason]:
        """Remove the factors with a min or a max in one coordinate, if one fails alone and they pass together."""
        reasons = []
        groups: dict[frozenset[sp.Symbol], list[sp.Expr]] = {}
        for part in product.factors:
            if part.has(sp.Min, sp.Max):
                groups.setdefault(frozenset(part.free_symbols), []).append(part)
        for group in groups.values():
            if len(group) > 1 and not all(map(self.reason, group)):
                reason = kink_reason(self._distances.in_inputs(sp.Mul(*group)), self._region)
                if reason:
                    reasons.append(reason)
                    product.factors = [part for part in product.factors if part not in group]
        return reasons

    def _exponential_reasons(self, exponent: dict[sp.Expr, sp.Expr]) -> list[Reason]:
        """Name the factors of an exponential that has been proved, with their usual names if they all have one."""
        names = []
        for term, weight in exponent.items():
            distance, degree = term.as_base_exp()
            if distance not in self._distances.known or degree not in (1, 2) or not is_positive(-weight):
                return [Reason.being("a kernel exp(−ψ) with a conditionally negative definite ψ")]
            names.append("a squared exponential kernel" if degree == 2 else "an exponential kernel")
        return [Reason.being(name) for name in dict.fromkeys(names)]

    # Functions of one kernel.

    def _function_reason(self, expr: sp.Expr) -> Reason | None:
        """Return the reason for a formula that is no sum, product or exponential."""
        if expr == DOT:
            return Reason.being("an inner product")
        if expr in self._networks:
            return Reason.being("the kernel of an infinitely wide ReLU network")
        if expr.is_Pow:
            return self._power_reason(expr.base, expr.exp)
        if isinstance(expr, sp.Min) and self._compares_the_inputs(expr):
            has_nonnegative_times = self._region.is_nonnegative(expr.args[0])
            return _BROWNIAN if has_nonnegative_times else None
        if isinstance(expr, ScaledBesselK):  # t^ν K_ν(t) is a completely monotone function of t²
            order, t = expr.args
            if is_positive(order) and self._region.is_nonnegative(t) and self._is_negative_above_zero(t**2):
                return Reason.being("a Matérn kernel")
        if isinstance(expr, sp.sech):
            return self._power_reason(sp.cosh(expr.args[0]), sp.S.NegativeOne)
        if self._is_series_in_a_kernel(expr):
            return _BY_POWER_SERIES
        return None

    def _power_reason(self, base: sp.Expr, exponent: sp.Expr) -> Reason | None:
        """Return the reason for a whole power of a kernel, or for a negative power of a negative kernel."""
        if exponent.is_Integer and exponent > 0:
            reason = self.reason(base)
            return Reason.joined("product", [reason, reason]) if reason else None
        if isinstance(base, sp.sech):
            return self._power_reason(sp.cosh(base.args[0]), -exponent)
        if not is_positive(-exponent):
            return None
        if isinstance(base, sp.cosh):  # cosh t is the product of the factors 1 + t²/((j + 1/2)π)²
            return _BY_SCHOENBERG if self._is_negative_above_zero(base.args[0] ** 2) else None
        return _BY_SCHOENBERG if self._can_divide(base) else None

    def _is_series_in_a_kernel(self, expr: sp.Expr) -> bool:
        """Return whether the formula is a convergent series with nonnegative coefficients, in a proved kernel K.

        Since K(x, y)² ≤ K(x, x) K(y, y), the series converges everywhere if it does on the diagonal.
        """
        is_bessel_series = isinstance(expr, sp.besseli) and expr.args[0].is_Integer
        if isinstance(expr, _ENTIRE_SERIES) or is_bessel_series:
            return self.reason(expr.args[-1]) is not None
        if isinstance(expr, _SERIES_UP_TO_ONE) and self.reason(expr.args[0]):
            return self._region.is_nonnegative(1 - self._on_diagonal(expr.args[0]))
        return False

    def _is_logarithmic_series(self, expr: sp.Expr) -> bool:
        """Return whether the formula is a positive multiple of −log(1 − K) = Σ K^j/j, for a proved kernel K ≤ 1."""
        weight, function = split_constant(expr)
        if not isinstance(function, sp.log) or not is_positive(-weight):
            return False
        argument = function.args[0]
        return self.reason(1 - argument) is not None and self._is_positive_on_diagonal(argument)

    def _is_positive_on_diagonal(self, expr: sp.Expr) -> bool:
        """Return whether a formula is at least 0 at y = x, and is not simply 0 there, as a distance is."""
        diagonal = self._on_diagonal(expr)
        return diagonal != 0 and self._region.is_nonnegative(diagonal)

    def _compares_the_inputs(self, choice: sp.Expr) -> bool:
        """Return whether a min or a max has just the two arguments g(x) and g(y)."""
        if len(choice.args) != 2 or any(map(self._region.is_in_both, choice.args)):
            return False
        first, second = choice.args
        return self._region.exchanged(first) == second

    def _on_diagonal(self, expr: sp.Expr) -> sp.Expr:
        values = dict.fromkeys(self._distances.among(expr), sp.S.Zero) | dict.fromkeys(self._networks, sp.S.One)
        return self._region.on_diagonal(with_values(expr, values))

    # Conditionally negative definite kernels.

    def is_negative(self, expr: sp.Expr) -> bool:
        """Return whether a formula is proved to be conditionally negative definite."""
        region = self._region
        terms = [term for term in summands(expr) if not term.is_number]
        in_one_input = [term for term in terms if not region.is_in_both(term)]
        in_both = [term for term in terms if region.is_in_both(term)]
        failed = [term for term in in_both if not self._is_negative_term(term)]
        if not failed:
            total = sp.Add(*in_one_input)
            asymmetry = total - region.exchanged(total)
            return asymmetry == 0 or is_zero(asymmetry)
        for partners in _sets_of_partners([term for term in in_both if term not in failed]):
            group = self._distances.in_inputs(sp.Add(*failed, *partners, *in_one_input))
            if has_semidefinite_matrix(-group, region, conditionally=True):
                return True
        return False

    def _is_negative_term(self, term: sp.Expr) -> bool:
        """Return whether one term, which depends on both inputs, is proved to be a negative kernel."""
        weight, function = split_constant(term)
        sign = sign_of(weight)
        if isinstance(function, sp.Min | sp.Max) and self._compares_the_inputs(function):
            # They are (g(x) + g(y) ± |g(x) − g(y)|)/2.
            return sign == (1 if isinstance(function, sp.Max) else -1)
        if sign == 1 and self._is_negative_function(function):
            return True
        return self.reason(-term) is not None

    def _is_negative_function(self, function: sp.Expr) -> bool:
        """Return whether a formula is a distance to a power up to 2, or a logarithm or root of a negative kernel."""
        if isinstance(function, sp.log):
            return self._can_divide(function.args[0])
        base, exponent = function.args if function.is_Pow else (function, sp.S.One)
        if not is_positive(exponent):
            return False
        if base in self._distances.known or self._is_chord(base, exponent):
            return is_at_least(-exponent, -2)
        return is_positive(1 - exponent) and self._is_negative_above_zero(base)

    def _is_chord(self, base: sp.Expr, exponent: sp.Expr) -> bool:
        """Return whether base^exponent is a power of |sin(ct)| for a distance t on the line: a distance on a circle."""
        if isinstance(base, sp.Abs):
            base = base.args[0]
        elif exponent != 2:
            return False
        if not isinstance(base, sp.sin):
            return False
        on_the_line = [t for t in self._distances.among(base) if self._distances.known[t].dimension == 1]
        return any(multiple_of(base.args[0], t) is not None for t in on_the_line)

    def _is_negative_above_zero(self, expr: sp.Expr) -> bool:
        """Return whether ψ is negative and ψ ≥ 0. The diagonal decides that, since 2ψ(x, y) ≥ ψ(x, x) + ψ(y, y)."""
        return self.is_negative(expr) and self._region.is_nonnegative(self._on_diagonal(expr))

    def _can_divide(self, expr: sp.Expr) -> bool:
        """Return whether ψ is negative and ψ ≥ 0, and 1/ψ is not infinite along the whole diagonal."""
        return self.is_negative(expr) and self._is_positive_on_diagonal(expr)


def _sets_of_partners(terms: list[sp.Expr]) -> Iterator[list[sp.Expr]]:
    """Yield the likely sets among the proved terms of a sum that the failed terms may need, each set once."""
    elementary = [term for term in terms if _is_piecewise_polynomial(term)]
    without_exponentials = [term for term in terms if not term.has(sp.exp)]
    candidates = [[], elementary, without_exponentials, terms, *([term] for term in terms[:_MOST_PARTNERS])]
    for i, partners in enumerate(candidates):
        if partners not in candidates[:i]:
            yield partners


def _is_piecewise_polynomial(expr: sp.Expr) -> bool:
    """Return whether a formula is made of its symbols by sums, products, whole powers, abs, sign, min and max."""
    operations = (part for part in subexpressions(expr) if not part.is_Atom and not part.is_number)
    return all(
        isinstance(part, (sp.Add, sp.Mul, *CHOICES)) or (part.is_Pow and part.exp.is_Integer and part.exp > 0)
        for part in operations
    )


def _exponent_of(expr: sp.Expr) -> sp.Expr | None:
    """Return the u of a formula exp(u), which may be written as a power of a positive constant. Otherwise None."""
    if expr.is_number:
        return None
    if isinstance(expr, sp.exp):
        return expr.args[0]
    if expr.is_Pow and is_positive(expr.base):
        return expr.exp * sp.log(expr.base)
    if expr.is_Pow and isinstance(expr.base, sp.exp) and expr.exp.is_number:
        return expr.exp * expr.base.args[0]
    return None


def _as_product(expr: sp.Expr) -> _Product:
    """Return the factors of a formula, with all its exponentials joined into one."""
    factors = []
    exponents = []
    for part in sp.Mul.make_args(expr):
        exponent = _exponent_of(part)
        if exponent is None:
            factors.append(part)
        else:
            exponents.append(exponent)
    weights = weighted_terms(sp.Add(*exponents))
    weights.pop(sp.S.One, None)  # a positive constant factor changes nothing
    return _Product(factors, weights)


def _with_removable_singularities_joined(expr: sp.Expr) -> sp.Expr:
    """Write sin(ct)/t with sinc, and t^ν K_ν(ct) with ScaledBesselK. These have their limits as their values at 0."""
    factors = sp.Mul.make_args(expr)
    bases = {part.as_base_exp()[0] for part in factors}
    joined = []
    for part in factors:
        function, exponent = part.as_base_exp()
        if not isinstance(function, sp.sin | sp.besselk) or not exponent.is_Integer:
            joined.append(part)
            continue
        scale, t = split_constant(function.args[-1])
        if t not in bases or not t.is_nonnegative or not is_positive(scale):
            joined.append(part)
        elif isinstance(function, sp.sin):
            joined.append((scale * t * sp.sinc(scale * t)) ** exponent)
        else:
            order = function.args[0]
            joined.append((ScaledBesselK(order, scale * t) * power(scale, -order) * power(t, -order)) ** exponent)
    return sp.Mul(*joined)


def _are_proportional(first: sp.Expr, second: sp.Expr) -> bool:
    """Return whether one formula is proved to be a positive multiple of the other."""
    return first == second or is_positive(factor(first / second))

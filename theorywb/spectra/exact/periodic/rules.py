"""Fourier coefficients c_k = (1/2π)∫g(cos θ) cos kθ dθ as formulas in k, by three rules."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import sympy as sp

from theorywb.algebra.exact import coefficients, divide, factor, over_poles
from theorywb.algebra.switches import real_roots
from theorywb.base.errors import NoClosedFormError
from theorywb.formulas.symbols import INDEX
from theorywb.spectra.exact.periodic.profile import COSINE, MAX_DEGREE, PeriodicProfile

_P = sp.Dummy("p", positive=True)


@dataclass(frozen=True)
class FourierPiece:
    """weight · shape(COSINE), where the shape has the Fourier `coefficient`."""

    weight: sp.Expr
    parameter: sp.Expr
    order: int = 0

    @property
    def shape(self) -> sp.Expr:
        raise NotImplementedError

    @property
    def coefficient(self) -> sp.Expr:
        raise NotImplementedError

    @property
    def envelope(self) -> sp.Expr:
        """A formula in INDEX that the size of no coefficient from that index on exceeds, for an index above `order`."""
        raise NotImplementedError


class Exponential(FourierPiece):
    @property
    def shape(self) -> sp.Expr:
        return COSINE**self.order * sp.exp(self.parameter * COSINE)

    @property
    def coefficient(self) -> sp.Expr:
        return sp.besseli(INDEX, _P).diff(_P, self.order).xreplace({_P: self.parameter})

    @property
    def envelope(self) -> sp.Expr:
        """The m-th derivative of I_k is an average of I_(k−m), …, I_(k+m), and their sizes fall with the index."""
        return sp.besseli(INDEX - self.order, abs(self.parameter))


@dataclass(frozen=True)
class Pole(FourierPiece):
    """A pole at cos θ = place. The parameter is the q inside the unit circle with (q + 1/q)/2 = place."""

    place: sp.Expr = sp.S.Zero

    @property
    def shape(self) -> sp.Expr:
        return (self.place - COSINE) ** -(self.order + 1)

    @property
    def _polynomial(self) -> sp.Expr:
        """The coefficient over qᵏ. That is 1/s for a simple pole, where s = p − q has s² = p² − 1.

        A higher pole is a derivative in the place p, with ds/dp = p/s and dq/dp = −q/s.
        """
        s = sp.Dummy("s")
        front = 1 / s
        for j in range(1, self.order + 1):
            front = factor((INDEX * front / s - front.diff(_P) - front.diff(s) * _P / s) / j)
        return front.xreplace({_P: self.place, s: factor(self.place - self.parameter)})

    @property
    def coefficient(self) -> sp.Expr:
        return self._polynomial * self.parameter**INDEX

    @property
    def envelope(self) -> sp.Expr:
        """The coefficient is a sum of terms a·kʲqᵏ, each of which falls in size beyond k = j/log(1/|q|)."""
        ratio = sp.Abs(self.parameter, evaluate=False)
        terms = []
        for j, a in enumerate(coefficients(self._polynomial, INDEX) or []):
            peak = -j / sp.log(ratio, evaluate=False)
            k = sp.Max(INDEX, peak, evaluate=False) if j else INDEX
            terms.append(sp.Abs(a, evaluate=False) * k**j * sp.Pow(ratio, k, evaluate=False))
        return sp.Add(*terms)


class Cusp(FourierPiece):
    """|sin(θ/2)|^α, with α as the parameter."""

    @property
    def shape(self) -> sp.Expr:
        return sp.Pow((1 - COSINE) / 2, self.parameter / 2, evaluate=False)

    @property
    def amplitude(self) -> sp.Expr:
        """The limit of c_k·k^(1 + α)."""
        alpha = self.parameter
        return -sp.gamma(alpha + 1) * sp.sin(sp.pi * alpha / 2) / (2**alpha * sp.pi)

    @property
    def coefficient(self) -> sp.Expr:
        return self.amplitude * sp.gamma(INDEX - self.parameter / 2) / sp.gamma(INDEX + 1 + self.parameter / 2)

    @property
    def envelope(self) -> sp.Expr:
        """The ratio of successive coefficients is (k − α/2)/(k + 1 + α/2), which is below 1 in size."""
        return sp.Abs(self.coefficient, evaluate=False)


@dataclass
class FourierSeries:
    """A profile as a sum of pieces and of added[j]·cos(jθ/periods)."""

    periods: int
    added_waves: dict[int, sp.Expr]
    pieces: list[FourierPiece] = field(default_factory=list)

    @staticmethod
    def of(profile: PeriodicProfile) -> FourierSeries:
        series = FourierSeries(profile.periods, dict(profile.added_waves))
        weights: dict[FourierPiece, sp.Expr] = {}
        variance = factor(sp.Add(*profile.added_waves.values(), *profile.terms).xreplace({COSINE: sp.S.One}))
        for term in profile.terms:
            for piece in series._pieces_of(term, variance):
                key = replace(piece, weight=sp.S.One)
                weights[key] = weights.get(key, sp.S.Zero) + piece.weight
        pieces = (replace(piece, weight=factor(weight)) for piece, weight in weights.items())
        series.pieces = [piece for piece in pieces if piece.weight != 0]
        series.added_waves = {j: factor(part) for j, part in sorted(series.added_waves.items()) if factor(part) != 0}
        if not series.pieces:
            raise NoClosedFormError("the kernel has finite rank")
        return series

    def _pieces_of(self, term: sp.Expr, variance: sp.Expr) -> Iterator[FourierPiece]:
        rational, rate, alpha = _three_factors(term)
        constant, rational = rational.as_independent(COSINE, as_Add=False)
        top, poles = over_poles(rational, COSINE)
        bottom = sp.Mul(*(pole**repeats for pole, repeats in poles.items()))
        if max(len(_powers(top)), len(_powers(bottom))) > MAX_DEGREE + 1:
            raise NoClosedFormError("the kernel has too high a harmonic")
        if (rate != 0) + (alpha != 0) + bool(poles) > 1:
            raise NoClosedFormError("no rule covers a product of an exponential, a quotient or a fractional power")
        if rate != 0:
            yield from (Exponential(constant * c, rate, j) for j, c in _powers(top))
        elif alpha.is_even:
            self._add(constant * divide(top, bottom, COSINE)[0] * ((1 - COSINE) / 2) ** (alpha / 2))
            yield from _partial_fractions(constant * top, poles, variance)
        else:  # in powers of sin²(θ/2)
            yield from (Cusp(constant * c, alpha + 2 * j) for j, c in _powers(top.xreplace({COSINE: 1 - 2 * COSINE})))

    def _add(self, polynomial: sp.Expr) -> None:
        for degree, c in _powers(polynomial):
            for j in range(degree + 1):
                harmonic = abs(degree - 2 * j) * self.periods
                self.added_waves[harmonic] = (
                    self.added_waves.get(harmonic, sp.S.Zero) + c * sp.binomial(degree, j) / 2**degree
                )


def _powers(polynomial: sp.Expr) -> list[tuple[int, sp.Expr]]:
    """Each power of COSINE with its coefficient, from the highest down."""
    return list(enumerate(coefficients(polynomial, COSINE) or []))[::-1]


def _three_factors(term: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """The rational function R, the rate and the α of R(cos θ)·exp(rate·cos θ)·|sin(θ/2)|^α."""
    rational, exponent, alpha = sp.S.One, sp.S.Zero, sp.S.Zero
    for part in sp.Mul.make_args(term):
        base, power = part.as_base_exp()
        if part.is_rational_function(COSINE):
            rational *= part
        elif not base.has(COSINE) and base.is_positive and power.is_polynomial(COSINE):
            exponent += power * sp.log(base)
        elif not power.has(COSINE) and base.is_polynomial(COSINE):
            degree = len(_powers(base)) - 1
            scale = factor(base / ((1 - COSINE) / 2) ** degree)
            if scale.has(COSINE) or scale.is_negative:
                raise NoClosedFormError("the base of a fractional power is not a power of sin(θ/2)")
            rational, alpha = rational * scale**power, alpha + 2 * degree * power
        else:
            raise NoClosedFormError("no rule gives the Fourier coefficients of one of its factors")
    if (rate := factor(exponent.diff(COSINE))).has(COSINE):
        raise NoClosedFormError("an exponent is not linear in the cosine of one common angle")
    return rational * sp.exp(factor(exponent.xreplace({COSINE: sp.S.Zero}))), rate, alpha


def _partial_fractions(top: sp.Expr, poles: dict[sp.Expr, int], variance: sp.Expr) -> Iterator[Pole]:
    places: dict[sp.Expr, int] = {}
    for pole, repeats in poles.items():
        roots, degree = real_roots(pole, COSINE) or [], len(_powers(pole)) - 1
        if degree > 2 or len(roots) < degree:
            raise NoClosedFormError("the denominator does not split into real factors that are linear in the cosine")
        places |= dict.fromkeys(map(factor, roots), repeats)
    for place, repeats in places.items():
        if (place**2 - 1).is_nonpositive:
            raise NoClosedFormError("the denominator vanishes")
        others = sp.Mul(*((COSINE - other) ** times for other, times in places.items() if other != place))
        regular = top / others
        root = sp.sqrt(factor(place**2 - 1)).replace(sp.Abs, lambda inner: _size(inner, variance))
        q = place - sp.sign(place) * root
        q = factor(q) if q.is_rational_function() and q.free_symbols else q
        for j in range(repeats):
            weight = regular.diff(COSINE, j).xreplace({COSINE: place}) / sp.factorial(j)
            yield Pole(weight * (-1) ** (repeats - j), q, repeats - j - 1, place)


def _size(value: sp.Expr, variance: sp.Expr) -> sp.Expr:
    """|value|, without the bars if a positive variance settles its sign, as it does for 1 − q in Poisson's kernel."""
    ratio = factor(value * variance), factor(value / variance)
    if any(r.is_positive for r in ratio):
        return value
    return -value if any(r.is_negative for r in ratio) else sp.Abs(value)

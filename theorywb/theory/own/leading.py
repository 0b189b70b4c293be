"""The leading term of a user's formula, from the laws of its ingredients."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

import mpmath as mp
import sympy as sp
from flint import arb, ctx

from theorywb.errors import InputError, NoAnswerError, NoClosedFormError
from theorywb.estimate import working_precision
from theorywb.model import asymptotics
from theorywb.model.algebra import factor, is_zero, with_related_logs
from theorywb.model.asymptotics import LOG, LOG_LOG, LOG_LOG_LOG, Leading
from theorywb.model.evaluate import balls
from theorywb.model.exponents import substituted
from theorywb.model.integrals import integrate
from theorywb.model.regularity.survey import breaks_of
from theorywb.model.symbols import INDEX, N, Values, X, Z
from theorywb.spectra.core.formula_summand import EACH
from theorywb.spectra.core.growth import Growth, Order
from theorywb.spectra.core.head import from_ball
from theorywb.theory.language import Eigenvalue, Logdet, Total, ingredients
from theorywb.theory.own.closed import closed, reduced
from theorywb.theory.own.values import evaluated
from theorywb.theory.question import Question
from theorywb.theory.rate_results import Rate

_SMALL = sp.Dummy("small", positive=True)  # stands for something that tends to 0


@dataclass(frozen=True)
class Law:
    """A formula tends to `leading`; with the coefficient 0, it is only known to be of a lower order than that.

    `error` is the relative error of the coefficient.
    """

    leading: Leading
    error: float = 0.0
    is_proved: bool = False
    is_fitted: bool = False

    def formula(self, variable: sp.Symbol) -> sp.Expr:
        log, found = sp.log(variable), self.leading.coefficient
        bases = {LOG: variable, LOG_LOG: log, LOG_LOG_LOG: sp.log(log)}
        for (a, b, e), c in self.leading.exponent.items():
            found *= bases[a, b, e] ** c if (a, b, e) in bases else sp.exp(c * variable**a * log**b * sp.log(log) ** e)
        return found


class KnownRates(Protocol):
    """What the laws of a formula are built from."""

    @property
    def question(self) -> Question: ...

    @property
    def growth(self) -> Growth: ...

    @property
    def values(self) -> Values: ...

    def rate(self, name: str) -> Rate: ...


@dataclass
class Laws:
    """For formulas in one `variable` that tends to ∞. `first` is the index of the largest eigenvalue.

    Parameters are symbolic, but for those that `at` gives values.
    """

    large_n: KnownRates
    variable: sp.Symbol = N
    first: int = 0
    at: Values = field(default_factory=dict)
    _errors: list[float] = field(default_factory=list)
    _is_proved: bool = True
    _is_fitted: bool = False

    def of(self, expr: sp.Expr) -> Law | None:
        """From the closed forms if they decide it, and otherwise from the laws. None if neither does."""
        question, found = self.large_n.question, None
        plain = reduced(expr, question.setting)
        if not ingredients(written := closed(plain, question.subject.source, self.first)):
            found = self._leading(written)
        if found:
            return Law(found, is_proved=True)
        self._errors, self._is_proved, self._is_fitted = [], True, False
        with suppress(NoAnswerError):
            logs = {
                part: self._log_of_eigenvalue() for part in plain.atoms(sp.log) if isinstance(part.args[0], Eigenvalue)
            }
            found = self._leading(self._expanded(plain.xreplace(logs)))
        if found is None or any(c.has(_SMALL) for c in found.exponent.values()):
            return None
        if (coefficient := factor(found.coefficient).xreplace({_SMALL: sp.S.Zero})).has(sp.nan, sp.zoo):
            return None
        if is_zero(coefficient := with_related_logs(coefficient)):
            coefficient = sp.S.Zero
        return Law(Leading(coefficient, found.exponent), 2 * sum(self._errors), self._is_proved, self._is_fitted)

    def _leading(self, expr: sp.Expr) -> Leading | None:
        valued = substituted(sp.S(expr), {**self.at, self.variable: INDEX})
        return None if valued.has(sp.Piecewise, sp.nan) else asymptotics.leading(valued)

    def _expanded(self, expr: sp.Expr) -> sp.Expr:
        return expr.xreplace({part: self._of_ingredient(part) for part in ingredients(expr)})

    def _nearly(self, term: sp.Expr) -> sp.Expr:
        """With a remainder that cannot cancel another."""
        return term + _SMALL * sp.Dummy(positive=True) * term

    @property
    def _growth(self) -> Growth:
        if not (growth := self.large_n.growth).terms:
            raise NoAnswerError
        self._note(growth.relative_error, growth.theorem.is_proved, growth.basis == "fitted")
        return growth

    def _note(self, error: float, is_proved: bool, is_fitted: bool = False) -> None:
        self._errors.append(error)
        self._is_proved, self._is_fitted = self._is_proved and is_proved, self._is_fitted or is_fitted

    def _log_of_eigenvalue(self) -> sp.Expr:
        growth, values = self._growth, self.large_n.values
        law = growth.eigenvalues(values)
        return self._nearly(law) if growth.leading(values)[1].power == 0 else sp.log(law) + _SMALL

    def _of_ingredient(self, part: sp.Expr) -> sp.Expr:
        if not part.has(self.variable):
            return self._constant(part)
        if isinstance(part, Logdet):
            return self._of_logdet(int(part.args[0]), self._expanded(part.args[1]))
        if isinstance(part, Total):
            return self._of_total(part.args[0])
        if isinstance(part, Eigenvalue):
            if (growth := self._growth).leading(self.large_n.values)[1].power == 0:
                raise NoAnswerError
            return self._nearly(growth.eigenvalues(self.large_n.values))
        if (rate := self.large_n.rate(part.name)).leading is None:
            raise NoAnswerError
        self._note(rate.relative_error or 0, rate.is_proved, rate.basis == "fitted")
        return self._nearly(rate.leading)

    def _constant(self, part: sp.Expr) -> sp.Expr:
        question = self.large_n.question
        if not ingredients(found := closed(part, question.subject.source, self.first)):
            return found
        if part.free_symbols or question.subject.sample_values:
            raise NoAnswerError
        with working_precision(None):
            number = evaluated(part, question.curve(12), self.first)
            self._note(float(number.error / abs(number.value)) + 1e-14, False)
            return sp.Float(number.value, 15)

    def _of_logdet(self, order: int, z: sp.Expr) -> sp.Expr:
        if (size := self._leading(z)) is None or not size.direction or not size.coefficient.is_positive:
            raise NoAnswerError
        if size.direction < 0:
            return self._nearly(self._constant(Logdet(order, 0)) if order else z * self._constant(Logdet(1, 0)))
        growth, values = self._growth, self.large_n.values
        last = min((own for _, own in growth.terms), key=lambda own: own.size(values))
        if growth.leading(values)[1].power == 0 and not self.large_n.question.subject.source.rank:
            last = Order(logs=sp.S.One) if last == Order() else last  # a geometric decay leaves a periodic term
        slope = last.of(Z).diff(Z, order) or Z**-order
        return (growth.formula.diff(Z, order) + _SMALL * sp.Dummy(positive=True) * slope).xreplace({Z: z})

    def _of_total(self, g: sp.Expr) -> sp.Expr:
        """If g is A·G(wλ), with A and w powers of n: the integral of G against the law for the count."""
        if (scaling := _scaling(g, self.variable, self.large_n.values)) is None:
            raise NoAnswerError
        size, w, shape = scaling
        if w == 1:
            return size * self._constant(Total(shape))
        far = asymptotics.leading(shape.xreplace({EACH: INDEX}))
        constant, order = self._growth.leading(self.large_n.values)
        if far is None or (self._leading(w) or far).direction <= 0:
            raise NoAnswerError
        power = far.exponent.get(LOG, sp.S.Zero) if far.is_power_law else -sp.oo * -far.direction
        logs = Order(0, order.logs, order.log_logs).of(w)
        if (power - order.power).is_positive and far.exponent.keys() == {LOG}:
            return self._nearly(size * far.coefficient * w**power * self._constant(Total(EACH**power)))
        if order.power == 0 and far.exponent in ({}, {LOG_LOG: 1}):
            count = constant * logs * (1 if far.exponent else order.logs / sp.log(w))
            return self._nearly(size * far.coefficient * count)
        if order.power == 0 or not (order.power - power).is_extended_positive:
            raise NoAnswerError
        a = order.power
        return self._nearly(size * a * constant * sp.sin(sp.pi * a) / sp.pi * w**a * logs * self._mellin(shape, a))

    def _mellin(self, shape: sp.Expr, a: sp.Expr) -> sp.Expr:
        """∫G(t) t^(−a−1) dt. Raises InputError if that diverges at 0, as the sum then does."""
        values, integrand = self.large_n.values, shape.xreplace({EACH: X}) * X ** (-a - 1)
        near = asymptotics.leading(shape.xreplace({**values, EACH: 1 / INDEX}))
        if (
            near
            and near.is_power_law
            and (near.exponent.get(LOG, 0) + a).xreplace(values) >= 0
            and near.coefficient != 0
        ):
            raise InputError("The sum diverges: its terms fall too slowly for these eigenvalues.")
        valued = integrand.xreplace(values)
        cuts = sorted({0.0, *(float(sp.log(at)) for at in breaks_of(valued, X, sp.S.Zero, sp.oo).points if at > 0)})
        with mp.workdps(20), ctx.workprec(2000):

            def function(u: mp.mpf) -> mp.mpf:
                return from_ball(balls(valued * X, {X: arb(u).exp()})).value if abs(u) < 400 else mp.mpf(0)

            number, error = mp.quad(
                function,
                [-400, *(cuts[0] - d for d in (40, 5)), *cuts, *(cuts[-1] + d for d in (5, 40)), 400],
                error=True,
            )
            error += 400 * (abs(function(mp.mpf(399))) + abs(function(mp.mpf(-399))))
        with suppress(NoClosedFormError, TypeError):
            if (
                abs(complex((found := integrate(integrand, sp.S.Zero, sp.oo, values)).xreplace(values)) / number - 1)
                < 1e-8
            ):
                return found
        if integrand.free_symbols - {X}:
            raise NoAnswerError
        self._note(float(error / abs(number)) + 1e-12, False)
        return sp.Float(number, 15)


def _scaling(g: sp.Expr, n: sp.Symbol, values: Values) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """A, w and G, with g(λ) = A·G(wλ). The exponents solve n∂g/∂n = αg + βλ∂g/∂λ, and are checked at other points."""
    valued = g.xreplace(values)
    if ingredients(g) or valued.free_symbols - {n, EACH}:
        return None
    points = [arb(10) ** decade for decade in (-9.3, -4.1, -1.2, -0.3, 0.4, 1.7, 5.2, 11.6)]
    exponents = sorted(
        {sp.Rational(p, q) for q in range(1, 7) for p in range(-3 * q, 3 * q + 1)}, key=lambda e: (e.q, abs(e))
    )
    with ctx.workprec(400):
        base = [balls(valued, {n: arb(1), EACH: t}) for t in points]
        for beta in exponents:
            moved = [[balls(valued, {n: m, EACH: t / m ** balls(beta)}) for t in points] for m in (arb(7), arb(10**9))]
            pairs = [(j, b) for j, b in enumerate(base) if b.is_finite() and not b.contains(0)]
            if len(pairs) < 2:
                return None
            alpha = (moved[0][pairs[0][0]] / pairs[0][1]).log() / arb(7).log()
            wanted = (
                (own[j], b * m**alpha)
                for own, m in zip(moved, (arb(7), arb(10**9)), strict=True)
                for j, b in enumerate(base)
                if b.is_finite()
            )
            if alpha.is_finite() and all(a.is_finite() and a.overlaps(b) for a, b in wanted):
                return (
                    n ** sp.nsimplify(float(alpha), rational=True, tolerance=1e-12),
                    n**beta,
                    g.xreplace({n: sp.S.One}),
                )
    return None

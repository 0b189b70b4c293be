"""The leading terms of the predicted errors of ridge regression, in each regime of the ridge."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import scipy  # it loads scipy.optimize on first use
import sympy as sp

from theorywb.algebra.asymptotics import LOG, LOG_LOG, LOG_LOG_LOG
from theorywb.algebra.exact import factor
from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import MissingError
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import N, Z
from theorywb.spectra.core.growth import Growth, Theorem
from theorywb.theory.quantities.leading_terms import DecayLaw, RidgeLaw, RidgeLimit
from theorywb.theory.question import Question
from theorywb.theory.rates.leading_terms import NO_LAW, leading_in, leading_term, written_out
from theorywb.theory.rates.smoothness import BY_COUNT, Smoothness, smoothness


class Regime(NamedTuple):
    """The z that solves n = Σl_k + ρz, and the limit of Σl_k/n, where the parameters meet the condition."""

    z: sp.Expr
    share: sp.Expr
    words: str
    condition: sp.Basic = sp.true


class Case(NamedTuple):
    """The `terms` add up to the leading term."""

    terms: list[sp.Expr]
    condition: sp.Basic
    words: tuple[str, ...] = ()
    error: float = 0.0
    is_fitted: bool = False
    theorem: Theorem = BY_COUNT


@dataclass(frozen=True)
class RidgeLaws:
    question: Question
    growth: Growth

    @cached_property
    def _smoothness(self) -> Callable[[int], list[Smoothness]]:
        return cache(lambda power: smoothness(self.question, self.growth, power))

    @cached_property
    def _logdet(self) -> sp.Expr:
        constant, order = self.growth.leading(self.question.sample_values)
        return constant * order.at(Z)

    @cached_property
    def _power(self) -> sp.Expr:
        """The a of D ~ z^a. Then Σl_k²/Σl_k tends to 1 − a."""
        return released(self.growth.leading(self.question.sample_values)[1].power)

    @cached_property
    def _squares(self) -> sp.Expr:
        """Σl_k². For a = 1 it is the number of eigenvalues above 1/z, which is of a lower order than Σl_k."""
        if self._power == 1:
            return self.growth.count(self.question.sample_values)
        return factor(1 - self._power) * self._dimension

    @cached_property
    def _dimension(self) -> sp.Expr:
        """Σl_k."""
        return leading_term(Z * self._logdet.diff(Z), Z)

    def cases(self, law: RidgeLaw | DecayLaw) -> list[Case]:
        """Return the leading term that a law gives, in each range of the parameters. Raises MissingError if none."""
        if isinstance(law, DecayLaw):
            term = leading_term(law.term(self.growth, self.question.sample_values))
            return [Case([term], sp.true, (), float(self._amplified))]
        if law.uses_truth or self.question.setting.ridge is None:  # the best ridge depends on the true function
            parts = self._smoothness(law.resolvent_power)
        else:
            parts = [Smoothness(0 * Z, 0 * Z, "", BY_COUNT)]
        found = [
            self._case(law, part, regime, condition)
            for part in parts
            for regime in self._regimes_of(law, part)
            if (condition := sp.And(part.condition, regime.condition)) is not sp.false
        ]
        if not found:
            raise MissingError(NO_LAW)
        return found

    @property
    def _amplified(self) -> float:
        """The error of D's constant, as it enters a power of z up to the second."""
        a = float(self._power.xreplace(self.question.sample_values))
        return self.growth.relative_error * (1 + 2 / a if a else 1)

    def _case(self, law: RidgeLaw, part: Smoothness, regime: Regime, condition: sp.Basic) -> Case:
        s, a, (z, share) = self.question.setting.noise, self._power, regime[:2]
        gain = factor(1 / (1 - (1 - a) * share))

        def at(formula: sp.Expr) -> sp.Expr:
            return formula.xreplace({Z: z})

        is_learnt = self.question.setting.ridge == 0 and self.question.subject.source.rank and part.exponent != 0
        bias = sp.S.Zero if is_learnt else at(part.formula) * gain
        squares_share = factor(1 - a) * share or at(self._squares) / N
        variance = s * gain * squares_share
        limit = RidgeLimit(
            noise=s,
            ridge=self.question.setting.ridge,
            z=z,
            learnt_share=share,
            bias=bias,
            variance=variance,
            logdet=self._logdet,
            dimension=self._dimension,
            resolvent=part.formula,
        )
        terms = law.terms(limit)
        each = [leading_term(term) for term in terms if term != 0]
        whole = leading_in(sp.Add(*each)) if each else None
        each = [written_out(whole)] if whole else each
        is_hidden = len(terms) > 1 and terms[1] != 0 and each == [leading_term(terms[1])]
        error = 0.0 if is_hidden and self.question.setting.ridge is not None else part.error
        if error == sp.oo:
            raise MissingError("Where the eigenvalues fall faster than a power, the bias has no constant.")
        error += self._amplified + 1e-10 * share.is_Float
        return Case(each, condition, (part.words, regime.words), error, part.is_fitted, part.theorem)

    def _regimes_of(self, law: RidgeLaw, part: Smoothness) -> Iterator[Regime]:
        ridge = self.question.setting.ridge
        if ridge is None:
            return self._best(part)
        if law.takes_nominal_z:
            return iter([Regime(N / ridge, sp.S.Zero, "", _converges(ridge))])
        return self._regimes(ridge)

    def _regimes(self, ridge: sp.Expr) -> Iterator[Regime]:
        without = "The ridge is too small to matter: the learner is as good as one that interpolates."
        ruled = Regime(N / (ridge or 1), sp.S.Zero, "The ridge rules: the modes with λ above ρ/n are learnt.")
        if ridge == 0 and self.question.subject.source.rank:
            yield Regime(N, sp.S.Zero, "Past the rank every mode is learnt.")
            return
        if ridge == 0:
            yield Regime(_inverse(self._dimension, N), sp.S.One, without)
            return
        if not ridge.has(N):  # the trace is finite, so fewer than n modes are above ρ/n
            yield ruled
            return
        grows = _converges(ridge)
        for sign, condition in _directions(ratio := self._dimension.xreplace({Z: N / ridge}) / N):
            if sign < 0:
                yield ruled._replace(condition=sp.And(condition, grows))
            elif sign > 0:
                yield Regime(_inverse(self._dimension, N), sp.S.One, without, condition)
            elif (limit := leading_term(ratio)).is_number and self._power.is_number and self._power != 0:
                a, c = float(self._power), float(limit)
                share = sp.Float(scipy.optimize.brentq(lambda u: u - c * (1 - u) ** a, 0, 1, xtol=1e-300))  # noqa: B023
                yield Regime((1 - share) * N / ridge, share, "The ridge is at the edge: it changes only the constant.")

    def _best(self, part: Smoothness) -> Iterator[Regime]:
        """With noise, the slopes of bias and variance in z cancel. Without, it trades the bias against its factor."""
        s, a = self.question.setting.noise, self._power
        if not part.formula.has(Z) or part.error == sp.oo or (a == 0 and s == 0):
            raise MissingError(NO_LAW)
        if s == 0:
            yield from self._best_without_noise(part)
            return
        z = self._balanced(part, s)
        words = "The best ridge balances the bias against the variance."
        if not s.has(N) and part.exponent != 0:  # the bias falls, so only a vanishing share of n modes is learnt
            yield Regime(z, sp.S.Zero, words)
            return
        grows = _converges(s)
        for sign, condition in _directions(self._dimension.xreplace({Z: z}) / N):
            if sign < 0:
                yield Regime(z, sp.S.Zero, words, sp.And(condition, grows))
            elif sign > 0:  # the noise falls faster than the bias of the learner that interpolates
                for regime in self._best_without_noise(part):
                    yield regime._replace(condition=sp.And(regime.condition, condition))

    def _balanced(self, part: Smoothness, noise: sp.Expr) -> sp.Expr:
        """Give the z at which the variance, for this noise, rises as fast as the bias falls."""
        rise = leading_term(self._squares.diff(Z), Z)
        fall = leading_term(-part.formula.diff(Z), Z)
        if noise.has(Z):
            return leading_term(_inverse(noise * rise / fall, N))
        return leading_term(_inverse(rise / fall, N / noise))

    def _best_without_noise(self, part: Smoothness) -> Iterator[Regime]:
        a = self._power
        if a == 1:  # Σl_k² stays far below n, so a ridge gains nothing in the leading term
            yield Regime(
                _inverse(self._dimension, N), sp.S.One, "Without noise the best ridge changes no leading term."
            )
            return
        if part.exponent == 0:  # what is not yet learnt acts as noise
            yield Regime(
                self._balanced(part, part.formula), sp.S.Zero, "The best ridge balances two parts of the bias."
            )
            return
        best = factor(part.exponent / ((1 - a) * (part.exponent + a)))
        for share, condition in ((best, best < 1), (sp.S.One, best >= 1)):
            words = "Without noise the best ridge changes only the constant."
            yield Regime(_inverse(self._dimension, share * N), share, words, condition)


def _converges(ridge: sp.Expr) -> sp.Basic:
    """Give the condition on the parameters under which n/ρ grows. Raises MissingError if it never does."""
    grows = sp.Or(*(condition for sign, condition in _directions(N / ridge) if sign > 0))
    if grows is sp.false:
        raise MissingError("The ridge grows as fast as n, so the learner does not converge.")
    return grows


def _inverse(expr: sp.Expr, target: sp.Expr) -> sp.Expr:
    """The z at which a formula that grows like a power of z reaches a large target."""
    term = leading_in(expr, Z)
    if term is None or not term.exponent.get(LOG) or not term.is_power_law:
        raise MissingError(NO_LAW)
    root = factor(1 / released(term.exponent[LOG]))
    log_z = root * sp.log(target)
    logs = log_z ** term.exponent.get(LOG_LOG, 0) * sp.log(sp.log(target)) ** term.exponent.get(LOG_LOG_LOG, 0)
    return (target / term.coefficient / logs) ** root


def _directions(expr: sp.Expr) -> list[tuple[int, sp.Basic]]:
    """Whether it grows (1), falls (−1) or does neither, each with its condition on the parameters."""
    if (found := leading_in(expr)) is None:
        raise MissingError(NO_LAW)
    try:
        return [(found.direction, sp.true)]
    except NoSeriesError:
        exponent = factor(released(found.exponent.get(LOG, sp.S.Zero)))
        return [(1, exponent > 0), (-1, exponent < 0)]

"""The law of Σθ_k²/(1 + zλ_k)^j for coefficients θ_k that are given as a formula in k, or as a list.

Let N(z) be the number of eigenvalues above 1/z, and u_k = θ_k²/λ_k^j. The sum has one of three regimes.

    Σu_k is finite                    z^−j Σu_k                          the rate saturates
    Σu_k diverges like a logarithm    z^−j Σ_{k<N} u_k                   the edge of saturation
    otherwise                         Γ(1 + γ) Γ(j − γ) Σ_{k>N} θ_k²     where that tail is of the order z^−γ
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import mpmath as mp
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.asymptotics import LOG, LOG_LOG, LOG_LOG_LOG, Leading, leading
from theorywb.algebra.exact import factor
from theorywb.algebra.orders import Order
from theorywb.base.errors import InputError, MissingError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import INDEX, Z
from theorywb.model.targets import Coefficients
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import BallHead, from_ball
from theorywb.spectra.core.refiner import Refiner
from theorywb.spectra.core.tail import Request
from theorywb.spectra.given.classes import oscillating_parts, residue_classes, with_cosines
from theorywb.spectra.given.growth import has_finite_sum, leading_logdet
from theorywb.spectra.given.source import FormulaSource
from theorywb.spectra.given.terms import FormulaTerms
from theorywb.spectra.given.weighted import decay_formula, measure_of
from theorywb.theory.question import Question
from theorywb.theory.rates.leading_terms import NO_LAW, leading_term, written_out
from theorywb.theory.rates.smoothness.law import BY_COUNT, SATURATED, Smoothness, added, power_words

_SCALES = (LOG, LOG_LOG, LOG_LOG_LOG)  # the powers of k, of log k and of log log k
_DIGITS = 12
_ROUNDING = 1e-12  # the relative error of a constant that is written as a float
_WIDEST = 0.1  # the relative error of Σu_k beyond which it is left as a symbol
_HUGE_Z = (mp.mpf("1e100"), mp.mpf("1e200"))
_HARMONICS = 50  # of the periodic factor that a geometric decay leaves
_NEVER_LEARNT = "A part of the true function is never learnt."


def coefficient_laws(question: Question, growth: Growth, power: int) -> list[Smoothness]:
    """Give a law for each range of the parameters; or none, if no rule reads the formulas."""
    source, target = question.subject.source, question.target
    assert isinstance(target, Coefficients)
    formula = decay_formula(source)[0]
    if isinstance(target.given, tuple) or (source.rank and formula is None):
        return [] if _has_parameters(question) else [_of_finitely_many(question, power)]
    if unlearnt := _unlearnt_part(question):
        return [unlearnt]
    if source.rank:
        return [] if _has_parameters(question) else [_with_constant(_saturated(power), _limit(question, power))]

    weights = residue_classes(with_cosines(target.given**2))
    values = [None] if formula is None else residue_classes(with_cosines(formula))
    period = math.lcm(len(weights), len(values))
    pairs = [(values[k % len(values)], weights[k % len(weights)]) for k in range(period)]
    by_class = []
    for value, weight in (pair for pair in pairs if pair[1] != 0):
        modes = _Modes.of(value, weight, growth, question, is_whole=len(values) == 1)
        if modes is None:
            return []
        if has_finite_sum(modes.weights) is False:
            raise InputError(f"The squares of the coefficients {target.what} have an infinite sum.")
        # Where the leading term of the coefficients vanishes, the next one sets the rate.
        leads = sp.Ne(modes.weights.coefficient, 0) if modes.weights.coefficient.free_symbols else sp.true
        by_class.append([replace(law, condition=sp.And(law.condition, leads)) for law in modes.laws(power)])
    if not by_class or not all(by_class):
        raise MissingError(NO_LAW)
    if period == 1:
        return [_with_norm(law, question, growth, power) for law in by_class[0]]
    if _has_parameters(question):
        raise MissingError("A formula with a period needs a value for each parameter.")
    unsaturated = [replace(law, formula=law.formula / period) for (law,) in by_class if not law.formula.has(SATURATED)]
    return [added(unsaturated) if unsaturated else _with_norm(by_class[0][0], question, growth, power)]


def _has_parameters(question: Question) -> bool:
    of_coefficients = question.sample_values.keys() - question.setting.parameters
    return bool(question.subject.sample_values or of_coefficients)


class _Sum(NamedTuple):
    """The leading `term` of a sum in k, under a condition. It `is_slow` if only logarithms of k are left."""

    term: Leading
    condition: sp.Basic
    is_slow: bool


def _sums(term: Leading, is_tail: bool) -> Iterator[_Sum]:
    """Sum a product of powers of k, log k and log log k: from k on where that converges, or else up to k."""
    raised = [factor(released(term.exponent.get(scale, sp.S.Zero) + 1)) for scale in _SCALES]
    for level, decisive in enumerate(raised):  # the first power that is not −1 decides
        size = -decisive if is_tail else decisive
        condition = sp.And(*(sp.Eq(earlier, 0) for earlier in raised[:level]), size > 0)
        if condition is not sp.false:
            later = {scale: term.exponent[scale] for scale in _SCALES[level + 1 :] if scale in term.exponent}
            yield _Sum(Leading(term.coefficient / size, {_SCALES[level]: decisive, **later}), condition, level > 0)


@dataclass(frozen=True)
class _Modes:
    """The leading terms of θ_k² and of λ_k, with the growth of D that those eigenvalues give.

    `values` is None where the eigenvalues fall faster than a power, and only their logarithm has a law.
    """

    weights: Leading
    values: Leading | None
    log_values: sp.Expr
    count: sp.Expr  # N(z)
    order: Order

    @staticmethod
    def of(value: sp.Expr | None, weight: sp.Expr, growth: Growth, question: Question, is_whole: bool) -> _Modes | None:
        """Read one residue class. Unless it `is_whole`, its eigenvalues have a law of their own."""
        if not is_whole:
            logdet = None if value == 0 else leading_logdet(value)
            if logdet is None:
                return None
            growth = Growth.from_formula(logdet)
        order = growth.leading(question.sample_values)[1]
        law = growth.eigenvalues(question.sample_values)
        values = None if value is None else leading(value)
        if values is None and order.power != 0:
            values = leading(law)
        if (weights := leading(weight)) is None:
            return None
        return _Modes(
            weights, values, law if order.power == 0 else sp.log(law), growth.count(question.sample_values), order
        )

    def _at_count(self, term: Leading) -> sp.Expr:
        return leading_term(written_out(term, INDEX).xreplace({INDEX: self.count}), Z)

    def laws(self, power: int) -> Iterator[Smoothness]:
        if self.weights.coefficient == 0:
            yield _saturated(power)
            return
        if self.weights.is_power_law:
            yield from self._by_tail(power)
        if self.values is None:
            ratio = self._ratio_of_logarithms()
            if ratio is not None and (ratio - power).is_extended_positive:
                yield _saturated(power)
            return

        amplified = self.weights * self.values ** sp.Integer(-power)
        if amplified.is_power_law:
            yield from self._near_saturation(amplified, power)
        elif has_finite_sum(amplified):
            yield _saturated(power)
        elif not self.weights.is_power_law and not self.values.is_power_law:
            yield from self._of_exponentials(power)
        elif not self.weights.is_power_law and amplified.fastest:
            yield replace(_saturated(power), condition=amplified.exponent[amplified.fastest] < 0)

    def _by_tail(self, power: int) -> Iterator[Smoothness]:
        for tail in _sums(self.weights, is_tail=True):
            exponent = factor(released(-tail.term.exponent.get(LOG, sp.S.Zero) * self.order.power))
            condition = sp.And(tail.condition, exponent < power)
            if condition is sp.false:
                continue
            formula = self._at_count(tail.term) * sp.gamma(1 + exponent) * sp.gamma(power - exponent)
            words = power_words(exponent) if exponent != 0 else "The bias falls more slowly than every power."
            yield Smoothness(formula, exponent, words, BY_COUNT, condition)

    def _near_saturation(self, amplified: Leading, power: int) -> Iterator[Smoothness]:
        for head in _sums(amplified, is_tail=False):
            if head.is_slow or self.order.power == 0:
                words = f"{power_words(sp.S(power))} At γ = {power} there is a logarithm."
                yield Smoothness(self._at_count(head.term) / Z**power, sp.S(power), words, BY_COUNT, head.condition)
        condition = sp.Or(*(tail.condition for tail in _sums(amplified, is_tail=True)))
        if condition is not sp.false:
            yield replace(_saturated(power), condition=condition)

    def _ratio_of_logarithms(self) -> sp.Expr | None:
        """Give the limit γ of log θ_k²/log λ_k, or None if that is not known."""
        ratio = leading(sp.log(written_out(self.weights, INDEX)) / self.log_values) if self.weights.exponent else None
        if ratio is None or (ratio.exponent and ratio.fastest is None):
            return None
        if not ratio.exponent:
            return factor(ratio.coefficient)
        speed = ratio.exponent[ratio.fastest]  # type: ignore[index]
        return sp.oo if speed.is_positive else sp.S.Zero if speed.is_negative else None

    def _of_exponentials(self, power: int) -> Iterator[Smoothness]:
        """If θ_k² is λ_k^γ times a power of k, only the modes near N(z) count."""
        assert self.values
        exponent = self._ratio_of_logarithms()
        if exponent is None or not exponent.is_finite or exponent == 0:
            return
        rest = self.weights * self.values**-exponent
        if not rest.is_power_law:
            return
        per_e_fold = leading_term(Z * self.count.diff(Z), Z)  # the number of modes for each unit of log z
        formula = self._at_count(rest) * per_e_fold * sp.gamma(exponent) * sp.gamma(power - exponent) / Z**exponent
        error = 0.0 if (self.order.logs - 2).is_positive else math.inf
        if per_e_fold.is_number and exponent.is_number:
            error = _ripple(float(exponent), power, float(per_e_fold))
        yield Smoothness(formula, exponent, power_words(exponent), BY_COUNT, exponent < power, error)
        if (exponent > power) is not sp.false:
            yield replace(_saturated(power), condition=exponent > power)


def _ripple(exponent: float, power: int, modes_per_e_fold: float) -> float:
    """Bound the relative size of the periodic factor in log z that a geometric decay leaves, by Poisson's formula."""
    frequencies = (2j * math.pi * harmonic * modes_per_e_fold for harmonic in range(1, _HARMONICS))
    sizes = sum(abs(mp.gamma(exponent + shift) * mp.gamma(power - exponent - shift)) for shift in frequencies)
    ripple = float(2 * sizes / (mp.gamma(exponent) * mp.gamma(power - exponent)))
    return ripple + _ROUNDING if ripple < 1 else math.inf


def _saturated(power: int) -> Smoothness:
    return Smoothness(SATURATED / Z**power, sp.S(power), f"Above γ = {power} the rate saturates.", BY_COUNT)


def _with_norm(law: Smoothness, question: Question, growth: Growth, power: int) -> Smoothness:
    """Put a number in place of the constant of a saturated law, if the sum can be taken."""
    if not law.formula.has(SATURATED):
        return law
    with suppress(InputError, NoAnswerError):
        norm = None if _has_parameters(question) else _norm(question, growth, power)
        if norm is not None and norm.error < _WIDEST * norm.value:
            return _with_constant(law, norm)
    return replace(law, words=f"{law.words} {SATURATED} is the sum of θ_k²/λ_k^{power}.")


def _with_constant(law: Smoothness, constant: Estimate) -> Smoothness:
    error = float(constant.error / constant.value) + _ROUNDING
    return replace(law, formula=sp.Float(constant.value, 15) / Z**law.exponent, error=error)


def _norm(question: Question, growth: Growth, power: int) -> Estimate | None:
    """Give Σθ_k²/λ_k^j. Eigenvalues without a formula are resolved at first, and then continued by their law."""
    assert isinstance(question.target, Coefficients)
    squares = question.target.given**2  # type: ignore[operator]
    formula, first = decay_formula(question.subject.source)

    def total(eigenvalue: sp.Expr, start: int) -> Estimate:
        terms = FormulaSource(squares / eigenvalue**power, start, "θ_k²/λ_k²", "exact", {})
        return Refiner(terms, _DIGITS).logdet(mp.mpf(0), 1)

    if formula is not None:
        return total(formula, first)
    if growth.leading({})[1].power == 0:
        return None
    law, modes = growth.eigenvalues({}), _first_modes(question)
    with ctx.workprec(BITS):
        head = from_ball(sum(weight / value**power for value, weight in modes), "estimate")
        misfit = float((balls(law, {INDEX: arb(len(modes) - 1)}) / modes[-1][0]) ** power - 1)
    tail = total(law, len(modes))
    return head + tail * Estimate(1 + misfit / 2, abs(misfit) + growth.relative_error)


def _first_modes(question: Question) -> list[tuple[arb, arb]]:
    """List λ_k with θ_k²: all of them if there are finitely many coefficients, and otherwise the first few dozen."""
    assert question.target
    head = next(measure_of(question.subject.source, question.target).stages(Request(_DIGITS))).head
    assert isinstance(head, BallHead)
    return list(head.values)


def _of_finitely_many(question: Question, power: int) -> Smoothness:
    """Finitely many coefficients saturate, unless one of them has the eigenvalue 0."""
    modes = [(value, weight) for value, weight in _first_modes(question) if not weight.is_zero()]
    if not modes:
        return Smoothness(sp.S.Zero, sp.S(power), "The true function is 0.", BY_COUNT)
    with ctx.workprec(BITS):
        unlearnt = [weight for value, weight in modes if value.is_zero()]
        if unlearnt:
            return _with_constant(Smoothness(sp.S.One, sp.S.Zero, _NEVER_LEARNT, BY_COUNT), from_ball(sum(unlearnt)))
        if not all(value > 0 for value, _ in modes):
            raise MissingError("The eigenvalues are not resolved as far as the coefficients go.")
        return _with_constant(_saturated(power), from_ball(sum(weight / value**power for value, weight in modes)))


def _unlearnt_part(question: Question) -> Smoothness | None:
    """Add up the θ_k² at which a formula for the eigenvalues is 0, which are all that is left in the end."""
    source, target = question.subject.source, question.target
    assert isinstance(target, Coefficients)
    if not isinstance(source, FormulaSource):
        return None
    coefficient = sp.S(target.given).xreplace(question.sample_values)
    is_regular = not oscillating_parts(with_cosines(coefficient), source.first)
    marks = [
        source.first + mark
        for mark in FormulaTerms(with_cosines(coefficient), source.first, is_regular=is_regular).marks
    ]
    with ctx.workprec(BITS):
        if all(balls(coefficient, {INDEX: arb(k)}).contains(0) for k in source.some_zeros(marks)):
            return None
    if _has_parameters(question):
        raise MissingError(f"{_NEVER_LEARNT} Its size needs a value for each parameter.")
    return _with_constant(Smoothness(sp.S.One, sp.S.Zero, _NEVER_LEARNT, BY_COUNT), _limit(question, 2, exponent=0))


def _limit(question: Question, power: int, exponent: int | None = None) -> Estimate:
    """Give the limit of the sum times z^exponent, by default z^j, from its values at two huge z."""
    regression = question.curve(_DIGITS).regression
    near, far = (regression.resolvent(z, power) * z ** (power if exponent is None else exponent) for z in _HUGE_Z)
    limit = far + Estimate(0, 3 * abs(near.value - far.value))
    if not limit.error < _WIDEST * limit.value:
        raise MissingError("The bias approaches its limit too slowly for that to be seen.")
    return limit

"""The squared coefficients of a true function that are given outright, or that are the eigenvalues themselves."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import mpmath as mp
import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.exact import factor
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import as_mpf, balls
from theorywb.formulas.symbols import INDEX
from theorywb.model.targets import Coefficients, Target, Teacher
from theorywb.spectra.core.formula_tail import EigenvalueSequence, FormulaTail, ball_indices
from theorywb.spectra.core.head import NO_HEAD, BallHead, Head, Window, as_ball
from theorywb.spectra.core.refiner import Refiner, eigenvalues
from theorywb.spectra.core.source import Measure, Source, Stage
from theorywb.spectra.core.summand import RationalSummand, Summand
from theorywb.spectra.core.tail import Leftover, Request
from theorywb.spectra.given.classes import residue_classes, waves, with_cosines
from theorywb.spectra.given.finite import FiniteSource, accurate_ball
from theorywb.spectra.given.source import FormulaSource
from theorywb.spectra.given.terms import Terms

_HEADS = (64, 400)  # of eigenvalues that have no formula


def measure_of(source: Source, target: Target) -> Measure:
    if isinstance(target, Coefficients):
        return _Given(source, target)
    if (multiple := prior_multiple(source, target)) is not None:
        return Prior(source, multiple)
    return source.measure(target)


def prior_multiple(source: Source, target: Target) -> sp.Expr | None:
    """The c of a teacher that is c times the learner's own kernel."""
    own = source.problem and source.problem.at_sample_values.kernel
    if not isinstance(target, Teacher) or not own or own.expr is None or target.kernel.expr is None:
        return None
    ratio = sp.factor_terms(target.kernel.expr) / sp.factor_terms(own.expr)
    return factor(ratio) if ratio.is_number else None


def decay_formula(source: Source) -> tuple[sp.Expr | None, int]:
    """λ as a formula in INDEX, and the first k, in the numbering that given coefficients have."""
    if isinstance(source, FormulaSource):
        return source.expr, source.first
    found = source.eigenvalue_formula
    return None if found is None or found.has(sp.Piecewise, sp.ceiling, sp.KroneckerDelta) else found, 0


@dataclass(frozen=True, eq=False)
class Prior(Measure):
    """θ_k² is a `multiple` of λ_k, so Σθ_k²/(1 + zλ_k)^j is that multiple of D′ or of D′ + zD″."""

    source: Source
    multiple: sp.Expr = sp.S.One

    def stages(self, request: Request) -> Iterator[Stage]:
        yield Stage(_PriorSums(self, request.digits))


@dataclass(frozen=True, eq=False)
class _PriorSums(Head):
    prior: Prior
    digits: int

    def total(self, summand: Summand, window: Window | None) -> Estimate:
        sums, z = Refiner(self.prior.source, self.digits), summand.z
        if summand.pole == 2 and not self.prior.source.is_exact:
            return sums.total(RationalSummand(z, 1, 2)) * as_mpf(self.prior.multiple)
        found = sums.logdet(z, 1) + (sums.logdet(z, 2) * z if summand.pole == 2 else 0)
        return found * as_mpf(self.prior.multiple)


class _Given(Measure):
    """θ_k goes with the k-th eigenvalue: in the order given, if they are given, and otherwise from the largest."""

    def __init__(self, source: Source, target: Coefficients) -> None:
        self._source, self._target = source, target
        formula, self._first = decay_formula(source)
        self._formula = None if formula is None else formula.xreplace(source.sample_values)

    def stages(self, request: Request) -> Iterator[Stage]:
        given, bits = self._target.given, 9 * request.digits + 160
        listed = self._source.given if isinstance(self._source, FiniteSource) else None
        if isinstance(given, tuple) or listed is not None or self._source.rank and self._formula is None:
            count = len(given) if isinstance(given, tuple) else len(listed or ()) or self._source.rank
            yield Stage(self._head(count or 0, request.digits), bits=bits)
        elif self._formula is not None:
            yield Stage(NO_HEAD, self._strands, bits=bits)
        else:
            whole = Refiner(self._squares, request.digits).logdet(mp.mpf(0), 1)
            for head in (self._head(count, request.digits, or_fewer=True) for count in _HEADS):
                rest = as_ball(whole) - sum(weight for _, weight in head.values)
                yield Stage(head, Leftover.from_sum(rest, head.values[-1][0], power=0), 1e-9)

    @cached_property
    def _squares(self) -> FormulaSource:
        """Making it checks that θ_k is real and finite, and that the squares have a finite sum."""
        try:
            return FormulaSource(
                sp.expand_power_base(sp.Pow(self._target.given, 2)), self._first, self._target.what, "exact", {}
            )
        except InputError as error:
            raise InputError(f"The squares of the coefficients, taken as eigenvalues: {error}") from None

    def _head(self, count: int, digits: int, or_fewer: bool = False) -> BallHead:
        given, listed = self._target.given, getattr(self._source, "given", None)
        with ctx.workprec(9 * digits + 160):
            k = ball_indices(range(self._first, self._first + count))
            thetas = (
                [*map(accurate_ball, given)]
                if isinstance(given, tuple)
                else np.broadcast_to(balls(given, {INDEX: k}), count)
            )
            if not all(theta.is_finite() for theta in thetas):
                raise InputError(
                    f"The coefficients {self._target.what} are not real and finite from k = {self._first}."
                )
            if listed is not None or self._formula is not None:
                values = (
                    [*map(accurate_ball, listed)]
                    if listed
                    else [*np.broadcast_to(balls(self._formula, {INDEX: k}), count)]
                )
                kind = "bound"
            else:
                found = eigenvalues(self._source, count, digits, or_fewer)
                values, kind = [*map(as_ball, found)], found.error_kind
            values += [arb(0)] * (0 if or_fewer else count - len(values))
            return BallHead([(value, theta * theta) for value, theta in zip(values, thetas, strict=False)], kind)  # type: ignore[arg-type]

    @cached_property
    def _strands(self) -> FormulaTail:
        both = [residue_classes(with_cosines(expr)) for expr in (self._formula, self._squares.expr)]
        if any(waves(part, self._first) for classes in both for part in classes):
            raise NoAnswerError(
                "The eigenvalues or the coefficients go on oscillating, so their tail cannot be summed."
            )
        period, strands = math.lcm(*map(len, both)), []
        for k in range(self._first, self._first + period):
            values, weights = (Terms(classes[k % len(classes)], k, period) for classes in both)

            def formula(
                j: np.ndarray, values: Terms = values, weights: Terms = weights
            ) -> tuple[np.ndarray, np.ndarray]:
                return values.strand.formula(j)[0], weights.strand.formula(j)[0]

            kinks = sorted({*values.strand.kinks, *weights.strand.kinks})
            strands += [
                [EigenvalueSequence(formula, kinks=kinks, reach=max(values.strand.reach, weights.strand.reach))]
            ] * (weights.expr != 0)
        return FormulaTail(strands)

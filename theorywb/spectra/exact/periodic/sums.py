"""Numbers from a spectrum of single eigenvalues and pairs, indexed by the harmonic."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import INDEX
from theorywb.spectra.core.formula_tail import EigenvalueSequence, FormulaTail
from theorywb.spectra.core.head import BallHead
from theorywb.spectra.core.source import Stage
from theorywb.spectra.core.summation import explicit_terms
from theorywb.spectra.core.tail import Leftover, Request

_BLOCK = 64
_MOST_TERMS = 400_000
_SIZES = [_BLOCK * 2**j for j in range(14)]  # of the heads of a sum


def multiplicity(harmonic: int) -> int:
    return 2 if harmonic else 1


class Harmonics:
    """The eigenvalue of harmonic j is head[j], or else `tail` at INDEX = j/periods for whole INDEX ≥ first.

    No value of the tail exceeds that of `envelope` at the same or any earlier INDEX.
    """

    def __init__(
        self, head: dict[int, sp.Expr], tail: sp.Expr, envelope: sp.Expr, first: int, periods: int, trace: sp.Expr
    ) -> None:
        self.envelope = envelope
        self.head, self.tail, self.first, self.periods, self.trace = head, tail, first, periods, trace
        self._is_slow = any(part.has(INDEX) for part in tail.atoms(sp.gamma))
        self._known: dict[int, list[arb]] = {}
        self._brackets: dict[tuple[int, int], tuple[BallHead, Leftover]] = {}

    def leading(self, count: int) -> list[tuple[arb, int]]:
        """The `count` largest eigenvalues, with multiplicity, and their harmonics."""
        size = count // 2 + _BLOCK
        while size <= _MOST_TERMS:
            harmonics = [*self.head, *(self.periods * (self.first + k) for k in range(size))]
            values = [*map(balls, self.head.values()), *self._run(size)]
            top, found = [], 0
            for value, harmonic in sorted(zip(values, harmonics, strict=True), key=lambda pair: -pair[0].mid()):
                if found < count:
                    top.append((value, harmonic))
                    found += multiplicity(harmonic)
            least = top[-1][0]
            (later,) = _consecutive_values(self.envelope, self.first + size, 1)
            if later <= least.upper():
                return top
            if not least.is_finite() or later.rel_accuracy_bits() < 1:  # this asks for more precision
                return [(arb.nan(), 0)]
            size *= 4
        raise NoAnswerError(f"The Fourier coefficients still rise after {_MOST_TERMS} terms.")

    def stages(self, request: Request) -> Iterator[Stage]:
        """Ever more terms, with what is left of the trace; a slow tail is then summed as a smooth function.

        All that is repeated in higher precision, for coefficients that cancel.
        """
        assert request.summand
        size_of_z = math.ceil(max(request.summand.log_z, 0) / math.log(2)) * (not self._is_slow)
        # So many terms into a geometric tail, its steps are too fine to show in these digits.
        most = explicit_terms(request.digits) + 200 if self._is_slow else 4000 + request.digits**2
        can_be_smoothed = self._is_slow or not self.tail.has(sp.besseli)
        for extra in (0, 512, 4096):
            bits = 64 * ((4 * request.digits + 200 + 2 * size_of_z) // 64) + extra
            for size in _SIZES:
                head, leftover = self._bracket(size, bits)
                yield Stage(head, leftover, bits=bits)
                if not leftover.least > 0:
                    break
                if size >= most and can_be_smoothed:
                    yield Stage(head, self._strands(self.first + size), np.inf if extra else 0, bits)
                    break

    def _bracket(self, size: int, bits: int) -> tuple[BallHead, Leftover]:
        if (size, bits) not in self._brackets:
            with ctx.workprec(bits):
                levels = [(self._checked(balls(value), j), multiplicity(j)) for j, value in self.head.items()]
                levels += [(value, 2) for value in self._run(size)]
                left = balls(self.trace) - sum(value * repeats for value, repeats in levels)
                self._brackets[size, bits] = BallHead(levels), Leftover.from_sum(left, abs(left).upper())
        return self._brackets[size, bits]

    def _strands(self, start: int) -> FormulaTail:
        """The tail from `start` on. One whose terms alternate in sign is smooth on every other index."""
        powers = [p for p in self.tail.atoms(sp.Pow) if p.exp.has(INDEX) and p.base.is_negative]
        step = 2 if powers else 1

        def strand(k: int) -> EigenvalueSequence:
            smooth = self.tail.xreplace({p: (-1) ** p.exp.subs(INDEX, k) * (-p.base) ** p.exp for p in powers})
            return EigenvalueSequence(
                lambda j: (_far_values(smooth, j * step + k % step), 2), k // step, smooth_from=k // step
            )

        return FormulaTail([[strand(k)] for k in range(start, start + step)], aim=lambda digits: digits + 1)

    def _run(self, size: int) -> list[arb]:
        """The first `size` values of the tail."""
        known = self._known.setdefault(ctx.prec, [])
        if len(known) < size:
            indices = range(self.first + len(known), self.first + max(size, 2 * len(known)))
            values = _consecutive_values(self.tail, indices[0], len(indices))
            known.extend([self._checked(v, k * self.periods) for k, v in zip(indices, values, strict=True)])
        return known[:size]

    @staticmethod
    def _checked(value: arb, harmonic: int) -> arb:
        if value < 0:
            raise InputError(f"The kernel is not a covariance: its Fourier coefficient number {harmonic} is negative.")
        return value


def _consecutive_values(formula: sp.Expr, start: int, count: int) -> np.ndarray:
    """A formula in INDEX at `count` whole indices from `start`."""
    given = {INDEX: np.array([arb(k) for k in range(start, start + count)])}
    for part in (part for part in formula.atoms(sp.besseli) if part.has(INDEX)):
        given[part] = _bessel_run(balls(part.argument), start + int(part.order - INDEX), count)
    return balls(formula, given)


def _far_values(tail: sp.Expr, k: np.ndarray) -> np.ndarray:
    """The tail at any real indices. A quotient of gamma functions loses as many bits as k has."""
    negligible = arb(2) ** -(4 * ctx.prec + 1000)

    def bessel(order: arb, argument: arb) -> arb:
        if order > 2 * abs(argument) + 10:
            bound = (order * (abs(argument) / 2).log() + abs(argument) - (order + 1).lgamma()).exp()
            if bound < negligible:
                return arb(0, bound.upper())
        return argument.bessel_i(order)

    with ctx.workprec(ctx.prec + 32 + int(1.5 * float(max(k, key=arb.mid).log()))):
        given = {INDEX: np.array([index.mid() for index in k])}
        for part in (part for part in tail.atoms(sp.besseli) if part.has(INDEX)):
            given[part] = np.array([bessel(order, balls(part.argument)) for order in balls(part.order, given)])
        return balls(tail, given)


def _bessel_run(argument: arb, start: int, count: int) -> np.ndarray:
    """I_k for `count` orders from `start`, by the downward recurrence, whose terms have one sign."""
    bits = ctx.prec
    for extra in (0, bits, 4 * bits, 16 * bits, 64 * bits):
        with ctx.workprec(bits + extra):
            values = [argument.mid().bessel_i(start + count - j) for j in (0, 1)]
        if min(value.rel_accuracy_bits() for value in values) > bits - 32:
            break
    # |I′_k/I_k| ≤ 1 + k/|a| covers the radius of the argument.
    spread = arb(0, ((1 + (abs(start) + count) / abs(argument)) * argument.rad()).upper()).exp()
    values = [value * spread for value in values]
    for k in range(start + count - 1, start, -1):
        values.append(values[-2] + 2 * k / argument * values[-1])
    return np.array(values[:0:-1])

"""Numbers from a spectrum of single eigenvalues and pairs, indexed by the harmonic."""

from __future__ import annotations

import math

import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.errors import InputError, NoAnswerError
from theorywb.estimate import Estimate
from theorywb.model.evaluate import ball_estimate, balls
from theorywb.model.symbols import INDEX
from theorywb.spectra.summation import explicit_terms, smooth_sum, summands

_BLOCK = 64
_MOST_TERMS = 400_000


def multiplicity(harmonic: int) -> int:
    return 2 if harmonic else 1


class Harmonics:
    """The eigenvalue of harmonic j is head[j], or else `tail` at INDEX = j/periods for whole INDEX ≥ first."""

    def __init__(self, head: dict[int, sp.Expr], tail: sp.Expr, first: int, periods: int, trace: sp.Expr) -> None:
        self.head, self.tail, self.first, self.periods, self.trace = head, tail, first, periods, trace
        self._is_slow = any(part.has(INDEX) for part in tail.atoms(sp.gamma))
        self._known: dict[int, list[arb]] = {}

    def leading(self, count: int) -> list[tuple[arb, int]]:
        """The `count` largest eigenvalues, with multiplicity, and their harmonics. The far tail is only sampled."""
        size = count // 2 + _BLOCK
        while size <= _MOST_TERMS:
            harmonics = [*self.head, *(self.periods * (self.first + k) for k in range(size))]
            values = [*map(balls, self.head.values()), *self._run(size)]
            top, found = [], 0
            for value, harmonic in sorted(zip(values, harmonics, strict=True), key=lambda pair: -pair[0].mid()):
                if found < count:
                    top.append((value, harmonic))
                    found += multiplicity(harmonic)
            far = [arb(self.first + size * 2**j + i) for j in range(30) for i in (0, 1)]
            later = _far_values(self.tail, np.array(far))
            if not any(value > top[-1][0] for value in later):
                return top
            size *= 4
        raise NoAnswerError(f"The Fourier coefficients still rise after {_MOST_TERMS} terms.")

    def logdet(self, z: arb, derivative: int, digits: int) -> Estimate:
        """Term by term, until what is left of the trace bounds the rest; a slow tail is summed as a smooth function."""
        size_of_z = max(0, math.ceil(float((z + 1).log()) / math.log(2)))
        for extra in (0, 512, 4096):
            with ctx.workprec(64 * ((4 * digits + 200 + 2 * size_of_z * (not self._is_slow)) // 64) + extra):
                total, proved = self._total(z, derivative, digits)
                if total.is_finite() and (total.rel_accuracy_bits() > 3.33 * digits or extra and not proved):
                    total *= arb(1, arb(10) ** -(digits + 3))  # z comes rounded, by far less than this
                    found = ball_estimate(-total if derivative == 2 else total)
                    return Estimate(found.value, found.error, "bound" if proved else "estimate")
        raise NoAnswerError("The Fourier coefficients cancel too far to be summed.")

    def _total(self, z: arb, derivative: int, digits: int) -> tuple[arb, bool]:
        total, left = arb(0), balls(self.trace)
        for harmonic, formula in self.head.items():
            value = self._checked(balls(formula), harmonic)
            total += multiplicity(harmonic) * _summands(np.array([value]), z, derivative)[0]
            left -= multiplicity(harmonic) * value
        # So many terms into a geometric tail, its steps are too fine to show in these digits.
        most = explicit_terms(digits) + 200 if self._is_slow else 4000 + digits**2
        for size in range(_BLOCK, _MOST_TERMS, _BLOCK):
            block = np.array(self._run(size)[-_BLOCK:])
            total += 2 * _summands(block, z, derivative).sum()
            left -= 2 * block.sum()
            rest = (abs(left) * z, abs(left), left * left)[derivative].upper()
            if not total.is_finite() or rest <= arb(10) ** -(digits + 2) * total.mid() or left.contains(0):
                return total + arb(0, rest), True
            if size >= most and (self._is_slow or not self.tail.has(sp.besseli)):
                return total + 2 * self._smooth_rest(self.first + size, z, derivative, digits, total), False
        raise NoAnswerError(f"The Fourier coefficients are not yet small after {_MOST_TERMS} terms.")

    def _smooth_rest(self, start: int, z: arb, derivative: int, digits: int, scale: arb) -> arb:
        """The sum from `start` on. A tail whose terms alternate in sign is smooth on every other index."""
        powers = [p for p in self.tail.atoms(sp.Pow) if p.exp.has(INDEX) and p.base.is_negative]
        step = 2 if powers else 1

        def strand(k: int) -> arb:
            smooth = self.tail.xreplace({p: (-1) ** p.exp.subs(INDEX, k) * (-p.base) ** p.exp for p in powers})

            def terms(j: np.ndarray) -> np.ndarray:
                return _summands(_far_values(smooth, j * step + k % step), z, derivative)

            return smooth_sum(terms, k // step, None, digits + 1, scale)

        return sum(map(strand, range(start, start + step)), arb(0))

    def _run(self, size: int) -> list[arb]:
        """The first `size` values of the tail."""
        known = self._known.setdefault(ctx.prec, [])
        if len(known) < size:
            indices = range(self.first + len(known), self.first + max(size, 2 * len(known)))
            given = {INDEX: np.array([arb(k) for k in indices])}
            for part in (part for part in self.tail.atoms(sp.besseli) if part.has(INDEX)):
                start = indices[0] + int(part.order - INDEX)
                given[part] = _bessel_run(balls(part.argument), start, len(indices))
            values = balls(self.tail, given)
            known.extend([self._checked(v, k * self.periods) for k, v in zip(indices, values, strict=True)])
        return known[:size]

    @staticmethod
    def _checked(value: arb, harmonic: int) -> arb:
        if value < 0:
            raise InputError(f"The kernel is not a covariance: its Fourier coefficient number {harmonic} is negative.")
        return value


def _summands(values: np.ndarray, z: arb, derivative: int) -> np.ndarray:
    """They rise with the eigenvalue, so a coefficient that cancels adds between 0 and what its upper end does."""
    vanishing = np.array([value.contains(0) for value in values])
    terms = summands(np.where(vanishing, [value.upper() for value in values], values), z, derivative)
    return np.where(vanishing, terms * arb(0, 1), terms)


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

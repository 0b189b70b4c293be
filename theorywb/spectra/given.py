"""A spectrum that is given directly: as a list, or as a formula in k."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import mpmath as mp
import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.errors import InputError, NoAnswerError, whole_number
from theorywb.estimate import Estimate, stack
from theorywb.model import breaks, formula
from theorywb.model.evaluate import ball_estimate, balls
from theorywb.model.problem import refuse_unset, refuse_unused
from theorywb.model.symbols import INDEX, Z
from theorywb.spectra.base import MAX_EIGENVALUES, RawSpectrum
from theorywb.spectra.given_growth import leading_logdet
from theorywb.spectra.summation import DivergentSumError, Terms, explicit_terms, smooth_sum, summands

Method = Literal["exact", "numeric"]

_MOST_EXPLICIT = 6000
_FAR = [round(1.5**j) for j in range(1, 180)]  # indices at which a formula's behaviour is looked at, out to 1e31


def given_spectrum(
    given: Any, first_index: int, values: Mapping[str, Any] | None, method: Method, symbolic: bool = False
) -> RawSpectrum:
    """If `symbolic`, parameters may lack a value: the numbers are then those at the spectrum's `sample_values`."""
    first_index, exact = whole_number(first_index, "The first index", 0, 10**9), formula.assigned(values)
    if isinstance(given, sp.Expr) and given.free_symbols or isinstance(given, str) and re.search(r"\bk\b", given):
        refuse_unused(exact, formula.expression(given, formula.Scope({"k": INDEX})).free_symbols - {INDEX})
        expr = formula.expression(given, formula.Scope({"k": INDEX}, exact))
        unknown = sorted(expr.free_symbols - {INDEX}, key=str)
        if not symbolic:
            refuse_unset(unknown)
        for sample in (sp.Rational(17, 7), sp.Rational(3, 7)) if unknown else ():
            with suppress(InputError):
                trial = {name: sample + sp.Rational(i, 97) for i, name in enumerate(unknown)}
                return FormulaSpectrum(expr, first_index, str(given), method, trial)
        return FormulaSpectrum(expr, first_index, str(given), method, dict.fromkeys(unknown, sp.Integer(2)))
    if first_index or exact:
        raise InputError("--first-index and --set go with a formula in k, and not with a list of eigenvalues.")
    if hasattr(given, "__len__") and not isinstance(given, str) and len(given) > MAX_EIGENVALUES:
        raise InputError(f"A list holds up to {MAX_EIGENVALUES} eigenvalues, and this one has {len(given)}.")
    return ListSpectrum(formula.constants(given, "The eigenvalues"), method)


def _bits(digits: int) -> int:
    """Enough for the cancellation in differences, and for k as large as exp(10^digits)."""
    return 9 * digits + 160


def _descending(values: Any, count: int) -> list[arb]:
    return sorted((value for value in values if value > 0), key=arb.mid, reverse=True)[:count]


class ListSpectrum(RawSpectrum):
    """Finitely many eigenvalues; nothing is assumed beyond them."""

    def __init__(self, eigenvalues: list[sp.Expr], method: Method) -> None:
        if negative := [value for value in eigenvalues if value < 0]:
            raise InputError(f"Eigenvalues cannot be negative, and {float(negative[0]):g} is.")
        self.method, self.values = method, [value for value in eigenvalues if value != 0]
        if not self.values:
            raise InputError("All the eigenvalues are 0.")
        self._balls: dict[int, np.ndarray] = {}
        self.recipe = ListSpectrum, (self.values, method)

    @property
    def rank(self) -> int:
        return len(self.values)

    @property
    def text(self) -> str:
        return f"a list of {self.rank} eigenvalue{'s' * (self.rank > 1)}"

    def logdet_expansion(self) -> sp.Expr:
        return self.rank * sp.log(Z) + (sp.log(sp.Mul(*self.values)) if self.rank <= 20 else 0)

    def _all(self) -> np.ndarray:
        if ctx.prec not in self._balls:
            self._balls[ctx.prec] = np.array([balls(value) for value in self.values])
        return self._balls[ctx.prec]

    def compute_eigenvalues(self, count: int, digits: int) -> Estimate:
        with ctx.workprec(_bits(digits)):
            return stack([ball_estimate(value) for value in _descending(self._all(), count)])

    def compute_logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate:
        with ctx.workprec(_bits(digits)):
            return ball_estimate(summands(self._all(), arb(z), derivative).sum() * (-1 if derivative == 2 else 1))


class FormulaSpectrum(RawSpectrum):
    """λ(k) for k = first, first + 1, …, in any order so long as they fall in the end."""

    def __init__(
        self, expr: sp.Expr, first: int, text: str, method: Method, values: Mapping[sp.Symbol, sp.Expr]
    ) -> None:
        self.method, self.expr, self.first, self._text, self.sample_values = method, expr, first, text, values
        expr = expr.xreplace(values)
        with ctx.workprec(_bits(15)):
            self._check(_Strand(expr), range(first, first + 400))
        # A sign that alternates is smooth on the even and on the odd indices.
        halves = [expr.xreplace({INDEX: 2 * INDEX + first + parity}) for parity in (0, 1)]
        alternates = any(h.count(sp.cos) + h.count(sp.sin) < expr.count(sp.cos) + expr.count(sp.sin) for h in halves)
        alternates |= any(power.base.is_negative for power in expr.atoms(sp.Pow))
        self._strands = [_Strand(e) for e in (halves if alternates else [expr.xreplace({INDEX: INDEX + first})])]
        with ctx.workprec(_bits(15)):
            for parity, strand in enumerate(self._strands):
                self._check(strand, sorted({*_FAR, *strand.kinks}), first + parity, len(self._strands))
            self._check_trace()

    def _check(self, strand: _Strand, indices: Sequence[int], start: int = 0, step: int = 1) -> None:
        """The strand's index i stands for k = start + i·step. Far out, a ball may be infinite only from its width."""
        for index, value in zip(indices, strand.at(indices), strict=True):
            k = start + index * step
            if value < 0:
                raise InputError(f"Eigenvalues cannot be negative, and {self._text} is {float(value):.3g} at k = {k}.")
            if not value.is_finite() and k < self.first + 200:
                hint = " If it starts at k = 1, say --first-index 1." * (k == 0)
                raise InputError(f"The formula {self._text} has no finite real value at k = {k}.{hint}")

    def _check_trace(self) -> None:
        try:
            trace = self.compute_logdet(mp.mpf(0), 1, 4)
        except DivergentSumError:
            raise InputError(f"The trace Σ {self._text} is infinite, and so is every bound.") from None
        if not trace.value > 0:
            raise InputError("All the eigenvalues are 0.")

    @property
    def text(self) -> str:
        return f"λ_k = {self._text} from k = {self.first}"

    @cached_property
    def rank(self) -> int | None:
        if not all(strand.ends and max(strand.kinks, default=0) <= MAX_EIGENVALUES for strand in self._strands):
            return None
        return sum(int((strand.at(range(max(strand.kinks, default=0) + 1)) > 0).sum()) for strand in self._strands)

    def logdet_expansion(self) -> sp.Expr | None:
        return self.rank * sp.log(Z) if self.rank else leading_logdet(self.expr) if len(self._strands) == 1 else None

    def compute_eigenvalues(self, count: int, digits: int) -> Estimate:
        count = min(count, self.rank or count)
        with ctx.workprec(4 * digits + 100):
            for size in (count + 200, 4 * count + 2000, 4 * count + 100_000):
                top = _descending(np.concatenate([strand.at(range(size)) for strand in self._strands]), count)
                later = [v for s in self._strands for v in s.at([k for k in (size, *_FAR, *s.kinks) if k >= size])]
                if len(top) == count and not any(value > top[-1] for value in later):
                    return stack([ball_estimate(value) for value in top])
        raise NoAnswerError(
            f"The formula {self._text} still rises beyond k = {size}, so its largest values are unknown."
        )

    def compute_logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate:
        with ctx.workprec(_bits(digits)):
            total = sum((strand.total(arb(z), derivative, digits) for strand in self._strands), arb(0))
            if not total.is_finite() or not total.rad() <= abs(total.mid()):
                raise NoAnswerError(f"The formula {self._text} is too irregular in k for its tail to be summed.")
            found = ball_estimate(total * (-1 if derivative == 2 else 1))
        return Estimate(found.value, found.error, "estimate")


class _Strand:
    """A formula in INDEX, from 0, that is smooth between its kinks."""

    def __init__(self, expr: sp.Expr) -> None:
        self.expr = expr

    def __call__(self, k: np.ndarray) -> np.ndarray:
        return np.broadcast_to(balls(self.expr, {INDEX: k}), k.shape)

    def at(self, indices: Any) -> np.ndarray:
        return self(np.array([arb(k) for k in indices], dtype=object))

    @cached_property
    def kinks(self) -> list[int]:
        """The first index after each change of sign of a switch."""
        found = set()
        for switch in map(_Strand, breaks.switches(self.expr, [INDEX])):
            grid = [0, *_FAR]
            for (low, below), (high, above) in pairwise(zip(grid, switch.at(grid) > 0, strict=True)):
                while below != above and high - low > 1:
                    middle = (low + high) // 2
                    low, high = (middle, high) if (switch.at([middle])[0] > 0) == below else (low, middle)
                found |= {high} if below != above else set()
        return sorted(found)

    @property
    def ends(self) -> bool:
        return all(value.is_zero() for value in self.at(_FAR[-3:]))

    def total(self, z: arb, derivative: int, digits: int) -> arb:
        def terms(k: np.ndarray) -> np.ndarray:
            return summands(self(k), z, derivative)

        margin, total = explicit_terms(digits), arb(0)
        for start, stop in pairwise([0, *self.kinks]):
            if stop - start <= 4 * margin:
                total += _added(terms, start, stop)
            else:
                total += _added(terms, start, start + margin) + _added(terms, stop - margin, stop)
                total += smooth_sum(terms, start + margin, stop - margin - 1, digits, total)
        start = max(self.kinks, default=0)
        size = self._steep_terms(z, start, digits) or margin
        total += _added(terms, start, start + size)
        return total + smooth_sum(terms, start + size, None, digits, total) + self._ripple(z, derivative, start + size)

    def _steep_terms(self, z: arb, start: int, digits: int) -> int | None:
        """How many terms it takes to become negligible, if they fall too steeply to pass for a smooth function."""
        negligible = arb(10) ** -(digits + 3) * self.at([start + 1])[0].min(1 / z if z > 0 else arb(1))
        for size in (size for size in _FAR if explicit_terms(digits) <= size <= _MOST_EXPLICIT + 40 * digits):
            value, following = self.at([start + size, start + size + 1])
            if not value > negligible:
                return size if value > following * (1 + 1 / (digits + 10)) else None
        return None

    def _ripple(self, z: arb, derivative: int, start: int) -> arb:
        """What the integral cannot see: the steps of k where zλ passes 1, if λ falls by a factor exp(−a) at each."""
        later = [k for k in _FAR if k > start]
        knee = next((k for k, value in zip(later, self.at(later), strict=True) if value * z < 1), None)
        if knee is None or not self.at([start])[0] * z > 1:
            return arb(0)
        value, following = self.at([knee, knee + 1])
        a = abs((value / following).log()).upper()
        return arb(0, (100 * (-2 * arb.pi() ** 2 / a).exp() / (a * a * z**derivative)).upper()) if a > 1e-4 else arb(0)


def _added(terms: Terms, start: int, stop: int) -> arb:
    return arb(0) + terms(np.array([arb(k) for k in range(start, stop)], dtype=object)).sum()

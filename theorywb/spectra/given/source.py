"""A spectrum that is given directly: as a list, or as a formula in k."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import mpmath as mp
import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.algebra.exact import is_zero
from theorywb.base.errors import InputError, LimitError, NoAnswerError, whole_number
from theorywb.formulas import formula
from theorywb.formulas.enclosure import BITS
from theorywb.formulas.symbols import INDEX, Values
from theorywb.model.problem import refuse_unset, refuse_unused
from theorywb.spectra.core.formula_tail import FormulaTail
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import NO_HEAD, BallHead, positive_descending
from theorywb.spectra.core.refiner import MAX_EIGENVALUES, Refiner
from theorywb.spectra.core.source import Method, Source, Stage
from theorywb.spectra.core.summation import DivergentSumError
from theorywb.spectra.core.tail import Request
from theorywb.spectra.given.blocks import AveragedTail, EnclosedTail, in_doubles
from theorywb.spectra.given.classes import class_growth, diverges, residue_classes, waves, with_cosines
from theorywb.spectra.given.finite import FiniteSource, accurate_ball
from theorywb.spectra.given.terms import SHORT, Terms, best_first

_CHECKED = 400  # the first terms, each of which must have a value
_SEARCH_STEPS = 2500  # of a branch and bound, beyond those that its answer needs
# The stretches between marks that are summed by the Euler–Maclaurin formula by default: in all the classes of a
# periodic formula, and in another formula.
_MOST_STRETCHES, _MOST_MARKS = 24, 64
_EXPLICIT = (512, 4096, 32_768, 262_144)  # the numbers of terms that are added one by one before an enclosed tail
_MOST_BALLS = 4096  # more terms than this are added in doubles, if those hold the digits
_DOUBLE_DIGITS = 13


def given_source(given: Any, first_index: int, values: Mapping[str, Any] | None, symbolic: bool, method: str) -> Source:
    """If `symbolic`, parameters may lack a value: the numbers are then those at the source's `sample_values`."""
    first_index, exact = whole_number(first_index, "The first index", 0, 10**9), formula.assigned(values)
    label: Method = "numeric" if method == "numeric" else "exact"
    if (
        isinstance(given, sp.Expr)
        and given.free_symbols
        or isinstance(given, str)
        and re.search(r"(?<![^\W\d])k(?![^\W²³])", given)
    ):
        return _from_formula(given, first_index, exact, symbolic, label)
    if first_index or exact:
        raise InputError("--first-index and --set go with a formula in k, and not with a list of eigenvalues.")
    if hasattr(given, "__len__") and not isinstance(given, str) and len(given) > MAX_EIGENVALUES:
        raise InputError(f"A list holds up to {MAX_EIGENVALUES} eigenvalues, and this one has {len(given)}.")
    return _from_list(formula.constants(given, "The eigenvalues"), label)


def _checked_eigenvalue(value: sp.Expr, position: int) -> sp.Expr:
    """Return an entry of a list if it is positive, and a plain 0 if it is 0 in any spelling. Refuse any other.

    The sign is read from a ball, since SymPy's own comparison gives up once about 100 digits cancel.
    """
    if value.is_Rational and value.p >= 0:
        return value
    with ctx.workprec(BITS):
        ball = accurate_ball(value)
    if ball > 0:
        return value
    if ball < 0:
        fits_a_double = -np.inf < float(ball) < 0
        shown = f"{float(ball):g}" if fits_a_double else ball.str(6, radius=False)
        raise InputError(f"Eigenvalues cannot be negative, and {shown} is.")
    if ball.is_zero() or is_zero(value):
        return sp.S.Zero
    raise LimitError(f"Entry {position} of the eigenvalues cannot be told from 0. If it is 0, write it as 0.")


def _from_list(entries: list[sp.Expr], method: Method) -> Source:
    eigenvalues = [_checked_eigenvalue(value, position) for position, value in enumerate(entries, start=1)]
    if not (levels := [(value, 1) for value in eigenvalues if value != 0]):
        raise InputError("All the eigenvalues are 0.")
    found = FiniteSource(levels, method)
    found.given = eigenvalues
    return found


def _from_formula(given: Any, first: int, exact: Mapping[str, sp.Expr], symbolic: bool, method: Method) -> Source:
    without_values = formula.expression(given, formula.Scope({"k": INDEX}, declared=frozenset(exact)))
    refuse_unused(exact, without_values.free_symbols - {INDEX})
    expr = formula.expression(given, formula.Scope({"k": INDEX}, exact))
    unknown = sorted(expr.free_symbols - {INDEX}, key=str)
    if not symbolic:
        refuse_unset(unknown)
    for sample in (sp.Rational(17, 7), sp.Rational(3, 7)) if unknown else ():
        with suppress(InputError):
            trial = {name: sample + sp.Rational(i, 97) for i, name in enumerate(unknown)}
            return FormulaSource(expr, first, str(given), method, trial)
    return FormulaSource(expr, first, str(given), method, dict.fromkeys(unknown, sp.Integer(2)))


def _bits(digits: int) -> int:
    """Enough for the cancellation in differences, and for k as large as exp(10^digits)."""
    return 9 * digits + 160


class FormulaSource(Source):
    """λ(k) for k = first, first + 1, …, in any order so long as they fall in the end.

    A periodic formula is split into its residue classes. Each is summed by the Euler–Maclaurin formula between the
    marks that a survey finds. A formula that still oscillates is added term by term, with an enclosed remainder.
    """

    widest = 1.0

    def __init__(self, expr: sp.Expr, first: int, text: str, method: Method, values: Values) -> None:
        self.method, self.expr, self.first, self._text, self._values = method, expr, first, text, values
        self.advice = f" The formula {text} is too irregular in k for its tail to be summed."
        self._explicit_stages: dict[tuple[int, int], Stage] = {}
        valued = with_cosines(expr.xreplace(values))
        self._whole, classes = Terms(valued, first, is_regular=False), residue_classes(valued)
        self._period = period = len(classes)
        is_regular = not any(waves(part, first) for part in dict.fromkeys(classes))
        every = (Terms(classes[k % period], k, period, is_regular) for k in range(first, first + period))
        self._classes = [terms for terms in every if terms.expr != 0]
        if not self._classes:
            raise InputError("All the eigenvalues are 0.")
        with ctx.workprec(_bits(15)):
            for terms in self._classes:
                self._check(terms, range(max(_CHECKED // period, 2)), is_needed=True)
        self._tail = FormulaTail([[terms.strand] for terms in self._classes]) if is_regular else None
        self._check_signs()
        self._check_trace()

    @cached_property
    def _last_mark(self) -> int:
        return max(terms.k(mark) for terms in self._classes for mark in [0, *terms.marks])

    @property
    def _spare_bits(self) -> int:
        return 2 * self._last_mark.bit_length()

    def _check(self, terms: Terms, places: Sequence[int], is_needed: bool = False) -> None:
        """Unless a value `is_needed`, it may be missing, since far out a ball can be infinite from its width alone."""
        for j, value in zip(places, terms.at(places), strict=True):
            k = terms.k(j)
            if value < 0:
                shown = value.str(3, radius=False)
                raise InputError(f"Eigenvalues cannot be negative, and {self._text} is {shown} at k = {k}.")
            if is_needed and not value.is_finite() and self._has_no_value(terms, j):
                hint = " If it starts at k = 1, say --first-index 1." * (k == 0)
                raise InputError(f"The formula {self._text} has no finite real value at k = {k}.{hint}")

    @staticmethod
    def _has_no_value(terms: Terms, j: int) -> bool:
        """Whether more precision does not help. A tower of exponentials, beyond Arb's range, has an enclosure."""
        with ctx.workprec(8 * ctx.prec):
            return not terms.at([j])[0].is_finite() and not terms.enclosure(j, j + 1).size.is_finite()

    def _check_signs(self) -> None:
        with ctx.workprec(_bits(15) + self._spare_bits):
            for terms in self._classes:
                self._check(terms, [mark + side for mark in terms.marks for side in (-1, 0, 1)], is_needed=True)
            for bound, terms, places in best_first(self._classes, -1, _SEARCH_STEPS):
                if bound <= 0:
                    return
                self._check(terms, places)

    def _check_trace(self) -> None:
        infinite = InputError(f"The trace Σ {self._text} is infinite, and so is every bound.")
        shapes = {terms.eventual.as_independent(INDEX, as_Add=False)[1] for terms in self._classes if not terms.stop}
        if self._tail and any(map(diverges, shapes)):
            raise infinite
        try:
            trace = Refiner(self, 4).logdet(mp.mpf(0), 1)
        except DivergentSumError:
            raise infinite from None
        if not trace.value > 0:
            raise InputError("All the eigenvalues are 0.")

    @property
    def text(self) -> str:
        return f"λ_k = {self._text} from k = {self.first}"

    @property
    def sample_values(self) -> Values:
        return self._values

    @cached_property
    def rank(self) -> int | None:
        with ctx.workprec(_bits(15) + self._spare_bits):
            if any(terms.stop is None for terms in self._classes):
                return None
            counts = [terms.count_positive() for terms in self._classes]
        return None if None in counts else sum(filter(None, counts))

    def some_zeros(self, near: Sequence[int] = ()) -> list[int]:
        """List indices at which the formula is 0: some of every stretch and class of them, and any `near` these."""
        indices = {*range(self.first, self.first + max(_CHECKED, 2 * self._period))}
        for terms in self._classes:
            indices |= {terms.k(mark + side) for mark in terms.marks for side in (-1, 0, 1)}
        indices |= {k + side for k in near for side in range(-1, self._period + 1)}
        ordered = sorted(k for k in indices if k >= self.first)
        with ctx.workprec(_bits(15) + self._spare_bits):
            values = self._whole.at(k - self.first for k in ordered)
        present = {terms.first % self._period for terms in self._classes}
        return [
            k for k, value in zip(ordered, values, strict=True) if value.is_zero() or k % self._period not in present
        ]

    def irregular_stretches(self) -> Iterator[tuple[float, float]]:
        """Yield the ranges of log(1/λ) in which the formula has a break, a bump, or a change of its law."""
        with ctx.workprec(_bits(15) + self._spare_bits):
            for terms in self._classes:
                yield from terms.irregular_stretches()

    def growth(self) -> Growth | None:
        if self.rank:
            shape = self.expr.as_independent(INDEX, as_Add=False)[1]
            return None if shape.free_symbols - {INDEX} else Growth.of_rank(self.rank)  # parameters may set the rank
        if self._values:
            general = residue_classes(with_cosines(self.expr))
            return class_growth([expr for expr in general if expr != 0], len(general), self._values)
        endless = [terms.eventual for terms in self._classes if terms.stop is None]
        return class_growth(endless, self._period, {}) if endless else None

    def stages(self, request: Request) -> Iterator[Stage]:
        if not request.summand:
            yield Stage(self._largest(min(request.count, self.rank or request.count), request.digits), final=True)
            return
        bits, in_balls = _bits(request.digits) + self._spare_bits, request.digits > _DOUBLE_DIGITS
        is_summed = self._tail and (in_balls or self._is_short)
        if not is_summed or self._period > 2:  # a fast decay needs fewer terms than its classes would
            for size in _EXPLICIT[: 2 if is_summed else None]:
                yield self._explicit(size, bits if in_balls or size <= _MOST_BALLS else 0)
        if is_summed:
            yield Stage(NO_HEAD, self._tail, bits=bits)
        elif self._tail and self._last_mark < _EXPLICIT[-1] / 4:
            yield self._averaged

    @cached_property
    def _is_short(self) -> bool:
        """Whether the classes have few enough stretches between marks to be summed one by one."""
        stretches = sum(1 + int(np.sum(np.diff([0, *terms.marks]) > SHORT)) for terms in self._classes)
        return stretches <= (_MOST_MARKS if self._period == 1 else _MOST_STRETCHES)

    @cached_property
    def _averaged(self) -> Stage:
        explicit = self._explicit(_EXPLICIT[-1], 0)
        assert isinstance(explicit.tail, EnclosedTail)
        return Stage(explicit.head, AveragedTail(self._classes, explicit.tail))

    def _explicit(self, size: int, bits: int) -> Stage:
        """The first terms, with so many bits or else in doubles, and an enclosure of the rest."""
        if (size, bits) not in self._explicit_stages:
            with ctx.workprec(bits or 2 * 64):
                values = self._whole.at(range(size))
                if any(value < 0 for value in values):
                    self._check(self._whole, range(size))
                for j in np.flatnonzero([not value.is_finite() for value in values]).tolist():
                    self._check(self._whole, [j], is_needed=True)
                    values = np.concatenate(
                        [values[:j], [arb.union(*self._whole.enclosure(j, j + 1))], values[j + 1 :]]
                    )
                head, others = (BallHead([(value, 1) for value in values]), None) if bits else in_doubles(values)
            self._explicit_stages[size, bits] = Stage(head, EnclosedTail(self._whole, size, others), bits=bits)
        return self._explicit_stages[size, bits]

    def _largest(self, count: int, digits: int) -> BallHead:
        kept: list[tuple[arb, int, arb]] = []  # a heap, with the least first
        budget = _SEARCH_STEPS + 8 * count // SHORT + 30 * len(self._classes)
        with ctx.workprec(4 * digits + 100 + self._spare_bits):
            tie = 1 + arb(2) ** -(4 * digits + 20)
            for bound, terms, places in best_first(self._classes, 1, budget):
                if bound <= 0 or (len(kept) == count and bound <= kept[0][0] * tie):
                    return BallHead(positive_descending((value, 1) for *_, value in kept))
                for j, value in zip(places, terms.at(places), strict=True):
                    if value > 0:
                        (heapq.heappush if len(kept) < count else heapq.heappushpop)(
                            kept, (value.mid(), terms.k(j), value)
                        )
        raise NoAnswerError(
            f"The formula {self._text} could not be bounded closely enough at large k, so its {count} largest values "
            "are unknown."
        )

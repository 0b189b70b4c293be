"""The kinds of fact that make up an answer, and the ways in which each can get better or worse.

Every field of a fact is text, so that a fact is stored without rounding. `old.changes(new)` yields a `Change` for each
difference that matters.
"""

from collections.abc import Iterator
from typing import NamedTuple

import mpmath as mp
import sympy as sp

DIGITS = 80  # of the comparisons, which is more than any recorded number has
STANDARD_ERRORS = 4  # by which two simulations may differ, as in the package's own comparisons

# The standard error of a sample describes its population. The same rows must give much the same value, however wide
# that error is, so they are held to this relative difference.
SAME_ROWS = 1e-3

# The greater the number, the more the word promises. Words of different scales are never compared with each other.
STRENGTHS = {
    "error kind": {"bound": 2, "estimate": 1, "standard_error": 0, "sample": 0},
    "basis": {"derived": 1, "fitted": 0},
    "proof": {"proved": 1, "unproved": 0},
    "method": {"exact": 1, "numeric": 0},
    "verdict": {"proved": 2, "holds": 1, "refuted": 1, "undecided": 0},
}

# Derived leading terms are compared at n = 10^(10^12) and 10^(10^15), where log(n/s) and log(n) agree to 12 digits and
# any difference of order is plain. A fitted exponent is not exact, so a fitted term is compared within a fit's reach.
DECADES_IN_THE_LIMIT = (10**12, 10**15)
DECADES_OF_A_FIT = (6, 12)
LIMIT_TOLERANCE = 1e-9  # relative, for the terms of lower order that remain at those n


class Change(NamedTuple):
    is_regression: bool
    text: str


def _changes_of_strength(scale: str, old: str, new: str) -> Iterator[Change]:
    """Compare two words of one scale. A word that the scale does not have counts as the weakest."""
    strengths = STRENGTHS[scale]
    gain = strengths.get(new, -1) - strengths.get(old, -1)
    if gain != 0:
        yield Change(gain < 0, f"the {scale} '{old}' became '{new}'")


def _changes_of_error(old: str, new: str) -> Iterator[Change]:
    before = mp.mpf(old)
    after = mp.mpf(new)
    if before == after:
        return
    if mp.isnan(after) or after >= 2 * before:
        yield Change(True, f"the error grew from {old} to {new}")
    elif 2 * after <= before:
        yield Change(False, f"the error shrank from {old} to {new}")


class Number(NamedTuple):
    """A value with its error. The kind is that of an Estimate, or `sample` for the standard error of given rows."""

    value: str
    error: str
    kind: str

    def _reach(self) -> mp.mpf:
        """How far the value may be from that of another run."""
        error = mp.mpf(self.error)
        if self.kind == "standard_error":
            return STANDARD_ERRORS * error
        if self.kind == "sample":
            return SAME_ROWS * abs(mp.mpf(self.value))
        return error

    def changes(self, new: "Number") -> Iterator[Change]:
        with mp.workdps(DIGITS):
            distance = abs(mp.mpf(self.value) - mp.mpf(new.value))
            if self.kind == new.kind and self.kind in ("standard_error", "sample"):
                allowed = mp.hypot(self._reach(), new._reach())
            else:
                allowed = self._reach() + new._reach()
            is_within = self.value == new.value or distance <= allowed
        if not is_within:
            yield Change(True, f"the value {self.value} ± {self.error} became {new.value} ± {new.error}")
        yield from _changes_of_error(self.error, new.error)
        yield from _changes_of_strength("error kind", self.kind, new.kind)


class Plain(NamedTuple):
    """A number for which the package states no error, with the absolute tolerance that we give it."""

    value: str
    tolerance: str

    def changes(self, new: "Plain") -> Iterator[Change]:
        with mp.workdps(DIGITS):
            distance = abs(mp.mpmathify(self.value) - mp.mpmathify(new.value))
            is_within = self.value == new.value or distance <= mp.mpf(self.tolerance)
        if not is_within:
            yield Change(True, f"the value {self.value} became {new.value}, beyond the tolerance {self.tolerance}")


class Grade(NamedTuple):
    """A word on one of the scales in `STRENGTHS`."""

    scale: str
    word: str

    def changes(self, new: "Grade") -> Iterator[Change]:
        words = {self.word, new.word}
        if "refuted" in words and words & {"proved", "holds"}:
            yield Change(True, f"the verdict '{self.word}' became its opposite, '{new.word}'")
        else:
            yield from _changes_of_strength(self.scale, self.word, new.word)


def sample_values(formulas: list[sp.Expr]) -> dict[sp.Symbol, sp.Expr]:
    """Give each symbol a value between 1 and 3 that depends on its name alone, and each index a whole number."""
    values = {}
    for symbol in set().union(*(formula.free_symbols for formula in formulas)):
        code = sum(map(ord, symbol.name))
        if symbol.name == "k" or symbol.name.startswith("k_"):
            values[symbol] = sp.Integer(2 + code % 3)
        else:
            values[symbol] = 1 + sp.Rational(1 + code % 22, 13)
    return values


class Leading(NamedTuple):
    """The leading term of a rate, as a SymPy formula in n, with the relative error of its constant."""

    formula: str
    relative_error: str
    basis: str
    proof: str

    def _agrees_with(self, new: "Leading") -> bool:
        """Whether the ratio of the two terms is 1 at large n, within their errors."""
        if self.formula == new.formula:
            return True
        formulas = [sp.sympify(self.formula), sp.sympify(new.formula)]
        values = sample_values(formulas)
        is_fitted = "fitted" in (self.basis, new.basis)
        allowed = float(self.relative_error) + float(new.relative_error) + LIMIT_TOLERANCE
        for decades in DECADES_OF_A_FIT if is_fitted else DECADES_IN_THE_LIMIT:
            values[sp.Symbol("n")] = sp.Float(10, DIGITS) ** decades
            before, after = (formula.xreplace(values).evalf(DIGITS) for formula in formulas)
            ratio = after / before
            if not (ratio.is_real and abs(ratio - 1) <= allowed):
                return False
        return True

    def changes(self, new: "Leading") -> Iterator[Change]:
        if not self._agrees_with(new):
            yield Change(True, f"the leading term {self.formula} became {new.formula}")
        yield from _changes_of_error(self.relative_error, new.relative_error)
        yield from _changes_of_strength("basis", self.basis, new.basis)
        yield from _changes_of_strength("proof", self.proof, new.proof)


class Failure(NamedTuple):
    """Stands in place of a whole answer. `how` is `refused` or `crashed`."""

    how: str
    message: str = ""


Fact = Number | Plain | Grade | Leading | Failure

# The facts of one answer, by the name of each part. A part that is null is left out.
Answer = dict[str, Fact]
FAILURE = "failure"  # the only part of an answer that was not given

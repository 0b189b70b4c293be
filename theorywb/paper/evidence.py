"""A claim, the checks that bear on it, and the verdict that follows from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import STANDARD_ERRORS, Estimate
from theorywb.output.curves import count_text
from theorywb.paper.examples import Example, Examples
from theorywb.theory.claims.checking import check

Verdict = Literal["holds", "corrected", "refuted", "unconfirmed"]

# The evidence is committed, so it must not show what rounding decides, which differs from one processor to another.
_SHOWN_DIGITS = 7
_ROUNDING = 1e-11  # the most that rounding leaves in a sum of some thousands of numbers of size 1


@dataclass(frozen=True)
class Check:
    """A statement, how it was tested, what that found, and whether the statement came out true."""

    statement: str
    method: Literal["symbolic", "exact", "numerical", "simulation"]
    true: bool
    found: str = ""


@dataclass(frozen=True)
class Evidence:
    """The checks of one claim.

    `printed` test it as it stands. If one of them is false, `corrected` test the same claim with its slip mended, or
    `instead` test the different statements that take its place. `support` must be true whatever the verdict: they tie
    the workbench's formulas to the paper's, and back the remarks.
    """

    printed: Sequence[Check] = ()
    corrected: Sequence[Check] = ()
    instead: Sequence[Check] = ()
    support: Sequence[Check] = ()

    @property
    def verdict(self) -> Verdict:
        if not self.printed or not _all_true(self.support):
            return "unconfirmed"
        if _all_true(self.printed):
            return "holds"
        if self.corrected and _all_true(self.corrected):
            return "corrected"
        return "refuted" if self.instead and _all_true(self.instead) else "unconfirmed"


@dataclass(frozen=True)
class Claim:
    """`expected` has no say in the verdict: it is what the computed one is compared with."""

    id: str
    check: Callable[[Examples], Evidence]
    printed: str
    expected: Verdict = "holds"
    correction: str = ""
    remark: str = ""


def stated(claim: str, example: Example, as_printed: bool = False) -> Check:
    """A claim in the language of `check`, for every noise variance."""
    (found,) = check(
        example.as_printed("exact") if as_printed else example.exact, claim=claim, noise_variance="s"
    ).claims
    if found.verdict == "undecided":
        raise NoAnswerError(f"{claim}: {found.evidence}")
    method: Any = "numerical" if found.verdict == "holds" else "symbolic"
    return Check(f"`{claim}`", method, found.passed, ", ".join(map(str, filter(None, [found.verdict, found.witness]))))


def identity(statement: str, left: Any, right: Any) -> Check:
    """Whether SymPy reduces the difference to zero."""
    difference = sp.S(left - right).replace(sp.log, lambda a: sp.expand_log(sp.log(sp.factor(a)), force=True))
    true = sp.cancel(difference) == 0 or sp.simplify(difference) == 0
    return Check(statement, "symbolic", true, "" if true else "the two sides differ")


def nonnegative(statement: str, expression: sp.Expr) -> Check:
    """Whether the signs of its factors prove it for every value of the symbols."""
    factored = sp.factor(expression)
    return Check(statement, "symbolic", bool(factored.is_nonnegative), f"the gap is {_text(factored)}")


def grows_from_zero(statement: str, gap: sp.Expr, variable: sp.Symbol) -> Check:
    """Whether the gap is 0 where the variable is, and has a slope whose factors prove it nonnegative."""
    slope = sp.factor(gap.diff(variable))
    true = sp.simplify(gap.subs(variable, 0)) == 0 and bool(slope.is_nonnegative)
    return Check(
        statement,
        "symbolic",
        true,
        f"the gap at {variable} = 0 is {gap.subs(variable, 0)}, and its slope is {_text(slope)}",
    )


def exactly_below(statement: str, left: sp.Expr, right: sp.Expr) -> Check:
    """Whether one closed-form number is at most another."""
    found = " against ".join(f"{_text(side)} = {float(side):.4f}" for side in (left, right))
    return Check(statement, "exact", bool(left <= right), found)


def below(statement: str, left: Any, right: Any, n: Any = None) -> Check:
    """Whether left ≤ right in every entry, as far as their errors can tell. `n` labels the entries."""
    return _compare(statement, left, right, n, two_sided=False, tolerance=0)


def agree(statement: str, left: Any, right: Any, n: Any = None, tolerance: float = 0) -> Check:
    """Whether they are equal in every entry, within their errors and a tolerance relative to the right side."""
    return _compare(statement, left, right, n, two_sided=True, tolerance=tolerance)


def negligible(statement: str, error: float, limit: float) -> Check:
    """Whether an error in numbers of size 1 is at most the limit. One that rounding could explain is not quoted."""
    shown = f"less than {_ROUNDING:g}" if error < _ROUNDING else f"{error:.2g}"
    return Check(statement, "numerical", bool(error <= limit), f"{shown} against {limit:g}")


def _compare(statement: str, left: Any, right: Any, n: Any, two_sided: bool, tolerance: float) -> Check:
    sides = [side if isinstance(side, Estimate) else Estimate(side, 0, "bound") for side in (left, right)]
    parts = (np.asarray(part, dtype=float).ravel() for side in sides for part in (side.value, side.error))
    a, a_error, b, b_error = np.broadcast_arrays(*parts)
    simulated = [side.error_kind == "standard_error" for side in sides]
    a_room, b_room = (STANDARD_ERRORS if random else 1 for random in simulated)
    allowance = np.hypot(a_room * a_error, b_room * b_error) + (tolerance + 1e-14) * abs(b)
    excess = abs(a - b) if two_sided else a - b
    true = bool(np.all(excess <= allowance) and np.isfinite(allowance).all())
    is_alike = abs(a - b) <= 10.0**-_SHOWN_DIGITS * abs(b)
    severity = excess / np.maximum(abs(a) + abs(b) if true and not two_sided else allowance, 1e-300)
    if true:
        severity[is_alike] = 0  # rounding would decide which of these entries is quoted
    worst = int(np.argmax(severity))
    shown = [
        Estimate(value[worst], error[worst], "standard_error").text()
        if random and error[worst] > 1e-9 * abs(value[worst])
        else f"{value[worst]:.{_SHOWN_DIGITS}g}"
        for value, error, random in zip((a, b), (a_error, b_error), simulated, strict=True)
    ]
    found = " against ".join(shown)
    if n is not None:
        found += f" at n = {count_text(int(np.ravel(n)[worst]))}"
    if len(a) > 1 and true and is_alike.all():
        found += f", the first of {len(a)}, which all agree to {_SHOWN_DIGITS} digits"
    elif len(a) > 1:
        found += f", the {'closest' if true and not two_sided else 'furthest apart'} of {len(a)}"
    if tolerance:
        found += f"; relative tolerance {tolerance:g}"
    return Check(statement, "simulation" if any(simulated) else "numerical", true, found)


def _all_true(checks: Sequence[Check]) -> bool:
    return all(check.true for check in checks)


def _text(expression: sp.Expr) -> str:
    text = str(expression).replace("w^*", "w∗").replace("**", "^").replace("*", "·")
    return text.replace("lambda", "λ").replace("sqrt", "√")

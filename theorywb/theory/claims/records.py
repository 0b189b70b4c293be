"""The `Judgement` of one claim, the `Witness` of a refuted one, and the `ClaimPoint` that needs a best constant."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import mpmath as mp
import sympy as sp

from theorywb.base.aliases import Json, JsonObject
from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import INDEX, N, Values, Z, formula_text
from theorywb.writing.decimals import with_decimal_constant
from theorywb.writing.printers import plain
from theorywb.writing.screen import readable

Verdict = Literal["proved", "holds", "undecided", "refuted"]
BEST_FIRST: tuple[Verdict, ...] = ("proved", "holds", "undecided", "refuted")

# One side of a claim at its counterexample: a number, a leading term, or None if that term is not known.
WitnessSide: TypeAlias = Estimate | sp.Expr | None

_LONGEST_EXACT_VALUE = 8  # characters; a value such as 1234567/890 reads better as a decimal
_DIGITS_OF_PLACE = 12  # with which such a decimal is written
_DIGITS_PAST_DIFFERENCE = 5  # two sides are printed with about this many digits from the first in which they differ
_MOST_DIGITS_OF_TERM = 100  # with which the constants of two leading terms are written in order to tell them apart
_SUBTRACTION_BITS = 20_000  # ample for sides that agree in the thousand or so digits to which formulas are evaluated


@dataclass(frozen=True)
class Witness:
    """A counterexample to a claim, which `check` returns as the `witness` of a refuted `Judgement`.

    Attributes
    ----------
    at : dict
        The values of the variables n, z and k at which the claim fails, by name. The value is ``sympy.oo`` if the claim
        fails in the limit of a large variable.
    parameters : dict
        The values of the parameters at which the claim fails, by name.
    left : Estimate, sympy.Expr or None
        The value of the left side there. If the claim fails in a limit, this is the leading term of the left side, or
        None if that term is not known.
    right : Estimate, sympy.Expr or None
        The value or the leading term of the right side, in the same way.
    instead : sympy.Expr or None
        The formula or the leading term that the left side really has, if one is known. Use it to correct the claim.

    Examples
    --------
    >>> import theorywb as tw
    >>> verdicts = tw.check("min(x, y)", "uniform(0, 1)", claim="lambda_k <= 1/4")
    >>> witness = verdicts.claims[0].witness
    >>> witness.at
    {'k': 0}
    >>> round(float(witness.left.value), 4)
    0.4053
    """

    at: Mapping[str, sp.Expr]
    parameters: Mapping[str, sp.Expr]
    left: WitnessSide
    right: WitnessSide
    instead: sp.Expr | None = None

    @staticmethod
    def of(point: Values, left: WitnessSide, right: WitnessSide, instead: sp.Expr | None = None) -> Witness:
        """Build a witness from one dictionary that holds both the variables and the parameters.

        Parameters
        ----------
        point : dict
            The value of each SymPy symbol at the counterexample. The symbols n, z and k go to `at`, and all others to
            `parameters`.
        left : Estimate, sympy.Expr or None
            The value or the leading term of the left side.
        right : Estimate, sympy.Expr or None
            The value or the leading term of the right side.
        instead : sympy.Expr, optional
            The formula that the left side really has. By default none is recorded.

        Returns
        -------
        Witness
            The counterexample.

        Examples
        --------
        >>> import theorywb as tw
        >>> from theorywb.theory.claims.records import Witness
        >>> import sympy
        >>> Witness.of({sympy.Symbol("l"): sympy.Integer(2)}, tw.Estimate(3, 0), tw.Estimate(1, 0)).parameters
        {'l': 2}
        """
        at = {symbol.name: value for symbol, value in point.items() if symbol in (N, Z, INDEX)}
        parameters = {symbol.name: value for symbol, value in point.items() if symbol.name not in at}
        return Witness(at, parameters, left, right, instead)

    def to_json(self) -> JsonObject:
        """Return the witness as it appears in the output of ``theorywb check --json``.

        Returns
        -------
        dict
            A key for each variable in `at`, and the keys ``parameters``, ``left``, ``right`` and ``instead``. Exact
            values and formulas are strings, and ∞ is ``"inf"``.

        Examples
        --------
        >>> import theorywb as tw
        >>> verdicts = tw.check("min(x, y)", "uniform(0, 1)", claim="lambda_k <= 1/4")
        >>> verdicts.claims[0].witness.to_json()["k"]
        '0'
        """
        return {
            **_place_as_json(self),
            "left": _side_as_json(self.left),
            "right": _side_as_json(self.right),
            "instead": _side_as_json(self.instead),
        }

    def __str__(self) -> str:
        """Write the witness in one line, for a spreadsheet, as in "at n = 430: left side 10.022, right side 10"."""
        left, right = self._sides_as_text()
        text = f"left side {left}, right side {right}"
        where = place_text(self)
        if where:
            text = f"at {where}: {text}"
        if self.instead is not None and self.instead != self.left:
            text += f"; the left side is in fact {plain(self.instead)}"
        return text

    def _sides_as_text(self) -> list[str]:
        """Write the two sides. Numbers get enough digits to show that they differ, and no errors."""
        if isinstance(self.left, Estimate) and isinstance(self.right, Estimate):
            digits = _DIGITS_PAST_DIFFERENCE + _common_digits(self.left.value, self.right.value)
            return [side.text(digits).split(" ± ")[0] for side in (self.left, self.right)]

        terms = ["unknown" if side is None else plain(side) for side in (self.left, self.right)]
        if "1.0*" in "".join(terms):  # a coefficient such as 1.0000001 may have been rounded, which hides the failure
            return [str(self.left), str(self.right)]
        return terms


@dataclass(frozen=True)
class ClaimPoint:
    """The place at which a claim needs its best constant, which `check` returns as `attained_at` in a `Judgement`.

    Attributes
    ----------
    at : dict
        The values of the variables n, z and k, by name. The value is ``sympy.oo`` for the limit of a large variable.
    parameters : dict
        The values of the parameters, by name. If the needed constant does not depend on one, its value is an example.
    limits : tuple of str
        The names of the symbols that only tend to their values, in the order in which the limits are taken. It is empty
        if the best constant is needed at an ordinary point.

    Examples
    --------
    >>> import theorywb as tw
    >>> verdicts = tw.check("min(x, y)", "uniform(0, 1)", claim="lambda_k >= C/(k + 1)^2", find="C")
    >>> place = verdicts.claims[0].attained_at
    >>> place.at, place.limits
    ({'k': oo}, ('k',))
    """

    at: Mapping[str, sp.Expr]
    parameters: Mapping[str, sp.Expr]
    limits: tuple[str, ...] = ()

    def to_json(self) -> JsonObject:
        """Return the place as it appears in the output of ``theorywb check --json``.

        Returns
        -------
        dict
            A key for each variable in `at`, and the keys ``parameters`` and ``limits``. The values are strings, and ∞
            is ``"inf"``.

        Examples
        --------
        >>> import theorywb as tw
        >>> verdicts = tw.check("min(x, y)", "uniform(0, 1)", claim="lambda_k <= C", find="C")
        >>> verdicts.claims[0].attained_at.to_json()
        {'k': '0', 'parameters': {}, 'limits': []}
        """
        return {**_place_as_json(self), "limits": list(self.limits)}

    def __str__(self) -> str:
        return place_text(self)


def place_text(place: Witness | ClaimPoint) -> str:
    """Write a place in a claim's range, as in "n = 430, l = 2". The text is empty if the claim has no symbols.

    The values are not rounded for display, since a claim may fail in a very narrow range.
    """
    values = {**place.at, **place.parameters}
    limits = place.limits if isinstance(place, ClaimPoint) else ()
    return ", ".join(_assignment_text(name, value, name in limits) for name, value in values.items())


def place_phrase(point: ClaimPoint) -> str:
    """Write a place for a sentence, as in "at n = 2" or "as n → ∞ with l = 2". It is empty if there are no symbols."""
    values = {**point.at, **point.parameters}
    limits = " and then ".join(_assignment_text(name, values[name], is_limit=True) for name in point.limits)
    others = ", ".join(_assignment_text(name, values[name], False) for name in values if name not in point.limits)
    if not limits:
        return f"at {others}" if others else ""
    return f"as {limits} with {others}" if others else f"as {limits}"


def _place_as_json(place: Witness | ClaimPoint) -> JsonObject:
    return {
        **{name: _value_as_json(value) for name, value in place.at.items()},
        "parameters": {name: _value_as_json(value) for name, value in place.parameters.items()},
    }


def sides_apart(witness: Witness, digits: int) -> tuple[str, str]:
    """Write the two sides with so many digits, or with as many more as it takes to show that they differ."""
    left = witness.left
    right = witness.right
    most_digits = _MOST_DIGITS_OF_TERM
    if isinstance(left, Estimate) and isinstance(right, Estimate):
        most_digits = _common_digits(left.value, right.value) + _DIGITS_PAST_DIFFERENCE
    for shown in range(digits, most_digits + 1):
        if _side_text(left, shown) != _side_text(right, shown):
            return _side_text(left, shown), _side_text(right, shown)
    return _side_text(left, digits), _side_text(right, digits)


def _side_text(side: WitnessSide, digits: int) -> str:
    """Write a number without its error, or a leading term, with at most so many digits."""
    if side is None:
        return "unknown"
    if not isinstance(side, Estimate):
        return readable(sp.Add(*(with_decimal_constant(term, digits) for term in sp.Add.make_args(side))))
    value, _, _ = side.text(digits).partition(" ± ")
    return re.sub(r"\.0*(?=e|$)|(\.\d*[1-9])0+(?=e|$)", r"\1", value)  # without trailing zeros, so 10.00 is 10


def _common_digits(left: mp.mpf, right: mp.mpf) -> int:
    """Return the number of leading digits in which two different numbers agree, or 0 if they are equal."""
    distance = abs(mp.fsub(left, right, prec=_SUBTRACTION_BITS))
    if not distance:
        return 0
    return max(0, int(mp.log10(abs(left) / distance + 1)))


def _assignment_text(name: str, value: sp.Expr, is_limit: bool) -> str:
    """Write the value of one symbol, as in "n = 430" or "n → ∞"."""
    if value.is_infinite:
        return f"{name} → {sp.pretty(value, use_unicode=True)}"
    sign = "→" if is_limit else "="
    if len(str(value)) <= _LONGEST_EXACT_VALUE:
        return f"{name} {sign} {value}"
    return f"{name} {sign} {mp.nstr(value.n(), _DIGITS_OF_PLACE).removesuffix('.0')}"


def _value_as_json(value: sp.Expr) -> str:
    return {sp.oo: "inf", -sp.oo: "-inf"}.get(value, str(value))


def _side_as_json(side: WitnessSide) -> Json:
    """Write a number as an object with its error, and a leading term as the text of its formula."""
    if side is None:
        return None
    if isinstance(side, Estimate):
        return side.to_json()
    return formula_text(side)


@dataclass(frozen=True)
class Judgement:
    """The verdict on one claim with its evidence, as `check` returns it in `Verdicts.claims`.

    The object is true if the claim is proved or holds.

    Attributes
    ----------
    verdict : str
        ``"proved"`` if the claim was proved over its whole range. ``"holds"`` if it is supported without a proof, by a
        numerical search that found no counterexample or by leading terms that are not proved. ``"refuted"`` if the
        claim is false. ``"undecided"`` if none of these could be established.
    evidence : str
        How the claim was proved or refuted, what was searched, or why the claim could not be decided.
    witness : Witness or None
        The counterexample if the claim is refuted, and otherwise None. If no value of an unknown constant will do, it
        shows the failure for one value, or is None if only `evidence` can give the reason.
    claim : str
        The claim as you typed it.
    name : str
        The name that you gave the claim, or its text if it has no name.
    constant : Estimate or None
        The best value of the unknown constant that `find` names: the least or the greatest with which the claim is
        true. The verdict is that of the claim with a value at the safe end of this error, which `evidence` names. It is
        None if the claim has no unknown constant, or no best value was found.
    attained_at : ClaimPoint or None
        The values of the variables and the parameters at which the claim needs `constant`, or None if that is None.
    unknown : str or None
        The name of the constant whose best value is `constant`, or None if that is None.

    Examples
    --------
    >>> import theorywb as tw
    >>> verdicts = tw.check("min(x, y)", "uniform(0, 1)", claim={"Lemma 1": "sum(lambda_k) == 1/2"})
    >>> judgement = verdicts.claims[0]
    >>> judgement.name, judgement.verdict
    ('Lemma 1', 'proved')
    >>> judgement.evidence
    'Symbolic algebra shows that the two sides are equal.'
    """

    verdict: Verdict
    evidence: str
    witness: Witness | None = None
    claim: str = ""
    name: str = ""
    constant: Estimate | None = None
    attained_at: ClaimPoint | None = None
    unknown: str | None = None

    @property
    def passed(self) -> bool:
        """Whether the verdict is ``"proved"`` or ``"holds"``."""
        return self.verdict in ("proved", "holds")

    def __bool__(self) -> bool:
        return self.passed

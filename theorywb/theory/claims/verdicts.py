"""What `check` returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import mpmath as mp
import sympy as sp

from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import INDEX, N, Values, Z, formula_text
from theorywb.output.results import Result, Table
from theorywb.writing.printers import plain

Verdict = Literal["proved", "holds", "undecided", "refuted"]
BEST_FIRST: tuple[Verdict, ...] = ("proved", "holds", "undecided", "refuted")


@dataclass(frozen=True)
class Witness:
    """Where a claim fails, and its two sides there. At infinity they are the leading terms.

    `instead` is the formula or the leading term that the left side really has, if one is known.
    """

    at: Mapping[str, sp.Expr]
    parameters: Mapping[str, sp.Expr]
    left: Estimate | sp.Expr | None
    right: Estimate | sp.Expr | None
    instead: sp.Expr | None = None

    @staticmethod
    def of(point: Values, left: Any, right: Any, instead: sp.Expr | None = None) -> Witness:
        at = {symbol.name: value for symbol, value in point.items() if symbol in (N, Z, INDEX)}
        return Witness(at, {s.name: value for s, value in point.items() if s.name not in at}, left, right, instead)

    def to_json(self) -> dict[str, Any]:
        def written(part: Any) -> Any:
            return part.to_json() if isinstance(part, Estimate) else None if part is None else formula_text(part)

        def place(value: sp.Expr) -> str:
            return {sp.oo: "inf", -sp.oo: "-inf"}.get(value, str(value))

        return {
            **{name: place(value) for name, value in self.at.items()},
            "parameters": {name: place(value) for name, value in self.parameters.items()},
            **{name: written(getattr(self, name)) for name in ("left", "right", "instead")},
        }

    def __str__(self) -> str:
        places = [
            f"{name} → {sp.pretty(value, use_unicode=True)}"
            if value.is_infinite
            else f"{name} = {value if len(str(value)) < 9 else mp.nstr(value.n(15), 12)}"
            for name, value in {**self.at, **self.parameters}.items()
        ]
        if isinstance(self.left, Estimate) and isinstance(self.right, Estimate):
            gap = abs(mp.fsub(self.left.value, self.right.value, prec=20_000)) or abs(self.left.value) or 1
            digits = 5 + max(0, int(mp.log10(abs(self.left.value) / gap + 1)))
            sides = [side.text(digits).split(" ± ")[0] for side in (self.left, self.right)]
        else:
            sides = ["unknown" if side is None else plain(side) for side in (self.left, self.right)]
            sides = [str(self.left), str(self.right)] if "1.0*" in "".join(sides) else sides
        instead = "" if self.instead is None or self.instead == self.left else f"; the left is {plain(self.instead)}"
        return f"{'at ' * bool(places)}{', '.join(places)}{': ' * bool(places)}{sides[0]} against {sides[1]}{instead}"


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    evidence: str
    witness: Witness | None = None
    claim: str = ""
    name: str = ""

    @property
    def passed(self) -> bool:
        return self.verdict in BEST_FIRST[:2]

    def __bool__(self) -> bool:
        return self.passed


class Refuted(Exception):  # noqa: N818  (it is no error)
    """Ends a search at the first counterexample."""

    def __init__(self, judgement: Judgement) -> None:
        super().__init__(judgement.evidence)
        self.judgement = judgement


@dataclass(frozen=True, repr=False)
class Verdicts(Result):
    """One entry of `claims` for each claim. It is true if all are proved or hold, so it can be asserted."""

    claims: Sequence[Judgement]

    @property
    def passed(self) -> bool:
        return all(self.claims)

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> dict[str, Any]:
        def entry(one: Judgement) -> dict[str, Any]:
            words = {name: getattr(one, name) for name in ("name", "claim", "verdict", "evidence")}
            return words | {"witness": one.witness and one.witness.to_json()}

        return {"claims": [*map(entry, self.claims)], "passed": self.passed}

    def _table(self) -> Table:
        rows = [[one.name, one.claim, one.verdict, one.evidence, one.witness] for one in self.claims]
        return Table(["name", "claim", "verdict", "evidence", "witness"], rows)

    def __repr__(self) -> str:
        """The failures first, each from its witness, since pytest shows only the start of a long line."""
        ordered = sorted(self.claims, key=lambda one: one.passed)
        return "\n".join(f"{one.verdict}, {one.witness or one.evidence} ({one.name})" for one in ordered)

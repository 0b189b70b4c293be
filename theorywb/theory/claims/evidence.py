"""The account that a search gives of itself when it finds no counterexample."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum

import sympy as sp

from theorywb.formulas.symbols import Values
from theorywb.theory.claims.refinement import short_text


class Ground(Enum):
    """Why a claim is taken to stay true towards an end of a range. They are listed from the strongest."""

    LEADING_TERMS = "The leading terms agree with it as {}."
    EQUAL_LEADING_TERMS = "The two sides have the same leading term as {}."
    EXTRAPOLATION = "The margin is extrapolated, and does not turn negative, as {}."


@dataclass
class Evidence:
    """The points that were tried, and the weakest ground on which each end of a range was accepted."""

    points: list[Values] = field(default_factory=list)
    ends: dict[str, Ground] = field(default_factory=dict)
    rescaling_parameter: sp.Symbol | None = None

    def add_end(self, symbol: sp.Symbol, end: sp.Expr, ground: Ground) -> None:
        heading = f"{symbol} → {short_text(end)}"
        self.ends[heading] = max(ground, self.ends.get(heading, ground), key=list(Ground).index)

    def text(self, symbols: Iterable[sp.Symbol]) -> str:
        """Describe the search, with the ranges of these symbols."""
        ranges = []
        for symbol in dict.fromkeys(symbols):
            tried = {point[symbol] for point in self.points if symbol in point}
            if len(tried) > 1:
                ranges.append(f"{symbol} from {short_text(min(tried))} to {short_text(max(tried))}")
        count = "one point" if len(self.points) == 1 else f"{len(self.points):,} points"
        where = f", with {', '.join(ranges)}" if ranges else ""
        sentences = [f"No failure within the errors at {count}{where}."]
        if self.rescaling_parameter:
            sentences.append(f"That covers every n, since {self.rescaling_parameter} only rescales n.")
        for ground in Ground:
            if headings := [heading for heading, own in self.ends.items() if own is ground]:
                sentences.append(ground.value.format(" or ".join(headings)))
        return " ".join(sentences)

"""`Verdicts`, which `check` returns with a `Judgement` for each claim, and the exceptions that end a search early."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from theorywb.base.aliases import JsonObject
from theorywb.base.errors import NoAnswerError
from theorywb.output.results import SCREEN_WIDTH, Result, Table
from theorywb.theory.claims.records import Judgement
from theorywb.theory.claims.summary import detail_lines, summary_lines
from theorywb.writing import screen

if TYPE_CHECKING:
    from rich.console import Console


class Refuted(Exception):  # noqa: N818  (it is no error)
    """Refuted carries the `judgement` out of a search, however deeply nested, at the first counterexample."""

    def __init__(self, judgement: Judgement) -> None:
        super().__init__(judgement.evidence)
        self.judgement = judgement


class UnsearchableError(NoAnswerError):
    """A part of a claim's range cannot be searched. Unless it is refuted elsewhere, the claim is undecided."""


@dataclass(frozen=True, repr=False)
class Verdicts(Result):
    """The verdicts on one or more claims, as returned by `check`.

    The object is true if every claim is proved or holds, so ``assert tw.check(...)`` works in a test. Printing it shows
    each verdict with its evidence.

    Attributes
    ----------
    claims : list of Judgement
        The judgement of each claim, in the order in which the claims were given.

    Examples
    --------
    >>> import theorywb as tw
    >>> verdicts = tw.check("min(x, y)", "uniform(0, 1)", claim="sum(lambda_k) == 1/2")
    >>> verdicts.passed
    True
    >>> verdicts.claims[0].verdict
    'proved'
    """

    claims: Sequence[Judgement]

    @property
    def passed(self) -> bool:
        """Whether every claim has the verdict ``"proved"`` or ``"holds"``."""
        return all(self.claims)

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> JsonObject:
        """Return what ``theorywb check --json`` prints.

        Returns
        -------
        dict
            The key ``passed``, and under ``claims`` a list with the ``name``, ``claim``, ``verdict``, ``evidence``,
            ``witness``, ``constant`` and ``attained_at`` of each claim.

        Examples
        --------
        >>> import theorywb as tw
        >>> verdicts = tw.check("min(x, y)", "uniform(0, 1)", claim="sum(lambda_k) == 1/2")
        >>> verdicts.to_json()["claims"][0]["verdict"]
        'proved'
        """
        entries = [
            {
                "name": judgement.name,
                "claim": judgement.claim,
                "verdict": judgement.verdict,
                "evidence": judgement.evidence,
                "witness": judgement.witness.to_json() if judgement.witness else None,
                "constant": judgement.constant.to_json() if judgement.constant else None,
                "attained_at": judgement.attained_at.to_json() if judgement.attained_at else None,
            }
            for judgement in self.claims
        ]
        return {"claims": entries, "passed": self.passed}

    def _table(self) -> Table:
        columns = ["name", "claim", "verdict", "evidence", "witness"]
        if any(judgement.constant for judgement in self.claims):
            columns += ["constant", "attained_at"]
        rows = [[getattr(judgement, column) for column in columns] for judgement in self.claims]
        return Table(columns, rows)

    def _show(self, console: Console) -> None:
        screen.show(console, summary_lines(self.claims, screen.columns_of(console)))

    def _show_details(self, console: Console) -> None:
        screen.show(console, detail_lines(self.claims, screen.columns_of(console)))

    def _repr_html_(self) -> str:
        return screen.as_html(summary_lines(self.claims, SCREEN_WIDTH))

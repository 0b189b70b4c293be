"""Why a kernel is positive semidefinite, in words for a referee."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Operation = Literal["sum", "product"]


@dataclass(frozen=True)
class Reason:
    """A Reason names the `blocks` of which a kernel is built, and the `operations` that join them.

    Each block is a phrase such as "a Matérn kernel".
    """

    blocks: tuple[str, ...]
    operations: frozenset[Operation] = frozenset()

    @staticmethod
    def being(block: str) -> Reason:
        """Return the reason for a kernel that is one block."""
        return Reason((block,))

    @staticmethod
    def joined(operation: Operation, reasons: Sequence[Reason]) -> Reason:
        """Return the reason for the sum or the product of one or more kernels."""
        if len(reasons) == 1:
            return reasons[0]
        blocks = tuple(block for reason in reasons for block in reason.blocks)
        operations = frozenset([operation]).union(*(reason.operations for reason in reasons))
        return Reason(blocks, operations)

    @property
    def clause(self) -> str:
        """The words that complete "The kernel is positive semidefinite because"."""
        distinct = sorted(set(self.blocks))
        if not self.operations:
            return f"it is {distinct[0]}"
        if len(self.operations) > 1:
            return f"it is built by sums and products from kernels, each of which is {_listed(distinct, 'or')}"
        (operation,) = self.operations
        if len(distinct) < len(self.blocks):
            return f"it is a {operation} of kernels, each of which is {_listed(distinct, 'or')}"
        return f"it is a {operation} of {_listed(distinct, 'and')}"


def _listed(phrases: list[str], conjunction: str) -> str:
    *others, last = phrases
    return f"{', '.join(others)} {conjunction} {last}" if others else last

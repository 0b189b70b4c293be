"""Answering for one case of the parameters, where no single rate holds for all their values.

The kernel min(x, y, 12) on [0, T] has one rate for T < 12 and another for T > 12, so its law is refused. `rate` and
`derive` then ask again, as if the user had also assumed T < 12, and their results state that assumption. A claim is
about all values, so `check` does not do this.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import sympy as sp

from theorywb.algebra.conditions import Condition
from theorywb.algebra.regions import assuming
from theorywb.base.errors import InputError, NoAnswerError, NoClosedFormError
from theorywb.spectra.laws.cases import sample_case
from theorywb.theory.question import Question
from theorywb.writing.printers import plain

Answer = TypeVar("Answer")


def for_all_or_one_case(question: Question, answer: Callable[[list[str] | None], Answer]) -> Answer:
    """Return `answer(None)`, which is for the question as it was asked, or else the answer under more assumptions.

    Those are the user's own, and the conditions of the case in which the sample values lie. If they do not help, the
    first refusal stands.
    """
    try:
        return answer(None)
    except NoClosedFormError as refusal:
        problem = question.subject.problem
        try:
            with assuming(question.assumed):
                conditions = sample_case(problem) if problem else []
            if conditions:
                stated = [assumption.typed.text for assumption in question.assumptions.stated]
                return answer([*stated, *map(_as_typed, conditions)])
        except (InputError, NoAnswerError):
            raise refusal from None
        raise


def _as_typed(condition: Condition) -> str:
    """Write a strict condition as a user would type it, which is as a bound on one parameter if that is possible."""
    texts = []
    for symbol in sp.ordered(condition.formula.free_symbols):
        bound = condition.bound_on(symbol)
        if bound:
            texts.append(f"{symbol} {'>' if bound.is_lower else '<'} {plain(bound.end)}")
    return min(texts, key=len, default=f"{plain(condition.formula)} > 0")

"""A question with symbolic parameters, and the same question at the values at which a claim is tried."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import sympy as sp

from theorywb.algebra import asymptotics
from theorywb.base.errors import InputError, LimitError, NoAnswerError
from theorywb.formulas.symbols import Values
from theorywb.model.targets import Coefficients
from theorywb.spectra.core.source import Source
from theorywb.spectra.given.growth import has_finite_sum
from theorywb.spectra.subject import Subject
from theorywb.theory.claims.eigenvalue_list import EigenvalueList
from theorywb.theory.question import Question
from theorywb.theory.rates.large_n import LargeN

Remembered = TypeVar("Remembered")


class InvalidValuesError(NoAnswerError):
    """These values of the parameters make no valid problem, so a claim says nothing about them."""


@dataclass(frozen=True)
class Instances:
    """`read` is `Question.read` with all but `values`. `first` is the index of the largest eigenvalue."""

    read: Callable[..., Question]
    values: Mapping[str, sp.Expr]
    method: str = "auto"
    first: int = 0
    solved: dict[str, Subject] = field(default_factory=dict)
    _known: dict[Hashable, Any] = field(default_factory=dict)

    def remembered(self, key: Hashable, compute: Callable[[], Remembered]) -> Remembered:
        """Compute something once for all the claims about this question."""
        if key not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def _question(self, further: Mapping[str, sp.Expr]) -> Question:
        return self.read(set={**self.values, **further}, symbolic=True, method=self.method, solved=self.solved)

    @cached_property
    def general(self) -> LargeN:
        return LargeN(self._question({}), self.method)

    @cached_property
    def problem_parameters(self) -> set[sp.Symbol]:
        """The parameters that change the spectrum or the true function, and not only the noise or the ridge."""
        question = self.general.question
        return {*question.subject.sample_values, *(question.sample_values.keys() - question.setting.parameters)}

    def at(self, point: Values) -> LargeN | None:
        """The question with the parameters at these values, or None if they make the problem invalid."""
        usual = self.general.question.sample_values
        values = {symbol: point.get(symbol, usual[symbol]) for symbol in usual}
        if not values:
            return self.general
        return self.remembered(tuple(values.values()), lambda: self._valued(values))

    def valid_at(self, point: Values) -> LargeN:
        if (instance := self.at(point)) is None:
            raise InvalidValuesError("The problem is not valid at those values of its parameters.")
        return instance

    def _valued(self, values: Values) -> LargeN | None:
        try:
            question = self._question({symbol.name: values[symbol] for symbol in self.problem_parameters})
            problem = question.subject.source.problem  # making the source checks given eigenvalues
            if problem and not problem.is_singular and not problem.trace.value > 0:
                return None
            if _has_infinite_norm(question):
                return None
        except LimitError as error:
            raise NoAnswerError(str(error)) from None
        except InputError:
            return None
        return LargeN(replace(question, setting=self.general.question.setting.substituted(values)), self.method)

    def eigenvalues(self, source: Source, digits: int) -> EigenvalueList:
        return self.remembered(("eigenvalues", source, digits), lambda: EigenvalueList(source, digits))


def _has_infinite_norm(question: Question) -> bool:
    """Say whether a true function is given by coefficients whose squares are known to have an infinite sum."""
    target = question.target
    if not isinstance(target, Coefficients) or not isinstance(target.given, sp.Expr) or question.subject.source.rank:
        return False
    squares = asymptotics.leading(target.given**2)
    return squares is not None and has_finite_sum(squares) is False

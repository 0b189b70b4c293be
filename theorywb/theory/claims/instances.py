"""One question in its general form, with symbolic parameters, and at each set of values at which a claim is tried.

A claim about `ou(l)` is about every length scale l. Proofs and leading terms come from the *general* question, in which
l is a symbol. Numbers come from its *instances*, such as the question at l = 0.1, each of which needs its own spectrum.
A search returns to the same values many times, and the claims of one call share them, so every instance is kept.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import sympy as sp

from theorywb.algebra import asymptotics
from theorywb.algebra.regions import ParameterRegion
from theorywb.base.errors import InputError, LimitError, NoAnswerError
from theorywb.formulas.symbols import Values
from theorywb.model.assumption_text import AssumeLike
from theorywb.model.targets import Coefficients
from theorywb.spectra.core.source import Source
from theorywb.spectra.given.growth import has_finite_sum
from theorywb.spectra.subject import Subject
from theorywb.theory.claims.eigenvalue_list import EigenvalueList
from theorywb.theory.question import Question
from theorywb.theory.rates.large_n import LargeN
from theorywb.theory.user_formulas.closed import in_terms_of_logdet

Remembered = TypeVar("Remembered")


class InvalidValuesError(NoAnswerError):
    """These values of the parameters make no valid problem, so a claim says nothing about them."""


@dataclass(frozen=True)
class Instances:
    """Instances gives one question at any values of its parameters, each as a `LargeN`: the question with its rates.

    `read` is `Question.read` with the user's arguments filled in. `values` are those that the user has set, by name,
    and `method` is the user's choice of solver. `first_index` is the k of the largest eigenvalue. `solved` keeps the
    spectra that have been read, and may be shared with other questions. `assume` has the user's conditions on the
    parameters.
    """

    read: Callable[..., Question]
    values: Mapping[str, sp.Expr]
    method: str = "auto"
    first_index: int = 0
    solved: dict[str, Subject] = field(default_factory=dict)
    assume: AssumeLike | None = None
    _cache: dict[Hashable, Any] = field(default_factory=dict)  # the type of an entry depends on its key

    def remembered(self, key: Hashable, compute: Callable[[], Remembered]) -> Remembered:
        """Return `compute()`, which is called only once for each key among all the claims about this question."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def _read_with(self, further_values: Mapping[str, sp.Expr]) -> Question:
        """Read the question again, as if the user had also set these values."""
        values = {**self.general.question.language.scope.values, **further_values}  # with those of any equations
        return self.read(set=values, symbolic=True, method=self.method, solved=self.solved)

    @cached_property
    def general(self) -> LargeN:
        """The question with a symbol for each parameter that the user has not set."""
        question = self.read(set=self.values, symbolic=True, method=self.method, solved=self.solved, assume=self.assume)
        return LargeN(question, self.method)

    @property
    def assumed(self) -> ParameterRegion:
        """The values of the parameters that the user's assumptions allow."""
        return self.general.question.assumed

    def in_logdet(self, formula: sp.Expr) -> sp.Expr:
        """Write each quantity and each sum of a formula in the derivatives of D, if it follows from D here."""
        question = self.general.question
        return in_terms_of_logdet(formula, question.setting, question.test)

    @property
    def has_symbolic_spectrum(self) -> bool:
        """Whether the spectrum itself has parameters, so that its closed forms were derived for general values."""
        return bool(self.general.question.subject.sample_values)

    @cached_property
    def problem_parameters(self) -> set[sp.Symbol]:
        """The parameters that change the spectrum, the test inputs or the true function, and not only the setting."""
        question = self.general.question
        outside_setting = question.sample_values.keys() - question.setting.parameters
        return {*question.problem_values, *outside_setting}

    def at(self, values: Values) -> LargeN | None:
        """Return the question at these values of its parameters, or None if they make the problem invalid.

        A parameter that has no value here takes its sample value, and symbols that the question lacks are ignored.
        """
        sample_values = self.general.question.sample_values
        complete = {symbol: values.get(symbol, sample_values[symbol]) for symbol in sample_values}
        if not complete:
            return self.general
        return self.remembered(tuple(complete.values()), lambda: self._new_instance(complete))

    def valid_at(self, values: Values) -> LargeN:
        """Return the question at these values, or raise InvalidValuesError if they make the problem invalid."""
        instance = self.at(values)
        if instance is None:
            raise InvalidValuesError("The problem is not valid at these values of its parameters.")
        return instance

    def is_valid_at(self, values: Values) -> bool:
        """Say whether these values make a valid problem. One that is only too hard to solve counts as valid."""
        try:
            return self.at(values) is not None
        except NoAnswerError:
            return True

    def _new_instance(self, values: Values) -> LargeN | None:
        """Read the question at a value for each parameter. None means that the problem is invalid there.

        Only the problem's own parameters are set in the reading, so that all noise variances share one spectrum.
        """
        try:
            question = self._read_with({symbol.name: values[symbol] for symbol in self.problem_parameters})
            problem = question.subject.source.problem  # making the source checks given eigenvalues
            has_no_variance = problem and not problem.is_singular and not problem.trace.value > 0
            if has_no_variance or _has_infinite_norm(question):
                return None
        except LimitError as error:
            # The problem is valid but beyond the program's limits. The claim may fail there, so it cannot be skipped.
            raise NoAnswerError(str(error)) from None
        except InputError:
            return None
        setting = self.general.question.setting.substituted(values)
        return LargeN(replace(question, setting=setting), self.method)

    def eigenvalues(self, source: Source, digits: int) -> EigenvalueList:
        """Return the growing list of a spectrum's eigenvalues to so many digits, which all the claims share."""
        return self.remembered(("eigenvalues", source, digits), lambda: EigenvalueList(source, digits))


def _has_infinite_norm(question: Question) -> bool:
    """Say whether a true function is given by coefficients whose squares are known to have an infinite sum."""
    target = question.target
    if not isinstance(target, Coefficients) or not isinstance(target.given, sp.Expr):
        return False
    if question.subject.source.rank:  # only finitely many coefficients count
        return False
    squares = asymptotics.leading(target.given**2)
    return squares is not None and has_finite_sum(squares) is False

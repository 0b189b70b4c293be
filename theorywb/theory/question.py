"""From the arguments that `bounds`, `rate`, `samples` and `check` share, to what they are about."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Unpack

import sympy as sp

from theorywb.base.aliases import FormulaLike
from theorywb.base.errors import InputError
from theorywb.formulas import formula
from theorywb.formulas.symbols import INDEX, Values
from theorywb.model.arguments import ProblemLike
from theorywb.model.keywords import (
    DensityLike,
    QuestionKeywords,
    SpectrumKeywords,
    keyword_names,
    selected,
)
from theorywb.model.setting import Setting
from theorywb.model.targets import StatedTarget, Target, problem_values
from theorywb.output.curves import Kind
from theorywb.spectra.choose import read_subject, valued_subject
from theorywb.spectra.public import Spectrum
from theorywb.spectra.subject import Subject
from theorywb.theory.curves.curve import Curve
from theorywb.theory.language import Language
from theorywb.theory.quantities.catalogue import QUANTITIES, computable_quantities

USUAL_VALUE = sp.Rational(13, 10)  # is given to a symbolic parameter that the problem does not constrain


@dataclass(frozen=True)
class Question:
    """A spectrum, how it is observed, what is to be learnt, and the user's own quantities."""

    subject: Subject
    setting: Setting
    target: Target | None
    language: Language

    @staticmethod
    def read(
        kernel: ProblemLike | None,
        density: DensityLike | None,
        *,
        symbolic: bool = False,
        beside: FormulaLike | tuple[str, ...] | None = None,
        solved: dict[str, Subject] | None = None,
        **keywords: Unpack[QuestionKeywords],
    ) -> Question:
        """Return the question that the arguments of a public call state.

        If `symbolic`, parameters may lack a value. `beside` is any further formula that may use the values in `set`,
        such as a claim. `solved` keeps the subjects that have been read, so that several questions can share one.
        """
        values = formula.assigned(keywords.get("set"))
        likelihood = keywords.get("likelihood", "gaussian")
        setting = Setting.read(keywords.get("noise_variance"), keywords.get("ridge"), values, likelihood, symbolic)

        values_of_problem = _values_of_problem(kernel, density, values, beside, keywords)
        method = keywords.get("method", "auto")
        options = selected(SpectrumKeywords, keywords)
        solved = {} if solved is None else solved
        key = _key(kernel, density, values_of_problem, method, options)
        if key not in solved:
            solved[key] = _read_subject(kernel, density, values_of_problem, method, symbolic, options)
        subject = solved[key]

        stated = StatedTarget(keywords.get("truth"), keywords.get("teacher"), keywords.get("coefficients"))
        target = stated.read(subject.problem, values, symbolic)
        if likelihood == "logistic" and (stated.teacher is not None or stated.coefficients is not None):
            raise InputError("The sigmoid model takes a true function only as --truth.")

        setting = setting if target else setting.for_the_prior()
        parameters = {symbol.name: symbol for symbol in subject.sample_values}
        shared = {symbol: parameters.get(symbol.name, symbol) for symbol in setting.parameters}
        language = Language.of(keywords.get("define"), parameters, values)
        return Question(subject, setting.substituted(shared), target, language)

    @property
    def sample_values(self) -> Values:
        """Unremarkable values of the parameters of the problem, the setting and the coefficients."""
        given = getattr(self.target, "given", None)
        others = {*self.setting.parameters, *(given.free_symbols - {INDEX} if isinstance(given, sp.Expr) else ())}
        return {**dict.fromkeys(sorted(others, key=str), USUAL_VALUE), **self.subject.sample_values}

    @property
    def usual_quantities(self) -> list[str]:
        """Those that are given if the user names none."""
        return [
            name
            for name, quantity in computable_quantities().items()
            if quantity.is_usual(self.setting) and (self.target or not quantity.needs_truth)
        ]

    def kind_of(self, name: str) -> Kind:
        """Return the kind of a quantity, which is `formal` if it means nothing under a weight whose mass is not 1."""
        if name in self.language.defined:
            return "value"
        quantity = QUANTITIES[name]
        problem = self.subject.source.problem
        is_probability = problem is None or problem.at_sample_values.inputs.is_probability
        return quantity.kind if is_probability or quantity.survives_majorant else "formal"

    @property
    def title(self) -> str:
        return f"{self.subject.text}, {self.setting.text}{f', {self.target.what}' if self.target else ''}"

    def curve(self, digits: int) -> Curve:
        return Curve(self.subject.source, self.setting, digits, self.target)


def _values_of_problem(
    kernel: ProblemLike | None,
    density: DensityLike | None,
    values: Mapping[str, sp.Expr],
    beside: FormulaLike | tuple[str, ...] | None,
    keywords: QuestionKeywords,
) -> Mapping[str, sp.Expr] | None:
    """Return the values in `set` without those that only the learner, the true function or a further formula uses."""
    no_formulas_of_learning = {*keyword_names(SpectrumKeywords), "method", "likelihood", "set"}
    other_formulas = [value for name, value in keywords.items() if name not in no_formulas_of_learning]
    other_formulas.append(beside)
    if isinstance(kernel, Spectrum):
        return problem_values(values, other_formulas)
    return problem_values(values, other_formulas, kernel, density, keywords.get("domain"), keywords.get("eigenvalues"))


def _read_subject(
    kernel: ProblemLike | None,
    density: DensityLike | None,
    values: Mapping[str, sp.Expr] | None,
    method: str,
    symbolic: bool,
    options: SpectrumKeywords,
) -> Subject:
    """Return what a question is about. In a `symbolic` question, `method` says how rates are found."""
    if not symbolic:
        return valued_subject(kernel, density, method=method, set=values, **options)
    if method == "numeric":
        return read_subject(kernel, density, values, method, **options).numerical()
    # A rate can be derived without a closed form, so "exact" does not insist on one.
    return read_subject(kernel, density, values, method.replace("exact", "auto"), symbolic=True, **options)


def _key(
    kernel: ProblemLike | None,
    density: DensityLike | None,
    values: Mapping[str, sp.Expr] | None,
    method: str,
    options: SpectrumKeywords,
) -> str:
    """Equal for equal statements of a problem. An array or a callable is equal only to itself."""
    parts = sorted({"kernel": kernel, "density": density, "method": method, **options}.items())
    named = [
        (name, part if isinstance(part, str | int | list) else id(part)) for name, part in parts if part is not None
    ]
    return repr((named, sorted((values or {}).items())))

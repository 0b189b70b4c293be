"""The question that a call of `bounds`, `rate`, `samples`, `check` or `derive` asks.

These functions share most of their arguments. `Question.read` checks them once, and turns them into objects: the
spectrum, the noise and the ridge, the true function, and the user's own quantities. All later steps work from those.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import sympy as sp

from theorywb.algebra.regions import ParameterRegion
from theorywb.base.aliases import FormulaLike
from theorywb.base.errors import InputError
from theorywb.base.vocabulary import Place
from theorywb.formulas import formula
from theorywb.formulas.symbols import INDEX, NOISE_VARIANCE, Values
from theorywb.model.aliases import DataLike
from theorywb.model.arguments import ProblemLike
from theorywb.model.assumption_text import AssumeLike
from theorywb.model.assumptions import NO_ASSUMPTIONS, Assumptions
from theorywb.model.designs import StatedDesign, is_named_design, read_design
from theorywb.model.keywords import (
    DensityLike,
    QuestionKeywords,
    SimulationKeywords,
    SpectrumKeywords,
    keyword_names,
    selected,
)
from theorywb.model.parameters import notify_of_lookalikes
from theorywb.model.reading import options_of_training_inputs
from theorywb.model.setting import Setting
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.shift_reading import read_test_problem
from theorywb.model.targets import Coefficients, StatedTarget, Target, problem_values
from theorywb.output.curves import Kind
from theorywb.spectra.choose import read_subject, valued_subject
from theorywb.spectra.public import Spectrum
from theorywb.spectra.subject import Subject
from theorywb.theory.assumed import assumed_values, free_names, refuse_infinite_norm, with_finite_norm
from theorywb.theory.curves.curve import Curve
from theorywb.theory.language import Language
from theorywb.theory.quantities.catalogue import QUANTITIES, computable_quantities
from theorywb.writing.assumed import assumed_clauses
from theorywb.writing.sentences import Sentence

# The value at which a symbolic parameter is tried, if the problem does not constrain it. Any positive value would do
# that is not special, as 1 or 2 may be.
USUAL_VALUE = sp.Rational(13, 10)


@dataclass(frozen=True)
class Question:
    """A Question is all that a call says about one learning curve.

    `subject` is the spectrum with the problem that it came from. `setting` has the noise variance and the ridge.
    `target` is the true function, or None for the average over functions drawn from the prior. `language` reads
    formulas about the curve, and holds the quantities that the user defined. `assumptions` are the user's conditions on
    the parameters. `test` is the kernel under the test inputs, or None if those are distributed as the training inputs
    are. `design` says how the training inputs are chosen, or is None if they are drawn at random.
    """

    subject: Subject
    setting: Setting
    target: Target | None
    language: Language
    assumptions: Assumptions = NO_ASSUMPTIONS
    test: ProblemUnderTest | None = None
    design: StatedDesign | None = None

    @staticmethod
    def read(
        kernel: ProblemLike | None,
        density: DensityLike | None,
        *,
        symbolic: bool = False,
        beside: FormulaLike | tuple[str, ...] | None = None,
        solved: dict[str, Subject] | None = None,
        assume: AssumeLike | None = None,
        design: DataLike | None = None,
        **keywords: Unpack[QuestionKeywords],
    ) -> Question:
        """Return the question that the arguments of a public call state.

        If `symbolic`, parameters may lack a value. `beside` is any further formula that may use the values in `set`,
        such as a claim. `solved` keeps the subjects that have been read, so that several questions can share one.
        `assume` has conditions on the parameters, and `design` is the argument of `curve` and `samples`.
        """
        setting, values, assumptions = _read_setting_and_values(assume, symbolic, keywords)

        values_of_problem = _values_of_problem(kernel, density, values, beside, keywords)
        method = keywords.get("method", "auto")
        further_files = (keywords.get("test_data"), None if is_named_design(design) else design)
        options = options_of_training_inputs(selected(SpectrumKeywords, keywords), further_files)
        solved = {} if solved is None else solved
        key = _key(kernel, density, values_of_problem, method, options) + repr(
            (assumptions.conditions, assumptions.needed)
        )
        if key not in solved:
            solved[key] = _read_subject(kernel, density, values_of_problem, method, symbolic, options, assumptions)
        subject = solved[key]

        target = _read_target(subject, values, symbolic, keywords)
        of_inputs = selected(SimulationKeywords, keywords)
        stated_design = read_design(design, subject.problem, of_inputs)
        test = read_test_problem(subject.problem, values, of_inputs, symbolic, assumptions, stated_design)
        if test:
            test.check_target(target)

        if not target:  # on average over the prior, the best ridge is known: it is the noise variance
            setting = setting.for_the_prior()
        parameters = {symbol.name: symbol for symbol in (test or subject).sample_values}
        # A parameter of the noise that has the name of one of the problem's is that parameter.
        shared = {symbol: parameters.get(symbol.name, symbol) for symbol in setting.parameters}
        declared = [symbol.name for symbol in setting.parameters | _parameters_of(target)]
        language = Language.with_definitions(keywords.get("define"), parameters, values, declared)
        question = Question(subject, setting.substituted(shared), target, language, assumptions, test, stated_design)
        if assumptions:
            question._check_assumptions(beside)
        if symbolic:
            question._notify_of_lookalikes()
        return question

    def _check_assumptions(self, beside: FormulaLike | tuple[str, ...] | None) -> None:
        """Raise InputError if an assumption has an unknown name, or leaves no valid true function."""
        parameters = self._parameters
        known = {symbol.name for symbol in parameters} | free_names(beside, self.language)
        self.assumptions.refuse_unknown_names(known)
        if self.assumptions.needed and not self.subject.source.rank:
            refuse_infinite_norm(self.assumptions, parameters)
        self.assumptions.notify_of_uncovered_zeros(self.assumed.parameters)

    def _notify_of_lookalikes(self) -> None:
        """Give a notice of each symbolic parameter that may be meant as something else, as the N of the ridge 1/N."""
        of_problem = self.problem_values.keys()
        of_noise = self.setting.noise.free_symbols
        in_definitions = sp.Tuple(*self.language.defined.values()).free_symbols
        notify_of_lookalikes(of_noise - of_problem, Place.NOISE)
        notify_of_lookalikes(self.setting.parameters - of_noise - of_problem, Place.RIDGE)
        notify_of_lookalikes(in_definitions - self.sample_values.keys(), Place.CURVE)

    @property
    def column_names(self) -> tuple[str, ...]:
        """The user's name for each coordinate, from the data, the design or the test rows; empty if none has names."""
        problem = self.subject.problem
        sources = (problem and problem.inputs, self.design, self.test and self.test.inputs)
        return next((source.column_names for source in sources if source and source.column_names), ())

    @property
    def problem_values(self) -> Values:
        """A sample value for each symbolic parameter of the kernel, the training inputs and the test inputs."""
        return (self.test or self.subject).sample_values

    @property
    def _parameters(self) -> list[sp.Symbol]:
        """The symbolic parameters: those of the setting and the true function, and then those of the problem."""
        outside_problem = self.setting.parameters | _parameters_of(self.target)
        return [*sorted(outside_problem, key=str), *self.problem_values]

    @cached_property
    def assumed(self) -> ParameterRegion:
        """The values of the parameters that the assumptions allow. It has no conditions if there are none."""
        return self.assumptions.region_for(self._parameters)

    @cached_property
    def assumed_values(self) -> Values:
        """A sample value for each parameter that the assumptions restrict, even one that only a claim has."""
        if not self.assumed:
            return {}
        return assumed_values(self.assumptions, self.problem_values, self._parameters, USUAL_VALUE)

    @property
    def assumed_clauses(self) -> list[Sentence]:
        """The assumptions as a result states them, after "assume that"."""
        noise = NOISE_VARIANCE if self.setting.noise.is_number else self.setting.noise
        return assumed_clauses(self.assumptions, self._parameters, noise)

    @property
    def sample_values(self) -> Values:
        """A value for each symbolic parameter of the problem, the setting and the true function's coefficients.

        Orders of growth with symbolic exponents are compared at these values, and laws are checked at them. They
        satisfy the assumptions.
        """
        values = {symbol: self.assumed_values.get(symbol, USUAL_VALUE) for symbol in self._parameters}
        return {**values, **self.problem_values}

    @property
    def usual_quantities(self) -> list[str]:
        """The names of the quantities that are given if the user names none."""
        return [
            name
            for name, quantity in computable_quantities().items()
            if quantity.is_usual(self.setting) and (self.target or not quantity.needs_truth)
        ]

    def kind_of(self, name: str) -> Kind:
        """Return whether a quantity is an upper or a lower bound, an approximation or a value, or is only `formal`.

        It is formal under a weight whose mass is not 1, unless it stays a bound when a density is replaced by a
        *majorant*, which is any larger function.
        """
        if name in self.language.defined:
            return "value"
        quantity = QUANTITIES[name]
        problem = self.subject.source.problem
        is_probability = problem is None or problem.at_sample_values.inputs.is_probability
        return quantity.kind if is_probability or quantity.survives_majorant else "formal"

    @property
    def title(self) -> str:
        """The question in words, for the head of a table or a figure."""
        parts = [self.subject.text]
        if self.design:
            parts.append(self.design.text)
        if self.test:
            parts.append(self.test.what)
        parts.append(self.setting.text)
        if self.target:
            parts.append(self.target.what)
        return ", ".join(parts)

    def curve(self, digits: int, needs_proof: bool = False) -> Curve:
        """Return a new curve that aims at so many digits. It remembers no sum of an earlier one."""
        return Curve(self.subject.source, self.setting, digits, self.target, needs_proof, self.test)


def _read_setting_and_values(
    assume: AssumeLike | None, symbolic: bool, keywords: QuestionKeywords
) -> tuple[Setting, dict[str, sp.Expr], Assumptions]:
    """Return the setting, the values of the parameters, and the assumptions.

    They are read together, since an assumption may be about the noise variance, and an equation among the assumptions
    gives a parameter its value.
    """
    values = formula.assigned(keywords.get("set"))
    noise_variance = keywords.get("noise_variance")
    likelihood = keywords.get("likelihood", "gaussian")
    setting = Setting.read(noise_variance, keywords.get("ridge"), values, likelihood, symbolic)
    if assume is None or assume in ([], ()):
        return setting, values, NO_ASSUMPTIONS

    assumptions = Assumptions.read(assume, values, setting.noise)
    values |= assumptions.values
    noise_variance = values.pop(NOISE_VARIANCE.name, noise_variance)
    setting = Setting.read(noise_variance, keywords.get("ridge"), values, likelihood, symbolic)
    return setting, values, with_finite_norm(assumptions, keywords.get("coefficients"), values)


def _read_target(
    subject: Subject, values: Mapping[str, sp.Expr], symbolic: bool, keywords: QuestionKeywords
) -> Target | None:
    """Return the true function, or None for the average over the prior."""
    stated = StatedTarget(keywords.get("truth"), keywords.get("teacher"), keywords.get("coefficients"))
    target = stated.read(subject.problem, values, symbolic)
    if keywords.get("likelihood") == "logistic" and (stated.teacher is not None or stated.coefficients is not None):
        raise InputError(
            "With the logistic likelihood, give the true function by --truth. A teacher kernel and coefficients are "
            "not supported."
        )
    return target


def _parameters_of(target: Target | None) -> set[sp.Symbol]:
    """Return the symbolic parameters of a true function. Only a formula for its coefficients can have any."""
    if isinstance(target, Coefficients) and isinstance(target.given, sp.Expr):
        return target.given.free_symbols - {INDEX}
    return set()


def _values_of_problem(
    kernel: ProblemLike | None,
    density: DensityLike | None,
    values: Mapping[str, sp.Expr],
    beside: FormulaLike | tuple[str, ...] | None,
    keywords: QuestionKeywords,
) -> Mapping[str, sp.Expr] | None:
    """Return the values in `set` without those that only the learner, the true function or a further formula uses.

    They must be left out, since the problem takes a value that it has no use for to be misspelt, and refuses it.
    """
    ignored_keywords = {*keyword_names(SpectrumKeywords), "method", "likelihood", "set", "test_data"}
    other_formulas = [value for name, value in keywords.items() if name not in ignored_keywords]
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
    assumptions: Assumptions,
) -> Subject:
    """Return what a question is about. In a `symbolic` question, `method` says how rates are found."""
    if not symbolic:
        return valued_subject(kernel, density, method=method, set=values, **options)
    if method == "numeric":  # a fit needs a value for each parameter, and takes its eigenvalues from a solver
        return read_subject(kernel, density, values, method, **options).numerical()
    # A rate can be derived without a closed form, so "exact" does not insist on one.
    solver = "auto" if method == "exact" else method
    return read_subject(kernel, density, values, solver, symbolic=True, assumptions=assumptions, **options)


def _key(
    kernel: ProblemLike | None,
    density: DensityLike | None,
    values: Mapping[str, sp.Expr] | None,
    method: str,
    options: SpectrumKeywords,
) -> str:
    """Return the key under which a subject is kept in `solved`.

    Strings, integers and lists enter by their text. Any other argument, such as an array or a callable, enters by its
    identity. That is enough, since questions that share their subjects are given the very same objects.
    """
    arguments = {"kernel": kernel, "density": density, "method": method, **options}
    stated = []
    for name, argument in sorted(arguments.items()):
        if argument is not None:
            stated.append((name, argument if isinstance(argument, str | int | list) else id(argument)))
    return repr((stated, sorted((values or {}).items())))

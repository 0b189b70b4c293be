"""From the arguments that `bounds`, `rate`, `samples` and `check` share, to what they are about."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import sympy as sp

from theorywb.base.errors import InputError
from theorywb.formulas import formula
from theorywb.formulas.symbols import INDEX, Values
from theorywb.model.setting import Setting
from theorywb.model.targets import StatedTarget, Target, problem_values
from theorywb.output.curves import Kind
from theorywb.spectra.choose import read_subject, valued_subject
from theorywb.spectra.public import Spectrum
from theorywb.spectra.subject import Subject
from theorywb.theory.curves.curve import KINDS, NOISE_FREE, TRUTH_KINDS, Curve
from theorywb.theory.curves.language import Language
from theorywb.theory.curves.learning import GAIN_KINDS
from theorywb.theory.curves.quantities import QUANTITIES

USUAL_VALUE = sp.Rational(13, 10)  # is given to a symbolic parameter that the problem does not constrain
_SURVIVE_A_MAJORANT = {
    "truth_risk_upper",
    *GAIN_KINDS,
    *(name for name, q in QUANTITIES.items() if q.survives_majorant),
}


@dataclass(frozen=True)
class Question:
    """A spectrum, how it is observed, what is to be learnt, and the user's own quantities."""

    subject: Subject
    setting: Setting
    target: Target | None
    language: Language

    @staticmethod
    def read(
        kernel: Any,
        density: Any,
        *,
        noise_variance: Any,
        ridge: Any = None,
        likelihood: str = "gaussian",
        truth: Any = None,
        teacher: Any = None,
        coefficients: Any = None,
        define: Mapping[str, Any] | None = None,
        set: Mapping[str, Any] | None = None,
        symbolic: bool = False,
        beside: Any = None,
        method: str = "auto",
        solved: dict[str, Subject] | None = None,
        **options: Any,
    ) -> Question:
        """`beside` is any further formula that may use the values in `set`. `solved` keeps subjects for other calls."""
        values = formula.assigned(set)
        setting = Setting.read(noise_variance, ridge, values, likelihood, symbolic)
        others = noise_variance, ridge, truth, teacher, coefficients, define, beside
        stated = (
            () if isinstance(kernel, Spectrum) else (kernel, density, options.get("domain"), options.get("eigenvalues"))
        )
        own = problem_values(values, others, *stated)
        solved = {} if solved is None else solved
        if (key := _key(kernel, density, own, method, options)) not in solved:
            if not symbolic:
                solved[key] = valued_subject(kernel, density, method=method, set=own, **options)
            elif method == "numeric":
                solved[key] = read_subject(kernel, density, own, method, **options).numerical()
            else:  # a rate can be derived without a closed form
                solved[key] = read_subject(kernel, density, own, method.replace("exact", "auto"), True, **options)
        subject = solved[key]
        target = StatedTarget(truth, teacher, coefficients).read(subject.problem, values, symbolic)
        if likelihood == "logistic" and (teacher is not None or coefficients is not None):
            raise InputError("The sigmoid model takes a true function only as --truth.")
        setting = setting if target else setting.for_the_prior()
        parameters = {symbol.name: symbol for symbol in subject.sample_values}
        shared = {symbol: parameters.get(symbol.name, symbol) for symbol in setting.parameters}
        return Question(subject, setting.substituted(shared), target, Language.of(define, parameters, values))

    @property
    def sample_values(self) -> Values:
        """Unremarkable values of the parameters of the problem, the setting and the coefficients."""
        given = getattr(self.target, "given", None)
        others = {*self.setting.parameters, *(given.free_symbols - {INDEX} if isinstance(given, sp.Expr) else ())}
        return {**dict.fromkeys(sorted(others, key=str), USUAL_VALUE), **self.subject.sample_values}

    @property
    def usual_quantities(self) -> list[str]:
        """Those that are given if the user names none."""
        left_out = {*GAIN_KINDS, *(() if self.target else TRUTH_KINDS)}
        left_out |= {NOISE_FREE} if self.setting.noise != 0 else set()
        left_out |= {"ridge"} if self.setting.ridge is not None else set()
        return [name for name in KINDS if name not in left_out]

    def kind_of(self, name: str, kind: Kind) -> Kind:
        """`formal` in place of its kind, if a quantity means nothing under a weight whose mass is not 1."""
        problem = self.subject.source.problem
        is_probability = problem is None or problem.at_sample_values.inputs.is_probability
        return kind if is_probability or name in {*_SURVIVE_A_MAJORANT, *self.language.defined} else "formal"

    @property
    def title(self) -> str:
        return f"{self.subject.text}, {self.setting.text}{f', {self.target.what}' if self.target else ''}"

    def curve(self, digits: int) -> Curve:
        return Curve(self.subject.source, self.setting, digits, self.target)


def _key(kernel: Any, density: Any, values: Mapping[str, Any] | None, method: str, options: Mapping[str, Any]) -> str:
    """Equal for equal statements of a problem. An array or a callable is equal only to itself."""
    parts = sorted({"kernel": kernel, "density": density, "method": method, **options}.items())
    named = [
        (name, part if isinstance(part, str | int | list) else id(part)) for name, part in parts if part is not None
    ]
    return repr((named, sorted((values or {}).items())))

"""The bounds on a learning curve, evaluated."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Unpack

import sympy as sp

from theorywb.base.errors import InputError, MissingError, notify
from theorywb.base.estimate import FLOAT_DIGITS, Estimate, aimed_digits, together, working_precision
from theorywb.base.isolation import isolated
from theorywb.formulas import formula
from theorywb.formulas.symbols import N
from theorywb.model.aliases import AssignmentsLike, KernelLike, NamesLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.keywords import (
    CurveAndMethodKeywords,
    DensityLike,
    question_keywords,
)
from theorywb.model.problem import refuse_unset
from theorywb.output.curves import Curves, Kind, Row, count_text, read_names
from theorywb.theory.curves.curve import KINDS, TRUTH_KINDS, Curve
from theorywb.theory.curves.learning import GAIN_KINDS
from theorywb.theory.language import in_n
from theorywb.theory.question import Question
from theorywb.theory.user_formulas.values import value_at

_FROM_EQUATION_9 = ("risk_upper", "gibbs_hellinger_upper", "truth_risk_upper")


@isolated
@takes_a_problem
def bounds(
    kernel: ProblemLike | None = None,
    density: DensityLike | None = None,
    *,
    n: NumbersLike,
    noise_variance: NumberLike | None = None,
    ridge: NumberLike | None = None,
    likelihood: str = "gaussian",
    digits: int | None = None,
    truth: TruthLike | None = None,
    teacher: KernelLike | None = None,
    coefficients: NumbersLike | None = None,
    quantities: NamesLike | None = None,
    define: AssignmentsLike | None = None,
    set: AssignmentsLike | None = None,
    **options: Unpack[CurveAndMethodKeywords],
) -> Curves:
    """Bounds on, and approximations of, the risk and the errors of Gaussian-process regression after n samples.

    The first argument is a Spectrum, or a kernel followed by the other arguments of `spectrum`. The noise variance and
    the `ridge`, which is by default the same, may be 0 or formulas in n; the ridge may also be "best".

    A true function adds the quantities for it. It is `truth`, a formula in x, a callable or an array of labels; a draw
    from the kernel `teacher`; or its `coefficients`, a formula in k. `quantities` picks some by name, and `define` adds
    your own, as in {"mine": "sum(min(lambda_k, 1/n))"}. With `likelihood="logistic"` the observations are labels of the
    sigmoid model, and there is no noise variance.

    >>> bounds("min(x, y)", "uniform(0, 1)", n=10, noise_variance=0.1)["information"].value.round(6).tolist()
    [4.653426]
    """
    counts = formula.constants(n, "n", positive=True)
    aimed_digits(digits)  # refuses bad digits before the problem is solved
    question = Question.read(kernel, density, **question_keywords(locals()))
    return curves_of(question, counts, _kinds(quantities, question, likelihood), digits)


def curves_of(question: Question, counts: list[sp.Expr], kinds: Mapping[str, Kind], digits: int | None) -> Curves:
    source, aim = question.subject.source, aimed_digits(digits)
    defined = {name: in_n(expr, question.setting) for name, expr in question.language.defined.items() if name in kinds}
    refuse_unset(sp.Tuple(*defined.values()).free_symbols - {N})
    with working_precision(digits):
        curve = question.curve(aim)
        rows, reasons = _rows(curve, counts, list(kinds), defined, digits)
        supported = min((curve.supported_n(count) for count in counts), key=lambda most: most or 0)
    kinds = {name: question.kind_of(name, kind) for name, kind in kinds.items()}
    title = f"{question.title} ({source.method})"
    return Curves(rows, source.method, kinds, reasons, title, aim, curve.sums.tail, supported)


def _rows(
    curve: Curve, counts: list[sp.Expr], names: list[str], defined: Mapping[str, sp.Expr], digits: int | None
) -> tuple[list[Row], dict[str, str]]:
    """A row for each count, and why any quantity is missing."""
    rows, reasons = {}, {}
    for count in sorted(counts, reverse=True):  # the largest first: the stage that resolves it resolves the rest
        values: dict[str, Estimate] = {}
        for name in names:
            try:
                values[name] = _own(defined[name], count, curve) if name in defined else curve.value(name, count)
            except MissingError as error:
                reasons[name] = str(error)
        label = _label(count)
        delivered = _delivered(values, curve, digits, f"n = {count_text(label)}")
        rows[count] = Row(label, {name: delivered.get(name) for name in names})
    return [rows[count] for count in counts], reasons


def _own(expr: sp.Expr, count: sp.Expr, curve: Curve) -> Estimate:
    """Once more with further digits, if its terms cancel and the spectrum has them."""
    found = value_at(expr, count, curve)
    if found.digits >= curve.digits or not curve.source.is_exact or found.error_kind != "bound":
        return found
    more = Curve(curve.source, curve.setting, 2 * curve.digits - int(found.digits) + 10, curve.target)
    with working_precision(more.digits):
        return value_at(expr, count, more)


def _delivered(values: dict[str, Estimate], curve: Curve, digits: int | None, where: str) -> dict[str, Estimate]:
    """A quantity that never has more digits than doubles says so, and does not count as a shortfall."""
    limited = {name: value for name, value in values.items() if any(value is v for v in curve.limited)}
    found = together({name: values[name] for name in values if name not in limited}, digits, where)
    if limited:
        reached = max(1, int(min(value.digits for value in limited.values())) - 1)
        if digits or limited.keys() - {*GAIN_KINDS, "ridge"}:
            notify(f"{' and '.join(limited)} at {where}: about {reached + 1} digits, since a step works in doubles.")
        found |= limited if curve.digits > FLOAT_DIGITS else together(limited, reached, where)
    return found


def _kinds(wanted: Any, question: Question, likelihood: str) -> dict[str, Kind]:
    """The user's own quantities are always among them."""
    has_truth = question.target is not None
    own: dict[str, Kind] = dict.fromkeys(question.language.defined, "value")
    valid = _FROM_EQUATION_9 if likelihood == "logistic" else KINDS
    if wanted is None:
        return {name: KINDS[name] for name in question.usual_quantities if name in valid} | own
    names = read_names(wanted, KINDS | own, has_truth)
    if has_truth and not {*TRUTH_KINDS, "ridge", *own} & {*names, *own}:
        raise InputError(f"None of these quantities uses the true function. These do: {', '.join(TRUTH_KINDS)}.")
    for name in names:
        if name not in valid and name not in own:
            raise InputError(f"{name} does not carry over to the sigmoid model. These do: {', '.join(valid)}.")
    return {name: (KINDS | own)[name] for name in names} | own


def _label(count: sp.Expr) -> int | Decimal:
    return int(count) if count.is_Integer else Decimal(str(count.evalf(20))).normalize()

"""The bounds on a learning curve, evaluated."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Unpack

import sympy as sp

from theorywb.base.delivery import delivered_together
from theorywb.base.errors import InputError, MissingError, notify
from theorywb.base.estimate import FLOAT_DIGITS, Estimate, aimed_digits, working_precision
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
from theorywb.output.curves import Curves, Row, count_text, read_names
from theorywb.theory.curves.curve import Curve
from theorywb.theory.language import in_n
from theorywb.theory.quantities.catalogue import QUANTITIES, computable_quantities
from theorywb.theory.question import Question
from theorywb.theory.user_formulas.values import value_at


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
    return curves_of(question, counts, _chosen_names(quantities, question, likelihood), digits)


def curves_of(question: Question, counts: list[sp.Expr], names: list[str], digits: int | None) -> Curves:
    source, aim = question.subject.source, aimed_digits(digits)
    defined = {name: in_n(expr, question.setting) for name, expr in question.language.defined.items() if name in names}
    refuse_unset(sp.Tuple(*defined.values()).free_symbols - {N})
    with working_precision(digits):
        curve = question.curve(aim)
        rows, reasons = _rows(curve, counts, names, defined, digits)
        supported = min((curve.supported_n(count) for count in counts), key=lambda most: most or 0)
    kinds = {name: question.kind_of(name) for name in names}
    panels = {name: QUANTITIES[name].estimand.panel for name in names if name in QUANTITIES}
    title = f"{question.title} ({source.method})"
    return Curves(rows, source.method, kinds, reasons, title, aim, curve.sums.tail, supported, panels)


def _rows(
    curve: Curve, counts: list[sp.Expr], names: list[str], defined: Mapping[str, sp.Expr], digits: int | None
) -> tuple[list[Row], dict[str, str]]:
    """A row for each count, and why any quantity is missing."""
    rows, reasons = {}, {}
    for count in sorted(counts, reverse=True):  # the largest first: the stage that resolves it resolves the rest
        values: dict[str, Estimate] = {}
        for name in names:
            try:
                if name in defined:
                    values[name] = _own(defined[name], count, curve)
                else:
                    values[name] = QUANTITIES[name].value(curve, count)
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
    found = delivered_together({name: values[name] for name in values if name not in limited}, digits, where)
    if limited:
        reached = max(1, int(min(value.digits for value in limited.values())) - 1)
        if digits or not all(QUANTITIES[name].works_in_doubles for name in limited):
            notify(f"{' and '.join(limited)} at {where}: about {reached + 1} digits, since a step works in doubles.")
        found |= limited if curve.digits > FLOAT_DIGITS else delivered_together(limited, reached, where)
    return found


def _chosen_names(wanted: NamesLike | None, question: Question, likelihood: str) -> list[str]:
    """Return the names of the quantities to evaluate: those `wanted` or else the usual ones, and the user's own."""
    defined = list(question.language.defined)
    offered = computable_quantities()
    valid = [name for name, quantity in offered.items() if likelihood != "logistic" or quantity.holds_for_logistic]
    if wanted is None:
        return [name for name in question.usual_quantities if name in valid] + defined

    has_truth = question.target is not None
    names = read_names(wanted, [*offered, *defined], has_truth)
    if has_truth and not defined:
        _require_use_of_truth(names)
    for name in names:
        if name not in valid and name not in defined:
            raise InputError(f"{name} does not carry over to the sigmoid model. These do: {', '.join(valid)}.")
    return list(dict.fromkeys(names + defined))


def _require_use_of_truth(names: list[str]) -> None:
    """Raise InputError if none of the quantities depends on the true function that the user gave."""
    if not any(QUANTITIES[name].needs_truth or QUANTITIES[name].may_use_truth for name in names):
        for_truth = [name for name, quantity in computable_quantities().items() if quantity.needs_truth]
        raise InputError(f"None of these quantities uses the true function. These do: {', '.join(for_truth)}.")


def _label(count: sp.Expr) -> int | Decimal:
    return int(count) if count.is_Integer else Decimal(str(count.evalf(20))).normalize()

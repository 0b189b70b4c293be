"""The public `bounds`: the bounds on a learning curve, and its approximations, as numbers with their errors.

A call takes three steps. Its arguments are read into a `Question`. The quantities are chosen from the catalogue, and
the user's own are added. Each is then evaluated at each n on one `Curve`, so that they share their sums over the
spectrum. A quantity that does not apply, or that lacks an ingredient, is left empty with its reason, and the others are
still given.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Unpack

import sympy as sp

from theorywb.base.delivery import delivered_together
from theorywb.base.errors import InputError, MissingError, notify
from theorywb.base.estimate import FLOAT_DIGITS, Estimate, aimed_digits, working_precision
from theorywb.base.isolation import isolated
from theorywb.base.vocabulary import Place
from theorywb.formulas import formula
from theorywb.formulas.symbols import N
from theorywb.model.aliases import AssignmentsLike, KernelLike, NamesLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.keywords import (
    CurveAndMethodKeywords,
    DensityLike,
    question_keywords,
)
from theorywb.model.parameters import refuse_unset
from theorywb.output.curves import Curves, Row, count_text, read_names
from theorywb.output.numerals import SUMMARY_DIGITS
from theorywb.theory.curves.curve import Curve
from theorywb.theory.language import in_n
from theorywb.theory.quantities.catalogue import QUANTITIES, computable_quantities
from theorywb.theory.question import Question
from theorywb.theory.user_formulas.values import formula_value

# A formula that lost digits by cancellation is evaluated again with those digits added, and these to spare.
_SPARE_DIGITS = 10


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
    """Return bounds on, and approximations of, the risk and the errors of Gaussian-process regression after n samples.

    Parameters
    ----------
    kernel : formula, callable or Spectrum
        The kernel, as in `spectrum`, or a Spectrum that has been made already.
    density : formula, callable or distribution
        The distribution of the inputs, as in `spectrum`.
    n : number or list
        The numbers of samples.
    noise_variance : number or formula in n
        The variance of the noise in the observations. It may be 0.
    ridge : number, formula in n or "best"
        The ρ of the learner k(x)ᵀ(K + ρI)⁻¹y. By default it is the noise variance, which makes the learner Bayesian.
        "best" minimises the predicted error for the true function at each n.
    likelihood : str
        "gaussian", or "logistic" for labels of the sigmoid model, which has no noise variance and no ridge.
    digits : int
        The number of significant digits to aim at. A notice says so if fewer are reached.
    truth : formula in x, callable or array of labels
        A true function. This, or one of the next two, adds the quantities whose names start with `truth_`.
    teacher : formula or callable
        A kernel from which the true function is drawn.
    coefficients : formula in k, or list
        The coefficients of the true function on the eigenfunctions.
    quantities : str or list
        The names of the quantities to give. By default they are all that apply and are quick.
    define : dict
        Your own quantities, as in {"mine": "sum(min(lambda_k, 1/n))"}. They are always given.
    set : dict
        Values for the parameters in any of the formulas.

    Returns
    -------
    Curves
        A row for each n. `curves["mse_lower"]` is one quantity over all rows, with its errors.

    Examples
    --------
    >>> bounds("min(x, y)", "uniform(0, 1)", n=10, noise_variance=0.1)["information"].value.round(6).tolist()
    [4.653426]
    """
    counts = formula.constants(n, "n", positive=True)
    aimed_digits(digits)  # refuses bad digits before the problem is solved
    question = Question.read(kernel, density, **question_keywords(locals()))
    curves = curves_of(question, counts, _chosen_names(quantities, question, likelihood), digits)
    return replace(curves, _are_named=quantities is not None, _advice=_advice(question, likelihood))


def _advice(question: Question, likelihood: str) -> str:
    """Return the last line of the summary. It points to `curve` for the problems that `curve` can simulate."""
    problem = question.subject.source.problem
    if likelihood == "gaussian" and problem is not None and problem.at_sample_values.inputs.is_probability:
        return "For the true error, use `theorywb curve`. For all digits and the details, add --verbose."
    return "For all digits and the details, add --verbose."


def curves_of(question: Question, counts: list[sp.Expr], names: list[str], digits: int | None) -> Curves:
    """Evaluate the named quantities of a question after each of the `counts` of samples."""
    aim = aimed_digits(digits)
    defined = {name: in_n(expr, question.setting) for name, expr in question.language.defined.items() if name in names}
    refuse_unset(sp.Tuple(*defined.values()).free_symbols - {N}, Place.CURVE, QUANTITIES)
    with working_precision(digits):
        curve = question.curve(aim)
        rows, reasons = _rows(curve, counts, names, defined, digits)
        supported_n = curve.least_supported_n(counts)

    method = question.subject.source.method
    return Curves(
        rows=rows,
        method=method,
        kinds={name: question.kind_of(name) for name in names},
        reasons=reasons,
        title=f"{question.title} ({method})",
        digits=aim,
        tail=curve.sums.tail,
        supported_n=supported_n,
        _labels={name: QUANTITIES[name].label for name in names if name in QUANTITIES},
        _shown_digits=aim if digits else SUMMARY_DIGITS,
    )


def _rows(
    curve: Curve, counts: list[sp.Expr], names: list[str], defined: Mapping[str, sp.Expr], digits: int | None
) -> tuple[list[Row], dict[str, str]]:
    """Return a row for each count, and the reason for each quantity that is missing from any."""
    rows = {}
    reasons = {}
    # The largest n comes first, since the stage of the spectrum that resolves it resolves the others too.
    for count in sorted(counts, reverse=True):
        values: dict[str, Estimate] = {}
        for name in names:
            try:
                if name in defined:
                    values[name] = _value_of_definition(defined[name], count, curve)
                else:
                    values[name] = QUANTITIES[name].value(curve, count)
            except MissingError as error:
                reasons[name] = str(error)
        label = count_label(count)
        delivered = _delivered(values, curve, digits, f"n = {count_text(label)}")
        rows[count] = Row(label, {name: delivered.get(name) for name in names})
    return [rows[count] for count in counts], reasons


def _value_of_definition(expr: sp.Expr, count: sp.Expr, curve: Curve) -> Estimate:
    """Evaluate a user's quantity. If cancellation loses digits and the spectrum has more, evaluate it with those."""
    value = formula_value(expr, curve, point={N: count})
    has_more_digits = curve.source.is_exact and value.error_kind == "bound"
    if value.digits >= curve.digits or not has_more_digits:
        return value
    lost_digits = curve.digits - int(value.digits)
    finer = Curve(curve.source, curve.setting, curve.digits + lost_digits + _SPARE_DIGITS, curve.target)
    with working_precision(finer.digits):
        return formula_value(expr, finer, point={N: count})


def _delivered(values: dict[str, Estimate], curve: Curve, digits: int | None, where: str) -> dict[str, Estimate]:
    """Turn the values of one row into doubles where those can hold them, with a notice if they lack digits.

    Values that lack digits only because a step works in doubles get a notice of their own, which says so. It is left
    out if the user asked for no digits, and those quantities always work in doubles.
    """
    limited = {name: value for name, value in values.items() if _is_limited_by_doubles(value, curve)}
    others = {name: value for name, value in values.items() if name not in limited}
    delivered = delivered_together(others, digits, where)
    if not limited:
        return delivered

    # `delivered_together` would give a second notice for them, so it is told to expect fewer digits than they have.
    lowered_aim = max(1, int(min(value.digits for value in limited.values())) - 1)
    always_in_doubles = all(QUANTITIES[name].works_in_doubles for name in limited)
    if digits or not always_in_doubles:
        notify(f"{' and '.join(limited)} at {where}: about {lowered_aim + 1} digits, since a step works in doubles.")
    if curve.digits > FLOAT_DIGITS:  # the rest of the row stays in mpmath, so these do too
        return delivered | limited
    return delivered | delivered_together(limited, lowered_aim, where)


def _is_limited_by_doubles(value: Estimate, curve: Curve) -> bool:
    return any(value is limited for limited in curve.limited)


def _chosen_names(wanted: NamesLike | None, question: Question, likelihood: str) -> list[str]:
    """Return the names of the quantities to evaluate: those `wanted` or else the usual ones, and the user's own."""
    defined = list(question.language.defined)
    valid = _valid_names(likelihood)
    if wanted is None:
        return [name for name in question.usual_quantities if name in valid] + defined

    has_truth = question.target is not None
    names = read_names(wanted, [*computable_quantities(), *defined], has_truth)
    if has_truth and not defined:
        _require_use_of_truth(names)
    for name in names:
        if name not in valid and name not in defined:
            raise InputError(f"{name} does not carry over to the sigmoid model. These do: {', '.join(valid)}.")
    return list(dict.fromkeys(names + defined))


def _valid_names(likelihood: str) -> list[str]:
    """Return the names of the quantities that have a value and hold under a likelihood."""
    quantities = computable_quantities()
    if likelihood == "logistic":
        return [name for name, quantity in quantities.items() if quantity.holds_for_logistic]
    return list(quantities)


def _require_use_of_truth(names: list[str]) -> None:
    """Raise InputError if none of the quantities depends on the true function that the user gave."""
    if not any(QUANTITIES[name].needs_truth or QUANTITIES[name].may_use_truth for name in names):
        for_truth = [name for name, quantity in computable_quantities().items() if quantity.needs_truth]
        raise InputError(f"None of these quantities uses the true function. These do: {', '.join(for_truth)}.")


def count_label(count: sp.Expr) -> int | Decimal:
    """Return the n of a row: a whole number exactly, and any other to 20 digits."""
    return int(count) if count.is_Integer else Decimal(str(count.evalf(20))).normalize()

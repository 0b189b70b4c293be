"""The public `bounds`: the bounds on a learning curve, and its approximations, as numbers with their errors.

A call takes three steps. Its arguments are read into a `Question`. The quantities are chosen from the catalogue, and
the user's own are added. Each is then evaluated at each n on one `Curve`, so that they share their sums over the
spectrum. A quantity that does not apply, or that lacks an ingredient, is left empty with its reason, and the others are
still given.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Unpack

import sympy as sp

from theorywb.base.delivery import delivered_together
from theorywb.base.errors import InputError, MissingError, NoProofError, notify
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
from theorywb.model.targets import Coefficients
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
    certify: bool = False,
    truth: TruthLike | None = None,
    teacher: KernelLike | None = None,
    coefficients: NumbersLike | None = None,
    quantities: NamesLike | None = None,
    define: AssignmentsLike | None = None,
    set: AssignmentsLike | None = None,
    **options: Unpack[CurveAndMethodKeywords],
) -> Curves:
    """Compute bounds on, and approximations of, the learning curve of Gaussian-process regression.

    The learning curve is the mean squared error, or the cumulative risk, as a function of the sample size n. The
    quantities here are computed from the spectrum of the kernel, without simulation, and each value comes with its
    numerical error. Use `curve` for the true error, and `rate` for the behaviour as n → ∞.

    Parameters
    ----------
    kernel : str, callable or Spectrum, optional
        The kernel K, as a formula in x and y such as ``"min(x, y)"``, a named kernel such as ``"se(0.3)"``, or anything
        else that `spectrum` accepts. A Spectrum stands for both the kernel and the density. Leave the kernel out if you
        give `eigenvalues` or `gram`.
    density : str, callable or distribution, optional
        The density f of the inputs, such as ``"uniform(0, 1)"`` or ``"normal(0, 1)"``, in any form that `spectrum`
        accepts. Leave it out if another argument, such as `data`, describes the inputs.
    n : number, str or list
        The sample size, or a list of sample sizes. Each must be positive.
    noise_variance : float or str, optional
        The variance s of the noise in the observations: a number, which may be 0, or a formula in n. The Gaussian
        likelihood needs a noise variance, unless the kernel brings its own, as a fitted model does.
    ridge : float or str, optional
        The ridge parameter ρ in the prediction k(x)ᵀ(K + ρI)⁻¹y: a number, a formula in n, or ``"best"`` for the ridge
        that minimises the predicted error at each n. The default is the noise variance, which gives the Bayesian
        posterior mean.
    likelihood : {"gaussian", "logistic"}, default "gaussian"
        The model of the observations. ``"logistic"`` is for binary labels. It takes no noise variance and no ridge, and
        only some of the upper bounds hold for it.
    digits : int, optional
        The number of significant digits to aim for. A `Notice` warns you if fewer are reached. By default the results
        are in double precision.
    certify : bool, default False
        If True, every value comes with a proved error bound. A quantity that you named and that has no such bound is
        refused with the reason, and any other is left out. By default, errors are proved only where that takes little
        time, and are estimated elsewhere.
    truth : str, callable or array, optional
        A fixed true function θ: a formula in x, a Python function, or its values at the rows of `data`. Giving one of
        `truth`, `teacher` and `coefficients` makes the quantities whose names start with ``truth_`` available. By
        default the errors are averaged over true functions drawn from the prior.
    teacher : str or callable, optional
        A teacher kernel, from whose Gaussian process the true function is drawn. Use it to study a misspecified prior.
    coefficients : str or list, optional
        The coefficients θ_k of the true function in the basis of the eigenfunctions, as a formula in k or a list.
    quantities : str or list of str, optional
        The names of the quantities to compute, such as ``["mse_lower", "mse_upper"]``. The default is every quantity
        that applies to the problem, except for the slow bounds on the worst-case information gain.
    define : dict, optional
        Your own quantities, as a dictionary from names to formulas, such as ``{"mine": "sum(min(lambda_k, 1/n))"}``. A
        formula may use n, z, ``noise_variance``, the built-in quantities, ``logdet(z)``, and ``sum(...)`` of an
        expression in ``lambda_k``. These quantities are always included in the result.
    set : dict, optional
        Values for the parameters in the formulas, such as ``{"l": 0.3}``. Every parameter needs a value.

    Returns
    -------
    Curves
        A table with one row for each n. ``curves["mse_lower"]`` gives one quantity at every n, with its errors. If a
        quantity has no value for the problem, ``curves.reasons`` says why.

    Raises
    ------
    InputError
        If an argument is invalid, or a parameter has no value.
    NoAnswerError
        If the problem is valid, but the sums over its spectrum cannot be computed, or if `certify` is True and their
        errors cannot be proved.

    Examples
    --------
    >>> import theorywb as tw
    >>> curves = tw.bounds("min(x, y)", "uniform(0, 1)", n=[10, 100], noise_variance=0.1, quantities="mse_lower")
    >>> curves["mse_lower"].value.round(4).tolist()
    [0.05, 0.0158]
    """
    counts = formula.constants(n, "n", positive=True)
    aimed_digits(digits)  # refuses bad digits before the problem is solved
    question = Question.read(kernel, density, **question_keywords(locals()))
    names = _chosen_names(quantities, question, likelihood)
    if certify or question.subject.needs_proof:
        curves = _certified_curves(question, counts, names, digits, are_named=quantities is not None)
    else:
        curves = curves_of(question, counts, names, digits)
    if question.test and quantities is None:
        ruled_out = (name for name in names if name in QUANTITIES and not QUANTITIES[name].under_test)
        curves = replace(curves, _not_carried_over=tuple(ruled_out))
    return replace(curves, _are_named=quantities is not None, _advice=_advice(question, likelihood))


def _advice(question: Question, likelihood: str) -> str:
    """Return the last line of the summary. It points to `curve` for the problems that `curve` can simulate."""
    problem = question.subject.source.problem
    has_random_inputs = problem is not None and problem.at_sample_values.inputs.is_probability
    if likelihood == "gaussian" and has_random_inputs and not isinstance(question.target, Coefficients):
        return "For the learning curve itself, use `theorywb curve`. For all digits and details, add --verbose."
    return "For all digits and the details, add --verbose."


def _certified_curves(
    question: Question, counts: list[sp.Expr], names: list[str], digits: int | None, are_named: bool
) -> Curves:
    """Evaluate quantities with proved errors. Raise NoProofError if one that the user is waiting for has none.

    Those are the quantities that the user named or defined, those about a true function, and in any case the first.
    """
    source = question.subject.source
    proof = source.method_of_proof  # refuses at once a problem of a kind that has no proof
    if question.target:
        raise NoProofError(
            "The coefficients of a true function in the eigenfunctions have only estimated errors, so results for a "
            "true function cannot be certified."
        )
    required = names if are_named else [_first_with_a_value(names, question), *question.language.defined]
    curves = curves_of(question, counts, names, digits, must_be_proved=required)
    return replace(curves, proof=proof, hypotheses=source.hypotheses)


def _first_with_a_value(names: list[str], question: Question) -> str:
    """Return the quantity that must be proved even if the user named none.

    That is the first of the usual `names`. Under test inputs the first has no value, so `mse_lower` takes its place.
    """
    return "mse_lower" if question.test and "mse_lower" in names else names[0]


def curves_of(
    question: Question,
    counts: list[sp.Expr],
    names: list[str],
    digits: int | None,
    must_be_proved: Collection[str] = (),
) -> Curves:
    """Evaluate the named quantities of a question after each of the `counts` of samples.

    If any quantities `must_be_proved`, no estimated error is given at all: the other quantities are then left empty.
    """
    aim = aimed_digits(digits)
    defined = {name: in_n(expr, question.setting) for name, expr in question.language.defined.items() if name in names}
    refuse_unset(sp.Tuple(*defined.values()).free_symbols - {N}, Place.CURVE, QUANTITIES)
    with working_precision(digits):
        curve = question.curve(aim, needs_proof=bool(must_be_proved))
        rows, reasons = _rows(curve, counts, names, defined, digits, must_be_proved)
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
    curve: Curve,
    counts: list[sp.Expr],
    names: list[str],
    defined: Mapping[str, sp.Expr],
    digits: int | None,
    must_be_proved: Collection[str],
) -> tuple[list[Row], dict[str, str]]:
    """Return a row for each count, and the reason for each quantity that is missing from any."""
    rows = {}
    reasons = {}
    # The largest n comes first, since the stage of the spectrum that resolves it resolves the others too.
    for count in sorted(counts, reverse=True):
        values: dict[str, Estimate] = {}
        for name in names:
            try:
                values[name] = _value(name, count, curve, defined)
            except (MissingError, NoProofError) as error:
                if isinstance(error, NoProofError) and name in must_be_proved:
                    raise NoProofError(f"{name} cannot be certified. {error}") from None
                reasons[name] = str(error)
        label = count_label(count)
        delivered = _delivered(values, curve, digits, f"n = {count_text(label)}")
        rows[count] = Row(label, {name: delivered.get(name) for name in names})
    return [rows[count] for count in counts], reasons


def _value(name: str, count: sp.Expr, curve: Curve, defined: Mapping[str, sp.Expr]) -> Estimate:
    """Evaluate a quantity, or raise NoProofError if the curve needs a proof and the error is only estimated."""
    if name in defined:
        value = _value_of_definition(defined[name], count, curve)
    else:
        value = QUANTITIES[name].value(curve, count)
    if curve.needs_proof and value.error_kind != "bound":
        raise NoProofError("Beside the eigenvalues, it needs a numerical integral or search whose error is estimated.")
    return value


def _value_of_definition(expr: sp.Expr, count: sp.Expr, curve: Curve) -> Estimate:
    """Evaluate a user's quantity. If cancellation loses digits and the spectrum has more, evaluate it with those."""
    value = formula_value(expr, curve, point={N: count})
    certifier = curve.source.certifier
    are_digits_cheap = curve.source.is_exact or (certifier is not None and certifier.is_quick)
    has_more_digits = are_digits_cheap and value.error_kind == "bound"
    if value.digits >= curve.digits or not has_more_digits:
        return value
    lost_digits = curve.digits - int(value.digits)
    digits = curve.digits + lost_digits + _SPARE_DIGITS
    finer = Curve(curve.source, curve.setting, digits, curve.target, curve.needs_proof, curve.test)
    with working_precision(finer.digits):
        return formula_value(expr, finer, point={N: count})


def _delivered(values: dict[str, Estimate], curve: Curve, digits: int | None, where: str) -> dict[str, Estimate]:
    """Turn the values of one row into doubles where those can hold them, with a notice if they lack digits.

    Values that lack digits only because a step works in doubles get a notice of their own, which says so. It is left
    out if the user asked for no digits, and those quantities always work in doubles. Under test inputs nearly
    all quantities come from meshes, and few digits are usual. There is then a notice only if a value has no correct
    digit, or if the user asked for digits.
    """
    if curve.test and not digits and all(value.digits >= 1 for value in values.values()):
        return delivered_together(values, 1, where)
    limited = {name: value for name, value in values.items() if _is_limited_by_doubles(value, curve)}
    others = {name: value for name, value in values.items() if name not in limited}
    delivered = delivered_together(others, digits, where)
    if not limited:
        return delivered

    # `delivered_together` would give a second notice for them, so it is told to expect fewer digits than they have.
    lowered_aim = max(1, int(min(value.digits for value in limited.values())) - 1)
    always_in_doubles = all(QUANTITIES[name].works_in_doubles for name in limited)
    if digits or not always_in_doubles:
        notify(
            f"Only about {lowered_aim + 1} digits are available for {' and '.join(limited)} at {where}, because part "
            "of the calculation is done in double precision."
        )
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
            raise InputError(
                f"{name} is not available with the logistic likelihood. The available quantities are "
                f"{', '.join(valid)}."
            )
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
        raise InputError(
            "A true function was given, but none of the requested quantities depends on it. The quantities that do "
            f"are {', '.join(for_truth)}."
        )


def count_label(count: sp.Expr) -> int | Decimal:
    """Return the n of a row: a whole number exactly, and any other to 20 digits."""
    return int(count) if count.is_Integer else Decimal(str(count.evalf(20))).normalize()

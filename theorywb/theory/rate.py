"""The public `rate`: how each quantity grows or falls with the number of samples n.

The arguments are read into a `Question` whose parameters may stay symbolic. `rates.large_n.LargeN` finds the leading
term of each quantity from the growth of D(z) = Σ log(1 + zλ_k). If the user expects a rate F, then "the quantity is
Θ(F)" is judged as a claim, in the way that `check` judges one.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import NoReturn, Unpack

import sympy as sp

from theorywb.algebra import asymptotics
from theorywb.algebra.regions import assuming
from theorywb.base.advice import unknown_quantity
from theorywb.base.aliases import FormulaLike
from theorywb.base.errors import InputError
from theorywb.base.isolation import isolated
from theorywb.base.vocabulary import Place
from theorywb.formulas import formula
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import INDEX, NOISE_VARIANCE, N
from theorywb.model.aliases import AssignmentsLike, KernelLike, NamesLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.assumption_text import AssumeLike
from theorywb.model.keywords import (
    CurveKeywords,
    DensityLike,
    question_keywords,
)
from theorywb.output.curves import read_names
from theorywb.spectra.core.growth import Growth
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.limits import judge_limit
from theorywb.theory.claims.statement import Statement
from theorywb.theory.language import in_n
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.question import Question
from theorywb.theory.rates.large_n import LargeN
from theorywb.theory.rates.one_case import for_all_or_one_case
from theorywb.theory.rates.records import Expectation
from theorywb.theory.rates.results import Rates
from theorywb.writing.screen import readable


@isolated
@takes_a_problem
def rate(
    kernel: ProblemLike | None = None,
    density: DensityLike | None = None,
    *,
    noise_variance: NumberLike | None = None,
    ridge: NumberLike | None = None,
    truth: TruthLike | None = None,
    teacher: KernelLike | None = None,
    coefficients: NumbersLike | None = None,
    quantity: str | None = None,
    quantities: NamesLike | None = None,
    define: AssignmentsLike | None = None,
    expect: FormulaLike | None = None,
    method: str = "auto",
    set: AssignmentsLike | None = None,
    assume: AssumeLike | None = None,
    **options: Unpack[CurveKeywords],
) -> Rates:
    """Find how the error, the risk and their bounds behave as the sample size n tends to infinity.

    The rate of a quantity is its leading term, including the constant: a formula in n whose ratio to the quantity tends
    to 1. The rates follow from the growth of the log-determinant D(z) = Σ log(1 + zλ_k) at large z. That growth is
    derived from a closed form, or from an asymptotic formula for the eigenvalues such as Widom's law. If neither
    applies, it is fitted to the computed eigenvalues. Where the lower and upper bounds have the same leading term, the
    result also has the rates of the true error ``mse`` and the true cumulative risk ``risk``.

    With `test_density` or `test_data`, the error is averaged over those inputs. Then ``mse_lower``, ``mse_lc``,
    ``mse_uc``, ``gibbs_squared_lower`` and often ``mse`` have rates, which are derived from the kernel's kink or its
    features. If the error tends to a positive limit, that is the leading term, and `Rates.tends_to_zero` is False.

    Parameters
    ----------
    kernel : str, callable or Spectrum, optional
        The kernel K, as a formula in x and y such as ``"min(x, y)"``, a named kernel such as ``"se(0.3)"``, or anything
        else that `spectrum` accepts. A Spectrum stands for both the kernel and the density. Leave the kernel out if you
        give `eigenvalues` or `gram`.
    density : str, callable or distribution, optional
        The density f of the inputs, such as ``"uniform(0, 1)"`` or ``"normal(0, 1)"``, in any form that `spectrum`
        accepts. Leave it out if another argument, such as `data`, describes the inputs.
    noise_variance : float or str, optional
        The variance s of the noise in the observations: a number, which may be 0, a name such as ``"s"`` that stays
        symbolic, or a formula in n. It is needed unless the kernel brings its own, as a fitted model does.
    ridge : float or str, optional
        The ridge parameter ρ in the prediction k(x)ᵀ(K + ρI)⁻¹y: a number, a formula in n, or ``"best"`` for the ridge
        that minimises the predicted error at each n. The default is the noise variance, which gives the Bayesian
        posterior mean.
    truth : str, callable or array, optional
        A fixed true function θ: a formula in x, a Python function, or its values at the rows of `data`. Giving one of
        `truth`, `teacher` and `coefficients` makes the quantities whose names start with ``truth_`` available. By
        default the errors are averaged over true functions drawn from the prior.
    teacher : str or callable, optional
        A teacher kernel, from whose Gaussian process the true function is drawn. Use it to study a misspecified prior.
    coefficients : str or list, optional
        The coefficients θ_k of the true function in the basis of the eigenfunctions, as a formula in k or a list.
    quantity : str, optional
        The name of a single quantity whose rate you want, such as ``"mse_lower"``. If neither `quantity` nor
        `quantities` is given, the result has every quantity that `bounds` gives by default.
    quantities : str or list of str, optional
        The names of several quantities whose rates you want.
    define : dict, optional
        Your own quantities, as a dictionary from names to formulas, such as ``{"mine": "sum(min(lambda_k, 1/n))"}``. A
        formula may use n, z, ``noise_variance``, the built-in quantities, ``logdet(z)``, and ``sum(...)`` of an
        expression in ``lambda_k``. These quantities are always included in the result.
    expect : str, optional
        A rate F to test, as a formula in n such as ``"sqrt(n)"``. The result's `expectation` says whether the first
        quantity that you name is Θ(F), that is, of the same order as F. If you name none, the quantity tested is
        ``information``, or ``truth_mse_predicted`` if there is a true function, or else ``mse_lower`` if there are
        test inputs.
    method : {"auto", "exact", "numeric"}, default "auto"
        How the growth of D is found. ``"exact"`` only derives it, ``"numeric"`` only fits it, and ``"auto"`` fits it if
        it cannot be derived.
    set : dict, optional
        Values for the parameters in the formulas, such as ``{"l": 0.3}``. A parameter without a value stays symbolic in
        a derived rate, but a fit needs a value for every parameter of the kernel and the density.
    assume : str or list of str, optional
        Conditions on the parameters, such as ``"2*a > 2*b + 1"``. They pick the case where a rate has several. A rate
        that holds for only some of the assumed values still comes with its condition.

    Returns
    -------
    Rates
        A `Rate` for each quantity, as in ``rates["information"]``, with notes on how the rates were found.

    Raises
    ------
    InputError
        If an argument is invalid.
    NoAnswerError
        If no rate can be derived and a fit is ruled out, by ``method="exact"`` or by a parameter without a value.

    Examples
    --------
    >>> import theorywb as tw
    >>> rates = tw.rate("min(x, y)", "uniform(0, 1)", noise_variance="s")
    >>> rates["information"].leading
    sqrt(n)/(2*sqrt(s))
    >>> rates["mse"].leading
    sqrt(s)/(2*sqrt(n))
    """
    names = _requested_names(quantity, quantities, known={*QUANTITIES, *map(str, define or ())})
    read = partial(Question.read, kernel, density, beside=expect, **question_keywords(locals()))
    # An instance is the question at some values of its parameters. Only the judge of `expect` needs those. The rates
    # come from the general question, in which the parameters are symbols.
    instances = Instances(read, formula.assigned(set), method, assume=assume)

    def rates_under(assumptions: list[str] | None) -> Rates:
        case = Instances(read, instances.values, method, assume=assumptions) if assumptions else instances
        with assuming(case.assumed):
            return _rates_of(case.general, instances, names, expect)

    return for_all_or_one_case(instances.general.question, rates_under)


def _rates_of(large_n: LargeN, instances: Instances, names: list[str], expect: FormulaLike | None) -> Rates:
    """Find the rates of the named quantities, or of the usual ones if none are named, and test the expected rate.

    That is tested on all the `instances`, even if `large_n` is only one case of the question.
    """
    question = large_n.question
    expected = None if expect is None else _read_expected(expect, question.language.scope.values, question)

    listed = [*(names or _usual_names(large_n)), *question.language.defined]
    rates = {name: large_n.rate(name) for name in listed}
    expectation = None
    if expected is not None:
        tested = names[0] if names else _tested_by_default(question)
        holds = rates[tested].leading is not None and _is_of_order(tested, expected, instances)
        expectation = Expectation(tested, expected, holds)

    growth = _underlying_growth(large_n, rates)
    notes = _notes(large_n)  # before a rate that only the figure needs can add to them
    error_term = large_n.rate("mse_lower").leading if question.test else None
    # The result turns z into n = sz for its figure and its notes, which is right only in the plain setting.
    constant_noise = question.setting.noise if question.setting.is_plain else None
    has_a_rate = any(rate.leading is not None for rate in rates.values())
    return Rates(
        rates=rates,
        expectation=expectation,
        title=question.title,
        _noise=constant_noise,
        _growth=growth,
        _subject=question.subject,
        _further_notes=notes,
        _reasons=dict(large_n.reasons),
        _exceptions=tuple(large_n.exceptions) if has_a_rate else (),
        _are_requested=bool(names),
        assumptions=tuple(question.assumed_clauses),
        _long_run=large_n.long_run,
        _test=question.test,
        _error_term=error_term,
    )


def _requested_names(quantity: str | None, quantities: NamesLike | None, known: set[str]) -> list[str]:
    """Return the names that the user asked for, after checking them. The list is empty if there are none."""
    if quantity is not None and quantity not in known:
        raise InputError(unknown_quantity(str(quantity), sorted(known)))
    # Whether there is a true function is not known yet. A quantity that needs one says so when its rate is taken.
    listed = [] if quantities is None else read_names(quantities, sorted(known), has_truth=True)
    return [quantity, *listed] if quantity else listed


def _usual_names(large_n: LargeN) -> list[str]:
    """Return the quantities to give if the user names none, with those that have no meaning in the setting last."""
    setting = large_n.question.setting
    names = large_n.question.usual_quantities
    if large_n.question.test:  # the true error has a rate, or a reason why it has none
        names.append("mse")
    elif large_n.closes:  # the bounds on both sides meet, so the true error and risk have rates too
        names += [name for name, quantity in QUANTITIES.items() if quantity.between]
    return sorted(names, key=lambda name: bool(QUANTITIES[name].why_not(setting.noise, setting.ridge)))


def _underlying_growth(large_n: LargeN, names: Iterable[str]) -> Growth:
    """Return the growth that the result shows as the source of its rates. It is usually that of D.

    The worst-case information gain γ_n is the largest ½ log det(I + K/s) over all choices of n inputs. It does not
    depend on the density, and so not on D. If every quantity is of that kind, the growth is that of 2γ_n.
    The rates under test inputs rest on no growth, so they get one that only says that they are derived.
    """
    if large_n.shifted:
        return Growth([], basis="none" if large_n.method == "numeric" else "derived")
    is_worst_case = all(name in QUANTITIES and QUANTITIES[name].is_worst_case for name in names)
    return large_n.gain_growth if is_worst_case else large_n.growth


def _notes(large_n: LargeN) -> tuple[str, ...]:
    """Return the notes on how the rates were found, and then each reason for a missing rate with its quantities."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in large_n.reasons.items():
        names_by_reason.setdefault(reason, []).append(name)
    on_missing_rates = [f"{', '.join(names)}: {reason}" for reason, names in names_by_reason.items()]
    return (*dict.fromkeys(large_n.notes), *on_missing_rates)


def _tested_by_default(question: Question) -> str:
    if question.target:
        return "truth_mse_predicted"
    return "mse_lower" if question.test else "information"


def _is_of_order(name: str, expected: sp.Expr, instances: Instances) -> bool:
    """Judge the claim that a quantity is Θ(expected)."""
    question = instances.general.question
    quantity = question.language.defined.get(name, sp.Function(name, real=True)(N))
    claim = Statement(in_n(quantity, question.setting), "Theta", in_n(expected, question.setting))
    with assuming(instances.assumed):
        return judge_limit(claim, instances).passed


def _read_expected(given: FormulaLike, values: Mapping[str, sp.Expr], question: Question) -> sp.Expr:
    """Read the rate that the user expects. Raises InputError unless it is a positive formula in n of a known order."""

    def refuse_order_symbol(*_: object) -> NoReturn:
        raise InputError(
            "Give the expected rate F alone, such as sqrt(n), without O( ) or Θ( ). The test is whether the quantity "
            "is Θ(F)."
        )

    sample_values = question.sample_values
    variables = {"n": N, "noise_variance": NOISE_VARIANCE, **{symbol.name: symbol for symbol in sample_values}}
    calls = dict.fromkeys(("o", "θ", "theta"), refuse_order_symbol)
    try:
        expected = formula.expression(given, formula.Scope(variables, values, calls=calls, place=Place.EXPECTED_RATE))
    except InputError as error:
        raise InputError(f"The expected rate: {error}") from None

    # A sum such as n − 1 may be positive although a minus sign can be taken out of it.
    is_negated = expected.could_extract_minus_sign() and not expected.is_Add
    if expected.is_zero or expected.is_infinite or is_negated:
        raise InputError(f"The expected rate must be positive and finite, not {given}.")
    _refuse_misplaced_names(expected, expected.free_symbols - {N, NOISE_VARIANCE, *sample_values}, given)
    in_index = substituted(expected, {**sample_values, N: INDEX})  # `asymptotics` takes limits in the symbol INDEX
    if asymptotics.leading(in_index) is None:
        raise InputError(
            f"Cannot tell how {readable(expected)} grows. Write it with powers of n, log(n) and log(log(n))."
        )
    return expected


def _refuse_misplaced_names(expected: sp.Expr, unknown: set[sp.Symbol], given: FormulaLike) -> None:
    """Raise InputError if an `unknown` name seems to stand for n, or is in an exponent. As a factor it is harmless."""
    if unknown and not expected.has(N):
        raise InputError(f"The expected rate must be a formula in n, the number of samples, not {given}.")
    exponents = sp.Tuple(*(power.exp for power in expected.atoms(sp.Pow)))
    in_exponents = unknown & exponents.free_symbols
    if in_exponents:
        name = min(map(str, in_exponents))
        raise InputError(f"Unknown name {name} in an exponent of the expected rate: the problem has no such parameter.")

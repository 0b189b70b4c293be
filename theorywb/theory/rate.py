"""How each quantity grows or falls with the number of samples."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import sympy as sp

from theorywb.algebra import asymptotics
from theorywb.base.aliases import FormulaLike
from theorywb.base.errors import InputError, suggestion
from theorywb.base.isolation import isolated
from theorywb.formulas import formula
from theorywb.formulas.exponents import substituted
from theorywb.formulas.symbols import INDEX, NOISE_VARIANCE, N
from theorywb.model.aliases import AssignmentsLike, KernelLike, NamesLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.keywords import (
    CurveKeywords,
    DensityLike,
    question_keywords,
)
from theorywb.output.curves import read_names
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.limits import judge_limit
from theorywb.theory.claims.statement import Statement
from theorywb.theory.language import in_n
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.question import Question
from theorywb.theory.rates.large_n import LargeN
from theorywb.theory.rates.results import Expectation, Rates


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
    **options: Unpack[CurveKeywords],
) -> Rates:
    """The leading term at large n, with its constant, of every quantity of `bounds`, or of one `quantity`, or of some.

    The arguments are those of `bounds`, but parameters and the noise variance may stay symbolic. The growth of
    D(z) = log det(I + zK) is derived, from a closed form or a law for the eigenvalues, or else fitted to them;
    `method="exact"` only derives, and `method="numeric"` only fits. Where the bounds on both sides have one leading
    term, `mse` and `risk` give it as that of the true error and risk. `expect` is a formula F in n: the result's
    `expectation` says whether the quantity is Θ(F). By default that is `information`, or with a true function
    `truth_mse_predicted`.

    >>> found = rate("min(x, y)", "uniform(0, 1)", noise_variance="s", expect="sqrt(n)")
    >>> found["information"].leading, found["mse"].leading, found.expectation.holds
    (sqrt(n)/(2*sqrt(s)), sqrt(s)/(2*sqrt(n)), True)
    """
    names = _names(quantity, quantities, {*QUANTITIES, *map(str, define or ())})
    read = partial(Question.read, kernel, density, beside=expect, **question_keywords(locals()))
    instances = Instances(read, formula.assigned(set), method)
    large_n = instances.general
    question = large_n.question
    expected = None if expect is None else _expected(expect, instances.values, question)
    rates = {
        name: large_n.rate(name) for name in dict.fromkeys([*(names or _usual(large_n)), *question.language.defined])
    }
    expectation = None
    if expected is not None:
        tested = names[0] if names else "truth_mse_predicted" if question.target else "information"
        left = question.language.defined.get(tested, sp.Function(tested, real=True)(N))
        claim = Statement(in_n(left, question.setting), "Theta", in_n(expected, question.setting))
        holds = rates[tested].leading is not None and judge_limit(claim, instances).passed
        expectation = Expectation(tested, expected, holds)
    is_worst_case = all(name in QUANTITIES and QUANTITIES[name].is_worst_case for name in rates)
    growth = large_n.gain_growth if is_worst_case else large_n.growth
    missing = {why: [name for name, own in large_n.reasons.items() if own == why] for why in large_n.reasons.values()}
    notes = (*dict.fromkeys(large_n.notes), *(f"{', '.join(own)}: {why}" for why, own in missing.items()))
    noise = question.setting.noise if question.setting.is_plain else None
    return Rates(rates, expectation, question.title, noise, growth, question.subject, notes)


def _names(quantity: str | None, quantities: Any, known: set[str]) -> list[str]:
    if quantity is not None and quantity not in known:
        raise InputError(f"Unknown quantity {quantity!r}. {suggestion(str(quantity), known)}")
    listed = [] if quantities is None else read_names(quantities, sorted(known), has_truth=True)
    return [quantity, *listed] if quantity else listed


def _usual(large_n: LargeN) -> list[str]:
    setting = large_n.question.setting
    names = large_n.question.usual_quantities
    if large_n.closes:
        names += [name for name, quantity in QUANTITIES.items() if quantity.between]
    return sorted(names, key=lambda name: bool(QUANTITIES[name].why_not(setting.noise, setting.ridge)))


def _expected(given: Any, values: Mapping[str, sp.Expr], question: Question) -> sp.Expr:
    def refuse(*_: Any) -> sp.Expr:
        raise InputError("Give F alone, without O( ) or Θ( ). What is tested is that the quantity is Θ(F).")

    samples, calls = question.sample_values, dict.fromkeys(("o", "θ", "theta"), refuse)
    variables = {"n": N, "noise_variance": NOISE_VARIANCE, **{symbol.name: symbol for symbol in samples}}
    try:
        expected = formula.expression(given, formula.Scope(variables, values, calls=calls))
    except InputError as error:
        raise InputError(f"The expected rate: {error}") from None
    if expected.is_zero or expected.is_infinite or expected.could_extract_minus_sign() and not expected.is_Add:
        raise InputError(f"The expected rate must be positive and finite, not {given}.")
    unknown = expected.free_symbols - {N, NOISE_VARIANCE, *samples}
    if unknown and not expected.has(N):
        raise InputError(f"The expected rate must be a formula in n, the number of samples, not {given}.")
    for name in sorted(map(str, unknown & sp.Tuple(*(part.exp for part in expected.atoms(sp.Pow))).free_symbols)):
        raise InputError(f"Unknown name {name} in an exponent: the problem has no such parameter.")
    if asymptotics.leading(substituted(expected, {**samples, N: INDEX})) is None:
        raise InputError(f"Cannot tell how {expected} grows. Write it with powers of n, log(n) and log(log(n)).")
    return expected

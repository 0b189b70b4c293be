"""How D(z) = Σ log(1 + zλ_k) grows: by a derivation that the eigenvalues confirm, or else by a fit to them.

A spectrum derives its growth from a closed form, or from an asymptotic law such as Widom's. A law has hypotheses that
may fail unnoticed, so it comes with predictions: the constant of D that the resolved eigenvalues should show. Each of
them is checked here, and a law that fails is refused. Without a derivation, a law is fitted by `fitted_laws`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import mpmath as mp
import numpy as np
import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.base.errors import NoAnswerError, NoClosedFormError
from theorywb.base.estimate import Estimate, working_precision
from theorywb.model.problem import Problem
from theorywb.spectra.core import refiner
from theorywb.spectra.core.growth import Growth, LawPrediction
from theorywb.spectra.core.source import Source
from theorywb.spectra.geometries import source_of
from theorywb.spectra.sums import sum_growth
from theorywb.theory.growth.decay import ResolvedDecay
from theorywb.theory.growth.fitted_laws import FEWEST_EIGENVALUES, fit_growth, fitted_constants

# An exact constant is too long to read, and is given in decimals, if it has more characters than this or holds a larger
# integer. The decimals have the relative error `_ROUNDING` at most.
_LONGEST_CONSTANT = 250
_LARGEST_INTEGER = 1e9
_ROUNDING = 1e-14

# A prediction is first compared with so few eigenvalues, which often confirm a law whose form is known. It gets at most
# `_MOST_TRIES` lists of eigenvalues in all. Both are tuned for time.
_FEW_EIGENVALUES = 30
_MOST_TRIES = 3

# A fit takes no more eigenvalues once its drift is below these, since more are unlikely to improve it. They are tuned.
_FINAL_DRIFT_POWER = 3e-4
_FINAL_DRIFT_LOGARITHM = 3e-3
_FINAL_DRIFT_LOG_LOG = 0.05

# How the lists of eigenvalues for a fit are chosen. All of these are tuned for time.
_DIGITS = 6  # that each eigenvalue aims at
_WORTHWHILE_GROWTH = 1.3  # a list must be this many times as long as the last
_EXHAUSTED = 0.8  # if less than this share of a list was resolved, no longer one is tried
_RETREAT = 0.75  # a list that is refused is shortened by this factor
_FIRST_COUNTS = (32, 150)  # the least and the most eigenvalues in the first list for a kinked kernel
_LATER_COUNTS = (48, 400)  # and in a later one
_DEPTH_OF_DOUBLES = 30  # the log(λ₀/λ) down to which doubles resolve eigenvalues


def find_growth(source: Source, method: str) -> Growth:
    """Return the growth of D. The `method` "exact" only derives, "numeric" only fits, and "auto" tries both in turn.

    If no law fits, the result has no terms, and its notes say why. If a derivation is needed and there is none, as for
    a problem with symbolic parameters, this raises NoClosedFormError.
    """
    refusals = []
    if method != "numeric":
        for derive in _derivations(source):
            try:
                derived = derive()
                if derived:
                    return with_short_constant(confirmed(derived))
            except NoAnswerError as refusal:
                refusals.append(str(refusal))
    if method == "exact" or source.sample_values:
        raise NoClosedFormError(_why_no_rate(source, refusals))
    fitted = _fitted(source)
    return replace(fitted, notes=tuple(dict.fromkeys([*refusals[:1], *fitted.notes])))


def _derivations(source: Source) -> Iterator[Callable[[], Growth | None]]:
    """Yield the ways to derive the growth: the spectrum's own, and then from the terms of a kernel that is a sum."""
    yield source.growth
    problem = source.problem
    if problem:
        yield lambda: sum_growth(problem)


def _why_no_rate(source: Source, refusals: list[str]) -> str:
    """Say why no rate was derived, and what the user can do to have one fitted."""
    cause = (
        refusals[0]
        if refusals
        else (
            "No rate can be derived: the spectrum has no known closed form, and the kernel is neither stationary nor "
            "has a kink (a lack of smoothness) at x = y."
        )
    )
    names = sorted(map(str, source.sample_values))
    if names:
        return f"{cause} To fit the rate numerically, give a value for {', '.join(names)}, as in --set {names[0]}=1."
    return f"{cause} To fit the rate numerically, use --method auto."


def with_short_constant(growth: Growth) -> Growth:
    """Return a growth of one term with its constant in decimals, if the exact constant is too long to read.

    A growth of several terms stays exact, since the rounding of its first term would outgrow the later ones.
    """
    (constant, order), *further_terms = growth.terms
    if further_terms or not constant.is_number:
        return growth
    has_large_integer = any(max(number.p, number.q) > _LARGEST_INTEGER for number in constant.atoms(sp.Rational))
    if not has_large_integer and len(str(constant)) <= _LONGEST_CONSTANT:
        return growth
    return replace(growth, terms=[(constant.evalf(17), order)], relative_error=max(growth.relative_error, _ROUNDING))


def confirmed(growth: Growth) -> Growth:
    """Return the growth, with a note on each prediction. Raises NoAnswerError unless the eigenvalues confirm all."""
    return replace(growth, notes=growth.notes + tuple(map(_checked, growth.predictions)), predictions=())


def _checked(prediction: LawPrediction) -> str:
    """Compare a prediction with the eigenvalues, and return the note that says so. Raises NoAnswerError if it fails.

    The check fails if the measured constant disagrees, or is too uncertain to confirm anything. Either may only mean
    that a later term still rules the resolved eigenvalues. So the law is still accepted if its `out_of_reach` offers
    other evidence. A law that has an `objection`, which is a reason why it does not apply, is refused in any case.
    """
    if isinstance(prediction.source, Problem):  # a law may name a problem that has no solver yet
        prediction = replace(prediction, source=source_of(prediction.source, "numeric"))
    assert isinstance(prediction.source, Source)
    law = prediction.law
    sentence_start = law[0].upper() + law[1:]
    constant = mp.nstr(mp.mpf(prediction.constant), 6).removesuffix(".0")
    where = _sample_values_text(prediction.source)

    measured = _measured_constant(prediction)
    # `widest` is the largest relative error at which a measurement still confirms anything.
    if measured is not None and measured.error < prediction.widest * prediction.constant:
        evidence = (
            f"the leading constant of the log-determinant D(z) is {constant} according to {law}, and "
            f"{measured.text(6)} according to the computed eigenvalues"
        )
        failure = None if _agrees(prediction, measured) else f"{sentence_start} fails its check: {evidence}{where}."
    else:
        failure = (
            f"{sentence_start} gives the log-determinant D(z) the leading constant {constant}{where}, but the "
            "eigenvalues that can be computed accurately do not reach far enough to check this value."
        )

    objection = prediction.objection()
    if failure:
        other_evidence = None if objection else prediction.out_of_reach()
        if not other_evidence:
            raise NoAnswerError(failure)
        evidence = f"the leading term dominates only at very large n, and {other_evidence}"
    if objection:
        raise NoAnswerError(f"{sentence_start} does not apply: {objection}.")
    return f"Numerical check: {evidence}{where}."


def _sample_values_text(source: Source) -> str:
    """Return words such as " (at b = 1.3)" for the values at which symbolic parameters are checked, if any."""
    if not source.sample_values:
        return ""
    values = ", ".join(f"{name} = {float(value):.3g}" for name, value in source.sample_values.items())
    return f" (at {values})"


def _agrees(prediction: LawPrediction, measured: Estimate) -> bool:
    """Say whether a measured constant is within two of its errors, and the prediction's slack, of the derived one."""
    derived = prediction.constant
    return bool(abs(measured.value - derived) <= 2 * measured.error + prediction.slack * derived)


def _measured_constant(prediction: LawPrediction) -> Estimate | None:
    """Measure the constant ever better, and return the last measurement, or None if none could be made.

    It stops early at one that agrees with the prediction, and has a relative error below the prediction's `sharp`.
    """
    measurements = prediction.measure() if prediction.measure else _regressed_constants(prediction)
    measured = None
    for measured in measurements:
        if measured.error < prediction.sharp * prediction.constant and _agrees(prediction, measured):
            break
    return measured


def _regressed_constants(prediction: LawPrediction) -> Iterator[Estimate]:
    """Yield the constant that a regression gives for the predicted order, from more and more eigenvalues."""
    source = prediction.source
    assert isinstance(source, Source)
    order = Order(*(exponent.xreplace(source.sample_values) for exponent in prediction.order))
    for decay in islice(_longer_decays(source, first_counts=[_FEW_EIGENVALUES]), _MOST_TRIES):
        if len(decay.k) < FEWEST_EIGENVALUES:
            continue
        constants = fitted_constants(decay, order, prediction.slower)
        if constants:
            yield min(constants, key=lambda constant: constant.error)


def _fitted(source: Source) -> Growth:
    """Fit a law to more and more eigenvalues, until it is steady. A finite rank r needs no fit: D ~ r log z."""
    if source.rank:
        return replace(Growth.of_rank(source.rank), basis="derived" if source.is_exact else "fitted")
    if source.is_sample:
        return _no_growth(
            "A finite sample of inputs does not determine a rate as n → ∞. Give the density of the inputs instead."
        )

    fit = None
    count = 0
    try:
        for decay in _longer_decays(source):
            fit = fit_growth(decay, source.decay_hints())
            count = decay.count
            if fit and _is_steady_enough(fit):
                break
    except NoAnswerError as failure:
        return _no_growth(str(failure))
    if fit is None:
        return _no_growth(
            f"No asymptotic formula fits the {count} accurately computed eigenvalues: for each form that was tried, "
            "the fitted constants change too much from one range of eigenvalues to the next."
        )

    notes = [f"The growth of the log-determinant D(z) = ∑log(1 + zλ_k) was fitted to the first {count} eigenvalues."]
    _, order = fit.terms[0]
    if order.log_logs:
        notes.append(
            "The fitted asymptotic formula is approached so slowly that its constant is not a useful guide at any "
            "practical n."
        )
    return replace(fit, notes=tuple(notes))


def _no_growth(reason: str) -> Growth:
    return Growth([], (reason,), "none")


def _is_steady_enough(fit: Growth) -> bool:
    """Say whether the drift of a fit is as small as more eigenvalues are likely to make it."""
    _, order = fit.terms[0]
    if order.log_logs:
        return fit.drift < _FINAL_DRIFT_LOG_LOG
    return fit.drift < (_FINAL_DRIFT_POWER if order.power else _FINAL_DRIFT_LOGARITHM)


def _longer_decays(source: Source, first_counts: Sequence[int] = ()) -> Iterator[ResolvedDecay]:
    """Yield more and more eigenvalues, for as long as the source resolves them.

    The lists have the lengths in `first_counts`, and then those that the source suggests in its hints. A kink says how
    fast the eigenvalues fall, so with one the lengths are predicted instead.
    """
    hints = source.decay_hints()
    kink = hints.kink and hints.kink.xreplace(source.sample_values)
    last_count = 0
    last_depth = 0.0
    while True:
        usual_counts = [_count_above_rounding(kink, last_count, last_depth)] if kink else hints.counts
        worthwhile = [count for count in (*first_counts, *usual_counts) if count > _WORTHWHILE_GROWTH * last_count]
        if not worthwhile:
            return
        last_count = worthwhile[0]
        decay = _decay(source, last_count)
        yield decay
        if not len(decay.k):
            return
        # If far fewer eigenvalues came than were asked for, the solver has no more to give. That does not follow where
        # they repeat many times, since a decay leaves out the last eigenvalue with all its repeats.
        if decay.k[-1] < _EXHAUSTED * last_count and not source.counts_multiplicities:
            return
        last_depth = decay.t[-1]


def _count_above_rounding(power: sp.Expr, last_count: int, last_depth: float) -> int:
    """Predict how many eigenvalues doubles resolve, if λ_k falls like k^−power from the last that was computed.

    `last_depth` is the log(λ₀/λ) of that one, and `last_count` is its number, or 0 if none was computed yet.
    """
    count = int(max(last_count, 1) * np.exp((_DEPTH_OF_DOUBLES - last_depth) / float(power)))
    least, most = _LATER_COUNTS if last_count else _FIRST_COUNTS
    return int(np.clip(count, least, most))


def _decay(source: Source, count: int) -> ResolvedDecay:
    """Return the decay of `count` eigenvalues, or of fewer if the source refuses so many."""
    try:
        with working_precision(None):
            return ResolvedDecay.from_eigenvalues(refiner.eigenvalues(source, count, _DIGITS, or_fewer=True))
    except NoAnswerError:
        if count <= FEWEST_EIGENVALUES // 2:
            raise
        return _decay(source, int(_RETREAT * count))

"""How D(z) grows: by a derivation that the eigenvalues confirm, or else by a fit to them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
from theorywb.spectra.core.growth import Growth, Prediction
from theorywb.spectra.core.source import Source
from theorywb.spectra.geometries import source_of
from theorywb.spectra.sums import sum_growth
from theorywb.theory.growth.fitted_laws import FEWEST, Decay, constants, fit_growth

_DOUBLES_REACH = 30  # the log(λ₀/λ) down to which doubles resolve eigenvalues
_LONGEST_CONSTANT = 250  # characters; a longer one is given in decimals
_MOST_TRIES = 3
_FEW = 30  # eigenvalues, which often confirm a law whose form is known


def find_growth(source: Source, method: str) -> Growth:
    """`method` "exact" only derives, "numeric" only fits, and "auto" fits where there is no derivation."""
    refusals: tuple[str, ...] = ()
    for derive in (source.growth, lambda: source.problem and sum_growth(source.problem)) if method != "numeric" else ():
        try:
            if derived := derive():
                return _shortened(confirmed(derived))
        except NoAnswerError as refusal:
            refusals = refusals or (str(refusal),)
    if method == "exact" or source.sample_values:
        cause = refusals[0] if refusals else "There is no closed form, and the kernel is neither kinked nor stationary."
        names = sorted(map(str, source.sample_values))
        advice = f"A fit needs a value for {', '.join(names)}, as in --set {names[0]}=1." if names else ""
        raise NoClosedFormError(f"{cause} {advice or 'With --method auto the rate is fitted.'}")
    found = _fitted(source)
    return replace(found, notes=tuple(dict.fromkeys(refusals + found.notes)))


def confirmed(growth: Growth) -> Growth:
    """The growth, with a note on each of its predictions. Raises NoAnswerError unless the eigenvalues confirm all."""
    return replace(growth, notes=growth.notes + tuple(map(_checked, growth.predictions)), predictions=())


def _checked(prediction: Prediction) -> str:
    if isinstance(prediction.source, Problem):
        prediction = replace(prediction, source=source_of(prediction.source, "numeric"))
    values, derived, law = prediction.source.sample_values, prediction.constant, prediction.law
    where = f" (at {', '.join(f'{name} = {float(value):.3g}' for name, value in values.items())})" if values else ""
    constant, subject = mp.nstr(mp.mpf(derived), 6).removesuffix(".0"), law[0].upper() + law[1:]

    def agrees(measured: Estimate) -> bool:
        return bool(abs(measured.value - derived) <= 2 * measured.error + prediction.slack * derived)

    measured = None
    for measured in prediction.measure() if prediction.measure else _regressed_constants(prediction):
        if measured.error < prediction.sharp * derived and agrees(measured):
            break
    is_sharp = measured is not None and measured.error < prediction.widest * derived
    comparison = (
        f"the constant of D is {constant} by {law} and {measured.text(6)} by the eigenvalues" if measured else ""
    )
    if measured is None or not (is_sharp and agrees(measured)):
        if prediction.objection() or not (evidence := prediction.out_of_reach()):
            raise NoAnswerError(
                f"{subject} fails its check: {comparison}{where}."
                if is_sharp
                else f"{subject} gives D the constant {constant}{where}, but the eigenvalues that can "
                "be resolved do not reach far enough to check it."
            )
        comparison = f"this term leads only at very large n, and {evidence}"
    if objection := prediction.objection():
        raise NoAnswerError(f"{subject} does not apply: {objection}.")
    return f"Checked: {comparison}{where}."


def _regressed_constants(prediction: Prediction) -> Iterator[Estimate]:
    assert isinstance(prediction.source, Source)
    order = Order(*(exponent.xreplace(prediction.source.sample_values) for exponent in prediction.order))
    for decay in islice(_decays(prediction.source, first=[_FEW]), _MOST_TRIES):
        if len(decay.k) >= FEWEST and (found := constants(decay, order, prediction.slower)):
            yield min(found, key=lambda constant: constant.error)


def _shortened(growth: Growth) -> Growth:
    (constant, order), *others = growth.terms
    is_long = len(str(constant)) > _LONGEST_CONSTANT or any(max(q.p, q.q) > 1e9 for q in constant.atoms(sp.Rational))
    if others or not constant.is_number or not is_long:
        return growth
    return replace(growth, terms=[(constant.evalf(17), order)], relative_error=max(growth.relative_error, 1e-14))


def _fitted(source: Source) -> Growth:
    if rank := source.rank:
        return replace(Growth.of_rank(rank), basis="derived" if source.is_exact else "fitted")
    if source.supported_n(1.0) is not None:
        return Growth([], ("A sample of inputs fixes no rate at large n. State their density instead.",), "none")
    found, count = None, 0
    try:
        for decay in _decays(source):
            found, count = fit_growth(decay, source.decay_hints()), decay.count
            if found and _is_settled(found):
                break
    except NoAnswerError as failure:
        return Growth([], (str(failure),), "none")
    if found is None:
        return Growth([], (f"No law is steady over the {count} eigenvalues that were resolved.",), "none")
    slow = "This law is approached so slowly that its constant is no guide at any practical n."
    return replace(
        found, notes=(f"Fitted to the first {count} eigenvalues.", *[slow] * bool(found.terms[0][1].log_logs))
    )


def _is_settled(fit: Growth) -> bool:
    """Whether its drift is as small as more eigenvalues are likely to make it."""
    order = fit.terms[0][1]
    return fit.drift < (0.05 if order.log_logs else 3e-4 if order.power else 3e-3)


def _decays(source: Source, first: Sequence[int] = ()) -> Iterator[Decay]:
    """More and more eigenvalues, for as long as the source resolves them. It starts with the `first` counts."""
    hints, done, depth = source.decay_hints(), 0, 0.0
    while True:
        kink = hints.kink and hints.kink.xreplace(source.sample_values)
        counts = [*first, *([_cheap_count(kink, done, depth)] if kink else hints.counts)]
        if (count := next((count for count in counts if count > 1.3 * done), None)) is None:
            return
        yield (decay := _decay(source, count))
        if not len(decay.k) or (decay.k[-1] < 0.8 * count and not source.counts_multiplicities):
            return
        done, depth = count, decay.t[-1]


def _cheap_count(power: sp.Expr, done: int, depth: float) -> int:
    """How many eigenvalues of a kinked kernel stand above rounding, given the log(λ₀/λ) of the last of those `done`."""
    cheap = int(max(done, 1) * np.exp((_DOUBLES_REACH - depth) / float(power)))
    return int(np.clip(cheap, 48, 400) if done else np.clip(cheap, 32, 150))


def _decay(source: Source, count: int) -> Decay:
    """That of `count` eigenvalues, or of fewer if the source declines so many."""
    try:
        with working_precision(None):
            return Decay.of(refiner.eigenvalues(source, count, 6, or_fewer=True))
    except NoAnswerError:
        if count <= FEWEST // 2:
            raise
        return _decay(source, int(0.75 * count))

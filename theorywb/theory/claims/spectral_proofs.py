"""Proofs of an inequality that needs the spectrum, such as information <= 2*log(n)^2 without a closed form.

The range is proved in two parts. From some start on, formulas take over from the ingredients (see `takeover`). Up to
that start, `IntervalProver` encloses them by their proved values at finitely many points. The far part comes first,
since it needs few values or none, and most claims that cannot be proved fail there.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import sympy as sp

from theorywb.formulas.symbols import INDEX
from theorywb.spectra.certified.decay.choose import Decay
from theorywb.spectra.core.source import Source
from theorywb.theory.claims.comparison import Comparer
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.interval_proofs import IntervalProver
from theorywb.theory.claims.search_range import SearchRange, point_text
from theorywb.theory.claims.spectrum_values import SpectrumValues
from theorywb.theory.claims.takeover import Takeover, TakeoverSearch
from theorywb.theory.language import Eigenvalue, Logdet, ingredients
from theorywb.theory.user_formulas.closed import in_closed_form
from theorywb.writing.printers import plain

BY_INTERVALS = "Interval arithmetic over the whole range proves the inequality"

# For a kernel whose formula is not examined, such as a Python function or one with symbolic parameters.
_UNEXAMINED_DEFINITENESS = "The proof assumes that the kernel is positive semidefinite."
_DEFINITENESS_AT_TEST_INPUTS = (
    "The proof assumes that the kernel is positive semidefinite on the training and the test inputs together."
)

# These numbers are tuned, and affect only which proofs are found.

# The digits of the ingredients. The next are tried only if the errors were too wide to show the sign at some point.
_DIGITS = (2, 7, 20)

# A bounded range is covered by computed values alone if it ends by here, for k and for any other variable.
_FEW_INDICES = 20
_SHORT_RANGE = 10**4


def decay_of(instances: Instances) -> Decay:
    """Return the bounds on the eigenvalues of a question, which all its claims share."""
    return instances.remembered("decay", lambda: Decay(instances.general.question.subject.source))


def hypothesis_of(instances: Instances, uses_test_inputs: bool = False) -> str:
    """Return the sentence that establishes or assumes that the kernel is positive semidefinite.

    It is "" if no proof needs one, because the eigenvalues were given or have a closed form. Neither shows anything
    beyond the training inputs, so a proof that `uses_test_inputs` always makes the assumption.
    """
    if uses_test_inputs:
        return _DEFINITENESS_AT_TEST_INPUTS
    source = instances.general.question.subject.source
    is_needed = source.problem is not None and not source.is_exact
    return decay_of(instances).hypothesis or (_UNEXAMINED_DEFINITENESS if is_needed else "")


class _Attempt(NamedTuple):
    """An _Attempt at a proof has succeeded if it `is_proved`. Otherwise it may do so with more digits."""

    is_proved: bool
    takeover: Takeover | None = None
    lacks_digits: bool = False


@dataclass
class SpectralProver:
    """A SpectralProver tries to prove that a `formula` with ingredients has the sign that the `comparer`'s claim needs.

    The formula has one variable, with the values in `search_range`. In the user's terms that variable is `meaning`,
    which may be n/noise_variance.
    """

    comparer: Comparer
    formula: sp.Expr
    search_range: SearchRange
    meaning: sp.Expr

    def evidence(self) -> str | None:
        """Return the evidence of a proof, with its last sentence left open, or None if no proof is found."""
        variable = self.search_range.symbol
        if self._are_values_slow:
            rehearsal = self._attempt(SpectrumValues(self.comparer, variable, self.comparer.digits[0], True))
            if not rehearsal.is_proved and not rehearsal.lacks_digits:
                return None
        for digits in _DIGITS:
            values = SpectrumValues(self.comparer, variable, digits)
            attempt = self._attempt(values)
            if attempt.is_proved:
                return self._text(attempt.takeover, values)
            is_solver_exhausted = self._are_values_slow and values.fell_short
            if not attempt.lacks_digits or is_solver_exhausted:
                break
        return None

    @property
    def _source(self) -> Source:
        return self.comparer.instances.general.question.subject.source

    @property
    def _are_values_slow(self) -> bool:
        return self._source.certifier is not None and not self._source.certifier.is_quick

    @property
    def _is_short(self) -> bool:
        if self.search_range.listed:
            return True
        if self.search_range.symbol == INDEX:
            return bool(self.search_range.high - self.search_range.low <= _FEW_INDICES)
        return bool(self.search_range.high <= _SHORT_RANGE)

    def _attempt(self, values: SpectrumValues) -> _Attempt:
        is_strict = self.comparer.stated.is_strict
        near_range = self.search_range
        takeover = None
        if not self._is_short:
            search = TakeoverSearch(self.formula, near_range, is_strict, decay_of(self.comparer.instances), values)
            takeover = search.earliest(are_values_cheap=not self._are_values_slow)
        if takeover is not None:
            if takeover.start == near_range.low:
                return _Attempt(True, takeover)
            near_range = replace(near_range, high=takeover.start - 1 if near_range.is_whole else takeover.start)

        prover = IntervalProver(self.formula, near_range.symbol, is_strict, values.at, self._written_out)
        is_proved = prover.proves(near_range)
        return _Attempt(is_proved, takeover, prover.lacks_digits)

    def _written_out(self, formula: sp.Expr) -> sp.Expr:
        return in_closed_form(formula, self._source, self.comparer.instances.first_index)

    # The evidence

    def _text(self, takeover: Takeover | None, values: SpectrumValues) -> str:
        """Say which theorems were used and with which constants. The first sentence is the summary."""
        if self.comparer.averages_over_test_inputs:
            return f"{_DEFINITENESS_AT_TEST_INPUTS} {BY_INTERVALS}"
        if takeover is None and not self._source.certifier:
            return BY_INTERVALS
        if takeover is None:
            sentences = ["The claim follows from eigenvalues with proved errors, by interval arithmetic."]
        else:
            sentences = self._far_sentences(takeover)

        is_near_range_needed = takeover is None or takeover.start != self.search_range.low
        if is_near_range_needed and not self.search_range.listed:
            sentences.append(self._near_sentence(takeover))
        if values.is_used:
            sentences.append(values.method_of_proof)
        is_hypothesis_stated = values.is_used and self._source.certifier  # its method ends with the same sentence
        if not is_hypothesis_stated:
            sentences.append(hypothesis_of(self.comparer.instances))
        return " ".join([*filter(None, sentences), "Together these steps prove the inequality"])

    def _far_sentences(self, takeover: Takeover) -> list[str]:
        name = plain(self.meaning)
        start = point_text(takeover.start).replace("e+", "e")
        parts = ingredients(self.formula)
        if takeover.bound is None:
            sentences = ["The claim follows from monotonicity, by interval arithmetic."]
        else:
            sentences = ["The claim follows from a bound on all the eigenvalues, by interval arithmetic."]
            sentences.append(takeover.bound.reason)
            if any(isinstance(part, Eigenvalue) for part in parts):
                sentences.append(takeover.bound.eigenvalue_text)
            if any(isinstance(part, Logdet) and part.has(self.search_range.symbol) for part in parts):
                sentences.append(takeover.bound.logdet_text)

        if takeover.is_anchored and any(isinstance(part, Eigenvalue) for part in parts):
            sentences.append(f"No later eigenvalue exceeds that at {name} = {start}.")
        elif takeover.is_anchored:
            sentences.append(
                f"D and its derivatives were continued from their proved values at {name} = {start}, using that "
                "|D⁽ʲ⁾(z)| falls and that z^j |D⁽ʲ⁾(z)| rises for each j ≥ 1."
            )
        where = "on the whole range" if takeover.start == self.search_range.low else f"from {name} = {start} on"
        sentences.append(f"These bounds satisfy the inequality {where}.")
        return sentences

    def _near_sentence(self, takeover: Takeover | None) -> str:
        place = "On the whole range" if takeover is None else "Before that"
        sentence = (
            f"{place}, each eigenvalue or sum over the eigenvalues is monotone in {plain(self.meaning)}, so its proved "
            "values at finitely many points bound it in between."
        )
        return sentence if self.search_range.is_whole else f"{sentence} Near 0, Taylor's theorem was used."

"""The size of a design that reaches a target error, which `samples` returns if the training inputs are chosen.

`designs.smallest_size` searches for it, and this module words the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import sympy as sp

from theorywb.base.aliases import JsonObject
from theorywb.base.errors import NoProofError
from theorywb.base.estimate import Estimate
from theorywb.learning.design_curve import curve_of_design, sizes_near_round_numbers
from theorywb.learning.designs.smallest_size import smallest_size
from theorywb.learning.pointwise import PointwiseErrors
from theorywb.learning.samples_result import Samples
from theorywb.learning.true_curve.evaluation import Effort
from theorywb.model.aliases import NumberLike
from theorywb.model.reading import require_probability
from theorywb.output.blocks import Block, Paragraph
from theorywb.output.curves import Curves
from theorywb.output.latex import Numeral
from theorywb.output.numerals import short_text
from theorywb.output.tables import Table
from theorywb.theory.question import Question

_NO_PROOF = (
    "The size of a design cannot be certified. The proved bounds on the number of samples are for random inputs, and "
    "the error of a design comes from a numerical integral whose error is estimated. Leave out --certify."
)
_NO_BOUNDS = "The bounds at_least and at_most are for random training inputs, and do not apply to a design."
_NOT_ALL_TRIED = "The error of this design need not fall at every step, and not every smaller size was tried."

# How the answer names so many points of each kind of design.
_DESIGNS_IN_WORDS = {
    "grid": "A grid of {points}",
    "sobol": "A Sobol design of {points}",
    "greedy": "A greedy design of {points}",
    "optimal": "An optimal design of {points}",
    "given": "The design, cut off after {points},",
}

# The figure goes on to twice the answer if that is quick, and at least to the first of these sizes. Both are choices.
_FEWEST_DRAWN_POINTS = 10
_MOST_POINTS_TO_GO_BEYOND = 1000


@dataclass(frozen=True, repr=False)
class DesignSamples(Samples):
    """DesignSamples are the Samples of a design, with its `_error` at the estimate and its `_notes_in_summary`."""

    _error: Estimate = field(kw_only=True)
    _notes_in_summary: tuple[str, ...] = field(kw_only=True)

    @property
    def _kind(self) -> str:
        assert self._question.design is not None
        return self._question.design.kind

    @property
    def _method(self) -> str:
        return "numeric"

    def to_json(self) -> JsonObject:
        """Return the JSON of any number of samples, with the kind of the `design` and the error that it `reached`."""
        return super().to_json() | {"design": self._kind, "reached": self._error.to_json()}

    def _blocks(self, width: int) -> Sequence[Block]:
        points = "one point" if self.estimate == 1 else f"{self.estimate} points"
        design = _DESIGNS_IN_WORDS[self._kind].format(points=points)
        answer = f"{design} brings the mean squared error down to {self._mse}."
        if self.estimate == 0:
            answer = f"The mean squared error is within {self._mse} before any point of the design."
        lines = [f"The problem: {self._question.title}.", self._sentence_on_estimate(), *self._notes_in_summary]
        return [Paragraph(answer, "bold"), *map(Paragraph, lines)]

    def _sentence_on_estimate(self) -> str:
        """Say what error is reached, and which other sizes its uncertainty allows."""
        assert self.estimate_range is not None
        sentence = f"The error at that size is {short_text(self._error)}."
        least, most = self.estimate_range
        if least == most:
            return sentence
        extent = f"from {least} to {most}" if most else f"at least {least}, and may be far larger"
        return f"{sentence} Allowing for the uncertainty of the errors, the size is {extent}."

    def _table(self) -> Table:
        assert self._question.design is not None
        rows: list[list[str | None]] = [
            ["at_least", None, "not available for a design"],
            ["estimate", str(self.estimate), f"the computed error of {self._question.design.text}"],
            ["at_most", None, "not available for a design"],
        ]
        title = f"Size of the design for a mean squared error of {self._mse}: {self._question.title}"
        return replace(super()._table(), rows=rows, title=title)

    def _latex(self) -> str:
        assert self.estimate_range is not None
        rows = [
            ["Points of the design", Numeral(str(self.estimate))],
            ["Their error", Numeral(short_text(self._error))],
        ]
        least, most = self.estimate_range
        if least != most:
            ends = [("Fewest possible points", least), ("Most possible points", most)]
            rows += [[words, Numeral(str(count))] for words, count in ends if count is not None]
        return Table(["", "Value"], rows, self._table().title, self._notes_in_summary).latex_for_a_paper()

    def _curves_to_draw(self) -> Curves:
        """Return the error of the design at round sizes and at the estimate. A costly one ends there."""
        assert self._pointwise is not None
        study = self._pointwise.study
        is_quick = self._kind != "optimal" and self.estimate <= _MOST_POINTS_TO_GO_BEYOND
        last = max(2 * self.estimate if is_quick else self.estimate, _FEWEST_DRAWN_POINTS)
        sizes = {*sizes_near_round_numbers(study, last), self.estimate} - {0}
        return curve_of_design(self._pointwise, sorted(sizes), [study.error_name], are_named=True)


def samples_of_design(
    question: Question, target: sp.Expr, mse: NumberLike, certify: bool, effort: Effort
) -> DesignSamples:
    """Return the smallest size of the question's design that reaches the `target`, which the user typed as `mse`."""
    if certify or question.subject.needs_proof:
        raise NoProofError(_NO_PROOF)
    require_probability(question.subject.problem, "samples")
    pointwise = PointwiseErrors(question, effort.seed, effort.tolerance)
    found = smallest_size(pointwise.study, float(target), str(mse))
    notes = pointwise.study.notes + (() if found.is_smallest else (_NOT_ALL_TRIED,))
    name = pointwise.study.error_name
    return DesignSamples(
        at_least=None,
        estimate=found.size,
        at_most=None,
        estimate_range=(found.least, found.most),
        source="design",
        notes=(*notes, _NO_BOUNDS),
        supported_n=None,
        proof=None,
        hypotheses=(),
        _question=question,
        _mse=mse,
        _quantities=(name, name, name),
        _seed=effort.seed,
        _pointwise=pointwise,
        _error=found.errors[found.size],
        _notes_in_summary=notes,
    )

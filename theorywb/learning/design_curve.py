"""The learning curve of a design, which `curve` returns if the training inputs are chosen and not random.

The package `designs` computes the values. This module chooses the sizes if the user gave none, lays out the rows, and
words the result. Nothing is simulated, and the spectrum is solved only for a quantity that needs it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import mpmath as mp

from theorywb.base.aliases import JsonObject
from theorywb.base.decimals import FLOAT_DIGITS
from theorywb.base.delivery import delivered, in_plainest_numbers
from theorywb.base.errors import NoAnswerError, Shortfall, notify
from theorywb.base.estimate import Estimate, aimed_digits, working_precision
from theorywb.learning.curve_result import CurveRow, LearningCurve
from theorywb.learning.designs.study import DesignStudy
from theorywb.learning.designs.theory_of_design import FOR_RANDOM_INPUTS, TheoryOfDesign
from theorywb.learning.pointwise import PointwiseErrors
from theorywb.learning.true_curve.evaluation import GUIDE_DIGITS, ON_THE_PRIOR, ON_THE_TRUTH, TrueValue
from theorywb.learning.true_curve.guide import full_error
from theorywb.learning.true_curve.ranges import Range
from theorywb.output import labels
from theorywb.output.curve_columns import ShownQuantity
from theorywb.output.curves import Kind
from theorywb.output.labels import QuantityLabel
from theorywb.output.numerals import SUMMARY_DIGITS, note_on_errors
from theorywb.output.results import Progress
from theorywb.output.tables import Table
from theorywb.simulation.quantities import QUANTITIES as SIMULATED
from theorywb.theory.quantities.catalogue import QUANTITIES

OF_A_DESIGN = (*ON_THE_TRUTH, *ON_THE_PRIOR, "mse_max")

# The default sizes reach up to these, which take a few seconds in all. Each size of an optimal design, and each best
# ridge, takes a search of its own. The numbers are choices.
_LARGEST_DEFAULT_SIZE = 1000
_LARGEST_DEFAULT_OPTIMAL_SIZE = 20
_LARGEST_DEFAULT_SIZE_WITH_BEST_RIDGE = 100

_USUAL_TOLERANCE = 0.01  # it is reported if the user gave none, since every error of a design then aims at less

_RISK_UNDER_TEST = "The information gain depends on the design alone, and not on the test inputs."
_RISK_IN_A_PAPER = "The cumulative risk of a design is its information gain."


@dataclass(frozen=True, repr=False)
class DesignCurve(LearningCurve):
    """A DesignCurve is a LearningCurve whose values are computed for the points of a design of this `_kind`."""

    _kind: str = ""
    _notes: tuple[str, ...] = ()

    def to_json(self) -> JsonObject:
        """Return the JSON of any learning curve, with the kind of the `design` and the `notes` on it."""
        return super().to_json() | {"design": self._kind, "notes": list(self._notes)}

    def _true_value_json(self, name: str, true_value: TrueValue, quantities: JsonObject) -> JsonObject:
        """Keep all the accurate digits of the value, which may be more than those of a simulation."""
        return super()._true_value_json(name, true_value, quantities) | {"value": quantities[name]["value"]}

    def _digits_of_ends(self) -> int:
        return FLOAT_DIGITS

    def _chief_names(self) -> Sequence[str]:
        return ON_THE_TRUTH if "truth_mse" in self.kinds else (*ON_THE_PRIOR, "mse_max")

    def _reasons_in_summary(self) -> Mapping[str, str]:
        """Leave out the bounds for random inputs, unless the user asked for them by name."""
        reasons = super()._reasons_in_summary()
        return {name: reason for name, reason in reasons.items() if self._are_named or reason != FOR_RANDOM_INPUTS}

    def _heading(self, quantity: ShownQuantity, shown: Sequence[ShownQuantity]) -> str:
        if quantity.name == "risk":
            return "information gain\n(risk)"
        if quantity.name == "mse_max" and "truth_mse" in self.kinds:
            return "largest average\nover the prior\n(mse_max)"
        if quantity.topic == labels.GAIN:
            return f"{quantity.words} on\nthe best design's gain\n({quantity.name})"
        return super()._heading(quantity, shown)

    def _pair_of_bounds(self, name: str) -> None:
        return None

    def _shows_sources(self) -> bool:
        return False

    def _notes_on_errors(self, shown_names: Sequence[str]) -> list[str]:
        shown = [row.quantities[name] for row in self.rows for name in shown_names]
        return [note_on_errors([estimate for estimate in shown if estimate], self._shown_digits), *self._notes]

    def _notes_for_a_paper(self, quantities: Sequence[ShownQuantity]) -> list[str]:
        shown = [value for quantity in quantities for value in quantity.values if value]
        has_risk = any(quantity.name == "risk" for quantity in quantities)
        on_errors = note_on_errors(shown, self._shown_digits, only_if_shown=True)
        return [on_errors, *([_RISK_IN_A_PAPER] if has_risk else []), *self._notes]

    def _table(self) -> Table:
        table = super()._table()
        return replace(table, notes=[*self._notes, *table.notes])


def default_sizes(study: DesignStudy) -> list[int]:
    """Return possible sizes near 1, 2, 5, 10 and so on. A design that the user gave ends with all its points."""
    design = study.design
    last = _LARGEST_DEFAULT_SIZE
    if study.question.setting.ridge is None:
        last = _LARGEST_DEFAULT_SIZE_WITH_BEST_RIDGE
    if study.stated.kind == "optimal":
        last = _LARGEST_DEFAULT_OPTIMAL_SIZE
    if study.stated.points is not None:
        last = design.largest_n
        if last < len(study.stated.points):
            notify(
                f"The errors can be computed for at most {last} points, so the later rows of the design are not used."
            )
    return sizes_near_round_numbers(study, last)


def sizes_near_round_numbers(study: DesignStudy, last: int) -> list[int]:
    """Return the possible size nearest to each of 1, 2, 5, 10… below `last`, and to `last` itself."""
    possible = study.design.sizes_up_to(study.design.largest_n)
    round_numbers = [digit * 10**decade for decade in range(len(str(last))) for digit in (1, 2, 5)]
    aims = [number for number in round_numbers if number < last] + [last]
    return sorted({min(possible, key=lambda size: abs(math.log(size / aim))) for aim in aims})


def curve_of_design(
    pointwise: PointwiseErrors,
    sizes: Sequence[int],
    names: Sequence[str],
    digits: int | None = None,
    are_named: bool = False,
    progress: Progress | None = None,
) -> DesignCurve:
    """Return the named quantities of a design at some of its possible sizes."""
    study = pointwise.study
    question = study.question
    with working_precision(digits):
        theory = TheoryOfDesign(study, max(digits or 0, GUIDE_DIGITS))
        rows, reasons = _rows(theory, sizes, names, digits, progress)
    if digits:
        _notify_of_missing_digits(rows, digits)

    kinds: dict[str, Kind] = {name: _kind(name) for name in names}
    notes = study.notes
    if question.test and any(row.quantities.get("risk") for row in rows):
        notes += (_RISK_UNDER_TEST,)
    spectrum = theory.curve_in_use
    method = spectrum.source.method if spectrum else "numeric"
    return DesignCurve(
        rows=rows,
        method=method,
        kinds=kinds,
        reasons=reasons,
        title=f"{question.title} ({method})",
        digits=aimed_digits(digits),
        tail=spectrum.sums.tail if spectrum else None,
        tolerance=study.tolerance or _USUAL_TOLERANCE,
        _labels={name: _label(name) for name in names if name not in theory.defined},
        _shown_digits=digits or SUMMARY_DIGITS,
        _are_named=are_named,
        _pointwise=pointwise,
        _kind=study.stated.kind,
        _notes=notes,
    )


def _kind(name: str) -> Kind:
    return QUANTITIES[name].kind if name in QUANTITIES and name not in OF_A_DESIGN else "value"


def _label(name: str) -> QuantityLabel:
    if name == "mse_max":
        return QuantityLabel(labels.MSE_MAX, "true value")
    return QuantityLabel(SIMULATED[name].topic, "true value") if name in OF_A_DESIGN else QUANTITIES[name].label


def _rows(
    theory: TheoryOfDesign, sizes: Sequence[int], names: Sequence[str], digits: int | None, progress: Progress | None
) -> tuple[list[CurveRow], dict[str, str]]:
    """Return a row for each size, and the reason for each quantity that is missing from any."""
    own_names = list(dict.fromkeys([*(name for name in names if name in OF_A_DESIGN), *theory.errors_in_definitions]))
    own_values, own_reasons = theory.study.values(own_names, sizes, progress)

    rows = []
    reasons = {}
    for size in sizes:
        errors = {name: own_values.get((size, name)) or own_reasons[name] for name in own_names}
        values: dict[str, Estimate | None] = dict.fromkeys(names)
        true_values = {}
        for name in names:
            try:
                value = theory.value(name, size, errors)
            except NoAnswerError as refusal:
                reasons[name] = str(refusal)
                continue
            if name in OF_A_DESIGN:
                true_values[name] = _true_value(value)
                values[name] = in_plainest_numbers(true_values[name].estimate, SUMMARY_DIGITS)
            elif digits:
                values[name] = delivered(value, digits, f"{name} at n = {size}")
            else:
                values[name] = in_plainest_numbers(value, GUIDE_DIGITS)
        rows.append(CurveRow(size, values, true_values))
    return rows, reasons


def _true_value(value: Estimate) -> TrueValue:
    """Return a computed error with a range that is meant to cover it."""
    extent = Range.around(mp.mpf(value.value), full_error(value))
    return TrueValue(extent, "design", "bound" if value.error_kind == "bound" else "estimate")


def _notify_of_missing_digits(rows: Sequence[CurveRow], digits: int) -> None:
    """Give one notice if some error of the design has fewer accurate digits than the user asked for."""
    reached = [(value.estimate.digits, name, row.n) for row in rows for name, value in row._true_values.items()]
    fewest, name, size = min(reached, default=(digits, "", 0))
    if fewest < digits:
        message = (
            f"{name} at n = {size}: only {int(fewest)} of the {digits} digits aimed at could be computed accurately."
        )
        notify(message, Shortfall)

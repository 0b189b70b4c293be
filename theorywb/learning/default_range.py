"""The numbers of random samples at which `curve` gives its values if the user names none."""

from __future__ import annotations

import mpmath as mp
import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.learning.true_curve.evaluation import most_training_rows
from theorywb.learning.true_curve.guide import Guide
from theorywb.model.targets import Labels
from theorywb.theory.question import Question

# The default range ends once the predicted error has fallen by this factor, or has almost stopped falling from one
# decade to the next, and at the latest at 10 to the last power. It has at most about so many rows. All are choices.
_DEFAULT_FALL = 1e-4
_STALLED = 0.85
_LAST_DEFAULT_DECADE = 12
_FIRST_STALLED_DECADE = 3  # the error may be flat at first, while most inputs have no neighbour
_MOST_DEFAULT_ROWS = 15

# For rows of data it ends once it has passed both their number and this multiple of their `supported_n`.
_PAST_THE_SUPPORT = 10


def default_counts(question: Question, guide: Guide) -> list[sp.Expr]:
    """Return round numbers of samples from 1 on, over which the predicted error falls by several decades."""
    last = 10 ** _last_default_decade(question, guide)
    if isinstance(question.target, Labels):
        last = min(last, most_training_rows(question))
    decades = range(len(str(last)))
    for leading_digits in ((1, 2, 5), (1, 3), (1,)):
        counts = [digit * 10**decade for decade in decades for digit in leading_digits if digit * 10**decade <= last]
        if len(counts) <= _MOST_DEFAULT_ROWS:
            break
    return [sp.Integer(count) for count in counts]


def _last_default_decade(question: Question, guide: Guide) -> int:
    """Return the power of 10 at which the default range ends."""

    def predicted_error(n: int) -> mp.mpf:
        parts = ("truth_bias", "truth_variance") if question.target else ("mse",)
        return mp.fsum(guide.prediction(name, sp.Integer(n)).value for name in parts)

    assert question.subject.problem is not None
    rows = question.subject.problem.inputs.finite_points
    row_count = 0 if rows is None else len(rows)
    errors = []
    for decade in range(_LAST_DEFAULT_DECADE + 1):
        try:
            errors.append(predicted_error(10**decade))
        except NoAnswerError:
            if 10**decade == guide.curve.source.rank:  # without a ridge, only this n has no prediction
                continue
            return max(decade, _FIRST_STALLED_DECADE)
        supported_n = guide.curve.supported_n(sp.Integer(10**decade))
        is_unsupported = supported_n is not None and 10**decade >= max(_PAST_THE_SUPPORT * supported_n, row_count)
        has_fallen = errors[-1] <= _DEFAULT_FALL * errors[0]
        has_stalled = decade >= _FIRST_STALLED_DECADE and _STALLED * errors[-2] < errors[-1] < _STALLED * errors[0]
        if decade and (has_fallen or has_stalled or is_unsupported or _is_vague(question, guide, decade)):
            return decade
    return _LAST_DEFAULT_DECADE


def _is_vague(question: Question, guide: Guide, decade: int) -> bool:
    """Say whether the theory under test inputs is too uncertain at this power of 10 to guide the curve any further."""
    if question.test is None or decade < _FIRST_STALLED_DECADE:
        return False
    return not guide.prediction("truth_bias" if question.target else "mse", sp.Integer(10**decade)).is_usable

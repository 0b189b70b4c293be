"""The number of samples at which a curve falls to a target, for a learner with any ridge and any true function."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import mpmath as mp
import sympy as sp

from theorywb.base.errors import MissingError, NoAnswerError
from theorywb.model.setting import NEEDS_MATCH
from theorywb.output.curves import count_text
from theorywb.theory.curves.curve import Curve
from theorywb.theory.quantities.catalogue import QUANTITIES

_MOST = 10**40
_CLOSE = 10**6  # a count is found to one part in this many
_PAST_THE_PEAK = 4  # times the rank


def counts_for(curve: Curve, target: mp.mpf) -> tuple[dict[str, int | None], dict[str, str], list[str]]:
    """The three counts of `samples`, the quantity behind each, and notes."""
    setting, counts = curve.setting, dict[str, int | None].fromkeys(("at_least", "estimate", "at_most"))
    if curve.target is None and not setting.is_matched:
        raise NoAnswerError(f"The error averaged over the prior is not known. {NEEDS_MATCH}")
    lower = "mse_lower_noise_free" if setting.noise == 0 else "mse_lower"
    by = {"at_least": lower, "estimate": "truth_mse_predicted" if curve.target else "mse_lc", "at_most": "mse_upper"}

    def bracket(count: str, side: int) -> tuple[int, int]:
        def value(n: int) -> mp.mpf:
            if n == curve.source.rank and curve.target and not curve.ridge(sp.Integer(n)).value:
                return mp.inf
            found = QUANTITIES[by[count]].value(curve, sp.Integer(n))
            return found.value + side * found.error

        return _last_crossing(value, target, _PAST_THE_PEAK * (curve.source.rank or 0) * bool(curve.target))

    counts["estimate"] = bracket("estimate", 0)[1]
    if curve.target:
        return counts, by, ["For a given true function there is a prediction, and no bound."]
    counts["at_least"] = bracket("at_least", -1)[0] + 1
    with suppress(NoAnswerError):
        counts["at_most"] = bracket("at_most", 1)[1] if curve.supported_n(sp.S.One) is None else None
    notes = ["No upper bound on the error reaches the target."] * (counts["at_most"] is None)
    return (
        counts,
        by,
        notes + ["at_least takes the error to fall with n, though the noise changes."] * bool(setting.noise),
    )


def _last_crossing(value: Callable[[int], mp.mpf], target: mp.mpf, peak: int) -> tuple[int, int]:
    """Two close counts, above the target and within it. Up to `peak` the curve may rise again."""
    low, high, n, last = 0, 0, 1, mp.inf
    while not high or n <= peak:
        try:
            last = value(n)
        except MissingError:
            raise
        except NoAnswerError as error:
            raise NoAnswerError(f"At n = {count_text(low)} the error is still {mp.nstr(last, 4)}. {error}") from None
        low, high = (n, 0) if last > target else (low, high or n)
        if n > _MOST:
            raise NoAnswerError(f"The error does not fall that far: at n = {count_text(n)} it is {mp.nstr(last, 4)}.")
        rank = peak // _PAST_THE_PEAK
        n = rank if n < rank < 2 * n else n * (2 if n < max(peak, 64) else 16)
    while high - low > max(1, high // _CLOSE):
        middle = (low + high) // 2
        low, high = (middle, high) if value(middle) > target else (low, middle)
    return low, high

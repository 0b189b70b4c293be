"""The safety factors of estimated errors, and the function that turns rival computations into an error.

Where no theorem bounds an error, we compute the same number in several ways. The way that we trust most gives the
*best* value, and the others are its *rivals*: a coarser quadrature, say, or another law for the tail. Their largest
difference from the best, times a safety factor, is the estimated error.
"""

from __future__ import annotations

from collections.abc import Iterable

from theorywb.base.aliases import Real

# An estimated error is this many times the difference between two computations. The difference falls short of the
# error when both err in the same direction. The factor covers the best value if the rival's error is at least 4/3 of
# it. It is tuned: a smaller one lets true errors escape, and a larger one forces finer solves for the same digits.
SAFETY = 3.0

# A further factor for a rival that is the same formula as the best, fitted to earlier eigenvalues. The two lack the
# same terms, and so share most of their bias. It is tuned.
SAME_FORMULA_CAUTION = 1.5


def disagreement(best: Real, rivals: Iterable[Real], caution: float = 1.0) -> Real:
    """Return the estimated error of `best`, which is SAFETY · caution · max |rival − best|, or 0 without rivals.

    A `caution` above 1 is for rivals that share the bias of the best value.

    >>> disagreement(1.0, [1.25, 0.5])
    1.5
    """
    return SAFETY * caution * max((abs(rival - best) for rival in rivals), default=0)

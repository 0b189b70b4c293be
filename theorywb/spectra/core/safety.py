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

# The factor where a wider error is not the safe side, or where the margin is in the inputs already. One case is the
# check of a fitted constant against a derived one, which a wider error would make easier to pass. The other is a sum
# with every eigenvalue raised by its own error, which is near the worst case as it stands. It is tuned.
CHECK_SAFETY = 2.0

# The *cautions* below multiply SAFETY where the rivals of a fitted tail share the bias of the best law, so that their
# disagreement understates its error. All are tuned.

# For a rival that is the same formula as the best, fitted to earlier eigenvalues. The two lack the same terms. It is
# used where those terms fall quickly, as on spheres and for the factors of a product.
SAME_FORMULA_CAUTION = 1.5

# For rivals from one basis where the best law is tested less sharply. On a box the count is ragged, and all the fits
# follow the same ripple. In the constant of a product's rate, a sum that barely converges rests on the far tail.
FEW_RIVALS_CAUTION = 3.0

# For a leading term that is fitted on an unbounded support. Later modes reach ever further into the density's tail,
# which no resolved mode has seen, so the count approaches its limit only like a power of log k.
FAR_TAIL_CAUTION = 5.0


def disagreement(best: Real, rivals: Iterable[Real], caution: float = 1.0) -> Real:
    """Return the estimated error of `best`, which is SAFETY · caution · max |rival − best|, or 0 without rivals.

    A `caution` above 1 is for rivals that share the bias of the best value.

    >>> disagreement(1.0, [1.25, 0.5])
    1.5
    """
    return SAFETY * caution * max((abs(rival - best) for rival in rivals), default=0)


def error_of_fitted_formula(best: Real, rivals: Iterable[Real], mismatch: float) -> Real:
    """Return the estimated error of a number that rests on a formula fitted to the eigenvalues.

    The `rivals` are the same number by fits to earlier eigenvalues. `mismatch` is the share of the trace that the
    formula misses, and the number is taken to be wrong in that proportion too.
    """
    from_choice_of_window = disagreement(best, rivals, SAME_FORMULA_CAUTION)
    from_trace = SAFETY * SAME_FORMULA_CAUTION * mismatch * abs(best)
    return from_choice_of_window + from_trace

"""The greedy search for a design: among finitely many candidates, observe next where the posterior variance is largest.

An observation at the candidate c, with the noise variance s, lowers the posterior covariance R by

    R(·, c) R(c, ·) / (R(c, c) + s).

So the search is Cholesky's method with pivoting, with s added to each pivot, and it needs only the diagonal and the
pivots' rows of the prior covariance. With noise a candidate keeps some variance, and may be chosen again.

The search works in rounds, so that most of its work is in matrix products. A round follows only a *shortlist* of the
candidates with the largest variances. No variance ever rises, so the best of the shortlist is the best of all for as
long as it exceeds what the others had at the start of the round. The choices are therefore those of the plain rule.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy  # it loads scipy.linalg on first use

from theorywb.base.linear_algebra import CHOLESKY_NOISE, Entries

# These are tuned for speed, and do not change the choices.
_SHORTLIST = 384  # candidates that a round follows
_LONGEST_ROUND = 128  # choices in one round
_CHUNK = 2048  # entries of a row that are evaluated together


class GreedySearch:
    """A GreedySearch chooses up to `most` observations with the noise variance `noise`, among some candidates.

    `entries` gives blocks of the candidates' prior covariance, and `prior_variances` is its diagonal. The search
    compares the posterior variances times the `weights`, and a tie goes to the earlier candidate. Unless it
    `may_repeat`, it takes each candidate at most once.
    """

    def __init__(
        self,
        entries: Entries,
        prior_variances: np.ndarray,
        noise: float,
        most: int,
        weights: np.ndarray | None = None,
        may_repeat: bool = True,
    ) -> None:
        self._entries = entries
        self._noise = noise
        self._most = most
        self._may_repeat = may_repeat
        self._weights = np.ones(len(prior_variances)) if weights is None else weights.copy()
        self._rounding = CHOLESKY_NOISE * prior_variances
        self._chosen: list[int] = []
        # The prior less the posterior covariance is FᵀF, where F has a row for each choice. A row takes no memory
        # until it is written.
        self._factor = np.empty((most, len(prior_variances)))
        self.variances = prior_variances.astype(float)

    def first(self, count: int) -> np.ndarray:
        """Return the indices of the first `count` choices, or of fewer if no variance is left but rounding.

        A round is always finished, so the choices do not depend on the counts that were asked for.
        """
        while len(self._chosen) < min(count, self._most) and self._scores().max() > 0:
            self._run_round()
        return np.array(self._chosen[:count], dtype=int)

    def _scores(self) -> np.ndarray:
        """Return what the search compares: each weighted variance, or 0 where rounding hides the variance."""
        return np.where(self.variances > self._rounding, self.variances * self._weights, 0)

    def _run_round(self) -> None:
        """Make as many choices as the shortlist can decide, and then bring all the candidates up to date."""
        scores = self._scores()
        ranking = np.argsort(-scores, kind="stable")
        shortlist = np.sort(ranking[:_SHORTLIST])
        best_of_others = scores[ranking[_SHORTLIST:]].max(initial=0)

        rank = len(self._chosen)
        known = self._factor[:rank, shortlist]
        covariance = self._entries(shortlist, shortlist) - known.T @ known
        np.fill_diagonal(covariance, self.variances[shortlist])
        places, rows, pivots = zip(*self._choices_within(shortlist, covariance, best_of_others), strict=True)

        # This is the Cholesky factor of the posterior covariance of the round's noisy observations.
        triangle = np.tril(np.array(rows)[:, places].T, -1) + np.diag(pivots)
        self._observe(shortlist[list(places)], triangle, known[:, places])

    def _choices_within(
        self, shortlist: np.ndarray, covariance: np.ndarray, best_of_others: float
    ) -> Iterator[tuple[int, np.ndarray, float]]:
        """Yield each choice of a round: its place in the shortlist, its row of F there, and the root of its pivot."""
        variances = self.variances[shortlist]
        weights = self._weights[shortlist]
        rounding = self._rounding[shortlist]
        rows = np.empty((min(_LONGEST_ROUND, self._most - len(self._chosen)), len(shortlist)))
        for step in range(len(rows)):
            scores = np.where(variances > rounding, variances * weights, 0)
            place = int(scores.argmax())
            if scores[place] <= 0 or scores[place] < best_of_others:
                return
            pivot = np.sqrt(variances[place] + self._noise)
            rows[step] = (covariance[place] - rows[:step, place] @ rows[:step]) / pivot
            variances -= rows[step] ** 2
            if not self._may_repeat:
                weights[place] = 0
            yield place, rows[step], pivot

    def _observe(self, chosen: np.ndarray, triangle: np.ndarray, known: np.ndarray) -> None:
        """Add the rows of F for the chosen candidates, at which its earlier rows have the values `known`."""
        rank = len(self._chosen)
        new_rows = self._factor[rank : rank + len(chosen)]
        np.matmul(known.T, self._factor[:rank], out=new_rows)
        everyone = np.arange(len(self.variances))
        for start in range(0, len(everyone), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            unexplained = self._entries(chosen, everyone[chunk]) - new_rows[:, chunk]
            # Solving from the right with the transposes saves BLAS a copy.
            new_rows[:, chunk] = scipy.linalg.blas.dtrsm(1.0, triangle, unexplained.T, side=1, lower=1, trans_a=1).T
        self.variances -= np.einsum("ki,ki->i", new_rows, new_rows)
        self._chosen += chosen.tolist()
        if not self._may_repeat:
            self._weights[chosen] = 0

"""The greedy search for a design: among finitely many candidates, observe next where the posterior variance is largest.

An observation at the candidate c, with the noise variance s, lowers the posterior covariance R by

    R(·, c) R(c, ·) / (R(c, c) + s).

So the search is Cholesky's method with pivoting, with s added to each pivot, and it needs only the diagonal and the
pivots' rows of the prior covariance. With noise a candidate keeps some variance, and may be chosen again.

The search works in rounds, so that most of its work is in matrix products. A round first *proposes* several choices, by
following the rule on a short list of promising candidates. It then computes their effect on all the candidates, and
keeps the proposals up to the first that another candidate would have beaten.
"""

from __future__ import annotations

import numpy as np
import scipy  # it loads scipy.linalg on first use

from theorywb.base.linear_algebra import CHOLESKY_NOISE, Entries

# These are tuned for speed. The short list has several parts, since the leaders may all lie on one peak.
_LEADERS = 192  # candidates with the largest variances
_FOLLOWERS = 192  # further ones, which are spread over the rest of the ranking
_RECENT = 64  # of the latest choices, since noisy observations return to the same places
_SPREAD = 257  # of the first candidates, which are listed too if there is slack
_SHORTEST_ROUND = 4  # proposals
_LONGEST_ROUND = 128
_CHUNK = 2**16  # entries that are evaluated together

# So many choices are made without any slack, since rounds are cheap while the factor is small.
STRICT_CHOICES = 128


class GreedySearch:
    """A GreedySearch chooses up to `most` observations with the noise variance `noise`, among some candidates.

    `entries` gives blocks of the candidates' prior covariance, and `prior_variances` is its diagonal. The search
    compares the posterior variances times the `weights`, and a tie goes to the earlier candidate. Unless it
    `may_repeat`, it takes each candidate at most once.

    A later choice may fall short of the largest variance by the share `slack`. A little slack saves most of the work
    for a smooth kernel with much noise, whose variance is nearly the same at many candidates. It saves more if the
    first candidates are spread widely, since one of them is then nearly the best on whichever peak is highest.
    """

    def __init__(
        self,
        entries: Entries,
        prior_variances: np.ndarray,
        noise: float,
        most: int,
        weights: np.ndarray | None = None,
        may_repeat: bool = True,
        slack: float = 0.0,
    ) -> None:
        self._entries = entries
        self._noise = noise
        self._most = most
        self._may_repeat = may_repeat
        self._slack = slack
        self._weights = np.ones(len(prior_variances)) if weights is None else weights.copy()
        self._rounding = CHOLESKY_NOISE * prior_variances
        self._chosen: list[int] = []
        self._round_length = _SHORTEST_ROUND
        # The prior less the posterior covariance is FᵀF, where F has a row for each choice. A row takes no memory
        # until it is written.
        self._factor = np.empty((most, len(prior_variances)))
        self.variances = prior_variances.astype(float)

    def first(self, count: int) -> np.ndarray:
        """Return the indices of the first `count` choices, or of fewer if no variance is left but rounding.

        A round is always finished, so the choices do not depend on the counts that were asked for.
        """
        while len(self._chosen) < min(count, self._most) and self._scores().max() > 0:
            proposals, triangle = self._proposals(self._short_list())
            self._write_rows(proposals, triangle)
            kept = self._keep_while_best(proposals)
            self._round_length = min(kept + kept // 2 + _SHORTEST_ROUND, _LONGEST_ROUND)
        return np.array(self._chosen[:count], dtype=int)

    def _scores(self) -> np.ndarray:
        return _scores_of(self.variances, self._weights, self._rounding)

    def _short_list(self) -> np.ndarray:
        """Return the ascending indices of the candidates that a round follows. The best one is among them."""
        scores = self._scores()
        ranking = np.argsort(-scores)
        if len(ranking) <= _LEADERS + _FOLLOWERS:
            return np.arange(len(ranking))
        followers = ranking[np.geomspace(_LEADERS, len(ranking) - 1, _FOLLOWERS).astype(int)]
        spread = range(min(_SPREAD, len(ranking)) if self._slack else 0)
        return np.unique([scores.argmax(), *ranking[:_LEADERS], *followers, *spread, *self._chosen[-_RECENT:]])

    def _proposals(self, listed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the next choices among the listed candidates, with the Cholesky factor of their noisy observations."""
        rank = len(self._chosen)
        length = min(self._round_length, self._most - rank)
        factor = np.empty((rank + length, len(listed)))
        factor[:rank] = self._factor[:rank, listed]
        variances = self.variances[listed]
        weights = self._weights[listed]
        rounding = self._rounding[listed]

        # With slack the rounds are long, and one product for the rows that are known saves reading them at each step.
        known = rank if self._slack else 0
        explained = factor[:known].T @ factor[:known]

        places = []
        roots_of_pivots = []
        for step in range(rank, rank + length):
            scores = _scores_of(variances, weights, rounding)
            place = int(scores.argmax())
            if scores[place] <= 0:
                break
            covariances = self._entries(listed[[place]], listed)[0] - explained[place]
            covariances -= factor[known:step, place] @ factor[known:step]
            root = np.sqrt(variances[place] + self._noise)
            factor[step] = covariances / root
            variances -= factor[step] ** 2
            if not self._may_repeat:
                weights[place] = 0
            places.append(place)
            roots_of_pivots.append(root)
        below_diagonal = np.tril(factor[rank : rank + len(places), places].T, -1)
        return listed[places], below_diagonal + np.diag(roots_of_pivots)

    def _write_rows(self, proposals: np.ndarray, triangle: np.ndarray) -> None:
        """Write the rows that the proposals would add to F, after those of the choices so far."""
        known = self._factor[: len(self._chosen)]
        new_rows = self._factor[len(known) : len(known) + len(proposals)]
        np.matmul(known[:, proposals].T, known, out=new_rows)
        everyone = np.arange(len(self.variances))
        width = _CHUNK // len(proposals)
        for start in range(0, len(everyone), width):
            chunk = slice(start, start + width)
            unexplained = self._entries(proposals, everyone[chunk]) - new_rows[:, chunk]
            # Solving from the right with the transposes saves BLAS a copy.
            new_rows[:, chunk] = scipy.linalg.blas.dtrsm(1.0, triangle, unexplained.T, side=1, lower=1, trans_a=1).T

    def _keep_while_best(self, proposals: np.ndarray) -> int:
        """Choose the proposals in turn while each is the best of all the candidates, and return how many were."""
        for kept, candidate in enumerate(proposals):
            rank = len(self._chosen)
            scores = self._scores()
            slack = self._slack if rank >= STRICT_CHOICES else 0
            if scores[candidate] <= 0 or scores[candidate] < (1 - slack) * scores.max():
                return kept
            self.variances -= self._factor[rank] ** 2
            self._chosen.append(int(candidate))
            if not self._may_repeat:
                self._weights[candidate] = 0
        return len(proposals)


def _scores_of(variances: np.ndarray, weights: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """Return what the search compares: each weighted variance, or 0 where rounding hides the variance."""
    return np.where(variances > rounding, variances * weights, 0)

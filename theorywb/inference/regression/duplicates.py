"""Telling a record that was entered twice from two replicates that happen to agree.

A *site* is a distinct point of the inputs, its rows are *replicates*, and replicates with one response are *tied*.
Counts, ratings and rounded readings tie all the time, and those rows are data. An exact repeat among continuous
responses is a copy. Copies matter because they say that there is no noise: if the replicates agree at every site, the
likelihood grows without bound as the noise variance goes to 0, whatever the other rows say.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import gammainc

from theorywb.base.errors import notify

# These thresholds are chosen, not derived. They lean towards keeping a row: once some replicates differ, a copy that
# stays does little harm.
_COARSE = 0.05  # a chance that two replicates tie, above which the responses are counts or ratings
_SIGNIFICANCE = 0.01  # the probability of so many ties, below which they are copies
_FEWEST_PASTED = 6  # distinct rows that must all be repeated before the whole table counts as repeated
_AT_A_LIMIT = 3  # rows that must share the least or the greatest response before it counts as a floor or a ceiling

_QUARTILE_RANGE = 1.349  # of a normal distribution, in standard deviations


def without_copies(points: np.ndarray, targets: np.ndarray, comment: str) -> np.ndarray:
    """The indices of the rows that are no copies of earlier ones. If there are copies, a notice ends in the comment."""
    table = _tabulated(points, targets)
    is_copy = _copies(table)
    if is_copy.any():
        notify(
            f"{is_copy.sum()} of the {len(targets)} rows repeat another in every input and in the response, "
            f"which noise would not allow, so each is counted once. {comment}"
        )
    return np.flatnonzero(~is_copy)


def rows_of_a_fold(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The indices of the rows to fit, among a part of data whose copies are gone already.

    These are all the rows, unless the part has lost every replicate that differs. Its likelihood would then have no
    maximum, so its ties count once.
    """
    table = _tabulated(points, targets)
    if table["site_varies"].any():
        return np.arange(len(targets))
    return np.flatnonzero(table["earlier"] == 0)


def _tabulated(points: np.ndarray, targets: np.ndarray) -> pd.DataFrame:
    """For each row: its `site` and `response`, how many rows have both (`tied`), and how many of those are `earlier`.

    `site_varies` says whether the site has different responses, and `sites_of_response` at how many sites the row's
    response occurs.
    """
    ranges = np.ptp(points, axis=0)
    cells = np.round(1e12 * (points - points.min(axis=0)) / np.where(ranges > 0, ranges, 1))
    sites = np.unique(cells, axis=0, return_inverse=True)[1].ravel()
    table = pd.DataFrame({"site": sites, "response": targets})
    equal_rows = table.groupby(["site", "response"])["response"]
    return table.assign(
        tied=equal_rows.transform("size"),
        earlier=equal_rows.cumcount(),
        site_varies=table.groupby("site")["response"].transform("nunique") > 1,
        sites_of_response=table.groupby("response")["site"].transform("nunique"),
    )


def _copies(table: pd.DataFrame) -> np.ndarray:
    """Whether each row is a copy of an earlier one."""
    is_repeat = table["earlier"].to_numpy() > 0
    if not is_repeat.any() or not table["site_varies"].any():
        return is_repeat

    distinct = table[~is_repeat]
    chance = _chance_of_a_tie(table) if _is_discrete(distinct) else 0.0
    times_pasted = np.gcd.reduce(distinct["tied"].to_numpy())
    if times_pasted > 1 and len(distinct) >= _FEWEST_PASTED and chance < _COARSE:
        return (table["earlier"] >= table["tied"] // times_pasted).to_numpy()

    # From here on, ties at a site whose replicates otherwise differ are kept. So is a site at which they all tie, if
    # the experiment is a replicated one, or if the response is at a floor or a ceiling.
    none = np.zeros(len(table), dtype=bool)
    if distinct.groupby("site")["site_varies"].first().mean() >= 0.5:
        return none
    is_doubtful = is_repeat & ~table["site_varies"] & ~_is_at_a_limit(table["response"])

    # A response that recurs at other sites is no sign of a copy.
    unexplained = table.loc[is_doubtful & (table["sites_of_response"] == 1), "site"].nunique()
    replicated_sites = table.loc[table.duplicated("site"), "site"].nunique()
    expected = chance * replicated_sites
    if unexplained == 0 or gammainc(unexplained, expected) > _SIGNIFICANCE:  # a Poisson count of at least so many
        return none
    return is_doubtful.to_numpy()


def _chance_of_a_tie(table: pd.DataFrame) -> float:
    """The chance that two replicates tie, averaged over the sites whose replicates differ.

    Replicates with the sd s, rounded to steps of q, tie with a chance of about q/(2√π s). The step is taken as the
    least gap between two responses. Each site has its own sd, since that of counts grows with their mean.
    """
    step = np.diff(np.unique(table["response"])).min()
    replicates = table[table["site_varies"]].groupby("site")["response"]
    sds = (replicates.quantile(0.75) - replicates.quantile(0.25)) / _QUARTILE_RANGE
    return float(np.mean(step / np.maximum(2 * np.sqrt(np.pi) * sds, step)))


def _is_discrete(distinct: pd.DataFrame) -> bool:
    """Whether the responses are whole numbers of steps apart, or recur between sites as logarithms of counts do."""
    gaps = np.diff(np.unique(distinct["response"]))
    steps = gaps / gaps.min()
    is_on_a_grid = np.allclose(steps, steps.round(), rtol=0, atol=0.01)
    recurring = distinct.loc[distinct["sites_of_response"] > 1, "response"].nunique()
    return bool(is_on_a_grid or recurring > 2)  # a floor and a ceiling recur among continuous responses too


def _is_at_a_limit(responses: pd.Series) -> pd.Series:
    """Whether each response is the least or the greatest, and common, as 0, 100% or a limit of detection is."""
    is_extreme = responses.isin([responses.min(), responses.max()])
    return is_extreme & (responses.groupby(responses).transform("size") >= _AT_A_LIMIT)

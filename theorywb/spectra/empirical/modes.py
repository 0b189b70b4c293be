"""The eigenpairs of K/m for m rows: all of them if the rows are few, and otherwise those of a low-rank factor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from theorywb.errors import InputError

Entries = Callable[[np.ndarray, np.ndarray], np.ndarray]  # the block of K at these rows and columns

EPS = float(np.finfo(float).eps)
DENSE_ROWS = 2500
_MOST_DENSE_ROWS = 5000  # for a kernel too rough for a factor
_MOST_COLUMNS = 2000
_WORK = 1e11  # rows × columns² of a factor
_PIVOTS = 128
_CHUNK = 2048
_PROBES = 1500


@dataclass(frozen=True)
class Modes:
    """K/m = Σ λ_k φ_k φ_kᵀ/m + R, where φ_k has the mean square 1 over the rows and R is positive semidefinite."""

    eigenvalues: np.ndarray
    functions: np.ndarray  # φ_k in column k
    rounding: float  # the error of one eigenvalue; none smaller is kept
    leftover: np.ndarray  # the diagonal of mR
    leftover_norm: float  # the Frobenius norm of R
    truncated: bool  # whether R is more than rounding
    lifts: np.ndarray | float = 0.0  # φ_kᵀRφ_k/m, which R adds to λ_k to first order


def decompose(entries: Entries, diagonal: np.ndarray, eps: float = EPS) -> Modes:
    """The modes of a matrix whose entries have the relative precision `eps`."""
    if len(diagonal) <= DENSE_ROWS:
        return _dense(entries, diagonal, eps)
    found = low_rank(entries, diagonal, min(_MOST_COLUMNS, int((_WORK / len(diagonal)) ** 0.5)), eps)
    if len(diagonal) <= _MOST_DENSE_ROWS and found.leftover.sum() > 1e-3 * diagonal.sum():
        return _dense(entries, diagonal, eps)
    return found


def indefinite() -> InputError:
    return InputError("The matrix of K on these rows is not positive semidefinite, so it is not a covariance.")


def slack(eps: float) -> float:
    """How negative an eigenvalue may be, as a share of the trace, and still be put down to rounding."""
    return max(1e-9, 4 * eps)


def _dense(entries: Entries, diagonal: np.ndarray, eps: float) -> Modes:
    m, rows = len(diagonal), np.arange(len(diagonal))
    values, vectors = linalg.eigh(entries(rows, rows) / m, driver="evd", overwrite_a=True)
    if values[0] < -slack(eps) * diagonal.mean():
        raise indefinite()
    # Noise is as likely to lower an eigenvalue as to raise it, so the most negative one measures it.
    rounding = max(32 * EPS * values[-1], eps * diagonal.mean(), -4 * values[0])
    kept = np.flatnonzero(values > rounding)[::-1]
    dropped = np.maximum(abs(values[values <= rounding]), rounding / m)
    leftover = np.full(m, dropped.sum())
    return Modes(values[kept], vectors[:, kept] * m**0.5, rounding, leftover, float(linalg.norm(dropped)), False)


def low_rank(entries: Entries, diagonal: np.ndarray, most: int, eps: float = EPS) -> Modes:
    """The modes of a Nyström approximation with at most `most` columns."""
    m = len(diagonal)
    noise = max(256 * EPS, 8 * eps)
    factor, leftover = _pivoted_cholesky(entries, diagonal, most, noise)
    truncated = len(factor) == most and leftover.sum() > noise * diagonal.sum()
    leftover = np.maximum(abs(leftover), EPS * diagonal)
    rows = np.random.default_rng(1).permutation(m)[:_PROBES]
    probe = factor[:, rows]
    values, vectors = linalg.eigh(factor @ factor.T / m, driver="evd")
    rounding = noise * diagonal.mean()
    kept = np.flatnonzero(values > rounding)[::-1]
    rotation = (vectors[:, kept] / np.sqrt(values[kept])).T
    for start in range(0, m, _CHUNK):  # in place, since the factor may take a gigabyte
        factor[: len(kept), start : start + _CHUNK] = rotation @ factor[:, start : start + _CHUNK]
    leftover += abs(values[values <= rounding]).sum()
    found = Modes(values[kept], factor[: len(kept)].T, rounding, leftover, float(leftover.mean()), bool(truncated))
    return _probed(entries(rows, rows) - probe.T @ probe, rows, found) if truncated else found


def _pivoted_cholesky(entries: Entries, diagonal: np.ndarray, most: int, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """F with K ≈ FᵀF, and the diagonal of K − FᵀF.

    Pivots are drawn in proportion to that diagonal (Chen, Epperly, Tropp and Webber, "Randomly pivoted Cholesky"), a
    block at a time. Those that the rest of their block nearly explains are passed over, which keeps the steps stable.
    """
    m, rng = len(diagonal), np.random.default_rng(0)
    factor, leftover, done = np.empty((most, m)), diagonal.copy(), 0
    while done < most and (weights := np.where(leftover > noise * diagonal, leftover, 0)).any():
        drawn = np.unique(rng.choice(m, _PIVOTS, p=weights / weights.sum()))
        known = factor[:done, drawn]
        block = entries(drawn, drawn) - known.T @ known
        np.fill_diagonal(block, leftover[drawn])
        lower, order, count, _ = linalg.lapack.dpstrf(block, tol=0.01 * leftover[drawn].max(), lower=True)
        count = min(count, most - done)
        chosen = order[:count] - 1
        inverse = linalg.solve_triangular(lower[:count, :count], np.eye(count), lower=True)
        new, known = factor[done : done + count], known[:, chosen].T
        for start in range(0, m, _CHUNK):
            part = slice(start, start + _CHUNK)
            new[:, part] = inverse @ (entries(drawn[chosen], np.arange(m)[part]) - known @ factor[:done, part])
        leftover -= np.einsum("ki,ki->i", new, new)
        done += count
        if leftover.min() < -(noise**0.5) * diagonal.max():
            raise indefinite()
        leftover[drawn[chosen]] = 0
    return factor[:done], leftover


def _probed(block: np.ndarray, rows: np.ndarray, found: Modes) -> Modes:
    """With the norm of R and the lifts, from its diagonal and from `block`, which is mR at these random rows."""
    m, leftover, functions = len(found.leftover), found.leftover, found.functions
    np.fill_diagonal(block, 0)
    norm = min(np.sqrt(np.mean(block**2) + np.mean(leftover**2) / m), leftover.mean())
    lifts = np.einsum("ik,ik->k", functions[rows], block @ functions[rows]) / len(rows) ** 2
    lifts = np.clip(lifts + np.einsum("i,ik,ik->k", leftover, functions, functions) / m**2, 0, norm)
    return replace(found, leftover_norm=float(norm), lifts=lifts / max(1, lifts.sum() / leftover.mean()))

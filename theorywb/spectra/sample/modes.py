"""The eigenpairs of K/m for m rows: all of them if the rows are few, and otherwise those of a low-rank factor."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from theorywb.base.errors import InputError
from theorywb.base.linear_algebra import CHOLESKY_NOISE, EPS, Entries, PartialCholesky, graded_eigh, pivoted_cholesky
from theorywb.spectra.core.trend import Trend

DENSE_ROWS = 2500
_MOST_DENSE_ROWS = 5000  # for a kernel too rough for a factor
_MOST_ROWS_BESIDE_TREND = 3200  # for a factor of full rank
_MOST_COLUMNS = 2000
_WORK = 1e11  # rows × columns² of a factor
_CHUNK = 2048
_PROBES = 1500
_ROUGH = 1e-3  # the share of the trace that a factor may leave out where the whole matrix could be used
_MOST_DOUBLE_ROWS = 3800  # beyond this a whole matrix is decomposed in single precision, apart from its top
_SINGLE = float(np.finfo(np.float32).eps)
_TOP, _SWEEPS = 32, 10  # how many eigenvalues that top has at most, and the steps of the iteration that finds them
_ENTRY_WORK = 8e9  # the entries of a factor, times the cost of one in arithmetic operations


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
    relative: float = 0.0  # a further error of each eigenvalue, as a share of it

    @property
    def errors(self) -> np.ndarray:
        return self.rounding + self.relative * self.eigenvalues


def decompose(entries: Entries, diagonal: np.ndarray, eps: float = EPS, cost: float = 1.0) -> Modes:
    """The modes of a matrix whose entries have the relative precision `eps`, and take `cost` operations each."""
    m = len(diagonal)
    most, is_affordable = _most_columns(m, cost), m <= _MOST_DENSE_ROWS and m * m * cost <= _ENTRY_WORK
    if m <= DENSE_ROWS or (is_affordable and _is_rough(entries, diagonal, most, eps)):
        return _dense(entries, diagonal, eps)
    return _low_rank(entries, diagonal, most, eps)


def _is_rough(entries: Entries, diagonal: np.ndarray, most: int, eps: float) -> bool:
    """Whether a factor would leave out too much, by a power law through what a quarter and an eighth of it leave."""
    factor = checked_cholesky(entries, diagonal, most // 4, eps)
    quarter = abs(factor.left_trace)
    eighth = quarter + np.sum(factor.rows[most // 8 :] ** 2)
    return bool(quarter > 0 and quarter * (quarter / eighth) ** 2 > _ROUGH * diagonal.sum())


def of_trend(trend: Trend) -> Modes:
    """The modes of a trend alone, which leave nothing out."""
    factor, m = trend.factor.copy(), trend.factor.shape[1]
    gram = factor @ factor.T / m
    values, vectors = graded_eigh(gram, gram.diagonal().min())
    return Modes(
        *_rotated(factor, values, vectors, 0.0), 0.0, np.zeros(m), 0.0, False, relative=trend.largest_relative_error
    )


def beside_trend(trend: Trend, entries: Entries, diagonal: np.ndarray, cost: float) -> Modes:
    """The modes of the sum of a trend and a matrix, with the rounding of that matrix alone."""
    m = len(diagonal)
    return _low_rank(entries, diagonal, m if m <= _MOST_ROWS_BESIDE_TREND else _most_columns(m, cost), EPS, trend)


def _most_columns(rows: int, cost: float) -> int:
    return min(_MOST_COLUMNS, int((_WORK / rows) ** 0.5), max(8, int(_ENTRY_WORK / rows / cost)))


def finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise InputError("K is not finite for some pair of rows.")
    return values


def indefinite() -> InputError:
    return InputError("The matrix of K on these rows is not positive semidefinite, so it is not a covariance.")


def slack(eps: float) -> float:
    """How negative an eigenvalue may be, as a share of the trace, and still be put down to rounding."""
    return max(1e-9, 4 * eps)


def _dense(entries: Entries, diagonal: np.ndarray, eps: float) -> Modes:
    m, rows = len(diagonal), np.arange(len(diagonal))
    values, vectors, noise = (_in_doubles if m <= _MOST_DOUBLE_ROWS else _in_singles)(entries(rows, rows) / m)
    if values.min() < -slack(eps) * diagonal.mean() - noise:
        raise indefinite()
    # Noise is as likely to lower an eigenvalue as to raise it, so the most negative one measures it.
    rounding = max(noise, eps * diagonal.mean(), -4 * values.min())
    kept = np.argsort(-values)[: np.sum(values > rounding)]
    dropped = abs(values[values <= rounding])
    dropped += rounding / max(len(dropped), 1)  # for what rounding the entries has hidden altogether
    leftover = np.full(m, dropped.sum())
    return Modes(values[kept], vectors[:, kept] * m**0.5, rounding, leftover, float(linalg.norm(dropped)), False)


def _in_doubles(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Eigenvalues, their vectors, and the error of one eigenvalue."""
    values, vectors = linalg.eigh(matrix, driver="evd", overwrite_a=True)
    return values, vectors, 32 * EPS * values[-1]


def _in_singles(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The same in half the time. The top is found in doubles and taken out, since it would set the rounding."""
    basis = np.random.default_rng(0).normal(size=(len(matrix), 3 * _TOP))
    for _ in range(_SWEEPS):
        basis = linalg.qr(matrix @ basis, mode="economic")[0]
    top, rotation = (part[..., -_TOP:] for part in linalg.eigh(basis.T @ matrix @ basis))
    basis, unit = basis @ rotation, abs(top[0]) + EPS * top[-1]
    converged = linalg.norm(matrix @ basis - basis * top, axis=0) < _SINGLE * unit
    top, basis = top[converged], basis[:, converged]
    matrix -= basis * top @ basis.T
    matrix /= unit
    matrix[abs(matrix) < EPS] = 0  # subnormal numbers are slow
    values, vectors = linalg.eigh(matrix.astype(np.float32).T, driver="evd", overwrite_a=True)
    values = values.astype(float) * unit
    noise = 8 * _SINGLE * values[-1] + 32 * EPS * top.max(initial=0)
    return np.append(values, top), np.hstack([vectors, basis]), noise


def _low_rank(entries: Entries, diagonal: np.ndarray, most: int, eps: float, trend: Trend | None = None) -> Modes:
    """The modes of a Nyström approximation with at most `most` columns, and of the trend with it."""
    m, noise = len(diagonal), max(CHOLESKY_NOISE, 8 * eps)
    cholesky = checked_cholesky(entries, diagonal, most, eps)
    factor = cholesky.rows
    leftover = cholesky.leftover
    del cholesky  # the rows may take 1 GB, and are replaced below
    truncated = len(factor) == most and leftover.sum() > noise * diagonal.sum()
    rows = np.random.default_rng(1).permutation(m)[:_PROBES]
    probe, rounding = factor[:, rows], noise * diagonal.mean()
    if trend:
        factor = np.vstack([trend.factor, factor])
        values, vectors = graded_eigh(factor @ factor.T / m, diagonal.mean())
    else:
        values, vectors = linalg.eigh(factor @ factor.T / m, driver="evd")
    leftover = abs(leftover) + 4 * eps * diagonal + abs(values[values <= rounding]).sum()
    kept = _rotated(factor, values, vectors, rounding)
    relative = trend.largest_relative_error if trend else 0.0
    found = Modes(*kept, rounding, leftover, float(leftover.mean()), bool(truncated), relative=relative)
    return _probed(entries(rows, rows) - probe.T @ probe, rows, found) if truncated else found


def _rotated(
    factor: np.ndarray, values: np.ndarray, vectors: np.ndarray, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of FFᵀ/m above `least`, descending, and their functions, which overwrite F: it may take 1 GB."""
    kept = np.argsort(-values)[: min(np.sum(values > least), factor.shape[1])]
    rotation = (vectors[:, kept] / np.sqrt(values[kept])).T
    for start in range(0, factor.shape[1], _CHUNK):
        factor[: len(kept), start : start + _CHUNK] = rotation @ factor[:, start : start + _CHUNK]
    return values[kept], factor[: len(kept)].T


def checked_cholesky(entries: Entries, diagonal: np.ndarray, most: int, eps: float = EPS) -> PartialCholesky:
    """Return a pivoted Cholesky factor with at most `most` rows, and refuse a matrix that is no covariance."""
    factor = pivoted_cholesky(entries, diagonal, most, max(CHOLESKY_NOISE, 8 * eps))
    if factor.is_indefinite:
        raise indefinite()
    return factor


def _probed(block: np.ndarray, rows: np.ndarray, found: Modes) -> Modes:
    """With the norm of R and the lifts, from its diagonal and from `block`, which is mR at these random rows."""
    m, leftover, functions = len(found.leftover), found.leftover, found.functions
    np.fill_diagonal(block, 0)
    norm = min(np.sqrt(np.mean(block**2) + np.mean(leftover**2) / m), leftover.mean())
    lifts = np.einsum("ik,ik->k", functions[rows], block @ functions[rows]) / len(rows) ** 2
    lifts = np.clip(lifts + np.einsum("i,ik,ik->k", leftover, functions, functions) / m**2, 0, norm)
    return replace(found, leftover_norm=float(norm), lifts=lifts / max(1, lifts.sum() / leftover.mean()))

"""Runs of neighbouring inputs under a Gauss–Markov kernel, and how two of them join.

With K(x, y) = h(y)ᵀA(y, x)g(x), the covariance between a run and the next is V₁U₂ᵀ, where the rows of U are h(x)ᵀA(x,
l), those of V are (A(r, x)g(x))ᵀ, r is a run's last input and l the last one before it. So all that matters of a run
is a few matrices of the state's size, and joining is block elimination. It is associative, which lets NumPy join all
neighbouring pairs at once: n inputs take log n passes, and work in proportion to n. No difference of inputs is ever
divided by, so inputs may coincide.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from theorywb.simulation.engines.base import Breakdown


class Segments(NamedTuple):
    """Many runs, along the axes after the first two. G = (K + noise)⁻¹ on a run, and θ has one column or none."""

    carry: np.ndarray  # A(r, l) − VᵀGU
    explained: np.ndarray  # VᵀGV
    information: np.ndarray  # UᵀGU
    forward: np.ndarray  # VᵀGθ
    backward: np.ndarray  # UᵀGθ
    fit: np.ndarray  # θᵀGθ
    logdet: np.ndarray  # log det(I + K/noise)

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> Segments:
        return Segments(*map(function, self))

    def at(self, index: int | slice) -> Segments:
        """Along the last axis, without copying."""
        return self.map(lambda part: part[..., index])

    def take(self, indices: np.ndarray) -> Segments:
        """From the flattened runs. Indexing would put the runs first in memory, and slow all arithmetic on them."""
        return self.map(lambda part: part.reshape(*part.shape[:2], self.logdet.size).take(indices, axis=2))

    def empty(self, *shape: int) -> Segments:
        """Runs of no input, which change nothing that they are joined to."""
        blank = self.map(lambda part: np.zeros((*part.shape[:2], *shape), part.dtype))
        np.einsum("ii...->i...", blank.carry)[:] = 1
        return blank


def points(A: np.ndarray, g: np.ndarray, h: np.ndarray, precision: Any, targets: np.ndarray) -> Segments:
    """Runs of one input each, observed with noise of variance 1/precision; at precision 0, not observed at all."""
    ratio = (g * h).sum(axis=0) * precision
    G = precision / (1 + ratio)
    U, V, theta = times(h[None], A), g[None], targets[None]
    GU, GV, Gtheta = G * U, G * V, G * theta
    return Segments(
        carry=A - inner(V, GU),
        explained=inner(V, GV),
        information=inner(U, GU),
        forward=inner(V, Gtheta),
        backward=inner(U, Gtheta),
        fit=inner(theta, Gtheta),
        logdet=_log(ratio, plus=1)[None, None],
    )


def join(left: Segments, right: Segments) -> Segments:
    S, J, d = left.explained, right.information, len(left.carry)
    sides = [left.carry, times(S, right.carry.swapaxes(0, 1)), left.forward - times(S, right.backward)]
    solved, determinant = coupled(S, J, np.concatenate(sides, axis=1))
    carried, state = times(right.carry, solved), solved[:, 2 * d :]
    surprise = right.backward - times(J, state)
    return Segments(
        carry=carried[:, :d],
        explained=right.explained + carried[:, d : 2 * d],
        information=left.information + inner(left.carry, times(J, solved[:, :d])),
        forward=right.forward + carried[:, 2 * d :],
        backward=left.backward + inner(left.carry, surprise),
        fit=left.fit + right.fit - inner(left.forward, surprise) - inner(right.backward, state),
        logdet=left.logdet + right.logdet + _log(determinant),
    )


def sweep(runs: Segments, wanted: np.ndarray) -> tuple[Segments, Segments, Segments]:
    """Each row of runs joined into one; and for each wanted run, all of its row before it, and all after it.

    The rows lie along the third axis. `wanted` are ascending indices into the flattened rows.
    """
    rows, length = runs.logdet.shape[2:]
    if length == 1:
        return runs.at(0), runs.empty(len(wanted)), runs.empty(len(wanted))
    if length % 2:
        runs = Segments(*(np.concatenate(pair, axis=-1) for pair in zip(runs, runs.empty(rows, 1), strict=True)))
        wanted = wanted + wanted // length
    new = np.diff(wanted // 2, prepend=-1) > 0
    whole, before, after = sweep(join(runs.at(np.s_[::2]), runs.at(np.s_[1::2])), wanted[new] // 2)
    if len(wanted):
        before, after = before.take(new.cumsum() - 1), after.take(new.cumsum() - 1)
        second, first = np.flatnonzero(wanted % 2), np.flatnonzero(1 - wanted % 2)
        for part, joined in zip(before, join(before.take(second), runs.take(wanted[second] - 1)), strict=True):
            part[..., second] = joined
        for part, joined in zip(after, join(runs.take(wanted[first] + 1), after.take(first)), strict=True):
            part[..., first] = joined
    return whole, before, after


def coupled(S: np.ndarray, J: np.ndarray, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(I − SJ)⁻¹ sides, in their place, and det(I − SJ), by elimination with partial pivoting.

    The matrix is nearly singular when two runs nearly determine each other. An explicit inverse would then lose the
    digits that elimination keeps.
    """
    matrix, d = -times(S, J), len(S)
    np.einsum("ii...->i...", matrix)[:] += 1
    determinant = np.ones(matrix.shape[2:], matrix.dtype)
    for k in range(d):
        for i in range(k + 1, d):
            swap = abs(matrix[i, k].real) > abs(matrix[k, k].real)
            if swap.any():
                determinant = np.where(swap, -determinant, determinant)
                for part in (matrix[:, k:], sides):
                    part[k], part[i] = np.where(swap, part[i], part[k]), np.where(swap, part[k], part[i])
        determinant *= matrix[k, k]
        reciprocal = 1 / matrix[k, k]
        matrix[k, k + 1 :] *= reciprocal
        sides[k] *= reciprocal
        matrix[k + 1 :, k + 1 :] -= matrix[k + 1 :, k, None] * matrix[k, k + 1 :]
        sides[k + 1 :] -= matrix[k + 1 :, k, None] * sides[k]
    for k in range(d - 1, 0, -1):
        sides[:k] -= matrix[:k, k, None] * sides[k]
    # The eigenvalues of SJ are squared canonical correlations, so a covariance keeps them in [0, 1).
    if not ((determinant.real > 0) & (determinant.real < 1.001)).all():
        raise Breakdown
    return sides, determinant


def times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The matrix product over the first two axes."""
    return a * b if len(b) == 1 else np.einsum("ij...,jk...->ik...", a, b)


def inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return times(a.swapaxes(0, 1), b)


def _log(z: np.ndarray, plus: int = 0) -> np.ndarray:
    """log z or log(1 + z), where an imaginary part is infinitesimal. NumPy's complex log1p loses a small real part."""
    real = np.log1p(z.real) if plus else np.log(z.real)
    return real + 1j * (z.imag / (plus + z.real)) if np.iscomplexobj(z) else real

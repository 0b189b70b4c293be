"""The kernel as a matrix on the Gauss nodes of a mesh, accurate to spectral order although the kernel has kinks.

An entry is the kernel's double integral against the Lagrange polynomials of two nodes, each divided by its weight.
Where the kernel is smooth that is its value at the nodes, as in Nyström's method; only the blocks that a kink touches
are integrated. With the weights W of the density, the operator is the symmetric matrix √W · M · √W.
"""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from itertools import combinations

import numpy as np
import scipy  # it loads scipy.special on first use

from theorywb.intervals.mesh import Mesh
from theorywb.intervals.quadrature import gauss, legendre_basis, unresolved
from theorywb.model.kernels.kernel import Kernel
from theorywb.spectra.line.arithmetic import Arithmetic
from theorywb.spectra.line.kinks import DIAGONAL, KinkLine, Kinks

ENDS = np.array([0.0, 1.0])


def assemble(kernel: Kernel, mesh: Mesh, nodes: int, kinks: Kinks, numbers: Arithmetic) -> np.ndarray:
    """M, of order panels × nodes."""
    count = len(mesh)
    x = numbers.points(mesh, numbers.gauss(nodes)[0])
    matrix = np.zeros((count, nodes, count, nodes), dtype=x.dtype)
    for i in range(1, count):
        matrix[i, :, :i] = numbers.evaluate(kernel, x[i, :, None, None], x[:i])

    panel = np.arange(count)
    if not kinks.fractional and _resolved(kernel, mesh, nodes):
        numbers = replace(numbers, crowding=1)
    s, t, at_s, at_t = _triangle_rule(nodes, numbers)
    values = numbers.evaluate(kernel, numbers.points(mesh, s), numbers.points(mesh, t))
    matrix[panel, :, panel] = [numbers.product(at_s * row, at_t) for row in values]

    left = touching(mesh)
    if len(left) and numbers.crowding > 1:
        r, at_r = _corner_rule(nodes, numbers)
        after, before = numbers.points(mesh[left + 1], r), numbers.points(mesh[left], 1 - r)
        values = numbers.evaluate(kernel, after[:, :, None], before[:, None, :])
        matrix[left + 1, :, left] = numbers.product(numbers.product(at_r.T, values), at_r[:, ::-1])

    for (i, j), lines in crossed_blocks(mesh, kinks.lines).items():
        block = _crossed_block(kernel, mesh[[i]], mesh[[j]], lines + [DIAGONAL] * (i - j < 2), nodes, kinks.fractional)
        matrix[i, :, j] = block / 2 if i == j else block
    square = matrix.reshape(count * nodes, -1)
    return square + square.T


def _resolved(kernel: Kernel, mesh: Mesh, nodes: int) -> bool:
    """Whether the kernel has no peak narrower than a panel, so that a plain corner needs no crowded quadrature."""
    values = kernel(mesh.points(ENDS)[:, :, None], mesh.points(gauss(nodes * 3 // 4)[0])[:, None])
    if not np.isfinite(values).all():
        return False
    return bool((unresolved(values) <= 1e-13 * abs(values).max(axis=(1, 2))[:, None]).all())


def touching(mesh: Mesh) -> np.ndarray:
    """The panels that the next one continues without a gap."""
    gap = np.diff(mesh.base) + mesh.start[1:] - mesh.stop[:-1]
    return np.flatnonzero(
        abs(gap) <= 1e-9 * np.minimum(mesh.stop - mesh.start, np.roll(mesh.stop - mesh.start, -1))[:-1]
    )


def crossed_blocks(mesh: Mesh, lines: tuple[KinkLine, ...]) -> dict[tuple[int, int], list[KinkLine]]:
    """For each block on or below the diagonal that a line of kinks meets, those lines."""
    ends = mesh.points(ENDS)
    slack = 1e-9 * np.ptp(ends, axis=1)
    found: dict[tuple[int, int], list[KinkLine]] = {}
    for line in lines:
        image = np.sort(line(ends), axis=1)
        meets = (image[:, :1] < ends[:, 1] - slack) & (image[:, 1:] > ends[:, 0] + slack)
        for i, j in np.argwhere(np.tril(meets)):
            found.setdefault((int(i), int(j)), []).append(line)
    return found


def _crowded(count: int, numbers: Arithmetic) -> tuple[np.ndarray, np.ndarray]:
    """A rule on [0, 1] that stays accurate for a fractional power at 0, and for a narrow peak there."""
    power = numbers.crowding
    u, weights = numbers.gauss(count * (power + 2) // 2 + 4)
    return u**power, weights * u ** (power - 1) * power


@lru_cache(maxsize=8)
def _triangle_rule(nodes: int, numbers: Arithmetic) -> tuple[np.ndarray, ...]:
    """Points s > t of a diagonal block, by their distance and then their position, with the polynomials there."""
    (r, by_distance), (u, by_position) = _crowded(nodes, numbers), numbers.gauss(nodes + 4)
    t = np.outer(1 - r, u).ravel()
    s = t + np.repeat(r, len(u))
    weights = np.outer(by_distance * (1 - r), by_position).ravel()
    return s, t, np.ascontiguousarray(numbers.cardinals(s, nodes).T * weights), numbers.cardinals(t, nodes)


@lru_cache(maxsize=8)
def _corner_rule(nodes: int, numbers: Arithmetic) -> tuple[np.ndarray, np.ndarray]:
    """Distances from the point where two panels meet, with the weighted polynomials there."""
    r, weights = _crowded(min(nodes, nodes * 3 // numbers.crowding), numbers)
    return r, numbers.cardinals(r, nodes) * weights[:, None]


def _crossed_block(
    kernel: Kernel, rows: Mesh, columns: Mesh, lines: list[KinkLine], nodes: int, crowd: bool
) -> np.ndarray:
    """A block, integrated piece by piece between the lines that cross it."""
    u, weights = gauss(2 * nodes + 8 if crowd else nodes + 10)
    if crowd:
        u, weights = scipy.special.betainc(3, 3, u), weights * 30 * (u * (1 - u)) ** 2

    def pieces(cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        widths = np.diff(cuts)[..., None]
        shape = (*cuts.shape[:-1], -1)
        return (cuts[..., :-1, None] + widths * u).reshape(shape), (widths * weights).reshape(shape)

    corners = [(y - line.shift) / line.slope for line in lines for y in columns.points(ENDS)[0]]
    corners += [(b.shift - a.shift) / (a.slope - b.slope) for a, b in combinations(lines, 2) if a.slope != b.slope]
    s, by_s = pieces(np.unique(np.append(rows.coordinates(np.array([corners])), ENDS).round(14)))
    x = rows.points(s)[0]
    cuts = [columns.coordinates(line(x)[None])[0] for line in lines]
    t, by_t = pieces(np.sort(np.column_stack([0 * x, *cuts, 0 * x + 1])))
    values = kernel(x[:, None], columns.points(t.ravel()).reshape(t.shape)) * by_t
    moments = (legendre_basis(s, nodes).T * by_s) @ np.einsum("st,stn->sn", values, legendre_basis(t, nodes))
    at_nodes = legendre_basis(gauss(nodes)[0], nodes)
    return at_nodes @ moments @ at_nodes.T

"""The projection of a problem's operator on a basis of piecewise polynomials, with the errors of all approximations.

Three approximations lead from the problem to numbers that can be computed. Each has a proved error.

1. The density f is replaced by w ≥ f, which is t^α times a polynomial on each subinterval. Write the kernel as
   ⟨Φ(x), Φ(y)⟩. The eigenvalues are those of ∫Φ⊗Φ f, and ∫Φ⊗Φ (w − f) is positive semidefinite with the trace
   ∫K(x, x)(w − f). So each eigenvalue can only rise, and together they rise by that trace. From here on, T is the
   operator of the true kernel under w, which is still positive semidefinite.
2. The kernel is replaced by its interpolants, which gives an operator T̃. If they err by e_ab on the subintervals a and
   b, whose masses are m_a and m_b, then ‖T − T̃‖ ≤ ε = (Σ e_ab² m_a m_b)^½ in the Hilbert–Schmidt norm. The same bound
   holds for each part of T − T̃, such as Q(T − T̃)P. Here P projects on the basis, and Q = I − P.
3. `rotation` makes the matrix of PT̃P nearly diagonal.

Each subinterval has more basis functions than the degree of the interpolants. So what T̃ carries from one subinterval to
another lies in the span of the basis, and both QT̃P and QT̃Q have only the diagonal blocks that `blocks` computes.
"""

from __future__ import annotations

import math
from itertools import accumulate

import numpy as np
from flint import arb, arb_mat, ctx

from theorywb.base.errors import NoProofError
from theorywb.formulas.evaluate import balls
from theorywb.spectra.certified.kinked.blocks import DiagonalBlock, diagonal_block, squared_norm
from theorywb.spectra.certified.kinked.interpolation import Interpolant
from theorywb.spectra.certified.kinked.ritz import RitzHead
from theorywb.spectra.certified.kinked.rotation import Rotation, rotation
from theorywb.spectra.certified.kinked.subintervals import Accuracy, Layout

# The matrices are kept to so many bits beyond the accuracy of the interpolants.
_GUARD_BITS = 44

# In powers of t, a polynomial's coefficients cancel by up to 2.6 bits for each degree.
_BITS_PER_DEGREE = 3

# The interpolants of the kernel, by the places of the later and of the earlier subinterval.
_Kernels = dict[tuple[int, int], Interpolant]


def projected_head(layout: Layout, accuracy: Accuracy, is_normalised: bool, aim: arb) -> RitzHead:
    """Return what a basis proves about the spectrum. Rounding is kept below about `aim`, in units of an eigenvalue."""
    bits = math.ceil(accuracy.decades * math.log2(10)) + _GUARD_BITS
    with ctx.workprec(bits):
        weights = _weights(layout, accuracy, is_normalised)
        places = range(len(layout.subintervals))
        kernels = {(a, b): layout.kernel(a, b, accuracy) for a in places for b in places[: a + 1]}
        blocks = [
            diagonal_block(kernels[a, a], weights[a], layout.subintervals[a].exponent, layout.counts[a], aim)
            for a in places
        ]
        matrix = _projected_matrix(blocks, kernels)
        rotated = rotation(matrix, aim)

        epsilon = _kernel_error(blocks, kernels)
        uncertainty = (rotated.error + epsilon).upper()
        if rotated.values[-1] + uncertainty < 0:
            raise NoProofError("The kernel is not positive semidefinite: it has a negative eigenvalue.")

        missed_square = sum((block.missed_square for block in blocks), arb(0))
        residual_square = sum((block.residuals.trace() for block in blocks), arb(0))
        whole_square = squared_norm(matrix) + 2 * residual_square + missed_square
        trace = sum((block.trace + arb(0, kernels[a, a].error) * block.mass for a, block in enumerate(blocks)), arb(0))
        return RitzHead(
            values=np.array([value.max(0) for value in rotated.values]),
            uncertainty=uncertainty,
            residuals=_residuals(blocks, rotated, _root(residual_square), epsilon),
            missed_norm=_root(missed_square) + arb(0, epsilon),
            ceiling=(max(_root(block.missed_square).upper() for block in blocks) + epsilon).upper(),
            trace=trace,
            norm=_root(whole_square) + arb(0, epsilon),
            excess=_excess_trace(layout, blocks, kernels, weights),
            bits=bits,
        )


def _weights(layout: Layout, accuracy: Accuracy, is_normalised: bool) -> list[Interpolant]:
    """Return the interpolants of the density's smooth factors, which are those of its shape divided by its mass."""
    shapes = [subinterval.shape(accuracy) for subinterval in layout.subintervals]
    if not is_normalised:
        return shapes
    highest_degree = max(shape.coefficients.nrows() for shape in shapes)
    with ctx.workprec(ctx.prec + _BITS_PER_DEGREE * highest_degree):
        mass = sum((subinterval.shape_mass(accuracy) for subinterval in layout.subintervals), arb(0))
        return [shape.times(1 / mass) for shape in shapes]


def _projected_matrix(blocks: list[DiagonalBlock], kernels: _Kernels) -> arb_mat:
    """Return the matrix of PT̃P at flint's precision."""
    moments = [block.chebyshev_moments * 1 for block in blocks]  # the product rounds them
    parts = {}
    for (a, b), kernel in kernels.items():
        if a == b:
            parts[a, a] = np.array((blocks[a].projected * 1).tolist())
        else:
            parts[a, b] = np.array((moments[a] * kernel.coefficients * moments[b].transpose()).tolist())
            parts[b, a] = parts[a, b].T
    places = range(len(blocks))
    return arb_mat(np.block([[parts[a, b] for b in places] for a in places]).tolist())


def _kernel_error(blocks: list[DiagonalBlock], kernels: _Kernels) -> arb:
    """Return an exact ε. An interpolant for two different subintervals serves on both sides of the diagonal."""
    square = arb(0)
    for (a, b), kernel in kernels.items():
        copies = 1 if a == b else 2
        square += copies * kernel.error * kernel.error * blocks[a].mass * blocks[b].mass
    return _root(square).upper()


def _residuals(blocks: list[DiagonalBlock], rotated: Rotation, residual_norm: arb, epsilon: arb) -> np.ndarray:
    """Return balls for ‖QTv‖, for each column v of the rotation's orthogonal matrix.

    They are computed for T̃ and the approximate vectors. The first changes them by at most ε, and the second by at most
    the skew times `residual_norm`, which bounds ‖QT̃P‖.
    """
    rows = rotated.vectors.tolist()
    starts = accumulate((block.residuals.nrows() for block in blocks), initial=0)
    squares = np.full(len(rows), arb(0))
    for block, start in zip(blocks, starts, strict=False):
        own_rows = rows[start : start + block.residuals.nrows()]
        images = (block.residuals * 1) * arb_mat(own_rows)
        squares += (np.array(own_rows) * np.array(images.tolist())).sum(axis=0)
    error = arb(0, (epsilon + rotated.skew * residual_norm).upper())
    return np.array([_root(square) + error for square in squares])


def _excess_trace(layout: Layout, blocks: list[DiagonalBlock], kernels: _Kernels, weights: list[Interpolant]) -> arb:
    """Return an exact upper bound on ∫K(x, x)(w − f).

    On a subinterval, w is t^α times the interpolant plus its error δ. So 0 ≤ w − f ≤ 2δt^α, and K(x, x) is not negative.
    """
    excess = arb(0)
    for a, (subinterval, block) in enumerate(zip(layout.subintervals, blocks, strict=True)):
        variance_integral = block.variance_integral + kernels[a, a].error / balls(subinterval.exponent + 1)
        excess += 2 * weights[a].error * abs(variance_integral)
    return excess.upper()


def _root(square: arb) -> arb:
    """Return the root of a number that is known not to be negative, although its ball may reach below 0."""
    return square.lower().max(0).sqrt().union(square.abs_upper().sqrt())

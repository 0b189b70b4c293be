"""The errors under test inputs for a product of kernels on the line, if all inputs have independent coordinates.

A mode is then a product of one mode for each coordinate. Its eigenvalue and its mass are the products of theirs. So the
masses, as a distribution of log λ, are the convolution of those on the line. They are first moved to an even grid of
log λ by Lagrange's interpolation, which keeps every sum of a smooth function of log λ.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from theorywb.model.inputs import Inputs, Line, SinglePoint
from theorywb.model.problem import Problem
from theorywb.model.shift import ProblemUnderTest
from theorywb.spectra.product.factoring import factor_by_coordinate
from theorywb.theory.shift.line import LineShift
from theorywb.theory.shift.modes import ModeWeights, ShiftModel, ShiftStage

# The step in log λ, and the number of grid points over which a mass is spread. The function 1/(1 + zλ) is analytic
# within π of the real axis of log λ, so these interpolate it to about 1e-14.
_STEP = 0.1
_STENCIL = 12
# The grid ends this many steps below the largest eigenvalue, a factor of 1e-35. No z that doubles reach learns a mode
# beyond it, so its mass goes to the rest.
_GRID_POINTS = 800


def product_stages(test: ProblemUnderTest) -> list[Callable[[], ShiftStage]] | None:
    """Return a function that computes each stage, or None if the problem or its test inputs are no product."""
    marginals = _marginals(test.inputs)
    factored = factor_by_coordinate(Problem(test.kernel, test.training.inputs)) if marginals else None
    if factored is None:
        return None

    # Coordinates with the same problem and the same test inputs are solved once.
    repeats: Counter[tuple[Problem, Inputs]] = Counter()
    for line, coordinates in factored.lines:
        for coordinate in coordinates:
            repeats[line, marginals[coordinate]] += 1
    shifts = [LineShift(ProblemUnderTest(line.kernel, inputs, training=line), None) for line, inputs in repeats]
    by_effort = zip(*(shift.shared_stages for shift in shifts), strict=True)
    return [partial(_stage, makers, list(repeats.values()), float(factored.scale)) for makers in by_effort]


def _marginals(inputs: Inputs) -> list[Inputs]:
    """Return the test inputs of each coordinate, or an empty list if the coordinates are not independent."""
    points = inputs.finite_points
    if points is None or len(points) > 1:
        return [Line(density) for density in inputs.independent_densities]
    distinct = {value: SinglePoint(np.array([value]), inputs.text, np.ones(1), ()) for value in points[0]}
    return [distinct[value] for value in points[0]]


def _stage(makers: Sequence[Callable[[], ShiftStage]], repeats: list[int], scale: float) -> ShiftStage:
    """Return the product of one stage for each factor. Its rival is the product of theirs."""
    factors = [make() for make in makers]
    best = _product([factor.best for factor in factors], repeats, scale)
    rival = _product([factor.rivals[0] for factor in factors], repeats, scale)
    return ShiftStage(best, [rival], factors[0].enough)


def _product(factors: Sequence[ShiftModel], repeats: list[int], scale: float) -> ModeWeights:
    """Return the weights of a kernel that is `scale` times the product of the factors, each so many times."""
    masses = np.ones(1)
    trusted = np.ones(1)  # the masses of the products that have no guessed mode among their factors
    rest = 0.0
    log_first = np.log(scale)  # the log λ of the first point of the grid
    log_largest = log_first
    relative_noise = 0.0
    for factor, count in zip(factors, repeats, strict=True):
        assert isinstance(factor, ModeWeights)
        largest = factor.eigenvalues.max()
        positions = np.log(largest / factor.eigenvalues) / _STEP
        on_grid = _on_grid(positions, factor.masses)
        trusted_on_grid = on_grid if factor.guessed is None else _on_grid(positions, factor.masses - factor.guessed)
        for _ in range(count):
            rest = rest * (factor.rest + on_grid.sum()) + masses.sum() * factor.rest
            masses = np.convolve(masses, on_grid)
            log_first += np.log(largest) + _STEP * (_STENCIL // 2)
            log_largest += np.log(largest)
            length = _GRID_POINTS + round((log_first - log_largest) / _STEP)
            rest += masses[length:].sum()
            masses = masses[:length]
            trusted = np.convolve(trusted, trusted_on_grid)[:length]
        relative_noise += count * factor.noise / largest
    eigenvalues = np.exp(log_first - _STEP * np.arange(len(masses)))
    noise = relative_noise * float(np.exp(log_largest))
    return ModeWeights(eigenvalues, scale * masses, scale * rest, noise, guessed=scale * abs(masses - trusted))


def _on_grid(positions: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Return masses at whole positions, from −`_STENCIL`/2 up, that stand for those at some positions ≥ 0."""
    first = np.floor(positions).astype(int) + 1  # the index of the first point of each stencil
    within_stencil = positions + _STENCIL // 2 - first
    on_grid = np.zeros(first.max() + _STENCIL)
    for node in range(_STENCIL):
        others = np.delete(np.arange(_STENCIL), node)
        lagrange = ((within_stencil[:, None] - others) / (node - others)).prod(axis=1)
        np.add.at(on_grid, first + node, masses * lagrange)
    return on_grid

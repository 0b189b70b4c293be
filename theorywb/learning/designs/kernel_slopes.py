"""The derivatives of a kernel by its first input, which the search for an optimal design needs.

The search never needs them one by one, but only the sums Σ_j c_ij ∇K(x_i, y_j) for given coefficients c. For a formula
in the distance or the inner product, such a sum is one matrix product in any dimension.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError
from theorywb.formulas.enclosure import slope
from theorywb.formulas.evaluate import walk
from theorywb.formulas.symbols import BESSEL_FUNCTIONS, DISTANCE, DOT, X_NORM, subexpressions
from theorywb.formulas.tangent import DeepTangent
from theorywb.learning.designs.support import MovableSupport
from theorywb.model.kernels.kernel import Kernel

# The costs by which the search divides its work. They are rough measurements, and only need the right order of size.
_OPERATIONS_OF_A_FUNCTION = 20  # that is written in Python
_OPERATIONS_OF_A_SLOW_FUNCTION = 150
_MOST_OPERATIONS_OF_A_DISTANCE = 8  # since in many dimensions it comes from a matrix product
_SLOW_FUNCTIONS = (*BESSEL_FUNCTIONS, DeepTangent)


@dataclass(frozen=True)
class KernelSlopes:
    """KernelSlopes are the gradients of a `kernel` by a first input that lies in the `support`.

    They come from the formula if it can be differentiated, and otherwise from differences that stay in the support.
    """

    kernel: Kernel
    support: MovableSupport

    @cached_property
    def _symbols(self) -> set[sp.Symbol]:
        return {part for part in subexpressions(self.kernel.expr) if part.is_Symbol}

    @cached_property
    def _partials(self) -> dict[sp.Symbol, sp.Expr] | None:
        """The derivative by each symbol that depends on the first input; None if they cannot all be evaluated."""
        if self.kernel.expr is None:
            return None
        of_first_input = [DISTANCE, DOT, X_NORM, *(x for x, _ in self.kernel.space.pairs)]
        partials = {symbol: slope(self.kernel.expr, symbol) for symbol in of_first_input if symbol in self._symbols}
        try:
            with np.errstate(all="ignore"):
                for partial in partials.values():
                    walk(partial, dict.fromkeys(self._symbols, np.full(1, 0.5)), in_balls=False)
        except InputError:  # a derivative has a function that the formula language lacks
            return None
        return partials

    @cached_property
    def cost(self) -> int:
        """Roughly how many arithmetic operations the kernel's value and its gradient take for one pair of points."""
        dim = self.kernel.space.dim
        of_value = _operations(self.kernel.expr) + min(dim, _MOST_OPERATIONS_OF_A_DISTANCE)
        if self._partials is None:
            return (1 + 2 * dim) * of_value
        return 2 * of_value + sum(_operations(partial) for partial in self._partials.values())

    def weighted_sums(self, x: np.ndarray, y: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return Σ_j c_ij ∇K(x_i, y_j) for each i. The points are rows, and so are the sums.

        Where a formula has no derivative, as at the tip of a cusp, the term counts as 0.
        """
        if self._partials is None:
            return self._by_differences(x, y, coefficients)

        as_inputs = self.support.as_inputs
        known = self.kernel.space.values(self._symbols, as_inputs(x)[:, None], as_inputs(y)[None, :])
        axes = {symbol: axis for axis, (symbol, _) in enumerate(self.kernel.space.pairs)}
        sums = np.zeros(x.shape)
        for symbol, partial in self._partials.items():
            with np.errstate(all="ignore"):
                terms = coefficients * walk(partial, known, in_balls=False)
                if symbol in (DISTANCE, X_NORM):  # their gradients are (x − y)/|x − y| and x/|x|
                    terms /= known[symbol]
            terms[~np.isfinite(terms)] = 0

            if symbol == DISTANCE:
                sums += x * terms.sum(axis=1, keepdims=True) - terms @ y
            elif symbol == DOT:
                sums += terms @ y
            elif symbol == X_NORM:
                sums += x * terms.sum(axis=1, keepdims=True)
            else:
                sums[:, axes[symbol]] += terms.sum(axis=1)
        return sums

    def of_variances(self, x: np.ndarray) -> np.ndarray:
        """Return the gradient of K(x, x) at each point. It exists even if K has a kink at x = y."""
        gradients = np.zeros(x.shape)
        if self._has_constant_variance:
            return gradients
        for axis, (above, below, length) in enumerate(self._neighbours(x)):
            gradients[:, axis] = (self.kernel(above, above) - self.kernel(below, below)) / length
        return gradients

    @cached_property
    def _has_constant_variance(self) -> bool:
        return self.support.inputs.constant_variance(self.kernel) is not None

    def _by_differences(self, x: np.ndarray, y: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        others = self.support.as_inputs(y)
        sums = np.empty(x.shape)
        for axis, (above, below, length) in enumerate(self._neighbours(x)):
            differences = self.kernel.gram(above, others) - self.kernel.gram(below, others)
            sums[:, axis] = np.einsum("ij,ij->i", coefficients, differences) / length
        return sums

    def _neighbours(self, x: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, float]]:
        """Return for each axis the points a small step above and below x, and the length of the two steps together.

        On the boundary one step is cut off. That halves the slope across the boundary, but keeps its sign.
        """
        support = self.support
        neighbours = []
        for step in np.diag(support.small_steps(x)):
            above = support.as_inputs(support.moved(x, step))
            below = support.as_inputs(support.moved(x, -step))
            neighbours.append((above, below, 2 * step.sum()))
        return neighbours


def _operations(formula: sp.Expr | None) -> int:
    """Return roughly how many arithmetic operations a formula takes, or a Python function if it is None."""
    if formula is None:
        return _OPERATIONS_OF_A_FUNCTION
    parts = [part for part in subexpressions(formula) if not (part.is_Atom or part.is_number)]
    slow_parts = [part for part in parts if isinstance(part, _SLOW_FUNCTIONS)]
    return len(parts) + _OPERATIONS_OF_A_SLOW_FUNCTION * len(slow_parts)

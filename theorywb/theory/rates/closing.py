"""Whether the local bounds meet the others at large n.

Take windows of a fixed size, so small that ω is a small share of the noise. The extra term of `mse_upper_local` then
comes from the inputs whose window is nearly empty. Their probability is o(1/n) on a bounded support, and otherwise at
most of the order V/n, where V is the volume on which the density is above 1/n. `mse_lower` is s/n times the effective
dimension.
"""

from __future__ import annotations

import numpy as np
import sympy as sp

from theorywb.algebra.orders import Order
from theorywb.model.kernels.modulus import Modulus
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Theorem
from theorywb.spectra.laws import tail_levels
from theorywb.spectra.laws.levels import LevelVolume

CLOSING = Theorem(
    "The local bounds have the leading terms of mse_lower and information, since the kernel is uniformly continuous "
    "and the inputs that have few neighbours add less than that.",
    is_proved=True,
)
_NARROW = 1e-250  # of a window's size


def bounds_close(problem: Problem, order: Order) -> bool:
    """`order` is that of D."""
    valued = problem.at_sample_values
    if valued.kernel.expr is None or valued.kernel.expr.has(sp.sign, sp.floor) or not valued.inputs.is_probability:
        return False
    if valued.inputs.is_discrete or (levels := tail_levels(problem.inputs, problem.sample_values)) is None:
        return False
    if levels and not _has_few_rare_inputs(levels, order, problem.largest_variance is not None):
        return False
    windows = valued.inputs.windows(64)
    assert windows
    box, modulus = np.array(valued.inputs.ranges, dtype=float), Modulus(valued.kernel, windows.on_sphere)
    return bool(modulus.within(box, windows.sides[0] * _NARROW, windows.reach[0] * _NARROW) < 1e-3 * valued.trace.value)


def _has_few_rare_inputs(levels: list[LevelVolume], order: Order, is_bounded: bool) -> bool:
    """Whether V is of a lower order than the effective dimension, for all values of the parameters.

    A uniformly continuous kernel has a K(x, x) that grows at most like |x|², which multiplies V unless it `is_bounded`.
    """
    power = sp.Max(*(level.power for level in levels))
    if (order.power - power * (1 if is_bounded else 3)).is_positive:
        return True
    logs = sum(level.logs + int(power != 0) for level in levels if level.power == power) - int(power != 0)
    logs += 0 if is_bounded else 2 * sp.Max(*(level.logs for level in levels))
    is_comparable = order.power == power and (is_bounded or power == 0)
    return is_comparable and bool((order.logs - int(power == 0) - logs).is_positive)

"""What a data set costs beyond an engine's own formula, which takes a simple kernel of one input for granted.

A budget is kept in these seconds, so a dear kernel gets fewer data sets, and not a longer wait. Like the engines'
formulas they are no timings, and they overstate the time on a recent processor about threefold. All are tuned.
"""

from __future__ import annotations

import sympy as sp

from theorywb.model.kernels.kernel import Kernel, subexpressions
from theorywb.simulation.experiment import Experiment

# One value of a kernel: for each operand in its formula, for each special function, and what the engines allow for.
_SECONDS_PER_OPERAND = 1.5e-9
_SECONDS_PER_SPECIAL_FUNCTION = 3.5e-7
_SECONDS_ALLOWED_FOR = 2e-8
_SECONDS_OF_A_CALLABLE = 3e-8

_SECONDS_PER_COORDINATE = 1e-7  # of drawing an input or a test input, and of the quantities there

_ELEMENTARY = (
    sp.exp,
    sp.log,
    sp.Abs,
    sp.sign,
    sp.Piecewise,
    sp.Heaviside,
    sp.floor,
    sp.ceiling,
    sp.sinc,
    sp.functions.elementary.trigonometric.TrigonometricFunction,
    sp.functions.elementary.trigonometric.InverseTrigonometricFunction,
    sp.functions.elementary.hyperbolic.HyperbolicFunction,
)


def seconds_per_data_set(experiment: Experiment) -> float:
    """Return roughly what one data set of an experiment costs, with its kernel's formula and its coordinates."""
    sampler = experiment.data_sets.sampler
    work = experiment.work
    extra_per_value = max(seconds_per_value(sampler.problem.kernel) - _SECONDS_ALLOWED_FOR, 0)
    coordinates = (work.sizes[-1] + work.test_count) * sampler.width
    return (
        experiment.seconds
        + extra_per_value * experiment.engine.kernel_values(work)
        + _SECONDS_PER_COORDINATE * coordinates
    )


def seconds_per_value(kernel: Kernel) -> float:
    """Return roughly what one value of a kernel costs, from the length of its formula and its special functions."""
    if kernel.expr is None:
        return _SECONDS_OF_A_CALLABLE
    varying = [part for part in subexpressions(kernel.expr) if not part.is_number]
    special = [part for part in varying if isinstance(part, sp.Function) and not isinstance(part, _ELEMENTARY)]
    return _SECONDS_PER_OPERAND * sum(len(part.args) for part in varying) + _SECONDS_PER_SPECIAL_FUNCTION * len(special)

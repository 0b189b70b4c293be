"""How dear a kernel is to evaluate. The solvers' budgets are set for a cheap formula, and shrink for a dear one."""

from theorywb.formulas.symbols import BESSEL_FUNCTIONS, subexpressions
from theorywb.formulas.tangent import DeepTangent
from theorywb.model.kernels.kernel import Kernel

# Rough costs, in operations on arrays. They are tuned, and affect only how much work the solvers attempt.
_CHEAP = 40  # a formula up to this cost gets the whole budget
_BESSEL_COST = 100  # of each Bessel function
_LAYER_COST = 25  # of each layer of a neural tangent kernel


def affordable(kernel: Kernel) -> float:
    """Return the share of a cheap formula's evaluations that this kernel can have for the same work.

    A Python function cannot be judged, and counts as cheap.
    """
    if kernel.expr is None:
        return 1.0
    cost = 0
    for part in subexpressions(kernel.expr):
        if isinstance(part, DeepTangent):
            cost += _LAYER_COST * int(part.args[0])
        if part.args:
            cost += _BESSEL_COST if isinstance(part, BESSEL_FUNCTIONS) else 1
    return _CHEAP / max(_CHEAP, cost)

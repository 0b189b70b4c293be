"""A proof, from the structure of its formula, that a kernel is positive semidefinite.

The proved errors of the solvers rest on this property. A Gram matrix can refute it but never prove it, so the proof
applies classical theorems to the formula. The package `definite/` has the rules.
"""

from __future__ import annotations

from collections.abc import Sequence

import sympy as sp
from flint import ctx

from theorywb.algebra.separation import is_long
from theorywb.base.errors import InputError, NoClosedFormError
from theorywb.formulas.enclosure import BITS, NotRealError
from theorywb.model.kernels.definite.closure import Prover
from theorywb.model.kernels.definite.distances import Distances
from theorywb.model.kernels.definite.networks import with_networks_as_symbols
from theorywb.model.kernels.definite.region import Region
from theorywb.model.kernels.kernel import Kernel


def definiteness_argument(kernel: Kernel, ranges: Sequence[tuple[sp.Expr, sp.Expr]]) -> str | None:
    """Return why a kernel is positive semidefinite on a box, or None if no proof is found.

    `ranges` has the exact ends of each coordinate, which may be infinite. The words complete the sentence "The kernel
    is positive semidefinite because". They are a proof that every Gram matrix with finite entries is positive
    semidefinite. So the kernel may still have a pole, as 1/(x + y) has at the origin. None proves nothing, and is
    always the answer for a Python function and for a kernel with free parameters.

    >>> definiteness_argument(Kernel.read("se(1)*matern(3/2, 1)"), [(-sp.oo, sp.oo)])
    'it is a product of a Matérn kernel and a squared exponential kernel'
    >>> [definiteness_argument(Kernel.read("1 - r"), [(0, end)]) is None for end in (2, 3)]
    [False, True]
    """
    if kernel.expr is None or kernel.parameters:
        return None
    expr, networks = with_networks_as_symbols(kernel.expr)
    if is_long(expr):
        return None
    region = Region(kernel.space, ranges)
    distances = Distances(region)
    try:
        with ctx.workprec(BITS):
            if not region.has_real_features(expr):
                return None
            in_distances = distances.rewritten(expr)
            reason = Prover(region, distances, networks).reason(in_distances)
    except (NoClosedFormError, InputError, NotRealError):  # the algebra grew too large, or a part cannot be enclosed
        return None
    if reason is None:
        return None
    if distances.has_warped_inputs(in_distances):
        return f"{reason.clause}, with distances taken between transformed inputs"
    return reason.clause

"""Whether a target has a part that a kernel of finite rank cannot represent, however faint that part is."""

from __future__ import annotations

import sympy as sp

from theorywb.formulas.symbols import Symbol, Z
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.rank import rank_on
from theorywb.model.problem import Problem
from theorywb.model.targets import Teacher
from theorywb.model.truth import Truth
from theorywb.spectra.core.growth import Theorem
from theorywb.theory.rates.smoothness.law import SATURATED, Smoothness
from theorywb.theory.rates.smoothness.rough_law import Roughness

_SPARE_POINTS = 100  # random inputs beyond the rank, at which the functions are compared
_UNLEARNT = Symbol("C_unlearnt", positive=True)

_BY_SPAN = Theorem(
    "Under a kernel of finite rank, the part of a function outside the span of the eigenfunctions stays in the bias "
    "at every $n$, and the part within it saturates."
)


def order_by_span(problem: Problem, rank: int, target: Truth | Teacher, power: int) -> Roughness | None:
    """Give the order of Σθ_k²/(1 + zλ_k)^j, if the formulas show whether the target is in the span.

    A function θ is outside it if adding θ(x)θ(y) to the kernel raises its rank at random inputs, which is found in
    hundreds of digits. For a teacher T, the function is T(x, y) at a random y.
    """
    space = problem.kernel.space
    formula = target.kernel.expr if isinstance(target, Teacher) else target.expr
    if formula is None or formula == 0 or problem.kernel.expr is None:
        return None
    points = problem.inputs.sample(rank + _SPARE_POINTS).reshape(-1, space.dim)
    fixed = {y: sp.Rational(value) for (_, y), value in zip(space.pairs, points[0], strict=True)}
    function = _on_the_inputs(formula, problem).xreplace(fixed)
    widened = _on_the_inputs(problem.kernel.expr, problem) + function * function.xreplace(dict(space.pairs))
    widened_rank = rank_on(Kernel(widened, space=space), points[1:])
    if widened_rank is None:
        return None

    if widened_rank > rank:
        words = f"A part of the true function is never learnt. {_UNLEARNT} is its mean square."
        law = Smoothness(_UNLEARNT, sp.S.Zero, words, _BY_SPAN)
    elif all(space.in_coordinates(part).is_polynomial(*space.symbols) for part in (formula, problem.kernel.expr)):
        # Any other formula could leave the span between the random inputs.
        words = f"The true function lies in the kernel's span. {SATURATED} is the sum of θ_k²/λ_k^{power}."
        law = Smoothness(SATURATED / Z**power, sp.S(power), words, _BY_SPAN)
    else:
        return None
    return Roughness(law, is_leading=False, is_the_slowest=True)


def _on_the_inputs(expr: sp.Expr, problem: Problem) -> sp.Expr:
    """Write a formula in the coordinates. Points in doubles miss a sphere, so there it first projects them on to it."""
    space = problem.kernel.space
    expr = space.in_coordinates(expr)
    if not problem.inputs.is_unit_sphere:
        return expr
    x_norm, y_norm = (space.in_coordinates(norm) for norm in space.norms)
    return expr.xreplace({x: x / x_norm for x, _ in space.pairs} | {y: y / y_norm for _, y in space.pairs})

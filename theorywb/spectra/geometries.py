"""Which Source solves which problem.

`SOURCES`, at the end, is the one table of that. It has a function for each kind of inputs, which picks the first of
these solvers that takes the kernel. Each function imports its solver only when it is needed.

    Line                         a closed form (`exact`); the solver on the line (`line`)
    Independent                  a product over the coordinates (`product`); `multivariate.box`; `multivariate.subspace`
    CorrelatedNormal             as Independent, after a change of variables
    Sphere                       `sphere`, for a kernel that rotations leave unchanged; `multivariate.subspace`
    Sample, or a Gram matrix     `sample`
    Ball, Joint, WeightedPoints  `multivariate.subspace`
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from theorywb.base.errors import InputError, NoClosedFormError
from theorywb.model.inputs import (
    Ball,
    CorrelatedNormal,
    Independent,
    Inputs,
    Joint,
    Line,
    Sample,
    Sphere,
    WeightedPoints,
)
from theorywb.model.problem import Problem
from theorywb.spectra.core.source import Source


def source_of(problem: Problem, method: str) -> Source:
    return SOURCES[type(problem.inputs)](problem, method)


def _on_the_line(problem: Problem, method: str) -> Source:
    if method != "numeric":
        from theorywb.spectra.exact import closed_form
        from theorywb.spectra.exact.source import ExactSource

        try:
            return ExactSource(closed_form(problem), partial(_on_the_line, method="numeric"))
        except NoClosedFormError:
            if method == "exact":
                raise
    from theorywb.spectra.line.source import line_source

    return line_source(problem)


def _on_independent_inputs(problem: Problem, method: str) -> Source:
    from theorywb.spectra.product.factoring import factor_by_coordinate

    if product := factor_by_coordinate(problem):
        from theorywb.spectra.product.source import ProductSource

        return ProductSource(problem, product, partial(_on_the_line, method=method))
    from theorywb.spectra.multivariate.subspace.landmarks import LandmarkSolver
    from theorywb.spectra.multivariate.subspace.source import SubspaceSource

    _refuse_exact(method, "A kernel that is no product over the coordinates")
    box = _on_a_box(problem)
    if box and (problem.inputs.is_bounded or problem.parameters):
        return box
    source = SubspaceSource(problem, box)
    return box if box and isinstance(source.solver, LandmarkSolver) else source


def _on_a_box(problem: Problem) -> Source | None:
    """A kernel of finite rank in any dimension, or another in up to three, if the inputs can be made alike."""
    from theorywb.spectra.multivariate.affine import standardised
    from theorywb.spectra.multivariate.box.moments import MomentSource
    from theorywb.spectra.multivariate.box.source import MAX_DIM, BoxSource

    assert isinstance(problem.inputs, Independent)
    if len(problem.inputs.groups) > 1:
        return standardised(problem, _on_a_box)
    return MomentSource.if_applicable(problem) or (BoxSource(problem) if problem.inputs.dim <= MAX_DIM else None)


def _under_a_correlated_normal(problem: Problem, method: str) -> Source:
    from theorywb.spectra.multivariate.affine import decorrelated

    _refuse_exact(method, "A correlated normal density")
    return decorrelated(problem, partial(_on_independent_inputs, method=method))


def _on_any_inputs(problem: Problem, method: str) -> Source:
    from theorywb.spectra.multivariate.subspace.source import SubspaceSource

    _refuse_exact(method, f"This kernel under {problem.inputs.text}")
    return SubspaceSource(problem)


def _on_the_sphere(problem: Problem, method: str) -> Source:
    from theorywb.spectra.sphere.invariance import is_invariant
    from theorywb.spectra.sphere.source import sphere_source

    return (sphere_source if is_invariant(problem.at_sample_values.kernel) else _on_any_inputs)(problem, method)


def _on_a_sample(problem: Problem, method: str) -> Source:
    from theorywb.spectra.sample.matrices import sample_source

    _refuse_exact(method, "A sample of inputs")
    if problem.parameters:
        name = min(map(str, problem.parameters))
        raise InputError(f"With data, {name} needs a value, as in --set {name}=1.")
    return sample_source(problem)


def from_gram(matrix: Any, method: str) -> Source:
    from theorywb.spectra.sample.matrices import gram_source

    _refuse_exact(method, "A Gram matrix")
    return gram_source(matrix)


def _refuse_exact(method: str, what: str) -> None:
    if method == "exact":
        raise NoClosedFormError(f"{what} has no spectrum in closed form. Use --method auto.")


SOURCES: dict[type[Inputs], Callable[[Problem, str], Source]] = {
    Line: _on_the_line,
    Independent: _on_independent_inputs,
    Sphere: _on_the_sphere,
    Sample: _on_a_sample,
    CorrelatedNormal: _under_a_correlated_normal,
    Ball: _on_any_inputs,
    Joint: _on_any_inputs,
    WeightedPoints: _on_any_inputs,
}

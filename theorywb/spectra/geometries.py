"""The choice of the solver, which is a `Source`, for each problem.

The table `SOURCES` at the end has a function for each kind of inputs. That function picks the first of the solvers
below that takes the kernel. It also obeys the user's `method`: "exact" refuses a problem that has no closed form, and
"numeric" passes over the closed forms. A solver is imported only when it is needed, which keeps start-up quick.

    Line                         a closed form (`exact`); the solver on the line (`line`)
    Independent                  a product over the coordinates (`product`); `multivariate.box`; `multivariate.subspace`
    CorrelatedNormal             as Independent, after a change of variables
    Sphere                       `sphere`, for a kernel that rotations leave unchanged; `multivariate.subspace`
    Sample, or a Gram matrix     `sample`
    Ball, Joint, WeightedPoints  `multivariate.subspace`

The numerical solvers for the first two kinds of inputs are given a `Certifier`, which proves their errors where it can.
"""

from collections.abc import Callable
from functools import partial

from numpy.typing import ArrayLike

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
    """Return the Source that solves a problem by the method "auto", "exact" or "numeric"."""
    return SOURCES[type(problem.inputs)](problem, method)


def _on_the_line(problem: Problem, method: str) -> Source:
    """Return a closed form if the method allows it and there is one, and otherwise the solver for one input.

    A closed form is handed that solver too, for what it cannot give, such as the coefficients of a true function.
    """
    if method != "numeric":
        from theorywb.spectra.exact import closed_form
        from theorywb.spectra.exact.source import ExactSource

        try:
            return ExactSource(closed_form(problem), partial(_on_the_line, method="numeric"))
        except NoClosedFormError:
            if method == "exact":
                raise
    from theorywb.spectra.line.source import line_source

    return _with_certifier(line_source(problem), problem)


def _with_certifier(solver: Source, problem: Problem) -> Source:
    """Return a numerical solver with the Certifier of its problem, which does no work until it is asked."""
    from theorywb.spectra.certified.certifier import ProblemCertifier

    solver.certifier = ProblemCertifier(problem, lambda: solver.rank)
    return solver


def _on_independent_inputs(problem: Problem, method: str) -> Source:
    """Return a product of problems on the line if the kernel factors, and else a solver in several dimensions."""
    from theorywb.spectra.product.factoring import factor_by_coordinate

    product = factor_by_coordinate(problem)
    if product:
        from theorywb.spectra.product.source import ProductSource

        return ProductSource(problem, product, partial(_on_the_line, method=method))
    _refuse_exact(method, "A kernel that is not a product of one-dimensional kernels")
    return _with_certifier(_without_factors(problem), problem)


def _without_factors(problem: Problem) -> Source:
    """Return the solver for independent inputs and a kernel that is no product over them."""
    from theorywb.spectra.multivariate.subspace.landmarks import LandmarkSolver
    from theorywb.spectra.multivariate.subspace.source import SubspaceSource

    box = _on_a_box(problem)
    # Symbolic parameters call for a law of D, which the general source below would take from the box in any case.
    if box and (problem.inputs.is_bounded or problem.parameters):
        return box

    # On unbounded inputs the general source is preferred, unless it must fall back on its least accurate solver. That
    # one expands in the kernel's sections K(·, y) at some chosen points y, the landmarks. The general source keeps
    # the box, whose stages it tries after its own.
    general = SubspaceSource(problem, box)
    if box and isinstance(general.solver, LandmarkSolver):
        return box
    return general


def _on_a_box(problem: Problem) -> Source | None:
    """Return one of the solvers of `multivariate.box`, or None if neither takes the problem.

    One takes a kernel of finite rank in any dimension, and the other any kernel in up to MAX_DIM. The inputs must all
    have one density, if need be after each has been shifted and scaled.
    """
    from theorywb.spectra.multivariate.affine import standardised
    from theorywb.spectra.multivariate.box.moments import MomentSource
    from theorywb.spectra.multivariate.box.source import MAX_DIM, BoxSource

    assert isinstance(problem.inputs, Independent)
    if len(problem.inputs.groups) > 1:  # the inputs have several different densities
        return standardised(problem, _on_a_box)
    finite_rank = MomentSource.if_applicable(problem)
    if finite_rank:
        return finite_rank
    if problem.inputs.dim <= MAX_DIM:
        return BoxSource(problem)
    return None


def _under_a_correlated_normal(problem: Problem, method: str) -> Source:
    """Return the solver for the same problem in the coordinates in which the inputs are independent."""
    from theorywb.spectra.multivariate.affine import decorrelated

    _refuse_exact(method, "A correlated normal density")
    return decorrelated(problem, partial(_on_independent_inputs, method=method))


def _on_any_inputs(problem: Problem, method: str) -> Source:
    """Return the general solver, which needs no structure in the kernel or the inputs."""
    from theorywb.spectra.multivariate.subspace.source import SubspaceSource

    _refuse_exact(method, f"This kernel under {problem.inputs.text}")
    return SubspaceSource(problem)


def _on_the_sphere(problem: Problem, method: str) -> Source:
    """Return the solver by spherical harmonics if rotations leave the kernel unchanged, and else the general one."""
    from theorywb.spectra.sphere.invariance import is_invariant
    from theorywb.spectra.sphere.source import sphere_source

    if is_invariant(problem.at_sample_values.kernel):
        return sphere_source(problem, method)
    return _on_any_inputs(problem, method)


def _on_a_sample(problem: Problem, method: str) -> Source:
    """Return the spectrum of the kernel on rows of data. It is purely numerical, so every parameter needs a value."""
    from theorywb.spectra.sample.matrices import sample_source

    _refuse_exact(method, "A sample of inputs")
    if problem.parameters:
        name = min(map(str, problem.parameters))
        raise InputError(f'With data, {name} needs a value, as in --set {name}=1 (in Python, set={{"{name}": 1}}).')
    return sample_source(problem)


def from_gram(matrix: ArrayLike, method: str) -> Source:
    """Return the Source for a Gram matrix. It comes without a Problem, and so has no entry in the table."""
    from theorywb.spectra.sample.matrices import gram_source

    _refuse_exact(method, "A Gram matrix")
    return gram_source(matrix)


def _refuse_exact(method: str, what: str) -> None:
    """Refuse the method "exact" for `what`, which only a numerical solver can take."""
    if method == "exact":
        raise NoClosedFormError(
            f"{what} has no spectrum in closed form that theorywb can derive. Use --method auto to compute the "
            "spectrum numerically."
        )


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

"""From the options `test_density`, `test_domain` and `test_data` to a `ProblemUnderTest` that has been checked.

A test density is written as a training density is, and is read by the same code. This module adds the single point, the
rules for the support of a bare formula, and the check that both kinds of inputs have the same dimension.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import cast

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError, notify
from theorywb.base.vocabulary import Place
from theorywb.formulas import formula, syntax
from theorywb.model.aliases import AssignmentsLike, DomainLike
from theorywb.model.assumptions import NO_ASSUMPTIONS, Assumptions
from theorywb.model.densities.marginals import listed_densities
from theorywb.model.densities.named import DENSITIES
from theorywb.model.densities.scipy_distributions import is_distribution
from theorywb.model.designs import StatedDesign
from theorywb.model.inputs import Inputs, SinglePoint, WeightedPoints
from theorywb.model.joint_densities import joint_reader
from theorywb.model.kernels.variables import of_one_input
from theorywb.model.keywords import DensityLike, SimulationKeywords
from theorywb.model.parameters import refuse_unset
from theorywb.model.points import read_points
from theorywb.model.problem import Problem, read_density_alone
from theorywb.model.reading import read_sphere
from theorywb.model.shift import ProblemUnderTest
from theorywb.model.targets import names_in, values_used_by


def read_test_problem(
    problem: Problem | None,
    values: AssignmentsLike | None,
    options: SimulationKeywords,
    symbolic: bool = False,
    assumptions: Assumptions = NO_ASSUMPTIONS,
    design: StatedDesign | None = None,
) -> ProblemUnderTest | None:
    """Return the checked problem under the test inputs that the options state, or None if they are the training inputs.

    `problem` is None for a spectrum that has no kernel. Unless `symbolic`, each parameter needs one of the `values`.
    The columns of test rows are matched by name to those of a `design`.
    """
    has_density = options.get("test_density") is not None or options.get("test_domain") is not None
    has_rows = options.get("test_data") is not None
    if not (has_density or has_rows):
        return None
    if has_density and has_rows:
        raise InputError("Give either a test density or the test data, and not both.")
    if problem is None:
        raise InputError(
            "Test inputs need a kernel and its training inputs. Eigenvalues or a Gram matrix alone say nothing about "
            "the error at other inputs."
        )

    if has_density:
        inputs = _read_test_density(problem, values, options)
    else:
        inputs = _read_test_rows(problem, options, design.column_names if design else ())
    shared = {symbol.name: symbol for symbol in problem.parameters}
    inputs = inputs.substituted({symbol: shared.get(symbol.name, symbol) for symbol in inputs.parameters})
    if inputs == problem.inputs:
        return None
    if not symbolic:
        refuse_unset(inputs.parameters, Place.DENSITY)

    return _checked(ProblemUnderTest(problem.kernel_reaching(inputs), inputs, training=problem), assumptions)


def _checked(test: ProblemUnderTest, assumptions: Assumptions) -> ProblemUnderTest:
    """Return the problem once it has been checked, with sample values for the parameters that only its inputs have."""
    of_training = test.training.sample_values
    only_own_parameters = test.substituted(of_training)
    if only_own_parameters.parameters:
        own_values = only_own_parameters.first_valid_values(assumptions)
    else:
        own_values = {}
        only_own_parameters.check()
    if not test.parameters:
        test.announce()
    return replace(test, inherited={**of_training, **own_values})


def _read_test_rows(problem: Problem, options: SimulationKeywords, earlier_names: tuple[str, ...]) -> Inputs:
    """Return the rows of `test_data`, each with the same weight. They have labels if the training rows have."""
    data = options["test_data"]
    assert data is not None
    given = read_points(data, problem.inputs, "the test data", options, options.get("truth_column"), earlier_names)
    count = len(given.points)
    text = f"the {count} rows{given.origin}" if count > 1 else f"the one row{given.origin}"
    return WeightedPoints(
        given.points, text, np.full(count, 1 / count), labels=given.labels, column_names=given.column_names
    )


def _read_test_density(problem: Problem, values: AssignmentsLike | None, options: SimulationKeywords) -> Inputs:
    """Return the inputs of `test_density` and `test_domain`, in the dimension of the problem."""
    density = options.get("test_density")
    domain = options.get("test_domain")
    used = values_used_by(values, density, domain)
    dim = problem.inputs.dim
    try:
        point = _point_call(density)
        if point is not None:
            return _read_point(point, str(density).strip(), domain, used, dim)
        if isinstance(density, str) and density.strip().lower() == "sphere":
            return read_sphere(dim, domain)
        _require_dimension(_stated_dimension(density, domain, dim), dim)
        if domain is None:
            _refuse_bare_numbers(density, has_domain=options.get("domain") is not None)
        density = of_one_input(density, problem.renaming)
        if domain is None and _needs_a_domain(density):
            return _read_formula_without_domain(problem, density, values, options.get("domain"))
        if domain is None and options.get("domain") is not None:
            notify("--domain does not restrict a named test density. To restrict it, give --test-domain.")
        return read_density_alone(density, domain, used, dim).inputs
    except InputError as error:
        raise InputError(f"The test density is not valid. {error}") from None


def _refuse_bare_numbers(density: DensityLike | None, has_domain: bool) -> None:
    """Refuse numbers that would be read as a constant density, and are more likely meant as a point.

    The number 1 passes if the user gave a domain, since that is a usual way to write the uniform density on it.
    """
    entries = list(density) if isinstance(density, np.ndarray) else listed_densities(density)
    texts = [str(entry).strip() for entry in entries]
    if all(map(_is_number, entries)) and not (has_domain and set(texts) == {"1"}):
        raise InputError(
            f"It is only a number. For a single test input write point({', '.join(texts)}), and for uniform test "
            "inputs write uniform(a, b)."
        )


def _is_number(given: object) -> bool:
    """Say whether something is a number, or a text with no names in it besides those of constants."""
    return isinstance(given, Real) or (isinstance(given, str) and names_in(given) <= formula.CONSTANTS.keys())


def _stated_dimension(density: DensityLike | None, domain: DomainLike | None, dim: int) -> int:
    """Return the dimension that a density insists on. One that suits any, as that of one coordinate does, has `dim`."""
    if isinstance(density, Inputs):
        return density.dim
    if isinstance(density, str) and density.strip().lower().startswith("ball"):
        return dim
    joint = joint_reader(density, None, None, normalize=True)
    if joint is not None:
        is_formula = isinstance(density, str | sp.Expr) and "normal" not in {name.lower() for name in names_in(density)}
        return max(joint.dim, dim) if is_formula else joint.dim  # a formula need not name its last coordinates
    count = len(listed_densities(density))
    if count == 1 and np.ndim(np.asarray(domain, dtype=object)) == 2:
        count = len(np.asarray(domain, dtype=object))
    return dim if count == 1 else count


def _require_dimension(stated: int, dim: int) -> None:
    if stated != dim:
        raise InputError(f"It has the dimension {stated}, but the training inputs have the dimension {dim}.")


def _needs_a_domain(density: DensityLike | None) -> bool:
    """Say whether a density is a bare formula or a function, which says nothing of where it ends."""
    if isinstance(density, Inputs) or hasattr(density, "logpdf"):
        return False
    named = {*DENSITIES, "ball"}
    for marginal in listed_densities(density):
        if is_distribution(marginal) or named & {name.lower() for name in names_in(marginal)}:
            return False
    return True


def _read_formula_without_domain(
    problem: Problem,
    density: DensityLike | None,
    values: AssignmentsLike | None,
    training_domain: DomainLike | None,
) -> Inputs:
    """Return the inputs of a bare formula. It holds on the user's `domain` if there is one, and otherwise everywhere.

    A formula that is no density everywhere, as 2x is not, is taken on the range of the training inputs.
    """
    dim = problem.inputs.dim
    used = values_used_by(values, density, training_domain)
    if training_domain is not None:
        return read_density_alone(density, training_domain, used, dim).inputs

    ranges = problem.inputs.ranges
    is_restricted = ranges is not None and any(end.is_finite for ends in ranges for end in ends)
    try:
        everywhere = read_density_alone(density, None, used, dim)
        everywhere.at_sample_values.check()
        return everywhere.inputs
    except (InputError, NoAnswerError):
        if not is_restricted:
            raise
    inputs = read_density_alone(density, ranges, used, dim).inputs
    notify(
        "The test density is taken on the range of the training inputs, since its formula is no density without "
        "limits. For other limits, give --test-domain."
    )
    return inputs


def _point_call(density: DensityLike | None) -> ast.Call | None:
    """Return the call, if the whole text of a density is point(…)."""
    tree = syntax.parse(density) if isinstance(density, str) else None
    if isinstance(tree, ast.Call) and getattr(tree.func, "id", "").lower() == "point":
        return tree
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)] if tree else []
    if any(getattr(call.func, "id", "").lower() == "point" for call in calls):
        raise InputError("A point cannot be part of a formula or a list. For several points, give --test-data.")
    return None


def _read_point(
    call: ast.Call, text: str, domain: DomainLike | None, values: Mapping[str, sp.Expr], dim: int
) -> SinglePoint:
    """Return the inputs of point(0.9), point([0.5, 1]) or point(0.5, 1). A coordinate may have parameters."""
    if domain is not None:
        raise InputError("A point cannot be restricted with --test-domain.")
    if call.keywords or not call.args:
        raise InputError("Write a point as point(0.9), or in several dimensions as point([0.5, 1]).")
    is_one_list = len(call.args) == 1 and isinstance(call.args[0], ast.List | ast.Tuple)
    entries = cast(ast.List, call.args[0]).elts if is_one_list else call.args
    _require_dimension(len(entries), dim)

    scope = formula.Scope(values=values, signed=frozenset(syntax.free_names(call)), place=Place.DENSITY)
    coordinates = [formula.build(entry, scope) for entry in entries]
    for coordinate in coordinates:
        if not coordinate.free_symbols:
            formula.constant(coordinate, "A coordinate of the point")
    return SinglePoint.at(coordinates, text)

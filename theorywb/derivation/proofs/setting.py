"""The opening of a proposition: the kernel, the inputs, and the range of the parameters.

A kernel with parameters may be a covariance only for some of their values: min(x, y) − cxy on [0, 1] needs c ≤ 1. Each
derivation knows some formulas in the parameters whose signs decide that. The problem is valid at its sample values, so
the range that is stated is the one around them in which no factor of those formulas changes its sign. The first half of
this module finds that range, and the second half puts the setting into words.

A range is *complete* if its conditions are known to make the kernel a covariance. The proposition then asserts that it
is one, and otherwise assumes it. An *end* of a range is the case of equality in one of its conditions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise

import sympy as sp

from theorywb.algebra.conditions import Condition
from theorywb.algebra.exact import factor
from theorywb.algebra.regions import ParameterRegion, assumed_region
from theorywb.base.errors import NoAnswerError, NoClosedFormError
from theorywb.derivation.proofs.derived_spectrum import DENSITY, KERNEL, DerivedSpectrum, ParameterRange
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import DISTANCE, Values, X
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Ball, CorrelatedNormal, Independent, Inputs, Line, Sphere
from theorywb.model.problem import Problem
from theorywb.spectra.laws.parameters import is_valid
from theorywb.writing.notation import Between, auxiliary, indexed
from theorywb.writing.relations import Relation, equation
from theorywb.writing.sentences import Sentence, Step, listed, say, step

# The most coordinates whose different densities are described one by one. This is a matter of taste.
_MOST_LISTED_DENSITIES = 4

# The digits to which a number is evaluated to read its sign. SymPy raises its precision where terms cancel.
_SIGN_DIGITS = 30

_TYPED_SIGNS = {"<": "<", "≤": "<=", ">": ">", "≥": ">=", "≠": "!="}  # for the signs as a proposition prints them


def range_of_same_signs(formulas: Iterable[sp.Expr], values: Values, length: sp.Expr = sp.S.One) -> ParameterRange:
    """Return the range in which each factor of the formulas keeps the sign that it has at the sample `values`.

    A factor that is linear in some parameter gives a bound on that parameter. Any other gives the condition that it is
    not negative, and the range then does not count as complete. A factor that is the `length` of the interval gives no
    condition, since the order of the ends is assumed anyway.
    """
    inequalities = []
    interior = {}
    is_complete = True
    for base in _factors_with_parameters(formulas):
        if _has_one_sign(base) or length in (base, -base):
            continue
        margin = base if base.xreplace(values).evalf(_SIGN_DIGITS) > 0 else -base
        bound = _simplest_bound(margin)
        if bound is None:
            inequalities.append(Relation(margin, "≥", 0))
            is_complete = False
        else:
            inequalities.append(bound)
            interior[bound.lhs] = _general_interior_point(bound)
    return ParameterRange(inequalities, is_complete, interior)


def _factors_with_parameters(formulas: Iterable[sp.Expr]) -> list[sp.Expr]:
    """Return the distinct factors of the formulas that are not numbers, without their exponents."""
    bases = []
    for formula in formulas:
        for part in sp.Mul.make_args(factor(formula)):
            if part.free_symbols:
                base, _ = part.as_base_exp()
                bases.append(base)
    return list(dict.fromkeys(bases))


def _has_one_sign(formula: sp.Expr) -> bool:
    """Say whether SymPy can tell that a formula has the same sign for all values of the parameters.

    It may only see that once the terms are collected by parameter and each numerical coefficient is evaluated.
    """
    parameters = sorted(formula.free_symbols, key=str)
    collected = sp.collect(formula, parameters, lambda c: c.evalf(_SIGN_DIGITS) if c.is_number else c)
    return any(form.is_positive or form.is_negative for form in (formula, collected))


def _simplest_bound(margin: sp.Expr) -> Relation | None:
    """Solve margin ≥ 0 for the parameter that gives the shortest bound. None means that none can be solved for."""
    bounds = []
    for parameter in sp.ordered(margin.free_symbols):
        slope = factor(margin.diff(parameter))
        is_linear = not slope.has(parameter)
        if is_linear and (slope.is_positive or slope.is_negative):
            end = factor(-margin.xreplace({parameter: 0}) / slope)
            bounds.append(Relation(parameter, "≥" if slope.is_positive else "≤", end))
    return min(bounds, key=lambda bound: sp.count_ops(bound.rhs), default=None)


def _general_interior_point(bound: Relation) -> sp.Expr:
    """Return a formula in a new positive symbol that takes just the values which satisfy a bound strictly.

    SymPy can assume that a symbol is positive, but not that c < 1. With 1/(1 + t) in place of c it can tell the signs
    that hold only within the range, which `location` needs in order to prove where the frequencies lie.
    """
    parameter = bound.lhs
    end = bound.rhs
    excess = sp.Dummy(positive=True)
    if bound.signs == ("≥",):
        return end + excess
    if parameter.is_positive and end.is_positive:
        return end / (1 + excess)  # it must stay above 0 too
    return end - excess


def strictly(relation: Relation) -> Relation:
    """Return an inequality without the case of equality."""
    (sign,) = relation.signs
    strict_sign = {"≤": "<", "≥": ">"}.get(sign, sign)
    return Relation(relation.lhs, strict_sign, relation.rhs)


def is_strict(relation: Relation) -> bool:
    return relation == strictly(relation)


def without_ends(stated: ParameterRange) -> ParameterRange:
    """Return a range with each of its inequalities made strict."""
    return replace(stated, inequalities=[strictly(relation) for relation in stated.inequalities])


def without_invalid_ends(stated: ParameterRange, problem: Problem) -> ParameterRange:
    """Return a range that includes an end only if the problem is a covariance with a finite trace there."""
    inequalities = []
    for relation in stated.inequalities:
        if is_strict(relation) or _is_valid_at_end(relation, problem):
            inequalities.append(relation)
        else:
            inequalities.append(strictly(relation))
    return replace(stated, inequalities=inequalities)


def _is_valid_at_end(bound: Relation, problem: Problem) -> bool:
    """Try the problem with one parameter at its bound, and the others at their sample values. A doubt counts as no."""
    if not bound.lhs.is_Symbol:
        return False
    end = bound.rhs.xreplace(problem.sample_values)
    try:
        return is_valid(problem.substituted({**problem.sample_values, bound.lhs: end}))
    except NoAnswerError:
        return False


def assumptions(spectrum: DerivedSpectrum, parameters: Iterable[sp.Symbol]) -> list[Sentence]:
    """Return all that a proposition assumes of its parameters, as distinct clauses that can follow "assume that"."""
    parameters = sorted(parameters, key=str)
    stated = spectrum.parameter_range
    clauses = _signs_of(parameters)
    if spectrum.dim:
        clauses.append(Sentence(Relation(spectrum.dim, "≥", 2)))
    if spectrum.problem:
        clauses += _order_of_ends(spectrum.problem.inputs)
    clauses += [Sentence(condition) for condition in (*stated.inequalities, *stated.other_conditions)]
    if not stated.is_complete and (parameters or spectrum.dim):
        validity = "$K$ is a covariance function with a finite trace" if spectrum.problem else "the $λ_k$ are summable"
        clauses.append(say(validity))
    if stated.assumed:
        further = [clause for clause in clauses if not _follows_from_assumptions(clause, stated.assumed)]
        clauses = [*stated.assumed, *further]
    return list(dict.fromkeys(clauses))


def _follows_from_assumptions(clause: Sentence, assumed: Sequence[Sentence]) -> bool:
    """Say whether a clause is a relation between two formulas that the user's assumptions are proved to imply."""
    relation, *further_parts = clause.parts
    if further_parts or not isinstance(relation, Relation) or len(relation.signs) != 1:
        return False
    sign = _TYPED_SIGNS.get(relation.signs[0])
    region = assumed_region()
    if sign is None or not relation.free_symbols <= region.parameters:
        return False
    condition = Condition.between(relation.lhs, sign, relation.rhs)
    if not condition.truth:
        return region.implies(condition)
    # The region takes the signs of the parameters for granted, and has T > 2 for T² > 4. So a clause such as T > 0 must
    # follow from the assumptions as they are printed, for real parameters.
    printed = _region_as_printed(assumed)
    symbols = sorted(printed.parameters | relation.free_symbols, key=str)
    as_real = {symbol: sp.Dummy(symbol.name, real=True) for symbol in symbols}
    return printed.at(as_real).implies(condition.at(as_real))


def _region_as_printed(assumed: Sequence[Sentence]) -> ParameterRegion:
    """Return the region of the inequalities in some clauses, each of which is one chain of relations."""
    conditions = []
    for clause in assumed:
        (chain,) = clause.parts
        assert isinstance(chain, Relation)
        exact = chain.xreplace({decimal: sp.Rational(str(decimal)) for decimal in chain.atoms(sp.Float)})
        for (left, right), sign in zip(pairwise(exact.sides), exact.signs, strict=True):
            if sign in _TYPED_SIGNS:
                conditions.append(Condition.between(left, _TYPED_SIGNS[sign], right))
    return ParameterRegion(tuple(conditions))


def _signs_of(parameters: list[sp.Symbol]) -> list[Sentence]:
    """Say which parameters are taken to be positive, and then which may have either sign."""
    positive = [Sentence(Relation(parameter, ">", 0)) for parameter in parameters if parameter.is_positive]
    unrestricted = [parameter for parameter in parameters if parameter not in assumed_region().parameters]
    signed = [say("{} is real", parameter) for parameter in unrestricted if not parameter.is_positive]
    return positive + signed


def _order_of_ends(inputs: Inputs) -> list[Sentence]:
    """Say a < b for each interval [a, b] of the inputs where that does not follow from the parameters' signs."""
    intervals = dict.fromkeys(inputs.ranges or ())
    return [Sentence(Relation(low, "<", high)) for low, high in intervals if not (high - low).is_extended_positive]


def opening(spectrum: DerivedSpectrum, parameters: Iterable[sp.Symbol]) -> list[Step]:
    """Return the steps before any statement: they give the problem and the assumptions, and define λ_k and Δ(z)."""
    clauses = assumptions(spectrum, parameters)
    assumed = [step("Assume that {}.", listed(clauses))] if clauses else []
    if spectrum.problem is None:
        return [step("Let $K$ be a covariance operator, and let $Δ(z) = det(I + zK)$."), *assumed]
    if assumed and spectrum.parameter_range.is_complete:
        assumed.append(step("Then $K$ is a covariance function."))

    kernel = spectrum.kernel or spectrum.problem.kernel.expr
    distance = say("where $r = |x - y|$, ") if sp.S(kernel).has(DISTANCE) else ""
    inputs = _describe_inputs(spectrum.problem.inputs, spectrum.dim)
    full_stop = "" if inputs.equations else "."  # a display gets its own punctuation
    return [
        step("Let the kernel be", equation(KERNEL, kernel)),
        step("{}and let the inputs {}" + full_stop, distance, inputs.text, *inputs.equations),
        *assumed,
        step(
            "Let $λ_0 ≥ λ_1 ≥ …$ be the eigenvalues of $∫K(x, y)φ(y)f(y)dy = λφ(x)$, where $f$ is the density of the "
            "inputs and $∫φ²f = 1$, and let $Δ(z) = ∏_k(1 + zλ_k)$."
        ),
    ]


def _describe_inputs(inputs: Inputs, dim: sp.Expr | None) -> Step:
    """Return a clause that follows "let the inputs", with the formulas that it leads to. `dim` is a symbol or None."""
    size = dim or sp.Integer(inputs.dim)
    if isinstance(inputs, Line):
        return _describe_density(inputs.density, DENSITY)
    if isinstance(inputs, Sphere):
        return step("be uniform on the unit sphere in {} dimensions", size)
    if isinstance(inputs, Ball):
        return step("be uniform in the ball of radius {} in {} dimensions", inputs.radius, size)
    if isinstance(inputs, CorrelatedNormal):
        mean = equation(auxiliary("m"), inputs.mean)
        covariance = equation(auxiliary("Σ"), inputs.covariance)
        return step("be normal, with the mean and the covariance", mean, covariance)
    if isinstance(inputs, Independent) and len(inputs.groups) == 1:  # all have the same density
        each = _describe_density(inputs.density, partial(indexed("f"), 1))
        return step("have {} independent coordinates, and let each {}", size, each.text, *each.equations)
    if isinstance(inputs, Independent) and inputs.dim <= _MOST_LISTED_DENSITIES:
        return _describe_each_coordinate(inputs)
    return step("follow {}", inputs.text)


def _describe_each_coordinate(inputs: Independent) -> Step:
    """Describe independent coordinates one by one, with f_i for the density of the i-th."""
    coordinates = [x for x, _ in Space(inputs.dim).pairs]
    clauses = []
    formulas: list[Relation] = []
    for i, (x, density) in enumerate(zip(coordinates, inputs.densities, strict=True), 1):
        description = _describe_density(density, partial(indexed("f"), i))
        clauses.append(say("let {} {}", x, description.text))
        formulas += description.equations
    return step("have independent coordinates: {}", listed(clauses), *formulas)


def _describe_density(density: Density, symbol: Callable[[sp.Expr], sp.Expr]) -> Step:
    """Return a clause such as "be uniform on [0, 1]", with any formula of the density under the given `symbol`."""
    support: str
    if (density.lower, density.upper) == (-sp.oo, sp.oo):
        support = "the real line"
        lie_in = ""
    else:
        support = Sentence(Between(density.lower, density.upper))
        lie_in = say("lie in {} and ", support)

    shape = density.shape.expr
    if shape is None:
        return step("have the given density on {}", support)
    if density.normalize and not shape.has(X):
        return step("be uniform on {}", support)
    with suppress(NoClosedFormError):  # the normalising constant may have no closed form
        kind = "density" if density.normalize else "unnormalised density"
        return step("{}have the {}", lie_in, kind, equation(symbol(X), density.expr))
    return step("{}have a density proportional to", lie_in, equation(sp.Function("g")(X), shape))

"""The opening of a proposition: the kernel, the inputs, and the range of the parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import sympy as sp

from theorywb.algebra import exact as algebra
from theorywb.base.errors import NoAnswerError, NoClosedFormError
from theorywb.derivation.proofs.derived_spectrum import DENSITY, KERNEL, DerivedSpectrum, Range
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import DISTANCE, Values, X
from theorywb.model.densities.density import Density
from theorywb.model.inputs import Ball, CorrelatedNormal, Independent, Inputs, Line, Sphere
from theorywb.model.problem import Problem
from theorywb.spectra.laws.parameters import is_valid
from theorywb.writing.notation import Between, auxiliary, indexed
from theorywb.writing.relations import Relation, equation
from theorywb.writing.sentences import Sentence, Step, listed, say, step

_MOST_LISTED = 4  # different densities


def where_positive(formulas: Iterable[sp.Expr], values: Values, length: sp.Expr = sp.S.One) -> Range:
    """Each factor of the formulas keeps the sign that it has at the values. It is complete if they are all linear.

    The `length` of the interval is known to be positive.
    """
    powers = (part for formula in formulas for part in sp.Mul.make_args(algebra.factor(formula)))
    bases = dict.fromkeys(part.as_base_exp()[0] for part in powers if part.free_symbols)
    found, inside, is_complete = [], {}, True
    for base in (base for base in bases if not _has_one_sign(base) and length not in (base, -base)):
        gap = base if base.xreplace(values).evalf(30) > 0 else -base
        bounds = [bound for name in sp.ordered(gap.free_symbols) if (bound := _solved(gap, name))]
        is_complete &= bool(bounds)
        found.append(min(bounds, key=lambda b: sp.count_ops(b.rhs), default=Relation(gap, "≥", 0)))
        if bounds:
            name, edge, excess = found[-1].lhs, found[-1].rhs, sp.Dummy(positive=True)
            below = edge / (1 + excess) if name.is_positive and edge.is_positive else edge - excess
            inside[name] = below if found[-1].signs == ("≤",) else edge + excess
    return Range(found, is_complete, inside)


def strictly(relation: Relation) -> Relation:
    """Leave out the case of equality."""
    (sign,) = relation.signs
    return Relation(relation.lhs, {"≤": "<", "≥": ">"}.get(sign, sign), relation.rhs)


def without_invalid_ends(stated: Range, problem: Problem) -> Range:
    """Keep an end of a parameter's range only if the problem is a covariance with a finite trace there."""

    def is_valid_at_its_end(relation: Relation) -> bool:
        if not relation.lhs.is_Symbol:
            return False
        end = relation.rhs.xreplace(problem.sample_values)
        try:
            return is_valid(problem.substituted({**problem.sample_values, relation.lhs: end}))
        except NoAnswerError:
            return False

    inequalities = [
        relation if relation == strictly(relation) or is_valid_at_its_end(relation) else strictly(relation)
        for relation in stated.inequalities
    ]
    return replace(stated, inequalities=inequalities)


def _has_one_sign(formula: sp.Expr) -> bool:
    gathered = sp.collect(formula, sorted(formula.free_symbols, key=str), lambda c: c.evalf(30) if c.is_number else c)
    return any(form.is_positive or form.is_negative for form in (formula, gathered))


def _solved(gap: sp.Expr, name: sp.Symbol) -> Relation | None:
    slope = algebra.factor(gap.diff(name))
    if slope.has(name) or not (slope.is_positive or slope.is_negative):
        return None
    return Relation(name, "≥" if slope.is_positive else "≤", algebra.factor(-gap.xreplace({name: 0}) / slope))


def assumptions(account: DerivedSpectrum, parameters: Iterable[sp.Symbol]) -> list[Sentence]:
    """Each is a clause that can follow "assume that"."""
    names, own_range = sorted(parameters, key=str), account.range
    found = [Sentence(Relation(name, ">", 0)) for name in names if name.is_positive]
    found += [say("{} is real", name) for name in names if not name.is_positive]
    found += [Sentence(Relation(account.dim, "≥", 2))] if account.dim else []
    for low, high in dict.fromkeys(account.problem and account.problem.inputs.ranges or ()):
        found += [] if (high - low).is_extended_positive else [Sentence(Relation(low, "<", high))]
    found += map(Sentence, (*own_range.inequalities, *own_range.others))
    if not own_range.is_complete and (names or account.dim):
        found.append(say("$K$ is a covariance with a finite trace" if account.problem else "the $λ_k$ are summable"))
    return [*dict.fromkeys(found)]


def opening(account: DerivedSpectrum, parameters: Iterable[sp.Symbol]) -> list[Step]:
    clauses = assumptions(account, parameters)
    assumed = [step("Assume that {}.", listed(clauses))] if clauses else []
    if (problem := account.problem) is None:
        return [step("Let $K$ be a covariance operator, and let $Δ(z) = det(I + zK)$."), *assumed]
    inputs, *shown = _inputs(problem.inputs, account.dim)
    kernel = account.kernel or problem.kernel.expr
    distance = say("where $r = |x - y|$, ") if sp.S(kernel).has(DISTANCE) else ""
    if assumed and account.range.is_complete:
        assumed.append(step("Then $K$ is a covariance."))
    return [
        step("Let the kernel be", equation(KERNEL, kernel)),
        step("{}and let the inputs {}" + "." * (not shown), distance, inputs, *shown),
        *assumed,
        step(
            "Let $λ_0 ≥ λ_1 ≥ …$ be the eigenvalues of $∫K(x, y)φ(y)f(y)dy = λφ(x)$, where $f$ is the density of the "
            "inputs and $∫φ²f = 1$, and let $Δ(z) = ∏_k(1 + zλ_k)$."
        ),
    ]


def _inputs(inputs: Inputs, dim: sp.Expr | None) -> tuple[Sentence | Relation, ...]:
    """A clause that follows "let the inputs", and any formulas that it leads to."""
    size = dim or sp.Integer(inputs.dim)
    if isinstance(inputs, Line):
        return _one_input(inputs.density, DENSITY)
    if isinstance(inputs, Sphere):
        return (say("be uniform on the unit sphere in {} dimensions", size),)
    if isinstance(inputs, Ball):
        return (say("be uniform in the ball of radius {} in {} dimensions", inputs.radius, size),)
    if isinstance(inputs, CorrelatedNormal):
        moments = (equation(auxiliary("m"), inputs.mean), equation(auxiliary("Σ"), inputs.covariance))
        return say("be normal, with the mean and the covariance"), *moments
    if isinstance(inputs, Independent) and len(inputs.groups) == 1:
        clause, *shown = _one_input(inputs.density, partial(indexed("f"), 1))
        return say("have {} independent coordinates, and let each {}", size, clause), *shown
    if isinstance(inputs, Independent) and inputs.dim <= _MOST_LISTED:
        each = [_one_input(f, partial(indexed("f"), i)) for i, f in enumerate(inputs.densities, 1)]
        pairs = zip(Space(inputs.dim).pairs, each, strict=True)
        clauses = (say("let {} {}", x, found[0]) for (x, _), found in pairs)
        return say("have independent coordinates: {}", listed(clauses)), *(r for found in each for r in found[1:])
    return (say("follow {}", inputs.text),)


def _one_input(density: Density, name: Callable[[sp.Expr], sp.Expr]) -> tuple[Sentence | Relation, ...]:
    low, high, shape = density.lower, density.upper, density.shape.expr
    where = "the real line" if (low, high) == (-sp.oo, sp.oo) else Sentence(Between(low, high))
    lie = say("lie in {} and ", where) if isinstance(where, Sentence) else ""
    if shape is None:
        return (say("have the given density on {}", where),)
    if density.normalize and not shape.has(X):
        return (say("be uniform on {}", where),)
    with suppress(NoClosedFormError):
        kind = "density" if density.normalize else "weight"
        return say("{}have the {}", lie, kind), equation(name(X), density.expr)
    return say("{}have a density in proportion to", lie), equation(sp.Function("g")(X), shape)

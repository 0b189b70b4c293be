"""Splitting a target into parts whose laws are found one by one, so that a faint part cannot hide from a fit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import sympy as sp
from flint import ctx

from theorywb.algebra.exact import count_terms
from theorywb.formulas.evaluate import balls, floats
from theorywb.formulas.symbols import X, formula_text
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.terms import summands
from theorywb.model.problem import Problem
from theorywb.model.targets import Teacher
from theorywb.model.truth import Truth
from theorywb.spectra.laws.parameters import is_valid

# A term is faint if its root mean square is below this share of the largest term's. This is tuned, not derived.
FAINT = 0.01
_MOST_TERMS = 6  # of a teacher that is fitted term by term
_MOST_EXPANDED = 40  # terms of a true function whose products are multiplied out
_BITS = 256  # at which a value is told from 0
_POINTS = 500  # random inputs, at which the sizes of terms are compared


def main_and_faint(truth: Truth, problem: Problem) -> tuple[Truth, Truth] | None:
    """Split a true function into its large terms and its faint or narrow ones. None means that it has no faint one."""
    if truth.expr is None:
        return None
    space = problem.kernel.space
    terms = summands(truth.expr, space)
    if count_terms(truth.expr) <= _MOST_EXPANDED:
        terms = [inner for term in terms for inner in summands(sp.expand_mul(term, deep=False), space)]
    if len(terms) == 1:
        return None
    points = problem.inputs.sample(_POINTS)
    values = space.values(space.symbols & truth.expr.free_symbols, points, points)
    sizes = [np.sqrt(np.mean(floats(term, values) ** 2)) for term in terms]
    is_faint = [size < FAINT * max(sizes) for size in sizes]
    faint = sp.Add(*(term for term, chosen in zip(terms, is_faint, strict=True) if chosen))
    main = sp.Add(*(term for term, chosen in zip(terms, is_faint, strict=True) if not chosen))
    if faint == 0 or main == 0:
        return None
    return _with_formula(truth, main), _with_formula(truth, faint)


def _with_formula(truth: Truth, formula: sp.Expr) -> Truth:
    return replace(truth, expr=formula, what=f"term {formula_text(formula)}")


def has_a_faint_end(truth: Truth, problem: Problem) -> bool:
    """Say whether a function on an interval is faint, but not 0, at an end, as a Gaussian bump in the middle is."""
    if truth.expr is None or not problem.inputs.is_line:
        return False
    size = np.sqrt(np.mean(truth(problem.inputs.sample(_POINTS)) ** 2))
    ends = [end for piece in problem.density.support for end in piece if end.is_finite]
    with ctx.workprec(_BITS):
        return any(0 < abs(balls(truth.expr.xreplace({X: end}))) < FAINT * size for end in ends)


def is_faint_in(term: Teacher, teacher: Teacher) -> bool:
    """Compare the mean squares of their draws."""
    return bool(term.problem.trace.value < FAINT**2 * teacher.problem.trace.value)


def terms_of(teacher: Teacher) -> list[Teacher]:
    """Split a teacher into terms that are covariances. Terms that are none by themselves stay together."""
    kernel = teacher.kernel
    terms = kernel.structure.terms
    if not 1 < len(terms) <= _MOST_TERMS:
        return [teacher]

    def alone(term: sp.Expr) -> Problem:
        return Problem(Kernel(term, text=formula_text(term), space=kernel.space), teacher.problem.inputs)

    groups = [term for term in terms if is_valid(alone(term))]
    rest = sp.Add(*(term for term in terms if term not in groups))
    if rest != 0:
        if not groups or not is_valid(alone(rest)):
            return [teacher]
        groups.append(rest)
    return [Teacher(alone(group), f"teacher {formula_text(group)}") for group in groups]

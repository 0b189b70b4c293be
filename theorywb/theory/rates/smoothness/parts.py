"""Splitting a target into parts whose laws are found one by one, so that a faint part cannot hide from a fit.

A fit sees S(z) = Σθ_k²/(1 + zλ_k)^j only as far as the modes are resolved. In sin(x) + 1e-9·g(x), the second term may
be learnt far more slowly than the first, and still rule S only long after that. Taken by itself it is not faint, and a
fit shows its law. This module finds such parts in a formula, and `choose` combines their laws.

The power j is 2 for the bias, and 1 for the bound on the cumulative risk. S cannot fall faster than z^−j.
"""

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

# A part is faint if its root mean square is below this share of what it is compared with. It is tuned. A smaller share
# leaves more to a fit of the whole, and a larger one refuses more targets because a term has no law by itself.
_FAINT = 0.01

# These limit the work, and are tuned for time.
_MOST_TERMS = 6  # a teacher with more terms is fitted whole, since each term needs a fit of its own
_MOST_EXPANDED = 40  # the products in a true function are not multiplied out if that gives more terms
_POINTS = 500  # random inputs, which give a root mean square well enough to compare it with a hundredth of another

_BITS = 256  # a value at an end of the support counts as 0 if this precision cannot tell it from 0


def main_and_faint(truth: Truth, problem: Problem) -> tuple[Truth, Truth] | None:
    """Split a true function into the sum of its large terms and that of its faint ones. None if it has no faint term.

    A term that is tall but very narrow is faint too, since sizes are root mean squares over the inputs.
    """
    if truth.expr is None:
        return None
    terms = _terms_of_function(truth.expr, problem)
    if len(terms) == 1:
        return None

    space = problem.kernel.space
    points = problem.inputs.sample(_POINTS)
    values = space.values(space.symbols & truth.expr.free_symbols, points, points)
    sizes = [_root_mean_square(floats(term, values)) for term in terms]
    main_terms = []
    faint_terms = []
    for term, size in zip(terms, sizes, strict=True):
        if size < _FAINT * max(sizes):
            faint_terms.append(term)
        else:
            main_terms.append(term)

    main = sp.Add(*main_terms)
    faint = sp.Add(*faint_terms)
    if faint == 0 or main == 0:
        return None
    return _as_part(truth, main), _as_part(truth, faint)


def _terms_of_function(formula: sp.Expr, problem: Problem) -> list[sp.Expr]:
    """List the terms of a formula. Its outer products are multiplied out, to free the faint term of x·(1 + 1e-9·g)."""
    space = problem.kernel.space
    terms = summands(formula, space)
    if count_terms(formula) > _MOST_EXPANDED:
        return terms
    expanded = []
    for term in terms:
        expanded += summands(sp.expand_mul(term, deep=False), space)
    return expanded


def _root_mean_square(values: np.ndarray) -> float:
    return np.sqrt(np.mean(values**2))


def _as_part(truth: Truth, formula: sp.Expr) -> Truth:
    """Return some terms of a true function as a target of their own, which messages name by its formula."""
    return replace(truth, expr=formula, what=f"term {formula_text(formula)}")


def has_a_faint_end(truth: Truth, problem: Problem) -> bool:
    """Say whether a function on an interval is faint, but not 0, at an end, as a Gaussian bump in the middle is."""
    if truth.expr is None or not problem.inputs.is_line:
        return False
    size = _root_mean_square(truth(problem.inputs.sample(_POINTS)))
    finite_ends = []
    for piece in problem.density.support:
        finite_ends += [end for end in piece if end.is_finite]
    with ctx.workprec(_BITS):
        return any(0 < abs(balls(truth.expr.xreplace({X: end}))) < _FAINT * size for end in finite_ends)


def is_faint_in(term: Teacher, teacher: Teacher) -> bool:
    """Say whether draws from one term of a teacher are faint beside its own. A draw's mean square is the trace."""
    return bool(term.problem.trace.value < _FAINT**2 * teacher.problem.trace.value)


def terms_of_teacher(teacher: Teacher) -> list[Teacher]:
    """Split a teacher into teachers that add up to it. The list holds just the teacher if it cannot be split.

    Each part must be a covariance. The terms that are none by themselves, such as a negative one, stay together.
    """
    kernel = teacher.kernel
    terms = kernel.structure.terms
    if not 1 < len(terms) <= _MOST_TERMS:
        return [teacher]

    def problem_of(term: sp.Expr) -> Problem:
        return Problem(Kernel(term, text=formula_text(term), space=kernel.space), teacher.problem.inputs)

    covariances = [term for term in terms if is_valid(problem_of(term))]
    rest = sp.Add(*(term for term in terms if term not in covariances))
    if rest != 0:
        if not covariances or not is_valid(problem_of(rest)):
            return [teacher]
        covariances.append(rest)
    return [Teacher(problem_of(covariance), f"teacher {formula_text(covariance)}") for covariance in covariances]

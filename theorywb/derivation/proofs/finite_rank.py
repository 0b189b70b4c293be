"""The proposition for a kernel of finite rank on the line."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import sympy as sp

from theorywb.algebra.exact import determinant_ratio
from theorywb.algebra.field import TooLargeError
from theorywb.derivation.proofs.derived_spectrum import DET, EIGENVALUE, MODE, DerivedSpectrum, Range, Shown
from theorywb.derivation.proofs.families import FamilyCheck
from theorywb.derivation.proofs.setting import strictly, where_positive, without_invalid_ends
from theorywb.formulas.symbols import X, Z
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.exact.finite_rank import FiniteRankForm
from theorywb.spectra.exact.special_values import vanishing_factors
from theorywb.writing.layout import PAGE, width
from theorywb.writing.notation import auxiliary, indexed
from theorywb.writing.printers import latex
from theorywb.writing.relations import Relation, definition, equation
from theorywb.writing.sentences import Sentence, say, step

_SHOWN = 6  # rows of a matrix that is still worth printing
_LONGEST = 400  # operations in a determinant that is


def finite_rank_account(form: FiniteRankForm, check: FamilyCheck) -> DerivedSpectrum:
    is_written = not form.determinant.has(sp.Determinant) and sp.count_ops(form.determinant) < _LONGEST
    statement = [step("The kernel has the rank {}, so only that many eigenvalues are not 0.", form.rank)]
    if pairs := form.descending_eigenpairs:
        shown = (
            equation(name, part)
            for k, pair in enumerate(pairs)
            for name, part in zip((EIGENVALUE(k), MODE(k, X)), pair, strict=True)
        )
        statement.append(step("The eigenpairs are", *shown))
    elif form.eigenpairs:
        names = ((indexed("μ")(j), indexed("ψ")(j, X)) for j in range(1, form.rank + 1))
        defined = (
            definition(*one) for both in zip(names, form.eigenpairs, strict=True) for one in zip(*both, strict=True)
        )
        statement.append(step("The eigenpairs are, in an order that depends on the parameters,", *defined))
    else:
        statement.append(step("They are the eigenvalues of the matrix $CM$ in the proof."))
    statement += [step("The determinant is", equation(DET, form.determinant))] * is_written
    functions = (definition(indexed("g")(k + 1, X), function) for k, function in enumerate(form.functions))
    proof = [
        step("The kernel is $∑_{i,j}C_{i,j}g_i(x)g_j(y)$, with the linearly independent functions", *functions),
        step("and the coefficients", *_entries("C", form.coefficients)),
        step("The density enters only through the moments $M_{i,j} = ∫g_ig_jf$:", *_entries("M", form.moments)),
        step(
            "The operator maps every function into the span of the $g_i$, and multiplies its coefficients $v$ by $CM$. "
            "So $CMv = λv$, the eigenfunction $∑_iv_ig_i$ is normalised by $v^TMv = 1$, and $Δ(z) = det(I + zCM)$."
        ),
    ]
    growth = Growth.from_formula(form.expansion)
    remainder = 1 / Z if not form.determinant.has(sp.Determinant) else sp.S.One
    shown_logdet = Shown(sp.log(form.determinant if is_written and form.rank < _SHOWN else DET, evaluate=False))
    return DerivedSpectrum(form.problem, statement, proof, _range(form, check), {}, shown_logdet, growth, remainder)


def _range(form: FiniteRankForm, check: FamilyCheck) -> Range:
    """By Sylvester's criterion. Where an inequality is an equality, the rank is lower."""
    order = [
        Sentence(Relation(c.lts, "<", c.gts)) for c in form.conditions if isinstance(c, sp.Rel) and hasattr(c, "lts")
    ]
    matrix = form.coefficients
    with suppress(TooLargeError):
        blocks = (
            matrix.extract(group[:j], group[:j])
            for group in matrix.connected_components()
            for j in range(1, len(group) + 1)
        )
        minors = [determinant_ratio(block, sp.eye(block.rows)) for block in blocks if block.free_symbols]
        found = where_positive(minors, check.values)
        strict = [strictly(relation) for relation in found.inequalities]
        exist = [say("the moments in the proof are finite")] if _may_diverge(form) else []
        return replace(found, inequalities=[*strict, *_poles(form, check)], is_complete=True, others=[*order, *exist])
    return Range(is_complete=False, others=order)


def _divisors(moment: sp.Expr) -> list[sp.Expr]:
    """List the formulas in the parameters by which a moment divides, and which may be 0."""
    bases = (part.base for part in moment.atoms(sp.Pow) if part.exp.is_negative)
    return [base for base in sp.ordered(bases) if vanishing_factors(base)]


def _may_diverge(form: FiniteRankForm) -> bool:
    """Say whether a moment may be an improper integral that converges only for some values of the parameters."""
    problem, moments = form.problem, form.moments
    assert problem.kernel.expr is not None
    exponents = sp.Tuple(*(part.exp for part in problem.kernel.expr.atoms(sp.Pow)))
    is_unbounded = problem.density.lower.is_infinite or problem.density.upper.is_infinite
    if not (is_unbounded or exponents.free_symbols or problem.inputs.parameters):
        return False
    functions = moments.atoms(sp.Function) - moments.atoms(sp.exp, sp.sin, sp.cos)
    return any(part.free_symbols for part in functions) or any(map(_divisors, moments))


def _poles(form: FiniteRankForm, check: FamilyCheck) -> list[Relation]:
    """Bound each parameter by the values at which the mean square of a feature, and so the trace, becomes infinite."""
    if not _may_diverge(form):
        return []
    divisors = [divisor for moment in form.moments.diagonal() for divisor in _divisors(moment)]
    stated = without_invalid_ends(where_positive(divisors, check.values), form.problem)
    return [relation for relation in stated.inequalities if relation.lhs.is_Symbol and relation == strictly(relation)]


def _entries(name: str, matrix: sp.Matrix) -> list[Relation]:
    """A symmetric matrix, whole if it is small, and otherwise by its upper entries that are not 0."""
    if matrix.rows <= _SHOWN and sum(map(sp.count_ops, matrix)) < 100 and width(latex(matrix)) < PAGE - 20:
        return [equation(auxiliary(name), sp.ImmutableMatrix(matrix))]
    return [
        equation(indexed(name)(sp.Tuple(i + 1, j + 1)), entry)
        for (i, j), entry in sorted(matrix.todok().items())
        if i <= j
    ]

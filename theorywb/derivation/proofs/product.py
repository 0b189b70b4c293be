"""The proposition for a kernel that is a product over independent inputs, or becomes one in other coordinates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import sympy as sp

from theorywb.base.errors import NoClosedFormError
from theorywb.derivation.proofs.derived_spectrum import DerivedSpectrum, Range, Shown
from theorywb.derivation.proofs.setting import strictly, where_positive
from theorywb.formulas.symbols import INDEX, X, Z, symbols
from theorywb.model.densities.density import Density
from theorywb.model.inputs import CorrelatedNormal, Independent
from theorywb.model.problem import Problem
from theorywb.spectra.product.factoring import factor_by_coordinate
from theorywb.writing.notation import auxiliary, indexed
from theorywb.writing.relations import DEFINED, Relation, equation
from theorywb.writing.sentences import Step, listed, say, step

_MOST_FACTORS = 6  # that differ, each of which has a lemma
_WRITTEN_OUT = 3  # dimensions
_TENSOR = (
    "The kernel and the density are products over the coordinates, so the integral of $K$ against a product of "
    "functions is the product of integrals on the line. The products of the factors' eigenfunctions are orthonormal, "
    "and complete in the range of the operator, so there are no other eigenvalues but 0."
)

Derive = Callable[[Problem], DerivedSpectrum]


def product_account(problem: Problem, on_the_line: Derive) -> DerivedSpectrum:
    if (product := factor_by_coordinate(problem)) is None or len(product.lines) > _MOST_FACTORS:
        raise NoClosedFormError(f"The kernel is no product of up to {_MOST_FACTORS} different kernels of one input.")
    lemmas = [on_the_line(replace(line, inherited=problem.sample_values)) for line, _ in product.lines]
    factors = dict(sorted((i, lemma) for lemma, (_, places) in zip(lemmas, product.lines, strict=True) for i in places))
    pairs, indices = problem.kernel.space.pairs, [symbols(f"k_{i + 1}") for i in factors]
    eigenvalues, eigenfunctions = (
        None if any(getattr(lemma, part) is None for lemma in lemmas) else sp.Mul(
            *(getattr(factors[i], part).xreplace({INDEX: k, X: pairs[i][0]}) for i, k in enumerate(indices))
        )
        for part in ("eigenvalues", "eigenfunctions")
    )  # fmt: skip
    inputs = (
        listed(pairs[i][0] for i in places) if len(places) <= _WRITTEN_OUT else f"{len(places)} inputs"
        for _, places in product.lines
    )
    which = listed(
        say("that of {} for {}", _ordinal(j, len(lemmas)), own_inputs) for j, own_inputs in enumerate(inputs)
    )
    scale = say("{} times ", product.scale) if product.scale != 1 else ""
    text = "The kernel is {}a product of kernels on the line: {}. The eigenfunctions are the products of one of each"
    statement = [step(text + ", and the eigenvalues are {}the products of theirs.", scale, which, scale)]
    found = DerivedSpectrum(problem, statement, [step(_TENSOR)], _range(lemmas, product.scale, problem), lemmas=lemmas)
    if eigenvalues is None or any(lemma.eigenvalues.has(sp.Piecewise) for lemma in lemmas):  # type: ignore[union-attr]
        return found
    eigenvalues, ranges = product.scale * eigenvalues, [(k, 0, sp.oo) for k in indices]
    found = replace(
        found,
        eigenvalues=eigenvalues,
        eigenfunctions=eigenfunctions,
        determinant=sp.Product(1 + Z * eigenvalues, *ranges),
    )
    found = replace(found, logdet=sp.Sum(sp.log(1 + Z * eigenvalues), *ranges))
    if len(indices) > _WRITTEN_OUT:
        return found
    shown = [equation(indexed("λ")(sp.Tuple(*indices)), eigenvalues)]
    if eigenfunctions is not None and sp.count_ops(eigenfunctions) < 40:
        shown.append(equation(indexed("φ")(sp.Tuple(*indices), *(x for x, _ in pairs)), eigenfunctions))
    statement.append(step("That is, for {} from 0,", listed(indices), *shown))
    return replace(found, shown=Shown(_summed_last(factors[len(indices) - 1], eigenvalues, indices)))


def _ordinal(j: int, count: int) -> str:
    return "the lemma" if count == 1 else f"the {('first', 'second', 'third', 'fourth', 'fifth', 'sixth')[j]} lemma"


def _summed_last(last: DerivedSpectrum, eigenvalues: sp.Expr, indices: list[sp.Symbol]) -> sp.Expr:
    """D, with the sum over the last index done if that factor's determinant is elementary."""
    assert last.eigenvalues is not None and last.logdet is not None
    if last.logdet.has(sp.Sum):
        return sp.Sum(sp.log(1 + Z * indexed("λ")(sp.Tuple(*indices))), *((k, 0, sp.oo) for k in indices))
    others = eigenvalues / last.eigenvalues.xreplace({INDEX: indices[-1]})
    return sp.Sum(last.logdet.xreplace({Z: Z * others}), *((k, 0, sp.oo) for k in indices[:-1]))


def _range(lemmas: list[DerivedSpectrum], scale: sp.Expr, problem: Problem) -> Range:
    of_scale = where_positive([scale], problem.sample_values)
    of_scale = replace(of_scale, inequalities=[*map(strictly, of_scale.inequalities)])  # at an end the kernel is 0
    ranges = [of_scale, *(lemma.range for lemma in lemmas)]
    inequalities, others = (
        [*dict.fromkeys(x for r in ranges for x in getattr(r, part))] for part in ("inequalities", "others")
    )
    return Range(inequalities, all(r.is_complete for r in ranges), others=others)


def correlated_account(problem: Problem, on_the_line: Derive) -> DerivedSpectrum:
    """For exp(−(x − y)ᵀB(x − y)): a product under standard normal inputs, with the eigenvalues of ΣB for its rates."""
    inputs, space = problem.inputs, problem.kernel.space
    assert isinstance(inputs, CorrelatedNormal) and problem.kernel.expr is not None
    scale, rest = sp.powsimp(space.in_coordinates(problem.kernel.expr)).as_independent(*space.symbols, as_Add=False)
    gaps = sp.Matrix([x - y for x, y in space.pairs])
    form = -sp.hessian(rest.exp, [x for x, _ in space.pairs]) / 2 if isinstance(rest, sp.exp) else None
    if form is None or form.has(*space.symbols) or sp.expand(rest.exp + gaps.dot(form * gaps)) != 0:
        raise NoClosedFormError("Under a correlated normal density, only the Gaussian kernel has a closed form.")
    rates, sign = _eigenvalues(inputs.covariance * form)
    kernel = replace(
        problem.kernel, expr=scale * sp.exp(-sp.Add(*(b * gap**2 for b, gap in zip(rates, gaps, strict=True))))
    )
    standard = Problem(kernel, Independent((Density.read("normal(0, 1)"),) * inputs.dim), problem.sample_values)
    found = product_account(standard, on_the_line)
    whitened: list[Step] = [
        step(
            "Write the exponent as $-(x - y)^TB(x - y)$. The eigenvalues of $ΣB$ are",
            *(Relation(auxiliary(f"b_{i}"), sign, b) for i, b in enumerate(rates, 1)),
        ),
        step(
            "Take the coordinates $U^TΣ^{-1/2}(x - m)$, where the columns of $U$ are the eigenvectors of "
            "$Σ^{1/2}BΣ^{1/2}$, and call them $x$ again. The inputs are then independent and standard normal, and the "
            "exponent is $-∑_ib_i(x_i - y_i)²$."
        ),
    ]
    return replace(found, problem=problem, statement=[*whitened, *found.statement], eigenfunctions=None)


def _eigenvalues(matrix: sp.Matrix) -> tuple[list[sp.Expr], str]:
    """In radicals if the blocks have two rows at most, and otherwise to 15 digits."""
    if all(len(group) <= 2 for group in matrix.connected_components()):
        return sorted(matrix.eigenvals(multiple=True), key=sp.default_sort_key), DEFINED
    if matrix.free_symbols:
        raise NoClosedFormError("Beyond two correlated inputs, the parameters need values.")
    return [sp.Rational(str(root.evalf(15))) for root in map(sp.re, matrix.charpoly().nroots(30))], "≈"

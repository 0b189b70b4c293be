"""Proofs that use the user's assumptions on the parameters.

The assumed values are cut into *cells* (see `algebra.regions`). On each, every parameter is a formula in new positive
symbols, as b = 2 + u is for b > 2, so that SymPy can tell the signs that hold only there. A claim is proved if it is
proved on every cell.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import product

import sympy as sp

from theorywb.algebra.conditions import evident_sign
from theorywb.algebra.regions import ParameterRegion, RegionCell
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import INDEX, Values
from theorywb.spectra.given.source import FormulaSource
from theorywb.theory.claims.comparison import Comparer
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.proofs import find_proof, without_parameters
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.claims.statement import Statement
from theorywb.theory.language import Eigenvalue

_BY_SIGNS = "The signs that follow from the assumptions prove the inequality"


def find_assumed_proof(comparer: Comparer, variable_range: SearchRange | None) -> str | None:
    """Try to prove a claim for the assumed values of its parameters, and for its variable in a range.

    Returns the start of a sentence that names the method, or None if no proof was found.
    """
    if not comparer.instances.assumed:
        return None
    claim = _with_given_eigenvalues(comparer.in_closed_form, comparer.instances)
    region = comparer.instances.assumed.around(claim.symbols)
    # An ingredient depends on the parameters in a way that no substitution reaches.
    if not region or region.cells is None or claim.ingredients:
        return None
    prover = _AssumedProver(claim, comparer, region, variable_range)
    return prover.on_every_cell(region.cells) or prover.by_rescaling()


def _with_given_eigenvalues(claim: Statement, instances: Instances) -> Statement:
    """Put in the user's formula for λ_k, if it is proved to be positive and to fall, so that it needs no sorting."""
    source = instances.general.question.subject.source
    if not isinstance(source, FormulaSource) or source.expr.atoms(sp.Function) != source.expr.atoms(sp.exp, sp.log):
        return claim  # any other function may have a step, which its derivative does not show
    t = sp.Symbol(f"excess of {INDEX}", positive=True)
    start = sp.Integer(source.first)
    formula = released(substituted(source.expr, {INDEX: start + t}))
    # The formula is continuous if it raises nothing to a power, and takes no logarithm, that could be 0.
    arguments = [part.args[0] for part in source.expr.atoms(sp.Pow, sp.log)]
    positive = [substituted(part, {INDEX: index}) for part in (source.expr, *arguments) for index in (start, start + t)]
    if all(instances.assumed.sign_of(part) == 1 for part in (*positive, -formula.diff(t))):
        return claim.with_sides_rewritten(lambda side: side.xreplace({Eigenvalue(INDEX): source.expr}))
    return claim


@dataclass(frozen=True)
class _AssumedProver:
    """An _AssumedProver tries to prove a `claim` that is a formula, in a `region` and a `variable_range`.

    The `comparer` is that of the claim as it was stated.
    """

    claim: Statement
    comparer: Comparer
    region: ParameterRegion
    variable_range: SearchRange | None

    def _find_proof(self, claim: Statement, variable_range: SearchRange | None) -> str | None:
        """Try the usual methods on a claim that is a formula, and so needs nothing of the spectrum."""
        if sp.Tuple(claim.left, claim.right).has(sp.nan, sp.zoo, sp.oo, -sp.oo):
            return None  # the general closed form has no value at this end of the assumed range
        return find_proof(replace(self.comparer, stated=claim), variable_range)

    def on_every_cell(self, cells: list[RegionCell]) -> str | None:
        """Prove the claim on each cell in turn, and name the methods that were needed."""
        methods = []
        for cell in cells:
            method = self._on_cell(cell)
            if method is None:
                return None
            methods.append(method)
        first, *others = dict.fromkeys(methods)
        if not others:
            return first
        in_other_cases = " ".join(f"In another, {_continued(method)}." for method in others)
        return (
            f"The assumed values were divided into cases. In one, {_continued(first)}. {in_other_cases} "
            "Together the cases prove the claim"
        )

    def _on_cell(self, cell: RegionCell) -> str | None:
        """Prove the claim on one cell, or else at the start of the cell if it only gains from there on."""
        claim = _with_values(self.claim, cell.values)
        if self._has_claimed_sign(claim):
            return _BY_SIGNS
        method = self._find_proof(claim, self.variable_range)
        if method or claim.is_identity:
            return method
        at_start = _with_values(claim, {coordinate.symbol: sp.S.Zero for coordinate in cell.coordinates})
        if at_start == claim or not self._has_claimed_sign(Statement(claim.difference, ">=", at_start.difference)):
            return None
        method = self._find_proof(at_start, self.variable_range)
        return method and f"The inequality is tightest at an end of the assumed values. There, {_continued(method)}"

    def _has_claimed_sign(self, claim: Statement) -> bool:
        """Say whether an inequality follows from the sign of its difference, or of the logarithm of its ratio.

        The logarithm compares powers: that of k^−2/k^−(2 + u) is u log k, which is not negative from k = 1 on.
        """
        if claim.is_identity:
            return False
        for start in self._starts_of_variables():
            smaller, larger = (released(substituted(side, start)) for side in claim.ordered_sides)
            sign = evident_sign(larger - smaller)
            if sign is None and evident_sign(smaller) == 1 and evident_sign(larger) == 1:
                sign = evident_sign(sp.expand_log(sp.log(larger) - sp.log(smaller)))
            if sign is None or sign < 0 or (sign == 0 and claim.is_strict):
                return False
        return True

    def _starts_of_variables(self) -> list[Values]:
        """List substitutions that cover a range of whole numbers: its first value, and that value plus any more."""
        if self.variable_range is None or not self.variable_range.is_whole:
            return [{}]
        variable = self.variable_range.symbol
        first = self.variable_range.low
        more = sp.Symbol(f"excess of {variable}", positive=True)
        return [{variable: first}, {variable: first + more}]

    def by_rescaling(self) -> str | None:
        """Prove a claim in which the parameters only rescale the variable, on the range that the assumptions leave.

        For example, a claim in t = n/s with n ≥ 1 and s ≤ 1 needs a proof only for t ≥ 1.
        """
        if self.variable_range is None or self.variable_range.symbol == INDEX:
            return None
        claim = self.claim
        variable = self.variable_range.symbol
        scaled = without_parameters(claim.difference, variable)
        if claim.is_identity or scaled is None or not scaled.rescaling_parameters:
            return None

        for powers in product((1, -1), repeat=len(scaled.rescaling_parameters)):
            power_of = dict(zip(scaled.rescaling_parameters, powers, strict=True))
            scale = sp.Mul(*(symbol**power for symbol, power in power_of.items()))
            in_t = without_parameters(claim.difference.xreplace({variable: variable * scale}), variable)
            if in_t is not None and not in_t.rescaling_parameters:
                inequality = Statement(in_t.formula, ">" if claim.is_strict else ">=", sp.S.Zero)
                return self._prove_between(inequality, variable, *self._range_of_quotient(power_of))
        return None

    def _range_of_quotient(self, power_of: dict[sp.Symbol, int]) -> tuple[sp.Expr, sp.Expr]:
        """Return ends between which the variable lies once it is divided by these powers of positive parameters."""
        assert self.variable_range
        low = self.variable_range.low
        high = self.variable_range.high
        for symbol, power in power_of.items():
            least, most = (bound.end for bound in self.region.bounds_on(symbol, {}))
            if power > 0:
                low = low / most
                high = high / least if least > 0 else sp.oo
            else:
                low = low * least
                high = high * most
        return low, high

    def _prove_between(self, inequality: Statement, variable: sp.Symbol, low: sp.Expr, high: sp.Expr) -> str | None:
        """Prove an inequality for every real value from low to high. A proof on a real range must start at 0."""
        if not low.is_Rational or not (high.is_Rational or high.is_infinite):
            return None
        if low > 0 and not self._find_proof(_with_values(inequality, {variable: low}), None):
            return None
        shifted = _with_values(inequality, {variable: low + variable})
        return self._find_proof(shifted, SearchRange(variable, sp.S.Zero, high - low))


def _continued(sentence: str) -> str:
    """Return a sentence with a small first letter, so that it can follow a comma."""
    return sentence[0].lower() + sentence[1:]


def _with_values(claim: Statement, values: Values) -> Statement:
    return claim.with_sides_rewritten(lambda side: substituted(side, values))

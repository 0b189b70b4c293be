"""The values of a claim's ingredients for one attempt at a proof."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import sympy as sp
from sympy.core.function import AppliedUndef

from theorywb.base.estimate import Estimate, working_precision
from theorywb.formulas.exponents import substituted
from theorywb.spectra.core.source import Source
from theorywb.theory.claims.comparison import Comparer
from theorywb.theory.claims.eigenvalue_list import EigenvalueList
from theorywb.theory.curves.curve import Curve
from theorywb.theory.language import Eigenvalue
from theorywb.theory.user_formulas.values import ingredient_value


@dataclass
class SpectrumValues:
    """SpectrumValues evaluates ingredients to so many `digits`, at points of a `variable`.

    The errors are proved, or else NoProofError is raised. A *rehearsal* passes off the solver's estimated errors as
    proved ones. It proves nothing, but shows cheaply whether a slow proof could succeed. `is_used` records whether any
    value has been asked for, and `fell_short` whether any had fewer digits than that.
    """

    comparer: Comparer
    variable: sp.Symbol
    digits: int
    is_rehearsal: bool = False
    is_used: bool = field(default=False, init=False)
    fell_short: bool = field(default=False, init=False)

    @property
    def _source(self) -> Source:
        return self.comparer.instance.question.subject.source

    @cached_property
    def _curve(self) -> Curve:
        """A curve of its own, so that a failed proof leaves the sums of the later search as they would have been."""
        return self.comparer.instance.question.curve(self.digits, needs_proof=not self.is_rehearsal)

    @cached_property
    def _eigenvalues(self) -> EigenvalueList:
        if self.is_rehearsal or not self._source.certifier:
            return self.comparer.instances.eigenvalues(self._source, self.digits)
        return EigenvalueList(self._source, self.digits, needs_proof=True)

    @cached_property
    def method_of_proof(self) -> str:
        """How the errors are proved. It raises NoProofError for a problem of a kind that has no proof."""
        return self._source.method_of_proof

    def at(self, ingredient: sp.Expr, point: sp.Expr) -> Estimate:
        """Return the value of an ingredient. The caller must still check that its error is of the kind "bound"."""
        self.is_used = bool(self.method_of_proof)  # which refuses a hopeless problem before anything is solved
        first_index = self.comparer.instances.first_index
        at_point = substituted(ingredient, {self.variable: point})
        with working_precision(self.digits):
            if isinstance(at_point, Eigenvalue):
                value = self._eigenvalues[int(at_point.args[0]) - first_index]
            else:
                value = ingredient_value(at_point, self._curve, first_index)
            if value.digits < self.digits:
                self.fell_short = True
            if isinstance(at_point, AppliedUndef) and at_point.name == "mse_upper":
                # A proof leaves out the upper bounds whose errors are estimated, and one of those may be the least.
                value *= Estimate(0.5, 0.5, "bound")
        return replace(value, error_kind="bound") if self.is_rehearsal else value

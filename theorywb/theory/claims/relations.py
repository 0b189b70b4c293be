"""Judging an identity or an inequality: by a proof if one is found, and otherwise by a search for a counterexample."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.symbols import INDEX, N, Values, Z
from theorywb.theory.claims.axis import Axis
from theorywb.theory.claims.comparison import EQUAL_SIDES, SHARP_TIE, Comparer, WideErrorsError
from theorywb.theory.claims.ends import End
from theorywb.theory.claims.evidence import Evidence, Ground
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.laws import LeadingTerms, deciding_formulas
from theorywb.theory.claims.parameters import CLOSED_FORM, FREE, SOLVER, ParameterSearch, Reach, usual_values
from theorywb.theory.claims.proofs import proof, without_parameters
from theorywb.theory.claims.ranges import natural_range
from theorywb.theory.claims.refinement import Margins, UnsearchableError
from theorywb.theory.claims.scan import Scan, without_pole
from theorywb.theory.claims.statement import Statement
from theorywb.theory.claims.verdicts import Judgement

_SPOT_STEPS = (0, 1, 2, 9)  # past the start of the variable's range, where a proof is checked against a new solution
_SPOT_DISTANCE = 3.0  # of a parameter from its usual value there, in the logarithm


@dataclass
class Relation:
    """An identity or an inequality. `counts` are the values of n that it is about.

    It may be proved only if `is_provable`, which needs each of its sums to be known to converge.
    """

    stated: Statement
    counts: Axis
    instances: Instances
    is_provable: bool
    _evidence: Evidence = field(default_factory=Evidence)

    def judged(self) -> Judgement:
        """Give the verdict, or raise Refuted."""
        variable_axis = None
        if self._variables:
            others = {variable: self._usual[variable] for variable in self._variables[1:]}
            variable_axis = without_pole(self._comparer(self._usual), self._axis(self._variables[0]), others)
        method = proof(self._comparer(self._usual), variable_axis) if self.is_provable else None
        if method and self._survives_new_solutions(variable_axis):
            return Judgement("proved", f"{method}{self._range_text(variable_axis)}.")

        self._search.run()
        if self._search.obstacles:
            return Judgement("undecided", self._search.obstacles[0])
        return Judgement("holds", self._evidence.text([*self._variables, *self._usual]))

    @cached_property
    def _general(self) -> Comparer:
        return Comparer(self.stated, self.instances, {})

    @property
    def _variables(self) -> list[sp.Symbol]:
        return self._general.variables

    def _axis(self, variable: sp.Symbol, comparer: Comparer | None = None) -> Axis:
        if variable == INDEX:
            return (comparer or self._comparer(self._usual)).indices()
        return self.counts if variable == N else natural_range(variable)

    @cached_property
    def _usual(self) -> Values:
        """The usual values of the parameters, and the first values of the variables that are not scanned."""
        values = usual_values(self._general.reduced, self.instances)
        for variable in self._variables[1:]:
            values[variable] = self.counts.low if variable == N else sp.S.One
        if N in values and not self.counts.listed:
            comparer = Comparer(self.stated, self.instances, values)
            values[N] = without_pole(comparer, self.counts, {INDEX: sp.Integer(self.instances.first + 1)}).low
        return values

    def _comparer(self, values: Values, afresh: bool = False) -> Comparer:
        parameters = {symbol: value for symbol, value in values.items() if symbol not in (N, Z, INDEX)}
        return Comparer(self.stated, self.instances, parameters, afresh)

    def _survives_new_solutions(self, axis: Axis | None) -> bool:
        """Check a proof against the problem solved afresh at exceptional and at distant values of its parameters.

        The proof uses closed forms for general values. Those can fail at an end of a parameter's range, or where two
        eigenvalues change their order. Raises Refuted if the claim is false there.
        """
        parameters = [symbol for symbol in self._usual if symbol in self.instances.problem_parameters]
        if not parameters:
            return True
        trials = list(self._search.exceptional_values())
        for symbol in parameters:
            values_axis = self._search.axis(symbol, self._usual)
            middle = values_axis.coordinate(self._usual[symbol])
            distant = (values_axis.place_near(middle + side * _SPOT_DISTANCE, 0.5) for side in (-1, 1))
            trials += [{**self._usual, symbol: value} for value in distant]
        places: list[Values] = [{}]
        if axis:
            start = axis.low if axis.is_whole else sp.S.One
            spots = axis.listed[: len(_SPOT_STEPS)] or [start + step for step in _SPOT_STEPS if start + step in axis]
            places = [{axis.symbol: spot} for spot in spots]
        for values in trials:
            others = {variable: values[variable] for variable in self._variables[1:]}
            for place in places:
                try:
                    self._comparer(values, afresh=True).compare({**others, **place}, is_deep=False)
                except UnsearchableError:
                    return False
                except NoAnswerError:  # the problem is not valid there
                    break
        return True

    @cached_property
    def _rescaling_parameter(self) -> sp.Symbol | None:
        """A parameter that enters only together with n, as the noise variance does in n/s, if that is true of all.

        A scan along that parameter at one n then covers every n and every value of every parameter.
        """
        claim = self._general.reduced
        depends_on_problem = any(symbol in self.instances.problem_parameters for symbol in self._usual)
        if self._variables != [N] or depends_on_problem or claim.has_quantities:
            return None
        simplified = without_parameters(claim.gap, N)
        return simplified[1][0] if simplified and simplified[1] else None

    @cached_property
    def _search(self) -> ParameterSearch:
        reaches = {} if self._rescaling_parameter else {symbol: self._reach(symbol) for symbol in self._usual}
        axes = {variable: self._axis(variable) for variable in self._variables[1:]}
        if N in axes and not self.counts.listed:
            axes[N] = Axis(N, self._usual[N], self.counts.high, is_whole=True)
        claim = self._general.reduced
        return ParameterSearch(
            claim, self.instances, self._usual, reaches, self._examine, self._by_leading_terms, axes, self._derived
        )

    @property
    def _derived(self) -> list[sp.Expr]:
        if len(self._variables) != 1 or not self._usual or self._rescaling_parameter:
            return []
        return deciding_formulas(self.stated, LeadingTerms(self.instances, self._variables[0], {}))

    def _reach(self, symbol: sp.Symbol) -> Reach:
        if self._general.is_formula or symbol not in self.instances.problem_parameters:
            return FREE
        return CLOSED_FORM if self._comparer(self._usual).is_exact else SOLVER

    def _examine(self, values: Values, afresh: bool) -> Margins:
        comparer = self._comparer(values, afresh)
        fixed = {variable: values[variable] for variable in self._variables[1:]}
        if self._rescaling_parameter:
            axis = natural_range(self._rescaling_parameter)
            self._evidence.rescaling_parameter = axis.symbol
            return Scan(comparer, axis, {N: self.counts.low}, self._evidence).run()
        if self._variables:
            axis = self._axis(self._variables[0], comparer)
            return Scan(comparer, axis, fixed, self._evidence, is_thorough=values == self._usual).run()
        margin = comparer.compare({}).margin
        self._evidence.points.append(values)
        if self.stated.relation == "==":
            return {}
        if margin.is_tie and margin.error > SHARP_TIE:
            raise WideErrorsError("The errors are too wide to say.")
        if margin.is_tie and self.stated.is_strict:
            raise WideErrorsError(EQUAL_SIDES)
        return {"first": margin}

    def _by_leading_terms(self, values: Values, symbol: sp.Symbol, end: sp.Expr) -> set[str]:
        """Name the margins that stay positive as a parameter tends to an end. Raises Refuted if one does not."""
        comparer = self._comparer(values)
        places: dict[str, Values] = {"first": {}}
        if self._variables:
            axis = self._axis(self._variables[0], comparer)
            others = {variable: values[variable] for variable in self._variables[1:] if variable != symbol}
            ends = {f"at {place}": place for place in axis.listed}
            if axis.is_whole and not axis.listed:
                ends = {"first": without_pole(comparer, axis, {**values, **others}).low, "last": axis.high}
            places = {name: {**others, axis.symbol: place} for name, place in ends.items() if place.is_finite}
        settled = set()
        for name, fixed in places.items():
            limit = End(comparer, symbol, end, fixed)
            with suppress(NoAnswerError, InputError):
                limit.refute()
                if limit.tendency and limit.tendency.sign > 0:
                    settled.add(name)
        if self.stated.relation != "==":
            self._evidence.add_end(symbol, end, Ground.LEADING_TERMS if settled else Ground.EXTRAPOLATION)
        return settled

    def _range_text(self, variable_axis: Axis | None) -> str:
        axes = [variable_axis, *(self._axis(variable) for variable in self._variables[1:])]
        parts = [axis.text for axis in axes if axis]
        if self._usual.keys() - {N, Z, INDEX}:
            parts.append("all values of the parameters")
        return f" for {' and '.join(parts)}" if parts else ""

"""Judging an identity or an inequality: by a proof if one is found, and otherwise by a search for a counterexample.

The search is a `ParameterSearch`, which runs a `Scan` of the variable at each set of values of the parameters. A claim
can have two variables, as lambda_k/(1 + n*lambda_k) <= mse_lower has k and n. The first is then scanned, and the other
is searched as if it were a parameter.

A *margin* is the logarithm of the ratio of the sides, and the sides *tie* if it is 0 within its error. The *usual*
values of the parameters are the unremarkable ones from which a search starts. To work *afresh* is to solve the problem
again at given values, and not to put those into closed forms that were derived for general ones.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import sympy as sp

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.symbols import INDEX, N, Values
from theorywb.theory.claims.assumed_proofs import find_assumed_proof
from theorywb.theory.claims.comparison import TOO_WIDE, Comparer, TiedSidesError, WideErrorsError
from theorywb.theory.claims.ends import ClaimAtEnd
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.leading_terms import LeadingTerms, deciding_formulas
from theorywb.theory.claims.margins import AT_FIRST, AT_LAST, SHARP_TIE, Margins, name_at_listed
from theorywb.theory.claims.parameters import (
    CHEAP_STEPS,
    CLOSED_FORM_STEPS,
    SOLVER_STEPS,
    ParameterSearch,
    StepPlan,
    usual_values,
)
from theorywb.theory.claims.proofs import find_proof, without_parameters
from theorywb.theory.claims.real_sides import RealSides
from theorywb.theory.claims.records import Judgement
from theorywb.theory.claims.scan import Scan
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.claims.search_record import ReasonAtEnd, SearchRecord
from theorywb.theory.claims.statement import VARIABLES, Statement
from theorywb.theory.claims.valid_ranges import natural_range
from theorywb.theory.claims.verdicts import UnsearchableError

# Where a proof is checked against new solutions: at these offsets from the start of the variable's range, and with each
# parameter about this far from its usual value in the logarithm, which is a factor of 20. They are tuned.
_SPOT_CHECK_OFFSETS = (0, 1, 2, 9)
_SPOT_CHECK_DISTANCE = 3.0
_SPOT_CHECK_TOLERANCE = 0.5


@dataclass
class RelationJudge:
    """A RelationJudge judges one identity or inequality, as it was `stated`, at the values of n in `sample_sizes`.

    It may prove the claim only if `is_provable`, which needs each of its sums to be known to converge.
    """

    stated: Statement
    sample_sizes: SearchRange
    instances: Instances
    is_provable: bool
    _record: SearchRecord = field(default_factory=SearchRecord)

    def judge(self) -> Judgement:
        """Return the judgement, or raise Refuted."""
        scanned_range = self._range_for_proof()
        if self.is_provable:
            method = find_proof(self._comparer(self._usual), scanned_range)
            method = method or find_assumed_proof(self._comparer(self._usual), scanned_range)
            if method and self._has_real_sides(scanned_range) and self._survives_spot_checks(scanned_range):
                return Judgement("proved", f"{method}{self._scope_text(scanned_range)}.")

        self._search.run()
        if self._search.obstacles:
            return Judgement("undecided", self._search.obstacles[0])
        return Judgement("holds", self._record.text([*self._general.variables, *self._usual]))

    # The symbols of the claim, and their ranges

    @cached_property
    def _general(self) -> Comparer:
        """The comparer without values, which serves only for the symbolic forms of the claim."""
        return Comparer(self.stated, self.instances, {})

    @property
    def _scanned_variable(self) -> sp.Symbol | None:
        """The variable that is scanned, or None for a claim about constants, such as sum(lambda_k) <= 1."""
        return next(iter(self._general.variables), None)

    @property
    def _other_variables(self) -> list[sp.Symbol]:
        return self._general.variables[1:]

    def _values_of_other_variables(self, values: Values) -> Values:
        return {variable: values[variable] for variable in self._other_variables}

    def _comparer(self, values: Values, afresh: bool = False) -> Comparer:
        """Return the comparer for the parameters among these values. With `afresh` it solves the problem again."""
        parameters = {symbol: value for symbol, value in values.items() if symbol not in VARIABLES}
        return Comparer(self.stated, self.instances, parameters, afresh)

    def _range_of(self, variable: sp.Symbol, comparer: Comparer | None = None) -> SearchRange:
        """Return the range of a variable. That of k depends on the rank, at the comparer's values or the usual ones."""
        if variable == INDEX:
            return (comparer or self._comparer(self._usual)).index_range()
        if variable == N:
            return self.sample_sizes
        return natural_range(variable)

    @cached_property
    def _usual(self) -> Values:
        """The usual values of the parameters, and the first values of the variables that are not scanned."""
        values = usual_values(self._general.in_logdet, self.instances)
        for variable in self._other_variables:
            values[variable] = self.sample_sizes.low if variable == N else sp.S.One
        if N in values and not self.sample_sizes.listed:
            # A side may be infinite at the first n. That is tested at the second k, since the first may be a pole too.
            comparer = Comparer(self.stated, self.instances, values)
            second_index = {INDEX: sp.Integer(self.instances.first_index + 1)}
            values[N] = comparer.without_initial_pole(self.sample_sizes, second_index).low
        return values

    # Proofs

    def _range_for_proof(self) -> SearchRange | None:
        """Return the range of the scanned variable at the usual values, or None if the claim has no variable."""
        if self._scanned_variable is None:
            return None
        others = self._values_of_other_variables(self._usual)
        return self._comparer(self._usual).without_initial_pole(self._range_of(self._scanned_variable), others)

    def _has_real_sides(self, scanned_range: SearchRange | None) -> bool:
        """Say whether both sides are proved to be real and finite, which the proof of the claim takes for granted."""
        ranges = dict(self._search.variable_ranges)
        if scanned_range is not None:
            ranges[scanned_range.symbol] = scanned_range
        return RealSides(self._comparer(self._usual), ranges).are_proved()

    def _survives_spot_checks(self, scanned_range: SearchRange | None) -> bool:
        """Check a proof against the problem solved afresh at exceptional and at distant values of its parameters.

        The proof uses closed forms for general values. Those can fail at an end of a parameter's range, or where two
        eigenvalues change their order. Raises Refuted if the claim is false there, and returns False if in doubt.
        """
        parameters = [symbol for symbol in self._usual if symbol in self.instances.problem_parameters]
        if not parameters:
            return True
        trials = [*self._search.exceptional_values(), *self._distant_values(parameters), *self._search.assumed_edges()]
        spots = _spot_check_points(scanned_range)
        for values in trials:
            others = self._values_of_other_variables(values)
            try:
                for spot in spots:
                    self._comparer(values, afresh=True).compare({**others, **spot}, resolve_ties=False)
            except UnsearchableError:
                return False
            except NoAnswerError:
                continue  # the problem is not valid at these values
        return True

    def _distant_values(self, parameters: list[sp.Symbol]) -> list[Values]:
        """List the usual values with each parameter in turn made much smaller, and then much larger."""
        trials: list[Values] = []
        for symbol in parameters:
            search_range = self._search.range_of(symbol, self._usual)
            start = search_range.coordinate(self._usual[symbol])
            for direction in (-1, 1):
                distant = search_range.point_near(start + direction * _SPOT_CHECK_DISTANCE, _SPOT_CHECK_TOLERANCE)
                trials.append({**self._usual, symbol: distant})
        return [values for values in trials if self.instances.assumed.admits(values)]

    def _scope_text(self, scanned_range: SearchRange | None) -> str:
        """Return the end of the sentence that reports a proof, such as " for every n ≥ 1"."""
        scopes = [] if scanned_range is None else [scanned_range.text]
        scopes += [self._range_of(variable).text for variable in self._other_variables]
        if self.instances.assumed.around(self._usual):
            scopes.append("all assumed values of the parameters")
        elif self._usual.keys() - set(VARIABLES):
            scopes.append("all values of the parameters")
        return f" for {' and '.join(scopes)}" if scopes else ""

    # The search

    @cached_property
    def _rescaling_parameter(self) -> sp.Symbol | None:
        """A parameter that enters only together with n, as the noise variance s does in n/s, or None.

        Every other parameter must do the same or be a mere factor. One scan along this parameter, at a single n, then
        covers every n and every value of every parameter.
        """
        claim = self._general.in_logdet
        changes_spectrum = any(symbol in self.instances.problem_parameters for symbol in self._usual)
        if self._general.variables != [N] or changes_spectrum or claim.has_quantities:
            return None
        if self.instances.assumed.around(self._usual):
            return None  # the scan would leave the assumed values
        scaled = without_parameters(claim.difference, N)
        if scaled is None or not scaled.rescaling_parameters:
            return None
        return scaled.rescaling_parameters[0]

    @cached_property
    def _search(self) -> ParameterSearch:
        """The search over the parameters, and over any variable that is not scanned."""
        step_plans = {}
        if not self._rescaling_parameter:  # otherwise one scan covers everything, and nothing needs to be moved
            step_plans = {symbol: self._step_plan(symbol) for symbol in self._usual}
        variable_ranges = {variable: self._range_of(variable) for variable in self._other_variables}
        if N in variable_ranges and not self.sample_sizes.listed:  # start after a pole at the first n
            variable_ranges[N] = SearchRange(N, self._usual[N], self.sample_sizes.high, is_whole=True)
        return ParameterSearch(
            self._general.in_logdet,
            self.instances,
            self._usual,
            step_plans,
            examine=self._examine,
            settled_margins=self._settled_margins,
            variable_ranges=variable_ranges,
            deciding_formulas=self._deciding_formulas(),
        )

    def _deciding_formulas(self) -> list[sp.Expr]:
        """List the formulas at whose zeros the claim can change its truth as its only variable tends to ∞."""
        has_parameters_to_move = self._usual and not self._rescaling_parameter
        if len(self._general.variables) != 1 or not has_parameters_to_move:
            return []
        return deciding_formulas(self.stated, LeadingTerms(self.instances, self._scanned_variable, {}))

    def _step_plan(self, symbol: sp.Symbol) -> StepPlan:
        """Choose how far to move a parameter, by what each of its values costs."""
        needs_new_spectrum = not self._general.is_formula and symbol in self.instances.problem_parameters
        if not needs_new_spectrum:
            return CHEAP_STEPS
        return CLOSED_FORM_STEPS if self._comparer(self._usual).is_exact else SOLVER_STEPS

    def _examine(self, values: Values, afresh: bool) -> Margins:
        """Judge the claim at one set of values of its parameters, and return its margins there.

        Raises Refuted at a counterexample, and UnsearchableError if a part of the variable's range stays open.
        """
        comparer = self._comparer(values, afresh)
        if self._rescaling_parameter:
            self._record.rescaling_parameter = self._rescaling_parameter
            first_n = {N: self.sample_sizes.low}
            return Scan(comparer, natural_range(self._rescaling_parameter), first_n, self._record).run()
        if self._scanned_variable is None:
            return self._compare_constants(comparer, values)

        search_range = self._range_of(self._scanned_variable, comparer)
        others = self._values_of_other_variables(values)
        return Scan(comparer, search_range, others, self._record, is_thorough=values == self._usual).run()

    def _compare_constants(self, comparer: Comparer, values: Values) -> Margins:
        """Judge a claim without a variable by a single comparison, at these values of its parameters."""
        margin = comparer.compare({}).margin
        self._record.tried.append(values)
        if self.stated.is_identity:
            return {}
        # No neighbouring points show that tied sides stay together, so only a sharp tie will do.
        if margin.is_tie and margin.error > SHARP_TIE:
            raise WideErrorsError(f"{TOO_WIDE}.")
        if margin.is_tie and self.stated.is_strict and not comparer.are_sides_distinct({}):
            raise TiedSidesError(values)
        return {AT_FIRST: margin}

    def _settled_margins(self, values: Values, symbol: sp.Symbol, end: sp.Expr) -> set[str]:
        """Name the margins that the leading terms show to stay positive as a parameter tends to an end of its range.

        Raises Refuted if they show that one turns negative.
        """
        comparer = self._comparer(values)
        settled = set()
        for name, fixed in self._points_of_margins(comparer, values, symbol).items():
            limit = ClaimAtEnd(comparer, symbol, end, fixed)
            with suppress(NoAnswerError, InputError):  # without leading terms, the margin is extrapolated
                limit.refute_if_contradicted()
                if limit.outcome is not None and limit.outcome.sign > 0:
                    settled.add(name)
        if not self.stated.is_identity:
            self._record.add_end(symbol, end, ReasonAtEnd.LEADING_TERMS if settled else ReasonAtEnd.EXTRAPOLATION)
        return settled

    def _points_of_margins(self, comparer: Comparer, values: Values, moving: sp.Symbol) -> dict[str, Values]:
        """Return by name the values of the variables at those margins that stay in place while one symbol is `moving`.

        These are the margins at listed points and at the finite ends of a range of whole numbers. A minimum moves with
        the parameter, so no limit can be taken of it.
        """
        if self._scanned_variable is None:
            return {AT_FIRST: {}}
        search_range = self._range_of(self._scanned_variable, comparer)
        others = {variable: values[variable] for variable in self._other_variables if variable != moving}

        points = {name_at_listed(point): point for point in search_range.listed}
        if search_range.is_whole and not search_range.listed:
            points[AT_FIRST] = comparer.without_initial_pole(search_range, values).low
            points[AT_LAST] = search_range.high
        return {name: {**others, search_range.symbol: point} for name, point in points.items() if point.is_finite}


def _spot_check_points(scanned_range: SearchRange | None) -> list[Values]:
    """List a few early values of the scanned variable. A claim without a variable has one point, with no values."""
    if scanned_range is None:
        return [{}]
    if scanned_range.listed:
        points = list(scanned_range.listed[: len(_SPOT_CHECK_OFFSETS)])
    else:
        start = scanned_range.low if scanned_range.is_whole else sp.S.One
        points = [start + offset for offset in _SPOT_CHECK_OFFSETS if start + offset in scanned_range]
    return [{scanned_range.symbol: point} for point in points]

"""Which law the error under test inputs obeys, in each case of the parameters.

A law is derived at the sample values of the parameters, and comes with the conditions that its derivation took for
true. Each of those is then reversed in turn, and the law is derived again at values on that side. So `point(a)` gets
one rate for an a inside the support, and a limit for an a beyond it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import sympy as sp

from theorywb.algebra.conditions import Condition
from theorywb.algebra.exact import factor
from theorywb.algebra.orders import Order
from theorywb.algebra.region_points import completed, edge_points
from theorywb.algebra.regions import ParameterRegion, assuming
from theorywb.algebra.switches import switches
from theorywb.base.errors import InputError, MissingError, NoAnswerError
from theorywb.formulas.symbols import Values
from theorywb.model.inputs import Sphere
from theorywb.model.shift import ProblemUnderTest
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.laws.cases import region_with_inputs
from theorywb.spectra.laws.parameters import is_valid
from theorywb.theory.growth.search import with_short_constant
from theorywb.theory.question import Question
from theorywb.theory.rates.closing import CLOSING, bounds_close
from theorywb.theory.rates.shifted.callables import has_callable_density, law_by_quadrature
from theorywb.theory.rates.shifted.comparable import order_of_training_error, trends_of_ratio
from theorywb.theory.rates.shifted.finite_rank import finite_rank_law
from theorywb.theory.rates.shifted.hermite import hermite_law
from theorywb.theory.rates.shifted.law import UNKNOWN_FACTOR, ErrorLaw, ParameterCase, UnknownOrderError, law_of_part
from theorywb.theory.rates.shifted.line import KinkOnLine
from theorywb.theory.rates.shifted.local import LocalVariance
from theorywb.theory.rates.shifted.means import converges_with_margin
from theorywb.theory.rates.shifted.products import product_law
from theorywb.theory.rates.shifted.space import KinkInSpace, find_kink_in_space
from theorywb.theory.rates.shifted.unlearnt import DIGITS_OF_EXTRAPOLATION, with_extrapolated_limit

_MOST_CASES = 8  # that are derived. It is tuned: each takes a derivation, and more would not be read.
_MOST_EDGE_POINTS = 8  # that are tried in search of valid values for a case; tuned for time
_TOO_MANY_CASES = "The parameters have further cases, which were not worked out. Narrow them with --assume or --set."


@dataclass(frozen=True)
class LawInCase:
    """A LawInCase has the `law` that holds under some `conditions` on the parameters, or else the `refusal` of one."""

    conditions: tuple[Condition, ...]
    law: ErrorLaw | None
    refusal: MissingError | None = None

    @property
    def condition(self) -> sp.Basic:
        """The conditions as SymPy's relations. One on a single parameter is solved for it."""
        return sp.And(*map(_as_relation, self.conditions))

    @property
    def tends_to_zero(self) -> bool | None:
        """Whether the error tends to 0; None if that is not known."""
        if self.law is not None:
            return not self.law.has_positive_limit
        return True if isinstance(self.refusal, UnknownOrderError) else None


def _as_relation(condition: Condition) -> sp.Basic:
    for symbol in sp.ordered(condition.formula.free_symbols):
        bound = condition.bound_on(symbol)
        if bound:
            return sp.Gt(symbol, bound.end) if bound.is_lower else sp.Lt(symbol, bound.end)
    return sp.Rel(condition.formula, 0, condition.relation)


def laws_by_case(question: Question, training_growth: Callable[[], Growth]) -> list[LawInCase]:
    """Return the law in each case that was found, of which there is at least one. Those that tend to 0 come first.

    `training_growth` gives the growth of D, which few of the laws need.
    """
    test = question.test
    assert test is not None
    densities = (*test.training.inputs.independent_densities, *test.inputs.independent_densities)
    with assuming(question.assumed):
        region = region_with_inputs(densities)

    found: list[LawInCase] = []
    waiting = deque([ParameterCase(test.sample_values, region)])
    while waiting and len(found) < _MOST_CASES:
        case = waiting.popleft()
        given = len(case.conditions)
        try:
            law = _LawChoice(question, _at(test, case.values), case, training_growth).law()
            found.append(LawInCase(_needed(case), law))
        except MissingError as refusal:
            found.append(LawInCase(_needed(case), None, refusal))
        waiting.extend(_other_cases(test, case, given))
    if waiting:
        found.append(LawInCase((), None, MissingError(_TOO_MANY_CASES)))
    return sorted(found, key=lambda entry: not entry.tends_to_zero)


def _at(test: ProblemUnderTest, values: Values) -> ProblemUnderTest:
    """Return the problem with other sample values."""
    if values == test.sample_values:
        return test
    return replace(test, inherited=values, training=replace(test.training, inherited=values))


def _needed(case: ParameterCase) -> tuple[Condition, ...]:
    """Return the conditions of a case, without any that follows from the others."""
    needed = list(dict.fromkeys(case.conditions))
    for condition in list(needed):
        others = [other for other in needed if other != condition]
        if case.region.narrowed(others).implies(condition):
            needed = others
    return tuple(needed)


def _other_cases(test: ProblemUnderTest, case: ParameterCase, given: int) -> Iterator[ParameterCase]:
    """Yield valid cases that agree with one up to a condition, and reverse that. The first `given` are not reversed."""
    for index in range(given, len(case.conditions)):
        formula, relation = case.conditions[index]
        for reversed_formula in (-formula, formula) if relation == "==" else (-formula,):
            conditions = [*case.conditions[:index], Condition(reversed_formula, ">")]
            values = _valid_values_in(case.region.narrowed(conditions).around(case.values), test, case.values)
            if values is not None:
                yield ParameterCase(values, case.region, conditions)


def _valid_values_in(region: ParameterRegion, test: ProblemUnderTest, preferred: Values) -> Values | None:
    """Return values in a region at which the problem is valid, or None. It may be so only near the region's edge."""
    inside = completed(region, {}, preferred)
    if inside is None:
        return None
    for point in (inside, *filter(region.has_inside, edge_points(region, _MOST_EDGE_POINTS))):
        values = {name: point.get(name, value) for name, value in preferred.items()}
        if _is_valid(test, values):
            return values
    return None


def _is_valid(test: ProblemUnderTest, values: Values) -> bool:
    try:
        if not is_valid(test.training.substituted(values)):
            return False
        test.substituted(values).check()
    except (InputError, NoAnswerError):
        return False
    return True


@dataclass(frozen=True)
class _LawChoice:
    """A _LawChoice finds the law of the `test` problem of a `question` in one `case`."""

    question: Question
    test: ProblemUnderTest
    case: ParameterCase
    training_growth: Callable[[], Growth]

    def law(self) -> ErrorLaw:
        """Return the law, or raise MissingError with the reason why there is none."""
        test = self.test
        try:
            law = finite_rank_law(test, self.case) or self._law_with_a_kink() or self._law_without_a_kink()
        except MissingError:
            raise
        except NoAnswerError as failure:
            raise MissingError(str(failure)) from None
        if law.has_positive_limit and law.constant == UNKNOWN_FACTOR and not test.parameters:
            law = with_extrapolated_limit(law, self.question.curve(DIGITS_OF_EXTRAPOLATION))
        if not test.training.at_sample_values.inputs.is_probability:
            law = replace(law, holds_for_true_error=False)
        shortened = with_short_constant(Growth([(law.constant, law.order)], relative_error=law.relative_error))
        ((constant, _),) = shortened.terms
        return replace(law, constant=constant, relative_error=shortened.relative_error)

    def _law_with_a_kink(self) -> ErrorLaw | None:
        test = self.test
        training = test.training.inputs
        if training.is_discrete:
            raise MissingError(
                "For training inputs that are rows of data, a rate under test inputs is known only if the kernel has a "
                "finite rank. Give the density of the inputs instead."
            )
        if test.kernel.expr is None:
            return None
        if has_callable_density(test):
            return law_by_quadrature(test, self.case)
        if training.is_line:
            on_line = KinkOnLine.read(test.kernel, test.training.density, test.inputs, self.case)
            law = on_line.law() if on_line else None
        else:
            law = product_law(test, self.case) or self._law_in_space()
        if law is None or law.holds_for_true_error:
            return law
        a = LocalVariance(law.kinks[0]).a
        if law.order != Order(factor(a - 1)):  # the tails decide the rate, and there the observations are few
            return law
        has_constant_variance = training.constant_variance(test.kernel) is not None
        if has_constant_variance and converges_with_margin(training, test.inputs, a, self.case):
            return replace(law, holds_for_true_error=True)
        return self._with_true_error(law)

    def _law_in_space(self) -> ErrorLaw | None:
        test = self.test
        training = test.training.inputs
        kink = find_kink_in_space(test.kernel, training, test.inputs, self.case)
        if kink is None:
            return None
        return KinkInSpace(test.kernel, training, test.inputs, LocalVariance(kink), self.case).law()

    def _with_true_error(self, law: ErrorLaw) -> ErrorLaw:
        """Extend a law of the same order as D′ to the true error, if g/f is bounded and the bounds under f close.

        The true error exceeds its lower bound at every input. So the excess under g is at most sup g/f times that under
        f, which is of a lower order. The test is made on a copy of the case, so that it adds no condition to the law.
        """
        copy = self.case.copy()
        trends = trends_of_ratio(self.test.training.inputs, self.test.inputs, copy)
        is_bounded = trends <= {-1} and copy.conditions == self.case.conditions
        exponent, logs, log_logs = law.order
        logdet_order = Order(exponent + 1, logs if exponent != -1 else logs + 1, log_logs)
        if is_bounded and bounds_close(self.test.training, logdet_order):
            return replace(law, theorem=law.theorem + CLOSING, holds_for_true_error=True)
        return law

    def _law_without_a_kink(self) -> ErrorLaw:
        """Return the law of a kernel that is smooth, or whose kink is of no kind that the other laws cover."""
        by_hermite = law_of_part(hermite_law, self.test, self.case)
        if isinstance(by_hermite, ErrorLaw):
            return by_hermite
        trends = trends_of_ratio(self.test.training.inputs, self.test.inputs, self.case)
        if not trends:
            growth = self.training_growth()
            if growth.terms and growth.basis == "derived" and not growth.exceptions:
                return self._with_true_error(order_of_training_error(growth, self.case))
        if trends <= {-1}:
            raise UnknownOrderError(
                "The test density is at most a multiple of the training density, so the error tends to 0 at least as "
                "fast as it does under the training inputs. Its own leading term is not known for this kernel."
            )
        if self._is_analytic:
            raise UnknownOrderError(
                "The kernel is analytic, so the error tends to 0 at every input, even outside the support of the "
                "training inputs, where it falls very slowly. Its order under these test inputs is not known."
            )
        raise MissingError(
            "No rate under these test inputs is known for this kernel. The formula of a kernel must show a finite "
            "rank, or a kink (a lack of smoothness) at x = y that depends on one Euclidean distance."
        )

    @property
    def _is_analytic(self) -> bool:
        """Whether the kernel's formula is analytic everywhere, and the training inputs fill an open set."""
        kernel = self.test.kernel
        if kernel.expr is None or isinstance(self.test.training.inputs, Sphere):
            return False
        in_coordinates = kernel.space.in_coordinates(kernel.expr)
        return all(switch.is_positive for switch in switches(in_coordinates, kernel.space.symbols))

"""A problem: a kernel with a distribution of inputs.

The pair defines the integral operator (Kφ)(x) = E K(x, y) φ(y), with y drawn from the inputs. Everything that the
workbench predicts follows from the eigenvalues of that operator. This module reads the pair, and checks that the kernel
is a covariance on those inputs with a finite trace, E K(x, x).

A problem may have parameters without a value, so that formulas can be derived for all their values. Whatever has to be
done in numbers, such as checking the problem or a derivation, is then done at its `sample_values`.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import sympy as sp

from theorywb.algebra.conditions import Condition
from theorywb.base.errors import InputError
from theorywb.base.estimate import Estimate
from theorywb.base.vocabulary import Place
from theorywb.formulas import formula
from theorywb.formulas.cases import with_steps
from theorywb.formulas.symbols import Values, X, subexpressions
from theorywb.intervals.line_function import LineFunction
from theorywb.model.aliases import AssignmentsLike, DomainLike, KernelLike, NamesLike
from theorywb.model.assumptions import NO_ASSUMPTIONS, Assumptions
from theorywb.model.densities.density import Density, ReversedEndsError
from theorywb.model.densities.marginals import StatedMarginal, marginals
from theorywb.model.inputs import Independent, Inputs, Line
from theorywb.model.inputs.validity import check_symmetric
from theorywb.model.inputs.variance import LargestVariance, prior_variance
from theorywb.model.joint_densities import JointReader, joint_reader
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.named_calls import refuse_omitted_arguments
from theorywb.model.kernels.regularity import KernelSurvey
from theorywb.model.kernels.variables import Renaming, in_standard_names, input_names, of_one_input
from theorywb.model.keywords import DensityLike
from theorywb.model.parameters import refuse_unset, refuse_unused, signed_names, trial_values

# The largest p for which a kernel may grow like |x − y|^−p. For a higher power, too much of its integral lies closer to
# the diagonal than the smallest double.
_STRONGEST_SINGULARITY = 0.96

_SYMMETRY_POINTS = 80  # at which a kernel without a diagonal is tested for symmetry, in pairs


@dataclass(frozen=True)
class Problem:
    """A Problem is the integral operator φ ↦ E K(·, y) φ(y) of a `kernel`, with y drawn from the `inputs`.

    A part of a larger problem, such as one term of its kernel, has that problem's sample values in `inherited`. So
    has a problem whose values were chosen to satisfy the user's assumptions. With None it finds its own.

    Two more fields keep what the user wrote, for reading further inputs later. `renaming` turns the user's names for
    the inputs into x and y. `unstepped` is the kernel with its floors, if those were written as steps on the `inputs`.
    """

    kernel: Kernel
    inputs: Inputs
    inherited: Values | None = field(default=None, compare=False)
    renaming: Renaming = field(default_factory=dict, compare=False, kw_only=True)
    unstepped: Kernel | None = field(default=None, compare=False, kw_only=True)

    @staticmethod
    def read(
        kernel: KernelLike | None,
        density: DensityLike | None,
        domain: DomainLike | None = None,
        normalize: bool = True,
        values: AssignmentsLike | None = None,
        symbolic: bool = False,
        dim: int | None = None,
        variables: NamesLike | None = None,
        assumptions: Assumptions = NO_ASSUMPTIONS,
    ) -> Problem:
        """Return the checked problem of a kernel and a density, as users give them.

        The arguments are those of `keywords.ProblemKeywords`. Unless `symbolic`, each parameter needs one of the
        `values`. The sample values of the others satisfy the `assumptions`.
        """
        if kernel is None or (density is None and domain is None):
            raise InputError('A problem needs a kernel and a density, as in "min(x, y)" --density "uniform(0, 1)".')
        stated = _StatedProblem.from_arguments(kernel, density, domain, normalize, values, dim, variables)
        problem = replace(stated.with_values(values), renaming=stated.renaming)

        if not symbolic or _has_floor(problem.kernel):  # the steps of a floor can be found only from numbers
            if isinstance(stated.kernel, str) and problem.kernel.parameters:
                refuse_omitted_arguments(stated.kernel, [parameter.name for parameter in problem.kernel.parameters])
            refuse_unset(problem.kernel.parameters, Place.KERNEL)
            refuse_unset(problem.inputs.parameters, Place.DENSITY)
        if assumptions.conditions and problem.parameters:
            problem = replace(problem, inherited=problem.first_valid_values(assumptions))
        if not problem.sample_values:  # finding those has checked a symbolic problem
            problem.check()
        if not problem.parameters:
            problem.inputs.announce()
        return problem

    @property
    def text(self) -> str:
        return f"{self.kernel.text} under {self.inputs.text}"

    @property
    def kernel_at_any_points(self) -> Kernel:
        """The kernel in a form that can be evaluated anywhere, since it keeps its floors."""
        return self.unstepped or self.kernel

    def kernel_reaching(self, others: Inputs) -> Kernel:
        """Return the kernel in a form that holds at some other inputs too. Only a floor's steps depend on the range."""
        kernel = self.kernel_at_any_points
        if self.inputs.ranges is None or others.ranges is None or others.parameters:
            return kernel
        both = zip(self.inputs.ranges, others.ranges, strict=True)
        return _with_steps_on(kernel, [(sp.Min(own[0], other[0]), sp.Max(own[1], other[1])) for own, other in both])

    # Parameters

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        """The symbols of the kernel and the inputs that have no value."""
        return self.kernel.parameters | self.inputs.parameters

    def substituted(self, values: Values) -> Problem:
        """Return the problem with these values for its parameters."""
        if not values:
            return self
        return Problem(self.kernel.substituted(values), self.inputs.substituted(values))

    @cached_property
    def sample_values(self) -> dict[sp.Symbol, sp.Expr]:
        """Unremarkable values of the parameters that make the problem valid. It raises InputError if none are found."""
        if self.inherited is not None:
            return {name: value for name, value in self.inherited.items() if name in self.parameters}
        if not self.parameters:
            return {}
        return self.first_valid_values(NO_ASSUMPTIONS)

    def first_valid_values(self, assumptions: Assumptions) -> dict[sp.Symbol, sp.Expr]:
        """Return the first trial values that satisfy the assumptions and make the problem valid."""
        parameters = sorted(self.parameters, key=str)
        lengths = [high - low for low, high in self.inputs.ranges or ()] if assumptions else []
        ends_in_order = [Condition(length, ">") for length in lengths if length.is_finite and length.free_symbols]
        assumptions = replace(assumptions, needed=(*assumptions.needed, *ends_in_order))

        failures = []
        for values in assumptions.trial_values(parameters, trial_values(parameters)):
            try:
                self.substituted(values).check()
                return dict(values)
            except InputError as error:
                failures.append((values, error))

        # Ends in the wrong order are the fault of the trial, so the first failure of another kind is the one to report.
        values, reason = min(failures, key=lambda failure: isinstance(failure[1], ReversedEndsError))
        if assumptions:
            raise assumptions.no_valid_problem(values, reason)
        trial = ", ".join(f"{name} = {value}" for name, value in values.items())
        raise InputError(f"With the trial values {trial} for the parameters: {reason}")

    @cached_property
    def at_sample_values(self) -> Problem:
        """The problem in numbers, with its `sample_values` for any parameters."""
        return self.substituted(self.sample_values)

    # Validity and the prior variance

    def check(self) -> None:
        """Raise InputError unless the inputs are valid, and the kernel is a covariance with a finite trace.

        A kernel that `is_singular` has eigenvalues, so it passes; its `trace` is refused when that is asked for.
        """
        if self.is_singular:
            return
        self.inputs.check(self.kernel)
        if not self.trace.value > 0:
            raise InputError(f"The kernel {self.kernel.text} is zero, or below 1e-308, on all its inputs.")

    @cached_property
    def is_singular(self) -> bool:
        """Whether the kernel is on the line and infinite on its diagonal, but integrable and symmetric.

        It raises InputError for a kernel that is infinite there and is not both of those.
        """
        if not self._is_valued_formula_on_the_line:
            return False
        self.density.check()
        power = None if self.survey is None else self.survey.singularity
        if power is None:
            return False
        if power > _STRONGEST_SINGULARITY:
            raise InputError(
                f"The kernel {self.kernel.text} is infinite on its diagonal x = y, where it grows like |x - y|^-p "
                f"with p = {power:.3g}. It has eigenvalues only if p is below 1, and they can be computed only for p "
                f"up to {_STRONGEST_SINGULARITY}."
            )
        check_symmetric(self.kernel, self.inputs.sample(_SYMMETRY_POINTS))
        return True

    @property
    def _is_valued_formula_on_the_line(self) -> bool:
        return self.inputs.is_line and self.kernel.expr is not None and not self.parameters

    @cached_property
    def trace(self) -> Estimate:
        """The mean of K(x, x), which is the sum of the eigenvalues. It raises InputError if that is infinite."""
        if self.is_singular:
            raise InputError(
                f"The kernel {self.kernel.text} is infinite on its diagonal x = y, so its trace and every bound are "
                "infinite too. Only `spectrum` accepts such a kernel."
            )
        return self.inputs.trace(self.kernel)

    @cached_property
    def largest_variance(self) -> LargestVariance | None:
        """The supremum of K(x, x) over the inputs; None if it is infinite or not known."""
        return self.inputs.largest_variance(self.kernel, self.sample_values)

    @cached_property
    def origin(self) -> sp.Expr:
        """The point from which to measure the inputs. Doubles are densest near 0, so detail near it is kept best.

        It is the end of the support at which the kernel is singular, if exactly one is. Otherwise the inputs choose it.
        """
        if self._is_valued_formula_on_the_line:
            singular_ends = _singular_ends(self.kernel.expr, self.density)
            if len(singular_ends) == 1:
                return singular_ends[0]
        return self.inputs.origin

    # For the methods that take only one input, or several that are alike

    @property
    def density(self) -> Density:
        """The density of the one input, or that which all the independent inputs share."""
        assert isinstance(self.inputs, Line | Independent)
        return self.inputs.density

    @cached_property
    def survey(self) -> KernelSurvey | None:
        """The kinks, peaks and singularities of a kernel on the line; None for a kernel that has no formula."""
        support = self.at_sample_values.density.support
        return None if self.kernel.expr is None else KernelSurvey(self.kernel, support, self.sample_values)

    @cached_property
    def variance(self) -> LineFunction:
        """K(x, x), for a kernel of one input."""
        return prior_variance(self.kernel)


def _singular_ends(kernel: sp.Expr, density: Density) -> list[sp.Expr]:
    """Return the finite ends at which the kernel takes the logarithm of 0, or a power of 0 that is not a whole one."""
    bases = []
    for part in subexpressions(kernel):
        if isinstance(part, sp.log) or (part.is_Pow and not part.exp.is_Integer):
            bases.append(part.args[0])
    finite_ends = [end for end in (density.lower, density.upper) if end.is_finite]
    return [end for end in finite_ends if any(base.xreplace({X: end}) == 0 for base in bases)]


def _has_floor(kernel: Kernel) -> bool:
    return kernel.expr is not None and any(isinstance(part, sp.floor) for part in subexpressions(kernel.expr))


def _with_floors_as_steps(problem: Problem) -> Problem:
    """Return the problem with each floor in its kernel as a sum of steps. Rows of data need only a floor's values."""
    if not _has_floor(problem.kernel) or problem.parameters or problem.inputs.ranges is None:
        return problem
    return replace(problem, kernel=_with_steps_on(problem.kernel, problem.inputs.ranges), unstepped=problem.kernel)


def _with_steps_on(kernel: Kernel, ranges: list[tuple[sp.Expr, sp.Expr]]) -> Kernel:
    """Return the kernel with each floor as a sum of steps, which holds while each coordinate is in its range."""
    if not _has_floor(kernel):
        return kernel
    range_of_symbol = {}
    for pair, ends in zip(kernel.space.pairs, ranges, strict=True):
        range_of_symbol.update(dict.fromkeys(pair, ends))
    return replace(kernel, expr=with_steps(kernel.space.in_coordinates(kernel.expr), range_of_symbol))


def read_density_alone(
    density: DensityLike | None, domain: DomainLike | None, values: AssignmentsLike, dim: int
) -> Problem:
    """Return a density that belongs to no kernel, as the problem of the constant kernel. It has not been checked."""
    return _StatedProblem.from_arguments("1", density, domain, True, values, dim, variables=()).with_values(values)


@dataclass(frozen=True)
class _StatedProblem:
    """A _StatedProblem is a problem whose formulas are still as they were typed, but with its inputs named x and y.

    Its `dim` inputs are described either by a `joint` reader, or else by their `marginals`. `renaming` is what turned
    the user's names for the inputs into x and y.
    """

    kernel: KernelLike
    dim: int
    joint: JointReader | None
    marginals: list[StatedMarginal]
    normalize: bool
    renaming: Renaming

    @staticmethod
    def from_arguments(
        kernel: KernelLike,
        density: DensityLike | None,
        domain: DomainLike | None,
        normalize: bool,
        values: AssignmentsLike | None,
        dim: int | None,
        variables: NamesLike | None,
    ) -> _StatedProblem:
        """Return what the arguments of `Problem.read` state."""
        joint: JointReader | None
        if isinstance(density, Inputs):
            joint = JointReader(density.dim, lambda _: density)
        else:
            joint = joint_reader(density, domain, dim, normalize)
        stated = [] if joint else marginals(density, domain, dim, normalize)
        dim = joint.dim if joint else len(stated)

        names = input_names(kernel, variables, formula.assigned(values), dim)
        kernel = in_standard_names(kernel, names)
        stated = [StatedMarginal(of_one_input(marginal.density, names), marginal.ends) for marginal in stated]
        return _StatedProblem(kernel, dim, joint, stated, normalize, names)

    def with_values(self, values: AssignmentsLike | None) -> Problem:
        """Return the problem with these values for some of its parameters. It has not been checked.

        It is first built with symbols, to learn what its parameters are, so that a misspelt one can be refused.
        """
        signed = self._signed_names()
        exact = formula.assigned(values)
        with_symbols = self._built(formula.Scope(signed=signed, declared=frozenset(exact)))
        if not exact:
            return with_symbols
        refuse_unused(exact, with_symbols.parameters)
        return self._built(formula.Scope(values=exact, signed=signed))

    def _signed_names(self) -> frozenset[str]:
        """Return the parameters that may be negative, in the kernel or in any marginal."""
        if not self.marginals:
            return signed_names(self.kernel, None, None)
        each = [signed_names(self.kernel, *marginal) for marginal in self._distinct_marginals().values()]
        return frozenset().union(*each)

    def _distinct_marginals(self) -> dict[Hashable, StatedMarginal]:
        return {_identity(marginal): marginal for marginal in self.marginals}

    def _built(self, scope: formula.Scope) -> Problem:
        """Return the problem in which names have the meanings of a scope."""
        kernel = Kernel.read(self.kernel, replace(scope, place=Place.KERNEL), self.dim)
        scope = replace(scope, place=Place.DENSITY)
        if self.joint:
            return _with_floors_as_steps(Problem(kernel, self.joint.read(scope)))

        densities = self._densities(scope)
        if self.dim > 1:
            return _with_floors_as_steps(Problem(kernel, Independent(densities)))
        problem = _with_floors_as_steps(Problem(kernel, Line(densities[0])))
        if self.normalize:
            return problem
        # A weight on the line may have infinite mass if the trace is finite, so it has to know K(x, x).
        weight = replace(densities[0], variance=prior_variance(problem.kernel))
        return replace(problem, inputs=Line(weight))

    def _densities(self, scope: formula.Scope) -> tuple[Density, ...]:
        """Return the density of each input. Inputs with the same density share one object, and so the work on it."""
        distinct = {}
        for identity, marginal in self._distinct_marginals().items():
            distinct[identity] = Density.read(marginal.density, marginal.ends, self.normalize, scope)
        return tuple(distinct[_identity(marginal)] for marginal in self.marginals)


def _identity(marginal: StatedMarginal) -> Hashable:
    """Return a key that is equal for equal marginals. Text is compared as text, and anything else only to itself."""
    density = marginal.density if isinstance(marginal.density, str) else id(marginal.density)
    return density, str(marginal.ends)

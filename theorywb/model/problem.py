"""A kernel with its inputs: reading the pair, and checking that it is a covariance with a finite trace."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, suggestion
from theorywb.base.estimate import Estimate
from theorywb.formulas import formula
from theorywb.formulas.cases import with_steps
from theorywb.formulas.symbols import Values, X, subexpressions
from theorywb.intervals.line_function import LineFunction
from theorywb.model.densities.density import Density, ReversedEndsError, located_arguments
from theorywb.model.densities.marginals import marginals
from theorywb.model.inputs import Independent, Inputs, Line
from theorywb.model.inputs.validity import check_symmetric
from theorywb.model.inputs.variance import LargestVariance, prior_variance
from theorywb.model.joint_densities import joint_reader
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.regularity import KernelSurvey
from theorywb.model.kernels.variables import in_standard_names, input_names, of_one_input

_STRONGEST = 0.96  # the rest of the integral of a higher power lies below the smallest doubles


@dataclass(frozen=True)
class Problem:
    """The integral operator φ ↦ E K(·, y) φ(y), with y drawn from the inputs.

    It may have symbolic `parameters`. A part of a larger problem takes its sample values from `inherited`.
    """

    kernel: Kernel
    inputs: Inputs
    inherited: Values | None = field(default=None, compare=False)

    @staticmethod
    def read(
        kernel: Any,
        density: Any,
        domain: Any = None,
        normalize: bool = True,
        values: Mapping[str, Any] | None = None,
        symbolic: bool = False,
        dim: int | None = None,
        variables: Any = None,
    ) -> Problem:
        """`density` is an Inputs, the density of each of `dim` coordinates, or a list with one for each."""
        if kernel is None or (density is None and domain is None):
            raise InputError('A problem needs a kernel and a density, as in "min(x, y)" --density "uniform(0, 1)".')
        ready = isinstance(density, Inputs)
        joint = (density.dim, lambda _: density) if ready else joint_reader(density, domain, dim, normalize)
        given = [] if joint else marginals(density, domain, dim, normalize)
        names = input_names(kernel, variables, formula.assigned(values), size := joint[0] if joint else len(given))
        kernel, given = in_standard_names(kernel, names), [(of_one_input(own, names), ends) for own, ends in given]

        def read(scope: formula.Scope) -> Problem:
            covariance = Kernel.read(kernel, scope, size)
            if joint:
                return Problem(covariance, joint[1](scope))._with_steps()
            each = _densities(given, normalize, scope)
            problem = Problem(covariance, Independent(each) if size > 1 else Line(each[0]))._with_steps()
            if normalize or size > 1:
                return problem
            return replace(problem, inputs=Line(replace(each[0], variance=prior_variance(problem.kernel))))

        signed = frozenset().union(*(signed_names(kernel, *pair) for pair in _distinct(given) or [(None, None)]))
        problem = _checked(read, signed, values, symbolic)
        if not problem.parameters:
            problem.inputs.announce()
        return problem

    def _with_steps(self) -> Problem:
        """With each floor in the kernel as a sum of steps. Rows of data need only its values."""
        expr, space = self.kernel.expr, self.kernel.space
        if expr is None or not _has_floor(expr) or self.parameters or (ends := self.inputs.ranges) is None:
            return self
        ranges = {symbol: own for pair, own in zip(space.pairs, ends, strict=True) for symbol in pair}
        return replace(self, kernel=replace(self.kernel, expr=with_steps(space.in_coordinates(expr), ranges)))

    @property
    def text(self) -> str:
        return f"{self.kernel.text} under {self.inputs.text}"

    @property
    def parameters(self) -> frozenset[sp.Symbol]:
        return self.kernel.parameters | self.inputs.parameters

    def substituted(self, values: Values) -> Problem:
        return Problem(self.kernel.substituted(values), self.inputs.substituted(values)) if values else self

    def check(self) -> None:
        """Raises InputError unless the inputs are valid, and the kernel is a covariance with a finite trace.

        A kernel that `is_singular` has eigenvalues, so it passes; its `trace` is refused when that is asked for.
        """
        if self.is_singular:
            return
        self.inputs.check(self.kernel)
        if not self.trace.value > 0:
            raise InputError(f"The kernel {self.kernel.text} is zero, or below 1e-308, on all its inputs.")

    @cached_property
    def is_singular(self) -> bool:
        """Whether it is a kernel on the line that is infinite on its diagonal, but integrable and symmetric."""
        if not isinstance(self.inputs, Line) or self.kernel.expr is None or self.parameters:
            return False
        self.density.check()
        if self.survey is None or (power := self.survey.singularity) is None:
            return False
        if power > _STRONGEST:
            raise InputError(
                f"The kernel {self.kernel.text} is infinite on its diagonal, where it grows like |x - y|^-{power:.3g}. "
                f"It has eigenvalues only if that power is below 1, and they are computed up to {_STRONGEST}."
            )
        check_symmetric(self.kernel, self.inputs.sample(80))
        return True

    @cached_property
    def sample_values(self) -> dict[sp.Symbol, sp.Expr]:
        """Unremarkable values of the parameters that make the problem valid, for checking a symbolic result."""
        if self.inherited is not None:
            return {name: value for name, value in self.inherited.items() if name in self.parameters}
        failures = []
        for values in _trial_values(sorted(self.parameters, key=str)) if self.parameters else ():
            try:
                self.substituted(values).check()
                return values
            except InputError as error:
                trial = ", ".join(f"{name} = {value}" for name, value in values.items())
                failures.append((isinstance(error, ReversedEndsError), f"With {trial}: {error}"))
        if failures:
            raise InputError(min(failures, key=lambda failure: failure[0])[1])
        return {}

    @cached_property
    def at_sample_values(self) -> Problem:
        return self.substituted(self.sample_values)

    @cached_property
    def trace(self) -> Estimate:
        """The mean of K(x, x), which is the sum of the eigenvalues."""
        if self.is_singular:
            raise InputError(
                f"The kernel {self.kernel.text} is infinite on its diagonal, and so are its trace and every bound. "
                "Only `spectrum` takes it."
            )
        return self.inputs.trace(self.kernel)

    @cached_property
    def largest_variance(self) -> LargestVariance | None:
        return self.inputs.largest_variance(self.kernel, self.sample_values)

    @cached_property
    def origin(self) -> sp.Expr:
        """The point from which doubles measure inputs: the one end where the kernel is singular, or the inputs' own."""
        if not isinstance(self.inputs, Line) or self.kernel.expr is None or self.parameters:
            return self.inputs.origin
        parts = subexpressions(self.kernel.expr)
        bases = [
            part.args[0] for part in parts if isinstance(part, sp.log) or (part.is_Pow and not part.exp.is_Integer)
        ]
        ends = (end for end in (self.density.lower, self.density.upper) if end.is_finite)
        singular = [end for end in ends if any(base.xreplace({X: end}) == 0 for base in bases)]
        return singular[0] if len(singular) == 1 else self.inputs.origin

    @property
    def density(self) -> Density:
        """That of each coordinate, for the methods that take only such inputs."""
        assert isinstance(self.inputs, Line | Independent)
        return self.inputs.density

    @cached_property
    def survey(self) -> KernelSurvey | None:
        """The regularity of a kernel on the line; None for a callable."""
        support = self.at_sample_values.density.support
        return None if self.kernel.expr is None else KernelSurvey(self.kernel, support, self.sample_values)

    @cached_property
    def variance(self) -> LineFunction:
        """K(x, x), for a kernel of one input."""
        return prior_variance(self.kernel)


def _has_floor(expr: sp.Expr) -> bool:
    return any(isinstance(part, sp.floor) for part in subexpressions(expr))


def _distinct(given: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    return list({_key(pair): pair for pair in given}.values())


def _key(pair: tuple[Any, Any]) -> tuple[Any, str]:
    return pair[0] if isinstance(pair[0], str) else id(pair[0]), str(pair[1])


def _densities(given: list[tuple[Any, Any]], normalize: bool, scope: formula.Scope) -> tuple[Density, ...]:
    """Inputs with the same density share one object, and so the work on it."""
    found = {_key(pair): Density.read(*pair, normalize, scope) for pair in _distinct(given)}
    return tuple(found[_key(pair)] for pair in given)


def _checked(
    read: Callable[[formula.Scope], Problem], signed: frozenset[str], values: Mapping[str, Any] | None, symbolic: bool
) -> Problem:
    """What `read` makes of the parameters' values. Unless `symbolic`, a parameter without a value is an error."""
    exact = formula.assigned(values)
    problem = read(formula.Scope(signed=signed, declared=frozenset(exact)))
    if exact:
        refuse_unused(exact, problem.parameters)
        problem = read(formula.Scope(values=exact, signed=signed))
    if not symbolic:
        refuse_unset(problem.parameters)
    if problem.parameters and problem.kernel.expr is not None and _has_floor(problem.kernel.expr):
        refuse_unset(problem.parameters)  # the steps of a floor are found from numbers
    if not problem.sample_values:  # finding those checks a symbolic problem
        problem.check()
    return problem


def refuse_unused(values: Mapping[str, Any], parameters: Iterable[sp.Symbol]) -> None:
    names = {parameter.name for parameter in parameters}
    for name in sorted(values.keys() - names):
        hint = suggestion(name, names) if names else "It has no parameters."
        raise InputError(f"A value was set for {name}, which is not a parameter of the problem. {hint}")


def refuse_unset(parameters: Iterable[sp.Symbol]) -> None:
    if names := sorted(parameter.name for parameter in parameters):
        raise InputError(f"Unknown name {', '.join(names)}: a parameter needs a value here, as in --set {names[0]}=1.")


def _trial_values(names: list[sp.Symbol]) -> Iterator[dict[sp.Symbol, sp.Expr]]:
    generic = [sp.Rational(int(v * 97), 97) for v in np.linspace(0.37, 0.89, len(names))]
    for order in (generic, generic[::-1]):
        for scale in (1, 4, sp.Rational(1, 4)):
            yield {name: value * scale for name, value in zip(names, order, strict=True)}
    yield {name: sp.Integer(2 + i) for i, name in enumerate(names)}


def signed_names(kernel: Any, density: Any, domain: Any) -> frozenset[str]:
    """The parameters that may be negative: locations, as the m of x − m is, and the ends of intervals."""
    trees = [formula.parse(given) for given in (kernel, density) if isinstance(given, str)]
    places = [node.right for tree in trees for node in ast.walk(tree) if _is_shift(node)]
    if domain is not None:
        places += _signed_ends(*(formula.parse(str(end)) for end in domain))
    if isinstance(density, str):
        located = located_arguments(trees[-1])
        if "a" in located:
            places += _signed_ends(located.pop("a"), located.pop("b"))
        places += located.values()
    names = frozenset(place.id for place in places if isinstance(place, ast.Name))
    return names | _signed_symbols(kernel) | _signed_symbols(density)


def _is_shift(node: ast.AST) -> TypeGuard[ast.BinOp]:
    """Whether it subtracts something from x or y."""
    if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Sub):
        return False
    return isinstance(node.left, ast.Name) and node.left.id in ("x", "y")


def _signed_ends(lower: ast.expr, upper: ast.expr) -> list[ast.expr]:
    """The T of [0, T] and the L of [−L, L] are positive, or there would be no interval."""
    mirrored = isinstance(lower, ast.UnaryOp) and ast.dump(lower.operand) == ast.dump(upper)
    return [] if isinstance(lower, ast.Constant) or mirrored else [lower, upper]


def _signed_symbols(given: Any) -> set[str]:
    symbols = given.free_symbols if isinstance(given, sp.Expr) else ()
    return {symbol.name for symbol in symbols if symbol.is_real and not symbol.is_positive}

"""The proposition for a Green's-function kernel, such as a Wiener, Ornstein–Uhlenbeck or half-integer Matérn kernel.

Under a uniform density on an interval of the length L, the integral equation of such a kernel is a differential
equation with constant coefficients and with boundary conditions. This module decides what can be said of its solutions.
`frequencies` does the algebra, and `greens_steps` and `greens_determinant` write the sentences. The eigenpairs are
stated in the best of three ways that is available:

1. as formulas in k, like those of the Wiener kernel;
2. by *families*, each with an equation whose roots are the frequencies ω of some eigenfunctions;
3. only as the zeros of the determinant Δ(z) at z = −1/λ.

In the second way the eigenvalue is a formula λ(ω). If λ(0) is finite, we call it the *ceiling*. Real frequencies then
give the eigenvalues below the ceiling, and finitely many others may lie above it.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, zip_longest

import sympy as sp

from theorywb.algebra.field import TooLargeError
from theorywb.algebra.regions import assumed_region
from theorywb.base.errors import InputError, NoClosedFormError
from theorywb.derivation.proofs.derived_spectrum import (
    DET,
    EIGENVALUE,
    MODE,
    OMEGA,
    DerivedSpectrum,
    Family,
    ParameterRange,
)
from theorywb.derivation.proofs.families import FamilyCheck
from theorywb.derivation.proofs.frequencies import (
    MOST_MONOMIALS,
    FamilySolution,
    FrequencyProblem,
    is_symmetric_about_midpoint,
)
from theorywb.derivation.proofs.greens_determinant import determinant_steps, expansion_remainder
from theorywb.derivation.proofs.greens_steps import FamilyWriter, boundary_value_steps, solution_steps
from theorywb.derivation.proofs.location import WaveCoefficients, index_shift, second_order_decay
from theorywb.derivation.proofs.setting import range_of_same_signs
from theorywb.derivation.proofs.wave_symbols import wave_coefficients
from theorywb.formulas.space import Space
from theorywb.formulas.symbols import INDEX, X, Z
from theorywb.model.kernels.stationary import cancels_a_shift
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.exact import closed_form
from theorywb.spectra.exact.checks import DerivationCheck
from theorywb.spectra.exact.greens.closed_form import GreensForm
from theorywb.writing.notation import BigO, Series, auxiliary
from theorywb.writing.relations import Relation, definition, equation
from theorywb.writing.sentences import Sentence, Step, listed, say, step

# The determinant at an end of a parameter's range is quoted within a sentence if it has fewer operations than this.
# That is a matter of taste.
_LONGEST_INLINE = 30


def derive_greens(form: GreensForm, check: FamilyCheck) -> DerivedSpectrum:
    """Return the eigenpairs and the determinant of a Green's-function kernel, with their proof."""
    names, in_names = _shorter_parameters(form)
    named = GreensForm.recognise(form.problem.substituted(in_names)) if in_names else form
    return _GreensDerivation(form, named, names, in_names, check).derived_spectrum()


def _kernel_rates(form: GreensForm) -> list[sp.Expr]:
    """Return the distinct rates μ of the kernel's exponentials e^(±μx), without 0 and with one of each pair."""
    rates = [rate for _, rate in form.system.monomials if rate != 0 and not rate.could_extract_minus_sign()]
    return list(dict.fromkeys(rates))


def _shorter_parameters(form: GreensForm) -> tuple[dict[sp.Expr, sp.Expr], dict[sp.Symbol, sp.Expr]]:
    """Choose new parameters in which the formulas are shorter: c for a rate such as √3/l, and L for a length b − a.

    The first result gives each new name in the user's parameters, as c = √3/l. The second gives each parameter that is
    replaced in terms of the names, as l = √3/c.
    """
    names, in_names = _names_for_rates(form)
    lower = form.system.lower
    upper = form.system.upper
    if upper.is_Symbol and lower != 0 and not lower.has(upper) and upper not in in_names:
        length = auxiliary("L")
        names[length] = upper - lower
        in_names[upper] = lower + length
    return names, in_names


def _names_for_rates(form: GreensForm) -> tuple[dict[sp.Expr, sp.Expr], dict[sp.Symbol, sp.Expr]]:
    """Name each compound rate that can be solved for a parameter, with the results of `_shorter_parameters`.

    It can be solved if it is a multiple of that parameter or of its reciprocal, and holds none that was replaced.
    """
    names: dict[sp.Expr, sp.Expr] = {}
    in_names: dict[sp.Symbol, sp.Expr] = {}
    rates = [rate for rate in _kernel_rates(form) if rate.free_symbols and rate.is_positive and not rate.is_Symbol]
    for j, rate in enumerate(rates, 1):
        name = auxiliary("c" if len(rates) == 1 else f"c_{j}")
        parameter = max(rate.free_symbols, key=str)  # any would do, but the choice must not vary
        multiple, power = rate.as_coeff_exponent(parameter)
        if abs(power) == 1 and not multiple.has(parameter) and rate.free_symbols.isdisjoint(in_names):
            names[name] = rate
            in_names[parameter] = (name / multiple) ** power
    return names, in_names


@dataclass(frozen=True)
class _GreensDerivation:
    """A _GreensDerivation works out the parts of the proposition, and keeps those that several steps need.

    Attributes
    ----------
    form
        The closed form in the user's parameters, in which their range is stated.
    named
        The same closed form in the shorter parameters, in which all else is written.
    names, in_names
        The change of parameters in both directions, as `_shorter_parameters` returns it.
    check
        The numerical check that families must pass before they are stated.
    """

    form: GreensForm
    named: GreensForm
    names: dict[sp.Expr, sp.Expr]
    in_names: dict[sp.Symbol, sp.Expr]
    check: FamilyCheck

    def derived_spectrum(self) -> DerivedSpectrum:
        """Put the proposition together: the names, the eigenpairs and the determinant, and the proof of each."""
        named = self.named
        solutions, checks = self._checked_solutions()
        naming = []
        if self.names:
            naming.append(step("Put {}.", listed(definition(name, value) for name, value in self.names.items())))
        eigenpairs, proof_of_eigenpairs = self._eigenpair_steps(solutions)
        determinant = determinant_steps(named)
        reduction = boundary_value_steps(named.system, named.boundary_conditions)
        return DerivedSpectrum(
            self.form.problem,
            statement=[*naming, *eigenpairs, *determinant.statement],
            proof=[*reduction, *proof_of_eigenpairs, *determinant.proof],
            parameter_range=self._parameter_range,
            names=self.names,
            displayed=determinant.displayed,
            growth=Growth.from_formula(named.expansion),
            remainder=expansion_remainder(named),
            decay=self._decay(),
            families=self._families(solutions) if solutions else [],
            remarks=self._remarks_on_ends(),
            checks=checks,
        )

    # The range of the parameters.

    @cached_property
    def _parameter_range(self) -> ParameterRange:
        """The range around the sample values in which the kernel stays a covariance.

        No eigenvalue changes its sign while two things keep theirs: the kink, which is the first derivative to jump
        across the diagonal, and the constant factor of Δ at large z. The range is complete only if that constant is
        known and no rate is complex. The formulas also need the rates to differ.
        """
        form = self.form
        kink = next(jump for jump in form.system.derivative_jumps if jump != 0)
        # The constant factor of Δ appears in the expansion of D as the logarithm of its absolute value.
        constants = [log.args[0].replace(sp.Abs, sp.Id) for log in form.expansion.atoms(sp.log) if not log.has(Z)]
        signs_kept = range_of_same_signs([kink, *constants], self.check.values, form.system.length)

        rates = _kernel_rates(form)
        knows_constant = form.expansion.is_Add or form.explicit is not None
        has_real_rates = not any(rate.has(sp.I) for rate in rates)
        is_complete = signs_kept.is_complete and knows_constant and has_real_rates
        return replace(signs_kept, is_complete=is_complete, other_conditions=_rates_differ(rates))

    def _remarks_on_ends(self) -> list[Step]:
        """Warn that the statement changes at each end of the range, and quote the determinant there if it is short."""
        remarks = []
        for bound in self._parameter_range.inequalities:
            if assumed_region().excludes_zero(bound.lhs - bound.rhs):
                continue
            end = Relation(bound.lhs, "=", bound.rhs)
            determinant = self._short_determinant_at(end)
            there = "" if determinant is None else say("; there {}", equation(DET, determinant))
            remarks.append(
                step(
                    "The location of the roots and the expansions are different in the boundary case {}{}.", end, there
                )
            )
        return remarks

    def _short_determinant_at(self, end: Relation) -> sp.Expr | None:
        """Return Δ where a parameter has the value that `end` gives it, or None if there is no short formula."""
        if not end.lhs.is_Symbol:
            return None
        with suppress(NoClosedFormError, InputError):
            determinant = closed_form(self.form.problem.substituted({end.lhs: end.rhs})).determinant
            if sp.count_ops(determinant) < _LONGEST_INLINE:
                return determinant
        return None

    # The families.

    def _frequency_problem(self, *, by_parity: bool = False, hyperbolic: bool = False) -> FrequencyProblem:
        """Return the boundary-value problem in the shorter parameters, which get sample values from the user's."""
        values = dict(self.check.values)
        for name, value in self.names.items():
            values[name] = value.xreplace(self.check.values)
        return FrequencyProblem(self.named.system, self.named.boundary_conditions, values, by_parity, hyperbolic)

    @cached_property
    def _has_ceiling(self) -> bool:
        """Whether eigenvalues may lie above all those with a real frequency.

        That needs a finite λ(0). It is ruled out for a stationary kernel, whose eigenvalues lie below the peak of its
        spectral density, and it does not matter where a formula in k gives every eigenvalue.
        """
        system = self.named.system
        is_stationary = not system.extra_monomials and cancels_a_shift(system.branch, Space(), expand=True)
        ceiling = self._frequency_problem().eigenvalue.xreplace({OMEGA: 0})
        is_finite = bool(ceiling.is_finite and not ceiling.is_negative)
        return is_finite and not is_stationary and self.named.eigenvalues is None

    def _problems_to_solve(self) -> list[FrequencyProblem]:
        """Return the problem for real frequencies, and at the second order also that for eigenvalues above a ceiling.

        Even and odd solutions are taken apart if the kernel allows it, unless one formula in k covers both.
        """
        system = self.named.system
        by_parity = self.named.eigenfunctions is None and is_symmetric_about_midpoint(system)
        problems = [self._frequency_problem(by_parity=by_parity)]
        if self._has_ceiling and system.order == 2:
            problems.append(self._frequency_problem(by_parity=by_parity, hyperbolic=True))
        return problems

    def _checked_solutions(self) -> tuple[list[FamilySolution], list[DerivationCheck]]:
        """Return a solution for each family, and the record of the check that they passed together.

        Each family offers several candidates. The first of each are tried together, then the second of each, and so
        on. Both lists are empty if no round passes, or if the algebra is out of reach.
        """
        problems = self._problems_to_solve()
        if len(self.named.system.monomials) > MOST_MONOMIALS or problems[0].other_exponents is None:
            return [], []
        parities = (1, -1) if problems[0].by_parity else (0,)
        with suppress(TooLargeError):
            offers = [problem.solutions(parity) for problem in problems for parity in parities]
            for candidates in zip_longest(*offers):
                solutions = [candidate for candidate in candidates if candidate is not None]
                checks = self.check.passed(self._families(solutions))
                if checks:
                    return solutions, checks
        return [], []

    def _families(self, solutions: Sequence[FamilySolution]) -> list[Family]:
        """Return the families in the user's parameters.

        A constant eigenfunction has the frequency 0, which is no positive root. If the closed form has one, as the
        special case k = 0 of its formula, that becomes a family of its own: the one root of ω − 1 = 0.
        """
        families = [solution.family().substituted(self.names) for solution in solutions]
        eigenvalues = self.form.eigenvalues
        eigenfunctions = self.form.eigenfunctions
        if eigenvalues is not None and isinstance(eigenfunctions, sp.Piecewise):
            families.append(Family(OMEGA - 1, eigenvalues.xreplace({INDEX: 0}), eigenfunctions.args[0].expr))
        return families

    def _eigenpair_steps(self, solutions: Sequence[FamilySolution]) -> tuple[list[Step], list[Step]]:
        """Return the steps that state the eigenpairs in the best way available, and the steps that prove them."""
        named = self.named
        if not solutions:
            if named.eigenvalues is not None:
                return [step("The eigenvalues are", equation(EIGENVALUE(INDEX), named.eigenvalues))], []
            return [
                step(
                    "The eigenvalues are the solutions $λ$ of $Δ(-1/λ) = 0$, and the multiplicity of each is the "
                    "order of that zero."
                )
            ], []

        first = solutions[0]
        proof = solution_steps(first.problem)
        if named.eigenfunctions is not None:
            eigenpairs = step(
                "The eigenpairs are, for $k = 0, 1, …$,",
                equation(EIGENVALUE(INDEX), named.eigenvalues),
                equation(MODE(INDEX, X), named.eigenfunctions),
            )
            proof.append(
                step("For this kernel the equation for $ω$ is", equation(first.problem.written(first.equation), 0))
            )
            return [eigenpairs], proof

        interior = {name: value.xreplace(self.in_names) for name, value in self._parameter_range.interior.items()}
        writer = FamilyWriter(solutions, self._undivided_equation, interior, self._has_ceiling, self._index_shift)
        statement, proof_of_locations = writer.steps()
        if not self.check.values and not self._has_ceiling:
            statement.append(step("The first frequencies are", *self.check.first_roots(self._families(solutions)[0])))
        return statement, proof + proof_of_locations

    # The eigenvalues at large k.

    @property
    def _has_separated_conditions(self) -> bool:
        """Whether there are local boundary conditions, each of which involves only one end of the interval."""
        conditions = self.named.boundary_conditions
        order = self.named.system.order
        if conditions is None:
            return False
        return not any(any(row[:order]) and any(row[order:]) for row in conditions.tolist())

    @cached_property
    def _undivided_equation(self) -> WaveCoefficients | None:
        """The one equation a cos ωL + b sin ωL = 0 for all frequencies, even or odd, where neither a nor b is 0.

        It is sought at the second order with separated conditions, and is None otherwise.
        """
        if self.named.system.order > 2 or not self._has_separated_conditions:
            return None
        solution = next(self._frequency_problem().solutions(0), None)
        if solution is None:
            return None
        coefficients = wave_coefficients(solution.equation)
        if coefficients is None:
            return None
        a, b, c = coefficients
        return coefficients if c == 0 and a != 0 and b != 0 else None

    @cached_property
    def _index_shift(self) -> sp.Expr | None:
        """The δ of ω_k = π(k + δ)/L + O(1/k).

        It is None unless the conditions are separated, which spaces the roots evenly, and the expansion of D reaches
        the term in log z, from which δ is read.
        """
        if self._has_separated_conditions and expansion_remainder(self.named) is not None:
            return index_shift(self.named.expansion)
        return None

    def _decay(self) -> sp.Expr | None:
        """Return λ_k at large k with a remainder, or None if it has a formula or if only its leading term is known.

        The leading term is a power of k. With k + δ in place of k, it is right but for a relative error of O(k⁻²).
        """
        named = self.named
        shift = self._index_shift
        if named.eigenvalues is not None or shift is None:
            return None
        if self._undivided_equation:
            eigenvalue = self._frequency_problem().eigenvalue
            return second_order_decay(self._undivided_equation, named.system.length, eigenvalue, shift)
        leading_term = Growth.from_formula(named.expansion).eigenvalues({})
        return Series(leading_term.xreplace({INDEX: INDEX + shift}), BigO(INDEX ** -(named.system.order + 2)))


def _rates_differ(rates: Sequence[sp.Expr]) -> list[Sentence]:
    """Return the clause a ≠ b for each two rates that might be equal for some values of the parameters."""
    return [Sentence(Relation(a, "≠", b)) for a, b in combinations(rates, 2) if (a - b).is_zero is None]

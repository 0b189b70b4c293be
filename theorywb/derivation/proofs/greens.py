"""The proposition for a Green's-function kernel: its frequency equations, eigenpairs and determinant."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import sympy as sp

from theorywb.algebra.field import TooLargeError
from theorywb.base.errors import InputError, NoClosedFormError
from theorywb.derivation.proofs import greens_steps as told
from theorywb.derivation.proofs.derived_spectrum import (
    DET,
    EIGENVALUE,
    MODE,
    OMEGA,
    DerivedSpectrum,
    Family,
    Range,
    Shown,
)
from theorywb.derivation.proofs.families import FamilyCheck
from theorywb.derivation.proofs.frequencies import MOST_MODES, Frequencies, Solutions, linear_form
from theorywb.derivation.proofs.greens_determinant import determinant_steps, remainder
from theorywb.derivation.proofs.location import second_order_decay, shift_of
from theorywb.derivation.proofs.setting import where_positive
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

Found = list[tuple[Frequencies, Solutions]]


def greens_account(form: GreensForm, check: FamilyCheck) -> DerivedSpectrum:
    names, changes = _names(form)
    named = GreensForm.recognise(form.problem.substituted(changes)) if changes else form
    return _Greens(form, named, names, changes, check).account()


def _rates(form: GreensForm) -> list[sp.Expr]:
    return [*dict.fromkeys(rate for _, rate in form.system.modes if rate != 0 and not rate.could_extract_minus_sign())]


def _names(form: GreensForm) -> tuple[dict[sp.Expr, sp.Expr], dict[sp.Symbol, sp.Expr]]:
    """A name for each rate such as √3/l, and for a length such as b − a; and the parameters in terms of these."""
    names, changes = dict[sp.Expr, sp.Expr](), dict[sp.Symbol, sp.Expr]()
    rates = [rate for rate in _rates(form) if rate.free_symbols and rate.is_positive and not rate.is_Symbol]
    for j, rate in enumerate(rates, 1):
        name, parameter = auxiliary("c" if len(rates) == 1 else f"c_{j}"), max(rate.free_symbols, key=str)
        multiple, power = rate.as_coeff_exponent(parameter)
        if abs(power) == 1 and not multiple.has(parameter) and rate.free_symbols.isdisjoint(changes):
            names[name], changes[parameter] = rate, (name / multiple) ** power
    lower, upper = form.system.lower, form.system.upper
    if upper.is_Symbol and lower != 0 and not lower.has(upper) and upper not in changes:
        names[auxiliary("L")], changes[upper] = upper - lower, lower + auxiliary("L")
    return names, changes


@dataclass(frozen=True)
class _Greens:
    """`named` is the `form` after the `changes` of parameters, which bring in the `names`."""

    form: GreensForm
    named: GreensForm
    names: dict[sp.Expr, sp.Expr]
    changes: dict[sp.Symbol, sp.Expr]
    check: FamilyCheck

    @cached_property
    def range(self) -> Range:
        """No eigenvalue changes sign while the kink and the constant in front of Δ at large z keep theirs."""
        form, rates = self.form, _rates(self.form)
        constants = [log.args[0].replace(sp.Abs, sp.Id) for log in form.expansion.atoms(sp.log) if not log.has(Z)]
        found = where_positive(
            [next(k for k in form.system.derivative_jumps if k != 0), *constants], self.check.values, form.system.length
        )
        is_known = form.expansion.is_Add or form.explicit is not None
        is_known &= not any(rate.has(sp.I) for rate in rates)
        apart = [Sentence(Relation(a, "≠", b)) for a, b in combinations(rates, 2) if (a - b).is_zero is None]
        return replace(found, is_complete=found.is_complete and is_known, others=apart)

    def _frequencies(self, by_parity: bool, hyperbolic: bool = False) -> Frequencies:
        values = {
            **self.check.values,
            **{name: value.xreplace(self.check.values) for name, value in self.names.items()},
        }
        return Frequencies(self.named.system, self.named.boundary_conditions, values, by_parity, hyperbolic)

    def _families(self, found: Found) -> list[Family]:
        return [own.family(solutions).substituted(self.names) for own, solutions in found] + self._constant_mode

    @cached_property
    def _constant_mode(self) -> list[Family]:
        """The eigenpair with the frequency 0, as the one root of an equation."""
        functions, values = self.form.eigenfunctions, self.form.eigenvalues
        if values is None or not isinstance(functions, sp.Piecewise):
            return []
        return [Family(OMEGA - 1, values.xreplace({INDEX: 0}), functions.args[0].expr)]

    @cached_property
    def _solved(self) -> tuple[Found, list[DerivationCheck]]:
        """The first choice of solutions that passes its check."""
        system = self.named.system
        by_parity = self.named.eigenfunctions is None and Frequencies.is_symmetric(system)
        kinds = [self._frequencies(by_parity), *[self._frequencies(by_parity, True)] * self._may_be_hyperbolic]
        if len(system.modes) > MOST_MODES or kinds[0].exponents is None:
            return [], []
        with suppress(TooLargeError):
            each = [(own, own.solutions(parity)) for own in kinds for parity in ((1, -1) if by_parity else (0,))]
            while found := [(own, one) for own, offered in each if (one := next(offered, None))]:
                if checks := self.check.passed(self._families(found)):
                    return found, checks
        return [], []

    @cached_property
    def _has_ceiling(self) -> bool:
        """Whether an eigenvalue may lie above all those with a real frequency. That of a stationary kernel cannot."""
        system = self.named.system
        is_stationary = not system.extra_modes and cancels_a_shift(system.branch, Space(), expand=True)
        top = self._frequencies(False).eigenvalue.xreplace({OMEGA: 0})
        return bool(top.is_finite and not top.is_negative) and not is_stationary and self.named.eigenvalues is None

    @property
    def _may_be_hyperbolic(self) -> bool:
        return self._has_ceiling and self.named.system.order == 2

    def account(self) -> DerivedSpectrum:
        form, named, (found, checks) = self.form, self.named, self._solved
        defined = [step("Put {}.", listed(definition(*pair) for pair in self.names.items()))] if self.names else []
        pairs, reasons = self._eigenpairs(found)
        closed, shown, why = determinant_steps(named, self._frequencies(True))
        return DerivedSpectrum(
            form.problem,
            [*defined, *pairs, *closed],
            [*told.boundary_value_steps(named.system, named.boundary_conditions), *reasons, *why],
            self.range,
            self.names,
            shown or Shown(),
            Growth.from_formula(named.expansion),
            remainder(named),
            self._decay(),
            families=self._families(found) if found else [],
            remarks=self._edges(),
            checks=checks,
        )

    def _eigenpairs(self, found: Found) -> tuple[list[Step], list[Step]]:
        """The steps of the statement, and those of the proof."""
        named = self.named
        if not found:
            values = [step("The eigenvalues are", equation(EIGENVALUE(INDEX), named.eigenvalues))]
            zeros = step("The eigenvalues are the $λ$ with $Δ(-1/λ) = 0$, each as often as the order of that zero.")
            return [zeros] if named.eigenvalues is None else values, []
        proof = told.solution_steps(found[0][0])
        if named.eigenfunctions is not None:
            pairs = equation(EIGENVALUE(INDEX), named.eigenvalues), equation(MODE(INDEX, X), named.eigenfunctions)
            proof.append(
                step("For this kernel the equation is", equation(found[0][0].written(found[0][1].equation), 0))
            )
            return [step("The eigenpairs are, for $k = 0, 1, …$,", *pairs)], proof
        inside = {name: value.xreplace(self.changes) for name, value in self.range.inside.items()}
        statement, reasons = told.family_steps(found, self._joint_form, inside, self._has_ceiling, self._shift)
        if not self.check.values and not self._has_ceiling:
            statement.append(step("The first frequencies are", *self.check.first_roots(self._families(found)[0])))
        return statement, proof + reasons

    @cached_property
    def _joint_form(self) -> tuple[sp.Expr, ...] | None:
        """The a and b of the one equation a cos ωL + b sin ωL = 0, for conditions of second order at separate ends."""
        if self.named.system.order > 2 or not self._is_separated:
            return None
        solutions = next(self._frequencies(False).solutions(0), None)
        found = solutions and linear_form(solutions.equation)
        return found if found and found[2] == 0 and 0 not in found[:2] else None

    @property
    def _is_separated(self) -> bool:
        rows, order = self.named.boundary_conditions, self.named.system.order
        return rows is not None and all(not any(row[:order]) or not any(row[order:]) for row in rows.tolist())

    @cached_property
    def _shift(self) -> sp.Expr | None:
        """With conditions at separate ends, ω_k = π(k + δ)/L + O(1/k)."""
        is_known = self._is_separated and remainder(self.named) is not None
        return shift_of(self.named.expansion, Z) if is_known else None

    def _decay(self) -> sp.Expr | None:
        named, shift = self.named, self._shift
        if named.eigenvalues is not None or shift is None:
            return None
        if self._joint_form:
            return second_order_decay(self._joint_form, named.system.length, self._frequencies(False).eigenvalue, shift)
        leading = Growth.from_formula(named.expansion).eigenvalues({})
        return Series(leading.xreplace({INDEX: INDEX + shift}), BigO(INDEX ** -(named.system.order + 2)))

    def _edges(self) -> Sequence[Step]:
        """What differs where an inequality on the parameters is an equality."""
        found = []
        for bound in self.range.inequalities:
            edge, there = Relation(bound.lhs, "=", bound.rhs), ""
            with suppress(NoClosedFormError, InputError):
                other = (
                    closed_form(self.form.problem.substituted({bound.lhs: bound.rhs})) if bound.lhs.is_Symbol else None
                )
                if other and sp.count_ops(other.determinant) < 30:
                    there = say("; there {}", equation(DET, other.determinant))
            found.append(step("The location of the roots and the expansions differ at {}{}.", edge, there))
        return found

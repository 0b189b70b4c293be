"""Proofs of claims with O(…) or o(…), from a bound on all the eigenvalues.

The left side is written as a sum of terms, each a formula times positive powers of ingredients. A bound on the size of
each ingredient bounds the size of its term. The claim is proved if every term so bounded has the claimed order. Nothing
can cancel in this argument, so a constant factor in a bound does not matter.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import sympy as sp
from sympy.core.function import AppliedUndef

from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import InputError, NoAnswerError
from theorywb.formulas.exponents import released, substituted
from theorywb.formulas.symbols import N
from theorywb.spectra.certified.decay.bounds import DecayBound
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.leading_terms import LeadingTerms
from theorywb.theory.claims.monotonicity import sign_of
from theorywb.theory.claims.spectral_proofs import decay_of, hypothesis_of
from theorywb.theory.claims.statement import Statement
from theorywb.theory.claims.takeover import size_bound
from theorywb.theory.claims.true_values import stand_in
from theorywb.theory.language import Eigenvalue, Logdet, ingredients

# The rate that is chosen for an entire kernel. Any would be valid, and this one exceeds that of any plausible claim.
_RATE_IF_ENTIRE = sp.Integer(10**6)


def prove_upper_order(claim: Statement, instances: Instances) -> str | None:
    """Return the evidence of a proof of a claim with O or o, or None if it has another relation or none is found."""
    if claim.relation not in ("O", "o") or claim.right == 0 or ingredients(claim.right):
        return None
    with suppress(NoAnswerError, InputError, NoSeriesError):
        return _OrderProver(claim, instances).evidence()
    return None


@dataclass
class _OrderProver:
    """An _OrderProver does the work of `prove_upper_order`, whose arguments it holds."""

    claim: Statement
    instances: Instances

    @property
    def _variable(self) -> sp.Symbol:
        return self.claim.variable or N

    def evidence(self) -> str | None:
        question = self.instances.general.question
        left = self.instances.in_logdet(self.claim.left)
        if question.test and left.has(AppliedUndef):
            return None  # the eigenvalues belong to the training inputs, and bound no error under other test inputs
        terms = sp.Add.make_args(sp.expand_mul(left))
        if not ingredients(left) or not all(map(_is_product_of_powers, terms)):
            return None

        reasons = []
        for quantity in sorted(left.atoms(AppliedUndef), key=str):
            upper = stand_in(quantity, question, is_upper=True)
            if upper is None or quantity not in ingredients(left):
                return None
            terms = [substituted(term, {quantity: upper.formula}) for term in terms]
            reasons.append(upper.reason)

        parts = ingredients(sp.Tuple(*terms))
        if not all(map(_has_bound_from_decay, parts)):
            return None
        sentences = self._from_decay(list(terms), parts)
        if sentences is None:
            return None
        summary = f"A bound on all the eigenvalues has the claimed order as {self._variable} → ∞."
        return " ".join(filter(None, [summary, *reasons, *sentences, hypothesis_of(self.instances)]))

    def _from_decay(self, terms: list[sp.Expr], parts: list[sp.Expr]) -> list[str] | None:
        """Return the sentences that describe a bound that gives each term the claimed order, or None if none does."""
        decay = decay_of(self.instances)
        is_about_eigenvalues = any(isinstance(part, Eigenvalue) for part in parts)

        def described(bound: DecayBound) -> list[str]:
            return [bound.reason, bound.eigenvalue_text if is_about_eigenvalues else bound.logdet_text]

        # The bounds differ in their rates, on which the order of an eigenvalue depends, but that of D does not.
        for bound in decay.bounds if is_about_eigenvalues else decay.bounds[:1]:
            if all(self._has_order(term, bound, self.claim.relation) for term in terms):
                return described(bound)

        entire = decay.bound_up_to_a_factor(_RATE_IF_ENTIRE)
        if entire is None:
            return None
        # As z or k tends to ∞, a larger rate lowers each bound by any factor that we like. That turns O into o.
        do_arguments_grow = all(self._direction(part.args[-1]) == 1 for part in parts)
        for term in terms:
            relation = "O" if do_arguments_grow and ingredients(term) else self.claim.relation
            if not self._has_order(term, entire, relation):
                return None
        return [*described(entire), "The claim follows by taking a large enough."]

    def _has_order(self, term: sp.Expr, bound: DecayBound, relation: str) -> bool:
        sizes = {part: size_bound(part, bound, self.instances.first_index) for part in ingredients(term)}
        direction = self._direction(substituted(term, sizes) / self.claim.right)
        return direction == -1 or (direction == 0 and relation == "O")

    @cached_property
    def _terms(self) -> LeadingTerms:
        return LeadingTerms(self.instances, self._variable, {})

    def _direction(self, formula: sp.Expr) -> int | None:
        """Return 1, 0 or −1 if a formula is proved to grow, to stay bounded or to tend to 0, and otherwise None.

        That must be so for all values of its parameters. These may therefore enter only the constant of its leading
        term, which must be finite at all of them.
        """
        law = self._terms.law(formula)
        if law is None or not law.is_proved or law.is_fitted:
            return None
        constant = released(law.leading.coefficient)
        exponents = [power for scale, multiple in law.leading.exponent.items() for power in (scale.power, multiple)]
        if sp.Tuple(*exponents).free_symbols or not constant.is_finite:
            return None
        direction = law.leading.direction
        return None if direction > 0 and not constant.is_positive else direction


def _has_bound_from_decay(part: sp.Expr) -> bool:
    """Say whether an ingredient is an eigenvalue or a derivative of D of a known sign, at an explicit argument."""
    return isinstance(part, Logdet | Eigenvalue) and sign_of(part) != 0 and not ingredients(part.args[-1])


def _is_product_of_powers(term: sp.Expr) -> bool:
    """Say whether the ingredients of a term are all factors of it, with positive exponents."""
    for part in sp.Mul.make_args(term):
        base, exponent = part.as_base_exp()
        if ingredients(part) and not (ingredients(base) == [base] and exponent.is_number and exponent.is_positive):
            return False
    return True

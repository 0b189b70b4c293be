"""What follows from a proposition: the decay of the eigenvalues, and each bound with its expansion at large n."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.algebra.orders import Order
from theorywb.derivation.proofs.derived_spectrum import EIGENVALUE, LOGDET, DerivedSpectrum, derivative
from theorywb.formulas.symbols import INDEX, N, Values, Z
from theorywb.output.curves import SIGNS
from theorywb.spectra.core.growth import Growth
from theorywb.theory.quantities.catalogue import QUANTITIES, logdet_formulas, symbol_and_description
from theorywb.theory.quantities.formulas import LogdetFormula
from theorywb.theory.rates.logdet_terms import order_of, quantity_terms
from theorywb.writing.notation import BigO, Series, auxiliary
from theorywb.writing.ordering import ordered_terms
from theorywb.writing.relations import Relation, definition, equation
from theorywb.writing.sentences import Step, say, step

SIGMA = auxiliary("σ")
_LONGEST = 45  # operations in a derivative of D that is worth writing out


@dataclass(frozen=True)
class Consequences:
    """`growth` is that of the account, or one that was derived from a law. `values` are sample values."""

    account: DerivedSpectrum
    growth: Growth | None
    values: Values

    @property
    def decay(self) -> Relation | None:
        """That of the eigenvalues, beyond what the proposition states."""
        if self.account.decay is not None:
            return equation(EIGENVALUE(INDEX), self.account.decay)
        if self.growth is None or (order := self.growth.leading(self.values)[1]) == Order(logs=sp.S.One):
            return None
        law = self.growth.rounded(self.growth.eigenvalues(self.values), INDEX)
        return Relation(EIGENVALUE(INDEX) if order.power != 0 else sp.log(EIGENVALUE(INDEX)), "~", law)

    def logdet(self) -> Relation:
        """For an account with a growth."""
        series = self._series(lambda D, n, s: D(n / s, 0), Z)
        return Relation(LOGDET, "=" if isinstance(series, Series) else "~", series)

    def bounds(self, names: Sequence[str]) -> list[Step]:
        problem = self.account.problem
        is_weight = problem is not None and not problem.inputs.is_probability
        text = (
            "Suppose that a function is drawn from the prior, and observed at $n$ random inputs with the noise variance"
        )
        steps = [
            step(text + " $σ²$. Put $z = n/σ²${}.", say(", and let $n → ∞$ in the expansions") if self.growth else "")
        ]
        for name in names:
            quantity = QUANTITIES[name]
            in_logdet = logdet_formulas()[name]
            symbol, words = symbol_and_description(name, is_formal := is_weight and not quantity.survives_majorant)
            formula, defined = self._closed_form(in_logdet)
            parts = [symbol, "=" if is_formal else SIGNS[quantity.kind], formula]
            if self.growth:
                series = self._series(in_logdet, N / SIGMA**2)
                parts += ["=" if isinstance(series, Series) else "~", series]
            steps += [Step(words, (Relation(*parts),)), *[step("where", *defined)] * bool(defined)]
        if is_weight:
            steps.append(step("The upper bounds hold for every probability density below the weight $f$."))
        return steps

    def _closed_form(self, in_logdet: LogdetFormula) -> tuple[sp.Expr, list[Relation]]:
        """With the definition of the variable w, if it is taken at another z than the proposition's."""
        shown, arguments = self.account.shown, []

        def named(z: sp.Expr, order: int) -> sp.Expr:
            arguments.append(z)
            return derivative("D", order, z)

        general = sp.factor_terms(in_logdet(named, SIGMA**2 * Z, SIGMA**2))
        z, is_inline = arguments[0], not shown.is_named
        variable = shown.variable if z == Z else auxiliary("v" if z / Z < 1 else "u")
        at = {Z: z, shown.variable: shown.value.xreplace({Z: z}) if is_inline else variable}
        parts = [self._applied(in_logdet, part, at) for part in sp.Add.make_args(shown.formula)]
        if any(part is None for part in parts):
            return general, []
        defined = [] if is_inline or z == Z else [definition(variable, shown.value.xreplace({Z: z}))]
        return sp.Add(*parts), defined

    def _applied(self, in_logdet: LogdetFormula, part: sp.Expr, at: dict[sp.Expr, sp.Expr]) -> sp.Expr | None:
        """The quantity of one part of D: of a formula, or term by term of a sum. None if it would be long."""
        times, inner = part.as_coeff_Mul() if part.has(sp.Sum) else (sp.S.One, part)
        shown, term, lengths = self.account.shown, inner.function if isinstance(inner, sp.Sum) else inner, []

        def D(_: sp.Expr, order: int) -> sp.Expr:
            found = term
            for _ in range(order):
                found = _tidy(found.diff(shown.variable) * shown.slope)
            lengths.append(sp.count_ops(found) * bool(order) + _LONGEST * 2 * found.has(sp.Derivative))
            return found if found.has(sp.Derivative) else found.xreplace(at)

        found: sp.Expr = in_logdet(D, SIGMA**2 * Z, SIGMA**2)
        if max(lengths) > _LONGEST:
            return None
        if not isinstance(inner, sp.Sum):
            in_variable = found.xreplace({Z: shown.z.xreplace(at) * Z / at[Z]}) if shown.is_named else found
            found = min(found, in_variable, key=sp.count_ops)
            return sp.expand_mul(found, deep=False) if len(lengths) > 1 else found
        outside, inside = sp.factor_terms(found if found.has(sp.log) else factor(found)).as_independent(
            *inner.variables, as_Add=False
        )
        number, rest = outside.as_independent(*outside.free_symbols - {SIGMA, N}, Z, as_Add=False)
        return times * number * sp.Sum(rest * inside, *inner.limits)

    def _series(self, in_logdet: LogdetFormula, z: sp.Expr) -> sp.Expr:
        """The terms above the remainder, or without one, the leading term alone."""
        assert self.growth

        def in_z(D: Any, n: sp.Expr, _: sp.Expr) -> sp.Expr:
            return in_logdet(D, SIGMA**2 * n, SIGMA**2)

        terms = quantity_terms(in_z, self.growth, sp.S.One, self.values)
        terms = [(part, order) for c, order in terms for part in _with_plain_logs(c, is_constant=order == Order())]
        written = [self.growth.rounded(c * order.at(z), *z.free_symbols - {SIGMA}) for c, order in terms]
        if (remainder := self.account.remainder) is None:
            return written[0]
        waves, power = remainder.as_independent(sp.exp, as_Add=False)[::-1]
        rate = 1 / Z if waves == 1 else sp.powsimp(-waves.exp.diff(Z))
        calls: list[sp.Expr] = []

        def D(at: sp.Expr, order: int) -> sp.Expr:
            calls.append(at)
            return sp.Dummy(positive=True) * (power * rate**order).xreplace({Z: N})

        left = order_of(sp.expand_mul(in_z(D, N, sp.S.One)), self.values)
        kept = [
            term
            for term, (_, order) in zip(written, terms, strict=True)
            if waves != 1 or order.size(self.values) > left.size(self.values)
        ]
        variable = Z if z == Z else N
        return Series(*kept, BigO(left.at(variable) * waves.xreplace({Z: calls[0].xreplace({N: Z})})))


def _with_plain_logs(coefficient: sp.Expr, is_constant: bool) -> list[sp.Expr]:
    """The terms of a coefficient, with each exponential out of its logarithm and log(1/a) as −log a."""

    def logarithm(argument: sp.Expr) -> sp.Expr:
        exponents = sp.Add(*(part.exp for part in sp.Mul.make_args(argument) if isinstance(part, sp.exp)))
        rest = sp.Mul(*(part for part in sp.Mul.make_args(argument) if not isinstance(part, sp.exp)))
        return exponents + (-sp.log(1 / rest) if sp.numer(factor(rest)) == 1 else sp.log(factor(rest)))

    found = coefficient.replace(sp.log, logarithm)
    return ordered_terms(sp.expand_mul(found, deep=False)) if is_constant else [found]


def _tidy(formula: sp.Expr) -> sp.Expr:
    """The shortest of a few forms."""
    if sp.count_ops(formula) > 8 * _LONGEST:
        return formula
    factored = [factor(form) for form in (formula.replace(sp.sinh, lambda t: sp.tanh(t) * sp.cosh(t)), formula)]
    return min([*map(_collected, factored), formula], key=sp.count_ops)


def _collected(formula: sp.Expr) -> sp.Expr:
    """With one term for each hyperbolic or circular function in each of its sums."""
    waves = [*sp.ordered(formula.atoms(sp.tanh, sp.cosh, sp.sinh, sp.cos, sp.sin))]
    powers = (part.as_base_exp() for part in sp.Mul.make_args(formula))
    return sp.Mul(*((sp.collect(b, waves, factor) if b.is_Add and waves else b) ** p for b, p in powers))

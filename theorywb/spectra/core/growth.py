"""How D(z) grows: a sum of terms c · z^a (log z)^b (log log z)^e, and why it holds."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Literal

import mpmath as mp
import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.algebra.orders import Order
from theorywb.base.estimate import Estimate
from theorywb.formulas.exponents import power
from theorywb.formulas.symbols import INDEX, Values, Z
from theorywb.writing.sentences import Sentence, say

Basis = Literal["derived", "fitted", "none"]

LOG, LOG_LOG = sp.symbols("log log_log", positive=True, cls=sp.Dummy)  # stand for those of the variable


@dataclass(frozen=True)
class Theorem:
    """The result that a rate rests on, with its hypotheses. Its formulas stand between dollar signs."""

    text: str
    is_proved: bool = False

    def __add__(self, other: Theorem) -> Theorem:
        text = self.text if other.text in self.text else f"{self.text} {other.text}"
        return Theorem(text, self.is_proved and other.is_proved)

    @property
    def status(self) -> str:
        return f"The rate is {'proved' if self.is_proved else 'checked against the eigenvalues, and not proved here'}."

    @property
    def sentence(self) -> Sentence:
        return say(f"{self.text} {self.status}")

    def __str__(self) -> str:
        return str(self.sentence)


CLOSED_FORM = Theorem("The expansion at large $z$ of $D(z) = ∑log(1 + zλ_k)$, for a spectrum in closed form.", True)
_NO_THEOREM = Theorem("No law for the eigenvalues is known.")
_PRODUCT = Theorem("The eigenvalues of a product over independent inputs are the products of the factors' own.", True)


@dataclass(frozen=True)
class Prediction:
    """What a law says of the eigenvalues of a Source or a Problem, and they have yet to confirm: D ~ constant · order.

    `slower` are the powers of z in known corrections. `measure` yields ever better values of the constant from the
    eigenvalues, if the geometry has a sharper way than a regression on them. The two may differ by the relative
    `slack` beyond their errors, and a value with a relative error above `widest` confirms nothing; below `sharp`,
    no better one is sought. `objection` gives a reason, if there is one, why the law does not apply after all.
    `out_of_reach` gives other evidence, if the eigenvalues that can be resolved are ruled by a later term of the law.
    """

    law: str
    source: Any
    constant: float
    order: Order
    slower: Sequence[float] = ()
    measure: Callable[[], Iterable[Estimate]] | None = None
    slack: float = 0.005
    sharp: float = 0.02
    widest: float = 0.2
    objection: Callable[[], str | None] = lambda: None
    out_of_reach: Callable[[], str | None] = lambda: None


@dataclass(frozen=True)
class Growth:
    """D at large z, as pairs of a coefficient and its order: the leading one, or if `complete` all that are known.

    `notes` say how it was found, or why it was not. `relative_error` is that of a constant that is a float, or that is
    the middle of a bracket. A derived growth holds only if its `predictions` do. A fit has the `z_range` that it rests
    on, and perhaps the `exponent` before that was recognised as a fraction. The law fails where one of its
    `exceptions`, which are formulas in the parameters, is 0, although the problem may be valid there.
    """

    terms: Sequence[tuple[sp.Expr, Order]]
    notes: tuple[str, ...] = ()
    basis: Basis = "derived"
    complete: bool = False
    relative_error: float = 0.0
    predictions: tuple[Prediction, ...] = ()
    exponent: Estimate | None = None
    z_range: tuple[mp.mpf, mp.mpf] | None = None
    theorem: Theorem = _NO_THEOREM
    exceptions: tuple[sp.Expr, ...] = ()

    @staticmethod
    def of(logdet: sp.Expr, *notes: str) -> Growth:
        """From a formula in Z.

        >>> Growth.of(sp.log(4 * Z) ** 2 / 2).leading({})
        (1/2, Order(power=0, logs=2, log_logs=0))
        """
        return Growth(collected(_multiplied_out(logdet), Z), notes, complete=logdet.is_Add, theorem=CLOSED_FORM)

    @staticmethod
    def of_rank(rank: int) -> Growth:
        found = Growth.of(rank * sp.log(Z), f"The spectrum has the finite rank {rank}.")
        return replace(found, theorem=Theorem("With $r$ positive eigenvalues, $D(z) ~ r log z$.", True))

    @staticmethod
    def between(low: Growth, high: Growth, widest: float) -> Growth:
        """For a constant that lies between those of two laws of one order. No parameters make their ratio `widest`."""
        ((least, order),), ((most, _),) = low.terms, high.terms
        if least == most:
            return high
        ratio = float(most / least) if (most / least).is_number else widest
        error = ratio**0.5 * (1 + max(low.relative_error, high.relative_error)) - 1
        note = "Only a bracket is known for the constant. Its geometric middle is given, with an error that covers it."
        middle = least * sp.sqrt(most / least) if (most / least).is_number else sp.sqrt(least * most)
        return replace(high, terms=[(middle, order)], relative_error=error, notes=(*high.notes, note))

    @property
    def formula(self) -> sp.Expr:
        return sp.Add(*(coefficient * order.of(Z) for coefficient, order in self.terms))

    @property
    def drift(self) -> float:
        """The larger of the relative errors of a fit's constant and its exponent."""
        if self.exponent is None:
            return self.relative_error
        return max(
            self.relative_error, self.exponent.error / self.exponent.value if self.exponent.value > 0 else mp.inf
        )

    def leading(self, values: Values) -> tuple[sp.Expr, Order]:
        return max(self.terms, key=lambda term: term[1].size(values))

    def count(self, values: Values) -> sp.Expr:
        """Give the leading term of the number of eigenvalues above 1/z."""
        constant, order = self.leading(values)
        logdet = constant * order.of(Z)
        if order.power in (0, 1):  # it is the slope in log z of D, or z times that of −D/z
            return logdet * order.logs / sp.log(Z) * (-1) ** order.power
        return logdet / logdet_per_count(order.power)

    def eigenvalues(self, values: Values) -> sp.Expr:
        """What λ_k is asymptotic to if D grows like a power of z; and otherwise what log λ_k is.

        The number of eigenvalues above 1/z is D sin(πa)/π for the power a, and otherwise dD/d log z.
        """
        constant, (a, b, e) = self.leading(values)
        if a == 1:
            return self.count(values).xreplace({Z: INDEX}) / INDEX**2
        if a != 0:
            count = constant / logdet_per_count(a) * (sp.log(INDEX) / a) ** b * sp.log(sp.log(INDEX)) ** e
            powers = (part.as_base_exp() for part in (INDEX**-1, *sp.Mul.make_args(count)))
            return sp.Mul(*(power(base, factor(exponent / a)) for base, exponent in powers))
        return -((INDEX / (constant * b)) ** (1 / (b - 1))) * (sp.log(INDEX) / (b - 1)) ** (e / (1 - b))

    @property
    def _digits(self) -> int:
        """Those of a constant that its error supports, and one more."""
        return min(12, max(3, 2 - int(sp.log(self.relative_error, 10))))

    @property
    def printed_error(self) -> float | None:
        """The relative error of the constants as they are `rounded`."""
        return self.relative_error + 5 * 10.0**-self._digits if self.relative_error else None

    def rounded(self, term: sp.Expr, *variables: sp.Expr) -> sp.Expr:
        """With its number in decimals, unless it is exact."""
        if not self.relative_error:
            return term
        parts = sp.Mul.make_args(sp.expand_power_base(term) if term.free_symbols - {*variables} else term)
        number = sp.Mul(*(part for part in parts if part.is_number))
        return sp.Float(str(number.evalf(self._digits)), self._digits) * sp.Mul(*(p for p in parts if not p.is_number))

    def scaled(self, factor: sp.Expr) -> Growth:
        return replace(self, terms=[(coefficient * factor, order) for coefficient, order in self.terms])

    @staticmethod
    def product(factors: Sequence[tuple[Growth, int]], values: Values) -> Growth:
        """That of the products of eigenvalues, from spectra with the same power of z, each taken so many times.

        D ~ C z^a log^b z corresponds to a pole A/(s − a)^m of ζ(s) = Σλ^s, and zeta functions multiply. For a > 0,
        m = b + 1 and C = πA/(a sin(πa) Γ(m)). For a = 0, m = b − 1 and C = A/Γ(m + 2).
        """
        a = factors[0][0].leading(values)[1].power
        shift = -1 if a == 0 else 1

        pole, strength, log_logs = sp.S.Zero, sp.S.One, sp.S.Zero
        for growth, repeats in factors:
            constant, order = growth.leading(values)
            pole += (order.logs + shift) * repeats
            log_logs += order.log_logs * repeats
            strength *= (constant / _logdet_per_pole(a, order.logs + shift)) ** repeats
        return Growth(
            [(strength * _logdet_per_pole(a, pole), Order(a, pole - shift, log_logs))],
            relative_error=math.expm1(sum(math.log1p(growth.relative_error) * times for growth, times in factors)),
            predictions=tuple(prediction for growth, _ in factors for prediction in growth.predictions),
            theorem=reduce(add, (growth.theorem for growth, _ in factors)) + _PRODUCT,
        )


def logdet_per_count(a: sp.Expr) -> sp.Expr:
    """Return π/sin(πa), the ratio of D(z) to the number of eigenvalues above 1/z if both grow like z^a."""
    return sp.pi / sp.sin(sp.pi * a)


def _logdet_per_pole(a: sp.Expr, multiplicity: sp.Expr) -> sp.Expr:
    """Return the constant of D that comes from a pole 1/(s − a)^multiplicity of ζ(s) = Σλ^s."""
    if a == 0:
        return 1 / sp.gamma(multiplicity + 2)
    return sp.pi / (a * sp.sin(sp.pi * a) * sp.gamma(multiplicity))


def collected(expr: sp.Expr, variable: sp.Symbol) -> list[tuple[sp.Expr, Order]]:
    """The terms of a sum in the variable, LOG and LOG_LOG that is multiplied out, with those of equal order added."""
    terms: dict[Order, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for term in sp.Add.make_args(expr):
        coefficient, rest = term.as_independent(variable, LOG, LOG_LOG, as_Add=False)
        powers = rest.as_powers_dict()
        if set(powers) - {variable, LOG, LOG_LOG, sp.S.One}:
            raise ValueError(f"{term} is not a product of powers of {variable} and its logarithms.")
        terms[Order(*(sp.S.One * powers[base] for base in (variable, LOG, LOG_LOG)))] += coefficient
    return [(coefficient, order) for order, coefficient in terms.items()]


def _multiplied_out(logdet: sp.Expr) -> sp.Expr:
    """D as a sum of products, with LOG and LOG_LOG for those of z. Its constants are left as they are."""
    expr = logdet.xreplace({sp.log(sp.log(Z)): LOG_LOG})
    expr = expr.replace(lambda e: isinstance(e, sp.log) and e.has(Z), lambda e: sp.expand_log(e, force=True))
    expr = expr.xreplace({sp.log(Z): LOG})
    constants = {}

    def hidden(part: sp.Expr) -> sp.Expr:
        if part.has(Z, LOG, LOG_LOG):
            return part.func(*map(hidden, part.args)) if part.args else part
        if part.is_Atom:
            return part
        constants[name := sp.Dummy(positive=part.is_positive)] = part
        return name

    return sp.expand(hidden(expr), log=False).xreplace(constants)

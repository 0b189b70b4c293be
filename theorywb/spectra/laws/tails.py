"""The support and the tails of a density on the line, read from its formula."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import sympy as sp
from flint import ctx

from theorywb.algebra.asymptotics import LOG, LOG_LOG, leading
from theorywb.algebra.orders import Order
from theorywb.algebra.switches import resolved, sign_at
from theorywb.base.estimate import Estimate
from theorywb.formulas.evaluate import balls
from theorywb.formulas.exponents import power, released
from theorywb.formulas.symbols import INDEX, Values, X
from theorywb.model.densities.density import Density
from theorywb.spectra.laws.levels import Factor, Level, NoLawError, Number, widest
from theorywb.spectra.laws.widom_integral import density_formula, float_error, phase_formula, phase_integral
from theorywb.writing.sentences import say

_FAR = sp.Integer(10) ** 200  # beyond every break


@dataclass(frozen=True)
class Axis:
    """One input. Its weight is the density, times the square of the `envelope` a of a kernel a(x) a(y) k(x − y)."""

    density: Density
    values: Values
    repeats: int = 1
    envelope: sp.Expr = sp.S.One

    @cached_property
    def sample(self) -> Density:
        return self.density.substituted(self.values) if self.density.parameters else self.density

    @cached_property
    def support(self) -> list[tuple[sp.Expr, sp.Expr]]:
        if self.sample.support == [(self.sample.lower, self.sample.upper)]:
            return [(self.density.lower, self.density.upper)]
        if self.density.parameters:
            raise NoLawError("The support of this density is found only when its parameters have values.")
        return self.sample.support

    @property
    def hull(self) -> sp.Expr:
        """The length of the least interval that holds the support."""
        return self.support[-1][1] - self.support[0][0]

    @cached_property
    def tails(self) -> list[Level]:
        """One for each infinite end."""
        ends = {-1: self.support[0][0], 1: self.support[-1][1]}
        return [self._tail(side) for side, end in ends.items() if end.is_infinite]

    @cached_property
    def level(self) -> Level:
        found = widest(self.tails, sp.Add) if self.tails else Level(sp.Add(*(b - a for a, b in self.support)))
        if found.size == 0:
            raise NoLawError("The logarithm of the density falls faster than any power of x.")
        return found

    @property
    def factor(self) -> Factor:
        return Factor(self.level, self._integral, self.repeats)

    @property
    def text(self) -> str:
        power, logs, _ = self.level.order
        if not self.tails:
            return "the support is bounded"
        return (
            say("$f$ falls like {}", abs(X) ** (-1 / power))
            if power
            else say("$log f$ falls like {}", -(abs(X) ** (1 / logs)))
        )

    def _tail(self, side: int) -> Level:
        if self.density.shape.expr is None:
            raise NoLawError("The tails of a density that has no formula cannot be read.")
        along = far_branch(self.density.shape.expr * self.envelope**2, side, self.values).xreplace({X: side * INDEX})
        if (found := leading(along)) and found.fastest == LOG and found.exponent.keys() <= {LOG, LOG_LOG}:
            m, logs = released(-found.exponent[LOG]), found.exponent.get(LOG_LOG, sp.S.Zero)
            if (logs + m).is_positive:
                scale = density_formula(self.density, self.values) / self.density.shape.expr
                return Level(power(scale * found.coefficient / m**logs, 1 / m), Order(1 / m, logs / m))
        elif found and (fastest := found.fastest) and fastest[1:] == (0, 0):
            return _light(-found.exponent[fastest], fastest[0])
        elif not found and (logarithm := leading(sp.expand_log(sp.log(along), force=True))):
            if not logarithm.is_power_law:
                return Level(sp.S.Zero)
            if logarithm.exponent.keys() == {LOG}:
                return _light(-logarithm.coefficient, logarithm.exponent[LOG])
        raise NoLawError("The density falls neither like a power of x nor like the exponential of one.")

    def _integral(self, exponent: sp.Expr) -> Number:
        return weight_integral(self.envelope**2, self.density, exponent, self.values)


def far_branch(expr: sp.Expr, side: int, values: Values) -> sp.Expr:
    """A formula in X without its choices, as it holds far out on one side."""
    with ctx.workprec(1000):
        far = {X: balls(side * _FAR), **{name: balls(value) for name, value in values.items()}}
        return resolved(expr, lambda switch: sign_at(far, switch))


def _light(a: sp.Expr, beta: sp.Expr) -> Level:
    """That of a tail with log f ~ −a|x|^β."""
    return Level(power(a, -1 / released(beta)), Order(logs=1 / released(beta)))


def weight_integral(coefficient: sp.Expr, density: Density, exponent: sp.Expr, values: Values) -> Number:
    """∫(cf)^exponent dx."""
    sample = density.substituted(values) if density.parameters else density
    number: Estimate = phase_integral(coefficient.xreplace(values), sample, exponent.xreplace(values))
    formula = phase_formula(coefficient, density, exponent, values, number)
    return formula, float_error(formula, number)

"""Formulas in n, the quantities, logdet(z) and sum(…) of a formula in lambda_k."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from theorywb.base.errors import InputError
from theorywb.formulas import formula
from theorywb.formulas.functions import FUNCTIONS
from theorywb.formulas.symbols import INDEX, NOISE_VARIANCE, N, Symbol, Z
from theorywb.model.setting import Setting
from theorywb.model.targets import names_in
from theorywb.spectra.core.formula_summand import LAMBDA_K
from theorywb.theory.quantities.catalogue import QUANTITIES

_RESERVED = {"n", "k", "z", "noise_variance", "lambda_k", "sum", "logdet"}


class Ingredient(sp.Function):
    """A number that the spectrum gives."""

    is_number = False
    is_real = True


class Total(Ingredient):
    """The sum of a formula in EACH over the positive eigenvalues."""

    @classmethod
    def eval(cls, g: sp.Expr) -> sp.Expr | None:
        return sp.S.Zero if g == 0 else None

    @property
    def free_symbols(self) -> set[sp.Symbol]:
        return self.args[0].free_symbols - {LAMBDA_K}


class Logdet(Ingredient):
    """A derivative of D, from its order and z."""


class Eigenvalue(Ingredient):
    """Of an index."""

    is_positive = True


def ingredients(expr: sp.Expr) -> list[sp.Expr]:
    """The outermost ones, with the quantities, which are undefined functions of n."""
    if isinstance(expr, Ingredient | AppliedUndef):
        return [expr]
    return [*dict.fromkeys(found for part in expr.args for found in ingredients(part))]


def written(expr: sp.Expr) -> sp.Expr:
    """In the names that the user typed, for printing."""
    expr = expr.replace(lambda part: isinstance(part, AppliedUndef), lambda part: Symbol(part.name))
    expr = expr.replace(Eigenvalue, lambda _: LAMBDA_K).replace(Total, sp.Function("sum"))
    return expr.replace(Logdet, lambda order, z: sp.Function("logdet" + "′" * int(order))(z))


def in_n(expr: sp.Expr, setting: Setting) -> sp.Expr:
    """With z = n/ridge, and the noise variance of the setting."""
    if expr.has(Z) and (setting.ridge is None or setting.ridge == 0):
        raise InputError("z is n over the ridge, which is by default the noise variance. Here that is 0 or unknown.")
    return expr.xreplace({Z: N / (setting.ridge or 1), NOISE_VARIANCE: setting.noise})


@dataclass(frozen=True)
class Language:
    """`defined` are the user's quantities, each in terms of ours, and `definitions` are the same as they were typed."""

    scope: formula.Scope
    defined: dict[str, sp.Expr] = field(default_factory=dict)
    definitions: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(
        define: Mapping[str, Any] | None, parameters: Mapping[str, sp.Symbol], values: Mapping[str, sp.Expr]
    ) -> Language:
        if not isinstance(define, Mapping | None):
            raise InputError(f'define names formulas, as in {{"mine": "sum(lambda_k^2)"}}, and is {define!r}.')
        quantities = {name: sp.Function(name, real=True)(N) for name in QUANTITIES}
        variables = {"n": N, "z": Z, "noise_variance": NOISE_VARIANCE, **quantities, **parameters}
        found = Language(formula.Scope(variables, values, frozenset(values), {"sum": _total, "logdet": _logdet}))
        pending = {str(name): given for name, given in (define or {}).items()}
        found.definitions.update(pending)
        for name in pending:
            is_taken = name in {*_RESERVED, *QUANTITIES, *FUNCTIONS, *formula.CONSTANTS, *parameters, *values}
            if is_taken or not re.fullmatch(r"[^\W\d]\w*", name) or formula.INPUT_NAME.fullmatch(name):
                raise InputError(f"{name!r} cannot name a quantity: it is no plain name, or it has a meaning already.")
        while pending:
            if not (ready := [name for name, given in pending.items() if not names_in(given) & pending.keys()]):
                raise InputError(f"The definitions of {', '.join(pending)} depend on themselves.")
            found.defined[ready[0]] = found.read(pending.pop(ready[0]), f"The definition of {ready[0]}")
        return replace(found, defined={str(name): found.defined[str(name)] for name in define or ()})

    def read(self, given: Any, what: str, with_index: bool = False) -> sp.Expr:
        """`with_index` allows k, and lambda_k outside a sum."""
        own = {"k": INDEX, "lambda_k": Eigenvalue(INDEX), "λ_k": Eigenvalue(INDEX)}
        try:
            found = formula.expression(
                given, replace(self.scope, variables={**self.scope.variables, **self.defined, **own})
            )
        except InputError as error:
            raise InputError(f"{what}: {error}") from None
        if found.has(INDEX) and not with_index:
            raise InputError(f"{what}: lambda_k has a meaning only inside sum(…), and k has none.")
        return found

    def sums_in(self, given: Any) -> set[Total]:
        """List every sum in a formula and in the definitions that it uses, even one that cancels when it is read."""
        sums: set[Total] = set()

        def recorded(call: ast.Call, scope: formula.Scope) -> sp.Expr:
            total = _total(call, scope)
            sums.update(total.atoms(Total))
            return total

        recording = replace(self.scope, calls={**self.scope.calls, "sum": recorded})
        replace(self, scope=recording).read(given, "The formula", with_index=True)
        for name in names_in(given) & self.definitions.keys():
            sums |= self.sums_in(self.definitions[name])
        return sums


def _only_argument(call: ast.Call, name: str) -> ast.expr:
    if len(call.args) != 1 or call.keywords:
        raise InputError(f"{name} takes one formula, as in {'sum(lambda_k^2)' if name == 'sum' else 'logdet(z)'}.")
    return call.args[0]


def _total(call: ast.Call, scope: formula.Scope) -> sp.Expr:
    inside = replace(scope, variables={**scope.variables, "lambda_k": LAMBDA_K, "λ_k": LAMBDA_K})
    g = formula.build(_only_argument(call, "sum"), inside)
    if g.has(INDEX):
        raise InputError("The terms of sum(…) are a formula in lambda_k, without k.")
    return Total(g)


def _logdet(call: ast.Call, scope: formula.Scope) -> sp.Expr:
    return Logdet(0, formula.build(_only_argument(call, "logdet"), scope))

"""The symbols that all formulas share, and writing a formula as text."""

import re
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import sympy as sp
from sympy.printing.str import StrPrinter


class Symbol(sp.Symbol):
    """SymPy's symbol of the same name and assumptions, except that `subs` also finds it by its name alone.

    >>> sp.sqrt(N).subs("n", 100), N == sp.Symbol("n", positive=True)
    (10, True)
    """

    __slots__ = ()
    __class__ = sp.Symbol  # `subs` takes equal symbols of different classes to differ
    __hash__ = sp.Symbol.__hash__

    def __eq__(self, other: Any) -> bool:
        return other.__class__ is sp.Symbol and self._hashable_content() == other._hashable_content()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return partial(Symbol, **self._assumptions_orig), (self.name,)

    def _eval_subs(self, old: sp.Basic, new: sp.Basic) -> sp.Basic | None:
        return new if old.__class__ is sp.Symbol and old.name == self.name else super()._eval_subs(old, new)


X, Y = sp.symbols("x y", real=True, cls=Symbol)
DISTANCE, X_NORM, Y_NORM = sp.symbols("r |x| |y|", nonnegative=True)  # these and DOT are for several inputs only
DOT = sp.Symbol("dot", real=True)
INDEX = Symbol("k", integer=True, nonnegative=True)
N, Z, NOISE_VARIANCE = sp.symbols("n z noise_variance", positive=True, cls=Symbol)

_MOST_SORTED = 400  # distinct parts of a formula whose terms are put in order, which is slow
_LARGEST_WRITTEN_OUT = 20  # the largest whole number whose digamma is written as a fraction less Euler's constant

Values = Mapping[sp.Symbol, sp.Expr]  # of the parameters of a problem


def symbols(names: str, *, signed: bool = False) -> Any:
    """The symbols of the formulas that the workbench returns: one for one name, and otherwise a tuple.

    `k` is a whole number from 0, the inputs are real, and `n`, `z`, `omega` and parameters are positive. `signed` gives
    those of parameters that may be negative, as a mean may.

    >>> n, k = symbols("n k")
    >>> n.is_positive, k.is_integer
    (True, True)
    """

    def one(name: str) -> sp.Symbol:
        if re.fullmatch(r"k(_\d+)?", name):
            return Symbol(name, integer=True, nonnegative=True)
        return Symbol(name, real=True) if signed or re.fullmatch(r"[xy]\d*", name) else Symbol(name, positive=True)

    found = tuple(map(one, names.replace(",", " ").split()))
    return found[0] if len(found) == 1 else found


class ScaledBesselK(sp.Function):
    """t^ν K_ν(t), the heart of the Matérn kernels, which unlike its factors is finite at t = 0."""

    @classmethod
    def eval(cls, nu: sp.Expr, t: sp.Expr) -> sp.Expr | None:
        if t.is_zero and nu.is_positive:
            return 2 ** (nu - 1) * sp.gamma(nu)
        if (nu - sp.S.Half).is_Integer and nu > 0:
            m = int(nu)
            terms = (sp.binomial(m + j, j) * sp.ff(m, j) / 2**j * t ** (m - j) for j in range(m + 1))
            return sp.sqrt(sp.pi / 2) * sp.Add(*terms) * sp.exp(-t)
        return None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        if argindex != 2:
            return super().fdiff(argindex)
        nu, t = self.args
        return -t * ScaledBesselK(nu - 1, t)

    def _eval_is_extended_real(self) -> bool | None:
        return self.args[1].is_nonnegative or None

    def _eval_rewrite_as_besselk(self, nu: sp.Expr, t: sp.Expr, **hints: Any) -> sp.Expr:
        return t**nu * sp.besselk(nu, t)

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return self.rewrite(sp.besselk)._eval_evalf(prec) if self.is_number else None

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = printer._print(self.rewrite(sp.besselk))
        return text if exp is None else rf"\left({text}\right)^{{{exp}}}"


class Digamma(sp.Function):
    """ψ(t), the derivative of log Γ(t).

    SymPy's own version writes ψ(n) out as a sum of n fractions, which takes minutes if n is a number of samples.
    """

    @classmethod
    def eval(cls, t: sp.Expr) -> sp.Expr | None:
        if t.is_infinite or (t.is_Integer and t <= _LARGEST_WRITTEN_OUT):
            return sp.polygamma(0, t)
        return None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Polygamma(1, self.args[0])

    def _eval_is_real(self) -> bool | None:
        return _is_off_the_poles(self.args[0])

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return sp.polygamma(0, self.args[0], evaluate=False)._eval_evalf(prec)

    def _sympystr(self, printer: Any) -> str:
        return f"digamma({printer._print(self.args[0])})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = rf"\psi\left({printer._print(self.args[0])}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"


class Polygamma(sp.Function):
    """The m-th derivative of `Digamma`, for a whole number m."""

    @classmethod
    def eval(cls, m: sp.Expr, t: sp.Expr) -> sp.Expr | None:
        if m.is_zero:
            return Digamma(t)
        if t.is_infinite or (t.is_Integer and t <= 0):
            return sp.polygamma(m, t)
        return None

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        m, t = self.args
        return Polygamma(m + 1, t) if argindex == 2 else super().fdiff(argindex)

    def _eval_is_real(self) -> bool | None:
        return _is_off_the_poles(self.args[1])

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return sp.polygamma(*self.args, evaluate=False)._eval_evalf(prec)

    def _sympystr(self, printer: Any) -> str:
        return f"polygamma({self.args[0]}, {printer._print(self.args[1])})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = rf"\psi^{{({self.args[0]})}}\left({printer._print(self.args[1])}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"


def _is_off_the_poles(t: sp.Expr) -> bool | None:
    """True if t is surely real and is no pole of digamma, and otherwise None, which SymPy reads as unknown."""
    return t.is_positive or t.is_noninteger or None


class _UnambiguousPrinter(StrPrinter):
    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        import builtins
        import keyword

        name = symbol.name
        taken = name in sp.__all__ or keyword.iskeyword(name) or hasattr(builtins, name) or not name.isascii()
        return f"Symbol({name!r})" if taken else name


def formula_text(expression: sp.Basic) -> str:
    """Text that `sympify` reads back rightly: a parameter with a name that SymPy has taken is `Symbol('gamma')`."""
    parts = subexpressions(expression)
    plain = {part: part.rewrite(sp.besselk) for part in parts if isinstance(part, ScaledBesselK)}
    printer = _UnambiguousPrinter({"order": "none"} if len(parts) > _MOST_SORTED else {})
    return printer.doprint(replaced(expression, plain) if plain else expression)


def replaced(expr: sp.Expr, values: Values) -> sp.Expr:
    """`xreplace` that visits a shared part once."""

    @cache
    def visit(part: sp.Expr) -> sp.Expr:
        parts = tuple(map(visit, part.args))
        return values[part] if part in values else part if parts == part.args else part.func(*parts)

    return visit(expr)


def subexpressions(expr: sp.Expr) -> set[sp.Expr]:
    """Each is visited once, since a deep network's kernel repeats its parts very often."""
    found, pending = set(), [expr]
    while pending:
        if (part := pending.pop()) not in found:
            found.add(part)
            pending += part.args
    return found

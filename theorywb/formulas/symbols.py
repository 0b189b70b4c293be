"""The symbols and special functions that all formulas share, and a few tools that work on any formula.

Methods here whose names begin with an underscore are hooks that SymPy documents for its subclasses: `_eval_*` tell it
about values and assumptions, and `_latex`, `_sympystr` and `_print_*` print, calling `printer._print` for the parts.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache, partial

import sympy as sp
from sympy.printing.printer import Printer
from sympy.printing.str import StrPrinter


class Symbol(sp.Symbol):
    """A Symbol equals SymPy's symbol of the same name and assumptions, but `subs` also finds it by its name alone.

    So a user can substitute into a result without knowing what was assumed about its symbols.

    >>> sp.sqrt(N).subs("n", 100), N == sp.Symbol("n", positive=True)
    (10, True)
    """

    __slots__ = ()
    __class__ = sp.Symbol  # `subs` takes equal symbols of different classes to differ
    __hash__ = sp.Symbol.__hash__

    def __eq__(self: sp.Symbol, other: sp.Basic) -> bool:
        # `_hashable_content` is the hook by which SymPy compares its objects. Here it is the name and the assumptions.
        return other.__class__ is sp.Symbol and self._hashable_content() == other._hashable_content()

    def __reduce_ex__(self, protocol: object) -> tuple[Callable[[str], sp.Symbol], tuple[str]]:
        """Pickle as a Symbol, although `__class__` names SymPy's class."""
        _, assumptions = self.__getnewargs_ex__()
        return partial(Symbol, **assumptions), (self.name,)

    def _eval_subs(self, old: sp.Basic, new: sp.Basic) -> sp.Basic | None:
        """Return `new` if `old` is a symbol of this name, whatever its assumptions."""
        if old.__class__ is sp.Symbol and old.name == self.name:
            return new
        return super()._eval_subs(old, new)


# The two inputs of a kernel on the line. X is also the input of a density or of a true function.
X, Y = sp.symbols("x y", real=True, cls=Symbol)

# For several inputs only: the distance |x − y|, the two norms and the inner product. See `space.Space`.
DISTANCE, X_NORM, Y_NORM = sp.symbols("r |x| |y|", nonnegative=True)
DOT = sp.Symbol("dot", real=True)

INDEX = Symbol("k", integer=True, nonnegative=True)  # numbers the eigenvalues, from 0

# The number of samples, the argument of D(z) = Σ log(1 + zλ_k), and the variance of the noise.
N, Z, NOISE_VARIANCE = sp.symbols("n z noise_variance", positive=True, cls=Symbol)

Values = Mapping[sp.Symbol, sp.Expr]  # a value for each parameter of a problem

# A formula with more distinct parts than this is printed with its terms unsorted. It is tuned: sorting is slow.
_MOST_SORTED = 400

# ψ(n) is written as a fraction less Euler's constant up to this n. It is a matter of taste: the fraction grows with n.
_LARGEST_WRITTEN_OUT = 20


def symbols(names: str, *, signed: bool = False) -> sp.Symbol | tuple[sp.Symbol, ...]:
    """Return the SymPy symbols that theorywb uses in its formulas, so that you can calculate with symbolic results.

    SymPy treats two symbols of the same name as different if their assumptions differ. So the derivative of a result
    with respect to a plain `sympy.Symbol("n")` is 0. The symbols from this function have the same assumptions as those
    in the results. The index `k` is an integer from 0 up, and the inputs `x`, `y`, `x1` and so on are real. Every other
    name, such as `n`, `z`, `noise_variance` or a parameter of the kernel, is positive.

    Parameters
    ----------
    names : str
        One name, or several names separated by spaces or commas.
    signed : bool, default False
        If True, return real symbols in place of positive ones. Use this for a parameter that may be negative, such as
        the mean of a normal density.

    Returns
    -------
    sympy.Symbol or tuple of sympy.Symbol
        A single symbol for one name, and a tuple of symbols for several names.

    Examples
    --------
    >>> import theorywb as tw
    >>> n, k = tw.symbols("n k")
    >>> n.is_positive, k.is_integer
    (True, True)
    >>> eigenvalues = tw.derive("min(x, y)", "uniform(0, 1)").eigenvalues
    >>> (k**2 * eigenvalues).limit(k, float("inf"))
    pi**(-2)
    """
    named = tuple(_symbol_named(name, signed) for name in names.replace(",", " ").split())
    return named[0] if len(named) == 1 else named


def _symbol_named(name: str, signed: bool) -> sp.Symbol:
    """Return the symbol of an index (k, k_1…), of an input (x, y, x1…) or else of a parameter."""
    if re.fullmatch(r"k(_\d+)?", name):
        return Symbol(name, integer=True, nonnegative=True)
    if signed or re.fullmatch(r"[xy]\d*", name):
        return Symbol(name, real=True)
    return Symbol(name, positive=True)


class ScaledBesselK(sp.Function):
    """ScaledBesselK(ν, t) is t^ν K_ν(t), the shape of a Matérn kernel. Unlike its two factors it is finite at t = 0."""

    @classmethod
    def eval(cls, nu: sp.Expr, t: sp.Expr) -> sp.Expr | None:
        """Return the limit at t = 0, or the elementary form for ν = m + 1/2. None leaves the function as it is."""
        if t.is_zero and nu.is_positive:
            return 2 ** (nu - 1) * sp.gamma(nu)
        if (nu - sp.S.Half).is_Integer and nu > 0:
            m = int(nu)
            terms = (sp.binomial(m + j, j) * sp.ff(m, j) / 2**j * t ** (m - j) for j in range(m + 1))
            return sp.sqrt(sp.pi / 2) * sp.Add(*terms) * sp.exp(-t)
        return None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        """Return the derivative in an argument, counted from 1. That in t is −t · t^(ν−1) K_(ν−1)(t)."""
        if argindex != 2:
            return super().fdiff(argindex)
        nu, t = self.args
        return -t * ScaledBesselK(nu - 1, t)

    def _eval_is_extended_real(self) -> bool | None:
        return self.args[1].is_nonnegative or None

    def _eval_rewrite_as_besselk(self, nu: sp.Expr, t: sp.Expr, **hints: object) -> sp.Expr:
        return t**nu * sp.besselk(nu, t)

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return self.rewrite(sp.besselk)._eval_evalf(prec) if self.is_number else None

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        """Return the LaTeX of the product, raised to the exponent `exp` if SymPy gives one."""
        text = printer._print(self.rewrite(sp.besselk))
        return text if exp is None else rf"\left({text}\right)^{{{exp}}}"


class Digamma(sp.Function):
    """Digamma(t) is ψ(t), the derivative of log Γ(t).

    SymPy's own version writes ψ(n) out as a sum of n fractions, which takes minutes if n is a number of samples.
    """

    @classmethod
    def eval(cls, t: sp.Expr) -> sp.Expr | None:
        """Return SymPy's value at infinity, at a pole or at a small whole number, and otherwise stay unevaluated."""
        if t.is_infinite or (t.is_Integer and t <= _LARGEST_WRITTEN_OUT):
            return sp.polygamma(0, t)
        return None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return Polygamma(1, self.args[0])

    def _eval_is_real(self) -> bool | None:
        return _is_off_the_poles(self.args[0])

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return sp.polygamma(0, self.args[0], evaluate=False)._eval_evalf(prec)

    def _sympystr(self, printer: Printer) -> str:
        return f"digamma({printer._print(self.args[0])})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        """Return ψ(t) in LaTeX, raised to the exponent `exp` if SymPy gives one."""
        text = rf"\psi\left({printer._print(self.args[0])}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"


class Polygamma(sp.Function):
    """Polygamma(m, t) is the m-th derivative of `Digamma`, for a whole number m. It too is never written out."""

    @classmethod
    def eval(cls, m: sp.Expr, t: sp.Expr) -> sp.Expr | None:
        """Return Digamma for m = 0, and SymPy's value at infinity or at a pole. Otherwise stay unevaluated."""
        if m.is_zero:
            return Digamma(t)
        if t.is_infinite or (t.is_Integer and t <= 0):
            return sp.polygamma(m, t)
        return None

    def fdiff(self, argindex: int = 2) -> sp.Expr:
        """Return the derivative in an argument, counted from 1. That in t is the next polygamma function."""
        m, t = self.args
        return Polygamma(m + 1, t) if argindex == 2 else super().fdiff(argindex)

    def _eval_is_real(self) -> bool | None:
        return _is_off_the_poles(self.args[1])

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        return sp.polygamma(*self.args, evaluate=False)._eval_evalf(prec)

    def _sympystr(self, printer: Printer) -> str:
        return f"polygamma({self.args[0]}, {printer._print(self.args[1])})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        """Return ψ^(m)(t) in LaTeX, raised to the exponent `exp` if SymPy gives one."""
        text = rf"\psi^{{({self.args[0]})}}\left({printer._print(self.args[1])}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"


def _is_off_the_poles(t: sp.Expr) -> bool | None:
    """Return True if t is surely real and is no pole of digamma, and otherwise None, which SymPy reads as unknown."""
    return t.is_positive or t.is_noninteger or None


class _UnambiguousPrinter(StrPrinter):
    """This printer writes `Symbol('gamma')` for a symbol whose bare name means something else to SymPy or Python."""

    def _print_Symbol(self, symbol: sp.Symbol) -> str:
        """Return the name of a symbol, or the call that makes it if the name is taken or is not ASCII."""
        import builtins
        import keyword

        name = symbol.name
        is_taken = name in sp.__all__ or keyword.iskeyword(name) or hasattr(builtins, name)
        if is_taken or not name.isascii():
            return f"Symbol({name!r})"
        return name


def formula_text(expression: sp.Basic) -> str:
    """Return the formula as text that a user can read back with `sympify`, with no knowledge of this package."""
    parts = subexpressions(expression)
    in_bessel_k = {part: part.rewrite(sp.besselk) for part in parts if isinstance(part, ScaledBesselK)}
    if in_bessel_k:
        expression = replaced(expression, in_bessel_k)
    settings = {"order": "none"} if len(parts) > _MOST_SORTED else {}
    return _UnambiguousPrinter(settings).doprint(expression)


def replaced(expr: sp.Expr, values: Values) -> sp.Expr:
    """Return `expr.xreplace(values)`, but visit each repeated part only once."""

    @cache
    def visit(part: sp.Expr) -> sp.Expr:
        arguments = tuple(map(visit, part.args))
        if part in values:
            return values[part]
        if arguments == part.args:
            return part
        return part.func(*arguments)

    return visit(expr)


# The Bessel functions that a kernel's formula may hold.
BESSEL_FUNCTIONS = (ScaledBesselK, sp.besselj, sp.bessely, sp.besseli, sp.besselk)


def subexpressions(expr: sp.Expr) -> set[sp.Expr]:
    """Return the distinct parts of a formula at every depth, the formula itself among them.

    Unlike SymPy's walks, this visits each part once. That matters for the kernel of a deep network, which repeats its
    parts very often.
    """
    parts = set()
    pending = [expr]
    while pending:
        part = pending.pop()
        if part not in parts:
            parts.add(part)
            pending += part.args
    return parts

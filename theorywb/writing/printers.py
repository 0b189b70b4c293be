"""A formula as a person writes it, in plain text or in LaTeX: roots collected, and the leading term first."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from itertools import combinations
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from theorywb.formulas.exponents import HeldFraction
from theorywb.formulas.symbols import DOT, INDEX, X_NORM, Y_NORM, ScaledBesselK
from theorywb.output import latex as tex
from theorywb.writing.relations import BigO, Series

_VARIABLES = list("zωwκjknrtxy")  # in the order in which they stand in a product
_OPERATORS = (sp.Sum, sp.Product, sp.Integral, sp.Limit)
_NAMED = (sp.log, sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh, sp.tanh)
_SPELLED = {name.removeprefix("var"): letter for letter, name in tex.LETTERS.items()}
_SETTINGS = {"inv_trig_style": "full"}
_TALL = re.compile(r"\\(frac|sum|prod|int|begin)")
_LONGEST_INTEGER = 10**20  # a fraction with a longer part is given to 17 digits

Power = tuple[sp.Expr, sp.Expr]


def plain(expr: sp.Basic) -> str:
    """
    >>> n, s = sp.symbols("n s", positive=True)
    >>> plain(sp.sqrt(n / (2 * s)) - sp.log(2))
    'sqrt(n/(2*s)) - log(2)'
    """
    return _Plain().doprint(expr)


def latex(expr: sp.Basic, inline: bool = False) -> str:
    """In a line of text, fractions are written with a slash."""
    printer = _Latex(_SETTINGS)
    printer.slashes = int(inline)
    return printer.doprint(expr)


def latex_terms(expr: sp.Expr) -> list[str]:
    """Each with its sign, so that a line may end before any of them."""
    return _Latex(_SETTINGS).signed_terms(expr) if expr.is_Add or isinstance(expr, Series) else [latex(expr)]


def terms_of(expr: sp.Expr) -> list[sp.Expr]:
    """By falling degree in the variables. A positive term comes first, and so does the 1 of 1 + zλ."""
    if isinstance(expr, Series):
        return list(expr.args)
    terms = sorted(expr.as_ordered_terms() if expr.is_Add else [expr], key=_degree, reverse=True)
    if len(terms) == 2 and terms[1] == 1 and not (_place(terms[0].as_coeff_Mul()[1].as_base_exp()[0]) or 0) > 0:
        terms.reverse()
    first = next((term for term in terms if not _is_negative(term)), terms[0])
    return [first, *(term for term in terms if term is not first)]


def _place(expr: sp.Expr) -> int | None:
    """That of a variable among the variables."""
    stem = expr.name.rstrip("0123456789_") if expr.is_Symbol else ""
    return _VARIABLES.index(stem) if stem in _VARIABLES else None


def _degree(term: sp.Expr) -> tuple[float, ...]:
    """The order of a derivative, then the powers of the variables, and then the number of functions of them."""
    powers = [factor.as_base_exp() for factor in sp.Mul.make_args(term)]
    names = (base.name for base, _ in powers if isinstance(base, AppliedUndef))
    primes = [name.count("′") + sum(map(int, re.findall(r"\((\d+)\)", name))) for name in names]
    degree = sum(float(power) for base, power in powers if _place(base) is not None and power.is_Rational)
    varying = [f for f in sp.Mul.make_args(term) if any(_place(s) is not None for s in f.free_symbols)]
    is_wave = any(isinstance(factor, (*_NAMED, *_OPERATORS, sp.exp)) for factor in varying)
    return max(primes, default=0), bool(varying), is_wave, 0 if is_wave else degree


def _is_negative(term: sp.Expr) -> bool:
    factors = sp.Mul.make_args(term)
    negative = [
        f for f in factors if (f.is_Number and f.is_extended_negative) or (len(factors) > 1 and _is_negated_sum(f))
    ]
    return len(negative) % 2 == 1


def _is_negated_sum(expr: sp.Expr) -> bool:
    return bool(expr.is_Add) and all(map(_is_negative, expr.args))


def _rank(power: Power) -> tuple[Any, ...]:
    base, exponent = power
    kinds = [
        base.is_number and not base.is_Function and base is not sp.E,
        base.is_Symbol and exponent.is_Integer,
        (isinstance(base, AppliedUndef) and base.name.endswith("_") and len(base.args) == 1)
        or (base is sp.E and all(_place(symbol) is None for symbol in exponent.free_symbols)),
        base.is_Add and exponent.is_Integer,
        not (base.is_Function or base is sp.E or isinstance(base, _OPERATORS)),
        not isinstance(base, (*_NAMED, *_OPERATORS)),
        not isinstance(base, _OPERATORS),
        True,
    ]
    if base.is_Add and exponent == 1 and INDEX in base.args:
        return 1, _VARIABLES.index("k"), ()
    place = _place(base)
    return kinds.index(True), -1 if place is None else place, sp.default_sort_key(base)


def _powers(expr: sp.Expr) -> tuple[sp.Expr, list[Power]]:
    """The number in front, and the other factors. Those with one fractional exponent share a root."""
    number, powers, exponents, roots = sp.S.One, [], [], defaultdict(list)
    for factor in sp.Mul.make_args(expr):
        base, exponent = (factor, sp.S.One) if factor is sp.I else factor.as_base_exp()
        if factor.is_Number:
            number *= factor
        elif expr.is_Mul and _is_negated_sum(factor):
            powers.append((-factor, sp.S.One))
        elif base is sp.E:
            exponents.append(exponent)
        elif base.is_Integer and exponent.is_Mul and abs(share := exponent.args[0]) is sp.S.Half:
            roots[sp.S.Half].append((base ** (exponent / share), 2 * share))
        elif base.is_nonnegative and not exponent.is_integer and not isinstance(base, _NAMED):
            sign = -1 if exponent.could_extract_minus_sign() else 1
            roots[sign * exponent].append((base, sign))
        else:
            powers.append((base, exponent))
    powers += [(sp.E, sp.Add(*exponents))] * bool(exponents)
    for exponent, members in roots.items():
        whole = math.prod(int(base) for base, sign in members if base.is_Integer and sign > 0)
        if exponent is sp.S.Half and number.is_Rational and (shared := math.gcd(whole, number.q)) > 1:
            number, rest = number * shared, [member for member in members if not member[0].is_Integer]
            members = [*rest, *((sp.S(m), s) for m, s in ((whole // shared, 1), (shared, -1)) if m > 1)]
        side = 1 if any(sign > 0 for _, sign in members) else -1
        parts = [base ** (sign * side) for base, sign in members]
        powers.append((sp.Mul(*parts, evaluate=False), side * exponent))
    return number, sorted(_with_differences_of_squares(powers), key=_rank)


def _with_differences_of_squares(powers: list[Power]) -> list[Power]:
    for (a, p), (b, q) in combinations([power for power in powers if len(power[0].args) == 2 and power[0].is_Add], 2):
        if p == q and p.is_Integer and len(sp.Add.make_args(joined := sp.expand_mul(a * b, deep=False))) == 2:
            return [*(power for power in powers if power[0] not in (a, b)), (joined, p)]
    return powers


def _without_its_sign(expr: sp.Expr) -> sp.Expr:
    """−(a − b)c as (b − a)c."""
    for factor in expr.args if expr.is_Mul and expr.args[0].is_negative and expr.args[0].is_Number else ():
        base, exponent = factor.as_base_exp()
        can_turn = base.is_Add and exponent.is_odd and len({*map(_is_negative, base.args)}) > 1
        if can_turn and (exponent > 0 or not base.as_coeff_Add()[0]):
            others = (part for part in expr.args if part is not factor)
            return sp.Mul(*(-part if part.is_Number else part for part in others), (-base) ** exponent, evaluate=False)
    return expr


class _Layout:
    """Sums, products and powers, from the `_join`, `_fraction`, `_power` and `_brackets` of a format."""

    in_remainder = False  # where a negative power is written as one
    _print: Any
    _join: Any
    _fraction: Any
    _power: Any
    _brackets: Any

    def _print_Add(self, expr: sp.Expr, order: Any = None) -> str:
        first, *others = self.signed_terms(expr)
        return " ".join([first, *others])

    _print_Series = _print_Add

    def _print_Between(self, ends: sp.Basic) -> str:
        low, high = ends.args
        return f"{'[('[bool(low.is_infinite)]}{self._print(low)}, {self._print(high)}{'])'[bool(high.is_infinite)]}"

    def _print_BigO(self, expr: sp.Expr) -> str:
        self.in_remainder = True
        text = "oO"[isinstance(expr, BigO)] + self._brackets(self._small(expr.args[0]))
        self.in_remainder = False
        return text

    _print_SmallO = _print_BigO

    def _small(self, expr: sp.Expr) -> str:
        return self._print(expr)

    def signed_terms(self, expr: sp.Expr) -> list[str]:
        found = [(_is_negative(term), self._unsigned(term)) for term in terms_of(expr)]
        return ["-" * found[0][0] + found[0][1], *(f"{'+-'[negative]} {text}" for negative, text in found[1:])]

    def _print_Mul(self, expr: sp.Expr) -> str:
        expr = _without_its_sign(expr)
        return "-" * _is_negative(expr) + self._unsigned(expr)

    _print_Pow = _print_Rational = _print_exp = _print_Mul

    def _unsigned(self, expr: sp.Expr) -> str:
        number, powers = _powers(expr)
        if number.is_Rational and max(abs(number.p), number.q) > _LONGEST_INTEGER:
            number = sp.Float(number, 17)
        numerator, denominator = (abs(number.p), number.q) if number.is_Rational else (abs(number), 1)
        over, under = list[Power](), list[Power]()
        for base, exponent in powers:
            is_below = exponent.could_extract_minus_sign() and base is not sp.E and not self.in_remainder
            (under if is_below else over).append((base, -exponent if is_below else exponent))
        if not (under or denominator > 1):
            return self._product(numerator, over, alone=False)
        outside = self._outside(over, under)
        inside = [power for power in over if power not in outside]
        fraction = self._fraction((numerator, inside), (denominator, under))
        return self._join([fraction, *(self._factor(*power) for power in outside)])

    def _outside(self, over: list[Power], under: list[Power]) -> list[Power]:
        """The factors that follow a fraction, and do not stand in it."""
        return []

    def _product(self, number: Any, powers: list[Power], alone: bool) -> str:
        if alone and number == 1 and len(powers) == 1 and powers[0][1] == 1:
            return self._print(powers[0][0])
        front = [str(number) if isinstance(number, int) else self._print(number)] * (number != 1 or not powers)
        return self._join([*front, *(self._factor(*power) for power in powers)])

    def _factor(self, base: sp.Expr, exponent: sp.Expr) -> str:
        if exponent != 1 or base is sp.E:
            return self._power(base, exponent)
        is_sum = base.is_Add or isinstance(base, Series | HeldFraction)
        return self._brackets(self._print(base)) if is_sum else self._print(base)

    def _base(self, base: sp.Expr) -> str:
        is_whole = base.is_Symbol or base.is_NumberSymbol or (base.is_Integer and base > 0)
        is_closed = base.is_Function and not isinstance(base, (sp.exp, sp.factorial, ScaledBesselK))
        return self._print(base) if is_whole or is_closed else self._brackets(self._print(base))


class _Plain(_Layout, StrPrinter):
    def _join(self, factors: list[str]) -> str:
        return "*".join(factors)

    def _brackets(self, text: str) -> str:
        return f"({text})"

    def _fraction(self, top: tuple[Any, list[Power]], bottom: tuple[Any, list[Power]]) -> str:
        below = self._product(*bottom, alone=False)
        return f"{self._product(*top, alone=False)}/{f'({below})' if (bottom[0] != 1) + len(bottom[1]) > 1 else below}"

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> str:
        if base is sp.E or exponent is sp.S.Half:
            return f"exp({self._print(exponent)})" if base is sp.E else f"sqrt({self._print(base)})"
        is_short = exponent.is_Symbol or exponent.is_Integer or exponent.is_Float
        return f"{self._base(base)}^{self._print(exponent) if is_short else f'({self._print(exponent)})'}"

    def _print_Dummy(self, symbol: sp.Symbol) -> str:
        return symbol.name

    def _print_Abs(self, expr: sp.Expr) -> str:
        return f"|{self._print(expr.args[0])}|"

    def _print_Min(self, expr: sp.Expr) -> str:
        return f"{expr.func.__name__.lower()}({', '.join(sorted(map(self._print, expr.args)))})"

    _print_Max = _print_Min

    def _print_ImaginaryUnit(self, _: sp.Expr) -> str:
        return "i"

    def _print_Infinity(self, _: sp.Expr) -> str:
        return "∞"

    def _print_NegativeInfinity(self, _: sp.Expr) -> str:
        return "-∞"

    def _print_Function(self, expr: sp.Expr) -> str:
        name, parts = expr.func.__name__, [*map(self._print, expr.args)]
        name = re.sub("[{}]", "", name)
        if name.endswith("_"):
            index, *parts = parts
            name += index if index.isalnum() else f"[{index}]"
        return f"{name}({', '.join(parts)})" if parts else name

    def _print_Tuple(self, parts: sp.Tuple) -> str:
        return ",".join(map(self._print, parts))

    def _print_ScaledBesselK(self, expr: sp.Expr) -> str:
        return f"({self._print(expr.rewrite(sp.besselk))})"

    def _operator(self, sign: str, expr: Any) -> str:
        ranges = (f"{sign}[{self._print(k)}={self._print(a)}..{self._print(b)}] " for k, a, b in expr.limits)
        return f"({''.join(ranges)}{self._factor(expr.function, sp.S.One)})"

    def _print_Sum(self, expr: sp.Sum) -> str:
        return self._operator("Σ", expr)

    def _print_Product(self, expr: sp.Product) -> str:
        return self._operator("Π", expr)

    def _print_Integral(self, expr: sp.Integral) -> str:
        return self._operator("∫", expr)

    def _print_MatrixBase(self, matrix: sp.Matrix) -> str:
        return self._print(matrix.tolist())


class _Latex(_Layout, LatexPrinter):
    slashes = 0  # how deep in exponents or in running text

    def _join(self, factors: list[str]) -> str:
        return factors[0] + "".join((r" \cdot " if text[0].isdigit() else " ") + text for text in factors[1:])

    def _brackets(self, text: str) -> str:
        return rf"\left({text}\right)" if _TALL.search(text) else f"({text})"

    def _outside(self, over: list[Power], under: list[Power]) -> list[Power]:
        functions = [
            power
            for power in over
            if _rank(power)[0] > 4 and not isinstance(power[0], sp.gamma | sp.Abs | sp.Min | sp.Max)
        ]
        is_own_fraction = not under or len(functions) < len(over) and not any(_rank(p)[0] > 4 for p in under)
        late = functions if is_own_fraction else [power for power in over if isinstance(power[0], _OPERATORS)]
        tall = [power for power in over if _TALL.search(self._factor(*power)) and not isinstance(power[0], _NAMED[1:])]
        tall = [] if any(_rank(power)[0] > 4 for power in under) else tall
        return [] if self.slashes else [power for power in over if power in late or power in tall]

    def _fraction(self, top: tuple[Any, list[Power]], bottom: tuple[Any, list[Power]]) -> str:
        above, below = (self._product(*part, alone=not self.slashes) for part in (top, bottom))
        if not self.slashes:
            return rf"\frac{{{above}}}{{{below}}}"
        return f"{above}/{f'({below})' if (bottom[0] != 1) + len(bottom[1]) > 1 else below}"

    def _small(self, expr: sp.Expr) -> str:
        self.slashes += 1
        text = self._print(expr)
        self.slashes -= 1
        return text

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> str:
        if exponent is sp.S.Half and base is not sp.E:
            return rf"\sqrt{{{self._print(base)}}}"
        raised = self._small(exponent)
        if base is sp.E:
            is_long = len(re.sub(r"\\[a-z]+", "x", raised)) > 30
            return (
                r"\exp" + self._brackets(self._print(exponent)) if is_long else "e" + f"^{{{raised}}}" * (exponent != 1)
            )
        if isinstance(base, _NAMED):
            return (
                self._named(base, f"^{{{raised}}}")
                if exponent.is_Integer
                else f"{self._brackets(self._print(base))}^{{{raised}}}"
            )
        return f"{self._base(base)}^{{{raised}}}"

    def _named(self, expr: sp.Expr, power: str = "") -> str:
        """cos ω, cos(ωx) and log cosh w."""
        (inner,), name = expr.args, expr.func.__name__
        text = self._print(inner)
        is_one_piece = (
            inner.is_Atom
            and not (self.slashes and "/" in text)
            or isinstance(inner, (*_NAMED, AppliedUndef))
            and name == "log"
        )
        is_one_piece = is_one_piece or bool(re.fullmatch(r"\\(sqrt|frac)(\{([^{}]|\{[^{}]*\})*\})+", text))
        return (
            f"\\{name}{power} {text}" if is_one_piece and not self.slashes else f"\\{name}{power}{self._brackets(text)}"
        )

    def _print_Function(self, expr: sp.Expr, exp: Any = None) -> str:
        if isinstance(expr, _NAMED):
            return self._named(expr)
        if not isinstance(expr, AppliedUndef):
            return LatexPrinter._print_Function(self, expr)
        name, parts = expr.name, [*map(self._small, expr.args)]
        name = f"{tex.math(name)}{{{parts.pop(0)}}}" if name.endswith("_") else tex.math(name)
        return f"{name}({', '.join(parts)})" if parts else name

    _print_log = _print_Function

    def _print_Tuple(self, parts: sp.Tuple) -> str:
        return ",".join(map(self._print, parts))

    def _print_Abs(self, expr: sp.Expr, exp: Any = None) -> str:
        return rf"\left|{self._print(expr.args[0])}\right|"

    def _print_elliptic_k(self, expr: sp.Expr, exp: Any = None) -> str:
        return r"\mathbf{K}" + self._brackets(self._small(expr.args[0]))

    def _print_gamma(self, expr: sp.Expr, exp: Any = None) -> str:
        return rf"\Gamma({self._small(expr.args[0])})"

    def _print_Integral(self, expr: sp.Integral) -> str:
        signs = "".join(rf"\int_{{{self._small(a)}}}^{{{self._small(b)}}}" for _, a, b in expr.limits)
        steps = "".join(rf"\,d{self._print(variable)}" for variable in expr.variables)
        return f"{signs} {self._factor(expr.function, sp.S.One)}{steps}"

    def _print_Sum(self, expr: Any) -> str:
        sign = r"\sum" if isinstance(expr, sp.Sum) else r"\prod"
        signs = "".join(
            rf"{sign}_{{{self._print(k)}={self._small(a)}}}^{{{self._small(b)}}}" for k, a, b in expr.limits
        )
        return f"{signs} {self._factor(expr.function, sp.S.One)}"

    _print_Product = _print_Sum

    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        if symbol in (DOT, X_NORM, Y_NORM):
            return r"\langle x, y\rangle" if symbol == DOT else rf"\|{symbol.name[1]}\|"
        stem, index = re.fullmatch(r"(.[^_\d]*)_?(.*)", symbol.name, re.DOTALL).groups()  # type: ignore[union-attr]
        return (
            _word(stem) + f"_{{{_word(index)}}}" * bool(index)
            if index or "_" not in symbol.name
            else _word(symbol.name)
        )

    _print_Dummy = _print_Symbol


def _word(name: str) -> str:
    """A letter, a Greek letter by its name, or digits; any other name is set as text."""
    letter = _SPELLED.get(name.rstrip("\u0303"), name.rstrip("\u0303"))
    if letter in tex.LETTERS or re.fullmatch(r"[A-Za-z]|[0-9]+", letter):
        return tex.math(letter + "\u0303" * name.endswith("\u0303"))
    return rf"\textrm{{{tex.escaped(name)}}}"

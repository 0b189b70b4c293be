"""Names for the parts of a proposition's formulas that are repeated, or too wide for a line."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain, count
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from theorywb.formulas.symbols import Symbol, X, Y
from theorywb.writing.layout import displays, room, width
from theorywb.writing.printers import latex, terms_of
from theorywb.writing.relations import DEFINED, BigO, Relation, Series, SmallO, definition, own
from theorywb.writing.sentences import Math, Proposition, Sentence, Step, say

_WORTH_A_NAME = 10  # the least width of a repeated part
_LONG, _MOST_NAMES = 16, 30  # the least width of a constant that several steps share; in one step
_LETTERS = "ABEFGHPQUVW"
_TILDE = "\u0303"


def finished(proposition: Proposition, parameters: Collection[sp.Symbol]) -> Proposition:
    """With such parts named, and with a tilde on each of its own symbols that would look like a parameter."""
    taken = {latex(parameter) for parameter in parameters}
    used = {latex(sp.Symbol(name)) for step in proposition.steps for name in _names(step)}
    namer = _Namer(taken | used, _constants(proposition, {*parameters}))
    parts = {
        part: tuple(
            _unshadowed(step, taken) for step in _merged(chain(*map(namer.shortened, getattr(proposition, part))))
        )
        for part in ("statement", "proof", "consequences")
    }
    return replace(proposition, **parts)  # type: ignore[arg-type]


def _constants(proposition: Proposition, parameters: set[sp.Symbol]) -> set[sp.Expr]:
    """The long constants that several steps have."""
    each = ({_root(part) for relation in step.equations for part in _parts(relation)} for step in proposition.steps)
    found = Counter(part for parts in each for part in parts if not part.is_Mul and part.free_symbols <= parameters)
    return {part for part, times in found.items() if times > 2 and not part.has(AppliedUndef) and _size(part) > _LONG}


def _merged(steps: Iterable[Step]) -> list[Step]:
    """With one "where" for definitions that follow each other, and none if they fit the line of their formula."""
    found: list[Step] = []
    for step in steps:
        both = found[-1].equations + step.equations if found and found[-1].equations else ()
        if both and step.text == "where" and (found[-1].text == "where" or len(displays(both, "")) == 1):
            found[-1] = replace(found[-1], equations=both)
        else:
            found.append(step)
    return found


def _names(step: Step) -> set[str]:
    parts = [*step.equations, *Sentence(step.text).parts]
    letters = {letter for part in parts if isinstance(part, Math) for letter in part if letter.isalpha()}
    formulas = sp.Tuple(*(part for part in parts if isinstance(part, sp.Basic)))
    return letters | {part.name[0] for part in formulas.atoms(sp.Dummy, AppliedUndef)}


class _Namer:
    def __init__(self, taken: set[str], constants: set[sp.Expr]) -> None:
        self._constants = constants
        names = (letter + f"_{j}" * bool(j) for j in count() for letter in _LETTERS)
        self._free = (name for name in names if latex(sp.Symbol(name)) not in taken)
        self._known: dict[sp.Expr, sp.Expr] = {}

    def shortened(self, step: Step) -> list[Step]:
        """The step, followed by one with the names that it is the first to use."""
        shown, defined = list(step.equations), list[Relation]()
        for part, name in self._known.items():
            shown = _replaced(shown, part, name)
        for _ in range(_MOST_NAMES):
            if (part := self._constant(shown) or _too_wide(shown + defined) or _repeated(shown + defined)) is None:
                break
            name = self._name(part, shown + defined)
            shown, defined = _replaced(shown, part, name), [*_replaced(defined, part, name), definition(name, part)]
        if all(relation.signs == (DEFINED,) for relation in shown):
            return [replace(step, equations=(*shown, *defined))]
        return [replace(step, equations=tuple(shown)), *[Step(say("where"), tuple(defined))] * bool(defined)]

    def _constant(self, relations: Sequence[Relation]) -> sp.Expr | None:
        parts = (_root(part) for relation in relations if relation.signs != (DEFINED,) for part in _parts(relation))
        return next((part for part in parts if part in self._constants), None)

    def _name(self, part: sp.Expr, relations: Sequence[Relation]) -> sp.Expr:
        """A function of the inputs and of any variable of a sum or an integral, or else a symbol."""
        variables = sorted(part.free_symbols & _bound(relations), key=str)
        self._known[part] = sp.Function(next(self._free))(*variables) if variables else own(next(self._free), True)
        return self._known[part]


def _bound(relations: Sequence[Relation]) -> set[sp.Symbol]:
    whole = sp.Tuple(*relations)
    arguments = {a for r in relations if isinstance(r.lhs, AppliedUndef) and r.signs[0] == DEFINED for a in r.lhs.args}
    return {X, Y, *arguments, *(v for part in whole.atoms(sp.Sum, sp.Product, sp.Integral) for v in part.variables)}


def _replaced(relations: Sequence[Relation], part: sp.Expr, name: sp.Expr) -> list[Relation]:
    def visit(expr: sp.Basic) -> sp.Basic:
        if expr == part:
            return name
        if expr.is_Pow and _root(expr) == part:
            return name ** (2 * expr.exp)
        parts = tuple(map(visit, expr.args))
        if expr.is_Mul and part.is_Mul and {*part.args} < {*expr.args}:
            return name * sp.Mul(*(visit(factor) for factor in expr.args if factor not in part.args))
        return expr if parts == expr.args else expr.func(*parts)

    return [relation.mapped(visit) for relation in relations]


def _root(expr: sp.Expr) -> sp.Expr:
    """Every odd power of a square root counts as that root."""
    is_root = expr.is_Pow and expr.exp.is_Rational and expr.exp.q == 2
    return sp.Pow(expr.base, sp.S.Half, evaluate=False) if is_root else expr


def _parts(expr: sp.Basic) -> Iterator[sp.Expr]:
    for part in expr.args if not isinstance(expr, BigO | SmallO) else ():
        if isinstance(part, sp.Expr) and part.args and not part.is_Matrix and not isinstance(part, Series):
            yield part
        yield from _parts(part)


@lru_cache(4096)
def _size(expr: sp.Expr) -> float:
    return width(latex(expr))


def _repeated(relations: Sequence[Relation]) -> sp.Expr | None:
    """The part whose name saves most, if that is much. It depends on no input, and is no product."""
    found, bound = Counter(_root(part) for relation in relations for part in _parts(relation)), _bound(relations)
    savings = {
        part: (times - 1) * size
        for part, times in found.items()
        if times > 1 and not (part.is_Mul or part.has(AppliedUndef) or part.free_symbols & bound)
        if (size := _size(part)) >= _WORTH_A_NAME and (times - 1) * size >= 1.5 * _WORTH_A_NAME
    }
    return max(savings, key=savings.__getitem__, default=None)


def _too_wide(relations: Sequence[Relation]) -> sp.Expr | None:
    """In a term that does not fit a line: a repeated part, or else its widest sum, or half of its factors."""
    for relation in relations:
        for term in (term for side in relation.sides for term in terms_of(side) if _size(term) > room(relation)):
            halves = [sp.Mul(*term.args[len(term.args) // 2 :])] if term.is_Mul and len(term.args) > 3 else []
            sizes = {part: _size(part) * (2 if part.is_Add else 1) for part in (*_parts(term), *halves)}
            if sizes and sizes[widest := max(sizes, key=sizes.__getitem__)] > 4:
                return _repeated(relations) or widest
    return None


def _unshadowed(step: Step, taken: set[str]) -> Step:
    def name(text: str) -> str:
        stem = re.match(r"[^_′″^]*", text)[0]  # type: ignore[index]
        clashes = latex(sp.Symbol(text if "_" in text.rstrip("_") else stem)) in taken and not text.endswith("_")
        return stem + _TILDE * clashes + text[len(stem) :]

    def visit(part: Any) -> Any:
        if isinstance(part, Math):
            return Math(
                re.sub(r"(?<![A-Za-z_])(?!d[xyω])[^\W\d_](?![A-Za-z]{2}|_)", lambda letter: name(letter[0]), part)
            )
        if isinstance(part, sp.Dummy):
            return Symbol(name(part.name), **part.assumptions0)
        if not isinstance(part, sp.Basic) or not part.args:
            return part
        parts = tuple(map(visit, part.args))
        if isinstance(part, AppliedUndef):
            return sp.Function(name(part.name))(*parts)
        return part if parts == part.args else _rebuilt(part, parts)

    return Step(Sentence(*map(visit, Sentence(step.text).parts)), tuple(map(visit, step.equations)))


def _rebuilt(expr: sp.Basic, parts: tuple[sp.Basic, ...]) -> sp.Basic:
    """As it stood: a number stays outside a bracket."""
    if expr.is_Mul and len(parts) == 2 and parts[0].is_Number and parts[1].is_Add:
        return sp.Mul(*parts, evaluate=False)
    return expr.func(*parts)

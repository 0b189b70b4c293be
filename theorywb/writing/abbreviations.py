"""Giving names to the parts of a proposition's formulas that are repeated, or too wide for a line.

A derived formula can be far wider than a page. A person would write "D = log A, where A = …", and this module does the
same. A part gets a name for one of three reasons, which are tried in this order:

1. It is a long constant that several steps share.
2. It makes a term too wide for a line, and a term cannot be broken.
3. It is repeated within one step.

Sizes are estimated widths in LaTeX, in units of a digit (see `layout`). The limits below were tuned by eye: lower ones
give a clutter of names, and higher ones leave formulas that are hard to take in.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import count

import sympy as sp
from sympy.core.function import AppliedUndef

from theorywb.formulas.symbols import X, Y
from theorywb.writing.layout import room_for_a_term, width
from theorywb.writing.name_clashes import without_name_clashes
from theorywb.writing.notation import BigO, Case, Cases, Series, SmallO, auxiliary
from theorywb.writing.ordering import ordered_terms
from theorywb.writing.printers import latex
from theorywb.writing.relations import DEFINED, Relation, definition, displayed_rows, is_definition
from theorywb.writing.sentences import Math, Proposition, Sentence, Step, say
from theorywb.writing.widths import PAGE, TextWidth

# A constant is named throughout a proposition if it is wider than this, and stands in at least so many steps.
_LONG_CONSTANT = 16
_FEWEST_STEPS_SHARING = 3

# A repeated part is named if it has at least this width, and its name saves at least this much.
_NARROWEST_REPEATED_PART = 10
_LEAST_SAVING = 15

# A part of at most this width is hardly wider than a name, so naming it would not help a term to fit.
_WIDTH_OF_A_NAME = 4

# The most names that one step may introduce on a page. It stops the search if a formula cannot be made to fit. A line
# of half the width may need twice as many.
_MOST_NAMES = 30

# The letters for names. Those with a meaning in our derivations, such as D and K, are left out.
_LETTERS = "ABEFGHPQUVW"

# The text of a step that defines names.
_WHERE = "where"


def abbreviated(proposition: Proposition, parameters: Collection[sp.Symbol], room: TextWidth = PAGE) -> Proposition:
    """Return a proposition that is ready to be shown in lines with this much `room`.

    Its long and repeated parts have names, and none of its own symbols looks like one of the user's `parameters`.
    """
    printed_parameters = {latex(parameter) for parameter in parameters}
    taken = set(printed_parameters)
    for step in proposition.steps:
        taken |= {latex(sp.Symbol(letter)) for letter in _letters_in(step)}
    abbreviator = _Abbreviator(taken, _shared_constants(proposition, set(parameters)), room)

    def rewritten(steps: Sequence[Step]) -> tuple[Step, ...]:
        shortened = []
        for step in steps:
            shortened += abbreviator.shortened(step)
        merged = _with_definitions_merged(shortened, room)
        return tuple(without_name_clashes(step, printed_parameters) for step in merged)

    return replace(
        proposition,
        statement=rewritten(proposition.statement),
        proof=rewritten(proposition.proof),
        consequences=rewritten(proposition.consequences),
    )


def _letters_in(step: Step) -> set[str]:
    """Return the letters that a step already uses for its own symbols and functions.

    A derivation's own symbols are Dummies (see `auxiliary`). The user's parameters are set aside by the caller.
    """
    letters: set[str] = set()
    for part in [*step.equations, *Sentence(step.text).parts]:
        if isinstance(part, Math):
            letters |= {character for character in str(part) if character.isalpha()}
        elif isinstance(part, sp.Basic):
            letters |= {named.name[0] for named in part.atoms(sp.Dummy, AppliedUndef)}
    return letters


def _shared_constants(proposition: Proposition, parameters: set[sp.Symbol]) -> set[sp.Expr]:
    """Return the long formulas in the parameters alone that stand in several steps."""
    steps_with_part: Counter[sp.Expr] = Counter()
    for step in proposition.steps:
        steps_with_part.update(set(_candidates(step.equations)))

    constants = set()
    for part, steps in steps_with_part.items():
        if steps < _FEWEST_STEPS_SHARING or not _may_be_named_for_recurring(part):
            continue
        if part.free_symbols <= parameters and _size(part) > _LONG_CONSTANT:
            constants.add(part)
    return constants


def _with_definitions_merged(steps: Iterable[Step], room: TextWidth) -> list[Step]:
    """Move the definitions of each "where" step into the step before it, if they belong there."""
    merged: list[Step] = []
    for step in steps:
        if merged and _belongs_to(step, merged[-1], room):
            merged[-1] = replace(merged[-1], equations=merged[-1].equations + step.equations)
        else:
            merged.append(step)
    return merged


def _belongs_to(step: Step, previous: Step, room: TextWidth) -> bool:
    """Return whether a step holds definitions that follow other definitions, or that fit the row of their formula."""
    if step.text != _WHERE or not previous.equations:
        return False
    return previous.text == _WHERE or len(displayed_rows(previous.equations + step.equations, "", room)) == 1


class _Abbreviator:
    """An _Abbreviator shortens the steps of one proposition in turn, and remembers the names that it has given.

    It avoids the letters whose LaTeX is `taken`, always names the `constants`, and makes each term fit the `room`.
    """

    def __init__(self, taken: set[str], constants: set[sp.Expr], room: TextWidth) -> None:
        self._room = room
        self._constants = constants
        self._unused_letters = (letter for letter in _all_letters() if latex(sp.Symbol(letter)) not in taken)
        self._name_of_part: dict[sp.Expr, sp.Expr] = {}

    def shortened(self, step: Step) -> list[Step]:
        """Return the step with names for its parts, and then a "where" step if it is the first to use some of them."""
        equations = list(step.equations)
        for part, name in self._name_of_part.items():
            equations = _with_name(equations, part, name)

        definitions: list[Relation] = []
        for _ in range(round(_MOST_NAMES * PAGE.digits / self._room.digits)):
            both = equations + definitions
            part = (
                self._shared_constant(equations) or _part_that_overflows(both, self._room) or _best_repeated_part(both)
            )
            if part is None:
                break
            name = self._new_name(part, both)
            equations = _with_name(equations, part, name)
            definitions = [*_with_name(definitions, part, name), definition(name, part)]

        # A step that is itself a list of definitions simply gets longer.
        if not definitions or all(is_definition(relation) for relation in equations):
            return [replace(step, equations=(*equations, *definitions))]
        return [replace(step, equations=tuple(equations)), Step(say(_WHERE), tuple(definitions))]

    def _shared_constant(self, relations: Sequence[Relation]) -> sp.Expr | None:
        """Return one of the shared constants that still stands in the relations, other than in a definition."""
        results = [relation for relation in relations if not is_definition(relation)]
        return next((part for part in _candidates(results) if part in self._constants), None)

    def _new_name(self, part: sp.Expr, relations: Sequence[Relation]) -> sp.Expr:
        """Give a part the next letter: as a function of the running variables that it contains, or else as a symbol."""
        letter = next(self._unused_letters)
        variables = sorted(part.free_symbols & _running_variables(relations), key=str)
        name = sp.Function(letter)(*variables) if variables else auxiliary(letter, signed=True)
        self._name_of_part[part] = name
        return name


def _all_letters() -> Iterator[str]:
    """Yield A, B, E, …, and then A_1, B_1, … without end."""
    yield from _LETTERS
    for number in count(1):
        for letter in _LETTERS:
            yield f"{letter}_{number}"


def _running_variables(relations: Sequence[Relation]) -> set[sp.Symbol]:
    """Return the symbols that a name must show as its arguments.

    They are the inputs, the arguments of a function that is being defined or has cases, and the variables of sums and
    integrals.
    """
    variables = {X, Y}
    for relation in relations:
        is_defined_here = relation.signs[0] == DEFINED or isinstance(relation.rhs, Cases)
        if isinstance(relation.lhs, AppliedUndef) and is_defined_here:
            variables.update(relation.lhs.args)
        for operator in relation.atoms(sp.Sum, sp.Product, sp.Integral):
            variables.update(operator.variables)
    return variables


def _with_name(relations: Sequence[Relation], part: sp.Expr, name: sp.Expr) -> list[Relation]:
    """Put a name in place of a part, wherever that stands in the relations."""

    def substitute(expr: sp.Basic) -> sp.Basic:
        if expr == part:
            return name
        if isinstance(expr, Case):  # its conditions stay in the parameters themselves
            return Case(substitute(expr.value), *expr.conditions)
        if expr.is_Pow and _underlying_root(expr) == part:
            # If A stands for √u, then u^(3/2) is A³.
            return name ** (2 * expr.exp)
        if expr.is_Mul and part.is_Mul and set(part.args) < set(expr.args):
            # The part is some of the factors of this product.
            others = [substitute(factor) for factor in expr.args if factor not in part.args]
            return name * sp.Mul(*others)
        arguments = tuple(map(substitute, expr.args))
        # Rebuilding a formula lets SymPy rearrange it, so one that has not changed is kept.
        return expr if arguments == expr.args else expr.func(*arguments)

    return [relation.mapped(substitute) for relation in relations]


def _underlying_root(expr: sp.Expr) -> sp.Expr:
    """Return √u for any odd power of √u, so that all those powers share one name. Other formulas stay as they are."""
    if expr.is_Pow and expr.exp.is_Rational and expr.exp.q == 2:
        return sp.Pow(expr.base, sp.S.Half, evaluate=False)
    return expr


def _compound_parts(expr: sp.Basic) -> Iterator[sp.Expr]:
    """Yield the parts of a formula, at any depth, that could have a name.

    A name is a scalar, so it cannot stand for a matrix. An expansion (a `Series`) is there to show its terms, so only
    they can be named, and the same goes for the values of `Cases`. The order g of a remainder O(g) is left alone.
    """
    if isinstance(expr, BigO | SmallO):
        return
    for part in [expr.value] if isinstance(expr, Case) else expr.args:
        if isinstance(part, sp.Expr) and part.args and not part.is_Matrix and not isinstance(part, Series | Cases):
            yield part
        yield from _compound_parts(part)


def _candidates(relations: Iterable[Relation]) -> Iterator[sp.Expr]:
    """Yield each compound part of the relations as often as it occurs. The powers of a root count as that root."""
    for relation in relations:
        for part in _compound_parts(relation):
            yield _underlying_root(part)


def _may_be_named_for_recurring(part: sp.Expr) -> bool:
    """Return whether a part may be named just because it recurs.

    A product may not, since it reads well as it is. Nor may a part with one of the derivation's own functions in it,
    such as φ(x), which the name would hide.
    """
    return not part.is_Mul and not part.has(AppliedUndef)


@lru_cache(4096)
def _size(expr: sp.Expr) -> float:
    return width(latex(expr))


def _best_repeated_part(relations: Sequence[Relation]) -> sp.Expr | None:
    """Return the repeated part whose name would save the most width, or None if none would save enough.

    A part with a running variable stays in sight, since its name would need arguments, as in A(x, k), and save less.
    """
    running_variables = _running_variables(relations)
    savings = {}
    for part, times in Counter(_candidates(relations)).items():
        if times == 1 or not _may_be_named_for_recurring(part) or part.free_symbols & running_variables:
            continue
        # The part is still written once, in its definition.
        saving = (times - 1) * _size(part)
        if _size(part) >= _NARROWEST_REPEATED_PART and saving >= _LEAST_SAVING:
            savings[part] = saving
    return max(savings, key=lambda part: savings[part], default=None)


def _part_that_overflows(relations: Sequence[Relation], room: TextWidth) -> sp.Expr | None:
    """Return a part to name because some term does not fit a line, or None if all fit or none can be helped.

    A repeated part is preferred, since its name shortens other terms too.
    """
    for relation in relations:
        limit = room_for_a_term(relation.lhs, room, is_in_cases=isinstance(relation.rhs, Cases))
        for term in _terms_of(relation):
            widest = _widest_part(term) if _size(term) > limit else None
            if widest is not None:
                return _best_repeated_part(relations) or widest
    return None


def _terms_of(relation: Relation) -> Iterator[sp.Expr]:
    """Yield the terms of each side of a relation, and of each case of a side that has cases."""
    for side in relation.sides:
        formulas = [case.value for case in side.args] if isinstance(side, Cases) else [side]
        for formula in formulas:
            yield from ordered_terms(formula)


def _is_a_name(part: sp.Expr) -> bool:
    """Return whether a part is as short as a name for it would be, such as A(x, y)."""
    return isinstance(part, AppliedUndef) and all(argument.is_Symbol for argument in part.args)


def _widest_part(term: sp.Expr) -> sp.Expr | None:
    """Return the part of a term whose name would shorten it most, or None if all its parts are tiny.

    A sum counts double, since its definition can be broken into lines. The second half of a product of more than three
    factors is a part too, since it may have no one factor that is wide.
    """
    parts = [part for part in _compound_parts(term) if not _is_a_name(part)]
    if term.is_Mul and len(term.args) > 3:
        parts.append(sp.Mul(*term.args[len(term.args) // 2 :]))

    def weight(part: sp.Expr) -> float:
        return 2 * _size(part) if part.is_Add else _size(part)

    widest = max(parts, key=weight, default=None)
    if widest is None or weight(widest) <= _WIDTH_OF_A_NAME:
        return None
    return widest

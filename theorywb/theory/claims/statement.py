"""Reading the text of a claim into two formulas and a relation, and reading the values of n that it is about.

A claim may be a chain, such as a <= b <= c, which becomes one `Statement` for each of its signs. The text is only cut
at those signs here. Each side is then read by the question's own `Language`, so no text reaches SymPy's parser.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import sympy as sp
from sympy.core.function import AppliedUndef

from theorywb.base import advice
from theorywb.base.errors import InputError
from theorywb.base.vocabulary import Place
from theorywb.formulas import formula
from theorywb.formulas.chains import open_brackets, split_at_signs
from theorywb.formulas.symbols import INDEX, NOISE_VARIANCE, N, Z
from theorywb.formulas.syntax import MAX_LENGTH
from theorywb.model.parameters import notify_of_lookalikes, refuse_unset
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.language import Ingredient, Total, in_n, ingredients
from theorywb.theory.question import Question

# The variables of claims. Every other symbol is a parameter.
VARIABLES = (N, Z, INDEX)

# The other spellings of orders, as they may be pasted from a paper.
_SPELLINGS = {"Θ": "Theta", "Ω": "Omega"}

# A whole side that is an order, such as O(sqrt(n)), and the start of an order anywhere in a side.
_ORDER = re.compile(r"\s*\\?(?P<name>Theta|Θ|Omega|Ω|O|o)\s*(?P<argument>\(.*\))\s*", re.DOTALL)
_START_OF_ORDER = re.compile(r"(?<!\w)(Theta|Θ|Omega|Ω|O|o)\(")

# The signs that may stand before each order: f <= O(g) means something, and f >= O(g) does not.
_SIGNS_BEFORE_ORDER = {"Theta": ("==",), "O": ("==", "<=", "<"), "o": ("==", "<=", "<"), "Omega": ("==", ">=", ">")}


@dataclass(frozen=True)
class Statement:
    """A Statement says that the formulas `left` and `right` stand in a `relation`.

    The relation is ==, <=, <, >=, >, ~, Theta, O, o or Omega. For f == O(g) it is "O", and `right` is g.

    `sums` are the sums over the eigenvalues as they were typed. They include any that cancel when the formulas are
    read, because sum(1) == sum(1) must be refused for diverging and not be proved.
    """

    left: sp.Expr
    relation: str
    right: sp.Expr
    sums: frozenset[Total] = frozenset()

    @property
    def is_asymptotic(self) -> bool:
        return self.relation in ("~", *_SIGNS_BEFORE_ORDER)

    @property
    def is_identity(self) -> bool:
        return self.relation == "=="

    @property
    def is_strict(self) -> bool:
        return self.relation in ("<", ">")

    @property
    def says_left_is_larger(self) -> bool:
        return self.relation in (">", ">=")

    @property
    def ordered_sides(self) -> tuple[sp.Expr, sp.Expr]:
        """The side that is said to be the smaller, and then the other. Any relation but > and >= keeps its order."""
        if self.says_left_is_larger:
            return self.right, self.left
        return self.left, self.right

    @property
    def difference(self) -> sp.Expr:
        """The side that is said to be the larger minus the other, which is negative where an inequality fails."""
        smaller, larger = self.ordered_sides
        return larger - smaller

    @property
    def symbols(self) -> set[sp.Symbol]:
        return self.left.free_symbols | self.right.free_symbols

    @property
    def ingredients(self) -> list[sp.Expr]:
        """The parts of the two sides that only the spectrum can give, such as lambda_k and logdet(z)."""
        return ingredients(sp.Tuple(self.left, self.right))

    @property
    def has_quantities(self) -> bool:
        """Whether it names a quantity, such as mse_lc. That depends on the noise, although its formula hides it."""
        return not all(isinstance(part, Ingredient) for part in self.ingredients)

    @property
    def quantity_names(self) -> set[str]:
        """The names of all its quantities, even of one inside a sum or inside logdet(…)."""
        return {call.name for call in sp.Tuple(self.left, self.right).atoms(AppliedUndef)}

    @property
    def variable(self) -> sp.Symbol | None:
        """The first of n, z and k that it has, or None. An asymptotic statement has only the one that tends to ∞."""
        return next((symbol for symbol in VARIABLES if symbol in self.symbols), None)

    def with_sides_rewritten(self, rewrite: Callable[[sp.Expr], sp.Expr]) -> Statement:
        """Return the same relation between rewrite(left) and rewrite(right)."""
        return replace(self, left=rewrite(self.left), right=rewrite(self.right))


def read_sample_sizes(given: object) -> SearchRange:
    """Read the values of n that a claim is about: a list, a range such as "10..1e6", or for None every n ≥ 1."""
    if given is None:
        return SearchRange(N, sp.S.One, is_whole=True)
    if not isinstance(given, str) or ".." not in given:
        listed = sorted(set(formula.constants(given, "n", positive=True)))
        return SearchRange(N, listed[0], listed[-1], is_whole=True, listed=tuple(listed))

    start, _, end = (part.strip() for part in given.partition(".."))
    is_endless = end in ("inf", "oo", "∞")
    high = sp.oo if is_endless else sp.floor(formula.constant(end, "The end of the range of n"))
    low = sp.ceiling(formula.constant(start, "The start of the range of n", positive=True))
    if low > high:
        raise InputError(f"The range {given} contains no whole number n.")
    return SearchRange(N, low, high, is_whole=True)


def read_claim(text: object, question: Question, is_n_given: bool, unknown: sp.Symbol | None = None) -> list[Statement]:
    """Read a claim into one statement for each of its signs.

    `is_n_given` says whether the user chose values of n. `unknown` is the constant whose best value is sought, if any.
    """
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise InputError(
            f'A claim must be a string of at most {MAX_LENGTH} characters, such as "information <= sqrt(n)/2".'
        )
    sides, signs = split_at_signs(text)
    if not signs or "!=" in signs:
        raise InputError(f"The claim {text!r} needs one of ==, <=, <, >=, > and ~ between two formulas.")

    if unknown is not None:
        question = _with_unknown_declared(question, unknown)

    statements = []
    for j, sign in enumerate(signs):
        statement = _read_statement(sides[j], sign, sides[j + 1], question)
        if unknown in statement.symbols:
            _require_inequality(statement, unknown)
        _refuse_unknown_names(statement, question, unknown)
        statements.append(_in_final_variables(statement, question, is_n_given))
    return statements


def _with_unknown_declared(question: Question, unknown: sp.Symbol) -> Question:
    """Return a question whose language reads the name of the unknown constant as this symbol, which may be negative."""
    language = question.language
    scope = replace(language.scope, variables={**language.scope.variables, unknown.name: unknown})
    defined = {}
    for name, definition in language.defined.items():
        namesakes = {symbol: unknown for symbol in definition.free_symbols if symbol.name == unknown.name}
        defined[name] = definition.xreplace(namesakes)
    return replace(question, language=replace(language, scope=scope, defined=defined))


def _require_inequality(statement: Statement, unknown: sp.Symbol) -> None:
    """Raise InputError unless a statement with an unknown constant is an inequality, and so has a best constant."""
    if statement.is_identity:
        raise InputError(
            f"--find needs an inequality, but the claim with {unknown} is an identity. Write it with <= or >=, or use "
            "`derive` to get a formula."
        )
    if statement.is_asymptotic:
        raise InputError(
            f"--find needs an inequality, but the claim with {unknown} is asymptotic. Write it with <= or >=, or use "
            "`rate` to get the constant of a leading term."
        )


def _is_one_bracket(text: str) -> bool:
    """Say whether the bracket that opens a text stays open to its end, as it does in "(a + b)" and not "(a) + (b)"."""
    return all(open_brackets(text[:end]) for end in range(1, len(text)))


def _read_statement(left: str, relation: str, right: str, question: Question) -> Statement:
    """Read two sides and the sign between them. An order on the right, as in f == O(g), becomes the relation."""
    order = _ORDER.fullmatch(right)
    if order and _is_one_bracket(order["argument"]):
        name = _SPELLINGS.get(order["name"], order["name"])
        if relation not in _SIGNS_BEFORE_ORDER[name]:
            raise InputError(
                f"{name}(…) must follow the sign {' or '.join(_SIGNS_BEFORE_ORDER[name])}, and not {relation}."
            )
        relation = name
        right = order["argument"]
    if _START_OF_ORDER.search(left + " " + right):
        raise InputError(
            "O(…), o(…), Theta(…) or Omega(…) must stand alone on the right side of a claim. Move the other terms to "
            "the left, as in information - sqrt(n)/2 == O(1)."
        )

    language = question.language
    left_formula = language.read(left, "The claim", with_index=True)
    right_formula = language.read(right, "The claim", with_index=True)
    sums = language.sums_in(left) | language.sums_in(right)
    return Statement(left_formula, relation, right_formula, frozenset(sums))


def _refuse_unknown_names(statement: Statement, question: Question, unknown: sp.Symbol | None) -> None:
    """Raise InputError for a name that is probably a misspelling, or a constant that the user forgot to set.

    A claim is about every value of its symbols, so "information <= C*sqrt(n)" would be refuted by a small C. A name
    that the problem does not have is therefore accepted only where "for every value" makes sense: on both sides, inside
    an ingredient such as a sum, or as a constant factor of an order. It gets a notice there if it often stands for
    something else, as sigma2 does. The `unknown` constant of --find may stand anywhere.
    """
    known = {*VARIABLES, NOISE_VARIANCE, unknown, *question.sample_values, *question.assumed.parameters}
    foreign = statement.symbols - known
    right = statement.right
    if statement.relation in _SIGNS_BEFORE_ORDER:
        factor, right = right.as_independent(*VARIABLES, as_Add=False)
        if right == 1:  # the order is a constant, as O(sqrt(N)) is, where N is more likely meant as n
            right = sp.Mul(*(symbol for symbol in factor.free_symbols if advice.reminder(symbol.name, Place.CURVE)))

    inside_ingredients = sp.Tuple(*statement.ingredients).free_symbols
    on_one_side_only = statement.left.free_symbols ^ right.free_symbols
    unset = (foreign & on_one_side_only) - inside_ingredients
    try:
        refuse_unset(unset, Place.CURVE, question.language.scope.variables)
    except InputError as error:
        raise InputError(f"The claim: {error}") from None
    notify_of_lookalikes(foreign, Place.CURVE)


def _in_final_variables(statement: Statement, question: Question, is_n_given: bool) -> Statement:
    """Put the question's noise variance into a statement, and write z as n over the ridge if n is involved at all.

    Otherwise z stays a variable, and the statement is about every real z > 0.
    """
    setting = question.setting
    names_a_quantity = bool((statement.left + statement.right).atoms(AppliedUndef))  # each is a function of n
    has_n_in_noise = NOISE_VARIANCE in statement.symbols and setting.noise.has(N)
    if is_n_given or N in statement.symbols or names_a_quantity or has_n_in_noise:
        statement = statement.with_sides_rewritten(lambda side: in_n(side, setting))
    else:
        statement = statement.with_sides_rewritten(lambda side: side.xreplace({NOISE_VARIANCE: setting.noise}))

    if statement.is_asymptotic and len(statement.symbols & set(VARIABLES)) != 1:
        raise InputError(
            "An asymptotic claim must depend on exactly one of n, z and k, which is the variable that tends to ∞."
        )
    return statement

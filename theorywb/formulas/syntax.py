"""The grammar of the formula language. Text becomes a tree of Python's `ast` nodes, which is never compiled or run."""

from __future__ import annotations

import ast
import copy
import re
import unicodedata
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from decimal import Decimal
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, cast

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from theorywb.base.errors import InputError, LimitError
from theorywb.formulas.tokens import FUNCTION_NAMES, TERMINALS, TYPOGRAPHY, Juxtaposition, NotationError, plain_name

MAX_LENGTH = 10_000
MAX_DEPTH = 60
MAX_CONSTANT_DIGITS = 1000
_SHORT_CHAIN = 12  # operations in a row; a longer sum or product is built as a balanced tree

_GRAMMAR = """
start: items
items: item ("," item)* ","?
?item: test | NAME "=" test -> keyword
?test: either | either IF either ELSE test -> conditional
?either: both (OR both)*
?both: comparison (AND comparison)*
?comparison: sum (COMPARE sum)*
?sum: product (SIGN product)*
?product: signed ((TIMES | TRANSPOSED) signed | JOIN power)*
?signed: power | SIGN signed -> negated
?power: suffixed | suffixed POWER signed -> raised
?suffixed: atom | suffixed SUPERSCRIPT -> superscript | suffixed POSITIVE_PART -> positive_part
?atom: simple | ROOT simple -> root
?simple: NUMBER -> number
    | NAME -> name
    | FIXED -> fixed
    | NAME CALL OPEN [items] CLOSE -> call
    | OPEN items CLOSE -> bracketed
    | BAR test END_BAR -> bars
    | ANGLE sum "," sum END_ANGLE -> angles
    | FRACTION OPEN test CLOSE JOIN OPEN test CLOSE -> fraction
%declare JOIN CALL END_BAR ANGLE END_ANGLE FRACTION OR IF ELSE
"""
_HEADING = re.compile(r"[\s$]*[\w\\{}]+\s*(?:\\left)?[(\[]([^()\[\]=]*?)(?:\\right)?[)\]]\s*:?=(?!=)")
_COMPARISONS = {"<": ast.Lt, ">": ast.Gt, "==": ast.Eq, "!=": ast.NotEq, "≠": ast.NotEq, r"\neq": ast.NotEq}
_COMPARISONS |= dict.fromkeys(("<=", "≤", r"\le", r"\leq"), ast.LtE) | dict.fromkeys(
    (">=", "≥", r"\ge", r"\geq"), ast.GtE
)
_KEYWORDS = {"length_scale": "length", "lengthscale": "length", "periodicity": "period"}
_text: ContextVar[str] = ContextVar("text")  # that which is being parsed, for the messages


def parse(text: str) -> ast.expr:
    """The syntax tree of a formula, with each number as a Decimal. A heading such as `k(x, y) =` is passed over.

    >>> ast.unparse(parse("k(x, x') = a e^(-|x - x'|)"))
    'a * e ** (-abs(x - y))'
    """
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text)} characters; the limit is {MAX_LENGTH}.")
    if not text.strip():
        raise InputError("The formula is empty.")
    _text.set(text)
    try:
        tree: ast.expr = _parser().parse(_source(text))  # type: ignore[assignment]
    except (NotationError, UnexpectedCharacters, UnexpectedToken) as error:
        place, cause = _fault(error)
        where = "its end" if place is None else f"character {place + 1} ({text[place : place + 12]!r})"
        raise InputError(f"Cannot read the formula {text!r} at {where}: {cause}.") from None
    if _depth(tree) > MAX_DEPTH:
        raise InputError(f"The formula is nested more than {MAX_DEPTH} operations deep.")
    return tree


def heading(text: str) -> list[str]:
    """The names between the brackets of a heading such as `k(s, t) =`."""
    found = _HEADING.match(text.translate(TYPOGRAPHY))
    return [plain_name(name.strip()) for name in found[1].split(";")[0].split(",")] if found else []


def heading_text(text: str) -> str:
    """The heading of a formula as it was typed, with a space after it. It is empty if there is no heading."""
    found = _HEADING.match(text.translate(TYPOGRAPHY))
    return f"{text[: found.end()]} " if found else ""


def unparse(tree: ast.expr) -> str:
    """Text that `parse` reads as this tree.

    >>> unparse(parse("0.1 e^(-|x - y|)"))
    '0.1 * e^(-abs(x - y))'
    """
    typed = {name for node in ast.walk(tree) if (name := typed_name(node))}
    printable = with_parameters(copy.deepcopy(tree), typed)
    for node in ast.walk(printable):
        if isinstance(node, ast.Constant) and isinstance(node.value, Decimal):
            node.value = _Digits(node.value)
    return ast.unparse(printable).replace(" ** ", "^")


class _Digits(Decimal):
    """A number that `ast.unparse` prints as its digits."""

    def __repr__(self) -> str:
        return str(self).lower()


def renamed(text: str, names: dict[str, str]) -> str:
    """The text of a valid formula without its heading, and with other names in place of some that are not called."""
    parts, done = [], len(_source(text)) - len(_source(text).lstrip())
    for token, following in pairwise([*_parser().lex(_source(text)), Token("END", "")]):
        if token.type == "NAME" and following.type not in ("CALL", "EQUAL") and plain_name(token) in names:
            parts += [text[done : token.start_pos], names[plain_name(token)]]
            done = token.end_pos or 0
    return "".join(parts) + text[done:]


def typed_name(node: ast.AST) -> str | None:
    """The name that was typed for a constant such as Pi, or the E of E^t. With a value, that name is a parameter."""
    return getattr(node, "typed_name", None)


def with_parameters(tree: ast.expr, names: Collection[str]) -> ast.expr:
    """The tree in which these names are parameters, even where they would be constants.

    >>> free_names(with_parameters(parse("E^2 cos(Pi r)"), ["E"]))
    ['E', 'pi', 'r']
    """

    class Parameters(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            name = typed_name(node)
            return ast.Name(name) if name is not None and name in names else self.generic_visit(node)

    return cast(ast.expr, Parameters().visit(tree))


def free_names(node: ast.AST) -> list[str]:
    """The names that are not called, from the left."""
    if isinstance(node, ast.Name):
        return [node.id]
    parts = [*node.args, *node.keywords] if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return list(dict.fromkeys(name for part in parts for name in free_names(part)))


def _source(text: str) -> str:
    source = text.translate(TYPOGRAPHY)
    return " " * found.end() + source[found.end() :] if (found := _HEADING.match(source)) else source


def _fault(error: Any) -> tuple[int | None, str]:
    if isinstance(error, NotationError):
        return error.place, str(error)
    if isinstance(error, UnexpectedCharacters):
        return error.pos_in_stream, f"{error.char} is not part of the formula language"
    if error.token.type == "$END":
        return None, "a number or a name is missing"
    causes = {"NUMBER": "an operator is missing before this number", "EQUAL": "write == for a comparison"}
    return error.token.start_pos, causes.get(error.token.type, "this cannot stand here")


@cache
def _parser() -> Lark:
    postlex: Any = Juxtaposition()
    return Lark(_GRAMMAR + TERMINALS, parser="lalr", lexer="basic", postlex=postlex, transformer=_Nodes())


class _Part(NamedTuple):
    """A node and its place in the text. `loose` is an exponent or a radicand without brackets, at its right end."""

    node: Any
    start: int
    end: int
    is_bracketed: bool = False
    loose: _Part | None = None
    is_wide: bool = False  # whether `loose` might take in the next factor even across a space

    @property
    def text(self) -> str:
        return _text.get()[self.start : self.end]


def _spanning(node: Any, first: Any, last: Any, **facts: Any) -> _Part:
    start, end = (getattr(first, "start_pos", None), getattr(last, "end_pos", None))
    return _Part(node, first.start if start is None else start, last.end if end is None else end, **facts)


def _called(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name), list(arguments), [])


def _constant(text: str) -> ast.Constant:
    return ast.Constant(Decimal(text))  # type: ignore[arg-type]


def _foreign_constant(name: str) -> ast.expr | None:
    """The value of a name that is a constant in Mathematica, SymPy, MATLAB or C."""
    if name in ("Pi", "PI", "M_PI"):
        return ast.Name("pi")
    if name in ("Infinity", "Inf", "oo"):
        return ast.Name("inf")
    if name == "EulerGamma":
        return ast.UnaryOp(ast.USub(), _called("digamma", _constant("1")))
    if name == "GoldenRatio":
        numerator = ast.BinOp(_constant("1"), ast.Add(), _called("sqrt", _constant("5")))
        return ast.BinOp(numerator, ast.Div(), _constant("2"))
    return None


def _usually(constant: ast.expr, name: str) -> ast.expr:
    """The node of a constant, which remembers that it was typed as a name that could also be a parameter's."""
    vars(constant)["typed_name"] = name
    return constant


@v_args(inline=True)
class _Nodes(Transformer):
    """One method for each rule of the grammar."""

    def start(self, items: list[_Part]) -> ast.expr:
        nodes = _positional(items)
        return nodes[0] if len(nodes) == 1 else ast.Tuple(nodes)

    def items(self, *items: _Part) -> list[_Part]:
        return list(items)

    def keyword(self, name: Token, value: _Part) -> _Part:
        return _spanning(ast.keyword(_KEYWORDS.get(name, plain_name(name)), value.node), name, value)

    def conditional(self, value: _Part, _: Token, test: _Part, __: Token, other: _Part) -> _Part:
        return _spanning(_called("where", test.node, value.node, other.node), value, other)

    def either(self, *parts: Any) -> _Part:
        return _spanning(ast.BoolOp(ast.Or(), [part.node for part in parts[::2]]), parts[0], parts[-1])

    def both(self, *parts: Any) -> _Part:
        return _spanning(ast.BoolOp(ast.And(), [part.node for part in parts[::2]]), parts[0], parts[-1])

    def comparison(self, *parts: Any) -> _Part:
        signs: Any = [_COMPARISONS[sign]() for sign in parts[1::2]]
        return _spanning(ast.Compare(parts[0].node, signs, [part.node for part in parts[2::2]]), parts[0], parts[-1])

    def sum(self, *parts: Any) -> _Part:
        links = [(sign == "-", part.node) for sign, part in zip(("+", *parts[1::2]), parts[::2], strict=True)]
        return _spanning(_chain(links, (ast.Add, ast.Sub)), parts[0], parts[-1])

    def product(self, *parts: Any) -> _Part:
        links: list[tuple[bool, ast.expr]] = []
        for sign, part in _factors(parts):
            if sign.type == "TRANSPOSED" or sign in ("@", "∧", r"\wedge"):
                name = "min" if sign in ("∧", r"\wedge") else "dot"
                links[-1] = links[-1][0], _signed(lambda left: _called(name, left, part.node), links[-1][1])  # noqa: B023
            elif sign == "%":
                links = [(False, _called("mod", _chain(links, (ast.Mult, ast.Div)), part.node))]
            else:
                links.append((sign.endswith("/"), part.node))
        return _spanning(_chain(links, (ast.Mult, ast.Div)), parts[0], parts[-1])

    def negated(self, sign: Token, part: _Part) -> _Part:
        node = ast.UnaryOp(ast.USub() if sign == "-" else ast.UAdd(), part.node)
        return _spanning(node, sign, part, loose=part.loose, is_wide=part.is_wide)

    def raised(self, base: _Part, _: Token, exponent: _Part) -> _Part:
        base_node = _usually(ast.Name("e"), "E") if base.text == "E" else base.node
        node = ast.BinOp(base_node, ast.Pow(), exponent.node)
        is_wide = base.text == "e" or exponent.text[0] in "-−+"
        return _spanning(node, base, exponent, loose=None if exponent.is_bracketed else exponent, is_wide=is_wide)

    def superscript(self, base: _Part, digits: Token) -> _Part:
        size = _constant(unicodedata.normalize("NFKC", digits.lstrip("⁻"))[:MAX_CONSTANT_DIGITS])
        exponent = ast.UnaryOp(ast.USub(), size) if digits.startswith("⁻") else size
        return _spanning(ast.BinOp(base.node, ast.Pow(), exponent), base, digits)

    def positive_part(self, part: _Part, mark: Token) -> _Part:
        return _spanning(_called("max", part.node, _constant("0")), part, mark)

    def root(self, sign: Token, part: _Part) -> _Part:
        return _spanning(_called("sqrt", part.node), sign, part, loose=None if part.is_bracketed else part)

    def number(self, digits: Token) -> _Part:
        exponent = digits.lower().partition("e")[2] or "0"
        if len(digits) > MAX_CONSTANT_DIGITS or abs(int(exponent)) > MAX_CONSTANT_DIGITS:
            raise too_large()
        return _spanning(_constant(digits), digits, digits)

    def fixed(self, word: Token) -> _Part:
        return _spanning(ast.Constant("fixed"), word, word)

    def name(self, spelled: Token) -> _Part:
        name = plain_name(spelled)
        node: ast.expr = ast.Name(name)
        if name == "xx'":
            node = ast.BinOp(ast.Name("x"), ast.Mult(), ast.Name("y"))
        elif spelled == "math.tau":
            node = ast.BinOp(_constant("2"), ast.Mult(), ast.Name("pi"))
        elif not spelled.startswith("\\") and (constant := _foreign_constant(name)):  # LaTeX's \Pi is a parameter
            node = _usually(constant, name)
        return _spanning(node, spelled, spelled)

    def call(self, spelled: Token, _: Token, first: Token, items: list[_Part] | None, last: Token) -> _Part:
        name, items = plain_name(spelled), items or []
        arguments = [item.node for item in items if not isinstance(item.node, ast.keyword)]
        keywords = [item.node for item in items[len(arguments) :]]
        if not all(isinstance(keyword, ast.keyword) for keyword in keywords):
            raise NotationError(first.start_pos, "arguments with names come after those without")
        if first == "[" and name in ("x", "y"):
            raise NotationError(spelled.start_pos, f"the coordinates are called {name}1, {name}2 and so on")
        node = ast.Call(ast.Name(name), arguments[::-1] if (name, first) == ("Log", "[") else arguments, keywords)
        vars(node)["as_product"] = f"{_text.get()[: spelled.end_pos]}*{_text.get()[first.start_pos :]}"
        return _spanning(node, spelled, last, is_bracketed=True)

    def bracketed(self, first: Token, items: list[_Part], last: Token) -> _Part:
        nodes = _positional(items)
        node = ast.List(nodes) if first == "[" else nodes[0] if len(nodes) == 1 else ast.Tuple(nodes)
        return _spanning(node, first, last, is_bracketed=True)

    def bars(self, first: Token, part: _Part, last: Token) -> _Part:
        is_double = (part.start, part.end) == (first.end_pos, last.start_pos) and part.text[0] == part.text[-1] == "|"
        node = part.node if is_double and part.is_bracketed else _called("abs", part.node)
        return _spanning(node, first, last, is_bracketed=True)

    def angles(self, first: Token, left: _Part, right: _Part, last: Token) -> _Part:
        return _spanning(_called("dot", left.node, right.node), first, last, is_bracketed=True)

    def fraction(self, *parts: Any) -> _Part:
        return _spanning(ast.BinOp(parts[2].node, ast.Div(), parts[6].node), parts[0], parts[-1], is_bracketed=True)


def too_large() -> InputError:
    return LimitError(f"The formula has a constant that is too large: the limit is {MAX_CONSTANT_DIGITS} digits.")


def _positional(items: list[_Part]) -> list[ast.expr]:
    for item in items:
        if isinstance(item.node, ast.keyword):
            raise NotationError(item.start, "only an argument can be given a name with =")
    return [item.node for item in items]


def _signed(change: Any, node: ast.expr) -> ast.expr:
    """The change of a node, inside any minus sign before it."""
    return ast.UnaryOp(node.op, change(node.operand)) if isinstance(node, ast.UnaryOp) else change(node)


def _factors(parts: tuple[Any, ...]) -> list[tuple[Token, _Part]]:
    """Each factor with the sign before it. An implicit product that could be read in two ways is refused."""
    given = list(zip((Token("TIMES", "*"), *parts[1::2]), parts[::2], strict=True))
    found = given[:1]
    for i, (sign, part) in enumerate(given[1:], 1):
        before, last = found[-1]
        if sign.type == "JOIN" and (function := _function_of(last.node)):
            found[-1] = before, _applied(function, last, part)
            continue
        if sign.type == "JOIN" and before.endswith("/"):
            raise _ambiguous([last, *_joined(given[i:])])
        touches = last.end == part.start and not part.is_bracketed
        if sign.type == "JOIN" and last.loose and (last.is_wide or touches):
            raise _ambiguous([last.loose, *_joined(given[i:])])
        found.append((sign, part))
    return found


def _joined(factors: list[tuple[Token, _Part]]) -> Iterator[_Part]:
    for sign, part in factors:
        if sign.type != "JOIN":
            return
        yield part


def _function_of(node: ast.expr) -> str | None:
    """The name, if the node is that of a function without its argument, or a power of one."""
    node = node.operand if isinstance(node, ast.UnaryOp) else node
    node = node.left if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow) else node
    return node.id if isinstance(node, ast.Name) and node.id.lower() in FUNCTION_NAMES else None


def _applied(function: str, head: _Part, argument: _Part) -> _Part:
    """sin²(t) is sin(t)². Without brackets the end of the argument is open to doubt."""

    def power(node: Any) -> ast.expr:
        if not (argument.is_bracketed and isinstance(node, ast.BinOp) and isinstance(node.right, ast.Constant)):
            example = f"{function}({argument.text})" + "^2" * isinstance(node, ast.BinOp)
            raise NotationError(head.start, f"a function takes its argument in brackets, before any power: {example}")
        return ast.BinOp(_called(function, argument.node), ast.Pow(), node.right)

    return _spanning(_signed(power, head.node), head, argument)


def _ambiguous(run: list[_Part]) -> NotationError:
    product, text = "*".join(part.text for part in run), _text.get()
    inside, outside = (text[: run[0].start] + middle + text[run[-1].end :] for middle in (f"({product})", product))
    return NotationError(run[1].start, f"it could mean {inside} or {outside}. Type the one that you mean")


def _chain(links: list[tuple[bool, ast.expr]], operators: tuple[type[ast.operator], ...]) -> ast.expr:
    """Operands, each with whether it is inverted. The result leaves out the first one's inversion."""
    if len(links) == 1:
        return links[0][1]
    middle = len(links) // 2 if len(links) > _SHORT_CHAIN else len(links) - 1
    left, right = links[:middle], links[middle:]
    return ast.BinOp(_chain(left, operators), operators[left[0][0] != right[0][0]](), _chain(right, operators))


def _depth(tree: ast.AST) -> int:
    depth, level = 0, [tree]
    while level := [child for node in level for child in ast.iter_child_nodes(node)]:
        depth += 1
    return depth - 1


def operands(node: ast.expr, *operators: type[ast.operator]) -> list[ast.expr]:
    """List the parts that these operators join at the top of a tree, such as the factors of a product."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, operators):
        return [*operands(node.left, *operators), *operands(node.right, *operators)]
    return [node]

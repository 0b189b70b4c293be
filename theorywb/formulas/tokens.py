"""The spellings of papers, LaTeX, NumPy and MATLAB, reduced to the tokens that the grammar in `syntax` expects."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

from lark import Token

FUNCTION_NAMES = frozenset(
    [
        "exp",
        "log",
        "ln",
        "log2",
        "log10",
        "sqrt",
        "abs",
        "sign",
        "min",
        "max",
        "sin",
        "cos",
        "tan",
        "cot",
        "sec",
        "csc",
        "sinh",
        "cosh",
        "tanh",
        "coth",
        "sech",
        "asin",
        "acos",
        "atan",
        "asinh",
        "acosh",
        "atanh",
        "arcsin",
        "arccos",
        "arctan",
        "arcsinh",
        "arccosh",
        "arctanh",
        "sinc",
        "erf",
        "erfc",
        "factorial",
        "atan2",
        "digamma",
        "besselj",
        "bessely",
        "besseli",
        "besselk",
        "floor",
        "ceil",
        "mod",
        "norm",
    ]
)  # but not gamma, which is as often a parameter

# Every replacement is one character, so that a token's place is its place in the user's text.
TYPOGRAPHY = str.maketrans("−–—×·⋅∗′’∣", "---****''|")
_LETTER = r"[^\W\dπ⁰¹²³⁴⁵⁶⁷⁸⁹ᵀ]"
_FONTS = "mathbf|boldsymbol|bm|vec|mathrm|text|operatorname"
_MODULE = r"(?:np|numpy|jnp|torch|math|sp|sympy|scipy|special|linalg|sklearn|gaussian_process|gp|kernels)\."
TERMINALS = rf"""
NUMBER: /(\d+(_\d+)*(\.(\d+(_\d+)*)?)?|\.\d+(_\d+)*)([eE][-+]?\d+)?/
NAME: /(\\({_FONTS})\s*\{{\\?\w+\}}|({_MODULE})*(?!_\+|_\{{\+){_LETTER}((?!_\+|_\{{|_\\)({_LETTER}|\d))*|\\[A-Za-z]+)(_\{{[\w\\]+\}}|_\\[A-Za-z]+|_[^\W_])?'*|π|∞/
FIXED: /"fixed"|'fixed'/
SIGN: /[-+]/
TIMES: /\.?[*\/]|[%@∧]/
POWER.2: /\.?\^|\*\*/
SUPERSCRIPT: /⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+/
TRANSPOSED.3: /(\.T\b|ᵀ|\^\s*(\\top|⊤|\{{\s*(\\top|T)\s*\}}|T(?=\s*[(\\xy])))(\s*@)?/
POSITIVE_PART.2: /_\+|_\{{\+\}}|₊/
ROOT: "√"
COMPARE.2: /[<>=!]=|[<>≤≥≠]/
AND: "&"
OPEN.2: /[(\[{{⟨]|\\\{{|\\langle/
CLOSE.2: /[)\]}}⟩]|\\\}}|\\rangle/
BAR.2: /[|‖∥]|\\\||\\[lr]?[vV]ert/
SPACE.3: /\s+|\$|\\[,;:! ]|\\(left|right|[bB]igg?[lr]?)(?![A-Za-z])/
%ignore SPACE
"""  # noqa: E501

_COMMANDS = {r"\frac": "FRACTION", r"\tfrac": "FRACTION", r"\dfrac": "FRACTION"}
_COMMANDS |= dict.fromkeys((r"\cdot", r"\times", r"\wedge"), "TIMES")
_COMMANDS |= dict.fromkeys((r"\le", r"\leq", r"\ge", r"\geq", r"\neq"), "COMPARE")
_WORDS = {"and": "AND", "or": "OR", "if": "IF", "else": "ELSE"}  # only after an operand, so each can still be a name
_ENDS = {"NUMBER", "NAME", "CLOSE", "END_BAR", "END_ANGLE", "SUPERSCRIPT", "POSITIVE_PART"}
_STARTS = {"NAME", "OPEN", "BAR", "ANGLE", "ROOT", "FRACTION"}
_PARTNERS = {"(": ")", "[": "]", "{": "}", r"\{": r"\}", "⟨": "⟩", r"\langle": r"\rangle"}
_NAMES = {"π": "pi", "∞": "inf", "x'": "y", "rbf": "se"}
_OF_MODULES = {
    "oo": "inf",
    "E": "e",
    "euler_gamma": "EulerGamma",
    "psi": "digamma",
    "kv": "besselk",
    "jv": "besselj",
    "iv": "besseli",
    "yv": "bessely",
}


class NotationError(ValueError):
    """What is wrong at a `place` in the text."""

    def __init__(self, place: int | None, cause: str) -> None:
        super().__init__(cause)
        self.place = place


def plain_name(spelled: str) -> str:
    r"""A name without its module, its font or the marks of LaTeX.

    >>> [plain_name(name) for name in ("np.linalg.norm", r"\sigma_{f}", r"\mathbf{x}'", "ℓ")]
    ['norm', 'sigma_f', 'y', 'l']
    """
    bare = re.sub(rf"^({_MODULE})+", "", spelled)
    if bare != spelled and bare == "sinc" and spelled.startswith(("np", "numpy", "jnp", "torch")):
        return "sinc_pi"  # NumPy's is sin(πt)/(πt)
    if bare != spelled:
        return _OF_MODULES.get(bare, bare)
    bare = re.sub(r"\\(ell|infty)(?![A-Za-z])", lambda found: {"ell": "l", "infty": "inf"}[found[1]], bare)
    name = re.sub(rf"^\\({_FONTS})\s*\{{|[\\{{}}]", "", bare)
    name = unicodedata.normalize("NFKC", name)
    return _NAMES.get(name, name)


class Juxtaposition:
    """A post-lexer that marks calls and implicit products, and tells an opening bar from a closing one."""

    always_accept = ()

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        opened: list[Token] = []
        last = Token("START", "")
        for token in stream:
            token.type = _kind(token, last, opened[-1].type if opened else None)
            if token.type in ("OPEN", "BAR", "ANGLE"):
                opened.append(token)
            elif token.type in ("CLOSE", "END_BAR", "END_ANGLE"):
                _close(opened, token)
            if last.type in _ENDS and token.type in _STARTS:
                yield Token.new_borrow_pos("CALL" if _is_call(last, token) else "JOIN", "", token)
            yield (last := token)
        if opened:
            raise NotationError(opened[-1].start_pos, f"this {opened[-1]} is never closed")


def _kind(token: Token, last: Token, innermost: str | None) -> str:
    follows_operand = last.type in _ENDS
    if token.type == "NAME":
        return _COMMANDS.get(token) or (follows_operand and _WORDS.get(token)) or "NAME"
    if token.type == "BAR" and follows_operand and innermost == "BAR":
        return "END_BAR"
    if token in ("⟨", r"\langle") or (token == "<" and not follows_operand):
        return "ANGLE"
    return "END_ANGLE" if innermost == "ANGLE" and token in (">", "⟩", r"\rangle") else token.type


def _close(opened: list[Token], token: Token) -> None:
    if not opened:
        raise NotationError(token.start_pos, f"this {token} closes nothing")
    if (first := opened.pop()).type == "BAR" and token.type != "END_BAR":
        raise NotationError(first.start_pos, f"this {first} is never closed")
    if token.type == "CLOSE" and _PARTNERS.get(first) != token:
        raise NotationError(token.start_pos, f"this {token} does not match its {first}")


def _is_call(name: Token, bracket: Token) -> bool:
    """A name before a round bracket; or before any other, if they touch or the name is a function's."""
    if name.type != "NAME" or bracket.type != "OPEN" or name in ("π", r"\pi", "Pi"):
        return False
    return bracket == "(" or name.end_pos == bracket.start_pos or plain_name(name).lower() in FUNCTION_NAMES

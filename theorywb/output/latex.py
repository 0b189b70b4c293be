"""Text, tables and documents for LaTeX. The output is ASCII, and needs no package but amsmath and amsthm."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

_GREEK = "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon varphi"
_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
LETTERS = dict(
    zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩℓ", f"{_GREEK} chi psi omega {_CAPITALS} ell".split(), strict=True)
)
_COMMANDS = "pm times cdot le ge ne approx sim infty int iint sum prod to dots in surd"
_SIGNS = dict(zip("±×·≤≥≠≈∼∞∫∬∑∏→…∈√", _COMMANDS.split(), strict=True))
_MATH = {char: f"\\{name} " for char, name in (LETTERS | _SIGNS).items()} | {"−": "-", "²": "^2", "′": "'", "″": "''"}
_TEXT = {"–": "--", "—": "---", "’": "'", "‘": "`", "“": "``", "”": "''", "ß": r"\ss{}", "ø": r"\o{}", "½": "1/2"}
_TEXT |= {char: "\\" + char for char in "#%&_"} | {char: f"${char}$" for char in "<>|"}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_NUMBER = re.compile(r"(-?[\d.]+)(?:e\+?(-?)0*(\d+))?")
_PAGE, _SMALL_PAGE, _GAP = 66, 78, 2.5  # in characters: the width of an article, in two sizes, and between columns
_UNBROKEN = 12  # characters of a word in a narrow column


class Numeral(str):
    """The text of a number, with or without its error, which a table sets as a formula."""


def escaped(words: str) -> str:
    r"""Text that prints as itself. A character that the standard fonts lack is given by its code.

    >>> escaped("5% of σ_é")
    "5\\% of $\\sigma $\\_\\'{e}"
    """

    def one(match: re.Match[str]) -> str:
        char = match[0]
        if char in "-'":  # two of them would join into a dash or a quotation mark
            return char + "{}"
        letter, *marks = list(unicodedata.normalize("NFD", char))
        if char in _TEXT or char in _MATH:
            return _TEXT.get(char) or f"${_MATH[char]}$"
        if len(marks) == 1 and marks[0] in _ACCENTS and letter.isascii():
            return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
        return rf"\texttt{{\char{ord(char)}}}" if char.isascii() and char.isprintable() else f"U+{ord(char):04X}"

    return re.sub(r"[\\{}$&#^_%~<>|`]|[^ -~]|-(?=-)|'(?=')", one, re.sub(r"\s+", " ", words))


def math(formula: str) -> str:
    """A formula of our own, written with Unicode letters and signs."""
    formula = re.sub(r"(?<![\\A-Za-z])(log|exp|det|sinh?|cosh?|tanh?|min|max|arctan)(?![A-Za-z])", r"\\\1 ", formula)
    formula = re.sub(r"√(\w)", r"\\sqrt{\1}", formula).replace("√", r"\sqrt").replace("~", "∼")
    formula = re.sub(r"(\w)\u0303", r"\\tilde{\1}", formula)
    return re.sub(r" +(?=[ _^'},)/(]|$)", "", "".join(_MATH.get(char, char) for char in formula))


def comment(words: str) -> str:
    return "% " + " ".join(words.split()).encode("ascii", "namereplace").decode().replace("^^", "^ ^")


def document(body: str) -> str:
    return "\n".join(
        [r"\documentclass{article}", r"\usepackage{amsmath,amsthm}", r"\begin{document}", body, r"\end{document}"]
    )


def table(header: Sequence[str], rows: Sequence[Sequence[str]], title: str, notes: Sequence[str]) -> str:
    """Each Numeral is set as a formula, and the rest as text. Long cells wrap, so that the table fits the page."""
    widths = [max(len(line[j]) for line in (header, *rows)) * 1.1 + _GAP for j in range(len(header))]
    shares = _shares(widths) if sum(widths) > _SMALL_PAGE else [None] * len(widths)

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_cell, cells, shares)) + r" \\"

    size = r"\footnotesize" * (sum(widths) > _PAGE)
    grid = [
        rf"\begin{{tabular}}{{{'l' * len(header)}}}",
        r"\hline",
        line(header),
        r"\hline",
        *map(line, rows),
        r"\hline",
    ]
    caption = [rf"\caption{{{breakable(title)}}}"] * bool(title)
    below = [rf"\par\smallskip{{\footnotesize\raggedright {breakable(' '.join(notes))}\par}}"] * bool(notes)
    start = rf"\begin{{table}}[htbp]\centering\sloppy{size}"
    return "\n".join([start, *caption, *grid, r"\end{tabular}", *below, r"\end{table}"])


def _shares(widths: list[float]) -> list[float | None]:
    """Of the page, for the widest columns; None for those that need not wrap."""
    limit = float(_SMALL_PAGE)
    while sum(min(width, limit) for width in widths) > _SMALL_PAGE:
        limit *= 0.97
    return [max(limit - _GAP, 1) / _SMALL_PAGE if width > limit else None for width in widths]


def _cell(text: str, share: float | None) -> str:
    numbers = [_NUMBER.fullmatch(part) for part in text.split(" ± ")]
    if isinstance(text, Numeral) and all(numbers):
        powers = (rf"{m[1]} \times 10^{{{m[2]}{m[3]}}}" if m[3] else m[1] for m in numbers if m)
        written = "$" + re.sub(r"(\d{5})(?=\d)", r"\1\\allowbreak " if share else r"\1", r" \pm ".join(powers)) + "$"
    else:
        written = "{" + (breakable if share else escaped)(text) + "}"
    return rf"\parbox[t]{{{share:.3f}\linewidth}}{{\raggedright {written}\strut}}" if share else written


def breakable(text: str) -> str:
    """Escaped, and with places for a line to end inside each long word."""

    def word(whole: str) -> str:
        pieces = re.findall(rf".{{1,{_UNBROKEN}}}[_*/,+(]|.{{1,{_UNBROKEN}}}", whole)
        is_short = len(whole) <= _UNBROKEN * (2 if re.fullmatch(r"[^\W_\d]+\W?", whole) else 1)
        return escaped(whole) if is_short else r"\allowbreak{}".join(map(escaped, pieces))

    return " ".join(map(word, text.split(" ")))

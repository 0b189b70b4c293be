"""Breaking a text of a figure into lines that fit a given length.

matplotlib's own wrapping breaks only at spaces, even at those within a formula, and only at the edge of the figure. A
user's kernel may be a long formula without any space, and a legend has to fit its panel.
"""

from __future__ import annotations

import re

from matplotlib.text import Text

# What is never broken: an escaped dollar sign, a formula between dollar signs, or any one character.
_FORMULA = r"\\\$|\$[^$]*\$"
_UNBREAKABLE = rf"{_FORMULA}|\S"
_WORD = rf"\s*(?:{_UNBREAKABLE})+"  # with the spaces before it

# A text that needs more lines would crowd out the picture, and ends in an ellipsis.
_MOST_LINES = 12


def wrap(text: Text, longest: float) -> None:
    """Break a horizontal or a vertical text into lines of at most `longest` pixels, at a comma if two lines will do."""
    text.set_wrap(False)
    content = text.get_text()
    if not content or _length(text, content) <= longest:
        return

    for comma in reversed(list(re.finditer("[,;] ", content))):
        first = content[: comma.start() + 1]
        second = content[comma.end() :]
        is_between_clauses = first.count("(") == first.count(")") and "$" not in re.sub(_FORMULA, "", first)
        if is_between_clauses and _length(text, f"{first}\n{second}") <= longest:
            return

    lines = [""]
    for word in re.findall(_WORD, content.replace("\n", " ")):
        for piece in _pieces(text, word, longest):
            if lines[-1] and _length(text, lines[-1] + piece) > longest:
                lines.append(piece.lstrip())
            else:
                lines[-1] += piece
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES - 1 :] = ["…"]
            break
    text.set_text("\n".join(lines))


def _pieces(text: Text, word: str, longest: float) -> list[str]:
    """Return a word whole if it fits a line, and otherwise its characters. LaTeX's commands must stay whole."""
    if text.get_usetex() or _length(text, word.lstrip()) <= longest:
        return [word]
    return re.findall(rf"\s*(?:{_UNBREAKABLE})", word)


def _length(text: Text, content: str) -> float:
    """Give the text this content, and return its length in pixels along the direction of writing."""
    text.set_text(content)
    box = text.get_window_extent()
    return box.height if text.get_rotation() else box.width

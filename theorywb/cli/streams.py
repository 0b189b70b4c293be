"""Writing to the standard streams, which may be full or closed, or may have an encoding that lacks our signs.

Python answers each of those with a traceback. Here a stream that fails becomes an ordinary error message, and a
character that cannot be encoded is spelled out in ASCII, so that λ ≤ 1 is printed as "lambda <= 1".
"""

import codecs
import io
import os
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from theorywb.base.errors import InputError

# Our usual signs in ASCII. λ is among them because Unicode spells its name "lamda".
_SIGNS = {"−": "-", "≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "→": "->", "∞": "inf", "√": "sqrt", "′": "'", "″": "''"}
_SIGNS |= {"∑": "Sum", "∏": "Prod", "∫": "Int", "⋅": "*", "·": "*", "±": "+/-", "×": "x", "λ": "lambda", "∈": "in"}


@contextmanager
def printing() -> Iterator[None]:
    """Run a block that writes to standard output, and turn a full disk or a closed pipe into a refusal."""
    if sys.stdout is None:
        raise InputError("Cannot write to standard output: it is closed.")
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        raise InputError(f"Cannot write to standard output: {error.strerror or error}.") from error


def discard_what_cannot_be_written() -> None:
    """Redirect a standard stream that has failed to the null device.

    Python flushes these streams as it exits, and would otherwise report the same failure again.
    """
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def spell_out_what_cannot_be_encoded() -> None:
    """Make the standard streams write in ASCII any character that their encoding lacks.

    A redirected stream on Windows, for example, has no Greek letters.
    """
    codecs.register_error("theorywb", _replacement_in_ascii)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="theorywb")


def _replacement_in_ascii(error: UnicodeError) -> tuple[str, int]:
    """Return the text to write in place of what cannot be encoded, and where to go on. This is a hook of `codecs`."""
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_in_ascii, error.object[error.start : error.end])), error.end


def _in_ascii(character: str) -> str:
    """Return a character in ASCII. Unicode's name for it, such as GREEK SMALL LETTER PI, shows what it is."""
    if character in _SIGNS:
        return _SIGNS[character]
    words = unicodedata.name(character, "?").split()
    if words[0] == "GREEK":
        return words[-1].lower() if "SMALL" in words else words[-1].title()
    is_piece_of_bracket = "PARENTHESIS" in words[1:] or "BRACKET" in words[1:]
    if words[0] == "BOX" or is_piece_of_bracket:  # these draw the lines of tables and of tall formulas
        return "-" if "HORIZONTAL" in words else "|"
    return _plain_form(character, words)


def _plain_form(character: str, words_of_name: list[str]) -> str:
    """Return a variant of an ASCII character as that character, such as ^2 for ², and anything else by its code."""
    plain = unicodedata.normalize("NFKC", character).replace("−", "-")
    if not plain.isascii():
        return character.encode("ascii", "backslashreplace").decode()
    if "SUPERSCRIPT" in words_of_name:
        return "^" + plain
    if "SUBSCRIPT" in words_of_name:
        return "_" + plain
    return plain

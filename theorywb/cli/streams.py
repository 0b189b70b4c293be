"""Writing to the standard streams, which may be full or closed, or may have an encoding that lacks our signs."""

import codecs
import io
import os
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from theorywb.base.errors import InputError

_SIGNS = {"−": "-", "≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "→": "->", "∞": "inf", "√": "sqrt", "′": "'", "″": "''"}
_SIGNS |= {"∑": "Sum", "∏": "Prod", "∫": "Int", "⋅": "*", "·": "*", "±": "+/-", "×": "x", "λ": "lambda", "∈": "in"}


@contextmanager
def printing() -> Iterator[None]:
    """A block that writes to standard output, in which a full disk or a closed pipe becomes a message."""
    if sys.stdout is None:
        raise InputError("Cannot write to standard output: it is closed.")
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        raise InputError(f"Cannot write to standard output: {error.strerror or error}.") from error


def discard_what_cannot_be_written() -> None:
    """Python flushes the standard streams as it exits, and would report a failure that has been reported already."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def spell_out_what_cannot_be_encoded() -> None:
    """A redirected stream on Windows, for one, has no Greek letters."""
    codecs.register_error("theorywb", _spelled)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="theorywb")


def _spelled(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return "".join(map(_in_ascii, error.object[error.start : error.end])), error.end


def _in_ascii(character: str) -> str:
    """A sign or a Greek letter by its usual name, and anything else by its code point."""
    words, plain = unicodedata.name(character, "?").split(), unicodedata.normalize("NFKC", character).replace("−", "-")
    if character in _SIGNS:
        return _SIGNS[character]
    if words[0] == "GREEK":
        return words[-1].lower() if "SMALL" in words else words[-1].title()
    if words[0] == "BOX" or {"PARENTHESIS", "BRACKET"} & set(words[1:]):
        return "-" if "HORIZONTAL" in words else "|"
    mark = "^" * ("SUPERSCRIPT" in words) + "_" * ("SUBSCRIPT" in words)
    return mark + plain if plain.isascii() else character.encode("ascii", "backslashreplace").decode()

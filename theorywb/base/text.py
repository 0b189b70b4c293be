"""Keeping users' text harmless wherever it is shown.

A label or the name of a column may come from somebody else's file. It could hold control characters, which a terminal
would obey, or clash with the name of a column that a result adds.
"""

import re
from collections.abc import Collection, Sequence

# The control characters other than the tab and the line feed, Unicode's separators of lines and overrides of the
# direction of writing, and the surrogates by which Python stands in for the undecodable bytes of an argument.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""Return the text with its control characters spelled out, so that a terminal shows them and does not obey them.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode("ascii"), text)


def distinct_names(names: Sequence[str], taken: Collection[str] = (), suffix: str = "_") -> list[str]:
    """Return the names of columns, changed so that none is `taken` or repeats an earlier one.

    A name that clashes gets the suffix as often as it takes to differ from all other names, including later ones.

    >>> distinct_names(["mean", "dose"], taken=["mean", "sd"], suffix="_input")
    ['mean_input', 'dose']
    """
    distinct: list[str] = []
    for name in names:
        if name in taken or name in distinct:
            while name in taken or name in distinct or name in names:
                name += suffix
        distinct.append(name)
    return distinct

"""Steps and propositions as plain text, Markdown and LaTeX. The user's words stay text in each."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence

from theorywb.output import latex as tex
from theorywb.writing.layout import displays, plain_formula
from theorywb.writing.sentences import Proposition, Step, set_in

_COLUMNS = 110


def sections(proposition: Proposition) -> list[tuple[str, Sequence[Step]]]:
    """Each with its heading."""
    found = [
        (proposition.kind.capitalize(), proposition.statement),
        ("Proof" if proposition.is_proved else "Argument", proposition.proof),
        ("Consequences", proposition.consequences),
    ]
    return [(heading, steps) for heading, steps in found if steps]


def with_displays(steps: Sequence[Step]) -> Iterator[tuple[str, list[str]]]:
    """Each step's text, and the LaTeX of its lines, which end as the sentence does."""
    for step, following in zip(steps, [*(step.text for step in steps[1:]), ""], strict=False):
        yield step.text, displays(step.equations, "," if following[:1].islower() else ".")


def text(steps: Sequence[Step]) -> str:
    lines = []
    for step in steps:
        lines += textwrap.wrap(step.text, _COLUMNS, break_long_words=False, break_on_hyphens=False)
        for relation in step.equations:
            pieces = re.sub(r" (?![-+=≤≥])", "\0", plain_formula(relation))  # a line ends only before a sign
            wrapped = textwrap.wrap(pieces, _COLUMNS - 8, break_long_words=False, break_on_hyphens=False)
            lines += ["    " * (1 + bool(j)) + line.replace("\0", " ") for j, line in enumerate(wrapped)]
    return "\n".join(lines)


def literal(words: str) -> str:
    """Text that Markdown leaves as it is."""
    return re.sub(r"([\\`*_$<>\[\]&~|#])", r"\\\1", re.sub(r"\s+", " ", words))


def markdown(steps: Sequence[Step]) -> str:
    blocks = []
    for words, rows in with_displays(steps):
        blocks += [set_in(words, literal, "${}$".format), *(f"$${' '.join(row.split())}$$" for row in rows)]
    return "\n\n".join(blocks)


def latex(steps: Sequence[Step]) -> str:
    lines = []
    for words, rows in with_displays(steps):
        lines.append(
            textwrap.fill(
                set_in(words, tex.breakable, "${}$".format), _COLUMNS, break_long_words=False, break_on_hyphens=False
            )
        )
        if len(rows) > 1:
            lines += [r"\begin{gather*}", " \\\\\n".join(rows), r"\end{gather*}"]
        elif rows:
            lines += [r"\[", rows[0], r"\]"]
    return "\n".join(lines)


def loose(body: str) -> str:
    """In a group in which a line of text may stretch, and a page may end among formulas."""
    return "\n".join([r"\begingroup\sloppy\allowdisplaybreaks", body, r"\par\endgroup"])


def propositions(found: Sequence[Proposition]) -> str:
    """LaTeX that defines its theorem environments, unless the article has them."""
    kinds = dict.fromkeys(proposition.kind for proposition in found)
    lines = [rf"\ifcsname {kind}\endcsname\else\newtheorem{{{kind}}}{{{kind.capitalize()}}}\fi" for kind in kinds]
    blocks = []
    for one in found:
        blocks.append(f"\\begin{{{one.kind}}}\n{latex(one.statement)}\n\\end{{{one.kind}}}")
        if one.proof:
            body = re.sub(r"\n(?=\\(\]|end\{gather\*\})\Z)", r" \\qedhere\n", latex(one.proof))
            blocks.append(f"\\begin{{proof}}{'' if one.is_proved else '[Argument]'}\n{body}\n\\end{{proof}}")
        blocks += [latex(one.consequences)] * bool(one.consequences)
    return "\n".join([*lines, loose("\n\n".join(blocks))])

"""Setting steps and propositions as Markdown and LaTeX. A user's words stay text in each format."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence

from theorywb.output import latex as tex
from theorywb.writing.relations import displayed_rows
from theorywb.writing.sentences import Proposition, Step, typeset
from theorywb.writing.widths import PAGE, TextWidth

# The length of a line of LaTeX source.
_COLUMNS = 110


def sections(proposition: Proposition) -> list[tuple[str, Sequence[Step]]]:
    """Return the heading and the steps of each part of a proposition that is not empty."""
    parts = [
        (proposition.kind.capitalize(), proposition.statement),
        ("Proof" if proposition.is_proved else "Argument", proposition.proof),
        ("Consequences", proposition.consequences),
    ]
    return [(heading, steps) for heading, steps in parts if steps]


def with_displays(steps: Sequence[Step], room: TextWidth = PAGE) -> Iterator[tuple[str, list[str]]]:
    """Yield each step's text, and the LaTeX rows of its equations.

    The equations end in a comma if the next step continues the sentence, and otherwise in a full stop.
    """
    for next_position, step in enumerate(steps, start=1):
        sentence_goes_on = next_position < len(steps) and steps[next_position].text[:1].islower()
        yield step.text, displayed_rows(step.equations, "," if sentence_goes_on else ".", room)


def _wrapped(words: str, columns: int) -> list[str]:
    """Break text into lines at its spaces alone, so that no formula is cut at a minus sign."""
    return textwrap.wrap(words, columns, break_long_words=False, break_on_hyphens=False)


def escaped_for_markdown(words: str) -> str:
    """Return text on one line, with a backslash before each character that Markdown would read as markup."""
    one_line = re.sub(r"\s+", " ", words)
    return re.sub(r"([\\`*_$<>\[\]&~|#])", r"\\\1", one_line)


def _between_dollars(formula: str) -> str:
    return f"${formula}$"


def markdown(steps: Sequence[Step]) -> str:
    """Return steps as Markdown, with each sentence and each row of equations as a paragraph."""
    paragraphs = []
    for sentence, rows in with_displays(steps):
        paragraphs.append(typeset(sentence, escaped_for_markdown, _between_dollars))
        for row in rows:
            one_line = " ".join(row.split())
            paragraphs.append(f"$${one_line}$$")
    return "\n\n".join(paragraphs)


def latex(steps: Sequence[Step], room: TextWidth) -> str:
    """Return steps as one paragraph of LaTeX, with the equations displayed."""
    lines = []
    for sentence, rows in with_displays(steps, room):
        source = typeset(sentence, tex.breakable, _between_dollars)
        lines.append("\n".join(_wrapped(source, _COLUMNS)))
        if len(rows) > 1:
            lines += [r"\begin{gather*}", " \\\\\n".join(rows), r"\end{gather*}"]
        elif rows:
            lines += [r"\[", rows[0], r"\]"]
    return "\n".join(lines)


def with_loose_breaks(body: str) -> str:
    """Wrap LaTeX in a group in which a line of text may stretch, and a page may end between two rows of equations."""
    return "\n".join([r"\begingroup\sloppy\allowdisplaybreaks", body, r"\par\endgroup"])


def propositions_as_latex(propositions: Sequence[Proposition], room: TextWidth) -> str:
    """Return LaTeX that can be put into any article: it defines the theorem environments that the article lacks."""
    kinds = dict.fromkeys(proposition.kind for proposition in propositions)
    definitions = [rf"\ifcsname {kind}\endcsname\else\newtheorem{{{kind}}}{{{kind.capitalize()}}}\fi" for kind in kinds]
    blocks = []
    for proposition in propositions:
        kind = proposition.kind
        blocks.append(f"\\begin{{{kind}}}\n{latex(proposition.statement, room)}\n\\end{{{kind}}}")
        if proposition.proof:
            blocks.append(_proof_environment(proposition, room))
        if proposition.consequences:
            blocks.append(latex(proposition.consequences, room))
    return "\n".join([*definitions, with_loose_breaks("\n\n".join(blocks))])


def _proof_environment(proposition: Proposition, room: TextWidth) -> str:
    """Return the LaTeX of a proof. If it ends in a display, the closing box goes on the last line of that."""
    body = re.sub(r"\n(?=\\(\]|end\{gather\*\})\Z)", r" \\qedhere\n", latex(proposition.proof, room))
    heading = "" if proposition.is_proved else "[Argument]"
    return f"\\begin{{proof}}{heading}\n{body}\n\\end{{proof}}"


def document(body: str, room: TextWidth) -> str:
    """Return a whole LaTeX document that holds this fragment, with a text of this width in the middle of the paper."""
    preamble, begin, rest = tex.document(body).partition(r"\begin{document}")
    if room.length:
        preamble += rf"\setlength{{\textwidth}}{{{room.length}}}" + "\n"
        preamble += r"\setlength{\oddsidemargin}{\dimexpr(\paperwidth-\textwidth)/2-1in\relax}" + "\n"
    return preamble + begin + rest

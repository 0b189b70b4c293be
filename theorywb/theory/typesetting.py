"""Sentences with their equations as plain text, Markdown and LaTeX. The user's words stay text in each."""

import re
import textwrap
from collections.abc import Sequence

import sympy as sp
from sympy.printing.latex import LatexPrinter

from theorywb.model.symbols import NOISE_VARIANCE
from theorywb.spectra.symbolic.checks import Check
from theorywb.spectra.symbolic.closed_form import Step

_SYMBOLS = {"−": "$-$", "²": "$^2$", "√": r"$\surd$", "±": r"$\pm$", "–": "--", "×": r"$\times$"} | {
    letter: f"$\\{name}$"
    for letter, name in zip("λσπωνΘ", ("lambda", "sigma", "pi", "omega", "nu", "Theta"), strict=True)
}
_PREAMBLE = r"""\documentclass{article}
\usepackage[margin=2cm]{geometry}
\usepackage{amsmath,graphicx}
\begin{document}"""
_FITTED = r"""% A displayed equation, scaled down if it is wider than the page.
\providecommand{\fitted}[1]{\sbox0{$\displaystyle #1$}%
  \[\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi\]}"""
_LINE = 70  # the characters of plain text that fit a line when typeset


class Name(sp.Symbol):
    """The name of a quantity, which is set as a word."""


class Asymptotic(sp.Basic):
    """left ~ right."""


class _Printer(LatexPrinter):
    def _print_Symbol(self, symbol: sp.Symbol, style: str = "plain") -> str:
        if symbol == NOISE_VARIANCE:
            return r"{\sigma^{2}}"
        if isinstance(symbol, Name) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", symbol.name):
            return (
                r"\mathrm{"
                + re.sub(r"[^\x00-\x7f]", lambda c: f"u{ord(c[0]):x}", symbol.name).replace("_", r"\_")
                + "}"
            )
        return super()._print_Symbol(symbol, style)

    def _hprint_Function(self, func: str) -> str:
        stem = func.rstrip("'")
        return super()._hprint_Function(stem) + func[len(stem) :]


def math(relation: sp.Basic) -> str:
    sign = r" \sim " if isinstance(relation, Asymptotic) else " = "
    return sign.join(_Printer().doprint(side) for side in relation.args)


def text(title: str, steps: Sequence[Step], checks: Sequence[Check]) -> str:
    lines = [title]
    for number, step in enumerate(steps, 1):
        lines += ["", textwrap.fill(f"{number}. {step.text}", 110, subsequent_indent="   ")]
        for relation in step.equations:
            sign = " ~ " if isinstance(relation, Asymptotic) else " = "
            plain = sign.join(map(str, relation.args)).replace("varphi", "φ").replace("**", "^")
            lines.append(textwrap.indent(plain, "     "))
    listed = [f"   {check.name}: {check.evidence}" for check in checks]
    return "\n".join(lines + ["", "Checks", *listed] * bool(checks))


def markdown(title: str, steps: Sequence[Step], checks: Sequence[Check]) -> str:
    def literal(words: str) -> str:
        return re.sub(r"([\\`*_$<>\[\]&~|#])", r"\\\1", " ".join(words.split()))

    blocks = [f"### {literal(title)}"]
    for number, step in enumerate(steps, 1):
        blocks += [f"**{number}.** {literal(step.text)}", *(f"$${math(relation)}$$" for relation in step.equations)]
    listed = "\n".join(f"- {check.name}: {literal(check.evidence)}" for check in checks)
    return "\n\n".join(blocks + ["**Checks**", listed] * bool(checks))


def latex(title: str, steps: Sequence[Step], checks: Sequence[Check]) -> str:
    """A whole document, whose body defines what it uses and so can be pasted into another."""
    lines = [rf"\section*{{\raggedright\texttt{{{_escaped(title)}}}}}", r"\begin{enumerate}"]
    for step in steps:
        lines += [rf"\item {_escaped(step.text)}", *map(_displayed, step.equations)]
    macros = [_FITTED] * any(line.startswith(r"\fitted") for line in lines)
    listed = [rf"\item[{check.name}] {_escaped(check.evidence)}" for check in checks]
    section = [r"\subsection*{Checks}", r"\begin{description}", *listed, r"\end{description}"]
    return "\n".join([_PREAMBLE, *macros, *lines, r"\end{enumerate}", *section * bool(checks), r"\end{document}"])


def _displayed(relation: sp.Basic) -> str:
    length = sum(len(re.sub(r"[ *()]", "", str(side))) for side in relation.args)
    return rf"\fitted{{{math(relation)}}}" if length > _LINE else rf"\[ {math(relation)} \]"


def _escaped(words: str) -> str:
    def escape(match: re.Match[str]) -> str:
        code = ord(match[0])
        return _SYMBOLS.get(match[0], rf"\texttt{{\char{code}}}" if code < 128 else f"U+{code:04X}")

    return re.sub(r"[\\{}$&#^_%~<>|]|[^\x00-\x7f]", escape, " ".join(words.split()))

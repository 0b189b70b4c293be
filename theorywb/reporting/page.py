"""Findings as HTML. Formulas become MathML and figures are embedded, so the page needs no script and no request."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from latex2mathml.converter import convert
from markupsafe import Markup, escape

from theorywb.base.errors import NoAnswerError
from theorywb.output import plotting
from theorywb.reporting.comparison import KINDS, comparisons
from theorywb.reporting.findings import Findings
from theorywb.theory.rates.results import in_decimals
from theorywb.writing import pages
from theorywb.writing.printers import latex
from theorywb.writing.sentences import set_in


def figures(findings: Findings) -> tuple[dict[str, str], dict[str, str]]:
    """By heading: the data address of each picture, and why one could not be drawn."""
    drawn, undrawn = {}, {}
    plots = {found.heading: found.plot for found in comparisons(findings.bounds, findings.simulation)}
    if findings.listing:
        plots["Spectrum"] = findings.listing.plot
    for heading, plot in plots.items():
        try:
            if figure := plot():
                figure.suptitle("")  # the page states the problem
                drawn[heading] = "data:image/svg+xml;base64," + b64encode(plotting.render(figure, "svg")).decode()
        except NoAnswerError as refusal:
            undrawn[heading] = str(refusal)
    return drawn, undrawn


def html(
    title: str,
    facts: Mapping[str, object],
    findings: Findings,
    pictures: tuple[dict[str, str], dict[str, str]],
    notices: Sequence[str],
) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "display": _mathml,
        "formula": lambda expr: _mathml(latex(expr)),
        "sentence": lambda text: Markup(set_in(text, escape, lambda formula: _mathml(formula, "inline"))),
        "sections": pages.sections,
        "with_displays": pages.with_displays,
        "in_decimals": in_decimals,
        "kind": lambda kind: KINDS.get(kind, kind),
    }
    return environment.get_template("page.html").render(
        title=title,
        facts=facts,
        found=findings,
        comparisons=comparisons(findings.bounds, findings.simulation),
        drawn=pictures[0],
        undrawn=pictures[1],
        notices=notices,
    )


def _mathml(formula: str, display: str = "block") -> Markup:
    """Only for what our printer has written: the result is not escaped."""
    # Browsers set a function's name against its factor, and raise a prime twice.
    formula = re.sub(r"(?<=[\w}]) (?=\\(?:log|sin|cos|tan))|(\\(?:log|sinh?|cosh?|tanh?)) ", r"\1\\,", formula)
    formula = re.sub("'+", lambda primes: rf"\text{{{'′' * len(primes[0])}}}", formula)
    formula = formula.replace("{aligned}", "{array}").replace(r"\begin{array}", r"\begin{array}{rl}")
    return Markup(convert(formula.replace(r"\sim", r"\;∼\;").replace(r"\textrm", r"\text"), display=display))

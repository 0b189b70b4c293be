"""Findings as HTML. Formulas become MathML and figures are embedded, so the page needs no script and no request."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Mapping, Sequence

import sympy as sp
from jinja2 import Environment, PackageLoader, StrictUndefined
from latex2mathml.converter import convert
from markupsafe import Markup

from theorywb import plotting
from theorywb.errors import NoAnswerError
from theorywb.reporting.comparison import KINDS, comparisons
from theorywb.reporting.findings import Findings
from theorywb.theory import typesetting
from theorywb.theory.rate_results import in_decimals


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
        "equation": lambda relation: _mathml(typesetting.math(relation)),
        "formula": lambda expr: _mathml(sp.latex(expr, fold_frac_powers=True, root_notation=False)),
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


def _mathml(latex: str) -> Markup:
    """Only for what SymPy has printed: the result is not escaped."""
    # Browsers pad brackets that may stretch, set a function's name against its factor, and raise a prime twice.
    latex = re.sub(r"\\left\(((?:(?!\\left|\\frac|\\int|\\sum).)*?)\\right\)", r"(\1)", latex)
    latex = re.sub(r"(?<=[\w}]) (?=\\(?:log|sin|cos|tan))", r"\\,", latex)
    latex = re.sub("'+", lambda primes: rf"\text{{{'′' * len(primes[0])}}}", latex)
    return Markup(convert(latex.replace(r" \sim ", r"\;∼\;"), display="block"))

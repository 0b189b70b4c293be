"""Checking the claims, and showing what was found."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from theorywb.base.errors import InputError, NoAnswerError, suggestion
from theorywb.base.estimate import STANDARD_ERRORS
from theorywb.base.isolation import isolated
from theorywb.output.results import Result, Table
from theorywb.paper.claims import CLAIMS
from theorywb.paper.evidence import Check, Claim, Evidence, Verdict
from theorywb.paper.examples import NOISE, Examples

if TYPE_CHECKING:
    from rich.console import Console

_CONVENTIONS = (
    f"s is the noise variance, {float(NOISE)} unless stated; z = n/s; g is the golden ratio; κ = sup K(x, x)/s. A "
    f"simulated value is shown ± one standard error, and a comparison allows {STANDARD_ERRORS} of them. Our copy of "
    "the paper is a transcription, so a slip may be the copy's or the author's."
)


@dataclass(frozen=True)
class Finding:
    """A claim with its evidence. It has `passed` if the verdict that follows is the expected one."""

    claim: Claim
    evidence: Evidence

    @property
    def id(self) -> str:
        return self.claim.id

    @property
    def verdict(self) -> Verdict:
        return self.evidence.verdict

    @property
    def passed(self) -> bool:
        return self.verdict == self.claim.expected

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "verdict": self.verdict,
            "passed": self.passed,
            "expected": self.claim.expected,
            "printed": self.claim.printed,
            "correction": self.claim.correction or None,
            "remark": self.claim.remark or None,
            "evidence": [{"role": role} | asdict(c) for role, checks in vars(self.evidence).items() for c in checks],
        }

    def _outcome(self) -> str:
        return self.verdict if self.passed else f"{self.verdict}: FAILED, expected {self.claim.expected}"

    def _sections(self) -> Iterator[tuple[str, str, Sequence[Check]]]:
        """A label, a statement, and the checks of that statement."""
        claim, evidence = self.claim, self.evidence
        yield "As printed in our copy", claim.printed, evidence.printed
        if evidence.corrected:
            yield "Corrected", claim.correction, evidence.corrected
        if evidence.instead:
            yield "Instead", claim.correction, evidence.instead
        if claim.remark or evidence.support:
            yield "Also" if claim.remark else "Supporting checks", claim.remark, evidence.support


@dataclass(frozen=True, repr=False)
class Audit(Result):
    """What `verify` found: one entry of `claims` for each claim, with its `id`, `verdict` and `passed`."""

    claims: Sequence[Finding]

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.claims)

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> dict[str, Any]:
        return {"claims": [finding.to_json() for finding in self.claims], "passed": self.passed}

    def _summary(self) -> str:
        counts = ", ".join(f"{v}: {count}" for v, count in Counter(f.verdict for f in self.claims).items())
        failed = ", ".join(finding.id for finding in self.claims if not finding.passed)
        return f"Verdicts ({counts}). " + (f"FAILED: {failed}." if failed else "Each is the one expected.")

    def _table(self) -> Table:
        rows = [[f.id, f._outcome(), f.claim.printed, f.claim.correction] for f in self.claims]
        return Table(["claim", "verdict", "as printed in our copy", "what replaces it"], rows, notes=[self._summary()])

    def _show(self, console: Console) -> None:
        from rich.text import Text

        def line(indent: int, *parts: Any) -> None:
            for part in Text.assemble(*parts).wrap(console, max(console.width - indent, 20)):
                part.rstrip()
                console.print(Text(" " * indent) + part, soft_wrap=True)

        for finding in self.claims:
            line(0, (finding.id, "bold"), "  ", (finding._outcome(), "green" if finding.passed else "bold red"))
            for label, statement, checks in finding._sections():
                line(2, (f"{label}: ", "italic"), statement)
                for check in checks:
                    line(4, ("true   ", "") if check.true else ("FALSE  ", "bold"), _sentence(check))
            console.print()
        line(0, _CONVENTIONS)
        line(0, (self._summary(), "bold"))

    def _repr_html_(self) -> str:
        def details(finding: Finding) -> str:
            body = "".join(
                f"<p><b>{label}:</b> {escape(statement)}</p><ul>"
                + "".join(f"<li>{check.true}: {escape(_sentence(check))}</li>" for check in checks)
                + "</ul>"
                for label, statement, checks in finding._sections()
            )
            return f"<details><summary>Evidence for {finding.id}</summary>{body}</details>"

        return self._table().html() + "".join(map(details, self.claims)) + f"<p>{escape(_CONVENTIONS)}</p>"

    def _page(self) -> str:
        """The claims table and all the evidence, in Markdown."""
        table = self._table()
        lines = ["# The claims, checked", "", f"Written by `theorywb reproduce`. {self._summary()}", ""]
        lines += [_CONVENTIONS, "", f"| {' | '.join(table.header)} |", "|---" * len(table.header) + "|"]
        lines += [f"| [{id}](#{id}) | {' | '.join(map(_markdown, cells))} |" for id, *cells in table.cells()]
        for finding in self.claims:
            lines += ["", f"## {finding.id}", "", f"Verdict: **{finding._outcome()}**."]
            for label, statement, checks in finding._sections():
                lines += ["", f"**{label}:** {_markdown(statement)}".rstrip(), *[""] * bool(checks)]
                lines += [f"- {'True' if c.true else '**False**'}: {_markdown(_sentence(c))}" for c in checks]
        return "\n".join(lines) + "\n"


@isolated
def verify(ids: str | Iterable[str] | None = None) -> Audit:
    """Check the claims of Opper's paper and Loh's slides by computation: those named, or all.

    A claim `holds` if its printed form passes its checks. It is `corrected` or `refuted` if the printed form fails
    and what replaces it passes, and otherwise it is `unconfirmed`.

    >>> audit = verify("eq8")
    >>> audit.claims[0].verdict, audit.passed
    ('holds', True)
    """
    known = {claim.id: claim for claim in CLAIMS}
    chosen = [ids] if isinstance(ids, str) else list(known if ids is None else ids)
    if not chosen:
        raise InputError("The list of claims is empty. Leave it out to check them all.")
    for name in chosen:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"Unknown claim {name!r}. {suggestion(str(name), known)}")
    examples = Examples()
    return Audit([examine(known[name], examples) for name in dict.fromkeys(chosen)])


def examine(claim: Claim, examples: Examples) -> Finding:
    try:
        return Finding(claim, claim.check(examples))
    except NoAnswerError as error:
        return Finding(claim, Evidence(support=[Check("The checks could be run", "numerical", False, str(error))]))


def _sentence(check: Check) -> str:
    return f"{check.statement} ({check.method}{': ' * bool(check.found)}{check.found})."


def _markdown(text: str) -> str:
    """Escapes what Markdown would take for emphasis or a table's rule, outside code spans."""
    return re.sub(r"(`[^`]*`)|([*_|<~])", lambda match: match[1] or "\\" + match[2], text)

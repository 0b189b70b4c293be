"""The public `verify`: running the checks of the claims, and showing the evidence as text, HTML and Markdown."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from textwrap import shorten
from typing import NamedTuple

from theorywb.base.aliases import JsonObject
from theorywb.base.errors import InputError, NoAnswerError, suggestion
from theorywb.base.estimate import STANDARD_ERRORS
from theorywb.base.isolation import isolated
from theorywb.output.blocks import BLANK_LINE, Block, Paragraph
from theorywb.output.columns import GAP
from theorywb.output.results import SCREEN_WIDTH, Result, Table
from theorywb.paper.claims import CLAIMS
from theorywb.paper.evidence import AuditCheck, Claim, Evidence, Verdict
from theorywb.paper.examples import NOISE, Examples

_CONVENTIONS = (
    f"s is the noise variance, {float(NOISE)} unless stated; z = n/s; g is the golden ratio; κ = sup K(x, x)/s. A "
    f"simulated value is shown ± one standard error, and a comparison allows {STANDARD_ERRORS} of them. Our copy of "
    "the paper is a transcription, so a slip may be the copy's or the author's."
)

_FEW_CLAIMS = 3  # up to this many, the summary has room for their whole statements and corrections
_SHORTEST_STATEMENT = 22  # characters; however narrow the terminal is, a statement is cut no shorter than its heading


class _EvidenceSection(NamedTuple):
    """An _EvidenceSection is one statement about a claim, with a `label` such as "Corrected", and the checks of it."""

    label: str
    statement: str
    checks: Sequence[AuditCheck]


@dataclass(frozen=True)
class Finding:
    """A Finding is a claim with its evidence. It has `passed` if the verdict that follows is the expected one."""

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

    def to_json(self) -> JsonObject:
        """Return the claim, its verdict, and one entry for each check with its role in the evidence."""
        evidence = []
        for role, checks in vars(self.evidence).items():
            evidence += [{"role": role, **asdict(check)} for check in checks]
        return {
            "id": self.id,
            "verdict": self.verdict,
            "passed": self.passed,
            "expected": self.claim.expected,
            "printed": self.claim.printed,
            "correction": self.claim.correction or None,
            "remark": self.claim.remark or None,
            "evidence": evidence,
        }

    def _outcome(self) -> str:
        return self.verdict if self.passed else f"{self.verdict}: FAILED, expected {self.claim.expected}"

    def _sections(self) -> Iterator[_EvidenceSection]:
        """Yield the parts of the evidence in the order in which every format shows them.

        "Corrected" is the same claim with its slip mended, and "Instead" is what takes the place of a refuted one.
        """
        yield _EvidenceSection("As printed in our copy", self.claim.printed, self.evidence.printed)
        if self.evidence.corrected:
            yield _EvidenceSection("Corrected", self.claim.correction, self.evidence.corrected)
        if self.evidence.instead:
            yield _EvidenceSection("Instead", self.claim.correction, self.evidence.instead)
        if self.claim.remark:
            yield _EvidenceSection("Also", self.claim.remark, self.evidence.support)
        elif self.evidence.support:
            yield _EvidenceSection("Supporting checks", "", self.evidence.support)

    def _blocks(self, with_checks: bool) -> list[Block]:
        """Return the verdict, and below it the statement with any correction, and if asked the checks of each."""
        blocks: list[Block] = [Paragraph(f"{self.id}  {self._outcome()}", "bold" if self.passed else "bold red")]
        for section in self._sections():
            if with_checks or section.statement:
                blocks.append(Paragraph(f"{section.label}: {section.statement}", indent=2))
            for check in section.checks if with_checks else ():
                mark = "true " if check.true else "FALSE"
                blocks.append(Paragraph(f"{mark}  {_sentence(check)}", "" if check.true else "bold", indent=4))
        return blocks

    def _markdown_lines(self) -> list[str]:
        """Return the verdict and the evidence as a section of the page of claims."""
        lines = ["", f"## {self.id}", "", f"Verdict: **{self._outcome()}**."]
        for section in self._sections():
            lines += ["", f"**{section.label}:** {_escaped_for_markdown(section.statement)}".rstrip()]
            if section.checks:
                lines.append("")
            for check in section.checks:
                mark = "True" if check.true else "**False**"
                lines.append(f"- {mark}: {_escaped_for_markdown(_sentence(check))}")
        return lines


@dataclass(frozen=True, repr=False)
class Audit(Result):
    """An Audit is what `verify` found. It is true if it has `passed`: if every claim got the verdict that we expect.

    Attributes
    ----------
    claims
        One entry for each claim, with its `id`, `verdict`, `evidence` and `passed`.
    """

    claims: Sequence[Finding]

    @property
    def passed(self) -> bool:
        return all(finding.passed for finding in self.claims)

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> JsonObject:
        return {"claims": [finding.to_json() for finding in self.claims], "passed": self.passed}

    def _summary(self) -> str:
        """Count the verdicts of each kind, and name the claims whose verdict was not expected."""
        verdicts = Counter(finding.verdict for finding in self.claims)
        counts = ", ".join(f"{verdict}: {count}" for verdict, count in verdicts.items())
        failed = ", ".join(finding.id for finding in self.claims if not finding.passed)
        conclusion = f"FAILED: {failed}." if failed else "Each is the one expected."
        return f"Verdicts ({counts}). {conclusion}"

    def _table(self) -> Table:
        """Return a row for each claim, without its evidence."""
        header = ["claim", "verdict", "as printed in our copy", "what replaces it"]
        rows = [
            [finding.id, finding._outcome(), finding.claim.printed, finding.claim.correction] for finding in self.claims
        ]
        return Table(header, rows, notes=[self._summary()])

    def _blocks(self, width: int) -> Sequence[Block]:
        """Return the summary, and then the claims: a few with their statements, or many with a line for each."""
        blocks: list[Block] = [Paragraph(self._summary(), "bold")]
        if len(self.claims) > _FEW_CLAIMS:
            blocks.append(self._overview(width))
        else:
            for finding in self.claims:
                if finding.passed:
                    blocks += finding._blocks(with_checks=False)
        blocks += self._blocks_on_failures()
        return [*blocks, Paragraph("For the claims in full, with their evidence, add --verbose.")]

    def _overview(self, width: int) -> Table:
        """Return a line for each claim, with as much of its statement as there is room for."""
        ids = [finding.id for finding in self.claims]
        verdicts = [finding.verdict if finding.passed else "FAILED" for finding in self.claims]
        room = width - max(map(len, ids)) - max(map(len, ["verdict", *verdicts])) - 2 * GAP
        statements = [
            shorten(each.claim.printed, max(room, _SHORTEST_STATEMENT), placeholder=" …") for each in self.claims
        ]
        return Table(["claim", "verdict", "as printed in our copy"], list(zip(ids, verdicts, statements, strict=True)))

    def _blocks_on_failures(self) -> list[Block]:
        """Return all the evidence for each claim whose verdict was not the expected one."""
        blocks: list[Block] = []
        for finding in self.claims:
            if not finding.passed:
                blocks += [BLANK_LINE, *finding._blocks(with_checks=True)]
        return [*blocks, Paragraph(_CONVENTIONS)] if blocks else []

    def _detail_blocks(self, width: int) -> Sequence[Block]:
        """Return every claim with its evidence, and then the conventions and the summary."""
        blocks: list[Block] = []
        for finding in self.claims:
            blocks += [*finding._blocks(with_checks=True), BLANK_LINE]
        return [*blocks, Paragraph(_CONVENTIONS), Paragraph(self._summary(), "bold")]

    def _repr_html_(self) -> str:
        """Return the summary, and below it the folded evidence. This is the hook by which a notebook shows it."""
        evidence = "".join(block.html() for block in self._detail_blocks(SCREEN_WIDTH))
        return f"{super()._repr_html_()}<details><summary>The evidence</summary>{evidence}</details>"

    def _page(self) -> str:
        """Return the page that `reproduce` writes, in Markdown: the table of claims, linked to all the evidence."""
        table = self._table()
        lines = ["# The claims, checked", "", f"Written by `theorywb reproduce`. {self._summary()}", ""]
        lines += [_CONVENTIONS, ""]
        lines.append(f"| {' | '.join(table.header)} |")
        lines.append("|---" * len(table.header) + "|")
        for name, *cells in table.cells():
            lines.append(f"| [{name}](#{name}) | {' | '.join(map(_escaped_for_markdown, cells))} |")
        for finding in self.claims:
            lines += finding._markdown_lines()
        return "\n".join(lines) + "\n"


@isolated
def verify(ids: str | Iterable[str] | None = None) -> Audit:
    """Check the claims of Opper's paper and Loh's slides by computation.

    A claim `holds` if its printed form passes its checks. It is `corrected` or `refuted` if the printed form fails
    and what replaces it passes, and otherwise it is `unconfirmed`.

    Parameters
    ----------
    ids
        The name of a claim, such as "eq14", or several names. By default all claims are checked.

    Returns
    -------
    Audit
        The verdict and the evidence for each claim.

    Examples
    --------
    >>> audit = verify("eq8")
    >>> audit.claims[0].verdict, audit.passed
    ('holds', True)
    """
    claims = _chosen_claims(ids)
    examples = Examples()
    return Audit([examine(claim, examples) for claim in claims])


def _chosen_claims(ids: str | Iterable[str] | None) -> list[Claim]:
    """Return the claims that the caller named, each once. An unknown name is refused before any check has run."""
    if ids is None:
        return list(CLAIMS)
    known = {claim.id: claim for claim in CLAIMS}
    names = [ids] if isinstance(ids, str) else list(ids)
    if not names:
        raise InputError("The list of claims is empty. Leave it out to check them all.")
    for name in names:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"Unknown claim {name!r}. {suggestion(str(name), known)}")
    return [known[name] for name in dict.fromkeys(names)]


def examine(claim: Claim, examples: Examples) -> Finding:
    """Run a claim's checks. If the workbench declines one, the claim is unconfirmed, and the other claims go on."""
    try:
        return Finding(claim, claim.check(examples))
    except NoAnswerError as error:
        failure = AuditCheck("The checks could be run", "numerical", False, str(error))
        return Finding(claim, Evidence(support=[failure]))


def _sentence(check: AuditCheck) -> str:
    """Write a check as its statement, with the method and what was found in brackets."""
    if check.found:
        return f"{check.statement} ({check.method}: {check.found})."
    return f"{check.statement} ({check.method})."


def _escaped_for_markdown(text: str) -> str:
    """Escape what Markdown would take for emphasis or for a table's rule, but leave our own code spans as they are."""
    return re.sub(r"(`[^`]*`)|([*_|<~])", lambda match: match[1] or "\\" + match[2], text)

"""From a problem to its page on the disk."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from theorywb.base.errors import Notice, read_seed
from theorywb.base.files import check_writable, write_text
from theorywb.base.isolation import isolated
from theorywb.formulas import formula
from theorywb.model.aliases import AssignmentsLike, NumberLike, NumbersLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.keywords import (
    DensityLike,
    SpectrumKeywords,
)
from theorywb.model.reading import require_probability
from theorywb.model.setting import Setting
from theorywb.output.curves import extrapolation_note
from theorywb.output.results import Progress, Result, Table
from theorywb.reporting import page
from theorywb.reporting.findings import investigate
from theorywb.spectra.choose import read_subject

_COUNTS = (1, 3, 10, 30, 100, 300, 1000)  # as far as the dense engine, which takes any kernel, is quick


@dataclass(frozen=True, repr=False)
class Report(Result):
    """The `files` that were written, and the `reasons` why parts of the page are missing, by the part's name."""

    files: tuple[Path, ...]
    reasons: Mapping[str, str]

    def to_json(self) -> dict[str, Any]:
        return {"files": [str(file) for file in self.files], "reasons": dict(self.reasons)}

    def _table(self) -> Table:
        notes = [f"{part}: {reason}" for part, reason in self.reasons.items()]
        return Table(["written"], [[file] for file in self.files], notes=notes)


@isolated
@takes_a_problem
def report(
    kernel: ProblemLike | None = None,
    density: DensityLike | None = None,
    *,
    noise_variance: NumberLike | None = None,
    out: str | Path,
    n: NumbersLike | None = None,
    seed: int = 0,
    method: str = "auto",
    set: AssignmentsLike | None = None,
    progress: Progress | None = None,
    **options: Unpack[SpectrumKeywords],
) -> Report:
    """Write one HTML page that opens offline: the derivation, spectrum and rates, and the bounds against simulation.

    The first argument is a Spectrum, or a kernel followed by the other arguments of `spectrum`. `n` lists the numbers
    of samples, by default from 1 to 1,000. A part that cannot be had says why in its place, and the rest is written.
    `progress(what, done, total)` is called as the work goes on.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     written = report(eigenvalues=[1, 0.5], noise_variance=0.1, n=10, out=f"{folder}/page.html")
    >>> written.files[0].name, written.reasons["simulation"]
    ('page.html', 'Eigenvalues alone have no eigenfunctions, so there is nothing to simulate.')
    """
    path = Path(out)
    check_writable(path)
    require_probability(None, "report", options.get("normalize", True))
    seed = read_seed(seed)
    counts = sorted({*formula.constants(_COUNTS if n is None else n, "n", positive=True)})
    formula.constant(Setting.read(noise_variance).noise, "The noise variance", positive=True)

    with _overheard() as heard:
        subject = read_subject(kernel, density, set, method, **options)
        check_writable(path)  # again, now that the files of the problem have been read
        problem = subject.problem
        require_probability(problem, "report")
        findings = investigate(subject, counts, noise_variance, seed, method, progress or (lambda *_: None))
        pictures = page.figures(findings)

    facts = {"Kernel": problem.kernel.text, "Inputs": problem.inputs.text} if problem else {"Spectrum": subject.text}
    if set:
        facts["Parameters"] = ", ".join(f"{name} = {value}" for name, value in set.items())
    facts["Noise variance"] = str(noise_variance)
    if findings.simulation:
        facts["Seed"] = str(seed)
    notices = [*dict.fromkeys(str(warning.message) for warning in heard if issubclass(warning.category, Notice))]
    if findings.bounds and findings.bounds.supported_n is not None:
        notices.append(extrapolation_note(findings.bounds.supported_n, int(counts[-1])))
    write_text(path, page.html(subject.text, facts, findings, pictures, notices))
    return Report((path,), findings.gaps)


@contextmanager
def _overheard() -> Iterator[list[warnings.WarningMessage]]:
    """The warnings of a block, which still reach the caller afterwards. The page's reader needs its notices too."""
    heard: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always", Notice)
            yield heard
    finally:
        for warning in {str(warning.message): warning for warning in heard}.values():
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)

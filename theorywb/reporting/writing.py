"""The public function `report`, which takes a problem to its page on the disk.

A report takes long to compute, and tolerates gaps. So whatever would spoil the whole page, such as a file that cannot
be written or a noise variance that is no number, is checked first. The problem travels as a `Subject`, which is a
kernel with its inputs, or eigenvalues without them, and is solved only when a part of the page needs it.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from theorywb.base.aliases import JsonObject
from theorywb.base.errors import Notice, read_seed
from theorywb.base.files import check_writable, write_text
from theorywb.base.isolation import isolated
from theorywb.formulas import formula
from theorywb.model.aliases import AssignmentsLike, NumberLike, NumbersLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.keywords import DensityLike, SpectrumKeywords
from theorywb.model.reading import require_probability
from theorywb.model.setting import Setting
from theorywb.output.curves import extrapolation_note
from theorywb.output.results import Progress, Result, Table
from theorywb.reporting import page
from theorywb.reporting.findings import Findings, compute_findings
from theorywb.spectra.choose import read_subject
from theorywb.spectra.subject import Subject

# The default n, about evenly spaced on a logarithmic axis. They go as far as any kernel can be simulated quickly.
_DEFAULT_COUNTS = (1, 3, 10, 30, 100, 300, 1000)


@dataclass(frozen=True, repr=False)
class Report(Result):
    """A Report says what `report` wrote.

    Attributes
    ----------
    files : tuple of Path
        The files that were written, which is just the page.
    reasons : mapping of str to str
        Why parts of the page are missing, under "curve", "derivation", "spectrum", "rates", "bounds" and "simulation".
    """

    files: tuple[Path, ...]
    reasons: Mapping[str, str]

    def to_json(self) -> JsonObject:
        """Return what the command prints with `--json`: a dict with the keys `files` and `reasons`."""
        return {"files": [str(file) for file in self.files], "reasons": dict(self.reasons)}

    def _table(self) -> Table:
        """Return the list of files, with a note for each missing part."""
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
    """Write one HTML page that opens offline, with the learning curve, and the derivation, spectrum, rates and bounds.

    A part that cannot be had says why in its place, and the rest is written.

    Parameters
    ----------
    kernel : str, SymPy expression, callable or Spectrum
        The kernel, as for `spectrum`, or a Spectrum in place of the whole problem.
    density : str, SymPy expression, callable or SciPy distribution
        The distribution of the inputs, as for `spectrum`. It must be a probability distribution.
    noise_variance : number or str
        The variance of the noise, which must be positive and must not depend on n.
    out : str or Path
        The page to write. An existing file is replaced only once the new page is complete.
    n : number, str or list, optional
        The numbers of observations. The default is 1, 3, 10, 30, 100, 300 and 1,000.
    seed : int
        The seed of the simulation. The same seed gives the same page.
    method : {"auto", "exact", "numeric"}
        How the spectrum and the rates are found, as for `spectrum` and `rate`.
    set : dict, optional
        The values of the problem's parameters. Every parameter needs one.
    progress : callable, optional
        It is called as `progress(what, done, total)` while the work goes on.

    Returns
    -------
    Report
        The name of the page, and the reasons for any missing parts.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     written = report(eigenvalues=[1, 0.5], noise_variance=0.1, n=10, out=f"{folder}/page.html")
    >>> written.files[0].name, written.reasons["simulation"]
    ('page.html', 'Eigenvalues alone have no eigenfunctions, so there is nothing to simulate.')
    """
    path = Path(out)
    check_writable(path)
    require_probability(None, "report", options.get("normalize", True))  # the option alone, as there is no problem yet
    seed = read_seed(seed)
    counts = sorted({*formula.constants(_DEFAULT_COUNTS if n is None else n, "n", positive=True)})
    formula.constant(Setting.read(noise_variance).noise, "The noise variance", positive=True)  # only as a check

    with _recorded_warnings() as recorded:
        subject = read_subject(kernel, density, set, method, **options)
        check_writable(path)  # again, because the page must not replace a file that the problem has just read
        require_probability(subject.problem, "report")  # the simulation must be able to draw inputs
        findings = compute_findings(subject, counts, noise_variance, seed, method, progress or (lambda *_: None))
        pictures = page.draw_pictures(findings)

    facts = _facts_of_problem(subject, set, noise_variance)
    if findings.simulation is not None:
        facts["Seed"] = str(seed)
    notices = _notices_for_page(recorded, findings, largest_n=int(counts[-1]))
    write_text(path, page.page_html(subject.text, facts, findings, pictures, notices))
    return Report((path,), findings.gaps)


def _facts_of_problem(
    subject: Subject, parameters: AssignmentsLike | None, noise_variance: NumberLike | None
) -> dict[str, str]:
    """Return the statement of the problem that heads the page, as text under the name of each entry."""
    problem = subject.problem
    facts = {"Kernel": problem.kernel.text, "Inputs": problem.inputs.text} if problem else {"Spectrum": subject.text}
    if parameters:
        facts["Parameters"] = ", ".join(f"{name} = {value}" for name, value in parameters.items())
    facts["Noise variance"] = str(noise_variance)
    return facts


def _notices_for_page(recorded: list[warnings.WarningMessage], findings: Findings, largest_n: int) -> list[str]:
    """Return each notice that was given, once. For a sample of inputs, add how far it represents its population."""
    notices = list(dict.fromkeys(str(warning.message) for warning in recorded if issubclass(warning.category, Notice)))
    if findings.bounds is not None and findings.bounds.supported_n is not None:
        notices.append(extrapolation_note(findings.bounds.supported_n, largest_n))
    return notices


@contextmanager
def _recorded_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Yield a list that collects the warnings of a block, since the reader of the page needs its notices too.

    Recording holds the warnings back, so each distinct one is given again to the caller when the block ends.
    """
    recorded: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as recorded:
            warnings.simplefilter("always", Notice)
            yield recorded
    finally:
        distinct = {str(warning.message): warning for warning in recorded}
        for warning in distinct.values():
            warnings.warn_explicit(warning.message, warning.category, warning.filename, warning.lineno)

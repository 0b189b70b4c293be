"""Checking every claim and drawing every figure, into one folder."""

from __future__ import annotations

import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor
from threadpoolctl import threadpool_limits

from theorywb.base.errors import InputError, Notice, notify
from theorywb.base.files import check_writable, write_text
from theorywb.base.isolation import isolated
from theorywb.output import latex as tex
from theorywb.output import plotting
from theorywb.output.results import Progress, Result, Table
from theorywb.paper.audit import Audit, examine
from theorywb.paper.claims import CLAIMS
from theorywb.paper.examples import Examples
from theorywb.paper.figures import PLATES
from theorywb.paper.fossil import download_fossil, read_fossil
from theorywb.paper.pictures import looks_the_same
from theorywb.paper.plate import Plate, Skipped

INDEX, CLAIMS_PAGE, APPENDIX = "README.md", "claims.md", "appendix.tex"
_KINDS = ("png", "pdf", "csv")
_HEADING = "# Figures\n\nWritten by `theorywb reproduce`"


@dataclass(frozen=True, repr=False)
class Reproduction(Result):
    """The `files` that are now up to date, the `audit` of the claims, and the reason for each `skipped` figure."""

    files: Sequence[Path]
    audit: Audit
    skipped: Mapping[str, str]

    @property
    def passed(self) -> bool:
        return self.audit.passed

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> dict[str, Any]:
        claims = [{"id": f.id, "verdict": f.verdict, "passed": f.passed} for f in self.audit.claims]
        files = [str(path) for path in self.files]
        return {"files": files, "claims": claims, "passed": self.passed, "skipped": dict(self.skipped)}

    def _table(self) -> Table:
        titles = {plate.name: plate.title for plate in PLATES}
        rows = [
            [f"{path.stem}.{{{','.join(_KINDS)}}}", titles[path.stem]] for path in self.files if path.suffix == ".png"
        ]
        rows += [
            [APPENDIX, "The two examples, derived"],
            [CLAIMS_PAGE, "The claims, with their evidence"],
            [INDEX, "The index"],
        ]
        return Table(["file", "content"], rows, f"Written to {self.files[-1].parent}", [self.audit._summary()])


@isolated
def reproduce(
    out: str | Path = "figures",
    *,
    fossil: str | Path | None = None,
    download: bool = False,
    progress: Progress | None = None,
) -> Reproduction:
    """Check every claim and draw every figure, into the folder `out`.

    It writes claims.md, appendix.tex, each figure as PNG and PDF with its numbers as CSV, and the index README.md.
    They replace the old files only once all are made. A PNG file that differs only by rounding is left as it is.
    A claim that fails does not stop the run: see `passed`.
    `progress` is called with the name of a step, the number done and their total.

    The figures of the fossil data need a copy of them, the file `fossil`, or leave to `download` the published one.
    Without either they are left out, and those of an earlier run stay.
    """
    if fossil is not None and download:
        raise InputError("Give --fossil FILE or --download, not both.")
    data = download_fossil() if download else None if fossil is None else read_fossil(fossil)
    folder, report = Path(out), progress or (lambda what, done, total: None)
    total = len(CLAIMS) + len(PLATES)
    examples, findings, outcomes = Examples(fossil=data), [], {}
    apart = [plate for plate in PLATES if plate.apart]
    # One thread adds up in one order, which keeps the last digits, and so the bytes, the same.
    with _scratch_in(folder) as scratch, _drawn_meanwhile(apart, scratch) as wait, threadpool_limits(1):
        for done, claim in enumerate(CLAIMS):
            report(f"Checking {claim.id}", done, total)
            findings.append(examine(claim, examples))
        for done, plate in enumerate((plate for plate in PLATES if not plate.apart), len(CLAIMS)):
            report(f"Drawing {plate.name}", done, total)
            outcomes[plate.name] = _draw(plate, examples, scratch)
        report("Drawing the rest", total - len(apart), total)
        skipped = {name: outcome.reason for name, outcome in (outcomes | wait()).items() if outcome}
        names = [name for plate in PLATES if plate.name not in skipped for name in _files(plate)]
        audit = Audit(findings)
        shown = [p for p in PLATES if p.name not in skipped or (folder / _files(p)[0]).is_file()]
        write_text(Path(scratch, CLAIMS_PAGE), audit._page())
        write_text(Path(scratch, APPENDIX), _appendix(examples))
        write_text(Path(scratch, INDEX), _index(shown))
        try:
            files = [_publish(Path(scratch, name), folder) for name in [*names, APPENDIX, CLAIMS_PAGE, INDEX]]
        except OSError as error:
            raise InputError(f"Cannot write {error.filename2}: {error.strerror}.") from error
    report("Done", total, total)
    for reason in dict.fromkeys(skipped.values()):
        notify(f"Left out {', '.join(name for name in skipped if skipped[name] == reason)}: {reason}")
    return Reproduction(files, audit, skipped)


def _publish(made: Path, folder: Path) -> Path:
    """Move a finished file into the folder, unless it is a picture that looks the same as the one already there."""
    target = folder / made.name
    if made.suffix == ".png" and looks_the_same(target, made):
        return target
    return made.replace(target)


@contextmanager
def _drawn_meanwhile(plates: Sequence[Plate], folder: str) -> Iterator[Callable[[], dict[str, Skipped | None]]]:
    """Draws in a second process, which ends with the block. Gives a function that waits for their outcomes."""
    if not plates:
        yield dict
        return
    executor = ProcessPoolExecutor(1)
    try:
        with _ignoring_interrupts():
            job = executor.submit(_draw_all, plates, folder)

        def wait() -> dict[str, Skipped | None]:
            outcomes, raised = job.result()
            for warning in raised:
                warnings.warn(warning, stacklevel=2)
            return outcomes

        yield wait
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """A process that starts in this block inherits that, and so prints no traceback of its own on Ctrl-C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _draw_all(plates: Sequence[Plate], folder: str) -> tuple[dict[str, Skipped | None], list[Warning | str]]:
    """The second process's one job: loky prints a traceback if it is stopped with several waiting.

    It returns its warnings with the outcomes, so that the first process can show or filter them as its caller chose.
    """
    with threadpool_limits(1), warnings.catch_warnings(record=True, action="always", category=Notice) as raised:
        outcomes = {plate.name: _draw(plate, Examples(), folder) for plate in plates}
    return outcomes, [entry.message for entry in raised]


def _draw(plate: Plate, examples: Examples, folder: str) -> Skipped | None:
    drawing = plate.draw(examples)
    if isinstance(drawing, Skipped):
        return drawing
    png, pdf, csv = _files(plate)
    plotting.save(drawing.figure, Path(folder, png))
    drawing.figure.set_layout_engine("none")  # laid out once, for both
    plotting.save(drawing.figure, Path(folder, pdf))
    drawing.numbers.write_csv(Path(folder, csv))
    return None


def _files(plate: Plate) -> list[str]:
    return [f"{plate.name}.{kind}" for kind in _KINDS]


def _scratch_in(folder: Path) -> TemporaryDirectory[str]:
    """Makes the folder, and refuses one that cannot take the files before any work is done."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in [INDEX, CLAIMS_PAGE, APPENDIX, *(name for plate in PLATES for name in _files(plate))]:
            check_writable(folder / name)
        if (folder / INDEX).exists() and not (folder / INDEX).read_text("utf-8", "replace").startswith(_HEADING):
            raise InputError(f"{folder / INDEX} is not an index of figures, and would be lost. Choose another folder.")
        return TemporaryDirectory(dir=folder, prefix=".theorywb-")
    except OSError as error:
        reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"Cannot write to {folder}: {reason}.") from error


def _appendix(examples: Examples) -> str:
    parts = (rf"\section{{The {one.name} kernel}}" + "\n" + one.derivation.to_latex() for one in examples.both)
    return tex.document("\n\n".join([r"\appendix", *parts])) + "\n"


def _index(plates: Sequence[Plate]) -> str:
    sections = [
        f"{_HEADING}, from M. Opper's *Regression with Gaussian Processes: Average Case Performance* and W. W. Loh's "
        f"slides on R. M. Neal's paper. [The claims]({CLAIMS_PAGE}) are checked on a page of their own, and "
        f"`{APPENDIX}`, which is written beside them, derives the two examples in LaTeX.",
        "Each picture also comes as a PDF, and as a CSV file with a row for each computed point and its error.",
    ]
    for plate in plates:
        png = _files(plate)[0]
        sections += [f"## {plate.title}", f"![{plate.title}]({png})", plate.caption]
    return "\n\n".join(sections) + "\n"

"""The top of a spectrum, as a table and a picture."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from flint import arb

from theorywb.base.decimals import whole_text
from theorywb.base.delivery import delivered
from theorywb.base.errors import InputError, whole_number
from theorywb.base.estimate import DEFAULT_DIGITS, Estimate, aimed_digits, stack, working_precision
from theorywb.output.results import Result, Table
from theorywb.spectra.core import refiner as refiner
from theorywb.spectra.core.harmonics import multiplicity
from theorywb.spectra.core.head import as_ball, from_ball
from theorywb.spectra.shares import ModeCount, modes_holding
from theorywb.spectra.subject import Subject

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_MOST_DEGREES = 1024


def read_count(count: int) -> int:
    return whole_number(count, "The number of eigenvalues", 1, refiner.MAX_EIGENVALUES)


def top_eigenvalues(subject: Subject, count: int, digits: int | None) -> Estimate:
    with working_precision(digits):
        found = refiner.eigenvalues(subject.source, read_count(count), aimed_digits(digits))
        return delivered(found, digits, "eigenvalues")


def top_levels(subject: Subject, count: int, digits: int | None) -> list[tuple[Estimate, int]]:
    with working_precision(digits):
        values, multiplicities = refiner.levels(subject.source, read_count(count), aimed_digits(digits))
        return list(zip(delivered(values, digits, "levels"), map(int, multiplicities), strict=True))


def by_degree(subject: Subject, count: int, digits: int | None) -> list[tuple[Estimate, int]]:
    with working_precision(digits):
        balls = subject.source.by_degree(
            whole_number(count, "The number of degrees", 1, _MOST_DEGREES), aimed_digits(digits)
        )
        found = [
            from_ball(
                arb(0, abs(b).upper()) if b.contains(0) else b, "bound" if subject.source.is_exact else "estimate"
            )
            for b in balls
        ]
        positive = iter(
            delivered(stack([value for value in found if value.value]), digits, "degrees")
            if any(v.value for v in found)
            else ()
        )
        values = [
            next(positive) if value.value else Estimate(0.0, float(value.error), value.error_kind) for value in found
        ]
    dim = subject.problem.inputs.dim if subject.problem else 0
    return [(value, multiplicity(degree, dim)) for degree, value in enumerate(values)]


def _degrees_of(subject: Subject, levels: list[tuple[Estimate, int]]) -> list[list[int]]:
    """On the sphere, for each level the degrees that have its eigenvalue; elsewhere none."""
    found, count = [list[int]() for _ in levels], len(levels) + 2
    while not all(found) and count < 2 * _MOST_DEGREES:
        try:
            with working_precision(None):
                balls, count = subject.source.by_degree(min(count, _MOST_DEGREES), DEFAULT_DIGITS), 2 * count
        except InputError:
            break
        found = [[k for k, b in enumerate(balls) if b > 0 and b.overlaps(as_ball(value))] for value, _ in levels]
    return found


@dataclass(frozen=True, repr=False)
class Listing(Result):
    subject: Subject
    eigenvalues: Estimate
    digits: int
    levels: list[tuple[Estimate, int]] | None = None
    degrees: list[tuple[Estimate, int]] | None = None
    share: tuple[Any, ModeCount] | None = None  # as it was given, and the modes that hold it

    @staticmethod
    def compute(
        subject: Subject,
        top: int,
        digits: int | None = None,
        levels: int | None = None,
        degrees: int | None = None,
        share: Any = None,
    ) -> Listing:
        return Listing(
            subject,
            top_eigenvalues(subject, top, digits),
            aimed_digits(digits),
            None if levels is None else top_levels(subject, levels, digits),
            None if degrees is None else by_degree(subject, degrees, digits),
            None if share is None else (share, modes_holding(subject.source, share)),
        )

    def to_json(self) -> dict[str, Any]:
        def level(value: Estimate, times: int, degrees: list[int]) -> dict[str, Any]:
            own: dict[str, Any] = {"degree": degrees[0]} if degrees else {}
            if degrees[1:]:
                own["degrees"] = degrees
            return {"eigenvalue": value.to_json(), "multiplicity": whole_text(times), **own}

        rank, levels = self.subject.source.rank, self.levels or []
        found = {"method": self.subject.source.method, "rank": rank if (rank or 0) < 2**53 else whole_text(rank or 0)}
        optional = {
            "levels": [level(*pair, own) for pair, own in zip(levels, _degrees_of(self.subject, levels), strict=True)],
            "degrees": [level(*pair, [degree]) for degree, pair in enumerate(self.degrees or ())],
            "modes": self.share and self.share[1].best,
            "modes_range": self.share and [self.share[1].fewest, self.share[1].most],
        }
        return {
            **found,
            "eigenvalues": self.eigenvalues.to_json(),
            **{key: part for key, part in optional.items() if part},
        }

    def _table(self) -> Table:
        rank = self.subject.source.rank
        notes = [f"The rank is {whole_text(rank)}: all other eigenvalues are 0."] if rank else []
        if self.share:
            share, count = self.share
            about = "" if count.is_certain else "About "
            notes.append(f"{about}{count.best} modes hold the share {share} of the trace.")
        title = f"{self.subject.text} ({self.subject.source.method})"
        if listed := self.degrees or self.levels:
            rows: list[tuple[Any, ...]] = [(j, value, times) for j, (value, times) in enumerate(listed)]
            header = ["degree" if self.degrees else "level", "eigenvalue", "multiplicity"]
            if not self.degrees and any(degrees := _degrees_of(self.subject, listed)):
                header, rows = (
                    [*header, "degree"],
                    [(*row, " ".join(map(str, own))) for row, own in zip(rows, degrees, strict=True)],
                )
            return Table(header, rows, title, notes, self.digits)
        return Table(["k", "eigenvalue"], list(enumerate(self.eigenvalues)), title, notes, self.digits)

    def plot(self) -> Figure:
        """The eigenvalues and, with one or two inputs, the first eigenfunctions."""
        from theorywb.spectra.picture import picture

        listed = self.degrees or self.levels
        values = [value.value for value, _ in listed] if listed else self.eigenvalues.value
        label = "degree" if self.degrees else "level" if listed else "$k$"
        return picture(self.subject, values, label, min(4, len(self.eigenvalues)))

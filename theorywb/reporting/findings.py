"""Computing what a report says. A part that cannot be had is None, with the reason beside it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import sympy as sp

from theorywb.base.errors import LimitError, NoAnswerError
from theorywb.derivation.derive import Derivation, derivation_of
from theorywb.output.curves import Curves
from theorywb.output.results import Progress
from theorywb.simulation.run import simulate_problem
from theorywb.spectra.listing import Listing
from theorywb.spectra.public import Spectrum
from theorywb.spectra.subject import Subject
from theorywb.theory.bounds import bounds
from theorywb.theory.quantities.catalogue import SIMULATED_IN_REPORTS
from theorywb.theory.rate import rate
from theorywb.theory.rates.results import Rates

T = TypeVar("T")

PARTS = ("derivation", "spectrum", "rates", "bounds", "simulation")
_EIGENVALUES = 12


@dataclass(frozen=True)
class Findings:
    """`gaps` says why each of PARTS is missing, in whole or for some n."""

    derivation: Derivation | None
    listing: Listing | None
    rates: Rates | None
    bounds: Curves | None
    simulation: Curves | None
    gaps: dict[str, str]


def investigate(
    subject: Subject,
    counts: list[sp.Expr],
    noise: Any,
    seed: int,
    method: str,
    progress: Progress,
) -> Findings:
    """A part that has no answer, or is past a limit, is a gap. A fault in the problem itself still raises."""
    problem = subject.problem
    gaps: dict[str, str] = {}

    def announce(part: str, fraction: float = 0) -> None:
        progress(part.capitalize(), round(100 * (PARTS.index(part) + fraction)), 100 * len(PARTS))

    def attempt(part: str, compute: Callable[[], T]) -> T | None:
        announce(part)
        try:
            return compute()
        except (NoAnswerError, LimitError) as refusal:
            gaps[part] = str(refusal)
            return None

    def as_far_as_possible(part: str, sizes: list[sp.Expr], compute: Callable[[list[sp.Expr]], Curves]) -> Any:
        """The curves without the largest sizes, if those are refused."""
        for kept in range(len(sizes), 0, -1):
            if found := attempt(part, lambda: compute(sizes[:kept])):  # noqa: B023  (called at once)
                if kept < len(sizes):
                    gaps[part] = f"Left out from n = {float(sizes[kept]):.12g} on. {gaps[part]}"
                return found
        return None

    derivation = attempt("derivation", lambda: derivation_of(subject, or_rate=False))
    spectrum = attempt("spectrum", lambda: Spectrum(subject))
    listing = rates = curves = simulation = None
    if spectrum:
        listing = attempt("spectrum", lambda: Listing.of(subject, _EIGENVALUES))
        rates = attempt("rates", lambda: rate(spectrum, noise_variance=noise, method=method))
        curves = as_far_as_possible("bounds", counts, lambda n: bounds(spectrum, n=n, noise_variance=noise))
    else:
        gaps["rates"] = gaps["bounds"] = "They need the spectrum, which could not be had."

    whole = sorted({max(sp.S.One, sp.floor(count + sp.S.Half)) for count in counts})
    if problem is None:
        gaps["simulation"] = "Eigenvalues alone have no eigenfunctions, so there is nothing to simulate."
    else:
        simulation = as_far_as_possible(
            "simulation",
            whole,
            lambda n: simulate_problem(
                problem,
                n=n,
                noise_variance=noise,
                quantities=[estimand.name for estimand in SIMULATED_IN_REPORTS],
                seed=seed,
                seconds=1.0,
                progress=lambda what, done, total: announce("simulation", done / total),
            ),
        )
        if whole != [*counts]:
            gaps["simulation"] = (
                f"A simulation needs a whole number of samples, so n was rounded. {gaps.get('simulation', '')}".strip()
            )
    return Findings(derivation, listing, rates, curves, simulation, gaps)

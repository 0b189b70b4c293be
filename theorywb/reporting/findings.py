"""Computing what a report says. A part that cannot be had is None, with the reason beside it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import sympy as sp

from theorywb.curves import Curves
from theorywb.errors import InputError, NoAnswerError
from theorywb.model.reading import AnyProblem
from theorywb.simulation.run import Progress, simulate_problem
from theorywb.spectra.base import Spectrum
from theorywb.spectra.choose import spectrum_of
from theorywb.spectra.listing import Listing
from theorywb.theory.bounds import bounds
from theorywb.theory.derivation import Derivation
from theorywb.theory.rate_results import Rates
from theorywb.theory.rates import rate

T = TypeVar("T")

PARTS = ("derivation", "spectrum", "rates", "bounds", "simulation")
_SIMULATED = ("risk", "mse", "gibbs_squared", "gibbs_hellinger")  # those that the theory has a bound on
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
    subject: AnyProblem | Spectrum,
    derive: Callable[[], Derivation],
    counts: list[sp.Expr],
    noise: Any,
    seed: int,
    method: str,
    progress: Progress,
) -> Findings:
    """The arguments have been checked, so a refusal from here on is about one part and not about the input."""
    problem = subject.problem if isinstance(subject, Spectrum) else subject
    gaps: dict[str, str] = {}

    def announce(part: str, fraction: float = 0) -> None:
        progress(part.capitalize(), round(100 * (PARTS.index(part) + fraction)), 100 * len(PARTS))

    def attempt(part: str, compute: Callable[[], T]) -> T | None:
        announce(part)
        try:
            return compute()
        except (NoAnswerError, InputError) as refusal:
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

    derivation = attempt("derivation", derive)
    spectrum = attempt("spectrum", lambda: subject if isinstance(subject, Spectrum) else spectrum_of(subject, method))
    listing = rates = curves = simulation = None
    if spectrum:
        listing = attempt("spectrum", lambda: Listing.of(spectrum, _EIGENVALUES))
        rates = attempt("rates", lambda: rate(spectrum, noise_variance=noise, method=method))
        curves = as_far_as_possible("bounds", counts, lambda n: bounds(spectrum, n=n, noise_variance=noise))
    else:
        gaps["rates"] = gaps["bounds"] = "They need the spectrum, which could not be had."

    whole = [count for count in counts if count.is_Integer]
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
                quantities=_SIMULATED,
                seed=seed,
                progress=lambda what, done, total: announce("simulation", done / total),
            ),
        )
        if len(whole) < len(counts):
            gaps["simulation"] = (
                f"Only a whole number of samples can be simulated. {gaps.get('simulation', '')}".strip()
            )
    return Findings(derivation, listing, rates, curves, simulation, gaps)

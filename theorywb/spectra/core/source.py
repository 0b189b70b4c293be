"""What a geometry supplies."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import mpmath as mp
import numpy as np
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import Values
from theorywb.model.inputs.variance import LargestVariance
from theorywb.model.problem import Problem
from theorywb.model.targets import Labels, Teacher
from theorywb.model.truth import Truth
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.core.head import Head, as_ball
from theorywb.spectra.core.tail import Request, Tail

Method = Literal["exact", "numeric"]

# Unless more digits are asked for, a sum over many modes that is this accurate is not worth a solve that costs ten
# times as much.
GOOD_ENOUGH = 2e-7


@dataclass(frozen=True)
class Stage:
    """A head and its tail. In a sum, no tail means that there are no further eigenvalues.

    `enough` is a relative error that does not justify the cost of the next stage. Sums use `bits` of precision, or by
    default what their digits need. A list of eigenvalues may end early if the head is `final`, or be filled with zeros
    if the further ones are lost in rounding, below `floor`.
    """

    head: Head
    tail: Tail | None = None
    enough: float = 0.0
    bits: int = 0
    final: bool = False
    floor: float = 0.0

    def total(self, request: Request) -> Estimate:
        assert request.summand
        with ctx.workprec(self.bits or 4 * request.digits + 200):
            found = self.head.total(request.summand, self.tail.window if self.tail else None)
            return found + self.tail.total(request.summand, request, as_ball(found).mid()) if self.tail else found


@dataclass(frozen=True)
class DecayHints:
    """What a fit of the eigenvalues' decay may assume, and the `counts` of eigenvalues to try.

    `kink` is the power p of a local spectral density c/|ω|^p. `is_entire` says that the kernel is an entire function
    on a bounded interval, and `is_kernel` that it is one of a single input.
    """

    counts: Sequence[int] = (400, 4000)
    kink: sp.Expr | None = None
    is_entire: bool = False
    is_kernel: bool = False


class Measure(ABC):
    """Weights on the eigenvalues, over which sums are taken: their multiplicities, or a function's coefficients θ_k².

    A sum is refused if its relative error is above `widest`, or its z above `largest_z`. `advice` ends a refusal.
    """

    widest: float = np.inf
    largest_z: float = np.inf
    advice: str = ""

    @abstractmethod
    def stages(self, request: Request) -> Iterator[Stage]:
        """Ever finer heads with their tails. They depend on the request alone, and not on any made before it."""

    def logdet(self, z: mp.mpf, derivative: int, digits: int) -> Estimate | None:
        """D(z) or a derivative, if a closed form gives it without the eigenvalues."""
        return None


class Source(Measure):
    """The whole spectrum λ₀ ≥ λ₁ ≥ … of one geometry. A subclass must supply `stages`, and a Refiner does the rest.

    A problem may have symbolic parameters. Then `growth` is in those symbols, and numbers are at the `sample_values`.
    `counts_multiplicities` says that its heads list each repeated eigenvalue once, with its full multiplicity. Its
    first `quick_stages` for a sum take a second or two at most.
    """

    method: Method = "numeric"
    problem: Problem | None = None
    counts_multiplicities: bool = False
    quick_stages: int = 2

    @property
    def text(self) -> str:
        """The problem, in the user's words."""
        return self.problem.text if self.problem else ""

    @property
    def sample_values(self) -> Values:
        return self.problem.sample_values if self.problem else {}

    @property
    def is_exact(self) -> bool:
        """Whether its numbers can be had to any precision."""
        return self.method == "exact"

    @property
    def rank(self) -> int | None:
        """The number of positive eigenvalues, or None if it is not known to be finite."""
        return None

    @property
    def eigenvalue_formula(self) -> sp.Expr | None:
        """λ as a formula in INDEX, descending from 0."""
        return None

    @property
    def logdet_formula(self) -> sp.Expr | None:
        """D as a formula in Z."""
        return None

    @property
    def largest_variance(self) -> LargestVariance | None:
        return self.problem.largest_variance if self.problem else None

    def supported_n(self, noise_variance: float) -> float | None:
        """For a sample of inputs, the largest n at which it speaks for its population; otherwise None."""
        return None

    def growth(self) -> Growth | None:
        """How D grows, if that can be derived. Raises NoAnswerError if a law comes close but does not apply."""
        return None

    def by_degree(self, count: int, digits: int) -> list[arb]:
        """On the sphere, the eigenvalues of the first degrees."""
        raise InputError("Eigenvalues have degrees only on the sphere, for a kernel of dot and r.")

    def decay_hints(self) -> DecayHints:
        return DecayHints()

    def eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        """Shape (len(x), count) in doubles, normalised, each with a sign that does not depend on x."""
        raise NoAnswerError(f"No eigenfunctions are computed for {self.text}.")

    def signed_eigenfunctions(self, x: np.ndarray, count: int) -> Estimate:
        """`eigenfunctions`, each positive at the first landmark at which it has a tenth of its largest size."""
        landmarks = self.problem.inputs.landmarks() if self.problem else x[:0]
        found = self.eigenfunctions(np.concatenate([landmarks, x]), count)
        marked = found.value[: len(landmarks)]
        first = (abs(marked) >= abs(marked).max(axis=0) / 10).argmax(axis=0)
        signs = np.where(marked[first, np.arange(len(first))] < 0, -1, 1)
        return Estimate(found.value[len(landmarks) :] * signs, found.error[len(landmarks) :], found.error_kind)

    def mode_variances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Leading λ_k with ∫K(x, x) φ_k² f, in doubles, by two computations whose disagreement is their error."""
        return []

    def measure(self, truth: Truth | Teacher | Labels) -> Measure:
        """The squared coefficients of a function. Its part outside the eigenfunctions' span lies at λ = 0."""
        raise NoAnswerError("It needs eigenfunctions, and only the eigenvalues were given.")

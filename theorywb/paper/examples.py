"""The paper's two examples, and what the workbench computes for them. One run computes each thing once."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.derivation.derive import Derivation, derive
from theorywb.formulas.symbols import INDEX
from theorywb.learning.simulate import simulate
from theorywb.model.problem import Problem
from theorywb.output.curves import Curves
from theorywb.paper.sampling import Sampled, sample_everything
from theorywb.spectra.choose import spectrum
from theorywb.spectra.public import Spectrum
from theorywb.theory.bounds import bounds
from theorywb.theory.quantities.catalogue import logdet_formulas

if TYPE_CHECKING:
    from theorywb.data.columns import Data

NOISE = sp.Rational(1, 10)
# Numbers of samples to simulate.
FEW = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)
MANY = (1, 3, 10, 30, 100, 300, 1000)
HUGE = (10**4, 10**5, 10**6)
LOCAL_BOUNDS = ("risk_lower", "mse_upper_local")
_CHEAP = ("risk", "loss", "mse", "gibbs_squared", "gibbs_hellinger")
_DEEP = (10**10, 10**20, 10**30)


@dataclass(frozen=True)
class Example:
    """`density` is a probability density; `printed_density` is the paper's, which need not be one."""

    name: str
    kernel: str
    density: str
    printed_density: str
    printed_eigenvalues: sp.Expr

    @cached_property
    def problem(self) -> Problem:
        return Problem.read(self.kernel, self.density)

    @cached_property
    def exact(self) -> Spectrum:
        return spectrum(self.kernel, self.density, method="exact")

    @cached_property
    def numeric(self) -> Spectrum:
        return spectrum(self.kernel, self.density, method="numeric")

    def as_printed(self, method: str) -> Spectrum:
        """The spectrum under the paper's own density."""
        if self.printed_density == self.density:
            return getattr(self, method)
        return spectrum(self.kernel, self.printed_density, method=method, normalize=False)

    @cached_property
    def derivation(self) -> Derivation:
        """Under the paper's own density."""
        return derive(
            self.kernel,
            self.printed_density,
            normalize=self.printed_density == self.density,
            quantities=list(logdet_formulas()),
        )

    @property
    def eigenpairs(self) -> tuple[sp.Expr, sp.Expr]:
        """The derived λ_k and φ_k(x)."""
        derived = self.derivation
        if derived.eigenvalues is None or derived.eigenfunctions is None:
            raise NoAnswerError(f"The eigenpairs of the {self.name} example were not derived.")
        return derived.eigenvalues, derived.eigenfunctions

    def bounds(self, n: Any, quantities: Any = None) -> Curves:
        return bounds(self.exact, n=n, noise_variance=NOISE, quantities=quantities or list(logdet_formulas()))

    @cached_property
    def deep(self) -> Curves:
        """The bounds at three enormous n, evenly spaced in log n, from the solver: no closed form enters."""
        return bounds(self.numeric, n=_DEEP, noise_variance=NOISE, digits=7, quantities=list(logdet_formulas()))

    def simulate(self, n: Any, replicates: int, noise_variance: Any = NOISE, **options: Any) -> Curves:
        return simulate(self.kernel, self.density, n=n, noise_variance=noise_variance, replicates=replicates, **options)

    @cached_property
    def few(self) -> Curves:
        return self.simulate(FEW, 2000, quantities=_CHEAP)

    @cached_property
    def many(self) -> Curves:
        return self.simulate(MANY, 200, quantities=_CHEAP)

    @cached_property
    def huge(self) -> Curves:
        """Four data sets give only a rough standard error, so no check that uses them is a close one."""
        return self.simulate(HUGE, 4, quantities=_CHEAP)

    @cached_property
    def eq15(self) -> Curves:
        """The error ε₁, which costs a Fredholm determinant for each data set, beside what it is compared with."""
        return self.simulate(MANY, 80, quantities=["gibbs_printed", "gibbs_squared"])


def _wiener() -> Example:
    eigenvalues = 1 / (sp.pi * (INDEX + sp.S.Half)) ** 2
    return Example("Wiener", "min(x, y)", "uniform(0, 1)", "uniform(0, 1)", eigenvalues)


def _gaussian() -> Example:
    ratio = 1 / sp.sqrt(2 + sp.sqrt(3))
    return Example(
        "Gaussian", "exp(-(x-y)^2)", "normal(0, sqrt(1/2))", "exp(-x^2)", sp.sqrt(sp.pi) * ratio ** (INDEX + 1)
    )


@dataclass(frozen=True)
class Examples:
    """What every claim and every figure is given."""

    wiener: Example = field(default_factory=_wiener)
    gaussian: Example = field(default_factory=_gaussian)
    fossil: Data | None = None

    @property
    def both(self) -> tuple[Example, Example]:
        return self.wiener, self.gaussian

    @cached_property
    def line(self) -> Curves:
        """The Wiener example with the fixed true function θ* = 2x."""
        return self.wiener.simulate(list(MANY[:5]), 400, truth="2*x")

    @cached_property
    def sampled(self) -> Sampled:
        """The Wiener example after ten samples, with nothing integrated out."""
        return sample_everything(self.wiener.problem, 10, float(NOISE), replicates=40_000)

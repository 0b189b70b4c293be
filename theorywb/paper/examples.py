"""The two examples of Opper's paper, and what the workbench computes for them.

The Wiener example is the kernel min(x, y) under uniform inputs on [0, 1]. The Gaussian example is exp(−(x − y)²) under
the density exp(−x²), which the paper does not normalise. Many claims and figures need the same spectra and simulations,
so each is a cached property, and one run computes it once.

The numbers of replicates here and in the claims are tuned: enough for a check to tell a true statement from the paper's
slips, and no more, since `verify`, which checks the claims, should take seconds.

The *Gibbs algorithm* predicts with one draw θ from the posterior. With u = ∫(θ − θ*)² f dx for the true function θ*,
its errors are the means of ε₁ = 1 − exp(−u/4s), which is `gibbs_printed`, and of ε₂ = u/2s, which is `gibbs_squared`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import sympy as sp

from theorywb.base.errors import NoAnswerError
from theorywb.base.estimate import Estimate
from theorywb.derivation.derive import Derivation, derive
from theorywb.formulas.symbols import INDEX
from theorywb.learning.simulate import simulate
from theorywb.model.aliases import NamesLike, NumberLike, NumbersLike
from theorywb.model.problem import Problem
from theorywb.output.curves import Curves
from theorywb.paper.sampling import Sampled, sample_everything
from theorywb.spectra.choose import spectrum
from theorywb.spectra.public import Spectrum
from theorywb.theory.bounds import bounds
from theorywb.theory.quantities.catalogue import logdet_formulas

if TYPE_CHECKING:
    from theorywb.data.columns import Data

# The noise variance s of every check and figure that does not name another. The paper gives none.
NOISE = sp.Rational(1, 10)

# The numbers of samples that are simulated: consecutive ones, for statements about one more sample; an ordinary
# learning curve; and sizes at which the asymptotic rates have set in.
FEW = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)
MANY = (1, 3, 10, 30, 100, 300, 1000)
HUGE = (10**4, 10**5, 10**6)

# The number of samples in `Examples.sampled`.
SAMPLED_N = 10

# The bounds that are asymptotically tight, which the paper does not have.
LOCAL_BOUNDS = ("risk_lower", "mse_upper_local")

# The simulated quantities that need no Fredholm determinant.
_CHEAP_QUANTITIES = ("risk", "loss", "mse", "gibbs_squared", "gibbs_hellinger")

# Sizes that are evenly spaced in log n, and so large that only powers of log n remain beside a leading term.
_ASYMPTOTIC_SIZES = (10**10, 10**20, 10**30)


@dataclass(frozen=True)
class Example:
    """An Example is one of the paper's two problems.

    `density` is a probability density. `printed_density` is the paper's, which need not be one, and
    `printed_eigenvalues` is the paper's formula in k for the eigenvalues under that.
    """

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
        """The spectrum from its closed form."""
        return spectrum(self.kernel, self.density, method="exact")

    @cached_property
    def numeric(self) -> Spectrum:
        """The spectrum from the numerical solver, which uses no closed form."""
        return spectrum(self.kernel, self.density, method="numeric")

    def as_printed(self, method: Literal["exact", "numeric"]) -> Spectrum:
        """Return the spectrum under the paper's own density, without normalising that."""
        if self.printed_density == self.density:
            return self.exact if method == "exact" else self.numeric
        return spectrum(self.kernel, self.printed_density, method=method, normalize=False)

    @cached_property
    def derivation(self) -> Derivation:
        """The derivation of the spectrum and the bounds under the paper's own density."""
        return derive(
            self.kernel,
            self.printed_density,
            normalize=self.printed_density == self.density,
            quantities=list(logdet_formulas()),
        )

    @property
    def eigenpairs(self) -> tuple[sp.Expr, sp.Expr]:
        """The derived formulas for λ_k and φ_k(x)."""
        derived = self.derivation
        if derived.eigenvalues is None or derived.eigenfunctions is None:
            raise NoAnswerError(f"The eigenpairs of the {self.name} example were not derived.")
        return derived.eigenvalues, derived.eigenfunctions

    def bounds(self, n: NumbersLike, quantities: NamesLike | None = None) -> Curves:
        """Evaluate bounds from the closed form. By default they are those that are formulas in D(z)."""
        return bounds(self.exact, n=n, noise_variance=NOISE, quantities=quantities or list(logdet_formulas()))

    @cached_property
    def asymptotic(self) -> Curves:
        """The bounds at three enormous n, from the solver alone. They check the derived rates."""
        quantities = list(logdet_formulas())
        return bounds(self.numeric, n=_ASYMPTOTIC_SIZES, noise_variance=NOISE, digits=7, quantities=quantities)

    def simulate(
        self,
        n: NumbersLike,
        replicates: int,
        noise_variance: NumberLike = NOISE,
        quantities: Sequence[str] | None = None,
        truth: str | None = None,
    ) -> Curves:
        """Call the public `simulate` on this example, with its default seed."""
        return simulate(
            self.kernel,
            self.density,
            n=n,
            noise_variance=noise_variance,
            replicates=replicates,
            quantities=quantities,
            truth=truth,
        )

    @cached_property
    def few(self) -> Curves:
        """The simulated curves at the sizes `FEW`."""
        return self.simulate(FEW, replicates=2000, quantities=_CHEAP_QUANTITIES)

    @cached_property
    def many(self) -> Curves:
        """The simulated curves at the sizes `MANY`."""
        return self.simulate(MANY, replicates=200, quantities=_CHEAP_QUANTITIES)

    @cached_property
    def huge(self) -> Curves:
        """The simulated curves at the sizes `HUGE`.

        Four data sets give only a rough standard error, so no check that uses them is a close one.
        """
        return self.simulate(HUGE, replicates=4, quantities=_CHEAP_QUANTITIES)

    @cached_property
    def gibbs_errors(self) -> Curves:
        """The simulated Gibbs errors ε₁ of eq. 15 and ε₂ of eq. 17. Each ε₁ costs a Fredholm determinant."""
        return self.simulate(MANY, replicates=80, quantities=["gibbs_printed", "gibbs_squared"])


def _wiener_example() -> Example:
    """Return the Wiener process on [0, 1], with the paper's eigenvalues."""
    eigenvalues = 1 / (sp.pi * (INDEX + sp.S.Half)) ** 2
    return Example("Wiener", "min(x, y)", "uniform(0, 1)", "uniform(0, 1)", eigenvalues)


def _gaussian_example() -> Example:
    """Return the Gaussian kernel under a normal density, with the paper's eigenvalues, which a claim corrects."""
    ratio = 1 / sp.sqrt(2 + sp.sqrt(3))
    eigenvalues = sp.sqrt(sp.pi) * ratio ** (INDEX + 1)
    return Example("Gaussian", "exp(-(x-y)^2)", "normal(0, sqrt(1/2))", "exp(-x^2)", eigenvalues)


@dataclass(frozen=True)
class Examples:
    """The Examples are what every claim and every figure is given.

    `fossil` holds the strontium ratios of fossil shells that Loh's slides fit. It is None if the user has no copy.
    """

    wiener: Example = field(default_factory=_wiener_example)
    gaussian: Example = field(default_factory=_gaussian_example)
    fossil: Data | None = None

    @property
    def both(self) -> tuple[Example, Example]:
        return self.wiener, self.gaussian

    @cached_property
    def linear_truth(self) -> Curves:
        """The simulated curves of the Wiener example with the fixed true function θ* = 2x."""
        return self.wiener.simulate(list(MANY[:5]), replicates=400, truth="2*x")

    @cached_property
    def sampled(self) -> Sampled:
        """The Wiener example after `SAMPLED_N` samples, with the true function and the noise drawn too.

        `simulate` draws only the inputs, and averages over the rest by formulas. This is a check of those.
        """
        return sample_everything(self.wiener.problem, SAMPLED_N, float(NOISE), replicates=40_000)

    def simulated_beside_sampled(self, quantity: str) -> Estimate:
        """Return what `simulate` gives for a quantity in the setting of `sampled`, so that the two can be compared."""
        return self.wiener.few[quantity][FEW.index(SAMPLED_N)]

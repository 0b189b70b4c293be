"""The interface of a class of solvable problems.

A class supplies two things. Its formulas, in SymPy, are what a derivation shows. Its numerical methods, in ball
arithmetic, are what `ExactSource` builds on: given only the determinant det(I + zK) at complex z, that source finds the
eigenvalues, D(z) = log det(I + zK) and the derivatives of D. A class that knows a quicker way overrides more methods.

In the formulas, the symbol Z is z, X is the input x, and INDEX is the number k = 0, 1, … of an eigenvalue.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
import sympy as sp
from flint import acb, arb

from theorywb.base.estimate import Estimate
from theorywb.model.problem import Problem
from theorywb.spectra.core.head import Level
from theorywb.spectra.core.source import Stage
from theorywb.spectra.core.tail import Request

# The digits to which `determinant_at` evaluates a formula. The value is compared with one of 20 digits.
CHECKED_DIGITS = 30


class ClosedForm(ABC):
    """A ClosedForm is a problem that was recognised as a member of one solvable class.

    Its formulas may hold the problem's parameters, and are worked out only when they are asked for. Its numerical
    methods need a problem without parameters, and work at flint's current precision. They do not raise if that is too
    low: they return a wide or an indeterminate ball, and the caller tries again with more bits.

    Attributes
    ----------
    family
        The name of the class in messages.
    has_logdet_ball
        Whether `logdet_ball` works. A class for which it does not supplies `stages` and `levels` instead.
    problem
        The kernel and the inputs.
    """

    family: ClassVar[str]
    has_logdet_ball: ClassVar[bool] = True
    problem: Problem

    @classmethod
    @abstractmethod
    def recognise(cls, problem: Problem) -> ClosedForm:
        """Return the problem as a member of this class, or raise NoClosedFormError with a clause that says why not."""

    @property
    @abstractmethod
    def determinant(self) -> sp.Expr:
        """The formula for det(I + ZK)."""

    @property
    @abstractmethod
    def expansion(self) -> sp.Expr:
        """The terms of D(Z) that do not vanish for large Z, as far as they can be derived. Rates come from these."""

    @property
    def logdet(self) -> sp.Expr:
        """The formula for D(Z)."""
        return sp.log(self.determinant)

    @property
    def eigenvalues(self) -> sp.Expr | None:
        """The eigenvalues in descending order, as a formula in INDEX from 0. None means that there is no formula."""
        return None

    @property
    def eigenfunctions(self) -> sp.Expr | None:
        """The eigenfunctions, with ∫φ²f = 1, as a formula in INDEX and X. None means that there is no formula."""
        return None

    @property
    def rank(self) -> int | None:
        """The number of eigenvalues that are not 0, or None if there are infinitely many."""
        return None

    @property
    def is_general(self) -> bool:
        """Whether the formulas hold for all values of the parameters, and not only near the sample values."""
        return True

    def residuals(self) -> list[sp.Expr]:
        """Return expressions that are identically 0 if the eigenpairs satisfy the integral equation for every INDEX.

        `checks` proves the eigenpairs by reducing these to 0. An empty list means that the class attempts no proof.
        """
        return []

    def determinant_ball(self, z: acb) -> acb:
        """Return det(I + zK) at a complex z. A class that lists its own eigenvalues may supply `logdet_ball` alone."""
        raise NotImplementedError

    def logdet_ball(self, z: arb) -> arb:
        """Return D(z) for z > 0."""
        return self.determinant_ball(acb(z)).real.log()

    def stages(self, request: Request) -> Iterator[Stage]:
        """Yield ever finer heads and tails for a sum over the spectrum. Only a class without `logdet_ball` needs it."""
        raise NotImplementedError

    def levels(self, count: int, bits: int) -> list[Level] | None:
        """Return at least the `count` largest eigenvalues with their multiplicities, each correct to so many bits.

        None leaves the job to the source, which uses the formula `eigenvalues` or else the zeros of the determinant.
        """
        return None

    @abstractmethod
    def eigenfunction_values(self, x: np.ndarray, levels: Sequence[Level]) -> Estimate:
        """Return an orthonormal basis of the eigenspaces of the leading `levels`, with a row for each point x."""

    def determinant_at(self, values: dict[sp.Symbol, sp.Expr]) -> sp.Expr | None:
        """Evaluate the formula `determinant` at values of Z and the parameters, so that a check can test it.

        None means that it cannot be evaluated as it is written, because it is an infinite product.
        """
        return self.determinant.xreplace(values).evalf(CHECKED_DIGITS)

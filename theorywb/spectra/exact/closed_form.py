"""What a class of solvable problems supplies."""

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


class ClosedForm(ABC):
    """A problem that was recognised as one of a class.

    The formulas may hold the problem's parameters, and are worked out only when asked for. The numerical members need
    a problem without parameters, and work at flint's current precision: a wide or infinite ball asks for more.
    """

    family: ClassVar[str]
    has_logdet_ball: ClassVar[bool] = True
    problem: Problem

    @classmethod
    @abstractmethod
    def recognise(cls, problem: Problem) -> ClosedForm:
        """Raises NoClosedFormError, with a clause that says why, if the problem is not of this class."""

    @property
    @abstractmethod
    def determinant(self) -> sp.Expr:
        """det(I + ZK)."""

    @property
    @abstractmethod
    def expansion(self) -> sp.Expr:
        """The terms of D(Z) that do not vanish for large Z, as far as they can be derived."""

    @property
    def logdet(self) -> sp.Expr:
        """D(Z)."""
        return sp.log(self.determinant)

    @property
    def eigenvalues(self) -> sp.Expr | None:
        """λ as a formula in INDEX, descending from 0."""
        return None

    @property
    def eigenfunctions(self) -> sp.Expr | None:
        """φ as a formula in INDEX and X, with ∫φ²f = 1."""
        return None

    @property
    def rank(self) -> int | None:
        return None

    @property
    def is_general(self) -> bool:
        """Whether the formulas hold for all values of the parameters, and not only near the sample values."""
        return True

    def residuals(self) -> list[sp.Expr]:
        """Expressions that are identically 0 if the eigenpairs satisfy the integral equation for every INDEX."""
        return []

    def determinant_ball(self, z: acb) -> acb:
        """det(I + zK). Classes with a formula for the eigenvalues may supply `logdet_ball` instead."""
        raise NotImplementedError

    def logdet_ball(self, z: arb) -> arb:
        """D(z) for z > 0."""
        return self.determinant_ball(acb(z)).real.log()

    def stages(self, request: Request) -> Iterator[Stage]:
        """Those of a sum, from a class that has no `logdet_ball`."""
        raise NotImplementedError

    def levels(self, count: int, bits: int) -> list[Level] | None:
        """At least the `count` largest eigenvalues, with multiplicity, from a class that finds them itself."""
        return None

    @abstractmethod
    def eigenfunction_values(self, x: np.ndarray, levels: Sequence[Level]) -> Estimate:
        """An orthonormal basis of each of the leading eigenspaces at the points x, a function to a column."""

    def determinant_at(self, values: dict[sp.Symbol, sp.Expr]) -> sp.Expr | None:
        """The formula `determinant` at values of Z and the parameters, to 30 digits; None for an infinite product."""
        return self.determinant.xreplace(values).evalf(30)

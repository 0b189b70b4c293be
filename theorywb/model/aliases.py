"""The names of the types in which users give the parts of a problem.

Each alias ends in `Like`, and lists the forms that are accepted for one argument before it has been read. This module
imports nothing from the rest of `model`, so every reader can use it. The two aliases that need classes of `model` are
`keywords.DensityLike` and `arguments.ProblemLike`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Protocol, TypeAlias

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike

from theorywb.base.aliases import FormulaLike


class ScipyDistribution(Protocol):
    """A ScipyDistribution is a continuous distribution of `scipy.stats`, whose classes have no common base."""

    def pdf(self, x: np.ndarray, /) -> ArrayLike: ...


# A Python function that takes arrays of points, and returns its value at each of them.
VectorisedFunction: TypeAlias = Callable[..., ArrayLike]

# A kernel K(x, y): a formula or a function. The kernels of scikit-learn are callable, so they are included.
KernelLike: TypeAlias = FormulaLike | VectorisedFunction

# The density of one input.
MarginalLike: TypeAlias = FormulaLike | VectorisedFunction | ScipyDistribution

# One number, which may be written as a formula such as "pi/2".
NumberLike: TypeAlias = FormulaLike | Decimal | np.integer | np.floating

# One number or several: a list, an array, or text with commas.
NumbersLike: TypeAlias = NumberLike | Iterable[NumberLike]

# The lower and the upper end of an interval.
EndsLike: TypeAlias = Sequence[NumberLike] | np.ndarray

# One interval for all the inputs, or an interval for each.
DomainLike: TypeAlias = EndsLike | Sequence[EndsLike]

# A table of numbers: an array, a DataFrame, or the name of a file.
DataLike: TypeAlias = ArrayLike | str | Path

# A true function: a formula in x, a function, or a label for each row of the data.
TruthLike: TypeAlias = FormulaLike | VectorisedFunction | ArrayLike

# One name or several: a list, or text with commas.
NamesLike: TypeAlias = str | Iterable[str]

# A value for each of some names, as in `set` and `define`. A SymPy symbol stands for its name.
AssignmentsLike: TypeAlias = Mapping[str, NumberLike] | Mapping[sp.Symbol, NumberLike]

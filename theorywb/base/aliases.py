"""The names of the types that recur throughout the project.

The numerical libraries are imported only for the type checker, so importing this module costs nothing. Aliases of their
types use `Union`, which accepts a name in quotes and can still be extended at run time, as in `Real | None`.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Union

if TYPE_CHECKING:
    from fractions import Fraction

    import mpmath as mp
    import numpy as np
    import sympy as sp
    from flint import arb

# A real number in any of the project's arithmetics: a double (or an int), a float of mpmath with any number of digits,
# or a ball of flint, which is a midpoint with a proved radius.
Real: TypeAlias = Union[float, "mp.mpf", "arb"]

# One such number or an array of them, for code that works entry by entry.
RealOrArray: TypeAlias = Union[Real, "np.ndarray"]

# A number or a formula as a user may give it: text in the formula language, a Python number, or a SymPy expression.
FormulaLike: TypeAlias = Union[str, float, "Fraction", "sp.Expr"]

# Anything that `json.dumps` can write.
Json: TypeAlias = None | bool | float | str | Sequence["Json"] | Mapping[str, "Json"]

# A JSON object, as a `to_json` method returns it or `json.loads` reads it. The type of a value depends on its key, so
# the values are left open: a caller can then write `result.to_json()["rows"][0]` without narrowing at each step.
JsonObject: TypeAlias = dict[str, Any]

"""How Σθ_k²/(1 + zλ_k)^j falls with z, which measures the smoothness of a true function against the kernel's.

The bias of ridge regression follows from this sum. Start with `choose`, which picks among the ways to find its law:
from given `coefficients`, from the `roughness` in the formula of a function or a teacher, or by a `fit`.
`in_space` has the rough parts in several dimensions. `parts` and `span` find what is too faint for a fit to see.
"""

from theorywb.theory.rates.smoothness.choose import smoothness
from theorywb.theory.rates.smoothness.law import BY_COUNT, Smoothness

__all__ = ["BY_COUNT", "Smoothness", "smoothness"]

"""The record of what is derived about one problem, and the notation that all derivations share.

Each derivation in this package returns a `DerivedSpectrum`. That holds the sentences of a statement and of its proof,
the same results as formulas, and what `consequences` needs in order to write the bounds that follow.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import sympy as sp

from theorywb.formulas.symbols import INDEX, Values, X, Y, Z, replaced
from theorywb.model.problem import Problem
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.exact.checks import DerivationCheck
from theorywb.writing.notation import auxiliary, indexed
from theorywb.writing.relations import Relation
from theorywb.writing.sentences import Sentence, Step

# These symbols are only displayed. SymPy knows no formula for any of them.
KERNEL = sp.Function("K")(X, Y)  # K(x, y)
DENSITY = sp.Function("f", positive=True)  # DENSITY(x) is f(x)
PHI = sp.Function("φ")  # PHI(x) is an eigenfunction φ(x)
LAMBDA = auxiliary("λ")  # its eigenvalue
OMEGA = auxiliary("ω")  # its frequency
MODE = indexed("φ")  # MODE(k, x) is the k-th eigenfunction φ_k(x)
EIGENVALUE = indexed("λ")  # EIGENVALUE(k) is λ_k
FREQUENCY = indexed("ω")  # FREQUENCY(k) is ω_k
DET = sp.Function("Δ")(Z)  # Δ(z) = det(I + zK)
LOGDET = sp.Function("D")(Z)  # D(z) = log Δ(z)

# The definition of D, which is displayed where no shorter formula is known.
_SUM_OVER_EIGENVALUES = sp.Sum(sp.log(1 + Z * EIGENVALUE(INDEX)), (INDEX, 0, sp.oo))


def derivative(name: str, order: int, at: sp.Expr) -> sp.Expr:
    """Return the symbol of a derivative at a point: with up to three primes, as in φ′′(x), and then as φ^(4)(x)."""
    mark = "′" * order if order < 4 else f"^{{({order})}}"
    return sp.Function(name + mark)(at)


@dataclass(frozen=True)
class Family:
    """Eigenpairs that are given by the roots of one equation, as `derive` returns them in `Derivation.families`.

    Many kernels have no explicit formula for the k-th eigenvalue. Instead, each positive root ω of a transcendental
    equation gives one eigenvalue and its eigenfunction. A kernel may have two families, for its even and its odd
    eigenfunctions.

    Attributes
    ----------
    equation : sympy.Expr
        A formula in ``omega``, whose positive zeros are the frequencies ω of the family.
    eigenvalue : sympy.Expr
        The eigenvalue for a root, as a formula in ``omega``.
    eigenfunction : sympy.Expr
        The normalised eigenfunction for a root, as a formula in ``omega`` and x.

    Examples
    --------
    >>> import theorywb as tw
    >>> (family,) = tw.derive("min(x, y)", "uniform(0, 1)").families
    >>> family.equation, family.eigenvalue
    (cos(omega), omega**(-2))
    """

    equation: sp.Expr
    eigenvalue: sp.Expr
    eigenfunction: sp.Expr

    def substituted(self, values: Values) -> Family:
        """Substitute values for symbols in all three formulas of the family.

        Parameters
        ----------
        values : dict
            A SymPy number or formula for each symbol to replace. `symbols` gives the symbols.

        Returns
        -------
        Family
            A new family, with the values in place of the symbols.

        Examples
        --------
        >>> import theorywb as tw
        >>> import sympy
        >>> (family,) = tw.derive("min(x, y)", "uniform(0, 1)").families
        >>> family.substituted({tw.symbols("omega"): sympy.pi / 2}).eigenvalue
        4/pi**2
        """
        return Family(
            replaced(self.equation, values), replaced(self.eigenvalue, values), replaced(self.eigenfunction, values)
        )


@dataclass(frozen=True)
class ParameterRange:
    """A ParameterRange holds the conditions on the parameters under which a proposition is stated.

    Attributes
    ----------
    inequalities
        Conditions such as c ≤ 1/2, under which the kernel is a covariance.
    is_complete
        Whether the conditions are known to suffice for that. If not, the proposition also assumes it.
    interior
        Each bounded parameter in terms of a new positive symbol, which sweeps the interior of its range. After this
        substitution SymPy can tell signs that hold only within the range.
    other_conditions
        Further clauses that the result needs, such as that two rates differ.
    assumed
        The user's own assumptions, as clauses.
    """

    inequalities: Sequence[Relation] = ()
    is_complete: bool = True
    interior: Values = field(default_factory=dict)
    other_conditions: Sequence[str] = ()
    assumed: Sequence[Sentence] = ()


@dataclass(frozen=True)
class DisplayedLogdet:
    """A DisplayedLogdet is D(z) in the form from which the bounds are written for a reader.

    That form may be shorter in another variable w than in z. For the Wiener kernel, D = log cosh w with w = √z. By
    default the variable is z itself, and D is its defining sum.

    Attributes
    ----------
    formula
        D in terms of the variable.
    variable
        The symbol w.
    value
        w in terms of z.
    slope
        dw/dz in terms of w, for the chain rule.
    z
        z in terms of w.
    is_named
        Whether the statement defines w. If not, its value is written out in the bounds.
    """

    formula: sp.Expr = _SUM_OVER_EIGENVALUES
    variable: sp.Expr = Z
    value: sp.Expr = Z
    slope: sp.Expr = sp.S.One
    z: sp.Expr = Z
    is_named: bool = False


@dataclass(frozen=True)
class DerivedSpectrum:
    """A DerivedSpectrum is a statement about the spectrum of one problem, with its proof and its formulas.

    The steps, `displayed`, `growth` and `decay` are for the reader, and may use the `names` that the statement defines.
    The other formulas are handed to the user, and are in the problem's own parameters. Unless something else is said
    below, None means that a formula was not derived.

    Attributes
    ----------
    problem
        The kernel and the inputs. None means that the user gave the eigenvalues.
    statement
        The steps that follow the common opening. There are none if the problem has no closed form.
    proof
        The steps that prove the statement.
    parameter_range
        The conditions under which it holds.
    names
        The value, in the problem's parameters, of each symbol that stands for a combination of them, as c for √3/l.
    displayed
        The form of D from which the bounds are written.
    growth
        The expansion of D at large z.
    remainder
        The order in z of what that expansion leaves out. None means that only its leading term is stated.
    decay
        An expansion of λ_k at large k, where the proof knows more than the leading term that the growth implies.
    determinant, logdet
        Δ(z) and D(z).
    eigenvalues, eigenfunctions
        Formulas in the index k.
    multiplicities
        On a sphere, the number of harmonics of the degree k. It is None elsewhere.
    families
        The frequency equations, with their eigenpairs.
    remarks
        Steps that stand among the consequences, before the bounds.
    checks
        The checks that the formulas have passed.
    lemmas
        For a product, the derived spectrum of each different factor.
    kernel
        The formula to display for the kernel. None means the problem's own.
    dim
        The symbol for a sphere's dimension, of which the problem's own is then a sample. None means a number.
    """

    problem: Problem | None
    statement: Sequence[Step] = ()
    proof: Sequence[Step] = ()
    parameter_range: ParameterRange = ParameterRange(is_complete=False)
    names: Mapping[sp.Expr, sp.Expr] = field(default_factory=dict)
    displayed: DisplayedLogdet = DisplayedLogdet()
    growth: Growth | None = None
    remainder: sp.Expr | None = None
    decay: sp.Expr | None = None
    determinant: sp.Expr | None = None
    logdet: sp.Expr | None = None
    eigenvalues: sp.Expr | None = None
    multiplicities: sp.Expr | None = None
    eigenfunctions: sp.Expr | None = None
    families: Sequence[Family] = ()
    remarks: Sequence[Step] = ()
    checks: Sequence[DerivationCheck] = ()
    lemmas: Sequence[DerivedSpectrum] = ()
    kernel: sp.Expr | None = None
    dim: sp.Expr | None = None

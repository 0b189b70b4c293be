"""Closed forms: spectra on the line that are derived from the structure of a kernel and a density, with proved errors.

Throughout the package K is the integral operator (Kφ)(x) = ∫K(x, y)φ(y)f(y)dy with the density f, and its eigenvalues
are λ_k. Its Fredholm determinant is det(I + zK) = Π(1 + zλ_k), and D(z) is the logarithm of that. A *ball* is flint's
midpoint with a proved radius. The *sample values* are numbers that stand in for the symbolic parameters of a problem
wherever something must be computed or a sign must be chosen.

Read `closed_form` first: it says what a class of solvable problems supplies. Then read `source`, which turns any such
class into numbers with the help of `precision` and `roots`. `checks` tests a derivation before it is shown.

The classes are `gaussian`, which is the shortest; `finite_rank`, with `separable`, `moments` and `exact_matrices`; and
the packages `greens`, `periodic` and `bessel`. They share `branches` (removing min, max and abs), `exponentials`
(sums of powers times exponentials) and `geometric` (the D of a geometric spectrum). `special_values` finds the
parameters at which a general formula may fail. To add a class, subclass `ClosedForm`, list it in `CLASSES`, and give it
a proposition in `theorywb.derivation.proofs`.
"""

from theorywb.base.errors import NoClosedFormError
from theorywb.model.problem import Problem
from theorywb.spectra.exact.bessel.closed_form import BesselForm
from theorywb.spectra.exact.closed_form import ClosedForm
from theorywb.spectra.exact.finite_rank import FiniteRankForm
from theorywb.spectra.exact.gaussian import GaussianForm
from theorywb.spectra.exact.greens.closed_form import GreensForm
from theorywb.spectra.exact.periodic.closed_form import PeriodicForm

# The classes, in the order in which they are tried.
CLASSES: tuple[type[ClosedForm], ...] = (FiniteRankForm, GreensForm, GaussianForm, PeriodicForm, BesselForm)


def closed_form(problem: Problem) -> ClosedForm:
    """Return the problem as a member of the first class that recognises it.

    If none does, the NoClosedFormError that is raised lists the reason of each class.
    """
    if problem.kernel.expr is None or problem.density.shape.expr is None:
        raise NoClosedFormError(
            "A closed form can be derived only from formulas, and the kernel or the density is a Python callable. The "
            "numerical solver accepts callables: use spectrum, bounds or rate with --method auto."
        )
    if problem.at_sample_values.is_singular:
        raise NoClosedFormError("No closed form is derived for a kernel that is infinite at x = y.")
    reasons = []
    for candidate in CLASSES:
        try:
            return candidate.recognise(problem)
        except NoClosedFormError as error:
            reasons.append(f"{candidate.family}: {error}")
    raise NoClosedFormError(
        f"No closed form is derived for {problem.text}. Each family of closed forms has a condition that this problem "
        f"does not meet ({'; '.join(reasons)}). The numerical solver does not need a closed form: use spectrum, bounds "
        "or rate with --method auto."
    )

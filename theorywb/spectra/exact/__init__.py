"""The symbolic engine: closed forms, derived from the structure of a kernel and a density.

A class of problems is a subclass of `ClosedForm`, listed in `CLASSES`. It supplies its determinant as a formula and in
ball arithmetic; the derivatives, the eigenvalues and the checks are shared.
"""

from theorywb.base.errors import NoClosedFormError
from theorywb.model.problem import Problem
from theorywb.spectra.exact.bessel.closed_form import BesselForm
from theorywb.spectra.exact.closed_form import ClosedForm
from theorywb.spectra.exact.finite_rank import FiniteRankForm
from theorywb.spectra.exact.gaussian import GaussianForm
from theorywb.spectra.exact.greens.closed_form import GreensForm
from theorywb.spectra.exact.periodic.closed_form import PeriodicForm

CLASSES: tuple[type[ClosedForm], ...] = (FiniteRankForm, GreensForm, GaussianForm, PeriodicForm, BesselForm)


def closed_form(problem: Problem) -> ClosedForm:
    """The problem as a member of the first class that has it. Raises NoClosedFormError, with each class's reason."""
    if problem.kernel.expr is None or problem.density.shape.expr is None:
        raise NoClosedFormError("A callable has no formula to derive from. The numerical solver takes it.")
    if problem.at_sample_values.is_singular:
        raise NoClosedFormError("No closed form is derived for a kernel that is infinite on its diagonal.")
    reasons = []
    for candidate in CLASSES:
        try:
            return candidate.recognise(problem)
        except NoClosedFormError as error:
            reasons.append(f"{candidate.family}: {error}")
    raise NoClosedFormError(
        f"No closed form is derived for {problem.text} ({'; '.join(reasons)}). "
        "The numerical solver needs none: use spectrum, bounds or rate with --method auto."
    )

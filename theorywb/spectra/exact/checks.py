"""Independent checks of a closed form, which are run before its derivation is shown.

First algebra tries to prove that the eigenpairs satisfy the integral equation. Then, at the sample values of any
parameters, the closed form is compared with quadrature, with the trace, with its own formulas as they are written, and
with the numerical solver. A check that fails raises NoAnswerError, so no wrong formula is shown.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import mpmath as mp
import numpy as np
import sympy as sp
from flint import acb, ctx

from theorywb.algebra.exact import is_zero
from theorywb.algebra.field import TooLargeError
from theorywb.base.errors import NoAnswerError, Notice
from theorywb.base.estimate import working_precision
from theorywb.formulas.complex_balls import complex_ball
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import INDEX, Values, Z
from theorywb.intervals.quadrature import gauss
from theorywb.model.problem import Problem
from theorywb.spectra.core import refiner
from theorywb.spectra.exact.closed_form import ClosedForm
from theorywb.spectra.exact.source import ExactSource
from theorywb.spectra.line.source import LineSource

# All the numbers here are tuned. A wrong formula is usually wrong in its first digits, so the checks need not be tight,
# and tighter ones would be slower and would refuse right formulas.
_CHECKED_EIGENVALUES = 6
_TOLERANCE = 1e-8  # the relative difference that passes, beyond the error of the reference
_ERROR_MULTIPLE = 3  # a reference whose error is only estimated may be off by so many times that error
_EXACT_DIGITS = 20  # that are asked of the closed form
_SOLVER_DIGITS = 10  # that are asked of the numerical solver
_WORKING_DIGITS = 25  # of mpmath during the comparisons
_RESIDUAL_BITS = 256  # at which a residual is evaluated if algebra cannot reduce it

# The integral equation is tested at these quantiles of the density, which avoid its median and any symmetry.
_TEST_QUANTILES = [0.2, 0.45, 0.9]
_NEGLIGIBLE_MASS = 1e-60  # a panel with a smaller share of the density is left out of the quadrature
_PANELS = 24  # a mesh with far fewer panels is divided into about so many
_COARSE_NODES = 26  # of the Gauss rule on each part of a panel that serves to estimate the error
_FINE_NODES = 36  # of the rule whose result is used
_QUADRATURE_SAFETY = 10  # the error of the fine rule is taken as so many times its difference from the coarse one
_MOST_QUADRATURE_ERROR = 0.01  # however poor the quadrature is, it excuses no larger residual


@dataclass(frozen=True)
class DerivationCheck:
    """The record of one check of a derivation, as found in the `checks` of the result of `derive`.

    A record describes a check that passed, or says that no symbolic proof was reached. If a check fails, `derive`
    raises `NoAnswerError` and returns no derivation.

    Attributes
    ----------
    name : str
        A short label for the check, such as "proof", "no proof", "trace" or "solver".
    evidence : str
        A sentence that says what was checked, and with what result.

    Examples
    --------
    >>> import theorywb as tw
    >>> checks = tw.derive("min(x, y)", "uniform(0, 1)").checks
    >>> [check.name for check in checks]
    ['proof', 'substitution', 'trace', 'determinant', 'families', 'solver']
    >>> checks[0].evidence
    'The eigenvalues and eigenfunctions satisfy the integral equation identically, for every k.'
    """

    name: str
    evidence: str


@dataclass(frozen=True)
class _Discrepancy:
    """A _Discrepancy is the outcome of one numerical comparison, before it is judged.

    Attributes
    ----------
    name
        The label of the check.
    compared
        The two things that were compared, as the subject of a sentence.
    gap
        Their relative difference.
    allowance
        How much of that the error of the reference may explain.
    """

    name: str
    compared: str
    gap: float
    allowance: float = 0


def source_at_sample_values(form: ClosedForm) -> ExactSource:
    """Return the spectrum of the closed form, derived afresh with the sample values in place of any parameters."""
    if form.problem.parameters:
        form = form.recognise(form.problem.at_sample_values)
    return ExactSource(form, LineSource)


def run_checks(form: ClosedForm, exact: ExactSource) -> list[DerivationCheck]:
    """Return the checks that the form passed, with that against the solver last, or raise NoAnswerError.

    `exact` is the form's `source_at_sample_values`.
    """
    values = form.problem.sample_values
    where = ""
    if values:
        where = " at " + ", ".join(f"{name} = {value}" for name, value in values.items())
    passed = _attempt_proof(form, values, where)
    with working_precision(_WORKING_DIGITS), warnings.catch_warnings(action="ignore", category=Notice):
        for discrepancy in _discrepancies(form, exact, values):
            compared = discrepancy.compared
            gap = float(discrepancy.gap)
            if not discrepancy.gap <= _TOLERANCE + discrepancy.allowance:  # a nan fails too
                raise NoAnswerError(f"The derivation fails its check{where}: {compared} differ by {gap:.1e}.")
            outcome = f"differ by a relative {gap:.0e}" if gap else "agree in every computed digit"
            evidence = f"{compared[0].upper()}{compared[1:]} {outcome}{where}."
            passed.append(DerivationCheck(discrepancy.name, evidence))
    return passed


def _attempt_proof(form: ClosedForm, values: Values, where: str) -> list[DerivationCheck]:
    """Try to prove that the eigenpairs satisfy the integral equation, and return the outcome as a list of one.

    The list is empty if the class attempts no proof. `where` is the phrase that names the sample `values`.
    """
    try:
        residuals = form.residuals()
    except TooLargeError:
        reason = (
            "the difference between its two sides is too large a formula to simplify. The numerical checks that "
            "follow are used instead."
        )
        return [_no_proof(reason)]
    if not residuals:
        return []
    unproved = [residual for residual in residuals if not is_zero(residual)]
    if not unproved:
        return [
            DerivationCheck(
                "proof", "The eigenvalues and eigenfunctions satisfy the integral equation identically, for every k."
            )
        ]
    bound = _bound_on_residuals(unproved, values, where)
    reason = (
        "the difference between its two sides could not be simplified to 0. Instead, that difference was evaluated in "
        f"interval arithmetic at one point for k up to {_CHECKED_EIGENVALUES - 1}{where}, and is at most {bound:.0e}."
    )
    return [_no_proof(reason)]


def _no_proof(reason: str) -> DerivationCheck:
    return DerivationCheck("no proof", f"No symbolic proof of the integral equation was reached: {reason}")


def _bound_on_residuals(residuals: list[sp.Expr], values: Values, where: str) -> float:
    """Return a bound on the residuals at one point. A ball that excludes 0 refutes the eigenpairs, and raises."""
    residual_balls = []
    for residual in residuals:
        residual_balls.extend(_residual_balls(residual, values))
    for ball in residual_balls:
        if not ball.contains(0):
            size = float(abs(ball))
            raise NoAnswerError(
                f"The derivation fails its check{where}: the two sides of the integral equation differ by {size:.1e}."
            )
    return max(float(ball.abs_upper()) for ball in residual_balls)


def _residual_balls(residual: sp.Expr, values: Values) -> list[acb]:
    """Evaluate a residual for the first few k. A symbol that is no parameter, such as x, gets an unremarkable value."""
    other_symbols = sp.ordered(residual.free_symbols - {INDEX, *values})
    point = {**values, **{name: sp.Rational(29 + j, 101) for j, name in enumerate(other_symbols)}}
    with ctx.workprec(_RESIDUAL_BITS):
        return [complex_ball(residual.xreplace({**point, INDEX: sp.Integer(k)})) for k in range(_CHECKED_EIGENVALUES)]


def _discrepancies(form: ClosedForm, exact: ExactSource, values: Values) -> Iterator[_Discrepancy]:
    """Yield the numerical comparisons one at a time, so that the first failure spares the rest."""
    eigenvalues = refiner.eigenvalues(exact, _CHECKED_EIGENVALUES, _EXACT_DIGITS).value
    yield _against_quadrature(exact, float(eigenvalues[0]))
    yield _against_trace(exact)

    # The numbers of `exact` do not come from the formulas that are shown, so those need checks of their own.
    if values and form.eigenvalues is not None:
        yield _against_eigenvalue_formula(form.eigenvalues.xreplace(values), eigenvalues)
    z = sp.Rational(str(mp.nstr(mp.pi / eigenvalues[0], 6)))  # an unremarkable z at which the top eigenvalues matter
    as_written = form.determinant_at({**values, Z: z})
    if as_written is not None:
        yield _against_determinant_formula(exact, z, as_written)

    yield _against_solver(exact.form.problem, eigenvalues)


def _against_trace(exact: ExactSource) -> _Discrepancy:
    """Compare D′(0) = Σλ with the trace ∫K(x, x)f(x)dx, which tests all the eigenvalues together."""
    trace = exact.form.problem.trace
    slope = refiner.Refiner(exact, _EXACT_DIGITS).logdet(mp.mpf(0), 1).value
    gap = abs(slope / trace.value - 1)
    allowance = _ERROR_MULTIPLE * trace.error / trace.value
    return _Discrepancy(
        "trace",
        "the sum of the eigenvalues (the slope of the determinant at z = 0) and the trace of the kernel",
        gap,
        allowance,
    )


def _against_eigenvalue_formula(formula: sp.Expr, eigenvalues: np.ndarray) -> _Discrepancy:
    """Compare the formula that was derived with symbolic parameters with the eigenvalues derived from numbers."""
    gaps = []
    for k, eigenvalue in enumerate(eigenvalues):
        from_formula = as_mpf(formula.xreplace({INDEX: sp.Integer(k)}))
        gaps.append(abs(from_formula / eigenvalue - 1))
    return _Discrepancy(
        "eigenvalues",
        "the eigenvalues from the general formula and those from a separate derivation with numerical parameters",
        max(gaps),
    )


def _against_determinant_formula(exact: ExactSource, z: sp.Rational, as_written: sp.Expr) -> _Discrepancy:
    """Compare the value at z of the determinant that is shown with exp D(z)."""
    logdet = refiner.Refiner(exact, _EXACT_DIGITS).logdet(as_mpf(z), 0).value
    gap = abs(mp.mpmathify(as_written) / mp.exp(logdet) - 1)
    return _Discrepancy(
        "determinant", "the determinant from the formula shown and its separate evaluation in interval arithmetic", gap
    )


def _against_solver(problem: Problem, eigenvalues: np.ndarray) -> _Discrepancy:
    """Compare each eigenvalue with the numerical solver's, and return the worst: one that fails, if any does."""
    compared = f"the first {len(eigenvalues)} eigenvalues and those from the numerical solver"
    references = refiner.eigenvalues(LineSource(problem), len(eigenvalues), _SOLVER_DIGITS)
    discrepancies = []
    for reference, eigenvalue in zip(references, eigenvalues, strict=True):
        gap = abs(reference.value / eigenvalue - 1)
        discrepancies.append(_Discrepancy("solver", compared, gap, _ERROR_MULTIPLE * reference.error / eigenvalue))
    return max(discrepancies, key=lambda one: (one.gap > _TOLERANCE + one.allowance, one.gap))


def _against_quadrature(exact: ExactSource, eigenvalue: float) -> _Discrepancy:
    """Compare Kφ₀/λ₀ with φ₀ at a few test points, with the integral done by quadrature.

    The quadrature uses the panels that resolve the density. They are cut at the test points x, because K(x, y) may have
    a kink at y = x. Each panel has its own coordinate, which runs from 0 to 1.
    """
    problem = exact.form.problem
    density = problem.density
    points = density.quantile(_TEST_QUANTILES)
    mesh = density.cover.mesh[density.cover.masses > _NEGLIGIBLE_MASS * density.cover.masses.sum()]
    mesh = mesh.split(np.full(len(mesh), max(1, _PANELS // len(mesh))))
    cuts = np.sort(mesh.coordinates(np.tile(points, (len(mesh), 1))))
    edges = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(0, 1))
    widths = np.diff(edges)[:, :, None]  # the axes are the panel, its part between two cuts, and the node

    def relative_residuals(node_count: int) -> np.ndarray:
        u, gauss_weights = gauss(node_count)
        # The substitution 3u² − 2u³ crowds the nodes at the cuts, where the kernel is least smooth.
        crowded_nodes = u**2 * (3 - 2 * u)
        crowded_weights = gauss_weights * 6 * u * (1 - u)
        coordinates = (edges[:, :-1, None] + widths * crowded_nodes).reshape(len(mesh), -1)
        lengths = (widths * crowded_weights).reshape(coordinates.shape) * mesh.jacobian(coordinates)
        is_used = lengths > 0  # a panel that does not hold a test point has parts of length 0
        y = mesh.points(coordinates)[is_used]
        # The density is its `shape` times a normalising `factor`. A node where the shape is undefined gets no mass.
        masses = (lengths * np.nan_to_num(density.shape.on(mesh, coordinates)))[is_used] * density.factor.value
        phi = exact.eigenfunctions(np.concatenate([points, y]), 1).value[:, 0]
        at_points, at_nodes = np.split(phi, [len(points)])
        image = problem.kernel.gram(points, y) @ (masses * at_nodes)
        return (image / eigenvalue - at_points) / abs(at_points).max()

    coarse = relative_residuals(_COARSE_NODES)
    fine = relative_residuals(_FINE_NODES)
    allowance = min(_QUADRATURE_SAFETY * float(abs(fine - coarse).max()), _MOST_QUADRATURE_ERROR)
    return _Discrepancy("substitution", "the two sides of the integral equation", float(abs(fine).max()), allowance)

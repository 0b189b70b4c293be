"""Independent checks of a derivation. One that fails raises NoAnswerError, so no wrong formula is shown."""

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
from theorywb.formulas.evaluate import as_mpf
from theorywb.formulas.symbols import INDEX, Values, Z
from theorywb.intervals.quadrature import gauss
from theorywb.spectra.core import refiner as refiner
from theorywb.spectra.exact.closed_form import ClosedForm
from theorywb.spectra.exact.complex_balls import complex_ball
from theorywb.spectra.exact.source import ExactSource
from theorywb.spectra.line.source import LineSource

_MODES = 6
_TOLERANCE = 1e-8
_RESIDUAL_BITS = 256


@dataclass(frozen=True)
class DerivationCheck:
    """A check that passed, or a statement that a proof was not reached."""

    name: str
    evidence: str


def source_at_sample_values(form: ClosedForm) -> ExactSource:
    return ExactSource(form.recognise(form.problem.at_sample_values) if form.problem.parameters else form, LineSource)


def run_checks(form: ClosedForm, exact: ExactSource) -> list[DerivationCheck]:
    """By substitution, by the trace and against the solver; at sample values of any parameters."""
    values = form.problem.sample_values
    where = " at " + ", ".join(f"{name} = {value}" for name, value in values.items()) if values else ""
    passed = _proof(form, values, where)
    with working_precision(25), warnings.catch_warnings(action="ignore", category=Notice):
        for name, what, gap, room in _comparisons(form, exact, values):
            if not gap <= _TOLERANCE + room:
                raise NoAnswerError(f"The derivation fails its check{where}: {what} differ by {float(gap):.1e}.")
            passed.append(
                DerivationCheck(name, f"{what[0].upper()}{what[1:]} differ by a relative {float(gap):.0e}{where}.")
            )
    return passed


def _proof(form: ClosedForm, values: Values, where: str) -> list[DerivationCheck]:
    """The outcome of the proof that the eigenpairs satisfy the integral equation, if the class attempts one."""
    try:
        residuals = form.residuals()
    except TooLargeError:
        evidence = "its residual is too large to write out. The numerical checks that follow stand in its place."
    else:
        if not residuals:
            return []
        if not (unproved := [residual for residual in residuals if not is_zero(residual)]):
            return [DerivationCheck("proof", "The eigenpairs satisfy the integral equation identically, for every k.")]
        sizes = [size for residual in unproved for size in _residual_balls(residual, values)]
        if wrong := [size for size in sizes if not size.contains(0)]:
            size = float(abs(wrong[0]))
            raise NoAnswerError(f"The derivation fails its check{where}: the eigenpairs' residual is {size:.1e}.")
        bound = max(float(size.abs_upper()) for size in sizes)
        evidence = (
            "algebra did not reduce the residual to 0. In its place, the residual was evaluated in ball arithmetic at "
            f"one point for k up to {_MODES - 1}{where}, and is at most {bound:.0e}."
        )
    return [DerivationCheck("no proof", f"No symbolic proof of the integral equation was reached: {evidence}")]


def _residual_balls(residual: sp.Expr, values: Values) -> list[acb]:
    """Its values for the first few k. Any symbol that is no parameter, such as x, gets an unremarkable value."""
    others = sp.ordered(residual.free_symbols - {INDEX, *values})
    point = {**values, **{name: sp.Rational(29 + j, 101) for j, name in enumerate(others)}}
    with ctx.workprec(_RESIDUAL_BITS):
        return [complex_ball(residual.xreplace({**point, INDEX: sp.Integer(k)})) for k in range(_MODES)]


def _comparisons(
    form: ClosedForm, exact: ExactSource, values: dict[sp.Symbol, sp.Expr]
) -> Iterator[tuple[str, str, float, float]]:
    """Each check's name, what it compares, their relative difference, and the error of the reference."""
    problem = exact.form.problem
    eigenvalues = refiner.eigenvalues(exact, _MODES, 20).value
    yield "substitution", "the two sides of the integral equation", *_residual(exact, float(eigenvalues[0]))

    trace = problem.trace
    gap = abs(refiner.Refiner(exact, 20).logdet(mp.mpf(0), 1).value / trace.value - 1)
    yield "trace", "the slope of the determinant at 0 and the trace", gap, 3 * trace.error / trace.value

    if values and form.eigenvalues is not None:
        formula = form.eigenvalues.xreplace(values)
        gaps = (abs(as_mpf(formula.xreplace({INDEX: sp.Integer(k)})) / v - 1) for k, v in enumerate(eigenvalues))
        yield "eigenvalues", "the general formula and the eigenvalues derived afresh", max(gaps), 0
    z = sp.Rational(str(mp.nstr(mp.pi / eigenvalues[0], 6)))
    if (written := form.determinant_at({**values, Z: z})) is not None:
        gap = abs(mp.mpmathify(written) / mp.exp(refiner.Refiner(exact, 20).logdet(as_mpf(z), 0).value) - 1)
        yield "determinant", "the determinant as written and as evaluated in ball arithmetic", gap, 0

    solved = refiner.eigenvalues(LineSource(problem), len(eigenvalues), 10)
    pairs = [(abs(a.value / b - 1), 3 * a.error / b) for a, b in zip(solved, eigenvalues, strict=True)]
    gap, room = max(pairs, key=lambda pair: (pair[0] > _TOLERANCE + pair[1], pair[0]))
    yield "solver", f"the first {len(eigenvalues)} eigenvalues and the solver's", gap, room


def _residual(exact: ExactSource, eigenvalue: float) -> tuple[float, float]:
    """Kφ₀ − λ₀φ₀ at three points, and the error of the quadrature, which is on the density's panels, cut at each."""
    problem, density = exact.form.problem, exact.form.problem.density
    points = density.quantile([0.2, 0.45, 0.9])
    mesh = density.cover.mesh[density.cover.masses > 1e-60 * density.cover.masses.sum()]
    mesh = mesh.split(np.full(len(mesh), max(1, 24 // len(mesh))))
    cuts = np.sort(mesh.coordinates(np.tile(points, (len(mesh), 1))))
    edges = np.pad(cuts, ((0, 0), (1, 1)), constant_values=(0, 1))
    widths = np.diff(edges)[:, :, None]

    def sides(count: int) -> np.ndarray:
        u, weights = gauss(count)
        u, weights = u**2 * (3 - 2 * u), weights * 6 * u * (1 - u)  # crowded at the cuts, where the kernel has its kink
        s = (edges[:, :-1, None] + widths * u).reshape(len(mesh), -1)
        w = (widths * weights).reshape(s.shape) * mesh.jacobian(s)
        y, w = mesh.points(s)[w > 0], (w * np.nan_to_num(density.shape.on(mesh, s)))[w > 0] * density.factor.value
        phi = exact.eigenfunctions(np.concatenate([points, y]), 1).value[:, 0]
        return (problem.kernel.gram(points, y) @ (w * phi[3:]) / eigenvalue - phi[:3]) / abs(phi[:3]).max()

    coarse, fine = sides(26), sides(36)
    return float(abs(fine).max()), min(10 * float(abs(fine - coarse).max()), 0.01)

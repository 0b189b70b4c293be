"""The proposition for a Gaussian kernel under a normal density."""

from __future__ import annotations

from dataclasses import replace

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.derivation.proofs.derived_spectrum import DENSITY, DET, EIGENVALUE, KERNEL, MODE, DerivedSpectrum, Shown
from theorywb.derivation.proofs.families import FamilyCheck
from theorywb.derivation.proofs.setting import strictly, where_positive
from theorywb.formulas.symbols import INDEX, X, Y, Z
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.exact import geometric
from theorywb.spectra.exact.gaussian import GaussianForm
from theorywb.writing.notation import auxiliary
from theorywb.writing.relations import definition, equation
from theorywb.writing.sentences import step


def gaussian_account(form: GaussianForm, check: FamilyCheck) -> DerivedSpectrum:
    size, a, b, c, q, decay, top = map(auxiliary, ("C", "A", "B", "c", "q", "g", "λ_0"))
    t, symmetric, exponent = auxiliary("t", signed=True), sp.Function("S")(X, Y), form.symmetric_kernel.exponent
    given = {
        a: factor(-exponent.diff(X, 2) / 2),
        b: factor(exponent.diff(X, Y) / 2),
        size: form.symmetric_kernel.factor,
    }
    derived = {c: sp.sqrt(a**2 - b**2), q: b / (a + c), top: size * sp.sqrt(sp.pi / (a + c))}
    eigenvalue, gap = top * q**INDEX, X - form.centre
    hermite = sp.hermite(INDEX, sp.Mul(sp.sqrt(2 * c), gap)) * sp.exp(-c * gap**2)
    function = sp.root(2 * c / sp.pi, 4) * hermite / sp.sqrt(2**INDEX * sp.factorial(INDEX) * DENSITY(X))
    weighted = (sp.sqrt(DENSITY(X) * DENSITY(Y)) * KERNEL).xreplace({X: X + form.centre, Y: Y + form.centre})
    integral = sp.Integral(symmetric * sp.exp(-c * Y**2 + t * Y), (Y, -sp.oo, sp.oo))
    pairs = equation(EIGENVALUE(INDEX), eigenvalue), equation(MODE(INDEX, X), function)
    product = sp.Product(1 + Z * eigenvalue, (INDEX, 0, sp.oo))
    statement = [
        step("Put", *(definition(*pair) for pair in (given | derived).items())),
        step("The eigenpairs are, for $k = 0, 1, …$,", *pairs),
        step("where $H_k$ is the Hermite polynomial with the leading term $(2x)^k$."),
        step("So the eigenvalues fall at the rate {}, and", definition(decay, -sp.log(q)), equation(DET, product)),
    ]
    proof = [
        step("The symmetric kernel", equation(symmetric, weighted, size * sp.exp(2 * b * X * Y - a * (X**2 + Y**2)))),
        step(
            "has the same eigenvalues. Completing the square shows that it maps a Gaussian to a Gaussian:",
            equation(integral, top * sp.exp(-c * X**2 + q * t * X + t**2 / (4 * (a + c)))),
        ),
        step(
            "The stated $c$ is the one positive value for which the width is kept, and $t$ is then scaled by $q$. Up "
            "to a change of $t$ these Gaussians generate the Hermite functions, which are complete, so comparing "
            "powers of $t$ gives every eigenpair."
        ),
    ]
    # Where an inequality is an equality, the trace is infinite or the rank is 1.
    valid = where_positive([*given.values(), form.gaussian_rate**2], check.values)
    valid = replace(valid, inequalities=[*map(strictly, valid.inequalities)])
    return DerivedSpectrum(
        form.problem,
        statement,
        proof,
        valid,
        {decay: -sp.log(form.ratio)},
        Shown(sp.Sum(sp.log(1 + Z * eigenvalue), (INDEX, 0, sp.oo))),
        Growth.from_formula(geometric.expansion(top, sp.exp(-decay))),
        remainder=sp.S.One,
    )

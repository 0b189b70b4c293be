"""The determinant of a Green's-function kernel as it is displayed, and the order of what its expansion leaves."""

from __future__ import annotations

from dataclasses import replace

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.derivation.proofs.derived_spectrum import DET, Shown
from theorywb.derivation.proofs.frequencies import Frequencies
from theorywb.formulas.symbols import X, Z
from theorywb.spectra.exact.exponentials import collected
from theorywb.spectra.exact.greens import formulas
from theorywb.spectra.exact.greens.closed_form import GreensForm
from theorywb.spectra.exact.greens.formulas import W
from theorywb.spectra.exact.greens.system import S
from theorywb.writing.notation import auxiliary
from theorywb.writing.relations import definition, equation
from theorywb.writing.sentences import Step, step

_WAVES = (sp.cos, sp.sin, sp.cosh, sp.sinh)
_HADAMARD = (
    "The determinant of the conditions, on solutions that are entire in $z = -1/λ$, is entire of order below 1 and "
    "vanishes at the eigenvalues with their multiplicities. By Hadamard's theorem it is a constant times $Δ(z)$, and "
    "$Δ(0) = 1$ fixes the constant."
)


def determinant_steps(form: GreensForm, halved: Frequencies) -> tuple[list[Step], Shown | None, list[Step]]:
    """Those of the statement, D as it is shown, and the steps of the proof."""
    w, why = auxiliary("w"), [step(_HADAMARD)]
    if explicit := form.explicit:
        waves = explicit.waves()
        scale = 2 if all((f.args[0] / (W * explicit.length)).is_even for f in sp.Tuple(*waves).atoms(*_WAVES)) else 1
        front = sp.Mul(*(f for f in sp.Mul.make_args(next(iter(waves.values()))) if isinstance(f, sp.exp)))
        rest = sp.Add(*(factor(c / front) * wave for wave, c in waves.items())).xreplace({W: w / scale})
        front, rest = (
            (front / 4, 4 * rest)
            if scale == 2 and not (4 * rest).atoms(sp.Rational) - (4 * rest).atoms(sp.Integer)
            else (front, rest)
        )
        slope = factor(scale / explicit.z.diff(W)).xreplace({W: w / scale})
        shown = Shown(
            sp.log(rest) + sp.expand_log(sp.log(front)),
            w,
            scale * explicit.w,
            slope,
            explicit.z.xreplace({W: w / scale}),
        )
        if form.system.order == 2 and form.system.denominator[0] == 0:
            return [step("The determinant is", equation(DET, form.determinant))], shown, why
        whole = rest if front == 1 else sp.Mul(front, rest, evaluate=False)
        found = equation(DET, whole) if sp.count_ops(rest) < 30 else equation(DET / front, rest)
        statement = [step("The determinant is given by", found), step("where", definition(w, shown.value))]
        return statement, replace(shown, is_named=True), why
    exponents = formulas.exponents_in_radicals(form.system)
    names = [auxiliary(f"s_{j + 1}", signed=True) for j in range(form.system.order // 2)]
    if exponents and len(names) == 2 and (halves := _by_parity(form, halved, names)):
        even, odd = (sp.Function(name)(Z) for name in ("Δ_e", "Δ_o"))
        parts = definition(even, halves[0][0]), definition(odd, halves[1][0])
        roots = (definition(name, value) for name, value in zip(names, exponents, strict=True))
        whole = equation(DET, even * odd / (halves[0][1] * halves[1][1]))
        statement = [step("The determinant is", whole), step("where", *parts, *roots)]
        return statement, Shown(sp.log(DET)), why
    text = "For any $z$ the solutions are $e^{sx}$, where the exponents $±s_j(z)$ are the roots of"
    return (
        [],
        None,
        [step(text, equation(form.characteristic_polynomial.xreplace({S: auxiliary("s", signed=True)}), 0)), *why],
    )


def _by_parity(form: GreensForm, halved: Frequencies, names: list[sp.Expr]) -> list[tuple[sp.Expr, sp.Expr]] | None:
    """For a symmetric kernel of fourth order: on the even and on the odd functions, the determinant and its value at 0.

    The conditions act on cosh st, or on sinh st/s. Their determinant over s₁² − s₂² is entire in z, and at z = 0 the
    two exponents are equal, so there it is a derivative.
    """
    system, conditions = form.system, form.boundary_conditions
    rates = {abs(rate) for _, rate in system.modes}
    if conditions is None or conditions.has(Z) or len(rates) > 1 or 0 in rates or not halved.is_symmetric(system):
        return None
    rows = sp.Matrix([row[4:] for row in conditions.tolist() if not any(row[:4])])
    if rows.rows != 2 or not (rate := rates.pop()).is_positive or any(r.has(sp.I) for _, r in system.modes):
        return None
    found = []
    for function in (sp.cosh(S * X), sp.sinh(S * X) / S):
        column = (rows * sp.Matrix([function.diff(X, i) for i in range(4)])).xreplace({X: halved.reach})
        at_zero = column.row_join(-column.diff(S) / (2 * S)).xreplace({S: rate}).det(method="laplace")
        whole = sp.Matrix.hstack(*(column.xreplace({S: name}) for name in names)).det(method="laplace")
        terms = (term.as_independent(sp.cosh, sp.sinh, as_Add=False) for term in sp.Add.make_args(sp.expand(whole)))
        waves = collected((wave, c) for c, wave in terms)
        scale = factor(sp.expand(at_zero.rewrite(sp.exp)))
        sign = -1 if scale.could_extract_minus_sign() else 1
        gap = sign * (names[0] ** 2 - names[1] ** 2)
        found.append((sp.Add(*(factor(c / gap) * wave for wave, c in waves.items())), sign * scale))
    return found


def remainder(form: GreensForm) -> sp.Expr | None:
    """Exponentially small if the largest term of the determinant is all in the expansion; None if that has one term."""
    if not (explicit := form.explicit):
        return Z ** -sp.Rational(1, form.system.order) if form.expansion.is_Add else None
    (rate, first), *others = sorted(explicit.terms.items(), key=lambda term: -sp.re(term[0]))
    if form.system.denominator[0] != 0 or first.as_coeff_exponent(W)[0].has(W):
        return Z ** -sp.Rational(1, form.system.order)
    gap = sp.re(rate - others[0][0])
    ratios = (factor(c / first).as_numer_denom() for other, c in others if sp.re(rate - other) == gap)
    power = max(sp.degree(top, W) - sp.degree(bottom, W) for top, bottom in ratios)
    return Z ** sp.Rational(power, form.system.order) * sp.exp(-gap * explicit.w * explicit.length)

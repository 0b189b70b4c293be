"""The proposition for a kernel u(min)v(max) under a power or an exponential density."""

from __future__ import annotations

from dataclasses import replace

import sympy as sp

from theorywb.algebra.exact import factor, is_zero
from theorywb.derivation.proofs.derived_spectrum import (
    DENSITY,
    DET,
    EIGENVALUE,
    FREQUENCY,
    LAMBDA,
    OMEGA,
    PHI,
    DerivedSpectrum,
    Family,
    Range,
    Shown,
    derivative,
)
from theorywb.derivation.proofs.families import FamilyCheck
from theorywb.derivation.proofs.location import shift_of
from theorywb.derivation.proofs.setting import where_positive
from theorywb.formulas.symbols import INDEX, X, Y, Z
from theorywb.spectra.core.growth import Growth
from theorywb.spectra.exact.bessel.closed_form import BesselForm
from theorywb.spectra.exact.bessel.solutions import sum_of_terms
from theorywb.spectra.exact.bessel.structure import at_point
from theorywb.writing.notation import BigO, Series
from theorywb.writing.relations import definition, equation
from theorywb.writing.sentences import Step, step

_SPECIAL = (sp.besselj, sp.bessely, sp.airyai, sp.airybi, sp.airyaiprime, sp.airybiprime)
_LONGEST_NORM = 30  # operations


def bessel_account(form: BesselForm, check: FamilyCheck) -> DerivedSpectrum:
    real = replace(form, left=replace(form.left, oscillates=True), right=replace(form.right, oscillates=True))
    arguments = {f.args[-1] / sp.sqrt(Z) for f in real.determinant.atoms(sp.besselj, sp.bessely)}
    z = (OMEGA / (arguments.pop() if len(arguments) == 1 else 1)) ** 2  # ω is the argument, if there is but one
    families = _families(real, z)
    checks = check.passed(families)
    growth, is_regular = Growth.from_formula(form.expansion), _has_regular_expansion(form)
    leading = growth.eigenvalues(check.values).xreplace({INDEX: INDEX + shift_of(form.expansion, Z)})
    zeros = [step("The eigenvalues are the $λ$ with $Δ(-1/λ) = 0$, and all are simple.")]
    return DerivedSpectrum(
        form.problem,
        [
            *(_statement(real, z, families, check) if checks else zeros),
            step("The determinant is", equation(DET, form.determinant)),
        ],
        _proof(form),
        _range(form, check),
        shown=Shown(sp.log(form.determinant)),
        growth=growth,
        remainder=1 / sp.sqrt(Z) if is_regular else sp.S.One,
        decay=Series(leading, BigO(INDEX**-4)) if is_regular else None,
        families=families if checks else [],
        checks=checks,
    )


def _has_regular_expansion(form: BesselForm) -> bool:
    """Whether each solution is one Bessel function or starts at a regular end, so that it expands in 1/√z."""
    sides = [side for side in (form.left, form.right) if side.piece.is_singular(side.end)]
    return all(len(side.singular_parts) == 1 and not side.is_airy for side in sides)


def _range(form: BesselForm, check: FamilyCheck) -> Range:
    """u/v must rise from a value that is not negative. The density's own conditions are assumed with its trace."""
    variance, ends = form.kernel.u * form.kernel.v, (form.left.end, form.right.end)
    found = where_positive([form.kernel.c, *(at_point(variance, end) for end in ends if end.is_finite)], check.values)
    powers = [law.exponent + 1 for law in form.pieces if law.root is not None and law.exponent.free_symbols]
    return replace(found, is_complete=found.is_complete and all(power.is_positive for power in powers))


def _families(real: BesselForm, z: sp.Expr) -> list[Family]:
    """φ² = ψ_L ψ_R/Δ′ at an eigenvalue. Each factor of the determinant is one family."""
    left, left_slope, right, right_slope = (sum_of_terms(terms) for jet in real.jets for terms in jet)
    functions = {side.inward: sum_of_terms(side.jet[0]) for side in real.followed}
    if len(functions) == 2:
        ratio = (left * right + left_slope * right_slope) / (left**2 + left_slope**2)
        function = sp.Piecewise((functions[1], real.meeting_point >= X), (functions[-1] / ratio, True))
    else:
        ((inward, function),) = functions.items()
        (own, own_slope), (other, other_slope) = ((left, left_slope), (right, right_slope))[::inward]
        ratio = other_slope / own_slope if is_zero(other) else other / own
    norm = (-real.determinant.diff(Z) / ratio).xreplace({Z: z})
    powers = (part.as_base_exp() for part in sp.Mul.make_args(factor(real.determinant.xreplace({Z: z}))))
    roots = [base for base, power in powers if power.is_positive and base.has(*_SPECIAL)]
    function = function.xreplace({Z: z})
    return [Family(root, 1 / z, _normalised(function, _at_root(norm, root))) for root in roots]


def _at_root(formula: sp.Expr, root: sp.Expr) -> sp.Expr:
    """Where J_ν vanishes, J_(ν−1) = −J_(ν+1)."""
    if not isinstance(root, sp.besselj):
        return formula
    order, argument = root.args
    near = {f: factor(f.order - order) for f in formula.atoms(sp.besselj) if f.argument == argument}
    above = sp.besselj(factor(order + 1), argument)
    return factor(formula.xreplace({f: gap * above for f, gap in near.items() if gap in (-1, 0, 1)}))


def _normalised(function: sp.Expr, norm: sp.Expr) -> sp.Expr:
    """With the constant factors of the function and the root of the norm together."""
    constant, rest = function.as_independent(X, as_Add=False)
    square = (
        factor(sp.powsimp(sp.expand_power_base(constant**2 / norm)))
        if sp.count_ops(norm) < _LONGEST_NORM
        else constant**2 / norm
    )
    return rest * sp.Mul(*(base ** (power / 2) for base, power in (f.as_base_exp() for f in sp.Mul.make_args(square))))


def _statement(real: BesselForm, z: sp.Expr, families: list[Family], check: FamilyCheck) -> list[Step]:
    value = equation(EIGENVALUE(INDEX), (1 / z).xreplace({OMEGA: FREQUENCY(INDEX)}))
    either = "either" if len(families) > 1 else ""
    steps = [
        step("The eigenvalues are", value),
        step(
            f"where $ω_0 < ω_1 < …$ are the positive roots of {either}".strip(),
            *(equation(f.equation, 0) for f in families[:1]),
        ),
        *(step("or", equation(family.equation, 0)) for family in families[1:]),
    ]
    if len(families) == 1 and sp.count_ops(families[0].eigenfunction) < _LONGEST_NORM:
        steps.append(step("The eigenfunction of a root is", equation(PHI(X), families[0].eigenfunction)))
    elif len(real.followed) == 1:
        psi, (side,) = sp.Function("ψ"), real.followed
        norm = sp.Integral(psi(Y) ** 2 * DENSITY(Y), (Y, real.left.end, real.right.end))
        steps.append(step("The eigenfunction of a root is", equation(PHI(X), psi(X) / sp.sqrt(norm))))
        steps.append(step("where", definition(psi(X), sum_of_terms(side.jet[0]).xreplace({Z: z}))))
    else:
        steps.append(
            step("The eigenfunction is a multiple of the $ψ_L$ and the $ψ_R$ of the proof, which agree at a root.")
        )
    return steps + ([] if check.values else [step("The first roots are", *check.first_roots(families[0]))])


def _proof(form: BesselForm) -> list[Step]:
    kernel, lower, upper, u, v = form.kernel, form.left.end, form.right.end, sp.Function("u"), sp.Function("v")
    halves = v(X) * sp.Integral(u(Y) * PHI(Y) * DENSITY(Y), (Y, lower, X))
    halves += u(X) * sp.Integral(v(Y) * PHI(Y) * DENSITY(Y), (Y, X, upper))
    factors = definition(u(X), kernel.u), definition(v(X), kernel.v)
    curvature = equation(derivative("φ", 2, X), (kernel.a**2 - kernel.c * DENSITY(X) / LAMBDA) * PHI(X))
    steps = [
        step("The kernel is $u(min(x, y))v(max(x, y))$, with", *factors),
        step("Split the integral equation at $y = x$:", equation(LAMBDA * PHI(X), halves)),
        step("Differentiate twice. The Wronskian of $u$ and $v$ is constant, so the integrals drop out:", curvature),
        step(
            "At each end one of the integrals vanishes, so $φ$ starts from the lower end as a multiple of $u$, "
            "and from "
            "the upper end as a multiple of $v$. Let $ψ_L$ and $ψ_R$ be the solutions that start as $u$ and as $v$, "
            "with $z = -1/λ$."
        ),
    ]
    for side in form.followed:
        name, end = ("ψ_L", "lower") if side.inward == 1 else ("ψ_R", "upper")
        where = "The density is" if len(form.pieces) == 1 else f"From the {end} end to its peak, the density is"
        law = "an exponential" if side.piece.root is None else "a power of a linear function"
        text = f"{where} {law}, and a change of variable gives {'Airy' if side.is_airy else 'Bessel'}'s equation:"
        steps.append(step(text, definition(sp.Function(name)(X), sum_of_terms(side.jet[0]))))
    text = (
        "The Wronskian of $ψ_L$ and $ψ_R$ does not depend on $x$. It is entire of order $1/2$ in $z$, and vanishes "
        "where one function meets both conditions. Scaled to 1 at $z = 0$, it is therefore $Δ(z)$, and at negative "
        "$z$ it gives the frequency equation. At a root, $φ² = ψ_Lψ_R/Δ′(z)$ is normalised."
    )
    return [*steps, step(text)]

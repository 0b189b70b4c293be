"""The sentences that lead from the integral equation of a Green's-function kernel to its eigenpairs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import sympy as sp

from theorywb.algebra.exact import factor
from theorywb.derivation.proofs.derived_spectrum import EIGENVALUE, FREQUENCY, LAMBDA, OMEGA, PHI, derivative
from theorywb.derivation.proofs.frequencies import WAVES, Frequencies, Solutions, linear_form
from theorywb.derivation.proofs.location import Location, located
from theorywb.formulas.symbols import INDEX, Values, X, Y, Z
from theorywb.spectra.exact.greens.formulas import mirrored
from theorywb.spectra.exact.greens.system import GreensSystem
from theorywb.writing.notation import BigO, Series, auxiliary
from theorywb.writing.ordering import ordered_terms
from theorywb.writing.relations import Relation, definition, equation
from theorywb.writing.sentences import Step, joined, listed, say, step

_LONGEST = 220  # operations in a formula that is worth displaying
_LONGEST_NORM = 40
_TIMES = {2: "twice", 4: "four times", 6: "six times"}
_PARITIES = {1: "even", -1: "odd"}


def boundary_value_steps(system: GreensSystem, conditions: sp.Matrix | None) -> list[Step]:
    """`conditions` holds the local boundary conditions as rows; without it they are left in words."""
    lower, upper, order = system.lower, system.upper, system.order
    below = sp.factor_terms(system.branch)
    above = mirrored(below)
    halves = Series(sp.Integral(below * PHI(Y), (Y, lower, X)), sp.Integral(above * PHI(Y), (Y, X, upper)))
    slopes = [above]
    for _ in range(order if system.extra_modes else 0):
        slopes.append(sp.expand_mul(slopes[-1].diff(X)))
    left = sp.factor_terms(sp.expand(sp.Add(*map(sp.Mul, system.denominator, slopes)))) if system.extra_modes else 0
    forcing = system.density * sp.Integral(left * PHI(Y), (Y, lower, upper)) if left != 0 else 0
    sides = (_combination(part, X) for part in (system.denominator, system.numerator))
    steps = [
        step("Split the integral equation at $y = x$:", equation(LAMBDA * PHI(X) / system.density, halves)),
        step(
            f"Differentiate it {_TIMES.get(order, f'{order} times')}. The jumps across the diagonal leave local "
            "terms, and "
            "one combination of the derivatives removes the "
            f"integrals{' but for a part of finite rank' * (left != 0)}:",
            equation(sp.Mul(LAMBDA, next(sides)), next(sides) + forcing),
        ),
    ]
    if conditions is None:
        text = "A solution solves the integral equation too if that holds at the lower end, with {} of its derivatives."
        return [*steps, step(text, len(system.modes) - 1)]
    rows = sorted(conditions.xreplace({Z: -1 / LAMBDA}).tolist(), key=lambda row: any(row[order:]))
    rows = [[entry * sp.lcm([factor(e).as_numer_denom()[1] for e in row]) for entry in row] for row in rows]
    ends = [equation(_combination(row[:order], lower) + _combination(row[order:], upper), 0) for row in rows]
    return [
        *steps,
        step("At the two ends the integrals can be eliminated, which leaves the boundary conditions", *ends),
    ]


def _combination(weights: Sequence[sp.Expr], at: sp.Expr) -> sp.Expr:
    return sp.Add(*(factor(weight) * derivative("φ", i, at) for i, weight in enumerate(weights)))


def solution_steps(found: Frequencies) -> list[Step]:
    functions = listed(found.written(function) for function in found.basis(0))
    steps = [step("With {}, the solutions are the combinations of {}.", equation(LAMBDA, found.eigenvalue), functions)]
    if found.by_parity:
        text = "The kernel is unchanged by reflection in {}, so the even and the odd solutions can be taken apart."
        steps.append(step(text, equation(X, found.origin)))
    text = (
        "The conditions are a linear system for the weights. Its determinant gives the frequency equation, its "
        "cofactors give the eigenfunction, and an elementary integral normalises that."
    )
    return [*steps, step(text)]


def family_steps(
    found: Sequence[tuple[Frequencies, Solutions]],
    joint: tuple[sp.Expr, ...] | None,
    inside: Values,
    has_ceiling: bool,
    shift: sp.Expr | None,
) -> tuple[list[Step], list[Step]]:
    """Those of the statement and those of the proof.

    `joint` is the equation that two families are factors of, and `shift` the δ of ω_k = π(k + δ)/L + O(1/k).
    """
    first = found[0][0]
    real = [solutions for own, solutions in found if not own.hyperbolic]
    value = equation(EIGENVALUE(INDEX), first.eigenvalue.xreplace({OMEGA: FREQUENCY(INDEX)}))
    if has_ceiling:
        steps = [step("There is an eigenvalue", equation(LAMBDA, first.eigenvalue))]
        roots = say("for each positive root of")
    else:
        steps, roots = [step("The eigenvalues are", value)], say("where $ω_0 ≤ ω_1 ≤ …$ are the positive roots of")
    names = [definition(*pair) for pair in first.names.items()]
    if any(sp.count_ops(sp.Tuple(one.equation, *one.weights)) > _LONGEST for one in real):
        text = "{} the determinant of the boundary conditions in the proof, on the functions {}{}"
        steps.append(step(text, roots, listed(map(first.written, first.basis(0))), ", with" if names else ".", *names))
        steps.append(step("The combination that meets the conditions is the eigenfunction."))
    else:
        equations = [equation(_readable(first.written, one.equation), 0) for one in real]
        steps += [
            step("{}{}", roots, " the two equations" * (len(real) > 1), *equations),
            *[step("with", *names)] * bool(names),
        ]
        steps += [one for solutions in real for one in _eigenfunction(first, solutions)]
    if joint and len(real) > 1:
        angle = first.system.length * OMEGA
        steps.append(
            step("The two equations are the factors of", equation(sp.tan(angle), factor(-joint[0] / joint[1])))
        )
    where, reasons = _locations(first, real, inside, has_ceiling)
    if not where and shift is not None and not has_ceiling:
        far = Series(sp.pi * (INDEX + shift) / first.system.length, BigO(1 / INDEX))
        where = [step("For large $k$,", equation(FREQUENCY(INDEX), far))]
        reasons = [
            step(
                "For large $ω$ the equations tend to ones in $cos$ and $sin$ alone, and the term in $log z$ of "
                "$log Δ$ fixes which root is the $k$-th."
            )
        ]
    return [*steps, *where, *_above_ceiling(first, found[len(real) :])] if has_ceiling else [*steps, *where], reasons


def _eigenfunction(frequencies: Frequencies, solutions: Solutions) -> list[Step]:
    written, system, suffix = frequencies.written, frequencies.system, {1: "_e", -1: "_o", 0: ""}[solutions.parity]
    shared: dict[sp.Expr, sp.Expr] = {}  # the functions that each weight multiplies, up to its sign
    for weight, function in zip(solutions.weights, solutions.basis, strict=True):
        sign = -1 if weight.could_extract_minus_sign() else 1
        shared[written(sign * weight)] = shared.get(written(sign * weight), 0) + sign * written(function)
    letters = (auxiliary(letter + suffix, signed=True) for letter in "ABEFGH")
    names = {weight: next(letters) for weight in shared if sp.count_ops(weight) > 5}
    function = Series(*(t for w, f in shared.items() if w != 0 for t in ordered_terms(names.get(w, w) * f)))
    function, norm = function.args[0] if len(function.args) == 1 else function, written(solutions.norm)
    defined = [definition(name, weight) for weight, name in names.items()]
    if sp.count_ops(solutions.norm) > _LONGEST_NORM:
        psi = sp.Function("ψ" + suffix)
        defined.insert(0, definition(psi(X), function))
        function, norm = psi(X), system.density * sp.Integral(psi(Y) ** 2, (Y, system.lower, system.upper))
    if not norm.is_Atom:
        defined.append(definition(auxiliary("N" + suffix), norm))
        norm = defined[-1].lhs
    which = {1: "first equation is even,", -1: "second equation is odd,", 0: "equation is"}[solutions.parity]
    shown = step("The eigenfunction for a root $ω$ of the {}", which, equation(PHI(X), function / sp.sqrt(norm)))
    return [shown, *[step("where", *defined)] * bool(defined)]


def _readable(written: Callable[[sp.Expr], sp.Expr], formula: sp.Expr) -> sp.Expr:
    """With one term for the cosine and one for the sine, if that is shorter."""
    form = linear_form(formula)
    collected = sp.Add(*map(sp.Mul, form, (*WAVES[OMEGA], 1))) if form else formula
    return written(min(collected, formula, key=sp.count_ops))


def _locations(
    frequencies: Frequencies, real: Sequence[Solutions], inside: Values, has_ceiling: bool
) -> tuple[list[Step], list[Step]]:
    forms = (None if frequencies.names else linear_form(solutions.equation) for solutions in real)
    reach, unit = frequencies.reach, sp.pi / frequencies.reach
    found = [form and located([frequencies.written(part) for part in form], reach, inside) for form in forms]
    reasons = [place.reason for place in found if place and place.reason]
    proof = [step("The roots lie as stated, because {}.", joined(reasons, "; and "))] if reasons else []
    places = sorted((place for place in found if place and place.width), key=lambda place: place.start)
    is_in_turn = len(places) == len(real) and (len(real) == 1 or places[1].start - places[0].start == sp.S.Half)
    if is_in_turn and not has_ceiling:
        low, high = (factor(unit * (places[0].start + end + INDEX / len(real))) for end in (0, places[0].width))
        turns = ", and belong to the two equations in turn" * (len(real) > 1)
        return [step("The roots are simple{}, with", turns, Relation(low, "<", FREQUENCY(INDEX), "<", high))], proof
    return [_location(place, unit, one.parity) for place, one in zip(found, real, strict=True) if place], proof


def _location(place: Location, unit: sp.Expr, parity: int) -> Step:
    whose = f"The equation of the {_PARITIES[parity]} eigenfunctions" if parity else "The equation"
    low, high = (unit * (auxiliary("j") + place.start + end) for end in (0, place.width))
    where = say("exactly one root between {} and {}", low, high) if place.width else say("the root {}", low)
    return step("{} has {} for each $j = 0, 1, …$, and no other.", whose, where)


def _above_ceiling(first: Frequencies, hyperbolic: Sequence[tuple[Frequencies, Solutions]]) -> list[Step]:
    ceiling = first.eigenvalue.xreplace({OMEGA: 0})
    text = "These are all the eigenvalues below {}. Any others are finitely many, and are the $λ$ with $Δ(-1/λ) = 0$."
    again = " Those above it come from the same formulas with $iω$ in place of $ω$." * bool(hyperbolic)
    return [step(text + again, ceiling)]

"""Sections 5 and 6 of the paper: the upper bound on the risk, and its sum over eigenvalues."""

from typing import Any

import numpy as np
import sympy as sp

from theorywb.base.estimate import Estimate
from theorywb.formulas.symbols import N, X, Z
from theorywb.learning.simulate import simulate
from theorywb.paper import small_model as model
from theorywb.paper.claims.bayes import first_risk_of_line
from theorywb.paper.evidence import (
    STANDARD_ERRORS,
    Check,
    Claim,
    Evidence,
    agree,
    below,
    exactly_below,
    grows_from_zero,
    identity,
    negligible,
    nonnegative,
)
from theorywb.paper.examples import MANY, NOISE, Example, Examples
from theorywb.paper.integrals import EIGENVALUE, TRUE_WEIGHT, WEIGHT, S, average, eq9_mode, log_average, quantity_mode
from theorywb.theory.bounds import bounds


def eq14_mode(z: Any) -> sp.Expr:
    """One mode's share of eq. 14. It is printed with z = n/2s, and eq. 9 gives z = n/s."""
    return sp.log(1 + z * EIGENVALUE) / 2 + z / 2 * TRUE_WEIGHT**2 * EIGENVALUE / (1 + z * EIGENVALUE)


def line_bound(wiener: Example) -> sp.Expr:
    """Eq. 14 for θ* = 2x, in Z. There w*² = 8λ, and so the second sum is 4(D′(0) − D′(z))."""
    D = sp.log(wiener.derivation.determinant)
    return D / 2 + 4 * (sp.limit(D.diff(Z), Z, 0) - D.diff(Z))


def line_weights(wiener: Example) -> Check:
    eigenvalues, eigenfunctions = wiener.eigenpairs
    coefficient = sp.integrate(2 * X * eigenfunctions, (X, 0, 1))
    return identity("θ* = 2x has w*² = 8λ in every Wiener mode", coefficient**2, 8 * eigenvalues**2)


def _eq8(examples: Examples) -> Evidence:
    masses, changes = sp.symbols("p1:4", positive=True), sp.symbols("h1:4", real=True)
    t = sp.Symbol("t", real=True)
    log_partition = sp.log(sum(p * sp.exp(-t * h) for p, h in zip(masses, changes, strict=True)))
    beta, tau = sp.symbols("β τ", positive=True)
    datum = sp.Symbol("d", real=True)
    energy = beta * (WEIGHT - TRUE_WEIGHT - tau * datum) ** 2
    left, right = -average(log_average(-energy, WEIGHT), datum), -log_average(-average(energy, datum), WEIGHT)
    squares = sum(masses[i] * masses[j] * (changes[i] - changes[j]) ** 2 for i in range(3) for j in range(i))
    return Evidence(
        [
            identity(
                "For a prior on three points, log ∫dμ exp(−H) is convex in H (its curvature is a sum of squares), "
                "so eq. 8 is Jensen's inequality",
                log_partition.diff(t, 2).subs(t, 0),
                squares / sum(masses) ** 2,
            ),
            nonnegative("It holds for a normal prior and H = β(w − w* − τd)² with a normal datum d", right - left),
        ]
    )


def _eq9(examples: Examples) -> Evidence:
    exponent = model.over_noise(model.misfit(model.VALUES, 1) - model.misfit(model.TRUTH, 1))
    line, bound = examples.line, line_bound(examples.wiener)
    return Evidence(
        [
            identity(
                "Each sample adds (θ − θ*)²/2s to the mean of eq. 7's exponent",
                exponent,
                (model.VALUES[0] - model.TRUTH[0]) ** 2 / (2 * S),
            ),
            below(
                "Wiener, θ* = 2x: the risk is below eq. 9",
                line["truth_risk"],
                [float(bound.subs(Z, int(n) / NOISE)) for n in line.n],
                line.n,
            ),
            *(
                below(f"{e.name}: the risk is below `risk_upper`", e.many["risk"], e.bounds(MANY)["risk_upper"], MANY)
                for e in examples.both
            ),
        ],
        support=[
            identity(
                "`risk_upper` is eq. 9 averaged over the prior",
                quantity_mode("risk_upper"),
                average(eq9_mode(), TRUE_WEIGHT),
            ),
            identity(
                "`information` is the risk itself for a constant kernel, here after three samples",
                quantity_mode("information").subs(N, 3),
                sp.log((sp.eye(3) + sp.ones(3) * EIGENVALUE / S).det()) / 2,
            ),
            *(
                below(f"{e.name}: the risk is below `information`", e.many["risk"], e.bounds(MANY)["information"], MANY)
                for e in examples.both
            ),
        ],
    )


def _eq13(examples: Examples) -> Evidence:
    checks = []
    legendre, hermite = np.polynomial.legendre.leggauss(60), np.polynomial.hermite.hermgauss(60)
    rules = ((legendre[0] + 1) / 2, legendre[1] / 2), (hermite[0], hermite[1] / np.sqrt(np.pi))
    for example, count, (nodes, weights) in zip(examples.both, (2000, 50), rules, strict=True):
        problem = example.problem
        x = problem.density.quantile(np.linspace(0.1, 0.9, 9))
        eigenvalues, modes = example.exact.eigenvalues(count).value, example.exact.eigenfunctions(x, count).value
        left_out = abs(problem.trace.value - eigenvalues.sum()) * (modes**2).max() + 1e-12
        series = Estimate((modes * eigenvalues) @ modes.T, left_out)
        first = example.exact.eigenfunctions(nodes, 8).value
        overlaps = first.T @ (first * weights[:, None])
        checks += [
            agree(f"{example.name}: {count} modes sum to K, up to the trace left out", series, problem.kernel.gram(x)),
            negligible(f"{example.name}: that remainder is small", left_out, 1e-3),
            negligible(f"{example.name}: eight modes are orthonormal", abs(overlaps - np.eye(8)).max(), 1e-8),
        ]
    return Evidence(checks)


def _eq14(examples: Examples) -> Evidence:
    risk, bound = first_risk_of_line(), line_bound(examples.wiener)
    derived = "It is the Gaussian integral of eq. 9"
    is_bound = "Wiener, θ* = 2x, s = n = 1: the risk is below it"
    averaged = average(eq14_mode(N / (2 * S)), TRUE_WEIGHT)
    return Evidence(
        [
            identity(derived, eq9_mode(), eq14_mode(N / (2 * S))),
            exactly_below(is_bound, risk, bound.subs(Z, sp.S.Half)),
        ],
        corrected=[identity(derived, eq9_mode(), eq14_mode(N / S)), exactly_below(is_bound, risk, bound.subs(Z, 1))],
        support=[
            line_weights(examples.wiener),
            identity(
                "`risk_upper_printed` is the printed form, averaged", quantity_mode("risk_upper_printed"), averaged
            ),
            grows_from_zero("That average is above `information`", averaged - quantity_mode("information"), N),
        ],
    )


def _density_majorant(examples: Examples) -> Evidence:
    wiener, gaussian = examples.both
    ramp = simulate(wiener.kernel, "beta(2, 1)", n=MANY[:5], noise_variance=NOISE, replicates=100, quantities=["risk"])
    flat: dict[str, Any] = {"domain": (0, 1), "normalize": False}
    above_ramp = bounds(wiener.kernel, "2", n=MANY[:5], noise_variance=NOISE, **flat)
    above_normal = bounds(gaussian.as_printed("exact"), n=MANY, noise_variance=NOISE)
    misused = bounds(wiener.kernel, "4", n=1, noise_variance=100, **flat)
    true_error = wiener.simulate(1, 100, noise_variance=100, quantities=["gibbs_squared"])["gibbs_squared"]
    return Evidence(
        [
            nonnegative("Scaling f up, and λ with it, raises eq. 9 for every θ*", eq9_mode().diff(EIGENVALUE)),
            below("Wiener: the risk under 2x is below the bound for 2", ramp["risk"], above_ramp["risk_upper"], ramp.n),
            below(
                "Gaussian: the bound for exp(−x²)/√π is below that for exp(−x²)",
                gaussian.bounds(MANY)["risk_upper"],
                above_normal["risk_upper"],
                MANY,
            ),
        ],
        support=[
            below(
                "Wiener, s = 100: eq. 18 for f₀ = 4 overshoots ε₂ for f = 1",
                true_error + 2 * STANDARD_ERRORS * true_error.error,
                misused["gibbs_squared_lower"],
                1,
            ),
            Check("`bounds` marks that value as formal", "exact", misused.kinds["gibbs_squared_lower"] == "formal"),
        ],
    )


CLAIMS = (
    Claim("eq8", _eq8, "−⟨log ∫dμ(θ) exp(−βH)⟩ ≤ −log ∫dμ(θ) exp(−β⟨H⟩)."),
    Claim("eq9", _eq9, "R_n(θ*) ≤ −log ∫dμ(θ) exp(−(n/2s) ∫(θ − θ*)² f dx)."),
    Claim("eq13", _eq13, "K(x, x′) = Σ λ_k φ_k(x) φ_k(x′), with the φ_k orthonormal under f."),
    Claim(
        "eq14",
        _eq14,
        "R_n(θ*) ≤ ½ Σ log(1 + nλ_k/2s) + (n/4s) Σ w*_k² λ_k/(1 + nλ_k/2s).",
        "corrected",
        "R_n(θ*) ≤ ½ Σ log(1 + nλ_k/s) + (n/2s) Σ w*_k² λ_k/(1 + nλ_k/s).",
        "Averaged over the prior, the printed form is still a bound.",
    ),
    Claim(
        "density-majorant",
        _density_majorant,
        "In the upper bound, f can be replaced by any f₀ ≥ f.",
        remark="f₀ is not renormalised, and it must not be used in the lower bound of eq. 18.",
    ),
)

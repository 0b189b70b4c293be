"""Sections 7 and 8 of the paper: the errors of the Gibbs algorithm, which predicts with one draw from the posterior."""

import numpy as np
import sympy as sp

from theorywb.formulas.symbols import N
from theorywb.paper import small_model as model
from theorywb.paper.claims.bayes import TEN
from theorywb.paper.claims.risk import line_weights
from theorywb.paper.evidence import (
    Claim,
    Evidence,
    agree,
    below,
    exactly_below,
    grows_from_zero,
    identity,
    nonnegative,
)
from theorywb.paper.examples import FEW, MANY, NOISE, Examples
from theorywb.paper.integrals import (
    EIGENVALUE,
    TRUE_WEIGHT,
    WEIGHT,
    S,
    average,
    eq9_mode,
    eq18_mode,
    log_average,
    quantity_mode,
)

# κ/log(1 + κ) for κ = sup K(x, x)/s. In both examples sup K(x, x) is 1.
CHORD = float(1 / NOISE / sp.log(1 + 1 / NOISE))
_U = sp.Symbol("u", positive=True)


def _overlap(strength: sp.Expr, variance: sp.Expr) -> sp.Expr:
    """E exp(−strength (θ − θ*)²), where θ and θ* are independent draws from a posterior of that variance."""
    return sp.exp(log_average(-strength * variance * (WEIGHT - TRUE_WEIGHT) ** 2, WEIGHT, TRUE_WEIGHT))


def two_input_example() -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """Eq. 15's error, the Hellinger error and the loss, for inputs of probability ¼ and ¾, K = diag(12, 0), s = n = 1.

    Only the first input's value is uncertain, and the one sample teaches about it only if it falls there.
    """
    p, prior = sp.Rational(1, 4), sp.Integer(12)
    outcomes = ((p, prior / (1 + prior)), (1 - p, prior))
    printed = sum(chance * (1 - _overlap(p / 4, v)) for chance, v in outcomes)
    hellinger = sum(chance * p * (1 - _overlap(sp.Rational(1, 8), v)) for chance, v in outcomes)
    return printed, hellinger, p * sp.log(1 + prior) / 2


def constant_kernel_risk(n: int) -> sp.Expr:
    """R_n(θ*) by eq. 7 for K = 1 and s = 1, where θ* is the constant w*."""
    noise = sp.symbols(f"e:{n}", real=True)
    exponent = -sp.Add(*((TRUE_WEIGHT + e - WEIGHT) ** 2 - e**2 for e in noise)) / 2
    return sp.expand(-average(log_average(exponent, WEIGHT), *noise))


def _eq16_first(examples: Examples) -> Evidence:
    printed, hellinger, loss = two_input_example()
    two_inputs = "Two inputs of probability ¼ and ¾, K = diag(12, 0), s = n = 1"
    wiener = examples.wiener.simulate(10, 1200, quantities=["gibbs_printed", "loss"])
    ratio = 2 * _U * (_U + 2)  # v/s, written so that the square root in the Hellinger error is rational
    gap = sp.log(1 + ratio) / 2 - 1 + _overlap(sp.Rational(1, 8), ratio)
    instead = [
        grows_from_zero("At each x the Hellinger error is below the loss, with v/s = 2u(u + 2)", gap, _U),
        exactly_below(f"{two_inputs}: the Hellinger error is below L₁", hellinger, loss),
        grows_from_zero(
            "u/(1 + u) ≤ log(1 + u), which gives both links of the chain: 1 − exp(−a) ≤ a, and log(1 + u)/u falls",
            sp.log(1 + _U) - _U / (1 + _U),
            _U,
        ),
    ]
    for e in examples.both:
        half = e.few["gibbs_squared"] * 0.5
        instead += [
            below(f"{e.name}: the Hellinger error is below L_n", e.few["gibbs_hellinger"], e.few["loss"], FEW),
            below(f"{e.name}: ε₁ ≤ ε₂/2", e.eq15["gibbs_printed"], e.eq15["gibbs_squared"] * 0.5, MANY),
            below(f"{e.name}: ε₂/2 ≤ L_(n+1) κ/log(1 + κ)", half[:-1], e.few["loss"][1:] * CHORD, FEW),
        ]
    return Evidence(
        [
            exactly_below(f"{two_inputs}: ε₁ ≤ L₁", printed, loss),
            below("Wiener: ε₁ ≤ L_n", wiener["gibbs_printed"], wiener["loss"], 10),
        ],
        instead=instead,
        support=[
            agree(
                "The Hellinger distance between sampled Wiener paths is that of `simulate`",
                examples.sampled.gibbs_hellinger,
                examples.wiener.few["gibbs_hellinger"][TEN],
                10,
            )
        ],
    )


def _eq16_second(examples: Examples) -> Evidence:
    n = np.array(MANY[1:])  # at n = 1 the two are the same thing
    return Evidence(
        [below(f"{e.name}: L_n ≤ R_n/n", e.many["loss"][1:], e.many["risk"][1:] * (1 / n), n) for e in examples.both],
        support=[
            identity(
                "`gibbs_hellinger_upper` is eq. 9, averaged and divided by n",
                quantity_mode("gibbs_hellinger_upper"),
                average(eq9_mode(), TRUE_WEIGHT) / N,
            )
        ],
    )


def _loss_monotone(examples: Examples) -> Evidence:
    risks = [sp.S.Zero, *(constant_kernel_risk(n) for n in (1, 2, 3))]
    losses = [after - before for before, after in zip(risks, risks[1:], strict=False)]
    averaged = [average(loss, TRUE_WEIGHT) for loss in losses]
    fixed = [loss.subs(TRUE_WEIGHT, 0) for loss in losses]
    wiener = examples.wiener.few["loss"]
    gain = model.target_covariance(2)[1, 1] - model.predictive(1)[1]
    return Evidence(
        [
            exactly_below("K = 1, s = 1: L₁ ≤ L₂", averaged[0], averaged[1]),
            below("Wiener: L_n ≤ L_(n+1)", wiener[:-1], wiener[1:], FEW),
        ],
        corrected=[
            nonnegative("A sample never raises the predictive variance, for any covariance LLᵀ", gain),
            *(below(f"{e.name}: L_(n+1) ≤ L_n", e.few["loss"][1:], e.few["loss"][:-1], FEW) for e in examples.both),
        ],
        support=[
            exactly_below("K = 1, s = 1, θ* = 0: the loss rises from L₁ to L₂", fixed[0], fixed[1]),
            exactly_below("There it falls again, with L₃ below L₂", fixed[2], fixed[1]),
        ],
    )


def _eq18(examples: Examples) -> Evidence:
    z, line, wiener = N / S, examples.line, examples.wiener
    shrink = 1 / (1 + z * EIGENVALUE)
    # For K = λ: the posterior variance, the squared bias and the variance that the noise gives the mean.
    constant = EIGENVALUE * (shrink + (TRUE_WEIGHT * shrink) ** 2 + z * EIGENVALUE * shrink**2) / (2 * S)
    wide = 1 + 2 * z * EIGENVALUE

    def D(n: float, derivative: int) -> float:
        return float(wiener.exact.logdet(2 * int(n) / NOISE, derivative=derivative))

    line_lower = [(D(n, 1) - 8 * D(n, 2)) / float(4 * NOISE) for n in line.n]
    return Evidence(
        [
            nonnegative("For a constant kernel it holds at every n, s and θ*", constant - eq18_mode()),
            below("Wiener, θ* = 2x: it is below ε₂", line_lower, line["truth_gibbs_squared"], line.n),
            *(
                below(f"{e.name}: it is below ε₂", e.bounds(MANY)["gibbs_squared_lower"], e.many["gibbs_squared"], MANY)
                for e in examples.both
            ),
        ],
        support=[
            identity(
                "The integral gives Σ [λ/(1 + 2zλ) + λw*²/(1 + 2zλ)²]/4s",
                eq18_mode(),
                EIGENVALUE * (1 / wide + TRUE_WEIGHT**2 / wide**2) / (4 * S),
            ),
            line_weights(wiener),
            identity(
                "`gibbs_squared_lower` is its average over the prior",
                quantity_mode("gibbs_squared_lower"),
                average(eq18_mode(), TRUE_WEIGHT),
            ),
            agree(
                "Eq. 17 on sampled Wiener paths is the ε₂ of `simulate`",
                examples.sampled.gibbs_squared,
                wiener.few["gibbs_squared"][TEN],
                10,
            ),
        ],
    )


def _eps_ratio(examples: Examples) -> Evidence:
    first, second = 1 - sp.exp(-_U / (4 * S)), _U / (2 * S)
    checks = [identity("2ε₁/ε₂ tends to 1 as ∫(θ − θ*)² f dx tends to 0", sp.limit(2 * first / second, _U, 0), 1)]
    for e in examples.both:
        printed, squared = e.eq15["gibbs_printed"][-1], e.eq15["gibbs_squared"][-1]
        checks.append(agree(f"{e.name}: 2ε₁ is close to ε₂", printed * 2, squared, MANY[-1], tolerance=0.03))
    return Evidence(checks)


CLAIMS = (
    Claim(
        "eq16-first",
        _eq16_first,
        "ε₁(n) ≤ L_n, averaged over the prior, for ε₁ = 1 − exp(−∫(θ − θ*)² f dx/4s) of eq. 15.",
        "refuted",
        "It holds for the Hellinger error ∫[1 − exp(−(θ − θ*)²/8s)] f dx, whose average over x stands outside the "
        "exponential. For eq. 15's ε₁, ε₁(n) ≤ ε₂(n)/2 ≤ L_(n+1) κ/log(1 + κ), with κ = sup K(x, x)/s.",
        "That chain restores the rates of eqs. 20 and 23.",
    ),
    Claim("eq16-second", _eq16_second, "L_n ≤ R_n/n, averaged over the prior."),
    Claim(
        "loss-monotone",
        _loss_monotone,
        "The expected loss is nondecreasing.",
        "corrected",
        "Averaged over the prior, the expected loss is nonincreasing.",
        "For a fixed θ* it is neither.",
    ),
    Claim("eq18", _eq18, "ε₂(n, θ*) ≥ −¼ ∂/∂n log ∫dμ(θ) exp(−(n/s) ∫(θ − θ*)² f dx)."),
    Claim("eps-ratio", _eps_ratio, "2ε₁ ≈ ε₂ when θ − θ* is small."),
)

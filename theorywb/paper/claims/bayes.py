"""Sections 3 and 4 of the paper: the Bayesian prediction, and its risk as a free energy."""

import sympy as sp

from theorywb.paper import small_model as model
from theorywb.paper.evidence import Claim, Evidence, agree, identity
from theorywb.paper.examples import FEW, Examples
from theorywb.paper.integrals import S, log_normal

TEN = FEW.index(10)


def _eq3(examples: Examples) -> Evidence:
    printed = (model.K[2, :2] * model.target_covariance(2).inv("ADJ") * model.TARGETS[:2, :])[0]
    return Evidence(
        [identity("The mean of eq. 2 is eq. 3, for two samples and any kernel", model.predictive(2)[0], printed)],
        support=[
            agree(
                "Eq. 3's squared error on sampled Wiener paths is the mse of `simulate`",
                examples.sampled.mse,
                examples.wiener.few["mse"][TEN],
                10,
            )
        ],
    )


def _eq5(examples: Examples) -> Evidence:
    few = examples.wiener.few
    losses = sp.Add(*(sp.log(model.predictive(t)[1] / S) / 2 for t in range(2)))
    risk = sp.log(sp.expand((model.target_covariance(2) / S).det("berkowitz"))) / 2
    return Evidence(
        [
            identity("Two losses ½ log(1 + v/s) add up to ½ log det(I + K/s), for any kernel", losses, risk),
            agree("The first ten Wiener losses add up to the risk", sum(few["loss"][: TEN + 1]), few["risk"][TEN], 10),
            agree("Eq. 5 on sampled Wiener paths and noise is that risk", examples.sampled.risk, few["risk"][TEN], 10),
        ]
    )


def _eq6(examples: Examples) -> Evidence:
    product = sp.Add(*(log_normal(model.TARGETS[t], *model.predictive(t)) for t in range(2)))
    integral = model.over_prior(-model.misfit(model.VALUES, 2), 2) - sp.log(2 * sp.pi * S)
    return Evidence([identity("Two predictive densities multiply to eq. 6, for any kernel", product, integral)])


def _eq7(examples: Examples) -> Evidence:
    printed = -model.over_prior(model.misfit(model.TRUTH, 2) - model.misfit(model.VALUES, 2), 2)
    true_density = sp.Add(*(log_normal(model.TARGETS[t], model.TRUTH[t], S) for t in range(2)))
    simulated = examples.wiener.simulate(1, 4000, noise_variance=1, truth="2*x", quantities=["truth_risk"])
    return Evidence(
        [
            identity("Eq. 7 is eq. 5, for two samples and any kernel", printed, true_density - model.log_evidence(2)),
            agree(
                "Eq. 7, integrated exactly for Wiener with θ* = 2x and s = 1, is the risk of `simulate`",
                float(first_risk_of_line()),
                simulated["truth_risk"],
                1,
            ),
        ]
    )


def first_risk_of_line() -> sp.Expr:
    """R₁ by eq. 7 for the Wiener example, with θ* = 2x and s = 1.

    >>> first_risk_of_line()
    -2 + 7*log(2)/2
    """
    x = sp.Symbol("x", positive=True)
    at_input = model.over_noise(-model.over_prior(model.misfit(model.TRUTH, 1) - model.misfit(model.VALUES, 1), 1))
    wiener = at_input.subs({model.K[0, 0]: x, model.TRUTH[0]: 2 * x, S: 1})
    return sp.expand(sp.integrate(sp.expand_log(wiener), (x, 0, 1)))


CLAIMS = (
    Claim("eq3", _eq3, "The predictive density of eq. 2 is normal, with mean k(x)ᵀ(K + sI)⁻¹y."),
    Claim("eq5", _eq5, "The cumulative loss Σ L_t is the mean log ratio of the true to the predictive joint density."),
    Claim("eq6", _eq6, "The predictive densities multiply to ∫dμ(θ) exp(−Σ(y_i − θ(x_i))²/2s)/(2πs)^(n/2)."),
    Claim("eq7", _eq7, "R_n(θ*) = −⟨log ∫dμ(θ) exp(−Σ[(y_i − θ(x_i))² − (y_i − θ*(x_i))²]/2s)⟩."),
)

"""Loh's slides on Neal's Gaussian-process regression."""

import sympy as sp

from theorywb.formulas.symbols import X, Y
from theorywb.model.kernels.kernel import Kernel
from theorywb.paper import small_model as model
from theorywb.paper.evidence import Claim, Evidence, identity
from theorywb.paper.examples import Examples
from theorywb.paper.integrals import S, average


def _linear_covariance(examples: Examples) -> Evidence:
    a, b, e1, e2 = draws = sp.symbols("a b e1 e2", real=True)
    sd_alpha, sd_beta, sd_noise = sp.symbols("sd_alpha sd_beta sd_noise", positive=True)
    first, second = (sd_alpha * a + x * sd_beta * b + sd_noise * e for x, e in ((X, e1), (Y, e2)))
    between, within = average(first * second, *draws), average(first**2, *draws)
    kernel = Kernel.read("constant + linear").expr
    assert kernel is not None
    points = sp.symbols("x1:4", real=True)
    gram = sp.Matrix(3, 3, lambda i, j: kernel.xreplace({X: points[i], Y: points[j]}))
    return Evidence(
        [
            identity("The covariance of two different cases", between, sd_alpha**2 + X * Y * sd_beta**2),
            identity("The variance of one case", within, sd_alpha**2 + X**2 * sd_beta**2 + sd_noise**2),
        ],
        support=[
            identity("With unit priors it is `constant + linear`", between.subs({sd_alpha: 1, sd_beta: 1}), kernel),
            identity("Without noise the determinant on any three inputs is 0", gram.det("berkowitz"), 0),
        ],
    )


def _predictive(examples: Examples) -> Evidence:
    mean, variance = model.predictive(2)
    C = model.target_covariance(3)
    weights = C[2, :2] * C[:2, :2].inv("ADJ")
    return Evidence(
        [
            identity("The mean after two cases, for any kernel", mean, (weights * model.TARGETS[:2, :])[0]),
            identity("The variance, with V = K(x, x) + s", variance, model.K[2, 2] + S - (weights * C[:2, 2])[0]),
        ]
    )


def _likelihood(examples: Examples) -> Evidence:
    C, t = model.target_covariance(2), model.TARGETS[:2, :]
    printed = -sp.log(2 * sp.pi) - sp.log(C.det("berkowitz")) / 2 - (t.T * C.inv("ADJ") * t)[0] / 2
    return Evidence([identity("It is the integral over the prior, for two cases", model.log_evidence(2), printed)])


CLAIMS = (
    Claim(
        "slides-linear-covariance",
        _linear_covariance,
        "For t = α + xβ + ε with independent normal priors, Cov[t_i, t_j] = σ_α² + x_i x_j σ_β² + δ_ij σ_ε².",
        remark="Without the noise term, as the slides draw it, 1 + xx′ is only semidefinite.",
    ),
    Claim(
        "slides-predictive",
        _predictive,
        "A new target is normal, with mean kᵀC⁻¹t and variance V − kᵀC⁻¹k.",
        remark="V is the prior variance of the target, so it includes the noise.",
    ),
    Claim("slides-likelihood", _likelihood, "log p(t) = −(n/2) log 2π − ½ log det C − ½ tᵀC⁻¹t."),
)

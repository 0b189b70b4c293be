"""The names that users bring from papers and other libraries, and what each of them is here.

These tables only feed the messages of `advice`, so no name in them is ever accepted in place of ours. They repeat the
names of the kernels, the densities and the quantities, because a message about one place has to know the names of all
the others. `tests/formulas/test_advice.py` checks that they agree with the real ones, and runs every example.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import TypeAlias

Options: TypeAlias = Mapping[str, str | float | tuple[int, int]]  # the values of some options, by their keywords


class Place(Enum):
    """A Place is where a formula was typed. Its `noun` names it, and `contents` says what it may be a formula in."""

    KERNEL = ("a kernel", "the inputs x and y, or their distance r")
    DENSITY = ("a density", "the input x")
    TRUTH = ("a true function", "the input x")
    NOISE = ("the noise variance", "the number of samples n")
    RIDGE = ("the ridge", 'n and noise_variance, or as the word "best"')
    EIGENVALUES = ("the eigenvalues", "the index k")
    COEFFICIENTS = ("the coefficients", "the index k")
    CURVE = (
        "a claim or a definition",
        "n, z, noise_variance, the quantities, logdet(z) and sums such as sum(lambda_k^2)",
    )
    EXPECTED_RATE = ("an expected rate", "the number of samples n")

    def __init__(self, noun: str, contents: str) -> None:
        self.noun = noun
        self.contents = contents


@dataclass(frozen=True)
class Hint:
    """A Hint says what to write for any of some `names`, which are separated by spaces.

    `text` is a sentence, in which {} stands for the example. That is either a `formula`, which works where the name
    was typed, or some `options` by their keywords. A name that is `also_a_parameter` may well be meant as one, so it is
    never refused for its spelling alone.
    """

    names: str
    text: str
    formula: str = ""
    options: Options = field(default_factory=dict)
    also_a_parameter: bool = False


# A call that works, for each named kernel and each named density.
KERNEL_EXAMPLES = {
    "se": "se(0.3)",
    "matern": "matern(3/2, 0.3)",
    "ou": "ou(0.3)",
    "rq": "rq(2, 0.3)",
    "periodic": "periodic(1, 0.5)",
    "wiener": "wiener",
    "bridge": "bridge",
    "fbm": "fbm(0.7)",
    "constant": "constant",
    "linear": "linear",
    "polynomial": "polynomial(3, 1)",
    "arc_cosine": "arc_cosine(1)",
    "ntk": "ntk(2)",
}
DENSITY_EXAMPLES = {
    "uniform": "uniform(0, 1)",
    "normal": "normal(0, 1)",
    "exponential": "exponential(1)",
    "laplace": "laplace(0, 1)",
    "cauchy": "cauchy(0, 1)",
    "beta": "beta(2, 2)",
    "gamma": "gamma(2, 1)",
    "lognormal": "lognormal(1, 0.5)",
}

# The words that name parameters in the literature. One may be followed by a subscript, as in sigma_f or length2.
GREEK_LETTERS = (
    "alpha beta gamma delta epsilon eps zeta eta theta iota kappa lambda lam mu nu xi rho sigma sig tau phi chi psi "
    "omega"
)
PARAMETER_WORDS = (
    "length lengthscale ell scale width bandwidth period frequency amplitude amp variance var offset shift degree "
    "order depth hurst rate shape mean median sd std loc radius slope weight power exponent decay factor const cutoff "
    "constant bound threshold penalty reg"
)

_KERNEL_HINTS = (
    Hint(
        "rbf gaussian gauss squared_exponential squared_exp sq_exp sqexponential exp_quad exponentiated_quadratic "
        "exp_squared radial_basis radial_basis_function",
        "The squared exponential kernel is se(length), as in {}.",
        "se(0.3)",
    ),
    Hint(
        "exponential laplace laplacian ornstein_uhlenbeck matern12 mat12 abel",
        "The exponential kernel exp(-r/length) is ou(length), as in {}.",
        "ou(0.3)",
    ),
    Hint("matern32 mat32", "The Matérn kernel is matern(nu, length), as in {}.", "matern(3/2, 0.3)"),
    Hint("matern52 mat52", "The Matérn kernel is matern(nu, length), as in {}.", "matern(5/2, 0.3)"),
    Hint("sobolev", "The kernels of Sobolev spaces are matern(nu, length), as in {}.", "matern(3/2, 0.3)"),
    Hint("brownian brownian_motion wiener_process", "The kernel min(x, y) of Brownian motion is {}.", "wiener"),
    Hint("brownian_bridge", "The kernel of the Brownian bridge is {}.", "bridge"),
    Hint(
        "fractional_brownian fractional_brownian_motion",
        "The kernel of fractional Brownian motion is fbm(hurst), as in {}.",
        "fbm(0.7)",
    ),
    Hint(
        "rational_quadratic rat_quad cauchy",
        "The rational quadratic kernel is rq(alpha, length), as in {}.",
        "rq(1, 0.3)",
    ),
    Hint(
        "exp_sine_squared std_periodic",
        "The periodic kernel is periodic(period, length), as in {}.",
        "periodic(1, 0.5)",
    ),
    Hint("poly quadratic", "The polynomial kernel is polynomial(degree, offset), as in {}.", "polynomial(2, 1)"),
    Hint("dot_product inner_product", "The kernel x·y is {}.", "linear"),
    Hint("nngp relu arc_cos", "The kernel of a wide layer of ReLUs is {}.", "arc_cosine(1)"),
    Hint("neural_tangent", "The neural tangent kernel of a ReLU network is ntk(depth), as in {}.", "ntk(2)"),
    Hint("cosine", "That kernel is not built in. Write its formula, as in {}.", "cos(2*pi*(x - y))"),
    Hint("spectral_mixture", "That kernel is not built in. Write its terms, as in {}.", "se(0.3)*cos(5*(x - y))"),
    Hint("triangular askey", "That kernel is not built in. Write its formula, as in {}.", "max(1 - r, 0)"),
    Hint("wendland", "That kernel is not built in. Write its formula, as in {}.", "max(1 - r, 0)^3*(3*r + 1)"),
    Hint(
        "spline cubic_spline integrated_wiener",
        "The kernel of the cubic spline is not built in. Write its formula, {}.",
        "min(x, y)^2*(3*max(x, y) - min(x, y))/6",
    ),
    Hint(
        "white white_noise kronecker_delta",
        "Noise is not part of the kernel. Give its variance with {}.",
        options={"noise_variance": 0.1},
    ),
    Hint(
        "noise nugget jitter",
        "Noise is not part of the kernel. Give its variance with {}.",
        options={"noise_variance": 0.1},
        also_a_parameter=True,
    ),
    Hint("d dist distance", "The distance between the inputs is r, as in {}.", "exp(-r)", also_a_parameter=True),
)

_CUBE = Hint(
    "hypercube cube unit_cube unit_hypercube unit_square",
    "For inputs that are uniform in a cube, give {}.",
    options={"density": "uniform(0, 1)", "dim": 3},
)

_DENSITY_HINTS = (
    replace(_CUBE, names="box square"),
    Hint("unif flat interval unit_interval", "The uniform density is uniform(a, b), as in {}.", "uniform(0, 1)"),
    Hint("U", "The uniform density is uniform(a, b), as in {}.", "uniform(0, 1)", also_a_parameter=True),
    Hint("gaussian gauss standard_normal randn", "The Gaussian density is normal(mean, sd), as in {}.", "normal(0, 1)"),
    Hint("N norm", "The Gaussian density is normal(mean, sd), as in {}.", "normal(0, 1)", also_a_parameter=True),
    Hint(
        "multivariate_normal mvn mvnormal",
        "A Gaussian density in several dimensions is written as in {}.",
        "normal([0, 0], covariance=[[1, 0.6], [0.6, 2]])",
    ),
    Hint(
        "truncnorm truncated_normal",
        "To truncate a density, give {}.",
        options={"density": "normal(0, 1)", "domain": (-2, 2)},
    ),
    Hint(
        "sphere hypersphere unit_sphere spherical",
        "For inputs that are uniform on the unit sphere, give {}.",
        options={"density": "sphere", "dim": 3},
    ),
    Hint("circle unit_circle", "For inputs on the unit circle, give {}.", options={"density": "sphere", "dim": 2}),
    Hint(
        "disk disc unit_ball", "For inputs that are uniform in a ball, give {}.", options={"density": "ball", "dim": 2}
    ),
    Hint("expon", "The exponential density is exponential(rate), as in {}.", "exponential(1)"),
    Hint("lognorm", "The log-normal density is lognormal(median, sd_of_log), as in {}.", "lognormal(1, 0.5)"),
    Hint("laplacian double_exponential", "The Laplace density is laplace(loc, scale), as in {}.", "laplace(0, 1)"),
    Hint(
        "chi2 chi_squared chisq",
        "The χ² density with m degrees of freedom is gamma(m/2, 1/2), as in {}.",
        "gamma(2, 1/2)",
    ),
    Hint("arcsine", "The arcsine density is {}.", "beta(1/2, 1/2)"),
    Hint(
        "student student_t",
        "Student's density is not built in. Write its formula, as in {} for 3 degrees of freedom.",
        "(1 + x^2/3)^-2",
    ),
    Hint("mixture gmm", "Write a mixture as a sum of densities, as in {}.", "0.3*normal(-1, 0.5) + 0.7*normal(1, 0.5)"),
    Hint(
        "grid sobol greedy",
        "That is a design, which the commands curve and samples take beside a density. Give {}.",
        options={"density": "uniform(0, 1)", "design": "grid"},
    ),
    Hint(
        "empirical data discrete boolean binary bernoulli rademacher",
        "To use a list of points as the inputs, give {}.",
        options={"data": "inputs.csv"},
    ),
    Hint(
        "t",
        "A density is a formula in x. Student's t with 3 degrees of freedom, for example, is {}.",
        "(1 + x^2/3)^-2",
        also_a_parameter=True,
    ),
)

_TRUTH_HINTS = (
    Hint("t u X", "The input is called x, as in {}.", "sin(6*x)", also_a_parameter=True),
    Hint(
        "prior gp random",
        "To average the errors over the prior, give no true function. To draw the true function from another kernel, "
        "give {}.",
        options={"teacher": "ou(0.3)"},
    ),
)

_SAMPLE_COUNT = Hint("N m n_samples num_samples samples", "The number of samples is {}.", "n", also_a_parameter=True)
_NOISE_VARIANCE = Hint(
    "noise sigma2 sigma_2 sigma_sq sigma_n sigma_n2 sigma σ σ2 s2 s noise_var noise_level",
    "The variance of the noise is {}.",
    "noise_variance",
    also_a_parameter=True,
)

_RIDGE_HINTS = (
    _SAMPLE_COUNT,
    _NOISE_VARIANCE,
    Hint("optimal opt optimum auto tuned cv gcv oracle", "For the ridge with the least error, write {}.", "best"),
    Hint("best", "For the ridge with the least error, write {} alone, and not inside a formula.", "best"),
    Hint("none zero ridgeless interpolate interpolation", "For no ridge, write {}.", "0"),
    Hint("bayes bayesian matched default", "The ridge of the Bayesian learner is {}.", "noise_variance"),
)

_INDEX = Hint("i j m N", "The index is called k, as in {}.", "1/(k + 1)^2", also_a_parameter=True)
_DECAY_HINTS = (
    _INDEX,
    Hint("power_law powerlaw polynomial zipf", "Write the decay as a formula in k, as in {}.", "1/(k + 1)^2"),
    Hint("geometric exponential", "Write the decay as a formula in k, as in {}.", "2^-k"),
)

_CURVE_HINTS = (
    _SAMPLE_COUNT,
    _NOISE_VARIANCE,
    Hint(
        "eigenvalue eigenvalues eig eigs eigval eigvals lambdas lambdak lambda_i lambda_j lambda_n λ_i λ_j λ_n "
        "lam_k mu_k μ_k eta_k sigma_k",
        "The eigenvalues are lambda_k, as in {}.",
        "sum(lambda_k^2)",
    ),
    Hint(
        "lambda λ lam",
        "The eigenvalues are lambda_k, as in {}, and the learner's regulariser is ridge.",
        "sum(lambda_k^2)",
        also_a_parameter=True,
    ),
    Hint(
        "lambda_0 lambda_1 lambda_max",
        "A formula cannot pick out one eigenvalue, but the command spectrum lists them.",
        also_a_parameter=True,
    ),
    Hint("rho ρ reg", "The learner's regulariser is {}.", "ridge", also_a_parameter=True),
    Hint("trace tr", "The trace is {}.", "sum(lambda_k)"),
    Hint("logdet log_det det", "The sum of log(1 + z*lambda_k) is written {}.", "logdet(z)"),
    Hint("D", "The sum of log(1 + z*lambda_k) is written {}.", "logdet(z)", also_a_parameter=True),
    Hint("rank", "A formula cannot use the rank, but the command spectrum gives it.", also_a_parameter=True),
    Hint(
        "theta θ",
        "A formula cannot use the true function, but the quantities named truth_… depend on it, such as {}.",
        "truth_mse_predicted",
        also_a_parameter=True,
    ),
    Hint(
        "variance var",
        "The noise variance is noise_variance, and the variance of the learner's predictions is {}.",
        "truth_variance_predicted",
        also_a_parameter=True,
    ),
)

HINTS: dict[Place, tuple[Hint, ...]] = {
    Place.KERNEL: _KERNEL_HINTS,
    Place.DENSITY: _DENSITY_HINTS,
    Place.TRUTH: _TRUTH_HINTS,
    Place.NOISE: (_SAMPLE_COUNT, Hint("none zero noiseless noise_free", "For no noise, write {}.", "0")),
    Place.RIDGE: _RIDGE_HINTS,
    Place.EIGENVALUES: _DECAY_HINTS,
    Place.COEFFICIENTS: _DECAY_HINTS,
    Place.CURVE: _CURVE_HINTS,
    Place.EXPECTED_RATE: (_SAMPLE_COUNT,),
}

# The names that are no parameter in any place.
HINTS_EVERYWHERE = (
    Hint(
        "theta_k θ_k theta_i theta_j",
        "No formula can use the true function's coefficients. You state them with {}, and the quantities named "
        "truth_…, such as truth_mse_predicted, depend on them.",
        options={"coefficients": "1/(k + 1)^2"},
    ),
    Hint(
        "phi_k φ_k psi_k ψ_k phi_i phi_j eigenfunction eigenfunctions",
        "No formula can use the eigenfunctions. The command derive writes them out, and in Python a Spectrum has the "
        "method eigenfunctions. To state a true function in terms of them, give {}.",
        options={"coefficients": "1/(k + 1)^2"},
    ),
    Hint(
        "lambda_k λ_k",
        "The eigenvalues can be used only in --claim or --define. To state them in place of a kernel, give {}.",
        options={"eigenvalues": "1/(k + 1)^2"},
    ),
    _CUBE,
    Hint("infinity infty", "Infinity is written inf."),
)

# Functions that other languages have. These apply only to a name that is called.
FUNCTION_HINTS = (
    Hint("relu ramp", "It is not built in. Write its formula, as in {}.", "max(x, 0)"),
    Hint("sigmoid expit logistic", "It is not built in. Write its formula, as in {}.", "1/(1 + exp(-x))"),
    Hint("softplus", "It is not built in. Write its formula, as in {}.", "log(1 + exp(x))"),
    Hint("step unit_step", "The step function is heaviside, as in {}.", "heaviside(x - 1/2)"),
    Hint("indicator ind boole", "A comparison is 1 where it holds and 0 elsewhere, as in {}.", "(x < 1/2)"),
    Hint("ifelse iif", "A formula with two cases is written as in {}.", "where(x < 1/2, x, 1 - x)"),
    Hint("clip clamp", "It is not built in. Write its formula, as in {}.", "min(max(x, 0), 1/2)"),
    Hint("log1p", "It is not built in. Write its formula, as in {}.", "log(1 + x)"),
    Hint("expm1", "It is not built in. Write its formula, as in {}.", "exp(x) - 1"),
    Hint("cbrt", "Write it as a power, as in {}.", "x^(1/3)"),
    Hint("lgamma gammaln loggamma", "It is not built in. Write its formula, as in {}.", "log(gamma(1 + x))"),
    Hint("ndtr pnorm norm_cdf probit", "The normal distribution function is written as in {}.", "normal_cdf(x)"),
    Hint("kv bessel", "The Bessel functions are besselj, bessely, besseli and besselk, as in {}.", "besselk(1, 1 + x)"),
)

# What other libraries call our options, by our keyword.
OPTION_SYNONYMS = {
    "noise_variance": "noise sigma sigma2 sigma_n s noise_var noise_level variance nugget",
    "ridge": "lambda lambda_ lam alpha rho reg regularization regularisation penalty",
    "n": "N samples n_samples num_samples sample_size",
    "dim": "d dimension dimensions input_dim ndim",
    "density": "distribution dist measure pdf",
    "truth": "target function true_function f theta",
    "mse": "target error tolerance epsilon",
    "set": "param params parameter parameters length lengthscale length_scale",
    "jobs": "n_jobs workers processes cores threads",
    "seed": "random_state rng",
    "replicates": "trials repeats runs reps",
    "response": "target y label",
    "digits": "precision",
    "design": "grid sobol greedy points locations sampling",
}

# What to say of an option that a command lacks for a reason, by our keyword.
OPTIONS_OF_OTHER_COMMANDS = {
    "design": "Only curve and samples take a design: curve gives its errors, and samples finds the size of design that "
    "reaches a target.",
}


@dataclass(frozen=True)
class Concept:
    """A Concept is something that several of our quantities give, bound or approximate.

    `meaning` names it in words. `ours` are those quantities, and `synonyms` are what others call it. Both are
    separated by spaces.
    """

    meaning: str
    ours: str
    synonyms: str = ""


CONCEPTS = (
    Concept(
        "the mean squared error",
        "mse mse_lower mse_upper",
        "error err rmse test_error generalization_error generalisation_error gen_error bayes_error excess_risk "
        "learning_curve posterior_variance epsilon_n eps_n",
    ),
    Concept(
        "the cumulative risk, which is the information gained from random inputs",
        "risk information risk_lower risk_upper",
        "regret cumulative_risk cumulative_regret cumulative_loss bayes_risk mutual_information info R_n",
    ),
    Concept(
        "the largest information gain of any n inputs",
        "gain_lower gain_upper",
        "gain gamma_n gamma_t γ_n γ_t information_gain info_gain max_information_gain mig",
    ),
    Concept(
        "the effective dimension",
        "effective_dimension",
        "d_eff n_eff eff_dim effective_dim dof degrees_of_freedom statistical_dimension",
    ),
    Concept("the learner's ridge", "ridge", "regularization regularisation best_ridge optimal_ridge"),
    Concept("the log loss of one sample", "loss", "log_loss"),
    Concept("the squared error of a draw from the posterior", "gibbs_squared gibbs_squared_lower", "gibbs gibbs_error"),
    Concept("the Hellinger error of a draw from the posterior", "gibbs_hellinger gibbs_hellinger_upper", "hellinger"),
    Concept("the error on one true function", "truth_mse truth_mse_predicted", "true_mse mse_predicted"),
    Concept("the squared bias on one true function", "truth_bias truth_bias_predicted", "bias bias2 bias_squared"),
    Concept("the variance on one true function", "truth_variance truth_variance_predicted", "variance var"),
    Concept("the cumulative risk on one true function", "truth_risk truth_risk_upper"),
    Concept("the Gibbs error on one true function", "truth_gibbs_squared truth_gibbs_squared_lower"),
)

# Each quantity, under the commands that give it as a number.
QUANTITIES_BY_COMMANDS = {
    "the commands curve and simulate": "mse risk truth_mse truth_bias truth_variance",
    "the command curve, for the inputs of a --design": "mse_max",
    "the command simulate": "loss gibbs_squared gibbs_hellinger gibbs_printed truth_loss truth_risk "
    "truth_gibbs_squared truth_gibbs_hellinger",
    "the command bounds": "information risk_upper risk_upper_printed risk_lower gibbs_hellinger_upper "
    "gibbs_squared_lower effective_dimension mse_lower mse_upper mse_upper_leave_one_out mse_upper_projection "
    "mse_upper_local mse_lc mse_uc mse_lower_noise_free truth_risk_upper truth_gibbs_squared_lower "
    "truth_mse_predicted truth_bias_predicted truth_variance_predicted ridge gain_lower gain_upper",
}

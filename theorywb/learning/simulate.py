"""The public `simulate`: learning curves by Monte Carlo.

The package `simulation` does the work. It must never use a spectrum, so that it can check the theory. But the best
ridge is defined by the theory's predicted error. So this module stands above both, and hands the simulation a function
that gives that ridge. For the same reason it is here that we withhold a mean which the theory knows to be infinite.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Unpack

import sympy as sp

from theorywb.base.isolation import isolated
from theorywb.learning.true_curve.ridgeless import infinite_mean
from theorywb.model.aliases import AssignmentsLike, KernelLike, NamesLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.keywords import (
    DensityLike,
    ProblemKeywords,
    SimulationKeywords,
    question_keywords,
    selected,
)
from theorywb.model.problem import Problem
from theorywb.model.reading import options_of_training_inputs, read_problem, require_probability
from theorywb.model.setting import Setting
from theorywb.model.shift_reading import read_test_problem
from theorywb.model.targets import problem_values
from theorywb.output.curves import Curves
from theorywb.output.results import Progress
from theorywb.simulation import simulate_problem

_INCLUDE_THE_VARIANCE = ("truth_mse", "truth_variance")


@isolated
@takes_a_problem
def simulate(
    kernel: ProblemLike,
    density: DensityLike | None = None,
    *,
    n: NumbersLike,
    noise_variance: NumberLike | None = None,
    ridge: NumberLike | None = None,
    likelihood: str = "gaussian",
    quantities: NamesLike | None = None,
    replicates: int | None = None,
    seed: int = 0,
    truth: TruthLike | None = None,
    teacher: KernelLike | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    set: AssignmentsLike | None = None,
    progress: Progress | None = None,
    **options: Unpack[SimulationKeywords],
) -> Curves:
    """Estimate learning curves of Gaussian-process regression by Monte Carlo simulation, with standard errors.

    The quantities are measured without using the spectrum, so a simulation is an independent check on the bounds. For
    the most accurate learning curve at any n, use `curve`.

    Only the n inputs X of each data set are drawn at random. The noise and the function from the prior are averaged
    over exactly. Let s be the noise variance, K_X the kernel's matrix on X, v the posterior variance at a random test
    input, and E the average over the inputs. The quantities are:

    - `loss`, the excess log loss on the nth sample, E ½log(1 + v/s) with v after n − 1 samples;
    - `risk`, the cumulative risk ½E log det(I + K_X/s), which is the sum of the first n losses;
    - `mse`, the mean squared error E v;
    - `gibbs_squared`, the Gibbs error (that of a draw from the posterior) in the squared loss, E v/s;
    - `gibbs_hellinger`, the Gibbs error in the Hellinger distance, 1 − E(1 + v/2s)^(−½);
    - `gibbs_printed`, the Gibbs error as printed in Opper's eq. 15, 1 − E det(I + C/s)^(−½), where C is the posterior
      covariance operator.

    With `test_density` or `test_data`, the test input is drawn from that distribution, and C is an operator under it.
    So `loss` is then the excess log loss on a label at a test input, after n − 1 training samples. The cumulative risks
    are about the training inputs alone, and are None with that reason.

    Parameters
    ----------
    kernel : str, SymPy expression, callable or Spectrum
        The covariance function K(x, y): a formula such as `"min(x, y)"`, a named kernel such as `"matern(3/2, 0.5)"`,
        or a vectorised callable. A `Spectrum` stands for both its kernel and its density.
    density : str, SymPy expression, callable, SciPy distribution or list, optional
        The probability density of the inputs, such as `"normal(0, 1)"`, or a list with one density for each input
        variable. Leave it out if you give `data` or a Spectrum.
    n : int or list of int
        The sample sizes. A size that is not a whole number is rounded, with a `Notice`.
    noise_variance : number or str
        The variance s of the noise in each observation, as a number or a formula in n. It may be 0. Leave it out for
        the logistic likelihood.
    ridge : number or str, optional
        The ridge parameter ρ in the prediction k(x)ᵀ(K + ρI)⁻¹y: a number, a formula in n, or "best" for the value that
        minimises the predicted error on the true function. The default is the noise variance, which makes the
        prediction the Bayesian posterior mean.
    likelihood : {"gaussian", "logistic"}, default "gaussian"
        The likelihood of the observations. With "logistic" the observations are binary labels, and only `risk` and
        `truth_risk` can be simulated.
    quantities : str or list of str, optional
        The names of the quantities to simulate. The default is all that apply, except `gibbs_printed`.
    replicates : int, optional
        The number of simulated data sets, at least 2. The default is as many as take a few seconds.
    truth : str, callable or array_like, optional
        A fixed true function, as a formula in x or a callable, or as one label for each row of `data`. With labels, the
        error is measured on held-out rows, or on the labelled rows of `test_data`. Either `truth` or `teacher` adds the
        quantities `truth_loss`, `truth_risk`, `truth_mse`, `truth_gibbs_squared` and `truth_gibbs_hellinger`, which are
        for that function, and the parts `truth_bias` and `truth_variance` of its error. By default, the true function
        is drawn from the prior.
    teacher : str or callable, optional
        A teacher kernel, from which the true function is drawn. Give it in place of `truth` to study a learner whose
        own kernel is misspecified.
    seed : int, default 0
        The seed of the random numbers. The results depend on the seed, but not on `jobs` or `scheduler`.
    jobs : int, default 1
        The number of worker processes for the simulation, or -1 for one on each core.
    scheduler : str, optional
        The address of a Dask scheduler, such as `"tcp://HOST:8786"`. Its cluster is used in place of local processes.
    set : dict, optional
        The values of the parameters in the formulas, as in `set={"b": 2}`. Every parameter needs a value.
    progress : callable, optional
        A function for reporting progress. It is called as `progress(what, done, total)`, with a description of the
        current task, the number of steps that are done, and the total number of steps.

    Returns
    -------
    Curves
        The result, with one row for each n. `curves["mse"]` is an `Estimate` of the mean squared error at every n,
        whose `error` is one standard error.

    Raises
    ------
    InputError
        If the problem is not valid, or n is too large to simulate.
    NoAnswerError
        If rounding errors or very rare inputs would make the simulation unreliable.

    Examples
    --------
    For Brownian motion on [0, 1] with unit noise variance, the risk after one sample is log 2 − 1/2 = 0.193.

    >>> import theorywb as tw
    >>> curves = tw.simulate("min(x, y)", "uniform(0, 1)", n=1, noise_variance=1, quantities="risk")
    >>> risk = curves["risk"][0]
    >>> print(f"{risk.value:.2f} with standard error {risk.error:.3f}")
    0.19 with standard error 0.001
    """
    require_probability(None, "simulate", options.get("normalize", True))
    # The problem refuses a value in `set` that it has no use for, so it is not given those that only these use.
    of_test_inputs = options.get("test_density"), options.get("test_domain")
    formulas_of_learning = truth, teacher, noise_variance, ridge, *of_test_inputs
    values_of_problem = problem_values(set, formulas_of_learning, kernel, density, options.get("domain"))
    of_training_inputs = options_of_training_inputs(selected(ProblemKeywords, options), [options.get("test_data")])
    problem = read_problem(kernel, density, values_of_problem, **of_training_inputs)
    test = read_test_problem(problem, set, options)
    # The theory is asked the same question, with the keywords of this call that state it.
    about_the_best_ridge = question_keywords(locals())
    about_the_best_ridge["ridge"] = "best"

    def best_ridges(counts: list[int]) -> list[float]:
        """Ask the theory for the best ridge at each count. It is imported only here, since it is slow to load."""
        from theorywb.theory.bounds import bounds

        curves = bounds(kernel, density, n=counts, quantities="ridge", **about_the_best_ridge)
        return [*map(float, curves["ridge"].value)]

    curves = simulate_problem(
        problem,
        n=n,
        test=test,
        noise_variance=noise_variance,
        ridge=ridge,
        best_ridges=best_ridges,
        likelihood=likelihood,
        quantities=quantities,
        replicates=replicates,
        seed=seed,
        truth=truth,
        teacher=teacher,
        values=set,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    # Where the prior variance is 0, the prediction is 0 too, however wildly it interpolates elsewhere.
    if any(name in curves.kinds for name in _INCLUDE_THE_VARIANCE) and (test or problem).trace.value > 0:
        curves = _without_infinite_means(curves, problem, Setting.read(noise_variance, ridge, set, likelihood))
    return replace(curves, _are_named=quantities is not None)


def _without_infinite_means(curves: Curves, problem: Problem, setting: Setting) -> Curves:
    """Withhold the errors whose mean over data sets does not exist, as `curve` does.

    That can happen when noisy labels are interpolated. An average over some data sets is then still finite, but it
    estimates nothing.
    """

    @cache
    def rank() -> int | None:
        from theorywb.spectra.geometries import source_of  # imported only here, since it is slow to load

        return source_of(problem, "auto").rank

    affected = [name for name in _INCLUDE_THE_VARIANCE if name in curves.kinds]
    rows = []
    reasons = dict(curves.reasons)
    for row in curves.rows:
        noise, ridge = setting.at(sp.Integer(row.n))
        interpolates_noise = noise != 0 and ridge == 0
        refusal = infinite_mean(problem, rank(), int(row.n)) if interpolates_noise else None
        if refusal is not None:
            row = replace(row, quantities={**row.quantities, **dict.fromkeys(affected)})
            reasons.update(dict.fromkeys(affected, str(refusal)))
        rows.append(row)
    return replace(curves, rows=rows, reasons=reasons)

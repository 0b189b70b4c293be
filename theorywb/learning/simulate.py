"""The public `simulate`: learning curves by Monte Carlo.

The package `simulation` does the work. It must never use a spectrum, so that it can check the theory. But the best
ridge is defined by the theory's predicted error. So this module stands above both, and hands the simulation a function
that gives that ridge.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

from theorywb.base.isolation import isolated
from theorywb.model.aliases import AssignmentsLike, KernelLike, NamesLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.keywords import (
    DensityLike,
    ProblemKeywords,
    question_keywords,
)
from theorywb.model.reading import read_problem, require_probability
from theorywb.model.targets import problem_values
from theorywb.output.curves import Curves
from theorywb.output.results import Progress
from theorywb.simulation import simulate_problem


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
    **options: Unpack[ProblemKeywords],
) -> Curves:
    """Return learning curves of Gaussian-process regression by Monte Carlo, each value with its standard error.

    Only the inputs X are drawn; the noise and the function are integrated out. With s the noise variance and v the
    posterior variance at a test input after n samples, the quantities are

        loss             E ½log(1 + v/s), after n − 1 samples
        risk             ½E log det(I + K_X/s), the sum of the first n losses
        mse              E v
        gibbs_squared    E v/s
        gibbs_hellinger  1 − E(1 + v/2s)^(−½)
        gibbs_printed    1 − E det(I + C/s)^(−½), Opper's eq. 15, with C the posterior covariance; only if asked for

    Parameters
    ----------
    kernel, density, noise_variance, ridge, set
        These are as in `bounds`.
    n : int or list
        The numbers of samples.
    likelihood : str
        "gaussian", or "logistic" for labels of the sigmoid model, of which only the risk is simulated.
    quantities : str or list
        The names of the quantities to give.
    replicates : int
        The number of data sets. By default it is as many as take a few seconds.
    seed : int
        The seed of the random draws. The numbers depend on it, and not on `jobs` or `scheduler`.
    truth : formula in x, callable or array of labels
        A fixed true function. It adds the first five quantities for that function, named `truth_loss` and so on, and
        `truth_bias` and `truth_variance`. With labels, the error is that on rows which are held out.
    teacher : formula or callable
        A kernel from which each data set draws its own true function.
    jobs : int
        The number of workers.
    scheduler : str
        The address of a Dask cluster to use in their place.
    progress : callable
        It is called as `progress(what, done, total)` while the work goes on.

    Returns
    -------
    Curves
        A row for each n. `curves["mse"]` is one quantity over all rows, with its standard errors.

    Examples
    --------
    >>> from math import log
    >>> risk = simulate("min(x, y)", "uniform(0, 1)", n=1, noise_variance=1, quantities="risk")["risk"][0]
    >>> bool(abs(risk.value - (log(2) - 1 / 2)) < 4 * risk.error < 0.003)
    True
    """
    require_probability(None, "simulate", options.get("normalize", True))
    # The problem refuses a value in `set` that it has no use for, so it is not given those that only these use.
    formulas_of_learning = truth, teacher, noise_variance, ridge
    values_of_problem = problem_values(set, formulas_of_learning, kernel, density, options.get("domain"))
    problem = read_problem(kernel, density, values_of_problem, **options)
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
    return replace(curves, _are_named=quantities is not None)

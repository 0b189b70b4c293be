"""The public `simulate`. It stands above the theory, which supplies the best ridge, and the simulation."""

from __future__ import annotations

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
    """Learning curves of Gaussian-process regression by Monte Carlo, each value with its standard error.

    Only the inputs X are drawn; the noise and the function are integrated out. With s the noise variance and v the
    posterior variance at a test input after n samples, the quantities are

        loss             E ½log(1 + v/s), after n − 1 samples
        risk             ½E log det(I + K_X/s), the sum of the first n losses
        mse              E v
        gibbs_squared    E v/s
        gibbs_hellinger  1 − E(1 + v/2s)^(−½)
        gibbs_printed    1 − E det(I + C/s)^(−½), Opper's eq. 15, with C the posterior covariance; only if asked for

    `truth`, a formula in x or a callable, adds the first five for that fixed function, named `truth_loss` and so on,
    and `truth_bias` and `truth_variance`. With `teacher`, each data set has a function drawn from that kernel. With
    labels, it is the error on rows that are held out. The noise variance and the `ridge` are those of `bounds`.

    `replicates` is the number of data sets: by default, as many as take a few seconds. The numbers depend on `seed`,
    and not on the number of workers, `jobs`, nor on `scheduler`, the address of a Dask cluster to use in their place.
    `progress(what, done, total)` is called as the work goes on.

    With `likelihood="logistic"` the observations are labels of the sigmoid model, and only the risk is simulated.

    >>> from math import log
    >>> risk = simulate("min(x, y)", "uniform(0, 1)", n=1, noise_variance=1, quantities="risk")["risk"][0]
    >>> bool(abs(risk.value - (log(2) - 1 / 2)) < 4 * risk.error < 0.003)
    True
    """
    require_probability(None, "simulate", options.get("normalize", True))
    own = problem_values(set, (truth, teacher, noise_variance, ridge), kernel, density, options.get("domain"))
    problem = read_problem(kernel, density, own, **options)
    about_the_best_ridge = question_keywords(locals())
    about_the_best_ridge["ridge"] = "best"

    def best_ridges(counts: list[int]) -> list[float]:
        from theorywb.theory.bounds import bounds

        curves = bounds(kernel, density, n=counts, quantities="ridge", **about_the_best_ridge)
        return [*map(float, curves["ridge"].value)]

    return simulate_problem(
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

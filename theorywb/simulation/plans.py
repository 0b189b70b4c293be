"""Running experiments on the workers, and allowing in their errors for the rare data sets that they may have missed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from theorywb.base.estimate import Estimate
from theorywb.output.results import Progress
from theorywb.simulation.data_sets import HeldOutRows
from theorywb.simulation.design import Designer
from theorywb.simulation.experiment import Experiment, Tally
from theorywb.simulation.workers import one_thread


class ExperimentPlan(NamedTuple):
    """An ExperimentPlan is an `experiment` with its number of data sets, and the `designer` that laid it out."""

    designer: Designer
    experiment: Experiment
    replicates: int


def carry_out(
    plans: list[ExperimentPlan], pool: Parallel, progress: Progress | None
) -> dict[tuple[int, str], Estimate]:
    """Run the experiments, and return each result by its n and the name of its quantity."""
    estimates = {}
    for plan, tally in zip(plans, _run_on_workers(plans, pool, progress), strict=True):
        experiment = plan.experiment
        table = final_results(plan, tally, pool, progress)
        for count, row in zip(experiment.counts, table, strict=True):
            for quantity, estimate in zip(experiment.quantities, row, strict=True):
                estimates[count, quantity.name] = estimate
    return estimates


def final_results(plan: ExperimentPlan, tally: Tally, pool: Parallel, progress: Progress | None = None) -> Estimate:
    """Return the results of an experiment that has been run, by n and quantity, with their standard errors.

    Splits of labelled rows have no cells, so they cannot be searched for rare data sets. A quantity that only the noise
    causes is exactly 0 without noise, and gets none of the allowances that were added to its error.
    """
    experiment = plan.experiment
    if isinstance(experiment.data_sets, HeldOutRows):
        table = Estimate(tally.mean, experiment.errors(tally), "standard_error")
    else:
        table = _allow_for_rare_data_sets(plan, tally, pool, progress)

    is_noiseless = experiment.ridge.noise_over_ridge == 0
    is_zero = np.array([quantity.vanishes_without_noise and is_noiseless for quantity in experiment.quantities])
    return Estimate(np.where(is_zero, 0.0, table.value), np.where(is_zero, 0.0, table.error), "standard_error")


def _run_on_workers(plans: list[ExperimentPlan], pool: Parallel, progress: Progress | None) -> list[Tally]:
    """Return the tally of each experiment. All their tasks are sent together, so that no worker waits between them."""
    tasks = []
    for position, plan in enumerate(plans):
        tasks += [(position, numbers) for numbers in plan.experiment.tasks(plan.replicates)]
    results = pool(delayed(plans[position].experiment.run)(numbers) for position, numbers in tasks)

    tallies_by_plan: list[list[Tally]] = [[] for _ in plans]
    for done, ((position, _), tally) in enumerate(zip(tasks, results, strict=True), start=1):
        tallies_by_plan[position].append(tally)
        if progress:
            progress(f"Simulating n = {plans[position].experiment.counts[-1]}", done, len(tasks))
    return [Tally.pooled(tallies) for tallies in tallies_by_plan]


def _allow_for_rare_data_sets(
    plan: ExperimentPlan, tally: Tally, pool: Parallel, progress: Progress | None
) -> Estimate:
    """Return an experiment's results by n and quantity, with no error below what rare data sets may add.

    If that is far more than some standard errors, as many data sets are drawn again by importance sampling, and they
    replace the doubtful results. The first run's means serve as the control variate's centre (see `Experiment`).
    """
    experiment = plan.experiment
    own_errors = experiment.errors(tally)
    with one_thread():
        rare = plan.designer.rare_events(experiment.counts, tally.count, abs(tally.mean))
    errors = np.max([own_errors, rare.unseen_errors(), experiment.heavy_tail_errors(tally)], axis=0)
    is_doubtful = rare.are_doubtful(own_errors)
    if not is_doubtful.any():
        return Estimate(tally.mean, errors, "standard_error")

    control = tally.mean
    if plan.designer.sampler.test:
        # The error at a point may scatter by more than its mean. That mean as a control could give a negative result.
        control = np.maximum(control - np.sqrt(tally.count) * tally.standard_error, 0)
    tilted = experiment.tilted(rare.tilts(), control)
    (tilted_tally,) = _run_on_workers([ExperimentPlan(plan.designer, tilted, tally.count)], pool, progress)
    tilted_errors = np.maximum(tilted.errors(tilted_tally), rare.unseen_errors_when_tilted())
    values = np.where(is_doubtful, tilted_tally.mean, tally.mean)
    return Estimate(values, np.where(is_doubtful, tilted_errors, errors), "standard_error")

"""From a question about a learning curve to its simulated answer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp
from joblib import Parallel, delayed

from theorywb.base.errors import InputError, LimitError, notify, read_seed, whole_number
from theorywb.base.estimate import Estimate
from theorywb.formulas import formula
from theorywb.intervals.line_function import LineFunction
from theorywb.model.problem import Problem
from theorywb.model.reading import require_probability
from theorywb.model.setting import Setting
from theorywb.model.targets import Labels, StatedTarget, Target, Teacher
from theorywb.model.truth import SpaceFunction
from theorywb.output.curves import Curves, Row
from theorywb.output.results import Progress
from theorywb.simulation import logistic
from theorywb.simulation.cells.magnitudes import is_provably_bounded
from theorywb.simulation.design import Designer
from theorywb.simulation.experiment import Experiment, Tally, one_thread
from theorywb.simulation.held_out import HeldOut
from theorywb.simulation.quantities import OF_ANY_LEARNER, Ridge, needs_truth, read_quantities, why_not
from theorywb.simulation.sampling import Sampler
from theorywb.simulation.workers import workers

MOST_REPLICATES = 10**8
_DEFAULT_REPLICATES = (8, 20_000)
_DEFAULT_SECONDS = 3.0
_TINY_RIDGE = 1e-12  # of the trace; it stands for none
_FLOOR = 1e5  # times that ridge: what it may leave of an error that is 0, as past a finite rank
_MOST_TAUGHT = 4000
_TIER = 10  # by default, sizes that are this far apart get data sets of their own


def simulate_problem(
    problem: Problem,
    *,
    n: Any,
    noise_variance: Any = None,
    ridge: Any = None,
    best_ridges: Callable[[list[int]], list[float]] | None = None,
    likelihood: str = "gaussian",
    quantities: Any = None,
    replicates: int | None = None,
    seed: int = 0,
    truth: Any = None,
    teacher: Any = None,
    values: Mapping[str, Any] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress | None = None,
    engine: str | None = None,
    seconds: float = _DEFAULT_SECONDS,
) -> Curves:
    """`simulate` for a problem that has been read. `engine` insists on one by name; all draw the same inputs.

    Without `replicates`, the data sets are as many as take about so many `seconds`.
    """
    require_probability(problem, "simulate")
    counts = _read_counts(n)
    setting = Setting.read(noise_variance, ridge, values, likelihood)
    target = StatedTarget(truth, teacher).read(problem, values)
    if likelihood == "logistic" and isinstance(target, Teacher | Labels):
        raise InputError("The sigmoid model takes a true function only as a formula or a callable.")
    setting = setting if target else setting.for_the_prior()
    usual = "risk" if likelihood == "logistic" else OF_ANY_LEARNER if isinstance(target, Labels) else None
    names = read_quantities(usual if quantities is None else quantities, target is not None)
    seed = read_seed(seed)
    if (jobs := whole_number(jobs, "The number of jobs", -1, 1024)) == 0:
        raise InputError("The number of jobs cannot be 0; -1 is one for each core.")
    if replicates is not None:
        replicates = whole_number(replicates, "The number of replicates", 2, MOST_REPLICATES)
    function, sampler = _needed(target, problem, names, max(counts)), Sampler(problem)
    title = f"{problem.text}, {setting.text}{f', {function.what}' if function else ''}"
    if likelihood == "logistic":
        with workers(jobs, scheduler) as pool:
            designer = Designer(sampler, float(setting.noise), names, function, seed, max(counts))  # type: ignore[arg-type]
            return logistic.curves(designer, counts, replicates, pool, title)

    plans, reasons = [], dict[str, str]()
    for (noise, used), group in _by_setting(setting, counts, best_ridges).items():
        reasons |= (own := {name: why for name in names if (why := why_not(name, noise, used))})
        if applicable := [name for name in names if name not in own]:
            plans += _plans(sampler, noise, used, applicable, function, seed, group, replicates, engine)
    draws = [replicates or _affordable(experiment, seconds / len(plans)) for _, experiment in plans]
    with workers(jobs, scheduler) as pool:
        found = _measured(plans, draws, pool, progress)
    method = plans[0][1].engine.name if plans else "none"
    drawn = " to ".join(map(str, sorted({min(draws, default=0), max(draws, default=0)})))
    rows = [Row(count, {name: found.get((count, name)) for name in names}) for count in counts]
    return Curves(rows, method, dict.fromkeys(names, "value"), reasons, f"{title} ({method}, {drawn} data sets)")


def _by_setting(
    setting: Setting, counts: list[int], best_ridges: Callable[[list[int]], list[float]] | None
) -> dict[tuple[float, float], list[int]]:
    """The counts that share each noise variance and ridge."""
    groups: dict[tuple[float, float], list[int]] = {}
    best = best_ridges(counts) if best_ridges and setting.ridge is None else None
    for j, count in enumerate(counts):
        noise, ridge = setting.at(sp.Integer(count))
        for what, amount in (("noise variance", noise), ("ridge", ridge)):
            if amount and not 1e-100 <= float(amount) <= 1e100:
                raise LimitError(f"A simulation takes a {what} of 0, or from 1e-100 to 1e100, not {amount.evalf(3)}.")
        groups.setdefault((float(noise), best[j] if best else float(ridge or 0)), []).append(count)
    return groups


def _plans(
    sampler: Sampler,
    noise: float,
    ridge: float,
    names: list[str],
    target: Any,
    seed: int,
    counts: list[int],
    replicates: int | None,
    engine: str | None,
) -> list[tuple[Designer, Experiment]]:
    used = ridge or _TINY_RIDGE * float(sampler.problem.trace.value)
    floor = _FLOOR * used if not ridge and sampler.problem.kernel.structure.has_finite_rank else 0.0
    fixed = None if isinstance(target, Labels) else target
    designer = Designer(sampler, used, names, fixed, seed, max(counts), Ridge(noise / used, not ridge, floor))
    tiers = _tiers(counts) if replicates is None else [sorted({*counts})]
    if isinstance(target, Labels):
        return [(designer, HeldOut.of(designer, target, tier)) for tier in tiers]
    return [(designer, designer.experiment(tier, replicates, engine)) for tier in tiers]


def _needed(target: Target | None, problem: Problem, names: Sequence[str], n: int) -> Target | None:
    """The true function, if a quantity needs it. It is checked even if none does."""
    if isinstance(target, Teacher) and n > _MOST_TAUGHT:
        raise LimitError(f"A teacher's function is drawn at every input, which takes n up to {_MOST_TAUGHT}.")
    if isinstance(target, Labels) and "gibbs_printed" in names:
        raise InputError("gibbs_printed is not measured on held-out rows.")
    if isinstance(target, LineFunction | SpaceFunction) and not is_provably_bounded(target, problem.inputs):
        problem.inputs.check_square_integrable(target)
    return target if any(map(needs_truth, names)) else None


def _measured(
    plans: list[tuple[Designer, Experiment]], draws: list[int], pool: Parallel, progress: Progress | None
) -> dict[tuple[int, str], Estimate]:
    found: dict[tuple[int, str], Estimate] = {}
    for (designer, experiment), tally in zip(plans, _run([e for _, e in plans], draws, pool, progress), strict=True):
        if isinstance(experiment, HeldOut):
            table = Estimate(tally.mean, experiment.errors(tally), "standard_error")
        else:
            table = _with_rare_events(designer, experiment, tally, pool, progress)
        for count, column in zip(experiment.counts, table, strict=True):
            found |= {(count, name): one for name, one in zip(designer.names, column, strict=True)}
            if not designer.ridge.noise_share and "truth_variance" in designer.names:
                found[count, "truth_variance"] = Estimate(0.0, 0.0, "standard_error")
    return found


def _tiers(counts: Sequence[int]) -> list[list[int]]:
    """Groups of sizes, the largest first. A small n is noisier and cheaper than a large one, so it gets more draws."""
    tiers: list[list[int]] = []
    for count in sorted({*counts}, reverse=True):
        if not tiers or count * _TIER <= tiers[-1][-1]:
            tiers.append([])
        tiers[-1].insert(0, count)
    return tiers


def _with_rare_events(
    designer: Designer, experiment: Experiment, tally: Tally, pool: Parallel, progress: Progress | None
) -> Estimate:
    """The results by n and quantity. Those that may have missed a rare kind of data set are taken from tilted ones."""
    errors = experiment.errors(tally)
    with one_thread():
        rare = designer.rare_events(experiment.counts, tally.count, abs(tally.mean))
    values, widened = tally.mean, np.max([errors, rare.unseen(), experiment.beyond_largest(tally)], axis=0)
    if (doubtful := rare.outweigh(errors)).any():
        tilted = replace(experiment, tilts=rare.tilts(), guess=values)
        (tally,) = _run([tilted], [tally.count], pool, progress)
        values = np.where(doubtful, tally.mean, values)
        widened = np.where(doubtful, np.maximum(tilted.errors(tally), rare.unseen_when_tilted()), widened)
    return Estimate(values, widened, "standard_error")


def _affordable(experiment: Experiment, seconds: float) -> int:
    """A round number of data sets that takes about this long."""
    count = np.clip(seconds / experiment.seconds, *_DEFAULT_REPLICATES)
    return int(float(f"{count:.2g}"))


def _run(experiments: list[Experiment], draws: list[int], pool: Parallel, progress: Progress | None) -> list[Tally]:
    tasks = [(i, rows) for i, experiment in enumerate(experiments) for rows in experiment.tasks(draws[i])]
    results = pool(delayed(experiments[i].run)(rows) for i, rows in tasks)
    parts: list[list[Tally]] = [[] for _ in experiments]
    for done, ((i, _), tally) in enumerate(zip(tasks, results, strict=True), 1):
        parts[i].append(tally)
        if progress:
            progress(f"Simulating n = {experiments[i].counts[-1]}", done, len(tasks))
    return [Tally.pooled(part) for part in parts]


def _read_counts(given: Any) -> list[int]:
    counts = formula.constants(given, "n", positive=True)
    if all(count.is_Integer for count in counts):
        return [*map(int, counts)]
    notify("A simulation needs whole numbers of samples, so n was rounded.")
    return [*dict.fromkeys(max(1, int(count + sp.S.Half)) for count in counts)]

"""From a question about a learning curve to its simulated answer.

A *data set* is n random inputs, and the *replicates* are the number of data sets. An *experiment* measures quantities
on them, with an *engine* for the linear algebra, and sums their values up in a *tally*. The *ridge* is the ρ of the
learner's (K + ρI)⁻¹y. A *target* is what it learns: a true function, a teacher's random one, or the labels of rows.

1. The arguments are read and checked. The logistic likelihood, or *sigmoid model*, then goes to `logistic`.
2. The numbers of samples n are grouped, and each group becomes one experiment. Two n can share their data sets only if
   they have the same noise variance and ridge, which may be formulas in n.
3. The experiments run, as tasks for the workers.
4. Each is checked for rare data sets that it may have missed. Its errors are widened, or it runs again with importance
   sampling.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import sympy as sp

from theorywb.base.errors import InputError, LimitError, notify, read_seed, whole_number
from theorywb.base.estimate import Estimate
from theorywb.formulas import formula
from theorywb.model.aliases import AssignmentsLike, KernelLike, NamesLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.problem import Problem
from theorywb.model.reading import require_probability
from theorywb.model.setting import Setting
from theorywb.model.shift import ABOUT_TRAINING_INPUTS, ProblemUnderTest
from theorywb.model.targets import Coefficients, Labels, StatedTarget, Teacher
from theorywb.model.truth import Truth
from theorywb.output.curves import Curves, Row
from theorywb.output.results import Progress
from theorywb.simulation.cells.magnitudes import is_provably_bounded
from theorywb.simulation.design import Designer
from theorywb.simulation.experiment import EngineRidge, Experiment
from theorywb.simulation.logistic import check_quantities, simulate_sigmoid_model
from theorywb.simulation.plans import ExperimentPlan, carry_out
from theorywb.simulation.quantities import SimulatedQuantity, labels_of, read_quantities, usual_quantities
from theorywb.simulation.sampling import Sampler
from theorywb.simulation.workers import worker_pool

# A function that gives the best ridge at each of some numbers of samples. The caller gets it from the theory.
BestRidges = Callable[[list[int]], list[float]]

# These limits are choices. A larger request is more likely a slip than a plan.
_MOST_REPLICATES = 10**8
_MOST_JOBS = 1024

# By default the data sets are as many as take a few seconds. Fewer than 8 would give no usable standard error, and
# 20,000 bring it below 1% of their scatter.
_DEFAULT_SECONDS = 3.0
_FEWEST_DEFAULT_REPLICATES = 8
_MOST_DEFAULT_REPLICATES = 20_000
_SEPARATE_RATIO = 10  # tuned: by default, numbers of samples this far apart get data sets of their own

_LARGEST_N_WITH_TEACHER = 4000  # tuned: drawing its function factorises a dense matrix, whatever the engine is


def simulate_problem(
    problem: Problem,
    *,
    n: NumbersLike,
    test: ProblemUnderTest | None = None,
    noise_variance: NumberLike | None = None,
    ridge: NumberLike | None = None,
    best_ridges: BestRidges | None = None,
    likelihood: str = "gaussian",
    quantities: NamesLike | None = None,
    replicates: int | None = None,
    seed: int = 0,
    truth: TruthLike | None = None,
    teacher: KernelLike | None = None,
    values: AssignmentsLike | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress | None = None,
    engine: str | None = None,
    seconds: float = _DEFAULT_SECONDS,
) -> Curves:
    """Return the simulated learning curves of a problem that has been read.

    The arguments are those of the public `simulate`, with `values` for its `set`, and these four more.

    Parameters
    ----------
    test : ProblemUnderTest, optional
        The test inputs, if they are distributed differently from the training inputs.
    best_ridges : callable, optional
        It is called if the ridge is "best" and there is a true function.
    engine : str, optional
        The name of the engine to use in place of the cheapest. All draw the same inputs, so they can be compared.
    seconds : float
        Without `replicates`, the data sets are as many as take about this long.
    """
    require_probability(problem, "simulate")
    counts = _read_counts(n)
    setting = Setting.read(noise_variance, ridge, values, likelihood)
    is_logistic = likelihood == "logistic"
    target = _read_target(StatedTarget(truth, teacher), problem, values, is_logistic)
    if target is None:
        setting = setting.for_the_prior()
    if quantities is None:
        wanted = usual_quantities(target is not None, isinstance(target, Labels), is_logistic)
    else:
        wanted = read_quantities(quantities, has_truth=target is not None)
    seed = read_seed(seed)
    jobs = read_jobs(jobs)
    if replicates is not None:
        replicates = whole_number(replicates, "The number of replicates", 2, _MOST_REPLICATES)
    check_target(target, problem, wanted, max(counts))
    if test:
        test.check_target(target)
    if not any(quantity.needs_truth for quantity in wanted):
        target = None

    request = _SimulationRequest(Sampler(problem, test), setting, counts, wanted, target, seed, replicates)
    if is_logistic and test:
        check_quantities(wanted)
        return _to_curves(request, [], {}, {quantity.name: ABOUT_TRAINING_INPUTS for quantity in wanted})
    if is_logistic:
        with worker_pool(jobs, scheduler) as pool:
            designer = request.designer(EngineRidge(float(setting.noise)), wanted, counts)
            return simulate_sigmoid_model(designer, counts, replicates, pool, request.title)

    plans, reasons = _plan_experiments(request, best_ridges, engine, seconds)
    with worker_pool(jobs, scheduler) as pool:
        estimates = carry_out(plans, pool, progress)
    return _to_curves(request, plans, estimates, reasons)


# Reading the question


@dataclass(frozen=True)
class _SimulationRequest:
    """A _SimulationRequest holds the arguments once they have been read.

    `counts` are the numbers of samples, in the user's order. `target` is None unless a quantity needs it, and
    `replicates` is None if the time is to decide the number of data sets.
    """

    sampler: Sampler
    setting: Setting
    counts: list[int]
    quantities: list[SimulatedQuantity]
    target: Truth | Teacher | Labels | None
    seed: int
    replicates: int | None

    @property
    def title(self) -> str:
        parts = [self.sampler.problem.text]
        if self.sampler.test:
            parts.append(self.sampler.test.what)
        parts.append(self.setting.text)
        if self.target:
            parts.append(self.target.what)
        return ", ".join(parts)

    def designer(self, ridge: EngineRidge, quantities: list[SimulatedQuantity], counts: list[int]) -> Designer:
        """Return the designer for some of the quantities and counts. Labels are no function, so it gets none then."""
        truth = None if isinstance(self.target, Labels) else self.sampler.reaching_test_inputs(self.target)
        return Designer(self.sampler, ridge, quantities, truth, self.seed, max(counts))


def _read_counts(given: NumbersLike) -> list[int]:
    """Return the numbers of samples. If some are not whole, they are rounded with a notice, and repeats are dropped."""
    counts = formula.constants(given, "n", positive=True)
    if all(count.is_Integer for count in counts):
        return [int(count) for count in counts]
    notify("A simulation needs whole numbers of samples, so n was rounded.")
    return list(dict.fromkeys(max(1, int(count + sp.S.Half)) for count in counts))


def read_jobs(given: object) -> int:
    """Return the number of worker processes, where -1 is joblib's way to ask for one on each core."""
    jobs = whole_number(given, "The number of jobs", -1, _MOST_JOBS)
    if jobs == 0:
        raise InputError("The number of jobs cannot be 0. Give a positive number, or -1 for one job on each core.")
    return jobs


def _read_target(
    stated: StatedTarget, problem: Problem, values: AssignmentsLike | None, is_logistic: bool
) -> Truth | Teacher | Labels | None:
    """Return what the learner is to find, or None for a function from its own prior."""
    target = stated.read(problem, values)
    assert not isinstance(target, Coefficients), "they need a spectrum, so a simulation has no argument for them"
    if is_logistic and isinstance(target, Teacher | Labels):
        raise InputError(
            "With the logistic likelihood, the true function must be a formula or a callable, and not a teacher "
            "kernel or labels."
        )
    return target


def check_target(
    target: Truth | Teacher | Labels | None, problem: Problem, quantities: Sequence[SimulatedQuantity], largest_n: int
) -> None:
    """Refuse a target that cannot be simulated. It is checked even if no quantity needs it."""
    if isinstance(target, Teacher):
        if largest_n > _LARGEST_N_WITH_TEACHER:
            raise LimitError(
                f"With a teacher kernel, n can be at most {_LARGEST_N_WITH_TEACHER}, because the true function must be "
                "drawn jointly at all the inputs."
            )
    elif isinstance(target, Labels):
        for quantity in quantities:
            if quantity.needs_fredholm:  # it integrates over the density, and a split has no quadrature rules
                raise InputError(
                    f"{quantity.name} is not available with labels, because it cannot be measured on held-out rows."
                )
    elif target is not None and not is_provably_bounded(target, problem.inputs):
        problem.inputs.check_square_integrable(target)


# Planning the experiments


def _plan_experiments(
    request: _SimulationRequest, best_ridges: BestRidges | None, engine_name: str | None, seconds: float
) -> tuple[list[ExperimentPlan], dict[str, str]]:
    """Return the experiments, which share the `seconds` equally, and the reason for each quantity that some n lacks."""
    sampler = request.sampler
    designs = []
    reasons = {}
    for (noise, ridge), counts in _counts_by_setting(request.setting, request.counts, best_ridges).items():
        applicable = []
        for quantity in request.quantities:
            reason = quantity.why_not(noise, ridge, has_test_inputs=sampler.test is not None)
            if reason:
                reasons[quantity.name] = reason
            else:
                applicable.append(quantity)
        if applicable:
            engine_ridge = EngineRidge.for_setting(sampler.problem, noise, ridge, sampler.excess_of_test_variance)
            designer = request.designer(engine_ridge, applicable, counts)
            designs += [(designer, experiment) for experiment in _experiments(request, designer, counts, engine_name)]

    plans = []
    for designer, experiment in designs:
        replicates = request.replicates or _affordable_replicates(experiment, seconds / len(designs))
        plans.append(ExperimentPlan(designer, experiment, replicates))
    return plans, reasons


def _counts_by_setting(
    setting: Setting, counts: list[int], best_ridges: BestRidges | None
) -> dict[tuple[float, float], list[int]]:
    """Return the counts that share each pair of a noise variance and a ridge.

    A setting whose ridge is None asks for the best one at each count. Without `best_ridges` it gets the ridge 0.
    """
    best = best_ridges(counts) if best_ridges and setting.ridge is None else None
    groups: dict[tuple[float, float], list[int]] = {}
    for position, count in enumerate(counts):
        noise, ridge = setting.at(sp.Integer(count))
        check_range("noise variance", noise)
        check_range("ridge", ridge)
        ridge_value = best[position] if best else float(ridge or 0)
        groups.setdefault((float(noise), ridge_value), []).append(count)
    return groups


def check_range(what: str, amount: sp.Expr | float | None) -> None:
    """Refuse an amount so extreme that products and ratios of it would leave the range of doubles."""
    if amount and not 1e-100 <= float(amount) <= 1e100:
        raise LimitError(f"In a simulation, the {what} must be 0 or between 1e-100 and 1e100, not {sp.N(amount, 3)}.")


def _experiments(
    request: _SimulationRequest, designer: Designer, counts: list[int], engine_name: str | None
) -> list[Experiment]:
    """Return the experiments for counts of one setting. If the user fixed the replicates, there is only one."""
    groups = groups_of_similar_counts(counts) if request.replicates is None else [sorted(set(counts))]
    if isinstance(request.target, Labels):
        return [designer.held_out_experiment(group, request.target) for group in groups]
    return [designer.experiment(group, request.replicates, engine_name) for group in groups]


def groups_of_similar_counts(counts: Sequence[int], ratio: float = _SEPARATE_RATIO) -> list[list[int]]:
    """Return ascending groups of counts that are less than the `ratio` apart, with the group of the largest first.

    A small n is noisier and cheaper than a large one, so it deserves more data sets, and thus an experiment of its own.
    """
    groups: list[list[int]] = []
    for count in sorted(set(counts), reverse=True):
        if not groups or count * ratio <= groups[-1][-1]:
            groups.append([])
        groups[-1].insert(0, count)
    return groups


def _affordable_replicates(experiment: Experiment, seconds: float) -> int:
    """Return a number of data sets that takes about this long, rounded to two digits."""
    count = np.clip(seconds / experiment.seconds, _FEWEST_DEFAULT_REPLICATES, _MOST_DEFAULT_REPLICATES)
    return int(float(f"{count:.2g}"))


def _to_curves(
    request: _SimulationRequest,
    plans: list[ExperimentPlan],
    estimates: dict[tuple[int, str], Estimate],
    reasons: dict[str, str],
) -> Curves:
    """Return the results in the user's order, under the first experiment's engine and the range of the replicates."""
    names = [quantity.name for quantity in request.quantities]
    rows = [Row(count, {name: estimates.get((count, name)) for name in names}) for count in request.counts]
    method = plans[0].experiment.engine.name if plans else "none"
    replicates = [plan.replicates for plan in plans] or [0]
    fewest = min(replicates)
    most = max(replicates)
    drawn = f"{fewest}" if fewest == most else f"{fewest} to {most}"
    title = f"{request.title} ({method}, {drawn} data sets)" if plans else request.title
    return Curves(rows, method, dict.fromkeys(names, "value"), reasons, title, _labels=labels_of(request.quantities))

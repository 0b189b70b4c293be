"""The public `curve`: the true mean squared error and cumulative risk after n samples.

This module reads the arguments and lays out the rows. `default_range` chooses the numbers of samples if the user gave
none. The package `true_curve` finds the values, and `curve_result` shows them. `design_curve` does both for a design.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Unpack

import sympy as sp

from theorywb.base.decimals import FLOAT_DIGITS
from theorywb.base.delivery import delivered, in_plainest_numbers
from theorywb.base.errors import InputError, NoAnswerError, notify
from theorywb.base.estimate import Estimate, aimed_digits, working_precision
from theorywb.base.isolation import isolated, isolated_members
from theorywb.formulas import formula
from theorywb.learning.curve_result import CurveRow, LearningCurve
from theorywb.learning.default_range import default_counts
from theorywb.learning.design_curve import OF_A_DESIGN, curve_of_design, default_sizes
from theorywb.learning.pointwise import PointwiseErrors
from theorywb.learning.true_curve.evaluation import (
    BOUNDS,
    GUIDE_DIGITS,
    ON_THE_PRIOR,
    ON_THE_TRUTH,
    Effort,
    TrueCurve,
    why_not_simulated,
)
from theorywb.learning.true_curve.guide import Guide
from theorywb.model.aliases import AssignmentsLike, DataLike, KernelLike, NamesLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.keywords import CurveAndMethodKeywords, DensityLike, QuestionKeywords, question_keywords
from theorywb.model.problem import Problem
from theorywb.model.reading import require_probability
from theorywb.model.targets import Labels
from theorywb.output.curves import Row, count_text, notify_if_extrapolated, read_names
from theorywb.output.labels import QuantityLabel
from theorywb.output.numerals import SUMMARY_DIGITS
from theorywb.output.results import Progress
from theorywb.simulation.quantities import QUANTITIES as SIMULATED
from theorywb.theory.bounds import count_label, curves_of
from theorywb.theory.quantities.catalogue import QUANTITIES, computable_quantities
from theorywb.theory.question import Question

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The budgets for simulation, in the seconds of the engines' formulas. The default range of n is an overview, which
# should come quickly, while numbers of samples that the user names are worth a longer wait. All three are choices.
OVERVIEW_SECONDS_ON_THE_LINE = 4.5
OVERVIEW_SECONDS_ELSEWHERE = 7.0
NAMED_SECONDS = 20.0

# The default range for random inputs goes far beyond what can be simulated, so --plot-error takes this chosen n.
_USUAL_N_OF_A_PICTURE = 100


@isolated
@takes_a_problem
def curve(
    kernel: ProblemLike | None = None,
    density: DensityLike | None = None,
    *,
    n: NumbersLike | None = None,
    noise_variance: NumberLike | None = None,
    ridge: NumberLike | None = None,
    likelihood: str = "gaussian",
    digits: int | None = None,
    truth: TruthLike | None = None,
    teacher: KernelLike | None = None,
    coefficients: NumbersLike | None = None,
    quantities: NamesLike | None = None,
    define: AssignmentsLike | None = None,
    set: AssignmentsLike | None = None,
    tolerance: NumberLike | None = None,
    effort: NumberLike = 1,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress | None = None,
    design: DataLike | None = None,
    **options: Unpack[CurveAndMethodKeywords],
) -> LearningCurve:
    """Return the true learning curve, which gives the mean squared error and the cumulative risk after n samples.

    The values are averages over the random inputs, over the noise, and over true functions drawn from the prior. They
    are simulated for those n at which a simulation is affordable. At larger n they are extrapolated from the
    simulations, with the help of the theory. Each value lies between its proved bounds, and comes with an error that is
    meant to cover the true value.

    With a `design`, the training inputs are chosen and nothing is simulated. Then `risk` is the information gain
    ½ log det(I + K/s), `mse_max` is the largest error over the test inputs, and the bounds for random inputs are None.

    Parameters
    ----------
    kernel : str, SymPy expression, callable or Spectrum
        The covariance function K(x, y): a formula such as `"min(x, y)"`, a named kernel such as `"matern(3/2, 0.5)"`,
        or a vectorised callable. A `Spectrum` stands for both its kernel and its density.
    density : str, SymPy expression, callable, SciPy distribution or list, optional
        The probability density of the inputs, such as `"normal(0, 1)"`, or a list with one density for each input
        variable. Leave it out if you give `data` or a Spectrum.
    n : number or list of numbers, optional
        The sample sizes, each at least 1. The default is a range of round numbers over which the error falls by several
        orders of magnitude. For a design the default is some sizes that are quick to compute, which end with all the
        rows of a design that you give.
    noise_variance : number or str
        The variance s of the noise in each observation, as a number or a formula in n. It may be 0.
    ridge : number or str, optional
        The ridge parameter ρ in the prediction k(x)ᵀ(K + ρI)⁻¹y: a number, a formula in n, or "best" for the value that
        minimises the predicted error on the true function. The default is the noise variance, which makes the
        prediction the Bayesian posterior mean.
    likelihood : str, default "gaussian"
        The likelihood of the observations. Only "gaussian" is accepted; for "logistic", use `bounds` or `simulate`.
    digits : int, optional
        The number of significant digits to aim at in the bounds. The accuracy of the true values is set by `tolerance`,
        except that the errors of a design aim at these digits too.
    truth : str, callable or array_like, optional
        A fixed true function, as a formula in x or a callable, or as one label for each row of `data`. With labels, the
        error is measured on held-out rows. Either `truth` or `teacher` adds the quantity `truth_mse`, and its two parts
        `truth_bias` and `truth_variance`. By default, the true function is drawn from the prior.
    teacher : str or callable, optional
        A teacher kernel, from which the true function is drawn. Give it in place of `truth` to study a learner whose
        own kernel is misspecified.
    coefficients : None
        Not accepted, because a simulation must evaluate the true function. Use `truth` or `teacher`, or pass the
        coefficients to `bounds`.
    quantities : str or list of str, optional
        The names of the quantities to compute, which may include any quantity of `bounds`. The default is the true
        values `mse` and `risk` with their bounds `mse_lower`, `mse_upper`, `risk_lower` and `information`, and the
        three `truth_` quantities if there is a true function.
    define : dict, optional
        Further quantities of your own, each with its name and its formula, as in `{"mine": "sum(min(lambda_k, 1/n))"}`.
    set : dict, optional
        The values of the parameters in the formulas, as in `set={"b": 2}`. Every parameter needs a value.
    tolerance : float, optional
        The relative error to aim at in the true learning curve, from 0.0001 to below 1. The default is 0.02 for a
        density in one dimension, and 0.05 otherwise. The errors of a design are far more accurate by default.
    effort : float, default 1
        The largest amount of simulation that may be spent on reaching the tolerance, as a multiple of the default
        amount.
    seed : int, default 0
        The seed of the random numbers. The results depend on the seed, but not on `jobs` or `scheduler`.
    jobs : int, default 1
        The number of worker processes for the simulation, or -1 for one on each core.
    scheduler : str, optional
        The address of a Dask scheduler, such as `"tcp://HOST:8786"`. Its cluster is used in place of local processes.
    progress : callable, optional
        A function for reporting progress. It is called as `progress(what, done, total)`, with a description of the
        current task, the number of steps that are done, and the total number of steps.
    design : str, pathlib.Path, array_like or pandas.DataFrame, optional
        How the training inputs are chosen, if they are not drawn at random. "grid" takes the quantiles (i + ½)/m of
        each coordinate, so that n = m^d. "sobol" takes scrambled Sobol points, "greedy" puts each next point where the
        posterior variance is largest, and "optimal" searches for the points with the least `mse`. Of a file, an array
        or a data frame, the first n rows are used.

    Returns
    -------
    LearningCurve
        The result, with one row for each n. `result["mse"]` is an `Estimate` of the mean squared error at every n, and
        the `source` of each row says how its values were found.

    Raises
    ------
    InputError
        If the problem is not valid, or is given only by eigenvalues or a Gram matrix. Those do not determine the curve.

    Examples
    --------
    For Brownian motion on [0, 1] with unit noise variance, the risk after one sample is log 2 − 1/2 = 0.193. At a very
    large n the bounds are so close together that no simulation is needed.

    >>> import theorywb as tw
    >>> result = tw.curve("min(x, y)", "uniform(0, 1)", n=[1, 1e14], noise_variance=1)
    >>> round(float(result["risk"].value[0]), 2)
    0.19
    >>> [row.source for row in result.rows]
    ['simulation', 'bounds']

    Without noise, the best ten inputs for Brownian motion have the error 1/62.

    >>> best = tw.curve("min(x, y)", "uniform(0, 1)", design="optimal", n=10, noise_variance=0)
    >>> round(1 / float(best["mse"].value[0]))
    62
    """
    request = read_curve_request(
        kernel,
        density,
        n=n,
        design=design,
        digits=digits,
        quantities=quantities,
        tolerance=tolerance,
        effort=effort,
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
        **question_keywords(locals()),
    )
    return request.answer()


@isolated_members
@dataclass(frozen=True)
class CurveRequest:
    """A CurveRequest has the checked arguments of `curve`, whose `question` is that of `pointwise`.

    Nothing has been computed yet, so the command line can still refuse a picture of the error before the work. The
    `counts` are None for the default range of random inputs.
    """

    pointwise: PointwiseErrors
    counts: list[sp.Expr] | None
    effort: Effort
    quantities: NamesLike | None
    digits: int | None

    def answer(self) -> LearningCurve:
        """Compute the learning curve."""
        question = self.pointwise.question
        if not question.design:
            return curve_of(question, self.counts, self.effort, self.quantities, self.digits)
        sizes = [int(count) for count in self.counts or ()]
        names = _chosen_names(self.quantities, question)
        are_named = self.quantities is not None
        return curve_of_design(self.pointwise, sizes, names, self.digits, are_named, self.effort.progress)

    def plot_error(self) -> Figure:
        """Draw the error against the input at the largest n, or raise the reason why it cannot be drawn."""
        self.pointwise.require_a_picture()
        if self.counts is None:
            notify(f"The error against the input is drawn for n = {_USUAL_N_OF_A_PICTURE}. For another n, give --n.")
        size = self.pointwise.checked_size(max(self.counts) if self.counts else _USUAL_N_OF_A_PICTURE)
        return self.pointwise.plot(size, ax=None)


@isolated
def read_curve_request(
    kernel: ProblemLike | None,
    density: DensityLike | None,
    *,
    n: NumbersLike | None,
    design: DataLike | None,
    digits: int | None,
    quantities: NamesLike | None,
    tolerance: NumberLike | None,
    effort: NumberLike,
    seed: int,
    jobs: int,
    scheduler: str | None,
    progress: Progress | None,
    **keywords: Unpack[QuestionKeywords],
) -> CurveRequest:
    """Return the request that the arguments of `curve` state, or raise InputError."""
    counts = None if n is None else read_counts(n)
    aimed_digits(digits)  # this and the next steps refuse bad arguments before the problem is solved
    how_hard = Effort.read(tolerance, effort, seed, jobs, scheduler, progress)
    require_probability(None, "curve", keywords.get("normalize", True))
    if keywords.get("likelihood") == "logistic":
        raise InputError(
            "curve does not take the logistic likelihood. For that likelihood, the command bounds gives a bound on "
            "the risk, and the command simulate measures the risk."
        )
    question = Question.read(kernel, density, design=design, **keywords)
    if question.design:
        require_probability(question.subject.problem, "curve")
        pointwise = PointwiseErrors(question, how_hard.seed, _tolerance_of_a_design(how_hard, digits))
        study = pointwise.study
        sizes = [study.checked_size(count) for count in counts] if counts else default_sizes(study)
        return CurveRequest(pointwise, [sp.Integer(size) for size in sizes], how_hard, quantities, digits)

    obstacle = why_not_simulated(question)
    if obstacle:
        raise InputError(f"{obstacle} For bounds and approximations, use the command bounds.")
    return CurveRequest(PointwiseErrors(question, how_hard.seed), counts, how_hard, quantities, digits)


def _tolerance_of_a_design(effort: Effort, digits: int | None) -> float | None:
    """Return the relative error that both the tolerance and the digits allow, or None if the user gave neither."""
    tolerances = [effort.tolerance] if effort.tolerance else []
    if digits:
        tolerances.append(10.0 ** -min(digits, FLOAT_DIGITS))
    return min(tolerances, default=None)


def read_counts(given: NumbersLike) -> list[sp.Expr]:
    """Return the numbers of samples that a user gave. They need not be whole, but a curve has none below 1."""
    counts = formula.constants(given, "n", positive=True)
    if min(counts) < 1:
        raise InputError(f"A learning curve starts at n = 1, and n = {count_label(min(counts))} is below that.")
    return counts


def curve_of(
    question: Question,
    counts: list[sp.Expr] | None,
    effort: Effort,
    quantities: NamesLike | None = None,
    digits: int | None = None,
    seconds: float | None = None,
) -> LearningCurve:
    """Return the true curve of a question that has one, at the `counts` or else over the default range.

    `seconds` takes the place of the usual budget for simulation.
    """
    problem = question.subject.problem
    assert problem is not None
    require_probability(problem, "curve")
    names = _chosen_names(quantities, question)
    defined = list(question.language.defined)
    built_in = [name for name in names if name not in defined]
    seconds = seconds or _usual_seconds(problem, are_counts_named=bool(counts))

    with working_precision(digits):
        guide = Guide(question.curve(max(digits or 0, GUIDE_DIGITS)))
        counts = counts or default_counts(question, guide)
        with TrueCurve.open(question, guide, effort, largest_n=int(max(counts)) + 1) as true_curve:
            if any(name in true_curve.names for name in names):
                true_curve.measure(counts, seconds)
            rows, reasons = _rows(true_curve, counts, built_in, digits)
        supported_n = _supported_n(question, guide, counts)

    if defined:
        further = curves_of(question, counts, defined, digits)
        rows = _with_further_quantities(rows, further.rows)
        reasons |= further.reasons

    notify_if_extrapolated(supported_n, max(row.n for row in rows))
    method = question.subject.source.method
    return LearningCurve(
        rows=rows,
        method=method,
        kinds={name: "value" if _is_true_value(name) else question.kind_of(name) for name in built_in + defined},
        reasons=reasons,
        title=f"{question.title} ({method})",
        digits=guide.curve.digits,
        tail=guide.curve.sums.tail,
        supported_n=supported_n,
        tolerance=true_curve.tolerance,
        _obstacle=true_curve.anchors.obstacle,
        _labels={name: _label(name) for name in built_in},
        _shown_digits=digits or SUMMARY_DIGITS,
        _are_named=quantities is not None,
        _pointwise=PointwiseErrors(question, effort.seed),
    )


def _usual_seconds(problem: Problem, are_counts_named: bool) -> float:
    """Return the budget for simulation at the default effort."""
    if are_counts_named:
        return NAMED_SECONDS
    return OVERVIEW_SECONDS_ON_THE_LINE if problem.inputs.is_line else OVERVIEW_SECONDS_ELSEWHERE


def _with_further_quantities(rows: Sequence[CurveRow], further_rows: Sequence[Row]) -> list[CurveRow]:
    """Return the rows, each with the quantities of the further row at the same n added."""
    return [
        replace(row, quantities={**row.quantities, **further.quantities})
        for row, further in zip(rows, further_rows, strict=True)
    ]


def _supported_n(question: Question, guide: Guide, counts: Sequence[sp.Expr]) -> float | None:
    """Return the n up to which rows of data represent their population, or None if no such limit applies.

    The error on labelled rows is measured on rows that were held out, so it holds for new inputs at every n.
    """
    if isinstance(question.target, Labels):
        return None
    return guide.curve.least_supported_n(counts)


def _chosen_names(wanted: NamesLike | None, question: Question) -> list[str]:
    """Return the names of the quantities to give: those `wanted` or else the usual ones, and the user's own."""
    defined = list(question.language.defined)
    true_names = OF_A_DESIGN if question.design else (*ON_THE_PRIOR, *ON_THE_TRUTH)
    for name in defined:
        if name in true_names:
            raise InputError(f"curve gives {name} itself, so choose another name for your quantity.")
    if wanted is None:
        on_the_prior = [name for true_name in ON_THE_PRIOR for name in (true_name, *BOUNDS[true_name])]
        if question.design:
            on_the_prior.insert(1, "mse_max")
        if question.design and question.setting.ridge is None:  # no other command gives the best ridge of a design
            on_the_prior.append("ridge")
        return [*(ON_THE_TRUTH if question.target else ()), *on_the_prior, *defined]
    known = [*true_names, *computable_quantities(), *defined]
    return list(dict.fromkeys(read_names(wanted, known, has_truth=question.target is not None) + defined))


def _is_true_value(name: str) -> bool:
    return name in ON_THE_PRIOR + ON_THE_TRUTH


def _label(name: str) -> QuantityLabel:
    return QuantityLabel(SIMULATED[name].topic, "true value") if _is_true_value(name) else QUANTITIES[name].label


def _rows(
    true_curve: TrueCurve, counts: Sequence[sp.Expr], names: Sequence[str], digits: int | None
) -> tuple[list[CurveRow], dict[str, str]]:
    """Return a row for each count, and the reason for each quantity that is missing from any."""
    rows = []
    reasons = {}
    for count in counts:
        values: dict[str, Estimate | None] = dict.fromkeys(names)
        true_values = {}
        for name in names:
            try:
                if _is_true_value(name):
                    true_values[name] = true_curve.at(name, count)
                    values[name] = in_plainest_numbers(true_values[name].estimate, SUMMARY_DIGITS)
                else:
                    values[name] = _bound(true_curve.guide, name, count, digits)
            except NoAnswerError as refusal:
                reasons[name] = str(refusal)
        rows.append(CurveRow(count_label(count), values, true_values))
    return rows, reasons


def _bound(guide: Guide, name: str, count: sp.Expr, digits: int | None) -> Estimate:
    """Return a quantity of the theory as users get it. It falls short only of digits that they asked for."""
    bound = guide.bound(name, count)
    if digits is None:
        return in_plainest_numbers(bound, GUIDE_DIGITS)
    return delivered(bound, digits, f"{name} at n = {count_text(count_label(count))}")

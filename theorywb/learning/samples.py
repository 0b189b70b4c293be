"""The public `samples`: how many samples it takes to bring the mean squared error down to a target.

The theory gives three counts, from a lower bound on the error, an approximation and an upper bound. `counts` solves for
them where the learner is Bayesian and the noise constant, and `crossings` searches for them otherwise. `true_count`
then starts from the approximation, and replaces it by the count at which the true curve reaches the target.
`design_samples` answers for a design.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

import mpmath as mp
import sympy as sp

from theorywb.base.errors import MissingError, NoProofError
from theorywb.base.estimate import working_precision
from theorywb.base.isolation import isolated
from theorywb.formulas import formula
from theorywb.formulas.evaluate import as_mpf
from theorywb.learning.counts import SampleCounts, bayes_counts
from theorywb.learning.crossings import counts_by_search
from theorywb.learning.design_samples import samples_of_design
from theorywb.learning.samples_result import Samples
from theorywb.learning.true_count import TrueCount, true_count
from theorywb.learning.true_curve.evaluation import GUIDE_DIGITS, Effort, TrueCurve, why_not_simulated
from theorywb.learning.true_curve.guide import Guide
from theorywb.learning.true_curve.ridgeless import InfiniteMeanError, infinite_mean
from theorywb.model.aliases import AssignmentsLike, DataLike, KernelLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.arguments import ProblemLike, takes_a_problem
from theorywb.model.keywords import CurveAndMethodKeywords, DensityLike, question_keywords
from theorywb.model.reading import require_probability
from theorywb.model.targets import Labels
from theorywb.output.curves import extrapolation_note, notify_if_extrapolated
from theorywb.simulation.adaptive.simulator import LARGEST_N
from theorywb.theory.question import Question


@isolated
@takes_a_problem
def samples(
    kernel: ProblemLike | None = None,
    density: DensityLike | None = None,
    *,
    mse: NumberLike,
    noise_variance: NumberLike | None = None,
    ridge: NumberLike | None = None,
    truth: TruthLike | None = None,
    teacher: KernelLike | None = None,
    coefficients: NumbersLike | None = None,
    set: AssignmentsLike | None = None,
    certify: bool = False,
    tolerance: NumberLike | None = None,
    effort: NumberLike = 1,
    seed: int = 0,
    jobs: int = 1,
    scheduler: str | None = None,
    design: DataLike | None = None,
    **options: Unpack[CurveAndMethodKeywords],
) -> Samples:
    """Return the number of samples that is needed to bring the mean squared error down to a target.

    The number is read from the true learning curve that `curve` computes: from `mse`, or from `truth_mse` if there is a
    true function. Proved lower and upper bounds on the number are given too, where they are known. A problem that is
    given by eigenvalues, a Gram matrix or coefficients cannot be simulated, so its number comes from an approximation
    to the curve, and may be far too low.

    With a `design`, the number is the smallest size of that design whose error reaches the target. The bounds are for
    random inputs, so they are then None.

    Parameters
    ----------
    kernel : str, SymPy expression, callable or Spectrum
        The covariance function K(x, y): a formula such as `"min(x, y)"`, a named kernel such as `"matern(3/2, 0.5)"`,
        or a vectorised callable. A `Spectrum` stands for both its kernel and its density. Leave the kernel out if you
        give `eigenvalues` or `gram`.
    density : str, SymPy expression, callable, SciPy distribution or list, optional
        The probability density of the inputs, such as `"normal(0, 1)"`, or a list with one density for each input
        variable. Leave it out if you give `data` or a Spectrum.
    mse : number or str
        The target for the mean squared error, which must be positive.
    noise_variance : number or str
        The variance s of the noise in each observation, as a number or a formula in n. It may be 0.
    ridge : number or str, optional
        The ridge parameter ρ in the prediction k(x)ᵀ(K + ρI)⁻¹y: a number, a formula in n, or "best" for the value that
        minimises the predicted error on the true function. The default is the noise variance, which makes the
        prediction the Bayesian posterior mean.
    truth : str, callable or array_like, optional
        A fixed true function, as a formula in x or a callable, or as one label for each row of `data`. With labels, the
        error is measured on held-out rows. The target then applies to `truth_mse`. By default, the true function is
        drawn from the prior.
    teacher : str or callable, optional
        A teacher kernel, from which the true function is drawn. Give it in place of `truth` to study a learner whose
        own kernel is misspecified.
    coefficients : str or list, optional
        The coefficients θ_k of a fixed true function in the eigenfunctions, as a formula in k or a list. Give them in
        place of `truth`.
    set : dict, optional
        The values of the parameters in the formulas, as in `set={"b": 2}`. Every parameter needs a value.
    certify : bool, default False
        If True, `at_least` and `at_most` rest only on proved error bounds, or the call is refused with the reason. The
        `estimate` between them remains an estimate. This needs a constant noise variance above 0, and no `ridge`,
        true function or `design`.
    tolerance : float, optional
        The relative error to aim at in the true learning curve, from 0.0001 to below 1. The default is 0.02 for a
        density in one dimension, and 0.05 otherwise.
    effort : float, default 1
        The largest amount of simulation that may be spent on reaching the tolerance, as a multiple of the default
        amount.
    seed : int, default 0
        The seed of the random numbers. The results depend on the seed, but not on `jobs` or `scheduler`.
    jobs : int, default 1
        The number of worker processes for the simulation, or -1 for one on each core.
    scheduler : str, optional
        The address of a Dask scheduler, such as `"tcp://HOST:8786"`. Its cluster is used in place of local processes.
    design : str, pathlib.Path, array_like or pandas.DataFrame, optional
        How the training inputs are chosen, if they are not drawn at random. "grid" takes the quantiles (i + ½)/m of
        each coordinate, so that n = m^d. "sobol" takes scrambled Sobol points, "greedy" puts each next point where the
        posterior variance is largest, and "optimal" searches for the points with the least `mse`. Of a file, an array
        or a data frame, the first n rows are used.

    Returns
    -------
    Samples
        The estimated number `estimate` with its `estimate_range`, and the bounds `at_least` and `at_most`.

    Raises
    ------
    NoAnswerError
        If the error does not fall to the target, or the spectrum is not known accurately enough to say when it does.

    Examples
    --------
    >>> import theorywb as tw
    >>> needed = tw.samples("min(x, y)", "uniform(0, 1)", mse=0.05, noise_variance=1)
    >>> needed.estimate
    105
    >>> needed.at_least, needed.at_most
    (100, 142)
    >>> tw.samples("min(x, y)", "uniform(0, 1)", mse=0.01, noise_variance=0, design="grid").estimate
    17
    """
    target = formula.constant(mse, "The target error", positive=True)
    how_hard = Effort.read(tolerance, effort, seed, jobs, scheduler, progress=None)
    # Samples cannot be drawn from a weight whose mass is not 1. The option that allows one is refused at once, before
    # the work of reading the problem, and the problem itself is checked afterwards.
    require_probability(None, "samples", options.get("normalize", True))
    question = Question.read(kernel, density, design=design, **question_keywords(locals()))
    if question.design:
        return samples_of_design(question, target, mse, certify, how_hard)
    return _samples_of_random_inputs(question, target, mse, certify, how_hard)


def _samples_of_random_inputs(
    question: Question, target: sp.Expr, mse: NumberLike, certify: bool, how_hard: Effort
) -> Samples:
    """Return the number of random inputs that reaches the `target`, which the user typed as `mse`."""
    require_probability(question.subject.source.problem, "samples")

    _refuse_infinite_mean(question)
    needs_proof = certify or question.subject.needs_proof
    proof = question.subject.source.method_of_proof if needs_proof else None
    counts = _counts_by_theory(question, target, needs_proof)

    notes = counts.notes
    try:
        found = _true_count(question, target, counts, how_hard)
    except InfiniteMeanError:
        raise
    except MissingError as obstacle:
        found = None
        notes = (str(obstacle), *notes)

    estimate = found.estimate if found else counts.estimate
    is_on_held_out_rows = found is not None and isinstance(question.target, Labels)  # which are like new inputs
    supported_n = None if is_on_held_out_rows else counts.supported_n
    if supported_n is not None:
        notes += (extrapolation_note(supported_n, estimate),)
    notify_if_extrapolated(supported_n, estimate)
    return Samples(
        at_least=counts.at_least,
        estimate=estimate,
        at_most=counts.at_most,
        estimate_range=(found.least, found.most) if found else None,
        source=found.source if found else "approximation",
        notes=notes,
        supported_n=supported_n,
        proof=proof,
        hypotheses=question.subject.source.hypotheses if needs_proof else (),
        _question=question,
        _mse=mse,
        _quantities=counts.quantities,
        _seed=how_hard.seed,
    )


def _counts_by_theory(question: Question, target: sp.Expr, needs_proof: bool) -> SampleCounts:
    """Return the counts that follow from the spectrum alone."""
    if question.setting.is_plain and not (question.target or question.test):
        return bayes_counts(question, target, needs_proof)
    if needs_proof:
        raise NoProofError(
            "The number of samples can be certified only on average over the prior, for a constant noise variance "
            "above 0, and without another ridge or other test inputs."
        )
    return counts_by_search(question, target)


def _refuse_infinite_mean(question: Question) -> None:
    """Raise InfiniteMeanError if noisy labels are interpolated, and the mean error is infinite at any large n."""
    problem = question.subject.problem
    if problem is not None and question.setting.ridge == 0 and question.setting.noise != 0:
        refusal = infinite_mean(problem, question.subject.source.rank, LARGEST_N)
        if refusal:
            raise InfiniteMeanError(f"No number of samples brings the error down to the target. {refusal}")


def _true_count(question: Question, target: sp.Expr, counts: SampleCounts, effort: Effort) -> TrueCount:
    """Return the count of the true curve, within the theory's `counts`. Raises MissingError if it has none."""
    obstacle = why_not_simulated(question)
    if obstacle:
        raise MissingError(obstacle)
    with working_precision(None):
        guide = Guide(question.curve(GUIDE_DIGITS))
        with TrueCurve.open(question, guide, effort) as curve:
            least = counts.at_least or 0
            are_bounds_close = counts.at_most is not None and counts.at_most <= least * (1 + mp.mpf(curve.tolerance))
            if are_bounds_close or not counts.estimate:
                return TrueCount(counts.estimate, least, counts.at_most, "bounds")
            found = true_count(curve, as_mpf(target), guess=counts.estimate)

    def within_bounds(count: int) -> int:
        return max(least, min(count, counts.at_most or count))

    return replace(
        found,
        estimate=within_bounds(found.estimate),
        least=within_bounds(found.least),
        most=within_bounds(found.most) if found.most else counts.at_most,
    )

"""The public `check`, which reads claims and sends each to the module that can judge it.

All the claims are read before any is judged. Judging can take minutes, and a typing error in the last claim of a
manuscript should be reported at once.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

import sympy as sp

from theorywb.algebra.regions import assuming
from theorywb.base.errors import InputError, NoAnswerError, whole_number
from theorywb.base.isolation import isolated
from theorywb.formulas import formula
from theorywb.formulas.symbols import NOISE_VARIANCE
from theorywb.model.aliases import AssignmentsLike, KernelLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.arguments import CallArguments, ProblemLike, restated, takes_a_problem
from theorywb.model.assumption_text import AssumeLike
from theorywb.model.keywords import (
    CurveAndMethodKeywords,
    DensityLike,
    QuestionKeywords,
    keyword_names,
    question_keywords,
)
from theorywb.spectra.subject import Subject
from theorywb.theory.claims.best_constant import judge_with_unknown
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.limits import judge_limit
from theorywb.theory.claims.manuscript import read_manuscript
from theorywb.theory.claims.proofs import evidence_for_chain
from theorywb.theory.claims.records import BEST_FIRST, Judgement
from theorywb.theory.claims.relations import RelationJudge
from theorywb.theory.claims.search_range import SearchRange
from theorywb.theory.claims.statement import Statement, read_claim, read_sample_sizes
from theorywb.theory.claims.unknown_constant import read_unknown
from theorywb.theory.claims.verdicts import Refuted, Verdicts
from theorywb.theory.quantities.catalogue import QUANTITIES
from theorywb.theory.question import Question
from theorywb.theory.user_formulas.convergence import converges
from theorywb.writing.sentences import listed

# One claim, a list of claims, or claims by name.
ClaimsLike = str | list[str] | tuple[str, ...] | Mapping[str, str]

# The keys of a table in a file of claims. Such a file cannot hold a Gram matrix, and `check` takes no likelihood.
_OWN_FILE_KEYS = {"name", "claim", "kernel", "density", "n", "assume", "find"}
_FILE_KEYS = (_OWN_FILE_KEYS | set(keyword_names(QuestionKeywords))) - {"gram", "likelihood"}

_LARGEST_FIRST_INDEX = 10**6  # only a guard against absurd input: papers count from 0 or 1


@isolated
@takes_a_problem
def check(
    kernel: ProblemLike | Path | None = None,
    density: DensityLike | None = None,
    *,
    claim: ClaimsLike | None = None,
    find: str | None = None,
    n: NumbersLike | None = None,
    noise_variance: NumberLike | None = None,
    ridge: NumberLike | None = None,
    truth: TruthLike | None = None,
    teacher: KernelLike | None = None,
    coefficients: NumbersLike | None = None,
    define: AssignmentsLike | None = None,
    set: AssignmentsLike | None = None,
    assume: AssumeLike | None = None,
    **options: Unpack[CurveAndMethodKeywords],
) -> Verdicts:
    """Prove or refute claims about a spectrum or a learning curve, or search them for a counterexample.

    A claim compares two formulas by ``==``, ``<=``, ``<``, ``>=``, ``>`` or ``~``, where ``~`` says that their ratio
    tends to 1. A claim may also state an order with ``O``, ``o``, ``Theta`` or ``Omega``, as in ``"information ==
    Theta(sqrt(n))"``. The formulas may use n, k, z, the quantities of `bounds`, the true error ``mse``, the true
    ``risk``, the eigenvalue ``lambda_k``, ``logdet(z)`` and ``sum(...)``. If a parameter has no value, the claim is
    about all of its valid values.

    Parameters
    ----------
    kernel : str, callable, Spectrum or Path, optional
        The kernel K, in any form that `spectrum` accepts, or a Spectrum. Alternatively, the path of a ``.toml`` file
        that states its own problems and claims.
    density : str, callable or distribution, optional
        The density f of the inputs, such as ``"uniform(0, 1)"`` or ``"normal(0, 1)"``, in any form that `spectrum`
        accepts. Leave it out if another argument, such as `data`, describes the inputs.
    claim : str, list of str or dict, optional
        One claim, a list of claims, or a dictionary from names to claims. It is required unless the claims come from a
        file.
    find : str, optional
        The name of an unknown constant in an inequality, such as ``"C"`` in ``"information <= C*sqrt(n)"``. Its best
        value becomes the `constant` of the claim's `Judgement`. The claim is refuted if no value will do.
    n : number, list or str, optional
        The sample sizes that the claims are about: a list, or a range such as ``"10..1e6"`` or ``"100..inf"``. The
        default is every whole number n ≥ 1.
    noise_variance : float or str, optional
        The variance s of the noise in the observations: a number, a name or a formula in n. By default the claims are
        about every positive noise variance.
    ridge : float or str, optional
        The ridge parameter ρ in the prediction k(x)ᵀ(K + ρI)⁻¹y: a number, a formula in n, or ``"best"`` for the ridge
        that minimises the predicted error at each n. The default is the noise variance, which gives the Bayesian
        posterior mean.
    truth : str, callable or array, optional
        A fixed true function θ: a formula in x, a Python function, or its values at the rows of `data`. Giving one of
        `truth`, `teacher` and `coefficients` makes the quantities whose names start with ``truth_`` available. By
        default the errors are averaged over true functions drawn from the prior.
    teacher : str or callable, optional
        A teacher kernel, from whose Gaussian process the true function is drawn. Use it to study a misspecified prior.
    coefficients : str or list, optional
        The coefficients θ_k of the true function in the basis of the eigenfunctions, as a formula in k or a list.
    define : dict, optional
        Your own quantities, as a dictionary from names to formulas, such as ``{"mine": "sum(min(lambda_k, 1/n))"}``. A
        formula may use n, z, ``noise_variance``, the built-in quantities, ``logdet(z)``, and ``sum(...)`` of an
        expression in ``lambda_k``. The claims may then use these names.
    set : dict, optional
        Values for the parameters in the formulas, such as ``{"l": 0.3}``. The claims are then about these values only.
    assume : str or list of str, optional
        Conditions on the parameters, such as ``"b >= 2"`` or ``"1 < a <= 3 and noise_variance <= 1"``. The claims are
        then about just those values that satisfy all the conditions.

    Returns
    -------
    Verdicts
        A `Judgement` for each claim, whose verdict is ``"proved"``, ``"holds"``, ``"undecided"`` or ``"refuted"``. The
        result is true if every claim is proved or holds, so a test can assert it.

    Raises
    ------
    InputError
        If the problem or a claim cannot be read, or a sum in a claim diverges. A false claim raises no error.

    Examples
    --------
    >>> import theorywb as tw
    >>> verdicts = tw.check("min(x, y)", "uniform(0, 1)", claim=["sum(lambda_k^2) == 1/6", "lambda_k ~ 1/k^2"])
    >>> [judgement.verdict for judgement in verdicts.claims]
    ['proved', 'refuted']
    >>> bool(verdicts)
    False
    """
    arguments: CallArguments = {
        "density": density,
        "claim": claim,
        "n": n,
        "assume": assume,
        "find": find,
        **question_keywords(locals()),
    }
    given = {name: value for name, value in arguments.items() if value is not None}
    is_file = isinstance(kernel, Path) or (isinstance(kernel, str) and kernel.lower().endswith(".toml"))
    if is_file and claim is not None:
        raise InputError("Give either a file of claims or --claim, and not both.")

    pending = _read_file(str(kernel), given) if is_file else _read_claims({}, **{"kernel": kernel, **given})
    _refuse_unused_unknowns(pending)
    return Verdicts([pending_claim.judge() for pending_claim in pending])


@dataclass(frozen=True)
class _PendingClaim:
    """A _PendingClaim has been read, and waits to be judged.

    `text` is the claim as it was typed, and `statements` has one entry for each of its signs. They are about the
    question in `instances`, at the values of n in `sample_sizes`. `unknown` is the constant to find, if any.
    """

    name: str
    text: str
    statements: list[Statement]
    sample_sizes: SearchRange
    instances: Instances
    unknown: sp.Symbol | None = None

    @property
    def has_unknown(self) -> bool:
        return any(self.unknown in statement.symbols for statement in self.statements)

    def judge(self) -> Judgement:
        """Judge the claim. A chain such as a <= b <= c gets the worst verdict of any of its statements."""
        question = self.instances.general.question
        named = {name for statement in self.statements for name in statement.quantity_names}
        obstacle = _why_not_under_test(named) if question.test else None
        if obstacle:
            return replace(Judgement("undecided", obstacle), claim=self.text, name=self.name)

        with assuming(self.instances.assumed):
            if self.has_unknown:
                judgements = [
                    judge_with_unknown(
                        self.statements, self.unknown, self.sample_sizes, self.instances, self._judge_statement
                    )
                ]
            else:
                judgements = [self._judge_statement(statement) for statement in self.statements]
        worst = max(judgements, key=lambda judgement: BEST_FIRST.index(judgement.verdict))
        if worst.verdict == "proved":
            worst = replace(worst, evidence=evidence_for_chain(judgement.evidence for judgement in judgements))
        worst = _with_test_inputs_stated(worst, question, has_quantities=bool(named))
        worst = _with_assumptions_stated(worst, question)
        return replace(worst, claim=self.text, name=self.name)

    def _judge_statement(self, statement: Statement) -> Judgement:
        """Judge one statement. It may hold, but is never proved, if one of its sums is not known to converge."""
        try:
            convergence = [converges(total, self.instances.general) for total in statement.sums]  # None if unknown
            if False in convergence:
                raise InputError(
                    "A sum in the claim diverges, because its terms decay too slowly for these eigenvalues."
                )
            is_provable = all(convergence)
            if statement.is_asymptotic:
                return judge_limit(statement, self.instances, is_provable)
            judgement = RelationJudge(statement, self.sample_sizes, self.instances, is_provable).judge()
            return _with_note_on_true_values(judgement, statement)
        except Refuted as refuted:
            return refuted.judgement
        except NoAnswerError as error:
            return Judgement("undecided", str(error))


def _why_not_under_test(names: set[str]) -> str | None:
    """Say why one of these quantities has no value under test inputs, or return None if they all have one."""
    for name in sorted(names):
        quantity = QUANTITIES[name]
        sources = [QUANTITIES[side] for side in quantity.between or [name]]
        if any(source.under_test is None for source in sources):
            return f"{name} has no value under the test inputs. {quantity.why_not_under_test}"
    return None


def _with_test_inputs_stated(judgement: Judgement, question: Question, has_quantities: bool) -> Judgement:
    """End the evidence with the part that the test inputs play in the claim, if there are any."""
    if question.test is None:
        return judgement
    if has_quantities:
        sentence = f"The errors in the claim are those of a learner that is {question.test.what}."
    else:
        sentence = "The test inputs play no part in this claim, since the eigenvalues are those of the training inputs."
    return replace(judgement, evidence=f"{judgement.evidence} {sentence}")


def _with_assumptions_stated(judgement: Judgement, question: Question) -> Judgement:
    """End the evidence with the assumptions, if there are any."""
    if not question.assumptions:
        return judgement
    assumed = listed(question.assumed_clauses)
    return replace(judgement, evidence=f"{judgement.evidence} It was assumed that {assumed}.")


def _refuse_unused_unknowns(pending: list[_PendingClaim]) -> None:
    """Raise InputError if a constant is to be found that no claim has. Some claims of several may well lack it."""
    used = {claim.unknown for claim in pending if claim.has_unknown}
    for claim in pending:
        if claim.unknown is not None and claim.unknown not in used:
            raise InputError(f"--find cannot look for {claim.unknown}, because no claim depends on it.")


def _with_note_on_true_values(judgement: Judgement, statement: Statement) -> Judgement:
    """Remind the reader of an undecided claim about `mse` or `risk` that only bounds on those are known."""
    if judgement.verdict != "undecided":
        return judgement
    sentences = []
    for name, quantity in QUANTITIES.items():
        if name in statement.quantity_names and quantity.between:
            lower, upper = quantity.between
            sentences.append(f"At a finite n, check knows only that {name} lies between {lower} and {upper}.")
    return replace(judgement, evidence=" ".join([*sentences, judgement.evidence]))


def _read_file(file: str, given: CallArguments) -> list[_PendingClaim]:
    """Read the claims in every table of a TOML file. An error is reported with the name or the number of its table."""
    solved: dict[str, Subject] = {}
    pending = []
    for number, table in enumerate(read_manuscript(file, _FILE_KEYS, given), start=1):
        try:
            pending += _read_claims(solved, **restated(table))
        except InputError as error:
            label = table.get("name", f"Check {number}")
            raise InputError(f"{label}: {error}") from None
    return pending


def _read_claims(
    solved: dict[str, Subject],
    kernel: ProblemLike | None = None,
    density: DensityLike | None = None,
    claim: ClaimsLike | None = None,
    find: str | None = None,
    name: str | None = None,
    n: NumbersLike | None = None,
    assume: AssumeLike | None = None,
    **keywords: Unpack[QuestionKeywords],
) -> list[_PendingClaim]:
    """Read one problem and the claims about it. `solved` keeps the spectra, so that tables of a file can share one."""
    named_claims = _named_claims(claim, name)
    if not named_claims:
        raise InputError('There is nothing to check. Give a claim, as in --claim "information <= sqrt(n)/2".')

    keywords.setdefault("noise_variance", NOISE_VARIANCE)  # a symbol, so that the claims are about all its values
    given_first_index = keywords.get("first_index", 0)
    if keywords.get("eigenvalues") is None:
        keywords.pop("first_index", None)  # it then only numbers the lambda_k of the claims
    else:
        keywords["first_index"] = given_first_index  # a formula for the eigenvalues counts k as the claims do

    texts = tuple(text for _, text in named_claims)
    first_index = whole_number(given_first_index, "The first index", 0, _LARGEST_FIRST_INDEX)
    # The claims go `beside` the problem, so that `set` may give a value to a name that only a claim has.
    instances = Instances(
        read=partial(Question.read, kernel, density, beside=texts, **keywords),
        values=formula.assigned(keywords.get("set")),
        method=keywords.get("method", "auto"),
        first_index=first_index,
        solved=solved,
        assume=assume,
    )
    sample_sizes = read_sample_sizes(n)
    unknown = read_unknown(find, instances)

    pending = []
    for label, text in named_claims:
        statements = read_claim(text, instances.general.question, is_n_given=n is not None, unknown=unknown)
        pending.append(_PendingClaim(str(label), text, statements, sample_sizes, instances, unknown))
    return pending


def _named_claims(claim: ClaimsLike | None, name: str | None) -> list[tuple[str, str]]:
    """Return the name and the text of each claim. One that has no name is called by its text."""
    if claim is None:
        return []
    if isinstance(claim, Mapping):
        return list(claim.items())
    texts = claim if isinstance(claim, list | tuple) else [claim]
    return [(name or text, text) for text in texts]

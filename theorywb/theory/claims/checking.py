"""The public `check`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from theorywb.base.errors import InputError, NoAnswerError, whole_number
from theorywb.base.isolation import isolated
from theorywb.formulas import formula
from theorywb.formulas.symbols import NOISE_VARIANCE
from theorywb.model.aliases import AssignmentsLike, KernelLike, NumberLike, NumbersLike, TruthLike
from theorywb.model.arguments import ProblemLike, restated, takes_a_problem
from theorywb.model.keywords import (
    CurveAndMethodKeywords,
    DensityLike,
    QuestionKeywords,
    keyword_names,
    question_keywords,
)
from theorywb.spectra.subject import Subject
from theorywb.theory.claims.axis import Axis
from theorywb.theory.claims.instances import Instances
from theorywb.theory.claims.limits import judge_limit
from theorywb.theory.claims.manuscript import read_manuscript
from theorywb.theory.claims.relations import Relation
from theorywb.theory.claims.statement import Statement, read_claim, read_counts
from theorywb.theory.claims.verdicts import BEST_FIRST, Judgement, Refuted, Verdicts
from theorywb.theory.question import Question
from theorywb.theory.user_formulas.convergence import converges

# One claim, a list of claims, or claims by name.
ClaimsLike = str | list[str] | tuple[str, ...] | Mapping[str, str]

# The keys of a table in a file of claims. Such a file cannot hold a Gram matrix, and `check` takes no likelihood.
_KEYS = {"name", "claim", "kernel", "density", "n", *keyword_names(QuestionKeywords)} - {"gram", "likelihood"}


@isolated
@takes_a_problem
def check(
    kernel: ProblemLike | Path | None = None,
    density: DensityLike | None = None,
    *,
    claim: ClaimsLike | None = None,
    n: NumbersLike | None = None,
    noise_variance: NumberLike | None = None,
    ridge: NumberLike | None = None,
    truth: TruthLike | None = None,
    teacher: KernelLike | None = None,
    coefficients: NumbersLike | None = None,
    define: AssignmentsLike | None = None,
    set: AssignmentsLike | None = None,
    **options: Unpack[CurveAndMethodKeywords],
) -> Verdicts:
    """Judge a claim, a list of claims or a dictionary of named ones; or, given a .toml file, all of its claims.

    A claim relates two formulas in the quantities, lambda_k, logdet(z) and sum(…), by ==, <=, <, >=, > or ~; or it
    gives an order, as in "information == Theta(sqrt(n))". It is about every value of each parameter that has none, and
    every whole n ≥ 1, unless `n` gives a list or a range such as "100..inf". The other arguments are those of `bounds`.

    >>> found = check("min(x, y)", "uniform(0, 1)", claim=["sum(lambda_k^2) == 1/6", "lambda_k ~ 1/k^2"])
    >>> [one.verdict for one in found.claims], bool(found)
    (['proved', 'refuted'], False)
    """
    given: dict[str, Any] = {"density": density, "claim": claim, "n": n, **question_keywords(locals())}
    given = {name: value for name, value in given.items() if value is not None}
    is_file = isinstance(kernel, Path) or isinstance(kernel, str) and kernel.lower().endswith(".toml")
    if is_file and claim is not None:
        raise InputError("Give either a file of claims or --claim, and not both.")
    solved: dict[str, Subject] = {}
    pending: list[Callable[[], Judgement]] = []
    tables = read_manuscript(str(kernel), _KEYS, given) if is_file else [{"kernel": kernel, **given}]
    for j, table in enumerate(tables, 1):
        try:
            pending += _read(solved, **(restated(table) if is_file else table))
        except InputError as error:
            raise (InputError(f"{table.get('name', f'Check {j}')}: {error}") if is_file else error) from None
    return Verdicts([judge() for judge in pending])


def _read(
    solved: dict[str, Subject],
    kernel: ProblemLike | None = None,
    density: DensityLike | None = None,
    claim: ClaimsLike | None = None,
    name: str | None = None,
    n: NumbersLike | None = None,
    **keywords: Unpack[QuestionKeywords],
) -> Iterator[Callable[[], Judgement]]:
    """Every claim is read before any is judged."""
    named = _named_claims(claim, name)
    if not named:
        raise InputError('There is nothing to check. Give a claim, as in --claim "information <= sqrt(n)/2".')
    keywords.setdefault("noise_variance", NOISE_VARIANCE)
    first_index = keywords.get("first_index", 0)
    if keywords.get("eigenvalues") is None:
        keywords.pop("first_index", None)  # it then only numbers the lambda_k of the claims
    else:
        keywords["first_index"] = first_index
    texts = tuple(text for _, text in named)
    read = partial(Question.read, kernel, density, beside=texts, **keywords)
    first = whole_number(first_index, "The first index", 0, 10**6)
    instances = Instances(read, formula.assigned(keywords.get("set")), keywords.get("method", "auto"), first, solved)
    counts = read_counts(n)
    for label, text in named:
        links = read_claim(text, instances.general.question, in_counts=n is not None)
        yield partial(_judged, str(label), text, links, counts, instances)


def _named_claims(claim: ClaimsLike | None, name: str | None) -> list[tuple[str, str]]:
    """Return the name and the text of each claim. One that has no name is called by its text."""
    if claim is None:
        return []
    if isinstance(claim, Mapping):
        return list(claim.items())
    texts = claim if isinstance(claim, list | tuple) else [claim]
    return [(name or text, text) for text in texts]


def _judged(name: str, text: str, links: list[Statement], counts: Axis, instances: Instances) -> Judgement:
    """A chain such as a <= b <= c gets the verdict of its weakest link."""
    judgements = [_judged_link(link, counts, instances) for link in links]
    return replace(max(judgements, key=lambda one: BEST_FIRST.index(one.verdict)), claim=text, name=name)


def _judged_link(link: Statement, counts: Axis, instances: Instances) -> Judgement:
    try:
        are_convergent = [converges(total, instances.general) for total in link.sums]
        if False in are_convergent:
            raise InputError("A sum in the claim diverges: its terms fall too slowly for these eigenvalues.")
        if link.is_asymptotic:
            return judge_limit(link, instances, is_provable=all(are_convergent))
        return Relation(link, counts, instances, is_provable=all(are_convergent)).judged()
    except Refuted as refuted:
        return refuted.judgement
    except NoAnswerError as error:
        return Judgement("undecided", str(error))

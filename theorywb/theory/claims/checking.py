"""The public `check`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from theorywb.base.errors import InputError, NoAnswerError, whole_number
from theorywb.base.isolation import isolated
from theorywb.formulas import formula
from theorywb.formulas.symbols import NOISE_VARIANCE
from theorywb.model.arguments import OF_SPECTRA, restated, takes_a_problem
from theorywb.model.reading import KEYWORDS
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

_OF_A_LEARNER = ("noise_variance", "ridge", "truth", "teacher", "coefficients", "define")
_KEYS = (
    "name",
    "claim",
    "kernel",
    "density",
    "n",
    "set",
    "method",
    "eigenvalues",
    "first_index",
    *_OF_A_LEARNER,
    *KEYWORDS,
)


@isolated
@takes_a_problem(*OF_SPECTRA)
def check(
    kernel: Any = None,
    density: Any = None,
    *,
    claim: Any = None,
    n: Any = None,
    noise_variance: Any = None,
    ridge: Any = None,
    truth: Any = None,
    teacher: Any = None,
    coefficients: Any = None,
    define: Mapping[str, Any] | None = None,
    set: Mapping[str, Any] | None = None,
    **options: Any,
) -> Verdicts:
    """Judge a claim, a list of claims or a dictionary of named ones; or, given a .toml file, all of its claims.

    A claim relates two formulas in the quantities, lambda_k, logdet(z) and sum(…), by ==, <=, <, >=, > or ~; or it
    gives an order, as in "information == Theta(sqrt(n))". It is about every value of each parameter that has none, and
    every whole n ≥ 1, unless `n` gives a list or a range such as "100..inf". The other arguments are those of `bounds`.

    >>> found = check("min(x, y)", "uniform(0, 1)", claim=["sum(lambda_k^2) == 1/6", "lambda_k ~ 1/k^2"])
    >>> [one.verdict for one in found.claims], bool(found)
    (['proved', 'refuted'], False)
    """
    learner = dict(zip(_OF_A_LEARNER, (noise_variance, ridge, truth, teacher, coefficients, define), strict=True))
    given = {"density": density, "claim": claim, "n": n, "set": set, **learner, **options}
    given = {name: value for name, value in given.items() if value is not None}
    is_file = isinstance(kernel, Path) or isinstance(kernel, str) and kernel.lower().endswith(".toml")
    if is_file and claim is not None:
        raise InputError("Give either a file of claims or --claim, and not both.")
    solved: dict[str, Subject] = {}
    pending: list[Callable[[], Judgement]] = []
    for j, table in enumerate(read_manuscript(kernel, _KEYS, given) if is_file else [{"kernel": kernel, **given}], 1):
        try:
            pending += _read(solved, **(restated(table) if is_file else table))
        except InputError as error:
            raise (InputError(f"{table.get('name', f'Check {j}')}: {error}") if is_file else error) from None
    return Verdicts([judge() for judge in pending])


def _read(
    solved: dict[str, Subject],
    kernel: Any = None,
    density: Any = None,
    claim: Any = None,
    name: str | None = None,
    n: Any = None,
    noise_variance: Any = NOISE_VARIANCE,
    set: Mapping[str, Any] | None = None,
    method: str = "auto",
    first_index: int = 0,
    **options: Any,
) -> Iterator[Callable[[], Judgement]]:
    """Every claim is read before any is judged."""
    listed = claim if isinstance(claim, list | tuple | Mapping) else [] if claim is None else [claim]
    named = [*listed.items()] if isinstance(listed, Mapping) else [(name or text, text) for text in listed]
    if not named:
        raise InputError('There is nothing to check. Give a claim, as in --claim "information <= sqrt(n)/2".')
    options |= {"first_index": first_index} if options.get("eigenvalues") is not None else {}
    texts = tuple(text for _, text in named)
    read = partial(Question.read, kernel, density, noise_variance=noise_variance, beside=texts, **options)
    first = whole_number(first_index, "The first index", 0, 10**6)
    instances, counts = Instances(read, formula.assigned(set), method, first, solved), read_counts(n)
    for label, text in named:
        links = read_claim(text, instances.general.question, in_counts=n is not None)
        yield partial(_judged, str(label), text, links, counts, instances)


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

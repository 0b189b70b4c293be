"""What is asked of a known problem, and how the answers are scored.

A question takes the spectrum, the known problem and a setting. It yields a `Miss` for each number of the answer,
and a `Gap` for each part of the answer that is missing or cannot be compared with the truth.
"""

import traceback
import warnings
from dataclasses import dataclass
from typing import NamedTuple

import mpmath as mp
import numpy as np
import truths

import theorywb as tw
from awkward.known import BUILDING_DIGITS, TOP, Known, pick, size, text
from theorywb.base.estimate import STANDARD_ERRORS

WRONG = 3  # reported errors
_TRUTH_ERROR = 1e-17  # relative
_SUPREMUM_SLACK = 1e-6  # by which a proved supremum may exceed the true one
_DIGITS = 50


class Miss(NamedTuple):
    ratio: float  # of the true error to the reported one
    what: str


class Gap(NamedTuple):
    """A part of an answer that was not compared with the truth."""

    part: str
    refusal: str | None = None  # the reason for a refusal; None if the package does not promise this part


class Setting(NamedTuple):
    n: int
    noise: str


class Outcome(NamedTuple):
    verdict: str  # covered, uncovered, wrong, refused or crashed
    ratio: float
    what: str


def _miss(name, value, error, truth, slack=0):
    with mp.workdps(_DIGITS):
        value, error = mp.mpf(value), mp.mpf(error)
        gap = max(0, value - truth * (1 + slack), truth - value) - _TRUTH_ERROR * abs(truth)
        ratio = mp.inf if mp.isnan(value + error) else 0 if gap <= 0 else gap / error if error else mp.inf
        return Miss(float(ratio), f"{name} is {mp.nstr(value, 17)} ± {mp.nstr(error, 2)}, truly {mp.nstr(truth, 17)}")


def _room(found):
    """How far the truth may lie from an Estimate. A standard error counts several times, as in every comparison."""
    return found.error * (STANDARD_ERRORS if found.error_kind == "standard_error" else 1)


def _claim(holds, what):
    return Miss(0.0 if holds else float("inf"), what)


def _require_a_digit(name, found):
    if found.error >= abs(found.value):
        raise tw.NoAnswerError(f"{name} has no correct digit: {found}")


def _has_density(known):
    """Without a density there are no local bounds, and there may be no upper bound on the error at all."""
    return known.call.get("density") is not None


def _slope(known, z):
    return truths.derivatives(known, z)[1]


def eigenvalues(spectrum, known, setting):
    found = spectrum.eigenvalues(TOP)
    with mp.workdps(_DIGITS):
        true = known.eigenvalues()
    for k, one in enumerate(found):
        yield _miss(f"eigenvalue {k}", one.value, _room(one), true[k] if k < len(true) else 0)
    if spectrum.rank is not None and known.rank is not None:
        yield _claim(spectrum.rank == known.rank, f"the rank is {spectrum.rank}, truly {known.rank}")
    elif known.rank not in (None, mp.inf):
        yield Gap("finite rank")
    _require_a_digit("eigenvalue 0", found[0])


def _compare_bounds(spectrum, setting, true, **options):
    curves = tw.bounds(spectrum, n=[setting.n], noise_variance=setting.noise, quantities=list(true), **options)
    for name, truth in true.items():
        found = curves[name]  # raises NoAnswerError if the quantity is missing
        yield _miss(name, found.value[0], _room(found[0]), truth, _SUPREMUM_SLACK * (name == "mse_upper_leave_one_out"))
    _require_a_digit(first := next(iter(true)), curves[first][0])


def _leave_one_out(known, n, s):
    return (1 + known.variances[1] / s) * _slope(known, (n + 1) / s)


def sums(spectrum, known, setting):
    with mp.workdps(_DIGITS):
        n, s = setting.n, mp.mpf(setting.noise)
        logdet, slope, _ = truths.derivatives(known, n / s)
        true = {"information": logdet / 2, "mse_lower": slope}
        if known.variances[1]:
            true["mse_upper_leave_one_out"] = _leave_one_out(known, n, s)
    yield from _compare_bounds(spectrum, setting, true)
    local = tw.bounds(spectrum, n=setting.n, noise_variance=setting.noise, quantities="mse_upper_local,risk_lower")
    if _has_density(known):
        for name, reason in local.reasons.items():
            yield Gap(name, reason)
    if "mse_upper_local" not in local.reasons:
        upper = local["mse_upper_local"]
        with mp.workdps(_DIGITS):
            floor = _slope(known, (n + 1) / s)
        yield _claim(upper.value[0] + upper.error[0] >= floor, f"mse_upper_local is {upper}, below {floor}")
    if "risk_lower" not in local.reasons:
        lower = local["risk_lower"]
        yield _claim(lower.value[0] - lower.error[0] <= logdet / 2, f"risk_lower is {lower}, above {logdet / 2}")


def truth_sums(spectrum, known, setting):
    with mp.workdps(_DIGITS):
        s = mp.mpf(setting.noise)
        z = setting.n / s
        squared = mp.diff(lambda w: w * known.resolvent(w), 2 * z, h=z * mp.mpf(10) ** -12)  # Σθ²/(1 + 2zλ)²
        true = {
            "truth_risk_upper": (known.logdet(z) + z * known.resolvent(z)) / 2,
            "truth_gibbs_squared_lower": (_slope(known, 2 * z) + squared) / (4 * s),
        }
    yield from _compare_bounds(spectrum, setting, true, truth=known.truth)


def rate(spectrum, known, setting):
    """A derived rate is compared with the true one at two huge n. A fit speaks only for its own range."""
    found = tw.rate(spectrum, noise_variance=1, quantity="information")["information"]
    if found.basis == "none":
        raise tw.NoAnswerError("no rate was found")
    if found.basis != "derived":
        yield Gap("derived rate")
        return
    order = max(term[1:] for term in known.growth)
    constant = mp.fsum(term[0] for term in known.growth if term[1:] == order) / 2
    for n in (10**30, 10**300):
        value = str(found.leading.evalf(30, subs=dict.fromkeys(found.leading.free_symbols, n)))
        with mp.workdps(_DIGITS):
            ratio = mp.mpf(value) / (constant * mp.mpf(n) ** order[0] * mp.log(n) ** order[1])
        law = f"{mp.nstr(constant, 12)} n^{mp.nstr(mp.mpf(order[0]), 6)} log^{order[1]} n"
        yield _miss(f"the derived rate {found.leading} over {law}", ratio, found.relative_error or 1e-12, 1)


def _upper_bound(known, n, s):
    """The least bound from the spectrum; or, without the c_k or the supremum, a number that it cannot be below."""
    least, largest = known.variances
    if known.modes:
        projection = mp.fsum(v * (c + s - v) / ((n - 1) * v + s + c) for v, c in known.modes())
        reached = max(c for _, c in known.modes())
    else:
        slope = _slope(known, max(n - 1, mp.mpf(10) ** -9) / (s + least))
        projection, reached = max(slope - (known.trace - slope) / max(n - 1, 1e-9), _slope(known, n / s)), known.trace
    return min(known.trace, projection, (1 + (largest or reached) / s) * _slope(known, (n + 1) / s))


def samples(spectrum, known, setting):
    with mp.workdps(_DIGITS):
        s = mp.mpf(setting.noise)
        target = mp.nstr(_slope(known, setting.n / s), 3)
    found = tw.samples(spectrum, mse=target, noise_variance=setting.noise)
    local = tw.bounds(spectrum, n=found.at_most or 1, noise_variance=setting.noise, quantities="mse_upper_local")
    with mp.workdps(_DIGITS):
        goal, misses = mp.mpf(target), []
        if found.at_least:
            before = _slope(known, (found.at_least - 1) / s) if found.at_least > 1 else known.trace
            what = f"at_least is {found.at_least} for mse={target}, and before it mse_lower is {mp.nstr(before, 17)}"
            misses.append(_claim(before > goal * (1 - mp.mpf(_TRUTH_ERROR)), what))
        if found.at_least is None:
            misses.append(Gap("at_least", "samples gave no lower bound"))
        if found.at_most is None:
            misses.append(Gap("at_most", "samples gave no upper bound" if _has_density(known) else None))
        else:
            upper = _upper_bound(known, found.at_most, s) if found.at_most else known.trace
            if found.at_most and not local.reasons:
                upper = min(upper, max(local["mse_upper_local"].value[0], _slope(known, found.at_most / s)))
            what = f"at_most is {found.at_most} for mse={target}, where mse_upper is at least {mp.nstr(upper, 17)}"
            misses.append(_claim(upper <= goal * (1 + mp.mpf(_TRUTH_ERROR)), what))
    yield from misses


# Each with what it needs to know, and its weight in the choice.
QUESTIONS = [
    (eigenvalues, "eigenvalues", 3),
    (sums, "logdet", 4),
    (rate, "growth", 2),
    (samples, "logdet", 1),
    (truth_sums, "truth", 1000),
]


def choose_questions(rng, known):
    """One question or two, at a z that resolves the top of the spectrum or one of its hidden scales."""
    possible = [question for question, needs, times in QUESTIONS if getattr(known, needs) for _ in range(times)]
    chosen = dict.fromkeys(pick(rng, *possible) for _ in range(pick(rng, 1, 1, 2)))
    if known.logdet is None:
        return [(question, None) for question in chosen]
    scale = pick(rng, known.trace, pick(rng, known.trace, *known.scales))
    noise = mp.mpf(mp.nstr(size(rng, 1e-3, 1) * max(scale, min(known.trace, 1)), 3))
    n = max(2, int(mp.mpf(mp.nstr(noise * size(rng, 10, 1e5) / scale, 3))))
    return [(question, Setting(n, text(noise))) for question in chosen]


@dataclass(frozen=True)
class Draw:
    known: Known
    questions: list

    @classmethod
    def of(cls, family, seed):
        """Draw a problem of the family, and questions about it. The draw depends on no other family."""
        rng = np.random.default_rng(seed)
        with mp.workdps(BUILDING_DIGITS):
            known = family(rng)
            return cls(known, choose_questions(rng, known))

    def __str__(self):
        given = {name: value for name, value in self.known.call.items() if value is not None}
        call = ", ".join(f"{name}={_written(value)}" for name, value in given.items())
        asked = " and ".join(question.__name__ for question, _ in self.questions)
        truth = f", truth={self.known.truth!r}" if self.known.truth else ""
        return f"spectrum({call}): {asked}, {self.questions[0][1]}{truth}"

    def _findings(self):
        """Yield the misses and the gaps of every question. A refusal ends only the question that met it."""
        try:
            spectrum = tw.spectrum(**self.known.call)
        except (tw.InputError, tw.NoAnswerError) as error:
            yield Gap("spectrum", f"{type(error).__name__}: {error}")
            return
        for question, setting in self.questions:
            try:
                yield from question(spectrum, self.known, setting)
            except (tw.InputError, tw.NoAnswerError) as error:
                yield Gap(question.__name__, f"{type(error).__name__}: {error}")

    def examine(self):
        """Return the outcome, and the names of the parts that were not compared with the truth.

        A wrong number outweighs a refusal, and a draw of which any part is refused is not covered.
        """
        try:
            with warnings.catch_warnings(action="ignore", category=tw.Notice):
                findings = list(self._findings())
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            return Outcome("crashed", float("inf"), f"{error!r} at {where.filename}:{where.lineno}"), set()

        worst = max((finding for finding in findings if isinstance(finding, Miss)), default=Miss(0.0, ""))
        gaps = [finding for finding in findings if isinstance(finding, Gap)]
        refusals = [f"{gap.part}: {gap.refusal}" for gap in gaps if gap.refusal is not None]
        if worst.ratio > WRONG:
            outcome = Outcome("wrong", *worst)
        elif worst.ratio > 1:
            outcome = Outcome("uncovered", *worst)
        elif refusals:
            outcome = Outcome("refused", worst.ratio, "; ".join(refusals))
        else:
            outcome = Outcome("covered", *worst)
        return outcome, {gap.part for gap in gaps}

    def score(self):
        """Return the outcome alone."""
        outcome, _ = self.examine()
        return outcome


def _written(value):
    if not hasattr(value, "tolist"):
        return repr(value)
    rows = value.tolist()
    distinct = list(dict.fromkeys(rows))
    return f"np.repeat({distinct}, {[rows.count(row) for row in distinct]})"

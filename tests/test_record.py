"""The regression check, benchmarks/record.py, must notice each kind of planted regression and pass each improvement."""

import os
import sys
from pathlib import Path

import pytest

import theorywb as tw

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))

import record  # noqa: E402
from recorded import baseline  # noqa: E402
from recorded.facts import FAILURE, Failure, Grade, Leading, Number, Plain  # noqa: E402
from recorded.questions import all_questions  # noqa: E402

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="each question is asked in a forked process")

VALUE = Number("0.5", "1e-6", "estimate")
SIMULATED = Number("0.5", "0.01", "standard_error")
OF_ROWS = Number("0.5", "0.1", "sample")
TINY = Number("1.00000000000000000000000000000001e-450", "1e-490", "bound")
DERIVED = Leading("sqrt(n/s)*log(n/s)/2", "0", "derived", "proved")
FITTED = Leading("0.5*n**0.6667", "0.01", "fitted", "unproved")
REFUSAL = {FAILURE: Failure("refused", "There is no answer.")}
CRASH = {FAILURE: Failure("crashed", "ZeroDivisionError()")}


def verdict(word):
    return Grade("verdict", word)


def changes(old, new):
    return list(baseline.compare({"question": old}, {"question": new}))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (VALUE, VALUE._replace(value="0.500003"), "the value"),
        (VALUE, VALUE._replace(value="nan"), "the value"),
        (TINY, TINY._replace(value="1.00000000000000000000000000000002e-450"), "the value"),
        (SIMULATED, SIMULATED._replace(value="0.56"), "the value"),
        (OF_ROWS, OF_ROWS._replace(value="0.505"), "the value"),
        (Plain("3", "0"), Plain("4", "0"), "the value"),
        (Plain("inf", "0"), Plain("177", "2"), "the value"),
        (Plain("1.5", "0.01"), Plain("1.52", "1"), "the value"),
        (VALUE, VALUE._replace(error="2e-6"), "the error grew"),
        (VALUE, VALUE._replace(error="inf"), "the error grew"),
        (TINY, TINY._replace(error="3e-490"), "the error grew"),
        (VALUE._replace(error="0"), VALUE, "the error grew"),
        (VALUE._replace(kind="bound"), VALUE, "error kind"),
        (VALUE, VALUE._replace(kind="standard_error"), "error kind"),
        (Grade("method", "exact"), Grade("method", "numeric"), "method"),
        (verdict("proved"), verdict("holds"), "verdict"),
        (verdict("holds"), verdict("undecided"), "verdict"),
        (verdict("refuted"), verdict("undecided"), "verdict"),
        (verdict("refuted"), verdict("proved"), "opposite"),
        (verdict("holds"), verdict("refuted"), "opposite"),
        (DERIVED, DERIVED._replace(basis="fitted"), "basis"),
        (DERIVED, DERIVED._replace(proof="unproved"), "proof"),
        (DERIVED, DERIVED._replace(relative_error="1e-8"), "the error grew"),
        (DERIVED, DERIVED._replace(formula="0.500001*sqrt(n/s)*log(n)"), "leading term"),
        (DERIVED, DERIVED._replace(formula="sqrt(n*s)*log(n)/2"), "leading term"),
        (DERIVED, DERIVED._replace(formula="sqrt(n/s)*log(n)/log(log(n))/2"), "leading term"),
        (DERIVED, DERIVED._replace(formula="-sqrt(n/s)*log(n)/2"), "leading term"),
        (FITTED, FITTED._replace(formula="0.52*n**0.6667"), "leading term"),
        (FITTED, FITTED._replace(formula="0.5*n**0.67"), "leading term"),
        (VALUE, Plain("0.5", "0"), "became"),
    ],
)
def test_a_planted_regression_is_noticed(old, new, cause):
    (change,) = changes({"part": old}, {"part": new})
    assert change.is_regression
    assert change.text.startswith("question: part: ")
    assert cause in change.text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (VALUE, Number("0.5000015", "1.9e-6", "estimate")),
        (SIMULATED, SIMULATED._replace(value="0.55")),
        (OF_ROWS, OF_ROWS._replace(value="0.5001")),
        (Plain("inf", "0"), Plain("inf", "0")),
        (DERIVED, DERIVED._replace(formula="sqrt(n)*log(n)/sqrt(4*s)")),
        (FITTED, FITTED._replace(formula="0.503*n**(2/3)")),
    ],
)
def test_the_same_answer_in_another_form_is_no_change(old, new):
    assert changes({"part": old}, {"part": new}) == []


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        ({"part": VALUE}, {"part": VALUE._replace(error="1e-9")}),
        ({"part": VALUE}, {"part": VALUE._replace(kind="bound")}),
        ({"part": verdict("undecided")}, {"part": verdict("refuted")}),
        ({"part": FITTED}, {"part": Leading("n**(2/3)/2", "0", "derived", "proved")}),
        ({"part": VALUE}, {"part": VALUE, "null before": VALUE}),
        (REFUSAL, {"part": VALUE}),
    ],
)
def test_an_improvement_passes_and_its_undoing_fails(worse, better):
    assert {change.is_regression for change in changes(worse, better)} == {False}
    assert {change.is_regression for change in changes(better, worse)} == {True}


def test_a_refusal_may_be_reworded_but_may_not_become_a_crash():
    assert changes({FAILURE: Failure("refused")}, REFUSAL) == []
    assert [change.is_regression for change in changes(REFUSAL, CRASH)] == [True]


def good():
    return {'λ\'s "value"': VALUE, "rate": DERIVED}


def shifted():
    return good() | {"rate": DERIVED._replace(formula="n")}


def refusing():
    raise tw.NoAnswerError("There is no answer.")


def crashing():
    raise ZeroDivisionError


def dying():
    os._exit(1)


@pytest.fixture
def run(tmp_path):
    """Run the command with a baseline of its own, in which the questions `first` and `second` have good answers."""

    def command(*arguments, **questions):
        return record.main(["--baseline", str(tmp_path / "baseline.toml"), *map(str, arguments)], questions)

    assert command("--update", first=good, second=good) == 0
    return command


@pytest.mark.parametrize("second", [shifted, refusing, crashing, dying])
def test_the_exit_status_tells_of_a_regression_in_a_chosen_question(run, capsys, second):
    capsys.readouterr()
    assert run("--jobs", 2, first=good, second=second) == 1
    assert "WORSE   second: " in capsys.readouterr().out
    assert run("first", first=good, second=second) == 0


def test_a_question_missing_on_either_side_fails(run):
    assert run(first=good, second=good) == 0
    assert run(first=good) == 1
    assert run(first=good, second=good, third=good) == 1
    with pytest.raises(SystemExit, match="2"):
        run("thrid", first=good, second=good)


def test_an_update_changes_the_chosen_questions_alone_and_never_stores_a_crash(run):
    assert run("--update", "second", first=shifted, second=shifted) == 0
    assert run("--update", first=crashing, second=good) == 1
    assert run(first=good, second=shifted) == 0


def test_answers_that_were_kept_are_not_asked_for_again(run, tmp_path):
    kept = tmp_path / "answers.toml"
    assert run("--answers", kept, "first", first=good, second=good) == 0
    assert run("--answers", kept, first=crashing, second=good) == 0
    assert baseline.read(kept) == {"first": good(), "second": good()}


def test_the_baseline_has_every_question_and_no_failure():
    stored = baseline.read(record.BASELINE)
    assert stored.keys() == all_questions().keys()
    assert [question for question, answer in stored.items() if FAILURE in answer] == []


@pytest.mark.slow
def test_a_real_question_of_each_kind_agrees_with_the_baseline():
    words = ["exact bridge", "symbolic wiener", "claims given", "target given", "simulated rows", "data curve: fit"]
    assert record.main(words, all_questions()) == 0

from dataclasses import replace

import awkward
import mpmath as mp
import pytest
import truths
from awkward import markov, questions, sequences
from awkward.known import TOP, Known, scaled

import theorywb as tw

FAMILIES = {family.__name__: family for family, _ in awkward.FAMILIES}

# The seeds with which each family is drawn. A family that is not listed here is drawn with the seed 0.
SEEDS = {
    "textbook": [0],
    "shifted": [1],
    "far_normal_modes": [2],
    "faint_periodic_term": [3],
    "blocks": [4],
    "wiener_with_a_step": [5],
    "stepped_truth": [6],
    "uneven_density": [7],
    "rough_window": [8],
    "fold": [9],
    "smooth_warp": [10],
    "features_in_the_kernel": [11],
    "features_in_the_density": [12],
    "features_in_the_truth": [13, 263, 687],  # the last two need the flank of a narrow bump to be resolved
    "product": [14],
    "box_of_finite_rank": [15],
    "box_with_a_change_point": [16],
    "sphere_with_a_peak": [17],
    "circle_with_a_ring": [18],
    "given_with_a_bump": [19],
    "given_with_a_step": [20],
    "given_with_a_faint_tail": [21],
    "trend_on_large_inputs": [22],
    "rows_with_a_rare_feature": [23],
}
DRAWS = [(name, seed) for name in FAMILIES for seed in SEEDS.get(name, [0])]

# No draw may be refused. These alone lack a part of an answer that the package does not promise.
MISSING_PARTS = {
    ("fold", 9): {"derived rate"},  # no law is known for a folded kernel, so its rate is fitted
    ("given_with_a_faint_tail", 21): {"at_most"},  # an upper bound needs K(x, x)
}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "seed"), DRAWS)
def test_every_question_of_a_draw_is_answered_within_its_error(name, seed):
    draw = questions.Draw.of(FAMILIES[name], seed)
    outcome, missing = draw.examine()
    assert outcome.verdict == "covered", f"{draw} -> {outcome.what}"
    assert missing == MISSING_PARTS.get((name, seed), set()), str(draw)


def test_every_pin_belongs_to_a_draw():
    assert SEEDS.keys() <= FAMILIES.keys()
    assert MISSING_PARTS.keys() <= set(DRAWS)


def wiener():
    return markov.process({"kernel": "min(x, y)", "density": "uniform(0, 1)"}, [(1, 1)])


def test_a_refused_question_is_named_and_does_not_hide_a_later_wrong_answer():
    def refusing(spectrum, known, setting):
        raise tw.NoAnswerError("There is no answer.")

    asked = [(refusing, None), (questions.eigenvalues, None)]
    outcome, missing = questions.Draw(wiener(), asked).examine()
    assert (outcome.verdict, missing) == ("refused", {"refusing"})
    assert questions.Draw(scaled(wiener(), mp.mpf(0.999)), asked).score().verdict == "wrong"


def test_a_draw_is_not_covered_if_a_part_of_an_answer_is_missing(monkeypatch):
    samples = tw.samples
    monkeypatch.setattr(tw, "samples", lambda *given, **options: replace(samples(*given, **options), at_most=None))
    outcome, missing = questions.Draw(wiener(), [(questions.samples, questions.Setting(100, "0.1"))]).examine()
    assert (outcome.verdict, missing) == ("refused", {"at_most"})


@pytest.mark.parametrize("question", [questions.eigenvalues, questions.sums, questions.rate, questions.samples])
def test_a_slightly_different_truth_is_noticed(question):
    known = wiener()
    asked = [(question, questions.Setting(10**4, "0.1"))]
    assert questions.Draw(known, asked).score().verdict == "covered"
    assert questions.Draw(scaled(known, mp.mpf(0.999)), asked).score().verdict == "wrong"


def test_refusals_and_crashes_are_told_apart():
    asked = [(questions.eigenvalues, None)]
    assert (
        questions.Draw(Known({"kernel": "x - y", "density": "uniform(0, 1)"}, list, None), asked).score()[0]
        == "refused"
    )
    assert questions.Draw(Known({"eigenvalues": "1"}, None, None), asked).score().verdict == "crashed"


def test_transfer_matrices_against_the_textbook():
    with mp.workdps(50):
        known = markov.process({}, [(0.25, 1), (0.75, 3)], beta := mp.mpf(3))
        eigenvalues, logdet = truths.exponential_spectrum(beta)
        assert abs(known.logdet(1000) / logdet(1000) - 1) < 1e-40
        assert all(abs(a / b - 1) < 1e-18 for a, b in zip(known.eigenvalues(), eigenvalues()[:TOP], strict=True))


@pytest.mark.parametrize("z", [1, 1e8, 1e20])
def test_the_summation_rule_against_a_closed_form(z):
    with mp.workdps(50):
        total = sequences.logdet_of(sequences.series(lambda k: k**-2, 1), z)
        assert abs(total / mp.log(mp.sinh(w := mp.pi * mp.sqrt(z)) / w) - 1) < 1e-18

"""Claims under test inputs are judged on the values under those inputs.

For the Wiener kernel on [0, 1] with z = n/s, `mse_lower` is tanh(√z)/√z at the point 1, and half of that under the
training density. At a point a > 1 it is larger by a − 1.
"""

import pytest

import theorywb as tw

UNIT = "uniform(0, 1)"


def judged(claim, test_density="point(1)", n="1..1000", **options):
    verdicts = tw.check("wiener", UNIT, claim=claim, test_density=test_density, n=n, noise_variance=1, **options)
    return verdicts.claims[0]


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("mse_lower == tanh(sqrt(n))/sqrt(n)", "holds"),
        ("mse_lower == tanh(sqrt(n))/(2*sqrt(n))", "refuted"),
        ("mse_lower <= 1/(2*sqrt(n))", "refuted"),
        ("mse_lower >= 0.7/sqrt(n)", "holds"),
        ("mse_lower == sum(lambda_k/(1 + n*lambda_k))", "refuted"),
        ("mse <= 1.05*mse_lower", "undecided"),
        ("mse <= 0.6/sqrt(n)", "refuted"),
        ("mse <= 0.9*mse_lower", "refuted"),
        ("mse <= 2/sqrt(n)", "holds"),
        ("mse_lower <= mse <= mse_upper", "proved"),
        ("mse_lower <= mse_upper", "holds"),
        ("mse_lower <= mse_lc", "holds"),
    ],
)
def test_a_claim_about_the_error_is_judged_at_the_test_point(claim, verdict):
    judgement = judged(claim)
    assert judgement.verdict == verdict
    assert "tested on point(1)" in judgement.evidence


@pytest.mark.parametrize("claim", ["information <= sqrt(n)/2", "risk <= information", "effective_dimension >= 0"])
def test_a_quantity_that_does_not_carry_over_leaves_the_claim_undecided(claim):
    judgement = judged(claim)
    assert judgement.verdict == "undecided"
    assert "training inputs alone" in judgement.evidence


@pytest.mark.parametrize("claim", ["lambda_k <= 1/(pi*(k + 1/2))^2", "logdet(z) <= sqrt(z)", "sum(lambda_k) == 1/2"])
def test_the_eigenvalues_are_still_those_of_the_training_inputs(claim):
    judgement = judged(claim, n=None)
    assert judgement.verdict == "proved"
    assert "play no part" in judgement.evidence


def test_a_definition_uses_the_test_inputs():
    assert judged("scaled <= 0.6", define={"scaled": "sqrt(n)*mse_lower"}).verdict == "refuted"


def test_the_best_constant_is_that_at_the_test_point():
    assert judged("mse_lower <= C/sqrt(n)", find="C", n=[4, 100]).constant.value == pytest.approx(1, rel=1e-4)
    assert judged("1/sqrt(n) <= C*mse_lower", find="C", n=100).constant.value == pytest.approx(1, rel=1e-4)


def test_a_parameter_of_the_test_inputs_is_searched():
    refuted = judged("mse_lower <= 2", "point(a)", n=100)
    assert refuted.verdict == "refuted"
    assert judged("mse_lower <= 0.11", "point(a)", n=100, assume="0.1 <= a <= 1").verdict == "holds"
    assert judged("mse_lower <= 0.09", "point(a)", n=100, assume="0.1 <= a <= 1").verdict == "refuted"
    assert judged("mse_lower == a - 1 + tanh(10)/10", "point(a)", n=100, set={"a": 3}).verdict == "holds"


def test_a_manuscript_passes_its_test_inputs_down_to_the_tables(tmp_path):
    (tmp_path / "rows.csv").write_text("x\n1\n3\n")
    (tmp_path / "claims.toml").write_text(
        """
        kernel = "wiener"
        density = "uniform(0, 1)"
        noise_variance = 1
        n = 100
        test_density = "point(1)"

        [[check]]
        claim = "0.099 < mse_lower < 0.101"

        [[check]]
        test_data = "rows.csv"
        claim = "1.099 < mse_lower < 1.101"

        [[check]]
        test_density = "1"
        test_domain = [1, 2]
        claim = "0.599 < mse_lower < 0.601"

        [[check]]
        eigenvalues = [1]
        claim = "mse_lower == 1/101"
        """
    )
    assert [judgement.passed for judgement in tw.check(tmp_path / "claims.toml").claims] == [True] * 4
    overridden = tw.check(tmp_path / "claims.toml", test_data=[2.0, 3.0])
    assert [judgement.passed for judgement in overridden.claims] == [False, True, True, True]


@pytest.mark.parametrize("test_density", [None, "point(0.5)"])
def test_a_claim_just_outside_the_bounds_is_decided_however_far_apart_they_are(test_density):
    """After one sample with little noise, the error of the Wiener process is between 0.049 and its prior value 0.5."""
    problem = {"test_density": test_density, "noise_variance": 0.01, "n": 1}
    verdicts = tw.check("wiener", "uniform(0, 1)", claim=["mse <= 0.045", "mse <= 0.51", "mse <= 0.1"], **problem)
    below, above, between = verdicts.claims
    assert (below.verdict, above.passed, between.verdict) == ("refuted", True, "undecided")

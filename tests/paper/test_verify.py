from dataclasses import replace

import numpy as np
import pytest
import sympy as sp

import theorywb as tw
from theorywb.base.estimate import Estimate
from theorywb.output.curves import Row
from theorywb.paper import audit, examples, integrals
from theorywb.paper.claims import gibbs, risk, worked
from theorywb.paper.evidence import AuditCheck, Evidence, grows_from_zero, identity, nonnegative
from theorywb.paper.numerical_checks import agree, below
from theorywb.theory.quantities.catalogue import QUANTITIES

TRUE, FALSE = AuditCheck("true", "exact", True), AuditCheck("false", "exact", False)


def assert_fails(cli, claim):
    run = cli("verify", claim, "--json")
    assert run.status == 1
    assert [(found["id"], found["passed"]) for found in run.json["claims"]] == [(claim, False)]
    return run.json["claims"][0]


@pytest.mark.slow
def test_a_corrected_claim_shows_both_forms_and_the_counterexample(cli):
    run = cli("verify", "eq14", "--verbose")
    assert run.status == 0
    for part in ("corrected", "As printed in our copy", "nλ_k/2s", "nλ_k/s", "FALSE", "0.4260", "0.3937"):
        assert part in run.stdout


def test_json_lists_the_claims_asked_for_once_each(cli):
    run = cli("verify", "eq8,eq6", "eq8", "--json")
    assert run.status == 0
    assert [(c["id"], c["verdict"], c["passed"]) for c in run.json["claims"]] == [
        ("eq8", "holds", True),
        ("eq6", "holds", True),
    ]


def test_the_corrected_gaussian_eigenvalues_are_proved(cli):
    run = cli("verify", "gaussian-spectrum", "--verbose")
    assert run.status == 0
    assert "“proved”" in run.stdout
    assert "“holds”" not in run.stdout


def test_a_notebook_shows_the_evidence_as_text():
    html = tw.verify("eq8")._repr_html_()
    assert "Jensen&#x27;s inequality" in html and "<details>" in html


def test_an_unknown_claim_is_refused_with_a_suggestion(cli):
    run = cli("verify", "eq8", "gausian-spectrum")
    assert (run.status, run.stdout) == (2, "")
    assert "Did you mean gaussian-spectrum?" in run.stderr


@pytest.mark.parametrize("ids", [[], [14], [["eq8"]]])
def test_a_bad_list_of_claims_is_refused(ids):
    with pytest.raises(tw.InputError):
        tw.verify(ids)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "claim", "wrong"),
    [
        (
            "risk_upper",
            "eq9",
            lambda D, n, s: (D(n / s / 2, 0) + D(n / s / 2, 1) * (n / s / 2)) / 2,
        ),  # the paper's slip
        ("risk_upper_printed", "eq14", lambda D, n, s: (D(n / s, 0) + D(n / s, 1) * (n / s)) / 2),
        ("information", "eq14", lambda D, n, s: D(n / s, 0)),
        ("gibbs_hellinger_upper", "eq16-second", lambda D, n, s: D(n / s, 0) / n),
        ("gibbs_squared_lower", "finite-dimension", lambda D, n, s: D(2 * n / s, 1) / (2 * s)),
        ("effective_dimension", "finite-dimension", lambda D, n, s: D(n / s, 1) * n),
    ],
)
def test_a_wrong_formula_of_bounds_fails(cli, monkeypatch, name, claim, wrong):
    monkeypatch.setitem(QUANTITIES, name, replace(QUANTITIES[name], formula=wrong))
    assert assert_fails(cli, claim)["verdict"] == "unconfirmed"


@pytest.mark.slow
def test_a_wrong_determinant_from_derive_fails(cli, monkeypatch):
    right = examples.derive

    def wrong(*arguments, **options):
        found = right(*arguments, **options)
        return replace(found, determinant=found.determinant**2)

    monkeypatch.setattr(examples, "derive", wrong)
    assert_fails(cli, "wiener-spectrum")


@pytest.mark.slow
def test_a_simulation_that_is_five_percent_off_fails(cli, monkeypatch):
    right = examples.simulate

    def wrong(*arguments, **options):
        found = right(*arguments, **options)
        rows = [Row(row.n, {name: e * 1.05 for name, e in row.quantities.items()}) for row in found.rows]
        return replace(found, rows=rows)

    monkeypatch.setattr(examples, "simulate", wrong)
    assert_fails(cli, "eq5")


@pytest.mark.slow
def test_a_wrong_correction_fails(cli, monkeypatch):
    monkeypatch.setattr(worked, "GOLDEN", sp.Rational(1618, 1000))
    assert assert_fails(cli, "gaussian-spectrum")["verdict"] == "unconfirmed"


@pytest.mark.slow
def test_a_wrong_gaussian_integral_fails(cli, monkeypatch):
    monkeypatch.setattr(risk, "eq9_mode", lambda: 2 * integrals.eq9_mode())
    assert_fails(cli, "eq14")


def test_the_expected_verdict_has_no_say_in_the_computed_one(cli, monkeypatch):
    monkeypatch.setattr(audit, "CLAIMS", [replace(claim, expected="refuted") for claim in audit.CLAIMS])
    assert assert_fails(cli, "eq8")["verdict"] == "holds"
    assert "FAILED: eq8" in cli("verify", "eq8").stdout


def test_a_check_without_an_answer_fails_its_claim_alone(monkeypatch):
    def no_answer(given):
        raise tw.NoAnswerError("The solver gave up.")

    monkeypatch.setattr(audit, "CLAIMS", [replace(c, check=no_answer) if c.id == "eq6" else c for c in audit.CLAIMS])
    found = tw.verify(["eq6", "eq8"])
    assert [finding.passed for finding in found.claims] == [False, True] and not found
    assert "The solver gave up." in repr(found)


@pytest.mark.parametrize(
    ("evidence", "verdict"),
    [
        (Evidence([TRUE], corrected=[TRUE]), "holds"),
        (Evidence([TRUE, FALSE], corrected=[TRUE]), "corrected"),
        (Evidence([FALSE], instead=[TRUE]), "refuted"),
        (Evidence([FALSE], corrected=[TRUE, FALSE]), "unconfirmed"),
        (Evidence([FALSE], instead=[FALSE]), "unconfirmed"),
        (Evidence([FALSE]), "unconfirmed"),
        (Evidence([TRUE], support=[FALSE]), "unconfirmed"),
        (Evidence(), "unconfirmed"),
    ],
)
def test_the_verdict_follows_from_the_checks(evidence, verdict):
    assert evidence.verdict == verdict


def test_comparisons_allow_four_standard_errors_and_no_more():
    simulated = Estimate(np.array([0.5, 1.0]), np.array([0.01, 0.01]), "standard_error")
    assert below("", simulated, [0.6, 0.961]).true and not below("", simulated, [0.6, 0.959]).true
    assert agree("", simulated, [0.5, 1.039]).true and not agree("", simulated, [0.5, 1.041]).true
    assert not agree("", Estimate(1.0, 0.01), 1.02).true
    assert not below("", Estimate(1.0, np.inf), 0).true and not below("", np.nan, 0).true


def test_symbolic_checks_reject_what_is_false():
    u = sp.Symbol("u", positive=True)
    assert identity("", sp.log(u**2 + u), sp.log(u) + sp.log(1 + u)).true
    assert not identity("", sp.log(1 + u), sp.log(1 + u / 2)).true
    assert not nonnegative("", u**2 - u).true
    assert not grows_from_zero("", u - 1, u).true and not grows_from_zero("", sp.log(1 + u) - u, u).true


def test_gaussian_integrals_agree_with_quadrature():
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)
    w, weights = integrals.WEIGHT, weights / weights.sum()
    for a, b, c in np.random.default_rng(0).integers(1, 12, (5, 3)):
        exponent = -sp.Rational(a, 10) * w**2 + sp.Rational(b - 6, 4) * w + int(c)
        values = np.polyval([-a / 10, (b - 6) / 4, c], nodes)
        assert float(integrals.log_average(exponent, w)) == pytest.approx(np.log(weights @ np.exp(values)), rel=1e-10)
        assert float(integrals.average(exponent**2, w)) == pytest.approx(weights @ values**2, rel=1e-10)


def test_the_two_input_counterexample_has_its_known_values():
    printed, _, loss = gibbs.two_input_example()
    assert (printed, loss) == (sp.Rational(5, 8) - sp.sqrt(13) / 16, sp.log(13) / 8)

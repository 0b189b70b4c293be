"""The public surface. A release may add to it; nothing listed here may be removed, renamed or reordered."""

import inspect

import numpy as np
import pytest

import theorywb as tw
from theorywb.cli import main

MODEL = "bayes prior start set seed variables"
NOISE = "mean noise_variance likelihood degrees_of_freedom"
# Arguments before the * may be given by position. `options` stands for the keywords of a problem.
SIGNATURES = {
    "spectrum": "kernel density * method certify set options",
    "bounds": "kernel density * n noise_variance ridge likelihood digits certify truth teacher coefficients "
    "quantities define set options",
    "rate": "kernel density * noise_variance ridge truth teacher coefficients quantity quantities define expect "
    "method set assume options",
    "derive": "kernel density * set quantities define assume options",
    "check": "kernel density * claim find n noise_variance ridge truth teacher coefficients define set assume options",
    "symbols": "names * signed",
    "simulate": "kernel density * n noise_variance ridge likelihood quantities replicates seed truth teacher jobs "
    "scheduler set "
    "progress options",
    "samples": "kernel density * mse noise_variance ridge truth teacher coefficients set certify tolerance effort "
    "seed jobs scheduler design options",
    "curve": "kernel density * n noise_variance ridge likelihood digits truth teacher coefficients quantities "
    "define set tolerance effort seed jobs scheduler progress design options",
    "report": "kernel density * noise_variance out n seed method set progress options",
    "fit": f"X y kernel * {NOISE} {MODEL}",
    "classify": f"X y kernel * {MODEL}",
    "compare": "X y kernel * folds degree mean noise_variance start set seed variables progress",
    "load": "path *",
    "verify": "ids *",
    "reproduce": "out * fossil download progress",
    "GaussianProcessRegressor": f"kernel * {NOISE} {MODEL}",
    "Estimate": "value error error_kind *",
}
SPECTRUM = {
    "eigenvalues": "self count digits *",
    "levels": "self count digits *",
    "logdet": "self z digits derivative *",
    "eigenfunctions": "self x count *",
    "degrees": "self count digits *",
    "modes": "self share *",
    "sample_paths": "self x count seed modes *",
    "supported_n": "self noise_variance *",
    "plot": "self top * ax label",
}

FILE = "delimiter decimal skip-rows no-header encoding missing"
KERNEL = f"variables density domain no-normalize dim data inputs weights {FILE} set eigenvalues"
SEARCH = f"response inputs {FILE} kernel variables set start seed"
LEARNER = "noise-variance ridge truth teacher truth-column test-density test-domain test-data"
EFFORT = "tolerance effort seed jobs scheduler"
OPTIONS = {
    "check": f"{KERNEL} first-index assume claim find n {LEARNER} coefficients define method json csv",
    "spectrum": f"{KERNEL} first-index top levels degrees share method digits certify json plot csv",
    "bounds": f"{KERNEL} first-index {LEARNER} coefficients define likelihood n quantities method digits certify "
    "json plot csv",
    "rate": f"{KERNEL} first-index {LEARNER} coefficients define method quantity quantities expect format "
    "assume standalone width json plot csv",
    "derive": f"{KERNEL} first-index assume quantities define format standalone width json csv",
    "simulate": f"{KERNEL} {LEARNER} likelihood n quantities replicates seed jobs scheduler json plot csv",
    "samples": f"{KERNEL} first-index {LEARNER} coefficients mse method certify {EFFORT} design save-design "
    "json plot csv",
    "curve": f"{KERNEL} first-index {LEARNER} coefficients define likelihood n quantities method digits {EFFORT} "
    "design save-design plot-error json plot csv",
    "report": f"{KERNEL} first-index noise-variance out n seed method json",
    "fit": f"{SEARCH} mean noise-variance noise-column likelihood degrees-of-freedom bayes prior at at-file "
    "learning-curve save json plot csv",
    "classify": f"{SEARCH} bayes prior at at-file save json plot csv",
    "predict": f"at at-file {FILE} json plot csv",
    "compare": f"{SEARCH} mean noise-variance noise-column degree folds json plot csv",
    "verify": "json csv",
    "reproduce": "out fossil download json",
}


def arguments(function):
    parameters = inspect.signature(inspect.unwrap(function)).parameters.values()
    by_position = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return " ".join([*by_position, "*", *(p.name for p in parameters if p.name not in by_position)])


def test_the_names():
    assert set(tw.__all__) == {*SIGNATURES, "Spectrum", "InputError", "NoAnswerError", "Notice"}


def test_the_arguments():
    assert {name: arguments(getattr(tw, name)) for name in SIGNATURES} == SIGNATURES
    assert {name: arguments(getattr(tw.Spectrum, name)) for name in SPECTRUM} == SPECTRUM


@pytest.mark.parametrize("name", ["bounds", "rate", "check", "simulate", "samples", "curve"])
def test_the_keywords_for_test_inputs(name):
    assert {"test_density", "test_domain", "test_data"} <= inspect.signature(getattr(tw, name)).parameters.keys()


def test_the_commands_and_their_options():
    def options(name):
        return {flag[2:] for p in main.get_command(None, name).params for flag in p.opts if flag.startswith("--")}

    expected = {name: {"verbose", *flags.split()} for name, flags in OPTIONS.items()}
    assert {name: options(name) for name in main.list_commands(None)} == expected


@pytest.mark.slow
def test_the_attributes_of_results(tmp_path):
    x = np.linspace(0, 6, 12)
    y = np.sin(x) + 0.1 * np.cos(77 * x)
    s = tw.spectrum("min(x, y)", "uniform(0, 1)")
    curves, rates = tw.bounds(s, n=10, noise_variance=1), tw.rate(s, noise_variance=1, expect="n")
    fit, classifier, derivation, audit = tw.fit(x, y), tw.classify(x, y > 0), tw.derive(s), tw.verify(["eq8"])
    result = "to_json to_latex to_csv to_frame details"
    model = (
        f"{result} n inputs response kernel parameters likelihood log_likelihood priors diagnostics predict plot save "
        "covariance sample input_kinds"
    )
    for found, names in [
        (s, " ".join(SPECTRUM) + " method rank tail trace proof hypotheses"),
        (s.logdet(1), "value error error_kind digits text to_json"),
        (curves, f"{result} plot n rows kinds reasons method tail supported_n digits title proof hypotheses"),
        (curves.rows[0], "n quantities"),
        (
            true_curve := tw.curve(s, n=10, noise_variance=1),
            f"{result} plot n rows kinds reasons method tail supported_n digits title proof hypotheses tolerance "
            "design error_at plot_error",
        ),
        (true_curve.rows[0], "n quantities source sources"),
        (rates, f"{result} to_latex to_markdown plot rates expectation method notes title assumptions tends_to_zero"),
        (rates["information"], "leading expansion basis kind relative_error theorem settles_at is_proved"),
        (rates.expectation, "quantity formula holds"),
        (
            derivation,
            f"{result} to_latex to_markdown title steps determinant characteristic_equation eigenvalues "
            "eigenfunctions quantities checks propositions assumptions families multiplicities eigenvalue_asymptotics",
        ),
        (derivation.steps[0], "text equations"),
        (derivation.checks[0], "name evidence"),
        (
            tw.samples(s, mse=0.1, noise_variance=1),
            f"{result} plot at_least estimate estimate_range source at_most notes extrapolated supported_n proof "
            "hypotheses design",
        ),
        (tw.report(eigenvalues=[1], noise_variance=1, n=1, out=tmp_path / "a.html"), f"{result} files reasons"),
        (fit, f"{model} noise_variance degrees_of_freedom learning_curve"),
        (fit.predict([1]), f"{result} inputs input_kinds points mean mean_error sd_latent sd_observation"),
        (classifier, f"{model} classes"),
        (classifier.predict([1]), f"{result} inputs input_kinds points classes labels probabilities probability_error"),
        (tw.compare(x, y, folds=2), f"{result} plot n folds degree rmse difference unavailable"),
        (verdicts := tw.check(s, claim="lambda_k == 1"), f"{result} claims passed"),
        (verdicts.claims[0], "name claim verdict evidence witness passed constant attained_at unknown"),
        (tw.check(s, claim="lambda_k <= C", find="C").claims[0].attained_at, "at parameters limits to_json"),
        (verdicts.claims[0].witness, "at parameters left right instead of to_json"),
        (audit, f"{result} claims passed"),
        (audit.claims[0], "to_json id claim verdict passed evidence"),
    ]:
        assert {name for name in dir(found) if not name.startswith("_")} == set(names.split()), type(found)


def test_a_spectrum_stands_for_its_problem_in_a_simulation():
    problem, setting = ("ou(1)", "normal(0, 1)"), {"n": 5, "noise_variance": 0.1, "replicates": 10}
    s = tw.spectrum(*problem)
    assert tw.simulate(s, **setting).to_json() == tw.simulate(*problem, **setting).to_json()
    with pytest.raises(tw.InputError, match="already has its inputs"):
        tw.simulate(s, "uniform(0, 1)", **setting)
    with pytest.raises(tw.InputError, match="only eigenvalues"):
        tw.simulate(tw.spectrum(eigenvalues=[1, 0.5]), **setting)


def test_a_misspelt_keyword_is_named():
    with pytest.raises(TypeError, match="Did you mean domain"):
        tw.bounds("se(1)", "1", domian=(0, 1), n=1, noise_variance=1)

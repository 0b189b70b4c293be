"""One function for each kind of question. It calls the package's public interface, and returns the result as facts.

`problem` is always a dictionary with the arguments of `tw.spectrum`.
"""

import numpy as np
import sympy as sp

import theorywb as tw
from recorded.facts import Answer, Grade, Leading, Number, Plain, sample_values

EIGENVALUES = (0, 1, 2, 5, 11)  # the indices that are recorded

# The rates of the other quantities are multiples of these.
RATES = ("information", "mse_lc", "mse_upper", "mse", "truth_bias_predicted", "truth_mse_predicted")

FORMULAS = ("determinant", "eigenvalues", "multiplicities", "eigenfunctions", "eigenvalue_asymptotics")
FORMULA_DIGITS = 15
SERIES_TERMS = 4

# Tolerances for the numbers that come without an error. All but the last two are relative.
FORMULA_TOLERANCE = 1e-12
COUNT_TOLERANCE = 1e-3  # of a sample size, which is rounded outwards by the spectrum's error
PARAMETER_TOLERANCE = 1e-2  # a likelihood is flat near its maximum
LOG_LIKELIHOOD_TOLERANCE = 1e-3
PREDICTION_TOLERANCE = 1e-2  # in standard deviations of the posterior


def _number(estimate: tw.Estimate, problem: dict | None = None) -> Number:
    written = estimate.to_json()
    kind = written["error_kind"]
    is_of_rows = problem is not None and ("data" in problem or "gram" in problem)
    if kind == "standard_error" and is_of_rows:
        kind = "sample"
    return Number(written["value"], written["error"], kind)


def _within(value: float, tolerance: float) -> Plain:
    return Plain(f"{value:.7g}", f"{tolerance:.1e}")


def _relative(value: float, tolerance: float) -> Plain:
    if np.isinf(float(value)):
        return _within(value, 0)  # an infinite tolerance would let anything pass
    return _within(value, tolerance * abs(value))


def _curves(curves, problem: dict | None = None) -> Answer:
    answer = {}
    for row in curves.rows:
        for name, estimate in row.quantities.items():
            if estimate is not None:
                answer[f"{name} {row.n}"] = _number(estimate, problem)
    return answer


def eigenvalues(problem: dict) -> Answer:
    spectrum = tw.spectrum(**problem)
    values = spectrum.eigenvalues(max(EIGENVALUES) + 1)
    answer = {f"lambda {k}": _number(values[k], problem) for k in EIGENVALUES if k < len(values)}
    answer["method"] = Grade("method", spectrum.method)
    if spectrum.rank is not None:
        answer["rank"] = Plain(str(spectrum.rank), "0")
    return answer


def logdet(problem: dict, z: str, digits: int = 10) -> Answer:
    spectrum = tw.spectrum(**problem)
    answer = {}
    for derivative, name in enumerate(["D", "D'", "D''"]):
        answer[name] = _number(spectrum.logdet(z, digits=digits, derivative=derivative), problem)
    return answer


def bounds(problem: dict, **setting) -> Answer:
    curves = tw.bounds(tw.spectrum(**problem), **setting)
    answer = _curves(curves, problem)
    if curves.supported_n is not None:
        answer["supported_n"] = _relative(curves.supported_n, PARAMETER_TOLERANCE)
    return answer


def rate(problem: dict, **setting) -> Answer:
    rates = tw.rate(**{**problem, "method": "auto"}, **setting).rates
    answer = {}
    for name in [*RATES, *setting.get("define", [])]:
        if name in rates and rates[name].leading is not None:
            one = rates[name]
            proof = "proved" if one.is_proved else "unproved"
            answer[name] = Leading(str(one.leading), f"{one.relative_error or 0:.2g}", one.basis, proof)
    return answer


def _first_terms(series: sp.Sum | sp.Product) -> sp.Expr:
    limits = [(index, first, sp.Min(last, first + SERIES_TERMS - 1)) for index, first, last in series.limits]
    return series.func(series.function, *limits).doit()


def _sample_value(formula: sp.Expr) -> sp.Expr:
    """Evaluate a formula at one point. Its series are cut short, since SymPy can take minutes to sum them."""
    digits = 2 * FORMULA_DIGITS
    number = formula.subs(sample_values([formula]))
    number = number.replace(lambda part: isinstance(part, sp.Sum | sp.Product), _first_terms)
    number = number.replace(sp.Determinant, lambda matrix: matrix.evalf(digits).det(method="berkowitz"))
    return sp.re(number.evalf(digits))


def derive(problem: dict) -> Answer:
    """Each formula is recorded by its value at one point, so that it may be rewritten freely."""
    derivation = tw.derive(**problem, quantities=["information", "risk_upper", "mse_lower"])
    formulas = {name: getattr(derivation, name) for name in FORMULAS} | dict(derivation.quantities)
    answer = {}
    for name, formula in formulas.items():
        # A derivative that is left unevaluated is one of the determinant, which is recorded itself.
        if formula is not None and not formula.has(sp.Derivative):
            value = _sample_value(formula)
            if name == "eigenfunctions":
                value = abs(value)  # the sign is arbitrary
            answer[name] = Plain(str(value.evalf(FORMULA_DIGITS)), f"{FORMULA_TOLERANCE * abs(float(value)):.1e}")
    if derivation.families:
        answer["families"] = Plain(str(len(derivation.families)), "0")
    if any(check.name == "proof" for check in derivation.checks):
        answer["proof"] = Grade("proof", "proved")
    return answer


def check(problem: dict, claims: list[str], **setting) -> Answer:
    verdicts = tw.check(**problem, claim=claims, **setting).claims
    return {claim: Grade("verdict", one.verdict) for claim, one in zip(claims, verdicts, strict=True)}


def samples(problem: dict, **setting) -> Answer:
    counts = tw.samples(**problem, **setting)
    answer = {}
    for name in ("at_least", "estimate", "at_most"):
        count = getattr(counts, name)
        if count is not None:
            answer[name] = _relative(count, COUNT_TOLERANCE)
    least, most = counts.estimate_range or (None, None)
    if most:  # the estimate comes from a simulated curve, and has an error of its own
        answer["estimate"] = _relative(counts.estimate, max((most - least) / counts.estimate / 2, COUNT_TOLERANCE))
    return answer


def simulate(problem: dict, **setting) -> Answer:
    return _curves(tw.simulate(**problem, seed=0, **setting))


def _maximum(model) -> Answer:
    answer = {"rows": Plain(str(model.n), "0")}
    answer["log_likelihood"] = _within(model.log_likelihood, LOG_LIKELIHOOD_TOLERANCE)
    for name, values in model.parameters.items():
        for index, value in enumerate(np.atleast_1d(values)):  # a length may have an entry for each input
            answer[f"{name} {index}"] = _relative(value, PARAMETER_TOLERANCE)
    return answer


def _sampled(value: float, standard_error: float) -> Number:
    return _number(tw.Estimate(value, standard_error, "standard_error"))


def fit(data: tuple[np.ndarray, np.ndarray], kernel: str, at: list, **options) -> Answer:
    model = tw.fit(*data, kernel, **options)
    answer = _maximum(model)
    prediction = model.predict(at)
    for index, (mean, sd) in enumerate(zip(prediction.mean, prediction.sd_latent, strict=True)):
        if prediction.mean_error is None:
            answer[f"mean {index}"] = _within(mean, PREDICTION_TOLERANCE * sd)
            answer[f"sd {index}"] = _within(sd, PREDICTION_TOLERANCE * sd)
        else:
            answer[f"mean {index}"] = _sampled(mean, prediction.mean_error[index])
    return answer


def classify(data: tuple[np.ndarray, np.ndarray], kernel: str, at: list, **options) -> Answer:
    model = tw.classify(*data, kernel, **options)
    answer = _maximum(model)
    prediction = model.predict(at)
    for index, column in np.ndindex(prediction.probabilities.shape):
        probability = prediction.probabilities[index, column]
        error = prediction.probability_error[index, column]
        answer[f"P({prediction.classes[column]}) {index}"] = _sampled(probability, error)
    return answer


def compare(data: tuple[np.ndarray, np.ndarray], **options) -> Answer:
    errors = tw.compare(*data, **options).rmse
    return {name: _number(error)._replace(kind="sample") for name, error in errors.items() if error is not None}

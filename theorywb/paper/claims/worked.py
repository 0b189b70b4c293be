"""Section 9 of the paper: the two worked examples, their rates, and the effective dimension."""

import numpy as np
import sympy as sp

from theorywb.formulas import formula
from theorywb.formulas.evaluate import floats
from theorywb.formulas.symbols import INDEX, NOISE_VARIANCE, N, X, Y, Z, formula_text
from theorywb.learning.simulate import simulate
from theorywb.paper.claims.gibbs import CHORD
from theorywb.paper.evidence import Check, Claim, Evidence, agree, below, identity, stated
from theorywb.paper.examples import HUGE, LOCAL_BOUNDS, MANY, NOISE, Example, Examples
from theorywb.paper.integrals import EIGENVALUE, S, quantity_mode
from theorywb.spectra.choose import spectrum
from theorywb.theory.bounds import bounds

GOLDEN = (1 + sp.sqrt(5)) / 2
_G = "log((1 + sqrt(5))/2)"


def _rate(example: Example, name: str, law: str, power: float, logs: int = 0) -> list[Check]:
    """That a quantity tends to a law of the order n^power log^logs n: from the closed form, and by the solver alone.

    The solver's values are divided by n^power and differenced `logs` times in log n, which removes the lower terms.
    """
    n, values = example.deep.n, formula.expression(law, formula.Scope({"n": N, "s": NOISE}))
    measured, expected = (np.diff(v / n**power, logs)[-1] for v in (example.deep[name].value, floats(values, {N: n})))
    solved = agree("The solver's constant at n up to 1e30, over that one, is 1", measured / expected, 1, tolerance=1e-5)
    return [stated(f"{name} ~ {law}", example), solved]


def _two_sided(example: Example, risk: str, mse: str) -> list[Check]:
    """That the bounds on both sides of the risk, and of the mean squared error, have these leading terms."""
    curves, checks = example.bounds(MANY, (*LOCAL_BOUNDS, "information", "mse_lower")), []
    for name, law, lower, upper in (
        ("risk", risk, "risk_lower", "information"),
        ("mse", mse, "mse_lower", "mse_upper_local"),
    ):
        checks += [
            stated(f"{lower} ~ {upper} ~ {law}", example),
            below(f"The simulated `{name}` is above `{lower}`", curves[lower], example.many[name], MANY),
            below(f"It is below `{upper}`", example.many[name], curves[upper], MANY),
        ]
    return checks


def _first(formula: sp.Expr, count: int) -> list[float]:
    return [float(formula.subs(INDEX, k)) for k in range(count)]


def _wiener_spectrum(examples: Examples) -> Evidence:
    wiener = examples.wiener
    eigenfunctions, printed = wiener.eigenpairs[1], wiener.printed_eigenvalues
    mode = eigenfunctions.subs(X, Y)
    image = sp.integrate(Y * mode, (Y, 0, X)) + X * sp.integrate(mode, (Y, X, 1))
    return Evidence(
        [
            stated("lambda_k == 1/(pi*(k + 1/2))^2", wiener),
            identity("With its eigenfunctions they solve eq. 12", image, printed * eigenfunctions),
            agree("The solver finds the first 50", wiener.numeric.eigenvalues(50), _first(printed, 50)),
        ],
        support=[identity("det(I + zK) = cosh √z", wiener.derivation.determinant, sp.cosh(sp.sqrt(Z)))],
    )


def _eq19(examples: Examples) -> Evidence:
    wiener, root = examples.wiener, sp.sqrt(N / (2 * NOISE_VARIANCE))
    printed = sp.log(sp.cosh(root)) / 2 + root / 4 * sp.tanh(root)
    values = [float(printed.subs({N: n, NOISE_VARIANCE: NOISE})) for n in MANY]
    return Evidence(
        [
            stated(f"risk_upper_printed == {formula_text(printed).replace('noise_variance', 's')}", wiener),
            agree("`bounds` evaluates to it", wiener.bounds(MANY)["risk_upper_printed"], values, MANY),
            below("The risk is below it", wiener.many["risk"], values, MANY),
            *_rate(wiener, "risk_upper_printed", "3*sqrt(n/(32*s))", 0.5),
        ],
        support=[
            *_rate(wiener, "risk_upper", "3/4*sqrt(n/s)", 0.5),
            *_rate(wiener, "information", "sqrt(n/s)/2", 0.5),
            agree(
                "The risk approaches `information`",
                wiener.huge["risk"][-1],
                wiener.bounds(HUGE[-1])["information"],
                HUGE[-1],
                tolerance=0.005,
            ),
            *_two_sided(wiener, "sqrt(n/s)/2", "sqrt(s/n)/2"),
        ],
    )


def _gibbs_upper(example: Example) -> list[Check]:
    upper, many = example.bounds(MANY)["gibbs_hellinger_upper"], example.many
    return [
        below("The Hellinger error is below it", many["gibbs_hellinger"], upper, MANY),
        below("Eq. 15's ε₁ is below κ/log(1 + κ) times it", example.eq15["gibbs_printed"], upper * CHORD, MANY),
    ]


def _gibbs_lower(example: Example) -> Check:
    return below("ε₂ is above it", example.bounds(HUGE)["gibbs_squared_lower"], example.huge["gibbs_squared"], HUGE)


def _eq20(examples: Examples) -> Evidence:
    rate = _rate(examples.wiener, "gibbs_hellinger_upper", "3/(4*sqrt(n*s))", -0.5)
    return Evidence([*rate, *_gibbs_upper(examples.wiener)])


def _eq21(examples: Examples) -> Evidence:
    wiener, n = examples.wiener, HUGE[-1]
    rate = _rate(wiener, "gibbs_squared_lower", "3/(16*sqrt(2*n*s))", -0.5)
    truth = agree("ε₂ approaches ½/√(ns)", wiener.huge["gibbs_squared"][-1], 1 / sp.sqrt(4 * n * NOISE), n, 0.01)
    return Evidence([*rate, _gibbs_lower(wiener)], support=[truth])


def _gaussian_spectrum(examples: Examples) -> Evidence:
    gaussian = examples.gaussian
    solved = gaussian.as_printed("numeric").eigenvalues(20)
    trace = sp.integrate(sp.exp(-(X**2)), (X, -sp.oo, sp.oo))

    def checks(eigenvalues: sp.Expr) -> list[Check]:
        first, second = (eigenvalues.subs(INDEX, k) for k in (0, 1))
        total = first / (1 - second / first)
        adds_up = identity("They add up to the trace ∫K(x, x) f dx", total, trace)
        return [
            Check(adds_up.statement, "exact", adds_up.true, f"{float(total):.4f} against {float(trace):.4f}"),
            agree("The solver finds the first 20", solved, _first(eigenvalues, 20)),
            stated(f"lambda_k == {formula_text(eigenvalues)}", gaussian, as_printed=True),
        ]

    narrower = spectrum(gaussian.kernel, "exp(-2*x^2)", normalize=False).eigenvalues(1)
    return Evidence(
        checks(gaussian.printed_eigenvalues),
        corrected=checks(sp.sqrt(sp.pi) / GOLDEN ** (2 * INDEX + 1)),
        support=[agree("The printed λ₀ is that of f = exp(−2x²)", narrower, _first(gaussian.printed_eigenvalues, 1))],
    )


def _eq22(examples: Examples) -> Evidence:
    gaussian = examples.gaussian
    rate = _rate(gaussian, "risk_upper", f"log(n)^2/(8*{_G})", 0, 2)
    return Evidence(
        [*rate, below("The risk is below it", gaussian.huge["risk"], gaussian.bounds(HUGE)["risk_upper"], HUGE)],
        support=_two_sided(gaussian, f"log(n)^2/(8*{_G})", f"s*log(n)/(2*n*{_G})"),
    )


def _eq23(examples: Examples) -> Evidence:
    rate = _rate(examples.gaussian, "gibbs_hellinger_upper", f"log(n)^2/(8*n*{_G})", -1, 2)
    return Evidence([*rate, *_gibbs_upper(examples.gaussian)])


def _eq24(examples: Examples) -> Evidence:
    rate = _rate(examples.gaussian, "gibbs_squared_lower", f"log(n)/(16*n*{_G})", -1, 1)
    return Evidence([*rate, _gibbs_lower(examples.gaussian)])


def _effective_dimension(examples: Examples) -> Evidence:
    gaussian = examples.gaussian

    lower, mse = gaussian.bounds(MANY)["mse_lower"], gaussian.many["mse"]
    upper = gaussian.bounds(MANY, "mse_upper_leave_one_out")["mse_upper_leave_one_out"]
    gram = sp.ones(3) * EIGENVALUE
    smoother = gram * (gram + S * sp.eye(3)).inv("ADJ")
    return Evidence(
        [stated("n*gibbs_squared_lower == O(log(n)^2/n)", gaussian)],
        corrected=[
            stated("n*gibbs_squared_lower == Omega(log(n))", gaussian),
            stated("n*gibbs_hellinger_upper == O(log(n)^2)", gaussian),
        ],
        support=[
            identity(
                "`effective_dimension` is the trace of K(K + sI)⁻¹ for a constant kernel, here after three samples",
                quantity_mode("effective_dimension").subs(N, 3),
                smoother.trace(),
            ),
            identity(
                "`mse_lower` is the posterior variance there",
                quantity_mode("mse_lower").subs(N, 3),
                (gram - smoother * gram)[0, 0],
            ),
            *_rate(gaussian, "effective_dimension", f"log(n)/(2*{_G})", 0, 1),
            below("The mean squared error is above `mse_lower`", lower, mse, MANY),
            below("It is below `mse_upper_leave_one_out`, which is 1 + κ times `mse_lower` at n + 1", mse, upper, MANY),
        ],
    )


def _finite_dimension(examples: Examples) -> Evidence:
    lower, n = sp.limit(N * quantity_mode("gibbs_squared_lower"), N, sp.oo), 3000
    checks = [identity("Each mode adds ⅛ to n times eq. 18 as n grows", lower, sp.Rational(1, 8))]
    for rank, kernel in ((2, "1 + x*y"), (4, "(1 + x*y)^3")):
        problem = kernel, "uniform(-1, 1)"
        error = simulate(*problem, n=n, noise_variance=NOISE, replicates=20, quantities=["gibbs_squared"])
        dimension = bounds(*problem, n=10**30, noise_variance=NOISE)["effective_dimension"]
        checks += [
            agree(f"`{kernel}`: n ε₂ approaches the rank", error["gibbs_squared"] * n, rank, n, tolerance=0.01),
            agree("So does `effective_dimension`", dimension, rank, 10**30, tolerance=1e-9),
        ]
    return Evidence(checks)


CLAIMS = (
    Claim("wiener-spectrum", _wiener_spectrum, "For min(x, x′) with f = 1 on [0, 1], λ_k = 1/(π²(k + ½)²)."),
    Claim(
        "eq19",
        _eq19,
        "Wiener: the averaged risk is at most ½ log cosh √(n/2s) + ¼ √(n/2s) tanh √(n/2s) = O(√n).",
        remark="It inherits eq. 14's factor: it grows as 0.5303 √z where eq. 9 gives 0.75 √z. The rate is two-sided: "
        "the risk tends to 0.5 √z, and the mean squared error to 0.5/√z.",
    ),
    Claim("eq20", _eq20, "Wiener: ε₁(n) ≤ O(1/√n)."),
    Claim("eq21", _eq21, "Wiener: ε₂(n) ≥ O(1/√n).", remark="“≥ O” is read as Ω."),
    Claim(
        "gaussian-spectrum",
        _gaussian_spectrum,
        "For exp(−(x − x′)²) with f = exp(−x²), λ_k = √π/√(2 + √3) × (1/√(2 + √3))^k.",
        "corrected",
        "λ_k = √π g^−(2k+1), where g is the golden ratio.",
        "The factor √π goes once f is normalised.",
    ),
    Claim(
        "eq22",
        _eq22,
        "Gaussian: the averaged risk is at most O(log²n).",
        remark="The rate is two-sided: the risk tends to log²n/(8 log g), and the mean squared error to "
        "s log n/(2n log g).",
    ),
    Claim("eq23", _eq23, "Gaussian: ε₁(n) ≤ O(log²/n).", remark="The logarithm, printed bare, is read as log n."),
    Claim("eq24", _eq24, "Gaussian: ε₂(n) ≥ O(log/n).", remark="It is read as Ω(log n/n)."),
    Claim(
        "effective-dimension",
        _effective_dimension,
        "For smooth functions D_eff grows at least like O(log/n), but not faster than O(log²/n).",
        "corrected",
        "D_eff grows at least like log n, but not faster than log²n.",
        "It is in fact Θ(log n): two bounds of that order squeeze n times the mean squared error.",
    ),
    Claim("finite-dimension", _finite_dimension, "A realizable model with D parameters has ε(n) = O(D/n)."),
)

"""Proofs that a kernel is positive semidefinite: the kernels that get one, and that no indefinite kernel does."""

import random

import numpy as np
import pytest
import sympy as sp
from flint import arb, ctx

from theorywb.base.errors import InputError
from theorywb.formulas.evaluate import as_balls, balls
from theorywb.model.kernels.definiteness import definiteness_argument
from theorywb.model.kernels.kernel import Kernel

LINE = (-sp.oo, sp.oo)
POSITIVE = (sp.S.Zero, sp.oo)
UNIT = (sp.S.Zero, sp.S.One)
AROUND_ZERO = (sp.S.NegativeOne, sp.S.One)


def cases(ends, dim, texts):
    return [pytest.param(text.strip(), [ends] * dim, id=f"{text.strip()} in {dim}") for text in texts.split(";")]


def argument(text, ranges):
    return definiteness_argument(Kernel.read(text, dim=len(ranges)), ranges)


IN_ANY_DIMENSION = """constant; linear; polynomial(3, 1); se(0.3); ou(2); matern(3/2, 0.3); matern(5/2, 0.3);
    matern(21/2, 1); matern(1, 1); matern(1.3, 0.5); matern(0.4827163159, 0.7); rq(2, 0.5); rq(0.31415926, 1); fbm(0.3);
    fbm(0.5); fbm(1); fbm(0.4827163159); arc_cosine(0); arc_cosine(1); arc_cosine(4); ntk(1); ntk(3); ntk(8);
    2*se(1)*matern(3/2, 1)*ou(3) + 0.1*linear + 1; matern(3/2, 1)*matern(5/2, 0.3); matern(3/2, 1)^3; exp(se(1));
    (se(1) + rq(1, 1))^2; pi*(fbm(0.7) + se(1) + 1); exp(-r^1.5); exp(-(r/0.3)^1.23456); (1 + r^0.7)^(-3); 2^(-r);
    sinc(3*r); sin(r)/r; (sin(2*r)/r)^2; sech(r); 1/cosh(2*r)^1.5; r*besselk(1, r); exp(dot); exp(-r) + r*exp(-r);
    max(0, 1 - r)^2; 1/(1 + log(1 + r^2)); ntk(2)*se(1) + arc_cosine(1); 1/(2 - se(1)); (3 - r^2)*exp(-r^2/2)"""

PROVED = [
    *cases(LINE, 1, IN_ANY_DIMENSION),
    *cases(LINE, 3, IN_ANY_DIMENSION),
    *cases(
        LINE,
        1,
        """periodic(1, 0.5); periodic(2, 1)*se(3); exp(-2*sin(pi*r)^2); exp(-abs(sin(x - y))); cos(3*(x - y)); cos(r);
        exp(-(x^2 - y^2)^2); sin(x - y)/(x - y); se(1)*cos(5*r) + 2*se(0.3)*cos(9*r); exp(2*cos(x - y));
        1/(1.5 - cos(x - y)); exp(-x^2 - y^2 + 1.5*x*y); exp(-(x + y)^2/4 - (x - y)^2); exp(x*y); cosh(x*y);
        exp(-x^2)*exp(-y^2)*ou(1); sin(x)*sin(y) + se(1); (1 + x)*(2 + 2*y); min(x^2, y^2); max(0, 1 - r);
        exp(-r)*(cos(2*r) + sin(2*r)/2); (1 - r)*exp(-r); 2*exp(-r) - exp(-2*r); (1 + r^2/4)*exp(-r);
        (1 + r^2/2)*exp(-r); (1 + r^2/sqrt(2))*exp(-r); besselj(0, r);
        (1 + abs(x/0.3 - y/0.3)*sqrt(5) + 5*(x - y)^2/0.27)*exp(-sqrt(5)*r/0.3); 1/(1 + x^2 - 2*x*y + y^2);
        2 + x + y + x*y; 1 - sin(x - y)^2; asin(2*x*y/sqrt((1 + 2*x^2)*(1 + 2*y^2)));
        (1 + abs(x^3 - y^3))*exp(-abs(x^3 - y^3));
        sqrt(2*(1 + x^2)*(1 + y^2)/((1 + x^2)^2 + (1 + y^2)^2))*exp(-(x - y)^2/((1 + x^2)^2 + (1 + y^2)^2))""",
    ),
    *cases(
        POSITIVE,
        1,
        """wiener; 1/(x + y); 1/(1 + x + y); exp(-(log(x) - log(y))^2); exp(-log(x/y)^2); sqrt(x*y); min(x, y)^1.5;
        min(x, y)^2*(3*max(x, y) - min(x, y))/6; min(x, y)^3/3 + r*min(x, y)^2/2 + 1 + x*y; min(x, y)/max(x, y);
        exp(-r) - exp(-x - y); (x + y - r)/2; where(x < y, x, y); x*y/(x + y); log(1 + min(x, y))""",
    ),
    *cases(
        UNIT,
        1,
        """bridge; 3*bridge + se(1) + 1; bridge*se(1); 1 - r; 1 - 2*r; min(x, y)*(1 - max(x, y)); 1 - max(x, y);
        sinh(min(x, y))*sinh(1 - max(x, y)); cosh(min(x, y))*cosh(1 - max(x, y)); min(x^2, y^2) - x^2*y^2;
        r^2/2 - r/2 + 1/12;
        1/720 - (r^4 - 2*r^3 + r^2)/24; (1 - x)*(1 - y)*wiener""",
    ),
    *cases(AROUND_ZERO, 1, "1/(1 - x*y); (1 - x*y/2)^(-1/2); -log(1 - x*y/2); 1 - r; 1 + min(x, y)"),
    *cases((sp.Rational(1, 10), sp.S.One), 1, "min(x, y) - 0.1; sqrt(x - 0.1)*sqrt(y - 0.1)"),
    *cases(
        LINE,
        2,
        """se([1, 2]); ou([1, 2]); rq(2, [1, 3]); matern(3/2, [1, 2]); matern(5/2, [0.3, 2]); matern(9/2, [pi, 2]);
        matern(1.3, [1, 2]); matern(5/2, [1, 2])*matern(3/2, [2, 1])*se([1, 3]); periodic([1, 2], 1); ntk(6);
        cos(x1 - y1 + 2*(x2 - y2))*se(1); exp(-abs(x1 - y1) - abs(x2 - y2)); besselj(0, r); x1*y1*ou(1);
        (1 + abs(x1 - y1))*(1 + abs(x2 - y2))*exp(-abs(x1 - y1) - abs(x2 - y2)); exp(-2*r)*cos(r);
        exp(-(x1 - y1)^2/(1 + abs(x2 - y2)))/(1 + abs(x2 - y2))""",
    ),
    *cases(UNIT, 2, "wiener; bridge; bridge + wiener; 1/(3 - dot)"),
]

INDEFINITE = [
    *cases(
        LINE,
        1,
        """-1; wiener; exp(-r^2.1); (1 + r^2.5)^(-1); (1 + 1.1*r)*exp(-r); (1 + r + 0.4*r^2)*exp(-r); se(0.3) - 0.2;
        exp(-x*y); cos(x + y); sech(x + y); cosh(r); exp(-r)*(cos(2*r) + 0.6*sin(2*r)); 2.1*exp(-r) - 1.1*exp(-2*r);
        (1 - 1.2*r^2)*exp(-r^2/2); max(0, 1 - r^2); max(0, 1 - r)^0.5; exp(-sin(r)); exp(-sin(r)^4); abs(cos(r));
        x + y; 1 + 2*x + 2*y + x*y; (abs(x)^2.2 + abs(y)^2.2 - r^2.2)/2; 1 - r;
        sin(r); (1 + r^2)^(1/2); se(1)*(x - 1)*(1 - y); exp(-2*cos(x - y))""",
    ),
    *cases((sp.S.Zero, sp.Rational(11, 10)), 1, "bridge; 1 - 2*r; 1/(1 - x*y); max(x, y); min(x, y) - 0.01; r"),
    *cases(UNIT, 1, "min(x, y)*(x != y); sin(4*min(x, y)); min(x, y)^2*(2*max(x, y) - min(x, y)); exp(x - 2*y)"),
    *cases(POSITIVE, 1, "exp(-r) - 2*exp(-x - y)"),
    *cases(AROUND_ZERO, 1, "1/(x + y + 1); min(x, y)^2; min(x, y) + 0.9"),
    *cases(
        LINE, 2, "periodic(1, 1); cos(r); max(0, 1 - r)^0.5; (1 - r)*exp(-r); (1 - r^2)*exp(-r^2/2); exp(-r)*cos(3*r)"
    ),
]


def has_counterexample(kernel, ranges, seed=0):
    """Search for a Gram matrix that is not symmetric, or for weights c with cᵀKc < 0 in 200-bit balls."""
    generator = np.random.default_rng(seed)
    expr = kernel.space.in_coordinates(kernel.expr)
    count = 24 if len(ranges) == 1 else 60
    for reach in (0.3, 2, 6):
        lows = [max(float(low), -reach) for low, _ in ranges]
        highs = [min(float(high), max(float(low), 0) + reach) for low, high in ranges]
        points = generator.uniform(lows, highs, (count, len(ranges)))
        if len(ranges) == 1:
            points[:2, 0] = lows[0] + 1e-4, highs[0] - 1e-4
        gram = kernel.gram(points[:, 0] if len(ranges) == 1 else points)
        if not np.isfinite(gram).all():
            continue
        scale = np.sqrt(abs(gram.diagonal()))
        scale[scale == 0] = 1
        gram = gram / scale / scale[:, None]
        if not np.allclose(gram, gram.T, atol=1e-6):
            return True
        eigenvalues, vectors = np.linalg.eigh(gram)
        if eigenvalues[0] > -1e-13:
            continue
        values = {}
        for (x, y), column in zip(kernel.space.pairs, as_balls(points).T, strict=True):
            values[x] = column[:, None]
            values[y] = column[None, :]
        weights = as_balls(vectors[:, 0] / scale)
        with ctx.workprec(200):
            entries = np.broadcast_to(balls(expr, values), gram.shape).copy()
            for i in range(count):  # a removable singularity has no ball, so take its double with a generous radius
                if not entries[i, i].is_finite():
                    entries[i, i] = arb(gram[i, i] * scale[i] ** 2) * arb(1, 1e-12)
            if weights @ entries @ weights < 0:
                return True
    return False


@pytest.mark.parametrize(("text", "ranges"), PROVED)
def test_a_covariance_function_is_proved(text, ranges):
    assert argument(text, ranges).startswith("it is ")


@pytest.mark.parametrize(("text", "ranges"), INDEFINITE)
def test_an_indefinite_kernel_is_not_proved(text, ranges):
    assert has_counterexample(Kernel.read(text, dim=len(ranges)), ranges)
    assert argument(text, ranges) is None


@pytest.mark.parametrize(
    ("text", "ranges"),
    [
        *cases(
            LINE, 1, "(1 + (1 + 1e-70)*r)*exp(-r); exp(-r^(2 + 1e-30)); 1/r; exp(-b*r); 1 + x + y + (1 - 1e-70)*x*y"
        ),
        *cases(AROUND_ZERO, 1, "sqrt(x)*sqrt(y); sqrt(x*y); exp(-(log(x) - log(y))^2)"),
        *cases((sp.S.Zero, 1 + sp.Rational(1, 10**70)), 1, "bridge; 1/(1 - x*y)"),
        *cases(LINE, 4, "sinc(r)"),
    ],
)
def test_no_proof_for_a_tiny_violation_or_a_formula_without_real_values(text, ranges):
    assert argument(text, ranges) is None


def test_no_proof_if_the_value_of_a_parameter_makes_a_frequency_imaginary():
    kernel = Kernel.read("sinc(sqrt(1 - c)*r)")
    (c,) = kernel.parameters
    assert definiteness_argument(kernel.substituted({c: sp.S.Half}), [UNIT]) is not None
    assert definiteness_argument(kernel.substituted({c: sp.S(2)}), [UNIT]) is None  # this is sinh(r)/r


def test_a_python_function_is_not_proved():
    assert definiteness_argument(Kernel.read(np.minimum), [UNIT]) is None


@pytest.mark.parametrize(
    ("text", "clause"),
    [
        ("3*se(0.3)", "it is a squared exponential kernel"),
        ("matern(5/2, 1) + 1", "it is a sum of a Matérn kernel and a nonnegative constant"),
        ("se(1) + se(2)", "it is a sum of kernels, each of which is a squared exponential kernel"),
        ("exp(-(x^2 - y^2)^2)", "it is a squared exponential kernel, with distances taken between transformed inputs"),
        ("(1 - r)*exp(-r)", "it is a function of a distance whose Fourier transform is not negative"),
    ],
)
def test_the_words_name_the_parts(text, clause):
    assert argument(text, [LINE]) == clause


# Each template is a kernel for some values of its constants a, b and c, and is indefinite for others. The letter t is a
# distance, and g and h are functions of one input.
TEMPLATES = """exp(-{t}^{a}); (1 + {t}^{a})^(-{b}); (1 + {a}*{t})*exp(-{b}*{t}); (1 + {t} + {c}*{t}^2/3)*exp(-{t});
    (1 + {c}*{t}^2)*exp(-{a}*{t}^2); exp(-{a}*{t})*(cos({b}*{t}) + {c}*sin({b}*{t})); exp(-{t}) + {c}*exp(-{a}*{t});
    cos({a}*{t}); sin({a}*{t})/{t}; sech({t})^{c}; max(0, 1 - {t})^{a}; exp({c}*cos({t})); 1/({a} - cos({t}));
    exp(-abs(sin({t}))^{a}); {a} - {t};
    {t}^2/2 - {t}/2 + {a}/12; {a} + {c}*{t} + {t}^3/{b}; min({gx}, {gy}); min({gx}, {hy}); {a} - max({gx}, {gy});
    min({x}, {y}) + {c}*{gx}*{gy}; min({x}, {y})^2*({a}*max({x}, {y}) + {c}*min({x}, {y})); {gmin}*{hmax}; {gx}*{hy};
    {gx}*{gy}; {a} + {c}*({gx} + {gy}) + {gx}*{gy}; {gx}*{hy} + {hx}*{gy} + {a}*{gx}*{gy} + {b}*{hx}*{hy};
    ({a} + {gx} + {gy})^{c}; ({a} - {gx}*{gy})^{c}; exp({c}*{gx}*{gy} - {hx} - {hy}); exp(-({gx} + {c}*{gy})^2);
    abs({x})^{a} + abs({y})^{a} - {b}*abs({x} - {y})^{a}; exp(-{t}^2/({gx} + {gy}))*({gx} + {gy})^(-{a}/2);
    asin({gx}*{gy}/{a}); {c}*log({a} + {c}*{gx}*{gy}); {c}; exp(-{t}) + {c}*exp(-{gx} - {gy}); ({gx}*{gy})^{c}"""
FEATURES = ["{}", "{}", "{}^2", "(1 - {})", "sin(3*{})", "exp({})", "abs({})", "(1 + {}^2)", "sign({})", "1/(2 + {})"]
COMBINATIONS = ["{} + {}", "{}*{}", "{} - {}/4", "exp({}/2)", "exp(-{})", "{}^2", "sqrt({})", "1/(3 - {})", "sinh({})"]
RANGES = [LINE, POSITIVE, UNIT, UNIT, AROUND_ZERO, (sp.S.Half, sp.S(3)), (sp.S(-2), sp.S.Zero)]


def random_formula(generator, dim, depth):
    if depth:
        parts = [f"({random_formula(generator, dim, generator.randrange(depth))})" for _ in range(2)]
        return generator.choice(COMBINATIONS).format(*parts)
    axis = generator.randint(1, dim)
    x, y = f"x{axis}", f"y{axis}"
    g, h = generator.choices(FEATURES, k=2)
    distances = ["r", "r", f"abs({x} - {y})", f"abs({g.format(x)} - {g.format(y)})"]
    if dim > 1:
        distances.append("sqrt((x1 - y1)^2 + 3*(x2 - y2)^2)")
    a, b = generator.choices(["0.5", "0.9", "1", "1", "1.1", "sqrt(2)", "2", "2.1", "3"], k=2)
    functions = {
        f"{name}{side}": f.format(point)
        for name, f in zip("gh", (g, h), strict=True)
        for side, point in (("x", x), ("y", y))
    }
    return (
        generator.choice(TEMPLATES.split(";"))
        .strip()
        .format(
            t=generator.choice(distances),
            a=a,
            b=b,
            c=generator.choice(["(-2)", "(-1)", "(-0.5)", "0.5", "1", "1.1"]),
            x=x,
            y=y,
            gmin=g.format(f"min({x}, {y})"),
            hmax=h.format(f"max({x}, {y})"),
            **functions,
        )
    )


def random_problems(seed, count):
    generator = random.Random(seed)
    for _ in range(count):
        dim = generator.choice([1, 1, 2])
        text = random_formula(generator, dim, generator.choice([0, 0, 0, 1, 2]))
        ranges = generator.choices(RANGES, k=dim)
        try:
            yield Kernel.read(text, dim=dim), ranges
        except InputError:  # such as the root of a negative constant
            continue


def test_no_random_formula_is_both_proved_and_refuted():
    proved = 0
    refuted = 0
    for kernel, ranges in random_problems(seed=0, count=200):
        is_proved = definiteness_argument(kernel, ranges) is not None
        is_refuted = has_counterexample(kernel, ranges)
        assert not (is_proved and is_refuted), (kernel.text, ranges)
        proved += is_proved
        refuted += is_refuted
    assert min(proved, refuted) > 50  # so both sides of the test had work to do

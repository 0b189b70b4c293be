"""Evaluates the displayed formulas of a proposition, with its symbols given their meanings by other commands."""

from functools import cache, cached_property
from itertools import product

import mpmath as mp
import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

import theorywb as tw
from theorywb.theory.quantities.catalogue import logdet_formulas, symbol_and_description
from theorywb.writing.notation import BigO, Series
from theorywb.writing.relations import DEFINED, Relation
from theorywb.writing.sentences import Sentence

NOISE, HUGE = mp.mpf("0.25"), mp.mpf(10) ** 10**5
LISTED = 60  # eigenvalues that are summed one by one


def roots(family, values, count):
    """The first positive roots of a frequency equation, by a scan."""
    equation = sp.lambdify(tw.symbols("omega"), family.equation.subs(values), "mpmath")
    grid, found = mp.linspace(0.031, 30, 220), []
    signs = [mp.sign(equation(omega)) for omega in grid]
    for j in [j for j in range(len(grid) - 1) if signs[j] != signs[j + 1]][:count]:
        found.append(mp.findroot(equation, (grid[j], grid[j + 1]), solver="anderson", verify=False))
    return found


class Reader:
    def __init__(self, proposition, families, values, **problem):
        self.steps, self.families, self.values, self.problem = proposition.steps, families, values, problem
        self.spectrum = tw.spectrum(**problem, set={name: v for name, v in values.items() if name != "d"})
        self.model = self.spectrum._source.problem
        inline = [part for step in self.steps for part in Sentence(step.text).parts if isinstance(part, Relation)]
        shown = [relation for step in self.steps for relation in step.equations]
        self.defined = {self._key(r.lhs): r for r in inline + shown if r.signs == (DEFINED,)}
        self.top = mp.mpf(self.spectrum.eigenvalues(1).value[0])

    @staticmethod
    def _key(name):
        return name.name + (str(name.args[0]) if name.name.endswith("_") else "")

    def failures(self):
        """The formulas that are false, and how many were judged."""
        judged = [(s, r) for s in self.steps for r in s.equations if r.signs != (DEFINED,)]
        with mp.workdps(45):
            return [relation for step, relation in judged if not self._holds(step, relation)], len(judged)

    def _holds(self, step, relation):
        name = next(
            (name for name in logdet_formulas() if step.text[:25] == symbol_and_description(name)[1][:25]), None
        )
        if name is None and not relation.rhs.has(BigO) and "~" not in relation.signs:
            least = max(
                [2, *(int(r.rhs) for r in Sentence(step.text).parts if getattr(r, "lhs", 0) == tw.symbols("k"))]
            )
            return any(self._is_true(relation, place | {"k": least}) for place in self._places(relation))
        if name is None and not relation.lhs.has(tw.symbols("z")):
            return self._decays(relation)
        if name and not _close(
            self._quantity(name, 0.1 / self.top), self.number(relation.sides[1], self._at(0.1 / self.top))
        ):
            return False
        return len(relation.sides) < 3 and bool(name) or self._grows(name, relation)

    def _at(self, z):
        noise = "σ\u0303" if "σ" in self.values else "σ"
        return {**self.values, "z": z, "n": z * NOISE, noise: mp.sqrt(NOISE)}

    def _quantity(self, name, z, digits=None):
        if name is None:
            return self.spectrum.logdet(z, digits=digits).value
        return tw.bounds(self.spectrum, n=z * NOISE, noise_variance=NOISE, quantities=name, digits=digits)[name].value[
            0
        ]

    def _grows(self, name, relation):
        """A remainder must not grow against its order, and a leading term must be that of `rate`."""
        if not relation.rhs.has(BigO):
            leading = tw.rate(self.spectrum, noise_variance=NOISE, quantity=name or "information").rates.popitem()[1]
            truth = self.number(leading.leading, self._at(HUGE)) * (1 if name else 2)
            return _close(truth, self.number(relation.rhs, self._at(HUGE)), 1e-4 + 2 * (leading.relative_error or 0))
        *terms, remainder = relation.rhs.args
        ratios = []
        for z in (30, 150) if remainder.has(sp.exp) else (1e8, 1e16):
            at = self._at(z / self.top)
            gap = self._quantity(name, at["z"], 40) - self.number(sp.Add(*terms), at)
            ratios.append(abs(gap / self.number(remainder.args[0], at)))
        return max(ratios) < 20 if remainder.has(sp.exp) else ratios[1] < 2.5 * ratios[0] + 1e-3

    def _decays(self, relation):
        if relation.rhs.has(BigO):
            *terms, remainder = relation.rhs.args
            places = ({**self.values, "k": k} for k in (12, 44))
            near, far = (abs(self.number((relation.lhs - sp.Add(*terms)) / remainder.args[0], at)) for at in places)
            return far < 2 * near + 1e-3
        law = self.number(relation.rhs, {**self.values, "k": HUGE})
        z = mp.exp(-law) if isinstance(relation.lhs, sp.log) else 1 / law
        dimension = tw.rate(self.spectrum, noise_variance=1, quantity="effective_dimension")["effective_dimension"]
        count, power = self.number(dimension.leading, {"n": z}), mp.log(HUGE) / mp.log(z)
        return _close(count * mp.sinc(mp.pi * power), HUGE, 5e-3)

    def _places(self, relation):
        """Where it is tried. One with λ, ω or φ must hold for an eigenpair, and φ may have either sign."""
        first, second = self.model.inputs.sample(2) if self.model else (0, 0)
        inputs = {f"{n}{i}": p for n, at in (("x", first), ("y", second)) for i, p in enumerate(np.ravel(at), 1)}
        inputs |= {"x": first, "y": second, "dot": np.dot(first, second), "r": np.linalg.norm(first - second)}
        place = self._at(0.1 / self.top) | inputs | {"k_1": 1, "k_2": 0, "t": 0.4}
        names = {symbol.name for symbol in relation.atoms(sp.Symbol, AppliedUndef)}
        for sign, pair in product(
            (1, -1), self._pairs if names & {"λ", "ω", "s"} or any(map(_is_phi, names)) else [{}]
        ):
            yield place | pair | {"sign": sign} | ({"z": -1 / pair["λ"]} if "s" in names else {})

    @cached_property
    def _pairs(self):
        omega, x = tw.symbols("omega x")
        found = []
        for family in self.families:
            function = family.eigenfunction.subs(self.values)
            slope = cache(lambda order, f=function: sp.lambdify((omega, x), f.diff(x, order), "mpmath", cse=True))
            for root in roots(family, self.values, 25):
                value = self.number(family.eigenvalue, {**self.values, "omega": root})
                found.append({"ω": root, "λ": value, "s": 1j * root, "φ": slope})
        return sorted(found, key=lambda pair: -pair["λ"])[:3]

    def _is_true(self, relation, place):
        sides = [self.number(side, place) for side in relation.sides]
        tests = {"=": _close, "≈": lambda a, b: _close(a, b, 1e-6), "<": lambda a, b: a < b}
        if relation.rhs == 0:
            return abs(sides[0]) < 1e-8
        return all(tests[sign](a, b) for sign, a, b in zip(relation.signs, sides, sides[1:], strict=False))

    @cached_property
    def _eigenvalues(self):
        numeric = tw.spectrum(**self.problem, set=self.values, method="numeric") if self.families else self.spectrum
        return numeric.eigenvalues(LISTED).value

    def number(self, expr, place):
        def inner(part, **more):
            return self.number(part, place | more)

        if expr.is_Symbol:
            return _exactly(place[expr.name]) if expr.name in place else self._named(expr, (), place)
        if isinstance(expr, AppliedUndef) and expr.name == "K" and self.model.inputs.dim > 1:
            return self._kernel(place, None, None)
        if isinstance(expr, AppliedUndef):
            return self._named(
                expr, [[*map(inner, a)] if isinstance(a, sp.Tuple) else inner(a) for a in expr.args], place
            )
        if isinstance(expr, sp.Integral):
            ((variable, *ends),) = expr.limits
            with mp.workdps(15):
                return mp.quad(lambda t: inner(expr.function, **{variable.name: t}), [*map(inner, ends)], maxdegree=6)
        if isinstance(expr, sp.Sum | sp.Product):
            return self._total(expr, place)
        if isinstance(expr, sp.MatrixBase):
            return mp.matrix([[*map(inner, row)] for row in expr.tolist()])
        if isinstance(expr, Series) or expr.is_Add or expr.is_Mul:
            return (mp.fprod if expr.is_Mul else mp.fsum)(map(inner, expr.args))
        if not expr.args:
            return mp.mpmathify(expr.evalf(50)) if expr.is_finite else mp.inf * int(sp.sign(expr))
        return _function(expr.func, len(expr.args))(*map(inner, expr.args))

    def _total(self, expr, place):
        term = sp.log(expr.function) if isinstance(expr, sp.Product) else expr.function
        names, starts = zip(*((k.name, int(start)) for k, start, _ in expr.limits), strict=True)

        def at(*indices):
            return self.number(term, place | dict(zip(names, map(int, indices), strict=True)))

        if term.has(sp.Function("λ_")):
            found = mp.fsum(map(at, range(len(self._eigenvalues))))
            found += at(-1) * 1e12 * (self.spectrum.trace.value - self._eigenvalues.sum())
        else:
            found = mp.nsum(at, [starts[0], mp.inf], tol=1e-9, method="richardson" if at(30) > 1e-9 else "direct")
        return mp.exp(found) if isinstance(expr, sp.Product) else found

    def _named(self, expr, arguments, place):
        name, order = expr.name.rstrip("′"), expr.name.count("′")
        if definition := self.defined.get(self._key(expr)):
            variables = (a.name for a in definition.lhs.args if a.is_Symbol)
            return self.number(
                definition.rhs, place | dict(zip(variables, arguments[name.endswith("_") :], strict=False))
            )
        if _is_phi(name):
            return place["sign"] * place["φ"](order or int(name[4:-2] or 0))(place["ω"], arguments[0])
        if name == "D":
            return self.spectrum.logdet(arguments[0], derivative=order).value
        return getattr(self, _MEANINGS[name])(place, *arguments)

    def _kernel(self, place, x, y):
        x, y = (place["x"], place["y"]) if self.model.inputs.dim > 1 else (float(x), float(y))
        return mp.mpf(float(self.model.kernel(np.array([x]), np.array([y]))[0]))

    def _density(self, place, x):
        return mp.mpf(float(self.model.density(np.array([float(x)]))[0]))

    def _determinant(self, place, z):
        return mp.exp(self.spectrum.logdet(z).value)

    def _eigenvalue(self, place, k):
        """That of the index −1 is a tiny one, which stands for the tail. A pair of indices is for the sheet."""
        if isinstance(k, list):
            return 1 / mp.fprod((mp.pi * (j + 0.5)) ** 2 for j in k)
        return mp.mpf(1e-12 if k < 0 else self._eigenvalues[int(k)])

    def _mode(self, place, k, *x):
        if isinstance(k, list):
            return mp.fprod(mp.sqrt(2) * mp.sin(mp.pi * (j + 0.5) * at) for j, at in zip(k, x, strict=True))
        return place["sign"] * self.spectrum.eigenfunctions([float(x[0])], int(k) + 1)[0, -1]

    def _frequency(self, place, k):
        omega = sp.lambdify(tw.symbols("omega"), self.families[0].eigenvalue.subs(self.values), "mpmath")
        return mp.findroot(lambda w: omega(w) / self._eigenvalues[int(k)] - 1, (0.01, 1000), solver="bisect", tol=1e-24)

    def _by_degree(self, place, k):
        """On the sphere, or on a circle."""
        if self.model.inputs.dim > 1:
            return self._degrees[int(k)] if k < len(self._degrees) else 0
        levels = self._eigenvalues
        return mp.mpf(levels[2 * int(k)]) if 2 * k < len(levels) else 0

    @cached_property
    def _degrees(self):
        return [level.value for level, _ in self.spectrum.degrees(40)]

    def _harmonics(self, place, k):
        d, k = self.model.inputs.dim, int(k)
        return mp.binomial(k + d - 1, k) - (mp.binomial(k + d - 3, k - 2) if k > 1 else 0)

    def _legendre(self, place, k, t):
        order = mp.mpf(self.model.inputs.dim) / 2 - 1
        return mp.gegenbauer(k, order, t) / mp.gegenbauer(k, order, 1)

    def _at_nodes(self):
        """The functions of a finite rank, at the nodes of a Gauss rule on a uniform density."""
        nodes, weights = np.polynomial.legendre.leggauss(20)
        x, functions = (
            self.model.density.quantile((nodes + 1) / 2),
            sorted(k for k in self.defined if k.startswith("g_")),
        )
        values = [[self.number(self.defined[g].rhs, {**self.values, "x": at}) for g in functions] for at in x]
        return x, weights / 2, np.array(values, dtype=float)

    def _moments(self, place):
        _, weights, g = self._at_nodes()
        return mp.matrix(g.T * weights @ g)

    def _coefficients(self, place):
        x, _, g = self._at_nodes()
        return mp.matrix(np.linalg.pinv(g) @ self.model.kernel.gram(x) @ np.linalg.pinv(g).T)

    def _symmetric(self, place, x, y):
        """For a Gaussian kernel whose density is centred."""
        return self._kernel(place, x, y) * mp.sqrt(self._density(place, x) * self._density(place, y))


_MEANINGS = {
    "K": "_kernel",
    "f": "_density",
    "Δ": "_determinant",
    "λ_": "_eigenvalue",
    "φ_": "_mode",
    "ω_": "_frequency",
    "μ_": "_by_degree",
    "N_": "_harmonics",
    "P_": "_legendre",
    "M": "_moments",
    "C": "_coefficients",
    "S": "_symmetric",
}


def _exactly(value):
    return mp.mpmathify(str(value) if type(value) is float else value)


def _is_phi(name):
    return name.startswith("φ") and not name.startswith("φ_")


@cache
def _function(function, count):
    arguments = sp.symbols(f"a:{count}")
    return sp.lambdify(arguments, function(*arguments), "mpmath")


def _close(a, b, tolerance=1e-6):
    return mp.norm(a - b) <= tolerance * mp.norm(a) + 1e-13 * isinstance(a, mp.matrix)

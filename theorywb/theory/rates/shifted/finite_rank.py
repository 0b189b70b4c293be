"""The law of the error under test inputs, for a kernel of finite rank.

Such a kernel is that of Bayesian linear regression on some features, whose weights have a prior covariance C. Let Σ_f
and Σ_g be the second moments of the features under the training and the test inputs. Then

    V(z) = tr(Σ_g (C⁻¹ + zΣ_f)⁻¹) ~ tr(Σ_g Σ_f⁻¹)/z.

If Σ_f is singular, only the combinations Rw of the weights are ever observed, where the rows R of Σ_f span all of them.
The posterior mean then tends to HRw, with H = CRᵀ(RCRᵀ)⁻¹, and V tends to tr(Σ_g (C − HRC)). If that is 0, the error is
that of the noise in Rw, which has the covariance S/z, for the block S of Σ_f in those rows. So V ~ tr(Σ_g H S Hᵀ)/z.

All the algebra is exact. A moment without a short formula is first rounded to a fraction.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import sympy as sp
from flint import arb, arb_mat, ctx
from sympy.polys.matrices import DomainMatrix

from theorywb.algebra.exact import factor, is_zero
from theorywb.algebra.orders import Order
from theorywb.base.errors import InputError, MissingError, NoClosedFormError
from theorywb.base.linear_algebra import pivoted_cholesky_in_balls
from theorywb.formulas.evaluate import as_balls, balls
from theorywb.formulas.exponents import substituted
from theorywb.formulas.space import Space
from theorywb.intervals.line_function import LineFunction
from theorywb.model.inputs import Ball, CorrelatedNormal, Inputs, Joint, Sample, Sphere
from theorywb.model.kernels.rank import FeatureExpansion
from theorywb.model.shift import ProblemUnderTest
from theorywb.spectra.core.growth import Theorem
from theorywb.spectra.laws.widom_integral import FLOAT_DIGITS, FLOAT_ROUNDING
from theorywb.theory.rates.shifted.law import EXACTLY_ZERO, ErrorLaw, ParameterCase
from theorywb.theory.rates.shifted.local import FEW_POINTS, exact_points, require_values
from theorywb.theory.rates.shifted.supports import coordinates_of, integrator, lebesgue_measure, mean_under

_RATE = Theorem(
    "If the kernel has finitely many features, with the second moments $Σ_f$ under the training inputs and $Σ_g$ under "
    "the test inputs, then the error is asymptotic to $tr(Σ_g Σ_f^{-1})$ times the noise variance over $n$.",
    is_proved=True,
)
_LIMIT = Theorem(
    "The kernel has finitely many features, and a combination of them vanishes on the training inputs but not on the "
    "test inputs. Its weight is never learnt, so the error tends to the variance that this leaves.",
    is_proved=True,
)
_ROWS_AS_THEY_ARE = (
    "The constant is that for training inputs drawn from the rows themselves. For the population from which the rows "
    "came, it has a sampling error, which is not included."
)

_BITS = 512  # in which moments are rounded to fractions, and ranks are read
_ROUNDING = 1e-140  # the relative error of such a moment: a margin above 2^−512
_MOST_FEATURES_IN_SYMBOLS = 6  # with more, a formula in irrational numbers or parameters is slow and too long; tuned
_MOST_FEATURES_TIMES_SYMBOLS = 12  # the same for the features times the parameters and numbers such as sin(1); tuned
_ERRORS_ABOVE_ZERO = 100  # a pivot counts as 0 below so many errors of the moments; tuned
_NEGLIGIBLE = 1e-70  # and it may be taken for exactly 0 only if that limit is below this share of the diagonal


@dataclass(frozen=True)
class _Moments:
    """_Moments are the `matrix` of E[φ_i φ_j], for the features φ_i.

    Each entry has an error of at most `error` times √(E φ_i² E φ_j²).
    """

    matrix: sp.Matrix
    error: float = 0.0


def finite_rank_law(test: ProblemUnderTest, case: ParameterCase) -> ErrorLaw | None:
    """Return the law; None unless the kernel's formula shows a short list of features."""
    kernel = test.kernel
    if kernel.expr is None or not kernel.structure.has_finite_rank:
        return None
    expansion = FeatureExpansion.read(kernel, by_coordinate=False)
    if expansion is None:
        return None
    law = _law_of_features(expansion, test, case)
    training = test.training.inputs
    is_sample = training.is_discrete and training.exact_rule is None
    return replace(law, notes=(_ROWS_AS_THEY_ARE,)) if is_sample else law


def _law_of_features(expansion: FeatureExpansion, test: ProblemUnderTest, case: ParameterCase) -> ErrorLaw:
    features = [sp.Mul(*(function for _, function in factors)) for factors in expansion.functions]
    size = len(features)
    prior = sp.Matrix(size, size, lambda i, j: expansion.coefficients.get((i, j), sp.S.Zero))
    of_training = _moments_under(test.training.inputs, features, case)
    of_test = _moments_under(test.inputs, features, case)

    matrices = [prior, of_training.matrix, of_test.matrix]
    error = max(of_training.error, of_test.error)
    is_rational = all(entry.is_Rational for matrix in matrices for entry in matrix)
    if not is_rational and (error or _is_too_long(of_training.matrix, of_test.matrix)):
        require_values(sp.Tuple(*(matrix.as_immutable() for matrix in matrices)), test.kernel.space)
        matrices = [matrix.applyfunc(_as_fraction) for matrix in matrices]
        error = max(error, _ROUNDING)
    return _RegressionLimit(case, of_training.error, error).law(*matrices)


def _is_too_long(of_training: sp.Matrix, of_test: sp.Matrix) -> bool:
    """Say whether these moments have too many features and symbols for a formula. Two features are always few."""
    size = of_training.rows
    symbols = of_training.atoms(sp.Symbol, sp.Function) | of_test.free_symbols
    return size > _MOST_FEATURES_IN_SYMBOLS or (size > 2 and size * len(symbols) > _MOST_FEATURES_TIMES_SYMBOLS)


@dataclass(frozen=True)
class _RegressionLimit:
    """A _RegressionLimit does the algebra. The errors are those of the training moments, and of all the matrices."""

    case: ParameterCase
    training_error: float
    error: float

    def law(self, prior: sp.Matrix, of_training: sp.Matrix, of_test: sp.Matrix) -> ErrorLaw:
        # The features are first combined into as few as the prior's rank, so that C is invertible.
        kept = self._independent_rows(prior, _ROUNDING)
        combination = prior[kept, :]
        C = _inverse(prior[kept, kept])
        sigma_f = _product(combination, of_training, combination.T)
        sigma_g = _product(combination, of_test, combination.T)

        observed = self._independent_rows(sigma_f, max(self.training_error, _ROUNDING))
        S = sigma_f[observed, observed]
        if len(observed) == len(kept):
            constant = _product(sigma_g, _inverse(S)).trace()
        else:
            R = sigma_f[observed, :]
            H = _product(C, R.T, _inverse(_product(R, C, R.T)))
            limit = _product(sigma_g, C - _product(H, R, C)).trace()
            prior_error = _product(sigma_g, C).trace()
            if self._is_positive(limit, scale=prior_error):
                return self._law(limit, Order(), _LIMIT, sensitivity=prior_error / limit)
            constant = _product(sigma_g, H, S, H.T).trace()
        if is_zero(constant):
            return EXACTLY_ZERO
        return self._law(constant, Order(sp.S.NegativeOne), _RATE, self._sensitivity(S))

    def _independent_rows(self, matrix: sp.Matrix, error: float) -> list[int]:
        """Return rows that span a positive semidefinite matrix, and narrow the case to where they are independent."""
        with ctx.workprec(_BITS):
            entries = np.array([[balls(self.case.at_sample(entry)).mid() for entry in row] for row in matrix.tolist()])
            floors = np.array([abs(entry) * (_ERRORS_ABOVE_ZERO * error) for entry in entries.diagonal()])
            rows = sorted(pivoted_cholesky_in_balls(entries.diagonal(), lambda j: entries[:, j], floors).pivots)
        if len(rows) < matrix.rows and _ERRORS_ABOVE_ZERO * error > _NEGLIGIBLE:
            raise MissingError(
                "The kernel's features are so nearly dependent under the training inputs that their numerical "
                "moments do not determine the rate."
            )
        if matrix.free_symbols:
            self.case.sign(factor(matrix[rows, rows].det(method="berkowitz")))
        return rows

    def _is_positive(self, limit: sp.Expr, scale: sp.Expr) -> bool:
        if self.error:
            return bool(limit > _ERRORS_ABOVE_ZERO * self.error * scale)
        return not is_zero(limit) and self.case.sign(factor(limit)) > 0

    def _sensitivity(self, S: sp.Matrix) -> sp.Expr:
        """Return a limit on the factor by which tr(Σ_g S⁻¹) amplifies the relative errors of the moments."""
        if not self.error:
            return sp.S.Zero
        inverse = _inverse(S)
        return 2 * S.rows * sp.Add(*(S[i, i] * inverse[i, i] for i in range(S.rows)))

    def _law(self, constant: sp.Expr, order: Order, theorem: Theorem, sensitivity: sp.Expr) -> ErrorLaw:
        if not self.error:
            return ErrorLaw(factor(constant), order, theorem)
        relative_error = float(sensitivity) * self.error + FLOAT_ROUNDING
        if relative_error >= 1:
            raise MissingError("The moments of the kernel's features could not be computed accurately enough.")
        return ErrorLaw(sp.Float(constant, FLOAT_DIGITS), order, theorem, relative_error)


def _product(*matrices: sp.Matrix) -> sp.Matrix:
    """Multiply matrices in SymPy's exact domains, which is far quicker than in its formulas."""
    product = DomainMatrix.from_Matrix(matrices[0])
    for matrix in matrices[1:]:
        product, other = product.unify(DomainMatrix.from_Matrix(matrix))
        product = product.matmul(other)
    return product.to_Matrix()


def _inverse(matrix: sp.Matrix) -> sp.Matrix:
    return DomainMatrix.from_Matrix(matrix).to_field().inv().to_Matrix()


def _as_fraction(number: sp.Expr) -> sp.Expr:
    with ctx.workprec(_BITS):
        return number if number.is_Rational else _fraction_of(balls(number))


def _fraction_of(ball: arb) -> sp.Expr:
    mantissa, exponent = ball.mid().man_exp()
    return sp.Integer(int(mantissa)) * sp.Integer(2) ** int(exponent)


# The moments of the features


def _moments_under(inputs: Inputs, features: Sequence[sp.Expr], case: ParameterCase) -> _Moments:
    """Return the second moments in closed form if all have one, and otherwise in numbers."""
    space = Space(inputs.dim)
    if isinstance(inputs, Sample) and len(inputs.points) > FEW_POINTS:
        require_values(sp.Tuple(*features), space)
        return _moments_of_rows(inputs, features)

    size = len(features)
    with suppress(NoClosedFormError):
        mean = _exact_mean(inputs, case)
        return _Moments(sp.Matrix(size, size, lambda i, j: mean(features[i] * features[j])))

    require_values(sp.Tuple(*features, *inputs.parameters), space)
    numerical = cache(lambda function: _numerical_mean(inputs, function))
    values, errors = np.array([[numerical(first * second) for first in features] for second in features]).T
    norms = np.sqrt(values.diagonal())
    scales = np.outer(norms, norms)
    error = float((errors[scales > 0] / scales[scales > 0]).max(initial=0)) + FLOAT_ROUNDING
    return _Moments(sp.Matrix(values).applyfunc(sp.Rational), error)


def _numerical_mean(inputs: Inputs, function: sp.Expr) -> tuple[float, float]:
    try:
        if inputs.is_line:
            mean = inputs.independent_densities[0].integral(LineFunction(function))
            return float(mean.value), float(mean.error)
        return mean_under(inputs, function)
    except InputError as error:
        raise MissingError(f"The moments of the kernel's features could not be computed. {error}") from None


def _moments_of_rows(inputs: Sample, features: Sequence[sp.Expr]) -> _Moments:
    """Return the moments over many rows, with so many digits that a dependence among the features is kept."""
    count = len(inputs.points)
    columns = inputs.points.reshape(count, -1).T
    with ctx.workprec(_BITS):
        at_rows = {x: as_balls(column) for x, column in zip(coordinates_of(inputs), columns, strict=True)}
        values = np.array([np.broadcast_to(balls(feature, at_rows), count) for feature in features])
        weighted = values * as_balls(inputs.shares * inputs.mass)
        moments = arb_mat(values.tolist()) * arb_mat(weighted.tolist()).transpose()
        return _Moments(sp.Matrix([[_fraction_of(entry) for entry in row] for row in moments.tolist()]), _ROUNDING)


def _exact_mean(inputs: Inputs, case: ParameterCase) -> Callable[[sp.Expr], sp.Expr]:
    """Return the function that gives the mean of a formula in closed form. Either may raise NoClosedFormError."""
    xs = coordinates_of(inputs)
    if isinstance(inputs, Sample):
        points = [dict(zip(xs, point, strict=True)) for point in exact_points(inputs)]
        masses = inputs.shares * inputs.mass
        is_even = inputs.is_probability and np.ptp(masses) == 0
        weights = [sp.Rational(1, len(points)) if is_even else sp.Rational(repr(float(mass))) for mass in masses]
        pairs = list(zip(weights, points, strict=True))
        return lambda function: sp.Add(*(weight * substituted(function, point) for weight, point in pairs))

    if inputs.independent_densities:
        return integrator(inputs.independent_densities, case)
    if isinstance(inputs, Joint):
        integral = integrator(lebesgue_measure(inputs), case)
        mass = integral(inputs.joint_formula)
        return lambda function: integral(function * inputs.joint_formula) / mass

    def mean_of_term(term: sp.Expr) -> sp.Expr:
        coefficient, monomial = term.as_independent(*xs, as_Add=False)
        return coefficient * _mean_of_monomial(inputs, monomial, xs)

    return cache(lambda function: sp.Add(*map(mean_of_term, sp.Add.make_args(sp.expand(function)))))


def _mean_of_monomial(inputs: Inputs, monomial: sp.Expr, xs: Sequence[sp.Symbol]) -> sp.Expr:
    """Return the mean of a product of whole powers of the coordinates, on a sphere, in a ball or under a normal."""
    if not isinstance(inputs, Sphere | Ball | CorrelatedNormal) or not monomial.is_polynomial(*xs):
        raise NoClosedFormError("Only the moments of polynomials are known for these inputs.")
    by_base = monomial.as_powers_dict()
    if by_base.keys() - {*xs, sp.S.One}:
        raise NoClosedFormError("A feature is no monomial.")
    powers = tuple(int(by_base.get(x, 0)) for x in xs)
    if isinstance(inputs, CorrelatedNormal):
        return _normal_moment(inputs, powers)
    if any(exponent % 2 for exponent in powers):
        return sp.S.Zero

    # A standard normal vector is a uniform direction times an independent length.
    degree = sum(powers)
    of_normal = sp.Mul(*(sp.factorial2(exponent - 1) for exponent in powers))
    on_sphere = of_normal / sp.Mul(*(sp.Integer(inputs.dim + 2 * step) for step in range(degree // 2)))
    if isinstance(inputs, Sphere):
        return on_sphere
    return on_sphere * inputs.radius**degree * sp.Rational(inputs.dim, inputs.dim + degree)


def _normal_moment(inputs: CorrelatedNormal, powers: tuple[int, ...]) -> sp.Expr:
    """Return the mean of a monomial by Stein's identity, E x_i h = m_i E h + Σ_j cov_ij E ∂_j h."""

    def lowered(exponents: tuple[int, ...], axis: int) -> tuple[int, ...]:
        return (*exponents[:axis], exponents[axis] - 1, *exponents[axis + 1 :])

    if not any(powers):
        return sp.S.One
    i = next(axis for axis, exponent in enumerate(powers) if exponent)
    rest = lowered(powers, i)
    moment = inputs.mean[i] * _normal_moment(inputs, rest) if inputs.mean[i] else sp.S.Zero
    for j, exponent in enumerate(rest):
        if exponent and inputs.covariance[i, j]:
            moment += inputs.covariance[i, j] * exponent * _normal_moment(inputs, lowered(rest, j))
    return moment

"""Subintervals of the support, on which polynomials of a modest degree approximate the kernel and the density.

Each has a local coordinate t from 0 to 1, with x = origin ± length · t^q. A change of variable does not change the
eigenvalues. Usually q = 1. If the density behaves like a fractional power of the distance from an end, that end is the
origin, and the density in t is t^α times an analytic function. A larger q then smooths the eigenfunctions, which have
fractional powers too. It also removes a root such as √x from the kernel or from one term of the density.

How the support is divided decides only how narrow the bounds are, and how long they take.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import sympy as sp
from flint import arb

from theorywb.base.errors import NoProofError
from theorywb.formulas.evaluate import balls
from theorywb.formulas.symbols import X, Y
from theorywb.spectra.certified.ellipses import EllipseBound, Ellipses, Ends, bits_to_resolve
from theorywb.spectra.certified.kinked.interpolation import Approximation, Interpolant, interpolant
from theorywb.spectra.certified.kinked.segments import MOST_SUBINTERVALS, Segment, SegmentedProblem, swapped
from theorywb.spectra.certified.pieces import split_end_powers

# The local coordinates of x and of y. SymPy's rules for positive symbols turn √(ht²) into √h·t.
_T = sp.Dummy("t", positive=True)
_S = sp.Dummy("s", positive=True)
_UNIT_INTERVAL = (sp.S.Zero, sp.S.One)

# A subinterval is halved unless the formulas are analytic in the ellipse with this parameter. One that has been halved
# so many times is taken to hold a singularity.
_LEAST_RHO = 2.4
_MOST_HALVINGS = 12

# Under the density x^α, an eigenfunction of a kernel like exp(−|x − y|) has a term x^(α + 2). With n polynomials in t
# its error falls like n^(−q(3α + 5)). We choose q so that this exponent is at least the following number.
_LEAST_ORDER_OF_CONVERGENCE = 6

# A root with a larger denominator is not removed, since t^q would crowd the whole subinterval into one end.
_LARGEST_DENOMINATOR = 12

# The degree of the kernel's polynomials is at most the decades of their accuracy plus this number. The density's may be
# twice as large, since it does not enlarge the basis. More subintervals are cheaper than higher degrees.
_SPARE_DEGREE = 20

# A subinterval has at most so many basis functions, unless its degree needs more. Several short subintervals need less
# precision than one long one, and give a smaller bound on the eigenvalues that the basis misses.
_MOST_POLYNOMIALS = 64


class TooLargeBasisError(NoProofError):
    """The accuracy needs too many basis functions. A lower accuracy may not."""

    def __init__(self) -> None:
        super().__init__(
            "The kernel or the density varies on so short a scale, or has so many pieces, that a proof would need too "
            "many basis functions."
        )


@dataclass(frozen=True)
class Accuracy:
    """An Accuracy gives the errors that interpolation aims at, in the `kernel` and in the mass of the density's `shape`.

    They lie so many `decades` below the mean variance, and below the whole mass.
    """

    decades: int
    kernel: arb
    shape: arb


class Subinterval:
    """A Subinterval is a part of a segment, with its local coordinate.

    Attributes
    ----------
    has_two_singular_ends
        Whether each end needs to be the origin. The subinterval must then be halved, and has no other use.
    exponent, smooth_factor
        The density's shape in the local coordinate, with the Jacobian, is X^`exponent` · `smooth_factor`.
    """

    def __init__(self, problem: SegmentedProblem, segment: Segment, ends: Ends, halvings: int = 0) -> None:
        self._problem = problem
        self.segment = segment
        self.ends = ends
        self.halvings = halvings
        self._ellipses: dict[sp.Expr, Ellipses] = {}
        self._shapes: dict[int, Interpolant] = {}

        lower, upper = ends
        left, right, rest = split_end_powers(segment.shape, ends)
        formulas = sp.Tuple(rest, problem.branch(segment, segment))
        q_at_lower = _power_of_coordinate(formulas, lower, left)
        q_at_upper = _power_of_coordinate(formulas, upper, right)
        self._is_reversed = right != 0 or q_at_upper > 1
        self.has_two_singular_ends = self._is_reversed and (left != 0 or q_at_lower > 1)

        length = upper - lower
        if self._is_reversed:
            alpha, q = right, q_at_upper
            self._position = upper - length * _T**q
        else:
            alpha, q = left, q_at_lower
            self._position = lower + length * _T**q

        # |x − origin|^α |dx| = q length^(α + 1) t^(q(α + 1) − 1) dt
        self.exponent = q * (alpha + 1) - 1
        smooth_factor = q * length ** (alpha + 1) * rest.xreplace({X: self._position})
        if alpha == 0 and q > 1:  # the Jacobian may cancel the pole of one term, as in 1 + 1/√x
            smooth_factor = sp.expand_mul(smooth_factor * _T**self.exponent, deep=False)
            self.exponent = sp.S.Zero
        self.smooth_factor = smooth_factor.xreplace({_T: X})

    @cached_property
    def halves(self) -> list[Subinterval]:
        lower, upper = self.ends
        middle = (lower + upper) / 2
        parts = ((lower, middle), (middle, upper))
        return [Subinterval(self._problem, self.segment, part, self.halvings + 1) for part in parts]

    @cached_property
    def cancelled_bits(self) -> int:
        """About how many bits a formula may lose because the subinterval is short, and far from 0."""
        return bits_to_resolve(self.ends)

    # The kernel.

    def kernel_with(self, earlier: Subinterval) -> sp.Expr:
        """Return K(x, y) in the local coordinates X of this subinterval and Y of one that lies before it."""
        branch = self._problem.branch(self.segment, earlier.segment)
        in_local_coordinates = branch.xreplace({X: self._position, Y: earlier._position.xreplace({_T: _S})})
        return in_local_coordinates.xreplace({_T: X, _S: Y})

    @cached_property
    def own_kernel(self) -> sp.Expr:
        """The kernel where both inputs lie in this subinterval, with the local coordinates Y ≤ X."""
        where_y_is_smaller = self.kernel_with(self)
        return swapped(where_y_is_smaller) if self._is_reversed else where_y_is_smaller

    def _ellipses_of(self, formula: sp.Expr) -> Ellipses:
        """Return the bounds on a formula for complex X, which hold for every Y in [0, 1]."""
        if formula not in self._ellipses:
            self._ellipses[formula] = Ellipses(formula, _UNIT_INTERVAL, {Y: _UNIT_INTERVAL})
        return self._ellipses[formula]

    @cached_property
    def is_analytic(self) -> bool:
        """Whether the density's smooth factor and the kernel's branch are proved analytic round the subinterval."""
        if self.has_two_singular_ends:
            return False
        formulas = (self.smooth_factor, self.own_kernel, swapped(self.own_kernel))
        return all(self._ellipses_of(formula).bound(_LEAST_RHO) for formula in formulas)

    def approximation(self, formula: sp.Expr, tolerance: arb, like: Approximation | None = None) -> Approximation:
        """Return about the least degree in X at which a formula is interpolated within a tolerance.

        If the ellipse of `like` needs no higher degree than that has, no other is tried. A formula that is not proved
        analytic gets an infinite bound and a degree that no subinterval accepts.
        """

        def degree_for(bound: EllipseBound) -> float:
            return bound.degree_for(tolerance / 2)

        ellipses = self._ellipses_of(formula)
        bound = ellipses.bound(float(like.bound.rho)) if like else None
        if like is None or bound is None or degree_for(bound) > like.degree:
            bound = ellipses.best(degree_for, _LEAST_RHO)
        if bound is None or not degree_for(bound) < _IMPOSSIBLE.degree:
            return _IMPOSSIBLE
        return Approximation(max(1, math.ceil(degree_for(bound))), bound)

    def own_approximations(self, accuracy: Accuracy) -> list[Approximation]:
        """Return the approximations of `own_kernel` in X and in Y."""
        formulas = (self.own_kernel, swapped(self.own_kernel))
        return [self.approximation(formula, accuracy.kernel) for formula in formulas]

    # The density.

    def shape_approximation(self, accuracy: Accuracy) -> Approximation:
        return self.approximation(self.smooth_factor, accuracy.shape * balls(self.exponent + 1))

    def shape(self, accuracy: Accuracy) -> Interpolant:
        """Return the interpolant of `smooth_factor`."""
        if accuracy.decades not in self._shapes:
            in_x = self.shape_approximation(accuracy)
            self._shapes[accuracy.decades] = interpolant(self.smooth_factor, in_x, None, self.cancelled_bits)
        return self._shapes[accuracy.decades]

    def shape_mass(self, accuracy: Accuracy) -> arb:
        """Return a ball for the integral of the density's shape over the subinterval, at flint's precision."""
        shape = self.shape(accuracy)
        alpha = balls(self.exponent)
        terms = (coefficient / (alpha + j + 1) for j, coefficient in enumerate(shape.in_powers().entries()))
        return sum(terms, arb(0, shape.error) / (alpha + 1))


_IMPOSSIBLE = Approximation(10**6, EllipseBound(arb(_LEAST_RHO), arb.pos_inf()))


def _power_of_coordinate(formulas: sp.Tuple, end: sp.Expr, alpha: sp.Expr) -> int:
    """Return the q that suits an end, at which the density has the power α and the formulas may have roots."""
    denominators = []
    for power in formulas.atoms(sp.Pow):
        is_root = power.exp.is_Rational and 1 < power.exp.q <= _LARGEST_DENOMINATOR
        if is_root and any(sp.expand(power.base.xreplace({symbol: end})) == 0 for symbol in (X, Y)):
            denominators.append(power.exp.q)
    q = math.lcm(*denominators)
    if alpha == 0:
        return q
    return q * math.ceil(_LEAST_ORDER_OF_CONVERGENCE / (q * (3 * float(alpha) + 5)))


def analytic_subintervals(problem: SegmentedProblem) -> list[Subinterval]:
    """Return ascending subintervals that cover the segments, and round which the formulas are analytic."""
    pending = [Subinterval(problem, segment, segment.ends) for segment in reversed(problem.segments)]
    accepted: list[Subinterval] = []
    while pending:
        subinterval = pending.pop()
        if subinterval.is_analytic:
            accepted.append(subinterval)
        elif subinterval.halvings < _MOST_HALVINGS:
            pending += reversed(subinterval.halves)
        else:
            raise NoProofError(
                f"The kernel or the density cannot be shown to be analytic near x = {_place_of(subinterval):.3g}, "
                "apart from the kink at x = y and a power of the distance from an end."
            )
        if len(accepted) > MOST_SUBINTERVALS:
            raise TooLargeBasisError
    return accepted


def _place_of(subinterval: Subinterval) -> float:
    """Return the point to name for a very short subinterval: an end of its segment if that is near, or else its start."""
    lower, upper = map(float, subinterval.ends)
    for end in map(float, subinterval.segment.ends):
        if abs(end - lower) <= 2 * (upper - lower):
            return end
    return lower


@dataclass(frozen=True)
class Layout:
    """A Layout is a basis of piecewise polynomials, with the degrees of the kernel's interpolants.

    Attributes
    ----------
    subintervals
        The subintervals, ascending.
    degrees
        The degree of every interpolant of the kernel in the coordinate of each subinterval.
    counts
        The number of polynomials on each subinterval, which always exceeds its degree.
    """

    subintervals: tuple[Subinterval, ...]
    degrees: tuple[int, ...]
    counts: tuple[int, ...]

    def kernel(self, later: int, earlier: int, accuracy: Accuracy) -> Interpolant:
        """Return the interpolant of the kernel on two subintervals, or of `own_kernel` if their places are equal."""
        of_x = self.subintervals[later]
        of_y = self.subintervals[earlier]
        if later == earlier:
            formula = of_x.own_kernel
            in_x, in_y = of_x.own_approximations(accuracy)
        else:
            formula = of_x.kernel_with(of_y)
            in_x, in_y = _approximations_between(of_x, of_y, accuracy)
        in_x = Approximation(self.degrees[later], in_x.bound)
        in_y = Approximation(self.degrees[earlier], in_y.bound)
        return interpolant(formula, in_x, in_y, of_x.cancelled_bits + of_y.cancelled_bits)


def layout(subintervals: list[Subinterval], size: int, accuracy: Accuracy) -> Layout:
    """Return a basis of about `size` functions, or more if the accuracy needs them, by halving these subintervals.

    The cheap reasons to halve are looked at first. It raises TooLargeBasisError if too many subintervals result.
    """
    highest_degree = accuracy.decades + _SPARE_DEGREE
    while len(subintervals) <= MOST_SUBINTERVALS:
        is_too_long = [_own_degree(subinterval, accuracy) > highest_degree for subinterval in subintervals]
        if not any(is_too_long):
            shares = _shares_of_basis(subintervals, size, accuracy)
            is_too_long = [share > max(_MOST_POLYNOMIALS, highest_degree) for share in shares]
        if not any(is_too_long):
            degrees = _kernel_degrees(subintervals, accuracy)
            is_too_long = [degree > highest_degree for degree in degrees]
        if not any(is_too_long):
            counts = [max(share, degree + 1) for share, degree in zip(shares, degrees, strict=True)]
            return Layout(tuple(subintervals), tuple(degrees), tuple(counts))
        subintervals = _halved(subintervals, is_too_long)
    raise TooLargeBasisError


def _halved(subintervals: list[Subinterval], is_chosen: list[bool]) -> list[Subinterval]:
    """Return the subintervals with each chosen one replaced by its halves."""
    result = []
    for subinterval, is_halved in zip(subintervals, is_chosen, strict=True):
        result += subinterval.halves if is_halved else [subinterval]
    return result


def _own_degree(subinterval: Subinterval, accuracy: Accuracy) -> float:
    """Return the degree that the kernel needs within a subinterval, or half that of the density if that is more."""
    if subinterval.has_two_singular_ends:
        return math.inf
    of_kernel = max(approximation.degree for approximation in subinterval.own_approximations(accuracy))
    return max(of_kernel, subinterval.shape_approximation(accuracy).degree / 2)


def _shares_of_basis(subintervals: list[Subinterval], size: int, accuracy: Accuracy) -> list[int]:
    """Divide the basis functions as the zeros of an eigenfunction of exp(−|x − y|) are divided, in proportion to ∫√f."""
    weights = []
    for subinterval in subintervals:
        lower, upper = subinterval.ends
        largest_mass = subinterval.shape(accuracy).size / balls(subinterval.exponent + 1)
        weights.append((largest_mass * balls(upper - lower)).sqrt().mid())
    total = sum(weights, arb(0))
    return [round(size * float(weight / total)) for weight in weights]


def _kernel_degrees(subintervals: list[Subinterval], accuracy: Accuracy) -> list[int]:
    """Return the degree that the kernel needs in the coordinate of each subinterval, wherever its other input lies."""
    degrees = [max(each.degree for each in subinterval.own_approximations(accuracy)) for subinterval in subintervals]
    for later, of_x in enumerate(subintervals):
        for earlier, of_y in enumerate(subintervals[:later]):
            in_x, in_y = _approximations_between(of_x, of_y, accuracy)
            degrees[later] = max(degrees[later], in_x.degree)
            degrees[earlier] = max(degrees[earlier], in_y.degree)
    return degrees


def _approximations_between(later: Subinterval, earlier: Subinterval, accuracy: Accuracy) -> list[Approximation]:
    """Return the approximations of the kernel on two subintervals, in the coordinate of the later and of the earlier."""
    formula = later.kernel_with(earlier)
    approximations = []
    for subinterval, in_its_coordinate in ((later, formula), (earlier, swapped(formula))):
        own = max(subinterval.own_approximations(accuracy), key=lambda approximation: approximation.degree)
        approximations.append(subinterval.approximation(in_its_coordinate, accuracy.kernel, like=own))
    return approximations

"""The leading terms of the predicted errors of ridge regression, in each regime of the ridge.

The learner has the ridge ρ, and the data have the noise variance s. Both may depend on n. The learner learns the share
l_k = zλ_k/(1 + zλ_k) of each mode, where z solves

    n = Σl_k + ρz.

With S(z) = Σθ_k²/(1 + zλ_k)², the predictions of Canatar, Bordelon and Pehlevan are

    bias = G·S(z),     variance = s·G·Σl_k²/n,     where G = 1/(1 − Σl_k²/n).

We call G the *overfitting factor*. Let D(z) = Σ log(1 + zλ_k) grow like z^a, up to logarithms. Then the effective
dimension Σl_k is zD′, and Σl_k² ~ (1 − a)Σl_k for a < 1. So G tends to 1/(1 − (1 − a)u), where the *learnt share* u is
the limit of Σl_k/n. A *regime* says which of the two terms in the equation for z leads.

    regime                  hypothesis              z                       u
    the ridge rules         Σl_k ≪ n at z = n/ρ     n/ρ                     0
    the edge                Σl_k ~ cn there         (1 − u)n/ρ              the root of u = c(1 − u)^a
    interpolation           Σl_k ≫ n, or ρ = 0      that with Σl_k = n      1

The best ridge has regimes of its own, in which z minimises the sum of bias and variance. The package `smoothness` gives
the law S ~ z^−γ, and each quantity's record says how its leading term follows from all this.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import scipy  # it loads scipy.optimize on first use
import sympy as sp

from theorywb.algebra.asymptotics import LOG, LOG_LOG, LOG_LOG_LOG
from theorywb.algebra.exact import factor
from theorywb.algebra.series import NoSeriesError
from theorywb.base.errors import MissingError
from theorywb.formulas.exponents import released
from theorywb.formulas.symbols import N, Z
from theorywb.spectra.core.growth import Growth, Theorem
from theorywb.theory.quantities.leading_terms import DecayLaw, RidgeLaw, RidgeLimit
from theorywb.theory.question import Question
from theorywb.theory.rates.leading_terms import NO_LAW, leading_in, leading_term, written_out
from theorywb.theory.rates.smoothness.choose import resolvent_laws
from theorywb.theory.rates.smoothness.law import BY_COUNT, ResolventLaw

# The relative error that is added where the learnt share is a root in doubles. It is a generous allowance for rounding.
_ROOT_ERROR = 1e-10

_NO_TRUTH = ResolventLaw(sp.S.Zero, sp.S.Zero, "", BY_COUNT)  # stands in for S in a quantity that does not need it


class RidgeRegime(NamedTuple):
    """A RidgeRegime is how the equation n = Σl_k + ρz is solved at large n, where the parameters meet the `condition`.

    `z` is a formula in n with the leading term of the solution, and `learnt_share` is the limit u of Σl_k/n. `note`
    names the regime for the user.
    """

    z: sp.Expr
    learnt_share: sp.Expr
    note: str
    condition: sp.Basic = sp.true


class RateCase(NamedTuple):
    """A RateCase is the leading term of a quantity where the parameters meet the `condition`.

    The leading term is the sum of the `terms`. There are two of them if the parameters decide which is the larger.
    `notes` name the regimes for the user, and `error` is the relative error of the constants. `is_fitted` and `theorem`
    say on what it rests, beyond the growth of D.
    """

    terms: list[sp.Expr]
    condition: sp.Basic
    notes: tuple[str, ...] = ()
    error: float = 0.0
    is_fitted: bool = False
    theorem: Theorem = BY_COUNT


@dataclass(frozen=True)
class RidgeAsymptotics:
    """A RidgeAsymptotics applies the laws of ridge regression to one `question`, given the `growth` of its D.

    In the question's setting, a ridge of None stands for the best one. The methods raise MissingError, with the reason,
    where no leading term is known.
    """

    question: Question
    growth: Growth
    _resolvent_laws_by_power: dict[int, list[ResolventLaw]] = field(default_factory=dict)

    def cases(self, law: RidgeLaw | DecayLaw) -> list[RateCase]:
        """Return the leading term that a quantity's law gives, in each range of the parameters.

        A DecayLaw depends on the eigenvalues alone, and has one case. A RidgeLaw is a formula in the learner's limit.
        It has a case for each law of S and each regime of the ridge whose conditions can hold together, and
        with the user's assumptions. A case does not repeat what those imply.
        """
        if isinstance(law, DecayLaw):
            term = leading_term(law.term(self.growth, self.question.sample_values))
            return [RateCase([term], sp.true, error=float(self._error_from_growth))]

        if law.uses_truth or self.question.setting.ridge is None:  # the best ridge depends on the true function
            resolvents = self._resolvent_laws(law.resolvent_power)
        else:
            resolvents = [_NO_TRUTH]
        cases = []
        for resolvent in resolvents:
            for regime in self._regimes(law, resolvent):
                condition = sp.And(resolvent.condition, regime.condition)
                if self.question.assumed:
                    condition = self.question.assumed.decided(condition)
                if condition is not sp.false:
                    cases.append(self._case(law, resolvent, regime, condition))
        if not cases:
            raise MissingError(NO_LAW)
        return cases

    def _resolvent_laws(self, j: int) -> list[ResolventLaw]:
        """Return the laws of Σθ_k²/(1 + zλ_k)^j. They may need a fit, so they are kept for the next quantity."""
        if j not in self._resolvent_laws_by_power:
            self._resolvent_laws_by_power[j] = resolvent_laws(self.question, self.growth, j)
        return self._resolvent_laws_by_power[j]

    def _case(self, law: RidgeLaw, resolvent: ResolventLaw, regime: RidgeRegime, condition: sp.Basic) -> RateCase:
        """Return the leading term of a quantity, with its error, for one law of S and one regime of the ridge."""
        terms = law.terms(self._limit(resolvent, regime))
        leading = _terms_that_lead(terms)

        # Of two terms, only the first depends on the true function. If the second leads alone, the error of S does not
        # matter, unless S also sets the best ridge.
        second_leads = len(terms) > 1 and terms[1] != 0 and leading == [leading_term(terms[1])]
        error = 0.0 if second_leads and self.question.setting.ridge is not None else resolvent.error
        if error == math.inf:
            raise MissingError(
                "The eigenvalues decay faster than any power of k. The bias may then oscillate for ever around its "
                "order in n, so no leading term with a constant is given."
            )
        error += self._error_from_growth + (_ROOT_ERROR if regime.learnt_share.is_Float else 0.0)
        notes = (resolvent.note, regime.note)
        return RateCase(leading, condition, notes, error, resolvent.is_fitted, resolvent.theorem)

    def _limit(self, resolvent: ResolventLaw, regime: RidgeRegime) -> RidgeLimit:
        """Return the state of the learner at large n, with bias ~ G·S(z) and variance ~ s·G·Σl_k²/n."""
        setting = self.question.setting
        at_z = {Z: regime.z}
        overfitting = factor(1 / (1 - (1 - self._a) * regime.learnt_share))

        # Without a ridge, z is infinite once n is past a finite rank. Only a part outside the span then leaves a bias.
        is_learnt_exactly = setting.ridge == 0 and self.question.subject.source.rank and resolvent.exponent != 0
        bias = sp.S.Zero if is_learnt_exactly else resolvent.formula.xreplace(at_z) * overfitting

        squares_over_n = factor(1 - self._a) * regime.learnt_share
        if not squares_over_n:  # its limit is 0, so its leading term is needed
            squares_over_n = self._sum_of_squares.xreplace(at_z) / N
        return RidgeLimit(
            noise=setting.noise,
            ridge=setting.ridge,
            z=regime.z,
            learnt_share=regime.learnt_share,
            bias=bias,
            variance=setting.noise * overfitting * squares_over_n,
            logdet=self._logdet,
            dimension=self._dimension,
            resolvent=resolvent.formula,
        )

    def _regimes(self, law: RidgeLaw, resolvent: ResolventLaw) -> Iterator[RidgeRegime]:
        """Yield the regimes that can occur for a quantity in the question's setting."""
        ridge = self.question.setting.ridge
        if ridge is None:
            yield from self._regimes_of_best_ridge(resolvent)
        elif law.takes_nominal_z:  # a bound that is stated at z = n/ρ, however small the ridge is
            yield RidgeRegime(N / ridge, sp.S.Zero, "", _grows_more_slowly_than_n(ridge))
        elif ridge == 0 and self.question.subject.source.rank:
            yield RidgeRegime(
                N,
                sp.S.Zero,
                "Once n exceeds the rank of the kernel, the component along every eigenfunction is learnt.",
            )  # any z that grows will do
        elif ridge == 0:
            yield self._interpolating_regime()
        elif not ridge.has(N):  # the trace is finite, so far fewer than n eigenvalues are above ρ/n
            yield _ruling_regime(ridge)
        else:
            yield from self._regimes_of_varying_ridge(ridge)

    def _regimes_of_varying_ridge(self, ridge: sp.Expr) -> Iterator[RidgeRegime]:
        """Yield the regimes of the module's table for a ridge that depends on n, by how Σl_k/n behaves at z = n/ρ."""
        converges = _grows_more_slowly_than_n(ridge)
        nominal_share = self._dimension.xreplace({Z: N / ridge}) / N
        for direction, condition in _directions(nominal_share):
            if direction < 0:
                yield _ruling_regime(ridge, sp.And(condition, converges))
            elif direction > 0:
                yield self._interpolating_regime(condition)
            else:
                c = leading_term(nominal_share)
                if c.is_number and self._a.is_number and self._a != 0:
                    yield _edge_regime(ridge, float(self._a), float(c))

    def _interpolating_regime(self, condition: sp.Basic = sp.true) -> RidgeRegime:
        """Return the regime in which ρz is negligible, so that z solves Σl_k = n."""
        note = "The ridge is too small to affect the leading terms, which are those of interpolation without a ridge."
        return RidgeRegime(_solved_for_z(self._dimension, N), sp.S.One, note, condition)

    def _regimes_of_best_ridge(self, resolvent: ResolventLaw) -> Iterator[RidgeRegime]:
        """Yield the regimes of the ridge that minimises the sum of bias and variance.

        With noise, z is the `_balancing_z`, as long as that has Σl_k ≪ n. If it has Σl_k ≫ n, the noise falls so fast
        that it is negligible. There is no law if S tends to a constant, or if its constant has an infinite error. Nor
        is there one without noise if the eigenvalues fall faster than every power.
        """
        s = self.question.setting.noise
        if not resolvent.formula.has(Z) or resolvent.error == math.inf or (self._a == 0 and s == 0):
            raise MissingError(NO_LAW)
        if s == 0:
            yield from self._best_regimes_without_noise(resolvent)
            return

        z = self._balancing_z(resolvent, s)
        note = "The best ridge balances the squared bias against the variance."
        if not s.has(N) and resolvent.exponent != 0:  # the variance falls as the bias does, so Σl_k ≪ n
            yield RidgeRegime(z, sp.S.Zero, note)
            return
        converges = _grows_more_slowly_than_n(s)  # noise that grows as fast as n leaves no ridge that converges
        for direction, condition in _directions(self._dimension.xreplace({Z: z}) / N):
            if direction < 0:
                yield RidgeRegime(z, sp.S.Zero, note, sp.And(condition, converges))
            elif direction > 0:
                for regime in self._best_regimes_without_noise(resolvent):
                    yield regime._replace(condition=sp.And(regime.condition, condition))

    def _balancing_z(self, resolvent: ResolventLaw, noise: sp.Expr) -> sp.Expr:
        """Return the z at which the variance rises as fast as the bias falls: noise · (Σl_k²)′/n = −S′(z).

        This takes G to be 1. The `noise` is a formula in n, or else one in Z.
        """
        rise = leading_term(self._sum_of_squares.diff(Z), Z)
        fall = leading_term(-resolvent.formula.diff(Z), Z)
        if noise.has(Z):
            return leading_term(_solved_for_z(noise * rise / fall, N))
        return leading_term(_solved_for_z(rise / fall, N / noise))

    def _best_regimes_without_noise(self, resolvent: ResolventLaw) -> Iterator[RidgeRegime]:
        """Yield the regimes that minimise the bias G·S(z) alone. A ridge raises S, but it lowers G.

        For 0 < a < 1 and γ > 0, z is in proportion to u^(1/a). So the bias is a multiple of u^(−γ/a)/(1 − (1 − a)u),
        which is least at u = γ/((1 − a)(γ + a)). If that is 1 or more, the best ridge is 0.
        """
        a = self._a
        gamma = resolvent.exponent
        if a == 1:  # Σl_k² stays far below n, so G tends to 1 even without a ridge
            note = "Without noise, the best ridge gives the same leading terms as interpolation."
            yield RidgeRegime(_solved_for_z(self._dimension, N), sp.S.One, note)
            return
        if gamma == 0:  # the bias is about S + S·Σl_k²/n, in which what is not yet learnt acts as noise
            z = self._balancing_z(resolvent, noise=resolvent.formula)
            yield RidgeRegime(
                z,
                sp.S.Zero,
                "The best ridge balances two parts of the bias: the components of the true function that are not yet "
                "learnt, and the error that they cause in the others by acting as noise.",
            )
            return
        best_share = factor(gamma / ((1 - a) * (gamma + a)))
        note = (
            "Without noise, the best ridge gives the same order in n as interpolation, and can improve only the "
            "constant."
        )
        for share, condition in ((best_share, best_share < 1), (sp.S.One, best_share >= 1)):
            yield RidgeRegime(_solved_for_z(self._dimension, share * N), share, note, condition)

    # The leading terms that follow from the growth of D, as formulas in Z

    @cached_property
    def _logdet(self) -> sp.Expr:
        constant, order = self.growth.leading(self.question.sample_values)
        return constant * order.at(Z)

    @cached_property
    def _a(self) -> sp.Expr:
        """The power of z in D, which lies between 0 and 1."""
        _, order = self.growth.leading(self.question.sample_values)
        return released(order.power)

    @cached_property
    def _dimension(self) -> sp.Expr:
        """The effective dimension Σl_k = zD′."""
        return leading_term(Z * self._logdet.diff(Z), Z)

    @cached_property
    def _sum_of_squares(self) -> sp.Expr:
        """Σl_k² = −z²D″. For a = 1 it tends to the number of eigenvalues above 1/z, which is far below Σl_k."""
        if self._a == 1:
            return self.growth.count(self.question.sample_values)
        return factor(1 - self._a) * self._dimension

    @property
    def _error_from_growth(self) -> float:
        """The relative error that a leading term can inherit from the constant C of D.

        C may enter as a factor, and also through z, which goes like C^(−1/a) and is raised to a power of up to 2.
        """
        a = float(self._a.xreplace(self.question.sample_values))
        return self.growth.relative_error * (1 + 2 / a if a else 1)


def _ruling_regime(ridge: sp.Expr, condition: sp.Basic = sp.true) -> RidgeRegime:
    """Return the regime in which Σl_k is negligible, so that z ~ n/ρ."""
    return RidgeRegime(
        N / ridge,
        sp.S.Zero,
        "The ridge ρ determines the rate: the components of the true function whose eigenvalues are above ρ/n are "
        "learnt, and the others are not.",
        condition,
    )


def _edge_regime(ridge: sp.Expr, a: float, c: float) -> RidgeRegime:
    """Return the regime in which both terms count, where Σl_k ~ cn at z = n/ρ and Σl_k grows like z^a.

    If Σl_k ~ un, then ρz ~ (1 − u)n. At that smaller z, Σl_k is smaller by (1 − u)^a, so u = c(1 − u)^a.
    """
    # With no absolute tolerance to speak of, even a tiny root is found to full relative precision.
    share = sp.Float(scipy.optimize.brentq(lambda u: u - c * (1 - u) ** a, 0, 1, xtol=1e-300))
    return RidgeRegime(
        (1 - share) * N / ridge,
        share,
        "The ridge is on the borderline of being negligible: compared with interpolation, it changes the constant of "
        "the rate but not the order in n.",
    )


def _terms_that_lead(terms: list[sp.Expr]) -> list[sp.Expr]:
    """Return the leading term of a sum of formulas in n, or that of each one if the parameters decide which leads."""
    of_each = [leading_term(term) for term in terms if term != 0]
    of_sum = leading_in(sp.Add(*of_each)) if of_each else None
    return of_each if of_sum is None else [written_out(of_sum)]


def _grows_more_slowly_than_n(ridge: sp.Expr) -> sp.Basic:
    """Return the condition on the parameters under which n/ρ → ∞. Raises MissingError if it never holds."""
    condition = sp.Or(*(condition for direction, condition in _directions(N / ridge) if direction > 0))
    if condition is sp.false:
        raise MissingError(
            "The ridge grows at least as fast as n, so the prediction does not converge to the true function."
        )
    return condition


def _solved_for_z(expr: sp.Expr, large: sp.Expr) -> sp.Expr:
    """Return a formula with the leading term of the z at which a formula in Z reaches a value T that tends to ∞.

    The formula must be like C z^b (log z)^c (log log z)^e with b ≠ 0, or this raises MissingError. Then log z tends to
    (log T)/b, and so z^b ~ T/(C ((log T)/b)^c (log log T)^e).
    """
    term = leading_in(expr, Z)
    if term is None or not term.exponent.get(LOG) or not term.is_power_law:
        raise MissingError(NO_LAW)
    # Since z^b = exp(b log z), the term keeps b under LOG, and likewise c under LOG_LOG and e under LOG_LOG_LOG.
    one_over_b = factor(1 / released(term.exponent[LOG]))
    log_z = one_over_b * sp.log(large)
    log_log_z = sp.log(sp.log(large))
    logarithms = log_z ** term.exponent.get(LOG_LOG, 0) * log_log_z ** term.exponent.get(LOG_LOG_LOG, 0)
    return (large / term.coefficient / logarithms) ** one_over_b


def _directions(expr: sp.Expr) -> list[tuple[int, sp.Basic]]:
    """Say whether a formula in n tends to ∞ (1), to 0 (−1) or to a constant (0), each with its condition.

    If the parameters decide, the sign of the power of n gives two cases, and a power of exactly 0 is left out.
    """
    term = leading_in(expr)
    if term is None:
        raise MissingError(NO_LAW)
    try:
        return [(term.direction, sp.true)]
    except NoSeriesError:
        power_of_n = factor(released(term.exponent.get(LOG, sp.S.Zero)))
        return [(1, power_of_n > 0), (-1, power_of_n < 0)]

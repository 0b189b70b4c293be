"""Picking the cheapest engine that can do a problem, or saying how large an n would work.

The dense engine needs nothing of a kernel. The others need a structure that takes time to look for: a state-space form,
or a few *features* φ with K(x, y) = φ(x)ᵀφ(y) + a small remainder. So each is looked for once, and only if it might be
used.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from theorywb.base.errors import InputError, LimitError, suggestion
from theorywb.model.inputs import Sample
from theorywb.model.inputs.base import Probes
from theorywb.model.kernels.kernel import Kernel
from theorywb.model.kernels.markov import StateSpace, state_space
from theorywb.output.curves import count_text
from theorywb.simulation.cells import Cells
from theorywb.simulation.engines.base import Engine, Workload
from theorywb.simulation.engines.dense import DenseEngine
from theorywb.simulation.engines.low_rank import CholeskyFeatures, LowRankEngine
from theorywb.simulation.engines.markov import MarkovEngine
from theorywb.simulation.sampling import Sampler

BEYOND_EVERY_ENGINE = 10**15  # a larger n is planned as this one, so that it cannot overflow before it is refused

_NAMES = (DenseEngine.name, MarkovEngine.name, LowRankEngine.name)
_MOST_COORDINATES = 30_000_000  # of one data set, which is held whole: 240 MB for each copy

# These two are tuned, and a poor choice only wastes time.
_FEW_INPUTS = 40  # up to this n, no structure repays the search for it
_SEARCH_SECONDS = 0.3  # roughly what it costs to look for features, which is not worth it if the whole run is quicker

# The points that the cells add to the searches. These are tuned: more would find narrower faults, and take longer.
_MOST_CHECKED_CELLS = 100  # at whose points a state-space form is checked for rounding
_PIVOT_CANDIDATES_PER_CELL = 4  # and as many trial points, on which the remainder is measured
_MOST_PIVOT_CANDIDATES = 1500  # from all the cells together, but each keeps at least one
_MOST_PROBED_ROWS = 5000  # as many as the `probes` of more test rows would be


@dataclass(frozen=True)
class EngineChooser:
    """An EngineChooser finds the engines for the problem of a `sampler`, at the noise variance `noise`.

    The `cells` lead the searches to narrow features and rare inputs, where a structure might otherwise fail unseen.
    `cells_of_tests` do the same for the sampler's test inputs, and are None unless those have another distribution.
    """

    sampler: Sampler
    cells: Cells
    noise: float
    cells_of_tests: Cells | None = None

    def cheapest(self, work: Workload, n: int, replicates: int | None, only: str | None) -> Engine:
        """Return the quickest engine that can take n inputs, or the one named `only`. Raises InputError if none can."""
        if only is not None and only not in _NAMES:
            raise InputError(f"Unknown engine {only}. {suggestion(only, _NAMES)}")
        self._check_memory(n)

        engines = []
        for engine in self._candidates(work, n, only):
            if only in (None, engine.name):
                engines.append(engine)
                if _ends_search(engine, work, n, replicates):
                    break
        able = [engine for engine in engines if n <= engine.largest_n()]
        if not able:
            raise self._refusal(engines, n)
        return min(able, key=lambda engine: engine.seconds(work))

    def _check_memory(self, n: int) -> None:
        """Refuse a data set of several inputs that is too large to hold. With one input the engines have the limits."""
        dim = self._kernel.space.dim
        if dim > 1 and n * dim > _MOST_COORDINATES:
            raise LimitError(
                f"Cannot simulate n = {count_text(n)}: in {dim} dimensions, a simulated data set can hold at most "
                f"{_MOST_COORDINATES // dim} inputs."
            )

    def _candidates(self, work: Workload, n: int, only: str | None) -> Iterator[Engine]:
        """Yield the engines that apply, lazily, so that a caller who stops early saves the later searches."""
        yield DenseEngine(self.noise, self._kernel)
        if only == DenseEngine.name or (n <= _FEW_INPUTS and only is None):
            return
        form = self.state_space
        if form:
            yield MarkovEngine(self.noise, form)
        if work.has_multiplicities:
            return
        # With a state of one entry, the Markov engine is about as cheap as a single feature.
        if only or not form or form.order > 1:
            yield from self._low_rank_engines(work, min(n, BEYOND_EVERY_ENGINE))

    def _low_rank_engines(self, work: Workload, n: int) -> Iterator[LowRankEngine]:
        """Yield the engine whose features hold at all the inputs, and perhaps one that leaves out the test inputs.

        Those may be spread too widely for any few features. The second engine has a bound only on the variances.
        """
        everywhere = LowRankEngine(self.noise, self._features).trimmed_for(n)
        yield everywhere
        needs_only_variances = not work.has_truth and not work.rule_count
        if self.cells_of_tests is not None and needs_only_variances and n > everywhere.largest_n():
            yield LowRankEngine(self.noise, self._training_features, reaches_tests=False).trimmed_for(n)

    def _refusal(self, engines: list[Engine], n: int) -> InputError:
        """Return the error for an n that none of these engines can do. There are none if `markov` was asked in vain."""
        if not engines:
            return InputError(
                f"The kernel {self._kernel.text} is not recognised as the covariance of a Gauss–Markov process."
            )
        best = max(engines, key=lambda engine: engine.largest_n())
        if isinstance(best, DenseEngine):
            where = "both the training and the test inputs" if self.sampler.test else "this density"
            why = (
                "The fast simulation methods need a kernel that is Gauss–Markov, or that has a low numerical rank at "
                f"this noise variance and under {where}. This kernel is neither"
            )
        else:
            why = f"That would exceed the memory or the precision of the {best.name} simulation method"
        return LimitError(
            f"Cannot simulate n = {count_text(n)}. {why}, so the largest n that works is {best.largest_n()}. The "
            "bounds hold at any n."
        )

    @cached_property
    def _kernel(self) -> Kernel:
        return self.sampler.kernel

    @cached_property
    def state_space(self) -> StateSpace | None:
        """The kernel's state-space form, valid out to the farthest point that can be drawn; None if there is none."""
        if not self.sampler.inputs.is_line:
            return None
        points = _points_to_check(self.sampler, self.cells)
        if self.cells_of_tests is not None:
            points += _points_to_check(self.sampler.of_tests, self.cells_of_tests)
        return state_space(self._kernel, np.unique(np.concatenate(points)))

    @cached_property
    def _features(self) -> CholeskyFeatures:
        """The kernel's features, from a pivoted Cholesky factorisation.

        Its pivots are picked among the *candidates*, and its mean remainder is measured on other, *trial* points. Test
        inputs of another distribution add to both, so that the features hold there too.
        """
        if self.cells_of_tests is None:
            return self._training_features
        with np.errstate(all="ignore"):
            of_training = _probes(self.sampler, self.cells)
            of_tests = _probes_of_tests(self.sampler, self.cells_of_tests)
            both_kinds = zip(of_training, of_tests, strict=True)
            return CholeskyFeatures.build(self._kernel, *map(np.concatenate, both_kinds))

    @cached_property
    def _training_features(self) -> CholeskyFeatures:
        with np.errstate(all="ignore"):
            return CholeskyFeatures.build(self._kernel, *_probes(self.sampler, self.cells))


def _points_to_check(sampler: Sampler, cells: Cells) -> list[np.ndarray]:
    """Return some arrays of points on the line, among which are the least and the greatest that can be drawn."""
    all_cells = np.arange(len(cells.masses))
    in_cells = sampler.fixed_points(cells, all_cells[:: 1 + len(all_cells) // _MOST_CHECKED_CELLS])
    extremes = sampler.draw_in_cells(cells, all_cells[[0, -1]], np.array([[0.0, 1.0]]))[0]
    spread = sampler.inputs.ascending_points()
    return [in_cells, extremes] if spread is None else [in_cells, extremes, spread - sampler.origin]


def _probes(sampler: Sampler, cells: Cells) -> Probes:
    """Return candidates and trial points, from the inputs' own `probes` and from their cells.

    Either source has weights that add up to 1, so each counts half in a mean.
    """
    masses = cells.masses
    per_cell = max(1, min(_PIVOT_CANDIDATES_PER_CELL, _MOST_PIVOT_CANDIDATES // len(masses)))
    which = np.repeat(np.arange(len(masses)), per_cell)
    spread = sampler.inputs.probes()
    candidates = [spread.everywhere - sampler.origin, sampler.fixed_points(cells, which, key=1)]
    trial = [spread.trial - sampler.origin, sampler.fixed_points(cells, which, key=2)]
    weights = np.concatenate([spread.weights, masses[which] / per_cell]) / 2
    return Probes(np.concatenate(candidates), np.concatenate(trial), weights)


def _probes_of_tests(sampler: Sampler, cells: Cells) -> Probes:
    """Return candidates and trial points among the test inputs. A few thousand rows all serve as both.

    Where the prior variance is larger than at the training inputs, the error is larger in about that proportion.
    So the remainder there counts for less.
    """
    inputs = sampler.tested.inputs
    if isinstance(inputs, Sample) and len(inputs.points) <= _MOST_PROBED_ROWS:
        rows = inputs.points - sampler.origin
        probes = Probes(rows, rows, inputs.shares)
    else:
        probes = _probes(sampler.of_tests, cells)
    return probes._replace(weights=probes.weights / sampler.excess_of_test_variance)


def _ends_search(engine: Engine, work: Workload, n: int, replicates: int | None) -> bool:
    """Return whether this is the Markov engine, and it would finish the run before features had even been found."""
    if not isinstance(engine, MarkovEngine) or not replicates or n > engine.largest_n():
        return False
    return replicates * engine.seconds(work) < _SEARCH_SECONDS

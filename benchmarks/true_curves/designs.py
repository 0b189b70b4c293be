"""Ways to draw one data set of a problem and measure its errors. Each gives an unbiased average.

With little noise, the mean error rests on the few most extreme inputs, or on rare data sets with a wide gap. Three
devices deal with that.

- Holes: half of the data sets are drawn with an interval or a row left empty, and all get importance weights.
- Controls: statistics of the most extreme inputs, whose means are known, serve as control variates.
- A sketch: a large data set is reduced to its extreme inputs and a few points for the rest. The sketch's error in the
  tails is subtracted from the data set's error, and its mean is added back from many cheap sketches.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from true_curves import dense, markov
from true_curves.features import GridLearner
from true_curves.inputs import Line, Rows, Rule, graded_edges
from true_curves.problem import DataSet, Errors, Problem, quantities

Array = np.ndarray

SMALL = 300  # up to this n, a data set on the line is cheap enough to draw thousands of times
MOST_DENSE = 4000  # a larger n needs a Markov kernel, a smooth one, or rows

HOLE_COUNTS = np.array([1.5, 3, 4.5, 6, 8, 10, 13, 16, 20, 25])  # the expected numbers of inputs in a hole
WIDEST_HOLE = 0.9
MOST_HOLES = 100  # of one width, apart from those at the two ends

TAIL_COUNTS = np.geomspace(0.1, 14, 24)  # the expected numbers of inputs beyond the thresholds of the controls
DISCOUNTS = np.array([0.0, 0.5, 0.8])  # a control averages discount^(number of inputs beyond a threshold)

EXTREMES = 40  # inputs that a sketch keeps at each end
SKETCHED_COUNT = 25  # a sketch is tested where fewer inputs than this are expected farther out
SKETCH_GROUPS = 14  # points that stand for the other inputs of each half

TEST_RATIO = 1.3  # between the probabilities of neighbouring cells of test inputs in a tail
FINEST_TEST_COUNT = 0.03  # the expected number of inputs beyond the last of these cells
MOST_TEST_CELLS = {dense: 600, markov: 20_000}
LEAST_TEST_CELLS = 48
TESTS_ELSEWHERE = (128, 1024)  # the least and the greatest number of test inputs beyond the line


class Replicate(NamedTuple):
    values: dict[str, float]
    weight: float = 1.0  # for importance sampling; its mean is 1
    controls: Array = np.zeros(0)  # their weighted means are 0


Draw = Callable[[np.random.Generator], Replicate]


class Design(NamedTuple):
    """The mean of a quantity is the mean over `draw`, plus that over `sketch` if there is one."""

    method: str
    draw: Draw
    sketch: Draw | None = None


class TailControls:
    """Control variates from the numbers of inputs in the tails, which are binomial."""

    def __init__(self, n: int, below: Array, above: Array) -> None:
        probabilities = np.stack([below, above])
        self.means = np.exp(n * np.log1p(-probabilities[:, None, :] * (1 - DISCOUNTS[:, None])))
        self.moments = np.stack([TAIL_COUNTS, TAIL_COUNTS**2], axis=1)

    def __call__(self, counts_below: Array, counts_above: Array) -> Array:
        counts = np.stack([counts_below, counts_above])
        return ((DISCOUNTS[:, None] ** counts[:, None, :] - self.means) @ self.moments).ravel()


def _tail_thresholds(n: int) -> Array:
    return -np.expm1(-TAIL_COUNTS / n)


def _controls_of_probabilities(n: int) -> Callable[[Array], Array]:
    thresholds = _tail_thresholds(n)
    controls = TailControls(n, thresholds, thresholds)
    return lambda u: controls(np.searchsorted(u, thresholds), len(u) - np.searchsorted(u, 1 - thresholds))


class Holes:
    """Sorted uniform probabilities, which half of the time avoid one interval from a fixed list."""

    def __init__(self, n: int, places: tuple[float, ...]) -> None:
        self.n = n
        holes = []
        for width in np.unique(np.minimum(-np.expm1(-HOLE_COUNTS / n), WIDEST_HOLE)):
            inner = np.linspace(0, 1 - width, min(MOST_HOLES, int(4 / width)))
            special = np.clip([0, 1, *(place - width / 2 for place in places)], 0, 1 - width)
            for starts in (inner, special):
                holes += [(start, width, 1 / len(starts)) for start in starts]
        self.starts, self.widths, shares = np.array(holes).T
        shares = shares / shares.sum()
        self.cumulative = np.cumsum(shares)
        self.ratios = shares / (1 - self.widths) ** n

    def draw(self, rng: np.random.Generator) -> tuple[Array, float]:
        u = np.sort(rng.random(self.n))
        if rng.random() < 0.5:
            hole = np.searchsorted(self.cumulative[:-1], rng.random())
            u *= 1 - self.widths[hole]
            u[u > self.starts[hole]] += self.widths[hole]
        is_empty = np.searchsorted(u, self.starts) == np.searchsorted(u, self.starts + self.widths)
        return u, 2 / (1 + self.ratios @ is_empty)


class LineDesign:
    """Data sets on the line, with one random test input in each of many cells."""

    def __init__(self, problem: Problem, n: int, engine=dense) -> None:
        self.problem = problem
        self.n = n
        self.engine = engine
        self.places = tuple(problem.inputs.probability_below(x) for x in problem.breaks)
        cells = int(np.clip(n // 2, LEAST_TEST_CELLS, MOST_TEST_CELLS[engine]))
        self.edges = graded_edges(cells, TEST_RATIO, FINEST_TEST_COUNT / n, self.places)
        self.widths = np.diff(self.edges)
        self.is_sketched = np.minimum(self.edges[1:], 1 - self.edges[:-1]) < SKETCHED_COUNT / n
        self.controls = _controls_of_probabilities(n)
        self.holes = Holes(n, self.places)

    def _tests(self, rng: np.random.Generator, cells: Array | slice = slice(None)) -> Rule:
        widths = self.widths[cells]
        u = self.edges[:-1][cells] + widths * rng.random(len(widths))
        return Rule(self.problem.inputs.quantile(u)[:, None], widths)

    def _errors(self, u: Array, counts: Array, tests: Rule) -> Errors:
        data = DataSet(self.problem.inputs.quantile(u)[:, None], counts, tests)
        return self.engine.errors(self.problem, self.problem.ridge_at(self.n), data)

    def with_holes(self, rng: np.random.Generator) -> Replicate:
        u, weight = self.holes.draw(rng)
        errors = self._errors(u, np.ones(self.n), self._tests(rng))
        return Replicate(quantities(self.problem, errors), weight, self.controls(u))

    def _sketch_errors(self, lowest: Array, highest: Array, tests: Rule) -> Errors:
        others = self.n - 2 * EXTREMES
        half = np.diff(np.geomspace(EXTREMES, EXTREMES + others / 2, SKETCH_GROUPS + 1))
        groups = np.concatenate([half, half[::-1]])
        middles = lowest[-1] + (highest[0] - lowest[-1]) * (np.cumsum(groups) - groups / 2) / others
        counts = np.concatenate([np.ones(EXTREMES), groups, np.ones(EXTREMES)])
        errors = self._errors(np.concatenate([lowest, middles, highest]), counts, tests)
        return errors._replace(log_determinant=0.0)

    def sketch(self, rng: np.random.Generator) -> Replicate:
        # Sorted uniform numbers are the partial sums of n + 1 exponential ones, divided by their total.
        from_below, from_above = rng.standard_exponential((2, EXTREMES)).cumsum(axis=1)
        total = from_below[-1] + from_above[-1] + rng.standard_gamma(self.n + 1 - 2 * EXTREMES)
        lowest = from_below / total
        highest = 1 - from_above[::-1] / total
        errors = self._sketch_errors(lowest, highest, self._tests(rng, self.is_sketched))
        controls = self.controls(np.concatenate([lowest, highest]))
        return Replicate(quantities(self.problem, errors), controls=controls)

    def less_its_sketch(self, rng: np.random.Generator) -> Replicate:
        sums = rng.standard_exponential(self.n + 1).cumsum()
        u = sums[:-1] / sums[-1]
        tests = self._tests(rng)
        whole = self._errors(u, np.ones(self.n), tests)
        tail_tests = Rule(tests.points[self.is_sketched], tests.weights[self.is_sketched])
        sketched = self._sketch_errors(u[:EXTREMES], u[-EXTREMES:], tail_tests)
        return Replicate(quantities(self.problem, Errors(*np.subtract(whole, sketched))))


def on_the_line(problem: Problem, n: int, engine=dense) -> Design:
    design = LineDesign(problem, n, engine)
    method = "markov" if engine is markov else "dense"
    if n <= SMALL:
        return Design(method, design.with_holes)
    return Design(method, design.less_its_sketch, design.sketch)


def on_a_grid(problem: Problem, n: int, fineness: int = 1) -> Design:
    points, weights = problem.inputs.grid(problem.breaks, fineness)
    weights = weights / weights.sum()
    learner = GridLearner(problem, n, Rule(points, weights))
    # NumPy's multinomial subtracts each probability from 1 in turn, so the small ones must come first.
    ascending = np.argsort(weights)
    below = np.cumsum(weights)
    above = np.cumsum(weights[::-1])
    ends_below = np.searchsorted(below, _tail_thresholds(n))
    ends_above = np.searchsorted(above, _tail_thresholds(n))
    controls = TailControls(n, below[ends_below], above[ends_above])

    def draw(rng: np.random.Generator) -> Replicate:
        counts = np.zeros(len(weights))
        counts[ascending] = rng.multinomial(n, weights[ascending])
        values = quantities(problem, learner.errors(counts))
        if not isinstance(problem.inputs, Line):
            return Replicate(values)
        return Replicate(values, controls=controls(counts.cumsum()[ends_below], counts[::-1].cumsum()[ends_above]))

    return Design("grid", draw)


def on_rows(problem: Problem, n: int) -> Design:
    rows = problem.inputs.rows
    size = len(rows)
    tests = Rule(rows, np.full(size, 1 / size))
    expected_unseen = max(size * (1 - 1 / size) ** n, np.finfo(float).tiny)

    def draw(rng: np.random.Generator) -> Replicate:
        probabilities = np.ones(size)
        if rng.random() < 0.5:
            probabilities[rng.integers(size)] = 0
        counts = rng.multinomial(n, probabilities / probabilities.sum())
        seen = np.flatnonzero(counts)
        weight = 2 / (1 + (size - len(seen)) / expected_unseen)
        errors = dense.errors(problem, problem.ridge_at(n), DataSet(rows[seen], counts[seen], tests))
        return Replicate(quantities(problem, errors), weight)

    return Design("rows", draw)


def in_several_dimensions(problem: Problem, n: int) -> Design:
    test_count = 2 ** round(np.log2(np.clip(n, *TESTS_ELSEWHERE)))

    def draw(rng: np.random.Generator) -> Replicate:
        data = DataSet(problem.inputs.draw(rng, n), np.ones(n), problem.inputs.tests(rng, test_count))
        return Replicate(quantities(problem, dense.errors(problem, problem.ridge_at(n), data)))

    return Design("dense", draw)


def choose(problem: Problem, n: int) -> Design:
    """Return the cheapest design that applies."""
    if isinstance(problem.inputs, Rows):
        return on_rows(problem, n)
    is_line = isinstance(problem.inputs, Line)
    if is_line and n > SMALL and markov.applies(problem):
        return on_the_line(problem, n, markov)
    if n > MOST_DENSE:
        return on_a_grid(problem, n)
    return on_the_line(problem, n) if is_line else in_several_dimensions(problem, n)

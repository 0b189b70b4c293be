"""Replicates that tie are data, and a record that was entered twice is not."""

import numpy as np
import pytest

import theorywb as tw
from theorywb.inference.regression import comparison
from theorywb.inference.regression.duplicates import rows_without_copies


def kept(x, y):
    return rows_without_copies(np.reshape(x, (len(y), -1)).astype(float), np.asarray(y, dtype=float), "")


RESPONSES = {
    "counts": lambda level, rng: rng.poisson(0.3 * 1000**level),
    "logarithms of counts": lambda level, rng: np.log1p(rng.poisson(0.3 * 10_000**level)),
    "ratings": lambda level, rng: np.clip(np.round(rng.normal(1 + 4 * level, 0.8)), 1, 5),
    "rounded readings": lambda level, rng: np.round(rng.normal(10 * level, 0.02 + level), 2),
    "a floor": lambda level, rng: np.where(level == 0, 0, rng.normal(5 + level, 0.3)),
    "a tied dose in the middle": lambda level, rng: np.where(level == 0.5, np.log(2), rng.normal(level, 0.3)),
}


@pytest.mark.parametrize("kind", RESPONSES)
def test_every_replicate_is_kept(kind):
    for seed, replicates in enumerate([2, 3, 3, 5, 10, 40]):
        level = np.repeat(np.linspace(0, 1, 9), replicates)
        assert len(kept(level, RESPONSES[kind](level, np.random.default_rng(seed)))) == len(level)


def test_ratings_at_inputs_that_seldom_repeat_are_kept():
    rng = np.random.default_rng(0)
    age = rng.integers(0, 200, 80)
    rating = rng.integers(1, 4, 80)
    assert len(np.unique([age, rating], axis=1).T) < 80
    assert len(kept(age, rating)) == 80


@pytest.mark.parametrize("seed", range(8))
def test_a_repeated_record_is_dropped_beside_true_replicates(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, 40)
    x[:seed] = x[40 - seed :]
    y = np.sin(x) + 0.1 * rng.standard_normal(40)
    rows = [*range(40), 20]
    assert kept(x[rows], y[rows]).tolist() == list(range(40))


def test_a_blank_at_the_floor_stays_while_a_repeated_record_goes():
    rng = np.random.default_rng(0)
    x = np.concatenate([np.zeros(4), [1, 1], rng.uniform(1, 6, 30)])
    y = np.where(x == 0, 0, rng.normal(x, 0.1))
    rows = [*range(36), 20]
    assert kept(x[rows], y[rows]).tolist() == list(range(36))


def test_a_replicated_experiment_that_was_pasted_twice_counts_once():
    x = np.repeat(np.arange(6), 3)
    y = np.random.default_rng(0).normal(x, 0.3)
    assert kept(np.tile(x, 2), np.tile(y, 2)).tolist() == list(range(18))


def test_counts_give_the_posterior_of_all_rows():
    x = np.repeat(np.arange(5.0), 20)
    y = np.random.default_rng(0).poisson(np.repeat([0.3, 5, 30, 100, 300], 20))
    model = tw.fit(x, y, "se(1, variance=10000)")
    kernel = 10_000 * np.exp(-((x[:, None] - x) ** 2) / 2)
    weights = np.linalg.solve(kernel + model.noise_variance * np.eye(100), y - y.mean())
    assert model.n == 100
    assert model.predict([0]).mean == pytest.approx(y.mean() + kernel[0] @ weights)


def test_a_fold_keeps_the_ties_that_the_whole_data_keep(monkeypatch):
    """Seen alone, most of these folds would look like continuous rows with a repeated record."""
    rng = np.random.default_rng(0)
    x = np.repeat(np.arange(20), 2)
    y = rng.normal(x, 0.3)
    y[[11, 21, 31]] = y[[10, 20, 30]]
    sizes = []
    fit_rows = comparison.fit_rows

    def counted(family, points, *arguments, **keywords):
        sizes.append(len(points))
        return fit_rows(family, points, *arguments, **keywords)

    monkeypatch.setattr(comparison, "fit_rows", counted)
    assert tw.compare(x, y, "se(9, variance=100)", folds=4).n == 40
    assert sizes == [30] * 4

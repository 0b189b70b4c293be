"""Fits to published data, whose maxima were found independently."""

import numpy as np
import pandas as pd
import pytest

import theorywb as tw

AGES = [95, 105, 115, 120]


def columns(path):
    return pd.read_csv(path, sep="," if path.suffix == ".csv" else r"\s+").to_numpy().T


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "options", "log_likelihood", "rho"),
    [
        ("fossil.csv", {"mean": "zero", "noise_variance": 1e-9}, 916.34409, 0.026048431),
        ("fossil.csv", {"noise_variance": 1e-9}, 948.00630, 0.20308792),
        ("fossil.csv", {}, 952.34549, 0.21991081),
        ("lidar.txt", {}, 227.44106, 0.0128682),
        ("co2-monthly.csv", {}, -710.61367, 2.39849),
    ],
)
def test_the_global_maximum_is_found_without_help(data, file, options, log_likelihood, rho):
    model = tw.fit(*columns(data / file), **options)
    assert model.log_likelihood == pytest.approx(log_likelihood, abs=1e-3)
    assert model.parameters["length"] == pytest.approx(1 / (np.sqrt(2) * rho), rel=1e-2)


def test_the_fossil_predictions(data):
    found = tw.fit(*columns(data / "fossil.csv"), noise_variance=1e-9).predict(AGES)
    assert found.mean == pytest.approx([0.70743107, 0.70744361, 0.70723605, 0.70741642], abs=1e-8)
    assert found.sd_latent * 1e6 == pytest.approx([12.068, 9.029, 10.013, 9.200], abs=1e-3)


@pytest.mark.slow
def test_the_bayesian_predictions_match_a_grid(data):
    prior = {"variance": "lognormal(1e-8, 2)", "length": "lognormal(5/sqrt(2), 1)"}
    found = tw.fit(*columns(data / "fossil.csv"), noise_variance=1e-9, bayes=True, prior=prior).predict(AGES)
    assert np.all(abs(found.mean - [0.70742965, 0.70744350, 0.70723673, 0.70741552]) < 4 * found.mean_error + 1e-8)
    assert np.all(found.mean_error < 3e-7)
    assert found.sd_latent * 1e6 == pytest.approx([13.224, 8.927, 10.091, 9.563], rel=0.02)


@pytest.mark.slow
def test_mauna_loa_from_starting_values(data):
    start = {f"variance_{i}": sd**2 for i, sd in enumerate([66, 2.4, 0.66, 0.18], 1)}
    start |= {f"length_{i}": length for i, length in enumerate([67, 90, 1.3, 1.2, 0.134], 1)}
    start |= {"alpha": 0.78, "noise_variance": 0.19**2}
    model = tw.fit(*columns(data / "co2-monthly.csv"), "se + se*periodic(period=1) + rq + se", start=start)
    assert model.log_likelihood > -115.051

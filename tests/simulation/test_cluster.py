"""Replicates on a Dask cluster that the tests start on the loopback interface."""

import socket
import sys

import pytest
from distributed import LocalCluster

from theorywb.base.errors import InputError
from theorywb.learning.simulate import simulate
from theorywb.simulation import workers

WIENER = ("min(x, y)", "uniform(0, 1)")
SMALL = {"n": 3, "noise_variance": 1, "replicates": 4}
PRIVATE = {
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.mark.slow
def test_a_cluster_gives_the_same_bits_as_one_job(cli):
    options = {"n": [3, 200], "noise_variance": 0.1, "replicates": 400, "seed": 7, "truth": lambda x: x * x}
    command = ["simulate", "se(1)", "--density", "normal(0, 1)", "--noise-variance", 1, "--n", 9, "--replicates", 5]
    with LocalCluster(n_workers=1, threads_per_worker=2, **PRIVATE) as cluster:
        address = cluster.scheduler_address
        shared = simulate(*WIENER, **options, scheduler=address)
        assert cluster.scheduler.n_tasks > 0
        run = cli(*command, "--json", "--scheduler", address)
    alone = simulate(*WIENER, **options)
    for name in alone.kinds:
        assert (alone[name].value == shared[name].value).all()
        assert (alone[name].error == shared[name].error).all()
    assert run.status == 0 and run.json["rows"] == cli(*command, "--json").json["rows"]


@pytest.mark.parametrize("listening", [False, True])
def test_a_scheduler_that_does_not_answer(monkeypatch, listening):
    monkeypatch.setattr(workers, "_PATIENCE", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        with pytest.raises(InputError, match="No Dask scheduler answered"):
            simulate(*WIENER, **SMALL, scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


def test_a_scheduler_without_workers(monkeypatch):
    monkeypatch.setattr(workers, "_PATIENCE", 1)
    with LocalCluster(n_workers=0, **PRIVATE) as cluster, pytest.raises(InputError, match="no workers"):
        simulate(*WIENER, **SMALL, scheduler=cluster.scheduler_address)


@pytest.mark.parametrize("address", ["", 8786, "nonsense://"])
def test_what_is_not_an_address(address):
    with pytest.raises(InputError, match="address"):
        simulate(*WIENER, **SMALL, scheduler=address)


def test_without_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"theorywb\[dask\]"):
        simulate(*WIENER, **SMALL, scheduler="nonsense://")

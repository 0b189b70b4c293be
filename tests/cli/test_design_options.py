"""The options --design, --save-design and --plot-error."""

from pathlib import Path

import numpy as np
import pytest

from theorywb.learning import curve

PROBLEM = ["se(0.3)", "--density", "uniform(0, 1)", "--noise-variance", "0.01"]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("problem", "header"),
    [
        (PROBLEM, "x"),
        ([*PROBLEM, "--dim", 2], "x1,x2"),
        (["se(0.3)", "--data", "rows.csv", "--noise-variance", 0.01], "dose,age"),
    ],
)
def test_a_saved_design_gives_the_same_numbers(cli, problem, header):
    np.savetxt("rows.csv", np.random.default_rng(0).random((30, 2)), delimiter=",", header="dose,age", comments="")
    first = cli("curve", *problem, "--design", "sobol", "--n", "7,3", "--save-design", "saved.csv", "--json")
    lines = Path("saved.csv").read_text().splitlines()
    assert lines[0] == header and len(lines) == 8
    again = cli("curve", *problem, "--design", "saved.csv", "--n", "7,3", "--save-design", "again.csv", "--json")
    assert again.json["rows"] == first.json["rows"]
    assert Path("again.csv").read_text().splitlines() == lines


def test_samples_saves_the_points_that_reach_the_target(cli):
    run = cli("samples", *PROBLEM, "--design", "grid", "--mse", 0.01, "--save-design", "saved.csv", "--json")
    size = int(run.json["estimate"])
    assert np.loadtxt("saved.csv", skiprows=1) == pytest.approx((np.arange(size) + 0.5) / size)


def test_a_design_on_standard_output_stands_alone(cli):
    Path("own.csv").write_text("x\n0.1\n0.75\n")
    run = cli("curve", *PROBLEM, "--design", "own.csv", "--save-design", "-")
    assert run.stdout == "x\n0.10000000000000001\n0.75\n"


def test_all_the_files_are_written_together(cli):
    files = {"--plot": "a.png", "--plot-error": "b.svg", "--csv": "c.csv", "--save-design": "d.csv"}
    run = cli(
        "curve", *PROBLEM, "--design", "greedy", "--n", "2,5", *(f"{flag}={name}" for flag, name in files.items())
    )
    assert run.status == 0
    assert sorted(path.name for path in Path().iterdir() if path.stat().st_size) == list(files.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--save-design", "out.csv"], "needs a --design"),
        (["--design", "own.csv", "--save-design", "own.csv"], "would be overwritten"),
        (["--design", "own.csv", "--csv", "own.csv"], "would be overwritten"),
        (["--design", "missing.csv"], "does not exist"),
        (["--design", "gird"], "Did you mean grid?"),
        (["--design", "own.csv", "--n", 3, "--save-design", "out.csv"], "2"),
        (["--design", "grid", "--dim", 3, "--plot-error", "out.png"], "one or two input variables"),
        (["--dim", 3, "--n", 5, "--plot-error", "out.png"], "one or two input variables"),
        (["--n", "1e30", "--plot-error", "out.png"], "--test-density"),
        (["--design", "grid", "--plot-error", "out.txt"], "End the name in"),
    ],
)
def test_a_bad_request_is_refused_before_any_work(cli, monkeypatch, options, message):
    for work in ("curve_of", "curve_of_design"):
        monkeypatch.setattr(curve, work, lambda *arguments: pytest.fail("The work was started."))
    Path("own.csv").write_text("x\n0.1\n0.6\n")
    run = cli("curve", *PROBLEM, *options)
    assert run.status and message in run.stderr
    assert [path.name for path in Path().iterdir()] == ["own.csv"]


@pytest.mark.parametrize("command", ["bounds", "rate", "simulate", "check"])
def test_other_commands_name_those_that_take_a_design(cli, command):
    run = cli(command, *PROBLEM, "--design", "grid")
    assert run.status == 2 and "Only curve and samples take a design" in run.stderr


@pytest.mark.parametrize(("digits", "status"), [(7, 0), (30, 1)])
def test_the_digits_apply_to_the_errors_of_a_design(cli, digits, status):
    wiener = ["wiener", "--density", "uniform(0, 1)", "--noise-variance", 0]
    run = cli("curve", *wiener, "--design", "grid", "--n", 7, "--quantities", "mse", "--digits", digits)
    assert run.status == status and "0.02380952" in run.stdout  # which is 1/(6n)

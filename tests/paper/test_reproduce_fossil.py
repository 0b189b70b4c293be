import csv
import gzip
import os
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pytest

import theorywb as tw
from theorywb.paper import fossil, reproduction
from theorywb.paper.figures import PLATES

FOSSIL = {plate.name: plate for plate in PLATES if plate.name.startswith("fossil-")}
MADE_UP = "age strontium.ratio\n" + "".join(f"{92 + i / 4} {0.7071 + i * 1e-6:.6f}\n" for i in range(106))


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """A made-up file, which a server on loopback offers in place of the published one. The run is cut to one figure."""
    file = tmp_path / "fossil.txt.gz"
    file.write_bytes(gzip.compress(MADE_UP.encode()))
    with HTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(fossil, "_URL", f"http://127.0.0.1:{server.server_port}/{file.name}")
        monkeypatch.setattr(fossil, "_SHA256", sha256(file.read_bytes()).hexdigest())
        monkeypatch.setattr(reproduction, "CLAIMS", ())
        monkeypatch.setattr(reproduction, "PLATES", [FOSSIL["fossil-data"]])
        yield file
        server.shutdown()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.slow
def test_a_download_draws_what_the_file_does_and_a_later_run_keeps_it(cli, served, tmp_path):
    assert cli("reproduce", "--out", tmp_path / "a", "--download").status == 0
    assert cli("reproduce", "--out", tmp_path / "b", "--fossil", served).status == 0
    assert cli("reproduce", "--out", tmp_path / "b").status == 0
    assert len(contents(tmp_path / "a")) == 6 and contents(tmp_path / "a") == contents(tmp_path / "b")


def test_one_line_says_what_was_left_out(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(reproduction, "PLATES", list(FOSSIL.values()))
    (line,) = (line for line in cli("reproduce", "--out", tmp_path / "out").stderr.splitlines() if "Notice" in line)
    assert all(word in line for word in [*FOSSIL, "--download", "--fossil FILE", "SemiPar"])


@pytest.mark.parametrize(("spoil", "cause"), [(Path.unlink, "404"), (lambda file: file.write_text("x"), "SHA-256")])
def test_a_bad_download_writes_nothing(cli, served, tmp_path, spoil, cause):
    spoil(served)
    run = cli("reproduce", "--out", tmp_path / "out", "--download")
    assert run.status == 1 and cause in run.stderr and not (tmp_path / "out").exists()


def test_a_silent_server_is_given_up_on(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Quiet) as idle:
        monkeypatch.setattr(fossil, "_URL", f"http://127.0.0.1:{idle.server_port}/")
        monkeypatch.setattr(fossil, "_SECONDS", 0.05)
        with pytest.raises(tw.NoAnswerError, match="timed out"):
            fossil.download_fossil()


@pytest.mark.parametrize(
    ("text", "more", "cause"),
    [(MADE_UP + "120 0.7\n", [], "107 rows"), ("a b\n1 2\n", [], "strontium"), (MADE_UP, ["--download"], "not both")],
    ids=["rows", "columns", "both"],
)
def test_a_wrong_file_is_refused(cli, tmp_path, text, more, cause):
    (tmp_path / "other.txt").write_text(text)
    run = cli("reproduce", "--out", tmp_path / "out", "--fossil", tmp_path / "other.txt", *more)
    assert run.status == 2 and cause in run.stderr and not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_figures_show_the_reference_fits(tmp_path, monkeypatch):
    file = Path(os.environ.get("THEORYWB_DATA", ""), "fossil.txt.gz")
    if not file.is_file():
        pytest.skip("needs fossil.txt.gz in the folder that THEORYWB_DATA names")
    names = ["fossil-fit", "fossil-bayes", "fossil-learning-curve"]
    monkeypatch.setattr(reproduction, "PLATES", [FOSSIL[name] for name in names])
    tw.reproduce(tmp_path / "out", fossil=file)

    def values(figure, panel, series, at):
        with (tmp_path / "out" / f"{figure}.csv").open(encoding="utf-8") as sheet:
            rows = [row[2:4] for row in csv.reader(sheet) if row[0].startswith(panel) and row[1] == series]
        return np.interp(at, *np.array(rows, dtype=float).T)

    ages, means = [95, 105, 115, 120], [0.70743107, 0.70744361, 0.70723605, 0.70741642]
    np.testing.assert_allclose(values("fossil-fit", "Sample", "mean", ages), means, atol=2e-8, rtol=0)
    integrated = values("fossil-bayes", "Uncertainty", "integrated", ages)
    np.testing.assert_allclose(integrated * 1e6, [13.224, 8.927, 10.091, 9.563], rtol=0.03)
    lower, simulated, upper = (values(names[2], "Learning", name, 10) for name in ("mse_lower", "mse", "mse_uc"))
    assert lower < simulated < 1.1 * upper

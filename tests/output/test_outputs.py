"""What the commands write: whole or not at all, never over an input, and LaTeX that compiles."""

import os
import shlex
import signal
import subprocess
import sys

import pytest

import theorywb as tw
from theorywb.base.files import replacing, write_csv

WIENER = ["min(x, y)", "--density", "uniform(0, 1)"]


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    target = tmp_path / "a.txt"
    target.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(target) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"a.txt": "old"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
class TestARealProcess:
    def start(self, folder, *arguments, before=None):
        command = [sys.executable, "-B", "-m", "theorywb", *arguments]
        return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True, preexec_fn=before)

    def test_ctrl_c_exits_130_and_changes_nothing(self, tmp_path):
        (tmp_path / "a.csv").write_text("old")
        problem = ["rq(1, 0.001)", "--density", "2", "--domain", "0", "1", "--noise-variance", "1", "--n", "1000"]
        arguments = ["simulate", *problem, "--replicates", "5000", "--csv", "a.csv"]
        with self.start(tmp_path, *arguments, before=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
            assert "normalised" in process.stderr.readline()  # so the work has begun
            process.send_signal(signal.SIGINT)
            assert process.stderr.read().strip() == "Error: Interrupted."
        assert (process.returncode, contents(tmp_path)) == (130, {"a.csv": "old"})

    def test_a_write_that_fails_halfway_exits_2_and_changes_nothing(self, tmp_path):
        import resource

        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        (tmp_path / "a.csv").write_text("old")
        with self.start(tmp_path, "spectrum", *WIENER, "--top", "500", "--csv", "a.csv", before=limit) as process:
            assert process.stderr.read().startswith("Error: Cannot write a.csv")
        assert (process.returncode, contents(tmp_path)) == (2, {"a.csv": "old"})


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [(["--csv", "d.csv"], "would be overwritten"), (["--csv", "m.json", "--save", "./m.json"], "two outputs")],
)
def test_an_output_replaces_no_other_file_of_the_command(cli, tmp_path, monkeypatch, outputs, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d.csv").write_text(data := "x,y\n1,2\n2,3\n3,5\n")
    run = cli("fit", "d.csv", "--response", "y", *outputs)
    assert (run.status, contents(tmp_path)) == (2, {"d.csv": data})
    assert cause in run.stderr


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_csv(tmp_path / "a.csv", ["=1+1"], [["-2.5e-3"], ["-x"]])
    assert (tmp_path / "a.csv").read_text().split() == ["'=1+1", "-2.5e-3", "'-x"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["bounds", "--noise-variance", 1, "--n", "10,1e400"], 0),
        (["bounds", "--noise-variance", 1, "--n", "1e305"], 0),
        (["samples", "--noise-variance", "1e400", "--mse", 0.01], 0),
        (["rate", "--noise-variance", "1e400"], 1),
        (["rate", "--noise-variance", "1e-400"], 1),
    ],
)
def test_a_plot_beyond_doubles_is_drawn_or_refused_before_any_file(cli, tmp_path, arguments, status):
    run = cli(*arguments, *WIENER, "--plot", tmp_path / "a.png", "--csv", tmp_path / "a.csv")
    assert run.status == status and ("too large or too small" in run.stderr) == bool(status)
    assert len(list(tmp_path.iterdir())) == (0 if status else 2)


def test_a_plot_beyond_doubles_is_in_exponents():
    curves = tw.bounds(eigenvalues=[1], n=[1, "1e400"], noise_variance=1, quantities="mse_lower")
    (line,) = curves.plot().axes[0].lines
    assert line.get_xydata().ravel() == pytest.approx([0, -0.30103, 400, -400])


DATA = "x,y\n1,2\n2,3\n3,5\n"
MANUSCRIPT = 'kernel = "se(1)"\ndata = "d.csv"\n[[check]]\nclaim = "lambda_k < 2"\n'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with data, a manuscript on them, and other spellings of both."""
    monkeypatch.chdir(tmp_path)
    for name, text in (("d.csv", DATA), ("m.toml", MANUSCRIPT)):
        (tmp_path / name).write_text(text)
        (tmp_path / f"soft-{name}").symlink_to(name)
        (tmp_path / f"hard-{name}").hardlink_to(name)
    return tmp_path


@pytest.mark.parametrize("spelling", ["{}", "./{}", "soft-{}", "hard-{}"])
@pytest.mark.parametrize(
    ("command", "read"),
    [
        (["check", "m.toml", "--csv"], "m.toml"),
        (["check", "m.toml", "--csv"], "d.csv"),
        (["spectrum", "--eigenvalues", "d.csv", "--inputs", "y", "--csv"], "d.csv"),
        (["fit", "d.csv", "--response", "y", "--save"], "d.csv"),
        (["predict", "m.toml", "--at-file", "d.csv", "--csv"], "m.toml"),
        (["report", "se(1)", "--data", "d.csv", "--noise-variance", "1", "--out"], "d.csv"),
    ],
)
def test_no_spelling_of_an_input_can_be_an_output(cli, folder, command, read, spelling):
    before = contents(folder)
    run = cli(*command, spelling.format(read))
    assert (run.status, contents(folder)) == (2, before) and "would be overwritten" in run.stderr


def test_a_call_of_the_library_does_not_replace_what_it_reads(folder):
    with pytest.raises(tw.InputError, match="would be overwritten"):
        tw.report("se(1)", data="soft-d.csv", noise_variance=1, out="d.csv")
    assert (folder / "d.csv").read_text() == DATA


def test_a_model_may_be_saved_where_it_was_loaded_from(tmp_path):
    tw.fit([0, 1], [0, 2], "ou(1, variance=1)", noise_variance=0.1).save(tmp_path / "m.json")
    tw.load(tmp_path / "m.json").save(tmp_path / "m.json")
    assert tw.load(tmp_path / "m.json").n == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs a POSIX shell and /dev/full")
@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit - --response y --csv d.csv < d.csv", "being read as standard input"),
        ("fit /dev/stdin --response y --csv d.csv < d.csv", "would be overwritten"),
        ("fit d.csv --response y >> d.csv", "would be overwritten"),
        ("spectrum --eigenvalues 1,2 --csv d.csv >> d.csv", "two outputs"),
        ("--help > /dev/full", "No space left"),
        pytest.param("spectrum --eigenvalues 2,1 > /dev/full", "standard output: No space", marks=pytest.mark.slow),
        pytest.param("spectrum --eigenvalues 2,1 --csv - > /dev/full", "No space left", marks=pytest.mark.slow),
        pytest.param("spectrum --eigenvalues 2,1 --json >&-", "it is closed", marks=pytest.mark.slow),
        pytest.param("spectrum --eigenvalues 2,1", "Broken pipe", marks=pytest.mark.slow),
    ],
)
def test_standard_streams_that_a_shell_has_redirected(folder, command, cause):
    reader, writer = os.pipe()
    os.close(reader)
    line = f"{shlex.quote(sys.executable)} -m theorywb {command}"
    run = subprocess.run(line, shell=True, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert (run.returncode, (folder / "d.csv").read_text()) == (2, DATA)
    assert cause in run.stderr and len(run.stderr.splitlines()) == 1

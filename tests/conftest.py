import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner
from threadpoolctl import threadpool_limits

from theorywb.cli import main


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def cli():
    """Runs the command line in this process: cli("spectrum", "min(x, y)", ...)."""

    def run(*arguments):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        return Run(result.exit_code, result.stdout, result.stderr)

    return run


@pytest.fixture(scope="session")
def data():
    """The folder of published data sets, which are not ours to ship."""
    folder = os.environ.get("THEORYWB_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the published data sets: set THEORYWB_DATA to the folder that holds them")
    return Path(folder)


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The tests run in parallel processes, whose BLAS threads would only fight each other."""
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)

    with threadpool_limits(1):
        yield

import ast
import runpy
from pathlib import Path

import pytest

NOTEBOOKS = sorted((Path(__file__).parent.parent / "derivations").glob("*.py"))


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_ends_in_an_assertion(notebook, tmp_path, monkeypatch):
    last = ast.parse(notebook.read_text(encoding="utf-8")).body[-1]
    assert any(isinstance(node, ast.Assert) for node in ast.walk(last))
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(notebook))

"""What the tests of written output share: compiling LaTeX, and finding SymPy's spellings in text for a terminal."""

import re
import shutil
import subprocess

import pytest

ARTICLE = r"\documentclass{article}\usepackage{amsmath,amsthm}"
TWO_COLUMNS = r"\documentclass[twocolumn,a4paper]{article}\usepackage{amsmath,amsthm}"  # A4 has the narrower columns
SYMPY_SPELLING = re.compile(r"\*\*|\boo\b|\b(Piecewise|Abs|Min|Max|Eq|Sum|Integral|Matrix|bessel[ijky]|elliptic_k)\(")

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def compiled(folder, body, head=ARTICLE):
    """Compile a fragment, or a whole document if `head` is None, and return the log. No line may be too wide."""
    assert body.isascii()
    (folder / "a.tex").write_text(body if head is None else f"{head}\\begin{{document}}\n{body}\n\\end{{document}}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "a.tex"], cwd=folder, capture_output=True)
    log = done.stdout.decode("latin-1")
    assert done.returncode == 0 and "Overfull \\hbox" not in log, re.findall(r"(?m)^(?:!|Overfull).*\n.*", log)
    return log

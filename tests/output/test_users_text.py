"""A user's text stays text in a terminal, a table, a picture, LaTeX and HTML."""

import matplotlib as mpl
import pytest

import theorywb as tw
from theorywb.output import latex as tex
from theorywb.output import plotting
from theorywb.output.results import Table

FIXED = "se(1, variance=1)"
CLEARING = "a\x1b[2J\x9b2J\u202eb"  # clears a terminal in two ways, and reverses what follows
SPELLED = r"a\x1b[2J\x9b2J\u202eb"


def test_control_characters_in_a_file_are_spelled_out_by_the_commands(cli, tmp_path):
    path = tmp_path / "a.csv"
    path.write_text(f"{CLEARING},y\n" + "".join(f"{i},{CLEARING}{i % 2}\n" for i in range(8)), encoding="utf-8")
    classify = ["classify", path, "--kernel", FIXED, "--at", "1", "--response"]
    table = cli(*classify, "y")
    refusal = cli(*classify, "z")
    spreadsheet = cli(*classify, "y", "--csv", "-")
    for text in (table.stdout, table.stderr, refusal.stderr, spreadsheet.stdout):
        assert SPELLED in text and not set(text) & set("\x1b\x9b\u202e")


def test_control_characters_are_spelled_out_in_the_library():
    verdicts = tw.check(eigenvalues=[1], claim={CLEARING: "sum(lambda_k) == 1"})
    assert SPELLED in repr(verdicts) and SPELLED in verdicts._repr_html_()
    with pytest.raises(tw.InputError) as refusal:
        tw.spectrum(eigenvalues=CLEARING + ".csv")
    assert SPELLED in str(refusal.value)


def test_only_numbers_are_formulas_in_latex():
    written = Table(["1e5", "b"], [["2e7", 3e-9]]).latex()
    assert r"{1e5} & {b}" in written and r"{2e7} & $3 \times 10^{-9}$" in written


def test_latex_makes_no_ligature_of_a_label():
    assert tex.escaped("a--b''!`") == r"a-{}-b'{}'!\texttt{\char96}"


def test_no_two_columns_of_a_spreadsheet_have_one_name():
    table = Table(["a", "a_error"], [[tw.Estimate(1.0, 0.1, "estimate"), 2]])
    assert table.with_error_columns(as_text=False) == (["a", "a_error", "a_error_"], [[1.0, 0.1, 2]])


def test_a_label_is_in_the_legend_as_it_was_given():
    curves = tw.bounds(eigenvalues=[1], n=[1, 2], noise_variance=1, quantities="mse_lower")
    figure = curves.plot(label="_a $x^$")
    assert [text.get_text().strip() for text in figure.axes[0].get_legend().get_texts()] == [r"_a \$x^\$"]
    with mpl.rc_context({"text.usetex": True}):
        assert plotting.literal("5% a_b") == r"5\% a\_b"

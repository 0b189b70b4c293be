"""Every line of a data file is used, reported or refused, and labels and names stay whole."""

import re
import warnings
from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

import theorywb as tw
from theorywb.data import arrays, dates
from theorywb.data.columns import read_data, read_list
from theorywb.data.ledger import Ledger


@pytest.fixture
def read(tmp_path):
    """Reads text as a data file, and gives the data and the notices."""

    def run(text, *columns, **options):
        path = tmp_path / "a.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        with warnings.catch_warnings(record=True, action="always") as heard:
            data = read_data(path, *columns, **options)
        return data, [str(notice.message) for notice in heard]

    return run


def lines_named_in(notices):
    named = set()
    for listing in re.findall(r"lines? (\d[-\d, ]*)", " ".join(notices)):
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", listing):
            named.update(range(int(first), int(last or first) + 1))
    return named


# Lines that intrude on a table of a label, x and y, and whether the file may be refused for them.
INTRUDERS = [
    (["# checked"], False),
    (["% a remark"], False),
    (["#s", "{x}", "1.5"], False),
    (["#7", "{x}", "1.5"], False),
    (["%s", "{x}", "1.5"], False),
    (["s", "{x}", "NA"], False),
    (["s", "{x}", "1.5 # odd"], False),
    (["70%", "{x}", "1.5"], False),
    (["Measurements"], True),
    (["s", "{x}", "<0.5"], True),
    (["s", "{x}", "n.d."], True),
    (["s", "ND", "1.5"], True),
    (["unit", "mm", "kg"], True),
    (["Total", "{x}", "1.5"], True),
    (["s", "{x}"], True),
    (["site", "x", "y"], True),
]


@pytest.mark.slow
def test_each_line_of_a_random_file_is_used_or_named_in_a_notice(read):
    rng = np.random.default_rng(0)
    answered = 0
    for _ in range(300):
        has_header = rng.random() < 0.5
        rows = [["s", "{x}", f"{value:.2f}"] for value in rng.normal(size=14)]
        chosen = [INTRUDERS[i] for i in rng.integers(len(INTRUDERS), size=rng.integers(1, 4))]
        for cells, _ in chosen:
            rows.insert(rng.choice([0, 0, 1, 5, len(rows)]), cells)
        if has_header:
            rows.insert(rng.integers(2), ["site", "x", "y"])
        # The input of a row is the number of its line, so the data show which lines were used.
        delimiter = rng.choice([",", ";", "\t", " "])
        text = "\n".join(delimiter.join(cells).format(x=f"{line}.0") for line, cells in enumerate(rows, 1))
        columns = ("y", "x") if has_header else ("3", "2")
        try:
            data, notices = read(text, *columns, header=None if has_header or rng.random() < 0.5 else False)
        except tw.InputError:
            assert any(may_refuse for _, may_refuse in chosen), text
            continue
        answered += 1
        unexplained = set(range(1, len(rows) + 1)) - set(data.X[:, 0]) - lines_named_in(notices)
        assert [rows[line - 1] for line in unexplained] == ([["site", "x", "y"]] if has_header else []), text
    assert answered > 100  # of the 300, about 90 have only intruders that may not be refused


def test_a_line_that_a_reader_forgets_is_still_reported():
    ledger = Ledger("a.csv", [1, 2, 3])
    ledger.use([1, 3])
    with pytest.warns(tw.Notice, match="line 2 was skipped"):
        ledger.close()


def test_a_plain_file_gets_no_notice(read):
    assert read("x,y\n1,2\n\n3,5\n", "y", "x")[1] == []


@pytest.mark.parametrize("options", [{}, {"header": False}])
def test_the_first_rows_without_a_header_are_rows_like_any_other(read, options):
    rest = "".join(f"{i}.5,{i * i % 7}.5,{i}\n" for i in range(12))
    assert len(read("0.1,7.5,ND\n0.2,8.5,ND\n" + rest, "2", "1", **options)[0].y) == 14
    with pytest.raises(tw.InputError, match="line 1: '<0.5'"):
        read("0.1,<0.5,3\n" + rest, "2", "1", **options)
    with pytest.raises(tw.InputError, match="line 1: 'ND'"):
        read("0.1,7.5,ND\n" + rest, None, **options)


def test_a_first_eigenvalue_is_not_taken_for_a_header_in_silence(tmp_path):
    (tmp_path / "a.txt").write_text("1/2\n0.25\n0.125\n")
    with pytest.warns(tw.Notice, match="line 1 was taken for the header"):
        read_list(tmp_path / "a.txt", None, 10)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("inf\n2\n1\n", "line 1"), ("#DIV/0!\n2\n1\n", "line 1"), ("k,eigenvalue\n0,\n1,\n", "no row has a value")],
)
def test_eigenvalues_that_failed_are_refused(tmp_path, text, cause):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(tw.InputError, match=cause):
        read_list(tmp_path / "a.txt", None, 10)


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize(
    "labels",
    [
        ["70% ethanol", "70% methanol", "water"],
        ["70 % ethanol", "70 % methanol", "5 % salt"],
        ["Line 1 #A", "Line 1 #B", "Line 2 # C"],
        ["1 // a", "1 // b"],
        ["0", "10", "20 % a", "0", "20 % b"],
        ["#1", "#2", "#3"],
        ["#A", "%B", "C"],
        ["Na", "K", "Ca"],
        ["None", "null", "Nan"],
        ["NA", "EU", "AS"],
        ["+", "–"],
        ["a\u2028b", "c\x0cd", "e\x85f"],
    ],
)
def test_labels_stay_whole(read, labels, is_first):
    rows = [("x", "y"), *((str(i), labels[i % len(labels)]) for i in range(12))]
    text = "\n".join(",".join(reversed(row) if is_first else row) for row in rows)
    assert read(text, "y", labels=True)[0].y.tolist() == [label for _, label in rows[1:]]


def test_na_among_words_is_a_gap_unless_it_is_quoted_or_declared_a_class(read):
    text = "x,y\n1,male\n2,NA\n3,female\n4,\n"
    data, notices = read(text, "y", labels=True)
    assert data.y.tolist() == ["male", "female"] and any("--missing none" in notice for notice in notices)
    assert read(text, "y", labels=True, missing="none")[0].y.tolist() == ["male", "NA", "female"]
    assert read(text.replace("NA", '"NA"'), "y", labels=True)[0].y.tolist() == ["male", "NA", "female"]


def test_a_remark_after_a_numbered_class_is_no_new_class(read):
    assert read("x,y\n1,0\n2,1 # unsure\n3,1\n4,0\n", "y", labels=True)[0].y.tolist() == ["0", "1", "1", "0"]


@pytest.mark.parametrize("name", ["O2 % sat", "CO2 # of runs", "% fat", "Na", "day 1 // night"])
def test_names_stay_whole(read, name):
    data, _ = read(f"x1,{name}\n1,2.5\n2,4\n3,1\n", name)
    assert (data.inputs, data.response, data.y.tolist()) == (("x1",), name, [2.5, 4, 1])


@pytest.mark.parametrize("name", ["% cover", "# of cells", '"# eggs"'])
def test_a_first_name_keeps_its_mark_without_being_asked_for(read, name):
    assert read(f"{name},y\n1,2.5\n2,4\n", "y")[0].inputs == (name.strip('"'),)


def test_names_with_commas_are_quoted_in_a_list(read):
    data, _ = read('"X, m","Y, m",z\n1,2,3\n4,6,5\n', "z", '"Y, m", "X, m"')
    assert data.X.tolist() == [[2, 1], [6, 4]]


def test_a_cell_may_end_in_a_line_break(read):
    assert read('x,y,note\n1,2,"wet\n"\n3,4,dry\n5,6,"cold"\n7,9,dry\n', "y", "x")[0].y.tolist() == [2, 4, 6, 9]


def test_the_header_and_the_first_row_may_span_lines(read):
    text = 'y,"dose\n(mg)"\n"wet\n# cold",1\ndry,2\ndry,3\ndry,4\n'
    data, _ = read(text, "y", "dose (mg)", labels=True)
    assert (data.X[:, 0].tolist(), data.y[0]) == ([1, 2, 3, 4], "wet\n# cold")


def test_a_doubling_series_is_no_summary(read):
    assert len(read("x,y\n" + "".join(f"{2**i},{3 * 2**i}\n" for i in range(13)), "y")[0].y) == 13


@pytest.mark.parametrize(
    "form",
    [
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%d %b %Y",
        "%d-%b-%Y",
        "%d%b%Y",
        "%B %d, %Y",
        "%a, %d %B %Y",
        "%Y-%b-%d",
        "%d.%m.%Y",
        "%m/%d/%Y",
        "%m/%d/%Y %I:%M %p",
        "%d %b %Y %H:%M:%S UTC",
    ],
)
def test_dates_that_can_be_read_in_one_way(read, form):
    times = [datetime(2021, 3, 4, 0, 30), datetime(1955, 12, 25, 12), datetime(2024, 2, 29, 18)]
    data, _ = read("t,y\n" + "".join(f'"{time.strftime(form)}",1\n' for time in times), "y")
    expected = [datetime.strptime(time.strftime(form), form) - datetime(1970, 1, 1) for time in times]
    assert data.kinds == ("date",)
    assert data.X[:, 0].tolist() == pytest.approx([gap.total_seconds() / 86400 for gap in expected], rel=1e-14)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["03/04/2021", "05/06/2021"], "line 2.*with the day or with the month"),
        (["13/04/2021", "04/13/2021"], "line 3.*cannot be read as a date"),
        (["4-Mar-21", "5-Mar-21"], "line 2.*cannot be read as a date"),
        (["2021/02/28", "2021/02/30"], "line 3.*cannot be read as a date"),
    ],
)
def test_dates_in_doubt_are_refused(read, cells, cause):
    with pytest.raises(tw.InputError, match=cause):
        read("t,y\n" + "".join(f"{cell},1\n" for cell in cells), "y", "t")


def test_the_kind_of_each_column_and_dates_written_back():
    frame = pd.DataFrame({"a": [date(1955, 6, 1)], "b": [1955], "c": [pd.Timedelta(hours=6)], "d": ["1 Jun 1955"]})
    assert arrays.kinds(frame) == ("date", "number", "duration", "date")
    first, _, third, fourth = arrays.doubles(frame, "The data")[0]
    assert (dates.iso_date(first), dates.iso_date(fourth + third)) == ("1955-06-01", "1955-06-01T06:00")


def test_in_a_workbook_only_text_has_a_doubtful_decimal_mark(tmp_path):
    path = tmp_path / "a.xlsx"
    pd.DataFrame({"x": ["1,107", "2,114"], "y": [1.234, 950]}).to_excel(path, index=False)
    with pytest.raises(tw.InputError, match="'1,107' could be"):
        read_data(path, "y")
    data = read_data(path, "y", decimal=",")
    assert (data.X[:, 0].tolist(), data.y.tolist()) == ([1.107, 2.114], [1.234, 950])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8", "utf-16", "utf-32"])
def test_a_byte_order_mark_is_no_part_of_a_name(read, encoding):
    content = "\ufeffσ²,y\n1,2\n3,5\n".encode(encoding.removesuffix("-sig"))
    assert read(content, "y")[0].inputs == read(content, "y", encoding=encoding)[0].inputs == ("σ²",)


def test_numbers_grouped_in_another_encoding_are_not_left_out(read):
    content = "a;b;y\n1\u00a0200,5;1;2\n3\u00a0400,5;2;5\n".encode("cp1252")
    with pytest.raises(tw.InputError, match="line 2.*--encoding"):
        read(content, "y")
    assert read(content, "y", encoding="cp1252")[0].X[:, 0].tolist() == [1200.5, 3400.5]

import gzip

import numpy as np
import pytest

import theorywb as tw
from theorywb.data import read_data, read_points

X, Y = [0.5, -1.25, 3, 1200.5], [1e-3, 2.5, 0.707343, 4]
PLAIN = "age,ratio\n0.5,1e-3\n-1.25,2.5\n3,0.707343\n1200.5,4\n"
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")
SPACED = PLAIN.replace(",", "   ")
SAVED = {
    "plain": PLAIN.encode(),
    "windows": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": PLAIN.replace("\n", "\r").encode(),
    "unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "western title": ("Café, µm\n\n" + EUROPEAN).encode("cp1252"),
    "tabs with decimal commas": EUROPEAN.replace(";", "\t").encode(),
    "grouped": EUROPEAN.replace("1200", "1.200").encode(),
    "swiss": PLAIN.replace("1200", "1’200").encode(),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(";")) for line in EUROPEAN.split()).encode(),
    "aligned": (" " + SPACED.replace("\n", " \n  ")).encode(),
    "title": ("The ratio against age in 1997\n" + SPACED).encode(),
    "comments": ("# ratio, by age\n" + PLAIN.replace("\n3", "\n# checked\n3") + "Source: a survey\n").encode(),
    "numpy": ("# " + SPACED).encode(),
    "r": b'"age" "ratio"\n"1" 0.5 1e-3\n"2" -1.25 2.5\n"3" 3 0.707343\n"4" 1200.5 4\n',
    "pandas": b",age,ratio\n0,0.5,1e-3\n1,-1.25,2.5\n2,3,0.707343\n3,1200.5,4\n",
    "spreadsheet": ("Table 1,,\n,,\n" + PLAIN.replace("\n", ",\n") + ",,\n").encode(),
    "missing": (PLAIN + "\n7,NA\n,2\n").encode(),
    "two files joined": PLAIN.replace("\n3", "\nage,ratio\n3").encode(),
    "gzip": gzip.compress(PLAIN.encode(), mtime=0),
}


def saved(folder, content):
    path = folder / "data.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("way", SAVED)
def test_however_it_is_saved_it_reads_the_same(tmp_path, way):
    data = read_data(saved(tmp_path, SAVED[way]), "ratio")
    assert (data.inputs, data.X[:, 0].tolist(), data.y.tolist()) == (("age",), X, Y)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("age;ratio\n1,234;2\n5;3,500\n", r"line 2: '1,234' could be 1234 \(--decimal .\) or 1.234"),
        ("age;ratio\n1.234;2\n5;3\n", "could be"),
        ("age;ratio\n1.5;2\n2,5;3\n", "line 3: '2,5'"),
        ("age,ratio\n1,5,2,5\n2,5,3,5\n", "4 cells"),
        ("age,ratio\n1,2\n3\n4,5\n5,6\n6,7\n", "line 3"),
        ("age,ratio\n1,2\nabout 3,4\n5,6\n", "'about 3' in the column age"),
        ("age,ratio\nyears,%\n1,2\n3,4\n", "line 2: 'years'"),
        ("age,ratio\n1,2\n#DIV/0!,NA\n3,4\n", "line 3: '#DIV/0!'"),
        ("age,ratio\n1,inf\n2,3\n", "not a finite number"),
        ("site,age,ratio\na,1,2\nb,3,4\nTotal,4,6\n", "summary"),
        ("site,age,ratio\na,1,2\nb,3,4\nMean,2,3\nSD,1.4,1.4\n", "line 4: the row 'Mean'"),
        ("age,ratio\n1,2\n3,4\n5,6\n7,8\n9,1\n25,21\n", "line 7: this row is the sum"),
        ("age\tratio\n950\t2\n1.100\t3\n", "'1.100' could be"),
        ('site,age,ratio\na,1,2\n",3,4\n",5,6\nb,7,8\n', "line 3: a stray quotation mark"),
        ('age,ratio\n1,"2\n3,4\n5,6\n', "never closed"),
        ("age,rate\n1,2\n3,4\n", "The columns are: age, rate"),
        ("ratio,ratio\n1,2\n3,4\n", "2 columns"),
        ("1,2\n3,4\n", "no header"),
        ("age,ratio\n", "at least one row"),
        (b"PK\x03\x04\x00\x00\x81\x00", "not a text file"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "Cannot read"),
    ],
)
def test_what_cannot_be_settled_is_named(tmp_path, content, cause):
    with pytest.raises(tw.InputError, match=cause):
        read_data(saved(tmp_path, content), "ratio")


def test_flags_settle_it(tmp_path):
    path = saved(tmp_path, "7:ratio\nage:ratio\n1,234:2\n5:3,500\n")
    assert read_data(path, "ratio", delimiter=":", decimal=",", skip_rows=1).X[0, 0] == 1.234
    assert read_data(path, "ratio", delimiter=":", decimal=".", skip_rows=1).y[1] == 3500


def test_only_columns_in_use_drop_a_row(tmp_path):
    path = saved(tmp_path, 'site,a,b,y\n"x, z",1,NA,5\nw,2,3,6\nw,NA,4,7\n')
    with pytest.warns(tw.Notice, match="1 of 3 rows"):
        assert read_data(path, "y", "a").y.tolist() == [5, 6]
    with pytest.warns(tw.Notice, match="inputs are a, b.*left out: site"):
        assert read_data(path, "y").y.tolist() == [6]
    with pytest.raises(tw.InputError, match="line 4: a is missing"):
        read_points(path, ["a"])


def test_points_are_matched_by_name(tmp_path):
    assert read_points(saved(tmp_path, "b,c,a\n1,2,3\n"), ["a", "b"]).tolist() == [[3, 1]]
    assert read_points(saved(tmp_path, "a\n1.5\n2\n"), ["a"]).tolist() == [[1.5], [2]]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("dose\n0,8\n0,9\n", [0.8, 0.9]),
        ("dose\n2 500\n4 500\n", [2500, 4500]),
        ("dose in mg\n1.5\n2\n", [1.5, 2]),
        ('"dose"\n"1" 500\n"2" 600\n', [500, 600]),
    ],
)
def test_one_column_is_not_split(tmp_path, content, values):
    name = content.split("\n")[0].strip('"')
    assert read_points(saved(tmp_path, content), [name])[:, 0].tolist() == values


@pytest.mark.parametrize(("mark", "flag"), [(",", ","), (" ", "space")])
def test_one_column_that_could_be_row_names(tmp_path, mark, flag):
    path = saved(tmp_path, f"x\n1{mark}500\n2{mark}600\n")
    with pytest.raises(tw.InputError, match=f"--delimiter tab.*--delimiter {flag}"):
        read_points(path, ["x"])
    assert read_points(path, ["x"], delimiter=flag)[:, 0].tolist() == [500, 600]
    assert read_points(path, ["x"], delimiter="tab", decimal=".")[:, 0].tolist() == [1500, 2600]


def test_a_cell_may_span_lines(tmp_path):
    path = saved(tmp_path, 'note,age,ratio\n"wet,\ncold",1,2\ndry,3,4\ndry,5,6\n')
    assert read_data(path, "ratio", "age", delimiter=",").y.tolist() == [2, 4, 6]


def test_a_blank_line_among_points_is_noticed(tmp_path):
    with pytest.warns(tw.Notice, match="line 3 starts no row"):
        assert len(read_points(saved(tmp_path, 'a\n1\n""\n2\n'), ["a"])) == 2


def test_too_many_rows(tmp_path):
    with pytest.raises(tw.InputError, match="1000 rows, and the limit is 10"):
        read_data(saved(tmp_path, "a,b\n" + "1,2\n" * 1000), "b", most_rows=10)


def test_random_tables_survive_every_dialect(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(60):
        table = (rng.normal(size=(rng.integers(2, 30), rng.integers(2, 6))) * 10.0 ** rng.integers(-6, 6)).tolist()
        delimiter, mark = [(",", "."), (";", ","), (";", "."), ("\t", ","), ("  ", "."), ("|", ".")][rng.integers(6)]
        lines = [[f"c{j}" for j in range(len(table[0]))], *([repr(v).replace(".", mark) for v in row] for row in table)]
        data = read_data(saved(tmp_path, "\n".join(map(delimiter.join, lines))), lines[0][-1])
        assert np.column_stack([data.X, data.y]).tolist() == table

"""CSV, TSV and columns between spaces."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError
from tensorwire.formats.tables import bands, rows
from tensorwire.formats.tables.table import Table
from tests.support import as_body, assert_same_bits, damaged, refused

MATRIX = [[1.5, -2], [1234.25, 0.5]]


def table(content, usual=None):
    return Table(Job(), as_body(content), usual)


def read(content, usual=None):
    """The matrix, as JSON."""
    return table(content, usual).matrix("/x").as_json().decode()


def elements(source):
    array = source.load(Job(), source.dtype)
    return np.char.decode(array).tolist() if array.dtype.kind == "S" else array.tolist()


def columns(content):
    return {name: elements(source) for name, source in table(content).columns(str).items()}


def saved(array, **options):
    file = io.StringIO()
    np.savetxt(file, array, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "1.5,-2\n1234.25,0.5",
        "\ufeff1.5,-2\r\n1234.25,0.5\r\n",
        "1.5,-2\r1234.25,0.5\r",
        'Sales; 2024, by day\n\n"x, y","z\n(m)"\n1.5,-2\n,\n\n1234.25,0.5\n,\n',
        "größe;preis\n1,5;-2\n1234,25;0,5".encode("cp1252"),
        "2024 results;;\na;b;\n1,5;\u22122;\n1.234,25;,5;\n",
        "sep=|\n1.5|-2\n1234.25|.5",
        "1,5\t-2\n1\u00a0234,25\t5E-01",
        '"1,5",-2\n"1234,25","0,5"',
        ' +1.5 ,\t-02\n "1,234.25", 0.5',
        ",a,b\n,1.5,-2\n,1234.25,0.5",
        "a|b\n1.5|-2\n1234.25|.5",
        "   1.5    -2  \n1234.25   0.5",
        "1,5 -2\n1234,25 0,5",
        "% change,#\n1.5,-2\n1234.25,0.5",
        "1st\t2nd\n1.5\t-2\n1234.25\t0.5",
        "# %\n1.5 -2\n1234.25 0.5",
        "EU,NA\n1.5,-2\n1234.25,0.5",
        saved(MATRIX),
        saved(MATRIX, header="Run 7, of 2024\na b"),
        saved(MATRIX, header="a,b", delimiter=","),
        pd.DataFrame(MATRIX).to_csv(),
        pd.DataFrame(MATRIX, columns=["a", "b"]).to_csv(),
        pd.DataFrame(MATRIX, columns=["a", "b"]).to_csv(sep=" "),
        pd.DataFrame(MATRIX, columns=["a", "b"]).to_csv(sep=";", decimal=","),
        pd.DataFrame(MATRIX, columns=["a", "b"]).to_string(),
        pd.read_csv(io.StringIO(",a,b\n0,1.5,-2\n1,1234.25,0.5")).to_csv(index=False),
    ],
)
@pytest.mark.parametrize("usual", [",", None])
def test_the_ways_that_one_matrix_is_saved(content, usual):
    assert json.loads(read(content, usual)) == MATRIX


def test_one_column_is_a_vector_and_one_row_a_matrix():
    assert read("y\n1\n2\n\n") == "[1,2]"
    assert read("1,5\n2,25", "\t") == "[1.5,2.25]"
    assert read("1,2") == "[[1,2]]"
    assert read(pd.Series([5, 6]).to_csv()) == "[5,6]"
    assert read('"1,200"\n"3,450.5"') == "[1200,3450.5]"


@pytest.mark.parametrize("content", ["a,b\n1,200\n3,450", "1, 200\n3, 450", "1\t200\n3\t450"])
def test_what_settles_that_a_row_is_two_numbers(content):
    assert read(content) == "[[1,200],[3,450]]"


def test_years_that_are_plainly_data():
    assert read("2020,2021\n2022,2024") == "[[2020,2021],[2022,2024]]"
    assert read("year,x\n2020,1.5\n2021,2") == "[[2020,1.5],[2021,2]]"
    assert read("w,h\n1920,2048\n640,480") == "[[1920,2048],[640,480]]"
    assert read("2000\n500\n3500") == "[2000,500,3500]"
    assert read("2048,2011,2090\n2150,2040,2003") == "[[2048,2011,2090],[2150,2040,2003]]"


@pytest.mark.parametrize(
    ("content", "summary"),
    [
        ("a,b\n1,2\n\n3,4\n5,6\n\n", "3 rows, 2 columns; a header and one empty row skipped"),
        ("Sales\n,a\n0,5", "1 row, 1 column; a title, a header and an index column skipped"),
        ("1 2 3", "1 row, 3 columns"),
    ],
)
def test_it_says_what_it_read(content, summary):
    assert table(content).summary == summary


def test_numbers_keep_their_digits():
    assert read("9007199254740993;1,00000005960464477539062500001;2,") == (
        "[[9007199254740993,1.00000005960464477539062500001,2.0]]"
    )
    assert read("NaN,-inf,1.234\nTRUE,FALSE,0") == '[["NaN","-Infinity",1.234],[true,false,0]]'


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("a,b\n1,\n3,4", "nothing in cell B2"),
        ("1,2\n3", "nothing in cell B2"),
        ("name,x\nBob,1", "'Bob' in cell A2"),
        ("1,2\nTotal,3", "'Total' in cell A2"),
        ("#N/A\n1\n2", "'#N/A' in cell A1"),
        ("NA,NA\n1,2", "'NA' in cell A1"),
        ("1O\n2", "'1O' in cell A1"),
        ("x\n12%", "'12%' in cell A2"),
        ("1 234\n5 678", "'1 234', which may be one number or two"),
        ("1,200\n3,450\n2,800", "'1,200', which may be one number or two"),
        ("950\n1,200.50", "'1,200.50', which may be one number or two"),
        ("1,2;3,4", "'1,2' in cell A1, which may be one number or two"),
        ("1,05\n2,50", "one number or two"),
        ("2020,2021,2022\n1.5,2.5,3.5", "years in row 1"),
        ("1990;2000\n15;25", "years in row 1"),
        ("a,b\n2020,2021\n1,2", "years in row 2"),
        ("2020\n1.5\n2.5", "years in row 1"),
        ("2020\n15\n25", "years in row 1"),
        ("2019,2019,2020,2020\n1,2,3,4", "years in row 1"),
        ("2019,2020\n2000,1950\n5,6", "years in row 1"),
        ("1880,1890,1900\n1,2,3", "years in row 1"),
        ("1,20,000\n2,50,500", "'1,20,000', which may be one number"),
        ('"a" "b"\n"1" 1.5 2\n"2" 3 4', "column A, which may only label the rows"),
        ("a,b\nNA,NA\n1,2", "'NA' in cell A2"),
        ("1\n\n2", "nothing in row 2"),
        (pd.Series([1, None], name="y").to_csv(index=False), "nothing in cell A3"),
        ("1,,2\n3,,4", "nothing in cell B1"),
        ("1,\n3,4", "nothing in cell B1"),
        ("1,2\n3,4,5", "3 cells in row 2, but 2 in row 1"),
        ("\n \n", "is empty"),
        ("1,5;2.5", "'2.5' in cell B1, but other cells have ','"),
        ("1,234;2\n3;4", "may be 1234 or 1.234"),
        ("1.234\t2", "may be 1.234 or 1234"),
        ('"1,234",2', "may be 1234 or 1.234"),
        ("price\n1,5\n2,25", "one number or two"),
        ("1,5\n2\n", "nothing in cell B2"),
        (",a,b\n0,1.5,2\n7,3,4", "index=False"),
        ("0,1\n0.5,1.5", "header=False"),
        ("a,b\n1,5,2,5", "2 headings, but 4 columns"),
        ("y\n1\n\n2", "nothing in row 3"),
        ("y\n\n1\n2", "nothing in row 2"),
        ("y\nabout 1.5\n2", "'about 1.5' in cell A2"),
        ("a,b", "no row of numbers"),
        ("a,b\nc,d", "'c' in cell A2"),
        ('1,"2\n3,4', "line 2"),
        ("1\t2".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_or_an_ambiguity_is_named(content, said):
    with refused("INVALID_TENSOR", said):
        read(content)


PEOPLE = {"id": ["007", "012"], "name": ["Ann Lee", "Zoë"], "score": [1.5, 2.0]}


@pytest.mark.parametrize(
    "content",
    [
        pd.DataFrame(PEOPLE).to_csv(),
        pd.DataFrame(PEOPLE).to_csv(index=False, sep="\t"),
        pd.DataFrame(PEOPLE).to_csv(index=False, sep=" "),
        pd.DataFrame(PEOPLE).to_csv(index=False, sep=";", decimal=",").encode("utf-8-sig"),
        "Staff, 2024\n\n" + pd.DataFrame(PEOPLE).to_csv(index=False, quoting=1),
        "Staff,,\nid , name , score\n007 , Ann Lee , 1.5\n,,\n012 , Zoë , 2",
    ],
)
def test_the_ways_that_columns_are_saved(content):
    assert columns(content) == PEOPLE


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id,tags\na,x;y\nb,z;w", {"id": ["a", "b"], "tags": ["x;y", "z;w"]}),
        ("a,b\nx,pending\nz,3", {"a": ["x", "z"], "b": ["pending", "3"]}),
        ("a,b\nBob,\nNA,z", {"a": ["Bob", "NA"], "b": ["", "z"]}),
        ("name\nAnn Lee\nBo Li", {"name": ["Ann Lee", "Bo Li"]}),
        ("day,% change\n2024-01-02,TRUE", {"day": ["2024-01-02"], "% change": [True]}),
        ('n,note\n1,"a,\n""b"""', {"n": [1], "note": ['a,\n"b"']}),
        ("id,n\n18446744073709551615,1", {"id": [2**64 - 1], "n": [1]}),
        ("id,n\n18446744073709551616,1", {"id": [str(2**64)], "n": [1]}),
        (saved([[1, 2]], header="a b", fmt="%d"), {"a": [1], "b": [2]}),
    ],
)
def test_columns(content, expected):
    assert columns(content) == expected


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        ("ok,x\n1,\n2,5", "x", "nothing in cell B2"),
        ("ok,x\n1,NA\n2,5", "x", "'NA' in cell B2"),
        ('ok,x\n1,"1,200"\n2,5', "x", "may be 1200 or 1.200"),
        ("ok,x,x\n1,3,4\n2,5,6", "x", "twice"),
        (",ok\n4,1\n9,2", "column A", "index=False"),
        ("ok,x\n1,é\n2,b".encode("cp1252"), "x", "not UTF-8"),
    ],
)
def test_one_column_that_cannot_be_read(content, name, said):
    sources = table(content).columns(str)
    assert elements(sources["ok"]) == [1, 2]
    with refused("INVALID_TENSOR", said):
        elements(sources[name])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("distance,time\nm,s\n1,2", "rows 1 and 2"),
        ("name,price\n,$\nBo,2", "row 2, which may be units"),
        ("name,price\nBo,2\nAl,3\nTotal,5", "'Total' in cell A4"),
        ("Bob,NA\nAl,3", "'NA' in cell B1, which may be a heading"),
        ("name,2020,2021\nBob,1,2", "years in row 1"),
        ("name,n\nLee, Ann,1", "2 headings, but 3 columns"),
        ("name,n\nBo,2\nLee, Ann,1", "3 cells in row 3"),
        ("name,n,m\nBo,2,3\nAl,1", "nothing in cell C3"),
    ],
)
def test_a_table_whose_columns_are_in_doubt(content, said):
    with refused("INVALID_TENSOR", said):
        columns(content)


def test_a_table_of_many_chunks():
    x = np.random.default_rng(0).standard_normal((9000, 2))
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1]})
    source = table(frame.to_csv()).matrix("/x")
    assert_same_bits(source.load(Job(), source.dtype), x)
    frame["code"] = [*map(str, range(8999)), "a longer code"]
    assert columns(frame.to_csv()) == frame.to_dict("list")
    frame.loc[8000, "b"] = None
    with refused("INVALID_TENSOR", "nothing in cell C8002"):
        columns(frame.to_csv())


@given(
    damaged(
        st.sampled_from([b"T\n,a,b\n0,1.5,x\n1,2,y\n", b"# a b\n1 2\n3 4"]), b',; \t\n"#1a.\0\xff'
    )
    | st.text(',; \t\n"#01a.-', max_size=12)
)
def test_any_text_is_read_or_refused(content):
    try:
        opened = table(content)
        assert opened.summary
        opened.columns(str)
        elements(opened.matrix("/x"))
    except TensorwireError as error:
        assert error.code == "INVALID_TENSOR"  # noqa: PT017 - some are read


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_rows_are_the_same_wherever_a_block_of_text_ends(monkeypatch, ending):
    lines = ["name,n", "a,1", "", '"b', '",2', " , ", ",3", *["c,4"] * 60, "d,x,y"]
    for size in range(1, 12):
        monkeypatch.setattr(rows, "_BLOCK_CHARACTERS", size)
        found = columns(ending.join(lines[:-1]))
        assert found == {"name": ["a", "b", "", *"c" * 60], "n": [1, 2, 3, *[4] * 60]}
        with pytest.raises(TensorwireError, match="3 cells in row 67"):
            columns(ending.join(lines))


@pytest.mark.parametrize("cell", ["1", '"1\n"'])
def test_a_row_past_the_limit_is_refused_on_one_line_or_many(monkeypatch, cell):
    monkeypatch.setattr(rows, "_BLOCK_CHARACTERS", 16)
    monkeypatch.setattr(rows, "_LONGEST_ROW", 200)
    assert json.loads(read((",".join([cell] * 30) + "\n") * 9)) == [[1] * 30] * 9
    with refused("LIMIT_EXCEEDED"):
        read(",".join([cell] * 150))


def outcome(content):
    """All that is read from it, or said of it."""

    def attempt(reading):
        try:
            return str(reading(content))
        except TensorwireError as error:
            return error.detail

    return attempt(read), attempt(columns)


ODD_CELLS = ["", "NaN", '"1,5"', '"2"', "007", " 3", "1.234", "1.", "[1]", "1],[2", "1" * 21, "x"]
ODD_CELLS += ['"', '"4\n"', "\n", "\r", "\0", "1;2", "1,2", "1 2", "-", "1e"]


@pytest.mark.parametrize("odd", ODD_CELLS)
def test_plain_rows_give_what_their_cells_would_one_by_one(monkeypatch, odd):
    monkeypatch.setattr(rows, "_BLOCK_CHARACTERS", 40)
    monkeypatch.setattr("tensorwire.formats.tables.table._BAND_CHARACTERS", 700)
    random, contents = np.random.default_rng(ODD_CELLS.index(odd)), []
    for delimiter, ending, width in [(",", "\n", 1), (", ", "\r\n", 2), (";", "\n", 3)]:
        cells = (random.integers(0, 99, (130, width)) / 4).astype(str).astype(object)
        cells[random.integers(50, 130, 2), random.integers(0, width, 2)] = odd
        contents.append(ending.join(map(delimiter.join, ["abc"[:width], *cells])))
    found = [*map(outcome, contents)]
    monkeypatch.setattr(bands, "are_numbers", lambda *_: False)
    assert found == [*map(outcome, contents)]


@pytest.mark.parametrize(("delimiter", "ending"), [(",", "\n"), ("\t", "\r\n"), (" ", "\n")])
def test_a_plain_matrix_is_not_cut_into_cells(monkeypatch, delimiter, ending):
    x = np.random.default_rng(1).standard_normal((3000, 3))
    content = saved(x, delimiter=delimiter, newline=ending)
    by_column, cuts = bands._by_column, []
    monkeypatch.setattr(bands, "_by_column", lambda *given: cuts.append(1) or by_column(*given))
    assert elements(table(content).matrix("/x")) == x.tolist()
    # Only the first of its two bands, whose first number shows the decimal mark.
    assert len(cuts) == 1

"""CSV and TSV, as the command line reads them."""

import json

import orjson
import pytest

from tensorwire.cli.failure import CallError
from tensorwire.cli.values import read_value

MATRIX = [[1.5, -2], [1234.25, 0.5]]


@pytest.fixture
def read(tmp_path):
    def run(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return orjson.dumps(read_value(str(tmp_path / name))).decode()

    return run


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
    ],
)
@pytest.mark.parametrize("name", ["table.csv", "no-suffix"])
def test_the_ways_that_one_matrix_is_saved(read, content, name):
    assert json.loads(read(content, name)) == MATRIX


def test_one_column_is_a_vector_and_one_row_a_matrix(read):
    assert read("y\n1\n2\n\n") == "[1,2]"
    assert read("1,5\n2,25", "table.tsv") == "[1.5,2.25]"
    assert read("1,2") == "[[1,2]]"


def test_numbers_keep_their_digits(read):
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
        ("1 234\n5 678", "'1 234' in cell A1"),
        ("1,5;2.5", "'2.5' in cell B1, but other cells have ','"),
        ("1,234;2\n3;4", "may be 1234 or 1.234"),
        ("1.234\t2", "may be 1.234 or 1234"),
        ('"1,234",2', "may be 1234 or 1.234"),
        ("price\n1,5\n2,25", "one number or two"),
        ("1,5\n2\n", "nothing in cell B2"),
        (",a,b\n0,1.5,2\n1,3,4", "index=False"),
        ("0,1\n0.5,1.5", "header=False"),
        ("a,b\n1,5,2,5", "2 headings in row 1, but 4 columns"),
        ("y\n1\n\n2", "nothing in row 3"),
        ("y\n\n1\n2", "nothing in row 2"),
        ("y\nabout 1.5\n2", "'about 1.5' in cell A2"),
        ("a,b\nc,d", "no row of numbers"),
        ('1,"2\n3,4', "line 2"),
        ("1\t2".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_fault_or_an_ambiguity_is_named(read, content, said):
    with pytest.raises(CallError, match=r"table\.csv") as caught:
        read(content)
    assert said in str(caught.value)

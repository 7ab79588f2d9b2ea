"""Elements in and out of JSON, against exact arithmetic."""

import base64
import json
import math
import re
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.arrays import as_pairs
from tensorwire.core.dtypes import FLOATS, is_float
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError
from tensorwire.formats.json.kernels.writer import write_lists
from tensorwire.formats.json.reply import _list_sizes, write_tensors
from tensorwire.formats.json.request import JsonReader
from tensorwire.ir.op import Input
from tests.support import (
    any_dtype,
    as_body,
    assert_same_bits,
    damaged,
    float_dtype,
    generators,
    integer_dtype,
    nearest,
    random_bits,
    refused,
    shapes,
)

pytestmark = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")


def read(tensor):
    text = tensor if isinstance(tensor, str | bytes) else json.dumps(tensor)
    text = text.encode() if isinstance(text, str) else text
    source = JsonReader(Job()).op_fields(as_body(b'{"x":%b}' % text), (Input("x", ""),))["x"]
    return source.load(Job(), source.dtype or np.dtype("f8"))


def read_tokens(dtype, tokens):
    return read(f'{{"dtype":"{dtype}","data":[{",".join(tokens)}]}}')


def write(array, encoding):
    return b"".join(write_tensors({"x": array}, encoding))[len('{"x":') : -1]


def check_rounding(dtype, tokens):
    expected = {token: nearest(Fraction(token), dtype) for token in tokens}
    fitting = [token for token in tokens if expected[token] is not None]
    assert read_tokens(dtype, fitting).astype("f8").tolist() == [expected[t] for t in fitting]
    for token in sorted(set(tokens) - set(fitting))[:5]:
        with refused("INVALID_TENSOR", "outside the range"):
            read_tokens(dtype, [token])


@given(float_dtype, generators)
def test_decimals_round_to_the_nearest(dtype, random):
    reach, tokens = {"float16": 9, "float64": 330}.get(dtype.name, 48), []
    for _ in range(60):
        digits = "".join(map(str, random.integers(0, 10, random.integers(1, 30))))
        whole = random.choice(["0", "-0", "7", "-123456789", "98765432109876543210"])
        tokens.append(f"{whole}.{digits}e{random.integers(-reach, reach)}")
    check_rounding(dtype, tokens)


@given(float_dtype, generators)
def test_ties_and_their_neighbours(dtype, random):
    unsigned = np.dtype(f"u{dtype.itemsize}")
    infinity = int(np.array(np.inf, dtype).view(unsigned))
    lower = np.array([0, 1, infinity - 2, *random.integers(0, infinity - 1, 8).tolist()], unsigned)
    pairs = [
        *zip(*(bits.view(dtype).astype("f8").tolist() for bits in (lower, lower + 1)), strict=True)
    ]
    tokens = []
    with localcontext(prec=2000):
        ties = [(Decimal(low) + Decimal(high)) / 2 for low, high in pairs]
        ties.append(ties[2] + Decimal(pairs[2][1]) - Decimal(pairs[2][0]))
        for tie in ties:
            nudge = tie.scaleb(-int(random.integers(15, 900)))
            tokens += [
                f"{tie:f}",
                f"{tie + nudge:e}",
                f"{tie - nudge:e}",
                f"{tie:.16e}",
                f"{tie:.18e}",
            ]
    check_rounding(dtype, tokens)


@given(float_dtype, generators)
def test_plain_decimals_of_every_length(dtype, random):
    def digits(most):
        return "".join(map(str, random.integers(0, 10, random.integers(1, most))))

    tokens = []
    for _ in range(100):
        whole = random.choice(["0", str(int(digits(4))), str(int(digits(27)))])
        fraction = random.choice(["", f".{digits(27)}", f".00000{digits(20)}"])
        tokens.append(random.choice(["", "-"]) + whole + fraction)
    check_rounding(dtype, tokens)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_are_written_in_their_fewest_digits(dtype):
    info, random = np.finfo(dtype), np.random.default_rng(7)
    twos = np.ldexp(np.ones(1, dtype), np.arange(info.minexp - info.nmant, info.maxexp))
    tens = (10.0 ** np.arange(-37, 38)).astype(dtype)
    edges = np.concatenate([twos, tens, [info.max / 2]], dtype=dtype)
    x = np.concatenate(
        [
            *(np.nextafter(edges, toward, dtype=dtype) for toward in (0, edges, np.inf)),
            np.arange(2000, dtype=f"u{info.bits // 8}").view(dtype),
            random.standard_normal(20_000).round(3),
            random_bits(random, (40_000,), dtype),
        ],
        dtype=dtype,
    )
    x = x[np.isfinite(x)]
    written = json.loads(write(x, "flat"), parse_float=Decimal)["data"]
    assert written == [Decimal(str(value)) for value in x]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(1,), (129,), (3, 1), (70, 2, 1, 3), (2,) + (1,) * 31])
def test_floats_are_laid_out_as_orjson_does(dtype, shape):
    random = np.random.default_rng(8)
    x = (random.integers(-999, 999, shape) * 10.0 ** random.integers(-12, 20, shape)).astype(dtype)
    x.flat[::50] = -0.0
    expected = orjson.dumps(x, option=orjson.OPT_SERIALIZE_NUMPY)
    assert write(x, "nested").endswith(b'"data":%b}' % expected)


def test_the_float32_that_float64_would_misread_gets_another_digit():
    x = np.float32(["7.0385307e-26", "-7.0385307e-26"])
    assert np.float32(float("7.038531e-26")) != x[0]
    assert write(x, "flat").endswith(b"[7.0385307e-26,-7.0385307e-26]}")


@pytest.mark.parametrize("longest", [-2.2250738585072014e-308, -1.2345678901234568e-5, -1e15])
@pytest.mark.parametrize("shape", [(1,), (129,), (1,) * 33, (129,) + (1,) * 32])
def test_the_longest_floats_are_written_within_their_room(longest, shape):
    x, (sizes, room) = np.full(shape, longest), _list_sizes(shape)
    text = np.full(2 * room, 0xFF, np.uint8)
    length = write_lists(np.frombuffer(x, np.uint8), False, sizes, text)
    assert json.loads(text[:length].tobytes()) == x.tolist()
    assert (text[room:] == 0xFF).all()


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_integers_of_every_length_are_written(dtype):
    limits = np.iinfo(dtype)
    near_tens = [sign * 10**n + step for sign in (1, -1) for n in range(20) for step in (-1, 0, 1)]
    values = [limits.min, limits.max, *(v for v in near_tens if limits.min <= v <= limits.max)]
    assert json.loads(write(np.array(values, dtype), "flat"))["data"] == values


def test_what_python_writes_reads_back():
    x = random_bits(np.random.default_rng(6), (200_000,), "f8")
    x = x[np.isfinite(x)]
    assert_same_bits(read(x.tolist()), x)


@pytest.mark.parametrize("dtype", FLOATS)
def test_spellings(dtype):
    tokens = [
        "-0",
        "0e999999999999999999999",
        "1e-999999999999999999999",
        "0." + "0" * 5000 + "1e5001",
    ]
    tokens += ["1E+2", '"2.5"', '"+3"', "Infinity", '"-INF"', '"infinity"', "-Infinity"]
    expected = np.array([-0.0, 0, 0, 1, 100, 2.5, 3, np.inf, -np.inf, np.inf, -np.inf]).astype(
        dtype
    )
    assert_same_bits(read_tokens(dtype, tokens), expected)
    assert np.isnan(read_tokens(dtype, ["NaN", '"nan"', '"NAN"'])).all()
    for token in [
        '""',
        '"1x"',
        '"1e"',
        '"-"',
        '"1,5"',
        '"infinite"',
        '"true"',
        "null",
        "true",
        "1e400",
    ]:
        with refused("INVALID_TENSOR", "x[1]", index=[1]):
            read_tokens(dtype, ["1", token, "null"])


@settings(max_examples=300)
@given(integer_dtype, st.integers(-2, 2), st.integers(0, 7), generators)
def test_integers_are_exact_in_any_spelling(dtype, step, spelling, random):
    limits = np.iinfo(dtype)
    value = [limits.min, limits.max, 2**64, 10**20, random_bits(random, (), dtype).item()][
        random.integers(5)
    ] + step
    token = [
        f"{value}", f"{value}.000", f'"{value}"', f"{Decimal(value):e}", f"{value * 1000}e-3",
        f"{value}.{'0' * 30}", f"{value}.5", f"{value}.{'0' * 30}1",
    ][spelling]  # fmt: skip
    if spelling < 6 and limits.min <= value <= limits.max:
        assert read_tokens(dtype, [token]).tolist() == [value]
    else:
        with refused("INVALID_TENSOR"):
            read_tokens(dtype, [token])


def test_booleans():
    assert read_tokens("bool", ["true", "false", "0", "1", "1.0"]).tolist() == [
        True,
        False,
        False,
        True,
        True,
    ]
    for token in ("2", "-1", "0.5", "NaN"):
        with refused("INVALID_TENSOR"):
            read_tokens("bool", [token])
    with refused("INVALID_TENSOR", "byte 2", index=[1]):
        read({"dtype": "bool", "shape": [2], "base64": "AQI="})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[1, 2]", np.array([1, 2])),
        ("[1, 2.0]", np.array([1.0, 2.0])),
        ("[1e2]", np.array([100.0])),
        ('["1", 2]', np.array([1, 2])),
        ("[true]", np.array([True])),
        ("[[], []]", np.zeros((2, 0))),
        ("7", np.array(7)),
        ("0.1", np.array(0.1)),
        ("false", np.array(False)),
        ('{"data": 3, "dtype": " Int8 "}', np.array(3, "i1")),
        (
            '{"data": [1, 2], "shape": [2.0, 1], "dtype": null, "base64": null}',
            np.array([[1], [2]]),
        ),
        ('{"data": [[], []], "shape": [2, 0, 3]}', np.zeros((2, 0, 3))),
    ],
)
def test_shorthand(text, expected):
    assert_same_bits(read(text), expected)


@pytest.mark.parametrize(
    ("text", "code", "mentions"),
    [
        ("[[1, 2], [3]]", "INVALID_TENSOR", "x[1] is a list of 1 where a list of 2"),
        ("[[1, 2], 3]", "INVALID_TENSOR", "x[1] is a single value"),
        ("[[1, [2]]]", "INVALID_TENSOR", "x[0, 1] is a list where a single value"),
        ("[1, true]", "INVALID_TENSOR", "x[1] is true"),
        ("[1e999]", "INVALID_TENSOR", "give the tensor a dtype"),
        ('{"data": [[1, 2, 3], [4, 5, 6]], "shape": [3, 2]}', "INVALID_TENSOR", "nested as [2, 3]"),
        ('{"data": [], "shape": [-1]}', "INVALID_TENSOR", "0 or more"),
        ('{"data": [1], "shape": [1000000000000]}', "INVALID_TENSOR", "has 1"),
        ('{"data": {"0": 1}}', "INVALID_TENSOR", "Array.from"),
        ('{"data": [1], "base64": "AQ=="}', "INVALID_TENSOR", "keep one"),
        ('{"data": [1], "shape": [1.5]}', "INVALID_REQUEST", "x.shape[0]"),
        ('{"data": [1], "dtpye": "int8"}', "INVALID_REQUEST", "'dtype'"),
        ('{"dtype": "int8", "shape": [1]}', "INVALID_REQUEST", "data or base64"),
        ('{"base64": "AQ==", "shape": [1]}', "INVALID_REQUEST", "dtype"),
        ('{"data": [1], "dtype": "i8"}', "UNSUPPORTED_DTYPE", "int64"),
        ('"text"', "INVALID_REQUEST", "must be a tensor"),
        ("[" * 33 + "]" * 33, "LIMIT_EXCEEDED", "32"),
    ],
)
def test_refusals(text, code, mentions):
    with refused(code, mentions):
        read(text)


def test_the_first_bad_element_of_a_long_list_is_named(engine):
    rows = [[1] * 300 for _ in range(1000)]
    rows[700][5] = rows[999][0] = 1.5
    with refused("INVALID_TENSOR", index=[700, 5]):
        read({"dtype": "int8", "data": rows})


@given(shapes(most=200_000), any_dtype, st.sampled_from(["flat", "nested", "base64"]), generators)
def test_round_trip(shape, dtype, encoding, random):
    x = random_bits(random, shape, dtype)
    parts = as_pairs(x)
    if is_float(parts.dtype):
        parts[np.isnan(parts)] = np.nan
    text = write(x, encoding)
    assert_same_bits(read(text), x)
    written = json.loads(text, parse_constant=pytest.fail)
    if encoding != "base64":
        data = np.array(written["data"], object)
        nested = encoding == "nested" and parts.shape and parts.size
        assert data.shape == (parts.shape if nested else (parts.size,))
        values = data.astype("f8" if is_float(parts.dtype) else dtype).astype(parts.dtype)
        assert_same_bits(values.reshape(parts.shape), parts)


@pytest.mark.parametrize("count", [1, 5000])
def test_the_float32_that_float64_readers_would_miss(count):
    x = np.array([0x15AE43FD, 0x95AE43FD] * count, "u4").view("f4")
    assert_same_bits(np.array(json.loads(write(x, "flat"))["data"]).astype("f4"), x)


def test_non_finite_values_keep_their_places():
    x = np.array([[math.nan, 1], [-math.inf, math.inf]], "f4")
    assert write(x, "nested").endswith(b'[["NaN",1.0],["-Infinity","Infinity"]]}')


@pytest.mark.parametrize("shape", [(70_001,), (70_001, 1), (3, 40_000), (2, 1, 3, 9000, 2)])
def test_slices_join_into_the_same_lists(shape):
    x = np.arange(math.prod(shape), dtype="f4")
    x[::7], x[1::11], x[2::13] = np.nan, np.inf, -np.inf
    expected = json.dumps(x.reshape(shape).tolist(), separators=(",", ":"))
    expected = re.sub("-?Infinity|NaN", r'"\g<0>"', expected)
    for layout in np.asarray, np.asfortranarray:
        text = write(layout(x.reshape(shape)), "nested")
        assert text.endswith(b'"data":%b}' % expected.encode())


SPELLINGS = [
    lambda raw: json.dumps(base64.b64encode(raw).decode()),
    lambda raw: json.dumps(base64.urlsafe_b64encode(raw).decode().rstrip("=")),
    lambda raw: json.dumps(base64.encodebytes(raw).decode().replace("\n", "\r\n")),
    lambda raw: json.dumps(base64.b64encode(raw).decode()).replace("/", "\\/"),
    lambda raw: (
        json.dumps(base64.b64encode(raw).decode()).replace("+", "\\u002B").replace("=", "\\u003d")
    ),
]


@given(
    st.sampled_from([0, 1, 2, 3, 70, 73, 98_303, 393_216, 800_002]),
    st.sampled_from(SPELLINGS),
    generators,
)
def test_base64_as_libraries_write_it(size, spell, random):
    x = random_bits(random, (size,), "u1")
    assert_same_bits(read(f'{{"dtype":"uint8","shape":[{size}],"base64":{spell(x.tobytes())}}}'), x)


@pytest.mark.parametrize("before", [0, 3, 393_213, 393_216])
@pytest.mark.parametrize(
    "tail", ["AQ I", "AQ*I", "AQé", "AQ\\I", "AQ==", "AQIDBA==", "AQ==AQI=", "AQID=", "AQIDB"]
)
def test_damaged_base64(before, tail):
    with refused("INVALID_TENSOR", "base64"):
        read({"dtype": "uint8", "shape": [before + 3], "base64": "A" * (before // 3 * 4) + tail})


@settings(max_examples=600)
@given(
    damaged(
        st.sampled_from(
            [
                b'{"dtype":"float16","shape":[2,2],"data":[[1.5,"NaN"],[-2e3,0]]}',
                b'{"dtype":"int16","shape":[2],"base64":"AQID\\nBA=="}',
                b'{"shape":{"data":[3]},"data":[true,false,true]}',
            ]
        ),
        b'[]{},:"\\-.e0199=/',
    )
)
def test_a_damaged_tensor_is_read_or_refused(text):
    try:
        assert read(text).size < 1000
    except TensorwireError as error:
        assert 400 <= error.status < 500  # noqa: PT017

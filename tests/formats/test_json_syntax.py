"""The scanner against Python's `json`, on valid and damaged text."""

import json
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError
from tensorwire.formats.json import text as json_text
from tensorwire.request.fields import read_decimal
from tests.support import as_body, damage, generators, refused

numbers = st.floats() | st.integers(-(10**25), 10**25) | st.integers(-9, 9)
scalars = numbers | st.none() | st.booleans() | st.text(max_size=120)
values = st.recursive(
    scalars | st.lists(numbers, min_size=10, max_size=40),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)
styles = st.sampled_from(
    [{}, {"separators": (",", ":")}, {"indent": "\t"}, {"ensure_ascii": False}]
)
texts = st.builds(lambda value, style: json.dumps(value, **style).encode(), values, styles)


def resolved(value):
    if isinstance(value, json_text.Span):
        return value.to_python(Job())
    if isinstance(value, dict):
        return {name: resolved(item) for name, item in value.items()}
    return [resolved(item) for item in value] if isinstance(value, list) else value


def check_agreement(text):
    try:
        expected = json.dumps(json.loads(text.decode(), parse_float=read_decimal))
    except ValueError:
        expected = None
    try:
        got = json.dumps(resolved(json_text.parse(Job(), as_body(text))))
    except TensorwireError as error:
        if "given twice" in error.detail or error.code == "LIMIT_EXCEEDED":
            return
        got = None
    assert got == expected


@given(texts)
def test_valid_text(text):
    expected = json.dumps(json.loads(text, parse_float=read_decimal))
    assert json.dumps(resolved(json_text.parse(Job(), as_body(text)))) == expected


@given(texts)
def test_damaged_text(text):
    random = Random(text)
    for _ in range(8):
        check_agreement(damage(text, random, b'[]{},:"\\-+.eE0019 \n\tNI\x00\xff'))


@given(generators)
def test_damage_inside_long_number_lists(random):
    """These take the path that checks many numbers at once."""
    spellings = ["0", "-0", "7", "10", "-1.5", "0.25", "1e5", "2E-3", "-3.25e+10", "123456789012"]
    clean = "[" + str(random.choice([",", ", "])).join(random.choice(spellings, 60)) + "]"
    for _ in range(40):
        at = random.integers(1, len(clean))
        noise = "".join(random.choice(list("-+.eE00 ,"), random.integers(0, 3)))
        check_agreement((clean[:at] + noise + clean[at + random.integers(2) :]).encode())


@given(st.recursive(st.just(1), lambda inner: st.lists(inner, max_size=3), max_leaves=12))
def test_raggedness_is_numpys(value):
    try:
        expected = np.shape([value])
    except ValueError:
        expected = None
    span = json_text.parse_string(Job(), json.dumps([value]))
    assert (None if span.ragged else span.dimensions) == expected


@pytest.mark.parametrize(
    ("text", "line", "column"),
    [
        ("", 1, 1),
        ('{"x": [1, 2,]}', 1, 13),
        ('{\n  "é": [1,\r\n   02]}', 3, 5),
        ("\ufeff{'x': 1}", 1, 2),
        ('{"x": 1} {}', 1, 10),
        ('{"x": "a\nb"}', 1, 9),
        ('{"x": [1.]}', 1, 10),
        ('{"x": [True]}', 1, 8),
        ("[" + "1,\n" * 200_000 + "x]", 200_001, 1),
    ],
    ids=range(9),
)
def test_an_error_gives_its_place(text, line, column):
    with refused("MALFORMED_BODY", f"line {line}, column {column}", line=line, column=column):
        json_text.parse(Job(), as_body(text))


@pytest.mark.parametrize("codec", ["utf-16", "utf-16-le", "utf-16-be", "latin-1"])
def test_other_encodings_are_named(codec):
    with refused("MALFORMED_BODY", "UTF-8"):
        json_text.parse(Job(), as_body('{"é": [1]}'.encode(codec)))


@pytest.mark.parametrize(
    "text", ["[" * 100_000, '{"a":' * 100_000, "[" + "{}," * 2_000_000 + "{}]"], ids=range(3)
)
def test_depth_and_structure_are_bounded(text):
    with refused("LIMIT_EXCEEDED"):
        json_text.parse(Job(), as_body(text))


def test_a_repeated_key_is_refused_however_it_is_spelt():
    with refused("INVALID_REQUEST", "'x' is given twice"):
        json_text.parse(Job(), as_body('{"x": [1], "\\u0078": [2]}'))

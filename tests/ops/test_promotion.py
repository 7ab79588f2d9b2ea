"""The table of promotion says what NumPy does, and what programs then do."""

import itertools

import numpy as np
import pytest

from tensorwire.core.dtypes import (
    ALL_DTYPES,
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT64,
    UINT64,
)
from tensorwire.errors import TensorwireError
from tensorwire.ops import OPS
from tensorwire.ops.elementwise.across_signs import CompareAcrossSigns
from tensorwire.ops.promotion.elementwise import Resolution, resolve
from tensorwire.ops.promotion.rules import WEAK_TYPES, Weak, common_dtype

NUMBERS = True, 1, 1.0, 1 + 0j
INT, FLOAT, EMPTY = WEAK_TYPES[int], WEAK_TYPES[float], Weak(FLOAT64, is_empty=True)


def type_of(operand):
    return operand if isinstance(operand, np.dtype) else WEAK_TYPES[type(operand)]


def test_the_common_dtype_is_numpys():
    operands = [*(dtype for dtype in ALL_DTYPES if dtype != BFLOAT16), *NUMBERS]
    for pair in itertools.product(operands, repeat=2):
        assert common_dtype(frozenset(map(type_of, pair))) == np.result_type(*pair), pair


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("add", (BOOL, BOOL), Resolution(OPS["logical_or"](), (BOOL, BOOL), BOOL)),
        ("abs", (BOOL,), Resolution(None, (BOOL,), BOOL)),
        ("sqrt", (BOOL,), Resolution(OPS["sqrt"](), (INT8,), FLOAT64)),
        ("divide", (BOOL, EMPTY), Resolution(OPS["divide"](), (INT8, INT8), FLOAT64)),
        ("add", (INT8, INT), Resolution(OPS["add"](), (INT8, INT8), INT8)),
        (
            "add",
            (FLOAT16, FLOAT),
            Resolution(OPS["add"](), (FLOAT32,) * 2, FLOAT16, True, (FLOAT64,)),
        ),
        ("less", (INT8, INT), Resolution(OPS["less"](), (INT8,) * 2, BOOL, True, (INT64, FLOAT64))),
        (
            "less",
            (UINT64, INT8),
            Resolution(CompareAcrossSigns(comparison="less"), (UINT64, INT64), BOOL),
        ),
        ("bitwise_or", (FLOAT32, INT), Resolution(OPS["bitwise_or"](), (FLOAT32,) * 2, None)),
    ],
)
def test_which_op_runs_in_which_dtype(name, operands, expected):
    assert resolve(name, *operands) == expected


@pytest.mark.parametrize("name", ["add", "divide", "pow", "less", "bitwise_and", "logical_or"])
def test_programs_give_the_dtype_that_the_table_foretells(engine, name):
    for dtype, other in itertools.product(ALL_DTYPES, (*NUMBERS, INT8, UINT64, FLOAT16)):
        inputs = {"a": np.ones(2, dtype)}
        if isinstance(other, np.dtype):
            inputs["b"] = np.ones(2, other)
        program = f"np.{name}(a, {'b' if 'b' in inputs else other})"
        if (expected := resolve(name, dtype, type_of(other)).result) is None:
            with pytest.raises(TensorwireError, match="does not take"):
                engine.evaluate(program, inputs)
        else:
            (result,) = engine.evaluate(program, inputs).values()
            assert result.dtype == expected, (dtype, other)


def test_plain_integers_past_int64_are_compared_exactly(engine):
    results = engine.evaluate("np.less(2**63, 2**63 + 1), np.equal(2**63, 2**63 + 1)")
    assert [each.item() for each in results.values()] == [True, False]

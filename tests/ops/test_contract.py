"""Ops are light values that import no kernel, and the CPU's table has a lowering for each."""

import importlib
import itertools
import math

import grimp
import numpy as np
import pydantic
import pytest

from tensorwire.core.dtypes import FLOAT32, INT32, INT64, is_complex
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.lowering import elementwise_table, may_refuse, reductions_table
from tensorwire.cpu.lowering.formulas import FORMULAS, record_alone
from tensorwire.cpu.lowering.streamed import STREAMS
from tensorwire.cpu.lowering.table import KERNELS
from tensorwire.errors import TensorwireError
from tensorwire.ir.op import Fusable, Primitive, View
from tensorwire.ops import OPS
from tensorwire.ops.elementwise.casts import Narrow
from tensorwire.ops.elementwise.power import AnyPower
from tensorwire.ops.elementwise.table import ELEMENTWISE
from tensorwire.ops.indexing.subscripts import Assign, Lens, Subscript
from tensorwire.ops.ordering.sorting import TopK
from tensorwire.ops.reductions.table import REDUCTIONS


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


def floats(*shape):
    return TensorSpec(FLOAT32, shape)


def test_no_op_imports_the_cpu():
    graph = grimp.build_graph("tensorwire", cache_dir=None)
    for package in "tensorwire.ops", "tensorwire.ir":
        assert not graph.chain_exists(package, "tensorwire.cpu", as_packages=True)


def test_every_primitive_has_a_lowering():
    importlib.import_module("tensorwire.engine")
    ours = [kind for kind in descendants(Primitive) if kind.__module__.startswith("tensorwire.")]
    # The ops of the IR and of its passes hold a graph's structure, and have no kernel.
    ours = [kind for kind in ours if kind.__module__.split(".")[1] not in ("ir", "passes")]
    concrete = [kind for kind in ours if "name" in vars(kind) or not kind.__subclasses__()]
    assert len(concrete) > 150
    for kind in concrete:
        if not issubclass(kind, View):
            assert KERNELS.find(kind)
        if issubclass(kind, Fusable):
            assert FORMULAS.find(kind)
        if kind.streamed_axes is not Primitive.streamed_axes:
            assert STREAMS.find(kind)
    with pytest.raises(NotImplementedError, match="Primitive has no lowering"):
        KERNELS.find(Primitive)


def test_each_row_has_a_formula_for_just_the_dtypes_that_it_takes():
    elementwise = ELEMENTWISE | {"pow": AnyPower}
    assert elementwise.keys() == elementwise_table.ROWS.keys()
    assert REDUCTIONS.keys() == reductions_table.ROWS.keys()
    for name, kind in (elementwise | REDUCTIONS).items():
        dtypes = kind.row.dtypes
        for dtype in itertools.filterfalse(is_complex, dtypes):
            specs = [TensorSpec(dtype, (3,))] * len(kind.inputs)
            _, result = record_alone(kind(), specs)
            assert result.dtype.itemsize == kind().infer(*specs).dtype.itemsize, (name, dtype)
        if name in elementwise:
            assert any(map(is_complex, dtypes)) == bool(elementwise_table.ROWS[name].complexes)
        elif name != "prod":
            assert any(map(is_complex, dtypes)) == bool(reductions_table.ROWS[name].extend)


def test_what_may_be_refused():
    whole = TensorSpec(INT32, (3,))
    assert may_refuse(OPS["add"](), [whole, whole])
    assert not may_refuse(OPS["add"](), [floats(3), floats(3)])
    assert may_refuse(OPS["cast"](dtype="int8"), [whole])
    assert not may_refuse(OPS["cast"](dtype="int64"), [whole])
    assert may_refuse(OPS["matmul"](), [floats(3), floats(3)])
    assert not may_refuse(OPS["sort"](), [floats(3)])


@pytest.mark.parametrize(
    ("op", "specs", "expected"),
    [
        (OPS["add"](), [floats(2, 3), floats(3)], [(0, 1), (1,)]),
        (OPS["add"](), [floats(0, 3), floats(3)], None),
        (OPS["sum"](axes=[1]), [floats(2, 3, 4)], [(0, None, 1)]),
        (OPS["matmul"](), [floats(5, 2, 3), floats(3, 4)], [(0, 1, None), (None, 2)]),
        (OPS["matmul"](), [floats(3), floats(3, 4)], [(None,), (None, 0)]),
        (OPS["cdist"](), [floats(2, 3), floats(4, 3)], [(0, None), (1, None)]),
        (OPS["gather"](axis=1), [floats(2, 3), TensorSpec(INT64, (4,))], [(None, None), (1,)]),
        (TopK(k=2), [floats(4, 3)], [(0, None)]),
        (OPS["transpose"](), [floats(2, 3)], [(1, 0)]),
        (OPS["reshape"](shape=[6]), [floats(2, 3)], None),
        (OPS["inverse"](), [floats(2, 2)], None),
    ],
    ids=repr,
)
def test_how_axes_pass_through(op, specs, expected):
    through = op.axes_through(*specs)
    assert (through and list(through)) == expected


def test_ops_are_equal_only_if_they_do_the_same():
    values = 1, True, 1.0, 0.0, -0.0, 0, math.nan, 10**5000, None
    ops = [OPS["clip"](min=value) for value in values]
    assert len({*ops, *(OPS["clip"](min=value) for value in values)}) == len(values)
    assert OPS["sum"](axes=[0], keepdims=False) == OPS["sum"](axes=(0,)) != OPS["mean"](axes=[0])

    def assignment(stop):
        return Assign(lenses=(Lens(Subscript(items=(slice(0, stop),)), (2,)),))

    assert len({assignment(2), assignment(2), assignment(3)}) == 2


def test_an_op_cannot_be_changed():
    op = OPS["sum"](axes=(axes := [0]))
    axes.append(1)
    assert op.axes == (0,)
    with pytest.raises(AttributeError):
        op.axes = (1,)
    with pytest.raises(AttributeError):
        del op.axes


def test_an_op_prints_only_what_is_not_a_default():
    assert repr(OPS["add"]()) == "add()"
    assert repr(OPS["top_k"](k=2, axis=-1, mode="smallest")) == "top_k(k=2, mode='smallest')"
    assert repr(OPS["nan_to_num"](nan=-0.0)) == "nan_to_num(nan=-0.0)"
    assert repr(Narrow(dtype="float16")) == "narrow(dtype='float16')"
    items = slice(1, None), None, 2, slice(None, None, -1)
    assert repr(Subscript(items=items)) == "subscript(items=[1:, None, 2, ::-1])"
    assert len(repr(OPS["clip"](min=10**5000))) < 80


VALUES = [
    *(None, True, 0, -1, 2**63 - 1, 2**63, -(2**63) - 1, 1.0, 0.5, np.float64(2), np.int64(2)),
    *("", "1", "inf", "nan", "linear", "é", "i" * 10**5, [], [1], [True], [2**63], [1.0], (0, 1)),
]


def made_or_refused(make, fields):
    try:
        return make(**fields)
    except pydantic.ValidationError as error:
        return error.errors()[0]["msg"]


@pytest.mark.parametrize("kind", [kind for kind in OPS.values() if kind.parameters])
def test_making_an_op_takes_just_what_its_model_takes(kind):
    given = {name: value for name, value in kind.example.items() if name in kind.parameters}

    def through_model(**fields):
        return kind.from_model(kind.model()(**fields))

    for name, value in itertools.product([*kind.parameters, "bogus"], VALUES):
        fields = given | {name: value}
        expected = made_or_refused(through_model, fields)
        assert made_or_refused(kind, fields) == expected, (name, value)


def test_tracing_makes_no_use_of_pydantic(engine, monkeypatch):
    for kind in OPS.values():
        monkeypatch.setattr(kind, "model", pytest.fail)
    program = "top_k(fft(x.reshape(2, -1), norm='ortho').real.sum(0).clip(0.25, 99), 2)"
    assert len(engine.evaluate(program, {"x": np.arange(8.0)})) == 2


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("top_k(x, 1, mode='best')", "top_k's mode should be 'largest' or 'smallest'"),
        ("fft(x, norm='x')", "fft's norm should be 'backward', 'ortho' or 'forward'"),
        ("eye(2, k=2**63)", "eye's k should be less than 9223372036854775808"),
        ("transpose(x, [2**70])", "transpose's perm should be less than"),
    ],
)
def test_a_program_is_told_of_a_bad_option(engine, program, words):
    with pytest.raises(TensorwireError, match=words):
        engine.evaluate(program, {"x": np.arange(4.0)})

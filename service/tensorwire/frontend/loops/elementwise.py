"""NumPy's elementwise functions, on scalars at once and on arrays as late as can be."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorwire.core.dtypes import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    INT64,
    INTEGERS,
    DType,
    is_complex,
    is_float,
)
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.lowering import may_refuse
from tensorwire.errors import TensorwireError
from tensorwire.frontend.loops import float_errors
from tensorwire.frontend.loops.builder import RESTART, Work, elementwise_op
from tensorwire.frontend.loops.flow import Flow
from tensorwire.frontend.loops.types import NONE, ArrayType, Flavor, NumberType
from tensorwire.frontend.loops.values import (
    PYTHON_TYPES,
    Array,
    Lazy,
    NotCompiledError,
    Number,
    Term,
    Value,
    constant,
    is_complex_number,
    known,
    node_of,
    tuple_of,
)
from tensorwire.frontend.numpy.session import session
from tensorwire.ir import memory
from tensorwire.ir.control import Fallback, Plain, Symbol
from tensorwire.ir.graph import Graph, Node, Step
from tensorwire.ir.op import OPS, Fusable
from tensorwire.ops.elementwise.casts import Cast, Narrow
from tensorwire.ops.elementwise.power import (
    COMPLEX_ARRAY_POWERS,
    FIXED_EXPONENTS,
    AnyPower,
    power_by,
)
from tensorwire.ops.elementwise.replacing import Where
from tensorwire.ops.elementwise.table import COMPARISONS
from tensorwire.ops.elementwise.wrapping import WRAPPING, Wrapping
from tensorwire.ops.promotion.elementwise import resolve
from tensorwire.ops.promotion.rules import OperandType, Weak, common_dtype

Operand = Number | Array | Lazy
Part = Term | Node


def dtype_of(part: Part) -> DType:
    return part.dtype if isinstance(part, Term) else part.spec.dtype


def part_of(operand: Operand) -> Part:
    return operand.term if isinstance(operand, Lazy) else operand.node


def as_operand(t: Flow, value: Value) -> Any:
    """A complex number is one scalar while it is computed with, and its two parts otherwise."""
    if not is_complex_number(value):
        return value
    parts: list[Any] = [each.node for each in value.items]  # type: ignore[union-attr]
    if any(each.constant is None for each in parts):
        node = t.make(Plain(operation="complex"), parts, COMPLEX128)
    else:
        node = constant(complex(*[each.constant for each in parts]), COMPLEX128)
    flavor = Flavor.PYTHON if value.type.kind is complex else Flavor.NUMPY
    return Number(NumberType(COMPLEX128, flavor), node)


def scalar_of(t: Flow, node: Node) -> Value:
    """As NumPy's."""
    if not is_complex(dtype := node.spec.dtype):
        return Number(NumberType(dtype, Flavor.NUMPY), node)
    if dtype != COMPLEX128:
        raise NotCompiledError(f"it has a {dtype.name} scalar")
    parts = [t.make(Plain(operation=name), [node], FLOAT64) for name in ("real", "imag")]
    return tuple_of([scalar_of(t, each) for each in parts], np.complex128)


def _can_fail(op: Fusable, parts: Sequence[Part]) -> bool:
    if isinstance(op, memory.Lookup):
        return False
    return may_refuse(op, [TensorSpec(dtype_of(each), ()) for each in parts])


def _is_scalar(part: Part) -> bool:
    return isinstance(part, Node) and not part.spec.shape


def combine(t: Flow, op: Any, parts: Sequence[Part], work: Work = RESTART) -> Part:
    if all(map(_is_scalar, parts)):
        return t.apply(op, parts, work)  # type: ignore[arg-type]
    dtype = op.infer(*[TensorSpec(dtype_of(each), ()) for each in parts]).dtype
    return Term(op, tuple(parts), dtype)


def cast(t: Flow, part: Any, dtype: DType, work: Work = RESTART) -> Any:
    if dtype_of(part) == dtype:
        return part
    if is_complex(dtype_of(part)) and dtype.kind not in "bc":
        raise NotCompiledError("it drops imaginary parts")
    if isinstance(part, Node) and part.constant is not None and dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            folded = part.constant.astype(dtype)
        if dtype == BOOL or folded.item() == part.constant.item():
            return constant(folded, dtype)
    return combine(t, Cast(dtype=dtype.name), [part], work)


def can_fail(part: Part) -> bool:
    pending, seen = [part], set()
    while pending:
        if isinstance(term := pending.pop(), Term) and id(term) not in seen:
            if _can_fail(term.op, term.operands):
                return True
            seen.add(id(term))
            pending += term.operands
    return False


def allocate(t: Flow, kind: ArrayType, lengths: Sequence[Node], shape: Any = None) -> Array:
    if shape is None:
        shape = [Symbol() if each.constant is None else int(each.constant) for each in lengths]
    return Array(kind, t.make(memory.Allocate(), lengths, kind.dtype, shape))


def lengths_of(t: Flow, node: Node) -> list[Node]:
    return [
        constant(length)
        if isinstance(length, int)
        else t.make(memory.Length(axis=axis), [node], INT64)
        for axis, length in enumerate(node.spec.shape)
    ]


def fill(
    t: Flow, target: Node, part: Part, fallback: Fallback | None = None, may_alias: bool = False
) -> None:
    # By the array, and whether it is read as a table.
    inputs: dict[tuple[Node, bool], Node] = {}
    made: dict[int, Node] = {}
    steps: list[Step] = []

    def node_for(each: Part, is_table: bool = False) -> Node:
        if isinstance(each, Node):
            if each.constant is not None:
                return each
            return inputs.setdefault((each, is_table), node_of(each.spec.dtype))
        if id(each) not in made:
            first, *rest = each.operands
            arguments = node_for(first, isinstance(each.op, memory.Lookup)), *map(node_for, rest)
            made[id(each)] = node_of(each.dtype)
            steps.append(Step(each.op, arguments, (made[id(each)],), t.origin()))
        return made[id(each)]

    output = node_for(part)
    body = Graph(tuple(inputs.values()), tuple(steps), (output,))
    tables = frozenset(number for number, (_, is_table) in enumerate(inputs) if is_table)
    op = memory.Map(body=body, may_alias=may_alias, tables=tables)
    t.add(op, [target, *[node for node, _ in inputs]], (), fallback)


def computed(t: Flow, lazy: Lazy, fallback: Fallback | None = None) -> Array:
    array = allocate(t, lazy.type, lengths_of(t, lazy.node), lazy.node.spec.shape)
    fill(t, array.node, lazy.term, fallback)
    return array


def extent_of(t: Flow, nodes: Sequence[Node], work: Work, keeps_first: bool = False) -> Node:
    """An array with the shape to which these broadcast."""
    shape, may_differ = [], False
    for axis in range(-max(len(node.spec.shape) for node in nodes), 0):
        lengths = [node.spec.shape[axis] for node in nodes if len(node.spec.shape) >= -axis]
        distinct = [*dict.fromkeys(each for each in lengths if each != 1)] or [1]
        differs = len(distinct) > 1 or (keeps_first and distinct[0] not in (1, lengths[0]))
        shape.append(lengths[0] if keeps_first else Symbol() if differs else distinct[0])
        may_differ |= differs
    whole = next((node for node in nodes if node.spec.shape == tuple(shape)), None)
    if whole and not may_differ:
        return whole
    fallback = t.fallback(work, lengths_only=True) if may_differ else None
    op = memory.Broadcast(keeps_first=keeps_first)
    return t.make(op, nodes, nodes[0].spec.dtype, shape, fallback)


def _is_weak(operand: Operand) -> bool:
    kind = operand.type
    return kind.untyped if isinstance(kind, ArrayType) else kind.flavor is not Flavor.NUMPY


def operand_types(operands: Sequence[Value]) -> list[OperandType]:
    if not all(isinstance(each, Operand) for each in operands):
        raise NotCompiledError("it computes with what is neither a number nor an array")
    given: Any = operands
    return [Weak(each.type.dtype) if _is_weak(each) else each.type.dtype for each in given]


def in_dtype(t: Flow, operand: Any, dtype: DType, work: Work) -> Part:
    """Where a narrow float would damage a Python number, the interpreter takes a wider one."""
    is_python = isinstance(operand, Number) and operand.type.flavor is Flavor.PYTHON
    own = operand.type.dtype
    if (
        _is_weak(operand)
        and not is_python
        and BOOL not in (own, dtype)
        and dtype not in (own, FLOAT64, COMPLEX128)
    ):
        raise NotCompiledError("an input with no dtype meets a narrower dtype")
    part = cast(t, part_of(operand), dtype, work)
    if is_python and own == FLOAT64 and is_float(dtype) and dtype != FLOAT64:
        if (number := known(operand)) is None:
            vanished = t.both(cast(t, operand.node, BOOL), t.negation(cast(t, part, BOOL)))
            t.fail_if(vanished, RESTART)
        elif math.isfinite(number) and number:
            with np.errstate(all="ignore"):
                if not 0 < abs(float(dtype.type(number))) < math.inf:
                    raise NotCompiledError(f"{dtype.name} cannot hold one of its numbers")
    return part  # type: ignore[no-any-return]


def result_of(t: Flow, part: Part, operands: Sequence[Any], work: Work) -> Value:
    arrays = [each.node for each in operands if not isinstance(each, Number)]
    if not arrays:
        assert isinstance(part, Node)
        return scalar_of(t, part)
    extent = extent_of(t, arrays, work)
    lazy = Lazy(ArrayType(dtype_of(part), len(extent.spec.shape)), extent, part)
    if not can_fail(part):
        return lazy
    is_at_hand = not any(isinstance(each, Lazy) for each in work.operands)
    return computed(t, lazy, t.fallback(work if is_at_hand else RESTART))


def _power(t: Flow, base: Part, exponent: Any, general: Part, work: Work) -> Part:
    """Some exponents have formulas of their own, if they are Python numbers."""
    dtype, is_python = dtype_of(base), getattr(exponent.type, "flavor", None) is Flavor.PYTHON
    if known(exponent) is not None and (fixed := power_by(known(exponent), dtype)):
        return combine(t, fixed, [base], work)
    result = combine(t, AnyPower(), [base, general], work)
    if is_python and known(exponent) is None and is_float(dtype):
        number = t.convert(exponent.node, FLOAT64)
        for each in FIXED_EXPONENTS:
            special = combine(t, power_by(each, dtype), [base])
            result = combine(t, Where(), [t.plain("equal", number, each), special, result])
    return result


def _complex_power(t: Flow, parts: Sequence[Part], base: Any, exponent: Any) -> Part:
    """NumPy's `**`, which takes another function for some exponents that are Python numbers."""
    is_array = isinstance(base, Array | Lazy) and is_complex(base.type.dtype)
    shortcuts = {(int, 2): "square", **(COMPLEX_ARRAY_POWERS if is_array else {})}
    result = combine(t, AnyPower(), parts)
    for (kind, number), name in shortcuts.items():
        if exponent.type != PYTHON_TYPES[kind] or known(exponent) not in (number, None):
            continue
        special = combine(t, elementwise_op(name), parts[:1])
        if known(exponent) == number:
            return special
        result = combine(t, Where(), [t.plain("equal", exponent.node, number), special, result])
    return result


def watched(t: Flow, name: str, result: Any, operands: Sequence[Part], work: Work) -> Any:
    """The result of one of NumPy's functions, with the check that `np.errstate` calls for."""
    if (watch := float_errors.watch_for(name, dtype_of(result))) is None:
        return result
    if any(dtype_of(each) != dtype_of(result) for each in operands):
        raise float_errors.NotWatchedError(f"`{name}` changes dtype while errors are raised")
    return combine(t, watch, [result, *operands], work)


def without_out(
    op: str, operands: tuple[Value, ...], out: Value
) -> tuple[tuple[Value, ...], Value]:
    """A ufunc's `out` may follow its operands."""
    count = len(OPS[op].inputs)
    is_last = len(operands) == count + 1 and out == NONE
    return (operands[:count], operands[count]) if is_last else (operands, out)


def apply(
    t: Flow, name: str, given: Sequence[Value], work: Work, is_operator: bool = False
) -> Value:
    operands = [as_operand(t, each) for each in given]
    types = operand_types(operands)
    try:
        op, dtypes, result, _, _ = resolve(name, *types)
    except TensorwireError:
        return t.fail()
    if op is None:
        return result_of(t, part_of(operands[0]), operands, work)
    if result is None or (name == "pow" and BOOL in (each.type.dtype for each in operands)):
        raise NotCompiledError(f"{name} does not take these dtypes")
    if name in COMPARISONS and dtypes[0] in INTEGERS and dtypes[0].itemsize < INT64.itemsize:
        dtypes = (INT64, INT64)
    parts = [in_dtype(t, *each, work) for each in zip(operands, dtypes, strict=True)]
    if name == "pow" and is_complex(dtypes[0]):
        part = _complex_power(t, parts, *operands) if is_operator else combine(t, AnyPower(), parts)
    elif name == "pow":
        part = _power(t, parts[0], operands[1], parts[1], work)
    else:
        assert isinstance(op, Fusable)
        wraps = dtypes[0].kind == "u" and name in WRAPPING and session().wraps_unsigned
        part = combine(t, Wrapping(op=op) if wraps else op, parts, work)
    if dtype_of(part) != result:
        part = combine(t, Narrow(dtype=result.name), [part])
    if name == "pow" and is_operator:
        name = float_errors.POWERS.get(known(operands[1]), name)
    part = watched(t, name, part, parts, work)
    return result_of(t, part, operands, work)


def where(t: Flow, condition: Any, chosen: Any, other: Any, work: Work) -> Value:
    condition, chosen, other = (as_operand(t, each) for each in (condition, chosen, other))
    operand_types([condition])
    dtype = common_dtype(frozenset(operand_types([chosen, other])))
    parts = [in_dtype(t, each, dtype, work) for each in (chosen, other)]
    part = combine(t, Where(), [cast(t, part_of(condition), BOOL), *parts])
    return result_of(t, part, [condition, chosen, other], work)


def as_dtype(t: Flow, operand: Any, dtype: DType, work: Work) -> Value:
    """As `astype` does."""
    operand_types([operand := as_operand(t, operand)])
    own = operand.type.dtype
    may_wrap = dtype.kind == "u" and own in INTEGERS and own != dtype and not _is_weak(operand)
    if may_wrap and session().wraps_unsigned:
        op = Wrapping(op=Cast(dtype=dtype.name))
        return result_of(t, combine(t, op, [part_of(operand)]), [operand], work)
    return result_of(t, cast(t, part_of(operand), dtype, work), [operand], work)

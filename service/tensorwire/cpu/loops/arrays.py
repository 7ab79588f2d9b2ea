"""Emits the views of arrays, their elements and their shapes."""

from collections.abc import Iterator

from tensorwire.cpu.codegen.primitives import quotient
from tensorwire.cpu.codegen.values import Elements, where
from tensorwire.cpu.loops import layout
from tensorwire.cpu.loops.code import Held, LoopCode, Strided, any_of, wrapped
from tensorwire.cpu.loops.emitter import RULES, Emitter, fallback_of
from tensorwire.ir import memory
from tensorwire.ir.graph import Step


def _span(
    code: LoopCode, span: memory.Span, length: Elements, given: Iterator[Elements]
) -> tuple[Elements, Elements, Elements]:
    """The first position, the count and the step, as `slice.indices` has them."""
    rises = span.step is None or span.step > 0
    low, high = (code.integer(0), length) if rises else (code.integer(-1), length - 1)

    def clamped(bound: Elements) -> Elements:
        from_end, from_start = code.greatest(bound + length, low), code.least(bound, high)
        return where(bound < 0, code.integer(from_end), code.integer(from_start))

    start, stop = (low, high) if rises else (high, low)
    start = clamped(next(given)) if span.has_start else start
    stop = clamped(next(given)) if span.has_stop else stop
    step = next(given) if span.step is None else code.integer(span.step)
    distance = code.integer(code.greatest(stop - start if rises else start - stop, 0))
    if span.step in (1, -1):
        return start, distance, step
    size = step if rises else -step
    return start, quotient(distance + size - 1, size), step


def _view(
    emitter: Emitter,
    step: Step,
    array: Strided,
    parts: tuple[memory.Part, ...],
    arguments: tuple[Elements, ...],
) -> Strided:
    code, given, axes = emitter.code, iter(arguments), zip(array.shape, array.strides, strict=True)
    start, shape, strides, faults = array.start, [], [], []
    for part in parts:
        if part is None:
            shape.append(code.integer(1))
            strides.append(code.integer(0))
            continue
        length, stride = next(axes)
        if part == memory.Span():
            shape.append(length)
            strides.append(stride)
            continue
        if isinstance(part, memory.Span):
            position, count, gap = _span(code, part, length, given)
            shape.append(count)
            strides.append(stride if part.step == 1 else stride * gap)
        elif fallback_of(step):
            position, is_outside = wrapped(next(given), length)
            faults.append(is_outside)
        else:
            position = next(given)
        start = code.pointer(code.advance(start, position, stride))
    if faults:
        emitter.fail_if(any_of(faults), step)
    return Strided(array.dtype, array.owner, start, tuple(shape), tuple(strides))


@RULES.register(memory.Index)
def _index(emitter: Emitter, step: Step, array: Strided, *arguments: Elements) -> Held:
    assert isinstance(step.op, memory.Index)
    view = _view(emitter, step, array, step.op.parts, arguments)
    if view.shape:
        return view
    emitter.finish_queue(array, layout.WRITTEN)
    return view.load()


@RULES.register(memory.Store)
def _store(emitter: Emitter, step: Step, array: Strided, *arguments: Elements) -> None:
    *positions, element = arguments
    view = _view(emitter, step, array, (int,) * len(positions), tuple(positions))
    emitter.finish_queue(array)
    view.store(emitter.standard(element))


@RULES.register(memory.Length)
def _length(emitter: Emitter, step: Step, holder: Held) -> Elements:
    assert isinstance(step.op, memory.Length)
    if isinstance(holder, Strided):
        return holder.shape[step.op.axis]
    return emitter.code.field(holder, layout.LIST_LENGTH)


@RULES.register(memory.Permute)
def _permute(emitter: Emitter, step: Step, array: Strided) -> Strided:
    assert isinstance(step.op, memory.Permute)
    return array.permuted(step.op.axes)


@RULES.register(memory.Reshape)
def _reshape(emitter: Emitter, step: Step, array: Strided, *given: Elements) -> Strided:
    assert isinstance(step.op, memory.Reshape)
    code, shape, is_vector = emitter.code, [*given], len(array.shape) == 1
    size, known = code.size_of(array.shape), code.integer(1)
    faults = [size < 1] if is_vector else [size < 1, code.has_gaps(array)]
    for axis, length in enumerate(given):
        if axis != step.op.inferred:
            faults.append(length < 1)
            known = code.capped_product(known, length)
    if step.op.inferred is not None:
        shape[step.op.inferred] = quotient(size, known)
        known *= shape[step.op.inferred]
    emitter.fail_if(any_of([*faults, ~known.equals(size)]), step)
    strides = [array.strides[0] if is_vector else code.integer(array.dtype.itemsize)]
    for length in shape[:0:-1]:
        strides.insert(0, strides[0] * length)
    return array._replace(shape=tuple(shape), strides=tuple(strides))


@RULES.register(memory.Allocate)
def _allocate(emitter: Emitter, step: Step, *shape: Elements) -> Strided:
    return emitter.code.allocate(step.results[0].spec.dtype, shape)


@RULES.register(memory.Broadcast)
def _broadcast(emitter: Emitter, step: Step, *arrays: Strided) -> Strided:
    assert isinstance(step.op, memory.Broadcast)
    shape, faults = [], []
    for axis in range(-len(step.results[0].spec.shape), 0):
        # By their symbols, so that lengths which are known to be equal are not compared.
        lengths = {
            spec.shape[axis]: array.shape[axis]
            for spec, array in zip(step.specs, arrays, strict=True)
            if len(spec.shape) >= -axis
        }
        if len(lengths) > 1 and not step.op.keeps_first:
            lengths.pop(1, None)
        common, *others = lengths.values()
        for other in others:
            if not step.op.keeps_first:
                common = where(common.equals(1), other, common)
            faults.append(~(other.equals(common) | other.equals(1)))
        shape.append(common)
    if faults:
        emitter.fail_if(any_of(faults), step)
    return arrays[0]._replace(shape=tuple(shape), strides=(emitter.code.integer(0),) * len(shape))

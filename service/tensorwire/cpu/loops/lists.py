"""Emits the work on lists. Python moves a long list's items when they need more room."""

from tensorwire.core.dtypes import INT64
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.loops import layout
from tensorwire.cpu.loops.code import Held, LoopCode, Strided
from tensorwire.cpu.loops.emitter import RULES, Emitter
from tensorwire.ir import memory
from tensorwire.ir.control import LIST
from tensorwire.ir.graph import Step

# A short list's items follow its header.
_FIRST_BYTES = 128


def width_of(step: Step) -> int:
    assert isinstance(step.op, memory.OnItems)
    return step.op.width


def item_at(code: LoopCode, header: Elements, position: Elements, width: int) -> str:
    return code.advance(code.field(header, layout.LIST_ITEMS, LIST), position, width * layout.WORD)


def _item(emitter: Emitter, step: Step, header: Elements, position: Elements) -> str:
    return item_at(emitter.code, header, position, width_of(step))


def _from_arena(code: LoopCode, nbytes: Elements) -> Elements:
    left = code.field("%arena", layout.ARENA_STOP) - code.field("%arena", layout.ARENA_START)
    with code.rarely(left < nbytes):
        code.ask(layout.RENEW_ARENA)
    start = code.field("%arena", layout.ARENA_START)
    code.set_field("%arena", layout.ARENA_START, start + nbytes)
    return start.convert(LIST)


def _grow(code: LoopCode) -> Elements:
    """Move a list's items to where they have room for at least so many bytes."""
    header, nbytes = code.take_parameters(1, 1)
    capacity = code.field(header, layout.LIST_CAPACITY)
    whole = capacity + code.field(header, layout.LIST_DROPPED)
    room = code.integer(code.greatest(nbytes, whole * 2))
    code.set_field(header, layout.LIST_DROPPED, code.integer(0))
    with code.if_(room > layout.MOST_FROM_ARENA):
        code.leave(code.ask(layout.GROW, header.convert(INT64), room))
    target, source = _from_arena(code, room), code.field(header, layout.LIST_ITEMS, LIST)
    code.move_bytes(target, source, capacity)
    code.set_field(header, layout.LIST_ITEMS, target)
    code.set_field(header, layout.LIST_CAPACITY, room)
    return code.integer(1)


def resize(code: LoopCode, header: Elements, length: Elements, width: int) -> None:
    nbytes = code.integer(code.least(length, layout.TOO_MANY_BYTES)) * (width * layout.WORD)
    with code.rarely(nbytes > code.field(header, layout.LIST_CAPACITY)):
        code.call_helper(_grow, [header, nbytes])
    code.set_field(header, layout.LIST_LENGTH, length)


@RULES.register(memory.NewList)
def _new_list(emitter: Emitter, _: Step) -> Elements:
    code = emitter.code
    header = code.new_header(code.integer(_FIRST_BYTES))
    with code.if_(code.field(header, layout.LIST_CAPACITY).equals(0)):
        code.set_field(header, layout.LIST_ITEMS, header.convert(INT64) + layout.HEADER_BYTES)
        code.set_field(header, layout.LIST_CAPACITY, code.integer(_FIRST_BYTES))
    code.set_field(header, layout.LIST_LENGTH, code.integer(0))
    return header


@RULES.register(memory.Resize)
def _resize(emitter: Emitter, step: Step, header: Elements, length: Elements) -> None:
    resize(emitter.code, header, length, width_of(step))


@RULES.register(memory.DropFirst)
def _drop_first(emitter: Emitter, step: Step, header: Elements) -> None:
    """The items move back only once they would fit in the room that they have left behind."""
    code, item_bytes = emitter.code, width_of(step) * layout.WORD

    def shift_start(nbytes: Elements) -> None:
        for field in (layout.LIST_ITEMS, layout.LIST_DROPPED):
            code.set_field(header, field, code.field(header, field) + nbytes)
        capacity = code.field(header, layout.LIST_CAPACITY)
        code.set_field(header, layout.LIST_CAPACITY, capacity - nbytes)

    length = code.field(header, layout.LIST_LENGTH) - 1
    code.set_field(header, layout.LIST_LENGTH, length)
    shift_start(code.integer(item_bytes))
    dropped, used = code.field(header, layout.LIST_DROPPED), length * item_bytes
    with code.if_(used <= dropped):
        source = code.field(header, layout.LIST_ITEMS, LIST)
        shift_start(-dropped)
        target = code.field(header, layout.LIST_ITEMS, LIST)
        code.move_bytes(target, source, used)


@RULES.register(memory.MoveItems)
def _move_items(emitter: Emitter, step: Step, *arguments: Elements) -> None:
    target, source = (_item(emitter, step, *arguments[at : at + 2]) for at in (0, 2))
    count = arguments[4]
    emitter.code.move_bytes(target, source, count * (width_of(step) * layout.WORD))
    emitter.spend(count)


@RULES.register(memory.GetItem)
def _get_item(emitter: Emitter, step: Step, header: Elements, position: Elements) -> Held:
    assert isinstance(step.op, memory.GetItem)
    item = _item(emitter, step, header, position)
    return emitter.code.read_value(item, step.op.offset, step.results[0].spec)


@RULES.register(memory.SetItem)
def _set_item(
    emitter: Emitter, step: Step, header: Elements, position: Elements, value: Held
) -> None:
    """What a list has held is never reused, since nothing counts its leaving."""
    assert isinstance(step.op, memory.SetItem)
    if isinstance(value, Strided):
        emitter.code.hold(value.owner, 1)
    elif value.dtype == LIST:
        emitter.code.hold(value, 1)
    item = _item(emitter, step, header, position)
    emitter.code.write_values(item, [emitter.standard(value)], step.op.offset)

"""Emits the work on lists. Small ones take their memory from an arena, and others from Python."""

from tensorwire.core.dtypes import INT64
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.loops import layout
from tensorwire.cpu.loops.code import Held, LoopCode, Strided
from tensorwire.cpu.loops.emitter import RULES, Emitter
from tensorwire.cpu.loops.layout import LIST_CAPACITY, LIST_DROPPED, LIST_ITEMS, LIST_LENGTH, WORD
from tensorwire.ir import memory
from tensorwire.ir.control import LIST
from tensorwire.ir.graph import Step

_LEAST_ROOM = 4 * WORD


def width_of(step: Step) -> int:
    assert isinstance(step.op, memory.OnItems)
    return step.op.width


def item_at(code: LoopCode, header: Elements, position: Elements, width: int) -> str:
    return code.advance(code.field(header, LIST_ITEMS, LIST), position, width * WORD)


def _item(emitter: Emitter, step: Step, header: Elements, position: Elements) -> str:
    return item_at(emitter.code, header, position, width_of(step))


def _from_arena(code: LoopCode, nbytes: Elements) -> Elements:
    left = code.field("%arena", layout.ARENA_STOP) - code.field("%arena", layout.ARENA_START)
    with code.rarely(left < nbytes):
        code.ask(layout.RENEW_ARENA)
    start = code.field("%arena", layout.ARENA_START)
    code.set_field("%arena", layout.ARENA_START, start + nbytes)
    return start


def _list_header(code: LoopCode) -> Elements:
    """One of a site's that nothing holds, or a new one in the slot of one that is kept for good."""
    (slots,) = code.take_parameters(1, 0)
    for slot in range(layout.SLOTS_PER_SITE):
        holders = code.field(code.field(slots, slot, LIST), layout.HOLDERS)
        with code.if_(holders.equals(0)):
            code.leave(code.field(slots, slot))
        with code.if_(holders < 0):
            header = _from_arena(code, code.integer(layout.HEADER_BYTES))
            zeros = [code.integer(0)] * (layout.HEADER_BYTES // WORD)
            code.write_values(header.convert(LIST), zeros)
            code.set_field(slots, slot, header)
            code.leave(header)
    return code.ask(layout.ALLOCATE, slots.convert(INT64), 0)


def _grow(code: LoopCode) -> Elements:
    """Make room for so many bytes of items."""
    header, nbytes = code.take_parameters(1, 1)
    items, capacity, dropped = (
        code.field(header, each) for each in (LIST_ITEMS, LIST_CAPACITY, LIST_DROPPED)
    )

    def move_to(start: Elements, room: Elements) -> None:
        ends = start.convert(LIST), items.convert(LIST)
        code.call("llvm.memmove", "void", *ends, capacity, ("i1", "false"))
        code.set_field(header, LIST_ITEMS, start)
        code.set_field(header, LIST_CAPACITY, room)
        code.leave(1)

    code.set_field(header, LIST_DROPPED, code.integer(0))
    with code.if_(dropped + capacity >= nbytes + (nbytes >> 1)):
        move_to(items - dropped, dropped + capacity)
    room = code.integer(code.greatest(code.greatest(nbytes, (dropped + capacity) * 2), _LEAST_ROOM))
    with code.if_(room <= layout.MOST_FROM_ARENA):
        move_to(_from_arena(code, room), room)
    return code.ask(layout.GROW, header.convert(INT64), room)


def resize(code: LoopCode, header: Elements, length: Elements, width: int) -> None:
    nbytes = code.integer(code.least(length, layout.TOO_MANY_BYTES)) * (width * WORD)
    with code.rarely(nbytes > code.field(header, LIST_CAPACITY)):
        code.call_helper(_grow, [header, nbytes])
    code.set_field(header, LIST_LENGTH, length)


@RULES.register(memory.NewList)
def _new_list(emitter: Emitter, _: Step) -> Elements:
    code = emitter.code
    header = code.call_helper(_list_header, [code.pointer(code.new_sites(1))]).convert(LIST)
    code.set_field(header, LIST_LENGTH, code.integer(0))
    return header


@RULES.register(memory.Resize)
def _resize(emitter: Emitter, step: Step, header: Elements, length: Elements) -> None:
    resize(emitter.code, header, length, width_of(step))


@RULES.register(memory.DropFirst)
def _drop_first(emitter: Emitter, step: Step, header: Elements) -> None:
    code, nbytes = emitter.code, width_of(step) * WORD
    changes = {LIST_LENGTH: -1, LIST_ITEMS: nbytes, LIST_CAPACITY: -nbytes, LIST_DROPPED: nbytes}
    for field, change in changes.items():
        code.set_field(header, field, code.field(header, field) + change)


@RULES.register(memory.MoveItems)
def _move_items(emitter: Emitter, step: Step, *arguments: Elements) -> None:
    target, source = (("ptr", _item(emitter, step, *arguments[at : at + 2])) for at in (0, 2))
    count, is_volatile = arguments[4], ("i1", "false")
    nbytes = count * (width_of(step) * WORD)
    emitter.code.call("llvm.memmove", "void", target, source, nbytes, is_volatile)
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
        emitter.code.set_field(value, layout.HOLDERS, emitter.code.integer(layout.KEPT))
    item = _item(emitter, step, header, position)
    emitter.code.write_values(item, [emitter.standard(value)], step.op.offset)

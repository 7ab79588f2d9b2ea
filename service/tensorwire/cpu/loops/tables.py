"""Emits the work on hash tables. A slot of an index holds a position plus one, or 0 if empty."""

import contextlib
import secrets
from collections.abc import Iterator, Sequence

from tensorwire.core.dtypes import INT64, UINT8, UINT64
from tensorwire.cpu.codegen.assembler import Variable
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.loops import layout
from tensorwire.cpu.loops.code import LoopCode, any_of
from tensorwire.cpu.loops.emitter import RULES, Emitter
from tensorwire.cpu.loops.layout import LIST_LENGTH, WORD
from tensorwire.cpu.loops.lists import item_at, resize, width_of
from tensorwire.ir import tables
from tensorwire.ir.graph import Step

# No result depends on the hash. It is secret so that no input can make its keys collide.
_SEED = secrets.randbits(63)
_MULTIPLIER = 0x9E37_79B9_7F4A_7C15
_FEWEST_SLOTS = 8
_ENTRIES_PER_POLL = 1 << 16


def _count(code: LoopCode, header: Elements, field: int) -> None:
    code.set_field(header, field, code.field(header, field) + 1)


def _key_in(code: LoopCode, row: str, width: int) -> list[Elements]:
    return [code.field(row, word) for word in range(1, width)]


@contextlib.contextmanager
def _each_slot(code: LoopCode, index: Elements, key: Sequence[Elements]) -> Iterator[str]:
    """An endless loop over the addresses of the slots where the key may be."""
    mixed = code.literal(_SEED, UINT64)
    for word in key:
        mixed ^= word.view(UINT64)
        # After one round, the next word could undo a change of the top bit, whatever the seed.
        for _ in range(2):
            mixed *= _MULTIPLIER
            mixed ^= mixed >> 32
    place, mask = Variable(mixed.view(INT64)), code.field(index, LIST_LENGTH) - 1
    with code.repeat():
        yield item_at(code, index, place.value & mask, 1)
        place.value += 1


def _place(code: LoopCode, width: int) -> Elements:
    """Put an entry in the first slot that is empty, or whose own entry is removed."""
    entries, index, position = code.take_parameters(2, 1)
    key = _key_in(code, item_at(code, entries, position, width), width)
    is_placed = code.new_label()
    with _each_slot(code, index, key) as slot:
        held = code.field(slot, 0)
        other = item_at(code, entries, code.integer(code.greatest(held - 1, 0)), width)
        with code.if_(held.equals(0) | (code.field(other, 0) > 0)):
            code.set_field(slot, 0, position + 1)
            code.jump(is_placed)
    code.jump(is_placed, then_enter=is_placed)
    return code.integer(1)


def _rebuild_index(code: LoopCode, entries: Elements, index: Elements, width: int) -> None:
    count, size = code.field(entries, LIST_LENGTH), Variable(code.integer(_FEWEST_SLOTS // 2))
    with code.repeat(while_=lambda: size.value <= count * 2):
        size.value <<= 1
    resize(code, index, size.value, 1)
    slots, zero = code.field(index, layout.LIST_ITEMS, index.dtype), code.literal(0, UINT8)
    code.call("llvm.memset", "void", slots, zero, size.value * WORD, ("i1", "false"))
    for position in code.range(0, count):
        with code.if_(code.field(item_at(code, entries, position, width), 0).equals(0)):
            code.call_helper(_place, [entries, index, position], width)
        with code.rarely(((position + 1) & (_ENTRIES_PER_POLL - 1)).equals(0)):
            code.ask(layout.POLL)


def _find(code: LoopCode, width: int) -> Elements:
    """The position plus two, since 0 would stop the caller. The index then has room for another."""
    entries, index, *key = code.take_parameters(2, width - 1)
    with code.rarely(code.field(index, LIST_LENGTH) <= code.field(entries, LIST_LENGTH) * 2):
        _rebuild_index(code, entries, index, width)
    with _each_slot(code, index, key) as slot:
        held = code.field(slot, 0)
        with code.if_(held.equals(0)):
            code.leave(1)
        row = item_at(code, entries, held - 1, width)
        differences = [a ^ b for a, b in zip(key, _key_in(code, row, width), strict=True)]
        with code.if_(any_of([code.field(row, 0), *differences]).equals(0)):
            code.leave(held + 1)
    return code.integer(1)


@RULES.register(tables.FindEntry)
def _find_entry(emitter: Emitter, step: Step, *arguments: Elements) -> Elements:
    return emitter.code.call_helper(_find, arguments, width_of(step)) - 2


@RULES.register(tables.AddEntry)
def _add_entry(
    emitter: Emitter, step: Step, entries: Elements, index: Elements, *key: Elements
) -> None:
    code, width = emitter.code, width_of(step)
    position = code.field(entries, LIST_LENGTH)
    resize(code, entries, position + 1, width)
    code.write_values(item_at(code, entries, position, width), [code.integer(0), *key])
    code.call_helper(_place, [entries, index, position], width)
    _count(code, entries, layout.CHANGES)


@RULES.register(tables.RemoveEntry)
def _remove_entry(emitter: Emitter, step: Step, entries: Elements, position: Elements) -> None:
    code = emitter.code
    row = item_at(code, entries, position, width_of(step))
    code.set_field(row, 0, code.field(entries, LIST_LENGTH))
    _count(code, entries, layout.REMOVED)
    _count(code, entries, layout.CHANGES)


@RULES.register(tables.NextEntry)
def _next_entry(emitter: Emitter, step: Step, entries: Elements, first: Elements) -> Elements:
    code, position = emitter.code, Variable(first)
    with code.repeat() as labels:
        with code.if_(position.value >= code.field(entries, LIST_LENGTH)):
            code.jump(labels.done)
        row = item_at(code, entries, position.value, width_of(step))
        with code.if_(code.field(row, 0).equals(0)):
            code.jump(labels.done)
        position.value += 1
    emitter.spend(position.value - first)
    return position.value


@RULES.register(tables.ClearTable)
def _clear_table(emitter: Emitter, _: Step, entries: Elements, index: Elements) -> None:
    code, zero = emitter.code, emitter.code.integer(0)
    for header, field in ((entries, LIST_LENGTH), (index, LIST_LENGTH), (entries, layout.REMOVED)):
        code.set_field(header, field, zero)
    code.set_field(index, layout.KNOWN, code.integer(layout.CLEARED))
    _count(code, entries, layout.CHANGES)


@RULES.register(tables.CountRemoved)
def _count_removed(emitter: Emitter, _: Step, entries: Elements) -> Elements:
    return emitter.code.field(entries, layout.REMOVED)


@RULES.register(tables.NoteChange)
def _note_change(emitter: Emitter, _: Step, header: Elements) -> None:
    _count(emitter.code, header, layout.CHANGES)


@RULES.register(tables.CountChanges)
def _count_changes(emitter: Emitter, _: Step, header: Elements) -> Elements:
    return emitter.code.field(header, layout.CHANGES)

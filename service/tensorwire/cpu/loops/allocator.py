"""The native half of `heap`, which finds memory without Python where it can."""

from tensorwire.core.dtypes import INT64
from tensorwire.cpu.codegen.assembler import Assembler
from tensorwire.cpu.codegen.values import Elements
from tensorwire.cpu.loops import layout
from tensorwire.cpu.loops.code import LoopCode
from tensorwire.cpu.loops.layout import HEADER_BYTES, SLAB_END, SLAB_NEXT, SLOTS_PER_SITE, WORD
from tensorwire.ir.control import LIST

_SITE = "%slots"


def _carve(code: LoopCode, nbytes: Elements) -> Elements:
    """The slab's next `nbytes` become a header and its room. It takes the oldest one's slot."""
    header = code.field(_SITE, SLAB_NEXT)
    code.set_field(_SITE, SLAB_NEXT, header + nbytes)
    fields = {layout.CAPACITY: nbytes - HEADER_BYTES, layout.ELEMENTS: header + HEADER_BYTES}
    for index in range(HEADER_BYTES // WORD):
        code.set_field(header.convert(LIST), index, fields.get(index, code.integer(0)))
    for slot in reversed(range(1, SLOTS_PER_SITE)):
        code.set_field(_SITE, slot, code.field(_SITE, slot - 1))
    code.set_field(_SITE, 0, header)
    return header


def allocator() -> tuple[Assembler, str]:
    """The function that gives a site's first free header with enough room, or else a new one."""
    code = LoopCode("allocate", f"ptr {_SITE}, ptr %callback, i64 %nbytes", 0)
    nbytes = code.integer("%nbytes")
    for slot in code.range(0, SLOTS_PER_SITE):
        header = code.integer(code.word(_SITE, slot))
        holders, capacity = (
            code.field(header.convert(LIST), each) for each in (layout.HOLDERS, layout.CAPACITY)
        )
        with code.if_(holders.equals(0) & (capacity >= nbytes)):
            code.leave(header)
    # With a header, and up to where the next may start.
    needed = (nbytes + (2 * HEADER_BYTES - 1)) & -HEADER_BYTES
    with code.if_(needed > code.field(_SITE, SLAB_END) - code.field(_SITE, SLAB_NEXT)):
        answer = code.ask(layout.ALLOCATE, code.pointer(_SITE).convert(INT64), nbytes)
        with code.if_(~answer.equals(layout.NEW_SLAB)):
            code.leave(answer)
    return code, code.finish(_carve(code, needed))

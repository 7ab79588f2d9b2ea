"""A program: a schedule, with the code of its loops, as the tables that the driver reads."""

import sys
import weakref
from collections.abc import Callable, Sequence

from tensorwire.cpu.chains import library
from tensorwire.cpu.chains.frames import Pattern
from tensorwire.cpu.chains.library import FoldLoop, Loop
from tensorwire.cpu.chains.phases import Phase
from tensorwire.cpu.chains.schedule import LoopCall, Operand, Schedule
from tensorwire.cpu.chains.tables import (
    COPY_SLOTS,
    CallEntry,
    Extent,
    OperandEntry,
    ProgramEntry,
    Source,
)
from tensorwire.cpu.chains.tuning import tune
from tensorwire.cpu.codegen.loops import Formula
from tensorwire.cpu.codegen.native import LoadedCode, compile_functions
from tensorwire.cpu.parallel.records import WORD_BYTES, Packer


class Program:
    """`address` is valid for as long as this is referred to."""

    def __init__(
        self, calls: Sequence[LoopCall], pattern: Pattern, address_of: Callable[[Loop], int]
    ) -> None:
        # Holding this keeps the code in memory.
        self._address_of = address_of
        owners = _share_scratch(calls)
        numbers = {operand: number for number, operand in enumerate(owners)}
        slots, entries = list(COPY_SLOTS), []
        for loop, extent, operands in calls:
            as_one_row = pattern.layout.flat and isinstance(loop, Formula)
            entries.append(CallEntry(address_of(loop), len(slots), extent, as_one_row))
            slots += [numbers[operand] for operand in operands]
        on_tile = [call for call in calls if call.extent is Extent.TILE]
        folds = [n for n, call in enumerate(calls, 1) if isinstance(call.loop, FoldLoop)]
        packer = Packer(ProgramEntry)
        header = ProgramEntry(
            operand_count=len(owners),
            call_count=len(calls),
            calls_to_last_fold=max(folds, default=0),
            tile_calls=len(on_tile),
            tile_cost=sum(call.cost for call in on_tile),
            result_cost=sum(call.cost for call in calls if call.extent is Extent.RESULTS),
            operands=packer.add(_entry(each, numbers[owner]) for each, owner in owners.items()),
            calls=packer.add(entries),
            slots=packer.add([slots]),
        )
        self._words = packer.finish(header)
        self.address: int = self._words.ctypes.data
        self.nbytes = self._words.nbytes
        self.is_specialized = address_of is not library.address_of
        # In additions, since its runner last looked for a better one.
        self.work_done = 0


def _share_scratch(calls: Sequence[LoopCall]) -> dict[Operand, Operand]:
    """For each operand in order of first use, the one whose scratch it uses.

    Only computed values share. Arrays are fetched before the first call; lanes outlast the last.
    """
    uses = [dict.fromkeys(each.repeats or each for each in call.operands) for call in calls]
    last_use = {operand: number for number, used in enumerate(uses) for operand in used}
    owners: dict[Operand, Operand] = {}
    free: dict[tuple[Extent, int], list[Operand]] = {}

    def pool_of(operand: Operand) -> list[Operand]:
        shares = operand.source is Source.COMPUTED and operand.extent is not Extent.LANES
        return free.setdefault((operand.extent, operand.itemsize), []) if shares else []

    for number, call in enumerate(calls):
        for operand in call.operands:
            if operand.repeats:
                owners[operand] = owners[operand.repeats]
            elif operand not in owners:
                owners[operand] = pool.pop() if (pool := pool_of(operand)) else operand
        # Only now, since no loop may write where it reads.
        for operand in uses[number]:
            if last_use[operand] == number:
                pool_of(operand).append(owners[operand])
    return owners


def _entry(operand: Operand, owner: int) -> OperandEntry:
    is_copied = operand.source not in (Source.COMPUTED, Source.REPEATED)
    return OperandEntry(
        source=operand.source,
        extent=operand.extent,
        itemsize=operand.itemsize,
        step=operand.step,
        reach=operand.reach,
        array=operand.array,
        written=operand.written,
        literal=int.from_bytes(operand.literal.ljust(WORD_BYTES), sys.byteorder, signed=True),
        owner=owner,
        copy_loop=library.address_of(library.copy_loop_for(operand.itemsize)) if is_copied else 0,
    )


def general_program(phase: Phase, pattern: Pattern) -> Program:
    return Program(Schedule(phase, pattern, specialized=False).calls, pattern, library.address_of)


def specialized_calls(phase: Phase, pattern: Pattern) -> list[LoopCall]:
    return tune(Schedule(phase, pattern, specialized=True).calls, pattern)


class _Batch:
    """Loops that were compiled together."""

    def __init__(self, loops: list[Loop]) -> None:
        names = {loop: f"loop{number}" for number, loop in enumerate(loops)}
        object_file = compile_functions(library.emit(name, loop) for loop, name in names.items())
        self.code = LoadedCode(object_file)
        self.addresses = {loop: self.code.address_of(name) for loop, name in names.items()}


# A loop lives for as long as some program uses it.
_BATCHES: weakref.WeakValueDictionary[Loop, _Batch] = weakref.WeakValueDictionary()


def specialize(phase: Phase, pattern: Pattern) -> Program:
    """This runs on the compiler's thread."""
    calls = specialized_calls(phase, pattern)
    own = [loop for loop in dict.fromkeys(c.loop for c in calls) if not library.holds(loop)]
    batches = {loop: batch for loop in own if (batch := _BATCHES.get(loop))}
    if missing := [loop for loop in own if loop not in batches]:
        batches |= dict.fromkeys(missing, _Batch(missing))
        _BATCHES.update(batches)

    def address_of(loop: Loop) -> int:
        return batches[loop].addresses[loop] if loop in batches else library.address_of(loop)

    program = Program(calls, pattern, address_of)
    program.nbytes += sum(batch.code.nbytes for batch in set(batches.values()))
    return program

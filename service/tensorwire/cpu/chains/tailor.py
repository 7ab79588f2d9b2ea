"""Gives a chain that does much work loops of its own. This runs on the compiler's thread.

Until they are ready the chain runs on the library's loops, with the same bits.
"""

import weakref
from collections.abc import Callable

from tensorwire.cpu.chains import library
from tensorwire.cpu.chains.library import Loop
from tensorwire.cpu.chains.routine import Routine
from tensorwire.cpu.chains.sweeps import Sweep
from tensorwire.cpu.codegen.native import LoadedCode, compile_functions


class _Batch:
    """Loops that were compiled together."""

    def __init__(self, loops: list[Loop]) -> None:
        names = {loop: f"loop{number}" for number, loop in enumerate(loops)}
        object_file = compile_functions(library.emit(name, loop) for loop, name in names.items())
        self.code = LoadedCode(object_file)
        self.addresses = {loop: self.code.address_of(name) for loop, name in names.items()}


# A loop lives for as long as some routine uses it.
_BATCHES: weakref.WeakValueDictionary[Loop, _Batch] = weakref.WeakValueDictionary()


def specialize(whole: Sweep) -> Routine:
    used: dict[Loop, _Batch] = {}

    def supply(loops: set[Loop]) -> Callable[[Loop], int]:
        own = [loop for loop in loops if not library.holds(loop)]
        used.update({loop: batch for loop in own if (batch := _BATCHES.get(loop))})
        if missing := [loop for loop in own if loop not in used]:
            used.update(dict.fromkeys(missing, _Batch(missing)))
            _BATCHES.update(used)
        return lambda loop: used[loop].addresses[loop] if loop in used else library.address_of(loop)

    routine = Routine(whole, supply)
    routine.nbytes += sum(batch.code.nbytes for batch in set(used.values()))
    return routine

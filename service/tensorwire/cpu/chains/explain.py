"""Says how a chain will run: its tiles, its loops and its threads."""

from tensorwire.core.arrays import Array, phantom
from tensorwire.cpu.chains.builder import Chain
from tensorwire.cpu.chains.frames import Pattern
from tensorwire.cpu.chains.library import FoldLoop
from tensorwire.cpu.chains.phases import Arrays
from tensorwire.cpu.chains.program import Program, specialized_calls
from tensorwire.cpu.chains.runner import Runner, tile
from tensorwire.cpu.chains.schedule import LoopCall
from tensorwire.cpu.chains.tables import Extent, Nest
from tensorwire.cpu.codegen.loops import Compute, Formula
from tensorwire.cpu.parallel.team import SCRATCH_BYTES


def describe(chain: Chain, arrays: Arrays, threads: int) -> list[str]:
    """A line for each phase, as it is once specialized. The arrays may be phantoms."""
    phases = chain.runner.phases(arrays + chain.extra, lambda shape, dtype: phantom(dtype, shape))
    return [_describe(*each, threads) for each in phases]


def _describe(runner: Runner, arrays: Arrays, frame: Array, threads: int) -> str:
    pattern = Pattern.of(frame[runner.blank.pattern])
    calls = specialized_calls(runner.phase, pattern)
    program = Program(calls, pattern, address_of=lambda _: 0)
    tiling = tile(frame, arrays, program)
    found = Nest(*frame[: len(Nest._fields)].tolist())
    used = min(threads, tiling.tasks) if tiling.scratch_bytes <= SCRATCH_BYTES else 1
    return (
        f"tiles of {found.tile_results}x{found.tile_terms}"
        f"{', by columns' if pattern.layout.across else ''}, "
        f"on {used} thread{'s' * (used > 1)}: {'; '.join(map(_describe_call, calls))}"
    )


def _describe_call(call: LoopCall) -> str:
    if isinstance(call.loop, FoldLoop):
        return f"fold {call.loop.fold[0]}"
    if not isinstance(call.loop, Formula):
        return "broadcast"
    names = [each.name for each in call.loop.instructions if isinstance(each, Compute)]
    names = [name for name in names if name != "copy"] or ["copy"]
    listed = ", ".join(names) if len(names) <= 4 else f"{len(names)} operations"
    return listed + (" on each result" if call.extent is Extent.RESULTS else "")

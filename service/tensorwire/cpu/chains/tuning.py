"""Tells a specialized schedule's loops what to prefetch, to pair, and to write past the cache.

None of this changes a result.
"""

from collections.abc import Sequence

from tensorwire.cpu.chains.chain import FOLDS
from tensorwire.cpu.chains.frames import Pattern
from tensorwire.cpu.chains.library import FoldLoop, copy_loop_for
from tensorwire.cpu.chains.schedule import LoopCall, Operand
from tensorwire.cpu.chains.tables import Access, Extent, Source
from tensorwire.cpu.codegen.folding import CHUNK_TERMS
from tensorwire.cpu.codegen.loops import Formula, Read
from tensorwire.cpu.codegen.native import processor

# The states of two rows must stay in registers.
_MOST_PAIRED_STATE_BYTES = 8
_ROWS_AHEAD, _BYTES_AHEAD = 2, 2 << 10


def tune(untuned: Sequence[LoopCall], pattern: Pattern) -> list[LoopCall]:
    calls, layout = list(untuned), pattern.layout
    for number, call in enumerate(calls):
        if isinstance(call.loop, Formula):
            formula = call.loop._replace(streams=_streams(pattern, call, calls[number + 1 :]))
            seen = {each for earlier in calls[:number] for each in earlier.operands}
            calls[number] = call._replace(loop=_prefetching(pattern, formula, call.operands, seen))

    on_tile = [number for number, call in enumerate(calls) if call.extent is Extent.TILE]
    read = [each for call in calls for each in call.operands if not each.written]
    large = [each for each in read if _access(pattern, each).is_large]
    if layout.many_results and not processor().is_first_zen:
        for number in on_tile:
            calls[number] = _in_pairs(calls[number])
    # With several loops to a tile, memory would be idle during all but the first.
    if len(on_tile) > 1 and large and not layout.across:
        costliest = max(on_tile, key=lambda number: calls[number].cost)
        calls[costliest] = _prefetching_next_tile(calls[costliest], large[0])
        # Unless it goes past the cache, a result that a later loop writes must be fetched too.
        target = calls[-1].operands[-1]
        is_fetched = _access(pattern, target).is_large and not _is_huge(pattern, target)
        is_earlier = costliest < len(calls) - 1 and isinstance(calls[costliest].loop, Formula)
        if target.written and is_fetched and is_earlier:
            calls[costliest] = _prefetching_next_tile(calls[costliest], target)
    return calls


def _access(pattern: Pattern, operand: Operand) -> Access:
    """Blank, unless loops take the operand's tiles where they lie in an array."""
    if operand.source is not Source.ARRAY or operand.extent is not Extent.TILE:
        return Access()
    access = pattern.accesses[operand.array]
    return access if access.step == operand.step else Access()


def _is_huge(pattern: Pattern, result: Operand) -> bool:
    """Whether it takes much of the shared cache, and does not fit there beside the other arrays."""
    in_all = sum(access.cache_halves for access in pattern.accesses)
    return _access(pattern, result).cache_halves > 0 and in_all >= 2


def _streams(pattern: Pattern, call: LoopCall, later: Sequence[LoopCall]) -> bool:
    """A huge result would only push everything else out of the cache."""
    assert isinstance(call.loop, Formula)
    if not call.loop.written:
        return False
    target = call.operands[-len(call.loop.written)]
    access = _access(pattern, target)
    # The ends of a row fill only part of a cache line, which is slow past the cache.
    suits = _is_huge(pattern, target) and (pattern.layout.flat or access.has_long_rows)
    return bool(suits) and not any(target in each.operands for each in later)


def _prefetching(
    pattern: Pattern, formula: Formula, operands: list[Operand], seen: set[Operand]
) -> Formula:
    body = list(formula.instructions)
    reads = [(value, each) for value, each in enumerate(body) if isinstance(each, Read)]
    for (value, read), operand in zip(reads, operands, strict=False):
        access = _access(pattern, operand)
        if access.is_large and operand not in seen:
            # Across, a tile has only a part of each long row.
            by_rows = pattern.layout.across and access.has_long_rows
            ahead = {"rows_ahead": _ROWS_AHEAD} if by_rows else {"ahead": _BYTES_AHEAD}
            body[value] = Read(read.dtype, read.step, **ahead)
    return formula._replace(instructions=tuple(body))


def _in_pairs(call: LoopCall) -> LoopCall:
    loop = call.loop
    if not isinstance(loop, FoldLoop) or loop.width:
        return call
    fits = FOLDS[loop.fold].state_bytes <= _MOST_PAIRED_STATE_BYTES
    return call._replace(loop=loop._replace(paired=fits))


def _prefetching_next_tile(call: LoopCall, source: Operand) -> LoopCall:
    """The loop gets one more operand, whose value nothing uses."""
    loop, ahead = call.loop, CHUNK_TERMS * source.step * source.itemsize
    if isinstance(loop, FoldLoop) and not loop.width:
        return LoopCall(loop._replace(ahead=ahead), call.extent, [*call.operands, source])
    if not isinstance(loop, Formula):
        return call
    unused = Read(copy_loop_for(source.itemsize).dtype, source.step, ahead)
    reads = len(call.operands) - len(loop.written)
    operands = [*call.operands[:reads], source, *call.operands[reads:]]
    return LoopCall(loop._replace(instructions=(*loop.instructions, unused)), call.extent, operands)

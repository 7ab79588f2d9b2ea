"""A team: the words through which a leader shares a `ParallelLoop`'s tasks with the pool's workers.

The tasks are cut into a range for each thread. A thread begins in its own, whose memory its cache
is likely to hold from the loop before, and then steals from the others. The leader never waits for
a worker to arrive. A worker spins after a loop, since waking it takes as long as a small one.
"""

import numpy as np
from numba import types

from tensorwire.core.arrays import Array
from tensorwire.cpu.numba.compiler import helper, inlined, kernel, reads, writes
from tensorwire.cpu.numba.simd import Pointer, address_of, fence, start_of
from tensorwire.cpu.parallel.primitives import (
    add_atomically,
    call_address,
    give_way,
    load_atomically,
    nanoseconds,
)

# The most scratch that a loop may use and still be shared.
SCRATCH_BYTES = 512 << 10
_SPIN_NS = 200_000

# Words that change at different times lie this far apart, so that they share no cache line.
_APART = 16
# The loop, which the leader writes only while it is closed and no worker is busy.
_FUNCTION, _ARGUMENT, _FIRST_TASK, _STOP_TASK, _FRAME, _THREADS, _ENDED = range(7)
# Goes up when a loop opens and when it closes, so it is odd while one is open.
_EPOCH = _APART
# How many workers are wanted elsewhere. The pool counts them.
RECALLED = _APART + 1
# How many workers may be looking at the loop, and how many threads have asked to join it.
_BUSY, _JOINED = 2 * _APART, 2 * _APART + 1
SPINNING = 3 * _APART
# For each range, how many of its tasks have been claimed.
_CLAIMED = 4 * _APART


def new_team(threads: int) -> Array:
    return np.zeros(_CLAIMED + threads * _APART, np.int64)


@helper
def _run_tasks(team: Pointer, own_range: int, scratch: int) -> None:
    threads, first, stop = team[_THREADS], team[_FIRST_TASK], team[_STOP_TASK]
    range_length = (stop - first + threads - 1) // threads
    emptied, is_first = 0, 1
    while emptied < threads and not load_atomically(team + _ENDED):
        current = (own_range + emptied) % threads
        within = add_atomically(team + (_CLAIMED + current * _APART), 1)
        task = first + current * range_length + within
        if within >= range_length or task >= stop:
            emptied += 1
            continue
        if call_address(team[_FUNCTION], team[_FRAME], task, team[_ARGUMENT], scratch, is_first):
            add_atomically(team + _ENDED, 1)
        is_first = 0
    # Tasks may have written past the cache.
    fence(0)


@helper
def share(
    words: Array,
    threads: int,
    function: int,
    argument: int,
    first: int,
    stop: int,
    frame: int,
    scratch: int,
) -> bool:
    """Run the tasks from `first` to `stop`. Returns whether one ended the loop early."""
    if threads == 1:
        task, ended = first, 0
        while task < stop and not ended:
            ended = call_address(function, frame, task, argument, scratch, int(task == first))
            task += 1
        fence(0)
        return bool(ended)

    team = start_of(words)
    team[_FUNCTION], team[_ARGUMENT], team[_FRAME] = function, argument, frame
    team[_FIRST_TASK], team[_STOP_TASK] = first, stop
    team[_THREADS], team[_JOINED], team[_ENDED] = threads, 1, 0
    for number in range(threads):
        team[_CLAIMED + number * _APART] = 0
    add_atomically(team + _EPOCH, 1)
    _run_tasks(team, 0, scratch)
    add_atomically(team + _EPOCH, 1)
    while load_atomically(team + _BUSY):
        give_way(0)
    return bool(team[_ENDED])


_WORD = types.int64


@kernel((writes(_WORD), _WORD, _WORD, _WORD, _WORD, _WORD, reads(_WORD), writes(types.uint8)))
def lead(
    words: Array,
    threads: int,
    function: int,
    argument: int,
    first: int,
    stop: int,
    frame: Array,
    scratch: Array,
) -> bool:
    """`share`, for Python."""
    addresses = address_of(start_of(frame)), address_of(start_of(scratch))
    return share(words, threads, function, argument, first, stop, addresses[0], addresses[1])


@inlined
def _join(team: Pointer, epoch: int, own_range: int, scratch: int) -> bool:
    """A worker counts itself busy before it looks, so a loop that it finds open waits for it."""
    add_atomically(team + _BUSY, 1)
    is_open = load_atomically(team + _EPOCH) == epoch
    joined = is_open and add_atomically(team + _JOINED, 1) < team[_THREADS]
    if joined:
        _run_tasks(team, own_range, scratch)
    add_atomically(team + _BUSY, -1)
    return bool(joined)


@kernel((writes(_WORD), _WORD, writes(types.uint8)))
def spin(words: Array, worker: int, scratch_bytes: Array) -> None:
    """Join each loop, until none has come for a while or a worker is wanted elsewhere."""
    team, scratch = start_of(words), address_of(start_of(scratch_bytes))
    add_atomically(team + SPINNING, 1)
    last_epoch, leaves_at = 0, nanoseconds(0) + _SPIN_NS
    while not load_atomically(team + RECALLED):
        epoch = load_atomically(team + _EPOCH)
        if epoch & 1 and epoch != last_epoch:
            last_epoch = epoch
            if _join(team, epoch, worker, scratch):
                leaves_at = nanoseconds(0) + _SPIN_NS
        elif nanoseconds(0) > leaves_at:
            break
        else:
            give_way(0)
    add_atomically(team + SPINNING, -1)

"""The board on which a leader posts errands, and from which helpers take pieces of them.

An errand is a C function `(frame, piece, argument, scratch, is_first)`, called once for each piece.
It returns 1 to end the work early. `is_first` is 1 at a thread's first piece of the errand.

The pieces are cut into a region for each thread. A thread begins in its own, whose memory its cache
is likely to hold from the errand before, and then helps with the others. The leader never waits for
a helper to arrive. A helper lingers after an errand, since waking it takes as long as a small one.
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

# The columns of a table of errands.
FUNCTION, ARGUMENT, FIRST_PIECE, STOP_PIECE = range(4)
# The most scratch space that a shared errand may use.
SCRATCH_BYTES = 512 << 10
_LINGER_NS = 200_000

# The board begins with the errand. Words that change at different times lie this far apart.
_LINE = 16
_FRAME, _SEATS, _ENDED = range(STOP_PIECE + 1, STOP_PIECE + 4)
# Odd while an errand is open.
_TICKET = _LINE
# How many helpers are wanted elsewhere. Python counts them.
SUMMONS = _LINE + 1
_BUSY, _SEATED = 2 * _LINE, 2 * _LINE + 1
LINGERING = 3 * _LINE
# How many of each region's pieces have been claimed.
_CLAIMED = 4 * _LINE


def new_board(threads: int) -> Array:
    return np.zeros(_CLAIMED + threads * _LINE, np.int64)


@helper
def _work(board: Pointer, home: int, scratch: int) -> None:
    seats, first, stop = board[_SEATS], board[FIRST_PIECE], board[STOP_PIECE]
    region_pieces = (stop - first + seats - 1) // seats
    emptied, is_first = 0, 1
    while emptied < seats and not load_atomically(board + _ENDED):
        region = (home + emptied) % seats
        within = add_atomically(board + (_CLAIMED + region * _LINE), 1)
        piece = first + region * region_pieces + within
        if within >= region_pieces or piece >= stop:
            emptied += 1
            continue
        if call_address(board[FUNCTION], board[_FRAME], piece, board[ARGUMENT], scratch, is_first):
            add_atomically(board + _ENDED, 1)
        is_first = 0
    # Errands may have written past the cache.
    fence(0)


@inlined
def _post(board: Pointer, errand: Pointer, frame: int, seats: int) -> None:
    for column in range(STOP_PIECE + 1):
        board[column] = errand[column]
    board[_FRAME], board[_SEATS], board[_ENDED], board[_SEATED] = frame, seats, 0, 1
    for region in range(seats):
        board[_CLAIMED + region * _LINE] = 0
    add_atomically(board + _TICKET, 1)


@inlined
def _close(board: Pointer) -> None:
    add_atomically(board + _TICKET, 1)
    while load_atomically(board + _BUSY):
        give_way(0)


@inlined
def _work_alone(errand: Pointer, frame: int, scratch: int) -> int:
    piece, ended = errand[FIRST_PIECE], 0
    while piece < errand[STOP_PIECE] and not ended:
        is_first = 1 if piece == errand[FIRST_PIECE] else 0
        ended = call_address(errand[FUNCTION], frame, piece, errand[ARGUMENT], scratch, is_first)
        piece += 1
    fence(0)
    return ended


_WORDS = types.int64


@kernel((writes(_WORDS), _WORDS, reads(_WORDS, 2), reads(_WORDS), writes(types.uint8)))
def lead(words: Array, seats: int, errands: Array, frame_words: Array, room: Array) -> bool:
    """Do the errands in order, on at most `seats` threads. Returns whether one ended early."""
    board = start_of(words)
    frame, scratch = address_of(start_of(frame_words)), address_of(start_of(room))
    for number in range(errands.shape[0]):
        errand = start_of(errands) + number * errands.shape[1]
        if seats == 1 or errand[STOP_PIECE] - errand[FIRST_PIECE] == 1:
            ended = _work_alone(errand, frame, scratch)
        else:
            _post(board, errand, frame, seats)
            _work(board, 0, scratch)
            _close(board)
            ended = board[_ENDED]
        if ended:
            return True
    return False


@inlined
def _join(board: Pointer, ticket: int, home: int, scratch: int) -> bool:
    """Once this is counted as busy, the leader leaves the board alone if the errand is open."""
    add_atomically(board + _BUSY, 1)
    is_open = load_atomically(board + _TICKET) == ticket
    seated = is_open and add_atomically(board + _SEATED, 1) < board[_SEATS]
    if seated:
        _work(board, home, scratch)
    add_atomically(board + _BUSY, -1)
    return bool(seated)


@kernel((writes(_WORDS), _WORDS, writes(types.uint8)))
def linger(words: Array, home: int, room: Array) -> None:
    """Help until no errand has come for a while, or a helper is wanted elsewhere."""
    board, scratch = start_of(words), address_of(start_of(room))
    add_atomically(board + LINGERING, 1)
    last_ticket, leaves_at = 0, nanoseconds(0) + _LINGER_NS
    while not load_atomically(board + SUMMONS):
        ticket = load_atomically(board + _TICKET)
        if ticket & 1 and ticket != last_ticket:
            last_ticket = ticket
            if _join(board, ticket, home, scratch):
                leaves_at = nanoseconds(0) + _LINGER_NS
        elif nanoseconds(0) > leaves_at:
            break
        else:
            give_way(0)
    add_atomically(board + LINGERING, -1)

"""How native code and Python hand values to each other, as words of 8 bytes.

A scalar is the first bytes of one word, or two for a complex128. A list is the address of its
header. An array is its owner's header, its first element's address, its lengths and then its
strides in bytes.
"""

from tensorwire.core.shapes import TensorSpec

WORD = 8
# A header's words. `HOLDERS` counts the variables and lists that refer to what it heads.
HOLDERS, CAPACITY, LIST_LENGTH, LIST_ITEMS, LIST_CAPACITY = range(5)
# An array's header also has its first element's address, and what `tiling` knows of its memory.
ELEMENTS, QUEUE_USE, QUEUE_OWNER = range(5, 8)
# Lent elements that nothing will change say so, and where a run of them has been found to rise.
IS_FIXED, RISING_START, RISING_LENGTH = range(2, 5)
# A list also counts the bytes that are free before its items, and a deque or a table its changes.
LIST_DROPPED, CHANGES = range(6, 8)
# A table's entries count those that are removed. Its index counts the first entries, which Python's
# own dict or set has had, or says that this is to be `CLEARED`.
REMOVED = KNOWN = 5
CLEARED = -1
# What the queued maps do to an array.
UNUSED, READ, WRITTEN = range(3)
# An array's elements follow its header, unless they are lent.
HEADER_BYTES = 64
# Each step that allocates has this many slots, for the headers of the memory that it reuses.
SLOTS_PER_SITE = 4
# After them comes what is left of its slab, if the program keeps what the step makes.
SLAB_NEXT, SLAB_END, SITE_WORDS = range(SLOTS_PER_SITE, SLOTS_PER_SITE + 3)
# Python's answer to `ALLOCATE`, unless that is a header.
NEW_SLAB = 1
# Short lists grow into an arena. Its words are the two ends of its free bytes.
ARENA_START, ARENA_STOP = range(2)
MOST_FROM_ARENA = 1 << 10
# What native code may ask of Python, besides the fallbacks, which are numbered from 0.
POLL, ALLOCATE, GROW, SHARE, COMPILE_MAP, RUN_QUEUE, RENEW_ARENA = range(-1, -8, -1)
# What a graph's function returns, unless it is the number of a failed check's fallback.
FINISHED, ABORTED = -1, -2
# More than any machine has. Sizes are capped at this, so that their products cannot wrap.
TOO_MANY_BYTES = 1 << 46


def word_count(spec: TensorSpec, lengths_only: bool = False) -> int:
    if not (rank := len(spec.shape)):
        return -(-spec.dtype.itemsize // WORD)
    return rank if lengths_only else 2 + 2 * rank

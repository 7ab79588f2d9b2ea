"""Reads many scattered pieces of a native run's memory in one call."""

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import INT64, UINT8
from tensorwire.cpu.codegen.assembler import Assembler, Variable
from tensorwire.cpu.codegen.buffers import Buffer
from tensorwire.cpu.codegen.variants import at_start
from tensorwire.cpu.loops.layout import HEADER_BYTES, LIST_ITEMS, LIST_LENGTH, WORD
from tensorwire.ir.control import LIST


def _copy_pieces(code: Assembler, out: Buffer, starts: Buffer, sizes: Buffer) -> None:
    filled = Variable(code.integer(0))
    for piece in code.range(0, starts.shape[0]):
        source, nbytes = starts.load(piece).convert(LIST), sizes.load(piece)
        code.move_bytes(out.at(filled.value).start, source, nbytes)
        filled.value += nbytes


_COPY_PIECES = at_start(_copy_pieces, (UINT8, 1), (INT64, 1), (INT64, 1))


def bytes_at(starts: Array, sizes: Array | int) -> Array:
    """The pieces that start at these addresses, one after another."""
    each = np.broadcast_to(np.asarray(sizes, INT64), starts.shape)
    joined = np.empty(each.sum(), UINT8)
    _COPY_PIECES(joined, starts, each)
    return joined


def headers_at(addresses: Array) -> Array:
    """A row of words for each."""
    return bytes_at(addresses, HEADER_BYTES).view(INT64).reshape(-1, HEADER_BYTES // WORD)


def joined_lists(addresses: Array, width: int) -> tuple[Array, Array]:
    """The lists' lengths, and a row of words for each item of them all."""
    headers = headers_at(addresses)
    lengths = headers[:, LIST_LENGTH]
    items = bytes_at(headers[:, LIST_ITEMS], lengths * width * WORD)
    return lengths, items.view(INT64).reshape(-1, width)

"""gzip and deflate, a slice at a time."""

import zlib
from collections.abc import Iterable, Iterator

from tensorwire.errors import TensorwireError
from tensorwire.formats.reply import Piece

WINDOW_BITS = {"gzip": 31, "x-gzip": 31, "deflate": 15}
SLICE_BYTES = 1 << 20
_FEED_BYTES = 1 << 14


def decompress(coding: str, data: memoryview) -> Iterator[bytes]:
    """Slices of at most `SLICE_BYTES`, some empty. A gzip stream may have several members."""
    stream = zlib.decompressobj(WINDOW_BITS[coding])
    try:
        for start in range(0, len(data), _FEED_BYTES):
            pending: Piece = data[start : start + _FEED_BYTES]
            piece = b""
            while pending or (len(piece) == SLICE_BYTES and not stream.eof):
                if stream.eof:
                    stream = zlib.decompressobj(WINDOW_BITS[coding])
                piece = stream.decompress(pending, SLICE_BYTES)
                pending = stream.unused_data if stream.eof else stream.unconsumed_tail
                yield piece
    except zlib.error:
        detail = f"The body is not valid {coding}; check it against its Content-Encoding."
        raise TensorwireError("MALFORMED_BODY", detail) from None
    if not stream.eof:
        raise TensorwireError("MALFORMED_BODY", f"The {coding} body is cut short; send it again.")


def compress(coding: str, pieces: Iterable[Piece]) -> Iterator[bytes]:
    stream = zlib.compressobj(1, wbits=WINDOW_BITS[coding])
    for piece in pieces:
        for start in range(0, len(piece), SLICE_BYTES):
            yield stream.compress(piece[start : start + SLICE_BYTES])
    yield stream.flush()

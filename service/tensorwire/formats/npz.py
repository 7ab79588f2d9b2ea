"""NumPy's .npz files: zip archives of .npy files. Members that are not compressed stay in place."""

import io
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats import npy
from tensorwire.formats.compression import SLICE_BYTES
from tensorwire.formats.reply import Piece
from tensorwire.request.fields import unique
from tensorwire.request.limits import MAX_TENSORS, check_count

_SUFFIX = ".npy"
# A first member, or the end of an archive that has none.
_OPENINGS = (b"PK\3\4", b"PK\5\6")
_LONGEST_DIRECTORY = 4 << 20
# What a byte of the directory may take once it is Python objects.
_OBJECT_BYTES = 16
# A member's own header, which ends with the lengths of the two fields that follow it.
_MEMBER_HEADER = struct.Struct("<26xHH")
# zipfile tells of damage in all of these ways.
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, struct.error,
    EOFError, OSError, OverflowError, NotImplementedError, ValueError,
)  # fmt: skip


def is_npz(body: Array) -> bool:
    return bytes(body.data[:4]) in _OPENINGS


class _Seekable(io.RawIOBase):
    _position = _size = 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("before the start")
        self._position = position
        return position


class _BodyFile(_Seekable):
    """`io.BytesIO` would copy the body."""

    is_listing = True

    def __init__(self, job: Job, body: Array) -> None:
        self._job, self._body, self._size = job, body, body.size

    def read(self, size: int = -1) -> bytes:
        self._job.check()
        piece = self._body[self._position :][: size if size >= 0 else None]
        if self.is_listing:
            if piece.size > _LONGEST_DIRECTORY:
                detail = f"The .npz file lists too much; a request may have {MAX_TENSORS} tensors."
                raise TensorwireError("LIMIT_EXCEEDED", detail)
            self._job.reserve(_OBJECT_BYTES * piece.size)
        self._position += piece.size
        return piece.tobytes()


class _PieceFile(_Seekable):
    """Keeps what is written, uncopied. zipfile only ever goes back to replace a whole piece."""

    def __init__(self) -> None:
        self.pieces: dict[int, Piece] = {}

    def write(self, piece: Any) -> int:
        self.pieces[self._position] = piece
        self._position += len(piece)
        return len(piece)


def _slices(job: Job, data: Piece) -> Iterator[Piece]:
    for start in range(0, len(data), SLICE_BYTES):
        job.check()
        yield data[start : start + SLICE_BYTES]


def _fault_of(member: zipfile.ZipInfo) -> TensorwireError | None:
    if not member.filename.endswith(_SUFFIX):
        problem = f"holds {quote(member.filename)}, which is no .npy file"
    elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile cannot bound what a slice of those expands to.
        problem = "is compressed by a method other than deflate"
    elif member.flag_bits & 1:
        problem = "is encrypted"
    else:
        return None
    detail = f"The zip archive {problem}; save the arrays with numpy.savez."
    return TensorwireError("UNSUPPORTED_MEDIA_TYPE", detail)


def _stored(job: Job, body: Array, member: zipfile.ZipInfo) -> Array:
    lengths = _MEMBER_HEADER.unpack_from(body.data, member.header_offset)
    start = member.header_offset + _MEMBER_HEADER.size + sum(lengths)
    content, checksum = body[start : start + member.file_size], 0
    for piece in _slices(job, content.data):
        checksum = zlib.crc32(piece, checksum)
    if checksum != member.CRC:
        raise zipfile.BadZipFile
    return content


def _inflated(job: Job, stream: IO[bytes], nbytes: int) -> Array:
    content = job.empty((nbytes,), UINT8)
    for start in range(0, nbytes, SLICE_BYTES):
        job.check()
        # Too short a piece does not fit, which is a ValueError.
        content.data[start : start + SLICE_BYTES] = stream.read(SLICE_BYTES)
    return content


def _contents(
    job: Job, body: Array, grow: Callable[[int], None], unreadable: dict[str, TensorwireError]
) -> Iterator[tuple[str, Array]]:
    file = _BodyFile(job, body)
    archive = zipfile.ZipFile(file)
    file.is_listing = False
    members = archive.infolist()
    check_count(len(members), MAX_TENSORS, "tensors", "")
    for member in members:
        if fault := _fault_of(member):
            unreadable[member.filename.removesuffix(_SUFFIX)] = fault
    members = [member for member in members if not _fault_of(member)]
    grow(max(0, sum(member.file_size for member in members) - body.size))
    packed_bytes = sum(m.file_size for m in members if m.compress_type == zipfile.ZIP_DEFLATED)
    job.expect(0, packed_bytes)
    job.reserve(packed_bytes)
    for member in members:
        with archive.open(member) as stream:
            if member.compress_type == zipfile.ZIP_STORED:
                yield member.filename, _stored(job, body, member)
            else:
                yield member.filename, _inflated(job, stream, member.file_size)


def read(
    job: Job, body: Array, grow: Callable[[int], None], unreadable: dict[str, TensorwireError]
) -> dict[str, Array]:
    """`grow` is told first how many bytes decompression would add, and may refuse them.

    The members that cannot be read are listed in `unreadable`.
    """
    try:
        contents = list(_contents(job, body, grow, unreadable))
    except _DAMAGE as error:
        if isinstance(error, ConnectionError):  # The job's caller has gone.
            raise
        detail = "The .npz file is damaged or cut short; save it again with numpy.savez."
        raise TensorwireError("MALFORMED_BODY", detail) from None
    arrays = []
    for file_name, content in contents:
        job.check()
        name = file_name.removesuffix(_SUFFIX)
        try:
            arrays.append((name, npy.read(content)))
        except TensorwireError as error:
            error.detail = f"In the .npz file, {quote(file_name)}: {error.detail}"
            unreadable[name] = error.with_traceback(None)
    return unique(arrays)


def write(job: Job, tensors: Mapping[str, Array]) -> list[Piece]:
    """Headers, between slices of the C-contiguous arrays' own memory."""
    file = _PieceFile()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in tensors.items():
            pieces = npy.write(array)
            member = zipfile.ZipInfo(name + _SUFFIX)
            member.file_size = sum(map(len, pieces))
            with archive.open(member, "w") as stream:
                stream.writelines(part for piece in pieces for part in _slices(job, piece))
    return list(file.pieces.values())

"""Files of tensors, known by their contents. This needs only NumPy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BFLOAT16, is_text, text_dtype
from tensorwire.core.job import Job
from tensorwire.core.text import whole_words
from tensorwire.errors import TensorwireError
from tensorwire.formats import npy, npz, safetensors
from tensorwire.formats.reply import BINARY, Reply
from tensorwire.request.sources import (
    LITERAL_DTYPES,
    ArraySource,
    LiteralSource,
    Source,
    Unreadable,
)

FileFormat: TypeAlias = Literal["npy", "npz", "safetensors"]
# The name of a .npy file's tensor, which has none of its own.
UNNAMED = ""
# NumPy's text has four bytes to a character, and is made in slices that are then joined.
_DECODING_COPIES = 9
_SHORT_TEXT_BYTES = 256


def _in_whole_words(array: Array) -> Array:
    """One short string is padded as in JSON, or each of its lengths would need a plan."""
    if array.ndim or not is_text(array.dtype) or array.nbytes > _SHORT_TEXT_BYTES:
        return array
    return array.astype(text_dtype(whole_words(array.nbytes)))


class TensorFile(NamedTuple):
    format: FileFormat
    arrays: dict[str, Array]
    metadata: dict[str, str]
    # By name, why each of its other tensors cannot be read.
    unreadable: Mapping[str, TensorwireError] = {}

    def sources(self, pointer_of: Callable[[str], str]) -> dict[str, Source]:
        untyped = set(self.metadata.get(safetensors.UNTYPED, "").split("\n")) - {UNNAMED}
        sources: dict[str, Source] = {}
        for name, array in self.arrays.items():
            literal = name in untyped and array.dtype in LITERAL_DTYPES
            sources[name] = (LiteralSource if literal else ArraySource)(
                _in_whole_words(array), pointer_of(name)
            )
        for name, fault in self.unreadable.items():
            sources[name] = Unreadable(fault, pointer_of(name))
        return sources


def _with_room_for_text(job: Job, file: TensorFile) -> TensorFile:
    """NumPy's strings leave the file: they become UTF-8, in slices that are then joined."""
    if nbytes := sum(array.nbytes for array in file.arrays.values() if array.dtype.kind == "U"):
        job.reserve(2 * nbytes)
    return file


def is_tensor_file(content: Array) -> bool:
    return npy.is_npy(content) or npz.is_npz(content) or safetensors.is_safetensors(content)


def read_file(
    job: Job, content: Array, grow: Callable[[int], None] = lambda nbytes: None
) -> TensorFile | None:
    """None if it is in no such format. `grow` may refuse the bytes that decompression would add."""
    if npy.is_npy(content):
        return _with_room_for_text(job, TensorFile("npy", {UNNAMED: npy.read(content)}, {}))
    unreadable: dict[str, TensorwireError] = {}
    if npz.is_npz(content):
        file = TensorFile("npz", npz.read(job, content, grow, unreadable), {}, unreadable)
    elif safetensors.is_safetensors(content):
        file = TensorFile("safetensors", *safetensors.read(job, content, unreadable), unreadable)
    else:
        return None
    if unreadable and not file.arrays:
        raise next(iter(unreadable.values()))
    return _with_room_for_text(job, file)


def file_reply(
    job: Job, wanted: FileFormat, tensors: Mapping[str, Array], messages: Sequence[str] = ()
) -> Reply:
    """In the wanted format if that can hold the tensors, and otherwise in safetensors."""
    if text_bytes := sum(array.nbytes for array in tensors.values() if is_text(array.dtype)):
        job.reserve(text_bytes * (1 if wanted == "safetensors" else _DECODING_COPIES))
    numpy_holds_them = all(array.dtype != BFLOAT16 for array in tensors.values())
    if wanted == "npy" and numpy_holds_them and len(tensors) == 1:
        pieces = npy.write(*tensors.values())
    elif wanted == "npz" and numpy_holds_them:
        pieces = npz.write(job, tensors)
    else:
        wanted = "safetensors"
        pieces = safetensors.write(tensors, safetensors.messages_metadata(messages))
    disposition = f'attachment; filename="result.{wanted}"'
    return Reply(BINARY, pieces, ((b"content-disposition", disposition.encode()),))

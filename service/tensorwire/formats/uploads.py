"""The files that a request may hold, known by their contents, as sources of tensors."""

import abc
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import PureWindowsPath
from typing import TypeAlias

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import DTYPE_NAMES, INT64
from tensorwire.core.job import Job
from tensorwire.formats import wav
from tensorwire.formats.files import UNNAMED, FileFormat, TensorFile, read_file
from tensorwire.formats.tables.table import Table
from tensorwire.request.fields import TENSOR_LIST, invalid_request
from tensorwire.request.images import ImageFile, image_format
from tensorwire.request.sources import ArraySource, LiteralSource, Source

PointerOf: TypeAlias = Callable[[str], str]

KNOWN_FILES = ".npy, .npz, safetensors, JPEG, PNG, WebP, WAV or CSV"
# The input `a`, if it is sound, also gives `a_rate`.
RATE_SUFFIX = "_rate"
_USUAL_DELIMITERS = {".csv": ",", ".tsv": "\t", "text/csv": ",", "text/tab-separated-values": "\t"}
_OPENING_BYTES = 4096
_NOT_TEXT = re.compile(rb"[\0-\x08\x0e-\x19\x1c-\x1f]")
_DIGIT_OR_ROWS = re.compile(rb"[0-9]|[\r\n].")
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
# An object, a list that is no heading such as `[m],[s]`, or a lone value. `--` begins a form.
_JSON = re.compile(
    rb'\s*+(\{|--\S|\[(?![A-Za-z][^\],\n]*\]\s*\S)|"([^"\\]|\\.)*+("\s*)?\Z|[^\s,;|]*+\s*\Z)'
)


class Upload(abc.ABC):
    """One file. It is one tensor where a name is given to it, and may have names of its own."""

    # The reply's, if it can hold the results.
    format: FileFormat = "npy"
    metadata: Mapping[str, str] = {}
    # The names of its own tensors.
    names: Collection[str] = ()
    # What was read, for people.
    summary = ""

    @abc.abstractmethod
    def tensor(self, name: str, pointer: str) -> Source:
        """What it gives as the input `name`."""

    def as_input(self, name: str, pointer_of: PointerOf) -> dict[str, Source]:
        """That tensor, and any that come with it."""
        return {name: self.tensor(name, pointer_of(name))}

    def members(self, pointer_of: PointerOf) -> dict[str, Source] | None:
        """All its tensors by their own names, or None if they have none."""
        return None


class _Archive(Upload):
    def __init__(self, file: TensorFile) -> None:
        self._file, self.format, self.metadata = file, file.format, file.metadata
        self.names = [*file.arrays, *file.unreadable]

    def tensor(self, name: str, pointer: str) -> Source:
        sources = self._file.sources(lambda _: pointer)
        if len(sources) == 1:
            return next(iter(sources.values()))
        if name not in sources or name.startswith(TENSOR_LIST + "."):
            raise invalid_request(
                f"The file holds {len(sources)} tensors, and it is unclear which one is meant. "
                "To use them all by their own names, call the part inputs."
            )
        return sources[name]

    def members(self, pointer_of: PointerOf) -> dict[str, Source]:
        return self._file.sources(pointer_of)


class _Lone(Upload):
    def __init__(self, array: Array, summary: str = "") -> None:
        self._array, self.summary = array, summary

    def tensor(self, name: str, pointer: str) -> Source:
        return ArraySource(self._array, pointer)


class Sound(_Lone):
    def __init__(self, samples: Array, rate: int) -> None:
        super().__init__(samples, f"{len(samples) / rate:.3g} s of sound at {rate:,} Hz")
        self._rate = rate

    def as_input(self, name: str, pointer_of: PointerOf) -> dict[str, Source]:
        rate = LiteralSource(np.array(self._rate, INT64), pointer_of(name + RATE_SUFFIX))
        return super().as_input(name, pointer_of) | {name + RATE_SUFFIX: rate}


class _Table(Upload):
    def __init__(self, table: Table) -> None:
        self._table, self.names, self.summary = table, table.headings, table.summary

    def tensor(self, name: str, pointer: str) -> Source:
        return self._table.matrix(pointer)

    def members(self, pointer_of: PointerOf) -> dict[str, Source] | None:
        return self._table.columns(pointer_of)


class Unnamed(Source):
    """A whole body's file, until it is known which names the program wants."""

    def __init__(self, upload: Upload) -> None:
        super().__init__(None, (), "")
        self.upload = upload


def empty_archive() -> Upload:
    return _Archive(TensorFile("safetensors", {}, {}))


def _image(job: Job, content: Array, reserve_scratch: Callable[[int], None]) -> Upload:
    image = ImageFile(job, content)
    dtype, shape = spec = image.spec("RGB")
    job.expect(image.work, 0)
    job.reserve(spec.nbytes)
    reserve_scratch(image.scratch_bytes)
    pixels = job.empty(shape, dtype)
    image.decode(pixels, "RGB")
    summary = f"a {image.format} image of {shape[1]}×{shape[0]} pixels, as {DTYPE_NAMES[dtype]} RGB"
    return _Lone(pixels, summary)


class Opener:
    """Opens one request's files. `grow` may refuse the bytes that decompression would add."""

    def __init__(self, job: Job, grow: Callable[[int], None]) -> None:
        self._job, self._grow = job, grow
        self._scratch_bytes = 0

    def _reserve_scratch(self, nbytes: int) -> None:
        """Images are decoded one after another, so only the largest one's counts."""
        self._job.reserve(max(0, nbytes - self._scratch_bytes))
        self._scratch_bytes = max(self._scratch_bytes, nbytes)

    def binary(self, content: Array) -> Upload | None:
        if file := read_file(self._job, content, self._grow):
            return _Lone(file.arrays[UNNAMED]) if file.format == "npy" else _Archive(file)
        if image_format(content):
            return _image(self._job, content, self._reserve_scratch)
        return Sound(*wav.read(self._job, content)) if wav.is_wav(content) else None

    def table(self, content: Array, file_name: str, media_type: str) -> Upload | None:
        """None if it is JSON, or no text. Its name and type settle only what its contents cannot:
        whether `5` is a table, and whether `1,5` has a delimiter."""
        hints = PureWindowsPath(file_name).suffix, media_type.partition(";")[0].strip()
        usual = next(filter(None, (_USUAL_DELIMITERS.get(hint.lower()) for hint in hints)), None)
        opening = bytes(content.data[:_OPENING_BYTES]).removeprefix(b"\xef\xbb\xbf")
        if opening.startswith(_UTF16_MARKS):
            is_table = not opening.translate(None, b"\xff\xfe\0").lstrip().startswith((b"[", b"{"))
        elif _NOT_TEXT.search(opening):
            is_table = False
        else:
            is_bracketed = opening.lstrip().startswith((b"[", b"{"))
            has_rows = not _JSON.match(opening) and _DIGIT_OR_ROWS.search(opening) is not None
            is_table = has_rows or (usual is not None and not is_bracketed)
        return _Table(Table(self._job, content, usual)) if is_table else None

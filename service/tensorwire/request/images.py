"""JPEG, PNG and WebP files. Pillow is imported with the first of them, and not at the start."""

import contextlib
import io
import re
import struct
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8, UINT16
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.errors import TensorwireError

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile as PillowImage

Mode: TypeAlias = Literal["RGB", "RGBA", "L", "LA", "P", "CMYK", "YCbCr", "HSV"]

_OPENING = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<WebP>RIFF....WEBP)", re.DOTALL
)
_CHANNELS = {"L": (), "P": (), "LA": (2,), "RGBA": (4,), "CMYK": (4,)}
# By EXIF orientation: whether the stored rows are columns, and the steps along the turned axes.
_TURNS = {
    2: (False, 1, -1), 3: (False, -1, -1), 4: (False, -1, 1),
    5: (True, 1, 1), 6: (True, 1, -1), 7: (True, -1, -1), 8: (True, -1, 1),
}  # fmt: skip
_ORIENTATION_TAG = 0x0112
# Pillow's own pixel, with a progressive JPEG's coefficients or with WebP's two canvases and copy.
_PIXEL_BYTES = {"JPEG": 4, "progressive": 12, "PNG": 4, "WebP": 20}
_WORK_PER_PIXEL = 200
# Pillow's pixels are converted and copied out in strips that stay in the cache.
_STRIP_PIXELS = 1 << 16
# Each scan of a progressive JPEG is a pass over the whole image. Encoders write about ten.
_MOST_SCANS = 100
_JPEG_END = b"\xff\xd9"
# What libjpeg paints where a file has no data. In CMYK it is inverted.
_JPEG_FILL = {127, 128}
_PNG_CHUNK = struct.Struct(">I4s")
_PNG_DEPTH_AT = 24
# Width, height, bits of a sample, colour type and whether it is interlaced.
_PNG_HEADER = struct.Struct(">IIBBxx?")
_PNG_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# Each pass of an interlaced image: its first column and row, and its steps across and down.
_ADAM7 = (
    (0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4),
    (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2),
)  # fmt: skip
# So many deflated bytes give at most a megabyte.
_DEFLATED_PIECE = 1024


def image_format(content: Array) -> str | None:
    opening = _OPENING.match(content[:12].tobytes())
    return opening.lastgroup if opening else None


class WatchedFile(io.BytesIO):
    """Lets the job stop between two blocks of a decoder's input, or of an encoder's output."""

    def __init__(self, job: Job, content: bytes = b"") -> None:
        super().__init__(content)
        self._job = job

    def read(self, size: int | None = -1, /) -> bytes:
        self._job.check()
        return super().read(size)

    def write(self, piece: bytes, /) -> int:  # type: ignore[override]
        self._job.check()
        return super().write(piece)


def _png_chunks(job: Job, content: bytes) -> Iterator[tuple[bytes, memoryview, int]]:
    """Each one's kind, its data and the checksum that follows."""
    at, kind = 8, b""
    while kind != b"IEND":
        job.check()
        length, kind = _PNG_CHUNK.unpack_from(content, at)
        (checksum,) = struct.unpack_from(">I", content, at + 8 + length)
        yield kind, memoryview(content)[at + 8 : at + 8 + length], checksum
        at += 12 + length


def _png_pixel_bytes(header: memoryview) -> int:
    """Each row of each pass begins with a byte that names its filter."""
    width, height, depth, colour, is_interlaced = _PNG_HEADER.unpack_from(header)
    total = 0
    for left, top, across, down in _ADAM7 if is_interlaced else [(0, 0, 1, 1)]:
        if bits := len(range(left, width, across)) * depth * _PNG_SAMPLES[colour]:
            total += len(range(top, height, down)) * (1 + (bits + 7) // 8)
    return total


def _png_ends_early(job: Job, content: bytes) -> bool:
    """Pillow leaves the rows black that a whole but short stream lacks."""
    inflater, missing = zlib.decompressobj(), 0
    for kind, data, _ in _png_chunks(job, content):
        if kind == b"IHDR":
            missing = _png_pixel_bytes(data)
        elif kind == b"IDAT":
            for at in range(0, len(data), _DEFLATED_PIECE):
                job.check()
                missing -= len(inflater.decompress(data[at : at + _DEFLATED_PIECE]))
                if missing <= 0 or inflater.eof:
                    return missing > 0
    return True


def _jpeg_ends_early(job: Job, content: bytes) -> bool:
    """Pillow drops libjpeg's warning. Only in such a file does further data change the picture."""
    from PIL.JpegImagePlugin import JpegImageFile

    def thumbnail(file: io.BytesIO) -> bytes:
        image = JpegImageFile(file)
        image.draft(None, (1, 1))
        return image.tobytes()

    # The header may hold a preview, with an end of its own.
    JpegImageFile(header := WatchedFile(job, content))
    end = content.find(_JPEG_END, header.tell())
    longer = b"".join([memoryview(content)[:end], bytes(range(255)), _JPEG_END])
    return thumbnail(WatchedFile(job, content)) != thumbnail(WatchedFile(job, longer))


class ImageFile:
    """Opening it reads only its header, so that its size can be checked before it is decoded."""

    def __init__(self, job: Job, content: Array) -> None:
        if (kind := image_format(content)) is None:
            raise TensorwireError("INVALID_TENSOR", "The bytes are no JPEG, PNG or WebP file.")
        self.format, self._job, self._content = kind, job, content.tobytes()
        with self._refusing_damage():
            self._image, orientation = self._open(self._content)
        self._is_transposed, *self._steps = _TURNS.get(orientation, (False, 1, 1))
        self._is_deep = self._image.mode.startswith("I")
        if kind == "PNG" and content[_PNG_DEPTH_AT] == 16 and not self._is_deep:
            detail = "The PNG file has 16-bit colour or alpha, which would be cut; send it as .npy."
            raise TensorwireError("UNSUPPORTED_DTYPE", detail)
        if (frames := getattr(self._image, "n_frames", 1)) > 1:
            detail = f"The {kind} file is an animation of {frames} frames; send one at a time."
            raise TensorwireError("INVALID_TENSOR", detail)

    @contextlib.contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except (OSError, SyntaxError, ValueError, EOFError, struct.error, zlib.error) as error:
            if isinstance(error, ConnectionError):  # The job's caller has gone.
                raise
            detail = f"The {self.format} file is damaged or cut short; save it again."
            raise TensorwireError("MALFORMED_BODY", detail) from None

    def _open(self, content: bytes) -> tuple["PillowImage", int]:
        """Not by `Image.open`, whose limit on pixels is the whole process's."""
        from PIL import Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

        file = WatchedFile(self._job, content)
        image: PillowImage
        if self.format == "JPEG":
            image = JpegImagePlugin.JpegImageFile(file)
            if image.info.get("progressive") and content.count(b"\xff\xda\0") > _MOST_SCANS:
                detail = f"A progressive JPEG file may have {_MOST_SCANS} scans; save it again."
                raise TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": _MOST_SCANS})
        elif self.format == "PNG":
            image = PngImagePlugin.PngImageFile(file)
            # Pillow checks no checksum of the pixels, and sees EXIF behind them only as it decodes.
            for kind, data, checksum in _png_chunks(self._job, content):
                if zlib.crc32(data, zlib.crc32(kind)) != checksum:
                    raise ValueError("a wrong checksum")
                if kind == b"eXIf":
                    image.info["exif"] = bytes(data)
        else:
            image = WebPImagePlugin.WebPImageFile(file)
        try:
            # A PNG's own method would decode it.
            return image, int(Image.Image.getexif(image).get(_ORIENTATION_TAG, 1))
        except (SyntaxError, TypeError, ValueError, struct.error):
            # Viewers also show a file with damaged EXIF as it is stored.
            return image, 1

    def spec(self, mode: Mode) -> TensorSpec:
        if self._is_deep and mode not in ("RGB", "L"):
            detail = f'A 16-bit grey image can be read as "L" or "RGB", but not as "{mode}".'
            raise TensorwireError("INVALID_TENSOR", detail)
        if mode == "P" and self._image.mode != "P":
            raise TensorwireError("INVALID_TENSOR", 'The image has no palette, as "P" needs.')
        width, height = self._image.size
        sides = (width, height) if self._is_transposed else (height, width)
        return TensorSpec(UINT16 if self._is_deep else UINT8, (*sides, *_CHANNELS.get(mode, (3,))))

    @property
    def work(self) -> int:
        return _WORK_PER_PIXEL * self._image.width * self._image.height

    @property
    def scratch_bytes(self) -> int:
        """What decoding takes beside its result."""
        width, height = self._image.size
        kind = "progressive" if self._image.info.get("progressive") else self.format
        strip = 16 * min(width * height, _STRIP_PIXELS)
        return _PIXEL_BYTES[kind] * width * height + 16 * width + strip + 2 * len(self._content)

    def decode(self, out: Array, mode: Mode) -> None:
        """Fills `out`, which has the spec for `mode`. This can be done once."""
        stored = out[:: self._steps[0], :: self._steps[1]]
        stored = stored.swapaxes(0, 1) if self._is_transposed else stored
        is_photo = self.format == "JPEG" and self._image.mode == mode == "RGB"
        with self._refusing_damage():
            if is_photo:
                self._job.copy(stored, self._decoded_in_place()[..., :3])
            else:
                self._image.load()
                self._copy_strips(stored, mode)
            if self._ends_early():
                raise EOFError
        self._image.close()

    def _ends_early(self) -> bool:
        """A file is read again only if its last pixel may be the decoder's fill."""
        last_pixel = np.atleast_1d(np.array(self._image.getpixel((-1, -1))))
        if self.format == "JPEG" and _JPEG_FILL.issuperset(last_pixel[:3].tolist()):
            return _jpeg_ends_early(self._job, self._content)
        if self.format == "PNG" and (self._image.info.get("interlace") or not last_pixel.any()):
            return _png_ends_early(self._job, self._content)
        return False

    def _decoded_in_place(self) -> Array:
        """Pillow's own pixels, of four bytes. To have it copy them out costs a third more."""
        from PIL import Image

        width, height = self._image.size
        pixels = self._job.empty((height, width, 4), UINT8)
        lent = Image.frombuffer("RGBX", (width, height), pixels, "raw", "RGBX", 0, 1).im
        self._image.im = lent
        self._image.load()
        if self._image.im is not lent:
            raise RuntimeError("Pillow did not decode into the memory that it was given.")
        return pixels

    def _copy_strips(self, stored: Array, mode: Mode) -> None:
        if not mode.endswith("A"):
            self._image.info.pop("transparency", None)
        width, height = self._image.size
        across = min(width, _STRIP_PIXELS)
        down = _STRIP_PIXELS // across
        for top in range(0, height, down):
            for left in range(0, width, across):
                self._job.check()
                bottom, right = min(height, top + down), min(width, left + across)
                strip = self._image.crop((left, top, right, bottom))
                pixels = np.asarray(strip if self._is_deep else strip.convert(mode))
                place = stored[top:bottom, left:right]
                # A 16-bit grey pixel fills all three channels.
                self._job.copy(place, np.broadcast_to(pixels.T, place.T.shape).T)

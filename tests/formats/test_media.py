"""Images and WAV files: against Pillow and SciPy, and on damaged input."""

import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.io import wavfile

from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError
from tensorwire.formats import png, wav
from tensorwire.formats.uploads import Opener
from tests.media import PIXELS, by_pillow, image_bytes, png_chunk, png_declaring, wav_bytes
from tests.support import as_body, assert_same_bits, damaged, refused

DEEP = PIXELS[..., 0].astype(np.uint16) * 251


def read(content, job=None):
    return Opener(job or Job(), lambda nbytes: None).binary(as_body(content)).tensor("x", "").array


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WebP"])
def test_an_image_is_turned_as_its_exif_says(kind, orientation):
    content = image_bytes(kind=kind, orientation=orientation)
    assert_same_bits(read(content), by_pillow(content))


def test_exif_behind_a_pngs_pixels():
    exif, content = Image.Exif(), image_bytes()
    exif[0x0112] = 6
    content = content[:-12] + png_chunk(b"eXIf", exif.tobytes()[6:]) + content[-12:]
    assert_same_bits(read(content), np.rot90(PIXELS, -1))


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGBA")],
        *[("JPEG", mode, {}) for mode in ("L", "CMYK")],
        ("JPEG", "RGB", {"progressive": True}),
        ("WebP", "RGBA", {"lossless": True}),
    ],
)
def test_every_mode_becomes_rgb(kind, mode, options):
    content = image_bytes(kind=kind, mode=mode, **options)
    assert_same_bits(read(content), by_pillow(content))


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize(("kind", "shape"), [("JPEG", (300, 500, 3)), ("PNG", (2, 70_000, 3))])
def test_an_image_of_many_strips(engine, kind, shape, orientation):
    content = image_bytes(np.resize(PIXELS, shape), kind, orientation=orientation)
    decoded = engine.evaluate("decode_image(raw)", {"raw": as_body(content)})["result"]
    assert_same_bits(decoded, by_pillow(content))


def test_16_bit_grey_keeps_its_bits_both_ways():
    image = read(image_bytes(DEEP))
    assert_same_bits(image, np.stack([DEEP] * 3, axis=-1))
    assert_same_bits(read(b"".join(png.write(Job(), {"x": image}))), image)


_PNG, _JPEG, _WEBP = (image_bytes(kind=kind) for kind in ("PNG", "JPEG", "WebP"))
_WAV = wav_bytes(np.arange(50, dtype="<i2").tobytes())
_SECOND_FRAME = {"save_all": True, "append_images": [Image.fromarray(~PIXELS)]}
BAD_FILES = {
    "16-bit colour": (png_declaring(1, 1, 16, bytes(7)), "UNSUPPORTED_DTYPE", "16-bit"),
    "an animation": (image_bytes(kind="WebP", **_SECOND_FRAME), "INVALID_TENSOR", "2 frames"),
    "a cut JPEG": (_JPEG[:-100], "MALFORMED_BODY", "cut short"),
    "a cut PNG": (_PNG[:-20], "MALFORMED_BODY", "cut short"),
    "a cut WebP": (_WEBP[:-20], "MALFORMED_BODY", "cut short"),
    "a flipped bit": (_PNG[:99] + bytes([_PNG[99] ^ 1]) + _PNG[100:], "MALFORMED_BODY", "damaged"),
    "a cut WAV": (_WAV[:-2], "MALFORMED_BODY", "cut short"),
    "an unclosed WAV": (_WAV[:40] + bytes(4) + _WAV[44:], "MALFORMED_BODY", "not closed"),
    "a stale WAV": (_WAV[:40] + b"\x08\0\0\0" + _WAV[44:], "MALFORMED_BODY", "not closed"),
    "an unknown codec": (_WAV[:20] + b"\x99\x09" + _WAV[22:], "MALFORMED_BODY", "cannot be read"),
}


@pytest.mark.parametrize(("content", "code", "mentions"), BAD_FILES.values(), ids=BAD_FILES)
def test_bad_files(content, code, mentions):
    with refused(code, mentions):
        read(content)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpeg_that_lacks_its_middle_is_not_filled_with_grey(mode):
    content = image_bytes(np.resize(PIXELS, (64, 64, 3)), "JPEG", mode=mode, orientation=6)
    with refused("MALFORMED_BODY", "cut short"):
        read(content[: len(content) // 2] + content[-2:])


def png_of(size, depth, colour, is_interlaced, pixel_bytes):
    header = struct.pack(">IIBBxx?", *size, depth, colour, is_interlaced)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(bytes(pixel_bytes)), b"IEND"]
    framed = (
        struct.pack(f">I{len(each)}sI", len(each) - 4, each, zlib.crc32(each)) for each in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize(
    ("form", "pixel_bytes", "last_row_bytes"),
    [
        (((5, 3), 8, 2, False), 48, 16),
        (((5, 3), 8, 6, False), 63, 21),
        (((9, 3), 1, 0, False), 9, 3),
        (((5, 3), 16, 0, False), 33, 11),
        (((3, 3), 8, 0, True), 15, 4),
    ],
)
def test_a_png_that_lacks_rows_is_not_filled_with_black(form, pixel_bytes, last_row_bytes):
    assert not read(png_of(*form, pixel_bytes)).any()
    with refused("MALFORMED_BODY", "cut short"):
        read(png_of(*form, pixel_bytes - last_row_bytes))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_end_in_grey(options):
    pixels = np.resize(PIXELS, (64, 64, 3))
    pixels[32:] = 128
    content = image_bytes(pixels, "JPEG", **options)
    assert_same_bits(read(content + _JPEG), by_pillow(content))


class Modest(Job):
    def reserve(self, nbytes):
        if nbytes > 1 << 22:
            raise TensorwireError("LIMIT_EXCEEDED", "")


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@given(damaged(st.sampled_from([_PNG, image_bytes(kind="JPEG", orientation=6), _WEBP, _WAV])))
def test_a_damaged_file_is_read_or_refused(content):
    try:
        Opener(Modest(), lambda nbytes: None).binary(as_body(content))
    except TensorwireError as error:
        assert 400 <= error.status < 500  # noqa: PT017 - many are read


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "P", "CMYK", "YCbCr", "HSV"])
def test_decode_image_gives_other_modes(engine, mode):
    content = image_bytes(mode="P" if mode in ("P", "RGBA") else "RGBA", orientation=8)
    decoded = engine.evaluate(f"decode_image(raw, {mode!r})", {"raw": as_body(content)})
    assert_same_bits(decoded["result"], by_pillow(content, mode))


def test_decode_image_follows_the_bytes_and_not_their_number(engine):
    files = [png_declaring(w, h, 8, bytes(h * (3 * w + 1))).ljust(99) for w, h in ((2, 3), (3, 2))]
    shapes = [engine.evaluate("decode_image(x)", {"x": as_body(f)})["result"].shape for f in files]
    assert shapes == [(3, 2, 3), (2, 3, 3)]


@pytest.mark.parametrize(
    ("program", "code", "mentions"),
    [
        ("decode_image(raw, 'rgb')", "INVALID_PROGRAM", "RGBA"),
        ("decode_image(raw, 'P')", "INVALID_TENSOR", "no palette"),
        ("decode_image(raw[1:])", "INVALID_TENSOR", "no JPEG"),
        ("decode_image(raw[None])", "SHAPE_MISMATCH", "decoded already"),
        ("decode_image(raw / 2)", "DTYPE_MISMATCH", "uint8"),
    ],
)
def test_decode_images_refusals(engine, program, code, mentions):
    with refused(code, mentions):
        engine.evaluate(program, {"raw": as_body(_PNG)})


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_wav_runs_from_minus_one_to_one(width):
    top = 1 << 8 * width - 1
    values = np.array([-top, top - 1, 0, 1, -1, top // 2])
    # Samples of one byte have no sign.
    stored = (values + top * (width == 1)).astype("<i8")[:, None].view("u1")[:, :width]
    samples, rate = wav.read(Job(), as_body(wav_bytes(stored.tobytes(), width, 2, 44100)))
    assert rate == 44100
    assert_same_bits(samples, np.float32(values / top).reshape(3, 2))


def test_a_long_wav_of_floats():
    file, sound = io.BytesIO(), np.sin(np.arange(300_000, dtype=np.float32))
    wavfile.write(file, 16000, sound)
    assert_same_bits(read(file.getvalue()), sound[:, None])


def test_a_wav_from_a_pipe_has_no_length():
    assert_same_bits(
        read(b"RIFF\xff\xff\xff\xff" + _WAV[8:40] + b"\xff" * 4 + _WAV[44:]), read(_WAV)
    )


@pytest.mark.parametrize("rest", [b"LIST\4\0\0\0INFO", b"TAG" + b"\xe9" * 125, bytes(400)])
def test_what_may_follow_a_sound(rest):
    assert_same_bits(read(_WAV + rest), read(_WAV))


def test_the_decoders_are_not_loaded_at_the_start():
    code = "import sys, tensorwire.api.app; print({'PIL', 'soundfile'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"

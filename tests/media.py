"""Images and sound, as the files that users have."""

import io
import struct
import wave
import zlib

import numpy as np
from PIL import Image, ImageOps

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)


def image_bytes(pixels=PIXELS, kind="PNG", mode=None, orientation=None, **options):
    image, file = Image.fromarray(pixels), io.BytesIO()
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    (image.convert(mode) if mode else image).save(file, kind, **options)
    return file.getvalue()


def by_pillow(content, mode="RGB"):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert(mode))


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_declaring(width, height, depth=8, rows=b""):
    header = struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0)
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def wav_bytes(frames, width=2, channels=1, rate=8000):
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((channels, width, rate, 0, "NONE", ""))
        sound.writeframes(frames)
    return file.getvalue()

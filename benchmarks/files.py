"""From a JPEG file to a vision model's input: over HTTP, against Pillow and NumPy in process."""

import contextlib
import io
import time
from collections.abc import Callable, Mapping
from http.client import HTTPConnection
from statistics import median
from urllib.parse import urlencode, urlsplit

import numpy as np
from PIL import Image, ImageOps

from benchmarks import servers
from benchmarks.errors import BenchmarkError, WrongResultError
from benchmarks.options import Options
from benchmarks.report.tables import Figures, at_least, ms

TARGET, AIM = 1, 2
SIZES = {"jpeg 4000x3000": (4000, 3000), "jpeg 1920x1080": (1920, 1080), "jpeg 640x480": (640, 480)}
SIDE = 224
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
PROGRAM = f"""
small = resize_image(x, ({SIDE}, {SIDE}), mode="cubic", antialias=True)
mean, std = np.float32({MEAN.tolist()}), np.float32({STD.tolist()})
((small.astype(np.float32) / 255 - mean) / std).transpose(2, 0, 1)
"""
# The two filters may differ by one level of 255.
_TOLERANCE = 1.001 / 255 / STD.min()
_PATH = "/v1/evaluate/binary?" + urlencode({"program": PROGRAM})
_TURN_S = 0.5


def _photo(width: int, height: int) -> bytes:
    """Smooth colours with grain, which compress about as a photograph does."""
    random = np.random.default_rng(0)
    patches = Image.fromarray(random.integers(8, 248, (height // 20, width // 20, 3), np.uint8))
    smooth = np.asarray(patches.resize((width, height), Image.Resampling.BILINEAR))
    file = io.BytesIO()
    grainy = smooth - 8 + random.integers(0, 16, (height, width, 1), np.uint8)
    Image.fromarray(grainy).save(file, "JPEG", quality=92)
    return file.getvalue()


def _in_process(file: bytes) -> np.ndarray:
    image = Image.open(io.BytesIO(file))
    ImageOps.exif_transpose(image, in_place=True)
    small = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC))
    return np.ascontiguousarray(((small.astype(np.float32) / 255 - MEAN) / STD).transpose(2, 0, 1))


def _medians(options: Options, ways: Mapping[str, Callable[[], object]]) -> list[float]:
    times: dict[str, list[float]] = {name: [] for name in ways}
    for name in options.turns([*ways]):
        end = time.perf_counter() + (options.seconds or _TURN_S)
        while (start := time.perf_counter()) < end:
            ways[name]()
            times[name].append(time.perf_counter() - start)
    return [median(each) for each in times.values()]


def _row(options: Options, http: HTTPConnection, width: int, height: int) -> list[str]:
    file = _photo(width, height)

    def served() -> np.ndarray:
        http.request("POST", _PATH, file)
        if (reply := http.getresponse()).status != 200:
            raise BenchmarkError(f"The JPEG was refused: {reply.read()!r}")
        return np.load(io.BytesIO(reply.read()))

    theirs, ours = _medians(options, {"theirs": lambda: _in_process(file), "ours": served})
    if not np.allclose(served(), _in_process(file), rtol=0, atol=_TOLERANCE):
        raise WrongResultError(f"The tensor of a {width}x{height} JPEG is not Pillow's.")
    name = f"{width}×{height}, {len(file) / 1e6:.1f} MB"
    return [name, ms(theirs), ms(ours), *at_least(theirs / ours, TARGET, AIM)]


def run(options: Options) -> Figures | None:
    if not (sizes := [size for name, size in SIZES.items() if options.wants(name)]):
        return None
    with (
        servers.tensorwire(options.threads) as server,
        contextlib.closing(HTTPConnection(urlsplit(server.url).netloc, timeout=60)) as http,
    ):
        rows = [_row(options, http, *size) for size in sizes]
    return Figures(["JPEG", "Pillow and NumPy, ms", "Tensorwire, ms", "Ratio", "Target"], rows)

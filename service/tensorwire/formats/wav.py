"""WAV files. libsndfile is loaded with the first of them, and not at the start."""

import io
import re
import struct

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError

_CHUNK = struct.Struct("<4sI")
# A writer that cannot go back, such as one on a pipe, declares a length of about 2 or 4 GiB.
_UNKNOWN_LENGTH = 0x7FFF0000
# What may follow the sound: a byte of padding, and then nothing, another chunk or a player's tag.
_AFTER_SOUND = re.compile(rb".?(\Z|[\w ]{4}...\0|ID3|TAG|APETAGEX)", re.DOTALL)
_BLOCK_SAMPLES = 1 << 18
_WORK_PER_SAMPLE = 100


def is_wav(content: Array) -> bool:
    return bytes(content.data[:4]) == b"RIFF" and bytes(content.data[8:12]) == b"WAVE"


def _damaged(problem: str) -> TensorwireError:
    return TensorwireError("MALFORMED_BODY", f"The WAV file {problem}.")


def _check_whole(job: Job, content: Array) -> None:
    """libsndfile would give the frames that are both there and counted, and no error."""
    at = 12
    while at + _CHUNK.size <= content.size:
        job.check()
        kind, length = _CHUNK.unpack_from(content.data, at)
        at += _CHUNK.size
        if kind == b"data":
            if (present := content.size - at) < length < _UNKNOWN_LENGTH:
                raise _damaged(f"is cut short: it promises {length} bytes, but {present} follow")
            rest = content[at + length :]
            is_padding = length > 0 and not rest.any()
            if not (is_padding or _AFTER_SOUND.match(rest.data)):
                raise _damaged(
                    f"counts {length} bytes of sound, but {present} follow, as when a recording "
                    "was not closed; save it again"
                )
            return
        at += length + length % 2
    raise _damaged("is damaged or cut short: it has no sound")


def read(job: Job, content: Array) -> tuple[Array, int]:
    """The samples, as `[frames, channels]`, and the frames in a second."""
    import soundfile

    _check_whole(job, content)
    job.reserve(content.size)
    try:
        with soundfile.SoundFile(io.BytesIO(content.data)) as sound:
            count = sound.frames * sound.channels
            job.expect(_WORK_PER_SAMPLE * count, 0)
            job.reserve(FLOAT32.itemsize * count)
            samples = job.empty((sound.frames, sound.channels), FLOAT32)
            step = _BLOCK_SAMPLES // sound.channels
            for start in range(0, sound.frames, step):
                job.check()
                block = samples[start : start + step]
                if len(sound.read(len(block), out=block)) < len(block):
                    raise _damaged("is cut short")
            return samples, sound.samplerate
    except soundfile.LibsndfileError as error:
        raise _damaged(f"cannot be read: {error.error_string.rstrip('.')}") from None

"""A lone result as a PNG file."""

from collections.abc import Mapping

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import BOOL, DTYPE_NAMES, UINT8, UINT16
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError
from tensorwire.formats.reply import Piece, Reply
from tensorwire.request.fields import invalid_request
from tensorwire.request.images import WatchedFile

# zlib's default takes five times as long on a photo, for a file that is a tenth smaller.
_COMPRESSION = 1
# Pillow's own pixels, and a file that may be as large and is copied as it grows.
_COPIES = 5
_WORK_PER_BYTE = 500


def _pixels(image: Array) -> Array:
    if image.dtype not in (BOOL, UINT8, UINT16):
        detail = (
            f"A PNG file holds uint8, uint16 or bool, not {DTYPE_NAMES[image.dtype]}. For values "
            "from 0 to 1, write (255 * x).round().astype(np.uint8)."
        )
        raise TensorwireError("DTYPE_MISMATCH", detail, "/encoding")
    channels = image.shape[2] if image.ndim == 3 else 1
    if image.ndim not in (2, 3) or not image.size or channels > 4:
        detail = (
            "A PNG file holds [height, width], or [height, width, channels] with 1 to 4 channels, "
            f"not {list(image.shape)}."
        )
        raise TensorwireError("SHAPE_MISMATCH", detail, "/encoding")
    if channels == 1:
        return image.reshape(image.shape[:2])
    if image.dtype == UINT8:
        return image
    # A 16-bit grey file is read as three equal channels.
    if channels == 3 and (image == image[..., :1]).all():
        return image[..., 0]
    detail = f"A PNG file of {DTYPE_NAMES[image.dtype]} must be grey; cast colours to uint8."
    raise TensorwireError("DTYPE_MISMATCH", detail, "/encoding")


def write(job: Job, tensors: Mapping[str, Array]) -> list[Piece]:
    from PIL import Image

    if len(tensors) != 1:
        detail = f"A PNG file holds one image, not {len(tensors)}; name one in outputs."
        raise invalid_request(detail, "/encoding")
    (image,) = tensors.values()
    job.expect(_WORK_PER_BYTE * image.nbytes, 0)
    job.reserve(_COPIES * image.nbytes)
    file = WatchedFile(job)
    Image.fromarray(_pixels(image)).save(file, "PNG", compress_level=_COMPRESSION)
    return [file.getbuffer()]


def reply(job: Job, tensors: Mapping[str, Array]) -> Reply:
    disposition = (b"content-disposition", b'attachment; filename="result.png"')
    return Reply("image/png", write(job, tensors), (disposition,))

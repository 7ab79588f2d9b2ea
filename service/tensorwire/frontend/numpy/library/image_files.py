"""Images that a program is given as the bytes of their files."""

from typing import cast, get_args

from tensorwire.core.dtypes import DTYPE_NAMES, UINT8
from tensorwire.errors import TensorwireError
from tensorwire.frontend.numpy import conversions
from tensorwire.frontend.numpy.library.images import family
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, new_array
from tensorwire.ir.tracer import NotTraceableError
from tensorwire.ops.signal.image_files import DecodeImage
from tensorwire.request.images import ImageFile, Mode


@family.add("decode_image")
def decode_image(raw: Tensor, mode: str = "RGB") -> Tensor:
    if mode not in get_args(Mode):
        raise invalid_program(f"decode_image's mode must be one of {', '.join(get_args(Mode))}.")
    raw = conversions.converted(raw, UINT8) if raw.untyped else raw
    if raw.dtype != UINT8 or raw.ndim != 1:
        detail = (
            f"decode_image takes a file's bytes as a uint8 vector, not {DTYPE_NAMES[raw.dtype]} "
            f"{list(raw.shape)}. An image that is sent as a file is decoded already."
        )
        raise TensorwireError("DTYPE_MISMATCH" if raw.ndim == 1 else "SHAPE_MISMATCH", detail)
    if not session().eager:
        raise NotTraceableError("an image's size depends on its bytes")
    image, known = ImageFile(session().tracer.job, raw.array()), cast("Mode", mode)
    dtype, shape = image.spec(known)
    step = DecodeImage(
        mode=known,
        shape=shape,
        is_deep=dtype != UINT8,
        scratch_bytes=image.scratch_bytes,
        work=image.work,
    )
    session().count_step()
    return new_array(session().apply(step, raw.value))

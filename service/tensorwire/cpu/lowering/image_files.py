"""Lowers the decoding of an image's file."""

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec
from tensorwire.cpu.kernel import Kernel
from tensorwire.cpu.lowering.table import lowers
from tensorwire.ops.signal.image_files import DecodeImage
from tensorwire.request.images import ImageFile


@lowers(DecodeImage)
def _decode_image(op: DecodeImage, raw: TensorSpec) -> Kernel:
    def fill(job: Job, out: Array, raw: Array) -> None:
        ImageFile(job, raw).decode(out, op.mode)

    return Kernel(fill, scratch_bytes=op.scratch_bytes, work=op.work)

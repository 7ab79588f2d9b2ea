"""Functions for images and for what detectors find in them."""

from tensorwire.frontend.numpy.library.registry import Family, Ints
from tensorwire.frontend.numpy.promotion import compute
from tensorwire.frontend.numpy.tensors import Tensor

family = Family("Images")


@family.add("resize_image")
def resize_image(x: Tensor, size: Ints, mode: str = "linear", antialias: bool = False) -> Tensor:
    return compute("resize_image", x, size=size, mode=mode, antialias=antialias)


@family.add("non_max_suppression")
def non_max_suppression(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    return compute("non_max_suppression", boxes, scores, iou_threshold=iou_threshold)

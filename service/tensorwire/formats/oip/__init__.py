"""The Open Inference Protocol's request and response, with Triton's binary extension."""

from tensorwire.formats.oip.envelope import HEADER_LENGTH, PIPELINE, VERSION
from tensorwire.formats.oip.request import Inference

__all__ = ["HEADER_LENGTH", "PIPELINE", "VERSION", "Inference"]

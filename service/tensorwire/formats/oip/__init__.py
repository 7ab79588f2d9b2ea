"""The Open Inference Protocol's request and response, with Triton's binary extension."""

from tensorwire.formats.oip.envelope import (
    EVALUATE,
    HEADER_LENGTH,
    PIPELINE,
    RECIPE_MODELS,
    VERSION,
)
from tensorwire.formats.oip.request import Inference

__all__ = ["EVALUATE", "HEADER_LENGTH", "PIPELINE", "RECIPE_MODELS", "VERSION", "Inference"]

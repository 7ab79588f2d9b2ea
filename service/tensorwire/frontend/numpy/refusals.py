"""The refusals that are particular to programs."""

from tensorwire.errors import TensorwireError


def invalid_program(detail: str) -> TensorwireError:
    return TensorwireError("INVALID_PROGRAM", detail)


def too_large(detail: str, limit: int) -> TensorwireError:
    return TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": limit})


def wrong_shape(detail: str) -> TensorwireError:
    return TensorwireError("SHAPE_MISMATCH", detail)

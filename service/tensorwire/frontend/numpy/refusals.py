"""The refusals that are particular to programs."""

from tensorwire.errors import TensorwireError
from tensorwire.frontend import python


def invalid_program(detail: str) -> TensorwireError:
    return TensorwireError("INVALID_PROGRAM", detail)


def too_large(detail: str, limit: int) -> TensorwireError:
    return TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": limit})


def wrong_shape(detail: str) -> TensorwireError:
    return TensorwireError("SHAPE_MISMATCH", detail)


def raises(kind: type[BaseException], detail: str) -> TensorwireError:
    """For what Python would refuse too, so that a program may catch it."""
    return python.stands_for(invalid_program(detail), kind)

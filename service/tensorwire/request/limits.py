"""How much one request may hold."""

from tensorwire.errors import TensorwireError

MAX_TENSORS = 10_000
MAX_STEPS = 1_000
MAX_ARGUMENTS = 20_000
LONGEST_NAME = 128


def too_many(count: int, limit: int, things: str, pointer: str) -> TensorwireError:
    detail = f"A request may have {limit} {things}, not {count}; split it."
    return TensorwireError("LIMIT_EXCEEDED", detail, pointer, {"limit": limit, "got": count})


def check_count(count: int, limit: int, things: str, pointer: str) -> None:
    if count > limit:
        raise too_many(count, limit, things, pointer)

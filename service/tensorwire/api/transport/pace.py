"""How slowly a client may send or read before it is cut off."""

from tensorwire.errors import TensorwireError

# Without a least pace, a transfer could hold its memory for days.
LEAST_BYTES_PER_S = 32 << 10
# A body's beginning holds little, so it may come over the poorest link.
_LENIENT_BYTES = 1 << 20
_LENIENT_BYTES_PER_S = 1 << 10


class UploadPace:
    """Waiting for a body uses up credit, and its bytes earn that back, up to `patience_s`."""

    def __init__(self, patience_s: float) -> None:
        self._patience_s = self.credit_s = patience_s
        self._received = 0

    def note(self, nbytes: int, waited_s: float) -> None:
        self._received += nbytes
        rate = _LENIENT_BYTES_PER_S if self._received <= _LENIENT_BYTES else LEAST_BYTES_PER_S
        self.credit_s = min(self._patience_s, self.credit_s - waited_s + nbytes / rate)


def too_slow(patience_s: float) -> TensorwireError:
    detail = f"The body stalled for {patience_s:g} s, or came too slowly; send it again."
    return TensorwireError("REQUEST_TIMEOUT", detail)

"""What a program prints, logs and warns of, kept within what a reply may carry."""

MOST_LINES = 100
MOST_BYTES = 8 << 10
_CUT_SHORT = "(Further messages were dropped.)"


class Messages:
    def __init__(self) -> None:
        self._text = ""

    def write(self, text: str) -> None:
        # One character more than is ever shown tells that some were dropped.
        self._text += text[: max(0, MOST_BYTES + 1 - len(self._text))]

    def lines(self) -> list[str]:
        encoded = self._text.encode(errors="replace")
        lines = encoded.decode().removesuffix("\n").split("\n") if encoded else []
        if len(lines) <= MOST_LINES and len(encoded) <= MOST_BYTES:
            return lines
        start = encoded[: MOST_BYTES - len(_CUT_SHORT)].decode(errors="ignore")
        return [*start.removesuffix("\n").split("\n")[: MOST_LINES - 1], _CUT_SHORT]

"""What the command says when it cannot go on."""


class CallError(Exception):
    """A fault on this side of the wire, in a sentence for the user."""


def plain(text: str) -> str:
    """Text from a file, an argument or a server, made safe to show on a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

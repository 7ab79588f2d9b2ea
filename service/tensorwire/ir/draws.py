"""Random numbers in a graph with control flow. They come from a generator's own memory."""

from collections.abc import Sequence

from tensorwire.ir.control import Instruction


class Draw(Instruction):
    """One of NumPy's distributions in C. It takes a bit generator's address first."""

    function: str

    def spelled(self, arguments: Sequence[str]) -> str:
        return f"{self.function}({', '.join(arguments)})"


class SwapSpare(Instruction):
    """Normal numbers come in pairs. It takes the address at which the second waits, and a number
    to leave there, and gives the one that was there. NaN stands for none."""

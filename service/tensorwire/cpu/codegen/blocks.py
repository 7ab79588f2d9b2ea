"""The text of a function's body: its instructions, and the jumps between its blocks."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tensorwire.cpu.codegen.values import Elements

# A number, a value of one lane, or the name of one, such as `%v7`.
Scalar: TypeAlias = Elements | str | int


class LoopLabels(NamedTuple):
    """A jump to `again` is a `continue`, and one to `done` is a `break`."""

    again: str
    done: str


class Blocks:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self._end_of_if = -1

    def _new_name(self) -> str:
        return f"%v{next(self._numbers)}"

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        """An instruction with a result. Returns the result's name."""
        name = self._new_name()
        self._lines.append(f"{name} = {instruction}")
        return name

    def _labels(self, count: int) -> list[str]:
        return [f"b{next(self._numbers)}" for _ in range(count)]

    def _end_block(self, last_instruction: str, next_label: str | None = None) -> None:
        """Without a label, what is written next is never reached."""
        self.do(last_instruction)
        self.do(f"{next_label or self._labels(1)[0]}:")

    def jump(self, label: str, then_enter: str | None = None) -> None:
        self._end_block(f"br label %{label}", then_enter)

    @contextlib.contextmanager
    def if_(self, condition: Scalar) -> Iterator[None]:
        inside, after = self._labels(2)
        self._end_block(f"br i1 {condition}, label %{inside}, label %{after}", inside)
        yield
        self.jump(after, then_enter=after)
        self._end_of_if = len(self._lines)

    @contextlib.contextmanager
    def else_(self) -> Iterator[None]:
        """For the `if_` that has just ended, whose last jump is now made to skip this too."""
        assert self._end_of_if == len(self._lines)
        (after,) = self._labels(1)
        self._lines[-2] = f"br label %{after}"
        yield
        self.jump(after, then_enter=after)

    @contextlib.contextmanager
    def repeat(self, while_: Callable[[], Scalar] = lambda: "true") -> Iterator[LoopLabels]:
        """A loop that is tested after each round. To test before the first, put it in an `if_`."""
        start, test, done = self._labels(3)
        self.jump(start, then_enter=start)
        yield LoopLabels(test, done)
        self.jump(test, then_enter=test)
        self._end_block(f"br i1 {while_()}, label %{start}, label %{done}", done)

    def cases(self, value: Scalar, choices: Sequence[int]) -> Iterator[int]:
        """A switch on an int64 that is one of `choices`. The loop's body writes each case."""
        *labels, after = self._labels(len(choices) + 1)
        table = " ".join(map("i64 {}, label %{}".format, choices, labels))
        self._end_block(f"switch i64 {value}, label %{labels[-1]} [{table}]", labels[0])
        for choice, following in zip(choices, [*labels[1:], after], strict=True):
            yield choice
            self.jump(after, then_enter=following)

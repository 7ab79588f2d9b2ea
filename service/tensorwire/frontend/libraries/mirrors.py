"""Tensors of which the helper keeps a copy, and which must therefore be kept in step."""

import weakref
from collections.abc import Hashable, Iterable

from tensorwire.frontend.numpy.cells import Cell
from tensorwire.frontend.numpy.tensors import Tensor


def _key(tensor: Tensor) -> Hashable:
    return id(tensor.cell), id(tensor.lenses), tensor.locked


class _Mirror:
    """It does not keep its tensor's cell alive: when that goes, so may the helper's copy."""

    def __init__(self, tensor: Tensor, cell: "weakref.ref[Cell]") -> None:
        self.cell, self.key = cell, _key(tensor)
        self.lenses, self.locked = tensor.lenses, tensor.locked
        self.last_value = tensor.cell.value

    def fits(self, tensor: Tensor) -> bool:
        """A list with no dtype may have turned into floats, which the helper's copy cannot."""
        return self.cell() is tensor.cell and tensor.cell.value.spec == self.last_value.spec

    def tensor(self) -> Tensor:
        """The helper may speak of one whose cell has only just gone."""
        return Tensor(self.cell() or Cell(self.last_value, False), self.lenses, locked=self.locked)


class Mirrors:
    def __init__(self, released: list[int]) -> None:
        self._released = released
        self._by_number: dict[int, _Mirror] = {}
        self._numbers: dict[Hashable, int] = {}
        # Those that the program has changed since the last message.
        self.changed: dict[int, Tensor] = {}
        # Large ones that no object needs, and which the helper keeps in case they come again.
        self.cached: set[int] = set()

    def __contains__(self, number: int) -> bool:
        return number in self._by_number

    def __getitem__(self, number: int) -> Tensor:
        return self._by_number[number].tensor()

    def number_of(self, tensor: Tensor) -> int | None:
        number = self._numbers.get(_key(tensor)) if tensor.cell.watchers else None
        return number if number and self._by_number[number].fits(tensor) else None

    def add(self, number: int, tensor: Tensor) -> None:
        released, changed, cell = self._released, self.changed, tensor.cell
        mirror = _Mirror(tensor, weakref.ref(cell, lambda _: released.append(number)))
        self._by_number[number], self._numbers[mirror.key] = mirror, number
        cell.watchers = cell.watchers or {}
        cell.watchers[number] = lambda: changed.__setitem__(number, mirror.tensor())

    def settle(self, number: int) -> None:
        """Both copies are the same again."""
        if (tensor := self.changed.pop(number, None)) is not None:
            self._by_number[number].last_value = tensor.cell.value

    def forget(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if mirror := self._by_number.pop(number, None):
                self.cached.discard(number)
                self.changed.pop(number, None)
                if self._numbers.get(mirror.key) == number:
                    del self._numbers[mirror.key]
                if (cell := mirror.cell()) and cell.watchers:
                    del cell.watchers[number]

    def close(self) -> None:
        self.forget(list(self._by_number))

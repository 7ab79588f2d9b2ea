"""A program's handle on a function, class or object that lives in its helper process."""

from collections.abc import Iterator
from typing import Any

from tensorwire.frontend import python
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session


def operate(name: str, *operands: Any) -> Any:
    """One of the helper's `OPERATIONS`."""
    return session().libraries.request("operation", name, operands, {})


class LibraryObject:
    """It is found by a name in the table, so that all runs share it. Its subclasses are one run's.

    The special methods are for Python's own functions. A program's operators go to the host.
    """

    __slots__ = ("name", "traits")

    def __init__(self, name: str, traits: str) -> None:
        self.name = name
        self.traits = traits.split()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return session().run.host.call(self, args, kwargs)

    def __eq__(self, other: object) -> bool:
        is_named = type(self) is type(other) is LibraryObject
        return self is other or (is_named and self.name == other.name)  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash(self.name) if type(self) is LibraryObject else id(self)

    def __bool__(self) -> bool:
        return type(self) is not HeldObject or operate("bool", self)

    def __len__(self) -> int:
        return int(operate("len", self))

    def __iter__(self) -> Iterator[Any]:
        if "sized" in self.traits:
            return iter(list(operate("list", self)))
        return items_of(operate("iter", self))

    def __reversed__(self) -> Iterator[Any]:
        items: list[Any] = operate("list", self)
        return iter(items[::-1])

    def __contains__(self, item: Any) -> bool:
        return bool(operate("contains", self, item))

    def __index__(self) -> int:
        return int(operate("index", self))

    def __int__(self) -> int:
        return int(operate("int", self))

    def __float__(self) -> float:
        return float(operate("float", self))

    def __complex__(self) -> complex:
        return complex(operate("complex", self))

    def __str__(self) -> str:
        return str(operate("str", self))

    def __repr__(self) -> str:
        return str(operate("repr", self))

    def __format__(self, spec: str) -> str:
        return str(operate("format", self, spec))

    def __enter__(self) -> Any:
        if "context" not in self.traits:
            raise python.failure(TypeError, f"'{self.name}' object is not a context manager")
        return operate("enter", self)

    def __exit__(self, *_: Any) -> None:
        operate("exit", self)


class HeldObject(LibraryObject):
    """The helper keeps it under a number for as long as this lives. Its name is its class's."""

    __slots__ = ("_released", "number")

    def __init__(self, name: str, traits: str, number: int, released: list[int]) -> None:
        super().__init__(name, traits)
        self.number, self._released = number, released

    def __del__(self) -> None:
        self._released.append(self.number)

    # As a key, a fraction or a decimal is its value.
    def __eq__(self, other: object) -> bool:
        return self is other or ("number" in self.traits and bool(operate("eq", self, other)))

    def __hash__(self) -> int:
        return int(operate("hash", self)) if "number" in self.traits else id(self)

    # Without these, `math` would round it to a float first.
    def __ceil__(self) -> Any:
        return operate("ceil", self)

    def __floor__(self) -> Any:
        return operate("floor", self)

    def __trunc__(self) -> Any:
        return operate("trunc", self)


class BoundMethod(LibraryObject):
    __slots__ = ("holder",)

    def __init__(self, holder: LibraryObject, name: str) -> None:
        super().__init__(name, "callable")
        self.holder = holder


class ClassOf(LibraryObject):
    """What `type` gives. Messages ask for that too, so the helper is not asked yet."""

    __slots__ = ("instance",)

    def __init__(self, instance: LibraryObject) -> None:
        name = instance.name if type(instance) is HeldObject else "function"
        super().__init__(name, "callable class")
        self.instance = instance


def items_of(iterator: Any) -> Iterator[Any]:
    if not isinstance(iterator, LibraryObject):
        yield from iterator
        return
    while step := operate("next", iterator):
        yield step[0]


def as_array(value: Any) -> Any:
    """A matrix, a masked array or a polynomial as a tensor. Any other value stays as it is."""
    is_array = isinstance(value, HeldObject) and "array" in value.traits
    return operate("as array", value) if is_array else value


def as_output(value: Any) -> Any:
    """A result with fields gives several outputs."""
    if not isinstance(value, HeldObject):
        return value
    if "tuple" in value.traits:
        return tuple(value)
    if "dict" in value.traits:
        return operate("fields", value)
    if isinstance(array := as_array(value), HeldObject):
        advice = (
            "its .toarray()" if "sparse" in value.traits else "those of its parts that you need"
        )
        raise invalid_program(f"A {value.name[:48]} cannot be an output; give {advice}.")
    return array

"""What the interpreter asks of whoever runs it, and what it shows them in return.

A value is foreign if its type is not exactly one of the interpreter's. The host gives foreign
values their meaning. They also implement, as far as they have them, Python's real `__bool__`,
`__index__`, `__float__`, `__len__`, `__iter__`, `__reversed__`, `__contains__`, `__hash__`,
`__eq__`, `__format__`, `__str__`, `__repr__`, `__enter__` and `__exit__`.

A `TensorwireError` from the host can be caught by the program only if `stands_for` has named its
exception. Any other exception from one of these methods ends the run, and comes out unchanged.
"""

import ast
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from tensorwire.errors import TensorwireError

Node = ast.stmt | ast.expr
# The class of an operator's node, such as `ast.Add`, `ast.USub` or `ast.Lt`.
Operator = type[ast.AST]
NEVER = sys.maxsize


class Frame(Protocol):
    """The variables that one call, or the top level, can see."""

    def __getitem__(self, name: str) -> Any:
        """A local, a cell, a global or a builtin. It raises `KeyError` if there is none."""

    def __contains__(self, name: str) -> bool:
        """Whether a variable of this name has a value. Builtins do not count."""

    def is_local(self, name: str) -> bool:
        """Whether the name is this call's own, so that no other function can change it."""

    def home(self, name: str) -> object:
        """What holds the variable. Two frames share a variable if they give the same object."""

    def __setitem__(self, name: str, value: Any) -> None: ...

    def evaluate(self, node: ast.expr) -> Any:
        """The value of an expression of this frame's own function."""

    def execute(self, node: ast.stmt) -> "Jump | None":
        """Run a statement of this frame's own function, and say whether it jumped."""


class Jump(NamedTuple):
    """How a loop or a statement ended. Only `return` has a value."""

    kind: Literal["exhausted", "break", "continue", "return"]
    value: Any = None


class Host(ABC):
    """Before each call, `Run.node` is the part of the text that asks."""

    # Whether to call `after_statement`.
    watches_statements = False
    # How many rounds a loop makes, over all the times that it starts, before `run_loop` is asked.
    rounds_before_offer = NEVER
    # How many calls of each function `run_call` may decline before it is no longer asked.
    calls_to_offer = 0
    # How much it can spare for memory that is only guessed at, which saves counting it.
    spare_bytes = 0

    @abstractmethod
    def poll(self) -> None:
        """Called about every millisecond. Raise to end the run."""

    @abstractmethod
    def reserve(self, nbytes: int) -> None:
        """The most that the program's own values have held grows by this much. Raise to refuse."""

    @abstractmethod
    def write(self, text: str) -> None:
        """Take output of `print`, `logging` or `warnings`. Its lines end in a newline."""

    @abstractmethod
    def blame(self, error: TensorwireError, node: Node) -> TensorwireError:
        """Add this place to the error that ends the run, unless it names one already."""

    @abstractmethod
    def look_up(self, name: str, visible: Iterable[str]) -> Any:
        """The meaning of a name that is neither bound nor a builtin. `visible` is for advice."""

    @abstractmethod
    def module(self, name: str) -> Any | None:
        """The module with this dotted name, or None if it is not here."""

    @abstractmethod
    def public_names(self, module: Any) -> Mapping[str, Any]:
        """What `from module import *` binds."""

    @abstractmethod
    def unary(self, op: Operator, value: Any) -> Any: ...

    @abstractmethod
    def binary(self, op: Operator, left: Any, right: Any) -> Any:
        """Arithmetic or a comparison. It may give `NotImplemented`, as a method would."""

    @abstractmethod
    def in_place(self, op: Operator, target: Any, value: Any) -> Any:
        """What `target` is bound to after `target += value`, where either may be the foreign one.

        After `NotImplemented`, a list is extended as in Python, and for the rest `binary` is asked.
        """

    def identical(self, left: Any, right: Any) -> bool:
        """`left is right`, where one is foreign and the other is foreign, True or False."""
        return left is right

    @abstractmethod
    def get_item(self, holder: Any, index: Any) -> Any: ...

    @abstractmethod
    def set_item(self, holder: Any, index: Any, value: Any) -> None: ...

    @abstractmethod
    def delete_item(self, holder: Any, index: Any) -> None: ...

    @abstractmethod
    def update_item(
        self, holder: Any, index: Any, op: Operator, operand: Callable[[], Any]
    ) -> None:
        """`holder[index] += operand()`. Read the item first, since `operand` may change it."""

    @abstractmethod
    def get_attribute(self, holder: Any, name: str) -> Any:
        """For `hasattr` to be false, the error must stand for `AttributeError`."""

    @abstractmethod
    def set_attribute(self, holder: Any, name: str, value: Any) -> None: ...

    @abstractmethod
    def call(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any: ...

    def is_callable(self, value: Any) -> bool:
        return callable(value)

    @abstractmethod
    def type_of(self, value: Any) -> Any:
        """A foreign class, or a real one that the value claims, such as `float`."""

    @abstractmethod
    def is_instance(self, value: Any, cls: Any) -> bool:
        """The value or the class is foreign. Tuples and unions are already taken apart.

        The classes of `numbers` and `collections.abc` come as the real ones.
        """

    @abstractmethod
    def is_subclass(self, cls: Any, base: Any) -> bool: ...

    @abstractmethod
    def copy(self, value: Any, deep: bool) -> Any: ...

    def builtin(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """First refusal on a call with a foreign argument or item, or with an unknown keyword.

        `name` is one of abs, round, int, float, bool, complex, divmod, len, min, max, sum, any
        and all, or such as "math.sqrt". Give `NotImplemented` to have it done as Python does.

        An iterator is offered when its first foreign item turns up, as an iterator of what is
        left, with the result so far as its first item or as `start`. To decline, leave it unread.
        """
        return NotImplemented

    def before_try(self) -> None:
        """What follows may have its errors caught, so whatever earlier can fail must fail now."""
        return None

    def before_clock(self) -> None:
        """The program is about to read a clock, so its results may differ from run to run."""
        return None

    def after_statement(self, node: ast.stmt, frame: Frame, value: Any) -> None:
        """Follows each assignment, and each expression statement or `return`, with its value."""
        return None

    def run_loop(
        self, loop: ast.For | ast.While, frame: Frame, iterator: Iterator[Any] | None
    ) -> Jump | int:
        """At the top of a round, before its item is taken or its condition is tested.

        Finish the loop, apart from its `else`, and say how it ended. Or decline, with the number
        of rounds after which to be asked again. A comprehension comes as the `for` that it means.
        """
        return NEVER

    def run_call(self, function: Any, args: Sequence[Any]) -> Jump | None:
        """Before a function's body, with a value for each parameter. Make the call, or decline."""
        return None

    def after_call(self, function: Any) -> None:
        """A call that `run_call` declined has returned."""
        return None

"""What the libraries see of a program's own functions and objects."""

import inspect
from collections.abc import Callable
from typing import Any

# It takes what to do, the program's value, and the arguments.
AskProgram = Callable[[str, Any, Any, Any], Any]


class ProgramObject:
    """Its public attributes are asked for, so that it can act as an operator or a distribution."""

    def __init__(self, ask: AskProgram, attributes: list[str]) -> None:
        self._ask, self._attributes = ask, attributes

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._attributes:
            raise AttributeError(f"The program's object has no attribute {name!r}")
        return self._ask("attribute", self, [name], {})


class ProgramFunction(ProgramObject):
    def __init__(
        self, ask: AskProgram, attributes: list[str], name: str, parameters: list[Any] | None
    ) -> None:
        super().__init__(ask, attributes)
        self.__name__ = name
        self._parameters = parameters

    @property
    def __signature__(self) -> inspect.Signature | None:
        """`curve_fit` counts the parameters, and others look for one by its name."""
        if self._parameters is None:
            return None
        empty = inspect.Parameter.empty
        return inspect.Signature(
            [
                inspect.Parameter(name, kind, default=None if has_default else empty)
                for name, kind, has_default in self._parameters
            ]
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._ask("call", self, args, kwargs)

"""What the libraries see of a program's own functions and objects."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from tensorwire.library_host.pure_functions import DeclinedError

# Translating a function again is worth it if it then serves this many calls.
_CALLS_PER_TRANSLATION = 2
_FREE_TRANSLATIONS = 8


class Program(Protocol):
    # It grows whenever the interpreter has run, and so may have changed what a function reads.
    epoch: int
    # How many pure functions are being evaluated.
    pure_depth: int

    # What they have appended to the program's lists, which counts only once they have all ended.
    logged: list[tuple[int, Any]]

    def commit_logged(self) -> None: ...

    def ask(self, action: str, holder: Any, args: Any, kwargs: Any) -> Any: ...

    def may_be_outdated(self, value: Any) -> bool:
        """Whether it is a copy of a list or a dict, which the program may have changed since."""


class ProgramObject:
    """Its public attributes are asked for, so that it can act as an operator or a distribution."""

    def __init__(self, program: Program, attributes: list[str]) -> None:
        self._program, self._attributes = program, attributes

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._attributes:
            raise AttributeError(f"The program's object has no attribute {name!r}")
        return self._program.ask("attribute", self, [name], {})


class ProgramFunction(ProgramObject):
    """`pure` does what the function does, without the interpreter."""

    def __init__(
        self,
        program: Program,
        attributes: list[str],
        name: str,
        parameters: list[Any] | None,
        pure: Callable[..., Any] | None,
    ) -> None:
        super().__init__(program, attributes)
        self.__name__ = name
        self._parameters, self._pure, self._epoch = parameters, pure, program.epoch
        self._credit = _FREE_TRANSLATIONS * _CALLS_PER_TRANSLATION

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

    def _translate_again(self, given: Iterable[Any]) -> None:
        program = self._program
        self._credit -= _CALLS_PER_TRANSLATION
        gives_up = any(map(program.may_be_outdated, given)) or self._credit < 0
        self._pure = None if gives_up else program.ask("translate", self, (), {})
        self._epoch = program.epoch

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        program = self._program
        if self._epoch != program.epoch and self._pure:
            self._translate_again((*args, *kwargs.values()))
        if pure := self._pure:
            self._credit += 1
            program.pure_depth += 1
            logged = program.logged
            logged_before = len(logged)
            try:
                result = pure(*args, **kwargs)
            except (Exception, DeclinedError):
                pure = self._pure = None
                del logged[logged_before:]
            finally:
                program.pure_depth -= 1
        if not pure:
            return program.ask("call", self, args, kwargs)
        if logged and not program.pure_depth:
            program.commit_logged()
        return result

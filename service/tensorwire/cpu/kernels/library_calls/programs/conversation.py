"""A helper's life: it answers one program's calls, and calls that program back."""

import array
import builtins
import io
import os
import socket
import sys
import warnings
from typing import Any, NoReturn

import numpy as np

from tensorwire.cpu.kernels.library_calls.programs import (
    access,
    arguments,
    names,
    operations,
    pure_functions,
    wire,
)
from tensorwire.cpu.kernels.library_calls.programs.access import RefusalError
from tensorwire.cpu.kernels.library_calls.programs.integers import without_wrapping
from tensorwire.cpu.kernels.library_calls.programs.stand_ins import ProgramFunction, ProgramObject
from tensorwire.cpu.kernels.library_calls.programs.values import Values
from tensorwire.cpu.kernels.library_calls.programs.wire import Message

_FIRST_READ_BYTES = 1 << 12
_ONE_DESCRIPTOR = socket.CMSG_SPACE(array.array("i").itemsize)
# What pure functions append waits for the next message, up to this.
_MOST_LOGGED, _MOST_LOGGED_BYTES = 1 << 12, 1 << 20
_MOST_WARNINGS = 100
_LONGEST_TEXT = 1 << 12
_MOST_PRINTED = 1 << 14
# On an exception that stands for one of the program's: the number under which that is kept.
_RAISED_BY_PROGRAM = "program_exception"


class _Printed(io.StringIO):
    def write(self, text: str) -> int:
        return super().write(text) if self.tell() < _MOST_PRINTED else len(text)


def _ancestry(kind: type) -> list[str]:
    return [cls.__name__ for cls in kind.__mro__]


def _plain(text: Any) -> str:
    return str(text)[:_LONGEST_TEXT].encode(errors="replace").decode()


def _reports_success(result: Any) -> bool:
    """Whether the result itself says how the search went."""
    parts = (result, *result) if type(result) is tuple else (result,)
    has_say = (hasattr(each, "success") or hasattr(each, "converged") for each in parts)
    return any(has_say)


def _exception(ancestry: list[str], message: str, number: int) -> BaseException:
    """The nearest that the library could be catching."""
    known = (getattr(builtins, name, getattr(np.linalg, name, None)) for name in ancestry)
    kind = next(
        each for each in known if isinstance(each, type) and issubclass(each, BaseException)
    )
    error = kind.__new__(kind)
    error.args = (message,)
    setattr(error, _RAISED_BY_PROGRAM, number)
    return error


class Conversation:
    _line: socket.socket

    def __init__(self) -> None:
        self._values = values = Values()
        values.readers |= {
            "program's object": lambda attributes: ProgramObject(self, attributes),
            "program's function": lambda attributes, name, parameters, pure: ProgramFunction(
                self, attributes, name, parameters, values.decode(pure)
            ),
            "pure": lambda functions, constants: pure_functions.build(
                functions, [*map(values.decode, constants)], self.logged
            ),
        }
        self.epoch = self.pure_depth = 0
        self.logged: list[tuple[int, Any]] = []
        self._logged_items: list[Any] = []
        self._warnings: dict[tuple[type, str], None] = {}
        self._printed = _Printed()
        self._module_count = 0
        # Whether a sparse matrix's indices may have been changed by hand.
        self._doubts_indices = False

    def _note_warning(self, message: Any, category: type, *_: Any, **__: Any) -> None:
        if len(self._warnings) < _MOST_WARNINGS:
            self._warnings[category, _plain(message)] = None

    def may_be_outdated(self, value: Any) -> bool:
        if type(value) is tuple:
            return any(map(self.may_be_outdated, value))
        return type(value) in (list, dict, set) and self._values.is_lent(value)

    def commit_logged(self) -> None:
        """Each is written now, since the library may use its arrays again."""
        values, logged = self._values, self.logged.copy()
        self.logged.clear()
        self._logged_items += [(log, values.encode(item)) for log, item in logged]
        if (
            len(self._logged_items) > _MOST_LOGGED
            or values.large
            or len(values.outgoing) > _MOST_LOGGED_BYTES
        ):
            self.ask("flush", None, (), {})

    def _receive(self) -> Message:
        start, attached, _, _ = self._line.recvmsg(_FIRST_READ_BYTES, _ONE_DESCRIPTOR)
        if len(start) < wire.HEADER.size:
            os._exit(0)
        text_bytes, array_bytes = wire.HEADER.unpack_from(start)
        body = start[wire.HEADER.size :]
        while (missing := text_bytes + array_bytes - len(body)) > 0:
            body += self._line.recv(missing, socket.MSG_WAITALL) or os._exit(0)
        values = self._values
        message = values.unpack(body, text_bytes)
        if attached:
            values.map_file(message["file"], array.array("i", attached[0][2])[0])
        for number, elements in message.get("updates", ()):
            values.update(number, elements)
            self._doubts_indices = True
        if "global" in message:
            values.install_global(*message["global"])
        values.generators.follow(message.get("drawn", ()))
        if "modes" in message:
            np.seterr(**message["modes"])
        return message

    def _send(self, message: Message) -> None:
        values = self._values
        if self._printed.tell():
            message["printed"] = _plain(self._printed.getvalue())
            self._printed.seek(0)
            self._printed.truncate()
        if len(sys.modules) != self._module_count:
            message["modules"] = list(sys.modules)[self._module_count :]
            self._module_count = len(sys.modules)
        if self._logged_items:
            message["logged"], self._logged_items = self._logged_items, []
        if values.unmapped:
            message["unmapped"], values.unmapped[:] = values.unmapped.copy(), []
        large, values.large = values.large, []
        if large:
            message["large"] = [(wire.name_of(each.dtype), each.shape) for each in large]
        self._line.sendall(values.pack(message))
        if large and not self._line.recv(1):
            os._exit(0)
        for each in large:
            self._line.sendall(np.ascontiguousarray(each).reshape(-1).view(np.uint8).data)

    def _note_draws(self, message: Message) -> None:
        if self._values.generators and (drawn := self._values.generators.changes()):
            message["drawn"] = drawn

    def _rehearse(self) -> None:
        """While no request is waiting, copy the pages that any call will write."""
        values = self._values
        lent = ["lent", 1, values.write_small_array(np.ones(2))]
        call: Any = ["name", "numpy.polyval"], [lent, ["held", 1]], {}
        packed = values.pack({"call": call})
        message = values.unpack(packed[wire.HEADER.size :], wire.HEADER.unpack_from(packed)[0])
        values.pack(self._outcome(message) | values.settle_loans())
        values.lent, values.met = [], []

    def serve(self, line: socket.socket) -> NoReturn:
        self._line, sys.stdout = line, self._printed
        warnings.simplefilter("always")
        warnings.showwarning = self._note_warning
        self._rehearse()
        self._module_count = len(sys.modules)
        self._line.sendall(array.array("i", [os.getpid()]))
        while True:
            self._answer(self._receive())

    def _answer(self, message: Message) -> None:
        values = self._values
        self.epoch += 1
        outer = values.lent, values.met, self._warnings
        values.lent, values.met, self._warnings = [], [], {}
        reply = self._outcome(message)
        if self._warnings:
            reply["warnings"] = [(_ancestry(kind), text) for kind, text in self._warnings]
        self._note_draws(reply)
        if values.lent or values.met:
            reply |= values.settle_loans()
        self._send(reply)
        values.lent, values.met, self._warnings = outer

    def _outcome(self, message: Message) -> Message:
        values, given, updates, changes_all = self._values, [], [], "updates" in message
        try:
            try:
                target = message["call"][0]
                try:
                    args, kwargs = values.arguments_in(message["call"])
                finally:
                    values.end_reading(message)
                self.epoch += "outdated" in message
                given = values.met.copy()
                result = self._call(target, args, kwargs)
                operation = target[1] if target[0] == "operation" else None
                changes_all |= result is None or operation in operations.CHANGING
                if result is None and args and not operation:
                    updates = values.new_items_of(args[target[0] == "method" and len(args) > 1])
                values.shares = operation in operations.SHARING
                reply = {"value": values.encode(result)}
                if self._warnings and _reports_success(result):
                    reply["reports_success"] = True
            except (MemoryError, RecursionError):
                raise RefusalError("LIMIT_EXCEEDED", "") from None
            except (Exception, SystemExit, KeyboardInterrupt) as error:
                number = getattr(error, _RAISED_BY_PROGRAM, None)
                reply = {"error": [_ancestry(type(error)), _plain(error), number]}
            finally:
                values.shares = False
        except RefusalError as refusal:
            return {"refusal": refusal.args}
        if values.met or changes_all:
            updates += values.changes(changes_all, given)
        if updates:
            reply["updates"] = updates
        return reply

    def _call(self, target: list[Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        """A method's object, or an object that is called, is the first of the arguments."""
        how, name = target
        if how == "operation":
            return self._operate(name, args, kwargs)
        self._check_sparse()
        if how == "name":
            function, skipped = access.find(name), 0
            name = ".".join(names.split(name)[1])
        else:
            function, skipped = access.attribute_of(args[0], name) if name else args[0], 1
            name = name or str(getattr(function, "__name__", "a call"))
        if not access.may_be_called(function):
            raise access.not_here(f"Calling the class {name[:48]}")
        screened = args[skipped:]
        arguments.screen(name, function, screened, kwargs)

        def run(positional: list[Any], named: dict[str, Any]) -> Any:
            if not skipped:
                return function(*positional, **named)
            receiver, *rest = positional
            return (getattr(receiver, target[1]) if target[1] else receiver)(*rest, **named)

        result = without_wrapping(name, run, args[:skipped] + screened, kwargs)
        if isinstance(function, type) and arguments.is_sparse(result):
            arguments.check_indices(result)
        return result

    def _operate(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        operation = operations.OPERATIONS[name]
        if name == "set attribute":
            self._doubts_indices = True
        elif name != "attribute":
            self._check_sparse()
        if name in operations.ARITHMETIC:
            return without_wrapping(name, lambda given, _: operation(*given), args, kwargs)
        return operation(*args, **kwargs)

    def _check_sparse(self) -> None:
        if self._doubts_indices:
            self._doubts_indices = False
            for matrix in filter(arguments.is_sparse, list(self._values.held.values())):
                arguments.check_indices(matrix)

    def ask(self, action: str, holder: Any, args: Any, kwargs: Any) -> Any:
        """Have the program "call" or "translate" its function, give an "attribute", or "flush"."""
        values, runs_program = self._values, action in ("call", "attribute")
        if runs_program and self.pure_depth:
            raise pure_functions.DeclinedError
        met, values.met, values.shares = values.met, [], True
        try:
            request = {"callback": values.call_of(action, [holder, *args], kwargs)}
            if updates := values.changes(of_all=False, of_unknown=()):
                request["updates"] = updates
        finally:
            values.met, values.shares = met, False
        self._note_draws(request)
        self._send(request)
        while "call" in (message := self._receive()):
            self._answer(message)
        self.epoch += runs_program
        try:
            if "raise" in message:
                raise _exception(*message["raise"])
            return values.decode(message["return" if runs_program else "translation"])
        finally:
            values.end_reading(message)

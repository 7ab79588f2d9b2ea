"""A helper's life: it answers one program's calls, and calls that program back."""

import array
import os
import select
import socket
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from tensorwire.library_host import operations, pure_functions, remarks, wire
from tensorwire.library_host.access import RefusalError
from tensorwire.library_host.calls import Caller
from tensorwire.library_host.stand_ins import ProgramFunction, ProgramObject
from tensorwire.library_host.values import Values
from tensorwire.library_host.waiting import spin_until_readable
from tensorwire.library_host.wire import Message

_FIRST_READ_BYTES = 1 << 12
# A request that was already waiting for this helper has spoken by then.
_IDLE_AFTER_MS = 2
_ONE_DESCRIPTOR = socket.CMSG_SPACE(array.array("i").itemsize)
# What pure functions append waits for the next message, up to this.
_MOST_LOGGED, _MOST_LOGGED_BYTES = 1 << 12, 1 << 20


def _is_view_of_object(result: Any, args: list[Any]) -> bool:
    """As `np.asarray` gives of a matrix, which the program has only a handle on."""
    if type(result) is not np.ndarray or not args or type(args[0]) is np.ndarray:
        return False
    return isinstance(args[0], np.ndarray | np.poly1d) and np.may_share_memory(result, args[0])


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
        self._caller = Caller(values.held.values())
        self._remarks = remarks.Remarks()
        self._module_count = 0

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
        spin_until_readable(self._line)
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
            self._caller.doubts_indices |= values.update(number, elements)
        if "global" in message:
            values.install_global(*message["global"])
        values.generators.follow(message.get("drawn", ()))
        if "modes" in message:
            np.seterr(**message["modes"])
        return message

    def _send(self, message: Message) -> None:
        values = self._values
        if printed := self._remarks.take_printed():
            message["printed"] = printed
        if len(sys.modules) != self._module_count:
            message["modules"] = list(sys.modules)[self._module_count :]
            self._module_count = len(sys.modules)
        if self._logged_items:
            message["logged"], self._logged_items = self._logged_items, []
        if values.unmapped:
            message["unmapped"], values.unmapped[:] = values.unmapped.copy(), []
        large, values.large = values.large, []
        if large:
            message["large"] = [(wire.name_of(x.dtype), x.shape, wire.order_of(x)) for x in large]
        self._line.sendall(values.pack(message))
        if large and not self._line.recv(1):
            os._exit(0)
        for each in large:
            self._line.sendall(each.ravel(wire.order_of(each)).view(np.uint8).data)

    def _note_draws(self, message: Message) -> None:
        if self._values.generators and (drawn := self._values.generators.changes()):
            message["drawn"] = drawn

    def _rehearse(self) -> None:
        """Copy the pages that any call will write."""
        values = self._values
        lent = ["lent", 1, values.write_small_array(np.ones(2))]
        call: Any = ["name", "numpy.polyval"], [lent, ["held", 1]], {}
        packed = values.pack({"call": call})
        message = values.unpack(packed[wire.HEADER.size :], wire.HEADER.unpack_from(packed)[0])
        values.pack(self._outcome(message) | values.settle_loans())
        values.lent, values.met = [], []

    def _while_idle(self, tasks: Iterable[Callable[[], None]]) -> None:
        (incoming := select.poll()).register(self._line, select.POLLIN)
        incoming.poll(_IDLE_AFTER_MS)
        for task in tasks:
            if incoming.poll(0):
                return
            task()

    def serve(self, line: socket.socket, rehearsals: Iterable[Callable[[], None]]) -> NoReturn:
        self._line = line
        self._remarks.listen()
        self._module_count = len(sys.modules)
        self._line.sendall(array.array("i", [os.getpid()]))
        self._while_idle([self._rehearse, *rehearsals])
        while True:
            self._answer(self._receive())

    def _answer(self, message: Message) -> None:
        values = self._values
        self.epoch += 1
        outer = values.lent, values.met, self._remarks.warnings
        values.lent, values.met, self._remarks.warnings = [], [], {}
        reply = self._outcome(message)
        if self._remarks.warnings:
            reply["warnings"] = self._remarks.describe_warnings()
        self._note_draws(reply)
        if values.lent or values.met:
            reply |= values.settle_loans()
        self._send(reply)
        values.lent, values.met, self._remarks.warnings = outer

    def _outcome(self, message: Message) -> Message:
        values, given, reply = self._values, [], dict[str, Any]()
        changes_all = "updates" in message
        try:
            (how, name), (args, kwargs) = message["call"][0], self._arguments_in(message)
            given = values.met.copy()
            result = self._caller.call(how, name, args, kwargs)
            changes_all |= result is None or (how == "operation" and name in operations.CHANGING)
            if result is None and args and how != "operation":
                reply["updates"] = values.new_items_of(args[how == "method" and len(args) > 1])
            is_part = how == "operation" and name in operations.SHARING
            values.shares = is_part or _is_view_of_object(result, args)
            reply["value"] = values.write_part(result) if is_part else values.encode(result)
            if self._remarks.warnings and remarks.reports_success(result):
                reply["reports_success"] = True
        except RefusalError as refusal:
            return {"refusal": refusal.args}
        except (MemoryError, RecursionError):
            return {"refusal": ["LIMIT_EXCEEDED", ""]}
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            reply = {"error": remarks.describe_error(error)}
        finally:
            values.shares = False
        if (values.met or changes_all) and (updates := values.changes(changes_all, given)):
            reply["updates"] = reply.get("updates", []) + updates
            self._caller.doubts_indices |= values.are_any_integers(updates)
        return reply

    def _arguments_in(self, message: Message) -> tuple[list[Any], dict[str, Any]]:
        try:
            return self._values.arguments_in(message["call"])
        finally:
            self._values.end_reading(message)
            # A list among them is one that a pure function appends to.
            self.epoch += "outdated" in message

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
                raise remarks.program_error(*message["raise"])
            return values.decode(message["return" if runs_program else "translation"])
        finally:
            values.end_reading(message)

"""One run's conversation with its helper process: calls go there, and callbacks come back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import orjson

from tensorwire.core.arrays import Array
from tensorwire.core.job import ProgramHelper
from tensorwire.core.shapes import TensorSpec, check_shape
from tensorwire.errors import TensorwireError
from tensorwire.frontend import python
from tensorwire.frontend.libraries import exceptions
from tensorwire.frontend.libraries.values import Draft, Values
from tensorwire.frontend.numpy.objects import Function
from tensorwire.frontend.numpy.refusals import invalid_program, too_large
from tensorwire.frontend.numpy.session import Session
from tensorwire.frontend.python.exceptions import catchable
from tensorwire.frontend.python.values.attributes import get_attribute
from tensorwire.ir.eager import EagerTracer
from tensorwire.ir.tracer import NotTraceableError
from tensorwire.library_host import names, wire
from tensorwire.library_host.wire import Message

_FIRST_READ_BYTES = 1 << 12
# What a byte of JSON may become as Python's objects.
_BYTES_PER_CHARACTER = 12
# A call takes about as long as this many of the interpreter's ticks.
_TICKS_PER_CALL = 64
_FLOAT_MODES = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}


class Link:
    """The helper is taken at the first call."""

    def __init__(self, current: Session, numpy_name: Callable[[Function], str | None]) -> None:
        self._session, self.numpy_name = current, numpy_name
        self._conversation: _Conversation | None = None
        # What the program has imported, which a helper had best start with.
        self.modules: set[str] = set()
        # The names that are known to be methods, each with the name of its object or class.
        self.methods: set[tuple[str, str]] = set()

    @property
    def is_open(self) -> bool:
        return self._conversation is not None

    def request(self, how: str, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """`how` is "name", "method" or "operation". A method's object is the first argument."""
        current = self._session
        if not current.eager:
            raise NotTraceableError("the program calls a function of SciPy's or NumPy's own")
        if self._conversation is None:
            self.modules.add(names.split(name)[0])
            self._conversation = _Conversation(current, self.modules, self.numpy_name)
        current.spend(_TICKS_PER_CALL)
        current.locate()
        return self._conversation.call(how, name, args, kwargs)

    def close(self) -> None:
        if conversation := self._conversation:
            self._conversation = None
            conversation.close()


class _Conversation:
    def __init__(
        self, current: Session, modules: set[str], numpy_name: Callable[[Function], str | None]
    ) -> None:
        assert current.eager
        self._session, self._run = current, current.run
        self._eager: EagerTracer = current.eager
        self._helper: ProgramHelper = self._eager.job.start_helper(modules, self._account)
        self._values = Values(current.run, self._eager, numpy_name)
        self._modes: Mapping[str, str] = {}
        # The exceptions that have left the program's callbacks during the present call.
        self._raised: list[BaseException] = []

    def close(self) -> None:
        self._helper.close()
        self._values.close()
        self._raised.clear()

    def _account(self, nbytes: int) -> None:
        self._eager.runner.claim(nbytes)
        self._eager.runner.live_bytes += nbytes

    def call(self, how: str, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        values = self._values
        outer, values.lent, raised_before = values.lent, [], len(self._raised)
        try:
            try:
                self._send("call", lambda: values.call_of([how, name], args, kwargs), lends=True)
            except Exception:
                values.settle_loans({})
                raise
            while "callback" in (reply := self._receive()):
                self._call_back(reply["callback"])
            value = values.decode(reply.get("value"))
            values.settle_loans(reply)
            if len(reply) > 1 or "value" not in reply:
                self._raise_or_warn(_title(how, name), reply)
            return value
        finally:
            values.lent = outer
            del self._raised[raised_before:]

    def _raise_or_warn(self, title: str, reply: Message) -> None:
        if "refusal" in reply:
            code, detail = reply["refusal"]
            too_much = f"{title} needs more memory than the budget has, or nests too deeply."
            raise TensorwireError(code, detail or too_much)
        for ancestry, text in reply.get("warnings", ()):
            # `success` speaks of the search, and not of imaginary parts that were thrown away.
            is_reported = "reports_success" in reply and "ComplexWarning" not in ancestry
            is_reported |= "error" in reply
            exceptions.warn(title, ancestry, text, is_reported)
        if "error" in reply:
            ancestry, text, number = reply["error"]
            if number is not None and number < len(self._raised):
                raise self._raised[number]
            raise exceptions.raised(title, ancestry, text)

    def _call_back(self, callback: list[Any]) -> None:
        values, run = self._values, self._run
        node, values.shared = run.node, []
        (holder, *args), kwargs = values.arguments_in(callback)
        shared = values.shared
        values.shared = []
        if callback[0] in ("translate", "flush"):
            is_wanted = callback[0] == "translate"
            self._send("translation", lambda: values.write_pure(holder) if is_wanted else None)
            return
        values.watch_loans()
        try:
            if callback[0] == "call":
                result = python.call(holder, args, kwargs)
            else:
                result = get_attribute(holder, *args)
            run.node = node
            self._send("return", lambda: values.encode(result), shared)
        except Exception as error:
            if (seen := catchable(error)) is None:
                raise
            ancestry = [cls.__name__ for cls in type(seen).__mro__]
            text = next((each for each in seen.args if type(each) is str), "")[:1000]
            self._raised.append(seen)
            run.node = node
            description = [ancestry, text.encode(errors="replace").decode(), len(self._raised) - 1]
            self._send("raise", lambda: description, shared)

    def _send(
        self, key: str, write: Callable[[], Any], done_with: Sequence[int] = (), lends: bool = False
    ) -> None:
        """`done_with` are arrays that the library lent to a callback, and may now free."""
        values, message = self._values, dict[str, Any]()
        # Writing may run the program's own code, which may make calls too.
        outer = values.draft, values.outgoing
        values.draft, values.outgoing = Draft(lends), bytearray()
        try:
            if key != "translation":
                values.logs.clear()
            message[key] = write()
            if values.draft.copies_log:
                message["outdated"] = True
            if changed_parts := values.changed_parts():
                message["updates"] = changed_parts
            if values.mirrors.changed:
                message["updates"] = values.changes() + changed_parts
            if state := values.global_state():
                message["global"] = state
            if values.generators and (drawn := values.generators.changes()):
                message["drawn"] = drawn
            parts, file_bytes = values.file_parts()
            if done_with:
                values.release(done_with)
            if values.released:
                message["release"] = values.take_released()
            if (modes := self._session.error_modes) != self._modes:
                message["modes"], self._modes = _FLOAT_MODES | dict(modes), modes
            if parts:
                message["file"] = self._helper.write_file(parts, file_bytes)
            self._helper.send(values.pack(message), message.get("file"))
        except orjson.JSONEncodeError:
            detail = "A library's argument is nested too deeply, or is not valid text."
            raise invalid_program(detail) from None
        finally:
            values.draft, values.outgoing = outer

    def _receive(self) -> Message:
        helper, values, runner = self._helper, self._values, self._eager.runner
        start = helper.receive(_FIRST_READ_BYTES)
        text_bytes, array_bytes = wire.HEADER.unpack_from(start)
        if text_bytes > wire.MOST_TEXT_BYTES:
            detail = "A library's result has too many of Python's objects; ask for arrays."
            raise too_large(detail, wire.MOST_TEXT_BYTES)
        body: Any = start[wire.HEADER.size :]
        if (missing := text_bytes + array_bytes - len(body)) > 0:
            runner.claim(_BYTES_PER_CHARACTER * text_bytes + 2 * array_bytes)
            self._run.charge(text_bytes)
            body = bytearray(body) + bytes(missing)
            helper.receive_into(memoryview(body)[-missing:])
        message = values.unpack(body, text_bytes)
        if len(message) > 1:
            self._read_extras(message)
        return message

    def _read_extras(self, message: Message) -> None:
        helper, values = self._helper, self._values
        for file in message.get("unmapped", ()):
            helper.free_file(file)
        if "large" in message:
            self._receive_large(message["large"])
        if "printed" in message:
            self._run.host.write(message["printed"])
        if "modules" in message:
            helper.note_imports(message["modules"])
        for log, item in message.get("logged", ()):
            self._run.spend()
            values.logs.by_id[log].append(values.decode(item))
        values.generators.follow(message.get("drawn", ()))
        for number, item in message.get("updates", ()):
            values.update(number, item)

    def _receive_large(self, listed: list[Any]) -> None:
        eager = self._eager
        specs = [TensorSpec(wire.dtype_named(name), check_shape(tuple(s))) for name, s, _ in listed]
        are_transposed = [order == "F" for *_, order in listed]
        nbytes = [spec.nbytes for spec in specs]
        eager.runner.claim(sum(nbytes) + max(nbytes) * any(are_transposed))
        # The helper waits for this, so that no byte of theirs is read along with the message.
        self._helper.send(b"\0", None)
        self._values.large = dict(enumerate(map(self._receive_array, specs, are_transposed)))

    def _receive_array(self, spec: TensorSpec, is_transposed: bool) -> Array:
        array = self._eager.job.empty(spec.shape[::-1] if is_transposed else spec.shape, spec.dtype)
        self._helper.receive_into(array.reshape(-1).view("u1").data)
        return self._eager.runner.copy(array.T) if is_transposed else array


def _title(how: str, name: str) -> str:
    """For messages."""
    if how == "operation" or not name:
        return "A library's object"
    return name[:100] if how == "name" else f"The method {name[:48]}"

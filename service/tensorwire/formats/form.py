"""What the parts of a form mean: tensors in files or in JSON, and parameters as text."""

import contextlib
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import PureWindowsPath
from typing import Any, TypeAlias

from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, pointer_to, quote
from tensorwire.formats.files import UNNAMED, is_tensor_file
from tensorwire.formats.json import text as json_text
from tensorwire.formats.json.request import JsonReader
from tensorwire.formats.multipart import Part
from tensorwire.formats.safetensors import UNTYPED
from tensorwire.formats.uploads import KNOWN_FILES, Upload
from tensorwire.ir.op import Op
from tensorwire.request.fields import TENSOR_LIST, Text, invalid_request

# The name of a part that gives several fields: an archive, a table, a JSON object, or any other
# file, which stands for its own name. Generated clients cannot name their parts freely.
INPUTS = "inputs"
_LONGEST_TEXT = 4 << 20
# What a byte of text may take once it is Python objects.
_OBJECT_BYTES = 40
# Numbers as people type them, which JSON takes only in quotes.
_NOT_JSON_NUMBER = re.compile(rb"\s*(\+[0-9.e+-]+|-?(\.[0-9]+|[0-9]+\.|nan|inf|infinity))\s*", re.I)

Pairs: TypeAlias = list[tuple[str, Any]]


def field_pointer(name: str) -> str:
    """Of an op's field, where `tensors.1` is an item of `tensors`."""
    return pointer_to(*name.split(".", 1))


def input_pointer(name: str) -> str:
    return pointer_to(INPUTS, name)


@contextlib.contextmanager
def _blaming(part: Part) -> Iterator[None]:
    try:
        yield
    except TensorwireError as error:
        if not error.pointer:
            error.detail = f"In the part {quote(part.name)}: {error.detail}"
            if part.file_name:
                error.context["file"] = part.file_name[:200]
        raise


def _numbered(parts: Sequence[Part]) -> Iterator[Part]:
    """Several parts called `tensors` are `tensors.0`, `tensors.1` and so on."""
    several, count = sum(part.name == TENSOR_LIST for part in parts) > 1, 0
    for part in parts:
        if several and part.name == TENSOR_LIST:
            part, count = part._replace(name=f"{TENSOR_LIST}.{count}"), count + 1
        yield part


class Form:
    # Whether a tensor's name is only that of its file, or in its file.
    names_are_loose = False

    def __init__(
        self, job: Job, parts: Sequence[Part], open_file: Callable[[Part, bool], Upload | None]
    ) -> None:
        """`open_file` is also told whether the part is for a tensor, and so may be a table."""
        self._job = job
        self._parts = parts
        self._open_file = open_file
        self._json = JsonReader(job)
        # Of each file whose tensors were all taken under their own names.
        self.archive_metadata: list[dict[str, str]] = []

    def op_fields(self, op: type[Op]) -> tuple[Pairs, Pairs]:
        """The tensors and JSON values, and the parameters that are text."""
        inputs = {input_.name for input_ in op.inputs}
        values: Pairs = []
        texts: Pairs = []

        def from_json(name: str, value: Any) -> Any:
            if name not in inputs and name.partition(".")[0] in inputs:
                return self._json.input(value, field_pointer(name))
            return self._json.op_fields_in({name: value}, op.inputs)[name]

        for part in _numbered(self._parts):
            with _blaming(part):
                is_tensor = part.name.partition(".")[0] in (INPUTS, *inputs)
                if file := self._open_file(part, is_tensor):
                    name = f"{TENSOR_LIST}.0" if part.name == TENSOR_LIST else part.name
                    found = self._from_file(file, part._replace(name=name), field_pointer)
                    # An op has no field for what comes with a tensor, such as a sound's rate.
                    values += found if file.names else found[:1]
                elif part.name == INPUTS:
                    values += [(name, from_json(name, v)) for name, v in self._object(part)]
                elif part.name.partition(".")[0] in inputs or self._is_object(part):
                    values.append((part.name, from_json(part.name, self._value(part))))
                else:
                    texts.append((part.name, self._text(part)))
        return values, texts

    def recipe_fields(self, text_names: Collection[str]) -> tuple[Pairs, Pairs]:
        """The inputs, and the fields among `text_names`.

        `inputs.NAME` is always an input, and so is a file of tensors under any name but `program`.
        """
        inputs: Pairs = []
        texts: Pairs = []
        for part in self._parts:
            with _blaming(part):
                may_be_text = part.name == "program" or not is_tensor_file(part.content)
                if part.name in text_names and may_be_text:
                    texts.append((part.name, self._text(part)))
                elif file := self._open_file(part, True):
                    inputs += self._from_file(file, part, input_pointer)
                else:
                    name = part.name.removeprefix(INPUTS + ".")
                    given = (
                        self._object(part) if part.name == INPUTS else [(name, self._value(part))]
                    )
                    inputs += [(n, self._json.named_input(v, input_pointer(n))) for n, v in given]
        return inputs, texts

    def _from_file(self, file: Upload, part: Part, pointer_of: Callable[[str], str]) -> Pairs:
        name = part.name.removeprefix(INPUTS + ".")
        if part.name == INPUTS:
            self.names_are_loose = UNTYPED not in file.metadata
            if (members := file.members(pointer_of)) is not None:
                self.archive_metadata.append(dict(file.metadata))
                return list(members.items())
            # Either kind of slash ends a folder's name.
            name = PureWindowsPath(part.file_name or UNNAMED).stem
        return list(file.as_input(name, pointer_of).items())

    def _text(self, part: Part) -> Text:
        if part.content.size > _LONGEST_TEXT:
            detail = f"Text may have {_LONGEST_TEXT:,} bytes, not {part.content.size:,}."
            raise TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": _LONGEST_TEXT})
        self._job.reserve(_OBJECT_BYTES * part.content.size)
        # Apache's HTTP library, which Java clients use, writes and declares this one.
        is_latin = (part.charset or "").lower() == "iso-8859-1"
        try:
            return Text(str(part.content.data, "latin-1" if is_latin else "utf-8-sig"))
        except UnicodeDecodeError:
            raise TensorwireError("MALFORMED_BODY", "It is not UTF-8 text.") from None

    def _is_object(self, part: Part) -> bool:
        return bytes(part.content.data[:64]).lstrip().startswith(b"{")

    def _value(self, part: Part) -> Any:
        if part.content.size < 64 and (typed := _NOT_JSON_NUMBER.fullmatch(part.content.data)):
            return json_text.parse_string(self._job, json.dumps(typed[1].decode()))
        try:
            return json_text.parse(self._job, part.content)
        except TensorwireError as error:
            if error.code != "MALFORMED_BODY":
                raise
            if part.file_name is None:
                error.detail += " (curl sends a file's contents only after an @: -F a=@a.npy.)"
                raise
            detail = f"The file is not {KNOWN_FILES}, nor JSON. {error.detail}"
            raise TensorwireError("UNSUPPORTED_MEDIA_TYPE", detail) from None

    def _object(self, part: Part) -> Pairs:
        given = self._value(part)
        if not isinstance(given, dict):
            raise invalid_request("It must be a file, or a JSON object that maps names to tensors.")
        return list(given.items())

"""The binary routes: a file or a form and a query as fields, and the reply that matches them."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats import multipart, png, safetensors
from tensorwire.formats.entry_files import PROPERTIES
from tensorwire.formats.files import UNNAMED, FileFormat, file_reply
from tensorwire.formats.form import Form, Pairs, field_pointer, input_pointer
from tensorwire.formats.json import text as json_text
from tensorwire.formats.json.reply import write_results, write_tensors
from tensorwire.formats.json.request import JsonReader, parse_encoding
from tensorwire.formats.naming import name_lone_tensor
from tensorwire.formats.reply import JSON, Encoding, Reply
from tensorwire.formats.uploads import (
    KNOWN_FILES,
    RATE_SUFFIX,
    Opener,
    Sound,
    Unnamed,
    Upload,
    empty_archive,
)
from tensorwire.frontend.free_names import free_names
from tensorwire.frontend.program import TABLE_NAME
from tensorwire.ir.op import Op
from tensorwire.request.fields import (
    Fields,
    Text,
    group_numbered,
    invalid_request,
    names_in,
    unique,
)
from tensorwire.request.limits import MAX_TENSORS, check_count
from tensorwire.request.sources import Unreadable

_CURL_DEFAULT = "application/x-www-form-urlencoded"
_LINE_BREAK = re.compile(rb"[\r\n]")


class Envelope(NamedTuple):
    """What comes with a body."""

    query: str = ""
    content_type: str = ""
    # Raises if the body may not have this many bytes once its files are decompressed.
    check_size: Callable[[int], None] = lambda nbytes: None


class Contents(NamedTuple):
    """A body's tensors, and the fields that came with them as text or in the query."""

    inputs: Fields
    texts: Fields
    # Whether no name was chosen for the request's sake, so that a lone tensor may get another.
    names_are_loose: bool


def _unknown_format() -> TensorwireError:
    detail = (
        f"The body is not a {KNOWN_FILES} file, nor a form. Send the file's own bytes "
        "(curl --data-binary @file, or -F x=@file); JSON goes to the route without /binary."
    )
    return TensorwireError("UNSUPPORTED_MEDIA_TYPE", detail)


def _inputs_in(file: Upload, wanted: Sequence[str]) -> Fields:
    """What a whole body's file gives to a program that reads these names."""
    if isinstance(file, Sound):
        wanted = [*{name.removesuffix(RATE_SUFFIX): None for name in wanted}]
    if len(wanted) == 1 and wanted[0] != TABLE_NAME:
        if wanted[0] in file.names and len(file.names) > 1:
            detail = (
                f"{quote(wanted[0])} may be the whole table or its column of that name. Send a "
                f"form: the part {quote(wanted[0])} is a matrix, and `inputs` gives the columns."
            )
            raise TensorwireError("INVALID_TENSOR", detail)
        return file.as_input(wanted[0], input_pointer)
    if (columns := file.members(input_pointer)) is not None:
        return columns
    if len(wanted) == 1:
        return file.as_input(wanted[0], input_pointer)
    needs = " and ".join(map(quote, wanted[:8])) or "no name other than NumPy's own"
    raise invalid_request(
        f"A file of one tensor serves a program of one input, but this one reads {needs}. "
        "Send a form with a part for each input, or a .npz or safetensors file."
    )


def name_lone_input(program: str, inputs: Fields, provided: Collection[str] = ()) -> Fields:
    """A lone tensor is the program's only input. `provided` are the names that it has already."""
    if len(inputs) != 1:
        return inputs
    ((given, source),) = inputs.items()
    wanted = [name for name in free_names(program) if name not in provided]
    if isinstance(source, Unnamed):
        return _inputs_in(source.upload, wanted)
    if len(wanted) == 1 and given != wanted[0] and (wanted[0] != TABLE_NAME or given == UNNAMED):
        source.pointer = input_pointer(wanted[0])
        return {wanted[0]: source}
    return inputs


def _readable(op: type[Op], tensors: Fields) -> Fields:
    """Without the members of a file that cannot be read, unless the op would use them."""
    fields = {*op.parameters, *(input_.name for input_ in op.inputs)}
    faults = {name: each.fault for name, each in tensors.items() if isinstance(each, Unreadable)}
    for name, fault in faults.items():
        if name.partition(".")[0] in fields or len(faults) == len(tensors):
            raise fault
    kept = {name: each for name, each in tensors.items() if name not in faults}
    # What is left might pass for a lone tensor, when the one that was meant is another.
    if faults and kept.keys().isdisjoint(fields) and len(kept) == 1:
        raise next(iter(faults.values()))
    return kept


def _growing(nbytes: int, check_size: Callable[[int], None]) -> Callable[[int], None]:
    """Not a method of the reader, whose body a cycle would keep in memory or on the disk."""

    def grow(more_bytes: int) -> None:
        nonlocal nbytes
        nbytes += more_bytes
        check_size(nbytes)

    return grow


class BinaryReader:
    """Reads one request, and notes its format so that the reply can match."""

    def __init__(self, job: Job, body: Array, envelope: Envelope) -> None:
        self._job = job
        self._body = body
        self._envelope = envelope
        self._query = [(n, Text(v)) for n, v in parse_qsl(envelope.query, keep_blank_values=True)]
        self._tensor_count = 0
        self._first_format: FileFormat | None = None
        self._encoding: Encoding | None = None
        self._is_op = self._wants_png = False
        self._opener = Opener(job, _growing(body.size, envelope.check_size))
        # What each image, sound and table was read as, for people.
        self.notes: list[str] = []

    @property
    def encoding(self) -> Encoding | None:
        """The form of JSON that was asked for, if any, on a route that writes its own reply."""
        if self._wants_png:
            raise invalid_request("This route's reply cannot be a PNG file.", "/encoding")
        return self._encoding

    @property
    def writes_text(self) -> bool:
        return self._encoding is not None

    def reply(self, job: Job, outputs: Mapping[str, Array], messages: Sequence[str] = ()) -> Reply:
        if self._wants_png:
            return png.reply(job, outputs)
        if self._encoding is None:
            return file_reply(job, self._first_format or "safetensors", outputs, messages)
        if self._is_op:
            return Reply(JSON, write_results(outputs, self._encoding))
        return Reply(JSON, write_tensors(outputs, self._encoding, "outputs", messages))

    def _noted(self, file: Upload | None) -> Upload | None:
        if file:
            self._first_format = self._first_format or file.format
            self.notes += filter(None, [file.summary])
            # A table may well have more columns, if it is read as one matrix.
            self._tensor_count += 1 if file.format == "npy" else len(file.names)
            # An op's parameter may be a tensor too.
            if self._tensor_count > MAX_TENSORS + 1:
                check_count(self._tensor_count, MAX_TENSORS, "tensors", "")
        return file

    def _open_part(self, part: multipart.Part, is_tensor: bool) -> Upload | None:
        file = self._opener.binary(part.content)
        opening, is_named = bytes(part.content[:4096]), part.file_name is not None
        if is_tensor:
            # One line of plain text is more likely a file's name that lacks curl's @.
            may_be_table = is_named or b"\n" in opening
        else:
            # Some HTTP libraries give every part a file name, even a parameter such as `1,0`.
            may_be_table = is_named and b"\n" in opening.strip()
        if not file and may_be_table:
            file = self._opener.table(part.content, part.file_name or "", part.media_type)
        return self._noted(file)

    def _file_or_form(self) -> Upload | Form:
        """An empty body is a file with no tensors."""
        body, content_type = self._body, self._envelope.content_type
        if file := self._noted(self._opener.binary(body)):
            return file
        if multipart.is_form(content_type):
            return Form(self._job, multipart.read(self._job, body, content_type), self._open_part)
        if not body.size:
            return empty_archive()
        if not (file := self._noted(self._opener.table(body, "", content_type))):
            raise _unknown_format()
        if content_type.startswith(_CURL_DEFAULT) and not _LINE_BREAK.search(body.data):
            detail = (
                "The table has no line break, and curl's -d drops them, which joins numbers. "
                "Send it with --data-binary, and end its last row."
            )
            raise TensorwireError("INVALID_TENSOR", detail)
        return file

    def _with_query(self, pairs: Pairs) -> Fields:
        fields = unique([*pairs, *self._query])
        if (asked := fields.pop("encoding", None)) is not None:
            self._wants_png = asked == "png"
            self._encoding = None if self._wants_png else parse_encoding(asked)
        return fields

    def op_fields(self, op: type[Op]) -> Fields:
        self._is_op = True
        given = self._file_or_form()
        texts: Pairs = []
        if isinstance(given, Form):
            values, texts = given.op_fields(op)
            tensors, names_are_loose = unique(values), given.names_are_loose
        else:
            self._check_suits(op, given)
            is_lone = given.format == "npy"
            members = (
                {UNNAMED: given.tensor(UNNAMED, "")} if is_lone else given.members(field_pointer)
            )
            tensors = dict(members or {})
            # A writer that marks untyped values knows the names of the fields, and means them.
            names_are_loose = safetensors.UNTYPED not in given.metadata
        tensors = _readable(op, tensors)
        if names_are_loose:
            tensors = name_lone_tensor(op, tensors)
        return self._with_query([*group_numbered(tensors).items(), *texts])

    def _check_suits(self, op: type[Op], file: Upload) -> None:
        needed = [input_.name for input_ in op.inputs if not input_.optional]
        if op.inputs and not self._body.size:
            raise _unknown_format()
        if file.format == "npy" and not op.inputs:
            raise invalid_request(f"{op.name} takes no tensor; send an empty body.")
        if file.format == "npy" and len(needed) > 1:
            raise invalid_request(
                f"{op.name} needs {' and '.join(needed)}; send them in one safetensors file or "
                f".npz file, or as a form (curl -F {needed[0]}=@first.npy ...)."
            )

    def contents(self, text_names: Collection[str]) -> Contents:
        """`text_names` are read from a form's parts or a file's metadata. A lone file that is no
        archive is the input `UNNAMED`, for `name_lone_input`."""
        given = self._file_or_form()
        if isinstance(given, Form):
            inputs, texts = given.recipe_fields({*text_names, "encoding"})
            return Contents(unique(inputs), self._with_query(texts), given.names_are_loose)
        texts = [(name, given.metadata[name]) for name in text_names if name in given.metadata]
        is_lone = given.format == "npy"
        sources = {UNNAMED: Unnamed(given)} if is_lone else given.members(input_pointer)
        return Contents(dict(sources or {}), self._with_query(texts), is_lone)

    def named_contents(self, text_names: Collection[str]) -> tuple[Fields, Fields]:
        """As `contents`, where no program will name a lone file: a table gives its columns."""
        inputs, texts, _ = self.contents(text_names)
        if isinstance(lone := inputs.get(UNNAMED), Unnamed):
            inputs = lone.upload.members(input_pointer) or inputs
        return inputs, texts

    def entry_contents(self, name: str = UNNAMED) -> tuple[Fields, Fields, list[dict[str, str]]]:
        """The tensors, the texts of the form and the query, and each whole file's metadata.

        A file whose tensor has no name of its own is called `name`.
        """
        given = self._file_or_form()
        if isinstance(given, Form):
            inputs, texts = given.recipe_fields({*PROPERTIES, "encoding"})
            return unique(inputs), self._with_query(texts), given.archive_metadata
        members = given.members(input_pointer)
        sources = given.as_input(name, input_pointer) if members is None else members
        return dict(sources), self._with_query([]), [dict(given.metadata)]

    def program_fields(self) -> Fields:
        inputs, texts, names_are_loose = self.contents(("program", "outputs", "seed"))
        if "program" not in texts:
            raise invalid_request(
                "Give the program's text as the part `program` of a form, as ?program= in the "
                "query, or under __metadata__.program in a safetensors file.",
                "/program",
            )
        program = texts["program"] = str(texts["program"])
        if "outputs" in texts:
            texts["outputs"] = names_in(texts["outputs"])
        inputs = name_lone_input(program, inputs) if names_are_loose else inputs
        return unique([("inputs", inputs), *texts.items()])

    def pipeline_fields(self) -> Fields:
        inputs, texts = self.named_contents(("pipeline", "steps", "outputs"))
        if UNNAMED in inputs:
            raise invalid_request(
                "A pipeline's inputs have names; send a form, or a .npz or safetensors file."
            )
        if not (given := [texts.pop(name) for name in ("pipeline", "steps") if name in texts]):
            raise invalid_request(
                "Give the steps, as JSON, in the part `steps` of a form or as ?steps= in the "
                'query, or put {"steps": [...]} under __metadata__.pipeline in a safetensors file.'
            )
        recipe: Pairs = []
        for text in given:
            parsed = json_text.parse_string(self._job, text)
            recipe += parsed.items() if isinstance(parsed, dict) else [("steps", parsed)]
        if "outputs" in texts:
            listed = texts.pop("outputs").strip()
            names = [name.strip() for name in listed.split(",")]
            is_json = listed.startswith("[")
            recipe.append(
                ("outputs", json_text.parse_string(self._job, listed) if is_json else names)
            )
        read = JsonReader(self._job).recipe(unique(recipe))
        return unique([("inputs", inputs), *read.items(), *texts.items()])

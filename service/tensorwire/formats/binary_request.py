"""The binary routes: a file or a form and a query as fields, and the reply that matches them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl

from tensorwire.core.arrays import Array
from tensorwire.core.job import Job
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats import multipart, safetensors
from tensorwire.formats.entry_files import PROPERTIES
from tensorwire.formats.files import UNNAMED, FileFormat, TensorFile, file_reply, read_file
from tensorwire.formats.form import Form, Pairs, field_pointer, input_pointer
from tensorwire.formats.json import text as json_text
from tensorwire.formats.json.reply import write_results, write_tensors
from tensorwire.formats.json.request import JsonReader, parse_encoding
from tensorwire.formats.naming import name_lone_tensor
from tensorwire.formats.reply import JSON, Encoding, Reply
from tensorwire.frontend.free_names import free_names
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
        "The body is not a .npy, .npz or safetensors file, nor a form. Send the file's own bytes "
        "(curl --data-binary @file, or -F x=@file); JSON goes to the route without /binary."
    )
    return TensorwireError("UNSUPPORTED_MEDIA_TYPE", detail)


def name_lone_input(program: str, inputs: Fields, provided: Collection[str] = ()) -> Fields:
    """A lone tensor is the program's only input. `provided` are the names that it has already."""
    if len(inputs) != 1:
        return inputs
    ((given, source),) = inputs.items()
    wanted = [name for name in free_names(program) if name not in provided]
    if len(wanted) == 1 and given != wanted[0]:
        source.pointer = input_pointer(wanted[0])
        return {wanted[0]: source}
    if given == UNNAMED:
        needs = " and ".join(map(quote, wanted[:8])) or "no name other than NumPy's own"
        raise invalid_request(
            f"A .npy file serves a program of one input, but this one reads {needs}. "
            "Send a form with a part for each input, or a .npz or safetensors file."
        )
    return inputs


class BinaryReader:
    """Reads one request, and notes its format so that the reply can match."""

    def __init__(self, job: Job, body: Array, envelope: Envelope) -> None:
        self._job = job
        self._body = body
        self._envelope = envelope
        self._query = [(n, Text(v)) for n, v in parse_qsl(envelope.query, keep_blank_values=True)]
        self._unpacked_bytes = body.size
        self._tensor_count = 0
        self._first_format: FileFormat | None = None
        self._encoding: Encoding | None = None
        self._is_op = False

    @property
    def encoding(self) -> Encoding | None:
        """The form of JSON that was asked for, if any."""
        return self._encoding

    @property
    def writes_text(self) -> bool:
        return self._encoding is not None

    def reply(self, job: Job, outputs: Mapping[str, Array], messages: Sequence[str] = ()) -> Reply:
        if self._encoding is None:
            return file_reply(job, self._first_format or "safetensors", outputs)
        if self._is_op:
            return Reply(JSON, write_results(outputs, self._encoding))
        return Reply(JSON, write_tensors(outputs, self._encoding, "outputs", messages))

    def _grow(self, nbytes: int) -> None:
        self._unpacked_bytes += nbytes
        self._envelope.check_size(self._unpacked_bytes)

    def _open(self, content: Array) -> TensorFile | None:
        if file := read_file(self._job, content, self._grow):
            self._first_format = self._first_format or file.format
            self._tensor_count += len(file.arrays)
            # An op's parameter may be a tensor too.
            if self._tensor_count > MAX_TENSORS + 1:
                check_count(self._tensor_count, MAX_TENSORS, "tensors", "")
        return file

    def _file_or_form(self) -> TensorFile | Form:
        """An empty body is a file with no tensors."""
        if file := self._open(self._body):
            return file
        if multipart.is_form(self._envelope.content_type):
            parts = multipart.read(self._job, self._body, self._envelope.content_type)
            return Form(self._job, parts, lambda part: self._open(part.content))
        if self._body.size:
            raise _unknown_format()
        return TensorFile("safetensors", {}, {})

    def _with_query(self, pairs: Pairs) -> Fields:
        fields = unique([*pairs, *self._query])
        if (asked := fields.pop("encoding", None)) is not None:
            self._encoding = parse_encoding(asked)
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
            tensors = dict(given.sources(field_pointer))
            # A writer that marks untyped values knows the names of the fields, and means them.
            names_are_loose = safetensors.UNTYPED not in given.metadata
        if names_are_loose:
            tensors = name_lone_tensor(op, tensors)
        return self._with_query([*group_numbered(tensors).items(), *texts])

    def _check_suits(self, op: type[Op], file: TensorFile) -> None:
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
        """`text_names` are read from a form's parts or a file's metadata. A lone .npy file's
        tensor is `UNNAMED`."""
        given = self._file_or_form()
        if isinstance(given, Form):
            inputs, texts = given.recipe_fields({*text_names, "encoding"})
            return Contents(unique(inputs), self._with_query(texts), given.names_are_loose)
        texts = [(name, given.metadata[name]) for name in text_names if name in given.metadata]
        sources = dict(given.sources(input_pointer))
        return Contents(sources, self._with_query(texts), given.format == "npy")

    def entry_contents(self) -> tuple[Fields, Fields, list[dict[str, str]]]:
        """The tensors, the texts of the form and the query, and each whole file's metadata."""
        given = self._file_or_form()
        if isinstance(given, Form):
            inputs, texts = given.recipe_fields({*PROPERTIES, "encoding"})
            return unique(inputs), self._with_query(texts), given.archive_metadata
        return dict(given.sources(input_pointer)), self._with_query([]), [given.metadata]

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
        inputs, texts, _ = self.contents(("pipeline", "steps", "outputs"))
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

"""The JSON routes' bodies, as fields."""

import json
import math
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, ConfigDict

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT64, STRING, DType, is_text, parse_dtype
from tensorwire.core.job import Job
from tensorwire.core.shapes import Shape, check_shape
from tensorwire.errors import TensorwireError, pointer_to, quote
from tensorwire.formats.json import text as json_text
from tensorwire.formats.json.base64 import Base64, read_text
from tensorwire.formats.json.elements import NumberList
from tensorwire.formats.json.lookalikes import opening_of, refuse_lookalike, refuse_wrapped_body
from tensorwire.formats.json.text import Span
from tensorwire.formats.reply import Encoding
from tensorwire.ir.op import Input
from tensorwire.ops import OPS
from tensorwire.request.fields import Fields, invalid_request, is_tensor_object
from tensorwire.request.limits import MAX_TENSORS
from tensorwire.request.sources import Probe, Source, label_of
from tensorwire.request.validation import IntList, validate

# More than every tensor's shape and every step's lists can need.
_MOST_LISTED = 500_000


class _TensorHeader(BaseModel):
    model_config = ConfigDict(strict=True)

    dtype: str | None = None
    shape: IntList | None = None


class _ReplyOptions(BaseModel):
    encoding: Encoding


def parse_encoding(asked: Any) -> Encoding:
    return validate(_ReplyOptions, {"encoding": asked}, "").encoding


def _is_string(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Span) and value.is_string)


def _is_words(value: Any) -> bool:
    """Whether it is a string, other than a number in quotes."""
    if not isinstance(value, str):
        return isinstance(value, Span) and value.is_string
    try:
        float(value)
    except ValueError:
        return True
    return False


def _is_text_object(value: Any) -> bool:
    dtype = value.get("dtype") if isinstance(value, dict) else None
    return isinstance(dtype, str) and dtype.lower() == "string"


def _is_encoded_twice(text: str) -> bool:
    try:
        return text.lstrip().startswith(("[", "{")) and json.loads(text) is not None
    except (ValueError, RecursionError):
        return False


def _inside_quotes(base64: Any, pointer: str) -> memoryview:
    if isinstance(base64, Span) and base64.is_string:
        return base64.text.data[base64.start + 1 : base64.stop - 1]
    if isinstance(base64, str):
        return memoryview(json.dumps(base64).encode())[1:-1]
    refuse_lookalike(base64, pointer + "/base64")
    detail = f"{label_of(pointer)}.base64 must be one string, not {quote(base64)}."
    raise invalid_request(detail, pointer + "/base64")


def _not_elements(data: Any, pointer: str) -> TensorwireError:
    refuse_lookalike(data, pointer + "/data")
    if opening_of(data) is None:
        problem = (
            "holds an object where numbers belong. "
            "(In JavaScript, pass a typed array through Array.from.)"
        )
    else:
        problem = (
            "is a string, which is how Go and Java write bytes. If it is base64, send it in the "
            "field base64; otherwise send a list of numbers."
        )
    return TensorwireError("INVALID_TENSOR", f"The data of {label_of(pointer)} {problem}", pointer)


class JsonReader:
    """Reads one request, and notes how its tensors were written so that the reply can match."""

    def __init__(self, job: Job, needs_data: bool = True) -> None:
        self._job = job
        self._needs_data = needs_data
        self._asked: Encoding | None = None
        self._saw_base64 = self._saw_shape = False
        self._listed = 0

    @property
    def encoding(self) -> Encoding:
        return self._asked or (
            "base64" if self._saw_base64 else "flat" if self._saw_shape else "nested"
        )

    def parse_object(self, body: Array) -> Fields:
        fields = json_text.parse(self._job, body)
        if not isinstance(fields, dict) or "type" in fields:
            refuse_wrapped_body(fields)
        if not isinstance(fields, dict):
            raise invalid_request('The body must be a JSON object, such as {"x": [1, 2]}.', "")
        return fields

    def _request(self, body: Array) -> Fields:
        fields = self.parse_object(body)
        if (asked := fields.pop("encoding", None)) is not None:
            self._asked = parse_encoding(self.parameter(asked, "/encoding"))
        return fields

    def op_fields(self, body: Array, inputs: tuple[Input, ...]) -> Fields:
        return self.op_fields_in(self._request(body), inputs)

    def op_fields_in(self, parsed: Fields, inputs: tuple[Input, ...]) -> Fields:
        meets_text = any(map(_is_text_object, parsed.values()))
        return self._op_fields(parsed, inputs, "", self.named_input if meets_text else self.input)

    def _op_fields(
        self, fields: Fields, inputs: tuple[Input, ...], under: str, read: Callable[[Any, str], Any]
    ) -> Fields:
        variadic = {input_.name: input_.variadic for input_ in inputs}
        for name, value in fields.items():
            pointer = under + pointer_to(name)
            if name not in variadic:
                fields[name] = self.parameter(value, pointer)
            elif variadic[name]:
                if isinstance(items := json_text.items_of(self._job, value), list):
                    fields[name] = [read(item, f"{pointer}/{i}") for i, item in enumerate(items)]
            elif value is not None:
                fields[name] = read(value, pointer)
        return fields

    def pipeline_fields(self, body: Array) -> Fields:
        fields = self.recipe(self._request(body))
        if isinstance(inputs := fields.get("inputs"), dict):
            fields["inputs"] = {
                name: self.named_input(value, pointer_to("inputs", name))
                for name, value in inputs.items()
            }
        return fields

    def recipe(self, fields: Fields) -> Fields:
        """Convert a pipeline's steps or a program's text, and the outputs."""
        if isinstance(steps := json_text.items_of(self._job, fields.get("steps")), list):
            fields["steps"] = [
                self._step(step, f"/steps/{index}") if isinstance(step, dict) else step
                for index, step in enumerate(steps)
            ]
        for name in fields.keys() & ("program", "outputs", "save", "entry", "seed"):
            fields[name] = self.parameter(fields[name], "/" + name)
        return fields

    def _step(self, fields: Fields, pointer: str) -> Fields:
        op = OPS.get(name) if isinstance(name := fields.get("op"), str) else None
        return self._op_fields(fields, op.inputs if op else (), pointer, self._name_or_input)

    def _name_or_input(self, value: Any, pointer: str) -> Any:
        if _is_string(value):
            return self.parameter(value, pointer)
        return self.input(value, pointer)

    def parameter(self, value: Any, pointer: str) -> Any:
        """A plain Python value, or a source for what is written as a tensor or is too large."""
        if isinstance(value, Span):
            if value.ragged:
                raise invalid_request(f"{label_of(pointer)} cannot be a ragged list.", pointer)
            if len(value.dimensions) > 1 or value.count > MAX_TENSORS + 1:
                return NumberList(self._job, value, None, None, pointer)
            self._listed += value.count
            if self._listed > _MOST_LISTED:
                detail = (
                    f"Apart from tensors, a request's lists may have {_MOST_LISTED} items in all."
                )
                raise TensorwireError("LIMIT_EXCEEDED", detail, pointer, {"limit": _MOST_LISTED})
            return value.to_python(self._job)
        if is_tensor_object(value):
            return self._tensor(value, pointer)
        if isinstance(value, dict):
            refuse_lookalike(value, pointer)
        return value

    def named_input(self, value: Any, pointer: str) -> Source:
        """An input of a program or a pipeline, which may be one string."""
        if not _is_string(value):
            return self.input(value, pointer)
        if not _is_words(value):
            source = self.elements(value, None, None, pointer)
            if Probe(FLOAT64)(self._job, source):
                source.is_quoted = True
                return source
        if _is_encoded_twice(value if isinstance(value, str) else value.to_python(self._job)):
            refuse_lookalike(value, pointer)
        return self.elements(value, STRING, None, pointer)

    def input(self, value: Any, pointer: str) -> Source:
        if isinstance(value, dict):
            source = self._tensor(value, pointer)
            self._saw_base64 |= isinstance(source, Base64)
            self._saw_shape |= value.get("shape") is not None
            return source
        if value is None or _is_words(value):
            refuse_lookalike(value, pointer)
            detail = (
                f"{label_of(pointer)} must be a tensor: a list, a number, or an object with data."
            )
            raise invalid_request(detail, pointer)
        return self.elements(value, None, None, pointer)

    def _tensor(self, value: Fields, pointer: str) -> Source:
        refuse_lookalike(value, pointer)
        data, text = value.pop("data", None), value.pop("base64", None)
        for name in ("dtype", "shape"):
            if name in value:
                value[name] = self.parameter(value[name], f"{pointer}/{name}")
        header = validate(_TensorHeader, value, pointer, ("data", "base64"))
        dtype = None if header.dtype is None else parse_dtype(header.dtype, pointer + "/dtype")
        shape = None if header.shape is None else check_shape(header.shape, pointer + "/shape")
        if data is not None:
            if text is None:
                return self.elements(data, dtype, shape, pointer)
            detail = f"{label_of(pointer)} has both data and base64; keep one."
            raise TensorwireError("INVALID_TENSOR", detail, pointer)
        if text is None and self._needs_data:
            raise invalid_request(f"{label_of(pointer)} needs data or base64.", pointer)
        if dtype is None or shape is None:
            missing = "dtype" if dtype is None else "shape"
            detail = f"{label_of(pointer)} needs a {missing}, which only data can stand in for."
            raise invalid_request(detail, f"{pointer}/{missing}")
        if text is None:
            return Source(dtype, shape, pointer)
        digits = _inside_quotes(text, pointer)
        if is_text(dtype):
            self._saw_base64 = True
            return read_text(self._job, digits, shape, pointer)
        return Base64(digits, dtype, shape, pointer)

    def elements(self, data: Any, dtype: DType | None, shape: Shape | None, pointer: str) -> Source:
        is_typed_text = dtype is not None and is_text(dtype)
        is_bytes = isinstance(data, str) and math.prod(shape or ()) != 1
        if isinstance(data, dict | list) or is_bytes or (_is_words(data) and not is_typed_text):
            raise _not_elements(data, pointer)
        if not isinstance(data, Span):
            data = json_text.parse_string(self._job, json.dumps([data]))
            data.dimensions = ()
        listed = NumberList(self._job, data, dtype, shape, pointer)
        return listed.as_text() if is_typed_text else listed

"""From an inference request to the fields of an op, a pipeline or a program."""

from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import FLOAT32, FLOAT64, complex_dtype, is_text, parse_dtype
from tensorwire.core.job import Job
from tensorwire.core.shapes import TensorSpec, check_shape
from tensorwire.errors import TensorwireError, pointer_to, quote
from tensorwire.formats.json import text as json_text
from tensorwire.formats.json.elements import NumberList
from tensorwire.formats.json.request import JsonReader
from tensorwire.formats.naming import name_lone_tensor
from tensorwire.formats.oip import strings
from tensorwire.formats.oip.envelope import (
    RECIPE_MODELS,
    InferenceRequest,
    InputParameters,
    RequestInput,
    RequestParameters,
)
from tensorwire.formats.oip.response import ResponseForm
from tensorwire.ops import find_op
from tensorwire.request.fields import Fields, Text, group_numbered, invalid_request, unique
from tensorwire.request.sources import ArraySource, Source
from tensorwire.request.validation import validate_envelope

_NO_REQUEST_PARAMETERS, _NO_INPUT_PARAMETERS = RequestParameters(), InputParameters()
_NULL_ADVICE = (
    "KServe's and MLServer's clients write NaN and infinity so. Send the tensor as binary data, "
    'or write "NaN", "Infinity" or "-Infinity"'
)


def _malformed(detail: str) -> TensorwireError:
    return TensorwireError("MALFORMED_BODY", detail)


def _spec_of(given: RequestInput, is_complex: bool, pointer: str) -> TensorSpec:
    dtype, shape = parse_dtype(given.datatype, pointer + "/datatype"), given.shape
    if is_complex:
        if dtype not in (FLOAT32, FLOAT64) or shape[-1:] != [2]:
            detail = f"{quote(given.name)} is complex, so it must be FP32 or FP64 [..., 2]."
            raise TensorwireError("INVALID_TENSOR", detail, pointer)
        dtype, shape = complex_dtype(dtype), shape[:-1]
    return TensorSpec(dtype, check_shape(shape, pointer + "/shape"))


class Inference:
    """One request: `read` gives its fields, and after that the form of its response is known."""

    def __init__(self, job: Job, model: str, shown_as: str | None = None) -> None:
        self._shown_as = shown_as or model
        self._job = job
        self._model = model
        self._reader = JsonReader(job)

    def read(self, body: Array, header_length: int | None) -> Fields:
        if header_length is not None and header_length > body.size:
            raise _malformed(
                f"Inference-Header-Content-Length is more than the {body.size} bytes sent."
            )
        split = body.size if header_length is None else header_length
        given = self._reader.parse_object(body if header_length is None else body[:split])
        self._request = request = validate_envelope(InferenceRequest, given)
        self._parameters = request.parameters or _NO_REQUEST_PARAMETERS
        self._outputs = unique([(output.name, output) for output in request.outputs or ()])
        parameters = {
            name: self._reader.parameter(value, pointer_to(name))
            for name, value in self._parameters.of_the_model().items()
        }
        inputs = self._inputs(body[split:])
        read_fields = self._recipe_fields if self._model in RECIPE_MODELS else self._op_fields
        return read_fields(inputs, parameters)

    def _recipe_fields(self, inputs: Fields, parameters: Fields) -> Fields:
        if isinstance(steps := parameters.get("steps"), str):
            parameters["steps"] = json_text.parse_string(self._job, steps)
        fixed = [("inputs", inputs), ("outputs", list(self._outputs) or None)]
        return unique([*fixed, *self._reader.recipe(parameters).items()])

    def _op_fields(self, inputs: Fields, parameters: Fields) -> Fields:
        op = find_op(self._model)
        for name in self._outputs:
            if name not in op.outputs:
                known = " and ".join(map(quote, op.outputs))
                raise invalid_request(f"{op.name} gives {known}, not {quote(name)}.", "/outputs")
        inputs = name_lone_tensor(op, inputs)
        if op.inputs and op.inputs[-1].variadic:
            inputs = group_numbered(inputs)
        if not parameters:
            return inputs
        texts = [(name, Text(v) if isinstance(v, str) else v) for name, v in parameters.items()]
        return unique([*inputs.items(), *texts])

    def _complex_names(self) -> set[str]:
        at = "/parameters/complex_inputs"
        if (listed := self._parameters.complex_inputs) is None:
            return set()
        listed = self._reader.parameter(listed, at)
        if not isinstance(listed, str):
            raise invalid_request("complex_inputs must be names, in one string with commas.", at)
        names = {name.strip() for name in listed.split(",")} - {""}
        if unknown := names - {given.name for given in self._request.inputs}:
            raise invalid_request(f"complex_inputs names {quote(min(unknown))}, no input.", at)
        return names

    def _inputs(self, binary: Array) -> Fields:
        sources: list[tuple[str, Source]] = []
        complex_names = self._complex_names()
        for index, given in enumerate(self._request.inputs):
            options = given.parameters or _NO_INPUT_PARAMETERS
            at, name, size = f"/inputs/{index}", given.name, options.binary_data_size
            spec = _spec_of(given, options.complex or name in complex_names, at)
            pointer = (
                pointer_to("inputs", name) if self._model in RECIPE_MODELS else pointer_to(name)
            )
            if (size is None) == (given.data is None):
                raise invalid_request(f"{quote(name)} needs either data or binary_data_size.", at)
            if size is None:
                sources.append((name, self._listed(given, spec, pointer)))
                continue
            if size < 0 or (size != spec.nbytes and not is_text(spec.dtype)):
                detail = (
                    f"{quote(name)} has binary_data_size {quote(size)}, but "
                    f"{given.datatype.strip()} of shape {given.shape} is {spec.nbytes} bytes."
                )
                raise TensorwireError("INVALID_TENSOR", detail, at)
            if size > binary.size:
                raise _malformed(f"The body is cut short inside the binary data of {quote(name)}.")
            data, binary = binary[:size], binary[size:]
            if is_text(spec.dtype):
                array = strings.read(self._job, data, spec.shape, pointer)
            else:
                array = data.view(spec.dtype).reshape(spec.shape)
            sources.append((name, ArraySource(array, pointer)))
        if binary.size:
            raise _malformed(f"The body ends with {binary.size} bytes that belong to no input.")
        return unique(sources)

    def _listed(self, given: RequestInput, spec: TensorSpec, pointer: str) -> Source:
        source = self._reader.elements(given.data, *spec, pointer)
        if isinstance(source, NumberList):
            source.null_advice = _NULL_ADVICE
        return source

    def response_form(self) -> ResponseForm:
        by_default = bool(self._parameters.binary_data_output)
        named = {}
        for name, output in self._outputs.items():
            own = output.parameters.binary_data if output.parameters else None
            named[name] = by_default if own is None else own
        return ResponseForm(self._shown_as, named, by_default, self._model not in RECIPE_MODELS)

    @property
    def caller_id(self) -> str | None:
        return self._request.id

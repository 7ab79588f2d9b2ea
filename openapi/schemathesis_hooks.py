"""Mends most of schemathesis's requests, so that they get past decoding and reach the ops.

A schema cannot say that `data` must fill `shape`, that a step names an earlier one, or what a file
holds, so hardly any request drawn from the schema alone is answered with 200.
"""

import base64
import gc
import json
import math
import struct

import schemathesis
from hypothesis import strategies as st

# Each dtype's `struct` code. bfloat16 has none, and takes float16's bits.
CODES = {
    "bool": "?", "int8": "b", "int16": "h", "int32": "i", "int64": "q", "uint8": "B",
    "uint16": "H", "uint32": "I", "uint64": "Q", "float16": "e", "bfloat16": "e",
    "float32": "f", "float64": "d",
}  # fmt: skip
LARGEST = {"e": 65504.0, "f": 3.4e38, "d": 1.7e308}
INDICES = ("indices", "segment_ids")
PROGRAMS = (
    "{op}(a)",
    "{op}(a, b)",
    "a * 2 + b",
    "a[a > b]",
    "a[..., :1] = 0\na",
    "a.T, b",
    "load('fuzzed/a') + b",
)
RECIPES = ("evaluate", "pipeline", "plan")

# The fuzzer keeps every case, and would spend much of its time searching them for garbage.
gc.set_threshold(200_000)


def element(random, code):
    if code == "?" or random.random() < 0.85:
        return random.randrange(2 if code == "?" else 4)
    if code in LARGEST:
        edge = random.choice([0.0, 0.5, 1 / LARGEST[code], LARGEST[code], math.inf, math.nan])
        return random.choice([edge, -edge])
    count = 256 ** struct.calcsize(code)
    return random.choice([-count // 2, -1, count // 2 - 1] if code.islower() else [count - 1])


def pack(tensor):
    return struct.pack(f"<{len(tensor['data'])}{CODES[tensor['dtype']]}", *tensor["data"])


def safetensors_file(tensors, metadata):
    header, data = {"__metadata__": metadata}, b""
    for name, tensor in tensors.items():
        dtype = tensor["dtype"].replace("uint", "u").replace("int", "i").replace("float", "f")
        offsets = [len(data), len(data := data + pack(tensor))]
        header[name] = {"dtype": dtype.upper(), "shape": tensor["shape"], "data_offsets": offsets}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


class Mender:
    """Makes tensors that mostly agree with each other, and parameters that mostly suit them."""

    def __init__(self, random, schemas):
        self.random, self.schemas = random, schemas
        steps = schemas["Step"]["discriminator"]["mapping"]
        # `load` is a step, but no op.
        self.steps_by_op = {op: model for op, model in steps.items() if op != "load"}
        self.dtype, self.shape = random.choice(list(CODES)), self.new_shape()

    def usually(self):
        return self.random.random() < 0.85

    def new_shape(self):
        side = self.random.randrange(4)
        rank = self.random.choice([0, 1, 2, 2, 2, 3])
        return [side if self.usually() else self.random.randrange(6) for _ in range(rank)]

    def tensor(self, name=""):
        dtype = self.dtype if self.usually() else self.random.choice(list(CODES))
        shape = self.shape if self.usually() else self.new_shape()
        if name in INDICES and self.usually():
            dtype, shape = self.random.choice(list(CODES)[1:9]), shape[:1]
        data = [element(self.random, CODES[dtype]) for _ in range(math.prod(shape))]
        return {"dtype": dtype, "shape": shape, "data": data}

    def json_tensor(self, name=""):
        tensor = self.tensor(name)
        if self.random.random() < 0.3:
            return tensor | {"data": None, "base64": base64.b64encode(pack(tensor)).decode()}
        return tensor | {"data": [v if math.isfinite(v) else str(v) for v in tensor["data"]]}

    def integer(self):
        edges = [-(2**63), -2, 2**31, 2**32, 2**62, 2**63 - 1]
        return self.random.choice([-1, 0, 0, 1, 1, 1, 2, 3] if self.usually() else edges)

    def parameter(self, name, value):
        if name == "dtype":
            return self.random.choice(list(CODES))
        if isinstance(value, list) and self.usually():
            if name in ("perm", "axes"):
                return self.random.sample(range(len(self.shape)), len(self.shape))
            if name == "shape" and self.random.random() < 0.5:
                return [*self.shape[:-1], -1]
            return [self.integer() for _ in self.shape]
        return self.integer() if type(value) in (int, float) and self.usually() else value

    def inputs(self, op, make):
        """What `make(name)` gives for each of the op's inputs."""
        model = self.steps_by_op[op].rpartition("/")[2].removesuffix("Step")
        fields = self.schemas[model + "Request"]["properties"]
        return {
            name: [make(name) for _ in range(self.random.randint(1, 3))]
            if "items" in field
            else make(name)
            for name, field in fields.items()
            if field.get("items", field).get("$ref", "").endswith("/Tensor")
        }

    def fields(self, op, given, make):
        if op == "load":
            return {"op": op, "name": self.random.choice(["fuzzed", "fuzzed/a", "absent"])}
        return {name: self.parameter(name, v) for name, v in given.items()} | self.inputs(op, make)

    def steps(self, given):
        known, steps = ["a", "b"], []
        ops = list(self.steps_by_op)
        given = given if isinstance(given, list) else []
        given = [step for step in given if isinstance(step, dict) and step.get("op") in ops]
        for step in given or [{"op": self.random.choice(ops)}]:
            step = self.fields(step["op"], step, lambda _: self.random.choice(known))
            steps.append(step | {"id": f"step{len(steps)}"})
            known.append(steps[-1]["id"])
        return steps

    def program(self):
        op = self.random.choice(list(self.steps_by_op))
        return self.random.choice(PROGRAMS).format(op=op)

    def mend_json(self, op, body):
        if op in self.steps_by_op:
            return self.fields(op, body, self.json_tensor)
        inputs = {name: self.json_tensor() for name in "ab"}
        if op == "evaluate":
            return body | {"inputs": inputs, "program": self.program(), "outputs": None}
        if op == "plan":
            inputs = {k: {"dtype": t["dtype"], "shape": t["shape"]} for k, t in inputs.items()}
            body = {name: value for name, value in body.items() if name not in ("program", "entry")}
        return body | {"inputs": inputs, "steps": self.steps(body.get("steps")), "outputs": None}

    def mend_query(self, name, value):
        if name == "dtype" or not isinstance(value, str) or value.isalpha():
            return self.parameter(name, value)
        return ",".join(map(str, self.parameter(name, [])))

    def file(self, op):
        if op in RECIPES:
            tensors = {name: self.tensor() for name in "ab"}
            recipe = json.dumps({"steps": self.steps([])})
            metadata = {"pipeline": recipe} if op == "pipeline" else {"program": self.program()}
        else:
            tensors, metadata = self.inputs(op, self.tensor), {}
            tensors |= {f"tensors.{i}": t for i, t in enumerate(tensors.pop("tensors", []))}
        content = bytearray(safetensors_file(tensors, metadata))
        if not self.usually():
            content[self.random.randrange(len(content))] = self.random.choice(b'\0\xff09-"[{')
        return bytes(content)


def mend_store(case, op, mender):
    """Requests share one entry, which deletions leave alone."""
    case.path_parameters, case.headers = {"name": "doomed" if "delete" in op else "fuzzed"}, {}
    program = {"program": mender.program()}
    if op.endswith("_binary") and case.method != "GET":
        names = "ab" if op.startswith("put") else "c"
        tensors = {name: mender.tensor() for name in names}
        case.body, case.media_type = safetensors_file(tensors, program), "application/octet-stream"
    elif op == "put_entry":
        case.body = program | {"tensors": {name: mender.json_tensor() for name in "ab"}}
    elif isinstance(case.body, dict):
        case.body = program
    return case


def mend(case, random):
    op = case.operation.definition.raw["operationId"]
    mender = Mender(random, case.operation.schema.raw_schema["components"]["schemas"])
    if "{name}" in case.path:
        return mend_store(case, op, mender)
    if op.removesuffix("_binary") not in (*mender.steps_by_op, *RECIPES):
        return case
    if op.endswith("_binary"):
        case.body, case.media_type = (
            mender.file(op.removesuffix("_binary")),
            "application/octet-stream",
        )
        case.query = {name: mender.mend_query(name, v) for name, v in (case.query or {}).items()}
    elif isinstance(case.body, dict):
        case.body = mender.mend_json(op, case.body)
    return case


@schemathesis.hook
def flatmap_case(context, case):
    randoms = st.randoms(use_true_random=True)
    return randoms.map(lambda random: mend(case, random) if random.random() < 0.75 else case)

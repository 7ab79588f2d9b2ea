"""The binary parsers: against the libraries that define them, and on damaged input."""

import gzip
import json
import pickle
import tracemalloc
import zlib

import numpy as np
import pytest
import safetensors
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorwire.core.dtypes import BFLOAT16, COMPLEX128
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.warm_up import compile_all
from tensorwire.engine import calls
from tensorwire.engine.executor import Executor
from tensorwire.engine.planning.limits import Limits
from tensorwire.errors import TensorwireError
from tensorwire.formats import compression, npy, oip
from tensorwire.formats import safetensors as our_safetensors
from tensorwire.formats.binary_request import BinaryReader, Envelope
from tensorwire.ops import OPS
from tensorwire.request.sources import ArraySource
from tests.support import (
    any_dtype,
    as_body,
    assert_same_bits,
    damaged,
    from_npy,
    generators,
    npy_bytes,
    random_bits,
    refused,
    shapes,
)

X = np.arange(6, dtype="f4").reshape(2, 3)
small_shapes = shapes(most=6000)


@given(
    small_shapes,
    any_dtype.filter(lambda dtype: dtype != BFLOAT16),
    st.sampled_from([(1, 0), (2, 0), (3, 0)]),
    st.sampled_from("CF"),
    st.sampled_from("<>"),
    generators,
)
def test_npy(shape, dtype, version, order, byte_order, random):
    x = random_bits(random, shape, dtype)
    saved = x.astype(dtype.newbyteorder(byte_order), order=order)
    source = ArraySource(npy.read(as_body(npy_bytes(saved, version))), "/x")
    loaded = source.load(Job(), source.dtype)
    assert_same_bits(loaded, x)
    assert_same_bits(from_npy(b"".join(npy.write(loaded))), x)


library_dtype = any_dtype.filter(lambda dtype: dtype != COMPLEX128)


@given(st.lists(st.tuples(small_shapes, library_dtype), max_size=4), generators)
def test_safetensors(specs, random):
    tensors = {f"é{i}": random_bits(random, *spec) for i, spec in enumerate(specs)}
    theirs = safetensors.numpy.save(tensors, {"note": "hello"})
    loaded, metadata = our_safetensors.read(Job(), as_body(theirs))
    assert (metadata, loaded.keys()) == ({"note": "hello"}, tensors.keys())
    for name, tensor in tensors.items():
        assert_same_bits(loaded[name], tensor)
    ours = b"".join(our_safetensors.write(tensors))
    assert dict(safetensors.deserialize(ours)) == dict(safetensors.deserialize(theirs))


@pytest.mark.parametrize("space", [b" ", b"\r\n\t " * 1000], ids=["one", "many"])
def test_a_safetensors_header_may_start_with_space(space):
    plain = safetensors.numpy.save({"x": X})
    length = int.from_bytes(plain[:8], "little") + len(space)
    spaced = length.to_bytes(8, "little") + space + plain[8:]
    assert_same_bits(safetensors.numpy.load(spaced)["x"], X)
    assert_same_bits(decode_file(as_body(spaced))["x"].load(Job(), X.dtype), X)


def inference_body(**changes):
    entry = {
        "name": "x",
        "shape": [2, 3],
        "datatype": "FP32",
        "parameters": {"binary_data_size": 24},
    }
    perm = {"name": "perm", "shape": [2], "datatype": "INT64", "data": [1, 0]}
    request = {"id": "a", "inputs": [entry | changes, perm], "outputs": [{"name": "result"}]}
    return json.dumps(request).encode() + X.tobytes()


def decode_file(body):
    return BinaryReader(Job(), body, Envelope()).op_fields(OPS["transpose"])


def decode_inference(body):
    return oip.Inference(Job(), "transpose").read(body, max(0, body.size - X.nbytes))


@pytest.mark.parametrize(
    ("decode", "body"),
    [
        (decode_file, npy_bytes(X)),
        (decode_file, safetensors.numpy.save({"x": X})),
        (decode_inference, inference_body()),
    ],
    ids=["npy", "safetensors", "inference"],
)
def test_tensors_are_used_where_they_lie(decode, body):
    room = np.zeros(len(body) + 8, "u1")
    placed = room[-len(body) % 8 :][: len(body)]
    placed[:] = as_body(body)
    assert np.shares_memory(decode(placed)["x"].load(Job(), X.dtype), room)


def test_results_are_written_from_their_own_memory():
    inference = oip.Inference(Job(), "transpose")
    inference.read(as_body('{"inputs": [], "parameters": {"binary_data_output": true}}'), None)
    for pieces in (
        npy.write(X),
        our_safetensors.write({"x": X}),
        inference.response_form().write(Job(), {"result": X}, inference.caller_id).pieces,
    ):
        assert np.shares_memory(np.asarray(pieces[-1]), X)


def npy_with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


def safetensors_with(header, data=b""):
    text = header.encode() if isinstance(header, str) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(shape, start, stop, dtype="U8"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, stop]}


BAD_FILES = {
    "empty": (b"", "UNSUPPORTED_MEDIA_TYPE"),
    "json": (b'{"x":   {"data": [1]}}', "UNSUPPORTED_MEDIA_TYPE"),
    "pickle": (pickle.dumps(X), "UNSUPPORTED_MEDIA_TYPE"),
    "zip": (b"PK\x03\x04" + bytes(40), "MALFORMED_BODY"),
    "objects": (npy_bytes(np.array([{}])), "UNSUPPORTED_DTYPE"),
    "structured": (
        npy_bytes(np.zeros(1, [("é", "f4"), ("中", "i4")]), (3, 0)),
        "UNSUPPORTED_DTYPE",
    ),
    "long complex": (npy_bytes(np.zeros(1, np.clongdouble)), "UNSUPPORTED_DTYPE"),
    "bfloat16 as npy": (npy_bytes(np.zeros(1, BFLOAT16)), "UNSUPPORTED_DTYPE"),
    "npy cut short": (npy_bytes(X)[:-1], "MALFORMED_BODY"),
    "npy too long": (npy_bytes(X) + b"\0", "MALFORMED_BODY"),
    "npy header cut": (npy_bytes(X)[:30], "MALFORMED_BODY"),
    "npy lies": (
        npy_with_header("{'descr':'<f8','fortran_order':False,'shape':(9999999999,)}"),
        "MALFORMED_BODY",
    ),
    "npy negative": (
        npy_with_header("{'descr':'<f8','fortran_order':False,'shape':(-1,-1)}", bytes(8)),
        "MALFORMED_BODY",
    ),
    "npy nested": (npy_with_header("(" * 4000), "MALFORMED_BODY"),
    "header lies": (b"\xff\xff\xff\xff\0\0\0\0{}", "MALFORMED_BODY"),
    "size lies": (safetensors_with({"x": entry([10**12], 0, 10**12)}), "MALFORMED_BODY"),
    "overlap": (
        safetensors_with({"x": entry([2], 0, 2), "y": entry([2], 1, 3)}, b"abc"),
        "MALFORMED_BODY",
    ),
    "hole": (safetensors_with({"x": entry([1], 1, 2)}, b"ab"), "MALFORMED_BODY"),
    "deep": (safetensors_with('{"x":' + "[" * 5000), "MALFORMED_BODY"),
    "float8": (safetensors_with({"x": entry([1], 0, 1, "F8_E4M3")}, b"a"), "UNSUPPORTED_DTYPE"),
    "twice": (safetensors_with('{"x": {}, "x": {}}'), "INVALID_REQUEST"),
    "vast but empty": (safetensors_with({"x": entry([0, 2**63], 0, 0)}), "LIMIT_EXCEEDED"),
}


@pytest.mark.parametrize(("body", "code"), BAD_FILES.values(), ids=BAD_FILES)
def test_bad_files(body, code):
    with refused(code):
        decode_file(as_body(body))


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"shape": [2, 2]}, "INVALID_TENSOR"),
        ({"shape": [10**6], "parameters": {"binary_data_size": 4 * 10**6}}, "MALFORMED_BODY"),
        ({"shape": [1], "parameters": {"binary_data_size": 4}}, "MALFORMED_BODY"),
        ({"data": [1] * 6}, "INVALID_REQUEST"),
        ({"name": "perm"}, "INVALID_REQUEST"),
        ({"datatype": "FP8"}, "UNSUPPORTED_DTYPE"),
        ({"parameters": {"shared_memory_region": "a"}}, "INVALID_REQUEST"),
    ],
)
def test_bad_inference_requests(changes, code):
    with refused(code):
        decode_inference(as_body(inference_body(**changes)))


ORIGINALS = [
    (decode_file, npy_bytes(X)),
    (decode_file, safetensors.numpy.save({"x": X, "perm": np.array([1, 0])}, {"a": "b"})),
    (decode_inference, inference_body()),
]


@pytest.fixture(scope="module")
def loaded_kernels():
    compile_all()


@pytest.mark.usefixtures("loaded_kernels")
@pytest.mark.parametrize(("decode", "original"), ORIGINALS, ids=["npy", "safetensors", "inference"])
@settings(max_examples=500)
@given(st.data())
def test_damage_gives_a_result_or_a_refusal_and_takes_no_memory(decode, original, data):
    body = as_body(data.draw(damaged(st.just(original), b"0199-.,:()[]{}\"'\\\x00\xffe ")))
    decode(as_body(original))["x"].load(Job(), X.dtype)
    tracemalloc.start()
    try:
        call = calls.single_op(OPS["transpose"], decode(body))
        result = Executor(Limits(2**40, 2**40)).run(Job(), call)["result"]
        status = 200 if result.size < 100 else 500
    except TensorwireError as error:
        status = error.status
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert status < 500
    assert peak < 1 << 20


@given(st.sampled_from([0, 1, 20_000, 1 << 20, 3_000_001]), st.sampled_from([1, 256]), generators)
def test_compression_round_trips(size, variety, random):
    data = random.integers(0, variety, size // (1 + (variety > 1) * 20), "u1").tobytes()
    for coding, pack, unpack in (
        ("gzip", gzip.compress, gzip.decompress),
        ("deflate", zlib.compress, zlib.decompress),
    ):
        pieces = list(compression.decompress(coding, memoryview(pack(data, 1) * 2)))
        assert b"".join(pieces) == data * 2
        assert max(map(len, pieces)) <= compression.SLICE_BYTES
        assert unpack(b"".join(compression.compress(coding, [data]))) == data


@given(damaged(st.just(gzip.compress(X.tobytes(), mtime=0))))
def test_damaged_gzip_never_gives_other_bytes(packed):
    try:
        outcome = b"".join(compression.decompress("gzip", memoryview(packed)))
    except TensorwireError as error:
        outcome = error.code
    assert outcome in (X.tobytes(), "MALFORMED_BODY")

"""The Python client, against a real server and against servers that misbehave."""

import asyncio
import contextlib
import gzip
import json
import pickle
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler

import httpx
import ml_dtypes
import numpy as np
import pytest

import tensorwire.client
from tensorwire.client import AsyncClient, Client
from tensorwire.core.dtypes import ALL_DTYPES
from tensorwire.errors import TensorwireError
from tensorwire.formats import safetensors
from tests.mock_servers import mock_server
from tests.server import Server

GRID = np.arange(24, dtype=np.float32).reshape(4, 6)
STEPS = [
    {"id": "at", "op": "transpose", "x": "a"},
    {"id": "gram", "op": "matmul", "a": "at", "b": "a"},
    {"id": "inv", "op": "inverse", "x": "gram"},
]


class Awaited:
    """An `AsyncClient` behind `Client`'s methods, so that each test covers both."""

    def __init__(self, *args, **options):
        self._runner = asyncio.Runner()
        self._client = AsyncClient(*args, **options)

    def run(self, op, /, **fields):
        return self._runner.run(self._client.run(op, **fields))

    def pipeline(self, *args, **options):
        return self._runner.run(self._client.pipeline(*args, **options))

    def close(self):
        self._runner.run(self._client.aclose())
        self._runner.close()


@pytest.fixture(scope="module", params=[Client, Awaited], ids=["sync", "async"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def client(kind, server):
    with contextlib.closing(kind(server.url)) as opened:
        yield opened


@pytest.fixture
def connect(kind):
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(
            contextlib.closing(kind(*args, **options))
        )


@pytest.fixture(scope="module")
def guarded():
    with Server(api_keys="sesame", max_body_bytes=1 << 20) as running:
        yield running


def assert_same(got, expected):
    assert type(got) is np.ndarray
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert got.tobytes() == expected.tobytes()
    assert got.flags.c_contiguous
    assert got.flags.aligned
    assert got.flags.writeable


def refusal(function, *args, **fields):
    with pytest.raises(TensorwireError) as caught:
        function(*args, **fields)
    return caught.value


@pytest.mark.parametrize("dtype", ALL_DTYPES, ids=str)
def test_every_dtype_comes_back(client, dtype):
    x = GRID.astype(dtype)
    assert_same(client.run("transpose", x=x), x.T)


LAYOUTS = {
    "strided": GRID[::2, 1::2],
    "reversed": GRID[::-1, ::-1],
    "fortran": np.asfortranarray(GRID),
    "big-endian": GRID.astype(">f8"),
    "big-endian strided": GRID.astype(">i2").T[::2],
    "bfloat16 strided": GRID.astype(ml_dtypes.bfloat16)[:, ::2],
    "broadcast": np.broadcast_to(GRID[0], (3, 6)),
    "unaligned": np.frombuffer(b"\0" + GRID.tobytes(), np.float32, offset=1),
    "zero-dimensional": np.array(2.5, np.float16),
    "big-endian scalar": np.array(7, ">u4"),
    "numpy scalar": np.int8(-3),
    "empty": np.empty((3, 0, 2), np.uint16),
    "non-finite": np.array([np.nan, np.inf, -np.inf, -0.0]),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_layout_is_sent(client, name):
    x = np.asarray(LAYOUTS[name])
    expected = x.T.astype(x.dtype.newbyteorder("=") if not x.dtype.isnative else x.dtype)
    assert_same(client.run("transpose", x=LAYOUTS[name]), expected)


PLAIN = [
    ("add", {"a": GRID, "b": 1}, GRID + 1),
    ("multiply", {"a": 0.1, "b": GRID}, GRID * np.float32(0.1)),
    ("add", {"a": np.uint8([1, 2]), "b": [3, 4.0]}, np.uint8([4, 6])),
    ("add", {"a": np.uint64([1]), "b": 2**63}, np.uint64([2**63 + 1])),
    ("add", {"a": np.uint64([1, 1]), "b": [2**63, 1]}, np.uint64([2**63 + 1, 2])),
    ("multiply", {"a": np.float32([2]), "b": 2**63}, np.float32([2**64])),
    ("clip", {"x": np.uint64([2**64 - 1]), "max": 2**63 + 1}, np.uint64([2**63 + 1])),
    ("add", {"a": [1, 2], "b": [0.5, 0.5]}, np.array([1.5, 2.5])),
    ("transpose", {"x": ((1, 2**62 + 1),)}, np.array([[1], [2**62 + 1]])),
    ("transpose", {"x": [True, False]}, np.array([True, False])),
    ("transpose", {"x": []}, np.empty(0)),
    ("concat", {"tensors": [np.int8([1]), [2, 3], []]}, np.int8([1, 2, 3])),
    ("concat", {"tensors": tuple([n] for n in range(12))}, np.arange(12)),
    ("segment_sum", {"x": np.float32([1, 2, 4]), "segment_ids": [1, 0, 1]}, np.float32([2, 5])),
]
PARAMETERS = [
    ("transpose", {"perm": [1, 0]}, GRID.T),
    ("transpose", {"perm": (-1, np.int8(0))}, GRID.T),
    ("transpose", {"perm": np.uint8([0, 1])}, GRID),
    ("transpose", {"perm": range(2)}, GRID),
    ("transpose", {"perm": []}, GRID.T),
    ("transpose", {"perm": None}, GRID.T),
    ("reshape", {"shape": [-1]}, GRID.reshape(-1)),
    ("sum", {"axes": [0], "keepdims": True}, GRID.sum(0, keepdims=True)),
    ("argmax", {"axis": np.int64(0), "keepdims": np.False_}, GRID.argmax(0)),
    ("clip", {"min": 2.5, "max": np.inf}, GRID.clip(2.5)),
    ("cast", {"dtype": "bf16"}, GRID.astype(ml_dtypes.bfloat16)),
    ("cast", {"dtype": np.int8}, GRID.astype(np.int8)),
    ("cast", {"dtype": np.dtype("uint16")}, GRID.astype(np.uint16)),
    ("expand", {"shape": [1], "mode": "bidirectional"}, GRID),
]


@pytest.mark.parametrize(("op", "fields", "expected"), PLAIN)
def test_lists_and_numbers_take_the_other_inputs_dtype(client, op, fields, expected):
    assert_same(client.run(op, **fields), expected)


@pytest.mark.parametrize(("op", "fields", "expected"), PARAMETERS)
def test_parameters_take_pythons_usual_forms(client, op, fields, expected):
    assert_same(client.run(op, x=GRID, **fields), expected)


@pytest.mark.parametrize(
    ("op", "fields", "code", "pointer"),
    [
        ("add", {"a": np.uint8([1]), "b": 300}, "INVALID_TENSOR", "/b"),
        ("concat", {"tensors": [np.uint8([1]), [0.5]]}, "INVALID_TENSOR", "/tensors/1"),
        ("add", {"a": GRID, "b": np.float64(1)}, "DTYPE_MISMATCH", "/b"),
        ("transpose", {"x": [[1], [2, 3]]}, "INVALID_TENSOR", "/x"),
        ("transpose", {"x": np.array([1], "m8[s]")}, "UNSUPPORTED_DTYPE", "/x"),
        ("transpose", {"x": np.ma.masked_equal([1, 2], 2)}, "INVALID_TENSOR", "/x"),
        ("transpose", {"y": GRID}, "INVALID_REQUEST", "/y"),
        ("transpose", {}, "INVALID_REQUEST", "/x"),
        ("transpose", {"x": GRID, "perm": [0, 0]}, "INVALID_AXIS", "/perm/1"),
        ("concat", {"tensors": [[1], [None]]}, "INVALID_TENSOR", "/tensors/1"),
        ("concat", {"tensors": []}, "INVALID_REQUEST", "/tensors"),
        ("transpos", {"x": GRID}, "UNKNOWN_OP", None),
        ("..", {"x": GRID}, "UNKNOWN_OP", None),
    ],
)
def test_refusals_name_the_field(client, op, fields, code, pointer):
    error = refusal(client.run, op, **fields)
    assert (error.code, error.pointer) == (code, pointer)


def test_an_error_has_the_servers_fields_and_pickles(client, server):
    tensors = [[[1, 2]], [[1, 2, 3]]]
    problem = server.http.post("/v1/ops/concat", json={"tensors": tensors}).json()
    error = refusal(client.run, "concat", tensors=tensors)
    for copy in (error, pickle.loads(pickle.dumps(error))):
        for name in ("code", "detail", "pointer", "context", "status"):
            assert getattr(copy, name) == problem[name]
        assert str(copy) == f"SHAPE_MISMATCH: {problem['detail']}"


def test_a_pipeline_returns_its_outputs_in_order(client):
    a = np.float64([[1, 0], [1, 1], [1, 2]])
    assert list(client.pipeline({"a": a}, STEPS)) == ["inv"]
    out = client.pipeline(inputs={"a": a}, steps=STEPS, outputs=["inv", "a", "at"])
    assert list(out) == ["inv", "a", "at"]
    np.testing.assert_allclose(out["inv"], np.linalg.inv(a.T @ a))
    assert_same(out["a"], a)
    assert_same(out["at"], a.T)


def test_steps_may_hold_numpy_values_and_share_a_constant(client):
    steps = [
        {"id": "t", "op": "transpose", "x": "x", "perm": np.array([1, 0])},
        {"id": "bytes", "op": "cast", "x": "t", "dtype": np.uint8},
        {"id": "twice", "op": "multiply", "a": "bytes", "b": "two"},
        {"id": "half", "op": "divide", "a": "t", "b": "two"},
        {"id": "capped", "op": "clip", "x": "half", "min": np.float32(1), "max": np.inf},
    ]
    out = client.pipeline({"x": GRID, "two": 2}, steps, ("twice", "capped"))
    assert_same(out["twice"], GRID.T.astype(np.uint8) * 2)
    assert_same(out["capped"], (GRID.T / 2).clip(1))


def test_a_pipelines_error_names_the_step(client):
    error = refusal(client.pipeline, {"a": np.ones((3, 2))}, STEPS)
    assert (error.code, error.context["step"]) == ("SINGULAR_MATRIX", "inv")


def test_results_are_the_callers(client):
    x = np.arange(1 << 16, dtype=np.int32)
    first, second = (client.run("transpose", x=x) for _ in range(2))
    first[:] = -1
    assert_same(second, np.arange(1 << 16, dtype=np.int32))
    assert_same(x, second)
    out = client.pipeline({"x": x}, [{"id": "top", "op": "max", "x": "x"}], ["x", "top"])
    assert out["top"].base is None, "a small output must not keep a large reply alive"


def test_a_large_transfer_reports_its_progress(connect, server):
    reports = []
    x = np.random.default_rng(0).random((700, 900))
    client = connect(server.url, progress=lambda *report: reports.append(report))
    assert_same(client.run("transpose", x=x), x.T)
    for direction in ("send", "receive"):
        done, totals = zip(*(rest for way, *rest in reports if way == direction), strict=True)
        assert len(done) > 1
        assert list(done) == sorted(done)
        assert set(totals) == {done[-1]}
        assert done[-1] > x.nbytes


def test_threads_share_a_client(server):
    with Client(server.url.removeprefix("http://")) as client, ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: client.run("add", a=GRID, b=n), range(64))
        for n, result in enumerate(results):
            assert_same(result, GRID + n)


def test_tasks_share_a_client(server):
    async def main():
        async with AsyncClient(server.url + "/") as client:
            return await asyncio.gather(*(client.run("add", a=GRID, b=n) for n in range(64)))

    for n, result in enumerate(asyncio.run(main())):
        assert_same(result, GRID + n)


def test_the_api_key_is_sent(connect, guarded):
    assert_same(connect(guarded.url, api_key="sesame\n").run("transpose", x=GRID), GRID.T)
    for key in (None, "wrong", "sésame"):
        assert refusal(connect(guarded.url, key).run, "transpose", x=GRID).code == "UNAUTHORIZED"


def test_a_key_that_cannot_be_sent_is_not_shown(guarded):
    with pytest.raises(ValueError, match="line break") as caught:
        Client(guarded.url, "sesame\nother")
    assert "sesame" not in str(caught.value)


@pytest.mark.parametrize(("key", "code"), [("sesame", "BODY_TOO_LARGE"), (None, "UNAUTHORIZED")])
def test_a_refusal_that_comes_during_the_upload_is_read(connect, guarded, key, code):
    client = connect(guarded.url, key, retries=0)
    assert refusal(client.run, "transpose", x=np.zeros(32 << 20, np.uint8)).code == code


RESULT = b"".join(safetensors.write({"result": GRID}))
OK = (200, {}, RESULT)
DROP = None


def problem(status, code, **headers):
    return status, headers, json.dumps({"code": code, "detail": "No."}).encode()


class Scripted(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        script, seen = self.server.script, self.server.seen
        body = self.rfile.read(int(self.headers["content-length"]))
        reply = script[min(len(seen), len(script) - 1)]
        seen.append(body)
        if callable(reply):
            reply = reply(self.server)
        if reply is DROP:
            self.close_connection = True
            return
        status, headers, body = reply
        self.send_response(status)
        for name, value in ({"content-length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mock():
    """A server that gives the replies of its `script` in turn, and then repeats the last."""
    with mock_server(Scripted) as running:
        yield running


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between attempts, noted and not waited out."""
    noted = []

    async def note(seconds):
        noted.append(seconds)

    monkeypatch.setattr(tensorwire.client, "time", types.SimpleNamespace(sleep=noted.append))
    monkeypatch.setattr(tensorwire.client, "asyncio", types.SimpleNamespace(sleep=note))
    return noted


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(problem(503, "OVERLOADED"), TensorwireError), (DROP, httpx.TransportError)],
)
@pytest.mark.parametrize("retries", [0, 4])
def test_retries_are_bounded_and_back_off(connect, mock, pauses, fault, raised, retries):
    mock.script = [fault]
    with pytest.raises(raised):
        connect(mock.url, retries=retries).run("transpose", x=GRID)
    assert (len(mock.seen), len(pauses)) == (retries + 1, retries)
    for attempt, pause in enumerate(pauses):
        assert 0.05 * 2**attempt <= pause <= 0.1 * 2**attempt


def test_retry_after_is_obeyed_up_to_a_limit(connect, mock, pauses):
    asked = [2, 86400, "Wed, 21 Oct 2015 07:28:00 GMT"]
    mock.script = [*(problem(503, "OVERLOADED", **{"retry-after": s}) for s in asked), OK]
    connect(mock.url).run("transpose", x=GRID)
    assert [int(pause) for pause in pauses] == [2, 10, 0]


def test_a_server_that_goes_away_is_waited_for(connect, mock, pauses):
    def stop(running):
        running.shutdown()
        running.socket.close()
        return DROP

    mock.script = [stop]
    with pytest.raises(httpx.ConnectError):
        connect(mock.url).run("transpose", x=GRID)
    assert len(pauses) == 4


def test_a_reply_that_a_proxy_compressed_is_read(connect, mock):
    x = np.random.default_rng(1).integers(9, size=1 << 17)
    packed = gzip.compress(b"".join(safetensors.write({"result": x})), 1)
    mock.script = [(200, {"content-encoding": "gzip"}, packed)]
    assert_same(connect(mock.url).run("transpose", x=GRID), x)


def test_importing_the_client_loads_nothing_of_the_server():
    code = "import sys, tensorwire.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "httpx" in loaded
    assert not {"numba", "fastapi", "pydantic", "scipy"} & set(loaded)

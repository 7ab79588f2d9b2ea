"""Each language's example program, built on its generated client and run against a real server."""

import contextlib
import json
import os
import re
import select
import socketserver
import subprocess
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from tests.server import Server

ROOT = Path(__file__).parents[2]
CLIENTS = ROOT / "build/clients"
SPEC = json.loads((ROOT / "openapi/openapi.json").read_text())
KEY = "example-key"
IMAGE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
SEND_FORMS = ("java", "go")
# Each language's source files, and how they define a model.
SOURCES = {
    "python": ("tensorwire_generated/**/*.py", r"^(?:class {0}:|{0} = Literal)"),
    "typescript": ("tensorwire.ts", r"^ {{8}}{0}: "),
    "java": ("src/main/**/*.java", r"^public (?:class|enum) {0}\b"),
    "go": ("*.go", r"^type {0} "),
}


class Run(NamedTuple):
    printed: dict[str, list[str]]
    sent: bytes
    file: Path


def make(*arguments, **environment):
    command = ["make", "--silent", "--no-print-directory", *arguments]
    environment = os.environ | environment | {"no_proxy": "127.0.0.1"}
    return subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=600
    )


@contextlib.contextmanager
def recording(server):
    """A relay to the server that keeps the bytes that clients send, and changes none."""
    sent = bytearray()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with server.connect() as upstream, contextlib.suppress(ConnectionError):
                while True:
                    source = select.select([self.request, upstream], [], [])[0][0]
                    if not (data := source.recv(1 << 16)):
                        return
                    if source is upstream:
                        self.request.sendall(data)
                    else:
                        sent.extend(data)
                        upstream.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{relay.server_address[1]}", sent
        finally:
            relay.shutdown()


@pytest.fixture(scope="module")
def server():
    with Server(api_keys=KEY) as running:
        yield running


@pytest.fixture(scope="module", autouse=True)
def built():
    done = make("examples")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module", params=SOURCES)
def language(request):
    return request.param


@pytest.fixture(scope="module")
def run(language, server, tmp_path_factory):
    folder = tmp_path_factory.mktemp(language)
    np.save(folder / "in.npy", IMAGE)
    files = f"ARGS={folder}/in.npy {folder}/out.npy"
    files += f" {folder}/centred.npy" * (language in SEND_FORMS)
    with recording(server) as (url, sent):
        done = make(f"example-{language}", files, TENSORWIRE_URL=url, TENSORWIRE_API_KEY=KEY)
    assert done.returncode == 0, done.stdout + done.stderr
    lines = [re.findall(r"[^\s\[\],]+", line) for line in done.stdout.splitlines()]
    return Run({label: words for label, *words in lines}, bytes(sent), folder / "out.npy")


def json_bodies(sent):
    text = sent.decode("latin-1")
    heads = re.finditer(r"POST (?!\S*/binary)\S+ HTTP/1.1\r\n.*?\r\n\r\n", text, re.DOTALL)
    return [json.JSONDecoder().raw_decode(text, head.end())[0] for head in heads]


def test_no_operation_or_model_is_dropped(language):
    pattern, definition = SOURCES[language]
    source = "\n".join(path.read_text() for path in (CLIENTS / language).glob(pattern))
    assert [path for path in SPEC["paths"] if f'"{path}"' not in source] == []
    models = set(SPEC["components"]["schemas"])
    if language == "python":
        models.remove("Step")  # It writes the union out where it is used.
    assert [m for m in models if not re.search(definition.format(m), source, re.MULTILINE)] == []


def test_an_op_in_json(run):
    assert list(map(float, run.printed["inverse"])) == [0.5, -0.5, -0.5, 1]


def test_an_op_in_base64_keeps_64_bit_integers(run):
    assert list(map(int, run.printed["transpose"])) == [1, 3, 2, 2**53 + 1]


def test_a_pipeline_on_an_earlier_result(run):
    assert list(map(float, run.printed["pipeline"])) == [0.25]


def test_a_program(run):
    assert list(map(float, run.printed["program"])) == [1.75]


def test_an_errors_code_is_read(run):
    assert run.printed["error"] == ["422", "SINGULAR_MATRIX"]


def test_a_file_with_a_list_in_the_query(run):
    np.testing.assert_array_equal(np.load(run.file), IMAGE.transpose(2, 0, 1), strict=True)


@pytest.mark.parametrize("language", SEND_FORMS, indirect=True)
def test_a_file_in_a_form(run):
    assert b"\r\ncontent-type: multipart/form-data" in run.sent.lower()
    centred = np.load(run.file.with_name("centred.npy"))
    np.testing.assert_array_equal(centred, IMAGE - IMAGE.mean(axis=0), strict=True)


def test_optional_fields_are_left_out(run):
    """An unasked `axes: []`, `outputs: []` or `data: []` beside `base64` would be refused."""
    inverse, transpose, pipeline, program, _ = json_bodies(run.sent)
    assert program.keys() == {"program", "inputs"}
    assert inverse == {"x": {"dtype": "float64", "shape": [2, 2], "data": [4, 2, 2, 2]}}
    assert transpose.keys() == {"x"}
    assert transpose["x"].keys() == {"dtype", "shape", "base64"}
    assert pipeline.keys() == {"inputs", "steps"}
    assert pipeline["inputs"]["a"].keys() == {"dtype", "shape", "data"}
    assert pipeline["steps"][1] == {"id": "total", "op": "sum", "x": "square"}


def test_only_java_offers_h2c(run, language):
    """Some servers lose the body of such a request, so the Java example must go on sending it."""
    assert (b"\r\nupgrade: h2c\r\n" in run.sent.lower()) == (language == "java")


def test_a_wrong_key_fails_with_its_code(language, server):
    done = make(f"example-{language}", TENSORWIRE_URL=server.url, TENSORWIRE_API_KEY="wrong")
    assert done.returncode != 0
    assert "UNAUTHORIZED" in done.stderr


def test_the_spec_is_valid_openapi_3_1():
    command = [ROOT / ".venv-clients/bin/openapi-spec-validator", "--schema", "3.1"]
    done = subprocess.run([*command, ROOT / "openapi/openapi.json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

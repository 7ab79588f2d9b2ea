"""Each language's example program, built on its generated client and run against a real server.

Compiling Go and Java for the whole spec is slow, so their examples run only with WHOLE_SPEC=1.
"""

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
KEY = "example-key"
IMAGE = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
FROM_THE_CORE = ("java", "go")
FROM_THE_WHOLE = ["java-whole", "go-whole"] if os.environ.get("WHOLE_SPEC") else []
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
    done = make("examples", *[f"build/clients/{each}/generated.stamp" for each in FROM_THE_WHOLE])
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module", params=SOURCES)
def language(request):
    return request.param


@pytest.fixture(scope="module")
def run(language, server, tmp_path_factory):
    folder = tmp_path_factory.mktemp(language)
    np.save(folder / "in.npy", IMAGE)
    files = f"ARGS={folder}/in.npy {folder}/out.npy"
    with recording(server) as (url, sent):
        done = make(f"example-{language}", files, TENSORWIRE_URL=url, TENSORWIRE_API_KEY=KEY)
    assert done.returncode == 0, done.stdout + done.stderr
    lines = [re.findall(r"[^\s\[\],]+", line) for line in done.stdout.splitlines()]
    return Run({label: words for label, *words in lines}, bytes(sent), folder / "out.npy")


def json_bodies(sent):
    text = sent.decode("latin-1")
    heads = re.finditer(r"POST (?!\S*/binary)\S+ HTTP/1.1\r\n.*?\r\n\r\n", text, re.DOTALL)
    return [json.JSONDecoder().raw_decode(text, head.end())[0] for head in heads]


@pytest.mark.parametrize("client", sorted({*SOURCES, "go-whole", *FROM_THE_WHOLE}))
def test_no_operation_or_model_is_dropped(client):
    name = "core" if client in FROM_THE_CORE else "openapi"
    spec = json.loads((ROOT / f"openapi/{name}.json").read_text())
    pattern, definition = SOURCES[client.removesuffix("-whole")]
    source = "\n".join(path.read_text() for path in (CLIENTS / client).glob(pattern))
    assert [path for path in spec["paths"] if f'"{path}"' not in source] == []
    # Python writes the union out where it is used, and the core's are plain maps.
    unnamed = {"Step", "OpFields"} if client in ("python", *FROM_THE_CORE) else set()
    models = spec["components"]["schemas"].keys() - unnamed
    assert [m for m in models if not re.search(definition.format(m), source, re.MULTILINE)] == []


def test_the_names_of_the_whole_spec_do_not_clash_in_go():
    """All of them share one package there. Go's own checker of types is quicker than a build."""
    go_root = subprocess.check_output(["go", "env", "GOROOT"], text=True).strip()
    command = ["go", "run", f"{go_root}/src/go/types/gotype.go", "-c", "gc", "."]
    done = subprocess.run(command, cwd=CLIENTS / "go-whole", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("language", FROM_THE_WHOLE, indirect=True)
def test_an_op_steps_and_a_file_by_their_own_names(run):
    assert list(map(float, run.printed["pipeline"])) == [0.25]
    np.testing.assert_array_equal(np.load(run.file), IMAGE.transpose(2, 0, 1), strict=True)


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


def test_a_file_with_a_list_in_the_query_or_in_a_form(run, language):
    in_a_form = b"\r\ncontent-type: multipart/form-data" in run.sent.lower()
    assert in_a_form == (language in FROM_THE_CORE)
    np.testing.assert_array_equal(np.load(run.file), IMAGE.transpose(2, 0, 1), strict=True)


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


def test_the_specs_are_valid_openapi_3_1():
    command = [ROOT / ".venv-clients/bin/openapi-spec-validator", "--schema", "3.1"]
    done = subprocess.run([*command, *ROOT.glob("openapi/*.json")], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

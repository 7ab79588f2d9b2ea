"""Starting, settings, several workers, and stopping."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tensorwire.cpu.codegen.cache import cache_directory, source_digest
from tensorwire.settings import Settings, load_settings
from tests.server import Server, clean_environment, free_port, read_reply, request_head, wait_until

BODY = b'{"x": [[4]]}'


def serve(*flags, **settings):
    command = [sys.executable, "-m", "tensorwire", "serve", *flags]
    return subprocess.run(
        command, env=clean_environment(**settings), capture_output=True, text=True, timeout=60
    )


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"host": "0.0.0.0"}, "TENSORWIRE_ALLOW_ANONYMOUS"),
        ({"host": ""}, "TENSORWIRE_API_KEYS"),
        ({"api_keys": " , "}, "TENSORWIRE_API_KEYS"),
        ({"api_keys": ""}, "TENSORWIRE_API_KEYS"),
        ({"api_keys_file": "/no/such/file"}, "TENSORWIRE_API_KEYS_FILE"),
        ({"threads": "0", "api_keys": "hush"}, "TENSORWIRE_THREADS"),
        ({"deadline_s": "nan"}, "TENSORWIRE_DEADLINE_S"),
        ({"max_body_bytes": "lots"}, "TENSORWIRE_MAX_BODY_BYTES"),
        ({"cors_origins": "example.com"}, "TENSORWIRE_CORS_ORIGINS"),
        ({"max_body_byte": "1"}, "TENSORWIRE_MAX_BODY_BYTES"),
    ],
)
def test_a_bad_setting_stops_start_up_with_its_name(settings, named):
    ended = serve(**settings)
    assert ended.returncode == 2
    assert named in ended.stderr
    assert "Traceback" not in ended.stderr
    assert "hush" not in ended.stderr


def test_every_setting_but_the_keys_is_a_flag():
    usage = serve("--help").stdout
    assert [
        name for name in Settings.model_fields if f"--{name.replace('_', '-')} " not in usage
    ] == ["api_keys"]
    assert "TENSORWIRE_WORKERS" in serve("--workers", "0", workers=1).stderr


def test_what_kubernetes_injects_is_ignored(monkeypatch):
    monkeypatch.setenv("TENSORWIRE_PORT", "tcp://127.0.0.9:80")
    for name in (
        "SERVICE_HOST",
        "SERVICE_PORT",
        "SERVICE_PORT_HTTP",
        "PORT_80_TCP",
        "PORT_80_TCP_PORT",
    ):
        monkeypatch.setenv(f"TENSORWIRE_{name}", "1")
    assert load_settings().port == 8000


def test_a_port_in_use_is_a_failure(server):
    ended = serve(port=server.port)
    assert ended.returncode != 0
    assert "address already in use" in ended.stdout.lower()


# All the kernels would take a minute. `make stress` times a whole start with an empty cache.
# The first of these is not compiled until the test makes a file.
FEWER_KERNELS = """
import os, time, types
import tensorwire.api.runtime
from tensorwire.cli import app
from tensorwire.cpu.codegen.cache import KERNELS

def wait():
    while not os.path.exists(os.environ["GO"]):
        time.sleep(0.02)

held = types.SimpleNamespace(is_cached=lambda: False, compile=wait)
KERNELS[:] = [held, *(kernel for kernel in KERNELS if ".json." in kernel.name)]
app()
"""


def test_with_no_usable_cache_it_is_live_at_once_and_ready_later(tmp_path):
    (tmp_path / "file").touch()
    with Server(
        env={"NUMBA_CACHE_DIR": str(tmp_path / "file/cache"), "GO": str(tmp_path / "go")},
        command=[sys.executable, "-c", FEWER_KERNELS],
        wait_for="/health/live",
    ) as server:
        assert server.http.get("/health/ready").status_code == 503
        reply = server.http.post("/v1/ops/transpose", content=BODY)
        assert reply.json()["result"]["data"] == [[4]]
        (tmp_path / "go").touch()
        wait_until(lambda: server.answers("/health/ready"), timeout=180)
        assert "OVERLOADED" not in server.http.get("/metrics").text


def group_is_gone(leader):
    try:
        os.killpg(leader, 0)
    except ProcessLookupError:
        return True
    return False


def test_sigterm_while_compiling_leaves_no_process(tmp_path):
    with Server(env={"NUMBA_CACHE_DIR": str(tmp_path)}, wait_for="/health/live") as server:
        server.process.terminate()
        assert server.process.wait(120) == 0
        assert group_is_gone(server.process.pid)


# Each of these notes that it was begun, and lasts as long as the server.
ENDLESS_KERNELS = """
import os, pathlib, time, types
import tensorwire.api.runtime
from tensorwire.cli import app
from tensorwire.core import machine
from tensorwire.cpu.numba.compiler import KERNELS

def endless(name, server=os.getpid()):
    def compile():
        pathlib.Path(os.environ["NUMBA_CACHE_DIR"], name).touch()
        while server in (os.getpid(), os.getppid()):
            time.sleep(0.02)
    return types.SimpleNamespace(
        name=name, is_slow_to_compile=False, is_cached=lambda: False, compile=compile
    )

KERNELS[:] = [endless(f"begun-{number}") for number in range(5)]
machine.usable_cpus = lambda: 2
app()
"""


def test_the_compilers_of_a_killed_server_leave_their_work(tmp_path):
    with Server(
        env={"NUMBA_CACHE_DIR": str(tmp_path)},
        command=[sys.executable, "-c", ENDLESS_KERNELS],
        wait_for="/health/live",
    ) as server:
        wait_until(lambda: len(list(tmp_path.glob("begun-*"))) == 2)
        server.process.kill()
        server.process.wait()
        wait_until(lambda: group_is_gone(server.process.pid), timeout=120)
    assert len(list(tmp_path.glob("begun-*"))) == 2


def refuses_connections(server):
    try:
        server.connect().close()
    except ConnectionError:
        return True
    return False


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_fails_readiness_while_the_port_still_serves(workers):
    def is_shutting_down():
        return "shutting down" in server.http.get("/health/ready").text

    def closes_its_connection():
        reply = server.http.post("/v1/ops/inverse", content=BODY)
        assert reply.json()["result"]["data"] == [[0.25]]
        return reply.headers.get("connection") == "close"

    with Server(workers=workers, constants={"tensorwire.api.server._LAME_DUCK_S": 600}) as server:
        server.process.terminate()
        wait_until(is_shutting_down)
        wait_until(closes_its_connection)


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_what_has_begun(workers):
    request = request_head("/v1/ops/inverse", len(BODY)) + BODY
    with (
        Server(workers=workers) as server,
        server.connect() as in_head,
        server.connect() as in_body,
        server.connect() as idle,
    ):
        in_head.sendall(request[:20])
        in_body.sendall(request[:-3])
        wait_until(lambda: server.metric("tensorwire_reserved_bytes") > 0)
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: refuses_connections(server) or workers > 1)
        assert idle.recv(1) == b""
        for client, rest in ((in_head, request[20:]), (in_body, request[-3:])):
            client.sendall(rest)
            reply = read_reply(client)
            assert reply.json()["result"]["data"] == [[0.25]]
            assert client.recv(1) == b""
        assert server.process.wait(30) == 0
        wait_until(lambda: group_is_gone(server.process.pid))


def test_workers_add_up_their_metrics_and_end_with_a_killed_parent():
    with Server("--no-access-log", workers=2, memory_budget_bytes="200MiB") as server:
        wait_until(lambda: server.log.count('"Ready"') == 2)

        def call(_):
            reply = server.http.post(
                "/v1/ops/inverse", content=BODY, headers={"connection": "close"}
            )
            return reply.headers["x-request-id"].partition("-")[0]

        processes = []
        with ThreadPoolExecutor(8) as clients:
            wait_until(
                lambda: processes.extend(clients.map(call, range(40))) or len(set(processes)) == 2
            )
        for sample in (
            'requests_total{code="OK",op="inverse"}',
            'phase_seconds_count{entry="",op="inverse",phase="compute"}',
        ):
            wait_until(
                lambda sample=sample: server.metric(f"tensorwire_{sample}") == len(processes)
            )
        assert server.metric("tensorwire_budget_bytes") == 200 << 20
        assert "request_id" not in server.log
        server.process.kill()
        server.process.wait()
        wait_until(lambda: group_is_gone(server.process.pid))


BROKEN_COMPILER = """
import tensorwire.api.runtime
from tensorwire.cli import app

tensorwire.api.runtime.compile_all = None
if __name__ == "__main__":
    app()
"""


@pytest.mark.parametrize("workers", [1, 2])
def test_a_failed_start_is_a_failure(tmp_path, workers):
    (script := tmp_path / "broken.py").write_text(BROKEN_COMPILER)
    env = clean_environment(port=free_port(), workers=workers)
    command = [sys.executable, script, "serve"]
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=180)
    assert ended.returncode == 3
    assert "The kernels did not compile" in ended.stdout


def test_a_cached_kernel_with_zeroed_bytes_is_compiled_again(server, tmp_path):
    """`server` has filled the usual cache."""
    part = source_digest("tensorwire.formats.json.kernels.numbers")
    cache = tmp_path / "tensorwire"
    cache.mkdir()
    for folder in cache_directory().iterdir():
        if folder.name == part:
            shutil.copytree(folder, cache / part)
        else:
            (cache / folder.name).symlink_to(folder)
    damaged = {}
    for file in (cache / part).glob("read_numbers-*"):
        content = bytearray(file.read_bytes())
        content[2000:3000] = bytes(1000)
        damaged[file] = content
        file.write_bytes(content)
    with Server(env={"NUMBA_CACHE_DIR": str(tmp_path)}) as restarted:
        reply = restarted.http.post("/v1/ops/inverse", content=BODY)
        assert reply.json()["result"]["data"] == [[0.25]]
    assert [file for file, content in damaged.items() if file.read_bytes() != content]


def test_a_log_that_nobody_reads_stops_nothing():
    # Each of these characters takes twelve in the log.
    request = f"GET /{'%F0%9F%98%80' * 127} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    reading, writing = os.pipe()
    with Server(stdout=writing) as server, server.connect() as client, os.fdopen(reading):
        os.close(writing)
        for _ in range(2600):
            client.sendall(request)
            assert read_reply(client).status_code == 404
        assert server.metric("tensorwire_log_lines_dropped_total") > 0
        assert server.http.post("/v1/ops/inverse", content=BODY).status_code == 200
        server.process.terminate()
        assert server.process.wait(30) == 0

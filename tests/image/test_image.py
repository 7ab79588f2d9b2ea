"""The image that `make test-image` has built, run by its own configuration."""

import functools
import json
import os
import platform
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from tests.api import test_cases
from tests.processes import children_of
from tests.server import Server, free_port, wait_until

BUILD = Path(__file__).parents[2] / "build/image"
ROOT = (BUILD / "root").resolve()
CONFIG = json.loads((BUILD / "image.json").read_text())["Docker"]["config"]
KEY = "a-key-for-tests"
# numba prints this whenever it compiles, given NUMBA_DUMP_IR.
COMPILING = "IR DUMP"
# For each target, a CPU feature to hide from glibc so that the target is the best one left.
HIDDEN = {"x86-64-v4": "", "x86-64-v3": "-AVX512F", "x86-64-v2": "-AVX2"}


def targets():
    """The image's targets that this machine can run."""
    if platform.machine() != "x86_64":
        return ["generic"]
    flags = Path("/proc/cpuinfo").read_text().split()
    needs = {"x86-64-v4": "avx512bw", "x86-64-v3": "avx2", "x86-64-v2": "sse4_2"}
    return [target for target, flag in needs.items() if flag in flags]


def inside(command, **variables):
    variables = [*CONFIG["Env"], *(f"{name}={value}" for name, value in variables.items())]
    enter = Path(__file__).with_name("enter")
    return [enter, ROOT, CONFIG["User"], "env", "-i", *variables, *command]


def run(command, **variables):
    command = inside(command, **variables)
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


class Container(Server):
    """It listens on loopback, because it shares the host's network."""

    def __init__(self, wait_for="/health/ready", **variables):
        port = free_port()
        variables |= {
            "TENSORWIRE_HOST": "127.0.0.1",
            "TENSORWIRE_PORT": port,
            "TENSORWIRE_API_KEYS": KEY,
            "NUMBA_DUMP_IR": 1,
            "PYTHONUNBUFFERED": 1,
        }
        assert CONFIG["Cmd"] == ["serve"]
        command = inside(CONFIG["Entrypoint"], **variables)
        super().__init__(command=command, port=port, wait_for=wait_for)

    def __enter__(self):
        super().__enter__()
        self.http.headers["authorization"] = f"Bearer {KEY}"
        return self

    @functools.cached_property
    def first_process(self):
        pid = self.process.pid
        return Path("/proc", Path(f"/proc/{pid}/task/{pid}/children").read_text().strip())

    def check_health(self):
        kind, *command = CONFIG["Healthcheck"]["Test"]
        assert kind == "CMD"
        return run(command, TENSORWIRE_HOST="127.0.0.1", TENSORWIRE_PORT=self.port).returncode

    def call(self, op, **tensors):
        body = safetensors.numpy.save(tensors)
        reply = self.http.post(f"/v1/ops/{op}/binary", content=body)
        assert reply.status_code == 200, reply.text
        return safetensors.numpy.load(reply.content)["result"]


@pytest.fixture(scope="module", params=targets())
def container(request):
    tunables = f"glibc.cpu.hwcaps={HIDDEN.get(request.param, '')}"
    with Container(GLIBC_TUNABLES=tunables) as running:
        running.target = request.param
        yield running
        assert COMPILING not in running.log


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_it_picks_the_best_target_and_compiles_nothing(container):
    variables = (container.first_process / "environ").read_text().split("\0")
    assert f"NUMBA_CPU_NAME={container.target}" in variables
    assert COMPILING not in container.log


def test_it_is_pid_1_unprivileged_and_on_a_read_only_root(container):
    lines = (container.first_process / "status").read_text().splitlines()
    status = {name: values for name, *values in map(str.split, lines)}
    assert status["NSpid:"][-1] == "1"
    assert set(status["Uid:"] + status["Gid:"]) == {"10001"}
    assert int(status["CapEff:"][0], 16) == 0
    assert os.statvfs(container.first_process / "root/tmp").f_flag & os.ST_RDONLY


def test_the_contracts_cases(container):
    for case in test_cases.CASES:
        test_cases.test_case(container, case)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float64", 1e-12)])
def test_inverse(container, random, dtype, tolerance):
    for batch, n in [(10_001, 2), (10_001, 4), (1001, 7), (301, 16), (51, 33), (5, 100), (1, 515)]:
        # Well conditioned, with the rows shuffled so that pivoting is needed.
        x = random.normal(size=(batch, n, n)) / n**0.5 + 6 * np.eye(n)
        x = np.ascontiguousarray(x[:, random.permutation(n)], dtype)
        expected = np.linalg.inv(x.astype(float))
        np.testing.assert_allclose(container.call("inverse", x=x), expected, 0, tolerance)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64"])
def test_segment_sum(container, random, dtype):
    for width in (1, 3, 16, 37):
        x = random.integers(-9, 10, (50_001, width)).astype(dtype)
        shuffled = random.integers(0, 500, len(x))
        for ids in (shuffled, np.sort(shuffled)):
            expected = np.zeros((500, width))
            np.add.at(expected, ids, x.astype(float))
            got = container.call("segment_sum", x=x, segment_ids=ids)
            np.testing.assert_array_equal(got, expected.astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64"])
def test_transpose(container, random, dtype):
    for shape in [(1024, 1024), (1031, 517), (100_003, 3), (3, 100_003), (67, 45, 131)]:
        x = random.integers(0, np.iinfo(dtype).max, shape, dtype)
        np.testing.assert_array_equal(container.call("transpose", x=x), x.T, strict=True)


def test_a_call_in_a_helper_process(container, random):
    x = random.normal(size=(700, 700))
    np.testing.assert_allclose(container.call("svdvals", x=x), np.linalg.svdvals(x), 0, 1e-10)
    assert children_of(container.first_process.name)


def test_json_numbers(container, random):
    x = random.normal(size=(300, 301)) * 10.0 ** random.integers(-300, 300, (300, 301))
    for values in (x, random.normal(size=x.shape).round(3), random.integers(2**63, size=x.shape)):
        reply = container.http.post("/v1/ops/transpose", json={"x": values.tolist()})
        assert reply.json()["result"]["data"] == values.T.tolist()


def test_a_target_that_it_lacks_is_compiled_and_meanwhile_it_is_unhealthy():
    with Container(NUMBA_CPU_NAME="x86-64", wait_for="/health/live") as container:
        wait_until(lambda: COMPILING in container.log)
        assert container.check_health() == 1


def test_it_listens_everywhere_and_so_refuses_to_start_without_keys():
    result = run(CONFIG["Entrypoint"] + CONFIG["Cmd"], TENSORWIRE_PORT=free_port())
    assert result.returncode == 2
    assert "listening on '0.0.0.0'" in result.stderr
    assert "TENSORWIRE_API_KEYS" in result.stderr


def test_nothing_of_the_build_is_left():
    assert not [variable for variable in CONFIG["Env"] if variable.startswith("PIP_")]
    for path in ("src", "opt/tools", "etc/pip.conf", "run/secrets/ca_bundle"):
        assert not (ROOT / path).exists()


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_ends_it_cleanly_after_the_request_in_flight(workers):
    body = b'{"x": [[4, 2], [2, 2]]}'
    with Container(TENSORWIRE_WORKERS=workers) as container, container.connect() as upload:
        wait_until(lambda: container.check_health() == 0)
        upload.sendall(
            b"POST /v1/ops/inverse HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %b\r\n"
            b"Content-Length: %d\r\nExpect: 100-continue\r\n\r\n" % (KEY.encode(), len(body))
        )
        assert upload.recv(100).startswith(b"HTTP/1.1 100")
        os.kill(int(container.first_process.name), signal.SIGTERM)
        wait_until(lambda: container.check_health() == 1)
        upload.sendall(body)
        with upload.makefile("rb") as reply:
            assert b"[[0.5,-0.5],[-0.5,1.0]]" in reply.read()
        assert container.process.wait(60) == 0

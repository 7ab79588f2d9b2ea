"""The server's limits hold for a program's library calls."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.processes import children_of, helper_processes_of, state_of
from tests.server import Server, read_reply, request_head, wait_until
from tests.support import assert_problem

KEY, OTHER = ({"authorization": f"Bearer the-{name}-key"} for name in ("first", "other"))
# Hours in one call, which takes no memory.
ENDLESS = "from scipy import special\nspecial.eval_legendre(10**13, 0.5)"
SMALL = "from scipy import special\nspecial.comb(5, 2, exact=True)"


@pytest.fixture(scope="module")
def served():
    limits = {"memory_budget_bytes": "256MiB", "max_result_bytes": "1MiB", "deadline_s": 600}
    with Server(api_keys="the-first-key,the-other-key", threads=1, **limits) as server:
        yield server
        assert "secret" not in server.log


def evaluate(server, program, path="/v1/evaluate", headers=KEY, **fields):
    return server.http.post(path, json={"program": program, **fields}, headers=headers)


def result(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()["outputs"]["result"]["data"]


@contextlib.contextmanager
def stuck(server):
    """Gives the client's socket, and the helper that is at work for it."""
    body = json.dumps({"program": ENDLESS}).encode()

    def busy():
        running = [pid for pid in helper_processes_of(server.process.pid) if state_of(pid) == "R"]
        return next((pid for pid in running if _ticks_of(pid) > 20), None)

    with server.connect() as client:
        client.sendall(request_head("/v1/evaluate", len(body), KEY) + body)
        yield client, wait_until(busy, 120)


def _ticks_of(pid):
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])
    return 0


def test_a_plan_needs_no_helper_and_refuses_nothing(served):
    program = "from scipy import signal\nh = x / 2\nsignal.hilbert(h)"
    inputs = {"x": {"dtype": "float32", "shape": [8]}}
    for explain in (False, True):
        plan = evaluate(served, program, "/v1/plan", inputs=inputs, explain=explain).json()
        assert plan["tensors"]["h"] == {"dtype": "float32", "shape": [8]}
        assert plan["tensors"]["result"] == {"dtype": None, "shape": None}
    assert not children_of(served.process.pid)


def test_warnings_and_what_a_library_prints_are_messages(served):
    program = (
        "from scipy import optimize\n"
        "found = optimize.minimize(optimize.rosen, [1, 1], options={'secret': 1, 'disp': True})\n"
        "found.fun"
    )
    messages = evaluate(served, program).json()["messages"]
    assert "OptimizeWarning: Unknown solver options: secret" in messages
    assert "Optimization terminated successfully." in messages


def test_a_stuck_call_gives_way_to_other_keys_and_ends_with_its_client(served):
    with stuck(served) as (_, helper):
        assert result(evaluate(served, SMALL, headers=OTHER)) == [10]
    wait_until(lambda: state_of(helper) == "Z")
    wait_until(lambda: served.metric("tensorwire_reserved_bytes", headers=KEY) == 0)


def test_a_crash_costs_one_request(served):
    with stuck(served) as (client, helper):
        assert "Seccomp:\t2" in Path(f"/proc/{helper}/status").read_text()
        os.kill(helper, signal.SIGSEGV)
        assert_problem(read_reply(client), 500, "INTERNAL")
    assert result(evaluate(served, SMALL)) == [10]


def test_a_fork_server_that_has_died_is_replaced(served):
    assert result(evaluate(served, SMALL)) == [10]
    (fork_server,), spares = (
        children_of(served.process.pid),
        helper_processes_of(served.process.pid),
    )
    os.kill(fork_server, signal.SIGKILL)
    wait_until(lambda: all(state_of(pid) == "Z" for pid in (fork_server, *spares)))
    assert result(evaluate(served, SMALL)) == [10]


@pytest.mark.parametrize(
    "program",
    [
        "linalg.hilbert(50_000)[0, 0]",
        "linalg.hilbert(6500)[0, 0]",
        "held = [sparse.eye_array(10**6) for _ in range(100)]\nlen(held)",
        "linalg.hilbert(1000)",
    ],
    ids=["at once", "within the helper's cap", "by objects", "the result"],
)
def test_the_budget_and_the_result_limit_apply(served, program):
    reply = evaluate(served, f"from scipy import linalg, sparse\n{program}")
    assert_problem(reply, 422, "LIMIT_EXCEEDED")


def test_what_a_program_drops_its_helper_frees(served):
    program = (
        "from scipy import interpolate, sparse\n"
        "for k in range(60):\n"
        "    total = sparse.diags_array(np.full(10**6, 1.0 * k)).data[0, -1]\n"
        "total + 0"
    )
    assert result(evaluate(served, program)) == [59]


def test_a_stored_tensor_is_read_and_only_an_update_changes_it(served):
    tensor = {"dtype": "float64", "shape": [20_000], "data": [0.0] * 20_000}
    served.http.put("/v1/store/zeros", json={"tensors": {"x": tensor}}, headers=KEY)
    change = "from scipy import special\nspecial.exp2(x, out=x)\nx.sum()"
    for total in (20_000, 40_000):
        for _ in range(2):
            assert result(evaluate(served, change, "/v1/store/zeros/evaluate")) == [total]
        assert evaluate(served, change, "/v1/store/zeros/update").status_code == 200


def test_the_deadline_ends_a_call():
    with Server(deadline_s=1) as server:
        assert_problem(evaluate(server, ENDLESS, headers={}), 504, "DEADLINE_EXCEEDED")
        helpers = lambda: helper_processes_of(server.process.pid)  # noqa: E731
        wait_until(lambda: [*map(state_of, helpers())] == ["S"], 120)


def test_starting_imports_none_of_scipys_modules():
    check = (
        "import sys, tensorwire.api.app, tensorwire.engine\nprint([name for name in ('stats', "
        "'signal', 'sparse', 'fft') if f'scipy.{name}' in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "[]\n"


def test_a_helper_cannot_write_a_file_open_a_socket_or_start_a_process(tmp_path):
    check = f"""
import os, socket, threading
from tensorwire.library_host.confinement import confine
confine()
for attempt in (lambda: open({str(tmp_path / "a")!r}, "w"), socket.socket, os.fork):
    try:
        attempt()
    except PermissionError:
        print("refused")
threading.Thread(target=print, args=[len(open(os.__file__).read()) > 0]).start()
"""
    said = subprocess.check_output([sys.executable, "-c", check], text=True)
    assert said.split() == ["refused"] * 3 + ["True"]

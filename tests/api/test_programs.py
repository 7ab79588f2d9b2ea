"""Programs on every way in."""

import asyncio
import json
import threading
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import tritonclient.http as triton
from typer.testing import CliRunner

from tensorwire.cli import app
from tensorwire.client import AsyncClient, Client
from tests.server import Server
from tests.support import assert_problem, assert_same_bits, example_array, refused

X = np.float32([[1, -2], [3, 4]])
# Long enough for the JSON scanner to lift it out of the envelope.
PROGRAM = f"# {'é' * 99}\nkept = x[x > 0]\nspectrum = fft(kept[:k])\ntotal = x.sum() * 2"
EXPECTED = {"total": np.float32(12), "kept": np.float32([1, 3, 4])}
JOBS = sorted((Path(__file__).parents[2] / "examples/programs").glob("*.py"))


def check(outputs):
    assert sorted(outputs) == sorted(EXPECTED)
    for name, expected in EXPECTED.items():
        assert_same_bits(np.asarray(outputs[name]), expected)


def command(server, *words):
    done = CliRunner().invoke(app, ["evaluate", "--url", server.url, *map(str, words)])
    assert done.exit_code == 0, done.output
    return done.stdout


def test_json(server):
    inputs = {"x": {"dtype": "float32", "shape": [2, 2], "data": [1, -2, 3, 4]}, "k": 2}
    for _ in range(2):
        body = {"program": PROGRAM, "inputs": inputs, "outputs": list(EXPECTED)}
        outputs = server.http.post("/v1/evaluate", json=body).json()["outputs"]
        assert list(outputs) == list(EXPECTED)
        check({name: example_array(tensor) for name, tensor in outputs.items()})


@pytest.mark.parametrize("outputs", ["total,kept", '["total", "kept"]'])
def test_a_file(server, outputs):
    body = safetensors.numpy.save(
        {"x": X, "k": np.array(2)}, {"program": PROGRAM, "outputs": outputs}
    )
    check(safetensors.numpy.load(server.http.post("/v1/evaluate/binary", content=body).content))
    reply = server.http.post("/v1/evaluate/binary", content=safetensors.numpy.save({"x": X}))
    assert_problem(reply, 422, "INVALID_REQUEST", "__metadata__.program")


def test_the_python_clients(server):
    async def call():
        async with AsyncClient(server.url) as client:
            return await client.evaluate(PROGRAM, {"x": X, "k": 2}, list(EXPECTED))

    check(asyncio.run(call()))
    with Client(server.url) as client:
        spectrum = client.evaluate(PROGRAM, {"x": X, "k": 2}, ["spectrum"])["spectrum"]
        np.testing.assert_array_equal(spectrum, np.complex64([4, -2]), strict=True)
        assert client.evaluate("arange(2)")["result"].tolist() == [0, 1]
        with refused("INVALID_PROGRAM", "'k'", line=3, column=22):
            client.evaluate(PROGRAM, {"x": X})


def test_tritons_client(server):
    inputs = [
        triton.InferInput("x", [2, 2], "FP32").set_data_from_numpy(X),
        triton.InferInput("k", [1], "INT64").set_data_from_numpy(np.int64([2])),
    ]
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        wanted = [*map(triton.InferRequestedOutput, EXPECTED)]
        reply = client.infer("evaluate", inputs, outputs=wanted, parameters={"program": PROGRAM})
        assert client.is_model_ready("evaluate")
    check({name: reply.as_numpy(name) for name in EXPECTED})


def test_the_command_line(server, tmp_path):
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "job.py").write_text(PROGRAM, "utf-8-sig", newline="\r\n")
    words = [f"@{tmp_path}/job.py", f"x={tmp_path}/x.npy", "k=2"]
    command(server, *words, "outputs=total, kept", "-o", tmp_path / "out.safetensors")
    check(safetensors.numpy.load_file(tmp_path / "out.safetensors"))
    command(server, "x.T", words[1], "-o", tmp_path / "out.npy")
    assert_same_bits(np.load(tmp_path / "out.npy"), X.T)
    assert "kept float32 [?]" in " ".join(command(server, *words, "--plan").split())


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.stem)
def test_each_worked_job_runs_on_its_sample(server, job):
    printed = command(server, f"@{job}", job.with_suffix(".json"), "-o", "-")
    assert json.loads(printed)["outputs"]


def test_a_plan(server):
    inputs = {"x": {"dtype": "float32", "shape": [500, 4]}, "k": 2}
    plan = server.http.post("/v1/plan", json={"program": PROGRAM, "inputs": inputs}).json()
    assert plan["tensors"]["spectrum"] == {"dtype": "complex64", "shape": [None]}
    assert plan["lines"]["4"] == {"total": {"dtype": "float32", "shape": []}}
    inputs["k"] = {"dtype": "int64", "shape": []}
    plan = server.http.post("/v1/plan", json={"program": PROGRAM, "inputs": inputs}).json()
    assert plan["tensors"]["total"] == {"dtype": None, "shape": None}
    assert (list(plan["lines"]), plan["peak_bytes"]) == (["2"], None)


def test_probes_answer_while_a_program_loops_until_its_deadline():
    replies, probes = [], 0
    body = {"program": "while True: pass"}
    with Server(deadline_s=1) as server:
        sender = threading.Thread(
            target=lambda: replies.append(server.http.post("/v1/evaluate", json=body))
        )
        sender.start()
        while sender.is_alive():
            probes += server.http.get("/health/live").status_code == 200
    assert probes > 3
    assert replies[0].json()["code"] == "DEADLINE_EXCEEDED"

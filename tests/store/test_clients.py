"""The store through the Python clients and the command line."""

import asyncio
import json

import numpy as np
import pytest
from typer.testing import CliRunner

from tensorwire.cli import app
from tensorwire.client import AsyncClient, Client, store_messages
from tests.support import refused


def test_the_async_client(server, monkeypatch):
    monkeypatch.setattr(store_messages, "_PAGE_ENTRIES", 1)

    async def use():
        async with AsyncClient(server.url) as client:
            store = client.store
            await asyncio.gather(store.put("async-1", {"n": 0}), store.put("async-2", [1]))
            await asyncio.gather(*[store.update("async-1", "n += 1") for _ in range(40)])
            await store.put_program("async-1", "n * k")
            assert await store.evaluate("async-1", {"k": 2}) == {"result": 80}
            assert await store.get("async-1") == {"n": 40}
            assert {"async-1", "async-2"} <= {each["name"] for each in await store.list()}
            await store.delete("async-1", if_match=(await store.describe("async-1"))["version"])
            with refused("NOT_FOUND"):
                await store.get("async-1")
            with refused("INVALID_REQUEST", "cannot name an entry"):
                await store.delete("x/../async-2")

    asyncio.run(use())


@pytest.fixture
def command(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("w.npy", np.float32([[1, 2], [3, 4]]))

    def run(*words, status=0):
        done = CliRunner().invoke(app, [*words, "--url", server.url], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.stdout + done.stderr

    return run


def test_the_command_line(command, tmp_path):
    def result(*words):
        printed = command("evaluate", "--entry", "cloned", *words, "-o", "-")
        return [each["data"] for each in json.loads(printed)["outputs"].values()]

    assert "  lone: float32 [2, 2]" in command("store", "put", "lone", "w.npy")
    shown = command("store", "put", "model", "w=w.npy", "b=[10, 20]", "--program", "w @ x")
    assert shown == command("store", "get", "model")
    assert shown.endswith("  w: float32 [2, 2]\n  b: int64 [2]\nprogram, of x:\n  w @ x\n")
    (tmp_path / "job.py").write_text("w @ x + b\n")
    command("store", "put", "model", "--program", "@job.py")
    command("store", "get", "model", "-o", "model.safetensors")
    command("store", "put", "cloned", "model.safetensors")
    assert result("x=[1, 0]") == [[11, 23]]
    assert result("x=w.npy") == [[[17, 30], [25, 42]]]
    assert result("y=b+k", "k=1") == [[11, 21]]
    assert "float64 [2, 2]" in " ".join(
        command("evaluate", "--entry", "cloned", "x=float64[2,2]", "--plan").split()
    )
    command("store", "get", "lone", "-o", "back.npy")
    assert np.load("back.npy").tolist() == [[1, 2], [3, 4]]
    assert "VERSION_MISMATCH" in command("store", "delete", "lone", "--if-match", "old", status=1)
    command("store", "delete", "lone")
    names = [line.split("\t")[0] for line in command("store", "list").splitlines()]
    assert ("cloned" in names, "lone" in names) == (True, False)
    assert "tensors" in command("store", "put", "bare", status=1)
    assert "Give a program" in command("evaluate", status=1)


def test_the_clients_keep_replace_and_remove_a_program(server):
    async def put_async(*program):
        async with AsyncClient(server.url) as client:
            return await client.store.put("kept", [1], *program)

    with Client(server.url) as client:
        for put in (
            lambda *program: client.store.put("kept", [1], *program),
            lambda *program: asyncio.run(put_async(*program)),
        ):
            said = [put(*program)["program"] for program in (["1"], [], ["2"], [None], [])]
            assert said == ["1", "1", "2", None, None]
            with refused("INVALID_PROGRAM", "give None"):
                put("")


def test_so_does_the_command_line(server, command, tmp_path):
    def program_after(*words):
        command("store", "put", "typed", *words)
        return server.http.get("/v1/store/typed").json()["program"]

    assert program_after("w=w.npy", "--no-program") is None
    command("store", "get", "typed", "-o", "none.safetensors")
    assert program_after("--program", "w + 1") == "w + 1"
    command("store", "get", "typed", "-o", "one.safetensors")
    (tmp_path / "null.json").write_text('{"tensors": {"w": 1}, "program": null}')
    (tmp_path / "absent.json").write_text('{"tensors": {"w": 1}}')
    (tmp_path / "empty.py").touch()
    for words, program in (
        (["w=w.npy"], "w"),
        (["absent.json"], "w"),
        (["w=none.safetensors"], "w"),
        (["one.safetensors"], "w + 1"),
        (["one.safetensors", "--program", "w + 2"], "w + 2"),
        (["one.safetensors", "--no-program"], None),
        (["none.safetensors"], None),
        (["null.json"], None),
        (["--no-program"], None),
    ):
        assert program_after("--program", "w") == "w"
        assert program_after(*words) == program, words
    assert "empty" in command("store", "put", "typed", "--program", "@empty.py", status=1)
    assert "both" in command("store", "put", "typed", "--program", "w", "--no-program", status=1)


def test_the_clients_restore_a_download_whose_example_fails(server, command, tmp_path):
    with Client(server.url) as client:
        client.store.put("needed", [1])
        client.store.put("needy", {"w": 1}, 'x + load("needed")', example={"x": 1})
        command("store", "get", "needy", "-o", "needy.safetensors")
        client.store.delete("needed")
        assert client.store.put("needy", tmp_path / "needy.safetensors")["has_example"]
    assert "with an example" in command("store", "put", "needy", "needy.safetensors")
    changed = command("store", "put", "needy", "needy.safetensors", "b=2", status=1)
    assert "The example failed" in changed


def test_a_lone_file_is_the_programs_only_input(server, command, tmp_path):
    command("store", "put", "scaled", "k=2", "--program", "x * k")
    content = (tmp_path / "w.npy").read_bytes()
    reply = server.http.post("/v1/store/scaled/evaluate/binary?encoding=nested", content=content)
    assert reply.json()["outputs"]["result"]["data"] == [[2, 4], [6, 8]]
    query = {"program": "k += rows.shape[0]", "outputs": "k", "encoding": "flat"}
    reply = server.http.post("/v1/store/scaled/update/binary", params=query, content=content).json()
    assert (reply["inputs"], reply["outputs"]["k"]["data"]) == (["x"], [4])


@pytest.mark.parametrize("more", [[], ["w=w.npy"]], ids=["json", "form"])
def test_the_command_line_has_text_seeds_and_messages(command, more):
    program = "print('rolled', np.random.randint(1, 7))\nnp.array([t + '\\x1b', 'é'] * n)"
    words = ["evaluate", program, 't="a"', "--seed", "42", *more]
    assert command(*words, "n=1") == "result: string [2]\n['a\\x1b' 'é']\nrolled 4\n"
    assert "600 elements. Use -o" in command(*words, "n=300")
    assert '"data":["a\\u001b","é"]' in command(*words, "n=1", "-o", "-")
    command(*words, "n=1", "-o", "texts.npy")
    assert np.load("texts.npy").tolist() == ["a\x1b", "é"]
    assert "string" in command("plan", "np.sort(t)", "t=texts.npy")
    assert command("evaluate", "print('so far')\nassert t < 0", "t=1", status=1).startswith(
        "so far\n"
    )


def test_the_command_line_has_tables(command, tmp_path):
    def keys(entry):
        printed = command("evaluate", "--entry", entry, "np.sort(ids)", "-o", "-")
        return json.loads(printed)["outputs"]["result"]["data"]

    np.save("ids.npy", ["007", "b"])
    shown = command(
        "store",
        "put",
        "shelf",
        "ids=ids.npy",
        "w=w.npy",
        "k=2",
        "--key",
        "ids",
        "--columns",
        "ids,w",
    )
    assert "table of ids, w, with the key ids" in shown
    changed = command("store", "rows", "shelf", 'ids=["b", "c"]', "w=w.npy", "--delete", "007")
    assert changed.endswith("1 inserted, 1 updated, 1 deleted\n")
    command("store", "get", "shelf", "-o", "shelf.safetensors")
    assert "table of ids, w," in command("store", "put", "reloaded", "shelf.safetensors")
    command("store", "put", "twin", "--from", "shelf")
    command("store", "rows", "shelf", "delete=ids.npy")
    assert (keys("shelf"), keys("twin")) == (["c"], ["b", "c"])
    assert "table" not in command(
        "store", "put", "shelf", "shelf.safetensors", "--no-key", "--no-columns"
    )

    (tmp_path / "numbered.json").write_text('{"tensors": {"ids": [7, 8]}, "key": "ids"}')
    command("store", "put", "numbered", "numbered.json")
    command("store", "rows", "numbered", "--delete", "7")
    assert keys("numbered") == [8]
    assert "--delete" in command("store", "rows", "numbered", status=1)
    assert "nothing else" in command("store", "put", "twin", "k=1", "--from", "shelf", status=1)


def test_the_command_line_has_releases(command):
    def put(*words, status=0):
        return command("store", "put", "released", *words, status=status)

    assert "with an example" in put("w=w.npy", "--program", "w @ x", "--example", '{"x": [1, 2]}')
    assert "SHAPE_MISMATCH" in put("--example", '{"x": [1, 2, 3]}', status=1)
    assert "VERSION_MISMATCH" in put("--program", "-w @ x", "--if-number", "2", status=1)
    assert "--if-match" in put("w=w.npy", "--if-number", "1", status=1)
    command("store", "get", "released", "-o", "released.safetensors")
    assert "example" not in put("--program", "-w @ x", "--no-example", "--if-number", "1")
    assert command("store", "rollback", "released", "1").endswith("  w @ x\n")
    listed = command("store", "programs", "released").splitlines()
    assert [line.partition(",")[0] for line in listed[:4]] == ["3", "  w @ x", "2", "  -w @ x"]
    assert "with an example" in put("released.safetensors")

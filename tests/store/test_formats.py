"""Older stores, and backups. Never rewrite a fixture: it stands for what users have."""

import fcntl
import shutil
import threading
import time
from asyncio import run
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import numpy as np
import pytest
import safetensors
from typer.testing import CliRunner

from tensorwire.cli.store import app
from tensorwire.store.locks import locked
from tests.server import wait_until
from tests.store.model import apply, random_write, rows_in
from tests.store.workers import SPACE, workers

HERE = Path(__file__).parent


@pytest.fixture
def worker(engine):
    with workers(engine) as start:
        yield lambda folder, **more: start(store=folder, **more)


def listed(entry):
    return {name: (array.dtype.name, array.tolist()) for name, array in entry.tensors.items()}


def test_format_1_is_migrated_whole_at_its_first_write(worker, tmp_path):
    (tmp_path / SPACE).mkdir()
    file = Path(shutil.copy(HERE / "format-1.safetensors", tmp_path / SPACE / "old.safetensors"))
    store = worker(tmp_path)
    before = run(store.read("old"))
    assert file.read_bytes() == (HERE / "format-1.safetensors").read_bytes()
    run(store.update("old", lambda _: {"added": np.array(1)}))
    after = run(worker(tmp_path).read("old"))
    assert listed(after) == listed(before) | {"added": ("int64", 1)}
    assert after.program == before.program
    # Release 0.2.0 looks at this file alone, and refuses any other number than 1.
    with safetensors.safe_open(file, "numpy") as head:
        assert head.metadata()["tensorwire_format"] == "2"


def test_a_compaction_leaves_nothing_of_a_migrated_entry_that_is_deleted_meanwhile(
    worker, tmp_path, monkeypatch
):
    (tmp_path / SPACE).mkdir()
    shutil.copy(HERE / "format-1.safetensors", tmp_path / SPACE / "old.safetensors")
    store, large = worker(tmp_path), np.zeros(50_000)
    run(store.update("old", lambda _: {"large": large}))
    run(store.update("old", lambda _: {"large": np.append(large, 1)}))
    stage = store.backend.stage

    async def delete(transaction):
        transaction.delete()
        transaction.add_receipt("keeps a head in its place", 1, time.time() + 900)

    async def stage_after_a_delete(*given):
        await store.transact("old", delete)
        return await stage(*given)

    monkeypatch.setattr(store.backend, "stage", stage_after_a_delete)
    run(store.compact("old"))
    assert run(store.read("old")) is None
    assert [*(tmp_path / SPACE).glob("*.part")] == []


def test_the_format_2_fixture_opens_whole(worker, tmp_path):
    store = worker(shutil.copytree(HERE / "format-2", tmp_path / "store"))
    entry = run(store.read("table"))
    assert entry.tensors["ids"].tolist() == ["é".encode(), b"new", b"c", b"last"]
    assert {name: each for name, each in listed(entry).items() if name != "ids"} == {
        "vectors": ("float32", [[7, 7], [9, 9], [-1, -1], [5, 6]]),
        "z": ("complex128", [7j, 9j, 2j, 5j]),
        "scale": ("bfloat16", 1.5),
    }
    assert (entry.key, entry.columns) == ("ids", ["ids", "vectors", "z"])
    assert entry.program == "top_k(vectors @ q, 2)"
    assert [each.name for each in run(store.store.lister.listing(SPACE)).heads] == ["table"]
    for name, receipt in (("table", "early"), ("table", "late"), ("deleted", "early")):
        assert run(store.transact(name, lambda each, r=receipt: each.receipt(r))) == {"n": receipt}


def command(*words):
    return CliRunner().invoke(app, [*map(str, words)])


def test_a_backup_of_a_busy_store_restores_a_whole_version(worker, tmp_path, bucket):
    live, choose, stop = worker(tmp_path / "live"), Random(0), threading.Event()
    write, rows = random_write(choose, {}, "put")
    run(apply(live, "t", write))
    run(live.put("small", program="n + 1"))
    versions = [rows]

    def keep_writing():
        while not stop.is_set():
            write, rows = random_write(
                choose, versions[-1], choose.choice(["many rows", "compact"])
            )
            versions.append(rows)
            run(apply(live, "t", write))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(keep_writing)
        try:
            backups = [tmp_path / f"backup-{number}" for number in range(4)]
            results = [command("backup", each, "--store", tmp_path / "live") for each in backups]
        finally:
            stop.set()
        writing.result()
    assert [each.exit_code for each in results] == [0] * 4
    for backup in backups:
        assert command("restore", backup, "--store", tmp_path / "live").exit_code == 0
        assert rows_in(run(live.read("t")).tensors) in versions

    # To a bucket, and back.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSORWIRE_STORE_CACHE", str(tmp_path / "cache"))
        assert command("restore", backups[-1], "--store", "s3://bucket").exit_code == 0
        assert command("backup", tmp_path / "again", "--store", "s3://bucket").exit_code == 0
    again = worker(tmp_path / "again")
    for name in ("t", "small"):
        assert run(again.read(name)).description() == run(live.read(name)).description()
        assert listed(run(again.read(name))) == listed(run(live.read(name)))


def test_a_backup_does_not_list_a_folder_while_a_head_is_replaced(worker, tmp_path, monkeypatch):
    """Some file systems then show neither the old head nor the new."""
    live, asked, flock = tmp_path / "live", [], fcntl.flock
    run(worker(live).put("t"))
    head = live / SPACE / "t.safetensors"
    with ThreadPoolExecutor(1) as pool, locked(live / SPACE):
        hidden = head.rename(tmp_path / "hidden")
        monkeypatch.setattr(fcntl, "flock", lambda *given: asked.append(0) or flock(*given))
        backup = pool.submit(command, "backup", tmp_path / "backup", "--store", live)
        wait_until(lambda: asked or backup.done())
        hidden.rename(head)
    assert backup.result().exit_code == 0
    assert run(worker(tmp_path / "backup").count("t")) == 0


def test_a_backup_says_what_it_could_not_copy(worker, tmp_path):
    live, backup = tmp_path / "live", tmp_path / "backup"
    assert "has no entries" in command("backup", backup, "--store", live).output
    run(worker(live).put("sound"))
    (live / SPACE / "hurt.safetensors").write_bytes(b"nothing of the kind")
    result = command("backup", backup, "--store", live)
    assert result.exit_code == 1
    assert "default/hurt: STORE_DAMAGED" in result.output
    assert run(worker(backup).count("sound")) == 0
    assert "is not empty" in command("backup", backup, "--store", live).output

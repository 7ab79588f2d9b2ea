"""A table against a dict, while one process is killed or fails at every step of its writes.

This process is the other worker of the folder, or the other replica of the bucket. After each fault
it reads the table, and now and then it writes too. STORE_FAULT_SEEDS=3 tries every kind of write
with every fault, three times over.
"""

import contextlib
import io
import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from asyncio import run
from pathlib import Path

import certifi
import pytest

from tensorwire.store import upkeep
from tensorwire.store.entry import Entry
from tensorwire.store.layers import Layered
from tests.ecosystem.store_bucket import BucketPlace, minio, without_own_account
from tests.server import clean_environment, wait_until
from tests.store.model import apply, columns_of, new_rows, random_write, rows_in
from tests.store.replicas import FolderPlace
from tests.store.workers import SPACE, workers

SEEDS = int(os.environ.get("STORE_FAULT_SEEDS", "0"))
KINDS = ["rows", "many rows", "update", "put", "compact", "migrate", "copy", "delete", "sweep"]
FAULTS = ["kill", "EIO", "ENOSPC"]


def faults_for(place, kind):
    """Unless more is asked for, a write whose steps are like another's gets only some."""
    if SEEDS or kind in ("many rows", "compact"):
        return FAULTS
    if isinstance(place, FolderPlace):
        return FAULTS if kind == "delete" else FAULTS[:2]
    return FAULTS[:1]


class Pair:
    def __init__(self, place, worker, faulty):
        self.place, self.worker, self._faulty = place, worker, faulty

    def attempt(self, *order):
        print(json.dumps(order), file=self._faulty.stdin, flush=True)
        return self._faulty.stdout.readline().strip()

    def read(self, name):
        entry = run(self.worker.read(name))
        return entry and rows_in(entry.tensors)

    def write(self, name, choose, rows, kind=None):
        write, after = random_write(choose, rows, kind)
        run(apply(self.worker, name, write))
        return after


def quick_folder():
    """In memory if there is room. Only processes die here, so a wait for a disk proves nothing."""
    memory = Path("/dev/shm")
    has_room = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 4 << 30
    return tempfile.TemporaryDirectory(dir=memory if has_room else None)


def trust_one_certificate(patch, folder):
    """No TLS is used, but each attempt makes new S3 clients, which read all that are trusted."""
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----\n")
    (path := folder / "trusted.pem").write_text(first + end)
    patch.setenv("SSL_CERT_FILE", str(path))
    patch.delenv("SSL_CERT_DIR", raising=False)


@pytest.fixture(scope="module", params=["folder", "bucket"])
def pair(request, engine):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(quick_folder()))
        patch = stack.enter_context(without_own_account())
        trust_one_certificate(patch, folder)
        place = FolderPlace(folder)
        if request.param == "bucket":
            place = BucketPlace(folder, stack.enter_context(minio(folder)), None)
        settings = place.environment("a") | {"TENSORWIRE_STORE_CACHE_BYTES": str(1 << 30)}
        for name, value in settings.items():
            patch.setenv(name, value)
        faulty = subprocess.Popen(
            [sys.executable, "-m", "tests.store.faulty_writer"],
            cwd=Path(__file__).parents[2],
            env=clean_environment() | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        start = stack.enter_context(workers(engine))
        worker = start(store=settings["TENSORWIRE_STORE"], store_cache=folder / "cache")
        yield Pair(place, worker, stack.enter_context(faulty))


def in_format_1(name, rows):
    tensors = {each: Layered.of(array) for each, array in columns_of(rows).items()}
    Entry.of(name, tensors, {"key": "ids"}).download.write_to(file := io.BytesIO())
    return file.getvalue()


def prepare(pair, name, choose, rows, kind):
    """Gives a write of this kind, and the table before and after it."""
    if kind == "migrate":
        run(pair.worker.delete(name))
        rows = new_rows(choose, 200)
        pair.place.write(f"{SPACE}/{name}.safetensors", in_format_1(name, rows))
    elif kind == "sweep":
        pair.place.write(f"{SPACE}/{name}.{'0' * 32}.part", b"stray")
    elif not rows or len(rows) > 700:
        rows = pair.write(name, choose, {}, "put")
    if kind in ("compact", "delete") or (kind != "migrate" and choose.random() < 0.3):
        rows = pair.write(name, choose, rows, "many rows" if kind == "compact" else None)
    if kind == "copy":
        return ["copy", "source"], rows, pair.read("source")
    if kind in ("delete", "sweep"):
        return [kind], rows, rows if kind == "sweep" else None
    write, after = random_write(choose, rows, "rows" if kind == "migrate" else kind)
    return write, rows, after


@pytest.mark.parametrize("seed", range(SEEDS or 1))
@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_at_any_step_leaves_one_whole_version(pair, monkeypatch, kind, seed):
    name, choose, outcomes = kind.replace(" ", "-"), random.Random(f"{kind}{seed}"), set()
    rows = pair.write(name, choose, {}, "put")
    if kind == "copy":
        pair.write("source", choose, pair.write("source", choose, {}, "put"), "many rows")
    for fault in faults_for(pair.place, kind):
        for step in itertools.count(1):
            write, before, after = prepare(pair, name, choose, rows, kind)
            outcome, rows = pair.attempt(name, write, fault, step), pair.read(name)
            allowed = {
                "done": [after],
                "unharmed": [after],
                "killed": [before, after],
                "WRITE_UNCERTAIN": [before, after],
                "STORE_UNAVAILABLE": [before],
                "STORE_FULL": [before],
            }
            assert rows in allowed[outcome], (fault, step, outcome)
            outcomes.add((outcome, rows == after))
            if outcome == "unharmed":
                break
    assert outcomes >= {("killed", True), ("killed", kind in ("compact", "sweep"))}

    def is_swept():
        run(pair.worker.sweep(name))
        files = {path for path in pair.place.paths() if path.startswith(f"{SPACE}/{name}.")}
        named = {
            f"{SPACE}/{name}.{ref.id}.part" for ref in run(pair.worker.head(name)).manifest.parts
        }
        return files - {f"{SPACE}/{name}.safetensors"} == named

    monkeypatch.setattr(upkeep, "_STRAY_AFTER_S", -60)
    assert is_swept()
    assert pair.read(name) == rows
    if rows is not None:
        run(pair.worker.delete(name))
    drafts = pair.place.local_folder("a") / ".drafts"
    wait_until(lambda: pair.worker.backend.local != drafts.parent or not any(drafts.iterdir()))


def test_a_part_that_is_sent_in_chunks_and_its_copy(pair):
    """Each chunk differs, and the other process is the one that copies it."""
    rows = new_rows(random.Random(0), 18_000)
    run(apply(pair.worker, "large", ["put", rows]))
    assert pair.attempt("twin", ["copy", "large"], "kill", 0) == "unharmed"
    run(pair.worker.delete("large"))
    assert pair.read("twin") == rows

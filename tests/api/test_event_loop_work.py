"""What may be long or may wait is kept off the event loop."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from tensorwire.api.routes import express
from tensorwire.core.job import Job
from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.engine.calls import program
from tensorwire.engine.tenants import Tenant
from tensorwire.request.sources import ArraySource
from tensorwire.serving import inline
from tensorwire.serving.history import History
from tensorwire.serving.inline import InlineJob
from tensorwire.serving.outlines import CachedOutline


def comes_through(stage):
    return bool(InlineJob._run_stages([InlineJob(SimpleNamespace(history=None), b"", None)], stage))


def test_an_inline_job_uses_code_that_is_cached_and_compiles_none():
    key, code = object(), SimpleNamespace(nbytes=1)

    def load(_):
        assert COMPILER.build_now(key, lambda: code) is code

    assert not comes_through(load)
    assert COMPILER.get(key) is None
    load(None)
    assert comes_through(load)


def test_an_inline_job_calls_no_library_and_stops_between_chunks(monkeypatch):
    done = []

    def chunk(index):
        done.append(index)
        monkeypatch.setattr(inline, "_MOST_STAGE_S", -1)

    monkeypatch.setattr(inline, "_MOST_STAGE_S", 600)
    assert not comes_through(lambda job: job.call_library(done.append, 0, np.zeros(1)))
    assert not comes_through(lambda job: job.split(3, chunk))
    assert done == [0]


@pytest.mark.parametrize(("text", "is_pinned"), [("x + 1", True), ("np.linalg.eigvals(x)", False)])
def test_a_brief_outline_pins_no_plan_with_much_work(engine, monkeypatch, text, is_pinned):
    monkeypatch.setattr("tensorwire.serving.outlines.BRIEF_BYTES", 1 << 30)
    call = program({"program": text, "inputs": {"x": ArraySource(np.eye(100), "")}})
    outline = CachedOutline(call.recipe, None, True, History(_score=32))
    outline.pin(engine.executor.prepare(Job(), call), call.inputs, None)
    assert (outline.pinned is not None) == is_pinned


class Lane:
    """Its searches are never answered. It notes the batches in which they are tried."""

    def __init__(self, monkeypatch):
        self.batches, self.given_back = [], []
        monkeypatch.setattr(express.InlineSearch, "run_batch", self._note)
        self.express = express.ExpressLane(
            SimpleNamespace(
                scheduler=SimpleNamespace(has_more_than_brief_searches=False),
                body_limit=SimpleNamespace(nbytes=0),
            )
        )

    def _note(self, jobs):
        self.batches.append([job.body for job in jobs])

    def add(self, name, key, path):
        def deliver(_):
            self.given_back.append(name)

        request = SimpleNamespace(tenant=Tenant(key), path=path, leave=lambda refunded: None)
        self.express._add_search(express._Taken(InlineJob(None, name, None), request, deliver))
        return deliver

    async def until_idle(self):
        while self.express._is_serving_searches:
            await asyncio.sleep(0)


def test_a_key_has_one_turn_however_many_entries_it_searches(monkeypatch):
    async def search(lane):
        for name, path in enumerate(["/x", "/y", "/z", "/x"]):
            lane.add(name, b"busy", path)
        lane.add("other", b"quiet", "/x")
        await lane.until_idle()

    asyncio.run(search(lane := Lane(monkeypatch)))
    assert lane.batches == [[0, 3], ["other"], [1], [2]]


def test_a_client_that_leaves_has_no_other_search_run_at_once(monkeypatch):
    async def search(lane):
        _, leaving, _ = (lane.add(name, b"", "/x") for name in range(3))
        lane.express.settle(leaving)
        assert (lane.batches, lane.given_back) == ([], [1])
        await lane.until_idle()

    asyncio.run(search(lane := Lane(monkeypatch)))
    assert (lane.batches, lane.given_back) == ([[0, 2]], [1, 0, 2])

"""Which requests the event loop answers, and that each gets the answer for its own values."""

import asyncio
import itertools
import json
import threading
import time
from types import SimpleNamespace
from urllib.parse import urlencode

import httpx
import numpy as np
import pytest

from tensorwire.api.access import Access
from tensorwire.api.app import Service
from tensorwire.api.runtime import Hosting
from tensorwire.api.transport import connection
from tensorwire.client import messages
from tensorwire.formats.json import outlines
from tensorwire.search import scan
from tensorwire.search.cache import SKETCHES
from tensorwire.serving import inline, inline_search
from tensorwire.serving.history import Histories
from tensorwire.settings import Settings
from tests.api.lane import Line
from tests.server import bearer, request_head, wait_until
from tests.support import as_body, npz_bytes

ROWS, WIDTH = 33_000, 64
PATH = "/v1/store/docs"
RANDOM = np.random.default_rng(0)
# Whole numbers, so that NumPy's scores are exact too.
VECTORS = RANDOM.integers(-99, 100, (ROWS, WIDTH)).astype("f4")
Q = RANDOM.integers(-99, 100, WIDTH).astype("f4")
TENANTS = np.array(["acme", "bolt", "7", "a longer name"])[np.arange(ROWS) % 4]
YEARS = 2020 + np.arange(ROWS) % 7
PROGRAM = "top_k(vectors @ q, k, where=(tenants == tenant) & (years >= since))[0]"
TIMERS = (
    "api.transport.connection._HOLD_S",
    "engine.convoys.PATIENCE_S",
    "serving.history._BRIEF_S",
    "serving.inline._MOST_STAGE_S",
    "serving.inline_search._MOST_BATCH_S",
)


class Served:
    def __init__(self, app, runner):
        self.app, self.run = app, runner.run
        self._http = httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://localhost"
        )

    def put(self, path, **options):
        self.run(self._http.put(PATH + path, **options)).raise_for_status()

    def ask(self, *pieces, then=lambda line: None):
        async def exchange():
            line = Line(self.app)
            for piece in pieces:
                await asyncio.sleep(0)
                line.send(piece)
            then(line)
            return await line.reply()

        return self.run(exchange())

    def warm(self, *pieces):
        wait_until(lambda: any(self.ask(*pieces).by_lane for _ in range(12)))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    settings = Settings(store=str(tmp_path_factory.mktemp("store")), access_log=False)
    with pytest.MonkeyPatch.context() as patch, asyncio.Runner() as runner:
        for name in TIMERS:
            patch.setattr(f"tensorwire.{name}", 600)
        # The app sets it.
        patch.setattr(SKETCHES, "most_bytes", SKETCHES.most_bytes)
        served = Served(app := Service(settings, Hosting(takes_shortcuts=True)), runner)
        table = npz_bytes(vectors=VECTORS, tenants=TENANTS, years=YEARS)
        served.put("/binary", content=table, params={"program": PROGRAM})
        wait_until(lambda: app.runtime.ready)
        yield served
        app.close()


def of_client(message):
    body, query = b"".join(message.pieces), urlencode(message.query)
    return request_head(message.path + (query and "?" + query), len(body)), body


def binary_search(**inputs):
    path = f"{PATH}/evaluate/binary"
    return of_client(messages.evaluate_message(None, inputs, None, path=path))


def json_search(**inputs):
    body = json.dumps({"inputs": inputs}, default=np.ndarray.tolist).encode()
    return request_head(f"{PATH}/evaluate", len(body)), body


def result_in(reply):
    assert reply.status_code == 200, reply.text
    if reply.headers["content-type"] == "application/json":
        return reply.json()["outputs"]["result"]["data"]
    return messages.read_tensors(as_body(reply.content))["result"].tolist()


def best(q, k, tenant, since):
    return np.sort((VECTORS @ q)[(tenant == TENANTS) & (since <= YEARS)])[: -k - 1 : -1].tolist()


USUAL = {"q": Q, "k": 3, "tenant": "acme", "since": 2022}


@pytest.mark.parametrize("search", [binary_search, json_search])
def test_text_and_plain_numbers_are_never_taken_from_an_earlier_search(served, search):
    served.warm(*search(**USUAL))
    changes = [{"tenant": each} for each in ("bolt", "acme", "a longer name")]
    changes += [{"k": each} for each in (5, 1, 3)] + [{"since": 2025}, {"q": -Q}]
    for change in changes:
        reply = served.ask(*search(**USUAL | change))
        assert (result_in(reply), reply.by_lane) == (best(**USUAL | change), True), change
    # These may need the usual path.
    for change in [{"tenant": "7"}, {"tenant": "none"}, {"since": 2024.5}, {"since": 10**12}, {}]:
        assert result_in(served.ask(*search(**USUAL | change))) == best(**USUAL | change), change
    assert served.ask(*search(**USUAL | {"k": -1})).status_code == 422


@pytest.mark.parametrize(
    ("program", "values"),
    [
        ("x * v", [2, 3, 0.5, 0, 1e-60, 2**40, -1]),
        ("x[:v]", [2, 1, 0, -1]),
        ("x if v > 1 else -x", [2, 0, 1.5, 1]),
        ("x * (v == 'on')", ["on", "no", "on and on", ""]),
        ("x * len(v)", ["ab", "cd", "abc"]),
    ],
)
def test_a_tiny_request_of_a_client_gets_the_answer_for_its_own_values(served, program, values):
    x = np.array([1, 2, 4], "f8")

    def request(v):
        return of_client(messages.evaluate_message(program, {"x": x, "v": v}, None))

    served.warm(*request(values[0]))
    # Often enough for each to get a plan, if it is to have its own.
    for v in itertools.chain(*[values] * 4):
        assert result_in(served.ask(*request(v))) == eval(program, {"x": x, "v": v}).tolist()


def test_strings_of_nearly_one_length_share_a_plan(served):
    served.warm(*binary_search(**USUAL))
    plans = len(served.app.runtime.scheduler.executor.plans)
    for tenant in ("a", "acme2", "acmebolt"):
        assert result_in(served.ask(*binary_search(**USUAL | {"tenant": tenant}))) == []
    assert len(served.app.runtime.scheduler.executor.plans) == plans


def test_the_query_of_a_binary_request_is_its_own(served):
    def request(mode):
        message = messages.run_message("top_k", {"x": np.array([1.0, 5.0]), "k": 1, "mode": mode})
        return of_client(message)

    for mode in ("largest", "smallest"):
        served.warm(*request(mode))
    for mode, value in [("largest", 5), ("smallest", 1)]:
        reply = served.ask(*request(mode))
        assert messages.read_tensors(as_body(reply.content))["values"] == [value]
        assert reply.by_lane


def test_a_file_that_may_take_long_to_decode_is_left_to_a_thread(served):
    served.warm(*of_client(messages.evaluate_message("-x", {"x": Q}, None)))
    body = npz_bytes(x=Q)
    head = request_head("/v1/evaluate/binary?program=-x", len(body))
    replies = [served.ask(head, body) for _ in range(14)]
    assert {(each.status_code, each.by_lane) for each in replies} == {(200, False)}


def test_a_body_in_pieces_is_awaited_only_for_a_while(served, monkeypatch):
    head, body = binary_search(**USUAL)
    served.warm(head, body)
    reply = served.ask(head + body[:9], body[9:99], body[99:])
    assert (result_in(reply), reply.by_lane) == (best(**USUAL), True)

    def send_late(line):
        asyncio.get_running_loop().call_later(0, line.send, body)

    monkeypatch.setattr(connection, "_HOLD_S", -1)
    reply = served.ask(head, then=send_late)
    assert (result_in(reply), reply.by_lane) == (best(**USUAL), False)


def test_a_request_that_has_begun_is_answered_after_a_shutdown(served):
    def stop_and_finish(line):
        line.connection.shutdown()
        line.send(body)

    head, body = binary_search(**USUAL)
    served.warm(head, body)
    assert result_in(served.ask(head, then=stop_and_finish)) == best(**USUAL)


@pytest.mark.parametrize("is_brief", [True, False])
def test_only_a_brief_search_on_a_thread_leaves_the_loop_to_others(served, monkeypatch, is_brief):
    def pause(*arguments):
        if not begun.is_set():
            begun.set()
            assert may_end.wait(60)
        return run_pass(*arguments)

    async def search_beside_a_pass():
        slow, quick = Line(served.app), Line(served.app)
        head, body = binary_search(**USUAL)
        # A head that comes in pieces goes the usual way.
        slow.send(head[:9])
        slow.send(head[9:] + body)
        assert await asyncio.to_thread(begun.wait, 60)
        quick.send(head + body)
        is_taken = bool(quick.connection._in_lane)
        if not is_taken:
            may_end.set()
        replies = [await quick.reply()]
        may_end.set()
        return [*replies, await slow.reply()]

    begun, may_end, run_pass = threading.Event(), threading.Event(), scan._run_pass
    served.warm(*binary_search(**USUAL))
    if not is_brief:
        monkeypatch.setattr(served.app.runtime, "histories", Histories())
    monkeypatch.setattr(scan, "_run_pass", pause)
    quick, slow = served.run(search_beside_a_pass())
    assert result_in(quick) == result_in(slow) == best(**USUAL)
    assert (quick.by_lane, slow.by_lane) == (is_brief, False)


def test_the_wait_for_a_batch_counts_against_the_deadline(served, monkeypatch):
    def let_a_day_pass(_):
        later = SimpleNamespace(
            monotonic=lambda: time.monotonic() + 86_400,
            perf_counter=lambda: time.perf_counter() + 86_400,
        )
        monkeypatch.setattr(connection, "time", later)
        monkeypatch.setattr(inline_search, "time", later)

    served.warm(*binary_search(**USUAL))
    monkeypatch.setattr(served.app.runtime, "record", (recorded := []).append)
    reply = served.ask(*binary_search(**USUAL), then=let_a_day_pass)
    assert reply.json()["code"] == "DEADLINE_EXCEEDED"
    assert recorded[-1].phase_ms[0] >= 86_400_000
    assert time.perf_counter() - recorded[-1].began >= 86_400


def test_a_search_that_overruns_its_batch_is_given_back_and_soon_not_tried(served, monkeypatch):
    def overrun(job):
        tried.append(job)
        job._give_up_at = 0
        compute(job)

    tried, compute = [], inline_search.InlineSearch._compute
    request = binary_search(**USUAL)
    served.warm(*request)
    monkeypatch.setattr(inline_search.InlineSearch, "_compute", overrun)
    before = SKETCHES.searches["sketch"]
    replies = [served.ask(*request) for _ in range(24)]
    assert all(result_in(each) == best(**USUAL) and not each.by_lane for each in replies)
    assert 0 < len(tried) < 16
    assert SKETCHES.searches["sketch"] == before + 24


@pytest.mark.parametrize("search", [binary_search, json_search])
def test_a_new_program_first_runs_on_a_thread(served, search):
    served.put("/program", json={"program": "top_k(vectors @ q, 2)[0]"})
    served.warm(*search(q=Q))
    served.put("/program", json={"program": f"top_k(vectors @ q, 1)[0]  # {search.__name__}"})
    replies = [served.ask(*search(q=Q)) for _ in range(2)]
    served.put("/program", json={"program": PROGRAM})
    assert all(result_in(each) == [(VECTORS @ Q).max()] and not each.by_lane for each in replies)


def test_a_long_program_is_not_planned_on_the_loop(served, monkeypatch):
    served.warm(*json_search(**USUAL))
    for k, longest in [(8, len(PROGRAM)), (9, len(PROGRAM) - 1)]:
        monkeypatch.setattr(inline, "_LONGEST_PROGRAM", longest)
        reply = served.ask(*json_search(**USUAL | {"k": k}))
        assert (result_in(reply), reply.by_lane) == (best(**USUAL | {"k": k}), k == 8)


@pytest.mark.parametrize("search", [binary_search, json_search])
def test_the_loop_gives_the_headers_that_a_thread_gives(served, search):
    head, body = search(**USUAL)
    served.warm(head, body)
    # A head that comes in pieces goes the usual way.
    quick, usual = served.ask(head, body), served.ask(head[:9], head[9:] + body)
    assert (quick.by_lane, usual.by_lane) == (True, False)
    for reply in (quick, usual):
        del reply.headers["x-request-id"], reply.headers["server-timing"]
    assert (quick.headers, quick.content) == (usual.headers, usual.content)


@pytest.mark.parametrize(("key", "status"), [("stranger", 401), ("neighbour", 404)])
def test_no_wait_for_a_body_shows_that_another_space_has_an_entry(
    served, monkeypatch, tmp_path, key, status
):
    head, body = binary_search(**USUAL)
    served.warm(head, body)
    (keys := tmp_path / "keys").write_text("neighbour space=other")
    monkeypatch.setattr(served.app.runtime, "access", Access(Settings(api_keys_file=keys)))
    head = request_head(f"{PATH}/evaluate/binary", len(body), bearer(key))
    assert served.ask(head).status_code == status


def test_no_body_is_scanned_on_the_loop_before_the_kernels_are_ready(served, monkeypatch):
    def scan_body(*arguments):
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.get_running_loop()
        scans.append(arguments)
        return real_scan(*arguments)

    scans, real_scan = [], outlines._scan
    monkeypatch.setattr(outlines, "_scan", scan_body)
    monkeypatch.setattr(served.app.runtime, "ready", False)
    monkeypatch.setattr(served.app.express, "_routes", {})
    body = b'{"program": "years[:2] + x", "inputs": {"x": [1, 2]}}'
    replies = [served.ask(request_head(f"{PATH}/evaluate", len(body)), body) for _ in range(14)]
    assert all(result_in(each) == [2021, 2023] and not each.by_lane for each in replies)
    assert scans


def negation(numbers, more=b""):
    body = json.dumps({"x": numbers}).encode()
    head = b"POST /v1/ops/negative HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n"
    return head % len(body) + more + b"\r\n" + body


@pytest.mark.parametrize(
    ("second", "status", "parses"),
    [
        (negation([3, 4]), 200, 1),
        (negation([3, 4]).replace(b"13", b"14") + b" ", 200, 1),
        (negation([3, 4], b"Origin: https://other.example\r\n"), 403, 2),
        (negation([3, 4], b"Content-Length: 2\r\n"), 400, 2),
        (negation([3, 4]).replace(b"13", b"+13"), 400, 2),
        (negation([3, 4]).replace(b"13", b"13, 2"), 400, 2),
    ],
)
def test_only_a_head_that_repeats_but_for_its_length_goes_unparsed(
    served, monkeypatch, second, status, parses
):
    served.warm(negation([1, 2]))
    made, new_parser = [], connection.zttp.Connection
    monkeypatch.setattr(
        connection.zttp, "Connection", lambda role: made.append(1) or new_parser(role)
    )

    async def exchange():
        line = Line(served.app)
        line.send(negation([1, 2]))
        assert (await line.reply(closes=False)).by_lane
        line.send(second)
        return await line.reply()

    reply = served.run(exchange())
    assert (reply.status_code, len(made)) == (status, parses)
    if status == 200:
        assert reply.json()["result"]["data"] == [-3, -4]

"""Searches of a live table on a real server, against NumPy."""

import contextlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.server import read_reply, request_head, wait_until
from tests.support import npz_bytes

ROWS, WIDTH = 33_000, 64
PATH = "/v1/store/live-search"
PROGRAM = """
scores, rows = top_k(vectors @ q, 5, where=tenant == wanted)
found = ids[rows]
scores, found
"""


def metric(server, name):
    text = server.http.get("/metrics").text
    return float(re.findall(f"^tensorwire_{re.escape(name)} (.+)", text, re.MULTILINE)[0])


def searches(server):
    return {way: metric(server, f'searches_total{{way="{way}"}}') for way in ("sketch", "whole")}


class Table:
    """Whole numbers, so that NumPy's scores are exact too."""

    def __init__(self, server):
        self.server, self.random = server, np.random.default_rng(0)
        self.vectors = self.random.integers(-99, 100, (ROWS, WIDTH)).astype("f4")
        self.ids = np.array([f"doc-{number}" for number in range(ROWS)], "U12")
        self.tenant = np.array(["acme", "globex"])[np.arange(ROWS) % 2]
        body = npz_bytes(vectors=self.vectors, ids=self.ids, tenant=self.tenant)
        fields = {"key": "ids", "program": PROGRAM}
        server.http.put(f"{PATH}/binary", content=body, params=fields).raise_for_status()

    def query(self):
        return self.random.integers(-99, 100, WIDTH)

    def search(self, q, wanted="acme"):
        inputs = {"q": {"dtype": "float32", "data": q.tolist()}, "wanted": wanted}
        reply = self.server.http.post(f"{PATH}/evaluate", json={"inputs": inputs})
        outputs = reply.raise_for_status().json()["outputs"]
        scores = np.where(self.tenant == wanted, self.vectors @ q.astype("f4"), -np.inf)
        assert outputs["scores"]["data"] == np.sort(scores)[:-6:-1].tolist()
        found = outputs["found"]["data"]
        assert [scores[self.ids == each][0] for each in found] == outputs["scores"]["data"]
        return found

    def change(self, upsert=None, delete=()):
        """`upsert` is an id and its vector."""
        body = {"delete": list(delete)} if delete else {}
        kept = ~np.isin(self.ids, [*delete, *(upsert[:1] if upsert else ())])
        self.ids, self.vectors, self.tenant = self.ids[kept], self.vectors[kept], self.tenant[kept]
        if upsert:
            key, vector = upsert
            body["upsert"] = {"ids": [key], "vectors": [vector.tolist()], "tenant": ["acme"]}
            self.ids, self.tenant = np.append(self.ids, key), np.append(self.tenant, "acme")
            self.vectors = np.vstack([self.vectors, vector.astype("f4")])
        self.server.http.post(f"{PATH}/rows", json=body).raise_for_status()


@pytest.fixture
def table(server):
    table, before = Table(server), searches(server)["sketch"]
    wait_until(lambda: table.search(table.query()) and searches(server)["sketch"] > before)
    yield table
    held = metric(server, "sketch_bytes")
    server.http.delete(PATH).raise_for_status()
    wait_until(lambda: metric(server, "sketch_bytes") <= held - ROWS * WIDTH)


def test_each_change_is_found_at_once_and_no_search_scans_the_whole(server, table):
    before = searches(server)
    for number in range(8):
        q, key = table.query(), f"doc-{number * 1000}" if number % 2 else f"new-{number}"
        table.change(upsert=(key, q))
        best, second, *_ = table.search(q)
        assert best == key
        table.change(delete=[key, second][number % 3 == 0 :])
        assert second not in table.search(q)
    assert searches(server) == {"sketch": before["sketch"] + 16, "whole": before["whole"]}


def test_searches_that_come_together_each_get_their_own_answer(server, table):
    before, queries = searches(server), [table.query() for _ in range(48)]
    with ThreadPoolExecutor(12) as threads:
        list(threads.map(table.search, queries, ["acme", "globex"] * 24))
    assert searches(server) == {"sketch": before["sketch"] + 48, "whole": before["whole"]}


def test_searches_in_one_packet_each_get_their_own_answer_from_the_latest_version(server, table):
    """Once their outline is known, the event loop answers them, and gives back the refused one."""

    def send(client, q):
        fields = {"program": "top_k(vectors @ q, 3)[0]", "inputs": {"q": q.tolist()}}
        body = json.dumps(fields).encode()
        client.sendall(request_head(f"{PATH}/evaluate", len(body)) + body)

    def check(client, q):
        reply = read_reply(client).json()
        if q.max() > 99:
            assert reply["code"] == "NUMERIC_OVERFLOW"
        else:
            best = np.sort(table.vectors @ q.astype("f4"))[:-4:-1]
            assert reply["outputs"]["result"]["data"] == best.tolist()

    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(server.connect()) for _ in range(20)]
        for client in clients:
            send(client, q := table.query() - 0.5)
            check(client, q)
        for number in range(3):
            queries = [table.query() - 0.5 for _ in clients]
            queries[7][0] = 1e38
            table.change(upsert=(f"new-{number}", queries[0] + 0.5))
            with server.stopped():
                for client, q in zip(clients, queries, strict=True):
                    send(client, q)
            for client, q in zip(clients, queries, strict=True):
                check(client, q)


def test_a_search_whose_client_sends_more_is_answered_first(server, table):
    def request(q):
        fields = {"program": "top_k(vectors @ q, 1)[0]", "inputs": {"q": q.tolist()}}
        body = json.dumps(fields).encode()
        return request_head(f"{PATH}/evaluate", len(body)) + body

    with server.connect() as client, client.makefile("rb") as replies:
        for _ in range(12):
            for q in (queries := [table.query(), table.query()]):
                client.sendall(request(q))
            for q in queries:
                head = b"".join(iter(replies.readline, b"\r\n"))
                reply = json.loads(replies.read(int(re.findall(rb"length: (\d+)", head)[0])))
                assert reply["outputs"]["result"]["data"] == [(table.vectors @ q).max()]


def test_a_plan_shows_the_search(server, table):
    inputs = {"q": {"dtype": "float32", "shape": [WIDTH]}}
    fields = {"entry": "live-search", "program": "top_k(vectors @ q, 3)", "inputs": inputs}
    reply = server.http.post("/v1/plan", json=fields | {"explain": True}).raise_for_status()
    assert "on the rows that a sketch leaves (vectors, q)" in reply.text

"""Tiny requests that arrive together are answered together, and each with its own answer."""

import contextlib
import json
import socket

import pytest

from tests.server import Server, read_reply, request_head

PATH = "/v1/ops/inverse"


def request(value, **headers):
    body = json.dumps({"x": {"dtype": "float64", "data": [[value]]}}).encode()
    return request_head(PATH, len(body), headers) + body


def inverse_in(reply):
    return json.loads(reply.text)["result"]["data"][0][0]


@pytest.fixture(scope="module")
def own_server():
    with Server() as server:
        yield server


@pytest.fixture
def server(own_server):
    """One that knows the outline well."""
    with own_server.connect() as client:
        for _ in range(40):
            client.sendall(request(2.0))
            assert inverse_in(read_reply(client)) == 0.5
    return own_server


@contextlib.contextmanager
def connections(server, count):
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(server.connect()) for _ in range(count)]
        for client in clients:
            client.sendall(request(2.0))
            read_reply(client)
        yield clients


def test_a_refusal_in_a_batch_leaves_the_others_their_answers(server):
    values = [0.0 if number % 5 == 3 else 2.0**number for number in range(40)]
    with connections(server, len(values)) as clients:
        with server.stopped():
            for number, (client, value) in enumerate(zip(clients, values, strict=True)):
                client.sendall(request(value, **{"X-Request-ID": f"r{number}"}))
        for number, (client, value) in enumerate(zip(clients, values, strict=True)):
            reply = read_reply(client)
            assert reply.headers["x-request-id"] == f"r{number}"
            if value:
                assert inverse_in(reply) == 1 / value
            else:
                assert json.loads(reply.text)["code"] == "SINGULAR_MATRIX"


@pytest.mark.parametrize(("value", "status"), [(4.0, 200), (0.0, 422)])
def test_a_client_that_stops_sending_is_still_answered(server, value, status):
    with connections(server, 1) as (client,):
        with server.stopped():
            client.sendall(request(value))
            client.shutdown(socket.SHUT_WR)
        assert read_reply(client).status_code == status


def test_a_client_that_leaves_does_not_disturb_its_batch(server):
    with connections(server, 3) as (first, leaving, last):
        with server.stopped():
            for client in (first, leaving, last):
                client.sendall(request(4.0))
            # Closing with this set sends a reset.
            leaving.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, 0, 0, 0, 0, 0, 0, 0]))
            leaving.close()
        assert [inverse_in(read_reply(client)) for client in (first, last)] == [0.25, 0.25]

"""An app with no keys refuses remote peers on a host's WebSocket routes too."""

import pytest
from fastapi import WebSocket
from fastapi.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from tensorwire.api import create_app


@pytest.fixture(scope="module")
def app():
    made = create_app()

    @made.websocket("/socket")
    async def greet(socket: WebSocket):
        await socket.accept()
        await socket.send_text("hello")
        await socket.close()

    with TestClient(made):
        yield made


def test_a_local_peer_connects(app):
    with TestClient(app, client=("127.0.0.1", 5)).websocket_connect("/socket") as socket:
        assert socket.receive_text() == "hello"


@pytest.mark.parametrize("host", ["192.0.2.1", "192.0.2.1:555", "[2001:db8::1]", "[2001:db8::1]:5"])
def test_a_remote_peer_does_not(app, host):
    client = TestClient(app, client=(host, 5))
    assert client.get("/v1/ops").status_code == 403
    with pytest.raises(WebSocketDisconnect), client.websocket_connect("/socket"):
        pass

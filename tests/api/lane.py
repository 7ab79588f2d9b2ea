"""`tensorwire serve` in this process, with no real socket, so that a test decides what arrives
when, and sees which way each request took."""

import asyncio
import http.client
import io
from types import SimpleNamespace

import httpx
from uvicorn.server import ServerState

from tensorwire.api.transport.connection import Connection


class Line(asyncio.Transport):
    """One connection. Its methods are for the event loop."""

    def __init__(self, app):
        super().__init__({"peername": ("127.0.0.1", 1), "sockname": ("127.0.0.1", 2)})
        self._written, self._is_closing, self._calls = asyncio.Queue(), False, 0

        async def counted(*arguments):
            self._calls += 1
            await app(*arguments)

        counted.runtime, counted.express = app.runtime, app.express
        config = SimpleNamespace(loaded_app=counted, timeout_keep_alive=600)
        self.connection = Connection(config, ServerState())
        self.connection.connection_made(self)

    def send(self, data):
        self.connection.get_buffer(-1)[: len(data)] = data
        self.connection.buffer_updated(len(data))

    async def reply(self, closes=True):
        """Its `by_lane` says whether the app was never called."""
        written = io.BytesIO(await asyncio.wait_for(self._written.get(), 60))
        read = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: written))
        read.begin()
        reply = httpx.Response(read.status, headers=read.getheaders(), content=read.read())
        reply.by_lane = not self._calls
        if closes:
            self.close()
        return reply

    def write(self, data):
        self._written.put_nowait(data)

    def write_eof(self):
        pass

    def set_write_buffer_limits(self, *_):
        pass

    def is_closing(self):
        return self._is_closing

    def close(self):
        self._is_closing = True
        self.connection.connection_lost(None)

"""What every route that takes a share of the budget does with its request."""

import numpy as np
from starlette.types import Receive, Scope, Send

from tensorwire.api.request import request_of
from tensorwire.api.runtime import runtime_of
from tensorwire.api.transport.body import content_coding, decompress, read_body
from tensorwire.api.transport.channel import open_channel
from tensorwire.core.arrays import Array
from tensorwire.core.dtypes import UINT8
from tensorwire.engine.phases import DECODE
from tensorwire.serving.repeats import Repeatable

NO_BODY: Array = np.empty(0, UINT8)


class Exchange:
    """One request, with its channel and its job. It must be ended."""

    _body = NO_BODY
    _coding: str | None = None
    _align_at = 0
    # A write with a key, until it has been shown the body.
    _unhashed: Repeatable | None = None

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._runtime = runtime = runtime_of(scope)
        self.request = request_of(scope)
        self._channel = open_channel(scope, receive, send, runtime.settings.read_timeout_s)
        self.job = runtime.scheduler.new_job(self._channel.client_gone, self.request.tenant)

    async def _read_body(self) -> None:
        self._coding, limit = content_coding(self.request), self._runtime.body_limit
        self._body = await read_body(self.request, self._channel, self.job, limit, self._align_at)

    def _start_clock(self, small: bool) -> None:
        accelerator = self._channel.accelerator
        waited_s = accelerator.waited_s if accelerator else 0
        self.request.began -= waited_s
        self.job.start_clock(small, waited_s)
        self._channel.watch_client()

    def _unpacked_body(self) -> Array:
        """On the job's thread."""
        job = self.job
        job.phases.enter(DECODE)
        job.check()
        if self._unhashed:
            self._unhashed.add_body(self._body.data)
            self._unhashed = None
        if self._coding:
            packed_bytes, limit = self._body.size, self._runtime.body_limit
            self._body = decompress(job, limit, self._coding, self._body, self._align_at)
            job.release(packed_bytes)
        return self._body

    def end(self) -> None:
        self._body = NO_BODY
        self._channel.close()
        self.job.end()

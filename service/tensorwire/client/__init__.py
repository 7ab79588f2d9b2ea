"""The Python client: arrays in, arrays out, binary on the wire."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, Self

import httpx

from tensorwire.client.messages import (
    Message,
    Outputs,
    Result,
    evaluate_message,
    pipeline_message,
    run_message,
)
from tensorwire.client.network import Verify, cached_urls, headers_for, proxy_for, tls_context_for
from tensorwire.client.plans import Recipe, plan_message
from tensorwire.client.store import AsyncStore, Store
from tensorwire.client.transfer import LIVENESS, ClientState, Progress, Transfer
from tensorwire.errors import TensorwireError
from tensorwire.request.fields import lone_or_all

__all__ = ["DEFAULT_URL", "AsyncClient", "Client", "Outputs"]

DEFAULT_URL = "http://localhost:8000"
_CONNECT_TIMEOUT_S = 10.0
# httpx keeps fewer than it opens by default, so a busy client would reconnect at each call.
_CONNECTIONS = httpx.Limits(max_connections=32, max_keepalive_connections=32)


class _Base:
    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        *,
        timeout: float | None = 120.0,
        retries: int = 4,
        progress: Progress | None = None,
        headers: Mapping[str, str] | None = None,
        verify: Verify = True,
    ) -> None:
        """`timeout` is the longest silence in seconds. A call is tried `retries` more times while
        the server is overloaded or the connection drops; after that its last error is raised. A
        write to the store is tried again only if that cannot apply it twice."""
        address = httpx.URL(url if "://" in url else f"http://{url}")
        self._state = ClientState(retries, progress, proxy_for(address))
        self._open(
            base_url=address,
            trust_env=False,
            proxy=self._state.proxy,
            verify=tls_context_for(address, verify),
            headers=headers_for(api_key, headers or {}),
            timeout=httpx.Timeout(
                timeout, connect=min(timeout or _CONNECT_TIMEOUT_S, _CONNECT_TIMEOUT_S), pool=None
            ),
            limits=_CONNECTIONS,
        )

    def _open(self, **options: Any) -> None:
        raise NotImplementedError


class Client(_Base):
    """Calls a Tensorwire server over reused connections. Safe to share among threads."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.Client(**options)
        self._url_of = cached_urls(self._http)

    @property
    def store(self) -> Store:
        return Store(self)

    def run(self, op: str, /, **fields: Any) -> Any:
        """Run one op. Its result, or a dict of its results, is C-contiguous and the caller's."""
        return lone_or_all(self.send(run_message(op, fields)))

    def evaluate(
        self,
        program: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        *,
        seed: int | None = None,
    ) -> Outputs:
        """Run NumPy code; without `outputs`, its last statement decides what is returned."""
        return self.send(evaluate_message(program, inputs, outputs, seed))

    def pipeline(
        self,
        inputs: Mapping[str, Any],
        steps: Sequence[Mapping[str, Any]],
        outputs: Sequence[str] | None = None,
    ) -> Outputs:
        """Run several ops in one request; `outputs` defaults to the last step."""
        return self.send(pipeline_message(inputs, steps, outputs))

    def plan(
        self,
        recipe: Recipe,
        inputs: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        *,
        entry: str | None = None,
        explain: bool = False,
    ) -> dict[str, Any]:
        """The dtypes, shapes and memory of a program or of a pipeline's steps.

        `entry` plans a run on a stored entry, and `explain` adds an `explanation` of what will run.
        """
        return self.send(plan_message(recipe, inputs, outputs, entry, explain))

    def send(self, message: Message[Result]) -> Result:
        """Send any request, with the retries and errors of `run`."""
        if self._state.must_ask_before(message):
            with contextlib.suppress(TensorwireError, httpx.TransportError):
                self.send(LIVENESS)
        transfer = Transfer(message, self._state)
        while True:
            try:
                request = transfer.request(self._url_of)
                with self._http.stream(**request, content=transfer.upload()) as response:
                    transfer.begin(response)
                    for piece in response.iter_bytes():
                        transfer.receive(piece)
                return transfer.finish()
            except (TensorwireError, httpx.TransportError) as error:
                time.sleep(transfer.delay_after(error))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Base):
    """`Client` for asyncio."""

    def _open(self, **options: Any) -> None:
        self._http = httpx.AsyncClient(**options)
        self._url_of = cached_urls(self._http)

    @property
    def store(self) -> AsyncStore:
        return AsyncStore(self)

    async def run(self, op: str, /, **fields: Any) -> Any:
        """Run one op. Its result, or a dict of its results, is C-contiguous and the caller's."""
        return lone_or_all(await self.send(run_message(op, fields)))

    async def evaluate(
        self,
        program: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        *,
        seed: int | None = None,
    ) -> Outputs:
        """Run NumPy code; without `outputs`, its last statement decides what is returned."""
        return await self.send(evaluate_message(program, inputs, outputs, seed))

    async def pipeline(
        self,
        inputs: Mapping[str, Any],
        steps: Sequence[Mapping[str, Any]],
        outputs: Sequence[str] | None = None,
    ) -> Outputs:
        """Run several ops in one request; `outputs` defaults to the last step."""
        return await self.send(pipeline_message(inputs, steps, outputs))

    async def plan(
        self,
        recipe: Recipe,
        inputs: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        *,
        entry: str | None = None,
        explain: bool = False,
    ) -> dict[str, Any]:
        """The dtypes, shapes and memory of a program or of a pipeline's steps.

        `entry` plans a run on a stored entry, and `explain` adds an `explanation` of what will run.
        """
        return await self.send(plan_message(recipe, inputs, outputs, entry, explain))

    async def send(self, message: Message[Result]) -> Result:
        if self._state.must_ask_before(message):
            with contextlib.suppress(TensorwireError, httpx.TransportError):
                await self.send(LIVENESS)
        transfer = Transfer(message, self._state)

        async def upload() -> AsyncIterator[bytes]:
            for piece in transfer.upload():
                yield piece

        while True:
            try:
                request = transfer.request(self._url_of)
                async with self._http.stream(**request, content=upload()) as response:
                    transfer.begin(response)
                    async for piece in response.aiter_bytes():
                        transfer.receive(piece)
                return transfer.finish()
            except (TensorwireError, httpx.TransportError) as error:
                await asyncio.sleep(transfer.delay_after(error))

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

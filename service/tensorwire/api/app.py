"""The service as an ordinary FastAPI app."""

import asyncio
import contextlib
import functools
import threading
import weakref
from collections.abc import AsyncIterator
from typing import Any

from fastapi import FastAPI
from opentelemetry import metrics
from starlette.middleware import Middleware
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from tensorwire import __version__
from tensorwire.api.gate import Gate, refuse_unrouted
from tensorwire.api.openapi.document import specification
from tensorwire.api.routes import inference, info, pages, store, work
from tensorwire.api.routes.express import ExpressLane
from tensorwire.api.runtime import Hosting, Runtime
from tensorwire.api.transport.channel import accelerator_of
from tensorwire.settings import Settings, load_settings

_OWN_PACKAGES = ("fastapi", "starlette", "tensorwire")


class Service(FastAPI):
    """It starts at its first request, since a mounted app is sent no lifespan events."""

    def __init__(self, settings: Settings, hosting: Hosting, **options: Any) -> None:
        super().__init__(
            title="Tensorwire",
            version=__version__,
            openapi_url=None,
            redirect_slashes=False,
            lifespan=_lifespan,
            middleware=[Middleware(Gate)],
            exception_handlers={404: refuse_unrouted, 405: refuse_unrouted},
            **options,
        )
        self._settings = settings
        self._hosting = hosting
        self._runtime: Runtime | None = None
        self._starting = threading.Lock()
        # The router tries routes in order, so those that must be quick go first.
        work.add_to(self)
        store.add_to(self)
        # These are plain ASGI, and need none of FastAPI's layers.
        self._plain_routes = [(each, Gate(each.app)) for each in self.routes if type(each) is Route]
        self.include_router(info.router)
        self.include_router(inference.router)
        pages.add_to(self)

    @property
    def runtime(self) -> Runtime:
        return self._runtime or self._start()

    def _start(self) -> Runtime:
        with self._starting:
            if self._runtime is None:
                self._runtime = Runtime(self._settings, self._hosting)
                self.express = ExpressLane(self._runtime)
                self._stop_when_dropped = weakref.finalize(self, self._runtime.stop)
            return self._runtime

    def close(self) -> None:
        """End the app's threads and free its buffers. A later request starts it again."""
        with self._starting:
            if runtime := self._runtime:
                self._runtime = None
                self._stop_when_dropped()
                runtime.join()

    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            self.openapi_schema = specification(self.routes)
        return self.openapi_schema

    @functools.cached_property
    def _has_only_the_gate(self) -> bool:
        """Beside FastAPI's own layers. Tracing libraries slip theirs into the built stack."""
        if len(self.user_middleware) > 1:
            return False
        layer: Any = self.middleware_stack
        while layer is not self.router:
            if type(layer).__module__.partition(".")[0] not in _OWN_PACKAGES:
                return False
            layer = layer.app
        return True

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if accelerator := accelerator_of(scope):
            self.middleware_stack = self.middleware_stack or self.build_middleware_stack()
            accelerator.direct = send == accelerator.send and self._has_only_the_gate
            if accelerator.direct and self._hosting.takes_shortcuts:
                # FastAPI's layers would do nothing, in a sixth of a brief request's time.
                for route, gate in self._plain_routes:
                    found = route.path_regex.match(scope["path"])
                    if found and scope["method"] in (route.methods or ()):
                        scope["app"], scope["path_params"] = self, found.groupdict()
                        return await gate(scope, receive, send)
        return await super().__call__(scope, receive, send)


@contextlib.asynccontextmanager
async def _lifespan(app: Service) -> AsyncIterator[None]:
    app._start()
    try:
        yield
    finally:
        await asyncio.to_thread(app.close)


def _meter_provider_loads() -> bool:
    """If OTEL_PYTHON_METER_PROVIDER names one that does not, FastAPI fails every request."""
    try:
        metrics.get_meter_provider()
    except Exception:
        # OpenTelemetry has logged it.
        return False
    return True


def create_app(settings: Settings | None = None) -> Service:
    """The service, for any ASGI server or to mount. By default the environment gives `settings`."""
    # FastAPI's own spans and logs would record queries and errors, which may hold a program.
    telemetry = {"tracing": False, "logs": False, "metrics": _meter_provider_loads()}
    return Service(settings or load_settings(), Hosting(), telemetry=telemetry)

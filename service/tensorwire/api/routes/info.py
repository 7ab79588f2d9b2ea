"""The routes that report on the service: its ops, its health and its metrics."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from tensorwire.api.observability.view import View
from tensorwire.api.request import request_of
from tensorwire.api.routes.catalog import op_list
from tensorwire.api.routes.store.metrics import store_metrics
from tensorwire.api.runtime import runtime_of
from tensorwire.api.schemas import Health, OpList
from tensorwire.api.transport.channel import accelerator_of
from tensorwire.errors import TensorwireError

router = APIRouter(tags=["service"])


def check_ready(request: Request) -> None:
    request_of(request.scope).is_probe = True
    runtime, accelerator = runtime_of(request.scope), accelerator_of(request.scope)
    if accelerator and accelerator.shutting_down():
        raise TensorwireError("OVERLOADED", "The server is shutting down; use another replica.")
    if runtime.failed:
        raise TensorwireError("INTERNAL", "The kernels did not compile; the log says why.")
    if not runtime.ready:
        raise TensorwireError("OVERLOADED", "The kernels are still compiling; try again shortly.")


# A plain function runs off the event loop, and the first call builds every op's schema.
@router.get("/v1/ops", operation_id="list_ops", summary="List the ops.")
def list_ops() -> OpList:
    """Each op's inputs, parameters and dtypes, with a request that works."""
    return op_list()


@router.head("/health/live", include_in_schema=False)
@router.get("/health/live", operation_id="live", summary="Say whether the process answers.")
async def live() -> Health:
    """Succeeds even while the kernels compile."""
    return Health(status="live")


@router.head("/health/ready", include_in_schema=False)
@router.get("/health/ready", operation_id="ready", summary="Say whether to send work here.")
async def ready(request: Request) -> Health:
    """Fails while the kernels compile, and from SIGTERM on."""
    check_ready(request)
    return Health(status="ready")


@router.get(
    "/metrics",
    operation_id="metrics",
    summary="Read the Prometheus metrics.",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
async def metrics(request: Request) -> Response:
    """Totals over all workers, for the caller's own space unless its key has `all-metrics`."""
    runtime, served = runtime_of(request.scope), request_of(request.scope)
    view = View.of(served.caller, runtime.settings.spaces, runtime.access.may_read_store(served))
    text = runtime.metrics.render(view) + await store_metrics(runtime, served)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

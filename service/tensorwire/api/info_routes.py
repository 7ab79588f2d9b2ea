"""The routes that report on the service: its ops, its health and its metrics."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from tensorwire.api.catalog import op_list
from tensorwire.api.runtime import Runtime
from tensorwire.api.schemas import Health, OpList
from tensorwire.errors import TensorwireError

router = APIRouter(tags=["service"])


def _runtime(request: Request) -> Runtime:
    runtime: Runtime = request.state.runtime
    return runtime


def check_ready(request: Request) -> None:
    if request.state.exchange.link.shutting_down():
        raise TensorwireError("OVERLOADED", "The server is shutting down; use another replica.")
    if not _runtime(request).ready:
        raise TensorwireError("OVERLOADED", "The kernels are still compiling; try again shortly.")


@router.get("/v1/ops", operation_id="list_ops", summary="List the ops.")
async def list_ops() -> OpList:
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
    """Totals over all worker processes."""
    return Response(_runtime(request).metrics.render(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

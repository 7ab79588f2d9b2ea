"""The Open Inference Protocol's health and metadata routes. Each op is a model."""

from typing import Any

from fastapi import APIRouter, Request

from tensorwire import __version__
from tensorwire.api.info_routes import check_ready
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats import oip
from tensorwire.graph.validation import parameter_kinds
from tensorwire.ops import OPS, find_op

router = APIRouter(prefix="/v2", include_in_schema=False)
_PLATFORM = "tensorwire"


def check_model(name: str, version: str | None) -> None:
    if name != oip.PIPELINE:
        find_op(name)
    if version not in (None, oip.VERSION):
        detail = f"{name} has no version {quote(version)}; use version {oip.VERSION}."
        raise TensorwireError("NOT_FOUND", detail)


def _model(request: Request) -> str:
    name: str = request.path_params["name"]
    check_model(name, request.path_params.get("version"))
    return name


def _signature(model: str) -> tuple[list[tuple[str, str, bool]], list[tuple[str, str, bool]]]:
    """Each input's and output's name, a datatype that it takes, and whether it is optional."""
    if model == oip.PIPELINE:
        return [], []
    op = OPS[model]
    inputs = [
        (input_.name + ".0" * input_.variadic, "INT64" if input_.indices else "FP32", False)
        for input_ in op.inputs
    ]
    inputs += [
        (name, "INT64", not op.model_fields[name].is_required())
        for name, kind in parameter_kinds(op).items()
        if kind == "array"
    ]
    return inputs, [("result", "FP32", False)]


@router.get("")
async def server_metadata() -> dict[str, Any]:
    extensions = ["binary_tensor_data", "parameters", "model_configuration"]
    return {"name": _PLATFORM, "version": __version__, "extensions": extensions}


@router.get("/health/live")
async def server_live() -> dict[str, Any]:
    return {"live": True}


@router.get("/health/ready")
async def server_ready(request: Request) -> dict[str, Any]:
    check_ready(request)
    return {"live": True, "ready": True}


@router.get("/models/{name}/ready")
@router.get("/models/{name}/versions/{version}/ready")
async def model_ready(request: Request) -> dict[str, Any]:
    name = _model(request)
    check_ready(request)
    return {"name": name, "ready": True}


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}")
async def model_metadata(request: Request) -> dict[str, Any]:
    """The protocol cannot say "any dtype, any rank", so this shows one that works."""
    name = _model(request)
    inputs, outputs = (
        [{"name": tensor, "datatype": datatype, "shape": [-1]} for tensor, datatype, _ in tensors]
        for tensors in _signature(name)
    )
    return {
        "name": name,
        "versions": [oip.VERSION],
        "platform": _PLATFORM,
        "inputs": inputs,
        "outputs": outputs,
    }


@router.get("/models/{name}/config")
@router.get("/models/{name}/versions/{version}/config")
async def model_config(request: Request) -> dict[str, Any]:
    name = _model(request)
    inputs, outputs = _signature(name)
    return {
        "name": name,
        "platform": _PLATFORM,
        "backend": _PLATFORM,
        "max_batch_size": 0,
        "input": [
            {"name": tensor, "data_type": f"TYPE_{datatype}", "dims": [-1], "optional": optional}
            for tensor, datatype, optional in inputs
        ],
        "output": [
            {"name": tensor, "data_type": f"TYPE_{datatype}", "dims": [-1]}
            for tensor, datatype, _ in outputs
        ],
    }


@router.post("/repository/index")
async def repository_index() -> list[dict[str, Any]]:
    return [
        {"name": name, "version": oip.VERSION, "state": "READY", "reason": ""}
        for name in (*OPS, oip.PIPELINE)
    ]

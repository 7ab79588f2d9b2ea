"""The Open Inference Protocol's health and metadata routes. Ops and entries are its models."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from tensorwire import __version__
from tensorwire.api.request import request_of
from tensorwire.api.routes.info import check_ready
from tensorwire.api.routes.signatures import ModelSignature, ModelTensor, signature_of
from tensorwire.api.routes.store.models import signature_of_entry, stored_model, stored_model_names
from tensorwire.api.runtime import runtime_of
from tensorwire.errors import TensorwireError, quote
from tensorwire.formats import oip
from tensorwire.ops import OPS, find_op
from tensorwire.store.entry import Entry

router = APIRouter(prefix="/v2", include_in_schema=False)
_PLATFORM = "tensorwire"


def check_model(name: str, version: str | None, is_entry: bool = False) -> None:
    if not (is_entry or name in oip.RECIPE_MODELS):
        find_op(name)
    if version not in (None, oip.VERSION):
        detail = f"{name} has no version {quote(version)}; use version {oip.VERSION}."
        raise TensorwireError("NOT_FOUND", detail)


def version_in(path: str, names: Mapping[str, str]) -> str | None:
    """A prefix that the app is mounted at may name a `version` of its own."""
    return names.get("version") if "/versions/" in path else None


async def _model(request: Request) -> tuple[str, Entry | None]:
    name, served = request.path_params["name"], request_of(request.scope)
    entry = await stored_model(runtime_of(request.scope), served, name)
    check_model(name, version_in(served.path, request.path_params), is_entry=entry is not None)
    return name, entry


async def _signature(request: Request) -> tuple[str, ModelSignature]:
    """This may parse a program or run an op, which is done off the event loop."""
    name, entry = await _model(request)
    if entry:
        return name, await run_in_threadpool(signature_of_entry, entry)
    if name in oip.RECIPE_MODELS:
        return name, ModelSignature([], {}, [], [])
    engine = runtime_of(request.scope).scheduler.engine
    return name, await run_in_threadpool(signature_of, OPS[name], engine)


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
    request_of(request.scope).is_probe = True
    name, _ = await _model(request)
    check_ready(request)
    return {"name": name, "ready": True}


@router.get("/models/{name}")
@router.get("/models/{name}/versions/{version}")
async def model_metadata(request: Request) -> dict[str, Any]:
    name, signature = await _signature(request)
    inputs, outputs = (
        [{"name": each.name, "datatype": each.datatype, "shape": each.shape} for each in tensors]
        for tensors in (signature.inputs, signature.outputs)
    )
    return {
        "name": name,
        "versions": [oip.VERSION],
        "platform": _PLATFORM,
        "inputs": inputs,
        "outputs": outputs,
        "parameters": signature.parameters,
    }


def _configured(tensor: ModelTensor) -> dict[str, Any]:
    datatype = "STRING" if tensor.datatype == "BYTES" else tensor.datatype
    return {"name": tensor.name, "data_type": f"TYPE_{datatype}", "dims": tensor.shape}


@router.get("/models/{name}/config")
@router.get("/models/{name}/versions/{version}/config")
async def model_config(request: Request) -> dict[str, Any]:
    name, signature = await _signature(request)
    inputs = signature.inputs + signature.further_inputs
    return {
        "name": name,
        "platform": _PLATFORM,
        "backend": _PLATFORM,
        "max_batch_size": 0,
        "input": [_configured(tensor) | {"optional": tensor.optional} for tensor in inputs],
        "output": [_configured(tensor) for tensor in signature.outputs],
        "parameters": {
            key: {"string_value": value if isinstance(value, str) else json.dumps(value)}
            for key, value in signature.parameters.items()
        },
    }


@router.post("/repository/index")
async def repository_index(request: Request) -> list[dict[str, Any]]:
    stored = await stored_model_names(runtime_of(request.scope), request_of(request.scope))
    return [
        {"name": name, "version": oip.VERSION, "state": "READY", "reason": ""}
        for name in dict.fromkeys((*OPS, *oip.RECIPE_MODELS, *stored))
    ]

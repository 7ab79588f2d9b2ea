"""The whole specification: FastAPI's account of its own routes, and ours of the work routes."""

import json
from collections.abc import Sequence

from fastapi.openapi.utils import get_openapi
from starlette.routing import BaseRoute

from tensorwire import __version__
from tensorwire.api.openapi.core import core_of
from tensorwire.api.openapi.models import Schema, component_schemas, plain
from tensorwire.api.openapi.paths import error_responses, shared_components, work_paths
from tensorwire.api.openapi.store import store_paths, store_schemas
from tensorwire.api.routes.info import router as info_router

_DESCRIPTION = (
    "Tensor operations over HTTP. An answer is right, or it is an error that names the cause. "
    "The Open Inference Protocol is served under `/v2`, as its own specification describes."
)
_TAGS = {
    "programs": "A few lines of NumPy.",
    "store": "Tensors and programs that stay on the server.",
    "ops": "One op, with its tensors in JSON.",
    "pipelines": "Several ops in one request.",
    "binary": "The same programs, ops and pipelines, on one .npy, .npz or safetensors file.",
    "forms": "Programs and pipelines on several files.",
    "service": "The list of ops, probes and metrics.",
}
_BEARER = {"type": "http", "scheme": "bearer", "description": "Needed if the server has API_KEYS."}


def _add_gate_errors(paths: Schema) -> None:
    for path, operations in paths.items():
        is_probe = path in ("/health/live", "/health/ready")
        codes = ["OVERLOADED"] * (path == "/health/ready") if is_probe else ["UNAUTHORIZED"]
        for operation in operations.values():
            operation["responses"] |= error_responses([*codes, "INTERNAL"])
            if is_probe:
                operation["security"] = []


def specification(routes: Sequence[BaseRoute]) -> Schema:
    spec = get_openapi(
        title="Tensorwire",
        version=__version__,
        description=_DESCRIPTION,
        routes=routes,
        separate_input_output_schemas=False,
    )
    _add_gate_errors(spec["paths"])
    schemas = spec["components"]["schemas"] | store_schemas() | component_schemas()
    for schema in schemas.values():
        if "properties" in schema:
            schema["properties"] = {name: plain(p) for name, p in schema["properties"].items()}
    return spec | {
        "tags": [{"name": name, "description": text} for name, text in _TAGS.items()],
        "paths": work_paths() | store_paths() | spec["paths"],
        "components": {
            "schemas": dict(sorted(schemas.items())),
            **shared_components(),
            "securitySchemes": spec["components"].get("securitySchemes", {}) | {"bearer": _BEARER},
        },
        "security": [{"bearer": []}, {}],
    }


def specification_text(core: bool = False) -> str:
    whole = specification(info_router.routes)
    return json.dumps(core_of(whole) if core else whole, indent=1) + "\n"

"""Each server's spelling of a request, and how to read its reply. None of it is our codecs."""

import base64
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import httpx
import numpy as np

from benchmarks.served.cases import Case

_DATATYPES = {"float32": "FP32", "float64": "FP64"}
_DTYPES = {datatype: dtype for dtype, datatype in _DATATYPES.items()}
_HEADER_LENGTH = "Inference-Header-Content-Length"


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes
    read: Callable[[httpx.Response], np.ndarray]
    own_headers: dict[str, str] = field(default_factory=dict)

    @property
    def headers(self) -> dict[str, str]:
        usual = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        return usual | self.own_headers


def datatype(x: np.ndarray) -> str:
    return _DATATYPES[x.dtype.name]


def request_for(server: str, case: Case, x: np.ndarray) -> Request:
    if case.inference_protocol or case.encoding == "binary" or server in ("triton", "mlserver"):
        return _inference_request(case, x)
    tensor: dict[str, Any] = {"dtype": x.dtype.name, "shape": x.shape}
    if case.encoding == "base64":
        tensor["base64"] = base64.b64encode(x.tobytes()).decode()
    else:
        tensor["data"] = _numbers(x)
    if case.program:
        body = _text({"program": case.program, "inputs": {"x": tensor}})
        return Request("/v1/evaluate", body, lambda r: _array_of(r.json()["outputs"]["result"]))
    return Request(f"/v1/ops/{case.op}", _text({"x": tensor}), lambda r: read_result(r.content))


def _inference_request(case: Case, x: np.ndarray) -> Request:
    path = f"/v2/models/{case.op}/infer"
    tensor = {"name": "x", "datatype": datatype(x), "shape": x.shape}
    if case.encoding == "lists":
        # With no id MLServer makes one up, and no two replies would be alike.
        body = _text({"id": "1", "inputs": [tensor | {"data": _numbers(x)}]})
        return Request(path, body, _read_output)
    tensor["parameters"] = {"binary_data_size": x.nbytes}
    head = _text({"inputs": [tensor], "parameters": {"binary_data_output": True}})
    headers = {"Content-Type": "application/octet-stream", _HEADER_LENGTH: str(len(head))}
    return Request(path, head + x.tobytes(), _read_output, headers)


def _numbers(x: np.ndarray) -> list[float]:
    """Each value in the fewest digits that its dtype needs: about 8, or 17 for float64."""
    return [float(str(value)) for value in x.ravel()]


def _text(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def read_result(reply: bytes) -> np.ndarray:
    return _array_of(json.loads(reply)["result"])


def _array_of(tensor: dict[str, Any]) -> np.ndarray:
    if "base64" in tensor:
        values = np.frombuffer(base64.b64decode(tensor["base64"]), tensor["dtype"])
    else:
        values = np.array(tensor["data"], tensor["dtype"])
    return values.reshape(tensor["shape"])


def _read_output(response: httpx.Response) -> np.ndarray:
    split = int(response.headers.get(_HEADER_LENGTH, len(response.content)))
    (tensor,) = json.loads(response.content[:split])["outputs"]
    dtype = _DTYPES[tensor["datatype"]]
    if "data" in tensor:
        return np.array(tensor["data"], dtype).reshape(tensor["shape"])
    return np.frombuffer(response.content[split:], dtype).reshape(tensor["shape"])

"""A model for Triton's Python backend that runs the op it is named after."""

from typing import Any

import numpy as np
import triton_python_backend_utils as backend

_OPS = {"inverse": np.linalg.inv, "transpose": np.transpose}


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        self._op = _OPS[args["model_name"]]

    def execute(self, requests: list[Any]) -> list[Any]:
        responses = []
        for request in requests:
            x = backend.get_input_tensor_by_name(request, "x").as_numpy()
            result = backend.Tensor("result", np.ascontiguousarray(self._op(x)))
            responses.append(backend.InferenceResponse([result]))
        return responses

"""The service that FastAPI's tutorial leads to: pydantic models around NumPy calls."""

import base64
from typing import Self

import numpy as np
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Tensor(BaseModel):
    dtype: str
    shape: list[int]
    data: list[float] | None = None
    base64: str | None = None

    def to_array(self) -> np.ndarray:
        if self.base64 is None:
            return np.array(self.data, self.dtype).reshape(self.shape)
        return np.frombuffer(base64.b64decode(self.base64), self.dtype).reshape(self.shape)

    def with_values(self, array: np.ndarray) -> Self:
        """Another tensor, in this one's encoding."""
        if self.base64 is None:
            values = {"data": array.ravel().tolist()}
        else:
            values = {"base64": base64.b64encode(array.tobytes()).decode()}
        return type(self)(dtype=array.dtype.name, shape=array.shape, **values)


class Request(BaseModel):
    x: Tensor


class Reply(BaseModel):
    result: Tensor


@app.get("/health/ready")
def ready() -> bool:
    return True


@app.post("/v1/ops/inverse", response_model_exclude_none=True)
def inverse(request: Request) -> Reply:
    return Reply(result=request.x.with_values(np.linalg.inv(request.x.to_array())))


@app.post("/v1/ops/transpose", response_model_exclude_none=True)
def transpose(request: Request) -> Reply:
    return Reply(result=request.x.with_values(request.x.to_array().T))

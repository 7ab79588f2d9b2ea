"""An MLServer model that runs the op it is named after."""

import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse

_OPS = {"inverse": np.linalg.inv, "transpose": np.transpose}


class Model(MLModel):
    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        result = _OPS[self.name](NumpyCodec.decode_input(payload.inputs[0]))
        output = NumpyCodec.encode_output("result", result)
        return InferenceResponse(model_name=self.name, outputs=[output])

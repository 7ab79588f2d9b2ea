"""Calls Tensorwire through the generated client. Optional arguments: in.npy out.npy."""

import base64
import os
import struct
import sys
from pathlib import Path

from tensorwire_generated import AuthenticatedClient, models
from tensorwire_generated.api.binary import transpose_binary
from tensorwire_generated.api.ops import inverse, transpose
from tensorwire_generated.api.pipelines import pipeline
from tensorwire_generated.api.programs import evaluate
from tensorwire_generated.types import File

client = AuthenticatedClient(
    base_url=os.environ.get("TENSORWIRE_URL", "http://localhost:8000"),
    token=os.environ.get("TENSORWIRE_API_KEY", "none"),
)


def checked(reply):
    """The client returns an error; it does not raise it."""
    if isinstance(reply, models.Problem):
        sys.exit(f"{reply.code}: {reply.detail}")
    return reply


x = models.Tensor(dtype="float64", shape=[2, 2], data=[4, 2, 2, 2])
inverted = checked(inverse.sync(client=client, body=models.InverseRequest(x=x))).result
print("inverse", *inverted.data)

# base64 holds the little-endian bytes.
packed = base64.b64encode(struct.pack("<4q", 1, 2, 3, 2**53 + 1)).decode()
x = models.Tensor(dtype="int64", shape=[2, 2], base64=packed)
turned = checked(transpose.sync(client=client, body=models.TransposeRequest(x=x))).result
print("transpose", *struct.unpack("<4q", base64.b64decode(turned.base64)))

# A result can be sent back as it came.
request = models.PipelineRequest(
    inputs=models.PipelineRequestInputs.from_dict({"a": inverted.to_dict()}),
    steps=[
        models.MatmulStep(id="square", op="matmul", a="a", b="a"),
        models.SumStep(id="total", op="sum", x="square"),
    ],
)
print("pipeline", *checked(pipeline.sync(client=client, body=request)).outputs["total"].data)

program = models.EvaluateRequest(
    program="np.trace(a @ a)",
    inputs=models.EvaluateRequestInputs.from_dict({"a": inverted.to_dict()}),
)
print("program", *checked(evaluate.sync(client=client, body=program)).outputs["result"].data)

x = models.Tensor(dtype="float64", shape=[2, 2], data=[1, 2, 2, 4])
problem = inverse.sync(client=client, body=models.InverseRequest(x=x))
if isinstance(problem, models.Problem):
    print("error", problem.status, problem.code)

if len(sys.argv) == 3:
    with Path(sys.argv[1]).open("rb") as source:
        reply = checked(transpose_binary.sync(client=client, body=File(source), perm="2,0,1"))
    Path(sys.argv[2]).write_bytes(reply.payload.read())

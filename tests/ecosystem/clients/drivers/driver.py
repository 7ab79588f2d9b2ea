"""Makes calls with the Python client or, given the argument `async`, with its asyncio twin."""

import asyncio
import base64
import functools
import json
import sys
from pathlib import Path

import httpx
import numpy as np

import tensorwire
from tensorwire.client import AsyncClient, Client, Outputs
from tensorwire.errors import TensorwireError

assert Path(tensorwire.__file__).parents[1] == Path(__file__).parent
IS_ASYNC = sys.argv[1:] == ["async"]


def native(value):
    match value:
        case {"dtype": "string"}:
            return np.array(value["data"], str).reshape(value["shape"])
        case {"dtype": dtype, "shape": shape, "base64": text}:
            return np.frombuffer(base64.b64decode(text), dtype).reshape(shape)
        case {"file": path}:
            return Path(path)
        case {"integer": text}:
            return int(text)
        case {"float": text}:
            return float(text)
    return value


def plain(value):
    if isinstance(value, np.ndarray) and value.dtype.kind == "U":
        return {"dtype": "string", "shape": value.shape, "data": value.ravel().tolist()}
    if isinstance(value, np.ndarray):
        wide = value.astype(np.float32) if value.dtype.name.endswith("float16") else value
        text = base64.b64encode(wide.tobytes()).decode()
        return {"dtype": value.dtype.name, "shape": value.shape, "base64": text}
    if isinstance(value, Outputs):
        return {"tensors": plain(dict(value)), "messages": value.messages}
    return {k: plain(v) for k, v in value.items()} if isinstance(value, dict) else value


def start(client, call, args, options):
    if call == "run":
        return client.run(args[0], **args[1])
    method = functools.reduce(getattr, call.replace("put_file", "put").split("."), client)
    return method(*args, **options)


def outcome(client, step, runner):
    try:
        result = start(client, step["call"], step["args"], step["options"])
        if IS_ASYNC:
            result = runner.run(asyncio.wait_for(result, step.get("cancel")))
    except TensorwireError as error:
        fields = ("code", "detail", "pointer", "context", "messages")
        status = error.context.get("status", error.status)
        return {"fails": {name: getattr(error, name) for name in fields} | {"status": status}}
    except httpx.TransportError as error:
        late = isinstance(error, httpx.TimeoutException)
        return {"fails": {"code": "TIMEOUT" if late else "CONNECTION_FAILED"}}
    except TimeoutError:
        return {"fails": {"code": "CANCELLED"}}
    return {"gives": plain(Outputs(result=result) if isinstance(result, np.ndarray) else result)}


with asyncio.Runner() as runner:
    for line in sys.stdin:
        step = json.loads(line, object_hook=native)
        kind = AsyncClient if IS_ASYNC else Client
        if "client" in step:
            settings, client = step["client"], kind(**step["client"])
        caller = kind(**settings, timeout=step["timeout"]) if "timeout" in step else client
        print(json.dumps(outcome(caller, step, runner)), flush=True)

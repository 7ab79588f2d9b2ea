"""Entries as models of the Open Inference Protocol."""

from tensorwire.api.request import ServedRequest
from tensorwire.api.routes.signatures import ModelSignature, ModelTensor
from tensorwire.api.runtime import Runtime
from tensorwire.core.dtypes import DTYPES, is_complex, parse_dtype
from tensorwire.errors import TensorwireError
from tensorwire.frontend.scan import output_names
from tensorwire.ops import find_op
from tensorwire.request.store_names import STORE_NAME
from tensorwire.serving.store_session import StoreSession
from tensorwire.store.entry import Entry
from tensorwire.store.transaction import is_reserved


def may_be_entry(runtime: Runtime, request: ServedRequest, model: str) -> bool:
    """Decided without a look at the store, so that the ops never wait for it."""
    if runtime.store is None:
        return False
    if is_reserved(model):
        namesakes = runtime.store.namesakes[request.caller.space]
        return model in namesakes and runtime.access.may_read_store(request)
    return STORE_NAME.fullmatch(model) is not None


async def session_for_model(runtime: Runtime, request: ServedRequest, model: str) -> StoreSession:
    session = runtime.store_session(request)
    if await session.find(model) is None:
        # A name that is neither is refused as it would be with no store.
        find_op(model)
    return session


async def stored_model(runtime: Runtime, request: ServedRequest, model: str) -> Entry | None:
    """To a probe that may not read the store, it looks empty."""
    if not may_be_entry(runtime, request, model):
        return None
    if request.is_probe and not runtime.access.may_read_store(request):
        return None
    return await runtime.store_session(request).find(model)


async def stored_model_names(runtime: Runtime, request: ServedRequest) -> list[str]:
    """The ops are listed even while the store is down."""
    try:
        session = runtime.store_session(request)
        return [each.name for each in (await session.store.lister.listing(session.space)).heads]
    except TensorwireError:
        return []


def _model_tensor(name: str, dtype_name: str, shape: list[int]) -> ModelTensor:
    dtype = parse_dtype(dtype_name)
    return ModelTensor(name, DTYPES[dtype].datatype, [*shape, 2] if is_complex(dtype) else shape)


def signature_of_entry(entry: Entry) -> ModelSignature:
    """The protocol cannot say that a dtype is unknown. So without an example, all are alike."""
    if shown := entry.properties.get("signature"):
        given, made = (
            [_model_tensor(name, *spec) for name, spec in shown[side].items()]
            for side in ("inputs", "outputs")
        )
        paired = [n for n, (dtype, _) in shown["inputs"].items() if is_complex(parse_dtype(dtype))]
        return ModelSignature(
            given, {"complex_inputs": ",".join(paired)} if paired else {}, made, []
        )
    outputs = output_names(entry.program) if entry.program else []
    inputs, results = (
        [ModelTensor(name, "FP32", [-1]) for name in names] for names in (entry.inputs(), outputs)
    )
    return ModelSignature(inputs, {}, results, [])

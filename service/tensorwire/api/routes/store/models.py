"""Entries as models of the Open Inference Protocol."""

from tensorwire.api.request import ServedRequest
from tensorwire.api.routes.signatures import ModelSignature, ModelTensor
from tensorwire.api.runtime import Runtime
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


def signature_of_entry(entry: Entry) -> ModelSignature:
    """A program has no fixed dtypes or shapes, which the protocol cannot say. So all are alike."""
    outputs = output_names(entry.program) if entry.program else []
    inputs, results = (
        [ModelTensor(name, "FP32", [-1]) for name in names] for names in (entry.inputs(), outputs)
    )
    return ModelSignature(inputs, {}, results, [])

"""What stands between a PUT and its commit: the check of a program's names, and its example."""

import functools
from collections.abc import Callable
from typing import Any

from tensorwire.engine.scheduler import Scheduler
from tensorwire.engine.served_job import ServedJob
from tensorwire.errors import TensorwireError
from tensorwire.frontend.program import Program
from tensorwire.frontend.unknown_names import check_names
from tensorwire.ir.tracer import Call
from tensorwire.serving.store_session import StoreSession
from tensorwire.store import history, recipes
from tensorwire.store.conditions import Conditions
from tensorwire.store.entry import Entry
from tensorwire.store.examples import example_inputs, signature_from
from tensorwire.store.layers import Layered
from tensorwire.store.manifest import Properties
from tensorwire.store.transaction import Transaction

# Refusals that say what is wrong with a release, where others say that the server is busy.
_FAULTS = (404, 422)


def _copied_bytes(tensor: Layered) -> int:
    """A program reads an uploaded tensor where it lies, if its layout allows."""
    array = tensor.base.values
    is_usable = array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative
    return 0 if is_usable else array.nbytes


class Releaser:
    """For one request, whose clock has been started."""

    def __init__(self, scheduler: Scheduler, job: ServedJob, session: StoreSession) -> None:
        self._scheduler, self._job, self._session = scheduler, job, session

    async def release(
        self,
        transaction: Transaction,
        before: Properties,
        is_restored: Callable[[], bool] = lambda: False,
    ) -> Entry:
        """Check the version that has just been put, and put it again with its history.

        A backup must be restored even if its program fails, say for want of another entry.
        """
        entry, signature = transaction.written, None
        assert entry is not None
        try:
            if entry.program and entry.program != before.get("program"):
                check = functools.partial(check_names, entry.program, self._run)
                await self._scheduler.run(self._job, check)
            if entry.program and "example" in entry.properties:
                signature = await self._try_example(transaction, entry)
        except TensorwireError as error:
            if error.status not in _FAULTS or not await transaction.on_thread(is_restored):
                raise
        return await record(transaction, before, signature)

    def _run(self, program: Program) -> None:
        self._scheduler.executor.run(self._job, Call(program, {}))

    async def _try_example(self, transaction: Transaction, entry: Entry) -> dict[str, Any]:
        job, scheduler = self._job, self._scheduler
        session = StoreSession(self._session.store, self._session.space, Conditions())

        def decode() -> Call:
            job.reserve(sum(map(_copied_bytes, entry.layered.values())))
            inputs = example_inputs(job, entry.properties["example"])
            return recipes.evaluation(entry.name, {"inputs": inputs})

        def run() -> dict[str, Any]:
            bound = session.bind(call)
            assert bound is not None
            return signature_from(job, call.inputs, scheduler.executor.run(job, bound))

        try:
            call = await scheduler.run(job, decode)
            session.entries[entry.name] = await transaction.mapped()
            await session.fetch(call.recipe)
            return await scheduler.run(job, run)
        except TensorwireError as error:
            if error.status in _FAULTS or error.code == "DEADLINE_EXCEEDED":
                error.detail = f"The example failed, so nothing was changed. {error.detail}"
                error.context["example"] = True
            raise
        finally:
            session.entries.clear()


async def record(transaction: Transaction, before: Properties, signature: Any) -> Entry:
    """Give the version that has just been put the history of the one before it."""
    entry = transaction.written
    assert entry is not None
    added = {"programs": history.continued(before, entry.program), "signature": signature}
    properties = {name: value for name, value in {**entry.properties, **added}.items() if value}
    transaction.put(entry := await transaction.on_thread(entry.revised, None, properties))
    return entry

"""One request's dealings with the store. It fetches each entry once, so it sees one version."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.engine.served_job import ServedJob
from tensorwire.errors import TensorwireError
from tensorwire.ir.tracer import Call, Recipe
from tensorwire.request.store_names import STORE_NAME, check_entry_name
from tensorwire.serving.repeats import Repeatable
from tensorwire.serving.work import Answer
from tensorwire.store.backend import Key
from tensorwire.store.conditions import Conditions
from tensorwire.store.entry import MappedEntry
from tensorwire.store.failures import no_entry
from tensorwire.store.recipes import OnEntry, UpdateOfEntry, bound_call
from tensorwire.store.store import Store
from tensorwire.store.transaction import Transaction

# Each takes a mapping, and on S3 a round trip.
_MOST_ENTRIES = 100


def uses_store(recipe: Recipe) -> bool:
    return bool(recipe.references) or isinstance(recipe, OnEntry)


class PinnedEntry(NamedTuple):
    """One version of an entry, as a plan uses it. It holds none of its files."""

    key: Key
    version: str
    is_in_scope: bool
    # The tensors that the plan loads, by the numbers of their nodes.
    tensors: dict[int, str]


class StoreSession:
    # The entry whose tensors the program has in scope, if it exists.
    entry_in_scope: str | None = None
    # That entry's version, unless the program is an update.
    version_read: str | None = None
    # Set for a write that has an `Idempotency-Key`.
    repeatable: Repeatable | None = None

    def __init__(self, store: Store, space: str, conditions: Conditions) -> None:
        self.store = store
        self.space = space
        self.conditions = conditions
        self.entries: dict[str, MappedEntry | None] = {}

    @property
    def always_waits(self) -> bool:
        """Whether no entry is ever at hand, as on S3."""
        return not self.store.reader.backend.has_local_heads

    def key(self, name: str) -> Key:
        return Key(self.space, check_entry_name(name))

    async def find(self, name: str) -> MappedEntry | None:
        if name not in self.entries:
            if len(self.entries) >= _MOST_ENTRIES:
                detail = f"A request may read {_MOST_ENTRIES} entries; keep more tensors in each."
                raise TensorwireError("LIMIT_EXCEEDED", detail, None, {"limit": _MOST_ENTRIES})
            self.entries[name] = await self.store.reader.open(self.key(name))
        return self.entries[name]

    async def entry(self, name: str) -> MappedEntry:
        if (entry := await self.find(name)) is None:
            self.conditions.check(name, None)
            raise no_entry(name)
        return entry

    def _has_at_hand(self, name: str) -> bool:
        if name in self.entries:
            return True
        may_look = len(self.entries) < _MOST_ENTRIES and STORE_NAME.fullmatch(name)
        if found := may_look and self.store.reader.at_hand(Key(self.space, name)):
            self.entries[name] = found
        return bool(found)

    def stored_program(self, name: str) -> str:
        """Empty unless the entry is at hand, and has one."""
        entry = self.entries[name] if self._has_at_hand(name) else None
        return (entry and entry.program) or ""

    def _recipe_meant_by(self, given: Recipe) -> Recipe:
        return given.recipe_for(self.entries[given.entry]) if isinstance(given, OnEntry) else given

    def bind(self, call: Call) -> Call | None:
        """The call with its stored tensors. None if they must be waited for; then use `run`."""
        given = call.recipe
        if isinstance(given, UpdateOfEntry):
            if given.entry not in self.entries:
                return None
            if self.entries[given.entry]:
                self.entry_in_scope = given.entry
        elif isinstance(given, OnEntry):
            if not self._has_at_hand(given.entry):
                return None
            self._read_version(self.entries[given.entry])
        recipe = self._recipe_meant_by(given)
        if (wanted := recipe.references) and not all(
            self._has_at_hand(each.entry) for each in wanted
        ):
            return None
        return bound_call(self.space, call, recipe, self.entries)

    def _read_version(self, entry: MappedEntry | None) -> None:
        if entry and not self.version_read:
            if self.conditions.are_given:
                self.conditions.check(entry.name, entry.version)
            self.entry_in_scope, self.version_read = entry.name, entry.version

    def pin_entries(self) -> dict[str, PinnedEntry]:
        return {
            name: PinnedEntry(self.key(name), entry.version, name == self.entry_in_scope, {})
            for name, entry in self.entries.items()
            if entry
        }

    def pinned_tensors(self, entries: list[PinnedEntry]) -> dict[int, Array] | None:
        """None if an entry has changed, or must be waited for."""
        arrays = {}
        for key, version, is_in_scope, tensors in entries:
            found = self.store.reader.at_hand(key)
            if found is None or found.version != version:
                return None
            # If the plan does not serve after all, `bind` must not find a later version.
            self.entries[key.name] = found
            if is_in_scope:
                self._read_version(found)
            for number, tensor in tensors.items():
                arrays[number] = found.tensors[tensor]
        return arrays

    async def fetch(self, given: Recipe) -> None:
        if isinstance(given, OnEntry):
            await self.find(given.entry)
        recipe = self._recipe_meant_by(given)
        # A stored program may be parsed here for the first time.
        is_parsed = not (isinstance(given, OnEntry) and given.runs_own)
        references = (
            recipe.references if is_parsed else await asyncio.to_thread(lambda: recipe.references)
        )
        for reference in references:
            try:
                await self.find(reference.entry)
            except TensorwireError as error:
                raise reference.origin.blame(error) from None

    async def run(
        self, job: ServedJob, recipe: Recipe, answer: Callable[[], Awaitable[Answer]]
    ) -> Answer:
        """Fetch what `bind` needs, have the call answered, and write back what an update changed.

        An update is answered before it is written, so that no refusal can follow a write.
        """
        if not isinstance(recipe, UpdateOfEntry):
            await self.fetch(recipe)
            return await answer()
        revision = recipe.revision

        async def update(transaction: Transaction) -> Answer:
            try:
                revision.before, revision.after = await transaction.mapped(), None
                transaction.check(self.conditions)
                self.entries = {recipe.entry: revision.before}
                await self.fetch(recipe)
                answered = await answer()
            finally:
                # The next write can then bring the same images up to date.
                revision.before, self.entries = None, {}
            if revision.after:
                transaction.put(revision.after)
            return answered

        return await self.transact(job, recipe.entry, update)

    async def transact(
        self, job: ServedJob, name: str, write: Callable[[Transaction], Awaitable[Answer]]
    ) -> Answer:
        """Every write of a request goes through here, so that a repeat is never applied."""
        if self.repeatable:
            write = functools.partial(self.repeatable.once, write=write)
        return await self.store.transact(job, self.key(name), write)

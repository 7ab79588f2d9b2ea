"""`client.store`: the entries that a server keeps."""

from collections.abc import Mapping, Sequence
from types import EllipsisType
from typing import Any, Protocol

from tensorwire.client import store_messages as messages
from tensorwire.client.messages import Message, Outputs, Result, evaluate_message
from tensorwire.client.store_messages import Description, Example, as_write


class Sender(Protocol):
    def send(self, message: Message[Result]) -> Result: ...


class AsyncSender(Protocol):
    async def send(self, message: Message[Result]) -> Result: ...


class Store:
    """No write is applied twice. One that stays in doubt is `WRITE_UNCERTAIN`."""

    def __init__(self, sender: Sender) -> None:
        self._send = sender.send

    def put(
        self,
        name: str,
        tensors: Any,
        program: str | EllipsisType | None = ...,
        *,
        key: str | EllipsisType | None = ...,
        columns: Sequence[str] | EllipsisType | None = ...,
        example: Example = ...,
        if_match: str | None = None,
        if_none_match: str | None = None,
    ) -> Description:
        """Create or replace one. A tensor that is not in a mapping takes the entry's name.

        A `key` makes it a table. The entry keeps what is not given, and `None` removes it.
        """
        message = messages.put_message(
            name, tensors, program=program, key=key, columns=columns, example=example
        )
        return self._send(as_write(message, if_match, if_none_match))

    def put_program(
        self,
        name: str,
        program: str | None,
        *,
        example: Example = ...,
        if_number: int | None = None,
        if_match: str | None = None,
    ) -> Description:
        """Set an entry's program, and keep its tensors."""
        message = messages.release_message(name, {"program": program}, example, if_number)
        return self._send(as_write(message, if_match))

    def programs(self, name: str) -> Sequence[Description]:
        """The `number`, `program` and `time` of the entry's last 20, newest first."""
        return self._send(messages.programs_message(name))

    def roll_back(
        self,
        name: str,
        number: int,
        *,
        example: Example = ...,
        if_number: int | None = None,
        if_match: str | None = None,
    ) -> Description:
        """Store an earlier program again, under a new number."""
        message = messages.release_message(name, {"number": number}, example, if_number)
        return self._send(as_write(message, if_match))

    def copy_from(
        self,
        name: str,
        source: str,
        *,
        if_match: str | None = None,
        if_none_match: str | None = None,
    ) -> Description:
        """Create or replace an entry as a copy of `source`, with no upload."""
        return self._send(as_write(messages.copy_message(name, source), if_match, if_none_match))

    def rows(
        self,
        name: str,
        upsert: Mapping[str, Any] | None = None,
        delete: Any = None,
        *,
        if_match: str | None = None,
    ) -> Description:
        """Insert or update the rows in `upsert`, and delete those with the keys in `delete`.

        The description also holds the counts `inserted`, `updated` and `deleted`.
        """
        return self._send(as_write(messages.rows_message(name, upsert, delete), if_match))

    def get(self, name: str) -> Outputs:
        return self._send(messages.get_message(name))

    def describe(self, name: str) -> Description:
        return self._send(messages.describe_message(name))

    def list(self) -> Sequence[Description]:
        """The `name`, `size_bytes` and `modified` of every entry."""
        entries, after = self._send(messages.page_message(""))
        while after is not None:
            page, after = self._send(messages.page_message(after))
            entries += page
        return entries

    def delete(self, name: str, *, if_match: str | None = None) -> None:
        self._send(as_write(messages.delete_message(name), if_match))

    def evaluate(
        self,
        name: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        *,
        program: str | None = None,
        seed: int | None = None,
    ) -> Outputs:
        """Run the entry's program, or `program`, with the entry's tensors in scope."""
        path = messages.entry_path(name, "evaluate", "binary")
        return self._send(evaluate_message(program, inputs, outputs, seed, path))

    def update(
        self,
        name: str,
        program: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        *,
        save: Sequence[str] | None = None,
        seed: int | None = None,
        if_match: str | None = None,
        if_none_match: str | None = None,
    ) -> Description:
        """Run `program`, and store what it changes. The description also holds `outputs`."""
        message = messages.update_message(name, program, inputs, outputs, save, seed)
        return self._send(as_write(message, if_match, if_none_match))


class AsyncStore:
    """`Store` for asyncio."""

    def __init__(self, sender: AsyncSender) -> None:
        self._send = sender.send

    async def put(
        self,
        name: str,
        tensors: Any,
        program: str | EllipsisType | None = ...,
        *,
        key: str | EllipsisType | None = ...,
        columns: Sequence[str] | EllipsisType | None = ...,
        example: Example = ...,
        if_match: str | None = None,
        if_none_match: str | None = None,
    ) -> Description:
        message = messages.put_message(
            name, tensors, program=program, key=key, columns=columns, example=example
        )
        return await self._send(as_write(message, if_match, if_none_match))

    async def put_program(
        self,
        name: str,
        program: str | None,
        *,
        example: Example = ...,
        if_number: int | None = None,
        if_match: str | None = None,
    ) -> Description:
        message = messages.release_message(name, {"program": program}, example, if_number)
        return await self._send(as_write(message, if_match))

    async def programs(self, name: str) -> Sequence[Description]:
        return await self._send(messages.programs_message(name))

    async def roll_back(
        self,
        name: str,
        number: int,
        *,
        example: Example = ...,
        if_number: int | None = None,
        if_match: str | None = None,
    ) -> Description:
        message = messages.release_message(name, {"number": number}, example, if_number)
        return await self._send(as_write(message, if_match))

    async def copy_from(
        self,
        name: str,
        source: str,
        *,
        if_match: str | None = None,
        if_none_match: str | None = None,
    ) -> Description:
        return await self._send(
            as_write(messages.copy_message(name, source), if_match, if_none_match)
        )

    async def rows(
        self,
        name: str,
        upsert: Mapping[str, Any] | None = None,
        delete: Any = None,
        *,
        if_match: str | None = None,
    ) -> Description:
        return await self._send(as_write(messages.rows_message(name, upsert, delete), if_match))

    async def get(self, name: str) -> Outputs:
        return await self._send(messages.get_message(name))

    async def describe(self, name: str) -> Description:
        return await self._send(messages.describe_message(name))

    async def list(self) -> Sequence[Description]:
        entries, after = await self._send(messages.page_message(""))
        while after is not None:
            page, after = await self._send(messages.page_message(after))
            entries += page
        return entries

    async def delete(self, name: str, *, if_match: str | None = None) -> None:
        await self._send(as_write(messages.delete_message(name), if_match))

    async def evaluate(
        self,
        name: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        *,
        program: str | None = None,
        seed: int | None = None,
    ) -> Outputs:
        path = messages.entry_path(name, "evaluate", "binary")
        return await self._send(evaluate_message(program, inputs, outputs, seed, path))

    async def update(
        self,
        name: str,
        program: str,
        inputs: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        *,
        save: Sequence[str] | None = None,
        seed: int | None = None,
        if_match: str | None = None,
        if_none_match: str | None = None,
    ) -> Description:
        message = messages.update_message(name, program, inputs, outputs, save, seed)
        return await self._send(as_write(message, if_match, if_none_match))

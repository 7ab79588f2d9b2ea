"""The store's writes, each as the work of a transaction. An update is in `recipes`."""

from tensorwire.formats.entry_files import PROPERTIES
from tensorwire.request.fields import invalid_request
from tensorwire.store import history
from tensorwire.store.backend import Key
from tensorwire.store.conditions import Conditions
from tensorwire.store.entry import Entry
from tensorwire.store.failures import no_entry
from tensorwire.store.manifest import Properties
from tensorwire.store.reader import Reader
from tensorwire.store.tables import check_table
from tensorwire.store.transaction import Transaction
from tensorwire.store.uploads import ProgramChange, Upload


def _without_blanks(properties: Properties) -> Properties:
    return {name: value for name, value in properties.items() if value is not None}


async def existing(transaction: Transaction, conditions: Conditions) -> Entry:
    entry = await transaction.entry()
    transaction.check(conditions)
    if entry is None:
        raise no_entry(transaction.key.name)
    return entry


async def put(transaction: Transaction, conditions: Conditions, upload: Upload) -> Entry:
    transaction.check(conditions)
    old = await transaction.properties()
    properties = {name: old.get(name) for name in PROPERTIES} | dict(upload.properties)
    if properties["key"] is None:
        if upload.properties.get("columns"):
            raise invalid_request("Only a table has `columns`; give its `key` too.", "/columns")
        properties["columns"] = None

    def checked() -> Entry:
        entry = Entry.of(transaction.key.name, upload.tensors, _without_blanks(properties))
        check_table(entry)
        return entry

    transaction.put(entry := await transaction.on_thread(checked))
    return entry


async def put_program(
    transaction: Transaction, conditions: Conditions, change: ProgramChange
) -> Entry:
    before = await existing(transaction, conditions)
    history.check_number(before.name, before.properties, change.if_number)
    named = dict(change.properties)
    if change.number is not None:
        named["program"] = history.program_numbered(before.name, before.properties, change.number)
    properties = _without_blanks({**before.properties, **named})
    transaction.put(entry := await transaction.on_thread(before.revised, None, properties))
    return entry


async def copy(
    transaction: Transaction, conditions: Conditions, reader: Reader, source: Key
) -> Entry:
    transaction.check(conditions)
    if source == transaction.key:
        original = await transaction.entry()
    else:
        original = await reader.entry(await reader.current(source))
    if original is None:
        missing = no_entry(source.name)
        missing.pointer = "/from"
        raise missing
    transaction.put(entry := await transaction.on_thread(original.copied_as, transaction.key.name))
    return entry


async def delete(transaction: Transaction, conditions: Conditions) -> None:
    transaction.check(conditions)
    if not transaction.exists:
        raise no_entry(transaction.key.name)
    transaction.delete()

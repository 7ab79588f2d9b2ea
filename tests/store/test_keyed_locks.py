"""No tenant's crowd of writes to an entry keeps another tenant waiting."""

import asyncio

from tensorwire.store.keyed_locks import KeyedLocks


def test_a_tenant_waits_for_one_write_of_a_crowd():
    locks, served = KeyedLocks(), []

    async def write(tenant):
        async with locks.hold("entry", tenant=tenant):
            await asyncio.sleep(0)
            served.append(tenant)

    async def all_at_once():
        await asyncio.gather(*map(write, "aaaaabb"))

    asyncio.run(all_at_once())
    assert "".join(served) == "ababaaa"

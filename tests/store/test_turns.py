"""Writes to one entry take turns, and no tenant's crowd keeps another's waiting."""

import asyncio

from tensorwire.store.turns import Turns


def test_a_tenant_waits_for_one_turn_of_a_crowd():
    turns, served = Turns(), []

    async def write(tenant):
        async with turns.take("entry", tenant=tenant):
            await asyncio.sleep(0)
            served.append(tenant)

    async def all_at_once():
        await asyncio.gather(*map(write, "aaaaabb"))

    asyncio.run(all_at_once())
    assert "".join(served) == "ababaaa"

"""Who gets memory when there is too little."""

import pytest

from tensorwire.engine.budget import MAX_WAITING, Budget
from tensorwire.engine.shares import Share
from tensorwire.engine.tenants import ANYONE, Tenant
from tensorwire.errors import TensorwireError

MIB = 1 << 20
HEAVY, OTHER = Tenant(b"heavy"), Tenant(b"other")


@pytest.fixture
def budget():
    return Budget(1600 * MIB, lambda room: None)


def holding(budget, mebibytes, tenant=ANYONE):
    share = Share(tenant)
    assert budget.try_grow(share, mebibytes * MIB)
    return share


@pytest.mark.parametrize("mebibytes", [1, 40, 300])
def test_a_steady_stream_of_lesser_jobs_does_not_starve_the_largest(budget, mebibytes):
    running = [holding(budget, mebibytes) for _ in range(1200 // mebibytes)]
    largest = Share()
    granted = budget.enqueue(largest, 1300 * MIB)
    for _ in range(len(running)):
        assert granted.done() or budget.turn_is_coming(largest)
        budget.close(running.pop(0))
        if budget.try_grow(newcomer := Share(), mebibytes * MIB):
            running.append(newcomer)
    assert granted.result(0)


def test_nobody_waits_on_for_memory_that_a_stalled_client_holds(budget):
    stalled, waiting = holding(budget, 800), Share()
    budget.enqueue(waiting, 800 * MIB)
    budget.depend_on_client(stalled, grace_s=1000)
    assert budget.turn_is_coming(waiting)
    budget.depend_on_client(stalled, grace_s=0)
    assert not budget.turn_is_coming(waiting)


def test_a_slow_upload_that_could_not_finish_waits_and_holds_up_nobody(budget):
    ahead, behind = holding(budget, 700), holding(budget, 10)
    for share in (ahead, behind):
        budget.depend_on_client(share, 0, upload_bytes=1000 * MIB)
    assert not budget.try_grow(behind, 11 * MIB)
    granted = budget.enqueue(behind, 11 * MIB)
    holding(budget, 400)
    assert budget.try_grow(ahead, 1000 * MIB)
    assert not granted.done()
    budget.close(ahead)
    assert granted.result(0)


def test_a_share_that_was_closed_cannot_grow_again(budget):
    share = holding(budget, 10)
    budget.close(share)
    assert not budget.try_grow(share, MIB)
    with pytest.raises(TensorwireError, match="OVERLOADED"):
        budget.enqueue(share, MIB)
    assert budget.reserved == 0


def test_the_first_in_line_and_the_largest_wait_on(budget):
    holding(budget, 1500)
    shares = [Share() for _ in range(4)]
    for share, mebibytes in zip(shares, (200, 200, 900, 200), strict=True):
        budget.enqueue(share, mebibytes * MIB)
    assert [budget.turn_is_coming(share) for share in shares] == [True, False, True, False]


def revoked(shares):
    return [share for share in shares if share.revoked_at]


def test_a_key_passes_the_line_of_a_richer_one_and_is_served_before_it(budget):
    running = [holding(budget, 400, HEAVY) for _ in range(3)]
    line = [budget.enqueue(Share(HEAVY), 400 * MIB) for _ in range(MAX_WAITING)]
    with pytest.raises(TensorwireError, match="OVERLOADED"):
        budget.enqueue(Share(HEAVY), 400 * MIB)
    assert not budget.try_grow(Share(HEAVY), 200 * MIB)
    holding(budget, 200, OTHER)
    granted = budget.enqueue(Share(OTHER), 400 * MIB)
    budget.close(running[0])
    assert granted.result(0)
    assert not any(each.done() for each in line)


def test_a_key_takes_its_part_from_the_newest_requests_of_a_richer_one(budget):
    running, woken = [holding(budget, 100, HEAVY) for _ in range(15)], []
    running[-1].on_revoked = lambda: woken.append(True)
    next_of_heavy = budget.enqueue(Share(HEAVY), 100 * MIB)
    granted = budget.enqueue(share := Share(OTHER), 250 * MIB)
    budget.make_room(share)
    assert revoked(running) == running[-3:]
    assert woken == [True]
    for each in running[-3:]:
        budget.close(each)
    assert granted.result(0)
    assert not next_of_heavy.done()


@pytest.mark.parametrize(
    ("held", "tenant", "mebibytes", "victims"),
    [
        ({HEAVY: 1600}, OTHER, 1, 1),
        ({HEAVY: 1500}, OTHER, 800, 1),
        ({HEAVY: 1500}, OTHER, 801, 0),
        ({HEAVY: 1500}, HEAVY, 100, 0),
        ({HEAVY: 700, OTHER: 700}, OTHER, 200, 0),
        ({HEAVY: 500, OTHER: 500, Tenant(b"third"): 500}, Tenant(b"fourth"), 500, 0),
        ({Tenant(connection=1): 1600}, Tenant(connection=2), 4, 1),
        ({Tenant(connection=1): 1600}, Tenant(connection=2), 5, 0),
    ],
)
def test_only_a_fair_claim_revokes_anything(budget, held, tenant, mebibytes, victims):
    running = [holding(budget, each, owner) for owner, each in held.items()]
    share = Share(tenant)
    assert not budget.enqueue(share, mebibytes * MIB).done()
    budget.make_room(share)
    assert len(revoked(running)) == victims


def test_what_is_revoked_for_a_connection_does_not_go_to_those_before_it(budget):
    running = [holding(budget, 4, Tenant(connection=number)) for number in range(400)]
    earlier = budget.enqueue(Share(Tenant(connection="earlier")), 4 * MIB)
    granted = budget.enqueue(share := Share(Tenant(connection="later")), MIB)
    budget.make_room(share)
    budget.close(*revoked(running))
    assert granted.result(0)
    assert not earlier.done()


def test_a_request_whose_work_is_done_keeps_its_share(budget):
    finished = holding(budget, 1500, HEAVY)
    budget.enqueue(share := Share(OTHER), 100 * MIB)
    budget.make_room(share)
    assert finished.revoked_at
    budget.protect(finished)
    assert not finished.revoked_at


def test_a_deadlock_is_broken_at_the_richer_keys_cost(budget):
    shares = [holding(budget, 600, HEAVY), holding(budget, 600, HEAVY), holding(budget, 300, OTHER)]
    verdicts = [budget.enqueue(share, share.nbytes + 200 * MIB) for share in shares]
    assert [each.done() for each in verdicts] == [False, True, False]
    assert verdicts[1].result() is False

"""Who gets memory when there is too little."""

import pytest

from tensorwire.engine.budget import Budget, Share
from tensorwire.errors import TensorwireError

MIB = 1 << 20


@pytest.fixture
def budget():
    return Budget(1600 * MIB, lambda room: None)


def holding(budget, mebibytes):
    share = Share()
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

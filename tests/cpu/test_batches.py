import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tensorwire.core.job import Job
from tensorwire.cpu.kernels.linalg.batches import Cost, batch_cost, non_finite_error, run_batch
from tests.support import refused


@given(
    count=st.integers(0, 3000),
    nbytes=st.sampled_from([0, 1000, 10**5, 10**8]),
    work=st.sampled_from([0, 10**4, 10**6, 10**10]),
    lanes=st.sampled_from([1, 8, 16]),
)
def test_tasks_cover_the_batch_in_whole_groups_as_planned(count, nbytes, work, lanes):
    cost, stacks = Cost(nbytes, work, lanes=lanes), []
    run_batch(Job(), cost, lambda _, stack: stacks.append(stack), (count,), "x", np.arange(count))
    planned = batch_cost(count, cost)
    assert [member for stack in stacks for member in stack] == list(range(count))
    assert all(len(stack) % lanes == 0 for stack in stacks[:-1])
    assert len(stacks) == planned.tasks
    assert all(len(stack) * nbytes + cost.fixed_bytes <= planned.task_bytes for stack in stacks)


@pytest.mark.parametrize("batch", [(), (5,), (2, 3)])
def test_results_are_views_and_broadcast_inputs_are_read_in_order(batch):
    x = np.broadcast_to(np.arange(np.prod(batch[-1:])).reshape(*batch[-1:], 1, 1), (*batch, 2, 2))
    out = np.full(batch, -1.0)

    def task(_job, traces, matrices):
        traces[...] = matrices.trace(axis1=1, axis2=2)

    run_batch(Job(), Cost(0, 2e7), task, batch, "x", out, x)
    np.testing.assert_array_equal(out, x.trace(axis1=-2, axis2=-1))


def test_an_error_names_its_place_in_the_whole_batch():
    def task(_job, numbers):
        if 9 in numbers:
            raise non_finite_error(numbers.tolist().index(9), "b")

    with refused("NON_FINITE_INPUT", "b[2, 1]", index=[2, 1]):
        run_batch(Job(), Cost(0, 2e7), task, (3, 4), "a", np.arange(12).reshape(3, 4))

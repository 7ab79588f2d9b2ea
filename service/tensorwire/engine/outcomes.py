"""How a job's result, or its error, gets from a thread back to its event loop."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeAlias

from tensorwire.engine.phases import UNTIMED
from tensorwire.engine.served_job import ClientGoneError, NotSmallError, ServedJob
from tensorwire.errors import TensorwireError

Outcome: TypeAlias = tuple[Any, BaseException | None]
Task: TypeAlias = tuple[ServedJob, Callable[[], Any], asyncio.Future[Outcome]]


def outcome_of(job: ServedJob, work: Callable[[], Any]) -> Outcome:
    try:
        return work(), None
    except (TensorwireError, ClientGoneError, NotSmallError) as error:
        # A traceback would keep its frames' arrays alive after their memory is given back.
        error.__context__ = error.__cause__ = None
        return None, error.with_traceback(None)
    except BaseException as error:
        return None, error
    finally:
        job.phases.enter(UNTIMED)


def outcome_in_turn(job: ServedJob, work: Callable[[], Any]) -> Outcome:
    with job:
        return outcome_of(job, work)


def settle(outcomes: list[tuple[asyncio.Future[Outcome], Outcome]]) -> None:
    for future, outcome in outcomes:
        if not future.cancelled():
            future.set_result(outcome)

"""Where a request's randomness comes from, if its program gives no seed."""

import itertools
import secrets
import weakref
from collections.abc import Iterator

import numpy as np

from tensorwire.core.job import Job
from tensorwire.core.random_states import nth_seed
from tensorwire.frontend.numpy.session import session
from tensorwire.ir.eager import EagerTracer
from tensorwire.ir.tracer import NotTraceableError

# A request may run its program again, often because of what it drew. New numbers would then
# favour the draws that need no second run, so the seed lasts as long as the job.
_SEEDS: weakref.WeakKeyDictionary[Job, int] = weakref.WeakKeyDictionary()


def eager_tracer() -> EagerTracer:
    """A plan would keep what was drawn, and give it to the next request."""
    current = session()
    current.locate()
    if current.eager is None:
        raise NotTraceableError("the program uses random numbers")
    return current.eager


def request_seed() -> int:
    job, given = eager_tracer().job, session().seed
    return _SEEDS.setdefault(job, secrets.randbits(128)) if given is None else given


def next_seed() -> int:
    """For the next generator that the program makes with no seed."""
    return nth_seed(request_seed(), next(session().run.state(itertools.count)))


def _count_down() -> Iterator[int]:
    return itertools.count(1 << 64, -1)


def fresh_seed() -> int:
    """For a library call. It has no bearing on the seeds of the program's own generators."""
    return nth_seed(request_seed(), next(session().run.state(_count_down)))


def fresh_words() -> list[int]:
    """For the legacy ways of seeding, which would make related streams of related seeds."""
    words: list[int] = np.random.SeedSequence(next_seed()).generate_state(4).tolist()
    return words

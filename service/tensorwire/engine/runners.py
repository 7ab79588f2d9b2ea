"""The threads that run large jobs, and each tenant's queue for them."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from tensorwire.engine.budget import MAX_WAITING, overloaded
from tensorwire.engine.tenants import Tenant, may_join

# Threads are started as they are needed, and the rule for joining keeps them under this.
_MOST_THREADS = 2048


class _Task(NamedTuple):
    work: Callable[[], Any]
    future: Future[Any]


class _Queue:
    def __init__(self) -> None:
        self.running = 0
        self.unstarted: deque[_Task] = deque()

    def __len__(self) -> int:
        return self.running + len(self.unstarted)


class Runners:
    """Each tenant has up to `per_tenant` threads, so none waits for another's jobs to end."""

    def __init__(self, per_tenant: int, prepare_thread: Callable[[], None]) -> None:
        # Tasks that have not ended, and those of them that have no thread.
        self.tasks = self.unstarted = 0
        self._per_tenant = per_tenant
        self._places = per_tenant + MAX_WAITING
        self._lock = threading.Lock()
        self._queues: dict[Tenant, _Queue] = {}
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "tensorwire-runner", prepare_thread)

    def submit(self, tenant: Tenant, work: Callable[[], Any], refusable: bool) -> Future[Any]:
        """`work` must not raise. If its future is cancelled before it starts, it leaves."""
        task = _Task(work, Future())
        with self._lock:
            queue = self._queues.get(tenant) or _Queue()
            if refusable and not may_join(self._places, self.tasks, len(queue), len(self._queues)):
                raise overloaded()
            self._queues[tenant] = queue
            self.tasks += 1
            if queue.running < self._per_tenant:
                queue.running += 1
                self._threads.submit(self._serve, tenant, deque([task]))
            else:
                queue.unstarted.append(task)
                self.unstarted += 1
                task.future.add_done_callback(lambda future: self._withdraw(queue, future))
        return task.future

    def _withdraw(self, queue: _Queue, future: Future[Any]) -> None:
        if not future.cancelled():
            return
        with self._lock:
            if task := next((each for each in queue.unstarted if each.future is future), None):
                queue.unstarted.remove(task)
                self.unstarted -= 1
                self.tasks -= 1

    def _serve(self, tenant: Tenant, own: deque[_Task]) -> None:
        """The task is taken out of `own`, or the executor would keep its arrays alive."""
        while own:
            work, future = own.pop()
            is_wanted = future.set_running_or_notify_cancel()
            result = work() if is_wanted else None
            own.extend(self._next_task(tenant))
            if is_wanted:
                future.set_result(result)
            del work, future, result

    def _next_task(self, tenant: Tenant) -> list[_Task]:
        with self._lock:
            queue = self._queues[tenant]
            self.tasks -= 1
            if queue.unstarted:
                self.unstarted -= 1
                return [queue.unstarted.popleft()]
            queue.running -= 1
            if not queue.running:
                del self._queues[tenant]
            return []

    def close(self) -> None:
        self._threads.shutdown()

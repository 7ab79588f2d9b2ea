"""Lets the requests that wait for the same pass have it made once, by one of them.

A request that finds no pass under way makes one. It first gives way to any that are queued for the
CPU, which may join it, so on an idle server it starts at once. The others wait without a turn, and
the next pass takes them all. If its maker has to stop, they stay in line. A request that has only
been announced is served too, though no thread waits for it yet.
"""

import queue
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from tensorwire.core.job import Job

Question = TypeVar("Question")
Answer = TypeVar("Answer")

# How often a request that waits looks at its deadline and its client.
WATCH_S = 0.1


class Request(Generic[Question, Answer]):
    """Those with equal keys can be served by one pass."""

    def __init__(self, key: Hashable, questions: Sequence[Question]) -> None:
        self.key, self.questions = key, questions
        self.answers: list[Answer] | None = None
        self._calls: queue.SimpleQueue[None] = queue.SimpleQueue()

    def wake(self) -> None:
        self._calls.put(None)

    def sleep(self, job: Job) -> None:
        with job.without_turn():
            while True:
                try:
                    return self._calls.get(timeout=WATCH_S)
                except queue.Empty:
                    job.check()


class _Line(Generic[Question, Answer]):
    def __init__(self) -> None:
        # Those that have no answers yet, in order of arrival.
        self.waiting: list[Request[Question, Answer]] = []
        self.maker: Request[Question, Answer] | None = None


class SharedPasses(Generic[Question, Answer]):
    def __init__(self, most_questions: int) -> None:
        self._most_questions = most_questions
        self._lock = threading.Lock()
        self._lines: dict[Hashable, _Line[Question, Answer]] = {}
        # In order of arrival. One whose job has ended leaves by itself.
        self._announced = weakref.WeakKeyDictionary[Request[Question, Answer], None]()

    def announce(self, request: Request[Question, Answer]) -> None:
        with self._lock:
            self._announced[request] = None

    def run(
        self,
        job: Job,
        own: Request[Question, Answer],
        make_pass: Callable[[Job, Sequence[Question]], list[Answer]],
    ) -> list[Answer]:
        """Requests with equal keys must bring functions that do the same."""
        with self._lock:
            self._announced.pop(own, None)
            if own.answers is not None:
                return own.answers
            line = self._lines.setdefault(own.key, _Line())
            line.waiting.append(own)
        try:
            while own.answers is None:
                if self._takes_over(line, own):
                    job.give_way()
                    served = self._to_serve(line, own)
                    answers = make_pass(job, [each for one in served for each in one.questions])
                    self._hand_out(line, served, answers)
                elif own.answers is None:
                    own.sleep(job)
            return own.answers
        finally:
            self._leave(line, own)

    def _takes_over(self, line: _Line[Question, Answer], own: Request[Question, Answer]) -> bool:
        with self._lock:
            if line.maker is None and own.answers is None:
                line.maker = own
            return line.maker is own

    def _to_serve(
        self, line: _Line[Question, Answer], own: Request[Question, Answer]
    ) -> list[Request[Question, Answer]]:
        with self._lock:
            served, room = [own], self._most_questions - len(own.questions)
            announced = [each for each in self._announced if each.key == own.key]
            for other in (*line.waiting, *announced):
                if other is not own and len(other.questions) <= room:
                    served.append(other)
                    room -= len(other.questions)
            return served

    def _hand_out(
        self,
        line: _Line[Question, Answer],
        served: list[Request[Question, Answer]],
        answers: list[Answer],
    ) -> None:
        rest = iter(answers)
        with self._lock:
            for request in served:
                request.answers = [next(rest) for _ in request.questions]
                self._announced.pop(request, None)
                request.wake()
            line.waiting = [request for request in line.waiting if request.answers is None]

    def _leave(self, line: _Line[Question, Answer], own: Request[Question, Answer]) -> None:
        with self._lock:
            if own in line.waiting:
                line.waiting.remove(own)
            if line.maker is own:
                line.maker = None
            if line.maker:
                return
            if line.waiting:
                line.waiting[0].wake()
            elif self._lines.get(own.key) is line:
                del self._lines[own.key]

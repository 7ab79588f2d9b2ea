"""Lets the requests that wait for the same pass have it made once, by one of them.

A request that finds no pass under way makes one. It first gives way to any that are queued for the
CPU, which may join it, so on an idle server it starts at once. The others wait without a turn, and
the next pass takes them all. If its maker has to stop, they stay in line.
"""

import queue
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from tensorwire.core.job import Job

Question = TypeVar("Question")
Answer = TypeVar("Answer")

# How often a request that waits looks at its deadline and its client.
WATCH_S = 0.1


class _Request(Generic[Question, Answer]):
    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = questions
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
        self.waiting: list[_Request[Question, Answer]] = []
        self.maker: _Request[Question, Answer] | None = None


class SharedPasses(Generic[Question, Answer]):
    def __init__(self, most_questions: int) -> None:
        self._most_questions = most_questions
        self._lock = threading.Lock()
        self._lines: dict[Hashable, _Line[Question, Answer]] = {}

    def run(
        self,
        job: Job,
        key: Hashable,
        questions: Sequence[Question],
        make_pass: Callable[[Job, Sequence[Question]], list[Answer]],
    ) -> list[Answer]:
        """Requests with equal keys must bring functions that do the same."""
        own: _Request[Question, Answer] = _Request(questions)
        with self._lock:
            line = self._lines.setdefault(key, _Line())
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
            self._leave(key, line, own)

    def _takes_over(self, line: _Line[Question, Answer], own: _Request[Question, Answer]) -> bool:
        with self._lock:
            if line.maker is None and own.answers is None:
                line.maker = own
            return line.maker is own

    def _to_serve(
        self, line: _Line[Question, Answer], own: _Request[Question, Answer]
    ) -> list[_Request[Question, Answer]]:
        with self._lock:
            served, room = [own], self._most_questions - len(own.questions)
            for other in line.waiting:
                if other is not own and len(other.questions) <= room:
                    served.append(other)
                    room -= len(other.questions)
            return served

    def _hand_out(
        self,
        line: _Line[Question, Answer],
        served: list[_Request[Question, Answer]],
        answers: list[Answer],
    ) -> None:
        rest = iter(answers)
        with self._lock:
            for request in served:
                request.answers = [next(rest) for _ in request.questions]
                request.wake()
            line.waiting = [request for request in line.waiting if request.answers is None]

    def _leave(
        self, key: Hashable, line: _Line[Question, Answer], own: _Request[Question, Answer]
    ) -> None:
        with self._lock:
            if own in line.waiting:
                line.waiting.remove(own)
            if line.maker is own:
                line.maker = None
            if line.maker:
                return
            if line.waiting:
                line.waiting[0].wake()
            elif self._lines.get(key) is line:
                del self._lines[key]

"""What all runs know of a loop or a function, and the code that was compiled for it."""

import ast
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from tensorwire.core.lru import LruCache
from tensorwire.cpu.codegen.background import COMPILER
from tensorwire.cpu.loops import NativeGraph
from tensorwire.frontend.loops.places import Surroundings
from tensorwire.frontend.loops.translation import Compilable, Translation
from tensorwire.frontend.python.run import current

# In seconds of interpreting, spent over all runs or still to come in this one.
WORTH_COMPILING = 0.02
_WAIT_BETWEEN_POLLS = 0.005
# How long a text stays with the interpreter once it has made a request start again.
_PAUSE_SECONDS = 60
_MOST_TRANSLATIONS = 6
_CACHE_BYTES = 16 << 20
# A node is one of the text, or a step of a graph.
_RECORD_BYTES, _BYTES_PER_NODE = 4 << 10, 1 << 10


class RestartError(BaseException):
    """Native code met what it cannot represent. Run the request again from its start."""


@dataclass
class Timings:
    """The shortest call of a function so far, each way."""

    interpreted: float = math.inf
    native: float = math.inf
    # Since its latest trials began.
    native_calls: int = 0
    calls_declined: int = 0


@dataclass(eq=False)
class Record:
    text: Compilable
    # The newest first. It is replaced whole, since threads share it.
    translations: tuple[Translation, ...] = ()
    # Spent in the interpreter since it was last translated.
    seconds: float = 0
    round_seconds: float = math.inf
    # What the interpreter would have taken for the rounds that were last native.
    saved_seconds: float = 0
    # How long it last took to find a translation that suits, or that none does.
    suiting_seconds: float = 0
    paused_until: float = 0
    # For a function, by how many bits it takes to count its arguments' elements.
    timings: dict[int, Timings] = field(default_factory=dict)

    def keep(self) -> None:
        steps = sum(each.step_count for each in self.translations)
        nbytes = _RECORD_BYTES + (sum(1 for _ in ast.walk(self.text)) + steps) * _BYTES_PER_NODE
        # It must be kept even so, or a request could start again for ever.
        _RECORDS.put(self.text, self, min(nbytes, _CACHE_BYTES // 2))

    def pause(self) -> None:
        self.paused_until = time.perf_counter() + _PAUSE_SECONDS
        self.keep()

    def suiting(
        self, surrounded: Callable[[], Surroundings]
    ) -> tuple[Translation, Surroundings] | None:
        started = time.perf_counter()
        tries = ((each, surrounded()) for each in self.translations)
        found = next((pair for pair in tries if pair[0].suits(pair[1])), None)
        self.suiting_seconds = time.perf_counter() - started
        return found

    def translate(self, surroundings: Surroundings) -> Translation:
        translation = Translation(self.text, surroundings)
        self.translations = translation, *self.translations[: _MOST_TRANSLATIONS - 1]
        self.seconds = 0
        self.keep()
        return translation


_RECORDS: LruCache[Record] = LruCache(_CACHE_BYTES)


def known_record(text: Compilable) -> Record | None:
    return _RECORDS.get(text)


def record_of(text: Compilable) -> Record:
    if (record := known_record(text)) is None:
        (record := Record(text)).keep()
    return record


def compiled(translation: Translation, waits: bool) -> NativeGraph | None:
    graph = translation.graph
    assert graph
    COMPILER.submit(translation, lambda: NativeGraph(graph))
    while waits and COMPILER.is_waiting(translation):
        COMPILER.wait(translation, _WAIT_BETWEEN_POLLS)
        current().refuel()
    return COMPILER.get(translation)  # type: ignore[no-any-return]

"""A progress bar for long transfers, on a terminal only."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tensorwire.client.transfer import Progress

if TYPE_CHECKING:
    import rich.progress

_LONG_BYTES = 16 << 20
_LONG_S = 1.0
_LABELS = {"send": "Sending", "receive": "Receiving"}


def _start_bars() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    bars = progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bars.start()
    return bars


class _Reporter:
    """Draws nothing, and does not import rich, until a transfer proves long."""

    def __init__(self) -> None:
        self.bars: rich.progress.Progress | None = None
        self._tasks: dict[str, rich.progress.TaskID] = {}
        self._direction, self._done, self._began = "", 0, 0.0

    def __call__(self, direction: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if direction != self._direction or done < self._done or self._done == 0:
            self._direction, self._began = direction, now
        self._done = 0 if done == total else done
        if direction not in self._tasks:
            if (total or done) < _LONG_BYTES and now - self._began < _LONG_S:
                return
            self.bars = self.bars or _start_bars()
            self._tasks[direction] = self.bars.add_task(_LABELS[direction], total=total)
        assert self.bars
        self.bars.update(self._tasks[direction], completed=done, total=total)

    def clear(self) -> None:
        if self.bars:
            self.bars.stop()


@contextlib.contextmanager
def progress_bar() -> Iterator[Progress | None]:
    reporter = _Reporter()
    try:
        yield reporter if sys.stderr.isatty() else None
    finally:
        reporter.clear()

"""How much of the metrics a caller is shown. No space may learn anything of another."""

from collections.abc import Collection
from typing import NamedTuple

from tensorwire.keys import Caller


class View(NamedTuple):
    # None for the whole server, with its gauges and the requests that had no key.
    only_space: str | None = None
    names_entries: bool = True
    labels_spaces: bool = False

    @classmethod
    def of(cls, caller: Caller, spaces: Collection[str], may_read_store: bool) -> "View":
        if caller.all_metrics:
            return cls(labels_spaces=True)
        return cls(caller.space if len(spaces) > 1 else None, may_read_store)

    def shows(self, space: str) -> bool:
        return self.only_space in (None, space)

    def labels(self, *labels: str, space: str) -> tuple[str, ...]:
        return (*labels, space) if self.labels_spaces else labels

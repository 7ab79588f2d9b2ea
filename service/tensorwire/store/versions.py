"""What this process has read of its entries, for as long as the files stay as they are."""

import threading
from collections import OrderedDict
from collections.abc import Collection, Mapping

from tensorwire.core import snapshots
from tensorwire.store.backend import Key
from tensorwire.store.entry import Entry, MappedEntry
from tensorwire.store.files import Origin
from tensorwire.store.images import Images
from tensorwire.store.manifest import Head
from tensorwire.store.parts import Part

_MOST_ENTRIES = 128


class Version:
    """A head, and what has been loaded of it. It was current at `asked_at`, or has been since."""

    entry: Entry | None = None
    mapped: MappedEntry | None = None
    # How often it has been found at hand.
    reads = 0
    # Of a successor: the parts that it adds, which are known only once it is current.
    new_parts: Mapping[str, Part] = {}
    # While this process is swapping the head: the version that is current if that succeeds.
    successor: "Version | None" = None

    def __init__(
        self, key: Key, head: Head, asked_at: float, known: "KnownEntry | Version"
    ) -> None:
        self.key, self.head, self.asked_at = key, head, asked_at
        # These two pass from version to version. The parts are by their ids.
        self.parts: dict[str, Part] = known.parts
        self.images: Images = known.images
        self.origins: set[Origin] = {head.origin} if head.origin else set()

    def is_intact(self) -> bool:
        """A mapped file that has been cut short would kill the process that read it."""
        return all(map(Origin.is_current, self.origins))


class KnownEntry:
    version: Version | None = None

    def __init__(self) -> None:
        self.parts: dict[str, Part] = {}
        self.images = Images()
        self.tensor_names: Collection[str] = ()

    def drop_parts(self, part_ids: Collection[str]) -> None:
        for part_id in part_ids:
            self.parts.pop(part_id, None)
        if part_ids:
            self.images.keep_only({part.ref.checksum for part in list(self.parts.values())})


class Versions:
    """Safe to share among threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[Key, KnownEntry] = OrderedDict()

    def latest(self, key: Key) -> Version | None:
        # Tiny requests come this way, and would feel the cost of the lock, or of `suppress`.
        try:
            self._entries.move_to_end(key)
            return self._entries[key].version
        except KeyError:
            return None

    def add(self, key: Key, head: Head, asked_at: float) -> tuple[Version, set[str]]:
        """Also gives the ids of the parts that the entry had, and has no longer."""
        known = self._entries.get(key) or KnownEntry()
        named, parts = {ref.id for ref in head.manifest.parts}, dict(known.parts)
        # Until a compaction's result has been read, the layers that it replaces stand in for it.
        awaited = [ref for ref in head.manifest.layers if ref.id not in parts]
        unwanted = parts.keys() - named.union(*[ref.replaces for ref in awaited])
        changed = {each for each in named & parts.keys() if not parts[each].origin.is_current()}
        known.drop_parts(unwanted | changed)
        version = Version(key, head, asked_at, known)
        self._forget_tensors(key, known, head.manifest.lengths.keys())
        known.version = version
        with self._lock:
            self._entries[key] = known
            surplus = list(self._entries)[:-_MOST_ENTRIES]
        for each in surplus if head.file else [key]:
            self.drop(each)
        return version, unwanted

    def advance(self, old: Version) -> Version | None:
        """Its successor, if that has become current."""
        if not ((successor := old.successor) and successor.is_intact()):
            return None
        if (known := self._entries.get(old.key)) and known.version is old:
            known.parts.update(successor.new_parts)
            known.version = successor
        # Its writer still holds it, and would keep its images from moving on.
        old.mapped = None
        return successor

    def _forget_tensors(self, key: Key, known: KnownEntry, but: Collection[str]) -> None:
        names, known.tensor_names = known.tensor_names, but
        for name in names:
            if name not in but:
                snapshots.forget((key, name))

    def drop(self, key: Key) -> None:
        with self._lock:
            known = self._entries.pop(key, None)
        if known:
            self._forget_tensors(key, known, ())

    def expire(self, key: Key) -> None:
        """Have its head read again."""
        if known := self._entries.get(key):
            known.version = None

    def drop_stale(self, stale: set[Origin]) -> None:
        """What is left of an entry, such as its images, may serve its next version."""
        for key, known in list(self._entries.items()):
            known.images.drop_spares()
            gone = [i for i, part in list(known.parts.items()) if part.origin in stale]
            known.drop_parts(gone)
            if (version := known.version) and (gone or version.origins & stale):
                known.version = None
            if not (known.version or known.parts):
                self.drop(key)

    def clear(self) -> None:
        for key in list(self._entries):
            self.drop(key)

"""What an entry's layers hold beyond its tensors, and which of them are worth merging."""

from collections.abc import Collection, Hashable

from tensorwire.store.entry import Entry
from tensorwire.store.layers import Layered

# Layers are rewritten once their waste is this part of what would be written. It bounds both the
# disk that they take and the memory of an image, and each byte that changes is written 5 times.
_WASTE_DIVISOR = 4
_MOST_LAYERS = 8


def _untidy_tensors(entry: Entry, tidy: Collection[str]) -> list[Layered]:
    return [t for t in entry.layered.values() if t.base.layer and t.base.layer not in tidy]


def tidy_layers(entry: Entry) -> list[str]:
    """Those that hold only whole tensors, just as the entry has them."""
    intact = {tensor.base for tensor in entry.layered.values() if tensor.is_its_base}
    return [
        checksum
        for checksum, layer in entry.layers.items()
        if intact.issuperset(layer.segments.values())
    ]


def is_tidy(entry: Entry) -> bool:
    return len(tidy_layers(entry)) == len(entry.layers)


def adds_waste(before: Entry | None, after: Entry | None) -> bool:
    """A compaction leaves the head's patches in the head, so `is_tidy` alone cannot tell."""
    if after is None or is_tidy(after):
        return False
    return before is None or _contents_of_layers(before) != _contents_of_layers(after)


def _contents_of_layers(entry: Entry) -> dict[str, Hashable]:
    return {name: t.snapshot.identity for name, t in entry.layered.items() if t.base.layer}


def layers_to_keep(entry: Entry) -> list[str] | None:
    """None if no compaction is due. Otherwise all other layers are to be merged into one."""
    tidy = tidy_layers(entry)
    tensors = _untidy_tensors(entry, tidy)
    live_bytes = sum(tensor.spec.nbytes for tensor in tensors)
    stored_bytes = sum(
        segment.values.nbytes
        for checksum, layer in entry.layers.items()
        if checksum not in tidy
        for segment in layer.segments.values()
    )
    touched_bytes = sum(
        min(tensor.spec.nbytes, sum(each.touched_bytes for each in tensor.patches if each.layer))
        for tensor in tensors
    )
    if max(stored_bytes - live_bytes, touched_bytes) > live_bytes // _WASTE_DIVISOR:
        return tidy
    if len(entry.layers) <= _MOST_LAYERS:
        return None
    # From the first that is no larger than those above it, so each merge at least doubles a size.
    sizes = [layer.ref.nbytes for layer in entry.layers.values()]
    outgrown = (at for at in range(len(sizes) - 1) if sizes[at] <= sum(sizes[at + 1 :]))
    return None if (first := next(outgrown, None)) is None else [*entry.layers][:first]

"""The hash tables behind the dicts and sets of a graph with control flow.

A table is two lists. Its *entries* have a row for each key that was ever added, in that order. A
row starts with a mark, and goes on with the key's words. The mark is 0 until the key is removed,
and then the number of entries at that time. Its *index* finds a key's row.
"""

from tensorwire.ir.control import Instruction
from tensorwire.ir.memory import OnItems


class FindEntry(OnItems):
    """Takes the entries, the index and a key's words. Gives the key's position, or else -1."""

    has_effect = False


class AddEntry(OnItems):
    """Takes the same as `FindEntry`, which has just found nothing."""


class RemoveEntry(OnItems):
    """Takes the entries and a position."""


class NextEntry(OnItems):
    """Takes the entries and a position, and goes on from there past those that are removed."""

    has_effect = False


class ClearTable(Instruction):
    """Takes the entries and the index. A new table starts with this."""


class CountRemoved(Instruction):
    """Of the entries."""

    has_effect = False


class NoteChange(Instruction):
    """Takes a list. Adding, removing and clearing entries do this themselves."""


class CountChanges(Instruction):
    has_effect = False

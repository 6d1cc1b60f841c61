"""Groups rows that a selection cannot tell apart, by a 64-bit hash of their values, in linear time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kb.engine.jit import kernel
from kb.engine.table import Array, Codes, Floats
from kb.learners.methods.hypergraph.scales import Ladder
from kb.learners.shared.reducts import Flags, Rows, Selection

# The constants of SplitMix64.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_SHIFTS = np.uint64(30), np.uint64(27), np.uint64(31)


@dataclass(frozen=True, eq=False)
class MixedGroups:
    """The `rows` whose group holds several classes, with each one's hash and the first row of its group."""

    selection: Selection
    rows: Rows
    firsts: Rows
    keys: Array


class Granules:
    """Groups the rows by a selection. It updates the last selection's hashes, so a similar one is cheap."""

    def __init__(self, ladders: Sequence[Ladder], labels: Codes) -> None:
        self._ladders, self._labels = ladders, labels
        self._selection = np.zeros(len(ladders), np.int64)
        self._keys = np.zeros(len(labels), np.uint64)
        self._last: MixedGroups | None = None

    def mixed(self, selection: Selection) -> MixedGroups:
        """The mixed groups. A finer selection than the last only regroups the rows that were mixed."""
        last = self._last
        if last is not None and (selection == last.selection).all():
            return last
        if last is not None and (selection >= last.selection).all():
            keys = last.keys.copy()
            self._rehash(keys, last.rows, last.selection, selection)
            places, firsts = _find_mixed(keys, self._labels[last.rows])
            rows, firsts = last.rows[places], last.rows[firsts]
        else:
            keys = self._keys
            self._rehash(keys, slice(None), self._selection, selection)
            self._selection = selection.copy()
            rows, firsts = _find_mixed(keys, self._labels)
            places = rows
        self._last = MixedGroups(selection.copy(), rows, firsts, keys[places])
        return self._last

    def _rehash(self, keys: Array, rows: Rows | slice, old: Selection, new: Selection) -> None:
        for attribute in np.flatnonzero(old != new).tolist():
            for level, sign in ((old[attribute], -1), (new[attribute], 1)):
                if level:
                    _add_hashes(keys, self._ladders[attribute].values(level, rows), attribute, sign)


def count_conflicts(mixed: MixedGroups, labels: Codes) -> int:
    """The pairs of rows that share a group and not a class."""
    with_class = mixed.keys + labels[mixed.rows].astype(np.uint64) * _GOLDEN
    sizes, class_sizes = np.bincount(mixed.firsts), np.bincount(_group(with_class, labels[mixed.rows])[0])
    return int(sizes @ sizes - class_sizes @ class_sizes) // 2


def _find_mixed(keys: Array, labels: Codes) -> tuple[Rows, Rows]:
    firsts, is_mixed = _group(keys, labels)
    places = np.flatnonzero(is_mixed.take(firsts))
    return places, firsts.take(places)


def _group(keys: Array, labels: Codes) -> tuple[Rows, Flags]:
    """For each row, the first row with its key; and for each such first row, whether its group is mixed."""
    slots = np.zeros(4 << len(keys).bit_length(), np.uint32)
    firsts, is_mixed = np.empty(len(keys), np.intp), np.zeros(len(keys), bool)
    _link_equal_keys(keys, labels, slots, firsts, is_mixed)
    return firsts, is_mixed


@kernel
def _add_hashes(keys: Array, values: Floats, attribute: int, sign: int) -> None:
    """Adds each value's hash to its row's key, or subtracts it. All NaNs hash alike, as do both zeros."""
    salt = np.uint64(attribute + 1) * _GOLDEN
    for row in range(len(keys)):
        value = values[row]
        bits = np.float64(np.inf if np.isnan(value) else value + 0.0).view(np.uint64) + salt
        bits = (bits ^ (bits >> _SHIFTS[0])) * _MIXERS[0]
        bits = (bits ^ (bits >> _SHIFTS[1])) * _MIXERS[1]
        keys[row] += (bits ^ (bits >> _SHIFTS[2])) * np.uint64(sign)


@kernel
def _link_equal_keys(keys: Array, labels: Codes, slots: Array, firsts: Rows, is_mixed: Flags) -> None:
    """The loop of `_group`. `slots` is an open-addressed hash table of row numbers, counted from 1."""
    last_slot = np.uint64(len(slots) - 1)
    for row in range(len(keys)):
        slot = keys[row] & last_slot
        while slots[slot] != 0 and keys[slots[slot] - 1] != keys[row]:
            slot = (slot + np.uint64(1)) & last_slot
        if slots[slot] == 0:
            slots[slot] = row + 1
        first = slots[slot] - 1
        firsts[row] = first
        is_mixed[first] |= labels[first] != labels[row]

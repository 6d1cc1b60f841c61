"""Groups rows that a selection cannot tell apart, by a 64-bit hash of their values, in linear time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kb.engine.jit import kernel
from kb.engine.table import Array, Codes, Floats
from kb.engine.threads import map_threads, thread_count
from kb.learners.methods.hypergraph.scales import Ladder
from kb.learners.pairwise.points import spans
from kb.learners.reducts import Flags, Rows, Selection

ROWS_A_TASK = 1 << 16
_MOST_PARTS = 4
"""Keys are shared among at most this many threads, since each must read all of them to find its own."""
# The constants of SplitMix64.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_SHIFTS = np.uint64(30), np.uint64(27), np.uint64(31)


@dataclass(frozen=True, eq=False)
class _Hashed:
    """Some `rows`, in order, with the hash of each one's values under the `selection`."""

    selection: Selection
    rows: Rows
    keys: Array


@dataclass(frozen=True, eq=False)
class MixedGroups(_Hashed):
    """The rows whose group holds several classes, with the first row of each one's group."""

    firsts: Rows

    def clashing(self, labels: Codes) -> Rows:
        """The places among `rows` of those whose class is not that of their group's first row."""

        def among(span: slice) -> Rows:
            differs = labels.take(self.rows[span]) != labels.take(self.firsts[span])
            return np.flatnonzero(differs) + int(span.start)

        return np.concatenate(map_threads(among, _shares(len(self.rows))))


class Granules:
    """Groups the rows by a selection. It updates the last selection's hashes, so a similar one is cheap."""

    def __init__(self, ladders: Sequence[Ladder], labels: Codes) -> None:
        self._ladders, self._labels = ladders, labels
        rows, keys = np.arange(len(labels)), np.zeros(len(labels), np.uint64)
        self._all = _Hashed(np.zeros(len(ladders), np.int64), rows, keys)
        self._last: MixedGroups | None = None

    def mixed(self, selection: Selection) -> MixedGroups:
        """The mixed groups. A finer selection than the last only regroups the rows that were mixed."""
        last = self._last
        if last is not None and (selection == last.selection).all():
            return last
        if last is not None and (selection >= last.selection).all():
            hashed = self._rehash(replace(last, keys=last.keys.copy()), selection)
        else:
            hashed = self._all = self._rehash(self._all, selection)
        rows, keys, is_whole = hashed.rows, hashed.keys, len(hashed.rows) == len(self._labels)
        firsts, is_mixed = _group(keys, self._labels if is_whole else self._labels.take(rows))

        def mixed_among(span: slice) -> tuple[Array, ...]:
            places = np.flatnonzero(is_mixed.take(firsts[span]))
            own_rows, own_keys, own_firsts = (each[span].take(places) for each in (rows, keys, firsts))
            return own_rows, own_keys, own_firsts if is_whole else rows.take(own_firsts)

        self._last = MixedGroups(hashed.selection, *_joined(map_threads(mixed_among, _shares(len(rows)))))
        return self._last

    def _rehash(self, old: _Hashed, selection: Selection) -> _Hashed:
        """The same rows under another selection. It writes over the old keys."""
        keys, is_whole = old.keys, len(old.rows) == len(self._labels)

        def rehash(span: slice) -> None:
            rows = span if is_whole else old.rows[span]
            for attribute in np.flatnonzero(old.selection != selection).tolist():
                for level, sign in ((old.selection[attribute], -1), (selection[attribute], 1)):
                    if level:
                        _add_hashes(keys[span], self._ladders[attribute].values(level, rows), attribute, sign)

        map_threads(rehash, spans(len(keys), ROWS_A_TASK))
        return _Hashed(selection.copy(), old.rows, keys)


def _shares(row_count: int) -> list[slice]:
    """A span of rows for each thread that has enough to do, and at least one."""
    return spans(row_count, max(-(-row_count // thread_count()), ROWS_A_TASK)) or [slice(0, 0)]


def _joined(pieces: list[tuple[Array, ...]]) -> Sequence[Array]:
    return map_threads(np.concatenate, zip(*pieces, strict=True)) if pieces[1:] else pieces[0]


def count_conflicts(mixed: MixedGroups, labels: Codes) -> int:
    """The pairs of rows that share a group and not a class."""
    with_class = mixed.keys + labels[mixed.rows].astype(np.uint64) * _GOLDEN
    sizes, class_sizes = np.bincount(mixed.firsts), np.bincount(_group(with_class, labels[mixed.rows])[0])
    return int(sizes @ sizes - class_sizes @ class_sizes) // 2


def _group(keys: Array, labels: Codes) -> tuple[Rows, Flags]:
    """For each row, the first row with its key; and for each such first row, whether its group is mixed."""
    firsts, is_mixed = np.empty(len(keys), np.intp), np.zeros(len(keys), bool)
    parts = min(thread_count(), _MOST_PARTS, len(keys) // ROWS_A_TASK + 1)

    def link(part: int) -> None:
        own = np.empty(len(keys) + 1, np.uint32)
        own = own[: _list_part(keys, part, parts, own)]
        _link_equal_keys(keys, labels, own, np.zeros(4 << len(own).bit_length(), np.uint32), firsts, is_mixed)

    map_threads(link, range(parts))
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
def _list_part(keys: Array, part: int, parts: int, own: Array) -> int:
    """Lists the rows whose keys fall in one of several equal parts, and returns how many they are."""
    count = 0
    for row in range(len(keys)):
        own[count] = row
        count += np.int64(keys[row] >> np.uint64(32)) * parts >> 32 == part
    return count


@kernel
def _link_equal_keys(
    keys: Array, labels: Codes, own: Array, slots: Array, firsts: Rows, is_mixed: Flags
) -> None:
    """The loop of `_group` for its `own` rows. `slots` is an open-addressed hash table of rows, from 1."""
    last_slot = np.uint64(len(slots) - 1)
    for row in own:
        slot = keys[row] & last_slot
        while slots[slot] != 0 and keys[slots[slot] - 1] != keys[row]:
            slot = (slot + np.uint64(1)) & last_slot
        if slots[slot] == 0:
            slots[slot] = row + 1
        first = slots[slot] - 1
        firsts[row] = first
        # Writing every time would make the threads fight over the cache line.
        if not is_mixed[first] and labels[first] != labels[row]:
            is_mixed[first] = True

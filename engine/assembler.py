"""Turns an expression graph into a program for the machine, and hands out the machine's registers."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, filterfalse
from operator import itemgetter
from typing import cast

import numpy as np

from kb.engine.machine.instructions import ALL_ROWS, INSTRUCTION, Op
from kb.engine.program import NO_ROWS, ONE, ZERO, Input, Output, Program, Recoding
from kb.engine.table import Floats
from kb.grammar.conditions import Order, Value
from kb.grammar.graph.nodes import TRUTH_OPERATIONS, Graph, Needs, Node, Operand
from kb.grammar.lookup import Slots
from kb.grammar.lowering import TextTest
from kb.grammar.model import Attribute
from kb.grammar.words import fold, squeeze

_Step = tuple[int, int, int, int, int, float, float, float]
_OPERAND = int(Op.OPERAND)  # numpy takes a plain int several times faster than an enum.
_SHORT_TABLE = 3
"""Up to this length, testing for each place of a table is quicker than gathering from it."""
_SHORT_LIST = 24
"""Up to this many categories, testing for each is quicker than recoding the column."""
_ONE_INSTRUCTION = {
    "divide": Op.DIVIDE,
    "minimum": Op.MINIMUM,
    "maximum": Op.MAXIMUM,
    "floor": Op.FLOOR,
    "tidy": Op.TIDY,
    "exp": Op.EXP,
    "rounded": Op.ROUND,
}
_BUCKETS_FOR_A_START = 2
_TRIMS = 0, 1, 3
"""A table may end in a band up to 999999, which would leave most of the buckets empty."""
_SHARED_FROM, _MOST_SHARED = 4, 2048
"""A value that this many centres have gets a register, up to this many registers, which fill 8 MB."""


def assemble(
    graph: Graph,
    attributes: Sequence[Attribute],
    codes: Sequence[Operand] = (),
    numbers: Sequence[Operand] = (),
    tallies: Sequence[Operand] = (),
) -> Program:
    """A program that reads the attributes and computes only what its results need.

    Its first output has `codes` as int32, where a truth value is 0 or 1. Its second has `numbers`. For each
    of `tallies` it counts the rows where that is true.
    """
    return _Assembler(graph, attributes, codes, numbers, tallies).assemble()


def _buckets(starts: Floats, trim: int) -> tuple[int, float, float, Floats]:
    """Buckets over the range of the starts, without `trim` of them at each end.

    Returns the most starts in one bucket, where the buckets begin, how many there are to a unit, and the
    number of starts below each.
    """
    inner = starts[trim : len(starts) - trim]
    count, low = _BUCKETS_FOR_A_START * len(starts) + 1, float(inner[0]) if len(inner) else 0.0
    with np.errstate(all="ignore"):
        scale = float((count - 1) / (inner[-1] - low)) if len(inner) else 0.0
        scale = scale if 0 < scale < math.inf else 1.0
        sizes = np.bincount(np.clip((starts - low) * scale, 0, count - 1).astype(np.intp), minlength=count)
    return int(sizes.max()), low, scale, (np.cumsum(sizes) - sizes).astype(np.float64)


class _Registers:
    """One kind of register. The first two hold constants, and are never handed out."""

    def __init__(self) -> None:
        self.count = 2
        self._free: list[int] = []

    def take(self) -> int:
        if self._free:
            return self._free.pop()
        self.count += 1
        return self.count - 1

    def release(self, register: int) -> None:
        if register >= 2:
            self._free.append(register)


class _Assembler:
    """Emits the needed nodes in order. The method `_OPERATION` emits one, and returns its register.

    A node's register is free again after its last use, so the next result can be computed in its place.
    """

    def __init__(
        self,
        graph: Graph,
        attributes: Sequence[Attribute],
        codes: Sequence[Operand],
        numbers: Sequence[Operand],
        tallies: Sequence[Operand],
    ) -> None:
        self._graph, self._counts = graph, (len(codes), len(numbers), len(tallies))
        self._results = [*codes, *numbers, *tallies]
        self._needs = Needs(graph, self._results)
        self._inputs = [Input(attribute) for attribute in attributes]
        self._input_index = {attribute.name: index for index, attribute in enumerate(attributes)}
        zones = (node for node in self._needs.uses if isinstance(node, Node) and node.operation == "zone")
        self._zoned = sorted({self._input_index[cast(Node, node.operands[0]).setting.name] for node in zones})
        self._steps: list[_Step] = []
        self._values, self._masks = _Registers(), _Registers()
        self._register: dict[Node, int] = {}
        self._last_read: list[tuple[_Registers, int]] = []
        self._selections: dict[Node, dict[int, int]] = {}
        self._open_rows: dict[Node, int] = {}
        self._constants: list[Floats] = [np.empty(0)]
        self._constant_count = self._slot_count = 0
        self._centre_steps: dict[str, dict[tuple[str, Value], _Step]] = defaultdict(dict)
        self._recodings: list[Recoding] = []
        self._rank_keys = range(0)
        self._reference: dict[str, Floats] = {}

    def assemble(self) -> Program:
        nodes, uses = self._graph.nodes, self._needs.uses
        places: dict[Node, list[int]] = defaultdict(list)
        for place, result in enumerate(self._results):
            if isinstance(result, Node):
                places[result].append(place)
            else:
                self._write(result, place)
        # Nearly every scorecard rule adds a product of ramps, which one instruction can do whole.
        terms = (node.operands[1] for node in nodes if node.operation == "add" and node in uses)
        fused = {
            term for term in terms if isinstance(term, Node) and term.operation == "ramps" and uses[term] == 1
        }
        self._share_similarities()
        skips = self._skips(places)
        skipping: list[tuple[int, int]] = []
        for index, node in enumerate(nodes):
            while skipping and skipping[-1][0] == index:
                position = skipping.pop()[1]
                self._steps[position] = (Op.SKIP_IF_EMPTY, len(self._steps), *self._steps[position][2:])
            if index in skips:
                skipping.append((skips[index][0], len(self._steps)))
                self._emit(Op.SKIP_IF_EMPTY, 0, mask=self._open_rows[skips[index][1]])
            if node in uses and node not in fused:
                emit = self._arithmetic if node.operation in _ONE_INSTRUCTION else None
                self._register[node] = (emit or getattr(self, f"_{node.operation}"))(node)
                for place in places.get(node, ()):
                    self._write(node, place)
        codes, numbers, tallies = self._counts
        return Program(
            np.array(self._steps, INSTRUCTION),
            np.concatenate(self._constants),
            tuple(self._inputs),
            tuple(self._zoned),
            (Output(np.int32, codes), Output(np.float64, numbers)),
            self._values.count,
            self._masks.count,
            tallies,
            tuple(self._recodings),
        )

    def _skips(self, results: dict[Node, list[int]]) -> dict[int, tuple[int, Node]]:
        """Maps the start of each run of nodes that can be skipped to its stop and its selection.

        A run that holds one of the program's results is never skipped.
        """
        places = [index for index, node in enumerate(self._graph.nodes) if node in results]
        return {
            start: (stop, first)
            for start, stop, first in self._graph.skippable
            if first in self._needs.uses and bisect_left(places, start) == bisect_left(places, stop)
        }

    def _write(self, result: Operand, place: int) -> None:
        codes, numbers, _ = self._counts
        column = -1 - len(self._inputs) - len(self._zoned) - place
        if place >= codes + numbers:
            self._emit(Op.TALLY, place - codes - numbers, mask=self._mask(result))
        elif place >= codes:
            self._put(column, ALL_ROWS, result, ZERO)
        elif isinstance(result, Node) and result.operation in TRUTH_OPERATIONS:
            flags = self._value_step(Op.PUT, ZERO, mask=self._mask(result), x=1)
            self._emit(Op.WRITE_CODES, column, flags)
            self._values.release(flags)
        else:
            self._emit(Op.WRITE_CODES, column, self._value(result))
        self._release()

    # Registers and steps

    def _value(self, operand: Operand) -> int:
        if isinstance(operand, Node):
            return self._read(operand, self._values)
        if operand in (0, 1):
            return ONE if operand else ZERO
        register = self._values.take()
        self._emit(Op.PUT, register, ZERO, x=operand)
        self._last_read.append((self._values, register))
        return register

    def _mask(self, operand: Operand) -> int:
        if isinstance(operand, Node):
            return self._read(operand, self._masks)
        return ALL_ROWS if operand else NO_ROWS

    def _read(self, node: Node, registers: _Registers) -> int:
        self._needs.uses[node] -= 1
        if not self._needs.uses[node]:
            self._last_read.append((registers, self._register[node]))
        return self._register[node]

    def _release(self) -> None:
        """Frees the registers that were read for the last time. The one read first is taken next."""
        while self._last_read:
            registers, register = self._last_read.pop()
            registers.release(register)

    def _emit(
        self, op: Op, out: int, a: int = 0, b: int = 0, mask: int = ALL_ROWS, x: float = 0, y: float = 0
    ) -> int:
        self._steps.append((int(op), out, a, b, mask, x, y, 0))
        return out

    def _value_step(
        self, op: Op, a: int, b: int = 0, mask: int = ALL_ROWS, x: float = 0, y: float = 0
    ) -> int:
        self._release()
        return self._emit(op, self._values.take(), a, b, mask, x, y)

    def _mask_step(self, op: Op, mask: int, a: int, b: int = 0) -> int:
        self._release()
        return self._emit(op, self._masks.take(), a, b, mask)

    def _put(self, out: int, mask: int, chosen: Operand, other: int) -> None:
        if isinstance(chosen, Node):
            self._emit(Op.PICK, out, other, self._value(chosen), mask)
        else:
            self._emit(Op.PUT, out, other, mask=mask, x=chosen)

    def _input_register(self, name: str) -> int:
        """Columns are registers with negative numbers: the inputs first, then zones and outputs."""
        return -1 - self._input_index[name]

    def _code_place(self, name: str, category: str | None) -> int:
        """Where the machine finds this table's code for a category. None stands for a missing one."""
        slots = self._inputs[self._input_index[name]].slots
        if category not in slots:
            slots[category] = self._slot_count
            self._slot_count += 1
        return slots[category]

    def _stored(self, constants: Floats) -> tuple[int, int]:
        """Where these constants start and stop among the program's."""
        self._constants.append(constants.ravel())
        self._constant_count += constants.size
        return self._constant_count - constants.size, self._constant_count

    # Numbers

    def _column(self, node: Node) -> int:
        return self._input_register(node.setting.name)

    def _zone(self, node: Node) -> int:
        place = self._input_index[cast(Node, node.operands[0]).setting.name]
        return -1 - len(self._inputs) - self._zoned.index(place)

    def _multiply(self, node: Node) -> int:
        constant, other = sorted(node.operands, key=lambda each: isinstance(each, Node))
        if isinstance(constant, Node):
            return self._value_step(Op.MULTIPLY, *map(self._value, node.operands))
        return self._value_step(Op.ADD_SCALED, ZERO, self._value(other), x=constant)

    def _arithmetic(self, node: Node) -> int:
        return self._value_step(_ONE_INSTRUCTION[node.operation], *map(self._value, node.operands))

    def _function(self, node: Node) -> int:
        op = Op.EXACT_EXP if node.setting == "exp" else Op[node.setting.upper()]
        return self._value_step(op, *map(self._value, node.operands))

    def _recoded(self, column: Operand, test: TextTest | Slots | Callable[[str], str]) -> int:
        """Replaces each category by a number, which is worked out once for each table: see `Recoding`."""
        assert isinstance(column, Node)
        self._recodings.append(Recoding(self._input_index[column.setting.name], self._slot_count, test))
        self._slot_count += 2
        out = self._emit(Op.RECODE, self._values.take(), self._column(column), self._slot_count - 2)
        self._last_read.append((self._values, out))
        return out

    def _add(self, node: Node) -> int:
        start, term, rows = node.operands
        # A constant goes in the instruction, which saves filling a register with it.
        if not isinstance(start, Node) and term in self._register and rows is True and node.setting == 1:
            start, term = term, start
        base, where = self._value(start), self._mask(rows)
        if not isinstance(term, Node):
            return self._value_step(Op.ADD_SCALED, base, ONE, where, term * node.setting)
        if term not in self._register:
            return self._ramps(term, base, where, node.setting)
        return self._value_step(Op.ADD_SCALED, base, self._value(term), where, node.setting)

    def _ramps(self, node: Node, base: int = ZERO, where: int = ALL_ROWS, factor: float = 1) -> int:
        operands = [
            (
                _OPERAND,
                0,
                self._value(each.values),
                0,
                self._mask(each.blanks),
                each.centre,
                each.slope,
                each.stand_in,
            )
            for each in node.setting
        ]
        out = self._value_step(Op.ADD_RAMPS, base, len(operands), where, factor)
        self._steps += operands
        return out

    def _choose(self, node: Node) -> int:
        where, chosen, other = self._mask(node.operands[0]), node.operands[1], self._value(node.operands[2])
        if isinstance(chosen, Node):
            return self._value_step(Op.PICK, other, self._value(chosen), where)
        return self._value_step(Op.PUT, other, mask=where, x=chosen)

    def _lookup(self, node: Node) -> int:
        first, table = node.setting
        if len(table) <= _SHORT_TABLE:
            index, out = self._value(node.operands[0]), self._values.take()
            rows = self._masks.take()
            self._emit(Op.PUT, out, ZERO, x=math.nan)
            for place, entry in enumerate([*table, math.nan], first):
                self._emit(Op.WITHIN, rows, 0, 1)
                self._steps.append((_OPERAND, 0, index, 0, 0, place, 1, 0))
                self._emit(Op.PUT, out, out, mask=rows, x=entry)
            self._masks.release(rows)
            self._release()
            return out
        start, stop = self._stored(np.concatenate([[math.nan], np.array(table, np.float64), [math.nan]]))
        return self._value_step(Op.LOOKUP, self._value(node.operands[0]), first - 1, x=start, y=stop)

    def _search(self, node: Node) -> int:
        """Evenly spaced buckets give the answer to within a few places, and a bisection finds the rest."""
        starts, value = np.array(node.setting, np.float64), self._value(node.operands[0])
        out, start, rows = self._values.take(), self._values.take(), self._masks.take()
        most, low, scale, below = min((_buckets(starts, trim) for trim in _TRIMS), key=itemgetter(0))
        self._emit(Op.ADD_SCALED, out, value, ONE, x=-low)
        self._emit(Op.ADD_SCALED, out, ZERO, out, x=scale)
        self._emit(Op.LOOKUP, out, out, 0, ALL_ROWS, *self._stored(below))
        table = self._stored(np.append(starts, math.nan))
        for stride in (1 << power for power in reversed(range(most.bit_length()))):
            self._emit(Op.LOOKUP, start, out, 1 - stride, ALL_ROWS, *table)
            self._emit(Op.AT_MOST, rows, start, value)
            self._emit(Op.ADD_SCALED, out, out, ONE, rows, stride)
        self._emit(Op.AT_MOST, rows, value, value)
        self._emit(Op.AND_NOT, rows, rows)
        self._emit(Op.PUT, out, out, mask=rows, x=math.nan)
        self._values.release(start)
        self._masks.release(rows)
        self._release()
        return out

    def _slot(self, node: Node) -> int:
        out = self._recoded(node.operands[0], node.setting)
        self._last_read.pop()  # It is this node's result, so it stays in use.
        return out

    def _share_similarities(self) -> None:
        """Where many centres have the same value, computes the similarity to it once and keeps it."""
        needed = (node for node in self._graph.nodes if node in self._needs.uses)
        settings = [node.setting for node in needed if node.operation == "similarity"]
        counts = Counter(chain.from_iterable(centre for centre, _ in settings))
        for (name, value), count in counts.most_common(_MOST_SHARED):
            if count >= _SHARED_FROM and not isinstance(value, str):
                out, sigma = self._value_step(Op.SIMILARITY, ZERO, 1), settings[0][1][name]
                self._steps.append((_OPERAND, 0, self._input_register(name), 0, 0, value, sigma, 0))
                self._centre_steps["similarity"][name, value] = (Op.PICK.value, 0, out, 0, 0, 0, 0, 0)

    def _similarity(self, node: Node) -> int:
        centre, scales = node.setting
        op = Op.SIMILARITY if node.operation == "similarity" else Op.DISTANCE
        out, made = self._value_step(op, ZERO, len(centre), x=len(scales)), self._centre_steps[node.operation]
        for pair in filterfalse(made.__contains__, centre):
            name, value = pair
            column = self._input_register(name)
            if isinstance(value, str):
                slots = self._code_place(name, value), self._code_place(name, None)
                made[pair] = (Op.OR_CODE.value, 0, column, *slots, 0, 0, 0)
            else:
                made[pair] = (_OPERAND, 0, column, 0, 0, value, scales[name], 0)
        self._steps += map(made.__getitem__, centre)
        return out

    _distance = _similarity

    def _rank(self, node: Node) -> int:
        from kb.engine.degrees import concept_keys  # It imports numba, which other rules are spared.

        concepts, reference = node.setting
        if not self._reference:
            rows = np.array([row.values for row in reference.rows], np.float64)
            columns = rows.reshape(-1, len(reference.attributes)).T
            self._reference = dict(zip(reference.attributes, columns, strict=True))
        if len(concepts) > len(self._rank_keys):  # The machine wants the keys in neighbouring registers.
            self._rank_keys = range(self._values.count, self._values.count + len(concepts))
            self._values.count = self._rank_keys.stop
        for concept, key in zip(concepts, self._rank_keys, strict=False):
            column = self._input_register(concept.attribute)
            if concept.order == "nearest":
                self._emit(Op.NEARNESS, key, column, x=concept.centre)
            else:
                self._emit(Op.ADD_SCALED, key, ZERO, column, x=1 if concept.order == "highest" else -1)
        keys = np.column_stack([concept_keys(each, self._reference[each.attribute]) for each in concepts])
        start, stop = self._stored(np.where(np.isnan(keys), -math.inf, keys))
        return self._value_step(Op.RANK, self._rank_keys[0], len(concepts), x=start, y=stop)

    # Truth values

    def _within(self, node: Node) -> int:
        where, values = self._mask(node.operands[0]), [self._value(each) for each in node.operands[1:]]
        return self._bounded(where, values, node.setting)

    def _bounded(self, where: int, values: Sequence[int], bounds: Sequence[tuple[Order, float]]) -> int:
        out = self._mask_step(Op.WITHIN, where, 0, len(values))
        for register, (operator, bound) in zip(values, bounds, strict=True):
            # The machine has only >= and <=, so a strict bound moves to the next double.
            sign = 1 if operator[0] == ">" else -1
            closed = math.nextafter(bound, sign * math.inf) if len(operator) == 1 else bound
            self._steps.append((_OPERAND, 0, register, 0, 0, closed, sign, 0))
        return out

    def _compare(self, node: Node) -> int:
        op = Op.LESS if node.setting == "<" else Op.AT_MOST
        return self._mask_step(op, ALL_ROWS, *map(self._value, node.operands))

    def _among(self, node: Node) -> int:
        categories, negated = node.setting
        if len(categories) > _SHORT_LIST:
            is_among = self._recoded(node.operands[0], Slots(dict.fromkeys(categories, 1)))
            return self._bounded(ALL_ROWS, [is_among], [("<=" if negated else ">", 0)])
        return self._coded(
            cast(Node, node.operands[0]), [*categories, None] if negated else categories, negated
        )

    def _coded(self, column: Node, categories: Sequence[str | None], negated: bool) -> int:
        rows, out = NO_ROWS, self._masks.take()
        for category in categories:
            rows = self._emit(
                Op.OR_CODE, out, self._column(column), self._code_place(column.setting.name, category), rows
            )
        return self._emit(Op.AND_NOT if negated else Op.AND, out, rows)

    def _containing(self, node: Node) -> int:
        return self._bounded(ALL_ROWS, [self._recoded(node.operands[0], node.setting)], [(">", 0)])

    def _same(self, node: Node) -> int:
        negated, keeps_case = node.setting
        left, right = (self._recoded(column, squeeze if keeps_case else fold) for column in node.operands)
        self._emit(Op.ADD_SCALED, left, left, right, x=-1)
        self._emit(Op.ABS, left, left)
        return self._bounded(ALL_ROWS, [left], [(">" if negated else "<=", 0)])

    def _without(self, node: Node) -> int:
        return self._mask_step(Op.AND_NOT, *map(self._mask, node.operands))

    def _missing(self, node: Node) -> int:
        (value,) = node.operands
        if isinstance(value, Node) and value.operation == "column" and value.setting.kind == "category":
            return self._coded(value, [None], node.setting)
        known = self._bounded(ALL_ROWS, [self._value(value)], [(">=", -math.inf)])
        return known if node.setting else self._emit(Op.AND_NOT, known, known)

    def _both(self, node: Node) -> int:
        return self._mask_step(Op.AND, *map(self._mask, node.operands))

    def _either(self, node: Node) -> int:
        return self._mask_step(Op.OR, *map(self._mask, node.operands))

    # Selections, which keep their results so far in registers of their own

    def _first(self, node: Node) -> int:
        self._open_rows[node] = self._mask_step(Op.AND, ALL_ROWS, ALL_ROWS)
        return self._least(node)

    def _least(self, node: Node) -> int:
        self._selections[node] = {
            place: self._value_step(Op.PUT, ZERO, x=cast(float, node.operands[place]))
            for place in self._needs.places[node]
        }
        return ZERO

    _greatest = _least

    def _offer(self, node: Node) -> int:
        start, (where, *values) = node.setting, node.operands
        results = dict(self._selections[start])
        if (
            start.operation != "first"
            and len(results) == 2
            and not isinstance(label := values[max(results)], Node)
        ):
            # One instruction does the usual case: a key, and the number of a class or a rule.
            key, sign = self._value(values[0]), -1 if start.operation == "least" else 1
            self._emit(Op.IMPROVE, results[0], key, results[max(results)], self._mask(where), label, sign)
            self._release()
            return ZERO
        taken = self._masks.take()
        if start.operation == "first":
            self._emit(Op.TAKE, taken, self._open_rows[start], mask=self._mask(where))
        else:
            key, best = self._value(values[0]), results.pop(0)
            sides = (key, best) if start.operation == "least" else (best, key)
            self._emit(Op.LESS, taken, *sides, self._mask(where))
            self._emit(Op.PICK, best, best, key, taken)
        for place, register in results.items():
            # A row takes only one offer of a `first`, so until then it still has the default.
            if start.operation != "first" or values[place] is not start.operands[place]:
                self._put(register, taken, values[place], register)
        self._masks.release(taken)
        self._release()
        return ZERO

    def _result(self, node: Node) -> int:
        start, place = node.setting
        if start in self._open_rows:
            self._masks.release(self._open_rows.pop(start))
        results = self._selections[start]
        if start.operation != "first" and place and 0 in results:  # Nothing reads the key.
            self._values.release(results.pop(0))
        return results.pop(place)

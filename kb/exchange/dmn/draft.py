"""The rules that a DMN model becomes: its inputs, and a target or `let` for each value that needs a name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from kb.exchange.dmn import claim_name
from kb.exchange.dmn.values import (
    OTHERWISE,
    Branch,
    Branches,
    Categorical,
    Figure,
    Holds,
    Symbolic,
    Truth,
    Untranslatable,
    Untyped,
    both,
    constant,
    either,
    joined,
    opposite,
    type_of,
)
from kb.grammar import conditions as written
from kb.grammar import model
from kb.grammar.conditions import And, Compare, IsMissing, Not, Or, columns_of, walk
from kb.grammar.decision_table import POINTS
from kb.grammar.expressions import Constant, Name, sources, sure_sources
from kb.grammar.limits import MAX_CLASSES
from kb.grammar.model import Attribute, Kind, Layout, RuleSet, Target
from kb.grammar.phrases import conditional, print_expression
from kb.grammar.syntax.mistakes import shortened
from kb.grammar.words import LabelType, print_number
from kb.wording import shown

MAX_EXPANSIONS = 20_000
"""Calls of the model's functions and fields of its structures, which can multiply in a small file."""

_FIGURES = ("number", "date", "time")
_LABELS: dict[str, LabelType] = {"string": "text", "boolean": "boolean", "number": "number"}
_NO_SUM = model.Otherwise(
    "", amount=joined(Constant(0), "/", Constant(0)), layout=Layout(beside=" in DMN, an empty sum is missing")
)


class _Step(NamedTuple):
    """A `let`, or a stage whose rows each have a list of results, with the columns that it reads."""

    names: list[str]
    reads: set[str]
    table: Branches | None = None


class RuleDraft:
    """`owner` is the decision being translated, after which the steps on the way to it are named."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.owner = ""
        self.attributes: dict[str, Attribute] = {}
        self.lists: dict[str, Branches] = {}
        self._origins: dict[str, Branches] = {}
        self._inputs: dict[str, Symbolic] = {}
        self._lets: dict[str, Attribute] = {}
        self._targets: dict[str, Target] = {}
        self._steps: list[_Step] = []
        self.taken, self._may_lack = dict.fromkeys(reserved, 1), set[str]()
        self._expansions = 0

    def expand(self) -> None:
        self._expansions += 1
        if self._expansions > MAX_EXPANSIONS:
            raise Untranslatable(f"the model passes the limit of {MAX_EXPANSIONS:,} calls and fields")

    def typed(self, value: Symbolic, wanted: str) -> Symbolic:
        """The value. If it is an input of no type so far, it is declared with this one."""
        if not isinstance(value, Untyped):
            return value
        name = value.name
        if value.fault:
            raise Untranslatable(f"{shown(name)} {value.fault}")
        if name in self._inputs:
            return self._inputs[name]
        if wanted in _FIGURES:
            self.attributes[name] = Attribute(name, cast(Kind, wanted))
        elif wanted == "boolean":
            self.attributes[name] = Attribute(name, "category", ("true", "false"), unlisted="refused")
        elif wanted == "string":
            self.attributes[name] = Attribute(name, "category")
        else:
            raise Untranslatable(f"nothing says whether {shown(name)} is a number, a text or a date")
        return self._inputs.setdefault(name, _column(name, wanted))

    def categories(self, name: str) -> tuple[str, ...]:
        """All the values of a column, if they are known."""
        return self._targets[name].classes if name in self._targets else self.attributes[name].categories

    def missing(self, value: Symbolic) -> Holds:
        if isinstance(value, Untyped) and not value.fault:
            self.attributes.setdefault(value.name, Attribute(value.name, "category"))
            return IsMissing(value.name)
        value = self.named(self.typed(value, ""))
        if value is None or constant(value) is not None:
            return value is None
        if name := column_name(value):
            return False if name in self.attributes and self.attributes[name].required else IsMissing(name)
        raise Untranslatable(f"kb cannot ask whether a whole {type_of(value)} is null")

    def certain(self, test: Holds) -> Holds:
        """A condition that is false where this one is unknown, since FEEL's `if` then takes its `else`."""
        if isinstance(test, And | Or):
            return (both if isinstance(test, And) else either)(*map(self.certain, test.parts))
        if isinstance(test, bool | IsMissing):
            return test
        if isinstance(test, Not) and not isinstance(test.part, written.HasText):
            return test
        single = test.part if isinstance(test, Not) else test
        sides = written.expressions_of(single) or map(Name, columns_of(single))
        return both(test, *(opposite(self.missing(Figure(side))) for side in sides))

    def operand(self, value: Symbolic) -> Symbolic:
        """The value in a form that can be part of an expression."""
        return (self._as_conditional(value) or self.named(value)) if isinstance(value, Branches) else value

    def _as_conditional(self, value: Symbolic) -> Figure | None:
        if not isinstance(value, Branches) or value.inputs is not None or len(value.rows) != 2:
            return value if isinstance(value, Figure) else None
        chosen, other = (self._as_conditional(row.result) for row in value.rows)
        if not chosen or not other or chosen.type != other.type:
            return None
        if isinstance(test := self.certain(value.rows[0].condition), bool):
            return chosen if test else other
        columns = RuleSet(attributes=tuple(self._declaration(name) for name in _read_by(test)))
        return replace(chosen, expression=conditional(test, chosen.expression, other.expression, columns))

    def _declaration(self, name: str) -> Attribute:
        return self.attributes.get(name) or self._lets.get(name) or self._targets[name].as_attribute()

    def named(self, value: Symbolic, name: str | None = None, internal: bool = True) -> Symbolic:
        """The value as a column, or a structure of columns. A plain one that is `internal` needs no name."""
        if isinstance(value, dict):
            self.expand()
            return {
                key: self.named(each, None if name is None else _dotted(name, key), internal)
                for key, each in value.items()
            }
        if isinstance(value, Branches):
            decided = self._decided(value, f"{self.owner} step" if name is None else name, internal)
            if internal and (own := column_name(decided)):
                self._origins[own] = value
            return decided
        if not internal and (origin := self._origins.get(column_name(value) or "")):
            return self.named(origin, name, internal)
        if not internal or isinstance(value, Truth):
            return self.named(Branches([Branch(True, value)]), name, internal)
        if not isinstance(value, Figure) or isinstance(value.expression, Constant | Name):
            return value
        text = shortened(print_expression(value.expression))
        known = self._lets.get(text) if name is None else None
        if not known or known.formula != value.expression:
            known = Attribute(claim_name(name or text, self.taken, " "), value.type, formula=value.expression)
            reads = {each.name for each in sources(value.expression)}
            self._lets[known.name] = known
            self._steps.append(_Step([known.name], reads))
            if reads & self._may_lack:
                self._may_lack.add(known.name)
        return _column(known.name, value.type)

    def _decided(self, table: Branches, name: str, internal: bool) -> Symbolic:
        rows = [row for row in table.rows if row.condition is not False]
        if table.policy in ("first", "unique"):
            rows = [own for row in rows for own in self._unfolded(row, table.inputs is not None)]
            is_unfolded = len({row.place for row in rows}) < len(rows)
            table = replace(table, policy="first") if is_unfolded else table
        keys = list(next((row.result for row in rows if isinstance(row.result, dict)), {}))
        if internal and all(row.result is None for row in rows):
            return None
        if not keys:
            rows = [row._replace(result=[row.result]) for row in self._without_nulls(table, rows, name)]
            return self._add_stage(replace(table, rows=rows), {"": name}, internal)[""]
        if not all(
            row.result is None or isinstance(row.result, dict) and [*row.result] == keys for row in rows
        ):
            raise Untranslatable("its results are not all the same kind of structure")
        results = [cast(dict[str, Symbolic], row.result or dict.fromkeys(keys)) for row in rows]
        if all(isinstance(each, str | bool | Figure) for own in results for each in own.values()):
            rows = [row._replace(result=[*own.values()]) for row, own in zip(rows, results, strict=True)]
            return self._add_stage(
                replace(table, rows=rows), {key: _dotted(name, key) for key in keys}, internal
            )
        apart: dict[str, Symbolic] = {}
        for key in keys:
            own = [row._replace(result=each[key]) for row, each in zip(rows, results, strict=True)]
            part = replace(table, rows=own, listed={"": table.listed.get(key, [])})
            apart[key] = self._decided(part, _dotted(name, key), internal)
        return apart

    def _unfolded(self, row: Branch, is_in_table: bool) -> Iterator[Branch]:
        """Rows whose results are plain, since a rule of kb names its class outright."""
        result = self.typed(row.result, "")
        if isinstance(result, Branches) and result.policy not in ("first", "unique"):
            result = self.named(result)
        elif is_in_table:
            result = self._as_conditional(result) or result
        if isinstance(result, Categorical):
            if result.type == "list" or result.is_lowered or not (values := self.categories(result.name)):
                raise Untranslatable(f"it passes on the text of {shown(result.name)}, and kb gives classes")
            is_text = result.type == "string"
            inner = [
                Branch(Compare(result.name, "=", each), each if is_text else each == "true")
                for each in values
            ]
        elif isinstance(result, Truth):
            inner = [Branch(result.yes, True), Branch(result.no, False)]
        elif isinstance(result, Branches):
            inner = result.rows
        else:
            yield row._replace(result=result)
            return
        ending = [] if inner and inner[-1].condition is True else [Branch(True, None)]
        for each in (*inner, *ending):
            if (condition := both(row.condition, each.condition)) is not False:
                own = row._replace(
                    condition=condition, result=each.result, because=each.because or row.because
                )
                yield from self._unfolded(own, is_in_table)

    def _without_nulls(self, table: Branches, rows: list[Branch], name: str) -> list[Branch]:
        """No rule of kb gives nothing, so a step of its own finds the cases in which a row does."""
        given = [row for row in rows if row.result is not None]
        if len(given) < len(rows) and table.policy not in ("first", "unique"):
            raise Untranslatable("kb cannot collect a result that is null")
        if all(row.result is not None for row in rows[: len(given)]):
            return given
        if table.policy == "unique" and given[-1].label != OTHERWISE:
            return given
        marks = [Branch(row.condition, row.result is not None, place=row.place) for row in rows]
        marks += [] if rows[-1].condition is True else [Branch(True, False)]
        step = cast(Categorical, self.named(Branches(marks, inputs=table.inputs), f"{name} is given"))
        return [row._replace(condition=both(row.condition, Compare(step.name, "=", "true"))) for row in given]

    def _add_stage(self, table: Branches, names: dict[str, str], internal: bool) -> dict[str, Symbolic]:
        rows, columns, targets = table.rows, dict[str, Symbolic](), list[Target]()
        has_default = any(row.label == OTHERWISE and row.condition is not True for row in rows[-1:])
        if table.policy == "unique" and has_default:  # A default with a condition overlaps the other rows.
            table = replace(table, policy="first")
        reads = {name for row in rows for name in _read_by(row.condition)}
        is_complete = any(row.condition is True for row in rows)
        if table.policy != "unique" or is_complete:
            for name in sorted(reads & self._may_lack):
                _provide_for(name, rows)
        for place, (key, name) in enumerate(names.items()):
            results = [cast(list[Symbolic], row.result)[place] for row in rows]
            target, kind = _target(
                claim_name(name, self.taken, " "), results, table.listed.get(key, []), table.policy == "all"
            )
            targets.append(replace(target, internal=internal))
            formulas = [each for each in results if isinstance(each, Figure) and constant(each) is None]
            reads.update(source.name for each in formulas for source in sources(each.expression))
            columns[key] = _column(target.name, kind)
            if kind == "list":
                self.lists[target.name] = replace(
                    table, rows=[row._replace(result=each) for row, each in zip(rows, results, strict=True)]
                )
            elif formulas or not is_complete:
                self._may_lack.add(target.name)
        if table.policy == "all" and len(names) == 1 and not table.is_distinct:
            listing = [each for row, each in zip(rows, results, strict=True) if row.label != OTHERWISE]
            if len(set(map(constant, listing))) < len(listing):  # Only paired results may list a class twice.
                targets.append(
                    Target(claim_name(f"{targets[0].name} repeats", self.taken, " "), ("yes",), internal=True)
                )
                rows = [row._replace(result=[each, "yes"]) for row, each in zip(rows, results, strict=True)]
        self._targets.update((each.name, each) for each in targets)
        self._steps.append(_Step([each.name for each in targets], reads, replace(table, rows=rows)))
        return columns

    def finished(self, order: Sequence[str]) -> tuple[RuleSet, dict[str, str]]:
        """The rules, with these targets last and without unused steps, and the place of each label's rule."""
        needed, steps = set(order), list[_Step]()
        for step in reversed(self._steps):
            if needed.intersection(step.names):
                needed |= step.reads
                steps.append(step)
        ranks = {name: rank for rank, name in enumerate(order)}
        steps.reverse()
        steps.sort(key=lambda step: ranks.get(step.names[0], -1))
        stated = {row.label for step in steps if step.table for row in step.table.rows}
        free, places = model.free_labels(stated), dict[str, str]()
        deciders = [each for step in steps if step.table for each in self._deciders(step, free, places)]
        deciders.sort(key=lambda each: ranks.get(each.target.name, -1))
        lets = tuple(each for name, each in self._lets.items() if name in needed)
        return RuleSet(tuple(deciders), tuple(self.attributes.values()), lets=lets), places

    def _deciders(self, step: _Step, free: Iterator[str], places: dict[str, str]) -> Iterator[model.Decider]:
        assert step.table
        table, rows, labels = step.table, list(step.table.rows), list[str]()
        is_sum = table.policy == "score"
        has_default = len(rows) > 1 and rows[-1].condition is True
        default = (
            rows.pop() if has_default and (rows[-1].label == OTHERWISE or table.inputs is None) else None
        )
        for row in rows:
            labels.append(next(free) if row.label in ("", OTHERWISE) or row.label in places else row.label)
            places[labels[-1]] = row.place or f"decision {shown(step.names[0])}"
        inputs = [name for name in dict.fromkeys(table.inputs or ()) if name in step.reads]
        headings = () if table.inputs is None else (*inputs, *([POINTS] if is_sum else step.names))
        for place, name in enumerate(step.names):
            target, rules = self._targets[name], []
            for row, label in zip(rows, labels, strict=True):
                line = _line(cast(list[Symbolic], row.result)[place], target)
                condition = None if isinstance(row.condition, bool) else row.condition
                rules.append(
                    model.Rule(
                        label,
                        condition,
                        line.conclusion,
                        because=row.because,
                        amount=line.amount,
                        is_added=is_sum,
                    )
                )
            ending = _line(cast(list[Symbolic], default.result)[place], target) if default else None
            if is_sum and not ending and all(rule.condition for rule in rules):
                ending = _NO_SUM
            shared = tuple(step.names) if len(step.names) > 1 else ()
            stage = model.Stage(table.policy, tuple(rules), targets=shared, headings=headings)
            yield model.Decider(target, (stage,) if rules else (), ending)


def column_name(value: Symbolic) -> str | None:
    if isinstance(value, Figure) and isinstance(value.expression, Name):
        return value.expression.name
    return value.name if isinstance(value, Categorical | Untyped) else None


def _dotted(name: str, key: str) -> str:
    return f"{name}.{key}" if name else key


def _column(name: str, kind: str) -> Symbolic:
    return Figure(Name(name), cast(Kind, kind)) if kind in _FIGURES else Categorical(name, kind)


def _read_by(test: Holds) -> list[str]:
    return [] if isinstance(test, bool) else [name for part in walk(test) for name in columns_of(part)]


def _provide_for(name: str, rows: list[Branch]) -> None:
    """kb stops at a decision that gave nothing, unless a rule asks about that. DMN goes on with null."""
    readers = [place for place, row in enumerate(rows) if name in _read_by(row.condition)]
    conditions = [cast(written.Condition, rows[place].condition) for place in readers]
    if any(
        isinstance(part, IsMissing) and part.attribute == name for each in conditions for part in walk(each)
    ):
        return
    first, known = conditions[0], IsMissing(name, negated=True)
    parts = first.parts if isinstance(first, And) else [first]
    needed = [part.attribute for part in parts if isinstance(part, written.AttributeTest)]
    sides = (side for part in parts for side in written.expressions_of(part))
    is_implied = name in needed or any(Name(name) in sure_sources(side) for side in sides)
    asking = known if is_implied else either(known, IsMissing(name))
    rows[readers[0]] = rows[readers[0]]._replace(condition=both(first, asking))


def _target(name: str, results: list[Symbolic], listed: list[Symbolic], is_list: bool) -> tuple[Target, str]:
    """The target for these results, and its type in FEEL."""
    kind, *others = sorted(set(map(type_of, results)) or {"number"})
    if others:
        raise Untranslatable(f"{shown(name)} is sometimes a {kind} and sometimes a {others[0]}")
    if kind in ("number", "date") and not is_list:
        return Target(name, (), is_date=kind == "date"), kind
    if kind not in _LABELS or None in map(constant, results):
        what = "a list of anything but fixed values" if is_list else f"a {kind or 'value of no known type'}"
        raise Untranslatable(f"kb cannot give {what} as a result")
    values = [*(each for each in listed if type_of(each) == kind), *results]
    classes = ("true", "false") if kind == "boolean" else tuple(dict.fromkeys(map(class_name, values)))
    if not all(map(str.strip, classes)):
        raise Untranslatable("a result is an empty text, which in kb means no decision; write null for that")
    if len(classes) > MAX_CLASSES:
        raise Untranslatable(f"{shown(name)} has {len(classes):,} values, and kb's limit is {MAX_CLASSES:,}")
    return Target(name, classes, labels=_LABELS[kind]), "list" if is_list else kind


def class_name(value: Symbolic) -> str:
    fixed = constant(value)
    if isinstance(fixed, float):
        return print_number(fixed)
    return fixed if isinstance(fixed, str) else str(fixed).lower()


def _line(result: Symbolic, target: Target) -> model.Otherwise:
    if target.classes:
        return model.Otherwise(class_name(result))
    return model.Otherwise("", amount=cast(Figure, result).expression)

"""Reads a DMN model as rules. Each decision becomes a target, and each function is written out where used."""

import math
import re
from collections import ChainMap, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import cast
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from kb.exchange.dmn import EXTENSION
from kb.exchange.dmn.draft import RuleDraft, column_name
from kb.exchange.dmn.feel import FeelReader, Names
from kb.exchange.dmn.values import (
    OTHERWISE,
    Branch,
    Branches,
    Categorical,
    Figure,
    Holds,
    Knowledge,
    Symbolic,
    Untranslatable,
    Untyped,
    both,
    constant,
    either,
    is_short,
    number,
    type_of,
)
from kb.exchange.errors import placed_by_notes
from kb.exchange.formats import Imported, PlacedError
from kb.grammar.conditions import And, Between, Compare, In, IsMissing, Or, Relation
from kb.grammar.expressions import Call, Name
from kb.grammar.messages import KbError, Note
from kb.grammar.model import Attribute, Policy
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.grammar.problems import Problem, RuleError
from kb.wording import all_shown, shown

MAX_BYTES = 64 * 2**20

_MODEL = re.compile(r"\{https?://www\.omg\.org/spec/DMN/\d+/(?:MODEL/?|dmn(?:11)?\.xsd)\}")
_CAMUNDAS_SUBJECT = "{http://camunda.org/schema/1.0/dmn}inputVariable"
_LOGIC = {"literalExpression", "decisionTable", "invocation", "context", "conditional", "functionDefinition"}
_LISTS = {"list", "relation", "for", "every", "some", "filter"}
_NAMED = {"inputData", "decision", "variable", "formalParameter", "itemComponent", "output"}
_NAMED |= {"businessKnowledgeModel"}
_TYPES = {name: name for name in ("string", "boolean", "date", "time")}
_TYPES |= dict.fromkeys(("number", "integer", "int", "long", "double", "decimal"), "number")
_TYPES |= {"date and time": "date", "datetime": "date", "any": "", "": ""}
_POLICIES: dict[str, Policy] = {"UNIQUE": "unique", "FIRST": "first", "ANY": "first", "PRIORITY": "first"}
_POLICIES |= {"RULE ORDER": "all", "OUTPUT ORDER": "all", "COLLECT": "all"}
_POLICIES |= {"SUM": "score", "COUNT": "score", "MIN": "first", "MAX": "first"}


def read_dmn(path: Path) -> Imported:
    """Raises a `RuleError` that names each element which kb cannot say exactly, with the reason."""
    reader = _ModelReader(_document(path))
    targets = reader.read()
    if reader.problems:
        raise PlacedError(reader.problems, "", str(path))
    text = print_rules(*reader.draft.finished(targets))
    try:
        rules = parse_rules(text, str(path))
    except RuleError as error:
        raise PlacedError(placed_by_notes(error.problems, text), text, str(path)) from None
    return Imported(rules, text, tuple(Note(code, f"{path}: {note}") for code, note in reader.notes()))


def _document(path: Path) -> Element:
    """The root of the model, with DMN's own namespace taken off its tags."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise KbError("too-large", f"{path} is larger than {MAX_BYTES // 2**20} MB, the limit for DMN")
        root: Element = fromstring(data.lstrip(), forbid_dtd=True)
    except OSError as error:
        raise KbError("cannot-read", f"cannot read {path}: {error.strerror}") from None
    except DefusedXmlException:
        raise KbError("not-dmn", f"{path} has a DOCTYPE, which kb refuses and DMN does not need") from None
    except (ParseError, ValueError, LookupError) as error:
        raise KbError("not-dmn", f"{path} is not XML that kb can read: {error}") from None
    namespace = root.tag.removesuffix("definitions")
    if not _MODEL.fullmatch(namespace):
        raise KbError("not-dmn", f"{path} is XML, but not a model of DMN 1.1 or later")
    for element in root.iter():
        element.tag = element.tag.removeprefix(namespace)
    return root


def _name(element: Element | None) -> str:
    return "" if element is None else " ".join((element.get("name") or element.get("id", "")).split())


def _text(element: Element | None, child: str = "text") -> str:
    return "" if element is None else element.findtext(child, "").strip()


def _type_name(element: Element | None) -> str:
    return "" if element is None else element.get("typeRef") or _text(element, "typeRef")


class _ModelReader:
    def __init__(self, root: Element) -> None:
        self._root = root
        self.problems: list[Problem] = []
        self.draft = RuleDraft(_name(each) for each in root if each.tag in ("decision", "inputData"))
        self._feel = FeelReader(self.draft, (_name(each) for each in root.iter() if each.tag in _NAMED))
        self._definitions = {_name(each): each for each in root.findall("itemDefinition")}
        self._names: Names = ChainMap()
        self._unenforced: list[str] = []
        self._input_values = defaultdict[str, set[str]](set)
        for each in root.iter("input"):
            self._input_values[_text(each.find("inputExpression"))].add(_text(each.find("inputValues")))

    def notes(self) -> Iterator[tuple[str, str]]:
        if names := [*self._feel.undeclared]:
            yield "dmn-undeclared", f"took {all_shown(names)} as input, though the model does not declare it."
        if names := self._unenforced:
            yield "dmn-allowed", f"kb cannot declare the allowed values of {all_shown(names)}, and takes any."
        if self._feel.compares_letters:
            yield "dmn-letter-case", "kb ignores capitals and spaces in a case's text, where DMN does not."

    def read(self) -> list[str]:
        """Translates the model, and returns the targets of its decisions in their order."""
        root, names = self._root, self._names
        decisions = {each.get("id") or _name(each): each for each in root.findall("decision")}
        for each in root.findall("import"):
            self._refuse(f"import {shown(_name(each))}", "kb reads one file, so copy what is needed into it")
        for each in decisions.values():
            names[_name(each)] = Untyped(_name(each), "is refused too, or is not among its requirements")
        for each in root.findall("businessKnowledgeModel"):
            names[_name(each)] = self._function(each.find("encapsulatedLogic"), _name(each), names)
        for each in root.findall("inputData"):
            try:
                names[_name(each)] = self._input(_name(each), each.find("variable"), ())
            except (Untranslatable, RecursionError) as fault:
                self._refuse(f"input {shown(_name(each))}", fault)
        links = {
            key: [each.get("href", "").rpartition("#")[2] for each in own.iter("requiredDecision")]
            for key, own in decisions.items()
        }
        try:
            order = [key for key in TopologicalSorter(links).static_order() if key in decisions]
        except CycleError as cycle:
            self._refuse(f"decision {shown(_name(decisions[cycle.args[1][0]]))}", "it requires itself")
            return []
        results: dict[str, Symbolic] = {}
        for key in order if not self.problems else ():
            aliases: dict[str, Symbolic] = {}
            for other in filter(results.__contains__, links[key]):
                aliases |= _aliases(decisions[other], results[other])
            try:
                results[key] = names[_name(decisions[key])] = self._decision(
                    decisions[key], ChainMap(names, aliases)
                )
            except (Untranslatable, RecursionError) as fault:
                self._refuse(f"decision {shown(_name(decisions[key]))}", fault)
        public = (results.get(key) for key, each in decisions.items() if not each.get(f"{EXTENSION}internal"))
        targets = [name for each in public for name in _columns(each)]
        if not targets and not self.problems:
            self._refuse("the model", "it has no decision")
        return targets

    def _refuse(self, place: str, fault: object) -> None:
        if isinstance(fault, RecursionError):
            fault = "it is nested too deeply, or a function calls itself"
        self.problems.append(Problem("error", "dmn", f"{place}: {fault}"))

    def _type(self, element: Element | None) -> tuple[list[Element], str | None]:
        """The element and the definitions behind its type, and the plain type they end in, if kb has it."""
        chain, name = [] if element is None else [element], _type_name(element)
        while (found := self._definitions.get(name.rpartition(":")[2])) is not None and found not in chain:
            chain.append(found)
            name = _type_name(found)
        return chain, _TYPES.get(re.split("[:}]", name)[-1].lower())

    def _input(self, name: str, element: Element | None, within: tuple[Element, ...]) -> Symbolic:
        self.draft.expand()
        chain, kind = self._type(element)
        if any(each.get("isCollection") == "true" for each in chain):
            return Untyped(name, "is a list, and kb has no lists")
        if kind is None or (chain and chain[-1] in within):
            return Untyped(name, f"has the type {shown(_type_name(element))}, which kb lacks")
        if fields := chain[-1].findall("itemComponent") if chain else []:
            inside = (*within, chain[-1])
            return {_name(each): self._input(f"{name}.{_name(each)}", each, inside) for each in fields}
        if not kind:
            return Untyped(name)
        column = self.draft.typed(Untyped(name), kind)
        if not self._declare(column, _allowed(chain)):
            self._unenforced.append(name)
        if any(each.get(f"{EXTENSION}required") for each in chain):
            self.draft.attributes[name] = replace(self.draft.attributes[name], required=True)
        return column

    def _declare(self, column: Symbolic, allowed: str) -> bool:
        """Makes an attribute refuse all but the allowed values, if a declaration can say so."""
        name, letters = str(column_name(column)), self._feel.compares_letters
        narrowed = _narrowed(self.draft.attributes[name], self._feel.passes(column, allowed, self._names))
        self.draft.attributes[name] = narrowed or self.draft.attributes[name]
        self._feel.compares_letters = letters
        return narrowed is not None

    def _decision(self, decision: Element, names: Names) -> Symbolic:
        name = self.draft.owner = _name(decision)
        value = self._logic(decision, names)
        value = self.draft.typed(value, self._type(decision.find("variable"))[1] or "")
        self.draft.taken.pop(name, None)
        has_several = isinstance(value, Branches) and len(value.listed) > 1
        prefix = "" if has_several and decision.get(f"{EXTENSION}prefixed") == "false" else name
        is_internal = bool(decision.get(f"{EXTENSION}internal"))
        return value if is_internal and is_short(value) else self.draft.named(value, prefix, is_internal)

    def _logic(self, holder: Element | None, names: Names) -> Symbolic:
        """The value of the expression that an element holds."""
        parts = [] if holder is None else list(holder)
        logic = next((each for each in parts if each.tag in _LOGIC | _LISTS), None)
        if logic is None:
            raise Untranslatable("it has no table or expression")
        match logic.tag:
            case "literalExpression":
                return self._feel.value(self._code(logic), names)
            case "decisionTable":
                return self._table(logic, names)
            case "functionDefinition":
                return self._function(logic, self.draft.owner, names)
            case "conditional":
                return self._feel.choice(
                    *(self._logic(logic.find(part), names) for part in ("if", "then", "else"))
                )
            case "invocation":
                bindings = [each for each in logic.findall("binding") if len(each) > 1]
                keys = [_name(each.find("parameter")) for each in bindings]
                function = " ".join(_text(logic.find("literalExpression")).split())
                return self._feel.call(function, keys, [self._logic(each, names) for each in bindings], names)
            case "context":
                return self._context(logic, names)
        raise Untranslatable(f"it has a boxed `{logic.tag}`, and kb has no lists or loops")

    def _code(self, element: Element | None) -> str:
        """The FEEL in an element. A lone name or number means the same in the other languages."""
        text, language = _text(element), self._root.get("expressionLanguage", "feel")
        language = language if element is None else element.get("expressionLanguage", language)
        if "feel" not in language.lower() and not re.fullmatch(r'[\w.]*|"[\w ]*"', text):
            raise Untranslatable(f"{shown(text)} is written in {shown(language)}, and kb reads only FEEL")
        return text

    def _context(self, context: Element, names: Names) -> Symbolic:
        fields: dict[str, Symbolic] = {}
        for entry in context.findall("contextEntry"):
            value, key = self._logic(entry, names.new_child(dict(fields))), _name(entry.find("variable"))
            if not key:
                return value
            fields[key] = self.draft.named(value, f"{self.draft.owner}: {key}")
        return fields

    def _function(self, logic: Element | None, name: str, names: Names) -> Knowledge:
        parameters = [] if logic is None else logic.findall("formalParameter")

        def body(given: dict[str, Symbolic]) -> Symbolic:
            self.draft.expand()
            if logic is not None and logic.get("kind", "FEEL") != "FEEL":
                raise Untranslatable(f"the function {shown(name)} is not written in FEEL")
            arguments = {
                key: self.draft.named(each, f"{self.draft.owner}: {key}") for key, each in given.items()
            }
            return self._logic(logic, names.new_child(arguments))

        return Knowledge([_name(each) for each in parameters], body)

    def _table(self, table: Element, names: Names) -> Branches:
        hit_policy = table.get("hitPolicy", "UNIQUE")
        outputs, aggregation = table.findall("output"), table.get("aggregation")
        hit_policy = aggregation if hit_policy == "COLLECT" and aggregation else hit_policy
        keys = [_name(each) for each in outputs] if len(outputs) > 1 else [""]
        policy = _POLICIES.get(hit_policy)
        if not policy or len(set(keys)) != len(outputs) or (hit_policy == aggregation and len(keys) > 1):
            raise Untranslatable(f"DMN has no {shown(hit_policy)} table with these {len(outputs)} outputs")
        subjects = [self._subject(each, names) for each in table.findall("input")]
        rows = list(self._rows(table, [each for each, _ in subjects], keys, names))
        allowed = (_text(each.find("outputValues")) or _allowed(self._type(each)[0]) for each in outputs)
        listed = {
            key: [each for each in self._feel.values(text, names) if constant(each) is not None]
            for key, text in zip(keys, allowed, strict=True)
        }
        rows = _in_order(rows, hit_policy, listed)
        defaults = [self._feel.value(self._code(each.find("defaultOutputEntry")), names) for each in outputs]
        if hit_policy == "COUNT":
            rows, defaults = [row._replace(result=number(1)) for row in rows], [defaults[0] or number(0)]
        if has_default := any(each is not None for each in defaults):
            rows.append(Branch(True, _result(keys, defaults), OTHERWISE))
        if policy == "score":
            rows = [row._replace(result=Figure(self._feel.expression(row.result))) for row in rows]
        inputs = tuple(name for each, _ in subjects if (name := column_name(each)))
        found, applies = Branches(rows, policy, inputs, listed), both(*(each for _, each in subjects))
        if applies is not True and (has_default or policy == "score"):
            return Branches([Branch(applies, found)])
        return replace(found, rows=[row._replace(condition=both(row.condition, applies)) for row in rows])

    def _subject(self, column: Element, names: Names) -> tuple[Symbolic, Holds]:
        """What a column tests, and where that is among the values which the table allows."""
        expression = column.find("inputExpression")
        text, allowed = self._code(expression), _text(column.find("inputValues"))
        subject = self._feel.value(text, names)
        subject = subject if is_short(subject) else self.draft.named(subject)
        if kind := self._type(expression)[1]:
            subject = self.draft.typed(subject, kind)
        inside = self._feel.passes(subject, allowed, names)
        name = column_name(subject)
        if inside is True or subject is None:
            return subject, True
        do_tables_agree = len(self._input_values[text]) == 1
        if name in self.draft.attributes and do_tables_agree and self._declare(subject, allowed):
            return subject, True
        known = self.draft.categories(subject.name) if isinstance(subject, Categorical) else ()
        if isinstance(inside, In) and {*inside.values} == {*known}:
            return subject, True
        return subject, either(inside, self.draft.missing(subject))

    def _rows(
        self, table: Element, subjects: list[Symbolic], keys: list[str], names: Names
    ) -> Iterator[Branch]:
        known: list[dict[str, Holds]] = [{} for _ in subjects]
        aliases = [each.get(_CAMUNDAS_SUBJECT, "cellInput") for each in table.findall("input")]
        kinds = [self._type(each)[1] or "" for each in table.findall("output")]
        decision, is_first = f"decision {shown(self.draft.owner)}", table.get("hitPolicy") == "FIRST"
        for place, rule in enumerate(table.findall("rule"), 1):
            try:
                cells, entries = (
                    [self._code(each) for each in rule.findall(tag)] for tag in ("inputEntry", "outputEntry")
                )
                if (len(cells), len(entries)) != (len(subjects), len(keys)):
                    raise Untranslatable("its cells do not match the table's columns")
                for text, subject, alias, own in zip(cells, subjects, aliases, known, strict=True):
                    if text not in own:
                        own[text] = self._feel.passes(subject, text, names.new_child({alias: subject}))
                values = [self._feel.value("" if each == "-" else each, names) for each in entries]
                values = [self.draft.typed(each, kind) for each, kind in zip(values, kinds, strict=True)]
            except Untranslatable as fault:
                raise Untranslatable(f"in rule {place}, {fault}") from None
            remarks = [_text(each) for each in rule.findall("annotationEntry")]
            label = rule.get("label", "")
            because = "; ".join(filter(None, [_text(rule, "description"), *remarks]))
            condition = both(*(own[text] for text, own in zip(cells, known, strict=True)))
            label = "" if label == OTHERWISE and (condition is not True or not is_first) else label
            yield Branch(
                condition, _result(keys, values), label, because or None, f"{decision}, rule {place}"
            )


def _result(keys: list[str], values: list[Symbolic]) -> Symbolic:
    return dict(zip(keys, values, strict=True)) if len(keys) > 1 else values[0]


def _in_order(rows: list[Branch], hit_policy: str, listed: dict[str, list[Symbolic]]) -> list[Branch]:
    """The rows, sorted so that the hit policy comes down to taking them from the top."""
    if hit_policy in ("MIN", "MAX"):
        if not all(type_of(row.result) == "number" and constant(row.result) is not None for row in rows):
            raise Untranslatable("kb finds the least or the greatest result only among fixed numbers")
        return sorted(rows, key=lambda row: cast(float, constant(row.result)), reverse=hit_policy == "MAX")

    def ranks(row: Branch) -> list[int]:
        results = row.result if isinstance(row.result, dict) else {"": row.result}
        if any(values and results.get(key) not in values for key, values in listed.items()):
            raise Untranslatable("a result is not among the output values, which give its priority")
        return [values.index(results[key]) for key, values in listed.items() if values]

    return sorted(rows, key=ranks) if hit_policy in ("PRIORITY", "OUTPUT ORDER") else rows


def _allowed(chain: list[Element]) -> str:
    texts = (_text(each.find(tag)) for each in chain for tag in ("allowedValues", "typeConstraint"))
    return next(filter(None, texts), "")


def _narrowed(attribute: Attribute, test: Holds | None) -> Attribute | None:
    """The declaration that allows just what passes the test, and a blank. None if there is none."""
    own, lowest, highest = Name(attribute.name), attribute.lowest, attribute.highest
    match test:
        case True | IsMissing():
            return attribute
        case Or(parts) if len(others := [each for each in parts if not _is_about_blanks(each)]) == 1:
            return _narrowed(attribute, others[0])
        case And(parts):
            narrowed: Attribute | None = attribute
            for part in parts:
                narrowed = narrowed and _narrowed(narrowed, part)
            return narrowed
        case In(_, values, False) if attribute.kind == "category":
            if {*attribute.categories} in (set(), {*values}):
                return replace(attribute, categories=tuple(map(str, values)), unlisted="refused")
        case Compare(name, "=", str(value)):
            return _narrowed(attribute, In(name, (value,)))
        case Between(name, low, high):
            return _narrowed(attribute, And((Compare(name, ">=", low), Compare(name, "<=", high))))
        case Compare(name, ">" | "<" as order, float(value)) if attribute.kind == "number":
            nearest = math.nextafter(value, math.inf if order == ">" else -math.inf)
            return _narrowed(attribute, Compare(name, ">=" if order == ">" else "<=", nearest))
        case Compare(_, ">=", float(value)):
            return replace(attribute, lowest=value if lowest is None else max(value, lowest))
        case Compare(_, "<=", float(value)):
            return replace(attribute, highest=value if highest is None else min(value, highest))
        case Relation() if test == Relation(own, "=", Call("floor", (own,))):
            return replace(attribute, whole=True)
    return None


def _is_about_blanks(test: Holds) -> bool:
    return all(map(_is_about_blanks, test.parts)) if isinstance(test, And) else isinstance(test, IsMissing)


def _aliases(decision: Element, result: Symbolic) -> dict[str, Symbolic]:
    """The other names of a decision's result. Camunda uses its id, or the names of its outputs."""
    outputs = dict.fromkeys(map(_name, decision.findall("decisionTable/output")), result)
    others = dict.fromkeys((decision.get("id", ""), _name(decision.find("variable"))), result)
    return {**others, **(result if isinstance(result, dict) else outputs)}


def _columns(value: Symbolic) -> list[str]:
    if isinstance(value, dict):
        return [name for each in value.values() for name in _columns(each)]
    return [name] if (name := column_name(value)) else []

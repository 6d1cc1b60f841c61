"""Prints a simplified graph as the statements of one function, and the definitions that those call.

Statements are flat and expressions short, so no rule set is too long or too deep for a parser.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files

from kb.exchange.code import cases
from kb.exchange.code.languages import Language
from kb.exchange.printing import ATOM, CHOICE, COMPARISON, INFIX, NOT, OR, SIGN, Passage, Printed
from kb.exchange.spellings import spell_of
from kb.grammar.graph.composites import COMPARISONS, COMPOSITES, definition
from kb.grammar.graph.nodes import Needs, Node, Operand
from kb.grammar.graph.simplify import SELECTIONS, TRUTHS

_LONGEST_INLINE = 72
_LONGEST_NAME = 32
_LONGEST_SCANNED = 32
"""A longer list of categories is looked up."""
_MOST_VARIABLES = 2_000
"""Later values go in one mapping, since JavaScript keeps a function's variables on a small stack."""
_OVERFLOW = "more"
_PLAIN_TESTS = frozenset({*COMPARISONS, "among"})
"""Such a test of a column is written out in each rule that has it, since a name would say less."""
_RUNNING = {"+": "+", "-": "+", "or": "or", "maximum": "maximum"}
"""The operations that keep a running result in one variable. Those with the same entry can share it."""
_DEFINED = re.compile(r"^(?:export )?(?:def|class|function|const) (\w+)", re.MULTILINE)
_USED = re.compile(r"(?<![.\w])(?:[a-z]\w*(?=\()|[A-Z]\w+|(?<=by\()\w+)")
"""Calls, classes, constants, and the functions that `KnownTexts` groups by."""
_CONSTANTS = {name: value for name, value in vars(cases).items() if name.isupper()}
"""What the runtime's definitions import from the rest of kb."""


class Printer:
    """`lines` gets the statements, `tables` the constants that they name, and `called` the functions."""

    def __init__(self, language: Language, needs: Needs, passages: Mapping[Node, Passage]) -> None:
        self.lines: list[str] = []
        self.tables: list[str] = []
        self.called: set[str] = set()
        self._language, self._needs, self._passages = language, needs, passages
        self._taken = {
            *language.reserved,
            *_runtime(language),
            *COMPOSITES,
            *_CONSTANTS,
            language.case,
            _OVERFLOW,
        }
        self._taken |= {"decide", "scores", "result"}
        self._repeats: Counter[str] = Counter()
        self._codes: dict[Node, Printed] = {}
        self._variables: set[Node] = set()
        self._table_names: dict[object, str] = {}
        self._passage: Passage | None = None
        self._variable_count = 0
        self._continued: dict[Node, Node] = {}
        self._kept: set[Node] = set()
        self._repeated: set[Node] = set()
        self._plan()

    def _plan(self) -> None:
        """Finds the running results, and the values that are read outside their own passage."""
        passages, uses = self._passages, self._needs.uses
        for node in reversed(list(passages)):
            if node not in uses:
                continue
            operands = [each for each in self._needs.operands(node) if isinstance(each, Node)]
            for each in (each for each in operands if passages[each] is not passages[node]):
                is_plain_test = each.operation in _PLAIN_TESTS and all(
                    own.operation == "column" for own in each.operands if isinstance(own, Node)
                )
                (self._repeated if is_plain_test and uses[each] > 1 else self._kept).add(each)
            left = node.operands[0] if node.operands else None
            if isinstance(left, Node) and uses[left] == 1 and left.operation in _RUNNING:
                is_running = _RUNNING.get(node.operation) == _RUNNING[left.operation]
                if is_running or node.operation in ("rounded", "tidy", "tidy_difference"):
                    left.name = left.name or node.name
                    self._continued[left] = node

    def name_column(self, node: Node) -> str:
        self._codes[node] = Printed(self._name(node.name))
        return self._codes[node].text

    def visit(self, node: Node) -> None:
        """Prints the node's statement, if it needs one of its own."""
        language, passage = self._language, self._passages[node]
        if node not in self._needs.uses or node.operation == "column":
            if node.operation == "offer":  # A rule that is folded away still has its comment.
                self._enter(passage)
        elif node.operation == "offer":
            self._enter(passage)
            offered = language.wrapped(
                list(map(self.code, self._needs.operands(node))), depth=1, brackets="()"
            )
            self.lines.append(f"{self.code(node.setting)}.offer{offered}{language.end}")
        elif node.operation in SELECTIONS:
            kind = node.operation.capitalize()
            self._assign(node, language.new + self.call(kind, self._arguments(node)))
        else:
            code = self.expression(node)
            is_short = node in self._repeated or (
                node.operation in ("missing", "not", "result") and not node.name
            )
            is_named = (
                node in self._kept
                or self._needs.uses[node] > 1
                or (node.name and node not in self._continued)
            )
            if (is_named and not is_short) or len(code.text) > _LONGEST_INLINE:
                self._assign(node, code.text)
            else:
                self._codes[node] = code

    def code(self, operand: Operand, binding: int = CHOICE) -> str:
        """The operand's code, in brackets unless it binds at least this tightly."""
        if not isinstance(operand, Node):
            return self._language.literal(operand)
        return self._codes[operand].within(binding)

    def call(self, function: str, *arguments: str) -> str:
        self.called.add(function)
        return f"{function}({', '.join(arguments)})"

    def table(self, hint: str, values: Collection[object], always: bool = False) -> str:
        """A list as it is if it is short, and otherwise the name of a constant that holds it."""
        text = self._language.literal(values)
        if len(text) <= _LONGEST_INLINE // 2 and not always:
            return text
        if text not in self._table_names or always:
            self._table_names[text] = name = self._name(hint, is_constant=True)
            self.tables.append(self._language.table(name, values))
        return self._table_names[text]

    def _arguments(self, node: Node) -> str:
        return ", ".join(map(self.code, self._needs.operands(node)))

    def expression(self, node: Node) -> Printed:
        language, operation, operands, code = self._language, node.operation, node.operands, self.code
        if operation in INFIX:
            binding, (left, right) = INFIX[operation], operands
            # Sums and products keep their brackets, since the order changes how they round.
            after = binding if operation in ("and", "or") else binding + 1
            sign = language.words.get(operation, operation)
            return Printed(f"{code(left, binding)} {sign} {code(right, after)}", binding)
        match operation:
            case "not":
                return Printed(language.words["not"] + code(operands[0], ATOM), NOT)
            case "negative":
                return Printed("-" + code(operands[0], ATOM), SIGN)
            case "choose":
                return Printed(language.choose.format(*(code(each, OR) for each in operands)), CHOICE)
            case "among" if len(node.setting) == 1:
                category = language.text(node.setting[0])
                return Printed(f"{code(operands[0])} {language.words['==']} {category}", COMPARISON)
            case "among" if len(node.setting) > _LONGEST_SCANNED:
                members = self.table(f"{code(operands[0])} group", dict.fromkeys(node.setting, 1))
                return Printed(f"{self.call('slot', code(operands[0]), members)} > 0", COMPARISON)
            case "among":
                categories = self.table(f"{code(operands[0])} group", node.setting)
                return Printed(language.among.format(code(operands[0]), categories), COMPARISON)
            case "result":
                start, place = node.setting
                return Printed(f"{code(start)}.values[{self._needs.places[start].index(place)}]")
            case "zone":
                return Printed(self.call("utcoffset", language.case, language.text(node.setting)))
            case "spelled":
                self.called.add(spell := spell_of(*node.setting).__name__)
                return Printed(self.call(operation, code(operands[0]), spell))
            case "lookup":
                return Printed(self.call(operation, code(operands[0]), self.table("by rule", node.setting)))
            case "search":
                return Printed(self.call(operation, code(operands[0]), self.table("starts", node.setting)))
            case "slot":
                slots = self.table(f"{code(operands[0])} slots", node.setting.names)
                return Printed(self.call(operation, code(operands[0]), slots))
            case "rank":
                columns = ", ".join(self.table("reference", column) for column in node.setting.keys)
                return Printed(self.call(operation, f"[{self._arguments(node)}]", f"[{columns}]"))
        texts = [] if node.setting is None else [language.text(node.setting)]
        return Printed(self.call(language.words.get(operation, operation), self._arguments(node), *texts))

    def _assign(self, node: Node, text: str) -> None:
        language, passage = self._language, self._passages[node]
        self._enter(passage)
        left = first = node.operands[0] if node.operands else None
        # Parts of a running result that had no statement of their own lie between it and its variable.
        while isinstance(first, Node) and first in self._continued and first not in self._variables:
            first = first.operands[0]
        if isinstance(first, Node) and first in self._continued:
            name = self.code(first)
            if node.operation in ("+", "-") and first is left:
                self.lines.append(f"{name} {node.operation}= {self.code(node.operands[1])}{language.end}")
            else:
                self.lines.append(f"{name} = {text}{language.end}")
        elif self._variable_count < _MOST_VARIABLES:
            name = self._name(
                node.name or f"{passage.title} {'holds' if node.operation in TRUTHS else 'part'}"
            )
            self.lines.append(
                (language.variable if node in self._continued else language.constant).format(name, text)
            )
            self._variable_count += 1
        else:
            if self._variable_count == _MOST_VARIABLES:
                self.lines.append(language.constant.format(_OVERFLOW, "{}"))
            name = f"{_OVERFLOW}[{self._variable_count - _MOST_VARIABLES}]"
            self.lines.append(f"{name} = {text}{language.end}")
            self._variable_count += 1
        self._variables.add(node)
        self._codes[node] = Printed(name)

    def _enter(self, passage: Passage) -> None:
        if passage is not self._passage:
            self._passage = passage
            self.lines += ["", *(line for text in passage.lines for line in self._language.commented(text))]

    def _name(self, hint: str, is_constant: bool = False) -> str:
        """An unused identifier that is like the hint."""
        words = re.findall(r"[^\W_]+", hint.upper() if is_constant else hint.lower())
        stem = unicodedata.normalize("NFKC", "_".join(words)[:_LONGEST_NAME])
        if not stem.isidentifier():
            stem = ("VALUE_" if is_constant else "value_") + re.sub(r"\W", "", stem, flags=re.ASCII)
        name = stem
        while name in self._taken:
            self._repeats[stem] += 1
            name = f"{stem}_{self._repeats[stem] + 1}"
        self._taken.add(name)
        return name


def library(language: Language, called: set[str]) -> list[str]:
    """The text of these definitions and of all that they use, with their constants first."""
    definitions = {name: _function(language, name) for name in COMPOSITES} | _runtime(language)
    needed, waiting = set(), list(called)
    while waiting:
        if (name := waiting.pop()) not in needed:
            needed.add(name)
            waiting += _USED.findall(definitions.get(name, ""))
    constants = [
        language.table(name, sorted(value) if isinstance(value, frozenset) else value)
        for name, value in _CONSTANTS.items()
        if name in needed
    ]
    return ["\n".join(constants), *(text for name, text in definitions.items() if name in needed)]


@cache
def _function(language: Language, name: str) -> str:
    """A composite's definition as a function."""
    parameters, graph, _, summary = definition(name)
    passages = dict.fromkeys([*parameters, *graph.nodes], Passage(name))
    printer = Printer(language, Needs(graph, graph.nodes[-1:]), passages)
    names = ", ".join(map(printer.name_column, parameters))
    for node in graph.nodes[:-1]:
        printer.visit(node)
    lines = [*printer.lines, f"return {printer.expression(graph.nodes[-1]).text}{language.end}"]
    body = "\n".join(language.indent + line for line in lines if line)
    summary = language.summary.format(summary) if summary else ""
    return language.function.format(name=name, parameters=names, summary=summary, body=body)


@cache
def _runtime(language: Language) -> dict[str, str]:
    """The definitions that are written by hand: the primitives, and the reader of cases."""
    texts = (files(package).joinpath(name).read_text("utf-8") for package, name in language.sources)
    blocks = (block.strip("\n") for text in texts for block in text.split("\n\n\n"))
    return {found[1]: block for block in blocks if (found := _DEFINED.search(block))}

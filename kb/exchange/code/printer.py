"""Prints a simplified graph as the statements of one function, in either language.

Statements are flat and expressions short, so no rule set is too long or too deep for a parser.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kb.exchange.code.languages import Language
from kb.exchange.code.layout import comment, table, wrapped
from kb.exchange.code.library import library_names
from kb.exchange.outline import Passage
from kb.exchange.simplify import COMPARISONS, SELECTIONS, TRUTHS
from kb.grammar.graph.nodes import Needs, Node, Operand

_LONGEST_INLINE = 72
_LONGEST_NAME = 32
_MOST_VARIABLES = 2_000
"""Later values go in one mapping, since JavaScript keeps a function's variables on a small stack."""
_OVERFLOW = "more"
_CHOICE, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _ATOM = range(9)
"""How tightly each kind of expression binds."""
_INFIX = {
    **dict.fromkeys(COMPARISONS, _COMPARISON),
    **{"or": _OR, "and": _AND, "+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT},
}
_PLAIN_TESTS = frozenset({*COMPARISONS, "among"})
"""Such a test of a column is written out in each rule that has it, since a name would say less."""
_RUNNING = {"+": "+", "-": "+", "or": "or", "maximum": "maximum"}
"""The operations that keep a running result in one variable. Those with the same entry can share it."""


class _Code(NamedTuple):
    text: str
    binding: int = _ATOM


class Printer:
    """`lines` gets the statements, `tables` the constants that they name, and `called` the functions."""

    def __init__(self, language: Language, needs: Needs, sections: Mapping[Node, Passage]) -> None:
        self.lines: list[str] = []
        self.tables: list[str] = []
        self.called: set[str] = set()
        self._language, self._needs, self._sections = language, needs, sections
        self._taken = {*language.reserved, *library_names(language), language.case, _OVERFLOW}
        self._taken |= {"decide", "scores", "result"}
        self._repeats: Counter[str] = Counter()
        self._codes: dict[Node, _Code] = {}
        self._variables: set[Node] = set()
        self._table_names: dict[object, str] = {}
        self._section: Passage | None = None
        self._variable_count = 0
        self._continued: dict[Node, Node] = {}
        self._kept: set[Node] = set()
        self._repeated: set[Node] = set()
        self._plan()

    def _plan(self) -> None:
        """Finds the running results, and the values that are read outside their own section."""
        sections, uses = self._sections, self._needs.uses
        for node in reversed(list(sections)):
            if node not in uses:
                continue
            operands = [each for each in self._operands(node) if isinstance(each, Node)]
            for each in (each for each in operands if sections[each] is not sections[node]):
                is_plain_test = each.operation in _PLAIN_TESTS and all(
                    own.operation == "column" for own in each.operands if isinstance(own, Node)
                )
                (self._repeated if is_plain_test and uses[each] > 1 else self._kept).add(each)
            left = node.operands[0] if node.operands else None
            if isinstance(left, Node) and uses[left] == 1 and left.operation in _RUNNING:
                is_running = _RUNNING.get(node.operation) == _RUNNING[left.operation]
                if is_running or node.operation in ("rounded", "tidy"):
                    left.name = left.name or node.name
                    self._continued[left] = node

    def _operands(self, node: Node) -> Sequence[Operand]:
        if node.operation == "offer":
            return [node.operands[0], *(node.operands[1 + at] for at in self._needs.places[node.setting])]
        if node.operation in SELECTIONS:
            return [node.operands[at] for at in self._needs.places[node]]
        return node.operands

    def name_column(self, node: Node) -> str:
        self._codes[node] = _Code(self._name(node.name))
        return self._codes[node].text

    def visit(self, node: Node) -> None:
        """Prints the node's statement, if it needs one of its own."""
        language, section = self._language, self._sections[node]
        if node not in self._needs.uses or node.operation == "column":
            if node.operation == "offer":  # A rule that is folded away still has its comment.
                self._enter(section)
        elif node.operation == "offer":
            self._enter(section)
            offered = wrapped(language, list(map(self.code, self._operands(node))), depth=1, brackets="()")
            self.lines.append(f"{self.code(node.setting)}.offer{offered}{language.end}")
        elif node.operation in SELECTIONS:
            kind = node.operation.capitalize()
            self._assign(node, language.new + self.call(kind, self._arguments(node)))
        else:
            code = self._expression(node)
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

    def code(self, operand: Operand, binding: int = _CHOICE) -> str:
        """The operand's code, in brackets unless it binds at least this tightly."""
        if not isinstance(operand, Node):
            return self._language.literal(operand)
        text, own = self._codes[operand]
        return text if own >= binding else f"({text})"

    def call(self, function: str, *arguments: str) -> str:
        self.called.add(function)
        return f"{function}({', '.join(arguments)})"

    def table(self, hint: str, values: Sequence[object], always: bool = False) -> str:
        """A list as it is if it is short, and otherwise the name of a constant that holds it."""
        text = self._language.literal(values)
        if len(text) <= _LONGEST_INLINE // 2 and not always:
            return text
        if text not in self._table_names or always:
            self._table_names[text] = name = self._name(hint, is_constant=True)
            self.tables.append(table(self._language, name, values))
        return self._table_names[text]

    def _arguments(self, node: Node) -> str:
        return ", ".join(map(self.code, self._operands(node)))

    def _expression(self, node: Node) -> _Code:
        language, operation, operands, code = self._language, node.operation, node.operands, self.code
        if operation in _INFIX:
            binding, (left, right) = _INFIX[operation], operands
            # Sums and products keep their brackets, since the order changes how they round.
            after = binding if operation in ("and", "or") else binding + 1
            sign = language.words.get(operation, operation)
            return _Code(f"{code(left, binding)} {sign} {code(right, after)}", binding)
        match operation:
            case "not":
                return _Code(language.words["not"] + code(operands[0], _ATOM), _NOT)
            case "negative":
                return _Code("-" + code(operands[0], _ATOM), _SIGN)
            case "choose":
                return _Code(language.choose.format(*(code(each, _OR) for each in operands)), _CHOICE)
            case "among" if len(node.setting) == 1:
                category = language.text(node.setting[0])
                return _Code(f"{code(operands[0])} {language.words['==']} {category}", _COMPARISON)
            case "among":
                categories = self.table(f"{code(operands[0])} group", node.setting)
                return _Code(language.among.format(code(operands[0]), categories), _COMPARISON)
            case "result":
                start, place = node.setting
                return _Code(f"{code(start)}.values[{self._needs.places[start].index(place)}]")
            case "zone":
                return _Code(self.call("utcoffset", language.case, language.text(node.setting)))
            case "spelled":
                self.called.add(spell := node.setting.__name__)
                return _Code(self.call(operation, code(operands[0]), spell))
            case "lookup":
                return _Code(self.call(operation, code(operands[0]), self.table("by rule", node.setting)))
            case "rank":
                columns = ", ".join(self.table("reference", column) for column in node.setting)
                return _Code(self.call(operation, f"[{self._arguments(node)}]", f"[{columns}]"))
        texts = [] if node.setting is None else [language.text(node.setting)]
        return _Code(self.call(operation, self._arguments(node), *texts))

    def _assign(self, node: Node, text: str) -> None:
        language, section = self._language, self._sections[node]
        self._enter(section)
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
                node.name or f"{section.title} {'holds' if node.operation in TRUTHS else 'part'}"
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
        self._codes[node] = _Code(name)

    def _enter(self, section: Passage) -> None:
        if section is not self._section:
            self._section = section
            self.lines += ["", *(line for text in section.lines for line in comment(self._language, text))]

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

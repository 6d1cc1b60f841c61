"""Reads a file's statements kind by kind, so that each comes after those that it may refer to."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from operator import itemgetter
from typing import Any

from kb.grammar import limits, model
from kb.grammar.analysis import Analysis
from kb.grammar.expressions import conditionals
from kb.grammar.graph.order import Cycle, in_order
from kb.grammar.reading import declarations, migration
from kb.grammar.reading.conditions import ConditionReader, read_row
from kb.grammar.reading.declarations import (
    read_amount_target,
    read_attribute,
    read_example,
    read_let,
    words_in,
)
from kb.grammar.reading.expansion import check_expansion, check_gaps, check_order, report_cycle
from kb.grammar.reading.expressions import read_expression
from kb.grammar.reading.scope import Scope
from kb.grammar.reading.stages import StageReader
from kb.grammar.reading.tables import TableReader
from kb.grammar.syntax.mistakes import Errors, Mistake, TooManyErrors, shortened
from kb.grammar.syntax.statements import SourceStatement, is_table_row, split_statements
from kb.grammar.syntax.tokens import leading_words
from kb.grammar.syntax.trees import Tree, parse_statement
from kb.grammar.words import quote

# The readers, in the order that they run. Each key is a name in the grammar, and starts with the keyword.
_DECLARATIONS: dict[str, Callable[[Scope, Tree], object]] = {
    "target": declarations.read_target,
    "target_amount": read_amount_target,
    "attribute": read_attribute,
    "let": read_let,
    "cost": declarations.read_cost,
    "term": declarations.read_term,
    "concept": declarations.read_concept,
    "similarity": declarations.read_similarity,
    "distance": declarations.read_distance,
    "scale_cuts": declarations.read_scale_cuts,
    "scale_groups": declarations.read_scale_groups,
    "reduct": declarations.read_reduct,
    "reference": declarations.read_reference,
    "example": read_example,
}
_READING_ORDER = tuple(dict.fromkeys(name.partition("_")[0] for name in _DECLARATIONS))
_AT_MOST_ONE = ("similarity", "distance", "reduct", "reference")
_KEYWORDS = frozenset({*_READING_ORDER, "kb", "define"})


class FileReader:
    """Reads one file."""

    def __init__(self, with_places: bool) -> None:
        self._errors = Errors()
        self._statements: list[SourceStatement] = []
        self._scope = Scope(self._errors, with_places)
        self._conditions = ConditionReader(self._scope)
        self._stages = StageReader(self._scope, self._conditions)
        self._by_keyword: defaultdict[str, list[SourceStatement]] = defaultdict(list)

    def analyse(self, text: str) -> Analysis:
        rules, scope = model.RuleSet(), self._scope
        with suppress(TooManyErrors):
            rules = self._read(text)
        mentions, tests = sorted(scope.mentions.values()), sorted(scope.tests, key=itemgetter(0))
        analysis = Analysis(rules, (), tuple(mentions), tuple(tests), self._statements)
        return analysis.with_problems(self._errors.problems)

    def _read(self, text: str) -> model.RuleSet:
        if len(text) > limits.MAX_FILE_BYTES or max(map(text.count, "\r\n")) > limits.MAX_LINES:
            size = f"{limits.MAX_LINES:,} lines and {limits.MAX_FILE_BYTES // 2**20} MB"
            self._errors.add("limit", model.Layout(), f"a rule file is limited to {size}", "use fewer rules")
            return model.RuleSet()
        file = split_statements(text)
        self._statements = file.statements
        for statement in file.statements:
            keyword = "row" if statement.code.lstrip()[0] in "(（" else statement.keyword
            group = keyword if keyword in _KEYWORDS or keyword == "row" else "rule"
            self._by_keyword[group].append(statement)
        versions = self._read_all("kb", lambda tree: self._version(tree, file.statements[0]))
        if any(problem.code == "version" for problem in self._errors.problems) or not self._within_limits():
            return model.RuleSet()
        is_old, opening = versions == [1], file.statements[0].layout if versions else model.Layout()
        for statement in self._by_keyword["attribute"] + self._by_keyword["target"] if versions else ():
            migration.quote_new_keywords(statement, versions[0])
        rules = self._read_statements()
        rules = replace(
            rules, opening=replace(opening, above=file.heading + opening.above), closing=file.closing
        )
        if self._conditions.needs_expanding:
            check_expansion(rules, self._errors)
        self._check_whole(rules)
        return migration.upgraded(rules) if is_old else rules

    def _read_statements(self) -> model.RuleSet:
        declared = {}
        for keyword in _READING_ORDER:
            if keyword == "let":
                self._prepare_lets()
            declared[keyword] = self._read_all(keyword, self._declaration)
        single = {keyword: declared[keyword][0] for keyword in _AT_MOST_ONE if declared[keyword]}
        if self._by_keyword["row"] or "reference" in single:
            single["reference"] = self._with_rows(single.get("reference"))
        names = (leading_words(statement.code)[1:] for statement in self._by_keyword["define"])
        self._scope.names["define",] = {name[0]: model.Layout() for name in names if name}
        scope = self._scope
        if shown := [name for name, each in scope.targets.items() if not each.internal]:
            scope.targets[shown[-1]] = scope.targets.pop(shown[-1])  # The main target goes last.
        scope.rules = model.RuleSet(
            tuple(map(model.Decider, scope.targets.values())),
            attributes=tuple(declared["attribute"]),
            lets=tuple(declared["let"]),
        )
        scope.read_condition = self._conditions.in_definition
        definitions = self._read_all("define", self._definition)
        scope.rules, scope.read_condition = (
            replace(scope.rules, definitions=tuple(definitions)),
            self._conditions,
        )
        lets = list(map(self._with_conditions, declared["let"]))
        self._read_stages()
        self._require_target()
        deciders = [
            replace(each, costs=tuple(cost for name, cost in declared["cost"] if name == each.target.name))
            for each in self._stages.finish()
        ]
        return model.RuleSet(
            tuple(deciders),
            lets=tuple(sorted(lets, key=lambda let: let.layout.line)),
            examples=tuple(declared["example"]),
            attributes=tuple(declared["attribute"]),
            definitions=tuple(definitions),
            terms=tuple(declared["term"]),
            concepts=tuple(declared["concept"]),
            scales=tuple(declared["scale"]),
            **single,
        )

    def _prepare_lets(self) -> None:
        """Lets the targets be used as columns, and puts each `let` after those that it uses."""
        scope, statements = self._scope, self._by_keyword["let"]
        if len(self._by_keyword["target"]) > 1:
            scope.attributes |= {name: target.as_attribute() for name, target in scope.targets.items()}
        else:
            scope.target = next(iter(scope.targets.values()), None)
        uses: dict[str, list[str]] = {}
        for statement in statements:
            with suppress(Mistake):  # It is reported when the statement is read.
                name, formula, *_ = parse_statement(statement.code).children
                uses[name.text] = list(words_in(formula))
        names = {id(each): "".join(leading_words(each.code)[1:]) for each in statements}
        try:
            place = {name: index for index, name in enumerate(in_order(uses))}
            statements.sort(key=lambda each: place.get(names[id(each)], -1))
        except Cycle as cycle:
            first = next(each for each in statements if names[id(each)] == cycle.names[0])
            report_cycle(cycle.names, first.layout, self._errors)
            scope.broken.update(("let", name) for name in uses)

    def _with_conditions(self, let: model.Attribute) -> model.Attribute:
        """Reads a `let` again if it has an `if`, now that all that a condition may use is known."""
        scope = self._scope
        if not let.formula or not any(conditionals(let.formula)):
            return let
        scope.statement = next(each for each in self._by_keyword["let"] if each.layout is let.layout)
        typed = scope.attempt(read_expression, scope, parse_statement(scope.statement.code).children[1])
        return replace(let, formula=typed.expression) if typed else let

    def _read_stages(self) -> None:
        scope, tables = self._scope, TableReader(self._scope, self._conditions, self._stages)
        for scope.statement in self._by_keyword["rule"]:
            if is_table_row(scope.statement.code):
                scope.attempt(tables.read_row)
                continue
            if scope.statement.keyword == "decide":
                self._stages.open_stage()
            scope.attempt(self._stages.read)

    def _read_all(self, keyword: str, read: Callable[[Tree], Any]) -> list[Any]:
        scope, results = self._scope, []
        for scope.statement in self._by_keyword[keyword]:
            result = scope.attempt(lambda: read(parse_statement(scope.statement.code)))
            if result is not None:
                results.append(result)
            elif keyword in _KEYWORDS:
                name = "" if keyword in _AT_MOST_ONE else "".join(leading_words(scope.statement.code)[1:])
                scope.broken.add((keyword, name))
        return results

    def _version(self, tree: Tree, first: SourceStatement) -> int:
        (version,) = tree.children
        if version.text.isdecimal() and float(version.text) > model.LANGUAGE_VERSION:
            message = (
                f"this file was written by a newer kb, in version {shortened(version.text)} of the language"
            )
            raise Mistake("version", version.start, message, "upgrade kb")
        if version.text not in ("1", "2", "3"):
            raise Mistake("syntax", version.start, "this is no version of the language", "write `kb 3`")
        if self._scope.statement is not first:
            raise Mistake(
                "order", version.start, f"`kb {version.text}` must come first", "move it up, or remove it"
            )
        return int(version.text)

    def _within_limits(self) -> bool:
        most = {
            "target": limits.MAX_TARGETS,
            "attribute": limits.MAX_ATTRIBUTES,
            "let": limits.MAX_LETS,
            "example": limits.MAX_EXAMPLES,
            "rule": limits.MAX_RULES,
        }
        for keyword, limit in most.items():
            statements = self._by_keyword[keyword]
            if len(statements) > limit:
                statements = [
                    each for each in statements if each.keyword not in ("decide", "choose", "otherwise")
                ]
            if len(statements) > limit:
                message = f"the file has {len(statements):,} {keyword}s; the limit is {limit:,}"
                self._errors.add("limit", statements[limit].layout, message, f"use fewer {keyword}s")
                return False
        return True

    def _declaration(self, tree: Tree) -> object:
        statement = self._scope.statement
        first = self._by_keyword[statement.keyword][0]
        if statement.keyword in _AT_MOST_ONE and statement is not first:
            message = f"there is already a `{statement.keyword}` on line {first.layout.line}"
            raise self._scope.mistake("duplicate", message, "remove one of the two")
        return _DECLARATIONS[tree.data](self._scope, tree)

    def _definition(self, tree: Tree) -> model.Definition:
        name, condition = tree.children
        self._conditions.needs_expanding = True
        self._scope.declare(("definition",), name, "the definition")
        return model.Definition(name.text, self._conditions(condition), layout=self._scope.layout)

    def _with_rows(self, reference: model.Reference | None) -> model.Reference | None:
        scope = self._scope
        attributes = [scope.attributes[name] for name in reference.attributes] if reference else []

        def read(tree: Tree) -> model.ReferenceRow:
            if reference is None:
                scope.skip_if_broken("reference")
            if reference is None or scope.layout.line < reference.layout.line:
                fix = (
                    "put rows below `reference a, b:`; to continue a rule, start the line with `and` or `or`"
                )
                raise Mistake("order", tree.children[0].start, "this row belongs to no `reference`", fix)
            return model.ReferenceRow(read_row(scope, tree.children[0], attributes), layout=scope.layout)

        if reference and not self._by_keyword["row"]:
            self._errors.add(
                "reference", reference.layout, "`reference` has no rows", "add rows such as `(1, 2)`"
            )
        rows = tuple(self._read_all("row", read))
        return reference and replace(reference, rows=rows)

    def _require_target(self) -> None:
        if self._by_keyword["target"] or not self._by_keyword["rule"]:
            return
        classes = self._stages.named_classes
        if classes or not self._errors.problems:
            place = next(iter(classes.values()), self._by_keyword["rule"][0].layout)
            line = f"target NAME: {', '.join(map(quote, list(classes)[:20] or 'AB'))}"
            fix = f"add the line `{line}`, where NAME is the column to decide"
            self._errors.add("undeclared", place, "no `target` line lists the classes", fix)

    def _check_whole(self, rules: model.RuleSet) -> None:
        """Checks the decisions' order and the gaps, but only if every definition and term is sound."""
        is_unsound = any(problem.code in ("cycle", "limit") for problem in self._errors.problems)
        if not is_unsound and not self._scope.broken:
            check_order(rules, self._errors)
            check_gaps(rules, self._errors)

"""Rules as a PMML 4.4 document that decides each row as the engine does.

Derived fields do the work, since PMML's own scorecards and rule sets have no soft tests, stages or costs.
The model at the end only turns their result into the target field.
"""

from collections.abc import Callable, Iterator, Sequence
from xml.etree.ElementTree import Element

from kb.exchange.errors import NotExportable, require_target
from kb.exchange.pmml.elements import (
    Constant,
    Fields,
    apply,
    document_text,
    element,
    mapped,
    spelled,
    typed,
    where_known,
)
from kb.exchange.pmml.expressions import FieldPrinter, definitions
from kb.exchange.pmml.inputs import data_field
from kb.exchange.printing import outline, require_few_rules
from kb.grammar.graph.decisions import lower_rules
from kb.grammar.graph.nodes import Needs, Operand
from kb.grammar.graph.simplify import Simplified
from kb.grammar.graph.stages import OTHERWISE, REFUSED
from kb.grammar.model import RuleSet, Target
from kb.record import OTHERWISE_LABEL, REFUSED_LABEL, column_name
from kb.wording import shown

_NAMESPACES = {
    "xmlns": "http://www.dmg.org/PMML-4_4",
    "xmlns:data": "http://jpmml.org/jpmml-model/InlineTable",
}
_TYPES = {bool: "boolean", int: "integer", float: "double", str: "string"}
_LARGEST_INTEGER = 2**31 - 1


def to_pmml(rules: RuleSet, labels_of: Callable[[Target], Sequence[Constant]]) -> str:
    """`labels_of` gives a target's classes as the values that a decision has."""
    _require_exportable(rules)
    return _Document(rules, labels_of).text()


def _require_exportable(rules: RuleSet) -> None:
    target = require_target(rules, "PMML")
    require_few_rules(rules, "PMML", "Look a long table up before the model runs")
    for stage in (stage for each in rules.deciders for stage in each.stages):
        if stage.traits.lists_classes:
            why = f"`decide by {stage.policy}` gives several classes, and a PMML model predicts one"
            raise NotExportable("PMML", why)
    for each in (*rules.other_results, rules.main):
        if each.target.is_date:
            why = f"{shown(each.target.name)} is a date, and PMML cannot turn a count of days into one"
            raise NotExportable("PMML", f"{why}. Give `days from` another date to it, or export another form")
    if "" in (target.name, *(each.name for each in rules.used_attributes)):
        raise NotExportable("PMML", "a column has an empty name, which no PMML field may have")


class _Document:
    def __init__(self, rules: RuleSet, labels_of: Callable[[Target], Sequence[Constant]]) -> None:
        assert rules.target
        self._rules, self._target, self._labels_of = rules, rules.target, labels_of
        self._lowered = lowered = lower_rules(rules, lookups=False)
        columns = [lowered.graph.column(each) for each in rules.used_attributes]
        main, passages = lowered.main, outline(rules, lowered, lookups=False)
        self._simple = simple = Simplified([*columns, *lowered.graph.nodes], has_zones=False)
        self._figures: dict[str, Operand] = {"confidence": main.confidence}
        self._figures |= {
            f"probability({name})": own for name, own in zip(rules.classes, main.scores, strict=True)
        }
        self._figures |= {"points": main.points} if main.points else {}
        given = {each.target.name for each in (*rules.other_results, rules.main)}
        self._results = {
            name: each.decision if each.amount is None else each.amount
            for name, each in lowered.outcomes.items()
            if name in given
        }
        self._fields = Fields([rules.target.name, *(each.name for each in rules.used_attributes)])
        own = ["decision", "rule", *self._figures]
        self._others = {column_name(each.target.name, own): each.target for each in rules.other_results}
        self._names = {name: self._fields.claim(name) for name in (*own, *self._others)}
        self._columns = list(map(simple.of, columns))
        results = map(simple.of, (main.rule, *self._figures.values(), *self._results.values()))
        needs = Needs(simple.graph, [*self._columns, *results])
        origins = {node: passages[origin] for node, origin in simple.origins.items()}
        self._printer = FieldPrinter(needs, origins, self._fields, rules.used_attributes)
        for node in simple.graph.nodes:
            self._printer.visit(node)

    def text(self) -> str:
        (kind, labels), used = self._labels(self._target), self._rules.used_attributes
        classes = (element("Value", value=spelled(each)) for each in labels)
        target = element("DataField", *classes, name=self._target.name, **typed(kind))
        if labels:
            target.set("optype", "categorical")
        model, derived = self._model(), self._fields.derived
        header = element("Header", element("Application", name="kb"), description="Rules exported by kb")
        document = element(
            "PMML",
            header,
            element("DataDictionary", target, *map(data_field, used)),
            element("TransformationDictionary", *definitions(derived), *derived),
            model,
            **_NAMESPACES,
            version="4.4",
        )
        return document_text(document)

    def _model(self) -> Element:
        target = self._target
        inputs = (element("MiningField", name=each.name) for each in self._rules.used_attributes)
        schema = element(
            "MiningSchema", element("MiningField", name=target.name, usageType="target"), *inputs
        )
        output = element("Output", *self._outputs())
        result = self._field(self._results[target.name]).attrib["field"]
        if target.kind == "amount":
            table = element(
                "RegressionTable", element("NumericPredictor", name=result, coefficient="1"), intercept="0"
            )
            return element("RegressionModel", schema, output, table, functionName="regression")
        leaves = (
            element(
                "Node",
                element("SimplePredicate", field=result, operator="equal", value=str(place)),
                score=spelled(own),
            )
            for place, own in enumerate(self._labels(target)[1])
        )
        root = element("Node", element("True"), *leaves)
        return element("TreeModel", schema, output, root, functionName="classification")

    def _outputs(self) -> Iterator[Element]:
        rules = {REFUSED: REFUSED_LABEL, OTHERWISE: OTHERWISE_LABEL}
        rules |= enumerate(each.label for each in self._rules.rules)
        figures = {name: (self._field(own), "double") for name, own in self._figures.items()}
        values = {
            "decision": self._decision(self._target),
            "confidence": figures["confidence"],
            "rule": (
                self._after_inputs(mapped(self._field(self._lowered.main.rule), rules, "string")),
                "string",
            ),
            **{name: self._decision(target) for name, target in self._others.items()},
            **figures,
        }
        for name, (value, kind) in values.items():
            # PMML4S takes no table inside an output.
            source = value if value.tag == "FieldRef" else self._fields.define(f"{name} result", value, kind)
            yield element(
                "OutputField", source, name=self._names[name], **typed(kind), feature="transformedValue"
            )

    def _after_inputs(self, value: Element) -> Element:
        """An engine may skip the fields that a row does not need, but a bad cell in any must fail the row."""
        inputs = map(self._printer.named, self._columns)
        return where_known(apply("concat", "inputs:", *inputs), value) if self._columns else value

    def _decision(self, target: Target) -> tuple[Element, str]:
        result, (kind, labels) = self._field(self._results[target.name]), self._labels(target)
        return mapped(result, dict(enumerate(labels)), kind) if labels else result, kind

    def _labels(self, target: Target) -> tuple[str, Sequence[Constant]]:
        """The type of a target's field, and its classes. Whole numbers too large for PMML stay text."""
        labels = self._labels_of(target)
        if any(isinstance(each, int) and abs(each) > _LARGEST_INTEGER for each in labels):
            labels = target.classes
        return _TYPES[type(labels[0])] if labels else "double", labels

    def _field(self, operand: Operand) -> Element:
        return self._printer.named(self._simple.of(operand))

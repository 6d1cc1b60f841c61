"""Says in words what a single test found in each row: `duration is 27 (above 24)`.

Texts are arrays of Python strings, and each distinct value is spelled only once.
"""

from typing import cast

from kb.engine.engine import Matches
from kb.engine.table import Array
from kb.explain.evidence import Check, Single
from kb.explain.results import spelled_value
from kb.explain.values import Values, repeated, spell, texts
from kb.grammar import conditions as written
from kb.grammar.expressions import Constant, Expression, Name
from kb.grammar.model import DECIMALS
from kb.grammar.phrases import CONDITIONAL, print_expression, print_softness
from kb.grammar.printer import print_condition, print_value
from kb.grammar.words import print_number, print_string
from kb.wording import percent

_ORDERS = {
    ">": ("above", "not above"),
    ">=": ("at least", "below"),
    "<": ("below", "not below"),
    "<=": ("at most", "above"),
}
_DATE_ORDERS = {
    ">": ("after", "not after"),
    ">=": ("on or after", "before"),
    "<": ("before", "not before"),
    "<=": ("on or before", "after"),
}
_TEXT_ORDERS = {
    ">": ("after", "not after"),
    ">=": ("not before", "before"),
    "<": ("before", "not before"),
    "<=": ("not after", "after"),
}
_PARTICIPLES = {"starts with": "starting with", "ends with": "ending with", "contains": "containing"}
_MEASURE_DECIMALS = 4


class TestSentences:
    """Words what single tests found in the rows of one table."""

    def __init__(self, values: Values, matches: Matches) -> None:
        self._rules, self._values, self._matches = values.rules, values, matches
        self._table, self._spelled = values.table, values.spelled
        self._openings: dict[str, Array] = {}

    def sentences(self, check: Check, rows: Array, is_graded: bool) -> Array:
        """A sentence for each of the rows. `is_graded` says whether the stage uses degrees."""
        test = check.test
        if isinstance(test, written.Relation | written.Chain):
            return self._compared(check, rows, is_graded)
        if isinstance(test, written.Near | written.Rank | written.AtLeast):
            measures = self._matches.measures[check.plain, rows]
            return self._measured(test, measures, self._verdicts(check, rows, is_graded), rows)
        verdicts = self._verdicts(check, rows, is_graded)
        blank = ~self._table[test.attribute].known()[rows]
        verdicts[blank] = self._stand_in(check, rows[blank]) if is_graded else ""
        if (name := test.attribute) not in self._openings:
            self._openings[name] = f"{self._values.title(name)} is " + self._spelled(name)
        sentences: Array = self._openings[name][rows] + verdicts
        return sentences

    def _compared(self, check: Check, rows: Array, is_graded: bool) -> Array:
        """`debt is 50 (above 0.4 * income, which is 40) [from income 100]`. A chain names a failing end."""
        values = self._values
        ends = [(end, cast(written.Relation, end.test)) for end in check.ends or [check]]
        subject, holds = ends[0][1].left, self._matches.holds[check.plain, rows]
        shown, *others = values.compared(subject, [end.right for _, end in ends], rows)
        verdicts = repeated("", len(rows))
        for (end, relation), other in zip(ends, others, strict=True):
            said = self._end_verdicts(end, relation, other, rows, is_graded)
            is_named = holds | ~self._matches.holds[end.plain, rows]
            verdicts[is_named] += " and " + said[is_named]
        verdicts = texts([f" ({each.removeprefix(' and ')})" for each in verdicts])
        blank = ~values.known(subject)[rows]
        verdicts[blank] = self._stand_in(check, rows[blank]) if is_graded else ""
        inputs = values.inputs(written.expressions_of(check.test), rows, " [from {}]")
        title = values.title(subject.name) if isinstance(subject, Name) else _phrase(subject)
        sentences: Array = f"{title} is " + shown + verdicts + inputs
        return sentences

    def _end_verdicts(
        self, check: Check, relation: written.Relation, other: Array, rows: Array, is_graded: bool
    ) -> Array:
        said = self._verdicts(check, rows, is_graded, "{}")
        if isinstance(relation.right, Constant):
            return said
        said[~self._values.known(relation.right)[rows]] = f"not comparable with {_phrase(relation.right)}"
        verdicts: Array = said + ", which is " + other
        return verdicts

    def _stand_in(self, check: Check, rows: Array) -> str:
        """What typical values make of the test in these rows, which all lack its attribute."""
        test = check.test
        usually = any(self._rules.attribute_by_name[name].usually for name in written.with_stand_ins(test))
        if not (usually and len(rows)) or isinstance(test, written.IsMissing):
            return ""
        met, unmet = self._wording(test)
        wanted = (
            (met or unmet.removeprefix("not "))
            if check.wanted == check.plain
            else (unmet or met.removeprefix("not "))
        )
        share = percent(round(self._matches.degrees[check.wanted, rows[0]], DECIMALS), 0)
        return f" (typical values stand in, and count {share} as {wanted})"

    def _measured(
        self,
        test: written.Near | written.Rank | written.AtLeast,
        measures: Array,
        verdicts: Array,
        rows: Array,
    ) -> Array:
        figures = spell(measures.round(_MEASURE_DECIMALS), print_number)
        sentences: Array
        if isinstance(test, written.AtLeast):
            sentences = figures + f" of {len(test.parts)} tests hold ({test.needed} needed)"
            return sentences
        if isinstance(test, written.Near):
            subject: str = test.measure
            sources = [(name, f" against {self._value(name, at)}") for name, at in test.centre]
        else:
            subject = print_condition(test, self._rules)
            sources = [(each.name, "") for each in self._rules.attributes_in([test])]
        columns = [f"{name} " + self._spelled(name)[rows] + beside for name, beside in sources]
        values = texts([", ".join(row) for row in zip(*columns, strict=True)])
        sentences = f"{subject} is " + figures + verdicts + " [" + values + "]"
        return sentences

    def _verdicts(self, check: Check, rows: Array, is_graded: bool, form: str = " ({})") -> Array:
        """What follows the value, by default in brackets. A degree is that of what the rule asks for."""
        met, unmet = self._wording(check.test)
        holds = self._matches.holds[check.plain, rows]
        verdicts: Array = texts([unmet and form.format(unmet), met and form.format(met)])[holds * 1]
        wanted = met if check.wanted == check.plain else unmet
        degrees = self._matches.degrees[check.wanted, rows].round(DECIMALS)
        partly = (degrees > 0) & (degrees < 1)
        if is_graded and wanted and partly.any():
            shares = degrees[partly].round(2).clip(0.01, 0.99)
            verdicts[partly] = spell(
                shares, lambda share: form.format(f"counts {percent(share, 0)} as {wanted}")
            )
        return verdicts

    def _wording(self, test: Single) -> tuple[str, str]:
        """The words for where the test holds and where it does not, or none if the value says it all."""
        match test:
            case written.Compare(name, "=" | "!=" as operator, value):
                other = f"not {self._value(name, value)}"
                return ("", other) if operator == "=" else (other, "")
            case written.Compare(name, operator, value):
                attribute = self._rules.attribute_by_name[name]
                if attribute.kind == "category" and not attribute.categories:
                    met, unmet = _TEXT_ORDERS[operator]
                    return f"{met} {value}", f"{unmet} {value}"
                met, unmet = (_DATE_ORDERS if attribute.kind in ("date", "time") else _ORDERS)[operator]
                bound = self._value(name, value) + print_softness(test, attribute)
                unmet = f"not {met}" if isinstance(value, str) else unmet
                return f"{met} {bound}", f"{unmet} {bound}"
            case written.Near(_, _, operator, value, width):
                met, unmet = (f"{word} {print_number(value)}{_softness(width)}" for word in _ORDERS[operator])
                return met, unmet
            case written.Between(name, low, high, low_width, high_width):
                start = self._value(name, low) + _softness(low_width)
                met = f"between {start} and {self._value(name, high)}{_softness(high_width)}"
            case written.In(name, values, negated):
                listed = ", ".join(self._value(name, value) for value in values)
                among, outside = f"one of {listed}", f"none of {listed}"
                return (outside, among) if negated else (among, outside)
            case written.Relation():
                return self._relation_wording(test)
            case written.Chain(first, _, _, last):
                met = f"between {_phrase(first)} and {_phrase(last)}"
            case written.HasText(_, place, text):
                met = f"{_PARTICIPLES[place]} {print_string(text)}"
            case written.IsWord(_, word):
                met = word
            case written.IsMissing(_, negated):
                return ("not missing", "") if negated else ("", "not missing")
            case _:
                return "", ""
        return met, f"not {met}"

    def _relation_wording(self, test: written.Relation) -> tuple[str, str]:
        kind = self._values.kind(test.left)
        softness = (
            _softness(test.width) if test.fully is None else f" fully at {spelled_value(test.fully, kind)}"
        )
        other = _phrase(test.right) + softness
        if test.operator in ("=", "!="):
            same, differing = f"equal to {other}", f"not equal to {other}"
            return (same, differing) if test.operator == "=" else (differing, same)
        met, unmet = (_DATE_ORDERS if kind in ("date", "time") else _ORDERS)[test.operator]
        return f"{met} {other}", f"not {met} {other}" if kind == "category" else f"{unmet} {other}"

    def _value(self, name: str, value: written.Value) -> str:
        return value if isinstance(value, str) else print_value(value, self._rules.attribute_by_name[name])


def _phrase(expression: Expression) -> str:
    """The expression as written, but a lone name without quotes, as in any other sentence."""
    return expression.name if isinstance(expression, Name) else print_expression(expression, CONDITIONAL)


def _softness(width: float) -> str:
    return f" ± {print_number(width)}" if width else ""

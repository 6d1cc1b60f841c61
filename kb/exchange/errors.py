"""The errors that formats share: an export that cannot decide as kb does, and the places of an import's."""

import re
from collections.abc import Sequence
from dataclasses import replace

from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet, Target
from kb.grammar.problems import Problem
from kb.grammar.syntax.statements import notes_by_statement

NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
"""The characters that XML cannot hold or does not keep, so that no format that is XML can have them."""


class NotExportable(KbError):
    def __init__(self, form: str, cause: str) -> None:
        super().__init__(
            "not-exportable", f"cannot export to {form} exactly: {cause}. `kb infer` runs any rules."
        )


def require_target(rules: RuleSet, form: str) -> Target:
    if rules.target is None:
        raise NotExportable(form, "the rules have no `target` line, so they decide nothing")
    return rules.target


def placed_by_notes(problems: Sequence[Problem], text: str) -> list[Problem]:
    """Problems in the text of an imported file, such as a failing example, with the places that it notes."""
    places = notes_by_statement(text)
    return [
        replace(each, message=f"{places[each.line]}: {each.message}") if each.line in places else each
        for each in problems
    ]

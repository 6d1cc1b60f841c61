"""The error of every export that cannot decide exactly as kb does, and the causes that exports share."""

import re

from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet, Target

NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
"""The characters that XML cannot hold or does not keep, so that neither PMML nor a workbook can have them."""


class NotExportable(KbError):
    def __init__(self, form: str, cause: str) -> None:
        super().__init__(
            "not-exportable", f"cannot export to {form} exactly: {cause}. `kb infer` runs any rules."
        )


def require_target(rules: RuleSet, form: str) -> Target:
    if rules.target is None:
        raise NotExportable(form, "the rules have no `target` line, so they decide nothing")
    return rules.target

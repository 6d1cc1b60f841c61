"""What to colour in rule text. The workbench runs this pattern too, so it must also be valid JavaScript."""

import re

from kb.grammar.expressions import FUNCTIONS, PARTS, SPANS

RULE_STYLES = re.compile(
    r'(?P<text>"(?:[^"\\\n]|\\.)*")|(?P<comment>#.*)|(?P<label>^(?!example:)\s*(?:keep )?[^\s:"#]+(?=: ))'
    r"|(?<![\w.-])(?:(?P<number>[-+]?\d[\d.e-]*)"
    r"|(?P<keyword>if|then|else|and|or|not|in|is|between|always|otherwise|choose|because|confidence|at least"
    r"|at most|define|fully at|gives(?: nothing| refused)?|starts with|ends with|contains|chance of"
    r"|cost of missing|odds of|double every|^(?:let|example|target|attribute|term)"
    r"|^decide(?: by)?|by(?= \w+(?: a[sr]|  #|$))"
    rf"|(?:{'|'.join(FUNCTIONS)})(?=\()|(?:{'|'.join(SPANS)}) from|(?:{'|'.join(PARTS)}) of))(?![\w.-])",
    re.MULTILINE,
)

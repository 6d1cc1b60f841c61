"""Learn rules from a table, edit them as text, and run them at compiled speed."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

# In a checkout, `engine`, `grammar` and `learners` here are links to the folders beside this one.
# Where git cannot make links, Python is shown the folders themselves.
if not Path(__file__).with_name("engine").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

# Names load on first use, so that a command imports only what it needs.
_HOMES = {
    "KbError": "kb.grammar.messages:KbError",
    "KnowledgeBase": "kb.base:KnowledgeBase",
    "Monitor": "kb.learners.method:Monitor",
    "ReadOptions": "kb.tables.options:ReadOptions",
    "RuleError": "kb.grammar.problems:RuleError",
    "Store": "kb.store.store:Store",
    "check": "kb.review.check:check",
    "compare": "kb.comparison:compare",
    "diff": "kb.review.diff:diff",
    "learn": "kb.learning.learn:learn",
    "load": "kb.loading:load",
    "parse": "kb.store.rule_files:parse",
    "reduce": "kb.reduction.reduce:reduce",
    "refit": "kb.learning.refit:refit",
    "report_page": "kb.report.page:report",
}

if TYPE_CHECKING:
    from kb.base import KnowledgeBase
    from kb.comparison import compare
    from kb.grammar.messages import KbError
    from kb.grammar.problems import RuleError
    from kb.learners.method import Monitor
    from kb.learning.learn import learn
    from kb.learning.refit import refit
    from kb.loading import load
    from kb.reduction.reduce import reduce
    from kb.report.page import report as report_page
    from kb.review.check import check
    from kb.review.diff import diff
    from kb.store.rule_files import parse
    from kb.store.store import Store
    from kb.tables.options import ReadOptions

    __version__: str
else:

    def __getattr__(name):
        if name == "__version__":
            return import_module("importlib.metadata").version("kb-rules")
        if name not in _HOMES:
            raise AttributeError(f"module 'kb' has no attribute {name!r}")
        module, attribute = _HOMES[name].split(":")
        return getattr(import_module(module), attribute)

    def __dir__():
        return __all__


__all__ = [
    "KbError",
    "KnowledgeBase",
    "Monitor",
    "ReadOptions",
    "RuleError",
    "Store",
    "check",
    "compare",
    "diff",
    "learn",
    "load",
    "parse",
    "reduce",
    "refit",
    "report_page",
]

"""Learn rules from a table, edit them as text, and run them at compiled speed."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING

__path__ = extend_path(__path__, __name__)

# Names load on first use, so that a command imports only what it needs.
_HOMES = {
    "KbError": "kb.grammar.errors:KbError",
    "KnowledgeBase": "kb.base:KnowledgeBase",
    "Monitor": "kb.learners.method:Monitor",
    "ReadOptions": "kb.tables.options:ReadOptions",
    "RuleError": "kb.grammar.problems:RuleError",
    "Store": "kb.store.store:Store",
    "check": "kb.review.check:check",
    "compare": "kb.comparison:compare",
    "diff": "kb.review.diff:diff",
    "learn": "kb.learning:learn",
    "load": "kb.loading:load",
    "parse": "kb.loading:parse",
    "reduce": "kb.reduction:reduce",
    "refit": "kb.refitting:refit",
    "report_page": "kb.report.page:report",
}

if TYPE_CHECKING:
    from kb.base import KnowledgeBase
    from kb.comparison import compare
    from kb.grammar.errors import KbError
    from kb.grammar.problems import RuleError
    from kb.learners.method import Monitor
    from kb.learning import learn
    from kb.loading import load, parse
    from kb.reduction import reduce
    from kb.refitting import refit
    from kb.report.page import report as report_page
    from kb.review.check import check
    from kb.review.diff import diff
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

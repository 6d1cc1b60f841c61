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
    "KbError": "kb.grammar.messages",
    "KnowledgeBase": "kb.base",
    "Monitor": "kb.learners.method",
    "ReadOptions": "kb.tables.options",
    "RuleError": "kb.grammar.problems",
    "Store": "kb.store.store",
    "check": "kb.checking",
    "columns": "kb.training.profile",
    "compare": "kb.comparison",
    "diff": "kb.changes.diff",
    "drift": "kb.monitoring.drift",
    "from_table": "kb.loading",
    "learn": "kb.training.learn",
    "load": "kb.loading",
    "parse": "kb.store.rule_files",
    "reduce": "kb.reduction.reduce",
    "refit": "kb.training.refit",
    "report_page": "kb.report.page",
}

if TYPE_CHECKING:
    from kb.base import KnowledgeBase as KnowledgeBase
    from kb.changes.diff import diff as diff
    from kb.checking import check as check
    from kb.comparison import compare as compare
    from kb.grammar.messages import KbError as KbError
    from kb.grammar.problems import RuleError as RuleError
    from kb.learners.method import Monitor as Monitor
    from kb.loading import from_table as from_table
    from kb.loading import load as load
    from kb.monitoring.drift import drift as drift
    from kb.reduction.reduce import reduce as reduce
    from kb.report.page import report_page as report_page
    from kb.store.rule_files import parse as parse
    from kb.store.store import Store as Store
    from kb.tables.options import ReadOptions as ReadOptions
    from kb.training.learn import learn as learn
    from kb.training.profile import columns as columns
    from kb.training.refit import refit as refit

    __version__: str
else:
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name == "__version__":
            return import_module("importlib.metadata").version("kb-rules")
        if name not in _HOMES:
            raise AttributeError(f"module 'kb' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__():
        return __all__

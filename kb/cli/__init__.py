"""The `kb` command. Command NAME is `command` in the module NAME, imported only when it runs."""

import io
import os
import signal
import sys
from difflib import get_close_matches
from importlib import import_module
from keyword import iskeyword
from typing import Any

import click

from kb.cli.tuning import tune_for_short_run
from kb.grammar.messages import KbError

COMMANDS = {
    "Learn": {
        "learn": "Learn rules from a table and save them.",
        "refit": "Keep the conditions; fit points and confidences again.",
        "reduce": "Find the attributes that suffice.",
        "compare": "Cross-validate the methods on the same folds.",
        "methods": "List the learning methods and their settings.",
    },
    "Use": {
        "show": "Show the rules, the card, the reduct or the attributes.",
        "infer": "Decide new rows, or one case.",
        "eval": "Measure the rules on rows whose outcome is known.",
        "drift": "Say whether new rows differ from the training table.",
        "export": "Write the rules as text, code, SQL or a workbook.",
        "serve": "Decide cases over HTTP, and in a browser.",
        "report": "Write one HTML page for a reviewer.",
    },
    "Edit": {
        "edit": "Edit the rules in your editor and save a version.",
        "import": "Check a rule file and save it as a version.",
        "check": "Find mistakes in rules.",
        "fmt": "Format rule files.",
    },
    "History": {
        "list": "List what the store holds.",
        "log": "List the versions of one name.",
        "diff": "Show what changed, and whether it helped.",
        "revert": "Save an earlier version as the newest.",
    },
    "Set up": {"completion": "Print the script that completes kb in your shell."},
}
ORDINARY_PROCESS = frozenset({"serve"})
"""The commands that `main` does not tune for a short run. A command that stays running belongs here."""

# Exit codes, as a shell reports them: 128 plus the number of the signal.
BY_SIGNAL = 128
INTERRUPTED = 130
PIPE_CLOSED = 141


class Commands(click.Group):
    """Imports each command on demand, and turns failures into messages and exit codes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in COMMANDS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            close = get_close_matches(cmd_name, self.list_commands(ctx), 1)
            if close and not ctx.resilient_parsing:
                ctx.fail(f"No such command {cmd_name!r}. Did you mean {close[0]!r}?")
            return None
        command: click.Command = import_module(f"kb.cli.{cmd_name}{'_' * iskeyword(cmd_name)}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), summary) for name, summary in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            ctx.exit(PIPE_CLOSED)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)
        except (KbError, OSError, MemoryError) as error:
            from kb.cli.output import print_error

            print_error(error)
            ctx.exit(1)
        return result


@click.group(
    "kb",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Start with `kb learn data.csv`. Every command has --help.",
)
@click.version_option(package_name="kb-rules", message="kb %(version)s")
def cli() -> None:
    """Learn rules from a table, edit them as text, and run them at compiled speed."""


def main() -> None:
    """The entry point of the `kb` program. It owns the process, which `cli` alone leaves as it is."""
    if ORDINARY_PROCESS.isdisjoint(sys.argv[1:2]):
        tune_for_short_run()
    arguments = sys.argv[1:]
    if sys.platform == "win32":
        from kb.cli import windows

        arguments = windows.expanded(arguments)
        windows.report_closed_pipes()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A pipe or a file gets UTF-8, as kb's own files do. A terminal gets escapes for what it cannot show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    # Unwinding removes half-written files. A signal that nohup ignores stays ignored.
    for each in signal.Signals:
        if each.name in ("SIGTERM", "SIGHUP") and signal.getsignal(each) == signal.SIG_DFL:
            signal.signal(each, lambda number, _: sys.exit(BY_SIGNAL + number))
    try:
        cli(arguments, prog_name="kb")
    except SystemExit as stop:
        if isinstance(stop.code, int) and stop.code > BY_SIGNAL:
            # An orderly exit would wait for busy threads, or write to the closed pipe again.
            os._exit(stop.code)
        raise

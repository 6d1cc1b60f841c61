"""The `kb` command. Command NAME is `NAME_command` in its job's module, imported only when it runs."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from difflib import get_close_matches
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

import click

from kb.grammar.messages import KbError

COMMANDS = {
    "Learn": {
        "columns": ("measure", "Say how each column is read, and what it tells."),
        "learn": ("learn", "Learn rules from a table and save them."),
        "refit": ("learn", "Keep the conditions; fit points and confidences again."),
        "reduce": ("reduce", "Find the attributes that suffice."),
        "compare": ("compare", "Cross-validate the methods on the same folds."),
        "methods": ("compare", "List the learning methods and their settings."),
    },
    "Use": {
        "show": ("show", "Show the rules, the card, the reduct or the attributes."),
        "infer": ("infer", "Decide new rows, or one case."),
        "eval": ("measure", "Measure the rules on rows whose outcome is known."),
        "drift": ("measure", "Say whether new rows differ from the training table."),
        "export": ("publish", "Write the rules as text, code, SQL or a workbook."),
        "serve": ("publish", "Decide cases over HTTP, and in a browser."),
        "report": ("publish", "Write one HTML page for a reviewer."),
    },
    "Edit": {
        "workbench": ("workbench", "Learn, edit, test and approve rules in your browser."),
        "edit": ("edit", "Edit the rules in your editor and save a version."),
        "import": ("edit", "Check a rule file and save it as a version."),
        "check": ("edit", "Find mistakes in rules."),
        "fmt": ("edit", "Format rule files."),
        "lsp": ("edit", "Serve an editor with problems, colours and completion."),
    },
    "History": {
        "list": ("history", "List what the store holds."),
        "log": ("history", "List the versions of one name."),
        "diff": ("history", "Show what changed, and whether it helped."),
        "approve": ("history", "Approve a version, so that `kb serve` uses it."),
        "revert": ("history", "Save an earlier version as the newest."),
    },
    "Set up": {"completion": ("", "Print the script that completes kb in your shell.")},
}
"""Under each heading of the help, each command's module and summary. An empty name is this module."""
ORDINARY_PROCESS = frozenset({"serve", "workbench", "lsp"})
"""The commands that `main` does not tune for a short run. A command that stays running belongs here."""
HIDDEN_PACKAGES = {"pandas", "scipy"}
"""kb does not use these, but sqlite-utils, pyarrow and numba import them if they can, which is slow."""
ALLOCATIONS_BETWEEN_COLLECTIONS = 1_000_000
"""Imports make many lasting objects, so scanning them often wastes time. A higher value would cost memory."""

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
        module = next(section[cmd_name][0] for section in COMMANDS.values() if cmd_name in section)
        command: click.Command = getattr(import_module(f".{module}", __name__), f"{cmd_name}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), summary) for name, (_, summary) in section.items()])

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


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion_command(shell: str) -> None:
    """Print the script that completes commands, options and stored names.

    \b
    bash  add to ~/.bashrc:  eval "$(kb completion bash)"
    zsh   add to ~/.zshrc:   eval "$(kb completion zsh)"
    fish  run once:          kb completion fish > ~/.config/fish/completions/kb.fish
    """
    from click.shell_completion import shell_complete

    shell_complete(cli, {}, "kb", "_KB_COMPLETE", f"{shell}_source")


class _HidingFinder(PathFinder):
    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return None if fullname in HIDDEN_PACKAGES else super().find_spec(fullname, path, target)


def stop_hiding(package: str) -> None:
    """Lets a hidden package be imported, for a command that turns out to need it."""
    HIDDEN_PACKAGES.discard(package)


def _tune_for_short_run() -> None:
    """Hides packages from imports, and makes garbage collection rare. It affects the whole process."""
    sys.meta_path[sys.meta_path.index(PathFinder)] = _HidingFinder
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def main() -> None:
    """The entry point of the `kb` program. It owns the process, which `cli` alone leaves as it is."""
    if ORDINARY_PROCESS.isdisjoint(sys.argv[1:2]):
        _tune_for_short_run()
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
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

import click

from kb.cli import options as shared
from kb.cli.output import print_rows, print_table, say
from kb.grammar.messages import option
from kb.learners.method import SEARCH_OPTIONS, Method, Setting
from kb.learners.registry import DEFAULT_METHOD, METHODS, find_method

COLUMNS = ["method", "summary", "options", "setting", "default", "accepts", "help"]


@click.command("methods")
@click.argument(
    "name", metavar="[METHOD]", required=False, shell_complete=lambda _, __, start: _starting(start)
)
@shared.format_option
def command(name: str | None, output_format: str) -> None:
    """List the learning methods, with the options that each obeys and its --set keys."""
    methods = [find_method(name)] if name else list(METHODS.values())
    if output_format != "table":
        rows = (_row(method, setting) for method in methods for setting in method.settings or [None])
        print_rows(COLUMNS, rows, output_format)
        return
    for method in methods:
        say(method.name + " (the default)" * (method.name == DEFAULT_METHOD), bold=True)
        say(method.summary)
        if _flags(method):
            say(f"Obeys {_flags(method)}")
        if method.settings:
            print_table(["--set", "meaning"], map(_setting_cells, method.settings))
        say()


def _starting(start: str) -> list[str]:
    return [name for name in METHODS if name.startswith(start)]


def _flags(method: Method) -> str:
    return " ".join(option(name).command_line for name in SEARCH_OPTIONS if name in method.obeys)


def _setting_cells(setting: Setting) -> list[str]:
    return [f"{setting.key}={str(setting.default).lower()}", f"{setting.help} ({setting.accepts})"]


def _row(method: Method, setting: Setting | None) -> dict[str, object]:
    row: dict[str, object] = {"method": method.name, "summary": method.summary, "options": _flags(method)}
    if setting:
        row |= {"setting": setting.key} | {
            key: getattr(setting, key) for key in ("default", "accepts", "help")
        }
    return row

"""How each database spells names, literals and the few functions that differ."""

import math
import re
from fractions import Fraction

from kb.grammar.messages import KbError
from kb.grammar.words import print_string
from kb.tables.cells.spelling import MISSING_NUMBERS

SOURCE = "kb_source"
"""The alias of the user's table."""

_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
_RESULT = "{decision} AS decision, {confidence} AS confidence, {rule} AS rule"


class NotExportable(KbError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            "not-exportable", f"cannot export to SQL exactly: {cause}. `kb infer` runs any rules."
        )


class Dialect:
    """Each `{}` in a template takes an expression.

    `statement` places the steps, which either run once for each row of the table, or else read the table
    and pass its `row` along as one value.
    """

    statement: str
    row: str | None = None
    fence = ""
    """Keeps the planner from copying a step's expressions into each of their uses."""
    ignores_case = True
    least, greatest = "least", "greatest"
    double_type, text_type = "DOUBLE", "VARCHAR"
    # Beside 1.5 × 2^52 a double has no bits left for a fraction, so the sum rounds, halves to even.
    nearest_integer = "({} + 6755399441055744e0 - 6755399441055744e0)"
    trim = r"trim({}, E' \t\r\n')"
    read_number: str
    """NULL for NaN. A 32-bit float becomes the decimal that it stands for, as it does in kb's reader."""
    read_days = "CAST({} AS DATE) - DATE '1970-01-01'"

    def name(self, name: str) -> str:
        return '"' + _writable(name).replace('"', '""') + '"'

    def text(self, text: str) -> str:
        return "'" + _writable(text).replace("'", "''") + "'"

    def number(self, number: float) -> str:
        """A double. Without an exponent, it would be a decimal or an integer."""
        digits = repr(float(number) + 0.0)
        return digits if "e" in digits else digits.removesuffix(".0") + "e0"


class SQLite(Dialect):
    # SQLite has no lateral join, but a table-valued function may read the row beside it.
    statement = (
        f"SELECT {SOURCE}.*,\n"
        "  json_extract(kb_result.value, '$[0]') AS decision,\n"
        "  json_extract(kb_result.value, '$[1]') AS confidence,\n"
        "  json_extract(kb_result.value, '$[2]') AS rule\n"
        f"FROM {{table}} AS {SOURCE}, json_each((\n{{steps}}\n"
        "SELECT json_array(json_array({decision}, {confidence}, {rule})) FROM {last}\n)) AS kb_result"
    )
    fence = " LIMIT -1 OFFSET 0"
    least, greatest = "min", "max"
    double_type, text_type = "REAL", "TEXT"
    trim = "trim({}, char(32, 9, 10, 13))"
    # Any column may hold text, which a cast would turn into 0. A bad JSON path raises an error.
    _missing_or_error = (
        "WHEN {0} IS NULL OR trim({0}) IN ("
        + ", ".join(f"'{word}'" for word in sorted(MISSING_NUMBERS))
        + ")"
        " THEN NULL\n      ELSE json_extract('[]', 'kb cannot read the cell ' || {0}) END"
    )
    read_number = "CASE WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL)\n      " + _missing_or_error
    read_days = (
        "CASE WHEN {0} GLOB '????-??-??*' AND julianday(substr({0}, 1, 10)) > 0\n      "
        "THEN julianday(substr({0}, 1, 10)) - 2440587.5\n      " + _missing_or_error
    )

    def number(self, number: float) -> str:
        """SQLite may misread a decimal almost midway between two doubles, so that gets more digits."""
        shortest = repr(float(number) + 0.0)
        spacing = abs(number) - math.nextafter(abs(number), 0)
        is_safe = abs(Fraction(shortest) - Fraction(number)) <= Fraction(spacing) * Fraction(49, 100)
        return shortest if is_safe else f"{number:.17e}"


class Postgres(Dialect):
    statement = (
        f"SELECT {SOURCE}.*, kb_result.*\nFROM {{table}} AS {SOURCE}, LATERAL (\n{{steps}}\n"
        f"SELECT {_RESULT} FROM {{last}}\n) AS kb_result"
    )
    fence = " OFFSET 0"
    ignores_case = False
    double_type, text_type = "float8", "text"
    nearest_integer = "round({})"
    read_number = (
        "nullif(CASE pg_typeof({0}) WHEN 'real'::regtype THEN {0}::text::float8 ELSE {0}::float8 END, 'NaN')"
    )

    def text(self, text: str) -> str:
        """Only in an E string does a backslash mean the same under every setting."""
        return "E" + super().text(text).replace("\\", "\\\\") if "\\" in text else super().text(text)

    def number(self, number: float) -> str:
        return repr(float(number) + 0.0).removesuffix(".0") + "::float8"


class DuckDB(Dialect):
    statement = f"{{steps}}\nSELECT kb_row.*, {_RESULT}\nFROM {{last}}"
    row = SOURCE
    read_number = (
        "nullif(CASE typeof({0}) WHEN 'FLOAT' THEN {0}::VARCHAR::DOUBLE ELSE {0}::DOUBLE END, 'NaN')"
    )


class Spark(Dialect):
    statement = DuckDB.statement
    row = f"struct({SOURCE}.*)"
    text_type = "STRING"
    nearest_integer = "rint({})"
    trim = r"btrim({}, ' \t\r\n')"
    read_number = "nanvl(CASE typeof({0}) WHEN 'float' THEN double(string({0})) ELSE double({0}) END, NULL)"
    read_days = "datediff(CAST({} AS DATE), DATE '1970-01-01')"

    def name(self, name: str) -> str:
        if "${" in name:
            raise NotExportable(f"Spark would take the `${{` in the name {print_string(name)} for a variable")
        return "`" + _writable(name).replace("`", "``") + "`"

    def text(self, text: str) -> str:
        return "'" + re.sub(r"['\\]", r"\\\g<0>", _writable(text)).replace("${", "$\\u007B") + "'"


DIALECTS = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgres": Postgres(), "spark": Spark()}


def _writable(text: str) -> str:
    if _UNWRITABLE.search(text):
        raise NotExportable(f"{print_string(text)} holds a character that SQL text cannot")
    return text

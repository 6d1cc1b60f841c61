"""How each database spells names, literals and the few functions that differ."""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from string import ascii_lowercase, ascii_uppercase

from kb.export.errors import NotExportable
from kb.grammar.words import print_string
from kb.tables.cells.spelling import MISSING_NUMBERS

SOURCE = "kb_source"
"""The alias of the user's table."""

_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
_ISO = (
    "'^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}"
    "([ T][0-9]{{2}}:[0-9]{{2}}(:[0-9]{{2}}([.][0-9]+)?)?(Z|[-+][0-9:]+)?)?$'"
)
_UNREADABLE = "'kb cannot read the cell ' || {0}"
_RESULTS_PER_ARRAY = 100
"""SQLite limits the arguments of a function."""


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
    trim_end = "rtrim({}, {})"
    ascii_lower = f"translate({{}}, '{ascii_uppercase}', '{ascii_lowercase}')"
    iso_text: str
    """A cell as text, in the ISO form if it is a date or a time."""
    is_iso: str
    seconds: str
    """The seconds since 1970 of ISO text without a zone."""
    failure: str
    """Stops the query, with the cell in the message."""
    matches: str

    def select(self, table: str, steps: str, last: str, results: Mapping[str, str]) -> str:
        """The whole statement. `results` has the step `last`'s column for each column of the result."""
        named = ", ".join(f"{column} AS {self.name(name)}" for name, column in results.items())
        return self.statement.format(table=table, steps=steps, last=last, results=named)

    def among(self, texts: Iterable[str]) -> str:
        return f"IN ({', '.join(map(self.text, sorted(texts)))})"

    def holds_any(self, text: str, characters: str) -> str:
        """Whether the text has one of these characters, none of which may be ASCII punctuation."""
        listed = "".join(each if each.isprintable() else self.escape(each) for each in characters)
        return self.matches.format(text, self.text(f"[{listed}]"))

    def escape(self, character: str) -> str:
        """An invisible character in a regular expression."""
        return f"\\x{{{ord(character):x}}}"

    def unreadable(self, cell: str, sql_type: str) -> str:
        return f"CAST({self.failure.format(cell)} AS {sql_type})"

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
        f"SELECT {SOURCE}.*,\n  {{unpacked}}\nFROM {{table}} AS {SOURCE}, json_each((\n{{steps}}\n"
        "SELECT json_array(json_array({packed})) FROM {last}\n)) AS kb_result"
    )
    fence = " LIMIT -1 OFFSET 0"
    least, greatest = "min", "max"
    double_type, text_type = "REAL", "TEXT"
    trim = "trim({}, char(32, 9, 10, 13))"
    ascii_lower = "lower({})"
    failure = f"json_extract('[]', {_UNREADABLE})"  # A bad JSON path raises an error.
    # Any column may hold text, which a cast would turn into 0.
    read_number = (
        "CASE WHEN CAST({0} AS NUMERIC) = {0} THEN CAST({0} AS REAL)\n      "
        "WHEN {0} IS NULL OR trim({0}) IN ("
        + ", ".join(f"'{word}'" for word in sorted(MISSING_NUMBERS))
        + f") THEN NULL\n      ELSE {failure} END"
    )
    iso_text = "CAST({} AS TEXT)"
    is_iso = "{0} GLOB '????-??-??*' AND substr({0}, 12, 1) <> ' ' AND julianday({0}) > 0"
    seconds = "strftime('%s', {})"

    def select(self, table: str, steps: str, last: str, results: Mapping[str, str]) -> str:
        size, columns = _RESULTS_PER_ARRAY, list(results.values())
        arrays = (columns[start : start + size] for start in range(0, len(columns), size))
        packed = ", ".join(f"json_array({', '.join(array)})" for array in arrays)
        unpacked = ",\n  ".join(
            f"json_extract(kb_result.value, '$[{place // size}][{place % size}]') AS {self.name(name)}"
            for place, name in enumerate(results)
        )
        return self.statement.format(table=table, steps=steps, last=last, packed=packed, unpacked=unpacked)

    def holds_any(self, text: str, characters: str) -> str:
        visible = "".join(filter(str.isprintable, characters))
        invisible = ", ".join(str(ord(each)) for each in characters if not each.isprintable())
        return f"{text} GLOB {self.text(f'*[{visible}')} || char({invisible}) || ']*'"

    def number(self, number: float) -> str:
        """SQLite may misread a decimal almost midway between two doubles, so that gets more digits."""
        shortest = repr(float(number) + 0.0)
        spacing = abs(number) - math.nextafter(abs(number), 0)
        is_safe = abs(Fraction(shortest) - Fraction(number)) <= Fraction(spacing) * Fraction(49, 100)
        return shortest if is_safe else f"{number:.17e}"


class Postgres(Dialect):
    statement = (
        f"SELECT {SOURCE}.*, kb_result.*\nFROM {{table}} AS {SOURCE}, LATERAL (\n{{steps}}\n"
        "SELECT {results} FROM {last}\n) AS kb_result"
    )
    fence = " OFFSET 0"
    ignores_case = False
    double_type, text_type = "float8", "text"
    nearest_integer = "round({})"
    read_number = (
        "nullif(CASE pg_typeof({0}) WHEN 'real'::regtype THEN {0}::text::float8 ELSE {0}::float8 END, 'NaN')"
    )
    iso_text = "to_json({}) #>> '{{}}'"  # A cast would follow the session's DateStyle.
    is_iso = f"{{}} ~ {_ISO}"
    seconds = "extract(epoch FROM CAST({} AS timestamp))"
    failure = f"CAST({_UNREADABLE} AS integer)"
    matches = "{} ~ {}"

    def escape(self, character: str) -> str:
        return f"\\u{ord(character):04x}"

    def text(self, text: str) -> str:
        """Only in an E string does a backslash mean the same under every setting."""
        return "E" + super().text(text).replace("\\", "\\\\") if "\\" in text else super().text(text)

    def number(self, number: float) -> str:
        return repr(float(number) + 0.0).removesuffix(".0") + "::float8"


class DuckDB(Dialect):
    statement = "{steps}\nSELECT kb_row.*, {results}\nFROM {last}"
    row = SOURCE
    read_number = (
        "nullif(CASE typeof({0}) WHEN 'FLOAT' THEN {0}::VARCHAR::DOUBLE ELSE {0}::DOUBLE END, 'NaN')"
    )
    iso_text = "CAST({} AS VARCHAR)"
    is_iso = f"regexp_matches({{}}, {_ISO})"
    seconds = "epoch(CAST({} AS TIMESTAMP))"
    failure = f"error({_UNREADABLE})"
    matches = "regexp_matches({}, {})"


class Spark(Dialect):
    statement = DuckDB.statement
    row = f"struct({SOURCE}.*)"
    text_type = "STRING"
    nearest_integer = "rint({})"
    trim = r"btrim({}, ' \t\r\n')"
    read_number = "nanvl(CASE typeof({0}) WHEN 'float' THEN double(string({0})) ELSE double({0}) END, NULL)"
    trim_end = "trim(TRAILING {1} FROM {0})"
    iso_text = "CAST({} AS STRING)"
    is_iso = f"{{}} RLIKE {_ISO}"
    seconds = "timestampdiff(SECOND, TIMESTAMP_NTZ '1970-01-01 00:00:00', CAST({} AS TIMESTAMP_NTZ))"
    failure = f"raise_error({_UNREADABLE})"
    matches = "{} RLIKE {}"

    def name(self, name: str) -> str:
        if "${" in name:
            raise NotExportable(
                "SQL", f"Spark would take the `${{` in the name {print_string(name)} for a variable"
            )
        return "`" + _writable(name).replace("`", "``") + "`"

    def text(self, text: str) -> str:
        return "'" + re.sub(r"['\\]", r"\\\g<0>", _writable(text)).replace("${", "$\\u007B") + "'"


DIALECTS = {"sqlite": SQLite(), "duckdb": DuckDB(), "postgres": Postgres(), "spark": Spark()}


def _writable(text: str) -> str:
    if _UNWRITABLE.search(text):
        raise NotExportable("SQL", f"{print_string(text)} holds a character that SQL text cannot")
    return text

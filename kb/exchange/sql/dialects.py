"""How each database spells names, literals and the few functions that differ."""

import math
import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import groupby
from string import ascii_lowercase, ascii_uppercase

from kb.exchange.errors import NotExportable
from kb.exchange.spellings import CLOCK, DECIMAL, Pattern, classes_of, escaped
from kb.grammar.words import print_string

SOURCE = "kb_source"
"""The alias of the user's table."""

_UNWRITABLE = re.compile("[\0\ud800-\udfff]")
_ISO = f"^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}([ T]{CLOCK}(Z|[-+][01][0-9](:?[0-5][0-9])?)?)?$"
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
    trim, spaces = "trim", r"E' \t\r\n'"
    trim_start, trim_end = "ltrim({}, {})", "rtrim({}, {})"
    translate = "translate({}, {}, {})"
    bytewise = ' COLLATE "C"'
    """Overrides a column's own collation, which may ignore case or accents."""
    is_float: str
    is_numeric: str
    is_exact: str
    """Whether a cast gives the number that kb reads. A 32-bit float stands for the decimal that it prints."""
    cast_number = "nullif(CAST({} AS DOUBLE), 'NaN')"
    ascii_lower = f"translate({{}}, '{ascii_uppercase}', '{ascii_lowercase}')"
    iso_text: str
    """A cell as text, in the ISO form if it is a date or a time."""
    zoned_text = ""
    """The same with a timestamp's zone, if `iso_text` leaves that out."""
    seconds: str
    """The seconds since 1970 of ISO text without a zone."""
    moment_text: str
    """The reverse: text such as `2024-03-01 14:30:00`, from whole seconds."""
    failure: str
    """Stops the query, with the cell in the message."""
    matches: str
    escape = "\\x{{{:x}}}"
    """An invisible character in a regular expression."""

    def select(self, table: str, steps: str, last: str, results: Mapping[str, str]) -> str:
        """The whole statement. `results` has the step `last`'s column for each column of the result."""
        named = ", ".join(f"{column} AS {self.name(name)}" for name, column in results.items())
        return self.statement.format(table=table, steps=steps, last=last, results=named)

    def among(self, texts: Iterable[str]) -> str:
        return f"IN ({', '.join(map(self.text, sorted(texts)))})"

    def trimmed(self, text: str, also: str = "") -> str:
        return f"{self.trim}({text}, {f'{self.spaces} || {self.text(also)}' if also else self.spaces})"

    def holds(self, text: str, pattern: Pattern) -> str:
        return self.matches.format(text, self.text(escaped(classes_of(pattern), self.escape)))

    def beyond_ascii(self, text: str) -> str:
        return self.matches.format(text, "'[^ -~]'")

    def text_number(self, text: str) -> list[tuple[str, str]]:
        """The branches for the text of a plain number."""
        is_number = self.matches.format(text, self.text(f"^({DECIMAL}|-?(inf|Infinity))$"))
        return [(is_number, f"CAST({text} AS {self.double_type})")]

    def is_iso(self, text: str) -> str:
        """Whether the text is a date, perhaps with a time and a zone. `seconds` may yet fail on its day."""
        return f"{self.matches.format(text, self.text(_ISO))} AND {text} NOT LIKE '0000%'"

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
    bytewise = " COLLATE BINARY"
    spaces = "char(32, 9, 10, 13)"
    translate = (
        "(WITH RECURSIVE kb_letters(done, rest) AS (SELECT '', {0} UNION ALL\n      "
        "SELECT done || coalesce(substr({2}, nullif(instr({1}, substr(rest, 1, 1)), 0), 1), "
        "substr(rest, 1, 1)),\n      substr(rest, 2) FROM kb_letters WHERE rest <> '')\n      "
        "SELECT done FROM kb_letters WHERE rest = '')"
    )
    is_float = "typeof({0}) = 'real'"
    is_numeric = is_exact = "typeof({0}) IN ('real', 'integer')"
    cast_number = "CAST({} AS REAL)"
    ascii_lower = "lower({})"
    failure = f"json_extract('[]', {_UNREADABLE})"  # A bad JSON path raises an error.
    iso_text = "CAST({} AS TEXT)"
    seconds = "strftime('%s', {})"
    moment_text = "datetime({}, 'unixepoch')"

    def select(self, table: str, steps: str, last: str, results: Mapping[str, str]) -> str:
        size, columns = _RESULTS_PER_ARRAY, list(results.values())
        arrays = (columns[start : start + size] for start in range(0, len(columns), size))
        packed = ", ".join(f"json_array({', '.join(array)})" for array in arrays)
        unpacked = ",\n  ".join(
            f"json_extract(kb_result.value, '$[{place // size}][{place % size}]') AS {self.name(name)}"
            for place, name in enumerate(results)
        )
        return self.statement.format(table=table, steps=steps, last=last, packed=packed, unpacked=unpacked)

    def holds(self, text: str, pattern: Pattern) -> str:
        pieces = (
            self.text("".join(run)) if is_visible else f"char({', '.join(str(ord(each)) for each in run)})"
            for is_visible, run in groupby(f"*{classes_of(pattern)}*", str.isprintable)
        )
        return f"{text} GLOB {' || '.join(pieces)}"

    def beyond_ascii(self, text: str) -> str:
        return f"{text} GLOB '*[^ -~]*'"

    def text_number(self, text: str) -> list[tuple[str, str]]:
        """A cast may round a long decimal twice. Up to 15 digits, a division rounds it once."""
        is_number = f"CAST({text} AS NUMERIC) = {text}"
        is_short = f"{text} LIKE '%.%' AND {text} NOT LIKE '%e%' AND length({text}) <= 16"
        scale = f"CAST('1e' || (length({text}) - instr({text}, '.')) AS REAL)"
        return [
            (f"{is_number} AND {is_short}", f"replace({text}, '.', '') / {scale}"),
            (is_number, f"CAST({text} AS REAL)"),
        ]

    def is_iso(self, text: str) -> str:
        """SQLite's own parser takes February 30, which a sum turns into March, and 24:30."""
        day = f"substr({text}, 1, 10)"
        return (
            f"date({day}, '+0 days') = {day} AND {day} >= '0001' AND julianday({text}) > 0\n      AND ("
            f"{text} = {day} OR {text} GLOB '??????????[ T][0-2]*' AND substr({text}, 12, 8) <= '24:00:00'"
            f" AND substr({text}, 12) NOT GLOB '*[^-+.:Z0-9]*')"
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
        "SELECT {results} FROM {last}\n) AS kb_result"
    )
    fence = " OFFSET 0"
    ignores_case = False
    double_type, text_type = "float8", "text"
    nearest_integer = "round({})"
    is_float = "pg_typeof({0}) IN ('real', 'float8')"
    is_numeric = "pg_typeof({0}) IN ('real', 'float8', 'numeric', 'int2', 'int4', 'int8')"
    is_exact = "pg_typeof({0}) IN ('float8', 'int4', 'int8')"
    cast_number = "nullif({}::float8, 'NaN')"
    iso_text = "to_json({}) #>> '{{}}'"  # A cast would follow the session's DateStyle.
    seconds = "extract(epoch FROM CAST({} AS timestamp))"
    moment_text = "to_char(to_timestamp({}) AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS')"
    failure = f"CAST({_UNREADABLE} AS integer)"
    matches = "{} ~ {}"
    escape = "\\u{:04x}"

    def text(self, text: str) -> str:
        """Only in an E string does a backslash mean the same under every setting."""
        return "E" + super().text(text).replace("\\", "\\\\") if "\\" in text else super().text(text)

    def number(self, number: float) -> str:
        return repr(float(number) + 0.0).removesuffix(".0") + "::float8"


class DuckDB(Dialect):
    statement = "{steps}\nSELECT kb_row.*, {results}\nFROM {last}"
    row = SOURCE
    is_float = "typeof({0}) IN ('FLOAT', 'DOUBLE')"
    is_numeric = "regexp_matches(typeof({0}), '^(FLOAT|DOUBLE|DECIMAL.*|[A-Z]*INT|U?INTEGER)$')"
    is_exact = "typeof({0}) IN ('DOUBLE', 'INTEGER', 'BIGINT', 'BOOLEAN')"
    iso_text = "CAST({} AS VARCHAR)"
    seconds = "epoch(CAST({} AS TIMESTAMP))"
    moment_text = "strftime(make_timestamp({} * 1000000), '%Y-%m-%d %H:%M:%S')"
    failure = f"error({_UNREADABLE})"
    matches = "regexp_matches({}, {})"


class Spark(Dialect):
    statement = DuckDB.statement
    row = f"struct({SOURCE}.*)"
    text_type = "STRING"
    nearest_integer = "rint({})"
    bytewise = " COLLATE UTF8_BINARY"
    trim, spaces = "btrim", r"' \t\r\n'"
    trim_start, trim_end = "trim(LEADING {1} FROM {0})", "trim(TRAILING {1} FROM {0})"
    is_float = "typeof({0}) IN ('float', 'double')"
    is_numeric = "typeof({0}) RLIKE '^(float|double|decimal.*|[a-z]*int)$'"
    is_exact = "typeof({0}) IN ('double', 'int', 'bigint', 'boolean')"
    cast_number = "nanvl(double({}), NULL)"
    iso_text = "CAST({} AS STRING)"
    zoned_text = "if(typeof({0}) = 'timestamp', date_format({0}, 'yyyy-MM-dd HH:mm:ssXXX'), string({0}))"
    seconds = "timestampdiff(SECOND, TIMESTAMP_NTZ '1970-01-01 00:00:00', CAST({} AS TIMESTAMP_NTZ))"
    moment_text = "string(TIMESTAMP_NTZ '1970-01-01 00:00:00' + INTERVAL '1' SECOND * {})"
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

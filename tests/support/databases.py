"""Runs exported SQL on rows held as dicts, and says what the engine makes of the same rows."""

import json
import os
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from functools import partial
from pathlib import Path
from shutil import chown

import duckdb
import pyarrow as pa
import pytest

from kb.base import KnowledgeBase
from kb.exchange.sql import to_sql
from kb.exchange.sql.dialects import DIALECTS

TYPES = {"number": pa.float64(), "date": pa.timestamp("s"), "time": pa.time32("s"), "category": pa.string()}
ROW = "row number"


def arrow_table(attributes, rows):
    def cell(value, attribute):
        if value is None or attribute.kind not in ("date", "time"):
            return value
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(value * 86_400))
        return moment if attribute.kind == "date" else moment.time()

    columns = {
        x.name: pa.array([cell(row.get(x.name), x) for row in rows], TYPES[x.kind]) for x in attributes
    }
    return pa.table({ROW: range(len(rows)), **columns})


def _without_decimals(table):
    """SQLite keeps a decimal as a float."""
    fields = (
        each.with_type(pa.float64()) if pa.types.is_decimal(each.type) else each for each in table.schema
    )
    return table.cast(pa.schema(fields))


def run_sqlite(sql, table, name="data", setup=""):
    quote = DIALECTS["sqlite"].name
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE {quote(name)} ({', '.join(map(quote, table.column_names))})")
        rows = [
            [str(x) if isinstance(x, date | time) else x for x in row.values()]
            for row in _without_decimals(table).to_pylist()
        ]
        db.executemany(f"INSERT INTO {quote(name)} VALUES ({', '.join('?' * table.num_columns)})", rows)
        return db.executescript(setup).execute(sql).fetchall()


_DUCKDB = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
_ZONE = "Europe/Berlin"
"""The sessions' time zone, which has daylight saving."""
_DUCKDB.execute(f"SET GLOBAL TimeZone = '{_ZONE}'")


def run_duckdb(sql, table, name="data", setup=""):
    with _DUCKDB.cursor() as db:
        db.register(name, table)
        return list(zip(*(each.to_pylist() for each in db.sql(setup + sql).to_arrow_table()), strict=True))


RUNNERS = {"sqlite": run_sqlite, "duckdb": run_duckdb}


class PostgresError(Exception):
    pass


QUERY_ERRORS = (sqlite3.Error, duckdb.Error, PostgresError)
_POSTGRES_TYPES = {
    "double": "float8",
    "float": "real",
    "int64": "bigint",
    "bool": "boolean",
    "timestamp": "timestamp",
    "date32": "date",
    "time32": "time",
    "time64": "time",
}


def run_postgres(client, sql, table, name="data", setup=""):
    postgres = DIALECTS["postgres"]

    def sql_type(arrow):
        if pa.types.is_decimal(arrow):
            return f"numeric({arrow.precision}, {arrow.scale})"
        if getattr(arrow, "tz", None):
            return "timestamptz"
        return _POSTGRES_TYPES.get(str(arrow).split("[")[0], "text")

    columns = ", ".join(f"{postgres.name(field.name)} {sql_type(field.type)}" for field in table.schema)
    rows = ", ".join(
        f"({', '.join('NULL' if x is None else postgres.text(str(x)) for x in row.values())})"
        for row in table.to_pylist()
    )
    script = (
        f"CREATE TEMP TABLE {postgres.name(name)} ({columns});\n"
        f"INSERT INTO {postgres.name(name)} VALUES {rows};\n"
        f"{setup}SELECT json_agg(kb_found) FROM ({sql}) AS kb_found;"
    )
    done = subprocess.run(client, input=script.encode(), capture_output=True, check=False)
    if done.returncode:
        raise PostgresError(done.stderr.decode())
    return json.loads(done.stdout, object_pairs_hook=lambda pairs: tuple(value for _, value in pairs))


@pytest.fixture(scope="session")
def postgres():
    """Runs queries on a PostgreSQL server of its own, in the C locale, over a Unix socket."""
    servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not servers:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    programs, user = servers[-1].parent, "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            chown(folder, user)
        run = partial(subprocess.run, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        run([programs / "initdb", "-D", "data", "-U", "kb", "-A", "trust", "-E", "UTF8", "--locale=C", "-N"])
        control = [programs / "pg_ctl", "-D", "data", "-l", "log"]
        settings = f"-c jit=off -c DateStyle=SQL,DMY -c TimeZone={_ZONE}"
        run([*control, "-o", f"-h '' -k {folder} -p 5432 -F {settings}", "start"])
        address = f"host={folder} port=5432 user=kb dbname=postgres client_encoding=UTF8"
        try:
            yield partial(run_postgres, [programs / "psql", "-XqAt", "-v", "ON_ERROR_STOP=1", address])
        finally:
            run([*control, "-m", "immediate", "stop"])


def engine_results(rules, table, scores=False):
    """With classes as text, which is how SQL gives them."""
    base = KnowledgeBase(rules.revised(target=replace(rules.target, labels="text")), "any", 1)
    return [tuple(row.values())[1:] for row in base.infer(table, scores=scores)]


def check_sql(rules, table, dialect, run=None, scores=False):
    """The first column of `table` counts its rows."""
    sql = to_sql(rules, dialect, scores=scores)
    found = sorted((run or RUNNERS[dialect])(sql, table), key=lambda row: row[0])
    expected = engine_results(rules, _without_decimals(table) if dialect == "sqlite" else table, scores)
    assert [row[table.num_columns :] for row in found] == [pytest.approx(each, abs=2e-9) for each in expected]

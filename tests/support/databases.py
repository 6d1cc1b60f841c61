"""Runs exported SQL on rows held as dicts, and says what the engine makes of the same rows."""

import sqlite3
from contextlib import closing
from datetime import date, datetime, time, timedelta

import duckdb
import pyarrow as pa
import pytest

from kb.base import KnowledgeBase
from kb.export.sql import to_sql
from kb.export.sql.dialects import DIALECTS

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


def run_sqlite(sql, table, name="data"):
    quote = DIALECTS["sqlite"].name
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE {quote(name)} ({', '.join(map(quote, table.column_names))})")
        rows = [
            [str(x) if isinstance(x, date | time) else x for x in row.values()] for row in table.to_pylist()
        ]
        db.executemany(f"INSERT INTO {quote(name)} VALUES ({', '.join('?' * table.num_columns)})", rows)
        return db.execute(sql).fetchall()


_DUCKDB = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})


def run_duckdb(sql, table, name="data"):
    with _DUCKDB.cursor() as db:
        db.register(name, table)
        return db.execute(sql).fetchall()


RUNNERS = {"sqlite": run_sqlite, "duckdb": run_duckdb}


def engine_results(rules, table):
    return [(row["decision"], row["confidence"], row["rule"]) for row in KnowledgeBase(rules).infer(table)]


def check_sql(rules, table, dialect, run=None):
    """The first column of `table` counts its rows."""
    found = sorted((run or RUNNERS[dialect])(to_sql(rules, dialect), table), key=lambda row: row[0])
    assert [len(row) for row in found] == [table.num_columns + 3] * table.num_rows
    expected = engine_results(rules, table)
    assert [tuple(row[-3:]) for row in found] == [pytest.approx(each, abs=2e-9) for each in expected]

"""Replays the SQL of tools that are too heavy to install, and checks the answers.

Each file in replay/ is one session over the jobs of `SAMPLE`. Blank lines part its statements,
and comments after a statement say how to run it and what it must return:

    -- bind: varchar public   the next parameter, with the type that the driver declares
    -- row: a | b             the next row; together these are the whole result
    -- has: a | b             some row holds these values, in this order
    -- like: a                some value contains this text
    -- lacks: a               no row holds this value
    -- total: name = 3        the sum of a column
    -- no rows

With `-- protocol: extended` in its heading, a file is sent as JDBC would send it.
"""

import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest
from psycopg import postgres, pq

SESSIONS = sorted((Path(__file__).parent / "replay").glob("*.sql"))
DIRECTIVE = re.compile(r"-- (bind|row|has|like|lacks|total|no rows)(?:: (.*))?")

SAMPLE = """
INSERT INTO jobs (queue, type, payload, priority, run_at) VALUES
  ('emails',  'welcome',  '{"plan": "free", "user": 1}', 0, '2024-03-04 10:01Z'),
  ('emails',  'welcome',  '{"plan": "pro", "user": 2}',  0, '2024-03-04 10:03Z'),
  ('emails',  'reminder', '{"plan": "free", "user": 3}', 0, '2024-03-04 10:07Z'),
  ('emails',  'reminder', '{"plan": "pro", "user": 4}',  0, '2024-03-05 23:30Z'),
  ('reports', 'export',   '{"plan": "free", "user": 5}', 5, '2024-04-01 08:00Z'),
  ('reports', 'export',   '{"plan": "pro", "user": 6}',  5, '2024-04-01 08:20Z')
"""


@dataclass
class Step:
    sql: str
    parameters: list[tuple[str, str]]
    checks: list[tuple[str, str]]


def parse_step(block: str) -> Step:
    lines, parameters, checks = [], [], []
    for line in block.splitlines():
        if not (directive := DIRECTIVE.fullmatch(line)):
            lines.append(line)
        elif directive[1] == "bind":
            type_name, _, value = directive[2].partition(" ")
            parameters.append((type_name, value))
        else:
            checks.append((directive[1], directive[2]))
    return Step("\n".join(lines), parameters, checks)


def send_extended(connection: pq.abc.PGconn, step: Step, result_format: int) -> pq.abc.PGresult:
    types = [postgres.types[name].oid for name, _ in step.parameters]
    values = [value.encode() for _, value in step.parameters]
    return connection.exec_params(step.sql.encode(), values, types, None, result_format)


def rows_of(result: pq.abc.PGresult) -> list[list[str]]:
    def cell(row: int, column: int) -> str:
        value = result.get_value(row, column)
        return "NULL" if value is None else bytes(value).decode()

    return [[cell(r, c) for c in range(result.nfields)] for r in range(result.ntuples)]


def holds_in_order(row: list[str], values: list[str]) -> bool:
    remaining = iter(row)
    return all(value in remaining for value in values)


def check(result: pq.abc.PGresult, checks: list[tuple[str, str]]) -> None:
    if result.status == pq.ExecStatus.FATAL_ERROR:
        pytest.fail(result.get_error_message(), pytrace=False)
    is_query = result.status == pq.ExecStatus.TUPLES_OK
    assert is_query == bool(checks), "a statement has checks if, and only if, it is a query"
    rows = rows_of(result)
    names = [result.fname(column).decode() for column in range(result.nfields)]
    if whole := [text.split(" | ") for kind, text in checks if kind == "row"]:
        assert rows == whole
    for kind, text in checks:
        if kind == "has":
            assert any(holds_in_order(row, text.split(" | ")) for row in rows), (text, rows[:20])
        elif kind == "like":
            assert any(text in value for row in rows for value in row), (text, rows[:20])
        elif kind == "lacks":
            assert [row for row in rows if text in row] == []
        elif kind == "total":
            name, total = text.split(" = ")
            assert sum(Decimal(row[names.index(name)]) for row in rows) == Decimal(total), rows
        elif kind == "no rows":
            assert rows == []


def run(connection: pq.abc.PGconn, step: Step, is_extended: bool) -> None:
    if not is_extended:
        check(connection.exec_(step.sql.encode()), step.checks)
        return
    result = send_extended(connection, step, pq.Format.TEXT)
    check(result, step.checks)
    if step.checks:
        # JDBC turns to binary results once it has repeated a query.
        again = send_extended(connection, step, pq.Format.BINARY)
        assert (again.status, again.ntuples) == (result.status, result.ntuples)


@pytest.fixture
def sample(server):
    """Leaves the jobs of users 1, 2 and 6 completed, that of 3 dead, and the rest ready."""
    server.sql(SAMPLE)
    server.sql("SELECT id FROM jobs WHERE payload ->> 'user' NOT IN ('4', '5') LIMIT 4 FOR TAKE")
    server.sql("SELECT bury(receipt, 'bounced') FROM jobs WHERE payload ->> 'user' = '3'")
    server.sql("SELECT ack(receipt) FROM jobs WHERE status = 'in_flight'")


@pytest.mark.parametrize("session", SESSIONS, ids=lambda path: path.stem)
def test_a_tool_gets_the_answers_that_it_needs(server, sample, session, subtests):
    heading, *blocks = session.read_text().strip().split("\n\n")
    assert blocks
    is_extended = "-- protocol: extended" in heading
    with psycopg.connect(server.url, autocommit=True) as connection:
        for step in map(parse_step, blocks):
            with subtests.test(step.sql):
                run(connection.pgconn, step, is_extended)

"""psycopg 3 and its pool: the extended protocol, with text and binary values."""

import asyncio
import json

import psycopg
import pytest
from psycopg import errors
from psycopg.types.json import Jsonb
from psycopg_pool import ConnectionPool

from support import DEADLINE_SECONDS
from support_jobs import (
    COLUMNS,
    JOB,
    LONG_TAKE,
    PAYLOAD,
    TIMEOUT,
    column,
    enqueue,
    wait_until_a_take_waits,
)

INSERT = "INSERT INTO jobs (type, priority) VALUES (%s, %s)"


@pytest.fixture
def connection(server):
    with psycopg.connect(server.url) as connection:
        yield connection


@pytest.mark.parametrize("binary", [False, True], ids=["text", "binary"])
def test_job_is_enqueued_taken_and_acked(server, connection, binary):
    cursor = connection.cursor(binary=binary)
    (job_id,) = cursor.execute(
        f"INSERT INTO jobs ({COLUMNS}) VALUES (%s, %s, %s, %s, %s, %s) RETURNING id",
        [Jsonb(value) if value is PAYLOAD else value for value in JOB],
    ).fetchone()
    connection.commit()

    taken_id, receipt, *job = cursor.execute(
        f"SELECT id, receipt, {COLUMNS} FROM jobs WHERE queue = %s LIMIT %s"
        " FOR TAKE WAIT %s LEASE %s",
        ["default", 1, 2.5, TIMEOUT],
    ).fetchone()
    assert (taken_id, *job) == (job_id, *JOB)
    assert cursor.execute("SELECT ack(%s, %s)", [receipt, Jsonb([1])]).fetchone() == (True,)
    connection.commit()
    assert server.sql("SELECT status, result FROM jobs") == [("completed", [1])]


def test_integers_of_each_width_fit_any_integer_column(server, connection):
    for priority in 1, 2**20:
        connection.execute(INSERT, ["email", priority])
    connection.commit()
    ids = column(server, "id")
    for wanted in ids, [*ids, 2**20], [*ids, 2**40]:
        rows = connection.execute("SELECT priority FROM jobs WHERE id = ANY(%s)", [wanted])
        assert sorted(rows) == [(1,), (2**20,)]
    with pytest.raises(errors.NumericValueOutOfRange):
        connection.execute(INSERT, ["email", 2**40])


def test_executemany_returns_each_id(server, connection):
    cursor = connection.cursor()
    cursor.executemany(INSERT + " RETURNING id", [("email", n) for n in range(200)], returning=True)
    ids = [result.fetchone()[0] for result in cursor.results()]
    connection.commit()
    assert server.sql("SELECT id, priority FROM jobs ORDER BY id") == [
        (job_id, n) for n, job_id in enumerate(ids)
    ]
    assert len(ids) == 200


@pytest.mark.parametrize("copy_format", ["text", "binary"])
def test_copy_loads_and_dumps_jobs(connection, copy_format):
    types = ["text", "jsonb", "int4", "timestamptz", "interval", "float8"]
    cursor = connection.cursor()
    with cursor.copy(f"COPY jobs ({COLUMNS}) FROM STDIN (FORMAT {copy_format})") as copy:
        copy.set_types(types)
        for _ in range(100):
            copy.write_row(JOB)
    connection.commit()
    with cursor.copy(f"COPY jobs ({COLUMNS}) TO STDOUT (FORMAT {copy_format})") as copy:
        copy.set_types(types)
        assert list(copy.rows()) == [JOB] * 100


def test_abandoned_copy_enqueues_nothing(server, connection):
    connection.autocommit = True
    with pytest.raises(KeyError), connection.cursor().copy("COPY jobs (type) FROM STDIN") as copy:
        copy.write_row(["dropped"])
        raise KeyError
    connection.execute(INSERT, ["kept", 0])
    assert column(server, "type") == ["kept"]


def test_pushed_jobs_are_acked_in_batches(server, connection):
    connection.autocommit = True
    connection.execute("SET jobwire.prefetch = 4")
    connection.execute('LISTEN "jobs:default"')
    ids, pushed = enqueue(server, 12), []
    while len(pushed) < len(ids):
        notifications = list(connection.notifies(timeout=DEADLINE_SECONDS, stop_after=1))
        jobs = [json.loads(each.payload) for each in notifications]
        assert 1 <= len(jobs) <= 4
        receipts = [job["receipt"] for job in jobs]
        assert connection.execute("SELECT ack_all(%s)", [receipts]).fetchone() == (len(jobs),)
        pushed += [job["id"] for job in jobs]
    assert pushed == ids
    assert column(server, "status") == ["completed"] * 12


def test_nested_transaction_rolls_back_alone(server, connection):
    with connection.transaction():
        connection.execute(INSERT, ["before", 0])
        with pytest.raises(errors.NotNullViolation), connection.transaction():
            connection.execute(INSERT, ["dropped", 0])
            connection.execute(INSERT, [None, 0])
        connection.execute(INSERT, ["after", 0])
        assert column(server, "type") == []
    assert column(server, "type") == ["before", "after"]


def test_statement_is_prepared_again_after_a_rollback(server, connection):
    for name, finish in ("dropped", connection.rollback), ("kept", connection.commit):
        for _ in range(2 * connection.prepare_threshold):
            connection.execute(INSERT, [name, 0])
        finish()
    assert column(server, "type") == ["kept"] * 2 * connection.prepare_threshold


def test_error_in_a_pipeline_drops_all_of_it(server, connection):
    connection.autocommit = True
    with pytest.raises(errors.NotNullViolation), connection.pipeline():
        for name in "before", None, "after":
            connection.execute(INSERT, [name, 0])
    connection.execute(INSERT, ["kept", 0])
    assert column(server, "type") == ["kept"]


def test_named_cursor_reads_in_pages(server, connection):
    ids = enqueue(server, 25)
    with connection.cursor("pages") as cursor:
        cursor.itersize = 10
        cursor.execute("SELECT id FROM jobs WHERE type = %s ORDER BY id", ["email"])
        assert [each.name for each in cursor.description] == ["id"]
        assert [job_id for (job_id,) in cursor] == ids


def test_pool_resets_a_connection_and_a_lease_survives(server):
    def reset(connection):
        connection.execute("DISCARD ALL")

    enqueue(server, 1)
    with ConnectionPool(server.url, min_size=1, kwargs={"autocommit": True}, reset=reset) as pool:
        with pool.connection() as first:
            first.execute("SET jobwire.prefetch = 7")
            (receipt,) = first.execute("SELECT receipt FROM jobs FOR TAKE").fetchone()
        with pool.connection() as second:
            assert second is first
            assert second.execute("SHOW jobwire.prefetch").fetchone() == ("1",)
            assert second.execute("SELECT ack(%s)", [receipt]).fetchone() == (True,)
    assert server.sql("SELECT status, losses FROM jobs") == [("completed", 0)]


def test_pool_check_replaces_a_dead_connection(server):
    with ConnectionPool(server.url, min_size=1, check=ConnectionPool.check_connection) as pool:
        with pool.connection() as connection:
            connection.execute(INSERT, ["before", 0])
        server.restart()
        with pool.connection() as connection:
            connection.execute(INSERT, ["after", 0])
    assert column(server, "type") == ["before", "after"]


@pytest.mark.parametrize("fixture", ["server", "secure_server"])
async def test_cancelled_task_ends_its_take(request, fixture):
    server = request.getfixturevalue(fixture)
    async with await psycopg.AsyncConnection.connect(server.url, autocommit=True) as connection:
        take = asyncio.create_task(connection.execute(LONG_TAKE))
        await asyncio.to_thread(wait_until_a_take_waits, server)
        take.cancel()
        await asyncio.wait([take], timeout=DEADLINE_SECONDS)
        assert take.cancelled()
        [job_id] = enqueue(server, 1)
        assert await (await connection.execute(LONG_TAKE)).fetchall() == [(job_id,)]


def test_statement_timeout_ends_a_take(server):
    with (
        psycopg.connect(server.url, options="-c statement_timeout=50") as connection,
        pytest.raises(errors.QueryCanceled, match="statement timeout"),
    ):
        connection.execute(LONG_TAKE)


@pytest.mark.parametrize("binding", ["disable", "require"])
def test_logs_in_by_password_over_tls(secure_server, binding):
    with psycopg.connect(secure_server.url, channel_binding=binding) as connection:
        assert connection.pgconn.ssl_in_use
        assert connection.pgconn.used_password
        assert connection.execute("SELECT current_user").fetchone() == ("jobwire",)


def test_wrong_password_is_refused(secure_server):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(secure_server.url, password="wrong")

"""psycopg2: the simple protocol, with values written into the SQL."""

import io
import json
import select
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2
import pytest
from psycopg2 import errors
from psycopg2.extras import Json, execute_batch, execute_values
from psycopg2.pool import SimpleConnectionPool

from support import DEADLINE_SECONDS
from support_jobs import (
    COLUMNS,
    JOB,
    LONG_TAKE,
    PAYLOAD,
    column,
    enqueue,
    wait_until_a_take_waits,
)


@pytest.fixture
def connection(server):
    with closing(psycopg2.connect(server.url)) as connection:
        yield connection


@pytest.fixture
def cursor(connection):
    return connection.cursor()


def test_job_is_enqueued_taken_and_acked(server, connection, cursor):
    cursor.execute(
        f"INSERT INTO jobs ({COLUMNS}) VALUES (%s, %s, %s, %s, %s, %s) RETURNING id",
        [Json(value) if value is PAYLOAD else value for value in JOB],
    )
    (job_id,) = cursor.fetchone()
    connection.commit()

    cursor.execute(
        f"SELECT id, receipt, {COLUMNS} FROM jobs WHERE queue = %s FOR TAKE", ["default"]
    )
    taken_id, receipt, *job = cursor.fetchone()
    assert (taken_id, *job) == (job_id, *JOB)
    cursor.execute("SELECT ack(%s, %s)", [receipt, Json({"sent": True})])
    assert cursor.fetchone() == (True,)
    connection.commit()
    assert server.sql("SELECT status, result FROM jobs") == [("completed", {"sent": True})]


def test_bulk_helpers_enqueue_every_row(server, connection, cursor):
    insert = "INSERT INTO jobs (type, priority) VALUES "
    rows = [("email", n) for n in range(250)]
    cursor.executemany(insert + "(%s, %s)", rows[:10])
    execute_batch(cursor, insert + "(%s, %s)", rows[10:120])
    returned = execute_values(cursor, insert + "%s RETURNING priority", rows[120:], fetch=True)
    connection.commit()
    assert returned == [(n,) for n in range(120, 250)]
    assert column(server, "priority") == list(range(250))


def test_copy_loads_and_dumps_jobs(connection, cursor):
    columns = ("type", "strand")
    cursor.copy_from(io.StringIO("a\\tb\t\\N\n"), "jobs", columns=columns)
    cursor.copy_expert("COPY jobs (type, strand) FROM STDIN WITH CSV", io.StringIO('"c,d",e\n'))
    connection.commit()
    dump = io.StringIO()
    cursor.copy_to(dump, "jobs", columns=columns)
    assert dump.getvalue() == "a\\tb\t\\N\nc,d\te\n"


def test_lists_settle_and_select_jobs(server, connection, cursor):
    ids = enqueue(server, 3)
    cursor.execute(
        "SELECT receipt FROM jobs WHERE queue = ANY(%s) LIMIT %s FOR TAKE LEASE %s",
        [["default", "other"], 3, JOB[4]],
    )
    first, *others = [receipt for (receipt,) in cursor]
    cursor.execute("SELECT fail(%s, %s), ack_all(%s), ack_all(%s)", [first, "boom", others, []])
    assert cursor.fetchone() == (True, 2, 0)
    connection.commit()
    cursor.execute("SELECT status, last_error FROM jobs WHERE id IN %s ORDER BY id", [tuple(ids)])
    assert cursor.fetchall() == [("retrying", "boom"), ("completed", None), ("completed", None)]


def test_pushed_jobs_are_acked_by_notify(server, connection, cursor):
    connection.autocommit = True
    cursor.execute("LISTEN jobs")
    for job_id in enqueue(server, 3):
        while not connection.notifies:
            assert select.select([connection], [], [], DEADLINE_SECONDS)[0]
            connection.poll()
        job = json.loads(connection.notifies.pop(0).payload)
        assert job["id"] == job_id
        cursor.execute("NOTIFY ack, %s", [job["receipt"]])
    assert column(server, "status") == ["completed"] * 3


def test_only_a_commit_enqueues(server, connection, cursor):
    cursor.execute("INSERT INTO jobs (type) VALUES ('dropped')")
    connection.rollback()
    cursor.execute("INSERT INTO jobs (type) VALUES ('kept')")
    assert column(server, "type") == []
    connection.commit()
    assert column(server, "type") == ["kept"]


def test_rollback_recovers_from_an_error(connection, cursor):
    with pytest.raises(errors.NotNullViolation):
        cursor.execute("INSERT INTO jobs (queue) VALUES ('emails')")
    with pytest.raises(errors.InFailedSqlTransaction):
        cursor.execute("SELECT 1")
    connection.rollback()
    cursor.execute("SELECT count(*) FROM jobs")
    assert cursor.fetchone() == (0,)


@pytest.mark.parametrize(
    ("values", "column_name", "constraint_name"),
    [((None, 1), "type", None), (("email", 0), None, "jobs_max_attempts_check")],
    ids=["not null", "check"],
)
def test_violation_names_its_column_or_constraint(cursor, values, column_name, constraint_name):
    with pytest.raises(psycopg2.IntegrityError) as refusal:
        cursor.execute("INSERT INTO jobs (type, max_attempts) VALUES (%s, %s)", values)
    fields = refusal.value.diag
    assert (fields.schema_name, fields.table_name) == ("public", "jobs")
    assert (fields.column_name, fields.constraint_name) == (column_name, constraint_name)


def test_read_only_session_refuses_a_write(connection, cursor):
    connection.set_session(isolation_level="REPEATABLE READ", readonly=True)
    with pytest.raises(errors.ReadOnlySqlTransaction):
        cursor.execute("INSERT INTO jobs (type) VALUES ('email')")


def test_named_cursor_reads_in_pages(server, connection):
    ids = enqueue(server, 25)
    with connection.cursor("pages") as cursor:
        cursor.itersize = 10
        cursor.execute("SELECT id FROM jobs ORDER BY id")
        assert [job_id for (job_id,) in cursor] == ids


def test_reset_of_a_pooled_connection_frees_jobs_and_settings(server):
    enqueue(server, 1)
    pool = SimpleConnectionPool(1, 1, server.url)
    connection = pool.getconn()
    with connection, connection.cursor() as cursor:
        cursor.execute("SET jobwire.prefetch = 7; SELECT id FROM jobs FOR TAKE HOLD")
    assert column(server, "status") == ["in_flight"]
    connection.reset()
    pool.putconn(connection)

    assert pool.getconn() is connection
    with connection.cursor() as cursor:
        cursor.execute("SHOW jobwire.prefetch")
        assert cursor.fetchone() == ("1",)
    assert server.sql("SELECT status, losses FROM jobs") == [("ready", 1)]
    pool.closeall()


def test_cancel_ends_a_waiting_take(server, connection, cursor):
    with ThreadPoolExecutor() as threads:
        take = threads.submit(cursor.execute, LONG_TAKE)
        wait_until_a_take_waits(server)
        connection.cancel()
        with pytest.raises(errors.QueryCanceled):
            take.result()
    connection.rollback()
    [job_id] = enqueue(server, 1)
    cursor.execute(LONG_TAKE)
    assert cursor.fetchall() == [(job_id,)]


@pytest.mark.parametrize("binding", ["disable", "require"])
def test_logs_in_by_password_over_tls(secure_server, binding):
    with closing(psycopg2.connect(secure_server.url, channel_binding=binding)) as connection:
        assert connection.info.ssl_in_use
        assert connection.info.used_password
        cursor = connection.cursor()
        cursor.execute("SELECT current_user")
        assert cursor.fetchone() == ("jobwire",)


def test_wrong_password_is_refused(secure_server):
    with pytest.raises(psycopg2.OperationalError, match="password authentication failed"):
        psycopg2.connect(secure_server.url, password="wrong")

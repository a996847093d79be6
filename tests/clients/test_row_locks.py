"""`SELECT ... FOR UPDATE`. A test that takes `database` also runs against a real PostgreSQL."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest
from psycopg import errors

from support import DEADLINE_SECONDS, wait_until
from support_jobs import LONG_TAKE, column, enqueue, wait_until_a_take_waits
from support_postgres import Postgres, running_postgres

LOCK = "SELECT priority FROM jobs WHERE id = 1 FOR UPDATE"
LOCK_OTHER = "SELECT priority FROM jobs WHERE id = 2 FOR UPDATE"
CHANGE = "UPDATE jobs SET priority = 5 WHERE id = 1"
BUMP = "UPDATE jobs SET priority = priority + 1 WHERE id = 1 RETURNING priority"
DELETE = "DELETE FROM jobs WHERE id = 1 RETURNING priority"
RIVALS = pytest.mark.parametrize("statement", [LOCK, BUMP, DELETE], ids=["lock", "bump", "delete"])
MODES = pytest.mark.parametrize("autocommit", [False, True], ids=["block", "autocommit"])


class Sessions:
    """Connections to a server that has the jobs 1 to 3."""

    def __init__(self, server, stack: ExitStack) -> None:
        self.server, self._stack = server, stack
        self._pool = stack.enter_context(ThreadPoolExecutor())
        assert enqueue(server, 3) == [1, 2, 3]

    def connect(self, autocommit: bool = False) -> psycopg.Connection:
        connection = psycopg.connect(self.server.url, autocommit=autocommit)
        self._stack.callback(connection.close)
        return connection

    def holder(self, statement: str = LOCK) -> psycopg.Connection:
        connection = self.connect()
        connection.execute(statement)
        return connection

    def submit(self, connection: psycopg.Connection, statement: str) -> Future:
        return self._pool.submit(lambda: connection.execute(statement).fetchall())

    def start(self, connection: psycopg.Connection, statement: str) -> Future:
        """Sends a statement that has to wait, and returns once the server shows it running."""
        running = (
            "SELECT 1 FROM pg_stat_activity WHERE pid = %s AND state = 'active' AND query = %s"
        )
        if isinstance(self.server, Postgres):
            running += " AND wait_event_type = 'Lock'"
        session = [connection.info.backend_pid, statement]
        rows = self.submit(connection, statement)
        wait_until(lambda: rows.done() or self.server.sql(running, session), "it waits")
        assert not rows.done(), rows.result()
        return rows

    def locked(self) -> list[int]:
        def is_locked(job_id: int) -> bool:
            try:
                self.server.sql("SELECT id FROM jobs WHERE id = %s FOR UPDATE NOWAIT", [job_id])
            except errors.LockNotAvailable:
                return True
            return False

        return [job_id for job_id in (1, 2, 3) if is_locked(job_id)]


@pytest.fixture(scope="module")
def shared_postgres():
    with running_postgres() as postgres:
        yield postgres


@pytest.fixture
def jobwire(server):
    with ExitStack() as stack:
        yield Sessions(server, stack)


@pytest.fixture
def reference(shared_postgres):
    shared_postgres.sql(
        "DROP TABLE IF EXISTS jobs;"
        "CREATE TABLE jobs (id bigserial PRIMARY KEY, type text, priority integer DEFAULT 0)"
    )
    with ExitStack() as stack:
        yield Sessions(shared_postgres, stack)


@pytest.fixture(params=["jobwire", "reference"])
def database(request):
    return request.getfixturevalue(request.param)


@RIVALS
@MODES
def test_a_rival_waits_and_then_sees_the_committed_row(database, statement, autocommit):
    holder, rival = database.holder(), database.connect(autocommit)
    rows = database.start(rival, statement)
    holder.execute(CHANGE)
    holder.commit()
    assert rows.result(DEADLINE_SECONDS) == [(6 if statement == BUMP else 5,)]
    rival.commit()
    left = {LOCK: [5, 0, 0], BUMP: [6, 0, 0], DELETE: [0, 0]}
    assert column(database.server, "priority") == left[statement]


@RIVALS
def test_a_rival_finds_no_row_if_the_holder_deletes_it(database, statement):
    holder = database.holder()
    rows = database.start(database.connect(), statement)
    holder.execute(DELETE)
    holder.commit()
    assert rows.result(DEADLINE_SECONDS) == []


def test_the_next_row_takes_the_place_of_one_that_no_longer_matches(database):
    first = "SELECT id FROM jobs WHERE priority = 0 ORDER BY id LIMIT 1 FOR UPDATE"
    holder = database.holder(first)
    rows = database.start(database.connect(), first)
    holder.execute(CHANGE)
    holder.commit()
    assert rows.result(DEADLINE_SECONDS) == [(2,)]
    assert database.locked() == [1, 2]


def test_a_repeatable_rival_fails_if_the_row_has_changed(database):
    holder, rival = database.holder(), database.connect()
    rival.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
    rival.execute("SELECT count(*) FROM jobs")
    rows = database.start(rival, LOCK)
    holder.execute(CHANGE)
    holder.commit()
    with pytest.raises(errors.SerializationFailure):
        rows.result(DEADLINE_SECONDS)


def test_concurrent_read_modify_writes_lose_nothing(database):
    def count(connection: psycopg.Connection) -> None:
        with connection:
            for _ in range(25):
                if connection.autocommit:
                    connection.execute(BUMP)
                    continue
                (priority,) = connection.execute(LOCK).fetchone()
                connection.execute("UPDATE jobs SET priority = %s WHERE id = 1", [priority + 1])
                connection.commit()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count, [database.connect(autocommit=n < 2) for n in range(6)]))
    assert column(database.server, "priority") == [150, 0, 0]


@pytest.mark.parametrize(
    ("query", "locked"),
    [
        ("SELECT * FROM jobs FOR UPDATE", [1, 2, 3]),
        ("SELECT type FROM jobs ORDER BY id DESC LIMIT 1 FOR UPDATE", [3]),
        ("SELECT 1 FROM jobs a JOIN jobs b ON b.id = a.id + 2 FOR UPDATE", [1, 3]),
        ("SELECT 1 FROM jobs a JOIN jobs b ON b.id = a.id + 2 FOR UPDATE OF b", [3]),
        ("SELECT 1 FROM jobs WHERE id = (SELECT max(id) FROM jobs) FOR UPDATE", [3]),
        ("SELECT 1 FROM jobs WHERE id = 9 FOR UPDATE", []),
    ],
)
def test_only_the_rows_that_are_returned_are_locked(database, query, locked):
    plain = database.server.sql(query.split(" FOR ")[0])
    assert database.connect().execute(query).fetchall() == plain
    assert database.locked() == locked
    assert column(database.server, "id") == [1, 2, 3]


def test_nowait_fails_at_once_but_not_for_the_holder(database):
    holder = database.holder()
    with pytest.raises(errors.LockNotAvailable):
        database.connect().execute(f"{LOCK} NOWAIT")
    assert holder.execute(f"{LOCK} NOWAIT").fetchall() == [(0,)]


@RIVALS
@MODES
@pytest.mark.parametrize(
    ("setting", "error"),
    [("lock_timeout", errors.LockNotAvailable), ("statement_timeout", errors.QueryCanceled)],
)
def test_a_timeout_ends_the_wait(database, statement, autocommit, setting, error):
    holder, rival = database.holder(), database.connect(autocommit)
    with pytest.raises(error):
        rival.execute(f"SET {setting} = 30; {statement}")
    holder.rollback()
    assert database.locked() == []
    assert column(database.server, "priority") == [0, 0, 0]


def test_a_deadlock_fails_one_of_the_two(database):
    one, other = database.holder(), database.holder(LOCK_OTHER)
    waits = [database.start(one, LOCK_OTHER), database.submit(other, LOCK)]
    failures = [wait.exception(DEADLINE_SECONDS) for wait in waits]
    assert [failure.sqlstate for failure in failures if failure] == ["40P01"]


@pytest.mark.parametrize("end", ["commit", "rollback", "close"])
def test_the_end_of_the_holder_releases(database, end):
    holder = database.holder()
    rows = database.start(database.connect(), LOCK)
    getattr(holder, end)()
    assert rows.result(DEADLINE_SECONDS) == [(0,)]


def test_a_savepoint_releases_only_what_was_locked_after_it(database):
    holder = database.holder(LOCK_OTHER)
    holder.execute("SAVEPOINT here; SELECT id FROM jobs FOR UPDATE")
    rows = database.start(database.connect(autocommit=True), LOCK)
    holder.execute("ROLLBACK TO here")
    assert rows.result(DEADLINE_SECONDS) == [(0,)]
    assert database.locked() == [2]


def test_a_lock_outside_a_transaction_ends_with_its_statement(database):
    database.connect(autocommit=True).execute(LOCK)
    assert database.locked() == []


def test_a_read_only_transaction_cannot_lock(database):
    with pytest.raises(errors.ReadOnlySqlTransaction):
        database.connect(autocommit=True).execute(f"BEGIN READ ONLY; {LOCK}")


def test_a_locked_job_is_not_handed_out_until_it_is_released(jobwire, server):
    holder = jobwire.holder()
    assert server.sql("SELECT id FROM jobs LIMIT 3 FOR TAKE") == [(2,), (3,)]
    taken = jobwire.submit(jobwire.connect(autocommit=True), LONG_TAKE)
    wait_until_a_take_waits(server)
    assert not taken.done()
    holder.rollback()
    assert taken.result(DEADLINE_SECONDS) == [(1,)]


def test_an_ack_does_not_wait(jobwire, server):
    [(receipt,)] = server.sql("SELECT receipt FROM jobs FOR TAKE")
    jobwire.holder()
    assert server.sql("SELECT ack(%s)", [receipt]) == [(True,)]


def test_a_plain_update_takes_no_lock_and_loses_to_one(jobwire, server):
    editor, holder = jobwire.holder(BUMP), jobwire.holder(f"{LOCK} NOWAIT")
    committed = jobwire.start(editor, "COMMIT")
    holder.execute(CHANGE)
    holder.commit()
    with pytest.raises(errors.SerializationFailure):
        committed.result(DEADLINE_SECONDS)
    assert column(server, "priority") == [5, 0, 0]


def test_skip_locked_points_to_for_take(server):
    with pytest.raises(errors.FeatureNotSupported) as refusal:
        server.sql(f"{LOCK} SKIP LOCKED")
    assert "FOR TAKE" in refusal.value.diag.message_hint


def test_other_locks_are_not_supported(server):
    for query in [
        "SELECT id FROM jobs FOR SHARE",
        "SELECT id FROM jobs FOR KEY SHARE",
        f"SELECT * FROM ({LOCK}) AS locked",
        f"WITH locked AS ({LOCK}) SELECT * FROM locked",
        f"UPDATE jobs SET priority = 1 WHERE priority IN ({LOCK})",
        "SELECT count(*) FROM jobs FOR UPDATE",
        "SELECT DISTINCT type FROM jobs FOR UPDATE",
        "SELECT name FROM queues FOR UPDATE",
    ]:
        with pytest.raises(errors.FeatureNotSupported):
            server.sql(query)


def test_a_transaction_locks_at_most_100_000_jobs(jobwire, server):
    enqueue(server, 100_000 - 2)
    holder = jobwire.holder("SELECT id FROM jobs WHERE id > 1 FOR UPDATE")
    # One that it has already does not count again.
    holder.execute(LOCK_OTHER)
    with pytest.raises(errors.ProgramLimitExceeded):
        holder.execute(LOCK)


def test_only_an_operator_may_lock(jobwire, server):
    server.sql(
        "CREATE USER jobwire PASSWORD 'a'; CREATE USER app PASSWORD 'a' IN ROLE producer, worker;"
        "CREATE USER oncall PASSWORD 'a' IN ROLE operator"
    )
    with psycopg.connect(server.url, user="oncall", password="a") as oncall:
        assert oncall.execute(LOCK).fetchall() == [(0,)]
    with (
        psycopg.connect(server.url, user="app", password="a") as app,
        pytest.raises(errors.InsufficientPrivilege),
    ):
        app.execute(LOCK)

"""PgBouncer in session and in transaction mode, with psycopg 3 as its client."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors

from support import DEADLINE_SECONDS, wait_until
from support_jobs import LONG_TAKE, column, enqueue, wait_until_a_take_waits
from support_pgbouncer import pgbouncer

INSERT = "INSERT INTO jobs (type) VALUES (%s)"

each_mode = pytest.mark.parametrize("mode", ["session", "transaction"])


@pytest.fixture
def url(server, mode):
    with pgbouncer(server, mode) as url:
        yield url


def connect(url, **options):
    return psycopg.connect(url, autocommit=True, **options)


@each_mode
def test_lease_passes_from_one_client_to_the_next(server, url):
    with connect(url) as producer:
        producer.execute(INSERT, ["one"])
        with producer.cursor().copy("COPY jobs (type) FROM STDIN") as copy:
            copy.write("bulk\n" * 99)
    with connect(url) as taker:
        rows = taker.execute("SELECT receipt FROM jobs LIMIT %s FOR TAKE", [100]).fetchall()
    with connect(url) as settler:
        receipts = [receipt for (receipt,) in rows]
        assert settler.execute("SELECT ack_all(%s)", [receipts]).fetchone() == (100,)
    assert server.sql("SELECT status, losses FROM jobs") == [("completed", 0)] * 100


@each_mode
def test_only_a_commit_enqueues(server, url):
    with psycopg.connect(url) as connection:
        connection.execute(INSERT, ["dropped"])
        with pytest.raises(errors.NotNullViolation):
            connection.execute(INSERT, [None])
        connection.rollback()
        connection.execute(INSERT, ["kept"])
        connection.commit()
    assert column(server, "type") == ["kept"]


@each_mode
def test_each_client_sees_its_own_settings_on_a_shared_connection(url):
    query = (
        "SELECT pg_backend_pid(), current_setting('application_name'), current_setting('TimeZone')"
    )
    with connect(url, application_name="first") as first:
        first.execute("SET TimeZone = 'Asia/Tokyo'")
        pid, *settings = first.execute(query).fetchone()
        assert settings == ["first", "Asia/Tokyo"]
    with connect(url, application_name="o'second") as second:
        assert second.execute(query).fetchone() == (pid, "o'second", "UTC")


@each_mode
def test_cancel_reaches_a_waiting_take(server, url):
    with connect(url) as connection, ThreadPoolExecutor() as threads:
        take = threads.submit(connection.execute, LONG_TAKE)
        wait_until_a_take_waits(server)
        connection.cancel()
        with pytest.raises(errors.QueryCanceled):
            take.result()
        [job_id] = enqueue(server, 1)
        assert connection.execute(LONG_TAKE).fetchall() == [(job_id,)]


@pytest.mark.parametrize("mode", ["session"])
def test_session_streams_jobs_until_its_client_leaves(server, url):
    def next_job():
        [pushed] = connection.notifies(timeout=DEADLINE_SECONDS, stop_after=1)
        return json.loads(pushed.payload)

    large = {"text": "x" * 2**20}
    server.sql("INSERT INTO jobs (type, payload) VALUES ('large', %s)", [json.dumps(large)])
    [abandoned] = enqueue(server, 1)
    with connect(url) as connection:
        connection.execute("LISTEN jobs")
        job = next_job()
        assert job["payload"] == large
        connection.execute("SELECT ack(%s)", [job["receipt"]])
        assert next_job()["id"] == abandoned

    # The pooler keeps its connection to the server, and sends DISCARD ALL.
    wait_until(lambda: column(server, "status") == ["completed", "ready"], "the job is freed")
    assert column(server, "losses") == [0, 1]
    assert server.sql("SELECT pid FROM workers") == []


def test_transaction_mode_shares_two_connections_among_many_workers(server):
    def work(_):
        done = []
        # Older poolers cannot carry a named statement from one connection to another.
        with connect(url, prepare_threshold=None) as connection:
            while job := connection.execute("SELECT id, receipt FROM jobs FOR TAKE").fetchone():
                assert connection.execute("SELECT ack(%s)", [job[1]]).fetchone() == (True,)
                done.append(job[0])
        return done

    ids = enqueue(server, 100)
    with pgbouncer(server, "transaction", pool_size=2) as url, ThreadPoolExecutor(8) as threads:
        done = [job_id for batch in threads.map(work, range(8)) for job_id in batch]
    assert sorted(done) == ids
    assert column(server, "status") == ["completed"] * 100


@each_mode
def test_logs_in_by_password_over_tls(secure_server, mode):
    with pgbouncer(secure_server, mode) as url, connect(url) as connection:
        assert connection.execute("SELECT current_user").fetchone() == ("jobwire",)

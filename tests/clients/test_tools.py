"""pgcli, and a real PostgreSQL that reaches the queue through postgres_fdw."""

import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import psycopg
import pytest
from pgcli.completion_refresher import CompletionRefresher
from pgcli.pgcompleter import PGCompleter
from pgcli.pgexecute import PGExecute
from pgspecial.main import PGSpecial
from prompt_toolkit.document import Document

from support_postgres import bin_dir, running_postgres


def pgcli(server, home: Path, command: str) -> str:
    """What the program prints for one command."""
    environment = {"HOME": str(home), "XDG_CONFIG_HOME": str(home), "LC_ALL": "C.UTF-8"}
    done = subprocess.run(
        [sys.executable, "-m", "pgcli", server.url, "--command", command],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


def test_pgcli_takes_a_job(server, tmp_path):
    server.sql("INSERT INTO jobs (type) VALUES ('welcome')")
    assert "welcome" in pgcli(server, tmp_path, "SELECT type FROM jobs FOR TAKE")
    assert server.sql("SELECT status FROM jobs") == [("in_flight",)]


@pytest.fixture
def executor(server):
    executor = PGExecute(dsn=server.url)
    yield executor
    executor.conn.close()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (r"\d", ["job_history", "failed_jobs"]),
        (r"\d jobs", ["payload", "jsonb", "default 25", "jobs_pkey"]),
        (r"\d+ jobs", ["payload", "What to run."]),
        (r"\d+ failed_jobs", ["last_error", "View definition"]),
        (r"\d jobs_pkey", ["bigint", "primary key"]),
        (r"\dt", ["job_history"]),
        (r"\dt+", ["job_history", "Read-only."]),
        (r"\dv", ["failed_jobs"]),
        (r"\di", ["jobs_pkey"]),
        (r"\df", ["ack", "receipt text"]),
        (r"\df+ ack", ["boolean", "volatile"]),
        (r"\sf release_all", ["FUNCTION public.release_all()"]),
        (r"\dn+", ["public"]),
        (r"\du+", ["jobwire"]),
        (r"\dp jobs", ["jobs", "table"]),
        (r"\dT+ jsonb", ["pg_catalog", "jsonb"]),
        (r"\db", ["pg_default"]),
        (r"\l+", ["jobs", "UTF8"]),
        (r"\dx", ["pgmq", "1.13.0"]),
    ],
)
def test_pgcli_describes(executor, command, expected):
    shown = ""
    for _, rows, _, status, _, succeeded, _ in executor.run(command, PGSpecial()):
        assert succeeded, status
        shown += f"{list(rows or [])} {status}"
    assert [text for text in expected if text not in shown] == [], shown


@pytest.mark.parametrize("command", [r"\ds", r"\dm", r"\dE", r"\dD", r"\ddp", r"\dF"])
def test_pgcli_finds_none_of_what_the_server_lacks(executor, command):
    [(_, rows, headers, *_)] = executor.run(command, PGSpecial())
    assert headers
    assert list(rows) == []


def test_pgcli_completes_tables_columns_and_functions(executor):
    completer = PGCompleter()
    for refresh in CompletionRefresher.refreshers.values():
        refresh(completer, executor)

    def offered(before: str, after: str = "") -> set[str]:
        document = Document(before + after, cursor_position=len(before))
        return {completion.text for completion in completer.get_completions(document, None)}

    assert {"jobs", "job_history", "failed_jobs"} <= offered("SELECT * FROM job")
    assert {"minute", "wait_seconds"} <= offered("SELECT h.", " FROM job_history h")
    assert "payload" not in offered("SELECT h.", " FROM job_history h")
    assert "release_all()" in offered("SELECT release_a")


@pytest.fixture(scope="module")
def postgres_url():
    with running_postgres() as postgres:
        yield postgres.url


@pytest.fixture
def postgres(postgres_url, server):
    """A connection to PostgreSQL, which has the queue's tables in its schema `queue`."""
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        connection.execute(f"""
            DROP EXTENSION IF EXISTS postgres_fdw CASCADE;
            CREATE EXTENSION postgres_fdw;
            CREATE SERVER jobwire FOREIGN DATA WRAPPER postgres_fdw
              OPTIONS (host '{server.host}', port '{server.port}', dbname 'jobwire');
            CREATE USER MAPPING FOR CURRENT_USER SERVER jobwire OPTIONS (user 'jobwire');
            CREATE SCHEMA IF NOT EXISTS queue;
            IMPORT FOREIGN SCHEMA public FROM SERVER jobwire INTO queue
        """)
        yield connection


def pushed_down(postgres, query: str, clause: str) -> list[tuple]:
    """The rows of a query whose `clause` PostgreSQL leaves to jobwire."""
    plan = [line for (line,) in postgres.execute(f"EXPLAIN VERBOSE {query}")]
    assert any("Remote SQL" in line and clause in line for line in plan), plan
    return postgres.execute(query).fetchall()


def test_fdw_imports_every_column(postgres, server):
    columns = """
        SELECT table_name::text, column_name::text, udt_name::text, is_nullable::text
        FROM information_schema.columns WHERE table_schema = %s
    """
    imported = set(postgres.execute(columns, ["queue"]))
    assert ("jobs", "payload", "jsonb", "NO") in imported
    assert imported == set(server.sql(columns, ["public"]))


def test_fdw_reads_more_rows_than_one_fetch(postgres, server):
    server.sql("""
        INSERT INTO jobs (type, payload, timeout)
        SELECT 'count', jsonb_build_object('n', n), '90s' FROM generate_series(1, 250) n
    """)
    everything = "SELECT * FROM {} ORDER BY id"
    rows = postgres.execute(everything.format("queue.jobs")).fetchall()
    assert len(rows) == 250
    assert rows == server.sql(everything.format("jobs"))


def test_fdw_pushes_down_conditions_aggregates_and_joins(postgres, server):
    server.sql("""
        INSERT INTO jobs (queue, type, priority, payload) VALUES
          ('emails', 'welcome', 1, '{"user": 7}'), ('emails', 'reminder', 2, '{}'),
          ('reports', 'export', 4, '{}')
    """)
    [(receipt,)] = server.sql("SELECT receipt FROM jobs FOR TAKE")
    server.sql("SELECT bury(%s, 'bounced')", [receipt])

    # Without statistics, PostgreSQL would judge a local join to be cheaper.
    postgres.execute("SET enable_hashjoin = off; SET enable_mergejoin = off")
    condition = """
        SELECT type FROM queue.jobs
        WHERE queue IN ('emails', 'other') AND type LIKE 'w%' AND payload @> '{"user": 7}'
          AND run_at > '2024-01-01 00:00Z' AND backoff_base < '1 min' AND priority <> -1
    """
    assert pushed_down(postgres, condition, "@>") == [("welcome",)]
    top = "SELECT type FROM queue.jobs ORDER BY priority DESC LIMIT 1 OFFSET 1"
    assert pushed_down(postgres, top, "LIMIT") == [("reminder",)]
    sums = "SELECT queue, count(*), sum(priority) FROM queue.jobs GROUP BY 1 HAVING count(*) > 1"
    assert pushed_down(postgres, sums, "GROUP BY") == [("emails", 2, 3)]
    join = "SELECT j.type, e.error FROM queue.jobs j JOIN queue.job_errors e ON e.job_id = j.id"
    assert pushed_down(postgres, join, "INNER JOIN") == [("welcome", "bounced")]
    parameter = "SELECT type FROM queue.jobs WHERE priority = (SELECT 4)"
    assert pushed_down(postgres, parameter, "$1") == [("export",)]


def test_fdw_enqueues_with_the_defaults(postgres, server):
    inserted = postgres.execute("""
        INSERT INTO queue.jobs (type, payload) VALUES ('welcome', '{"user": 7}')
        RETURNING id, queue, status, backoff_base
    """).fetchall()
    [(job_id, payload)] = server.sql("SELECT id, payload FROM jobs")
    assert inserted == [(job_id, "default", "ready", timedelta(seconds=15))]
    assert payload == {"user": 7}


def test_fdw_enqueues_in_batches(postgres, server):
    postgres.execute("ALTER SERVER jobwire OPTIONS (ADD batch_size '40')")
    postgres.execute("INSERT INTO queue.jobs (type, priority) SELECT 'n', generate_series(1, 100)")
    assert server.sql("SELECT count(*), sum(priority) FROM jobs") == [(100, 5050)]


def test_fdw_enqueues_only_what_the_local_transaction_commits(postgres, server):
    enqueue = "INSERT INTO queue.jobs (type) VALUES (%s)"
    with postgres.transaction(force_rollback=True):
        postgres.execute(enqueue, ["rolled back"])
    with postgres.transaction():
        postgres.execute(enqueue, ["kept"])
        with postgres.transaction(force_rollback=True):
            postgres.execute(enqueue, ["rolled back to a savepoint"])
        assert server.sql("SELECT type FROM jobs") == []
    assert server.sql("SELECT type FROM jobs") == [("kept",)]


def test_fdw_cancels_and_deletes(postgres, server):
    server.sql("INSERT INTO jobs (type) VALUES ('cancel'), ('delete'), ('keep')")
    postgres.execute("UPDATE queue.jobs SET status = 'cancelled' WHERE type = 'cancel'")
    assert postgres.execute("DELETE FROM queue.jobs WHERE type = 'delete'").rowcount == 1
    left = server.sql("SELECT type, status FROM jobs ORDER BY id")
    assert left == [("cancel", "cancelled"), ("keep", "ready")]


def test_fdw_joins_a_local_table_to_the_queue(postgres, server):
    server.sql("INSERT INTO jobs (type, priority) VALUES ('welcome', 1), ('export', 2)")
    # The inner side of this join is read anew for each outer row, which rewinds its cursor.
    postgres.execute("SET enable_hashjoin = off; SET enable_mergejoin = off")
    postgres.execute("SET enable_material = off")
    rows = postgres.execute("""
        SELECT n, count(j.id) FROM generate_series(0, 2) n
        LEFT JOIN queue.jobs j ON j.priority <= n GROUP BY n ORDER BY n
    """).fetchall()
    assert rows == [(0, 0), (1, 1), (2, 2)]


def test_fdw_analyzes_a_table(postgres, server):
    server.sql("INSERT INTO jobs (type) SELECT 'count' FROM generate_series(1, 30)")
    postgres.execute("ANALYZE queue.jobs")
    estimate = "SELECT reltuples FROM pg_class WHERE oid = 'queue.jobs'::regclass"
    assert postgres.execute(estimate).fetchall() == [(30,)]


@pytest.mark.parametrize("tool", ["pg_dump", "pg_dumpall"])
def test_a_dump_is_told_to_use_a_backup(server, tool):
    command = [bin_dir() / tool, "--dbname", server.url]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "jobwire backup" in done.stderr

"""`jobwire relay`, between a real PostgreSQL and a real server."""

import random
import signal
import subprocess
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
from psycopg.types.json import Jsonb

from support import DEADLINE_SECONDS, wait_until
from support_jobs import PAYLOAD, RUN_AT, TIMEOUT, column
from support_postgres import Postgres
from support_server import BINARY

# How many rows the relay looks at for a batch.
WINDOW = 5000
ADD = "INSERT INTO jobwire_outbox (type) VALUES (%s)"
# `n` numbers the rows, from the first parameter to the second.
ADD_MANY = (
    "INSERT INTO jobwire_outbox (type, payload)"
    " SELECT 'many', to_jsonb(n) FROM generate_series(%s::int, %s::int) AS n"
)


class Relays:
    """Starts relays from one PostgreSQL to one server. They share a log."""

    def __init__(self, postgres: Postgres, url: str, log: Path) -> None:
        self.source, self.target = postgres.url, url
        self.environment: dict[str, str] = {}
        self._postgres, self._log = postgres, log
        self._processes: list[subprocess.Popen] = []
        log.touch()

    def spawn(self, *flags: str) -> subprocess.Popen:
        command = [BINARY, "relay", "--from", self.source, "--url", self.target, *flags]
        with self._log.open("a") as log:
            self._processes.append(subprocess.Popen(command, stderr=log, env=self.environment))
        return self._processes[-1]

    def start(self, *flags: str) -> subprocess.Popen:
        """Returns once the outbox exists, and the relay has reached both servers."""
        before = self.log().count("relaying")
        relay = self.spawn("--init", *flags)
        self.wait_until(lambda: self.log().count("relaying") > before, "the relay starts")
        return relay

    def stop(self, relay: subprocess.Popen) -> None:
        self._processes.remove(relay)
        relay.terminate()
        assert relay.wait(DEADLINE_SECONDS) == 0, self.log()

    def kill(self, relay: subprocess.Popen) -> None:
        self._processes.remove(relay)
        relay.kill()
        assert relay.wait() == -signal.SIGKILL, self.log()

    def create_outbox(self) -> None:
        self.stop(self.start())

    def log(self) -> str:
        return self._log.read_text()

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """Fails at once if a relay exits."""

        def holds() -> object:
            assert all(relay.poll() is None for relay in self._processes), self.log()
            return condition()

        wait_until(holds, what)

    def drain(self, table: str = "jobwire_outbox") -> None:
        waiting = f"SELECT 1 FROM {table} WHERE error IS NULL LIMIT 1"
        self.wait_until(lambda: not self._postgres.sql(waiting), "the outbox is drained")

    def close(self) -> None:
        for relay in self._processes:
            relay.kill()
            relay.wait()
        print(self.log())


@pytest.fixture
def relays(postgres, server, tmp_path):
    relays = Relays(postgres, server.url, tmp_path / "relay.log")
    yield relays
    relays.close()


@contextmanager
def repeating(step: Callable[[], None]) -> Iterator[None]:
    """Runs `step` over and over on a thread, whether or not its server is up."""
    is_over = threading.Event()

    def run() -> None:
        while not is_over.wait(0.005):
            with suppress(psycopg.OperationalError):
                step()

    with ThreadPoolExecutor() as pool:
        running = pool.submit(run)
        try:
            yield
        finally:
            is_over.set()
        running.result()


def refusals(postgres: Postgres) -> list[tuple]:
    return postgres.sql("SELECT type, left(error, 5) FROM jobwire_outbox ORDER BY id")


def test_every_column_arrives(relays, postgres, server):
    job = {
        "queue": "mail",
        "type": "it's a \\ 🙂",
        "payload": PAYLOAD,
        "priority": -3,
        "run_at": RUN_AT,
        "max_attempts": 7,
        "backoff_base": timedelta(days=2, seconds=3),
        "backoff_exponent": 0.1 + 0.2,
        "backoff_jitter": timedelta(0),
        "timeout": TIMEOUT,
        "unique_key": "NULL",
        "unique_while": "exists",
        "strand": "account:7",
        "created_at": RUN_AT - timedelta(days=1),
        "meta": {"tags": ["a", None]},
        "expires_at": datetime(2200, 1, 1, tzinfo=UTC),
        "flow": "order:7",
        "step": "send",
        "after": ['@a "b", {c}', "@d"],
        "run_if": "finished",
    }
    # The database's own styles must not show.
    for setting in "DateStyle = 'SQL, DMY'", "IntervalStyle = sql_standard", "TimeZone = 'Iran'":
        postgres.sql(f"ALTER DATABASE postgres SET {setting}")
    relays.start()
    outbox = "SELECT column_name FROM information_schema.columns WHERE table_name = %s"
    names = {name for (name,) in postgres.sql(outbox, ["jobwire_outbox"])}
    assert names - {"id", "txid", "added_at", "error"} == set(job)

    columns, places = ", ".join(job), ", ".join(["%s"] * len(job))
    values = [Jsonb(value) if isinstance(value, dict) else value for value in job.values()]
    with psycopg.connect(postgres.url) as app:
        app.execute(ADD, ["plain"])
        app.execute(f"INSERT INTO jobwire_outbox ({columns}) VALUES ({places})", values)
        app.execute(ADD, ["plain"])
    relays.drain()
    assert server.sql(f"SELECT {columns} FROM jobs WHERE queue = 'mail'") == [(*job.values(),)]

    server.sql("INSERT INTO jobs (type) VALUES ('plain')")
    timeless = ", ".join(name for name in job if name not in ("run_at", "created_at"))
    *relayed, direct = server.sql(f"SELECT {timeless} FROM jobs WHERE type = 'plain' ORDER BY id")
    assert relayed == [direct, direct]


def test_only_committed_rows_arrive(relays, postgres, server):
    relays.start()
    with psycopg.connect(postgres.url) as app:
        app.execute(ADD, ["rolled back"])
        app.rollback()
        app.execute(ADD, ["slow"])
        with app.transaction(force_rollback=True):
            app.execute(ADD, ["rolled back to a savepoint"])
        postgres.sql(ADD, ["quick"])
        relays.drain()
        assert column(server, "type") == ["quick"]
    relays.drain()
    assert column(server, "type") == ["quick", "slow"]


def test_each_row_becomes_one_job_through_crashes(relays, postgres, server):
    server.sql("INSERT INTO queues (name, keep_completed) VALUES ('default', '0')")
    postgres.sql("CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY)")
    pair = [relays.start(), relays.start()]
    chance, sizes = random.Random(1), random.Random(2)

    def order() -> None:
        postgres.sql(
            "WITH new AS (INSERT INTO orders SELECT FROM generate_series(1, %s::int) RETURNING id)"
            " INSERT INTO jobwire_outbox (type, payload) SELECT 'ship', to_jsonb(id) FROM new",
            [sizes.choice([1, 1, 10, 300])],
        )

    def work() -> None:
        """The record of a job commits with its ack, so a second delivery leaves none."""
        with psycopg.connect(server.url) as worker:
            take = "SELECT payload, ack(receipt) FROM jobs WHERE queue = 'default' LIMIT 1000"
            done = [number for number, _ in worker.execute(f"{take} FOR TAKE HOLD")]
            record = "INSERT INTO jobs (queue, type, payload) VALUES ('done', 'record', %s)"
            if done:
                worker.execute(record, [Jsonb(done)])

    def position() -> list[tuple]:
        return server.sql("SELECT position FROM bookmarks")

    def wait_for_a_batch() -> None:
        before = position()
        relays.wait_until(lambda: position() != before, "a batch is relayed")

    def crash(victim: str) -> None:
        if victim == "jobwire":
            server.restart()
        elif victim == "postgres":
            postgres.crash()
            postgres.start()
        else:
            for index in [0, 1] if victim == "both relays" else [chance.randrange(2)]:
                relays.kill(pair[index])
                pair[index] = relays.spawn()

    victims = ["a relay"] * 6 + ["both relays"] * 6 + ["jobwire"] * 3 + ["postgres"] * 2
    chance.shuffle(victims)
    with repeating(work):
        with repeating(order):
            for victim in victims:
                wait_for_a_batch()
                crash(victim)
        relays.drain()
        left = "SELECT 1 FROM jobs WHERE queue = 'default' AND status <> 'completed' LIMIT 1"
        relays.wait_until(lambda: not server.sql(left), "every job is completed")

    records = server.sql("SELECT payload FROM jobs WHERE queue = 'done'")
    shipped = Counter(number for (numbers,) in records for number in numbers)
    ordered = Counter(number for (number,) in postgres.sql("SELECT id FROM orders"))
    assert (list(shipped - ordered), list(ordered - shipped)) == ([], [])


@pytest.mark.parametrize("victim", ["relay", "jobwire", "postgres"])
def test_a_crash_between_the_two_commits_repeats_nothing(relays, postgres, server, victim):
    server.sql("INSERT INTO queues (name, keep_completed) VALUES ('default', '0')")
    relays.create_outbox()
    postgres.sql(ADD, ["first"])
    # This lets the relay read the row, and not delete it.
    blocker = psycopg.connect(postgres.url)
    blocker.execute("SELECT FROM jobwire_outbox FOR UPDATE")
    relay = relays.start()
    take = "SELECT ack(receipt) FROM jobs FOR TAKE"
    relays.wait_until(lambda: server.sql(take), "the job is completed")
    if victim == "postgres":
        postgres.crash()
        postgres.start()
    else:
        relays.kill(relay)
        # Otherwise its DELETE would still run.
        sessions = "pg_stat_activity WHERE application_name LIKE '%relay%'"
        postgres.sql(f"SELECT pg_terminate_backend(pid, 60000) FROM {sessions}")
        if victim == "jobwire":
            server.restart()
        relays.start()
    blocker.close()
    postgres.sql(ADD, ["second"])
    relays.drain()
    assert server.sql("SELECT type FROM jobs WHERE status <> 'completed'") == [("second",)]


def test_a_row_whose_unique_key_is_held_is_dropped(relays, postgres, server):
    server.sql("INSERT INTO jobs (type, unique_key) VALUES ('direct', 'a')")
    relays.start()
    add = "INSERT INTO jobwire_outbox (type, unique_key) VALUES "
    postgres.sql(add + "('held', 'a'), ('first', 'b'), ('second', 'b')")
    postgres.sql(add + "('third', 'b')")
    relays.drain()
    assert column(server, "type") == ["direct", "first"]
    assert refusals(postgres) == []

    server.sql("SELECT ack(receipt) FROM jobs LIMIT 2 FOR TAKE")
    postgres.sql(add + "('freed', 'b')")
    relays.drain()
    assert column(server, "type") == ["direct", "first", "freed"]


def test_a_flow_larger_than_the_window_arrives_whole(relays, postgres, server):
    relays.create_outbox()
    add = "INSERT INTO jobwire_outbox (flow, type, after) "
    with psycopg.connect(postgres.url) as app:
        # Without the very last row, this one would be refused.
        app.execute(add + "VALUES ('import', 'mail', '{row,check}')")
        postgres.sql(ADD, ["between"])
        app.execute(add + f"SELECT 'import', 'row', NULL FROM generate_series(1, {2 * WINDOW})")
        app.execute(add + "VALUES ('import', 'check', NULL)")
    relays.start()
    relays.drain()
    assert refusals(postgres) == []
    assert server.sql("SELECT type, status, count(*) FROM jobs GROUP BY 1, 2 ORDER BY 1") == [
        ("between", "ready", 1),
        ("check", "ready", 1),
        ("mail", "pending", 1),
        ("row", "ready", 2 * WINDOW),
    ]


@pytest.mark.parametrize("padding", [0, WINDOW], ids=["one batch", "several batches"])
def test_a_strand_keeps_its_order_among_interleaved_transactions(relays, postgres, server, padding):
    server.sql("INSERT INTO strand_rules (pattern, ordered) VALUES ('s', true)")
    relays.create_outbox()
    add = "INSERT INTO jobwire_outbox (queue, strand, type) VALUES ('hooks', 's', %s)"
    with psycopg.connect(postgres.url) as early, psycopg.connect(postgres.url) as late:
        # It has the lowest id and the lowest transaction id, but joins the strand last.
        early.execute(ADD, ["other"])
        late.execute(add, ["a"])
        late.execute(ADD_MANY, [1, padding])
        late.execute(add, ["b"])
        late.commit()
        postgres.sql(add, ["c"])
        early.execute(add, ["d"])
        early.execute(add, ["e"])
    postgres.sql(add, ["f"])
    relays.start()
    relays.drain()
    take = "SELECT type, ack(receipt) FROM jobs WHERE queue = 'hooks' LIMIT 10 FOR TAKE"
    assert [server.sql(take) for _ in range(6)] == [[(name, True)] for name in "abcdef"]


def test_a_backlog_is_read_by_index_though_the_table_was_analysed_empty(relays, postgres, server):
    rows = 4 * WINDOW
    relays.create_outbox()
    postgres.sql("ALTER TABLE jobwire_outbox SET (autovacuum_enabled = off)")
    postgres.sql("VACUUM ANALYZE jobwire_outbox")
    add = "INSERT INTO jobwire_outbox (type, txid) SELECT 't', generate_series(1, %s::int)"
    postgres.sql(add, [rows])
    relay = relays.start()
    relays.wait_until(lambda: server.sql("SELECT count(*) FROM jobs") == [(rows,)], "all arrive")
    relays.stop(relay)
    # A session reports its counts as it ends, at the latest.
    counts = "SELECT 1 FROM pg_stat_user_tables WHERE n_tup_del = %s"
    wait_until(lambda: postgres.sql(counts, [rows]), "the counts are in")
    [(entries,)] = postgres.sql("SELECT sum(idx_tup_read) FROM pg_stat_user_indexes")
    assert entries < 8 * rows


def test_refused_rows_are_set_aside_until_they_are_mended(relays, postgres, server):
    relays.create_outbox()
    postgres.sql(
        "INSERT INTO jobwire_outbox (type, max_attempts, flow, after) VALUES"
        " ('before', 1, NULL, NULL), ('bad', 0, NULL, NULL), ('pack', 1, 'broken', NULL),"
        " ('a', 1, 'whole', '{b}'), ('ship', 1, 'broken', '{charge}'), ('b', 1, 'whole', NULL)"
    )
    postgres.sql(ADD, ["later"])
    relays.start()
    relays.drain()
    assert column(server, "type") == ["before", "a", "b", "later"]
    assert refusals(postgres) == [("bad", "23514"), ("pack", "23503"), ("ship", "23503")]
    [(error,)] = postgres.sql("SELECT error FROM jobwire_outbox WHERE type = 'bad'")
    assert "max_attempts" in error
    relays.wait_until(lambda: "row 2 is set aside: 23514" in relays.log(), "the row is logged")

    postgres.sql("UPDATE jobwire_outbox SET max_attempts = 3, error = NULL WHERE type = 'bad'")
    with psycopg.connect(postgres.url) as app:
        app.execute("INSERT INTO jobwire_outbox (type, flow) VALUES ('charge', 'broken')")
        app.execute("UPDATE jobwire_outbox SET error = NULL WHERE flow = 'broken'")
    relays.drain()
    assert column(server, "type")[4:] == ["bad", "pack", "ship", "charge"]
    assert refusals(postgres) == []


def test_no_bad_value_stops_the_relay(relays, postgres, server):
    bad = [
        ("queue", "repeat('q', 2000)"),
        ("payload", "to_jsonb(repeat('x', 17 << 20))"),
        ("payload", "to_jsonb(repeat('x', 33 << 20))"),
        ("payload", "(repeat('[', 300) || repeat(']', 300))::jsonb"),
        ("meta", "to_jsonb(repeat('x', 70000))"),
        ("run_at", "'200000-01-01'"),
        ("backoff_base", "'-1s'"),
        ("backoff_exponent", "'NaN'"),
        ("timeout", "'0'"),
        ("unique_while", "'ever'"),
        ("step", "'no flow'"),
        ("run_if", "'maybe'"),
        ("flow, after", "'f', '{NULL}'"),
        ("flow, after", "'g', '{{a},{b}}'"),
        ("flow, step, after", "'h', 'self', '{self}'"),
    ]
    relays.start()
    for columns, values in bad:
        postgres.sql(f"INSERT INTO jobwire_outbox (type, {columns}) VALUES ('bad', {values})")
        postgres.sql(ADD, ["good"])
    relays.drain()
    assert column(server, "type") == ["good"] * len(bad)
    assert len(refusals(postgres)) == len(bad)


def test_each_table_is_an_outbox_of_its_own(relays, postgres, server):
    table = '"My shop"."Out.""box"""'
    postgres.sql('CREATE SCHEMA "My shop"')
    relays.start("--table", table)
    relays.start()
    postgres.sql(f"INSERT INTO {table} (type) VALUES ('quoted')")
    relays.drain(table)
    postgres.sql(ADD, ["default"])
    relays.drain()
    assert column(server, "type") == ["quoted", "default"]
    names = sorted(name.split("/", 1)[1] for (name,) in server.sql("SELECT name FROM bookmarks"))
    assert names == [f"postgres/{table}", "postgres/public.jobwire_outbox"]


def test_a_missing_table_is_named_with_its_remedy(relays):
    assert relays.spawn("--table", "nowhere").wait(DEADLINE_SECONDS) == 1
    assert "there is no table nowhere; create it with --init" in relays.log()


def test_a_table_that_is_made_anew_loses_no_row(relays, postgres, server):
    relay = relays.start()
    postgres.sql(ADD, ["old"])
    relays.drain()
    relays.stop(relay)
    postgres.sql("DROP TABLE jobwire_outbox")
    relays.create_outbox()
    # It has the id that the bookmark names.
    assert postgres.sql(f"{ADD} RETURNING id", ["new"]) == [(1,)]
    relays.start()
    relays.drain()
    assert column(server, "type") == ["old", "new"]


def test_ids_that_an_older_transaction_restarts_lose_no_row(relays, postgres, server):
    relay = relays.start()
    with psycopg.connect(postgres.url) as migration:
        migration.execute("SELECT 1")
        postgres.sql(ADD, ["old"])
        relays.drain()
        relays.stop(relay)
        migration.execute("TRUNCATE jobwire_outbox RESTART IDENTITY")
        migration.execute(ADD, ["new"])
    relays.start()
    relays.drain()
    assert column(server, "type") == ["old", "new"]


def test_it_needs_few_rights_and_neither_init_nor_the_trigger(relays, postgres, server):
    relays.create_outbox()
    postgres.sql(
        "DROP TRIGGER wake_relay ON jobwire_outbox;"
        "CREATE USER mover; GRANT SELECT, UPDATE, DELETE ON jobwire_outbox TO mover"
    )
    server.sql("CREATE USER jobwire PASSWORD 'a'; CREATE USER relay PASSWORD 'b' IN ROLE producer")
    relays.target = server.url.replace("jobwire@", "relay:b@")
    server.url = server.url.replace("jobwire@", "jobwire:a@")
    # These describe PostgreSQL alone.
    relays.source = "dbname=postgres"
    relays.environment = {"PGHOST": server.host, "PGPORT": str(postgres.port), "PGUSER": "mover"}
    relays.spawn()
    for name in "first", "second":
        postgres.sql("INSERT INTO jobwire_outbox (type, created_at) VALUES (%s, now())", [name])
        relays.drain()
    assert column(server, "type") == ["first", "second"]


def test_sigterm_leaves_no_row_that_has_become_a_job(relays, postgres, server):
    relays.create_outbox()
    for first in range(0, 4 * WINDOW, 1000):
        postgres.sql(ADD_MANY, [first, first + 999])
    with psycopg.connect(postgres.url) as blocker:
        blocker.execute("SELECT FROM jobwire_outbox WHERE id = 1 FOR UPDATE")
        relay = relays.start()
        relays.wait_until(lambda: server.sql("SELECT 1 FROM jobs LIMIT 1"), "a batch is enqueued")
        relay.terminate()
    assert relay.wait(DEADLINE_SECONDS) == 0
    left = [number for (number,) in postgres.sql("SELECT payload FROM jobwire_outbox ORDER BY id")]
    assert column(server, "payload") + left == list(range(4 * WINDOW))

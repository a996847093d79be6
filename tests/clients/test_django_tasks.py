"""integrations/django, through real Django processes. Their project is in django/project."""

import json
import os
import signal
import subprocess
import textwrap
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from support import DEADLINE_SECONDS, LOOPBACK, ROOT, wait_until
from support_jobs import column
from support_relay import Relay
from support_server import BINARY

PYTHON = ROOT / "target/clients/django-venv/bin/python"
PROJECT = ROOT / "tests/clients/django/project"


class Raised(Exception):
    """What the code given to `Shop.run` raised."""


class Shop:
    """One web process and any workers. Change the settings before the first of them starts."""

    def __init__(self, url, directory, stack):
        assert PYTHON.exists(), "run tests/clients/django/install first"
        self.url, self.options, self.settings = url, {}, {}
        self._directory, self._stack, self._web = directory, stack, None

    def start(self, *command, **streams):
        environment = os.environ | {
            "JOBWIRE_URL": self.url,
            "SHOP_OPTIONS": json.dumps(self.options),
            "SHOP_SETTINGS": json.dumps(self.settings),
        }
        process = subprocess.Popen(
            command, cwd=self._directory, env=environment, text=True, **streams
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def worker(self, *flags):
        with open(self._directory / "log", "a") as log:
            return self.start(PYTHON, PROJECT / "manage.py", "jobwire_worker", *flags, stderr=log)

    def run(self, code):
        """Runs Python in the web process, and returns its last expression. Variables last."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._web = self._web or self.start(PYTHON, PROJECT / "console.py", **pipes)
        print(json.dumps(textwrap.dedent(code)), file=self._web.stdin, flush=True)
        answer = json.loads(self._web.stdout.readline())
        if "error" in answer:
            raise Raised(answer["error"])
        return answer["value"]

    def wait_for_status(self, result, status):
        code = f"{result}.refresh(); {result}.status"
        wait_until(lambda: self.run(code) == status, f"{result} is {status}")

    def lines(self, file):
        path = self._directory / file
        return path.read_text().splitlines() if path.exists() else []

    def wait_for_starts(self, count):
        wait_until(lambda: len(self.lines("started")) >= count, f"{count} tasks have started")

    def wait_for_log(self, text, times=1):
        wait_until(
            lambda: sum(text in line for line in self.lines("log")) >= times,
            f"the worker logs {text!r}",
        )

    def open_gate(self, gate):
        (self._directory / gate).touch()

    def use_postgres(self, postgres):
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}
        address = {"HOST": LOOPBACK, "PORT": postgres.port, "USER": "postgres"}
        self.settings["DATABASES"] = {"default": database | address}


@pytest.fixture
def shop(server, tmp_path):
    with ExitStack() as stack:
        shop = Shop(server.url, tmp_path, stack)
        yield shop
    # pytest shows this if the test has failed.
    print(*shop.lines("log"), sep="\n")


def wait_for_statuses(server, *statuses):
    wait_until(lambda: column(server, "status") == list(statuses), f"the jobs are {statuses}")


# Enqueueing


def test_a_task_and_its_options_become_columns(shop, server):
    shop.run("""
        task = with_options(
            add, strand="account:7", unique_key="sum:7", unique_while="queued", max_attempts=3,
            backoff_base=timedelta(seconds=2), backoff_exponent=1.5, backoff_jitter=timedelta(0),
            timeout=timedelta(minutes=1), expires_after=timedelta(hours=1))
        due = datetime(2100, 1, 1, tzinfo=UTC)
        result = task.using(queue_name="mail", priority=10, run_after=due).enqueue("é", b={"n": 7})
    """)
    expected = {
        "type": "shop.tasks.add",
        "queue": "mail",
        "priority": -10,
        "run_at": datetime(2100, 1, 1, tzinfo=UTC),
        "payload": {"args": ["é"], "kwargs": {"b": {"n": 7}}},
        "strand": "account:7",
        "unique_key": "sum:7",
        "unique_while": "queued",
        "max_attempts": 3,
        "backoff_base": timedelta(seconds=2),
        "backoff_exponent": 1.5,
        "backoff_jitter": timedelta(0),
        "timeout": timedelta(minutes=1),
        "expires_at": datetime(2100, 1, 1, 1, tzinfo=UTC),
    }
    query = f"SELECT {', '.join(expected)} FROM jobs WHERE payload #>> '{{kwargs,b,n}}' = '7'"
    assert server.sql(query) == [tuple(expected.values())]
    found = "t = add.get_result(result.id).task; t.queue_name, t.priority, t.run_after == due"
    assert shop.run(found) == ["mail", 10, True]


def test_a_project_without_time_zones_or_a_database(shop, server):
    shop.settings = {"USE_TZ": False, "TIME_ZONE": "Asia/Tokyo", "DATABASES": {}}
    shop.options = {"MAX_ATTEMPTS": 2}
    shop.run("result = add.using(run_after=datetime(2100, 1, 1, 9)).enqueue(1, 2)")
    assert server.sql("SELECT run_at, max_attempts FROM jobs") == [
        (datetime(2100, 1, 1, tzinfo=UTC), 2)
    ]
    assert shop.run("add.get_result(result.id).task.run_after") == "2100-01-01 09:00:00"


def test_mistakes_raise_before_the_commit(shop, server):
    mistakes = {
        "add.enqueue(object(), 1)": "TypeError",
        "add.enqueue(float('nan'), 1)": "ValueError",
        "with_options(add, max_attempts=0)": "InvalidTask: max_attempts must be",
        "with_options(add, timeout=30)": "InvalidTask: timeout must be a timedelta",
        "with_options(add, unique_while='ever')": "InvalidTask: unique_while must be",
        "with_options(add, strand='x' * 2000)": "InvalidTask: strand must be",
        "with_options(add, expires_at=datetime(2100, 1, 1))": "InvalidTask: expires_at must be",
        "task(not_a_task).enqueue()": "InvalidTask: A worker could not find",
    }
    for code, error in mistakes.items():
        with pytest.raises(Raised, match=error):
            shop.run(f"with transaction.atomic(): add.enqueue(1, 2); {code}")
    assert column(server, "id") == []


def test_other_backends_ignore_the_options(shop):
    task = "with_options(add.using(backend='immediate'), unique_key='k')"
    assert shop.run(f"{task}.enqueue(1, 2).return_value") == 3


def test_a_task_waits_for_the_commit_and_a_rollback_drops_it(shop, server):
    shop.run("""
        with transaction.atomic():
            dropped = add.enqueue(0, 0)
            transaction.set_rollback(True)
        block = transaction.atomic()
        block.__enter__()
        kept = add.enqueue(1, 2)
        saved_id = kept.id
        with transaction.atomic():
            add.enqueue(0, 0)
            transaction.set_rollback(True)
    """)
    assert column(server, "id") == []
    assert shop.lines("signals") == []

    shop.run("block.__exit__(None, None, None)")
    assert column(server, "payload -> 'args'") == [[1, 2]]
    assert shop.lines("signals") == ["task_enqueued READY"]
    shop.worker()
    shop.wait_for_status("kept", "SUCCESSFUL")
    assert shop.run("add.get_result(saved_id).return_value") == 3
    with pytest.raises(Raised, match="TaskResultDoesNotExist"):
        shop.run("dropped.refresh()")


def test_an_enqueue_outlasts_a_restart_and_raises_in_an_outage(shop, server):
    shop.options = {"RETRY_SECONDS": 0}
    shop.run("add.enqueue(1, 1)")
    server.restart()
    shop.run("add.enqueue(2, 2)")
    with server.down(), pytest.raises(Raised, match=r"did not confirm the task shop\.tasks\.add"):
        shop.run("with transaction.atomic(): add.enqueue(3, 3)")
    assert column(server, "payload -> 'args'") == [[1, 1], [2, 2]]


def test_threads_and_forks_never_share_a_connection(shop, server):
    exit_code = shop.run("""
        def round_trips(n):
            return all(add.get_result(add.enqueue(n, i).id).args == [n, i] for i in range(10))

        assert round_trips(0)
        if (child := os.fork()) == 0:
            try:
                os._exit(0 if round_trips(1) else 1)
            finally:
                os._exit(2)
        with ThreadPoolExecutor(4) as threads:
            assert all(threads.map(round_trips, range(2, 6)))
        os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    """)
    assert exit_code == 0
    assert len(column(server, "id")) == 60


@pytest.mark.parametrize("key", ["sum:7", "a long key, with spaces / and é " * 9], ids=len)
def test_a_duplicate_is_skipped_and_shares_the_holders_result(shop, server, key):
    shop.worker("--queue", "default")
    shop.run(f"""
        unique = with_options(wait_for, unique_key={key!r})
        elsewhere = unique.using(queue_name="mail").enqueue("other queue")
        first = unique.enqueue("one")
        with transaction.atomic():
            duplicate = unique.enqueue("never")
    """)
    assert shop.run("len(duplicate.id)") < 64
    shop.open_gate("one")
    shop.wait_for_status("duplicate", "SUCCESSFUL")

    # The key is free again, and each result stays with its own run.
    shop.run("second = unique.enqueue('two'); its_duplicate = unique.enqueue('never')")
    shop.open_gate("two")
    shop.wait_for_status("its_duplicate", "SUCCESSFUL")
    results = "first, duplicate, second, its_duplicate"
    values = shop.run(f"[wait_for.get_result(r.id).return_value for r in ({results})]")
    assert values == ["one", "one", "two", "two"]
    assert column(server, "coalesce(meta ->> 'unique_key', unique_key)") == [key] * 3


def test_a_key_that_is_held_only_while_queued(shop, server):
    shop.worker("--concurrency", "1")
    shop.run("unique = with_options(wait_for, unique_key='k', unique_while='queued')")
    shop.run("unique.enqueue('one')")
    shop.wait_for_starts(1)
    shop.run("unique.enqueue('two'); duplicate = unique.enqueue('never')")
    assert shop.run("wait_for.get_result(duplicate.id).args") == ["two"]
    assert column(server, "status") == ["in_flight", "ready"]


# Results


def test_a_result_follows_its_task(shop):
    state = """
        times = result.enqueued_at, result.started_at, result.finished_at
        result.status, result.attempts, [time is not None for time in times]
    """
    shop.run("result = wait_for.enqueue('gate'); result.refresh()")
    assert shop.run(state) == ["READY", 0, [True, False, False]]
    worker = shop.worker()
    shop.wait_for_status("result", "RUNNING")
    assert shop.run(state) == ["RUNNING", 1, [True, True, False]]
    shop.open_gate("gate")
    shop.wait_for_status("result", "SUCCESSFUL")
    assert shop.run(state) == ["SUCCESSFUL", 1, [True, True, True]]
    assert shop.run("result.return_value, result.errors") == ["gate", []]
    assert f":{worker.pid} " in shop.run("result.worker_ids[0]")

    wait_until(lambda: len(shop.lines("signals")) == 3, "the last signal is sent")
    assert shop.lines("signals") == [
        "task_enqueued READY",
        "task_started RUNNING",
        "task_finished SUCCESSFUL",
    ]
    with pytest.raises(Raised, match="TaskResultMismatch"):
        shop.run("add.get_result(result.id)")
    # The first is the job's own id, which must not be a way to guess at results.
    for unknown in "1", "", "0" * 32, "f" * 24 + ".key", "\0", "9" * 40:
        with pytest.raises(Raised, match="TaskResultDoesNotExist"):
            shop.run(f"backend.get_result({unknown!r})")


def test_async_tasks_and_calls(shop):
    shop.worker()
    value = shop.run("""
        async def main():
            result = await add_async.aenqueue(2, b=3)
            while not result.is_finished:
                await asyncio.sleep(0.02)
                await result.arefresh()
            return (await add_async.aget_result(result.id)).return_value

        asyncio.run(main())
    """)
    assert value == 5


def test_jobwire_retries_a_task_until_it_succeeds_or_dies(shop, server):
    shop.worker()
    shop.run("lucky, doomed = fail_until.enqueue(2), fail_until.enqueue(99)")
    shop.wait_for_status("lucky", "SUCCESSFUL")
    assert shop.run("lucky.attempts, lucky.return_value == [lucky.id, 1]") == [2, True]

    shop.wait_for_status("doomed", "FAILED")
    assert shop.run("doomed.attempts") == 2
    assert shop.run("[e.exception_class is ValueError for e in doomed.errors]") == [True, True]
    first, second = shop.run("[error.traceback for error in doomed.errors]")
    assert "ValueError: attempt 1" in first and "ValueError: attempt 2" in second
    assert server.sql("SELECT status, attempts FROM jobs ORDER BY id") == [
        ("completed", 1),
        ("dead", 2),
    ]

    wait_until(lambda: len(shop.lines("signals")) == 8, "the last signal is sent")
    ends = sorted(line for line in shop.lines("signals") if "finished" in line)
    assert ends == ["task_finished FAILED", "task_finished SUCCESSFUL"]


def test_an_expired_task_has_failed(shop):
    shop.run("result = with_options(add, expires_after=timedelta(milliseconds=1)).enqueue(1, 2)")
    shop.wait_for_status("result", "FAILED")
    errors = "[(e.exception_class.__name__, e.traceback) for e in result.errors]"
    assert shop.run(f"result.attempts, {errors}") == [0, [["JobFailed", "expired"]]]


# The worker


def test_a_task_that_misbehaves_fails_alone(shop, server):
    shop.run("[misbehave.enqueue(how) for how in ('exit', 'object', 'nan', 'huge')]")
    shop.run("return_deep_json.enqueue(); add.enqueue(1, 2)")
    shop.worker("--concurrency", "1")
    wait_for_statuses(server, *["dead"] * 5, "completed")
    assert column(server, "split_part(last_error, ':', 1)")[:5] == [
        "builtins.SystemExit",
        "builtins.TypeError",
        "builtins.ValueError",
        "builtins.ValueError",
        "psycopg.errors.StatementTooComplex",
    ]


def test_a_job_can_neither_import_nor_call_what_is_not_a_task(shop, server):
    insert = "INSERT INTO jobs (type, payload, max_attempts) VALUES (%s, %s, 1)"
    for path in "shop.tasks.not_a_task", "shop.elsewhere.greet", "shop.tasks.add.func", "add":
        server.sql(insert, [path, "{}"])
    server.sql(insert, ["shop.tasks.add", "[1, 2]"])
    shop.worker()
    wait_for_statuses(server, *["dead"] * 5)
    *unknown, malformed = column(server, "last_error")
    assert all("is not a known task" in error for error in unknown)
    assert "must have the form" in malformed
    with pytest.raises(Raised, match="TaskResultDoesNotExist"):
        shop.run("backend.get_result('2')")
    assert shop.lines("trespass") == []


def test_sql_can_enqueue_a_task_of_a_listed_module(shop, server):
    shop.options = {"TASK_MODULES": ["shop.elsewhere"]}
    [(job_id,)] = server.sql("INSERT INTO jobs (type) VALUES ('shop.elsewhere.greet') RETURNING id")
    shop.worker()
    shop.run(f"result = backend.get_result('{job_id}')")
    shop.wait_for_status("result", "SUCCESSFUL")
    assert shop.run("result.return_value") == "hello"


def test_the_worker_takes_the_most_urgent_and_only_what_it_can_start(shop, server):
    shop.run("[wait_for.using(priority=n).enqueue(str(n)) for n in (-5, 5, 9)]")
    shop.worker("--concurrency", "2")
    shop.wait_for_starts(2)
    assert column(server, "status") == ["ready", "in_flight", "in_flight"]

    # The cancelled task's thread runs on, so there is still no room.
    server.sql("UPDATE jobs SET status = 'cancelled' WHERE priority = -9")
    shop.run("add.using(priority=100).enqueue(1, 2)")
    assert column(server, "deliveries") == [0, 1, 1, 0]
    shop.open_gate("9")
    wait_for_statuses(server, "in_flight", "in_flight", "cancelled", "completed")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "SIGINT"])
def test_a_signal_drains_the_worker(shop, server, stop):
    shop.run("wait_for.enqueue('gate')")
    worker = shop.worker()
    shop.wait_for_starts(1)
    worker.send_signal(stop)
    shop.wait_for_log("stopping")
    shop.run("add.enqueue(1, 2)")
    shop.open_gate("gate")
    assert worker.wait(DEADLINE_SECONDS) == 0
    assert column(server, "status") == ["completed", "ready"]


def test_a_second_signal_hands_the_running_tasks_back(shop, server):
    shop.run("wait_for.enqueue('never')")
    worker = shop.worker()
    shop.wait_for_starts(1)
    worker.terminate()
    shop.wait_for_log("stopping")
    worker.terminate()
    assert worker.wait(DEADLINE_SECONDS) == 1
    assert server.sql("SELECT status, attempts, losses FROM jobs") == [("ready", 0, 0)]


def test_a_killed_workers_task_runs_again_even_if_its_child_lives(shop, server):
    shop.run("result = fork_and_wait_for.enqueue('gate')")
    worker = shop.worker()
    try:
        shop.wait_for_starts(2)
        worker.kill()
        wait_for_statuses(server, "ready")
    finally:
        # This is also what ends the child.
        shop.open_gate("gate")
    shop.worker()
    shop.wait_for_status("result", "SUCCESSFUL")
    assert column(server, "losses") == [1]


def test_the_worker_outlasts_a_restart_of_the_server(shop, server):
    shop.run("running = wait_for.enqueue('gate')")
    worker = shop.worker("--concurrency", "1")
    shop.wait_for_starts(1)
    with server.down():
        shop.wait_for_log("reconnecting")
        shop.open_gate("gate")
    shop.run("later = add.enqueue(1, 2)")
    shop.wait_for_status("running", "SUCCESSFUL")
    shop.wait_for_status("later", "SUCCESSFUL")

    with server.down():
        worker.terminate()
        assert worker.wait(DEADLINE_SECONDS) == 0


def test_the_worker_replaces_a_silent_connection(shop, server):
    with Relay(server.port) as relay:
        shop.url = server.url.replace(str(server.port), str(relay.port))
        shop.worker()
        shop.wait_for_log("working on")
        relay.silence()
        shop.wait_for_log("working on", times=2)
        shop.run("result = add.enqueue(1, 2)")
        shop.wait_for_status("result", "SUCCESSFUL")


def test_each_task_gets_a_fresh_database_connection(shop, postgres):
    shop.use_postgres(postgres)
    shop.worker("--concurrency", "1")
    shop.run("first, second = database_pid.enqueue(), database_pid.enqueue()")
    shop.wait_for_status("second", "SUCCESSFUL")
    assert shop.run("first.refresh(); first.return_value != second.return_value")


def test_the_worker_refuses_bad_settings(shop):
    assert shop.worker("--backend", "immediate").wait(DEADLINE_SECONDS) == 1
    shop.wait_for_log("is not a jobwire_django.JobwireBackend")
    shop.options = {"OUTBOX": True, "ULR": ""}
    assert shop.worker().wait(DEADLINE_SECONDS) == 1
    shop.wait_for_log("'ULR' is not an option")
    shop.wait_for_log("to be PostgreSQL")


# The outbox


@contextmanager
def relaying(shop, postgres, *flags):
    relay = shop.start(BINARY, "relay", "--from", postgres.url, "--init", *flags)
    yield
    relay.terminate()
    relay.wait(DEADLINE_SECONDS)


@pytest.mark.parametrize("table", ["jobwire_outbox", "shop_outbox"])
def test_the_outbox_commits_with_the_application(shop, server, postgres, table):
    is_default = table == "jobwire_outbox"
    flags = [] if is_default else ["--table", table]
    shop.use_postgres(postgres)
    shop.options = {"OUTBOX": True if is_default else table}
    with relaying(shop, postgres, *flags):
        exists = "SELECT 1 FROM pg_tables WHERE tablename = %s"
        wait_until(lambda: postgres.sql(exists, [table]), "the relay has made its table")

    with server.down():
        shop.run("""
            with transaction.atomic():
                dropped = add.enqueue(0, 0)
                transaction.set_rollback(True)
            with transaction.atomic():
                plain = add.using(priority=3).enqueue(1, 2)
                unique = with_options(
                    wait_for, unique_key="k", timeout=timedelta(hours=1), strand="s",
                    backoff_exponent=2, expires_after=timedelta(days=1))
                first, duplicate = unique.enqueue("gate"), unique.enqueue("never")
            refused = add.enqueue(5, 5)
        """)
        assert shop.run("plain.refresh(); plain.status") == "READY"
    postgres.sql(f"UPDATE {table} SET max_attempts = 0 WHERE payload -> 'args' = '[5, 5]'")

    with relaying(shop, postgres, *flags):
        waiting = f"SELECT 1 FROM {table} WHERE error IS NULL"
        wait_until(lambda: not postgres.sql(waiting), "the rows are relayed")
    assert server.sql("SELECT priority, timeout, strand FROM jobs ORDER BY id") == [
        (-3, None, None),
        (0, timedelta(hours=1), "s"),
    ]
    shop.open_gate("gate")
    shop.worker()
    for result in "plain", "first", "duplicate":
        shop.wait_for_status(result, "SUCCESSFUL")
    assert shop.run("plain.return_value, duplicate.return_value") == [3, "gate"]
    shop.wait_for_status("refused", "FAILED")
    assert "max_attempts" in shop.run("refused.errors[0].traceback")
    with pytest.raises(Raised, match="TaskResultDoesNotExist"):
        shop.run("dropped.refresh()")

"""Real Celery processes on the `pgmq://` broker. Their app is in celery_app."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import pytest
from playwright.sync_api import expect

from support import DEADLINE_SECONDS, ROOT, wait_until
from support_dashboard import PASSWORD, add_users, log_in, row

CELERY = [sys.executable, "-m", "celery", "--app", "shop"]


class Shop:
    """Celery's processes, which log in as a user that is only a worker and a producer."""

    def __init__(self, server, directory, stack):
        self._server, self._directory, self._stack = server, directory, stack
        self.environment = os.environ | {
            "PYTHONPATH": str(ROOT / "tests/clients/celery_app"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "SHOP_BROKER_URL": f"pgmq://shop:{PASSWORD}@{server.host}:{server.port}/jobs",
        }

    def start(self, *arguments, stdout=None):
        process = subprocess.Popen(
            [*CELERY, *arguments],
            cwd=self._directory,
            env=self.environment,
            stdout=stdout,
            start_new_session=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(kill, process)
        return process

    def worker(self, host="test"):
        """Returns once it hears control commands."""
        flags = ["--concurrency", "1", "--loglevel", "info", "--hostname", f"celery@{host}"]
        process = self.start("worker", *flags)
        queue = f"celery_{host}_celery_pidbox"

        def listens():
            assert process.poll() is None, "the worker has exited"
            return self._server.sql("SELECT 1 FROM pgmq.list_topic_bindings(%s)", [queue])

        wait_until(listens, "the worker listens")
        return process

    def run(self, *arguments):
        process = self.start(*arguments, stdout=subprocess.PIPE)
        printed, _ = process.communicate(timeout=2 * DEADLINE_SECONDS)
        assert process.returncode == 0, printed
        return printed.decode().strip()

    def call(self, task, *arguments, flags=()):
        """Returns the task's id."""
        return self.run("call", f"shop.{task}", "--args", json.dumps(arguments), *flags)

    def notes(self):
        path = self._directory / "notes"
        return path.read_text().splitlines() if path.exists() else []

    def wait_for_notes(self, count):
        wait_until(lambda: len(self.notes()) >= count, f"there are {count} notes")
        return self.notes()

    def tasks(self, columns):
        return self._server.sql(f"SELECT {columns} FROM jobs WHERE queue = 'celery' ORDER BY id")

    def wait_until_all_are_acked(self):
        wait_until(lambda: set(self.tasks("status")) == {("completed",)}, "all tasks are acked")


def kill(process):
    """With its pool."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def shop(server, tmp_path):
    add_users(server)
    server.sql(f"CREATE USER shop PASSWORD '{PASSWORD}' IN ROLE worker, producer")
    with ExitStack() as stack:
        yield Shop(server, tmp_path, stack)


def test_a_task_runs_and_shows_under_its_name(shop, page):
    id = shop.call("note", "hello")
    assert shop.tasks("type, status, meta->>'id', meta->>'argsrepr'") == [
        ("shop.note", "ready", id, "['hello']")
    ]
    worker = shop.worker()
    assert shop.wait_for_notes(1) == ["hello"]
    shop.wait_until_all_are_acked()
    worker.terminate()
    assert worker.wait(DEADLINE_SECONDS) == 0
    page.goto("/jobs")
    log_in(page, "shop")
    page.goto("/jobs")
    expect(row(page, "shop.note")).to_contain_text("Completed")


def test_each_retry_is_a_job_of_its_own(shop):
    id = shop.call("fail_twice")
    shop.worker()
    assert shop.wait_for_notes(3) == ["try 0", "try 1", "try 2"]
    shop.wait_until_all_are_acked()
    assert shop.tasks("type, meta->>'id', meta->'retries', attempts") == [
        ("shop.fail_twice", id, retries, 0) for retries in range(3)
    ]


def test_a_countdown_holds_a_task_back(shop):
    shop.worker()
    shop.call("note", "tomorrow", flags=["--countdown", "86400"])
    sent_after = time.time()
    shop.call("note_the_time", flags=["--countdown", "3"])
    [ran_at] = shop.wait_for_notes(1)
    assert float(ran_at) >= sent_after + 3
    # The worker keeps a task until it is due.
    statuses = [("in_flight",), ("completed",)]
    wait_until(lambda: shop.tasks("status") == statuses, "only the later task is left")


def test_a_task_that_acks_late_outlives_its_worker(server, shop, tmp_path):
    shop.call("wait_for_the_gate")
    worker = shop.worker()
    shop.wait_for_notes(1)
    kill(worker)
    [(id, status)] = shop.tasks("id, status")
    assert status == "in_flight"
    # Celery hides a message for half an hour.
    server.sql("SELECT * FROM pgmq.set_vt('celery', %s, 1)", [id])
    (tmp_path / "gate").touch()
    shop.worker("second")
    assert shop.wait_for_notes(3) == ["started", "started", "finished"]
    shop.wait_until_all_are_acked()
    assert shop.tasks("deliveries, attempts, losses") == [(2, 0, 0)]


def test_beat_sends_tasks(shop):
    shop.worker()
    shop.start("beat")
    assert set(shop.wait_for_notes(3)) == {"tick"}


def test_a_worker_carries_on_after_a_crash_of_the_server(server, shop):
    shop.worker()
    server.restart()
    shop.call("note", "after")
    assert shop.wait_for_notes(1) == ["after"]


def test_a_worker_answers_a_ping(server, shop):
    # Its control queue's name is longer than PGMQ allows, as is that of any queue for replies.
    host = "shop_worker_5d8f7c9b64_x7k2p_in_a_cluster"
    shop.worker(host)
    flags = ["--json", "--timeout", str(DEADLINE_SECONDS), "--destination", f"celery@{host}"]
    assert json.loads(shop.run("inspect", "ping", *flags)) == {f"celery@{host}": {"ok": "pong"}}
    queues = server.sql("SELECT queue_name FROM pgmq.list_queues()")
    assert not [name for (name,) in queues if "reply" in name]


def test_purge_cancels_the_waiting_tasks(shop):
    shop.call("note", "never")
    assert "Purged 1 message" in shop.run("purge", "--force")
    assert shop.tasks("status") == [("cancelled",)]

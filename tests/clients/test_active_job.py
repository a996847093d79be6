"""The gem in integrations/rails, built and installed, in the Rails application of rails/app."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import pytest

from support import DEADLINE_SECONDS, ROOT, wait_until
from support_jobs import column
from support_relay import Relay
from support_server import BINARY, Server


@pytest.fixture(scope="module")
def gem_home(tmp_path_factory) -> Path:
    home = tmp_path_factory.mktemp("gems")
    package = home / "jobwire-rails.gem"
    build = ["gem", "build", "jobwire-rails.gemspec", "--output", package]
    subprocess.run(build, cwd=ROOT / "integrations/rails", check=True)
    install = ["gem", "install", "--local", "--no-document", "--bindir", home / "bin", package]
    subprocess.run(install, env={**os.environ, "GEM_HOME": str(home)}, check=True)
    return home


class Worker:
    def __init__(self, process: subprocess.Popen, log: Path) -> None:
        self.process = process
        self._log = log

    def wait_for_log(self, text: str) -> None:
        wait_until(lambda: text in self._log.read_text(), f"the worker logs {text!r}")

    def exit_status(self) -> int:
        return self.process.wait(DEADLINE_SECONDS)


class App:
    """A copy of the application, as Rails and the jobs write files in its folder."""

    def __init__(self, root: Path, gem_home: Path, url: str) -> None:
        self.root = shutil.copytree(ROOT / "tests/clients/rails/app", root)
        self.command = gem_home / "bin/jobwire-rails"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "LANG": "C.UTF-8",
            "GEM_HOME": str(gem_home),
            "RAILS_ENV": "production",
            "SECRET_KEY_BASE": "not a secret",
            "JOBWIRE_URL": url,
        }

    def ruby(self, code: str):
        """Runs `code` in the booted application, and returns its value by way of JSON."""
        script = f"require './config/environment'; puts JSON.generate([begin\n{code}\nend])"
        output = subprocess.check_output(
            ["ruby", "-e", script], cwd=self.root, env=self.env, timeout=DEADLINE_SECONDS
        )
        return json.loads(output.splitlines()[-1])[0]

    @contextmanager
    def worker(self, *flags: str) -> Iterator[Worker]:
        log = self.root / "worker.log"
        with log.open("w") as stderr:
            command = [self.command, *flags]
            process = subprocess.Popen(command, cwd=self.root, env=self.env, stderr=stderr)
        try:
            yield Worker(process, log)
        finally:
            process.kill()
            process.wait()
            print(log.read_text())

    def notes(self) -> list:
        """What the jobs have written down, without a last line that is still being written."""
        path = self.root / "notes"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def wait_for_notes(self, count: int) -> None:
        wait_until(lambda: len(self.notes()) >= count, f"the jobs have made {count} notes")

    def open_gate(self) -> None:
        (self.root / "gate").touch()


@pytest.fixture
def app(tmp_path, gem_home, server) -> App:
    return App(tmp_path / "app", gem_home, server.url)


def insert(server: Server, job_class: str, *arguments: object, queue: str = "default") -> None:
    """Enqueues as a cron would, which spares a test one boot of Rails."""
    server.sql(
        "INSERT INTO jobs (queue, type, payload) VALUES (%s, %s, %s)",
        [queue, job_class, json.dumps({"arguments": arguments})],
    )


def wait_for_statuses(server: Server, *statuses: str) -> None:
    wait_until(lambda: column(server, "status") == list(statuses), f"the jobs are {statuses}")


def test_a_job_maps_onto_columns_and_runs_in_the_executor(app, server):
    ids = app.ruby(r"""
        [EchoJob.perform_later(%(Zoë "Z" \\ {,}), :symbol, 2.days, to: 'ada'),
         EchoJob.set(queue: 'mail', priority: -3, wait_until: Time.utc(2100)).perform_later,
         EchoJob.set(queue: 'other').perform_later].map(&:provider_job_id)
    """)
    assert server.sql(
        "SELECT id, type, queue, priority, run_at = '2100-01-01Z' FROM jobs ORDER BY id"
    ) == [
        (ids[0], "EchoJob", "default", 0, False),
        (ids[1], "EchoJob", "mail", -3, True),
        (ids[2], "EchoJob", "other", 0, False),
    ]
    search = "SELECT id FROM jobs WHERE payload->'arguments'->3->>'to' = 'ada'"
    assert server.sql(search) == [(ids[0],)]

    with app.worker("--queue", "default", "--queue", "mail"):
        wait_for_statuses(server, "completed", "scheduled", "ready")
    values = [r'"Zoë \"Z\" \\ {,}"', ":symbol", "2 days"]
    assert app.notes() == [[values, '{:to=>"ada"}', ids[0], True]]


def test_unique_keys_strands_and_expiry(app, server):
    ids = app.ruby("""
        jobs = [SyncJob.set(wait: 1.hour).perform_later(account: 7),
                SyncJob.perform_later(account: 7),
                SyncJob.set(unique_key: 'mine', strand: nil, expires_in: nil)
                       .perform_later(account: 7)]
        batch = [7, 8, 8].map { |account| SyncJob.new(account: account) }
        SyncJob.queue_adapter.enqueue_all(batch)
        (jobs + batch).map(&:provider_job_id)
    """)
    first, second, third = column(server, "id")
    assert ids == [first, None, second, None, third, None]
    assert server.sql("SELECT unique_key, unique_while, strand FROM jobs ORDER BY id") == [
        ("sync:7", "queued", "account:7"),
        ("mine", "queued", None),
        ("sync:8", "queued", "account:8"),
    ]
    lifetimes = column(server, "expires_at - run_at")
    assert abs(lifetimes[0] - timedelta(minutes=10)) < timedelta(milliseconds=1)
    assert lifetimes[1] is None


def test_retries_stay_on_their_row_and_keep_their_key_and_place(app, server):
    server.sql("INSERT INTO strand_rules (pattern, ordered) VALUES ('ledger', true)")
    app.ruby("""
        FlakyJob.set(strand: 'ledger', unique_key: 'a').perform_later('a', ['IOError'] * 9)
        FlakyJob.set(strand: 'ledger', unique_key: 'b').perform_later('b', ['IOError'])
    """)
    with app.worker():
        wait_for_statuses(server, "dead", "completed")
        assert app.notes() == [["a", 1], ["a", 2], ["a", 3], ["b", 1], ["b", 2]]
        dead = column(server, "id")[0]
        assert server.sql(
            "SELECT error, backtrace LIKE '%%flaky_job.rb%%' FROM job_errors"
            " WHERE job_id = %s ORDER BY attempt",
            [dead],
        ) == [(f"IOError: run {run} \ufffd", True) for run in (1, 2, 3)]

        server.sql("UPDATE jobs SET status = 'ready' WHERE status = 'dead'")
        wait_for_statuses(server, "dead", "completed")
        assert app.notes()[5:] == [["a", 1], ["a", 2], ["a", 3]]


def test_each_way_that_a_run_can_end(app, server):
    insert(server, "FlakyJob", "discarded", ["ZeroDivisionError"])
    insert(server, "FlakyJob", "unhandled", ["RuntimeError"])
    insert(server, "FlakyJob", "no standard error", ["NotImplementedError"])
    insert(server, "FlakyJob", "beyond max_attempts", ["KeyError"] * 40)
    insert(server, "FlakyJob", "moved", ["RangeError"])
    insert(server, "PollingJob", 1)
    with app.worker():
        wait_for_statuses(server, "completed", "dead", "dead", "dead", "retrying", "completed")

    assert column(server, "deliveries") == [1, 1, 1, 30, 1, 3]
    assert column(server, "attempts") == [0, 1, 1, 25, 1, 0]
    assert column(server, "result->>'discarded'")[0].startswith("ZeroDivisionError: run 1")
    assert server.sql(
        "SELECT queue, priority, run_at > created_at + '50 min' FROM jobs WHERE status = 'retrying'"
    ) == [("slow", 9, True)]
    assert [note for note in app.notes() if len(note) == 1] == [[1], [2], [3]]


def test_only_active_job_classes_run(app, server):
    server.sql("""
        INSERT INTO jobs (type, payload, backoff_base) VALUES
          ('Order', '{}', NULL),
          ('RUBY_VERSION', '{}', NULL),
          ('EchoJob', '[1]', NULL),
          ('NotYetDeployedJob', '{"job_class": "EchoJob"}', '1 h'),
          ('not a constant', '{}', '1 h')
    """)
    with app.worker():
        wait_for_statuses(server, "dead", "dead", "dead", "retrying", "retrying")
    errors = column(server, "last_error")
    assert "Order is not an Active Job class" in errors[0]
    assert "the payload must be an object" in errors[2]
    assert app.notes() == []


def test_changed_code_is_reloaded_in_development(app, server):
    app.env["RAILS_ENV"] = "development"
    source = app.root / "app/jobs/polling_job.rb"
    with app.worker():
        insert(server, "PollingJob", 3)
        wait_for_statuses(server, "completed")
        source.write_text(source.read_text().replace("note(page)", "note('changed')"))
        insert(server, "PollingJob", 3)
        wait_for_statuses(server, "completed", "completed")
    assert app.notes() == [[3], ["changed"]]


def test_a_worker_takes_only_what_it_can_start_and_drains(app, server):
    for name in "abc":
        insert(server, "GatedJob", name)
    with app.worker("--concurrency", "2") as worker:
        app.wait_for_notes(2)
        worker.process.terminate()
        worker.wait_for_log("draining")
        app.open_gate()
        assert worker.exit_status() == 0
    assert column(server, "status") == ["completed", "completed", "ready"]
    assert column(server, "deliveries") == [1, 1, 0]


def test_a_second_signal_hands_the_running_jobs_back(app, server):
    insert(server, "GatedJob", "a")
    with app.worker() as worker:
        app.wait_for_notes(1)
        worker.process.send_signal(signal.SIGINT)
        worker.wait_for_log("draining")
        worker.process.send_signal(signal.SIGINT)
        assert worker.exit_status() == 0
    assert server.sql("SELECT status, attempts, losses FROM jobs") == [("ready", 0, 0)]


def test_leases_are_renewed_until_the_worker_is_killed(app, server):
    insert(server, "GatedJob", "a")
    with app.worker("--lease", "3") as worker:
        renewed = "status = 'in_flight' AND now() > taken_at + '3.5 s'"
        wait_until(lambda: column(server, renewed) == [True], "a delivery outlasts its lease")
        worker.process.kill()
    app.open_gate()
    with app.worker():
        wait_for_statuses(server, "completed")
    assert app.notes()[-3:] == [["start", "a"], ["start", "a"], ["end", "a"]]
    assert column(server, "losses > 0") == [True]


def test_a_restart_of_the_server_runs_no_job_twice(app, server):
    insert(server, "GatedJob", "a")
    with app.worker("--lease", "600") as worker:
        app.wait_for_notes(1)
        with server.down():
            app.open_gate()
            worker.wait_for_log("is waiting to be settled")
        wait_for_statuses(server, "completed")
        insert(server, "GatedJob", "b")
        wait_for_statuses(server, "completed", "completed")
    assert app.notes() == [["start", "a"], ["end", "a"], ["start", "b"], ["end", "b"]]


def test_a_worker_reconnects_after_silence(app, server):
    with Relay(server.port) as relay:
        app.env["JOBWIRE_URL"] = server.url.replace(f":{server.port}/", f":{relay.port}/")
        with app.worker() as worker:
            wait_until(lambda: server.sql("SELECT pid FROM workers"), "a take is waiting")
            relay.silence()
            worker.wait_for_log("has been silent")
            insert(server, "EchoJob")
            wait_for_statuses(server, "completed")


def test_threads_and_forks_enqueue_at_once(app, server):
    ids, sessions = app.ruby("""
        session = -> { Jobwire::POOL.query('SELECT pg_backend_pid()', []) }
        before = session.call
        Process.wait(fork {})
        Process.wait(fork { EchoJob.perform_later })
        after = session.call

        burst = lambda do
          threads = Array.new(4) { Thread.new { Array.new(10) { EchoJob.perform_later } } }
          threads.flat_map(&:value).to_h { |job| [job.job_id, job.provider_job_id] }
        end
        2.times { fork { burst.call } }
        ids = burst.call
        raise 'a child failed' unless Process.waitall.all? { |_, status| status.success? }
        [ids, [before, after]]
    """)
    assert sessions[0] == sessions[1]
    stored = dict(server.sql("SELECT payload->>'job_id', id FROM jobs"))
    assert (len(ids), len(stored)) == (40, 121)
    assert ids.items() <= stored.items()


def test_an_enqueue_outlives_a_closed_connection_and_raises_when_it_fails(app, server):
    error = app.ruby("""
        pid = Jobwire::POOL.query('SELECT pg_backend_pid() AS pid', []).first['pid']
        idle = Jobwire::POOL.instance_variable_get(:@idle).first
        PG.connect(ENV['JOBWIRE_URL']).exec("SELECT pg_terminate_backend(#{pid})")
        sleep 0.02 while idle.usable?
        EchoJob.perform_later

        EchoJob.set(unique_key: 'k', unique_while: :ever).perform_later rescue $!.class.name
    """)
    assert error == "PG::CheckViolation"
    assert column(server, "type") == ["EchoJob"]

    with server.down():
        assert app.ruby("EchoJob.perform_later rescue $!.class.name") == "PG::ConnectionBad"


def test_roles_bound_what_a_worker_does(app, secure_server):
    def log_in_as(role: str) -> None:
        secure_server.sql(f"CREATE USER the_{role} PASSWORD 'secret' IN ROLE {role}")
        login = f"jobwire:{secure_server.password}@"
        app.env["JOBWIRE_URL"] = secure_server.url.replace(login, f"the_{role}:secret@")

    insert(secure_server, "FlakyJob", "a", ["IOError", "RangeError"])
    log_in_as("producer")
    with app.worker() as worker:
        assert worker.exit_status() == 1
        worker.wait_for_log("jobwire refused this worker")

    log_in_as("worker")
    with app.worker() as worker:
        wait_until(lambda: column(secure_server, "attempts") == [2], "it has failed twice")
        worker.wait_for_log("keeps its queue and priority")
    assert secure_server.sql("SELECT status, queue FROM jobs") == [("retrying", "default")]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--concurrency", "0"], "--concurrency must be at least 1"),
        (["--lease", "soon"], "invalid argument: --lease soon"),
        ([], "run it in a Rails application's root"),
    ],
)
def test_the_command_says_what_is_wrong(app, tmp_path, flags, complaint):
    command = [app.command, *flags]
    run = subprocess.run(command, cwd=tmp_path, env=app.env, capture_output=True, text=True)
    assert run.returncode == 1
    assert complaint in run.stderr


def test_the_outbox_commits_and_rolls_back_with_the_application(app, server, postgres):
    app.env |= {"DATABASE_URL": postgres.url, "USE_OUTBOX": "1"}
    postgres.sql("CREATE TABLE orders (id serial PRIMARY KEY, item text)")
    relay = subprocess.Popen(
        [BINARY, "relay", "--from", postgres.url, "--init", "--url", server.url]
    )
    try:
        exists = "SELECT 1 WHERE to_regclass('jobwire_outbox') IS NOT NULL"
        wait_until(lambda: postgres.sql(exists), "the relay has created the outbox")
        app.ruby("""
            Order.transaction do
              ShipJob.perform_later(Order.create!(item: 'rolled back'))
              raise ActiveRecord::Rollback
            end
            Order.transaction do
              order = Order.create!(item: %(Zoë's "lamp"))
              2.times { ShipJob.set(unique_key: 'ship', priority: 4).perform_later(order) }
              FlakyJob.set(strand: 's').perform_later('flaky', ['IOError'])
              raise 'it was put off' unless Order.connection.select_value(
                'SELECT count(*) FROM jobwire_outbox') == 3
            end
        """)
        wait_for_statuses(server, "ready", "ready")
        with app.worker():
            wait_for_statuses(server, "completed", "completed")
    finally:
        relay.kill()
        relay.wait()
    assert server.sql("SELECT type, priority, unique_key, strand FROM jobs ORDER BY id") == [
        ("ShipJob", 4, "ship", None),
        ("FlakyJob", 0, None, "s"),
    ]
    assert sorted(app.notes()) == [['Zoë\'s "lamp"'], ["flaky", 1], ["flaky", 2]]

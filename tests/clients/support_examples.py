"""What the example producer and worker of every language must do.

Commands run in the repository's root, with JOBWIRE_URL and `env` added to the environment.
"""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support import DEADLINE_SECONDS, ROOT, wait_until
from support_relay import Relay
from support_server import Server

Environment = dict[str, str] | None


class Worker:
    def __init__(self, process: subprocess.Popen, output: Path) -> None:
        self.process = process
        self._output = output

    def addresses(self) -> list[str]:
        lines = self._output.read_text().splitlines()
        return [line.removeprefix("sent to ") for line in lines if line.startswith("sent to ")]

    def wait_until(self, condition, what: str):
        def holds():
            assert self.process.poll() is None, f"{self.process.args} exited before {what}"
            return condition()

        return wait_until(holds, f"{what} ({self.process.args})")

    def stop(self, server: Server, how: signal.Signals) -> None:
        """Keeps jobs coming, so that a worker which goes on taking them never exits."""
        self.process.send_signal(how)
        wait_until(
            lambda: self.process.poll() is not None or _top_up(server),
            f"{self.process.args} exits",
        )
        assert self.process.returncode == 0, self.process.args


@contextmanager
def running_worker(command: list[str], url: str, env: Environment) -> Iterator[Worker]:
    with tempfile.NamedTemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output, cwd=ROOT, env=_environment(url, env))
        try:
            yield Worker(process, Path(output.name))
        finally:
            process.kill()
            process.wait()


def check_example(
    server: Server, producer_command: list[str], worker_command: list[str], env: Environment = None
) -> None:
    _check_producer(server, producer_command, env)
    with running_worker(worker_command, server.url, env) as worker:
        _check_jobs_complete(server, worker)
        _check_failure_is_reported(server, worker)
        _check_survives_restart(server, worker)
        _check_stops_cleanly(server, worker, signal.SIGTERM)
    with running_worker(worker_command, server.url, env) as worker:
        _check_stops_cleanly(server, worker, signal.SIGINT)


def check_reconnects_on_silence(
    server: Server, worker_commands: list[list[str]], env: Environment = None
) -> None:
    """Cuts all the workers off at once, so that they share one wait of 10 s."""
    with ExitStack() as stack:
        relay = stack.enter_context(Relay(server.port))
        url = server.url.replace(f":{server.port}/", f":{relay.port}/")
        workers, first_pids = [], set()
        for command in worker_commands:
            worker = stack.enter_context(running_worker(command, url, env))
            pids = worker.wait_until(lambda: _listeners(server) - first_pids, "it listens")
            first_pids.update(pids)
            workers.append(worker)

        relay.silence()

        def all_are_back() -> bool:
            assert [each.process.args for each in workers if each.process.poll() is not None] == []
            return len(_listeners(server) - first_pids) >= len(workers)

        wait_until(all_are_back, "every worker listens on a new connection")
        # The server still pushes to the silent connections, so keep jobs coming.
        for worker in workers:
            worker.wait_until(
                lambda worker=worker: worker.addresses() or _top_up(server), "it works again"
            )
        for worker in workers:
            worker.stop(server, signal.SIGTERM)


def _check_producer(server: Server, command: list[str], env: Environment) -> None:
    for arguments, count in ([], 10), (["50"], 50):
        server.sql("DELETE FROM jobs")
        subprocess.run(
            [*command, *arguments],
            cwd=ROOT,
            env=_environment(server.url, env),
            timeout=DEADLINE_SECONDS,
            check=True,
        )
        jobs = server.sql("SELECT queue, type, payload FROM jobs ORDER BY id")
        assert jobs == [
            ("emails", "email", {"to": f"user{n}@example.com"}) for n in range(1, count + 1)
        ]


def _check_jobs_complete(server: Server, worker: Worker) -> None:
    worker.wait_until(lambda: _count(server, "status <> 'completed'") == 0, "all jobs complete")
    assert len(_listeners(server)) == 1
    assert server.sql("SELECT max(prefetch) >= 8 FROM workers") == [(True,)]
    assert _count(server, "attempts > 0 OR losses > 0") == 0


def _check_failure_is_reported(server: Server, worker: Worker) -> None:
    [(job,)] = server.sql(
        "INSERT INTO jobs (queue, type, backoff_base) VALUES ('emails', 'email', '1h') RETURNING id"
    )
    query = "SELECT attempts, losses, last_error FROM jobs WHERE id = %s AND status = 'retrying'"
    [(attempts, losses, error)] = worker.wait_until(
        lambda: server.sql(query, [job]), "the job without an address fails"
    )
    assert (attempts, losses) == (1, 0)
    assert error
    server.sql("DELETE FROM jobs WHERE id = %s", [job])


def _check_survives_restart(server: Server, worker: Worker) -> None:
    server.restart()
    _enqueue(server, "restart", 20)
    worker.wait_until(lambda: _count(server, "status <> 'completed'") == 0, "it works again")


def _check_stops_cleanly(server: Server, worker: Worker, how: signal.Signals) -> None:
    """Signals a worker that has jobs running, pushed and awaiting their acks."""
    completed_before = _count(server, "status = 'completed'")
    _enqueue(server, how.name, 1000)
    worker.wait_until(lambda: _count(server, "status = 'completed'") > completed_before, "it acks")
    worker.stop(server, how)
    wait_until(lambda: not server.sql("SELECT pid FROM workers"), "the worker's connections end")

    assert _count(server, "status NOT IN ('ready', 'completed')") == 0
    assert _count(server, "attempts > 0 OR losses > 0") == 0
    completed = server.sql("SELECT payload ->> 'to' FROM jobs WHERE status = 'completed'")
    assert sorted(worker.addresses()) == sorted(address for (address,) in completed)
    server.sql("DELETE FROM jobs")


def _environment(url: str, env: Environment) -> dict[str, str]:
    return {**os.environ, **(env or {}), "JOBWIRE_URL": url}


def _enqueue(server: Server, prefix: str, count: int) -> None:
    server.sql(
        "INSERT INTO jobs (queue, type, payload)"
        " SELECT 'emails', 'email', jsonb_build_object('to', %s::text || n || '@example.com')"
        " FROM generate_series(1, %s::int) n",
        [prefix, count],
    )


def _top_up(server: Server) -> None:
    if _count(server, "status = 'ready'") < 500:
        _enqueue(server, "more", 500)


def _count(server: Server, condition: str) -> int:
    return server.sql(f"SELECT count(*) FROM jobs WHERE {condition}")[0][0]


def _listeners(server: Server) -> set[int]:
    workers = server.sql("SELECT pid, channels FROM workers")
    return {pid for pid, channels in workers if {"jobs:emails", "heartbeat"} <= set(channels)}

"""What depends on time. Each test is run against beanstalkd too, which shows that it is right."""

import time

import pytest

from support import wait_until
from support_beanstalkd import Connection, beanstalkd, jobwire


@pytest.fixture(params=["beanstalkd", "jobwire"])
def connect(request, tmp_path):
    is_real, connections = request.param == "beanstalkd", []
    with beanstalkd() if is_real else jobwire(tmp_path) as server:

        def connect() -> Connection:
            connections.append(Connection(server if is_real else server.tube_port))
            return connections[-1]

        yield connect
    for connection in connections:
        connection.close()


def reserved(job: int, body: str) -> str:
    return f"RESERVED {job} {len(body)}\r\n{body}"


def wait_for_state(client: Connection, job: int, state: str) -> None:
    wait_until(lambda: client.stats(f"stats-job {job}")["state"] == state, f"it is {state}")


def test_a_job_that_runs_out_of_time_keeps_its_place(connect):
    slow, other = connect(), connect()
    first, second = slow.put("a", ttr=0), slow.put("b")
    assert slow.ask("reserve") == reserved(first, "a")
    # beanstalkd can miss a deadline, until the worker's own next command.
    wait_for_state(slow, first, "ready")
    stats = other.stats(f"stats-job {first}")
    assert [stats[key] for key in ["ttr", "reserves", "timeouts"]] == ["1", "1", "1"]
    assert other.stats()["job-timeouts"] == "1"
    assert [slow.ask(f"touch {first}"), slow.ask(f"bury {first} 0")] == ["NOT_FOUND"] * 2
    assert other.ask("peek-ready") == f"FOUND {first} 1\r\na"
    assert slow.ask(f"delete {first}") == "DELETED"
    assert other.ask("reserve") == reserved(second, "b")
    assert slow.ask(f"delete {second}") == "NOT_FOUND"


def test_a_waiting_worker_is_warned_before_its_deadline(connect):
    worker = connect()
    job = worker.put("a", ttr=5)
    began = time.monotonic()
    assert worker.ask("reserve") == reserved(job, "a")
    assert worker.ask("reserve-with-timeout 0") == "TIMED_OUT"
    assert worker.ask("reserve") == "DEADLINE_SOON"
    assert time.monotonic() - began >= 4


def test_a_ready_job_comes_before_the_warning(connect):
    worker = connect()
    jobs = [worker.put("a", ttr=1), worker.put("b")]
    worker.send(b"reserve\r\n" * 2 + b"reserve-with-timeout 0\r\n")
    assert [worker.reply().decode().removesuffix("\r\n") for _ in range(2)] == [
        reserved(job, body) for job, body in zip(jobs, "ab", strict=True)
    ]
    # On a machine that stalls for a second, the first job has come back by now.
    assert worker.reply().split()[:2] in ([b"DEADLINE_SOON"], [b"RESERVED", b"%d" % jobs[0]])


def test_a_touch_starts_the_time_again(connect):
    worker = connect()
    job = worker.put("a", ttr=1000)
    worker.ask("reserve")

    def left() -> int:
        return int(worker.stats(f"stats-job {job}")["time-left"])

    assert left() <= 999
    wait_until(lambda: left() <= 996, "three seconds have passed")
    assert worker.ask(f"touch {job}") == "TOUCHED"
    assert 996 < left() <= 999


def test_a_delayed_job_goes_ahead_of_later_ones_once_it_is_due(connect):
    client = connect()
    jobs = [client.put("a", delay=1), client.put("b"), client.put("c")]
    client.ask(f"reserve-job {jobs[1]}")
    assert client.ask(f"release {jobs[1]} 0 1") == "RELEASED"
    for job in jobs:
        wait_for_state(client, job, "ready")
    assert client.stats(f"stats-job {jobs[1]}")["delay"] == "1"
    assert [int(client.ask("reserve").split()[1]) for _ in jobs] == jobs


def test_a_wait_and_a_pause_last_as_long_as_asked(connect):
    client = connect()
    began = time.monotonic()
    assert client.ask("reserve-with-timeout 1") == "TIMED_OUT"
    job = client.put("a")
    assert client.ask("pause-tube default 1") == "PAUSED"
    assert client.ask("reserve") == reserved(job, "a")
    assert time.monotonic() - began >= 2
    assert client.stats("stats-tube default")["pause"] == "0"


def test_a_worker_that_leaves_behind_many_commands_gives_its_job_back(connect):
    worker, other = connect(), connect()
    job = worker.put("a")
    worker.ask("reserve")
    worker.send(b"reserve\r\n" + b"list-tube-used\r\n" * 2500)
    wait_until(lambda: other.stats()["current-waiting"] == "1", "it waits")
    worker.close()
    assert other.ask("reserve") == reserved(job, "a")

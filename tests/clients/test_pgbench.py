"""pgbench in each of its query modes, with and without pipelines."""

import subprocess

import pytest

from support import DEADLINE_SECONDS
from support_jobs import column, enqueue

CLIENTS, TRANSACTIONS = 4, 10
RUNS = CLIENTS * TRANSACTIONS

each_mode = pytest.mark.parametrize("mode", ["simple", "extended", "prepared"])
each_pipelining_mode = pytest.mark.parametrize("mode", ["extended", "prepared"])


def pgbench(url, mode, script, *, status=0):
    load = [f"--client={CLIENTS}", f"--transactions={TRANSACTIONS}", f"--protocol={mode}"]
    run = subprocess.run(
        ["pgbench", "--no-vacuum", "--file=-", *load, url],
        input=script,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    assert run.returncode == status, run.stderr
    return run.stderr


@each_mode
def test_each_job_is_enqueued_taken_and_acked(server, mode):
    # Simple mode pastes a variable's text into the SQL, and the others bind it.
    receipt = "':receipt'" if mode == "simple" else ":receipt"
    script = rf"""
        \set priority random(1, 9)
        INSERT INTO jobs (type, payload, priority) VALUES ('email', '{{"ok": true}}', :priority);
        SELECT receipt FROM jobs FOR TAKE WAIT '1min' \gset
        SELECT ack({receipt});
    """
    pgbench(server.url, mode, script)
    jobs = server.sql("SELECT status, payload, priority BETWEEN 1 AND 9 FROM jobs")
    assert jobs == [("completed", {"ok": True}, True)] * RUNS


@each_mode
def test_only_a_commit_enqueues(server, mode):
    script = r"""
        \set count 3
        BEGIN;
        INSERT INTO jobs (type) VALUES ('dropped');
        ROLLBACK;
        BEGIN;
        INSERT INTO jobs (type) SELECT 'kept' FROM generate_series(1, :count);
        END;
    """
    pgbench(server.url, mode, script)
    assert column(server, "type") == ["kept"] * 3 * RUNS


@each_pipelining_mode
def test_pipeline_acks_and_chains(server, mode):
    enqueue(server, RUNS)
    script = r"""
        SELECT receipt FROM jobs WHERE queue = 'default' FOR TAKE \gset
        \startpipeline
        SELECT ack(:receipt);
        INSERT INTO jobs (queue, type, priority) VALUES ('next', 'ship', :client_id);
        INSERT INTO jobs (queue, type, priority) VALUES ('next', 'bill', :client_id);
        \endpipeline
    """
    pgbench(server.url, mode, script)
    assert server.sql("SELECT type, status, count(*) FROM jobs GROUP BY 1, 2 ORDER BY 1") == [
        ("bill", "ready", RUNS),
        ("email", "completed", RUNS),
        ("ship", "ready", RUNS),
    ]


@each_pipelining_mode
def test_error_in_a_pipeline_drops_all_of_it(server, mode):
    script = r"""
        \startpipeline
        INSERT INTO jobs (type) VALUES ('before');
        INSERT INTO jobs (type, max_attempts) VALUES ('bad', 0);
        INSERT INTO jobs (type) VALUES ('after');
        \endpipeline
    """
    assert "jobs_max_attempts_check" in pgbench(server.url, mode, script, status=2)
    assert column(server, "type") == []


def test_logs_in_by_password_over_tls(secure_server):
    url = secure_server.url + "&channel_binding=require"
    pgbench(url, "prepared", "INSERT INTO jobs (type) VALUES (current_user);")
    assert column(secure_server, "type") == ["jobwire"] * RUNS

"""Tasks that leave their traces in the current directory, which is the test's own."""

import os
import sys
import time
from datetime import timedelta
from pathlib import Path

from asgiref.sync import sync_to_async
from django.db import connection
from django.dispatch import receiver
from django.tasks import signals, task

AT_ONCE = {"backoff_base": timedelta(0), "backoff_exponent": 0, "backoff_jitter": timedelta(0)}


def note(file, line):
    with open(file, "a") as notes:
        notes.write(f"{line}\n")


@receiver([signals.task_enqueued, signals.task_started, signals.task_finished])
def note_signal(signal, task_result, **_):
    [name] = [name for name, value in vars(signals).items() if value is signal]
    note("signals", f"{name} {task_result.status}")


@task
def add(a, b):
    return a + b


@task
async def add_async(a, b):
    return await sync_to_async(add.call)(a, b)


@task
def wait_for(gate):
    note("started", gate)
    while not Path(gate).exists():
        time.sleep(0.02)
    return gate


@task(takes_context=True, max_attempts=2, **AT_ONCE)
def fail_until(context, attempt):
    if context.attempt < attempt:
        raise ValueError(f"attempt {context.attempt} \0 \ud800")
    return [context.task_result.id, len(context.task_result.errors)]


@task(max_attempts=1)
def misbehave(how):
    if how == "exit":
        sys.exit(3)
    return {"object": object(), "nan": float("nan"), "huge": "x" * 2**24}[how]


@task(max_attempts=1)
def return_deep_json():
    """Python can write it, and only the server refuses it."""
    value = []
    for _ in range(250):
        value = [value]
    return value


@task
def fork_and_wait_for(gate):
    """Leaves a child that outlives the worker, with copies of its sockets unless it closed them."""
    if os.fork() == 0:
        wait_for.call(gate)
        os._exit(0)
    wait_for.call(gate)


@task(max_attempts=1)
def database_pid():
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]


def not_a_task():
    note("trespass", "called")
